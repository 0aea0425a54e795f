/* Shrinking as a CUDA kernel, equal to the reference bit for bit. C++ only.
 *
 * A block of threads loads one window into shared memory, and filters it there. A word holds two
 * sums of 16 bits, so one multiplication serves both. */
#pragma once

#include "kernels/pixel_device.h"
#include "kernels/shrink_marks.h"

enum {
    SHRINK_THREADS = 256,

    RUN_PAIRS = 4, /* that are loaded at once */
    WINDOW_RUNS = ST_SHRINK_WINDOW_PAIRS / RUN_PAIRS,
    LOADED_ROWS = 4, /* by one thread, so that its loads are in flight together */
    DOWN_ROWS = 2,   /* of one phase, that a thread filters down with the same weights */
    ACROSS_ROWS = 4, /* likewise across */

    /* A sum starts here, so that none is negative and borrows from the one beside it. */
    SUM_ZERO = 1 << 14,
    SUMS_START = 0x10001 * (SUM_ZERO + (1 << (ST_SHRINK_BITS - 1))),
};

/* That an SM must have room for. A TX2's has shared memory for two. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900
#define SHRINK_BLOCKS 5
#else
#define SHRINK_BLOCKS 2
#endif

/* Selectors for st_pick_bytes(). */
enum {
    SWAPPED_BYTES = 0x2301,
    ZIPPED_LOW = 0x5140,
    ZIPPED_HIGH = 0x7362,
    ZIPPED_ODD = 0x7351,
    /* These take zeros from the second word. */
    ODD_BYTES = 0x4341,
    SECOND_BYTE = 0x4441,
};

struct shrink_source {
    st_image image; /* no planes if the camera is absent */
    uint64_t textures[ST_MAX_PLANES];
    uint8_t site_x, site_y;
    bool is_array; /* only its textures can read it */
};

struct shrinking {
    st_shrink shrink;
    uint8_t *pixels; /* of the shrunk picture */
    uint8_t *marks;  /* may be null */
    uint32_t pitch;
    st_violation *violation;
    shrink_source sources[ST_MAX_CAMERAS];
};

/* UYVY, from the lowest byte up. */
struct ST_ALIGNED(16) pair_run {
    uint32_t pairs[RUN_PAIRS];
};

/* Loading */

struct ST_ALIGNED(8) two_words {
    uint32_t words[2];
};

template <typename T>
ST_DEVICE T load_in_plane(const st_image &image, int plane, int byte, int y)
{
    return st_load(reinterpret_cast<const T *>(image.planes[plane] + unsigned(byte) +
                                               uint64_t(unsigned(y)) * image.layout.pitch[plane]));
}

/* U and V in turn. */
ST_DEVICE two_words load_chroma_run(const st_image &image, int x, int row)
{
    if (image.layout.format == ST_FORMAT_NV12)
        return load_in_plane<two_words>(image, 1, x, row);

    const uint32_t u = load_in_plane<uint32_t>(image, 1, x / 2, row);
    const uint32_t v = load_in_plane<uint32_t>(image, 2, x / 2, row);
    const two_words both = { { st_pick_bytes(u, v, ZIPPED_LOW),
                               st_pick_bytes(u, v, ZIPPED_HIGH) } };
    return both;
}

/* Of each byte, rounded up. */
ST_DEVICE uint32_t mean_bytes(uint32_t a, uint32_t b)
{
    return (a | b) - ((a ^ b) >> 1 & 0x7f7f7f7f);
}

/* The run lies in the picture. */
ST_DEVICE pair_run load_planar_run(const shrink_source &source, int x, int y)
{
    const st_image &image = source.image;
    const two_words luma = load_in_plane<two_words>(image, 0, x, y);
    const two_words upper =
        load_chroma_run(image, x, st_chroma_row(y, image.layout.height, source.site_y, false));
    const two_words lower =
        load_chroma_run(image, x, st_chroma_row(y, image.layout.height, source.site_y, true));
    pair_run run;

    ST_UNROLL
    for (int i = 0; i < RUN_PAIRS; i++)
        run.pairs[i] = st_pick_bytes(mean_bytes(upper.words[i / 2], lower.words[i / 2]),
                                     luma.words[i / 2], i % 2 ? ZIPPED_HIGH : ZIPPED_LOW);
    return run;
}

ST_DEVICE uint32_t byte_of(float level)
{
    return st_float_to_bits(fmaf(level, 255.0f, 8388608.0f)) & 0xff;
}

/* U and V, in their places in a pair. */
ST_DEVICE uint32_t fetch_planar_chroma(const shrink_source &source, float x, int row)
{
    const float y = row + 0.5f;
    const float2 both = source.image.layout.format == ST_FORMAT_NV12
                            ? st_texture<float2>(source.textures[1], x, y)
                            : make_float2(st_texture<float>(source.textures[1], x, y),
                                          st_texture<float>(source.textures[2], x, y));

    return byte_of(both.x) | byte_of(both.y) << 16;
}

/* By the textures, which clamp. Only @row lies in the picture for sure. */
ST_DEVICE uint32_t fetch_whole_pair(const shrink_source &source, int x, int row)
{
    const st_layout &layout = source.image.layout;
    const float left = x + 0.5f, right = x + 1.5f, pair = (x >> 1) + 0.5f, y = row + 0.5f;

    if (layout.format == ST_FORMAT_NV12 || layout.format == ST_FORMAT_I420) {
        const int upper = st_chroma_row(row, layout.height, source.site_y, false);
        const int lower = st_chroma_row(row, layout.height, source.site_y, true);
        uint32_t chroma = fetch_planar_chroma(source, pair, upper);

        if (lower != upper)
            chroma = mean_bytes(chroma, fetch_planar_chroma(source, pair, lower));
        return chroma | byte_of(st_texture<float>(source.textures[0], left, y)) << 8 |
               byte_of(st_texture<float>(source.textures[0], right, y)) << 24;
    }

    const float2 a = st_texture<float2>(source.textures[0], left, y);
    const float2 b = st_texture<float2>(source.textures[0], right, y);
    const float4 c = st_texture<float4>(source.textures[1], pair, y);
    return layout.format == ST_FORMAT_UYVY
               ? byte_of(c.x) | byte_of(a.y) << 8 | byte_of(c.z) << 16 | byte_of(b.y) << 24
               : byte_of(c.y) | byte_of(a.x) << 8 | byte_of(c.w) << 16 | byte_of(b.x) << 24;
}

/* The runs from pixel @x, @top downwards, into rows of a window. */
ST_DEVICE void load_runs(const shrink_source &source, int x, int top, pair_run *out)
{
    const st_layout &layout = source.image.layout;
    const int last = layout.height - 1;

    if (source.is_array || x < 0 || x + 2 * RUN_PAIRS > layout.width) {
        /* Beyond an edge, a row's pairs are all the same. */
        const bool is_outside = x < 0 || x >= layout.width;

        ST_NO_UNROLL
        for (int i = 0; i < (is_outside ? 1 : RUN_PAIRS); i++) {
            ST_NO_UNROLL
            for (int row = 0; row < LOADED_ROWS; row++) {
                const uint32_t pair =
                    fetch_whole_pair(source, x + 2 * i, st_clamp(top + row, 0, last));
                const pair_run same = { { pair, pair, pair, pair } };

                if (is_outside)
                    out[row * WINDOW_RUNS] = same;
                else
                    out[row * WINDOW_RUNS].pairs[i] = pair;
            }
        }
    } else if (layout.format == ST_FORMAT_NV12 || layout.format == ST_FORMAT_I420) {
        ST_UNROLL
        for (int row = 0; row < LOADED_ROWS; row++)
            out[row * WINDOW_RUNS] = load_planar_run(source, x, st_clamp(top + row, 0, last));
    } else {
        const uint32_t order = layout.format == ST_FORMAT_YUY2 ? SWAPPED_BYTES : 0x3210;

        ST_UNROLL
        for (int row = 0; row < LOADED_ROWS; row++) {
            pair_run run =
                load_in_plane<pair_run>(source.image, 0, 2 * x, st_clamp(top + row, 0, last));

            ST_UNROLL
            for (int i = 0; i < RUN_PAIRS; i++)
                run.pairs[i] = st_pick_bytes(run.pairs[i], 0, order);
            out[row * WINDOW_RUNS] = run;
        }
    }
}

/* Filtering. Sums wrap, which leaves both halves right in the end. */

/* For the words of two sums. */
struct ST_ALIGNED(16) pair_factors {
    uint32_t from_left, from_right, chroma, unused;
};

/* Taps are taken two at a time, so a filter may read one more, at no weight. */
struct shrink_memory {
    pair_run window[(ST_SHRINK_WINDOW_ROWS + 1) * WINDOW_RUNS];
    pair_run rows[ST_SHRINK_HEIGHT * WINDOW_RUNS]; /* filtered down */
    two_words down[ST_SHRINK_PHASES][ST_MAX_SHRINK_ROWS / 2];
    pair_factors across[ST_MAX_SHRINK_PAIRS][ST_SHRINK_PHASES];
};

ST_DEVICE void load_factors(const st_shrink_filter *across, const st_shrink_filter *down, int rows,
                            bool is_centred, shrink_memory &memory)
{
    ST_FOR_GRID (phase, ST_SHRINK_PHASES, i, ST_MAX_SHRINK_ROWS) {
        const int8_t weight = st_load(&down->down[phase][i]);

        memory.down[phase][i / 2].words[i % 2] = i < rows ? uint32_t(weight) : 0;
        if (i < ST_MAX_SHRINK_PAIRS) {
            const st_pair_weights own = st_load(&across->across[phase][i]);
            const pair_factors factors = { uint32_t(own.left[0] + own.right[0] * 0x10000),
                                           uint32_t(own.left[1] + own.right[1] * 0x10000),
                                           uint32_t(is_centred ? own.chroma[1] : own.chroma[0]),
                                           0 };

            memory.across[i][phase] = factors;
        }
    }
}

/* From the sums of U and V, and those of the lumas. The shift leaves each level in an odd byte. */
ST_DEVICE uint32_t round_to_pair(uint32_t chroma, uint32_t luma)
{
    const uint32_t low = 0x10001 * SUM_ZERO, high = 0x10001 * (2 * SUM_ZERO - 1);

    return st_pick_bytes(st_clamp_halves(chroma, low, high) << (8 - ST_SHRINK_BITS),
                         st_clamp_halves(luma, low, high) << (8 - ST_SHRINK_BITS), ZIPPED_ODD);
}

/* The sum of whole pairs, less that of their lumas, is that of their chroma. */
struct run_sums {
    pair_run whole, luma;
};

ST_DEVICE void add_run(run_sums &sums, pair_run run, uint32_t weight)
{
    ST_UNROLL
    for (int i = 0; i < RUN_PAIRS; i++) {
        sums.whole.pairs[i] += run.pairs[i] * weight;
        sums.luma.pairs[i] += st_pick_bytes(run.pairs[i], 0, ODD_BYTES) * weight;
    }
}

/* One run of rows that lie a @period apart in the window, and so two apart in @out. The loops here
 * and below are unrolled whole, and left early: that spares them all arithmetic on addresses. */
ST_DEVICE void filter_runs_down(const pair_run *in, int period, const two_words *weights, int rows,
                                pair_run *out)
{
    const uint32_t whole = uint32_t(SUMS_START) * 0x101, luma = SUMS_START;
    const run_sums start = { { { whole, whole, whole, whole } }, { { luma, luma, luma, luma } } };
    run_sums sums[DOWN_ROWS] = { start, start };

    ST_UNROLL
    for (int row = 0; row < ST_MAX_SHRINK_ROWS; row += 2) {
        if (row >= rows)
            break;

        const two_words by = weights[row / 2];
        ST_UNROLL
        for (int i = 0; i < 2 * DOWN_ROWS; i++)
            add_run(sums[i / 2], in[(i / 2 * period + row + i % 2) * WINDOW_RUNS], by.words[i % 2]);
    }
    ST_UNROLL
    for (int row = 0; row < DOWN_ROWS; row++) {
        const run_sums &own = sums[row];
        pair_run result;

        ST_UNROLL
        for (int i = 0; i < RUN_PAIRS; i++)
            result.pairs[i] =
                round_to_pair(own.whole.pairs[i] - (own.luma.pairs[i] << 8), own.luma.pairs[i]);
        out[row * ST_SHRINK_PHASES * WINDOW_RUNS] = result;
    }
}

ST_DEVICE void filter_pairs_across(const uint32_t *in, const pair_factors *factors, int pairs,
                                   uint8_t *out, uint32_t pitch)
{
    uint32_t luma[ACROSS_ROWS], chroma[ACROSS_ROWS];

    ST_UNROLL
    for (int row = 0; row < ACROSS_ROWS; row++)
        luma[row] = chroma[row] = SUMS_START;
    ST_UNROLL
    for (int i = 0; i < ST_MAX_SHRINK_PAIRS; i++) {
        if (i >= pairs)
            break;

        const pair_factors by = factors[i * ST_SHRINK_PHASES];
        ST_UNROLL
        for (int row = 0; row < ACROSS_ROWS; row++) {
            const uint32_t pair = in[row * ST_SHRINK_WINDOW_PAIRS + i];

            luma[row] += st_pick_bytes(pair, 0, SECOND_BYTE) * by.from_left;
            luma[row] += (pair >> 24) * by.from_right;
            chroma[row] += (pair & 0x00ff00ff) * by.chroma;
        }
    }
    ST_UNROLL
    for (int row = 0; row < ACROSS_ROWS; row++, out += pitch)
        st_store(reinterpret_cast<uint32_t *>(out), round_to_pair(chroma[row], luma[row]));
}

ST_DEVICE void shrink_block(const shrinking &own, st_shrink_block block, shrink_memory &memory)
{
    static_assert(ST_SHRINK_WIDTH / 2 == ST_SHRINK_HEIGHT, "a block has as many pairs as rows");
    const shrink_source &source = own.sources[block.camera];
    const st_shrink_filter *filters = own.shrink.filters;
    const st_shrink_extent down = st_load(&filters[block.down].extent);
    const st_shrink_extent across = st_load(&filters[block.across].extent);
    const unsigned period = block.period;
    const int side = int((ST_SHRINK_WIDTH + 0.5f) * st_reciprocal(period));

    ST_NO_UNROLL
    ST_FOR_ITEMS (item, ST_SHRINK_WINDOW_ROWS / LOADED_ROWS * WINDOW_RUNS) {
        const unsigned top = unsigned(item) / WINDOW_RUNS * LOADED_ROWS,
                       run = unsigned(item) % WINDOW_RUNS;

        load_runs(source, st_window_left(block) + run * 2 * RUN_PAIRS, st_window_top(block) + top,
                  memory.window + top * WINDOW_RUNS + run);
    }
    load_factors(filters + block.across, filters + block.down, down.rows, source.site_x != 0,
                 memory);
    st_barrier();

    ST_NO_UNROLL
    ST_FOR_GRID (turn, side / DOWN_ROWS, run, WINDOW_RUNS) {
        const unsigned phase = unsigned(turn) % 2, periods = unsigned(turn) / 2 * DOWN_ROWS;
        const unsigned first = (phase ? down.first_row[1] : down.first_row[0]) + periods * period;

        filter_runs_down(memory.window + first * WINDOW_RUNS + run, period, memory.down[phase],
                         down.rows, memory.rows + (2 * periods + phase) * WINDOW_RUNS + run);
    }
    st_barrier();

    /* The kernel before may still be reading the last stitch's picture. */
    st_await_kernel_before();
    st_admit_next_kernel();
    ST_NO_UNROLL
    ST_FOR_ITEMS (item, side / ACROSS_ROWS * side) {
        /* The same as dividing by the side, but by a constant. */
        const unsigned group = unsigned(item) * period / ST_SHRINK_WIDTH;
        const unsigned x = item - group * side, y = group * ACROSS_ROWS;
        const unsigned first =
            (x % 2 ? across.first_pair[1] : across.first_pair[0]) + x / 2 * period;

        filter_pairs_across(
            reinterpret_cast<const uint32_t *>(memory.rows + y * WINDOW_RUNS) + first,
            &memory.across[0][0] + x % 2, across.pairs,
            own.pixels + ((block.top + y) * own.pitch + 2 * block.left + 4 * x), own.pitch);
    }
}

/* The grid has a block for each of the table's. */
template <bool Checked>
ST_KERNEL(SHRINK_THREADS, SHRINK_BLOCKS)
shrink_blocks(const shrinking own)
{
    ST_SHARED shrink_memory memory;
    const st_shrink_block block = st_load(own.shrink.blocks + blockIdx.x);
    st_checker checks = st_checker(), *const checker = Checked ? &checks : nullptr;
    uint8_t *mark = nullptr;

    if (!Checked && own.marks) {
        mark = own.marks + st_mark_index(&own.shrink, block.period, block.left, block.top);
        st_await_kernel_before();
        if (!st_reload(mark))
            return;
    }
    if (st_check_shrink_block(checker, &own.shrink, blockIdx.x, block) &&
        own.sources[block.camera].image.planes[0]) {
        shrink_block(own, block, memory);

        /* Every thread has read it before the barriers in there. */
        ST_FOR_ITEMS (one, mark ? 1 : 0)
            st_store(mark, uint8_t(0));
    }
    if (Checked || blockIdx.x + 1 == own.shrink.block_count)
        st_await_kernel_before();
    if (Checked)
        report(own.violation, checks.first);
}

/* Marking */

enum {
    MARK_THREADS = 128,
    MARK_SHIFT = 2, /* a thread takes one cell, or as many as make a square of 4 pixels */
    MARK_PARTS = ST_TILE_PIXELS >> 2 * MARK_SHIFT,
};

struct marking {
    st_shrink shrink;
    const st_patch *patches;
    const st_patch_filter *patch_filters;
    const st_node *nodes;
    uint8_t *marks;
    uint32_t patch_count;
};

/* A thread marks what lies under a few cells of one patch. The tables are proved. */
ST_KERNEL(MARK_THREADS, 1)
mark_blocks(const marking own)
{
    const unsigned thread = blockIdx.x * MARK_THREADS + threadIdx.x;
    const unsigned index = thread / MARK_PARTS, part = thread % MARK_PARTS;
    const bool is_patch = index < own.patch_count;
    const st_patch patch = is_patch ? st_load(own.patches + index) : st_black_patch();
    const st_patch_filter patch_filter =
        is_patch ? st_load(own.patch_filters + index) : st_patch_filter();
    const unsigned shift = patch.cell_shift,
                   side = shift > MARK_SHIFT ? shift : unsigned(MARK_SHIFT);
    const unsigned left = part % (ST_TILE_WIDTH >> MARK_SHIFT) << side;
    const unsigned top = part / (ST_TILE_WIDTH >> MARK_SHIFT) << side;

    st_await_kernel_before();
    st_admit_next_kernel();
    if (patch.source >= ST_MAX_CAMERAS || !patch_filter.level || left >= ST_TILE_WIDTH ||
        top >= ST_TILE_HEIGHT)
        return;

    const unsigned cells = 1u << (side - shift), columns = st_mesh_columns(shift);
    const st_node *corner = own.nodes + patch.mesh + (top >> shift) * columns + (left >> shift);
    st_node low = { INT32_MAX, INT32_MAX }, high = { INT32_MIN, INT32_MIN };

    for (unsigned y = 0; y <= cells; y++)
        for (unsigned x = 0; x <= cells; x++) {
            const st_node node = st_load(corner + y * columns + x);

            low.x = node.x < low.x ? node.x : low.x;
            low.y = node.y < low.y ? node.y : low.y;
            high.x = node.x > high.x ? node.x : high.x;
            high.y = node.y > high.y ? node.y : high.y;
        }
    st_mark_blocks(&own.shrink, own.marks, patch_filter, low, high);
}
