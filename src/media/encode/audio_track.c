#include "media/encode/audio_track.h"

#include "media/source/uri_source.h"
#include "media/sources.h"
#include "media/timebase.h"

/* Sources. Each has a thread that keeps it connected, and a ring buffer that it fills. */

/* Video waits for its audio while that is at most this late. */
#define MAX_DELAY_NS (ST_MAX_DELAY_NS + 100 * ST_MS)

/* A loop whose start moves by less is still the same one. */
#define LOOP_TOLERANCE_NS (20 * ST_MS)

/* A file that loops by itself is buffered this far ahead, which is the time that it has to reopen.
 * Not every demuxer can loop by a seek. */
#define LEAD_NS (300 * ST_MS)

/* A shorter file is repeated from the ring buffer, since reopening would cost more than playing. */
#define SHORT_LOOP_SAMPLES ST_AUDIO_RATE

/* More than a video encoder holds a frame back. */
#define MIN_RING_NS (10 * ST_SECOND)
#define MAX_CHUNK_SAMPLES ((size_t)10 * ST_AUDIO_RATE)

struct source {
    struct st_supervisor supervisor;
    struct st_config *config;
    const struct st_audio_config *audio;
    GList **open; /* these two are the control thread's */
    int users;
    struct st_audio_decoder decoder;

    pthread_mutex_t lock; /* guards the rest */
    int64_t loop_ns;      /* 0 until the cameras play */
    struct connection {
        struct st_stall_timeout stall;
        struct st_timebase timebase;
        int64_t first;    /* the sample at which a file's own loop begins */
        int64_t repeated; /* samples in that loop, once it has proved short; else 0 */
        int64_t lead_ns;  /* the most that its timestamps have been ahead of their arrival */
        bool catches_up;  /* it is live, with timestamps of its own: that lead is taken off */
    } connection;
    struct st_audio_ring ring;
};

static bool loops_by_itself(const struct st_audio_config *audio)
{
    return audio->kind == ST_AUDIO_FILE && !audio->follows_cameras;
}

/* A streaming thread. */
static void store(struct source *source, int64_t timestamp_ns, const GstMapInfo *map)
{
    struct connection *connection = &source->connection;
    int count = (int)MIN(map->size / sizeof(struct st_audio_sample), MAX_CHUNK_SAMPLES);
    int64_t now_ns = st_now_ns(), length_ns = st_audio_sample_time_ns(count);

    ST_SCOPED_LOCK(&source->lock);
    if (connection->catches_up && timestamp_ns != ST_NO_TIME) {
        connection->lead_ns = MAX(connection->lead_ns, timestamp_ns + length_ns - now_ns);
        timestamp_ns -= connection->lead_ns;
    }

    /* A file that is catching up with the cameras is late, not of another clock. */
    int64_t time_ns = st_timebase_map_audio(&connection->timebase, timestamp_ns, length_ns, now_ns);
    if (source->audio->follows_cameras && timestamp_ns != ST_NO_TIME)
        time_ns = timestamp_ns;
    else if (loops_by_itself(source->audio))
        time_ns = timestamp_ns != ST_NO_TIME
                      ? timestamp_ns + LEAD_NS
                      : st_audio_sample_time_ns(MAX(source->ring.head, connection->first));
    st_audio_ring_write(&source->ring, time_ns, (const void *)map->data, count);
    connection->stall = (struct st_stall_timeout){ now_ns, true };
}

static GstFlowReturn on_sample(GstAppSink *sink, void *data)
{
    struct source *source = data;
    g_autoptr(GstSample) sample = gst_app_sink_pull_sample(sink);
    GstBuffer *buffer = sample ? gst_sample_get_buffer(sample) : NULL;
    GstMapInfo map;

    if (!buffer || !gst_buffer_map(buffer, &map, GST_MAP_READ))
        return GST_FLOW_OK;

    int64_t position_ns = st_source_position_ns(gst_sample_get_segment(sample), buffer);
    store(source, st_source_timestamp_ns(GST_ELEMENT(sink), position_ns), &map);
    gst_buffer_unmap(buffer, &map);
    st_supervisor_report_running(&source->supervisor);
    return GST_FLOW_OK;
}

/* The source's thread */

/* A file that joins a loop in its middle would otherwise be decoded from its start. */
static void join_loop(GstElement *pipeline, int64_t loop_ns)
{
    int64_t position_ns = st_now_ns() - loop_ns;
    bool moved =
        position_ns > ST_SECOND &&
        gst_element_get_state(pipeline, NULL, NULL, ST_SECOND) == GST_STATE_CHANGE_SUCCESS &&
        gst_element_seek_simple(pipeline, GST_FORMAT_TIME,
                                GST_SEEK_FLAG_FLUSH | GST_SEEK_FLAG_ACCURATE, position_ns);

    gst_element_set_base_time(pipeline, loop_ns + (moved ? position_ns : 0));
}

/* Where the last loop ended, unless that is past. */
static void begin_own_loop(struct source *source)
{
    gst_element_get_state(source->decoder.pipeline, NULL, NULL, ST_SECOND);

    pthread_mutex_lock(&source->lock);
    int64_t first = source->connection.first =
        MAX(source->ring.head, st_audio_sample_at(st_now_ns()));
    source->ring.contiguous = first == source->ring.head;
    pthread_mutex_unlock(&source->lock);
    gst_element_set_base_time(source->decoder.pipeline, st_audio_sample_time_ns(first) - LEAD_NS);
}

/* On our clock, not a sound card's. With @loop_ns, the file plays as if it had begun then. */
static bool start(struct source *source, int64_t loop_ns, GError **error)
{
    const struct st_audio_config *audio = source->audio;
    g_autoptr(GstClock) clock = gst_system_clock_obtain();

    if (!st_audio_decoder_open(&source->decoder, audio, on_sample, source, error))
        return false;

    GstElement *pipeline = source->decoder.pipeline;
    gst_pipeline_use_clock(GST_PIPELINE(pipeline), clock);
    if (audio->kind == ST_AUDIO_FILE)
        gst_element_set_start_time(pipeline, GST_CLOCK_TIME_NONE);

    /* A live source keeps its own pace. If either change fails, the bus says why. */
    GstStateChangeReturn paused = gst_element_set_state(pipeline, GST_STATE_PAUSED);
    g_object_set(source->decoder.sink, "sync", paused != GST_STATE_CHANGE_NO_PREROLL, NULL);
    if (paused == GST_STATE_CHANGE_FAILURE)
        return true;
    if (loop_ns)
        join_loop(pipeline, loop_ns);
    else if (loops_by_itself(audio))
        begin_own_loop(source);
    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    return true;
}

/* Playing a live stream by its timestamps would keep for ever any backlog that it began with.
 * RTSP's are on our clock already. */
static void catch_up_if_live(struct source *source, int64_t started_ns)
{
    struct st_uri_source *uri = st_uri_source_of(GST_BIN(source->decoder.pipeline));

    if (!uri || st_uri_source_content(uri) != ST_URI_LIVE || st_uri_source_rtsp_streams(uri) > 0)
        return;
    g_object_set(source->decoder.sink, "ts-offset", -st_uri_max_lead_ns(st_now_ns() - started_ns),
                 NULL);
    ST_SCOPED_LOCK(&source->lock);
    source->connection.catches_up = true;
}

/* Whether the connection is to stay. If not, and there is no @error, it is reopened at once. */
static bool check_connection(struct source *source, int64_t loop_ns, GError **error)
{
    ST_SCOPED_LOCK(&source->lock);
    struct connection *connection = &source->connection;
    bool delivered = connection->stall.delivered, follows = source->audio->follows_cameras;

    if (connection->repeated)
        return true;
    if (source->decoder.failure)
        return st_fail(error, "%s", source->decoder.failure);
    if (follows && ABS(source->loop_ns - loop_ns) > LOOP_TOLERANCE_NS)
        return false;
    if (!source->decoder.ended)
        return st_now_ns() <= st_stall_timeout_restart_ns(connection->stall, 0) ||
               st_fail(error, delivered ? "its audio has stopped" : "it gives no audio");
    if (follows)
        return true;
    if (!delivered || source->audio->kind != ST_AUDIO_FILE)
        return st_fail(error, delivered ? "it has ended" : "it holds no audio");

    int64_t length = source->ring.head - connection->first;
    connection->repeated = length > 0 && length < SHORT_LOOP_SAMPLES ? length : 0;
    return connection->repeated > 0;
}

static bool run(void *owner, GError **error)
{
    struct source *source = owner;
    int64_t started_ns = st_now_ns();

    pthread_mutex_lock(&source->lock);
    int64_t loop_ns = source->loop_ns;
    source->connection.stall.heard_ns = started_ns;
    source->ring.contiguous = false;
    /* A file that is starting again is as good as flowing. */
    if (source->audio->kind == ST_AUDIO_FILE)
        source->connection.timebase.heard_ns = started_ns;
    pthread_mutex_unlock(&source->lock);

    if (source->audio->follows_cameras && !loop_ns) {
        st_supervisor_idle(&source->supervisor);
        return true;
    }
    if (!start(source, loop_ns, error))
        return false;
    while (!st_supervisor_deadline(&source->supervisor)) {
        st_supervisor_idle(&source->supervisor);
        catch_up_if_live(source, started_ns);
        if (!check_connection(source, loop_ns, error))
            break;
    }
    return !*error;
}

static void disconnect(void *owner)
{
    struct source *source = owner;

    st_audio_decoder_close(&source->decoder);
    ST_SCOPED_LOCK(&source->lock);
    source->connection = (struct connection){ 0 };
}

static void free_source(void *owner)
{
    struct source *source = owner;

    pthread_mutex_destroy(&source->lock);
    g_free(source->ring.samples);
    st_config_unref(source->config);
    g_free(source);
}

int64_t st_audio_max_wait_ns(const struct st_config *config)
{
    int64_t delay_ns = 0;

    for (int i = 0; i < config->rig.camera_count; i++)
        if (st_source_is_rtsp(&config->inputs[i].source))
            delay_ns = MAX(delay_ns, st_sender_max_delay_ns(config->inputs[i].clock));
    return MIN_RING_NS + st_config_offset_spread_ns(config) + delay_ns;
}

/* Control thread. The source of @audio from the list @open, or else started and added to it. */
static struct source *open_source(GList **open, struct st_config *config,
                                  const struct st_audio_config *audio, struct st_task_group *group)
{
    static const struct st_task_ops ops = { run, disconnect, free_source };

    for (const GList *link = *open; link; link = link->next) {
        struct source *shared = link->data;

        if (st_audio_source_equal(shared->audio, audio)) {
            ST_SCOPED_LOCK(&shared->lock);
            st_audio_ring_reserve(&shared->ring, st_audio_max_wait_ns(config));
            shared->users++;
            return shared;
        }
    }

    struct source *source = g_new(struct source, 1);
    *source = (struct source){
        .config = st_config_ref(config),
        .audio = audio,
        .open = open,
        .users = 1,
        .decoder = { &source->lock, &source->supervisor.event },
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    st_audio_ring_reserve(&source->ring, st_audio_max_wait_ns(config));
    *open = g_list_prepend(*open, source);
    st_supervisor_start(&source->supervisor, &ops, source, group, *ST_AUDIO(audio->location));
    return source;
}

/* Tracks */

/* After a longer gap in the video, the audio of that time is left out too. */
#define MAX_GAP_NS (4 * ST_SECOND)

struct st_audio_track {
    struct st_config *config;
    const struct st_audio_config *audio;
    const struct st_audio_encoder_model *model; /* NULL if none is installed */
    struct source *source;                      /* NULL for plain silence */
    struct st_audio_encoder *encoder;
    GQueue packets;  /* of video that waits for its audio */
    int64_t missing; /* samples that the source did not give in time */
    GError *failure; /* of the encoder, at the last video frame */
    struct st_log_limit failure_log;
};

struct st_audio_track *st_audio_track_new(GList **open, struct st_config *config,
                                          const struct st_audio_config *audio,
                                          struct st_task_group *group)
{
    struct st_audio_track *track = g_new0(struct st_audio_track, 1);

    track->config = st_config_ref(config);
    track->audio = audio;
    track->model = st_audio_encoder_find(audio->codec, NULL);
    if (audio->kind != ST_AUDIO_SILENCE)
        track->source = open_source(open, config, audio, group);
    return track;
}

void st_audio_track_free(struct st_audio_track *track)
{
    if (!track)
        return;
    g_list_free_full(track->packets.head, (GDestroyNotify)st_packet_free);
    st_audio_encoder_free(track->encoder);
    if (track->source && --track->source->users == 0) {
        *track->source->open = g_list_remove(*track->source->open, track->source);
        st_supervisor_stop(&track->source->supervisor, st_now_ns());
    }
    g_clear_error(&track->failure);
    st_config_unref(track->config);
    g_free(track);
}

bool st_audio_track_matches(const struct st_audio_track *track, const struct st_config *config,
                            const struct st_audio_config *audio)
{
    return st_audio_source_equal(track->audio, audio) &&
           st_audio_track_equal(track->audio, audio) &&
           track->audio->bitrate_kbps == audio->bitrate_kbps &&
           track->audio->offset_ns == audio->offset_ns &&
           st_audio_max_wait_ns(track->config) >= st_audio_max_wait_ns(config);
}

void st_audio_track_push(struct st_audio_track *track, const struct st_packet *video,
                         int64_t loop_ns)
{
    struct source *source = track->source;

    g_queue_push_tail(&track->packets, st_packet_copy(video));
    if (!track->audio->follows_cameras)
        return;

    /* Loops only move forward, though one stream may hear of a new one later than another. */
    ST_SCOPED_LOCK(&source->lock);
    if (loop_ns > source->loop_ns) {
        source->loop_ns = loop_ns;
        st_event_signal(&source->supervisor.event);
    }
}

static void start_encoder(struct st_audio_track *track, int64_t time_ns)
{
    if (track->encoder &&
        time_ns - st_audio_sample_time_ns(track->encoder->next_output) > MAX_GAP_NS)
        g_clear_pointer(&track->encoder, st_audio_encoder_free);
    /* Rounded up, since a sink drops what begins before its first video frame. */
    if (!track->encoder)
        track->encoder =
            st_audio_encoder_new(track->audio, st_audio_sample_at(time_ns) + 1, &track->failure);
}

/* From sample @first on. False if some are missing that are still worth waiting for. */
static bool read_chunk(struct st_audio_track *track, int64_t first,
                       struct st_audio_sample chunk[ST_AUDIO_CHUNK], int64_t now_ns)
{
    struct source *source = track->source;
    const struct connection *connection = &source->connection;
    int64_t end = first + ST_AUDIO_CHUNK;

    ST_SCOPED_LOCK(&source->lock);
    if (source->ring.head < end && !source->decoder.failure && !connection->repeated &&
        st_timebase_audio_is_flowing(&connection->timebase, now_ns) &&
        now_ns - st_audio_sample_time_ns(end) < MAX_DELAY_NS)
        return false;
    st_audio_ring_repeat(&source->ring, connection->repeated, end);
    track->missing += st_audio_ring_read(&source->ring, first, chunk, ST_AUDIO_CHUNK);
    return true;
}

/* Until every frame that begins before @end_ns is made. False if it must wait. */
static bool encode(struct st_audio_track *track, int64_t end_ns, int64_t now_ns)
{
    while (!track->failure && st_audio_sample_time_ns(track->encoder->next_output) < end_ns) {
        struct st_audio_sample chunk[ST_AUDIO_CHUNK] = { { 0 } };
        int64_t first = track->encoder->next_input - st_audio_sample_at(track->audio->offset_ns);

        if (track->source && !read_chunk(track, first, chunk, now_ns))
            return false;
        st_audio_encoder_write(track->encoder, chunk, &track->failure);
    }
    return true;
}

/* At least a millisecond on, so that the first video frame always has some audio. */
static int64_t end_of(const struct st_packet *video)
{
    GstClockTime duration = GST_BUFFER_DURATION(video->buffer);

    return video->dts_ns + (duration <= ST_SECOND ? MAX((int64_t)duration, ST_MS) : ST_MS);
}

struct st_packet *st_audio_track_pop(struct st_audio_track *track, int64_t now_ns)
{
    struct st_packet *oldest = g_queue_peek_head(&track->packets);

    if (!oldest)
        return NULL;
    g_clear_error(&track->failure);
    start_encoder(track, oldest->dts_ns);
    if (!encode(track, end_of(oldest), now_ns))
        return NULL;
    if (track->failure) {
        st_log_limited(&track->failure_log, ST_LOG_ERROR, ST_AUDIO(track->audio->location), "%s",
                       track->failure->message);
        g_clear_pointer(&track->encoder, st_audio_encoder_free);
    } else {
        st_audio_encoder_take(track->encoder, end_of(oldest), oldest);
    }
    return g_queue_pop_head(&track->packets);
}

void st_audio_track_pause(struct st_audio_track *track)
{
    g_clear_pointer(&track->encoder, st_audio_encoder_free);
}

void st_audio_track_status(struct st_audio_track *track, struct st_audio_status *status)
{
    *status = (struct st_audio_status){
        .present = true,
        .encoder = track->model ? track->model->factory : "",
        .health = track->source ? st_supervisor_health(&track->source->supervisor)
                                : (struct st_task_health){ ST_OUTPUT_RUNNING },
        .silence_ns = st_audio_sample_time_ns(track->missing),
    };
    g_strlcpy(status->source, track->audio->location, sizeof(status->source));
    if (track->failure) {
        status->health.state = ST_OUTPUT_FAILED;
        g_strlcpy(status->health.error, track->failure->message, sizeof(status->health.error));
    }
}
