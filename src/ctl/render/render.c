/* stitchctl render: stitches files into a picture or a movie. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "config/adjustments.h"
#include "config/location.h"
#include "config/parse.h"
#include "config/privacy.h"
#include "ctl/commands.h"
#include "ctl/render/output.h"
#include "lib/backend/device.h"
#include "lib/util/file.h"
#include "lib/util/log.h"
#include "lib/util/sequence.h"
#include "lib/util/thread.h"
#include "lib/util/time_format.h"
#include "media/buffer/gpu/self_test.h"
#include "media/encode/audio_encoder.h"
#include "media/init.h"
#include "media/source/footage.h"
#include "media/source/still.h"

#define ENDLESS_MOVIE_SECONDS 5
#define CLEAN_UP_LIMIT_S 2
#define MIN_KBPS 16
#define MAX_KBPS 1000000
#define AUDIO_KBPS 192
#define NO_AUDIO "none"
#define ROUNDING_PX 2 /* as making a side even can cost */
#define UNSET INT_MIN

/* Zeroed is silent. */
struct audio {
    bool is_wanted;
    char *file;                     /* absolute; NULL: a camera's source */
    int camera;                     /* whose source it is; -1: none's, or not chosen yet */
    struct st_audio_config track;   /* its encoding and offset; it has no location */
    struct st_audio_reader *reader; /* NULL until it is opened, and if there is no audio */
};

static struct {
    char *path, *backend, *codec_name, *audio_name, *time;
    struct st_render_view_options view;
    int start, frames, width, height, bitrate_kbps;
    gboolean checked, force;
} args = { .frames = UNSET, .width = UNSET, .height = UNSET, .bitrate_kbps = UNSET };

typedef struct job {
    struct st_render_view view;
    struct st_osd_time start;
    int codec; /* enum st_codec */
    enum st_file_kind type;
    struct st_config *config;
    struct st_device *device;
    struct st_gpu_memory *gpu;
    struct st_footage *footage;
    struct st_footage_info info;
    struct audio audio;
} Job;

static int has_cleaned_up; /* atomic */

static void job_clear(struct job *job)
{
    st_audio_reader_free(job->audio.reader);
    st_footage_free(job->footage);
    st_gpu_memory_close(job->gpu);
    st_device_unref(job->device);
    st_ptz_free(job->view.ptz);
    st_config_unref(job->config);
    g_free(job->audio.file);
    g_atomic_int_set(&has_cleaned_up, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Job, job_clear)

/* A movie's audio */

static int camera_playing(const struct st_config *config, const char *path)
{
    for (int i = 0; i < config->rig.camera_count; i++)
        if (config->inputs[i].source.kind == ST_SOURCE_FILE &&
            (strcmp(config->inputs[i].source.location, path) == 0 ||
             st_file_is_same(config->inputs[i].source.location, path)))
            return i;
    return -1;
}

static void choose_from_streams(struct audio *audio, const struct st_config *config)
{
    for (int i = 0; i < config->stream_count; i++) {
        const struct st_audio_config *named = &config->streams[i].audio;

        if (named->kind != ST_AUDIO_FILE)
            continue;
        audio->camera = camera_playing(config, named->location);
        audio->file = audio->camera < 0 ? g_strdup(named->location) : NULL;
        audio->track.channels = named->channels;
        audio->track.offset_ns = named->offset_ns;
        return;
    }
}

/* @config must still have the sources that it was written with, so that a stream's audio which is a
 * camera's file follows that camera to other footage. */
static bool choose_audio(struct audio *audio, const char *option, const struct st_config *config,
                         GError **error)
{
    g_autofree char *working_directory = g_get_current_dir();

    *audio = (struct audio){
        .is_wanted = !option || g_ascii_strcasecmp(option, NO_AUDIO) != 0,
        .camera = -1,
        .track = { ST_AUDIO_FILE, .codec = ST_AUDIO_AAC, .bitrate_kbps = AUDIO_KBPS,
                   .channels = 2 },
    };
    if (!option)
        choose_from_streams(audio, config);
    if (!option || !audio->is_wanted ||
        (audio->camera = st_rig_pick_camera(&config->rig, option, NULL)) >= 0)
        return true;
    audio->file = st_path_resolve(working_directory, option);
    return g_file_test(option, G_FILE_TEST_EXISTS) ||
           st_invalid(error, "--audio is '%s'; expected a camera, a file or " NO_AUDIO, option);
}

/* NULL for a still, a pipeline or a live camera, which cannot be read a second time in step. */
static const char *location_of(const struct st_config *config, const struct st_footage *footage,
                               int camera)
{
    const struct st_source_config *source = &config->inputs[camera].source;
    bool is_readable =
        source->kind == ST_SOURCE_URI ||
        (source->kind == ST_SOURCE_FILE && g_file_test(source->location, G_FILE_TEST_IS_REGULAR));

    return is_readable && st_footage_position_ns(footage, camera) != ST_NO_TIME ? source->location
                                                                                : NULL;
}

static bool open_chosen(struct audio *audio, const struct st_config *config,
                        const struct st_footage *footage, GError **error)
{
    const char *location = audio->file ? audio->file : location_of(config, footage, audio->camera);
    g_autoptr(GError) cause = NULL;

    if (!location)
        return st_invalid(error,
                          "cannot take audio from camera \"%s\": its source is no video file",
                          config->rig.cameras[audio->camera].name);
    if (audio->file)
        audio->camera = camera_playing(config, audio->file);
    audio->reader = st_audio_reader_new(location, &cause);
    if (cause)
        return st_fail(error, "cannot read the audio of %s: %s", location, cause->message);
    return audio->reader || st_invalid(error, "%s has no audio", location);
}

static void open_first(struct audio *audio, const struct st_config *config,
                       const struct st_footage *footage, const char *failed)
{
    g_autoptr(GHashTable) tried = g_hash_table_new(g_str_hash, g_str_equal);

    audio->track.offset_ns = 0;
    for (int i = 0; i < config->rig.camera_count && !audio->reader; i++) {
        const char *location = location_of(config, footage, i);
        g_autoptr(GError) error = NULL;

        if (!location || g_strcmp0(location, failed) == 0 ||
            !g_hash_table_add(tried, (char *)location))
            continue;
        audio->camera = i;
        audio->reader = st_audio_reader_new(location, &error);
        if (error)
            st_log(ST_LOG_WARNING, NULL, "cannot read the audio of %s: %s", location,
                   error->message);
    }
}

/* Opens the chosen audio, or else that of the first camera that has any. Only what the command line
 * named can fail; the rest is passed over with a warning. */
static bool open_audio(struct audio *audio, const struct st_config *config,
                       const struct st_footage *footage, GError **error)
{
    g_autoptr(GError) cause = NULL;

    if (!audio->is_wanted)
        return true;
    if (args.audio_name)
        return open_chosen(audio, config, footage, error) &&
               st_audio_encoder_check(&audio->track, error);

    if ((audio->file || audio->camera >= 0) && !open_chosen(audio, config, footage, &cause))
        st_log(ST_LOG_WARNING, NULL, "left out the stream's audio: %s", cause->message);
    if (!audio->reader)
        open_first(audio, config, footage,
                   audio->camera >= 0 ? config->inputs[audio->camera].source.location : NULL);
    g_clear_error(&cause);
    if (audio->reader && !st_audio_encoder_check(&audio->track, &cause)) {
        st_log(ST_LOG_WARNING, NULL, "left out the audio: %s", cause->message);
        g_clear_pointer(&audio->reader, st_audio_reader_free);
    }
    return true;
}

/* --width and --height */

static int scale_side(int side, double factor, int step)
{
    return step * (int)CLAMP(lround(side * factor / step), 1, 2 * ST_MAX_SIDE);
}

/* Scales a side of the canvas, and puts a crop of @length where the old one's middle was. */
static void scale_axis(int *canvas, int *from, int *to, double factor, int length)
{
    double off_centre = (*from + *to - *canvas) / 2.0 * factor;

    *canvas = *to - *from == *canvas ? length : MAX((int)lround(*canvas * factor), length);
    *from = (int)CLAMP(lround((*canvas - length) / 2.0 + off_centre), 0, *canvas - length);
    *to = *from + length;
}

/* A view has the same limits. */
static bool check_cube(const struct st_panorama *cube, GError **error)
{
    const struct st_view view = { cube->projection, cube->width, cube->height };
    bool is_valid = st_panorama_of_view(&(struct st_panorama){ 0 }, cube, &view, error);

    g_prefix_error(error, "that size makes a cubemap of %dx%d: ", cube->width, cube->height);
    return is_valid;
}

/* Makes @rig stitch the same view at @wanted. A side of 0 follows from the other, and is made even
 * if @even. */
static bool resize(struct st_rig *rig, struct st_size wanted, bool even, GError **error)
{
    struct st_panorama *panorama = &rig->panorama;
    const struct st_size old = st_panorama_size(panorama);
    const bool is_cube = st_panorama_is_cube(panorama);
    const int step = even ? 2 : 1;
    double across = (double)wanted.width / old.width, down = (double)wanted.height / old.height;
    struct st_size by_width = { wanted.width, scale_side(old.height, across, is_cube ? 4 : step) };
    struct st_size by_height = { scale_side(old.width, down, is_cube ? 6 : step), wanted.height };

    if (!wanted.width && !wanted.height)
        return true;
    if (wanted.width && wanted.height && ABS(by_width.height - wanted.height) > ROUNDING_PX &&
        ABS(by_height.width - wanted.width) > ROUNDING_PX)
        return st_invalid(error,
                          "%dx%d is not the shape of the panorama's %dx%d; give --width alone for "
                          "%dx%d, or --height alone for %dx%d",
                          wanted.width, wanted.height, old.width, old.height, by_width.width,
                          by_width.height, by_height.width, by_height.height);
    wanted = !wanted.height ? by_width : !wanted.width ? by_height : wanted;

    /* The width sets the scale, since hfov is across it. */
    double factor = (double)wanted.width / old.width;
    scale_axis(&panorama->width, &panorama->crop.left, &panorama->crop.right, factor, wanted.width);
    scale_axis(&panorama->height, &panorama->crop.top, &panorama->crop.bottom, factor,
               wanted.height);
    panorama->pixels_per_metre *= factor;
    if (MAX(panorama->width, panorama->height) > ST_MAX_SIDE)
        return st_invalid(error, "that size makes a canvas of %dx%d; expected at most %d a side",
                          panorama->width, panorama->height, ST_MAX_SIDE);

    /* A scaler would filter too, and the config's choice was made for a larger picture. */
    rig->antialias |= factor < 1;
    return !is_cube || check_cube(panorama, error);
}

/* The command line */

static bool check_range(const char *option, int value, int min, int max, GError **error)
{
    return value == UNSET || (value >= min && value <= max) ||
           st_invalid(error, "--%s is %d; expected %d to %d", option, value, min, max);
}

static bool check_encoding(struct job *job, GError **error)
{
    const struct st_choice codecs[] = { { "h264", ST_CODEC_H264 },
                                        { "h265", ST_CODEC_H265 },
                                        { 0 } };
    const char *of_movies = args.codec_name              ? "codec"
                            : args.bitrate_kbps != UNSET ? "bitrate"
                            : args.audio_name && g_ascii_strcasecmp(args.audio_name, NO_AUDIO) != 0
                                ? "audio"
                                : NULL;

    if (of_movies && job->type != ST_FILE_MP4)
        return st_invalid(error, "--%s is only for an .mp4", of_movies);
    return st_option_choice("--codec", args.codec_name, codecs, &job->codec, error) &&
           check_range("width", args.width, 2, ST_MAX_SIDE, error) &&
           check_range("height", args.height, 2, ST_MAX_SIDE, error) &&
           check_range("bitrate", args.bitrate_kbps, MIN_KBPS, MAX_KBPS, error);
}

static bool read_rig(struct job *job, const char *path, char *const sources[], int source_count,
                     GError **error)
{
    g_autoptr(StConfig) written = st_config_read(path, error);

    if (!written ||
        (job->type == ST_FILE_MP4 && !choose_audio(&job->audio, args.audio_name, written, error)) ||
        (source_count > 0 && !st_config_replace_sources(written, sources, source_count, error)))
        return false;
    job->config = st_adjustments_apply_saved(written);
    if (!st_config_check_masks(job->config, error) ||
        !st_render_view_choose(&job->view, &args.view, job->config, error))
        return false;

    const struct st_size size = { MAX(args.width, 0), MAX(args.height, 0) };
    const bool even = !st_render_type_is_picture(job->type);
    return job->view.name ? st_render_view_resize(&job->view, job->config, size, even, error)
                          : resize(&job->config->rig, size, even, error);
}

static bool read_command_line(struct job *job, int argc, char **argv, GError **error)
{
    const GOptionEntry options[] = {
        ST_OUTPUT_OPTIONS(&args.path, "The file to write: .png, .jpg, .mp4 or .uyvy (required)",
                          "OUT", &args.force, ST_FORCE_HELP),
        ST_OPTION(INT, "width", &args.width, "Stitch at this width; alone, it keeps the shape",
                  "PIXELS"),
        ST_OPTION(INT, "height", &args.height, "Likewise this height", "PIXELS"),
        ST_OPTION(STRING, "codec", &args.codec_name, "h264 (the default) or h265", "CODEC"),
        ST_OPTION(INT, "bitrate", &args.bitrate_kbps,
                  "Of the video, in kbit/s (default: what a high quality takes)", "KBPS"),
        ST_OPTION(FILENAME, "audio", &args.audio_name,
                  "A camera, a file or " NO_AUDIO
                  " (default: a stream's file, or the footage's own)",
                  "FROM"),
        ST_OPTION(STRING, "backend", &args.backend, "auto, cuda or cpu, in place of the config's",
                  "B"),
        ST_FLAG("checked", &args.checked, "Check every access of the kernel"),
        ST_OPTION(INT, "start", &args.start, "Begin at frame N, counted from 0", "N"),
        ST_OPTION(INT, "frames", &args.frames, "Write at most N frames", "N"),
        ST_OPTION(STRING, "time", &args.time,
                  "When the footage began, for overlays: 2027-01-31T12:00:00Z", "TIME"),
        ST_RENDER_VIEW_OPTIONS(&args.view),
        { NULL },
    };
    const char *summary =
        "Stitches the cameras' sources, matched by timestamp, to the end of the shortest video.\n"
        "SOURCEs replace the config's, in order. If no source has an end, as with sim:, an .mp4\n"
        "lasts " G_STRINGIFY(ENDLESS_MOVIE_SECONDS) " seconds and a .uyvy one frame, unless "
                                                    "--frames says otherwise.";

    if (!st_command_parse(summary, options, &argc, &argv, error))
        return false;
    if (!args.path)
        return st_invalid(error, "name the file to write with -o; see 'stitchctl render --help'");
    if (!st_render_type_of(args.path, &job->type, error))
        return false;
    job->start.is_position = !args.time;
    if (args.time && !st_time_parse(args.time, &job->start.ns))
        return st_invalid(error,
                          "--time is '%s'; expected such as 2027-01-31T12:00:00, then Z or +01:00 "
                          "unless it is local",
                          args.time);
    if (args.start < 0)
        return st_invalid(error, "--start is %d; expected 0 or more", args.start);
    if (args.frames != UNSET && args.frames < 1)
        return st_invalid(error, "--frames is %d; expected 1 or more", args.frames);
    if (args.frames > 1 && st_render_type_is_picture(job->type))
        return st_invalid(error, "a picture holds one frame; write .mp4 or .uyvy for more");

    if (!check_encoding(job, error) || !read_rig(job, argv[1], argv + 2, argc - 2, error) ||
        (args.backend && !st_backend_from_name(args.backend, &job->config->device.backend, error)))
        return false;

    g_autoptr(GPtrArray) inputs = st_config_inputs(job->config);
    if (job->audio.file)
        st_rig_files_add(inputs, job->audio.file, false, "the file of --audio");
    return st_overwrite_check(args.path, job->type, inputs, args.force, error);
}

/* Progress, on standard error: one line that is rewritten on a terminal, and otherwise a new line
 * now and then. A short render prints nothing. */

struct progress {
    int64_t total, done; /* frames; a total of 0 is unknown */
    bool terminal, shown;
    int64_t start_ns, next_ns;
};

static void show_progress(struct progress *progress)
{
    int64_t done = progress->done, now_ns = st_now_ns();
    double fps = (double)done * ST_SECOND / (double)(now_ns - progress->start_ns);

    fprintf(stderr, "%sframe %" PRId64, progress->terminal ? "\r\033[K" : "", done);
    if (done > 0 && done <= progress->total)
        fprintf(stderr, " of %" PRId64 " (%" PRId64 "%%), %.0f s to go", progress->total,
                100 * done / progress->total, (double)(progress->total - done) / fps);
    fprintf(stderr, ", %.1f frames a second%s", fps, progress->terminal ? "" : "\n");
    progress->shown = true;
    progress->next_ns = now_ns + (progress->terminal ? 250 * ST_MS : 10 * ST_SECOND);
}

static void end_progress(struct progress *progress, bool complete)
{
    if (!progress->shown)
        return;
    /* The total was reckoned from a duration, which can be a frame off. */
    if (complete)
        progress->total = progress->done;
    show_progress(progress);
    if (progress->terminal)
        fputc('\n', stderr);
}

/* Rendering */

static int caught_signal; /* atomic */

static void on_signal(int number)
{
    g_atomic_int_set(&caught_signal, number);
}

/* While there is an unfinished file to remove, a signal only asks us to stop. */
static void handle_signals(void (*handler)(int))
{
    static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ };

    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (signal(numbers[i], handler) == SIG_IGN)
            signal(numbers[i], SIG_IGN); /* as under nohup */
}

/* Pictures are read and written by the CPU, so a job that has only those needs no self-test. */
static unsigned useful_paths(const struct job *job)
{
    unsigned paths = (job->type == ST_FILE_MP4) << ST_GPU_EXPORT;

    for (int i = 0; i < job->config->rig.camera_count; i++) {
        const struct st_source_config *source = &job->config->inputs[i].source;
        const bool is_pictures =
            source->kind == ST_SOURCE_FILE &&
            (st_is_sequence(source->location) || st_is_still(source->location));

        paths |= (source->kind != ST_SOURCE_SIM && !is_pictures) << ST_GPU_IMPORT |
                 (source->kind == ST_SOURCE_DEVICE) << ST_GPU_CAPTURE;
    }
    return paths;
}

static bool open_sources(struct job *job, GError **error)
{
    /* The GPU first, before a plugin can start it in a way of its own. */
    job->config->device.checked |= args.checked;
    job->device = st_device_open(&job->config->device, error);
    if (job->device && st_gst_init(error))
        job->gpu = st_gpu_memory_new_tested(job->device, job->config->zero_copy, useful_paths(job),
                                            NULL, error);
    if (job->gpu)
        job->footage =
            st_footage_new(job->config, job->device, job->gpu, &caught_signal, &job->info, error);
    return job->footage && open_audio(&job->audio, job->config, job->footage, error);
}

static enum st_read render_frame(struct job *job, struct st_render_output *output, int64_t number,
                                 GError **error)
{
    const struct audio *audio = &job->audio;
    g_auto(StFrameSet) set = { 0 };
    enum st_read read = st_footage_read(job->footage, number, &set, error);

    /* A GPU that has failed gives the sources no frames. */
    if (read == ST_READ_FAILED)
        st_render_output_explain(output, error);
    if (read != ST_READ_PICTURE)
        return read;

    int64_t audio_ns =
        audio->camera >= 0 ? st_footage_position_ns(job->footage, audio->camera) : set.pts_ns;
    if (audio_ns != ST_NO_TIME)
        audio_ns -= audio->track.offset_ns;
    if (!st_render_output_add(output, &set, number, audio_ns, error))
        return ST_READ_FAILED;
    return g_atomic_int_get(&caught_signal) ? ST_READ_CANCELLED : ST_READ_PICTURE;
}

static int64_t frame_limit(const struct job *job)
{
    if (args.frames != UNSET)
        return args.frames;
    if (st_render_type_is_picture(job->type) ||
        !(job->info.moves || st_render_view_moves(&job->view)))
        return 1;
    if (job->info.ends)
        return INT64_MAX;
    if (job->type == ST_FILE_UYVY)
        return 1;
    return MAX((int64_t)ENDLESS_MOVIE_SECONDS * job->info.fps.num / job->info.fps.den, 1);
}

static bool write_frames(struct job *job, struct st_render_output *output, GError **error)
{
    int64_t limit = frame_limit(job), now_ns = st_now_ns();
    int64_t expected = job->info.frames > 0 ? MIN(limit, job->info.frames - args.start) : limit;
    struct progress progress = { expected == INT64_MAX ? 0 : expected,
                                 .terminal = isatty(STDERR_FILENO), .start_ns = now_ns,
                                 .next_ns = now_ns + ST_SECOND };
    enum st_read read = ST_READ_PICTURE;

    while (progress.done < limit &&
           (read = render_frame(job, output, args.start + progress.done, error)) == ST_READ_PICTURE)
        if (++progress.done != progress.total && st_now_ns() >= progress.next_ns)
            show_progress(&progress);
    end_progress(&progress, read == ST_READ_PICTURE || read == ST_READ_END);

    if (read == ST_READ_FAILED)
        return false;
    if (read == ST_READ_CANCELLED)
        return st_fail(error, "interrupted");
    if (progress.done == 0 && args.start == 0)
        return st_invalid(error, "with their offset_ms, the videos have no time in common");
    if (progress.done == 0)
        return st_invalid(error, "--start is %d, but a source ends before that frame", args.start);
    return st_render_output_finish(output, error);
}

/* GStreamer's CUDA elements wait for the GPU as they stop, and so for ever if it has hung. */
static void *exit_if_stuck(void *cause)
{
    g_autofree char *message = cause;

    g_usleep(CLEAN_UP_LIMIT_S * G_USEC_PER_SEC);
    if (g_atomic_int_get(&has_cleaned_up))
        return NULL;
    st_log(ST_LOG_ERROR, NULL, "%s", message);
    _exit(ST_ERROR_RUNTIME);
}

static bool write_output(struct job *job, GError **error)
{
    const struct st_render_params params = { args.path,
                                             job->type,
                                             job->view,
                                             job->info.fps,
                                             .movie = { job->codec, MAX(args.bitrate_kbps, 0),
                                                        job->audio.reader, job->audio.track,
                                                        job->gpu, job->config->zero_copy },
                                             job->start };
    g_autoptr(StRenderOutput) output =
        st_render_output_new(&params, job->config, job->device, error);

    if (output && write_frames(job, output, error))
        return true;
    if (!st_device_is_ok(job->device))
        pthread_detach(st_thread_start("exit", exit_if_stuck, g_strdup((*error)->message)));
    return false;
}

bool st_command_render(int argc, char **argv, GError **error)
{
    g_auto(Job) job = { 0 };

    if (!read_command_line(&job, argc, argv, error) || !open_sources(&job, error))
        return false;

    handle_signals(on_signal);
    bool written = write_output(&job, error);
    handle_signals(SIG_DFL);

    /* Dying of the signal is what stops a shell's loop. */
    if (g_atomic_int_get(&caught_signal))
        raise(caught_signal);
    return written;
}
