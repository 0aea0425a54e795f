/* Steered views on a device: the look-up tables that all of a remap mesh's views read, and the
 * tables that each makes of them. Any thread. */
#pragma once

#include "kernels/view.h"
#include "stitch/frame.h"

struct st_loaded_map;
struct st_lookup;

/* A struct st_lookup where the backend can read it. It references that, and its device. */
typedef struct st_loaded_lookup StLoadedLookup;

/* Proves @lookup for @panorama, and so for every map of its remap mesh. Copies and allocates. */
struct st_loaded_lookup *st_device_load_lookup(const struct st_loaded_map *panorama,
                                               struct st_lookup *lookup, GError **error);
void st_loaded_lookup_unref(struct st_loaded_lookup *loaded); /* takes NULL; never waits */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StLoadedLookup, st_loaded_lookup_unref)

struct st_lookup *st_loaded_lookup_source(const struct st_loaded_lookup *loaded); /* borrowed */

/* What decides the room that a view's tables need. */
struct st_view_shape {
    struct st_size size;
    int camera_count;
    bool has_shading, has_filters, has_offsets;
};

bool st_view_shape_equal(struct st_view_shape a, struct st_view_shape b);

/* One view's tables. Its stitches make them in their turn on the device, so one set serves however
 * many are pending. It references @device. */
typedef struct st_view_tables StViewTables;
struct st_view_tables *st_view_tables_new(struct st_device *device, struct st_view_shape shape,
                                          GError **error);
void st_view_tables_unref(struct st_view_tables *tables); /* takes NULL; never waits */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StViewTables, st_view_tables_unref)

/* Makes a stitch that of a view of its map. Zeroed, it is the panorama's. */
struct st_steering {
    struct st_view_tables *tables; /* of the canvas's size, and with all that the map has */
    struct st_loaded_lookup *lookup;
    struct st_canvas canvas;
    uint32_t live; /* the cameras that the map is shared among */

    /* The map's last stitch was of the same frames, so its flow and its pyramid stand. Otherwise
     * they are found first, as for the panorama. */
    bool reuses_analysis;
};
