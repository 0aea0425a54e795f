/* Counts the allocations of every thread. For one file of a test program. */
#pragma once

#include <errno.h>

#include "lib/backend/device.h"

#ifdef ON_STANDIN
#include "tests/standin/standin.h"
#endif

static int heap_allocations;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
int install_hooks(
    void (*on_malloc)(const volatile void *, size_t),
    void (*on_free)(const volatile void *)) __asm__("__sanitizer_install_malloc_and_free_hooks");

static void note_malloc(const volatile void *block G_GNUC_UNUSED, size_t size G_GNUC_UNUSED)
{
    g_atomic_int_inc(&heap_allocations);
}

static void note_free(const volatile void *block G_GNUC_UNUSED)
{
}

__attribute__((constructor)) static void count_allocations(void)
{
    install_hooks(note_malloc, note_free);
}
#else
#define COUNTED(name, parameters, arguments)                                               \
    void *real_##name parameters __asm__("__libc_" #name);                                 \
    __attribute__((visibility("default"))) void *counted_##name parameters __asm__(#name); \
    void *counted_##name parameters                                                        \
    {                                                                                      \
        g_atomic_int_inc(&heap_allocations);                                               \
        return real_##name arguments;                                                      \
    }
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, (void *old, size_t size), (old, size))
COUNTED(memalign, (size_t alignment, size_t size), (alignment, size))

int counted_posix_memalign(void **block, size_t alignment, size_t size) __asm__("posix_memalign");
int counted_posix_memalign(void **block, size_t alignment, size_t size)
{
    return (*block = counted_memalign(alignment, size)) ? 0 : ENOMEM;
}
#endif

/* The stand-in and a real driver use the heap for their own queues. */
static int allocations_for(struct st_device *device)
{
    if (!st_device_get_info(device).architecture)
        return g_atomic_int_get(&heap_allocations);
#ifdef ON_STANDIN
    return standin_counts().allocations;
#else
    return st_gpu_allocations();
#endif
}
