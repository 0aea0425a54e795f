#include "lib/exposure/compensator.h"

#include <string.h>

#include "lib/exposure/fitting.h"
#include "lib/exposure/flare.h"
#include "lib/exposure/gains.h"
#include "lib/exposure/residual.h"

/* Each sampling pass is a round trip to the GPU, so few large ones cost less than many small. */
#define PERIOD_NS (200 * ST_MS)

/* The time constant with which corrections follow the solver from frame to frame, so that its steps
 * do not show. */
#define SMOOTHING_SECONDS 0.2

/* A pair does not leap to a single measurement, however long the pause before it. */
#define MAX_STEP_SECONDS 1.0

/* One overlap, in the pass at hand. */
struct measurement {
    bool usable;
    double log_ratio[3]; /* without flare */
    struct st_stretch_mean means[ST_MAX_OVERLAP_STRETCHES];
};

struct st_gain_solver {
    struct st_remap *remap; /* that the overlaps and the cameras' numbers are of */
    uint32_t cameras;       /* that the overlaps are among */
    struct st_overlaps overlaps;
    struct measurement *measurements; /* for each overlap */
    struct st_residuals *residuals;   /* likewise */
    struct st_places places;
    struct st_pair_ratios pairs;
    struct st_auto_anchor anchors[ST_MAX_CAMERAS];

    double gains[ST_MAX_CAMERAS][3];
    struct st_local_correction local;
    uint64_t generation; /* of the params that those are for */
    int64_t time_ns;
};

/* The analyser */

static double seconds_between(int64_t from_ns, int64_t to_ns)
{
    return to_ns < from_ns ? MAX_STEP_SECONDS
                           : fmin((double)(to_ns - from_ns) / ST_SECOND, MAX_STEP_SECONDS);
}

static uint32_t cameras_to_compare(const struct st_analysis_input *input)
{
    return input->map->live & st_matched_cameras(&input->params);
}

static bool is_prepared(struct st_analyser *analyser, const struct st_analysis_input *input)
{
    const struct st_gain_solver *solver = ((struct st_compensator *)analyser)->solver;

    return solver->remap == input->map->remap && solver->cameras == cameras_to_compare(input);
}

static bool prepare(struct st_analyser *analyser, const struct st_analysis_input *input,
                    const struct st_sample_point **points, uint32_t *count,
                    GError **error G_GNUC_UNUSED)
{
    struct st_compensator *compensator = (struct st_compensator *)analyser;

    if (!compensator->solver)
        compensator->solver = g_new0(struct st_gain_solver, 1);

    struct st_gain_solver *solver = compensator->solver;
    g_autoptr(StRemap) old = solver->remap;
    st_overlaps_clear(&solver->overlaps);
    g_clear_pointer(&solver->measurements, g_free);
    g_clear_pointer(&solver->residuals, g_free);
    if (!input) {
        g_clear_pointer(&compensator->solver, g_free);
        return true;
    }
    if (old)
        st_pair_ratios_renumber(&solver->pairs, &old->rig, input->params.rig);
    solver->remap = st_remap_ref(input->map->remap);
    solver->cameras = cameras_to_compare(input);
    st_overlaps_init(&solver->overlaps, solver->remap, solver->cameras);
    solver->measurements = g_new(struct measurement, solver->overlaps.list->len);
    solver->residuals = g_new0(struct st_residuals, solver->overlaps.list->len);
    *count = solver->overlaps.points->len;
    *points = (void *)solver->overlaps.points->data;
    return true;
}

static const struct st_overlap *overlap_at(const struct st_gain_solver *solver, guint index)
{
    return &g_array_index(solver->overlaps.list, struct st_overlap, index);
}

/* Returns whether the overlap could be measured. */
static bool measure(struct st_gain_solver *solver, guint index,
                    const struct st_analysis_input *input, const struct st_sample samples[],
                    double seconds)
{
    const struct st_overlap *overlap = overlap_at(solver, index);
    const int a = overlap->cameras[0], b = overlap->cameras[1];
    const struct st_colour colours[2] = { input->table.cameras[a].colour,
                                          input->table.cameras[b].colour };
    struct measurement *measurement = &solver->measurements[index];
    struct st_pair_ratio *pair = &solver->pairs.of[a][b];

    st_places_read(&solver->places, overlap, (void *)solver->overlaps.points->data, samples,
                   colours);

    struct st_ratio ratio = st_ratio_measure(&solver->places, pair->known ? pair->seam_log : NULL);
    if (ratio.confidence <= 0)
        return false;
    memcpy(pair->seam_log, ratio.log, sizeof(ratio.log));
    st_stretch_means(&solver->places, overlap, ratio.log, measurement->means);

    double configured[3];
    for (int c = 0; c < 3; c++)
        configured[c] = log(input->params.cameras[b].gain[c] / input->params.cameras[a].gain[c]);

    const double variance =
        st_discount_flare(measurement->means, overlap->stretch_count, configured, ratio.log);
    memcpy(measurement->log_ratio, ratio.log, sizeof(ratio.log));
    st_pair_ratio_follow(pair, &ratio, variance, seconds);
    return true;
}

/* What the gains have yet to follow of a change in exposure is theirs to mend, and is left out. */
static void follow_residuals(struct st_gain_solver *solver, guint index, double seconds)
{
    const struct st_overlap *overlap = overlap_at(solver, index);
    const struct measurement *measurement = &solver->measurements[index];
    const int a = overlap->cameras[0], b = overlap->cameras[1];
    double gains[2][3] = { { 0 } };

    for (int c = 0; c < 3 && measurement->usable; c++) {
        const double half_lag =
            exp((measurement->log_ratio[c] - solver->pairs.of[a][b].log[c]) / 2);

        gains[0][c] = solver->gains[a][c] / half_lag;
        gains[1][c] = solver->gains[b][c] * half_lag;
    }
    st_residuals_follow(&solver->residuals[index], overlap,
                        measurement->usable ? measurement->means : NULL, gains, seconds);
}

static bool process(struct st_analyser *analyser, const struct st_analysis_input *input,
                    const struct st_sample samples[], uint32_t read, GError **error G_GNUC_UNUSED)
{
    struct st_gain_solver *solver = ((struct st_compensator *)analyser)->solver;
    const struct st_context_params *params = &input->params;
    const uint32_t members = st_matched_cameras(params), usable = members & read;
    const double seconds = seconds_between(solver->time_ns, input->time_ns);
    uint32_t measured[ST_MAX_CAMERAS] = { 0 };

    for (guint i = 0; i < solver->overlaps.list->len; i++) {
        const int a = overlap_at(solver, i)->cameras[0], b = overlap_at(solver, i)->cameras[1];

        solver->measurements[i].usable =
            usable >> a & usable >> b & 1 && measure(solver, i, input, samples, seconds);
        measured[a] |= (uint32_t)solver->measurements[i].usable << b;
    }
    for (int b = 0; b < params->rig->camera_count; b++)
        for (int a = 0; a < b; a++) {
            const double *const gains[2] = { params->cameras[a].gain, params->cameras[b].gain };
            struct st_pair_ratio *pair = &solver->pairs.of[a][b];

            if (!(members >> a & members >> b & 1))
                *pair = (struct st_pair_ratio){ 0 };
            else if (pair->known && !(measured[a] >> b & 1))
                st_pair_ratio_hold(pair, gains, seconds);
        }

    const uint32_t first = solver->overlaps.first_of_survey;
    const struct st_sample_point *points = (void *)solver->overlaps.points->data;
    const struct st_survey survey = { input,           points + first,
                                      samples + first, solver->overlaps.points->len - first,
                                      usable,          seconds };
    st_solve_gains(&solver->pairs, solver->anchors, &survey, solver->gains);

    for (guint i = 0; i < solver->overlaps.list->len; i++)
        follow_residuals(solver, i, seconds);
    for (int i = 0; i < params->rig->camera_count; i++)
        st_residuals_spread(solver->residuals, &solver->overlaps, i, &solver->remap->models[i],
                            &solver->local.cameras[i]);
    solver->time_ns = input->time_ns;
    solver->generation = input->generation;
    return true;
}

static void collect(struct st_analyser *analyser)
{
    struct st_compensator *compensator = (struct st_compensator *)analyser;
    const struct st_gain_solver *solver = compensator->solver;

    if (solver->generation != compensator->generation) /* it was overtaken */
        return;
    memcpy(compensator->goals, solver->gains, sizeof(compensator->goals));
    memcpy(compensator->local_goal.cameras, solver->local.cameras,
           solver->remap->rig.camera_count * sizeof(*solver->local.cameras));
}

/* The frame thread */

void st_compensator_init(struct st_compensator *compensator, struct st_device *device)
{
    static const struct st_analyser_ops ops = {
        "exposure", "match exposure", PERIOD_NS, is_prepared, prepare, process, collect,
    };

    memset(compensator, 0, sizeof(*compensator));
    compensator->analyser = (struct st_analyser){ &ops, device };
}

void st_compensator_configure(struct st_compensator *compensator,
                              const struct st_context_params *params, const int before[])
{
    const uint32_t members = st_matched_cameras(params);
    double gains[ST_MAX_CAMERAS][3] = { { 0 } }, goals[ST_MAX_CAMERAS][3] = { { 0 } };

    for (int i = 0; i < params->rig->camera_count; i++) {
        const bool kept = before[i] >= 0 && members >> i & 1;

        memcpy(gains[i], kept ? compensator->gains[before[i]] : params->cameras[i].gain,
               sizeof(gains[i]));
        memcpy(goals[i], kept ? compensator->goals[before[i]] : params->cameras[i].gain,
               sizeof(goals[i]));
        if (kept)
            compensator->local_goal.cameras[i] = compensator->local.cameras[before[i]];
        else
            memset(&compensator->local_goal.cameras[i], 0, sizeof(struct st_local_grid));
    }
    memcpy(compensator->local.cameras, compensator->local_goal.cameras,
           params->rig->camera_count * sizeof(struct st_local_grid));
    memcpy(compensator->gains, gains, sizeof(gains));
    memcpy(compensator->goals, goals, sizeof(goals));
}

/* The gains and offsets of two nodes. The solver keeps them within 2^13 of zero. */
typedef int16_t node_pair __attribute__((vector_size(2 * sizeof(struct st_local_node))));
typedef uint16_t node_pair_sizes __attribute__((vector_size(sizeof(node_pair))));

/* Moves the @count nodes, which are one or two, by @share 256ths of their way. Steps are rounded
 * away from zero, so that they arrive. The way's bytes are scaled apart, to stay within 16 bits. */
static inline void glide(struct st_local_node nodes[], const struct st_local_node goals[],
                         size_t count, uint16_t share)
{
    node_pair values = { 0 }, way = { 0 };

    memcpy(&values, nodes, count * sizeof(*nodes));
    memcpy(&way, goals, count * sizeof(*nodes));
    way -= values;

    const node_pair sign = way >> 15;
    const node_pair_sizes size = (node_pair_sizes)((way ^ sign) - sign);
    const node_pair_sizes step = (size >> 8) * share + (((size & 255) * share + 255) >> 8);
    values += ((node_pair)step ^ sign) - sign;
    memcpy(nodes, &values, count * sizeof(*nodes));
}

static void glide_grid(struct st_local_grid *grid, const struct st_local_grid *goal, uint16_t share)
{
    grid->left = goal->left;
    grid->top = goal->top;
    grid->width = goal->width;
    grid->height = goal->height;
    for (int row = 0; row < ST_LOCAL_NODES; row++) {
        for (int column = 0; column < ST_LOCAL_CELLS; column += 2)
            glide(&grid->nodes[row][column], &goal->nodes[row][column], 2, share);
        glide(&grid->nodes[row][ST_LOCAL_CELLS], &goal->nodes[row][ST_LOCAL_CELLS], 1, share);
    }
}

bool st_compensator_update(struct st_compensator *compensator,
                           const struct st_analysis_input *input, enum st_mode mode, GError **error)
{
    if (input)
        compensator->generation = input->generation;
    if (!st_analyser_update(&compensator->analyser, input, mode, error))
        return false;
    if (!input)
        return true;

    /* Towards the goals; the first time, all the way. */
    const double seconds = seconds_between(compensator->time_ns, input->time_ns);
    const double share = compensator->has_begun ? st_share_after(seconds, SMOOTHING_SECONDS) : 1;
    for (int i = 0; i < input->params.rig->camera_count; i++) {
        glide_grid(&compensator->local.cameras[i], &compensator->local_goal.cameras[i],
                   (uint16_t)ceil(256 * share));
        for (int c = 0; c < 3; c++) {
            double *gain = &compensator->gains[i][c];

            *gain = fmin(*gain + share * (compensator->goals[i][c] - *gain), ST_MAX_GAIN);
        }
    }
    compensator->has_begun = true;
    compensator->time_ns = input->time_ns;
    return true;
}
