/* Draws one patch in the steps of an instruction set. Any thread. */
#pragma once

#include "kernels/cpu/route.h"
#include "kernels/cpu/window.h"

/* Nothing to fetch. */
extern const struct st_lines st_no_lines[ST_MAX_PLANES];

/* @patch has a picture, and @window holds all its taps. Fetches @ahead as it goes, and may
 * leave @out unconverted. */
void st_draw_picture(const struct st_dsp *dsp, const struct st_launch *launch,
                     const struct st_patch *patch, const struct st_window *window,
                     const struct st_lines ahead[ST_MAX_PLANES], struct st_drawing *out);

/* For a patch of @source that has no picture. @black is the panorama's. */
void st_draw_blank(int source, int black, struct st_place place, struct st_drawing *out);

ST_STEP void st_convert_drawing(const struct st_dsp *dsp, struct st_drawing *drawing)
{
    if (drawing->is_unconverted)
        dsp->convert(drawing);
    drawing->is_unconverted = false;
}
