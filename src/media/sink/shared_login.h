/* The process's one login that also opens every served RTSP path that asks for one: ONVIF's, since
 * a recorder has only one for a camera. Any thread. */
#pragma once

#include <stdbool.h>

/* NULL for none, which is how it starts. */
void st_shared_login_set(const char *user, const char *password);

/* Differs for each login that has been set, and is 0 while there is none. Never waits. */
unsigned st_shared_login_number(void);

/* A request for a path that has a login of its own. */
struct st_viewer_request {
    const char *authorization; /* the header, or NULL */
    const char *method;
    const char *nonce;           /* of its connection, so that a digest is of no use on another */
    const char *user, *password; /* the path's */
};

/* Whether it has either login, by Digest or Basic. @number is the shared one's if it has only that,
 * and else 0. May wait: guesses are slowed. */
bool st_shared_login_admit(const struct st_viewer_request *request, unsigned *number);
