#include "gst/steering.h"

#include <string.h>

#include "lib/ptz/ptz.h"
#include "lib/util/thread.h"

/* The angles are in the order of enum st_axis, so that a property's bit is its axis. */
enum property {
    YAW,
    PITCH,
    ROLL,
    HFOV,
    SPEED,
    VIEW,
    PRESET,
    TOUR,
    PROPERTIES,
};

#define MOVES (ST_AXIS_ALL | 1u << PRESET | 1u << TOUR)

struct st_steering {
    pthread_mutex_t lock;
    struct st_view_angles angles; /* as they were set */
    double speed;
    char *names[PROPERTIES]; /* of the last three */
    unsigned set;            /* bits of those that hold for the next start */
    unsigned pending;        /* of those that have not been taken up */

    /* From the start to the stop. */
    const struct st_config *config;
    struct st_ptz *ptz[ST_MAX_VIEWS];
    int view;        /* -1: the panorama */
    int64_t time_ns; /* of the moves: it follows the frames, but never back */
    int64_t last_pts_ns;
};

/* Properties */

void st_steering_install(GObjectClass *class, guint first)
{
    const GParamFlags flags =
        G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING;
    const GParamFlags angle = flags | GST_PARAM_CONTROLLABLE;
    GParamSpec *const specs[PROPERTIES] = {
        [YAW] = g_param_spec_double("yaw", "Yaw", "Degrees to the right; unset, the view's own",
                                    -G_MAXFLOAT, G_MAXFLOAT, 0, angle),
        [PITCH] = g_param_spec_double("pitch", "Pitch", "Degrees upwards; unset, the view's own",
                                      -90, 90, 0, angle),
        [ROLL] = g_param_spec_double("roll", "Roll", "Degrees clockwise; unset, the view's own",
                                     -G_MAXFLOAT, G_MAXFLOAT, 0, angle),
        [HFOV] = g_param_spec_double("hfov", "Field of view",
                                     "Degrees across the picture; 0 is the view's own", 0, 360, 0,
                                     angle),
        [SPEED] = g_param_spec_double("speed", "Speed",
                                      "Degrees a second to new angles or a preset; 0 is at once", 0,
                                      ST_PTZ_MAX_SPEED, 0, flags),
        [VIEW] = g_param_spec_string(
            "view", "View", "One of the config's views, in place of the panorama", NULL, flags),
        [PRESET] =
            g_param_spec_string("preset", "Preset", "Go to this preset of the view", NULL, flags),
        [TOUR] = g_param_spec_string("tour", "Tour", "Run this tour of the view; none ends it",
                                     NULL, flags),
    };

    for (guint i = 0; i < PROPERTIES; i++)
        g_object_class_install_property(class, first + i, specs[i]);
}

struct st_steering *st_steering_new(void)
{
    struct st_steering *steering = g_new(struct st_steering, 1);

    *steering = (struct st_steering){ PTHREAD_MUTEX_INITIALIZER, .view = -1 };
    return steering;
}

void st_steering_free(struct st_steering *steering)
{
    st_steering_stop(steering);
    for (int i = 0; i < PROPERTIES; i++)
        g_free(steering->names[i]);
    g_free(steering);
}

void st_steering_set(struct st_steering *steering, guint property, const GValue *value)
{
    ST_SCOPED_LOCK(&steering->lock);
    if (property < ST_AXES) {
        *st_angle(&steering->angles, (int)property) = g_value_get_double(value);
    } else if (property == SPEED) {
        steering->speed = g_value_get_double(value);
    } else {
        const char *name = g_value_get_string(value);

        g_free(steering->names[property]);
        steering->names[property] = name && *name ? g_strdup(name) : NULL;
    }

    /* A preset replaces the angles that were set before it. */
    if (property == PRESET && steering->names[PRESET]) {
        steering->set &= ~(unsigned)ST_AXIS_ALL;
        steering->pending &= ~(unsigned)ST_AXIS_ALL;
    }
    steering->set |= 1u << property;
    steering->pending |= 1u << property;
}

void st_steering_get(struct st_steering *steering, guint property, GValue *value)
{
    ST_SCOPED_LOCK(&steering->lock);
    if (property == SPEED) {
        g_value_set_double(value, steering->speed);
    } else if (property >= ST_AXES) {
        g_value_set_string(value, steering->names[property]);
    } else {
        const struct st_view_angles angles =
            steering->view >= 0 && !(steering->pending & 1u << property)
                ? st_ptz_get_status(steering->ptz[steering->view], steering->time_ns).angles
                : steering->angles;

        g_value_set_double(value, st_angle_of(angles, (int)property));
    }
}

/* Taking them up, with the lock held */

static bool choose(struct st_steering *steering, GError **error)
{
    const char *name = steering->names[VIEW];
    const bool is_panorama = !name || strcmp(name, "panorama") == 0;

    if (!(steering->pending & 1u << VIEW))
        return true;
    steering->pending &= ~(1u << VIEW);

    const int view = is_panorama ? -1 : st_config_find_view(steering->config, name, error);
    if (view < 0 && !is_panorama)
        return false;

    /* What was set for the view before is not for this one. */
    if (view != steering->view)
        steering->set &= steering->pending | ~MOVES;
    steering->view = view;
    return true;
}

static bool make_moves(struct st_steering *steering, GError **error)
{
    const unsigned pending = steering->pending & MOVES;
    const double speed = steering->speed > 0 ? MAX(steering->speed, ST_PTZ_MIN_SPEED) : 0;
    const bool has_preset = pending & 1u << PRESET && steering->names[PRESET];
    const bool has_tour = pending & 1u << TOUR && steering->names[TOUR];

    steering->pending &= ~MOVES;
    if (steering->view < 0)
        return !(pending & ST_AXIS_ALL || has_preset || has_tour) ||
               st_invalid(error, "the panorama cannot be steered; name one of the config's views "
                                 "with view=NAME");

    struct st_ptz *ptz = steering->ptz[steering->view];
    struct st_view_angles angles = steering->angles;
    if (angles.hfov == 0)
        angles.hfov = ptz->view.hfov;

    /* A controller's curve may well pass the limits, so they hold it back and do not refuse it. */
    const struct st_move to_angles = { ST_MOVE_ABSOLUTE, st_angles_confine(angles, &ptz->limits),
                                       .keep = ST_AXIS_ALL & ~pending, .speed = speed };
    const struct st_move to_preset = { ST_MOVE_PRESET, .speed = speed,
                                       .name = steering->names[PRESET] };
    const struct st_move tour = { ST_MOVE_TOUR, .name = steering->names[TOUR] };
    const int64_t now_ns = steering->time_ns;

    return (!(pending & 1u << TOUR) || has_tour || st_ptz_move(ptz, &tour, now_ns, error)) &&
           (!has_preset || st_ptz_move(ptz, &to_preset, now_ns, error)) &&
           (!(pending & ST_AXIS_ALL) || st_ptz_move(ptz, &to_angles, now_ns, error)) &&
           (!has_tour || st_ptz_move(ptz, &tour, now_ns, error));
}

bool st_steering_start(struct st_steering *steering, const struct st_config *config, GError **error)
{
    st_steering_stop(steering);

    ST_SCOPED_LOCK(&steering->lock);
    for (int i = 0; i < config->context.view_count; i++)
        if (!(steering->ptz[i] = st_config_new_ptz(config, config->context.views[i].name, error)))
            return false;
    steering->config = config;
    steering->time_ns = 0;
    steering->last_pts_ns = ST_NO_TIME;
    steering->pending = steering->set;
    return choose(steering, error) && make_moves(steering, error);
}

void st_steering_stop(struct st_steering *steering)
{
    ST_SCOPED_LOCK(&steering->lock);
    for (int i = 0; i < ST_MAX_VIEWS; i++)
        g_clear_pointer(&steering->ptz[i], st_ptz_free);
    steering->config = NULL;
    steering->view = -1;
}

bool st_steering_choose(struct st_steering *steering, GError **error)
{
    ST_SCOPED_LOCK(&steering->lock);
    return choose(steering, error);
}

const char *st_steering_view(const struct st_steering *steering)
{
    return steering->view >= 0 ? steering->config->context.views[steering->view].name : NULL;
}

bool st_steering_advance(struct st_steering *steering, int64_t pts_ns,
                         struct st_view_angles *angles, GError **error)
{
    ST_SCOPED_LOCK(&steering->lock);

    /* Moves that came with a new view wait for it. */
    const bool moved = steering->pending & 1u << VIEW || make_moves(steering, error);

    if (steering->last_pts_ns != ST_NO_TIME)
        steering->time_ns += MAX(pts_ns - steering->last_pts_ns, 0);
    steering->last_pts_ns = pts_ns;
    if (steering->view >= 0)
        *angles = st_ptz_get_status(steering->ptz[steering->view], steering->time_ns).angles;
    return moved;
}
