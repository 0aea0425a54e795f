#include "daemon/snapshot.h"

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

struct job {
    const struct st_snapshot_request *request;
    struct st_debug_renderer *renderer;
    struct st_fault_handler *handler;
    GError **error;

    struct st_picture picture; /* its frame is NULL after a failure */
    struct st_size size;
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

/* On the frame thread. */
static void take_stitch(const struct st_stitch *stitch, void *data)
{
    struct job *job = data;
    const struct st_blend_map *map = st_loaded_map_source(stitch->map);

    job->size = st_panorama_size(&map->remap->rig.panorama);
    if (st_render_inputs_begin(&job->inputs, &job->request->view,
                               st_fault_handler_device(job->handler), stitch, job->error))
        job->picture = (struct st_picture){ st_frame_ref(stitch->panorama), stitch->colour };
}

static void find_picture(struct job *job, struct st_service *service)
{
    struct st_frame_loop *loop = st_service_borrow_loop(service, job->error);

    if (!loop)
        return;
    if (job->request->camera)
        find_camera(job, st_frame_loop_inputs(loop));
    else if (job->request->view.kind != ST_DEBUG_VIEW_PANORAMA)
        job->handler = st_fault_handler_ref(st_frame_loop_fault_handler(loop));
    else if (!(job->picture = st_frame_loop_latest(loop, &job->size)).frame)
        g_set_error(job->error, ST_ERROR, ST_ERROR_RUNTIME, "there is no panorama yet");
    st_service_return_loop(service);

    if (job->handler)
        st_fault_handler_visit(job->handler, take_stitch, job, job->error);
}

static void encode(void *data)
{
    struct job *job = data;

    if (job->handler)
        st_debug_renderer_paint(job->renderer, &job->inputs, &job->copy, job->picture.colour);
    job->file = st_thumbnail_encode(&job->copy, job->picture.colour, job->size.width,
                                    job->size.height, job->request->longest, job->error);
}

/* The copies are made at normal priority, so that the frames are soon back in their pools, and the
 * frame thread never waits for a lock that a starved thread holds. */
static void copy_and_encode(struct job *job)
{
    const struct st_layout layout = st_frame_image(job->picture.frame)->layout;
    bool ready = !job->handler || st_render_inputs_copy(&job->inputs, job->error);
    g_autoptr(GBytes) pixels = ready ? st_frame_read(job->picture.frame, job->error) : NULL;

    g_clear_pointer(&job->picture.frame, st_frame_unref);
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
    struct job job = { request, &snapshots->renderer, .error = error };

    st_snapshots_enter(snapshots);
    find_picture(&job, service);
    if (job.picture.frame && st_frame_capture_ns(job.picture.frame) != ST_NO_TIME)
        *capture_time = st_capture_time_text(st_frame_capture_ns(job.picture.frame));
    if (job.picture.frame)
        copy_and_encode(&job);
    st_render_inputs_clear(&job.inputs);
    st_fault_handler_unref(job.handler);
    st_snapshots_leave(snapshots);

    if (job.file && request->longest == 0) {
        g_autoptr(StConfig) config = st_service_config(service);
        g_autoptr(GBytes) plain = job.file;

        job.file = st_gpano_tag_jpeg(plain, &config->rig.panorama);
    }
    return job.file && *capture_time ? tag_time(job.file, *capture_time) : job.file;
}
