/* Shrinking: the first half of antialiasing. Plain data, shared by C and CUDA.
 *
 * Before the tiles are composed, the parts of the cameras' pictures that they shrink are low-pass
 * filtered and decimated, block by block, into one UYVY picture. A level is a rectangle of that
 * which shows a part of one camera at one factor. A patch that has a level samples it in place of
 * the camera, mostly with one tap.
 *
 * The filter is separable: down the columns, rounded to bytes, and then along the rows. A camera of
 * any format is taken as UYVY whose edges repeat for ever. */
#pragma once

#include "kernels/mesh.h"

enum {
    /* A block, in the camera's pixels. Every factor leaves multiples of 8 by 4 of it. */
    ST_SHRINK_WIDTH = 96,
    ST_SHRINK_HEIGHT = 48,

    /* Its filters may read a window that is so many pixels larger on every side. */
    ST_SHRINK_MARGIN = 8,
    ST_SHRINK_WINDOW_PAIRS = ST_SHRINK_WIDTH / 2 + ST_SHRINK_MARGIN,
    ST_SHRINK_WINDOW_ROWS = ST_SHRINK_HEIGHT + 2 * ST_SHRINK_MARGIN,

    ST_SHRINK_BITS = 6, /* fraction bits of a weight */
    ST_MAX_SHRINK_ROWS = 2 * ST_SHRINK_MARGIN,
    ST_MAX_SHRINK_PAIRS = 12,

    /* A factor is given as its period: the camera's pixels that two shrunk ones stand for. It is
     * 2, 3, 4, 6 or 8. */
    ST_MIN_PERIOD = 2,
    ST_MAX_PERIOD = 8,
    ST_SHRINK_PHASES = 2,

    ST_LEVEL_SCALE_BITS = 30,
    ST_MAX_SHRUNK_SIDE = 16000, /* so that a pitch fits 15 bits */
};

/* What one of the camera's pairs of pixels gives to a shrunk pair. */
struct ST_ALIGNED(8) st_pair_weights {
    int8_t left[2], right[2]; /* from its two lumas to each of the shrunk ones */
    int8_t chroma[2];         /* if the camera's is sited at the left pixel, and if between both */
    int8_t unused[2];
};

/* Shrunk row or pair i has phase i % 2, and reads the window's from first[phase] + i / 2 * period.
 */
struct ST_ALIGNED(8) st_shrink_extent {
    uint8_t first_row[ST_SHRINK_PHASES], first_pair[ST_SHRINK_PHASES];
    uint8_t rows, pairs; /* that each reads */
    uint8_t unused[2];
};

/* One filter, in the two forms that the two axes need. */
struct st_shrink_filter {
    struct st_shrink_extent extent;
    int8_t down[ST_SHRINK_PHASES][ST_MAX_SHRINK_ROWS];
    struct st_pair_weights across[ST_SHRINK_PHASES][ST_MAX_SHRINK_PAIRS];
};

struct ST_ALIGNED(16) st_shrink_block {
    int16_t column, row;   /* of blocks in the camera's picture; it may lie outside that */
    uint16_t left, top;    /* of its pixels in the shrunk picture */
    uint16_t across, down; /* the numbers of its filters */
    uint8_t camera, period;
    uint16_t unused;
};

/* From a camera's positions to the shrunk picture's. */
struct ST_ALIGNED(16) st_level {
    struct st_node offset;
    int32_t scale;
    int32_t period; /* of its blocks; only marking them needs it */
};

/* Borrows its arrays, like the tiles. Zeroed, nothing is shrunk. */
struct st_shrink {
    const struct st_shrink_block *blocks;
    const struct st_shrink_filter *filters;
    const struct st_level *levels;
    const struct st_shrunk *shrunk; /* the backend's, in the host's memory; NULL in a plan */
    uint32_t block_count, filter_count, level_count;
    uint16_t width, height; /* of the picture */
};

/* What is left of so many of the camera's pixels. */
ST_INLINE int st_shrunk_length(int pixels, int period)
{
    return 2 * pixels / period;
}

/* It wraps, so that no table can make it undefined. */
ST_INLINE struct st_node st_shrunk_node(struct st_level level, struct st_node node)
{
    const struct st_node shrunk = {
        (int32_t)((uint32_t)((int64_t)node.x * level.scale >> ST_LEVEL_SCALE_BITS) +
                  (uint32_t)level.offset.x),
        (int32_t)((uint32_t)((int64_t)node.y * level.scale >> ST_LEVEL_SCALE_BITS) +
                  (uint32_t)level.offset.y),
    };

    return shrunk;
}

/* The camera's pixels at the top left of a block's window. */
ST_INLINE int st_window_left(struct st_shrink_block block)
{
    return block.column * ST_SHRINK_WIDTH - ST_SHRINK_MARGIN;
}

ST_INLINE int st_window_top(struct st_shrink_block block)
{
    return block.row * ST_SHRINK_HEIGHT - ST_SHRINK_MARGIN;
}

/* Row @y of a picture whose chroma has half the @height takes the mean of two rows of that, rounded
 * up: this is the upper one, or the @lower. Where chroma is sited between rows, they are the same.
 */
ST_INLINE int st_chroma_row(int y, int height, int site_y, int lower)
{
    const int nearest = lower ? y + (site_y == 0) : y - (site_y == ST_POSITION_ONE);

    return st_clamp(nearest, 0, height - 1) / 2;
}
