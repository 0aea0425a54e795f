#include "lib/exposure/ratio.h"

#include "lib/exposure/fitting.h"

/* Residuals are shares of a place's brightness. Those beyond the cutoff are other content. The
 * cutoff follows the places that agree best, so a near miss is told apart where the match is good.
 */
#define CORE 0.3f
#define CUTOFF_IN_CORES 5
#define MIN_CUTOFF 0.06f
#define MAX_CUTOFF 0.5f

/* A picture whose brightness varies by less than this share has no pattern to compare. */
#define FLAT 0.05

/* The widest ratio that gains can undo is 16. */
#define MAX_LOG 2.8f

enum {
    BINS = 128,
    ROUNDS = 3,
    ANY_COLOUR = -1,
};

/* A colour that has clipped everywhere is still better than none. */
static float weight_in(const struct st_place *place, int colour)
{
    return place->weight * (colour == ANY_COLOUR ? 1 : MAX(place->unclipped[colour], 1e-3f));
}

/* The value that @share of the places' weight in @colour lies below, if that is between @from and
 * @to. */
static float quantile(const struct st_places *places, int colour, const float values[], float share,
                      float from, float to)
{
    const float width = (to - from) / BINS;
    float bins[BINS] = { 0 }, left = 0;

    for (int i = 0; i < places->count; i++) {
        const float weight = weight_in(&places->list[i], colour);

        bins[(int)CLAMP((values[i] - from) / width, 0, BINS - 1)] += weight;
        left += share * weight;
    }
    for (int bin = 0; bin < BINS; bin++) {
        if (bins[bin] > left)
            return from + width * ((float)bin + left / bins[bin]);
        left -= bins[bin];
    }
    return to;
}

/* A colour that is all but missing takes after the brightness. */
static float floored(float level, float luma)
{
    return MAX(level, luma / 8);
}

static void find_medians(const struct st_places *places, double log_ratio[3])
{
    float values[ST_MAX_OVERLAP_PLACES];

    for (int c = 0; c < 3; c++) {
        for (int i = 0; i < places->count; i++) {
            const struct st_place *place = &places->list[i];

            values[i] = logf(floored(place->rgb[0][c], place->luma[0]) /
                             floored(place->rgb[1][c], place->luma[1]));
        }
        log_ratio[c] = quantile(places, c, values, 0.5f, -MAX_LOG, MAX_LOG);
    }
}

static void find_residuals(const struct st_places *places, const double log_ratio[3],
                           float residuals[])
{
    float down[3], up[3];

    for (int c = 0; c < 3; c++) {
        up[c] = expf((float)log_ratio[c] / 2);
        down[c] = 1 / up[c];
    }
    for (int i = 0; i < places->count; i++) {
        const struct st_place *place = &places->list[i];
        float squares = 0;

        for (int c = 0; c < 3; c++) {
            float residual = place->rgb[0][c] * down[c] - place->rgb[1][c] * up[c];

            squares += residual * residual * place->unclipped[c];
        }
        residuals[i] = sqrtf(squares / 3) * 2 / (place->luma[0] * down[1] + place->luma[1] * up[1]);
    }
}

/* The share of the places that agree with @log_ratio. */
static float support(const struct st_places *places, const double log_ratio[3], float cutoff)
{
    float residuals[ST_MAX_OVERLAP_PLACES], sum = 0;

    find_residuals(places, log_ratio, residuals);
    for (int i = 0; i < places->count; i++)
        sum += places->list[i].weight * st_biweight(residuals[i], cutoff);
    return sum / places->weight;
}

static float cutoff_of(const struct st_ratio *ratio)
{
    return CLAMP(CUTOFF_IN_CORES * (float)ratio->spread, MIN_CUTOFF, MAX_CUTOFF);
}

/* Moves to the ratio of the sums over the places that agree. Sums, unlike single places, come out
 * the same when the two pictures are a little out of line. */
static void refine(const struct st_places *places, struct st_ratio *ratio)
{
    float residuals[ST_MAX_OVERLAP_PLACES];

    find_residuals(places, ratio->log, residuals);
    ratio->spread = quantile(places, ANY_COLOUR, residuals, CORE, 0, MAX_CUTOFF);

    const float cutoff = cutoff_of(ratio);
    for (int c = 0; c < 3; c++) {
        float sums[2] = { 0 }, lumas[2] = { 0 };

        for (int i = 0; i < places->count; i++) {
            const struct st_place *place = &places->list[i];
            const float weight = weight_in(place, c) * st_biweight(residuals[i], cutoff);

            for (int side = 0; side < 2; side++) {
                sums[side] += weight * place->rgb[side][c];
                lumas[side] += weight * place->luma[side];
            }
        }
        if (lumas[0] > 0 && lumas[1] > 0)
            ratio->log[c] = logf(floored(sums[0], lumas[0]) / floored(sums[1], lumas[1]));
    }
}

static struct st_ratio fit_ratio(const struct st_places *places, const double start[3])
{
    struct st_ratio ratio = { .log = { start[0], start[1], start[2] } };

    for (int round = 0; round < ROUNDS; round++)
        refine(places, &ratio);
    return ratio;
}

/* A change of exposure moves every place. An object leaves some where they were. */
static bool keeps_support(const struct st_places *places, const struct st_ratio *old,
                          const struct st_ratio *other)
{
    const float cutoff = MIN(cutoff_of(old), cutoff_of(other));

    return support(places, old->log, cutoff) > 0.4f * support(places, other->log, cutoff);
}

static bool lie_apart(const double a[3], const struct st_ratio *b)
{
    return fmax(fmax(fabs(a[0] - b->log[0]), fabs(a[1] - b->log[1])), fabs(a[2] - b->log[2])) >
           cutoff_of(b) / 2;
}

/* How alike the two cameras' patterns of light and dark are, whatever their exposures: 1 for the
 * same, and near 0 if one is flat, as with a covered lens or a "no signal" screen. Such a picture
 * would otherwise agree, at some ratio, with any plain wall or sky. */
static float similarity(const struct st_places *places)
{
    double means[2] = { 0 }, squares = 0, products = 0;

    for (int i = 0; i < places->count; i++) {
        const struct st_place *place = &places->list[i];
        const double share = place->weight / places->weight;
        const double a = logf(place->luma[0]), b = logf(place->luma[1]);

        means[0] += share * a;
        means[1] += share * b;
        squares += share * (a * a + b * b);
        products += share * a * b;
    }

    const double variances = squares - means[0] * means[0] - means[1] * means[1];
    return (float)((2 * (products - means[0] * means[1]) + FLAT * FLAT) /
                   (variances + FLAT * FLAT));
}

/* A few places can agree by chance, pictures of different things have no close core, and no white
 * balance is out by a factor of three. */
static float confidence_in(const struct st_ratio *ratio, const struct st_places *places)
{
    const double *logs = ratio->log;
    const double cast =
        fmax(fmax(logs[0], logs[1]), logs[2]) - fmin(fmin(logs[0], logs[1]), logs[2]);

    return st_ramp(places->weight, 2, 10) * st_ramp((float)ratio->spread, 0.28f, 0.1f) *
           st_ramp(similarity(places), 0.1f, 0.2f) * st_ramp(expf((float)cast), 3.5f, 2.5f);
}

struct st_ratio st_ratio_measure(const struct st_places *places, const double expected[3])
{
    struct st_places usable;
    double medians[3];

    usable.count = 0;
    usable.weight = places->weight;
    for (int i = 0; i < places->count; i++)
        if (places->list[i].weight > 0)
            usable.list[usable.count++] = places->list[i];
    if (usable.count == 0)
        return (struct st_ratio){ .confidence = 0 };

    find_medians(&usable, medians);
    struct st_ratio ratio = fit_ratio(&usable, medians);
    if (expected && lie_apart(expected, &ratio)) {
        struct st_ratio old = fit_ratio(&usable, expected);

        if (lie_apart(old.log, &ratio) && keeps_support(&usable, &old, &ratio))
            ratio = old;
    }

    ratio.confidence = confidence_in(&ratio, &usable);
    return ratio;
}
