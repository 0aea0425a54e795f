/* Running the CUDA kernels: stitches, sampling passes, checked mode, and timing by events. */
#include <string.h>

#include "kernels/stitch_cuda.h"
#include "lib/backend/cuda/backend.h"
#include "lib/util/image.h"

enum {
    MAX_TIMED_BACKLOG = 128 /* launches */
};

static size_t value_bytes(const struct st_tiles *tiles)
{
    return st_pyramid_values(&tiles->pyramid) * sizeof(struct st_sample);
}

static bool prepare_frames(struct st_job *job, GError **error)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (job->inputs[i] &&
            !st_cuda_before_launch(st_frame_backing(job->inputs[i]), false, error))
            return false;
    return !job->target || st_cuda_before_launch(job->target, true, error);
}

/* In the kernels' stream, so that the launches before have done with the one that it replaces. */
static bool send_local(struct st_cuda *cuda, struct st_job *job, GError **error)
{
    const struct st_local_copy *copy = job->local;

    if (!copy || !copy->cameras)
        return true;
    job->launch.local = (const struct st_local *)cuda->local;
    if (cuda->local_number == copy->number)
        return true;
    cuda->local_number = copy->number;
    return ST_CUDA(error, cudaMemcpyAsync, cuda->local, copy->grids,
                   g_bit_storage(copy->cameras) * sizeof(*copy->grids), cudaMemcpyHostToDevice,
                   cuda->kernels);
}

/* A kernel that was queued before a failure must end before its frames are let go. */
static bool fail_when_idle(struct st_cuda *cuda)
{
    st_cuda_await_stream(cuda, cuda->kernels, true, NULL);
    return false;
}

static bool queue_view(struct st_cuda *cuda, const struct st_job *job, GError **error)
{
    const struct st_view_pass *pass = &job->view.pass;

    if (job->view.analyses) {
        struct st_launch analysis = job->view.analysis;

        analysis.local = job->launch.local;
        analysis.violation = job->launch.violation;
        if (!ST_CUDA(error, st_cuda_stitch, &analysis, cuda->kernels))
            return false;
    }
    return (pass->work != ST_VIEW_REMAKE ||
            ST_CUDA(error, cudaMemsetAsync, pass->tiles.used, 0,
                    ST_USED_COUNTS * sizeof(*pass->tiles.used), cuda->kernels)) &&
           ST_CUDA(error, st_cuda_make_view, pass, cuda->kernels);
}

static bool queue_kernels(struct st_cuda *cuda, const struct st_job *job, GError **error)
{
    return (!job->launch.is_steered || queue_view(cuda, job, error)) &&
           ST_CUDA(error, st_cuda_stitch, &job->launch, cuda->kernels);
}

/* Checked mode */

static bool launch_and_fetch(struct st_cuda *cuda, struct st_job *job, GError **error)
{
    return st_device_check(&cuda->base, error) && queue_kernels(cuda, job, error) &&
           st_cuda_await_stream(cuda, cuda->kernels, true, error) &&
           st_cuda_fetch(cuda, &job->violation, cuda->violation, sizeof(job->violation),
                         cuda->kernels, error);
}

static bool check_frame_guards(struct st_job *job, const struct st_frame *frame, int camera,
                               GError **error)
{
    const char *name = camera < 0 ? "panorama" : "frame";
    const size_t bytes = st_layout_bytes(&frame->kernel_image.layout);

    return !frame->pool ||
           (st_cuda_check_guards(job, frame->kernel_image.planes[0], bytes, name, camera, error) &&
            (!frame->is_mirrored ||
             st_cuda_check_guards(job, frame->memory.image.planes[0], bytes, name, camera, error)));
}

static bool check_all_guards(struct st_job *job, GError **error)
{
    const struct st_tiles *tiles =
        job->view.tables ? &job->view.analysis.tiles : &job->launch.tiles;

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (job->inputs[i] && !check_frame_guards(job, st_frame_backing(job->inputs[i]), i, error))
            return false;
    for (int i = 0; i < ST_TABLES; i++) {
        const struct st_table table = st_tiles_table(tiles, i);

        if (table.count > 0 &&
            !st_cuda_check_guards(job, table.data, st_table_bytes(table), table.name, -1, error))
            return false;
    }
    for (int i = 0; job->map->history && i < ST_HISTORY_BUFFERS; i++) {
        const struct st_buffer *buffer = &job->map->history->buffers[i];

        if (!st_cuda_check_guards(job, buffer->data, buffer->bytes, buffer->name, -1, error))
            return false;
    }
    for (int i = 0; job->view.tables && i < ST_VIEW_BUFFERS; i++) {
        const struct st_buffer *buffer = st_view_tables_buffer(job->view.tables, i);

        if (!st_cuda_check_guards(job, buffer->data, buffer->bytes, buffer->name, -1, error))
            return false;
    }
    for (int i = 0; i < job->blitting.count; i++) {
        const struct st_buffer *buffer = st_sprite_sheet_buffer(job->sheets[i]);

        if ((i == 0 || job->sheets[i] != job->sheets[i - 1]) &&
            !st_cuda_check_guards(job, buffer->data, buffer->bytes, buffer->name, -1, error))
            return false;
    }
    if (job->map->shrunk_frame &&
        !st_cuda_check_guards(job, job->map->shrunk_frame->kernel_image.planes[0],
                              st_layout_bytes(&job->map->shrunk_frame->kernel_image.layout),
                              "shrunk picture", -1, error))
        return false;
    return st_cuda_check_guards(job, tiles->pyramid.values, value_bytes(tiles), "pyramid's values",
                                -1, error) &&
           (!job->launch.local_cameras ||
            st_cuda_check_guards(job, job->launch.local, ST_CUDA_LOCAL_BYTES, "local correction",
                                 -1, error)) &&
           (!job->target || check_frame_guards(job, job->target, -1, error));
}

/* Runs the kernels, waits for them, and checks the guards of every buffer that they used. */
static bool run_checked(struct st_cuda *cuda, struct st_job *job, GError **error)
{
    job->launch.violation = (struct st_violation *)cuda->violation;

    pthread_mutex_lock(&cuda->violation_lock);
    const bool has_run = st_device_check(&cuda->base, error) &&
                         ST_CUDA(error, cudaMemsetAsync, cuda->violation, 0, sizeof(job->violation),
                                 cuda->kernels) &&
                         send_local(cuda, job, error) && launch_and_fetch(cuda, job, error) &&
                         (!job->violation.precedence || launch_and_fetch(cuda, job, error));
    pthread_mutex_unlock(&cuda->violation_lock);

    job->launch.violation = NULL;
    return has_run && check_all_guards(job, error);
}

/* Jobs */

static bool run(struct st_cuda *cuda, struct st_job *job, GError **error)
{
    return (cuda->base.info.checked
                ? run_checked(cuda, job, error)
                : send_local(cuda, job, error) && queue_kernels(cuda, job, error)) &&
           (!job->target || st_cuda_after_launch(job->target, error));
}

/* Checked mode has to wait between its steps, so it leaves them to st_cuda_finish(). But stitches
 * may be waited for in any order, and those that hand on a flow or a view's tables must run in
 * their own. */
static bool runs_late(const struct st_job *job)
{
    return job->device->info.checked && !job->map->history && !job->view.tables;
}

bool st_cuda_start(struct st_job *job, GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(job->device);

    return (prepare_frames(job, error) && (runs_late(job) || run(cuda, job, error))) ||
           fail_when_idle(cuda);
}

bool st_cuda_finish(struct st_job *job, GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(job->device);

    return ((!runs_late(job) || run(cuda, job, error)) &&
            st_cuda_await_target(job->target, error)) ||
           fail_when_idle(cuda);
}

static bool fetch_samples(struct st_cuda *cuda, const struct st_job *job,
                          struct st_sample samples[], GError **error)
{
    const struct st_cuda_buffer *readback = job->map->readback;
    const struct st_sample *values = job->launch.tiles.pyramid.values;
    const size_t bytes = value_bytes(&job->launch.tiles);

    if (!readback)
        return st_cuda_fetch(cuda, samples, values, bytes, cuda->kernels, error);
    if (!ST_CUDA(error, cudaMemcpyAsync, readback->data, values, bytes, cudaMemcpyDeviceToHost,
                 cuda->kernels) ||
        !ST_CUDA(error, cudaEventRecord, readback->event, cuda->kernels) ||
        !st_cuda_await_imminent(cuda, readback->event, false, error))
        return false;
    memcpy(samples, readback->data, bytes);
    return true;
}

/* In the kernels' stream, since managed frames are attached to that. */
bool st_cuda_sample(struct st_job *job, struct st_sample samples[], GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(job->device);

    return (prepare_frames(job, error) && run(cuda, job, error) &&
            fetch_samples(cuda, job, samples, error)) ||
           fail_when_idle(cuda);
}

/* Timing */

/* What is timed: the stitches in turn, or else a copy from one half of a block to the other. */
struct timed_work {
    const struct st_stitch *stitches;
    uint8_t *block;
    size_t half;
};

static bool queue_step(struct st_cuda *cuda, const struct timed_work *work, int set, GError **error)
{
    if (work->stitches)
        return queue_kernels(cuda, &work->stitches[set].panorama->job, error);
    return ST_CUDA(error, cudaMemcpyAsync, work->block + work->half, work->block, work->half,
                   cudaMemcpyDeviceToDevice, cuda->kernels);
}

static bool queue_passes(struct st_cuda *cuda, const struct st_timing *timing, int step,
                         GError **error)
{
    for (guint i = 0; timing->passes && i < timing->passes->len; i++) {
        const struct st_recorded_pass *pass =
            &g_array_index(timing->passes, struct st_recorded_pass, i);

        if ((int)(pass->frame_number % timing->round) == step % timing->round &&
            !ST_CUDA(error, st_cuda_stitch, &pass->launch, cuda->kernels))
            return false;
    }
    return true;
}

/* The queue stays far ahead of the GPU, and starts with a burst that is not timed, so that no
 * sample includes the GPU's waiting for the CPU. Each wait is for one sample, however long all
 * take. */
static bool time_steps(struct st_cuda *cuda, const struct timed_work *work,
                       const struct st_timing *timing, GError **error)
{
    const int lead = MAX(MAX_TIMED_BACKLOG / timing->burst, 2);
    g_autofree cudaEvent_t *marks = g_new0(cudaEvent_t, timing->samples + 1);
    int step = st_timing_first_set(timing, (timing->samples + 1) * timing->burst);
    bool is_ok = true;

    for (int sample = 0; sample <= timing->samples + lead && is_ok; sample++) {
        if (sample >= lead)
            is_ok = st_cuda_await_event(cuda, marks[sample - lead], true, error);
        if (sample > timing->samples)
            continue;
        for (int i = 0; i < timing->burst && is_ok; i++, step++)
            is_ok = queue_passes(cuda, timing, step, error) &&
                    queue_step(cuda, work, step % timing->sets, error);
        is_ok = is_ok &&
                ST_CUDA(error, cudaEventCreateWithFlags, &marks[sample], cudaEventDefault) &&
                ST_CUDA(error, cudaEventRecord, marks[sample], cuda->kernels);
    }
    for (int sample = 0; sample < timing->samples && is_ok; sample++) {
        float ms = 0;

        is_ok = ST_CUDA(error, cudaEventElapsedTime, &ms, marks[sample], marks[sample + 1]);
        timing->ms[sample] = (double)ms / timing->burst;
    }
    is_ok = is_ok || fail_when_idle(cuda);
    for (int i = 0; i <= timing->samples && marks[i]; i++)
        ST_CUDA_CLEAN_UP(cuda, cudaEventDestroy, marks[i]);
    return is_ok;
}

bool st_cuda_time(struct st_device *device, const struct st_stitch stitches[],
                  const struct st_timing *timing, GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(device);

    for (int set = 0; set < timing->sets; set++) {
        const struct st_image *image = &stitches[set].panorama->kernel_image;

        if (!st_cuda_before_launch(stitches[set].panorama, true, error) ||
            !ST_CUDA(error, cudaMemsetAsync, image->planes[0], 0, st_layout_bytes(&image->layout),
                     cuda->kernels))
            return false;
    }
    if (!time_steps(cuda, &(struct timed_work){ stitches }, timing, error))
        return false;
    for (int set = 0; set < timing->sets; set++)
        if (!st_cuda_after_launch(stitches[set].panorama, error) ||
            !st_cuda_await_target(stitches[set].panorama, error))
            return false;
    return true;
}

bool st_cuda_time_copy(struct st_device *device, size_t bytes, double *ms, GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(device);
    struct timed_work work = { .half = bytes };
    const bool is_timed =
        st_cuda_allocate(cuda, ST_CUDA_DEVICE, 2 * bytes, &work.block, error) &&
        ST_CUDA(error, cudaMemsetAsync, work.block, 1, bytes, cuda->kernels) &&
        time_steps(cuda, &work, &(struct st_timing){ 1, .burst = 4, .samples = 1, .ms = ms },
                   error);

    st_cuda_release(cuda, ST_CUDA_DEVICE, work.block);
    return is_timed;
}
