/* What stitchd's own code may do with a st_ptz, beyond <stitch/ptz.h>. One thread at a time. */
#pragma once

#include "lib/ptz/path.h"
#include "lib/util/text.h"

enum {
    ST_MAX_TOURS = 16, /* of a view */
    ST_MAX_TOUR_STOPS = 64,
};

struct st_tour_stop {
    int preset;     /* its number; one of the config's */
    double speed;   /* on the way there, as a move's */
    double dwell_s; /* once there */
};

struct st_tour {
    char name[ST_MAX_PRESET_NAME_BYTES + 1];
    struct st_tour_stop stops[ST_MAX_TOUR_STOPS];
    int stop_count;  /* at least one */
    bool autostart;  /* when the daemon starts */
    double resume_s; /* after another move has ended; 0: never */
};

/* All may be read. Whoever makes one sets it up as far as @tours; the rest is ptz.c's to change. */
struct st_ptz {
    struct st_view view; /* with the angles at which it starts */
    struct st_ptz_limits limits;
    struct st_view_angles home;
    GArray *presets; /* of struct st_preset */
    GArray *tours;   /* of struct st_tour */

    struct st_path path; /* the last move */
    int64_t path_ns;     /* when that began */
    int tour;            /* the number of the one that runs from @tour_ns on, or -1 */
    int first_stop;
    int64_t tour_ns;
};

static inline struct st_view_angles st_view_angles_of(const struct st_view *view)
{
    return (struct st_view_angles){ view->yaw, view->pitch, view->roll, view->hfov };
}

static inline struct st_view st_view_with_angles(struct st_view view, struct st_view_angles angles)
{
    return (struct st_view){ view.projection, view.width,   view.height, angles.hfov,
                             angles.yaw,      angles.pitch, angles.roll };
}

static inline const struct st_tour *st_ptz_tour(const struct st_ptz *ptz, int index)
{
    return index >= 0 && (guint)index < ptz->tours->len
               ? &g_array_index(ptz->tours, struct st_tour, index)
               : NULL;
}

struct st_ptz *st_ptz_copy(const struct st_ptz *ptz);

/* Each is the preset's number, or -1. */
int st_ptz_find_preset(const struct st_ptz *ptz, const char *name);
int st_ptz_find_token(const struct st_ptz *ptz, const char *token);

/* Whether an absolute move could go to @angles. */
bool st_ptz_check_angles(const struct st_ptz *ptz, struct st_view_angles angles, GError **error);

/* Whether @name is fit for a preset or a tour: short, printable, and one part of a URL's path. */
bool st_preset_check_name(const char *name, GError **error);

/* For a new @ptz of the daemon's. It carries on as @before, which may be NULL, unless the view's
 * configured angles or projection differ. Otherwise it starts its `autostart` tour. */
void st_ptz_take_over(struct st_ptz *ptz, const struct st_ptz *before, int64_t now_ns);
