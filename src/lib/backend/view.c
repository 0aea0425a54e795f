#include "lib/backend/view.h"

#include <string.h>

#include "lib/backend/backend.h"
#include "lib/plan/lookup.h"

/* A view's tables have room for so much a tile, and some more for a small view, all of whose tiles
 * may need a node on every pixel. A tile that finds no room is striped. */
enum {
    NODES_A_LINK = 24,
    SPARE_NODES = 1 << 20,
    SPARE_LINKS = 4096,
};

struct st_loaded_lookup {
    int references; /* atomic */
    struct st_device *device;
    struct st_lookup *source;
    uint64_t serial;
    struct st_buffer buffers[ST_LOOKUP_TABLES];
    struct st_lookup_tables kernel;
};

/* All that a view's layout depends on. */
struct layout_key {
    struct st_canvas canvas;
    uint64_t map, lookup; /* their serial numbers */
    bool has_values;
};

struct st_view_tables {
    int references; /* atomic */
    struct st_device *device;
    struct st_view_shape shape;
    struct st_buffer buffers[ST_VIEW_BUFFERS];
    uint32_t room[ST_USED_COUNTS];
    struct st_tiles tiles;

    /* What the last stitch leaves in them. Guarded by the device's submit lock. */
    struct layout_key key;
    uint64_t analyses; /* of its map */
    bool has_footprints;
    struct st_footprint footprints[ST_MAX_CAMERAS];
};

/* Those without bytes are left out. */
static bool take_buffers(struct st_device *device, struct st_buffer buffers[], int count,
                         GError **error)
{
    const uint64_t family = st_device_next_serial(device);

    if (st_device_is_hung(device))
        return st_device_check(device, error);
    for (int i = 0; i < count; i++)
        if (buffers[i].bytes > 0 && !device->ops->take_buffer(device, &buffers[i], family, error))
            return false;
    return true;
}

/* Also drops the reference to @device. */
static void drop_buffers(struct st_device *device, struct st_buffer buffers[], int count)
{
    for (int i = 0; i < count; i++)
        device->ops->drop_buffer(device, &buffers[i]);
    pthread_mutex_lock(&device->lock);
    st_device_wake_collector(device);
    pthread_mutex_unlock(&device->lock);
    st_device_unref(device);
}

/* Look-up tables */

static bool send_lookup(struct st_loaded_lookup *loaded, GError **error)
{
    const struct st_table *tables = loaded->source->tables;
    struct st_device *device = loaded->device;
    const void *data[ST_LOOKUP_TABLES];

    for (int i = 0; i < ST_LOOKUP_TABLES; i++) {
        data[i] = tables[i].count > 0 ? tables[i].data : NULL;
        if (device->info.architecture)
            loaded->buffers[i] = (struct st_buffer){ tables[i].name, st_table_bytes(tables[i]) };
    }
    if (!take_buffers(device, loaded->buffers, ST_LOOKUP_TABLES, error))
        return false;
    for (int i = 0; i < ST_LOOKUP_TABLES; i++) {
        const struct st_buffer *buffer = &loaded->buffers[i];

        if (buffer->data && !device->ops->send(device, buffer->data, data[i], buffer->bytes, error))
            return false;
        data[i] = buffer->data ?: data[i]; /* the CPU reads them where they are */
    }
    loaded->kernel = st_lookup_tables_at(data);
    return true;
}

struct st_loaded_lookup *st_device_load_lookup(const struct st_loaded_map *panorama,
                                               struct st_lookup *lookup, GError **error)
{
    g_autoptr(StLoadedLookup) loaded = g_new(struct st_loaded_lookup, 1);
    struct st_device *device = panorama->device;

    *loaded = (struct st_loaded_lookup){ 1, st_device_ref(device), st_lookup_ref(lookup),
                                         st_device_next_serial(device) };

    /* Checked mode may have loaded tables without a proof, and a view's kernels rely on one. */
    if ((!panorama->map &&
         !st_tiles_prove(&panorama->source, panorama->rig, panorama->sizes, error)) ||
        !st_lookup_prove(lookup, &panorama->source, panorama->rig->camera_count, panorama->sizes,
                         error))
        return NULL;
    if (send_lookup(loaded, error))
        return g_steal_pointer(&loaded);
    g_prefix_error(error, "cannot load the views' tables: ");
    return NULL;
}

void st_loaded_lookup_unref(struct st_loaded_lookup *loaded)
{
    if (!loaded || __atomic_sub_fetch(&loaded->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    drop_buffers(loaded->device, loaded->buffers, ST_LOOKUP_TABLES);
    st_lookup_unref(loaded->source);
    g_free(loaded);
}

struct st_lookup *st_loaded_lookup_source(const struct st_loaded_lookup *loaded)
{
    return loaded->source;
}

/* A view's own tables */

bool st_view_shape_equal(struct st_view_shape a, struct st_view_shape b)
{
    return a.size.width == b.size.width && a.size.height == b.size.height &&
           a.camera_count == b.camera_count && a.has_shading == b.has_shading &&
           a.has_filters == b.has_filters && a.has_offsets == b.has_offsets;
}

/* A link is a patch beyond a tile's first, and a block of weights with it. */
static void measure_tables(struct st_view_tables *tables)
{
    const struct st_view_shape shape = tables->shape;
    struct st_tiles *tiles = &tables->tiles;

    tiles->columns = (shape.size.width + ST_TILE_WIDTH - 1) / ST_TILE_WIDTH;
    tiles->rows = (shape.size.height + ST_TILE_HEIGHT - 1) / ST_TILE_HEIGHT;

    const uint64_t count = (uint64_t)tiles->columns * tiles->rows,
                   most = count * shape.camera_count;
    const uint64_t usual = count * (2 + shape.camera_count / 8);
    const uint32_t links = MIN(most, usual + SPARE_LINKS);

    tables->room[ST_USED_PATCHES] = tables->room[ST_USED_WEIGHTS] = tiles->weight_blocks = links;
    tables->room[ST_USED_NODES] = MIN(most * ST_MAX_NODES, usual * NODES_A_LINK + SPARE_NODES);
    tiles->patch_count = count + links;
    tiles->node_count = count * ST_COARSE_NODES + tables->room[ST_USED_NODES];

    /* No pass fills these values, so the tile kernels take them as they are. */
    tiles->pyramid.sum_count = shape.has_offsets ? 1 + tiles->patch_count * ST_OFFSET_NODES : 0;
}

static void name_buffer(struct st_view_tables *tables, enum st_view_buffer number, const char *name,
                        size_t count, size_t element_bytes)
{
    tables->buffers[number] = (struct st_buffer){ name, count * element_bytes, .is_scratch = true };
}

struct st_view_tables *st_view_tables_new(struct st_device *device, struct st_view_shape shape,
                                          GError **error)
{
    g_autoptr(StViewTables) tables = g_new(struct st_view_tables, 1);
    struct st_tiles *tiles = &tables->tiles;
    const struct st_buffer *buffers = tables->buffers;

    *tables = (struct st_view_tables){ 1, st_device_ref(device), shape };
    measure_tables(tables);
    name_buffer(tables, ST_VIEW_PATCHES, "view's patches", tiles->patch_count,
                sizeof(struct st_patch));
    name_buffer(tables, ST_VIEW_NOTES, "view's notes", tiles->patch_count,
                sizeof(struct st_patch_note));
    name_buffer(tables, ST_VIEW_SHARES, "view's shares", tiles->patch_count,
                ST_COARSE_NODES * sizeof(struct st_node_share));
    name_buffer(tables, ST_VIEW_NODES, "view's nodes", tiles->node_count, sizeof(struct st_node));
    name_buffer(tables, ST_VIEW_WEIGHTS, "view's weights", tiles->weight_blocks, ST_TILE_PIXELS);
    name_buffer(tables, ST_VIEW_SHADING, "view's shading gains",
                shape.has_shading ? tiles->node_count : 0, sizeof(int16_t));
    name_buffer(tables, ST_VIEW_FILTERS, "view's filters",
                shape.has_filters || shape.has_offsets ? tiles->patch_count : 0,
                sizeof(struct st_patch_filter));
    name_buffer(tables, ST_VIEW_OFFSETS, "view's offsets", tiles->pyramid.sum_count,
                sizeof(struct st_sample));
    name_buffer(tables, ST_VIEW_USED, "view's counts", ST_USED_COUNTS, sizeof(uint32_t));
    if (!take_buffers(device, tables->buffers, ST_VIEW_BUFFERS, error)) {
        g_prefix_error(error, "cannot make room for a view of %dx%d: ", shape.size.width,
                       shape.size.height);
        return NULL;
    }
    tiles->patches = buffers[ST_VIEW_PATCHES].data;
    tiles->nodes = buffers[ST_VIEW_NODES].data;
    tiles->weights = buffers[ST_VIEW_WEIGHTS].data;
    tiles->shading_gains = buffers[ST_VIEW_SHADING].data;
    tiles->patch_filters = buffers[ST_VIEW_FILTERS].data;
    tiles->pyramid.values = buffers[ST_VIEW_OFFSETS].data;
    return g_steal_pointer(&tables);
}

void st_view_tables_unref(struct st_view_tables *tables)
{
    if (!tables || __atomic_sub_fetch(&tables->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    drop_buffers(tables->device, tables->buffers, ST_VIEW_BUFFERS);
    g_free(tables);
}

const struct st_buffer *st_view_tables_buffer(const struct st_view_tables *tables,
                                              enum st_view_buffer number)
{
    return &tables->buffers[number];
}

/* A view's stitch */

bool st_steering_check(const struct st_stitch *stitch, GError **error)
{
    const struct st_steering *steering = &stitch->steering;
    const struct st_view_shape shape = steering->tables->shape;
    const struct st_loaded_map *map = stitch->map;

    if (!steering->lookup || steering->lookup->device != map->device ||
        steering->tables->device != map->device)
        return st_fail(error, "the view's tables were loaded by another device");

    const struct st_view_rig *rig = &steering->lookup->source->rig;
    bool suits = rig->camera_count == map->rig->camera_count &&
                 rig->panorama.width == st_panorama_output_width(&map->rig->panorama) &&
                 rig->panorama.height == st_panorama_output_height(&map->rig->panorama) &&
                 steering->canvas.width == shape.size.width &&
                 steering->canvas.height == shape.size.height &&
                 (shape.has_filters || !rig->antialias) &&
                 (shape.has_offsets || !map->kernel.pyramid.values);

    for (int i = 0; i < rig->camera_count && suits; i++)
        suits = rig->cameras[i].width == map->sizes[i].width &&
                rig->cameras[i].height == map->sizes[i].height;
    return suits || st_fail(error, "the view's tables are for another plan");
}

static enum st_view_work choose_work(struct st_view_tables *tables, const struct layout_key *key,
                                     const struct st_loaded_map *map)
{
    const struct layout_key *last = &tables->key;
    const bool is_stale = tables->analyses != map->analyses && (map->history || key->has_values);

    tables->analyses = map->analyses;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): it has no padding */
    if (memcmp(&key->canvas, &last->canvas, sizeof(key->canvas)) == 0 && key->map == last->map &&
        key->lookup == last->lookup && key->has_values == last->has_values)
        return is_stale ? ST_VIEW_REFRESH : ST_VIEW_KEEP;
    tables->key = *key;
    tables->has_footprints = false;
    return ST_VIEW_REMAKE;
}

static void fill_pass(struct st_view_pass *pass, const struct st_steering *steering,
                      const struct st_tiles *panorama)
{
    const struct st_view_tables *tables = steering->tables;
    const struct st_buffer *buffers = tables->buffers;

    *pass = (struct st_view_pass){
        steering->lookup->source->rig,
        steering->canvas,
        steering->live,
        .lookup = steering->lookup->kernel,
        .panorama = { panorama->patches, panorama->nodes, panorama->weights,
                      panorama->patch_filters,
                      panorama->patch_filters ? panorama->pyramid.values : NULL, panorama->columns,
                      panorama->rows },
        .tiles = { buffers[ST_VIEW_PATCHES].data, buffers[ST_VIEW_NOTES].data,
                   buffers[ST_VIEW_SHARES].data, buffers[ST_VIEW_NODES].data,
                   buffers[ST_VIEW_WEIGHTS].data, buffers[ST_VIEW_SHADING].data,
                   buffers[ST_VIEW_FILTERS].data, buffers[ST_VIEW_OFFSETS].data,
                   buffers[ST_VIEW_USED].data, .columns = tables->tiles.columns,
                   .rows = tables->tiles.rows },
    };
    memcpy(pass->tiles.room, tables->room, sizeof(tables->room));
}

bool st_stitch_analyses(const struct st_stitch *stitch)
{
    const struct st_loaded_map *map = stitch->map;

    /* Without a flow, checked mode on a GPU leaves the panorama until it is waited for. */
    return !stitch->steering.reuses_analysis || (map->device->info.checked && !map->history);
}

void st_job_steer(struct st_job *job, const struct st_stitch *stitch)
{
    const struct st_steering *steering = &stitch->steering;
    struct st_view_job *view = &job->view;
    struct st_tiles *tiles = &job->launch.tiles;

    g_atomic_int_inc(&steering->tables->references);
    g_atomic_int_inc(&steering->lookup->references);
    view->tables = steering->tables;
    view->lookup = steering->lookup;
    view->analysis = job->launch;
    view->analysis.tiles.rows = 0;
    view->analysis.tiles.shrink = (struct st_shrink){ NULL };
    view->analysis.blitting = NULL;
    view->analyses = st_stitch_analyses(stitch) && (job->map->history || tiles->pyramid.values);
    fill_pass(&view->pass, steering, tiles);
    view->pass.work =
        choose_work(view->tables,
                    &(struct layout_key){ steering->canvas, job->map->serial, view->lookup->serial,
                                          view->pass.panorama.values != NULL },
                    job->map);
    *tiles = view->tables->tiles;
    job->launch.is_steered = true;
}

void st_job_drop_view(struct st_job *job)
{
    g_clear_pointer(&job->view.tables, st_view_tables_unref);
    g_clear_pointer(&job->view.lookup, st_loaded_lookup_unref);
}

bool st_demand_view_footprints(const struct st_job *job, GError **error)
{
    struct st_view_tables *tables = job->view.tables;
    bool is_mirrored = false;

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        is_mirrored |= job->inputs[i] && job->inputs[i]->is_mirrored;
    if (!is_mirrored)
        return true;
    if (!tables->has_footprints)
        st_lookup_footprints(job->view.lookup->source, &tables->key.canvas, tables->footprints);
    tables->has_footprints = true;
    return (!job->view.analyses || st_demand_footprints(job, job->map->footprints, error)) &&
           st_demand_footprints(job, tables->footprints, error);
}
