/* What parallax matching adds to the proof of bounds; for bounds.c and revisions. Any thread. */
#pragma once

#include "lib/plan/bounds.h"

/* What the warp may do to the tables that the tiles read. Zeroed, it does nothing. */
typedef struct st_warp_effects {
    /* For each node, and each sample point: how far it may move from where its table has it, along
     * either axis, as a position. */
    int32_t *node_reaches, *point_reaches;
    uint32_t *block_pairs; /* for each block of weights, the pair that rewrites it, from 1; or 0 */

    bool *nodes_taken, *points_taken; /* by an entry that has been proved */
} StWarpEffects;

/* For tables of up to so many of each, and a warp that does nothing yet. */
void st_warp_effects_init(struct st_warp_effects *effects, uint32_t nodes, uint32_t points,
                          uint32_t blocks);

/* Proves the atlas and the warp's own tables, and fills in zeroed @effects, even on failure. */
bool st_parallax_prove(const struct st_tiles *tiles, int camera_count,
                       struct st_warp_effects *effects, GError **error);

/* The parts of that for some entries, and for one pair without its entries. They add to @effects,
 * and allocate nothing. */
bool st_warp_entries_prove(const struct st_tiles *tiles, uint32_t first, uint32_t count,
                           struct st_warp_effects *effects, GError **error);
bool st_warp_pair_prove(const struct st_tiles *tiles, uint32_t index,
                        struct st_warp_effects *effects, GError **error);

/* For what leaves the warp, or for a proved @pair that gets another @number, from 1; or 0. */
void st_warp_effects_set_pair(struct st_warp_effects *effects, const struct st_warp_pair *pair,
                              uint32_t number);
void st_warp_effects_free_node(struct st_warp_effects *effects, uint32_t node);
void st_warp_effects_free_points(struct st_warp_effects *effects, uint32_t count);

/* Fills in only the reaches, for tiles that have been proved. */
void st_warp_find_reaches(const struct st_tiles *tiles, struct st_warp_effects *effects);

void st_warp_effects_clear(struct st_warp_effects *effects);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StWarpEffects, st_warp_effects_clear)

static inline bool st_is_position(int64_t value)
{
    return value >= -ST_POSITION_LIMIT && value <= ST_POSITION_LIMIT;
}

/* The pixels to which any flow can move @entry. Its radius allows more, since it moves mostly along
 * one line. */
struct st_rect st_warp_entry_range(const struct st_atlas *atlas, const struct st_warp_entry *entry);
