/* What the gains leave between two cameras along their seam: flare, vignetting that is not
 * calibrated, and unlike tone curves. Each camera's local correction takes half of it, and fades
 * with the distance from the seam. Any thread. */
#pragma once

#include "kernels/local.h"
#include "lib/exposure/comparison.h"

/* The first camera exceeds the second by @gain times their mean, and by the @offset in levels. */
struct st_residual {
    double gain, offset[3];
};

/* Of one overlap. Zeroed, there are none. */
struct st_residuals {
    bool known;
    struct st_residual stretches[ST_MAX_OVERLAP_STRETCHES];
};

/* Follows a pass that comes @seconds after the last, and whose @means are to be multiplied by each
 * camera's @gains. With no @means, the residuals fade away. */
void st_residuals_follow(struct st_residuals *residuals, const struct st_overlap *overlap,
                         const struct st_stretch_mean means[], const double gains[2][3],
                         double seconds);

/* Fills in the @grid of a @camera, whose @model is given, from the @residuals of each overlap. */
void st_residuals_spread(const struct st_residuals residuals[], const struct st_overlaps *overlaps,
                         int camera, const struct st_camera_model *model,
                         struct st_local_grid *grid);
