/* Serves the HTTP interface with libmicrohttpd, and decides who may use it. */
#include <microhttpd.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "config/location.h"
#include "daemon/http/http.h"
#include "daemon/onvif/onvif.h"
#include "lib/util/log.h"
#include "lib/util/thread.h"

#define MAX_CONNECTIONS 64
#define MAX_CONNECTIONS_OF_ONE_ADDRESS 32
#define MAX_BODY_BYTES (64u << 10)
#define MAX_SKIPPED_BYTES (1u << 20) /* of a body in chunks, in the hope of its end */
#define IDLE_SECONDS 10

/* The console loads only our own files, can make no markup of text, and shows in nobody's frame. */
#define CONTENT_POLICY                                                                  \
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'"

#if MHD_VERSION >= 0x00097002
typedef enum MHD_Result mhd_result;
#else
typedef int mhd_result;
#endif
#if MHD_VERSION >= 0x00095300
#define MHD_THREADING (MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC)
#else
#define MHD_THREADING \
    (MHD_USE_POLL_INTERNALLY | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_PIPE_FOR_SHUTDOWN)
#endif

enum transport {
    UNIX,
    TCP,
    ONVIF, /* on TCP too */
    TRANSPORTS
};

struct listener {
    struct st_control *control;
    enum transport transport;
    char *place; /* a path, or host and port */
    int descriptor;
    struct MHD_Daemon *server; /* once it serves */

    /* Under the control's lock. */
    bool draining;
    int requests; /* that have begun, and whose answers have not all been sent */
};

struct st_control {
    struct st_service *service;
    struct st_onvif *onvif;
    struct listener *listeners[TRANSPORTS];
    GSList *draining;     /* listeners that may still have an answer to send */
    char *default_socket; /* once chosen, it stays */

    /* What has been prepared. */
    bool moves[TRANSPORTS];
    struct listener *next[TRANSPORTS];
    char *next_token, *next_view_token;

    pthread_mutex_t lock;
    char *token, *view_token;
    struct st_throttle throttle;
};

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* Who may ask over TCP, and how often. The Unix socket is guarded by its permissions. */

/* Points of the throttle for a change or a wrong token. A question costs one, and so does steering,
 * which plans nothing and comes many times a second. */
#define COSTLY 10

/* Compares digests, so the time taken says nothing of how much of the token was right. */
static bool has_token(const char *authorization, const char *token)
{
    static const char scheme[] = "Bearer ";

    if (!token || !authorization || g_ascii_strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return false;

    g_autofree char *given =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, authorization + strlen(scheme), -1);
    g_autofree char *wanted = g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
    return strcmp(given, wanted) == 0;
}

/* Another site can point a name of its own at 127.0.0.1, but cannot make a browser call it this. */
static bool names_loopback(const char *host)
{
    bool bracketed = host[0] == '[';
    g_autofree char *name =
        g_strndup(host + bracketed, strcspn(host + bracketed, bracketed ? "]" : ":"));

    return g_ascii_strcasecmp(name, "localhost") == 0 || st_address_scope(name) == ST_LOOPBACK;
}

static bool comes_from_another_site(struct MHD_Connection *connection)
{
    const char *site = header(connection, "Sec-Fetch-Site"), *host = header(connection, "Host");
    const char *origin = header(connection, "Origin");
    const char *origin_host = origin ? strstr(origin, "://") : NULL;

    if (site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0)
        return true;
    return origin && !(origin_host && host && g_ascii_strcasecmp(origin_host + 3, host) == 0);
}

static struct st_response refuse_other_site(void)
{
    return st_response_say(ST_HTTP_FORBIDDEN, "a page of another site may not use this interface");
}

/* Empty if it has none. IPv4 is written as such, also where it reaches a socket of IPv6. */
static void name_address(const struct sockaddr *address, char text[ST_THROTTLE_ADDRESS_BYTES])
{
    static const char mapped[] = "::ffff:";
    socklen_t length =
        address->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);

    if (getnameinfo(address, length, text, ST_THROTTLE_ADDRESS_BYTES, NULL, 0, NI_NUMERICHOST) != 0)
        *text = '\0';
    if (g_str_has_prefix(text, mapped))
        memmove(text, text + strlen(mapped), strlen(text) - strlen(mapped) + 1);
}

static const struct sockaddr *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
}

static bool is_within_rate(struct st_throttle *throttle, struct MHD_Connection *connection,
                           int points)
{
    char address[ST_THROTTLE_ADDRESS_BYTES];

    name_address(client_of(connection), address);
    return st_throttle_admit(throttle, address, points, st_now_ns());
}

/* A browser cannot send the token when it opens a page. It shows the body of the refusal, so that
 * is the console itself, which asks the user. */
static struct st_response ask_for_token(bool with_page)
{
    struct st_response response =
        with_page ? st_console_file("index.html")
                  : st_response_say(ST_HTTP_UNAUTHORIZED,
                                    "send control.token as 'Authorization: Bearer TOKEN'");

    response.status = ST_HTTP_UNAUTHORIZED;
    return st_response_with(response, "WWW-Authenticate", "Bearer");
}

/* With the lock held. The result has no body if the request may go on. Other sites are turned away
 * first, so that they cannot use up their visitor's points. Sets is_view_only. */
static struct st_response check_access(struct st_control *control,
                                       struct MHD_Connection *connection,
                                       struct st_request *request)
{
    const char *token = control->token, *host = header(connection, "Host");
    bool asks = strcmp(request->method, "GET") == 0;
    bool for_page = asks && strcmp(request->path, "/") == 0;
    bool follows_link =
        for_page && g_strcmp0(header(connection, "Sec-Fetch-Dest"), "document") == 0;
    const char *authorization = header(connection, "Authorization");
    bool has_all = !token || has_token(authorization, token);
    bool allowed = has_token(authorization, control->view_token) || has_all ||
                   (asks && g_str_has_prefix(request->path, ST_CONSOLE_FOLDER));

    request->is_view_only = !has_all;
    if (comes_from_another_site(connection) && !follows_link)
        return refuse_other_site();
    if (!token && host && !names_loopback(host))
        return st_response_say(ST_HTTP_FORBIDDEN,
                               "without control.token, use localhost or a loopback address");
    if (!is_within_rate(&control->throttle, connection,
                        (asks && allowed) || st_api_steers(request) ? 1 : COSTLY))
        return st_response_with(st_response_say(ST_HTTP_TOO_MANY, "too many requests; slow down"),
                                "Retry-After", "1");
    return allowed ? (struct st_response){ ST_HTTP_OK } : ask_for_token(for_page);
}

/* Requests */

static mhd_result send_response(struct MHD_Connection *connection, struct st_response response)
{
    g_autoptr(GBytes) body = response.body;
    gsize size;
    const void *data = g_bytes_get_data(body, &size);
    struct MHD_Response *message =
        MHD_create_response_from_buffer(size, (void *)data, MHD_RESPMEM_MUST_COPY);

    if (!message)
        return MHD_NO;
    MHD_add_response_header(message, "Content-Type", response.type);
    MHD_add_response_header(message, "Cache-Control", "no-store");
    MHD_add_response_header(message, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(message, "Cross-Origin-Resource-Policy", "same-origin");
    MHD_add_response_header(message, "Content-Security-Policy", CONTENT_POLICY);
    if (response.header)
        MHD_add_response_header(message, response.header, response.header_value);

    mhd_result result = MHD_queue_response(connection, response.status, message);
    MHD_destroy_response(message);
    return result;
}

/* A request whose headers have come. */
struct exchange {
    GString *body;
    size_t received; /* more than @body holds, if that is too much */
    bool is_view_only;
};

static struct st_response refuse_size(void)
{
    return st_response_say(ST_HTTP_TOO_LARGE, "the body is larger than the limit of 64 KiB");
}

/* A refusal is sent at once: the body is then never read, and the connection is closed. */
static mhd_result begin_request(struct listener *listener, struct MHD_Connection *connection,
                                struct st_request *request, void **state)
{
    struct st_control *control = listener->control;
    const char *length = header(connection, "Content-Length");
    struct st_response refusal = { ST_HTTP_OK };

    pthread_mutex_lock(&control->lock);
    const bool draining = listener->draining;
    listener->requests += !draining;
    if (!draining && listener->transport == TCP)
        refusal = check_access(control, connection, request);
    if (listener->transport == ONVIF && comes_from_another_site(connection) && !draining)
        refusal = refuse_other_site();
    pthread_mutex_unlock(&control->lock);
    if (draining)
        return MHD_NO;

    struct exchange *exchange = *state = g_new0(struct exchange, 1);
    exchange->body = g_string_new(NULL);
    exchange->is_view_only = request->is_view_only;
    if (!refusal.body && length && g_ascii_strtoull(length, NULL, 10) > MAX_BODY_BYTES)
        refusal = refuse_size();
    return refusal.body ? send_response(connection, refusal) : MHD_YES;
}

static mhd_result add_argument(void *query, enum MHD_ValueKind kind G_GNUC_UNUSED, const char *name,
                               const char *value)
{
    if (name)
        g_hash_table_insert(query, (char *)name, (char *)(value ? value : ""));
    return MHD_YES;
}

static struct st_response answer_onvif(struct st_onvif *onvif, struct MHD_Connection *connection,
                                       const char *method, const struct st_request *request)
{
    const char *host = header(connection, "Host");
    struct st_onvif_client client = { method, header(connection, "Authorization"), host,
                                      !host || names_loopback(host) };
    struct sockaddr_storage own = { 0 };

    getsockname(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                (struct sockaddr *)&own, &(socklen_t){ sizeof(own) });
    name_address((struct sockaddr *)&own, client.own_address);
    name_address(client_of(connection), client.address);
    return st_onvif_answer(onvif, request, &client);
}

/* Called for the headers, for each piece of the body, and once more at its end. */
static mhd_result handle(void *data, struct MHD_Connection *connection, const char *path,
                         const char *method, const char *version G_GNUC_UNUSED, const char *piece,
                         size_t *piece_size, void **state)
{
    struct listener *listener = data;
    struct exchange *exchange = *state;
    struct st_request request = {
        .service = listener->control->service,
        .snapshots = st_service_snapshots(listener->control->service),
        .method = strcmp(method, "HEAD") == 0 ? "GET" : method,
        .path = path,
    };

    if (!exchange)
        return begin_request(listener, connection, &request, state);
    if (*piece_size > 0) {
        exchange->received += *piece_size;
        if (exchange->received <= MAX_BODY_BYTES)
            g_string_append_len(exchange->body, piece, (gssize)*piece_size);
        *piece_size = 0;
        return exchange->received <= MAX_SKIPPED_BYTES ? MHD_YES : MHD_NO;
    }
    if (exchange->received > MAX_BODY_BYTES)
        return send_response(connection, refuse_size());

    g_autoptr(GHashTable) query = request.query = g_hash_table_new(g_str_hash, g_str_equal);
    request.body = exchange->body;
    request.is_view_only = exchange->is_view_only;
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_argument, query);
    if (listener->transport == ONVIF)
        return send_response(connection,
                             answer_onvif(listener->control->onvif, connection, method, &request));
    return send_response(connection, st_api_answer(&request));
}

static void end_request(void *data, struct MHD_Connection *connection G_GNUC_UNUSED, void **state,
                        enum MHD_RequestTerminationCode reason G_GNUC_UNUSED)
{
    struct listener *listener = data;
    g_autofree struct exchange *exchange = g_steal_pointer(state);

    if (!exchange)
        return;
    g_string_free(exchange->body, TRUE);
    ST_SCOPED_LOCK(&listener->control->lock);
    listener->requests--;
}

/* Listeners */

static const char *purpose_of(enum transport transport)
{
    return transport == ONVIF ? "ONVIF" : "control";
}

static void serve(struct listener *listener)
{
    listener->server = MHD_start_daemon(
        MHD_THREADING, 0, NULL, NULL, handle, listener, MHD_OPTION_LISTEN_SOCKET,
        listener->descriptor, MHD_OPTION_NOTIFY_COMPLETED, end_request, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS, MHD_OPTION_PER_IP_CONNECTION_LIMIT,
        listener->transport != UNIX ? (unsigned)MAX_CONNECTIONS_OF_ONE_ADDRESS : 0u,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (listener->server)
        st_log(ST_LOG_INFO, NULL, "%s is at %s", purpose_of(listener->transport), listener->place);
    else
        st_log(ST_LOG_ERROR, NULL, "cannot serve %s at %s", purpose_of(listener->transport),
               listener->place);
}

/* Gives up its place and takes no more requests, but lets those in progress finish. */
static void drain(struct listener *listener)
{
    pthread_mutex_lock(&listener->control->lock);
    listener->draining = true;
    pthread_mutex_unlock(&listener->control->lock);

    if (listener->transport == UNIX)
        unlink(listener->place);
    if (listener->server)
        MHD_quiesce_daemon(listener->server);
    shutdown(listener->descriptor, SHUT_RDWR);
}

/* Cuts off the requests in progress, and waits for their handlers. */
static void close_listener(void *data)
{
    struct listener *listener = data;

    if (!listener)
        return;
    if (!listener->draining)
        drain(listener);
    if (listener->server)
        MHD_stop_daemon(listener->server);
    close(listener->descriptor);
    g_free(listener->place);
    g_free(listener);
}

/* A busy one is left for next time: its request may be waiting for this very thread to reload. */
static void close_drained(struct st_control *control)
{
    g_autoptr(GSList) draining = g_steal_pointer(&control->draining);

    for (const GSList *link = draining; link; link = link->next) {
        struct listener *listener = link->data;

        pthread_mutex_lock(&control->lock);
        bool busy = listener->requests > 0;
        pthread_mutex_unlock(&control->lock);
        if (busy)
            control->draining = g_slist_prepend(control->draining, listener);
        else
            close_listener(listener);
    }
}

struct st_control *st_control_new(struct st_service *service)
{
    struct st_control *control = g_new0(struct st_control, 1);

    control->service = service;
    control->onvif = st_onvif_new();
    pthread_mutex_init(&control->lock, NULL);
    return control;
}

void st_control_free(struct st_control *control)
{
    for (int i = 0; i < TRANSPORTS; i++)
        close_listener(control->listeners[i]);
    g_slist_free_full(control->draining, close_listener);
    st_onvif_free(control->onvif);
    pthread_mutex_destroy(&control->lock);
    g_free(control->default_socket);
    g_free(control->token);
    g_free(control->view_token);
    g_free(control);
}

/* @place is NULL to listen nowhere. */
static bool prepare_move(struct st_control *control, enum transport transport, const char *place,
                         const char *host, int port, GError **error)
{
    const struct listener *current = control->listeners[transport];

    control->moves[transport] = g_strcmp0(current ? current->place : NULL, place) != 0;
    if (!control->moves[transport] || !place)
        return true;

    int descriptor = transport == UNIX
                         ? st_socket_listen_unix(place, error)
                         : st_socket_listen_tcp(purpose_of(transport), host, port,
                                                current ? current->descriptor : -1, error);
    if (descriptor < 0)
        return false;
    control->next[transport] = g_new(struct listener, 1);
    *control->next[transport] =
        (struct listener){ control, transport, g_strdup(place), descriptor };
    return true;
}

/* @host is NULL to listen nowhere. */
static bool prepare_port(struct st_control *control, enum transport transport, const char *host,
                         int port, GError **error)
{
    const char *path = transport == ONVIF ? ST_ONVIF_DEVICE_PATH : "/";
    g_autofree char *place =
        host ? g_strdup_printf(strchr(host, ':') ? "http://[%s]:%d%s" : "http://%s:%d%s", host,
                               port, path)
             : NULL;

    return prepare_move(control, transport, place, host, port, error);
}

bool st_control_prepare(struct st_control *control, const struct st_config *config,
                        const char *socket, GError **error)
{
    if (!socket)
        socket = config->control.socket;
    if (!socket && !control->default_socket)
        control->default_socket = st_socket_default_path(config->path, error);
    if (!socket)
        socket = control->default_socket;

    control->next_token = g_strdup(config->control.token);
    control->next_view_token = g_strdup(config->control.view_token);
    return socket && prepare_move(control, UNIX, socket, NULL, 0, error) &&
           prepare_port(control, TCP, config->control.host, config->control.port, error) &&
           prepare_port(control, ONVIF, config->onvif.host, config->onvif.port, error) &&
           st_onvif_prepare(control->onvif, config, error);
}

/* In this order, no listener ever serves under another's token, or under none. */
void st_control_commit(struct st_control *control)
{
    for (int i = 0; i < TRANSPORTS; i++)
        if (control->moves[i] && control->listeners[i]) {
            drain(control->listeners[i]);
            control->draining =
                g_slist_prepend(control->draining, g_steal_pointer(&control->listeners[i]));
        }
    close_drained(control);

    pthread_mutex_lock(&control->lock);
    g_free(control->token);
    control->token = g_steal_pointer(&control->next_token);
    g_free(control->view_token);
    control->view_token = g_steal_pointer(&control->next_view_token);
    pthread_mutex_unlock(&control->lock);

    for (int i = 0; i < TRANSPORTS; i++)
        if (control->next[i]) {
            control->listeners[i] = g_steal_pointer(&control->next[i]);
            serve(control->listeners[i]);
        }
    st_onvif_commit(control->onvif);
}

void st_control_discard(struct st_control *control)
{
    for (int i = 0; i < TRANSPORTS; i++)
        g_clear_pointer(&control->next[i], close_listener);
    st_onvif_discard(control->onvif);
    g_clear_pointer(&control->next_token, g_free);
    g_clear_pointer(&control->next_view_token, g_free);
}
