#include "daemon/snapshot.h"

#include <string.h>

#include "capture/launch_record.h"
#include "lib/privacy/stencil.h"
#include "lib/rig/spherical.h"
#include "lib/util/image.h"
#include "lib/util/picture.h"
#include "lib/util/thread.h"

#define MAX_PAUSE_NS ST_SECOND /* a request that is paused holds up the daemon's exit */

void st_snapshots_enter(struct st_snapshots *snapshots)
{
    pthread_mutex_lock(&snapshots->lock);

    int64_t pause_ns = snapshots->resume_ns - st_now_ns();
    if (pause_ns > 0)
        g_usleep((gulong)(pause_ns / 1000));
    snapshots->began_ns = st_now_ns();
}

/* By the clock, not by CPU time, so that a busy machine gets the longer pauses. */
void st_snapshots_leave(struct st_snapshots *snapshots)
{
    int64_t now_ns = st_now_ns();

    snapshots->resume_ns = now_ns + MIN(now_ns - snapshots->began_ns, MAX_PAUSE_NS);
    pthread_mutex_unlock(&snapshots->lock);
}

/* Seeing a feed's next stitch */

/* Over the caller's own memory, so that nothing stays allocated for a feed with no stream. Its
 * pages are touched here, to spare the frame thread the faults. */
static struct st_frame *new_target(struct st_device *device, const struct st_raw_video *video,
                                   GError **error)
{
    const struct st_layout layout =
        st_device_layout(video->format, video->size.width, video->size.height);
    const size_t bytes = st_layout_bytes(&layout);
    uint8_t *block = g_try_malloc(bytes);

    if (!block)
        return st_fail_null(error, "there is no memory for a frame of %dx%d", layout.width,
                            layout.height);

    struct st_memory memory = { .image = st_image_in_block(memset(block, 0, bytes), layout),
                                .release = g_free,
                                .owner = block };
    for (int plane = 0; plane < st_format_planes(layout.format); plane++)
        memory.bytes[plane] = bytes - (size_t)(memory.image.planes[plane] - block);

    struct st_frame *frame = st_frame_import(device, &memory, error);
    if (!frame)
        g_free(block);
    return frame;
}

/* @handler is set before the visit's call. The caller unrefs @handler, even after a
 * failure, and not before it has let go of what the call took. */
static bool visit_feed(struct st_service *service, struct st_visit *visit,
                       struct st_fault_handler **handler, GError **error)
{
    do {
        struct st_feed_info info;
        struct st_frame_loop *loop = st_service_borrow_loop(service, error);

        if (!loop)
            return false;

        const bool exists = st_frame_loop_describe(loop, visit->feed, &info, error);
        st_fault_handler_unref(*handler);
        *handler = st_fault_handler_ref(st_frame_loop_fault_handler(loop));
        st_service_return_loop(service);
        if (!exists)
            return false;

        g_autoptr(StFrame) frame = NULL;
        if ((!info.is_continuous || (visit->hides_overlays && info.has_overlays)) &&
            !(frame = new_target(st_fault_handler_device(*handler), &info.video, error)))
            return false;
        visit->frame = frame;
        if (!st_fault_handler_visit(*handler, visit, error))
            return false;
    } while (visit->state == ST_VISIT_OUTDATED);
    return true;
}

/* Captures */

struct capture_job {
    struct st_fault_handler *handler;
    struct st_launch_record *record;
};

/* On the frame thread. */
static void take_record(const struct st_stitch *stitch, struct st_config *config G_GNUC_UNUSED,
                        void *data)
{
    struct capture_job *job = data;

    job->record = st_fault_handler_record(job->handler, stitch);
}

GBytes *st_snapshot_capture(struct st_snapshots *snapshots, struct st_service *service,
                            const char *view, GError **error)
{
    ST_SCOPED_LOCK(&snapshots->capture_lock);
    struct capture_job job = { 0 };
    struct st_visit visit = { { g_strcmp0(view, "panorama") ? view : NULL }, take_record, &job };
    GBytes *file = visit_feed(service, &visit, &job.handler, error)
                       ? st_launch_record_capture(job.record, "it was asked for", error)
                       : NULL;

    st_launch_record_free(job.record);
    st_fault_handler_unref(job.handler);
    return file;
}

/* Pictures */

bool st_snapshot_choose(struct st_snapshot_request *request, struct st_service *service,
                        const char *view, const char *camera, GError **error)
{
    g_autoptr(StConfig) config = st_service_config(service);
    const struct st_context_params *params = &config->context;
    const bool is_configured = st_params_find_view(params, view) >= 0;
    g_autoptr(GError) cause = NULL;

    request->view_name = is_configured ? view : NULL;
    if (st_debug_view_choose(&request->view, is_configured ? NULL : view, camera, &cause))
        return true;

    g_autoptr(GString) message = g_string_new(cause->message);
    for (int i = 0; i < params->view_count && g_str_has_prefix(message->str, "there is no view");
         i++)
        g_string_append_printf(message, "%s %s",
                               i ? "," : ", or one of the config's:", params->views[i].name);
    return st_invalid(error, "%s", message->str);
}

struct job {
    const struct st_snapshot_request *request;
    struct st_debug_renderer *renderer;
    struct st_fault_handler *handler;
    GError **error;

    struct st_picture picture; /* its frame is NULL after a failure */
    struct st_size size;
    int longest;
    bool is_of_view;
    struct st_config *config;       /* that it was made under; NULL for a panorama that was ready */
    struct st_render_inputs inputs; /* of a debug view */
    struct st_image copy;
    GBytes *file;
};

static void find_camera(struct job *job, struct st_inputs *inputs)
{
    g_autofree char *quoted = st_quote_safely(job->request->camera, false);

    if (!st_inputs_peek(inputs, job->request->camera, &job->picture)) {
        g_set_error(job->error, ST_ERROR, ST_ERROR_INVALID, "there is no camera %s", quoted);
    } else if (!job->picture.frame) {
        g_set_error(job->error, ST_ERROR, ST_ERROR_RUNTIME, "camera %s has no picture", quoted);
    } else {
        const struct st_layout *layout = &st_frame_image(job->picture.frame)->layout;

        job->size = (struct st_size){ layout->width, layout->height };
    }
}

static bool is_debug_view(const struct job *job)
{
    return job->request->view.kind != ST_DEBUG_VIEW_PANORAMA;
}

/* On the frame thread. */
static void take_stitch(const struct st_stitch *stitch, struct st_config *config, void *data)
{
    struct job *job = data;

    job->config = st_config_ref(config);
    if (!is_debug_view(job) ||
        st_render_inputs_begin(&job->inputs, &job->request->view,
                               st_fault_handler_device(job->handler), stitch, job->error))
        job->picture = (struct st_picture){ st_frame_ref(stitch->panorama), stitch->colour };
}

/* Returns whether that settles it, with a picture or an error. */
static bool find_ready_picture(struct job *job, struct st_service *service)
{
    const struct st_snapshot_request *request = job->request;
    struct st_frame_loop *loop = st_service_borrow_loop(service, job->error);
    bool is_settled = request->camera;

    if (!loop)
        return true;
    if (request->camera) {
        find_camera(job, st_frame_loop_inputs(loop));
    } else if (!request->view_name && !request->stream && !is_debug_view(job)) {
        const bool has_begun = st_frame_loop_latest(loop, &job->picture, &job->size);

        is_settled = job->picture.frame || !has_begun;
        if (!job->picture.frame && !has_begun)
            g_set_error(job->error, ST_ERROR, ST_ERROR_RUNTIME, "there is no panorama yet");
    }
    st_service_return_loop(service);
    return is_settled;
}

/* A camera's picture must get the masks of the very config under which it came. */
static void find_camera_picture(struct job *job, struct st_service *service)
{
    while ((job->config = st_service_settled_config(service, job->error))) {
        find_ready_picture(job, service);
        if (!job->picture.frame)
            return;

        g_autoptr(StConfig) after = st_service_settled_config(service, NULL);
        if (after == job->config)
            return;
        g_clear_pointer(&job->picture.frame, st_frame_unref);
        st_config_unref(job->config);
    }
}

static void await_picture(struct job *job, struct st_service *service)
{
    const struct st_snapshot_request *request = job->request;
    struct st_visit visit = {
        { request->view_name, request->stream }, take_stitch, job, is_debug_view(job)
    };

    if (!visit_feed(service, &visit, &job->handler, job->error))
        return;

    const struct st_config *config = job->config;
    const struct st_stream_config *stream =
        request->stream ? &config->streams[st_config_find_stream(config, request->stream)] : NULL;
    const int view =
        st_params_find_view(&config->context, stream ? stream->view : request->view_name);
    const struct st_panorama canvas = st_config_canvas(config, view);

    job->size = st_panorama_size(&canvas);
    job->is_of_view = view != ST_NO_VIEW;

    const struct st_size shown = stream ? st_stream_picture_size(stream, job->size) : job->size;
    if (shown.width < job->size.width)
        job->longest = MIN(job->longest ?: INT_MAX, MAX(shown.width, shown.height));
}

static void encode(void *data)
{
    struct job *job = data;

    if (is_debug_view(job))
        st_debug_renderer_paint(job->renderer, &job->inputs, &job->copy, job->picture.colour);
    job->file = st_thumbnail_encode(&job->copy, job->picture.colour, job->size.width,
                                    job->size.height, job->longest, job->error);
}

/* A camera's own picture has not been through the context. Takes @pixels. */
static GBytes *mask_camera(const struct job *job, GBytes *pixels, struct st_layout *layout)
{
    const struct st_context_params *params = &job->config->context;

    if (!params->privacy)
        return pixels;

    g_autoptr(GBytes) raw = pixels;
    const struct st_image image = st_image_in_block(g_bytes_get_data(raw, NULL), *layout);
    return st_privacy_paint_copy(params->privacy, job->request->camera, &image,
                                 st_colour_black(job->picture.colour), layout, job->error);
}

/* The copies are made at normal priority, so that the frames are soon back in their pools, and the
 * frame thread never waits for a lock that a starved thread holds. */
static void copy_and_encode(struct job *job)
{
    struct st_layout layout = st_frame_image(job->picture.frame)->layout;
    bool ready = !is_debug_view(job) || st_render_inputs_copy(&job->inputs, job->error);
    g_autoptr(GBytes) pixels = ready ? st_frame_read(job->picture.frame, job->error) : NULL;

    g_clear_pointer(&job->picture.frame, st_frame_unref);
    if (pixels && job->request->camera)
        pixels = mask_camera(job, pixels, &layout);
    if (pixels) {
        job->copy = st_image_in_block(g_bytes_get_data(pixels, NULL), layout);
        st_run_in_background(encode, job);
    }
}

/* Takes @jpeg. The EXIF segment has one directory, which points to a second with DateTimeOriginal,
 * OffsetTimeOriginal and SubSecTimeOriginal. Offsets count from the byte order mark. */
static GBytes *tag_time(GBytes *jpeg, const char *capture_time)
{
    static const char head[] = "\xff\xe1\0\x67"
                               "Exif\0\0"
                               "MM\0*\0\0\0\x08"
                               "\0\1"
                               "\x87\x69\0\4\0\0\0\1\0\0\0\x1a"
                               "\0\0\0\0"
                               "\0\3"
                               "\x90\x03\0\2\0\0\0\x14\0\0\0\x44"
                               "\x90\x11\0\2\0\0\0\7\0\0\0\x58"
                               "\x92\x91\0\2\0\0\0\4";
    g_autoptr(GBytes) plain = jpeg;
    g_autofree char *time = g_strdup(capture_time); /* 2027-01-31T12:34:56.789Z */
    gsize size;
    const char *data = g_bytes_get_data(plain, &size);
    const size_t jfif_end = 4 + ((guint8)data[4] << 8 | (guint8)data[5]);
    GString *file = g_string_new_len(data, (gssize)jfif_end);

    g_strdelimit(g_strdelimit(g_strdelimit(time, "-", ':'), "T", ' '), ".Z", '\0');
    g_string_append_len(file, head, sizeof(head) - 1);
    g_string_append_len(file, time + 20, 4);
    g_string_append_len(file, "\0\0\0\0", 4);
    g_string_append_len(file, time, 20);
    g_string_append_len(file, "+00:00", 7);
    g_string_append_len(file, data + jfif_end, (gssize)(size - jfif_end));
    return g_string_free_to_bytes(file);
}

GBytes *st_snapshot_take(struct st_snapshots *snapshots, struct st_service *service,
                         const struct st_snapshot_request *request, char **capture_time,
                         GError **error)
{
    struct job job = { request, &snapshots->renderer, .error = error, .longest = request->longest };

    st_snapshots_enter(snapshots);
    if (request->camera) {
        find_camera_picture(&job, service);
    } else if (!find_ready_picture(&job, service)) {
        await_picture(&job, service);
        snapshots->began_ns = st_now_ns(); /* the wait for a tick took nothing from the streams */
    }
    if (job.picture.frame && st_frame_capture_ns(job.picture.frame) != ST_NO_TIME)
        *capture_time = st_capture_time_text(st_frame_capture_ns(job.picture.frame));
    if (job.picture.frame)
        copy_and_encode(&job);
    st_render_inputs_clear(&job.inputs);
    st_config_unref(job.config);
    st_fault_handler_unref(job.handler);
    st_snapshots_leave(snapshots);

    if (job.file && job.longest == 0 && !job.is_of_view) {
        g_autoptr(StConfig) config = st_service_config(service);
        g_autoptr(GBytes) plain = job.file;

        job.file = st_gpano_tag_jpeg(plain, &config->rig.panorama);
    }
    return job.file && *capture_time ? tag_time(job.file, *capture_time) : job.file;
}
