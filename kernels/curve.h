/* The tone curve as the whole-number kernels take it. C only.
 *
 * Below its shoulder the curve is a plain gain and offset, which one matrix applies to Y, U and V.
 * So a pixel gets that, less what the shoulder holds back of each colour's change. Mostly that is
 * exactly nothing, and vector code need not work it out. Where the gains are too great or too small
 * for the difference to be precise, the whole curve is applied to R, G and B. */
#pragma once

#include <stdbool.h>

#include "kernels/launch.h"

/* Rounded as one instruction of AVX2 or NEON rounds it. */
static inline int32_t st_high_product(int32_t a, int32_t b)
{
    return (a * b + (1 << 14)) >> 15;
}

static inline int32_t st_max(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

static inline int32_t st_min(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

/* In 1/ST_GAIN_ONE, of two in 1/ST_SHADING_ONE. */
static inline int32_t st_total_gain(int32_t gain, int32_t shading)
{
    return 2 * st_clamp(st_high_product(gain, shading), 0, ST_MAX_TOTAL_GAIN / 2);
}

/* What is asked of the pixels at one node of a mesh. Offsets have ST_SAMPLE_BITS. */
struct ST_ALIGNED(8) st_correction {
    int16_t factor, offset[3];
};

/* One camera's way through the curve. */
struct st_curve {
    struct st_rgb_matrix from_camera, from_offsets;
    int16_t gains[3];         /* in 1/ST_SHADING_ONE */
    int16_t own_black, black; /* the luma of black: the camera's, and the panorama's */
    /* What each of R, G and B gives to the panorama's Y, U and V, with the dimming. Red's factor is
     * the gain that goes with the source's matrix, in 1/ST_SHADING_ONE. */
    struct st_correction coding[3];
    int32_t most_shading; /* at which that matrix serves; negative if it never does */
};

enum {
    ST_MAX_MATRIX_GAIN = 3 * ST_SHADING_ONE,
    /* Up to that gain tones have room for more than ST_TONE_BITS, as the difference needs. */
    ST_FINE_BITS = ST_SAMPLE_BITS + ST_SHADING_BITS - 15,

    /* The limit of a rise is the first less a level times the second, in 15 bits. */
    ST_RISE_FROM_BLACK = ST_WHITE * ST_RISE_EIGHTHS / 8,
    ST_RISE_PER_LEVEL = (1 << 15) * ST_RISE_EIGHTHS / 8,

    /* The knee takes off the square of the way into it, over four times its half width. */
    ST_KNEE = ST_KNEE_LEVELS << ST_SAMPLE_BITS,
    ST_KNEE_SCALE = (1 << 15) / (4 * ST_KNEE_LEVELS),
};

static inline struct st_curve st_curve_of(const struct st_launch *launch, int camera)
{
    const struct st_source *source = &launch->sources[camera];
    const struct st_coding *coding = &launch->coding;
    struct st_curve curve = {
        source->tone.to_rgb,
        { (int16_t)coding->luma, (int16_t)coding->red_v, (int16_t)coding->green_u,
          (int16_t)coding->green_v, (int16_t)coding->blue_u },
        .own_black = source->black,
        .black = (int16_t)launch->black,
    };
    int32_t strongest = 2 * source->gain;
    bool dims = false;

    for (int c = 0; c < 3; c++) {
        const int32_t gain = st_tone_gain(&source->tone, c) << (ST_SHADING_BITS - ST_GAIN_BITS);
        const int32_t dimming = st_tone_dimming(&source->tone, c);

        curve.gains[c] = (int16_t)st_clamp(gain, 0, INT16_MAX);
        for (int row = 0; row < 3; row++)
            curve.coding[c].offset[row] =
                (int16_t)((int32_t)coding->from_rgb[row][c] * dimming / ST_LEAST_GAIN);
        strongest = st_max(strongest, gain);
        dims |= dimming < ST_LEAST_GAIN;
    }
    curve.coding[0].factor = (int16_t)st_min(2 * source->gain, INT16_MAX);
    curve.most_shading =
        dims || strongest > INT16_MAX ? -1 : ST_MAX_MATRIX_GAIN * ST_SHADING_ONE / strongest;
    return curve;
}

/* From ST_SAMPLE_BITS of fraction to @bits. */
static inline int32_t st_tone_of(int32_t level, int bits)
{
    return st_high_product(level, 1 << (15 - ST_SAMPLE_BITS + bits));
}

/* Takes a shading gain and offsets of R, G and B to the gain that goes with the source's matrix, in
 * 1/ST_SHADING_ONE, and offsets of the panorama's Y, U and V. For no more than the most shading. */
static inline struct st_correction st_code_correction(const struct st_curve *curve,
                                                      struct st_correction own)
{
    const int32_t quarter = st_high_product(own.factor, curve->coding[0].factor);
    struct st_correction coded = { (int16_t)(4 * quarter) };

    for (int row = 0; row < 3; row++)
        for (int c = 0; c < 3; c++)
            coded.offset[row] += st_high_product(own.offset[c], curve->coding[c].offset[row]);
    return coded;
}

/* How far pixel @i of a tile lies into its cell, in 15 bits. */
static inline int32_t st_cell_way(int i, int cell_shift)
{
    return (i << (15 - cell_shift)) & INT16_MAX;
}

/* Never beyond @from or @to. */
static inline int32_t st_part_way(int32_t from, int32_t to, int32_t way)
{
    return from + st_high_product(to - from, way);
}
