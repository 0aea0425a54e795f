/* What parallax matching adds to the proof of bounds; for bounds.c. Any thread. */
#pragma once

#include "lib/plan/bounds.h"

/* What the warp may do to the tables that the tiles read. Zeroed, it does nothing. */
typedef struct st_warp_effects {
    /* For each node, and each sample point: how far it may move from where its table has it, along
     * either axis, as a position. */
    int32_t *node_reaches, *point_reaches;
    uint32_t *block_pairs; /* for each block of weights, the pair that rewrites it, from 1; or 0 */
} StWarpEffects;

/* Proves the atlas and the warp's own tables, and fills in zeroed @effects, even on failure. */
bool st_parallax_prove(const struct st_tiles *tiles, int camera_count,
                       struct st_warp_effects *effects, GError **error);

/* Fills in only the reaches, for tiles that have been proved. */
void st_warp_find_reaches(const struct st_tiles *tiles, struct st_warp_effects *effects);

void st_warp_effects_clear(struct st_warp_effects *effects);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StWarpEffects, st_warp_effects_clear)

static inline bool st_is_position(int64_t value)
{
    return value >= -ST_POSITION_LIMIT && value <= ST_POSITION_LIMIT;
}
