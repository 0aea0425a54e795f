/* Drawing sprites as a CUDA kernel, with a block for each band. C++ only. */
#pragma once

#include "kernels/pixel_device.h"
#include "kernels/sprites.h"

enum {
    SPRITE_THREADS = 128
};

template <bool Checked>
ST_KERNEL(SPRITE_THREADS, 1)
draw_sprites(const st_blitting blitting)
{
    st_checker checks = st_checker();

    st_draw_band(Checked ? &checks : nullptr, &blitting, blitting.first_band + int(blockIdx.x));
    if (Checked)
        report(blitting.violation, checks.first);
}
