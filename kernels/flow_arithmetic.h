/* Operations of the flow for which a GPU has instructions of its own. Four bytes in a word have the
 * first in the lowest. */
#pragma once

#include "kernels/access.h"
#include "kernels/mesh.h"

ST_INLINE int32_t st_lesser(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

ST_INLINE int32_t st_greater(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

ST_INLINE int32_t st_byte(uint32_t word, int index)
{
    return (int32_t)(word >> 8 * index & 0xff);
}

/* Its lowest bit that is set is the highest of the first byte of @word that is zero. */
ST_INLINE uint32_t st_zero_bytes(uint32_t word)
{
    return (word - 0x01010101u) & ~word & 0x80808080u;
}

/* Has all the bits of each byte that is zero in @word. */
ST_INLINE uint32_t st_zero_mask(uint32_t word)
{
    const uint32_t low = 0x7f7f7f7fu;

    return (~(((word & low) + low) | word | low) >> 7) * 0xff;
}

ST_INLINE uint32_t st_each_byte(int value)
{
    return (uint32_t)value * 0x01010101u;
}

ST_INLINE uint32_t st_each_half(int value)
{
    return (uint32_t)value * 0x00010001u;
}

/* The even bytes, or the @odd ones, as halves. */
ST_DEVICE uint32_t st_alternate_bytes(uint32_t word, int odd)
{
#ifdef __CUDACC__
    return __byte_perm(word, 0, odd ? 0x4341 : 0x4240);
#else
    return word >> 8 * odd & st_each_half(0xff);
#endif
}

/* The high bytes of the halves of @even, and between them those of @odd. */
ST_DEVICE uint32_t st_high_bytes(uint32_t even, uint32_t odd)
{
#ifdef __CUDACC__
    return __byte_perm(even, odd, 0x7351);
#else
    return (even >> 8 & st_each_half(0xff)) | (odd & st_each_half(0xff00));
#endif
}

/* The low half of @low, below half number @which of @high. */
ST_DEVICE uint32_t st_join_halves(uint32_t low, uint32_t high, int which)
{
#ifdef __CUDACC__
    return __byte_perm(low, high, which ? 0x7610 : 0x5410);
#else
    return (low & 0xffff) | high >> 16 * which << 16;
#endif
}

/* Of each half, with no sign. */
ST_DEVICE uint32_t st_lesser_halves(uint32_t a, uint32_t b)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    return __vminu2(a, b);
#else
    const uint32_t low = (a & 0xffff) < (b & 0xffff) ? a : b, high = a < b ? a : b;

    return (low & 0xffff) | (high & 0xffff0000u);
#endif
}

ST_DEVICE uint32_t st_greater_halves(uint32_t a, uint32_t b)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    return __vmaxu2(a, b);
#else
    return a ^ b ^ st_lesser_halves(a, b);
#endif
}

/* The absolute difference of each byte. */
ST_DEVICE uint32_t st_byte_distances(uint32_t a, uint32_t b)
{
#ifdef __CUDACC__
    return __vabsdiffu4(a, b);
#else
    const uint32_t tops = 0x80808080u, same = ~(a ^ b);
    const uint32_t differences = ((a | tops) - (b & ~tops)) ^ (same & tops);
    const uint32_t borrows = ((~a & b) | (same & differences)) >> 7 & 0x01010101u;

    return (differences ^ borrows * 0xff) + borrows;
#endif
}

/* Of each byte, where the lesser is under 128. Only a distance is quick in bytes, and twice the
 * lesser of x and y is x + y - |x - y|. */
ST_DEVICE uint32_t st_lesser_bytes(uint32_t a, uint32_t b)
{
    return (a + b - st_byte_distances(a, b)) >> 1;
}

/* The sum of each byte times its weight. */
ST_DEVICE int32_t st_byte_products(uint32_t bytes, uint32_t weights)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
    int32_t sum;

    /* CUDA 9's NVRTC lacks __dp4a(). */
    asm("dp4a.u32.u32 %0, %1, %2, 0;" : "=r"(sum) : "r"(bytes), "r"(weights));
    return sum;
#else
    return st_byte(bytes, 0) * st_byte(weights, 0) + st_byte(bytes, 1) * st_byte(weights, 1) +
           st_byte(bytes, 2) * st_byte(weights, 2) + st_byte(bytes, 3) * st_byte(weights, 3);
#endif
}

/* @a / @b, correctly rounded, where neither is near the ends of a float's range. These are the
 * operator's own steps, without its branch for those ends, which keeps divisions from overlapping.
 */
ST_DEVICE float st_quotient(float a, float b)
{
#ifdef __CUDACC__
    float rough;

    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(b));

    const float reciprocal = fmaf(rough, fmaf(-b, rough, 1), rough), quotient = a * reciprocal;
    return fmaf(reciprocal, fmaf(-b, quotient, a), quotient);
#else
    return a / b;
#endif
}

/* Returns @words. nvcc would otherwise make each address near them anew, and not as an offset. */
ST_DEVICE uint32_t *st_as_base(uint32_t *words)
{
#ifdef __CUDACC__
    asm("" : "+l"(words));
#endif
    return words;
}

/* Four bytes at a multiple of four. */
ST_DEVICE uint32_t st_load_word(const uint8_t *address)
{
#ifdef __cplusplus
    return st_load(reinterpret_cast<const uint32_t *>(address));
#else
    return st_load_four(address);
#endif
}

/* As st_load_early(), eight bytes at any alignment. A GPU reads the whole words of eight bytes that
 * they lie in. */
ST_DEVICE uint64_t st_load_eight(const uint8_t *address)
{
#ifdef __CUDACC__
    const unsigned skew = reinterpret_cast<uintptr_t>(address) % 8;
    const uint64_t *words = reinterpret_cast<const uint64_t *>(address - skew);

    return st_load_early(words) >> 8 * skew | st_load_early(words + (skew != 0))
                                                  << (64 - 8 * skew) % 64;
#else
    return st_load_four(address) | (uint64_t)st_load_four(address + 4) << 32;
#endif
}

/* Four bytes from each of three rows, the first at @offset. @bytes and @pitch are multiples of
 * four. A GPU also reads up to four bytes after each. */
ST_DEVICE void st_load_three_rows(uint32_t rows[3], const uint8_t *bytes, uint32_t offset,
                                  uint32_t pitch)
{
    ST_UNROLL
    for (uint32_t i = 0; i < 3; i++) {
#ifdef __CUDACC__
        const uint32_t *words =
            reinterpret_cast<const uint32_t *>(bytes) + (offset / 4 + i * (pitch / 4));

        rows[i] = __funnelshift_r(st_load(words), st_load(words + 1), 8 * offset);
#else
        rows[i] = st_load_four(bytes + (offset + i * pitch));
#endif
    }
}
