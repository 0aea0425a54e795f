/* The stitch as a CUDA kernel: reference.c's tiles. C++ only.
 *
 * Two warps compose a tile, so the threads of a warp walk the same patches. A block has two tiles,
 * one below the other, and blocks run down the panorama's columns: a camera on its side is then
 * read along its rows, and an upright one was measured to lose nothing. The four threads that a
 * texture unit serves together hold a square of quads: their taps then share cache lines whether
 * the camera is upright or on its side. */
#pragma once

#include "kernels/tone_device.h"

/* One patch. A thread draws a few quads of 2x2 pixels, one below the other. */

enum {
    QUADS = 2,        /* of one thread; four need 125 registers, and are slower */
    QUAD_SPACING = 4, /* rows from one to the next */
};

/* The tables that a kernel is compiled for, so that a plan pays only for what it has. */
enum variant {
    PLAIN,
    TONED,    /* some source goes through the tone curve */
    FILTERED, /* likewise perhaps, and there are filters */
};

/* Levels from 0 to 1. Each row's chroma is sampled at its left pixel, and takes its weight. */
struct quad {
    float luma[2][2];
    float u[2], v[2];
};

struct place {
    unsigned column, row; /* of a thread's tile */
    unsigned x, y;        /* the top left pixel of its first quad, within that tile */
};

/* One axis of a mesh cell: its top and bottom, mixed across to a quad's two columns. */
struct cell_axis {
    int32_t top[2], bottom[2];
};

struct cell {
    cell_axis x, y;
};

ST_DEVICE st_node load_node(st_checker *checker, const st_tiles &tiles, const st_node *address)
{
    if (!st_check_index(checker, ST_BAD_NODE, address - tiles.nodes, tiles.node_count))
        return st_node();

    const st_node node = st_load(address);
    return st_check_position(checker, node) ? node : st_node();
}

/* Within a mesh, the node at the top left of the cell that holds pixel @x, @y. */
ST_DEVICE unsigned cell_corner(int cell_shift, unsigned x, unsigned y)
{
    return (y >> cell_shift) * st_mesh_columns(cell_shift) + (x >> cell_shift);
}

/* A quad never straddles two cells. In a mesh with a node on every pixel, its pixels are the
 * cell's four corners, which a full step of sixteen sixteenths reaches. */
ST_DEVICE cell load_cell(st_checker *checker, const st_tiles &tiles, const st_node *mesh,
                         int cell_shift, unsigned x, unsigned y)
{
    const unsigned columns = st_mesh_columns(cell_shift);
    const st_node *corner = mesh + cell_corner(cell_shift, x, y);
    const st_node top_left = load_node(checker, tiles, corner);
    const st_node top_right = load_node(checker, tiles, corner + 1);
    const st_node bottom_left = load_node(checker, tiles, corner + columns);
    const st_node bottom_right = load_node(checker, tiles, corner + columns + 1);
    cell result;

    ST_UNROLL
    for (int column = 0; column < 2; column++) {
        int across = st_cell_sixteenths(x, cell_shift) + column * (16 >> cell_shift);

        result.x.top[column] = st_mesh_mix(top_left.x, top_right.x, across);
        result.y.top[column] = st_mesh_mix(top_left.y, top_right.y, across);
        result.x.bottom[column] = st_mesh_mix(bottom_left.x, bottom_right.x, across);
        result.y.bottom[column] = st_mesh_mix(bottom_left.y, bottom_right.y, across);
    }
    return result;
}

/* In cells of eight rows or more, every second quad shares the one before it. */
ST_DEVICE bool starts_cell(int i, int cell_shift)
{
    return i % 2 == 0 || cell_shift < 3;
}

/* How far @row of the quad at @y lies into its cell, in sixteenths. */
ST_DEVICE int row_sixteenths(int y, int row, int cell_shift)
{
    return st_cell_sixteenths(y, cell_shift) + row * (16 >> cell_shift);
}

ST_DEVICE st_node position_in(const cell &around, int column, int down)
{
    const st_node at = { st_mesh_finish(around.x.top[column], around.x.bottom[column], down),
                         st_mesh_finish(around.y.top[column], around.y.bottom[column], down) };

    return at;
}

/* One row of a quad, whose left pixel is @x, @y of the tile. */
template <st_format Format>
ST_DEVICE float4 fetch_pair(st_checker *checker, const st_source &source, st_node left,
                            st_node right, int x, int y)
{
    st_check_pixel(checker, x, y);
    const float left_luma = fetch_luma<Format>(checker, source, left);
    st_check_pixel(checker, x + 1, y);
    const float right_luma = fetch_luma<Format>(checker, source, right);
    st_check_pixel(checker, x, y);
    const float2 chroma = fetch_chroma<Format>(checker, source, left);

    return make_float4(left_luma, right_luma, chroma.x, chroma.y);
}

template <st_format Format>
ST_DEVICE void sample(st_checker *checker, const st_tiles &tiles, const st_source &source,
                      st_patch patch, place at, quad (&quads)[QUADS])
{
    cell around;

    ST_UNROLL
    for (int i = 0; i < QUADS; i++) {
        const int y = at.y + i * QUAD_SPACING;

        st_check_pixel(checker, at.x, y);
        if (starts_cell(i, patch.cell_shift))
            around = load_cell(checker, tiles, tiles.nodes + patch.mesh, patch.cell_shift, at.x, y);

        ST_UNROLL
        for (int row = 0; row < 2; row++) {
            const int down = row_sixteenths(y, row, patch.cell_shift);
            const float4 pair = fetch_pair<Format>(checker, source, position_in(around, 0, down),
                                                   position_in(around, 1, down), at.x, y + row);

            quads[i].luma[row][0] = pair.x;
            quads[i].luma[row][1] = pair.y;
            quads[i].u[row] = pair.z;
            quads[i].v[row] = pair.w;
        }
    }
}

/* Adds all the taps of one quad, whose top left pixel is @x, @y of the tile. */
template <st_format Format>
ST_DEVICE void filter_quad(st_checker *checker, const st_source &source, const cell &around,
                           int cell_shift, st_patch_filter patch_filter, int x, int y, quad &sum)
{
    const int across = patch_filter.more_across + 1, down = patch_filter.more_down + 1;
    const float share = st_reciprocal(st_tap_total(across) * st_tap_total(down));

    ST_NO_UNROLL
    for (int j = 0; j < down; j++) {
        ST_NO_UNROLL
        for (int i = 0; i < across; i++) {
            const st_node shift = st_tap_position(st_node(), patch_filter.tap_step,
                                                  st_tap_place(i, across), st_tap_place(j, down));
            const float weight = st_tap_weight(i, across) * st_tap_weight(j, down) * share;

            ST_UNROLL
            for (int row = 0; row < 2; row++) {
                const int sixteenths = row_sixteenths(y, row, cell_shift);
                const float4 pair = fetch_pair<Format>(
                    checker, source, st_node_plus(position_in(around, 0, sixteenths), shift),
                    st_node_plus(position_in(around, 1, sixteenths), shift), x, y + row);

                sum.luma[row][0] = fmaf(pair.x, weight, sum.luma[row][0]);
                sum.luma[row][1] = fmaf(pair.y, weight, sum.luma[row][1]);
                sum.u[row] = fmaf(pair.z, weight, sum.u[row]);
                sum.v[row] = fmaf(pair.w, weight, sum.v[row]);
            }
        }
    }
}

template <st_format Format>
ST_DEVICE void filter(st_checker *checker, const st_tiles &tiles, const st_source &source,
                      st_patch patch, st_patch_filter patch_filter, place at, quad (&quads)[QUADS])
{
    cell around;

    ST_UNROLL
    for (int i = 0; i < QUADS; i++) {
        const int y = at.y + i * QUAD_SPACING;

        st_check_pixel(checker, at.x, y);
        if (starts_cell(i, patch.cell_shift))
            around = load_cell(checker, tiles, tiles.nodes + patch.mesh, patch.cell_shift, at.x, y);
        quads[i] = quad();
        filter_quad<Format>(checker, source, around, patch.cell_shift, patch_filter, at.x, y,
                            quads[i]);
    }
}

/* A checked kernel is too large to hold both ways, and a filter of one tap is the same. */
template <st_format Format, variant Variant>
ST_DEVICE void fetch_quads(st_checker *checker, const st_tiles &tiles, const st_source &source,
                           st_patch patch, st_patch_filter patch_filter, place at,
                           quad (&quads)[QUADS])
{
    if (Variant == FILTERED && (checker || patch_filter.more_across || patch_filter.more_down))
        filter<Format>(checker, tiles, source, patch, patch_filter, at, quads);
    else
        sample<Format>(checker, tiles, source, patch, at, quads);
}

ST_DEVICE void convert(const st_source &source, int black, quad &pixels)
{
    ST_UNROLL
    for (int row = 0; row < 2; row++) {
        const float left = from_black(source, pixels.luma[row][0]);
        const float right = from_black(source, pixels.luma[row][1]);
        const float u = from_neutral(pixels.u[row]), v = from_neutral(pixels.v[row]);

        pixels.luma[row][0] = convert_channel(source, 0, left, u, v, black);
        pixels.luma[row][1] = convert_channel(source, 0, right, u, v, black);
        pixels.u[row] = convert_channel(source, 1, left, u, v, black);
        pixels.v[row] = convert_channel(source, 2, left, u, v, black);
    }
}

/* The correction down a thread's left column, within one cell: at the thread's first row, and its
 * change from row to row. */
struct ramp {
    correction first, step;
    float brighter, brighter_step; /* the right column's offsets than the left's */
};

ST_DEVICE void add_scaled(correction &sum, const correction &term, float factor)
{
    sum.shading = fmaf(term.shading, factor, sum.shading);
    ST_UNROLL
    for (int c = 0; c < 3; c++)
        sum.offset[c] = fmaf(term.offset[c], factor, sum.offset[c]);
}

ST_DEVICE correction load_correction(st_checker *checker, const st_tiles &tiles,
                                     const st_local *local, uint32_t mesh, unsigned index)
{
    if (!st_check_index(checker, ST_BAD_NODE, int64_t(mesh) + index, tiles.node_count))
        return correction();

    correction result = shaded(tiles.shading_gains ? st_load(tiles.shading_gains + mesh + index)
                                                   : int16_t(ST_SHADING_ONE));
    if (local)
        add_local(local, st_load(tiles.nodes + mesh + index), result);
    return result;
}

/* @local, or null if it does nothing to the cell whose top left node is @corner. */
ST_DEVICE const st_local *local_for_cell(st_checker *checker, const st_tiles &tiles,
                                         const st_local *local, const st_node *corner,
                                         int cell_shift)
{
    if (!local)
        return nullptr;

    st_node low = load_node(checker, tiles, corner), high = low;

    ST_UNROLL
    for (int i = 1; i < 4; i++) {
        const st_node node =
            load_node(checker, tiles, corner + i / 2 * st_mesh_columns(cell_shift) + i % 2);

        low.x = node.x < low.x ? node.x : low.x;
        low.y = node.y < low.y ? node.y : low.y;
        high.x = node.x > high.x ? node.x : high.x;
        high.y = node.y > high.y ? node.y : high.y;
    }
    return st_local_bears_on(local, low, high) ? local : nullptr;
}

/* In the cell of the quad that lies @below the thread's first. */
ST_DEVICE ramp load_ramp(st_checker *checker, const st_launch &launch, st_patch patch, place at,
                         int below)
{
    const st_tiles &tiles = launch.tiles;
    const int shift = patch.cell_shift;
    const unsigned corner = cell_corner(shift, at.x, at.y + below);
    ramp result = {};

    st_check_pixel(checker, at.x, at.y + below);
    const st_local *local = local_for_cell(checker, tiles, st_launch_local(&launch, patch.source),
                                           tiles.nodes + patch.mesh + corner, shift);
    if (!tiles.shading_gains && !local) {
        result.first.shading = 1;
        return result;
    }

    const float per_row = (16 >> shift) * (1.0f / 16);
    const float across = st_cell_sixteenths(at.x, shift) * (1.0f / 16);
    const float down = fmaf(-below, per_row, st_cell_sixteenths(at.y + below, shift) * (1.0f / 16));

    ST_NO_UNROLL
    for (int i = 0; i < 4; i++) {
        const correction node = load_correction(checker, tiles, local, patch.mesh,
                                                corner + i / 2 * st_mesh_columns(shift) + i % 2);
        const float share = i % 2 ? across : 1 - across;

        add_scaled(result.first, node, share * (i / 2 ? down : 1 - down));
        add_scaled(result.step, node, share * (i / 2 ? per_row : -per_row));
    }
    return result;
}

/* One channel of a cell of offsets, at pixel column @x: its value at the thread's first row, and
 * its change from row to row. */
ST_DEVICE float2 offset_column(int top_left, int top_right, int bottom_left, int bottom_right,
                               unsigned x, unsigned y)
{
    const int across = st_cell_sixteenths(x, ST_OFFSET_SHIFT);
    const int top = st_mesh_mix(st_limited_offset(top_left), st_limited_offset(top_right), across);
    const int bottom =
        st_mesh_mix(st_limited_offset(bottom_left), st_limited_offset(bottom_right), across);
    const float unit = 1.0f / (16 * ST_WHITE);
    const float step = (bottom - top) * (unit / (1 << ST_OFFSET_SHIFT));

    return make_float2(fmaf(step, y % (1 << ST_OFFSET_SHIFT), top * unit), step);
}

ST_DEVICE void add_offset(const st_coding &m, float left, float right, float u, float v,
                          correction &sum, float &brighter)
{
    const float unit = 1.0f / (1 << ST_OFFSET_TO_RGB_BITS);
    float tints[3];

    find_tints(m, unit, u, v, tints);
    ST_UNROLL
    for (int c = 0; c < 3; c++)
        sum.offset[c] += fmaf(left, m.luma * unit, tints[c]);
    brighter = (right - left) * (m.luma * unit);
}

ST_DEVICE void add_offsets(const st_coding &m, const st_sample *mesh, place at, ramp &sum)
{
    static_assert(QUADS * QUAD_SPACING == 1 << ST_OFFSET_SHIFT, "a thread's quads share one cell");
    const st_sample *top = mesh + cell_corner(ST_OFFSET_SHIFT, at.x, at.y);
    const st_sample *bottom = top + st_mesh_columns(ST_OFFSET_SHIFT);
    const st_sample a = st_load(top), b = st_load(top + 1);
    const st_sample c = st_load(bottom), d = st_load(bottom + 1);
    const float2 left = offset_column(a.y, b.y, c.y, d.y, at.x, at.y);
    const float2 right = offset_column(a.y, b.y, c.y, d.y, at.x + 1, at.y);
    const float2 u = offset_column(a.u, b.u, c.u, d.u, at.x, at.y);
    const float2 v = offset_column(a.v, b.v, c.v, d.v, at.x, at.y);

    add_offset(m, left.x, right.x, u.x, v.x, sum.first, sum.brighter);
    add_offset(m, left.y, right.y, u.y, v.y, sum.step, sum.brighter_step);
}

/* @offsets may be null. */
ST_DEVICE void tone(st_checker *checker, const st_launch &launch, st_patch patch,
                    const st_sample *offsets, place at, quad (&quads)[QUADS])
{
    const st_source &source = launch.sources[patch.source];
    ramp column;

    ST_UNROLL
    for (int i = 0; i < QUADS; i++) {
        if (starts_cell(i, patch.cell_shift)) {
            column = load_ramp(checker, launch, patch, at, i * QUAD_SPACING);
            if (offsets)
                add_offsets(launch.coding, offsets, at, column);
        }
        ST_UNROLL
        for (int row = 0; row < 2; row++) {
            const float below = i * QUAD_SPACING + row;
            correction by = column.first;

            add_scaled(by, column.step, below);
            tone_pair(launch, source, by, fmaf(column.brighter_step, below, column.brighter),
                      quads[i].luma[row][0], quads[i].luma[row][1], quads[i].u[row],
                      quads[i].v[row]);
        }
    }
}

template <variant Variant>
ST_DEVICE void draw_picture(st_checker *checker, const st_launch &launch, st_patch patch,
                            st_patch_filter patch_filter, place at, quad (&quads)[QUADS])
{
    const st_tiles &tiles = launch.tiles;
    const st_source &source = launch.sources[patch.source];
    const st_format format = source.image.layout.format;

    st_check_pixel(checker, at.x, at.y);
    patch_filter = st_check_filter(checker, &tiles, patch_filter);
    if (format == ST_FORMAT_UYVY)
        fetch_quads<ST_FORMAT_UYVY, Variant>(checker, tiles, source, patch, patch_filter, at,
                                             quads);
    else if (format == ST_FORMAT_YUY2)
        fetch_quads<ST_FORMAT_YUY2, Variant>(checker, tiles, source, patch, patch_filter, at,
                                             quads);
    else if (format == ST_FORMAT_NV12)
        fetch_quads<ST_FORMAT_NV12, Variant>(checker, tiles, source, patch, patch_filter, at,
                                             quads);
    else
        fetch_quads<ST_FORMAT_I420, Variant>(checker, tiles, source, patch, patch_filter, at,
                                             quads);

    const bool has_offsets =
        Variant == FILTERED && st_patch_filter_has_offsets(&tiles, patch_filter);
    if (has_offsets || (Variant != PLAIN && st_camera_is_toned(&launch, patch.source))) {
        tone(checker, launch, patch,
             has_offsets ? tiles.pyramid.values + patch_filter.offsets : nullptr, at, quads);
    } else if (source.converts) {
        ST_UNROLL
        for (int i = 0; i < QUADS; i++)
            convert(source, launch.black, quads[i]);
    }
}

/* @x and @y are in the panorama. */
ST_DEVICE void draw_blank(int source, int black, int x, int y, quad &pixels)
{
    ST_UNROLL
    for (int row = 0; row < 2; row++) {
        pixels.luma[row][0] = st_blank_luma(source, black, x, y + row) * (1.0f / 255);
        pixels.luma[row][1] = st_blank_luma(source, black, x + 1, y + row) * (1.0f / 255);
        pixels.u[row] = pixels.v[row] = 128.0f / 255;
    }
}

template <variant Variant>
ST_DEVICE void draw_patch(st_checker *checker, const st_launch &launch, st_patch patch,
                          st_patch_filter patch_filter, place at, quad (&quads)[QUADS])
{
    if (st_patch_has_picture(&launch, patch.source)) {
        draw_picture<Variant>(checker, launch, patch, patch_filter, at, quads);
        return;
    }
    ST_UNROLL
    for (int i = 0; i < QUADS; i++)
        draw_blank(patch.source, launch.black, at.column * ST_TILE_WIDTH + at.x,
                   at.row * ST_TILE_HEIGHT + at.y + i * QUAD_SPACING, quads[i]);
}

/* One tile */

enum {
    TILE_THREADS = ST_TILE_PIXELS / (4 * QUADS),
    BLOCK_TILES = 2,
    THREADS = BLOCK_TILES * TILE_THREADS,
};

/* How many blocks an SM must have room for. Nine leave a thread 56 registers, which was measured
 * to pay on Hopper, and the tone curve needs 80 there. The compilers for a TX2
 * need up to 80 and 128. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900
#define RESIDENT_BLOCKS(kind) ((kind) == PLAIN ? 9 : 6)
#else
#define RESIDENT_BLOCKS(kind) ((kind) == PLAIN ? 6 : 4)
#endif

ST_DEVICE place thread_place(const st_tiles &tiles)
{
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x % TILE_THREADS / 32;
    const unsigned column = blockIdx.y + tiles.first_column, columns = tiles.columns;
    const place result = { column < columns ? column : column - columns,
                           blockIdx.x * BLOCK_TILES + st_same_in_warp(threadIdx.x / TILE_THREADS),
                           lane / 4 * 4 + lane % 2 * 2, warp * QUADS * QUAD_SPACING + (lane & 2) };

    return result;
}

ST_DEVICE st_patch load_patch(st_checker *checker, const st_tiles &tiles, uint32_t index)
{
    return st_check_index(checker, ST_BAD_PATCH, index, tiles.patch_count)
               ? st_load(tiles.patches + index)
               : st_black_patch();
}

template <variant Variant>
ST_DEVICE st_patch_filter load_filter(st_checker *checker, const st_tiles &tiles, uint32_t index)
{
    return Variant == FILTERED && tiles.patch_filters &&
                   st_check_index(checker, ST_BAD_PATCH, index, tiles.patch_count)
               ? st_load(tiles.patch_filters + index)
               : st_patch_filter();
}

ST_DEVICE uint32_t load_weight_pair(st_checker *checker, const st_tiles &tiles,
                                    const uint16_t *pair)
{
    const int64_t byte = reinterpret_cast<const uint8_t *>(pair) - tiles.weights;

    return st_check_index(checker, ST_BAD_WEIGHTS, byte,
                          int64_t(tiles.weight_blocks) * ST_TILE_PIXELS)
               ? st_load(pair)
               : 0;
}

/* A quad's four weights, a byte each, row by row from the lowest. */
ST_DEVICE uint32_t load_weights(st_checker *checker, const st_tiles &tiles, st_patch patch, int x,
                                int y)
{
    const uint16_t *pairs = reinterpret_cast<const uint16_t *>(tiles.weights) +
                            size_t(patch.weights) * (ST_TILE_PIXELS / 2) +
                            (y * ST_TILE_WIDTH + x) / 2;

    st_check_pixel(checker, x, y);
    return load_weight_pair(checker, tiles, pairs) |
           load_weight_pair(checker, tiles, pairs + ST_TILE_WIDTH / 2) << 16;
}

ST_DEVICE void add_weighted(quad &sum, const quad &pixels, uint32_t weights)
{
    ST_UNROLL
    for (int row = 0; row < 2; row++, weights >>= 16) {
        const float left = (weights & 0xff) * (1.0f / ST_WEIGHT_ONE);
        const float right = (weights >> 8 & 0xff) * (1.0f / ST_WEIGHT_ONE);

        sum.luma[row][0] = fmaf(pixels.luma[row][0], left, sum.luma[row][0]);
        sum.luma[row][1] = fmaf(pixels.luma[row][1], right, sum.luma[row][1]);
        sum.u[row] = fmaf(pixels.u[row], left, sum.u[row]);
        sum.v[row] = fmaf(pixels.v[row], left, sum.v[row]);
    }
}

template <variant Variant>
ST_DEVICE void blend(st_checker *checker, const st_launch &launch, st_patch patch,
                     st_patch_filter patch_filter, place at, quad (&sums)[QUADS])
{
    uint32_t remainder[QUADS];

    ST_UNROLL
    for (int i = 0; i < QUADS; i++) {
        sums[i] = quad();
        remainder[i] = 0x01010101u * ST_WEIGHT_ONE;
    }
    for (;;) {
        /* Asked for first, so that it arrives while the textures are being fetched. */
        const st_patch next = load_patch(checker, launch.tiles, patch.next);
        uint32_t weights[QUADS], any_weight = 0;

        ST_UNROLL
        for (int i = 0; i < QUADS; i++) {
            weights[i] = patch.next ? load_weights(checker, launch.tiles, patch, at.x,
                                                   at.y + i * QUAD_SPACING)
                                    : remainder[i];
            any_weight |= weights[i];
        }

        /* A checker is shown the taps of no weight too, as the reference makes them. */
        quad quads[QUADS] = {};
        if (any_weight || checker)
            draw_patch<Variant>(checker, launch, patch, patch_filter, at, quads);

        ST_UNROLL
        for (int i = 0; i < QUADS; i++) {
            add_weighted(sums[i], quads[i], weights[i]);
            remainder[i] -= weights[i];
        }
        if (!patch.next)
            return;
        st_check_pixel(checker, at.x, at.y);
        patch_filter = load_filter<Variant>(checker, launch.tiles, patch.next);
        patch = st_check_patch(checker, &launch.tiles, patch.next, next);
    }
}

/* Floats from 2^23 on are whole numbers, so the addition rounds, and leaves the level in the low
 * byte. The other bits are shifted out or cut off by whoever packs it. */
ST_DEVICE uint32_t level_bits(float level)
{
    return st_float_to_bits(fmaf(level, 255.0f, 8388608.0f));
}

ST_DEVICE uint16_t pack(float first, float second)
{
    return uint16_t(level_bits(first) + (level_bits(second) << 8));
}

template <typename T>
ST_DEVICE void store_at(st_checker *checker, const st_image &image, int plane, unsigned row,
                        unsigned index, T value)
{
    uint32_t offset = row * image.layout.pitch[plane] + index * uint32_t(sizeof(T));

    if (st_check_store(checker, &image.layout, plane, row, offset, sizeof(T)))
        st_store(reinterpret_cast<T *>(image.planes[plane] + offset), value);
}

/* @x and @y are in the panorama. */
template <st_format Format>
ST_DEVICE void store(st_checker *checker, const st_image &panorama, unsigned x, unsigned y,
                     const quad &pixels)
{
    ST_UNROLL
    for (int row = 0; row < 2; row++) {
        const float left = pixels.luma[row][0], right = pixels.luma[row][1];

        st_check_pixel(checker, x % ST_TILE_WIDTH, y % ST_TILE_HEIGHT + row);
        if (Format == ST_FORMAT_UYVY)
            store_at(checker, panorama, 0, y + row, x / 2,
                     pack(pixels.u[row], left) | uint32_t(pack(pixels.v[row], right)) << 16);
        else
            store_at(checker, panorama, 0, y + row, x / 2, pack(left, right));
    }

    const float u = (pixels.u[0] + pixels.u[1]) / 2, v = (pixels.v[0] + pixels.v[1]) / 2;
    st_check_pixel(checker, x % ST_TILE_WIDTH, y % ST_TILE_HEIGHT);
    if (Format == ST_FORMAT_NV12)
        store_at(checker, panorama, 1, y / 2, x / 2, pack(u, v));
    if (Format == ST_FORMAT_I420) {
        store_at(checker, panorama, 1, y / 2, x / 2, uint8_t(level_bits(u)));
        store_at(checker, panorama, 2, y / 2, x / 2, uint8_t(level_bits(v)));
    }
}

template <st_format Format, variant Variant, bool Checked>
ST_KERNEL(THREADS, Checked ? 1 : RESIDENT_BLOCKS(Variant))
stitch_tiles(const st_launch launch)
{
    const place at = thread_place(launch.tiles);
    const uint32_t tile = at.row * launch.tiles.columns + at.column;
    st_checker checks = st_checker(), *const checker = Checked ? &checks : nullptr;
    quad quads[QUADS];

    if (int(at.row) >= launch.tiles.rows)
        return;
    st_check_tile(checker, &launch.tiles, at.column, at.row);
    st_check_pixel(checker, at.x, at.y);
    const st_patch first =
        st_check_patch(checker, &launch.tiles, tile, load_patch(checker, launch.tiles, tile));
    const st_patch_filter patch_filter = load_filter<Variant>(checker, launch.tiles, tile);
    if (first.next)
        blend<Variant>(checker, launch, first, patch_filter, at, quads);
    else
        draw_patch<Variant>(checker, launch, first, patch_filter, at, quads);

    ST_UNROLL
    for (int i = 0; i < QUADS; i++) {
        const int x = at.column * ST_TILE_WIDTH + at.x;
        const int y = at.row * ST_TILE_HEIGHT + at.y + i * QUAD_SPACING;

        if (x < launch.panorama.layout.width && y < launch.panorama.layout.height)
            store<Format>(checker, launch.panorama, x, y, quads[i]);
    }
    if (Checked)
        report(launch.violation, checks.first);
}
