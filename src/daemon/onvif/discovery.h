/* WS-Discovery over IPv4, by which recorders find a rig: it answers Probe and Resolve, says Hello
 * on each address as that appears, and says Bye at its end. One thread at a time, unless noted. */
#pragma once

#include "daemon/onvif/identity.h"

struct st_discovery;

/* Takes the port, and stays silent until it is started. */
struct st_discovery *st_discovery_new(const struct st_config *config, GError **error);
void st_discovery_start(struct st_discovery *discovery);
void st_discovery_free(struct st_discovery *discovery); /* takes NULL */

/* Whether it says what one of @config would. */
bool st_discovery_matches(const struct st_discovery *discovery, const struct st_config *config);

/* What a rig says of itself. */
struct st_discovery_target {
    struct st_uuid uuid;
    char **scopes;
    int port;
    uint32_t instance, messages; /* by which clients put what it says in order */
};

/* The answer to a datagram from a client that can reach the rig at @address, or NULL for none. The
 * caller unrefs it. Any thread that has @target to itself. */
GBytes *st_discovery_answer(struct st_discovery_target *target, const char *address,
                            const char *datagram, size_t size);
