/* Picture files: frames as PNG and JPEG, thumbnails, and masks and logos from PNG. Any thread. */
#pragma once

#include <stdio.h>

#include "lib/util/colour.h"
#include "lib/util/error.h"

enum st_picture_type {
    ST_PICTURE_PNG,
    ST_PICTURE_JPEG,
};

/* The file that shows the top left @width by @height pixels of @image, which leaves out the padding
 * of an odd size. Chroma is taken as ST_SITING_LEFT. The caller unrefs the result. */
GBytes *st_picture_encode(enum st_picture_type type, const struct st_image *image,
                          struct st_colour colour, int width, int height, GError **error);

/* The same as a JPEG, quickly downscaled to no more than @longest pixels a side.
 * If that is 0, it is encoded whole, as a file would be. The caller unrefs the result. */
GBytes *st_thumbnail_encode(const struct st_image *image, struct st_colour colour, int width,
                            int height, int longest, GError **error);

struct st_rgb_picture {
    uint8_t *pixels; /* R, G and B, with no padding; borrowed */
    int width, height;
};

/* @quality is JPEG's, from 1 to 100. The caller unrefs the result. */
GBytes *st_rgb_picture_encode(enum st_picture_type type, const struct st_rgb_picture *rgb,
                              int quality, GError **error);

struct st_grey_alpha {
    uint8_t grey, alpha;
};

/* Owns its pixels, which lie row after row without padding. */
typedef struct st_grey_picture {
    int width, height;
    struct st_grey_alpha *pixels;
} StGreyPicture;

/* Reads a PNG file of any depth and colour type, up to ST_MAX_SIDE pixels a side. Errors do not
 * name the file. Clear @picture either way. */
bool st_png_read_grey_stream(FILE *stream, struct st_grey_picture *picture, GError **error);

void st_grey_picture_clear(struct st_grey_picture *picture);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StGreyPicture, st_grey_picture_clear)

/* From R, G, B and alpha, a byte each, to premultiplied words of 0xAARRGGBB. It may be in place. */
void st_premultiply(uint32_t words[], const uint8_t *rgba, size_t count);

/* Likewise reads a PNG file of up to @max_side pixels a side, as such words without padding. The
 * caller unrefs the result. */
GBytes *st_png_read_argb_stream(FILE *stream, int max_side, struct st_size *size, GError **error);
