/* stitchd: reads its command line, runs the service, and answers signals and systemd. */
#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-daemon.h>
#include <systemd/sd-journal.h>

#include "daemon/argus_watch.h"
#include "daemon/service.h"
#include "lib/util/build.h"
#include "lib/util/log.h"
#include "lib/util/memory.h"
#include "lib/util/thread.h"
#include "media/quirks.h"

#define TICK_NS (100 * ST_MS)
#define TRIM_INTERVAL_NS (5 * ST_SECOND)
#define WATCHDOG_INTERVAL_NS (250 * ST_MS)
#define STATUS_INTERVAL_NS ST_SECOND

/* We promise to be gone 3 s after SIGTERM. */
#define STOP_TIMEOUT_NS (2200 * ST_MS)
#define STOP_LIMIT_MS 2700

/* systemd. Outside a unit, nothing is sent. */

static void write_to_journal(enum st_log_level level, const struct st_log_subject *subject,
                             const char *line)
{
    g_autofree char *kind = subject ? g_ascii_strup(subject->kind, -1) : NULL;

    /* Without a subject, the list of fields ends one early. */
    if (sd_journal_send("MESSAGE=%s", line, "PRIORITY=%d", (int)level, "SYSLOG_IDENTIFIER=stitchd",
                        subject ? "STITCHD_%s=%s" : NULL, kind, subject ? subject->name : NULL,
                        NULL) < 0)
        fprintf(stderr, "<%d>%s\n", (int)level, line);
}

/* By the socket's peer, since $JOURNAL_STREAM is newer than systemd 229. */
static void use_journal(void)
{
    struct sockaddr_un peer = { 0 };
    socklen_t size = sizeof(peer) - 1;

    if (getpeername(STDERR_FILENO, (struct sockaddr *)&peer, &size) == 0 &&
        peer.sun_family == AF_UNIX && g_str_has_prefix(peer.sun_path, "/run/systemd/journal"))
        st_log_set_writer(write_to_journal);
}

struct notifier {
    bool ready;
    uint64_t frames; /* when the watchdog was last fed */
    int64_t fed_ns, told_ns;
    char line[256];
};

/* Says READY at the first panorama, keeps the STATUS line current, and feeds the watchdog only if
 * panoramas have been made since it last did. */
static void notify(struct notifier *notifier, const struct st_status *status, int64_t now_ns)
{
    const struct st_panorama_status *panorama = &status->panorama;
    g_autofree char *line = st_status_line(status);

    if (panorama->frames == 0)
        return;
    if (now_ns - notifier->told_ns >= STATUS_INTERVAL_NS && strcmp(line, notifier->line) != 0) {
        sd_notifyf(0, "STATUS=%s", line);
        g_strlcpy(notifier->line, line, sizeof(notifier->line));
        notifier->told_ns = now_ns;
    }
    if (!notifier->ready) {
        sd_notify(0, "READY=1");
        notifier->ready = true;
        st_log(ST_LOG_INFO, NULL, "on air: %dx%d on %s (%s, %s memory)", panorama->size.width,
               panorama->size.height, panorama->device.backend, panorama->device.device,
               panorama->device.memory);
    }
    if (panorama->frames != notifier->frames && now_ns - notifier->fed_ns >= WATCHDOG_INTERVAL_NS) {
        sd_notify(0, "WATCHDOG=1");
        notifier->frames = panorama->frames;
        notifier->fed_ns = now_ns;
    }
}

/* @reason, if not NULL, becomes the last STATUS line. */
static void notify_stopping(const char *reason)
{
    g_autofree char *safe = st_secrets_hide(reason ? reason : "stopping");

    /* A line break would start another field. */
    sd_notifyf(0, "%sSTATUS=%s", reason ? "" : "STOPPING=1\n", g_strdelimit(safe, "\r\n", ' '));
}

/* The process */

static bool parse_command_line(int argc, char **argv, struct st_service_options *options,
                               GError **error)
{
    static char *socket; /* these live as long as the process */
    static char **operands;
    g_autofree char *backend = NULL;
    gboolean checked = FALSE, verbose = FALSE, version = FALSE;
    const GOptionEntry entries[] = {
        { "backend", 0, 0, G_OPTION_ARG_STRING, &backend, "Overrule the config's backend",
          "auto|cuda|cpu" },
        { "checked", 0, 0, G_OPTION_ARG_NONE, &checked, "Check every access of the kernel", NULL },
        { "socket", 0, 0, G_OPTION_ARG_FILENAME, &socket, "Overrule the control socket's place",
          "PATH" },
        { "verbose", 'v', 0, G_OPTION_ARG_NONE, &verbose, "Log details too", NULL },
        { "version", 0, 0, G_OPTION_ARG_NONE, &version, "Show the version and how it was built",
          NULL },
        { G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &operands, NULL, "CONF" },
        { NULL },
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GError) cause = NULL;

    g_option_context_set_summary(context, "Stitches the cameras of CONF and streams the panorama.\n"
                                          "SIGHUP reloads CONF; SIGTERM and SIGINT stop.");
    g_option_context_set_description(
        context, "Exit status: 0 success, 1 failure at run time, 2 bad command line or config.");
    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, &cause))
        return st_invalid(error, "%s; see 'stitchd --help'", cause->message);
    if (version) {
        puts("stitchd " ST_VERSION_TEXT);
        exit(0);
    }
    if (!operands || operands[1])
        return st_invalid(error, "usage: stitchd CONF [--backend auto|cuda|cpu]");
    if (verbose)
        st_log_set_level(ST_LOG_DEBUG);

    const char *state_directory = g_getenv("STATE_DIRECTORY");
    *options = (struct st_service_options){
        .config_path = operands[0],
        .state_directory = state_directory && *state_directory ? state_directory : ".",
        .socket = socket,
        .has_backend = backend != NULL,
        .checked = checked,
    };
    return !backend || st_backend_from_name(backend, &options->backend, error);
}

/* Before any thread exists, so that all inherit the mask and only supervise() receives them. */
static sigset_t claim_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    /* A viewer that leaves and a file that grows too large are errors of their sinks. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return signals;
}

/* Pipelines and their threads come and go for months, and glibc would keep the most that each of
 * its arenas ever held. Small allocations come from each thread's own cache, so one arena is seldom
 * contended. It is also the only kind whose free top malloc_trim() returns. */
static void limit_arenas(void)
{
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 1);
#endif
}

static void trim_heap(int64_t now_ns)
{
    static int64_t trimmed_ns;

    if (now_ns - trimmed_ns < TRIM_INTERVAL_NS)
        return;
    trimmed_ns = now_ns;
    st_discard_free_pages();
}

/* Returns true when asked to stop, and false when the service fails. */
static bool supervise(struct st_service *service, const char *state_directory,
                      const sigset_t *signals, GError **error)
{
    struct st_argus_watch argus = { state_directory };
    struct notifier notifier = { 0 };

    while (st_service_is_ok(service, error)) {
        int received = sigtimedwait(signals, NULL, &(struct timespec){ .tv_nsec = TICK_NS });

        if (received == SIGINT || received == SIGTERM)
            return true;
        if (received == SIGHUP)
            st_service_request_reload(service);

        g_autofree struct st_status *status = st_service_status(service);
        if (status)
            notify(&notifier, status, st_now_ns());
        if (status && !st_argus_watch_check(&argus, status->panorama.cameras,
                                            status->panorama.camera_count, st_now_ns(), error))
            return false;
        trim_heap(st_now_ns());
    }
    return false;
}

/* Clean-up has deadlines of its own, but a driver can block anywhere, in exit handlers too. */
static void *exit_regardless(void *status)
{
    g_usleep(STOP_LIMIT_MS * 1000UL);
    _exit(GPOINTER_TO_INT(status));
}

int main(int argc, char **argv)
{
    struct st_service_options options;
    g_autoptr(GError) error = NULL;

    limit_arenas();
    st_apply_environment_quirks();
    setlocale(LC_CTYPE, "");
    g_set_prgname("stitchd");
    st_log_filter_glib();
    use_journal();
    if (!parse_command_line(argc, argv, &options, &error)) {
        st_log(ST_LOG_ERROR, NULL, "%s", error->message);
        return st_error_status(error);
    }

    sigset_t signals = claim_signals();
    struct st_service *service = st_service_start(&options);
    int status =
        supervise(service, options.state_directory, &signals, &error) ? 0 : st_error_status(error);

    pthread_detach(st_thread_start("exit", exit_regardless, GINT_TO_POINTER(status)));
    st_log(error ? ST_LOG_ERROR : ST_LOG_INFO, NULL, "%s", error ? error->message : "stopping");
    notify_stopping(error ? error->message : NULL);
    if (!st_service_stop(service, st_now_ns() + STOP_TIMEOUT_NS)) {
        st_log(ST_LOG_WARNING, NULL, "leaving without waiting for what is stuck");
        _exit(status);
    }
    return status;
}
