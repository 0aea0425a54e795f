/* The accessors of kernels/access.h for the host, where one thread runs a whole launch. */
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include <vector_functions.h>

#include "standin.h"

#define ST_DEVICE static inline
#define ST_KERNEL(threads, blocks) static void
#define ST_UNROLL
#define ST_NO_UNROLL
#define ST_SHARED
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares @item */
#define ST_FOR_ITEMS(item, count) for (int item = 0; (item) < (count); (item)++)
#define ST_FOR_GRID(row, rows, column, columns) \
    ST_FOR_ITEMS (row, rows)                    \
        ST_FOR_ITEMS (column, columns)

static thread_local uint3 threadIdx, blockIdx;

/* Each thread goes through all of its warp's items. */
#define ST_FOR_WARP_ITEMS ST_FOR_ITEMS

ST_DEVICE void st_warp_barrier()
{
}

ST_DEVICE int32_t st_most_in_warp(int32_t value)
{
    return value;
}

ST_DEVICE void st_barrier()
{
}

ST_DEVICE void st_await_kernel_before()
{
}

ST_DEVICE void st_admit_next_kernel()
{
}

ST_DEVICE void st_find_before_wait(uint32_t /* value */)
{
}

ST_DEVICE void st_shared_add(int32_t *address, int32_t value)
{
    *address += value;
}

ST_DEVICE float st_bits_to_float(int32_t bits)
{
    float value;

    std::memcpy(&value, &bits, sizeof(value));
    return value;
}

ST_DEVICE uint32_t st_float_to_bits(float value)
{
    uint32_t bits;

    std::memcpy(&bits, &value, sizeof(bits));
    return bits;
}

ST_DEVICE uint32_t st_pick_bytes(uint32_t low, uint32_t high, uint32_t choice)
{
    const uint64_t bytes = uint64_t(high) << 32 | low;

    return uint32_t((bytes >> 8 * (choice & 7) & 0xff) |
                    (bytes >> 8 * (choice >> 4 & 7) & 0xff) << 8 |
                    (bytes >> 8 * (choice >> 8 & 7) & 0xff) << 16 |
                    (bytes >> 8 * (choice >> 12 & 7) & 0xff) << 24);
}

ST_DEVICE unsigned st_anew(unsigned value)
{
    return value;
}

ST_DEVICE float st_saturate(float value)
{
    return value < 0 ? 0 : value > 1 ? 1 : value;
}

ST_DEVICE uint32_t clamped_half(uint32_t value, uint32_t least, uint32_t most, uint32_t half)
{
    value &= half;
    return value < (least & half) ? least & half : value > (most & half) ? most & half : value;
}

ST_DEVICE uint32_t st_clamp_halves(uint32_t value, uint32_t least, uint32_t most)
{
    return clamped_half(value, least, most, 0xffff) | clamped_half(value, least, most, 0xffff0000);
}

ST_DEVICE float st_reciprocal(float value)
{
    return 1 / value;
}

ST_DEVICE unsigned st_same_in_warp(unsigned value)
{
    return value;
}

ST_DEVICE unsigned st_any_in_warp(unsigned bits)
{
    return bits;
}

/* A misaligned access is a fault on a GPU. */
template <typename T>
ST_DEVICE T *on_gpu(const T *address)
{
    if (reinterpret_cast<uintptr_t>(address) % alignof(T) != 0)
        standin_kernel_fault(cudaErrorMisalignedAddress);
    return static_cast<T *>(standin_gpu_address(address, sizeof(T)));
}

/* Some of the addresses that this launch has taken for constant. A GPU gives no sign if one is
 * written, but what it then reads is undefined. */
enum {
    CONSTANT_SLOTS = 509
};
static thread_local const void **constant_addresses;

ST_DEVICE const void *&constant_slot(const void *address)
{
    return constant_addresses[reinterpret_cast<uintptr_t>(address) % CONSTANT_SLOTS];
}

template <typename T>
ST_DEVICE T st_load(const T *address)
{
    constant_slot(address) = address;
    return *on_gpu(address);
}

/* A GPU would not fault, but the address is a mistake all the same. */
ST_DEVICE void st_load_ahead(const void *address)
{
    standin_gpu_address(address, 1);
}

template <typename T>
ST_DEVICE T st_load_early(const T *address)
{
    return *on_gpu(address);
}

ST_DEVICE uint32_t st_load_four(const uint8_t *address)
{
    uint32_t bytes;

    std::memcpy(&bytes, standin_gpu_address(address, sizeof(bytes)), sizeof(bytes));
    return bytes;
}

template <typename T>
ST_DEVICE T st_reload(const T *address)
{
    return *on_gpu(address);
}

template <typename T>
ST_DEVICE void st_store(T *address, T value)
{
    if (constant_slot(address) == address)
        standin_kernel_fault(cudaErrorLaunchFailure);
    *on_gpu(address) = value;
}

/* Blocks run in turn, so what an earlier one has published is there at once. */
ST_DEVICE void st_publish(uint64_t *address, uint64_t word)
{
    std::memcpy(on_gpu(address), &word, sizeof(word));
}

ST_DEVICE uint64_t st_poll(const uint64_t *address)
{
    uint64_t word;

    std::memcpy(&word, on_gpu(address), sizeof(word));
    return word;
}

ST_DEVICE void st_pause()
{
}

ST_DEVICE uint64_t st_peek(const uint64_t *address)
{
    return st_poll(address);
}

ST_DEVICE uint64_t st_atomic_max(uint64_t *address, uint64_t value)
{
    const uint64_t before = st_reload(address);

    st_store(address, value > before ? value : before);
    return before;
}

ST_DEVICE uint32_t st_atomic_add(uint32_t *address, uint32_t value)
{
    const uint32_t before = st_reload(address);

    st_store(address, before + value);
    return before;
}

template <typename T>
ST_DEVICE T st_texture(cudaTextureObject_t texture, float x, float y)
{
    float channels[4];
    T texel;

    standin_fetch(texture, x, y, channels);
    std::memcpy(&texel, channels, sizeof(texel));
    return texel;
}

template <typename Argument>
struct queued_launch {
    void (*kernel)(Argument);
    dim3 grid;
    unsigned threads;
    Argument argument;

    static void run(void *context)
    {
        const queued_launch &self = *static_cast<const queued_launch *>(context);
        const void *slots[CONSTANT_SLOTS] = {};

        constant_addresses = slots;
        for (blockIdx.y = 0; blockIdx.y < self.grid.y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < self.grid.x; blockIdx.x++)
                for (threadIdx.x = 0; threadIdx.x < self.threads; threadIdx.x++)
                    self.kernel(self.argument);
        constant_addresses = nullptr;
    }
};

template <typename Argument>
static cudaError_t st_launch_kernel(void (*kernel)(Argument), dim3 grid, int threads,
                                    cudaStream_t stream, const Argument &argument)
{
    const queued_launch<Argument> launch = { kernel, grid, unsigned(threads), argument };
    void *copy = std::memcpy(std::malloc(sizeof(launch)), &launch, sizeof(launch));

    return standin_launch(stream, queued_launch<Argument>::run, copy, sizeof(launch));
}

template <typename Argument>
static cudaError_t st_launch_blocks(void (*kernel)(Argument), dim3 grid, int /* threads */,
                                    cudaStream_t stream, const Argument &argument)
{
    return st_launch_kernel(kernel, grid, 1, stream, argument);
}

#define st_launch_kernel_early st_launch_kernel
#define st_launch_blocks_early st_launch_blocks

/* No real one's, so that small panoramas are launched in every way that large ones are. */
static inline st_gpu_size st_measure_gpu()
{
    return { 1, 50 << 20 };
}

template <typename Argument>
static cudaError_t st_find_kernel(void (*)(Argument))
{
    return standin_find_kernel();
}
