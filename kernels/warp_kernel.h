/* Warping as a CUDA kernel, with a block for each item. C++ only. */
#pragma once

#include "kernels/pixel_device.h"
#include "kernels/warp_entry.h"

/* Far smaller than a launch, which makes it quicker to queue. */
struct warping {
    st_tiles tiles;
    st_violation *violation;
};

/* Where the pairs are small, more threads would only keep other blocks out. */
static inline int warp_threads(const st_warp &warp)
{
    return warp.pair_count > 0 && warp.first_single / warp.pair_count <= 32 ? 32
                                                                            : int(ST_WARP_BATCH);
}

template <bool Checked>
ST_KERNEL(ST_WARP_BATCH, Checked ? 1 : 8)
warp_items(const warping own)
{
    st_checker checks = st_checker();

    st_warp_item(Checked ? &checks : nullptr, &own.tiles, blockIdx.x);
    st_await_flow();
    if (Checked)
        report(own.violation, checks.first);
}
