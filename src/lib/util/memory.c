#include "lib/util/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

void st_discard_pages(void *start, size_t bytes)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), lead = -(uintptr_t)start % page;

    if (bytes >= lead + page) /* they stay resident, if it fails */
        madvise((uint8_t *)start + lead, (bytes - lead) / page * page, MADV_DONTNEED);
}

void st_discard_free_pages(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
