/* The plan: a rig compiled into tables that a kernel can follow without knowing any lens.
 * Both of its parts are reference-counted, and immutable but for the blend maps of a reviser, so
 * any thread may use them. Building one takes long and uses every core: keep it off the frame
 * thread. */
#pragma once

#include "lib/plan/bounds.h"
#include "lib/plan/tables.h"
#include "lib/rig/camera_model.h"

#define ST_NO_ENTRIES UINT32_MAX

/* One camera's mesh for one tile. */
struct st_tile_source {
    uint32_t mesh; /* its first node */
    uint8_t camera, cell_shift;
    bool whole;       /* the camera sees every pixel of the tile */
    bool clamps;      /* its taps may fall outside the picture */
    uint32_t entries; /* the first of its nodes' warp entries, or ST_NO_ENTRIES */
};

/* The remap mesh (LUT): for each tile of the panorama, where each camera that sees it does so. */
typedef struct st_remap {
    int references;
    struct st_rig rig;
    struct st_size sizes[ST_MAX_CAMERAS]; /* of each camera's frames */
    struct st_bitmap_mask *alpha_masks[ST_MAX_CAMERAS];
    struct st_rig masked_rig; /* with those in its bitmap masks; the models are of its cameras */
    struct st_camera_model models[ST_MAX_CAMERAS];
    int columns, rows, tile_count;
    uint32_t *first_source; /* of each tile, and one past the last */
    struct st_tile_source *sources;
    struct st_node *nodes;
    uint32_t node_count;
    int16_t *shading_gains;              /* for each node; NULL if no lens has vignetting */
    struct st_antialias_plan *antialias; /* if the rig asks for it; else NULL */
    struct st_pyramid_levels *levels;    /* of a multiband blend; else NULL */
    struct st_atlas_plan *atlas_plan;    /* if it matches parallax and has a seam; else NULL */
    struct st_warp_entry *warp_entries;  /* they have no targets */
    uint32_t warp_entry_count;
} StRemap;

/* Copies @rig. @sizes gives each camera's frame size, which st_camera_accepts(); NULL takes the
 * calibrated sizes. */
struct st_remap *st_remap_new(const struct st_rig *rig, const struct st_size sizes[],
                              GError **error);

/* The same for frames with transparent pixels. References @alpha_masks; it, or any, may be NULL. */
struct st_remap *st_remap_new_masked(const struct st_rig *rig, const struct st_size sizes[],
                                     struct st_bitmap_mask *const alpha_masks[], GError **error);
struct st_remap *st_remap_ref(struct st_remap *remap);
void st_remap_unref(struct st_remap *remap); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StRemap, st_remap_unref)

int64_t st_remap_bytes(const struct st_remap *remap); /* of memory in use */

enum {
    ST_CHUNK_BYTES = 16384 /* in which changes to a table are noted, and uploaded */
};

/* Of a table that is revised in place. Zeroed, the table never changes. */
struct st_table_room {
    size_t bytes;        /* to which it may grow */
    uint64_t *revisions; /* for each chunk, the last that changed it */
};

/* The blend map: for each tile, which cameras make it and with what weights. */
typedef struct st_blend_map {
    int references;
    struct st_remap *remap;
    uint32_t live; /* the cameras that it is shared among, as bits */
    struct st_tiles tiles;
    struct st_footprint footprints[ST_MAX_CAMERAS];

    uint64_t revision; /* from 1 in a reviser's; otherwise 0 */
    struct st_table_room rooms[ST_TABLES];
} StBlendMap;

#define ST_ALL_CAMERAS UINT32_MAX

/* Shares the panorama among the cameras whose bits are set in @live. What only the others see is
 * marked as lost. A blend map exists only if it has passed the proof of bounds. */
struct st_blend_map *st_blend_map_new(struct st_remap *remap, uint32_t live, GError **error);
struct st_blend_map *st_blend_map_ref(struct st_blend_map *map);
void st_blend_map_unref(struct st_blend_map *map); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StBlendMap, st_blend_map_unref)

const struct st_footprint *st_blend_map_footprint(const struct st_blend_map *map, int camera);

/* A tile's weights, by source. */
struct st_tile_weights {
    uint32_t cameras; /* the bits of those whose weights are filled in; the others have none */
    uint8_t of[ST_SOURCE_LOST + 1][ST_TILE_PIXELS];
};

void st_blend_map_tile_weights(const struct st_blend_map *map, int tile,
                               struct st_tile_weights *weights);

/* The source with the greatest weight at each pixel of whole tiles, which may be a fill. */
struct st_label_image {
    struct st_size size; /* of the output */
    size_t pitch;
    uint8_t *sources; /* the caller frees them */
};

struct st_label_image st_blend_map_labels(const struct st_blend_map *map);

/* Notes that the present revision has changed @count elements of a table, if that has a room. */
void st_blend_map_touch(struct st_blend_map *map, enum st_table_number number, uint32_t first,
                        uint32_t count);

struct st_byte_range {
    size_t first, end;
};

/* Moves @range, which starts zeroed, on to the next part of a table that has changed after revision
 * @since. After revision 0 all has. Returns false if there is no more. */
bool st_blend_map_next_change(const struct st_blend_map *map, enum st_table_number number,
                              uint64_t since, struct st_byte_range *range);
