/* Warping as a CUDA kernel, with a block for each item. C++ only. */
#pragma once

#include "kernels/pixel_device.h"
#include "kernels/warp_entry.h"

/* Far smaller than a launch, which makes it quicker to queue. */
struct warping {
    st_tiles tiles;
    st_violation *violation;
};

template <bool Checked>
ST_KERNEL(ST_WARP_BATCH, 1)
warp_items(const warping own)
{
    st_checker checks = st_checker();

    st_warp_item(Checked ? &checks : nullptr, &own.tiles, blockIdx.x);
    if (Checked)
        report(own.violation, checks.first);
}
