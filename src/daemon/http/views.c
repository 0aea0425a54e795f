/* The routes that steer views and save their presets. */
#include <string.h>

#include "config/sections.h"
#include "config/stored.h"
#include "daemon/http/http.h"

/* Answers */

static json_t *presets_json(const struct st_ptz *ptz)
{
    json_t *presets = json_array();

    for (int i = 0; st_ptz_preset(ptz, i); i++) {
        const struct st_preset *preset = st_ptz_preset(ptz, i);
        json_t *json = st_preset_json(preset);

        json_object_set_new(json, "source", json_string(preset->is_saved ? "saved" : "config"));
        json_array_append_new(presets, json);
    }
    return presets;
}

static json_t *tour_json(const struct st_ptz *ptz, const struct st_tour *tour)
{
    json_t *stops = json_array();

    for (const struct st_tour_stop *stop = tour->stops; stop < tour->stops + tour->stop_count;
         stop++)
        json_array_append_new(stops, json_pack("{ss sf sf}", "preset",
                                               st_ptz_preset(ptz, stop->preset)->name, "speed",
                                               stop->speed, "dwell_s", stop->dwell_s));
    return json_pack("{ss so sb sf}", "name", tour->name, "stops", stops, "autostart",
                     tour->autostart, "resume_s", tour->resume_s);
}

static json_t *view_json(struct st_views *views, const char *name, GError **error)
{
    struct st_ptz_status status;
    g_autoptr(StPtz) ptz = st_views_copy(views, name, &status, error);

    if (!ptz)
        return NULL;

    const struct st_ptz_limits *limits = &ptz->limits;
    json_t *tours = json_array();
    for (int i = 0; st_ptz_tour(ptz, i); i++)
        json_array_append_new(tours, tour_json(ptz, st_ptz_tour(ptz, i)));
    return json_pack(
        "{ss sf sf sf sf ss si si sf sf sf sf sb so so so so}", "name", name, "yaw",
        status.angles.yaw, "pitch", status.angles.pitch, "roll", status.angles.roll, "hfov",
        status.angles.hfov, "projection", st_choice_name(st_projection_names, ptz->view.projection),
        "width", ptz->view.width, "height", ptz->view.height, "min_pitch", limits->min_pitch,
        "max_pitch", limits->max_pitch, "min_hfov", limits->min_hfov, "max_hfov", limits->max_hfov,
        "moving", status.moving != 0, "tour", status.tour ? json_string(status.tour) : json_null(),
        "home", st_angles_json(ptz->home), "presets", presets_json(ptz), "tours", tours);
}

struct st_response st_api_get_views(const struct st_request *request)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(StConfig) config = st_service_settled_config(request->service, &error);

    if (!config)
        return st_response_say(ST_HTTP_UNAVAILABLE, "%s", error->message);

    json_t *all = json_array();
    /* One that a reload has just removed is NULL, which is not added. */
    for (int i = 0; i < config->context.view_count; i++)
        json_array_append_new(all, view_json(st_service_views(request->service),
                                             config->context.views[i].name, NULL));
    return st_response_json(json_pack("{so}", "views", all));
}

struct st_response st_api_get_view(const struct st_request *request)
{
    g_autoptr(GError) error = NULL;
    json_t *view = view_json(st_service_views(request->service), request->names[0], &error);

    return view ? st_response_json(view) : st_response_say(ST_HTTP_NOT_FOUND, "%s", error->message);
}

/* Reading bodies */

static bool check_keys(json_t *object, const char *what, const char *const keys[], GError **error)
{
    const char *key;
    json_t *value;

    if (!json_is_object(object))
        return st_invalid(error, "%s is not a JSON object", what);
    json_object_foreach (object, key, value)
        if (!g_strv_contains(keys, key)) {
            g_autofree char *quoted = st_quote_safely(key, false), *advice = st_suggest(key, keys);

            return st_invalid(error, "%s is unknown in %s; %s", quoted, what, advice);
        }
    return true;
}

/* Leaves @number alone if there is no such key. */
static bool read_number(const json_t *object, const char *key, double *number, GError **error)
{
    const json_t *value = json_object_get(object, key);

    if (json_is_number(value))
        *number = json_number_value(value);
    return !value || json_is_number(value) || st_invalid(error, "%s is not a number", key);
}

/* For a member of a move whose zero stands for its default. */
static bool read_positive(const json_t *object, const char *key, double *number, GError **error)
{
    return read_number(object, key, number, error) &&
           (!json_object_get(object, key) || *number > 0 ||
            st_invalid(error, "%s is %s; expected more than 0", key, st_number_text(*number).text));
}

static unsigned missing_axes(const json_t *object)
{
    unsigned axes = 0;

    for (int axis = 0; axis < ST_AXES; axis++)
        axes |= (unsigned)!json_object_get(object, st_axis_names[axis]) << axis;
    return axes;
}

static bool read_angles(const json_t *object, struct st_view_angles *angles, GError **error)
{
    for (int axis = 0; axis < ST_AXES; axis++)
        if (!read_number(object, st_axis_names[axis], st_angle(angles, axis), error))
            return false;
    return true;
}

static const struct st_choice move_keys[] = {
    { "relative", ST_MOVE_RELATIVE },   { "centre", ST_MOVE_CENTRE },
    { "velocity", ST_MOVE_CONTINUOUS }, { "stop", ST_MOVE_STOP },
    { "home", ST_MOVE_HOME },           { "preset", ST_MOVE_PRESET },
    { "tour", ST_MOVE_TOUR },           { NULL },
};

/* @key gets the one that names the kind; NULL for an absolute move. */
static bool read_kind(const json_t *body, struct st_move *move, const char **key, GError **error)
{
    const char *first = NULL;

    for (int axis = ST_AXES - 1; axis >= 0; axis--)
        first = json_object_get(body, st_axis_names[axis]) ? st_axis_names[axis] : first;
    for (const struct st_choice *choice = move_keys; choice->name; choice++) {
        if (!json_object_get(body, choice->name))
            continue;
        if (first)
            return st_invalid(error, "%s and %s are two moves; send one at a time", first,
                              choice->name);
        *key = first = choice->name;
        move->kind = choice->value;
    }
    if (json_object_get(body, "timeout") && move->kind != ST_MOVE_CONTINUOUS)
        return st_invalid(error, "timeout goes only with velocity");
    if (json_object_get(body, "speed") &&
        (!first || move->kind == ST_MOVE_CONTINUOUS || move->kind == ST_MOVE_STOP ||
         move->kind == ST_MOVE_TOUR))
        return st_invalid(error, "speed goes only with angles, relative, centre, home or preset");
    return true;
}

/* @move borrows from @body. */
static bool read_move(json_t *body, struct st_move *move, GError **error)
{
    const char *key = NULL;

    if (!check_keys(body, "the body",
                    ST_NAMES("yaw", "pitch", "roll", "hfov", "speed", "relative", "centre",
                             "velocity", "timeout", "stop", "home", "preset", "tour"),
                    error) ||
        !read_kind(body, move, &key, error) || !read_number(body, "speed", &move->speed, error) ||
        !read_positive(body, "timeout", &move->timeout_s, error))
        return false;

    json_t *value = key ? json_object_get(body, key) : body;
    switch (move->kind) {
    case ST_MOVE_ABSOLUTE:
        move->keep = missing_axes(body);
        return read_angles(body, &move->angles, error);
    case ST_MOVE_RELATIVE:
    case ST_MOVE_CONTINUOUS:
        return check_keys(value, key, st_axis_names, error) &&
               read_angles(value, &move->angles, error);
    case ST_MOVE_CENTRE:
        return check_keys(value, key, ST_NAMES("x", "y", "zoom"), error) &&
               read_number(value, "x", &move->point.x, error) &&
               read_number(value, "y", &move->point.y, error) &&
               read_positive(value, "zoom", &move->zoom, error);
    case ST_MOVE_PRESET:
    case ST_MOVE_TOUR:
        move->name = json_string_value(value);
        return move->name || (move->kind == ST_MOVE_TOUR && json_is_null(value)) ||
               st_invalid(error, "%s is not a name", key);
    default:
        return json_is_true(value) || st_invalid(error, "%s can only be true", key);
    }
}

/* Changes */

typedef bool change_function(struct st_views *views, const struct st_request *request, json_t *body,
                             GError **error);

/* Answers with the view as it is afterwards. No body at all is an empty object. */
static struct st_response answer_change(const struct st_request *request, change_function *change)
{
    struct st_views *views = st_service_views(request->service);
    g_autoptr(GError) error = NULL;
    g_autoptr(StPtz) ptz = st_views_copy(views, request->names[0], NULL, &error);
    json_error_t cause;

    if (!ptz)
        return st_response_say(ST_HTTP_NOT_FOUND, "%s", error->message);

    g_autoptr(json_t) body =
        request->body->len || strcmp(request->method, "PATCH") == 0
            ? json_loadb(request->body->str, request->body->len, JSON_REJECT_DUPLICATES, &cause)
            : json_object();
    if (!body)
        return st_response_say(ST_HTTP_BAD_REQUEST, "the body is not a JSON object: %s",
                               cause.text);
    if (change(views, request, body, &error))
        return st_api_get_view(request);

    const struct st_preset *preset = st_ptz_preset(ptz, st_ptz_find_preset(ptz, request->names[1]));
    if (st_error_status(error) == ST_ERROR_INVALID && request->names[1]) {
        if (preset && !preset->is_saved)
            return st_response_say(ST_HTTP_CONFLICT, "%s", error->message);
        if (!preset && strcmp(request->method, "DELETE") == 0)
            return st_response_say(ST_HTTP_NOT_FOUND, "%s", error->message);
    }
    return st_response_error(error, ST_HTTP_FAILED);
}

static bool steer(struct st_views *views, const struct st_request *request, json_t *body,
                  GError **error)
{
    struct st_move move = { ST_MOVE_ABSOLUTE };

    return read_move(body, &move, error) &&
           (json_object_size(body) == 0 || st_views_move(views, request->names[0], &move, error));
}

struct st_response st_api_patch_view(const struct st_request *request)
{
    return answer_change(request, steer);
}

static bool change_preset(struct st_views *views, const struct st_request *request, json_t *body,
                          GError **error)
{
    struct st_preset preset = { .is_saved = true };

    if (strcmp(request->method, "DELETE") == 0)
        return st_views_remove_preset(views, request->names[0], request->names[1], error);
    if (!st_preset_check_name(request->names[1], error))
        return st_fail_in(error, "the preset's name is unfit: ");
    g_strlcpy(preset.name, request->names[1], sizeof(preset.name));
    return check_keys(body, "the body", st_axis_names, error) &&
           read_angles(body, &preset.angles, error) &&
           st_views_save_preset(views, request->names[0], &preset, missing_axes(body), error);
}

struct st_response st_api_change_preset(const struct st_request *request)
{
    return answer_change(request, change_preset);
}

static bool change_home(struct st_views *views, const struct st_request *request, json_t *body,
                        GError **error)
{
    if (!json_is_object(body) || json_object_size(body) > 0)
        return st_invalid(error, "expected an empty body: home becomes where the view looks now");
    return st_views_set_home(views, request->names[0], strcmp(request->method, "PUT") == 0, error);
}

struct st_response st_api_change_home(const struct st_request *request)
{
    return answer_change(request, change_home);
}
