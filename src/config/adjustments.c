#include "config/adjustments.h"

#include <errno.h>
#include <string.h>

#include "config/privacy.h"
#include "config/state_file.h"
#include "lib/util/log.h"

#define SUFFIX ".adjustments.json"

enum {
    FILE_VERSION = 1,
};

struct saved_file {
    struct st_alignment configured; /* what the config said when the file was saved */
    struct st_alignment adjusted;
};

/* Reading the file */

static bool parse_part(const json_t *json, const char *key, struct st_alignment *alignment,
                       GError **error)
{
    g_autoptr(GError) cause = NULL;

    return st_alignment_parse(json_object_get(json, key), alignment, &cause) ||
           st_invalid(error, "it is damaged: %s (in \"%s\")", cause->message, key);
}

static bool check_same_cameras(const json_t *json, GError **error)
{
    json_t *configured = json_object_get(json_object_get(json, "configured"), "cameras"), *camera;
    const json_t *adjusted = json_object_get(json_object_get(json, "adjusted"), "cameras");
    bool same = json_object_size(configured) == json_object_size(adjusted);
    const char *name;

    json_object_foreach (configured, name, camera)
        same = same && json_object_get(adjusted, name);
    return same ||
           st_invalid(error,
                      "it is damaged: \"configured\" and \"adjusted\" differ in their cameras");
}

static bool read_file(const char *path, struct saved_file *file, GError **error)
{
    g_autoptr(json_t) json = st_state_file_read(path, FILE_VERSION, error);

    if (!json)
        return false;
    if (parse_part(json, "configured", &file->configured, error) &&
        parse_part(json, "adjusted", &file->adjusted, error) && check_same_cameras(json, error))
        return true;
    return st_fail_in(error, "%s: ", path);
}

/* Writing it */

void st_adjustments_file_advertise(const char *config_path, const char *path)
{
    st_state_file_advertise(config_path, SUFFIX, path);
}

/* A file that cannot be read may be a later release's. */
static bool keep_if_unread(const char *path, GError **error)
{
    struct saved_file old;

    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) || read_file(path, &old, NULL))
        return true;

    g_autofree char *aside = g_strconcat(path, ".unread", NULL);
    for (int number = 2; g_file_test(aside, G_FILE_TEST_EXISTS | G_FILE_TEST_IS_SYMLINK);
         number++) {
        g_free(aside);
        aside = g_strdup_printf("%s.unread-%d", path, number);
    }
    return rename(path, aside) == 0 ||
           st_fail(error, "cannot move %s out of the way: %s", path, g_strerror(errno));
}

bool st_adjustments_save(struct st_adjustments *adjustments, const struct st_config *config,
                         GError **error)
{
    g_autoptr(json_t) json = json_pack("{si so so}", "version", FILE_VERSION, "configured",
                                       st_alignment_json(&adjustments->configured), "adjusted",
                                       st_alignment_json(&adjustments->current));
    g_autofree char *path = st_state_file_place(config->path, SUFFIX, json);
    g_autoptr(GError) cause = NULL;

    /* Whatever is wrong with the file, it is no fault of the request. */
    g_autofree char *text = st_json_print(json);
    if (!keep_if_unread(path, &cause) || !st_file_write_state(path, text, strlen(text), &cause))
        return st_fail(error, "%s", cause->message);

    st_adjustments_file_advertise(config->path, path);
    adjustments->saved = adjustments->current;
    adjustments->notices[0] = '\0';
    g_strlcpy(adjustments->path, path, sizeof(adjustments->path));
    st_log(ST_LOG_INFO, NULL, "saved the adjustments in %s", path);
    return true;
}

/* The adjustments of a rig */

/* Changes that each hold may still not hold together with the rest of a new config. */
static void carry_if_valid(const struct st_alignment *before, const struct st_alignment *after,
                           struct st_alignment *onto, struct st_config *config, const char *kind,
                           GString *notices)
{
    struct st_alignment carried = *onto;
    g_autoptr(GError) error = NULL;

    st_alignment_carry(before, after, &carried, notices);
    g_autoptr(StConfig) trial = st_alignment_apply(&carried, config, &error);
    if (trial)
        *onto = carried;
    else
        g_string_append_printf(notices, "left out the %s adjustments: %s\n", kind, error->message);
}

void st_adjustments_load(struct st_adjustments *adjustments, struct st_config *config,
                         const struct st_adjustments *before)
{
    g_autoptr(GString) notices = g_string_new(NULL);
    g_autofree char *path = st_state_file_find(config->path, SUFFIX, "saved adjustments", notices);
    g_autoptr(GError) error = NULL;
    struct saved_file file;

    st_config_load_drawn_masks(config);
    g_strlcpy(adjustments->path, path ? path : "", sizeof(adjustments->path));
    adjustments->saved = adjustments->configured = st_alignment_of(&config->rig);
    if (path && read_file(path, &file, &error))
        carry_if_valid(&file.configured, &file.adjusted, &adjustments->saved, config, "saved",
                       notices);
    else if (path)
        g_string_append_printf(notices, "left out the saved adjustments: %s\n", error->message);
    adjustments->current = adjustments->saved;
    if (before)
        carry_if_valid(&before->saved, &before->current, &adjustments->current, config, "unsaved",
                       notices);
    g_strlcpy(adjustments->notices, notices->str, sizeof(adjustments->notices));
}

void st_adjustments_log(const struct st_adjustments *adjustments)
{
    g_auto(GStrv) lines = g_strsplit(adjustments->notices, "\n", -1);

    if (!st_alignment_equal(&adjustments->configured, &adjustments->saved))
        st_log(ST_LOG_INFO, NULL, "the rig is adjusted by %s", adjustments->path);
    for (char **line = lines; *line; line++)
        if (**line)
            st_log(ST_LOG_WARNING, NULL, "%s", *line);
}

struct st_config *st_adjustments_apply_saved(struct st_config *config)
{
    struct st_adjustments adjustments;

    st_adjustments_load(&adjustments, config, NULL);
    st_adjustments_log(&adjustments);
    if (st_alignment_equal(&adjustments.configured, &adjustments.saved))
        return st_config_ref(config);
    return st_alignment_apply(&adjustments.saved, config, NULL); /* loading has tried it */
}

json_t *st_adjustments_json(const struct st_adjustments *adjustments)
{
    g_auto(GStrv) lines = g_strsplit(adjustments->notices, "\n", -1);
    json_t *notices = json_array();

    for (char **line = lines; *line; line++)
        if (**line)
            json_array_append_new(notices, st_json_text(*line));
    return json_pack("{sb so so so so}", "unsaved",
                     !st_alignment_equal(&adjustments->saved, &adjustments->current), "notices",
                     notices, "current", st_alignment_json(&adjustments->current), "saved",
                     st_alignment_json(&adjustments->saved), "configured",
                     st_alignment_json(&adjustments->configured));
}

struct st_config *st_config_load(const char *path, GError **error)
{
    g_autoptr(StConfig) written = st_config_read(path, error);
    g_autoptr(StConfig) config = written ? st_adjustments_apply_saved(written) : NULL;

    return config && st_config_check_masks(config, error) ? g_steal_pointer(&config) : NULL;
}
