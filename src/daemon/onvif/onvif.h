/* A rig as an ONVIF camera: what its port answers, to whom, and discovery. The control's server
 * has the port. docs/onvif.md describes it. */
#pragma once

#include "daemon/http/http.h"
#include "daemon/onvif/identity.h"

struct st_onvif;

/* One thread at a time, as for st_control_prepare() and the rest. */
struct st_onvif *st_onvif_new(void);
void st_onvif_free(struct st_onvif *onvif);
bool st_onvif_prepare(struct st_onvif *onvif, const struct st_config *config, GError **error);
void st_onvif_commit(struct st_onvif *onvif); /* once the port is served */
void st_onvif_discard(struct st_onvif *onvif);

/* What is known of who asks. */
struct st_onvif_client {
    const char *method;               /* as it was sent */
    const char *authorization, *host; /* the headers, or NULL */
    bool names_loopback;              /* in its Host header, or it has none */
    char address[ST_THROTTLE_ADDRESS_BYTES];
    char own_address[ST_THROTTLE_ADDRESS_BYTES]; /* at which it reached us */
};

/* Any thread. */
struct st_response st_onvif_answer(struct st_onvif *onvif, const struct st_request *request,
                                   const struct st_onvif_client *client);
