/* How much brighter one camera is than another at their seam, whatever makes it so. Any thread. */
#pragma once

#include "lib/exposure/comparison.h"

struct st_ratio {
    double log[3];     /* natural logarithms of the first camera's R, G and B over the second's */
    double spread;     /* how far its places lie from that, in the same unit */
    double confidence; /* from 1, down to 0 where too little can be compared or too little agrees */
};

/* Where the places fall into two clusters, that of the @expected logarithms is preferred, if it is
 * not much the smaller. They may be NULL. */
struct st_ratio st_ratio_measure(const struct st_places *places, const double expected[3]);
