/* Where a camera's frames come from: `source` or `pipeline`, and `capture`. */
#include <string.h>

#include "config/location.h"
#include "config/sections.h"

#define SIM "sim:"

/* The options of sim: */

#define AT(field) offsetof(struct st_sim_options, field)
#define NEAR_SIZE_TO_DISTANCE 0.125

static const struct option {
    const char *name;
    enum {
        NUMBER,
        WHOLE_NUMBER,
        FLAG
    } kind;
    size_t offset;
    const char *unit;
    double min, max;
} sim_options[] = {
    { "ev", NUMBER, AT(ev), "stops", -8, 8 },
    { "red", NUMBER, AT(colour[0]), "a factor", 0, 4 },
    { "green", NUMBER, AT(colour[1]), "a factor", 0, 4 },
    { "blue", NUMBER, AT(colour[2]), "a factor", 0, 4 },
    { "vignette", NUMBER, AT(vignette), "a share", 0, 1 },
    { "noise", NUMBER, AT(noise), "levels", 0, 64 },
    { "seed", WHOLE_NUMBER, AT(seed), "a whole number", 0, G_MAXINT32 },
    { "still", FLAG, AT(still), NULL, 0, 0 },
    { "zoneplate", NUMBER, AT(zoneplate), "cycles a degree", 0.01, 100 },
    { "room", NUMBER, AT(room), "metres", 0.1, 1e6 },
    { "near", NUMBER, AT(near.distance), "metres", 0.1, 1000 },
    { "near_size", NUMBER, AT(near.size), "metres", 0.001, 1000 },
    { "near_yaw", NUMBER, AT(near.yaw), "degrees", -360, 360 },
    { "near_pitch", NUMBER, AT(near.pitch), "degrees", -90, 90 },
    { "near_speed", NUMBER, AT(near.speed), "degrees a second", -3600, 3600 },
};

static bool refuse_option(const char *name, GError **error)
{
    const char *names[G_N_ELEMENTS(sim_options) + 1] = { NULL };

    for (size_t i = 0; i < G_N_ELEMENTS(sim_options); i++)
        names[i] = sim_options[i].name;

    g_autofree char *shown = st_quote_safely(name, false), *advice = st_suggest(name, names);
    return st_invalid(error, "sim: has no option %s; %s", shown, advice);
}

/* @value is NULL if there was no equals sign. */
static bool set_option(struct st_sim_options *options, const struct option *option,
                       const char *value, GError **error)
{
    void *field = (char *)options + option->offset;

    if (option->kind == FLAG) {
        *(bool *)field = true;
        return !value || st_invalid(error, "the sim: option %s takes no value", option->name);
    }

    char *end = NULL;
    double number = value ? g_ascii_strtod(value, &end) : 0;

    if (!value || end == value || *end || !(number >= option->min && number <= option->max) ||
        (option->kind == WHOLE_NUMBER && number != floor(number)))
        return st_invalid(error, "the sim: option %s takes %s from %s to %s, after an equals sign",
                          option->name, option->unit, st_number_text(option->min).text,
                          st_number_text(option->max).text);
    *(double *)field = number;
    return true;
}

/* @text is empty, or like "ev=0.5,still". */
static bool parse_sim_options(const char *text, struct st_sim_options *options, GError **error)
{
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    bool given[G_N_ELEMENTS(sim_options)] = { false };
    const char *about_near = NULL;

    *options = ST_SIM_PLAIN;
    for (char **item = items; *item; item++) {
        char *value = strchr(*item, '=');
        size_t i = 0;

        if (value) {
            *value = '\0';
            value = g_strstrip(value + 1);
        }

        const char *name = g_strstrip(*item);
        if (!*name)
            return st_invalid(error, "expected options after sim:, as in sim:ev=0.5,still");
        while (i < G_N_ELEMENTS(sim_options) && g_ascii_strcasecmp(name, sim_options[i].name) != 0)
            i++;
        if (i == G_N_ELEMENTS(sim_options))
            return refuse_option(name, error);
        if (given[i])
            return st_invalid(error, "the sim: option %s is given twice", sim_options[i].name);
        given[i] = true;
        if (!set_option(options, &sim_options[i], value, error))
            return false;
        if (g_str_has_prefix(sim_options[i].name, "near_"))
            about_near = sim_options[i].name;
    }

    if (about_near && options->near.distance == 0)
        return st_invalid(error, "the sim: option %s needs near, the object's distance",
                          about_near);
    if (options->near.size == 0)
        options->near.size = options->near.distance * NEAR_SIZE_TO_DISTANCE;
    return true;
}

/* Reading */

static const struct st_choice format_names[] = {
    { "auto", ST_CAPTURE_AUTO },   { "uyvy", ST_CAPTURE_UYVY },
    { "yuy2", ST_CAPTURE_YUY2 },   { "yuyv", ST_CAPTURE_YUY2 },
    { "nv12", ST_CAPTURE_NV12 },   { "i420", ST_CAPTURE_I420 },
    { "mjpeg", ST_CAPTURE_MJPEG }, { NULL },
};

static const struct st_choice io_mode_names[] = {
    { "auto", ST_IO_AUTO },     { "mmap", ST_IO_MMAP }, { "userptr", ST_IO_USERPTR },
    { "dmabuf", ST_IO_DMABUF }, { "read", ST_IO_READ }, { NULL },
};

bool st_source_locate(struct st_source_config *source, const char *text, const char *folder,
                      GError **error)
{
    g_autofree char *scheme = st_uri_scheme(text);
    g_autofree char *local = scheme ? g_filename_from_uri(text, NULL, NULL) : NULL;

    if (g_ascii_strncasecmp(text, SIM, strlen(SIM)) == 0) {
        source->kind = ST_SOURCE_SIM;
        source->location = g_strconcat(SIM, text + strlen(SIM), NULL);
        return parse_sim_options(text + strlen(SIM), &source->sim, error);
    }
    if (scheme && !local) {
        source->kind = ST_SOURCE_URI;
        source->location = st_uri_normalise(text);
    } else {
        source->location = st_path_resolve(folder, local ? local : text);
        source->kind = g_str_has_prefix(source->location, "/dev/") &&
                               !g_str_has_prefix(source->location, "/dev/shm/")
                           ? ST_SOURCE_DEVICE
                           : ST_SOURCE_FILE;
    }
    return true;
}

static void read_controls(struct st_key key, struct st_capture_config *capture)
{
    if (!st_key_group(key, NULL))
        return;
    capture->control_count = config_setting_length(key.value);
    capture->controls = g_new0(struct st_control_value, capture->control_count);
    for (int i = 0; i < capture->control_count; i++) {
        struct st_key control = st_key_item(key, i);

        if (control.name[strspn(control.name, G_CSET_a_2_z G_CSET_DIGITS "_")])
            st_key_refuse(control, "name the control as 'v4l2-ctl --list-ctrls' does, in "
                                   "lower-case letters, digits and underscores");
        capture->controls[i].name = g_strdup(control.name);
        capture->controls[i].value = st_key_is(control, CONFIG_TYPE_BOOL)
                                         ? st_key_boolean(control, false)
                                         : st_key_integer(control, INT_MIN, INT_MAX, 0);
    }
}

static void read_capture(struct st_key key, struct st_capture_config *capture)
{
    if (!st_key_group(key, ST_NAMES("format", "width", "height", "fps", "io_mode", "controls")))
        return;
    capture->format = st_key_choice(st_key_optional(key, "format"), format_names, ST_CAPTURE_AUTO);
    if (st_key_has(key, "width") || st_key_has(key, "height")) {
        capture->width = st_key_integer(st_key_required(key, "width"), 2, ST_MAX_SIDE, 0);
        capture->height = st_key_integer(st_key_required(key, "height"), 2, ST_MAX_SIDE, 0);
    }
    capture->fps = st_read_rate(st_key_optional(key, "fps"), (struct st_rate){ 0, 0 });
    capture->io_mode = st_key_choice(st_key_optional(key, "io_mode"), io_mode_names, ST_IO_AUTO);
    read_controls(st_key_optional(key, "controls"), capture);
}

struct st_key st_source_key(struct st_key group, bool *is_pipeline)
{
    struct st_key source = st_key_private(group, "source");
    struct st_key pipeline = st_key_private(group, "pipeline");

    *is_pipeline = st_key_given(pipeline);
    if (*is_pipeline)
        st_key_refuse(source, "expected either source or pipeline");
    source.required = true;
    return *is_pipeline ? pipeline : source;
}

void st_read_source(struct st_key camera, struct st_source_config *source)
{
    bool is_pipeline;
    const struct st_key key = st_source_key(camera, &is_pipeline);
    const char *text =
        st_key_text(key, is_pipeline ? "a GStreamer pipeline" : "a device, a file, a URI or " SIM);
    g_autoptr(GError) error = NULL;

    if (!text)
        return;
    if (is_pipeline)
        *source = (struct st_source_config){ ST_SOURCE_PIPELINE, g_strdup(text) };
    else if (!st_source_locate(source, text, camera.reader->folder, &error))
        st_key_refuse(key, "%s", error->message);

    if (source->kind != ST_SOURCE_FILE && source->kind != ST_SOURCE_URI)
        st_key_forbid(camera, ST_NAMES("track"), "only a file or a URI has this key");
    source->track = st_key_integer(st_key_optional(camera, "track"), 1, ST_MAX_CAMERAS, 0);
    if (source->kind != ST_SOURCE_DEVICE)
        st_key_forbid(camera, ST_NAMES("capture"), "only a source under /dev has this key");
    read_capture(st_key_optional(camera, "capture"), &source->capture);
}

void st_source_config_clear(struct st_source_config *source)
{
    for (int i = 0; i < source->capture.control_count; i++)
        g_free(source->capture.controls[i].name);
    g_free(source->capture.controls);
    g_free(source->location);
    *source = (struct st_source_config){ 0 };
}

/* Sharing and replacing */

static bool capture_equal(const struct st_capture_config *a, const struct st_capture_config *b)
{
    if (a->control_count != b->control_count)
        return false;
    for (int i = 0; i < a->control_count; i++)
        if (strcmp(a->controls[i].name, b->controls[i].name) != 0 ||
            a->controls[i].value != b->controls[i].value)
            return false;
    return a->format == b->format && a->width == b->width && a->height == b->height &&
           st_rate_equal(a->fps, b->fps) && a->io_mode == b->io_mode;
}

static bool same_location(const struct st_source_config *a, const struct st_source_config *b)
{
    return a->kind != ST_SOURCE_SIM && a->kind == b->kind &&
           strcmp(a->location, b->location) == 0 && capture_equal(&a->capture, &b->capture);
}

bool st_source_config_equal(const struct st_source_config *a, const struct st_source_config *b)
{
    return same_location(a, b) && a->track == b->track;
}

static int number_sources(const struct st_config *config,
                          bool (*same)(const struct st_source_config *,
                                       const struct st_source_config *),
                          int numbers[ST_MAX_CAMERAS])
{
    int count = 0;

    for (int i = 0; i < config->rig.camera_count; i++) {
        int first = 0;

        while (first < i && !same(&config->inputs[first].source, &config->inputs[i].source))
            first++;
        numbers[i] = first < i ? numbers[first] : count++;
    }
    return count;
}

int st_config_number_sources(const struct st_config *config, int numbers[ST_MAX_CAMERAS])
{
    return number_sources(config, st_source_config_equal, numbers);
}

static bool shares_location(const struct st_config *config, int camera)
{
    for (int i = 0; i < config->rig.camera_count; i++)
        if (i != camera && same_location(&config->inputs[i].source, &config->inputs[camera].source))
            return true;
    return false;
}

bool st_config_replace_sources(struct st_config *config, char *const locations[], int count,
                               GError **error)
{
    g_autofree char *folder = g_get_current_dir();
    int numbers[ST_MAX_CAMERAS] = { 0 };
    bool shared[ST_MAX_CAMERAS] = { false };
    const int cameras = config->rig.camera_count;
    const int sources = number_sources(config, same_location, numbers);

    if (count != cameras && sources == cameras)
        return st_invalid(error, "expected one source for each camera, which makes %d, but got %d",
                          cameras, count);
    if (count != cameras && count != sources)
        return st_invalid(error,
                          "expected one source for each camera, which makes %d, or for each that "
                          "they share, which makes %d, but got %d",
                          cameras, sources, count);
    for (int i = 0; i < cameras; i++)
        shared[i] = shares_location(config, i);
    for (int i = 0; i < cameras; i++) {
        struct st_source_config *source = &config->inputs[i].source;
        const int track = source->track;

        st_source_config_clear(source);
        if (!st_source_locate(source, locations[count == cameras ? i : numbers[i]], folder, error))
            return false;
        if (source->kind == ST_SOURCE_URI)
            st_secrets_add_from_uri(source->location);
        if (source->kind == ST_SOURCE_FILE || source->kind == ST_SOURCE_URI)
            source->track = track;
    }

    /* A track's number holds for another file of the same kind, but not for a file to each lens. */
    for (int i = 0; i < cameras; i++)
        if (shared[i] && !shares_location(config, i))
            config->inputs[i].source.track = 0;
    return true;
}
