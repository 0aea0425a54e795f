/* Pages of the heap that hold nothing. A page costs nothing until it is written, but malloc() hands
 * out pages that an earlier block has left resident, so room that is never used may cost in full.
 * These make system calls: any thread but the frame thread. */
#pragma once

#include <stddef.h>

/* Returns the whole pages among these bytes of a block to the system. What they held is lost. */
void st_discard_pages(void *start, size_t bytes);

/* Likewise for all that is free. Other threads' allocations wait meanwhile. */
void st_discard_free_pages(void);
