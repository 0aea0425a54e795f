/* Timing a backend by its own clock, for benchmarks. Nothing else may stitch meanwhile. */
#pragma once

#include "lib/backend/device.h"

struct st_timing {
    int sets;    /* stitches, which are taken in turn */
    int burst;   /* launches in one sample; on a GPU they follow one another without a gap */
    int samples; /* their launches are enough to reach every set */
    double *ms;  /* receives, for each sample, the mean time of a launch */
};

/* Times the kernel alone, on frames that are already where it reads them. The panoramas are each a
 * pool's, and none is pending. They are wiped first, so what they hold afterwards is the work of
 * the launches that were timed. Stitches that match parallax must be ST_FLOW_REPEAT. */
bool st_device_time(struct st_device *device, const struct st_stitch stitches[],
                    const struct st_timing *timing, GError **error);

/* How fast the backend can move its own memory, in bytes read plus bytes written a second. A CPU
 * backend is measured with @threads, as in struct st_device_params. */
bool st_device_copy_rate(struct st_device *device, int threads, double *rate, GError **error);
