/* The frame thread: takes each tick's set of frames, stitches it into the feeds that are wanted,
 * and pushes those to their streams. It owns the cameras and the context. One thread at a time,
 * unless noted. */
#pragma once

#include "daemon/status.h"
#include "daemon/views.h"

struct st_frame_loop;

/* Opens the device that @config and past faults call for. Nothing runs until the first commit. */
struct st_frame_loop *st_frame_loop_new(const struct st_config *config, const char *state_directory,
                                        struct st_outputs *outputs, struct st_views *views,
                                        GError **error);

/* Plans @config and allocates its feeds, while any earlier one runs on. Slow. */
bool st_frame_loop_prepare(struct st_frame_loop *loop, struct st_config *config,
                           const struct st_outputs_setup *setup, GError **error);

/* Returns when the prepared config runs. The first commit opens the cameras. */
void st_frame_loop_commit(struct st_frame_loop *loop);

/* Follows each prepare: frees what that made, or what the commit replaced. */
void st_frame_loop_discard(struct st_frame_loop *loop);

/* Ends the thread. False if it is stuck; either way, nothing more is pushed. */
bool st_frame_loop_halt(struct st_frame_loop *loop, int64_t deadline_ns);

/* After a successful halt, or no commit. False if a source was still stuck at @deadline_ns. */
bool st_frame_loop_free(struct st_frame_loop *loop, int64_t deadline_ns);

/* The rest is for any thread. These three live as long as the loop. */
struct st_gpu_memory *st_frame_loop_gpu_memory(struct st_frame_loop *loop);
struct st_inputs *st_frame_loop_inputs(struct st_frame_loop *loop);
struct st_fault_handler *st_frame_loop_fault_handler(struct st_frame_loop *loop);

void st_frame_loop_status(struct st_frame_loop *loop, struct st_panorama_status *status);

/* A feed as it is on air. */
struct st_feed_info {
    struct st_raw_video video;
    bool is_continuous, has_overlays;
};

/* An unknown @name is ST_ERROR_INVALID. */
bool st_frame_loop_describe(struct st_frame_loop *loop, struct st_feed_name name,
                            struct st_feed_info *info, GError **error);

/* The latest panorama, and its size without padding. The caller unrefs it, and holds only one at a
 * time. Its frame is NULL unless the panorama is continuous, and has been stitched since the config
 * last changed. False before the first set. */
bool st_frame_loop_latest(struct st_frame_loop *loop, struct st_picture *picture,
                          struct st_size *size);
