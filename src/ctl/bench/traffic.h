/* The bytes that a stitch has to move, counted from its plan. Each pass is taken to read what it
 * needs once, in sectors of 32 bytes, and to find nothing in a cache that another has left. */
#pragma once

#include "ctl/bench/sets.h"
#include "lib/plan/plan.h"

struct st_traffic {
    int64_t touched;  /* of the frames: the sectors that hold each pixel's one bilinear tap */
    int64_t uploaded; /* of the frames: the blend map's footprints */

    /* With the panorama, these are all that moves. */
    int64_t read; /* of the frames, by all the passes */
    int64_t tables;
    int64_t working; /* what the passes write for each other, and read again */
};

struct st_traffic st_count_traffic(const struct st_sets *sets, const struct st_blend_map *map);
