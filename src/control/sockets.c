#include "control/sockets.h"

#include <errno.h>
#include <glob.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "config/config.h"

#define UNIT_SOCKETS "/run/stitchd-"
#define UNIT_SOCKET_STEM "control."
#define UNIT_SOCKET_NAME UNIT_SOCKET_STEM "sock"
#define MAX_NAME 48 /* a socket's whole path has 107 bytes */
#define BACKLOG 16

/* Closes @descriptor, keeping errno for the message. */
static int fail_closing(int descriptor, const char *action, const char *place, GError **error)
{
    int cause = errno;

    if (descriptor >= 0)
        close(descriptor);
    g_set_error(error, ST_ERROR, ST_ERROR_RUNTIME, "cannot %s %s: %s", action, place,
                g_strerror(cause));
    errno = cause;
    return -1;
}

static int open_unix(const char *path, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    if (g_strlcpy(address->sun_path, path, sizeof(address->sun_path)) >=
        sizeof(address->sun_path)) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

int st_socket_connect(const char *path, GError **error)
{
    struct sockaddr_un address;
    int descriptor = open_unix(path, &address);
    struct timeval timeout = { .tv_sec = 5 };

    if (descriptor < 0 ||
        setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) != 0 ||
        connect(descriptor, (struct sockaddr *)&address, sizeof(address)) != 0)
        return fail_closing(descriptor, "reach stitchd at", path, error);
    return descriptor;
}

/* A socket that this user may not open counts as taken. */
static bool is_taken(const char *path)
{
    int descriptor = st_socket_connect(path, NULL);

    if (descriptor < 0)
        return errno != ECONNREFUSED && errno != ENOENT;
    close(descriptor);
    return true;
}

int st_socket_listen_unix(const char *path, GError **error)
{
    struct sockaddr_un address;
    struct stat existing;

    if (lstat(path, &existing) == 0 && S_ISSOCK(existing.st_mode) && !is_taken(path))
        unlink(path);

    /* Nobody can connect between bind() and listen(), so the mode is set in time. */
    int descriptor = open_unix(path, &address);
    if (descriptor < 0 || bind(descriptor, (struct sockaddr *)&address, sizeof(address)) != 0 ||
        chmod(path, 0660) != 0 || listen(descriptor, BACKLOG) != 0)
        return fail_closing(descriptor, "listen for control at", path, error);
    return descriptor;
}

/* Only for a moment, or a second stitchd could take the same port without an error. */
static void share_port(int descriptor, int shared)
{
    if (descriptor >= 0)
        setsockopt(descriptor, SOL_SOCKET, SO_REUSEPORT, &shared, sizeof(shared));
}

int st_socket_listen_tcp(const char *purpose, const char *host, int port, int predecessor,
                         GError **error)
{
    static const struct addrinfo numeric = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                             .ai_socktype = SOCK_STREAM };
    g_autofree char *service = g_strdup_printf("%d", port);
    g_autofree char *place = g_strdup_printf("%s port %d", host, port);
    g_autofree char *action = g_strdup_printf("listen for %s at", purpose);
    struct addrinfo *address;
    const int on = 1;

    if (getaddrinfo(host, service, &numeric, &address) != 0) {
        errno = EADDRNOTAVAIL;
        return fail_closing(-1, action, place, error);
    }

    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    share_port(predecessor, true);
    share_port(descriptor, predecessor >= 0);
    if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
        bind(descriptor, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(descriptor, BACKLOG) != 0)
        descriptor = fail_closing(descriptor, action, place, error);
    share_port(descriptor, false);
    share_port(predecessor, false);
    freeaddrinfo(address);
    return descriptor;
}

/* The same with or without a login session, so that stitchctl finds it from either. */
static char *own_folder(void)
{
    return g_strdup_printf("/tmp/stitchd-%u", (unsigned)geteuid());
}

/* Anyone could have made it first. */
static bool is_private(const char *folder)
{
    struct stat status;

    return lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & 077) == 0;
}

char *st_socket_default_path(const char *config_path, GError **error)
{
    const char *runtime = g_getenv("RUNTIME_DIRECTORY");

    if (runtime && *runtime)
        return g_build_filename(runtime, UNIT_SOCKET_NAME, NULL);

    g_autofree char *folder = own_folder();
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || !is_private(folder))
        return st_fail_null(
            error,
            "cannot have %s as a private folder for the control socket; name another place "
            "with control.socket",
            folder);

    g_autofree char *name = st_rig_name(config_path);
    g_autofree char *path = g_strdup_printf("%s/%.*s.sock", folder, MAX_NAME, name);
    if (!is_taken(path))
        return g_steal_pointer(&path);
    return g_strdup_printf("%s/%.*s.%d.sock", folder, MAX_NAME, name, (int)getpid());
}

/* Whether @path is @stem followed by "sock" or "PID.sock". */
static bool has_stem(const char *path, const char *stem)
{
    return g_str_has_prefix(path, stem) &&
           g_regex_match_simple("^(\\d+\\.)?sock$", path + strlen(stem), G_REGEX_RAW, 0);
}

char **st_socket_find(const char *name)
{
    g_autofree char *folder = own_folder(), *own_pattern = g_strconcat(folder, "/*.sock", NULL);
    g_autofree char *own = g_strdup_printf("%s/%.*s.", folder, MAX_NAME, name ? name : "");
    g_autofree char *unit = g_strconcat(UNIT_SOCKETS, name, "/" UNIT_SOCKET_STEM, NULL);
    GPtrArray *found = g_ptr_array_new();
    glob_t all = { 0 };

    glob(UNIT_SOCKETS "*/" UNIT_SOCKET_NAME, 0, NULL, &all);
    if (is_private(folder))
        glob(own_pattern, GLOB_APPEND, NULL, &all);
    for (char **path = all.gl_pathv; path && *path; path++)
        if ((!name || has_stem(*path, unit) || has_stem(*path, own)) && is_taken(*path))
            g_ptr_array_add(found, g_strdup(*path));
    globfree(&all);
    g_ptr_array_add(found, NULL);
    return (char **)g_ptr_array_free(found, FALSE);
}
