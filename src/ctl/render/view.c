#include "ctl/render/view.h"

#include "config/parse.h"

static bool read_number(const char *option, const char *text, double *number, GError **error)
{
    return !text || st_parse_number(text, number) ||
           st_invalid(error, "--%s is '%s'; expected a number", option, text);
}

/* The first of the options that steer, or NULL. */
static const char *steering_option(const struct st_render_view_options *options)
{
    for (int axis = 0; axis < ST_AXES; axis++)
        if (options->angles[axis])
            return st_axis_names[axis];
    return options->preset ? "preset" : options->tour ? "tour" : options->speed ? "speed" : NULL;
}

/* With angles, --speed leads from the preset to them; without, to the preset. */
static bool steer(struct st_ptz *ptz, const struct st_render_view_options *options, GError **error)
{
    struct st_move to_angles = { ST_MOVE_ABSOLUTE };

    for (int axis = 0; axis < ST_AXES; axis++) {
        to_angles.keep |= (unsigned)!options->angles[axis] << axis;
        if (!read_number(st_axis_names[axis], options->angles[axis],
                         st_angle(&to_angles.angles, axis), error))
            return false;
    }
    if (!read_number("speed", options->speed, &to_angles.speed, error))
        return false;

    const bool has_angles = to_angles.keep != ST_AXIS_ALL;
    const struct st_move to_preset = { ST_MOVE_PRESET, .speed = has_angles ? 0 : to_angles.speed,
                                       .name = options->preset };
    if (options->speed && options->tour)
        return st_invalid(error, "a tour has its own speeds, and takes no --speed");
    if (options->speed && !has_angles && !options->preset)
        return st_invalid(error, "--speed needs angles or a --preset to move to");
    return (!options->preset || st_ptz_move(ptz, &to_preset, 0, error)) &&
           (!has_angles || st_ptz_move(ptz, &to_angles, 0, error)) &&
           (!options->tour ||
            st_ptz_move(ptz, &(struct st_move){ ST_MOVE_TOUR, .name = options->tour }, 0, error));
}

bool st_render_view_choose(struct st_render_view *view,
                           const struct st_render_view_options *options,
                           const struct st_config *config, GError **error)
{
    const char *name = options->name, *steers = steering_option(options);
    const bool is_of_config = config->context.view_count > 0 && !st_is_debug_view_name(name);

    if (!st_debug_view_choose(&view->debug, is_of_config ? NULL : name, options->camera, error))
        return false;
    if (!is_of_config && steers)
        return st_invalid(error, "--%s needs --view with one of the config's views", steers);
    if (!is_of_config)
        return !options->camera || st_rig_pick_camera(&config->rig, options->camera, error) >= 0;
    view->name = name;
    view->ptz = st_config_new_ptz(config, name, error);
    return view->ptz && steer(view->ptz, options, error);
}

bool st_render_view_moves(const struct st_render_view *view)
{
    return view->ptz && (st_ptz_get_status(view->ptz, 0).moving || view->ptz->tour >= 0);
}

static int scale_side(int side, double factor, int step)
{
    return step * (int)MAX(lround(side * factor / step), 1);
}

bool st_render_view_resize(const struct st_render_view *view, struct st_config *config,
                           struct st_size wanted, bool even, GError **error)
{
    struct st_context_params *params = &config->context;
    struct st_view *own = &params->views[st_params_find_view(params, view->name)].view;
    struct st_panorama canvas = { own->projection };
    const bool is_cube = st_panorama_is_cube(&canvas);
    const int step = even ? 2 : 1;

    if (!wanted.width && !wanted.height)
        return true;
    if (!wanted.height)
        wanted.height =
            scale_side(own->height, (double)wanted.width / own->width, is_cube ? 4 : step);
    if (!wanted.width)
        wanted.width =
            scale_side(own->width, (double)wanted.height / own->height, is_cube ? 6 : step);

    /* As for the panorama: the config's choice was made for a larger picture. */
    config->rig.antialias |= wanted.width < own->width;
    own->width = wanted.width;
    own->height = wanted.height;
    return st_panorama_of_view(&canvas, &config->rig.panorama, own, error);
}

struct st_panorama st_render_view_canvas(const struct st_render_view *view,
                                         const struct st_config *config)
{
    const struct st_context_params *params = &config->context;
    struct st_panorama canvas = config->rig.panorama;

    if (view->name) {
        const struct st_view steered =
            st_view_with_angles(params->views[st_params_find_view(params, view->name)].view,
                                st_ptz_get_status(view->ptz, 0).angles);

        st_panorama_of_view(&canvas, &config->rig.panorama, &steered, NULL);
    }
    return canvas;
}
