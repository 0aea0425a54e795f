/* Vectors of 32-bit whole numbers, as wide as the instruction set that a file is compiled for. The
 * compiler has the operators, and here is the rest. No access need be aligned. */
#pragma once

#include <stdbool.h>

#include "kernels/cpu/dsp.h"

#ifdef __AVX2__
#include <immintrin.h>
typedef __m256i native_lanes;
#else
#include <arm_neon.h>
typedef int32x4_t native_lanes;
#endif

typedef int32_t lanes __attribute__((vector_size(sizeof(native_lanes))));
typedef uint32_t uint_lanes __attribute__((vector_size(sizeof(native_lanes))));
typedef int32_t loose_lanes
    __attribute__((vector_size(sizeof(native_lanes)), aligned(1), may_alias));

/* For the compiler's arithmetic on the two halves of each lane, which wraps. */
typedef uint16_t ushort_lanes __attribute__((vector_size(sizeof(native_lanes))));

enum {
    LANE_COUNT = sizeof(lanes) / sizeof(int32_t)
};

/* Four words that follow each other in memory, for each lane. */
struct quartet {
    lanes word[4];
};

/* Two for each lane. */
struct duet {
    lanes word[2];
};

ST_STEP lanes load_lanes(const void *from)
{
    return *(const loose_lanes *)from;
}

ST_STEP void store_lanes(void *to, lanes value)
{
    *(loose_lanes *)to = value;
}

ST_STEP lanes each_lane(int32_t value)
{
    return (lanes){ 0 } + value;
}

ST_STEP lanes lane_numbers(void)
{
    static const int32_t numbers[] = { 0, 1, 2, 3, 4, 5, 6, 7 };

    return load_lanes(numbers);
}

/* For the gathers, which take their addresses from memory: quicker than from a register. */
struct offsets {
    uint32_t of[LANE_COUNT];
};

ST_STEP struct offsets offsets_of(lanes bytes)
{
    struct offsets offsets;

    store_lanes(offsets.of, bytes);
    __asm__("" : "+m"(offsets));
    return offsets;
}

ST_STEP uint16_t byte_pair(const uint8_t *from)
{
    uint16_t pair;

    __builtin_memcpy(&pair, from, sizeof(pair));
    return pair;
}

ST_STEP int32_t four_bytes(const uint8_t *from)
{
    int32_t word;

    __builtin_memcpy(&word, from, sizeof(word));
    return word;
}

#ifdef __AVX2__

ST_STEP lanes least(lanes a, lanes b)
{
    return (lanes)_mm256_min_epi32((__m256i)a, (__m256i)b);
}

ST_STEP lanes most(lanes a, lanes b)
{
    return (lanes)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

/* Exact from 0 to 2^24: no such quotient lies close enough to a whole number to be rounded up. */
ST_STEP lanes quotient(lanes a, lanes b)
{
    return (lanes)_mm256_cvttps_epi32(
        _mm256_div_ps(_mm256_cvtepi32_ps((__m256i)a), _mm256_cvtepi32_ps((__m256i)b)));
}

/* @a fits 16 bits with its sign, and @b is from 0 to INT16_MAX. */
ST_STEP lanes short_product(lanes a, lanes b)
{
    return (lanes)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

/* The product of the low halves plus that of the high ones. Halves have a sign. */
ST_STEP lanes dot_halves(lanes a, lanes b)
{
    return short_product(a, b);
}

/* In each lane, that half of @a and then that of @b. */
ST_STEP lanes low_halves(lanes a, lanes b)
{
    return (lanes)_mm256_blend_epi16((__m256i)a, _mm256_slli_epi32((__m256i)b, 16), 0xaa);
}

ST_STEP lanes high_halves(lanes a, lanes b)
{
    return (lanes)_mm256_blend_epi16(_mm256_srli_epi32((__m256i)a, 16), (__m256i)b, 0xaa);
}

ST_STEP lanes widen_bytes(const uint8_t *from)
{
    return (lanes)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}

ST_STEP lanes widen_shorts(const void *from)
{
    return (lanes)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

/* Limits each to a byte. */
ST_STEP void narrow_to_bytes(uint8_t *to, lanes value)
{
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)value),
                                           _mm256_extracti128_si256((__m256i)value, 1));

    _mm_storel_epi64((void *)to, _mm_packus_epi16(shorts, shorts));
}

/* The 16 bytes of one lane, and of that four further on. */
ST_STEP __m256i gather_halves(const uint8_t *base, const uint32_t *at)
{
    return _mm256_inserti128_si256(
        _mm256_castsi128_si256(_mm_loadu_si128((const void *)(base + at[0]))),
        _mm_loadu_si128((const void *)(base + at[4])), 1);
}

ST_STEP struct quartet gather_quartets(const void *base, const struct offsets *at)
{
    const __m256i a = gather_halves(base, at->of), b = gather_halves(base, at->of + 1);
    const __m256i c = gather_halves(base, at->of + 2), d = gather_halves(base, at->of + 3);
    const __m256i low_ab = _mm256_unpacklo_epi32(a, b), high_ab = _mm256_unpackhi_epi32(a, b);
    const __m256i low_cd = _mm256_unpacklo_epi32(c, d), high_cd = _mm256_unpackhi_epi32(c, d);

    return (struct quartet){ { (lanes)_mm256_unpacklo_epi64(low_ab, low_cd),
                               (lanes)_mm256_unpackhi_epi64(low_ab, low_cd),
                               (lanes)_mm256_unpacklo_epi64(high_ab, high_cd),
                               (lanes)_mm256_unpackhi_epi64(high_ab, high_cd) } };
}

/* Words 0 and 2 of each quartet. */
ST_STEP struct duet gather_even_words(const void *base, const struct offsets *at)
{
    const __m256 ab = _mm256_shuffle_ps((__m256)gather_halves(base, at->of),
                                        (__m256)gather_halves(base, at->of + 1), 0x88);
    const __m256 cd = _mm256_shuffle_ps((__m256)gather_halves(base, at->of + 2),
                                        (__m256)gather_halves(base, at->of + 3), 0x88);

    return (struct duet){ { (lanes)_mm256_shuffle_ps(ab, cd, 0x88),
                            (lanes)_mm256_shuffle_ps(ab, cd, 0xdd) } };
}

/* Each lane's two words, side by side. */
ST_STEP void store_duets(void *to, struct duet value)
{
    const __m256i low = _mm256_unpacklo_epi32((__m256i)value.word[0], (__m256i)value.word[1]);
    const __m256i high = _mm256_unpackhi_epi32((__m256i)value.word[0], (__m256i)value.word[1]);

    store_lanes(to, (lanes)_mm256_permute2x128_si256(low, high, 0x20));
    store_lanes((uint8_t *)to + sizeof(lanes), (lanes)_mm256_permute2x128_si256(low, high, 0x31));
}

/* A broadcast is only a load, and a blend can run on any port. */
ST_STEP __m256i gather_two_fours(const uint8_t *base, const uint32_t *at)
{
    return _mm256_blend_epi32(_mm256_set1_epi32(four_bytes(base + at[0])),
                              _mm256_set1_epi32(four_bytes(base + at[1])), 0xaa);
}

ST_STEP __m256i gather_four_fours(const uint8_t *base, const uint32_t *at)
{
    return _mm256_blend_epi32(gather_two_fours(base, at), gather_two_fours(base, at + 2), 0xcc);
}

ST_STEP lanes gather_fours(const uint8_t *base, const struct offsets *at)
{
    return (lanes)_mm256_blend_epi32(gather_four_fours(base, at->of),
                                     gather_four_fours(base, at->of + 4), 0xf0);
}

ST_STEP __m128i gather_four_pairs(const uint8_t *base, const uint32_t *at)
{
    __m128i pairs = _mm_cvtsi32_si128(byte_pair(base + at[0]));

    pairs = _mm_insert_epi16(pairs, byte_pair(base + at[1]), 2);
    pairs = _mm_insert_epi16(pairs, byte_pair(base + at[2]), 4);
    return _mm_insert_epi16(pairs, byte_pair(base + at[3]), 6);
}

/* Two bytes for each lane, the first lowest. */
ST_STEP lanes gather_byte_pairs(const uint8_t *base, const struct offsets *at)
{
    return (lanes)_mm256_inserti128_si256(_mm256_castsi128_si256(gather_four_pairs(base, at->of)),
                                          gather_four_pairs(base, at->of + 4), 1);
}

ST_STEP lanes gather_bytes(const uint8_t *base, const struct offsets *at)
{
    return (lanes){ base[at->of[0]], base[at->of[1]], base[at->of[2]], base[at->of[3]],
                    base[at->of[4]], base[at->of[5]], base[at->of[6]], base[at->of[7]] };
}

#else

ST_STEP lanes least(lanes a, lanes b)
{
    return (lanes)vminq_s32((int32x4_t)a, (int32x4_t)b);
}

ST_STEP lanes most(lanes a, lanes b)
{
    return (lanes)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

ST_STEP lanes quotient(lanes a, lanes b)
{
    return (lanes)vcvtq_s32_f32(
        vdivq_f32(vcvtq_f32_s32((int32x4_t)a), vcvtq_f32_s32((int32x4_t)b)));
}

ST_STEP lanes short_product(lanes a, lanes b)
{
    return a * b;
}

ST_STEP lanes dot_halves(lanes a, lanes b)
{
    return (lanes)vpaddq_s32(vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b)),
                             vmull_high_s16((int16x8_t)a, (int16x8_t)b));
}

ST_STEP lanes low_halves(lanes a, lanes b)
{
    return (lanes)vtrn1q_s16((int16x8_t)a, (int16x8_t)b);
}

ST_STEP lanes high_halves(lanes a, lanes b)
{
    return (lanes)vtrn2q_s16((int16x8_t)a, (int16x8_t)b);
}

ST_STEP lanes widen_bytes(const uint8_t *from)
{
    uint32_t bytes;

    __builtin_memcpy(&bytes, from, sizeof(bytes));
    return (lanes)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

ST_STEP lanes widen_shorts(const void *from)
{
    return (lanes)vmovl_u16(vreinterpret_u16_u8(vld1_u8(from)));
}

ST_STEP void narrow_to_bytes(uint8_t *to, lanes value)
{
    const int16x4_t shorts = vqmovn_s32((int32x4_t)value);
    const uint32_t bytes =
        vget_lane_u32(vreinterpret_u32_u8(vqmovun_s16(vcombine_s16(shorts, shorts))), 0);

    __builtin_memcpy(to, &bytes, sizeof(bytes));
}

ST_STEP int32x4_t quartet_at(const uint8_t *base, uint32_t offset)
{
    return (int32x4_t)load_lanes(base + offset);
}

ST_STEP struct quartet gather_quartets(const void *base, const struct offsets *at)
{
    const int32x4_t a = quartet_at(base, at->of[0]), b = quartet_at(base, at->of[1]);
    const int32x4_t c = quartet_at(base, at->of[2]), d = quartet_at(base, at->of[3]);
    const int32x4_t low_ac = vzip1q_s32(a, c), high_ac = vzip2q_s32(a, c);
    const int32x4_t low_bd = vzip1q_s32(b, d), high_bd = vzip2q_s32(b, d);

    return (struct quartet){ { (lanes)vzip1q_s32(low_ac, low_bd), (lanes)vzip2q_s32(low_ac, low_bd),
                               (lanes)vzip1q_s32(high_ac, high_bd),
                               (lanes)vzip2q_s32(high_ac, high_bd) } };
}

ST_STEP struct duet gather_even_words(const void *base, const struct offsets *at)
{
    const int32x4_t ab = vuzp1q_s32(quartet_at(base, at->of[0]), quartet_at(base, at->of[1]));
    const int32x4_t cd = vuzp1q_s32(quartet_at(base, at->of[2]), quartet_at(base, at->of[3]));

    return (struct duet){ { (lanes)vuzp1q_s32(ab, cd), (lanes)vuzp2q_s32(ab, cd) } };
}

ST_STEP void store_duets(void *to, struct duet value)
{
    const int32x4_t first = (int32x4_t)value.word[0], second = (int32x4_t)value.word[1];

    store_lanes(to, (lanes)vzip1q_s32(first, second));
    store_lanes((uint8_t *)to + sizeof(lanes), (lanes)vzip2q_s32(first, second));
}

ST_STEP lanes gather_fours(const uint8_t *base, const struct offsets *at)
{
    return (lanes){ four_bytes(base + at->of[0]), four_bytes(base + at->of[1]),
                    four_bytes(base + at->of[2]), four_bytes(base + at->of[3]) };
}

ST_STEP lanes gather_byte_pairs(const uint8_t *base, const struct offsets *at)
{
    return (lanes){ byte_pair(base + at->of[0]), byte_pair(base + at->of[1]),
                    byte_pair(base + at->of[2]), byte_pair(base + at->of[3]) };
}

ST_STEP lanes gather_bytes(const uint8_t *base, const struct offsets *at)
{
    return (lanes){ base[at->of[0]], base[at->of[1]], base[at->of[2]], base[at->of[3]] };
}

#endif

ST_STEP lanes clamp_lanes(lanes value, lanes low, lanes high)
{
    return least(most(value, low), high);
}

/* Unlike the operator, it is defined for any bits. */
ST_STEP lanes shift_left(lanes value, int bits)
{
    return (lanes)((uint_lanes)value << bits);
}

/* So many @bits of each lane, from bit @first. */
ST_STEP lanes signed_field(lanes value, int first, int bits)
{
    return shift_left(value, 32 - first - bits) >> (32 - bits);
}

ST_STEP lanes unsigned_field(lanes value, int first, int bits)
{
    return value >> first & ((1 << bits) - 1);
}
