/* stitchctl bench: how fast this machine stitches a rig. It opens no camera. */
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "ctl/bench/measure.h"
#include "ctl/commands.h"
#include "lib/util/image.h"
#include "lib/util/json.h"

#define MB 1e6

static char *backend, *input, *output;
static int threads = INT_MIN;
static double seconds = 1;
static gboolean as_json, is_alone, is_brief;

static const GOptionEntry options[] = {
    ST_OPTION(STRING, "backend", &backend, "auto, cuda or cpu, in place of the config's", "B"),
    ST_OPTION(INT, "threads", &threads, "Of the CPU backend; 0 is one for each core", "N"),
    ST_OPTION(STRING, "input", &input,
              "The cameras' format: uyvy (the default), yuy2, nv12 or i420", "F"),
    ST_OPTION(STRING, "output", &output, "The panorama's format: uyvy (the default), nv12 or i420",
              "F"),
    ST_OPTION(DOUBLE, "seconds", &seconds, "About how long to spend on each figure (1)", "S"),
    ST_FLAG("alone", &is_alone, "Do not compare with the plain and the filtered stitch"),
    ST_FLAG("brief", &is_brief, "Measure only what a frame costs"),
    ST_FLAG("json", &as_json, "Print JSON"),
    { NULL },
};

static const char summary[] =
    "Times the stitch of a rig on moving pictures: as configured, plain, and filtered (with\n"
    "antialias and match_exposure). Checks the panoramas against the reference. The config's\n"
    "views are steered every frame, and timed apart. It opens no camera and no stream.";

static bool read_format(const char *name, bool is_output, enum st_format *format, GError **error)
{
    for (*format = 0; *format < ST_FORMAT_COUNT; ++*format)
        if (g_ascii_strcasecmp(name ? name : "uyvy", st_format_name(*format)) == 0 &&
            !(is_output && *format == ST_FORMAT_YUY2))
            return true;
    return st_invalid(error, "--%s is \"%s\"; expected uyvy, %snv12 or i420",
                      is_output ? "output" : "input", name, is_output ? "" : "yuy2, ");
}

/* ARM kernels give no model name, but the device tree names the board. */
static char *name_machine(void)
{
    g_autofree char *processors = NULL;
    struct utsname system;
    char *board, *line;

    if (g_file_get_contents("/proc/device-tree/model", &board, NULL, NULL))
        return board;
    if (g_file_get_contents("/proc/cpuinfo", &processors, NULL, NULL) &&
        (line = strstr(processors, "model name")) && (line = strchr(line, ':')))
        return g_strstrip(g_strndup(line + 1, strcspn(line + 1, "\n")));
    return g_strdup(uname(&system) == 0 ? system.machine : "unknown");
}

static const char *const setting_names[ST_SETTINGS] = { "as configured", "plain", "filtered" };

static json_t *cost_json(const struct st_bench *bench, const struct st_frame_cost *cost)
{
    const struct st_views_cost *views = &cost->views;
    json_t *json = json_pack(
        "{sf sf sf sf sI sI sI sI}", "frame_ms", cost->ms, "frame_least_ms", cost->least_ms,
        "host_ms", cost->host_ms, "adapt_ms", cost->adapt_ms, "moved_bytes",
        (json_int_t)cost->moved_bytes, "read_bytes", (json_int_t)cost->bytes.read, "table_bytes",
        (json_int_t)cost->bytes.tables, "working_bytes", (json_int_t)cost->bytes.working);

    if (bench->config->context.view_count > 0)
        json_object_set_new(json, "views",
                            json_pack("{sf sf sf sf}", "frame_ms", views->ms, "host_ms",
                                      views->host_ms, "resting_host_ms", views->resting_ms,
                                      "over_panorama", views->over_panorama));
    return json;
}

static void print_json(const struct st_bench *bench, const struct st_device_info *info,
                       const char *machine)
{
    const struct st_size size = st_panorama_size(&bench->config->rig.panorama);
    const struct st_frame_cost *own = &bench->costs[ST_AS_CONFIGURED];
    const struct {
        const char *name;
        json_t *value;
        bool is_of_full_run;
    } figures[] = {
        { "stitch_ms", json_real(bench->stitch.median_ms), true },
        { "stitch_least_ms", json_real(bench->stitch.min_ms), true },
        { "stitch_p99_ms", json_real(bench->stitch.p99_ms), true },
        { "sustained_ms", json_real(bench->sustained_ms), true },
        { "host_to_host_ms", json_real(bench->host_to_host.median_ms), true },
        { "host_to_host_p99_ms", json_real(bench->host_to_host.p99_ms), true },
        { "fps", json_real(bench->fps), true },
        { "floor_ms", json_real(bench->floor_ms) },
        { "copy_bytes_per_s", json_real(bench->copy_rate) },
        { "plan_ms", json_real(bench->plan_ms), true },
        { "layer_ms", json_real(bench->layer_ms), true },
        { "seam_moves", json_integer(bench->seam_moves) },
        { "seam_move_ms", json_real(bench->seam_move.median_ms) },
        { "seam_move_worst_ms", json_real(bench->seam_move.p99_ms) },
        { "width", json_integer(size.width) },
        { "height", json_integer(size.height) },
        { "cameras", json_integer(bench->config->rig.camera_count) },
        { "cores", json_integer(g_get_num_processors()) },
        { "samples", json_integer(bench->samples), true },
        { "sets", json_integer(bench->sets) },
        { "largest_difference", json_integer(bench->difference) },
        { "frame_bytes", json_integer(bench->frame_bytes) },
        { "touched_bytes", json_integer(own->bytes.touched) },
        { "footprint_bytes", json_integer(own->bytes.uploaded) },
        { "panorama_bytes", json_integer(bench->panorama_bytes) },
        { "plan_bytes", json_integer(bench->plan_bytes), true },
    };
    g_autoptr(json_t) cost = cost_json(bench, own);
    g_autoptr(json_t) report =
        json_pack("{ss ss so so ss ss}", "backend", info->backend, "memory", info->memory, "device",
                  st_json_text(info->device), "machine", st_json_text(machine), "input",
                  st_format_name(bench->input), "output", st_format_name(bench->output));

    json_object_update(report, cost);
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        if (bench->is_brief && figures[i].is_of_full_run)
            json_decref(figures[i].value);
        else
            json_object_set_new(report, figures[i].name, figures[i].value);
    for (int i = ST_PLAIN; i < bench->settings; i++)
        json_object_set_new(report, setting_names[i], cost_json(bench, &bench->costs[i]));
    json_dumpf(report, stdout, JSON_INDENT(2) | JSON_PRESERVE_ORDER | JSON_REAL_PRECISION(6));
    putchar('\n');
}

static void print_features(const struct st_config *config)
{
    const struct st_rig *rig = &config->rig;

    printf("Configured    %s%s%s%s%s\n",
           rig->blend == ST_BLEND_MULTIBAND ? "multiband"
           : rig->blend == ST_BLEND_CUT     ? "cut"
                                            : "feather",
           rig->dynamic_seams ? ", dynamic seams" : "", rig->antialias ? ", antialias" : "",
           config->context.exposure.enabled ? ", match_exposure" : "",
           rig->match_parallax ? ", match_parallax" : "");
}

static void print_costs(const struct st_bench *bench, bool is_on_gpu)
{
    const struct st_frame_cost *own = &bench->costs[ST_AS_CONFIGURED];
    const double fps = st_rate_hertz(bench->config->fps);

    printf("Frame         %.4g ms of %s, analysis included\n", own->ms,
           is_on_gpu ? "the GPU's time in all kernels" : "CPU time in all threads");
    printf("Host          %.1f%% of a core at %.4g fps%s\n", own->host_ms * fps / 10, fps,
           is_on_gpu ? ", to launch, wait and analyse" : "");
    if (bench->config->context.view_count > 0)
        printf(
            "Views         %.4g ms more while they move: %.2f times the panorama for each pixel\n",
            own->views.ms, own->views.over_panorama);
    if (bench->settings == 1)
        return;
    printf("\n%-14s%12s%12s%12s\n", "", "ms a frame", "over plain", "MB moved");
    for (int i = 0; i < bench->settings; i++)
        printf("%-14s%12.4g%12.2f%12.1f\n", setting_names[i], bench->costs[i].ms,
               bench->costs[i].ms / bench->costs[ST_PLAIN].ms,
               (double)bench->costs[i].moved_bytes / MB);
    putchar('\n');
}

static void print_frame_path(const struct st_bench *bench, bool is_on_gpu)
{
    printf("Stitch        %.4g ms; 99th percentile %.4g ms, of %d", bench->stitch.median_ms,
           bench->stitch.p99_ms, bench->samples);
    if (is_on_gpu)
        printf("; %.4g ms back to back", bench->sustained_ms);
    printf("\nHost to host  %.4g ms; 99th percentile %.4g ms\n", bench->host_to_host.median_ms,
           bench->host_to_host.p99_ms);
    printf("Frame rate    %.1f a second\n", bench->fps);
    printf("Plan          %.0f ms, of which %.0f ms for the blend map; %.1f MB\n", bench->plan_ms,
           bench->layer_ms, (double)bench->plan_bytes / MB);
}

static void print_text(const struct st_bench *bench, const struct st_device_info *info,
                       const char *machine)
{
    const struct st_size size = st_panorama_size(&bench->config->rig.panorama);
    const struct st_frame_cost *own = &bench->costs[ST_AS_CONFIGURED];

    printf("Rig           %d x %s into %dx%d %s\n", bench->config->rig.camera_count,
           st_format_name(bench->input), size.width, size.height, st_format_name(bench->output));
    print_features(bench->config);
    printf("Hardware      %s (%s, %s memory) on %s\n", info->backend, info->device, info->memory,
           machine);
    print_costs(bench, info->architecture);
    if (!bench->is_brief)
        print_frame_path(bench, info->architecture);
    if (own->adapt_ms > 0)
        printf("Adapting      %.4g ms a frame, off the frame path\n", own->adapt_ms);
    if (bench->seam_moves > 0)
        printf("Seam move     %.3g ms from frames to loaded map; at worst %.3g ms, of %d\n",
               bench->seam_move.median_ms, bench->seam_move.p99_ms, bench->seam_moves);
    printf("Bytes         %.1f MB read from %.1f MB of frames, %.2f MB of tables, %.1f MB between "
           "passes, %.1f MB written\n",
           (double)own->bytes.read / MB, (double)bench->frame_bytes / MB,
           (double)own->bytes.tables / MB, (double)own->bytes.working / MB,
           (double)bench->panorama_bytes / MB);
    if (strcmp(info->memory, "device") == 0)
        printf("Bus           %.1f MB up, %.1f MB down\n", (double)own->bytes.uploaded / MB,
               (double)bench->panorama_bytes / MB);
    printf("Memory floor  %.4g ms at %.1f GB/s; a frame takes %.1f times that\n", bench->floor_ms,
           bench->copy_rate / 1e9, own->ms / bench->floor_ms);
    printf("Checked       at most %d from the reference, in levels; %d sets of frames in turn\n",
           bench->difference, bench->sets);
}

bool st_command_bench(int argc, char **argv, GError **error)
{
    struct st_bench bench = { NULL };

    if (!st_command_parse(summary, options, &argc, &argv, error) ||
        !read_format(input, false, &bench.input, error) ||
        !read_format(output, true, &bench.output, error))
        return false;
    if (threads != INT_MIN && (threads < 0 || threads > ST_MAX_THREADS))
        return st_invalid(error, "--threads is %d; expected 0 to %d", threads, ST_MAX_THREADS);
    if (!(seconds > 0))
        return st_invalid(error, "--seconds is %g; expected more than 0", seconds);

    g_autoptr(StConfig) config = bench.config = st_config_load(argv[1], error);
    if (!config || (backend && !st_backend_from_name(backend, &config->device.backend, error)))
        return false;
    config->device.checked = false;
    if (threads != INT_MIN)
        config->device.threads = threads;
    bench.seconds = seconds;
    bench.settings = is_alone ? 1 : ST_SETTINGS;
    bench.is_brief = is_brief;

    g_autoptr(StDevice) device = bench.device = st_device_open(&config->device, error);
    if (!device || !st_bench_measure(&bench, error))
        return false;

    struct st_device_info info = st_device_get_info(device);
    g_autofree char *machine = name_machine();
    (as_json ? print_json : print_text)(&bench, &info, machine);
    return true;
}
