#include "kernels/cpu/patch_meshes.h"

static void add_offsets(struct st_corrections *out, const struct st_sample offsets[ST_OFFSET_NODES])
{
    int32_t luma = 0, chroma = 0;

    for (int i = 0; i < ST_OFFSET_NODES; i++) {
        const int32_t y = st_limited_offset(offsets[i].y), u = st_limited_offset(offsets[i].u),
                      v = st_limited_offset(offsets[i].v);

        out->offsets[ST_Y][i] = y + ST_OFFSET_BIAS;
        out->offsets[ST_U][i] = u + ST_OFFSET_BIAS;
        out->offsets[ST_V][i] = v + ST_OFFSET_BIAS;
        luma = st_max(luma, y);
        chroma = st_max(chroma, st_max(st_magnitude(u), st_magnitude(v)));
    }
    /* No matrix makes more of luma than 5/4, or of chroma than 9/4. */
    out->most_offset = (5 * luma + 9 * chroma + 3) / 4;
}

void st_patch_meshes_fill(struct st_corrections *out, const struct st_dsp *dsp,
                          const struct st_launch *launch, struct st_curves *curves,
                          const struct st_patch *patch, struct st_patch_filter patch_filter)
{
    const struct st_tiles *tiles = &launch->tiles;
    const struct st_local *local = st_launch_local(launch, patch->source);

    if (!(curves->known >> patch->source & 1))
        curves->of[patch->source] = st_curve_of(launch, patch->source);
    curves->known |= 1u << patch->source;

    out->curve = &curves->of[patch->source];
    out->cell_shift = patch->cell_shift;
    out->is_uniform = !local && !tiles->shading_gains;
    dsp->correct_nodes(out, tiles->nodes + patch->mesh, local,
                       tiles->shading_gains ? tiles->shading_gains + patch->mesh : NULL);
    out->most_offset = 0;
    out->has_offsets = st_patch_filter_has_offsets(tiles, patch_filter);
    if (out->has_offsets)
        add_offsets(out, tiles->pyramid.values + patch_filter.offsets);
}
