/* All that a context is told of its rig. Plain data; any thread. */
#pragma once

#include "lib/rig/rig.h"
#include "lib/util/text.h"

#define ST_MAX_GAIN 4.0

enum st_anchor {
    ST_ANCHOR_AUTO,      /* the average of the cameras that agree; see exposure/anchor.h */
    ST_ANCHOR_AVERAGE,   /* the gains have the geometric mean of those configured */
    ST_ANCHOR_BRIGHTEST, /* the average, raised until no camera is dimmed */
};

/* `match_exposure`. Cameras are bits, and none is both a reference and fixed. */
struct st_exposure_params {
    bool enabled;
    enum st_anchor anchor; /* has no effect if there are references */
    uint32_t references;   /* keep their gains, and the others are matched to them */
    uint32_t fixed;        /* keep their gains, and take no part */
};

struct st_camera_params {
    double gain[3];             /* on R, G and B */
    bool has_matrix, has_range; /* `matrix` and `range` overrule what the source says of itself */
    struct st_colour colour;
};

/* What a source says of its @colour, as @camera takes it. */
static inline struct st_colour st_camera_colour(const struct st_camera_params *camera,
                                                struct st_colour colour)
{
    if (camera->has_matrix)
        colour.matrix = camera->colour.matrix;
    if (camera->has_range)
        colour.full_range = camera->colour.full_range;
    return colour;
}

struct st_view_params {
    char name[ST_MAX_NAME_BYTES + 1];
    struct st_view view; /* with the angles at which it starts */
};

struct st_privacy_masks;

struct st_context_params {
    const struct st_rig *rig; /* borrowed */
    struct st_camera_params cameras[ST_MAX_CAMERAS];
    struct st_exposure_params exposure;
    struct st_colour colour; /* of the outputs */
    struct st_view_params views[ST_MAX_VIEWS];
    int view_count;
    struct st_privacy_masks *privacy; /* borrowed; NULL if there are none */
};

/* The number of the view called @name, or -1. */
static inline int st_params_find_view(const struct st_context_params *params, const char *name)
{
    for (int i = 0; i < params->view_count; i++)
        if (g_strcmp0(params->views[i].name, name) == 0)
            return i;
    return -1;
}
