/* The only way in which a CUDA kernel reaches memory and textures, and the only way to launch one.
 * Each access is first put to checks.h.
 *
 * Compiled by nvcc, each accessor is one instruction. With ST_KERNELS_ON_HOST, an ordinary compiler
 * builds the same kernels, and the named header supplies these accessors instead. C gets those
 * that code shared with a kernel needs.
 *
 * The threads of a block work together through ST_FOR_ITEMS() loops, with st_barrier() between one
 * that writes and one that reads. What passes between two loops lies in ST_SHARED variables. Such
 * code never asks which thread runs it, so on the host one thread runs all of it.
 *
 * From sm_90 on, a kernel that is launched "early" may start while the one before it in its stream
 * still runs (programmatic dependent launch). Elsewhere it starts afterwards, as any other does. */
#pragma once

struct st_gpu_size {
    int multiprocessors;
    int cache_bytes; /* of L2 */
};

#ifndef __cplusplus

#include <stdint.h>
#include <string.h>

#define ST_DEVICE static inline
#define ST_UNROLL
#define ST_NO_UNROLL
#define ST_SHARED
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares @item */
#define ST_FOR_ITEMS(item, count) for (int item = 0; (item) < (count); (item)++)
#define ST_FOR_GRID(row, rows, column, columns) \
    ST_FOR_ITEMS (row, rows)                    \
        ST_FOR_ITEMS (column, columns)
#define st_barrier() ((void)0)
#define st_await_kernel_before() ((void)0)
#define st_admit_next_kernel() ((void)0)
#define st_find_before_wait(value) ((void)0)
#define st_shared_add(address, value) ((void)(*(address) += (value)))
#define st_atomic_add(address, value) __atomic_fetch_add(address, value, __ATOMIC_RELAXED)
#define st_load(address) (*(address))
#define st_load_early(address) (*(address))
#define st_reload(address) (*(address))
#define st_store(address, value) ((void)(*(address) = (value)))

ST_DEVICE uint32_t st_load_four(const uint8_t *address)
{
    uint32_t bytes;

    memcpy(&bytes, address, sizeof(bytes));
    return bytes;
}

#elif defined(ST_KERNELS_ON_HOST)
#include ST_KERNELS_ON_HOST
#else

#include <stdint.h>
#ifndef __CUDACC_RTC__
#include <cuda_runtime.h>
#endif

#define ST_DEVICE static __device__ __forceinline__
#define ST_KERNEL(threads, blocks) static __global__ void __launch_bounds__(threads, blocks)
#define ST_UNROLL _Pragma("unroll")
#define ST_NO_UNROLL _Pragma("unroll 1")
#define ST_SHARED __shared__
#define ST_FOR_ITEMS(item, count) for (int item = threadIdx.x; item < (count); item += blockDim.x)

#define ST_FOR_GRID(row, rows, column, columns)                                 \
    ST_FOR_ITEMS (row##_##column, (rows) * (columns))                           \
        for (int row = unsigned(row##_##column) / (columns),                    \
                 column = unsigned(row##_##column) % (columns), row##_once = 1; \
             row##_once; row##_once = 0)

/* The same among the threads of one warp, with st_warp_barrier(). */
#define ST_FOR_WARP_ITEMS(item, count) \
    ST_NO_UNROLL for (int item = threadIdx.x % 32; item < (count); item += 32)

ST_DEVICE void st_warp_barrier()
{
    __syncwarp();
}

ST_DEVICE void st_barrier()
{
    __syncthreads();
}

/* Returns when the kernel before has ended, and its stores can be seen. Until then an early kernel
 * may touch nothing that a kernel which still runs writes, and write nothing that one reads. At
 * least one of its threads must call this, so that kernels end in their order. */
ST_DEVICE void st_await_kernel_before()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");

    /* ptxas takes what st_load() reads for constant, and would load it ahead of the wait. It moves
     * no load ahead of an exit, and cannot tell that this one is never taken. */
    if (clock64() == -1)
        asm volatile("exit;");
#endif
}

/* ptxas would otherwise put off the work for @value until after a wait that follows. */
ST_DEVICE void st_find_before_wait(uint32_t value)
{
#if __CUDA_ARCH__ >= 900
    if (clock64() + value == -1)
        asm volatile("exit;");
#endif
}

/* An early kernel starts once every block of the one before has called this, or has ended. Called
 * after the wait, it leaves the next kernel only this one to run beside. */
ST_DEVICE void st_admit_next_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* Adds to a shared variable, whichever other threads do so too. */
ST_DEVICE void st_shared_add(int32_t *address, int32_t value)
{
    atomicAdd(address, value);
}

ST_DEVICE float st_bits_to_float(int bits)
{
    return __int_as_float(bits);
}

ST_DEVICE unsigned st_float_to_bits(float value)
{
    return __float_as_int(value);
}

/* Each of the four low digits of @choice names a byte of the result: 0 to 3 are those of @low, and
 * 4 to 7 those of @high. */
ST_DEVICE uint32_t st_pick_bytes(uint32_t low, uint32_t high, uint32_t choice)
{
    return __byte_perm(low, high, choice);
}

/* Keeps the compiler from working out ahead of a loop what follows from @value, which would take
 * registers for the whole loop. */
ST_DEVICE unsigned st_anew(unsigned value)
{
    asm volatile("" : "+r"(value));
    return value;
}

ST_DEVICE float st_saturate(float value)
{
    return __saturatef(value);
}

/* Each half by itself, without sign. */
ST_DEVICE uint32_t st_clamp_halves(uint32_t value, uint32_t least, uint32_t most)
{
    return __vminu2(__vmaxu2(value, least), most);
}

/* Within two units of the last place. */
ST_DEVICE float st_reciprocal(float value)
{
    return __fdividef(1, value);
}

/* Tells the compiler that a whole warp, all of which calls this, has the same @value. Textures
 * chosen by it then need no loop over the warp's threads. */
ST_DEVICE unsigned st_same_in_warp(unsigned value)
{
    return __shfl_sync(0xffffffff, value, 0);
}

/* The bits that any of the warp's threads has. All of them call this together. */
ST_DEVICE unsigned st_any_in_warp(unsigned bits)
{
#if __CUDA_ARCH__ >= 800
    return __reduce_or_sync(0xffffffff, bits);
#else
    for (int lanes = 16; lanes > 0; lanes /= 2)
        bits |= __shfl_xor_sync(0xffffffff, bits, lanes);
    return st_same_in_warp(bits);
#endif
}

/* Likewise the highest @value. */
ST_DEVICE int32_t st_most_in_warp(int32_t value)
{
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(0xffffffff, value);
#else
    for (int lanes = 16; lanes > 0; lanes /= 2)
        value = max(value, __shfl_xor_sync(0xffffffff, value, lanes));
    return st_same_in_warp(value);
#endif
}

template <int Bytes>
struct st_word;
template <>
struct st_word<1> {
    typedef unsigned char type;
};
template <>
struct st_word<2> {
    typedef unsigned short type;
};
template <>
struct st_word<4> {
    typedef unsigned type;
};
template <>
struct st_word<8> {
    typedef uint2 type;
};
template <>
struct st_word<16> {
    typedef uint4 type;
};

/* Reads memory that no thread writes during the launch, in one aligned access. */
template <typename T>
ST_DEVICE T st_load(const T *address)
{
    union {
        typename st_word<sizeof(T)>::type word;
        T value;
    } loaded = { __ldg(reinterpret_cast<const typename st_word<sizeof(T)>::type *>(address)) };

    return loaded.value;
}

/* Starts to fetch what will be loaded soon. */
ST_DEVICE void st_load_ahead(const void *address)
{
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

/* As st_load(), but may come ahead of the wait, for what kernels before the one before have
 * written. It goes past the SM's cache, whose lines may be stale until then. */
template <typename T>
ST_DEVICE T st_load_early(const T *address)
{
#if __CUDA_ARCH__ >= 900
    union {
        typename st_word<sizeof(T)>::type word;
        T value;
    } loaded = { __ldcg(reinterpret_cast<const typename st_word<sizeof(T)>::type *>(address)) };

    return loaded.value;
#else
    return st_load(address);
#endif
}

/* Four bytes at any alignment, the first in the lowest. */
ST_DEVICE uint32_t st_load_four(const uint8_t *address)
{
    const unsigned skew = reinterpret_cast<uintptr_t>(address) % 4;
    const uint32_t *words = reinterpret_cast<const uint32_t *>(address - skew);

    return __funnelshift_r(st_load(words), st_load(words + (skew != 0)), 8 * skew);
}

/* Reads what this block may have stored during the launch, before a barrier. */
template <typename T>
ST_DEVICE T st_reload(const T *address)
{
    return *address;
}

template <typename T>
ST_DEVICE void st_store(T *address, T value)
{
    *address = value;
}

/* A word that passes from one block to others of the same launch. Each access has it whole.
 * st_poll() finds what was published in the end; st_peek() is quicker, but may never. */
ST_DEVICE void st_publish(uint64_t *address, uint64_t word)
{
    *static_cast<volatile uint64_t *>(address) = word;
}

ST_DEVICE uint64_t st_poll(const uint64_t *address)
{
    return *static_cast<const volatile uint64_t *>(address);
}

/* Between polls, so that they leave the memory to those that work. */
ST_DEVICE void st_pause()
{
#if __CUDA_ARCH__ >= 700
    __nanosleep(200);
#endif
}

ST_DEVICE uint64_t st_peek(const uint64_t *address)
{
    uint64_t word;

    asm volatile("ld.global.ca.u64 %0, [%1];" : "=l"(word) : "l"(address));
    return word;
}

/* Returns what was there before. */
ST_DEVICE uint64_t st_atomic_max(uint64_t *address, uint64_t value)
{
    return atomicMax(reinterpret_cast<unsigned long long *>(address), value);
}

ST_DEVICE uint32_t st_atomic_add(uint32_t *address, uint32_t value)
{
    return atomicAdd(address, value);
}

/* Filters bilinearly and clamps at the edges. Texel centres are at +0.5; levels are 0 to 1. */
template <typename T>
ST_DEVICE T st_texture(cudaTextureObject_t texture, float x, float y)
{
    return tex2D<T>(texture, x, y);
}

#ifndef __CUDACC_RTC__
template <typename Argument>
static cudaError_t st_launch_kernel(void (*kernel)(Argument), dim3 grid, int threads,
                                    cudaStream_t stream, const Argument &argument)
{
    void *arguments[] = { const_cast<Argument *>(&argument) };

    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, threads, arguments, 0,
                            stream);
}

/* For a kernel whose threads share their work by ST_FOR_ITEMS(). */
template <typename Argument>
static cudaError_t st_launch_blocks(void (*kernel)(Argument), dim3 grid, int threads,
                                    cudaStream_t stream, const Argument &argument)
{
    return st_launch_kernel(kernel, grid, threads, stream, argument);
}

#if CUDART_VERSION >= 11080
/* Whether the current GPU runs code that can wait. A new one may be running code for an old one. */
static inline bool st_can_launch_early(const void *kernel)
{
    static thread_local int known_gpu = -1;
    static thread_local bool can;
    cudaFuncAttributes attributes;
    int gpu;

    if (cudaGetDevice(&gpu) != cudaSuccess)
        return false;
    if (gpu != known_gpu) {
        can = cudaFuncGetAttributes(&attributes, kernel) == cudaSuccess &&
              attributes.ptxVersion >= 90;
        known_gpu = gpu;
    }
    return can;
}
#endif

/* For a kernel that calls st_await_kernel_before(). Copies and events are waited for as ever. */
template <typename Argument>
static cudaError_t st_launch_kernel_early(void (*kernel)(Argument), dim3 grid, int threads,
                                          cudaStream_t stream, const Argument &argument)
{
#if CUDART_VERSION >= 11080
    const void *function = reinterpret_cast<const void *>(kernel);

    if (st_can_launch_early(function)) {
        void *arguments[] = { const_cast<Argument *>(&argument) };
        cudaLaunchAttribute early = {};
        const cudaLaunchConfig_t config = { grid, dim3(threads), 0, stream, &early, 1 };

        early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        early.val.programmaticStreamSerializationAllowed = 1;
        return cudaLaunchKernelExC(&config, function, arguments);
    }
#endif
    return st_launch_kernel(kernel, grid, threads, stream, argument);
}

template <typename Argument>
static cudaError_t st_launch_blocks_early(void (*kernel)(Argument), dim3 grid, int threads,
                                          cudaStream_t stream, const Argument &argument)
{
    return st_launch_kernel_early(kernel, grid, threads, stream, argument);
}

/* Of the current GPU. */
static inline st_gpu_size st_measure_gpu()
{
    st_gpu_size size = { 1, 0 };
    int gpu;

    if (cudaGetDevice(&gpu) == cudaSuccess) {
        cudaDeviceGetAttribute(&size.multiprocessors, cudaDevAttrMultiProcessorCount, gpu);
        cudaDeviceGetAttribute(&size.cache_bytes, cudaDevAttrL2CacheSize, gpu);
    }
    return size;
}

/* Fails if this program holds no code for the current GPU. */
template <typename Argument>
static cudaError_t st_find_kernel(void (*kernel)(Argument))
{
    cudaFuncAttributes attributes;

    return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void *>(kernel));
}
#endif

#endif
