/* Where each of a running rig's views looks. HTTP and ONVIF steer them here, and the frame thread
 * reads their angles. It outlives reloads, and views go by name. Any thread.
 *
 * An unknown view, or a request that is wrong, is ST_ERROR_INVALID. */
#pragma once

#include "config/config.h"
#include "lib/ptz/ptz.h"

struct st_views *st_views_new(void);
void st_views_free(struct st_views *views);

/* Takes up @config's views and their saved presets, which it reads. A view stays where it was
 * steered unless its configured angles have changed. */
void st_views_configure(struct st_views *views, struct st_config *config);

/* Frame thread. The angles for the frame of @tick_ns, on st_now_ns()'s clock. That may lag behind
 * the present: moves begin as far behind, so they show in the next frame. False if there is no such
 * view, as for a moment in a reload. Its lock is never held across I/O. */
bool st_views_angles(struct st_views *views, const char *name, int64_t tick_ns,
                     struct st_view_angles *angles);

bool st_views_move(struct st_views *views, const char *name, const struct st_move *move,
                   GError **error);

/* The caller's own copy of a view, with its limits, presets and tours; NULL if there is none.
 * Unless it is NULL, @status gets the present one, which lives as long as the copy. */
struct st_ptz *st_views_copy(struct st_views *views, const char *name, struct st_ptz_status *status,
                             GError **error);

/* The rest write the stored file, and return when it is on disk. If that fails, the error is
 * ST_ERROR_RUNTIME and nothing has changed. The config's own presets cannot be changed. */

/* Replaces the saved preset that has @preset's token, or without a token its name; or adds one.
 * Either may be empty, and is then filled in. The axes in @keep are taken from where the view looks
 * now. */
bool st_views_save_preset(struct st_views *views, const char *name, struct st_preset *preset,
                          unsigned keep, GError **error);

bool st_views_remove_preset(struct st_views *views, const char *name, const char *preset_name,
                            GError **error);

/* Makes where it looks now its home, or without @here, its configured angles again. */
bool st_views_set_home(struct st_views *views, const char *name, bool here, GError **error);
