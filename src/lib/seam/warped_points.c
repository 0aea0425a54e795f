/* Under parallax matching the sample points follow the flow, as the tiles do, so that the finder
 * sees only the differences that the warp leaves. */
#include "kernels/warp_entry.h"
#include "lib/plan/warp_tables.h"
#include "lib/seam/stages.h"

enum {
    MIN_VALIDITY = ST_VALID / 4 /* below which a camera has run out of picture */
};

void st_warped_points_init(struct st_warped_points *warped, struct st_seam_grid *grid)
{
    const struct st_atlas_plan *plan = grid->fixed->remap->atlas_plan;

    *warped = (struct st_warped_points){ grid };
    if (!plan)
        return;
    warped->entries = st_seam_array(grid, struct st_warp_entry, grid->point_count);
    warped->has_run_out = st_seam_array(grid, bool, grid->overlap_count);
    for (uint32_t i = 0; i < grid->overlap_count; i++) {
        const struct st_overlap_node *overlap = &grid->overlaps[i];
        const struct st_point4 place = st_grid_point(&grid->surface, overlap->node);
        struct st_band_part parts[ST_MAX_CAMERAS];

        st_seam_grid_band_parts(grid, overlap->node, parts);
        for (uint32_t j = 0; j < overlap->point_count; j++) {
            const struct st_sample_point *point = &grid->points[overlap->first_point + j];

            warped->entries[overlap->first_point + j] =
                st_warp_entry_at(plan, point->source, parts[point->source], place, point->at);
        }
    }
}

void st_warped_points_update(struct st_warped_points *warped, const struct st_flow_vector flow[])
{
    struct st_seam_grid *grid = warped->grid;
    struct st_parallax parallax = { .atlas = grid->fixed->remap->atlas_plan->atlas };

    parallax.memory.flow = (struct st_flow_vector *)flow;
    for (uint32_t i = 0; i < grid->overlap_count; i++) {
        const uint32_t first = grid->overlaps[i].first_point;

        warped->has_run_out[i] = false;
        for (uint32_t j = first; j < first + grid->overlaps[i].point_count; j++) {
            if (warped->entries[j].share == 0)
                continue;

            const struct st_warped moved = st_follow_flow(NULL, &parallax, &warped->entries[j]);
            grid->points[j].at = moved.position;
            grid->points[j].shading = moved.shading;
            warped->has_run_out[i] |= moved.validity < MIN_VALIDITY;
        }
    }
}
