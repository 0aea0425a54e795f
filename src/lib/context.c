#include "lib/context.h"

#include <string.h>

#include "lib/exposure/compensator.h"
#include "lib/overlay/renderer.h"
#include "lib/planner.h"
#include "lib/privacy/painter.h"
#include "lib/rig/canvas.h"
#include "lib/seam/updater.h"
#include "lib/util/image.h"

/* A view has no plan of its own. It is stitched with the panorama's, and with tables that the
 * device makes of that. */
struct st_output {
    struct st_context *context;
    struct st_view start, view; /* as it was given, and as it is steered; zeroed in the panorama */
    struct st_view_tables *tables; /* NULL until they are needed */
    struct st_stitch stitch;       /* of the last set */
};

struct st_context {
    struct st_device *device;
    struct st_output panorama;
    struct st_output *added[ST_MAX_OUTPUTS - 1];
    int added_count;
    struct st_output *views[ST_MAX_VIEWS]; /* as in the params */

    struct st_rig *rig;
    struct st_planner planner;
    struct st_seam_updater seams;
    struct st_debug_renderer debug_renderer;
    struct st_analysis_input input; /* of the last set */
    struct st_flow_clock flow_clock;
    const struct st_loaded_map *analysed; /* whose flow and pyramid are this set's; may be NULL */
    struct st_compensator compensator;
    struct st_painter painter;
    struct st_log_limit size_limit;
    uint64_t generation, stitched_sets;

    /* The frame thread changes what follows under the lock, and reads it without. */
    pthread_mutex_t lock;
    struct st_context_params params; /* with the rig above */
    struct st_active_cameras active;
    struct st_context_stats stats;
};

struct st_context_change {
    struct st_context_params params;
    struct st_rig *rig;
    bool is_new_rig, has_views, had_views;
    struct st_blend_maps maps; /* of a new rig, or for the first views; else empty */

    /* Tables are NULL where an output's own will do. Once applied, these are what is gone. */
    struct st_view_tables *added[ST_MAX_OUTPUTS - 1];
    struct st_output *views[ST_MAX_VIEWS];
    struct st_active_cameras active;
    struct st_paint_plan *paint_plan;
};

/* Outputs */

static bool views_equal(const struct st_view *a, const struct st_view *b)
{
    return a->projection == b->projection && a->width == b->width && a->height == b->height &&
           a->hfov == b->hfov && a->yaw == b->yaw && a->pitch == b->pitch && a->roll == b->roll;
}

static bool is_view(const struct st_output *output)
{
    return output != &output->context->panorama;
}

static bool check_view(const struct st_rig *rig, const struct st_view *view, GError **error)
{
    return st_panorama_of_view(&(struct st_panorama){ 0 }, &rig->panorama, view, error);
}

static struct st_view_shape shape_of(const struct st_rig *rig, const struct st_view *view)
{
    struct st_view_shape shape = { { view->width, view->height },
                                   rig->camera_count,
                                   .has_filters = rig->antialias,
                                   .has_offsets = rig->blend == ST_BLEND_MULTIBAND };

    for (int i = 0; i < rig->camera_count; i++)
        shape.has_shading |= st_vignetting_is_set(&rig->cameras[i].lens.vignetting);
    return shape;
}

static struct st_output *new_view(struct st_context *context, const struct st_view *view)
{
    struct st_output *output = g_new(struct st_output, 1);

    *output = (struct st_output){ context, *view, *view };
    return output;
}

static void free_view(struct st_output *output)
{
    if (output)
        st_view_tables_unref(output->tables);
    g_free(output);
}

/* Gives a view its tables, unless it has them, and has the planner keep a lookup from now on. */
static bool ready_view(struct st_output *output, GError **error)
{
    struct st_context *context = output->context;

    if (!output->tables && check_view(context->rig, &output->view, error))
        output->tables =
            st_view_tables_new(context->device, shape_of(context->rig, &output->view), error);
    context->planner.has_views |= output->tables != NULL;
    return output->tables != NULL;
}

struct st_output *st_context_panorama(struct st_context *context)
{
    return &context->panorama;
}

struct st_output *st_context_add_output(struct st_context *context, const struct st_view *view,
                                        GError **error)
{
    if (!view)
        return st_invalid_null(error,
                               "an added output needs a view; the panorama is an output already");
    if (context->added_count == ST_MAX_OUTPUTS - 1)
        return st_invalid_null(error, "a context has at most %d outputs beside its panorama",
                               ST_MAX_OUTPUTS - 1);
    if (!check_view(context->rig, view, error))
        return NULL;
    return context->added[context->added_count++] = new_view(context, view);
}

struct st_output *st_context_find_view(struct st_context *context, const char *name)
{
    const int number = st_params_find_view(&context->params, name);

    return number < 0 ? NULL : context->views[number];
}

bool st_output_steer(struct st_output *output, const struct st_view_angles *angles, GError **error)
{
    const struct st_view view = {
        output->view.projection, output->view.width, output->view.height, angles->hfov, angles->yaw,
        angles->pitch,           angles->roll
    };

    if (!is_view(output))
        return st_invalid(error, "the panorama cannot be steered; only a view can");
    if (!check_view(output->context->rig, &view, error))
        return false;
    output->view = view;
    return true;
}

struct st_view st_output_get_view(const struct st_output *output)
{
    return output->view;
}

struct st_output_info st_output_get_info(const struct st_output *output)
{
    const struct st_panorama whole = { .crop = { 0, output->view.width, 0, output->view.height } };
    const struct st_panorama *panorama = is_view(output) ? &whole : &output->context->rig->panorama;

    return (struct st_output_info){ st_panorama_size(panorama), st_panorama_frame_size(panorama),
                                    output->context->params.colour };
}

const struct st_stitch *st_output_last_stitch(const struct st_output *output)
{
    return &output->stitch;
}

bool st_output_paint_debug_view(struct st_output *output, const struct st_debug_view *view,
                                GError **error)
{
    const struct st_stitch *stitch = &output->stitch;
    struct st_context *context = output->context;
    g_auto(StRenderInputs) inputs = { 0 };

    if (view->kind == ST_DEBUG_VIEW_PANORAMA)
        return true;
    if (is_view(output))
        return st_invalid(error, "only the panorama has debug views");
    if (!st_render_inputs_begin(&inputs, view, context->device, stitch, error) ||
        !st_render_inputs_copy(&inputs, error))
        return false;
    st_debug_renderer_paint(&context->debug_renderer, &inputs, st_frame_image(stitch->panorama),
                            stitch->colour);
    return true;
}

/* Params, and changing them */

/* The cameras of @rig as they are likely to be: one that keeps its name keeps its state and, if it
 * still may, its size. @before gets each one's number in @context's rig, or -1. */
static struct st_active_cameras carry_over(const struct st_context *context,
                                           const struct st_rig *rig, int before[])
{
    const struct st_active_cameras *now = &context->active;
    struct st_active_cameras active = { 0 };

    for (int i = 0; i < rig->camera_count; i++) {
        const struct st_camera *camera = &rig->cameras[i];

        before[i] =
            context->params.rig ? st_rig_find_camera(context->params.rig, camera->name) : -1;
        active.sizes[i] = (struct st_size){ camera->width, camera->height };
        if (before[i] < 0)
            continue;
        active.live |= (now->live >> before[i] & 1) << i;
        if (st_camera_accepts(camera, now->sizes[before[i]], NULL)) {
            active.sizes[i] = now->sizes[before[i]];
            active.alpha_masks[i] = st_bitmap_mask_ref(now->alpha_masks[before[i]]);
        }
    }
    return active;
}

/* Leaves the cameras' former state in @old. */
static void set_params(struct st_context *context, const struct st_context_params *params,
                       struct st_active_cameras *old)
{
    uint64_t refused[ST_MAX_CAMERAS] = { 0 };
    int before[ST_MAX_CAMERAS] = { 0 };
    const struct st_active_cameras active = carry_over(context, params->rig, before);

    st_compensator_configure(&context->compensator, params, before);
    context->generation++;
    for (int i = 0; i < params->rig->camera_count; i++)
        refused[i] = before[i] < 0 ? 0 : context->stats.refused[before[i]];

    ST_SCOPED_LOCK(&context->lock);
    *old = context->active;
    context->active = active;
    context->params = *params;
    memcpy(context->stats.refused, refused, sizeof(refused));
    memcpy(context->stats.gains, context->compensator.gains, sizeof(context->stats.gains));
}

struct st_context *st_context_new(struct st_device *device, const struct st_context_params *params)
{
    struct st_context *context = g_new0(struct st_context, 1);
    struct st_context_params own = *params;
    struct st_active_cameras none;

    pthread_mutex_init(&context->lock, NULL);
    context->device = st_device_ref(device);
    st_compensator_init(&context->compensator, device);
    st_painter_init(&context->painter, device, params->privacy);
    st_seam_updater_init(&context->seams, device);
    context->panorama.context = context;
    context->planner.device = device;
    own.rig = context->rig = st_rig_duplicate(params->rig);
    set_params(context, &own, &none);
    context->active.live = st_rig_all_cameras(own.rig);
    for (int i = 0; i < own.view_count; i++)
        context->views[i] = new_view(context, &own.views[i].view);
    return context;
}

void st_context_free(struct st_context *context)
{
    if (!context)
        return;
    st_analyser_clear(&context->compensator.analyser);
    st_debug_renderer_clear(&context->debug_renderer);
    st_analyser_clear(&context->seams.analyser);
    st_planner_clear(&context->planner);
    for (int i = 0; i < context->added_count; i++)
        free_view(context->added[i]);
    for (int i = 0; i < context->params.view_count; i++)
        free_view(context->views[i]);
    st_rig_free(context->rig);
    st_painter_clear(&context->painter);
    st_active_cameras_clear(&context->active);
    st_device_unref(context->device);
    pthread_mutex_destroy(&context->lock);
    g_free(context);
}

bool st_context_prepare(struct st_context *context, GError **error)
{
    struct st_planner *planner = &context->planner;

    if (!st_analyser_start(&context->compensator.analyser, error) ||
        !st_analyser_start(&context->seams.analyser, error) || !st_planner_start(planner, error))
        return false;
    for (int i = 0; i < context->added_count; i++)
        if (!ready_view(context->added[i], error))
            return false;
    for (int i = 0; i < context->params.view_count; i++)
        if (!ready_view(context->views[i], error))
            return false;
    if (!planner->maps.full) {
        struct st_blend_maps maps;

        if (!st_blend_maps_build(&maps, context->device, context->rig, &context->active,
                                 planner->has_views, error))
            return false;
        st_planner_swap(planner, &maps);
    }
    return (!planner->has_views || st_planner_add_lookup(planner, error)) &&
           st_painter_prepare(&context->painter, error);
}

/* Sets @tables for @view of @rig, unless those of the view that it @was, which may be NULL, do. */
static bool plan_view(const struct st_context *context, const struct st_rig *rig,
                      const struct st_view *view, const struct st_view *was,
                      struct st_view_tables **tables, GError **error)
{
    if (!check_view(rig, view, error))
        return false;
    if (was && st_view_shape_equal(shape_of(rig, view), shape_of(context->rig, was)))
        return true;
    *tables = st_view_tables_new(context->device, shape_of(rig, view), error);
    return *tables != NULL;
}

static bool plan_views(struct st_context *context, struct st_context_change *change, GError **error)
{
    for (int i = 0; i < context->added_count; i++) {
        const struct st_view *view = &context->added[i]->start;

        if (!plan_view(context, change->rig, view, view, &change->added[i], error))
            return false;
    }
    for (int i = 0; i < change->params.view_count; i++) {
        const struct st_view_params *own = &change->params.views[i];
        const int was = st_params_find_view(&context->params, own->name);

        change->views[i] = new_view(context, &own->view);
        if (!plan_view(context, change->rig, &own->view,
                       was < 0 ? NULL : &context->params.views[was].view, &change->views[i]->tables,
                       error))
            return st_fail_in(error, "view \"%s\": ", own->name);
    }
    return true;
}

struct st_context_change *st_context_change_new(struct st_context *context,
                                                const struct st_context_params *params,
                                                GError **error)
{
    g_autoptr(StContextChange) change = g_new0(struct st_context_change, 1);
    int before[ST_MAX_CAMERAS];

    pthread_mutex_lock(&context->lock);
    g_auto(StActiveCameras) active = carry_over(context, params->rig, before);
    pthread_mutex_unlock(&context->lock);

    change->params = *params;
    change->params.rig = change->rig = st_rig_duplicate(params->rig);
    change->is_new_rig = !st_rig_equal(change->rig, context->rig);
    change->had_views = context->added_count + context->params.view_count > 0;
    change->has_views = context->added_count + params->view_count > 0;
    if (!plan_views(context, change, error) ||
        ((change->is_new_rig || (change->has_views && !change->had_views)) &&
         !st_blend_maps_build(&change->maps, context->device, change->rig, &active,
                              change->has_views, error)) ||
        !st_painter_plan(&context->painter, params->privacy, before, &change->paint_plan, error))
        return NULL;
    return g_steal_pointer(&change);
}

/* Unless @fresh is NULL. */
static void swap_tables(struct st_output *output, struct st_view_tables **fresh)
{
    struct st_view_tables *old = output->tables;

    if (!*fresh)
        return;
    output->tables = *fresh;
    *fresh = old;
}

/* A view that keeps its name keeps its output, and its angles too unless it was given others. */
static void apply_views(struct st_context *context, struct st_context_change *change)
{
    struct st_output *gone[ST_MAX_VIEWS];

    memcpy(gone, context->views, sizeof(gone));
    memcpy(context->views, change->views, sizeof(gone));
    for (int i = 0; i < change->params.view_count; i++) {
        const int was = st_params_find_view(&context->params, change->params.views[i].name);
        struct st_output *fresh = change->views[i];

        if (was < 0)
            continue;
        context->views[i] = gone[was];
        gone[was] = fresh;
        if (!views_equal(&context->views[i]->start, &fresh->start))
            context->views[i]->start = context->views[i]->view = fresh->start;
        swap_tables(context->views[i], &fresh->tables);
    }
    memcpy(change->views, gone, sizeof(gone));
    for (int i = 0; i < context->added_count; i++)
        swap_tables(context->added[i], &change->added[i]);
}

void st_context_apply(struct st_context *context, struct st_context_change *change)
{
    struct st_rig *old = context->rig;

    apply_views(context, change);
    set_params(context, &change->params, &change->active);
    st_painter_apply(&context->painter, change->params.privacy, &change->paint_plan);
    context->rig = change->rig;
    change->rig = old;
    context->planner.has_views = change->has_views;
    if (change->is_new_rig)
        st_planner_swap(&context->planner, &change->maps);
    else if (change->has_views != change->had_views)
        st_planner_swap_lookup(&context->planner, &change->maps);
}

void st_context_change_free(struct st_context_change *change)
{
    if (!change)
        return;
    st_blend_maps_clear(&change->maps);
    st_rig_free(change->rig);
    for (int i = 0; i < ST_MAX_OUTPUTS - 1; i++)
        st_view_tables_unref(change->added[i]);
    for (int i = 0; i < ST_MAX_VIEWS; i++)
        free_view(change->views[i]);
    st_paint_plan_free(change->paint_plan);
    st_active_cameras_clear(&change->active);
    g_free(change);
}

/* Stitching a set */

/* Up front, so that a mistake in a later target does not leave the earlier ones started. */
static bool check_targets(const struct st_context *context, const struct st_target targets[],
                          int count, GError **error)
{
    for (int i = 0; i < count; i++) {
        g_autoptr(GError) reason = NULL;

        if (!targets[i].output || targets[i].output->context != context || !targets[i].frame)
            return st_invalid(error, "target %d needs a frame, and an output of this context", i);

        const struct st_size wanted = st_output_get_info(targets[i].output).frame_size;
        const struct st_layout *layout = &st_frame_image(targets[i].frame)->layout;
        if (layout->width != wanted.width || layout->height != wanted.height)
            return st_invalid(error, "target %d is %dx%d %s; expected %dx%d UYVY, NV12 or I420", i,
                              layout->width, layout->height, st_format_name(layout->format),
                              wanted.width, wanted.height);
        if (!st_device_check_target(context->device, targets[i].frame, &reason) ||
            !st_device_check_sprites(context->device, targets[i].sprites, targets[i].sprite_count,
                                     &reason))
            return st_invalid(error, "target %d: %s", i, reason->message);
        for (int j = 0; j < i; j++)
            if (targets[j].frame == targets[i].frame)
                return st_invalid(error, "targets %d and %d have the same frame", j, i);
    }
    return true;
}

/* The device checks every frame again. Here a caller's mistake gets an error, not stripes. */
static bool check_picture(struct st_context *context, int camera, const struct st_picture *picture,
                          enum st_mode mode, GError **error)
{
    const struct st_colour *colour = &picture->colour;

    if ((unsigned)colour->matrix > ST_MATRIX_FCC || (unsigned)colour->siting >= ST_SITING_COUNT)
        return st_invalid(error, "its colour has an unknown matrix or siting");
    if (mode == ST_MODE_DETERMINISTIC) {
        const struct st_camera_entry entry = { .image = *st_frame_image(picture->frame),
                                               .frame = picture->frame };
        g_autoptr(StFrame) known = st_device_find_frame(context->device, &entry);

        if (known != picture->frame)
            return st_invalid(error, "its frame has not been submitted, or is of another device");
    }
    return st_camera_accepts(&context->params.rig->cameras[camera], st_frame_size(picture->frame),
                             error);
}

static bool update_active(struct st_context *context, const struct st_frame_set *set,
                          enum st_mode mode, GError **error)
{
    const struct st_rig *rig = context->params.rig;
    uint32_t live = 0;

    for (int i = 0; i < rig->camera_count; i++) {
        g_autoptr(GError) cause = NULL;

        if (!set->pictures[i].frame)
            continue;
        if (check_picture(context, i, &set->pictures[i], mode, &cause))
            live |= 1u << i;
        else if (mode == ST_MODE_LIVE)
            st_log_limited(&context->size_limit, ST_LOG_WARNING, ST_CAMERA(rig->cameras[i].name),
                           "left out: %s", cause->message);
        else
            return st_invalid(error, "camera \"%s\": %s", rig->cameras[i].name, cause->message);
    }

    ST_SCOPED_LOCK(&context->lock);
    context->active.live = live;
    for (int i = 0; i < rig->camera_count; i++)
        if (live >> i & 1) {
            context->active.sizes[i] = st_frame_size(set->pictures[i].frame);
            st_bitmap_mask_assign(&context->active.alpha_masks[i],
                                  st_frame_alpha_mask(set->pictures[i].frame));
        }
    return true;
}

/* Returns the fixed map, and fills the camera table with the frames that the map expects. */
static struct st_loaded_map *plan_set(struct st_context *context, const struct st_frame_set *set,
                                      enum st_mode mode, GError **error)
{
    struct st_analysis_input *input = &context->input;
    struct st_loaded_map *fixed =
        st_planner_get(&context->planner, context->rig, &context->active, mode, error);

    if (!fixed)
        return NULL;
    *input = (struct st_analysis_input){ context->params, context->generation,
                                         (struct st_blend_map *)st_loaded_map_source(fixed),
                                         .time_ns = set->pts_ns };

    const struct st_remap *remap = input->map->remap;
    input->params.rig = &remap->rig;
    for (int i = 0; i < context->rig->camera_count; i++)
        if (context->active.live >> i & 1 &&
            st_size_equal(remap->sizes[i], context->active.sizes[i]))
            input->table.cameras[i] = st_camera_entry_of(
                set->pictures[i].frame,
                st_camera_colour(&context->params.cameras[i], set->pictures[i].colour),
                context->compensator.gains[i]);
    input->table.local = context->params.exposure.enabled ? &context->compensator.local : NULL;
    return fixed;
}

static bool match_exposure(struct st_context *context, const struct st_frame_set *set,
                           enum st_mode mode, GError **error)
{
    const bool enabled = context->params.exposure.enabled;

    return (!enabled || plan_set(context, set, mode, error)) &&
           st_compensator_update(&context->compensator, enabled ? &context->input : NULL, mode,
                                 error);
}

/* Does nothing for the panorama. */
static bool steer_stitch(struct st_output *output, GError **error)
{
    struct st_context *context = output->context;
    struct st_panorama panorama;

    if (!is_view(output))
        return true;
    if (!st_panorama_of_view(&panorama, &context->rig->panorama, &output->view, error) ||
        !st_planner_add_lookup(&context->planner, error))
        return false;
    output->stitch.steering =
        (struct st_steering){ output->tables, context->planner.maps.lookup, st_canvas_of(&panorama),
                              context->input.map->live, context->analysed != NULL };
    return true;
}

/* The first stitch of a set moves the seams on, and finds the flow and the pyramid, whether it is
 * the panorama's or a view's. */
static bool submit_first(struct st_output *output, struct st_loaded_map *fixed, enum st_mode mode,
                         uint32_t *refused, GError **error)
{
    struct st_context *context = output->context;
    struct st_stitch *stitch = &output->stitch;
    struct st_loaded_map *map =
        st_seam_updater_update(&context->seams, fixed, &context->input, mode, error);

    if (!map)
        return false;
    context->analysed = stitch->map = map;
    stitch->flow_start =
        st_flow_clock_tick(&context->flow_clock, context->stitched_sets, context->input.time_ns);
    if (!st_device_submit(context->device, stitch, refused, error)) {
        st_seam_updater_follow(&context->seams, fixed, NULL, mode, NULL);
        return false;
    }
    map = st_seam_updater_follow(&context->seams, fixed, stitch, mode, error);
    if (!map || map == stitch->map)
        return map != NULL;

    /* This set's own flow has moved the seams, so it is stitched again. */
    context->analysed = stitch->map = map;
    if (stitch->flow_start == ST_FLOW_CONTINUE)
        stitch->flow_start = ST_FLOW_REPEAT;
    st_device_set_frame_number(context->device, context->stitched_sets);
    return st_device_submit(context->device, stitch, refused, error);
}

/* The stitch has a map once it has gone to the device. */
static bool submit_target(const struct st_target *target, const struct st_frame_set *set,
                          enum st_mode mode, uint32_t *refused, GError **error)
{
    struct st_output *output = target->output;
    struct st_context *context = output->context;
    struct st_loaded_map *fixed = NULL;

    output->stitch = (struct st_stitch){ NULL,
                                         &context->input.table,
                                         target->frame,
                                         context->params.colour,
                                         set->capture_ns,
                                         ST_FLOW_REPEAT,
                                         .sprites = target->sprites,
                                         .sprite_count = target->sprite_count };
    if ((is_view(output) && !ready_view(output, error)) ||
        (!context->analysed && !(fixed = plan_set(context, set, mode, error))) ||
        !steer_stitch(output, error))
        return false;
    if (fixed)
        return submit_first(output, fixed, mode, refused, error);
    output->stitch.map = context->analysed;
    return st_device_submit(context->device, &output->stitch, refused, error);
}

static void count_set(struct st_context *context, uint32_t refused)
{
    const struct st_seam_updater *seams = &context->seams;
    struct st_context_stats *stats = &context->stats;

    ST_SCOPED_LOCK(&context->lock);
    stats->sets++;
    stats->seam_moves = seams->moves;
    stats->seams = seams->analyser.stats;
    stats->exposure = context->compensator.analyser.stats;
    memcpy(stats->gains, context->compensator.gains, sizeof(stats->gains));
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        stats->refused[i] += refused >> i & 1;
}

/* @stitches may be NULL. */
static bool submit_set(struct st_context *context, const struct st_frame_set *set,
                       enum st_mode mode, const struct st_target targets[], int count,
                       struct st_stitch stitches[], int *started, GError **error)
{
    uint32_t refused = 0;

    if (!check_targets(context, targets, count, error) ||
        (mode == ST_MODE_LIVE && !st_context_prepare(context, error)) ||
        !(set = st_painter_paint(&context->painter, &context->params, set, mode,
                                 context->stitched_sets == 0, error)) ||
        !update_active(context, set, mode, error) || !match_exposure(context, set, mode, error))
        return false;
    context->analysed = NULL;
    for (int i = 0; i < count; i++) {
        uint32_t its_refused;

        /* Reports then number frames by their sets. */
        st_device_set_frame_number(context->device, context->stitched_sets);

        const bool is_started = submit_target(&targets[i], set, mode, &its_refused, error);
        if (stitches && targets[i].output->stitch.map) {
            stitches[i] = targets[i].output->stitch;
            st_loaded_map_ref(stitches[i].map);
        }
        if (!is_started)
            return false;
        ++*started;
        refused |= its_refused;
    }
    if (count == 0 && mode == ST_MODE_DETERMINISTIC)
        st_painter_release_originals(&context->painter);
    context->stitched_sets += count > 0;
    count_set(context, refused);
    return true;
}

bool st_context_submit(struct st_context *context, const struct st_frame_set *set,
                       enum st_mode mode, const struct st_target targets[], int count,
                       GError **error)
{
    int started = 0;

    return submit_set(context, set, mode, targets, count, NULL, &started, error);
}

int st_context_submit_stitches(struct st_context *context, const struct st_frame_set *set,
                               enum st_mode mode, const struct st_target targets[], int count,
                               struct st_stitch stitches[], GError **error)
{
    int started = 0;

    memset(stitches, 0, count * sizeof(*stitches));
    submit_set(context, set, mode, targets, count, stitches, &started, error);
    return started;
}

char *st_context_privacy_failure(struct st_context *context)
{
    return st_painter_failure(&context->painter);
}

void st_context_get_stats(struct st_context *context, struct st_context_stats *stats)
{
    ST_SCOPED_LOCK(&context->lock);
    *stats = context->stats;
}
