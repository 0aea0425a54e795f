/* How much a pixel that shrinks its camera's picture is blurred, and by how many taps. Plain data,
 * shared by C and CUDA. A scale is the source pixels to one of the output. */
#pragma once

#include "kernels/mesh.h"

/* Up to this scale, a bilinear tap is filter enough. From there the blur grows smoothly, so that no
 * tile is visibly softer than the next. */
#define ST_MAX_UNFILTERED_SCALE 1.1

#define ST_BLUR 0.45        /* its standard deviation in output pixels, where the scale is great */
#define ST_MIN_BLUR 0.15    /* source pixels; less is not worth a second tap */
#define ST_MAX_TAP_STEP 1.6 /* source pixels; taps further apart let detail through */

/* Twelve times the variance of so many taps, in steps. Their triangle is one box after another. */
ST_INLINE int st_tap_variance(int taps)
{
    const int first = (taps + 1) / 2, second = taps + 1 - first;

    return first * first + second * second - 2;
}
