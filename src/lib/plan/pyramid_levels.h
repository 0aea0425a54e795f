/* The part of a Laplacian pyramid that does not depend on the seams: a grid for each band, how each
 * rests on the next, and samples of the overlaps. Immutable, so any thread may use it. */
#pragma once

#include "lib/plan/remap.h"

enum {
    ST_MAX_LEVELS = ST_MAX_PASSES / 2
};

/* The nodes of all the grids are numbered in one run, the finest's first. */
struct st_child {
    uint32_t node;
    float weight; /* in its parent */
};

struct st_pyramid_levels {
    const struct st_remap *remap; /* borrowed */
    int count;
    struct st_grid grids[ST_MAX_LEVELS]; /* the finest first */
    uint32_t first[ST_MAX_LEVELS + 1];   /* each grid's first node, and then the number of all */

    struct st_corners *parents; /* of each node but the coarsest's, on the next grid */
    uint32_t *first_child;      /* of each node, and one past the last */
    struct st_child *children;

    /* Of the finest's nodes that several cameras see. */
    uint32_t *first_sample;
    struct st_placed_point *samples;
    struct st_warp_entry *entries; /* one for each of those, if the remap mesh has an atlas */

    struct st_grid_position (*tiles)[ST_OFFSET_NODES]; /* where each tile's mesh of offsets lies */
};

/* The pixel of a tile at node @i of its mesh of offsets; the far ones lie just outside it. */
static inline int st_offset_column(int i)
{
    return i % st_mesh_columns(ST_OFFSET_SHIFT) << ST_OFFSET_SHIFT;
}

static inline int st_offset_row(int i)
{
    return i / st_mesh_columns(ST_OFFSET_SHIFT) << ST_OFFSET_SHIFT;
}

/* NULL if the rig's blend has no bands beyond the blend map's weights. Borrows from @remap. */
struct st_pyramid_levels *st_pyramid_levels_new(const struct st_remap *remap);
void st_pyramid_levels_free(struct st_pyramid_levels *levels); /* takes NULL */
size_t st_pyramid_levels_bytes(const struct st_pyramid_levels *levels);

/* Its samples: the most sample points that a pyramid can have. */
static inline uint32_t st_pyramid_levels_count_points(const struct st_pyramid_levels *levels)
{
    return levels->first_sample[levels->grids[0].count];
}
