/* The flow's passes in their order, for any processor. */
#pragma once

#include "kernels/flow_refine.h"
#include "kernels/flow_survey.h"
#include "kernels/flow_sweep.h"

/* How many items each section has in @pass. They may run in any order, or at the same time. */
ST_INLINE int st_flow_items(const struct st_flow_job *job, enum st_flow_pass pass)
{
    const int rows = st_clamp(job->atlas.height, 0, ST_MAX_SECTION_ROWS);

    switch (pass) {
    case ST_FLOW_SCORE:
        return job->previous ? 0 : ST_SLIPS;
    case ST_FLOW_SURVEY:
        return 1;
    case ST_FLOW_SWEEP:
        return ST_SWEEP_ITEMS;
    default:
        return (rows + ST_SECTION_WIDTH - 1) / ST_SECTION_WIDTH;
    }
}

/* On a GPU, all the threads of a block call this together. Each pass waits for the kernel before,
 * and only then admits the next, which counts on all earlier ones having ended. */
ST_DEVICE void st_flow_item(const struct st_flow_job *job, enum st_flow_pass pass, int section,
                            int item)
{
    if (pass == ST_FLOW_SCORE)
        st_score_slip(job, section, item);
    else if (pass == ST_FLOW_SURVEY)
        st_survey_section(job, section);
    else if (pass == ST_FLOW_SWEEP)
        st_sweep_item(job, section, item);
    else
        st_refine_block(job, section, item);
}

ST_DEVICE void st_flow_section(struct st_flow_job job, enum st_flow_pass pass, int section)
{
    for (int item = 0; item < st_flow_items(&job, pass); item++)
        st_flow_item(&job, pass, section, item);
}
