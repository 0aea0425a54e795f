/* Timing a backend by its own clock, for benchmarks. Nothing else may stitch meanwhile. */
#pragma once

#include "lib/backend/device.h"

/* A sampling pass as it was launched. It can be run again while its sampler and frames last. */
struct st_recorded_pass {
    uint64_t frame_number; /* of the next stitch */
    struct st_launch launch;
};

/* Returns an array of those, to which each pass is added until the recording stops. The passes are
 * the calling thread's. */
GArray *st_device_record_passes(struct st_device *device);
void st_device_stop_recording(struct st_device *device);

struct st_timing {
    int sets;  /* stitches, which are taken in turn */
    int burst; /* stitches in one sample; on a GPU they follow one another without a gap */
    int samples;
    double *ms; /* receives, for each sample, the mean time of a stitch */

    /* Only for a GPU, and may be NULL: the passes of @round frames, to run in each such round. */
    const GArray *passes;
    int round;
};

/* Where to begin, so that @steps stitches end with the last set. */
static inline int st_timing_first_set(const struct st_timing *timing, int steps)
{
    return (timing->sets - steps % timing->sets) % timing->sets;
}

/* Times the kernels alone, on frames that are already where they read them. The panoramas are each
 * a pool's, and none is pending. They are wiped first, so what they hold afterwards is the work of
 * the launches that were timed. The last set is the last to be stitched, and does so from the flow
 * that st_hold_previous_flow() then gives. */
bool st_device_time(struct st_device *device, const struct st_stitch stitches[],
                    const struct st_timing *timing, GError **error);

/* How fast the backend can move its own memory, in bytes read plus bytes written a second. A CPU
 * backend is measured with @threads, as in struct st_device_params. */
bool st_device_copy_rate(struct st_device *device, int threads, double *rate, GError **error);
