/* The multiband blend: a Laplacian pyramid, spelled out as sums that a kernel can follow.
 *
 * A blend map's own weights blend the finest band. For the coarser ones, each camera gets an offset
 * that takes its picture to the blend:
 *
 *     offset of i = sum over bands b and cameras j of
 *                   weight(b, j) * band b of (picture j - picture i)
 *
 * That equals blending the cameras' own pyramids, but it needs only their differences, which are
 * known in the overlaps and are smooth enough to carry on beyond them. So no black border or mask
 * enters a band, and where one camera has all the weight there is nothing to compute. */
#include "lib/plan/multiband.h"

#include <string.h>

#include "lib/plan/band_weights.h"
#include "lib/plan/sums.h"

/* Everything is worked out on demand, from the tiles up, so only what they need is ever made. */

enum {
    /* A mesh of offsets may be interpolated straight from this level. From a coarser one, it would
     * differ visibly from a neighbour that is not. */
    COARSEST_MESH_LEVEL = 2,
    MESH_COLUMNS = (ST_TILE_WIDTH >> ST_OFFSET_SHIFT) + 1,
};

/* What is known of one pair of cameras at one node. It does not depend on the weights. */
struct difference {
    uint32_t next; /* the node's next; 0 ends the list */
    uint32_t key;
    float confidence;
    st_value_id id;
    bool is_made;
};

/* Where a patch's mesh of offsets lies in the last pass. */
struct mesh_place {
    uint32_t patch, first;
};

struct st_multiband {
    const struct st_pyramid_levels *levels;
    bool is_revised; /* its layouts have slack, and their meshes share no rows */
    struct st_sums *matrix;
    struct st_band_weights weights;

    st_value_id *sample_ids; /* for each level sample, once it is used */
    uint32_t *new_samples;   /* those that have come into use, and have yet to be traced */
    uint32_t new_sample_count;

    uint32_t *first_difference; /* for each node */
    GArray *differences;

    st_value_id *offset_ids;    /* for each node and camera */
    uint32_t *made;             /* for each node, the cameras whose offsets have been, as bits */
    uint32_t *banded;           /* for each node, the cameras that count in its band, as bits */
    struct st_node_set stale;   /* whose offsets are to be made again */
    struct st_node_set flipped; /* where one has become zero or ceased to be, or @banded changed */

    st_value_id (*mesh_ids)[ST_OFFSET_NODES]; /* for each patch */
    uint32_t *first_values; /* for each patch, of its mesh in the layout; 0 if that is not there */
    uint32_t *meshed; /* for each tile, column by column: the cameras that need offsets, as bits */
    bool *is_stale;   /* for each tile */

    /* The tiles whose meshes rest on each node of the fine grids. NULL until it has reserved. */
    uint32_t *first_reader, *readers;

    /* Of the last layout. */
    struct mesh_place *places;
    uint32_t place_count;
    uint32_t *samples; /* for each sample point */
};

/* Valid until the next is added. */
static struct difference *find_difference(const struct st_multiband *blend, uint32_t node,
                                          uint32_t key)
{
    for (uint32_t i = blend->first_difference[node]; i;) {
        struct difference *each = &g_array_index(blend->differences, struct difference, i);

        if (each->key == key)
            return each;
        i = each->next;
    }
    return NULL;
}

static struct st_corners corners_at(const struct st_pyramid_levels *levels, int level,
                                    struct st_grid_position position)
{
    struct st_corners corners = st_grid_corners(&levels->grids[level], position);

    for (int i = 0; i < 4; i++)
        corners.nodes[i] += levels->first[level];
    return corners;
}

/* Those with a weight that counts at any of @corners, as bits. */
static uint32_t cameras_at(const struct st_multiband *blend, const struct st_corners *corners)
{
    uint32_t cameras = 0;

    for (int i = 0; i < 4; i++)
        cameras |= corners->weights[i] > 0 ? blend->weights.strong[corners->nodes[i]] : 0;
    return cameras;
}

/* Passes: the differences from fine to coarse, the offsets back again, and then the tiles' meshes.
 * The finest differences and the coarsest offsets are written into the sums that use them. */

static int difference_pass(int level)
{
    return level - 1;
}

static int offset_pass(const struct st_multiband *blend, int level)
{
    return 2 * blend->levels->count - 3 - level;
}

/* Differences: a Gaussian pyramid of picture @to less picture @from, where both are known */

struct pair {
    int from, to;
};

static const struct st_placed_point *find_sample(const struct st_pyramid_levels *levels,
                                                 uint32_t node, int camera)
{
    for (uint32_t i = levels->first_sample[node]; i < levels->first_sample[node + 1]; i++)
        if (levels->samples[i].point.source == camera)
            return &levels->samples[i];
    return NULL;
}

static st_value_id sample_id(struct st_multiband *blend, uint32_t node, int camera)
{
    const struct st_placed_point *sample = find_sample(blend->levels, node, camera);
    const uint32_t index = sample - blend->levels->samples;

    if (!blend->sample_ids[index]) {
        blend->sample_ids[index] = st_sums_add_point(blend->matrix, camera, index);
        blend->new_samples[blend->new_sample_count++] = index;
    }
    return blend->sample_ids[index];
}

/* A pair and its reverse share their entries, which are for the one that starts at the lower. */
static uint32_t key_of(struct pair pair)
{
    return MIN(pair.from, pair.to) * ST_MAX_CAMERAS + MAX(pair.from, pair.to);
}

/* Zero where the difference is unknown. It falls towards the edge of either picture, which is also
 * where a lens is darkest and least sharp. */
static float confidence_in(struct st_multiband *blend, struct pair pair, int level, uint32_t node)
{
    const struct st_pyramid_levels *levels = blend->levels;

    if (level == 0) {
        const struct st_placed_point *from = find_sample(levels, node, pair.from);
        const struct st_placed_point *to = from ? find_sample(levels, node, pair.to) : NULL;

        return to ? (float)MIN(from->quality, to->quality) : 0;
    }

    const struct difference *known = find_difference(blend, node, key_of(pair));
    struct difference made = { blend->first_difference[node], key_of(pair) };

    if (known)
        return known->confidence;
    for (uint32_t i = levels->first_child[node]; i < levels->first_child[node + 1]; i++)
        made.confidence += levels->children[i].weight *
                           confidence_in(blend, pair, level - 1, levels->children[i].node);
    blend->first_difference[node] = blend->differences->len;
    g_array_append_val(blend->differences, made);
    return made.confidence;
}

static void add_difference(struct st_multiband *blend, int pass, struct pair pair, int level,
                           uint32_t node, float weight);

/* Whether only bands two levels up or more depend on @node, each of whose nodes averages about
 * fifty of its level. A seam that moves could come anywhere. */
static bool is_far_from_seam(const struct st_multiband *blend, struct pair pair, int level,
                             uint32_t node)
{
    const struct st_pyramid_levels *levels = blend->levels;

    if (level + 2 >= levels->count || levels->remap->rig.dynamic_seams)
        return false;

    const struct st_corners corners =
        corners_at(levels, level + 2,
                   st_grid_node_position(&levels->grids[level], node - levels->first[level]));
    const uint32_t cameras = cameras_at(blend, &corners);
    return !(cameras >> pair.from & cameras >> pair.to & 1);
}

/* From 0 to 1, in no order. */
static float hash_fraction(uint32_t number)
{
    number *= 0x9e3779b1u;
    number = (number ^ number >> 15) * 0x85ebca6bu;
    return (float)((number ^ number >> 13) & 0xffff) / 0x10000;
}

/* Each is as likely as its part of the @total confidence. A regular choice would alias a fence. */
static uint32_t draw_child(struct st_multiband *blend, struct pair pair, int level, uint32_t node,
                           float total)
{
    const struct st_pyramid_levels *levels = blend->levels;
    float left = hash_fraction(node) * total;
    uint32_t drawn = 0;

    for (uint32_t i = levels->first_child[node]; i < levels->first_child[node + 1] && left >= 0;
         i++) {
        const struct st_child child = levels->children[i];
        const float part = child.weight * confidence_in(blend, pair, level - 1, child.node);

        drawn = part > 0 ? child.node : drawn;
        left -= part;
    }
    return drawn;
}

/* The mean of its children, as far as they are known. Far from the seam one stands for them all
 * (stratified sampling), so that a wide overlap takes few sample points. */
static st_value_id difference_at(struct st_multiband *blend, struct pair pair, int level,
                                 uint32_t node)
{
    const struct st_pyramid_levels *levels = blend->levels;
    const float total = confidence_in(blend, pair, level, node);
    struct difference *difference = find_difference(blend, node, key_of(pair));

    if (difference->is_made || total == 0)
        return st_sums_value(blend->matrix, difference->id);
    if (is_far_from_seam(blend, pair, level, node)) {
        add_difference(blend, difference_pass(level), pair, level - 1,
                       draw_child(blend, pair, level, node, total), 1);
    } else {
        for (uint32_t i = levels->first_child[node]; i < levels->first_child[node + 1]; i++) {
            const struct st_child child = levels->children[i];
            const float part = child.weight * confidence_in(blend, pair, level - 1, child.node);

            add_difference(blend, difference_pass(level), pair, level - 1, child.node,
                           part / total);
        }
    }
    difference = find_difference(blend, node, key_of(pair));
    difference->is_made = true;
    return st_sums_end_sum(blend->matrix, difference_pass(level), &difference->id);
}

/* To the open sum of @pass. */
static void add_difference(struct st_multiband *blend, int pass, struct pair pair, int level,
                           uint32_t node, float weight)
{
    if (weight == 0)
        return;
    if (level == 0) {
        st_sums_add_term(blend->matrix, pass, sample_id(blend, node, pair.to), weight);
        st_sums_add_term(blend->matrix, pass, sample_id(blend, node, pair.from), -weight);
        return;
    }

    const struct pair upward = { MIN(pair.from, pair.to), MAX(pair.from, pair.to) };
    st_sums_add_term(blend->matrix, pass, difference_at(blend, upward, level, node),
                     pair.from < pair.to ? weight : -weight);
}

/* A band is what one grid has of the difference, less what the next has. */
static void add_band(struct st_multiband *blend, int pass, struct pair pair, int level,
                     uint32_t node, float weight)
{
    add_difference(blend, pass, pair, level, node, weight);
    for (int i = 0; i < 4 && level + 1 < blend->levels->count; i++) {
        const struct st_corners *parents = &blend->levels->parents[node];

        add_difference(blend, pass, pair, level + 1, parents->nodes[i],
                       -weight * parents->weights[i]);
    }
}

/* Offsets: the weighted bands, collapsed */

/* Each other camera's band at @node, by its weight at the node @weight_node. */
static void add_weighted_bands(struct st_multiband *blend, int pass, int camera, int level,
                               uint32_t node, uint32_t weight_node, float weight)
{
    const struct st_band_weights *weights = &blend->weights;
    const float *amounts = weights->amounts + (size_t)weight_node * weights->cameras;

    for (uint32_t left = weights->strong[weight_node] & ~(UINT32_C(1) << camera); left;
         left &= left - 1) {
        const struct pair pair = { camera, __builtin_ctz(left) };

        if (confidence_in(blend, pair, level, node) > 0)
            add_band(blend, pass, pair, level, node,
                     weight * amounts[pair.to] / weights->totals[weight_node]);
    }
}

/* A band holds waves of up to four steps of its grid, so it fades by the next one's weights. By
 * its own it would change over within a wave, which shows as a step. */
static void add_bands(struct st_multiband *blend, int pass, int camera, int level, uint32_t node,
                      float weight)
{
    if (level + 1 == blend->levels->count) {
        add_weighted_bands(blend, pass, camera, level, node, node, weight);
        return;
    }

    const struct st_corners *parents = &blend->levels->parents[node];
    for (int i = 0; i < 4; i++)
        add_weighted_bands(blend, pass, camera, level, node, parents->nodes[i],
                           weight * parents->weights[i]);
}

static void add_offsets(struct st_multiband *blend, int pass, int camera, int level,
                        const struct st_corners *corners);

static st_value_id *offset_id(const struct st_multiband *blend, int camera, uint32_t node)
{
    return &blend->offset_ids[(size_t)node * blend->weights.cameras + camera];
}

static st_value_id make_offset(struct st_multiband *blend, int camera, int level, uint32_t node)
{
    const int pass = offset_pass(blend, level);

    add_offsets(blend, pass, camera, level + 1, &blend->levels->parents[node]);
    add_bands(blend, pass, camera, level, node, 1);
    blend->made[node] |= UINT32_C(1) << camera;
    return st_sums_end_sum(blend->matrix, pass, offset_id(blend, camera, node));
}

static st_value_id offset_at(struct st_multiband *blend, int camera, int level, uint32_t node)
{
    return blend->made[node] >> camera & 1
               ? st_sums_value(blend->matrix, *offset_id(blend, camera, node))
               : make_offset(blend, camera, level, node);
}

/* Interpolates them between @corners, into the open sum of @pass. */
static void add_offsets(struct st_multiband *blend, int pass, int camera, int level,
                        const struct st_corners *corners)
{
    for (int i = 0; i < 4; i++) {
        if (corners->weights[i] == 0)
            continue;
        if (level + 1 == blend->levels->count)
            add_bands(blend, pass, camera, level, corners->nodes[i], corners->weights[i]);
        else
            st_sums_add_term(blend->matrix, pass,
                             offset_at(blend, camera, level, corners->nodes[i]),
                             corners->weights[i]);
    }
}

/* Meshes */

static int coarsest_mesh_level(const struct st_pyramid_levels *levels)
{
    return CLAMP(levels->count - 2, 0, COARSEST_MESH_LEVEL);
}

/* Whether their level's band may add to @camera's offsets at any of @corners. */
static bool has_band(const struct st_multiband *blend, int camera, const struct st_corners *corners)
{
    uint32_t cameras = 0;

    for (int i = 0; i < 4; i++)
        cameras |= blend->banded[corners->nodes[i]];
    return (cameras & ~(UINT32_C(1) << camera)) != 0;
}

/* Most lie far from a seam, where the finest levels would only interpolate the next. */
static st_value_id make_mesh_node(struct st_multiband *blend, int camera,
                                  struct st_grid_position position, st_value_id *id)
{
    const struct st_pyramid_levels *levels = blend->levels;
    const int pass = offset_pass(blend, -1);
    const int coarsest = coarsest_mesh_level(levels);

    for (int level = 0;; level++) {
        const struct st_corners corners = corners_at(levels, level, position);

        if (level >= coarsest || has_band(blend, camera, &corners)) {
            add_offsets(blend, pass, camera, level, &corners);
            return st_sums_end_sum(blend->matrix, pass, id);
        }
    }
}

static uint32_t *meshed_at(const struct st_multiband *blend, int column, int row)
{
    return &blend->meshed[(size_t)column * blend->levels->remap->rows + row];
}

static void set_offsets(struct st_blend_map *map, uint32_t patch, uint32_t first_value)
{
    ((struct st_patch_filter *)map->tiles.patch_filters)[patch].offsets = first_value;
    st_blend_map_touch(map, ST_TABLE_FILTERS, patch, 1);
}

/* Returns whether the patch needs offsets. A mesh that may change has an id for every node. */
static bool make_mesh(struct st_multiband *blend, int tile, uint32_t patch, int camera)
{
    st_value_id *ids = blend->mesh_ids[patch];
    bool is_needed = false;

    for (int i = 0; i < ST_OFFSET_NODES; i++)
        is_needed |= make_mesh_node(blend, camera, blend->levels->tiles[tile][i], &ids[i]) != 0;
    for (int i = 0; i < ST_OFFSET_NODES && is_needed && blend->is_revised; i++)
        ids[i] = ids[i] ?: st_sums_add_empty(blend->matrix, offset_pass(blend, -1));
    return is_needed;
}

/* Returns false if the layout has no room for them. */
static bool make_meshes(struct st_multiband *blend, struct st_blend_map *map, int tile)
{
    const struct st_tiles *tiles = &map->tiles;
    uint32_t patch = tile, cameras = 0;
    bool fits = true;

    do {
        const int camera = tiles->patches[patch].source;
        const bool is_needed = camera < ST_MAX_CAMERAS && make_mesh(blend, tile, patch, camera);
        uint32_t *first = &blend->first_values[patch];

        if (is_needed && !*first)
            *first = st_sums_add_results(blend->matrix, offset_pass(blend, -1),
                                         blend->mesh_ids[patch], ST_OFFSET_NODES);
        set_offsets(map, patch, is_needed ? *first : 0);
        fits &= !is_needed || *first;
        cameras |= is_needed ? UINT32_C(1) << camera : 0;
    } while ((patch = tiles->patches[patch].next));
    *meshed_at(blend, tile % tiles->columns, tile / tiles->columns) = cameras;
    return fits;
}

/* Whether @tile's mesh starts with the row at which that of the tile above ends. */
static bool joins_above(const struct st_pyramid_levels *levels, int tile)
{
    const struct st_grid_position *own = levels->tiles[tile];
    const struct st_grid_position *above =
        levels->tiles[tile - levels->remap->columns] + ST_OFFSET_NODES - MESH_COLUMNS;

    for (int i = 0; i < MESH_COLUMNS; i++)
        if (own[i].along != above[i].along || own[i].down != above[i].down)
            return false;
    return true;
}

/* Meshes one below the other share the row between them. */
static void list_meshes(struct st_multiband *blend, const struct st_tiles *tiles, int column,
                        int camera)
{
    const uint32_t *meshed = meshed_at(blend, column, 0);

    for (int row = 0; row < tiles->rows; row++) {
        const int tile = row * tiles->columns + column;
        uint32_t patch = tile;

        if (!(meshed[row] >> camera & 1))
            continue;
        while (tiles->patches[patch].source != camera)
            patch = tiles->patches[patch].next;

        const bool follows = !blend->is_revised && row > 0 && meshed[row - 1] >> camera & 1;
        const int shared = follows && joins_above(blend->levels, tile) ? MESH_COLUMNS : 0;
        const uint32_t end =
            st_sums_list_results(blend->matrix, offset_pass(blend, -1),
                                 blend->mesh_ids[patch] + shared, ST_OFFSET_NODES - shared);
        blend->places[blend->place_count++] = (struct mesh_place){ patch, end - ST_OFFSET_NODES };
    }
}

/* Updates */

void st_multiband_note_tile(struct st_multiband *blend, const struct st_blend_map *map, int tile,
                            bool has_new_patches)
{
    st_band_weights_set_tile(&blend->weights, map, tile);
    blend->is_stale[tile] |= has_new_patches;
}

static void add_children(struct st_node_set *to, int level, const struct st_node_set *parents)
{
    const struct st_pyramid_levels *levels = to->levels;

    for (uint32_t i = 0; i < parents->counts[level + 1]; i++) {
        const uint32_t parent = st_node_set_at(parents, level + 1, i);

        for (uint32_t j = levels->first_child[parent]; j < levels->first_child[parent + 1]; j++)
            st_node_set_add(to, level, levels->children[j].node);
    }
}

/* An offset's terms depend on its parents' weights, and on which of their offsets are zero. */
static void remake_offsets(struct st_multiband *blend, int level)
{
    add_children(&blend->stale, level, &blend->weights.changed);
    add_children(&blend->stale, level, &blend->flipped);
    for (uint32_t i = 0; i < blend->stale.counts[level]; i++) {
        const uint32_t node = st_node_set_at(&blend->stale, level, i);
        const uint32_t banded = cameras_at(blend, &blend->levels->parents[node]);
        bool flips = level < coarsest_mesh_level(blend->levels) && banded != blend->banded[node];

        blend->banded[node] = banded;
        for (uint32_t left = blend->made[node]; left; left &= left - 1) {
            const int camera = __builtin_ctz(left);
            const st_value_id before = offset_at(blend, camera, level, node);

            flips |= make_offset(blend, camera, level, node) != before;
        }
        if (flips)
            st_node_set_add(&blend->flipped, level, node);
    }
}

/* With only one level there are no offsets, and meshes are made straight from its weights. */
static void find_stale_tiles(struct st_multiband *blend)
{
    const struct st_node_set *changed =
        blend->levels->count > 1 ? &blend->flipped : &blend->weights.changed;

    for (int level = 0; level <= coarsest_mesh_level(blend->levels); level++)
        for (uint32_t i = 0; i < changed->counts[level]; i++) {
            const uint32_t node = st_node_set_at(changed, level, i);

            for (uint32_t j = blend->first_reader[node]; j < blend->first_reader[node + 1]; j++)
                blend->is_stale[blend->readers[j]] = true;
        }
}

static void write_points(struct st_multiband *blend, struct st_blend_map *map, uint32_t first,
                         uint32_t end)
{
    struct st_sample_point *points = (struct st_sample_point *)map->tiles.pyramid.points;

    for (uint32_t i = first; i < end; i++)
        points[i] = blend->levels->samples[blend->samples[i]].point;
    st_blend_map_touch(map, ST_TABLE_POINTS, first, end - first);
}

bool st_multiband_update(struct st_multiband *blend, struct st_blend_map *map)
{
    const struct st_tiles *tiles = &map->tiles;
    const uint32_t points = st_sums_count_points(blend->matrix);
    bool fits = blend->readers != NULL;

    st_band_weights_blur(&blend->weights);
    for (int level = blend->levels->count - 2; level >= 0; level--)
        remake_offsets(blend, level);
    if (blend->readers)
        find_stale_tiles(blend);
    st_node_set_empty(&blend->stale);
    st_node_set_empty(&blend->flipped);
    st_node_set_empty(&blend->weights.changed);
    for (int column = 0; column < tiles->columns; column++)
        for (int tile = column; tile < map->remap->tile_count; tile += tiles->columns)
            if (blend->is_stale[tile]) {
                fits &= make_meshes(blend, map, tile);
                blend->is_stale[tile] = false;
            }
    if (!fits || !st_sums_write_changes(blend->matrix, map, blend->samples))
        return false;
    write_points(blend, map, points, st_sums_count_points(blend->matrix));
    return true;
}

void st_multiband_lay_out(struct st_multiband *blend, struct st_blend_map *map)
{
    struct st_tiles *tiles = &map->tiles;

    st_sums_begin_layout(blend->matrix);
    blend->place_count = 0;
    for (int column = 0; column < tiles->columns; column++) {
        uint32_t cameras = 0;

        for (int row = 0; row < tiles->rows; row++)
            cameras |= *meshed_at(blend, column, row);
        for (; cameras; cameras &= cameras - 1)
            list_meshes(blend, tiles, column, __builtin_ctz(cameras));
    }
    st_sums_lay_out(blend->matrix, blend->is_revised, &tiles->pyramid);
}

void st_multiband_write(struct st_multiband *blend, struct st_blend_map *map)
{
    const struct st_pyramid *pyramid = &map->tiles.pyramid;

    st_sums_write(blend->matrix, pyramid, blend->samples);
    st_blend_map_touch(map, ST_TABLE_SUMS, 0, pyramid->sum_count);
    st_blend_map_touch(map, ST_TABLE_TERMS, 0, pyramid->term_count);
    write_points(blend, map, 0, pyramid->point_count);
    memset(blend->first_values, 0, map->tiles.patch_count * sizeof(*blend->first_values));
    for (uint32_t i = 0; i < blend->place_count; i++) {
        const struct mesh_place place = blend->places[i];

        blend->first_values[place.patch] =
            pyramid->point_count + place.first +
            st_pass_start(&pyramid->passes, pyramid->passes.count - 1);
        set_offsets(map, place.patch, blend->first_values[place.patch]);
    }
}

const struct st_warp_entry *st_multiband_point_entry(const struct st_multiband *blend,
                                                     uint32_t point)
{
    return &blend->levels->entries[blend->samples[point]];
}

void st_multiband_trace_new_points(struct st_multiband *blend, struct st_footprint footprints[])
{
    const struct st_pyramid_levels *levels = blend->levels;

    while (blend->new_sample_count > 0) {
        const uint32_t i = blend->new_samples[--blend->new_sample_count];

        st_trace_point(&levels->samples[i].point,
                       levels->entries ? levels->entries[i].radius * ST_POSITION_ONE : 0,
                       levels->remap->sizes, footprints);
    }
}

/* Its life */

uint32_t st_multiband_most_points(const struct st_pyramid_levels *levels)
{
    return st_sums_most_points(st_pyramid_levels_count_points(levels));
}

struct st_multiband *st_multiband_new(const struct st_blend_map *map)
{
    const struct st_remap *remap = map->remap;
    const struct st_pyramid_levels *levels = remap->levels;
    const size_t nodes = levels->first[levels->count];
    const uint32_t samples = st_pyramid_levels_count_points(levels);
    struct st_multiband *blend = g_new(struct st_multiband, 1);

    *blend = (struct st_multiband){
        .levels = levels,
        .is_revised = map->rooms[ST_TABLE_PATCHES].bytes > 0,
        .matrix = st_sums_new(),
        .sample_ids = g_new0(st_value_id, samples),
        .new_samples = g_new(uint32_t, samples),
        .first_difference = g_new0(uint32_t, nodes),
        .differences = g_array_set_size(g_array_new(FALSE, FALSE, sizeof(struct difference)), 1),
        .offset_ids = g_new0(st_value_id, remap->rig.camera_count * nodes),
        .made = g_new0(uint32_t, nodes),
        .banded = g_new0(uint32_t, nodes),
        .mesh_ids = g_malloc0_n(map->tiles.patch_count, sizeof(*blend->mesh_ids)),
        .first_values = g_new0(uint32_t, map->tiles.patch_count),
        .meshed = g_new0(uint32_t, remap->tile_count),
        .is_stale = g_new0(bool, remap->tile_count),
        .places = g_new(struct mesh_place, map->tiles.patch_count),
        .samples = g_new(uint32_t, st_multiband_most_points(levels)),
    };
    st_band_weights_init(&blend->weights, levels);
    st_node_set_init(&blend->stale, levels);
    st_node_set_init(&blend->flipped, levels);
    return blend;
}

/* Counts each node's readers or, once there is room, lists them backwards from its end. */
static void visit_readers(struct st_multiband *blend, int level)
{
    const struct st_pyramid_levels *levels = blend->levels;
    g_autofree int *last = g_new0(int, levels->first[level + 1]); /* a tile, from 1 */

    for (int tile = 0; tile < levels->remap->tile_count; tile++)
        for (int i = 0; i < ST_OFFSET_NODES; i++) {
            const struct st_corners corners = corners_at(levels, level, levels->tiles[tile][i]);

            for (const uint32_t *node = corners.nodes; node < corners.nodes + 4; node++) {
                if (last[*node] != tile + 1 && blend->readers)
                    blend->readers[--blend->first_reader[*node]] = tile;
                else if (last[*node] != tile + 1)
                    blend->first_reader[*node]++;
                last[*node] = tile + 1;
            }
        }
}

void st_multiband_reserve(struct st_multiband *blend)
{
    const int count = coarsest_mesh_level(blend->levels) + 1;
    const uint32_t nodes = blend->levels->first[count];

    blend->first_reader = g_new0(uint32_t, nodes + 1);
    for (int level = 0; level < count; level++)
        visit_readers(blend, level);
    for (uint32_t node = 1; node <= nodes; node++)
        blend->first_reader[node] += blend->first_reader[node - 1];
    blend->readers = g_new(uint32_t, blend->first_reader[nodes]);
    for (int level = 0; level < count; level++)
        visit_readers(blend, level);
    st_sums_reserve(blend->matrix);
    st_array_reserve(blend->differences);
}

void st_multiband_free(struct st_multiband *blend)
{
    if (!blend)
        return;
    st_sums_free(blend->matrix);
    st_band_weights_clear(&blend->weights);
    st_node_set_clear(&blend->stale);
    st_node_set_clear(&blend->flipped);
    g_array_unref(blend->differences);
    g_free(blend->sample_ids);
    g_free(blend->new_samples);
    g_free(blend->first_difference);
    g_free(blend->offset_ids);
    g_free(blend->made);
    g_free(blend->banded);
    g_free(blend->mesh_ids);
    g_free(blend->first_values);
    g_free(blend->meshed);
    g_free(blend->is_stale);
    g_free(blend->first_reader);
    g_free(blend->readers);
    g_free(blend->places);
    g_free(blend->samples);
    g_free(blend);
}
