/* Keeps the warp tables of a reviser's maps as their tiles change, and proves what it adds to them.
 * Each call is given the latest map. One thread at a time.
 *
 * The entries of a tile's pairs lie where the remap mesh has that tile's. The kernels run every
 * pair and every single entry, so those lists have no gaps: the last takes the place of one that
 * goes. */
#pragma once

#include "lib/plan/multiband.h"
#include "lib/plan/parallax_bounds.h"

struct st_warp_lists;

/* @map has no warp yet. Sets up and borrows @effects, which it keeps true of the latest map. */
struct st_warp_lists *st_warp_lists_new(struct st_blend_map *map, struct st_warp_effects *effects);
void st_warp_lists_free(struct st_warp_lists *lists); /* takes NULL */

/* The counts that no map's warp can exceed. */
struct st_warp st_warp_lists_limits(const struct st_warp_lists *lists);

/* The entries of the sample points come last, so they go while tiles change. */
void st_warp_lists_drop_points(struct st_blend_map *map);
bool st_warp_lists_add_points(struct st_warp_lists *lists, struct st_blend_map *map,
                              const struct st_multiband *multiband, GError **error);

/* After @tile has been given a new chain of patches; has those clamp that may need to. */
bool st_warp_lists_relink(struct st_warp_lists *lists, struct st_blend_map *map, int tile,
                          GError **error);

/* After only its weights have changed. */
bool st_warp_lists_reweigh(struct st_warp_lists *lists, struct st_blend_map *map, int tile,
                           GError **error);
