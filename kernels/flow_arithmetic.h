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

/* The sum of each byte times its weight. */
ST_DEVICE int32_t st_byte_products(uint32_t bytes, uint32_t weights)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
    return __dp4a(bytes, weights, 0u);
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
    const float rough = st_reciprocal(b), reciprocal = fmaf(rough, fmaf(-b, rough, 1), rough);
    const float quotient = a * reciprocal;

    return fmaf(reciprocal, fmaf(-b, quotient, a), quotient);
#else
    return a / b;
#endif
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

/* Eight bytes at any alignment. A GPU reads the whole words of eight bytes that they lie in. */
ST_DEVICE uint64_t st_load_eight(const uint8_t *address)
{
#ifdef __CUDACC__
    const unsigned skew = reinterpret_cast<uintptr_t>(address) % 8;
    const uint64_t *words = reinterpret_cast<const uint64_t *>(address - skew);

    return st_load(words) >> 8 * skew | st_load(words + (skew != 0)) << (64 - 8 * skew) % 64;
#else
    return st_load_four(address) | (uint64_t)st_load_four(address + 4) << 32;
#endif
}
