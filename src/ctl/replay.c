/* stitchctl replay: runs a fault capture's stitch again. */
#include "capture/replay.h"
#include "ctl/commands.h"
#include "lib/util/text.h"

/* A capture comes from a stranger, and must not get to command the terminal. */
G_GNUC_PRINTF(1, 2) static void print_line(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    for (const char *at = st_sanitise_utf8(line); *at; at = g_utf8_next_char(at))
        if (g_unichar_iscntrl(g_utf8_get_char(at)))
            putchar('?');
        else
            fwrite(at, 1, g_utf8_next_char(at) - at, stdout);
    putchar('\n');
}

static const char *note(const json_t *notes, const char *group, const char *key)
{
    const json_t *value = json_object_get(group ? json_object_get(notes, group) : notes, key);

    return json_is_string(value) ? json_string_value(value) : "unknown";
}

static void print_origin(const struct st_capture *capture)
{
    const json_t *notes = capture->notes;

    print_line("frame %" G_GUINT64_FORMAT ", captured %s because %s", capture->frame_number,
               note(notes, NULL, "time"), note(notes, NULL, "reason"));
    print_line("by stitchd %s on %s, stitching on %s (%s, %s memory)",
               note(notes, "build", "version"), note(notes, "build", "machine"),
               note(notes, "engine", "backend"), note(notes, "engine", "device"),
               note(notes, "engine", "memory"));
}

bool st_command_replay(int argc, char **argv, GError **error)
{
    g_autofree char *backend_name = NULL;
    gboolean notes_only = FALSE;
    const GOptionEntry options[] = {
        ST_OPTION(STRING, "backend", &backend_name, "auto (the default), cuda or cpu", "B"),
        ST_FLAG("notes", &notes_only, "Only print its config, build and device, as JSON"),
        { NULL },
    };
    const char *summary =
        "Runs a captured stitch again, with every access checked, and names the refused table "
        "entry,\n"
        "the faulty access or the first differing pixel. The exit status is 1 if there is one.";
    enum st_backend_choice backend = ST_BACKEND_AUTO;

    if (!st_command_parse(summary, options, &argc, &argv, error) ||
        (backend_name && !st_backend_from_name(backend_name, &backend, error)))
        return false;

    g_autoptr(StCapture) capture = st_capture_read(argv[1], error);
    if (!capture)
        return false;
    if (notes_only) {
        json_dumpf(capture->notes, stdout,
                   JSON_INDENT(2) | JSON_PRESERVE_ORDER | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
        putchar('\n');
        return true;
    }

    /* Out before a driver has its chance to take the process down. */
    print_origin(capture);
    fflush(stdout);

    g_auto(StReplay) replay = { 0 };
    if (!st_replay(capture, backend, &replay, error))
        return false;
    print_line("replayed on %s with %s%s", replay.device,
               replay.has_frames ? "the captured frames" : "noise for the frames that it lacks",
               replay.lacks_flow ? ", and without the flow of the frame before" : "");
    for (guint i = 0; i < replay.faults->len; i++)
        print_line("found: %s", (const char *)replay.faults->pdata[i]);
    fflush(stdout);
    if (replay.faults->len > 0)
        return st_fail(error, "the captured stitch is faulty");
    puts("found nothing wrong");
    return true;
}
