/* The `views` list: further outputs, which can be steered. */
#include <string.h>

#include "config/sections.h"

enum {
    DEFAULT_WIDTH = 1280,
    DEFAULT_HEIGHT = 720,
};

/* `--view` and `?view=` take these for the panorama and its debug views. */
static const struct st_choice reserved_names[] = {
    { "panorama" }, { "seams" }, { "tint" }, { "difference" }, { "camera" }, { NULL },
};

static void read_name(struct st_key key, const struct st_context_params *params,
                      struct st_view_params *view)
{
    const int index = (int)(view - params->views);
    g_autofree char *name = st_key_name(key, "view", index);

    g_strlcpy(view->name, name, sizeof(view->name));
    if (st_choice_by_name(reserved_names, name))
        st_key_refuse(key, "panorama, seams, tint, difference and camera name the panorama and "
                           "its debug views; choose another name");
    if (strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        st_key_refuse(key, "it is a part of a URL's path, so it cannot be . or .. or have a /");
    if (st_params_find_view(params, name) < index)
        st_key_refuse(key, "views[%d] has that name already", st_params_find_view(params, name));
}

static double default_hfov(enum st_projection projection)
{
    if (projection == ST_PROJECTION_RECTILINEAR)
        return 60;
    return projection == ST_PROJECTION_STEREOGRAPHIC ? 240 : 180;
}

/* With one side given, the other has the default's proportion. */
static void read_size(struct st_key key, struct st_view *view)
{
    const int width = st_key_integer(st_key_optional(key, "width"), 2, ST_MAX_SIDE, 0);
    const int height = st_key_integer(st_key_optional(key, "height"), 2, ST_MAX_SIDE, 0);

    view->width = width ?: DEFAULT_WIDTH;
    view->height = height ?: DEFAULT_HEIGHT;
    if (width && !height)
        view->height = (width * DEFAULT_HEIGHT / DEFAULT_WIDTH + 2) & ~1;
    if (height && !width)
        view->width = (height * DEFAULT_WIDTH / DEFAULT_HEIGHT + 1) & ~1;
}

static void read_view(struct st_key key, const struct st_panorama *panorama, struct st_view *view)
{
    const struct st_range turn = { "degrees", -360, 360 }, tilt = { "degrees", -90, 90 };
    const struct st_key projection = st_key_optional(key, "projection");
    g_autoptr(GError) error = NULL;

    view->projection = st_key_choice(projection, st_projection_names, ST_PROJECTION_RECTILINEAR);
    read_size(key, view);
    view->yaw = st_key_number(st_key_optional(key, "yaw"), turn, 0);
    view->pitch = st_key_number(st_key_optional(key, "pitch"), tilt, 0);
    view->roll = st_key_number(st_key_optional(key, "roll"), turn, 0);

    struct st_panorama canvas = { view->projection, view->width, view->height };
    if (st_panorama_is_cube(&canvas)) {
        st_key_forbid(key, ST_NAMES("hfov"), "a cubemap always shows the whole sphere");
        st_key_integer(st_key_required(key, "width"), 2, ST_MAX_SIDE, 0);
        st_key_integer(st_key_required(key, "height"), 2, ST_MAX_SIDE, 0);
    } else {
        view->hfov = st_key_number(st_key_optional(key, "hfov"), st_hfov_range(view->projection),
                                   default_hfov(view->projection));
    }
    if (st_key_given(key) && !st_panorama_of_view(&canvas, panorama, view, &error))
        st_key_refuse(key, "%s", error->message);
}

void st_read_views(struct st_key key, struct st_config *config)
{
    struct st_context_params *params = &config->context;

    for (int i = 0, count = st_key_list(key, 0, ST_MAX_VIEWS, "views"); i < count; i++) {
        const struct st_key item = st_key_item(key, i);

        if (!st_key_group(item, ST_NAMES("name", "projection", "width", "height", "yaw", "pitch",
                                         "roll", "hfov", "min_pitch", "max_pitch", "min_hfov",
                                         "max_hfov", "presets", "tours", "overlays")))
            continue;

        struct st_view_params *view = &params->views[params->view_count++];
        read_name(st_key_required(item, "name"), params, view);
        read_view(item, &config->rig.panorama, &view->view);
        config->ptz[params->view_count - 1] = st_read_ptz(item, &view->view);
        st_read_overlays(st_key_optional(item, "overlays"),
                         (struct st_size){ view->view.width, view->view.height }, true, NULL,
                         &config->view_overlays[view - params->views]);
    }
}

char *st_read_view_choice(struct st_key key, const struct st_config *config)
{
    const char *name = st_key_text(key, "a view's name");

    if (!name || strcmp(name, "panorama") == 0)
        return NULL;
    if (st_params_find_view(&config->context, name) >= 0)
        return g_strdup(name);

    const char *names[ST_MAX_VIEWS + 2] = { "panorama" };
    for (int i = 0; i < config->context.view_count; i++)
        names[i + 1] = config->context.views[i].name;

    g_autofree char *suggestion = st_suggest(name, names);
    st_key_refuse(key, "no view has that name; %s", suggestion);
    return NULL;
}

struct st_size st_stream_source_size(const struct st_config *config,
                                     const struct st_stream_config *stream)
{
    if (!stream->view)
        return st_panorama_size(&config->rig.panorama);

    const struct st_context_params *params = &config->context;
    const struct st_view *view = &params->views[st_params_find_view(params, stream->view)].view;
    return (struct st_size){ view->width, view->height };
}
