#include "lib/privacy/polygon.h"

#define EPSILON 1e-9 /* degrees */

/* An outline round a pole is ambiguous if it crosses the horizon and its sides differ by less than
 * this share of the sphere. */
#define MIN_IMBALANCE 0.1

struct st_direction st_direction_of(struct st_ray ray)
{
    return (struct st_direction){ atan2(ray.x, ray.z) / st_radians(1),
                                  atan2(-ray.y, hypot(ray.x, ray.z)) / st_radians(1) };
}

double st_ray_chord_to_segment(struct st_ray ray, struct st_ray a, struct st_ray b)
{
    const struct st_ray step = { b.x - a.x, b.y - a.y, b.z - a.z };
    const double squared = st_ray_dot(step, step);
    const double share = squared > 0 ? (st_ray_dot(ray, step) - st_ray_dot(a, step)) / squared : 0;
    const double t = CLAMP(share, 0, 1);

    return st_ray_chord(ray,
                        (struct st_ray){ a.x + t * step.x, a.y + t * step.y, a.z + t * step.z });
}

/* Any number counts round and round. */
static struct st_direction corner(const struct st_polygon *polygon, int number)
{
    return polygon->corners[(number + polygon->corner_count) % polygon->corner_count];
}

struct st_direction st_polygon_point(const struct st_polygon *polygon, int edge, double along)
{
    const struct st_direction from = corner(polygon, edge), to = corner(polygon, edge + 1);

    return (struct st_direction){ from.yaw + along * polygon->turns[edge],
                                  from.pitch + along * (to.pitch - from.pitch) };
}

double st_polygon_edge_length(const struct st_polygon *polygon, int edge)
{
    const double from = corner(polygon, edge).pitch, to = corner(polygon, edge + 1).pitch;
    const double least = from * to > 0 ? fmin(fabs(from), fabs(to)) : 0;

    return hypot(polygon->turns[edge] * cos(st_radians(least)), to - from);
}

/* Closing it */

static double written_turn(const struct st_polygon *polygon, int edge)
{
    return corner(polygon, edge + 1).yaw - corner(polygon, edge).yaw;
}

/* From 180 to -180 is a whole turn back, unless the outline is on its way across the wrap. */
static double turn_of(const struct st_polygon *polygon, int edge)
{
    const double written = written_turn(polygon, edge);

    if (fabs(written) <= 180)
        return written;
    if (fabs(fabs(written) - 360) > EPSILON)
        return remainder(written, 360);

    const double before = written_turn(polygon, edge - 1), after = written_turn(polygon, edge + 1);
    const bool passes = before * written < 0 && after * written < 0 &&
                        fmax(fabs(before), fabs(after)) < 360 - EPSILON;
    return passes ? 0 : written;
}

static bool check_corners(const struct st_polygon *polygon, GError **error)
{
    bool is_level = true;

    for (int i = 0; i < polygon->corner_count; i++) {
        const struct st_direction at = polygon->corners[i];

        if (!(fabs(at.yaw) <= 360 && fabs(at.pitch) <= 90))
            return st_invalid(error,
                              "corner %d is [%g, %g]; expected a yaw from -360 to 360 and a pitch "
                              "from -90 to 90",
                              i + 1, at.yaw, at.pitch);
        is_level &= at.pitch == polygon->corners[0].pitch;
    }
    for (int i = 0; i < polygon->corner_count && !is_level; i++) {
        const struct st_direction from = corner(polygon, i), to = corner(polygon, i + 1);

        if (fabs(to.yaw - from.yaw) > 180 && fabs(remainder(to.yaw - from.yaw, 360)) > 90 + EPSILON)
            return st_invalid(error,
                              "the edge from yaw %g to %g could go either way round; put a corner "
                              "between them",
                              from.yaw, to.yaw);
    }
    return true;
}

/* Degrees by which @point lies to one side of the line from the origin to @end. */
static double side_of(struct st_point end, struct st_point point)
{
    return (end.x * point.y - end.y * point.x) / fmax(hypot(end.x, end.y), EPSILON);
}

static bool straddles(struct st_point end, struct st_point start, struct st_point step)
{
    const double a = side_of(end, start);
    const double b = side_of(end, (struct st_point){ start.x + step.x, start.y + step.y });

    return fmin(a, b) < -EPSILON && fmax(a, b) > EPSILON;
}

static struct st_point step_of(const struct st_polygon *polygon, int edge)
{
    return (struct st_point){ polygon->turns[edge],
                              corner(polygon, edge + 1).pitch - corner(polygon, edge).pitch };
}

static bool edges_cross(const struct st_polygon *polygon, int a, int b)
{
    const struct st_direction one = corner(polygon, a), other = corner(polygon, b);

    for (int turn = -2; turn <= 2; turn++) {
        const struct st_point apart = { remainder(other.yaw - one.yaw, 360) + 360 * turn,
                                        other.pitch - one.pitch };

        if (straddles(step_of(polygon, a), apart, step_of(polygon, b)) &&
            straddles(step_of(polygon, b), (struct st_point){ -apart.x, -apart.y },
                      step_of(polygon, a)))
            return true;
    }
    return false;
}

/* The area between the edge and the horizon, as a share of the sphere's. */
static double area_under(const struct st_polygon *polygon, int edge)
{
    const double from = st_radians(corner(polygon, edge).pitch);
    const double half = st_radians(corner(polygon, edge + 1).pitch) / 2 - from / 2;

    return polygon->turns[edge] / 720 * sin(from + half) * (half != 0 ? sin(half) / half : 1);
}

static bool choose_pole(struct st_polygon *polygon, int laps, double area, GError **error)
{
    double lowest = 90, highest = -90;

    for (int i = 0; i < polygon->corner_count; i++) {
        lowest = fmin(lowest, polygon->corners[i].pitch);
        highest = fmax(highest, polygon->corners[i].pitch);
    }
    if (lowest == 90 || highest == -90)
        return st_invalid(error, "it has no area");

    const bool touches_one = (lowest == -90) != (highest == 90);
    const bool is_on_one_side = (lowest >= 0) != (highest <= 0);
    if (!touches_one && !is_on_one_side && 2 * fabs(area) < MIN_IMBALANCE)
        return st_invalid(error, "it goes right round, and either half could be its inside; give "
                                 "it corners at a pitch of 90 or -90");
    if (touches_one ? highest == 90 : area * laps > 0)
        polygon->zenith_winding = laps;
    return true;
}

bool st_polygon_close(struct st_polygon *polygon, GError **error)
{
    double total = 0, area = 0;

    polygon->zenith_winding = 0;
    if (polygon->corner_count < 3 || polygon->corner_count > ST_MAX_POLYGON_CORNERS)
        return st_invalid(error, "expected 3 to %d corners", ST_MAX_POLYGON_CORNERS);
    for (int i = 0; i < polygon->corner_count; i++) {
        total += polygon->turns[i] = turn_of(polygon, i);
        area += area_under(polygon, i);
    }
    if (!check_corners(polygon, error))
        return false;
    for (int a = 0; a < polygon->corner_count; a++)
        for (int b = a + 1; b < polygon->corner_count; b++)
            if (edges_cross(polygon, a, b))
                return st_invalid(error,
                                  "the edges from corners %d and %d cross; give the corners in "
                                  "their order round the outline",
                                  a + 1, b + 1);

    const int laps = (int)lround(total / 360);
    if (abs(laps) > 1)
        return st_invalid(error, "it goes round the sphere %d times", abs(laps));
    if (laps != 0)
        return choose_pole(polygon, laps, area, error);
    return fabs(area) > 1e-12 || st_invalid(error, "it has no area");
}

/* Its inside */

/* By the winding number, counted along the meridian from the zenith. */
bool st_polygon_contains(const struct st_polygon *polygon, struct st_direction direction)
{
    int winding = polygon->zenith_winding;

    /* Off the round numbers at which corners lie, so that rounding counts no edge twice. */
    direction.yaw += M_PI * 1e-8;
    for (int i = 0; i < polygon->corner_count; i++) {
        const double turn = polygon->turns[i];
        const double ahead = (direction.yaw - polygon->corners[i].yaw) * (turn > 0 ? 1 : -1);
        const double along = (ahead - 360 * floor(ahead / 360)) / fmax(fabs(turn), DBL_MIN);

        if (along < 1 && st_polygon_point(polygon, i, along).pitch > direction.pitch)
            winding -= turn > 0 ? 1 : -1;
    }
    return winding != 0;
}

double st_polygon_distance(const struct st_polygon *polygon, struct st_direction direction)
{
    const struct st_ray ray = st_direction_ray(direction);
    double least = 2;

    if (st_polygon_contains(polygon, direction))
        return 0;
    for (int i = 0; i < polygon->corner_count; i++) {
        const int steps = 1 + (int)st_polygon_edge_length(polygon, i);
        struct st_ray from = st_direction_ray(polygon->corners[i]);

        for (int step = 1; step <= steps; step++) {
            const struct st_ray to =
                st_direction_ray(st_polygon_point(polygon, i, (double)step / steps));

            least = fmin(least, st_ray_chord_to_segment(ray, from, to));
            from = to;
        }
    }
    return 2 * asin(least / 2) / st_radians(1);
}

double st_polygon_extent(const struct st_polygon *polygon)
{
    double widest = 0;

    for (int a = 0; a < polygon->corner_count; a++) {
        widest = fmax(widest, st_polygon_edge_length(polygon, a));
        for (int b = 0; b < a; b++)
            widest = fmax(widest, st_ray_angle(st_direction_ray(polygon->corners[a]),
                                               st_direction_ray(polygon->corners[b])) /
                                      st_radians(M_SQRT2));
    }
    return widest;
}
