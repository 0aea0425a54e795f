#include "daemon/frame_loop.h"

#include "daemon/feeds.h"
#include "lib/context.h"
#include "lib/privacy/masks.h"
#include "lib/util/image.h"
#include "lib/util/log.h"
#include "lib/util/thread.h"
#include "media/buffer/gpu/self_test.h"
#include "media/init.h"

/* How long the first panorama waits for all the cameras, so that a stream does not open on stripes
 * merely because they are starting. */
#define WARM_UP_NS (2 * ST_SECOND)

/* Of the sets that were served: those that went to whoever wanted them, if anybody did. */
struct stats {
    uint64_t frames, missed, incomplete;
    int64_t last_tick, last_ns, longest_gap_ns, capture_ns;
    double mean_period_ns;
    struct st_latency pairing, stitch;
};

struct st_frame_loop {
    struct st_fault_handler *handler;
    struct st_gpu_memory *gpu;
    struct st_inputs *inputs; /* NULL until the first commit */
    struct st_outputs *outputs;
    struct st_views *views;
    struct st_context *context;
    pthread_t thread;
    int64_t warm_ns;
    struct st_log_limit failure_limit;

    struct st_feeds *pending; /* and after the switch, those that were replaced */
    struct st_context_change *change;

    /* The frame thread changes what follows under the lock, and reads it without. */
    struct st_lock lock;
    struct st_feeds *active;
    struct st_frame *latest; /* of the panorama, if that is continuous */
    struct stats stats;
    bool ended;
    bool abandoned; /* it did not end in time, and the streams may be gone */
    bool switching; /* set by a commit, until the frame thread has taken @pending */
};

/* Leaves what it replaces in @pending, since freeing that is slow. */
static void swap_in(struct st_frame_loop *loop)
{
    struct st_feeds *old = loop->active;

    st_feeds_take_over(loop->pending);
    loop->active = loop->pending;
    loop->pending = old;
}

/* The frame thread */

static void apply_pending(struct st_frame_loop *loop)
{
    ST_SCOPED_LOCK(&loop->lock);
    if (!loop->switching)
        return;
    st_inputs_reconfigure(loop->inputs, loop->pending->config);
    st_context_apply(loop->context, loop->change);
    swap_in(loop);
    g_clear_pointer(&loop->latest, st_frame_unref); /* it may show what is now to be hidden */
    loop->switching = false;
    st_lock_broadcast(&loop->lock);
}

/* The work of one tick: a target for each feed that is wanted, and perhaps one for a visit. */
struct batch {
    const struct st_live_set *set;
    struct st_tick tick;
    struct st_osd_time captured; /* one reading of the system's clock for all feeds */
    bool lacks_frames;           /* a feed that is wanted has no target that it can use */

    int count;
    struct st_target targets[ST_MAX_FEEDS + 1]; /* each references its frame */
    struct st_stitch stitches[ST_MAX_FEEDS + 1];
    struct delivery {
        struct st_feed *feed;
        uint32_t streams; /* that take it, as bits */
        bool is_usable;
        const struct st_visit *visit;
        bool is_bare; /* without the overlays that its feed has */
    } deliveries[ST_MAX_FEEDS + 1];
    int delivered; /* the first so many are stitched, and pushed if they are usable */
};

static void clear_batch(struct batch *batch)
{
    for (int i = 0; i < batch->count; i++) {
        st_frame_unref(batch->targets[i].frame);
        st_loaded_map_unref((struct st_loaded_map *)batch->stitches[i].map);
    }
}

static bool is_warming_up(const struct st_frame_loop *loop, const struct st_frame_set *set)
{
    for (int i = 0; i < loop->active->config->rig.camera_count && loop->stats.frames == 0; i++)
        if (!set->pictures[i].frame)
            return st_now_ns() < loop->warm_ns;
    return false;
}

/* Takes @frame. */
static void add_target(struct st_frame_loop *loop, struct batch *batch, struct st_frame *frame,
                       struct delivery delivery)
{
    const char *view = st_feed_view_name(loop->active, delivery.feed);
    struct st_output *output =
        view ? st_context_find_view(loop->context, view) : st_context_panorama(loop->context);

    batch->targets[batch->count] = (struct st_target){ output, frame };
    if (!delivery.is_bare)
        st_osd_place(delivery.feed->osd, batch->captured, &batch->targets[batch->count]);
    batch->deliveries[batch->count++] = delivery;
}

/* As bits. */
static uint32_t streams_due(struct st_frame_loop *loop, struct st_tick tick)
{
    const struct st_config *config = loop->active->config;
    uint32_t due = 0;

    ST_SCOPED_LOCK(&loop->lock);
    for (int i = 0; i < config->stream_count && !loop->abandoned; i++)
        due |= (uint32_t)st_outputs_wants(loop->outputs, config->streams[i].name, tick) << i;
    return due;
}

static void add_feeds(struct st_frame_loop *loop, struct batch *batch)
{
    const uint32_t due = streams_due(loop, batch->tick);
    const int64_t deadline_ns = st_now_ns() + st_rate_time_ns(batch->tick.fps, 1);

    for (int i = 0; i < loop->active->count; i++) {
        struct st_feed *feed = &loop->active->feed[i];
        struct delivery delivery = { feed, feed->setup.streams & due };

        if (!delivery.streams && !feed->setup.is_continuous)
            continue;

        struct st_frame *frame = st_target_pool_acquire(
            feed->pool, MAX(deadline_ns - st_now_ns(), 0), &delivery.is_usable);
        batch->lacks_frames |= !delivery.is_usable;
        if (frame)
            add_target(loop, batch, frame, delivery);
    }
}

static void add_visit(struct st_frame_loop *loop, struct batch *batch)
{
    const struct st_visit *visit = st_fault_handler_next_visit(loop->handler);
    struct st_feed *feed = visit ? st_feeds_find(loop->active, visit->feed) : NULL;
    const bool is_bare = feed && feed->osd && visit->hides_overlays;

    if (!visit)
        return;
    for (int i = 0; i < batch->count && !is_bare; i++)
        if (batch->deliveries[i].feed == feed && batch->deliveries[i].is_usable) {
            batch->deliveries[i].visit = visit;
            return;
        }
    if (feed && visit->frame && st_size_equal(st_frame_size(visit->frame), feed->setup.video.size))
        add_target(loop, batch, st_frame_ref(visit->frame),
                   (struct delivery){ feed, 0, true, visit, is_bare });
    else if (!feed || visit->frame || !feed->setup.is_continuous || is_bare)
        st_fault_handler_end_visit(loop->handler, ST_VISIT_OUTDATED);
}

/* Idle views are asked for too, since that tells how far the ticks lag behind the clock. During a
 * reload, a view may for a moment have no angles, or unfit ones; it then stays where it is. */
static void steer_views(struct st_frame_loop *loop, const struct batch *batch)
{
    const struct st_context_params *params = &loop->active->config->context;

    for (int view = 0; view < params->view_count; view++) {
        struct st_view_angles angles;

        if (!st_views_angles(loop->views, params->views[view].name, batch->tick.time_ns, &angles))
            continue;
        for (int i = 0; i < batch->count; i++)
            if (batch->deliveries[i].feed->setup.view == view)
                st_output_steer(batch->targets[i].output, &angles, NULL);
    }
}

/* @frame is that target's, or a copy. */
static void push(struct st_frame_loop *loop, const struct batch *batch, int target,
                 struct st_frame *frame, struct st_copies copies)
{
    const struct st_config *config = loop->active->config;
    const struct delivery *delivery = &batch->deliveries[target];
    const struct st_feed_frame picture = {
        .frame = frame,
        .colour = config->context.colour,
        .tick = batch->tick,
        .ready_ns = batch->set->complete ? batch->set->ready_ns : 0,
        .loop_ns = batch->set->loop_ns,
        .bounds = delivery->feed->bounds,
        .copies = copies,
    };

    ST_SCOPED_LOCK(&loop->lock);
    for (int i = 0; i < config->stream_count && !loop->abandoned; i++)
        if (delivery->streams >> i & 1)
            st_outputs_push(loop->outputs, config->streams[i].name, &picture);
}

/* Of a target that has been waited for. */
static void deliver(struct st_frame_loop *loop, const struct batch *batch, int target)
{
    const struct delivery *delivery = &batch->deliveries[target];
    struct st_frame *frame = batch->targets[target].frame;

    if (delivery->is_usable)
        push(loop, batch, target, frame, st_frame_copies(frame));
    if (delivery->visit) {
        delivery->visit->call(&batch->stitches[target], loop->active->config,
                              delivery->visit->data);
        st_fault_handler_end_visit(loop->handler, ST_VISIT_DONE);
    }
}

/* Last, so that the streams that take surfaces do not wait for the copies that the others share. */
static void deliver_copies(struct st_frame_loop *loop, const struct batch *batch)
{
    for (int i = 0; i < batch->delivered; i++) {
        const struct delivery *delivery = &batch->deliveries[i];
        const struct st_frame *frame = batch->targets[i].frame;
        g_autoptr(StFrame) copy =
            delivery->is_usable && delivery->streams & delivery->feed->setup.host_streams
                ? st_target_pool_copy_to_host(delivery->feed->pool, frame)
                : NULL;

        if (!copy)
            continue;

        struct st_copies copies = st_frame_copies(frame);
        st_copies_add(&copies, (struct st_copies){ 1, st_frame_copies(copy).transfers });
        push(loop, batch, i, copy, copies);
    }
}

/* Exposure is matched even without a target. A frame that was not stitched into goes to nobody.
 * False after a fault, of which the fault handler tells. */
static bool stitch(struct st_frame_loop *loop, struct batch *batch)
{
    g_autoptr(GError) error = NULL;
    const int started =
        st_context_submit_stitches(loop->context, &batch->set->frames, ST_MODE_LIVE, batch->targets,
                                   batch->count, batch->stitches, &error);
    const int tried = started + (started < batch->count && batch->stitches[started].map);

    for (int i = 0; i < tried; i++) {
        if (!st_fault_handler_wait(loop->handler, loop->active->config, &batch->stitches[i],
                                   tried - i, NULL))
            return false;
        if (i < started)
            deliver(loop, batch, batch->delivered++);
    }
    if (tried == 0 && !st_fault_handler_check(loop->handler, NULL))
        return false;
    if (error)
        st_log_limited(&loop->failure_limit, ST_LOG_ERROR, NULL, "cannot stitch: %s",
                       error->message);
    for (int i = started; i < batch->count; i++)
        if (batch->deliveries[i].visit)
            st_fault_handler_end_visit(loop->handler, ST_VISIT_FAILED);
    return true;
}

static void count_set(struct stats *stats, const struct st_live_set *set, int64_t started_ns,
                      int64_t finished_ns)
{
    if (stats->frames > 0) {
        int64_t gap_ns = finished_ns - stats->last_ns;

        stats->missed += set->tick - stats->last_tick - 1;
        stats->longest_gap_ns = MAX(stats->longest_gap_ns, gap_ns);
        stats->mean_period_ns += (gap_ns - stats->mean_period_ns) / MIN(stats->frames, 32);
    }
    stats->frames++;
    stats->last_tick = set->tick;
    stats->last_ns = finished_ns;
    stats->capture_ns = set->frames.capture_ns;

    if (set->complete)
        st_latency_add(&stats->pairing, started_ns - set->ready_ns);
    else
        stats->incomplete++;
}

/* A set is missed if anything that was wanted of it was not made. */
static void count_batch(struct st_frame_loop *loop, const struct batch *batch, int64_t started_ns,
                        int64_t finished_ns)
{
    g_autoptr(StFrame) previous G_GNUC_UNUSED = NULL; /* dropped after the lock */
    uint32_t counted = 0;

    ST_SCOPED_LOCK(&loop->lock);
    for (int i = 0; i < batch->delivered; i++) {
        const struct delivery *delivery = &batch->deliveries[i];
        const int own = st_own_feed(delivery->feed->setup.view);

        if (!delivery->is_usable || counted >> own & 1)
            continue;
        counted |= 1U << own;
        loop->active->feed[own].frames++;
        if (delivery->feed->setup.is_continuous && !delivery->is_bare) {
            previous = loop->latest;
            loop->latest = st_frame_ref(batch->targets[i].frame);
        }
    }
    if (batch->lacks_frames || batch->delivered < batch->count)
        return;
    count_set(&loop->stats, batch->set, started_ns, finished_ns);
    if (batch->count > 0)
        st_latency_add(&loop->stats.stitch, finished_ns - started_ns);
}

/* False after a fault. */
static bool produce(struct st_frame_loop *loop, const struct st_live_set *set)
{
    struct batch batch = { set,
                           { loop->active->config->fps, set->frames.pts_ns, set->tick },
                           { set->frames.capture_ns + st_to_utc_ns() } };

    if (is_warming_up(loop, &set->frames)) {
        st_context_submit(loop->context, &set->frames, ST_MODE_LIVE, NULL, 0, NULL);
        return true;
    }
    add_feeds(loop, &batch);
    add_visit(loop, &batch);
    steer_views(loop, &batch);

    const int64_t started_ns = st_now_ns();
    const bool ok = stitch(loop, &batch);
    const int64_t finished_ns = st_now_ns();

    if (ok) {
        deliver_copies(loop, &batch);
        count_batch(loop, &batch, started_ns, finished_ns);
    }
    clear_batch(&batch);
    return ok;
}

static void *run(void *data)
{
    struct st_frame_loop *loop = data;
    struct st_live_set set;
    bool ok = true;

    while (ok && st_inputs_next(loop->inputs, &set)) {
        ok = produce(loop, &set);
        st_frame_set_clear(&set.frames);
        apply_pending(loop);
    }
    st_fault_handler_close(loop->handler);

    ST_SCOPED_LOCK(&loop->lock);
    loop->ended = true;
    st_lock_broadcast(&loop->lock);
    return NULL;
}

/* Other threads */

struct st_frame_loop *st_frame_loop_new(const struct st_config *config, const char *state_directory,
                                        struct st_outputs *outputs, struct st_views *views,
                                        GError **error)
{
    /* The GPU first, before a plugin can start it in a way of its own. */
    g_autoptr(StFaultHandler) handler =
        st_fault_handler_new(&config->device, state_directory, error);

    if (!handler || !st_gst_init(error))
        return NULL;

    struct st_gpu_memory *gpu =
        st_gpu_memory_new_tested(st_fault_handler_device(handler), config->zero_copy,
                                 ST_GPU_ALL_PATHS, state_directory, error);
    if (!gpu)
        return NULL;

    struct st_frame_loop *loop = g_new0(struct st_frame_loop, 1);
    loop->handler = st_fault_handler_ref(handler);
    loop->gpu = gpu;
    loop->outputs = outputs;
    loop->views = views;
    loop->context = st_context_new(st_fault_handler_device(handler), &config->context);
    st_lock_init(&loop->lock);
    return loop;
}

bool st_frame_loop_prepare(struct st_frame_loop *loop, struct st_config *config,
                           const struct st_outputs_setup *setup, GError **error)
{
    if (loop->inputs)
        loop->change = st_context_change_new(loop->context, &config->context, error);
    if (loop->inputs ? !loop->change : !st_context_prepare(loop->context, error))
        return false;

    loop->pending =
        st_feeds_new(st_fault_handler_device(loop->handler), config, setup, loop->active, error);
    return loop->pending != NULL;
}

void st_frame_loop_commit(struct st_frame_loop *loop)
{
    if (!loop->inputs) {
        swap_in(loop);
        loop->inputs =
            st_inputs_new(loop->active->config, st_fault_handler_device(loop->handler), loop->gpu);
        loop->warm_ns = st_now_ns() + WARM_UP_NS;
        loop->thread = st_thread_start("frames", run, loop);
        return;
    }

    ST_SCOPED_LOCK(&loop->lock);
    loop->switching = true;
    while (loop->switching && !loop->ended)
        st_lock_wait(&loop->lock, ST_NEVER);
}

void st_frame_loop_discard(struct st_frame_loop *loop)
{
    g_clear_pointer(&loop->pending, st_feeds_free);
    g_clear_pointer(&loop->change, st_context_change_free);
}

bool st_frame_loop_halt(struct st_frame_loop *loop, int64_t deadline_ns)
{
    st_inputs_interrupt(loop->inputs);

    ST_SCOPED_LOCK(&loop->lock);
    while (!loop->ended && st_lock_wait(&loop->lock, deadline_ns))
        continue;
    loop->abandoned = !loop->ended;
    return loop->ended;
}

bool st_frame_loop_free(struct st_frame_loop *loop, int64_t deadline_ns)
{
    if (loop->inputs) {
        pthread_join(loop->thread, NULL);
        if (!st_inputs_stop(loop->inputs, deadline_ns))
            return false;
    }

    st_context_free(loop->context);
    st_frame_unref(loop->latest);
    st_feeds_free(loop->active);
    st_gpu_memory_close(loop->gpu);
    st_fault_handler_unref(loop->handler);
    st_lock_clear(&loop->lock);
    g_free(loop);
    return true;
}

struct st_inputs *st_frame_loop_inputs(struct st_frame_loop *loop)
{
    return loop->inputs;
}

struct st_gpu_memory *st_frame_loop_gpu_memory(struct st_frame_loop *loop)
{
    return loop->gpu;
}

struct st_fault_handler *st_frame_loop_fault_handler(struct st_frame_loop *loop)
{
    return loop->handler;
}

static struct stats copy_stats(struct st_frame_loop *loop, struct st_panorama_status *status)
{
    ST_SCOPED_LOCK(&loop->lock);
    const struct st_config *config = loop->active->config;
    const struct st_feed *panorama = &loop->active->feed[st_own_feed(ST_NO_VIEW)];

    status->size = st_panorama_size(&config->rig.panorama);
    status->rate = config->fps;
    status->format = panorama->setup.video.format;
    status->stitched = panorama->frames;
    status->privacy_masks = config->context.privacy ? config->context.privacy->count : 0;
    status->view_count = config->context.view_count;
    for (int i = 0; i < status->view_count; i++)
        status->views[i] = (struct st_view_status){ config->context.views[i],
                                                    loop->active->feed[st_own_feed(i)].frames };
    return loop->stats;
}

static void update_angles(struct st_views *views, struct st_view_params *params)
{
    struct st_ptz_status now;
    g_autoptr(StPtz) ptz = st_views_copy(views, params->name, &now, NULL);

    if (!ptz)
        return;
    params->view.yaw = now.angles.yaw;
    params->view.pitch = now.angles.pitch;
    params->view.roll = now.angles.roll;
    params->view.hfov = now.angles.hfov;
}

void st_frame_loop_status(struct st_frame_loop *loop, struct st_panorama_status *status)
{
    const struct stats stats = copy_stats(loop, status);
    struct st_device *device = st_fault_handler_device(loop->handler);

    status->device = st_device_get_info(device);
    status->frame_bytes = st_device_frame_bytes(device);
    status->faults = st_fault_handler_status(loop->handler);
    for (int path = 0; path < ST_GPU_PATHS; path++)
        g_strlcpy(status->gpu_refusals[path], st_gpu_memory_refusal(loop->gpu, path) ?: "",
                  sizeof(status->gpu_refusals[path]));
    status->capture_ns = stats.frames ? stats.capture_ns : ST_NO_TIME;
    status->age_ns = stats.frames ? st_now_ns() - stats.last_ns : -1;
    status->fps =
        stats.frames > 1 ? ST_SECOND / fmax(stats.mean_period_ns, status->age_ns / 2.0) : 0;
    status->longest_gap_ns = stats.longest_gap_ns;
    status->frames = stats.frames;
    status->missed = stats.missed;
    status->incomplete = stats.incomplete;
    status->pairing = st_latency_summarise(&stats.pairing);
    status->stitch = st_latency_summarise(&stats.stitch);
    for (int i = 0; i < status->view_count; i++)
        update_angles(loop->views, &status->views[i].params);
    status->camera_count = st_inputs_status(loop->inputs, status->cameras);
    st_context_get_stats(loop->context, &status->context);

    g_autofree char *failure = st_context_privacy_failure(loop->context);
    g_strlcpy(status->privacy_error, failure ?: "", sizeof(status->privacy_error));
}

bool st_frame_loop_describe(struct st_frame_loop *loop, struct st_feed_name name,
                            struct st_feed_info *info, GError **error)
{
    ST_SCOPED_LOCK(&loop->lock);
    const struct st_feed *feed = st_feeds_find(loop->active, name);

    if (!feed) {
        g_autofree char *quoted = st_quote_safely(name.stream ?: name.view, false);

        return st_invalid(error, "there is no %s %s", name.stream ? "stream" : "view", quoted);
    }
    *info =
        (struct st_feed_info){ feed->setup.video, feed->setup.is_continuous, feed->osd != NULL };
    return true;
}

bool st_frame_loop_latest(struct st_frame_loop *loop, struct st_picture *picture,
                          struct st_size *size)
{
    ST_SCOPED_LOCK(&loop->lock);
    const struct st_config *config = loop->active->config;

    *picture = (struct st_picture){ loop->latest ? st_frame_ref(loop->latest) : NULL,
                                    config->context.colour };
    *size = st_panorama_size(&config->rig.panorama);
    return loop->stats.frames > 0;
}
