/* What the flow needs besides lanes.h: vectors of bytes, of 16 bits and of floats, as wide. */
#pragma once

#include "kernels/cpu/lanes.h"

typedef uint8_t byte_lanes __attribute__((vector_size(sizeof(lanes))));
typedef int16_t short_lanes __attribute__((vector_size(sizeof(lanes))));
typedef uint64_t long_lanes __attribute__((vector_size(sizeof(lanes))));
typedef float float_lanes __attribute__((vector_size(sizeof(lanes))));

enum {
    SHORT_COUNT = 2 * LANE_COUNT
};

ST_STEP short_lanes each_short(int value)
{
    return (short_lanes){ 0 } + (int16_t)value;
}

ST_STEP short_lanes load_shorts(const void *from)
{
    return (short_lanes)load_lanes(from);
}

ST_STEP byte_lanes load_bytes(const void *from)
{
    return (byte_lanes)load_lanes(from);
}

ST_STEP float_lanes load_floats(const float *from)
{
    return (float_lanes)load_lanes(from);
}

ST_STEP void store_floats(float *to, float_lanes value)
{
    store_lanes(to, (lanes)value);
}

/* The even bytes, or the odd ones. */
ST_STEP short_lanes alternate_bytes(byte_lanes bytes, int odd)
{
    return (short_lanes)(odd ? (ushort_lanes)bytes >> 8 : (ushort_lanes)bytes & 0xff);
}

#ifdef __AVX2__

ST_STEP bool is_all_zero(lanes value)
{
    return _mm256_testz_si256((__m256i)value, (__m256i)value);
}

/* Each byte of @mask has all its bits set, or none. */
ST_STEP lanes choose_bits(lanes mask, lanes if_set, lanes if_clear)
{
    return (lanes)_mm256_blendv_epi8((__m256i)if_clear, (__m256i)if_set, (__m256i)mask);
}

ST_STEP lanes magnitudes(lanes value)
{
    return (lanes)_mm256_abs_epi32((__m256i)value);
}

ST_STEP float_lanes to_floats(lanes value)
{
    return (float_lanes)_mm256_cvtepi32_ps((__m256i)value);
}

/* Towards zero. */
ST_STEP lanes to_whole(float_lanes value)
{
    return (lanes)_mm256_cvttps_epi32((__m256)value);
}

ST_STEP short_lanes least_shorts(short_lanes a, short_lanes b)
{
    return (short_lanes)_mm256_min_epi16((__m256i)a, (__m256i)b);
}

ST_STEP short_lanes most_shorts(short_lanes a, short_lanes b)
{
    return (short_lanes)_mm256_max_epi16((__m256i)a, (__m256i)b);
}

ST_STEP ushort_lanes least_ushorts(ushort_lanes a, ushort_lanes b)
{
    return (ushort_lanes)_mm256_min_epu16((__m256i)a, (__m256i)b);
}

ST_STEP short_lanes short_magnitudes(short_lanes value)
{
    return (short_lanes)_mm256_abs_epi16((__m256i)value);
}

/* In every lane. */
ST_STEP ushort_lanes least_of_all(ushort_lanes value)
{
    return (ushort_lanes)_mm256_broadcastw_epi16(_mm_minpos_epu16(_mm_min_epu16(
        _mm256_castsi256_si128((__m256i)value), _mm256_extracti128_si256((__m256i)value, 1))));
}

ST_STEP int32_t sum_of_all(short_lanes value)
{
    const __m256i pairs = _mm256_madd_epi16((__m256i)value, _mm256_set1_epi16(1));
    __m128i sums = _mm_add_epi32(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));

    sums = _mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums));
    return _mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_srli_epi64(sums, 32)));
}

/* Of the lanes of @low and then of @high: those from the second on. */
ST_STEP short_lanes from_second_short(short_lanes low, short_lanes high)
{
    return (short_lanes)_mm256_alignr_epi8(
        _mm256_permute2x128_si256((__m256i)low, (__m256i)high, 0x21), (__m256i)low, 2);
}

/* And those from the last of @low on. */
ST_STEP short_lanes from_last_short(short_lanes low, short_lanes high)
{
    return (short_lanes)_mm256_alignr_epi8(
        (__m256i)high, _mm256_permute2x128_si256((__m256i)low, (__m256i)high, 0x21), 14);
}

/* The low half of each lane of @low, and the high half of each of @high. */
ST_STEP lanes join_halves(lanes low, lanes high)
{
    return (lanes)_mm256_blend_epi16((__m256i)low, (__m256i)high, 0xaa);
}

/* Of each two bytes, with @weights under 128. The sum must be under 2^15. */
ST_STEP short_lanes weigh_byte_pairs(byte_lanes bytes, byte_lanes weights)
{
    return (short_lanes)_mm256_maddubs_epi16((__m256i)bytes, (__m256i)weights);
}

ST_STEP byte_lanes least_bytes(byte_lanes a, byte_lanes b)
{
    return (byte_lanes)_mm256_min_epu8((__m256i)a, (__m256i)b);
}

/* Of @a over @b, or zero. */
ST_STEP byte_lanes byte_excess(byte_lanes a, byte_lanes b)
{
    return (byte_lanes)_mm256_subs_epu8((__m256i)a, (__m256i)b);
}

/* Between bytes with signs. One of over 127 may be given as any such, or as 127. */
ST_STEP byte_lanes signed_distances(byte_lanes a, byte_lanes b)
{
    return (byte_lanes)_mm256_abs_epi8(_mm256_subs_epi8((__m256i)a, (__m256i)b));
}

/* The lanes of @low and @high must be pairs 0, 1, 4, 5 and 2, 3, 6, 7. */
ST_STEP struct duet unzip_words(__m256 low, __m256 high)
{
    return (struct duet){ { (lanes)_mm256_shuffle_ps(low, high, 0x88),
                            (lanes)_mm256_shuffle_ps(low, high, 0xdd) } };
}

ST_STEP __m256 join_vectors(__m128i low, __m128i high)
{
    return (__m256)_mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1);
}

ST_STEP struct duet load_duets(const void *from)
{
    const __m128i *at = from;

    return unzip_words(join_vectors(_mm_loadu_si128(at), _mm_loadu_si128(at + 2)),
                       join_vectors(_mm_loadu_si128(at + 1), _mm_loadu_si128(at + 3)));
}

ST_STEP __m128i load_two_duets(const uint8_t *from, ptrdiff_t stride)
{
    return _mm_unpacklo_epi64(_mm_loadl_epi64((const void *)from),
                              _mm_loadl_epi64((const void *)(from + stride)));
}

/* They lie @stride bytes apart. */
ST_STEP struct duet load_strided_duets(const uint8_t *from, ptrdiff_t stride)
{
    return unzip_words(
        join_vectors(load_two_duets(from, stride), load_two_duets(from + 4 * stride, stride)),
        join_vectors(load_two_duets(from + 2 * stride, stride),
                     load_two_duets(from + 6 * stride, stride)));
}

#else

ST_STEP bool is_all_zero(lanes value)
{
    return vmaxvq_u32((uint32x4_t)value) == 0;
}

ST_STEP lanes choose_bits(lanes mask, lanes if_set, lanes if_clear)
{
    return (lanes)vbslq_s32((uint32x4_t)mask, (int32x4_t)if_set, (int32x4_t)if_clear);
}

ST_STEP lanes magnitudes(lanes value)
{
    return (lanes)vabsq_s32((int32x4_t)value);
}

ST_STEP float_lanes to_floats(lanes value)
{
    return (float_lanes)vcvtq_f32_s32((int32x4_t)value);
}

ST_STEP lanes to_whole(float_lanes value)
{
    return (lanes)vcvtq_s32_f32((float32x4_t)value);
}

ST_STEP short_lanes least_shorts(short_lanes a, short_lanes b)
{
    return (short_lanes)vminq_s16((int16x8_t)a, (int16x8_t)b);
}

ST_STEP short_lanes most_shorts(short_lanes a, short_lanes b)
{
    return (short_lanes)vmaxq_s16((int16x8_t)a, (int16x8_t)b);
}

ST_STEP ushort_lanes least_ushorts(ushort_lanes a, ushort_lanes b)
{
    return (ushort_lanes)vminq_u16((uint16x8_t)a, (uint16x8_t)b);
}

ST_STEP short_lanes short_magnitudes(short_lanes value)
{
    return (short_lanes)vabsq_s16((int16x8_t)value);
}

ST_STEP ushort_lanes least_of_all(ushort_lanes value)
{
    return (ushort_lanes)vdupq_n_u16(vminvq_u16((uint16x8_t)value));
}

ST_STEP int32_t sum_of_all(short_lanes value)
{
    return vaddlvq_s16((int16x8_t)value);
}

ST_STEP short_lanes from_second_short(short_lanes low, short_lanes high)
{
    return (short_lanes)vextq_s16((int16x8_t)low, (int16x8_t)high, 1);
}

ST_STEP short_lanes from_last_short(short_lanes low, short_lanes high)
{
    return (short_lanes)vextq_s16((int16x8_t)low, (int16x8_t)high, 7);
}

ST_STEP lanes join_halves(lanes low, lanes high)
{
    return choose_bits(each_lane(0xffff), low, high);
}

ST_STEP short_lanes weigh_byte_pairs(byte_lanes bytes, byte_lanes weights)
{
    return (short_lanes)vpaddq_u16(
        vmull_u8(vget_low_u8((uint8x16_t)bytes), vget_low_u8((uint8x16_t)weights)),
        vmull_high_u8((uint8x16_t)bytes, (uint8x16_t)weights));
}

ST_STEP byte_lanes least_bytes(byte_lanes a, byte_lanes b)
{
    return (byte_lanes)vminq_u8((uint8x16_t)a, (uint8x16_t)b);
}

ST_STEP byte_lanes byte_excess(byte_lanes a, byte_lanes b)
{
    return (byte_lanes)vqsubq_u8((uint8x16_t)a, (uint8x16_t)b);
}

ST_STEP byte_lanes signed_distances(byte_lanes a, byte_lanes b)
{
    return (byte_lanes)vabdq_s8((int8x16_t)a, (int8x16_t)b);
}

ST_STEP struct duet unzip_words(int32x4_t low, int32x4_t high)
{
    return (struct duet){ { (lanes)vuzp1q_s32(low, high), (lanes)vuzp2q_s32(low, high) } };
}

ST_STEP struct duet load_duets(const void *from)
{
    return unzip_words((int32x4_t)load_lanes(from),
                       (int32x4_t)load_lanes((const char *)from + sizeof(lanes)));
}

ST_STEP int32x4_t load_two_duets(const uint8_t *from, ptrdiff_t stride)
{
    return vreinterpretq_s32_u8(vcombine_u8(vld1_u8(from), vld1_u8(from + stride)));
}

ST_STEP struct duet load_strided_duets(const uint8_t *from, ptrdiff_t stride)
{
    return unzip_words(load_two_duets(from, stride), load_two_duets(from + 2 * stride, stride));
}

#endif

ST_STEP short_lanes clamp_shorts(short_lanes value, int reach)
{
    return least_shorts(most_shorts(value, each_short(-reach)), each_short(reach));
}

ST_STEP short_lanes short_numbers(void)
{
    static const int16_t numbers[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };

    return load_shorts(numbers);
}
