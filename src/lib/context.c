#include "lib/context.h"

#include <string.h>

#include "lib/exposure/compensator.h"
#include "lib/overlay/renderer.h"
#include "lib/planner.h"
#include "lib/privacy/painter.h"
#include "lib/seam/updater.h"
#include "lib/util/image.h"

struct st_output {
    struct st_context *context;
    struct st_view view; /* of any but the panorama */
    struct st_rig *rig;  /* with that in place of the panorama */
    struct st_planner planner;
    struct st_seam_updater seams;
    struct st_debug_renderer debug_renderer;

    /* Of the last set. */
    struct st_analysis_input input;
    struct st_stitch stitch;
    struct st_flow_clock flow_clock;
};

struct st_context {
    struct st_device *device;
    struct st_output *outputs[ST_MAX_OUTPUTS]; /* the panorama first */
    int output_count, prepared_count;
    struct st_output *views[ST_MAX_VIEWS]; /* as in the params */
    struct st_compensator compensator;
    struct st_painter painter;
    struct st_log_limit size_limit;
    uint64_t generation, stitched_sets;

    /* The frame thread changes what follows under the lock, and reads it without. */
    pthread_mutex_t lock;
    struct st_context_params params; /* its rig is the panorama's */
    struct st_active_cameras active;
    struct st_context_stats stats;
};

struct st_context_change {
    struct st_context_params params;
    struct st_rig *rigs[ST_MAX_OUTPUTS];
    struct st_blend_maps maps[ST_MAX_OUTPUTS]; /* empty where the rig is unchanged */
    struct st_output *views[ST_MAX_VIEWS];     /* the new ones; once applied, those that are gone */
    struct st_active_cameras active;
    struct st_paint_plan *paint_plan;
};

/* Outputs */

static bool views_equal(const struct st_view *a, const struct st_view *b)
{
    return a->projection == b->projection && a->width == b->width && a->height == b->height &&
           a->hfov == b->hfov && a->yaw == b->yaw && a->pitch == b->pitch && a->roll == b->roll;
}

/* @view is NULL for the panorama. */
static struct st_rig *new_rig(const struct st_rig *rig, const struct st_view *view, GError **error)
{
    g_autofree struct st_rig *copy = g_new0(struct st_rig, 1);

    return st_rig_for_view(copy, rig, view, error) ? g_steal_pointer(&copy) : NULL;
}

static void free_rig(struct st_rig *rig)
{
    if (rig)
        st_rig_clear(rig);
    g_free(rig);
}

/* Takes @rig. */
static struct st_output *new_output(struct st_context *context, struct st_rig *rig,
                                    struct st_view view)
{
    struct st_output *output = g_new(struct st_output, 1);

    *output = (struct st_output){ context, view, rig, { context->device } };
    st_seam_updater_init(&output->seams, context->device);
    return output;
}

static struct st_output *add_output(struct st_context *context, struct st_rig *rig,
                                    struct st_view view)
{
    return context->outputs[context->output_count++] = new_output(context, rig, view);
}

static void free_output(struct st_output *output)
{
    if (!output)
        return;
    st_debug_renderer_clear(&output->debug_renderer);
    st_analyser_clear(&output->seams.analyser);
    st_planner_clear(&output->planner);
    free_rig(output->rig);
    g_free(output);
}

struct st_output *st_context_panorama(struct st_context *context)
{
    return context->outputs[0];
}

struct st_output *st_context_add_output(struct st_context *context, const struct st_view *view,
                                        GError **error)
{
    if (!view)
        return st_invalid_null(error,
                               "an added output needs a view; the panorama is an output already");
    if (context->output_count == ST_MAX_OUTPUTS)
        return st_invalid_null(error, "a context has at most %d outputs beside its panorama",
                               ST_MAX_OUTPUTS - 1);

    struct st_rig *rig = new_rig(context->params.rig, view, error);
    return rig ? add_output(context, rig, *view) : NULL;
}

struct st_output *st_context_find_view(struct st_context *context, const char *name)
{
    const int number = st_params_find_view(&context->params, name);

    return number < 0 ? NULL : context->views[number];
}

static bool prepare_output(struct st_output *output, GError **error)
{
    struct st_context *context = output->context;
    struct st_blend_maps maps;

    if (!st_analyser_start(&output->seams.analyser, error) ||
        !st_planner_start(&output->planner, error))
        return false;
    if (output->planner.maps.full)
        return true;
    if (!st_blend_maps_build(&maps, context->device, output->rig, &context->active, error))
        return false;
    st_planner_swap(&output->planner, &maps);
    return true;
}

/* Gives @output @view of the present rig, with no plan. */
static bool set_view(struct st_output *output, const struct st_view *view, GError **error)
{
    struct st_rig *rig = new_rig(output->context->params.rig, view, error);

    if (!rig)
        return false;
    if (!st_rig_equal(rig, output->rig))
        st_blend_maps_clear(&output->planner.maps);
    free_rig(output->rig);
    output->rig = rig;
    output->view = *view;
    return true;
}

bool st_output_steer(struct st_output *output, const struct st_view_angles *angles, GError **error)
{
    const struct st_view view = {
        output->view.projection, output->view.width, output->view.height, angles->hfov, angles->yaw,
        angles->pitch,           angles->roll
    };

    if (output == output->context->outputs[0])
        return st_invalid(error, "the panorama cannot be steered; only a view can");
    return set_view(output, &view, error);
}

struct st_view st_output_get_view(const struct st_output *output)
{
    return output->view;
}

struct st_output_info st_output_get_info(const struct st_output *output)
{
    const struct st_panorama *panorama = &output->rig->panorama;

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
    g_auto(StRenderInputs) inputs = { 0 };

    if (view->kind == ST_DEBUG_VIEW_PANORAMA)
        return true;
    if (!st_render_inputs_begin(&inputs, view, output->context->device, stitch, error) ||
        !st_render_inputs_copy(&inputs, error))
        return false;
    st_debug_renderer_paint(&output->debug_renderer, &inputs, st_frame_image(stitch->panorama),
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
    int before[ST_MAX_CAMERAS];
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
    own.rig = add_output(context, new_rig(params->rig, NULL, NULL), (struct st_view){ 0 })->rig;
    set_params(context, &own, &none);
    context->active.live = st_rig_all_cameras(own.rig);
    for (int i = 0; i < own.view_count; i++) {
        struct st_rig *rig = new_rig(own.rig, &own.views[i].view, NULL);

        context->views[i] = rig ? new_output(context, rig, own.views[i].view) : NULL;
    }
    return context;
}

void st_context_free(struct st_context *context)
{
    if (!context)
        return;
    st_analyser_clear(&context->compensator.analyser);
    for (int i = 0; i < context->output_count; i++)
        free_output(context->outputs[i]);
    for (int i = 0; i < ST_MAX_VIEWS; i++)
        free_output(context->views[i]);
    st_painter_clear(&context->painter);
    st_active_cameras_clear(&context->active);
    st_device_unref(context->device);
    pthread_mutex_destroy(&context->lock);
    g_free(context);
}

bool st_context_prepare(struct st_context *context, GError **error)
{
    for (; context->prepared_count < context->output_count; context->prepared_count++)
        if (!st_analyser_start(&context->compensator.analyser, error) ||
            !prepare_output(context->outputs[context->prepared_count], error))
            return false;
    return st_painter_prepare(&context->painter, error);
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

    for (int i = 0; i < context->output_count; i++) {
        const struct st_output *output = context->outputs[i];

        change->rigs[i] = new_rig(params->rig, i > 0 ? &output->view : NULL, error);
        if (!change->rigs[i] || (!st_rig_equal(change->rigs[i], output->rig) &&
                                 !st_blend_maps_build(&change->maps[i], context->device,
                                                      change->rigs[i], &active, error)))
            return NULL;
    }
    for (int i = 0; i < params->view_count; i++) {
        struct st_rig *rig = new_rig(params->rig, &params->views[i].view, error);

        if (!rig)
            return NULL;
        change->views[i] = new_output(context, rig, params->views[i].view);
    }
    if (!st_painter_plan(&context->painter, params->privacy, before, &change->paint_plan, error))
        return NULL;
    change->params = *params;
    change->params.rig = change->rigs[0];
    return g_steal_pointer(&change);
}

void st_context_apply(struct st_context *context, struct st_context_change *change)
{
    const struct st_context_params before = context->params;
    struct st_output *old_views[ST_MAX_VIEWS];

    memcpy(old_views, context->views, sizeof(old_views));
    set_params(context, &change->params, &change->active);
    st_painter_apply(&context->painter, change->params.privacy, &change->paint_plan);
    for (int i = 0; i < ST_MAX_VIEWS; i++) {
        const struct st_view_params *now = &context->params.views[i];
        const int was =
            i < context->params.view_count ? st_params_find_view(&before, now->name) : -1;

        context->views[i] = change->views[i];
        if (was < 0 || !old_views[was])
            continue;
        context->views[i] = old_views[was];
        old_views[was] = change->views[i];
        if (!views_equal(&before.views[was].view, &now->view))
            context->views[i]->view = now->view;
        set_view(context->views[i], &context->views[i]->view, NULL);
    }
    memcpy(change->views, old_views, sizeof(old_views));
    for (int i = 0; i < context->output_count; i++) {
        struct st_output *output = context->outputs[i];
        struct st_rig *old = output->rig;

        output->rig = change->rigs[i];
        change->rigs[i] = old;
        if (change->maps[i].full)
            st_planner_swap(&output->planner, &change->maps[i]);
    }
}

void st_context_change_free(struct st_context_change *change)
{
    if (!change)
        return;
    for (int i = 0; i < ST_MAX_OUTPUTS; i++) {
        st_blend_maps_clear(&change->maps[i]);
        free_rig(change->rigs[i]);
    }
    for (int i = 0; i < ST_MAX_VIEWS; i++)
        free_output(change->views[i]);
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

/* Returns @output's fixed map, and fills its camera table with the frames that the map expects. */
static struct st_loaded_map *plan_output(struct st_output *output, const struct st_frame_set *set,
                                         enum st_mode mode, GError **error)
{
    const struct st_context *context = output->context;
    struct st_analysis_input *input = &output->input;
    struct st_loaded_map *fixed =
        st_planner_get(&output->planner, output->rig, &context->active, mode, error);

    if (!fixed)
        return NULL;
    *input = (struct st_analysis_input){ context->params, context->generation,
                                         (struct st_blend_map *)st_loaded_map_source(fixed),
                                         .time_ns = set->pts_ns };

    const struct st_remap *remap = input->map->remap;
    input->params.rig = &remap->rig;
    for (int i = 0; i < output->rig->camera_count; i++)
        if (context->active.live >> i & 1 &&
            st_size_equal(remap->sizes[i], context->active.sizes[i]))
            input->table.cameras[i] = st_camera_entry_of(
                set->pictures[i].frame,
                st_camera_colour(&context->params.cameras[i], set->pictures[i].colour),
                context->compensator.gains[i]);
    input->table.local = context->params.exposure.enabled ? &context->compensator.local : NULL;
    output->stitch =
        (struct st_stitch){ fixed, &input->table, NULL, context->params.colour, set->capture_ns };
    return fixed;
}

/* The gains are solved once, on the panorama, so that all outputs have the same colours. */
static bool match_exposure(struct st_context *context, const struct st_frame_set *set,
                           enum st_mode mode, GError **error)
{
    struct st_output *panorama = context->outputs[0];
    const bool enabled = context->params.exposure.enabled;

    return (!enabled || plan_output(panorama, set, mode, error)) &&
           st_compensator_update(&context->compensator, enabled ? &panorama->input : NULL, mode,
                                 error);
}

static bool submit_target(const struct st_target *target, const struct st_frame_set *set,
                          enum st_mode mode, uint32_t *refused, GError **error)
{
    struct st_output *output = target->output;
    struct st_context *context = output->context;

    if (mode == ST_MODE_LIVE && !prepare_output(output, error))
        return false;

    struct st_loaded_map *fixed = plan_output(output, set, mode, error), *map;

    output->stitch.panorama = target->frame;
    output->stitch.sprites = target->sprites;
    output->stitch.sprite_count = target->sprite_count;
    if (!fixed ||
        !(map = st_seam_updater_update(&output->seams, fixed, &output->input, mode, error)))
        return false;
    output->stitch.map = map;
    output->stitch.flow_start =
        st_flow_clock_tick(&output->flow_clock, context->stitched_sets, set->pts_ns);
    if (!st_device_submit(context->device, &output->stitch, refused, error)) {
        st_seam_updater_follow(&output->seams, fixed, NULL, mode, NULL);
        return false;
    }
    map = st_seam_updater_follow(&output->seams, fixed, &output->stitch, mode, error);
    if (!map || map == output->stitch.map)
        return map != NULL;

    /* This set's own flow has moved the seams, so it is stitched again. */
    output->stitch.map = map;
    if (output->stitch.flow_start == ST_FLOW_CONTINUE)
        output->stitch.flow_start = ST_FLOW_REPEAT;
    st_device_set_frame_number(context->device, context->stitched_sets);
    return st_device_submit(context->device, &output->stitch, refused, error);
}

static void count_set(struct st_context *context, uint32_t refused)
{
    const struct st_seam_updater *seams = &context->outputs[0]->seams;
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
    for (int i = 0; i < count; i++) {
        uint32_t its_refused;

        /* Reports then number frames by their sets. */
        st_device_set_frame_number(context->device, context->stitched_sets);
        targets[i].output->stitch.map = NULL;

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
