/* Finding the flow on the CPU. Any thread; within a pass, different sections may run at the same
 * time. */
#pragma once

#include "kernels/cpu/stitch.h"
#include "kernels/flow.h"

/* With @isa, which must be available. */
void st_flow_run(enum st_isa isa, const struct st_launch *launch, enum st_flow_pass pass,
                 int section);
