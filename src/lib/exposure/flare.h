/* Tells exposure and white balance from flare. They multiply all that a camera sees alike, whereas
 * flare adds light, nearly neutral and unevenly, and so shows most in what is dark. Any thread. */
#pragma once

#include "lib/exposure/comparison.h"

/* Moves @log_ratio, as in struct st_ratio, to what it would be without flare. Returns the variance
 * of its mean over R, G and B. */
double st_discount_flare(const struct st_stretch_mean means[], int count, double log_ratio[3]);
