/* The tone curve as the whole-number kernels take it, and where they can do without it. C only.
 *
 * Below its shoulder the curve is a plain gain and offset, which one matrix applies for a third of
 * the work. So a patch that lies wholly below takes that way. The two differ only in rounding. */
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

/* One camera's way through the curve. */
struct st_curve {
    struct st_rgb_matrix from_camera, from_offsets;
    int16_t gains[3];          /* in 1/ST_SHADING_ONE */
    int16_t to_panorama[3][3]; /* with the dimming */
    int16_t own_black, black;  /* the luma of black: the camera's, and the panorama's */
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

    for (int c = 0; c < 3; c++) {
        const int32_t gain = st_tone_gain(&source->tone, c) << (ST_SHADING_BITS - ST_GAIN_BITS);
        const int32_t dimming = st_tone_dimming(&source->tone, c);

        curve.gains[c] = (int16_t)st_clamp(gain, 0, INT16_MAX);
        for (int row = 0; row < 3; row++)
            curve.to_panorama[row][c] =
                (int16_t)((int32_t)coding->from_rgb[row][c] * dimming / ST_LEAST_GAIN);
    }
    return curve;
}

/* A local correction's offsets of R, G and B as those of the panorama's Y, U and V. */
static inline void st_code_offsets(const struct st_curve *curve, int32_t offsets[3])
{
    const int32_t red = offsets[0], green = offsets[1], blue = offsets[2];

    for (int row = 0; row < 3; row++) {
        const int16_t *m = curve->to_panorama[row];

        offsets[row] =
            st_high_product(red, m[0]) + st_high_product(green, m[1]) + st_high_product(blue, m[2]);
    }
}

/* Of a patch's levels, as the camera coded them. */
struct st_extremes {
    int32_t most_luma, least_u, most_u, least_v, most_v;
};

/* The bounds of what is asked of a patch. It starts as ST_NO_DEMANDS. */
struct st_demands {
    int32_t least_shading, most_shading;
    int32_t most_local, most_offset; /* that may be added to R, G or B; never negative */
};

#define ST_NO_DEMANDS ((struct st_demands){ .least_shading = INT16_MAX })

static inline void st_demand_shading(struct st_demands *demands, int32_t shading)
{
    demands->least_shading = st_min(demands->least_shading, shading);
    demands->most_shading = st_max(demands->most_shading, shading);
}

static inline void st_demand_local(struct st_demands *demands, int32_t offset)
{
    demands->most_local = st_max(demands->most_local, offset);
}

/* No matrix makes more of luma than 5/4, or of chroma than 9/4. */
static inline void st_demand_offsets(struct st_demands *demands, struct st_sample offsets)
{
    const int32_t chroma = st_max(st_magnitude(offsets.u), st_magnitude(offsets.v));

    demands->most_offset = st_max(demands->most_offset, (5 * offsets.y + 9 * chroma + 3) / 4);
}

/* @most is the highest level of a colour, and @offset the most that is added to it. */
static inline bool st_colour_is_below_shoulder(int32_t most, int32_t gain, int32_t offset,
                                               const struct st_demands *demands)
{
    const int32_t weakest = gain * demands->least_shading >> ST_SHADING_BITS;
    const int32_t strongest = gain * demands->most_shading >> ST_SHADING_BITS;
    const int32_t level = st_max(most, 0);

    /* With less gain the darkest levels would be nearest to the shoulder; more would not fit. */
    if (weakest < ST_SHADING_ONE * (8 - ST_RISE_EIGHTHS) / 8 || strongest > 3 * ST_SHADING_ONE)
        return false;

    const int32_t rise = (level * (strongest - ST_SHADING_ONE) >> ST_SHADING_BITS) + offset;
    return (strongest <= ST_SHADING_ONE && offset == 0) ||
           rise + (ST_KNEE_LEVELS << ST_SAMPLE_BITS) <= (ST_WHITE - level) * ST_RISE_EIGHTHS / 8;
}

static inline bool st_is_below_shoulder(const struct st_source *source,
                                        const struct st_curve *curve, struct st_extremes levels,
                                        const struct st_demands *demands)
{
    const struct st_rgb_matrix *m = &curve->from_camera;
    const int32_t offset = demands->most_local + demands->most_offset;
    const int32_t grey =
        (levels.most_luma - (curve->own_black << ST_SAMPLE_BITS)) * m->luma >> ST_LUMA_TO_RGB_BITS;
    const int32_t tints[3] = {
        (levels.most_v - ST_NEUTRAL) * m->red_v,
        (levels.least_u - ST_NEUTRAL) * m->green_u + (levels.least_v - ST_NEUTRAL) * m->green_v,
        (levels.most_u - ST_NEUTRAL) * m->blue_u,
    };

    /* The least of R, G and B is never above the grey. */
    if (grey > (ST_FADE_END - ST_FADE_LEVELS) << ST_SAMPLE_BITS ||
        source->gain >= 4 * ST_GAIN_ONE ||
        source->gain * demands->most_shading > ST_MAX_TOTAL_GAIN * ST_SHADING_ONE)
        return false;
    for (int c = 0; c < 3; c++)
        if (curve->gains[c] <= 2 * ST_LEAST_GAIN || /* it may be dimming */
            !st_colour_is_below_shoulder(grey + (tints[c] >> ST_CHROMA_TO_RGB_BITS),
                                         curve->gains[c], offset, demands))
            return false;
    return true;
}
