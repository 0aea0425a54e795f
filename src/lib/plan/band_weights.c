#include "lib/plan/band_weights.h"

#define MIN_WEIGHT (1.0f / 256) /* of a camera in a band; less changes no level */
#define FINEST_ONE 256.0f       /* a step of a pixel's weight, on the finest grid */

/* Sets of nodes */

void st_node_set_init(struct st_node_set *set, const struct st_pyramid_levels *levels)
{
    const uint32_t nodes = levels->first[levels->count];

    *set = (struct st_node_set){ levels, g_new0(bool, nodes), g_new(uint32_t, nodes) };
}

void st_node_set_clear(struct st_node_set *set)
{
    g_free(set->has);
    g_free(set->nodes);
}

void st_node_set_empty(struct st_node_set *set)
{
    for (int level = 0; level < set->levels->count; level++)
        while (set->counts[level] > 0)
            set->has[st_node_set_at(set, level, --set->counts[level])] = false;
}

/* The weights */

void st_band_weights_init(struct st_band_weights *weights, const struct st_pyramid_levels *levels)
{
    const struct st_remap *remap = levels->remap;
    const size_t nodes = levels->first[levels->count], cameras = remap->rig.camera_count;

    *weights = (struct st_band_weights){
        levels,
        remap->rig.camera_count,
        g_new0(float, cameras *nodes),
        g_new0(float, nodes),
        g_new0(uint32_t, nodes),
        .finest = g_new0(int32_t, cameras * levels->first[1]),
        .spread = g_malloc0_n(remap->first_source[remap->tile_count], sizeof(*weights->spread)),
    };
    st_node_set_init(&weights->changed, levels);
}

void st_band_weights_clear(struct st_band_weights *weights)
{
    st_node_set_clear(&weights->changed);
    g_free(weights->amounts);
    g_free(weights->totals);
    g_free(weights->strong);
    g_free(weights->finest);
    g_free(weights->spread);
}

/* Changes @camera's weight at node @i of @tile's mesh of offsets. */
static void spread_change(struct st_band_weights *weights, int tile, int i, int camera, int before,
                          int after)
{
    const struct st_pyramid_levels *levels = weights->levels;
    const struct st_corners corners = st_grid_corners(&levels->grids[0], levels->tiles[tile][i]);
    /* The nodes on its edges are its neighbours' too. */
    const float area = (st_offset_column(i) % ST_TILE_WIDTH ? 1 : 0.5f) *
                       (st_offset_row(i) % ST_TILE_HEIGHT ? 1 : 0.5f);

    for (int corner = 0; corner < 4; corner++) {
        const float part = area * corners.weights[corner] * FINEST_ONE;

        weights->finest[(size_t)corners.nodes[corner] * weights->cameras + camera] +=
            (int32_t)(part * (float)after + 0.5f) - (int32_t)(part * (float)before + 0.5f);
        st_node_set_add(&weights->changed, 0, corners.nodes[corner]);
    }
}

void st_band_weights_set_tile(struct st_band_weights *weights, const struct st_blend_map *map,
                              int tile)
{
    const struct st_remap *remap = map->remap;
    struct st_tile_weights own;

    st_blend_map_tile_weights(map, tile, &own);
    for (uint32_t source = remap->first_source[tile]; source < remap->first_source[tile + 1];
         source++)
        for (int i = 0; i < ST_OFFSET_NODES; i++) {
            const int camera = remap->sources[source].camera;
            const int pixel = MIN(st_offset_row(i), ST_TILE_HEIGHT - 1) * ST_TILE_WIDTH +
                              MIN(st_offset_column(i), ST_TILE_WIDTH - 1);
            const int weight = own.cameras >> camera & 1 ? own.of[camera][pixel] : 0;

            if (weight != weights->spread[source][i])
                spread_change(weights, tile, i, camera, weights->spread[source][i], weight);
            weights->spread[source][i] = weight;
        }
}

static void gather(struct st_band_weights *weights, int level, uint32_t node)
{
    const struct st_pyramid_levels *levels = weights->levels;
    const size_t cameras = weights->cameras;
    float *own = weights->amounts + node * cameras, total = 0;

    for (size_t camera = 0; camera < cameras; camera++) {
        float amount = level == 0 ? (float)weights->finest[node * cameras + camera] : 0;

        for (uint32_t i = levels->first_child[node]; i < levels->first_child[node + 1]; i++)
            amount += levels->children[i].weight *
                      weights->amounts[levels->children[i].node * cameras + camera];
        total += own[camera] = amount;
    }
    weights->totals[node] = total;
    weights->strong[node] = 0;
    for (size_t camera = 0; camera < cameras; camera++)
        weights->strong[node] |= (uint32_t)(own[camera] > MIN_WEIGHT * total) << camera;
}

void st_band_weights_blur(struct st_band_weights *weights)
{
    const struct st_pyramid_levels *levels = weights->levels;

    for (int level = 0; level < levels->count; level++)
        for (uint32_t i = 0; i < weights->changed.counts[level]; i++) {
            const uint32_t node = st_node_set_at(&weights->changed, level, i);

            gather(weights, level, node);
            for (int corner = 0; corner < 4 && level + 1 < levels->count; corner++)
                st_node_set_add(&weights->changed, level + 1, levels->parents[node].nodes[corner]);
        }
}
