/* The routes of the HTTP interface. */
#include <string.h>

#include "config/rig_files.h"
#include "config/sections.h"
#include "daemon/http/http.h"

enum {
    MIN_PREVIEW = 16, /* pixels of the longer side */
    DEFAULT_PREVIEW = 1024,
    MAX_PREVIEW = 4096,
};

/* Responses */

static struct st_response take_text(enum st_http_status status, const char *type, char *text)
{
    return (struct st_response){ status, type, .body = g_bytes_new_take(text, strlen(text)) };
}

struct st_response st_response_say(enum st_http_status status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments), *safe = st_secrets_hide(line);
    va_end(arguments);
    return take_text(status, "text/plain; charset=utf-8", g_strconcat(safe, "\n", NULL));
}

struct st_response st_response_with(struct st_response response, const char *header,
                                    const char *value)
{
    response.header = header;
    g_strlcpy(response.header_value, value, sizeof(response.header_value));
    return response;
}

struct st_response st_response_json(json_t *json)
{
    char *text = st_json_print(json);

    json_decref(json);
    return take_text(ST_HTTP_OK, "application/json", text);
}

struct st_response st_response_error(const GError *error, enum st_http_status otherwise)
{
    return st_response_say(st_error_status(error) == ST_ERROR_INVALID ? ST_HTTP_INVALID : otherwise,
                           "%s", error->message);
}

static const struct {
    const char *name;
    size_t size;
    const unsigned char *data;
} console_files[] = {
#include "console_files.h"
};

static const char *type_of(const char *name)
{
    if (g_str_has_suffix(name, ".js"))
        return "text/javascript; charset=utf-8";
    if (g_str_has_suffix(name, ".css"))
        return "text/css; charset=utf-8";
    return g_str_has_suffix(name, ".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

struct st_response st_console_file(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(console_files); i++)
        if (strcmp(name, console_files[i].name) == 0)
            return (struct st_response){ ST_HTTP_OK, type_of(name),
                                         .body = g_bytes_new_static(console_files[i].data,
                                                                    console_files[i].size) };
    return st_response_say(ST_HTTP_NOT_FOUND, "the console has no such file");
}

/* Routes */

static struct st_response get_health(const struct st_status *status)
{
    enum st_health health = st_status_health(status);
    bool on_air = health == ST_HEALTH_OK || health == ST_HEALTH_DEGRADED;

    return st_response_say(on_air ? ST_HTTP_OK : ST_HTTP_UNAVAILABLE, "%s", st_health_name(health));
}

static struct st_response get_status(const struct st_status *status)
{
    return st_response_json(st_status_json(status));
}

static struct st_response get_metrics(const struct st_status *status)
{
    g_autoptr(json_t) json = st_status_json(status);

    return take_text(ST_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                     st_status_metrics(json));
}

static struct st_response get_console(const struct st_request *request)
{
    return st_console_file(request->path[1] ? request->path + strlen(ST_CONSOLE_FOLDER)
                                            : "index.html");
}

/* @longest is 0 for the full size, which is not of a camera. */
static struct st_response answer_picture(const struct st_request *request, int longest)
{
    const char *view = g_hash_table_lookup(request->query, "view");
    const char *camera = g_hash_table_lookup(request->query, "camera");
    struct st_snapshot_request wanted = { longest && !view ? camera : NULL, .longest = longest };
    struct st_response response = { ST_HTTP_OK, "image/jpeg" };
    g_autoptr(GError) error = NULL;
    g_autofree char *time = NULL;

    if ((!wanted.camera && !st_snapshot_choose(&wanted, request->service, view, camera, &error)) ||
        !(response.body =
              st_snapshot_take(request->snapshots, request->service, &wanted, &time, &error)))
        return st_response_error(error, ST_HTTP_UNAVAILABLE);
    return time ? st_response_with(response, "X-Capture-Time", time) : response;
}

static struct st_response get_snapshot(const struct st_request *request)
{
    return answer_picture(request, 0);
}

static struct st_response post_capture(const struct st_request *request)
{
    g_autoptr(GError) error = NULL;
    GBytes *file = st_snapshot_capture(request->snapshots, request->service,
                                       g_hash_table_lookup(request->query, "view"), &error);

    if (!file)
        return st_response_error(error, ST_HTTP_UNAVAILABLE);
    return (struct st_response){ ST_HTTP_OK, "application/octet-stream", .body = file };
}

static struct st_response post_reload(const struct st_request *request)
{
    g_autoptr(GError) error = NULL;

    if (st_service_reload(request->service, &error))
        return st_response_say(ST_HTTP_OK, "reloaded");
    return st_response_error(error, ST_HTTP_FAILED);
}

/* As URIs, since a path need not be UTF-8. */
static json_t *files_json(const struct st_config *config)
{
    g_autoptr(GPtrArray) files = st_config_inputs(config);
    json_t *uris = json_array();

    for (guint i = 0; i < files->len; i++) {
        const struct st_rig_file *file = files->pdata[i];
        g_autofree char *uri = g_filename_to_uri(file->path, NULL, NULL);

        json_array_append_new(uris, json_string(uri));
    }
    return uris;
}

static struct st_response get_rig(const struct st_request *request)
{
    g_autoptr(StConfig) config = st_service_config(request->service);
    const struct st_panorama *panorama = &config->rig.panorama;
    const struct st_rect *crop = &panorama->crop;
    g_autofree char *name = st_rig_name(config->path);

    return st_response_json(
        json_pack("{so s{ss si si sf s{si si si si}} so ss}", "name", st_json_text(name), "canvas",
                  "projection", st_choice_name(st_projection_names, panorama->projection), "width",
                  panorama->width, "height", panorama->height, "pixels_per_radian",
                  st_panorama_scale(panorama), "crop", "left", crop->left, "right", crop->right,
                  "top", crop->top, "bottom", crop->bottom, "files",
                  request->is_view_only ? json_array() : files_json(config), "access",
                  request->is_view_only ? "view" : "full"));
}

static struct st_response get_preview(const struct st_request *request)
{
    const char *text = g_hash_table_lookup(request->query, "size");
    char *end = NULL;
    guint64 size = text ? g_ascii_strtoull(text, &end, 10) : DEFAULT_PREVIEW;

    if (!(end && *end) && size >= MIN_PREVIEW && size <= MAX_PREVIEW)
        return answer_picture(request, (int)size);
    return st_response_say(ST_HTTP_INVALID, "size must be a whole number of pixels from %d to %d",
                           MIN_PREVIEW, MAX_PREVIEW);
}

static struct st_response adjust(const struct st_request *request, enum st_adjustment_action action)
{
    struct st_adjustments result;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) patch = NULL;
    json_error_t cause;

    if (action == ST_ADJUSTMENTS_PATCH &&
        !(patch =
              json_loadb(request->body->str, request->body->len, JSON_REJECT_DUPLICATES, &cause)))
        return st_response_say(ST_HTTP_BAD_REQUEST, "the body is not a JSON object: %s",
                               cause.text);
    if (!st_service_adjust(request->service, action, patch, &result, &error))
        return st_response_error(error, ST_HTTP_FAILED);

    g_autoptr(StConfig) config = st_service_config(request->service);
    json_t *answer = st_adjustments_json(&result);
    if (!request->is_view_only)
        json_object_set_new(answer, "config", st_json_text(config->path));
    return st_response_json(answer);
}

/* A route reports on the status, or acts on the service, or else does an @action. It is closed to
 * the view-only token unless it @is_viewable. */
static const struct route {
    const char *method, *path;
    struct st_response (*report)(const struct st_status *status);
    struct st_response (*act)(const struct st_request *request);
    enum st_adjustment_action action;
    bool is_viewable;
} routes[] = {
    { "GET", "/", .act = get_console, .is_viewable = true },
    { "GET", "/console/{file}", .act = get_console, .is_viewable = true },
    { "GET", "/healthz", .report = get_health, .is_viewable = true },
    { "GET", "/metrics", .report = get_metrics, .is_viewable = true },
    { "GET", "/api/v1/status", .report = get_status, .is_viewable = true },
    { "GET", "/api/v1/rig", .act = get_rig, .is_viewable = true },
    { "GET", "/api/v1/snapshot.jpg", .act = get_snapshot, .is_viewable = true },
    { "GET", "/api/v1/preview.jpg", .act = get_preview, .is_viewable = true },
    { "POST", "/api/v1/reload", .act = post_reload },
    { "POST", "/api/v1/capture", .act = post_capture },
    { "GET", "/api/v1/adjustments", .action = ST_ADJUSTMENTS_SHOW, .is_viewable = true },
    { "PATCH", "/api/v1/adjustments", .action = ST_ADJUSTMENTS_PATCH },
    { "POST", "/api/v1/adjustments/save", .action = ST_ADJUSTMENTS_SAVE },
    { "POST", "/api/v1/adjustments/revert", .action = ST_ADJUSTMENTS_REVERT },
    { "GET", "/api/v1/privacy", .act = st_api_get_masks, .is_viewable = true },
    { "PUT", "/api/v1/privacy/{mask}", .act = st_api_change_mask },
    { "DELETE", "/api/v1/privacy/{mask}", .act = st_api_change_mask },
    { "GET", "/api/v1/views", .act = st_api_get_views, .is_viewable = true },
    { "GET", "/api/v1/views/{view}", .act = st_api_get_view, .is_viewable = true },
    { "PATCH", "/api/v1/views/{view}", .act = st_api_patch_view },
    { "PUT", "/api/v1/views/{view}/presets/{preset}", .act = st_api_change_preset },
    { "DELETE", "/api/v1/views/{view}/presets/{preset}", .act = st_api_change_preset },
    { "PUT", "/api/v1/views/{view}/home", .act = st_api_change_home },
    { "DELETE", "/api/v1/views/{view}/home", .act = st_api_change_home },
};

/* {view} stands for one part of a path, and any other name in braces for all the rest of it.
 * @names, which may be NULL, gets what they stand for. */
static bool leads_to(const char *path, const struct route *route, GPtrArray *names)
{
    for (const char *pattern = route->path;; pattern = strchr(pattern, '}') + 1) {
        const size_t fixed = strcspn(pattern, "{");

        if (strncmp(path, pattern, fixed) != 0)
            return false;
        path += fixed;
        pattern += fixed;
        if (!*pattern)
            return !*path;

        const size_t length = strcspn(path, g_str_has_prefix(pattern, "{view}") ? "/" : "");
        if (names)
            g_ptr_array_add(names, g_strndup(path, length));
        path += length;
    }
}

static struct st_response follow(const struct route *route, const struct st_request *request)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    struct st_request named = *request;

    if (request->is_view_only && !route->is_viewable)
        return st_response_say(ST_HTTP_FORBIDDEN,
                               "control.view_token may only look; this needs control.token");
    leads_to(request->path, route, names);
    for (guint i = 0; i < names->len; i++)
        named.names[i] = names->pdata[i];
    if (route->act)
        return route->act(&named);
    if (!route->report)
        return adjust(request, route->action);

    g_autofree struct st_status *status = st_service_status(request->service);
    return status ? route->report(status)
                  : st_response_say(ST_HTTP_UNAVAILABLE, "stitchd is stopping");
}

bool st_api_steers(const struct st_request *request)
{
    for (const struct route *route = routes; route < routes + G_N_ELEMENTS(routes); route++)
        if (route->act == st_api_patch_view)
            return !request->is_view_only && strcmp(request->method, route->method) == 0 &&
                   leads_to(request->path, route, NULL);
    return false;
}

struct st_response st_api_answer(const struct st_request *request)
{
    g_autoptr(GString) allowed = g_string_new(NULL);

    for (const struct route *route = routes; route < routes + G_N_ELEMENTS(routes); route++) {
        if (!leads_to(request->path, route, NULL))
            continue;
        if (strcmp(request->method, route->method) == 0)
            return follow(route, request);
        g_string_append_printf(allowed, "%s%s%s", allowed->len ? ", " : "", route->method,
                               strcmp(route->method, "GET") == 0 ? ", HEAD" : "");
    }
    return allowed->len
               ? st_response_with(st_response_say(ST_HTTP_METHOD_NOT_ALLOWED, "wrong method"),
                                  "Allow", allowed->str)
               : st_response_say(ST_HTTP_NOT_FOUND, "no such path; see /");
}
