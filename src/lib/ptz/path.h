/* One move of a view: where it looks at each moment. Plain data; any thread. */
#pragma once

#include "stitch/ptz.h"

enum {
    ST_AXES = 4
};

/* The names of the angles, in the order of enum st_axis, and then NULL. */
extern const char *const st_axis_names[ST_AXES + 1];

static inline double *st_angle(struct st_view_angles *angles, int axis)
{
    return (double *const[]){ &angles->yaw, &angles->pitch, &angles->roll, &angles->hfov }[axis];
}

static inline double st_angle_of(struct st_view_angles angles, int axis)
{
    return *st_angle(&angles, axis);
}

/* @angles, with @kept's for the axes in @keep. */
static inline struct st_view_angles st_angles_keeping(struct st_view_angles angles, unsigned keep,
                                                      struct st_view_angles kept)
{
    for (int axis = 0; axis < ST_AXES; axis++)
        if (keep & 1u << axis)
            *st_angle(&angles, axis) = st_angle_of(kept, axis);
    return angles;
}

/* With yaw and roll from -180 to 180, and the rest within @limits. */
struct st_view_angles st_angles_confine(struct st_view_angles angles,
                                        const struct st_ptz_limits *limits);

struct st_motion {
    struct st_view_angles angles;
    struct st_view_angles velocity; /* degrees a second */
    unsigned moving;                /* bits of enum st_axis */
};

/* The velocity goes evenly from @initial to @cruise during the first @ramp_s, and to zero during
 * the last. With ramps, hfov's is that of its logarithm, so that zooming looks steady. */
struct st_path {
    struct st_view_angles from, to;
    struct st_view_angles initial, cruise;
    double ramp_s, duration_s;
};

static inline struct st_path st_path_at_rest(struct st_view_angles angles)
{
    return (struct st_path){ angles, angles };
}

/* Takes over @from's velocity without a jerk. The way round is that of @to as it is given, so 270
 * is not -90. @speed is in degrees a second, and 0 is at once. */
struct st_path st_path_to(const struct st_motion *from, struct st_view_angles to, double speed);

/* The same, the short way round. */
struct st_path st_path_shortest(const struct st_motion *from, struct st_view_angles to,
                                double speed);

struct st_path st_path_continuous(struct st_view_angles from, struct st_view_angles velocity,
                                  double duration_s);

/* @time_s counts from its start. It rests before that, and after its end. */
struct st_motion st_path_motion(const struct st_path *path, double time_s,
                                const struct st_ptz_limits *limits);
