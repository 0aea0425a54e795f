/* A chart rectifies a pair of cameras: it gives the panorama's surface coordinates in which their
 * epipolar lines are columns, and whatever is nearer than the surface has a greater y in the first
 * camera than in the second. Lengths are as in band.h. Immutable, so any thread may use it.
 *
 * On the sphere, y is the angle from the baseline, and x the angle round it, from -pi at the nadir
 * to pi there again. On the ground they are polar too, about the place where the baseline meets it,
 * but zero in the middle of the seam, where they are true to scale. */
#pragma once

#include "lib/plan/band.h"

struct st_chart {
    const struct st_panorama *panorama; /* borrowed */
    struct st_vector origin;
    struct st_axes axes; /* the sphere's y starts from down; the ground's runs along it */
    double baseline;     /* metres between the cameras; 0 if the chart does not rest on that */
    double curvature;    /* of the ground's rows at y = 0: the epipole lies at y = -1 / curvature */
};

/* @seam lists @count points, at least one, that lie along the pair's seam. Returns false if nothing
 * tells which way the cameras stand from each other. */
bool st_chart_init(struct st_chart *chart, const struct st_band *band, int first, int second,
                   const struct st_point4 seam[], size_t count);

static inline bool st_chart_is_flat(const struct st_chart *chart)
{
    return chart->panorama->projection == ST_PROJECTION_GROUND;
}

/* The length of surface that a unit of x spans at @y. It is zero at an epipole. */
double st_chart_breadth(const struct st_chart *chart, double y);

/* Narrows @top and @bottom to the values of y at which that is at least @breadth, less than 1. */
void st_chart_avoid_epipoles(const struct st_chart *chart, double breadth, double *top,
                             double *bottom);

struct st_point st_chart_place(const struct st_chart *chart, struct st_point4 point);
struct st_point4 st_chart_point(const struct st_chart *chart, struct st_point place);
