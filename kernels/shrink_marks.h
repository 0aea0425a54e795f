/* Which blocks one stitch has to shrink. Plain data, shared by C and CUDA.
 *
 * A plan lists every block that a patch could read, wherever matching parallax moves it, and that
 * can be twice as many as it does read. So once the meshes are warped, each patch marks the blocks
 * under it. Only those are shrunk, which also clears their marks. The panorama is the same either
 * way, and the reference and checked mode shrink them all.
 *
 * Levels begin at the corners of superblocks, which the blocks of any period fill. Each superblock
 * has a mark for each of its blocks. */
#pragma once

#include "kernels/access.h"
#include "kernels/launch.h"

enum {
    ST_SUPERBLOCK_WIDTH = 2 * ST_SHRINK_WIDTH,
    ST_SUPERBLOCK_HEIGHT = 2 * ST_SHRINK_HEIGHT,
    ST_SUPERBLOCK_MARKS = ST_MAX_PERIOD * ST_MAX_PERIOD,

    ST_MIN_BLOCK_WIDTH = ST_SUPERBLOCK_WIDTH / ST_MAX_PERIOD,
    ST_MIN_BLOCK_HEIGHT = ST_SUPERBLOCK_HEIGHT / ST_MAX_PERIOD,
};

ST_INLINE unsigned st_mark_columns(const struct st_shrink *shrink)
{
    return shrink->width / ST_SUPERBLOCK_WIDTH + 1u;
}

/* How many there are. They start zeroed. */
ST_INLINE unsigned st_shrink_marks(const struct st_shrink *shrink)
{
    return st_mark_columns(shrink) * (shrink->height / ST_SUPERBLOCK_HEIGHT + 1u) *
           ST_SUPERBLOCK_MARKS;
}

/* Of the block of @period that holds the shrunk picture's pixel @x, @y. */
ST_INLINE unsigned st_mark_index(const struct st_shrink *shrink, unsigned period, unsigned x,
                                 unsigned y)
{
    const unsigned superblock =
        y / ST_SUPERBLOCK_HEIGHT * st_mark_columns(shrink) + x / ST_SUPERBLOCK_WIDTH;
    const unsigned row = y % ST_SUPERBLOCK_HEIGHT * period / ST_SUPERBLOCK_HEIGHT;
    const unsigned column = x % ST_SUPERBLOCK_WIDTH * period / ST_SUPERBLOCK_WIDTH;

    return superblock * ST_SUPERBLOCK_MARKS + row * ST_MAX_PERIOD + column;
}

/* Marks what the taps of @patch_filter, which has a level, read at any of the camera's positions
 * from @low to @high. */
ST_DEVICE void st_mark_blocks(const struct st_shrink *shrink, uint8_t *marks,
                              struct st_patch_filter patch_filter, struct st_node low,
                              struct st_node high)
{
    const struct st_level level = st_load(shrink->levels + patch_filter.level - 1);
    const struct st_node reach = st_patch_filter_reach(patch_filter);
    const struct st_node first = st_shrunk_node(level, low), last = st_shrunk_node(level, high);
    const int period = st_clamp(level.period, ST_MIN_PERIOD, ST_MAX_PERIOD);

    /* A tap of chroma reads the next pair. */
    const int left = st_clamp((first.x - reach.x) >> ST_POSITION_BITS, 0, shrink->width - 1);
    const int top = st_clamp((first.y - reach.y) >> ST_POSITION_BITS, 0, shrink->height - 1);
    const int right = st_clamp(((last.x + reach.x) >> ST_POSITION_BITS) + 3, 0, shrink->width - 1);
    const int bottom =
        st_clamp(((last.y + reach.y) >> ST_POSITION_BITS) + 1, 0, shrink->height - 1);

    /* Steps of the smallest block miss none. */
    for (int y = top; y < bottom + ST_MIN_BLOCK_HEIGHT; y += ST_MIN_BLOCK_HEIGHT)
        for (int x = left; x < right + ST_MIN_BLOCK_WIDTH; x += ST_MIN_BLOCK_WIDTH)
            st_store(marks + st_mark_index(shrink, period, x < right ? x : right,
                                           y < bottom ? y : bottom),
                     (uint8_t)1);
}
