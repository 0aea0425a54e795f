/* Keeps passwords and stream keys out of the log, the status and the metrics. Any thread. */
#pragma once

/* Remembers @secret for the life of the process, since a library may quote it in any message.
 * NULL is ignored, and so is anything under four bytes, which would blot out ordinary words. */
void st_secrets_add(const char *secret);

/* Remembers every secret that st_secrets_hide() would find by its place in @text. */
void st_secrets_add_from(const char *text);

/* The same for a text that is all one URI, whose secrets may hold spaces and quotes. */
void st_secrets_add_from_uri(const char *uri);

/* A copy of @text, for the caller to free, with *** in place of each remembered secret, of the
 * password and the query's values in any URI, of an RTMP URI's stream key, and of the value of a
 * pipeline property such as user-pw or passphrase. */
char *st_secrets_hide(const char *text);
