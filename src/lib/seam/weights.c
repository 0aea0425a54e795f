/* Blend weights for moved seams, on the nodes of the seam grid.
 *
 * A camera's share falls from a half at the seam to nothing at the feather's rim, or sooner at the
 * edge of its picture or at a protected node. Away from all that has moved or is protected, the
 * shares fade out and leave the fixed feather as it is. */
#include <string.h>

#include "lib/seam/stages.h"

#define MIN_WIDTH 3.0 /* steps; a narrower feather is this one, sharpened at each pixel */
#define FADE 3.0F     /* steps over which the fixed feather takes over */

/* Steps from a change within which the fixed feather has no say. */
static float full_influence(const struct st_seam_weights *weights)
{
    return weights->half_width + 1;
}

static float influence_at(const struct st_seam_weights *weights, uint32_t node)
{
    const float influence = 1 - (weights->region.distances[node] - full_influence(weights)) / FADE;

    return CLAMP(influence, 0, 1);
}

/* The region takes in the seams that feather into where the shares have influence. */
static void find_region(struct st_seam_weights *weights, const uint8_t labels[],
                        const bool is_protected[])
{
    const struct st_seam_grid *grid = weights->grid;

    for (uint32_t i = 0; i < weights->region.count; i++) {
        memset(st_seam_shares_at(weights, weights->region.reached[i]), 0, weights->cameras);
        weights->open[weights->region.reached[i]] = 0;
    }
    st_distance_transform_reset(&weights->region);
    for (uint32_t i = 0; i < grid->overlap_count; i++) {
        const uint32_t node = grid->overlaps[i].node;

        if (labels[node] != grid->default_labels[node] ||
            (is_protected[node] && grid->seam_distances[node] < full_influence(weights)))
            st_distance_transform_seed(&weights->region, node);
    }
    st_distance_transform_spread(&weights->region,
                                 full_influence(weights) + FADE + weights->half_width, NULL, 0);
}

/* Finds how far @camera's feather reaches, and the room from there to where it must have ended. */
static void measure_feather(struct st_seam_weights *weights, const uint8_t labels[],
                            uint32_t seam_nodes, int camera)
{
    const uint32_t bit = UINT32_C(1) << camera;

    st_distance_transform_reset(&weights->reach);
    st_distance_transform_reset(&weights->room);
    for (uint32_t i = 0; i < seam_nodes; i++)
        if (labels[weights->seam_nodes[i]] == camera)
            st_distance_transform_seed(&weights->reach, weights->seam_nodes[i]);

    const uint32_t seeds = weights->reach.count;
    st_distance_transform_spread(&weights->reach, weights->half_width + 0.5F, weights->open, bit);
    for (uint32_t i = seeds; i < weights->reach.count; i++)
        st_graph_for_neighbours (&weights->grid->graph, weights->reach.reached[i], next)
            if (labels[*next] != camera && !(weights->open[*next] & bit))
                st_distance_transform_seed(&weights->room, *next);
    st_distance_transform_spread(&weights->room, weights->half_width, weights->open, bit);
}

/* Until all cameras are done, a share is kept in 255ths of a half. */
static void feather_camera(struct st_seam_weights *weights, const uint8_t labels[],
                           uint32_t seam_nodes, int camera)
{
    measure_feather(weights, labels, seam_nodes, camera);
    for (uint32_t i = 0; i < weights->reach.count; i++) {
        const uint32_t node = weights->reach.reached[i];

        if (labels[node] == camera)
            continue;

        const float from_seam = weights->reach.distances[node] - 0.5F;
        const float rim = MIN(weights->half_width, from_seam + weights->room.distances[node]);
        const float left = CLAMP(1 - from_seam / rim, 0, 1);

        st_seam_shares_at(weights, node)[camera] = (uint8_t)(left * UINT8_MAX);
        weights->strongest[node] = MAX(weights->strongest[node], left / 2);
        weights->totals[node] += left / 2;
    }
}

static void finish_node(struct st_seam_weights *weights, uint32_t node, int label)
{
    uint8_t *own = st_seam_shares_at(weights, node);
    const float influence = influence_at(weights, node) * ST_NODE_WEIGHT_ONE;
    const float scale = influence / (1 - weights->strongest[node] + weights->totals[node]);
    int left = (int)(influence + 0.5F);

    for (int camera = 0; camera < weights->cameras; camera++) {
        own[camera] = (uint8_t)((float)own[camera] / (2 * UINT8_MAX) * scale);
        left -= own[camera];
    }
    own[label] = left;
}

void st_seam_weights_update(struct st_seam_weights *weights, const uint8_t labels[],
                            const bool is_protected[])
{
    const struct st_seam_grid *grid = weights->grid;
    uint32_t seam_nodes = 0, cameras = 0;

    find_region(weights, labels, is_protected);
    for (uint32_t i = 0; i < weights->region.count; i++) {
        const uint32_t node = weights->region.reached[i];

        weights->strongest[node] = weights->totals[node] = 0;
        if (labels[node] == ST_NO_CAMERA)
            continue;
        weights->open[node] =
            is_protected[node] ? 0 : grid->covers[node] & ~(UINT32_C(1) << labels[node]);
        if (st_seam_grid_is_at_seam(grid, labels, node)) {
            weights->seam_nodes[seam_nodes++] = node;
            cameras |= UINT32_C(1) << labels[node];
        }
    }
    for (int camera = 0; camera < weights->cameras; camera++)
        if (cameras >> camera & 1)
            feather_camera(weights, labels, seam_nodes, camera);
    for (uint32_t i = 0; i < weights->region.count; i++)
        if (labels[weights->region.reached[i]] != ST_NO_CAMERA)
            finish_node(weights, weights->region.reached[i], labels[weights->region.reached[i]]);
}

float st_seam_weights_leakage(const struct st_seam_weights *weights, uint32_t node, int label)
{
    const float influence = influence_at(weights, node);
    const float fixed = (1 - weights->grid->seam_distances[node] / weights->half_width) / 2;
    const float share = influence -
                        (float)st_seam_shares_at(weights, node)[label] / ST_NODE_WEIGHT_ONE +
                        (1 - influence) * MAX(fixed, 0);
    const float sharpened = 0.5F + (share - 0.5F) / MAX(weights->softness, 1e-3F);

    return CLAMP(sharpened, 0, 1);
}

/* A camera has a share where it has the label, and in the feather round that. */
static void find_candidates(struct st_seam_weights *weights, int camera)
{
    const struct st_seam_grid *grid = weights->grid;
    const uint32_t bit = UINT32_C(1) << camera;

    for (uint32_t node = 0; node < grid->graph.count; node++)
        if (grid->default_labels[node] == camera)
            st_distance_transform_seed(&weights->reach, node);
    for (uint32_t i = 0; i < grid->overlap_count; i++)
        if (grid->overlaps[i].cameras & bit)
            st_distance_transform_seed(&weights->reach, grid->overlaps[i].node);

    /* A step more, since the transform does not always find the very nearest seed. */
    st_distance_transform_spread(&weights->reach, weights->half_width + 1.5F, grid->covers, bit);
    for (uint32_t i = 0; i < weights->reach.count; i++)
        weights->candidates[weights->reach.reached[i]] |= bit;
    st_distance_transform_reset(&weights->reach);
}

void st_seam_weights_init(struct st_seam_weights *weights, const struct st_seam_grid *grid)
{
    const struct st_rig *rig = &grid->fixed->remap->rig;
    const uint32_t count = grid->graph.count;
    const double asked = st_rig_feather_px(rig) / grid->surface.spacing;
    const double width = fmax(asked, MIN_WIDTH);

    *weights = (struct st_seam_weights){
        .grid = grid,
        .shares = st_seam_array(grid, uint8_t, (size_t)rig->camera_count * count),
        .cameras = rig->camera_count,
        .softness = (float)(asked / width),
        .half_width = (float)width / 2,
        .candidates = st_seam_array(grid, uint32_t, count),
        .open = st_seam_array(grid, uint32_t, count),
        .seam_nodes = st_seam_array(grid, uint32_t, count),
        .strongest = st_seam_array(grid, float, count),
        .totals = st_seam_array(grid, float, count),
    };
    st_distance_transform_init(&weights->region, grid);
    st_distance_transform_init(&weights->reach, grid);
    st_distance_transform_init(&weights->room, grid);
    for (int camera = 0; camera < weights->cameras; camera++)
        find_candidates(weights, camera);
}
