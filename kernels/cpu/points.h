/* A pyramid's sample points on the CPU. Any thread. */
#pragma once

#include "kernels/cpu/stitch.h"

/* Fills in the values of the points from @first up to @end, as the reference does. */
void st_points_sample(enum st_isa isa, const struct st_launch *launch, uint32_t first,
                      uint32_t end);

/* The same in this build's vectors. */
void st_points_sample_vectorised(const struct st_launch *launch, uint32_t first, uint32_t end);
