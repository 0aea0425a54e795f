/* A view's limits, presets and tours. */
#include "config/sections.h"
#include "config/stored.h"

#define DEFAULT_DWELL_S 5.0
#define DEFAULT_TOUR_SPEED 30.0 /* degrees a second */
#define MAX_WAIT_S 86400.0

static const struct st_range turn = { "degrees", -360, 360 };

/* They must include the angles at which the view starts. */
static void read_limits(struct st_key key, struct st_ptz *ptz)
{
    const struct st_view *view = &ptz->view;
    struct st_ptz_limits *limits = &ptz->limits;

    limits->min_pitch = st_key_number(st_key_optional(key, "min_pitch"),
                                      (struct st_range){ "degrees", -90, 90 }, -90);
    limits->max_pitch = st_key_number(st_key_optional(key, "max_pitch"),
                                      (struct st_range){ "degrees", -90, 90 }, 90);
    if (limits->max_hfov == 0)
        st_key_forbid(key, ST_NAMES("min_hfov", "max_hfov"),
                      "a cubemap always shows the whole sphere");
    limits->min_hfov = st_key_number(st_key_optional(key, "min_hfov"),
                                     st_hfov_range(view->projection), limits->min_hfov);
    limits->max_hfov = st_key_number(st_key_optional(key, "max_hfov"),
                                     st_hfov_range(view->projection), limits->max_hfov);

    const struct {
        const char *name, *bound;
        double limit, value;
    } ends[] = {
        { "min_pitch", "most the view's pitch", limits->min_pitch, view->pitch },
        { "max_pitch", "least the view's pitch", limits->max_pitch, view->pitch },
        { "min_hfov", "most the view's hfov", limits->min_hfov, view->hfov },
        { "max_hfov", "least the view's hfov", limits->max_hfov, view->hfov },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++)
        if (i % 2 ? ends[i].limit < ends[i].value : ends[i].limit > ends[i].value)
            st_key_refuse(st_key_optional(key, ends[i].name), "expected at %s, %s", ends[i].bound,
                          st_number_text(ends[i].value).text);
}

static void read_name(struct st_key group, char name[ST_MAX_PRESET_NAME_BYTES + 1])
{
    const struct st_key key = st_key_required(group, "name");
    const char *text = st_key_text(key, "a name");
    g_autoptr(GError) error = NULL;

    if (text && !st_preset_check_name(text, &error))
        st_key_refuse(key, "%s", error->message);
    g_strlcpy(name, text ? text : "", ST_MAX_PRESET_NAME_BYTES + 1);
}

/* An end of the range of hfov that @view does not state makes way for the preset. */
static double read_preset_hfov(struct st_key key, struct st_key view, struct st_ptz *ptz)
{
    const struct st_key own = st_key_optional(key, "hfov");
    struct st_ptz_limits *limits = &ptz->limits;

    if (limits->max_hfov == 0) {
        st_key_forbid(key, ST_NAMES("hfov"), "a cubemap always shows the whole sphere");
        return 0;
    }

    const double hfov = st_key_number(own, st_hfov_range(ptz->view.projection), ptz->view.hfov);
    if (!st_key_has(view, "min_hfov"))
        limits->min_hfov = fmin(limits->min_hfov, hfov);
    if (!st_key_has(view, "max_hfov"))
        limits->max_hfov = fmax(limits->max_hfov, hfov);
    return st_key_number(own, (struct st_range){ "degrees", limits->min_hfov, limits->max_hfov },
                         hfov);
}

static void read_preset(struct st_key key, struct st_key view, struct st_ptz *ptz)
{
    const struct st_range tilt = { "degrees", ptz->limits.min_pitch, ptz->limits.max_pitch };
    struct st_preset preset = { .angles = ptz->home };
    struct st_view_angles *angles = &preset.angles;

    if (!st_key_group(key, ST_NAMES("name", "yaw", "pitch", "roll", "hfov")))
        return;
    read_name(key, preset.name);
    if (st_ptz_find_preset(ptz, preset.name) >= 0)
        st_key_refuse(st_key_required(key, "name"), "presets[%d] has that name already",
                      st_ptz_find_preset(ptz, preset.name));
    angles->yaw = st_key_number(st_key_optional(key, "yaw"), turn, angles->yaw);
    angles->pitch = st_key_number(st_key_optional(key, "pitch"), tilt, angles->pitch);
    angles->roll = st_key_number(st_key_optional(key, "roll"), turn, angles->roll);
    angles->hfov = read_preset_hfov(key, view, ptz);

    /* Of its name alone, so that a recorder's token outlasts any other edit. */
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, preset.name, -1);
    g_snprintf(preset.token, sizeof(preset.token), "config-%.12s", digest);
    g_array_append_val(ptz->presets, preset);
}

static struct st_tour_stop read_pace(struct st_key group, struct st_tour_stop stop)
{
    const struct st_key speed = st_key_optional(group, "speed");

    stop.dwell_s = st_key_number(st_key_optional(group, "dwell_s"),
                                 (struct st_range){ "seconds", 0, MAX_WAIT_S }, stop.dwell_s);
    stop.speed = st_key_number(speed, (struct st_range){ "degrees a second", 0, ST_PTZ_MAX_SPEED },
                               stop.speed);
    if (stop.speed > 0 && stop.speed < ST_PTZ_MIN_SPEED)
        st_key_refuse(speed, "expected 0, for at once, or at least %s",
                      st_number_text(ST_PTZ_MIN_SPEED).text);
    if (stop.speed == 0 && stop.dwell_s == 0)
        st_key_refuse(st_key_given(speed) ? speed : st_key_optional(group, "dwell_s"),
                      "speed and dwell_s cannot both be 0, or the stop would never show");
    return stop;
}

/* A preset's name, or a group with that and a pace of its own. */
static struct st_tour_stop read_stop(struct st_key key, const struct st_ptz *ptz,
                                     struct st_tour_stop stop)
{
    if (st_key_is(key, CONFIG_TYPE_GROUP) &&
        st_key_group(key, ST_NAMES("preset", "speed", "dwell_s"))) {
        stop = read_pace(key, stop);
        key = st_key_required(key, "preset");
    }
    stop.preset = st_ptz_find_preset(ptz, st_key_text(key, "a preset's name"));
    if (stop.preset < 0)
        st_key_refuse(key, "none of this view's presets in the config has that name");
    return stop;
}

static void read_tour(struct st_key key, struct st_ptz *ptz)
{
    const struct st_key stops = st_key_required(key, "stops");
    struct st_tour tour = { .stop_count = 0 };

    if (!st_key_group(key, ST_NAMES("name", "stops", "speed", "dwell_s", "autostart", "resume_s")))
        return;
    read_name(key, tour.name);

    const struct st_tour_stop usual =
        read_pace(key, (struct st_tour_stop){ 0, DEFAULT_TOUR_SPEED, DEFAULT_DWELL_S });
    tour.stop_count = st_key_list(stops, 1, ST_MAX_TOUR_STOPS, "presets' names");
    for (int i = 0; i < tour.stop_count; i++)
        tour.stops[i] = read_stop(st_key_item(stops, i), ptz, usual);
    tour.autostart = st_key_boolean(st_key_optional(key, "autostart"), false);
    tour.resume_s = st_key_number(st_key_optional(key, "resume_s"),
                                  (struct st_range){ "seconds", 0, MAX_WAIT_S }, 0);

    for (int i = 0; st_ptz_tour(ptz, i); i++) {
        if (g_str_equal(st_ptz_tour_name(ptz, i), tour.name))
            st_key_refuse(st_key_required(key, "name"), "tours[%d] has that name already", i);
        if (tour.autostart && st_ptz_tour(ptz, i)->autostart)
            st_key_refuse(st_key_optional(key, "autostart"),
                          "tours[%d] starts by itself already, and only one can", i);
    }
    g_array_append_val(ptz->tours, tour);
}

struct st_ptz *st_read_ptz(struct st_key key, const struct st_view *view)
{
    const struct st_key presets = st_key_optional(key, "presets");
    const struct st_key tours = st_key_optional(key, "tours");
    struct st_ptz *ptz = st_key_given(key) ? st_ptz_new(view, NULL) : NULL;

    if (!ptz)
        return NULL;
    read_limits(key, ptz);
    for (int i = 0, count = st_key_list(presets, 0, ST_MAX_PRESETS, "presets"); i < count; i++)
        read_preset(st_key_item(presets, i), key, ptz);
    for (int i = 0, count = st_key_list(tours, 0, ST_MAX_TOURS, "tours"); i < count; i++)
        read_tour(st_key_item(tours, i), ptz);
    return ptz;
}

int st_config_view_count(const struct st_config *config)
{
    return config->context.view_count;
}

struct st_view_info st_config_view(const struct st_config *config, int view)
{
    if (view < 0 || view >= config->context.view_count)
        return (struct st_view_info){ NULL };
    return (struct st_view_info){ config->context.views[view].name,
                                  config->context.views[view].view };
}

int st_config_find_view(const struct st_config *config, const char *name, GError **error)
{
    const struct st_context_params *params = &config->context;
    const int index = st_params_find_view(params, name);
    const char *names[ST_MAX_VIEWS + 1] = { NULL };

    if (index >= 0)
        return index;
    for (int i = 0; i < params->view_count; i++)
        names[i] = params->views[i].name;

    g_autofree char *quoted = st_quote_safely(name ? name : "", false);
    g_autofree char *advice =
        names[0] ? st_suggest(name ? name : "", names) : g_strdup("the config has no views");
    (void)st_invalid(error, "there is no view %s; %s", quoted, advice);
    return -1;
}

struct st_ptz *st_config_new_ptz(const struct st_config *config, const char *name, GError **error)
{
    const int index = st_config_find_view(config, name, error);
    g_autoptr(json_t) stored = index >= 0 ? st_stored_read(config->path, NULL, error) : NULL;

    if (!stored)
        return NULL;

    struct st_ptz *ptz = st_ptz_copy(config->ptz[index]);
    st_stored_load_view(stored, name, ptz);
    return ptz;
}
