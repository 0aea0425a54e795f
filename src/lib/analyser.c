#include "lib/analyser.h"

/* A set this much early is due, so that the rounding of timestamps decides nothing. */
#define SLACK_NS (3 * ST_MS)

/* A live pass looks so often whether its stitch has ended: to wait for it would hold the frame's
 * lock against the frame thread. If the stitch takes longer than the limit, there is no pass. */
#define POLL_NS ST_MS
#define POLL_LIMIT_NS ST_SECOND

static bool follows(const struct st_analyser *analyser, const struct st_analysis_input *input)
{
    return analyser->ops->follow && st_tiles_have_atlas(&input->map->tiles);
}

/* With no @input, frees everything. */
static bool prepare(struct st_analyser *analyser, const struct st_analysis_input *input,
                    GError **error)
{
    const struct st_sample_point *points = NULL;
    uint32_t count = 0;

    g_clear_pointer(&analyser->sampler, st_sampler_free);

    const bool is_ok = analyser->ops->prepare(analyser, input, &points, &count, error);
    analyser->in_use = input != NULL;
    analyser->pause_ns = 0;
    analyser->samples = g_renew(struct st_sample, analyser->samples, count);
    analyser->vectors = g_renew(
        struct st_flow_vector, analyser->vectors,
        input && follows(analyser, input) ? st_flow_length(&input->map->tiles.parallax.atlas) : 0);
    if (!input || !is_ok)
        return is_ok;
    analyser->sampler =
        st_sampler_new(analyser->device, points, count, input->map->remap->sizes, error);
    return analyser->sampler != NULL;
}

static void drop_frames(struct st_analyser *analyser)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        g_clear_pointer(&analyser->frames[i], st_frame_unref);
    st_held_flow_clear(&analyser->flow);
}

static bool await_flow(struct st_analyser *analyser)
{
    for (int64_t waited_ns = 0; waited_ns < POLL_LIMIT_NS; waited_ns += POLL_NS) {
        if (!st_held_flow_is_pending(&analyser->flow))
            return true;
        st_job_thread_sleep(&analyser->job, POLL_NS);
    }
    return false;
}

static bool follow_flow(struct st_analyser *analyser, GError **error)
{
    return !analyser->flow.history ||
           (st_held_flow_fetch(&analyser->flow, analyser->vectors, error) &&
            st_sampler_move(analyser->sampler, analyser->ops->follow(analyser, analyser->vectors),
                            error));
}

static bool sample(struct st_analyser *analyser, const struct st_analysis_input *input,
                   GError **error)
{
    uint32_t read;
    int64_t started_ns = st_now_ns();
    bool sampled = follow_flow(analyser, error) && st_sampler_run(analyser->sampler, &input->table,
                                                                  analyser->samples, &read, error);

    drop_frames(analyser);

    int64_t sampled_ns = st_now_ns();
    analyser->pause_ns = analyser->ops->period_ns - SLACK_NS;
    analyser->has_result =
        sampled && analyser->ops->process(analyser, input, analyser->samples, read, error);
    analyser->totals.passes++;
    analyser->totals.sample_ns += sampled_ns - started_ns;
    analyser->totals.solve_ns += st_now_ns() - sampled_ns;
    return analyser->has_result;
}

static void run_step(void *data)
{
    struct st_analyser *analyser = data;
    struct st_analysis_input *input =
        analyser->step == ST_ANALYSER_RELEASE ? NULL : &analyser->input;
    g_autoptr(GError) error = NULL;

    if (!await_flow(analyser)) {
        drop_frames(analyser);
    } else if (!(analyser->step == ST_ANALYSER_SAMPLE ? sample : prepare)(analyser, input,
                                                                          &error)) {
        /* The next stitch reports a failure of the device. */
        if (st_device_is_ok(analyser->device))
            st_log_limited(&analyser->failures, ST_LOG_ERROR, NULL, "cannot %s: %s",
                           analyser->ops->task, error->message);
        analyser->pause_ns = ST_BACKOFF_LIMIT_NS;
    }
    g_clear_pointer(&analyser->input.map, st_blend_map_unref);
}

bool st_analyser_start(struct st_analyser *analyser, GError **error)
{
    return st_job_thread_start(&analyser->job, analyser->ops->name, run_step, analyser, error);
}

void st_analyser_clear(struct st_analyser *analyser)
{
    st_job_thread_stop(&analyser->job);
    prepare(analyser, NULL, NULL);
}

static void collect(struct st_analyser *analyser)
{
    if (analyser->has_result)
        analyser->ops->collect(analyser);
    analyser->has_result = false;
    analyser->stats = analyser->totals;
}

/* Time runs backwards after a seek. */
static bool is_due(const struct st_analyser *analyser, int64_t time_ns)
{
    return time_ns < analyser->last_ns || time_ns - analyser->last_ns >= analyser->pause_ns;
}

static void take(struct st_analyser *analyser, const struct st_analysis_input *input, bool prepared)
{
    analyser->step = prepared ? ST_ANALYSER_SAMPLE : ST_ANALYSER_PREPARE;
    analyser->input = *input;
    analyser->input.table.local = NULL; /* the frame thread goes on changing it */
    st_blend_map_ref(input->map);
    for (int i = 0; i < ST_MAX_CAMERAS && prepared; i++)
        if (input->table.cameras[i].present)
            analyser->frames[i] = st_device_find_frame(analyser->device, &input->table.cameras[i]);
}

static void release(struct st_analyser *analyser, bool live)
{
    analyser->has_result = false;
    analyser->step = ST_ANALYSER_RELEASE;
    if (live)
        st_job_thread_post(&analyser->job);
    else
        run_step(analyser);
}

static bool sample_now(struct st_analyser *analyser, const struct st_analysis_input *input,
                       GError **error)
{
    if (!sample(analyser, input, error))
        return st_fail_in(error, "cannot %s: ", analyser->ops->task);
    collect(analyser);
    return true;
}

bool st_analyser_update(struct st_analyser *analyser, const struct st_analysis_input *input,
                        enum st_mode mode, GError **error)
{
    const bool live = mode == ST_MODE_LIVE;

    if (!live)
        st_job_thread_wait(&analyser->job);
    if (!st_job_thread_is_idle(&analyser->job))
        return true;
    if (!input) {
        if (analyser->in_use)
            release(analyser, live);
        return true;
    }
    collect(analyser);

    bool prepared = analyser->sampler && analyser->ops->is_prepared(analyser, input);
    if ((live || prepared) && !is_due(analyser, input->time_ns))
        return true;
    analyser->last_ns = input->time_ns;
    if (!live && !prepared && !prepare(analyser, input, error))
        return st_fail_in(error, "cannot %s: ", analyser->ops->task);

    analyser->awaits_stitch = (prepared || !live) && follows(analyser, input);
    if (analyser->awaits_stitch) {
        take(analyser, input, true);
    } else if (live) {
        take(analyser, input, prepared);
        st_job_thread_post(&analyser->job);
    } else {
        return sample_now(analyser, input, error);
    }
    return true;
}

bool st_analyser_follow(struct st_analyser *analyser, const struct st_stitch *stitch,
                        enum st_mode mode, GError **error)
{
    if (!analyser->awaits_stitch)
        return true;
    analyser->awaits_stitch = false;
    if (stitch)
        analyser->flow = st_hold_flow(stitch->map);
    if (stitch && mode == ST_MODE_LIVE) {
        st_job_thread_post(&analyser->job);
        return true;
    }

    /* A stitch that has failed is reported by its submission, or by the caller's own wait. */
    const bool is_ok = !stitch || !st_frame_wait(stitch->panorama, NULL) ||
                       sample_now(analyser, &analyser->input, error);
    drop_frames(analyser);
    g_clear_pointer(&analyser->input.map, st_blend_map_unref);
    return is_ok;
}
