#include "lib/plan/pyramid_levels.h"

#include "lib/plan/warp_tables.h"
#include "lib/util/thread.h"

G_STATIC_ASSERT(ST_FINEST_BAND_PX == 1 << ST_OFFSET_SHIFT);

enum {
    MAX_LEVEL_SAMPLES = 6 /* at one node; cameras that see it less well have no seam near it */
};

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
    levels->children = g_new(struct st_child, levels->first_child[nodes]);
    for (uint32_t node = 0; node < levels->first[levels->count - 1]; node++)
        for (int i = 0; i < 4; i++) {
            const uint32_t parent = levels->parents[node].nodes[i];

            levels->children[levels->first_child[parent] + found[parent]++] =
                (struct st_child){ node, levels->parents[node].weights[i] };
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
            const int x = left + st_offset_column(i), y = top + st_offset_row(i);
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
    levels->count = (int)CLAMP(lround(log2(growth)) + 1, 1, ST_MAX_LEVELS);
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
