/* Times what a config's views add to a frame. One thread. */
#pragma once

#include "ctl/bench/sets.h"
#include "stitch/context.h"

/* Of all the views together, beside the panorama, with the making of their tables. */
struct st_views_cost {
    /* While all are steered every frame. On a GPU it is the device's time, and otherwise the same
     * as @host_ms. */
    double ms;
    double host_ms;    /* CPU time of all threads */
    double resting_ms; /* the same while none is steered */

    /* Their time for each pixel, over the panorama's in the same rounds. */
    double over_panorama;
};

struct st_views_bench {
    const struct st_config *config; /* it has views */
    struct st_device *device;
    struct st_context *context; /* of its params, with any setting */
    struct st_sets *sets;
    enum st_format output;
    double seconds;
    int round_frames;   /* from one pass of exposure matching to the next */
    double panorama_ms; /* on a GPU, a frame's cost without them */
    int64_t *pts_ns;    /* of the context's last set; it is moved on */
};

bool st_bench_views(const struct st_views_bench *bench, struct st_views_cost *cost, GError **error);
