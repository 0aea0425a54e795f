/* The plan as the kernels read it. Plain data, shared by C and CUDA.
 *
 * The panorama is cut into tiles. A tile is a chain of patches, one for each source that shows in
 * it. A patch has a remap mesh of source positions. */
#pragma once

#include "kernels/mesh.h"
#include "kernels/parallax.h"
#include "kernels/shrink.h"

/* Sample points: the cameras' pictures at a low resolution, read where the frames are. */

enum {
    ST_SAMPLE_BITS = 6, /* fraction bits that a level keeps until it is stored */

    /* A shading gain is the factor that undoes a lens's vignetting. */
    ST_SHADING_BITS = 13,
    ST_SHADING_ONE = 1 << ST_SHADING_BITS,

    /* A sample point is the mean of so many taps a side. They are clamped to the picture. */
    ST_SAMPLE_LUMA_TAPS = 4,
    ST_SAMPLE_CHROMA_TAPS = 2,
};

struct ST_ALIGNED(8) st_sample_point {
    struct st_node at;
    struct st_tap_step tap_step; /* of its luma taps; that of its chroma taps is twice this */
    int16_t shading;
    uint16_t source; /* a camera's number */
    uint32_t unused;
};

/* Levels with ST_SAMPLE_BITS of fraction. All are zero for a camera that is absent. */
struct ST_ALIGNED(8) st_sample {
    int16_t y, u, v;
    int16_t peak; /* the brightest luma tap, as the camera coded it */
};

/* The positions of a sample point's taps, as luma's. They are numbered row by row. */
ST_INLINE struct st_node st_sample_luma_tap(const struct st_sample_point *point, int tap)
{
    return st_tap_position(point->at, point->tap_step,
                           st_tap_place(tap % ST_SAMPLE_LUMA_TAPS, ST_SAMPLE_LUMA_TAPS),
                           st_tap_place(tap / ST_SAMPLE_LUMA_TAPS, ST_SAMPLE_LUMA_TAPS));
}

ST_INLINE struct st_node st_sample_chroma_tap(const struct st_sample_point *point, int tap)
{
    return st_tap_position(point->at, point->tap_step,
                           2 * st_tap_place(tap % ST_SAMPLE_CHROMA_TAPS, ST_SAMPLE_CHROMA_TAPS),
                           2 * st_tap_place(tap / ST_SAMPLE_CHROMA_TAPS, ST_SAMPLE_CHROMA_TAPS));
}

/* The coarse bands of a multiband blend.
 *
 * Building a pyramid and collapsing it are linear, so the plan spells both out as sums. The kernels
 * fill one array of values: first a sample for each sample point, then, pass by pass, a value for
 * each sum, out of those of earlier passes. They need not know where a wrap, a pole or a mask is.
 */

enum {
    ST_TERM_BITS = 14, /* fraction bits of a term's weight */
    ST_MAX_PASSES = 16,
};

struct ST_ALIGNED(8) st_term {
    uint32_t value;
    int32_t weight;
};

struct ST_ALIGNED(8) st_sum {
    uint32_t first, end; /* of its terms */
};

struct st_passes {
    uint32_t cameras; /* a bit for each that has a sample point */
    uint32_t count;
    uint32_t ends[ST_MAX_PASSES]; /* of each one's sums */
};

/* Borrows its arrays, like the tiles. Zeroed, there is none. A sampling pass has only sample
 * points. */
struct st_pyramid {
    const struct st_sample_point *points;
    const struct st_sum *sums;
    const struct st_term *terms;
    struct st_sample *values; /* room for them; the backend's, and NULL in a plan */
    uint32_t point_count, sum_count, term_count;
    struct st_passes passes;
};

ST_INLINE uint32_t st_pyramid_values(const struct st_pyramid *pyramid)
{
    return pyramid->point_count + pyramid->sum_count;
}

ST_INLINE uint32_t st_pass_start(const struct st_passes *passes, uint32_t pass)
{
    return pass ? passes->ends[pass - 1] : 0;
}

/* A sum in progress. It wraps, so that no table can make it undefined. */
struct st_total {
    uint32_t y, u, v;
};

ST_INLINE void st_total_add(struct st_total *total, struct st_sample value, int32_t weight)
{
    total->y += (uint32_t)value.y * (uint32_t)weight;
    total->u += (uint32_t)value.u * (uint32_t)weight;
    total->v += (uint32_t)value.v * (uint32_t)weight;
}

ST_INLINE int16_t st_total_level(uint32_t total)
{
    const int32_t level = (int32_t)(total + (1 << (ST_TERM_BITS - 1))) >> ST_TERM_BITS;

    return (int16_t)(level < -0x7fff ? -0x7fff : level > 0x7fff ? 0x7fff : level);
}

ST_INLINE struct st_sample st_total_value(struct st_total total)
{
    const struct st_sample value = { st_total_level(total.y), st_total_level(total.u),
                                     st_total_level(total.v), 0 };

    return value;
}

/* Tiles */

enum {
    ST_WEIGHT_BITS = 7,
    ST_WEIGHT_ONE = 1 << ST_WEIGHT_BITS,

    ST_MAX_TAPS = 8, /* of a filter, along one axis */

    /* A mesh of offsets has cells of 8 pixels a side. */
    ST_OFFSET_SHIFT = 3,
    ST_OFFSET_NODES =
        ((ST_TILE_WIDTH >> ST_OFFSET_SHIFT) + 1) * ((ST_TILE_HEIGHT >> ST_OFFSET_SHIFT) + 1),
};

/* A patch's source is a camera's number or one of these, which have no mesh. */
enum {
    ST_SOURCE_BLACK = ST_MAX_CAMERAS, /* no camera sees it */
    ST_SOURCE_LOST,                   /* only cameras that are lost see it */
};

struct ST_ALIGNED(16) st_patch {
    uint32_t mesh; /* its first node; they run row by row, the tile's far edges included */
    uint32_t next; /* the tile's next patch, always a later one; 0 ends the chain */
    /* Its block of ST_TILE_PIXELS weights. The last patch has none: it takes what the others leave
     * of ST_WEIGHT_ONE, so the sum is always one, and a tile of one camera reads no weights. */
    uint32_t weights;
    uint8_t source;
    uint8_t cell_shift; /* log2 of the pixels from one node to the next */
    uint8_t clamps;     /* its taps may fall outside the picture, and must be clamped to it */
    uint8_t unused;
};

/* What antialiasing and a multiband blend add to a patch. Zeroed, it adds nothing. */
struct ST_ALIGNED(16) st_patch_filter {
    /* Each pixel is a weighted mean of bilinear taps, in a grid round its position. */
    struct st_tap_step tap_step;
    /* The first of the pyramid's values that form its mesh of offsets, which are added to its
     * levels before they are blended; 0 if it has none. */
    uint32_t offsets;
    uint8_t more_across, more_down; /* taps, beyond the one that every pixel has */
    /* From 1, the level of the shrunk picture that it samples; 0 for the camera's own. The taps'
     * steps, and whether the patch clamps, are then of that picture. */
    uint16_t level;
};

/* Borrows its arrays, which lie in the memory of whichever processor reads them. */
struct st_tiles {
    int32_t columns, rows;
    const struct st_patch *patches; /* begins with each tile's first, row by row */
    const struct st_node *nodes;
    const uint8_t *weights;
    uint32_t patch_count, node_count, weight_blocks;
    uint32_t first_column; /* where CUDA starts on its way round; set by its backend */

    const int16_t *shading_gains; /* one for each node, or NULL; in 1/ST_SHADING_ONE */
    const struct st_patch_filter *patch_filters; /* one for each patch, or NULL */
    struct st_pyramid pyramid;
    struct st_parallax parallax;
    struct st_shrink shrink;
};

ST_INLINE struct st_node st_patch_filter_reach(struct st_patch_filter patch_filter)
{
    return st_tap_reach(patch_filter.tap_step, patch_filter.more_across + 1,
                        patch_filter.more_down + 1);
}

/* A filter's weights along one axis form a triangle: 1 1, 1 2 1, 1 2 2 1 and so on. */
ST_INLINE int st_tap_weight(int i, int count)
{
    return i < count - i ? i + 1 : count - i;
}

ST_INLINE int st_tap_total(int count)
{
    return (count + 1) * (count + 1) / 4;
}

/* Offsets are left out of a launch that has no values. */
ST_INLINE int st_patch_filter_has_offsets(const struct st_tiles *tiles,
                                          struct st_patch_filter patch_filter)
{
    return patch_filter.offsets && tiles->pyramid.values;
}

/* Of its mesh; a patch without a camera has none. */
ST_INLINE int st_patch_nodes(const struct st_patch *patch)
{
    return patch->source < ST_MAX_CAMERAS ? st_mesh_nodes(patch->cell_shift) : 0;
}
