/* The optical flow between the two sides of an atlas. It is found in passes, each of which reads
 * only what earlier ones wrote. Plain data, shared by C and CUDA. */
#pragma once

#include <stddef.h>

#include "kernels/parallax.h"

ST_INLINE size_t st_flow_scratch_bytes(const struct st_atlas *atlas)
{
    return (size_t)st_atlas_pixels(atlas) * 16;
}
