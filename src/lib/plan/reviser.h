/* Revises a blend map tile by tile, as seams move. A few maps take turns: one is revised in place
 * while kernels read another. A revision allocates nothing, and its work, its proof of bounds and
 * its upload are those of the tiles that change. One thread at a time.
 *
 * Each tile has fixed slots for all the patches, weights and warp entries that it could have. The
 * nodes and shading gains are the remap mesh's own. A pyramid has slack, and is laid out afresh
 * when that runs out; only if it has then doubled in size are its tables allocated again. */
#pragma once

#include "lib/plan/plan.h"

typedef struct st_reviser StReviser;

/* New weights for a few tiles. */
struct st_revision {
    const uint32_t *tiles; /* no two are the same */
    uint32_t count;

    /* Called for each, on any thread. Only the live cameras that see some of the tile, and the
     * fills that it has under fixed seams, may get weight. Each pixel's sum to ST_WEIGHT_ONE. */
    void (*get_weights)(const void *context, int tile, struct st_tile_weights *weights);
    const void *context;
};

/* Starts from the weights of @fixed, which it references. @cameras has, for each tile, those
 * that may come to have weight there, as bits; NULL stands for all. This is slow. */
struct st_reviser *st_reviser_new(struct st_blend_map *fixed, const uint32_t cameras[],
                                  GError **error);
void st_reviser_free(struct st_reviser *reviser); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StReviser, st_reviser_free)

/* Another map to take turns, as of the latest revision. The reviser holds a reference to it. */
struct st_blend_map *st_reviser_add_map(struct st_reviser *reviser);

/* Brings @map, which is one of those and which nothing else is reading, up to the latest revision,
 * and makes the next in it. If that fails its proof, the reviser and @map may only be freed. */
bool st_reviser_revise(struct st_reviser *reviser, struct st_blend_map *map,
                       const struct st_revision *revision, GError **error);
