/* Sampling one block of the atlas in vector code, for strips.c. A build has it for its one
 * instruction set, if any. */
#pragma once

#include "kernels/cpu/stitch.h"
#include "kernels/strips.h"

/* A block that is ready to be sampled. */
struct st_open_block {
    struct st_block block;
    const struct st_source *source;
    struct st_block_mesh mesh;

    /* The box round its taps, in whole pixels. It may lie outside the picture. */
    struct st_span box;
};

static inline bool st_vector_can_sample(const struct st_layout *layout)
{
    return layout->width >= 2 && layout->height >= 2 && layout->height <= INT16_MAX &&
           layout->pitch[0] <= INT16_MAX;
}

/* Its luma and its V. Fetches the luma of @next, which may be NULL, as it goes. */
void st_vector_sample_block(const struct st_parallax *parallax, const struct st_open_block *own,
                            const struct st_open_block *next);
