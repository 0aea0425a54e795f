#include "kernels/cpu/flow.h"

#include "kernels/cpu/flow_vector.h"
#include "kernels/flow_passes.h"

void st_flow_run(enum st_isa isa, const struct st_launch *launch, enum st_flow_pass pass,
                 int section)
{
    const struct st_flow_job job = st_flow_job_of(launch);

#if defined(HAVE_AVX2) || defined(HAVE_NEON)
    static void (*const vectorised[ST_FLOW_PASSES])(const struct st_flow_job *, int) = {
        [ST_FLOW_SCORE] = st_flow_score_vectorised,
        [ST_FLOW_SURVEY] = st_flow_survey_vectorised,
        [ST_FLOW_SWEEP] = st_flow_sweep_vectorised,
        [ST_FLOW_REFINE] = st_flow_refine_vectorised,
    };

    if (st_isa_dsp(isa)) {
        vectorised[pass](&job, section);
        return;
    }
#endif
    (void)isa;
    st_flow_section(job, pass, section);
}
