/* One call of an ONVIF operation: the services, their operations, and the rig as they show it. A
 * call belongs to one thread, and many may run at once. */
#pragma once

#include <pthread.h>

#include "daemon/onvif/identity.h"
#include "daemon/onvif/soap.h"
#include "daemon/views.h"

#define ST_ONVIF_SNAPSHOT_PATH ST_ONVIF_PATH "snapshot/"

/* Profiles */

/* The kinds of configuration, in the order in which a profile lists them. */
enum st_profile_part {
    ST_VIDEO_SOURCE,
    ST_AUDIO_SOURCE,
    ST_VIDEO_ENCODER,
    ST_AUDIO_ENCODER,
    ST_PTZ,
    ST_PROFILE_PARTS
};

enum {
    ST_MAX_ONVIF_NAME = 64 /* characters of a name or a token, by the schema */
};

struct st_token {
    char text[ST_MAX_ONVIF_NAME + 1];
};

/* A stream that is served over RTSP. Each part's token also names the source or PTZ node behind it,
 * and is empty if the profile has no such part. */
struct st_profile {
    const struct st_stream_config *stream;
    struct st_token token, parts[ST_PROFILE_PARTS];
};

struct st_profiles {
    struct st_profile all[ST_MAX_STREAMS];
    int count;
};

/* In the config's order. They borrow from it. */
void st_profiles_init(struct st_profiles *profiles, const struct st_config *config);

/* NULL if there is none, or @token is NULL. */
const struct st_profile *st_profiles_find(const struct st_profiles *profiles, const char *token);

/* The first profile that has this @part. Several share a view's source and PTZ. */
const struct st_profile *st_profiles_find_part(const struct st_profiles *profiles,
                                               enum st_profile_part part, const char *token);

static inline bool st_host_is_loopback(const char *host)
{
    return g_ascii_strcasecmp(host, "localhost") == 0 || st_address_scope(host) == ST_LOOPBACK;
}

/* Calls */

/* Until when each view counts as moving though it has arrived; see ptz_service.c. Zeroed is ready.
 */
struct st_settling {
    pthread_mutex_t lock;
    struct st_settling_view {
        unsigned axes;
        int64_t move_ns; /* which move this is about, by when it began */
        int64_t until_ns;
    } views[ST_MAX_VIEWS];
};

struct st_call {
    const struct st_config *config;
    struct st_views *views;
    struct st_settling *settling;
    const char *host; /* what the client calls this machine, with any brackets */
    int port;
    const char *address; /* the numeric one at which it reached us */

    /* Filled in by st_call_answer(). */
    struct st_profiles profiles;
    const struct st_onvif_service *service;
    const struct st_operation *operation;
    const struct st_xml *request;
    GString *reply; /* what goes inside the response's element */
    const char *fault;
    char *reason;
};

/* It has one of @answer, @text and @fault. */
struct st_operation {
    const char *name;
    bool (*answer)(struct st_call *call);
    enum st_profile_part part; /* for an @answer that serves several */
    const char *text;          /* markup */
    const char *fault, *reason;
    bool is_open; /* needs no login: of the specification's class PRE_AUTH */
};

struct st_onvif_service {
    const char *namespace, *prefix, *path;
    void (*add_capabilities)(struct st_call *call);
    const struct st_operation *operations; /* the last has no name */
};

extern const struct st_onvif_service st_device_service, st_media_service, st_media2_service,
    st_ptz_service;
extern const struct st_onvif_service *const st_onvif_services[]; /* ends with NULL */

/* Whether @envelope may be answered without a login. */
bool st_call_is_open(const struct st_xml *envelope);

/* The response or the fault, for the caller to unref, and its HTTP @status. */
GBytes *st_call_answer(struct st_call *call, const struct st_xml *envelope, int *status);

/* A message of a fault alone. @codes are as in st_soap_add_fault(). */
GBytes *st_onvif_fault(const char *codes, const char *reason);

/* For operations */

#define ST_BAD_VALUE "Sender/InvalidArgVal/"

/* Makes the answer a fault, and is false. */
bool st_call_fail(struct st_call *call, const char *codes, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* The profile of the request's ProfileToken, or else NULL and a fault. */
const struct st_profile *st_call_profile(struct st_call *call);

/* The first profile with the operation's part of this @token, likewise. */
const struct st_profile *st_call_part(struct st_call *call, const char *token);

/* Appends a Name in the namespace of @prefix, cut to the schema's length. */
void st_call_add_name(struct st_call *call, const char *prefix, const char *name);

/* Appends the name and count of uses with which every configuration begins. */
void st_call_add_entity(struct st_call *call, const struct st_profile *profile,
                        enum st_profile_part part);

/* Whether setting a number to @text, which is NULL if it is absent, leaves it at @value. */
bool st_is_kept(const char *text, double value);

/* GetServiceCapabilities of any service. */
bool st_call_get_capabilities(struct st_call *call);

/* Appends a PTZConfiguration called @element, which the media services list too. */
void st_call_add_ptz(struct st_call *call, const struct st_profile *profile, const char *element);
