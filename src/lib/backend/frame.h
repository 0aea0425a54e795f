/* What the rest of stitchd may do with pools and frames, beyond <stitch/frame.h>. Any thread. */
#pragma once

#include "lib/rig/rig.h"
#include "lib/util/error.h"
#include "stitch/frame.h"

/* A pool for a source whose need is not known: one frame for a still, a handful for a camera, and
 * more while it waits for a delayed neighbour. It starts with one. st_pool_acquire() adds a few at
 * a time, up to @max_frames, and the device frees all but a few that have been idle for 10 s. */
struct st_pool *st_pool_new_elastic(struct st_device *device, const struct st_layout *layout,
                                    int max_frames, GError **error);

/* The same on a GPU, for frames that are only in its memory and are filled by st_frame_copy(). */
struct st_pool *st_pool_new_on_gpu(struct st_device *device, const struct st_layout *layout,
                                   int max_frames, GError **error);

/* Adds an owner, who must call st_pool_free() too. */
struct st_pool *st_pool_ref(struct st_pool *pool);

const struct st_layout *st_pool_layout(const struct st_pool *pool);

/* The pixels that the source left transparent, or NULL. Whoever fills a frame may set it before
 * submitting; the frame takes a reference, and lends it for as long as the frame is held. */
void st_frame_set_alpha_mask(struct st_frame *frame, struct st_bitmap_mask *mask);
struct st_bitmap_mask *st_frame_alpha_mask(const struct st_frame *frame);

/* Whoever has filled a pool's frame, and gives it to one context and to nobody else, may let that
 * paint its privacy masks into the frame and spare a copy. Not for a still, which outlasts masks.
 */
void st_frame_set_expendable(struct st_frame *frame, bool is_expendable);

/* As it was imported; a pool's frame has no owner. */
const struct st_memory *st_frame_memory(const struct st_frame *frame);

/* How often one frame's pixels are copied or converted on their way. */
struct st_copies {
    int total;
    int transfers; /* those of them that go between the host's memory and the GPU's */
};

static inline void st_copies_add(struct st_copies *sum, struct st_copies more)
{
    sum->total += more.total;
    sum->transfers += more.transfers;
}

/* Those that the device makes between @frame's memory and the kernel. */
struct st_copies st_frame_copies(const struct st_frame *frame);

/* Copies a submitted or finished frame that is in a GPU's memory, and waits for that. @to is a
 * pool's or writable CUDA memory, of the same format and size, and not submitted. A failure is the
 * device's. */
bool st_frame_copy(struct st_frame *to, const struct st_frame *from, GError **error);

/* A copy of a submitted or finished frame, as one block for st_image_in_block(), while stitching
 * goes on. Where only the GPU can read the frame, it waits for the stitches in progress, and fails
 * once the GPU has. */
GBytes *st_frame_read(const struct st_frame *frame, GError **error);
