/* The kernels clamp every place to the atlas, every tap of the strips to its picture, and every
 * displacement to its entry's radius. So nothing here depends on the flow or on the clearances. */
#include "lib/plan/parallax_bounds.h"
#include "kernels/warp_entry.h"

#include <string.h>

#include "lib/plan/atlas.h"

static bool prove_section(const struct st_atlas *atlas, const struct st_section *section,
                          int camera_count, GError **error)
{
    if (section->first_row > section->end_row || section->end_row > atlas->height ||
        section->end_row - section->first_row > ST_MAX_SECTION_ROWS ||
        section->first_row % ST_ATLAS_CELL || section->end_row % ST_ATLAS_CELL)
        return st_fail(error, "has rows %d to %d of %d", section->first_row, section->end_row,
                       atlas->height);
    if (section->least > 0 || section->most < 0 || section->most - section->least >= ST_MAX_SWEEP)
        return st_fail(error, "tries disparities from %d to %d", section->least, section->most);
    for (int side = 0; side < ST_SIDES; side++)
        if (section->cameras[side] >= camera_count)
            return st_fail(error, "names camera %d of %d", section->cameras[side], camera_count);
    return true;
}

bool st_atlas_prove(const struct st_atlas *atlas, int camera_count, GError **error)
{
    if (atlas->width <= 0 || atlas->height <= 0 || atlas->width % ST_SECTION_WIDTH ||
        atlas->height % ST_ATLAS_CELL || atlas->height > ST_MAX_ATLAS_HEIGHT ||
        (int64_t)atlas->width * atlas->height > ST_MAX_ATLAS_PIXELS)
        return st_fail(error, "the plan is unsafe: its atlas is %dx%d", atlas->width,
                       atlas->height);
    if (!atlas->sections || !atlas->nodes || !atlas->clearances)
        return st_fail(error, "the plan is unsafe: its atlas lacks a table");
    for (int i = 0; i < atlas->width / ST_SECTION_WIDTH; i++)
        if (!prove_section(atlas, &atlas->sections[i], camera_count, error))
            return st_fail_in(error, "the plan is unsafe: section %d of its atlas ", i);
    for (size_t i = 0; i < st_atlas_node_index(atlas, ST_SIDES, 0, 0); i++)
        if (!st_is_position(atlas->nodes[i].x) || !st_is_position(atlas->nodes[i].y))
            return st_fail(error, "the plan is unsafe: node %zu of its atlas would overflow", i);
    return true;
}

static bool stays_in_range(struct st_node at, int64_t reach)
{
    return st_is_position(ABS((int64_t)at.x) + reach) && st_is_position(ABS((int64_t)at.y) + reach);
}

/* Where the tables have the target of entry @i. */
static struct st_node resting_place(const struct st_tiles *tiles, uint32_t i)
{
    const uint32_t target = tiles->parallax.warp.entries[i].target;

    return i < tiles->parallax.warp.first_point ? tiles->nodes[target]
                                                : tiles->pyramid.points[target].at;
}

static void note_reach(const struct st_tiles *tiles, uint32_t i, struct st_warp_effects *effects)
{
    const struct st_warp *warp = &tiles->parallax.warp;
    const struct st_warp_entry *entry = &warp->entries[i];
    const struct st_node rest = resting_place(tiles, i);
    int32_t *reaches = i < warp->first_point ? effects->node_reaches : effects->point_reaches;

    reaches[entry->target] = entry->radius * ST_POSITION_ONE +
                             MAX(ABS(entry->base.x - rest.x), ABS(entry->base.y - rest.y));
}

static bool prove_entry(const struct st_tiles *tiles, uint32_t i, struct st_warp_effects *effects,
                        GError **error)
{
    const struct st_warp_entry *entry = &tiles->parallax.warp.entries[i];
    const bool of_node = i < tiles->parallax.warp.first_point;
    const uint32_t count = of_node ? tiles->node_count : tiles->pyramid.point_count;
    const char *kind = of_node ? "node" : "sample point";

    if (entry->target >= count)
        return st_fail(error, "moves %s %u of %u", kind, entry->target, count);

    bool *flag = (of_node ? effects->nodes_taken : effects->points_taken) + entry->target;
    if (*flag)
        return st_fail(error, "moves %s %u, as another does", kind, entry->target);
    *flag = true;
    if (entry->side >= ST_SIDES || entry->share > 1 << ST_SHARE_BITS)
        return st_fail(error, "has side %d and share %d", entry->side, entry->share);
    if (entry->least_x > 0 || entry->most_x < 0 || entry->least_y > 0 || entry->most_y < 0)
        return st_fail(error, "has limits that leave out zero");
    if (!stays_in_range(entry->base, (int64_t)entry->radius * ST_POSITION_ONE) ||
        !stays_in_range(resting_place(tiles, i), 0) || entry->shading < 0 ||
        ABS((int64_t)entry->x) > ST_MAX_ATLAS_PIXELS / ST_ATLAS_CELL << ST_ATLAS_BITS)
        return st_fail(error, "would overflow");
    note_reach(tiles, i, effects);
    return true;
}

bool st_warp_entries_prove(const struct st_tiles *tiles, uint32_t first, uint32_t count,
                           struct st_warp_effects *effects, GError **error)
{
    for (uint32_t i = first; i < first + count; i++)
        if (!prove_entry(tiles, i, effects, error))
            return st_fail_in(error, "warp entry %u ", i);
    return true;
}

static bool prove_pair(const struct st_tiles *tiles, uint32_t index, uint32_t block_pairs[],
                       GError **error)
{
    const struct st_warp *warp = &tiles->parallax.warp;
    const struct st_warp_pair *pair = &warp->pairs[index];
    const uint8_t *weights = warp->weights + (size_t)index * 2 * ST_TILE_PIXELS;
    int most = 0;

    for (int i = 0; i < 2; i++) {
        const uint32_t block = pair->weights[i];

        if (pair->cell_shifts[i] > ST_MAX_CELL_SHIFT)
            return st_fail(error, "has cells of 2^%d pixels", pair->cell_shifts[i]);
        if (block == ST_NO_WEIGHTS)
            continue;
        if (block >= tiles->weight_blocks)
            return st_fail(error, "has weights beyond the %u blocks", tiles->weight_blocks);
        if (block_pairs[block])
            return st_fail(error, "rewrites block %u, as another does", block);
        block_pairs[block] = index + 1;
    }
    if ((uint64_t)pair->first_entry + st_pair_entries(*pair) > warp->first_single)
        return st_fail(error, "ends beyond the pairs' %u entries", warp->first_single);
    for (int i = 0; i < ST_TILE_PIXELS; i++)
        most = MAX(most, weights[i] + weights[ST_TILE_PIXELS + i]);
    return most <= ST_WEIGHT_ONE || st_fail(error, "has weights that add up to more than one");
}

bool st_warp_pair_prove(const struct st_tiles *tiles, uint32_t index,
                        struct st_warp_effects *effects, GError **error)
{
    return prove_pair(tiles, index, effects->block_pairs, error) ||
           st_fail_in(error, "warp pair %u ", index);
}

/* An entry before the first single one that is in no pair is never run. */
static bool prove_warp(const struct st_tiles *tiles, struct st_warp_effects *effects,
                       GError **error)
{
    const struct st_warp *warp = &tiles->parallax.warp;

    if (warp->first_single > warp->first_point || warp->first_point > warp->entry_count)
        return st_fail(error, "its warp divides %u entries at %u and %u", warp->entry_count,
                       warp->first_single, warp->first_point);
    if ((warp->entry_count && !warp->entries) ||
        (warp->pair_count && !(warp->pairs && warp->weights)))
        return st_fail(error, "its warp lacks a table");
    st_warp_effects_init(effects, tiles->node_count, tiles->pyramid.point_count,
                         tiles->weight_blocks);
    for (uint32_t i = 0; i < warp->pair_count; i++)
        if (!st_warp_pair_prove(tiles, i, effects, error) ||
            !st_warp_entries_prove(tiles, warp->pairs[i].first_entry,
                                   st_pair_entries(warp->pairs[i]), effects, error))
            return false;
    return st_warp_entries_prove(tiles, warp->first_single, warp->entry_count - warp->first_single,
                                 effects, error);
}

bool st_parallax_prove(const struct st_tiles *tiles, int camera_count,
                       struct st_warp_effects *effects, GError **error)
{
    const struct st_parallax *parallax = &tiles->parallax;
    const struct st_warp *warp = &parallax->warp;

    if (!(parallax->atlas.width || parallax->atlas.height || warp->entry_count ||
          warp->pair_count || warp->first_single || warp->first_point))
        return true;
    return st_atlas_prove(&parallax->atlas, camera_count, error) &&
           (prove_warp(tiles, effects, error) || st_fail_in(error, "the plan is unsafe: "));
}

void st_warp_find_reaches(const struct st_tiles *tiles, struct st_warp_effects *effects)
{
    const struct st_warp *warp = &tiles->parallax.warp;

    if (warp->entry_count == 0)
        return;
    effects->node_reaches = g_new0(int32_t, tiles->node_count);
    effects->point_reaches = g_new0(int32_t, tiles->pyramid.point_count);
    for (const struct st_warp_pair *pair = warp->pairs; pair < warp->pairs + warp->pair_count;
         pair++)
        for (int i = 0; i < st_pair_entries(*pair); i++)
            note_reach(tiles, pair->first_entry + i, effects);
    for (uint32_t i = warp->first_single; i < warp->entry_count; i++)
        note_reach(tiles, i, effects);
}

void st_warp_effects_init(struct st_warp_effects *effects, uint32_t nodes, uint32_t points,
                          uint32_t blocks)
{
    *effects = (struct st_warp_effects){ g_new0(int32_t, nodes), g_new0(int32_t, points),
                                         g_new0(uint32_t, blocks), g_new0(bool, nodes),
                                         g_new0(bool, points) };
}

void st_warp_effects_set_pair(struct st_warp_effects *effects, const struct st_warp_pair *pair,
                              uint32_t number)
{
    for (int i = 0; i < 2; i++)
        if (pair->weights[i] != ST_NO_WEIGHTS)
            effects->block_pairs[pair->weights[i]] = number;
}

void st_warp_effects_free_node(struct st_warp_effects *effects, uint32_t node)
{
    effects->nodes_taken[node] = false;
    effects->node_reaches[node] = 0;
}

void st_warp_effects_free_points(struct st_warp_effects *effects, uint32_t count)
{
    if (count == 0)
        return;
    memset(effects->points_taken, 0, count * sizeof(*effects->points_taken));
    memset(effects->point_reaches, 0, count * sizeof(*effects->point_reaches));
}

void st_warp_effects_clear(struct st_warp_effects *effects)
{
    g_clear_pointer(&effects->node_reaches, g_free);
    g_clear_pointer(&effects->point_reaches, g_free);
    g_clear_pointer(&effects->block_pairs, g_free);
    g_clear_pointer(&effects->nodes_taken, g_free);
    g_clear_pointer(&effects->points_taken, g_free);
}

/* The place after @at on the way to @end at which the atlas's mesh may bend. */
static int32_t next_bend(int32_t at, int32_t end)
{
    const int32_t cell = ST_ATLAS_CELL * ST_ATLAS_ONE, edge = -ST_ATLAS_ONE / 2;

    return at == end ? end + 1 : MIN(((at - edge) & -cell) + cell + edge, end);
}

struct st_rect st_warp_entry_range(const struct st_atlas *atlas, const struct st_warp_entry *entry)
{
    const struct st_node place = st_entry_place(atlas, entry);
    const struct st_node from = st_source_position_at(NULL, atlas, entry->side, place);
    const int32_t right = place.x + entry->most_x * ST_ATLAS_ONE;
    const int32_t bottom = place.y + entry->most_y * ST_ATLAS_ONE;
    struct st_rect range = { 0, 0, 0, 0 };

    for (int32_t y = place.y + entry->least_y * ST_ATLAS_ONE; y <= bottom; y = next_bend(y, bottom))
        for (int32_t x = place.x + entry->least_x * ST_ATLAS_ONE; x <= right;
             x = next_bend(x, right)) {
            const struct st_node to =
                st_source_position_at(NULL, atlas, entry->side, (struct st_node){ x, y });
            const int across = (to.x - from.x) / ST_POSITION_ONE;
            const int down = (to.y - from.y) / ST_POSITION_ONE;

            range = (struct st_rect){ MIN(range.left, across - 2), MAX(range.right, across + 2),
                                      MIN(range.top, down - 2), MAX(range.bottom, down + 2) };
        }

    const int x = entry->base.x >> ST_POSITION_BITS, y = entry->base.y >> ST_POSITION_BITS;
    const int radius = entry->radius;
    return (struct st_rect){ x + MAX(range.left, -radius), x + MIN(range.right, radius) + 1,
                             y + MAX(range.top, -radius), y + MIN(range.bottom, radius) + 1 };
}
