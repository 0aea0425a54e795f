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
#include <string.h>

#include "lib/plan/remap.h"
#include "lib/plan/warp_tables.h"
#include "lib/util/thread.h"

G_STATIC_ASSERT(ST_FINEST_BAND_PX == 1 << ST_OFFSET_SHIFT);

/* The levels: a grid for each band, how each rests on the next, and samples of the overlaps */

enum {
    MAX_LEVELS = ST_MAX_PASSES / 2,
    MAX_LEVEL_SAMPLES = 6, /* at one node; cameras that see it less well have no seam near it */
};

/* The nodes of all the grids are numbered in one run, the finest's first. */
struct child {
    uint32_t node;
    float weight; /* in its parent */
};

struct st_pyramid_levels {
    const struct st_remap *remap; /* borrowed */
    int count;
    struct st_grid grids[MAX_LEVELS]; /* the finest first */
    uint32_t first[MAX_LEVELS + 1];   /* each grid's first node, and then the number of all */

    struct st_corners *parents; /* of each node but the coarsest's, on the next grid */
    uint32_t *first_child;      /* of each node, and one past the last */
    struct child *children;

    /* Of the finest's nodes that several cameras see. */
    uint32_t *first_sample;
    struct st_placed_point *samples;
    struct st_warp_entry *entries; /* one for each of those, if the remap mesh has an atlas */

    struct st_grid_position (*tiles)[ST_OFFSET_NODES]; /* where each tile's mesh of offsets lies */
};

/* The pixel of a tile at node @i of its mesh of offsets; the far ones lie just outside it. */
static int offset_column(int i)
{
    return i % st_mesh_columns(ST_OFFSET_SHIFT) << ST_OFFSET_SHIFT;
}

static int offset_row(int i)
{
    return i / st_mesh_columns(ST_OFFSET_SHIFT) << ST_OFFSET_SHIFT;
}

/* Appends those of @from to @to, and frees it. */
static void move_items(GArray *to, GArray *from)
{
    if (from->len > 0)
        g_array_append_vals(to, from->data, from->len);
    g_array_unref(from);
}

/* Turns each count, which lies one place after its owner, into where the next one's items start. */
static void add_up_counts(uint32_t first[], uint32_t owners)
{
    for (uint32_t i = 0; i < owners; i++)
        first[i + 1] += first[i];
}

/* Also counts the children of each. */
static void find_parents(struct st_pyramid_levels *levels)
{
    const struct st_grid *grids = levels->grids;

    levels->parents = g_new0(struct st_corners, levels->first[levels->count - 1]);
    levels->first_child = g_new0(uint32_t, levels->first[levels->count] + 1);
    for (int level = 0; level + 1 < levels->count; level++)
        for (uint32_t node = 0; node < grids[level].count; node++) {
            struct st_corners *parents = &levels->parents[levels->first[level] + node];

            *parents =
                st_grid_corners(&grids[level + 1], st_grid_node_position(&grids[level], node));
            for (int i = 0; i < 4; i++) {
                parents->nodes[i] += levels->first[level + 1];
                levels->first_child[parents->nodes[i] + 1]++;
            }
        }
}

static void find_children(struct st_pyramid_levels *levels)
{
    const uint32_t nodes = levels->first[levels->count];
    g_autofree uint32_t *found = g_new0(uint32_t, nodes);

    add_up_counts(levels->first_child, nodes);
    levels->children = g_new(struct child, levels->first_child[nodes]);
    for (uint32_t node = 0; node < levels->first[levels->count - 1]; node++)
        for (int i = 0; i < 4; i++) {
            const uint32_t parent = levels->parents[node].nodes[i];

            levels->children[levels->first_child[parent] + found[parent]++] =
                (struct child){ node, levels->parents[node].weights[i] };
        }
}

struct sampling {
    struct st_pyramid_levels *levels;
    GArray **rows; /* struct st_placed_point, for each row of the finest grid */
};

static void place_row_of_samples(void *context, int row)
{
    const struct sampling *job = context;
    const struct st_remap *remap = job->levels->remap;
    const struct st_grid *grid = &job->levels->grids[0];

    job->rows[row] = g_array_new(FALSE, FALSE, sizeof(struct st_placed_point));
    for (uint32_t node = grid->first[row]; node < grid->first[row + 1]; node++) {
        struct st_placed_point samples[MAX_LEVEL_SAMPLES];
        const int count = st_grid_place_points(
            grid, node, remap->models, st_rig_all_cameras(&remap->rig), MAX_LEVEL_SAMPLES, samples);

        job->levels->first_sample[node + 1] = count;
        g_array_append_vals(job->rows[row], samples, count);
    }
}

static void find_samples(struct st_pyramid_levels *levels)
{
    const struct st_grid *grid = &levels->grids[0];
    g_autofree GArray **rows = g_new(GArray *, grid->rows);
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct st_placed_point));

    levels->first_sample = g_new0(uint32_t, grid->count + 1);
    st_workers_run(st_background_workers(), grid->rows, place_row_of_samples,
                   &(struct sampling){ levels, rows });
    add_up_counts(levels->first_sample, grid->count);
    for (int row = 0; row < grid->rows; row++)
        move_items(all, rows[row]);
    levels->samples = (void *)g_array_free(all, FALSE);
}

static void find_row_of_entries(void *context, int row)
{
    struct st_pyramid_levels *levels = context;
    const struct st_atlas_plan *plan = levels->remap->atlas_plan;
    const struct st_grid *grid = &levels->grids[0];

    for (uint32_t node = grid->first[row]; node < grid->first[row + 1]; node++) {
        if (levels->first_sample[node] == levels->first_sample[node + 1])
            continue;

        const struct st_point4 point = st_grid_point(grid, node);
        struct st_band_part parts[ST_MAX_CAMERAS];

        st_band_parts(&plan->band, st_rig_all_cameras(&levels->remap->rig), point, parts);
        for (uint32_t i = levels->first_sample[node]; i < levels->first_sample[node + 1]; i++) {
            const struct st_sample_point *sample = &levels->samples[i].point;

            if (levels->samples[i].quality > 0)
                levels->entries[i] = st_warp_entry_at(plan, sample->source, parts[sample->source],
                                                      point, sample->at);
        }
    }
}

/* Like a mesh of positions, it carries a cube's face on past its edge. */
static void place_row_of_tiles(void *context, int row)
{
    struct st_pyramid_levels *levels = context;
    const struct st_panorama *panorama = &levels->remap->rig.panorama;

    for (int column = 0; column < levels->remap->columns; column++) {
        const int left = column * ST_TILE_WIDTH, top = row * ST_TILE_HEIGHT;
        const int face = st_panorama_face(
            panorama, (struct st_rect){ left, left + ST_TILE_WIDTH, top, top + ST_TILE_HEIGHT });

        for (int i = 0; i < ST_OFFSET_NODES; i++) {
            const int x = left + offset_column(i), y = top + offset_row(i);
            struct st_point4 point;

            st_panorama_face_points(panorama, face, (struct st_rect){ x, x + 1, y, y + 1 }, &point);
            levels->tiles[row * levels->remap->columns + column][i] =
                st_grid_position_of(&levels->grids[0], (struct st_point){ x, y }, point);
        }
    }
}

struct st_pyramid_levels *st_pyramid_levels_new(const struct st_remap *remap)
{
    const struct st_rig *rig = &remap->rig;
    /* A band fades over about two steps of its grid. */
    const double growth =
        st_radians(rig->feather) * st_panorama_scale(&rig->panorama) / 2 / ST_FINEST_BAND_PX;

    if (rig->blend != ST_BLEND_MULTIBAND || growth < 0.5)
        return NULL;

    struct st_pyramid_levels *levels = g_new0(struct st_pyramid_levels, 1);

    levels->remap = remap;
    levels->count = (int)CLAMP(lround(log2(growth)) + 1, 1, MAX_LEVELS);
    for (int i = 0; i < levels->count; i++) {
        st_grid_init(&levels->grids[i], &rig->panorama,
                     ST_FINEST_BAND_PX * (i ? pow(growth, i / (levels->count - 1.0)) : 1));
        levels->first[i + 1] = levels->first[i] + levels->grids[i].count;
    }
    find_parents(levels);
    find_children(levels);
    find_samples(levels);
    if (remap->atlas_plan) {
        levels->entries =
            g_new0(struct st_warp_entry, levels->first_sample[levels->grids[0].count]);
        st_workers_run(st_background_workers(), levels->grids[0].rows, find_row_of_entries, levels);
    }
    levels->tiles = g_malloc_n(remap->tile_count, sizeof(*levels->tiles));
    st_workers_run(st_background_workers(), remap->rows, place_row_of_tiles, levels);
    return levels;
}

void st_pyramid_levels_free(struct st_pyramid_levels *levels)
{
    if (!levels)
        return;
    for (int i = 0; i < levels->count; i++)
        st_grid_clear(&levels->grids[i]);
    g_free(levels->parents);
    g_free(levels->first_child);
    g_free(levels->children);
    g_free(levels->first_sample);
    g_free(levels->samples);
    g_free(levels->entries);
    g_free(levels->tiles);
    g_free(levels);
}

size_t st_pyramid_levels_bytes(const struct st_pyramid_levels *levels)
{
    const uint32_t nodes = levels->first[levels->count], finest = levels->grids[0].count;

    return levels->first[levels->count - 1] * sizeof(*levels->parents) +
           ((size_t)nodes + finest) * sizeof(uint32_t) +
           levels->first_child[nodes] * sizeof(*levels->children) +
           levels->first_sample[finest] * sizeof(*levels->samples) +
           (levels->entries ? levels->first_sample[finest] * sizeof(*levels->entries) : 0) +
           levels->remap->tile_count * sizeof(*levels->tiles);
}

/* The sparse matrix: collects sample points and sums in any order, and sorts them into passes */

/* Stands for a value until the matrix is finished; zero is a value that is zero. Its high bits are
 * its page: from 1, one for each camera's sample points, which keeps a warp to one texture; then
 * one for each pass. */
typedef uint32_t value_id;

enum {
    INDEX_BITS = 26,
    FIRST_PASS_PAGE = 1 + ST_MAX_CAMERAS,
    PAGES = FIRST_PASS_PAGE + ST_MAX_PASSES,
};

struct open_term {
    value_id value;
    float weight;
};

struct page {
    GArray *sums;  /* struct st_sum, of the page's own terms */
    GArray *terms; /* struct st_term, with ids for values */
    GArray *open;  /* struct open_term */
};

struct matrix_builder {
    GArray *points[ST_MAX_CAMERAS];
    struct page pages[ST_MAX_PASSES];
};

static void init_builder(struct matrix_builder *builder)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        builder->points[i] = g_array_new(FALSE, FALSE, sizeof(struct st_sample_point));
    for (int i = 0; i < ST_MAX_PASSES; i++)
        builder->pages[i] = (struct page){ g_array_new(FALSE, FALSE, sizeof(struct st_sum)),
                                           g_array_new(FALSE, FALSE, sizeof(struct st_term)),
                                           g_array_new(FALSE, FALSE, sizeof(struct open_term)) };
}

static value_id make_id(int page, guint index)
{
    return (uint32_t)page << INDEX_BITS | index;
}

static value_id add_sample(struct matrix_builder *builder, const struct st_sample_point *point)
{
    const GArray *points = g_array_append_vals(builder->points[point->source], point, 1);

    return make_id(1 + point->source, points->len - 1);
}

/* Each pass has one open sum at a time. Its terms come from sample points or earlier passes. */
static void add_term(struct matrix_builder *builder, int pass, value_id value, float weight)
{
    GArray *open = builder->pages[pass].open;
    const struct open_term term = { value, weight };

    if (!value || weight == 0)
        return;
    for (guint i = 0; i < open->len; i++)
        if (g_array_index(open, struct open_term, i).value == value) {
            g_array_index(open, struct open_term, i).weight += weight;
            return;
        }
    g_array_append_val(open, term);
}

/* Closes the open sum and keeps it, even if it has no terms, so that a run of them lie side by
 * side. Opposite weights round to opposite numbers, so that equal cameras differ by exactly
 * nothing. */
static void keep_sum(struct matrix_builder *builder, int pass)
{
    struct page *page = &builder->pages[pass];
    struct st_sum sum = { page->terms->len, page->terms->len };

    g_array_set_size(page->terms, sum.first + page->open->len);
    for (guint i = 0; i < page->open->len; i++) {
        const struct open_term open = g_array_index(page->open, struct open_term, i);
        const struct st_term term = { open.value,
                                      (int32_t)lrintf(open.weight * (1 << ST_TERM_BITS)) };

        if (term.weight != 0)
            g_array_index(page->terms, struct st_term, sum.end++) = term;
    }
    g_array_set_size(page->terms, sum.end);
    g_array_set_size(page->open, 0);
    g_array_append_val(page->sums, sum);
}

/* The first of the last @count sums. Returns zero if none has any terms, and drops all but the
 * first
 * @shared, which are another run's too. */
static value_id end_run(struct matrix_builder *builder, int pass, int count, int shared)
{
    struct page *page = &builder->pages[pass];
    const guint first = page->sums->len - count;

    if (g_array_index(page->sums, struct st_sum, first).first < page->terms->len)
        return make_id(FIRST_PASS_PAGE + pass, first);
    g_array_set_size(page->sums, first + shared);
    return 0;
}

static value_id end_sum(struct matrix_builder *builder, int pass)
{
    keep_sum(builder, pass);
    return end_run(builder, pass, 1, 0);
}

/* @firsts has the value of each page's first item. */
static uint32_t value_of(const uint32_t firsts[PAGES], value_id id)
{
    return firsts[id >> INDEX_BITS] + (id & ((1 << INDEX_BITS) - 1));
}

/* Empties the builder, and turns the offsets of @patch_filters from ids into values' numbers. */
static struct st_pyramid finish_matrix(struct matrix_builder *builder,
                                       struct st_patch_filter patch_filters[], uint32_t count)
{
    GArray *points = g_array_new(FALSE, FALSE, sizeof(struct st_sample_point));
    GArray *sums = g_array_new(FALSE, FALSE, sizeof(struct st_sum));
    GArray *terms = g_array_new(FALSE, FALSE, sizeof(struct st_term));
    struct st_pyramid pyramid = { NULL };
    uint32_t firsts[PAGES] = { 0 };

    for (int camera = 0; camera < ST_MAX_CAMERAS; camera++) {
        firsts[1 + camera] = points->len;
        pyramid.passes.cameras |= (uint32_t)(builder->points[camera]->len > 0) << camera;
        move_items(points, builder->points[camera]);
    }
    for (int pass = 0; pass < ST_MAX_PASSES; pass++) {
        const struct page *page = &builder->pages[pass];

        firsts[FIRST_PASS_PAGE + pass] = points->len + sums->len;
        for (guint i = 0; i < page->sums->len; i++) {
            g_array_index(page->sums, struct st_sum, i).first += terms->len;
            g_array_index(page->sums, struct st_sum, i).end += terms->len;
        }
        if (page->sums->len > 0)
            pyramid.passes.ends[pyramid.passes.count++] = sums->len + page->sums->len;
        move_items(sums, page->sums);
        move_items(terms, page->terms);
        g_array_unref(page->open);
    }
    for (guint i = 0; i < terms->len; i++) {
        struct st_term *term = &g_array_index(terms, struct st_term, i);

        term->value = value_of(firsts, term->value);
    }
    for (uint32_t i = 0; i < count; i++)
        patch_filters[i].offsets = value_of(firsts, patch_filters[i].offsets);
    pyramid.point_count = points->len;
    pyramid.sum_count = sums->len;
    pyramid.term_count = terms->len;
    pyramid.points = (void *)g_array_free(points, FALSE);
    pyramid.sums = (void *)g_array_free(sums, FALSE);
    pyramid.terms = (void *)g_array_free(terms, FALSE);
    return pyramid;
}

/* The blend. Everything is worked out on demand, from the tiles up, so only what they need is ever
 * listed. */

#define MIN_WEIGHT (1.0f / 256) /* of a camera in a band; less changes no level */

enum {
    /* A mesh of offsets may be interpolated straight from this level. From a coarser one, it would
     * differ visibly from a neighbour that is not. */
    COARSEST_MESH_LEVEL = 2,
    MESH_COLUMNS = (ST_TILE_WIDTH >> ST_OFFSET_SHIFT) + 1,
};

/* What is known of one camera, or one pair of them, at one node. */
struct entry {
    uint32_t next; /* the node's next entry; 0 ends the list */
    uint32_t key;
    float amount;
    value_id value;
};

/* A short list of entries for each node. */
struct node_table {
    uint32_t *first;
    GArray *entries;
};

struct blend {
    const struct st_pyramid_levels *levels;
    struct matrix_builder builder;
    value_id *sample_ids;          /* for each level sample, once it is used */
    struct node_table weights;     /* by camera; they are yet to be divided by their sum */
    struct node_table differences; /* by pair, with the confidence for an amount */
    struct node_table offsets;     /* by camera */
};

static struct node_table node_table_new(const struct st_pyramid_levels *levels)
{
    GArray *entries = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct entry)), 1);

    return (struct node_table){ g_new0(uint32_t, levels->first[levels->count]), entries };
}

static void node_table_free(struct node_table table)
{
    g_free(table.first);
    g_array_unref(table.entries);
}

/* Valid until the next is added. */
static struct entry *entry_at(struct node_table table, uint32_t index)
{
    return index ? &g_array_index(table.entries, struct entry, index) : NULL;
}

static struct entry *find_entry(struct node_table table, uint32_t node, uint32_t key)
{
    struct entry *entry = entry_at(table, table.first[node]);

    while (entry && entry->key != key)
        entry = entry_at(table, entry->next);
    return entry;
}

static struct entry *add_entry(struct node_table table, uint32_t node, struct entry entry)
{
    entry.next = table.first[node];
    table.first[node] = table.entries->len;
    g_array_append_val(table.entries, entry);
    return entry_at(table, table.first[node]);
}

/* Weights: the blend map's own, blurred from each grid to the next */

static void spread_weight(struct blend *blend, const struct st_corners *corners, int camera,
                          float weight)
{
    for (int i = 0; i < 4; i++) {
        struct entry *entry = find_entry(blend->weights, corners->nodes[i], camera);

        if (!entry)
            entry = add_entry(blend->weights, corners->nodes[i], (struct entry){ .key = camera });
        entry->amount += weight * corners->weights[i];
    }
}

static void spread_tile_weights(struct blend *blend, const struct st_blend_map *map, int tile)
{
    struct st_tile_weights weights;

    st_blend_map_tile_weights(map, tile, &weights);
    for (int i = 0; i < ST_OFFSET_NODES; i++) {
        const int x = offset_column(i), y = offset_row(i);
        const int pixel = MIN(y, ST_TILE_HEIGHT - 1) * ST_TILE_WIDTH + MIN(x, ST_TILE_WIDTH - 1);
        /* The nodes on its edges are its neighbours' too. */
        const float area = (x % ST_TILE_WIDTH ? 1 : 0.5f) * (y % ST_TILE_HEIGHT ? 1 : 0.5f);
        const struct st_corners corners =
            st_grid_corners(&blend->levels->grids[0], blend->levels->tiles[tile][i]);

        for (uint32_t left = weights.cameras; left; left &= left - 1) {
            const int camera = __builtin_ctz(left), weight = weights.of[camera][pixel];

            if (weight > 0)
                spread_weight(blend, &corners, camera, area * (float)weight);
        }
    }
}

static void blur_weights(struct blend *blend, const struct st_blend_map *map)
{
    const struct st_pyramid_levels *levels = blend->levels;

    for (int tile = 0; tile < map->remap->tile_count; tile++)
        spread_tile_weights(blend, map, tile);
    for (uint32_t node = 0; node < levels->first[levels->count - 1]; node++)
        for (uint32_t i = blend->weights.first[node]; i;) {
            const struct entry entry = *entry_at(blend->weights, i);

            spread_weight(blend, &levels->parents[node], (int)entry.key, entry.amount);
            i = entry.next;
        }
}

static float total_weight(const struct blend *blend, uint32_t node)
{
    const struct node_table table = blend->weights;
    float total = 0;

    for (struct entry *entry = entry_at(table, table.first[node]); entry;
         entry = entry_at(table, entry->next))
        total += entry->amount;
    return total;
}

/* Those with a weight that counts at any of @corners, as bits. */
static uint32_t cameras_at(const struct blend *blend, const struct st_corners *corners)
{
    const struct node_table table = blend->weights;
    uint32_t cameras = 0;

    for (int i = 0; i < 4; i++) {
        const float least = MIN_WEIGHT * total_weight(blend, corners->nodes[i]);

        for (struct entry *entry = entry_at(table, table.first[corners->nodes[i]]); entry;
             entry = entry_at(table, entry->next))
            cameras |= (uint32_t)(corners->weights[i] > 0 && entry->amount > least) << entry->key;
    }
    return cameras;
}

/* Passes: the differences from fine to coarse, the offsets back again, and then the tiles' meshes.
 * The finest differences and the coarsest offsets are written into the sums that use them. */

static int difference_pass(int level)
{
    return level - 1;
}

static int offset_pass(const struct blend *blend, int level)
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

static value_id sample_id(struct blend *blend, uint32_t node, int camera)
{
    const struct st_placed_point *sample = find_sample(blend->levels, node, camera);
    value_id *id = &blend->sample_ids[sample - blend->levels->samples];

    if (!*id)
        *id = add_sample(&blend->builder, &sample->point);
    return *id;
}

/* A pair and its reverse share their entries, which are for the one that starts at the lower. */
static uint32_t key_of(struct pair pair)
{
    return MIN(pair.from, pair.to) * ST_MAX_CAMERAS + MAX(pair.from, pair.to);
}

/* Zero where the difference is unknown. It falls towards the edge of either picture, which is also
 * where a lens is darkest and least sharp. */
static float confidence_in(struct blend *blend, struct pair pair, int level, uint32_t node)
{
    const struct st_pyramid_levels *levels = blend->levels;

    if (level == 0) {
        const struct st_placed_point *from = find_sample(levels, node, pair.from);
        const struct st_placed_point *to = from ? find_sample(levels, node, pair.to) : NULL;

        return to ? (float)MIN(from->quality, to->quality) : 0;
    }

    const struct entry *known = find_entry(blend->differences, node, key_of(pair));
    struct entry entry = { .key = key_of(pair) };

    if (known)
        return known->amount;
    for (uint32_t i = levels->first_child[node]; i < levels->first_child[node + 1]; i++)
        entry.amount += levels->children[i].weight *
                        confidence_in(blend, pair, level - 1, levels->children[i].node);
    return add_entry(blend->differences, node, entry)->amount;
}

static void add_difference(struct blend *blend, int pass, struct pair pair, int level,
                           uint32_t node, float weight);

/* Whether only bands two levels up or more depend on @node, each of whose nodes averages about
 * fifty of its level. A seam that moves could come anywhere. */
static bool is_far_from_seam(const struct blend *blend, struct pair pair, int level, uint32_t node)
{
    const struct st_pyramid_levels *levels = blend->levels;

    if (level + 2 >= levels->count || levels->remap->rig.dynamic_seams)
        return false;

    struct st_corners corners =
        st_grid_corners(&levels->grids[level + 2],
                        st_grid_node_position(&levels->grids[level], node - levels->first[level]));
    for (int i = 0; i < 4; i++)
        corners.nodes[i] += levels->first[level + 2];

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
static uint32_t draw_child(struct blend *blend, struct pair pair, int level, uint32_t node,
                           float total)
{
    const struct st_pyramid_levels *levels = blend->levels;
    float left = hash_fraction(node) * total;
    uint32_t drawn = 0;

    for (uint32_t i = levels->first_child[node]; i < levels->first_child[node + 1] && left >= 0;
         i++) {
        const struct child child = levels->children[i];
        const float part = child.weight * confidence_in(blend, pair, level - 1, child.node);

        drawn = part > 0 ? child.node : drawn;
        left -= part;
    }
    return drawn;
}

/* The mean of its children, as far as they are known. Far from the seam one stands for them all
 * (stratified sampling), so that a wide overlap takes few sample points. */
static value_id difference_at(struct blend *blend, struct pair pair, int level, uint32_t node)
{
    const struct st_pyramid_levels *levels = blend->levels;
    const float total = confidence_in(blend, pair, level, node);
    const value_id known = find_entry(blend->differences, node, key_of(pair))->value;

    if (known || total == 0)
        return known;
    if (is_far_from_seam(blend, pair, level, node)) {
        add_difference(blend, difference_pass(level), pair, level - 1,
                       draw_child(blend, pair, level, node, total), 1);
    } else {
        for (uint32_t i = levels->first_child[node]; i < levels->first_child[node + 1]; i++) {
            const struct child child = levels->children[i];
            const float part = child.weight * confidence_in(blend, pair, level - 1, child.node);

            add_difference(blend, difference_pass(level), pair, level - 1, child.node,
                           part / total);
        }
    }
    return find_entry(blend->differences, node, key_of(pair))->value =
               end_sum(&blend->builder, difference_pass(level));
}

/* To the open sum of @pass. */
static void add_difference(struct blend *blend, int pass, struct pair pair, int level,
                           uint32_t node, float weight)
{
    if (weight == 0)
        return;
    if (level == 0) {
        add_term(&blend->builder, pass, sample_id(blend, node, pair.to), weight);
        add_term(&blend->builder, pass, sample_id(blend, node, pair.from), -weight);
        return;
    }

    const struct pair upward = { MIN(pair.from, pair.to), MAX(pair.from, pair.to) };
    add_term(&blend->builder, pass, difference_at(blend, upward, level, node),
             pair.from < pair.to ? weight : -weight);
}

/* A band is what one grid has of the difference, less what the next has. */
static void add_band(struct blend *blend, int pass, struct pair pair, int level, uint32_t node,
                     float weight)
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
static void add_weighted_bands(struct blend *blend, int pass, int camera, int level, uint32_t node,
                               uint32_t weight_node, float weight)
{
    const struct node_table table = blend->weights;
    const float total = total_weight(blend, weight_node);

    for (struct entry *entry = entry_at(table, table.first[weight_node]); entry;
         entry = entry_at(table, entry->next)) {
        const struct pair pair = { camera, (int)entry->key };

        if (pair.to != camera && entry->amount > MIN_WEIGHT * total &&
            confidence_in(blend, pair, level, node) > 0)
            add_band(blend, pass, pair, level, node, weight * entry->amount / total);
    }
}

/* A band holds waves of up to four steps of its grid, so it fades by the next one's weights. By
 * its own it would change over within a wave, which shows as a step. */
static void add_bands(struct blend *blend, int pass, int camera, int level, uint32_t node,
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

static void add_offsets(struct blend *blend, int pass, int camera, int level,
                        const struct st_corners *corners);

static value_id offset_at(struct blend *blend, int camera, int level, uint32_t node)
{
    const struct entry *known = find_entry(blend->offsets, node, camera);
    const int pass = offset_pass(blend, level);

    if (known)
        return known->value;
    add_offsets(blend, pass, camera, level + 1, &blend->levels->parents[node]);
    add_bands(blend, pass, camera, level, node, 1);

    const struct entry entry = { .key = camera, .value = end_sum(&blend->builder, pass) };
    return add_entry(blend->offsets, node, entry)->value;
}

/* Interpolates them between @corners, into the open sum of @pass. */
static void add_offsets(struct blend *blend, int pass, int camera, int level,
                        const struct st_corners *corners)
{
    for (int i = 0; i < 4; i++) {
        if (corners->weights[i] == 0)
            continue;
        if (level + 1 == blend->levels->count)
            add_bands(blend, pass, camera, level, corners->nodes[i], corners->weights[i]);
        else
            add_term(&blend->builder, pass, offset_at(blend, camera, level, corners->nodes[i]),
                     corners->weights[i]);
    }
}

/* Whether their level's band may add to @camera's offsets at any of @corners. */
static bool has_band(const struct blend *blend, int camera, const struct st_corners *corners)
{
    uint32_t cameras = 0;

    for (int i = 0; i < 4; i++)
        cameras |= cameras_at(blend, &blend->levels->parents[corners->nodes[i]]);
    return (cameras & ~(UINT32_C(1) << camera)) != 0;
}

/* Most lie far from a seam, where the finest levels would only interpolate the next. */
static void add_mesh_node(struct blend *blend, int camera, struct st_grid_position position)
{
    const struct st_pyramid_levels *levels = blend->levels;
    const int pass = offset_pass(blend, -1);
    const int coarsest =
        levels->remap->rig.dynamic_seams ? 0 : MIN(COARSEST_MESH_LEVEL, levels->count - 2);

    for (int level = 0;; level++) {
        struct st_corners corners = st_grid_corners(&levels->grids[level], position);

        for (int i = 0; i < 4; i++)
            corners.nodes[i] += levels->first[level];
        if (level >= coarsest || has_band(blend, camera, &corners)) {
            add_offsets(blend, pass, camera, level, &corners);
            keep_sum(&blend->builder, pass);
            return;
        }
    }
}

/* Zero if the camera's picture needs no offsets in that tile. If the last mesh that was kept is its
 * own of the tile above, it @follows that, and they share the row between them. */
static value_id mesh_of(struct blend *blend, uint32_t tile, int camera, bool follows)
{
    const struct st_pyramid_levels *levels = blend->levels;
    const struct st_grid_position *positions = levels->tiles[tile];
    const int pass = offset_pass(blend, -1);
    const int shared = follows && !memcmp(levels->tiles[tile - levels->remap->columns] +
                                              ST_OFFSET_NODES - MESH_COLUMNS,
                                          positions, MESH_COLUMNS * sizeof(*positions))
                           ? MESH_COLUMNS
                           : 0;

    for (int i = shared; i < ST_OFFSET_NODES; i++)
        add_mesh_node(blend, camera, positions[i]);
    return end_run(&blend->builder, pass, ST_OFFSET_NODES, shared);
}

/* The index of @camera's patch in @tile; -1 if it has none. */
static int64_t find_patch(const struct st_tiles *tiles, uint32_t tile, int camera)
{
    uint32_t index = tile;

    while (tiles->patches[index].source != camera)
        if (!(index = tiles->patches[index].next))
            return -1;
    return index;
}

static void add_column_of_meshes(struct blend *blend, const struct st_tiles *tiles, int column,
                                 int camera, struct st_patch_filter patch_filters[])
{
    value_id above = 0;

    for (int row = 0; row < tiles->rows; row++) {
        const uint32_t tile = row * tiles->columns + column;
        const int64_t patch = find_patch(tiles, tile, camera);

        above = patch < 0 ? 0 : mesh_of(blend, tile, camera, above != 0);
        if (patch >= 0)
            patch_filters[patch].offsets = above;
    }
}

/* Of the samples that are used, while the builder still has their points. */
static void list_entries(const struct blend *blend, GArray *entries)
{
    const struct st_pyramid_levels *levels = blend->levels;
    uint32_t firsts[PAGES] = { 0 };

    for (int camera = 1; camera < ST_MAX_CAMERAS; camera++)
        firsts[1 + camera] = firsts[camera] + blend->builder.points[camera - 1]->len;
    for (uint32_t i = 0; i < levels->first_sample[levels->grids[0].count]; i++)
        if (blend->sample_ids[i] && levels->entries[i].radius > 0) {
            struct st_warp_entry entry = levels->entries[i];

            entry.target = value_of(firsts, blend->sample_ids[i]);
            g_array_append_val(entries, entry);
        }
}

void st_multiband(struct st_blend_map *map, struct st_patch_filter patch_filters[],
                  GArray *point_entries)
{
    const struct st_pyramid_levels *levels = map->remap->levels;
    struct st_tiles *tiles = &map->tiles;
    g_autofree value_id *sample_ids =
        g_new0(value_id, levels->first_sample[levels->grids[0].count]);
    struct blend blend = { levels, .sample_ids = sample_ids, .weights = node_table_new(levels),
                           .differences = node_table_new(levels),
                           .offsets = node_table_new(levels) };

    init_builder(&blend.builder);
    blur_weights(&blend, map);
    for (int column = 0; column < tiles->columns; column++)
        for (int camera = 0; camera < map->remap->rig.camera_count; camera++)
            add_column_of_meshes(&blend, tiles, column, camera, patch_filters);
    if (levels->entries)
        list_entries(&blend, point_entries);
    tiles->pyramid = finish_matrix(&blend.builder, patch_filters, tiles->patch_count);
    node_table_free(blend.weights);
    node_table_free(blend.differences);
    node_table_free(blend.offsets);
}
