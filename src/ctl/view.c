/* stitchctl view: shows and steers the views of a running stitchd. */
#include "config/parse.h"
#include "control/sockets.h"
#include "ctl/commands.h"
#include "ctl/remote.h"
#include "lib/ptz/ptz.h"

#define VIEWS "/api/v1/views"
#define POLL_US 50000

static struct {
    char *angles[ST_AXES], *speed, *timeout, *centre, *zoom, *preset, *tour, *save, *remove;
    gboolean relative, velocity, home, stop, end_tour, set_home, reset_home, wait, as_json;
} args;

static bool parse_options(int argc, char **argv, GError **error)
{
    const GOptionEntry options[] = {
        ST_OPTION(STRING, "yaw", &args.angles[0], "Look this far to the right", "DEGREES"),
        ST_OPTION(STRING, "pitch", &args.angles[1], "This far upwards", "DEGREES"),
        ST_OPTION(STRING, "roll", &args.angles[2], "Rolled this far clockwise", "DEGREES"),
        ST_OPTION(STRING, "hfov", &args.angles[3], "With this field of view", "DEGREES"),
        ST_FLAG("relative", &args.relative, "Add these four to the present angles"),
        ST_FLAG("velocity", &args.velocity, "Take them as degrees a second, and keep moving"),
        ST_OPTION(STRING, "timeout", &args.timeout, "For this long (default: 10)", "SECONDS"),
        ST_OPTION(STRING, "centre", &args.centre,
                  "Centre on this point of the picture: from -1 to 1, right and up", "X,Y"),
        ST_OPTION(STRING, "zoom", &args.zoom, "Show things so many times as large", "FACTOR"),
        ST_OPTION(FILENAME, "preset", &args.preset, "Go to a preset", "NAME"),
        ST_FLAG("home", &args.home, "Go home"),
        ST_OPTION(STRING, "speed", &args.speed, "Move at this many degrees a second, not at once",
                  "SPEED"),
        ST_FLAG("stop", &args.stop, "Stop moving"),
        ST_OPTION(FILENAME, "tour", &args.tour, "Start a tour", "NAME"),
        ST_FLAG("end-tour", &args.end_tour, "Stop, and let no tour resume"),
        ST_FLAG("wait", &args.wait, "Return when the move has ended"),
        ST_OPTION(FILENAME, "save", &args.save, "Then save where it looks as a preset", "NAME"),
        ST_OPTION(FILENAME, "remove", &args.remove, "Remove a saved preset", "NAME"),
        ST_FLAG("set-home", &args.set_home, "Then save where it looks as its home"),
        ST_FLAG("reset-home", &args.reset_home, "Make the config's angles its home again"),
        ST_FLAG("json", &args.as_json, "Print it as " VIEWS " gives it"),
        { NULL },
    };

    return st_remote_parse("Steers a view of a running stitchd, and shows where it looks.\n"
                           "Without VIEW, it shows them all.",
                           options, argc, argv, error);
}

/* The move */

/* @text may be NULL. */
static bool set_number(json_t *object, const char *key, const char *text, GError **error)
{
    double number;

    if (text && !st_parse_number(text, &number))
        return st_invalid(error, "--%s is '%s'; expected a number", key, text);
    if (text)
        json_object_set_new(object, key, json_real(number));
    return true;
}

static bool set_name(json_t *object, const char *key, const char *text, GError **error)
{
    return !text || json_object_set_new(object, key, json_string(text)) == 0 ||
           st_invalid(error, "the name of --%s is not UTF-8", key);
}

static bool set_angles(json_t *move, GError **error)
{
    g_autoptr(json_t) angles = json_object();
    const char *key = args.relative ? "relative" : args.velocity ? "velocity" : NULL;

    for (int axis = 0; axis < ST_AXES; axis++)
        if (!set_number(angles, st_axis_names[axis], args.angles[axis], error))
            return false;
    if (args.relative && args.velocity)
        return st_invalid(error, "give --relative or --velocity, not both");
    if (key && json_object_size(angles) == 0)
        return st_invalid(error, "--%s needs --yaw, --pitch, --roll or --hfov", key);
    if (key)
        json_object_set(move, key, angles);
    else
        json_object_update(move, angles);
    return true;
}

static bool set_centre(json_t *move, GError **error)
{
    double point[2] = { 0, 0 };

    if (!args.centre && !args.zoom)
        return true;
    if (args.centre && st_parse_numbers(args.centre, point, 2) != 2)
        return st_invalid(error, "--centre is '%s'; expected X,Y", args.centre);
    json_object_set_new(move, "centre", json_pack("{sf sf}", "x", point[0], "y", point[1]));
    return set_number(json_object_get(move, "centre"), "zoom", args.zoom, error);
}

/* The body of a PATCH, which may be empty. stitchd refuses what does not go together. */
static json_t *move_of_options(GError **error)
{
    g_autoptr(json_t) move = json_object();

    if (args.tour && args.end_tour)
        return st_invalid_null(error, "give --tour or --end-tour, not both");
    if (args.set_home && args.reset_home)
        return st_invalid_null(error, "give --set-home or --reset-home, not both");
    if (args.tour && (args.wait || args.save || args.set_home))
        return st_invalid_null(error, "a tour has no end for --wait, --save or --set-home");
    if (args.home)
        json_object_set_new(move, "home", json_true());
    if (args.stop)
        json_object_set_new(move, "stop", json_true());
    if (args.end_tour)
        json_object_set_new(move, "tour", json_null());
    return set_angles(move, error) && set_centre(move, error) &&
                   set_number(move, "speed", args.speed, error) &&
                   set_number(move, "timeout", args.timeout, error) &&
                   set_name(move, "preset", args.preset, error) &&
                   set_name(move, "tour", args.tour, error)
               ? g_steal_pointer(&move)
               : NULL;
}

/* Printing */

static void print_angles(const json_t *object)
{
    /* A cubemap has no hfov. */
    for (int axis = 0; axis < ST_AXES - (number_of(object, "hfov") == 0); axis++)
        printf("%s%s %g", axis ? ", " : "", st_axis_names[axis],
               round(number_of(object, st_axis_names[axis]) * 1000) / 1000 + 0.0);
}

static void print_view(const json_t *view)
{
    const json_t *presets = json_object_get(view, "presets");
    const json_t *tours = json_object_get(view, "tours");

    printf("view %s: ", text_of(view, "name"));
    print_angles(view);
    if (json_is_true(json_object_get(view, "moving")))
        printf(", moving");
    if (*text_of(view, "tour"))
        printf(", on tour %s", text_of(view, "tour"));
    printf("\n  %.0fx%.0f %s, pitch %g to %g", number_of(view, "width"), number_of(view, "height"),
           text_of(view, "projection"), number_of(view, "min_pitch"), number_of(view, "max_pitch"));
    if (number_of(view, "max_hfov") > 0)
        printf(", hfov %g to %g", number_of(view, "min_hfov"), number_of(view, "max_hfov"));
    printf("\n  home: ");
    print_angles(json_object_get(view, "home"));
    for (size_t i = 0; i < json_array_size(presets); i++) {
        const json_t *preset = json_array_get(presets, i);

        printf("\n  preset %s: ", text_of(preset, "name"));
        print_angles(preset);
        printf(" (%s)", text_of(preset, "source"));
    }
    for (size_t i = 0; i < json_array_size(tours); i++) {
        const json_t *tour = json_array_get(tours, i), *stops = json_object_get(tour, "stops");

        printf("\n  tour %s:", text_of(tour, "name"));
        for (size_t s = 0; s < json_array_size(stops); s++)
            printf("%s %s", s ? "," : "", text_of(json_array_get(stops, s), "preset"));
    }
    putchar('\n');
}

static bool show_all(GError **error)
{
    g_autoptr(json_t) answer = NULL;

    if (!st_remote_request("GET", VIEWS, NULL, &answer, error))
        return false;

    const json_t *views = json_object_get(answer, "views");
    if (args.as_json)
        st_remote_print_json(answer);
    else if (json_array_size(views) == 0)
        puts("the config has no views");
    for (size_t i = 0; !args.as_json && i < json_array_size(views); i++)
        print_view(json_array_get(views, i));
    return true;
}

/* Requests */

/* A tour that takes over has no end, so it ends the wait. */
static bool await_rest(const char *path, json_t **view, GError **error)
{
    while (json_is_true(json_object_get(*view, "moving")) && !*text_of(*view, "tour")) {
        g_usleep(POLL_US);
        if (!st_remote_request("GET", path, NULL, view, error))
            return false;
    }
    return true;
}

static bool change_preset(const char *method, const char *view_path, const char *name,
                          json_t **view, GError **error)
{
    g_autofree char *escaped = name ? g_uri_escape_string(name, NULL, FALSE) : NULL;
    g_autofree char *path = g_strconcat(view_path, "/presets/", escaped, NULL);

    return !name || st_remote_request(method, path, NULL, view, error);
}

static bool steer(const char *name, const json_t *move, GError **error)
{
    g_autofree char *escaped = g_uri_escape_string(name, NULL, FALSE);
    g_autofree char *path = g_strconcat(VIEWS "/", escaped, NULL);
    g_autofree char *home = g_strconcat(path, "/home", NULL);
    g_autoptr(json_t) view = NULL;

    if (!st_remote_request("PATCH", path, move, &view, error) ||
        ((args.wait || args.save || args.set_home) && !await_rest(path, &view, error)) ||
        !change_preset("DELETE", path, args.remove, &view, error) ||
        !change_preset("PUT", path, args.save, &view, error) ||
        ((args.set_home || args.reset_home) &&
         !st_remote_request(args.set_home ? "PUT" : "DELETE", home, NULL, &view, error)))
        return false;
    (args.as_json ? st_remote_print_json : print_view)(view);
    return true;
}

static bool names_rig(const char *operand)
{
    g_auto(GStrv) sockets = st_socket_find(operand);

    return g_str_has_suffix(operand, ".conf") || sockets[0];
}

bool st_command_view(int argc, char **argv, GError **error)
{
    g_autoptr(json_t) move = parse_options(argc, argv, error) ? move_of_options(error) : NULL;

    if (!move)
        return false;

    /* No view's name has a slash. */
    const bool changes = json_object_size(move) > 0 || args.wait || args.save || args.remove ||
                         args.set_home || args.reset_home;
    const bool has_rig =
        argv[1] && (argv[2] || strchr(argv[1], '/') || (!changes && names_rig(argv[1])));
    const char *name = has_rig ? argv[2] : argv[1];

    st_remote_set_rig(has_rig ? argv[1] : NULL);
    if (name)
        return steer(name, move, error);
    return changes ? st_invalid(error, "name the view: stitchctl view [RIG] VIEW")
                   : show_all(error);
}
