/* Checks the Authorization header that a client of HTTP or RTSP sends (RFC 2617). The time that a
 * check takes says nothing of how much was right. Any thread. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define ST_REALM "stitchd"

bool st_secret_equal(const char *a, const char *b);

/* The parameters of a Digest header, by their names in lower case. It has at least username, nonce,
 * uri and response. NULL for any other @header, or none. The caller unrefs it. */
GHashTable *st_digest_parse(const char *header);

/* Whether it was made with this login, in ST_REALM. Its nonce and uri are the caller's to judge. */
bool st_digest_matches(GHashTable *digest, const char *method, const char *user,
                       const char *password);

bool st_basic_matches(const char *header, const char *user, const char *password);

/* Text that nobody can guess, for a nonce or a key. The caller frees it. */
char *st_random_text(void);
