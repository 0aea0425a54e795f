#include "daemon/views.h"

#include <string.h>

#include "config/stored.h"
#include "lib/util/log.h"
#include "lib/util/thread.h"

struct st_views {
    /* Held across the stored file's I/O. Its holder may read @config, and what the views have
     * besides their motion, without the other lock. */
    pthread_mutex_t file_lock;
    json_t *stored; /* as it was last read or written */

    pthread_mutex_t lock;
    struct st_config *config;
    struct st_ptz *ptz[ST_MAX_VIEWS]; /* in the config's order */
    int64_t lag_ns;                   /* of the last tick behind the clock */
};

struct st_views *st_views_new(void)
{
    struct st_views *views = g_new(struct st_views, 1);

    *views = (struct st_views){ .file_lock = PTHREAD_MUTEX_INITIALIZER,
                                .lock = PTHREAD_MUTEX_INITIALIZER };
    return views;
}

void st_views_free(struct st_views *views)
{
    for (int i = 0; i < ST_MAX_VIEWS; i++)
        st_ptz_free(views->ptz[i]);
    st_config_unref(views->config);
    json_decref(views->stored);
    g_free(views);
}

/* With either lock. */
static struct st_ptz *find(const struct st_views *views, const char *name, GError **error)
{
    if (!views->config)
        return st_fail_null(error, "stitchd is starting");

    const int index = error ? st_config_find_view(views->config, name, error)
                            : st_params_find_view(&views->config->context, name);
    return index >= 0 ? views->ptz[index] : NULL;
}

/* The present, as the frames have it. */
static int64_t present_ns(const struct st_views *views)
{
    return st_now_ns() - views->lag_ns;
}

void st_views_configure(struct st_views *views, struct st_config *config)
{
    const struct st_context_params *params = &config->context;
    struct st_ptz *next[ST_MAX_VIEWS] = { NULL }, *old[ST_MAX_VIEWS];
    g_autoptr(GError) error = NULL;

    ST_SCOPED_LOCK(&views->file_lock);
    g_autoptr(StConfig) old_config G_GNUC_UNUSED = views->config;
    json_t *stored = params->view_count ? st_stored_read(config->path, NULL, &error) : NULL;
    if (error) {
        st_log(ST_LOG_WARNING, NULL, "cannot read the saved presets: %s", error->message);
    } else {
        json_decref(views->stored);
        views->stored = stored;
    }
    st_stored_advertise(config->path);
    for (int i = 0; i < params->view_count; i++) {
        next[i] = st_ptz_copy(config->ptz[i]);
        st_stored_load_view(views->stored, params->views[i].name, next[i]);
    }

    pthread_mutex_lock(&views->lock);
    for (int i = 0; i < params->view_count; i++)
        st_ptz_take_over(next[i], find(views, params->views[i].name, NULL), present_ns(views));
    memcpy(old, views->ptz, sizeof(old));
    memcpy(views->ptz, next, sizeof(next));
    views->config = st_config_ref(config);
    pthread_mutex_unlock(&views->lock);

    for (int i = 0; i < ST_MAX_VIEWS; i++)
        st_ptz_free(old[i]);
}

bool st_views_angles(struct st_views *views, const char *name, int64_t tick_ns,
                     struct st_view_angles *angles)
{
    ST_SCOPED_LOCK(&views->lock);
    const struct st_ptz *ptz = find(views, name, NULL);

    views->lag_ns = st_now_ns() - tick_ns;
    if (ptz)
        *angles = st_ptz_get_status(ptz, tick_ns).angles;
    return ptz != NULL;
}

bool st_views_move(struct st_views *views, const char *name, const struct st_move *move,
                   GError **error)
{
    ST_SCOPED_LOCK(&views->lock);
    struct st_ptz *ptz = find(views, name, error);

    return ptz && st_ptz_move(ptz, move, present_ns(views), error);
}

struct st_ptz *st_views_copy(struct st_views *views, const char *name, struct st_ptz_status *status,
                             GError **error)
{
    ST_SCOPED_LOCK(&views->lock);
    const struct st_ptz *ptz = find(views, name, error);
    struct st_ptz *copy = ptz ? st_ptz_copy(ptz) : NULL;

    /* The lag varies a little from tick to tick, which must not undo the last move. */
    if (copy && status)
        *status = st_ptz_get_status(copy, MAX(present_ns(views), copy->path_ns));
    return copy;
}

/* Saving. Each change starts from the file as it is now, which the user may have edited. */

typedef struct edit {
    json_t *stored;
    json_t *own, *presets; /* the view's parts of that */
    struct st_ptz *ptz;    /* a copy of the view, with those presets */
    struct st_ptz_status status;
} Edit;

static void edit_clear(struct edit *edit)
{
    json_decref(edit->stored);
    st_ptz_free(edit->ptz);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Edit, edit_clear)

/* With the file's lock, as is the rest. */
static bool begin_edit(struct st_views *views, const char *name, struct edit *edit, GError **error)
{
    g_autoptr(GError) cause = NULL;

    edit->ptz = st_views_copy(views, name, &edit->status, error);
    if (!edit->ptz)
        return false;
    edit->stored = st_stored_read(views->config->path, NULL, &cause);
    if (!edit->stored)
        return st_fail(error, "nothing was saved, so as not to write over %s", cause->message);
    edit->own = st_stored_view(edit->stored, name);
    edit->presets = json_object_get(edit->own, "presets");
    st_stored_load_view(edit->stored, name, edit->ptz);
    return true;
}

static bool commit_edit(struct st_views *views, const char *name, struct edit *edit, GError **error)
{
    if (!st_stored_write(views->config->path, "views", json_object_get(edit->stored, "views"),
                         error))
        return false;
    json_decref(views->stored);
    views->stored = json_incref(edit->stored);

    ST_SCOPED_LOCK(&views->lock);
    st_stored_load_view(edit->stored, name, find(views, name, NULL));
    return true;
}

/* The number in the file of the preset whose @key is @text, or -1. The file may have some that the
 * config's hide. */
static int find_saved(const struct edit *edit, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(edit->presets); i++)
        if (g_strcmp0(json_string_value(json_object_get(json_array_get(edit->presets, i), key)),
                      text) == 0)
            return (int)i;
    return -1;
}

static bool check_changeable(const struct st_preset *preset, GError **error)
{
    return !preset || preset->is_saved ||
           st_invalid(error, "preset \"%s\" is in the config, and can only be changed there",
                      preset->name);
}

/* Recorders number their presets, so these are numbers. One that was removed is not given again
 * while a later one remains. */
static void choose_token(const struct edit *edit, struct st_preset *preset)
{
    guint64 last = 0;

    for (size_t i = 0; i < json_array_size(edit->presets); i++) {
        const json_t *token = json_object_get(json_array_get(edit->presets, i), "token");
        const guint64 number = g_ascii_strtoull(json_string_value(token), NULL, 10);

        last = number < G_MAXINT32 ? MAX(last, number) : last;
    }
    do
        g_snprintf(preset->token, sizeof(preset->token), "%" G_GUINT64_FORMAT, ++last);
    while (find_saved(edit, "token", preset->token) >= 0);
}

/* Fills in what @preset lacks. */
static bool name_preset(const struct edit *edit, struct st_preset *preset, GError **error)
{
    const struct st_ptz *ptz = edit->ptz;
    const struct st_preset *old =
        st_ptz_preset(ptz, *preset->token ? st_ptz_find_token(ptz, preset->token)
                                          : st_ptz_find_preset(ptz, preset->name));

    if (!check_changeable(old, error))
        return false;
    if (!*preset->token && old)
        g_strlcpy(preset->token, old->token, sizeof(preset->token));
    if (!*preset->token)
        choose_token(edit, preset);
    if (!*preset->name)
        g_strlcpy(preset->name, old ? old->name : preset->token, sizeof(preset->name));
    if (!st_preset_check_token(preset->token, error))
        return st_fail_in(error, "the preset's token is unfit: ");
    if (!st_preset_check_name(preset->name, error))
        return st_fail_in(error, "the preset's name is unfit: ");

    const struct st_preset *namesake = st_ptz_preset(ptz, st_ptz_find_preset(ptz, preset->name));
    return !namesake || namesake == old ||
           st_invalid(error, "another preset is called \"%s\" already", preset->name);
}

bool st_views_save_preset(struct st_views *views, const char *name, struct st_preset *preset,
                          unsigned keep, GError **error)
{
    g_auto(Edit) edit = { NULL };

    ST_SCOPED_LOCK(&views->file_lock);
    if (!begin_edit(views, name, &edit, error) || !name_preset(&edit, preset, error))
        return false;
    preset->is_saved = true;
    preset->angles = st_angles_keeping(preset->angles, keep, edit.status.angles);
    if (!st_ptz_check_angles(edit.ptz, preset->angles, error))
        return false;

    const int index = find_saved(&edit, "token", preset->token);
    if (index >= 0)
        json_array_set_new(edit.presets, (size_t)index, st_preset_json(preset));
    else if (json_array_size(edit.presets) < ST_MAX_PRESETS)
        json_array_append_new(edit.presets, st_preset_json(preset));
    else
        return st_invalid(error, "the view has %d saved presets already, which is the limit",
                          ST_MAX_PRESETS);
    return commit_edit(views, name, &edit, error);
}

bool st_views_remove_preset(struct st_views *views, const char *name, const char *preset_name,
                            GError **error)
{
    g_auto(Edit) edit = { NULL };

    ST_SCOPED_LOCK(&views->file_lock);
    if (!begin_edit(views, name, &edit, error) ||
        !check_changeable(st_ptz_preset(edit.ptz, st_ptz_find_preset(edit.ptz, preset_name)),
                          error))
        return false;

    const int index = find_saved(&edit, "name", preset_name);
    if (index < 0) {
        g_autofree char *quoted = st_quote_safely(preset_name, false);

        return st_invalid(error, "the view has no preset %s", quoted);
    }
    json_array_remove(edit.presets, (size_t)index);
    return commit_edit(views, name, &edit, error);
}

bool st_views_set_home(struct st_views *views, const char *name, bool here, GError **error)
{
    g_auto(Edit) edit = { NULL };

    ST_SCOPED_LOCK(&views->file_lock);
    if (!begin_edit(views, name, &edit, error))
        return false;
    if (here)
        json_object_set_new(edit.own, "home", st_angles_json(edit.status.angles));
    else
        json_object_del(edit.own, "home");
    return commit_edit(views, name, &edit, error);
}
