/* The status as JSON, and as Prometheus metrics, which are read off the JSON so that the two cannot
 * disagree. The names in both are an interface: add to them, but keep those that are there. */
#include <string.h>

#include "daemon/status.h"
#include "lib/util/image.h"
#include "lib/util/json.h"

static json_t *text_or_null(const char *raw)
{
    return raw[0] ? st_json_text(raw) : json_null();
}

static json_t *count(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static json_t *rounded(double value, int decimals)
{
    return json_real(round(value * pow(10, decimals)) / pow(10, decimals));
}

static json_t *milliseconds(int64_t ns)
{
    return rounded((double)ns / ST_MS, 3);
}

static json_t *age(int64_t ns)
{
    return ns < 0 ? json_null() : milliseconds(ns);
}

static json_t *capture_time(int64_t ns)
{
    g_autofree char *text = ns == ST_NO_TIME ? NULL : st_capture_time_text(ns);

    return text ? json_string(text) : json_null();
}

struct member {
    const char *key;
    json_t *value;
};

static json_t *object_of(const struct member members[])
{
    json_t *object = json_object();

    for (; members->key; members++)
        json_object_set_new(object, members->key, members->value);
    return object;
}
#define OBJECT(...) object_of((const struct member[]){ __VA_ARGS__, { NULL, NULL } })

static json_t *stage(const struct st_latency_summary *latency)
{
    return OBJECT({ "last_ms", milliseconds(latency->last_ns) },
                  { "median_ms", milliseconds(latency->median_ns) },
                  { "p99_ms", milliseconds(latency->p99_ns) },
                  { "total_ms", milliseconds(latency->total_ns) },
                  { "count", count(latency->count) });
}

static json_t *output_state(enum st_output_state state)
{
    static const char *const names[] = { "starting", "running", "failed" };

    return json_string(names[state]);
}

/* Of a camera or a stream. @memory is NULL before its first frame. */
#define COPIES(memory, copies)                                                       \
    { "memory", text_or_null((memory) ?: "") }, { "copies", count((copies).total) }, \
        { "transfers", count((copies).transfers) },                                  \
    {                                                                                \
        "zero_copy", json_boolean((memory) && (copies).total == 0)                   \
    }

static json_t *gpu_paths_json(const struct st_panorama_status *panorama)
{
    static const char *const names[ST_GPU_PATHS] = {
        [ST_GPU_IMPORT] = "import",
        [ST_GPU_CAPTURE] = "capture",
        [ST_GPU_EXPORT] = "export",
    };
    json_t *paths = json_object();

    for (int path = 0; path < ST_GPU_PATHS; path++) {
        const char *refusal = panorama->gpu_refusals[path];

        json_object_set_new(
            paths, names[path],
            OBJECT({ "in_use", json_boolean(!*refusal) }, { "reason", text_or_null(refusal) }));
    }
    return paths;
}

static json_t *camera_json(const struct st_camera_status *camera, uint64_t refused,
                           const double gain[3])
{
    static const char *const states[] = { "starting", "live", "lost" };
    static const char *const bases[] = { "local", "arrival", "sender-relative", "sender" };

    return OBJECT(
        { "name", json_string(camera->name) }, { "state", json_string(states[camera->state]) },
        { "error", text_or_null(camera->error) }, { "width", count(camera->size.width) },
        { "height", count(camera->size.height) },
        { "format", text_or_null(camera->size.width ? st_format_name(camera->format) : "") },
        COPIES(camera->memory, camera->copies), { "fps", rounded(camera->fps, 2) },
        { "age_ms", age(camera->age_ns) }, { "skew_ms", milliseconds(camera->skew_ns) },
        { "clock", json_string(bases[camera->time_basis]) },
        { "transport", camera->transport ? json_string(camera->transport) : json_null() },
        { "sender_delay_ms",
          camera->has_sender_delay ? milliseconds(camera->sender_delay_ns) : json_null() },
        { "frames", count(camera->frames) }, { "drops", count(camera->drops) },
        { "repeats", count(camera->repeats) }, { "restarts", count(camera->restarts) },
        { "refused", count(refused) },
        { "gain",
          json_pack("[ooo]", rounded(gain[0], 4), rounded(gain[1], 4), rounded(gain[2], 4)) },
        { "latency",
          OBJECT({ "capture", stage(&camera->capture) }, { "ingest", stage(&camera->ingest) }) });
}

static json_t *sink_json(const struct st_sink_status *sink)
{
    return OBJECT(
        { "location", st_json_text(sink->location) }, { "state", output_state(sink->health.state) },
        { "error", text_or_null(sink->health.error) }, { "viewers", count(sink->viewers) },
        { "frames", count(sink->frames) }, { "bytes", count(sink->bytes) },
        { "drops", count(sink->drops) }, { "restarts", count(sink->health.restarts) },
        { "latency", OBJECT({ "queue", stage(&sink->queue) }) });
}

static json_t *audio_json(const struct st_audio_status *audio)
{
    if (!audio->present)
        return json_null();
    return OBJECT(
        { "source", st_json_text(audio->source) }, { "state", output_state(audio->health.state) },
        { "error", text_or_null(audio->health.error) }, { "encoder", json_string(audio->encoder) },
        { "silence_ms", milliseconds(audio->silence_ns) },
        { "restarts", count(audio->health.restarts) });
}

static json_t *stream_json(const struct st_stream_status *stream)
{
    json_t *sinks = json_array();

    for (int i = 0; i < stream->sink_count; i++)
        json_array_append_new(sinks, sink_json(&stream->sinks[i]));
    return OBJECT({ "name", json_string(stream->name) },
                  { "state", output_state(stream->health.state) },
                  { "error", text_or_null(stream->health.error) },
                  { "view", text_or_null(stream->view) }, { "idle", json_boolean(stream->idle) },
                  { "target_fps", rounded(st_rate_hertz(stream->rate), 2) },
                  { "encoder", st_json_text(stream->encoder) },
                  { "width", count(stream->size.width) }, { "height", count(stream->size.height) },
                  COPIES(stream->memory, stream->copies), { "frames", count(stream->frames) },
                  { "drops", count(stream->drops) }, { "restarts", count(stream->health.restarts) },
                  { "latency", OBJECT({ "handover", stage(&stream->handover) },
                                      { "encode", stage(&stream->encode) },
                                      { "camera_to_encoder", stage(&stream->camera_to_encoder) }) },
                  { "audio", audio_json(&stream->audio) }, { "sinks", sinks });
}

static json_t *view_json(const struct st_view_status *status, bool idle)
{
    const struct st_view *view = &status->params.view;

    return OBJECT({ "name", json_string(status->params.name) }, { "width", count(view->width) },
                  { "height", count(view->height) }, { "yaw", rounded(view->yaw, 4) },
                  { "pitch", rounded(view->pitch, 4) }, { "roll", rounded(view->roll, 4) },
                  { "hfov", rounded(view->hfov, 4) }, { "idle", json_boolean(idle) },
                  { "frames", count(status->frames) });
}

static json_t *panorama_json(const struct st_panorama_status *panorama, bool idle)
{
    return OBJECT({ "width", count(panorama->size.width) },
                  { "height", count(panorama->size.height) },
                  { "format", json_string(st_format_name(panorama->format)) },
                  { "target_fps", rounded(st_rate_hertz(panorama->rate), 2) },
                  { "fps", rounded(panorama->fps, 2) }, { "age_ms", age(panorama->age_ns) },
                  { "capture_time", capture_time(panorama->capture_ns) },
                  { "longest_gap_ms", milliseconds(panorama->longest_gap_ns) },
                  { "frames", count(panorama->frames) }, { "missed", count(panorama->missed) },
                  { "incomplete", count(panorama->incomplete) }, { "idle", json_boolean(idle) },
                  { "stitched", count(panorama->stitched) },
                  { "seam_moves", count(panorama->context.seam_moves) },
                  { "latency", OBJECT({ "pairing", stage(&panorama->pairing) },
                                      { "stitch", stage(&panorama->stitch) }) });
}

json_t *st_status_json(const struct st_status *status)
{
    const struct st_panorama_status *panorama = &status->panorama;
    const struct st_fault_status *faults = &panorama->faults;
    json_t *cameras = json_array(), *views = json_array(), *streams = json_array();

    for (int i = 0; i < panorama->camera_count; i++)
        json_array_append_new(cameras,
                              camera_json(&panorama->cameras[i], panorama->context.refused[i],
                                          panorama->context.gains[i]));
    for (int i = 0; i < panorama->view_count; i++) {
        const struct st_view_status *view = &panorama->views[i];

        json_array_append_new(views, view_json(view, st_status_is_idle(status, view->params.name)));
    }
    for (int i = 0; i < status->stream_count; i++)
        json_array_append_new(streams, stream_json(&status->streams[i]));

    json_t *privacy = OBJECT({ "masks", count(panorama->privacy_masks) },
                             { "error", text_or_null(panorama->privacy_error) });
    return OBJECT(
        { "version", json_string(PACKAGE_VERSION) },
        { "health", json_string(st_health_name(st_status_health(status))) },
        { "uptime_ms", milliseconds(status->uptime_ns) },
        { "backend", json_string(panorama->device.backend) },
        { "memory", json_string(panorama->device.memory) },
        { "device", st_json_text(panorama->device.device) },
        { "gpu_paths", gpu_paths_json(panorama) },
        { "checked", json_boolean(panorama->device.checked) },
        { "fallback",
          faults->fallback ? json_string(st_fallback_name(faults->fallback)) : json_null() },
        { "gpu_faults", count(faults->gpu_faults) },
        { "gpu_allocations", count(faults->gpu_allocations) },
        { "frame_bytes", count(panorama->frame_bytes) },
        { "violations", count(faults->violations) }, { "reloads", count(status->reloads) },
        { "failed_reloads", count(status->failed_reloads) },
        { "reload_error", text_or_null(status->reload_error) },
        { "panorama", panorama_json(panorama, st_status_is_idle(status, "")) },
        { "privacy", privacy }, { "cameras", cameras }, { "views", views }, { "streams", streams });
}

/* Metrics */

enum scope {
    DAEMON,
    PANORAMA,
    CAMERA,
    VIEW,
    STREAM,
    AUDIO,
    SINK,
    ANY
};

/* A copy of @labels with one more. */
static char *with_label(const char *labels, const char *name, const char *value)
{
    GString *result = g_string_new(labels);

    g_string_append_printf(result, "%s%s=\"", *labels ? "," : "", name);
    for (; *value; value++)
        if (*value == '\n')
            g_string_append(result, "\\n");
        else if (*value == '"' || *value == '\\')
            g_string_append_printf(result, "\\%c", *value);
        else
            g_string_append_c(result, *value);
    return g_string_free(g_string_append_c(result, '"'), FALSE);
}

static const char *string_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* Of st_capture_time_text(). */
static double seconds_since_1970(const char *text)
{
    struct tm time = { 0 };
    const char *fraction = strptime(text, "%Y-%m-%dT%H:%M:%S", &time);

    return fraction ? (double)timegm(&time) + g_ascii_strtod(fraction, NULL) : NAN;
}

static double number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    if (json_is_string(value) && g_str_has_suffix(key, "_time"))
        return seconds_since_1970(json_string_value(value));
    if (json_is_string(value))
        return !strcmp(json_string_value(value), "live") ||
               !strcmp(json_string_value(value), "running");
    if (json_is_boolean(value))
        return json_is_true(value);
    if (json_is_null(value))
        return NAN;
    return json_number_value(value) / (g_str_has_suffix(key, "_ms") ? 1000 : 1);
}

static void write_sample(GString *out, const char *name, const char *labels, double value)
{
    char number[G_ASCII_DTOSTR_BUF_SIZE];

    g_string_append_printf(
        out, "stitchd_%s%s%s%s %s\n", name, *labels ? "{" : "", labels, *labels ? "}" : "",
        isnan(value) ? "NaN" : g_ascii_formatd(number, sizeof(number), "%.15g", value));
}

/* The same, with one more label. */
static void write_labelled(GString *out, const char *name, const char *labels, const char *label,
                           const char *text, double value)
{
    g_autofree char *all = with_label(labels, label, text);

    write_sample(out, name, all, value);
}

static void write_latencies(GString *out, const json_t *object, const char *own_labels)
{
    const char *name;
    json_t *stage;

    json_object_foreach (json_object_get(object, "latency"), name, stage) {
        g_autofree char *labels = with_label(own_labels, "stage", name);

        write_labelled(out, "latency_seconds", labels, "quantile", "0.5",
                       number_at(stage, "median_ms"));
        write_labelled(out, "latency_seconds", labels, "quantile", "0.99",
                       number_at(stage, "p99_ms"));
        write_sample(out, "latency_seconds_sum", labels, number_at(stage, "total_ms"));
        write_sample(out, "latency_seconds_count", labels, number_at(stage, "count"));
    }
}

static void write_gains(GString *out, const json_t *camera, const char *labels)
{
    static const char *const colours[] = { "red", "green", "blue" };

    for (size_t i = 0; i < G_N_ELEMENTS(colours); i++)
        write_labelled(out, "camera_gain", labels, "colour", colours[i],
                       json_number_value(json_array_get(json_object_get(camera, "gain"), i)));
}

static void write_clock(GString *out, const json_t *camera, const char *labels)
{
    write_labelled(out, "camera_clock", labels, "clock", string_at(camera, "clock"), 1);
}

static void write_info(GString *out, const json_t *status, const char *labels)
{
    g_autofree char *version = with_label(labels, "version", string_at(status, "version"));
    g_autofree char *backend = with_label(version, "backend", string_at(status, "backend"));
    g_autofree char *memory = with_label(backend, "memory", string_at(status, "memory"));

    write_labelled(out, "info", memory, "device", string_at(status, "device"), 1);
}

static void write_fallback(GString *out, const json_t *status, const char *labels)
{
    for (enum st_fallback each = ST_FALLBACK_CHECKED; each <= ST_FALLBACK_CPU; each++)
        write_labelled(out, "fallback", labels, "to", st_fallback_name(each),
                       !g_strcmp0(string_at(status, "fallback"), st_fallback_name(each)));
}

static void write_gpu_paths(GString *out, const json_t *status, const char *labels)
{
    const char *name;
    json_t *path;

    json_object_foreach (json_object_get(status, "gpu_paths"), name, path)
        write_labelled(out, "gpu_path_in_use", labels, "path", name, number_at(path, "in_use"));
}

static void write_memory(GString *out, const char *name, const json_t *part, const char *labels)
{
    static const char *const kinds[] = { "host", "cuda", "nvmm" };

    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        write_labelled(out, name, labels, "memory", kinds[i],
                       !g_strcmp0(string_at(part, "memory"), kinds[i]));
}

static void write_camera_memory(GString *out, const json_t *camera, const char *labels)
{
    write_memory(out, "camera_memory", camera, labels);
}

static void write_stream_memory(GString *out, const json_t *stream, const char *labels)
{
    write_memory(out, "stream_memory", stream, labels);
}

/* A name that ends in _total is a counter; a key that ends in _ms is given in seconds. */
static const struct metric {
    enum scope scope;
    const char *name, *key, *help;
    void (*write)(GString *out, const json_t *object, const char *labels); /* if no key */
} metrics[] = {
    { DAEMON, "info", NULL, "What is running, and where.", write_info },
    { DAEMON, "fallback", NULL, "What repeated GPU faults have made it fall back to.",
      write_fallback },
    { DAEMON, "gpu_path_in_use", NULL, "Whether frames may stay in the GPU's memory there.",
      write_gpu_paths },
    { DAEMON, "uptime_seconds", "uptime_ms", "Time since stitchd started." },
    { DAEMON, "reloads_total", "reloads", "Reloads that took effect." },
    { DAEMON, "failed_reloads_total", "failed_reloads", "Reloads that were refused." },
    { DAEMON, "checked", "checked", "Whether every access of the kernel is checked." },
    { DAEMON, "violations_total", "violations", "Launches in which checked mode found one." },
    { DAEMON, "gpu_faults", "gpu_faults", "GPU faults on record from earlier runs." },
    { DAEMON, "gpu_allocations", "gpu_allocations", "Buffers held from CUDA." },
    { DAEMON, "frame_bytes", "frame_bytes", "Memory of all the frames that are allocated." },
    { PANORAMA, "panorama_capture_time_seconds", "capture_time",
      "When the last panorama was captured, since 1970." },
    { PANORAMA, "panorama_frames_total", "frames", "Frame sets served." },
    { PANORAMA, "panorama_stitched_total", "stitched", "Those stitched into the panorama." },
    { PANORAMA, "panorama_idle", "idle", "Whether no stream needs the panorama." },
    { PANORAMA, "panorama_missed_total", "missed", "Output ticks that got no panorama." },
    { PANORAMA, "panorama_incomplete_total", "incomplete", "Panoramas launched by deadline." },
    { PANORAMA, "panorama_seam_moves_total", "seam_moves", "Times that dynamic seams moved." },
    { PANORAMA, "panorama_fps", "fps", "Panoramas a second." },
    { PANORAMA, "panorama_age_seconds", "age_ms", "Time since the last panorama." },
    { PANORAMA, "panorama_longest_gap_seconds", "longest_gap_ms", "Longest time without one." },
    { CAMERA, "camera_up", "state", "Whether the camera is live." },
    { CAMERA, "camera_zero_copy", "zero_copy", "Whether its frames reach the kernel uncopied." },
    { CAMERA, "camera_copies", "copies", "Copies of each frame on its way to the kernel." },
    { CAMERA, "camera_transfers", "transfers", "Those between the host's memory and the GPU's." },
    { CAMERA, "camera_memory", NULL, "The memory that its frames come in.", write_camera_memory },
    { CAMERA, "camera_fps", "fps", "Frames a second." },
    { CAMERA, "camera_age_seconds", "age_ms", "Time since its last frame." },
    { CAMERA, "camera_skew_seconds", "skew_ms", "Its capture time against the others'." },
    { CAMERA, "camera_sender_delay_seconds", "sender_delay_ms",
      "Its delay by its RTCP reports, plus its clock's error." },
    { CAMERA, "camera_frames_total", "frames", "Frames received." },
    { CAMERA, "camera_drops_total", "drops", "Frames dropped." },
    { CAMERA, "camera_repeats_total", "repeats", "Panoramas that showed a frame again." },
    { CAMERA, "camera_restarts_total", "restarts", "Times that its source was reopened." },
    { CAMERA, "camera_refused_total", "refused", "Bad entries in the camera table." },
    { CAMERA, "camera_gain", NULL, "The factor on its coded values.", write_gains },
    { CAMERA, "camera_clock", NULL, "What its capture times rest on.", write_clock },
    { VIEW, "view_idle", "idle", "Whether no stream needs the view." },
    { VIEW, "view_frames_total", "frames", "Frame sets stitched into the view." },
    { VIEW, "view_yaw_degrees", "yaw", "Where it looks, to the right." },
    { VIEW, "view_pitch_degrees", "pitch", "Where it looks, upwards." },
    { VIEW, "view_roll_degrees", "roll", "How it is turned about its axis." },
    { VIEW, "view_hfov_degrees", "hfov", "Its horizontal field of view." },
    { STREAM, "stream_up", "state", "Whether the encoder is running, or idle and ready." },
    { STREAM, "stream_idle", "idle", "Whether it waits for a viewer, with no encoder." },
    { STREAM, "stream_zero_copy", "zero_copy", "Whether panoramas are encoded uncopied." },
    { STREAM, "stream_copies", "copies", "Copies of each panorama on its way from the kernel." },
    { STREAM, "stream_transfers", "transfers", "Those between the host's memory and the GPU's." },
    { STREAM, "stream_memory", NULL, "The memory that it is given them in.", write_stream_memory },
    { STREAM, "stream_frames_total", "frames", "Frames encoded." },
    { STREAM, "stream_drops_total", "drops", "Panoramas that the encoder had no time for." },
    { STREAM, "stream_restarts_total", "restarts", "Times that the encoder was restarted." },
    { AUDIO, "audio_up", "state", "Whether the stream's audio source is running." },
    { AUDIO, "audio_silence_seconds_total", "silence_ms", "Silence put in for missing audio." },
    { AUDIO, "audio_restarts_total", "restarts", "Times that the source was reopened." },
    { SINK, "sink_up", "state", "Whether the sink is running." },
    { SINK, "sink_viewers", "viewers", "Viewers of a served sink." },
    { SINK, "sink_frames_total", "frames", "Frames delivered." },
    { SINK, "sink_bytes_total", "bytes", "Bytes delivered." },
    { SINK, "sink_drops_total", "drops", "Frames dropped." },
    { SINK, "sink_restarts_total", "restarts", "Times that the sink was reopened." },
    { ANY, "latency_seconds", NULL, "Time that a frame spends in each stage.", write_latencies },
};

/* @labels tell @object from the others of its @scope. */
static void write_object(GString *out, const struct metric *metric, enum scope scope,
                         const json_t *object, const char *labels)
{
    if ((metric->scope != ANY && metric->scope != scope) || !json_is_object(object))
        return;
    if (metric->write)
        metric->write(out, object, labels);
    else
        write_sample(out, metric->name, labels, number_at(object, metric->key));
}

/* A sink has its number too: with their secrets hidden, two locations may read alike. */
static void write_stream(GString *out, const struct metric *metric, const json_t *stream)
{
    g_autofree char *labels = with_label("", "stream", string_at(stream, "name"));
    const json_t *sink;
    size_t i;

    write_object(out, metric, STREAM, stream, labels);
    write_object(out, metric, AUDIO, json_object_get(stream, "audio"), labels);
    json_array_foreach (json_object_get(stream, "sinks"), i, sink) {
        g_autofree char *numbered = g_strdup_printf("%s,sink=\"%zu\"", labels, i);
        g_autofree char *located = with_label(numbered, "location", string_at(sink, "location"));

        write_object(out, metric, SINK, sink, located);
    }
}

char *st_status_metrics(const json_t *status)
{
    GString *out = g_string_new(NULL);
    const json_t *object;
    size_t i;

    for (const struct metric *metric = metrics; metric < metrics + G_N_ELEMENTS(metrics);
         metric++) {
        const char *type = metric->write == write_latencies           ? "summary"
                           : g_str_has_suffix(metric->name, "_total") ? "counter"
                                                                      : "gauge";

        g_string_append_printf(out, "# HELP stitchd_%s %s\n# TYPE stitchd_%s %s\n", metric->name,
                               metric->help, metric->name, type);
        write_object(out, metric, DAEMON, status, "");
        write_object(out, metric, PANORAMA, json_object_get(status, "panorama"), "");
        json_array_foreach (json_object_get(status, "cameras"), i, object) {
            g_autofree char *labels = with_label("", "camera", string_at(object, "name"));

            write_object(out, metric, CAMERA, object, labels);
        }
        json_array_foreach (json_object_get(status, "views"), i, object) {
            g_autofree char *labels = with_label("", "view", string_at(object, "name"));

            write_object(out, metric, VIEW, object, labels);
        }
        json_array_foreach (json_object_get(status, "streams"), i, object)
            write_stream(out, metric, object);
    }
    return g_string_free(out, FALSE);
}
