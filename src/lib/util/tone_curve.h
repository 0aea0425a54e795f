/* What the kernels do to a camera's colours, in floating point: kernels/tone.h describes the curve,
 * and kernels/local.h the local correction. Any thread. */
#pragma once

#include "kernels/local.h"

/* Changes @rgb, in levels of 0 to 255, by a camera's @gain, the factor @shading and @offset, which
 * may be NULL. Nothing is clipped. */
void st_tone_curve(const double gain[3], double shading, const double offset[3], double rgb[3]);

static inline bool st_local_grid_is_set(const struct st_local_grid *grid)
{
    return grid->width > 0 && grid->height > 0;
}

/* What @grid does at pixel @x, @y: a @factor on the shading gain, and an @offset in levels. */
void st_local_correction_at(const struct st_local_grid *grid, double x, double y, double *factor,
                            double offset[3]);

/* Fills in the @grids of the cameras that have one, as the kernels read them, and returns a bit for
 * each of those. */
uint32_t st_local_correction_prepare(const struct st_local_correction *correction,
                                     struct st_local grids[ST_MAX_CAMERAS]);

/* For g_free(); NULL for NULL. */
struct st_local_correction *st_local_correction_copy(const struct st_local_correction *correction);
