/* Sampling one block of the atlas in vector code, for strips.c. A build has it for its one
 * instruction set, if any. */
#pragma once

#include "kernels/cpu/stitch.h"
#include "kernels/strips.h"

/* @window holds all the taps of @mesh. Fetches @ahead as it goes. */
void st_vector_sample_block(const struct st_dsp *dsp, const struct st_parallax *parallax,
                            struct st_block block, const struct st_source *source,
                            const struct st_block_mesh *mesh, const struct st_window *window,
                            struct st_lines ahead);
