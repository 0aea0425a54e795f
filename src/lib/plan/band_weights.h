/* The weights of a multiband blend's bands: a blend map's own, blurred from each grid to the next.
 * They follow its tiles as those change, and end up the same in whatever order. One thread at a
 * time. */
#pragma once

#include "lib/plan/pyramid_levels.h"

/* Some nodes of each level. */
struct st_node_set {
    const struct st_pyramid_levels *levels; /* borrowed */
    bool *has;                              /* for each node */
    uint32_t *nodes;                        /* each level's begin where that level does */
    uint32_t counts[ST_MAX_LEVELS];
};

void st_node_set_init(struct st_node_set *set, const struct st_pyramid_levels *levels);
void st_node_set_clear(struct st_node_set *set);
void st_node_set_empty(struct st_node_set *set);

static inline void st_node_set_add(struct st_node_set *set, int level, uint32_t node)
{
    if (!set->has[node])
        set->nodes[set->levels->first[level] + set->counts[level]++] = node;
    set->has[node] = true;
}

static inline uint32_t st_node_set_at(const struct st_node_set *set, int level, uint32_t index)
{
    return set->nodes[set->levels->first[level] + index];
}

struct st_band_weights {
    const struct st_pyramid_levels *levels; /* borrowed */
    int cameras;

    /* For each node. */
    float *amounts;   /* and each camera; they are yet to be divided by their total */
    float *totals;    /* of all cameras */
    uint32_t *strong; /* the cameras whose amounts count, as bits */

    struct st_node_set changed; /* its owner empties it */

    /* Private. Whole numbers, so that taking a tile's away leaves no trace of them. */
    int32_t *finest;                    /* as the amounts, on the finest grid */
    uint8_t (*spread)[ST_OFFSET_NODES]; /* for each source of the remap mesh, what it has added */
};

/* With no weight anywhere. */
void st_band_weights_init(struct st_band_weights *weights, const struct st_pyramid_levels *levels);
void st_band_weights_clear(struct st_band_weights *weights);

void st_band_weights_set_tile(struct st_band_weights *weights, const struct st_blend_map *map,
                              int tile);

/* After tiles have been set: brings all the grids up to date. */
void st_band_weights_blur(struct st_band_weights *weights);
