/* What one camera sees, in the pixels of the frames that it really delivers. Rays start at the
 * camera, and are in the rig's space. Immutable once prepared, so any thread may use it. */
#pragma once

#include "lib/rig/rig.h"

struct st_camera_model {
    const struct st_camera *camera; /* borrowed */
    struct st_size size;            /* of its frames */
    struct st_lens lens;
    struct st_axes axes; /* the camera's, in the rig's space */
    struct st_vector position;
    bool has_plane, has_warp;
    struct st_vector plane;        /* its normal over its distance */
    struct st_point scale;         /* frame pixels to a calibration pixel */
    struct st_box bounds;          /* round picture and crop, in calibration pixels */
    struct st_point circle_centre; /* likewise */
    double circle_radius;          /* infinite without a round crop */
    double mask_guard;             /* calibration pixels within which a tap could touch a mask */
    struct st_point brightest;     /* the centre of its vignetting, in calibration pixels */
    double field_cosine;
    double reach; /* radians off the axis beyond which it sees nothing */
};

void st_camera_model_prepare(struct st_camera_model *model, const struct st_camera *camera,
                             struct st_size size);

/* A @point of its frames, in calibration pixels. */
struct st_point st_camera_model_to_calibration(const struct st_camera_model *model,
                                               struct st_point point);

/* One over the metres from the origin to the camera's plane, towards a point of the panorama. Past
 * the plane's horizon it is 0. */
static inline double st_camera_model_inverse_depth(const struct st_camera_model *model,
                                                   struct st_point4 point)
{
    double inverse_depth = st_vector_along(model->plane, st_point4_ray(point));

    return MAX(inverse_depth, 0);
}

/* The ray to a point of the panorama, which a camera with a plane takes to lie on that. */
static inline struct st_ray st_camera_model_ray_to(const struct st_camera_model *model,
                                                   struct st_point4 point)
{
    if (model->has_plane)
        point.w = st_camera_model_inverse_depth(model, point);
    if (model->has_warp)
        return st_ground_warp_apply(model->camera->warp, st_ray_from(model->position, point));
    return point.w == 0 ? st_point4_ray(point) : st_ray_from(model->position, point);
}

/* Where @ray falls, and whether it is in the lens's field; see st_lens_project(). */
bool st_camera_model_project(const struct st_camera_model *model, struct st_ray ray,
                             struct st_point *point);
bool st_camera_model_unproject(const struct st_camera_model *model, struct st_point point,
                               struct st_ray *ray);

/* Whether @ray falls inside the lens's field, the picture and the crop, and outside the masks. Also
 * writes @point. */
bool st_camera_model_sees(const struct st_camera_model *model, struct st_ray ray,
                          struct st_point *point);

/* How well the camera sees along @ray: 1 at best, falling smoothly to 0 at the edge of the picture,
 * the crop or the lens's field, and 0 beyond. At a mask it reaches 0 a few pixels early, so that no
 * kernel's tap reads what is hidden. Also writes @point. */
double st_camera_model_quality(const struct st_camera_model *model, struct st_ray ray,
                               struct st_point *point);

/* The same towards a @point of the panorama. */
double st_camera_model_quality_at(const struct st_camera_model *model, struct st_point4 point);

/* Lists in @ranked those of @cameras, as bits, that see @point: the best first, and of equals the
 * lowest. Returns how many do. The first has the greatest weight there with fixed seams. */
int st_rank_cameras(const struct st_camera_model models[], uint32_t cameras, struct st_point4 point,
                    int ranked[ST_MAX_CAMERAS]);

static inline bool st_camera_has_masks(const struct st_camera *camera)
{
    return camera->mask_count > 0 || camera->bitmap_mask;
}

/* Frame pixels by which a tap may leave @point, in any direction, and read nothing that is hidden.
 * Infinite without a mask, and negative close to one or within it. */
double st_camera_model_mask_clearance(const struct st_camera_model *model, struct st_point point);

/* Frame pixels from @point to the outside of the crop, and negative there. A side of a rectangle
 * that cuts nothing off the picture does not count, so without a crop it is infinite. */
double st_camera_model_crop_clearance(const struct st_camera_model *model, struct st_point point);

/* The factor on the coded values that undoes the lens's vignetting at @point, from 0.25 to 3.
 * A point outside the picture or the crop gets that of the nearest one inside. */
double st_camera_model_shading(const struct st_camera_model *model, struct st_point point);

enum st_cover {
    ST_COVER_NONE,
    ST_COVER_PART, /* or too close to call */
    ST_COVER_WHOLE,
};

/* How much of @box lies inside picture and crop and clear of the masks, as
 * st_camera_model_quality() judges it. */
enum st_cover st_camera_model_cover(const struct st_camera_model *model, struct st_box box);

/* Whether the distortion polynomial turns back inside the part of the picture in use, so that the
 * field ends there. */
bool st_camera_model_folds(const struct st_camera_model *model);

/* The surface on which the cameras' pictures line up: the reverse of st_camera_model_ray_to() */

/* Where @ray, from @camera but in the rig's space, meets the ground, the camera's plane or the
 * sphere of the stitch distance. If it meets none, the point is at infinity. */
struct st_point4 st_surface_hit(const struct st_panorama *panorama, const struct st_camera *camera,
                                struct st_ray ray);

/* The metres that @position lies above a ground view's ground. */
double st_surface_height(const struct st_panorama *panorama, struct st_vector position);

/* Whether both have the same surface, whatever part of it they show. */
bool st_surface_equal(const struct st_panorama *a, const struct st_panorama *b);
