/* Puts finished tiles into the panorama. Any thread, each with tiles of its own. */
#pragma once

#include "kernels/cpu/dsp.h"

/* Where one tile goes. Borrows the panorama. */
struct st_output {
    enum st_format format;
    int planes;
    int width, height; /* pixels: fewer than a tile's where it overhangs the panorama */
    struct st_target target;
    void (*store)(const struct st_target *target, const struct st_drawing *drawing);
};

/* Also starts to fetch the memory, so call it before drawing the tile. */
void st_output_open(struct st_output *output, const struct st_dsp *dsp,
                    const struct st_image *panorama, int left, int top);

/* The last one must be followed by the fence() of the @dsp that it was opened with, if any. */
void st_output_store(const struct st_output *output, const struct st_drawing *drawing);
