/* The inside of a device: what the files of this folder share, and what differs between the CPU and
 * CUDA. Everything that a backend is handed has been validated. */
#pragma once

#include "kernels/shrink_marks.h"
#include "lib/backend/device.h"
#include "lib/backend/sprites.h"
#include "lib/backend/timing.h"
#include "lib/plan/bounds.h"
#include "lib/plan/tables.h"
#include "lib/util/log.h"
#include "lib/util/thread.h"

struct st_loaded_stencil;
struct st_paint;

/* The local correction as the kernels read it, in the host's memory. */
struct st_local_copy {
    struct st_local *grids; /* room for every camera's */
    uint32_t cameras;       /* a bit for each that has one */
    uint64_t number;        /* from 1; another whenever the grids are written */
    int holds;              /* atomic */
    struct st_local_copy *next;
};

struct st_local_store {
    struct st_local_copy *copies, *newest;
    struct st_local_correction *latest; /* what the newest was made from */
    uint64_t changes;
};

/* A backend's own struct begins with this. */
struct st_device {
    const struct st_backend_ops *ops;
    struct st_device_info info;
    int gpu_number;
    bool is_integrated;
    unsigned fork_count;                  /* when it was opened */
    int references;                       /* atomic */
    uint64_t sampler_violations, serials; /* atomic */
    GError *failure;                      /* atomic; the first, from which there is no recovering */
    bool is_hung;                         /* atomic; nothing may then call CUDA, even to free */

    GArray *recorded_passes; /* NULL but in a benchmark; see timing.h */

    pthread_mutex_t submit_lock; /* held while a stitch is queued */
    struct st_log_limit refusal_limits[ST_MAX_CAMERAS];
    struct st_local_store local;

    pthread_mutex_t upload_lock; /* held while a frame's resident part grows and is sent */

    /* The collector frees memory, so that no other thread waits for the GPU to do so. */
    pthread_t collector;
    bool has_collector;
    pthread_mutex_t collect_lock; /* held while it does */

    pthread_mutex_t lock; /* guards the rest, and the state of pools and frames */
    GHashTable *frames;   /* the registry: from a first plane's address to its newest frame */
    GQueue pools, maps;   /* newest first */
    GQueue pending;       /* the jobs that nobody has waited for, oldest first */
    GQueue garbage;       /* frames for the collector */
    size_t frame_bytes;
    uint64_t frame_number, samplers_freed, frames_submitted;
    int64_t idle_ns; /* after which spare memory is freed */
    pthread_cond_t collection_due;
    bool is_collection_due, is_closing;
};

enum {
    ST_GUARD_BYTES = ST_PLANE_ALIGNMENT, /* so that what follows stays fit for a texture */
    ST_GUARD_PATTERN = 0xc5,
};

/* A write into the guard zone before or after a buffer. */
struct st_overrun {
    const char *buffer; /* such as "frame"; NULL if there was none */
    int camera;         /* whose it is, or -1 */
    ptrdiff_t offset;   /* of the first damaged byte, from the buffer's start */
    size_t bytes;       /* of the buffer */
};

/* What comes before the tiles of a view. Zeroed, the job is no view's. */
struct st_view_job {
    struct st_view_tables *tables; /* referenced while it is pending, as the next is */
    struct st_loaded_lookup *lookup;
    bool analyses;             /* the next is launched first */
    struct st_launch analysis; /* the panorama's flow and pyramid, without its tiles */
    struct st_view_pass pass;
};

/* One stitch, or one sampling pass. */
struct st_job {
    struct st_device *device;
    struct st_launch launch;
    struct st_frame *inputs[ST_MAX_CAMERAS]; /* referenced; NULL for a camera that is absent */
    struct st_frame *target;                 /* a backing frame; NULL in a sampling pass */
    struct st_loaded_map *map;               /* a stitch references it while it is pending */
    struct st_local_copy *local;             /* likewise; NULL if it has no local correction */
    uint64_t number;
    GList link;

    struct st_view_job view;
    struct st_blitting blitting;
    struct st_sprite_sheet *sheets[ST_MAX_BLITS]; /* of its blits, referenced */

    /* What checked mode finds. */
    struct st_violation violation;
    struct st_overrun overrun;

    /* The CPU backend's progress: a job is a series of stages, each of independent items. */
    struct {
        GList link;
        int stage, items, taken, done;
        bool is_finished;
        uint32_t used[ST_USED_COUNTS]; /* of a view's tables */
    } queued;
};

/* Notes @overrun, whose offset is that of @zone, if the zone is damaged and @job has none yet. */
static inline void st_job_check_zone(struct st_job *job, const uint8_t zone[ST_GUARD_BYTES],
                                     struct st_overrun overrun)
{
    for (int i = 0; i < ST_GUARD_BYTES && !job->overrun.buffer; i++, overrun.offset++)
        if (zone[i] != ST_GUARD_PATTERN)
            job->overrun = overrun;
}

enum st_frame_state {
    ST_FRAME_FREE,
    ST_FRAME_HOST,
    ST_FRAME_SUBMITTED,
    ST_FRAME_PENDING,
};

struct st_frame {
    struct st_device *device;
    struct st_pool *pool;              /* NULL if it is imported */
    struct st_memory memory;           /* as its owner sees it */
    struct st_frame *staging;          /* stands in for host memory that the backend cannot reach */
    struct st_bitmap_mask *alpha_mask; /* dropped when the frame is next acquired */
    bool with_backend;                 /* the CPU must reclaim it before touching it */

    /* Set by the backend. */
    struct st_image kernel_image;     /* as the kernel sees it */
    uint64_t textures[ST_MAX_PLANES]; /* see struct st_source */
    bool is_mirrored;                 /* the kernel has a copy, of which only a part is uploaded */
    void *event, *early_event, *buffer;

    struct st_footprint resident; /* that part; guarded by the device's upload lock */

    /* See paint.h. The frame thread sets these before a kernel reads the frame. */
    struct st_loaded_stencil *stencil; /* that it has been painted with */
    struct st_frame *original;         /* atomic; that a GPU may still be copying into it */

    /* Guarded by the device's lock. */
    enum st_frame_state state;
    uint64_t serial; /* of its submission, or of its original's */
    bool is_expendable, is_claimed;
    int references;
    struct st_frame *alias;       /* an older frame at the same address */
    struct st_footprint demanded; /* by the stitches since it was submitted */
    GList link;                   /* among its pool's free frames, or the garbage */
    int64_t freed_ns;

    /* Of the last stitch into it. */
    pthread_mutex_t job_lock;
    struct st_job job;
    struct st_fault_report faults;
    int64_t capture_ns;
    bool is_stitched;
};

/* The frame that the kernel reads or writes. */
static inline struct st_frame *st_frame_backing(struct st_frame *frame)
{
    return frame->staging ? frame->staging : frame;
}

/* For the caller to unref, once the copy is known to be complete. NULL for most frames. */
static inline struct st_frame *st_frame_take_original(struct st_frame *frame)
{
    return __atomic_exchange_n(&frame->original, NULL, __ATOMIC_ACQ_REL);
}

/* Memory that only the kernels use. It is aligned to 64. */
struct st_buffer {
    const char *name; /* for reports, such as "flow" */
    size_t bytes;
    void *data;      /* as the kernel sees it */
    void *handle;    /* the backend's */
    bool is_scratch; /* it need not start zeroed */
};

/* The buffers of a flow history begin with its flows. */
enum {
    ST_FLOWS = 2 + ST_MAX_HELD_FLOWS,
    ST_ATLAS_PIXELS = ST_FLOWS,
    ST_FLOW_SCRATCH,
    ST_HISTORY_BUFFERS,
};

struct st_flow_history {
    int references; /* atomic */
    struct st_device *device;
    struct st_buffer buffers[ST_HISTORY_BUFFERS];

    /* Guarded by the device's lock. */
    int previous, latest; /* the flows that the last stitch read and wrote; negative for none */
    int holds[ST_FLOWS];
};

/* A blend map's tables, or a sampler's, where the backend can read them. */
struct st_loaded_map {
    int references; /* guarded by the device's lock */
    struct st_device *device;
    struct st_tiles source, kernel;  /* with the host's addresses, and the kernel's */
    uint64_t family;                 /* from 1; maps that differ only in their seams share it */
    uint64_t serial;                 /* another whenever its tables are loaded */
    uint64_t analyses;               /* launches of its flow and pyramid; under the submit lock */
    struct st_blend_map *map;        /* may be NULL */
    const struct st_rig *rig;        /* NULL in a sampler's */
    struct st_flow_history *history; /* NULL without an atlas */
    struct st_shrunk shrunk;
    struct st_frame *shrunk_frame; /* holds that, or is NULL; a remap mesh's maps share it */
    struct st_size sizes[ST_MAX_CAMERAS];
    struct st_footprint footprints[ST_MAX_CAMERAS];
    void *buffers[ST_TABLES + 1];     /* the backend's; the last is for the pyramid's values */
    size_t capacities[ST_TABLES + 1]; /* of those, in bytes, if the backend cares to note them */
    uint64_t revision;                /* of its map, as the buffers have it; 0 until they do */
    void *readback;                   /* likewise, for a sampler's on their way to the host */
    GList link;
};

/* The bytes that buffer @number may come to need beyond @bytes, as the map is revised. */
size_t st_loaded_map_headroom(const struct st_loaded_map *loaded, int number, size_t bytes);

/* Whether revisions may change table @number, which is then never shared. */
bool st_loaded_map_revises(const struct st_loaded_map *loaded, int number);

/* Sends table @number to @copy: all of it if that @is_new, and otherwise what has changed. */
bool st_loaded_map_send(const struct st_loaded_map *loaded, int number, void *copy, bool is_new,
                        GError **error);

/* Any thread. None is called once the GPU has hung, but unload() and finish(). Those marked
 * optional are NULL where there is nothing to do. */
struct st_backend_ops {
    const char *kernel; /* its name in reports */
    void (*destroy)(struct st_device *device);

    /* Given memory.kind and memory.image.layout, allocate() fills in the planes, zeroed, and the
     * backend's fields. Even after a failure, release() must follow. */
    bool (*allocate)(struct st_frame *frame, GError **error);
    void (*release)(struct st_frame *frame);

    /* The same for imported CUDA memory. NULL if the backend reads host memory in place; if not,
     * that is staged. */
    bool (*import)(struct st_frame *frame, GError **error);

    /* Optional. From the host to the backend, without waiting; and back, waiting until the CPU may
     * touch it. upload() sends @part of a mirrored frame after the rest. */
    bool (*submit)(struct st_frame *frame, GError **error);
    bool (*upload)(struct st_frame *frame, const struct st_footprint *part, GError **error);
    bool (*reclaim)(struct st_frame *frame, GError **error);

    /* As st_frame_copy(). Optional, as import() is. */
    bool (*copy)(struct st_frame *to, const struct st_frame *from, GError **error);

    /* Likewise optional. Queues a copy of all of @from, unless it is @to, and then @paint. Both
     * come before any later launch, and reclaim() waits for them. */
    bool (*paint)(struct st_frame *to, struct st_frame *from, const struct st_paint *paint,
                  GError **error);

    /* Copies @bytes at @from, which lie in a pool's frame that the CPU may not touch. */
    bool (*read)(const struct st_frame *frame, void *to, const void *from, size_t bytes,
                 GError **error);

    /* Points the kernel's tiles at copies, unless it can read the tables where they are, and gives
     * the pyramid room for its values. Shares what equals a table of @sibling, which may be NULL,
     * unless the warp writes to it. Even after a failure, unload() must follow; it never waits.
     *
     * It is called again for each revision of the map. It then keeps the buffers that still have
     * room, and copies only what has changed. */
    bool (*load)(struct st_loaded_map *loaded, const struct st_loaded_map *sibling, GError **error);
    void (*unload)(struct st_loaded_map *loaded);

    /* Given its name and bytes, take_buffer() fills in the rest of a zeroed buffer. Even after a
     * failure, drop_buffer() must follow; like unload(), it never waits and is called after a hang.
     */
    bool (*take_buffer)(struct st_device *device, struct st_buffer *buffer, uint64_t family,
                        GError **error);
    void (*drop_buffer)(struct st_device *device, struct st_buffer *buffer);

    /* From ordinary memory into a buffer that no pending stitch uses, and out of one that none
     * writes. Both wait. */
    bool (*send)(struct st_device *device, void *to, const void *from, size_t bytes,
                 GError **error);
    bool (*fetch)(struct st_device *device, void *to, const void *from, size_t bytes,
                  GError **error);

    /* Optional. Host memory for a struct st_local_copy, if not any will do. Even after a failure,
     * release_local() must follow. */
    bool (*allocate_local)(struct st_device *device, struct st_local **grids, GError **error);
    void (*release_local)(struct st_device *device, struct st_local *grids);

    /* Optional. Frees the buffers that have no further use. */
    void (*collect)(struct st_device *device, int64_t idle_since_ns);

    /* start() queues a stitch, one thread at a time. finish() returns when its target is complete
     * and the host's again. After either has failed, the backend is done with the job. */
    bool (*start)(struct st_job *job, GError **error);
    bool (*finish)(struct st_job *job, GError **error);

    /* Runs a launch that has only sample points. Several may run at once, beside the stitches. */
    bool (*sample)(struct st_job *job, struct st_sample samples[], GError **error);

    /* For timing.h; NULL if the CPU's clock will do. Each of @stitches has been run before. */
    bool (*time)(struct st_device *device, const struct st_stitch stitches[],
                 const struct st_timing *timing, GError **error);
    bool (*time_copy)(struct st_device *device, size_t bytes, double *ms, GError **error);
};

/* cpu.c, and cuda/ in builds that have it. The error says why this machine cannot run it. */

struct st_device *st_cpu_open(const struct st_device_params *params, GError **error);
struct st_device *st_cuda_open(const struct st_device_params *params, GError **error);

/* device.c */

/* For a backend, on its zeroed struct. Even after a failure, st_device_unref() frees it. */
bool st_device_init(struct st_device *device, const struct st_backend_ops *ops, GError **error);

/* As st_device_is_ok(), and says why not. */
bool st_device_check(struct st_device *device, GError **error);

/* Fails the device for good. Takes @cause. */
void st_device_fail(struct st_device *device, GError *cause);

/* The same, because the GPU has not answered for @timeout_ns. */
void st_device_set_hung(struct st_device *device, int64_t timeout_ns);

/* In the child of a fork() its threads are gone, and their conditions must not be touched. */
static inline bool st_device_is_forked(const struct st_device *device)
{
    return device->fork_count != st_fork_count();
}

/* A GPU is as far out of reach in such a child. */
static inline bool st_device_is_hung(const struct st_device *device)
{
    return __atomic_load_n(&device->is_hung, __ATOMIC_ACQUIRE) ||
           (device->info.architecture && st_device_is_forked(device));
}

/* From 1, and never the same twice. */
static inline uint64_t st_device_next_serial(struct st_device *device)
{
    return __atomic_add_fetch(&device->serials, 1, __ATOMIC_RELAXED);
}

/* With the device's lock held. */
void st_device_wake_collector(struct st_device *device);

/* Does a round of the collector's work at once, on the calling thread. */
void st_device_collect(struct st_device *device);

/* Loads @tiles, which it borrows, with no proof. The caller fills in what it knows of the cameras.
 * @sibling may be NULL. */
struct st_loaded_map *st_device_load_tiles(struct st_device *device, const struct st_tiles *tiles,
                                           const struct st_loaded_map *sibling, GError **error);

/* flow_history.c */

/* References @device. */
struct st_flow_history *st_flow_history_new(struct st_device *device, const struct st_atlas *atlas,
                                            GError **error);
struct st_flow_history *st_flow_history_ref(struct st_flow_history *history);
void st_flow_history_unref(struct st_flow_history *history); /* takes NULL; never waits */

/* Gives the next stitch its atlas, scratch memory and flows. Stitches must run in this order. */
void st_flow_history_advance(struct st_flow_history *history, enum st_flow_start start,
                             struct st_parallax_memory *memory);

/* view.c */

enum st_view_buffer {
    ST_VIEW_PATCHES,
    ST_VIEW_NOTES,
    ST_VIEW_SHARES,
    ST_VIEW_NODES,
    ST_VIEW_WEIGHTS,
    ST_VIEW_SHADING,
    ST_VIEW_FILTERS,
    ST_VIEW_OFFSETS,
    ST_VIEW_USED,
    ST_VIEW_BUFFERS
};

/* One that the view does without has no data. */
const struct st_buffer *st_view_tables_buffer(const struct st_view_tables *tables,
                                              enum st_view_buffer number);

/* Whether the steering of @stitch, which is a view's, suits its map. */
bool st_steering_check(const struct st_stitch *stitch, GError **error);

/* Whether it launches its map's flow and pyramid, as the panorama's always does. */
bool st_stitch_analyses(const struct st_stitch *stitch);

/* Turns a job that is ready to stitch the panorama into that of the view. This and the next are
 * called with the submit lock held. */
void st_job_steer(struct st_job *job, const struct st_stitch *stitch);
bool st_demand_view_footprints(const struct st_job *job, GError **error);
void st_job_drop_view(struct st_job *job);

/* local_store.c */

/* For a backend, once it can allocate. Even after a failure, st_device_unref() clears it. */
bool st_local_store_init(struct st_device *device, GError **error);
void st_local_store_clear(struct st_device *device);

/* Gives the launch a copy of @correction, which may be NULL. The submit lock is held. */
bool st_job_hold_local(struct st_job *job, const struct st_local_correction *correction,
                       GError **error);
void st_job_drop_local(struct st_job *job);

/* frame.c */

/* Checks that @image is exactly a frame of @device in @state, without ever following a pointer, and
 * returns a new reference to that frame. Otherwise says in @reason what is wrong. Among frames at
 * one address it prefers @handle, which may be NULL or stale. */
struct st_frame *st_frame_claim(struct st_device *device, const struct st_image *image,
                                const struct st_frame *handle, enum st_frame_state state,
                                GError **reason);

/* A zeroed frame that only the kernels touch. */
struct st_frame *st_frame_new_for_kernels(struct st_device *device, const struct st_layout *layout,
                                          GError **error);

/* Moves a frame that the caller holds from one state to another, or says why it cannot. */
bool st_frame_change_state(struct st_frame *frame, enum st_frame_state from, enum st_frame_state to,
                           GError **reason);

bool st_frames_overlap(const struct st_frame *a, const struct st_frame *b);

/* Sees to it that the kernel finds each camera's footprint in the inputs of @job. That much is then
 * uploaded of each frame of the same pool as it is submitted: until stitches demand something else
 * or, since several samplers may take turns, until any of those is freed. */
bool st_demand_footprints(const struct st_job *job, const struct st_footprint footprints[],
                          GError **error);

/* The same for all of one backing frame. */
bool st_demand_whole(struct st_frame *frame, GError **error);

/* The collector's part: frees the frames that are garbage, or have been idle for too long. */
void st_collect_frames(struct st_device *device, int64_t idle_since_ns);
