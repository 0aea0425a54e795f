/* An analyser samples a set of frames now and then, and works something out from the samples: live
 * on a thread of its own, and otherwise within the call. For the frame thread, unless noted. */
#pragma once

#include "lib/backend/sampler.h"
#include "lib/job_thread.h"
#include "lib/params.h"
#include "lib/plan/plan.h"
#include "lib/util/log.h"
#include "stitch/context.h"

/* One set of frames, and what it is stitched with. */
struct st_analysis_input {
    struct st_context_params params; /* its rig is that of the map */
    uint64_t generation;             /* of the params; rises with each change */
    struct st_blend_map *map;        /* the planner's, with fixed seams */
    struct st_camera_table table;    /* its frames last only until they have been sampled */
    int64_t time_ns;
};

struct st_analyser;

/* No two of these run at once, so the analyser's owner needs no lock. */
struct st_analyser_ops {
    const char *name;  /* of the thread */
    const char *task;  /* for messages: "cannot TASK" */
    int64_t period_ns; /* between the sets that it samples */

    /* Frame thread. Whether the last sample points will do for @input. */
    bool (*is_prepared)(struct st_analyser *analyser, const struct st_analysis_input *input);

    /* Sets new sample @points, which last until the next call. With no @input, it frees everything,
     * leaves @count at 0 and succeeds. No frames are held meanwhile. */
    bool (*prepare)(struct st_analyser *analyser, const struct st_analysis_input *input,
                    const struct st_sample_point **points, uint32_t *count, GError **error);

    /* Takes a sample for each point, of which those of the cameras in @read count. The frames have
     * gone back to their pools. */
    bool (*process)(struct st_analyser *analyser, const struct st_analysis_input *input,
                    const struct st_sample samples[], uint32_t read, GError **error);

    /* Frame thread, after each process() that succeeds. Must not wait, allocate or free. */
    void (*collect)(struct st_analyser *analyser);

    /* Optional. Returns its sample points, moved by the set's own @flow. With this and an atlas, a
     * pass comes after the set's stitch: see st_analyser_follow(). */
    const struct st_sample_point *(*follow)(struct st_analyser *analyser,
                                            const struct st_flow_vector flow[]);
};

/* Its owner begins with it, sets the first two fields, and zeroes the rest. */
struct st_analyser {
    const struct st_analyser_ops *ops;
    struct st_device *device;
    struct st_analysis_stats stats; /* as of the last collection */

    /* Private, and the job's. */
    struct st_job_thread job;
    enum {
        ST_ANALYSER_PREPARE,
        ST_ANALYSER_SAMPLE,
        ST_ANALYSER_RELEASE
    } step;
    struct st_analysis_input input; /* with a reference to its map */
    struct st_frame *frames[ST_MAX_CAMERAS];
    struct st_held_flow flow;
    struct st_flow_vector *vectors; /* room to fetch that into */
    struct st_sampler *sampler;
    struct st_sample *samples;
    struct st_analysis_stats totals;
    struct st_log_limit failures;
    bool in_use, has_result, awaits_stitch;
    int64_t last_ns, pause_ns; /* the last set that it took, and how long until the next is due */
};

/* Before the first live set. The thread sleeps until there is something to do. */
bool st_analyser_start(struct st_analyser *analyser, GError **error);

/* Waits for the work in progress, and frees what it and its owner have prepared. */
void st_analyser_clear(struct st_analyser *analyser);

/* For each set; @input is NULL while the analysis is switched off, which frees its memory.
 *
 * Live, it collects what is finished, and hands the set over if a pass is due and the thread is
 * idle. It then never waits, allocates or fails: failures are logged, and tried again later. */
bool st_analyser_update(struct st_analyser *analyser, const struct st_analysis_input *input,
                        enum st_mode mode, GError **error);

/* For one that has follow(), after each update: starts any pass that needs the flow of @stitch,
 * which has been submitted, or is NULL if that failed. Live, it never waits, allocates or fails;
 * otherwise it waits for the stitch, and does the pass. */
bool st_analyser_follow(struct st_analyser *analyser, const struct st_stitch *stitch,
                        enum st_mode mode, GError **error);
