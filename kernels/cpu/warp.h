/* Warping on the CPU, by the memory's flow, into its nodes, sample points and weights. Any thread.
 */
#pragma once

#include "kernels/cpu/stitch.h"
#include "kernels/warp_entry.h"

/* Of the st_warp_items(), those from @first up to @end, with @isa, which must be available. */
void st_warp_run(enum st_isa isa, const struct st_launch *launch, uint32_t first, uint32_t end);

/* The same by the reference, checked. Returns the first violation, if there is one. */
struct st_violation st_warp_check(const struct st_launch *launch, uint32_t first, uint32_t end);
