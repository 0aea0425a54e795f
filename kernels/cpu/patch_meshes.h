/* A patch's small meshes of shading gains and offsets, and their way onto its pixels. Any thread.
 */
#pragma once

#include "kernels/channel.h"
#include "kernels/cpu/dsp.h"

/* They are filled before the pixels are sampled, and applied after: a vector load straight after
 * the narrower stores would have to wait for them. Offsets have ST_OFFSET_BIAS added. */
struct st_patch_meshes {
    bool has_shading, has_local, has_offsets;
    struct st_demands demands;
    int16_t shading[ST_MAX_NODES + ST_NODE_SLACK];
    int16_t local[3][ST_MAX_NODES + ST_NODE_SLACK];
    int16_t offsets[ST_CHANNELS][ST_OFFSET_NODES + ST_NODE_SLACK];
};

void st_patch_meshes_fill(struct st_patch_meshes *meshes, const struct st_dsp *dsp,
                          const struct st_launch *launch, const struct st_patch *patch,
                          struct st_patch_filter patch_filter);

/* Takes @drawing, whose conversion is set, to the panorama's colours, or leaves it unconverted if
 * that will do the same. Spoils @meshes. */
void st_patch_meshes_apply(struct st_patch_meshes *meshes, const struct st_dsp *dsp,
                           const struct st_launch *launch, const struct st_patch *patch,
                           struct st_drawing *drawing);
