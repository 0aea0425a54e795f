/* What parallax matching rewrites for each frame, as the plan lists it. Plain data, shared by C and
 * CUDA. The arithmetic is in warp_entry.h. */
#pragma once

#include "kernels/mesh.h"

enum {
    ST_SHADING_SLOPE_BITS = 4
};

#define ST_NO_WEIGHTS 0xffffffffu

/* A mesh node or a sample point that follows the flow. Zero flow leaves it at its base. */
struct ST_ALIGNED(16) st_warp_entry {
    struct st_node base;

    /* Its place in the atlas, in 1/2^ST_ATLAS_BITS pixel, where a pixel's middle is a whole number.
     * A place beyond the atlas counts as the nearest within it. */
    int32_t x;
    int16_t y;

    /* Its part of the flow, from 0 to 2^ST_SHARE_BITS. Side 0 is displaced by that much of the
     * flow, and side 1 by as much against it. The two sides' shares at one place sum to one. */
    uint16_t share;

    uint32_t target; /* the index of its node or sample point; no two entries have the same */

    /* The limits of its displacement, in the atlas's pixels. Zero lies within them. */
    int8_t least_x, most_x, least_y, most_y;

    /* Whatever the flow and the atlas hold, it stays within so many of its source's pixels of the
     * base, along each axis. This is what the proof of bounds has to cover. */
    uint16_t radius;

    /* Its shading gain at the base, and what a displacement of one pixel in y adds to that, with
     * ST_SHADING_SLOPE_BITS more of fraction. A node's are unused if the tiles have no such gains.
     */
    int16_t shading, shading_slope;

    uint8_t side;
    uint8_t unused;
};

/* Two patches of one tile. Where one is displaced out of its picture, the other takes its weight.
 * Their sum at each pixel never changes. No patch is in two pairs. */
struct ST_ALIGNED(16) st_warp_pair {
    /* An entry for every node of the first patch, in its mesh's order, then for the second's. */
    uint32_t first_entry;
    uint32_t weights[2]; /* each one's block among the tiles'; ST_NO_WEIGHTS for a chain's last */
    uint8_t cell_shifts[2];
    uint16_t unused;
};

ST_INLINE int st_pair_entries(struct st_warp_pair pair)
{
    return st_mesh_nodes(pair.cell_shifts[0]) + st_mesh_nodes(pair.cell_shifts[1]);
}

/* Borrows its arrays, like the tiles. Zeroed, there is none. */
struct st_warp {
    /* Those of the pairs; from @first_single, those of other nodes; and from @first_point, those of
     * the pyramid's sample points. One before @first_single that is in no pair is never run. */
    const struct st_warp_entry *entries;
    const struct st_warp_pair *pairs;

    /* Two blocks of ST_TILE_PIXELS for each pair: its patches' weights at zero flow, those of a
     * chain's last spelt out. Aligned to 16. */
    const uint8_t *weights;

    uint32_t first_single, first_point, entry_count, pair_count;
};
