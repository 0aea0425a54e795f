/* Making a view's tables as CUDA kernels. C++ only. */
#pragma once

#include "kernels/view_group.h"
#include "kernels/view_mesh.h"

enum {
    LAYOUT_THREADS = 32, /* few, since a view's tiles are too few to fill a large GPU */
    FILL_THREADS = ST_TILE_RUNS,
};

/* One thread's arrays, which would otherwise need a stack. Its size is an odd multiple of its
 * alignment, which spreads the threads over the banks of shared memory. */
union layout_scratch {
    st_group group;
    st_tile_choice choice;
    uint8_t padding[sizeof(st_tile_choice) | alignof(st_tile_choice)];
};

/* A thread for each tile. Each judges its group for itself, which takes no longer than waiting. */
ST_KERNEL(LAYOUT_THREADS, 1)
lay_out_view(const st_view_pass pass)
{
    const int column = int(blockIdx.x * LAYOUT_THREADS + threadIdx.x), row = int(blockIdx.y);
    ST_SHARED layout_scratch scratch[LAYOUT_THREADS];
    layout_scratch &own = scratch[threadIdx.x];

    if (column >= pass.tiles.columns)
        return;
    st_judge_group(&pass, column / ST_GROUP_COLUMNS, row / ST_GROUP_ROWS, &own.group);
    st_lay_out_tile(&pass, &own.group, column, row, &own.choice);
}

/* A block for each tile. */
ST_KERNEL(FILL_THREADS, 16)
fill_view(const st_view_pass pass)
{
    if (st_tile_is_due(&pass, blockIdx.y * pass.tiles.columns + blockIdx.x))
        st_fill_tile(&pass, int(blockIdx.x), int(blockIdx.y));
}
