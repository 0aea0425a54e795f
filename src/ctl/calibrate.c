/* stitchctl calibrate: finds a rig's extrinsics and intrinsics from its own pictures. */
#include <errno.h>
#include <unistd.h>

#include "calib/solve/calibrate.h"
#include "config/parse.h"
#include "config/privacy.h"
#include "config/writer.h"
#include "ctl/render/output.h"
#include "lib/util/log.h"
#include "media/source/footage.h"

#define DEFAULT_INSTANTS 4
#define MAX_INTERVAL_S 600
#define LIVE_INTERVAL_S 1.0
#define MAX_VIDEO_INTERVAL_S 5.0 /* by default, since every frame on the way has to be decoded */

static struct {
    char *output, *preview, *level, *points;
    char **fixed_lenses;
    gboolean force, fix_lenses, fix_gains, accept_blank;
    int instants;
    double interval_s;
} args = { .instants = DEFAULT_INSTANTS };

static const struct st_choice levellings[] = {
    { "auto", ST_LEVEL_AUTO }, { "rig", ST_LEVEL_RIG }, { "none", ST_LEVEL_NONE }, { NULL }
};

static bool read_command_line(int *argc, char ***argv, GError **error)
{
    const GOptionEntry options[] = {
        ST_OUTPUT_OPTIONS(&args.output, "The config to write (required)", "NEW", &args.force,
                          "Replace files that exist"),
        ST_OPTION(FILENAME, "preview", &args.preview,
                  "The .jpg or .png to write, in place of NEW-preview.jpg", "FILE"),
        ST_OPTION(INT, "instants", &args.instants,
                  "Frames to take from each camera (" G_STRINGIFY(DEFAULT_INSTANTS) ")", "N"),
        ST_OPTION(DOUBLE, "interval", &args.interval_s,
                  "Seconds between them (1, or spread over a video)", "S"),
        ST_FLAG("fix-lenses", &args.fix_lenses, "Keep every lens as it is"),
        ST_OPTION(STRING_ARRAY, "fix-lens", &args.fixed_lenses,
                  "Keep this camera's lens; may be repeated", "CAMERA"),
        ST_FLAG("fix-gains", &args.fix_gains, "Keep every gain as it is"),
        ST_OPTION(STRING, "level", &args.level,
                  "auto: by the scene if it can; rig: by the mounting; none", "HOW"),
        ST_FLAG("accept-blank", &args.accept_blank,
                "Write the rig though an overlap of its ring lacks texture"),
        ST_OPTION(FILENAME, "points", &args.points,
                  "For a ground view: lines of CAMERA COLUMN ROW RIGHT AHEAD", "FILE"),
        { NULL },
    };
    const char *summary =
        "Finds the cameras' poses, lenses and gains from their pictures. CONF needs only each\n"
        "lens's model and a rough hfov. NEW is CONF with the results in it.";

    if (!st_command_parse(summary, options, argc, argv, error))
        return false;
    if (!args.output)
        return st_invalid(error, "name the config to write with -o NEW");
    if (args.instants < 1 || args.instants > ST_MAX_INSTANTS)
        return st_invalid(error, "--instants is %d; expected 1 to %d", args.instants,
                          ST_MAX_INSTANTS);
    if (!(args.interval_s >= 0 && args.interval_s <= MAX_INTERVAL_S))
        return st_invalid(error, "--interval is %g; expected seconds up to %d", args.interval_s,
                          MAX_INTERVAL_S);
    return true;
}

static bool describe_job(struct st_config *config, struct st_calibration_job *job, GError **error)
{
    const struct st_rig *rig = &config->rig;
    bool is_ground = rig->panorama.projection == ST_PROJECTION_GROUND;

    if (is_ground && !args.points)
        return st_invalid(error,
                          "a ground view is solved from ground control points; give --points FILE");
    if (!is_ground && args.points)
        return st_invalid(error, "--points is for a panorama with projection = \"ground\"");
    if (!is_ground && rig->camera_count < 2)
        return st_invalid(error, "one camera has no overlap to calibrate from");

    job->known_lenses = args.fix_lenses ? st_rig_all_cameras(rig) : 0;
    for (char **name = args.fixed_lenses; name && *name; name++) {
        int index = st_rig_find_camera(rig, *name);

        if (index < 0)
            return st_invalid(error, "--fix-lens: the config has no camera \"%s\"", *name);
        job->known_lenses |= 1u << index;
    }
    job->known_gains = args.fix_gains;
    job->accept_blank = args.accept_blank;
    job->ground_points_path = args.points;

    /* A user who turns the panorama has levelled it already, on top of the poses. */
    if (rig->panorama.rotate.pitch != 0 || rig->panorama.rotate.roll != 0)
        job->levelling = ST_LEVEL_NONE;
    if (!st_option_choice("--level", args.level, levellings, &job->levelling, error))
        return false;

    /* Poses that are levelled afresh must not be tilted again by a saved levelling. */
    if (job->levelling != ST_LEVEL_NONE) {
        const struct st_pose *written = &st_config_as_written(config)->rig.panorama.rotate;

        config->rig.panorama.rotate.pitch = written->pitch;
        config->rig.panorama.rotate.roll = written->roll;
    }
    return true;
}

static bool check_target(const struct st_config *config, const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(GPtrArray) inputs = st_config_inputs(config);

    if (args.points)
        st_rig_files_add(inputs, args.points, true, "the file of --points");
    return st_overwrite_check(path, ST_FILE_USERS, inputs, args.force, error) &&
           (access(folder, W_OK) == 0 ||
            st_fail(error, "cannot write %s: %s", path, g_strerror(errno)));
}

/* Before the work, so that none is wasted. */
static bool choose_targets(const struct st_config *config, enum st_file_kind *preview_type,
                           GError **error)
{
    if (!check_target(config, args.output, error))
        return false;
    if (!args.preview) {
        size_t length = strlen(args.output);

        length -= g_str_has_suffix(args.output, ".conf") ? strlen(".conf") : 0;
        args.preview = g_strdup_printf("%.*s-preview.jpg", (int)length, args.output);
        if (!st_overwrite_check(args.preview, ST_FILE_USERS, NULL, args.force, NULL)) {
            st_log(ST_LOG_WARNING, NULL, "no preview: %s exists already; --force replaces it",
                   args.preview);
            g_clear_pointer(&args.preview, g_free);
            return true;
        }
    }
    if (!st_render_type_of(args.preview, preview_type, NULL) ||
        !st_render_type_is_picture(*preview_type))
        return st_invalid(error, "--preview is %s; expected a .jpg or .png", args.preview);
    if (strcmp(args.preview, args.output) == 0)
        return st_invalid(error, "--preview and -o name the same file");
    return check_target(config, args.preview, error);
}

/* Taking frames */

/* Here the job owns its pictures and its device. */
typedef struct st_calibration_job Job;

static void job_clear(struct st_calibration_job *job)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        for (int instant = 0; instant < ST_MAX_INSTANTS; instant++)
            st_image_pyramid_free(job->pictures[i][instant]);
    st_device_unref(job->device);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Job, job_clear)

/* By default, a video is covered evenly. */
static int64_t frames_between_instants(const struct st_footage_info *footage)
{
    double fps = st_rate_hertz(footage->fps);
    double frames = fmin((double)footage->frames / (args.instants + 1), MAX_VIDEO_INTERVAL_S * fps);

    if (args.interval_s > 0 || footage->frames == 0)
        frames = (args.interval_s > 0 ? args.interval_s : LIVE_INTERVAL_S) * fps;
    return MAX((int64_t)frames, 1);
}

/* The job's device is the CPU, so its frames can be read where they are. */
static void keep_instant(struct st_calibration_job *job, const struct st_rig *rig,
                         const struct st_frame_set *set, int instant)
{
    for (int i = 0; i < rig->camera_count; i++) {
        const struct st_size calibrated = { rig->cameras[i].width, rig->cameras[i].height };

        st_image_pyramid_free(job->pictures[i][instant]);
        job->pictures[i][instant] =
            st_image_pyramid_new(st_frame_image(set->pictures[i].frame), calibrated);
    }
    job->instants = instant + 1;
}

/* Gives @job its pictures, keeps the @last set, and closes the sources again. Nothing is being
 * written yet, so a signal may simply end the process. */
static bool take_frames(struct st_calibration_job *job, const struct st_config *config,
                        struct st_frame_set *last, GError **error)
{
    struct st_footage_info info;
    g_autoptr(StFootage) footage = st_footage_new(config, job->device, NULL, NULL, &info, error);

    if (!footage)
        return false;

    /* A camera's first frame is badly exposed, so it stays only if no other follows. */
    for (int i = 0; i <= (info.moves ? args.instants : 0); i++) {
        g_auto(StFrameSet) set = { 0 };
        enum st_read read =
            st_footage_read(footage, i * frames_between_instants(&info), &set, error);

        if (read == ST_READ_END)
            return i > 0 ||
                   st_invalid(error, "with their offset_ms, the videos have no time in common");
        if (read != ST_READ_PICTURE)
            return false;
        keep_instant(job, &config->rig, &set, MAX(i - 1, 0));
        st_frame_set_clear(last);
        *last = set;
        set = (struct st_frame_set){ 0 };
    }
    return true;
}

static bool write_preview(const struct st_config *config, struct st_device *device,
                          const struct st_frame_set *set, enum st_file_kind type, GError **error)
{
    g_autoptr(StRenderOutput) output = st_render_output_new(
        &(struct st_render_params){ args.preview, type }, config, device, error);

    return output && st_render_output_add(output, set, 0, ST_NO_TIME, error) &&
           st_render_output_finish(output, error);
}

bool st_command_calibrate(int argc, char **argv, GError **error)
{
    g_autoptr(StConfig) config = NULL;
    g_auto(Job) job = { 0 };
    g_auto(StFrameSet) last = { 0 };
    g_auto(StRig) rig = { 0 };
    struct st_camera_table table = { 0 };
    enum st_file_kind preview_type = 0;

    if (!read_command_line(&argc, &argv, error) || !(config = st_config_load(argv[1], error)) ||
        !st_calibrator_is_built(error) || !describe_job(config, &job, error) ||
        !choose_targets(config, &preview_type, error))
        return false;

    puts("Taking frames; keep the rig still");
    fflush(stdout);
    /* One preview is not worth starting a GPU for. */
    job.device = st_device_open(&(struct st_device_params){ .backend = ST_BACKEND_CPU }, error);
    if (!job.device || !take_frames(&job, config, &last, error))
        return false;
    printf("Took %d frame%s from each camera\n", job.instants, ST_PLURAL(job.instants));

    job.last = &table;
    st_rig_copy(&rig, &config->rig);
    for (int i = 0; i < rig.camera_count; i++) {
        const struct st_camera_params *camera = &config->context.cameras[i];
        const struct st_picture picture = last.pictures[i];

        table.cameras[i] = st_camera_entry_of(
            picture.frame, st_camera_colour(camera, picture.colour), camera->gain);
        /* By the frames, not the config: cameras that name one file may have a video track each. */
        while (last.pictures[job.sources[i]].frame != picture.frame)
            job.sources[i]++;
        if (!st_camera_hide_transparent(&rig.cameras[i], st_frame_alpha_mask(picture.frame), error))
            return false;
    }
    if (!st_calibrate(&rig, &job, error))
        return false;

    double gains[ST_MAX_CAMERAS][3];
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        memcpy(gains[i], table.cameras[i].gain, sizeof(gains[i]));

    g_autofree char *posed =
        st_config_revise(st_config_as_written(config), &rig, gains, args.output);
    g_autofree char *text = st_config_revise_masks(posed, config, &rig, args.output, error);
    g_autoptr(StConfig) revised = text ? st_config_parse(text, args.output, error) : NULL;
    if (revised)
        st_config_load_drawn_masks(revised);
    if (!revised ||
        (args.preview && !write_preview(revised, job.device, &last, preview_type, error)) ||
        !st_command_write_copy(config, args.output, text, error))
        return false;
    printf("Wrote %s%s%s\n", args.output, args.preview ? " and " : "", args.preview ?: "");
    return true;
}
