/* Times the stitch of a rig, and checks what was timed against the reference. One thread. */
#pragma once

#include "ctl/bench/traffic.h"
#include "ctl/bench/views.h"

/* The same cameras and panorama, stitched in different ways. */
enum st_setting {
    ST_AS_CONFIGURED,
    ST_PLAIN,    /* a feather, and nothing else */
    ST_FILTERED, /* that, with antialias and match_exposure */
    ST_SETTINGS,
};

/* What a frame costs with one setting. Analysis is spread over the frames between its passes. */
struct st_frame_cost {
    /* The median and the least of several rounds. On a GPU it is the device's time for all the
     * kernels, and otherwise the same as @host_ms. */
    double ms, least_ms;
    double
        host_ms; /* CPU time of all threads, given frames that are where the backend reads them */
    double adapt_ms; /* by the clock, to match exposure and seek seams */
    struct st_traffic bytes;
    int64_t moved_bytes;
    struct st_views_cost views; /* zeroed if the config has none */
};

struct st_bench_times {
    double min_ms, median_ms, p99_ms;
};

struct st_bench {
    /* Set by the caller, who zeroes the rest. */
    struct st_config *config; /* borrowed, like the device */
    struct st_device *device;
    enum st_format input, output;
    double seconds; /* roughly, of each series of timings */
    int settings;   /* to measure, from the first */
    bool is_brief;  /* stop after the costs and the floor */

    int sets;       /* of frames, taken in turn */
    int difference; /* levels between the reference and what was timed, at most */
    int64_t frame_bytes, panorama_bytes;
    struct st_frame_cost costs[ST_SETTINGS];
    double copy_rate; /* bytes read plus written a second */
    double floor_ms;  /* the bytes touched and the panorama's, at that rate */

    int seam_moves; /* in one loop of the clip */
    struct st_bench_times
        seam_move; /* by the clock, from sampling the frames to the uploaded map */

    /* As configured, and without analysis. */
    int samples;                  /* of each series */
    struct st_bench_times stitch; /* its kernels alone, each frame timed by itself */
    double sustained_ms; /* the same in bursts, so without the timer's own cost: a median */
    struct st_bench_times host_to_host; /* from filled frames to a panorama that the CPU may read */
    double fps;               /* host to host, with the next set arriving during each stitch */
    double plan_ms, layer_ms; /* the whole plan, and of that the blend map, on every core */
    int64_t plan_bytes;       /* of host memory */
};

bool st_bench_measure(struct st_bench *bench, GError **error);
