/* Dynamic seams: finds where the seams should run, and the weights that follow them. It keeps no
 * clock, so the same samples give the same weights. One thread at a time. It allocates only when it
 * is made, but takes milliseconds, so a live frame thread leaves it to an analyser. */
#pragma once

#include "lib/backend/camera_table.h"
#include "lib/plan/reviser.h"

struct st_seam_finder;

/* For the remap mesh and the live cameras of @fixed, which it references. This is slow. */
struct st_seam_finder *st_seam_finder_new(struct st_blend_map *fixed);
void st_seam_finder_free(struct st_seam_finder *finder); /* takes NULL */

/* The points that it needs samples of. There are none if no seam has room to move. */
const struct st_sample_point *st_seam_finder_points(const struct st_seam_finder *finder,
                                                    uint32_t *count);

/* For each tile, the cameras that its revisions may give weight, as bits. */
const uint32_t *st_seam_finder_cameras(const struct st_seam_finder *finder);

/* For a map with an atlas: moves those points as the warp does with @flow, and returns them. */
const struct st_sample_point *st_seam_finder_follow(struct st_seam_finder *finder,
                                                    const struct st_flow_vector flow[]);

/* Takes @samples of all those points, from the frames of @table, whose colours and gains it uses.
 * @seconds never falls. Returns the tiles whose seams or feathers have moved since the last update,
 * which may be none, for a reviser of the fixed map. That is valid until the next update. */
struct st_revision st_seam_finder_update(struct st_seam_finder *finder,
                                         const struct st_sample samples[],
                                         const struct st_camera_table *table, double seconds);
