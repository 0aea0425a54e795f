/* A rig as the user describes it: plain data. See camera_model.h for its use. */
#pragma once

#include "lib/rig/lens.h"
#include "lib/rig/mask.h"
#include "lib/rig/panorama.h"
#include "lib/util/orientation.h"

/* A flat surface on which a camera's picture lies, as that of a translated image does in Hugin. */
struct st_translation_plane {
    double yaw, pitch; /* degrees: the way from the rig's origin to its nearest point */
    double distance;   /* metres to that point; 0 if there is no plane */
};

static inline struct st_ray st_translation_plane_normal(const struct st_translation_plane *plane)
{
    return st_ray_at(st_radians(plane->yaw), -st_radians(plane->pitch));
}

/* What a ground homography has beyond a pose. It acts on the way from a camera to a point: x
 * becomes (1 + stretch) x + shear z, and z becomes shear x + (1 - stretch) z. */
struct st_ground_warp {
    double stretch, shear;
};

#define ST_MAX_GROUND_WARP 0.7 /* of each, which keeps the size below 1 */

static inline double st_ground_warp_size(struct st_ground_warp warp)
{
    return sqrt(warp.stretch * warp.stretch + warp.shear * warp.shear);
}

static inline struct st_ray st_ground_warp_apply(struct st_ground_warp warp, struct st_ray ray)
{
    return st_ray_towards((1 + warp.stretch) * ray.x + warp.shear * ray.z, ray.y,
                          warp.shear * ray.x + (1 - warp.stretch) * ray.z);
}

static inline struct st_ray st_ground_warp_undo(struct st_ground_warp warp, struct st_ray ray)
{
    ray.y *= 1 - warp.stretch * warp.stretch - warp.shear * warp.shear;
    return st_ground_warp_apply((struct st_ground_warp){ -warp.stretch, -warp.shear }, ray);
}

enum st_crop_shape {
    ST_CROP_NONE,
    ST_CROP_RECTANGLE,
    ST_CROP_CIRCLE, /* the largest that fits in the middle of the rectangle */
};

/* The part of a picture to use. It may reach outside the picture. */
struct st_crop {
    enum st_crop_shape shape;
    struct st_rect rect;
};

/* Lens, crop and masks are in pixels of @width by @height. Owns its name, its masks and a
 * reference to its bitmap mask. */
struct st_camera {
    char *name;
    int width, height; /* the size that the calibration holds for */
    bool stretch;      /* accepts frames of another aspect ratio */
    struct st_lens_params lens;
    struct st_pose pose;
    struct st_translation_plane plane; /* in place of the stitch distance; never in a ground view */
    struct st_ground_warp warp;        /* only in a ground view */
    struct st_crop crop;
    struct st_mask *masks;
    int mask_count;
    struct st_bitmap_mask *bitmap_mask; /* of @width by @height; may be NULL */
};

enum st_blend_mode {
    ST_BLEND_FEATHER,
    ST_BLEND_MULTIBAND,
    ST_BLEND_CUT,
};

#define ST_FINEST_BAND_PX 8 /* the detail that a multiband blend leaves to the blend map */

typedef struct st_rig {
    struct st_panorama panorama;
    enum st_blend_mode blend;
    /* Degrees across a seam, at the scale of the panorama's centre: of the feather, or of the
     * coarsest band. */
    double feather;
    bool dynamic_seams, antialias, match_parallax;
    int camera_count;
    struct st_camera cameras[ST_MAX_CAMERAS];
} StRig;

static inline struct st_size st_size_oriented(struct st_size size, enum st_orientation orientation)
{
    return orientation & ST_TRANSPOSE ? (struct st_size){ size.height, size.width } : size;
}

/* Reads WIDTHxHEIGHT, each from 2 to ST_MAX_SIDE. If @text is not that, it sets neither. */
bool st_size_parse(const char *text, int *width, int *height);

/* A deep copy into a rig that owns nothing yet. */
void st_rig_copy(struct st_rig *to, const struct st_rig *from);

/* The same, with @view, unless that is NULL, in place of its panorama; see st_panorama_of_view().
 * The blend keeps its width in degrees. On failure @to is untouched. */
bool st_rig_for_view(struct st_rig *to, const struct st_rig *from, const struct st_view *view,
                     GError **error);

/* Frees what @rig owns and zeroes it. */
void st_rig_clear(struct st_rig *rig);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StRig, st_rig_clear)

/* A deep copy on the heap. Both take NULL. */
struct st_rig *st_rig_duplicate(const struct st_rig *rig);
void st_rig_free(struct st_rig *rig);

/* The number of the camera called @name, or -1. */
int st_rig_find_camera(const struct st_rig *rig, const char *name);

/* The same for a user's text, which may also be a number from 0. The error is ST_ERROR_INVALID. */
int st_rig_pick_camera(const struct st_rig *rig, const char *wanted, GError **error);

/* A bit for each of its cameras. */
static inline uint32_t st_rig_all_cameras(const struct st_rig *rig)
{
    return (uint32_t)((UINT64_C(1) << rig->camera_count) - 1);
}

/* The panorama pixels across a seam over which a blend map's weights change. */
double st_rig_feather_px(const struct st_rig *rig);

/* Adds a frame's alpha @mask, which may be NULL, to the camera's bitmap mask. Fails only for want
 * of memory, after which the camera is fit only to be freed. */
bool st_camera_hide_transparent(struct st_camera *camera, const struct st_bitmap_mask *mask,
                                GError **error);

/* Whether the two see the same through the same pixels; their names may differ. */
bool st_camera_same_view(const struct st_camera *a, const struct st_camera *b);
bool st_rig_equal(const struct st_rig *a, const struct st_rig *b);

/* Whether the calibration can be rescaled to frames of @size. The ST_ERROR_INVALID message gives
 * both sizes, but not the camera's name. */
bool st_camera_accepts(const struct st_camera *camera, struct st_size size, GError **error);

/* Whether @size has the calibration's aspect ratio, whatever the camera's `fit`. */
bool st_camera_has_shape(const struct st_camera *camera, struct st_size size);

/* Whether the calibration is of pictures as they are stored, not as @orientation shows them. Its
 * shape tells for a quarter turn; else the answer is @by_key. @stored is their size, and @square
 * the same in square pixels. */
bool st_camera_is_calibrated_as_stored(const struct st_camera *camera, bool by_key,
                                       enum st_orientation orientation, struct st_size stored,
                                       struct st_size square);
