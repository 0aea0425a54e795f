#include "lib/exposure/comparison.h"

#include "lib/exposure/fitting.h"

/* Levels. A place fades out between each two. */
#define BLACK 8
#define DIM 20
#define BRIGHT 235
#define CLIPPED 250

/* What a place that has clipped in one colour still counts. */
#define CLIPPED_WEIGHT 0.02

/* So many places give a stretch its whole weight. */
#define ENOUGH_PLACES 4

/* Variances that a single place is taken to have, since it cannot show any. */
#define LUMA_DOUBT 25
#define CHROMA_DOUBT 4

/* Writes what the camera on one @side shows, and lowers the place's weights by how unusable that
 * is. */
static inline void decode(const struct st_affine *to_rgb, const struct st_sample_point *point,
                          const struct st_sample *sample, struct st_place *place, int side)
{
    const double unit = 1.0 / (1 << ST_SAMPLE_BITS);
    const float shading = (float)point->shading / ST_SHADING_ONE;
    const float below_white =
        st_ramp(st_affine_level(to_rgb, 0, sample->peak * unit, 128, 128), CLIPPED, BRIGHT);
    float *rgb = place->rgb[side];
    double levels[3];

    st_sample_to_rgb(to_rgb, sample, levels);
    for (int c = 0; c < 3; c++) {
        place->unclipped[c] *= st_ramp(levels[c], CLIPPED, BRIGHT);
        rgb[c] = (float)MAX(levels[c], 0) * shading;
    }
    place->shading[side] = shading;
    place->luma[side] = (rgb[0] + 2 * rgb[1] + rgb[2]) / 4;
    place->below_white *= below_white;
    place->weight *= st_ramp(place->luma[side] / shading, BLACK, DIM) * below_white;
}

void st_places_read(struct st_places *places, const struct st_overlap *overlap,
                    const struct st_sample_point points[], const struct st_sample samples[],
                    const struct st_colour colours[2])
{
    const struct st_affine to_rgb[2] = { st_colour_to_rgb(colours[0]),
                                         st_colour_to_rgb(colours[1]) };

    places->count = (int)overlap->count;
    places->weight = 0;
    for (uint32_t i = 0; i < overlap->count; i++) {
        struct st_place *place = &places->list[i];
        const uint32_t first = 2 * (overlap->first + i);

        *place = (struct st_place){ .weight = 1, .below_white = 1, .unclipped = { 1, 1, 1 } };
        for (int side = 0; side < 2; side++)
            decode(&to_rgb[side], &points[first + side], &samples[first + side], place, side);
        places->weight += place->weight;
    }
}

/* Stretches */

struct difference {
    const struct st_place *place;
    double rgb[3], luma; /* with the two cameras brought half way to each other */
    double weight, unclipped;
};

/* The square roots of the ratio, and their reciprocals. */
struct halves {
    double up[3], down[3];
};

/* What would clip in the brighter camera is left out of
 * the darker too: otherwise parallax would leave just those places at which the brighter happens to
 * see something darker. */
static struct difference difference_at(const struct st_place *place, const struct halves *halves)
{
    struct difference difference = { place, .unclipped = 1 };
    const double unshaded[2] = { 1.0 / place->shading[0], 1.0 / place->shading[1] };
    double peak = 0;

    for (int c = 0; c < 3; c++) {
        const double up = halves->up[c], down = halves->down[c];
        const double a = place->rgb[0][c] * down, b = place->rgb[1][c] * up;
        const double brighter = up > 1 ? b * up * unshaded[0] : a * down * unshaded[1];

        difference.rgb[c] = a - b;
        difference.luma += (a - b) * (1.0 / 3);
        difference.unclipped = MIN(difference.unclipped, place->unclipped[c]);
        peak = MAX(peak, brighter);
    }

    const double room = st_ramp(peak, 255, BRIGHT);
    difference.weight =
        place->below_white * MAX(difference.unclipped, CLIPPED_WEIGHT) * MAX(room, CLIPPED_WEIGHT);
    return difference;
}

static double scatter_of(const struct difference differences[], int count)
{
    double total = 0, sum = 0, squares = 0;

    for (int i = 0; i < count; i++) {
        total += differences[i].weight;
        sum += differences[i].weight * differences[i].luma;
        squares += differences[i].weight * differences[i].luma * differences[i].luma;
    }
    return fmax(squares - sum * sum / total, 0) / total;
}

/* Lowers the weights of those that lie far from the median. */
static void discount_outliers(struct difference differences[], int count)
{
    double values[ST_MAX_OVERLAP_PLACES];

    for (int i = 0; i < count; i++)
        values[i] = differences[i].luma;

    const double median = st_sorted_median(values, count);
    for (int i = 0; i < count; i++)
        values[i] = fabs(values[i] - median);

    const double scale = 3 * st_sorted_median(values, count) + 2;
    for (int i = 0; i < count; i++) {
        const double residual = differences[i].luma - median;

        differences[i].weight *= st_geman_mcclure_of(residual * residual, scale * scale);
    }
}

static struct st_stretch_mean mean_of(const struct difference differences[], int count)
{
    struct st_stretch_mean mean = { .luma_variance = LUMA_DOUBT, .chroma_variance = CHROMA_DOUBT };
    double total = 0, middle[3] = { 0 }, unclipped = 0;

    for (int i = 0; i < count; i++)
        total += differences[i].weight;
    for (int i = 0; i < count; i++) {
        const double share = differences[i].weight / total;

        unclipped += share * differences[i].unclipped;
        for (int c = 0; c < 3; c++) {
            mean.rgb[0][c] += share * differences[i].place->rgb[0][c];
            mean.rgb[1][c] += share * differences[i].place->rgb[1][c];
            middle[c] += share * differences[i].rgb[c];
        }
    }
    for (int i = 0; i < count; i++) {
        const double luma = differences[i].luma - (middle[0] + middle[1] + middle[2]) / 3;

        mean.luma_variance += differences[i].weight * luma * luma;
        for (int c = 0; c < 3; c++) {
            const double chroma = differences[i].rgb[c] - middle[c] - luma;

            mean.chroma_variance += differences[i].weight * chroma * chroma * (1.0 / 3);
        }
    }
    mean.luma_variance /= total * total;
    mean.chroma_variance /= total * total;
    mean.weight = st_ramp(total, 0.5, ENOUGH_PLACES) * unclipped;
    return mean;
}

void st_stretch_means(const struct st_places *places, const struct st_overlap *overlap,
                      const double log_ratio[3], struct st_stretch_mean means[])
{
    struct difference differences[ST_MAX_OVERLAP_PLACES];
    struct halves halves;

    for (int c = 0; c < 3; c++) {
        halves.up[c] = exp(log_ratio[c] / 2);
        halves.down[c] = 1 / halves.up[c];
    }
    for (int k = 0; k < overlap->stretch_count; k++) {
        const struct st_stretch *stretch = &overlap->stretches[k];
        int count = 0;

        for (uint32_t i = stretch->first; i < stretch->first + stretch->count; i++) {
            differences[count] = difference_at(&places->list[i], &halves);
            count += differences[count].weight > CLIPPED_WEIGHT;
        }
        means[k] = (struct st_stretch_mean){ .weight = 0 };
        if (count > 0) {
            const double scatter = scatter_of(differences, count);

            discount_outliers(differences, count);
            means[k] = mean_of(differences, count);
            means[k].scatter = scatter;
        }
    }
}
