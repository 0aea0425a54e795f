/* strips.h with a pixel in each lane. */
#include "kernels/cpu/strips_vector.h"

#include "kernels/cpu/lanes.h"

enum {
    TAP_BITS = 3,                                /* fraction bits of a tap's position */
    TAP_SHIFT = 8 + ST_POSITION_BITS - TAP_BITS, /* to that from a sum of st_mesh_finish() */
    CELL_TAPS = 1 << ST_MAX_CELL_SHIFT,
};

/* Taps */

/* One axis of some columns of taps, on their way down a block: st_block_tap() before its shifts. */
struct axis {
    lanes sum, step;
};

struct columns {
    struct axis x, y;
};

/* @nodes is one coordinate of the mesh's first. */
ST_STEP lanes mix_across(const int32_t *nodes, lanes tap)
{
    const int next = sizeof(struct st_node) / sizeof(*nodes);
    const lanes on_right = most(tap - (int32_t)CELL_TAPS, each_lane(0));

    return nodes[0] * CELL_TAPS + (tap - on_right) * (nodes[next] - nodes[0]) +
           on_right * (nodes[2 * next] - nodes[next]);
}

ST_STEP struct axis axis_at(const int32_t *top, const int32_t *bottom, int32_t shift, lanes tap)
{
    const lanes start = mix_across(top, tap);

    return (struct axis){ shift_left(start, ST_MAX_CELL_SHIFT) + (128 + shift * 256),
                          mix_across(bottom, tap) - start };
}

ST_STEP struct columns columns_at(const struct st_block_mesh *mesh, lanes tap)
{
    int32_t nodes[2 * ST_BLOCK_NODES];

    memcpy(nodes, mesh->nodes, sizeof(nodes));
    return (struct columns){ axis_at(nodes, nodes + ST_BLOCK_NODES, mesh->shift.x, tap),
                             axis_at(nodes + 1, nodes + ST_BLOCK_NODES + 1, mesh->shift.y, tap) };
}

/* Along one axis: the sample before each tap, and the weight of the one after. */
struct split {
    lanes sample, weight;
};

/* Moves on to the next row. A tap on the far edge has the samples before that. */
ST_STEP struct split next_split(struct axis *axis, int32_t size, bool clamps)
{
    const lanes sum = axis->sum;

    axis->sum += axis->step;
    if (!clamps)
        return (struct split){ sum >> (TAP_SHIFT + TAP_BITS),
                               unsigned_field(sum, TAP_SHIFT, TAP_BITS) };

    const lanes at = clamp_lanes(sum >> TAP_SHIFT, each_lane(0), each_lane((size - 1) << TAP_BITS));
    const lanes sample = least(at >> TAP_BITS, each_lane(size - 2));
    return (struct split){ sample, at - shift_left(sample, TAP_BITS) };
}

/* Luma */

struct tap {
    struct offsets at;
    lanes across, down; /* in the halves of a lane: the weights of its columns; of its lower row */
};

ST_STEP void next_tap(struct tap *tap, struct columns *columns, struct st_layout layout,
                      bool is_packed, bool clamps)
{
    const struct split x = next_split(&columns->x, layout.width, clamps);
    const struct split y = next_split(&columns->y, layout.height, clamps);

    store_lanes(tap->at.of, shift_left(x.sample, is_packed) +
                                short_product(y.sample, each_lane((int32_t)layout.pitch[0])));
    tap->across = shift_left(x.weight, 16) + ((1 << TAP_BITS) - x.weight);
    tap->down = shift_left(y.weight, 16) | y.weight;
}

/* The taps of the next row of pixels. */
ST_STEP void next_taps(struct tap taps[4], struct columns columns[2], struct st_layout layout,
                       bool is_packed, bool clamps)
{
    next_tap(taps, columns, layout, is_packed, clamps);
    next_tap(taps + 1, columns + 1, layout, is_packed, clamps);
    next_tap(taps + 2, columns, layout, is_packed, clamps);
    next_tap(taps + 3, columns + 1, layout, is_packed, clamps);
}

/* Two lumas side by side, in the halves of each lane. I420's are as NV12's. */
ST_STEP ushort_lanes luma_pairs(const uint8_t *base, const struct offsets *at,
                                enum st_format format)
{
    if (format == ST_FORMAT_UYVY)
        return (ushort_lanes)gather_fours(base, at) >> 8;
    if (format == ST_FORMAT_YUY2)
        return (ushort_lanes)gather_fours(base, at) & 0xff;

    const lanes bytes = gather_byte_pairs(base, at);
    return (ushort_lanes)(bytes | shift_left(bytes, 8)) & 0xff;
}

ST_STEP lanes tap_level(const uint8_t *const rows[2], const struct tap *tap, enum st_format format)
{
    const ushort_lanes upper = luma_pairs(rows[0], &tap->at, format);
    const ushort_lanes lower = luma_pairs(rows[1], &tap->at, format);

    return dot_halves((lanes)((upper << TAP_BITS) + (lower - upper) * (ushort_lanes)tap->down),
                      tap->across);
}

ST_STEP void add_taps(const struct st_parallax *parallax, const struct st_open_block *own,
                      enum st_format format, bool clamps, struct st_lines ahead)
{
    const struct st_source *source = own->source;
    const struct st_layout layout = source->image.layout;
    const bool is_packed = !st_format_is_420(format);
    const int32_t first =
        st_atlas_pixel(&parallax->atlas, own->block.side, own->block.left, own->block.top);
    const ptrdiff_t pitch = parallax->atlas.width;
    const uint8_t *clearances = parallax->atlas.clearances + first;
    uint8_t *pixels = parallax->memory.pixels + first;
    const uint8_t *rows[2] = { source->image.planes[0],
                               source->image.planes[0] + source->image.layout.pitch[0] };

    /* st_strip_level() */
    const int bits = ST_STRIP_SUM_BITS + ST_GAIN_BITS;
    const int32_t black = source->black << ST_STRIP_SUM_BITS, gain = st_luma_gain(source);

    /* Hides how the two are related, or the compiler spends an addition on every tap. */
    __asm__("" : "+r"(rows[1]));
    for (int x = 0; x < ST_BLOCK_WIDTH; x += LANE_COUNT) {
        const lanes left = shift_left(lane_numbers() + x, 1);
        struct columns columns[2] = { columns_at(&own->mesh, left),
                                      columns_at(&own->mesh, left + 1) };
        struct tap taps[2][4];

        next_taps(taps[0], columns, layout, is_packed, clamps);
        for (int y = 0; y < ST_BLOCK_HEIGHT; y++) {
            const struct tap *tap = taps[y % 2];

            if (x % (ST_BLOCK_WIDTH / 2) == 0)
                st_prefetch_slice(ahead, x + y);
            if (y + 1 < ST_BLOCK_HEIGHT)
                next_taps(taps[(y + 1) % 2], columns, layout, is_packed, clamps);

            const lanes sum = tap_level(rows, tap, format) + tap_level(rows, tap + 1, format) +
                              tap_level(rows, tap + 2, format) + tap_level(rows, tap + 3, format);
            const lanes level = ((sum - black) * gain + (1 << (bits - 1))) >> bits;

            narrow_to_bytes(pixels + y * pitch + x,
                            most(level, each_lane(1)) &
                                (widen_bytes(clearances + y * pitch + x) > 0));
        }
    }
}

/* The lines that hold a block's luma. */
ST_STEP struct st_lines lines_of(const struct st_open_block *block)
{
    const int most_pixels = 512; /* a side; the taps of a larger box leave most of it unread */
    const struct st_layout *layout = &block->source->image.layout;
    const int step = st_format_is_420(layout->format) ? 1 : 2;
    const int left = st_clamp(block->box.low.x, 0, layout->width - 1);
    const int right = st_clamp(block->box.high.x, 0, layout->width - 1);
    const int top = st_clamp(block->box.low.y, 0, layout->height - 1);
    const int bottom = st_clamp(block->box.high.y, 0, layout->height - 1);
    const uintptr_t row =
        (uintptr_t)block->source->image.planes[0] + (size_t)top * layout->pitch[0];
    const uintptr_t start = (row + (size_t)left * step) & -ST_CACHE_LINE;

    if (right - left > most_pixels || bottom - top > most_pixels)
        return (struct st_lines){ 0 };
    return (struct st_lines){ start, (int32_t)layout->pitch[0],
                              (int16_t)(row + (size_t)(right + 1) * step - start),
                              (int16_t)(bottom - top + 1) };
}

ST_STEP void sample_luma(const struct st_parallax *parallax, const struct st_open_block *own,
                         enum st_format format, struct st_lines ahead)
{
    const struct st_layout layout = own->source->image.layout;

    if (own->box.low.x < 0 || own->box.low.y < 0 || own->box.high.x >= layout.width ||
        own->box.high.y >= layout.height)
        add_taps(parallax, own, format, true, ahead);
    else
        add_taps(parallax, own, format, false, ahead);
}

/* Chroma */

/* st_block_chroma_tap(), as a whole pixel. */
ST_STEP lanes chroma_pixel(struct axis axis, int y, int32_t size)
{
    return clamp_lanes((axis.sum + axis.step * (4 * y + 2)) >> (TAP_SHIFT + TAP_BITS), each_lane(0),
                       each_lane(size - 1));
}

/* After the luma, whose lines it mostly shares. */
ST_STEP void sample_chroma(const struct st_parallax *parallax, const struct st_open_block *own)
{
    const struct st_atlas atlas = parallax->atlas;
    const struct st_layout layout = own->source->image.layout;
    const struct st_channel v = st_image_channel(&own->source->image, ST_V);
    const struct st_block block = own->block;
    uint8_t *const pixels = parallax->memory.pixels;

    for (int x = 0; x < ST_BLOCK_WIDTH / ST_FLOW_CELL; x += LANE_COUNT) {
        const struct columns columns =
            columns_at(&own->mesh, shift_left(lane_numbers() + x, 2) + 2);

        for (int y = 0; y < ST_BLOCK_HEIGHT / ST_FLOW_CELL; y++) {
            const lanes column = chroma_pixel(columns.x, y, layout.width) >> 1;
            const lanes row =
                chroma_pixel(columns.y, y, layout.height) >> st_format_is_420(layout.format);
            const struct offsets at = offsets_of(column * (int32_t)v.step + row * (int32_t)v.pitch);
            const lanes clearances = widen_shorts(
                atlas.clearances +
                st_atlas_pixel(&atlas, block.side, block.left + 2 * x, block.top + 2 * y));

            narrow_to_bytes(
                pixels + st_atlas_chroma(&atlas, block.side, block.left / 2 + x, block.top / 2 + y),
                gather_bytes(v.origin, &at) & ((clearances & 0xff) > 0));
        }
    }
}

/* A block has a few bytes of each of many rows. */
ST_STEP void prefetch_atlas(const struct st_parallax *parallax, struct st_block block)
{
    const struct st_atlas *atlas = &parallax->atlas;

    for (int y = block.top; y < block.top + ST_BLOCK_HEIGHT; y += ST_FLOW_CELL) {
        const int32_t pixel = st_atlas_pixel(atlas, block.side, block.left, y);

        __builtin_prefetch(atlas->clearances + pixel + ST_CACHE_LINE);
        __builtin_prefetch(atlas->clearances + pixel + atlas->width + ST_CACHE_LINE);
        __builtin_prefetch(parallax->memory.pixels + pixel);
        __builtin_prefetch(parallax->memory.pixels + pixel + atlas->width);
        __builtin_prefetch(parallax->memory.pixels +
                           st_atlas_chroma(atlas, block.side, block.left / 2, y / 2));
    }
}

void st_vector_sample_block(const struct st_parallax *parallax, const struct st_open_block *own,
                            const struct st_open_block *next)
{
    const enum st_format format = own->source->image.layout.format;
    const struct st_lines ahead = next ? lines_of(next) : (struct st_lines){ 0 };

    if (next)
        prefetch_atlas(parallax, next->block);
    if (format == ST_FORMAT_UYVY)
        sample_luma(parallax, own, ST_FORMAT_UYVY, ahead);
    else if (format == ST_FORMAT_YUY2)
        sample_luma(parallax, own, ST_FORMAT_YUY2, ahead);
    else
        sample_luma(parallax, own, ST_FORMAT_NV12, ahead);
    sample_chroma(parallax, own);
}
