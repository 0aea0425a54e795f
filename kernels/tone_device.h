/* The tone curve and the local correction on the GPU: reference.c's. Levels run from 0 to 1. C++
 * only. */
#pragma once

#include "kernels/local_reach.h"
#include "kernels/pixel_device.h"

/* What is asked of a pixel. */
struct correction {
    float shading;   /* with the local gain */
    float offset[3]; /* of R, G and B */
};

ST_DEVICE float local_mix(float across, float down, float top_left, float top_right,
                          float bottom_left, float bottom_right, float lowest, float highest)
{
    const float top = fmaf(top_right - top_left, across, top_left);
    const float bottom = fmaf(bottom_right - bottom_left, across, bottom_left);

    return fminf(fmaxf(fmaf(bottom - top, down, top), lowest), highest);
}

/* Adds what @local has at @at. */
ST_DEVICE void add_local(const st_local *local, st_node at, correction &sum)
{
    const st_local_cell cell = st_local_cell_at(st_load(&local->x), st_load(&local->y), at);
    const st_local_node *top = local->nodes + cell.corner, *bottom = top + ST_LOCAL_NODES;
    const st_local_node a = st_load(top), b = st_load(top + 1);
    const st_local_node c = st_load(bottom), d = st_load(bottom + 1);
    const float across = cell.across * (1.0f / ST_LOCAL_PLACE_ONE);
    const float down = cell.down * (1.0f / ST_LOCAL_PLACE_ONE);
    const float growth = local_mix(across, down, a.gain, b.gain, c.gain, d.gain, ST_MIN_LOCAL_GAIN,
                                   ST_MAX_LOCAL_GAIN);

    sum.shading = fminf(fmaf(sum.shading * (1.0f / ST_GAIN_ONE), growth, sum.shading),
                        float(INT16_MAX) / ST_SHADING_ONE);
    ST_UNROLL
    for (int i = 0; i < 3; i++)
        sum.offset[i] = local_mix(across, down, a.offset[i], b.offset[i], c.offset[i], d.offset[i],
                                  -ST_MAX_LOCAL_OFFSET, ST_MAX_LOCAL_OFFSET) *
                        (1.0f / ST_WHITE);
}

ST_DEVICE correction shaded(int32_t shading)
{
    const correction result = { fmaxf(shading, 0) * (1.0f / ST_SHADING_ONE), { 0, 0, 0 } };

    return result;
}

/* What chroma adds to each colour. @unit is that of the coefficients of @m. */
template <typename Matrix>
ST_DEVICE void find_tints(const Matrix &m, float unit, float u, float v, float (&tints)[3])
{
    tints[0] = m.red_v * unit * v;
    tints[1] = fmaf(m.green_u * unit, u, m.green_v * unit * v);
    tints[2] = m.blue_u * unit * u;
}

ST_DEVICE float shoulder(float level, float change, float fade)
{
    const float part = ST_RISE_EIGHTHS / 8.0f, width = ST_KNEE_LEVELS / 255.0f;
    const float most = fmaf(level, -part, part);
    const float knee = st_saturate(fmaf(fabsf(change - most), -1 / width, 1));

    return fmaxf(fmaf(knee * knee, -width / 4, fminf(change, most)), fminf(change, 0) * fade);
}

/* The R, G and B of a pixel with @luma, as the camera coded it, ready for from_rgb(). Its offsets
 * are @brighter than those of @by. */
ST_DEVICE void tone_pixel(const st_source &source, const correction &by, float brighter, float luma,
                          const float (&tints)[3], float (&out)[3])
{
    const st_tone &tone = source.tone;
    const float grey =
        from_black(source, luma) * (tone.to_rgb.luma * (1.0f / (1 << ST_LUMA_TO_RGB_BITS)));
    const float least = grey + fminf(fminf(tints[0], tints[1]), tints[2]);
    const float way =
        st_saturate(fmaf(least, -255.0f / ST_FADE_LEVELS, float(ST_FADE_END) / ST_FADE_LEVELS));
    const float fade = way * way * fmaf(way, -2, 3);

    ST_UNROLL
    for (int c = 0; c < 3; c++) {
        const float level = fminf(grey + tints[c], float(INT16_MAX) / ST_WHITE);
        const float growth =
            fminf(fmaf(by.shading, st_tone_gain(&tone, c) * (1.0f / ST_GAIN_ONE), -1),
                  float(ST_MAX_TOTAL_GAIN) / ST_GAIN_ONE - 1);

        out[c] = (level + shoulder(level, fmaf(level, growth, by.offset[c] + brighter), fade)) *
                 (st_tone_dimming(&tone, c) * (1.0f / ST_LEAST_GAIN / (1 << ST_MATRIX_BITS)));
    }
}

ST_DEVICE float from_rgb(const st_launch &launch, int channel, const float (&rgb)[3])
{
    const float *m = launch.coding.from_rgb[channel];
    const float pivot = (channel == 0 ? launch.black : 128) * (1.0f / 255);

    return st_saturate(fmaf(m[0], rgb[0], fmaf(m[1], rgb[1], fmaf(m[2], rgb[2], pivot))));
}

/* Takes a pair to the panorama's colours. The right pixel's offsets are @brighter than the left's.
 */
ST_DEVICE void tone_pair(const st_launch &launch, const st_source &source, const correction &by,
                         float brighter, float &left, float &right, float &u, float &v)
{
    float tints[3], rgb[3];

    find_tints(source.tone.to_rgb, 1.0f / (1 << ST_CHROMA_TO_RGB_BITS), from_neutral(u),
               from_neutral(v), tints);
    tone_pixel(source, by, brighter, right, tints, rgb);
    right = from_rgb(launch, 0, rgb);
    tone_pixel(source, by, 0, left, tints, rgb);
    left = from_rgb(launch, 0, rgb);
    u = from_rgb(launch, 1, rgb);
    v = from_rgb(launch, 2, rgb);
}
