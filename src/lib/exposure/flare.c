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

    /* The right-hand sides of the normal equations yield a step, and the logarithms' covariance. */
    STEP = UNKNOWNS,
    COVARIANCE,
    COLUMNS = COVARIANCE + 3,
};

/* Standard deviations. Flare is in the levels that it adds to FLARE_LEVEL. */
#define FLARE_LEVEL 66
#define VEIL_LEVELS 5.0        /* and twice what it has been found to be */
#define LOCAL_FLARE_LEVELS 3.0 /* and as much again as the stretch has beside the veil */
#define FLARE_TINT 0.2         /* as a share of all its flare */
#define VIGNETTING 0.04
#define COLOUR_SHADING 0.01
#define ROUNDING_LEVELS 1.0
#define UNKNOWN_LOG 30.0 /* it only keeps the equations regular */

#define OUTLIER_DEVIATIONS 3.0
#define SIGNIFICANT 1.5  /* deviations at which half of a difference in white balance counts */
#define LARGEST_STEP 0.2 /* of a logarithm, in one round */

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

struct fit {
    double normal[UNKNOWNS][COLUMNS];
    double weight, misfit; /* sums over the stretches */
};

/* Adds @mean to the equations for a step from @unknowns. */
static void add_stretch(struct fit *fit, const struct st_stretch_mean *mean,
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
        return;
    flare /= responses;

    /* Each row of the terms has the derivatives by the unknowns, and then the residual. */
    double terms[3][UNKNOWNS + 1] = { { 0 } }, solved[3][3 + UNKNOWNS + 1], misfit = 0;
    for (int c = 0; c < 3; c++) {
        terms[c][c] = levels[c];
        terms[c][VEIL] = response[c];
        terms[c][UNKNOWNS] = differences[c] - unknowns[VEIL] * response[c];
        for (int other = 0; other < 3; other++)
            solved[c][other] = (square(LOCAL_FLARE_LEVELS) + square(flare - unknowns[VEIL])) *
                                   response[c] * response[other] +
                               (square(VIGNETTING) + mean->luma_variance / square(level)) *
                                   levels[c] * levels[other];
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
                fit->normal[row][column] += weight * terms[c][row] * solved[c][3 + column];
    fit->weight += weight;
    fit->misfit += weight * misfit;
}

static struct fit solve_step(const struct st_stretch_mean means[], int count,
                             const double unknowns[UNKNOWNS])
{
    struct fit fit = { .weight = 0 };

    for (int k = 0; k < count; k++)
        if (means[k].weight > 0)
            add_stretch(&fit, &means[k], unknowns);

    const double surplus = fmax(fit.weight / CORRELATED_STRETCHES, 1);
    const double prior = surplus / (square(VEIL_LEVELS) + square(2 * unknowns[VEIL]));
    fit.normal[VEIL][VEIL] += prior;
    fit.normal[VEIL][STEP] -= prior * unknowns[VEIL];
    for (int c = 0; c < 3; c++) {
        fit.normal[c][c] += 1 / square(UNKNOWN_LOG);
        fit.normal[c][COVARIANCE + c] = surplus;
    }
    st_eliminate(UNKNOWNS, COLUMNS, fit.normal);
    return fit;
}

/* Of the sum of the logarithms with these @weights. */
static double variance_of(const struct fit *fit, const double weights[3])
{
    double variance = 0;

    for (int i = 0; i < 9; i++)
        variance += weights[i / 3] * fit->normal[i / 3][COVARIANCE + i % 3] * weights[i % 3];
    return variance;
}

/* Draws @log_ratio towards @expected along a unit vector, unless they differ significantly. The
 * doubt goes by how ill the stretches really fit, so clean pictures are matched exactly. */
static void shrink(double log_ratio[3], const double expected[3], const struct fit *fit,
                   const double along[3])
{
    const double doubt = variance_of(fit, along) * fit->misfit / (3 * fit->weight + 1e-9);
    double lead = 0;

    for (int c = 0; c < 3; c++)
        lead += along[c] * (log_ratio[c] - expected[c]);
    for (int c = 0; c < 3 && doubt > 0; c++)
        log_ratio[c] -=
            along[c] * lead / (1 + square(square(lead) / (square(SIGNIFICANT) * doubt)));
}

double st_discount_flare(const struct st_stretch_mean means[], int count, const double expected[3],
                         double log_ratio[3])
{
    static const double temperature[3] = { M_SQRT1_2, 0, -M_SQRT1_2 },
                        tint[3] = { -0.408248, 0.816497, -0.408248 };
    double unknowns[UNKNOWNS] = { log_ratio[0], log_ratio[1], log_ratio[2], 0 };
    struct fit fit;

    for (int round = 0; round < ROUNDS; round++) {
        fit = solve_step(means, count, unknowns);
        for (int c = 0; c < 3; c++)
            unknowns[c] += CLAMP(fit.normal[c][STEP], -LARGEST_STEP, LARGEST_STEP);
        unknowns[VEIL] += fit.normal[VEIL][STEP];
    }
    memcpy(log_ratio, unknowns, 3 * sizeof(*log_ratio));
    shrink(log_ratio, expected, &fit, temperature);
    shrink(log_ratio, expected, &fit, tint);
    return variance_of(&fit, (const double[]){ 1.0 / 3, 1.0 / 3, 1.0 / 3 });
}
