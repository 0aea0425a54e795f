/* Where a privacy mask falls in a camera's picture. Any thread; slow for the frame thread. */
#pragma once

#include "lib/privacy/masks.h"
#include "lib/rig/camera_model.h"

/* The surface on which a polygon lies: @panorama's, but infinity in place of a ground that is not
 * below the rig's origin, since directions from there tell no places on it apart. */
struct st_panorama st_privacy_surface(const struct st_panorama *panorama);

/* Where @ray from the rig's origin meets such a @surface. */
struct st_point4 st_privacy_surface_point(const struct st_panorama *surface, struct st_ray ray);

/* All that @mask, one of @masks, hides of @camera's picture, as struct st_box that run from 0 to 1
 * both ways. They may overlap, and err outwards. Crops and masks make no difference, but for the
 * parts of a frame that are another camera's. Borrowed from @mask; slow only the first time. */
const GArray *st_privacy_project(const struct st_privacy_masks *masks,
                                 const struct st_privacy_mask *mask, int camera);

/* The share of @camera's picture, within its crop, that @mask hides: about so much, but 0 only if
 * it hides nothing there. */
double st_privacy_share(const struct st_privacy_masks *masks, const struct st_privacy_mask *mask,
                        int camera);
