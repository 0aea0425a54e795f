/* Each camera takes its frames from a source, which other cameras may share. A supervised task runs
 * the source's connections, whose frames go straight to the synchroniser. The frame thread watches
 * the sources for silence between two sets, and never waits for one. */
#include "media/source/inputs.h"

#include <string.h>

#include "lib/rig/camera_model.h"
#include "lib/sync.h"
#include "lib/util/image.h"
#include "media/buffer/ingest.h"
#include "media/source/connection.h"
#include "media/source/jetson.h"
#include "media/supervisor.h"

/* A source is opened again once it has closed, or has had this long to. */
#define CLOSING_NS ST_SECOND

struct source {
    struct st_config *config;
    int camera;        /* the number in that config of a camera that names it */
    struct task *task; /* NULL once the inputs are closed */
    bool tried, told_copying;
    bool by_arrival;             /* its timestamps are missing, of arrival, or of another clock */
    char *loss;                  /* why it is lost, or NULL */
    struct st_input_frame still; /* has no frame unless the source is one */
    struct st_tracks tracks;     /* as far as they are known */
    int track;                   /* the one that it gives, if there are several */
};

/* Outlives its source if its thread is stuck. */
struct task {
    struct st_supervisor supervisor;
    struct st_inputs *inputs;
    char *location; /* NULL for sim:, which holds nothing that another could want */

    struct source *source;            /* NULL once it is abandoned */
    struct st_connection *connection; /* NULL between two */
    int64_t opened_ns;                /* 0 until its thread has run */
    int64_t closing_ns; /* 0 unless it is being closed; what it says is then ignored */
    struct st_stall_timeout stall;
    struct st_timebase timebase;
};

struct camera_stats {
    struct st_camera_status status; /* what is not worked out when asked for */
    int64_t arrival_ns;
    struct st_latency capture, ingest;
};

/* Outlives a reload if its name does. */
struct camera {
    struct source *source;
    struct source *outgoing; /* a sim: with the old view, until the new one has been drawn */
    struct st_camera_clock clock;
    struct camera_stats stats;
    char logged_loss[512]; /* what the log last said; empty if that was not of a loss */
    struct st_log_limit loss_limit, warning_limit;
};

struct st_inputs {
    struct st_source_context context;
    struct st_task_group tasks;

    struct st_lock lock; /* guards the rest, and the sources, tasks and cameras */
    struct st_config *config;
    struct camera *cameras[ST_MAX_CAMERAS];
    int camera_count;
    GList *sources;
    struct st_sync *sync;
    struct st_rig_clock clock;
    bool interrupted;
};

static const struct st_source_config *config_of(const struct source *source)
{
    return &source->config->inputs[source->camera].source;
}

static bool is_sim(const struct source *source)
{
    return config_of(source)->kind == ST_SOURCE_SIM;
}

/* A camera's state, and the log lines that tell of a change */

static void warn(struct camera *camera, const char *text)
{
    st_log_limited(&camera->warning_limit, ST_LOG_WARNING, ST_CAMERA(camera->stats.status.name),
                   "%s", text);
}

/* A camera that stays away for one reason gets one line, however often it is tried. If that line
 * is held back, a later try writes it, so that the log does not end on "live again". */
static void note_loss(struct camera *camera, const char *why)
{
    struct st_camera_status *status = &camera->stats.status;

    status->state = ST_CAMERA_LOST;
    g_strlcpy(status->error, why, sizeof(status->error));
    if (strcmp(camera->logged_loss, status->error) != 0 &&
        st_log_limited(&camera->loss_limit, ST_LOG_WARNING, ST_CAMERA(status->name), "lost: %s",
                       why))
        g_strlcpy(camera->logged_loss, status->error, sizeof(camera->logged_loss));
}

/* @refusal is NULL if the camera accepts the frame. */
static void note_frame(struct camera *camera, const struct st_input_frame *frame,
                       int64_t capture_ns, const GError *refusal)
{
    struct camera_stats *stats = &camera->stats;
    struct st_camera_status *status = &stats->status;

    status->size = st_input_frame_size(frame);
    status->format = st_frame_image(frame->picture.frame)->layout.format;
    status->memory = frame->memory;
    status->copies = frame->copies;
    status->transport = frame->transport;
    status->has_sender_delay = frame->sender_ns != 0;
    status->sender_delay_ns = frame->capture_ns + st_to_utc_ns() - frame->sender_ns;
    status->frames++;
    stats->arrival_ns = frame->arrival_ns;
    st_latency_add(&stats->capture, MAX(frame->arrival_ns - capture_ns, 0));
    st_latency_add(&stats->ingest, frame->ingest_ns);

    if (refusal) {
        status->drops++;
        note_loss(camera, refusal->message);
        return;
    }
    if (camera->logged_loss[0])
        st_log(ST_LOG_INFO, ST_CAMERA(status->name), "live again, %dx%d %s", status->size.width,
               status->size.height, st_format_name(status->format));
    camera->logged_loss[0] = '\0';
    status->state = ST_CAMERA_LIVE;
    status->error[0] = '\0';
}

/* Until it delivers again. */
static void lose(struct st_inputs *inputs, struct source *source, const char *why)
{
    g_autofree char *previous G_GNUC_UNUSED = source->loss; /* which @why may be */

    source->loss = g_strdup(why);
    for (int i = 0; i < inputs->camera_count; i++)
        if (inputs->cameras[i]->source == source) {
            st_sync_flush(inputs->sync, i);
            note_loss(inputs->cameras[i], why);
        }
    st_lock_broadcast(&inputs->lock);
}

/* Which source serves which camera */

static void start_task(struct st_inputs *inputs, struct source *source);

static void begin_closing(struct task *task)
{
    if (!task->connection || task->closing_ns)
        return;
    task->closing_ns = st_now_ns();
    st_connection_cancel(task->connection);
}

/* Nothing more is heard of it; its connection closes in its own time. */
static void abandon_task(struct source *source)
{
    struct task *task = g_steal_pointer(&source->task);

    if (!task)
        return;
    begin_closing(task);
    task->source = NULL;
    st_supervisor_stop(&task->supervisor, (task->closing_ns ?: st_now_ns()) + CLOSING_NS);
}

static struct source *add_source(struct st_inputs *inputs, int camera)
{
    struct source *source = g_new(struct source, 1);

    *source = (struct source){ st_config_ref(inputs->config), camera };
    for (const GList *link = inputs->sources; link && !source->tracks.count; link = link->next) {
        const struct source *other = link->data;

        if (st_source_config_equal(config_of(other), config_of(source)))
            source->tracks = other->tracks;
    }
    source->track = st_tracks_choose(&source->tracks, inputs->config, camera, NULL);
    inputs->sources = g_list_append(inputs->sources, source);
    start_task(inputs, source);
    return source;
}

static bool takes_from(const struct camera *camera, const struct source *source)
{
    return source == camera->source || source == camera->outgoing;
}

static void remove_unused_sources(struct st_inputs *inputs)
{
    for (GList *link = inputs->sources, *next; link; link = next) {
        struct source *source = link->data;
        bool is_used = false;

        next = link->next;
        for (int i = 0; i < inputs->camera_count; i++)
            is_used |= takes_from(inputs->cameras[i], source);
        if (is_used)
            continue;
        inputs->sources = g_list_delete_link(inputs->sources, link);
        abandon_task(source);
        st_config_unref(source->config);
        st_input_frame_clear(&source->still);
        g_free(source->loss);
        g_free(source);
    }
}

/* Whether @source, which camera number @camera of @config names, gives that camera's video track.
 * True until the source has proved to have several. */
static bool has_track_of(const struct source *source, const struct st_config *config, int camera)
{
    return source->tracks.count < 2 ||
           source->track == st_tracks_choose(&source->tracks, config, camera, NULL);
}

/* A device's mode follows the calibrated size and the panorama's rate, unless it is spelt out. */
static bool wants_same_mode(const struct source *source, const struct st_config *config, int camera)
{
    const struct st_capture_config *capture = &config_of(source)->capture;
    const struct st_camera *was = &source->config->rig.cameras[source->camera];
    const struct st_camera *now = &config->rig.cameras[camera];

    return (capture->width || (was->width == now->width && was->height == now->height)) &&
           (capture->fps.num || st_rate_equal(source->config->fps, config->fps));
}

static bool serves(const struct source *source, struct st_config *config, int camera)
{
    const struct st_source_config *was = config_of(source), *now = &config->inputs[camera].source;
    const struct st_rig *old_rig = &st_config_as_written(source->config)->rig;
    const struct st_rig *rig = &st_config_as_written(config)->rig;

    if (was->kind == ST_SOURCE_SIM && now->kind == ST_SOURCE_SIM)
        return strcmp(was->location, now->location) == 0 &&
               st_camera_same_view(&old_rig->cameras[source->camera], &rig->cameras[camera]) &&
               st_surface_equal(&old_rig->panorama, &rig->panorama);
    if (!st_source_config_equal(was, now) || !has_track_of(source, config, camera))
        return false;
    return was->kind == ST_SOURCE_DEVICE
               ? wants_same_mode(source, config, camera)
               : st_ingest_settings_equal(source->config, source->camera, config, camera);
}

/* If @source serves that camera, its later connections go by the current config. */
static bool adopt(struct st_inputs *inputs, struct source *source, int camera)
{
    if (!serves(source, inputs->config, camera))
        return false;
    st_config_unref(source->config);
    source->config = st_config_ref(inputs->config);
    source->camera = camera;
    return true;
}

static struct source *find_or_add_source(struct st_inputs *inputs, int camera)
{
    const struct st_config *config = inputs->config;
    struct source *own = inputs->cameras[camera]->source;

    if (config->inputs[camera].source.kind == ST_SOURCE_SIM)
        return own && adopt(inputs, own, camera) ? own : add_source(inputs, camera);
    for (int i = 0; i < camera; i++)
        if (st_source_config_equal(&config->inputs[i].source, &config->inputs[camera].source) &&
            has_track_of(inputs->cameras[i]->source, config, camera))
            return inputs->cameras[i]->source;
    for (const GList *link = inputs->sources; link; link = link->next)
        if (adopt(inputs, link->data, camera))
            return link->data;
    return add_source(inputs, camera);
}

/* Whether its timestamps are capture times that were taken on this host. */
static bool has_local_timestamps(const struct source *source, enum st_clock_choice choice)
{
    return choice != ST_CLOCK_ARRIVAL && !source->by_arrival &&
           config_of(source)->kind != ST_SOURCE_URI &&
           !strstr(config_of(source)->location, "rtspsrc");
}

static void connect_camera(struct st_inputs *inputs, int index)
{
    const struct st_input_config *input = &inputs->config->inputs[index];
    struct camera *camera = inputs->cameras[index];
    struct source *source = find_or_add_source(inputs, index);

    if (source != camera->source && is_sim(source) && camera->source && is_sim(camera->source)) {
        camera->outgoing = camera->outgoing ?: camera->source;
    } else if (source != camera->source) {
        st_sync_flush(inputs->sync, index);
        camera->outgoing = NULL;
        camera->clock = (struct st_camera_clock){ 0 };
        camera->stats.status.state = ST_CAMERA_STARTING;
        camera->stats.status.error[0] = '\0';
    }
    camera->source = source;
    camera->stats.status.uses_argus = st_jetson_uses_argus(&input->source);
    camera->clock.choice = input->clock;
    camera->clock.offset_ns = input->offset_ns;
    camera->clock.is_local = has_local_timestamps(source, input->clock);
    inputs->clock.cameras[index] = &camera->clock;
}

/* What the connections say, in their own threads */

/* Borrows @frame, whose capture time is on our clock. */
static void deliver(struct st_inputs *inputs, int index, const struct source *source,
                    const struct st_input_frame *frame)
{
    struct camera *camera = inputs->cameras[index];
    g_autoptr(GError) refusal = NULL;
    struct st_sync_frame timed = {
        .picture = { frame->picture.frame, st_camera_colour(&inputs->config->context.cameras[index],
                                                            frame->picture.colour) },
        .pts_ns = st_rig_clock_map(&inputs->clock, &camera->clock, frame->capture_ns,
                                   frame->sender_ns, frame->position_ns, st_to_utc_ns()),
        .duration_ns = frame->duration_ns,
        .arrival_ns = frame->arrival_ns,
        .grace_ns = frame->grace_ns,
        .still = frame->still,
    };

    camera->clock.is_local = has_local_timestamps(source, camera->clock.choice);
    if (camera->clock.choice == ST_CLOCK_ARRIVAL && !st_source_is_rtsp(config_of(source)))
        timed.pts_ns = frame->arrival_ns;
    if (st_camera_accepts(&inputs->config->rig.cameras[index], st_input_frame_size(frame),
                          &refusal))
        st_sync_push(inputs->sync, index, &timed, st_now_ns());
    else
        st_sync_flush(inputs->sync, index);

    if (source == camera->source || !refusal)
        note_frame(camera, frame, timed.pts_ns - (camera->clock.agrees ? inputs->clock.late_ns : 0),
                   refusal);
    if (source == camera->source && g_steal_pointer(&camera->outgoing))
        remove_unused_sources(inputs);
}

/* Whether what @task's connection says is news for camera number @index. */
static bool concerns(const struct task *task, int index)
{
    return !task->closing_ns && task->inputs->cameras[index]->source == task->source;
}

static void warn_cameras(struct task *task, const char *text)
{
    for (int i = 0; i < task->inputs->camera_count; i++)
        if (concerns(task, i))
            warn(task->inputs->cameras[i], text);
}

static void map_timestamp(struct task *task, struct st_input_frame *frame)
{
    const struct st_source_config *source = config_of(task->source);
    int64_t timestamp_ns = frame->capture_ns;
    bool jumped;

    frame->capture_ns = st_timebase_map(&task->timebase, timestamp_ns, frame->arrival_ns, &jumped);
    task->source->by_arrival =
        task->timebase.foreign || timestamp_ns == ST_NO_TIME || frame->stamped_on_arrival;
    /* In any container, timestamps are the sender's own, and that is not news. */
    if (jumped && (source->kind != ST_SOURCE_URI || st_source_is_rtsp(source))) {
        double behind = (double)(frame->arrival_ns - timestamp_ns) / ST_SECOND;
        g_autofree char *text =
            g_strdup_printf("its timestamps are %.1f s %s the system clock, so its frames are "
                            "synchronised by when they arrive",
                            ABS(behind), behind > 0 ? "behind" : "ahead of");

        warn_cameras(task, text);
    }
}

static void on_frame(void *data, struct st_input_frame *delivered)
{
    struct task *task = data;
    struct st_inputs *inputs = task->inputs;
    g_auto(StInputFrame) frame = *delivered;
    ST_SCOPED_LOCK(&inputs->lock);
    struct source *source = task->source;

    if (task->closing_ns)
        return;
    if (!is_sim(source))
        map_timestamp(task, &frame);
    st_stall_timeout_note_frame(&task->stall, frame.position_ns, frame.fps, st_now_ns());
    task->stall.grace_ns = frame.grace_ns;
    /* A slow camera's frame stays until the camera is lost, even while its rate is in doubt. */
    frame.duration_ns = frame.fps.num > 0 ? st_rate_time_ns(frame.fps, 1) : frame.duration_ns;
    frame.grace_ns += MAX(5 * task->stall.period_ns / 2 - ST_REPEAT_NS, 0);

    g_clear_pointer(&source->loss, g_free);
    if (frame.still) {
        st_frame_set_expendable(frame.picture.frame, false);
        source->still = frame;
        st_frame_ref(frame.picture.frame);
    }
    for (int i = 0; i < inputs->camera_count; i++)
        if (takes_from(inputs->cameras[i], source))
            deliver(inputs, i, source, &frame);
    st_lock_broadcast(&inputs->lock);
}

static void on_dropped(void *data)
{
    struct task *task = data;
    struct st_inputs *inputs = task->inputs;
    ST_SCOPED_LOCK(&inputs->lock);

    /* A GPU that has failed hands out no frames, which is no fault of the cameras. */
    if (!st_device_is_ok(inputs->context.device))
        return;
    for (int i = 0; i < inputs->camera_count; i++)
        inputs->cameras[i]->stats.status.drops += concerns(task, i);
    warn_cameras(task, "dropped a frame that was shorter than its picture, or found no room");
}

static void on_warning(void *data, const char *text)
{
    struct task *task = data;
    ST_SCOPED_LOCK(&task->inputs->lock);

    warn_cameras(task, text);
}

/* It is news only where frames could have stayed in place. */
static void on_copying(void *data, const char *why)
{
    struct task *task = data;
    struct st_inputs *inputs = task->inputs;
    const bool imports = st_gpu_memory_uses(inputs->context.gpu, ST_GPU_IMPORT);
    ST_SCOPED_LOCK(&inputs->lock);

    if (task->closing_ns || task->source->told_copying)
        return;
    task->source->told_copying = true;
    for (int i = 0; i < inputs->camera_count; i++)
        if (concerns(task, i))
            st_log(imports ? ST_LOG_WARNING : ST_LOG_INFO,
                   ST_CAMERA(inputs->cameras[i]->stats.status.name), "%s", why);
}

static void on_progress(void *data)
{
    struct task *task = data;
    ST_SCOPED_LOCK(&task->inputs->lock);

    st_stall_timeout_note_progress(&task->stall, task->opened_ns, st_now_ns());
    task->stall.held_back = st_uri_may_be_held_back(task->location, true);
}

/* Cameras that share a file's source until it is open may then prove to have a track each. */
static void on_track(void *data, const struct st_tracks *tracks, int track)
{
    struct task *task = data;
    struct st_inputs *inputs = task->inputs;
    ST_SCOPED_LOCK(&inputs->lock);

    if (task->closing_ns || MAX(tracks->count, task->source->tracks.count) < 2)
        return;
    task->source->tracks = *tracks;
    task->source->track = track;
    for (int i = 0; i < inputs->camera_count; i++)
        if (!has_track_of(inputs->cameras[i]->source, inputs->config, i))
            connect_camera(inputs, i);
    remove_unused_sources(inputs);
}

static int64_t next_tick_ns(void *data, int64_t after_ns)
{
    struct st_inputs *inputs = ((struct task *)data)->inputs;
    ST_SCOPED_LOCK(&inputs->lock);

    return st_sync_next_tick_ns(inputs->sync, after_ns, st_now_ns());
}

/* A source's task */

/* False if there is nothing more to do. */
static bool open_connection(struct task *task)
{
    static const struct st_connection_listener listener = {
        { on_frame, on_dropped, on_warning, on_progress, on_copying }, on_track, next_tick_ns
    };
    struct st_inputs *inputs = task->inputs;
    ST_SCOPED_LOCK(&inputs->lock);
    struct source *source = task->source;

    task->opened_ns = st_now_ns();
    if (!source || source->still.picture.frame)
        return false;
    for (int i = 0; i < inputs->camera_count; i++)
        if (concerns(task, i)) {
            inputs->cameras[i]->stats.status.restarts += source->tried;
            inputs->cameras[i]->clock.reporting = false;
        }
    source->tried = true;
    task->timebase = (struct st_timebase){ 0 };
    task->stall = (struct st_stall_timeout){
        .heard_ns = task->opened_ns,
        .held_back = config_of(source)->kind == ST_SOURCE_URI &&
                     st_uri_may_be_held_back(task->location, false),
    };
    task->connection =
        st_connection_new(source->config, source->camera, &inputs->context, &listener, task);
    return true;
}

static bool run_task(void *owner, GError **error)
{
    struct task *task = owner;
    g_autoptr(GError) cause = NULL;

    st_supervisor_await_predecessors(&task->supervisor);
    if (!open_connection(task)) {
        if (!st_supervisor_deadline(&task->supervisor))
            st_event_wait(&task->supervisor.event, ST_NEVER);
        return true;
    }
    st_connection_run(task->connection, &cause);

    ST_SCOPED_LOCK(&task->inputs->lock);
    if (cause && !task->closing_ns)
        lose(task->inputs, task->source, cause->message);
    begin_closing(task);
    return st_fail(error, "its connection is over");
}

static void close_task(void *owner)
{
    struct task *task = owner;

    st_connection_free(task->connection); /* since it is closing, no other thread touches it */

    ST_SCOPED_LOCK(&task->inputs->lock);
    task->connection = NULL;
    task->closing_ns = 0;
}

static void free_task(void *owner)
{
    struct task *task = owner;

    g_free(task->location);
    g_free(task);
}

static void start_task(struct st_inputs *inputs, struct source *source)
{
    static const struct st_task_ops ops = { run_task, close_task, free_task, .quiet = true };
    struct task *task = source->task = g_new(struct task, 1);

    *task = (struct task){ .inputs = inputs, .source = source };
    if (!is_sim(source))
        task->location = g_strdup(config_of(source)->location);
    st_supervisor_start(&task->supervisor, &ops, task, &inputs->tasks,
                        (struct st_log_subject){ "source", task->location });
}

/* Reports a source that is silent, reconnects it if that lasts, and replaces a task that is stuck.
 * Returns when to look again, if that is before the next tick. */
static int64_t watch(struct st_inputs *inputs, struct source *source, int64_t now_ns)
{
    struct task *task = source->task;

    if (task && !task->opened_ns) {
        struct st_task_health health = st_supervisor_health(&task->supervisor);

        if (health.state == ST_OUTPUT_FAILED && g_strcmp0(health.error, source->loss) != 0)
            lose(inputs, source, health.error);
    }
    if (!task || !task->connection || !task->location || source->still.picture.frame)
        return ST_NEVER;
    if (task->closing_ns && now_ns < task->closing_ns + CLOSING_NS)
        return task->closing_ns + CLOSING_NS;
    if (task->closing_ns) {
        abandon_task(source);
        start_task(inputs, source);
        return ST_NEVER;
    }

    int64_t tick_ns = st_rate_time_ns(inputs->config->fps, 1);
    int64_t report_ns = st_stall_timeout_report_ns(task->stall, tick_ns);
    int64_t restart_ns = st_stall_timeout_restart_ns(task->stall, tick_ns);
    if (!source->loss && now_ns >= report_ns)
        lose(inputs, source,
             task->stall.delivered ? "its frames have stopped coming" : "no frame has come yet");
    if (now_ns < restart_ns)
        return source->loss ? restart_ns : report_ns;
    if (source->loss)
        lose(inputs, source, source->loss);
    begin_closing(task);
    return ST_NEVER;
}

/* The rig */

bool st_inputs_check(const struct st_config *config, GError **error)
{
    for (int i = 0; i < config->rig.camera_count; i++)
        if (!st_pipeline_check(&config->inputs[i].source, error))
            return st_fail_in(error, "camera \"%s\": ", config->rig.cameras[i].name);
    return true;
}

struct st_inputs *st_inputs_new(struct st_config *config, struct st_device *device,
                                struct st_gpu_memory *gpu)
{
    struct st_inputs *inputs = g_new0(struct st_inputs, 1);
    const struct st_sync_params params = st_sync_params_of(config, ST_SYNC_LIVE);

    inputs->context = (struct st_source_context){ device, gpu, st_now_ns() };
    inputs->sync = st_sync_new(&params, inputs->context.scene_start_ns, NULL);
    st_lock_init(&inputs->context.lock);
    st_lock_init(&inputs->lock);
    st_task_group_init(&inputs->tasks);
    st_inputs_reconfigure(inputs, config);
    return inputs;
}

/* Takes the camera of that name out of @former, and says where it was; or makes one. */
static struct camera *claim_camera(struct camera *former[ST_MAX_CAMERAS], const char *name,
                                   int *index)
{
    for (*index = ST_MAX_CAMERAS - 1; *index >= 0; --*index)
        if (former[*index] && strcmp(former[*index]->stats.status.name, name) == 0)
            return g_steal_pointer(&former[*index]);

    struct camera *camera = g_new0(struct camera, 1);
    g_strlcpy(camera->stats.status.name, name, sizeof(camera->stats.status.name));
    return camera;
}

void st_inputs_reconfigure(struct st_inputs *inputs, struct st_config *config)
{
    ST_SCOPED_LOCK(&inputs->lock);
    g_autoptr(StConfig) previous G_GNUC_UNUSED = inputs->config;
    struct st_sync_params params = st_sync_params_of(config, ST_SYNC_LIVE);
    struct camera *former[ST_MAX_CAMERAS];
    int indices[ST_MAX_CAMERAS];

    inputs->config = st_config_ref(config);
    inputs->camera_count = inputs->clock.count = config->rig.camera_count;
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        former[i] = g_steal_pointer(&inputs->cameras[i]);
    for (int i = 0; i < inputs->camera_count; i++) {
        const struct st_input_config *input = &config->inputs[i];

        inputs->cameras[i] = claim_camera(former, config->rig.cameras[i].name, &indices[i]);
        params.max_delay_ns[i] =
            ST_MAX_DELAY_NS +
            (st_source_is_rtsp(&input->source) ? st_sender_max_delay_ns(input->clock) : 0);
    }
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        g_free(former[i]);
    st_sync_reconfigure(inputs->sync, &params, indices, NULL);
    for (int i = 0; i < inputs->camera_count; i++)
        connect_camera(inputs, i);
    remove_unused_sources(inputs);

    for (int i = 0; i < inputs->camera_count; i++) {
        struct source *source = inputs->cameras[i]->source;
        g_autofree char *warning = st_sync_offset_warning(config, i);

        if (warning)
            warn(inputs->cameras[i], warning);
        /* A camera that is new to its source would not hear of these otherwise. */
        if (source->still.picture.frame)
            deliver(inputs, i, source, &source->still);
        else if (source->loss)
            note_loss(inputs->cameras[i], source->loss);
    }
}

bool st_inputs_next(struct st_inputs *inputs, struct st_live_set *set)
{
    ST_SCOPED_LOCK(&inputs->lock);
    struct st_sync_result result;

    while (!inputs->interrupted) {
        int64_t now_ns = st_now_ns(), wake_ns = ST_NEVER;

        st_task_group_retry(&inputs->tasks);
        for (const GList *link = inputs->sources; link; link = link->next) {
            int64_t due_ns = watch(inputs, link->data, now_ns);

            wake_ns = MIN(wake_ns, due_ns);
        }
        if (st_sync_poll(inputs->sync, now_ns, &set->frames, &result)) {
            ST_SCOPED_LOCK(&inputs->context.lock);

            *set = (struct st_live_set){ set->frames, result.tick, result.complete, result.ready_ns,
                                         inputs->context.files.start_ns };
            set->frames.capture_ns =
                st_rig_clock_capture_ns(&inputs->clock, set->frames.capture_ns);
            return true;
        }
        st_lock_wait(&inputs->lock, MIN(wake_ns, result.wake_ns));
    }
    return false;
}

void st_inputs_interrupt(struct st_inputs *inputs)
{
    ST_SCOPED_LOCK(&inputs->lock);

    inputs->interrupted = true;
    st_lock_broadcast(&inputs->lock);
}

static bool close_sources(struct st_inputs *inputs, int64_t deadline_ns)
{
    pthread_mutex_lock(&inputs->lock.mutex);
    for (const GList *link = inputs->sources; link; link = link->next)
        abandon_task(link->data);
    st_sync_flush(inputs->sync, ST_SYNC_ALL); /* a source waits for its own buffers */
    pthread_mutex_unlock(&inputs->lock.mutex);
    return st_task_group_wait(&inputs->tasks, deadline_ns);
}

void st_inputs_close(struct st_inputs *inputs)
{
    close_sources(inputs, st_now_ns() + CLOSING_NS);
}

bool st_inputs_stop(struct st_inputs *inputs, int64_t deadline_ns)
{
    if (!close_sources(inputs, deadline_ns))
        return false;
    while (inputs->camera_count > 0)
        g_free(inputs->cameras[--inputs->camera_count]);
    remove_unused_sources(inputs);
    st_sync_free(inputs->sync);
    st_config_unref(inputs->config);
    st_task_group_clear(&inputs->tasks);
    st_lock_clear(&inputs->lock);
    st_lock_clear(&inputs->context.lock);
    g_free(inputs);
    return true;
}

int st_inputs_status(struct st_inputs *inputs, struct st_camera_status cameras[ST_MAX_CAMERAS])
{
    g_autofree struct camera_stats *copies = g_new(struct camera_stats, ST_MAX_CAMERAS);

    pthread_mutex_lock(&inputs->lock.mutex);
    int count = inputs->camera_count;
    for (int i = 0; i < count; i++) {
        const struct st_sync_stats sync = st_sync_get_stats(inputs->sync, i);

        copies[i] = inputs->cameras[i]->stats;
        cameras[i] = copies[i].status;
        cameras[i].age_ns = cameras[i].frames > 0 ? st_now_ns() - copies[i].arrival_ns : -1;
        cameras[i].fps = sync.period_ns > 0 ? (double)ST_SECOND / sync.period_ns : 0;
        cameras[i].skew_ns = sync.skew_ns;
        cameras[i].drops += sync.drops;
        cameras[i].repeats = sync.repeats;
        cameras[i].time_basis = st_rig_clock_basis(&inputs->clock, &inputs->cameras[i]->clock);
    }
    pthread_mutex_unlock(&inputs->lock.mutex);

    /* This is slow, so it is done outside the lock. */
    for (int i = 0; i < count; i++) {
        cameras[i].capture = st_latency_summarise(&copies[i].capture);
        cameras[i].ingest = st_latency_summarise(&copies[i].ingest);
    }
    return count;
}

bool st_inputs_peek(struct st_inputs *inputs, const char *name, struct st_picture *picture)
{
    ST_SCOPED_LOCK(&inputs->lock);
    int camera = st_rig_pick_camera(&inputs->config->rig, name, NULL);

    if (camera < 0)
        return false;
    *picture = st_sync_get_stats(inputs->sync, camera).current.picture;
    if (picture->frame)
        st_frame_ref(picture->frame);
    return true;
}
