/* A grey texture with the statistics of photographs: discs that cover each other, with as much area
 * at each scale (Lee, Mumford and Huang's dead leaves model). It repeats, and is always the same.
 */
#pragma once

#define ST_DEAD_LEAVES_SIZE 512 /* texels a side */

struct st_dead_leaves;

/* Free it with g_free(). */
struct st_dead_leaves *st_dead_leaves_new(void);

/* From -1 to 1, averaged over about @footprint. All are in texels. Any thread. */
double st_dead_leaves_at(const struct st_dead_leaves *leaves, double u, double v, double footprint);
