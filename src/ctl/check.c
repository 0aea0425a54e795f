/* stitchctl check: validates a config, and reports what its cameras see of the panorama. */
#include <errno.h>
#include <gst/gst.h>
#include <inttypes.h>
#include <unistd.h>

#include "calib/algebra.h"
#include "config/privacy.h"
#include "config/sections.h"
#include "ctl/commands.h"
#include "lib/backend/device.h"
#include "lib/plan/coverage.h"
#include "lib/plan/plan.h"
#include "lib/privacy/carry.h"
#include "lib/privacy/projection.h"
#include "lib/sync.h"
#include "lib/util/log.h"
#include "lib/util/sequence.h"
#include "lib/util/text.h"
#include "media/init.h"
#include "media/sink/outputs.h"
#include "media/source/inputs.h"
#include "osd/osd.h"

#define MAX_HOLES_SHOWN 5

/* Never 0 or 100 unless it is so. */
static double percent(double share)
{
    return share <= 0 ? 0 : share >= 1 - 1e-10 ? 100 : CLAMP(100 * share, 0.1, 99.9);
}

static void print_holes(const GArray *holes, double area)
{
    for (guint i = 0; i < MIN(holes->len, MAX_HOLES_SHOWN); i++) {
        const struct st_hole *hole = &g_array_index(holes, struct st_hole, i);

        printf("hole      %.1f%%: %" PRId64 " pixel%s within x %d to %d, y %d to %d\n",
               percent((double)hole->pixels / area), hole->pixels, ST_PLURAL(hole->pixels),
               hole->box.left, hole->box.right - 1, hole->box.top, hole->box.bottom - 1);
    }
    if (holes->len > MAX_HOLES_SHOWN)
        printf("hole      and %u more\n", holes->len - MAX_HOLES_SHOWN);
}

static void print_overlaps(const struct st_rig *rig, const struct st_coverage *coverage)
{
    for (int a = 0; a < rig->camera_count; a++) {
        bool alone = rig->camera_count > 1;

        for (int b = 0; b < rig->camera_count; b++) {
            if (a == b || coverage->both[a][b] == 0)
                continue;
            alone = false;
            if (a < b)
                printf("overlap   %.1f%%: %s and %s\n", percent(coverage->both[a][b]),
                       rig->cameras[a].name, rig->cameras[b].name);
        }
        if (alone)
            printf("overlap   none: %s meets no other camera\n", rig->cameras[a].name);
    }
}

static void print_views(const struct st_rig *rig, const struct st_coverage *coverage)
{
    for (int i = 0; i < rig->camera_count; i++) {
        if (coverage->both[i][i] == 0) {
            printf("view      %s sees none of the panorama\n", rig->cameras[i].name);
            continue;
        }

        const struct st_spread *degree = &coverage->pixels_a_degree[i];
        const struct st_spread *metre = &coverage->pixels_a_metre[i];
        printf("view      %s sees %.1f%%, with %.1f pixels a degree (%.1f to %.1f)",
               rig->cameras[i].name, percent(coverage->both[i][i]), degree->median, degree->least,
               degree->most);
        if (rig->panorama.projection == ST_PROJECTION_GROUND)
            printf(" and %.1f pixels a metre (%.1f to %.1f)", metre->median, metre->least,
                   metre->most);
        putchar('\n');
    }
}

static void print_scale(const struct st_rig *rig)
{
    const struct st_panorama *panorama = &rig->panorama;
    bool idle_positions = false;

    if (panorama->projection == ST_PROJECTION_GROUND) {
        printf("scale     %g pixels a metre: %.2f by %.2f metres of ground\n",
               panorama->pixels_per_metre,
               st_panorama_output_width(panorama) / panorama->pixels_per_metre,
               st_panorama_output_height(panorama) / panorama->pixels_per_metre);
        return;
    }
    printf("scale     %.1f pixels a degree at the centre", st_radians(st_panorama_scale(panorama)));
    for (int i = 0; i < rig->camera_count; i++)
        idle_positions |=
            st_pose_is_moved(&rig->cameras[i].pose) && rig->cameras[i].plane.distance == 0;
    if (st_panorama_inverse_depth(panorama) > 0)
        printf("; lined up at %g metres", panorama->distance);
    else if (idle_positions)
        printf("; the cameras' positions have no effect without panorama.distance");
    putchar('\n');
}

/* Every camera of @map is live. */
static void print_coverage(const struct st_blend_map *map)
{
    const struct st_rig *rig = &map->remap->rig;
    struct st_size size = st_panorama_size(&rig->panorama);
    double area = (double)size.width * size.height, unseen = 0;
    g_autoptr(GArray) holes = st_holes_find(map);
    struct st_coverage coverage;

    st_coverage_measure(&coverage, rig);
    for (guint i = 0; i < holes->len; i++)
        unseen += (double)g_array_index(holes, struct st_hole, i).pixels;

    print_scale(rig);
    print_views(rig, &coverage);
    printf("coverage  %.1f%% of the panorama is seen, %.1f%% by more than one camera; ",
           percent(1 - unseen / area), percent(coverage.overlap));
    if (holes->len == 0)
        puts("no holes");
    else
        printf("%u hole%s\n", holes->len, ST_PLURAL(holes->len));
    print_holes(holes, area);
    print_overlaps(rig, &coverage);
}

/* Its angles are not those of the panorama once that is turned or a camera is nudged. */
static void print_mask(const struct st_config *config, const struct st_privacy_mask *mask)
{
    const struct st_privacy_masks *masks = config->context.privacy;
    const struct st_rig *rig = &config->rig;
    g_autofree char *notice = st_privacy_notice(masks, mask);
    struct st_polygon shown;
    int cameras = 0;

    printf("privacy   %s  %s%s  hides", mask->name, st_privacy_style_name(mask->style),
           mask->drawn_on ? ", drawn" : "");
    for (int i = 0; i < rig->camera_count; i++) {
        const double share = st_privacy_share(masks, mask, i);

        if (share > 0)
            printf("%s %.1f%% of %s", cameras++ ? "," : "", percent(share), rig->cameras[i].name);
    }
    printf("%s", cameras ? "" : " nothing");
    if (st_privacy_carry(masks, mask, rig, &rig->panorama.rotate, &shown))
        printf("; its first corner is at [%.1f, %.1f] in the panorama", shown.corners[0].yaw,
               shown.corners[0].pitch);
    putchar('\n');
    if (!cameras)
        st_log(ST_LOG_WARNING, NULL, "privacy mask \"%s\": no camera sees it", mask->name);
    if (notice)
        st_log(ST_LOG_WARNING, NULL, "privacy mask \"%s\": %s", mask->name, notice);
}

bool st_command_check_source(const struct st_source_config *source, GError **error)
{
    bool is_local = source->kind == ST_SOURCE_FILE || source->kind == ST_SOURCE_DEVICE;
    int64_t first, last;

    if (source->kind == ST_SOURCE_FILE && st_is_sequence(source->location))
        return st_sequence_scan(source->location, &first, &last, error);
    return !is_local || access(source->location, R_OK) == 0 ||
           st_fail(error, "cannot read %s on this machine: %s", source->location,
                   g_strerror(errno));
}

static void warn_of_camera(const struct st_config *config, int index)
{
    const struct st_camera *camera = &config->rig.cameras[index];
    g_autofree char *offset_warning = st_sync_offset_warning(config, index);
    g_autoptr(GError) error = NULL;
    const struct st_camera_model model = st_calibrated_model(camera);

    /* No error: the config may be meant for another machine, or the camera unplugged. */
    if (!st_command_check_source(&config->inputs[index].source, &error))
        st_log(ST_LOG_WARNING, ST_CAMERA(camera->name), "%s", error->message);
    if (offset_warning)
        st_log(ST_LOG_WARNING, ST_CAMERA(camera->name), "%s", offset_warning);
    if (st_camera_model_folds(&model))
        st_log(ST_LOG_WARNING, ST_CAMERA(camera->name),
               "its distortion folds back inside the picture; what lies past the fold is not used");
}

static void print_redacted(const char *lead, const char *text)
{
    g_autofree char *hidden = st_secrets_hide(text);

    printf("%s%s", lead, st_blank_controls(hidden));
}

static void print_summary(const struct st_config *config, const struct st_outputs_setup *setup)
{
    const struct st_rig *rig = &config->rig;

    printf("panorama  %dx%d at %.5g fps\n", st_panorama_output_width(&rig->panorama),
           st_panorama_output_height(&rig->panorama), st_rate_hertz(config->fps));
    for (int i = 0; i < rig->camera_count; i++) {
        printf("camera    %s  %dx%d", rig->cameras[i].name, rig->cameras[i].width,
               rig->cameras[i].height);
        print_redacted("  ", config->inputs[i].source.location);
        putchar('\n');
    }
    for (int i = 0; i < config->context.view_count; i++) {
        const struct st_view *view = &config->context.views[i].view;

        printf("output    %s  %dx%d %s view  yaw %g, pitch %g, roll %g",
               config->context.views[i].name, view->width, view->height,
               st_choice_name(st_projection_names, view->projection), view->yaw, view->pitch,
               view->roll);
        if (view->hfov > 0)
            printf(", hfov %g", view->hfov);
        putchar('\n');
    }
    for (int s = 0; s < config->stream_count; s++) {
        const struct st_stream_config *stream = &config->streams[s];

        printf("stream    %s  %s", stream->name, st_codec_name(stream->codec));
        if (stream->codec != ST_CODEC_RAW)
            print_redacted(" by ", st_encoder_config_name(&setup->encoders[s]));
        if (stream->view)
            printf("  view %s", stream->view);
        if (stream->view || !st_rate_equal(stream->fps, config->fps))
            printf("  %.5g fps", st_rate_hertz(stream->fps));
        for (int i = 0; i < stream->sink_count; i++)
            print_redacted("  ", stream->sinks[i].location);
        putchar('\n');
        if (stream->audio.kind) {
            printf("audio     %s  %s", stream->name, st_audio_codec_name(stream->audio.codec));
            print_redacted("  ", stream->audio.location);
            putchar('\n');
        }
    }
}

bool st_command_check(int argc, char **argv, GError **error)
{
    const char *summary =
        "Checks a config, and that this machine has the plugins and encoders for it.\n"
        "Reports coverage, holes, overlaps, pixels a degree and privacy masks.\n"
        "Opens no camera and no port, so it is safe beside a running stitchd.";

    if (!st_command_parse(summary, NULL, &argc, &argv, error))
        return false;

    g_autoptr(StConfig) config = st_config_load(argv[1], error);
    if (!config || !st_config_check_outputs(config, ".", error))
        return false;
    g_autoptr(GError) cause = NULL;
    if (config->device.backend == ST_BACKEND_CUDA && !st_cuda_is_installed(&cause))
        st_log(ST_LOG_WARNING, NULL, "backend is \"cuda\", but %s; stitchd would not start here",
               cause->message);
    for (int i = 0; i < config->rig.camera_count; i++)
        warn_of_camera(config, i);
    if (!st_osd_check(config, error) || !st_gst_init(error) || !st_inputs_check(config, error))
        return false;

    g_autoptr(StOutputsSetup) setup = st_outputs_setup_new(config, NULL, error);
    g_autoptr(StRemap) remap = setup ? st_remap_new(&config->rig, NULL, error) : NULL;
    /* Building a blend map includes the proof of bounds. */
    g_autoptr(StBlendMap) map = remap ? st_blend_map_new(remap, ST_ALL_CAMERAS, error) : NULL;
    if (!map)
        return false;
    print_summary(config, setup);
    print_coverage(map);
    for (int i = 0; config->context.privacy && i < config->context.privacy->count; i++)
        print_mask(config, &config->context.privacy->masks[i]);
    printf("%s: OK\n", argv[1]);
    return true;
}
