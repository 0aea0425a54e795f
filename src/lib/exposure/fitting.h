/* The arithmetic that the parts of exposure matching share. Any thread. */
#pragma once

#include <glib.h>
#include <math.h>
#include <stdlib.h>

/* 0 at @from and 1 at @to, which may be the smaller. */
static inline float st_ramp(double value, double from, double to)
{
    const double share = (value - from) * (1 / (to - from)); /* mostly a constant */

    return (float)CLAMP(share, 0, 1);
}

static inline double st_rgb_dot(const double a[3], const double b[3])
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/* Tukey's biweight: from 1 for no @residual, to 0 at the @cutoff. */
static inline float st_biweight(float residual, float cutoff)
{
    const float room = MAX(1 - (residual * residual) * (1 / (cutoff * cutoff)), 0);

    return room * room;
}

/* The Geman-McClure weight, for the square of a residual over that of its scale. It never reaches
 * 0, so a fit that starts far off still finds its way. */
static inline double st_geman_mcclure(double square)
{
    return 1 / ((1 + square) * (1 + square));
}

/* The same with one division, given the two squares. */
static inline double st_geman_mcclure_of(double square, double scale_square)
{
    const double root = scale_square / (scale_square + square);

    return root * root;
}

/* How much of the way a first-order filter goes in so many @seconds. */
static inline double st_share_after(double seconds, double time_constant)
{
    return -expm1(-seconds / time_constant);
}

/* Gauss-Jordan elimination, for a positive definite or diagonally dominant matrix, which needs no
 * pivoting. @matrix is a double[size][width]: each row has @size coefficients, and then right-hand
 * sides, in which the answers are left. */
static inline void st_eliminate(int size, int width, void *matrix)
{
    for (int pivot = 0; pivot < size; pivot++) {
        double *own = (double *)matrix + pivot * width;

        for (int column = width - 1; column >= pivot; column--)
            own[column] /= own[pivot];
        for (int row = 0; row < size; row++) {
            double *other = (double *)matrix + row * width;

            for (int column = width - 1; column >= pivot && row != pivot; column--)
                other[column] -= other[pivot] * own[column];
        }
    }
}

/* By insertion, since the lists are of a few values. */
static inline void st_sort(double values[], int count)
{
    for (int i = 1; i < count; i++) {
        const double value = values[i];
        int place = i;

        for (; place > 0 && values[place - 1] > value; place--)
            values[place] = values[place - 1];
        values[place] = value;
    }
}

/* Sorts the @count @values, of which there is at least one. */
static inline double st_sorted_median(double values[], int count)
{
    st_sort(values, count);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}
