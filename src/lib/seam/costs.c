/* From the cameras' samples to the costs of seams. */
#include <string.h>

#include "lib/seam/stages.h"

/* The difference map */

#define DARK 16.0F /* levels added to both sides of a ratio, to steady it in the dark */
#define SHADING_TOLERANCE 0.04F /* of the level: what a lens's shading may leave */

enum {
    MAX_DIFFERENCE = 63, /* a greater one is no worse to look at */
    BINS = 256,
    SUBSAMPLING = 3, /* the bias is estimated from every third overlap node */

    /* A difference counts from so many times the median one, within these limits in levels. */
    FLOOR_FACTOR = 4,
    MIN_FLOOR = 8,
    MAX_FLOOR = 48,

    DEAD_BAND = 4, /* levels, and a quarter of the value */

    /* A change of less than so many times the median change is averaged over time. */
    NOISE_FACTOR = 10,
    SETTLED_COUNT = 24, /* sampling passes */
    MAX_COUNT = 96,
};

/* A sample as the panorama would show it. */
struct st_rgb_sample {
    float rgb[3];
    float white[3]; /* what a clipped pixel becomes */
};

/* The difference at an overlap node, since it last changed by more than noise could. */
struct st_mean {
    float level;
    int count;
};

struct histogram {
    int counts[BINS], total;
};

/* The bias: what is usual between a default camera and one other. */
struct st_pair_bias {
    struct histogram contrasts[3], differences, motions;
    float gains[3]; /* take the other's levels to the default camera's */
    int difference_floor, motion_floor;
};

static void histogram_add(struct histogram *histogram, int bin)
{
    histogram->counts[CLAMP(bin, 0, BINS - 1)]++;
    histogram->total++;
}

/* In bins, of which bin i reaches from i to i + 1. */
static float median(const struct histogram *histogram, float if_empty)
{
    for (int bin = 0, below = 0; histogram->total > 0; below += histogram->counts[bin++])
        if (2 * (below + histogram->counts[bin]) > histogram->total)
            return (float)bin +
                   (float)(histogram->total - 2 * below) / (float)(2 * histogram->counts[bin]);
    return if_empty;
}

void st_difference_map_init(struct st_difference_map *map, const struct st_seam_grid *grid)
{
    uint16_t numbers[ST_MAX_CAMERAS][ST_MAX_CAMERAS] = { 0 }; /* from 1 */

    *map = (struct st_difference_map){
        .grid = grid,
        .differences = st_seam_array(grid, uint8_t, grid->overlap_count),
        .motions = st_seam_array(grid, uint8_t, grid->overlap_count),
        .samples = st_seam_array(grid, struct st_rgb_sample, grid->point_count),
        .means = st_seam_array(grid, struct st_mean, grid->overlap_count),
        .last = st_seam_array(grid, struct st_sample, grid->overlap_count),
        .bias_of = st_seam_array(grid, uint16_t, grid->point_count),
    };
    for (uint32_t i = 0; i < grid->overlap_count; i++) {
        const struct st_overlap_node *overlap = &grid->overlaps[i];
        const struct st_sample_point *points = &grid->points[overlap->first_point];

        for (uint32_t other = 1; other < overlap->point_count; other++) {
            uint16_t *number = &numbers[points[0].source][points[other].source];

            if (*number == 0)
                *number = ++map->bias_count;
            map->bias_of[overlap->first_point + other] = *number - 1;
        }
    }
    map->biases = st_seam_array(grid, struct st_pair_bias, map->bias_count);
}

/* From a camera's samples to its R, G and B before the shading gain. This runs for every frame,
 * so unlike st_sample_to_rgb() it folds the gain in, and works in single precision. */
struct converter {
    float matrix[3][4];
    float white[3];
};

static struct converter converter_for(const struct st_camera_entry *camera)
{
    const struct st_affine to_rgb = st_colour_to_rgb(camera->colour);
    struct converter converter;

    for (int c = 0; c < 3; c++) {
        const double gain = camera->gain[c] / ST_SHADING_ONE;

        for (int i = 0; i < 3; i++)
            converter.matrix[c][i] = (float)(to_rgb.m[c][i] * gain / (1 << ST_SAMPLE_BITS));
        converter.matrix[c][3] = (float)(to_rgb.m[c][3] * gain);
        converter.white[c] = (float)(255 * gain);
    }
    return converter;
}

static void convert_samples(struct st_difference_map *map, const struct st_sample samples[],
                            const struct st_camera_table *table)
{
    struct converter converters[ST_MAX_CAMERAS];

    for (int camera = 0; camera < ST_MAX_CAMERAS; camera++)
        converters[camera] = converter_for(&table->cameras[camera]);
    for (uint32_t i = 0; i < map->grid->point_count; i++) {
        const struct st_sample_point *point = &map->grid->points[i];
        const struct converter *converter = &converters[point->source];
        const float y = samples[i].y, u = samples[i].u, v = samples[i].v, shading = point->shading;

        for (int c = 0; c < 3; c++) {
            const float *m = converter->matrix[c];
            const float level = m[0] * y + m[1] * u + m[2] * v + m[3];

            map->samples[i].rgb[c] = MAX(level, 0) * shading;
            map->samples[i].white[c] = converter->white[c] * shading;
        }
    }
}

static struct st_pair_bias *bias_at(const struct st_difference_map *map, uint32_t point)
{
    return &map->biases[map->bias_of[point]];
}

/* Neither is believed above the level at which the other, or the panorama, clips. A difference in
 * colour counts for more than one in brightness, which any slightly misaligned edge has. */
static int difference_between(const struct st_difference_map *map, uint32_t base, uint32_t other)
{
    const struct st_rgb_sample *a = &map->samples[base], *b = &map->samples[other];
    const float *gains = bias_at(map, other)->gains;
    float worst = 0, least = INFINITY, most = -INFINITY;

    for (int c = 0; c < 3; c++) {
        const float level = (b->rgb[c] + DARK) * gains[c] - DARK;
        const float white = MIN(MIN(a->white[c], 255), (b->white[c] + DARK) * gains[c] - DARK);
        const float own = MIN(a->rgb[c], white), theirs = MIN(level, white);
        const float difference = fabsf(own - theirs) - SHADING_TOLERANCE * own;

        worst = MAX(worst, difference);
        least = MIN(least, own - theirs);
        most = MAX(most, own - theirs);
    }
    return (int)(worst + (most - least) * 2 / 3);
}

/* From the camera's own levels, in which a change of gain is no motion. */
static int motion_at(const struct st_difference_map *map, const struct st_sample samples[],
                     uint32_t overlap)
{
    const struct st_sample now = samples[map->grid->overlaps[overlap].first_point];
    const struct st_sample last = map->has_last ? map->last[overlap] : now;

    return (ABS(now.y - last.y) + MAX(ABS(now.u - last.u), ABS(now.v - last.v))) >> ST_SAMPLE_BITS;
}

/* A contrast, the difference over the sum, runs from -1 to 1. */
static void estimate_gains(struct st_difference_map *map)
{
    for (uint32_t i = 0; i < map->grid->overlap_count; i += SUBSAMPLING) {
        const struct st_overlap_node *overlap = &map->grid->overlaps[i];
        const uint32_t base = overlap->first_point;

        for (uint32_t other = base + 1; other < base + overlap->point_count; other++)
            for (int c = 0; c < 3; c++) {
                const float a = map->samples[base].rgb[c], b = map->samples[other].rgb[c];

                histogram_add(&bias_at(map, other)->contrasts[c],
                              (int)(((a - b) / (a + b + 2 * DARK) + 1) * BINS / 2));
            }
    }
    for (int i = 0; i < map->bias_count; i++)
        for (int c = 0; c < 3; c++) {
            const float contrast = median(&map->biases[i].contrasts[c], BINS / 2.0F) * 2 / BINS - 1;

            map->biases[i].gains[c] = (1 + contrast) / (1 - contrast);
        }
}

static int noise_floor(const struct histogram *differences)
{
    const int usual = (int)(FLOOR_FACTOR * median(differences, 0));

    return MIN(MIN_FLOOR + usual, MAX_FLOOR);
}

static void estimate_noise_floors(struct st_difference_map *map, const struct st_sample samples[])
{
    for (uint32_t i = 0; i < map->grid->overlap_count; i += SUBSAMPLING) {
        const struct st_overlap_node *overlap = &map->grid->overlaps[i];
        const uint32_t base = overlap->first_point;

        for (uint32_t other = base + 1; other < base + overlap->point_count; other++) {
            histogram_add(&bias_at(map, other)->differences, difference_between(map, base, other));
            histogram_add(&bias_at(map, other)->motions, motion_at(map, samples, i));
        }
    }
    for (int i = 0; i < map->bias_count; i++) {
        map->biases[i].difference_floor = noise_floor(&map->biases[i].differences);
        map->biases[i].motion_floor = noise_floor(&map->biases[i].motions);
    }
}

/* The most by which gains and shading gains multiply the noise of any of its cameras. */
static float amplification_at(const struct st_difference_map *map,
                              const struct st_overlap_node *overlap)
{
    float white = 1;

    for (uint32_t i = 0; i < overlap->point_count; i++)
        for (int c = 0; c < 3; c++)
            white = MAX(white, map->samples[overlap->first_point + i].white[c]);
    return white / 255;
}

/* Returns whether @held has changed. */
static bool set_level(uint8_t *held, int level)
{
    const uint8_t before = *held;

    *held = CLAMP(level, 0, MAX_DIFFERENCE);
    return *held != before;
}

/* @level may be far below zero. */
static bool apply_hysteresis(uint8_t *held, int level)
{
    return ABS(level - *held) > DEAD_BAND + *held / 4 && set_level(held, level);
}

/* Where cameras disagree a little everywhere, as real ones do, the noise of single samples would
 * tip one seam against another. So their mean counts. Once that has settled, the dead band is put
 * round it, or it might lie at the band's very edge. */
static bool filter_difference(struct st_difference_map *map, uint32_t overlap, int difference,
                              struct histogram *changes)
{
    struct st_mean *mean = &map->means[overlap];
    const float change = (float)difference - mean->level;
    const float size = fabsf(change) / amplification_at(map, &map->grid->overlaps[overlap]);

    if (mean->count > 0)
        histogram_add(changes, (int)(NOISE_FACTOR * size));
    mean->count = size > (float)map->noise ? 1 : MIN(mean->count + 1, MAX_COUNT);
    mean->level += change / (float)mean->count;
    if (mean->count == SETTLED_COUNT)
        return set_level(&map->differences[overlap], (int)mean->level);
    return apply_hysteresis(&map->differences[overlap], (int)mean->level);
}

bool st_difference_map_update(struct st_difference_map *map, const struct st_sample samples[],
                              const struct st_camera_table *table)
{
    struct histogram changes = { 0 };
    bool changed = false;

    if (map->bias_count == 0)
        return false;
    memset(map->biases, 0, map->bias_count * sizeof(*map->biases));
    convert_samples(map, samples, table);
    estimate_gains(map);
    estimate_noise_floors(map, samples);

    for (uint32_t i = 0; i < map->grid->overlap_count; i++) {
        const struct st_overlap_node *overlap = &map->grid->overlaps[i];
        const uint32_t base = overlap->first_point;
        int difference = INT_MIN;

        for (uint32_t other = base + 1; other < base + overlap->point_count; other++) {
            const int own =
                difference_between(map, base, other) - bias_at(map, other)->difference_floor;

            difference = MAX(difference, own);
        }
        changed |= filter_difference(map, i, difference, &changes);
        changed |= apply_hysteresis(&map->motions[i], motion_at(map, samples, i) -
                                                          bias_at(map, base + 1)->motion_floor);
        map->last[i] = samples[base];
    }
    map->noise = MIN(MIN_FLOOR + (int)median(&changes, MAX_FLOOR), MAX_FLOOR);
    map->has_last = true;
    return changed;
}

/* The cost map. An object is not tracked. Where a difference has just arrived, a margin spreads
 * from it, but not over ground that one has just left: so it lies ahead of what moves. */

#define ARRIVAL_S 0.15 /* for which a new difference has a margin */
#define WAKE_S 0.5     /* for which the place of an old one stays closed to margins */

enum {
    DIFFERENCE_COST = 4, /* for each level */
    MOTION_COST = 2,
    PLAIN_DIFFERENCE = 16, /* levels */
    SUDDEN_RISE = 28,      /* levels; noise at the outline of a still object makes less */

    /* A margin keeps so many 256ths from one node to the next, and ends below the least. */
    MARGIN_KEPT = 180,
    MIN_MARGIN = 28,

    DILATION_STEPS = 2,
    DILATION_FALL = 80, /* from one node to the next, so that the tail of the noise has none */
};

/* The latest stay of a plain difference at a node. */
struct st_presence {
    double from, until; /* seconds; it lasts until infinity while it is there */
    int difference;     /* the last, plain or not */
};

void st_cost_map_init(struct st_cost_map *cost_map, const struct st_seam_grid *grid, bool dilates)
{
    const uint32_t count = grid->graph.count;

    *cost_map = (struct st_cost_map){
        .grid = grid,
        .dilated = dilates ? st_seam_array(grid, uint8_t, grid->overlap_count) : NULL,
        .risks = st_seam_array(grid, uint8_t, count),
        .costs = st_seam_array(grid, uint8_t, count),
        .presences = st_seam_array(grid, struct st_presence, count),
        .margins = st_seam_array(grid, uint8_t, count),
        .residuals = grid->fixed->remap->atlas_plan ? st_seam_array(grid, uint8_t, count) : NULL,
        .front = st_seam_array(grid, uint32_t, count),
    };
    for (uint32_t node = 0; node < count; node++)
        cost_map->presences[node] = (struct st_presence){ -INFINITY, -INFINITY };

    /* What lies outside the overlaps erodes nothing, or in a narrow one nothing would be left. */
    if (cost_map->residuals)
        memset(cost_map->residuals, UINT8_MAX, count);
}

/* Returns whether the difference has just arrived. What was there from the start never did. */
static bool update_presence(struct st_cost_map *cost_map, uint32_t node, int difference,
                            double seconds)
{
    struct st_presence *presence = &cost_map->presences[node];
    const bool is_sudden = difference - presence->difference >= SUDDEN_RISE;

    presence->difference = difference;
    if (difference < PLAIN_DIFFERENCE) {
        presence->until = MIN(presence->until, seconds);
        return false;
    }
    if (cost_map->has_begun && is_sudden && seconds - presence->until > WAKE_S)
        presence->from = seconds;
    presence->until = INFINITY;
    return seconds - presence->from < ARRIVAL_S;
}

static void spread_margins(struct st_cost_map *cost_map, uint32_t count, double seconds)
{
    for (uint32_t i = 0; i < count; i++) {
        const int margin = cost_map->margins[cost_map->front[i]] * MARGIN_KEPT / 256;

        st_graph_for_neighbours (&cost_map->grid->graph, cost_map->front[i], next) {
            if (margin < MIN_MARGIN || cost_map->margins[*next] >= margin ||
                seconds - cost_map->presences[*next].until <= WAKE_S)
                continue;
            if (cost_map->margins[*next] == 0)
                cost_map->front[count++] = *next;
            cost_map->margins[*next] = margin;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t node = cost_map->front[i];

        cost_map->risks[node] = MAX(cost_map->risks[node], cost_map->margins[node]);
        cost_map->costs[node] = MAX(cost_map->costs[node], cost_map->margins[node]);
        cost_map->margins[node] = 0;
    }
}

/* The neighbours count too: an outline is a step wider than the sample points that it fills, and
 * where the two images of a plain object cross, they leave a gap through which no seam may slip. */
static void raise_round(const struct st_graph *graph, uint8_t values[], uint32_t node, int value)
{
    if (value == 0)
        return;
    values[node] = MAX(values[node], value);
    st_graph_for_neighbours (graph, node, next)
        values[*next] = MAX(values[*next], value);
}

static void dilate_costs(struct st_cost_map *cost_map)
{
    const struct st_seam_grid *grid = cost_map->grid;

    for (uint32_t i = 0; i < grid->overlap_count; i++)
        cost_map->dilated[i] = MAX(cost_map->costs[grid->overlaps[i].node] - DILATION_FALL, 0);
    for (uint32_t i = 0; i < grid->overlap_count; i++)
        raise_round(&grid->graph, cost_map->costs, grid->overlaps[i].node, cost_map->dilated[i]);
}

/* Even a right flow leaves thin differences, where one camera sees behind an outline. The feather
 * hides those better than a moved seam does, so only what fills a node's neighbourhood counts. */
static int eroded_residual(const struct st_cost_map *cost_map, uint32_t node)
{
    int least = cost_map->residuals[node];

    st_graph_for_neighbours (&cost_map->grid->graph, node, next)
        least = MIN(least, cost_map->residuals[*next]);
    return least;
}

void st_cost_map_update(struct st_cost_map *cost_map, const struct st_difference_map *map,
                        const bool has_run_out[], double seconds)
{
    const struct st_seam_grid *grid = cost_map->grid;
    uint32_t arrivals = 0;

    memset(cost_map->risks, 0, grid->graph.count);
    memset(cost_map->costs, 0, grid->graph.count);
    for (uint32_t i = 0; cost_map->residuals && i < grid->overlap_count; i++)
        cost_map->residuals[grid->overlaps[i].node] = map->differences[i];
    for (uint32_t i = 0; i < grid->overlap_count; i++) {
        const uint32_t node = grid->overlaps[i].node;

        /* It is no risk: a protected node could go wholly to the camera that has run out. */
        if (has_run_out && has_run_out[i]) {
            raise_round(&grid->graph, cost_map->costs, node, DIFFERENCE_COST * MAX_DIFFERENCE);
            continue;
        }

        /* The warp follows what moves, and does so best at the fixed seam. */
        const int motion = cost_map->residuals ? 0 : map->motions[i];
        const int difference =
            cost_map->residuals ? eroded_residual(cost_map, node) : map->differences[i];
        const int risk = DIFFERENCE_COST * difference;

        raise_round(&grid->graph, cost_map->risks, node, risk);
        raise_round(&grid->graph, cost_map->costs, node, MAX(risk, MOTION_COST * motion));
        if (update_presence(cost_map, node, difference, seconds)) {
            cost_map->margins[node] = risk;
            cost_map->front[arrivals++] = node;
        }
    }
    for (int step = 0; cost_map->dilated && step < DILATION_STEPS; step++)
        dilate_costs(cost_map);
    spread_margins(cost_map, arrivals, seconds);
    cost_map->has_margins = arrivals > 0;
    cost_map->has_begun = true;
}
