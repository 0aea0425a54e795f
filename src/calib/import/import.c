/* The import as a whole: its cameras and warnings, telling the formats apart, and saving. */
#include <limits.h>
#include <stdlib.h>

#include "calib/import/formats.h"
#include "config/location.h"
#include "lib/util/file.h"

#define MAX_FILE_BYTES (64 << 20)
#define MAX_WARNINGS 200

struct st_import *st_import_new(void)
{
    struct st_import *import = g_new0(struct st_import, 1);

    import->rig.feather = ST_DEFAULT_FEATHER;
    import->rig.antialias = import->rig.match_parallax = true;
    import->warnings = g_ptr_array_new_with_free_func(g_free);
    return import;
}

void st_import_free(struct st_import *import)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        g_free(import->settings[i].source);
        g_free(import->hints[i].path);
        g_bytes_unref(import->hints[i].mask);
    }
    st_rig_clear(&import->rig);
    g_ptr_array_unref(import->warnings);
    g_free(import);
}

void st_import_warn(struct st_import *import, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *warning = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    for (guint i = 0; i < import->warnings->len; i++)
        if (strcmp(import->warnings->pdata[i], warning) == 0)
            return;
    if (import->warnings->len < MAX_WARNINGS)
        g_ptr_array_add(import->warnings, g_steal_pointer(&warning));
    else if (import->warnings->len == MAX_WARNINGS)
        g_ptr_array_add(import->warnings, g_strdup("there are more warnings than these"));
}

void st_import_refuse(struct st_import *import, int line, const char *format, ...)
{
    va_list arguments;

    if (import->error)
        return;
    va_start(arguments, format);
    import->error = g_error_new_valist(ST_ERROR, ST_ERROR_INVALID, format, arguments);
    va_end(arguments);
    if (line > 0)
        g_prefix_error(&import->error, "%s:%d: ", import->path, line);
    else
        g_prefix_error(&import->error, "%s: ", import->path);
}

static bool is_fit_and_free(const struct st_rig *rig, const char *name)
{
    return *name && strlen(name) <= ST_MAX_NAME_BYTES && st_is_printable(name) &&
           st_rig_find_camera(rig, name) < 0;
}

static char *choose_name(const struct st_rig *rig, const char *path, const char *wanted)
{
    if (wanted && is_fit_and_free(rig, wanted))
        return g_strdup(wanted);

    char *name = wanted ? g_path_get_basename(path) : g_strdup(""), *dot = strrchr(name, '.');
    if (dot)
        *dot = '\0';
    for (int number = rig->camera_count; !is_fit_and_free(rig, name); number++) {
        g_free(name);
        name = g_strdup_printf("cam%d", number);
    }
    return name;
}

int st_import_add_camera(struct st_import *import, const char *name)
{
    int index = import->rig.camera_count;

    if (index == ST_MAX_CAMERAS)
        st_import_refuse(import, 0, "one camera too many; a rig may have %d", ST_MAX_CAMERAS);
    if (import->error)
        return -1;
    import->rig.cameras[index].name = choose_name(&import->rig, import->path, name);
    import->settings[index] = (struct st_camera_settings){ .gain = { 1, 1, 1 } };
    import->hints[index] =
        (struct st_hints){ g_strdup(import->path), .transform.axes = ST_IDENTITY };
    import->hints[index].pose = name ? ST_POSE_MISSING : ST_POSE_FINAL;
    return import->rig.camera_count++;
}

bool st_import_wants_panorama(struct st_import *import)
{
    if (import->rig.panorama.width != 0)
        st_import_warn_file(import, "its panorama is not imported; that of the first file is used");
    return import->rig.panorama.width == 0;
}

/* Finding pictures */

/* Absolute, and with its links followed if it exists, so that two ways to it compare equal. */
static char *real_folder_of(const char *path)
{
    g_autofree char *working_directory = g_get_current_dir();
    g_autofree char *folder = g_path_get_dirname(path);
    char real[PATH_MAX];

    return st_path_resolve(working_directory, realpath(folder, real) ? real : folder);
}

void st_import_set_picture(struct st_import *import, int index, const char *name)
{
    g_autofree char *folder = real_folder_of(import->path);
    g_autofree char *slashed = g_strdelimit(g_strdup(name), "\\", '/');
    g_autofree char *base_name = g_path_get_basename(slashed);
    g_autofree char *as_given = st_path_resolve(folder, slashed);
    g_autofree char *beside = st_path_resolve(folder, base_name);
    bool on_windows_drive = (g_ascii_isalpha(name[0]) && g_str_has_prefix(slashed + 1, ":/")) ||
                            g_str_has_prefix(slashed, "//");
    bool has_moved = !g_file_test(as_given, G_FILE_TEST_IS_REGULAR) &&
                     g_file_test(beside, G_FILE_TEST_IS_REGULAR);

    import->settings[index].source = g_strdup(on_windows_drive || has_moved ? beside : as_given);
}

char *st_import_find_namesake(const char *project, const char *name)
{
    g_autofree char *folder = real_folder_of(project);

    for (const char *const *type = ST_NAMES("png", "jpg", "jpeg", "mp4");
         *type && !strchr(name, '/'); type++) {
        g_autofree char *path = g_strdup_printf("%s/%s.%s", folder, name, *type);

        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

/* @picture as the file @config is to name it: relative if it lies in that folder or below. */
static char *relative_source(const char *config, const char *picture)
{
    g_autofree char *folder = real_folder_of(config);
    const char *rest = st_after(picture, folder);

    if (!rest || *rest++ != '/')
        return g_strdup(picture);

    /* With a colon, it could be taken for a URI or for sim:. */
    return g_strconcat(strchr(rest, ':') ? "./" : "", rest, NULL);
}

/* Telling a file's format by its content */

/* Whether a line begins with @letter and then with a field such as w640. */
static bool has_script_line(const char *text, char letter)
{
    g_autofree char *pattern = g_strdup_printf("(?m)^[ \t]*%c[ \t]+[A-Za-z]", letter);

    return g_regex_match_simple(pattern, text, G_REGEX_NEWLINE_LF | G_REGEX_RAW, 0);
}

bool st_import_add_text(struct st_import *import, char *text, const char *path, GError **error)
{
    char first = text[strspn(text, " \t\n")];

    if (!first)
        return st_invalid(error, "%s: the file is empty", path);
    import->path = path;
    if (g_ascii_isdigit(text[strlen(text) - 1]))
        st_import_warn_file(
            import, "its last line has no end; if the file is cut short, so is its last number");

    bool is_markup = first == '<' || first == '{', has_images = has_script_line(text, 'i');
    if (!is_markup && (g_ascii_strncasecmp(text, "# ptGui", 7) == 0 ||
                       (has_script_line(text, 'o') && !has_images)))
        st_import_ptgui_text(import, text);
    else if (!is_markup &&
             (g_str_has_prefix(text, "# hugin") || has_script_line(text, 'p') || has_images))
        st_import_hugin(import, text);
    else
        st_import_tree(import, text);
    if (!import->error)
        return true;
    g_propagate_error(error, g_steal_pointer(&import->error));
    return false;
}

bool st_import_add_file(struct st_import *import, const char *path, GError **error)
{
    g_autofree char *text = st_file_read_text(path, MAX_FILE_BYTES, error);

    return text && st_import_add_text(import, text, path, error);
}

/* Saving */

static char *write_config(const struct st_import *import, const char *path,
                          char *const mask_files[])
{
    g_auto(GStrv) comments = g_new0(char *, import->warnings->len + 2);
    GString *origin = g_string_new("Imported from");
    struct st_camera_settings settings[ST_MAX_CAMERAS];

    for (int i = 0; i < import->rig.camera_count; i++) {
        g_autofree char *name = g_path_get_basename(import->hints[i].path);

        if (i == 0 || strcmp(import->hints[i].path, import->hints[i - 1].path) != 0)
            g_string_append_printf(origin, "%s %s", i > 0 ? "," : "", name);
        settings[i] = import->settings[i];
        settings[i].source = relative_source(path, settings[i].source);
        settings[i].mask_file = mask_files ? mask_files[i] : NULL;
        /* Cameras that share a source must agree. */
        for (int other = 0; other < import->rig.camera_count; other++)
            if (strcmp(import->settings[other].source, import->settings[i].source) == 0 &&
                !g_str_has_prefix(import->settings[i].source, "sim:"))
                settings[i].stored_orientation |= import->settings[other].stored_orientation;
    }
    comments[0] = g_string_free(origin, FALSE);
    for (guint i = 0; i < import->warnings->len; i++)
        comments[i + 1] = g_strconcat("Note: ", import->warnings->pdata[i], NULL);

    char *text = st_config_write(&import->rig, settings, (const char *const *)comments);
    for (int i = 0; i < import->rig.camera_count; i++)
        g_free(settings[i].source);
    return text;
}

char *st_import_to_config(const struct st_import *import, const char *path, GError **error)
{
    g_autofree char *text = write_config(import, path, NULL);
    g_autoptr(StConfig) config = st_config_parse(text, path, error);

    g_prefix_error(error, "nothing was written, because the config would be refused: ");
    return config ? g_steal_pointer(&text) : NULL;
}

/* A mask is named by its content, so that it never replaces one that another config uses. */
bool st_import_save(const struct st_import *import, const char *path, GError **error)
{
    g_autofree char *checked = st_import_to_config(import, path, error);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(GPtrArray) mask_files = g_ptr_array_new_with_free_func(g_free);

    if (!checked)
        return false;
    g_ptr_array_set_size(mask_files, import->rig.camera_count);
    for (int i = 0; i < import->rig.camera_count; i++) {
        GBytes *mask = import->hints[i].mask;

        if (!mask)
            continue;

        g_autofree char *digest = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, mask);
        mask_files->pdata[i] = g_strdup_printf("mask-%.12s.png", digest);
        g_autofree char *file = g_build_filename(folder, mask_files->pdata[i], NULL);
        if (!g_file_test(file, G_FILE_TEST_IS_REGULAR) &&
            !st_file_write(file, g_bytes_get_data(mask, NULL), g_bytes_get_size(mask), error))
            return false;
    }

    g_autofree char *text = write_config(import, path, (char **)mask_files->pdata);
    return st_file_write(path, text, strlen(text), error);
}
