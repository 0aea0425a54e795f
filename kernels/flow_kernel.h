/* The flow's passes as CUDA kernels, with a block of threads for each item. C++ only. */
#pragma once

#include "kernels/flow_passes.h"

enum {
    FLOW_THREADS = ST_BLOCK_SIDE * ST_BLOCK_SIDE
};

template <st_flow_pass Pass>
ST_KERNEL(FLOW_THREADS, 1)
find_flow(const st_flow_job job)
{
    st_flow_item(&job, Pass, blockIdx.x, blockIdx.y);
}
