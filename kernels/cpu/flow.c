#include "kernels/cpu/flow.h"

#include "kernels/flow_passes.h"

void st_flow_run(enum st_isa isa, const struct st_launch *launch, enum st_flow_pass pass,
                 int section)
{
    const struct st_flow_job job = st_flow_job_of(launch);

#if defined(HAVE_AVX2) || defined(HAVE_NEON)
    if (st_isa_dsp(isa)) {
        st_flow_run_vectorised(&job, pass, section);
        return;
    }
#endif
    (void)isa;
    st_flow_section(job, pass, section);
}
