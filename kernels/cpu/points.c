#include "kernels/cpu/points.h"

#include "kernels/reference.h"

void st_points_sample(enum st_isa isa, const struct st_launch *launch, uint32_t first, uint32_t end)
{
#if defined(HAVE_AVX2) || defined(HAVE_NEON)
    if (st_isa_dsp(isa)) {
        st_points_sample_vectorised(launch, first, end);
        return;
    }
#endif
    (void)isa;
    st_reference_fill_values(launch, first, end);
}
