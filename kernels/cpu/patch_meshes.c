#include "kernels/cpu/patch_meshes.h"

#include "kernels/local_reach.h"

static void add_offsets(struct st_patch_meshes *meshes,
                        const struct st_sample offsets[ST_OFFSET_NODES])
{
    for (int i = 0; i < ST_OFFSET_NODES; i++) {
        meshes->offsets[ST_Y][i] = st_limited_offset(offsets[i].y) + ST_OFFSET_BIAS;
        meshes->offsets[ST_U][i] = st_limited_offset(offsets[i].u) + ST_OFFSET_BIAS;
        meshes->offsets[ST_V][i] = st_limited_offset(offsets[i].v) + ST_OFFSET_BIAS;
        st_demand_offsets(&meshes->demands, offsets[i]);
    }
}

static void add_local(struct st_patch_meshes *meshes, const struct st_dsp *dsp,
                      const struct st_local *local, const struct st_node *mesh, int count)
{
    struct st_local_node nodes[ST_MAX_NODES];
    const struct st_span span = dsp->span(mesh, count);

    if (!st_local_bears_on(local, span.low, span.high))
        return;
    dsp->look_up(nodes, local, mesh, count);
    for (int i = 0; i < count; i++) {
        meshes->shading[i] =
            st_local_shading(meshes->has_shading ? meshes->shading[i] : ST_SHADING_ONE, nodes[i]);
        for (int c = 0; c < 3; c++) {
            meshes->local[c][i] = nodes[i].offset[c] + ST_OFFSET_BIAS;
            st_demand_local(&meshes->demands, nodes[i].offset[c]);
        }
    }
    meshes->has_shading = meshes->has_local = true;
}

void st_patch_meshes_fill(struct st_patch_meshes *meshes, const struct st_dsp *dsp,
                          const struct st_launch *launch, const struct st_patch *patch,
                          struct st_patch_filter patch_filter)
{
    const struct st_tiles *tiles = &launch->tiles;
    const struct st_local *local = st_launch_local(launch, patch->source);
    const int count = st_mesh_nodes(patch->cell_shift);

    meshes->demands = ST_NO_DEMANDS;
    meshes->has_shading = tiles->shading_gains;
    meshes->has_local = false;
    meshes->has_offsets = st_patch_filter_has_offsets(tiles, patch_filter);
    if (meshes->has_shading)
        memcpy(meshes->shading, tiles->shading_gains + patch->mesh, count * sizeof(int16_t));
    if (local)
        add_local(meshes, dsp, local, tiles->nodes + patch->mesh, count);
    if (meshes->has_offsets)
        add_offsets(meshes, tiles->pyramid.values + patch_filter.offsets);
    if (!meshes->has_shading)
        st_demand_shading(&meshes->demands, ST_SHADING_ONE);
    for (int i = 0; meshes->has_shading && i < count; i++)
        st_demand_shading(&meshes->demands, meshes->shading[i]);
}

static void code_local(struct st_patch_meshes *meshes, const struct st_curve *curve, int count)
{
    for (int i = 0; i < count; i++) {
        int32_t offsets[3] = { meshes->local[0][i] - ST_OFFSET_BIAS,
                               meshes->local[1][i] - ST_OFFSET_BIAS,
                               meshes->local[2][i] - ST_OFFSET_BIAS };

        st_code_offsets(curve, offsets);
        for (int c = 0; c < 3; c++)
            meshes->local[c][i] = offsets[c] + ST_OFFSET_BIAS;
    }
}

static void spread(const struct st_patch_meshes *meshes, const struct st_dsp *dsp, int cell_shift,
                   struct st_corrections *out)
{
    struct st_lanes *part = out->offsets.part;

    out->has_local = meshes->has_local;
    out->has_offsets = meshes->has_offsets;
    if (meshes->has_shading)
        dsp->spread(&out->shading, meshes->shading, ST_LEFT, cell_shift);
    else
        st_lanes_fill(&out->shading, ST_SHADING_ONE);
    for (int c = 0; c < 3 && meshes->has_local; c++)
        dsp->spread(&out->local[c], meshes->local[c], ST_LEFT, cell_shift);
    if (!meshes->has_offsets)
        return;
    dsp->spread(&part[ST_LEFT], meshes->offsets[ST_Y], ST_LEFT, ST_OFFSET_SHIFT);
    dsp->spread(&part[ST_RIGHT], meshes->offsets[ST_Y], ST_RIGHT, ST_OFFSET_SHIFT);
    dsp->spread(&part[ST_CB], meshes->offsets[ST_U], ST_LEFT, ST_OFFSET_SHIFT);
    dsp->spread(&part[ST_CR], meshes->offsets[ST_V], ST_LEFT, ST_OFFSET_SHIFT);
}

void st_patch_meshes_apply(struct st_patch_meshes *meshes, const struct st_dsp *dsp,
                           const struct st_launch *launch, const struct st_patch *patch,
                           struct st_drawing *drawing)
{
    const struct st_source *source = &launch->sources[patch->source];
    const struct st_curve curve = st_curve_of(launch, patch->source);
    const bool is_below =
        st_is_below_shoulder(source, &curve, dsp->extremes(&drawing->levels), &meshes->demands);
    struct st_corrections corrections;

    drawing->is_unconverted = is_below && !meshes->has_shading && !meshes->has_offsets;
    if (drawing->is_unconverted) {
        drawing->conversion.gain = st_total_gain(2 * source->gain, ST_SHADING_ONE);
        return;
    }
    if (is_below && meshes->has_local)
        code_local(meshes, &curve, st_mesh_nodes(patch->cell_shift));
    spread(meshes, dsp, patch->cell_shift, &corrections);
    if (is_below)
        dsp->scale(drawing, &corrections);
    else
        dsp->tone(&drawing->levels, &curve, &corrections);
}
