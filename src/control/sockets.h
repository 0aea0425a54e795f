/* What stitchd and stitchctl share of the control interface: its statuses, where its sockets lie,
 * and opening them. Any thread. */
#pragma once

#include "lib/util/error.h"

enum st_http_status {
    ST_HTTP_OK = 200,
    ST_HTTP_BAD_REQUEST = 400,
    ST_HTTP_UNAUTHORIZED = 401,
    ST_HTTP_FORBIDDEN = 403,
    ST_HTTP_NOT_FOUND = 404,
    ST_HTTP_METHOD_NOT_ALLOWED = 405,
    ST_HTTP_CONFLICT = 409,
    ST_HTTP_TOO_LARGE = 413,
    ST_HTTP_INVALID = 422,
    ST_HTTP_TOO_MANY = 429,
    ST_HTTP_FAILED = 500,
    ST_HTTP_UNAVAILABLE = 503,
};

/* The socket of the rig in @config_path when nothing says otherwise: control.sock in the unit's
 * runtime directory, else NAME.sock in a folder of this user's own, which is created. If another
 * stitchd has that name, this process's id is added. The caller frees the result. */
char *st_socket_default_path(const char *config_path, GError **error);

/* The sockets in those places at which a stitchd listens; only those of the rig @name, unless that
 * is NULL. The caller frees the result. */
char **st_socket_find(const char *name);

/* Each of the rest returns a descriptor, or -1. */

/* A socket file that nobody listens at is replaced. */
int st_socket_listen_unix(const char *path, GError **error);

/* The address may overlap that of @predecessor, as 0.0.0.0 does 127.0.0.1. That is a listening
 * socket which the new one is to replace, or -1. @purpose is for an error. */
int st_socket_listen_tcp(const char *purpose, const char *host, int port, int predecessor,
                         GError **error);

int st_socket_connect(const char *path, GError **error);
