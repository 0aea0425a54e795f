/* The stitch as a CUDA kernel: reference.c's tiles. C++ only.
 *
 * A warp composes a tile, or one band of it, so its threads walk the same patches. A block's tiles
 * lie one below the other, and blocks run down the panorama's columns: a camera on its side is then
 * read along its rows, and an upright one was measured to lose nothing. */
#pragma once

#include "kernels/tile_prefetch.h"
#include "kernels/tile_tone.h"

enum {
    WARPS = 4,
    THREADS = 32 * WARPS,
};

/* How many blocks an SM must have room for. These were measured on Hopper, and leave a thread 56,
 * 72 and 80 registers. The compilers for a TX2 need up to 80 and 128. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900
#define RESIDENT_BLOCKS(kind) ((kind) == PLAIN ? 9 : (kind) == TONED ? 7 : 6)
#else
#define RESIDENT_BLOCKS(kind) ((kind) == PLAIN ? 6 : 4)
#endif

/* One patch */

/* @x and @y are in the panorama. */
ST_DEVICE void draw_blank(int source, int black, int x, int y, pixel_pair (&pairs)[PAIRS])
{
    ST_UNROLL
    for (int i = 0; i < PAIRS; i++) {
        pairs[i].left = pairs[i].right = black * (1.0f / 255);
        pairs[i].u = pairs[i].v = 128.0f / 255;
    }
    if (source == ST_SOURCE_BLACK)
        return;
    ST_UNROLL
    for (int i = 0; i < PAIRS; i++) {
        pairs[i].left = st_blank_luma(source, black, x, y + pair_row(i)) * (1.0f / 255);
        pairs[i].right = st_blank_luma(source, black, x + 1, y + pair_row(i)) * (1.0f / 255);
    }
}

/* Takes a thread's pairs of one band to the panorama's colours. */
template <variant Variant>
ST_DEVICE void colour(st_checker *checker, const tile_launch &launch, st_patch patch,
                      filter_words patch_filter, const demands &asked,
                      const correction (&shared)[SHARED_NODES], place at,
                      pixel_pair (&pairs)[PAIRS])
{
    const unsigned kind = launch.pictures[patch.source].colouring;
    const st_sample *offsets = nullptr;

    if (Variant == FILTERED && patch_filter.offsets && launch.tiles.values) {
        st_await_kernel_before();
        offsets = launch.tiles.values + patch_filter.offsets;
    }
    if (offsets || (Variant != PLAIN && kind == CURVED)) {
        tone<Variant>(checker, launch, patch, asked, shared, offsets, at, pairs);
    } else if (kind == CONVERTED) {
        const camera_colours camera = colours_of(launch, patch.source);

        ST_UNROLL
        for (int i = 0; i < PAIRS; i++)
            convert_pair(launch.colours, camera, pairs[i]);
    }
}

/* Blending */

/* A pair's weighted sums, in 1/256 level and in halves of words, which saves registers. */
struct pair_sum {
    uint32_t lumas, chromas; /* left and U in the lower halves */
};

/* Floats from 2^23 on are whole numbers, so the addition rounds, and leaves each product in the
 * lower half of its bits. */
ST_DEVICE uint32_t pack(float low, float low_weight, float high, float high_weight, float start)
{
    return st_pick_bytes(st_float_to_bits(fmaf(low, low_weight, 8388608.0f + start)),
                         st_float_to_bits(fmaf(high, high_weight, 8388608.0f + start)), 0x5410);
}

enum {
    WHOLE_LEVEL = 256,
    HALF_LEVEL = WHOLE_LEVEL / 2, /* each sum starts at this, so that cutting it off rounds */
};

ST_DEVICE pair_sum whole_pair(const pixel_pair &pair)
{
    const float one = 255 * WHOLE_LEVEL;
    const pair_sum sum = { pack(pair.left, one, pair.right, one, HALF_LEVEL),
                           pack(pair.u, one, pair.v, one, HALF_LEVEL) };

    return sum;
}

/* @weights are each quad's four, a byte each, row by row from the lowest. */
ST_DEVICE void add_weighted(pair_sum (&sums)[PAIRS], const pixel_pair (&pairs)[PAIRS],
                            const uint32_t (&weights)[QUADS])
{
    const float unit = 255.0f * WHOLE_LEVEL / ST_WEIGHT_ONE;

    ST_UNROLL
    for (int i = 0; i < PAIRS; i++) {
        const uint32_t own = weights[i / 2] >> 16 * (i % 2);
        const float left = uint8_t(own) * unit, right = uint8_t(own >> 8) * unit;

        sums[i].lumas += pack(pairs[i].left, left, pairs[i].right, right, 0);
        sums[i].chromas += pack(pairs[i].u, left, pairs[i].v, left, 0);
    }
}

ST_DEVICE st_patch load_patch(st_checker *checker, const tile_tables &tiles, uint32_t index)
{
    const st_tiles known = for_checks(tiles);

    return st_check_patch(checker, &known, index,
                          st_check_index(checker, ST_BAD_PATCH, index, tiles.patch_count)
                              ? st_load(tiles.patches + index)
                              : st_black_patch());
}

template <variant Variant>
ST_DEVICE filter_words load_filter(const st_checker *checker, const tile_tables &tiles,
                                   uint32_t index)
{
    return Variant == FILTERED && (!checker || (tiles.patch_filters && index < tiles.patch_count))
               ? st_load(reinterpret_cast<const filter_words *>(tiles.patch_filters) + index)
               : filter_words();
}

ST_DEVICE uint32_t load_weight_pair(st_checker *checker, const tile_tables &tiles,
                                    const uint16_t *pair)
{
    const int64_t byte = reinterpret_cast<const uint8_t *>(pair) - tiles.weights;

    return st_check_index(checker, ST_BAD_WEIGHTS, byte,
                          int64_t(tiles.weight_blocks) * ST_TILE_PIXELS)
               ? st_load(pair)
               : 0;
}

ST_DEVICE uint32_t load_weights(st_checker *checker, const tile_tables &tiles, st_patch patch,
                                int x, int y)
{
    const uint16_t *pairs = reinterpret_cast<const uint16_t *>(tiles.weights) +
                            size_t(patch.weights) * (ST_TILE_PIXELS / 2) +
                            (y * ST_TILE_WIDTH + x) / 2;

    st_check_pixel(checker, x, y);
    return load_weight_pair(checker, tiles, pairs) |
           load_weight_pair(checker, tiles, pairs + ST_TILE_WIDTH / 2) << 16;
}

/* Storing */

template <typename T>
ST_DEVICE void store_at(st_checker *checker, const st_image &image, int plane, unsigned row,
                        unsigned index, T value)
{
    uint32_t offset = row * image.layout.pitch[plane] + index * uint32_t(sizeof(T));

    if (st_check_store(checker, &image.layout, plane, row, offset, sizeof(T)))
        st_store(reinterpret_cast<T *>(image.planes[plane] + offset), value);
}

/* A quad's two @sums. @x and @y are in the panorama. */
template <st_format Format>
ST_DEVICE void store_quad(st_checker *checker, const st_image &panorama, unsigned x, unsigned y,
                          const pair_sum *sums)
{
    ST_UNROLL
    for (int row = 0; row < 2; row++) {
        st_check_pixel(checker, x % ST_TILE_WIDTH, y % ST_TILE_HEIGHT + row);
        if (Format == ST_FORMAT_UYVY)
            store_at(checker, panorama, 0, y + row, x / 2,
                     st_pick_bytes(sums[row].lumas, sums[row].chromas, 0x3715));
        else
            store_at(checker, panorama, 0, y + row, x / 2,
                     uint16_t(st_pick_bytes(sums[row].lumas, 0, 0x31)));
    }

    const uint32_t a = sums[0].chromas, b = sums[1].chromas;
    const uint32_t mean = (a & b) + ((a ^ b) >> 1 & 0x7fff7fff);
    st_check_pixel(checker, x % ST_TILE_WIDTH, y % ST_TILE_HEIGHT);
    if (Format == ST_FORMAT_NV12)
        store_at(checker, panorama, 1, y / 2, x / 2, uint16_t(st_pick_bytes(mean, 0, 0x31)));
    if (Format == ST_FORMAT_I420) {
        store_at(checker, panorama, 1, y / 2, x / 2, uint8_t(mean >> 8));
        store_at(checker, panorama, 2, y / 2, x / 2, uint8_t(mean >> 24));
    }
}

template <st_format Format>
ST_DEVICE void store(st_checker *checker, const st_image &panorama, int x, int y,
                     const pair_sum (&sums)[PAIRS])
{
    ST_UNROLL
    for (int i = 0; i < QUADS; i++)
        if (x < panorama.layout.width && y + i * QUAD_SPACING < panorama.layout.height)
            store_quad<Format>(checker, panorama, x, y + i * QUAD_SPACING, sums + 2 * i);
}

/* One tile */

/* What one warp composes of a tile. */
struct tile_part {
    unsigned left, top;          /* of the tile, in the panorama */
    unsigned first_row, end_row; /* within it */
};

ST_DEVICE place place_in_band(unsigned row)
{
    const unsigned lane = st_anew(threadIdx.x) % 32;
    const place at = { lane / 4 * 4 + lane % 2 * 2, row + (lane & 2) };

    return at;
}

/* The band at @row of a tile whose chain begins with @patch. */
template <variant Variant>
ST_DEVICE void blend_band(st_checker *checker, const tile_launch &launch, tile_part part,
                          unsigned row, st_patch patch, filter_words patch_filter,
                          correction (&shared)[SHARED_NODES], pair_sum (&sums)[PAIRS])
{
    const tile_tables &tiles = launch.tiles;
    uint32_t remainders[QUADS];

    ST_UNROLL
    for (int i = 0; i < PAIRS; i++) {
        sums[i].lumas = sums[i].chromas = 0x10001 * HALF_LEVEL;
        remainders[i / 2] = 0x01010101u * ST_WEIGHT_ONE;
    }
    for (;;) {
        const place at = place_in_band(row);
        uint32_t weights[QUADS];
        pixel_pair pairs[PAIRS] = {};

        ST_UNROLL
        for (int i = 0; i < QUADS; i++) {
            weights[i] = patch.next
                             ? load_weights(checker, tiles, patch, at.x, at.y + i * QUAD_SPACING)
                             : remainders[i];
            remainders[i] -= weights[i];
        }

        if (has_picture(launch, patch.source)) {
            demands asked = {};
            cell around = {};

            st_check_pixel(checker, at.x, at.y);
            check_filter(checker, tiles, patch_filter);

            /* A checker is shown the taps of no weight too, as the reference makes them. */
            if (weights[0] | weights[1] || checker)
                sample<Variant>(checker, launch, patch, patch_filter, at, false, around, pairs);
            if (Variant != PLAIN)
                asked = share_corrections(checker, launch, patch, row, row + BAND_ROWS, shared);
            colour<Variant>(checker, launch, patch, patch_filter, asked, shared, at, pairs);
            add_weighted(sums, pairs, weights);
        } else {
            draw_blank(patch.source, launch.black, part.left + at.x, part.top + at.y, pairs);
            add_weighted(sums, pairs, weights);
        }
        if (!patch.next)
            return;
        st_check_pixel(checker, at.x, at.y);
        patch_filter = load_filter<Variant>(checker, tiles, patch.next);
        patch = load_patch(checker, tiles, patch.next);
    }
}

/* A tile that shows one camera, whose bands share what they can. */
template <st_format Format, variant Variant>
ST_DEVICE void copy_bands(const tile_launch &launch, tile_part part, st_patch patch,
                          filter_words patch_filter, correction (&shared)[SHARED_NODES])
{
    demands asked = {};
    cell around = {};

    ST_NO_UNROLL
    for (unsigned row = part.first_row; row < part.end_row; row += BAND_ROWS) {
        const place at = place_in_band(row);
        const bool is_first = row == part.first_row;
        pixel_pair pairs[PAIRS];
        pair_sum sums[PAIRS];

        sample<Variant>(nullptr, launch, patch, patch_filter, at,
                        Variant == PLAIN && !is_first && patch.cell_shift == ST_MAX_CELL_SHIFT,
                        around, pairs);

        /* While the fetches are in flight. */
        if (Variant != PLAIN && is_first)
            asked = share_corrections(nullptr, launch, patch, part.first_row, part.end_row, shared);
        colour<Variant>(nullptr, launch, patch, patch_filter, asked, shared, at, pairs);
        ST_UNROLL
        for (int i = 0; i < PAIRS; i++)
            sums[i] = whole_pair(pairs[i]);
        store<Format>(nullptr, launch.panorama, part.left + at.x, part.top + at.y, sums);
    }
}

template <st_format Format, variant Variant>
ST_DEVICE void compose(st_checker *checker, const tile_launch &launch, unsigned column,
                       unsigned tile_row, unsigned first_row, unsigned end_row,
                       correction (&shared)[SHARED_NODES])
{
    const uint32_t tile = tile_row * launch.tiles.columns + column;
    const tile_part part = { column * ST_TILE_WIDTH, tile_row * ST_TILE_HEIGHT, first_row,
                             end_row };
    const st_tiles known = for_checks(launch.tiles);

    ST_NO_UNROLL
    for (unsigned row = first_row; row < end_row; row += BAND_ROWS) {
        const place at = place_in_band(row);
        pair_sum sums[PAIRS];

        st_check_tile(checker, &known, column, tile_row);
        st_check_pixel(checker, at.x, at.y);
        const st_patch patch = load_patch(checker, launch.tiles, tile);
        const filter_words patch_filter = load_filter<Variant>(checker, launch.tiles, tile);
        if (!checker && !patch.next && has_picture(launch, patch.source)) {
            copy_bands<Format, Variant>(launch, part, patch, patch_filter, shared);
            return;
        }
        if (!patch.next && patch.source == ST_SOURCE_BLACK) {
            ST_UNROLL
            for (int i = 0; i < PAIRS; i++) {
                sums[i].lumas = 0x10001 * WHOLE_LEVEL * uint32_t(launch.black);
                sums[i].chromas = 0x10001u * WHOLE_LEVEL * 128;
            }
        } else {
            blend_band<Variant>(checker, launch, part, row, patch, patch_filter, shared, sums);
        }
        store<Format>(checker, launch.panorama, part.left + at.x, part.top + place_in_band(row).y,
                      sums);
    }
}

/* The grid */

/* The grid's rows are the panorama's columns, from the first round to the one before it. */
ST_DEVICE unsigned column_in_turn(const tile_tables &tiles, unsigned turn)
{
    const unsigned column = turn + tiles.first_column, columns = tiles.columns;

    return column < columns ? column : column - columns;
}

/* The prefetchers of GROUP_COLUMNS columns share those of a later group. */
ST_DEVICE void prefetch(const tile_launch &launch, unsigned warp)
{
    const tile_tables &tiles = launch.tiles;
    const unsigned lane = threadIdx.x % 32;
    const unsigned group =
        (blockIdx.y % GROUP_COLUMNS * launch.schedule.prefetchers + blockIdx.x) * WARPS + warp;
    const int turn =
        (blockIdx.y / GROUP_COLUMNS + launch.schedule.lead) * GROUP_COLUMNS + lane % GROUP_COLUMNS;
    const int row = group * GROUP_ROWS + lane / GROUP_COLUMNS;

    prefetch_tiles(launch, turn < tiles.columns && row < tiles.rows
                               ? int(row * tiles.columns + column_in_turn(tiles, turn))
                               : -1);
}

/* For st_launch_kernel_early(). Unless the tables are warped, a patch needs the kernel before only
 * for what that has made of it, and waits only then. */
template <st_format Format, variant Variant, bool Checked>
ST_KERNEL(THREADS, Checked ? 1 : RESIDENT_BLOCKS(Variant))
stitch_tiles(const tile_launch launch)
{
    ST_SHARED correction shared[WARPS][SHARED_NODES];
    const tile_schedule schedule = launch.schedule;
    const unsigned warp = st_same_in_warp(threadIdx.x / 32), splits = schedule.splits_tiles;
    const unsigned tile_row = ((blockIdx.x - schedule.prefetchers) * WARPS + warp) >> splits;
    const unsigned first_row = (warp & splits) * BAND_ROWS;
    st_checker checks = st_checker();

    /* One of the last blocks waits in any case, so that kernels end in their order. */
    if (Checked || schedule.is_warped ||
        (blockIdx.x == 0 && int(blockIdx.y) == launch.tiles.columns - 1))
        st_await_kernel_before();
    st_admit_next_kernel();

    if (!Checked && blockIdx.x < schedule.prefetchers)
        prefetch(launch, warp);
    else if (int(tile_row) < launch.tiles.rows)
        compose<Format, Variant>(Checked ? &checks : nullptr, launch,
                                 column_in_turn(launch.tiles, blockIdx.y), tile_row, first_row,
                                 first_row + (ST_TILE_HEIGHT >> splits), shared[warp]);
    if (Checked)
        report(launch.violation, checks.first);
}

#ifndef __CUDACC_RTC__

enum {
    /* For each SM. Up to here the launch's last tiles count for more than the work that a tile's
     * bands share, and it ends before anything could be prefetched. */
    FEW_TILES = 72,

    LEAD_TILES = 32, /* for each SM: those that start in the time that prefetching takes */

    /* A smaller one, such as a Jetson's, would have lost the lines before they are read. */
    LARGE_CACHE = 24 << 20,
};

static inline tile_schedule schedule_of(const st_launch &launch, st_gpu_size gpu)
{
    const st_tiles &tiles = launch.tiles;
    const bool is_small = tiles.columns * tiles.rows <= FEW_TILES * gpu.multiprocessors;
    const int group_rows = GROUP_COLUMNS * WARPS * GROUP_ROWS;
    const int lead = LEAD_TILES * gpu.multiprocessors / (tiles.rows * GROUP_COLUMNS) + 1;
    const bool prefetches =
        !is_small && gpu.cache_bytes >= LARGE_CACHE && !launch.violation && lead <= UINT8_MAX;
    const tile_schedule schedule = {
        is_small,
        tiles.parallax.atlas.width > 0 || launch.is_steered,
        uint8_t(prefetches ? (tiles.rows + group_rows - 1) / group_rows : 0),
        uint8_t(lead),
    };

    return schedule;
}

static inline dim3 grid_of(const tile_launch &launch)
{
    const int warps = launch.tiles.rows << launch.schedule.splits_tiles;

    return dim3(launch.schedule.prefetchers + (warps + WARPS - 1) / WARPS, launch.tiles.columns);
}

#endif
