/* Generalised least squares, iteratively reweighted. The unknowns are the three logarithms and a
 * veil over the whole seam. Each stretch's own flare and vignetting are left to its covariance, so
 * a difference that they could explain hardly moves the ratio. */
#include "lib/exposure/flare.h"

#include <string.h>

#include "lib/exposure/fitting.h"

enum {
    ROUNDS = 8,
    VEIL = 3, /* its place among the unknowns */
    UNKNOWNS = 4,
};

/* Standard deviations. Flare is in the levels that it adds to FLARE_LEVEL. */
#define FLARE_LEVEL 66
#define VEIL_LEVELS 5.0
#define LOCAL_FLARE_LEVELS 3.0 /* and as much again as the stretch seems to have */
#define FLARE_TINT 0.2         /* as a share of that */
#define VIGNETTING 0.04
#define COLOUR_SHADING 0.01
#define ROUNDING_LEVELS 1.0
#define LARGEST_STEP 30.0 /* of a logarithm: it only keeps the equations regular */

#define OUTLIER_DEVIATIONS 3.0

/* Neighbouring stretches share their faults, so it takes so many to tell as much as one would. */
#define CORRELATED_STRETCHES 4

static double square(double value)
{
    return value * value;
}

/* How much a little light raises @level, by the slope of the sRGB curve; 1 at FLARE_LEVEL. */
static double flare_response(double level)
{
    return pow((FLARE_LEVEL + 14) / (level + 14), 1.2);
}

/* Adds @mean to the normal equations for a step from @unknowns. Returns the weight that it got. */
static double add_stretch(double normal[UNKNOWNS][UNKNOWNS + 2], const struct st_stretch_mean *mean,
                          const double unknowns[UNKNOWNS])
{
    double levels[3], response[3], differences[3];
    double level = 0, difference = 0, flare = 0, responses = 0;

    for (int c = 0; c < 3; c++) {
        const double half = exp(unknowns[c] / 2);
        const double a = mean->rgb[0][c] / half, b = mean->rgb[1][c] * half;

        levels[c] = (a + b) / 2;
        differences[c] = a - b;
        response[c] = flare_response(levels[c]);
        level += levels[c] / 3;
        difference += differences[c] / 3;
        flare += differences[c] * response[c];
        responses += square(response[c]);
    }
    if (level < 1)
        return 0;
    flare /= responses;

    /* Each row of the terms has the derivatives by the unknowns, and then the residual. */
    double terms[3][UNKNOWNS + 1] = { { 0 } }, solved[3][3 + UNKNOWNS + 1], misfit = 0;
    for (int c = 0; c < 3; c++) {
        terms[c][c] = levels[c];
        terms[c][VEIL] = response[c];
        terms[c][UNKNOWNS] = differences[c] - unknowns[VEIL] * response[c];
        for (int other = 0; other < 3; other++)
            solved[c][other] =
                (square(LOCAL_FLARE_LEVELS) + square(flare)) * response[c] * response[other] +
                (square(VIGNETTING) + mean->luma_variance / square(level)) * levels[c] *
                    levels[other];
        solved[c][c] += square(ROUNDING_LEVELS) + square(COLOUR_SHADING * levels[c]) +
                        square(FLARE_TINT * flare * response[c]) + mean->chroma_variance;
        memcpy(&solved[c][3], terms[c], sizeof(terms[c]));
    }
    st_eliminate(3, 3 + UNKNOWNS + 1, solved);
    for (int c = 0; c < 3; c++)
        misfit += terms[c][UNKNOWNS] * solved[c][3 + UNKNOWNS];

    /* Where one camera shows three times as much as the other, they show different things. */
    const double weight = mean->weight * st_ramp(fabs(difference) / level, 1, 0.5) *
                          st_geman_mcclure(misfit / square(OUTLIER_DEVIATIONS));
    for (int row = 0; row < UNKNOWNS; row++)
        for (int column = 0; column <= UNKNOWNS; column++)
            for (int c = 0; c < 3; c++)
                normal[row][column] += weight * terms[c][row] * solved[c][3 + column];
    return weight;
}

double st_discount_flare(const struct st_stretch_mean means[], int count, double log_ratio[3])
{
    double unknowns[UNKNOWNS] = { log_ratio[0], log_ratio[1], log_ratio[2], 0 }, variance = 0;

    for (int round = 0; round < ROUNDS; round++) {
        /* The second right-hand side yields the variance. */
        double normal[UNKNOWNS][UNKNOWNS + 2] = { { 0 } }, weight = 0;

        for (int k = 0; k < count; k++)
            if (means[k].weight > 0)
                weight += add_stretch(normal, &means[k], unknowns);

        const double surplus = fmax(weight / CORRELATED_STRETCHES, 1);
        normal[VEIL][VEIL] += surplus / square(VEIL_LEVELS);
        normal[VEIL][UNKNOWNS] -= surplus * unknowns[VEIL] / square(VEIL_LEVELS);
        for (int c = 0; c < 3; c++) {
            normal[c][c] += 1 / square(LARGEST_STEP);
            normal[c][UNKNOWNS + 1] = surplus / 3;
        }
        st_eliminate(UNKNOWNS, UNKNOWNS + 2, normal);
        for (int i = 0; i < UNKNOWNS; i++)
            unknowns[i] += i == VEIL ? normal[i][UNKNOWNS] : CLAMP(normal[i][UNKNOWNS], -0.2, 0.2);
        variance =
            (normal[0][UNKNOWNS + 1] + normal[1][UNKNOWNS + 1] + normal[2][UNKNOWNS + 1]) / 3;
    }
    memcpy(log_ratio, unknowns, 3 * sizeof(*log_ratio));
    return variance;
}
