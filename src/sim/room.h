/* A furnished room with two people walking in it, ray traced from where a camera stands, so that
 * it has parallax and occlusion. One thread at a time. */
#pragma once

#include "lib/rig/space.h"

#include <stdbool.h>

struct st_room;

/* The room is scaled until its nearest things are @nearest metres from the rig's origin. It is seen
 * from @eye, in pixels @pixel radians across. It has no people until it has a time. */
struct st_room *st_room_new(double nearest, struct st_vector eye, double pixel);
void st_room_free(struct st_room *room);

void st_room_set_time(struct st_room *room, double seconds);

/* Prepares to paint within @radius radians of @middle. Returns whether a person may show there. */
bool st_room_select(struct st_room *room, struct st_ray middle, double radius);

/* R, G and B, 0 to 255, along a ray of the selection. */
void st_room_paint(const struct st_room *room, struct st_ray ray, double rgb[3]);
