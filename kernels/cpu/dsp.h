/* The steps of composing one tile, which each instruction set has, and the data that passes
 * between them. All are pure functions of their arguments, for any thread.
 *
 * Everything is held as grids of 16 bits, with one value for each pair of pixels side by side. */
#pragma once

#include <string.h>

#include "kernels/channel.h"
#include "kernels/cpu/prefetch.h"
#include "kernels/curve.h"

/* For helpers whose arguments are constants that choose a variant, or vectors. */
#define ST_STEP static inline __attribute__((always_inline))

enum {
    ST_PAIRS = ST_TILE_WIDTH / 2,
    ST_NODE_SLACK =
        16, /* elements past a mesh of gains or offsets that may be loaded, and not used */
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

/* What a drawing holds. Taking it to levels is put off, since storing can do that for less. */
enum st_form {
    ST_LEVELS,      /* in the panorama's colours */
    ST_UNCONVERTED, /* levels in the camera's */
    ST_TONES, /* the panorama's, from black and from neutral, with ST_FINE_BITS; not limited */
};

/* The pixels of a patch or a tile. */
struct st_drawing {
    struct st_levels levels;
    enum st_form form;
    struct st_conversion conversion; /* not set for ST_LEVELS */
};

enum {
    ST_OFFSET_BIAS = 1 << 14 /* is added to offsets, since meshes are interpolated without sign */
};

/* What the tone curve is asked to do to a patch. */
struct st_corrections {
    const struct st_curve *curve;
    int cell_shift;
    bool is_uniform;                  /* all its nodes are alike, and have no offsets */
    struct st_correction least, most; /* of its own */

    /* Of a multiband blend: Y, U and V, with ST_OFFSET_BIAS. Only then are they set. */
    bool has_offsets;
    int32_t most_offset; /* that they may add to R, G or B; never negative */
    int16_t offsets[ST_CHANNELS][ST_OFFSET_NODES + ST_NODE_SLACK];

    /* At each node: the shading gain with offsets of R, G and B, and st_code_correction() of it. */
    struct st_correction own[ST_MAX_NODES + ST_NODE_SLACK], coded[ST_MAX_NODES + ST_NODE_SLACK];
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

/* The part of a camera's picture that one patch reads. Within it positions fit 16 bits, so a vector
 * holds twice as many. Borrows the picture. */
struct st_window {
    struct st_node origin;
    enum st_format format;
    /* In a packed format each starts at a whole pair; only I420 has a plane for V. */
    struct st_plane planes[ST_CHANNELS];
    struct st_lines boxes[ST_MAX_PLANES];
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

    /* Takes each pixel's bilinear tap, or those of its filter, in the camera's colours. Reads
     * nothing but the taps' samples and, in a packed format, the bytes that share a pixel with
     * those. Fetches @ahead as it goes. */
    void (*sample)(struct st_levels *out, const struct st_window *window,
                   const struct st_positions *at, struct st_patch_filter patch_filter,
                   const struct st_lines ahead[ST_MAX_PLANES]);

    /* Fills in the nodes of @out, whose curve and cell shift are set, and their bounds. @local and
     * @shading may be NULL. */
    void (*correct_nodes)(struct st_corrections *out, const struct st_node *mesh,
                          const struct st_local *local, const int16_t *shading);
    /* Takes a camera's @levels through the tone curve, to ST_TONES. @out has its conversion. */
    void (*tone)(struct st_drawing *out, const struct st_levels *levels,
                 const struct st_corrections *by);
    /* Takes the levels of a drawing in another form to ST_LEVELS. */
    void (*convert)(struct st_drawing *drawing);

    void (*blend_add)(struct st_sums *sums, const struct st_levels *levels, const uint8_t *weights);
    /* Gives @levels the weight that is left, and replaces them with the blend, truncated. If the
     * chroma is to be halved, both rows get their mean, so that storing rounds it only once. */
    void (*blend_finish)(struct st_levels *levels, const struct st_sums *sums, bool half_height);
    /* Both steps at once, where @first has @weights and is the only other patch. */
    void (*blend_two)(struct st_levels *levels, const struct st_levels *first,
                      const uint8_t *weights, bool half_height);

    /* Converts on the way, if that is still to do. */
    void (*store[ST_FORMAT_COUNT])(const struct st_tile_target *target,
                                   const struct st_drawing *drawing);

    /* Where each row is a whole cache line: stores it past the cache, and so without reading it
     * first. Other threads see it only after fence(). Both may be NULL. */
    void (*stream_uyvy)(const struct st_tile_target *target, const struct st_drawing *drawing);
    void (*fence)(void);
};

extern const struct st_dsp st_dsp_avx2, st_dsp_neon;
