/* A polygon on the sphere, whose edges are straight in yaw and pitch, as on an equirectangular
 * picture. docs/privacy.md says which way they go, and which side is inside. Plain data. */
#pragma once

#include "lib/rig/space.h"
#include "lib/util/error.h"

enum {
    ST_MAX_POLYGON_CORNERS = 128
};

/* Degrees to the right and up, as in a pose. */
struct st_direction {
    double yaw, pitch;
};

static inline struct st_ray st_direction_ray(struct st_direction direction)
{
    return st_ray_at(st_radians(direction.yaw), -st_radians(direction.pitch));
}

struct st_direction st_direction_of(struct st_ray ray);

/* The straight distance between two rays, which is a little less than their angle in radians. */
static inline double st_ray_chord(struct st_ray a, struct st_ray b)
{
    return st_vector_length((struct st_vector){ a.x - b.x, a.y - b.y, a.z - b.z });
}

/* The same from @ray to the line between @a and @b. */
double st_ray_chord_to_segment(struct st_ray ray, struct st_ray a, struct st_ray b);

struct st_polygon {
    int corner_count;
    struct st_direction corners[ST_MAX_POLYGON_CORNERS];

    /* Set by st_polygon_close(). */
    double turns[ST_MAX_POLYGON_CORNERS]; /* degrees of yaw from each corner to the next */
    int zenith_winding;                   /* not 0 if it goes round the zenith */
};

/* Given the corners, works out the rest. ST_ERROR_INVALID says what is wrong or ambiguous; the
 * edges are set even then. */
bool st_polygon_close(struct st_polygon *polygon, GError **error);

bool st_polygon_contains(const struct st_polygon *polygon, struct st_direction direction);

/* The point that lies @along, from 0 to 1, the @edge that starts at the corner of that number. */
struct st_direction st_polygon_point(const struct st_polygon *polygon, int edge, double along);

/* In degrees, and at least its true length. */
double st_polygon_edge_length(const struct st_polygon *polygon, int edge);

/* Degrees from @direction to the polygon, or a little more; 0 within it. */
double st_polygon_distance(const struct st_polygon *polygon, struct st_direction direction);

/* About the degrees across its longer side. */
double st_polygon_extent(const struct st_polygon *polygon);
