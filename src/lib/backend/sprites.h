/* What the rest of stitchd may do with sprites, beyond <stitch/sprites.h>. Any thread. */
#pragma once

#include "kernels/sprites.h"
#include "lib/backend/device.h"

struct st_buffer;

/* As st_sprite_sheet_new(). @pixels are premultiplied words of 0xAARRGGBB without padding, as the
 * kernel reads them; they are referenced. */
struct st_sprite_sheet *st_sprite_sheet_load(struct st_device *device, GBytes *pixels,
                                             struct st_size size, GError **error);

/* The first of @sprite's pixels in the host's memory, and the number from one row to the next. */
const uint32_t *st_sprite_pixels(const struct st_sprite *sprite, int *stride);

/* Where the kernel reads @sheet. */
const struct st_buffer *st_sprite_sheet_buffer(const struct st_sprite_sheet *sheet);

/* Fills in @blitting for sprites that have passed st_device_check_sprites(), and references in
 * @sheets the sheet of each blit. */
void st_blitting_init(struct st_blitting *blitting, struct st_sprite_sheet *sheets[ST_MAX_BLITS],
                      const struct st_stitch *stitch, const struct st_image *panorama);

/* On the CPU. */
struct st_violation st_blitting_run(const struct st_blitting *blitting, bool is_checked,
                                    int first_band, int end_band);
