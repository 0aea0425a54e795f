/* A device's life: choosing its backend, failing, collecting its memory, and loading blend maps. */
#include <inttypes.h>

#include "lib/backend/backend.h"
#include "lib/backend/stages.h"
#include "lib/plan/bounds.h"
#include "lib/plan/plan.h"

#define IDLE_NS (10 * ST_SECOND)

#ifndef HAVE_CUDA
bool st_cuda_is_installed(GError **error)
{
    return st_fail(error, "this program was built without CUDA");
}

struct st_device *st_cuda_open(const struct st_device_params *params G_GNUC_UNUSED, GError **error)
{
    st_cuda_is_installed(error); /* which says why not */
    return NULL;
}

int st_gpu_allocations(void)
{
    return 0;
}
#endif

struct st_device *st_device_open(const struct st_device_params *params, GError **error)
{
    g_autoptr(GError) cause = NULL;

    if ((unsigned)params->backend > ST_BACKEND_CPU || (unsigned)params->memory > ST_MEMORY_DEVICE)
        return st_invalid_null(error, "the choice of backend or memory is not valid");
    if (params->backend == ST_BACKEND_CPU)
        return st_cpu_open(params, error);

    struct st_device *device = st_cuda_open(params, &cause);
    if (device)
        return device;
    if (params->backend == ST_BACKEND_CUDA) {
        g_propagate_prefixed_error(error, g_steal_pointer(&cause), "cannot stitch with CUDA: ");
        return NULL;
    }
    st_log(ST_LOG_WARNING, NULL, "stitching on the CPU, because %s", cause->message);
    return st_cpu_open(params, error);
}

struct st_device_info st_device_get_info(const struct st_device *device)
{
    return device->info;
}

int st_device_gpu_number(const struct st_device *device)
{
    return device->gpu_number;
}

bool st_device_is_integrated(const struct st_device *device)
{
    return device->is_integrated;
}

/* The collector */

void st_device_collect(struct st_device *device)
{
    pthread_mutex_lock(&device->lock);
    const int64_t idle_since_ns = device->is_closing ? INT64_MAX : st_now_ns() - device->idle_ns;
    pthread_mutex_unlock(&device->lock);

    ST_SCOPED_LOCK(&device->collect_lock);
    st_collect_frames(device, idle_since_ns);
    if (device->ops->collect && !st_device_is_hung(device))
        device->ops->collect(device, idle_since_ns);
}

void st_device_wake_collector(struct st_device *device)
{
    device->is_collection_due = true;
    if (!st_device_is_forked(device))
        pthread_cond_signal(&device->collection_due);
}

static void *run_collector(void *data)
{
    struct st_device *device = data;

    pthread_mutex_lock(&device->lock);
    while (!device->is_closing) {
        if (!device->is_collection_due)
            st_cond_wait_until(&device->collection_due, &device->lock,
                               st_now_ns() + device->idle_ns / 4);
        device->is_collection_due = false;
        pthread_mutex_unlock(&device->lock);
        st_device_collect(device);
        pthread_mutex_lock(&device->lock);
    }
    pthread_mutex_unlock(&device->lock);
    return NULL;
}

bool st_device_init(struct st_device *device, const struct st_backend_ops *ops, GError **error)
{
    device->ops = ops;
    device->fork_count = st_fork_count();
    device->references = 1;
    device->frames = g_hash_table_new(NULL, NULL);
    device->idle_ns = IDLE_NS;
    pthread_mutex_init(&device->submit_lock, NULL);
    pthread_mutex_init(&device->upload_lock, NULL);
    pthread_mutex_init(&device->collect_lock, NULL);
    pthread_mutex_init(&device->lock, NULL);
    st_cond_init(&device->collection_due);
    device->has_collector =
        st_thread_create(&device->collector, "collector", run_collector, device, error);
    return device->has_collector;
}

struct st_device *st_device_ref(struct st_device *device)
{
    g_atomic_int_inc(&device->references);
    return device;
}

/* For one that cannot be freed, since its threads are stuck in CUDA, or were lost in a fork(). */
static void keep_for_good(struct st_device *device)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static GSList *kept;

    ST_SCOPED_LOCK(&lock);
    kept = g_slist_prepend(kept, device);
}

void st_device_unref(struct st_device *device)
{
    if (!device || __atomic_sub_fetch(&device->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;

    pthread_mutex_lock(&device->lock);
    device->is_closing = true;
    st_device_wake_collector(device);
    pthread_mutex_unlock(&device->lock);
    if (!st_device_is_forked(device)) {
        if (device->has_collector)
            pthread_join(device->collector, NULL);
        st_device_collect(device);
        if (!st_device_is_hung(device))
            st_local_store_clear(device);
        if (!st_device_is_hung(device))
            device->ops->destroy(device);
    }
    if (st_device_is_forked(device) || st_device_is_hung(device)) {
        keep_for_good(device);
        return;
    }
    pthread_cond_destroy(&device->collection_due);
    pthread_mutex_destroy(&device->lock);
    pthread_mutex_destroy(&device->collect_lock);
    pthread_mutex_destroy(&device->upload_lock);
    pthread_mutex_destroy(&device->submit_lock);
    g_hash_table_unref(device->frames);
    g_clear_error(&device->failure);
    g_free(device);
}

/* Failure */

static void set_failure(struct st_device *device, GError *failure)
{
    GError *none = NULL;

    if (!__atomic_compare_exchange_n(&device->failure, &none, failure, false, __ATOMIC_RELEASE,
                                     __ATOMIC_RELAXED))
        g_error_free(failure);
}

void st_device_fail(struct st_device *device, GError *cause)
{
    g_prefix_error(&cause, "the GPU has failed: ");
    set_failure(device, cause);
}

void st_device_set_hung(struct st_device *device, int64_t timeout_ns)
{
    pthread_mutex_lock(&device->lock);
    const struct st_job *oldest = g_queue_peek_head(&device->pending);
    const uint64_t number = oldest ? oldest->number : device->frame_number;
    pthread_mutex_unlock(&device->lock);

    set_failure(device,
                g_error_new(ST_ERROR, ST_ERROR_RUNTIME,
                            "the GPU has hung: frame %" PRIu64 " is not finished after %g s",
                            number, (double)timeout_ns / ST_SECOND));
    __atomic_store_n(&device->is_hung, true, __ATOMIC_RELEASE);
}

bool st_device_check(struct st_device *device, GError **error)
{
    const GError *failure = __atomic_load_n(&device->failure, __ATOMIC_ACQUIRE);

    if (!failure && st_device_is_hung(device) && st_device_is_forked(device))
        return st_fail(error, "a GPU cannot be used across a fork()");
    return !failure || st_fail(error, "%s", failure->message);
}

bool st_device_is_ok(struct st_device *device)
{
    return st_device_check(device, NULL);
}

/* Loaded maps */

bool st_loaded_map_revises(const struct st_loaded_map *loaded, int number)
{
    return loaded->map && loaded->map->rooms[number].bytes > 0;
}

size_t st_loaded_map_headroom(const struct st_loaded_map *loaded, int number, size_t bytes)
{
    if (!loaded->map || !loaded->map->revision)
        return 0;

    const struct st_table_room *rooms = loaded->map->rooms;
    const size_t values = rooms[ST_TABLE_POINTS].bytes / sizeof(struct st_sample_point) +
                          rooms[ST_TABLE_SUMS].bytes / sizeof(struct st_sum);
    const size_t room =
        number < ST_TABLES ? rooms[number].bytes : values * sizeof(struct st_sample);

    return MAX(room, bytes) - bytes;
}

bool st_loaded_map_send(const struct st_loaded_map *loaded, int number, void *copy, bool is_new,
                        GError **error)
{
    const struct st_table table = st_tiles_table(&loaded->source, number);
    struct st_device *device = loaded->device;
    struct st_byte_range range = { 0 };

    if (is_new && table.count > 0)
        return device->ops->send(device, copy, table.data, st_table_bytes(table), error);
    while (st_loaded_map_revises(loaded, number) &&
           st_blend_map_next_change(loaded->map, number, loaded->revision, &range))
        if (!device->ops->send(device, (char *)copy + range.first,
                               (const char *)table.data + range.first, range.end - range.first,
                               error))
            return false;
    return true;
}

static bool load_source(struct st_loaded_map *loaded, const struct st_loaded_map *sibling,
                        GError **error)
{
    struct st_device *device = loaded->device;

    loaded->serial = st_device_next_serial(device);
    loaded->kernel = loaded->source;
    loaded->kernel.shrink.shrunk = &loaded->shrunk;
    if (st_device_is_hung(device) ? !st_device_check(device, error)
                                  : !device->ops->load(loaded, sibling, error))
        return st_fail_in(error,
                          "cannot load the %s: ", loaded->source.rows ? "plan" : "sample points");
    if (st_tiles_have_atlas(&loaded->source))
        st_tiles_lend_to_warp(&loaded->kernel);
    if (loaded->map) {
        loaded->revision = loaded->map->revision;
        for (int i = 0; i < loaded->map->remap->rig.camera_count; i++)
            loaded->footprints[i] = *st_blend_map_footprint(loaded->map, i);
    }
    return true;
}

/* @map and @sibling may be NULL. */
static struct st_loaded_map *load(struct st_device *device, const struct st_tiles *tiles,
                                  struct st_blend_map *map, const struct st_loaded_map *sibling,
                                  GError **error)
{
    g_autoptr(StLoadedMap) loaded = g_new(struct st_loaded_map, 1);
    const uint64_t family = sibling ? sibling->family : st_device_next_serial(device);

    *loaded = (struct st_loaded_map){ 1, st_device_ref(device), *tiles, .family = family,
                                      .map = map ? st_blend_map_ref(map) : NULL };
    return load_source(loaded, sibling, error) ? g_steal_pointer(&loaded) : NULL;
}

struct st_loaded_map *st_device_load_tiles(struct st_device *device, const struct st_tiles *tiles,
                                           const struct st_loaded_map *sibling, GError **error)
{
    return load(device, tiles, NULL, sibling, error);
}

/* A new reference to that of any loaded map of @remap, or NULL. */
static struct st_flow_history *find_history(struct st_device *device, const struct st_remap *remap)
{
    ST_SCOPED_LOCK(&device->lock);
    for (GList *link = device->maps.head; link; link = link->next) {
        const struct st_loaded_map *each = link->data;

        if (each->map->remap == remap && each->history)
            return st_flow_history_ref(each->history);
    }
    return NULL;
}

/* Readies @loaded to match parallax, if it does. @remap may be NULL. */
static bool add_history(struct st_loaded_map *loaded, const struct st_remap *remap, GError **error)
{
    if (!st_tiles_have_atlas(&loaded->source))
        return true;
    loaded->history =
        find_history(loaded->device, remap)
            ?: st_flow_history_new(loaded->device, &loaded->source.parallax.atlas, error);
    return loaded->history || st_fail_in(error, "cannot make room to match parallax: ");
}

/* Likewise its shrunk picture. Stitches run one after another, so they can share it. */
static struct st_frame *find_shrunk(struct st_device *device, const struct st_remap *remap)
{
    ST_SCOPED_LOCK(&device->lock);
    for (GList *link = device->maps.head; link; link = link->next) {
        const struct st_loaded_map *each = link->data;

        if (each->map->remap == remap && each->shrunk_frame) {
            each->shrunk_frame->references++;
            return each->shrunk_frame;
        }
    }
    return NULL;
}

/* Readies @loaded to shrink, if it does. @remap may be NULL. */
static bool add_shrunk(struct st_loaded_map *loaded, const struct st_remap *remap, GError **error)
{
    const struct st_shrink *shrink = &loaded->source.shrink;
    const struct st_layout layout = st_shrunk_layout(shrink);
    struct st_layout with_marks = layout;
    struct st_source *picture = &loaded->shrunk.picture;

    /* Only a plan of our own has its levels where the marks need them. */
    const bool has_marks =
        remap && st_tiles_have_atlas(&loaded->source) && !loaded->device->info.checked;

    if (layout.width == 0 || layout.height == 0)
        return true;
    if (has_marks)
        with_marks.height += (int)(st_shrink_marks(shrink) / layout.pitch[0]) + 1;
    loaded->shrunk_frame = find_shrunk(loaded->device, remap)
                               ?: st_frame_new_for_kernels(loaded->device, &with_marks, error);
    if (!loaded->shrunk_frame)
        return st_fail_in(error, "cannot make room to antialias: ");
    picture->image = loaded->shrunk_frame->kernel_image;
    picture->image.layout = layout;
    memcpy(picture->textures, loaded->shrunk_frame->textures, sizeof(picture->textures));
    if (has_marks)
        loaded->shrunk.marks = picture->image.planes[0] + (size_t)layout.height * layout.pitch[0];
    return true;
}

/* A new reference to the newest loaded map that differs from @map in no more than its seams.
 * A reviser's may be changing on its own thread, so it serves only the others there. */
static struct st_loaded_map *find_sibling(struct st_device *device, const struct st_blend_map *map)
{
    ST_SCOPED_LOCK(&device->lock);
    for (GList *link = device->maps.head; link; link = link->next) {
        struct st_loaded_map *each = link->data;

        if (each->map->remap == map->remap && each->map->live == map->live &&
            (map->revision || !st_loaded_map_revises(each, ST_TABLE_PATCHES))) {
            each->references++;
            return each;
        }
    }
    return NULL;
}

struct st_loaded_map *st_device_load(struct st_device *device, struct st_blend_map *map,
                                     GError **error)
{
    g_autoptr(StLoadedMap) sibling = find_sibling(device, map);
    g_autoptr(StLoadedMap) loaded = load(device, &map->tiles, map, sibling, error);

    if (!loaded || !add_history(loaded, map->remap, error) ||
        !add_shrunk(loaded, map->remap, error))
        return NULL;
    loaded->rig = &map->remap->rig;
    for (int i = 0; i < loaded->rig->camera_count; i++)
        loaded->sizes[i] = map->remap->sizes[i];
    ST_SCOPED_LOCK(&device->lock);
    loaded->link.data = loaded;
    g_queue_push_head_link(&device->maps, &loaded->link);
    return g_steal_pointer(&loaded);
}

bool st_loaded_map_is_idle(const struct st_loaded_map *loaded)
{
    ST_SCOPED_LOCK(&loaded->device->lock);
    return loaded->references == 1;
}

bool st_device_reload(struct st_loaded_map *loaded, GError **error)
{
    loaded->source = loaded->map->tiles;
    return load_source(loaded, NULL, error);
}

/* Whether checked mode can run them unproved. It takes on trust what decides how much is launched,
 * and the flow has no checks of its own. */
static bool can_be_checked(const struct st_tiles *tiles, int camera_count)
{
    const struct st_warp *warp = &tiles->parallax.warp;

    return st_passes_are_valid(&tiles->pyramid) && st_shrunk_size_is_valid(&tiles->shrink) &&
           (!st_tiles_have_atlas(tiles) ||
            (st_atlas_prove(&tiles->parallax.atlas, camera_count, NULL) &&
             warp->first_single <= warp->first_point && warp->first_point <= warp->entry_count));
}

struct st_loaded_map *st_device_load_tables(struct st_device *device, const struct st_tiles *tiles,
                                            const struct st_rig *rig, const struct st_size sizes[],
                                            GError **error)
{
    const bool needs_proof = !device->info.checked || !can_be_checked(tiles, rig->camera_count);
    g_autoptr(StLoadedMap) loaded = NULL;

    if ((needs_proof && !st_tiles_prove(tiles, rig, sizes, error)) ||
        !(loaded = st_device_load_tiles(device, tiles, NULL, error)) ||
        !add_history(loaded, NULL, error) || !add_shrunk(loaded, NULL, error))
        return NULL;
    loaded->rig = rig;
    for (int i = 0; i < rig->camera_count; i++) {
        loaded->sizes[i] = sizes[i];
        loaded->footprints[i] = st_footprint_whole(sizes[i]);
    }
    return g_steal_pointer(&loaded);
}

struct st_loaded_map *st_loaded_map_ref(const struct st_loaded_map *loaded)
{
    struct st_loaded_map *counted = (struct st_loaded_map *)loaded;

    ST_SCOPED_LOCK(&loaded->device->lock);
    counted->references++;
    return counted;
}

void st_loaded_map_unref(struct st_loaded_map *loaded)
{
    if (!loaded)
        return;

    struct st_device *device = loaded->device;
    pthread_mutex_lock(&device->lock);
    const bool is_last = --loaded->references == 0;
    if (is_last && loaded->link.data)
        g_queue_unlink(&device->maps, &loaded->link);
    pthread_mutex_unlock(&device->lock);
    if (!is_last)
        return;

    device->ops->unload(loaded);
    pthread_mutex_lock(&device->lock);
    st_device_wake_collector(device);
    pthread_mutex_unlock(&device->lock);
    st_flow_history_unref(loaded->history);
    st_frame_unref(loaded->shrunk_frame);
    st_blend_map_unref(loaded->map);
    g_free(loaded);
    st_device_unref(device);
}

const struct st_blend_map *st_loaded_map_source(const struct st_loaded_map *loaded)
{
    return loaded->map;
}
