/* The tone curve in vectors, as reference.c has it. A part of steps.h, whose primitives it uses. */
#pragma once

#include "kernels/channel.h"

struct rgb {
    vector red, green, blue;
};

/* What a pair's chroma adds to each colour. */
ST_STEP struct rgb tints_of(const struct st_rgb_matrix *m, vector u, vector v)
{
    return (struct rgb){ times(v, m->red_v), add(times(u, m->green_u), times(v, m->green_v)),
                         times(u, m->blue_u) };
}

ST_STEP struct rgb add_rgb(struct rgb a, struct rgb b)
{
    return (struct rgb){ add(a.red, b.red), add(a.green, b.green), add(a.blue, b.blue) };
}

ST_STEP struct rgb grey_of(vector level)
{
    return (struct rgb){ level, level, level };
}

ST_STEP vector fade_at(vector least)
{
    const vector short_of_end =
        subtract(splat(ST_FADE_END << ST_SAMPLE_BITS),
                 greater(least, splat((ST_FADE_END << ST_SAMPLE_BITS) - ST_FADE + 1)));
    const vector way = shift_up(greater(short_of_end, splat(0)), ST_FADE_SHIFT);
    const vector square = multiply_rounded(way, way);
    const vector rest = multiply_rounded(square, subtract(splat(INT16_MAX), way));

    return add(square, add(rest, rest));
}

/* With ST_TONE_BITS, as @offset is. @growth is the gain less one. */
ST_STEP vector tone_level(vector level, vector growth, vector offset, vector fade)
{
    const vector change = add(multiply_rounded(level, growth), offset);
    const vector most = subtract(splat(ST_RISE_FROM_BLACK), times(level, ST_RISE_PER_LEVEL));
    const vector knee = shift_up(excess(splat(ST_KNEE), distance(change, most)), ST_KNEE_SHIFT);
    const vector rise = subtract(lesser(change, most), multiply_rounded(knee, knee));
    const vector fall = multiply_rounded(lesser(change, splat(0)), fade);

    return add(times(level, ST_GAIN_ONE), greater(rise, fall));
}

ST_STEP struct rgb tone_pixel(vector grey, struct rgb tints, struct rgb growths, struct rgb offsets)
{
    const vector fade =
        fade_at(add_saturating(grey, lesser(lesser(tints.red, tints.green), tints.blue)));

    return (struct rgb){
        tone_level(add_saturating(grey, tints.red), growths.red, offsets.red, fade),
        tone_level(add_saturating(grey, tints.green), growths.green, offsets.green, fade),
        tone_level(add_saturating(grey, tints.blue), growths.blue, offsets.blue, fade),
    };
}

ST_STEP vector from_rgb(const int16_t factors[3], struct rgb tones, int pivot)
{
    return level_of(add(times(tones.red, factors[0]), tint(factors, tones.green, tones.blue)),
                    pivot << ST_TONE_BITS);
}

/* Less @zero, and shifted so that a factor with @bits of fraction keeps its scale. */
ST_STEP vector load_from(const struct st_lanes *grid, int zero, int bits, int row, int lane)
{
    return shift_up(subtract(load(&grid->at[row][lane]), splat(zero)), 15 - bits);
}

ST_STEP vector load_offset(const struct st_lanes *grid, int row, int lane)
{
    return load_from(grid, ST_OFFSET_BIAS, 15, row, lane);
}

ST_STEP vector total_gain(vector shading, int16_t gain)
{
    const vector half = lesser(times(shading, gain), splat(ST_MAX_TOTAL_GAIN / 2));

    return add(half, half);
}

ST_STEP vector growth_of(vector shading, int16_t gain)
{
    return subtract(total_gain(shading, gain), splat(ST_GAIN_ONE));
}

/* What the pixels on one @side are offset by, with ST_TONE_BITS. */
ST_STEP struct rgb offsets_of(const struct st_corrections *by, const struct st_rgb_matrix *m,
                              bool has_local, bool has_offsets, int side, int row, int lane)
{
    const struct st_lanes *part = by->offsets.part;
    struct rgb sum = grey_of(splat(0));

    if (has_local)
        sum = (struct rgb){ times(load_offset(&by->local[0], row, lane), ST_GAIN_ONE),
                            times(load_offset(&by->local[1], row, lane), ST_GAIN_ONE),
                            times(load_offset(&by->local[2], row, lane), ST_GAIN_ONE) };
    if (!has_offsets)
        return sum;
    sum = add_rgb(sum, tints_of(m, load_offset(&part[ST_CB], row, lane),
                                load_offset(&part[ST_CR], row, lane)));
    return add_rgb(sum, grey_of(times(load_offset(&part[side], row, lane), m->luma)));
}

ST_STEP void tone_rows(struct st_levels *restrict levels, const struct st_curve *curve,
                       const struct st_corrections *restrict by, bool has_local, bool has_offsets)
{
    const struct st_curve own = *curve;
    const int own_black = own.own_black << ST_SAMPLE_BITS, black = own.black;
    struct st_lanes *part = levels->part;

    for (int row = 0; row < ST_TILE_HEIGHT; row++)
        for (int lane = 0; lane < ST_PAIRS; lane += LANES) {
            const vector shading = load(&by->shading.at[row][lane]);
            const struct rgb growths = { growth_of(shading, own.gains[0]),
                                         growth_of(shading, own.gains[1]),
                                         growth_of(shading, own.gains[2]) };
            const struct rgb tints =
                tints_of(&own.from_camera,
                         load_from(&part[ST_CB], ST_NEUTRAL, ST_CHROMA_TO_RGB_BITS, row, lane),
                         load_from(&part[ST_CR], ST_NEUTRAL, ST_CHROMA_TO_RGB_BITS, row, lane));
            const struct rgb right = tone_pixel(
                times(load_from(&part[ST_RIGHT], own_black, ST_LUMA_TO_RGB_BITS, row, lane),
                      own.from_camera.luma),
                tints, growths,
                offsets_of(by, &own.from_offsets, has_local, has_offsets, ST_RIGHT, row, lane));

            store(&part[ST_RIGHT].at[row][lane], from_rgb(own.to_panorama[ST_Y], right, black));

            const struct rgb left = tone_pixel(
                times(load_from(&part[ST_LEFT], own_black, ST_LUMA_TO_RGB_BITS, row, lane),
                      own.from_camera.luma),
                tints, growths,
                offsets_of(by, &own.from_offsets, has_local, has_offsets, ST_LEFT, row, lane));

            store(&part[ST_LEFT].at[row][lane], from_rgb(own.to_panorama[ST_Y], left, black));
            store(&part[ST_CB].at[row][lane], from_rgb(own.to_panorama[ST_U], left, 128));
            store(&part[ST_CR].at[row][lane], from_rgb(own.to_panorama[ST_V], left, 128));
        }
}

static void tone(struct st_levels *levels, const struct st_curve *curve,
                 const struct st_corrections *by)
{
    if (by->has_offsets)
        tone_rows(levels, curve, by, by->has_local, true);
    else if (by->has_local)
        tone_rows(levels, curve, by, true, false);
    else
        tone_rows(levels, curve, by, false, false);
}

/* Below the shoulder */

ST_STEP int greatest_lane(vector value)
{
    return UINT16_MAX - least_lane(~value);
}

static struct st_extremes extremes(const struct st_levels *levels)
{
    vector luma = splat(0), most_u = luma, most_v = luma;
    vector least_u = splat(INT16_MAX), least_v = least_u;

    for (int row = 0; row < ST_TILE_HEIGHT; row++)
        for (int lane = 0; lane < ST_PAIRS; lane += LANES) {
            const struct parts in = load_parts(levels, row, lane);

            luma = greater(luma, greater(in.of[ST_LEFT], in.of[ST_RIGHT]));
            least_u = lesser(least_u, in.of[ST_CB]);
            most_u = greater(most_u, in.of[ST_CB]);
            least_v = lesser(least_v, in.of[ST_CR]);
            most_v = greater(most_v, in.of[ST_CR]);
        }
    return (struct st_extremes){ greatest_lane(luma), least_lane(least_u), greatest_lane(most_u),
                                 least_lane(least_v), greatest_lane(most_v) };
}

ST_STEP void store_scaled(struct st_drawing *drawing, const struct st_corrections *by,
                          const struct st_conversion *conversion, struct parts tones,
                          bool has_local, bool has_offsets, int part, int row, int lane)
{
    vector offset = splat(0);

    if (has_local)
        offset = load_offset(&by->local[part < ST_CB ? ST_Y : part - ST_CB + ST_U], row, lane);
    if (has_offsets)
        offset = add(offset, load_offset(&by->offsets.part[part], row, lane));
    if (has_local || has_offsets)
        tones.of[part] = add(tones.of[part], times(offset, ST_GAIN_ONE));
    store(&drawing->levels.part[part].at[row][lane], part_level(tones, conversion, part));
}

ST_STEP void scale_rows(struct st_drawing *restrict drawing,
                        const struct st_corrections *restrict by, bool has_local, bool has_offsets)
{
    const struct st_conversion own = drawing->conversion;

    for (int row = 0; row < ST_TILE_HEIGHT; row++)
        for (int lane = 0; lane < ST_PAIRS; lane += LANES) {
            const vector gain =
                total_gain(load(&by->shading.at[row][lane]), (int16_t)(2 * own.gain));
            const struct parts tones = tones_of(drawing, &own, gain, row, lane);

            store_scaled(drawing, by, &own, tones, has_local, has_offsets, ST_LEFT, row, lane);
            store_scaled(drawing, by, &own, tones, has_local, has_offsets, ST_RIGHT, row, lane);
            store_scaled(drawing, by, &own, tones, has_local, has_offsets, ST_CB, row, lane);
            store_scaled(drawing, by, &own, tones, has_local, has_offsets, ST_CR, row, lane);
        }
}

static void scale(struct st_drawing *drawing, const struct st_corrections *by)
{
    if (by->has_offsets)
        scale_rows(drawing, by, by->has_local, true);
    else if (by->has_local)
        scale_rows(drawing, by, true, false);
    else
        scale_rows(drawing, by, false, false);
}

/* The local correction. A node's gain and offsets fill one vector of the compiler's. */

typedef int32_t node_lanes __attribute__((vector_size(4 * sizeof(int32_t))));

ST_STEP node_lanes limit_lanes(node_lanes value, node_lanes least, node_lanes most)
{
    const node_lanes is_low = value<least, is_high = value> most;

    return (least & is_low) | (most & is_high) | (value & ~(is_low | is_high));
}

ST_STEP node_lanes mix_lanes(node_lanes a, node_lanes b, int32_t way)
{
    return (a << ST_LOCAL_PLACE_BITS) + (b - a) * way;
}

ST_STEP node_lanes widen_node(const struct st_local_node *node);      /* a primitive */
ST_STEP void narrow_node(struct st_local_node *to, node_lanes value); /* likewise */

static void look_up(struct st_local_node *restrict out, const struct st_local *local,
                    const struct st_node *mesh, int count)
{
    const node_lanes most = { ST_MAX_LOCAL_GAIN, ST_MAX_LOCAL_OFFSET, ST_MAX_LOCAL_OFFSET,
                              ST_MAX_LOCAL_OFFSET };
    const node_lanes least = { ST_MIN_LOCAL_GAIN, -ST_MAX_LOCAL_OFFSET, -ST_MAX_LOCAL_OFFSET,
                               -ST_MAX_LOCAL_OFFSET };

    for (int i = 0; i < count; i++) {
        const struct st_local_cell cell = st_local_cell_at(local->x, local->y, mesh[i]);
        const struct st_local_node *top = local->nodes + cell.corner,
                                   *bottom = top + ST_LOCAL_NODES;
        const node_lanes mixed = mix_lanes(
            mix_lanes(widen_node(top), widen_node(top + 1), cell.across),
            mix_lanes(widen_node(bottom), widen_node(bottom + 1), cell.across), cell.down);

        narrow_node(&out[i], limit_lanes((mixed + (1 << (2 * ST_LOCAL_PLACE_BITS - 1))) >>
                                             2 * ST_LOCAL_PLACE_BITS,
                                         least, most));
    }
}
