#include "lib/exposure/residual.h"

#include <string.h>

#include "lib/exposure/fitting.h"

/* Lengths, as shares of st_picture_span(). */
#define WINDOW 0.14      /* stretches within it are fitted together */
#define BLUR 0.03        /* of the interpolation between stretches */
#define LUMA_REACH 0.2   /* from the seam, at which the correction ends */
#define CHROMA_REACH 0.1 /* shorter, since a tint shows on whatever is grey */

/* Between these differences in levels, two cameras come to show different things. Flare can be
 * strong, but has little colour. */
#define LIKELY_LUMA 40
#define UNLIKELY_LUMA 70
#define LIKELY_CHROMA 12
#define UNLIKELY_CHROMA 24

/* Standard deviations. */
#define USUAL_GAIN 0.12
#define USUAL_OFFSET 12.0
#define MISFIT_LEVELS 3.0

/* Shares of the stretches round about that must agree with a correction, within so many levels. */
#define LITTLE_SUPPORT 0.15
#define MUCH_SUPPORT 0.4
#define SUPPORT_LEVELS 12.0

/* So little is not worth correcting, and the kernels are quicker where there is nothing to do. */
#define UNSEEN_LEVELS 1.0
#define NOISE_IN_SCATTER 0.4

/* A lens's faults change slowly, and what changes fast is something that passes. */
#define FOLLOW_SECONDS 1.5
#define LEVELS_A_SECOND 4.0
#define TYPICAL_LEVEL 128

/* Fitting */

struct observation {
    double level[3], difference[3];
    double squares, products; /* the sums of level times level, and of level times difference */
    double variance, scatter, weight;
    double seen; /* its weight, were it ever so unlikely or unsure */
};

static void add_scaled(double sums[3], const double values[3], double scale)
{
    sums[0] += scale * values[0];
    sums[1] += scale * values[1];
    sums[2] += scale * values[2];
}

static struct observation observe(const struct st_stretch_mean *mean, const double gains[2][3])
{
    struct observation seen = { .variance = mean->luma_variance + MISFIT_LEVELS * MISFIT_LEVELS,
                                .scatter = mean->scatter,
                                .seen = mean->weight };
    double luma = 0, chroma = 0;

    for (int c = 0; c < 3; c++) {
        const double a = mean->rgb[0][c] * gains[0][c], b = mean->rgb[1][c] * gains[1][c];

        seen.level[c] = (a + b) / 2;
        seen.difference[c] = a - b;
        luma += seen.difference[c] / 3;
    }
    for (int c = 0; c < 3; c++)
        chroma = fmax(chroma, fabs(seen.difference[c] - luma));
    seen.squares = st_rgb_dot(seen.level, seen.level);
    seen.products = st_rgb_dot(seen.level, seen.difference);
    seen.weight = mean->weight * st_ramp(fabs(luma), UNLIKELY_LUMA, LIKELY_LUMA) *
                  st_ramp(chroma, UNLIKELY_CHROMA, LIKELY_CHROMA) / seen.variance;
    return seen;
}

static double miss_of(const struct st_residual *residual, const struct observation *seen, int c)
{
    return seen->difference[c] - residual->gain * seen->level[c] - residual->offset[c];
}

/* The mean square of what @residual leaves of an observation. */
static inline double misfit_of(const struct st_residual *residual, const struct observation *seen)
{
    const double red = miss_of(residual, seen, 0), green = miss_of(residual, seen, 1),
                 blue = miss_of(residual, seen, 2);

    return (red * red + green * green + blue * blue) * (1.0 / 3);
}

/* Ridge regression on the @count observations that are @near, weighted by the @window. Those that
 * lie more than about @scale levels from @residual count little. */
static void refit(struct st_residual *residual, const struct observation *const near[],
                  const double window[], int count, double scale)
{
    double total = 1 / (USUAL_OFFSET * USUAL_OFFSET), levels[3] = { 0 }, differences[3] = { 0 };
    double squares = 3 / (USUAL_GAIN * USUAL_GAIN), products = 0;

    for (int i = 0; i < count; i++) {
        const struct observation *seen = near[i];
        const double weight =
            window[i] * seen->weight *
            st_geman_mcclure_of(misfit_of(residual, seen), scale * scale + 4 * seen->variance);

        total += weight;
        squares += weight * seen->squares;
        products += weight * seen->products;
        add_scaled(levels, seen->level, weight);
        add_scaled(differences, seen->difference, weight);
    }

    /* Each offset depends only on the gain, so they are eliminated first. */
    residual->gain = (products * total - st_rgb_dot(levels, differences)) /
                     (squares * total - st_rgb_dot(levels, levels));
    for (int c = 0; c < 3; c++)
        residual->offset[c] = (differences[c] - residual->gain * levels[c]) * (1 / total);
}

/* About how many levels two residuals lie apart. */
static double levels_between(const struct st_residual *a, const struct st_residual *b)
{
    double levels = fabs(a->gain - b->gain) * TYPICAL_LEVEL;

    for (int c = 0; c < 3; c++)
        levels += fabs(a->offset[c] - b->offset[c]) / 3;
    return levels;
}

/* Flare lifts every place of a stretch alike, and goes on along the seam. Parallax raises some
 * places and lowers others, so a difference counts only if it stands out from their scatter, and
 * enough stretches within the @window agree with it. From 0 to 1. */
static double credibility(const struct st_residual *residual,
                          const struct observation *const near[], const double window[], int count)
{
    double total = 0, support = 0, precision = 0;

    for (int i = 0; i < count; i++) {
        const double weight = window[i] * near[i]->seen;

        total += weight;
        precision += weight / (near[i]->scatter + MISFIT_LEVELS * MISFIT_LEVELS);
        support += weight * st_geman_mcclure_of(misfit_of(residual, near[i]),
                                                SUPPORT_LEVELS * SUPPORT_LEVELS);
    }
    if (total <= 0)
        return 0;

    const double scatter = sqrt(fmax(total / precision - MISFIT_LEVELS * MISFIT_LEVELS, 0));
    const double noise = UNSEEN_LEVELS + NOISE_IN_SCATTER * scatter;
    return st_ramp(levels_between(residual, &(struct st_residual){ 0 }), noise, 3 * noise) *
           st_ramp(support / total, LITTLE_SUPPORT, MUCH_SUPPORT);
}

/* The fit starts from no difference, so that it keeps to the smaller where its stretches
 * disagree. */
static struct st_residual fit_round(const struct st_overlap *overlap,
                                    const struct observation seen[], struct st_point middle)
{
    static const double scales[] = { 24, 16, 10, 10 };
    const struct observation *near[ST_MAX_OVERLAP_STRETCHES];
    double window[ST_MAX_OVERLAP_STRETCHES];
    const double scale = 1 / (WINDOW * WINDOW * overlap->span * overlap->span);
    struct st_residual residual = { 0 };
    int count = 0;

    for (int k = 0; k < overlap->stretch_count; k++) {
        const struct st_point at = overlap->stretches[k].at[0];
        const double dx = at.x - middle.x, dy = at.y - middle.y;
        const double room = 1 - (dx * dx + dy * dy) * scale;

        near[count] = &seen[k];
        window[count] = room * room; /* Tukey's biweight */
        count += room > 0;
    }
    for (size_t round = 0; round < G_N_ELEMENTS(scales); round++)
        refit(&residual, near, window, count, scales[round]);

    const double share = credibility(&residual, near, window, count);
    residual.gain *= share;
    for (int c = 0; c < 3; c++)
        residual.offset[c] *= share;
    return residual;
}

static void approach(struct st_residual *residual, const struct st_residual *goal, double share,
                     double most_levels)
{
    const double levels = levels_between(residual, goal);

    if (share * levels > most_levels)
        share = most_levels / levels;
    residual->gain += share * (goal->gain - residual->gain);
    for (int c = 0; c < 3; c++)
        residual->offset[c] += share * (goal->offset[c] - residual->offset[c]);
}

void st_residuals_follow(struct st_residuals *residuals, const struct st_overlap *overlap,
                         const struct st_stretch_mean means[], const double gains[2][3],
                         double seconds)
{
    const double share = st_share_after(seconds, FOLLOW_SECONDS);
    struct observation seen[ST_MAX_OVERLAP_STRETCHES];

    for (int k = 0; k < overlap->stretch_count && means; k++)
        seen[k] = observe(&means[k], gains);
    for (int k = 0; k < overlap->stretch_count; k++) {
        const struct st_residual goal = means
                                            ? fit_round(overlap, seen, overlap->stretches[k].at[0])
                                            : (struct st_residual){ 0 };

        if (residuals->known)
            approach(&residuals->stretches[k], &goal, share, LEVELS_A_SECOND * seconds);
        else
            residuals->stretches[k] = goal;
    }
    residuals->known = true;
}

/* Spreading: Shepard's interpolation, which follows each stretch near the seam and smooths ever
 * more with distance. */

typedef float floats __attribute__((vector_size(16)));
typedef int32_t masks __attribute__((vector_size(16)));

enum {
    LANES = sizeof(floats) / sizeof(float),
    GROUPS = (ST_LOCAL_NODES + LANES - 1) / LANES,
};

/* Of a group of nodes side by side. */
struct node_sums {
    floats gain, offset[3], weight;
    floats nearness; /* to the nearest stretch: 1 less the square of the distance over LUMA_REACH */
};

static floats larger(floats a, floats b)
{
    return (floats)(((a > b) & (masks)a) | (~(a > b) & (masks)b));
}

/* The nodes along one axis, as a stretch at @place sees them: node i lies start + i * step reaches
 * away, and those from first to last lie within one. */
struct axis {
    float start, step;
    int first, last;
};

static struct axis axis_from(double place, double reach, int32_t origin, int32_t length)
{
    const double start = (origin - place) / reach, step = length / (ST_LOCAL_CELLS * reach);
    const double first = (-1 - start) / step + 1, last = (1 - start) / step;

    return (struct axis){ (float)start, (float)step, (int)CLAMP(first, 0, ST_LOCAL_CELLS),
                          (int)CLAMP(last, 0, ST_LOCAL_CELLS) };
}

static void spread_stretch(struct node_sums sums[][GROUPS], const struct st_local_grid *grid,
                           struct st_point at, double span, const struct st_residual *residual,
                           float share)
{
    const struct axis x = axis_from(at.x, LUMA_REACH * span, grid->left, grid->width);
    const struct axis y = axis_from(at.y, LUMA_REACH * span, grid->top, grid->height);
    const float blur = BLUR * BLUR / (LUMA_REACH * LUMA_REACH),
                gain = share * (float)residual->gain;
    const float red = share * (float)residual->offset[0],
                green = share * (float)residual->offset[1],
                blue = share * (float)residual->offset[2];

    for (int group = x.first / LANES; group <= x.last / LANES; group++) {
        const floats dx = x.start + x.step * ((floats){ 0, 1, 2, 3 } + (float)(group * LANES));
        const floats room = 1 - dx * dx;

        for (int row = y.first; row <= y.last; row++) {
            const float dy = y.start + y.step * (float)row;
            const floats nearness = larger(room - dy * dy, (floats){ 0 });
            const floats root = nearness / (1 + blur - nearness), weight = root * root;
            struct node_sums *nodes = &sums[row][group];

            nodes->gain += weight * gain;
            nodes->offset[0] += weight * red;
            nodes->offset[1] += weight * green;
            nodes->offset[2] += weight * blue;
            nodes->weight += weight;
            nodes->nearness = larger(nodes->nearness, nearness);
        }
    }
}

/* Limits @value to @limit either way, and rounds it. */
static int16_t fixed(float value, float limit, int bits)
{
    const float scaled = CLAMP(value, -limit, limit) * (float)(1 << bits);

    return (int16_t)(scaled + copysignf(0.5f, scaled));
}

static struct st_local_node node_of(const struct node_sums *sums, int lane)
{
    if (sums->weight[lane] <= 0)
        return (struct st_local_node){ 0 };

    /* Tukey's biweights of the distance. */
    const float nearness = sums->nearness[lane], share = 1 / sums->weight[lane];
    const float chroma_nearness =
        1 - (1 - nearness) * (float)(LUMA_REACH * LUMA_REACH / (CHROMA_REACH * CHROMA_REACH));
    const float fade = nearness * nearness * share;
    const float chroma_fade = chroma_nearness > 0 ? chroma_nearness * chroma_nearness * share : 0;
    const float luma = (sums->offset[0][lane] + sums->offset[1][lane] + sums->offset[2][lane]) / 3;
    struct st_local_node node = { fixed(fade * sums->gain[lane], 0.5f, ST_LOCAL_GAIN_BITS) };

    for (int c = 0; c < 3; c++)
        node.offset[c] = fixed(fade * luma + chroma_fade * (sums->offset[c][lane] - luma), 128,
                               ST_LOCAL_OFFSET_BITS);
    return node;
}

void st_residuals_spread(const struct st_residuals residuals[], const struct st_overlaps *overlaps,
                         int camera, const struct st_camera_model *model,
                         struct st_local_grid *grid)
{
    const struct st_box *bounds = &model->bounds;
    const double span = st_picture_span(model);
    struct node_sums sums[ST_LOCAL_NODES][GROUPS];

    grid->left = (int32_t)floor(bounds->left * model->scale.x);
    grid->top = (int32_t)floor(bounds->top * model->scale.y);
    grid->width = (int32_t)ceil(bounds->right * model->scale.x) - grid->left;
    grid->height = (int32_t)ceil(bounds->bottom * model->scale.y) - grid->top;

    memset(sums, 0, sizeof(sums));
    for (guint i = 0; i < overlaps->list->len; i++) {
        const struct st_overlap *overlap = &g_array_index(overlaps->list, struct st_overlap, i);
        const int side = overlap->cameras[1] == camera;

        for (int k = 0; k < overlap->stretch_count && overlap->cameras[side] == camera; k++)
            spread_stretch(sums, grid, overlap->stretches[k].at[side], span,
                           &residuals[i].stretches[k], side ? 0.5f : -0.5f);
    }
    for (int row = 0; row < ST_LOCAL_NODES; row++)
        for (int column = 0; column < ST_LOCAL_NODES; column++)
            grid->nodes[row][column] = node_of(&sums[row][column / LANES], column % LANES);
}
