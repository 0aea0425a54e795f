/* What the photometric fit reads from the overlaps. On st_calibrate()'s thread. */
#pragma once

#include "calib/solve/solver.h"

/* A small square of an overlap, as two cameras see it. */
struct st_sample_pair {
    struct st_colour_sample {
        int camera;
        struct st_point point; /* in its frame */
        double rgb[3];         /* as it coded them: levels that are neither dark nor clipped */
    } sides[2];
    double weight;         /* 1 on a seam, and less away from it */
    struct st_point place; /* in the squares of a coarse chequerboard over the panorama */
};

/* Orders pairs by their cameras, and then by their chequers. */
int st_sample_pair_compare(const void *a, const void *b);

/* Prepares @models for the job's last frames, and reads those into @pairs, in that order. Overlaps
 * in which little can be read are left out. */
bool st_read_sample_pairs(const struct st_calibration *calibration, struct st_camera_model models[],
                          GArray *pairs, GError **error);
