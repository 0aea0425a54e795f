/* Gathers a patch's small meshes of shading gains and offsets for the tone curve. Any thread. */
#pragma once

#include "kernels/cpu/dsp.h"

/* The curves of the cameras that one thread has met. It starts with none @known. */
struct st_curves {
    uint32_t known; /* a bit for each */
    struct st_curve of[ST_MAX_CAMERAS];
};

/* Best done before the pixels are sampled: a vector load straight after the stores that it spans
 * would have to wait for them. @out borrows from @curves. */
void st_patch_meshes_fill(struct st_corrections *out, const struct st_dsp *dsp,
                          const struct st_launch *launch, struct st_curves *curves,
                          const struct st_patch *patch, struct st_patch_filter patch_filter);
