#include "lib/plan/chart.h"

#define MIN_BASELINE 1e-3       /* metres */
#define MIN_EPIPOLE_ANGLE 20    /* degrees from any part of the seam */
#define MIN_AXIS_ANGLE 15       /* degrees between two cameras that do not count as parallel */
#define MIN_GROUND_BREADTH 0.25 /* of a ground's chart along its seam */
#define MIN_CURVATURE 1e-6      /* as good as none, and saves the formulas a special case */

enum {
    CENTROID_STEPS = 32
};

static struct st_vector mix(struct st_vector a, double of_a, struct st_vector b, double of_b)
{
    return (struct st_vector){ a.x * of_a + b.x * of_b, a.y * of_a + b.y * of_b,
                               a.z * of_a + b.z * of_b };
}

static struct st_vector vector_of(struct st_ray ray)
{
    return (struct st_vector){ ray.x, ray.y, ray.z };
}

static struct st_vector xyz_of(struct st_point4 point)
{
    return (struct st_vector){ point.x, point.y, point.z };
}

static struct st_ray direction_of(struct st_vector v)
{
    return st_ray_towards(v.x, v.y, v.z);
}

/* What @v has at right angles to @normal. */
static struct st_vector flatten(struct st_vector v, struct st_ray normal)
{
    return mix(v, 1, vector_of(normal), -st_vector_along(v, normal));
}

/* The mean direction of what a camera sees, or zero. */
static struct st_vector centroid_of(const struct st_camera_model *model)
{
    struct st_vector sum = { 0, 0, 0 };

    for (int y = 0; y < CENTROID_STEPS; y++)
        for (int x = 0; x < CENTROID_STEPS; x++) {
            struct st_point at = { (x + 0.5) / CENTROID_STEPS * model->size.width - 0.5,
                                   (y + 0.5) / CENTROID_STEPS * model->size.height - 0.5 };
            struct st_ray ray;

            if (st_camera_model_unproject(model, at, &ray))
                sum = mix(sum, 1, vector_of(ray), st_camera_model_quality(model, ray, &at));
        }
    return st_vector_length(sum) > 1e-9 ? vector_of(direction_of(sum)) : sum;
}

/* A rig's cameras look outwards, so each stands towards where it looks. Those that look the same
 * way are cropped or masked so that each keeps its own side. */
static struct st_vector guess_baseline(const struct st_camera_model *first,
                                       const struct st_camera_model *second)
{
    if (st_ray_angle(first->axes.ahead, second->axes.ahead) > st_radians(MIN_AXIS_ANGLE))
        return mix(vector_of(first->axes.ahead), 1, vector_of(second->axes.ahead), -1);
    return mix(centroid_of(first), 1, centroid_of(second), -1);
}

static bool epipoles_are_clear(struct st_vector origin, struct st_ray baseline,
                               const struct st_point4 seam[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fabs(st_ray_dot(st_ray_from(origin, seam[i]), baseline)) >
            cos(st_radians(MIN_EPIPOLE_ANGLE)))
            return false;
    return true;
}

static bool init_on_sphere(struct st_chart *chart, const struct st_camera_model *first,
                           const struct st_camera_model *second, const struct st_point4 seam[],
                           size_t count)
{
    /* Translation planes have a unit of their own, and are seen from the rig's origin. */
    const bool has_plane = first->has_plane || second->has_plane;
    const struct st_vector middle = mix(first->position, 0.5, second->position, 0.5);
    struct st_vector baseline = mix(first->position, 1, second->position, -1);

    if (!has_plane && st_vector_length(middle) * st_panorama_inverse_depth(chart->panorama) < 1)
        chart->origin = middle;
    if (st_vector_length(baseline) > MIN_BASELINE &&
        epipoles_are_clear(chart->origin, direction_of(baseline), seam, count))
        chart->baseline = has_plane ? 0 : st_vector_length(baseline);
    else
        baseline = guess_baseline(first, second);
    if (!(st_vector_length(baseline) > 1e-6))
        return false;

    const struct st_ray pole = direction_of(baseline);
    const struct st_vector up = { 0, -1, 0 }, ahead = { 0, 0, 1 };
    const struct st_ray start = direction_of(flatten(fabs(pole.y) < 0.99 ? up : ahead, pole));

    chart->axes = (struct st_axes){ st_ray_across(pole, start), pole, start };
    return true;
}

/* Cameras at different heights have epipolar lines that converge. If they do so near the seam,
 * those in its middle stand for all. */
static double ground_curvature(const struct st_chart *chart, double inverse_metres,
                               const struct st_point4 seam[], size_t count)
{
    const double curvature = inverse_metres * st_ground_radian(chart->panorama);

    for (size_t i = 0; i < count; i++)
        if (1 + inverse_metres *
                    st_vector_along(mix(xyz_of(seam[i]), 1, chart->origin, -1), chart->axes.down) <
            MIN_GROUND_BREADTH)
            return MIN_CURVATURE;
    return fabs(curvature) > MIN_CURVATURE ? curvature : MIN_CURVATURE;
}

static bool init_on_ground(struct st_chart *chart, struct st_ray normal,
                           const struct st_camera_model *first,
                           const struct st_camera_model *second, const struct st_point4 seam[],
                           size_t count)
{
    const double rise[] = { 1 / st_surface_height(chart->panorama, first->position),
                            1 / st_surface_height(chart->panorama, second->position) };

    for (size_t i = 0; i < count; i++)
        chart->origin = mix(chart->origin, 1, xyz_of(seam[i]), 1 / (double)count);

    /* What rises from the ground leans away from each camera, the more the lower that is. */
    const struct st_vector way = flatten(mix(mix(chart->origin, 1, first->position, -1), rise[0],
                                             mix(chart->origin, 1, second->position, -1), -rise[1]),
                                         normal);
    const double length = st_vector_length(way);

    if (!(length > 1e-6 && isfinite(length)))
        return false;
    chart->axes =
        (struct st_axes){ st_ray_across(direction_of(way), normal), direction_of(way), normal };
    chart->curvature = ground_curvature(chart, (rise[0] - rise[1]) / length, seam, count);
    return true;
}

bool st_chart_init(struct st_chart *chart, const struct st_band *band, int first, int second,
                   const struct st_point4 seam[], size_t count)
{
    const struct st_camera_model *models = band->models;

    *chart = (struct st_chart){ band->panorama };
    return st_chart_is_flat(chart)
               ? init_on_ground(chart, band->ground.down, &models[first], &models[second], seam,
                                count)
               : init_on_sphere(chart, &models[first], &models[second], seam, count);
}

double st_chart_breadth(const struct st_chart *chart, double y)
{
    return st_chart_is_flat(chart) ? 1 + chart->curvature * y : sin(y);
}

void st_chart_avoid_epipoles(const struct st_chart *chart, double breadth, double *top,
                             double *bottom)
{
    if (!st_chart_is_flat(chart)) {
        *top = fmax(*top, asin(breadth));
        *bottom = fmin(*bottom, M_PI - asin(breadth));
    } else if (chart->curvature > 0) {
        *top = fmax(*top, (breadth - 1) / chart->curvature);
    } else {
        *bottom = fmin(*bottom, (breadth - 1) / chart->curvature);
    }
}

struct st_point st_chart_place(const struct st_chart *chart, struct st_point4 point)
{
    if (st_chart_is_flat(chart)) {
        const double scale = 1 / st_ground_radian(chart->panorama);
        const struct st_vector way = mix(xyz_of(point), scale, chart->origin, -scale);
        const double across = chart->curvature * st_vector_along(way, chart->axes.right);
        const double out = 1 + chart->curvature * st_vector_along(way, chart->axes.down);

        return (struct st_point){ atan2(across, out) / chart->curvature,
                                  (hypot(across, out) - 1) / chart->curvature };
    }

    const struct st_ray own = st_axes_enter(&chart->axes, st_ray_from(chart->origin, point));
    return (struct st_point){ atan2(own.x, own.z), acos(CLAMP(own.y, -1, 1)) };
}

struct st_point4 st_chart_point(const struct st_chart *chart, struct st_point place)
{
    if (st_chart_is_flat(chart)) {
        const double angle = chart->curvature * place.x, range = 1 + chart->curvature * place.y;
        const struct st_vector way =
            mix(vector_of(chart->axes.right), range * sin(angle) / chart->curvature,
                vector_of(chart->axes.down), (range * cos(angle) - 1) / chart->curvature);
        const struct st_vector at = mix(chart->origin, 1, way, st_ground_radian(chart->panorama));

        return (struct st_point4){ at.x, at.y, at.z, 1 };
    }

    const struct st_camera viewer = {
        .pose = { .x = chart->origin.x, .y = chart->origin.y, .z = chart->origin.z }
    };
    const struct st_point4 hit =
        st_surface_hit(chart->panorama, &viewer,
                       st_axes_leave(&chart->axes, st_ray_at(place.x, M_PI_2 - place.y)));

    return st_point4_along(direction_of(xyz_of(hit)), st_panorama_inverse_depth(chart->panorama));
}
