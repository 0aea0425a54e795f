#include "lib/rig/camera_model.h"

#define MASK_FADE 0.15 /* of the picture's shorter side: seams keep about this clear of a mask */
#define OUTLINE_POINTS 256
#define MIN_SHADING 0.25
#define MAX_SHADING 3.0

/* Frame pixels from a position, along either axis, to the far edge of the last pixel that goes into
 * its sample: 2 to the furthest chroma tap, 1.5 more that this covers, and the mesh's error. */
#define TAP_REACH (2 + 1.5 + 0.125)

static void find_bounds(struct st_camera_model *model)
{
    const struct st_camera *camera = model->camera;
    struct st_rect rect = camera->crop.rect;
    struct st_box crop = { -INFINITY, INFINITY, -INFINITY, INFINITY };

    model->circle_radius = INFINITY;
    if (camera->crop.shape == ST_CROP_RECTANGLE) {
        crop =
            (struct st_box){ rect.left - 0.5, rect.right - 0.5, rect.top - 0.5, rect.bottom - 0.5 };
    } else if (camera->crop.shape == ST_CROP_CIRCLE) {
        /* Hugin centres the circle here, half a pixel off the middle of the pixels cropped. */
        struct st_point centre = { (rect.left + rect.right) / 2.0, (rect.top + rect.bottom) / 2.0 };
        double radius = MIN(rect.right - rect.left, rect.bottom - rect.top) / 2.0;

        model->circle_centre = centre;
        model->circle_radius = radius;
        crop = (struct st_box){ centre.x - radius, centre.x + radius, centre.y - radius,
                                centre.y + radius };
    }
    model->bounds =
        (struct st_box){ fmax(crop.left, -0.5), fmin(crop.right, camera->width - 0.5),
                         fmax(crop.top, -0.5), fmin(crop.bottom, camera->height - 0.5) };
}

static struct st_point into_circle(const struct st_camera_model *model, struct st_point at)
{
    struct st_point centre = model->circle_centre;
    double dx = at.x - centre.x, dy = at.y - centre.y;
    double shrink = fmin(1, model->circle_radius / sqrt(dx * dx + dy * dy));

    return (struct st_point){ centre.x + dx * shrink, centre.y + dy * shrink };
}

/* Walks round the bounds, keeping within the crop circle. */
static struct st_point outline_point(const struct st_camera_model *model, int index)
{
    const int per_side = OUTLINE_POINTS / 4;
    int side = index / per_side;
    double along = (double)(index % per_side) / per_side;
    double u = side == 0 ? along : side == 2 ? 1 - along : side == 1;
    double v = side == 1 ? along : side == 3 ? 1 - along : side == 2;
    const struct st_box *box = &model->bounds;

    return into_circle(model, (struct st_point){ box->left + u * (box->right - box->left),
                                                 box->top + v * (box->bottom - box->top) });
}

/* Infinite if the outline leaves the lens's field. */
static double max_outline_angle(const struct st_camera_model *model)
{
    double widest = 0;

    for (int i = 0; i < OUTLINE_POINTS; i++) {
        struct st_ray ray;

        if (!st_lens_unproject(&model->lens, outline_point(model, i), &ray))
            return INFINITY;
        widest = fmax(widest, st_ray_angle(ray, (struct st_ray){ 0, 0, 1 }));
    }
    return widest;
}

static struct st_vector plane_vector(const struct st_translation_plane *plane)
{
    struct st_ray normal = st_translation_plane_normal(plane);
    double inverse_depth = plane->distance > 0 ? 1 / plane->distance : 0;

    return (struct st_vector){ normal.x * inverse_depth, normal.y * inverse_depth,
                               normal.z * inverse_depth };
}

static double tap_guard(const struct st_camera_model *model)
{
    return TAP_REACH * hypot(1 / model->scale.x, 1 / model->scale.y);
}

void st_camera_model_prepare(struct st_camera_model *model, const struct st_camera *camera,
                             struct st_size size)
{
    const double between_outline_points = st_radians(4);
    *model = (struct st_camera_model){
        .camera = camera,
        .size = size,
        .axes = st_pose_axes(&camera->pose),
        .position = st_pose_position(&camera->pose),
        .has_plane = camera->plane.distance > 0,
        .has_warp = st_ground_warp_size(camera->warp) > 0,
        .plane = plane_vector(&camera->plane),
        .scale = { (double)size.width / camera->width, (double)size.height / camera->height },
    };
    st_lens_prepare(&model->lens, &camera->lens, camera->width, camera->height);
    find_bounds(model);
    model->brightest = camera->lens.vignetting.centre;
    if (!camera->lens.vignetting.has_centre)
        st_lens_project(&model->lens, (struct st_ray){ 0, 0, 1 }, &model->brightest);
    model->mask_guard = tap_guard(model);
    model->field_cosine = cos(model->lens.field);
    model->reach = fmin(model->lens.field, max_outline_angle(model) + between_outline_points);
}

static struct st_point to_frame(const struct st_camera_model *model, struct st_point calibrated)
{
    return (struct st_point){ (calibrated.x + 0.5) * model->scale.x - 0.5,
                              (calibrated.y + 0.5) * model->scale.y - 0.5 };
}

struct st_point st_camera_model_to_calibration(const struct st_camera_model *model,
                                               struct st_point point)
{
    return (struct st_point){ (point.x + 0.5) / model->scale.x - 0.5,
                              (point.y + 0.5) / model->scale.y - 0.5 };
}

bool st_camera_model_project(const struct st_camera_model *model, struct st_ray ray,
                             struct st_point *point)
{
    bool in_field = st_lens_project(&model->lens, st_axes_enter(&model->axes, ray), point);

    *point = to_frame(model, *point);
    return in_field;
}

bool st_camera_model_unproject(const struct st_camera_model *model, struct st_point point,
                               struct st_ray *ray)
{
    struct st_ray own;

    if (!st_lens_unproject(&model->lens, st_camera_model_to_calibration(model, point), &own))
        return false;
    *ray = st_axes_leave(&model->axes, own);
    return true;
}

/* 1 in the middle, 0 at both ends and beyond. */
static double parabola(double value, double low, double high)
{
    if (!(value > low && value < high))
        return 0;
    return 4 * (value - low) * (high - value) / ((high - low) * (high - low));
}

static double mask_fade(const struct st_camera_model *model, double distance)
{
    double fade = MASK_FADE * MIN(model->camera->width, model->camera->height);

    return parabola(fmin(distance - model->mask_guard, fade), 0, 2 * fade);
}

static double mask_quality(const struct st_camera_model *model, struct st_point at)
{
    const struct st_camera *camera = model->camera;
    double quality = 1;

    for (int i = 0; i < camera->mask_count && quality > 0; i++)
        quality *= mask_fade(model, st_mask_clearance(&camera->masks[i], at));
    if (camera->bitmap_mask)
        quality *= mask_fade(model, st_bitmap_mask_clearance(camera->bitmap_mask, at));
    return quality;
}

double st_camera_model_mask_clearance(const struct st_camera_model *model, struct st_point point)
{
    const struct st_camera *camera = model->camera;
    const struct st_point at = st_camera_model_to_calibration(model, point);
    double distance =
        camera->bitmap_mask ? st_bitmap_mask_clearance(camera->bitmap_mask, at) : INFINITY;

    for (int i = 0; i < camera->mask_count; i++)
        distance = fmin(distance, st_mask_clearance(&camera->masks[i], at));
    return (distance - tap_guard(model)) * fmin(model->scale.x, model->scale.y);
}

double st_camera_model_crop_clearance(const struct st_camera_model *model, struct st_point point)
{
    const struct st_camera *camera = model->camera;
    const struct st_point at = st_camera_model_to_calibration(model, point);
    const struct st_box *box = &model->bounds;
    double distance = INFINITY;

    if (camera->crop.shape == ST_CROP_CIRCLE)
        distance = model->circle_radius -
                   hypot(at.x - model->circle_centre.x, at.y - model->circle_centre.y);
    if (box->left > -0.5)
        distance = fmin(distance, at.x - box->left);
    if (box->right < camera->width - 0.5)
        distance = fmin(distance, box->right - at.x);
    if (box->top > -0.5)
        distance = fmin(distance, at.y - box->top);
    if (box->bottom < camera->height - 0.5)
        distance = fmin(distance, box->bottom - at.y);
    return distance * fmin(model->scale.x, model->scale.y);
}

/* A product, not the distance to the nearest edge: two cameras side by side are equally far from
 * their top edges, which would leave the seam between them undecided. */
static double unmasked_quality(const struct st_camera_model *model, struct st_ray ray,
                               struct st_point *at)
{
    struct st_ray own = st_axes_enter(&model->axes, ray);

    if (!st_lens_project(&model->lens, own, at))
        return 0;

    double dx = at->x - model->circle_centre.x, dy = at->y - model->circle_centre.y;
    double in_circle = 1 - (dx * dx + dy * dy) / (model->circle_radius * model->circle_radius);
    double in_bounds = parabola(at->x, model->bounds.left, model->bounds.right) *
                       parabola(at->y, model->bounds.top, model->bounds.bottom);
    double in_lens = (own.z - model->field_cosine) / (1 - model->field_cosine);

    if (!(in_bounds > 0 && in_circle > 0 && in_lens > 0))
        return 0;
    return in_bounds * in_circle * in_lens;
}

bool st_camera_model_sees(const struct st_camera_model *model, struct st_ray ray,
                          struct st_point *point)
{
    const struct st_camera *camera = model->camera;
    struct st_point at;
    bool seen = unmasked_quality(model, ray, &at) > 0;

    *point = to_frame(model, at);
    for (int i = 0; i < camera->mask_count && seen; i++)
        seen = !st_mask_contains(&camera->masks[i], at);
    return seen && !(camera->bitmap_mask && st_bitmap_mask_hides(camera->bitmap_mask, at));
}

double st_camera_model_quality(const struct st_camera_model *model, struct st_ray ray,
                               struct st_point *point)
{
    struct st_point at;
    double quality = unmasked_quality(model, ray, &at);

    *point = to_frame(model, at);
    return quality > 0 ? quality * mask_quality(model, at) : 0;
}

double st_camera_model_quality_at(const struct st_camera_model *model, struct st_point4 point)
{
    struct st_point unused;

    return st_camera_model_quality(model, st_camera_model_ray_to(model, point), &unused);
}

int st_rank_cameras(const struct st_camera_model models[], uint32_t cameras, struct st_point4 point,
                    int ranked[ST_MAX_CAMERAS])
{
    double qualities[ST_MAX_CAMERAS];
    int count = 0;

    for (; cameras; cameras &= cameras - 1) {
        const int camera = __builtin_ctz(cameras);

        qualities[camera] = st_camera_model_quality_at(&models[camera], point);
        if (qualities[camera] == 0)
            continue;

        int place = count++;
        for (; place > 0 && qualities[ranked[place - 1]] < qualities[camera]; place--)
            ranked[place] = ranked[place - 1];
        ranked[place] = camera;
    }
    return count;
}

double st_camera_model_shading(const struct st_camera_model *model, struct st_point point)
{
    const struct st_camera *camera = model->camera;
    const double *k = camera->lens.vignetting.k;
    const double half_diagonal_squared =
        (camera->width * camera->width + camera->height * camera->height) / 4.0;
    struct st_point at = into_circle(model, st_camera_model_to_calibration(model, point));
    double dx = CLAMP(at.x, model->bounds.left, model->bounds.right) - model->brightest.x;
    double dy = CLAMP(at.y, model->bounds.top, model->bounds.bottom) - model->brightest.y;
    double r2 = (dx * dx + dy * dy) / half_diagonal_squared;
    double left = 1 + r2 * (k[0] + r2 * (k[1] + r2 * k[2]));

    return 1 / CLAMP(left, 1 / MAX_SHADING, 1 / MIN_SHADING);
}

/* How much of a disc, in calibration pixels, is clear of the masks. */
static enum st_cover mask_cover(const struct st_camera_model *model, struct st_point middle,
                                double radius)
{
    const struct st_camera *camera = model->camera;
    bool whole = !camera->bitmap_mask || st_bitmap_mask_clearance(camera->bitmap_mask, middle) >
                                             ST_BITMAP_MASK_SLOPE * radius + model->mask_guard;

    for (int i = 0; i < camera->mask_count; i++) {
        double distance = st_mask_clearance(&camera->masks[i], middle);

        if (distance < -radius)
            return ST_COVER_NONE;
        whole &= distance > radius + model->mask_guard;
    }
    return whole ? ST_COVER_WHOLE : ST_COVER_PART;
}

enum st_cover st_camera_model_cover(const struct st_camera_model *model, struct st_box box)
{
    struct st_point low =
        st_camera_model_to_calibration(model, (struct st_point){ box.left, box.top });
    struct st_point high =
        st_camera_model_to_calibration(model, (struct st_point){ box.right, box.bottom });
    struct st_point middle = { (low.x + high.x) / 2, (low.y + high.y) / 2 };
    double radius = hypot(high.x - low.x, high.y - low.y) / 2;
    double off_centre = hypot(middle.x - model->circle_centre.x, middle.y - model->circle_centre.y);
    const struct st_box *bounds = &model->bounds;

    if (high.x < bounds->left || low.x > bounds->right || high.y < bounds->top ||
        low.y > bounds->bottom || off_centre - radius > model->circle_radius)
        return ST_COVER_NONE;

    bool whole = low.x > bounds->left && high.x < bounds->right && low.y > bounds->top &&
                 high.y < bounds->bottom && off_centre + radius < model->circle_radius;
    enum st_cover cover = mask_cover(model, middle, radius);
    return cover == ST_COVER_WHOLE && !whole ? ST_COVER_PART : cover;
}

bool st_camera_model_folds(const struct st_camera_model *model)
{
    return model->lens.folds && isinf(max_outline_angle(model));
}

/* The surface */

static struct st_ray ground_normal(const struct st_panorama *panorama)
{
    struct st_axes axes = st_pose_axes(&panorama->rotate);

    return st_axes_enter(&axes, (struct st_ray){ 0, 1, 0 });
}

double st_surface_height(const struct st_panorama *panorama, struct st_vector position)
{
    struct st_ray down = ground_normal(panorama);

    return st_vector_along(panorama->centre, down) - st_vector_along(position, down);
}

/* Metres to a plane that lies @gap metres away along @normal. */
static double range_to_plane(struct st_ray ray, struct st_ray normal, double gap)
{
    double approach = st_ray_dot(ray, normal);

    return fabs(approach) > 1e-12 && gap / approach > 0 ? gap / approach : INFINITY;
}

static double range(const struct st_panorama *panorama, const struct st_camera *camera,
                    struct st_ray ray)
{
    struct st_vector from = st_pose_position(&camera->pose);
    double inverse_depth = st_panorama_inverse_depth(panorama);

    if (panorama->projection == ST_PROJECTION_GROUND)
        return range_to_plane(ray, ground_normal(panorama), st_surface_height(panorama, from));
    if (camera->plane.distance > 0) {
        struct st_ray normal = st_translation_plane_normal(&camera->plane);

        return range_to_plane(ray, normal, camera->plane.distance - st_vector_along(from, normal));
    }
    if (inverse_depth == 0)
        return INFINITY;

    double along = st_vector_along(from, ray), out = st_vector_length(from);
    return sqrt(along * along + 1 / (inverse_depth * inverse_depth) - out * out) - along;
}

struct st_point4 st_surface_hit(const struct st_panorama *panorama, const struct st_camera *camera,
                                struct st_ray ray)
{
    if (st_ground_warp_size(camera->warp) > 0)
        ray = st_ground_warp_undo(camera->warp, ray);

    double metres = range(panorama, camera, ray);

    if (!isfinite(metres))
        return st_point4_along(ray, 0);
    return (struct st_point4){ camera->pose.x + metres * ray.x, camera->pose.y + metres * ray.y,
                               camera->pose.z + metres * ray.z, 1 };
}

bool st_surface_equal(const struct st_panorama *a, const struct st_panorama *b)
{
    if (a->projection != ST_PROJECTION_GROUND && b->projection != ST_PROJECTION_GROUND)
        return st_panorama_inverse_depth(a) == st_panorama_inverse_depth(b);
    return a->projection == b->projection && a->rotate.pitch == b->rotate.pitch &&
           a->rotate.roll == b->rotate.roll && a->centre.x == b->centre.x &&
           a->centre.y == b->centre.y && a->centre.z == b->centre.z;
}
