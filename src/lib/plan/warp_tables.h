/* The plan's side of kernels/warp.h. A remap mesh has an entry for every node and sample point that
 * could follow the flow, and each blend map lists those that it uses. Any thread. */
#pragma once

#include "lib/plan/atlas.h"
#include "lib/plan/multiband.h"

/* Of most meshes that follow the flow. */
int st_usual_warp_cell_shift(const struct st_atlas_plan *plan);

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

/* A patch that follows the flow. */
struct st_warped_patch {
    struct st_patch *patch;
    const struct st_tile_source *source;
    int partner; /* the camera that displaces it most */
    int mate;    /* the other of its pair, among those of its tile; -1 if it is single */
};

/* Returns how many @tile has. */
int st_find_warped_patches(const struct st_blend_map *map, int tile,
                           struct st_warped_patch warped[ST_MAX_CAMERAS]);

struct st_warp_pair st_warp_pair_of(const struct st_warped_patch *first,
                                    const struct st_warped_patch *second, uint32_t first_entry);

/* Writes at most an entry for each node, and returns how many. Has the patch clamp if it may then
 * leave its picture. */
uint32_t st_list_warp_entries(const struct st_blend_map *map, const struct st_warped_patch *warped,
                              struct st_warp_entry entries[]);

/* Likewise for the sample points of @map's pyramid, which @multiband has last written. */
uint32_t st_list_point_entries(const struct st_blend_map *map, const struct st_multiband *multiband,
                               struct st_warp_entry entries[]);

/* Gives @map, which is otherwise complete, its atlas and its warp. @multiband may be NULL. */
void st_add_warp_tables(struct st_blend_map *map, const struct st_multiband *multiband);
void st_free_warp_tables(struct st_tiles *tiles);
