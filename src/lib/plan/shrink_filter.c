/* Each filter is a sinc under a cosine window. Its negative lobes make up for the bilinear tap,
 * which is softer in a shrunk picture than in the camera's. */
#include "lib/plan/shrink_filter.h"

#include <glib.h>
#include <math.h>

#define DETAIL 0.4      /* cycles a panorama pixel, at which the contrast is matched */
#define SQUARENESS 1.07 /* a grid of taps loses as much of that as a Gaussian so much wider */
#define RADIUS 1.75     /* panorama pixels */

/* Cycles a panorama pixel. */
#define MIN_CUTOFF 0.4
#define MAX_CUTOFF 0.7
#define CUTOFF_STEP 0.005

/* In shrunk samples of chroma, and in cycles for each. */
#define CHROMA_RADIUS 1.5
#define CHROMA_CUTOFF 0.55

enum {
    SPAN = 2 * (ST_SHRINK_MARGIN + ST_MAX_PERIOD), /* pixels that the first two pairs read */
    ONE = 1 << ST_SHRINK_BITS,
};

double st_antialias_blur(double scale, double done)
{
    return ST_BLUR * sqrt(fmax(scale * scale - done * done, 0));
}

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

/* In the camera's samples. */
struct shape {
    double radius, cutoff;
};

/* For the samples from a window's edge on. */
struct taps {
    int8_t of[SPAN];
    int first, end; /* of those that have weight */
};

/* Rounding the running total makes the weights sum exactly, and keeps their errors away from the
 * low frequencies. */
static struct taps taps_round(double middle, struct shape shape)
{
    struct taps taps = { .first = SPAN };
    double exact[SPAN], total = 0, running = 0;
    int given = 0;

    for (int i = 0; i < SPAN; i++) {
        const double x = i - middle;

        exact[i] = fabs(x) < shape.radius
                       ? sinc(2 * shape.cutoff * x) * cos(M_PI / 2 * x / shape.radius)
                       : 0;
        total += exact[i];
    }
    for (int i = 0; i < SPAN; i++) {
        running += exact[i];
        taps.of[i] = (int8_t)(lrint(running / total * ONE) - given);
        given += taps.of[i];
        if (taps.of[i]) {
            taps.first = MIN(taps.first, i);
            taps.end = i + 1;
        }
    }
    return taps;
}

/* Where shrunk pixel @i lies among a window's. */
static double middle_of(int i, int period)
{
    return ST_SHRINK_MARGIN + (i + 0.5) * period / 2 - 0.5;
}

/* At so many @cycles a pixel of the camera, with the bilinear tap. The other phase is its mirror
 * image. */
static double contrast_of(struct shape shape, int period, double cycles)
{
    const double middle = middle_of(0, period);
    const struct taps taps = taps_round(middle, shape);
    double sum = 0;

    for (int i = taps.first; i < taps.end; i++)
        sum += taps.of[i] * cos(2 * M_PI * cycles * (i - middle));
    return sum / ONE * pow(sinc(cycles * period / 2), 2);
}

/* The lowest cutoff that keeps contrast enough lets least alias through. */
static struct shape luma_shape(int period, double scale)
{
    const double cycles = DETAIL / scale, blur = st_antialias_blur(scale, ST_MAX_UNFILTERED_SCALE);
    const double wanted =
        exp(-2 * pow(M_PI * cycles * blur * SQUARENESS, 2)) * pow(sinc(cycles), 2);
    struct shape shape = { fmin(RADIUS * scale, ST_SHRINK_MARGIN), MIN_CUTOFF / scale };

    if (blur == 0 && period == ST_MIN_PERIOD)
        return (struct shape){ 1, 0.5 };
    while (shape.cutoff < MAX_CUTOFF / scale && contrast_of(shape, period, cycles) < wanted)
        shape.cutoff += CUTOFF_STEP / scale;
    return shape;
}

static void fill_down(struct st_shrink_filter *filter, int phase, struct taps taps)
{
    filter->extent.first_row[phase] = taps.first;
    filter->extent.rows = MAX(filter->extent.rows, taps.end - taps.first);
    for (int i = taps.first; i < taps.end; i++)
        filter->down[phase][i - taps.first] = taps.of[i];
}

/* A shrunk pair's chroma lies at its left pixel, wherever the camera's does. */
static void fill_across(struct st_shrink_filter *filter, int phase, int period, struct shape luma)
{
    const double middle = middle_of(2 * phase, period), factor = period / 2.0;
    const struct shape chroma = { fmin(CHROMA_RADIUS * factor, ST_SHRINK_MARGIN / 2.0),
                                  fmin(CHROMA_CUTOFF / factor, 0.5) };
    const struct taps left = taps_round(middle, luma), right = taps_round(middle + factor, luma);
    const struct taps sited[] = { taps_round(middle / 2, chroma),
                                  taps_round((middle - 0.5) / 2, chroma) };
    const int first = MIN(left.first / 2, MIN(sited[0].first, sited[1].first));
    const int end = MAX((right.end + 1) / 2, MAX(sited[0].end, sited[1].end));

    filter->extent.first_pair[phase] = first;
    filter->extent.pairs = MAX(filter->extent.pairs, end - first);
    for (int i = first; i < end; i++)
        filter->across[phase][i - first] =
            (struct st_pair_weights){ { left.of[2 * i], left.of[2 * i + 1] },
                                      { right.of[2 * i], right.of[2 * i + 1] },
                                      { sited[0].of[i], sited[1].of[i] } };
}

struct st_shrink_filter st_shrink_filter_for(int period, double scale)
{
    const struct shape luma = luma_shape(period, scale);
    struct st_shrink_filter filter = { .extent.rows = 0 };

    for (int phase = 0; phase < ST_SHRINK_PHASES; phase++) {
        fill_down(&filter, phase, taps_round(middle_of(phase, period), luma));
        fill_across(&filter, phase, period, luma);
    }
    return filter;
}
