/* Frames: the registry that knows each by its address, pools, imported memory, and uploads. */
#include <string.h>

#include "lib/backend/backend.h"
#include "lib/backend/paint.h"
#include "lib/util/image.h"

enum pool_kind {
    FIXED,
    ELASTIC,
    STAGING, /* the device's own, for imported host memory; it does not reference the device */
};

enum {
    SPARE_FRAMES = 4 /* an elastic pool's, so that jitter does not make it grow and shrink */
};

struct st_pool {
    struct st_device *device;
    struct st_layout layout;
    enum pool_kind kind;
    enum st_memory_kind memory;

    /* Guarded by the device's lock. */
    GList link;
    int users;          /* its owners, and each frame that is out */
    int count, maximum; /* of frames; the count includes those that are being allocated */
    GQueue free;        /* the last freed first, so that those in steady use stay in the cache */
    pthread_cond_t frame_freed;
    struct st_footprint stitched, sampled; /* what to upload of each frame */
    uint64_t samplers_freed;               /* the device's count when the samplers' demand began */
};

/* Up to the last pixel. */
static size_t plane_bytes(const struct st_layout *layout, int plane)
{
    return (size_t)layout->pitch[plane] * (st_layout_rows(layout, plane) - 1) +
           st_layout_row_bytes(layout, plane);
}

static struct st_frame *new_frame(struct st_device *device, struct st_memory memory)
{
    struct st_frame *frame = g_new0(struct st_frame, 1);

    frame->device = device;
    frame->memory = memory;
    frame->capture_ns = ST_NO_TIME;
    frame->link.data = frame;
    pthread_mutex_init(&frame->job_lock, NULL);
    return frame;
}

/* False if the GPU has hung: it may yet use the memory, so the frame stays among the garbage. */
static bool free_frame(struct st_frame *frame)
{
    struct st_device *device = frame->device;
    const bool is_the_backends = frame->pool || frame->memory.kind != ST_HOST_MEMORY;

    if (is_the_backends && !st_device_is_hung(device))
        device->ops->release(frame);
    if (is_the_backends && st_device_is_hung(device)) {
        pthread_mutex_lock(&device->lock);
        g_queue_push_tail_link(&device->garbage, &frame->link);
        pthread_mutex_unlock(&device->lock);
        return false;
    }
    st_frame_unref(frame->staging);
    st_loaded_stencil_unref(frame->stencil);
    st_bitmap_mask_unref(frame->alpha_mask);
    pthread_mutex_destroy(&frame->job_lock);
    g_free(frame);
    return true;
}

/* The registry. Its static functions are called with the device's lock held. */

static void register_frame(struct st_frame *frame)
{
    void *address = frame->memory.image.planes[0];

    frame->alias = g_hash_table_lookup(frame->device->frames, address);
    g_hash_table_insert(frame->device->frames, address, frame);
}

static void unregister_frame(struct st_frame *frame)
{
    void *address = frame->memory.image.planes[0];
    struct st_frame *newest = g_hash_table_lookup(frame->device->frames, address);
    struct st_frame **place = &newest;

    while (*place != frame)
        place = &(*place)->alias;
    *place = frame->alias;
    if (newest)
        g_hash_table_insert(frame->device->frames, address, newest);
    else
        g_hash_table_remove(frame->device->frames, address);
}

/* A pointer that is nearly right says more about its cause than "unknown" does. */
static bool explain_unknown(const struct st_device *device, const void *data, GError **reason)
{
    GHashTableIter iterator;
    void *known, *frame;

    if (!data)
        return st_fail(reason, "its pointer is null");
    for (g_hash_table_iter_init(&iterator, device->frames);
         g_hash_table_iter_next(&iterator, &known, &frame);) {
        const struct st_layout *layout = &st_frame_image(frame)->layout;
        const size_t distance = (uintptr_t)data - (uintptr_t)known;

        if (distance <
            (((struct st_frame *)frame)->pool ? st_layout_bytes(layout) : plane_bytes(layout, 0)))
            return st_fail(reason, "its pointer %p is %zu bytes into the frame at %p", data,
                           distance, known);
        if ((uint32_t)distance == 0)
            return st_fail(reason, "its pointer %p is the frame at %p with garbage high bits", data,
                           known);
    }
    return st_fail(reason, "its pointer %p is in none of this device's frames", data);
}

static bool check_state(const struct st_frame *frame, enum st_frame_state state, GError **reason)
{
    static const char *const descriptions[] = {
        [ST_FRAME_FREE] = "has been released",
        [ST_FRAME_HOST] = "has not been submitted",
        [ST_FRAME_SUBMITTED] = "has been submitted as an input",
        [ST_FRAME_PENDING] = "is the target of a stitch that has not been waited for",
    };

    return frame->state == state ||
           st_fail(reason, "its frame at %p %s", (void *)frame->memory.image.planes[0],
                   descriptions[frame->state]);
}

static bool check_image(const struct st_frame *frame, const struct st_image *image, GError **reason)
{
    uint8_t *const *planes = frame->memory.image.planes;
    const struct st_layout *claimed = &image->layout, *real = &frame->memory.image.layout;

    if (claimed->format != real->format || claimed->width != real->width ||
        claimed->height != real->height)
        return st_fail(reason, "it gives its size as %dx%d %s, but the frame is %dx%d %s",
                       claimed->width, claimed->height, st_format_name(claimed->format),
                       real->width, real->height, st_format_name(real->format));
    for (int plane = 0; plane < ST_MAX_PLANES; plane++)
        if (claimed->pitch[plane] != real->pitch[plane] || image->planes[plane] != planes[plane])
            return st_fail(
                reason, "it gives plane %d a pitch of %u bytes at %p, but the frame has %u at %p",
                plane, claimed->pitch[plane], (void *)image->planes[plane], real->pitch[plane],
                (void *)planes[plane]);
    return true;
}

/* @handle, or else the newest that fits, or else any at that address to blame. */
static struct st_frame *look_up(struct st_device *device, const struct st_image *image,
                                const struct st_frame *handle, enum st_frame_state state)
{
    struct st_frame *newest = g_hash_table_lookup(device->frames, image->planes[0]), *fit = NULL;

    for (struct st_frame *each = newest; each; each = each->alias) {
        if (each == handle)
            return each;
        if (!fit && each->state == state && check_image(each, image, NULL))
            fit = each;
    }
    return fit ? fit : newest;
}

struct st_frame *st_frame_claim(struct st_device *device, const struct st_image *image,
                                const struct st_frame *handle, enum st_frame_state state,
                                GError **reason)
{
    ST_SCOPED_LOCK(&device->lock);
    struct st_frame *frame = look_up(device, image, handle, state);

    if (!frame)
        explain_unknown(device, image->planes[0], reason);
    else if (check_state(frame, state, reason) && check_image(frame, image, reason))
        frame->references++;
    else
        frame = NULL;
    if (frame)
        frame->is_claimed = true;
    return frame;
}

struct st_frame *st_device_find_frame(struct st_device *device, const struct st_camera_entry *entry)
{
    return st_frame_claim(device, &entry->image, entry->frame, ST_FRAME_SUBMITTED, NULL);
}

bool st_frame_change_state(struct st_frame *frame, enum st_frame_state from, enum st_frame_state to,
                           GError **reason)
{
    ST_SCOPED_LOCK(&frame->device->lock);
    if (!check_state(frame, from, reason))
        return false;
    frame->state = to;
    return true;
}

/* Pools */

struct st_layout st_device_layout(enum st_format format, int width, int height)
{
    return st_layout_aligned(format, width, height, ST_PITCH_ALIGNMENT);
}

size_t st_device_frame_bytes(struct st_device *device)
{
    return __atomic_load_n(&device->frame_bytes, __ATOMIC_RELAXED);
}

/* With the device's lock held, as are the next three. The pool has one user, and no frame. */
static struct st_pool *add_pool(struct st_device *device, const struct st_layout *layout,
                                enum pool_kind kind, int maximum)
{
    struct st_pool *pool = g_new(struct st_pool, 1);

    *pool =
        (struct st_pool){ device, *layout, kind, .link = { pool }, .users = 1, .maximum = maximum };
    pool->stitched = st_footprint_whole((struct st_size){ layout->width, layout->height });
    st_cond_init(&pool->frame_freed);
    g_queue_push_head_link(&device->pools, &pool->link);
    return pool;
}

static void put_back(struct st_frame *frame)
{
    frame->state = ST_FRAME_FREE;
    frame->freed_ns = st_now_ns();
    g_queue_push_head_link(&frame->pool->free, &frame->link);
    pthread_cond_signal(&frame->pool->frame_freed);
}

static void discard_longest_idle(struct st_pool *pool)
{
    GList *link = g_queue_pop_tail_link(&pool->free);

    pool->count--;
    unregister_frame(link->data);
    g_queue_push_tail_link(&pool->device->garbage, link);
}

static void remove_pool(struct st_pool *pool)
{
    while (pool->free.length)
        discard_longest_idle(pool);
    g_queue_unlink(&pool->device->pools, &pool->link);
    st_device_wake_collector(pool->device);
    pthread_cond_destroy(&pool->frame_freed);
    g_free(pool);
}

static bool add_frame(struct st_pool *pool, GError **error)
{
    struct st_device *device = pool->device;

    if (st_device_is_hung(device))
        return st_device_check(device, error);

    struct st_frame *frame =
        new_frame(device, (struct st_memory){ pool->memory, .image.layout = pool->layout });
    frame->pool = pool;
    if (!device->ops->allocate(frame, error)) {
        free_frame(frame);
        return false;
    }
    __atomic_add_fetch(&device->frame_bytes, st_layout_bytes(&pool->layout), __ATOMIC_RELAXED);
    ST_SCOPED_LOCK(&device->lock);
    register_frame(frame);
    put_back(frame);
    return true;
}

/* With the device's lock held, which it drops meanwhile. */
static bool grow(struct st_pool *pool, int frames, GError **error)
{
    pool->count += frames;
    pthread_mutex_unlock(&pool->device->lock);
    while (frames > 0 && add_frame(pool, error))
        frames--;
    pthread_mutex_lock(&pool->device->lock);
    pool->count -= frames;
    return frames == 0;
}

static struct st_pool *new_pool(struct st_device *device, const struct st_layout *layout,
                                enum pool_kind kind, enum st_memory_kind memory, int maximum,
                                GError **error)
{
    const int frames = kind == FIXED ? maximum : 1;

    if (maximum < 1)
        return st_invalid_null(error, "a pool cannot have %d frames", maximum);
    if (!st_layout_is_valid(layout) ||
        (layout->pitch[0] | layout->pitch[1] | layout->pitch[2]) % ST_PITCH_ALIGNMENT)
        return st_invalid_null(
            error, "frames of %dx%d %s with a pitch of %u are invalid or misaligned", layout->width,
            layout->height, st_format_name(layout->format), layout->pitch[0]);

    pthread_mutex_lock(&device->lock);
    g_autoptr(StPool) pool = add_pool(st_device_ref(device), layout, kind, maximum);
    pool->memory = memory;
    const bool is_filled = grow(pool, frames, error);
    pthread_mutex_unlock(&device->lock);
    if (is_filled)
        return g_steal_pointer(&pool);
    g_prefix_error(error, "cannot allocate %d frames of %dx%d: ", frames, layout->width,
                   layout->height);
    return NULL;
}

struct st_pool *st_pool_new(struct st_device *device, const struct st_layout *layout, int capacity,
                            GError **error)
{
    return new_pool(device, layout, FIXED, ST_HOST_MEMORY, capacity, error);
}

struct st_pool *st_pool_new_elastic(struct st_device *device, const struct st_layout *layout,
                                    int max_frames, GError **error)
{
    return new_pool(device, layout, ELASTIC, ST_HOST_MEMORY, max_frames, error);
}

struct st_pool *st_pool_new_on_gpu(struct st_device *device, const struct st_layout *layout,
                                   int max_frames, GError **error)
{
    return new_pool(device, layout, ELASTIC, ST_CUDA_MEMORY, max_frames, error);
}

static enum st_memory_kind kernels_memory(const struct st_device *device)
{
    return device->ops->import ? ST_CUDA_MEMORY : ST_HOST_MEMORY;
}

struct st_pool *st_pool_new_for_copies(struct st_device *device, const struct st_layout *layout,
                                       int frames, GError **error)
{
    struct st_pool *pool = new_pool(device, layout, FIXED, kernels_memory(device), frames, error);

    ST_SCOPED_LOCK(&device->lock);
    if (pool)
        pool->maximum = INT_MAX;
    return pool;
}

struct st_pool *st_pool_ref(struct st_pool *pool)
{
    ST_SCOPED_LOCK(&pool->device->lock);
    pool->users++;
    return pool;
}

void st_pool_free(struct st_pool *pool)
{
    if (!pool)
        return;

    struct st_device *device = pool->device;
    pthread_mutex_lock(&device->lock);
    const bool is_last = --pool->users == 0 && pool->kind != STAGING;
    if (is_last)
        remove_pool(pool);
    pthread_mutex_unlock(&device->lock);
    if (is_last)
        st_device_unref(device);
}

const struct st_layout *st_pool_layout(const struct st_pool *pool)
{
    return &pool->layout;
}

/* With the device's lock held. False if there is no free frame in time. */
static bool await_free_frame(struct st_pool *pool, int64_t timeout_ns, GError **error)
{
    const int64_t now_ns = st_now_ns(), deadline_ns = now_ns + MIN(timeout_ns, INT64_MAX - now_ns);

    while (!pool->free.length && pool->count < pool->maximum) {
        const int step =
            pool->kind == ELASTIC ? MAX(2 * SPARE_FRAMES - pool->count, SPARE_FRAMES) : 1;

        if (grow(pool, MIN(step, pool->maximum - pool->count), error))
            continue;
        if (pool->kind == STAGING)
            return false;
        pool->maximum = pool->count; /* or every frame would try again, slowly */
    }
    while (!pool->free.length && timeout_ns > 0 &&
           st_cond_wait_until(&pool->frame_freed, &pool->device->lock, deadline_ns))
        continue;
    return pool->free.length > 0;
}

/* Only a staging pool sets @error whenever it gives NULL. */
static struct st_frame *acquire(struct st_pool *pool, int64_t timeout_ns, GError **error)
{
    struct st_device *device = pool->device;
    g_autoptr(StFrame) frame = NULL;
    GError *failure = NULL;

    pthread_mutex_lock(&device->lock);
    if (await_free_frame(pool, timeout_ns, error)) {
        frame = g_queue_pop_head_link(&pool->free)->data;
        frame->state = ST_FRAME_HOST;
        frame->references = 1;
        frame->is_expendable = frame->is_claimed = false;
        pool->users++;
    }
    pthread_mutex_unlock(&device->lock);
    if (!frame)
        return NULL;

    if (frame->with_backend && device->ops->reclaim) {
        if (st_device_is_ok(device) && !device->ops->reclaim(frame, &failure))
            st_device_fail(device, failure);
        if (!st_device_check(device, error))
            return NULL;
    }
    if (frame->is_stitched)
        memset(&frame->faults, 0, sizeof(frame->faults));
    frame->with_backend = frame->is_stitched = false;
    frame->capture_ns = ST_NO_TIME;
    st_frame_set_alpha_mask(frame, NULL);
    g_clear_pointer(&frame->stencil, st_loaded_stencil_unref);
    return g_steal_pointer(&frame);
}

struct st_frame *st_pool_acquire(struct st_pool *pool, int64_t timeout_ns)
{
    return acquire(pool, timeout_ns, NULL);
}

/* It keeps its pool. */
struct st_frame *st_frame_new_for_kernels(struct st_device *device, const struct st_layout *layout,
                                          GError **error)
{
    g_autoptr(StPool) pool = new_pool(device, layout, FIXED, kernels_memory(device), 1, error);

    return pool ? acquire(pool, 0, error) : NULL;
}

/* With the device's lock held. */
static void trim(struct st_pool *pool, int64_t idle_since_ns)
{
    int idle = 0;

    for (GList *link = pool->free.head; link; link = link->next)
        idle += ((struct st_frame *)link->data)->freed_ns <= idle_since_ns;
    for (; idle > (pool->kind == ELASTIC ? SPARE_FRAMES : 0); idle--)
        discard_longest_idle(pool);
    if (pool->users == 0 && pool->count == 0)
        remove_pool(pool);
}

void st_collect_frames(struct st_device *device, int64_t idle_since_ns)
{
    pthread_mutex_lock(&device->lock);
    for (GList *link = device->pools.head, *next; link; link = next) {
        next = link->next;
        if (((struct st_pool *)link->data)->kind != FIXED)
            trim(link->data, idle_since_ns);
    }
    while (device->garbage.length && !st_device_is_hung(device)) {
        struct st_frame *frame = g_queue_pop_head_link(&device->garbage)->data;
        const size_t bytes = st_layout_bytes(&frame->memory.image.layout);

        pthread_mutex_unlock(&device->lock);
        if (free_frame(frame))
            __atomic_sub_fetch(&device->frame_bytes, bytes, __ATOMIC_RELAXED);
        pthread_mutex_lock(&device->lock);
    }
    pthread_mutex_unlock(&device->lock);
}

/* Imported memory */

static bool check_memory(const struct st_device *device, const struct st_memory *memory,
                         GError **error)
{
    const struct st_layout *layout = &memory->image.layout;

    if ((unsigned)memory->kind > ST_CUDA_ARRAYS)
        return st_invalid(error, "%d is no kind of memory", memory->kind);
    if (memory->kind != ST_HOST_MEMORY && !device->ops->import)
        return st_invalid(error, "the CPU backend cannot use CUDA memory");
    if (!st_layout_is_valid(layout))
        return st_invalid(error, "%dx%d %s with pitches of %u, %u and %u bytes is no valid layout",
                          layout->width, layout->height, st_format_name(layout->format),
                          layout->pitch[0], layout->pitch[1], layout->pitch[2]);
    if (memory->kind == ST_CUDA_ARRAYS &&
        (st_format_planes(layout->format) == 1 || !memory->read_only))
        return st_invalid(error, "CUDA arrays must be read-only, and NV12 or I420");

    for (int plane = 0; plane < st_format_planes(layout->format); plane++) {
        if (!memory->image.planes[plane])
            return st_invalid(error, "plane %d is null", plane);
        if (memory->kind != ST_CUDA_ARRAYS && memory->bytes[plane] < plane_bytes(layout, plane))
            return st_invalid(error,
                              "plane %d has %zu bytes, but %d rows with a pitch of %u need %zu",
                              plane, memory->bytes[plane], st_layout_rows(layout, plane),
                              layout->pitch[plane], plane_bytes(layout, plane));
    }
    return true;
}

static struct st_frame *acquire_staging(struct st_device *device, const struct st_layout *like,
                                        GError **error)
{
    const struct st_layout layout = st_device_layout(like->format, like->width, like->height);
    g_autoptr(StPool) pool = NULL;

    pthread_mutex_lock(&device->lock);
    for (GList *link = device->pools.head; link && !pool; link = link->next) {
        struct st_pool *each = link->data;

        if (each->kind == STAGING && st_layout_equal(&each->layout, &layout)) {
            pool = each;
            pool->users++;
        }
    }
    if (!pool)
        pool = add_pool(device, &layout, STAGING, INT_MAX);
    pthread_mutex_unlock(&device->lock);
    return acquire(pool, 0, error);
}

static bool back_import(struct st_frame *frame, GError **error)
{
    struct st_device *device = frame->device;

    if (frame->memory.kind != ST_HOST_MEMORY)
        return device->ops->import(frame, error);
    if (device->ops->import)
        return (frame->staging = acquire_staging(device, &frame->memory.image.layout, error));
    frame->kernel_image = frame->memory.image;
    return true;
}

struct st_frame *st_frame_import(struct st_device *device, const struct st_memory *memory,
                                 GError **error)
{
    struct st_frame *frame = NULL;

    if (!st_device_check(device, error))
        return NULL;
    if (!check_memory(device, memory, error) ||
        !back_import(frame = new_frame(device, *memory), error)) {
        if (frame)
            free_frame(frame);
        g_prefix_error(error, "cannot import the frame: ");
        return NULL;
    }
    for (int plane = st_format_planes(memory->image.layout.format); plane < ST_MAX_PLANES; plane++)
        frame->memory.image.planes[plane] = NULL;

    st_device_ref(device);
    ST_SCOPED_LOCK(&device->lock);
    frame->state = ST_FRAME_HOST;
    frame->references = 1;
    register_frame(frame);
    return frame;
}

bool st_frame_export(struct st_frame *frame, struct st_memory *memory, GError **error)
{
    const struct st_frame *backing = st_frame_backing(frame);

    if (!st_frame_wait(frame, error))
        return false;
    if (!st_frame_change_state(frame, ST_FRAME_HOST, ST_FRAME_HOST, NULL))
        return st_invalid(error, "cannot export a frame that has been submitted as an input");

    *memory = frame->is_stitched && backing->is_mirrored
                  ? (struct st_memory){ ST_CUDA_MEMORY, true, backing->kernel_image }
                  : (struct st_memory){ frame->memory.kind, true, frame->memory.image };
    for (int plane = 0; plane < st_format_planes(memory->image.layout.format); plane++)
        memory->bytes[plane] = plane_bytes(&memory->image.layout, plane);
    return true;
}

bool st_frames_overlap(const struct st_frame *a, const struct st_frame *b)
{
    const struct st_image *one = st_frame_image(a), *other = st_frame_image(b);

    if ((a->pool && b->pool) || a->memory.kind == ST_CUDA_ARRAYS ||
        b->memory.kind == ST_CUDA_ARRAYS)
        return a == b;
    for (int i = 0; i < ST_MAX_PLANES && one->planes[i]; i++)
        for (int j = 0; j < ST_MAX_PLANES && other->planes[j]; j++) {
            const uintptr_t distance = (uintptr_t)other->planes[j] - (uintptr_t)one->planes[i];

            if (distance < plane_bytes(&one->layout, i) ||
                -distance < plane_bytes(&other->layout, j))
                return true;
        }
    return false;
}

/* Any frame */

struct st_frame *st_frame_ref(struct st_frame *frame)
{
    ST_SCOPED_LOCK(&frame->device->lock);
    frame->references++;
    return frame;
}

static void end_import(struct st_frame *frame)
{
    struct st_device *device = frame->device;
    const struct st_memory memory = frame->memory;

    if (free_frame(frame) && memory.release)
        memory.release(memory.owner);
    st_device_unref(device);
}

void st_frame_unref(struct st_frame *frame)
{
    if (!frame)
        return;

    struct st_device *device = frame->device;
    struct st_pool *pool = frame->pool;
    pthread_mutex_lock(&device->lock);
    if (frame->references == 1 && frame->state == ST_FRAME_PENDING) {
        pthread_mutex_unlock(&device->lock);
        st_frame_wait(frame, NULL);
        pthread_mutex_lock(&device->lock);
    }
    if (frame->references == 1 && __atomic_load_n(&frame->original, __ATOMIC_ACQUIRE)) {
        pthread_mutex_unlock(&device->lock);
        st_frame_release_original(frame);
        pthread_mutex_lock(&device->lock);
    }
    const bool is_last = --frame->references == 0;
    if (is_last)
        (pool ? put_back : unregister_frame)(frame);
    pthread_mutex_unlock(&device->lock);

    if (is_last && pool)
        st_pool_free(pool);
    else if (is_last)
        end_import(frame);
}

const struct st_image *st_frame_image(const struct st_frame *frame)
{
    return &frame->memory.image;
}

void st_frame_set_alpha_mask(struct st_frame *frame, struct st_bitmap_mask *mask)
{
    st_bitmap_mask_assign(&frame->alpha_mask, mask);
}

struct st_bitmap_mask *st_frame_alpha_mask(const struct st_frame *frame)
{
    return frame->alpha_mask;
}

void st_frame_set_expendable(struct st_frame *frame, bool is_expendable)
{
    ST_SCOPED_LOCK(&frame->device->lock);
    frame->is_expendable = is_expendable && frame->pool && frame->memory.kind == ST_HOST_MEMORY;
}

const struct st_memory *st_frame_memory(const struct st_frame *frame)
{
    return &frame->memory;
}

/* Copies */

struct st_copies st_frame_copies(const struct st_frame *frame)
{
    /* Managed memory too crosses a discrete GPU's bus, page by page. */
    const bool is_discrete = frame->device->ops->import && !frame->device->is_integrated;
    const int transfers = (frame->staging ?: frame)->is_mirrored ||
                          (is_discrete && frame->memory.kind == ST_HOST_MEMORY);
    const bool is_realigned = frame->memory.kind != ST_HOST_MEMORY && frame->buffer;

    return (struct st_copies){ transfers + (frame->staging || is_realigned), transfers };
}

bool st_frame_copy(struct st_frame *to, const struct st_frame *from, GError **error)
{
    struct st_device *device = from->device;
    GError *failure = NULL;

    if (st_device_is_ok(device) && !device->ops->copy(to, from, &failure))
        st_device_fail(device, failure);
    return st_device_check(device, error);
}

/* The CPU backend may be about to paint into it. */
static void read_block(const struct st_frame *frame, void *to, size_t bytes)
{
    ST_SCOPED_LOCK((pthread_mutex_t *)&frame->job_lock);
    memcpy(to, st_frame_image(frame)->planes[0], bytes);
}

GBytes *st_frame_read(const struct st_frame *frame, GError **error)
{
    struct st_device *device = frame->device;
    const struct st_image *image = st_frame_image(frame);
    const size_t bytes = st_layout_bytes(&image->layout);
    const bool is_on_host = frame->memory.kind == ST_HOST_MEMORY;
    g_autoptr(StFrame) staging = NULL;

    if (!is_on_host && (!(staging = acquire_staging(device, &image->layout, error)) ||
                        !st_frame_copy(staging, frame, error)))
        return NULL;

    g_autofree uint8_t *block = frame->pool && is_on_host ? g_malloc(bytes) : g_malloc0(bytes);
    const struct st_image copy = st_image_in_block(block, image->layout);
    if (!frame->pool || staging)
        st_image_copy(&copy, staging ? st_frame_image(staging) : image);
    else if (frame->is_expendable && !device->ops->paint)
        read_block(frame, block, bytes);
    else if (!frame->with_backend || frame->is_mirrored || !device->ops->read)
        memcpy(block, image->planes[0], bytes);
    else if (!st_device_check(device, error) ||
             !device->ops->read(frame, block, image->planes[0], bytes, error))
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&block), bytes);
}

/* Uploads */

/* With the device's lock held. The samplers that go on will ask again. */
static struct st_footprint *demand_of_samplers(struct st_pool *pool)
{
    if (pool->samplers_freed != pool->device->samplers_freed)
        pool->sampled = (struct st_footprint){ 0 };
    pool->samplers_freed = pool->device->samplers_freed;
    return &pool->sampled;
}

void st_frame_submit(struct st_frame *frame)
{
    struct st_device *device = frame->device;
    struct st_frame *backing = st_frame_backing(frame);
    GError *failure = NULL;

    pthread_mutex_lock(&device->lock);
    const bool is_the_hosts = frame->state == ST_FRAME_HOST;
    if (is_the_hosts)
        frame->serial = ++device->frames_submitted;
    if (is_the_hosts && backing->is_mirrored) {
        backing->resident = backing->pool->stitched;
        backing->demanded = (struct st_footprint){ 0 };
        st_footprint_grow(&backing->resident, demand_of_samplers(backing->pool));
    }
    pthread_mutex_unlock(&device->lock);
    if (!is_the_hosts)
        return;

    if (device->ops->submit && st_device_is_ok(device)) {
        if (frame->staging)
            st_image_copy(st_frame_image(frame->staging), st_frame_image(frame));
        backing->with_backend = true;
        if (!device->ops->submit(backing, &failure))
            st_device_fail(device, failure);
    }
    st_frame_change_state(frame, ST_FRAME_HOST, ST_FRAME_SUBMITTED, NULL);
}

static bool demand(struct st_frame *frame, const struct st_footprint *part, bool is_for_stitch,
                   GError **error)
{
    struct st_device *device = frame->device;

    /* Each output of a set has its own footprint, and the next frame must serve them all. */
    pthread_mutex_lock(&device->lock);
    st_footprint_grow(is_for_stitch ? &frame->demanded : demand_of_samplers(frame->pool), part);
    if (is_for_stitch)
        frame->pool->stitched = frame->demanded;
    pthread_mutex_unlock(&device->lock);

    ST_SCOPED_LOCK(&device->upload_lock);
    const struct st_footprint missing = st_footprint_grow(&frame->resident, part);
    return st_footprint_pixels(&missing) == 0 ||
           (st_device_check(device, error) && device->ops->upload(frame, &missing, error));
}

bool st_demand_whole(struct st_frame *frame, GError **error)
{
    const struct st_footprint whole = st_footprint_whole(st_frame_size(frame));

    return !frame->is_mirrored || demand(frame, &whole, true, error);
}

/* Cameras that share a source share its pool, and its frames must serve them all. A staging pool
 * serves any camera, so its frames go up whole. */
bool st_demand_footprints(const struct st_job *job, const struct st_footprint footprints[],
                          GError **error)
{
    struct st_frame *const *inputs = job->inputs;

    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        if (!inputs[i] || !inputs[i]->is_mirrored)
            continue;

        struct st_footprint part = footprints[i];
        for (int j = 0; j < ST_MAX_CAMERAS; j++)
            if (j != i && inputs[j] && inputs[j]->pool == inputs[i]->pool)
                st_footprint_grow(&part, &footprints[j]);
        if (!demand(inputs[i], &part, job->target != NULL, error))
            return false;
    }
    return true;
}
