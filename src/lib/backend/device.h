/* What the rest of stitchd may do with a device, beyond <stitch/frame.h>: load a blend map, and
 * run it over a camera table. Any thread. */
#pragma once

#include "kernels/tiles.h"
#include "lib/backend/camera_table.h"
#include "lib/backend/flow_history.h"
#include "lib/backend/view.h"
#include "lib/rig/rig.h"
#include "stitch/sprites.h"

struct st_blend_map;

/* False if this build lacks CUDA, or this machine a driver. It starts no GPU, so it cannot tell
 * that one works. */
bool st_cuda_is_installed(GError **error);

/* The buffers that all the devices of this process hold from CUDA. A rise that lasts is a leak. */
int st_gpu_allocations(void);

struct st_device *st_device_ref(struct st_device *device);

/* Of a GPU: CUDA's number for it, and whether it shares the host's memory, as a Jetson's does. */
int st_device_gpu_number(const struct st_device *device);
bool st_device_is_integrated(const struct st_device *device);

/* False once the GPU has failed or hung, which the next stitch reports. */
bool st_device_is_ok(struct st_device *device);

/* Of all the frames that it has allocated now; a frame's two sides on a discrete GPU count once. */
size_t st_device_frame_bytes(struct st_device *device);

/* A new reference to the submitted frame that @entry describes exactly, or NULL. */
struct st_frame *st_device_find_frame(struct st_device *device,
                                      const struct st_camera_entry *entry);

/* Whether @frame may be stitched into now, whatever its size. */
bool st_device_check_target(const struct st_device *device, struct st_frame *frame,
                            GError **reason);

/* Whether each of @sprites lies within a sheet of @device. */
bool st_device_check_sprites(const struct st_device *device, const struct st_sprite sprites[],
                             int count, GError **reason);

/* A blend map where the backend can read it. It references @map and @device. Loading copies, and
 * may allocate, so do it off the frame thread.
 *
 * While a map of the same remap and the same live cameras is still loaded, only the tables that
 * differ are uploaded. */
typedef struct st_loaded_map StLoadedMap;
struct st_loaded_map *st_device_load(struct st_device *device, struct st_blend_map *map,
                                     GError **error);

/* Whether the caller has its only reference, so that no stitch is reading it or its map. */
bool st_loaded_map_is_idle(const struct st_loaded_map *loaded);

/* After its map has been revised, while it is idle: uploads what has changed, into the buffers that
 * it has. If this fails, it may only be freed. */
bool st_device_reload(struct st_loaded_map *loaded, GError **error);

/* As st_device_load(), for tables that come from elsewhere, with no map behind them. They are
 * borrowed, as is
 * @rig, of which only the panorama's size and the cameras' names count. @sizes are those of the
 * cameras' frames. Unless the device is checked, tables that fail the proof are refused. */
struct st_loaded_map *st_device_load_tables(struct st_device *device, const struct st_tiles *tiles,
                                            const struct st_rig *rig, const struct st_size sizes[],
                                            GError **error);

struct st_loaded_map *st_loaded_map_ref(const struct st_loaded_map *loaded);
void st_loaded_map_unref(struct st_loaded_map *loaded); /* takes NULL; never waits for the GPU */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StLoadedMap, st_loaded_map_unref)

/* Borrowed; NULL if it was loaded from tables. */
const struct st_blend_map *st_loaded_map_source(const struct st_loaded_map *loaded);

/* What was wrong in one stitch. Where nothing was, a text is empty. */
struct st_fault_report {
    char refusals[ST_MAX_CAMERAS][192]; /* why each camera's table entry was refused */
    char violation[512];                /* the first that checked mode found */
};

struct st_stitch {
    const struct st_loaded_map *map;
    const struct st_camera_table *table;
    struct st_frame *panorama;     /* the host's; UYVY, NV12 or I420, of st_panorama_frame_size() */
    struct st_colour colour;       /* of the panorama */
    int64_t capture_ns;            /* for st_frame_capture_ns() */
    enum st_flow_start flow_start; /* if the map matches parallax */
    const struct st_sprite *sprites; /* drawn after the tiles */
    int sprite_count;
    struct st_steering steering; /* of a view, whose frame then takes the place of the panorama */
};

/* Validates the camera table and queues the stitch, without waiting or allocating; st_frame_wait()
 * on the panorama completes it. Until then it references its inputs, its map and the device. Any
 * number may be pending, each with a panorama of its own.
 *
 * A bad table entry is refused and logged, its camera treated as absent, and its bit set in
 * @refused (which may be NULL). False means that nothing is pending: the device has failed, or the
 * panorama or the map does not suit it, which leaves @refused unset.
 *
 * A violation in checked mode fails the wait, but not the device. The panorama is then complete but
 * for the accesses that were refused. */
bool st_device_submit(struct st_device *device, const struct st_stitch *stitch, uint32_t *refused,
                      GError **error);

/* Submits and waits. */
bool st_device_stitch(struct st_device *device, const struct st_stitch *stitch, uint32_t *refused,
                      GError **error);

/* Of the last stitch into @frame: its refusals once that is submitted, and its violation after the
 * wait. Borrowed from the frame. */
const struct st_fault_report *st_frame_faults(const struct st_frame *frame);

/* Reports number the stitches from 0, as they are submitted. This gives the next another number. */
void st_device_set_frame_number(struct st_device *device, uint64_t number);

/* The sampling passes so far in which checked mode has found a violation. */
uint64_t st_device_sampler_violations(const struct st_device *device);
