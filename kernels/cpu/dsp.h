/* The steps of composing one tile, which each instruction set has, and the data that passes
 * between them. All are pure functions of their arguments, for any thread.
 *
 * Everything is held as grids of 16 bits, with one value for each pair of pixels side by side. */
#pragma once

#include <string.h>

#include "kernels/cpu/prefetch.h"
#include "kernels/curve.h"

/* For helpers whose arguments are constants that choose a variant, or vectors. */
#define ST_STEP static inline __attribute__((always_inline))

enum {
    ST_PAIRS = ST_TILE_WIDTH / 2,
    ST_NODE_SLACK = 16, /* elements past a mesh of 16-bit values that may be loaded, and not used */
};

/* What a pair has: the luma of each pixel, and the chroma at the left one. */
enum {
    ST_LEFT,
    ST_RIGHT,
    ST_CB,
    ST_CR,
    ST_PARTS,
};

struct ST_ALIGNED(64) st_lanes {
    uint16_t at[ST_TILE_HEIGHT][ST_PAIRS];
};

/* Whole rows are copied, which even a compiler that vectorises no loop does in vectors. */
static inline void st_lanes_fill(struct st_lanes *grid, int value)
{
    uint16_t row[ST_PAIRS];

    for (int i = 0; i < ST_PAIRS; i++)
        row[i] = value;
    for (int y = 0; y < ST_TILE_HEIGHT; y++)
        memcpy(grid->at[y], row, sizeof(row));
}

/* Levels with ST_SAMPLE_BITS of fraction. */
struct st_levels {
    struct st_lanes part[ST_PARTS];
};

/* What converting takes besides a pixel. */
struct st_conversion {
    int16_t matrix[3][3], gain;
    uint8_t own_black, black; /* the luma of black: the camera's, and the panorama's */
};

/* The pixels of a patch or a tile. Converting them is put off, since storing can do it for less. */
struct st_drawing {
    struct st_levels levels;
    bool is_unconverted; /* only then is the conversion set */
    struct st_conversion conversion;
};

enum {
    ST_OFFSET_BIAS = 1 << 14 /* is added to offsets, since meshes are interpolated without sign */
};

/* What the tone curve is asked to do to each pair of a patch. */
struct st_corrections {
    struct st_lanes shading;     /* with the local gain */
    struct st_lanes local[3];    /* offsets of R, G and B */
    struct st_levels offsets;    /* of a multiband blend */
    bool has_local, has_offsets; /* only then are those set */
};

/* Of the left and the right pixels: as a node's, but from the origin of a window. */
struct st_positions {
    struct st_lanes x[2], y[2];
};

/* The least and the greatest of a mesh's nodes. */
struct st_span {
    struct st_node low, high;
};

/* How positions fall on the samples of one axis of a plane. */
struct st_axis {
    uint16_t start; /* the position of sample 0; less counts as that */
    uint16_t last;  /* the last sample that has another after it */
};

/* The part of a plane that a window shows. */
struct st_plane {
    const uint8_t *data; /* sample 0, 0 */
    int16_t step, pitch; /* bytes to the next sample on the right, and below */
    struct st_axis x, y;
    bool half_width, half_height;
    /* If not, no position is beyond the last sample, nor before a luma plane's first. */
    bool clamps;
};

/* Where to read and how to weigh 2x2 samples. All four lie in the plane: a position on its far edge
 * has the samples before the edge, and a weight of one for the second. */
struct st_taps {
    struct st_lanes across, down;               /* 0 to 1 << ST_FILTER_BITS */
    uint32_t offsets[ST_TILE_HEIGHT][ST_PAIRS]; /* bytes; a row's order is the implementation's */
};

/* A blend in progress. It starts zeroed. */
struct ST_ALIGNED(64) st_sums {
    uint32_t levels[ST_TILE_HEIGHT][ST_PARTS][ST_PAIRS]; /* likewise in any order */
    uint8_t weights[ST_TILE_HEIGHT][ST_TILE_WIDTH];
};

/* Room for a whole tile. */
struct st_tile_target {
    uint8_t *data[ST_MAX_PLANES];
    ptrdiff_t pitch[ST_MAX_PLANES];
};

struct st_dsp {
    struct st_span (*span)(const struct st_node *mesh, int count);

    /* Interpolates a mesh whose nodes are all from 0 to UINT16_MAX beyond @origin. */
    void (*locate)(struct st_positions *out, const struct st_node *mesh, int cell_shift,
                   struct st_node origin);

    void (*find_taps)(struct st_taps *out, const struct st_plane *plane, const struct st_lanes *x,
                      const struct st_lanes *y);

    /* The filters read nothing but their taps' samples and, in a packed format, the bytes that
     * share a pixel with those. Each fetches @ahead as it goes. */
    void (*filter_planar)(struct st_lanes *out, const struct st_plane *plane,
                          const struct st_taps *taps, struct st_lines ahead);
    void (*filter_interleaved)(struct st_lanes out[2], const struct st_plane *plane,
                               const struct st_taps *taps, struct st_lines ahead);
    /* @taps are those of ST_LEFT, ST_RIGHT and ST_CB. The four pixels of the chroma's taps include
     * the two of the left luma's, so one read serves both. */
    void (*filter_packed)(struct st_levels *out, const struct st_plane *plane,
                          const struct st_taps taps[3], bool luma_first, struct st_lines ahead);

    /* Adds one tap of a filter, whose @weight is at most a half. */
    void (*add_tap)(struct st_levels *sum, const struct st_levels *tap, int weight);

    /* Interpolates a mesh of values from 0 to INT16_MAX at the left or the right pixels. It has
     * ST_NODE_SLACK after it. */
    void (*spread)(struct st_lanes *out, const int16_t *nodes, int side, int cell_shift);
    /* st_local_at() of @count nodes. */
    void (*look_up)(struct st_local_node *out, const struct st_local *local,
                    const struct st_node *mesh, int count);
    struct st_extremes (*extremes)(const struct st_levels *levels);
    /* Both take levels to the panorama's colours: through the tone curve, and below its shoulder.
     * There the drawing's conversion is set, and the local offsets are of Y, U and V. */
    void (*tone)(struct st_levels *levels, const struct st_curve *curve,
                 const struct st_corrections *by);
    void (*scale)(struct st_drawing *drawing, const struct st_corrections *by);
    /* Changes only the levels, of a drawing that is unconverted. */
    void (*convert)(struct st_drawing *drawing);

    void (*blend_add)(struct st_sums *sums, const struct st_levels *levels, const uint8_t *weights);
    /* Gives @levels the weight that is left, and replaces them with the blend, truncated. If the
     * chroma is to be halved, both rows get their mean, so that storing rounds it only once. */
    void (*blend_finish)(struct st_levels *levels, const struct st_sums *sums, bool half_height);

    /* Converts on the way, if that is still to do. */
    void (*store[ST_FORMAT_COUNT])(const struct st_tile_target *target,
                                   const struct st_drawing *drawing);

    /* Where each row is a whole cache line: stores it past the cache, and so without reading it
     * first. Other threads see it only after fence(). Both may be NULL. */
    void (*stream_uyvy)(const struct st_tile_target *target, const struct st_drawing *drawing);
    void (*fence)(void);
};

extern const struct st_dsp st_dsp_avx2, st_dsp_neon;
