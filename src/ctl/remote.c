/* The commands that ask a running stitchd through its control socket: reload, status, snapshot,
 * capture and adjust. */
#include "ctl/remote.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "capture/capture.h"
#include "config/adjustments.h"
#include "config/parse.h"
#include "config/privacy.h"
#include "config/sections.h"
#include "config/writer.h"
#include "control/sockets.h"
#include "ctl/commands.h"
#include "lib/overlay/choice.h"
#include "lib/util/file.h"
#include "lib/util/json.h"
#include "lib/util/log.h"

#define TIMEOUT_S 300 /* a reload answers when the new plan is built */
#define MAX_RESPONSE_BYTES (256u << 20)

#define ADJUSTMENTS "/api/v1/adjustments"

/* Which stitchd: the one at @socket; else that of @rig, a name or a config file; else the only one
 * that is running. */
static struct {
    char *socket, *rig;
} remote;

bool st_remote_parse(const char *summary, const GOptionEntry options[], int argc, char **argv,
                     GError **error)
{
    const GOptionEntry socket = ST_OPTION(FILENAME, "socket", &remote.socket,
                                          "The control socket, in place of RIG", "PATH");
    g_autoptr(GArray) all = g_array_new(TRUE, FALSE, sizeof(GOptionEntry));
    g_autofree char *text = g_strconcat(summary,
                                        "\nRIG is a unit's instance name or a config file. "
                                        "Leave it out if only one stitchd is running.",
                                        NULL);

    for (; options && options->long_name; options++)
        g_array_append_vals(all, options, 1);
    g_array_append_val(all, socket);
    if (!st_command_parse(text, (void *)all->data, &argc, &argv, error))
        return false;
    remote.rig = argv[1];
    return true;
}

void st_remote_set_rig(char *rig)
{
    remote.rig = rig;
}

/* Sets remote.socket, so that all of a command's requests go to one stitchd. */
static bool find_socket(GError **error)
{
    /* A config that has just been broken, or given another socket, still has its name. */
    g_autoptr(StConfig) config = remote.rig ? st_config_read(remote.rig, NULL) : NULL;
    if (config && config->control.socket && access(config->control.socket, F_OK) == 0) {
        remote.socket = g_strdup(config->control.socket);
        return true;
    }

    g_autofree char *name = remote.rig ? st_rig_name(remote.rig) : NULL;
    g_auto(GStrv) found = st_socket_find(name);
    g_autofree char *list = g_strjoinv(", ", found);
    if (!found[0])
        return st_fail(
            error,
            "found no running stitchd%s%s; if it is another user's or has control.socket "
            "set, give its config or --socket",
            name ? " for " : "", name ? name : "");
    if (found[1])
        return st_invalid(
            error, "several are running; name the rig, or give --socket with one of %s", list);
    remote.socket = g_strdup(found[0]);
    return true;
}

/* A path that a command makes is unknown only for a name in it. */
static bool is_callers_fault(guint64 status)
{
    return status == ST_HTTP_INVALID || status == ST_HTTP_NOT_FOUND || status == ST_HTTP_CONFLICT;
}

/* Leaves the body of a successful response in @response; a refusal becomes the error. With
 * HTTP/1.0, the response simply ends when the connection does. */
static bool request(const char *method, const char *path, const char *body, GString *response,
                    GError **error)
{
    g_autofree char *text = g_strdup_printf("%s %s HTTP/1.0\r\nContent-Length: %zu\r\n\r\n%s",
                                            method, path, strlen(body), body);
    const struct timeval timeout = { .tv_sec = TIMEOUT_S };
    int descriptor =
        remote.socket || find_socket(error) ? st_socket_connect(remote.socket, error) : -1;
    char chunk[16384];
    ssize_t count = -1;

    if (descriptor < 0)
        return false;

    bool sent = (setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0 &&
                 send(descriptor, text, strlen(text), MSG_NOSIGNAL) >= 0) ||
                st_fail(error, "cannot ask stitchd: %s", g_strerror(errno));
    while (sent && response->len < MAX_RESPONSE_BYTES &&
           (count = read(descriptor, chunk, sizeof(chunk))) > 0)
        g_string_append_len(response, chunk, count);
    close(descriptor);
    if (!sent)
        return false;

    char *end = strstr(response->str, "\r\n\r\n");
    const gssize head = end ? end + 4 - response->str : 0;
    const char *length = g_strstr_len(response->str, head, "Content-Length:");
    if (count != 0 || !length || !g_str_has_prefix(response->str, "HTTP/1.") ||
        g_ascii_strtoull(strchr(length, ':') + 1, NULL, 10) != response->len - head)
        return st_fail(error, "stitchd did not finish its answer");

    guint64 status = g_ascii_strtoull(response->str + strlen("HTTP/1.x"), NULL, 10);
    if (status != ST_HTTP_OK)
        return is_callers_fault(status) ? st_invalid(error, "%s", g_strstrip(end))
                                        : st_fail(error, "%s", g_strstrip(end));
    g_string_erase(response, 0, head);
    return true;
}

bool st_remote_request(const char *method, const char *path, const json_t *body, json_t **result,
                       GError **error)
{
    g_autofree char *text = body ? st_json_print(body) : g_strdup("");
    g_autoptr(GString) response = g_string_new(NULL);
    json_error_t cause;

    if (!request(method, path, text, response, error))
        return false;
    json_decref(*result);
    *result = json_loadb(response->str, response->len, 0, &cause);
    return *result || st_fail(error, "stitchd's answer is not JSON: %s", cause.text);
}

static bool reload(GError **error)
{
    g_autoptr(GString) response = g_string_new(NULL);

    return request("POST", "/api/v1/reload", "", response, error);
}

void st_remote_print_json(const json_t *json)
{
    g_autofree char *text = st_json_print(json);

    fputs(text, stdout);
}

bool st_command_reload(int argc, char **argv, GError **error)
{
    if (!st_remote_parse(
            "Makes a running stitchd read its config again, and waits for the outcome.\n"
            "A bad config is refused, and the old one runs on.",
            NULL, argc, argv, error))
        return false;
    if (!reload(error))
        return st_fail_in(error, "not reloaded: ");
    puts("reloaded");
    return true;
}

/* status */

static void print_details(const json_t *object, const char *indent)
{
    json_t *latency = json_object_get(object, "latency"), *stage;
    const char *name, *separator = "";

    if (*text_of(object, "error"))
        printf("%s%s\n", indent, text_of(object, "error"));
    printf("%smedian/99%% ms: ", indent);
    json_object_foreach (latency, name, stage) {
        printf("%s%s %.1f/%.1f", separator, name, number_of(stage, "median_ms"),
               number_of(stage, "p99_ms"));
        separator = ", ";
    }
    putchar('\n');
}

/* An older stitchd tells only whether a camera's frames are copied. */
static void print_copies(const json_t *part)
{
    const double copies = number_of(part, "copies"), transfers = number_of(part, "transfers");

    if (*text_of(part, "memory"))
        printf(", %s memory", text_of(part, "memory"));
    if (json_is_true(json_object_get(part, "zero_copy")))
        printf(", zero-copy");
    if (copies > 0)
        printf(", %.0f %s", copies, copies == 1 ? "copy" : "copies");
    if (transfers > 0)
        printf(" (%.0f to or from the GPU)", transfers);
}

/* Paths that share a reason, as all do on the CPU, share a line. */
static void print_gpu_paths(json_t *paths)
{
    const char *name, *before = "  ";
    json_t *path;

    json_object_foreach (paths, name, path) {
        void *next = json_object_iter_next(paths, json_object_key_to_iter(name));
        const bool shares_line = json_equal(path, json_object_iter_value(next));

        printf("%s%s", before, name);
        before = shares_line ? ", " : "  ";
        if (!shares_line && *text_of(path, "reason"))
            printf(": not in the GPU's memory, because %s\n", text_of(path, "reason"));
        else if (!shares_line)
            printf(": in the GPU's memory\n");
    }
}

static void print_camera(const json_t *camera)
{
    double red, green, blue;

    printf("camera %s: %s", text_of(camera, "name"), text_of(camera, "state"));
    if (number_of(camera, "frames") > 0) {
        printf(", %.0fx%.0f %s", number_of(camera, "width"), number_of(camera, "height"),
               text_of(camera, "format"));
        print_copies(camera);
        printf(", %.1f fps, age %.0f ms, skew %+.1f ms", number_of(camera, "fps"),
               number_of(camera, "age_ms"), number_of(camera, "skew_ms"));
    }
    if (*text_of(camera, "clock"))
        printf(", clock %s", text_of(camera, "clock"));
    printf(", %.0f drops, %.0f restarts", number_of(camera, "drops"),
           number_of(camera, "restarts"));
    if (number_of(camera, "refused") > 0)
        printf(", %.0f refused", number_of(camera, "refused"));
    if (json_unpack(json_object_get(camera, "gain"), "[FFF]", &red, &green, &blue) == 0 &&
        (red != 1 || green != 1 || blue != 1))
        printf(", gain %.2f/%.2f/%.2f", red, green, blue);
    putchar('\n');
    print_details(camera, "  ");
}

static void print_audio(const json_t *audio)
{
    if (!json_is_object(audio))
        return;
    printf("  audio %s: %s, %s, %.1f s of silence put in, %.0f restarts\n",
           text_of(audio, "source"), text_of(audio, "state"), text_of(audio, "encoder"),
           number_of(audio, "silence_ms") / 1000, number_of(audio, "restarts"));
    if (*text_of(audio, "error"))
        printf("    %s\n", text_of(audio, "error"));
}

static bool is_idle(const json_t *part)
{
    return json_is_true(json_object_get(part, "idle"));
}

static void print_view(const json_t *view)
{
    printf("view %s: %s%.0fx%.0f, yaw %g, pitch %g, roll %g, hfov %g, %.0f frames\n",
           text_of(view, "name"), is_idle(view) ? "idle, " : "", number_of(view, "width"),
           number_of(view, "height"), number_of(view, "yaw"), number_of(view, "pitch"),
           number_of(view, "roll"), number_of(view, "hfov"), number_of(view, "frames"));
}

static void print_stream(const json_t *stream, double rigs_fps)
{
    const json_t *sinks = json_object_get(stream, "sinks");

    printf("stream %s: %s, %.0fx%.0f, %s", text_of(stream, "name"),
           is_idle(stream) && !*text_of(stream, "error") ? "idle" : text_of(stream, "state"),
           number_of(stream, "width"), number_of(stream, "height"), text_of(stream, "encoder"));
    if (*text_of(stream, "view"))
        printf(", view %s", text_of(stream, "view"));
    if (number_of(stream, "target_fps") > 0 && number_of(stream, "target_fps") < rigs_fps)
        printf(", %g fps", number_of(stream, "target_fps"));
    print_copies(stream);
    printf(", %.0f drops, %.0f restarts\n", number_of(stream, "drops"),
           number_of(stream, "restarts"));
    print_details(stream, "  ");
    print_audio(json_object_get(stream, "audio"));
    for (size_t i = 0; i < json_array_size(sinks); i++) {
        const json_t *sink = json_array_get(sinks, i);

        printf("  sink %s: %s, %.0f viewers, %.0f drops, %.0f restarts\n",
               text_of(sink, "location"), text_of(sink, "state"), number_of(sink, "viewers"),
               number_of(sink, "drops"), number_of(sink, "restarts"));
        print_details(sink, "    ");
    }
}

static void print_status(const json_t *status)
{
    const json_t *panorama = json_object_get(status, "panorama");
    const json_t *cameras = json_object_get(status, "cameras");
    const json_t *views = json_object_get(status, "views");
    const json_t *streams = json_object_get(status, "streams");

    printf("stitchd %s: %s, up %.0f s, on %s (%s, %s memory)\n", text_of(status, "version"),
           text_of(status, "health"), number_of(status, "uptime_ms") / 1000,
           text_of(status, "backend"), text_of(status, "device"), text_of(status, "memory"));
    print_gpu_paths(json_object_get(status, "gpu_paths"));
    if (json_is_true(json_object_get(status, "checked")))
        printf("  checked mode: %.0f stitches with a violation\n", number_of(status, "violations"));
    if (*text_of(status, "fallback"))
        printf("  fell back to \"%s\" after repeated GPU faults\n", text_of(status, "fallback"));
    if (*text_of(json_object_get(status, "privacy"), "error"))
        printf("  privacy: %s\n", text_of(json_object_get(status, "privacy"), "error"));
    if (*text_of(status, "reload_error"))
        printf("  the last reload was refused: %s\n", text_of(status, "reload_error"));
    printf("panorama: %.0fx%.0f %s, %.1f of %g fps, %.0f frames, %.0f missed\n",
           number_of(panorama, "width"), number_of(panorama, "height"), text_of(panorama, "format"),
           number_of(panorama, "fps"), number_of(panorama, "target_fps"),
           number_of(panorama, "frames"), number_of(panorama, "missed"));
    if (is_idle(panorama))
        printf("  idle, since every stream shows a view\n");
    if (*text_of(panorama, "capture_time"))
        printf("  last captured at %s\n", text_of(panorama, "capture_time"));
    print_details(panorama, "  ");
    for (size_t i = 0; i < json_array_size(cameras); i++)
        print_camera(json_array_get(cameras, i));
    for (size_t i = 0; i < json_array_size(views); i++)
        print_view(json_array_get(views, i));
    for (size_t i = 0; i < json_array_size(streams); i++)
        print_stream(json_array_get(streams, i), number_of(panorama, "target_fps"));
}

bool st_command_status(int argc, char **argv, GError **error)
{
    g_autoptr(json_t) status = NULL;
    gboolean as_json = FALSE;
    const GOptionEntry options[] = {
        ST_FLAG("json", &as_json, "Print it as /api/v1/status gives it"), { NULL }
    };

    if (!st_remote_parse("Shows the cameras, streams and latencies of a running stitchd.", options,
                         argc, argv, error) ||
        !st_remote_request("GET", "/api/v1/status", NULL, &status, error))
        return false;
    (as_json ? st_remote_print_json : print_status)(status);
    return true;
}

/* snapshot and capture */

/* The daemon is asked, since its config may have been edited since, or be closed to this user. */
static bool check_output(enum st_file_kind kind, const char *path, bool force, GError **error)
{
    if (force || !path || strcmp(path, "-") == 0 || !g_file_test(path, G_FILE_TEST_EXISTS))
        return true;

    g_autoptr(json_t) rig = NULL;
    if (!st_remote_request("GET", "/api/v1/rig", NULL, &rig, error))
        return false;

    g_autoptr(GPtrArray) inputs = st_rig_files_new();
    const json_t *files = json_object_get(rig, "files");

    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *uri = json_string_value(json_array_get(files, i));
        g_autofree char *file = uri ? g_filename_from_uri(uri, NULL, NULL) : NULL;

        if (file)
            st_rig_files_add(inputs, file, false, "a file that the rig reads");
    }
    return st_overwrite_check(path, kind, inputs, false, error);
}

/* Only a snapshot can be of a debug view. */
static bool download(enum st_file_kind kind, const char *summary, int argc, char **argv,
                     GError **error)
{
    const bool is_snapshot = kind == ST_FILE_JPEG;
    const char *suffix = is_snapshot ? ".jpg" : ST_CAPTURE_SUFFIX;
    g_autofree char *path = NULL, *view = NULL, *camera = NULL;
    g_autofree char *where = g_strdup_printf(
        "Where to save it, or - for standard output (default: %s-TIME%s)", argv[0], suffix);
    gboolean force = FALSE;
    GOptionEntry options[] = {
        ST_OUTPUT_OPTIONS(&path, where, "FILE", &force, ST_FORCE_HELP),
        ST_DEBUG_VIEW_OPTIONS(&view, &camera),
        { NULL },
    };
    struct st_debug_view choice;

    if (!is_snapshot) {
        options[2].description = "A view of the config, in place of the panorama";
        options[3] = (GOptionEntry){ NULL };
    }
    if (!st_remote_parse(summary, options, argc, argv, error) ||
        !st_debug_view_choose(&choice, st_is_debug_view_name(view) ? view : NULL, camera, error))
        return false;
    if (path &&
        g_regex_match_simple("\\.(png|tiff?|webp|bmp)$", path, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        return st_invalid(error, "--output is '%s', but what is saved is a %s file", path, suffix);

    g_autofree char *name = view ? g_uri_escape_string(view, NULL, FALSE) : NULL;
    g_autofree char *escaped = camera ? g_uri_escape_string(camera, NULL, FALSE) : NULL;
    g_autofree char *target =
        g_strconcat(is_snapshot ? "/api/v1/snapshot.jpg" : "/api/v1/capture",
                    view ? "?view=" : NULL, name, escaped ? "&camera=" : NULL, escaped, NULL);
    g_autoptr(GString) file = g_string_new(NULL);
    if (!check_output(kind, path, force, error) ||
        !request(is_snapshot ? "GET" : "POST", target, "", file, error))
        return false;
    if (!path) {
        g_autoptr(GDateTime) now = g_date_time_new_now_local();
        g_autofree char *time = g_date_time_format(now, "%Y%m%d-%H%M%S");

        path = g_strdup_printf("%s-%s.%03d%s", argv[0], time,
                               g_date_time_get_microsecond(now) / 1000, suffix);
    }
    if (strcmp(path, "-") == 0) {
        fwrite(file->str, 1, file->len, stdout);
        return true;
    }
    if (!st_file_write(path, file->str, file->len, error))
        return false;
    puts(path);
    return true;
}

bool st_command_snapshot(int argc, char **argv, GError **error)
{
    return download(ST_FILE_JPEG,
                    "Saves the latest panorama of a running stitchd, or a view of it, as JPEG.",
                    argc, argv, error);
}

bool st_command_capture(int argc, char **argv, GError **error)
{
    return download(
        ST_FILE_CAPTURE,
        "Saves the next stitch of a running stitchd, for 'stitchctl replay' and for bug reports.\n"
        "It holds no secrets, and pictures only if faults.capture_frames is true.",
        argc, argv, error);
}

/* adjust */

enum {
    ANGLES = 3,
    FIELDS = 6
};

static struct {
    char *camera, *fields[FIELDS], *distance, *output;
    gboolean relative, reset, revert, save, force, as_json;
} args;

static bool parse_adjust(int argc, char **argv, GError **error)
{
    char **fields = args.fields;
    const GOptionEntry options[] = {
        ST_OPTION(STRING, "camera", &args.camera, "Adjust this camera's pose, not the whole rig",
                  "NAME"),
        ST_OPTION(STRING, "yaw", &fields[0], "Turn to the right", "DEGREES"),
        ST_OPTION(STRING, "pitch", &fields[1], "Tilt upwards", "DEGREES"),
        ST_OPTION(STRING, "roll", &fields[2], "Roll clockwise", "DEGREES"),
        ST_OPTION(STRING, "x", &fields[3], "The camera's place to the right", "METRES"),
        ST_OPTION(STRING, "y", &fields[4], "Its place downwards", "METRES"),
        ST_OPTION(STRING, "z", &fields[5], "Its place ahead", "METRES"),
        ST_FLAG("relative", &args.relative, "Add these six to the current values"),
        ST_OPTION(STRING, "distance", &args.distance, "The stitch distance; 0 is infinite",
                  "METRES"),
        ST_FLAG("revert", &args.revert,
                "First go back to what was saved; with --camera, only that one's"),
        ST_FLAG("reset", &args.reset,
                "First go back to the config's values; with --camera, only that one's"),
        ST_FLAG("save", &args.save, "Keep the result over restarts"),
        ST_OUTPUT_OPTIONS(&args.output,
                          "Write RIG, which must be a config file, with the result in it", "CONF",
                          &args.force, "Replace CONF if it exists"),
        ST_FLAG("json", &args.as_json, "Print it as " ADJUSTMENTS " gives it"),
        { NULL },
    };
    const char *summary =
        "Levels a running rig, or changes a camera's pose or the stitch distance, and shows them.\n"
        "A change is on air at once, and is lost at a restart unless it is saved.";

    if (!st_remote_parse(summary, options, argc, argv, error))
        return false;
    if (args.output && !remote.rig)
        return st_invalid(error, "--output needs the rig's config file as RIG");
    if (args.camera && !g_utf8_validate(args.camera, -1, NULL))
        return st_invalid(error, "the camera's name is not UTF-8");
    for (int i = ANGLES; i < FIELDS; i++)
        if (fields[i] && !args.camera)
            return st_invalid(error, "--%s needs --camera", ST_POSE_KEYS[i]);
    return true;
}

/* In an alignment's JSON: the pose of @camera, or without one the panorama's @key. */
static json_t *value_in(const json_t *alignment, const char *camera, const char *key)
{
    if (!camera)
        return json_object_get(json_object_get(alignment, "panorama"), key);
    return json_object_get(json_object_get(json_object_get(alignment, "cameras"), camera), "pose");
}

static bool set_number(json_t *object, const char *key, const char *text, double origin,
                       GError **error)
{
    double number;

    if (!st_parse_number(text, &number) || !isfinite(origin + number))
        return st_invalid(error, "--%s is '%s'; expected a number", key, text);
    json_object_set_new(object, key, json_real(origin + number));
    return true;
}

/* Empty if no value is to change. @start is the alignment that --relative adds to, and that
 * --revert and --reset go back to; NULL only checks the numbers. */
static json_t *patch_of(const json_t *start, GError **error)
{
    bool goes_back = args.revert || args.reset;
    const json_t *origin = value_in(start, args.camera, "rotate");
    g_autoptr(json_t) pose = goes_back && origin ? json_deep_copy(origin) : json_object();
    g_autoptr(json_t) panorama = json_object(), patch = json_object();

    if (start && goes_back && !args.camera) {
        json_object_update(panorama, json_object_get(start, "panorama"));
        json_object_set(patch, "cameras", json_object_get(start, "cameras"));
    }
    for (int i = 0; i < FIELDS; i++) {
        double now = args.relative ? number_of(origin, ST_POSE_KEYS[i]) : 0;

        if (args.fields[i] && !set_number(pose, ST_POSE_KEYS[i], args.fields[i], now, error))
            return NULL;
    }
    if (args.distance && !set_number(panorama, "distance", args.distance, 0, error))
        return NULL;

    if (args.camera)
        json_object_set_new(patch, "cameras", json_pack("{s{sO}}", args.camera, "pose", pose));
    else if (json_object_size(pose) > 0)
        json_object_set(panorama, "rotate", pose);
    if (json_object_size(panorama) > 0)
        json_object_set(patch, "panorama", panorama);
    return g_steal_pointer(&patch);
}

/* All the changes go in one request, so that a refusal leaves the rig as it was. */
static bool send_changes(json_t **state, GError **error)
{
    const char *start = args.reset ? "configured" : args.revert ? "saved" : "current";
    g_autoptr(json_t) well_formed = patch_of(NULL, error);

    if (!well_formed || !st_remote_request("GET", ADJUSTMENTS, NULL, state, error))
        return false;

    g_autoptr(json_t) patch = patch_of(json_object_get(*state, start), error);
    return patch &&
           (json_object_size(patch) == 0 ||
            st_remote_request("PATCH", ADJUSTMENTS, patch, state, error)) &&
           (!args.save || st_remote_request("POST", ADJUSTMENTS "/save", NULL, state, error));
}

/* How a value_in() the current alignment stands to the saved one and the config's. */
static const char *saved_state(const json_t *state, const char *camera, const char *key)
{
    json_t *current = value_in(json_object_get(state, "current"), camera, key);
    json_t *configured = value_in(json_object_get(state, "configured"), camera, key);

    if (!json_equal(current, value_in(json_object_get(state, "saved"), camera, key)))
        return " (not saved)";
    return json_equal(current, configured) ? "" : " (saved)";
}

static void print_pose(const json_t *state, const char *camera)
{
    const json_t *pose = value_in(json_object_get(state, "current"), camera, "rotate");

    printf("%s%s:", camera ? "camera " : "rotate", camera ? camera : "");
    for (int i = 0; i < FIELDS; i++) {
        double value = number_of(pose, ST_POSE_KEYS[i]);

        if (i < ANGLES || value != 0)
            printf("%s %s %g", i ? "," : "", ST_POSE_KEYS[i], value);
    }
    puts(saved_state(state, camera, "rotate"));
}

static void print_state(const json_t *state)
{
    json_t *current = json_object_get(state, "current"), *each;
    json_t *notices = json_object_get(state, "notices");
    double distance = json_number_value(value_in(current, NULL, "distance"));
    const char *camera;

    print_pose(state, NULL);
    if (distance > 0)
        printf("distance: %g m", distance);
    else
        fputs("distance: infinite", stdout);
    puts(saved_state(state, NULL, "distance"));
    json_object_foreach (json_object_get(current, "cameras"), camera, each)
        print_pose(state, camera);
    for (size_t i = 0; i < json_array_size(notices); i++)
        st_log(ST_LOG_WARNING, NULL, "%s", json_string_value(json_array_get(notices, i)));
}

/* Only the adjustments go in, so that edits which the daemon has not loaded yet are kept. */
static bool write_config(struct st_config *config, const json_t *state, const char *path,
                         GError **error)
{
    struct st_alignment configured, current, wanted = st_alignment_of(&config->rig);
    g_autoptr(GString) left_out = g_string_new(NULL);
    g_autoptr(GError) cause = NULL;

    if (!st_alignment_parse(json_object_get(state, "configured"), &configured, &cause) ||
        !st_alignment_parse(json_object_get(state, "current"), &current, &cause))
        return st_fail(error, "cannot read stitchd's answer: %s", cause->message);
    st_alignment_carry(&configured, &current, &wanted, left_out);
    if (left_out->len > 0)
        return st_invalid(error, "%s is not the config that is running; reload it first",
                          config->path);

    st_config_load_drawn_masks(config);

    g_autoptr(StConfig) aligned = st_alignment_apply(&wanted, config, error);
    g_autofree char *posed = aligned ? st_config_revise(config, &aligned->rig, NULL, path) : NULL;
    g_autofree char *text =
        posed ? st_config_revise_masks(posed, config, &aligned->rig, path, error) : NULL;
    return text && st_command_write_copy(config, path, text, error);
}

/* A daemon that did not know of its own config's new values would save later adjustments against
 * the old ones, and leave them out at its next start. The first save keeps older saved adjustments
 * from clashing with the new config; the second, from coming back if the config returns to its
 * basis. */
static bool reload_written(const char *path, json_t **state, GError **error)
{
    if (!st_file_is_same(text_of(*state, "config"), path))
        return true;
    if (st_remote_request("POST", ADJUSTMENTS "/save", NULL, state, error) && reload(error) &&
        st_remote_request("POST", ADJUSTMENTS "/save", NULL, state, error))
        return true;
    return st_fail_in(error, "wrote %s, but reload it before you adjust any more: ", path);
}

bool st_command_adjust(int argc, char **argv, GError **error)
{
    g_autoptr(StConfig) config = NULL;
    g_autoptr(json_t) state = NULL;

    if (!parse_adjust(argc, argv, error) ||
        (args.output && !(config = st_config_read(remote.rig, error))))
        return false;

    g_autoptr(GPtrArray) inputs = config ? st_config_inputs(config) : NULL;
    if ((config && !st_overwrite_check(args.output, ST_FILE_USERS, inputs, args.force, error)) ||
        !send_changes(&state, error))
        return false;
    if (config && !(write_config(config, state, args.output, error) &&
                    reload_written(args.output, &state, error)))
        return false;
    (args.as_json ? st_remote_print_json : print_state)(state);
    return true;
}
