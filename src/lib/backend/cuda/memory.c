/* The CUDA backend's allocations, and the tables, which lie in device memory on any GPU. */
#include <math.h>
#include <string.h>

#include "lib/backend/cuda/backend.h"

static int live_allocations; /* atomic */

int st_gpu_allocations(void)
{
    return g_atomic_int_get(&live_allocations);
}

static size_t guard_bytes(const struct st_cuda *cuda)
{
    return cuda->base.info.checked ? ST_GUARD_BYTES : 0;
}

static bool paint_guard(const struct st_cuda *cuda, enum st_cuda_memory kind, uint8_t *zone,
                        GError **error)
{
    if (kind == ST_CUDA_DEVICE && guard_bytes(cuda))
        return ST_CUDA(error, cudaMemsetAsync, zone, ST_GUARD_PATTERN, ST_GUARD_BYTES,
                       cuda->background);
    memset(zone, ST_GUARD_PATTERN, guard_bytes(cuda));
    return true;
}

bool st_cuda_allocate(struct st_cuda *cuda, enum st_cuda_memory kind, size_t bytes, uint8_t **data,
                      GError **error)
{
    uint8_t *start = st_cuda_malloc(cuda, kind, bytes + 2 * guard_bytes(cuda), error);

    if (!start)
        return false;
    g_atomic_int_inc(&live_allocations);
    *data = start + guard_bytes(cuda);
    return paint_guard(cuda, kind, start, error) && paint_guard(cuda, kind, *data + bytes, error);
}

void *st_cuda_allocation_of(const struct st_cuda *cuda, const void *data)
{
    return (uint8_t *)data - guard_bytes(cuda);
}

void st_cuda_release(struct st_cuda *cuda, enum st_cuda_memory kind, const void *data)
{
    if (!data)
        return;
    st_cuda_free(cuda, kind, st_cuda_allocation_of(cuda, data));
    g_atomic_int_add(&live_allocations, -1);
}

bool st_cuda_check_guards(struct st_job *job, const void *data, size_t bytes, const char *name,
                          int camera, GError **error)
{
    struct st_cuda *cuda = (struct st_cuda *)job->device;
    const ptrdiff_t offsets[] = { -ST_GUARD_BYTES, (ptrdiff_t)bytes };
    uint8_t zone[ST_GUARD_BYTES];

    for (size_t side = 0; data && side < G_N_ELEMENTS(offsets); side++) {
        if (!st_cuda_fetch(cuda, zone, (const uint8_t *)data + offsets[side], sizeof(zone),
                           cuda->kernels, error))
            return false;
        st_job_check_zone(job, zone, (struct st_overrun){ name, camera, offsets[side], bytes });
    }
    return true;
}

/* Pinned, so that sending it only queues a copy. */
bool st_cuda_allocate_local(struct st_device *device, struct st_local **grids, GError **error)
{
    uint8_t *data = NULL;
    const bool is_ok =
        st_cuda_allocate(st_cuda_enter(device), ST_CUDA_PINNED, ST_CUDA_LOCAL_BYTES, &data, error);

    *grids = (struct st_local *)data;
    return is_ok;
}

void st_cuda_release_local(struct st_device *device, struct st_local *grids)
{
    st_cuda_release(st_cuda_enter(device), ST_CUDA_PINNED, grids);
}

/* Recycled buffers */

static struct st_cuda_buffer *take_spare(struct st_cuda *cuda, enum st_cuda_memory kind,
                                         uint64_t family, size_t bytes)
{
    struct st_cuda_buffer *best = NULL;

    ST_SCOPED_LOCK(&cuda->buffer_lock);
    for (GSList *link = cuda->buffers; link; link = link->next) {
        struct st_cuda_buffer *each = link->data;

        if (each->references == 0 && each->kind == kind && each->family == family &&
            each->capacity >= bytes && (!best || each->capacity < best->capacity))
            best = each;
    }
    if (best)
        best->references = 1;
    return best;
}

struct st_cuda_buffer *st_cuda_buffer_take(struct st_cuda *cuda, enum st_cuda_memory kind,
                                           uint64_t family, size_t bytes, GError **error)
{
    struct st_cuda_buffer *buffer = take_spare(cuda, kind, family, bytes);
    uint8_t *data = NULL;

    if (buffer)
        return buffer;
    if (!st_cuda_allocate(cuda, kind, bytes, &data, error)) {
        st_cuda_release(cuda, kind, data);
        return NULL;
    }
    buffer = g_new(struct st_cuda_buffer, 1);
    *buffer = (struct st_cuda_buffer){ kind, data, bytes, family, .references = 1 };
    ST_SCOPED_LOCK(&cuda->buffer_lock);
    cuda->buffers = g_slist_prepend(cuda->buffers, buffer);
    return buffer;
}

static struct st_cuda_buffer *ref_buffer(struct st_cuda *cuda, struct st_cuda_buffer *buffer)
{
    ST_SCOPED_LOCK(&cuda->buffer_lock);
    buffer->references++;
    return buffer;
}

void st_cuda_buffer_unref(struct st_cuda *cuda, struct st_cuda_buffer *buffer)
{
    if (!buffer)
        return;
    ST_SCOPED_LOCK(&cuda->buffer_lock);
    buffer->references--;
    buffer->freed_ns = st_now_ns();
}

/* With the buffers' lock held. */
static bool has_use(const struct st_cuda *cuda, const struct st_cuda_buffer *buffer,
                    int64_t idle_since_ns)
{
    if (buffer->family == 0)
        return buffer->references > 0 || buffer->freed_ns > idle_since_ns;
    for (const GSList *link = cuda->buffers; link; link = link->next) {
        const struct st_cuda_buffer *each = link->data;

        if (each->family == buffer->family && each->references > 0)
            return true;
    }
    return false;
}

static struct st_cuda_buffer *remove_useless(struct st_cuda *cuda, int64_t idle_since_ns)
{
    ST_SCOPED_LOCK(&cuda->buffer_lock);
    for (GSList *link = cuda->buffers; link; link = link->next) {
        struct st_cuda_buffer *buffer = link->data;

        if (!has_use(cuda, buffer, idle_since_ns)) {
            cuda->buffers = g_slist_delete_link(cuda->buffers, link);
            return buffer;
        }
    }
    return NULL;
}

void st_cuda_collect(struct st_device *device, int64_t idle_since_ns)
{
    struct st_cuda *cuda = (struct st_cuda *)device;
    struct st_cuda_buffer *buffer;

    while (!st_device_is_hung(device) && (buffer = remove_useless(cuda, idle_since_ns))) {
        st_cuda_enter(device);
        if (buffer->event)
            ST_CUDA_CLEAN_UP(cuda, cudaEventDestroy, buffer->event);
        st_cuda_release(cuda, buffer->kind, buffer->data);
        g_free(buffer);
    }
}

/* The kernels' own buffers */

bool st_cuda_take_buffer(struct st_device *device, struct st_buffer *buffer, uint64_t family,
                         GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(device);
    struct st_cuda_buffer *taken = buffer->handle =
        st_cuda_buffer_take(cuda, ST_CUDA_DEVICE, family, buffer->bytes, error);

    if (!taken)
        return false;
    buffer->data = taken->data;
    return ST_CUDA(error, cudaMemsetAsync, buffer->data, 0, buffer->bytes, cuda->background) &&
           st_cuda_await_stream(cuda, cuda->background, false, error);
}

void st_cuda_drop_buffer(struct st_device *device, struct st_buffer *buffer)
{
    st_cuda_buffer_unref((struct st_cuda *)device, buffer->handle);
}

bool st_cuda_send_bytes(struct st_device *device, void *to, const void *from, size_t bytes,
                        GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(device);

    return st_cuda_send(cuda, to, from, bytes, cuda->background, error);
}

/* Not in the kernels' stream, where it would delay a stitch. */
bool st_cuda_fetch_bytes(struct st_device *device, void *to, const void *from, size_t bytes,
                         GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(device);

    return st_cuda_fetch(cuda, to, from, bytes, cuda->background, error);
}

/* Tables */

/* A launch ends when its slowest last tile does, and a blended tile takes twice as long as a plain
 * one. So start at the column that leaves the fewest of those for the end, the later the worse. */
static uint32_t choose_first_column(const struct st_tiles *tiles)
{
    const double fading = 1 - MIN(8.0 / tiles->columns, 1);
    double cost = 0, least = INFINITY;
    uint32_t first = 0;

    /* Twice round, since the first columns follow the last. */
    for (int step = 0; step < 2 * tiles->columns; step++) {
        cost *= fading;
        for (int row = 0; row < tiles->rows; row++) {
            uint32_t tile = row * tiles->columns + step % tiles->columns;

            cost += tile < tiles->patch_count && tiles->patches[tile].next;
        }
        if (step >= tiles->columns && cost < least) {
            least = cost;
            first = (step + 1) % tiles->columns;
        }
    }
    return first;
}

static bool has_room(const struct st_loaded_map *loaded, int number, size_t bytes)
{
    const struct st_cuda_buffer *buffer = loaded->buffers[number];

    return buffer && buffer->capacity >= bytes;
}

/* Gives table @number a buffer of its own, unless it has one from the revision before. */
static uint8_t *make_room(struct st_cuda *cuda, struct st_loaded_map *loaded, int number,
                          size_t bytes, GError **error)
{
    if (!has_room(loaded, number, bytes)) {
        st_cuda_buffer_unref(cuda, loaded->buffers[number]);
        loaded->buffers[number] =
            st_cuda_buffer_take(cuda, ST_CUDA_DEVICE, loaded->family,
                                bytes + st_loaded_map_headroom(loaded, number, bytes), error);
    }

    const struct st_cuda_buffer *buffer = loaded->buffers[number];
    return buffer && paint_guard(cuda, ST_CUDA_DEVICE, buffer->data + bytes, error) ? buffer->data
                                                                                    : NULL;
}

static bool is_written(const struct st_loaded_map *loaded, int number)
{
    return st_tiles_warp_table(&loaded->source, number) || st_loaded_map_revises(loaded, number);
}

static bool can_share(const struct st_loaded_map *own, const struct st_loaded_map *other,
                      int number)
{
    const struct st_table a = st_tiles_table(&own->source, number);
    const struct st_table b = st_tiles_table(&other->source, number);

    return !is_written(own, number) && !is_written(other, number) && a.count == b.count &&
           (a.data == b.data || !memcmp(a.data, b.data, st_table_bytes(a)));
}

static bool load_table(struct st_cuda *cuda, struct st_loaded_map *loaded, int number,
                       const struct st_loaded_map *sibling, GError **error)
{
    const struct st_table table = st_tiles_table(&loaded->source, number);
    const size_t bytes = st_table_bytes(table);
    const bool is_new = !has_room(loaded, number, bytes);

    if (bytes > 0 && sibling && can_share(loaded, sibling, number)) {
        loaded->buffers[number] = ref_buffer(cuda, sibling->buffers[number]);
    } else if (st_loaded_map_revises(loaded, number) || (bytes > 0 && is_new)) {
        uint8_t *copy = make_room(cuda, loaded, number, bytes, error);

        if (!copy || !st_loaded_map_send(loaded, number, copy, is_new, error))
            return false;
    }

    const struct st_cuda_buffer *buffer = loaded->buffers[number];
    st_tiles_set_table(&loaded->kernel, number, bytes > 0 ? buffer->data : NULL, table.count);
    return true;
}

bool st_cuda_load(struct st_loaded_map *loaded, const struct st_loaded_map *sibling, GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(loaded->device);
    struct st_pyramid *pyramid = &loaded->kernel.pyramid;
    const size_t value_bytes = st_pyramid_values(pyramid) * sizeof(*pyramid->values);

    loaded->kernel.first_column = loaded->source.columns ? choose_first_column(&loaded->source) : 0;
    for (int i = 0; i < ST_TABLES; i++)
        if (!load_table(cuda, loaded, i, sibling, error))
            return false;

    /* Guard zones are painted without waiting. */
    pyramid->values = NULL;
    if (value_bytes == 0)
        return !cuda->base.info.checked ||
               st_cuda_await_stream(cuda, cuda->background, false, error);
    pyramid->values = (void *)make_room(cuda, loaded, ST_TABLES, value_bytes, error);
    if (!pyramid->values || !st_cuda_await_stream(cuda, cuda->background, false, error))
        return false;

    /* Only a sampler has no tiles. A Jetson does without: its CPU reads pinned memory uncached. */
    if (loaded->source.rows > 0 || cuda->is_managed)
        return true;

    struct st_cuda_buffer *readback = loaded->readback =
        st_cuda_buffer_take(cuda, ST_CUDA_PINNED, loaded->family, value_bytes, error);
    return readback && st_cuda_create_event(&readback->event, error);
}

void st_cuda_unload(struct st_loaded_map *loaded)
{
    for (size_t i = 0; i < G_N_ELEMENTS(loaded->buffers); i++)
        st_cuda_buffer_unref((struct st_cuda *)loaded->device, loaded->buffers[i]);
    st_cuda_buffer_unref((struct st_cuda *)loaded->device, loaded->readback);
}
