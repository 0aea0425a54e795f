/* ONVIF's two logins, WS-UsernameToken digest and HTTP digest, and the memory that refuses a second
 * use of either. It reads no clock. One thread at a time. */
#pragma once

#include "config/config.h"
#include "daemon/onvif/soap.h"

enum {
    ST_LOGIN_WINDOW_S = 300,      /* how far a token's time may be from ours; a nonce's life */
    ST_LOGIN_REMEMBERED = 1 << 15 /* of each kind; about 100 bytes each */
};

enum st_login_result {
    ST_LOGIN_ACCEPTED,
    ST_LOGIN_WRONG,       /* the user or the password */
    ST_LOGIN_UNSUPPORTED, /* not a digest, or not a whole one */
    ST_LOGIN_EXPIRED,     /* right, but for its time or its nonce */
    ST_LOGIN_REPLAYED,
};

typedef struct st_logins StLogins;

/* With more than @capacity logins in the window, the oldest are forgotten, and so all that are as
 * old count as expired. */
struct st_logins *st_logins_new(int capacity);
void st_logins_free(struct st_logins *logins);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StLogins, st_logins_free)

/* @token is a UsernameToken. @utc_us counts from 1970. */
enum st_login_result st_logins_check_token(struct st_logins *logins,
                                           const struct st_onvif_config *config,
                                           const struct st_xml *token, int64_t utc_us);

/* @path is decoded, and has no query. */
enum st_login_result st_logins_check_http(struct st_logins *logins,
                                          const struct st_onvif_config *config,
                                          const char *authorization, const char *method,
                                          const char *path, int64_t now_ns);

/* The value of WWW-Authenticate, with a new nonce. @stale tells the client that its password was
 * right. The caller frees it. */
char *st_logins_challenge(struct st_logins *logins, bool stale, int64_t now_ns);
