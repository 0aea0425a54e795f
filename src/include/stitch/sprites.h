/* Sprites: pictures with alpha, such as logos and text, that are drawn over an output where its
 * frame lives, right after the stitch. A target lists them. Any thread. */
#pragma once

#include "frame.h"

G_BEGIN_DECLS

/* A picture on a device, which never changes. It may hold many sprites, such as a font's digits. */
typedef struct st_sprite_sheet StSpriteSheet;

/* Copies @rgba, whose rows lie @pitch bytes apart: R, G, B and alpha, a byte each and not
 * premultiplied. It allocates and uploads, so a live caller does it off the frame thread. */
ST_API struct st_sprite_sheet *st_sprite_sheet_new(struct st_device *device, const uint8_t *rgba,
                                                   struct st_size size, size_t pitch,
                                                   GError **error);

ST_API struct st_sprite_sheet *st_sprite_sheet_ref(struct st_sprite_sheet *sheet);
ST_API void st_sprite_sheet_unref(struct st_sprite_sheet *sheet); /* takes NULL; never waits */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StSpriteSheet, st_sprite_sheet_unref)

/* In pixels. A stitch references the sheet for as long as it needs it. */
struct st_sprite {
    struct st_sprite_sheet *sheet;
    int left, top, width, height; /* the part of the sheet, which must lie within it */
    int x, y; /* where its top left pixel goes; what falls outside the frame is left out */
};

enum {
    ST_MAX_SPRITES = 160 /* of one target */
};

G_END_DECLS
