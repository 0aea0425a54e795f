/* Sampling the atlas on the CPU, into the memory's pixels. Any thread; different items may run at
 * the same time. */
#pragma once

#include "kernels/cpu/stitch.h"

/* One for each section. */
static inline uint32_t st_strips_items(const struct st_atlas *atlas)
{
    return st_atlas_sections(atlas);
}

/* The items from @first up to @end, with @isa, which must be available. */
void st_strips_sample(enum st_isa isa, const struct st_launch *launch, uint32_t first,
                      uint32_t end);

/* The same by the reference, checked. Returns the first violation, if there is one. */
struct st_violation st_strips_check(const struct st_launch *launch, uint32_t first, uint32_t end);
