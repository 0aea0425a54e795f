/* The flow's passes as CUDA kernels, with a block of threads for each item. C++ only. */
#pragma once

#include "kernels/flow_passes.h"

enum {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    SWEEP_BLOCKS = 5,
#else
    SWEEP_BLOCKS = 3, /* its shared memory holds no more */
#endif
};

/* A thread for each item of a pass's longest ST_FOR_THREADS() loop, in whole warps. */
template <st_flow_pass Pass>
struct flow_shape {
    enum {
        THREADS = Pass == ST_FLOW_SURVEY ? ST_SURVEY_CELLS : Pass == ST_FLOW_REFINE ? 416 : 256,
        BLOCKS = Pass == ST_FLOW_SURVEY || Pass == ST_FLOW_REFINE ? 2 : SWEEP_BLOCKS,
    };
};

template <st_flow_pass Pass>
ST_KERNEL(flow_shape<Pass>::THREADS, flow_shape<Pass>::BLOCKS)
find_flow(const st_flow_job job)
{
    st_flow_item(&job, Pass, blockIdx.x, blockIdx.y);
}
