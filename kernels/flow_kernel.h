/* The flow's passes as CUDA kernels, with a block of threads for each item. C++ only. */
#pragma once

#include "kernels/flow_passes.h"

enum {
    SWEEP_THREADS = 256,
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    SWEEP_BLOCKS = 5,
#else
    SWEEP_BLOCKS = 3, /* its shared memory holds no more */
#endif

    /* One for each vector of a block and its ring, in whole warps. */
    REFINE_THREADS = (ST_RING_SIDE * ST_RING_SIDE + ST_LANES - 1) / ST_LANES * ST_LANES,
};

/* The most threads that a block has, and how many such blocks an SM should hold. */
template <st_flow_pass Pass>
struct flow_bounds {
    enum {
        THREADS = Pass == ST_FLOW_SURVEY   ? int(ST_SURVEY_CELLS)
                  : Pass == ST_FLOW_REFINE ? int(REFINE_THREADS)
                                           : int(SWEEP_THREADS),
        BLOCKS = Pass == ST_FLOW_SURVEY || Pass == ST_FLOW_REFINE ? 2 : int(SWEEP_BLOCKS),
    };
};

template <st_flow_pass Pass>
ST_KERNEL(flow_bounds<Pass>::THREADS, flow_bounds<Pass>::BLOCKS)
find_flow(const st_flow_job job)
{
    st_flow_item(&job, Pass, blockIdx.x, blockIdx.y);
}

/* To launch a block with. The survey takes only those for the atlas's cells and a warp to spare,
 * which leaves the sweep room to start beside it. */
ST_INLINE int flow_threads(const st_flow_job &job, st_flow_pass pass)
{
    const int cells = st_lesser(job.atlas.height, ST_MAX_SECTION_ROWS) / ST_CELL * ST_SECTION_CELLS;

    if (pass == ST_FLOW_SURVEY)
        return st_clamp((cells + 2 * ST_LANES - 1) / ST_LANES * ST_LANES, ST_BALANCED,
                        ST_SURVEY_CELLS);
    return pass == ST_FLOW_REFINE ? REFINE_THREADS : SWEEP_THREADS;
}
