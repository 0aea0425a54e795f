/* Designs the low-pass filters with which pictures are shrunk. Any thread. */
#pragma once

#include "kernels/blur.h"
#include "kernels/shrink.h"

/* What a filter's window has room for. Taps must do the rest. */
#define ST_MAX_SHRINK_SCALE 5.0

/* The blur that takes a picture that suits the scale @done to one that suits @scale: a standard
 * deviation in source pixels. */
double st_antialias_blur(double scale, double done);

/* With the bilinear tap that follows it, it keeps the contrast that such a blur would. */
struct st_shrink_filter st_shrink_filter_for(int period, double scale);
