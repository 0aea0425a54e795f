/* Dynamic seams: finds where the seams should run, and makes the blend maps that follow them. It
 * keeps no clock, so the same samples give the same blend maps. One thread at a time. It is slow,
 * so a live frame thread leaves it to an analyser. */
#pragma once

#include "lib/backend/camera_table.h"
#include "lib/plan/plan.h"

struct st_seam_finder;

/* For the remap mesh and the live cameras of @fixed, which it references. This is slow. */
struct st_seam_finder *st_seam_finder_new(struct st_blend_map *fixed);
void st_seam_finder_free(struct st_seam_finder *finder); /* takes NULL */

/* The points that it needs samples of. There are none if no seam has room to move. */
const struct st_sample_point *st_seam_finder_points(const struct st_seam_finder *finder,
                                                    uint32_t *count);

/* For a map with an atlas: moves those points as the warp does with @flow, and returns them. */
const struct st_sample_point *st_seam_finder_follow(struct st_seam_finder *finder,
                                                    const struct st_flow_vector flow[]);

/* Takes @samples of all those points, from the frames of @table, whose colours and gains it uses.
 * @seconds never falls. Sets @moved to a new blend map if the seams or their feathers have moved,
 * and otherwise to NULL. */
bool st_seam_finder_update(struct st_seam_finder *finder, const struct st_sample samples[],
                           const struct st_camera_table *table, double seconds,
                           struct st_blend_map **moved, GError **error);
