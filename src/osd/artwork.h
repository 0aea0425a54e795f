/* One overlay, rendered and on its device. For the files of this folder. */
#pragma once

#include <cairo.h>

#include "lib/util/time_format.h"
#include "osd/osd.h"

#define ST_TOO_LARGE "it is too large; give it a smaller size"

enum {
    ST_MAX_NADIR_PARTS = 6, /* one for each face of a cube */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(cairo_t, cairo_destroy)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(cairo_surface_t, cairo_surface_destroy)

/* artwork.c */

/* Transparent, and without padding. If it is too large, st_surface_load() will say so. */
cairo_surface_t *st_surface_new(struct st_size size);

/* @colour is 0xRRGGBBAA. */
void st_cairo_set_colour(cairo_t *cairo, uint32_t colour);

/* Fades @surface to @opacity and uploads it. It is referenced, and must not change again. */
struct st_sprite_sheet *st_surface_load(struct st_device *device, cairo_surface_t *surface,
                                        double opacity, GError **error);

/* logo.c. Each sprite has a sheet of its own, for the caller to unref even after a failure. */

/* At 0, 0. */
bool st_image_render(struct st_device *device, const struct st_osd_item *item,
                     struct st_sprite *sprite, GError **error);

/* Where they belong. There are none if @panorama does not show the place. */
bool st_nadir_render(struct st_device *device, const struct st_overlay *overlay,
                     const struct st_panorama *panorama,
                     struct st_sprite sprites[ST_MAX_NADIR_PARTS], int *count, GError **error);

/* text.c */

struct st_text;

/* Lines are broken so that it is at most @max_width pixels wide. */
struct st_text *st_text_render(struct st_device *device, const struct st_osd_item *item,
                               int max_width, GError **error);
void st_text_free(struct st_text *text); /* takes NULL */

bool st_text_shows_time(const struct st_text *text);

/* The most that it may come to. */
int st_text_sprites(const struct st_text *text);
struct st_size st_text_size(const struct st_text *text);

/* Fills in the sprites for a time with their top left corner at 0, 0, and the @width that they
 * then have. Returns their number. */
int st_text_place(const struct st_text *text, struct st_osd_time when, struct st_sprite sprites[],
                  int *width);
