/* A config's life, the keys at its top level, and its secrets. */
#include "config/config.h"

#include <locale.h>
#include <string.h>
#include <sys/un.h>

#include "config/location.h"
#include "config/sections.h"
#include "config/syntax.h"
#include "lib/privacy/masks.h"
#include "lib/ptz/ptz.h"
#include "lib/util/file.h"
#include "lib/util/json.h"

/* The top level */

static const struct st_choice backend_names[] = {
    { "auto", ST_BACKEND_AUTO },
    { "cuda", ST_BACKEND_CUDA },
    { "cpu", ST_BACKEND_CPU },
    { NULL },
};

static const struct st_choice memory_names[] = {
    { "auto", ST_MEMORY_AUTO },
    { "managed", ST_MEMORY_MANAGED },
    { "device", ST_MEMORY_DEVICE },
    { NULL },
};

static const struct st_choice zero_copy_names[] = {
    { "auto", ST_ZERO_COPY_AUTO },
    { "on", ST_ZERO_COPY_ON },
    { "off", ST_ZERO_COPY_OFF },
    { NULL },
};

const struct st_choice st_blend_mode_names[] = {
    { "feather", ST_BLEND_FEATHER },
    { "multiband", ST_BLEND_MULTIBAND },
    { "cut", ST_BLEND_CUT },
    { NULL },
};

const struct st_choice st_seam_names[] = { { "fixed", false }, { "dynamic", true }, { NULL } };

static void read_version(struct st_key key)
{
    if (st_key_given(key) && config_setting_get_float(key.value) != ST_CONFIG_VERSION)
        st_key_refuse(key, "expected %d, the only version that this stitchd reads",
                      ST_CONFIG_VERSION);
}

static void read_device(struct st_key root, struct st_device_params *device)
{
    device->backend =
        st_key_choice(st_key_optional(root, "backend"), backend_names, ST_BACKEND_AUTO);
    device->memory = st_key_choice(st_key_optional(root, "memory"), memory_names, ST_MEMORY_AUTO);
    device->gpu = st_key_integer(st_key_optional(root, "gpu"), 0, 255, 0);
    device->threads = st_key_integer(st_key_optional(root, "threads"), 0, ST_MAX_THREADS, 0);
    device->checked = st_key_boolean(st_key_optional(root, "checked"), false);
}

static void read_faults(struct st_key key, struct st_fault_config *faults)
{
    st_key_group(key, ST_NAMES("capture_frames", "keep_captures", "forget_s"));
    faults->capture_frames = st_key_boolean(st_key_optional(key, "capture_frames"), false);
    faults->keep_captures = st_key_integer(st_key_optional(key, "keep_captures"), 1, 1000, 5);
    faults->forget_s = st_key_integer(st_key_optional(key, "forget_s"), 1, 86400, 600);
}

static void read_blend(struct st_key key, struct st_rig *rig)
{
    const struct st_range width = { "degrees", 0, 90 };

    st_key_group(key, ST_NAMES("mode", "width", "seams"));
    rig->blend = st_key_choice(st_key_optional(key, "mode"), st_blend_mode_names, ST_BLEND_FEATHER);
    rig->feather =
        st_key_number(st_key_optional(key, "width"), width, st_default_blend_width(rig->blend));
    rig->dynamic_seams = st_key_choice(st_key_optional(key, "seams"), st_seam_names, false);
}

static const struct st_choice anchor_names[] = {
    { "auto", ST_ANCHOR_AUTO },
    { "average", ST_ANCHOR_AVERAGE },
    { "brightest", ST_ANCHOR_BRIGHTEST },
    { NULL },
};

static uint32_t read_camera(struct st_key key, const struct st_rig *rig)
{
    const char *name = st_key_text(key, "a camera's name");
    int camera = name ? st_rig_find_camera(rig, name) : -1;

    if (camera < 0)
        st_key_refuse(key, "no camera has that name");
    return camera < 0 ? 0 : 1u << camera;
}

/* One name, or a list of them. */
static uint32_t read_camera_set(struct st_key key, const struct st_rig *rig)
{
    uint32_t cameras = 0;

    if (!st_key_is(key, CONFIG_TYPE_LIST))
        return read_camera(key, rig);
    for (int i = 0, count = st_key_list(key, 0, ST_MAX_CAMERAS, "cameras' names"); i < count; i++)
        cameras |= read_camera(st_key_item(key, i), rig);
    return cameras;
}

static void read_exposure(struct st_key key, struct st_config *config)
{
    struct st_exposure_params *exposure = &config->context.exposure;

    if (!st_key_is(key, CONFIG_TYPE_GROUP)) {
        exposure->enabled = st_key_boolean(key, false);
        return;
    }
    exposure->enabled = st_key_group(key, ST_NAMES("anchor", "reference", "fixed"));
    exposure->anchor = st_key_choice(st_key_optional(key, "anchor"), anchor_names, ST_ANCHOR_AUTO);
    exposure->references = read_camera_set(st_key_optional(key, "reference"), &config->rig);
    exposure->fixed = read_camera_set(st_key_optional(key, "fixed"), &config->rig);
    if (exposure->references)
        st_key_forbid(key, ST_NAMES("anchor"), "the reference is the anchor; give one of the two");
    if (exposure->references & exposure->fixed)
        st_key_refuse(st_key_optional(key, "fixed"),
                      "a fixed camera takes no part in matching, so it cannot be a reference");
}

#define MAX_SOCKET_PATH (sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1)

/* It travels in an HTTP header, and lib/util/text.h cannot hide a shorter one. */
static char *read_token(struct st_key key)
{
    key.privacy = ST_SECRET;

    const char *token = st_key_text(key, "a token");
    if (token && !g_regex_match_simple("^[!-~]{4,256}\\z", token, G_REGEX_RAW, 0))
        st_key_refuse(key, "expected 4 to 256 ASCII characters, without spaces");
    return g_strdup(token);
}

static void read_view_token(struct st_key key, struct st_control_config *control)
{
    key.privacy = ST_SECRET;
    control->view_token = read_token(key);
    if (control->view_token && !control->token)
        st_key_refuse(key, "it needs control.token too, or anyone could do everything");
    else if (control->view_token && strcmp(control->view_token, control->token) == 0)
        st_key_refuse(key, "expected another token than control.token");
}

static void check_port_is_free(struct st_key key, const struct st_config *config, const char *host,
                               int port)
{
    for (int s = 0; st_key_given(key) && s < config->stream_count; s++)
        for (int i = 0; i < config->streams[s].sink_count; i++) {
            const struct st_sink_config *sink = &config->streams[s].sinks[i];

            if (sink->kind == ST_SINK_SERVE_RTSP && sink->uri.port == port &&
                st_hosts_overlap(sink->uri.host, host))
                st_key_refuse(key, "stream \"%s\" is served on that port", config->streams[s].name);
        }
}

bool st_read_listen(struct st_key key, const struct st_config *config, char **host, int *port)
{
    const char *form = "a numeric address and a port, such as 127.0.0.1:8080 or [::1]:8080";
    const char *text = st_key_text(key, form);
    g_auto(StUri) uri = { 0 };

    if (!text)
        return false;

    bool well_formed = !strpbrk(text, "@/?#") && !st_uri_split(text, &uri) && uri.port > 0;
    *host = g_strdup(uri.host && strcmp(uri.host, "localhost") != 0 ? uri.host : "127.0.0.1");
    *port = uri.port;
    if (!well_formed || st_address_scope(*host) == ST_NO_ADDRESS)
        st_key_refuse(key, "expected %s", form);
    check_port_is_free(key, config, *host, *port);
    return st_key_given(key);
}

static void read_control(struct st_key key, struct st_config *config)
{
    struct st_control_config *control = &config->control;

    if (!st_key_group(key, ST_NAMES("listen", "socket", "token", "view_token")))
        return;
    control->token = read_token(st_key_optional(key, "token"));
    read_view_token(st_key_optional(key, "view_token"), control);

    const struct st_key listen = st_key_optional(key, "listen");
    if (st_read_listen(listen, config, &control->host, &control->port) &&
        st_address_scope(control->host) != ST_LOOPBACK && !control->token)
        st_key_refuse(listen, "listening beyond loopback needs control.token");

    struct st_key path = st_key_optional(key, "socket");
    const char *socket = st_key_text(path, "a path");
    control->socket = socket ? st_path_resolve(key.reader->folder, socket) : NULL;
    if (control->socket && strlen(control->socket) > MAX_SOCKET_PATH)
        st_key_refuse(
            path,
            "expected a path of at most %zu bytes, the config's folder included if it is relative",
            MAX_SOCKET_PATH);
}

static void read_root(struct st_key root, struct st_config *config)
{
    /* First, since a later version's keys would be unknown. */
    read_version(st_key_optional(root, "version"));
    st_key_group(root,
                 ST_NAMES("version", "backend", "memory", "zero_copy", "gpu", "threads", "panorama",
                          "cameras", "blend", "match_exposure", "antialias", "match_parallax",
                          "views", "privacy", "streams", "control", "onvif", "checked", "faults"));
    read_device(root, &config->device);
    config->zero_copy =
        st_key_choice(st_key_optional(root, "zero_copy"), zero_copy_names, ST_ZERO_COPY_AUTO);
    read_faults(st_key_optional(root, "faults"), &config->faults);
    st_read_panorama(st_key_required(root, "panorama"), config);
    st_read_cameras(st_key_required(root, "cameras"), config);
    read_blend(st_key_optional(root, "blend"), &config->rig);
    read_exposure(st_key_optional(root, "match_exposure"), config);
    config->rig.antialias = st_key_boolean(st_key_optional(root, "antialias"), false);
    config->rig.match_parallax = st_key_boolean(st_key_optional(root, "match_parallax"), false);
    st_read_privacy(st_key_optional(root, "privacy"), config);
    st_read_views(st_key_optional(root, "views"), config);
    st_read_streams(st_key_private(root, "streams"), config);
    read_control(st_key_private(root, "control"), config);
    st_read_onvif(st_key_private(root, "onvif"), config);
}

/* Secrets */

static bool holds_secret(const char *key)
{
    return key && g_strv_contains(ST_NAMES("token", "view_token", "password"), key);
}

static bool holds_pipeline(const char *key)
{
    return g_strcmp0(key, "pipeline") == 0 || g_strcmp0(key, "encoder") == 0;
}

/* Before any value is checked, so that no message about the config can hold one. @key is that of
 * @setting, or of the list that it is in. */
static void learn_secrets(const config_setting_t *setting, const char *key)
{
    const char *text = config_setting_get_string(setting);
    g_autofree char *scheme = text ? st_uri_scheme(text) : NULL;
    g_autofree char *uri = scheme ? st_uri_normalise(text) : NULL;

    for (int i = 0; i < config_setting_length(setting); i++) {
        const config_setting_t *member = config_setting_get_elem(setting, i);

        learn_secrets(member, config_setting_name(member) ? config_setting_name(member) : key);
    }
    if (!text)
        return;
    if (holds_secret(key))
        st_secrets_add(text);
    else if (holds_pipeline(key))
        st_secrets_add_from(text);
    else if (uri || strcmp(key, "serve") == 0 || strcmp(key, "send") == 0)
        st_secrets_add_from_uri(uri ? uri : text);
}

static json_t *first_word(const char *text, const char *rest)
{
    int length = (int)strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-");
    g_autofree char *kept = g_strdup_printf("%.*s%s", length, text, text[length] ? rest : "");

    return st_json_text(kept);
}

static json_t *redact_text(const char *key, const char *text)
{
    if (holds_secret(key))
        return json_string("***");
    if (holds_pipeline(key))
        return first_word(text, " ***");
    return strstr(text, "://") ? first_word(text, "://***") : st_json_text(text);
}

/* Normalising has made every number a float. */
static json_t *json_number(double value)
{
    return fabs(value) < INT32_MAX && value == floor(value) ? json_integer((json_int_t)value)
                                                            : json_real(value);
}

static json_t *redact(const config_setting_t *setting)
{
    int type = config_setting_type(setting);

    if (type == CONFIG_TYPE_STRING)
        return redact_text(config_setting_name(setting), config_setting_get_string(setting));
    if (type == CONFIG_TYPE_BOOL)
        return json_boolean(config_setting_get_bool(setting));
    if (!config_setting_is_aggregate(setting))
        return json_number(config_setting_get_float(setting));

    json_t *all = type == CONFIG_TYPE_GROUP ? json_object() : json_array();
    for (int i = 0; i < config_setting_length(setting); i++) {
        const config_setting_t *member = config_setting_get_elem(setting, i);

        if (type == CONFIG_TYPE_GROUP)
            json_object_set_new(all, config_setting_name(member), redact(member));
        else
            json_array_append_new(all, redact(member));
    }
    return all;
}

json_t *st_config_redacted(const struct st_config *config)
{
    return redact(config_root_setting(config->tree));
}

/* A config's life */

static bool build_tree(config_t *tree, const char *text, const char *path, GError **error)
{
    if (!text || !path)
        return st_invalid(error, "the config's %s is NULL", path ? "text" : "path");
    if (strnlen(text, ST_MAX_CONFIG_BYTES + 1) > ST_MAX_CONFIG_BYTES)
        return st_invalid(error, "%s: the file is larger than the limit of %d MiB", path,
                          ST_MAX_CONFIG_BYTES >> 20);

    g_auto(StSyntax) syntax;
    if (!st_syntax_parse(&syntax, text, path, error))
        return false;

    /* libconfig reads in the C locale, and then leaves the thread in the global one. */
    const locale_t callers = uselocale((locale_t)0);
    const bool built = config_read_string(tree, syntax.normalised->str);
    uselocale(callers);
    return built ||
           st_invalid(error, "%s:%d: %s", path, config_error_line(tree), config_error_text(tree));
}

struct st_config *st_config_parse(const char *text, const char *path, GError **error)
{
    g_autoptr(StConfig) config = g_new0(struct st_config, 1);

    config->references = 1;
    config->context.rig = &config->rig;
    config->tree = g_new(config_t, 1);
    config_init(config->tree);
    if (!build_tree(config->tree, text, path, error))
        return NULL;

    g_autofree char *working_directory = g_get_current_dir();
    config->path = st_path_resolve(working_directory, path);
    config->text = g_strdup(text);

    g_autofree char *folder = g_path_get_dirname(config->path);
    struct st_reader reader = { .path = path, .folder = folder };
    const struct st_key root = { .reader = &reader, .value = config_root_setting(config->tree) };
    learn_secrets(root.value, "");
    read_root(root, config);
    if (reader.error) {
        g_propagate_error(error, reader.error);
        return NULL;
    }
    return g_steal_pointer(&config);
}

struct st_config *st_config_read(const char *path, GError **error)
{
    g_autofree char *text = path ? st_file_read_text(path, ST_MAX_CONFIG_BYTES, error) : NULL;

    return text || !path ? st_config_parse(text, path, error) : NULL;
}

/* All but the count of references, which other threads may be changing. */
struct st_config *st_config_vary(struct st_config *config)
{
    struct st_config *original = st_config_as_written(config);
    struct st_config *variant = g_new(struct st_config, 1);
    const size_t start = offsetof(struct st_config, original);

    memcpy((char *)variant + start, (char *)original + start, sizeof(*variant) - start);
    variant->references = 1;
    variant->original = st_config_ref(original);
    st_rig_copy(&variant->rig, &original->rig);
    variant->context.rig = &variant->rig;
    variant->context.privacy = st_privacy_masks_ref(config->context.privacy);
    return variant;
}

struct st_config *st_config_ref(struct st_config *config)
{
    g_atomic_int_inc(&config->references);
    return config;
}

void st_config_unref(struct st_config *config)
{
    if (!config || !g_atomic_int_dec_and_test(&config->references))
        return;
    if (!config->original) {
        for (int i = 0; i < config->rig.camera_count; i++)
            st_source_config_clear(&config->inputs[i].source);
        for (int s = 0; s < config->stream_count; s++)
            st_stream_config_clear(&config->streams[s]);
        for (int i = 0; i < config->context.view_count; i++)
            st_ptz_free(config->ptz[i]);
        st_overlays_clear(&config->overlays);
        for (int i = 0; i < ST_MAX_VIEWS; i++)
            st_overlays_clear(&config->view_overlays[i]);
        g_free(config->control.socket);
        g_free(config->control.host);
        g_free(config->control.token);
        g_free(config->control.view_token);
        g_free(config->onvif.host);
        g_free(config->onvif.user);
        g_free(config->onvif.password);
        config_destroy(config->tree);
        g_free(config->tree);
        g_free(config->text);
        g_free(config->path);
    }
    st_config_unref(config->original);
    st_privacy_masks_unref(config->context.privacy);
    st_rig_clear(&config->rig);
    g_free(config);
}

char *st_rig_name(const char *config_path)
{
    char *name = g_path_get_basename(config_path);

    if (g_str_has_suffix(name, ".conf"))
        name[strlen(name) - strlen(".conf")] = '\0';
    return name;
}

bool st_backend_from_name(const char *name, enum st_backend_choice *backend, GError **error)
{
    const struct st_choice *choice = st_choice_by_name(backend_names, name);

    if (!choice)
        return st_invalid(error, "unknown backend '%s'; expected auto, cuda or cpu", name);
    *backend = choice->value;
    return true;
}

int64_t st_config_offset_ns(const struct st_config *config, int camera)
{
    int64_t largest_ns = INT64_MIN;

    for (int i = 0; i < config->rig.camera_count; i++)
        largest_ns = MAX(largest_ns, config->inputs[i].offset_ns);
    return config->inputs[camera].offset_ns - largest_ns;
}

int64_t st_config_offset_spread_ns(const struct st_config *config)
{
    int64_t spread_ns = 0;

    for (int i = 0; i < config->rig.camera_count; i++)
        spread_ns = MAX(spread_ns, -st_config_offset_ns(config, i));
    return spread_ns;
}

const struct st_device_params *st_config_device_params(const struct st_config *config)
{
    return &config->device;
}

const struct st_context_params *st_config_context_params(const struct st_config *config)
{
    return &config->context;
}

struct st_rate st_config_rate(const struct st_config *config)
{
    return config->fps;
}

int st_config_camera_count(const struct st_config *config)
{
    return config->rig.camera_count;
}

struct st_camera_info st_config_camera(const struct st_config *config, int camera)
{
    if (camera < 0 || camera >= config->rig.camera_count)
        return (struct st_camera_info){ NULL };

    const struct st_camera *own = &config->rig.cameras[camera];
    return (struct st_camera_info){ own->name,
                                    { own->width, own->height },
                                    st_camera_colour(&config->context.cameras[camera],
                                                     (struct st_colour){ 0 }),
                                    config->inputs[camera].offset_ns };
}
