#include "lib/privacy/carry.h"

#include "lib/privacy/projection.h"

#define UNMOVED 1e-3   /* degrees */
#define MAX_BEND 0.25  /* degrees by which an edge may miss its middle before it is halved */
#define PRECISION 1000 /* corners are rounded to so many parts of a degree */

enum {
    MAX_HALVINGS = 4,
    SPHERE_POINTS = 4096,
};

struct side {
    struct st_axes axes; /* from the rig's space to the polygon's */
    struct st_panorama surface;
    struct st_camera_model models[ST_MAX_CAMERAS];
};

/* Only the cameras that both rigs have. */
struct carrier {
    const struct st_polygon *polygon;
    struct side from, to;
    int count;
};

static void prepare(struct st_camera_model *model, const struct st_camera *camera)
{
    st_camera_model_prepare(model, camera, (struct st_size){ camera->width, camera->height });
}

/* Of camera @index of the mask's own rig, which the config may have renamed. */
static const char *present_name(const struct st_privacy_masks *masks,
                                const struct st_privacy_mask *mask, int index)
{
    const char *name = st_privacy_mask_rig(masks, mask)->cameras[index].name;

    for (int i = 0; i < masks->rig.camera_count && st_rig_find_camera(&masks->rig, name) < 0; i++)
        if (st_privacy_former_cameras(masks, mask, i) == 1u << index)
            return masks->rig.cameras[i].name;
    return name;
}

static struct carrier *new_carrier(const struct st_privacy_masks *masks,
                                   const struct st_privacy_mask *mask, const struct st_rig *rig,
                                   const struct st_pose *turn)
{
    const struct st_rig *old = st_privacy_mask_rig(masks, mask);
    struct carrier *carrier = g_new0(struct carrier, 1);

    carrier->polygon = &mask->polygon;
    carrier->from.axes = st_privacy_mask_axes(mask);
    carrier->from.surface = st_privacy_surface(&old->panorama);
    carrier->to.axes = st_pose_axes(turn);
    carrier->to.surface = st_privacy_surface(&rig->panorama);
    for (int i = 0; i < old->camera_count; i++) {
        const int same = st_rig_find_camera(rig, present_name(masks, mask, i));

        if (same < 0)
            continue;
        prepare(&carrier->from.models[carrier->count], &old->cameras[i]);
        prepare(&carrier->to.models[carrier->count++], &rig->cameras[same]);
    }
    return carrier;
}

static struct st_point4 point_at(const struct carrier *carrier, struct st_direction direction)
{
    return st_privacy_surface_point(
        &carrier->from.surface, st_axes_enter(&carrier->from.axes, st_direction_ray(direction)));
}

/* Outside its picture, a camera's lens is taken to be as it was. */
static struct st_ray carry_by(const struct carrier *carrier, int camera, struct st_point4 point)
{
    const struct st_camera_model *from = &carrier->from.models[camera];
    const struct st_camera_model *to = &carrier->to.models[camera];
    const struct st_ray old = st_camera_model_ray_to(from, point);
    struct st_ray ray = st_axes_leave(&to->axes, st_axes_enter(&from->axes, old)), found;
    struct st_point pixel;

    if (!st_camera_same_optics(from->camera, to->camera) &&
        st_camera_model_sees(from, old, &pixel) &&
        st_camera_model_unproject(
            to,
            (struct st_point){ (pixel.x + 0.5) * to->size.width / from->size.width - 0.5,
                               (pixel.y + 0.5) * to->size.height / from->size.height - 0.5 },
            &found))
        ray = found;

    const struct st_point4 hit = st_surface_hit(&carrier->to.surface, to->camera, ray);
    return st_axes_leave(&carrier->to.axes, st_ray_towards(hit.x, hit.y, hit.z));
}

/* By the cameras that see it, or else by those that look most nearly that way. They are blended,
 * since an edge that jumped at a seam could cross itself. */
static struct st_direction carry(const struct carrier *carrier, struct st_direction direction)
{
    const struct st_point4 point = point_at(carrier, direction);
    const struct st_ray unmoved = st_axes_leave(&carrier->to.axes, st_point4_ray(point));
    struct st_ray ray = { 1e-30 * unmoved.x, 1e-30 * unmoved.y, 1e-30 * unmoved.z };

    for (int i = 0; i < carrier->count; i++) {
        const struct st_camera_model *model = &carrier->from.models[i];
        const double facing = st_ray_dot(model->axes.ahead, st_point4_ray(point));
        const double weight =
            st_camera_model_quality_at(model, point) + 1e-6 * exp(8 * (facing - 1));
        const struct st_ray own = carry_by(carrier, i, point);

        ray = (struct st_ray){ ray.x + weight * own.x, ray.y + weight * own.y,
                               ray.z + weight * own.z };
    }

    const struct st_direction exact = st_direction_of(ray);
    return (struct st_direction){ round(exact.yaw * PRECISION) / PRECISION,
                                  round(exact.pitch * PRECISION) / PRECISION };
}

static double degrees_between(struct st_direction a, struct st_direction b)
{
    return st_ray_chord(st_direction_ray(a), st_direction_ray(b)) / st_radians(1);
}

/* Adds the corners from @start of the @edge up to but not including its @end. */
static void add_corners(const struct carrier *carrier, int edge, double start, double end,
                        int halvings, struct st_polygon *polygon)
{
    const double half = (start + end) / 2;
    const struct st_direction a = carry(carrier, st_polygon_point(carrier->polygon, edge, start));
    const struct st_direction b = carry(carrier, st_polygon_point(carrier->polygon, edge, end));
    const double turn = remainder(b.yaw - a.yaw, 360);
    const struct st_direction straight = { a.yaw + turn / 2, (a.pitch + b.pitch) / 2 };

    if (halvings > 0 &&
        (fmax(fabs(turn), fabs(carrier->polygon->turns[edge]) * (end - start)) > 90 ||
         degrees_between(straight, carry(carrier, st_polygon_point(carrier->polygon, edge, half))) >
             MAX_BEND)) {
        add_corners(carrier, edge, start, half, halvings - 1, polygon);
        add_corners(carrier, edge, half, end, halvings - 1, polygon);
    } else if (polygon->corner_count++ < ST_MAX_POLYGON_CORNERS) {
        polygon->corners[polygon->corner_count - 1] = a;
    }
}

static bool carry_polygon(const struct carrier *carrier, struct st_polygon *polygon)
{
    const struct st_polygon *old = carrier->polygon;
    bool has_moved = false;

    *polygon = *old;
    for (int i = 0; i < 4 * old->corner_count; i++) {
        const struct st_direction at = st_polygon_point(old, i / 4, i % 4 / 4.0);

        has_moved |= degrees_between(at, carry(carrier, at)) > UNMOVED;
    }
    for (int halvings = MAX_HALVINGS; has_moved; halvings--) {
        polygon->corner_count = 0;
        for (int edge = 0; edge < old->corner_count; edge++)
            add_corners(carrier, edge, 0, 1, halvings, polygon);
        if (st_polygon_close(polygon, NULL) || halvings == 0)
            break;
    }
    return has_moved;
}

bool st_privacy_carry(const struct st_privacy_masks *masks, const struct st_privacy_mask *mask,
                      const struct st_rig *rig, const struct st_pose *turn,
                      struct st_polygon *polygon)
{
    g_autofree struct carrier *carrier = new_carrier(masks, mask, rig, turn);

    return carry_polygon(carrier, polygon);
}

/* The most degrees by which any camera that saw @direction now shows it outside @polygon. */
static double miss_at(const struct carrier *carrier, struct st_direction direction,
                      const struct st_polygon *polygon)
{
    const struct st_point4 point = point_at(carrier, direction);
    double most = 0;

    for (int i = 0; i < carrier->count; i++) {
        const struct st_camera_model *model = &carrier->from.models[i];
        struct st_point pixel;

        if (st_camera_model_project(model, st_camera_model_ray_to(model, point), &pixel) &&
            fabs(pixel.x / model->size.width - 0.5) < 0.55 &&
            fabs(pixel.y / model->size.height - 0.5) < 0.55 &&
            st_camera_model_crop_clearance(model, pixel) > -0.05 * model->size.height)
            most = fmax(most,
                        st_polygon_distance(polygon, st_direction_of(carry_by(carrier, i, point))));
    }
    return most;
}

/* Along the outline, and all over the inside, in case that has changed sides. */
static double greatest_miss(const struct carrier *carrier, const struct st_polygon *polygon)
{
    const struct st_polygon *old = carrier->polygon;
    const double golden_angle = 180 * (3 - sqrt(5));
    double most = 0;

    for (int edge = 0; edge < old->corner_count; edge++) {
        const int steps = 4 + (int)st_polygon_edge_length(old, edge);

        for (int i = 0; i < steps; i++)
            most = fmax(most,
                        miss_at(carrier, st_polygon_point(old, edge, (double)i / steps), polygon));
    }
    for (int i = 0; i < SPHERE_POINTS; i++) {
        const struct st_direction at = { remainder(i * golden_angle, 360),
                                         asin((2 * i + 1.0) / SPHERE_POINTS - 1) / st_radians(1) };

        if (st_polygon_contains(old, at))
            most = fmax(most, miss_at(carrier, at, polygon));
    }
    return most;
}

bool st_privacy_carry_to_config(const struct st_privacy_masks *masks,
                                const struct st_privacy_mask *mask, const struct st_rig *rig,
                                struct st_privacy_mask *carried, GError **error)
{
    g_autofree struct carrier *carrier = new_carrier(masks, mask, rig, &(struct st_pose){ 0 });

    *carried =
        (struct st_privacy_mask){ g_strdup(mask->name), mask->style, .nearest = mask->nearest };
    carry_polygon(carrier, &carried->polygon);
    if (!st_polygon_close(&carried->polygon, NULL))
        return st_invalid(error, "the cameras have moved so far apart that its outline is tangled");

    const double miss = greatest_miss(carrier, &carried->polygon);
    carried->margin = miss < 10 * UNMOVED ? mask->margin : ceil((mask->margin + miss) * 10) / 10;
    return carried->margin <= ST_MAX_MARGIN ||
           st_invalid(
               error,
               "the cameras have moved so far apart that it would need a margin of %g degrees",
               carried->margin);
}
