/* `match_exposure`: keeps the gains and the local correction with which the cameras are stitched.
 * For the frame thread. */
#pragma once

#include "kernels/local.h"
#include "lib/analyser.h"

struct st_compensator {
    struct st_analyser analyser;
    double gains[ST_MAX_CAMERAS][3]; /* on R, G and B */
    struct st_local_correction local;

    /* Private. */
    struct st_gain_solver *solver; /* the analyser's; NULL while matching is off */
    double goals[ST_MAX_CAMERAS][3];
    struct st_local_correction local_goal;
    uint64_t generation;
    bool has_begun;
    int64_t time_ns;
};

/* Borrows @device. It is started and cleared through its analyser. */
void st_compensator_init(struct st_compensator *compensator, struct st_device *device);

/* Before the first set of each generation of @params. @before gives each camera's number in the
 * last, or -1. Those that are still matched keep their corrections; the rest take their configured
 * gains. */
void st_compensator_configure(struct st_compensator *compensator,
                              const struct st_context_params *params, const int before[]);

/* For each set; moves the corrections on to its time. As st_analyser_update(). */
bool st_compensator_update(struct st_compensator *compensator,
                           const struct st_analysis_input *input, enum st_mode mode,
                           GError **error);
