/* A stream is a thread that gives its feed's newest frame to an encoder, and the sinks that share
 * what comes out. Its calls are made one at a time, except that a push may overlap any but the
 * stop. */
#include "media/sink/outputs.h"

#include <string.h>

#include "media/buffer/video_buffer.h"
#include "media/sink/sink.h"

/* How long a recording that a reload has removed may take to finish. */
#define FINISH_NS (5 * ST_SECOND)

/* One stream */

/* How many frames inside the encoder can be timed. */
#define TIMED_FRAMES 128

/* Of a frame that was given to the encoder. */
struct timing {
    int64_t tick_ns, ready_ns, pushed_ns, entered_ns;
};

struct stream {
    struct st_supervisor supervisor;
    struct st_in_flight *in_flight, *surfaces;
    char *name;
    int64_t loop_ns; /* atomic; of the newest frame */

    /* The stream's own thread. The input does not change while there is an encoder. */
    struct st_encoder *encoder;
    struct st_raw_video input;

    pthread_mutex_t sinks_lock;         /* held to change these, and by the encoder to use them */
    struct st_audio_track *audio_track; /* NULL if there is no audio */
    bool sinks_take_surfaces;
    bool resumes;            /* the next packet is the first since it was idle */
    int64_t due_ns, idle_ns; /* when the next would follow the last; and as in a packet */

    /* In the config's order, with gaps during a reload. They change with both locks held. */
    struct st_sink *sinks[ST_MAX_SINKS];

    pthread_mutex_t lock; /* guards the rest; the frame thread takes it, so it is held briefly */
    struct st_config *config;
    struct st_encoder_config encoder_config;
    struct st_raw_video configured;     /* the feed that these two were made for */
    bool encoder_changed, feed_changed; /* since the encoder started */
    bool idle, was_idle;                /* now, and at any time since then */
    struct st_feed_frame waiting;       /* its frame is NULL if there is none */
    struct st_raw_video pushed;         /* what the newest frame is like */
    int64_t pushed_ns, pts_ns;          /* when that came, and its timestamp */
    struct timing timings[TIMED_FRAMES];
    uint64_t given, frames, drops;
    const char *memory;
    struct st_copies copies;
    struct st_latency handover, encode, camera_to_encoder;
};

/* Searches from the newest, where it nearly always is. Rounding may have moved a timestamp. */
static struct timing *find_timing(struct stream *stream, int64_t tick_ns)
{
    for (uint64_t age = 1; age <= MIN(stream->given, TIMED_FRAMES); age++) {
        struct timing *timing = &stream->timings[(stream->given - age) % TIMED_FRAMES];

        if (ABS(timing->tick_ns - tick_ns) < ST_MS)
            return timing;
    }
    return NULL;
}

static void time_entry(int64_t tick_ns, void *data)
{
    struct stream *stream = data;

    ST_SCOPED_LOCK(&stream->lock);
    struct timing *timing = find_timing(stream, tick_ns);
    if (timing) {
        timing->entered_ns = st_now_ns();
        st_latency_add(&stream->handover, timing->entered_ns - timing->pushed_ns);
        if (timing->ready_ns)
            st_latency_add(&stream->camera_to_encoder, timing->entered_ns - timing->ready_ns);
    }
}

/* These two are called with the sinks' lock held. */
static void give_to_sinks(struct stream *stream, const struct st_packet *packet)
{
    /* After a reload, the old encoder may still have a frame of the other kind. */
    if (stream->sinks_take_surfaces != (packet->gpu != NULL))
        return;
    for (int i = 0; i < ST_MAX_SINKS; i++)
        if (stream->sinks[i])
            st_sink_push(stream->sinks[i], packet);
}

static void give_with_audio(struct stream *stream, int64_t now_ns)
{
    for (struct st_packet *packet; (packet = st_audio_track_pop(stream->audio_track, now_ns));) {
        packet->queued_ns = st_now_ns();
        give_to_sinks(stream, packet);
        st_packet_free(packet);
    }
}

static void fan_out(const struct st_packet *encoded, void *data)
{
    struct stream *stream = data;
    struct st_packet own = *encoded, *packet = &own;

    pthread_mutex_lock(&stream->sinks_lock);
    if (stream->resumes && stream->due_ns)
        stream->idle_ns += MAX(packet->dts_ns - stream->due_ns, 0);
    stream->resumes = false;
    stream->due_ns = packet->dts_ns + st_rate_time_ns(stream->input.fps, 1);
    packet->idle_ns = stream->idle_ns;
    if (stream->audio_track) {
        st_audio_track_push(stream->audio_track, packet,
                            __atomic_load_n(&stream->loop_ns, __ATOMIC_RELAXED));
        give_with_audio(stream, packet->queued_ns);
    } else {
        give_to_sinks(stream, packet);
    }
    pthread_mutex_unlock(&stream->sinks_lock);

    pthread_mutex_lock(&stream->lock);
    stream->frames++;
    const struct timing *timing = find_timing(stream, packet->pts_ns);
    if (timing && timing->entered_ns)
        st_latency_add(&stream->encode, packet->queued_ns - timing->entered_ns);
    pthread_mutex_unlock(&stream->lock);
    st_supervisor_report_running(&stream->supervisor);
}

static bool same_geometry(const struct st_raw_video *a, const struct st_raw_video *b)
{
    return a->size.width == b->size.width && a->size.height == b->size.height &&
           st_projection_bounds_equal(&a->bounds, &b->bounds);
}

/* Takes the waiting frame, if any. False if another encoder is called for. */
static bool take_frame(struct stream *stream, struct st_feed_frame *taken)
{
    ST_SCOPED_LOCK(&stream->lock);
    const struct st_feed_frame *waiting = &stream->waiting;

    if (stream->was_idle)
        return false;
    /* A new encoder config comes a little before the new feed that it was made for. */
    if (stream->encoder_changed &&
        (!stream->feed_changed || same_geometry(&stream->input, &stream->configured)))
        return false;
    if (!waiting->frame)
        return true;

    /* A recording begins a new file for other bounds, and that needs a key frame. */
    if (!st_raw_video_equal(&stream->pushed, &stream->input) ||
        !same_geometry(&stream->pushed, &stream->input))
        return false;
    stream->timings[stream->given++ % TIMED_FRAMES] =
        (struct timing){ waiting->tick.time_ns, waiting->ready_ns, stream->pushed_ns };
    *taken = *waiting;
    stream->waiting.frame = NULL;
    return true;
}

/* Takes the frame. Beyond the limit, one in the host's memory is copied, but a surface cannot be.
 */
static bool write_frame(struct stream *stream, const struct st_feed_frame *taken, GError **error)
{
    const struct st_gpu_platform *platform = st_gpu_memory_platform(stream->input.gpu);
    bool granted = true;
    g_autoptr(GstBuffer) buffer =
        platform ? st_surface_wrap(taken->frame)
                 : st_in_flight_wrap(stream->in_flight, taken->frame, &granted);

    st_frame_unref(taken->frame);
    if (platform && !st_in_flight_add(stream->surfaces, buffer))
        return st_fail(error, "it holds on to %d frames of the GPU's memory",
                       ST_SURFACES_PER_ENCODER);

    const bool written = st_encoder_write(stream->encoder, buffer, taken->tick.time_ns, !granted);
    const struct st_copies copies = st_encoder_copies(stream->encoder);

    ST_SCOPED_LOCK(&stream->lock);
    stream->drops += !written;
    stream->memory = platform ? platform->name : "host";
    stream->copies = taken->copies;
    st_copies_add(&stream->copies, copies);
    return true;
}

static bool keep_encoding(struct stream *stream, GError **error)
{
    while (!st_supervisor_deadline(&stream->supervisor)) {
        enum st_flow flow = st_encoder_poll(stream->encoder, st_now_ns(), error);
        struct st_feed_frame taken = { 0 };

        if (flow == ST_FLOW_FAILED)
            return false;
        if (flow == ST_FLOW_READY && !take_frame(stream, &taken))
            break;
        if (!taken.frame) {
            st_supervisor_idle(&stream->supervisor);
            continue;
        }
        if (!write_frame(stream, &taken, error))
            return false;
    }
    return true;
}

/* Video that still waits for its audio would otherwise be the next viewer's first. */
static void pause_stream(struct stream *stream)
{
    ST_SCOPED_LOCK(&stream->sinks_lock);
    stream->resumes = true;
    if (!stream->audio_track)
        return;
    give_with_audio(stream, ST_NO_WAITING);
    st_audio_track_pause(stream->audio_track);
}

static bool run(void *owner, GError **error)
{
    struct stream *stream = owner;

    /* The encoder is made for the first frame that it will be given. */
    pthread_mutex_lock(&stream->lock);
    bool has_frame = stream->waiting.frame != NULL;
    g_autoptr(StConfig) config G_GNUC_UNUSED = st_config_ref(stream->config);
    struct st_encoder_config encoder_config = stream->encoder_config;
    stream->input = stream->pushed;
    g_autoptr(StGpuMemory) gpu G_GNUC_UNUSED =
        has_frame ? st_gpu_memory_ref(stream->input.gpu) : NULL;
    const bool was_idle = stream->was_idle;
    stream->encoder_changed = stream->feed_changed = stream->was_idle = false;
    pthread_mutex_unlock(&stream->lock);

    if (was_idle)
        pause_stream(stream);
    if (!has_frame) {
        st_supervisor_idle(&stream->supervisor);
        return true;
    }
    stream->encoder =
        st_encoder_start(&encoder_config, &stream->input, &stream->supervisor.event,
                         (struct st_encoder_listener){ time_entry, fan_out, stream }, error);
    if (stream->encoder && keep_encoding(stream, error))
        return true;
    return st_fail_in(error, "the encoder has failed: ");
}

static void close_encoder(void *owner)
{
    struct stream *stream = owner;

    g_clear_pointer(&stream->encoder, st_encoder_free);
}

static void free_stream(void *owner)
{
    struct stream *stream = owner;

    pthread_mutex_destroy(&stream->lock);
    pthread_mutex_destroy(&stream->sinks_lock);
    st_in_flight_unref(stream->in_flight);
    st_in_flight_unref(stream->surfaces);
    st_config_unref(stream->config);
    g_free(stream->name);
    g_free(stream);
}

/* Controlling the streams */

struct st_outputs {
    char *state_directory;
    struct st_task_group group;
    struct st_in_flight *in_flight;
    GList *audio_sources; /* the control thread's */

    /* The streams change with both held, so either will do for reading them. */
    pthread_mutex_t control_lock; /* for the whole of a configure or a status */
    pthread_mutex_t push_lock;
    struct stream *streams[ST_MAX_STREAMS];
    int stream_count;
};

/* It has no sinks yet. */
static struct stream *start_stream(struct st_outputs *outputs, const struct st_outputs_setup *setup,
                                   int index)
{
    static const struct st_task_ops ops = { run, close_encoder, free_stream };
    struct stream *stream = g_new0(struct stream, 1);

    stream->in_flight = st_in_flight_new(ST_IN_FLIGHT_PER_ENCODER, outputs->in_flight);
    stream->surfaces = st_in_flight_new(ST_SURFACES_PER_ENCODER, NULL);
    stream->name = g_strdup(setup->config->streams[index].name);
    stream->config = st_config_ref(setup->config);
    stream->encoder_config = setup->encoders[index];
    stream->configured = st_outputs_setup_input(setup, index);
    pthread_mutex_init(&stream->sinks_lock, NULL);
    pthread_mutex_init(&stream->lock, NULL);
    st_supervisor_start(&stream->supervisor, &ops, stream, &outputs->group,
                        *ST_STREAM(stream->name));
    return stream;
}

/* The video frames that the old one holds go out first, since later ones depend on them. */
static void replace_audio_track(struct stream *stream, struct st_audio_track *audio_track)
{
    pthread_mutex_lock(&stream->sinks_lock);
    struct st_audio_track *old = stream->audio_track;
    if (old)
        give_with_audio(stream, ST_NO_WAITING);
    stream->audio_track = audio_track;
    pthread_mutex_unlock(&stream->sinks_lock);
    st_audio_track_free(old);
}

/* Stops the sinks that @wanted, which may be NULL, lacks, and moves the rest to their places. */
static void prune_sinks(struct stream *stream, const struct st_stream_config *wanted,
                        int64_t deadline_ns)
{
    struct st_sink *spare[ST_MAX_SINKS], *kept[ST_MAX_SINKS] = { 0 };

    memcpy(spare, stream->sinks, sizeof(spare));
    for (int i = 0; wanted && i < wanted->sink_count; i++)
        for (int j = 0; j < ST_MAX_SINKS && !kept[i]; j++)
            if (spare[j] && st_sink_matches(spare[j], wanted, &wanted->sinks[i]))
                kept[i] = g_steal_pointer(&spare[j]);

    pthread_mutex_lock(&stream->sinks_lock);
    pthread_mutex_lock(&stream->lock);
    memcpy(stream->sinks, kept, sizeof(kept));
    pthread_mutex_unlock(&stream->lock);
    pthread_mutex_unlock(&stream->sinks_lock);

    for (int i = 0; i < ST_MAX_SINKS; i++)
        if (spare[i])
            st_sink_stop(spare[i], deadline_ns);
}

/* After pruning. Starts the sinks that are missing, and restarts the encoder if it must. */
static void configure_stream(struct st_outputs *outputs, struct stream *stream,
                             const struct st_outputs_setup *setup, int index)
{
    struct st_config *config = setup->config;
    const struct st_encoder_config *encoder_config = &setup->encoders[index];
    const struct st_stream_config *wanted = encoder_config->stream;
    const struct st_raw_video input = st_outputs_setup_input(setup, index);

    pthread_mutex_lock(&stream->lock);
    g_autoptr(StConfig) previous G_GNUC_UNUSED = stream->config;
    stream->feed_changed |= !same_geometry(&stream->configured, &input);
    stream->encoder_changed |= !st_encoder_config_equal(&stream->encoder_config, encoder_config);
    if (stream->encoder_config.takes_surfaces != encoder_config->takes_surfaces)
        g_clear_pointer(&stream->waiting.frame, st_frame_unref);
    stream->encoder_config = *encoder_config;
    stream->configured = input;
    stream->config = st_config_ref(config);
    pthread_mutex_unlock(&stream->lock);

    pthread_mutex_lock(&stream->sinks_lock);
    stream->sinks_take_surfaces = encoder_config->takes_surfaces && wanted->codec == ST_CODEC_RAW;
    pthread_mutex_unlock(&stream->sinks_lock);

    if (!wanted->audio.kind)
        replace_audio_track(stream, NULL);
    else if (!stream->audio_track ||
             !st_audio_track_matches(stream->audio_track, config, &wanted->audio))
        replace_audio_track(stream, st_audio_track_new(&outputs->audio_sources, config,
                                                       &wanted->audio, &outputs->group));

    for (int i = 0; i < wanted->sink_count; i++)
        if (!stream->sinks[i]) {
            struct st_sink *sink = st_sink_start(config, wanted, &wanted->sinks[i],
                                                 outputs->state_directory, &outputs->group);

            ST_SCOPED_LOCK(&stream->sinks_lock);
            ST_SCOPED_LOCK(&stream->lock);
            stream->sinks[i] = sink;
        }
}

/* The stream's own clock at the time of the rig's @tick. Its frames are evenly spaced, whether or
 * not its rate divides the rig's, and each shows the first tick that is not before it. So a
 * timestamp is less than one of the rig's periods early. With the stream's lock held. */
static struct st_tick own_tick(const struct stream *stream, struct st_tick tick)
{
    const struct st_rate fps = stream->encoder_config.stream->fps;
    const int64_t rounding_ns = ST_MS / 100, elapsed_ns = st_rate_time_ns(tick.fps, tick.number);

    /* During a reload, the rig's rate may still be the old one. */
    if (st_rate_hertz(fps) >= st_rate_hertz(tick.fps))
        return tick;

    const int64_t number =
        (int64_t)((double)(elapsed_ns + rounding_ns) / ST_SECOND * st_rate_hertz(fps));
    return (struct st_tick){ fps, tick.time_ns - elapsed_ns + st_rate_time_ns(fps, number),
                             number };
}

/* With the stream's lock held. */
static bool has_audience(const struct stream *stream)
{
    for (int i = 0; i < ST_MAX_SINKS; i++)
        if (stream->sinks[i] && st_sink_has_audience(stream->sinks[i]))
            return true;
    return false;
}

static bool wants(struct stream *stream, struct st_tick tick)
{
    g_autoptr(StFrame) unwanted G_GNUC_UNUSED = NULL; /* dropped after the lock */

    ST_SCOPED_LOCK(&stream->lock);
    const bool idle = stream->encoder_config.stream->view && !has_audience(stream);
    const struct st_tick own = own_tick(stream, tick);

    if (idle && !stream->idle) {
        unwanted = g_steal_pointer(&stream->waiting.frame);
        stream->was_idle = true;
        st_event_signal(&stream->supervisor.event);
    }
    stream->idle = idle;
    return !idle && (st_rate_equal(own.fps, tick.fps) ||
                     own.time_ns - stream->pts_ns > st_rate_time_ns(own.fps, 1) / 2);
}

static void push_to_stream(struct stream *stream, const struct st_feed_frame *picture)
{
    const struct st_layout *layout = &st_frame_image(picture->frame)->layout;
    struct st_size size = { layout->width, layout->height };
    struct st_gpu_memory *gpu = st_gpu_frame_memory(picture->frame);

    pthread_mutex_lock(&stream->lock);
    if (stream->encoder_config.takes_surfaces != (gpu != NULL)) {
        pthread_mutex_unlock(&stream->lock);
        return;
    }
    struct st_frame *overtaken = stream->waiting.frame;
    const struct st_tick own = own_tick(stream, picture->tick);
    stream->waiting = *picture;
    stream->waiting.tick = own;
    stream->pushed = (struct st_raw_video){ layout->format,  size, picture->colour, own.fps,
                                            picture->bounds, gpu };
    stream->pushed_ns = st_now_ns();
    stream->pts_ns = own.time_ns;
    st_frame_ref(picture->frame);
    stream->drops += overtaken != NULL;
    pthread_mutex_unlock(&stream->lock);

    __atomic_store_n(&stream->loop_ns, picture->loop_ns, __ATOMIC_RELAXED);
    st_event_signal(&stream->supervisor.event);
    st_frame_unref(overtaken);
}

static void get_status(struct stream *stream, struct st_stream_status *status)
{
    status->health = st_supervisor_health(&stream->supervisor);
    g_strlcpy(status->name, stream->name, sizeof(status->name));
    g_strlcpy(status->encoder, st_encoder_config_name(&stream->encoder_config),
              sizeof(status->encoder));
    g_strlcpy(status->view, stream->encoder_config.stream->view ?: "", sizeof(status->view));
    status->rate = stream->encoder_config.stream->fps;

    pthread_mutex_lock(&stream->lock);
    struct st_latency handover = stream->handover, encoding = stream->encode;
    struct st_latency camera_to_encoder = stream->camera_to_encoder;
    status->idle = stream->idle;
    status->size = st_stream_size(stream->encoder_config.stream,
                                  stream->idle ? stream->configured.size : stream->pushed.size);
    status->memory = stream->memory;
    status->copies = stream->copies;
    status->frames = stream->frames;
    status->drops = stream->drops;
    pthread_mutex_unlock(&stream->lock);
    /* Its encoder has passed a trial, and there is nothing more to wait for. */
    if (status->idle && status->health.state == ST_OUTPUT_STARTING)
        status->health.state = ST_OUTPUT_RUNNING;
    status->handover = st_latency_summarise(&handover);
    status->encode = st_latency_summarise(&encoding);
    status->camera_to_encoder = st_latency_summarise(&camera_to_encoder);

    pthread_mutex_lock(&stream->sinks_lock);
    status->audio.present = false;
    if (stream->audio_track)
        st_audio_track_status(stream->audio_track, &status->audio);
    pthread_mutex_unlock(&stream->sinks_lock);

    status->sink_count = stream->encoder_config.stream->sink_count;
    for (int i = 0; i < status->sink_count; i++)
        st_sink_status(stream->sinks[i], &status->sinks[i]);
    if (stream->encoder_config.stream->codec == ST_CODEC_RAW)
        st_copies_add(&status->copies, status->sinks[0].copies);
}

/* It frees itself. */
static void stop_stream(struct stream *stream, int64_t deadline_ns)
{
    /* Not left to the stream's thread, which a stuck encoder may be holding. */
    replace_audio_track(stream, NULL);
    prune_sinks(stream, NULL, deadline_ns);
    pthread_mutex_lock(&stream->lock);
    g_clear_pointer(&stream->waiting.frame, st_frame_unref);
    pthread_mutex_unlock(&stream->lock);

    st_supervisor_stop(&stream->supervisor, deadline_ns);
}

struct st_outputs *st_outputs_new(const char *state_directory)
{
    struct st_outputs *outputs = g_new0(struct st_outputs, 1);

    outputs->state_directory = g_strdup(state_directory);
    outputs->in_flight = st_in_flight_new(0, NULL);
    st_task_group_init(&outputs->group);
    pthread_mutex_init(&outputs->control_lock, NULL);
    pthread_mutex_init(&outputs->push_lock, NULL);
    return outputs;
}

static struct stream *take_named(struct stream *streams[], int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (streams[i] && strcmp(streams[i]->name, name) == 0)
            return g_steal_pointer(&streams[i]);
    return NULL;
}

void st_outputs_configure(struct st_outputs *outputs, const struct st_outputs_setup *setup)
{
    struct st_config *config = setup->config;
    struct stream *spare[ST_MAX_STREAMS], *streams[ST_MAX_STREAMS] = { 0 };
    int64_t deadline_ns = st_now_ns() + FINISH_NS;

    ST_SCOPED_LOCK(&outputs->control_lock);
    int spare_count = outputs->stream_count;
    memcpy(spare, outputs->streams, sizeof(spare));

    /* All that goes is stopped before any sink starts, which may want the same port or file. */
    for (int i = 0; i < config->stream_count; i++) {
        streams[i] = take_named(spare, spare_count, config->streams[i].name);
        if (streams[i])
            prune_sinks(streams[i], &config->streams[i], deadline_ns);
        else
            streams[i] = start_stream(outputs, setup, i);
    }
    for (int i = 0; i < spare_count; i++)
        if (spare[i])
            prune_sinks(spare[i], NULL, deadline_ns);
    for (int i = 0; i < config->stream_count; i++)
        configure_stream(outputs, streams[i], setup, i);

    /* One limit for all, so that frames stuck in a stopped encoder still count. */
    st_in_flight_set_limit(outputs->in_flight, setup->host_streams * ST_IN_FLIGHT_PER_ENCODER);

    pthread_mutex_lock(&outputs->push_lock);
    memcpy(outputs->streams, streams, sizeof(streams));
    outputs->stream_count = config->stream_count;
    pthread_mutex_unlock(&outputs->push_lock);

    for (int i = 0; i < spare_count; i++)
        if (spare[i])
            stop_stream(spare[i], deadline_ns);
}

/* With the push lock held. */
static struct stream *find_stream(const struct st_outputs *outputs, const char *name)
{
    for (int i = 0; i < outputs->stream_count; i++)
        if (strcmp(outputs->streams[i]->name, name) == 0)
            return outputs->streams[i];
    return NULL;
}

bool st_outputs_wants(struct st_outputs *outputs, const char *name, struct st_tick tick)
{
    ST_SCOPED_LOCK(&outputs->push_lock);
    struct stream *stream = find_stream(outputs, name);

    return stream && wants(stream, tick);
}

void st_outputs_push(struct st_outputs *outputs, const char *name,
                     const struct st_feed_frame *picture)
{
    ST_SCOPED_LOCK(&outputs->push_lock);
    struct stream *stream = find_stream(outputs, name);

    if (stream)
        push_to_stream(stream, picture);
}

bool st_outputs_stop(struct st_outputs *outputs, int64_t deadline_ns)
{
    /* A sink that cannot finish is cut off in time to be taken down in good order. */
    int64_t now_ns = st_now_ns();
    int64_t finish_ns = now_ns + (deadline_ns - now_ns) * 2 / 3;

    for (int i = 0; i < outputs->stream_count; i++)
        stop_stream(outputs->streams[i], finish_ns);
    outputs->stream_count = 0;
    if (!st_task_group_wait(&outputs->group, deadline_ns))
        return false;

    pthread_mutex_destroy(&outputs->push_lock);
    pthread_mutex_destroy(&outputs->control_lock);
    st_task_group_clear(&outputs->group);
    st_in_flight_unref(outputs->in_flight);
    g_free(outputs->state_directory);
    g_free(outputs);
    return true;
}

int st_outputs_status(struct st_outputs *outputs, struct st_stream_status streams[ST_MAX_STREAMS])
{
    st_task_group_retry(&outputs->group);
    ST_SCOPED_LOCK(&outputs->control_lock);
    for (int i = 0; i < outputs->stream_count; i++)
        get_status(outputs->streams[i], &streams[i]);
    return outputs->stream_count;
}
