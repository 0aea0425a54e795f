/* Antialiasing: the filter of each of a remap mesh's sources, and what is shrunk for them. It does
 * not depend on the seams. Any thread. */
#pragma once

#include "lib/plan/plan.h"

/* Frame pixels by which filters will reach out next to the masks of @model; 0 if it has none. */
double st_antialias_reach_at_masks(const struct st_camera_model *model,
                                   const struct st_panorama *panorama);

/* For a remap mesh that has its nodes and warp entries. */
struct st_antialias_plan *st_antialias_plan_new(const struct st_remap *remap);
void st_antialias_plan_free(struct st_antialias_plan *plan); /* takes NULL */
size_t st_antialias_plan_bytes(const struct st_antialias_plan *plan);

/* Borrows from @remap. It has every block that any seams could need, and is zeroed if none could.
 */
struct st_shrink st_antialias_shrink(const struct st_remap *remap);

/* Gives the @patch of one of the remap mesh's sources its filter, without offsets, and has it clamp
 * if its taps then leave the picture. Returns whether the filter does anything. */
bool st_antialias_patch(const struct st_remap *remap, const struct st_tile_source *source,
                        struct st_patch *patch, struct st_patch_filter *patch_filter);

/* The same for all the patches of @map, which also gets a table of just the blocks that they read.
 */
bool st_antialias(struct st_blend_map *map, struct st_patch_filter patch_filters[]);

/* Frees that, and takes the borrowed tables out of the map's tiles. */
void st_antialias_release(struct st_blend_map *map);
