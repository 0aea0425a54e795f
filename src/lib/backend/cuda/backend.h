/* The inside of the CUDA backend, for the files that make it up. Any thread. */
#pragma once

#include <cuda_runtime_api.h>

#include "lib/backend/backend.h"

struct st_cuda {
    struct st_device base;
    char name[256];
    bool is_managed; /* its pools' frames are in managed memory, not mirrored */
    struct st_watchdog *watchdog;

    /* Frames go up as they arrive, while the last panorama is still being made and downloaded.
     * Managed ones come back in that second stream.
     * Tables and new buffers have a third stream, so that they delay neither. */
    cudaStream_t kernels, uploads, background;

    pthread_mutex_t backlog_lock;
    void *backlog_mark; /* an event in the uploads */
    int backlog;        /* the commands since */

    size_t tail_bytes; /* atomic; of a download, that come after its early event */

    pthread_mutex_t buffer_lock;
    GSList *buffers; /* of struct st_cuda_buffer, in use or spare */

    /* The local correction on the GPU, and the number of the copy that was last sent. Launches take
     * turns with it: under the submit lock, or in checked mode under the next. */
    uint8_t *local;
    uint64_t local_number;

    pthread_mutex_t violation_lock; /* stitches and sampling passes take turns with the next */
    uint8_t *violation;             /* in checked mode, where the kernel reports */
};

#define ST_CUDA_LOCAL_BYTES (ST_MAX_CAMERAS * sizeof(struct st_local))

/* A CUDA call that only queues work. True if it succeeded; otherwise sets @error, naming it. */
#define ST_CUDA(error, call, ...) st_cuda_succeeded(call(__VA_ARGS__), #call, error)

/* For clean-up, which goes on regardless. After a fault every call fails, and only the first
 * failure is news. */
#define ST_CUDA_CLEAN_UP(cuda, call, ...)                           \
    do {                                                            \
        if (!st_device_is_hung(&(cuda)->base) && call(__VA_ARGS__)) \
            st_log(ST_LOG_DEBUG, NULL, "%s has failed", #call);     \
    } while (0)

static inline bool st_cuda_succeeded(cudaError_t status, const char *call, GError **error)
{
    return status == cudaSuccess || st_fail(error, "%s: %s (%s)", call, cudaGetErrorString(status),
                                            cudaGetErrorName(status));
}

/* The current device belongs to the calling thread. If setting it fails, so does the call that
 * follows, and that one is reported. */
static inline struct st_cuda *st_cuda_enter(struct st_device *device)
{
    struct st_cuda *cuda = (struct st_cuda *)device;

    ST_CUDA_CLEAN_UP(cuda, cudaSetDevice, cuda->base.gpu_number);
    return cuda;
}

/* One that is waited for asleep. */
static inline bool st_cuda_create_event(void **event, GError **error)
{
    cudaEvent_t created;

    if (!ST_CUDA(error, cudaEventCreateWithFlags, &created,
                 cudaEventDisableTiming | cudaEventBlockingSync))
        return false;
    *event = created;
    return true;
}

static inline bool st_cuda_is_pending(const struct st_cuda *cuda, cudaEvent_t event)
{
    return !st_device_is_hung(&cuda->base) && cudaEventQuery(event) == cudaErrorNotReady;
}

/* watchdog.c: the calls that may wait for the GPU. Each gives up, and fails the device for good, if
 * the GPU hangs. */

enum st_cuda_memory {
    ST_CUDA_DEVICE,
    ST_CUDA_PINNED,
    ST_CUDA_MANAGED, /* attached to the host at first */
};

bool st_watchdog_start(struct st_cuda *cuda, GError **error);
void st_watchdog_stop(struct st_cuda *cuda);

/* One that @is_urgent is not kept waiting by the others. */
bool st_cuda_await_event(struct st_cuda *cuda, cudaEvent_t event, bool is_urgent, GError **error);
bool st_cuda_await_stream(struct st_cuda *cuda, cudaStream_t stream, bool is_urgent,
                          GError **error);

/* For an event that is due within microseconds: polls for that long before it sleeps. */
bool st_cuda_await_imminent(struct st_cuda *cuda, cudaEvent_t event, bool is_urgent,
                            GError **error);

/* To and from ordinary memory, after what is in @stream. Both return when the copy is complete. */
bool st_cuda_fetch(struct st_cuda *cuda, void *to, const void *from, size_t bytes,
                   cudaStream_t stream, GError **error);
bool st_cuda_send(struct st_cuda *cuda, void *to, const void *from, size_t bytes,
                  cudaStream_t stream, GError **error);

void *st_cuda_malloc(struct st_cuda *cuda, enum st_cuda_memory kind, size_t bytes, GError **error);
void st_cuda_free(struct st_cuda *cuda, enum st_cuda_memory kind, void *data);

/* memory.c: every buffer is counted and, in checked mode, set between two guard zones of a known
 * pattern. Those of device memory are painted in the background stream. */

/* @data is set as soon as there is something to release, even if this then fails. */
bool st_cuda_allocate(struct st_cuda *cuda, enum st_cuda_memory kind, size_t bytes, uint8_t **data,
                      GError **error);

/* Takes NULL. Waits for the GPU. */
void st_cuda_release(struct st_cuda *cuda, enum st_cuda_memory kind, const void *data);

/* The start of the allocation that holds @data, which is what CUDA attaches. */
void *st_cuda_allocation_of(const struct st_cuda *cuda, const void *data);

/* Reads the zones round the @bytes at @data, which may be NULL, through the kernels' stream. If one
 * is damaged and the job has no overrun yet, notes it with @name and @camera. */
bool st_cuda_check_guards(struct st_job *job, const void *data, size_t bytes, const char *name,
                          int camera, GError **error);

/* Memory that is recycled: within a family of tables for as long as that is loaded, and in
 * family 0, which is for imported frames, until it has been idle for a while. */
struct st_cuda_buffer {
    enum st_cuda_memory kind;
    uint8_t *data;
    size_t capacity;
    uint64_t family;
    int references;
    int64_t freed_ns;
    void *event; /* may be NULL; destroyed with it */
};

/* A spare one, or else a new one. */
struct st_cuda_buffer *st_cuda_buffer_take(struct st_cuda *cuda, enum st_cuda_memory kind,
                                           uint64_t family, size_t bytes, GError **error);

/* Takes NULL. The GPU must be done with it. */
void st_cuda_buffer_unref(struct st_cuda *cuda, struct st_cuda_buffer *buffer);

/* frames.c: what a frame needs round a launch. The first two queue it in the kernels' stream. */

bool st_cuda_before_launch(struct st_frame *frame, bool is_target, GError **error);
bool st_cuda_after_launch(struct st_frame *target, GError **error);
bool st_cuda_await_target(struct st_frame *target, GError **error);

/* The rest are struct st_backend_ops. */

bool st_cuda_frame_allocate(struct st_frame *frame, GError **error);
bool st_cuda_frame_import(struct st_frame *frame, GError **error);
void st_cuda_frame_release(struct st_frame *frame);
bool st_cuda_frame_submit(struct st_frame *frame, GError **error);
bool st_cuda_frame_upload(struct st_frame *frame, const struct st_footprint *part, GError **error);
bool st_cuda_frame_reclaim(struct st_frame *frame, GError **error);
bool st_cuda_frame_copy(struct st_frame *to, const struct st_frame *from, GError **error);
bool st_cuda_frame_paint(struct st_frame *to, struct st_frame *from, const struct st_paint *paint,
                         GError **error);
bool st_cuda_frame_read(const struct st_frame *frame, void *to, const void *from, size_t bytes,
                        GError **error);

bool st_cuda_load(struct st_loaded_map *loaded, const struct st_loaded_map *sibling,
                  GError **error);
void st_cuda_unload(struct st_loaded_map *loaded);
bool st_cuda_take_buffer(struct st_device *device, struct st_buffer *buffer, uint64_t family,
                         GError **error);
void st_cuda_drop_buffer(struct st_device *device, struct st_buffer *buffer);
bool st_cuda_send_bytes(struct st_device *device, void *to, const void *from, size_t bytes,
                        GError **error);
bool st_cuda_fetch_bytes(struct st_device *device, void *to, const void *from, size_t bytes,
                         GError **error);
bool st_cuda_allocate_local(struct st_device *device, struct st_local **grids, GError **error);
void st_cuda_release_local(struct st_device *device, struct st_local *grids);
void st_cuda_collect(struct st_device *device, int64_t idle_since_ns);

bool st_cuda_start(struct st_job *job, GError **error);
bool st_cuda_finish(struct st_job *job, GError **error);
bool st_cuda_sample(struct st_job *job, struct st_sample samples[], GError **error);
bool st_cuda_time(struct st_device *device, const struct st_stitch stitches[],
                  const struct st_timing *timing, GError **error);
bool st_cuda_time_copy(struct st_device *device, size_t bytes, double *ms, GError **error);
