/* The tone curve in vectors, as reference.c has it. A part of steps.h, whose primitives it uses.
 *
 * One pass applies the matrix and finds the extremes of each column. Only where those reach the
 * shoulder do others take off what it holds back: one for the falls, and one for each colour's
 * rises. */
#pragma once

#include "kernels/cpu/correction_steps.h"

enum {
    RED,
    GREEN,
    BLUE,
};

/* What the passes over one vector's width of a patch share. */
struct toning {
    const struct st_levels *in;
    const struct st_levels *offsets; /* of a multiband blend, with ST_OFFSET_BIAS; or NULL */
    struct st_levels *out;
    const struct bands *bands;
    int cell_shift, lane;
};

/* Of the left and the right pixels. */
struct sides {
    vector left, right;
};

/* Colours */

/* What a pair's chroma adds to @colour. */
ST_STEP vector tint_of(const struct st_rgb_matrix *m, int colour, vector u, vector v)
{
    return colour == RED    ? times(v, m->red_v)
           : colour == BLUE ? times(u, m->blue_u)
                            : add(times(u, m->green_u), times(v, m->green_v));
}

/* Shifted, here and below, so that the factor's fraction bits make up 15. */
ST_STEP vector grey_of(const struct st_curve *curve, vector luma)
{
    return times(shift_up(subtract(luma, splat(curve->own_black << ST_SAMPLE_BITS)),
                          15 - ST_LUMA_TO_RGB_BITS),
                 curve->from_camera.luma);
}

ST_STEP vector chroma_of(vector level)
{
    return shift_up(subtract(level, splat(ST_NEUTRAL)), 15 - ST_CHROMA_TO_RGB_BITS);
}

ST_STEP vector load_offset(struct toning at, int part, int row, int shift)
{
    return shift_up(subtract(load(&at.offsets->part[part].at[row][at.lane]), splat(ST_OFFSET_BIAS)),
                    shift);
}

ST_STEP struct parts load_offsets(struct toning at, int row, int shift)
{
    return (struct parts){
        { load_offset(at, ST_LEFT, row, shift), load_offset(at, ST_RIGHT, row, shift),
          load_offset(at, ST_CB, row, shift), load_offset(at, ST_CR, row, shift) }
    };
}

/* A row of pairs on its way to R, G and B. */
struct pixels {
    struct sides grey;
    vector tints[3];
    struct place place;
};

ST_STEP struct pixels pixels_of(const struct st_curve *curve, struct toning at, struct place place)
{
    const struct parts in = load_parts(at.in, place.row, at.lane);
    const struct st_rgb_matrix *m = &curve->from_camera;
    const vector u = chroma_of(in.of[ST_CB]), v = chroma_of(in.of[ST_CR]);

    return (
        struct pixels){ { grey_of(curve, in.of[ST_LEFT]), grey_of(curve, in.of[ST_RIGHT]) },
                        { tint_of(m, RED, u, v), tint_of(m, GREEN, u, v), tint_of(m, BLUE, u, v) },
                        place };
}

ST_STEP struct sides levels_of(const struct pixels *pixels, vector tint)
{
    return (struct sides){ add_saturating(pixels->grey.left, tint),
                           add_saturating(pixels->grey.right, tint) };
}

ST_STEP struct sides least_levels(const struct pixels *pixels)
{
    return levels_of(pixels,
                     lesser(lesser(pixels->tints[RED], pixels->tints[GREEN]), pixels->tints[BLUE]));
}

/* st_total_gain(), such that a product has @bits of fraction. With the finer, it needs no limit. */
ST_STEP vector gain_of(const struct st_curve *curve, const struct pixels *pixels, int colour,
                       int bits)
{
    const vector half = times(field_at(pixels->place, 0), curve->gains[colour]);

    return shift_up(bits == ST_FINE_BITS ? half : lesser(half, splat(ST_MAX_TOTAL_GAIN / 2)),
                    1 + bits - ST_TONE_BITS);
}

/* What is asked of the @levels of @colour, with @bits of fraction. */
ST_STEP struct sides changes_of(const struct st_curve *curve, struct toning at,
                                const struct pixels *pixels, int colour, struct sides levels,
                                int bits)
{
    const int finer = bits - ST_TONE_BITS;
    const vector growth =
        subtract(gain_of(curve, pixels, colour, bits), splat(ST_GAIN_ONE << finer));
    const vector local = field_at(pixels->place, 1 + colour);
    struct sides offsets = { local, local };

    if (at.offsets) {
        const struct st_rgb_matrix *m = &curve->from_offsets;
        const struct parts blend = load_offsets(at, pixels->place.row, finer);
        const vector shared = add(local, tint_of(m, colour, blend.of[ST_CB], blend.of[ST_CR]));

        offsets = (struct sides){ add(shared, times(blend.of[ST_LEFT], m->luma)),
                                  add(shared, times(blend.of[ST_RIGHT], m->luma)) };
    }
    return (struct sides){ add(multiply_rounded(levels.left, growth), offsets.left),
                           add(multiply_rounded(levels.right, growth), offsets.right) };
}

/* The part that @colour has in the panorama's Y, U and V. */
ST_STEP struct parts coded(const struct st_curve *curve, int colour, vector left, vector right)
{
    const int16_t *m = curve->coding[colour].offset;

    return (struct parts){ { times(left, m[ST_Y]), times(right, m[ST_Y]), times(left, m[ST_U]),
                             times(left, m[ST_V]) } };
}

ST_STEP struct parts add_parts(struct parts a, struct parts b)
{
    return (struct parts){ { add(a.of[0], b.of[0]), add(a.of[1], b.of[1]), add(a.of[2], b.of[2]),
                             add(a.of[3], b.of[3]) } };
}

ST_STEP void hold_back(struct toning at, int row, struct parts held)
{
    const struct parts tones = load_parts(at.out, row, at.lane);

    store_parts(
        at.out, row, at.lane,
        (struct parts){ { subtract(tones.of[0], held.of[0]), subtract(tones.of[1], held.of[1]),
                          subtract(tones.of[2], held.of[2]), subtract(tones.of[3], held.of[3]) } });
}

/* Falls */

ST_STEP vector fade_at(vector least)
{
    const vector limited = lesser(least, splat(ST_FADE_START + ST_FADE - 1));
    const vector way =
        shift_up(excess(greater(limited, splat(0)), splat(ST_FADE_START)), ST_FADE_SHIFT);
    const vector square = multiply_rounded(way, way);
    const vector rest = multiply_rounded(square, subtract(splat(INT16_MAX), way));

    return add(square, add(rest, rest));
}

ST_STEP struct parts coded_falls(const struct st_curve *curve, struct toning at,
                                 const struct pixels *pixels, int colour)
{
    const struct sides changes = changes_of(curve, at, pixels, colour,
                                            levels_of(pixels, pixels->tints[colour]), ST_FINE_BITS);

    return coded(curve, colour, lesser(changes.left, splat(0)), lesser(changes.right, splat(0)));
}

ST_STEP void fade_falls(const struct st_curve *curve, struct toning at)
{
    for (struct place place = first_place(at.bands); place.row < ST_TILE_HEIGHT;
         place = next_place(place, at.bands, at.cell_shift)) {
        const struct pixels pixels = pixels_of(curve, at, place);
        const struct sides least = least_levels(&pixels);

        if (!any_exceeds(greater(least.left, least.right), splat(ST_FADE_START)))
            continue;

        const struct parts falls = add_parts(
            add_parts(coded_falls(curve, at, &pixels, RED), coded_falls(curve, at, &pixels, GREEN)),
            coded_falls(curve, at, &pixels, BLUE));
        const vector left = fade_at(least.left), right = fade_at(least.right);
        hold_back(at, place.row,
                  (struct parts){ { multiply_rounded(falls.of[ST_LEFT], left),
                                    multiply_rounded(falls.of[ST_RIGHT], right),
                                    multiply_rounded(falls.of[ST_CB], left),
                                    multiply_rounded(falls.of[ST_CR], left) } });
    }
}

/* Rises */

ST_STEP vector held_rise(vector level, vector change, int bits)
{
    const int fewer = ST_SAMPLE_BITS - bits;
    const vector most =
        subtract(splat(ST_RISE_FROM_BLACK >> fewer), times(level, ST_RISE_PER_LEVEL >> fewer));
    const vector knee = excess(splat(ST_KNEE >> fewer), distance(change, most));
    const vector rise = subtract(
        lesser(change, most), multiply_rounded(knee, multiply(knee, splat(ST_KNEE_SCALE >> bits))));

    return subtract(greater(change, splat(0)), greater(rise, splat(0)));
}

ST_STEP void limit_rises(const struct st_curve *curve, struct toning at, int colour)
{
    for (struct place place = first_place(at.bands); place.row < ST_TILE_HEIGHT;
         place = next_place(place, at.bands, at.cell_shift)) {
        const struct pixels pixels = pixels_of(curve, at, place);
        const struct sides levels = levels_of(&pixels, pixels.tints[colour]);
        const struct sides changes = changes_of(curve, at, &pixels, colour, levels, ST_FINE_BITS);

        hold_back(at, place.row,
                  coded(curve, colour, held_rise(levels.left, changes.left, ST_FINE_BITS),
                        held_rise(levels.right, changes.right, ST_FINE_BITS)));
    }
}

/* The whole curve, for gains that the matrix does not serve */

/* Only blue can exceed 16 bits, and that part has no shoulder. */
ST_STEP vector curved(vector grey, vector tint, vector gain, vector change, vector fade, int colour)
{
    const vector level = add_saturating(grey, tint);
    const vector held = add(held_rise(level, change, ST_TONE_BITS),
                            multiply_rounded(lesser(change, splat(0)), fade));
    const vector tone = add(tone_of(level, ST_TONE_BITS), subtract(change, held));

    return colour == BLUE ? add(tone, multiply_rounded(subtract(add(grey, tint), level), gain))
                          : tone;
}

ST_STEP struct parts coded_curve(const struct st_curve *curve, struct toning at,
                                 const struct pixels *pixels, struct sides fade, int colour)
{
    const vector tint = pixels->tints[colour], gain = gain_of(curve, pixels, colour, ST_TONE_BITS);
    const struct sides changes =
        changes_of(curve, at, pixels, colour, levels_of(pixels, tint), ST_TONE_BITS);

    return coded(curve, colour,
                 curved(pixels->grey.left, tint, gain, changes.left, fade.left, colour),
                 curved(pixels->grey.right, tint, gain, changes.right, fade.right, colour));
}

/* From ST_TONE_BITS to ST_FINE_BITS. What is cut off lies beyond every level. */
ST_STEP vector refine(vector tone)
{
    const int most = 2 * 256 << ST_TONE_BITS;

    return shift_up(lesser(greater(tone, splat(-most)), splat(most)), ST_FINE_BITS - ST_TONE_BITS);
}

__attribute__((noinline)) static void apply_curve(const struct st_curve *restrict curve,
                                                  struct toning at)
{
    for (struct place place = first_place(at.bands); place.row < ST_TILE_HEIGHT;
         place = next_place(place, at.bands, at.cell_shift)) {
        const struct pixels pixels = pixels_of(curve, at, place);
        const struct sides least = least_levels(&pixels);
        const struct sides fade = { fade_at(least.left), fade_at(least.right) };

        const struct parts tones =
            add_parts(add_parts(coded_curve(curve, at, &pixels, fade, RED),
                                coded_curve(curve, at, &pixels, fade, GREEN)),
                      coded_curve(curve, at, &pixels, fade, BLUE));

        store_parts(at.out, place.row, at.lane,
                    (struct parts){ { refine(tones.of[0]), refine(tones.of[1]), refine(tones.of[2]),
                                      refine(tones.of[3]) } });
    }
}

/* The matrix */

ST_STEP void put_tone(struct toning at, int part, int row, vector tone)
{
    store(&at.out->part[part].at[row][at.lane],
          at.offsets ? add(tone, tone_of(load_offset(at, part, row, 0), ST_FINE_BITS)) : tone);
}

ST_STEP void apply_matrix(struct st_conversion by, struct toning at)
{
    for (struct place place = first_place(at.bands); place.row < ST_TILE_HEIGHT;
         place = next_place(place, at.bands, at.cell_shift)) {
        const int row = place.row;
        const struct parts tones =
            tones_of(load_parts(at.in, row, at.lane), &by, field_at(place, 0));
        const vector luma = field_at(place, 1 + ST_Y);

        put_tone(at, ST_LEFT, row, add(tones.of[ST_LEFT], luma));
        put_tone(at, ST_RIGHT, row, add(tones.of[ST_RIGHT], luma));
        put_tone(at, ST_CB, row, add(tones.of[ST_CB], field_at(place, 1 + ST_U)));
        put_tone(at, ST_CR, row, add(tones.of[ST_CR], field_at(place, 1 + ST_V)));
    }
}

ST_STEP void apply_uniform_matrix(struct st_conversion by, struct toning at, vector gain)
{
    for (int row = 0; row < ST_TILE_HEIGHT; row++)
        store_parts(at.out, row, at.lane, tones_of(load_parts(at.in, row, at.lane), &by, gain));
}

/* Of each column's levels, as the camera coded them. */
struct extremes {
    vector most_luma, least_u, most_u, least_v, most_v;
};

ST_STEP struct extremes extremes_of(struct toning at)
{
    struct extremes found = { .least_u = splat(INT16_MAX), .least_v = splat(INT16_MAX) };

    for (int row = 0; row < ST_TILE_HEIGHT; row++) {
        const struct parts in = load_parts(at.in, row, at.lane);

        found = (struct extremes){
            greater(found.most_luma, greater(in.of[ST_LEFT], in.of[ST_RIGHT])),
            lesser(found.least_u, in.of[ST_CB]),
            greater(found.most_u, in.of[ST_CB]),
            lesser(found.least_v, in.of[ST_CR]),
            greater(found.most_v, in.of[ST_CR]),
        };
    }
    return found;
}

/* Which passes a patch needs. Each may say so in vain. */

enum {
    /* Unless a gain is over one or an offset is over the first, no level under the second reaches
     * the knee. */
    SLIGHT_OFFSET = 32 << ST_FINE_BITS,
    SAFE_LEVEL = 172 << ST_SAMPLE_BITS,
    ROUNDING = 8, /* more than all that a change and its limit can gather */
};

/* In 1/ST_SHADING_ONE. */
ST_STEP int32_t growth_of(const struct st_corrections *by, int colour, int32_t shading)
{
    return 4 * st_high_product(by->curve->gains[colour], shading) - ST_SHADING_ONE;
}

/* @most has the highest levels of @colour. */
ST_STEP bool may_reach_knee(const struct st_corrections *by, int colour, vector most)
{
    const int fewer = ST_SAMPLE_BITS - ST_FINE_BITS;
    const int32_t growth = growth_of(by, colour, by->most.factor);
    const int32_t offset = ((by->most.offset[colour] + by->most_offset) >> fewer) + ROUNDING;
    const bool rises = (growth > 0) | (st_high_product(SAFE_LEVEL, growth) + offset > 0);

    return (offset > SLIGHT_OFFSET) |
           (rises & any_exceeds(times(most, growth + (ST_RISE_PER_LEVEL >> fewer)),
                                splat(((ST_RISE_FROM_BLACK - ST_KNEE) >> fewer) - offset)));
}

/* Whether @colour may fall at a level where falls fade. */
ST_STEP bool may_fall(const struct st_corrections *by, int colour)
{
    const int32_t growth = growth_of(by, colour, by->least.factor);
    const int32_t offset = st_tone_of(by->least.offset[colour], ST_FINE_BITS);

    return growth < 0 || st_high_product(ST_FADE_START, growth) + offset < 0;
}

ST_STEP void apply_passes(const struct st_curve *curve, struct toning at, bool fades,
                          const bool rises[3])
{
    if (fades)
        fade_falls(curve, at);
    if (rises[RED])
        limit_rises(curve, at, RED);
    if (rises[GREEN])
        limit_rises(curve, at, GREEN);
    if (rises[BLUE])
        limit_rises(curve, at, BLUE);
}

/* The passes are compiled twice, so that the usual ones do not ask for offsets in every row. */
__attribute__((noinline)) static void apply_shoulder(const struct st_corrections *restrict by,
                                                     struct toning at, bool fades,
                                                     const bool rises[3])
{
    const struct st_curve curve = *by->curve;
    struct bands own;

    find_bands(&own, by->own, ST_FINE_BITS, at.cell_shift, at.lane);
    at.bands = &own;
    if (at.offsets)
        apply_passes(&curve, at, fades, rises);
    else
        apply_passes(&curve, (struct toning){ at.in, NULL, at.out, &own, at.cell_shift, at.lane },
                     fades, rises);
}

ST_STEP void tone_lanes(struct st_drawing *out, const struct st_corrections *by, struct toning at)
{
    const struct st_curve *curve = by->curve;
    const struct st_rgb_matrix *m = &curve->from_camera;
    struct bands bands;

    at.bands = &bands;
    if (by->most.factor > curve->most_shading) {
        find_bands(&bands, by->own, ST_TONE_BITS, at.cell_shift, at.lane);
        apply_curve(curve, at);
        return;
    }

    const bool is_uniform = by->is_uniform && !at.offsets;
    if (!is_uniform)
        find_bands(&bands, by->coded, ST_FINE_BITS, at.cell_shift, at.lane);

    const struct extremes found = extremes_of(at);
    const vector grey = grey_of(curve, found.most_luma);
    const vector most_u = chroma_of(found.most_u), most_v = chroma_of(found.most_v);
    const vector red = add_saturating(grey, tint_of(m, RED, most_u, most_v));
    const vector blue = add_saturating(grey, tint_of(m, BLUE, most_u, most_v));
    const vector green =
        add_saturating(grey, tint_of(m, GREEN, chroma_of(found.least_u), chroma_of(found.least_v)));

    /* The least of R, G and B is never above the grey. */
    const bool fades =
        any_exceeds(lesser(lesser(grey, red), lesser(green, blue)), splat(ST_FADE_START)) &&
        (at.offsets || may_fall(by, RED) || may_fall(by, GREEN) || may_fall(by, BLUE));
    const bool rises[3] = { may_reach_knee(by, RED, red), may_reach_knee(by, GREEN, green),
                            may_reach_knee(by, BLUE, blue) };

    if (is_uniform)
        apply_uniform_matrix(out->conversion, at, splat(by->coded[0].factor));
    else
        apply_matrix(out->conversion, at);
    if (fades | rises[RED] | rises[GREEN] | rises[BLUE])
        apply_shoulder(by, at, fades, rises);
}

__attribute__((noinline)) static void tone_with_offsets(struct st_drawing *out,
                                                        const struct st_levels *levels,
                                                        const struct st_corrections *by)
{
    struct st_levels offsets;

    for (int part = 0; part < ST_PARTS; part++)
        interpolate_mesh(&offsets.part[part],
                         by->offsets[part < ST_CB ? ST_Y : part - ST_CB + ST_U], part == ST_RIGHT,
                         ST_OFFSET_SHIFT, true);
    for (int lane = 0; lane < ST_PAIRS; lane += LANES)
        tone_lanes(out, by,
                   (struct toning){ levels, &offsets, &out->levels, NULL, by->cell_shift, lane });
}

static void tone(struct st_drawing *out, const struct st_levels *levels,
                 const struct st_corrections *by)
{
    if (by->has_offsets)
        tone_with_offsets(out, levels, by);
    else
        for (int lane = 0; lane < ST_PAIRS; lane += LANES)
            tone_lanes(out, by,
                       (struct toning){ levels, NULL, &out->levels, NULL, by->cell_shift, lane });
}
