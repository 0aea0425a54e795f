/* The rate limit of the control port, of ONVIF and of its discovery. */
#include <string.h>

#include "daemon/http/http.h"

#define POINT_NS (ST_SECOND / ST_THROTTLE_RATE)

/* A new client takes over the fullest bucket as it is, so that changing address gains little. */
static struct st_throttle_client *find_client(struct st_throttle *throttle, const char *address)
{
    struct st_throttle_client *idlest = throttle->clients;

    for (int i = 0; i < ST_THROTTLE_CLIENTS; i++) {
        struct st_throttle_client *client = &throttle->clients[i];

        if (strcmp(client->address, address) == 0)
            return client;
        if (client->full_ns < idlest->full_ns)
            idlest = client;
    }
    g_strlcpy(idlest->address, address, sizeof(idlest->address));
    return idlest;
}

bool st_throttle_admit(struct st_throttle *throttle, const char *address, int points,
                       int64_t now_ns)
{
    struct st_throttle_client *client = find_client(throttle, address);

    if (client->full_ns - now_ns >= ST_THROTTLE_BURST * POINT_NS)
        return false;
    client->full_ns = MAX(client->full_ns, now_ns) + points * POINT_NS;
    return true;
}
