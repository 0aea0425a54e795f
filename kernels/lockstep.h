/* More of access.h's ways for a block's threads to work together: variables that stay in a thread's
 * registers from loop to loop, and warps, whose lanes exchange values with no barrier. Here too,
 * one thread runs all of it on the host.
 *
 *     uint32_t costs[ST_EACH(ST_LANES)];
 *
 *     ST_FOR_LANES (lane)
 *         costs[ST_OWN(lane)] = ...;
 *     least = st_lanes_min(costs);
 */
#pragma once

#include "kernels/access.h"

enum {
    ST_LANES = 32 /* threads of a warp */
};

#ifdef __CUDACC__

/* The length of an array with an element for each of @count threads, and a thread's own in it. */
#define ST_EACH(count) 1
#define ST_OWN(item) (0 * (item))

/* Tells the compiler that a thread's number is not negative, which spares its divisions a sign. */
#define ST_THREAD(number) int((number) % 1024)

/* For no more items than the block has threads. Each such loop gives a thread the same item. */
#define ST_FOR_THREADS(item, count)                                                    \
    for (int item = ST_THREAD(threadIdx.x), item##_once = item < (count); item##_once; \
         item##_once = 0)

/* Likewise from the last thread back, so as to run beside a loop that leaves those idle. */
#define ST_FOR_SPARE_THREADS(item, count)                                                  \
    for (int item = ST_THREAD(blockDim.x - 1 - threadIdx.x), item##_once = item < (count); \
         item##_once; item##_once = 0)

/* A whole warp takes each item. Only within this may lanes be used. */
#define ST_FOR_WARPS(item, count)                                            \
    for (int item = st_same_in_warp(threadIdx.x / ST_LANES); item < (count); \
         item += blockDim.x / ST_LANES)
#define ST_FOR_LANES(lane) \
    for (int lane = threadIdx.x % ST_LANES, lane##_once = 1; lane##_once; lane##_once = 0)

ST_DEVICE int st_any_lane(const uint32_t values[])
{
    return __any_sync(0xffffffff, values[0] != 0);
}

ST_DEVICE uint32_t st_lanes_min(const uint32_t values[])
{
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(0xffffffff, values[0]);
#else
    uint32_t value = values[0];

    for (int lanes = ST_LANES / 2; lanes > 0; lanes /= 2)
        value = min(value, __shfl_xor_sync(0xffffffff, value, lanes));
    return value;
#endif
}

ST_DEVICE uint32_t st_lanes_sum(const uint32_t values[])
{
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(0xffffffff, values[0]);
#else
    uint32_t value = values[0];

    for (int lanes = ST_LANES / 2; lanes > 0; lanes /= 2)
        value += __shfl_xor_sync(0xffffffff, value, lanes);
    return value;
#endif
}

/* The value of the lane before @lane; for the first, its own. All lanes call this together, in a
 * loop that does not write @values. */
ST_DEVICE uint32_t st_lane_before(const uint32_t values[], int /* lane */)
{
    return __shfl_up_sync(0xffffffff, values[0], 1);
}

ST_DEVICE uint32_t st_lane_after(const uint32_t values[], int /* lane */)
{
    return __shfl_down_sync(0xffffffff, values[0], 1);
}

#else

#define ST_EACH(count) (count)
#define ST_OWN(item) (item)
#define ST_FOR_THREADS(item, count) ST_FOR_ITEMS (item, count)
#define ST_FOR_SPARE_THREADS(item, count) ST_FOR_ITEMS (item, count)
#define ST_FOR_WARPS(item, count) ST_FOR_ITEMS (item, count)
#define ST_FOR_LANES(lane) ST_FOR_ITEMS (lane, ST_LANES)

ST_DEVICE int st_any_lane(const uint32_t values[])
{
    uint32_t any = 0;

    ST_FOR_LANES (lane)
        any |= values[lane];
    return any != 0;
}

ST_DEVICE uint32_t st_lanes_min(const uint32_t values[])
{
    uint32_t least = values[0];

    ST_FOR_LANES (lane)
        least = values[lane] < least ? values[lane] : least;
    return least;
}

ST_DEVICE uint32_t st_lanes_sum(const uint32_t values[])
{
    uint32_t sum = 0;

    ST_FOR_LANES (lane)
        sum += values[lane];
    return sum;
}

ST_DEVICE uint32_t st_lane_before(const uint32_t values[], int lane)
{
    return values[lane - (lane > 0)];
}

ST_DEVICE uint32_t st_lane_after(const uint32_t values[], int lane)
{
    return values[lane + (lane < ST_LANES - 1)];
}

#endif
