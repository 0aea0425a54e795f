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

ST_STEP vector growth_of(vector shading, int16_t gain)
{
    const vector half = lesser(times(shading, gain), splat(ST_MAX_TOTAL_GAIN / 2));

    return subtract(add(half, half), splat(ST_GAIN_ONE));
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
