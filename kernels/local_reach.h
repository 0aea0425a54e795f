/* Which meshes a local correction leaves alone, so that they need not look it up. For C and CUDA.
 */
#pragma once

#include "kernels/access.h"
#include "kernels/local.h"

/* The first and the last cell that positions from @low to @high lie in. */
struct st_local_range {
    int32_t first, last;
};

ST_INLINE struct st_local_range st_local_range_of(struct st_local_axis axis, int32_t low,
                                                  int32_t high)
{
    const struct st_local_range range = { st_local_place(axis, low) >> ST_LOCAL_PLACE_BITS,
                                          st_local_place(axis, high) >> ST_LOCAL_PLACE_BITS };

    return range;
}

/* Whether @local does anything within the box from @low to @high. */
ST_DEVICE bool st_local_bears_on(const struct st_local *local, struct st_node low,
                                 struct st_node high)
{
    const struct st_local_range x = st_local_range_of(st_load(&local->x), low.x, high.x);
    const struct st_local_range y = st_local_range_of(st_load(&local->y), low.y, high.y);
    uint32_t cells = 0;

    ST_NO_UNROLL
    for (int row = y.first; row <= y.last; row++)
        cells |= st_load(&local->rows[row]);
    return cells << (31 - x.last) >> (31 - x.last + x.first);
}
