#include "kernels/cpu/warp.h"

#include "kernels/cpu/warp_vector.h"

/* Flattened, so that the null checker reaches every check and removes it. */
__attribute__((flatten)) void st_warp_run(enum st_isa isa, const struct st_launch *launch,
                                          uint32_t first, uint32_t end)
{
#if defined(HAVE_AVX2) || defined(HAVE_NEON)
    for (; st_isa_dsp(isa) && first < end; first++)
        st_vector_warp_item(&launch->tiles, first);
#else
    (void)isa;
#endif
    for (uint32_t item = first; item < end; item++)
        st_warp_item(NULL, &launch->tiles, item);
}

struct st_violation st_warp_check(const struct st_launch *launch, uint32_t first, uint32_t end)
{
    struct st_checker checker = { 0 };

    for (uint32_t item = first; item < end; item++)
        st_warp_item(&checker, &launch->tiles, item);
    return checker.first;
}
