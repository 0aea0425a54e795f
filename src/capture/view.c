#include "capture/view.h"

#include <string.h>

#include "lib/util/image.h"

struct description {
    struct st_canvas canvas;
    uint32_t live, unused;
    struct st_view_rig rig;
};

/* The file has them as they lie in memory. Whoever changes one must convert here. */
G_STATIC_ASSERT(sizeof(struct st_canvas) == 160 && sizeof(struct st_view_camera) == 84);
G_STATIC_ASSERT(sizeof(struct description) == 3040);
G_STATIC_ASSERT(sizeof(struct st_lens_block) == 8 && sizeof(struct st_picture_node) == 8);
G_STATIC_ASSERT(sizeof(struct st_rest_mesh) == 8 && ST_LENS_SIDE == 16 && ST_CLEARANCE_ONE == 16);

struct st_captured_view st_captured_view_of(const struct st_steering *steering)
{
    if (!steering->tables)
        return (struct st_captured_view){ NULL };
    return (struct st_captured_view){ st_lookup_ref(st_loaded_lookup_source(steering->lookup)),
                                      steering->canvas, steering->live };
}

struct st_captured_view st_captured_view_copy(const struct st_captured_view *view)
{
    if (view->lookup)
        st_lookup_ref(view->lookup);
    return *view;
}

void st_captured_view_clear(struct st_captured_view *view)
{
    g_clear_pointer(&view->lookup, st_lookup_unref);
}

GBytes *st_captured_view_section(const struct st_captured_view *view, int number)
{
    if (!view->lookup)
        return NULL;
    if (number == 0)
        return g_bytes_new(&(struct description){ view->canvas, view->live, 0, view->lookup->rig },
                           sizeof(struct description));

    const struct st_table table = view->lookup->tables[number - 1];
    return table.count > 0 ? g_bytes_new(table.data, st_table_bytes(table)) : NULL;
}

static bool has_possible_size(const struct st_canvas *canvas)
{
    return MIN(canvas->width, canvas->height) >= 1 &&
           MAX(canvas->width, canvas->height) <= ST_MAX_SIDE;
}

bool st_captured_view_read(struct st_captured_view *view, GBytes *const sections[ST_VIEW_SECTIONS],
                           struct st_size frame, GError **error)
{
    struct description description;

    if (!sections[0])
        return true;
    if (g_bytes_get_size(sections[0]) != sizeof(description))
        return st_invalid(error, "its section VIEW is of an impossible length");
    memcpy(&description, g_bytes_get_data(sections[0], NULL), sizeof(description));
    if (!has_possible_size(&description.canvas) || !has_possible_size(&description.rig.panorama) ||
        !st_size_equal(st_canvas_frame_size(&description.canvas), frame))
        return st_invalid(error, "its section VIEW describes no possible view");

    *view =
        (struct st_captured_view){ st_lookup_new_empty(), description.canvas, description.live };
    view->lookup->rig = description.rig;
    for (int i = 0; i < ST_LOOKUP_TABLES; i++) {
        struct st_table *table = &view->lookup->tables[i];
        gsize bytes = 0;
        const void *data = sections[1 + i] ? g_bytes_get_data(sections[1 + i], &bytes) : NULL;

        if (bytes % table->element_bytes != 0)
            return st_invalid(error, "its %s is of an impossible length", table->name);
        table->count = bytes / table->element_bytes;
        table->data = st_table_copy((struct st_table){ NULL, data, 1, bytes });
    }
    return true;
}

bool st_captured_view_load(const struct st_captured_view *view, struct st_device *device,
                           const struct st_loaded_map *map, const struct st_tiles *tiles,
                           struct st_steering *steering, GError **error)
{
    if (!view->lookup)
        return true;
    *steering = (struct st_steering){ .canvas = view->canvas, .live = view->live };
    steering->lookup = st_device_load_lookup(map, view->lookup, error);
    if (!steering->lookup)
        return false;

    const struct st_view_shape shape = {
        { view->canvas.width, view->canvas.height },
        view->lookup->rig.camera_count,
        tiles->shading_gains != NULL,
        view->lookup->rig.antialias,
        st_pyramid_values(&tiles->pyramid) > 0,
    };
    steering->tables = st_view_tables_new(device, shape, error);
    return steering->tables != NULL;
}
