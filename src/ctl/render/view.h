/* render's --view: the panorama, a debug view, or one of the config's views and how that moves. */
#pragma once

#include "config/config.h"
#include "ctl/commands.h"
#include "lib/overlay/choice.h"
#include "lib/ptz/ptz.h"

/* As the command line has them; NULL where it does not. */
struct st_render_view_options {
    char *name, *camera, *angles[ST_AXES], *preset, *tour, *speed;
};

/* clang-format off */
#define ST_RENDER_VIEW_OPTIONS(options) \
    ST_DEBUG_VIEW_OPTIONS(&(options)->name, &(options)->camera), \
    ST_OPTION(STRING, "yaw", &(options)->angles[0], "Turn the view to this yaw", "DEGREES"), \
    ST_OPTION(STRING, "pitch", &(options)->angles[1], "Likewise its pitch", "DEGREES"), \
    ST_OPTION(STRING, "roll", &(options)->angles[2], "Its roll", "DEGREES"), \
    ST_OPTION(STRING, "hfov", &(options)->angles[3], "Its field of view", "DEGREES"), \
    ST_OPTION(FILENAME, "preset", &(options)->preset, "Turn it to a preset first", "NAME"), \
    ST_OPTION(STRING, "speed", &(options)->speed, \
              "Move to those angles at this many degrees a second", "SPEED"), \
    ST_OPTION(FILENAME, "tour", &(options)->tour, "Run a tour, from the first frame", "NAME")
/* clang-format on */

/* Zeroed is the panorama. */
struct st_render_view {
    struct st_debug_view debug;
    const char *name;   /* of the config's view, or NULL; borrowed from the options */
    struct st_ptz *ptz; /* that view's, for the caller to free. Frame 0 is at time 0. */
};

/* Errors are ST_ERROR_INVALID. */
bool st_render_view_choose(struct st_render_view *view,
                           const struct st_render_view_options *options,
                           const struct st_config *config, GError **error);

bool st_render_view_moves(const struct st_render_view *view);

/* Gives the config's view a @wanted size, of any shape. A side of 0 keeps the shape, and is made
 * even if @even. Nobody else may hold @config yet. */
bool st_render_view_resize(const struct st_render_view *view, struct st_config *config,
                           struct st_size wanted, bool even, GError **error);

/* What it shows at time 0, for the tags of a 360 photo or video. */
struct st_panorama st_render_view_canvas(const struct st_render_view *view,
                                         const struct st_config *config);
