/* Lays out the shrunk picture: its levels, their blocks, and each block's filters. Any thread. */
#pragma once

#include "kernels/shrink.h"
#include "lib/rig/rig.h"

/* What one camera's mesh for one tile asks for. */
struct st_shrink_request {
    int camera;
    int period;            /* 0 if it reads the camera itself */
    struct st_rect box;    /* the camera's pixels that it may read, in or outside the picture */
    struct st_rect home;   /* those of them that it covers at rest */
    struct st_point scale; /* that the filters along the camera's axes are to suit */
    double worth;          /* what it saves by that, in pixels that cost as much to shrink */

    /* What it gets. Neighbours share blocks, so the scale is changed to their filters'. */
    int level; /* from 1; 0 if it asked for none, it is not worth one, or the picture is full */
};

struct st_shrink_plan {
    struct st_shrink tables; /* owned, with every block that any request reads */
    struct st_level_grid *grids;
    struct st_shrink_cell *cells;
};

/* NULL if no request gets a level. */
struct st_shrink_plan *st_shrink_plan_new(struct st_shrink_request requests[], uint32_t count);
void st_shrink_plan_free(struct st_shrink_plan *plan); /* takes NULL */
size_t st_shrink_plan_bytes(const struct st_shrink_plan *plan);

/* Sets the flags, one for each of the plan's blocks, of those under a request's @box. */
void st_shrink_plan_mark(const struct st_shrink_plan *plan, int level, struct st_rect box,
                         bool flags[]);
