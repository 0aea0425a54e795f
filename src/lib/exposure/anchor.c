#include "lib/exposure/anchor.h"

#include <string.h>

#include "lib/exposure/fitting.h"

/* Mean levels of a scene that has been exposed too little, and of one that needs no more. */
#define DIM_SCENE 90
#define BRIGHT_SCENE 105

/* Shares of a scene that the brighter exposure may push to white. */
#define LITTLE_CLIPPED 0.02
#define MUCH_CLIPPED 0.06

/* Shares of highlights in its picture by which a camera shows that it is not underexposed, and the
 * differences in exposure between which it is out of line all the same. One stop is 0.32. */
#define FEW_HIGHLIGHTS 0.05
#define MANY_HIGHLIGHTS 0.15
#define NEAR_GAP 0.22
#define FAR_GAP 0.32

/* Logarithms of colours within which they count as the same grey, and the share of a scene that has
 * to be grey to tell. */
#define GREY_SCALE 0.1
#define SOME_GREY 0.002

/* Between these differences in exposure, that of two cameras which is wrong in it becomes suspect
 * in its white balance too. */
#define SMALL_GAP 0.1
#define LARGE_GAP 0.2

/* Long, so that the panorama does not pump as things pass. */
#define FOLLOW_SECONDS 20.0

enum {
    GREY_ROUNDS = 4
};

static void to_axes(const double logs[3], double axes[ST_AXIS_COUNT])
{
    axes[ST_AXIS_EXPOSURE] = (logs[0] + logs[1] + logs[2]) / 3;
    axes[ST_AXIS_TEMPERATURE] = (logs[0] - logs[2]) / 2;
    axes[ST_AXIS_TINT] = logs[1] - (logs[0] + logs[2]) / 2;
}

static void from_axes(const double axes[ST_AXIS_COUNT], double logs[3])
{
    logs[0] = axes[ST_AXIS_EXPOSURE] + axes[ST_AXIS_TEMPERATURE] - axes[ST_AXIS_TINT] / 3;
    logs[1] = axes[ST_AXIS_EXPOSURE] + 2 * axes[ST_AXIS_TINT] / 3;
    logs[2] = axes[ST_AXIS_EXPOSURE] - axes[ST_AXIS_TEMPERATURE] - axes[ST_AXIS_TINT] / 3;
}

/* Of the corrections along one axis. The darkest camera has the highest. */
struct range {
    double low, width;
};

static struct range range_of(double values[], int count)
{
    const int outermost = count > 2 ? MAX(count / 4, 1) : 0;

    st_sort(values, count);
    return (struct range){ values[outermost], values[count - 1 - outermost] - values[outermost] };
}

/* The scene */

/* What a point of the survey shows once its camera is corrected. */
struct colour {
    double axes[ST_AXIS_COUNT];
    int camera;

    /* From 0 to 1, by the camera's own levels. */
    float unclipped, highlight;
    float telling; /* of its colour: neither clipped nor dark */
};

/* Returns how many @colours it has written. */
static int read_survey(const struct st_survey *survey, uint32_t cameras, double corrections[][3],
                       struct colour colours[])
{
    struct st_affine to_rgb[ST_MAX_CAMERAS];
    int count = 0;

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        to_rgb[i] = st_colour_to_rgb(survey->input->table.cameras[i].colour);
    for (uint32_t i = 0; i < survey->count; i++) {
        const int camera = survey->points[i].source;
        const double *gain = survey->input->params.cameras[camera].gain;
        const double shading = (double)survey->points[i].shading / ST_SHADING_ONE;
        struct colour *colour = &colours[count];
        double rgb[3], logs[3];

        if (!((cameras & survey->read) >> camera & 1))
            continue;
        st_sample_to_rgb(&to_rgb[camera], &survey->samples[i], rgb);
        for (int c = 0; c < 3; c++)
            logs[c] = log(fmax(rgb[c], 1) * gain[c] * shading) + corrections[camera][c];
        to_axes(logs, colour->axes);
        colour->unclipped = st_ramp(fmax(fmax(rgb[0], rgb[1]), rgb[2]), 250, 235);
        colour->camera = camera;
        colour->highlight = st_ramp(rgb[1], 190, 230);
        colour->telling = colour->unclipped * st_ramp(rgb[1], 40, 80);
        count++;
    }
    return count;
}

/* Dimming a camera loses nothing that it saw, so the darker of two leads, unless the scene is dim
 * and has room. */
static double choose_of_two(const struct colour colours[], int count, struct range range)
{
    double level = 0, clipped = 0;

    for (int i = 0; i < count; i++) {
        const double brightest = exp(colours[i].axes[ST_AXIS_EXPOSURE] - range.low);

        level += brightest / count;
        clipped += colours[i].unclipped * st_ramp(brightest, 245, 265) / count;
    }
    return 1 - st_ramp(level * exp(-range.width / 2), BRIGHT_SCENE, DIM_SCENE) *
                   st_ramp(clipped, MUCH_CLIPPED, LITTLE_CLIPPED);
}

/* Of more than two, the darker end of the @range leads. The darkest of all has a say only if it has
 * highlights, which a lift would flatten. Changes @range to run between those two. */
static double choose_of_many(const struct colour colours[], int count, uint32_t cameras,
                             double corrections[][3], struct range *range)
{
    double gap = 0, own = 0, highlights = 0;
    int darkest = -1;

    range->low += range->width;
    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        double axes[ST_AXIS_COUNT];

        to_axes(corrections[i], axes);
        if (cameras >> i & 1 && axes[ST_AXIS_EXPOSURE] - range->low > gap) {
            gap = axes[ST_AXIS_EXPOSURE] - range->low;
            darkest = i;
        }
    }
    range->width = gap * st_ramp(gap, FAR_GAP, NEAR_GAP);
    for (int i = 0; i < count; i++)
        if (colours[i].camera == darkest) {
            own++;
            highlights += colours[i].highlight;
        }
    return st_ramp(highlights / fmax(own, 1), FEW_HIGHLIGHTS, MANY_HIGHLIGHTS);
}

/* Mean shift, from the middle of the ranges to the colour that the scene's greys have. Unlike the
 * mean of all colours, that is not moved by a lawn or a blue sky. */
static void choose_balance(const struct colour colours[], int count, const struct range ranges[],
                           double shares[])
{
    shares[ST_AXIS_TEMPERATURE] = shares[ST_AXIS_TINT] = 0.5;
    for (int round = 0; round < GREY_ROUNDS; round++) {
        double pull[ST_AXIS_COUNT] = { 0 }, total = SOME_GREY * count;

        for (int i = 0; i < count; i++) {
            double away[ST_AXIS_COUNT], squares = 0;

            for (int axis = ST_AXIS_TEMPERATURE; axis < ST_AXIS_COUNT; axis++) {
                away[axis] =
                    colours[i].axes[axis] - ranges[axis].low - shares[axis] * ranges[axis].width;
                squares += away[axis] * away[axis] / (GREY_SCALE * GREY_SCALE);
            }

            const double weight = colours[i].telling * exp(-squares);
            for (int axis = ST_AXIS_TEMPERATURE; axis < ST_AXIS_COUNT; axis++)
                pull[axis] += weight * away[axis];
            total += weight;
        }
        for (int axis = ST_AXIS_TEMPERATURE; axis < ST_AXIS_COUNT; axis++)
            if (ranges[axis].width > 0)
                shares[axis] =
                    st_ramp(shares[axis] + pull[axis] / total / ranges[axis].width, 0, 1);
    }
}

/* @values are the two cameras' corrections along each axis. */
static void trust_the_better_exposed(double values[][ST_MAX_CAMERAS], double shares[])
{
    const double gap = values[ST_AXIS_EXPOSURE][1] - values[ST_AXIS_EXPOSURE][0];

    for (int axis = ST_AXIS_TEMPERATURE; axis < ST_AXIS_COUNT; axis++) {
        const bool same_way = (values[axis][1] > values[axis][0]) == (gap > 0);
        const double share = same_way ? shares[ST_AXIS_EXPOSURE] : 1 - shares[ST_AXIS_EXPOSURE];

        shares[axis] += st_ramp(fabs(gap), SMALL_GAP, LARGE_GAP) * (share - shares[axis]);
    }
}

/* The part of a range that is new has no past to keep to. While a camera is lost, the scene seems
 * other than it is, and the rest holds. */
static void follow(struct st_auto_anchor *anchor, const double shares[],
                   const struct range ranges[], double seconds)
{
    for (int axis = 0; axis < ST_AXIS_COUNT; axis++) {
        const double width = ranges[axis].width;
        double kept = anchor->known ? 1 - st_share_after(seconds, FOLLOW_SECONDS) : 0;

        if (width > anchor->widths[axis])
            kept *= anchor->widths[axis] / width;
        anchor->shares[axis] = kept * anchor->shares[axis] + (1 - kept) * shares[axis];
        anchor->widths[axis] = width;
    }
    anchor->known = true;
}

void st_auto_anchor_apply(struct st_auto_anchor *anchor, const struct st_survey *survey,
                          uint32_t cameras, double corrections[][3])
{
    double values[ST_AXIS_COUNT][ST_MAX_CAMERAS], axes[ST_AXIS_COUNT], logs[3];
    double shares[ST_AXIS_COUNT];
    struct range ranges[ST_AXIS_COUNT];
    int count = 0;

    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        if (!(cameras >> i & 1))
            continue;
        to_axes(corrections[i], axes);
        for (int axis = 0; axis < ST_AXIS_COUNT; axis++)
            values[axis][count] = axes[axis];
        count++;
    }
    if (count < 2)
        return;
    for (int axis = 0; axis < ST_AXIS_COUNT; axis++) {
        double sorted[ST_MAX_CAMERAS];

        memcpy(sorted, values[axis], count * sizeof(*sorted));
        ranges[axis] = range_of(sorted, count);
    }

    g_autofree struct colour *colours = g_new(struct colour, survey->count);
    const int seen = read_survey(survey, cameras, corrections, colours);
    shares[ST_AXIS_EXPOSURE] =
        count == 2 ? choose_of_two(colours, seen, ranges[ST_AXIS_EXPOSURE])
                   : choose_of_many(colours, seen, cameras, corrections, &ranges[ST_AXIS_EXPOSURE]);
    if (seen > 0) {
        choose_balance(colours, seen, ranges, shares);
        if (count == 2)
            trust_the_better_exposed(values, shares);
        follow(anchor, shares, ranges, cameras & ~survey->read ? 0 : survey->seconds);
    }

    for (int axis = 0; axis < ST_AXIS_COUNT; axis++)
        axes[axis] =
            ranges[axis].low + (anchor->known ? anchor->shares[axis] : 0.5) * ranges[axis].width;
    from_axes(axes, logs);
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        for (int c = 0; c < 3 && cameras >> i & 1; c++)
            corrections[i][c] -= logs[c];
}
