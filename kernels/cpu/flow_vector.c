/* The flow's loops, which are written for the compiler to vectorise, in this build's vectors. */
#ifndef __clang__
#pragma GCC optimize("O3", "fp-contract=off")
#endif

#include "kernels/cpu/flow.h"
#include "kernels/flow_passes.h"

void st_flow_run_vectorised(const struct st_flow_job *job, enum st_flow_pass pass, int section)
{
    st_flow_section(*job, pass, section);
}
