/* The routes that list, draw and remove privacy masks. */
#include <string.h>

#include "config/privacy.h"
#include "daemon/http/http.h"

struct st_response st_api_get_masks(const struct st_request *request)
{
    g_autoptr(StConfig) config = st_service_config(request->service);

    return st_response_json(st_config_masks_json(config));
}

struct st_response st_api_change_mask(const struct st_request *request)
{
    const char *name = request->names[0];
    const bool removes = strcmp(request->method, "DELETE") == 0;
    g_autoptr(StConfig) config = st_service_config(request->service);
    const struct st_privacy_mask *old = st_config_find_mask(config, name);
    g_autofree char *quoted = st_quote_safely(name, false);
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) body = NULL;
    json_error_t cause;

    if (!st_config_check_masks(config, &error))
        return st_response_say(ST_HTTP_CONFLICT, "%s; mend or remove that file, and reload",
                               error->message);
    if (old && !old->drawn_on)
        return st_response_say(ST_HTTP_CONFLICT,
                               "mask %s is the config's, and can be changed only there", quoted);
    if (removes && !old)
        return st_response_say(ST_HTTP_NOT_FOUND, "there is no mask %s", quoted);
    if (!removes && !(body = json_loadb(request->body->str, request->body->len,
                                        JSON_REJECT_DUPLICATES, &cause)))
        return st_response_say(ST_HTTP_BAD_REQUEST, "the body is not a JSON object: %s",
                               cause.text);
    if (!st_service_draw_mask(request->service, name, body, &error))
        return st_response_error(error, ST_HTTP_FAILED);
    return st_api_get_masks(request);
}
