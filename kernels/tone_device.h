/* The tone curve and the local correction on the GPU: reference.c's. Levels run from 0 to 1. C++
 * only. */
#pragma once

#include "kernels/pixel_device.h"

/* From Y, U and V to R, G and B, as a GPU multiplies by it. */
struct rgb_coding {
    float black;
    float luma, red_v, green_u, green_v, blue_u;
};

struct camera_gains {
    float matrix[3][4]; /* from its Y, U, V and one to the panorama's, less black and neutral */
    float rgb[3];
};

struct camera_colours {
    camera_gains gains;
    rgb_coding coding;
};

ST_INLINE camera_colours colours_of(const st_source &source)
{
    const st_rgb_matrix &m = source.tone.to_rgb;
    const float unit = source.gain * (1.0f / ST_GAIN_ONE / (1 << ST_MATRIX_BITS));
    const float chroma_unit = 1.0f / (1 << ST_CHROMA_TO_RGB_BITS);
    camera_colours result = {
        {},
        { source.black * (1.0f / 255), m.luma * (1.0f / (1 << ST_LUMA_TO_RGB_BITS)),
          m.red_v * chroma_unit, m.green_u * chroma_unit, m.green_v * chroma_unit,
          m.blue_u * chroma_unit },
    };

    for (int row = 0; row < 3; row++) {
        float *to = result.gains.matrix[row];

        result.gains.rgb[row] = (source.tone.growth[row] + ST_GAIN_ONE) * (1.0f / ST_GAIN_ONE);
        for (int column = 0; column < 3; column++)
            to[column] = source.matrix[row][column] * unit;
        to[3] = -(to[0] * result.coding.black + (to[1] + to[2]) * (128.0f / 255));
    }
    return result;
}

struct panorama_colours {
    float from_rgb[3][3];
    rgb_coding coding; /* for offsets */
};

ST_INLINE panorama_colours colours_of(const st_launch &launch)
{
    const st_coding &m = launch.coding;
    const float unit = 1.0f / (1 << ST_OFFSET_TO_RGB_BITS);
    panorama_colours result = {
        {},
        { launch.black * (1.0f / 255), m.luma * unit, m.red_v * unit, m.green_u * unit,
          m.green_v * unit, m.blue_u * unit },
    };

    for (int i = 0; i < 9; i++)
        result.from_rgb[i / 3][i % 3] = m.from_rgb[i / 3][i % 3] * (1.0f / (1 << ST_MATRIX_BITS));
    return result;
}

/* Two pixels side by side. Their chroma is sampled at the left one, and takes its weight. */
struct pixel_pair {
    float left, right, u, v;
};

/* What is asked of a pixel. */
struct ST_ALIGNED(16) correction {
    float shading;   /* with the local gain */
    float offset[3]; /* of the panorama's Y, U and V, with its black and neutral */
};

ST_DEVICE correction shaded(const panorama_colours &panorama, int32_t shading)
{
    const correction result = { fmaxf(shading, 0) * (1.0f / ST_SHADING_ONE),
                                { panorama.coding.black, 128.0f / 255, 128.0f / 255 } };

    return result;
}

ST_DEVICE float dot(const float *row, float a, float b, float c, float start)
{
    return fmaf(row[0], a, fmaf(row[1], b, fmaf(row[2], c, start)));
}

/* The local correction */

/* A cell of a grid, and a place in it. */
struct local_cell {
    uint64_t corners[4]; /* each a struct st_local_node */
    float across, down;
};

ST_DEVICE local_cell load_local_cell(const st_local *local, st_node at)
{
    const st_local_cell cell = st_local_cell_at(st_load(&local->x), st_load(&local->y), at);
    const uint64_t *top = reinterpret_cast<const uint64_t *>(local->nodes + cell.corner);
    const uint64_t *bottom = top + ST_LOCAL_NODES;
    const local_cell result = {
        { st_load(top), st_load(top + 1), st_load(bottom), st_load(bottom + 1) },
        cell.across * (1.0f / ST_LOCAL_PLACE_ONE),
        cell.down * (1.0f / ST_LOCAL_PLACE_ONE),
    };

    return result;
}

ST_DEVICE bool changes_anything(const local_cell &cell)
{
    return (cell.corners[0] | cell.corners[1] | cell.corners[2] | cell.corners[3]) != 0;
}

/* @field is 0 for the gain, and from 1 for the offsets. */
ST_DEVICE float local_mix(const local_cell &cell, int field, float lowest, float highest)
{
    float values[4];

    ST_UNROLL
    for (int i = 0; i < 4; i++)
        values[i] = int16_t(cell.corners[i] >> 16 * field);

    const float top = fmaf(values[1] - values[0], cell.across, values[0]);
    const float bottom = fmaf(values[3] - values[2], cell.across, values[2]);
    return fminf(fmaxf(fmaf(bottom - top, cell.down, top), lowest), highest);
}

ST_DEVICE void add_local(const panorama_colours &panorama, const local_cell &cell, correction &sum)
{
    const float growth = local_mix(cell, 0, ST_MIN_LOCAL_GAIN, ST_MAX_LOCAL_GAIN);
    float rgb[3];

    sum.shading = fminf(fmaf(sum.shading * (1.0f / ST_GAIN_ONE), growth, sum.shading),
                        float(INT16_MAX) / ST_SHADING_ONE);
    ST_UNROLL
    for (int c = 0; c < 3; c++)
        rgb[c] =
            local_mix(cell, 1 + c, -ST_MAX_LOCAL_OFFSET, ST_MAX_LOCAL_OFFSET) * (1.0f / ST_WHITE);
    ST_UNROLL
    for (int c = 0; c < 3; c++)
        sum.offset[c] = dot(panorama.from_rgb[c], rgb[0], rgb[1], rgb[2], sum.offset[c]);
}

/* A pair in the panorama's colours, with a plain gain and offset, and not yet clipped. The right
 * pixel's offsets are @brighter than the left's. */
ST_DEVICE pixel_pair scaled_pair(const camera_colours &camera, const correction &by, float brighter,
                                 const pixel_pair &in)
{
    const float(&m)[3][4] = camera.gains.matrix;
    const float tint = fmaf(m[0][1], in.u, fmaf(m[0][2], in.v, m[0][3]));
    const pixel_pair out = {
        fmaf(fmaf(m[0][0], in.left, tint), by.shading, by.offset[0]),
        fmaf(fmaf(m[0][0], in.right, tint), by.shading, by.offset[0] + brighter),
        fmaf(dot(m[1], in.left, in.u, in.v, m[1][3]), by.shading, by.offset[1]),
        fmaf(dot(m[2], in.left, in.u, in.v, m[2][3]), by.shading, by.offset[2]),
    };

    return out;
}

/* Takes a pair that lies below the shoulder to the panorama's colours. */
ST_DEVICE void scale_pair(const camera_colours &camera, const correction &by, float brighter,
                          pixel_pair &pair)
{
    const pixel_pair out = scaled_pair(camera, by, brighter, pair);

    pair.left = st_saturate(out.left);
    pair.right = st_saturate(out.right);
    pair.u = st_saturate(out.u);
    pair.v = st_saturate(out.v);
}

/* The same with no correction. */
ST_DEVICE void convert_pair(const panorama_colours &panorama, const camera_colours &camera,
                            pixel_pair &pair)
{
    const float(&m)[3][4] = camera.gains.matrix;
    const pixel_pair in = pair;
    const float tint = fmaf(m[0][1], in.u, fmaf(m[0][2], in.v, m[0][3] + panorama.coding.black));

    pair.left = st_saturate(fmaf(m[0][0], in.left, tint));
    pair.right = st_saturate(fmaf(m[0][0], in.right, tint));
    pair.u = st_saturate(dot(m[1], in.left, in.u, in.v, m[1][3] + 128.0f / 255));
    pair.v = st_saturate(dot(m[2], in.left, in.u, in.v, m[2][3] + 128.0f / 255));
}

/* Adding this changes no float, so the compiler leaves the addition out. */
#define NO_BRIGHTER (-0.0f)

/* The curve */

static const float RISE_PART = ST_RISE_EIGHTHS / 8.0f;
static const float KNEE_WIDTH = ST_KNEE_LEVELS / 255.0f;
static const float FADE_START = (ST_FADE_END - ST_FADE_LEVELS) / 255.0f;
static const float LEAST_GAIN = float(ST_LEAST_GAIN) / ST_GAIN_ONE;
static const float MOST_GAIN = float(ST_MAX_TOTAL_GAIN) / ST_GAIN_ONE;

/* Only blue can exceed this, and only if luma and U are both out of range. The excess is scaled
 * without a shoulder. */
static const float MOST_BLUE = float(INT16_MAX) / ST_WHITE;

/* The knee begins where a change and RISE_PART of the level add up to this. */
static const float KNEE_START = ST_RISE_EIGHTHS / 8.0f - ST_KNEE_LEVELS / 255.0f;

/* What chroma adds to each colour. */
ST_DEVICE void find_tints(const rgb_coding &m, float u, float v, float (&tints)[3])
{
    tints[0] = m.red_v * v;
    tints[1] = fmaf(m.green_u, u, m.green_v * v);
    tints[2] = m.blue_u * u;
}

/* The part of a fall that a colour gets whose least level is @least. */
ST_DEVICE float fade_at(float least)
{
    const float way =
        st_saturate(fmaf(least, -255.0f / ST_FADE_LEVELS, float(ST_FADE_END) / ST_FADE_LEVELS));

    return way * way * fmaf(way, -2, 3);
}

/* What @level gets of a @change, were it not for the limit on falls. */
ST_DEVICE float knee(float level, float change)
{
    const float way = fmaf(level, RISE_PART, change) - KNEE_START;
    const float share = st_saturate(way * (0.5f / KNEE_WIDTH));

    return fmaf(-share, fmaf(share, -KNEE_WIDTH, way), change);
}

ST_DEVICE float least_gain(const camera_colours &camera)
{
    return fminf(fminf(camera.gains.rgb[0], camera.gains.rgb[1]), camera.gains.rgb[2]);
}

ST_DEVICE float most_gain(const camera_colours &camera)
{
    return fmaxf(fmaxf(camera.gains.rgb[0], camera.gains.rgb[1]), camera.gains.rgb[2]);
}

ST_DEVICE float grey_of(const camera_colours &camera, float luma)
{
    return fmaf(luma, camera.coding.luma, -camera.coding.black * camera.coding.luma);
}

/* As scale_pair(), if no level from FADE_START up is to rise. The curve is then a mix of the pair
 * as it was and as it is scaled. */
ST_DEVICE void fade_pair(const panorama_colours &panorama, const camera_colours &camera,
                         const correction &by, float brighter, pixel_pair &pair)
{
    const float(&m)[3][3] = panorama.from_rgb;
    const pixel_pair fallen = scaled_pair(camera, by, brighter, pair);
    const float left = grey_of(camera, pair.left), right = grey_of(camera, pair.right);
    float tints[3];

    find_tints(camera.coding, from_neutral(pair.u), from_neutral(pair.v), tints);

    const float least = fminf(fminf(tints[0], tints[1]), tints[2]);
    const float left_fade = fade_at(left + least), right_fade = fade_at(right + least);
    const float per_grey = m[0][0] + m[0][1] + m[0][2];
    const float tint = dot(m[0], tints[0], tints[1], tints[2], panorama.coding.black);
    const pixel_pair was = { fmaf(left, per_grey, tint), fmaf(right, per_grey, tint),
                             dot(m[1], tints[0], tints[1], tints[2], 128.0f / 255),
                             dot(m[2], tints[0], tints[1], tints[2], 128.0f / 255) };

    pair.left = st_saturate(fmaf(fallen.left - was.left, left_fade, was.left));
    pair.right = st_saturate(fmaf(fallen.right - was.right, right_fade, was.right));
    pair.u = st_saturate(fmaf(fallen.u - was.u, left_fade, was.u));
    pair.v = st_saturate(fmaf(fallen.v - was.v, left_fade, was.v));
}

/* As scale_pair(), for any levels. A pair that is not @near_knee is known to lie below that. */
ST_DEVICE void curve_pair(const panorama_colours &panorama, const camera_colours &camera,
                          const correction &by, float brighter, bool near_knee, pixel_pair &pair)
{
    const float lumas[2] = { pair.left, pair.right };
    const float lift = by.offset[0] - panorama.coding.black, lifts[2] = { lift, lift + brighter };
    float tints[3], tint_offsets[3], levels[6], changes[6], falls[6], excesses[2];

    find_tints(camera.coding, from_neutral(pair.u), from_neutral(pair.v), tints);
    find_tints(panorama.coding, from_neutral(by.offset[1]), from_neutral(by.offset[2]),
               tint_offsets);
    ST_UNROLL
    for (int i = 0; i < 6; i++) {
        const int pixel = i / 3, c = i % 3;
        const float grey = grey_of(camera, lumas[pixel]);
        const float gain = fmaxf(camera.gains.rgb[c], LEAST_GAIN);
        const float growth = fminf(fmaf(by.shading, gain, -1), MOST_GAIN - 1);
        const float offset = fmaf(lifts[pixel], panorama.coding.luma, tint_offsets[c]);

        levels[i] = grey + tints[c];
        if (c == 2) {
            const float excess = st_saturate(levels[i] - MOST_BLUE);

            excesses[pixel] = fmaf(excess, growth, excess);
            levels[i] -= excess;
        }
        changes[i] = fmaf(levels[i], growth, offset);
        falls[i] = changes[i] * fade_at(grey + fminf(fminf(tints[0], tints[1]), tints[2]));
    }
    if (near_knee) {
        ST_UNROLL
        for (int i = 0; i < 6; i++) {
            changes[i] = knee(levels[i], changes[i]);
            falls[i] = fminf(falls[i], 0);
        }
    }
    ST_UNROLL
    for (int i = 0; i < 6; i++)
        levels[i] += fmaxf(changes[i], falls[i]);
    levels[2] += excesses[0];
    levels[5] += excesses[1];
    if (least_gain(camera) < LEAST_GAIN) {
        ST_UNROLL
        for (int i = 0; i < 6; i++)
            levels[i] *= st_saturate(camera.gains.rgb[i % 3] * (1 / LEAST_GAIN));
    }

    const float(&m)[3][3] = panorama.from_rgb;
    pair.left = st_saturate(dot(m[0], levels[0], levels[1], levels[2], panorama.coding.black));
    pair.right = st_saturate(dot(m[0], levels[3], levels[4], levels[5], panorama.coding.black));
    pair.u = st_saturate(dot(m[1], levels[0], levels[1], levels[2], 128.0f / 255));
    pair.v = st_saturate(dot(m[2], levels[0], levels[1], levels[2], 128.0f / 255));
}
