#include "kernels/cpu/strips_vector.h"

#include "kernels/cpu/lanes.h"

/* A window's origin lies on the grid. */
ST_STEP void cut_to_grid(struct st_positions *positions)
{
    const int32_t two_masks = ~((ST_STRIP_TAP_GRID - 1) * 0x10001);
    uint8_t *bytes = (uint8_t *)positions;

    for (size_t i = 0; i < sizeof(*positions); i += 2 * sizeof(lanes)) {
        store_lanes(bytes + i, load_lanes(bytes + i) & two_masks);
        store_lanes(bytes + i + sizeof(lanes), load_lanes(bytes + i + sizeof(lanes)) & two_masks);
    }
}

/* Returns the one of @out that holds the luma. */
ST_STEP const struct st_lanes *filter_luma(const struct st_dsp *dsp, enum st_format format,
                                           const struct st_plane *plane, const struct st_lanes *x,
                                           const struct st_lanes *y, struct st_lines ahead,
                                           struct st_lanes out[2])
{
    struct st_taps taps;

    dsp->find_taps(&taps, plane, x, y);
    if (st_format_is_420(format))
        dsp->filter_planar(out, plane, &taps, ahead);
    else
        dsp->filter_interleaved(out, plane, &taps, ahead);
    return out + (format == ST_FORMAT_UYVY);
}

/* Every other row of @box, from row @first. */
ST_STEP struct st_lines alternate_rows(struct st_lines box, int first)
{
    return (struct st_lines){ box.start + (uintptr_t)first * box.pitch, 2 * box.pitch, box.bytes,
                              (int16_t)((box.rows + 1 - first) / 2) };
}

ST_STEP lanes sum_of_rows(const struct st_lanes *levels, int x, int y)
{
    return widen_shorts(&levels->at[2 * y][x]) + widen_shorts(&levels->at[2 * y + 1][x]);
}

void st_vector_sample_block(const struct st_dsp *dsp, const struct st_parallax *parallax,
                            struct st_block block, const struct st_source *source,
                            const struct st_block_mesh *mesh, const struct st_window *window,
                            struct st_lines ahead)
{
    const enum st_format format = source->image.layout.format;
    const struct st_plane *plane = &window->planes[ST_Y];
    const struct st_node origin = { window->origin.x - mesh->shift.x,
                                    window->origin.y - mesh->shift.y };
    struct st_positions at;
    struct st_lanes levels[2][2];

    dsp->locate(&at, mesh->nodes, ST_MAX_CELL_SHIFT, origin);
    cut_to_grid(&at);

    const struct st_lanes *left = filter_luma(dsp, format, plane, &at.x[ST_LEFT], &at.y[ST_LEFT],
                                              alternate_rows(ahead, 0), levels[ST_LEFT]);
    const struct st_lanes *right = filter_luma(dsp, format, plane, &at.x[ST_RIGHT], &at.y[ST_RIGHT],
                                               alternate_rows(ahead, 1), levels[ST_RIGHT]);

    /* st_strip_level() */
    const int bits = ST_STRIP_SUM_BITS + ST_GAIN_BITS;
    const int32_t black = source->black << ST_STRIP_SUM_BITS, gain = st_luma_gain(source);
    const int32_t first = st_atlas_pixel(&parallax->atlas, block.side, block.left, block.top);
    const ptrdiff_t pitch = parallax->atlas.width;
    const uint8_t *clearances = parallax->atlas.clearances + first;
    uint8_t *pixels = parallax->memory.pixels + first;

    for (int y = 0; y < ST_BLOCK_HEIGHT; y++, pixels += pitch, clearances += pitch)
        for (int x = 0; x < ST_BLOCK_WIDTH; x += LANE_COUNT) {
            const lanes sum = sum_of_rows(left, x, y) + sum_of_rows(right, x, y);
            const lanes level = ((sum - black) * gain + (1 << (bits - 1))) >> bits;

            narrow_to_bytes(pixels + x,
                            most(level, each_lane(1)) & (widen_bytes(clearances + x) > 0));
        }
}
