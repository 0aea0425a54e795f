#include "ctl/render/output.h"

#include <errno.h>

#include "lib/rig/spherical.h"
#include "lib/util/file.h"
#include "lib/util/image.h"
#include "lib/util/log.h"
#include "lib/util/picture.h"
#include "stitch/sync.h"

#define ENCODER_TIMEOUT_NS (60 * ST_SECOND)

struct st_render_output {
    struct st_render_params params;
    struct st_panorama canvas;
    struct st_context *context;
    struct st_output *stitched; /* the panorama, or the view */
    struct st_output_info info;
    struct st_osd *osd;   /* may be NULL */
    struct st_pool *pool; /* unless the movie takes surfaces */
    struct st_surface_pool *surfaces;
    struct st_movie *movie; /* one of */
    struct st_draft *draft; /* the two */
    int64_t written;

    /* What is being stitched while the caller reads the next set. */
    struct st_frame *pending;
    struct st_frame_set pending_set; /* for a debug view */
    int64_t pending_audio_ns;
};

/* A debug view has none, so that they hide no seam. */
static bool load_overlays(struct st_render_output *output, const struct st_config *config,
                          struct st_device *device, GError **error)
{
    const struct st_render_view *view = &output->params.view;
    const struct st_osd_params params =
        st_osd_params_of(config, st_params_find_view(&config->context, view->name), NULL);

    if (view->debug.kind == ST_DEBUG_VIEW_PANORAMA &&
        !st_osd_new(device, &params, &output->osd, error))
        return false;
    if (output->params.start.is_position && st_osd_shows_time(output->osd))
        st_log(ST_LOG_INFO, NULL,
               "the overlays' time counts from the footage's start; --time says when that was");
    return true;
}

struct st_render_output *st_render_output_new(const struct st_render_params *params,
                                              const struct st_config *config,
                                              struct st_device *device, GError **error)
{
    g_autoptr(StRenderOutput) output = g_new(struct st_render_output, 1);
    struct st_context_params context = config->context;

    /* On the way to RGB, the full range loses least. */
    if (st_render_type_is_picture(params->type))
        context.colour = (struct st_colour){ ST_MATRIX_BT601, .full_range = true };
    *output = (struct st_render_output){ *params, st_render_view_canvas(&params->view, config),
                                         st_context_new(device, &context) };
    output->stitched = params->view.name ? st_context_find_view(output->context, params->view.name)
                                         : st_context_panorama(output->context);
    output->info = st_output_get_info(output->stitched);
    if (!load_overlays(output, config, device, error))
        return NULL;

    /* The CPU paints a debug view. */
    if (params->view.debug.kind != ST_DEBUG_VIEW_PANORAMA)
        output->params.movie.gpu = NULL;

    struct st_size size = output->info.frame_size;
    if (params->type == ST_FILE_MP4)
        output->movie =
            st_movie_new(params->path, size, params->fps, context.colour,
                         st_projection_bounds_of(&output->canvas), &output->params.movie, error);
    else
        output->draft = st_draft_new(params->path, error);
    if (!output->movie && !output->draft)
        return NULL;

    const struct st_raw_video *video = output->movie ? st_movie_video(output->movie) : NULL;
    if (video && video->gpu) {
        output->surfaces = st_raw_video_surfaces(video, 2 + ST_SURFACES_PER_ENCODER, error);
        return output->surfaces ? g_steal_pointer(&output) : NULL;
    }

    enum st_format format = video ? video->format : ST_FORMAT_UYVY;
    struct st_layout layout = st_device_layout(format, size.width, size.height);
    int frames = output->movie ? 2 + ST_MOVIE_FRAMES : 1 + (params->type == ST_FILE_UYVY);
    output->pool = st_pool_new(device, &layout, frames, error);
    return output->pool ? g_steal_pointer(&output) : NULL;
}

static bool write_bytes(struct st_draft *draft, const void *data, size_t size, GError **error)
{
    return fwrite(data, 1, size, draft->stream) == size ||
           st_fail(error, "cannot write %s: %s", draft->path, g_strerror(errno));
}

static bool write_raw(struct st_draft *draft, const struct st_image *image, GError **error)
{
    const struct st_layout *layout = &image->layout;

    for (size_t row = 0; row < (size_t)layout->height; row++)
        if (!write_bytes(draft, image->planes[0] + row * layout->pitch[0],
                         st_layout_row_bytes(layout, 0), error))
            return false;
    return true;
}

static bool write_picture(struct st_render_output *output, const struct st_image *image,
                          GError **error)
{
    bool is_jpeg = output->params.type == ST_FILE_JPEG;
    g_autoptr(GBytes) file =
        st_picture_encode(is_jpeg ? ST_PICTURE_JPEG : ST_PICTURE_PNG, image, output->info.colour,
                          output->info.size.width, output->info.size.height, error);

    if (!file)
        return false;

    g_autoptr(GBytes) tagged =
        is_jpeg ? st_gpano_tag_jpeg(file, &output->canvas) : g_bytes_ref(file);
    return write_bytes(output->draft, g_bytes_get_data(tagged, NULL), g_bytes_get_size(tagged),
                       error);
}

static bool write_frame(struct st_render_output *output, struct st_frame *frame, GError **error)
{
    int64_t number = output->written++;

    if (output->params.movie.audio && output->pending_audio_ns != ST_NO_TIME)
        st_audio_reader_align(output->params.movie.audio,
                              st_rate_time_ns(output->params.fps, number),
                              output->pending_audio_ns);
    if (output->movie)
        return st_movie_add(output->movie, frame, error);
    if (output->params.type == ST_FILE_UYVY)
        return write_raw(output->draft, st_frame_image(frame), error);
    return write_picture(output, st_frame_image(frame), error);
}

static bool wait_for_stitch(struct st_render_output *output, struct st_frame *frame, GError **error)
{
    struct st_context_stats stats;

    if (!st_frame_wait(frame, error))
        return false;
    st_context_get_stats(output->context, &stats);
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (stats.refused[i] > 0)
            return st_fail(error, "the device refused a camera's frame");
    return st_output_paint_debug_view(output->stitched, &output->params.view.debug, error);
}

static struct st_frame *acquire_target(struct st_render_output *output, GError **error)
{
    if (output->surfaces)
        return st_surface_pool_acquire(output->surfaces, ENCODER_TIMEOUT_NS, error);
    return st_pool_acquire(output->pool, ENCODER_TIMEOUT_NS)
               ?: st_fail_null(error, "no frame came free: the encoder or the GPU has stopped");
}

static bool steer(struct st_render_output *output, int64_t number, GError **error)
{
    const struct st_ptz *ptz = output->params.view.ptz;

    if (!ptz)
        return true;

    const struct st_ptz_status status =
        st_ptz_get_status(ptz, st_rate_time_ns(output->params.fps, number));
    return st_output_steer(output->stitched, &status.angles, error);
}

bool st_render_output_add(struct st_render_output *output, const struct st_frame_set *set,
                          int64_t number, int64_t audio_ns, GError **error)
{
    g_autoptr(StFrame) last = g_steal_pointer(&output->pending);

    if (last && !wait_for_stitch(output, last, error))
        return false;
    st_frame_set_clear(&output->pending_set);
    output->pending_set = *set;
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (set->pictures[i].frame)
            st_frame_ref(set->pictures[i].frame);

    output->pending = acquire_target(output, error);
    if (!output->pending)
        return false;

    const struct st_osd_time start = output->params.start;
    struct st_target target = { output->stitched, output->pending };
    st_osd_place(output->osd,
                 (struct st_osd_time){ MAX(start.ns + set->capture_ns, 0), start.is_position },
                 &target);
    if (!steer(output, number, error) ||
        !st_context_submit(output->context, set, ST_MODE_DETERMINISTIC, &target, 1, error) ||
        (last && !write_frame(output, last, error)))
        return false;
    output->pending_audio_ns = audio_ns;
    return true;
}

void st_render_output_explain(struct st_render_output *output, GError **error)
{
    GError *cause = NULL;

    if (output->pending && !st_frame_wait(output->pending, &cause)) {
        g_clear_error(error);
        g_propagate_error(error, cause);
    }
}

bool st_render_output_finish(struct st_render_output *output, GError **error)
{
    g_autoptr(StFrame) last = g_steal_pointer(&output->pending);

    return wait_for_stitch(output, last, error) && write_frame(output, last, error) &&
           (output->movie ? st_movie_finish(output->movie, error)
                          : st_draft_commit(output->draft, error));
}

void st_render_output_free(struct st_render_output *output)
{
    if (!output)
        return;
    st_frame_unref(output->pending);
    st_frame_set_clear(&output->pending_set);
    st_osd_unref(output->osd);
    st_context_free(output->context);
    st_movie_free(output->movie);
    st_draft_free(output->draft);
    st_pool_free(output->pool);
    st_surface_pool_free(output->surfaces);
    g_free(output);
}
