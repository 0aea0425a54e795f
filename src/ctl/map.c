/* stitchctl map: the geometry calls, one line of text at a time. */
#include <errno.h>

#include "config/parse.h"
#include "config/sections.h"
#include "ctl/commands.h"
#include "lib/ptz/ptz.h"
#include "stitch/geometry.h"

#define UNSET (-G_MAXDOUBLE)

enum space {
    PANORAMA,
    CAMERA,
    RAY,
};

static const struct st_choice space_names[] = {
    { "panorama", PANORAMA },
    { "camera", CAMERA },
    { "ray", RAY },
    { NULL },
};

static struct {
    char *from, *to, *frame_size, *projection, *size, *view, *preset;
    char **without;
    gboolean which;
    struct st_view_angles angles;
} args = { .angles = { UNSET, UNSET, UNSET, UNSET } };

struct query {
    const struct st_rig *rig;
    const struct st_geometry *geometry;
    int from, to; /* enum space */
    int camera;   /* -1 if none is named */
    uint32_t absent;
};

static bool parse_spaces(struct query *query, bool has_camera, GError **error)
{
    if (!st_option_choice("--from", args.from, space_names, &query->from, error))
        return false;
    query->to = query->from == PANORAMA ? CAMERA : PANORAMA;
    if (!st_option_choice("--to", args.to, space_names, &query->to, error))
        return false;

    if (args.which)
        return (!has_camera && !args.to && query->from != CAMERA) ||
               st_invalid(error, "--which finds the camera itself, so it takes no CAMERA, --to or "
                                 "--from=camera");
    if (args.without)
        return st_invalid(error, "--without goes only with --which");
    if (query->from == query->to)
        return st_invalid(error, "--from and --to are both %s",
                          st_choice_name(space_names, query->to));
    if (query->from == CAMERA || query->to == CAMERA)
        return has_camera || st_invalid(error, "usage: stitchctl map CONF CAMERA; or ask --which "
                                               "camera shows each pixel");
    return !has_camera ||
           st_invalid(error, "mapping between the panorama and rays takes no CAMERA");
}

static unsigned unset_axes(void)
{
    unsigned axes = 0;

    for (int axis = 0; axis < ST_AXES; axis++)
        axes |= (unsigned)(st_angle_of(args.angles, axis) == UNSET) << axis;
    return axes;
}

static bool is_turned(void)
{
    const struct st_view_angles given =
        st_angles_keeping(args.angles, unset_axes(), (struct st_view_angles){ 0 });

    return given.yaw != 0 || given.pitch != 0 || given.roll != 0 || given.hfov != 0;
}

/* The config's --view at its --preset, or else a rectilinear one; and then the other options. */
static bool read_view(const struct st_config *config, struct st_view *view, GError **error)
{
    const struct st_move move = { ST_MOVE_PRESET, .name = args.preset };
    struct st_view_angles angles = { 0 };

    *view = (struct st_view){ ST_PROJECTION_RECTILINEAR };
    if (args.view) {
        g_autoptr(StPtz) ptz = st_config_new_ptz(config, args.view, error);

        if (!ptz || (args.preset && !st_ptz_move(ptz, &move, 0, error)))
            return false;
        *view = ptz->view;
        angles = st_ptz_get_status(ptz, 0).angles;
    }

    int projection = (int)view->projection;
    *view = st_view_with_angles(*view, st_angles_keeping(args.angles, unset_axes(), angles));
    if (!st_option_choice("--projection", args.projection, st_projection_names, &projection, error))
        return false;
    view->projection = projection;
    return st_option_size("--size", args.size, &view->width, &view->height, error);
}

/* Also picks the cameras of @query. @camera is NULL if none is named. */
static struct st_geometry *open_geometry(const struct st_config *config, const char *camera,
                                         struct query *query, GError **error)
{
    struct st_size size = { 0, 0 }, sizes[ST_MAX_CAMERAS] = { { 0 } };
    struct st_view view;

    for (char **name = args.without; name && *name; name++) {
        const int absent = st_rig_pick_camera(&config->rig, *name, error);

        if (absent < 0)
            return NULL;
        query->absent |= UINT32_C(1) << absent;
    }
    if (camera && (query->camera = st_rig_pick_camera(&config->rig, camera, error)) < 0)
        return NULL;
    if (!read_view(config, &view, error) ||
        !st_option_size("--frame-size", args.frame_size, &size.width, &size.height, error))
        return NULL;
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (!camera || i == query->camera)
            sizes[i] = size;
    return st_geometry_new(st_config_context_params(config), args.size || args.view ? &view : NULL,
                           sizes, error);
}

/* Exactly @count of them, with spaces between and none after. */
static bool parse_numbers(const char *text, int count, double numbers[])
{
    for (int i = 0; i < count; i++) {
        char *end;

        numbers[i] = g_ascii_strtod(text, &end);
        if (end == text || (i + 1 < count && !g_ascii_isspace(*end)))
            return false;
        text = end;
    }
    return !*text;
}

static void answer(const struct query *query, const double numbers[3])
{
    const struct st_geometry *geometry = query->geometry;
    struct st_point pixel = { numbers[0], numbers[1] };
    struct st_ray ray = { numbers[0], numbers[1], numbers[2] };
    int camera = query->camera;

    if (args.which) {
        if (query->from == RAY)
            st_geometry_ray_to_output(geometry, &ray, 1, &pixel);
        st_geometry_find_cameras(geometry, query->absent, &pixel, 1, &camera, &pixel);
    } else if (query->from == PANORAMA && query->to == CAMERA) {
        st_geometry_output_to_camera(geometry, camera, &pixel, 1, &pixel, NULL);
    } else if (query->from == PANORAMA) {
        st_geometry_output_to_ray(geometry, &pixel, 1, &ray);
    } else if (query->from == CAMERA && query->to == PANORAMA) {
        st_geometry_camera_to_output(geometry, camera, &pixel, 1, &pixel, NULL);
    } else if (query->from == CAMERA) {
        st_geometry_camera_to_ray(geometry, camera, &pixel, 1, &ray, NULL);
    } else if (query->to == PANORAMA) {
        st_geometry_ray_to_output(geometry, &ray, 1, &pixel);
    } else {
        st_geometry_ray_to_camera(geometry, camera, &ray, 1, &pixel, NULL);
    }

    /* printf() would give a NaN its sign. A name comes last, since it may hold spaces. */
    if (query->to == RAY)
        printf(isnan(ray.x) ? "nan nan nan" : "%.9f %.9f %.9f", ray.x, ray.y, ray.z);
    else
        printf(isnan(pixel.x) ? "nan nan" : "%.6f %.6f", pixel.x, pixel.y);
    if (args.which)
        printf(" %s", camera < 0 ? "-" : query->rig->cameras[camera].name);
    putchar('\n');
}

static bool map_lines(const struct query *query, GError **error)
{
    char line[1024];

    for (long number = 1; fgets(line, sizeof(line), stdin); number++) {
        bool whole = strchr(line, '\n') || feof(stdin);
        double numbers[3] = { 0 };

        if (whole && !*g_strstrip(line))
            continue;
        if (!whole || !parse_numbers(line, query->from == RAY ? 3 : 2, numbers))
            return st_invalid(error, "line %ld of the input is '%.40s'; expected %s", number, line,
                              query->from == RAY ? "three numbers, x y z" : "two numbers, x y");
        answer(query, numbers);
        /* A program on a pipe may wait for this answer before it asks again. */
        if (fflush(stdout) != 0)
            return st_fail(error, "cannot write the output: %s", g_strerror(errno));
    }
    return !ferror(stdin) || st_fail(error, "cannot read the input: %s", g_strerror(errno));
}

bool st_command_map(int argc, char **argv, GError **error)
{
    const GOptionEntry options[] = {
        ST_OPTION(STRING, "from", &args.from, "What is read: panorama (the default), camera or ray",
                  "SPACE"),
        ST_OPTION(STRING, "to", &args.to,
                  "What is printed: by default camera, or panorama from the others", "SPACE"),
        ST_FLAG("which", &args.which, "Print \"x y name\" of the camera that shows each pixel"),
        ST_OPTION(STRING_ARRAY, "without", &args.without,
                  "With --which, take this camera as lost; may be repeated", "CAMERA"),
        ST_OPTION(STRING, "frame-size", &args.frame_size,
                  "Of the camera's frames, if not the calibrated size", "WxH"),
        ST_OPTION(FILENAME, "view", &args.view,
                  "Map this view of the config in place of the panorama", "NAME"),
        ST_OPTION(FILENAME, "preset", &args.preset, "Turned to this preset", "NAME"),
        ST_OPTION(STRING, "size", &args.size, "Map a view of this size in place of the panorama",
                  "WxH"),
        ST_OPTION(STRING, "projection", &args.projection,
                  "The view's, as in a config (rectilinear)", "NAME"),
        ST_OPTION(DOUBLE, "hfov", &args.angles.hfov, "Its field of view", "DEGREES"),
        ST_OPTION(DOUBLE, "yaw", &args.angles.yaw, "Turn it right of the panorama's centre",
                  "DEGREES"),
        ST_OPTION(DOUBLE, "pitch", &args.angles.pitch, "Tilt it up", "DEGREES"),
        ST_OPTION(DOUBLE, "roll", &args.angles.roll, "Roll it clockwise", "DEGREES"),
        { NULL },
    };
    const char *summary =
        "Reads lines of \"x y\", which are pixels of the panorama, and prints where each\n"
        "lies in the picture of CAMERA, or \"nan nan\" if that camera does not see it.\n"
        "CAMERA is a name or an index from 0. Pixel centres are whole numbers.\n"
        "--from and --to map between any two of panorama, camera and ray (\"x y z\").\n"
        "Each line is answered at once, so a program can keep it open on a pipe.";
    struct query query = { .from = PANORAMA, .camera = -1 };

    if (!st_command_parse(summary, options, &argc, &argv, error) ||
        !parse_spaces(&query, argc > 2, error))
        return false;
    if (args.preset && !args.view)
        return st_invalid(error, "--preset needs --view");
    if (!args.size && !args.view && (args.projection || is_turned()))
        return st_invalid(error, "a view needs its --size, or its name in --view");

    g_autoptr(StConfig) config = st_config_load(argv[1], error);
    if (!config)
        return false;

    g_autoptr(StGeometry) geometry = open_geometry(config, argv[2], &query, error);
    query.rig = &config->rig;
    query.geometry = geometry;
    return geometry && map_lines(&query, error);
}
