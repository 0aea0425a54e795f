#include "lib/rig/panorama.h"

#include <string.h>

#include "lib/rig/canvas.h"

/* Cubemaps: 3 by 2 faces, laid out as ffmpeg's "c3x2" and "eac". Points are of the canvas. */

/* An equi-angular cubemap has this many pixels more round each of its two rows, so that a player's
 * filter never reads across from one to the other. */
#define MARGIN 2
#define MAX_FACE_ANGLE 1.5 /* radians; far past a face's edge, and short of the tangent's pole */

enum {
    COLUMNS = 3,
    ROWS = 2,
};

static const struct st_axes plain_faces[COLUMNS * ROWS] = {
    { { 0, 0, -1 }, { 0, 1, 0 }, { 1, 0, 0 } },  /* right */
    { { 0, 0, 1 }, { 0, 1, 0 }, { -1, 0, 0 } },  /* left */
    { { 1, 0, 0 }, { 0, 0, 1 }, { 0, -1, 0 } },  /* up */
    { { 1, 0, 0 }, { 0, 0, -1 }, { 0, 1, 0 } },  /* down */
    { { 1, 0, 0 }, { 0, 1, 0 }, { 0, 0, 1 } },   /* front */
    { { -1, 0, 0 }, { 0, 1, 0 }, { 0, 0, -1 } }, /* back */
};

/* Each row is one unbroken strip. */
static const struct st_axes equiangular_faces[COLUMNS * ROWS] = {
    { { 0, 0, 1 }, { 0, 1, 0 }, { -1, 0, 0 } },   /* left */
    { { 1, 0, 0 }, { 0, 1, 0 }, { 0, 0, 1 } },    /* front */
    { { 0, 0, -1 }, { 0, 1, 0 }, { 1, 0, 0 } },   /* right */
    { { 0, 0, -1 }, { -1, 0, 0 }, { 0, 1, 0 } },  /* down */
    { { 0, -1, 0 }, { -1, 0, 0 }, { 0, 0, -1 } }, /* back */
    { { 0, 0, 1 }, { -1, 0, 0 }, { 0, -1, 0 } },  /* up */
};

static bool is_equiangular(const struct st_panorama *panorama)
{
    return panorama->projection == ST_PROJECTION_EQUIANGULAR_CUBEMAP;
}

static struct st_point face_size(const struct st_panorama *panorama)
{
    double margins = is_equiangular(panorama) ? 2 * MARGIN : 0;

    return (struct st_point){ (panorama->width - margins) / COLUMNS,
                              (double)panorama->height / ROWS - margins };
}

/* Counts from 0 in reading order. A point off the canvas belongs to the nearest face. */
static int cube_face(const struct st_panorama *panorama, struct st_point point)
{
    double off_middle = point.x - (panorama->width - 1) / 2.0, half = face_size(panorama).x / 2;
    int column = (off_middle >= -half) + (off_middle >= half);

    return point.y >= (panorama->height - 1) / 2.0 ? COLUMNS + column : column;
}

/* From a face's own -1 to 1 to the cube's. */
static double equiangular_to_cube(double across)
{
    return tan(fmax(-MAX_FACE_ANGLE, fmin(across * M_PI_4, MAX_FACE_ANGLE)));
}

static const struct st_axes *face_axes(const struct st_panorama *panorama, int face)
{
    return is_equiangular(panorama) ? &equiangular_faces[face] : &plain_faces[face];
}

static struct st_point face_middle(const struct st_panorama *panorama, int face)
{
    return (struct st_point){ (panorama->width - 1) / 2.0 +
                                  (face % COLUMNS - 1) * face_size(panorama).x,
                              panorama->height * (face < COLUMNS ? 0.25 : 0.75) - 0.5 };
}

/* Which way @point looks in the plane of @face, which carries on past the face's edges. */
static struct st_ray cube_ray(const struct st_panorama *panorama, int face, struct st_point point)
{
    struct st_point size = face_size(panorama), middle = face_middle(panorama, face);
    double u = 2 * (point.x - middle.x) / size.x, v = 2 * (point.y - middle.y) / size.y;

    if (is_equiangular(panorama)) {
        u = equiangular_to_cube(u);
        v = equiangular_to_cube(v);
    }
    return st_axes_leave(face_axes(panorama, face), st_ray_towards(u, v, 1));
}

/* Views */

#define MIN_HFOV 0.01    /* degrees */
#define MIN_CUBE_SIDE 12 /* pixels, of the canvas */

/* Two faces that do not join must not share a chroma sample. */
static bool check_cube_size(const struct st_view *view, GError **error)
{
    if (view->projection == ST_PROJECTION_CUBEMAP && view->width % 6 != 0)
        return st_invalid(error,
                          "the view's width is %d; expected a multiple of 6, for three faces of an "
                          "even width",
                          view->width);
    if (view->height % 4 != 0)
        return st_invalid(error,
                          "the view's height is %d; expected a multiple of 4, for two faces of an "
                          "even height",
                          view->height);
    if (MIN(view->width, view->height) < MIN_CUBE_SIDE)
        return st_invalid(error, "the view is %dx%d; expected at least %d a side for a cubemap",
                          view->width, view->height, MIN_CUBE_SIDE);
    return true;
}

static bool check_hfov(const struct st_view *view, GError **error)
{
    int limit = view->projection == ST_PROJECTION_RECTILINEAR ? 180 : 360;
    bool below = view->projection == ST_PROJECTION_RECTILINEAR ||
                 view->projection == ST_PROJECTION_STEREOGRAPHIC;

    if (view->hfov >= MIN_HFOV && (below ? view->hfov < limit : view->hfov <= limit))
        return true;
    return st_invalid(error, "the view's hfov is %g; expected degrees from %g to %s%d", view->hfov,
                      MIN_HFOV, below ? "less than " : "", limit);
}

/* `rotate` turns the rig within the output, so the view's own turn enters it reversed. */
static struct st_pose rotation_for_view(const struct st_pose *rotate, const struct st_pose *turn)
{
    struct st_axes rig = st_pose_axes(rotate), view = st_pose_axes(turn);
    struct st_axes both = { st_axes_enter(&view, rig.right), st_axes_enter(&view, rig.down),
                            st_axes_enter(&view, rig.ahead) };

    return st_pose_is_turned(turn) ? st_pose_of_axes(&both) : *rotate;
}

bool st_panorama_of_view(struct st_panorama *out, const struct st_panorama *rigs_own,
                         const struct st_view *view, GError **error)
{
    const struct st_pose turn = { view->yaw, view->pitch, view->roll };
    struct st_panorama panorama = {
        .projection = view->projection,
        .width = view->width,
        .height = view->height,
        .crop = { .right = view->width, .bottom = view->height },
        .distance = rigs_own->distance,
    };
    const bool cube = st_panorama_is_cube(&panorama);

    if (rigs_own->projection == ST_PROJECTION_GROUND)
        return st_invalid(error, "a rig whose panorama is a ground view can have no other views");
    if (view->projection == ST_PROJECTION_GROUND)
        return st_invalid(error, "only a rig's own panorama can have the ground projection");
    if ((unsigned)view->projection >= ST_PROJECTION_COUNT)
        return st_invalid(error, "there is no projection %d", (int)view->projection);
    if (MIN(view->width, view->height) < 1 || MAX(view->width, view->height) > ST_MAX_SIDE)
        return st_invalid(error, "the view is %dx%d; expected from 1 to %d pixels a side",
                          view->width, view->height, ST_MAX_SIDE);
    if (!(cube ? check_cube_size(view, error) : check_hfov(view, error)))
        return false;
    if (!isfinite(st_radians(turn.yaw) + st_radians(turn.pitch) + st_radians(turn.roll)))
        return st_invalid(error,
                          "the view's yaw, pitch and roll are %g, %g and %g; expected finite "
                          "numbers of degrees",
                          turn.yaw, turn.pitch, turn.roll);

    panorama.hfov = cube ? 0 : view->hfov;
    panorama.rotate = rotation_for_view(&rigs_own->rotate, &turn);
    *out = panorama;
    return true;
}

/* From pixels to the surface */

bool st_panorama_equal(const struct st_panorama *a, const struct st_panorama *b)
{
    return a->projection == b->projection && a->width == b->width && a->height == b->height &&
           a->hfov == b->hfov && memcmp(&a->crop, &b->crop, sizeof(a->crop)) == 0 &&
           st_pose_equal(&a->rotate, &b->rotate) &&
           st_panorama_inverse_depth(a) == st_panorama_inverse_depth(b) &&
           a->pixels_per_metre == b->pixels_per_metre && a->centre.x == b->centre.x &&
           a->centre.y == b->centre.y && a->centre.z == b->centre.z;
}

double st_panorama_scale(const struct st_panorama *panorama)
{
    double half_hfov = st_radians(panorama->hfov / 2), half_width = panorama->width / 2.0;

    switch (panorama->projection) {
    case ST_PROJECTION_RECTILINEAR:
        return half_width / tan(half_hfov);
    case ST_PROJECTION_GROUND:
        return half_width / M_PI;
    case ST_PROJECTION_STEREOGRAPHIC:
        return half_width / (2 * tan(half_hfov / 2));
    case ST_PROJECTION_CUBEMAP:
    case ST_PROJECTION_EQUIANGULAR_CUBEMAP:
        return fmin(face_size(panorama).x, face_size(panorama).y) /
               (is_equiangular(panorama) ? M_PI_2 : 2);
    default:
        return half_width / half_hfov;
    }
}

/* Points a pixel apart, in a projection's own unit from the middle of the canvas. */
struct grid {
    struct st_point first; /* pixels from that middle */
    double scale;          /* pixels a unit */
    int columns, rows;
};

static double grid_u(const struct grid *grid, int column)
{
    return (grid->first.x + column) / grid->scale;
}

static double grid_v(const struct grid *grid, int row)
{
    return (grid->first.y + row) / grid->scale;
}

/* For projections in which a column gives a bearing in the horizontal plane, and a row says how far
 * to go along it and how far down. */
static void fill_separable(enum st_projection projection, const struct grid *grid,
                           double inverse_depth, struct st_point4 points[])
{
    bool flat = projection == ST_PROJECTION_RECTILINEAR;
    bool round = projection == ST_PROJECTION_EQUIRECTANGULAR;

    /* The first row holds the bearings until it is itself filled, last. */
    for (int x = 0; x < grid->columns; x++) {
        double u = grid_u(grid, x);

        points[x] = (struct st_point4){ .x = flat ? u : sin(u), .z = flat ? 1 : cos(u) };
    }
    for (int y = grid->rows - 1; y >= 0; y--) {
        double v = grid_v(grid, y), along = round ? cos(v) : 1, down = round ? sin(v) : v;

        for (int x = 0; x < grid->columns; x++) {
            struct st_ray ray = { points[x].x * along, down, points[x].z * along };

            points[y * grid->columns + x] =
                st_point4_along(round ? ray : st_ray_towards(ray.x, ray.y, ray.z), inverse_depth);
        }
    }
}

/* For the stereographic projection and the cubemaps, in which no two points share any work. */
static struct st_ray ray_at(const struct st_panorama *panorama, int face, const struct grid *grid,
                            int x, int y)
{
    const double u = grid_u(grid, x), v = grid_v(grid, y);
    const struct st_point at = { grid->first.x + x + (panorama->width - 1) / 2.0,
                                 grid->first.y + y + (panorama->height - 1) / 2.0 };

    if (!st_panorama_is_cube(panorama))
        return st_ray_towards(u, v, 1 - (u * u + v * v) / 4);
    return cube_ray(panorama, face == ST_SEVERAL_FACES ? cube_face(panorama, at) : face, at);
}

static void fill_ground(const struct st_panorama *panorama, const struct grid *grid,
                        struct st_point4 points[])
{
    struct st_axes axes = st_pose_axes(&panorama->rotate);
    struct st_ray right = st_axes_enter(&axes, (struct st_ray){ 1, 0, 0 });
    struct st_ray back = st_axes_enter(&axes, (struct st_ray){ 0, 0, -1 });
    struct st_vector centre = panorama->centre;

    for (int y = 0; y < grid->rows; y++)
        for (int x = 0; x < grid->columns; x++) {
            double u = grid_u(grid, x), v = grid_v(grid, y);

            *points++ = (struct st_point4){ centre.x + u * right.x + v * back.x,
                                            centre.y + u * right.y + v * back.y,
                                            centre.z + u * right.z + v * back.z, 1 };
        }
}

static void fill(const struct st_panorama *panorama, int face, struct st_point first, int columns,
                 int rows, struct st_point4 points[])
{
    const double inverse_depth = st_panorama_inverse_depth(panorama);
    struct grid grid = {
        .first = { first.x + panorama->crop.left - (panorama->width - 1) / 2.0,
                   first.y + panorama->crop.top - (panorama->height - 1) / 2.0 },
        .scale = st_panorama_scale(panorama),
        .columns = columns,
        .rows = rows,
    };

    if (panorama->projection == ST_PROJECTION_GROUND) {
        grid.scale = panorama->pixels_per_metre;
        fill_ground(panorama, &grid, points);
        return;
    }
    if (st_panorama_is_cube(panorama) || panorama->projection == ST_PROJECTION_STEREOGRAPHIC)
        for (int i = 0; i < columns * rows; i++)
            points[i] = st_point4_along(ray_at(panorama, face, &grid, i % columns, i / columns),
                                        inverse_depth);
    else
        fill_separable(panorama->projection, &grid, inverse_depth, points);
    if (!st_pose_is_turned(&panorama->rotate))
        return;

    const struct st_axes axes = st_pose_axes(&panorama->rotate);
    for (int i = 0; i < columns * rows; i++)
        points[i] = st_point4_along(st_axes_enter(&axes, st_point4_ray(points[i])), points[i].w);
}

struct st_point4 st_panorama_point(const struct st_panorama *panorama, struct st_point pixel)
{
    struct st_point4 point;

    fill(panorama, ST_SEVERAL_FACES, pixel, 1, 1, &point);
    return point;
}

int st_panorama_face(const struct st_panorama *panorama, struct st_rect block)
{
    if (!st_panorama_is_cube(panorama))
        return 0;

    int left = panorama->crop.left, top = panorama->crop.top;
    int first = cube_face(panorama, (struct st_point){ left + block.left, top + block.top });
    int last =
        cube_face(panorama, (struct st_point){ left + block.right - 1, top + block.bottom - 1 });
    return first == last ? first : ST_SEVERAL_FACES;
}

void st_panorama_face_points(const struct st_panorama *panorama, int face, struct st_rect block,
                             struct st_point4 points[])
{
    fill(panorama, face, (struct st_point){ block.left, block.top }, block.right - block.left,
         block.bottom - block.top, points);
}

struct st_ray st_panorama_ray(const struct st_panorama *panorama, struct st_point pixel)
{
    return st_ray_from((struct st_vector){ 0, 0, 0 }, st_panorama_point(panorama, pixel));
}

/* From the surface to pixels */

/* Whether @value lies from @low to @high, but for rounding. If so, it is moved just inside. */
static bool snap_between(double *value, double low, double high)
{
    const double tolerance = 1e-6, inset = 1e-9;

    if (!(*value > low - tolerance && *value < high + tolerance))
        return false;
    *value = CLAMP(*value, low + inset, high - inset);
    return true;
}

static bool canvas_to_output(const struct st_panorama *panorama, struct st_point at,
                             struct st_point *pixel)
{
    *pixel = (struct st_point){ at.x - panorama->crop.left, at.y - panorama->crop.top };
    return snap_between(&pixel->x, -0.5, st_panorama_output_width(panorama) - 0.5) &&
           snap_between(&pixel->y, -0.5, st_panorama_output_height(panorama) - 0.5);
}

/* @u and @v are in the projection's own unit, from the middle of the canvas. */
static bool units_to_output(const struct st_panorama *panorama, double u, double v,
                            struct st_point *pixel)
{
    const double scale = panorama->projection == ST_PROJECTION_GROUND ? panorama->pixels_per_metre
                                                                      : st_panorama_scale(panorama);

    return canvas_to_output(panorama,
                            (struct st_point){ (panorama->width - 1) / 2.0 + u * scale,
                                               (panorama->height - 1) / 2.0 + v * scale },
                            pixel);
}

static bool project_on_face(const struct st_panorama *panorama, int face, struct st_ray own,
                            struct st_point *pixel)
{
    const struct st_point size = face_size(panorama), middle = face_middle(panorama, face);
    const double half_height = panorama->height / 4.0;
    const int column = face % COLUMNS;
    struct st_point at = { own.x / own.z, own.y / own.z };

    if (!(fmax(fabs(at.x), fabs(at.y)) < tan(MAX_FACE_ANGLE) + 1e-9))
        return false;
    if (is_equiangular(panorama))
        at = (struct st_point){ atan(at.x) / M_PI_4, atan(at.y) / M_PI_4 };
    at = (struct st_point){ middle.x + at.x * size.x / 2, middle.y + at.y * size.y / 2 };
    return snap_between(&at.x, column == 0 ? -INFINITY : middle.x - size.x / 2,
                        column == COLUMNS - 1 ? INFINITY : middle.x + size.x / 2) &&
           snap_between(&at.y, middle.y - half_height, middle.y + half_height) &&
           canvas_to_output(panorama, at, pixel);
}

/* A margin repeats a little of another face, and serves only if that part is cropped away. */
static bool project_on_cube(const struct st_panorama *panorama, struct st_ray ray,
                            struct st_point *pixel)
{
    double best = 0;

    for (int face = 0; face < COLUMNS * ROWS; face++) {
        const struct st_ray own = st_axes_enter(face_axes(panorama, face), ray);
        struct st_point at;

        if (own.z > best && project_on_face(panorama, face, own, &at)) {
            best = own.z;
            *pixel = at;
        }
    }
    return best > 0;
}

/* A canvas of more than 180 degrees carries on over the poles, and a crop may keep only that. */
static bool project_equirectangular(const struct st_panorama *panorama, struct st_ray ray,
                                    struct st_point *pixel)
{
    const double u = atan2(ray.x, ray.z), v = atan2(ray.y, hypot(ray.x, ray.z));
    const double middle = (panorama->crop.top + panorama->crop.bottom - panorama->height) / 2.0 /
                          st_panorama_scale(panorama);

    return units_to_output(panorama, u, v, pixel) ||
           units_to_output(panorama, u, middle + remainder(v - middle, 2 * M_PI), pixel) ||
           units_to_output(panorama, atan2(-ray.x, -ray.z),
                           middle + remainder(M_PI - v - middle, 2 * M_PI), pixel);
}

bool st_panorama_project(const struct st_panorama *panorama, struct st_point4 point,
                         struct st_point *pixel)
{
    const struct st_axes axes = st_pose_axes(&panorama->rotate);

    if (panorama->projection == ST_PROJECTION_GROUND) {
        const struct st_vector centre = panorama->centre;
        const struct st_ray metres = st_axes_leave(
            &axes, (struct st_ray){ point.x / point.w - centre.x, point.y / point.w - centre.y,
                                    point.z / point.w - centre.z });

        return units_to_output(panorama, metres.x, -metres.z, pixel);
    }

    const struct st_ray ray = st_axes_leave(&axes, st_ray_towards(point.x, point.y, point.z));
    switch (panorama->projection) {
    case ST_PROJECTION_EQUIRECTANGULAR:
        return project_equirectangular(panorama, ray, pixel);
    case ST_PROJECTION_CYLINDRICAL:
        return units_to_output(panorama, atan2(ray.x, ray.z), ray.y / hypot(ray.x, ray.z), pixel);
    case ST_PROJECTION_RECTILINEAR:
        return ray.z > 0 && units_to_output(panorama, ray.x / ray.z, ray.y / ray.z, pixel);
    case ST_PROJECTION_STEREOGRAPHIC:
        return units_to_output(panorama, 2 * ray.x / (1 + ray.z), 2 * ray.y / (1 + ray.z), pixel);
    default:
        return project_on_cube(panorama, ray, pixel);
    }
}

/* For the kernels */

static void set_face_axis(int8_t out[4], struct st_ray axis)
{
    out[0] = (int8_t)axis.x;
    out[1] = (int8_t)axis.y;
    out[2] = (int8_t)axis.z;
}

struct st_canvas st_canvas_of(const struct st_panorama *panorama)
{
    const bool has_longitudes = panorama->projection == ST_PROJECTION_EQUIRECTANGULAR ||
                                panorama->projection == ST_PROJECTION_CYLINDRICAL;
    const struct st_axes turn = st_pose_axes(&panorama->rotate);
    const struct st_size size = st_panorama_size(panorama);
    const double scale = st_panorama_scale(panorama);
    struct st_canvas canvas = {
        .middle = { (float)((panorama->width - 1) / 2.0 - panorama->crop.left),
                    (float)((panorama->height - 1) / 2.0 - panorama->crop.top) },
        .face_size = { (float)face_size(panorama).x, (float)face_size(panorama).y },
        .face_offset = (float)panorama->height / 4,
        .scale = (float)scale,
        .unit = (float)(1 / scale),
        .circle = has_longitudes ? (float)(2 * M_PI * scale) : 0,
        .projection = panorama->projection,
        .width = size.width,
        .height = size.height,
        .wraps = has_longitudes && fabs(2 * M_PI * scale - size.width) < 0.5,
    };

    st_axes_to_xyz(&turn, canvas.turn);
    for (int face = 0; face < COLUMNS * ROWS; face++) {
        set_face_axis(canvas.faces[face][0], face_axes(panorama, face)->right);
        set_face_axis(canvas.faces[face][1], face_axes(panorama, face)->down);
        set_face_axis(canvas.faces[face][2], face_axes(panorama, face)->ahead);
    }
    return canvas;
}
