#include "media/sink/sink.h"

#include <netdb.h>
#include <string.h>

/* How long a new sink waits for those that it replaces to give up their ports and files. */
#define HANDOVER_NS (500 * ST_MS)

/* A pipeline swallows its first few packets even if there is nobody at the other end. */
#define MIN_RUNNING_PACKETS 4

static const struct st_sink_driver *const drivers[] = {
    [ST_SINK_SERVE_RTSP] = &st_rtsp_server_driver,
    [ST_SINK_SERVE_SRT] = &st_network_drivers[ST_SINK_SERVE_SRT],
    [ST_SINK_RTSP] = &st_network_drivers[ST_SINK_RTSP],
    [ST_SINK_SRT] = &st_network_drivers[ST_SINK_SRT],
    [ST_SINK_RTMP] = &st_network_drivers[ST_SINK_RTMP],
    [ST_SINK_RTP] = &st_network_drivers[ST_SINK_RTP],
    [ST_SINK_UDP] = &st_network_drivers[ST_SINK_UDP],
    [ST_SINK_HLS] = &st_hls_driver,
    [ST_SINK_RECORD] = &st_record_driver,
    [ST_SINK_PIPELINE] = &st_pipeline_driver,
};

struct st_sink {
    struct st_supervisor supervisor;
    struct st_config *config;
    struct st_sink_connection *connection;
    const struct st_sink_driver *driver;

    /* The sink's own thread. */
    struct st_packet *next;      /* out of the queue, not yet written; or NULL */
    GstCaps *caps;               /* of what the connection has been given */
    int64_t idle_ns;             /* of the last packet */
    uint64_t written;            /* to this connection */
    struct st_task_group *group; /* until it has waited for those that it replaces */

    pthread_mutex_t lock; /* guards the rest */
    struct st_packet_queue queue;
    int64_t call_since_ns; /* when the driver call in progress began, or 0 */
    uint64_t frames, bytes;
    struct st_copies copies;
    struct st_latency latency;
};

bool st_sink_check(const struct st_stream_config *stream, const struct st_sink_config *sink,
                   struct st_gpu_memory *gpu, GError **error)
{
    g_autoptr(StAppPipeline) app = st_app_pipeline_new(NULL);

    drivers[sink->kind]->build(&(struct st_sink_connection){ stream, sink, .gpu = gpu }, app);
    return st_app_pipeline_check(app, error);
}

/* The sink's thread */

bool st_sink_start_pipeline(struct st_sink_connection *connection, GError **error)
{
    const struct st_sink_driver *driver = drivers[connection->sink->kind];

    connection->app = st_app_pipeline_new(connection->event);
    driver->build(connection, connection->app);
    if (!st_app_pipeline_check(connection->app, error) ||
        (driver->prepare && !driver->prepare(connection, error)))
        return false;
    if (driver->own_pipelines)
        g_clear_pointer(&connection->app, st_app_pipeline_free);
    return !connection->app || st_app_pipeline_start(connection->app, ST_SINK_TIMEOUT_NS, error);
}

/* Lets st_sink_push() notice a driver call that never returns, as on a dead network disk. */
static void note_call(struct st_sink *sink, int64_t since_ns)
{
    ST_SCOPED_LOCK(&sink->lock);
    sink->call_since_ns = since_ns;
}

/* The first address of @host as text, IPv4 for choice. May block. */
static char *resolve(const char *host, GError **error)
{
    struct addrinfo *found;
    char text[NI_MAXHOST];
    int status = getaddrinfo(host, NULL, &(struct addrinfo){ .ai_socktype = SOCK_DGRAM }, &found);

    if (status == 0) {
        const struct addrinfo *best = found;

        for (const struct addrinfo *each = found->ai_next; each; each = each->ai_next)
            if (each->ai_family == AF_INET && best->ai_family != AF_INET)
                best = each;
        status = getnameinfo(best->ai_addr, best->ai_addrlen, text, sizeof(text), NULL, 0,
                             NI_NUMERICHOST);
        freeaddrinfo(found);
    }
    if (status == 0)
        return g_strdup(text);
    return st_fail_null(error, "cannot find the host %s: %s", host, gai_strerror(status));
}

static bool open_connection(struct st_sink *sink, GError **error)
{
    struct st_sink_connection *connection = sink->connection;

    if (sink->next) {
        connection->first_pts_ns = sink->next->pts_ns;
        connection->bounds = sink->next->bounds;
        connection->gpu = st_gpu_memory_ref(sink->next->gpu);
    }
    note_call(sink, st_now_ns());
    if (sink->driver->resolves)
        connection->address = resolve(connection->sink->uri.host, error);
    bool opened = !*error && st_sink_start_pipeline(connection, error);
    note_call(sink, 0);
    return opened;
}

static bool fetch_next(struct st_sink *sink)
{
    ST_SCOPED_LOCK(&sink->lock);
    if (!sink->next)
        sink->next = st_packet_queue_pop(&sink->queue, st_now_ns());
    return sink->next != NULL;
}

static bool write_next(struct st_sink *sink, GError **error)
{
    struct st_sink_connection *connection = sink->connection;
    g_autoptr(StPacket) packet = g_steal_pointer(&sink->next);
    int64_t now_ns = st_now_ns();

    /* A muxer keeps the last of what it was given before the stream went idle, and the next viewer
     * gets that first. So its time stands still meanwhile, or that viewer would begin with a jump.
     */
    if (connection->app && sink->written)
        st_app_pipeline_skip(connection->app, packet->idle_ns - sink->idle_ns);
    sink->idle_ns = packet->idle_ns;

    gst_caps_replace(&sink->caps, packet->caps);
    note_call(sink, now_ns);
    bool written =
        (!sink->driver->on_packet || sink->driver->on_packet(connection, packet, error)) &&
        (!connection->app || st_app_pipeline_write(connection->app, packet, false) ||
         st_fail(error, "the pipeline holds on to its frames; give its queues a limit"));
    note_call(sink, 0);
    if (!written)
        return false;

    sink->written++;
    ST_SCOPED_LOCK(&sink->lock);
    if (connection->app)
        sink->copies = connection->app->copies;
    sink->frames++;
    sink->bytes += st_packet_size(packet);
    st_latency_add(&sink->latency, now_ns - packet->queued_ns);
    return true;
}

static enum st_flow poll_connection(struct st_sink *sink, GError **error)
{
    struct st_app_pipeline *app = sink->connection->app;
    enum st_flow flow = app ? st_app_pipeline_poll(app, st_now_ns(), error) : ST_FLOW_READY;

    if (flow == ST_FLOW_FAILED && sink->driver->error_prefix)
        g_prefix_error(error, "%s: ", sink->driver->error_prefix);
    if (flow == ST_FLOW_READY && (sink->driver->listens || sink->written >= MIN_RUNNING_PACKETS))
        st_supervisor_report_running(&sink->supervisor);
    return flow;
}

/* Muxers and receivers cannot follow a change of size or rate. */
static bool needs_new_connection(const struct st_sink *sink)
{
    return sink->caps && !sink->driver->own_pipelines && sink->next->key &&
           (!gst_caps_is_equal(sink->caps, sink->next->caps) ||
            sink->connection->gpu != sink->next->gpu ||
            (sink->driver->spherical &&
             !st_projection_bounds_equal(&sink->connection->bounds, &sink->next->bounds)));
}

static bool finish(struct st_sink *sink, int64_t deadline_ns, GError **error)
{
    if (!sink->driver->needs_eos || !sink->written)
        return true;
    return st_app_pipeline_finish(sink->connection->app, deadline_ns, error);
}

static bool run(void *owner, GError **error)
{
    struct st_sink *sink = owner;

    if (sink->group)
        st_task_group_wait(g_steal_pointer(&sink->group), st_now_ns() + HANDOVER_NS);

    if (!sink->next) {
        ST_SCOPED_LOCK(&sink->lock);
        st_packet_queue_restart(&sink->queue);
    }
    if (sink->driver->listens && !st_supervisor_deadline(&sink->supervisor) &&
        !open_connection(sink, error))
        return false;

    for (;;) {
        int64_t deadline_ns = st_supervisor_deadline(&sink->supervisor);
        if (deadline_ns && (!sink->driver->needs_eos || st_now_ns() >= deadline_ns))
            return finish(sink, deadline_ns, error);

        enum st_flow flow = poll_connection(sink, error);
        if (flow == ST_FLOW_FAILED)
            return false;

        if (flow == ST_FLOW_READY && fetch_next(sink)) {
            if (needs_new_connection(sink)) {
                bool finished = finish(sink, st_now_ns() + ST_SINK_TIMEOUT_NS, error);

                /* It still counts as running, and would for ever if it stuck while it closed. */
                note_call(sink, finished ? st_now_ns() : 0);
                return finished;
            }
            bool is_open = sink->driver->listens || sink->connection->app;
            if ((!is_open && !open_connection(sink, error)) || !write_next(sink, error)) {
                g_clear_pointer(&sink->next, st_packet_free);
                return false;
            }
        } else if (flow == ST_FLOW_READY && deadline_ns) {
            return finish(sink, deadline_ns, error);
        } else {
            st_supervisor_idle(&sink->supervisor);
        }
    }
}

static void close_connection(void *owner)
{
    struct st_sink *sink = owner;

    if (sink->driver->before_stop && sink->connection->app && sink->connection->app->written)
        sink->driver->before_stop(sink->connection);
    g_clear_pointer(&sink->connection->app, st_app_pipeline_free);
    if (sink->driver->close)
        sink->driver->close(sink->connection);
    __atomic_store_n(&sink->connection->viewers, 0, __ATOMIC_RELAXED);
    g_clear_pointer(&sink->connection->address, g_free);
    g_clear_pointer(&sink->connection->gpu, st_gpu_memory_unref);
    note_call(sink, 0);
    gst_caps_replace(&sink->caps, NULL);
    sink->written = 0;
}

static void free_sink(void *owner)
{
    struct st_sink *sink = owner;

    st_packet_free(sink->next);
    st_packet_queue_clear(&sink->queue);
    pthread_mutex_destroy(&sink->lock);
    st_config_unref(sink->config);
    g_free(sink->connection);
    g_free(sink);
}

/* Other threads */

struct st_sink *st_sink_start(struct st_config *config, const struct st_stream_config *stream,
                              const struct st_sink_config *sink_config, const char *state_directory,
                              struct st_task_group *group)
{
    static const struct st_task_ops ops = { run, close_connection, free_sink };
    struct st_sink *sink = g_new0(struct st_sink, 1);

    sink->config = st_config_ref(config);
    sink->group = group;
    sink->driver = drivers[sink_config->kind];
    sink->connection = g_malloc0(MAX(sink->driver->size, sizeof(*sink->connection)));
    *sink->connection = (struct st_sink_connection){ stream, sink_config, state_directory,
                                                     &sink->supervisor.event };
    sink->queue.limits = stream->codec == ST_CODEC_RAW ? ST_QUEUE_NEWEST
                         : sink->driver->records       ? ST_QUEUE_RECORDING
                                                       : ST_QUEUE_LIVE;
    pthread_mutex_init(&sink->lock, NULL);
    st_supervisor_start(&sink->supervisor, &ops, sink, group, *ST_SINK(sink_config->location));
    return sink;
}

bool st_sink_matches(const struct st_sink *sink, const struct st_stream_config *stream,
                     const struct st_sink_config *config)
{
    const struct st_stream_config *own = sink->connection->stream;

    if (config->kind != sink->connection->sink->kind || stream->codec != own->codec ||
        !st_audio_track_equal(&stream->audio, &own->audio) ||
        strcmp(config->location, sink->connection->sink->location) != 0)
        return false;
    if (config->kind == ST_SINK_RECORD)
        return stream->segment_s == own->segment_s && stream->max_disk_mb == own->max_disk_mb &&
               g_strcmp0(stream->zone, own->zone) == 0;
    return config->kind != ST_SINK_HLS || stream->keyframe_s == own->keyframe_s;
}

void st_sink_push(struct st_sink *sink, const struct st_packet *packet)
{
    pthread_mutex_lock(&sink->lock);
    st_packet_queue_push(&sink->queue, packet);
    bool stuck =
        sink->call_since_ns && packet->queued_ns - sink->call_since_ns > ST_SINK_TIMEOUT_NS;
    pthread_mutex_unlock(&sink->lock);

    if (stuck)
        st_supervisor_report_failure(&sink->supervisor, "it does not answer");
    st_event_signal(&sink->supervisor.event);
}

bool st_sink_has_audience(const struct st_sink *sink)
{
    return !sink->driver->listens ||
           __atomic_load_n(&sink->connection->viewers, __ATOMIC_RELAXED) > 0;
}

void st_sink_status(struct st_sink *sink, struct st_sink_status *status)
{
    status->health = st_supervisor_health(&sink->supervisor);
    g_strlcpy(status->location, sink->connection->sink->location, sizeof(status->location));

    pthread_mutex_lock(&sink->lock);
    struct st_latency latency = sink->latency;
    status->frames = sink->frames;
    status->bytes = sink->bytes;
    status->copies = sink->copies;
    status->drops = sink->queue.drops;
    pthread_mutex_unlock(&sink->lock);
    status->viewers = __atomic_load_n(&sink->connection->viewers, __ATOMIC_RELAXED);
    status->queue = st_latency_summarise(&latency);
}

void st_sink_stop(struct st_sink *sink, int64_t deadline_ns)
{
    st_supervisor_stop(&sink->supervisor, deadline_ns);
}
