#include "lib/privacy/painter.h"

#include "lib/job_thread.h"
#include "lib/privacy/stencil.h"
#include "lib/util/image.h"

enum {
    /* One for the set, and others for the analysers and for a snapshot or a capture. */
    STEADY_COPIES = 4
};

/* For one camera's frames of one kind. Zeroed, it suits none. */
struct tools {
    struct st_frame_kind kind;
    struct st_loaded_stencil *stencil;
    struct st_pool *copies;
    GError *error; /* why it has neither */
    int64_t made_ns;
};

struct st_paint_plan {
    struct st_device *device;
    struct st_privacy_masks *masks;
    bool is_surveyed;
    uint32_t cameras; /* with anything to hide */
    struct tools tools[ST_MAX_CAMERAS];
    struct st_frame *copies[ST_MAX_CAMERAS]; /* the last of each, since a frame may be repeated */

    /* The job makes tools of the kinds that these name. */
    struct st_job_thread job;
    struct tools ordered[ST_MAX_CAMERAS];
};

/* Plans */

static void clear_tools(struct tools *tools)
{
    st_loaded_stencil_unref(tools->stencil);
    st_pool_free(tools->copies);
    g_clear_error(&tools->error);
    *tools = (struct tools){ { { 0 } } };
}

/* Given their kind. A frame that is painted in place still needs a copy if the masks change while
 * it is repeated. */
static bool make_tools(const struct st_paint_plan *plan, int camera, struct tools *tools)
{
    const struct st_layout *layout = &tools->kind.layout;
    g_autoptr(StStencil) stencil =
        st_stencil_new(plan->masks, camera, (struct st_size){ layout->width, layout->height });

    tools->made_ns = st_now_ns();
    tools->stencil = st_device_load_stencil(plan->device, stencil, &tools->error);
    if (tools->stencil)
        tools->copies = st_pool_new_for_copies(
            plan->device, layout, tools->kind.needs_copy ? STEADY_COPIES : 1, &tools->error);
    return !tools->error;
}

static void make_ordered(void *data)
{
    struct st_paint_plan *plan = data;

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (plan->ordered[i].kind.layout.width)
            make_tools(plan, i, &plan->ordered[i]);
}

static struct st_paint_plan *new_plan(struct st_device *device, struct st_privacy_masks *masks)
{
    struct st_paint_plan *plan = masks ? g_new0(struct st_paint_plan, 1) : NULL;

    if (plan) {
        plan->device = st_device_ref(device);
        plan->masks = st_privacy_masks_ref(masks);
    }
    return plan;
}

static void survey(struct st_paint_plan *plan)
{
    if (!plan->is_surveyed)
        plan->cameras = st_privacy_masked_cameras(plan->masks);
    plan->is_surveyed = true;
}

static bool start(struct st_paint_plan *plan, GError **error)
{
    survey(plan);
    return st_job_thread_start(&plan->job, "stencils", make_ordered, plan, error);
}

void st_paint_plan_free(struct st_paint_plan *plan)
{
    if (!plan)
        return;
    st_job_thread_stop(&plan->job);
    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        st_frame_unref(plan->copies[i]);
        clear_tools(&plan->tools[i]);
        clear_tools(&plan->ordered[i]);
    }
    st_privacy_masks_unref(plan->masks);
    st_device_unref(plan->device);
    g_free(plan);
}

void st_painter_init(struct st_painter *painter, struct st_device *device,
                     struct st_privacy_masks *masks)
{
    *painter = (struct st_painter){ device, new_plan(device, masks) };
    pthread_mutex_init(&painter->lock, NULL);
}

void st_painter_clear(struct st_painter *painter)
{
    st_paint_plan_free(painter->plan);
    pthread_mutex_destroy(&painter->lock);
}

bool st_painter_prepare(struct st_painter *painter, GError **error)
{
    return !painter->plan || start(painter->plan, error);
}

static bool is_in_use(const struct st_painter *painter, const struct st_privacy_masks *masks)
{
    return masks == (painter->plan ? painter->plan->masks : NULL);
}

static struct st_frame_kind last_kind(struct st_painter *painter, int camera)
{
    ST_SCOPED_LOCK(&painter->lock);
    return camera >= 0 ? painter->kinds[camera] : (struct st_frame_kind){ { 0 } };
}

bool st_painter_plan(struct st_painter *painter, struct st_privacy_masks *masks, const int before[],
                     struct st_paint_plan **plan, GError **error)
{
    *plan = is_in_use(painter, masks) ? NULL : new_plan(painter->device, masks);
    if (!*plan)
        return true;
    if (!start(*plan, error))
        return false;
    for (int i = 0; i < masks->rig.camera_count; i++) {
        struct tools *tools = &(*plan)->tools[i];

        if ((*plan)->cameras >> i & 1)
            tools->kind = last_kind(painter, before[i]);
        if (tools->kind.layout.width && !make_tools(*plan, i, tools))
            return st_fail(error, "cannot apply the privacy masks to camera \"%s\": %s",
                           masks->rig.cameras[i].name, tools->error->message);
    }
    return true;
}

void st_painter_apply(struct st_painter *painter, const struct st_privacy_masks *masks,
                      struct st_paint_plan **plan)
{
    struct st_paint_plan *old = painter->plan;

    if (is_in_use(painter, masks))
        return;
    painter->plan = *plan;
    *plan = old;
}

/* Sets */

static struct st_frame_kind kind_of(const struct st_frame *frame)
{
    const struct st_layout *layout = &st_frame_image(frame)->layout;

    return (struct st_frame_kind){ st_device_layout(layout->format, layout->width, layout->height),
                                   st_frame_is_painted_on_copy(frame) };
}

static bool suit(const struct tools *tools, const struct st_frame_kind *kind)
{
    return st_layout_equal(&tools->kind.layout, &kind->layout) &&
           (!tools->error || st_now_ns() - tools->made_ns < ST_SECOND);
}

/* The job is idle. */
static void collect(struct st_paint_plan *plan)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (plan->ordered[i].kind.layout.width) {
            clear_tools(&plan->tools[i]);
            plan->tools[i] = plan->ordered[i];
            plan->ordered[i] = (struct tools){ { { 0 } } };
        }
}

/* Of the @cameras, in @set. */
static void order_tools(struct st_painter *painter, uint32_t cameras, bool may_wait)
{
    struct st_paint_plan *plan = painter->plan;
    bool has_orders = false;

    if (may_wait)
        st_job_thread_wait(&plan->job);
    if (!st_job_thread_is_idle(&plan->job))
        return;
    collect(plan);
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (cameras >> i & 1 && !suit(&plan->tools[i], &painter->kinds[i])) {
            plan->ordered[i].kind = painter->kinds[i];
            has_orders = true;
        }
    if (has_orders && may_wait) {
        make_ordered(plan);
        collect(plan);
    } else if (has_orders) {
        st_job_thread_post(&plan->job);
    }
}

/* Borrowed. NULL with no error while its tools are being made. */
static struct st_frame *paint_frame(struct st_painter *painter, int camera, struct st_frame *frame,
                                    int black, bool is_shared, GError **error)
{
    struct st_paint_plan *plan = painter->plan;
    const struct tools *tools = &plan->tools[camera];
    struct st_frame **copy = &plan->copies[camera];

    if (*copy && st_frame_is_painting_of(*copy, frame))
        return *copy;
    g_clear_pointer(copy, st_frame_unref);
    if (tools->error)
        return st_fail_null(error, "%s", tools->error->message);
    if (!suit(tools, &painter->kinds[camera]))
        return NULL;

    struct st_frame *painted =
        st_frame_paint(frame, tools->stencil, black, tools->copies, is_shared, error);
    if (painted == frame)
        st_frame_unref(painted); /* the set holds it */
    else
        *copy = painted;
    return painted;
}

/* Returns an earlier camera that has the same frame under the same stencil, or -1. Sets @is_shared
 * if any camera has it under another, or none. */
static int find_twin(const struct st_privacy_masks *masks, const struct st_frame_set *set,
                     int camera, bool *is_shared)
{
    int twin = -1;

    *is_shared = false;
    for (int i = 0; i < masks->rig.camera_count; i++) {
        if (set->pictures[i].frame != set->pictures[camera].frame)
            continue;
        if (masks->frames[i] != masks->frames[camera])
            *is_shared = true;
        else if (i < camera && twin < 0)
            twin = i;
    }
    return twin;
}

static bool paint_set(struct st_painter *painter, const struct st_context_params *params,
                      const struct st_frame_set *set, bool may_wait, GError **error)
{
    struct st_paint_plan *plan = painter->plan;
    const struct st_rig *rig = params->rig;
    uint32_t cameras = 0, leading = 0;
    int twins[ST_MAX_CAMERAS];
    bool is_shared[ST_MAX_CAMERAS], is_ok = true;

    painter->painted = (struct st_frame_set){ set->pts_ns, set->capture_ns };
    if (plan->masks->failure)
        return st_fail(error, "nothing is shown: %s", plan->masks->failure);

    survey(plan);
    for (int i = 0; i < rig->camera_count; i++) {
        const struct st_picture *picture = &set->pictures[i];

        /* The context refuses a frame of the wrong shape, and says why. */
        if (!picture->frame || !(plan->cameras >> i & 1) ||
            !st_camera_accepts(&rig->cameras[i], st_frame_size(picture->frame), NULL)) {
            painter->painted.pictures[i] = *picture;
            continue;
        }
        twins[i] = find_twin(plan->masks, set, i, &is_shared[i]);
        if (twins[i] >= 0 && !(cameras >> twins[i] & 1))
            twins[i] = -1;
        cameras |= 1u << i;
        leading |= (uint32_t)(twins[i] < 0) << i;
    }
    order_tools(painter, leading, may_wait);

    for (; cameras; cameras &= cameras - 1) {
        const int i = __builtin_ctz(cameras);
        const struct st_picture *picture = &set->pictures[i];
        const int black = st_colour_black(st_camera_colour(&params->cameras[i], picture->colour));
        g_autoptr(GError) cause = NULL;

        painter->painted.pictures[i] = (struct st_picture){
            twins[i] >= 0 ? painter->painted.pictures[twins[i]].frame
                          : paint_frame(painter, i, picture->frame, black, is_shared[i], &cause),
            picture->colour,
        };
        if (cause && is_ok)
            g_set_error(error, ST_ERROR, st_error_status(cause),
                        "camera \"%s\": cannot apply the privacy masks: %s", rig->cameras[i].name,
                        cause->message);
        is_ok &= !cause;
    }
    return is_ok;
}

/* Also without masks, so that the first one to be drawn is ready at once. */
static void note_kinds(struct st_painter *painter, const struct st_frame_set *set, int count)
{
    ST_SCOPED_LOCK(&painter->lock);
    for (int i = 0; i < count; i++)
        if (set->pictures[i].frame)
            painter->kinds[i] = kind_of(set->pictures[i].frame);
}

const struct st_frame_set *st_painter_paint(struct st_painter *painter,
                                            const struct st_context_params *params,
                                            const struct st_frame_set *set, enum st_mode mode,
                                            bool may_wait, GError **error)
{
    const bool is_live = mode == ST_MODE_LIVE;
    g_autoptr(GError) failure = NULL;

    note_kinds(painter, set, params->rig->camera_count);
    if (painter->plan)
        paint_set(painter, params, set, may_wait || !is_live, &failure);

    pthread_mutex_lock(&painter->lock);
    g_strlcpy(painter->failure, failure ? failure->message : "", sizeof(painter->failure));
    pthread_mutex_unlock(&painter->lock);

    if (failure && !is_live) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    if (failure)
        st_log_limited(&painter->failures, ST_LOG_ERROR, NULL, "%s", failure->message);
    return painter->plan ? &painter->painted : set;
}

void st_painter_release_originals(struct st_painter *painter)
{
    for (int i = 0; painter->plan && i < ST_MAX_CAMERAS; i++)
        if (painter->plan->copies[i])
            st_frame_release_original(painter->plan->copies[i]);
}

char *st_painter_failure(struct st_painter *painter)
{
    ST_SCOPED_LOCK(&painter->lock);
    return *painter->failure ? g_strdup(painter->failure) : NULL;
}
