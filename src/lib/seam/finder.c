#include "lib/seam/finder.h"

#include "lib/seam/stages.h"

#define CLEANUP_S 1.0 /* between tries to undo what is no longer needed */
#define PROTECT_S 0.5 /* for which a node stays protected once its risk has gone */

enum {
    /* The feather is kept off nodes of the first risk, but is redrawn only for those of the second,
     * once their risks times their blending add up to the third. */
    PROTECTED_RISK = 32,
    PLAIN_RISK = 64,
    MIN_GHOST = 100,

    /* Stale protected nodes are worth a new blend map from this number and this share, or if they
     * are the last. */
    MIN_STALE_NODES = 24,
    MIN_STALE_PERCENT = 10,
};

struct st_seam_finder {
    struct st_seam_grid grid;
    struct st_warped_points warped;
    struct st_difference_map difference_map;
    struct st_cost_map cost_map;
    struct st_labeling labeling;
    struct st_seam_weights weights;
    struct st_seam_pixels pixels;

    /* For each node. */
    bool *is_protected;  /* as the blend map has them */
    double *risky_until; /* seconds; infinite while it is */

    double cleanup_at;
};

struct st_seam_finder *st_seam_finder_new(struct st_blend_map *fixed)
{
    struct st_seam_finder *finder = g_new0(struct st_seam_finder, 1);
    const struct st_seam_grid *grid = &finder->grid;

    st_seam_grid_init(&finder->grid, fixed);
    st_warped_points_init(&finder->warped, &finder->grid);
    st_difference_map_init(&finder->difference_map, grid);
    st_cost_map_init(&finder->cost_map, grid, fixed->remap->rig.blend == ST_BLEND_MULTIBAND);
    st_labeling_init(&finder->labeling, grid);
    st_seam_weights_init(&finder->weights, grid);
    st_seam_pixels_init(&finder->pixels, &finder->weights);
    finder->is_protected = st_seam_array(grid, bool, grid->graph.count);
    finder->risky_until = st_seam_array(grid, double, grid->graph.count);
    for (uint32_t node = 0; node < grid->graph.count; node++)
        finder->risky_until[node] = -INFINITY;
    finder->cleanup_at = -INFINITY;
    return finder;
}

void st_seam_finder_free(struct st_seam_finder *finder)
{
    if (!finder)
        return;
    st_labeling_clear(&finder->labeling);
    st_seam_grid_clear(&finder->grid);
    g_free(finder);
}

const struct st_sample_point *st_seam_finder_points(const struct st_seam_finder *finder,
                                                    uint32_t *count)
{
    *count = finder->grid.point_count;
    return finder->grid.points;
}

const uint32_t *st_seam_finder_cameras(const struct st_seam_finder *finder)
{
    return finder->pixels.cameras;
}

const struct st_sample_point *st_seam_finder_follow(struct st_seam_finder *finder,
                                                    const struct st_flow_vector flow[])
{
    st_warped_points_update(&finder->warped, flow);
    return finder->grid.points;
}

static bool needs_protection(const struct st_seam_finder *finder, uint32_t node, double seconds)
{
    return seconds - finder->risky_until[node] < PROTECT_S;
}

/* Returns whether the feather now plainly reaches into what is at risk. */
static bool update_risks(struct st_seam_finder *finder, double seconds)
{
    float ghost = 0;

    for (uint32_t i = 0; i < finder->grid.overlap_count; i++) {
        const uint32_t node = finder->grid.overlaps[i].node;
        const int risk = finder->cost_map.risks[node];

        finder->risky_until[node] =
            risk >= PROTECTED_RISK ? INFINITY : MIN(finder->risky_until[node], seconds);
        if (risk >= PLAIN_RISK && !finder->is_protected[node])
            ghost += (float)risk *
                     st_seam_weights_leakage(&finder->weights, node, finder->labeling.labels[node]);
    }
    return ghost > MIN_GHOST;
}

static bool has_stale_protection(const struct st_seam_finder *finder, double seconds)
{
    int total = 0, stale = 0;

    for (uint32_t i = 0; i < finder->grid.overlap_count; i++) {
        const uint32_t node = finder->grid.overlaps[i].node;

        total += finder->is_protected[node];
        stale += finder->is_protected[node] && !needs_protection(finder, node, seconds);
    }
    return stale > 0 && stale >= MIN(total, MIN_STALE_NODES) &&
           100 * stale >= MIN_STALE_PERCENT * total;
}

struct st_revision st_seam_finder_update(struct st_seam_finder *finder,
                                         const struct st_sample samples[],
                                         const struct st_camera_table *table, double seconds)
{
    const bool has_changed = st_difference_map_update(&finder->difference_map, samples, table) ||
                             finder->cost_map.has_margins;
    const bool cleans_up = seconds >= finder->cleanup_at;

    if (!has_changed && !cleans_up)
        return (struct st_revision){ NULL };
    if (cleans_up)
        finder->cleanup_at = seconds + CLEANUP_S;
    st_cost_map_update(&finder->cost_map, &finder->difference_map, finder->warped.has_run_out,
                       seconds);

    const bool has_ghost = update_risks(finder, seconds);
    if (!st_labeling_improve(&finder->labeling, finder->cost_map.costs, seconds, cleans_up) &&
        !has_ghost && !(cleans_up && has_stale_protection(finder, seconds)))
        return (struct st_revision){ NULL };

    for (uint32_t i = 0; i < finder->grid.overlap_count; i++) {
        const uint32_t node = finder->grid.overlaps[i].node;

        finder->is_protected[node] = needs_protection(finder, node, seconds);
    }
    st_seam_weights_update(&finder->weights, finder->labeling.labels, finder->is_protected);
    return st_seam_pixels_revise(&finder->pixels);
}
