#include "lib/plan/warp_lists.h"

#include <string.h>

#include "lib/plan/warp_tables.h"

enum {
    PAIR_BYTES = 2 * ST_TILE_PIXELS /* of weights */
};

/* Whose patches a pair has. */
struct owner {
    uint32_t source; /* of the first, among the remap mesh's */
    uint8_t cameras[2];
};

struct st_warp_lists {
    struct st_warp_effects *effects;
    struct st_warp limits;
    struct owner *owners; /* for each pair */

    /* Places in the lists, from 1; 0 for none. */
    uint32_t *pair_of;   /* for each source of the remap mesh: the pair that starts with it */
    uint32_t *single_of; /* for each node: its entry, unless that is a pair's */
};

static struct st_warp_entry *entries_of(struct st_blend_map *map)
{
    return (struct st_warp_entry *)map->tiles.parallax.warp.entries;
}

static struct st_warp_pair *pairs_of(struct st_blend_map *map)
{
    return (struct st_warp_pair *)map->tiles.parallax.warp.pairs;
}

static uint8_t *weights_of(struct st_blend_map *map, uint32_t pair)
{
    return (uint8_t *)map->tiles.parallax.warp.weights + (size_t)pair * PAIR_BYTES;
}

struct st_warp_lists *st_warp_lists_new(struct st_blend_map *map, struct st_warp_effects *effects)
{
    const struct st_remap *remap = map->remap;
    const uint32_t sources = remap->first_source[remap->tile_count];
    const uint32_t points = remap->levels ? st_multiband_most_points(remap->levels) : 0;
    struct st_warp_lists *lists = g_new(struct st_warp_lists, 1);
    struct st_warp *warp = &map->tiles.parallax.warp;
    uint32_t warped = 0;

    for (uint32_t i = 0; i < sources; i++)
        warped += remap->sources[i].entries != ST_NO_ENTRIES;
    *lists = (struct st_warp_lists){
        effects,
        { .entry_count = 2 * remap->warp_entry_count + points, .pair_count = warped / 2 },
        g_new(struct owner, warped / 2),
        g_new0(uint32_t, sources),
        g_new0(uint32_t, remap->node_count),
    };
    st_warp_effects_init(effects, remap->node_count, points, map->tiles.weight_blocks);
    warp->first_single = warp->first_point = warp->entry_count = remap->warp_entry_count;
    return lists;
}

void st_warp_lists_free(struct st_warp_lists *lists)
{
    if (!lists)
        return;
    g_free(lists->owners);
    g_free(lists->pair_of);
    g_free(lists->single_of);
    g_free(lists);
}

struct st_warp st_warp_lists_limits(const struct st_warp_lists *lists)
{
    return lists->limits;
}

/* Taking a tile out */

static void remove_pair(struct st_warp_lists *lists, struct st_blend_map *map, uint32_t index)
{
    const uint32_t last = --map->tiles.parallax.warp.pair_count;

    st_warp_effects_set_pair(lists->effects, &pairs_of(map)[index], 0);
    lists->pair_of[lists->owners[index].source] = 0;
    if (index == last)
        return;
    pairs_of(map)[index] = pairs_of(map)[last];
    memcpy(weights_of(map, index), weights_of(map, last), PAIR_BYTES);
    lists->owners[index] = lists->owners[last];
    lists->pair_of[lists->owners[index].source] = index + 1;
    st_warp_effects_set_pair(lists->effects, &pairs_of(map)[index], index + 1);
    st_blend_map_touch(map, ST_TABLE_WARP_PAIRS, index, 1);
    st_blend_map_touch(map, ST_TABLE_WARP_WEIGHTS, index, 1);
}

static void remove_single(struct st_warp_lists *lists, struct st_blend_map *map, uint32_t node)
{
    struct st_warp *warp = &map->tiles.parallax.warp;
    const uint32_t index = lists->single_of[node] - 1;

    warp->entry_count = --warp->first_point;
    entries_of(map)[index] = entries_of(map)[warp->first_point];
    lists->single_of[entries_of(map)[index].target] = index + 1;
    lists->single_of[node] = 0;
    st_blend_map_touch(map, ST_TABLE_WARP_ENTRIES, index, 1);
}

/* Backwards, so that the entries which take the places of its own stay in order. A device's copy of
 * the nodes is wherever the warp last left them, so they count as changed. */
static void remove_source(struct st_warp_lists *lists, struct st_blend_map *map, uint32_t index)
{
    const struct st_tile_source *source = &map->remap->sources[index];
    const uint32_t count = st_mesh_nodes(source->cell_shift);

    if (lists->pair_of[index])
        remove_pair(lists, map, lists->pair_of[index] - 1);
    for (uint32_t node = source->mesh + count; node-- > source->mesh;) {
        if (lists->single_of[node])
            remove_single(lists, map, node);
        st_warp_effects_free_node(lists->effects, node);
    }
    st_blend_map_touch(map, ST_TABLE_NODES, source->mesh, count);
    st_blend_map_touch(map, ST_TABLE_SHADING, source->mesh, count);
}

/* Putting it back */

static bool prove_entries(struct st_warp_lists *lists, struct st_blend_map *map, uint32_t first,
                          uint32_t count, GError **error)
{
    st_blend_map_touch(map, ST_TABLE_WARP_ENTRIES, first, count);
    return st_warp_entries_prove(&map->tiles, first, count, lists->effects, error) ||
           st_fail_in(error, "the plan is unsafe: ");
}

static bool weigh_pair(struct st_warp_lists *lists, struct st_blend_map *map, int tile,
                       uint32_t index, GError **error)
{
    struct st_tile_weights weights;

    st_blend_map_tile_weights(map, tile, &weights);
    for (size_t i = 0; i < 2; i++)
        memcpy(weights_of(map, index) + i * ST_TILE_PIXELS,
               weights.of[lists->owners[index].cameras[i]], ST_TILE_PIXELS);
    st_blend_map_touch(map, ST_TABLE_WARP_WEIGHTS, index, 1);
    return st_warp_pair_prove(&map->tiles, index, lists->effects, error) ||
           st_fail_in(error, "the plan is unsafe: ");
}

/* Its entries go from @next on. */
static bool add_pair(struct st_warp_lists *lists, struct st_blend_map *map, int tile,
                     const struct st_warped_patch *first, const struct st_warped_patch *second,
                     uint32_t *next, GError **error)
{
    const uint32_t index = map->tiles.parallax.warp.pair_count++, start = *next;
    const uint32_t source = first->source - map->remap->sources;

    pairs_of(map)[index] = st_warp_pair_of(first, second, start);
    st_blend_map_touch(map, ST_TABLE_WARP_PAIRS, index, 1);
    lists->owners[index] =
        (struct owner){ source, { first->source->camera, second->source->camera } };
    lists->pair_of[source] = index + 1;
    *next += st_list_warp_entries(map, first, entries_of(map) + *next);
    *next += st_list_warp_entries(map, second, entries_of(map) + *next);
    return prove_entries(lists, map, start, *next - start, error) &&
           weigh_pair(lists, map, tile, index, error);
}

static bool add_singles(struct st_warp_lists *lists, struct st_blend_map *map,
                        const struct st_warped_patch *warped, GError **error)
{
    struct st_warp *warp = &map->tiles.parallax.warp;
    const uint32_t first = warp->first_point;
    const uint32_t count = st_list_warp_entries(map, warped, entries_of(map) + first);

    warp->entry_count = warp->first_point += count;
    for (uint32_t i = first; i < first + count; i++)
        lists->single_of[warp->entries[i].target] = i + 1;
    return prove_entries(lists, map, first, count, error);
}

bool st_warp_lists_relink(struct st_warp_lists *lists, struct st_blend_map *map, int tile,
                          GError **error)
{
    const struct st_remap *remap = map->remap;
    struct st_warped_patch warped[ST_MAX_CAMERAS];
    uint32_t next = ST_NO_ENTRIES;

    for (uint32_t i = remap->first_source[tile + 1]; i-- > remap->first_source[tile];)
        if (remap->sources[i].entries != ST_NO_ENTRIES) {
            remove_source(lists, map, i);
            next = MIN(next, remap->sources[i].entries);
        }

    const int count = st_find_warped_patches(map, tile, warped);
    for (int i = 0; i < count; i++) {
        const int mate = warped[i].mate;

        if (mate < 0
                ? !add_singles(lists, map, &warped[i], error)
                : mate > i && !add_pair(lists, map, tile, &warped[i], &warped[mate], &next, error))
            return false;
    }
    return true;
}

bool st_warp_lists_reweigh(struct st_warp_lists *lists, struct st_blend_map *map, int tile,
                           GError **error)
{
    for (uint32_t i = map->remap->first_source[tile]; i < map->remap->first_source[tile + 1]; i++) {
        if (!lists->pair_of[i])
            continue;
        st_warp_effects_set_pair(lists->effects, &pairs_of(map)[lists->pair_of[i] - 1], 0);
        if (!weigh_pair(lists, map, tile, lists->pair_of[i] - 1, error))
            return false;
    }
    return true;
}

/* Sample points */

void st_warp_lists_drop_points(struct st_blend_map *map)
{
    map->tiles.parallax.warp.entry_count = map->tiles.parallax.warp.first_point;
}

bool st_warp_lists_add_points(struct st_warp_lists *lists, struct st_blend_map *map,
                              const struct st_multiband *multiband, GError **error)
{
    struct st_warp *warp = &map->tiles.parallax.warp;
    const uint32_t count =
        st_list_point_entries(map, multiband, entries_of(map) + warp->first_point);

    warp->entry_count = warp->first_point + count;
    st_warp_effects_free_points(lists->effects, map->tiles.pyramid.point_count);
    return prove_entries(lists, map, warp->first_point, count, error);
}
