/* The flow's passes as CUDA kernels, with a block of threads for each item. C++ only. */
#pragma once

#include "kernels/flow_passes.h"

enum {
    FLOW_THREADS = ST_BLOCK_SIDE * ST_BLOCK_SIDE,
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    SMALL_BLOCKS = 5,
#else
    SMALL_BLOCKS = 2, /* its shared memory holds no more */
#endif
};

/* The passes wait more than they compute, so an SM should hold all the blocks that it can. */
template <st_flow_pass Pass>
ST_KERNEL(FLOW_THREADS, Pass == ST_FLOW_SWEEP || Pass == ST_FLOW_CHOOSE ? SMALL_BLOCKS : 2)
find_flow(const st_flow_job job)
{
    st_flow_item(&job, Pass, blockIdx.x, blockIdx.y);
}
