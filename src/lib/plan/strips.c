/* Lays out the atlas: surveys the surface for seams, and gives each a strip whose sections follow
 * its warp band. Lengths are in atlas pixels, unless they are said to be others. */
#include <string.h>

#include "lib/plan/atlas.h"
#include "lib/plan/grid.h"
#include "lib/util/image.h"
#include "lib/util/thread.h"

#define MIN_PITCH 2.0        /* panorama pixels */
#define PANORAMA_PIXELS 1280 /* at most, along the panorama's longer side */
#define CAMERA_PIXELS 800    /* and across a camera's field, so that a zoomed view sweeps as far */
#define NEAREST 0.4          /* metres */
#define MIN_BREADTH 0.15     /* nearer to an epipole, a chart is of no use */
#define SEAM_SHARE 0.75      /* a camera with less is next to the seam */

enum {
    SURVEY_STEP = 4,
    MIN_SURVEY_STEPS = 64, /* along the longer side */
    MIN_PERIOD = 4 * ST_SECTION_WIDTH,

    /* Disparities. A calibration without positions has been fitted to things at some distance, so
     * what is further has a negative one. With positions, only its errors do. */
    LEAST_UNKNOWN = -24,
    SLACK = 8,

    MARGIN = ST_STRIP_RIM + 2, /* round a band, for the rim and the nodes next to it */

    /* At each end of a strip that closes on itself, so that both have the same flow at the cut. */
    REPEATED_SECTIONS = (ST_FLOW_SUPPORT + ST_MAX_SLIP + ST_SECTION_WIDTH - 1) / ST_SECTION_WIDTH,
};

G_STATIC_ASSERT(ST_STRIP_GAP % ST_SECTION_WIDTH == 0);

/* Scale */

static double longer_side(const struct st_panorama *panorama)
{
    const struct st_size size = st_panorama_size(panorama);

    return st_grid_is_round(panorama) ? MAX(panorama->width, panorama->height)
                                      : MAX(size.width, size.height);
}

static double finest_scale(const struct st_rig *rig, const struct st_camera_model models[])
{
    const struct st_panorama *panorama = &rig->panorama;
    const double scale =
        st_panorama_scale(panorama) / fmax(MIN_PITCH, longer_side(panorama) / PANORAMA_PIXELS);
    double of_cameras = 0;

    if (panorama->projection == ST_PROJECTION_GROUND)
        return scale;
    for (const struct st_camera_model *model = models; model < models + rig->camera_count; model++)
        of_cameras =
            fmax(of_cameras, fmin(hypot(model->size.width, model->size.height), CAMERA_PIXELS) /
                                 (2 * model->reach));
    return fmin(scale, of_cameras);
}

/* A strip that closes on itself must have the same sections at both ends. */
static void set_scale(struct st_atlas_plan *plan, const struct st_panorama *panorama, double scale)
{
    const double sections = round(2 * M_PI * scale / ST_SECTION_WIDTH);

    plan->period = MAX((int)sections * ST_SECTION_WIDTH, MIN_PERIOD);
    plan->scale = panorama->projection == ST_PROJECTION_GROUND ? scale : plan->period / (2 * M_PI);
    plan->pitch = st_panorama_scale(panorama) / plan->scale;
    if (panorama->projection == ST_PROJECTION_GROUND)
        plan->period = (int)st_round_up((int)(8 * longer_side(panorama) / plan->pitch) + MIN_PERIOD,
                                        2 * ST_SECTION_WIDTH);
}

/* The survey */

struct survey_node {
    struct st_point4 point;
    uint32_t seeing;  /* cameras, as bits; none if the output does not show it */
    uint32_t in_band; /* those with a share against their partners */
    int best, second; /* the second is -1 without an overlap */
    bool at_seam;
};

struct survey {
    const struct st_band *band;
    uint32_t cameras;
    bool seams_move;
    struct st_grid grid;
    struct survey_node *nodes;
};

static void survey_node(const struct survey *survey, uint32_t index)
{
    struct survey_node *node = &survey->nodes[index];
    struct st_band_part parts[ST_MAX_CAMERAS];
    struct st_point pixel;

    *node = (struct survey_node){ st_grid_point(&survey->grid, index), .second = -1 };
    if (survey->grid.round && !st_panorama_project(survey->grid.panorama, node->point, &pixel))
        return;
    node->seeing = st_band_parts(survey->band, survey->cameras, node->point, parts);
    if (!(node->seeing & (node->seeing - 1)))
        return;

    node->best = __builtin_ctz(node->seeing);
    for (uint32_t left = node->seeing; left; left &= left - 1) {
        const int camera = __builtin_ctz(left);

        node->in_band |= (uint32_t)(parts[camera].share > 0 && parts[camera].share < 1) << camera;
        if (parts[camera].share > parts[node->best].share)
            node->best = camera;
    }
    node->second = parts[node->best].partner;
    node->at_seam = parts[node->best].share < SEAM_SHARE;
}

static void survey_row(void *context, int row)
{
    const struct survey *survey = context;

    for (uint32_t i = survey->grid.first[row]; i < survey->grid.first[row + 1]; i++)
        survey_node(survey, i);
}

static bool follows(const struct survey_node *node, int camera, int partner)
{
    return node->in_band >> camera & 1 &&
           partner == (camera == node->best ? node->second : node->best);
}

/* Seams */

struct seam {
    int cameras[ST_SIDES];
    GArray *points; /* struct st_point4 */
};

static int longest_first(const void *a, const void *b)
{
    const struct seam *one = a, *other = b;

    if (one->points->len != other->points->len)
        return one->points->len > other->points->len ? -1 : 1;
    return one->cameras[0] != other->cameras[0] ? one->cameras[0] - other->cameras[0]
                                                : one->cameras[1] - other->cameras[1];
}

static void find_strips(struct st_atlas_plan *plan, const struct survey *survey)
{
    GArray *points[ST_MAX_CAMERAS][ST_MAX_CAMERAS] = { { NULL } };
    g_autoptr(GArray) seams = g_array_new(FALSE, FALSE, sizeof(struct seam));

    for (const struct survey_node *node = survey->nodes; node < survey->nodes + survey->grid.count;
         node++) {
        if (!node->at_seam)
            continue;

        const int first = MIN(node->best, node->second), second = MAX(node->best, node->second);
        if (!points[first][second]) {
            points[first][second] = g_array_new(FALSE, FALSE, sizeof(struct st_point4));
            g_array_append_vals(seams, &(struct seam){ { first, second }, points[first][second] },
                                1);
        }
        g_array_append_val(points[first][second], node->point);
    }
    g_array_sort(seams, longest_first);
    for (guint i = 0; i < seams->len; i++) {
        const struct seam seam = g_array_index(seams, struct seam, i);
        struct st_strip strip = { { seam.cameras[0], seam.cameras[1] } };

        if (plan->strip_count < ST_MAX_SEAMS &&
            st_chart_init(&strip.chart, &plan->band, seam.cameras[0], seam.cameras[1],
                          (const void *)seam.points->data, seam.points->len)) {
            plan->strips[plan->strip_count++] = strip;
            plan->strip_numbers[seam.cameras[0]][seam.cameras[1]] = plan->strip_count;
            plan->strip_numbers[seam.cameras[1]][seam.cameras[0]] = plan->strip_count;
        }
        g_array_unref(seam.points);
    }
}

/* Sections */

static void choose_sweep(const struct st_atlas_plan *plan, struct st_strip *strip)
{
    const struct st_chart *chart = &strip->chart;
    const int span = ST_MAX_SWEEP - 1;
    double least = st_chart_is_flat(chart) ? -SLACK : LEAST_UNKNOWN, most = least + span;

    if (chart->baseline > 0) {
        const double focal = chart->baseline * plan->scale;
        const double surface = st_panorama_inverse_depth(chart->panorama);

        most = fmax(ceil(focal * (1 / NEAREST - surface)), SLACK);
        least = fmax(floor(-focal * surface) - SLACK, fmin(most - span, -ST_MAX_SWEEP / 2.0));
        most = fmin(most, least + span);
    }
    strip->least = (int)least;
    strip->most = (int)most;
}

struct extent {
    double top, bottom; /* empty unless top < bottom */
};

/* One of the sections round a whole chart, before it is known which the strip has. */
struct slice {
    struct extent band, overlap;
    int top, bottom; /* its rows, counted from the chart's origin; equal if it has none */
};

static void extend(struct extent *extent, double y, double margin)
{
    *extent = (struct extent){ fmin(extent->top, y - margin), fmax(extent->bottom, y + margin) };
}

static void add_node(const struct st_atlas_plan *plan, const struct st_strip *strip,
                     const struct survey_node *node, double spacing, struct slice slices[])
{
    const int count = plan->period / ST_SECTION_WIDTH, a = strip->cameras[0], b = strip->cameras[1];
    const struct st_point place = st_chart_place(&strip->chart, node->point);
    const double x = place.x * plan->scale + plan->period / 2.0, y = place.y * plan->scale;
    const double reach =
        spacing / fmax(st_chart_breadth(&strip->chart, place.y), MIN_BREADTH) + MARGIN;

    /* The ground does not close on itself, so most of its period must stay empty. */
    if (st_chart_is_flat(&strip->chart) && fabs(place.x) * plan->scale > plan->period / 5.0)
        return;
    for (int i = (int)floor((x - reach) / ST_SECTION_WIDTH); i * ST_SECTION_WIDTH <= x + reach;
         i++) {
        struct slice *slice = &slices[(i % count + count) % count];

        extend(&slice->overlap, y, spacing);
        if (follows(node, a, b) || follows(node, b, a))
            extend(&slice->band, y, spacing);
    }
}

/* A blended place takes its flow from up to half a disparity away. That lies within the band,
 * unless the seam @moves to its edge. */
static void find_rows(const struct st_atlas_plan *plan, const struct st_strip *strip, bool moves,
                      struct slice *slice)
{
    const double margin = fmax(moves ? MAX(strip->most, -strip->least) / 2.0 : 0, MARGIN);
    double top = fmax(slice->band.top - margin, slice->overlap.top - MARGIN) / plan->scale;
    double bottom = fmin(slice->band.bottom + margin, slice->overlap.bottom + MARGIN) / plan->scale;

    st_chart_avoid_epipoles(&strip->chart, MIN_BREADTH, &top, &bottom);
    if (top < bottom) {
        slice->top = (int)floor(top * plan->scale / ST_ATLAS_CELL) * ST_ATLAS_CELL;
        slice->bottom = (int)ceil(bottom * plan->scale / ST_ATLAS_CELL) * ST_ATLAS_CELL;
    }
}

static struct slice *slice_chart(const struct st_atlas_plan *plan, const struct st_strip *strip,
                                 const struct survey *survey)
{
    const int count = plan->period / ST_SECTION_WIDTH;
    const uint32_t both = UINT32_C(1) << strip->cameras[0] | UINT32_C(1) << strip->cameras[1];
    struct slice *slices = g_new0(struct slice, count);

    for (int i = 0; i < count; i++)
        slices[i] = (struct slice){ { INFINITY, -INFINITY }, { INFINITY, -INFINITY } };
    for (uint32_t i = 0; i < survey->grid.count; i++)
        if ((survey->nodes[i].seeing & both) == both)
            add_node(plan, strip, &survey->nodes[i], survey->grid.spacing / plan->pitch, slices);
    for (int i = 0; i < count; i++)
        find_rows(plan, strip, survey->seams_move, &slices[i]);
    return slices;
}

struct run {
    int first, count;
};

/* All but the longest run of empty slices. Without any, all and a few more at both ends. */
static struct run choose_slices(const struct slice slices[], int count)
{
    struct run best = { count - REPEATED_SECTIONS, count + 2 * REPEATED_SECTIONS };

    for (int i = 0, empty = 0; i < 2 * count; i++) {
        empty = slices[i % count].top == slices[i % count].bottom ? MIN(empty + 1, count) : 0;
        if (empty > 0 && count - empty < best.count)
            best = (struct run){ (i + 1) % count, count - empty };
    }
    return best;
}

/* Appends its sections, and returns how many rows they need. */
static int place_strip(const struct st_atlas_plan *plan, struct st_strip *strip,
                       const struct survey *survey, GArray *sections)
{
    const int count = plan->period / ST_SECTION_WIDTH;
    g_autofree struct slice *slices = slice_chart(plan, strip, survey);
    const struct run run = choose_slices(slices, count);
    int top = INT_MAX, height = 0;

    for (int i = 0; i < count; i++)
        if (slices[i].top < slices[i].bottom)
            top = MIN(top, slices[i].top);
    if (sections->len > 0 && run.count > 0)
        g_array_set_size(sections, sections->len + ST_STRIP_GAP / ST_SECTION_WIDTH);
    strip->left = (int)sections->len * ST_SECTION_WIDTH;
    strip->right = strip->left + run.count * ST_SECTION_WIDTH;
    strip->middle = (strip->left + strip->right - 1) / 2.0;
    strip->origin =
        (struct st_point){ strip->left - run.first * ST_SECTION_WIDTH + (plan->period - 1) / 2.0,
                           -0.5 - top };
    for (int i = run.first; i < run.first + run.count; i++) {
        const struct slice *slice = &slices[i % count];
        struct st_section section = { .least = (int16_t)strip->least,
                                      .most = (int16_t)strip->most,
                                      .cameras = { strip->cameras[0], strip->cameras[1] } };

        if (slice->top < slice->bottom) {
            section.first_row = slice->top - top;
            section.end_row = slice->bottom - top;
            height = MAX(height, slice->bottom - top);
        }
        g_array_append_val(sections, section);
    }
    return height;
}

/* Returns how many times too large the atlas is, along a side. */
static double place_strips(struct st_atlas_plan *plan, const struct survey *survey)
{
    GArray *sections = g_array_new(FALSE, TRUE, sizeof(struct st_section));
    struct st_atlas *atlas = &plan->atlas;
    int tallest = 0;

    atlas->height = 0;
    for (int i = 0; i < plan->strip_count; i++) {
        choose_sweep(plan, &plan->strips[i]);

        const int height = place_strip(plan, &plan->strips[i], survey, sections);

        atlas->height = MAX(atlas->height, height);
    }
    atlas->width = (int)sections->len * ST_SECTION_WIDTH;
    g_free((void *)atlas->sections);
    atlas->sections = (void *)g_array_free(sections, FALSE);
    for (int i = 0; i < atlas->width / ST_SECTION_WIDTH; i++)
        tallest = MAX(tallest, atlas->sections[i].end_row - atlas->sections[i].first_row);
    return fmax(
        sqrt((double)atlas->width * atlas->height / ST_MAX_ATLAS_PIXELS),
        fmax((double)atlas->height / ST_MAX_ATLAS_HEIGHT, (double)tallest / ST_MAX_SECTION_ROWS));
}

bool st_lay_out_strips(struct st_atlas_plan *plan, const struct st_rig *rig,
                       const struct st_camera_model models[])
{
    const struct st_panorama *panorama = &rig->panorama;
    struct survey survey = { &plan->band, st_rig_all_cameras(rig), rig->dynamic_seams };
    double scale = finest_scale(rig, models), excess;

    set_scale(plan, panorama, scale);
    st_band_init(&plan->band, rig, models, 1 / plan->scale);
    st_grid_init(&survey.grid, panorama,
                 fmin(SURVEY_STEP * plan->pitch, longer_side(panorama) / MIN_SURVEY_STEPS));
    survey.nodes = g_new(struct survey_node, survey.grid.count);
    st_workers_run(st_background_workers(), survey.grid.rows, survey_row, &survey);
    find_strips(plan, &survey);

    /* At the least period, even ST_MAX_SEAMS strips fit. */
    while ((excess = place_strips(plan, &survey)) > 1) {
        scale /= fmax(excess, 1.05);
        set_scale(plan, panorama, scale);
    }
    g_free(survey.nodes);
    st_grid_clear(&survey.grid);
    return plan->atlas.width > 0;
}
