/* The HTTP interface: requests, their answers, the rate limit and the server.
 * docs/openapi.yaml describes it. Any thread, unless noted. */
#pragma once

#include "control/sockets.h"
#include "daemon/snapshot.h"

struct st_request {
    struct st_service *service;     /* what the routes act on, */
    struct st_snapshots *snapshots; /* and their state */
    const char *method, *path;      /* HEAD is given as GET */
    GHashTable *query;              /* from name to decoded value */
    const GString *body;
    bool is_view_only;    /* it came with control.view_token */
    const char *names[2]; /* what the route's path has in braces, decoded; NULL if it has fewer */
};

struct st_response {
    enum st_http_status status;
    const char *type;
    const char *header; /* one more, if not NULL */
    char header_value[160];
    GBytes *body; /* the caller unrefs it */
};

/* One line of plain text, without its secrets. */
struct st_response st_response_say(enum st_http_status status, const char *format, ...)
    G_GNUC_PRINTF(2, 3);

/* Takes @json. */
struct st_response st_response_json(struct json_t *json);

/* @otherwise is the status for a failure that is not the request's fault. */
struct st_response st_response_error(const GError *error, enum st_http_status otherwise);

/* @response with one more header. */
struct st_response st_response_with(struct st_response response, const char *header,
                                    const char *value);

/* The console's files are built into the daemon. They are the same for every rig, and hold no
 * secret. Its page, index.html, finds the rest in this folder. */
#define ST_CONSOLE_FOLDER "/console/"
struct st_response st_console_file(const char *name);

struct st_response st_api_answer(const struct st_request *request);

/* Whether @request has a route that it may take, which changes only where a view looks. */
bool st_api_steers(const struct st_request *request);

/* The routes of views, for api.c's table. Those that change take both PUT and DELETE. */
typedef struct st_response st_api_route(const struct st_request *request);
st_api_route st_api_get_views, st_api_get_view, st_api_patch_view, st_api_change_preset,
    st_api_change_home;

/* And those of privacy masks, likewise. */
st_api_route st_api_get_masks, st_api_change_mask;

/* A token bucket for each client limits how much it may ask for. One thread at a time. */
enum {
    ST_THROTTLE_RATE = 200,  /* points a second */
    ST_THROTTLE_BURST = 400, /* points */
    ST_THROTTLE_CLIENTS = 64,
    ST_THROTTLE_ADDRESS_BYTES = 46, /* the longest IPv6 address as text */
};

/* Zeroed is ready. */
struct st_throttle {
    struct st_throttle_client {
        char address[ST_THROTTLE_ADDRESS_BYTES];
        int64_t full_ns; /* when its bucket will be full again */
    } clients[ST_THROTTLE_CLIENTS];
};

/* Whether @address has any points left; if so, it is charged @points. The answer does not depend
 * on @points, so a price may rest on a secret. */
bool st_throttle_admit(struct st_throttle *throttle, const char *address, int points,
                       int64_t now_ns);

/* The server, on the Unix socket and, if asked, on TCP and for ONVIF. It listens nowhere until a
 * commit. One thread at a time. */
struct st_control *st_control_new(struct st_service *service);

/* Waits for the requests in progress, and removes the socket's file. */
void st_control_free(struct st_control *control);

/* Binds those of @config's places that are new. @socket overrules the config's, unless NULL. */
bool st_control_prepare(struct st_control *control, const struct st_config *config,
                        const char *socket, GError **error);

/* Moves to them. Requests in progress are still answered, and not waited for. */
void st_control_commit(struct st_control *control);

/* Follows each prepare, and closes what it bound unless that was committed. */
void st_control_discard(struct st_control *control);
