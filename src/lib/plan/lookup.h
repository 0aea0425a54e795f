/* The plan's side of kernels/view.h: the look-up tables that serve every view of one remap mesh.
 * They are reference-counted and immutable, so any thread may use them. */
#pragma once

#include "lib/plan/plan.h"
#include "lib/rig/canvas.h"

enum st_lookup_table_number {
    ST_LOOKUP_BLOCKS,
    ST_LOOKUP_LENS_NODES,
    ST_LOOKUP_PICTURE_NODES,
    ST_LOOKUP_FIRST_REST_MESH,
    ST_LOOKUP_REST_MESHES,
    ST_LOOKUP_REST_NODES,
    ST_LOOKUP_TABLES
};

typedef struct st_lookup {
    int references;
    struct st_view_rig rig;
    struct st_table tables[ST_LOOKUP_TABLES]; /* it owns their data */

    /* For footprints: the parts of the pictures, and the rays that show each. NULL if unknown. */
    GArray *regions;
    int most_warp[ST_MAX_CAMERAS]; /* source pixels by which the flow can move a node */
} StLookup;

/* Takes long, and uses every core. The panorama of @remap is no ground view. */
struct st_lookup *st_lookup_new(const struct st_remap *remap);

/* With empty tables, for one that comes from elsewhere. */
struct st_lookup *st_lookup_new_empty(void);

struct st_lookup *st_lookup_ref(struct st_lookup *lookup);
void st_lookup_unref(struct st_lookup *lookup); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StLookup, st_lookup_unref)

/* @data has the address of each table, or of a copy, and NULL for one that is empty. */
struct st_lookup_tables st_lookup_tables_at(const void *const data[ST_LOOKUP_TABLES]);

/* Proves that a view which follows it reads nothing outside its tables, nor outside those of a
 * proved @panorama, whose cameras have frames of @sizes. It trusts only the tables' lengths. */
bool st_lookup_prove(const struct st_lookup *lookup, const struct st_tiles *panorama,
                     int camera_count, const struct st_size sizes[], GError **error);

/* Sets each camera's footprint to no less than the pixels with weight in @view read. It takes some
 * tens of microseconds, and allocates nothing. */
void st_lookup_footprints(const struct st_lookup *lookup, const struct st_canvas *view,
                          struct st_footprint footprints[ST_MAX_CAMERAS]);
