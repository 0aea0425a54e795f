#include "kernels/reference.h"

#include <string.h>

#include "kernels/checks.h"
#include "kernels/cpu/prefetch.h"
#include "kernels/curve.h"

/* Single pixels: the bilinear filter, and the change of colours */

static inline int32_t clamp(int32_t value, int32_t highest)
{
    return value < 0 ? 0 : value > highest ? highest : value;
}

/* The level at @at, with ST_SAMPLE_BITS of fraction. */
static inline int32_t interpolate(const struct st_channel *channel, struct st_node at, bool clamps)
{
    ptrdiff_t right = channel->step, below = channel->pitch;

    if (clamps) {
        at.x = clamp(at.x, (channel->width - 1) << ST_POSITION_BITS);
        at.y = clamp(at.y, (channel->height - 1) << ST_POSITION_BITS);
        right = at.x >> ST_POSITION_BITS == channel->width - 1 ? 0 : right;
        below = at.y >> ST_POSITION_BITS == channel->height - 1 ? 0 : below;
    }

    const uint8_t *tap = st_channel_at(channel, at.x >> ST_POSITION_BITS, at.y >> ST_POSITION_BITS);
    int32_t across = (at.x & (ST_POSITION_ONE - 1)) << (ST_FILTER_BITS - ST_POSITION_BITS);
    int32_t down = (at.y & (ST_POSITION_ONE - 1)) << (ST_FILTER_BITS - ST_POSITION_BITS);

    /* The far corner's weight is rounded as NVIDIA's texture units round it. That is at most one
     * level from exact, on a black and white chequer; were it exact here, a change of range could
     * stretch the GPU's difference from it to two. */
    int32_t both = (across * down + (1 << (ST_FILTER_BITS - 1))) >> ST_FILTER_BITS;
    int32_t level = (tap[0] << ST_FILTER_BITS) + (tap[right] - tap[0]) * across +
                    (tap[below] - tap[0]) * down +
                    (tap[0] - tap[right] - tap[below] + tap[below + right]) * both;

    /* Truncated, so that rounding it later equals rounding it once. */
    return level >> (ST_FILTER_BITS - ST_SAMPLE_BITS);
}

/* Two pixels side by side. Their chroma is sampled at the left one, and takes its weight. */
struct pair {
    int32_t left, right, u, v;
};

/* @tone has @bits of fraction, and is from the panorama's @black or from neutral. */
static inline int32_t level_of(int32_t tone, int bits, int channel, int black)
{
    const int32_t pivot = (channel == ST_Y ? black : 128) << bits;

    return clamp(pivot + tone, 255 << bits) << (ST_SAMPLE_BITS - bits);
}

static inline int32_t row_product(const int16_t row[3], int32_t a, int32_t b, int32_t c)
{
    return st_high_product(a, row[0]) + st_high_product(b, row[1]) + st_high_product(c, row[2]);
}

static inline int32_t convert_tone(const struct st_source *source, int channel, int32_t luma,
                                   struct pair in, int32_t gain)
{
    const int32_t mixed =
        row_product(source->matrix[channel], luma - (source->black << ST_SAMPLE_BITS),
                    in.u - ST_NEUTRAL, in.v - ST_NEUTRAL);

    return st_high_product(mixed, gain);
}

static inline struct pair convert_tones(const struct st_source *source, struct pair in,
                                        int32_t gain)
{
    return (struct pair){ convert_tone(source, ST_Y, in.left, in, gain),
                          convert_tone(source, ST_Y, in.right, in, gain),
                          convert_tone(source, ST_U, in.left, in, gain),
                          convert_tone(source, ST_V, in.left, in, gain) };
}

static inline struct pair levels_of(struct pair tones, int bits, int black)
{
    return (struct pair){ level_of(tones.left, bits, ST_Y, black),
                          level_of(tones.right, bits, ST_Y, black),
                          level_of(tones.u, bits, ST_U, black),
                          level_of(tones.v, bits, ST_V, black) };
}

/* To the panorama's colours, without the tone curve. @black is the panorama's. */
static inline struct pair convert_pair(const struct st_source *source, struct pair in, int32_t gain,
                                       int black)
{
    return levels_of(convert_tones(source, in, gain), ST_TONE_BITS, black);
}

/* The tone curve */

/* An st_correction at a pair. Its offsets have the bits of the tones. */
struct field {
    int32_t factor, offset[3];
};

/* What is asked of a pair. */
struct correction {
    int bits; /* of fraction in tones: ST_FINE_BITS with the matrix, and otherwise ST_TONE_BITS */
    struct field own, coded;
    struct pair offsets; /* of a multiband blend, with ST_SAMPLE_BITS */
};

static inline void to_rgb(const struct st_rgb_matrix *m, int32_t luma, int32_t u, int32_t v,
                          int32_t rgb[3])
{
    const int32_t grey = st_high_product(luma, m->luma);

    rgb[0] = grey + st_high_product(v, m->red_v);
    rgb[1] = grey + st_high_product(u, m->green_u) + st_high_product(v, m->green_v);
    rgb[2] = grey + st_high_product(u, m->blue_u);
}

/* The part of a fall, in 15 bits, that is held back of a colour whose least level is @least: a
 * smoothstep. */
static inline int32_t fade_at(int32_t least)
{
    const int32_t way = clamp(least - ST_FADE_START, ST_FADE - 1) << ST_FADE_SHIFT;
    const int32_t square = st_high_product(way, way);

    return square + 2 * st_high_product(square, INT16_MAX - way);
}

/* What is held back of @change to @level, if it is a rise. Both changes have @bits of fraction. */
static inline int32_t held_rise(int32_t level, int32_t change, int bits)
{
    const int fewer = ST_SAMPLE_BITS - bits;
    const int32_t most =
        (ST_RISE_FROM_BLACK >> fewer) - st_high_product(level, ST_RISE_PER_LEVEL >> fewer);
    const int32_t knee = st_max((ST_KNEE >> fewer) - st_magnitude(change - most), 0);
    const int32_t rise =
        st_min(change, most) - st_high_product(knee, knee * (ST_KNEE_SCALE >> bits));

    return st_max(change, 0) - st_max(rise, 0);
}

/* A pixel's R, G and B, and the changes that are asked of them, as tones. */
struct colours {
    int32_t tone[3], change[3], held_rise[3], fall[3];
    int32_t fade;
};

/* Of the pixel of @in that has @luma and @luma_offset. */
static inline struct colours colours_of(const struct st_curve *curve, const struct correction *by,
                                        struct pair in, int32_t luma, int32_t luma_offset)
{
    const int finer = 1 << (by->bits - ST_TONE_BITS);
    int32_t own[3], offsets[3];

    to_rgb(&curve->from_camera,
           (luma - (curve->own_black << ST_SAMPLE_BITS)) * (1 << (15 - ST_LUMA_TO_RGB_BITS)),
           (in.u - ST_NEUTRAL) * (1 << (15 - ST_CHROMA_TO_RGB_BITS)),
           (in.v - ST_NEUTRAL) * (1 << (15 - ST_CHROMA_TO_RGB_BITS)), own);
    to_rgb(&curve->from_offsets, luma_offset * finer, by->offsets.u * finer, by->offsets.v * finer,
           offsets);

    struct colours pixel = { .fade = fade_at(st_min(st_min(own[0], own[1]), own[2])) };
    for (int c = 0; c < 3; c++) {
        const int32_t level = st_min(own[c], INT16_MAX);
        const int32_t growth = st_total_gain(curve->gains[c], by->own.factor) - ST_GAIN_ONE;

        /* Blue may exceed 16 bits, if luma and U are both out of range. That part has no shoulder.
         */
        pixel.tone[c] = st_tone_of(level, by->bits) +
                        st_high_product(own[c] - level, (growth + ST_GAIN_ONE) * finer);
        pixel.change[c] = st_high_product(level, growth * finer) + by->own.offset[c] + offsets[c];
        pixel.held_rise[c] = held_rise(level, pixel.change[c], by->bits);
        pixel.fall[c] = st_min(pixel.change[c], 0);
    }
    return pixel;
}

static inline int32_t from_rgb(const struct st_curve *curve, int channel, const int32_t rgb[3])
{
    int32_t sum = 0;

    for (int c = 0; c < 3; c++)
        sum += st_high_product(rgb[c], curve->coding[c].offset[channel]);
    return sum;
}

static inline int32_t curved_tone(const struct st_curve *curve, int channel,
                                  const struct colours *pixel)
{
    int32_t rgb[3];

    for (int c = 0; c < 3; c++)
        rgb[c] = pixel->tone[c] + pixel->change[c] - pixel->held_rise[c] -
                 st_high_product(pixel->fall[c], pixel->fade);
    return from_rgb(curve, channel, rgb);
}

/* What @channel gets after the matrix: its offsets, less what is held back. */
static inline int32_t adjustment(const struct st_curve *curve, const struct correction *by,
                                 int channel, int32_t offset, const struct colours *pixel)
{
    return by->coded.offset[channel] + st_tone_of(offset, by->bits) -
           from_rgb(curve, channel, pixel->held_rise) -
           st_high_product(from_rgb(curve, channel, pixel->fall), pixel->fade);
}

/* To the panorama's colours, through the tone curve. */
static inline struct pair tone_pair(const struct st_source *source, const struct st_curve *curve,
                                    const struct correction *by, struct pair in)
{
    const struct colours left = colours_of(curve, by, in, in.left, by->offsets.left);
    const struct colours right = colours_of(curve, by, in, in.right, by->offsets.right);
    struct pair tones;

    if (by->bits == ST_FINE_BITS) {
        tones = convert_tones(source, in, by->coded.factor);
        tones.left += adjustment(curve, by, ST_Y, by->offsets.left, &left);
        tones.right += adjustment(curve, by, ST_Y, by->offsets.right, &right);
        tones.u += adjustment(curve, by, ST_U, by->offsets.u, &left);
        tones.v += adjustment(curve, by, ST_V, by->offsets.v, &left);
    } else {
        tones = (struct pair){ curved_tone(curve, ST_Y, &left), curved_tone(curve, ST_Y, &right),
                               curved_tone(curve, ST_U, &left), curved_tone(curve, ST_V, &left) };
    }
    return levels_of(tones, by->bits, curve->black);
}

/* Of a patch or a sample point. */
static inline int tone_bits(const struct st_curve *curve, int32_t most_shading)
{
    return most_shading <= curve->most_shading ? ST_FINE_BITS : ST_TONE_BITS;
}

/* At a mesh node or a sample point. */
static inline struct st_correction correction_at(const struct st_launch *launch, int camera,
                                                 struct st_node at, int32_t shading)
{
    const struct st_local *grid = st_launch_local(launch, camera);
    const struct st_local_node local = grid ? st_local_at(grid, at) : (struct st_local_node){ 0 };

    return (struct st_correction){ st_local_shading(shading, local),
                                   { local.offset[0], local.offset[1], local.offset[2] } };
}

/* At @way from one node to the next. */
static inline struct field field_across(struct st_correction from, struct st_correction to,
                                        int32_t way, int bits)
{
    struct field field = { st_part_way(from.factor, to.factor, way) };

    for (int i = 0; i < 3; i++)
        field.offset[i] = st_tone_of(st_part_way(from.offset[i], to.offset[i], way), bits);
    return field;
}

static inline struct pair tone_point(const struct st_launch *launch,
                                     const struct st_sample_point *point, struct pair in)
{
    const struct st_curve curve = st_curve_of(launch, point->source);
    const struct st_correction own =
        correction_at(launch, point->source, point->at, point->shading);
    const struct st_correction coded = st_code_correction(&curve, own);
    const int bits = tone_bits(&curve, own.factor);
    const struct correction by = { bits, field_across(own, own, 0, bits),
                                   field_across(coded, coded, 0, bits) };

    return tone_pair(&launch->sources[point->source], &curve, &by, in);
}

/* The gain that convert_pair() takes in a launch that clips. */
static inline int32_t clipping_gain(const struct st_source *source, int32_t shading)
{
    const int32_t limited = st_min(shading, ST_MAX_TOTAL_GAIN * ST_SHADING_ONE / source->gain);

    return (limited * source->gain + ST_SHADING_ONE / 2) >> ST_SHADING_BITS;
}

/* The pyramid's values: sample points and sums */

enum {
    POINTS_AHEAD = 3,
    MAX_ROWS_AHEAD = 24,
};

static inline int32_t mean(int32_t sum, int taps_a_side)
{
    const int taps = taps_a_side * taps_a_side;

    return (sum + taps / 2) / taps;
}

/* Where they are not needed, the clamps are a third of a sample point's work. */
static inline bool needs_clamping(const struct st_sample_point *point,
                                  const struct st_layout *layout)
{
    const struct st_node reach =
        st_tap_reach(point->tap_step, ST_SAMPLE_LUMA_TAPS, ST_SAMPLE_LUMA_TAPS);
    const int32_t margin = 4 * ST_POSITION_ONE; /* beyond the furthest chroma sample */

    return point->at.x - reach.x < margin || point->at.y - reach.y < margin ||
           point->at.x + reach.x > layout->width * ST_POSITION_ONE - margin ||
           point->at.y + reach.y > layout->height * ST_POSITION_ONE - margin;
}

static inline struct st_sample average_taps(const struct st_source *source,
                                            const struct st_sample_point *point, bool clamps)
{
    const struct st_channel luma = st_image_channel(&source->image, ST_Y);
    const struct st_channel u = st_image_channel(&source->image, ST_U);
    const struct st_channel v = st_image_channel(&source->image, ST_V);
    int32_t sum_y = 0, sum_u = 0, sum_v = 0, peak = 0;

    for (int i = 0; i < ST_SAMPLE_LUMA_TAPS * ST_SAMPLE_LUMA_TAPS; i++) {
        const int32_t level = interpolate(&luma, st_sample_luma_tap(point, i), clamps);

        sum_y += level;
        peak = level > peak ? level : peak;
    }
    for (int i = 0; i < ST_SAMPLE_CHROMA_TAPS * ST_SAMPLE_CHROMA_TAPS; i++) {
        const struct st_node at = st_chroma_node(source, st_sample_chroma_tap(point, i));

        sum_u += interpolate(&u, at, clamps);
        sum_v += interpolate(&v, at, clamps);
    }
    return (struct st_sample){ mean(sum_y, ST_SAMPLE_LUMA_TAPS), mean(sum_u, ST_SAMPLE_CHROMA_TAPS),
                               mean(sum_v, ST_SAMPLE_CHROMA_TAPS), peak };
}

struct st_sample st_reference_correct_point(const struct st_launch *launch,
                                            const struct st_sample_point *point,
                                            struct st_sample own)
{
    const struct st_source *source = &launch->sources[point->source];
    struct pair pair = { own.y, own.y, own.u, own.v };

    if (st_point_is_toned(launch, point) && !launch->clips) {
        pair = tone_point(launch, point, pair);
    } else if (source->converts || point->shading != ST_SHADING_ONE) {
        pair = convert_pair(source, pair, clipping_gain(source, point->shading), launch->black);
    }
    return (struct st_sample){ pair.left, pair.u, pair.v, own.peak };
}

static inline struct st_sample read_point(struct st_checker *checker,
                                          const struct st_launch *launch,
                                          const struct st_sample_point *point)
{
    if (!st_check_sample_point(checker, point) || !st_patch_has_picture(launch, point->source))
        return (struct st_sample){ 0 };

    const struct st_source *source = &launch->sources[point->source];
    const struct st_sample own = needs_clamping(point, &source->image.layout)
                                     ? average_taps(source, point, true)
                                     : average_taps(source, point, false);
    return st_reference_correct_point(launch, point, own);
}

/* Sample points lie far apart, so each would wait for memory. */
static inline void prefetch_point(const struct st_launch *launch,
                                  const struct st_sample_point *point)
{
    if (!st_patch_has_picture(launch, point->source))
        return;

    const struct st_channel luma = st_image_channel(&launch->sources[point->source].image, ST_Y);
    const struct st_node at = point->at;
    const struct st_node reach =
        st_tap_reach(point->tap_step, ST_SAMPLE_LUMA_TAPS, ST_SAMPLE_LUMA_TAPS);
    const int left = clamp((at.x - reach.x) >> ST_POSITION_BITS, luma.width - 1);
    const int right = clamp(((at.x + reach.x) >> ST_POSITION_BITS) + 1, luma.width - 1);
    const int top = clamp((at.y - reach.y) >> ST_POSITION_BITS, luma.height - 1);
    const int bottom = clamp(((at.y + reach.y) >> ST_POSITION_BITS) + 1, luma.height - 1);

    for (int y = top; y <= bottom && y < top + MAX_ROWS_AHEAD; y++) {
        st_prefetch((uintptr_t)st_channel_at(&luma, left, y));
        st_prefetch((uintptr_t)st_channel_at(&luma, right, y));
    }
}

/* It may read the values before @ready. */
static inline struct st_sample add_up(struct st_checker *checker, const struct st_pyramid *pyramid,
                                      struct st_sum sum, uint32_t ready)
{
    struct st_total total = { 0 };

    if (!st_check_sum(checker, pyramid, sum))
        return (struct st_sample){ 0 };
    for (uint32_t i = sum.first; i < sum.end; i++) {
        const struct st_term term = pyramid->terms[i];

        if (st_check_index(checker, ST_BAD_VALUE, term.value, ready))
            st_total_add(&total, pyramid->values[term.value], term.weight);
    }
    return st_total_value(total);
}

static inline void fill_range(struct st_checker *checker, const struct st_launch *launch,
                              uint32_t ready, uint32_t first, uint32_t end)
{
    const struct st_pyramid *pyramid = &launch->tiles.pyramid;

    for (uint32_t i = first; i < end; i++) {
        if (!checker && i + POINTS_AHEAD < pyramid->point_count)
            prefetch_point(launch, &pyramid->points[i + POINTS_AHEAD]);
        st_check_value(checker, i);
        pyramid->values[i] =
            i < pyramid->point_count
                ? read_point(checker, launch, &pyramid->points[i])
                : add_up(checker, pyramid, pyramid->sums[i - pyramid->point_count], ready);
    }
}

/* Flattened, so that the null checker reaches every check and removes it. */
__attribute__((flatten)) void st_reference_fill_values(const struct st_launch *launch,
                                                       uint32_t first, uint32_t end)
{
    fill_range(NULL, launch, 0, first, end);
}

struct st_violation st_reference_check_values(const struct st_launch *launch, uint32_t ready,
                                              uint32_t first, uint32_t end)
{
    struct st_checker checker = { 0 };

    fill_range(&checker, launch, ready, first, end);
    return checker.first;
}

/* Tiles */

enum {
    PAIRS = ST_TILE_WIDTH / 2,
    BLEND_BITS = ST_SAMPLE_BITS + ST_WEIGHT_BITS,
};

/* Every tile is composed as 4:2:2, whatever format it is then stored in. */
struct tile {
    struct pair pairs[ST_TILE_HEIGHT][PAIRS];
};

static inline int32_t fetch(struct st_checker *checker, enum st_violation_kind kind,
                            const struct st_channel *channel, struct st_node at, bool clamps)
{
    return st_check_tap(checker, kind, at, channel->width, channel->height)
               ? interpolate(channel, at, clamps)
               : 0;
}

/* What a patch samples: its camera's picture or the shrunk one, and its mesh in that. */
struct sampled {
    const struct st_source *source;
    const struct st_node *mesh;
};

/* Nodes beyond the table are left out of @room: reading them will be reported. */
static struct sampled sampled_by(const struct st_launch *launch, const struct st_patch *patch,
                                 int level, struct st_node room[ST_MAX_NODES])
{
    const struct st_tiles *tiles = &launch->tiles;

    if (level == 0)
        return (struct sampled){ &launch->sources[patch->source], tiles->nodes + patch->mesh };
    for (int64_t i = 0; i < st_patch_nodes(patch) && patch->mesh + i < tiles->node_count; i++)
        room[i] = st_shrunk_node(tiles->shrink.levels[level - 1], tiles->nodes[patch->mesh + i]);
    return (struct sampled){ &tiles->shrink.shrunk->picture, room };
}

static bool may_read_node(struct st_checker *checker, const struct st_tiles *tiles,
                          const struct st_patch *patch, const struct st_node *mesh, int node)
{
    return st_check_index(checker, ST_BAD_NODE, (int64_t)patch->mesh + node, tiles->node_count) &&
           st_check_position(checker, mesh[node]);
}

/* The corners of every cell that st_mesh_row() reads for row @y. */
static bool may_read_mesh_row(struct st_checker *checker, const struct st_tiles *tiles,
                              const struct st_patch *patch, const struct st_node *mesh, int y)
{
    const int shift = patch->cell_shift, columns = st_mesh_columns(shift);

    for (int x = 0; checker && x < ST_TILE_WIDTH; x += 1 << shift) {
        const int corner = (y >> shift) * columns + (x >> shift);

        st_check_pixel(checker, x, y);
        for (int i = 0; i < 4; i++)
            if (!may_read_node(checker, tiles, patch, mesh, corner + i / 2 * columns + i % 2))
                return false;
    }
    return true;
}

/* One bilinear tap for each pixel, @shift from its position. */
static void sample(struct st_checker *checker, const struct st_tiles *tiles, struct sampled sampled,
                   const struct st_patch *patch, struct st_node shift, struct tile *tile)
{
    const struct st_source *source = sampled.source;
    const struct st_channel luma = st_image_channel(&source->image, ST_Y);
    const struct st_channel u = st_image_channel(&source->image, ST_U);
    const struct st_channel v = st_image_channel(&source->image, ST_V);
    const bool clamps = patch->clamps;
    const int cell_shift = patch->cell_shift;

    for (int y = 0; y < ST_TILE_HEIGHT; y++) {
        struct st_node positions[ST_TILE_WIDTH];

        if (!may_read_mesh_row(checker, tiles, patch, sampled.mesh, y)) {
            memset(tile->pairs[y], 0, sizeof(tile->pairs[y]));
            continue;
        }
        st_mesh_row(sampled.mesh, cell_shift, y, positions);
        for (int i = 0; i < PAIRS; i++) {
            const struct st_node left = st_node_plus(positions[2 * i], shift);
            const struct st_node right = st_node_plus(positions[2 * i + 1], shift);
            const struct st_node chroma = st_chroma_node(source, left);
            struct pair pair;

            st_check_pixel(checker, 2 * i, y);
            pair.left = fetch(checker, ST_BAD_LUMA_TAP, &luma, left, clamps);
            pair.u = fetch(checker, ST_BAD_CHROMA_TAP, &u, chroma, clamps);
            pair.v = fetch(checker, ST_BAD_CHROMA_TAP, &v, chroma, clamps);
            st_check_pixel(checker, 2 * i + 1, y);
            pair.right = fetch(checker, ST_BAD_LUMA_TAP, &luma, right, clamps);
            tile->pairs[y][i] = pair;
        }
    }
}

static void add_tap(struct tile *sum, const struct tile *tap, int32_t weight)
{
    for (int y = 0; y < ST_TILE_HEIGHT; y++)
        for (int i = 0; i < PAIRS; i++) {
            sum->pairs[y][i].left += tap->pairs[y][i].left * weight >> ST_TAP_BITS;
            sum->pairs[y][i].right += tap->pairs[y][i].right * weight >> ST_TAP_BITS;
            sum->pairs[y][i].u += tap->pairs[y][i].u * weight >> ST_TAP_BITS;
            sum->pairs[y][i].v += tap->pairs[y][i].v * weight >> ST_TAP_BITS;
        }
}

static void filter(struct st_checker *checker, const struct st_launch *launch,
                   const struct st_patch *patch, struct st_patch_filter patch_filter,
                   struct tile *tile)
{
    const struct st_tiles *tiles = &launch->tiles;
    struct st_node shrunk_mesh[ST_MAX_NODES];
    const struct sampled sampled = sampled_by(launch, patch, patch_filter.level, shrunk_mesh);
    struct st_filter taps = st_filter_of(patch_filter);
    const int32_t start = st_filter_start(&taps);
    struct tile tap;

    if (taps.count == 1) {
        sample(checker, tiles, sampled, patch, (struct st_node){ 0, 0 }, tile);
        return;
    }
    for (int y = 0; y < ST_TILE_HEIGHT; y++)
        for (int i = 0; i < PAIRS; i++)
            tile->pairs[y][i] = (struct pair){ start, start, start, start };
    while (st_filter_next(&taps)) {
        sample(checker, tiles, sampled, patch, taps.shift, &tap);
        add_tap(tile, &tap, taps.weight);
    }
}

/* The cell of a mesh that holds pixel @x, @y: top left, top right, bottom left and bottom right. */
static inline void find_corners(int cell_shift, int x, int y, int corners[4])
{
    const int columns = st_mesh_columns(cell_shift);

    for (int i = 0; i < 4; i++)
        corners[i] = ((y >> cell_shift) + i / 2) * columns + (x >> cell_shift) + i % 2;
}

static inline int32_t between(const int32_t corners[4], int cell_shift, int x, int y)
{
    const int across = st_cell_sixteenths(x, cell_shift);

    return st_mesh_finish(st_mesh_mix(corners[0], corners[1], across),
                          st_mesh_mix(corners[2], corners[3], across),
                          st_cell_sixteenths(y, cell_shift));
}

/* Nodes beyond the table get none: reading their positions has been reported. */
static void correct_nodes(const struct st_launch *launch, const struct st_patch *patch,
                          struct st_correction nodes[ST_MAX_NODES])
{
    const struct st_tiles *tiles = &launch->tiles;

    for (int i = 0; i < st_mesh_nodes(patch->cell_shift); i++) {
        const int64_t node = (int64_t)patch->mesh + i;

        nodes[i] = (struct st_correction){ 0 };
        if (node < tiles->node_count)
            nodes[i] =
                correction_at(launch, patch->source, tiles->nodes[node],
                              tiles->shading_gains ? tiles->shading_gains[node] : ST_SHADING_ONE);
    }
}

static inline struct field field_between(const struct st_correction nodes[], int bits,
                                         int cell_shift, int x, int y)
{
    const int32_t across = st_cell_way(x, cell_shift), down = st_cell_way(y, cell_shift);
    int at[4];

    find_corners(cell_shift, x, y, at);

    const struct field top = field_across(nodes[at[0]], nodes[at[1]], across, bits);
    const struct field bottom = field_across(nodes[at[2]], nodes[at[3]], across, bits);
    struct field field = { st_part_way(top.factor, bottom.factor, down) };

    for (int i = 0; i < 3; i++)
        field.offset[i] = st_part_way(top.offset[i], bottom.offset[i], down);
    return field;
}

/* For the pair at @x, @y, out of @offsets that count as @most at most. */
static inline struct pair offsets_between(const struct st_sample offsets[ST_OFFSET_NODES],
                                          int32_t most, int x, int y)
{
    int32_t luma[4], u[4], v[4];
    int corners[4];

    find_corners(ST_OFFSET_SHIFT, x, y, corners);
    for (int i = 0; i < 4; i++) {
        luma[i] = st_clamp(offsets[corners[i]].y, -most, most);
        u[i] = st_clamp(offsets[corners[i]].u, -most, most);
        v[i] = st_clamp(offsets[corners[i]].v, -most, most);
    }
    return (struct pair){ between(luma, ST_OFFSET_SHIFT, x, y),
                          between(luma, ST_OFFSET_SHIFT, x + 1, y),
                          between(u, ST_OFFSET_SHIFT, x, y), between(v, ST_OFFSET_SHIFT, x, y) };
}

/* What a launch that clips has in place of tone(). @offsets may be NULL, here and there. */
static void clip(const struct st_launch *launch, const struct st_patch *patch,
                 const struct st_sample offsets[ST_OFFSET_NODES], struct tile *tile)
{
    const struct st_source *source = &launch->sources[patch->source];
    struct st_correction nodes[ST_MAX_NODES];

    correct_nodes(launch, patch, nodes);
    for (int y = 0; y < ST_TILE_HEIGHT; y++)
        for (int x = 0; x < ST_TILE_WIDTH; x += 2) {
            const struct pair by =
                offsets ? offsets_between(offsets, INT16_MAX, x, y) : (struct pair){ 0 };
            struct pair in = tile->pairs[y][x / 2];
            int32_t gains[4];
            int corners[4];

            find_corners(patch->cell_shift, x, y, corners);
            for (int i = 0; i < 4; i++)
                gains[i] = clipping_gain(source, nodes[corners[i]].factor);
            if (source->converts || launch->tiles.shading_gains)
                in = convert_pair(source, in, between(gains, patch->cell_shift, x, y),
                                  launch->black);
            tile->pairs[y][x / 2] =
                (struct pair){ clamp(in.left + by.left, ST_WHITE),
                               clamp(in.right + by.right, ST_WHITE), clamp(in.u + by.u, ST_WHITE),
                               clamp(in.v + by.v, ST_WHITE) };
        }
}

static void tone(const struct st_launch *launch, const struct st_patch *patch,
                 const struct st_sample offsets[ST_OFFSET_NODES], struct tile *tile)
{
    const struct st_curve curve = st_curve_of(launch, patch->source);
    struct st_correction own[ST_MAX_NODES], coded[ST_MAX_NODES];
    int32_t most_shading = 0;

    correct_nodes(launch, patch, own);
    for (int i = 0; i < st_mesh_nodes(patch->cell_shift); i++) {
        coded[i] = st_code_correction(&curve, own[i]);
        most_shading = st_max(most_shading, own[i].factor);
    }

    const int bits = tone_bits(&curve, most_shading);
    for (int y = 0; y < ST_TILE_HEIGHT; y++)
        for (int x = 0; x < ST_TILE_WIDTH; x += 2) {
            struct correction by = { bits, field_between(own, bits, patch->cell_shift, x, y),
                                     field_between(coded, bits, patch->cell_shift, x, y) };
            struct pair *pair = &tile->pairs[y][x / 2];

            if (offsets)
                by.offsets = offsets_between(offsets, ST_MAX_OFFSET, x, y);
            *pair = tone_pair(&launch->sources[patch->source], &curve, &by, *pair);
        }
}

static void convert(const struct st_source *source, int black, struct tile *tile)
{
    for (int y = 0; y < ST_TILE_HEIGHT; y++)
        for (int i = 0; i < PAIRS; i++)
            tile->pairs[y][i] = convert_pair(source, tile->pairs[y][i], source->gain, black);
}

static void draw_picture(struct st_checker *checker, const struct st_launch *launch, uint32_t index,
                         const struct st_patch *patch, struct tile *tile)
{
    const struct st_tiles *tiles = &launch->tiles;
    const struct st_source *source = &launch->sources[patch->source];
    struct st_patch_filter patch_filter = { 0 };

    st_check_pixel(checker, 0, 0);
    if (tiles->patch_filters)
        patch_filter = st_check_filter(checker, tiles, tiles->patch_filters[index]);
    filter(checker, launch, patch, patch_filter, tile);

    const struct st_sample *offsets = st_patch_filter_has_offsets(tiles, patch_filter)
                                          ? tiles->pyramid.values + patch_filter.offsets
                                          : NULL;
    if (offsets || st_camera_is_toned(launch, patch->source))
        (launch->clips ? clip : tone)(launch, patch, offsets, tile);
    else if (source->converts)
        convert(source, launch->black, tile);
}

static void draw_patch(struct st_checker *checker, const struct st_launch *launch, uint32_t index,
                       const struct st_patch *patch, int left, int top, struct tile *tile)
{
    if (st_patch_has_picture(launch, patch->source)) {
        draw_picture(checker, launch, index, patch, tile);
        return;
    }
    for (int y = 0; y < ST_TILE_HEIGHT; y++)
        for (int x = 0; x < ST_TILE_WIDTH; x += 2)
            tile->pairs[y][x / 2] = (struct pair){
                st_blank_luma(patch->source, launch->black, left + x, top + y) << ST_SAMPLE_BITS,
                st_blank_luma(patch->source, launch->black, left + x + 1, top + y)
                    << ST_SAMPLE_BITS,
                ST_NEUTRAL,
                ST_NEUTRAL,
            };
}

static void add_weighted(struct tile *sum, const struct tile *tile, const uint8_t *weights)
{
    for (int y = 0; y < ST_TILE_HEIGHT; y++)
        for (int i = 0; i < PAIRS; i++, weights += 2) {
            sum->pairs[y][i].left += tile->pairs[y][i].left * weights[0];
            sum->pairs[y][i].right += tile->pairs[y][i].right * weights[1];
            sum->pairs[y][i].u += tile->pairs[y][i].u * weights[0];
            sum->pairs[y][i].v += tile->pairs[y][i].v * weights[0];
        }
}

static struct st_patch load_patch(struct st_checker *checker, const struct st_tiles *tiles,
                                  uint32_t index)
{
    st_check_pixel(checker, 0, 0);
    if (!st_check_index(checker, ST_BAD_PATCH, index, tiles->patch_count))
        return st_black_patch();
    return st_check_patch(checker, tiles, index, tiles->patches[index]);
}

static const uint8_t *find_weights(struct st_checker *checker, const struct st_tiles *tiles,
                                   const struct st_patch *patch)
{
    static const uint8_t none[ST_TILE_PIXELS];
    int64_t byte = (int64_t)patch->weights * ST_TILE_PIXELS;

    return st_check_index(checker, ST_BAD_WEIGHTS, byte,
                          (int64_t)tiles->weight_blocks * ST_TILE_PIXELS)
               ? tiles->weights + byte
               : none;
}

static void blend(struct st_checker *checker, const struct st_launch *launch, uint32_t index,
                  int left, int top, struct tile *sum)
{
    struct st_patch patch = load_patch(checker, &launch->tiles, index);
    uint8_t remainder[ST_TILE_PIXELS];
    struct tile tile;

    memset(remainder, ST_WEIGHT_ONE, sizeof(remainder));
    memset(sum, 0, sizeof(*sum));
    for (; patch.next; patch = load_patch(checker, &launch->tiles, index)) {
        const uint8_t *weights = find_weights(checker, &launch->tiles, &patch);

        draw_patch(checker, launch, index, &patch, left, top, &tile);
        add_weighted(sum, &tile, weights);
        for (int i = 0; i < ST_TILE_PIXELS; i++)
            remainder[i] -= weights[i];
        index = patch.next;
    }
    draw_patch(checker, launch, index, &patch, left, top, &tile);
    add_weighted(sum, &tile, remainder);
}

static inline uint8_t mean_level(int32_t a, int32_t b)
{
    return (uint8_t)((a + b + (1 << BLEND_BITS)) >> (BLEND_BITS + 1));
}

static inline void put(struct st_checker *checker, const struct st_image *panorama,
                       const struct st_channel *channel, int x, int y, uint8_t level)
{
    uint8_t *address = st_channel_at(channel, x, y);

    if (st_check_store(checker, &panorama->layout, channel->plane, y,
                       address - panorama->planes[channel->plane], 1))
        *address = level;
}

/* Chroma of half height is the mean of two rows, which sites it between them. */
static void store(struct st_checker *checker, const struct st_image *panorama, int left, int top,
                  const struct tile *tile)
{
    const struct st_channel luma = st_image_channel(panorama, ST_Y);
    const struct st_channel u = st_image_channel(panorama, ST_U);
    const struct st_channel v = st_image_channel(panorama, ST_V);
    const int halving = st_format_is_420(panorama->layout.format);
    const int pairs = clamp((luma.width - left) / 2, PAIRS);
    const int rows = clamp(luma.height - top, ST_TILE_HEIGHT);

    for (int y = 0; y < rows; y++)
        for (int i = 0; i < pairs; i++) {
            const struct pair *pair = &tile->pairs[y][i];
            const int x = left + 2 * i;

            st_check_pixel(checker, 2 * i, y);
            put(checker, panorama, &luma, x, top + y, mean_level(pair->left, pair->left));
            put(checker, panorama, &luma, x + 1, top + y, mean_level(pair->right, pair->right));
        }
    for (int y = 0; y < rows; y += 1 + halving)
        for (int i = 0; i < pairs; i++) {
            const struct pair *upper = &tile->pairs[y][i], *lower = &tile->pairs[y + halving][i];
            const int x = left / 2 + i, row = (top + y) >> halving;

            st_check_pixel(checker, 2 * i, y);
            put(checker, panorama, &u, x, row, mean_level(upper->u, lower->u));
            put(checker, panorama, &v, x, row, mean_level(upper->v, lower->v));
        }
}

static void stitch_tile(struct st_checker *checker, const struct st_launch *launch, int column,
                        int row)
{
    int left = column * ST_TILE_WIDTH, top = row * ST_TILE_HEIGHT;
    struct tile sum;

    st_check_tile(checker, &launch->tiles, column, row);
    blend(checker, launch, row * launch->tiles.columns + column, left, top, &sum);
    store(checker, &launch->panorama, left, top, &sum);
}

/* Flattened, so that the null checker reaches every check and removes it. */
__attribute__((flatten)) void st_reference_stitch_tile(const struct st_launch *launch, int column,
                                                       int row)
{
    stitch_tile(NULL, launch, column, row);
}

void st_reference_stitch_row(const struct st_launch *launch, int row)
{
    for (int column = 0; column < launch->tiles.columns; column++)
        st_reference_stitch_tile(launch, column, row);
}

struct st_violation st_reference_check_row(const struct st_launch *launch, int row)
{
    struct st_checker checker = { 0 };

    for (int column = 0; column < launch->tiles.columns; column++)
        stitch_tile(&checker, launch, column, row);
    return checker.first;
}
