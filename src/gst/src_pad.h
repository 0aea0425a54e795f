/* The element's source pad: the caps of the panorama, and the buffers that it is stitched into.
 * For the aggregator's thread, unless noted. */
#pragma once

#include "media/buffer/gpu/gpu_memory.h"
#include "stitch/context.h"

/* Caps. The caller unrefs each. Any thread. */

GstCaps *st_src_pad_template_caps(void);

/* The frames of @output at any rate: in system memory, and then in the GPU's if that is used. */
GstCaps *st_src_pad_caps(const struct st_output *output, const struct st_gpu_memory *gpu);

/* Those of @ours that are @wanted, the best first. GPU memory is the best if what follows @pad asks
 * for it by name on every branch. What takes any caps, as an appsink, expects pixels. */
GstCaps *st_src_pad_choose_caps(GstPad *pad, GstCaps *ours, GstCaps *wanted,
                                const struct st_gpu_memory *gpu);

/* The buffers of one set of fixed caps. */
struct st_src_buffers;

struct st_src_buffers *st_src_buffers_new(struct st_gpu_memory *gpu, GstCaps *caps, GError **error);
void st_src_buffers_free(struct st_src_buffers *buffers); /* those downstream stay valid */

/* A target; NULL only if the GPU has failed or is full. */
struct st_frame *st_src_buffers_acquire(struct st_src_buffers *buffers);

/* The stitched @frame itself, or a copy if downstream holds too many or, unless it @reads_meta,
 * would misread the padding. */
GstBuffer *st_src_buffers_wrap(struct st_src_buffers *buffers, struct st_frame *frame,
                               bool reads_meta);
