/* Warping as a CUDA kernel, with a block for each item. C++ only. */
#pragma once

#include "kernels/pixel_device.h"
#include "kernels/warp_entry.h"

/* Far smaller than a launch, which makes it quicker to queue. */
struct warping {
    st_tiles tiles;
    st_violation *violation;
};

/* Few items are soonest done with a thread for each entry. With more than a large GPU has room for,
 * idle threads would only keep other blocks out. */
ST_INLINE int warp_threads(const st_warp &warp)
{
    return st_warp_items(&warp) > 4096 ? 32 : int(ST_WARP_BATCH);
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
