#include "lib/plan/reviser.h"

#include <string.h>

#include "lib/plan/antialias.h"
#include "lib/plan/multiband.h"
#include "lib/plan/warp_lists.h"
#include "lib/util/thread.h"

enum {
    MAX_CHAIN = ST_SOURCE_LOST + 1,
    BATCH = 128, /* tiles; fewer are not worth waking a thread for */

    /* A pyramid has no useful bound. Seams that wind everywhere add about a half to its tables. */
    PYRAMID_HEADROOM = 2,
};

enum change {
    UNCHANGED,
    REWEIGHTED, /* it keeps its patches */
    RELINKED,
};

struct st_reviser {
    struct st_blend_map *fixed;
    GPtrArray *maps;
    guint given; /* how many of those have been handed out */
    struct st_blend_map *latest;
    uint32_t *cameras; /* for each tile, those that have slots, as bits */

    /* For each tile and one more, the first of its blocks of weights. Its patches after the first
     * lie as far beyond the tiles' first ones. */
    uint32_t *first_slot;

    struct st_warp_lists *warp;     /* NULL without an atlas */
    struct st_multiband *multiband; /* NULL without levels */
    struct st_warp_effects effects; /* as the proof has found them so far */

    /* Of the revision in hand. */
    const struct st_revision *revision;
    uint8_t *changes; /* an enum change for each of its tiles */
};

static uint32_t count_slots(const struct st_reviser *reviser, uint32_t tile)
{
    return reviser->first_slot[tile + 1] - reviser->first_slot[tile];
}

/* The index of the patch at @place in @tile's chain. */
static uint32_t patch_index(const struct st_reviser *reviser, uint32_t tile, uint32_t place)
{
    return place ? reviser->fixed->remap->tile_count + reviser->first_slot[tile] + place - 1 : tile;
}

/* Maps */

static void *table_data(const struct st_blend_map *map, int number)
{
    return (void *)st_tiles_table(&map->tiles, number).data;
}

static void give_room(struct st_blend_map *map, int number, size_t bytes)
{
    struct st_table_room *room = &map->rooms[number];

    g_free(room->revisions);
    *room = (struct st_table_room){ bytes, g_new0(uint64_t, bytes / ST_CHUNK_BYTES + 1) };
}

/* Zeroed, with room for @count. */
static void allocate_table(struct st_blend_map *map, int number, size_t count)
{
    const struct st_table table = st_tiles_table(&map->tiles, number);

    /* One spare element, so that an empty table has an address. */
    give_room(map, number, (count + 1) * table.element_bytes);
    st_tiles_set_table(&map->tiles, number, g_malloc0(map->rooms[number].bytes), table.count);
}

static size_t capacity_of(const struct st_blend_map *map, int number)
{
    return map->rooms[number].bytes / st_tiles_table(&map->tiles, number).element_bytes;
}

static bool is_the_remaps(int number)
{
    return number == ST_TABLE_NODES || number == ST_TABLE_SHADING;
}

static bool is_the_pyramids(int number)
{
    return number == ST_TABLE_POINTS || number == ST_TABLE_SUMS || number == ST_TABLE_TERMS;
}

static void copy_changes(struct st_blend_map *map, const struct st_blend_map *latest, int number)
{
    const struct st_table from = st_tiles_table(&latest->tiles, number);
    const uint64_t *revisions = latest->rooms[number].revisions;
    struct st_byte_range range = { 0 };

    while (!is_the_remaps(number) &&
           st_blend_map_next_change(latest, number, map->revision, &range))
        memcpy((char *)table_data(map, number) + range.first, (const char *)from.data + range.first,
               range.end - range.first);
    memcpy(map->rooms[number].revisions, revisions,
           (st_table_bytes(from) / ST_CHUNK_BYTES + 1) * sizeof(*revisions));
}

static void catch_up(struct st_blend_map *map, const struct st_blend_map *latest)
{
    struct st_tiles tiles = latest->tiles;

    for (int i = 0; i < ST_TABLES; i++) {
        if (!map->rooms[i].bytes)
            continue;
        /* What has grown has changed all over. */
        if (map->rooms[i].bytes < latest->rooms[i].bytes) {
            g_free(table_data(map, i));
            allocate_table(map, i, capacity_of(latest, i) - 1);
        }
        copy_changes(map, latest, i);
        st_tiles_set_table(&tiles, i, table_data(map, i), st_tiles_table(&tiles, i).count);
    }
    map->tiles = tiles;
    map->revision = latest->revision;
    memcpy(map->footprints, latest->footprints, sizeof(map->footprints));
}

static struct st_blend_map *new_map(struct st_reviser *reviser, struct st_tiles tiles)
{
    struct st_blend_map *map = g_new(struct st_blend_map, 1);

    *map = (struct st_blend_map){ 1, st_remap_ref(reviser->fixed->remap), reviser->fixed->live,
                                  tiles };
    g_ptr_array_add(reviser->maps, map);
    return map;
}

struct st_blend_map *st_reviser_add_map(struct st_reviser *reviser)
{
    const struct st_blend_map *latest = reviser->latest;

    if (reviser->given++ == 0)
        return reviser->latest;

    struct st_blend_map *map = new_map(reviser, latest->tiles);
    for (int i = 0; i < ST_TABLES; i++)
        if (latest->rooms[i].bytes && is_the_remaps(i))
            give_room(map, i, latest->rooms[i].bytes);
        else if (latest->rooms[i].bytes)
            allocate_table(map, i, capacity_of(latest, i) - 1);
    catch_up(map, latest);
    return map;
}

/* Chains. Each tile's is written on any thread, into slots that are its own. */

struct chain {
    uint32_t length;
    struct st_patch patches[MAX_CHAIN];
    struct st_patch_filter filters[MAX_CHAIN];
};

/* @mesh is NULL for a fill. */
static void extend_chain(struct chain *chain, const struct st_blend_map *map, int source,
                         const struct st_tile_source *mesh, const uint8_t weights[])
{
    static const uint8_t no_weight[ST_TILE_PIXELS];
    struct st_patch *patch = &chain->patches[chain->length];
    struct st_patch_filter *filter = &chain->filters[chain->length];

    if (memcmp(weights, no_weight, ST_TILE_PIXELS) == 0)
        return;
    *patch = mesh ? st_source_patch(mesh) : (struct st_patch){ .source = source };
    *filter = (struct st_patch_filter){ 0 };
    if (mesh && map->tiles.patch_filters && map->remap->rig.antialias)
        st_antialias_patch(map->remap, mesh, patch, filter);
    chain->length++;
}

/* The warp may have made a patch clamp, and the pyramid given it offsets. */
static bool has_chain(const struct st_reviser *reviser, const struct st_tiles *tiles, uint32_t tile,
                      const struct chain *chain)
{
    for (uint32_t i = 0; i < chain->length; i++) {
        const struct st_patch *patch = &tiles->patches[patch_index(reviser, tile, i)];
        struct st_patch_filter filter = st_patch_filter_of(tiles, patch);

        filter.offsets = 0;
        if (patch->source != chain->patches[i].source ||
            (patch->next != 0) != (i + 1 < chain->length) ||
            memcmp(&filter, &chain->filters[i], sizeof(filter)) != 0)
            return false;
    }
    return true;
}

/* A slot that it does not need gets a fill, which no chain leads to. */
static void link_chain(const struct st_reviser *reviser, struct st_tiles *tiles, uint32_t tile,
                       const struct chain *chain)
{
    for (uint32_t i = 0; i <= count_slots(reviser, tile); i++) {
        const uint32_t index = patch_index(reviser, tile, i);
        struct st_patch *patch = (struct st_patch *)&tiles->patches[index];

        *patch =
            i < chain->length ? chain->patches[i] : (struct st_patch){ .source = ST_SOURCE_BLACK };
        if (i + 1 < chain->length) {
            patch->next = patch_index(reviser, tile, i + 1);
            patch->weights = reviser->first_slot[tile] + i;
        }
        if (tiles->patch_filters)
            ((struct st_patch_filter *)tiles->patch_filters)[index] =
                i < chain->length ? chain->filters[i] : (struct st_patch_filter){ 0 };
    }
}

static enum change write_tile(const struct st_reviser *reviser, uint32_t tile)
{
    struct st_blend_map *map = reviser->latest;
    struct st_tile_weights given;
    struct chain chain;

    reviser->revision->get_weights(reviser->revision->context, (int)tile, &given);

    const struct st_tile_sources live =
        st_remap_sources(map->remap, (int)tile, reviser->cameras[tile] & given.cameras);
    chain.length = 0;
    for (int i = 0; i < live.count; i++)
        extend_chain(&chain, map, live.of[i]->camera, live.of[i], given.of[live.of[i]->camera]);
    for (int fill = ST_SOURCE_BLACK; fill <= ST_SOURCE_LOST; fill++)
        extend_chain(&chain, map, fill, NULL, given.of[fill]);
    chain.length = MIN(chain.length, count_slots(reviser, tile) + 1);

    /* Before the first revision the slots hold nothing. */
    enum change change =
        map->revision > 1 && has_chain(reviser, &map->tiles, tile, &chain) ? UNCHANGED : RELINKED;
    if (change == RELINKED)
        link_chain(reviser, &map->tiles, tile, &chain);
    for (uint32_t i = 0; i + 1 < chain.length; i++) {
        uint8_t *block = (uint8_t *)map->tiles.weights +
                         (size_t)(reviser->first_slot[tile] + i) * ST_TILE_PIXELS;

        if (memcmp(block, given.of[chain.patches[i].source], ST_TILE_PIXELS) != 0)
            change = MAX(change, REWEIGHTED);
        memcpy(block, given.of[chain.patches[i].source], ST_TILE_PIXELS);
    }
    return change;
}

static void write_batch(void *context, int batch)
{
    const struct st_reviser *reviser = context;
    const struct st_revision *revision = reviser->revision;

    for (uint32_t i = batch * BATCH; i < MIN((batch + 1u) * BATCH, revision->count); i++)
        reviser->changes[i] = write_tile(reviser, revision->tiles[i]);
}

/* Revisions */

static void touch_patches(const struct st_reviser *reviser, int number, uint32_t tile)
{
    st_blend_map_touch(reviser->latest, number, tile, 1);
    st_blend_map_touch(reviser->latest, number, patch_index(reviser, tile, 1),
                       count_slots(reviser, tile));
}

static bool finish_tile(struct st_reviser *reviser, uint32_t tile, enum change change,
                        GError **error)
{
    struct st_blend_map *map = reviser->latest;
    const struct st_remap *remap = map->remap;

    st_blend_map_touch(map, ST_TABLE_WEIGHTS, reviser->first_slot[tile],
                       count_slots(reviser, tile));
    if (reviser->warp && !(change == RELINKED ? st_warp_lists_relink : st_warp_lists_reweigh)(
                             reviser->warp, map, (int)tile, error))
        return false;
    if (!st_tile_prove(&map->tiles, tile, &remap->rig, remap->sizes, &reviser->effects, error))
        return false;
    if (reviser->multiband)
        st_multiband_note_tile(reviser->multiband, map, (int)tile, change == RELINKED);
    if (change != RELINKED)
        return true;

    /* The footprints only grow, so what is uploaded soon settles. */
    touch_patches(reviser, ST_TABLE_PATCHES, tile);
    touch_patches(reviser, ST_TABLE_FILTERS, tile);
    for (uint32_t i = 0; i <= count_slots(reviser, tile); i++)
        st_trace_patch(&map->tiles, &map->tiles.patches[patch_index(reviser, tile, i)],
                       &reviser->effects, remap->sizes, map->footprints);
    return true;
}

static void lay_out_pyramid(struct st_reviser *reviser)
{
    struct st_blend_map *map = reviser->latest;

    st_multiband_lay_out(reviser->multiband, map);
    for (int i = 0; i < ST_TABLES; i++) {
        const size_t count = st_tiles_table(&map->tiles, i).count;

        if (is_the_pyramids(i) && count >= capacity_of(map, i)) {
            g_free(table_data(map, i));
            allocate_table(map, i, count * PYRAMID_HEADROOM);
        }
    }
    st_multiband_write(reviser->multiband, map);
}

/* A sum counts as changed whenever its terms are. */
static bool prove_pyramid_changes(const struct st_blend_map *map, GError **error)
{
    const struct st_pyramid *pyramid = &map->tiles.pyramid;
    struct st_byte_range points = { 0 }, sums = { 0 };

    while (st_blend_map_next_change(map, ST_TABLE_POINTS, map->revision - 1, &points)) {
        const size_t size = sizeof(*pyramid->points), first = points.first / size;
        const struct st_pyramid part = { pyramid->points + first,
                                         .point_count = (points.end + size - 1) / size - first };

        if (!st_pyramid_prove(&part, map->remap->rig.camera_count, error))
            return false;
    }
    while (st_blend_map_next_change(map, ST_TABLE_SUMS, map->revision - 1, &sums))
        if (!st_sums_prove(pyramid, sums.first / sizeof(struct st_sum),
                           sums.end / sizeof(struct st_sum), error))
            return false;
    return st_offsets_prove(&map->tiles, error);
}

static bool revise_pyramid(struct st_reviser *reviser, GError **error)
{
    struct st_blend_map *map = reviser->latest;

    if (!st_multiband_update(reviser->multiband, map))
        lay_out_pyramid(reviser);
    if (!prove_pyramid_changes(map, error) ||
        (reviser->warp && !st_warp_lists_add_points(reviser->warp, map, reviser->multiband, error)))
        return false;
    st_multiband_trace_new_points(reviser->multiband, map->footprints);
    return true;
}

bool st_reviser_revise(struct st_reviser *reviser, struct st_blend_map *map,
                       const struct st_revision *revision, GError **error)
{
    if (map != reviser->latest)
        catch_up(map, reviser->latest);
    reviser->latest = map;
    reviser->revision = revision;
    map->revision++;
    if (revision->count <= BATCH)
        write_batch(reviser, 0);
    else
        st_workers_run(st_background_workers(), (int)(revision->count + BATCH - 1) / BATCH,
                       write_batch, reviser);

    if (reviser->warp)
        st_warp_lists_drop_points(map);
    for (uint32_t i = 0; i < revision->count; i++)
        if (reviser->changes[i] != UNCHANGED &&
            !finish_tile(reviser, revision->tiles[i], reviser->changes[i], error))
            return false;
    return !reviser->multiband || revise_pyramid(reviser, error);
}

/* A reviser's life */

static void share_out_slots(struct st_reviser *reviser, const uint32_t cameras[])
{
    const struct st_blend_map *fixed = reviser->fixed;

    reviser->cameras = g_new(uint32_t, fixed->remap->tile_count);
    reviser->first_slot = g_new0(uint32_t, fixed->remap->tile_count + 1);
    for (int tile = 0; tile < fixed->remap->tile_count; tile++) {
        uint32_t sources = fixed->live & (cameras ? cameras[tile] : ST_ALL_CAMERAS);
        uint32_t fills = 0, index = tile;

        do {
            const int source = fixed->tiles.patches[index].source;

            if (source < ST_MAX_CAMERAS)
                sources |= UINT32_C(1) << source;
            else
                fills++;
        } while ((index = fixed->tiles.patches[index].next));
        reviser->cameras[tile] = sources;
        reviser->first_slot[tile + 1] = reviser->first_slot[tile] + fills - 1 +
                                        st_remap_sources(fixed->remap, tile, sources).count;
    }
}

/* Without the table a quicker kernel does. */
static bool may_need_filters(const struct st_blend_map *map)
{
    const struct st_remap *remap = map->remap;

    for (uint32_t i = 0; remap->rig.antialias && i < remap->first_source[remap->tile_count]; i++) {
        struct st_patch patch = st_source_patch(&remap->sources[i]);

        if (st_antialias_patch(remap, &remap->sources[i], &patch, &(struct st_patch_filter){ 0 }))
            return true;
    }
    return remap->levels != NULL;
}

static void make_room_for_warp(struct st_reviser *reviser, struct st_blend_map *map)
{
    reviser->warp = st_warp_lists_new(map, &reviser->effects);

    const struct st_warp most = st_warp_lists_limits(reviser->warp);
    allocate_table(map, ST_TABLE_WARP_ENTRIES, most.entry_count);
    allocate_table(map, ST_TABLE_WARP_PAIRS, most.pair_count);
    allocate_table(map, ST_TABLE_WARP_WEIGHTS, most.pair_count);
    give_room(map, ST_TABLE_NODES, st_table_bytes(st_tiles_table(&map->tiles, ST_TABLE_NODES)));
    give_room(map, ST_TABLE_SHADING, st_table_bytes(st_tiles_table(&map->tiles, ST_TABLE_SHADING)));
}

static struct st_blend_map *new_empty_map(struct st_reviser *reviser)
{
    const struct st_remap *remap = reviser->fixed->remap;
    const uint32_t slots = reviser->first_slot[remap->tile_count];
    struct st_tiles tiles = reviser->fixed->tiles;

    tiles.nodes = remap->nodes;
    tiles.node_count = remap->node_count;
    tiles.shading_gains = remap->shading_gains;
    tiles.patch_count = remap->tile_count + slots;
    tiles.weight_blocks = slots;
    tiles.patch_filters = NULL;
    tiles.pyramid = (struct st_pyramid){ NULL };
    tiles.parallax.warp = (struct st_warp){ NULL };
    tiles.shrink = st_antialias_shrink(remap);

    struct st_blend_map *map = new_map(reviser, tiles);
    allocate_table(map, ST_TABLE_PATCHES, tiles.patch_count);
    allocate_table(map, ST_TABLE_WEIGHTS, slots);
    if (reviser->fixed->tiles.patch_filters || may_need_filters(map))
        allocate_table(map, ST_TABLE_FILTERS, tiles.patch_count);
    if (remap->atlas_plan)
        make_room_for_warp(reviser, map);
    if (remap->levels)
        reviser->multiband = st_multiband_new(map);
    memcpy(map->footprints, reviser->fixed->footprints, sizeof(map->footprints));
    st_trace_blocks(&tiles.shrink, remap->sizes, map->footprints);
    return map;
}

static void get_fixed_weights(const void *fixed, int tile, struct st_tile_weights *weights)
{
    st_blend_map_tile_weights(fixed, tile, weights);
}

struct st_reviser *st_reviser_new(struct st_blend_map *fixed, const uint32_t cameras[],
                                  GError **error)
{
    const struct st_remap *remap = fixed->remap;
    g_autoptr(StReviser) reviser = g_new0(struct st_reviser, 1);
    g_autofree uint32_t *tiles = g_new(uint32_t, remap->tile_count);
    const struct st_revision all = { tiles, remap->tile_count, get_fixed_weights, fixed };

    reviser->fixed = st_blend_map_ref(fixed);
    reviser->maps = g_ptr_array_new_with_free_func((GDestroyNotify)st_blend_map_unref);
    reviser->changes = g_new(uint8_t, remap->tile_count);
    share_out_slots(reviser, cameras);
    reviser->latest = new_empty_map(reviser);
    for (int tile = 0; tile < remap->tile_count; tile++)
        tiles[tile] = tile;
    if (!st_reviser_revise(reviser, reviser->latest, &all, error) ||
        !st_tiles_prove(&reviser->latest->tiles, &remap->rig, remap->sizes, error))
        return NULL;
    if (reviser->multiband)
        st_multiband_reserve(reviser->multiband);
    return g_steal_pointer(&reviser);
}

void st_reviser_free(struct st_reviser *reviser)
{
    if (!reviser)
        return;
    st_multiband_free(reviser->multiband);
    st_warp_lists_free(reviser->warp);
    st_warp_effects_clear(&reviser->effects);
    g_ptr_array_unref(reviser->maps);
    st_blend_map_unref(reviser->fixed);
    g_free(reviser->cameras);
    g_free(reviser->first_slot);
    g_free(reviser->changes);
    g_free(reviser);
}
