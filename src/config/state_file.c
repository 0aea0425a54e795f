#include "config/state_file.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "build_flags.h"
#include "config/config.h"
#include "lib/util/log.h"

/* As in stitchd@.service. */
#define UNIT_CONFIGS BUILD_SYSCONFDIR "/stitchd"
#define UNIT_STATE "/var/lib/stitchd"

/* Reading it */

static char *read_text(const char *path, GError **error)
{
    /* Opening a pipe would wait for ever. */
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return st_file_read_text(path, ST_MAX_STATE_FILE_BYTES, error);
    return st_invalid_null(error, "%s: not a regular file", path);
}

static json_t *parse(const char *text, int latest, GError **error)
{
    json_error_t cause;
    g_autoptr(json_t) json = json_loads(text, JSON_REJECT_DUPLICATES, &cause);
    const json_t *given = json_object_get(json, "version");
    json_int_t version = json_integer_value(given);

    if (!json)
        return st_invalid_null(error, "it is damaged at line %d: %s", cause.line, cause.text);
    if (!given)
        return st_invalid_null(error, "it is damaged: it has no version");
    if (version < 1)
        return st_invalid_null(error, "it is damaged: its version is not a whole number from 1");
    if (version > latest)
        return st_invalid_null(error, "it has version %lld, and this stitchd reads only version %d",
                               (long long)version, latest);
    return g_steal_pointer(&json);
}

json_t *st_state_file_read(const char *path, int latest, GError **error)
{
    g_autofree char *text = read_text(path, error);
    json_t *json = text ? parse(text, latest, error) : NULL;

    if (text && !json)
        g_prefix_error(error, "%s: ", path);
    return json;
}

/* Finding it */

/* The daemon and every command look in the same places, in this order. */
enum place {
    PLACE_STATE, /* $STATE_DIRECTORY */
    PLACE_UNIT,  /* the systemd unit's state directory, if the config is the unit's */
    PLACE_USER,  /* the user's, for a config whose folder they cannot write in */
    PLACE_BESIDE,
    PLACE_BESIDE_TARGET, /* of a config that is a link */
    PLACE_WORKING,       /* unless it holds another config of that name */
    PLACE_COUNT,
};

/* The file's path in each place; NULL where the place does not apply. */
typedef struct places {
    char *paths[PLACE_COUNT];
} Places;

static void places_clear(struct places *places)
{
    for (int i = 0; i < PLACE_COUNT; i++)
        g_free(places->paths[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Places, places_clear)

static bool exists(const char *path)
{
    return path && g_file_test(path, G_FILE_TEST_EXISTS);
}

static char *resolve_links(const char *path)
{
    char resolved[PATH_MAX];

    return g_strdup(realpath(path, resolved) ? resolved : path);
}

static char *path_in(const char *folder, const char *config_path, const char *suffix)
{
    g_autofree char *rig = st_rig_name(config_path);
    g_autofree char *name = g_strconcat(rig, suffix, NULL);

    return g_build_filename(folder, name, NULL);
}

static char *path_beside(const char *config_path, const char *suffix)
{
    g_autofree char *folder = g_path_get_dirname(config_path);

    return path_in(folder, config_path, suffix);
}

/* With a name that no config of another folder shares. */
static char *unique_path_in(const char *folder, const char *config_path, const char *suffix)
{
    g_autofree char *home = g_path_get_dirname(config_path), *real = resolve_links(home);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, real, -1);
    g_autofree char *rig = st_rig_name(config_path);

    return g_strdup_printf("%s/%s-%.12s%s", folder, rig, digest, suffix);
}

static bool is_another_config(const char *path, const char *config_path)
{
    return exists(path) && !st_file_is_same(path, config_path);
}

/* A config that has been moved or removed has no claim left. */
static bool names_another_config(const char *path, const char *config_path)
{
    g_autofree char *text = read_text(path, NULL);
    g_autoptr(json_t) json = text ? json_loads(text, 0, NULL) : NULL;

    return is_another_config(json_string_value(json_object_get(json, "config")), config_path);
}

static bool holds_namesake(const char *folder, const char *config_path)
{
    g_autofree char *name = g_path_get_basename(config_path);
    g_autofree char *namesake = g_build_filename(folder, name, NULL);

    return is_another_config(namesake, config_path);
}

static char *state_path(const char *config_path, const char *suffix)
{
    const char *folder = g_getenv("STATE_DIRECTORY");

    if (!folder || !*folder)
        return NULL;

    g_autofree char *plain = path_in(folder, config_path, suffix);
    g_autofree char *unique = unique_path_in(folder, config_path, suffix);
    bool is_taken = exists(plain) ? names_another_config(plain, config_path)
                                  : holds_namesake(folder, config_path);
    return is_taken || exists(unique) ? g_steal_pointer(&unique) : g_steal_pointer(&plain);
}

/* The unit's config may be a link to the file that the user names. */
static char *unit_path(const char *config_path, const char *suffix)
{
    g_autofree char *name = st_rig_name(config_path), *instance = NULL;
    glob_t configs = { 0 };

    glob(UNIT_CONFIGS "/*.conf", 0, NULL, &configs);
    for (size_t i = 0; i < configs.gl_pathc; i++)
        if (st_file_is_same(configs.gl_pathv[i], config_path) && g_strcmp0(instance, name) != 0) {
            g_free(instance);
            instance = st_rig_name(configs.gl_pathv[i]);
        }
    globfree(&configs);
    return instance ? g_strdup_printf(UNIT_STATE "/%s/%s%s", instance, instance, suffix) : NULL;
}

static char *user_path(const char *config_path, const char *suffix)
{
    const char *state = g_getenv("XDG_STATE_HOME");
    g_autofree char *folder =
        state && g_path_is_absolute(state)
            ? g_build_filename(state, PACKAGE, NULL)
            : g_build_filename(g_get_home_dir(), ".local/state", PACKAGE, NULL);

    return unique_path_in(folder, config_path, suffix);
}

static char *working_path(const char *config_path, const char *suffix)
{
    g_autofree char *folder = g_get_current_dir(), *path = path_in(folder, config_path, suffix);

    return holds_namesake(folder, config_path) || names_another_config(path, config_path)
               ? NULL
               : g_steal_pointer(&path);
}

static struct places list_places(const char *config_path, const char *suffix)
{
    g_autofree char *target = resolve_links(config_path), *user = user_path(config_path, suffix);
    char *state = state_path(config_path, suffix);

    /* Whoever names a state directory does not want the link to another. */
    bool skips_user = state && g_file_test(user, G_FILE_TEST_IS_SYMLINK);

    return (struct places){ {
        [PLACE_STATE] = state,
        [PLACE_UNIT] = unit_path(config_path, suffix),
        [PLACE_USER] = skips_user ? NULL : resolve_links(user),
        [PLACE_BESIDE] = path_beside(config_path, suffix),
        [PLACE_BESIDE_TARGET] = path_beside(target, suffix),
        [PLACE_WORKING] = working_path(config_path, suffix),
    } };
}

/* PLACE_COUNT if none has a file. */
static enum place first_in_use(const struct places *places)
{
    enum place place = 0;

    while (place < PLACE_COUNT && !exists(places->paths[place]))
        place++;
    return place;
}

char *st_state_file_find(const char *config_path, const char *suffix, const char *what,
                         GString *notices)
{
    g_auto(Places) places = list_places(config_path, suffix);
    enum place found = first_in_use(&places);
    struct stat file;

    for (enum place place = 0; place < found && place <= PLACE_UNIT; place++)
        if (places.paths[place] && stat(places.paths[place], &file) != 0 && errno == EACCES)
            g_string_append_printf(notices, "left out any %s in %s: %s\n", what,
                                   places.paths[place], g_strerror(EACCES));
    if (found == PLACE_COUNT)
        return NULL;

    const char *path = places.paths[found], *local = places.paths[PLACE_WORKING];
    if (exists(local) && !st_file_is_same(local, path))
        g_string_append_printf(notices, "left out the %s in %s, since %s comes first\n", what,
                               local, path);
    return g_strdup(path);
}

/* 0 if it is plain whether @path has a file; else why not, as an errno. */
static int doubt_about(const char *path)
{
    struct stat file;

    if (!path || stat(path, &file) == 0)
        return 0;

    const int cause = errno;
    const bool is_absent = cause == ENOENT || cause == ENOTDIR || cause == ENAMETOOLONG;
    return is_absent && lstat(path, &file) != 0 ? 0 : cause;
}

bool st_state_file_check_places(const char *config_path, const char *suffix, GError **error)
{
    g_auto(Places) places = list_places(config_path, suffix);
    const enum place found = first_in_use(&places);

    /* Under sudo, the home and the working directory are often another user's. */
    for (enum place place = 0; place < found && place < PLACE_WORKING; place++) {
        const int cause = place == PLACE_USER ? 0 : doubt_about(places.paths[place]);

        if (cause == ENOENT)
            return st_invalid(error, "%s: it is a link to a file that is not there",
                              places.paths[place]);
        if (cause)
            return st_invalid(error, "%s: cannot tell whether it is there: %s%s",
                              places.paths[place], g_strerror(cause),
                              cause == EACCES ? "; its folders need `chmod o+x`" : "");
    }
    return true;
}

void st_state_file_share(const char *config_path, const char *suffix, const char *path)
{
    g_autofree char *unit = unit_path(config_path, suffix);
    struct stat config, file;

    if (unit && st_file_is_same(unit, path) && stat(config_path, &config) == 0 &&
        config.st_mode & S_IROTH && stat(path, &file) == 0 &&
        chmod(path, (file.st_mode & ALLPERMS) | S_IROTH) != 0)
        st_log(ST_LOG_WARNING, NULL, "cannot let other users read %s: %s", path, g_strerror(errno));
}

void st_state_file_advertise(const char *config_path, const char *suffix, const char *path)
{
    g_auto(Places) places = list_places(config_path, suffix);

    for (enum place place = PLACE_UNIT; place < PLACE_WORKING; place++)
        if (exists(places.paths[place])) {
            if (st_file_is_same(places.paths[place], path))
                return;
            break;
        }

    g_autofree char *link = user_path(config_path, suffix), *folder = g_path_get_dirname(link);
    g_autofree char *target = resolve_links(path);
    if (g_file_test(link, G_FILE_TEST_IS_SYMLINK))
        unlink(link);
    if (g_mkdir_with_parents(folder, 0700) != 0 || symlink(target, link) != 0)
        st_log(ST_LOG_WARNING, NULL,
               "other commands will see %s only with STATE_DIRECTORY set to its folder: cannot "
               "make the link %s: %s",
               target, link, g_strerror(errno));
}

/* Writing it */

static bool is_in_writable_folder(const char *path)
{
    g_autofree char *folder = path ? g_path_get_dirname(path) : NULL;

    return folder && access(folder, W_OK | X_OK) == 0;
}

static enum place place_to_save(const struct places *places)
{
    enum place found = first_in_use(places);

    if (places->paths[PLACE_STATE])
        return PLACE_STATE;
    /* No other place comes before these, so if they cannot be written, that is an error. */
    if (found == PLACE_UNIT || found == PLACE_USER)
        return found;
    if (found != PLACE_COUNT)
        return is_in_writable_folder(places->paths[found]) ? found : PLACE_USER;
    if (is_in_writable_folder(places->paths[PLACE_BESIDE_TARGET]))
        return PLACE_BESIDE_TARGET;
    return is_in_writable_folder(places->paths[PLACE_BESIDE]) ? PLACE_BESIDE : PLACE_USER;
}

char *st_state_file_place(const char *config_path, const char *suffix, json_t *json)
{
    g_auto(Places) places = list_places(config_path, suffix);
    enum place place = place_to_save(&places);
    g_autofree char *folder = g_path_get_dirname(places.paths[place]);
    g_autofree char *home = g_path_get_dirname(config_path);

    /* Beside its config, it moves with the folder. Elsewhere it has to say whose it is. */
    json_object_del(json, "config");
    if (place != PLACE_BESIDE_TARGET && !st_file_is_same(folder, home))
        json_object_set_new(json, "config", json_string(config_path));
    if (place == PLACE_USER)
        g_mkdir_with_parents(folder, 0700);
    return g_strdup(places.paths[place]);
}
