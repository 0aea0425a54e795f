#include "daemon/onvif/onvif.h"

#include <string.h>

#include "config/parse.h"
#include "daemon/onvif/call.h"
#include "daemon/onvif/discovery.h"
#include "daemon/onvif/login.h"
#include "lib/util/log.h"
#include "lib/util/thread.h"

#define SOAP_TYPE "application/soap+xml; charset=utf-8"
#define NOT_AUTHORIZED "Sender/NotAuthorized"

enum {
    WRONG_GUESS_POINTS = 10, /* of the throttle. The rest is free: trackers poll without a pause */
    MAX_HOST_BYTES = 255,

    /* libonvif draws the same nonce for a whole second, and its times are in milliseconds. Answered
     * sooner than this, its next request would be a replay. */
    TOKEN_PAUSE_US = 1100,
};

struct st_onvif {
    struct st_discovery *discovery, *next_discovery;
    const struct st_config *next; /* what has been prepared; borrowed until the discard */
    struct st_settling settling;
    struct st_log_limit log_limit;

    pthread_mutex_t lock;
    struct st_logins *logins;
    struct st_throttle throttle;
};

/* Who may ask */

static struct st_response refuse(enum st_http_status status, const char *codes, const char *reason)
{
    return (struct st_response){ status, SOAP_TYPE, .body = st_onvif_fault(codes, reason) };
}

static struct st_response challenge(struct st_onvif *onvif, bool stale, const char *reason)
{
    ST_SCOPED_LOCK(&onvif->lock);
    g_autofree char *value = st_logins_challenge(onvif->logins, stale, st_now_ns());

    return st_response_with(refuse(ST_HTTP_UNAUTHORIZED, NOT_AUTHORIZED, reason),
                            "WWW-Authenticate", value);
}

static const char *const refusals[] = {
    [ST_LOGIN_WRONG] = "the user or the password is wrong",
    [ST_LOGIN_UNSUPPORTED] = "expected a WS-UsernameToken with a password digest, a nonce and a "
                             "time, or an HTTP digest for this path",
    [ST_LOGIN_EXPIRED] = "the login is out of date; the client's clock must be within five minutes "
                         "of what GetSystemDateAndTime says",
    [ST_LOGIN_REPLAYED] = "that nonce and time have been used before",
};

/* The result has no body if the request may go on. A login is used up even where none is needed,
 * or whoever overheard it could use it where one is. */
static struct st_response check_login(struct st_onvif *onvif, const struct st_onvif_config *config,
                                      const struct st_onvif_client *client, const char *path,
                                      const struct st_xml *envelope)
{
    const struct st_xml *token = st_xml_find(envelope, "Header/Security/UsernameToken");
    enum st_login_result by_http = ST_LOGIN_ACCEPTED, by_token = ST_LOGIN_ACCEPTED;

    if (!config->password)
        return (struct st_response){ ST_HTTP_OK };

    pthread_mutex_lock(&onvif->lock);
    if (client->authorization)
        by_http = st_logins_check_http(onvif->logins, config, client->authorization, client->method,
                                       path, st_now_ns());
    if (token)
        by_token = st_logins_check_token(onvif->logins, config, token, g_get_real_time());

    const bool is_guess = by_http == ST_LOGIN_WRONG || by_token == ST_LOGIN_WRONG;
    const bool is_within_rate = st_throttle_admit(&onvif->throttle, client->address,
                                                  is_guess ? WRONG_GUESS_POINTS : 0, st_now_ns());
    pthread_mutex_unlock(&onvif->lock);

    if (token)
        g_usleep(TOKEN_PAUSE_US);
    if (!is_within_rate)
        return st_response_with(
            refuse(ST_HTTP_TOO_MANY, NOT_AUTHORIZED, "too many wrong passwords; slow down"),
            "Retry-After", "1");
    if (st_call_is_open(envelope))
        return (struct st_response){ ST_HTTP_OK };
    if (!client->authorization && !token)
        return challenge(onvif, false, "log in with onvif.user and onvif.password");

    /* A right token is enough. After a challenge the client would send it again, as a replay. */
    if (token && by_token == ST_LOGIN_ACCEPTED && by_http != ST_LOGIN_WRONG)
        return (struct st_response){ ST_HTTP_OK };

    /* An old nonce of ours is routine: the client takes the new one and tries again. */
    if (by_http == ST_LOGIN_EXPIRED || by_http == ST_LOGIN_REPLAYED)
        return challenge(onvif, true, "the nonce is stale");

    const char *refusal = refusals[by_http] ?: refusals[by_token];
    if (!refusal)
        return (struct st_response){ ST_HTTP_OK };
    st_log_limited(&onvif->log_limit, ST_LOG_WARNING, NULL, "ONVIF has refused %s: %s",
                   client->address, refusal);
    return by_http != ST_LOGIN_ACCEPTED ? challenge(onvif, false, refusal)
                                        : refuse(ST_HTTP_BAD_REQUEST, NOT_AUTHORIZED, refusal);
}

/* Requests */

/* Our URIs name this machine as the client does, which holds through a NAT or a container's port.
 * The caller frees it. */
static char *host_for(const struct st_onvif_client *client, int *port)
{
    g_auto(StUri) uri = { 0 };
    const char *given = client->host && strlen(client->host) <= MAX_HOST_BYTES ? client->host : "";
    const bool is_plain = !given[strspn(given, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._:[]")] &&
                          !st_uri_split(given, &uri) && uri.host;
    const char *host = is_plain ? uri.host : client->own_address;

    if (is_plain && uri.port)
        *port = uri.port;
    return g_strdup_printf(strchr(host, ':') ? "[%s]" : "%s", host);
}

static struct st_response answer_call(struct st_onvif *onvif, const struct st_config *config,
                                      const struct st_request *request,
                                      const struct st_onvif_client *client)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(StXml) envelope = st_xml_parse(request->body->str, request->body->len, &error);

    /* curl sends no body until it has been asked to log in. */
    if (!envelope && request->body->len > 0)
        return refuse(ST_HTTP_BAD_REQUEST, "Sender/WellFormed", error->message);

    struct st_response response =
        check_login(onvif, &config->onvif, client, request->path, envelope);
    if (response.body)
        return response;
    if (!envelope)
        return refuse(ST_HTTP_BAD_REQUEST, "Sender/WellFormed", "the request has no body");

    struct st_call call = { config, st_service_views(request->service), &onvif->settling,
                            .port = config->onvif.port, .address = client->own_address };
    g_autofree char *host = host_for(client, &call.port);
    int status;

    call.host = host;
    response.body = st_call_answer(&call, envelope, &status);
    return (struct st_response){ status, SOAP_TYPE, .body = response.body };
}

static struct st_response answer_snapshot(struct st_onvif *onvif, const struct st_config *config,
                                          const struct st_request *request,
                                          const struct st_onvif_client *client, const char *file)
{
    struct st_response response = check_login(onvif, &config->onvif, client, request->path, NULL);
    g_autofree char *token = g_strndup(file, strcspn(file, ".")), *time = NULL;
    g_autoptr(GError) error = NULL;
    struct st_profiles profiles;

    if (response.body)
        return response;
    st_profiles_init(&profiles, config);

    const struct st_profile *profile = st_profiles_find(&profiles, token);
    if (!profile || strcmp(file + strlen(token), ".jpg") != 0)
        return st_response_say(ST_HTTP_NOT_FOUND, "no profile has that snapshot");

    const struct st_snapshot_request wanted = { .stream = profile->stream->name };
    response.type = "image/jpeg";
    response.body = st_snapshot_take(request->snapshots, request->service, &wanted, &time, &error);
    if (!response.body)
        return st_response_say(ST_HTTP_UNAVAILABLE, "%s", error->message);
    return time ? st_response_with(response, "X-Capture-Time", time) : response;
}

struct st_response st_onvif_answer(struct st_onvif *onvif, const struct st_request *request,
                                   const struct st_onvif_client *client)
{
    g_autoptr(StConfig) config = st_service_config(request->service);
    const char *snapshot = st_after(request->path, ST_ONVIF_SNAPSHOT_PATH);
    const char *method = snapshot ? "GET" : "POST";

    /* The request may have begun before a reload, on a port that the new config does not have. */
    if (!config->onvif.host)
        return st_response_say(ST_HTTP_UNAVAILABLE, "ONVIF has been turned off");
    if (!config->onvif.password &&
        !(client->names_loopback && st_address_scope(client->own_address) == ST_LOOPBACK))
        return st_response_say(ST_HTTP_FORBIDDEN,
                               "without onvif.password, use localhost or a loopback address");
    if (!g_str_has_prefix(request->path, ST_ONVIF_PATH))
        return st_response_say(ST_HTTP_NOT_FOUND,
                               "no such path; ONVIF is at " ST_ONVIF_DEVICE_PATH);
    if (strcmp(request->method, method) != 0)
        return st_response_with(st_response_say(ST_HTTP_METHOD_NOT_ALLOWED, "wrong method"),
                                "Allow", snapshot ? "GET, HEAD" : method);
    return snapshot ? answer_snapshot(onvif, config, request, client, snapshot)
                    : answer_call(onvif, config, request, client);
}

/* Following the config */

struct st_onvif *st_onvif_new(void)
{
    struct st_onvif *onvif = g_new0(struct st_onvif, 1);

    pthread_mutex_init(&onvif->lock, NULL);
    pthread_mutex_init(&onvif->settling.lock, NULL);
    onvif->logins = st_logins_new(ST_LOGIN_REMEMBERED);
    return onvif;
}

void st_onvif_free(struct st_onvif *onvif)
{
    st_discovery_free(onvif->discovery);
    st_logins_free(onvif->logins);
    pthread_mutex_destroy(&onvif->settling.lock);
    pthread_mutex_destroy(&onvif->lock);
    g_free(onvif);
}

bool st_onvif_prepare(struct st_onvif *onvif, const struct st_config *config, GError **error)
{
    onvif->next = config;
    if (!config->onvif.discovery ||
        (onvif->discovery && st_discovery_matches(onvif->discovery, config)))
        return true;
    onvif->next_discovery = st_discovery_new(config, error);
    return onvif->next_discovery;
}

/* A recorder shows either of these as no more than a camera that fails. */
static void warn_of_profiles(const struct st_config *config)
{
    struct st_profiles profiles;

    st_profiles_init(&profiles, config);
    if (profiles.count == 0)
        st_log(ST_LOG_WARNING, NULL, "ONVIF has no profiles, since no stream is served by RTSP");
    for (int p = 0; p < profiles.count && st_address_scope(config->onvif.host) != ST_LOOPBACK;
         p++) {
        const struct st_stream_config *stream = profiles.all[p].stream;
        bool is_reachable = false;

        for (int i = 0; i < stream->sink_count; i++)
            is_reachable |= stream->sinks[i].kind == ST_SINK_SERVE_RTSP &&
                            !st_host_is_loopback(stream->sinks[i].uri.host);
        if (!is_reachable)
            st_log(ST_LOG_WARNING, ST_STREAM(stream->name),
                   "ONVIF clients on other machines cannot play it; serve it at rtsp://0.0.0.0");
    }
}

void st_onvif_commit(struct st_onvif *onvif)
{
    const struct st_onvif_config *config = &onvif->next->onvif;

    if (config->host)
        warn_of_profiles(onvif->next);
    if (onvif->next_discovery || !config->discovery) {
        st_discovery_free(onvif->discovery);
        onvif->discovery = g_steal_pointer(&onvif->next_discovery);
        if (onvif->discovery)
            st_discovery_start(onvif->discovery);
    }
}

void st_onvif_discard(struct st_onvif *onvif)
{
    g_clear_pointer(&onvif->next_discovery, st_discovery_free);
    onvif->next = NULL;
}
