/* Sinks on the network: RTP, RTSP and RTMP to a server, and MPEG-TS over UDP and SRT. */
#include "media/sink/sink.h"

#include <string.h>
#include <sys/socket.h>

#include "media/srt.h"

#define NO_CONNECTION "no connection to the server"

GSocket *st_address_listen(const char *address, int port, GSocketType type, GError **error)
{
    g_autoptr(GSocketAddress) endpoint = g_inet_socket_address_new_from_string(address, port);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GSocket) socket = g_socket_new(g_socket_address_get_family(endpoint), type,
                                             G_SOCKET_PROTOCOL_DEFAULT, &cause);
    bool is_stream = type == G_SOCKET_TYPE_STREAM;

    if (socket) {
        g_socket_set_blocking(socket, FALSE);
        g_socket_set_keepalive(socket, is_stream);
        g_socket_set_listen_backlog(socket, SOMAXCONN);

        /* For TCP, reuse only overrides old connections; for UDP it would share the port. */
        if (g_socket_bind(socket, endpoint, is_stream, &cause) &&
            (!is_stream || g_socket_listen(socket, &cause)))
            return g_steal_pointer(&socket);
    }
    return st_fail_null(error, "cannot listen on %s port %d: %s", address, port,
                        cause->code == G_IO_ERROR_ADDRESS_IN_USE ? "the port is in use"
                                                                 : cause->message);
}

/* The start barrier. A relay such as MediaMTX lines tracks up by when their first packets reach it.
 * Each waits in the pipeline while the connection is made; if the backlog behind one then overtook
 * the other, the two would be out of sync for good. */

/* A viewer may have asked for only one of the tracks. */
#define BARRIER_TIMEOUT_NS (300 * ST_MS)

struct barrier {
    struct st_lock lock;
    const GstPad *video;
    int buffers[2]; /* that have reached the audio's pad, and the video's */
    int references; /* atomic */
};

static GstPadProbeReturn wait_at_barrier(GstPad *pad, GstPadProbeInfo *probe G_GNUC_UNUSED,
                                         void *data)
{
    struct barrier *barrier = data;
    int64_t deadline_ns = st_now_ns() + BARRIER_TIMEOUT_NS;

    ST_SCOPED_LOCK(&barrier->lock);
    bool is_video = pad == barrier->video;
    if (++barrier->buffers[is_video] < 2)
        return GST_PAD_PROBE_OK;
    st_lock_broadcast(&barrier->lock);
    while (barrier->buffers[!is_video] < 2 && st_lock_wait(&barrier->lock, deadline_ns))
        continue;
    return GST_PAD_PROBE_REMOVE;
}

static void unref_barrier(void *data)
{
    struct barrier *barrier = data;

    if (__atomic_sub_fetch(&barrier->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    st_lock_clear(&barrier->lock);
    g_free(barrier);
}

void st_rtp_add_start_barrier(GstPad *video, GstPad *audio)
{
    struct barrier *barrier = g_new(struct barrier, 1);

    *barrier = (struct barrier){ .video = video, .references = 2 };
    st_lock_init(&barrier->lock);
    gst_pad_add_probe(video, GST_PAD_PROBE_TYPE_BUFFER, wait_at_barrier, barrier, unref_barrier);
    gst_pad_add_probe(audio, GST_PAD_PROBE_TYPE_BUFFER, wait_at_barrier, barrier, unref_barrier);
}

/* RTP and RTSP */

const char *const st_rtp_video_payloaders[] = {
    [ST_CODEC_H264] = "rtph264pay",
    [ST_CODEC_H265] = "rtph265pay",
    [ST_CODEC_MJPEG] = "rtpjpegpay",
};

const char *const st_rtp_audio_payloaders[] = {
    [ST_AUDIO_AAC] = "rtpmp4gpay",
    [ST_AUDIO_OPUS] = "rtpopuspay",
};

void st_rtp_require(const struct st_sink_connection *connection, struct st_app_pipeline *app)
{
    const struct st_stream_config *stream = connection->stream;

    st_app_pipeline_require(app, st_rtp_video_payloaders[stream->codec]);
    if (stream->audio.kind)
        st_app_pipeline_require(app, st_rtp_audio_payloaders[stream->audio.codec]);
    st_app_pipeline_require(app, "rtpbin");
    st_app_pipeline_require(app, "udpsink");
    st_app_pipeline_require(app, "udpsrc");
}

/* Given a name that it cannot find, udpsink would send to nobody and not say so. */
static void add_udpsink(const struct st_sink_connection *connection, struct st_app_pipeline *app)
{
    st_app_pipeline_add(app, "udpsink", "auto-multicast=false");
    st_app_pipeline_set(app, "host", connection->address);
    st_app_pipeline_tune(app, "port=%d", connection->sink->uri.port);
    app->warnings_are_fatal = true;
}

/* Without audio: lacking RTCP, a receiver could not bring a second port into sync. */
static void build_rtp(const struct st_sink_connection *connection, struct st_app_pipeline *app)
{
    st_app_pipeline_add(app, st_rtp_video_payloaders[connection->stream->codec], NULL);
    add_udpsink(connection, app);
}

static void build_rtsp(const struct st_sink_connection *connection, struct st_app_pipeline *app)
{
    st_rtp_require(connection, app);
    st_app_pipeline_add(app, "rtspclientsink", "latency=0 rtx-time=0");

    /* Its own way to reconnect closes the socket under the thread that is writing to it. */
    st_app_pipeline_tune(app, "udp-reconnect=false");
    /* Closing waits this long, in microseconds, for a server that has stopped answering. */
    st_app_pipeline_tune(app, "tcp-timeout=%d", (int)(ST_SINK_TIMEOUT_NS / 1000));
    st_app_pipeline_set(app, "location", connection->sink->location);
    /* Over UDP, a server that has gone away would not be missed. */
    bool secure = g_str_has_prefix(connection->sink->location, "rtsps:");
    st_app_pipeline_set(app, "protocols", secure ? "tcp+tls" : "tcp");
    st_app_pipeline_join_audio(app, app->tail, &connection->stream->audio);
    if (app->tail && app->audio)
        st_rtp_add_start_barrier(app->tail->sinkpads->data, app->tail->sinkpads->next->data);
}

/* RTMP */

#define RTMP_PORT 1935
#define RTMPS_PORT 443

#define RTMP_CONNECT_WAIT_NS ST_SECOND
#define RTMP_CONNECT_POLL_US 10000

/* A path of one part is an application, which rtmp2sink refuses in a URI. It has no stream key,
 * unless one follows its query, as in /live2?backup=1/KEY. */
static void set_rtmp_application(struct st_app_pipeline *app, const struct st_sink_config *sink)
{
    const char *query = strchr(sink->location, '?'), *slash = query ? strrchr(query, '/') : NULL;
    g_autofree char *options = slash ? g_strndup(query, (size_t)(slash - query)) : g_strdup(query);
    g_autofree char *application = g_strconcat(sink->uri.path + 1, options, NULL);
    bool secure = g_str_has_prefix(sink->location, "rtmps:");

    st_app_pipeline_set(app, "scheme", secure ? "rtmps" : "rtmp");
    st_app_pipeline_set(app, "host", sink->uri.host);
    st_app_pipeline_tune(app, "port=%d",
                         sink->uri.port ? sink->uri.port
                         : secure       ? RTMPS_PORT
                                        : RTMP_PORT);
    st_app_pipeline_set(app, "username", sink->uri.user);
    st_app_pipeline_set(app, "password", sink->uri.password);
    st_app_pipeline_set(app, "application", application);
    st_app_pipeline_set(app, "stream", slash ? slash + 1 : "");
}

static void build_rtmp(const struct st_sink_connection *connection, struct st_app_pipeline *app)
{
    const struct st_sink_config *sink = connection->sink;
    bool has_rtmp2 = st_element_require("rtmp2sink", NULL);

    st_app_pipeline_add_parser(app, ST_CODEC_H264);
    st_app_pipeline_add(app, "flvmux", "streamable=true");
    st_app_pipeline_join_audio(app, app->tail, &connection->stream->audio);
    st_app_pipeline_add(app, has_rtmp2 ? "rtmp2sink" : "rtmpsink", NULL);
    if (!has_rtmp2 || strchr(sink->uri.path + 1, '/'))
        st_app_pipeline_set(app, "location", sink->location);
    else
        set_rtmp_application(app, sink);
}

static bool is_rtmp2_connecting(struct st_app_pipeline *app)
{
    GstStructure *statistics = NULL;
    guint64 bytes = 0; /* none are counted until it publishes */

    g_object_get(app->tail, "stats", &statistics, NULL);
    gst_structure_get_uint64(statistics, "out-bytes-total", &bytes);
    gst_structure_free(statistics);

    ST_SCOPED_LOCK(&app->lock);
    return bytes == 0 && !app->failure;
}

/* Stopped while it awaits the answer to a command, rtmp2sink 1.22 keeps its socket and its main
 * context for ever, and the server keeps a publisher. So it may first connect, or fail by itself.
 */
static void let_rtmp_connect(struct st_sink_connection *connection)
{
    const int64_t deadline_ns = st_now_ns() + RTMP_CONNECT_WAIT_NS;

    if (strcmp(st_element_factory_name(connection->app->tail), "rtmp2sink") != 0)
        return;
    while (is_rtmp2_connecting(connection->app) && st_now_ns() < deadline_ns)
        g_usleep(RTMP_CONNECT_POLL_US);
}

/* MPEG-TS, over UDP and SRT */

static void build_ts(const struct st_sink_connection *connection, struct st_app_pipeline *app)
{
    /* Seven of its packets fill a datagram. */
    st_app_pipeline_add(app, "mpegtsmux", "alignment=7");
    st_app_pipeline_join_audio(app, app->tail, &connection->stream->audio);
    if (connection->sink->kind == ST_SINK_UDP) {
        add_udpsink(connection, app);
        return;
    }

    /* It takes lists apart, so that drop_if_unwatched() can judge each buffer. */
    st_app_pipeline_add(app, "identity", "silent=true");
    st_app_pipeline_add(app, "srtsink", NULL);
    if (app->tail && !st_srt_apply_options(app->tail, connection->sink->location, &app->error))
        app->tail = NULL;
}

/* A caller is removed in this thread, so none can leave between here and the element. */
static GstPadProbeReturn drop_if_unwatched(GstPad *pad G_GNUC_UNUSED,
                                           GstPadProbeInfo *probe G_GNUC_UNUSED, void *viewers)
{
    return __atomic_load_n((int *)viewers, __ATOMIC_RELAXED) > 0 ? GST_PAD_PROBE_OK
                                                                 : GST_PAD_PROBE_DROP;
}

static void on_caller_added(struct st_sink_connection *connection)
{
    __atomic_add_fetch(&connection->viewers, 1, __ATOMIC_RELAXED);
}

static void on_caller_removed(struct st_sink_connection *connection)
{
    __atomic_sub_fetch(&connection->viewers, 1, __ATOMIC_RELAXED);
}

static bool listen_for_callers(struct st_sink_connection *connection, GError **error)
{
    struct st_app_pipeline *app = connection->app;
    int port = connection->sink->uri.port;

    /* Tried first, because the element does not say why it cannot have a port. */
    g_autoptr(GSocket) trial =
        st_address_listen(connection->address, port, G_SOCKET_TYPE_DATAGRAM, error);
    if (!trial)
        return false;

    st_app_pipeline_tune(app, "mode=listener wait-for-connection=false localport=%d", port);
    st_app_pipeline_set(app, "localaddress", connection->address);
    g_signal_connect_swapped(app->tail, "caller-added", G_CALLBACK(on_caller_added), connection);
    g_signal_connect_swapped(app->tail, "caller-removed", G_CALLBACK(on_caller_removed),
                             connection);
    if (st_srt_is_of_1_16(app->tail))
        gst_pad_add_probe(app->tail->sinkpads->data, GST_PAD_PROBE_TYPE_BUFFER, drop_if_unwatched,
                          &connection->viewers, NULL);
    return true;
}

struct srt_caller {
    struct st_sink_connection connection;
    gint64 packets_sent; /* by its socket */
};

/* A new socket counts from nothing. */
static bool check_srt_socket(struct st_sink_connection *connection,
                             const struct st_packet *packet G_GNUC_UNUSED, GError **error)
{
    struct srt_caller *caller = (struct srt_caller *)connection;
    const gint64 before = caller->packets_sent;
    GstStructure *statistics = NULL;

    if (!st_srt_is_of_1_16(connection->app->tail))
        return true;
    g_object_get(connection->app->tail, "stats", &statistics, NULL);
    if (!gst_structure_get_int64(statistics, "packets-sent", &caller->packets_sent))
        caller->packets_sent = 0;
    gst_structure_free(statistics);
    return caller->packets_sent >= before || st_fail(error, NO_CONNECTION ": it was broken");
}

static bool prepare_srt(struct st_sink_connection *connection, GError **error)
{
    /* A stream ID such as #!::r=live is usually written unescaped, and is no URI fragment. */
    const char *query = strchr(connection->sink->location, '?');
    g_auto(GStrv) parts = g_strsplit(query ? query : "", "#", -1);
    g_autofree char *options = g_strjoinv("%23", parts);
    g_autofree char *uri =
        g_strdup_printf(strchr(connection->address, ':') ? "srt://[%s]:%d%s" : "srt://%s:%d%s",
                        connection->address, connection->sink->uri.port, options);

    st_app_pipeline_set(connection->app, "uri", uri);
    if (connection->sink->kind == ST_SINK_SERVE_SRT)
        return listen_for_callers(connection, error);

    ((struct srt_caller *)connection)->packets_sent = 0;
    /* Left to reconnect by itself, it would hide the outage and resume between key frames. */
    st_app_pipeline_tune(connection->app, "auto-reconnect=false");
    /* A warning is all that releases without that property give of an outage. */
    connection->app->warnings_are_fatal = true;
    return true;
}

const struct st_sink_driver st_network_drivers[] = {
    [ST_SINK_RTP] = { .resolves = true, .build = build_rtp },
    [ST_SINK_RTSP] = { .error_prefix = NO_CONNECTION, .build = build_rtsp },
    [ST_SINK_RTMP] = { .error_prefix = NO_CONNECTION,
                       .build = build_rtmp,
                       .before_stop = let_rtmp_connect },
    [ST_SINK_UDP] = { .resolves = true, .build = build_ts },
    [ST_SINK_SRT] = { .resolves = true,
                      .error_prefix = NO_CONNECTION,
                      .build = build_ts,
                      .size = sizeof(struct srt_caller),
                      .prepare = prepare_srt,
                      .on_packet = check_srt_socket },
    [ST_SINK_SERVE_SRT] = { .listens = true,
                            .resolves = true,
                            .build = build_ts,
                            .prepare = prepare_srt },
};
