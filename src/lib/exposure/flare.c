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
    return powf((FLARE_LEVEL + 14) / (float)(level + 14), 1.2f);
}

struct fit {
    double normal[UNKNOWNS][COLUMNS];
    double weight, misfit; /* sums over the stretches */
};

/* Of a symmetric matrix, given its upper triangle: by cofactors. */
static void invert(double m[3][3], double inverse[3][3])
{
    const double first[3] = { m[1][1] * m[2][2] - m[1][2] * m[1][2],
                              m[0][2] * m[1][2] - m[0][1] * m[2][2],
                              m[0][1] * m[1][2] - m[0][2] * m[1][1] };
    const double scale = 1 / st_rgb_dot(m[0], first);

    inverse[0][0] = scale * first[0];
    inverse[0][1] = inverse[1][0] = scale * first[1];
    inverse[0][2] = inverse[2][0] = scale * first[2];
    inverse[1][1] = scale * (m[0][0] * m[2][2] - m[0][2] * m[0][2]);
    inverse[1][2] = inverse[2][1] = scale * (m[0][1] * m[0][2] - m[0][0] * m[1][2]);
    inverse[2][2] = scale * (m[0][0] * m[1][1] - m[0][1] * m[0][1]);
}

/* What the unknowns have come to. */
struct guess {
    double up[3], down[3]; /* the square roots of the ratios, and their reciprocals */
    double veil;
};

/* Adds @mean to the upper triangle of the equations for a step from @guess. */
static void add_stretch(struct fit *fit, const struct st_stretch_mean *mean,
                        const struct guess *guess)
{
    double levels[3], response[3], differences[3];

    for (int c = 0; c < 3; c++) {
        const double a = mean->rgb[0][c] * guess->down[c], b = mean->rgb[1][c] * guess->up[c];

        levels[c] = (a + b) / 2;
        differences[c] = a - b;
        response[c] = flare_response(levels[c]);
    }

    const double level = (levels[0] + levels[1] + levels[2]) / 3;
    if (level < 1)
        return;

    const double difference = (differences[0] + differences[1] + differences[2]) / 3;
    const double flare = st_rgb_dot(differences, response) / st_rgb_dot(response, response);
    const double of_flare = square(LOCAL_FLARE_LEVELS) + square(flare - guess->veil);
    const double of_level = square(VIGNETTING) + mean->luma_variance / square(level);
    double covariance[3][3], precision[3][3], residuals[3];
    for (int c = 0; c < 3; c++) {
        residuals[c] = differences[c] - guess->veil * response[c];
        for (int other = c; other < 3; other++)
            covariance[c][other] =
                of_flare * response[c] * response[other] + of_level * levels[c] * levels[other];
        covariance[c][c] += square(ROUNDING_LEVELS) + square(COLOUR_SHADING * levels[c]) +
                            square(FLARE_TINT * flare * response[c]) + mean->chroma_variance;
    }
    invert(covariance, precision);

    /* A colour's derivative by its logarithm is its level, and by the veil its response. */
    double by_veil[3], by_residual[3];
    for (int c = 0; c < 3; c++) {
        by_veil[c] = st_rgb_dot(precision[c], response);
        by_residual[c] = st_rgb_dot(precision[c], residuals);
    }

    /* Where one camera shows three times as much as the other, they show different things. */
    const double misfit = st_rgb_dot(residuals, by_residual);
    const double weight = mean->weight * st_ramp(fabs(difference) / level, 1, 0.5) *
                          st_geman_mcclure_of(misfit, square(OUTLIER_DEVIATIONS));
    for (int c = 0; c < 3; c++) {
        const double scale = weight * levels[c];

        for (int other = c; other < 3; other++)
            fit->normal[c][other] += scale * precision[c][other] * levels[other];
        fit->normal[c][VEIL] += scale * by_veil[c];
        fit->normal[c][STEP] += scale * by_residual[c];
    }
    fit->normal[VEIL][VEIL] += weight * st_rgb_dot(response, by_veil);
    fit->normal[VEIL][STEP] += weight * st_rgb_dot(response, by_residual);
    fit->weight += weight;
    fit->misfit += weight * misfit;
}

static struct fit solve_step(const struct st_stretch_mean means[], int count,
                             const double unknowns[UNKNOWNS])
{
    struct guess guess = { .veil = unknowns[VEIL] };
    struct fit fit = { .weight = 0 };

    for (int c = 0; c < 3; c++) {
        guess.up[c] = exp(unknowns[c] / 2);
        guess.down[c] = 1 / guess.up[c];
    }
    for (int k = 0; k < count; k++)
        if (means[k].weight > 0)
            add_stretch(&fit, &means[k], &guess);
    for (int row = 1; row < UNKNOWNS; row++)
        for (int column = 0; column < row; column++)
            fit.normal[row][column] = fit.normal[column][row];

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
