/* Paints the debug views over a stitched panorama, on the CPU and from copies of the frames.
 * One thread at a time for each renderer. */
#pragma once

#include "lib/backend/device.h"
#include "lib/overlay/choice.h"
#include "lib/plan/plan.h"

/* What one stitch used, as far as a view needs it. */
typedef struct st_render_inputs {
    enum st_debug_view_kind kind;
    uint32_t cameras; /* that the view reads */
    struct st_blend_map *map;
    struct st_camera_table table; /* after st_render_inputs_copy(), it points into the copies */
    struct st_local_correction *local; /* a copy of its local correction, if the view needs that */
    struct st_frame *frames[ST_MAX_CAMERAS];
    GBytes *copies[ST_MAX_CAMERAS];
    struct st_held_flow held_flow;
    GBytes *flow; /* its copy; NULL if the stitch matched no parallax */
} StRenderInputs;

/* Quick enough for the frame thread: it takes references. @stitch has just been waited for, and is
 * the last of its output. Fails if the chosen camera is unknown, which is ST_ERROR_INVALID, or has
 * no picture. Clear @inputs either way. */
bool st_render_inputs_begin(struct st_render_inputs *inputs, const struct st_debug_view *choice,
                            struct st_device *device, const struct st_stitch *stitch,
                            GError **error);

/* Has the device copy the frames and the flow, and lets them go. Any thread. */
bool st_render_inputs_copy(struct st_render_inputs *inputs, GError **error);

void st_render_inputs_clear(struct st_render_inputs *inputs);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StRenderInputs, st_render_inputs_clear)

/* Keeps what is slow to work out from one view to the next. Zeroed, it is ready. */
struct st_debug_renderer {
    struct st_remap *remap;
    struct st_visibility *visibility; /* for each of its tile sources */
};

/* @panorama is that stitch's, in host memory. */
void st_debug_renderer_paint(struct st_debug_renderer *renderer,
                             const struct st_render_inputs *inputs, const struct st_image *panorama,
                             struct st_colour colour);
void st_debug_renderer_clear(struct st_debug_renderer *renderer);
