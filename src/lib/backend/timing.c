#include "lib/backend/timing.h"

#include <math.h>
#include <string.h>

#include "lib/backend/backend.h"
#include "lib/util/image.h"
#include "lib/util/thread.h"

enum {
    COPY_PIECES = 64,
    PIECE_BYTES = 2 << 20, /* all the pieces together outgrow any cache */
    COPY_BYTES = COPY_PIECES * PIECE_BYTES,
    COPY_TRIES = 5,
};

GArray *st_device_record_passes(struct st_device *device)
{
    return device->recorded_passes = g_array_new(FALSE, FALSE, sizeof(struct st_recorded_pass));
}

void st_device_stop_recording(struct st_device *device)
{
    device->recorded_passes = NULL;
}

static bool time_on_host(struct st_device *device, const struct st_stitch stitches[],
                         const struct st_timing *timing, GError **error)
{
    for (int set = 0; set < timing->sets; set++) {
        const struct st_image *panorama = st_frame_image(stitches[set].panorama);

        memset(panorama->planes[0], 0, st_layout_bytes(&panorama->layout));
    }

    int turn = st_timing_first_set(timing, timing->samples * timing->burst);
    for (int sample = 0; sample < timing->samples; sample++) {
        int64_t start_ns = st_now_ns();

        for (int i = 0; i < timing->burst; i++)
            if (!st_device_stitch(device, &stitches[turn++ % timing->sets], NULL, error))
                return false;
        timing->ms[sample] = (double)(st_now_ns() - start_ns) / ST_MS / timing->burst;
    }
    return true;
}

bool st_device_time(struct st_device *device, const struct st_stitch stitches[],
                    const struct st_timing *timing, GError **error)
{
    if (!device->ops->time)
        return time_on_host(device, stitches, timing, error);
    for (int set = 0; set < timing->sets; set++)
        if (!st_device_stitch(device, &stitches[set], NULL, error))
            return false;
    return device->ops->time(device, stitches, timing, error);
}

/* From the first half of @block to the second. */
static void copy_piece(void *block, int piece)
{
    uint8_t *from = (uint8_t *)block + (size_t)piece * PIECE_BYTES;

    memcpy(from + COPY_BYTES, from, PIECE_BYTES);
}

/* One block serves every try, since its page faults take longer than the copies. */
static bool time_host_copies(int threads, double *best_ms, GError **error)
{
    g_autofree uint8_t *block = g_try_malloc((size_t)2 * COPY_BYTES);
    g_autoptr(StWorkers) workers = st_workers_new(threads);

    if (!block)
        return st_fail(error, "not enough memory to measure its speed");
    memset(block, 1, (size_t)2 * COPY_BYTES);

    for (int i = 0; i < COPY_TRIES; i++) {
        const int64_t start_ns = st_now_ns();

        st_workers_run(workers, COPY_PIECES, copy_piece, block);
        *best_ms = fmin(*best_ms, (double)(st_now_ns() - start_ns) / ST_MS);
    }
    return true;
}

static bool time_device_copies(struct st_device *device, double *best_ms, GError **error)
{
    for (int i = 0; i < COPY_TRIES; i++) {
        double ms;

        if (!device->ops->time_copy(device, COPY_BYTES, &ms, error))
            return false;
        *best_ms = fmin(*best_ms, ms);
    }
    return true;
}

bool st_device_copy_rate(struct st_device *device, int threads, double *rate, GError **error)
{
    double best_ms = INFINITY;

    if (device->ops->time_copy ? !time_device_copies(device, &best_ms, error)
                               : !time_host_copies(threads, &best_ms, error))
        return false;
    *rate = 2.0 * COPY_BYTES / best_ms * 1000;
    return true;
}
