/* Sizes, planes and samples of the pixel formats. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "stitch/frame.h"

static inline size_t st_round_up(size_t value, size_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

static inline bool st_size_equal(struct st_size a, struct st_size b)
{
    return a.width == b.width && a.height == b.height;
}

static inline struct st_size st_frame_size(const struct st_frame *frame)
{
    const struct st_layout *layout = &st_frame_image(frame)->layout;

    return (struct st_size){ layout->width, layout->height };
}

/* "UYVY" and so on, as GStreamer and V4L2 users know them. */
const char *st_format_name(enum st_format format);
int st_format_planes(enum st_format format);

/* The bytes of one row of @plane that hold pixels, and the number of its rows. */
uint32_t st_layout_row_bytes(const struct st_layout *layout, int plane);
int st_layout_rows(const struct st_layout *layout, int plane);

/* The tightest layout whose pitches are multiples of @alignment, in bytes. */
struct st_layout st_layout_aligned(enum st_format format, int width, int height,
                                   uint32_t alignment);

/* A pool's frame is one block, in which each plane starts on the next ST_PLANE_ALIGNMENT. These
 * give a plane's offset in such a block, the block's bytes, and the image of one at @block. */
size_t st_layout_offset(const struct st_layout *layout, int plane);
size_t st_layout_bytes(const struct st_layout *layout);
struct st_image st_image_in_block(const void *block, struct st_layout layout);

/* Whether the format and size are allowed, each pitch holds a row, and a block is below 2 GiB. */
bool st_layout_is_valid(const struct st_layout *layout);
bool st_layout_equal(const struct st_layout *a, const struct st_layout *b);

/* Copies the pixels, not the padding. The two have the same format and size. */
void st_image_copy(const struct st_image *to, const struct st_image *from);

/* The same for pixels that no CPU will read soon. On x86 it writes past the cache. */
void st_image_stream(const struct st_image *to, const struct st_image *from);
