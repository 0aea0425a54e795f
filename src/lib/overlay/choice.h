/* Which of the debug views is wanted. Any thread. */
#pragma once

#include "lib/rig/rig.h"

#define ST_DEBUG_VIEW_NAMES "panorama, seams, tint, difference or camera"

/* Two entries for a command's options, which set the texts at @view and @camera. */
/* clang-format off */
#define ST_DEBUG_VIEW_OPTIONS(view, camera) \
    { "view", 0, 0, G_OPTION_ARG_FILENAME, view, \
      "What to show: a view of the config, " ST_DEBUG_VIEW_NAMES, "VIEW" }, \
    { "camera", 0, 0, G_OPTION_ARG_FILENAME, camera, \
      "For --view camera: its name, or its number from 0", "CAMERA" }
/* clang-format on */

enum st_debug_view_kind {
    ST_DEBUG_VIEW_PANORAMA, /* as it is on air */
    ST_DEBUG_VIEW_SEAMS,
    ST_DEBUG_VIEW_TINT,
    ST_DEBUG_VIEW_DIFFERENCE,
    ST_DEBUG_VIEW_CAMERA,
};

/* Zeroed, it is the plain panorama. */
struct st_debug_view {
    enum st_debug_view_kind kind;
    const char *camera; /* its name or number, as the user gave it; borrowed */
};

/* Whether it is one of ST_DEBUG_VIEW_NAMES, or NULL. Any other may be a view of the config. */
bool st_is_debug_view_name(const char *view);

/* Reads what the user asked for; either may be NULL. Errors are ST_ERROR_INVALID. */
bool st_debug_view_choose(struct st_debug_view *choice, const char *view, const char *camera,
                          GError **error);
