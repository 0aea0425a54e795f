#include "config/privacy.h"

#include <string.h>

#include "config/sections.h"
#include "config/stored.h"
#include "config/writer.h"
#include "lib/privacy/carry.h"
#include "lib/privacy/projection.h"

#define MEMBER "privacy" /* of the stored file */

static const struct st_choice style_names[] = {
    { "solid", ST_PRIVACY_SOLID },
    { "pixelate", ST_PRIVACY_PIXELATE },
    { NULL },
};

static const struct st_range margin_range = { "degrees", 0, ST_MAX_MARGIN };
static const struct st_range nearest_range = { "metres", 0.1, 10000 };

const char *st_privacy_style_name(enum st_privacy_style style)
{
    return st_choice_name(style_names, style);
}

static int count_masks(const struct st_config *config)
{
    return config->context.privacy ? config->context.privacy->count : 0;
}

const struct st_privacy_mask *st_config_find_mask(const struct st_config *config, const char *name)
{
    /* The drawn ones come last. */
    for (int i = count_masks(config) - 1; i >= 0; i--)
        if (strcmp(config->context.privacy->masks[i].name, name) == 0)
            return &config->context.privacy->masks[i];
    return NULL;
}

/* @config's own, to be changed before they are shared. A rig without masks has none. */
static struct st_privacy_masks *masks_to_change(struct st_config *config)
{
    int sources[ST_MAX_CAMERAS];

    if (!config->context.privacy) {
        st_config_number_sources(config, sources);
        config->context.privacy = st_privacy_masks_new(&st_config_as_written(config)->rig, sources);
    }
    return config->context.privacy;
}

/* The config's */

static void read_polygon(struct st_key key, struct st_polygon *polygon)
{
    const struct st_range yaws = { "degrees of yaw", -360, 360 };
    const struct st_range pitches = { "degrees of pitch", -90, 90 };
    g_autoptr(GError) error = NULL;

    polygon->corner_count =
        st_key_list(key, 3, ST_MAX_POLYGON_CORNERS, "corners, each [yaw, pitch]");
    for (int i = 0; i < polygon->corner_count; i++) {
        const struct st_key corner = st_key_item(key, i);

        if (st_key_list(corner, 2, 2, "numbers, [yaw, pitch]") == 2)
            polygon->corners[i] =
                (struct st_direction){ st_key_number(st_key_item(corner, 0), yaws, 0),
                                       st_key_number(st_key_item(corner, 1), pitches, 0) };
    }
    if (st_key_given(key) && !st_polygon_close(polygon, &error))
        st_key_refuse(key, "%s", error->message);
}

void st_read_privacy(struct st_key key, struct st_config *config)
{
    for (int i = 0, count = st_key_list(key, 0, ST_MAX_PRIVACY_MASKS, "masks"); i < count; i++) {
        const struct st_key item = st_key_item(key, i), name = st_key_optional(item, "name");
        g_auto(StPrivacyMask) mask = { 0 };

        st_key_group(item, ST_NAMES("name", "polygon", "style", "margin", "nearest"));
        mask.name = st_key_name(name, "mask-", i + 1);
        if (st_config_find_mask(config, mask.name))
            st_key_refuse(st_key_given(name) ? name : item, "another mask is called \"%s\"",
                          mask.name);
        mask.style = st_key_choice(st_key_optional(item, "style"), style_names, ST_PRIVACY_SOLID);
        mask.margin = st_key_number(st_key_optional(item, "margin"), margin_range, 0);
        mask.nearest =
            st_key_number(st_key_optional(item, "nearest"), nearest_range, ST_DEFAULT_NEAREST);
        read_polygon(st_key_required(item, "polygon"), &mask.polygon);
        if (st_key_given(key))
            st_privacy_masks_add(masks_to_change(config), &mask);
    }
}

/* From JSON */

static bool parse_polygon(const json_t *json, struct st_polygon *polygon, GError **error)
{
    const size_t count = json_array_size(json);

    if (count < 3 || count > ST_MAX_POLYGON_CORNERS)
        return st_invalid(error, "expected a list of 3 to %d corners, each [yaw, pitch]",
                          ST_MAX_POLYGON_CORNERS);
    polygon->corner_count = (int)count;
    for (int i = 0; i < polygon->corner_count; i++)
        if (json_unpack(json_array_get(json, i), "[FF!]", &polygon->corners[i].yaw,
                        &polygon->corners[i].pitch) != 0)
            return st_invalid(error, "corner %d is not [yaw, pitch]", i + 1);
    return st_polygon_close(polygon, error);
}

static bool parse_number(const json_t *json, const char *key, struct st_range range, double *number,
                         GError **error)
{
    const json_t *given = json_object_get(json, key);

    if (given)
        *number = json_is_number(given) ? json_number_value(given) : NAN;
    return (*number >= range.min && *number <= range.max) ||
           st_invalid(error, "%s: expected %s from %s to %s", key, range.unit,
                      st_number_text(range.min).text, st_number_text(range.max).text);
}

static bool check_keys(json_t *json, const char *const keys[], GError **error)
{
    const char *key;
    json_t *value;

    if (!json_is_object(json))
        return st_invalid(error, "expected an object with a polygon");
    json_object_foreach (json, key, value)
        if (!g_strv_contains(keys, key)) {
            g_autofree char *quoted = st_quote_safely(key, false), *hint = st_suggest(key, keys);

            return st_invalid(error, "unknown key %s; %s", quoted, hint);
        }
    return true;
}

static bool parse_mask(const json_t *json, const char *name, struct st_privacy_mask *mask,
                       GError **error)
{
    const json_t *given = json_object_get(json, "style");
    const struct st_choice *style =
        st_choice_by_name(style_names, given ? json_string_value(given) ?: "" : "solid");

    if (!name || !*name || strlen(name) > ST_MAX_NAME_BYTES || !st_is_printable(name) ||
        strchr(name, '/'))
        return st_invalid(error,
                          "expected a name of 1 to %d bytes of UTF-8, without slashes or "
                          "control characters",
                          ST_MAX_NAME_BYTES);
    if (!style)
        return st_invalid(error, "style: expected \"solid\" or \"pixelate\"");
    *mask = (struct st_privacy_mask){ g_strdup(name), style->value, .nearest = ST_DEFAULT_NEAREST };
    if (!parse_polygon(json_object_get(json, "polygon"), &mask->polygon, error))
        return st_fail_in(error, "polygon: ");
    return parse_number(json, "margin", margin_range, &mask->margin, error) &&
           parse_number(json, "nearest", nearest_range, &mask->nearest, error);
}

/* To JSON */

static json_t *mask_json(const struct st_privacy_mask *mask, const struct st_polygon *polygon)
{
    json_t *corners = json_array();

    for (int i = 0; i < polygon->corner_count; i++)
        json_array_append_new(
            corners, json_pack("[ff]", polygon->corners[i].yaw, polygon->corners[i].pitch));
    return json_pack("{ss so ss sf sf}", "name", mask->name, "polygon", corners, "style",
                     st_privacy_style_name(mask->style), "margin", mask->margin, "nearest",
                     mask->nearest);
}

char *st_privacy_notice(const struct st_privacy_masks *masks, const struct st_privacy_mask *mask)
{
    for (int i = 0; i < masks->rig.camera_count; i++)
        if (st_privacy_mask_is_outdated(mask, &masks->rig.cameras[i]))
            return g_strdup_printf(
                "camera \"%s\" has changed in the config since this was drawn, "
                "so it hides both its old pixels and its direction; draw it again",
                masks->rig.cameras[i].name);
    return NULL;
}

json_t *st_config_masks_json(const struct st_config *config)
{
    const struct st_privacy_masks *masks = config->context.privacy;
    const struct st_rig *rig = &config->rig;
    json_t *list = json_array();

    for (int m = 0; m < count_masks(config); m++) {
        const struct st_privacy_mask *mask = &masks->masks[m];
        g_autofree char *notice = st_privacy_notice(masks, mask);
        json_t *cameras = json_array();
        struct st_polygon on_air;

        for (int i = 0; i < rig->camera_count; i++)
            if (st_privacy_share(masks, mask, i) > 0)
                json_array_append_new(cameras, json_string(rig->cameras[i].name));
        st_privacy_carry(masks, mask, rig, &rig->panorama.rotate, &on_air);

        json_t *json = mask_json(mask, &on_air);
        json_object_set_new(json, "source", json_string(mask->drawn_on ? "drawn" : "config"));
        json_object_set_new(json, "cameras", cameras);
        json_object_set_new(json, "notice", notice ? json_string(notice) : json_null());
        json_array_append_new(list, json);
    }
    return json_pack("{so so}", "masks", list, "error",
                     masks && masks->failure ? st_json_text(masks->failure) : json_null());
}

/* The stored file. A rig is the text of a config, which every later release reads. Masks give their
 * rigs by number, since most have the same. */

static json_t *add_rig(json_t *rigs, const struct st_rig *rig)
{
    struct st_camera_settings settings[ST_MAX_CAMERAS];
    struct st_rig bare = *rig;
    char source[] = "sim:";
    size_t number = 0;

    for (int i = 0; i < rig->camera_count; i++) {
        settings[i] = (struct st_camera_settings){ source, { 1, 1, 1 } };
        bare.cameras[i].mask_count = 0;
    }

    g_autofree char *text = st_config_write(&bare, settings, (const char *const[]){ NULL });
    g_autoptr(json_t) json = json_string(text);
    while (number < json_array_size(rigs) && !json_equal(json_array_get(rigs, number), json))
        number++;
    if (number == json_array_size(rigs))
        json_array_append(rigs, json);
    return json_integer((json_int_t)number);
}

static json_t *stored_json(const struct st_config *config)
{
    json_t *list = json_array(), *rigs = json_array();

    for (int i = 0; i < count_masks(config); i++) {
        const struct st_privacy_mask *mask = &config->context.privacy->masks[i];

        if (!mask->drawn_on)
            continue;

        json_t *json = mask_json(mask, &mask->polygon);
        json_object_set_new(json, "drawn_on", add_rig(rigs, mask->drawn_on));
        json_object_set_new(json, "configured", add_rig(rigs, mask->configured));
        json_array_append_new(list, json);
    }
    return json_pack("{so so}", "masks", list, "rigs", rigs);
}

bool st_config_store_drawn_masks(const struct st_config *config, GError **error)
{
    g_autoptr(json_t) json = stored_json(config);

    return st_stored_write(config->path, MEMBER, json, error);
}

static struct st_config *parse_rig(const json_t *rigs, const json_t *mask, const char *key,
                                   GError **error)
{
    const json_t *number = json_object_get(mask, key);
    const char *text = json_string_value(json_array_get(rigs, (size_t)json_integer_value(number)));

    if (!json_is_integer(number) || !text)
        return st_invalid_null(error, "%s is not the number of a rig", key);
    return st_config_parse(text, key, error);
}

static bool add_stored_mask(struct st_config *config, json_t *json, const json_t *rigs,
                            GError **error)
{
    g_auto(StPrivacyMask) mask = { 0 };
    g_autoptr(StConfig) drawn_on = NULL;
    g_autoptr(StConfig) configured = NULL;

    if (!check_keys(
            json,
            ST_NAMES("name", "polygon", "style", "margin", "nearest", "drawn_on", "configured"),
            error) ||
        !parse_mask(json, json_string_value(json_object_get(json, "name")), &mask, error) ||
        !(drawn_on = parse_rig(rigs, json, "drawn_on", error)) ||
        !(configured = parse_rig(rigs, json, "configured", error)))
        return false;
    st_privacy_mask_set_rigs(&mask, &drawn_on->rig, &configured->rig);
    st_privacy_masks_add(masks_to_change(config), &mask);
    return true;
}

static bool add_stored_masks(struct st_config *config, const json_t *json, GError **error)
{
    const json_t *list = json_object_get(json, "masks");

    if (!json_is_array(list) || json_array_size(list) > ST_MAX_PRIVACY_MASKS)
        return st_invalid(error, "expected a list of at most %d masks", ST_MAX_PRIVACY_MASKS);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!add_stored_mask(config, json_array_get(list, i), json_object_get(json, "rigs"), error))
            return st_fail_in(error, "mask %zu: ", i + 1);
    return true;
}

void st_config_load_drawn_masks(struct st_config *config)
{
    g_autofree char *path = NULL;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) stored = st_stored_read(config->path, &path, &error);
    const json_t *json = json_object_get(stored, MEMBER);

    if (json && !add_stored_masks(config, json, &error))
        g_prefix_error(&error, "%s: it is damaged: ", path);
    if (error)
        masks_to_change(config)->failure =
            g_strconcat("cannot read the drawn privacy masks: ", error->message, NULL);
}

bool st_config_check_masks(const struct st_config *config, GError **error)
{
    const struct st_privacy_masks *masks = config->context.privacy;

    return !masks || !masks->failure || st_invalid(error, "%s", masks->failure);
}

/* Drawing */

struct st_config *st_config_draw_mask(struct st_config *config, const char *name, json_t *body,
                                      GError **error)
{
    g_autoptr(StConfig) next = st_config_vary(config);
    g_autoptr(StPrivacyMasks) old = g_steal_pointer(&next->context.privacy);
    g_auto(StPrivacyMask) mask = { 0 };
    int drawn = 0;

    /* So that what GET has given can be changed and sent back. */
    if (!st_config_check_masks(config, error) ||
        (body && !(check_keys(body,
                              ST_NAMES("polygon", "style", "margin", "nearest", "name", "source",
                                       "cameras", "notice"),
                              error) &&
                   parse_mask(body, name, &mask, error))))
        return NULL;

    st_rig_clear(&next->rig);
    st_rig_copy(&next->rig, &config->rig);
    for (int i = 0; old && i < old->count; i++)
        if (!old->masks[i].drawn_on || strcmp(old->masks[i].name, name) != 0) {
            st_privacy_masks_add(masks_to_change(next), &old->masks[i]);
            drawn += old->masks[i].drawn_on != NULL;
        }
    if (body && drawn == ST_MAX_PRIVACY_MASKS)
        return st_invalid_null(error, "there are %d drawn masks already, which is the limit",
                               drawn);
    if (body) {
        st_privacy_mask_set_rigs(&mask, &config->rig, &st_config_as_written(config)->rig);
        st_privacy_masks_add(masks_to_change(next), &mask);
    }
    return g_steal_pointer(&next);
}
