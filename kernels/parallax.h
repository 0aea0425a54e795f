/* Parallax matching as the kernels read it. Plain data, shared by C and CUDA.
 *
 * Each seam has a strip: a small rectified picture of the overlap, with x along the seam and y
 * across it, along the epipolar lines. The strips lie end to end in one atlas, which has two sides:
 * what each of a seam's two cameras sees. Before the tiles of a frame are composed,
 *
 *   1. strips.h samples both sides;
 *   2. flow.h finds how they are displaced;
 *   3. warp.h rewrites the mesh nodes, sample points and weights near the seams, so that they meet.
 *
 * All of it gives the same bits on every backend. */
#pragma once

#include "kernels/mesh.h"
#include "kernels/warp.h"

enum {
    ST_SIDES = 2,

    /* In the atlas's pixels. Its width is a multiple of the first, and its height of the second. */
    ST_SECTION_WIDTH = 32,
    ST_ATLAS_CELL = 8,    /* from one node of its meshes to the next */
    ST_STRIP_GAP = 32,    /* columns between two strips, that neither side sees */
    ST_FLOW_SUPPORT = 32, /* columns to either side on which the flow at a place depends */
    ST_MAX_SECTION_ROWS = 256,
    ST_FLOW_CELL = 2, /* from one flow vector to the next */

    ST_MAX_SWEEP = 64,     /* disparities that are tried: most - least is less than this */
    ST_MAX_DISPARITY = 64, /* no flow is longer across the seam */
    ST_MAX_SLIP = 16,      /* nor along it */
    ST_ATLAS_BITS = 5,     /* fraction bits of a place in the atlas, and of a flow vector */
    ST_ATLAS_ONE = 1 << ST_ATLAS_BITS,
    ST_SHARE_BITS = 8,
};

/* ST_SECTION_WIDTH columns of the atlas. In a gap it has no rows. */
struct ST_ALIGNED(16) st_section {
    /* Multiples of ST_ATLAS_CELL. Both sides count as unseen outside these rows. */
    uint16_t first_row, end_row;
    int16_t least, most; /* the disparities to try, in pixels; zero is one of them */
    uint8_t cameras[ST_SIDES];
    uint8_t unused[6];
};

/* Side 0 at a place plus half of this shows what side 1 does at that place less half of it. Vector
 * i, j is that of the place 2i + 0.5, 2j + 0.5, where a pixel's middle is a whole number. */
struct ST_ALIGNED(8) st_flow_vector {
    int16_t x, y;             /* in 1/2^ST_ATLAS_BITS pixel; y is the disparity */
    uint16_t levels, chromas; /* of the two sides there, when its section last changed */
};

/* Borrows its arrays, like the tiles. Zeroed, there is none. */
struct st_atlas {
    int32_t width, height;
    const struct st_section *sections;

    /* Source positions: side 0's, row by row, then side 1's. Node i, j is that of the place
     * 8i - 0.5, 8j - 0.5, and the far edges have nodes too. */
    const struct st_node *nodes;

    /* For each pixel of side 0, then of side 1: how many pixels it lies from the nearest that its
     * camera does not see, up to 255. The atlas's own edges and gaps count as such. */
    const uint8_t *clearances;
};

/* What a backend keeps for one output from frame to frame. NULL in a plan. */
struct st_parallax_memory {
    /* st_atlas_bytes(): the luma, laid out as the clearances and 0 where a side is unseen; then the
     * V under each flow vector, of side 0 and of side 1. */
    uint8_t *pixels;
    uint8_t *scratch; /* st_flow_scratch_bytes(), aligned to 64; starts zeroed */
    const struct st_flow_vector *previous; /* NULL for the first frame */
    struct st_flow_vector *flow;           /* never the same as that; starts zeroed */

    /* The very arrays that the launch's tiles read, which are therefore this output's own. */
    struct st_node *nodes;
    uint8_t *weights;               /* aligned to 16 */
    int16_t *shading_gains;         /* NULL if they have none */
    struct st_sample_point *points; /* likewise */
};

ST_INLINE int32_t st_atlas_pixels(const struct st_atlas *atlas) /* of one side */
{
    return atlas->width * atlas->height;
}

ST_INLINE int32_t st_atlas_node_columns(const struct st_atlas *atlas)
{
    return atlas->width / ST_ATLAS_CELL + 1;
}

ST_INLINE int32_t st_atlas_node_rows(const struct st_atlas *atlas)
{
    return atlas->height / ST_ATLAS_CELL + 1;
}

ST_INLINE int st_atlas_sections(const struct st_atlas *atlas)
{
    return atlas->width / ST_SECTION_WIDTH;
}

/* Among the atlas's pixels or clearances. */
ST_INLINE int32_t st_atlas_pixel(const struct st_atlas *atlas, int side, int x, int y)
{
    return (side * atlas->height + y) * atlas->width + x;
}

ST_INLINE int32_t st_atlas_vectors(const struct st_atlas *atlas)
{
    return st_atlas_pixels(atlas) / (ST_FLOW_CELL * ST_FLOW_CELL);
}

ST_INLINE int32_t st_atlas_bytes(const struct st_atlas *atlas)
{
    return ST_SIDES * (st_atlas_pixels(atlas) + st_atlas_vectors(atlas));
}

/* Among the pixels, the V under vector @column, @row. */
ST_INLINE int32_t st_atlas_chroma(const struct st_atlas *atlas, int side, int column, int row)
{
    return ST_SIDES * st_atlas_pixels(atlas) + side * st_atlas_vectors(atlas) +
           row * (atlas->width / ST_FLOW_CELL) + column;
}

/* A flow's length, in vectors. After those of the atlas it has room for each section's state. */
ST_INLINE int32_t st_flow_length(const struct st_atlas *atlas)
{
    return st_atlas_vectors(atlas) + 2 * st_atlas_sections(atlas);
}

struct st_parallax {
    struct st_atlas atlas;
    struct st_warp warp;
    struct st_parallax_memory memory;
};
