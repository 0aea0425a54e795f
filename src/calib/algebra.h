/* The rotations, linear algebra and lens arithmetic that import, export and calibration share. Any
 * thread. */
#pragma once

#include "lib/rig/camera_model.h"
#include "lib/util/stats.h"

#define ST_IDENTITY ((struct st_axes){ { 1, 0, 0 }, { 0, 1, 0 }, { 0, 0, 1 } })

/* These take a struct st_ray for a vector of any length. */
static inline struct st_ray st_ray_of(const double v[3])
{
    return (struct st_ray){ v[0], v[1], v[2] };
}

static inline struct st_ray st_scaled(struct st_ray v, double factor)
{
    return (struct st_ray){ v.x * factor, v.y * factor, v.z * factor };
}

static inline struct st_ray st_plus(struct st_ray a, double factor, struct st_ray b)
{
    return (struct st_ray){ a.x + factor * b.x, a.y + factor * b.y, a.z + factor * b.z };
}

static inline struct st_ray st_cross(struct st_ray a, struct st_ray b)
{
    return (struct st_ray){ a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x };
}

static inline double st_length(struct st_ray v)
{
    return sqrt(st_ray_dot(v, v));
}

static inline struct st_ray st_unit(struct st_ray v)
{
    return st_ray_towards(v.x, v.y, v.z);
}

/* @inner, which is given in the space of @outer, in the rig's space. */
struct st_axes st_axes_compose(struct st_axes outer, struct st_axes inner);

/* @axes in the space of @base. */
struct st_axes st_axes_relative(struct st_axes base, struct st_axes axes);
#define st_axes_inverse(axes) st_axes_relative(axes, ST_IDENTITY)

/* The rotation about @vector by its length in radians. */
struct st_axes st_rodrigues(struct st_ray vector);

/* Axes that look along @ahead, with @right as near to their right as can be. */
struct st_axes st_axes_facing(struct st_ray ahead, struct st_ray right);

/* Axes that look along @ahead, with any roll. */
struct st_axes st_axes_along(struct st_ray ahead);

/* Radians of the rotation from one to the other. */
double st_axes_angle(struct st_axes a, struct st_axes b);

/* Of a symmetric @n by @n @matrix, which it overwrites: the eigenvalues, rising, and the unit
 * eigenvector of the smallest. @n is at most 9. */
void st_min_eigenvector(double *matrix, int n, double values[], double vector[]);

/* Sorts @values. 0 if there are none. */
double st_percentile(double values[], int count, int percent);
#define st_median(values, count) st_percentile(values, count, 50)

/* Never minus zero. */
static inline double st_rounded(double value, int decimals)
{
    return round(value * pow(10, decimals)) / pow(10, decimals) + 0.0;
}

/* A rigid transform: where a camera is in some frame, in that frame's unit of length. */
struct st_transform {
    struct st_axes axes;
    struct st_ray position;
};

struct st_transform st_transform_inverse(struct st_transform transform);

/* @inner, which is relative to @outer, in the frame that @outer is in. */
struct st_transform st_transform_compose(struct st_transform outer, struct st_transform inner);

/* To so many decimals, which makes a tidy config. */
struct st_pose st_rounded_pose(struct st_transform transform, int of_angles, int of_position);

/* 3x3 matrices, row by row. @product is neither @a nor @b. */
void st_matrix_multiply(const double a[9], const double b[9], double product[9]);

/* Linear least squares by the normal equations, for up to a few hundred unknowns. */
struct st_least_squares {
    int count;     /* of unknowns */
    double sums[]; /* @count rows of @count + 1 */
};

/* The caller frees it with g_free(). */
struct st_least_squares *st_least_squares_new(int count);

/* Asks that the unknowns, times @terms, sum to @target. @weight multiplies the squared error. */
void st_least_squares_add(struct st_least_squares *problem, const double terms[], double target,
                          double weight);

/* Adds all that @part asks of its first @shared unknowns, which are the @indices of @problem. The
 * rest are its own, and are eliminated (the Schur complement). */
void st_least_squares_merge(struct st_least_squares *problem, struct st_least_squares *part,
                            const int indices[], int shared);

/* Given the first @shared of @unknowns, writes the rest. */
void st_least_squares_solve_rest(struct st_least_squares *part, double unknowns[], int shared);

/* Holds that unknown at 0, in all that has been added. */
void st_least_squares_pin(struct st_least_squares *problem, int unknown);

/* An unknown that it leaves open becomes 0. */
void st_least_squares_solve(const struct st_least_squares *problem, double unknowns[]);

/* terms[0] x + terms[1] x^2 + terms[2] x^3 + terms[3] x^4, as Panorama Tools distorts a radius. */
static inline double st_quartic(const double terms[4], double x)
{
    return x * (terms[0] + x * (terms[1] + x * (terms[2] + x * terms[3])));
}

static inline double st_distance(struct st_point a, struct st_point b)
{
    return hypot(a.x - b.x, a.y - b.y);
}

/* The middle of cell @index, counted row by row, of a @side by @side grid over @box. */
struct st_point st_box_cell(struct st_box box, int side, int index);

static inline struct st_panorama st_whole_sphere(int width)
{
    return (struct st_panorama){
        ST_PROJECTION_EQUIRECTANGULAR, width, width / 2, 360, { 0, width, 0, width / 2 }
    };
}

/* Each prepares @camera at the size that it is calibrated for. The model borrows @camera. */
struct st_lens st_calibrated_lens(const struct st_camera *camera);
struct st_camera_model st_calibrated_model(const struct st_camera *camera);

/* Sets the hfov that gives @camera a focal length of @focal pixels, by so many bisections. */
void st_camera_set_focal(struct st_camera *camera, double focal, int bisections);
