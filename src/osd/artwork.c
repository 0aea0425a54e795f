#include "osd/artwork.h"

#include "lib/backend/sprites.h"

#define MAX_SHEET_PIXELS (INT64_C(1) << 27)

/* Cairo gives a surface in an error state for a negative size, and all drawing on that is void. */
cairo_surface_t *st_surface_new(struct st_size size)
{
    const bool fits = MAX(size.width, size.height) <= ST_MAX_SIDE &&
                      (int64_t)size.width * size.height <= MAX_SHEET_PIXELS;

    return cairo_image_surface_create(CAIRO_FORMAT_ARGB32, fits ? MAX(size.width, 1) : -1,
                                      MAX(size.height, 1));
}

void st_cairo_set_colour(cairo_t *cairo, uint32_t colour)
{
    cairo_set_source_rgba(cairo, (colour >> 24) / 255.0, (colour >> 16 & 0xff) / 255.0,
                          (colour >> 8 & 0xff) / 255.0, (colour & 0xff) / 255.0);
}

struct st_sprite_sheet *st_surface_load(struct st_device *device, cairo_surface_t *surface,
                                        double opacity, GError **error)
{
    if (cairo_surface_status(surface) != CAIRO_STATUS_SUCCESS)
        return st_invalid_null(error, ST_TOO_LARGE);
    if (opacity < 1) {
        g_autoptr(cairo_t) cairo = cairo_create(surface);

        cairo_set_operator(cairo, CAIRO_OPERATOR_DEST_IN);
        cairo_set_source_rgba(cairo, 0, 0, 0, opacity);
        cairo_paint(cairo);
    }
    cairo_surface_flush(surface);

    const struct st_size size = { cairo_image_surface_get_width(surface),
                                  cairo_image_surface_get_height(surface) };
    g_autoptr(GBytes) pixels = g_bytes_new_with_free_func(
        cairo_image_surface_get_data(surface), sizeof(uint32_t) * size.width * size.height,
        (GDestroyNotify)cairo_surface_destroy, cairo_surface_reference(surface));
    return st_sprite_sheet_load(device, pixels, size, error);
}
