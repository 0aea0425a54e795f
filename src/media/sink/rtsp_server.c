/* Served RTSP, through GStreamer's RTSP server. The process has one server for each
 * address and port, shared by the paths mounted on it. Each viewer has a thread, a queue and a
 * pipeline of its own, so it starts at a key frame, and nothing that it does reaches another. */
#include <gst/rtsp-server/rtsp-server.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/resource.h>

#include "media/sink/rtsp_auth.h"
#include "media/sink/shared_login.h"
#include "media/sink/sink.h"

/* Each costs threads and descriptors. More viewers belong on a relay. */
#define MAX_CONNECTIONS 64
#define MAX_SESSIONS_PER_CONNECTION 4

/* GLib aborts when it gets no descriptor. A viewer of two tracks over UDP takes the most. */
#define DESCRIPTORS_PER_VIEWER 24
#define SPARE_DESCRIPTORS 64

/* A viewer's machine is asked this often whether it is there, and has this long to answer. */
#define KEEPALIVE_S 5
#define UNREACHABLE_S 20

#define SESSION_SWEEP_S 2
#define FIRST_RTP_PORT 49152
#define ANYONE "anyone"

/* A viewer that has taken nothing for this long is disconnected. */
#define VIEWER_TIMEOUT_NS (20 * ST_SECOND)

#define APPSRC "appsrc format=time is-live=true min-latency=0"

/* Viewers */

typedef GstRTSPMediaClass StViewerClass;

/* The server's media for one viewer. */
typedef struct viewer {
    GstRTSPMedia parent;
    GstRTSPMediaFactory *factory; /* of its path */
    GstAppSrc *source, *audio;    /* the second may be NULL */
    GMainLoop *connection;        /* any thread may quit it, at any time */
    struct st_packet_queue queue;
    GstCaps *caps;
    int64_t origin_ns, served_ns;
    unsigned login; /* the number of the shared one, if that let it in; else 0 */
    bool needs_data, disconnected;
    bool prepared, unpreparing;
    bool without_video, without_audio; /* it plays, and has not set up that track */
} StViewer;

GType st_viewer_get_type(void);
G_DEFINE_TYPE(StViewer, st_viewer, GST_TYPE_RTSP_MEDIA)

/* Guards the list and all that is on it. Nothing that is done under it blocks. */
static pthread_mutex_t viewers_lock = PTHREAD_MUTEX_INITIALIZER;
static GList *viewers;

static void serve(struct viewer *viewer, int64_t now_ns)
{
    /* A track that is not set up stops, so video cannot set the pace. */
    for (struct st_packet *next;
         viewer->without_video && (next = st_packet_queue_pop(&viewer->queue, now_ns));) {
        if (st_packet_push_audio(next, viewer->origin_ns, viewer->audio))
            viewer->served_ns = now_ns;
        st_packet_free(next);
    }

    g_autoptr(StPacket) packet =
        viewer->needs_data ? st_packet_queue_pop(&viewer->queue, now_ns) : NULL;
    if (!packet)
        return;
    if (!viewer->caps)
        viewer->origin_ns = packet->dts_ns;
    if (gst_caps_replace(&viewer->caps, packet->caps))
        gst_app_src_set_caps(viewer->source, packet->caps);

    viewer->needs_data = false;
    viewer->served_ns = now_ns;
    gst_app_src_push_buffer(viewer->source, st_packet_to_buffer(packet, viewer->origin_ns));
    if (!viewer->without_audio)
        st_packet_push_audio(packet, viewer->origin_ns, viewer->audio);
}

static void disconnect(struct viewer *viewer)
{
    if (viewer->disconnected)
        return;
    viewer->disconnected = true;
    st_packet_queue_clear(&viewer->queue);

    /* After a TEARDOWN its connection may be playing something else. */
    if (!viewer->unpreparing)
        g_main_loop_quit(viewer->connection);

    /* The connection's thread is still waiting for the first frame. */
    if (!viewer->prepared)
        GST_ELEMENT_ERROR(viewer->source, RESOURCE, NOT_FOUND, ("the stream has gone"), (NULL));
}

static void on_need_data(GstAppSrc *source G_GNUC_UNUSED, guint length G_GNUC_UNUSED, void *data)
{
    struct viewer *viewer = data;

    ST_SCOPED_LOCK(&viewers_lock);
    viewer->needs_data = true;
    serve(viewer, st_now_ns());
}

static void on_prepared(struct viewer *viewer)
{
    ST_SCOPED_LOCK(&viewers_lock);
    viewer->prepared = true;
}

static bool lacks_transport(GstRTSPMedia *media, guint track)
{
    if (track >= gst_rtsp_media_n_streams(media))
        return false;

    GList *transports =
        gst_rtsp_stream_transport_filter(gst_rtsp_media_get_stream(media, track), NULL, NULL);
    bool lacks = !transports;

    g_list_free_full(transports, g_object_unref);
    return lacks;
}

/* Called, as handle_message() is, with the media's state lock held. */
static void on_target_state(struct viewer *viewer, GstState state)
{
    bool plays = state == GST_STATE_PLAYING;
    bool without_video = plays && lacks_transport(&viewer->parent, 0);
    bool without_audio = plays && lacks_transport(&viewer->parent, 1);

    ST_SCOPED_LOCK(&viewers_lock);
    viewer->unpreparing |= state == GST_STATE_NULL;
    if (plays) {
        viewer->without_video = without_video;
        viewer->without_audio = without_audio;
    }
}

/* The server knows by its status alone whether a media is still to be unprepared, and any error
 * sets that status. One that was handled late made it stop the same threads and free the same
 * elements again. So it hears of errors only while it waits for the first frame. */
static gboolean handle_message(GstRTSPMedia *media, GstMessage *message)
{
    struct viewer *viewer = (struct viewer *)media;

    pthread_mutex_lock(&viewers_lock);
    bool failed = viewer->prepared && GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR;
    bool passes = !failed && !viewer->unpreparing;

    /* A track that is not set up is not linked, and its error harms nothing. */
    if (failed && !viewer->without_video && !viewer->without_audio)
        disconnect(viewer);
    pthread_mutex_unlock(&viewers_lock);
    return !passes || GST_RTSP_MEDIA_CLASS(st_viewer_parent_class)->handle_message(media, message);
}

static void finalize_viewer(GObject *object)
{
    struct viewer *viewer = (struct viewer *)object;

    pthread_mutex_lock(&viewers_lock);
    viewers = g_list_remove(viewers, viewer);
    pthread_mutex_unlock(&viewers_lock);

    st_packet_queue_clear(&viewer->queue);
    gst_caps_replace(&viewer->caps, NULL);
    g_main_loop_unref(viewer->connection);
    g_object_unref(viewer->factory);
    G_OBJECT_CLASS(st_viewer_parent_class)->finalize(object);
}

static void st_viewer_class_init(StViewerClass *class)
{
    G_OBJECT_CLASS(class)->finalize = finalize_viewer;
    class->handle_message = handle_message;
}

static void st_viewer_init(StViewer *viewer)
{
    viewer->queue.limits = ST_QUEUE_LIVE;
}

/* @bin keeps it. NULL if there is none. */
static void *child_named(GstElement *bin, const char *name)
{
    g_autoptr(GstElement) child = gst_bin_get_by_name(GST_BIN(bin), name);

    return child;
}

/* The server's sinks wait for the clock. With the pipeline's time running from before the first
 * frame, and never stopping for a PAUSE, every frame is already due and none is held back. */
static void start_clock(GstElement *element)
{
    g_autoptr(GstObject) pipeline = gst_object_get_parent(GST_OBJECT(element));
    g_autoptr(GstClock) clock = gst_system_clock_obtain();

    gst_pipeline_use_clock(GST_PIPELINE(pipeline), clock);
    gst_element_set_start_time(GST_ELEMENT(pipeline), GST_CLOCK_TIME_NONE);
    gst_element_set_base_time(GST_ELEMENT(pipeline), gst_clock_get_time(clock));
}

static void configure_viewer(GstRTSPMediaFactory *factory, GstRTSPMedia *media)
{
    struct viewer *viewer = (struct viewer *)media;
    g_autoptr(GstElement) element = gst_rtsp_media_get_element(media);
    const GstElement *video = child_named(element, "pay0"), *audio = child_named(element, "pay1");

    viewer->factory = g_object_ref(factory);
    viewer->source = child_named(element, "video");
    viewer->audio = child_named(element, "audio");
    viewer->connection = g_main_loop_ref(
        g_object_get_data(G_OBJECT(gst_rtsp_context_get_current()->client), "st-loop"));
    viewer->login = st_rtsp_auth_shared_login(gst_rtsp_context_get_current()->client);
    viewer->served_ns = st_now_ns();
    start_clock(element);
    if (audio)
        st_rtp_add_start_barrier(video->sinkpads->data, audio->sinkpads->data);
    gst_app_src_set_callbacks(viewer->source, &(GstAppSrcCallbacks){ .need_data = on_need_data },
                              viewer, NULL);
    g_signal_connect(media, "prepared", G_CALLBACK(on_prepared), NULL);
    g_signal_connect(media, "target-state", G_CALLBACK(on_target_state), NULL);

    ST_SCOPED_LOCK(&viewers_lock);
    viewers = g_list_prepend(viewers, viewer);
    if (g_object_get_data(G_OBJECT(factory), "st-unmounted"))
        disconnect(viewer);
    else /* At once, since an idle stream sends no packet until it has a viewer. */
        __atomic_add_fetch((int *)g_object_get_data(G_OBJECT(factory), "st-viewers"), 1,
                           __ATOMIC_RELAXED);
}

/* Makes the viewers of one path. The server knows the payloaders by their names. */
static GstRTSPMediaFactory *new_factory(const struct st_stream_config *stream)
{
    GstRTSPMediaFactory *factory = gst_rtsp_media_factory_new();
    const char *video = st_rtp_video_payloaders[stream->codec];
    g_autofree char *description =
        stream->audio.kind
            ? g_strdup_printf("( " APPSRC " name=video ! queue " ST_VIDEO_QUEUE
                              " ! %s name=pay0 " APPSRC " name=audio ! %s name=pay1 pt=97 )",
                              video, st_rtp_audio_payloaders[stream->audio.codec])
            : g_strdup_printf("( " APPSRC " name=video ! %s name=pay0 )", video);

    gst_rtsp_media_factory_set_launch(factory, description);
    gst_rtsp_media_factory_set_media_gtype(factory, st_viewer_get_type());
    gst_rtsp_media_factory_set_protocols(factory,
                                         GST_RTSP_LOWER_TRANS_UDP | GST_RTSP_LOWER_TRANS_TCP);
    g_signal_connect(factory, "media-configure", G_CALLBACK(configure_viewer), NULL);
    return factory;
}

/* Servers and their connections */

struct st_rtsp_server {
    int port;
    GstRTSPMountPoints *mount_points;
    GstRTSPAuth *auth;
    GstRTSPAddressPool *rtp_ports;
    GSocket *listener;
    GMainLoop *loop;
    pthread_t thread;
    int connection_count; /* guarded by connections_lock */
};

/* One viewer's connection. GstRTSPServer would share sessions between clients, and free clients
 * and media on whichever thread came last. Here one thread makes the client, its sessions and its
 * media, and takes them down in that order reversed; others can only quit its loop. */
typedef struct connection {
    GstRTSPThreadPool parent; /* the client's: it has the one thread for its media's messages */
    struct st_rtsp_server *server;
    GstRTSPConnection *rtsp; /* until the client takes it */
    GMainLoop *loop;
    GstRTSPThread *media_thread; /* NULL until there is a media */
    pthread_t media_thread_id;
    bool closed;
    bool playing; /* guarded by connections_lock */
} StRtspConnection;

typedef GstRTSPThreadPoolClass StRtspConnectionClass;

GType st_rtsp_connection_get_type(void);
G_DEFINE_TYPE(StRtspConnection, st_rtsp_connection, GST_TYPE_RTSP_THREAD_POOL)

/* Ports and descriptors belong to the process, so these do too. */
static pthread_mutex_t connections_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t connection_ended = PTHREAD_COND_INITIALIZER;
static GList *connections;

/* Unlike g_main_loop_run(), it does not forget a quit that came first. */
static void *run_loop(void *loop)
{
    while (g_main_loop_is_running(loop))
        g_main_context_iteration(g_main_loop_get_context(loop), TRUE);
    return NULL;
}

static GMainLoop *new_loop(void)
{
    g_autoptr(GMainContext) context = g_main_context_new();

    return g_main_loop_new(context, TRUE);
}

static void attach(GMainLoop *loop, GSource *source, GSourceFunc callback, void *data)
{
    g_source_set_callback(source, callback, data, NULL);
    g_source_attach(source, g_main_loop_get_context(loop));
    g_source_unref(source);
}

static void log_refusal(int port, const char *reason)
{
    static struct st_log_limit limit;

    st_log_limited(&limit, ST_LOG_WARNING, NULL, "RTSP port %d has refused a viewer: %s", port,
                   reason);
}

static GstRTSPThread *get_media_thread(GstRTSPThreadPool *pool,
                                       GstRTSPThreadType type G_GNUC_UNUSED,
                                       GstRTSPContext *request G_GNUC_UNUSED)
{
    struct connection *connection = (struct connection *)pool;
    g_autoptr(GError) error = NULL;

    if (!connection->media_thread) {
        GstRTSPThread *thread = gst_rtsp_thread_new(GST_RTSP_THREAD_TYPE_MEDIA);

        if (!st_thread_create(&connection->media_thread_id, "rtsp-media", run_loop, thread->loop,
                              &error)) {
            log_refusal(connection->server->port, error->message);
            gst_rtsp_thread_stop(thread);
            g_main_context_iteration(thread->context, FALSE); /* which frees it */
            return NULL;
        }
        connection->media_thread = gst_rtsp_thread_ref(thread);
    }
    gst_rtsp_thread_reuse(connection->media_thread);
    return connection->media_thread;
}

static void st_rtsp_connection_class_init(StRtspConnectionClass *class)
{
    class->get_thread = get_media_thread;
}

static void st_rtsp_connection_init(StRtspConnection *connection G_GNUC_UNUSED)
{
}

static void on_closed(struct connection *connection)
{
    connection->closed = true;
    g_main_loop_quit(connection->loop);
}

static void on_play(struct connection *connection)
{
    ST_SCOPED_LOCK(&connections_lock);
    connection->playing = true;
}

static gboolean sweep_sessions(void *sessions)
{
    gst_rtsp_session_pool_cleanup(sessions);
    return G_SOURCE_CONTINUE;
}

static void run_client(struct connection *connection)
{
    GstRTSPClient *client = gst_rtsp_client_new();
    GstRTSPSessionPool *sessions = gst_rtsp_session_pool_new();

    gst_rtsp_session_pool_set_max_sessions(sessions, MAX_SESSIONS_PER_CONNECTION);
    gst_rtsp_client_set_session_pool(client, sessions);
    gst_rtsp_client_set_mount_points(client, connection->server->mount_points);
    gst_rtsp_client_set_auth(client, connection->server->auth);
    gst_rtsp_client_set_thread_pool(client, &connection->parent);
    g_object_set_data(G_OBJECT(client), "st-loop", connection->loop);
    g_signal_connect_swapped(client, "closed", G_CALLBACK(on_closed), connection);
    g_signal_connect_swapped(client, "play-request", G_CALLBACK(on_play), connection);

    if (gst_rtsp_client_set_connection(client, connection->rtsp)) {
        attach(connection->loop, g_timeout_source_new_seconds(SESSION_SWEEP_S), sweep_sessions,
               sessions);
        gst_rtsp_client_attach(client, g_main_loop_get_context(connection->loop));
        run_loop(connection->loop);

        /* The media stop first: their threads write to the client, and hold no reference to it. */
        GList *open = gst_rtsp_session_pool_filter(sessions, NULL, NULL);
        for (GList *link = open; link; link = link->next)
            gst_rtsp_session_pool_remove(sessions, link->data);
        g_list_free_full(open, g_object_unref);
        if (!connection->closed)
            gst_rtsp_client_close(client);
    } else {
        gst_rtsp_connection_free(connection->rtsp);
    }
    g_object_unref(client);
    g_object_unref(sessions);
}

static void free_connection(struct connection *connection)
{
    ST_SCOPED_LOCK(&connections_lock);
    connections = g_list_remove(connections, connection);
    connection->server->connection_count--;
    g_main_loop_unref(connection->loop);
    g_object_unref(connection);
    pthread_cond_broadcast(&connection_ended);
}

static void *run_connection(void *data)
{
    struct connection *connection = data;

    run_client(connection);
    if (connection->media_thread) {
        gst_rtsp_thread_stop(connection->media_thread);
        pthread_join(connection->media_thread_id, NULL);
        gst_rtsp_thread_unref(connection->media_thread);
    }
    free_connection(connection);
    return NULL;
}

/* A viewer that goes out of range closes nothing, and would keep its place on the port for ever. */
static void enable_keepalive(GSocket *socket)
{
    g_socket_set_keepalive(socket, TRUE);
    g_socket_set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_S, NULL);
    g_socket_set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_S, NULL);
    g_socket_set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, UNREACHABLE_S * 1000, NULL);
}

static rlim_t count_descriptors(void)
{
    g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
    rlim_t count = 0;

    while (folder && g_dir_read_name(folder))
        count++;
    return count;
}

/* The usual soft limit of 1024 is too low for MAX_CONNECTIONS. It is there for select(), which
 * neither we nor our libraries use. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

static bool has_room(const struct st_rtsp_server *server, GError **error)
{
    rlim_t starting = 1; /* the viewers whose descriptors are yet to be opened */
    struct rlimit limit;

    pthread_mutex_lock(&connections_lock);
    int own = server->connection_count;
    for (const GList *link = connections; link; link = link->next)
        starting += !((const struct connection *)link->data)->playing;
    pthread_mutex_unlock(&connections_lock);

    if (own >= MAX_CONNECTIONS)
        return st_fail(error, "it has its limit of %d viewers; serve more through a relay",
                       MAX_CONNECTIONS);
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
        count_descriptors() + starting * DESCRIPTORS_PER_VIEWER + SPARE_DESCRIPTORS >
            limit.rlim_cur)
        return st_fail(error,
                       "stitchd is near its limit of %ju open files; raise that with ulimit -Hn or "
                       "LimitNOFILE, or serve more through a relay",
                       (uintmax_t)limit.rlim_cur);
    return true;
}

static gboolean on_connection(GSocket *listener, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    struct st_rtsp_server *server = data;
    g_autoptr(GError) error = NULL;
    GstRTSPConnection *rtsp;
    pthread_t thread;

    if (!has_room(server, &error)) {
        g_autoptr(GSocket) refused G_GNUC_UNUSED = g_socket_accept(listener, NULL, NULL);

        log_refusal(server->port, error->message);
        return G_SOURCE_CONTINUE;
    }
    if (gst_rtsp_connection_accept(listener, &rtsp, NULL) != GST_RTSP_OK)
        return G_SOURCE_CONTINUE;
    enable_keepalive(gst_rtsp_connection_get_read_socket(rtsp));

    pthread_mutex_lock(&connections_lock);
    struct connection *connection = g_object_new(st_rtsp_connection_get_type(), NULL);
    connection->server = server;
    connection->rtsp = rtsp;
    connection->loop = new_loop();
    connections = g_list_prepend(connections, connection);
    server->connection_count++;
    pthread_mutex_unlock(&connections_lock);

    if (st_thread_create(&thread, "rtsp-viewer", run_connection, connection, &error)) {
        pthread_detach(thread);
    } else {
        log_refusal(server->port, error->message);
        gst_rtsp_connection_free(rtsp);
        free_connection(connection);
    }
    return G_SOURCE_CONTINUE;
}

static GstRTSPToken *token_for(const char *role)
{
    return gst_rtsp_token_new(GST_RTSP_TOKEN_MEDIA_FACTORY_ROLE, G_TYPE_STRING, role, NULL);
}

static void free_server(struct st_rtsp_server *server)
{
    g_main_loop_unref(server->loop);
    g_object_unref(server->listener);
    g_object_unref(server->rtp_ports);
    g_object_unref(server->auth);
    g_object_unref(server->mount_points);
    g_free(server);
}

static struct st_rtsp_server *start_server(const char *address, int port, GError **error)
{
    GSocket *listener = st_address_listen(address, port, G_SOCKET_TYPE_STREAM, error);
    if (!listener)
        return NULL;
    raise_descriptor_limit();
    /* Its first call builds a table with no lock, so two viewers' threads must not make that. */
    gst_rtsp_status_as_text(GST_RTSP_STS_OK);

    struct st_rtsp_server *server = g_new(struct st_rtsp_server, 1);
    *server = (struct st_rtsp_server){
        .port = port,
        .mount_points = gst_rtsp_mount_points_new(),
        .auth = st_rtsp_auth_new(),
        .rtp_ports = gst_rtsp_address_pool_new(),
        .listener = listener,
        .loop = new_loop(),
    };

    GstRTSPToken *anyone = token_for(ANYONE);
    gst_rtsp_auth_set_default_token(server->auth, anyone);
    gst_rtsp_token_unref(anyone);

    /* Without this, the sockets for RTP over UDP would listen on every interface. */
    gst_rtsp_address_pool_add_range(server->rtp_ports, address, address, FIRST_RTP_PORT,
                                    G_MAXUINT16, 0);
    attach(server->loop, g_socket_create_source(listener, G_IO_IN, NULL),
           (GSourceFunc)(void (*)(void))on_connection, server);
    if (!st_thread_create(&server->thread, "rtsp-server", run_loop, server->loop, error))
        g_clear_pointer(&server, free_server);
    return server;
}

/* After its port is closed, so that no more come. */
static void close_connections(const struct st_rtsp_server *server)
{
    ST_SCOPED_LOCK(&connections_lock);
    for (const GList *link = connections; link; link = link->next)
        if (((const struct connection *)link->data)->server == server)
            g_main_loop_quit(((const struct connection *)link->data)->loop);
    while (server->connection_count > 0)
        pthread_cond_wait(&connection_ended, &connections_lock);
}

/* Mounts */

struct mount {
    struct st_sink_connection connection;
    struct st_rtsp_server *server; /* NULL unless it is mounted there */
    GstRTSPMediaFactory *factory;  /* belongs to that */
    char *credentials;             /* NULL if it is open to anyone */
};

/* Of all servers. A server lasts as long as it has any. */
static pthread_mutex_t mounts_lock = PTHREAD_MUTEX_INITIALIZER;
static GList *mounts;

static void allow(GstRTSPMediaFactory *factory, const char *role, gboolean may_watch)
{
    gst_rtsp_media_factory_add_role(factory, role, GST_RTSP_PERM_MEDIA_FACTORY_ACCESS,
                                    G_TYPE_BOOLEAN, TRUE, GST_RTSP_PERM_MEDIA_FACTORY_CONSTRUCT,
                                    G_TYPE_BOOLEAN, may_watch, NULL);
}

/* Each pair of user and password is a role of its own, so it opens only the paths that name it. */
static void set_permissions(struct mount *mount, const struct st_sink_config *sink)
{
    allow(mount->factory, ANYONE, !sink->uri.user);
    if (!sink->uri.user)
        return;
    st_rtsp_auth_require(mount->factory, sink->uri.user, sink->uri.password);
    mount->credentials =
        gst_rtsp_auth_make_basic(sink->uri.user, sink->uri.password ? sink->uri.password : "");

    g_autofree char *role = g_strconcat("user-", mount->credentials, NULL);
    GstRTSPToken *token =
        token_for(g_strcanon(role, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+/-", '_'));

    allow(mount->factory, role, TRUE);
    gst_rtsp_auth_add_basic(mount->server->auth, mount->credentials, token);
    gst_rtsp_token_unref(token);
}

/* The server compares paths as they are sent, and a client may escape one or not. NULL if that
 * makes no difference. The caller frees it. */
static char *escaped_path(const struct st_sink_config *sink)
{
    g_autofree char *path =
        g_uri_escape_string(sink->uri.path, G_URI_RESERVED_CHARS_ALLOWED_IN_PATH, FALSE);

    return strcmp(path, sink->uri.path) != 0 ? g_steal_pointer(&path) : NULL;
}

/* The first mount on a port starts its server. */
static bool open_mount(struct st_sink_connection *connection, GError **error)
{
    struct mount *mount = (struct mount *)connection;
    const struct st_sink_config *sink = connection->sink;
    struct st_rtsp_server *server = NULL;

    ST_SCOPED_LOCK(&mounts_lock);
    for (const GList *link = mounts; link; link = link->next) {
        const struct st_sink_connection *other = link->data;

        if (other->sink->uri.port != sink->uri.port ||
            strcmp(other->address, connection->address) != 0)
            continue;
        if (strcmp(other->sink->uri.path, sink->uri.path) == 0)
            return st_fail(error, "%s is already served on port %d", sink->uri.path,
                           sink->uri.port);
        server = ((const struct mount *)other)->server;
    }
    mount->server = server ? server : start_server(connection->address, sink->uri.port, error);
    if (!mount->server)
        return false;

    mount->factory = new_factory(connection->stream);
    g_object_set_data(G_OBJECT(mount->factory), "st-viewers", &connection->viewers);
    set_permissions(mount, sink);
    gst_rtsp_media_factory_set_address_pool(mount->factory, mount->server->rtp_ports);
    gst_rtsp_mount_points_add_factory(mount->server->mount_points, sink->uri.path, mount->factory);

    g_autofree char *escaped = escaped_path(sink);
    if (escaped)
        gst_rtsp_mount_points_add_factory(mount->server->mount_points, escaped,
                                          g_object_ref(mount->factory));
    mounts = g_list_prepend(mounts, mount);
    return true;
}

static bool serve_viewers(struct st_sink_connection *connection, const struct st_packet *packet,
                          GError **error G_GNUC_UNUSED)
{
    int64_t now_ns = st_now_ns();
    int count = 0;

    ST_SCOPED_LOCK(&viewers_lock);
    for (const GList *link = viewers; link; link = link->next) {
        struct viewer *viewer = link->data;

        if (viewer->factory != ((struct mount *)connection)->factory)
            continue;
        if (!viewer->needs_data && now_ns - viewer->served_ns > VIEWER_TIMEOUT_NS)
            disconnect(viewer);
        if (viewer->login && viewer->login != st_shared_login_number())
            disconnect(viewer);
        if (viewer->disconnected || viewer->unpreparing)
            continue;
        st_packet_queue_push(&viewer->queue, packet);
        serve(viewer, now_ns);
        count++;
    }
    __atomic_store_n(&connection->viewers, count, __ATOMIC_RELAXED);
    return true;
}

/* Returns whether it was its server's last mount, whose port is then closed. */
static bool unmount(struct mount *mount)
{
    struct st_rtsp_server *server = mount->server;
    bool last = true, shares_credentials = false;
    g_autofree char *escaped = escaped_path(mount->connection.sink);

    ST_SCOPED_LOCK(&mounts_lock);
    if (escaped)
        gst_rtsp_mount_points_remove_factory(server->mount_points, escaped);
    gst_rtsp_mount_points_remove_factory(server->mount_points, mount->connection.sink->uri.path);
    mounts = g_list_remove(mounts, mount);
    for (const GList *link = mounts; link; link = link->next) {
        const struct mount *other = link->data;

        if (other->server == server) {
            last = false;
            shares_credentials |= g_strcmp0(other->credentials, mount->credentials) == 0;
        }
    }
    if (mount->credentials && !shares_credentials)
        gst_rtsp_auth_remove_basic(server->auth, mount->credentials);
    if (last) {
        g_main_loop_quit(server->loop);
        pthread_join(server->thread, NULL);
        g_socket_close(server->listener, NULL);
    }
    return last;
}

static void close_mount(struct st_sink_connection *connection)
{
    struct mount *mount = (struct mount *)connection;

    if (!mount->server)
        return;

    /* A viewer that is still being configured finds the mark. */
    pthread_mutex_lock(&viewers_lock);
    g_object_set_data(G_OBJECT(mount->factory), "st-unmounted", mount);
    for (const GList *link = viewers; link; link = link->next)
        if (((struct viewer *)link->data)->factory == mount->factory)
            disconnect(link->data);
    pthread_mutex_unlock(&viewers_lock);

    if (unmount(mount)) {
        close_connections(mount->server);
        free_server(mount->server);
    }
    mount->server = NULL;
    g_clear_pointer(&mount->credentials, g_free);
}

const struct st_sink_driver st_rtsp_server_driver = {
    .listens = true,
    .resolves = true,
    .own_pipelines = true,
    .build = st_rtp_require, /* only a check: each viewer gets a pipeline of its own */
    .size = sizeof(struct mount),
    .prepare = open_mount,
    .on_packet = serve_viewers,
    .close = close_mount,
};
