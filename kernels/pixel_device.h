/* Single pixels on the GPU: reference.c's, with the filtering left to the texture units, which
 * also clamp at a picture's edge. Levels run from 0 to 1. C++ only.
 *
 * Wherever a function takes a checker, it is null in the unchecked kernel: see checks.h. */
#pragma once

#include "kernels/access.h"
#include "kernels/checks.h"

/* Floats near 98304 are 1/128 apart, so adding a position to the bits of one converts it exactly,
 * and at four times the rate of a conversion instruction on a TX2. */
ST_DEVICE float texture_coordinate(int32_t position)
{
    static_assert(ST_POSITION_BITS == 7 && ST_POSITION_LIMIT < 1 << 22, "the trick needs this");
    return st_bits_to_float(0x47c00000 + position) - (98304.0f - 0.5f);
}

/* @textures are those of a struct st_source. */
template <st_format Format>
ST_DEVICE float luma_texel(const uint64_t *textures, float x, float y)
{
    if (Format == ST_FORMAT_UYVY)
        return st_texture<float2>(textures[0], x, y).y;
    if (Format == ST_FORMAT_YUY2)
        return st_texture<float2>(textures[0], x, y).x;
    return st_texture<float>(textures[0], x, y);
}

template <st_format Format>
ST_DEVICE float2 chroma_texel(const uint64_t *textures, float x, float y)
{
    if (Format == ST_FORMAT_NV12)
        return st_texture<float2>(textures[1], x, y);
    if (Format == ST_FORMAT_I420)
        return make_float2(st_texture<float>(textures[1], x, y),
                           st_texture<float>(textures[2], x, y));

    float4 bytes = st_texture<float4>(textures[1], x, y);
    return Format == ST_FORMAT_UYVY ? make_float2(bytes.x, bytes.z) : make_float2(bytes.y, bytes.w);
}

template <st_format Format>
ST_DEVICE float fetch_luma(st_checker *checker, const st_source &source, st_node at)
{
    const st_layout &layout = source.image.layout;

    if (!st_check_tap(checker, ST_BAD_LUMA_TAP, at, layout.width, layout.height))
        return 0;
    return luma_texel<Format>(source.textures, texture_coordinate(at.x), texture_coordinate(at.y));
}

template <st_format Format>
ST_DEVICE float2 fetch_chroma(st_checker *checker, const st_source &source, st_node luma)
{
    const bool packed = Format == ST_FORMAT_UYVY || Format == ST_FORMAT_YUY2;
    const st_layout &layout = source.image.layout;
    const st_node at = { st_chroma_position(luma.x, source.site_x),
                         packed ? luma.y : st_chroma_position(luma.y, source.site_y) };

    if (!st_check_tap(checker, ST_BAD_CHROMA_TAP, at, (layout.width + 1) / 2,
                      packed ? layout.height : (layout.height + 1) / 2))
        return make_float2(0, 0);
    return chroma_texel<Format>(source.textures, texture_coordinate(at.x),
                                texture_coordinate(at.y));
}

/* Without the tone curve. @luma is from the source's black, and @u and @v from neutral. @black is
 * the panorama's. */
ST_DEVICE float convert_channel(const st_source &source, int channel, float luma, float u, float v,
                                int black)
{
    const int16_t *m = source.matrix[channel];

    return st_saturate(fmaf(fmaf(m[0], luma, fmaf(m[1], u, m[2] * v)),
                            source.gain * (1.0f / ST_GAIN_ONE / (1 << ST_MATRIX_BITS)),
                            (channel == 0 ? black : 128) * (1.0f / 255)));
}

ST_DEVICE float from_black(const st_source &source, float luma)
{
    return luma - source.black * (1.0f / 255);
}

ST_DEVICE float from_neutral(float chroma)
{
    return chroma - 128.0f / 255;
}

/* Threads cannot agree within one launch on who is first, so it takes two. The first launch only
 * raises the precedence. In the second, the one thread that finds its own there fills in the rest.
 */
ST_DEVICE void report(st_violation *shared, const st_violation &own)
{
    if (own.precedence && st_atomic_max(&shared->precedence, own.precedence) == own.precedence)
        st_store(shared, own);
}
