/* Where to compare the cameras. For each two that share a seam, the places lie along the line where
 * they see equally well, and neighbouring places form a stretch of it. Any thread. */
#pragma once

#include "lib/plan/plan.h"

enum {
    ST_MAX_OVERLAP_PLACES = 1024,
    ST_MAX_OVERLAP_STRETCHES = 128,
};

struct st_stretch {
    uint32_t first, count; /* of its overlap's places */
    struct st_point at[2]; /* its middle, in each camera's frames */
};

struct st_overlap {
    int cameras[2];        /* the lower number first */
    uint32_t first, count; /* of its places */
    struct st_stretch stretches[ST_MAX_OVERLAP_STRETCHES];
    int stretch_count;
    double span; /* st_picture_span() of the first camera */
};

struct st_overlaps {
    GArray *list;   /* struct st_overlap */
    GArray *points; /* struct st_sample_point: two a place, in the order of its overlap's cameras */

    /* The points from here on are spread over the whole scene, each in the camera that sees it
     * best. */
    uint32_t first_of_survey;
};

/* Among the @cameras whose bits are set, as if there were no others. Takes some tens of
 * milliseconds. */
void st_overlaps_init(struct st_overlaps *overlaps, const struct st_remap *remap, uint32_t cameras);
void st_overlaps_clear(struct st_overlaps *overlaps);

/* The side of a square as large as the part of the frames that is in use, in their pixels. Lengths
 * along and from a seam are shares of it, so they suit a narrow lens as they do a fisheye. */
double st_picture_span(const struct st_camera_model *model);
