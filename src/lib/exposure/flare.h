/* Tells exposure and white balance from flare. They multiply all that a camera sees alike, whereas
 * flare adds light, nearly neutral and unevenly, and so shows most in what is dark. Any thread. */
#pragma once

#include "lib/exposure/comparison.h"

/* Moves @log_ratio, as in struct st_ratio, to what it would be without flare. As far as its white
 * balance is in doubt, that of the @expected logarithms is kept. Returns the variance of its mean
 * over R, G and B. */
double st_discount_flare(const struct st_stretch_mean means[], int count, const double expected[3],
                         double log_ratio[3]);
