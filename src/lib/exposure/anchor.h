/* The automatic anchor. Seams tell only how the cameras stand to each other; this chooses the
 * exposure and white balance of them all. Each lies within the range of the cameras' own, less the
 * outermost at either end, so that one which is badly set cannot drag the others. What the cameras
 * show decides where in that range.
 *
 * A camera's correction is the logarithms of the factors on its configured gains. Any thread. */
#pragma once

#include "lib/analyser.h"

enum st_anchor_axis {
    ST_AXIS_EXPOSURE,
    ST_AXIS_TEMPERATURE, /* red against blue */
    ST_AXIS_TINT,        /* green against both */
    ST_AXIS_COUNT,
};

/* Zeroed, nothing is known. */
struct st_auto_anchor {
    bool known;
    double shares[ST_AXIS_COUNT]; /* of the way across each range */
    double widths[ST_AXIS_COUNT]; /* of the ranges, when the shares were last chosen */
};

/* Samples of the whole scene. */
struct st_survey {
    const struct st_analysis_input *input;
    const struct st_sample_point *points;
    const struct st_sample *samples;
    uint32_t count;
    uint32_t read;  /* the cameras whose samples count, as bits */
    double seconds; /* since the last */
};

/* Takes the same from the @corrections of all the @cameras, as bits, and moves @anchor on. */
void st_auto_anchor_apply(struct st_auto_anchor *anchor, const struct st_survey *survey,
                          uint32_t cameras, double corrections[][3]);
