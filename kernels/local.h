/* The local correction: what is left to match between neighbours once their gains are right, such
 * as flare. Each camera has a smooth grid over its own picture, which therefore holds for every
 * output and wherever the seams are. It is looked up at a patch's mesh nodes, interpolated like the
 * shading gain, and goes through the tone curve with it.
 *
 * No content is unsafe, so nothing here is proved. Plain data, shared by C and CUDA. */
#pragma once

#include "kernels/tone.h"

enum {
    ST_LOCAL_CELLS = 32, /* a side */
    ST_LOCAL_NODES = ST_LOCAL_CELLS + 1,

    ST_LOCAL_GAIN_BITS = ST_GAIN_BITS,
    ST_LOCAL_OFFSET_BITS = ST_SAMPLE_BITS,

    /* What lies beyond these counts as the limit. */
    ST_MIN_LOCAL_GAIN = -ST_GAIN_ONE / 2,
    ST_MAX_LOCAL_GAIN = ST_GAIN_ONE,
    ST_MAX_LOCAL_OFFSET = 255 << ST_LOCAL_OFFSET_BITS,
};

/* Zeroed, it changes nothing. */
struct ST_ALIGNED(8) st_local_node {
    int16_t gain;      /* a factor on R, G and B alike, less one */
    int16_t offset[3]; /* levels of R, G and B, added after all gains */
};

struct st_local_grid {
    /* In the camera's pixels. Node i lies at left + i * width / ST_LOCAL_CELLS, and the edges'
     * values hold beyond them. Without a width or a height, the camera has no grid. */
    int32_t left, top, width, height;
    struct st_local_node nodes[ST_LOCAL_NODES][ST_LOCAL_NODES]; /* row by row */
};

/* In the order of the rig's cameras. Too large for a stack. */
struct st_local_correction {
    struct st_local_grid cameras[ST_MAX_CAMERAS];
};

/* A grid as the kernels read it */

enum {
    ST_LOCAL_PLACE_BITS = 7, /* fraction bits of a place among the nodes */
    ST_LOCAL_PLACE_ONE = 1 << ST_LOCAL_PLACE_BITS,
    ST_LOCAL_SCALE_BITS = 18,
};

/* From positions to places. */
struct ST_ALIGNED(16) st_local_axis {
    int32_t origin, length; /* as a node's position */
    int32_t scale, unused;
};

struct st_local {
    struct st_local_axis x, y;
    struct st_local_node nodes[ST_LOCAL_NODES * ST_LOCAL_NODES];
};

/* A place's cell, and how far into it the place lies. */
struct st_local_cell {
    int32_t corner; /* its top left node */
    int32_t across, down;
};

/* Always short of the last node, so that there is one after it. */
ST_INLINE int32_t st_local_place(struct st_local_axis axis, int32_t position)
{
    const int32_t inside = st_clamp(position, axis.origin, axis.origin + axis.length) - axis.origin;

    return st_clamp(inside * axis.scale >> ST_LOCAL_SCALE_BITS, 0,
                    ST_LOCAL_CELLS * ST_LOCAL_PLACE_ONE - 1);
}

ST_INLINE struct st_local_cell st_local_cell_at(struct st_local_axis x_axis,
                                                struct st_local_axis y_axis, struct st_node at)
{
    const int32_t x = st_local_place(x_axis, at.x), y = st_local_place(y_axis, at.y);
    const struct st_local_cell cell = { (y >> ST_LOCAL_PLACE_BITS) * ST_LOCAL_NODES +
                                            (x >> ST_LOCAL_PLACE_BITS),
                                        x & (ST_LOCAL_PLACE_ONE - 1),
                                        y & (ST_LOCAL_PLACE_ONE - 1) };

    return cell;
}

ST_INLINE int32_t st_local_mix(struct st_local_cell cell, int32_t top_left, int32_t top_right,
                               int32_t bottom_left, int32_t bottom_right)
{
    const int32_t top = top_left * ST_LOCAL_PLACE_ONE + (top_right - top_left) * cell.across;
    const int32_t bottom =
        bottom_left * ST_LOCAL_PLACE_ONE + (bottom_right - bottom_left) * cell.across;

    return (top * ST_LOCAL_PLACE_ONE + (bottom - top) * cell.down +
            (1 << (2 * ST_LOCAL_PLACE_BITS - 1))) >>
           2 * ST_LOCAL_PLACE_BITS;
}

/* The correction in @cell of a grid's @nodes, within its limits. For the CPU. */
ST_INLINE struct st_local_node st_local_in(const struct st_local_node *nodes,
                                           struct st_local_cell cell)
{
    const struct st_local_node *top = nodes + cell.corner, *bottom = top + ST_LOCAL_NODES;
    struct st_local_node result;

    result.gain = (int16_t)st_clamp(
        st_local_mix(cell, top[0].gain, top[1].gain, bottom[0].gain, bottom[1].gain),
        ST_MIN_LOCAL_GAIN, ST_MAX_LOCAL_GAIN);
    for (int c = 0; c < 3; c++)
        result.offset[c] = (int16_t)st_clamp(st_local_mix(cell, top[0].offset[c], top[1].offset[c],
                                                          bottom[0].offset[c], bottom[1].offset[c]),
                                             -ST_MAX_LOCAL_OFFSET, ST_MAX_LOCAL_OFFSET);
    return result;
}

ST_INLINE struct st_local_node st_local_at(const struct st_local *local, struct st_node at)
{
    return st_local_in(local->nodes, st_local_cell_at(local->x, local->y, at));
}

/* A shading gain times the gain of a node from st_local_at(). */
ST_INLINE int32_t st_local_shading(int32_t shading, struct st_local_node node)
{
    return st_clamp(shading + ((shading * node.gain + ST_GAIN_ONE / 2) >> ST_GAIN_BITS), 0,
                    INT16_MAX);
}
