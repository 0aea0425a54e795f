#include "lib/ptz/ptz.h"

#include <string.h>

#include "lib/rig/panorama.h"
#include "lib/util/clock.h"

#define DEFAULT_MIN_HFOV 5.0
#define MAX_TURN 360.0  /* degrees, of an angle that a move names */
#define MAX_ZOOM 1000.0 /* either way, in one move */

/* Its life */

/* The view's canvas, turned as in a panorama that is itself not turned. */
static bool canvas_of(const struct st_view *view, struct st_panorama *canvas, GError **error)
{
    return st_panorama_of_view(canvas, &(struct st_panorama){ 0 }, view, error);
}

static double default_max_hfov(enum st_projection projection)
{
    if (projection == ST_PROJECTION_RECTILINEAR)
        return 140;
    return projection == ST_PROJECTION_STEREOGRAPHIC ? 320 : 360;
}

struct st_ptz *st_ptz_new(const struct st_view *view, GError **error)
{
    struct st_panorama canvas;

    if (!view)
        return st_invalid_null(error, "the view is NULL");
    if (!canvas_of(view, &canvas, error))
        return NULL;
    if (fabs(view->pitch) > 90)
        return st_invalid_null(error, "the view's pitch is %s; expected degrees from -90 to 90",
                               st_number_text(view->pitch).text);

    struct st_ptz *ptz = g_new(struct st_ptz, 1);
    *ptz = (struct st_ptz){
        .view = *view,
        .limits = { -90, 90 },
        .presets = g_array_new(FALSE, FALSE, sizeof(struct st_preset)),
        .tours = g_array_new(FALSE, FALSE, sizeof(struct st_tour)),
        .tour = -1,
    };
    ptz->view.hfov = canvas.hfov;
    if (!st_panorama_is_cube(&canvas)) {
        ptz->limits.min_hfov = fmin(view->hfov, DEFAULT_MIN_HFOV);
        ptz->limits.max_hfov = fmax(view->hfov, default_max_hfov(view->projection));
    }
    ptz->home = st_view_angles_of(&ptz->view);
    ptz->path = st_path_at_rest(ptz->home);
    return ptz;
}

static GArray *copy_array(GArray *array)
{
    return g_array_append_vals(g_array_new(FALSE, FALSE, g_array_get_element_size(array)),
                               array->data, array->len);
}

struct st_ptz *st_ptz_copy(const struct st_ptz *ptz)
{
    struct st_ptz *copy = g_new(struct st_ptz, 1);

    *copy = *ptz;
    copy->presets = copy_array(ptz->presets);
    copy->tours = copy_array(ptz->tours);
    return copy;
}

void st_ptz_free(struct st_ptz *ptz)
{
    if (!ptz)
        return;
    g_array_unref(ptz->presets);
    g_array_unref(ptz->tours);
    g_free(ptz);
}

struct st_ptz_limits st_ptz_get_limits(const struct st_ptz *ptz)
{
    return ptz->limits;
}

/* Presets */

const struct st_preset *st_ptz_preset(const struct st_ptz *ptz, int index)
{
    return index >= 0 && (guint)index < ptz->presets->len
               ? &g_array_index(ptz->presets, struct st_preset, index)
               : NULL;
}

int st_ptz_find_preset(const struct st_ptz *ptz, const char *name)
{
    for (int i = 0; st_ptz_preset(ptz, i); i++)
        if (g_strcmp0(st_ptz_preset(ptz, i)->name, name) == 0)
            return i;
    return -1;
}

int st_ptz_find_token(const struct st_ptz *ptz, const char *token)
{
    for (int i = 0; st_ptz_preset(ptz, i); i++)
        if (g_strcmp0(st_ptz_preset(ptz, i)->token, token) == 0)
            return i;
    return -1;
}

bool st_preset_check_name(const char *name, GError **error)
{
    if (!*name || strlen(name) > ST_MAX_PRESET_NAME_BYTES || !st_is_printable(name))
        return st_invalid(error, "expected 1 to %d bytes of UTF-8, without control characters",
                          ST_MAX_PRESET_NAME_BYTES);
    return (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) ||
           st_invalid(error, "it is a part of a URL's path, so it cannot be . or ..");
}

/* Tours */

const char *st_ptz_tour_name(const struct st_ptz *ptz, int index)
{
    const struct st_tour *tour = st_ptz_tour(ptz, index);

    return tour ? tour->name : NULL;
}

static int find_tour(const struct st_ptz *ptz, const char *name)
{
    for (int i = 0; st_ptz_tour(ptz, i); i++)
        if (g_strcmp0(st_ptz_tour_name(ptz, i), name) == 0)
            return i;
    return -1;
}

/* The difference may not fit in 64 bits. */
static double seconds_since(int64_t start_ns, int64_t time_ns)
{
    return time_ns >= start_ns ? (double)((uint64_t)time_ns - (uint64_t)start_ns) / ST_SECOND : -1;
}

static struct st_motion last_move_at(const struct st_ptz *ptz, int64_t time_ns)
{
    return st_path_motion(&ptz->path, seconds_since(ptz->path_ns, time_ns), &ptz->limits);
}

static bool is_touring(const struct st_ptz *ptz, int64_t time_ns)
{
    return ptz->tour >= 0 && time_ns >= ptz->tour_ns;
}

/* The first leg comes from wherever the view was, and the round after it repeats. @stop gets the
 * one that it is at, or on its way to. */
static struct st_motion tour_at(const struct st_ptz *ptz, int64_t time_ns, int *stop)
{
    const struct st_tour *tour = st_ptz_tour(ptz, ptz->tour);
    struct st_motion from = last_move_at(ptz, ptz->tour_ns);
    double left_s = seconds_since(ptz->tour_ns, time_ns), round_s = 0;

    for (int leg = 0; leg <= 2 * tour->stop_count; leg++) {
        *stop = (ptz->first_stop + leg) % tour->stop_count;

        const struct st_tour_stop *next = &tour->stops[*stop];
        const struct st_path path =
            st_path_shortest(&from, st_ptz_preset(ptz, next->preset)->angles, next->speed);
        const double leg_s = path.duration_s + next->dwell_s;

        if (left_s < leg_s)
            return st_path_motion(&path, left_s, &ptz->limits);
        left_s -= leg_s;
        round_s += leg > 0 ? leg_s : 0;
        if (leg == tour->stop_count && round_s > 0)
            left_s = fmod(left_s, round_s);
        from = st_path_motion(&path, path.duration_s, &ptz->limits);
    }
    return from;
}

static struct st_motion motion_at(const struct st_ptz *ptz, int64_t time_ns, int *stop)
{
    *stop = ptz->first_stop;
    return is_touring(ptz, time_ns) ? tour_at(ptz, time_ns, stop) : last_move_at(ptz, time_ns);
}

struct st_ptz_status st_ptz_get_status(const struct st_ptz *ptz, int64_t time_ns)
{
    int stop;
    const struct st_motion motion = motion_at(ptz, time_ns, &stop);

    return (struct st_ptz_status){ motion.angles, motion.moving,
                                   is_touring(ptz, time_ns) ? st_ptz_tour_name(ptz, ptz->tour)
                                                            : NULL };
}

/* From @motion, whose velocity the first leg takes over. */
static void start_tour(struct st_ptz *ptz, int tour, const struct st_motion *motion, int64_t now_ns)
{
    ptz->path = st_path_continuous(motion->angles, motion->velocity, tour >= 0 ? 1 : 0);
    ptz->path_ns = ptz->tour_ns = now_ns;
    ptz->tour = tour;
    ptz->first_stop = 0;
}

/* Checking moves. Each test is written so that a NaN fails it. */

static bool check_range(const char *name, double value, const char *unit, double min, double max,
                        GError **error)
{
    return (value >= min && value <= max) ||
           st_invalid(error, "%s is %s; expected %s from %s to %s", name,
                      st_number_text(value).text, unit, st_number_text(min).text,
                      st_number_text(max).text);
}

static bool can_zoom(const struct st_ptz *ptz)
{
    return ptz->limits.max_hfov > 0;
}

static bool refuse_zoom(GError **error)
{
    return st_invalid(error, "a cubemap always shows the whole sphere, and has no hfov");
}

bool st_ptz_check_angles(const struct st_ptz *ptz, struct st_view_angles angles, GError **error)
{
    const struct st_ptz_limits *limits = &ptz->limits;

    if (!can_zoom(ptz) && angles.hfov != 0)
        return refuse_zoom(error);
    return check_range("yaw", angles.yaw, "degrees", -MAX_TURN, MAX_TURN, error) &&
           check_range("pitch", angles.pitch, "degrees", limits->min_pitch, limits->max_pitch,
                       error) &&
           check_range("roll", angles.roll, "degrees", -MAX_TURN, MAX_TURN, error) &&
           check_range("hfov", angles.hfov, "degrees", limits->min_hfov, limits->max_hfov, error);
}

bool st_ptz_set_limits(struct st_ptz *ptz, const struct st_ptz_limits *limits, GError **error)
{
    struct st_view narrowest = ptz->view, widest = ptz->view;
    struct st_panorama canvas;

    narrowest.hfov = limits->min_hfov;
    widest.hfov = limits->max_hfov;
    if (!can_zoom(ptz) && (limits->min_hfov != 0 || limits->max_hfov != 0))
        return refuse_zoom(error);
    if (!check_range("max_pitch", limits->max_pitch, "degrees", -90, 90, error) ||
        !check_range("min_pitch", limits->min_pitch, "degrees", -90, limits->max_pitch, error) ||
        !canvas_of(&widest, &canvas, error) || !canvas_of(&narrowest, &canvas, error) ||
        !check_range("min_hfov", limits->min_hfov, "degrees", 0, limits->max_hfov, error))
        return false;
    ptz->limits = *limits;
    return true;
}

static bool check_change(struct st_view_angles change, const char *unit, double most,
                         GError **error)
{
    for (int axis = 0; axis < ST_AXES; axis++)
        if (!check_range(st_axis_names[axis], st_angle_of(change, axis), unit, -most, most, error))
            return false;
    return true;
}

static bool check_speed(double speed, GError **error)
{
    return speed == 0 || check_range("speed", speed, "0, for at once, or degrees a second",
                                     ST_PTZ_MIN_SPEED, ST_PTZ_MAX_SPEED, error);
}

static bool refuse_name(const char *kind, const char *name, GError **error)
{
    g_autofree char *quoted = st_quote_safely(name ? name : "", false);

    return st_invalid(error, "the view has no %s %s", kind, quoted);
}

/* Making their paths */

/* Seconds until the last move ends; 0 if it has, or if a tour has taken over. */
static double time_left(const struct st_ptz *ptz, int64_t now_ns)
{
    return is_touring(ptz, now_ns)
               ? 0
               : fmax(0, ptz->path.duration_s - fmax(0, seconds_since(ptz->path_ns, now_ns)));
}

static bool is_eased(const struct st_ptz *ptz, int64_t now_ns)
{
    return time_left(ptz, now_ns) > 0 && ptz->path.ramp_s > 0;
}

static bool plan_absolute(const struct st_ptz *ptz, const struct st_move *move,
                          const struct st_motion *now, int64_t now_ns, struct st_path *path,
                          GError **error)
{
    /* A client may pan and zoom with two moves, and the second must not halt the first. */
    const struct st_view_angles rest = move->speed > 0 && is_eased(ptz, now_ns)
                                           ? st_angles_confine(ptz->path.to, &ptz->limits)
                                           : now->angles;
    const struct st_view_angles to = st_angles_keeping(move->angles, move->keep, rest);

    if (!st_ptz_check_angles(ptz, to, error))
        return false;
    *path = st_path_shortest(now, to, move->speed);
    return true;
}

/* Yaw and roll keep their whole turns. */
static struct st_view_angles add_change(const struct st_ptz *ptz, struct st_view_angles angles,
                                        struct st_view_angles change)
{
    for (int axis = 0; axis < ST_AXES; axis++)
        *st_angle(&angles, axis) += st_angle_of(change, axis);
    return st_angles_keeping(st_angles_confine(angles, &ptz->limits), ST_AXIS_YAW | ST_AXIS_ROLL,
                             angles);
}

/* The hfov at which the middle of the picture is @zoom times as large. */
static double magnify(enum st_projection projection, double hfov, double zoom)
{
    const double parts = projection == ST_PROJECTION_RECTILINEAR ? 2 : 4;

    if (projection != ST_PROJECTION_RECTILINEAR && projection != ST_PROJECTION_STEREOGRAPHIC)
        return hfov / zoom;
    return parts * atan(tan(st_radians(hfov) / parts) / zoom) / st_radians(1);
}

static bool centre(const struct st_ptz *ptz, const struct st_move *move,
                   struct st_view_angles *angles, GError **error)
{
    const struct st_view view = st_view_with_angles(ptz->view, *angles);
    const double zoom = move->zoom == 0 ? 1 : move->zoom;
    struct st_panorama canvas;

    if (!check_range("x", move->point.x, "a number", -1, 1, error) ||
        !check_range("y", move->point.y, "a number", -1, 1, error) ||
        !check_range("zoom", zoom, "a factor", 1 / MAX_ZOOM, MAX_ZOOM, error) ||
        !canvas_of(&view, &canvas, error))
        return false;
    if (zoom != 1)
        angles->hfov = magnify(view.projection, angles->hfov, zoom);
    if (move->point.x == 0 && move->point.y == 0 && can_zoom(ptz))
        return true;

    const struct st_ray ray =
        st_panorama_ray(&canvas, (struct st_point){ (1 + move->point.x) * view.width / 2 - 0.5,
                                                    (1 - move->point.y) * view.height / 2 - 0.5 });
    const double level = hypot(ray.x, ray.z);

    /* At a pole any yaw will do. */
    if (level > 1e-9)
        angles->yaw += remainder(atan2(ray.x, ray.z) / st_radians(1) - angles->yaw, 360);
    angles->pitch = atan2(-ray.y, level) / st_radians(1);
    return true;
}

static bool plan_relative(const struct st_ptz *ptz, const struct st_move *move,
                          const struct st_motion *now, struct st_path *path, GError **error)
{
    struct st_view_angles to = now->angles;

    if (!check_change(move->angles, "degrees", MAX_TURN, error) ||
        (move->kind == ST_MOVE_CENTRE && !centre(ptz, move, &to, error)))
        return false;
    *path = st_path_to(now, add_change(ptz, to, move->angles), move->speed);
    return true;
}

static bool plan_continuous(const struct st_ptz *ptz, const struct st_move *move,
                            const struct st_motion *now, int64_t now_ns, struct st_path *path,
                            GError **error)
{
    const bool goes_on = time_left(ptz, now_ns) > 0 && !is_eased(ptz, now_ns);
    const struct st_view_angles velocity = st_angles_keeping(
        move->angles, move->keep, goes_on ? now->velocity : (struct st_view_angles){ 0 });
    const double timeout_s = move->timeout_s == 0 ? ST_PTZ_DEFAULT_TIMEOUT_S : move->timeout_s;

    if (!check_change(velocity, "degrees a second", ST_PTZ_MAX_SPEED, error) ||
        !check_range("timeout", timeout_s, "seconds", 0, ST_PTZ_MAX_TIMEOUT_S, error))
        return false;
    *path = st_path_continuous(now->angles, velocity, timeout_s);
    return true;
}

/* The axes that are kept go on to the end of their move, in the same time. */
static struct st_path plan_stop(const struct st_ptz *ptz, unsigned keep,
                                const struct st_motion *now, int64_t now_ns)
{
    const double left_s = time_left(ptz, now_ns);

    if (left_s == 0 || !(keep & now->moving))
        return st_path_at_rest(now->angles);

    struct st_view_angles velocity =
        st_angles_keeping((struct st_view_angles){ 0 }, keep, now->velocity);
    if (!is_eased(ptz, now_ns))
        return st_path_continuous(now->angles, velocity, left_s);

    struct st_view_angles way = ptz->path.to;
    for (int axis = 0; axis < ST_AXES; axis++)
        *st_angle(&way, axis) -= st_angle_of(now->angles, axis);
    way.yaw = remainder(way.yaw, 360);
    way.roll = remainder(way.roll, 360);
    for (int axis = 0; axis < ST_AXES; axis++)
        *st_angle(&velocity, axis) = keep & 1u << axis ? st_angle_of(way, axis) / left_s : 0;
    return st_path_continuous(now->angles, velocity, left_s);
}

static bool plan(const struct st_ptz *ptz, const struct st_move *move, const struct st_motion *now,
                 int64_t now_ns, struct st_path *path, GError **error)
{
    const struct st_view_angles *to = &ptz->home;

    if (move->kind == ST_MOVE_CONTINUOUS)
        return plan_continuous(ptz, move, now, now_ns, path, error);
    if (move->kind == ST_MOVE_STOP) {
        *path = plan_stop(ptz, move->keep, now, now_ns);
        return true;
    }
    if (!check_speed(move->speed, error))
        return false;
    if (move->kind == ST_MOVE_ABSOLUTE)
        return plan_absolute(ptz, move, now, now_ns, path, error);
    if (move->kind == ST_MOVE_RELATIVE || move->kind == ST_MOVE_CENTRE)
        return plan_relative(ptz, move, now, path, error);
    if (move->kind == ST_MOVE_PRESET) {
        const struct st_preset *preset = st_ptz_preset(ptz, st_ptz_find_preset(ptz, move->name));

        if (!preset)
            return refuse_name("preset", move->name, error);
        to = &preset->angles;
    } else if (move->kind != ST_MOVE_HOME) {
        return st_invalid(error, "there is no kind of move %d", (int)move->kind);
    }

    /* What was saved may lie beyond limits that have changed since. */
    *path = st_path_shortest(now, st_angles_confine(*to, &ptz->limits), move->speed);
    return true;
}

bool st_ptz_move(struct st_ptz *ptz, const struct st_move *move, int64_t now_ns, GError **error)
{
    int stop;
    const struct st_motion now = motion_at(ptz, now_ns, &stop);
    struct st_path path;

    if (!move)
        return st_invalid(error, "the move is NULL");
    if (move->kind == ST_MOVE_TOUR) {
        const int tour = find_tour(ptz, move->name);

        if (move->name && tour < 0)
            return refuse_name("tour", move->name, error);
        start_tour(ptz, tour, &now, now_ns);
        return true;
    }
    if (!plan(ptz, move, &now, now_ns, &path, error))
        return false;

    const struct st_tour *tour = st_ptz_tour(ptz, ptz->tour);
    ptz->path = path;
    ptz->path_ns = now_ns;
    ptz->first_stop = stop;
    if (!tour || tour->resume_s == 0 ||
        __builtin_add_overflow(now_ns, (int64_t)((path.duration_s + tour->resume_s) * ST_SECOND),
                               &ptz->tour_ns))
        ptz->tour = -1;
    return true;
}

/* Reloading */

static bool angles_equal(struct st_view_angles a, struct st_view_angles b)
{
    return a.yaw == b.yaw && a.pitch == b.pitch && a.roll == b.roll && a.hfov == b.hfov;
}

static bool have_same_stops(const struct st_ptz *one, const struct st_tour *ones,
                            const struct st_ptz *other, const struct st_tour *others)
{
    for (int i = 0; i < MIN(ones->stop_count, others->stop_count); i++) {
        const struct st_tour_stop *a = &ones->stops[i], *b = &others->stops[i];

        if (a->speed != b->speed || a->dwell_s != b->dwell_s ||
            !angles_equal(st_ptz_preset(one, a->preset)->angles,
                          st_ptz_preset(other, b->preset)->angles))
            return false;
    }
    return ones->stop_count == others->stop_count;
}

static int find_autostart(const struct st_ptz *ptz)
{
    for (int i = 0; st_ptz_tour(ptz, i); i++)
        if (st_ptz_tour(ptz, i)->autostart)
            return i;
    return -1;
}

static void carry_on(struct st_ptz *ptz, const struct st_ptz *before, int64_t now_ns)
{
    const int tour = find_tour(ptz, st_ptz_tour_name(before, before->tour));
    const bool is_same = tour >= 0 && have_same_stops(ptz, st_ptz_tour(ptz, tour), before,
                                                      st_ptz_tour(before, before->tour));

    if (is_touring(before, now_ns) && !is_same) {
        int stop;
        const struct st_motion now = motion_at(before, now_ns, &stop);

        start_tour(ptz, tour, &now, now_ns);
        return;
    }
    ptz->path = before->path;
    ptz->path_ns = before->path_ns;
    ptz->tour = tour;
    ptz->first_stop = is_same ? before->first_stop : 0;
    ptz->tour_ns = before->tour_ns;
}

void st_ptz_take_over(struct st_ptz *ptz, const struct st_ptz *before, int64_t now_ns)
{
    const char *autostart = st_ptz_tour_name(ptz, find_autostart(ptz));

    if (before && before->view.projection == ptz->view.projection &&
        angles_equal(st_view_angles_of(&before->view), st_view_angles_of(&ptz->view))) {
        carry_on(ptz, before, now_ns);

        /* One that the user has ended stays so. */
        if (g_strcmp0(autostart, st_ptz_tour_name(before, find_autostart(before))) == 0)
            return;
    }
    if (autostart)
        st_ptz_move(ptz, &(struct st_move){ ST_MOVE_TOUR, .name = autostart }, now_ns, NULL);
}
