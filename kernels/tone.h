/* The tone curve: gains and offsets on R, G and B, with a shoulder. Plain data, shared by C and
 * CUDA. lib/util/tone_curve.h has the same in floating point, for the host.
 *
 * The gain and the offset ask for a change of each level. In shadows and midtones they get it.
 *
 *   - A rise may take only a part of the headroom, so nothing reaches white that was not white.
 *   - A fall fades out as the least of R, G and B nears white, so white stays white. A colour that
 *     has clipped in one channel, as a blue sky does, is darkened like any other.
 *
 * Where no change is asked for there is none, beyond white and below black too. */
#pragma once

#include "kernels/tiles.h"

enum {
    /* Colours change in lanes of 16 bits, where a product loses 15. */
    ST_MATRIX_BITS = 15,
    ST_GAIN_BITS = 12,
    ST_GAIN_ONE = 1 << ST_GAIN_BITS,
    ST_TONE_BITS = ST_SAMPLE_BITS + ST_GAIN_BITS - 15, /* fraction bits of the result */

    /* More would overflow. */
    ST_MAX_TOTAL_GAIN = 7 * ST_GAIN_ONE,   /* with the shading gain and the local correction */
    ST_MAX_OFFSET = 224 << ST_SAMPLE_BITS, /* of a multiband blend */

    /* The part of the headroom that a rise may take, in eighths: 225 ends at 244 or less. */
    ST_RISE_EIGHTHS = 5,
    ST_KNEE_LEVELS = 16, /* it is rounded off from this far before that limit to this far beyond */

    /* A fall fades out over so many levels, and is gone at that one. */
    ST_FADE_LEVELS = 32,
    ST_FADE_END = 244,

    /* A gain under this is no difference in exposure but a wish to dim. It is applied as
     * that much, and the rest scales the result, white included. */
    ST_LEAST_GAIN = ST_GAIN_ONE / 4,
};

/* From Y, U and V, measured from black and from neutral, to R, G and B of 0 to 255. */
struct st_rgb_matrix {
    int16_t luma, red_v, green_u, green_v, blue_u;
};

enum {
    /* Fraction bits of its coefficients: for a camera's levels, and for offsets. */
    ST_LUMA_TO_RGB_BITS = 14,
    ST_CHROMA_TO_RGB_BITS = 13,
    ST_OFFSET_TO_RGB_BITS = ST_GAIN_BITS,
};

/* The panorama's colours. These are whole numbers too, but a GPU multiplies by floats. */
struct st_coding {
    float from_rgb[3][3];
    float luma, red_v, green_u, green_v, blue_u; /* to R, G and B, for offsets */
};

/* One camera's colours. Zeroed, its gains are one. */
struct st_tone {
    struct st_rgb_matrix to_rgb;
    int16_t growth[3]; /* the gains on R, G and B, less one */
};

/* Within the curve, in 1/ST_GAIN_ONE. */
ST_INLINE int32_t st_tone_gain(const struct st_tone *tone, int colour)
{
    return st_clamp(tone->growth[colour] + ST_GAIN_ONE, ST_LEAST_GAIN, INT16_MAX);
}

/* The factor after the curve, in 1/ST_LEAST_GAIN. */
ST_INLINE int32_t st_tone_dimming(const struct st_tone *tone, int colour)
{
    return st_clamp(tone->growth[colour] + ST_GAIN_ONE, 0, ST_LEAST_GAIN);
}

ST_INLINE int32_t st_limited_offset(int32_t offset)
{
    return st_clamp(offset, -ST_MAX_OFFSET, ST_MAX_OFFSET);
}

/* The curve's constants as the whole-number kernels use them. */
enum {
    ST_FADE = ST_FADE_LEVELS << ST_SAMPLE_BITS,
    ST_FADE_START = (ST_FADE_END << ST_SAMPLE_BITS) - ST_FADE,
    ST_FADE_SHIFT = 4, /* takes that to 15 bits */
};
