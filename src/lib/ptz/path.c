#include "lib/ptz/path.h"

#include <math.h>

#define RAMP_S 0.25 /* from rest to full speed */

enum {
    HFOV = 3
};

const char *const st_axis_names[] = { "yaw", "pitch", "roll", "hfov", NULL };

struct st_view_angles st_angles_confine(struct st_view_angles angles,
                                        const struct st_ptz_limits *limits)
{
    /* Adding zero turns a negative zero into one that prints as such. */
    return (struct st_view_angles){ remainder(angles.yaw, 360) + 0.0,
                                    CLAMP(angles.pitch, limits->min_pitch, limits->max_pitch),
                                    remainder(angles.roll, 360) + 0.0,
                                    CLAMP(angles.hfov, limits->min_hfov, limits->max_hfov) };
}

/* In degrees, of whichever changes most. @hfov is what one unit of its logarithm is worth. */
static double length(struct st_view_angles change, double hfov)
{
    return fmax(hypot(change.yaw, change.pitch), fmax(fabs(change.roll), fabs(change.hfov) * hfov));
}

struct st_path st_path_to(const struct st_motion *from, struct st_view_angles to, double speed)
{
    struct st_path path = { from->angles, to, from->velocity };
    struct st_view_angles way = { to.yaw - path.from.yaw, to.pitch - path.from.pitch,
                                  to.roll - path.from.roll };
    double mean_hfov = to.hfov;

    if (to.hfov > 0) {
        way.hfov = log(to.hfov / path.from.hfov);
        path.initial.hfov /= path.from.hfov;
        if (fabs(way.hfov) > 1e-9)
            mean_hfov = (to.hfov - path.from.hfov) / way.hfov;
    }

    const double distance = length(way, mean_hfov), initial = length(path.initial, mean_hfov);
    if (speed == 0 || distance < 1e-9)
        return st_path_at_rest(to);

    /* A short move never reaches its speed, and one that starts fast must not overshoot. */
    path.ramp_s = fmin(RAMP_S, sqrt(distance * RAMP_S / speed));
    if (initial * path.ramp_s > 2 * distance)
        path.ramp_s = 2 * distance / initial;
    for (int axis = 0; axis < ST_AXES; axis++)
        *st_angle(&way, axis) -= st_angle_of(path.initial, axis) * path.ramp_s / 2;

    const double cruise_s = fmax(path.ramp_s, length(way, mean_hfov) / speed);
    for (int axis = 0; axis < ST_AXES; axis++)
        *st_angle(&path.cruise, axis) = st_angle_of(way, axis) / cruise_s;
    path.duration_s = cruise_s + path.ramp_s;
    return path;
}

struct st_path st_path_shortest(const struct st_motion *from, struct st_view_angles to,
                                double speed)
{
    struct st_motion near = *from;

    /* The start is moved by whole turns, so that the end stays the very number that was given. */
    near.angles.yaw = to.yaw - remainder(to.yaw - near.angles.yaw, 360);
    near.angles.roll = to.roll - remainder(to.roll - near.angles.roll, 360);
    return st_path_to(&near, to, speed);
}

struct st_path st_path_continuous(struct st_view_angles from, struct st_view_angles velocity,
                                  double duration_s)
{
    struct st_path path = { from, from, velocity, velocity };

    for (int axis = 0; axis < ST_AXES; axis++) {
        *st_angle(&path.to, axis) += st_angle_of(velocity, axis) * duration_s;
        if (st_angle_of(velocity, axis) != 0)
            path.duration_s = duration_s;
    }
    return path;
}

/* Seconds at the full velocity that come to as much as the first @time_s of a ramp up to it. */
static double ramped(double time_s, double ramp_s)
{
    if (time_s <= 0)
        return 0;
    return time_s < ramp_s ? time_s * time_s / (2 * ramp_s) : time_s - ramp_s / 2;
}

struct st_motion st_path_motion(const struct st_path *path, double time_s,
                                const struct st_ptz_limits *limits)
{
    const double t = fmax(time_s, 0), ramp_s = path->ramp_s;

    if (t >= path->duration_s)
        return (struct st_motion){ st_angles_confine(path->to, limits) };

    const bool is_eased = ramp_s > 0;
    const double braking_s = fmax(0, t - (path->duration_s - ramp_s));
    const double risen = is_eased ? fmin(1, t / ramp_s) : 1;
    const double fallen = is_eased ? braking_s / ramp_s : 0;
    struct st_view_angles free = path->from;
    struct st_motion motion = { { 0 } };

    for (int axis = 0; axis < ST_AXES; axis++) {
        const double initial = st_angle_of(path->initial, axis);
        const double cruise = st_angle_of(path->cruise, axis);
        const double gone = initial * (t - ramped(t, ramp_s)) +
                            cruise * (ramped(t, ramp_s) - ramped(braking_s, ramp_s));
        double *velocity = st_angle(&motion.velocity, axis);

        *velocity = initial * (1 - risen) + cruise * (risen - fallen);
        if (axis == HFOV && is_eased) {
            free.hfov *= exp(gone);
            *velocity *= free.hfov;
        } else {
            *st_angle(&free, axis) += gone;
        }
        if (cruise != 0 || *velocity != 0)
            motion.moving |= 1u << axis;
    }

    motion.angles = st_angles_confine(free, limits);
    if (motion.angles.pitch != free.pitch) {
        motion.velocity.pitch = 0;
        motion.moving &= ~(unsigned)ST_AXIS_PITCH;
    }
    if (motion.angles.hfov != free.hfov) {
        motion.velocity.hfov = 0;
        motion.moving &= ~(unsigned)ST_AXIS_HFOV;
    }
    return motion;
}
