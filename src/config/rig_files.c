#include "config/rig_files.h"

#include <libconfig.h>
#include <string.h>

#include "config/location.h"
#include "lib/util/file.h"
#include "lib/util/sequence.h"

/* A word of a pipeline, with the name of the property if it is the value of one. */
#define PIPELINE_WORD                           \
    "(?:([\\w:-]+)\\s*=\\s*(?:\\(string\\))?)?" \
    "(?|\"((?:\\\\.|[^\"\\\\])*+)\"|'((?:\\\\.|[^'\\\\])*+)'|((?:\\\\.|[^\\s!\\\\])++))"

static void free_file(void *data)
{
    struct st_rig_file *file = data;

    g_free(file->path);
    g_free(file->role);
    g_free(file);
}

GPtrArray *st_rig_files_new(void)
{
    return g_ptr_array_new_with_free_func(free_file);
}

void st_rig_files_add(GPtrArray *files, const char *path, bool is_source, const char *role, ...)
{
    g_autofree char *working_directory = g_get_current_dir();
    struct st_rig_file *file = g_new(struct st_rig_file, 1);
    va_list arguments;

    va_start(arguments, role);
    *file = (struct st_rig_file){ st_path_resolve(working_directory, path),
                                  g_strdup_vprintf(role, arguments), is_source };
    va_end(arguments);
    g_ptr_array_add(files, file);
}

/* Matching */

/* From the identity of each existing file to the first of @files that stands for it. Both sides of
 * a comparison may be many thousands of numbered pictures. */
static GHashTable *index_files(const GPtrArray *files)
{
    GHashTable *index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = files->len; i-- > 0;) {
        struct st_rig_file *file = files->pdata[i];
        g_autoptr(GPtrArray) paths = st_pattern_expand(file->path);

        for (guint k = 0; k < paths->len; k++) {
            char *identity = st_file_identity(paths->pdata[k]);

            if (identity)
                g_hash_table_replace(index, identity, file);
        }
    }
    return index;
}

static const struct st_rig_file *look_up(GHashTable *index, const char *path)
{
    g_autofree char *identity = st_file_identity(path);

    return identity ? g_hash_table_lookup(index, identity) : NULL;
}

const struct st_rig_file *st_rig_files_find(const GPtrArray *files, const char *path)
{
    g_autoptr(GHashTable) index = index_files(files);
    const struct st_rig_file *existing = look_up(index, path);

    for (guint i = 0; i < files->len && files->pdata[i] != existing; i++) {
        const struct st_rig_file *file = files->pdata[i];

        if (file->is_source && st_source_has_file(file->path, path))
            return file; /* a new picture, which would join its sequence */
    }
    return existing;
}

/* Listing */

/* The path that a location or a file: URI names; NULL for any other URI. */
static char *local_path(const char *location)
{
    g_autofree char *scheme = st_uri_scheme(location);

    return scheme ? g_filename_from_uri(location, NULL, NULL) : g_strdup(location);
}

static bool exists(const char *pattern)
{
    g_autoptr(GPtrArray) paths = pattern ? st_pattern_expand(pattern) : NULL;

    return paths && paths->len > 0;
}

/* Every value that names an existing file, of the sinks or else of all other elements. The text is
 * not given to GStreamer, which may lack the elements. */
static GPtrArray *files_in_pipeline(const char *text, bool of_sinks)
{
    g_autoptr(GRegex) word = g_regex_new(PIPELINE_WORD, G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL);
    g_autoptr(GRegex) escape = g_regex_new("\\\\(.)", G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    bool in_sink = false;

    for (g_regex_match(word, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *property = g_match_info_fetch(match, 1);
        g_autofree char *escaped = g_match_info_fetch(match, 2);
        g_autofree char *value = g_regex_replace(escape, escaped, -1, 0, "\\1", 0, NULL);
        g_autofree char *path = local_path(value);

        if (!*property && !strstr(value, "://")) {
            in_sink = g_regex_match_simple("sink[0-9]*$", value, G_REGEX_RAW, 0);
            continue;
        }

        bool is_written = in_sink && g_str_has_suffix(property, "location");
        if (is_written == of_sinks && exists(path))
            g_ptr_array_add(paths, g_steal_pointer(&path));
    }
    return paths;
}

static void add_pipeline(GPtrArray *files, const char *text, bool is_source, const char *role,
                         const char *name)
{
    g_autoptr(GPtrArray) paths = files_in_pipeline(text, false);

    for (guint i = 0; i < paths->len; i++)
        st_rig_files_add(files, paths->pdata[i], is_source, "%s \"%s\"", role, name);
}

static void add_location(GPtrArray *files, const char *location, const char *folder,
                         const char *camera)
{
    g_autofree char *local = local_path(location);
    g_autofree char *path = local ? st_path_resolve(folder, local) : NULL;

    if (exists(path))
        st_rig_files_add(files, path, true, "the source of camera \"%s\"", camera);
}

/* What the checked config no longer has: the names of masks, and sources that were replaced. */
static void add_camera_as_written(GPtrArray *files, config_setting_t *camera, const char *folder,
                                  const char *name)
{
    const config_setting_t *masks = config_setting_get_member(camera, "masks");
    const char *text;

    if (config_setting_lookup_string(camera, "source", &text))
        add_location(files, text, folder, name);
    if (config_setting_lookup_string(camera, "pipeline", &text))
        add_pipeline(files, text, true, "the source of camera", name);
    for (int i = 0; masks && i < config_setting_length(masks); i++)
        if (config_setting_lookup_string(config_setting_get_elem(masks, i), "file", &text)) {
            g_autofree char *path = st_path_resolve(folder, text);

            st_rig_files_add(files, path, false, "a mask of camera \"%s\"", name);
        }
}

static void add_cameras(GPtrArray *files, const struct st_config *config)
{
    g_autofree char *folder = g_path_get_dirname(config->path);
    const config_setting_t *cameras = config_lookup(config->tree, "cameras");

    for (int i = 0; i < config->rig.camera_count; i++) {
        const struct st_source_config *source = &config->inputs[i].source;
        const char *name = config->rig.cameras[i].name;
        guint listed = files->len;

        add_camera_as_written(files, config_setting_get_elem(cameras, i), folder, name);
        if (source->kind != ST_SOURCE_PIPELINE &&
            (files->len == listed ||
             strcmp(((struct st_rig_file *)files->pdata[listed])->path, source->location) != 0))
            add_location(files, source->location, NULL, name);
    }
}

static void add_overlays(GPtrArray *files, const struct st_overlays *overlays)
{
    for (int i = 0; i < overlays->count; i++)
        if (overlays->items[i].file)
            st_rig_files_add(files, overlays->items[i].file, false, "the picture of an overlay");
}

static void add_stream(GPtrArray *files, const struct st_stream_config *stream)
{
    add_overlays(files, &stream->overlays);
    if (stream->audio.kind == ST_AUDIO_FILE)
        st_rig_files_add(files, stream->audio.location, false, "the audio of stream \"%s\"",
                         stream->name);
    if (stream->audio.kind == ST_AUDIO_PIPELINE)
        add_pipeline(files, stream->audio.location, false, "the audio of stream", stream->name);
    if (stream->encoder)
        add_pipeline(files, stream->encoder, false, "read by stream", stream->name);
    for (int i = 0; i < stream->sink_count; i++)
        if (stream->sinks[i].kind == ST_SINK_PIPELINE)
            add_pipeline(files, stream->sinks[i].location, false, "read by stream", stream->name);
}

GPtrArray *st_config_inputs(const struct st_config *config)
{
    GPtrArray *files = st_rig_files_new();

    add_cameras(files, config);
    add_overlays(files, &config->overlays);
    for (int i = 0; i < config->context.view_count; i++)
        add_overlays(files, &config->view_overlays[i]);
    for (int i = 0; i < config->stream_count; i++)
        add_stream(files, &config->streams[i]);
    st_rig_files_add(files, config->path, false, "the rig's config");
    return files;
}

/* Streams */

/* The existing files that @stream would replace. A recording takes a free name. */
static GPtrArray *files_replaced_by(const struct st_stream_config *stream,
                                    const char *state_directory)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

    for (const struct st_sink_config *sink = stream->sinks;
         sink < stream->sinks + stream->sink_count; sink++) {
        g_autoptr(GPtrArray) patterns =
            files_in_pipeline(sink->kind == ST_SINK_PIPELINE ? sink->location : "", true);

        if (sink->kind == ST_SINK_HLS)
            g_ptr_array_add(patterns, st_path_resolve(state_directory, sink->location));
        for (guint i = 0; i < patterns->len; i++) {
            g_autoptr(GPtrArray) existing = st_pattern_expand(patterns->pdata[i]);

            for (guint k = 0; k < existing->len; k++)
                g_ptr_array_add(paths, g_strdup(existing->pdata[k]));
        }
    }
    return paths;
}

bool st_config_check_outputs(const struct st_config *config, const char *state_directory,
                             GError **error)
{
    g_autoptr(GPtrArray) inputs = NULL;
    g_autoptr(GHashTable) index = NULL;

    for (int s = 0; s < config->stream_count; s++) {
        const struct st_stream_config *stream = &config->streams[s];
        g_autoptr(GPtrArray) paths = files_replaced_by(stream, state_directory);

        if (paths->len > 0 && !index)
            index = index_files(inputs = st_config_inputs(config));
        for (guint i = 0; i < paths->len; i++) {
            const struct st_rig_file *input = look_up(index, paths->pdata[i]);

            if (input)
                return st_invalid(error, "%s: stream \"%s\" would write over %s, which is %s",
                                  config->path, stream->name, (const char *)paths->pdata[i],
                                  input->role);
        }
    }
    return true;
}
