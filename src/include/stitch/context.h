/* The stitching context: one rig on one device, with its plans, exposure matching and dynamic
 * seams. It turns each set of frames into any number of outputs.
 *
 * One thread at a time calls st_context_submit(): the frame thread. */
#pragma once

#include "frame.h"
#include "sprites.h"

G_BEGIN_DECLS

struct st_context_params;
struct st_output;
typedef struct st_context StContext;

/* Any thread. Copies @params, and references @device. Nothing is planned until the first set, or
 * until st_context_prepare(). */
ST_API struct st_context *st_context_new(struct st_device *device,
                                         const struct st_context_params *params);

/* Takes NULL. Frames that are still being stitched stay valid. */
ST_API void st_context_free(struct st_context *context);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StContext, st_context_free)

/* The output that the config's `panorama` describes. Outputs live as long as their context. */
ST_API struct st_output *st_context_panorama(struct st_context *context);

enum {
    ST_MAX_OUTPUTS = 17 /* of a context, with its panorama but without the config's views */
};

/* Frame thread. Another output: a view, which is sampled from the cameras, with the panorama's
 * colours, seams and alignment. */
ST_API struct st_output *st_context_add_output(struct st_context *context,
                                               const struct st_view *view, GError **error);

/* Frame thread. The output of the config's view called @name, or NULL. */
ST_API struct st_output *st_context_find_view(struct st_context *context, const char *name);

/* Frame thread. Turns and zooms any output but the panorama, from the next submit on. It neither
 * waits nor allocates. Angles that its projection cannot have are ST_ERROR_INVALID, and change
 * nothing. */
ST_API bool st_output_steer(struct st_output *output, const struct st_view_angles *angles,
                            GError **error);

/* Frame thread. With the angles that it has now. The panorama's is zeroed. */
ST_API struct st_view st_output_get_view(const struct st_output *output);

struct st_output_info {
    struct st_size size;       /* of the picture */
    struct st_size frame_size; /* of its frames: that, padded to even numbers */
    struct st_colour colour;
};

/* Frame thread. */
ST_API struct st_output_info st_output_get_info(const struct st_output *output);

/* Frame thread. Plans for all cameras at their calibrated sizes and makes room for every view,
 * which takes long. A live caller does this before its first set, which otherwise does it. */
ST_API bool st_context_prepare(struct st_context *context, GError **error);

enum st_mode {
    /* Plans, matches exposure and moves seams within the call, so that the result depends only on
     * the frames and their times. The first set comes out settled. */
    ST_MODE_DETERMINISTIC,
    /* Once prepared, never waits or allocates: other threads do that work, and a set makes do with
     * what they have finished. A camera whose size changes is left out until its plan is ready. */
    ST_MODE_LIVE,
};

/* Where to stitch one output: a UYVY, NV12 or I420 frame of its frame_size, not submitted. An
 * output may be in several targets, as for two formats; a frame only in one. Views use what the
 * set's first target finds of parallax and multiband. The panorama finds it anew, so list it first.
 */
struct st_target {
    struct st_output *output;
    struct st_frame *frame;
    const struct st_sprite *sprites; /* drawn over it in this order; the list is copied */
    int sprite_count;
};

/* Checks the frames of @set, and starts to stitch it into each of @count targets. Collect each with
 * st_frame_wait(). The frames are referenced for as long as they are needed, so the caller may drop
 * the set at once, and may submit the next before it waits.
 *
 * An absent camera's share goes to its neighbours, or is striped. An unfit target, or a frame of a
 * shape that its camera does not accept, is ST_ERROR_INVALID, and nothing is started; live, such a
 * camera counts as absent. After any other error, earlier targets may have been started. */
ST_API bool st_context_submit(struct st_context *context, const struct st_frame_set *set,
                              enum st_mode mode, const struct st_target targets[], int count,
                              GError **error);

/* What exposure matching or the seam search has done so far. */
struct st_analysis_stats {
    uint64_t passes;
    int64_t sample_ns, solve_ns; /* in all; the one-off choice of sample points is not counted */
};

struct st_context_stats {
    uint64_t sets;
    uint64_t seam_moves;              /* in the panorama */
    double gains[ST_MAX_CAMERAS][3];  /* of the last set, on R, G and B; an absent camera's too */
    uint64_t refused[ST_MAX_CAMERAS]; /* sets in which the device refused its frame */
    struct st_analysis_stats exposure, seams;
};

/* Any thread. */
ST_API void st_context_get_stats(struct st_context *context, struct st_context_stats *stats);

G_END_DECLS
