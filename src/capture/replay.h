/* Runs a capture's stitch again, on any backend and with no cameras. Any thread. */
#pragma once

#include "capture/capture.h"

typedef struct st_replay {
    char *device;      /* what it ran on, such as "cuda (NVIDIA Tegra X2)" */
    bool has_frames;   /* all of them; otherwise noise stood in for those that were missing */
    bool lacks_flow;   /* that which the stitch started from; it was replayed as a first frame */
    GPtrArray *faults; /* a line for each thing that is wrong */
} StReplay;

/* Proves the plan and runs it checked. If it is valid, runs it unchecked too, and compares that
 * panorama and the captured one with the reference. False if the replay could not be carried out;
 * @replay is to be cleared even then. */
bool st_replay(const struct st_capture *capture, enum st_backend_choice backend,
               struct st_replay *replay, GError **error);

void st_replay_clear(struct st_replay *replay);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StReplay, st_replay_clear)

/* A frame in a pool of its own. It has the format and size of @like, but the device's pitches. */
struct st_frame *st_lone_frame_new(struct st_device *device, struct st_layout like, GError **error);

/* The largest difference in levels. At the first above @tolerance, it adds to @faults and stops. */
int st_panorama_compare(const char *name, const struct st_image *image,
                        const struct st_image *reference, int tolerance, GPtrArray *faults);
