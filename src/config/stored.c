#include "config/stored.h"

#include <string.h>

#include "config/state_file.h"
#include "lib/util/log.h"
#include "lib/util/thread.h"

#define SUFFIX ".stored.json"

enum {
    FILE_VERSION = 1
};

/* Views */

json_t *st_angles_json(struct st_view_angles angles)
{
    return json_pack("{sf sf sf sf}", "yaw", angles.yaw, "pitch", angles.pitch, "roll", angles.roll,
                     "hfov", angles.hfov);
}

json_t *st_preset_json(const struct st_preset *preset)
{
    json_t *json = json_pack("{ss ss}", "name", preset->name, "token", preset->token);

    for (int axis = 0; axis < ST_AXES; axis++)
        json_object_set_new(json, st_axis_names[axis],
                            json_real(st_angle_of(preset->angles, axis)));
    return json;
}

bool st_preset_check_token(const char *token, GError **error)
{
    return (*token && strlen(token) <= ST_MAX_PRESET_TOKEN_BYTES && st_is_printable(token)) ||
           st_invalid(error, "expected 1 to %d bytes of UTF-8, without control characters",
                      ST_MAX_PRESET_TOKEN_BYTES);
}

static bool parse_angles(const json_t *json, struct st_view_angles *angles, GError **error)
{
    for (int axis = 0; axis < ST_AXES; axis++) {
        const json_t *number = json_object_get(json, st_axis_names[axis]);

        if (!json_is_number(number))
            return st_invalid(error, "its %s is not a number", st_axis_names[axis]);
        *st_angle(angles, axis) = json_number_value(number);
    }
    return true;
}

static bool parse_preset(const json_t *json, struct st_preset *preset, GError **error)
{
    const char *name = json_string_value(json_object_get(json, "name"));
    const char *token = json_string_value(json_object_get(json, "token"));

    if (!st_preset_check_name(name ? name : "", error))
        return st_fail_in(error, "its name: ");
    if (!st_preset_check_token(token ? token : "", error))
        return st_fail_in(error, "its token: ");
    *preset = (struct st_preset){ .is_saved = true };
    g_strlcpy(preset->name, name, sizeof(preset->name));
    g_strlcpy(preset->token, token, sizeof(preset->token));
    return parse_angles(json, &preset->angles, error);
}

static bool check_view(const json_t *view, GError **error)
{
    const json_t *presets = json_object_get(view, "presets"), *home = json_object_get(view, "home");
    struct st_preset preset;

    if (!json_is_array(presets) || json_array_size(presets) > ST_MAX_PRESETS)
        return st_invalid(error, "\"presets\" is not a list of up to %d", ST_MAX_PRESETS);
    for (size_t i = 0; i < json_array_size(presets); i++)
        if (!parse_preset(json_array_get(presets, i), &preset, error))
            return st_fail_in(error, "presets[%zu]: ", i);
    return !home || parse_angles(home, &preset.angles, error) || st_fail_in(error, "home: ");
}

static bool check_views(json_t *views, GError **error)
{
    const char *name;
    json_t *view;

    if (views && !json_is_object(views))
        return st_invalid(error, "\"views\" is not an object");
    json_object_foreach (views, name, view)
        if (!check_view(view, error)) {
            g_autofree char *quoted = st_quote_safely(name, false);

            return st_fail_in(error, "view %s: ", quoted);
        }
    return true;
}

void st_stored_load_view(const json_t *stored, const char *view, struct st_ptz *ptz)
{
    const json_t *own = json_object_get(json_object_get(stored, "views"), view);
    const json_t *presets = json_object_get(own, "presets");
    struct st_preset preset;

    while (ptz->presets->len > 0 && st_ptz_preset(ptz, (int)ptz->presets->len - 1)->is_saved)
        g_array_set_size(ptz->presets, ptz->presets->len - 1);
    for (size_t i = 0; i < json_array_size(presets); i++)
        if (parse_preset(json_array_get(presets, i), &preset, NULL) &&
            st_ptz_find_preset(ptz, preset.name) < 0 && st_ptz_find_token(ptz, preset.token) < 0)
            g_array_append_val(ptz->presets, preset);
    if (!parse_angles(json_object_get(own, "home"), &ptz->home, NULL))
        ptz->home = st_view_angles_of(&ptz->view);
}

json_t *st_stored_view(json_t *stored, const char *view)
{
    if (!json_object_get(stored, "views"))
        json_object_set_new(stored, "views", json_object());

    json_t *views = json_object_get(stored, "views");
    if (!json_object_get(views, view))
        json_object_set_new(views, view, json_pack("{s[]}", "presets"));
    return json_object_get(views, view);
}

/* The file */

static char *find(const char *config_path, bool logs)
{
    g_autoptr(GString) notices = g_string_new(NULL);
    char *path = st_state_file_find(config_path, SUFFIX, "saved presets and masks", notices);
    g_auto(GStrv) lines = g_strsplit(notices->str, "\n", -1);

    for (char **line = lines; logs && *line; line++)
        if (**line)
            st_log(ST_LOG_WARNING, NULL, "%s", *line);
    return path;
}

json_t *st_stored_read(const char *config_path, char **path, GError **error)
{
    if (path)
        *path = NULL;
    if (!st_state_file_check_places(config_path, SUFFIX, error))
        return NULL;

    g_autofree char *found = find(config_path, true);
    g_autoptr(json_t) json = found ? st_state_file_read(found, FILE_VERSION, error) : json_object();

    if (path)
        *path = g_strdup(found);
    if (json && !check_views(json_object_get(json, "views"), error)) {
        g_prefix_error(error, "%s: it is damaged: ", found);
        return NULL;
    }
    return g_steal_pointer(&json);
}

bool st_stored_write(const char *config_path, const char *member, json_t *value, GError **error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* masks and presets share the file */
    g_autoptr(GError) cause = NULL;

    ST_SCOPED_LOCK(&lock);
    g_autoptr(json_t) json = st_stored_read(config_path, NULL, &cause);
    if (!json)
        return st_fail(error, "nothing was saved, so as not to write over %s", cause->message);
    json_object_set_new(json, "version", json_integer(FILE_VERSION));
    json_object_set(json, member, value);

    g_autofree char *path = st_state_file_place(config_path, SUFFIX, json);
    g_autofree char *text = st_json_print(json);
    if (strlen(text) > ST_MAX_STATE_FILE_BYTES)
        return st_fail(error, "%s would be larger than the limit of %d MiB", path,
                       ST_MAX_STATE_FILE_BYTES >> 20);

    const bool is_new = !g_file_test(path, G_FILE_TEST_EXISTS);
    if (!st_file_write_state(path, text, strlen(text), &cause))
        return st_fail(error, "%s", cause->message);
    if (is_new)
        st_state_file_share(config_path, SUFFIX, path);
    st_state_file_advertise(config_path, SUFFIX, path);
    return true;
}

void st_stored_advertise(const char *config_path)
{
    g_autofree char *path = find(config_path, false);

    if (path)
        st_state_file_advertise(config_path, SUFFIX, path);
}
