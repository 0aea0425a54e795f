/* The frames that one feed is stitched into: surfaces of the GPU's if any of its streams takes
 * those, and else the host's. Made and freed on the control thread, and used by the frame thread.
 */
#pragma once

#include "media/sink/outputs.h"

struct st_target_pool_params {
    struct st_raw_video video; /* it has a GPU if surfaces are stitched into */
    int host_frames;
};

struct st_target_pool_params st_target_pool_params_of(const struct st_config *config,
                                                      const struct st_feed_setup *feed,
                                                      struct st_gpu_memory *gpu);

typedef struct st_target_pool StTargetPool;

struct st_target_pool *st_target_pool_new(struct st_device *device,
                                          const struct st_target_pool_params *params,
                                          GError **error);
void st_target_pool_free(struct st_target_pool *pool); /* takes NULL; frames stay valid */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StTargetPool, st_target_pool_free)

/* Whether it would do for @params too. */
bool st_target_pool_matches(const struct st_target_pool *pool,
                            const struct st_target_pool_params *params);

/* A target, or NULL while streams that a reload stopped are still letting go of theirs. One that
 * is not @usable goes to nobody: it is stitched into only to learn whether the GPU has failed. */
struct st_frame *st_target_pool_acquire(struct st_target_pool *pool, int64_t timeout_ns,
                                        bool *usable);

/* A copy of a stitched @frame, if that is a surface and some stream reads the host's memory. A
 * failure is the device's, which the next stitch reports. */
struct st_frame *st_target_pool_copy_to_host(struct st_target_pool *pool,
                                             const struct st_frame *frame);
