/* Shrinking on the CPU: the reference, and vector code that equals it bit for bit. Any thread. */
#pragma once

#include "kernels/cpu/stitch.h"
#include "kernels/shrink_marks.h"

/* Marks the blocks under the patches of @tiles, once they are warped. It takes less time than
 * waking another thread. */
void st_shrink_mark(enum st_isa isa, const struct st_tiles *tiles, uint8_t marks[]);

/* Fills in the launch's blocks from @first up to @end, with @isa, which must be available.
 * Different ones may run at the same time, and all must be complete before any tile. */
void st_shrink_run(enum st_isa isa, const struct st_launch *launch, uint32_t first, uint32_t end);

/* The same by the reference, checked. Returns the first violation, if there is one. */
struct st_violation st_shrink_check(const struct st_launch *launch, uint32_t first, uint32_t end);

/* The pair of pixels that starts at the even column @x of row @y, as UYVY from the lowest byte up.
 * It may lie outside the picture. */
uint32_t st_shrink_read_pair(const struct st_source *source, int x, int y);

/* One block of a camera that is present, in vector code: a build has it for its one instruction
 * set, if any. Meanwhile it fetches what @next reads, which may be NULL. */
void st_vector_shrink(const struct st_launch *launch, const struct st_shrink_block *block,
                      const struct st_shrink_block *next);
