/* Designs the low-pass filters with which pictures are shrunk. Any thread. */
#pragma once

#include "kernels/shrink.h"

/* A scale is the source pixels to one of the panorama. Up to this one, a bilinear tap is filter
 * enough. From there the blur grows smoothly, so that no tile is visibly softer than the next. */
#define ST_MAX_UNFILTERED_SCALE 1.1

/* What a filter's window has room for. Taps must do the rest. */
#define ST_MAX_SHRINK_SCALE 5.0

/* The blur that takes a picture that suits the scale @done to one that suits @scale: a standard
 * deviation in source pixels. */
double st_antialias_blur(double scale, double done);

/* With the bilinear tap that follows it, it keeps the contrast that such a blur would. */
struct st_shrink_filter st_shrink_filter_for(int period, double scale);
