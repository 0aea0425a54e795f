/* stitchctl init: lists the machine's V4L2 cameras, and writes a config to start from. */
#include <errno.h>
#include <glob.h>
#include <unistd.h>

#include "calib/algebra.h"
#include "config/parse.h"
#include "config/privacy.h"
#include "config/writer.h"
#include "ctl/commands.h"
#include "ctl/v4l2_node.h"
#include "lib/util/file.h"
#include "lib/util/log.h"
#include "media/init.h"

#define PANORAMA_WIDTH 1920
#define SMOOTH_FPS 24
#define AMPLE_PIXELS (1920 * 1200) /* more only loads the bus, for a panorama of that width */

struct camera {
    char *node;  /* such as /dev/video0 */
    char *path;  /* one that outlives a reboot, or else the node's again */
    char *fault; /* why it cannot be a source; NULL if it can */
    struct st_v4l2_node info;
};

static void free_camera(void *data)
{
    struct camera *camera = data;

    g_free(camera->node);
    g_free(camera->path);
    g_free(camera->fault);
    st_v4l2_node_clear(&camera->info);
    g_free(camera);
}

/* The first link to @file by name, or else @node. The port comes before the identity: cameras of
 * one make often share a serial number. */
static char *find_link(const char *root, const char *file, const char *node)
{
    g_autofree char *escaped = g_regex_escape_string(root, -1); /* as glob() would have it too */
    g_autofree char *pattern = g_strconcat(escaped, "/dev/v4l/{by-path,by-id}/*", NULL);
    glob_t links = { 0 };
    char *first = NULL;

    glob(pattern, GLOB_BRACE, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc && !first; i++)
        if (st_file_is_same(links.gl_pathv[i], file))
            first = g_strdup(g_strrstr(links.gl_pathv[i], "/dev/v4l/"));
    globfree(&links);
    return first ? first : g_strdup(node);
}

static char *find_fault(const char *file, struct st_v4l2_node *info)
{
    g_autoptr(GError) error = NULL;

    if (access(file, R_OK | W_OK) != 0 && errno == EACCES)
        return g_strdup("this user may not open it; join its group, which is usually \"video\"");
    if (!st_v4l2_node_query(file, info, &error))
        return g_strdup(error->message);
    if (info->converts)
        return g_strdup("it is a codec or a converter, not a camera");
    if (info->modes->len == 0)
        return g_strdup("it captures no pictures; a USB camera's second node holds only metadata");
    if (gst_caps_is_empty(info->caps))
        return g_strdup("it has no format that stitchd reads; a Bayer sensor needs a pipeline, on "
                        "a Jetson through Argus");
    return NULL;
}

/* Port 2 comes before port 10. */
static int compare_paths(const void *a, const void *b)
{
    return strverscmp((*(struct camera *const *)a)->path, (*(struct camera *const *)b)->path);
}

/* Of struct camera, in the order of their paths, which are those within the folder @root; "" is the
 * machine's own. The caller unrefs it. */
static GPtrArray *list_cameras(const char *root)
{
    GPtrArray *cameras = g_ptr_array_new_with_free_func(free_camera);
    g_autofree char *folder = g_strconcat(root, "/dev", NULL);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);

    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        if (!g_regex_match_simple("^video[0-9]+$", name, G_REGEX_RAW, 0))
            continue;

        g_autofree char *file = g_strconcat(folder, "/", name, NULL);
        struct camera *camera = g_new0(struct camera, 1);
        camera->node = g_strconcat("/dev/", name, NULL);
        camera->path = find_link(root, file, camera->node);
        camera->fault = find_fault(file, &camera->info);
        g_ptr_array_add(cameras, camera);
    }
    g_ptr_array_sort(cameras, compare_paths);
    return cameras;
}

static void print_modes(const GArray *modes)
{
    uint32_t fourcc = 0;

    for (guint i = 0; i < modes->len; i++) {
        const struct st_v4l2_node_mode *mode = &g_array_index(modes, struct st_v4l2_node_mode, i);

        if (mode->fourcc != fourcc)
            printf("\n  %" GST_FOURCC_FORMAT " ", GST_FOURCC_ARGS(mode->fourcc));
        fourcc = mode->fourcc;
        if (mode->width == 0)
            continue;
        printf(" %s%dx%d", mode->scales ? "up to " : "", mode->width, mode->height);
        if (mode->fps > 0)
            printf("@%.4g", mode->fps);
    }
}

static void print_plainly(const char *text)
{
    for (; *text; text++)
        putchar(g_ascii_iscntrl(*text) ? '?' : *text);
}

static void print_camera(const struct camera *camera)
{
    print_plainly(camera->path);
    if (camera->info.name) {
        printf("\n  %s: ", camera->node);
        print_plainly(camera->info.name);
        print_modes(camera->info.modes);
    }
    if (camera->fault)
        printf("\n  left out: %s", camera->fault);
    putchar('\n');
}

/* A smooth rate counts most, then the largest picture that is not wasted. */
static bool is_better(const struct st_v4l2_node_mode *a, const struct st_v4l2_node_mode *b)
{
    double rate_a = a->fps > 0 ? fmin(a->fps, SMOOTH_FPS) : SMOOTH_FPS;
    double rate_b = b->fps > 0 ? fmin(b->fps, SMOOTH_FPS) : SMOOTH_FPS;
    int pixels_a = a->width * a->height, pixels_b = b->width * b->height;

    if (rate_a != rate_b)
        return rate_a > rate_b;
    return MAX(pixels_a, pixels_b) > AMPLE_PIXELS ? pixels_a < pixels_b : pixels_a > pixels_b;
}

static bool gives(const struct st_v4l2_node_mode *mode, struct st_size size)
{
    if (mode->scales)
        return mode->width == 0 || (size.width <= mode->width && size.height <= mode->height);
    return size.width == mode->width && size.height == mode->height;
}

static bool choose_size(const struct camera *camera, struct st_size *size, GError **error)
{
    const GArray *modes = camera->info.modes;
    const struct st_v4l2_node_mode *best = NULL;

    for (guint i = 0; i < modes->len; i++) {
        const struct st_v4l2_node_mode *mode = &g_array_index(modes, struct st_v4l2_node_mode, i);

        if (mode->readable && size->width > 0 && gives(mode, *size))
            return true;
        if (mode->readable && mode->width > 0 && (!best || is_better(mode, best)))
            best = mode;
    }
    if (size->width > 0)
        return st_invalid(error, "%s has no size %dx%d in a format that stitchd reads",
                          camera->path, size->width, size->height);
    if (!best)
        return st_invalid(error, "%s does not list its sizes; give one with --size", camera->path);
    *size = (struct st_size){ best->width, best->height };
    return true;
}

static struct camera *find_camera(const GPtrArray *found, const char *path)
{
    for (guint i = 0; i < found->len; i++) {
        struct camera *camera = found->pdata[i];

        if (strcmp(camera->path, path) == 0 || strcmp(camera->node, path) == 0)
            return camera;
    }
    return NULL;
}

/* Those in @paths, or without any, all that can be used. */
static bool choose_cameras(const GPtrArray *found, char *const paths[], int count,
                           GPtrArray *chosen, GError **error)
{
    for (guint i = 0; count == 0 && i < found->len; i++)
        if (!((struct camera *)found->pdata[i])->fault)
            g_ptr_array_add(chosen, found->pdata[i]);
    for (int i = 0; i < count; i++) {
        struct camera *camera = find_camera(found, paths[i]);

        if (!camera)
            return st_invalid(error, "%s is not in the list of cameras", paths[i]);
        if (camera->fault)
            return st_fail(error, "%s: %s", paths[i], camera->fault);
        if (g_ptr_array_remove(chosen, camera))
            return st_invalid(error, "%s is named twice", camera->node);
        g_ptr_array_add(chosen, camera);
    }
    if (chosen->len == 0)
        return st_fail(error, "found no V4L2 camera that stitchd can use; for files, network "
                              "cameras and pipelines, start from a sample config");
    if (chosen->len > ST_MAX_CAMERAS)
        return st_invalid(error, "found %u cameras, and a rig may have %d; name those to use",
                          chosen->len, ST_MAX_CAMERAS);
    return true;
}

/* A @wanted size of 0x0 takes each camera's best. */
static char *draft_config(const GPtrArray *cameras, const struct st_lens_params *lens,
                          struct st_size wanted, GError **error)
{
    const char *comment =
        "Started by 'stitchctl init', which finds only the sources and their sizes. It takes the "
        "lenses as given, and guesses a level ring, clockwise from above in this order. "
        "'stitchctl calibrate' replaces those guesses, given each lens's model and a rough hfov.";
    g_auto(StRig) rig = {
        .panorama = st_whole_sphere(PANORAMA_WIDTH),
        .feather = ST_DEFAULT_FEATHER,
        .antialias = true,
        .match_parallax = true,
        .camera_count = (int)cameras->len,
    };
    struct st_camera_settings settings[ST_MAX_CAMERAS];

    for (int i = 0; i < rig.camera_count; i++) {
        const struct camera *camera = cameras->pdata[i];
        struct st_size size = wanted;

        if (!choose_size(camera, &size, error))
            return NULL;
        settings[i] = (struct st_camera_settings){ camera->path, { 1, 1, 1 } };
        rig.cameras[i] = (struct st_camera){
            .name = g_strdup_printf("cam%d", i),
            .width = size.width,
            .height = size.height,
            .lens = *lens,
            .pose.yaw = st_rounded(remainder(360.0 * i / rig.camera_count, 360), 2),
        };
        if (strcmp(camera->path, camera->node) == 0)
            st_log(ST_LOG_WARNING, ST_CAMERA(rig.cameras[i].name),
                   "%s has no link under /dev/v4l, and may be another camera after a reboot",
                   camera->node);
    }
    return st_config_write(&rig, settings, (const char *[]){ comment, NULL });
}

static const struct st_choice lens_models[] = { { "fisheye", ST_LENS_FISHEYE },
                                                { "pinhole", ST_LENS_PINHOLE },
                                                { NULL } };

static bool parse_lens(const char *name, const char *hfov, struct st_lens_params *lens,
                       GError **error)
{
    int model = ST_LENS_FISHEYE;

    if (!st_option_choice("--lens", name, lens_models, &model, error))
        return false;
    lens->model = model;
    lens->hfov = lens->model == ST_LENS_FISHEYE ? 180 : 90;
    if (hfov && !(st_parse_number(hfov, &lens->hfov) && lens->hfov >= 1 &&
                  lens->hfov < st_lens_hfov_limit(lens)))
        return st_invalid(error, "--hfov is '%s'; expected degrees from 1 to below %g", hfov,
                          st_lens_hfov_limit(lens));
    return true;
}

bool st_command_init(int argc, char **argv, GError **error)
{
    g_autofree char *output = NULL, *model = NULL, *hfov = NULL, *size = NULL, *root = NULL;
    gboolean force = FALSE;
    const GOptionEntry options[] = {
        ST_OUTPUT_OPTIONS(&output, "The config to write", "CONF", &force,
                          "Replace CONF if it exists"),
        ST_OPTION(STRING, "lens", &model, "fisheye (default) or pinhole", "MODEL"),
        ST_OPTION(STRING, "hfov", &hfov, "Across a picture (default: 180, or 90 for a pinhole)",
                  "DEGREES"),
        ST_OPTION(STRING, "size", &size, "Of the pictures (default: each camera's best)", "WxH"),
        ST_OPTION(FILENAME, "root", &root, "Look for device nodes under DIR", "DIR"),
        { NULL },
    };
    const char *summary =
        "Lists this machine's V4L2 cameras with their formats, and with -o writes a\n"
        "config to start from. DEVICEs choose the cameras, clockwise from the front.";
    struct st_lens_params lens = { 0 };
    struct st_size wanted = { 0, 0 };

    if (!st_command_parse(summary, options, &argc, &argv, error) ||
        !parse_lens(model, hfov, &lens, error) ||
        !st_option_size("--size", size, &wanted.width, &wanted.height, error) ||
        (output && !st_overwrite_check(output, ST_FILE_USERS, NULL, force, error)) ||
        (output && !st_config_file_check_no_masks(output, error)) || !st_gst_init(error))
        return false;

    g_autoptr(GPtrArray) found = list_cameras(root ? root : "");
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (guint i = 0; i < found->len; i++)
        print_camera(found->pdata[i]);
    fflush(stdout);
    if (!choose_cameras(found, argv + 1, argc - 1, chosen, error))
        return false;
    if (!output) {
        printf("\nAdd -o CONF to write a config with %u camera%s.\n", chosen->len,
               ST_PLURAL(chosen->len));
        return true;
    }

    g_autofree char *text = draft_config(chosen, &lens, wanted, error);
    if (!text || !st_file_write(output, text, strlen(text), error))
        return false;
    printf("\nWrote %s: %u camera%s, taken to be %s lenses of %g degrees in a level ring\n", output,
           chosen->len, ST_PLURAL(chosen->len), st_choice_name(lens_models, lens.model), lens.hfov);
    return true;
}
