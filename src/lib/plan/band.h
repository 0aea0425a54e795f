/* The warp band: the zone round each seam in which two cameras are displaced to meet. It is
 * measured on the panorama's surface, so it knows no wrap, pole or face. Immutable, so any thread
 * may use it.
 *
 * Lengths are in radians. A ground view counts as 360 degrees wide; see st_panorama_scale(). */
#pragma once

#include "lib/rig/camera_model.h"

struct st_band {
    const struct st_panorama *panorama;   /* borrowed */
    const struct st_camera_model *models; /* likewise */
    double step;                          /* over which gradients are measured */
    double width, fade;                   /* in steps */
    struct st_axes ground;                /* of a ground view, in the rig's space */
};

/* @pitch is the side of an atlas pixel. */
void st_band_init(struct st_band *band, const struct st_rig *rig,
                  const struct st_camera_model models[], double pitch);

/* The metres of a ground view that count as one radian. */
static inline double st_ground_radian(const struct st_panorama *panorama)
{
    return st_panorama_scale(panorama) / panorama->pixels_per_metre;
}

/* How one camera follows the flow at a place. */
struct st_band_part {
    int partner;   /* the other camera that sees the place best; -1 if there is none */
    double share;  /* its own against the partner; below 0 beyond the band */
    double amount; /* of their flow by which it is displaced, from 0 to 1; it is continuous */
};

/* For a mesh node at @point that @camera does not see: its part where it does, within @reach, so
 * that the node moves with the pixels next to it. The amount is 0 if there is no such place. */
struct st_band_part st_band_part_near(const struct st_band *band, uint32_t cameras, int camera,
                                      struct st_point4 point, double reach);

/* Returns those of @cameras, as bits, that see @point, and fills in their @parts. */
uint32_t st_band_parts(const struct st_band *band, uint32_t cameras, struct st_point4 point,
                       struct st_band_part parts[ST_MAX_CAMERAS]);
