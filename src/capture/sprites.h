/* The sprites of a captured stitch, as its sections SPRT and SPIX have them. Any thread. */
#pragma once

#include "lib/backend/device.h"

/* Both are NULL if there were none. */
struct st_captured_sprites {
    GBytes *places; /* for each: x, y, width and height, as int32_t */
    GBytes
        *pixels; /* each one's in turn, as the kernel reads them; NULL if they were not allowed */
};

/* Sprites that reference their sheets. */
struct st_held_sprites {
    struct st_sprite sprites[ST_MAX_SPRITES];
    int count;
};

void st_sprites_hold(struct st_held_sprites *held, const struct st_stitch *stitch);
void st_held_sprites_clear(struct st_held_sprites *held);

struct st_captured_sprites st_sprites_capture(const struct st_held_sprites *held, bool with_pixels);
void st_captured_sprites_clear(struct st_captured_sprites *captured);

/* Of sections that come from a file. */
bool st_captured_sprites_check(const struct st_captured_sprites *captured, GError **error);

/* Without their pixels they are white. Clear @held either way. */
bool st_captured_sprites_load(const struct st_captured_sprites *captured, struct st_device *device,
                              struct st_held_sprites *held, GError **error);
