/* The plan's side of kernels/warp.h. A remap mesh has an entry for every node and sample point that
 * could follow the flow, and each blend map lists those that it uses. Any thread. */
#pragma once

#include "lib/plan/atlas.h"
#include "lib/plan/remap.h"

/* Of a tile's meshes that follow the flow, unless their lenses need finer ones. */
int st_warp_cell_shift(const struct st_atlas_plan *plan, const struct st_tile_rays *tile);

/* The entry for what @camera sees of the surface's @point, at @base; it has no target yet. */
struct st_warp_entry st_warp_entry_at(const struct st_atlas_plan *plan, int camera,
                                      struct st_band_part part, struct st_point4 point,
                                      struct st_node base);

/* The entry, without a target, for @node of the mesh of @source, which is one of those of @map's
 * remap mesh, with or without a patch in @map. It never moves if the partner is lost. */
struct st_warp_entry st_source_warp_entry(const struct st_blend_map *map,
                                          const struct st_tile_source *source, int node,
                                          struct st_patch_filter patch_filter);

/* Gives @map, which is otherwise complete, its atlas and its warp, and has the patches clamp that
 * may then leave their pictures. @point_entries are those of its sample points, with targets. */
void st_add_warp_tables(struct st_blend_map *map, const GArray *point_entries);
void st_free_warp_tables(struct st_tiles *tiles);
