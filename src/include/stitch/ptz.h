/* Pan, tilt and zoom: turns moves, presets and tours into a view's angles at any time, for
 * st_output_steer(). It reads no clock: times are the caller's, in nanoseconds from any origin.
 * docs/views.md describes the moves. One thread at a time. Errors are ST_ERROR_INVALID. */
#pragma once

#include "config.h"

G_BEGIN_DECLS

typedef struct st_ptz StPtz;

/* At rest at @view's angles, with the default limits of its projection. */
ST_API struct st_ptz *st_ptz_new(const struct st_view *view, GError **error);

/* The same for the config's view called @name, with its limits, presets and tours, and with the
 * presets and the home that were saved for the config's path. Starts no tour. */
ST_API struct st_ptz *st_config_new_ptz(const struct st_config *config, const char *name,
                                        GError **error);

ST_API void st_ptz_free(struct st_ptz *ptz); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StPtz, st_ptz_free)

/* In degrees. A cubemap's hfov is from 0 to 0. */
struct st_ptz_limits {
    double min_pitch, max_pitch, min_hfov, max_hfov;
};

ST_API struct st_ptz_limits st_ptz_get_limits(const struct st_ptz *ptz);

/* A view that lies beyond the new ones comes within them at once. */
ST_API bool st_ptz_set_limits(struct st_ptz *ptz, const struct st_ptz_limits *limits,
                              GError **error);

enum st_axis {
    ST_AXIS_YAW = 1,
    ST_AXIS_PITCH = 2,
    ST_AXIS_ROLL = 4,
    ST_AXIS_HFOV = 8,
    ST_AXIS_ALL = 15,
};

enum st_move_kind {
    ST_MOVE_ABSOLUTE,   /* to @angles, the short way round; refused beyond the limits */
    ST_MOVE_RELATIVE,   /* by @angles, from where it looks, as far as the limits allow */
    ST_MOVE_CENTRE,     /* puts @point in the middle, magnifies by @zoom, and adds @angles */
    ST_MOVE_CONTINUOUS, /* at @angles a second, for @timeout_s */
    ST_MOVE_STOP,
    ST_MOVE_HOME,
    ST_MOVE_PRESET, /* to the preset @name */
    ST_MOVE_TOUR,   /* starts the tour @name. NULL ends any, so that it does not resume */
};

#define ST_PTZ_MIN_SPEED 0.001 /* degrees a second */
#define ST_PTZ_MAX_SPEED 3600.0
#define ST_PTZ_DEFAULT_TIMEOUT_S 10.0
#define ST_PTZ_MAX_TIMEOUT_S 3600.0

/* Members that are zero have their defaults, and those that a kind does not name are not read. */
struct st_move {
    enum st_move_kind kind;
    struct st_view_angles angles;
    unsigned keep;         /* the axes that an absolute or continuous move, or a stop, leaves be */
    struct st_point point; /* from -1 to 1 across the picture: x to the right, and y UP */
    double zoom;           /* 2 shows things twice as large; 0 is 1 */
    double speed;          /* degrees a second, between easing in and out; 0 is at once */
    double timeout_s;
    const char *name;
};

/* Replaces the move in progress, and interrupts a tour. After a failure nothing has changed. */
ST_API bool st_ptz_move(struct st_ptz *ptz, const struct st_move *move, int64_t now_ns,
                        GError **error);

struct st_ptz_status {
    struct st_view_angles angles; /* yaw and roll are from -180 to 180 */
    unsigned moving;              /* the axes that are, as bits of enum st_axis */
    const char *tour;             /* the one that is running, or NULL; lives as long as @ptz */
};

/* For any time since the last move. Neither waits nor allocates. */
ST_API struct st_ptz_status st_ptz_get_status(const struct st_ptz *ptz, int64_t time_ns);

enum {
    ST_MAX_PRESET_NAME_BYTES = 128,
    ST_MAX_PRESET_TOKEN_BYTES = 64,
    ST_MAX_PRESETS = 256, /* of a view in the config, and as many again saved */
};

struct st_preset {
    char name[ST_MAX_PRESET_NAME_BYTES + 1];
    char token[ST_MAX_PRESET_TOKEN_BYTES + 1]; /* ONVIF's name for it, which never changes */
    struct st_view_angles angles;
    bool is_saved; /* at run time, and not in the config */
};

/* The config's, and then the saved ones, from 0; NULL after the last. */
ST_API const struct st_preset *st_ptz_preset(const struct st_ptz *ptz, int index);

/* The tours' names, likewise. */
ST_API const char *st_ptz_tour_name(const struct st_ptz *ptz, int index);

G_END_DECLS
