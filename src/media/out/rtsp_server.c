#include "media/out/rtsp_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "media/out/address.h"

/* Each costs threads and descriptors. A larger audience belongs on a relay. */
#define MOST_CONNECTIONS 64

/* A viewer's machine is asked this often whether it is there, and has this long to answer. */
#define PROBE_INTERVAL_S 5
#define UNREACHABLE_S 20

#define SESSION_SWEEP_S 2
#define FAREWELL_NS (500 * ST_MS)
#define FIRST_RTP_PORT 49152
#define ANYONE "anyone"

struct st_rtsp_server {
    char *address;
    int port;
    GstRTSPServer *server;
    GstRTSPAddressPool *rtp_ports;
    GSocket *listener;
    GMainLoop *loop;
    pthread_t thread;
    GList *mounts; /* of const struct st_sink_config */
};

/* Lasts as long as its client, which may be longer than the server. */
struct connection {
    const struct st_rtsp_server *server; /* NULL once that is gone */
    GSocket *socket;
};

/* Ports belong to the process, so these do too. */
static pthread_mutex_t servers_lock = PTHREAD_MUTEX_INITIALIZER;
static GList *servers;
static pthread_mutex_t connections_lock = PTHREAD_MUTEX_INITIALIZER;
static GList *connections;

static int count_connections(const struct st_rtsp_server *server)
{
    int count = 0;

    pthread_mutex_lock(&connections_lock);
    for (const GList *link = connections; link; link = link->next)
        count += ((const struct connection *)link->data)->server == server;
    pthread_mutex_unlock(&connections_lock);
    return count;
}

static void forget_connection(void *data)
{
    struct connection *connection = data;

    pthread_mutex_lock(&connections_lock);
    connections = g_list_remove(connections, connection);
    pthread_mutex_unlock(&connections_lock);
    g_object_unref(connection->socket);
    g_free(connection);
}

/* Left alone, the stream of a UDP viewer that was cut off would run on for a minute. */
static void end_sessions(GstRTSPClient *client, void *data G_GNUC_UNUSED)
{
    GstRTSPSessionPool *pool = gst_rtsp_client_get_session_pool(client);
    GList *sessions = gst_rtsp_client_session_filter(client, NULL, NULL);

    for (GList *link = sessions; link; link = link->next)
        gst_rtsp_session_pool_remove(pool, link->data);
    g_list_free_full(sessions, g_object_unref);
    g_object_unref(pool);
}

/* A viewer that goes out of range closes nothing, and would keep its place on the port for ever. */
static void notice_vanishing(GSocket *socket)
{
    g_socket_set_keepalive(socket, TRUE);
    g_socket_set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_INTERVAL_S, NULL);
    g_socket_set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_INTERVAL_S, NULL);
    g_socket_set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, UNREACHABLE_S * 1000, NULL);
}

static void on_client(GstRTSPServer *unused G_GNUC_UNUSED, GstRTSPClient *client, void *server)
{
    GSocket *socket = gst_rtsp_connection_get_read_socket(gst_rtsp_client_get_connection(client));
    struct connection *connection = g_new(struct connection, 1);

    pthread_mutex_lock(&connections_lock);
    *connection = (struct connection){ server, g_object_ref(socket) };
    connections = g_list_prepend(connections, connection);
    pthread_mutex_unlock(&connections_lock);

    notice_vanishing(socket);
    g_object_set_data_full(G_OBJECT(client), "st-connection", connection, forget_connection);
    g_signal_connect(client, "closed", G_CALLBACK(end_sessions), NULL);
}

static gboolean on_knock(GSocket *listener, GIOCondition condition, void *data)
{
    static struct st_log_limit limit;
    struct st_rtsp_server *server = data;

    if (count_connections(server) < MOST_CONNECTIONS)
        return gst_rtsp_server_io_func(listener, condition, server->server);

    g_autoptr(GSocket) refused G_GNUC_UNUSED = g_socket_accept(listener, NULL, NULL);
    st_log_limited(&limit, ST_LOG_WARNING, NULL,
                   "RTSP port %d has its limit of %d viewers and has refused another; serve more "
                   "through a relay",
                   server->port, MOST_CONNECTIONS);
    return G_SOURCE_CONTINUE;
}

static gboolean sweep_sessions(void *data)
{
    const struct st_rtsp_server *server = data;
    GstRTSPSessionPool *pool = gst_rtsp_server_get_session_pool(server->server);

    gst_rtsp_session_pool_cleanup(pool);
    g_object_unref(pool);
    return G_SOURCE_CONTINUE;
}

static gboolean quit(void *data)
{
    const struct st_rtsp_server *server = data;

    g_main_loop_quit(server->loop);
    return G_SOURCE_REMOVE;
}

static void attach(struct st_rtsp_server *server, GSource *source, GSourceFunc callback)
{
    g_source_set_callback(source, callback, server, NULL);
    g_source_attach(source, g_main_loop_get_context(server->loop));
    g_source_unref(source);
}

static void *serve(void *loop)
{
    g_main_loop_run(loop);
    return NULL;
}

static GstRTSPToken *token_for(const char *role)
{
    return gst_rtsp_token_new(GST_RTSP_TOKEN_MEDIA_FACTORY_ROLE, G_TYPE_STRING, role, NULL);
}

static GstRTSPServer *new_gst_server(void)
{
    GstRTSPServer *server = gst_rtsp_server_new();
    GstRTSPThreadPool *threads = gst_rtsp_server_get_thread_pool(server);
    GstRTSPAuth *auth = gst_rtsp_auth_new();
    GstRTSPToken *anyone = token_for(ANYONE);

    /* A viewer's DESCRIBE waits for a key frame, and must not keep others waiting with it. */
    gst_rtsp_thread_pool_set_max_threads(threads, -1);
    gst_rtsp_auth_set_default_token(auth, anyone);
    gst_rtsp_server_set_auth(server, auth);

    gst_rtsp_token_unref(anyone);
    g_object_unref(auth);
    g_object_unref(threads);
    return server;
}

static struct st_rtsp_server *start_server(const char *address, int port, GError **error)
{
    GSocket *listener = st_address_listen(address, port, G_SOCKET_TYPE_STREAM, error);
    if (!listener)
        return NULL;

    g_autoptr(GMainContext) context = g_main_context_new();
    struct st_rtsp_server *server = g_new(struct st_rtsp_server, 1);
    *server = (struct st_rtsp_server){
        .address = g_strdup(address),
        .port = port,
        .server = new_gst_server(),
        .rtp_ports = gst_rtsp_address_pool_new(),
        .listener = listener,
        .loop = g_main_loop_new(context, FALSE),
    };

    /* Without this, the sockets for RTP over UDP would listen on every interface. */
    gst_rtsp_address_pool_add_range(server->rtp_ports, address, address, FIRST_RTP_PORT,
                                    G_MAXUINT16, 0);
    g_signal_connect(server->server, "client-connected", G_CALLBACK(on_client), server);
    attach(server, g_socket_create_source(listener, G_IO_IN, NULL),
           (GSourceFunc)(void (*)(void))on_knock);
    attach(server, g_timeout_source_new_seconds(SESSION_SWEEP_S), sweep_sessions);
    server->thread = st_thread_start("rtsp-server", serve, server->loop);
    return server;
}

static void close_port(struct st_rtsp_server *server)
{
    /* From inside the loop, which may not have begun to run yet. */
    attach(server, g_idle_source_new(), quit);
    pthread_join(server->thread, NULL);
    g_main_loop_unref(server->loop);
    g_socket_close(server->listener, NULL);
}

/* Each client's own thread sees its connection end, and clears up as if the viewer had left. */
static void dismiss_clients(const struct st_rtsp_server *server)
{
    pthread_mutex_lock(&connections_lock);
    for (const GList *link = connections; link; link = link->next) {
        const struct connection *connection = link->data;

        if (connection->server == server)
            g_socket_shutdown(connection->socket, TRUE, TRUE, NULL);
    }
    pthread_mutex_unlock(&connections_lock);

    int64_t deadline_ns = st_now_ns() + FAREWELL_NS;
    while (count_connections(server) > 0 && st_now_ns() < deadline_ns)
        g_usleep(5000);

    pthread_mutex_lock(&connections_lock);
    for (const GList *link = connections; link; link = link->next) {
        struct connection *connection = link->data;

        if (connection->server == server)
            connection->server = NULL;
    }
    pthread_mutex_unlock(&connections_lock);
}

static void free_server(struct st_rtsp_server *server)
{
    g_object_unref(server->listener);
    g_object_unref(server->rtp_ports);
    g_object_unref(server->server);
    g_free(server->address);
    g_free(server);
}

static struct st_rtsp_server *find_or_start_server(const char *address, int port, GError **error)
{
    for (const GList *link = servers; link; link = link->next) {
        struct st_rtsp_server *server = link->data;

        if (server->port == port && strcmp(server->address, address) == 0)
            return server;
    }

    struct st_rtsp_server *server = start_server(address, port, error);
    if (server)
        servers = g_list_prepend(servers, server);
    return server;
}

/* NULL if @sink is open to anyone. */
static char *credentials_of(const struct st_sink_config *sink)
{
    return sink->user ? gst_rtsp_auth_make_basic(sink->user, sink->password ? sink->password : "")
                      : NULL;
}

static void allow(GstRTSPMediaFactory *factory, const char *role, gboolean may_watch)
{
    gst_rtsp_media_factory_add_role(factory, role, GST_RTSP_PERM_MEDIA_FACTORY_ACCESS,
                                    G_TYPE_BOOLEAN, TRUE, GST_RTSP_PERM_MEDIA_FACTORY_CONSTRUCT,
                                    G_TYPE_BOOLEAN, may_watch, NULL);
}

/* Each pair of user and password is a role of its own, so it opens only the paths that name it. */
static void guard(struct st_rtsp_server *server, const struct st_sink_config *sink,
                  GstRTSPMediaFactory *factory)
{
    g_autofree char *credentials = credentials_of(sink);

    allow(factory, ANYONE, !credentials);
    if (!credentials)
        return;

    GstRTSPAuth *auth = gst_rtsp_server_get_auth(server->server);
    g_autofree char *role = g_strconcat("user-", credentials, NULL);
    GstRTSPToken *token =
        token_for(g_strcanon(role, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+/-", '_'));

    allow(factory, role, TRUE);
    gst_rtsp_auth_add_basic(auth, credentials, token);
    gst_rtsp_token_unref(token);
    g_object_unref(auth);
}

static void forget_credentials(struct st_rtsp_server *server, const struct st_sink_config *sink)
{
    g_autofree char *credentials = credentials_of(sink);

    if (!credentials)
        return;
    for (const GList *link = server->mounts; link; link = link->next) {
        g_autofree char *other = credentials_of(link->data);

        if (g_strcmp0(credentials, other) == 0)
            return;
    }

    GstRTSPAuth *auth = gst_rtsp_server_get_auth(server->server);
    gst_rtsp_auth_remove_basic(auth, credentials);
    g_object_unref(auth);
}

static bool add_mount(struct st_rtsp_server *server, const struct st_sink_config *sink,
                      GstRTSPMediaFactory *factory, GError **error)
{
    for (const GList *link = server->mounts; link; link = link->next)
        if (strcmp(((const struct st_sink_config *)link->data)->path, sink->path) == 0)
            return st_fail(error, "%s is already served on port %d", sink->path, server->port);

    GstRTSPMountPoints *mounts = gst_rtsp_server_get_mount_points(server->server);
    guard(server, sink, factory);
    gst_rtsp_media_factory_set_address_pool(factory, server->rtp_ports);
    gst_rtsp_mount_points_add_factory(mounts, sink->path, g_object_ref(factory));
    g_object_unref(mounts);
    server->mounts = g_list_prepend(server->mounts, (void *)sink);
    return true;
}

struct st_rtsp_server *st_rtsp_server_mount(const struct st_sink_config *sink,
                                            GstRTSPMediaFactory *factory, GError **error)
{
    g_autofree char *address = st_address_resolve(sink->host, error);
    if (!address)
        return NULL;

    pthread_mutex_lock(&servers_lock);
    struct st_rtsp_server *server = find_or_start_server(address, sink->port, error);
    if (server && !add_mount(server, sink, factory, error))
        server = NULL;
    pthread_mutex_unlock(&servers_lock);
    return server;
}

void st_rtsp_server_unmount(struct st_rtsp_server *server, const struct st_sink_config *sink)
{
    pthread_mutex_lock(&servers_lock);
    GstRTSPMountPoints *mounts = gst_rtsp_server_get_mount_points(server->server);
    gst_rtsp_mount_points_remove_factory(mounts, sink->path);
    g_object_unref(mounts);
    server->mounts = g_list_remove(server->mounts, sink);
    forget_credentials(server, sink);

    bool last = !server->mounts;
    if (last) {
        servers = g_list_remove(servers, server);
        close_port(server);
    }
    pthread_mutex_unlock(&servers_lock);

    if (last) {
        dismiss_clients(server);
        free_server(server);
    }
}
