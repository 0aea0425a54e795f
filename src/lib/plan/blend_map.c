/* Derives a blend map from a remap mesh and the cameras that are live.
 *
 * The seam between two cameras lies where they see equally well (st_camera_model_quality()). Across
 * it, their shares run linearly from all to nothing over the feather's width, or over the overlap
 * where that is narrower, so a share always falls to zero at a picture's edge. */
#include <string.h>

#include "lib/plan/antialias.h"
#include "lib/plan/multiband.h"
#include "lib/plan/remap.h"
#include "lib/plan/share.h"
#include "lib/plan/tables.h"
#include "lib/plan/warp_tables.h"
#include "lib/util/thread.h"

/* The feather of one tile. Widths are in panorama pixels. */

enum {
    COARSE_STEP = 8, /* pixels between the points that rule a camera out */
    COARSE_POINTS = (ST_TILE_WIDTH / COARSE_STEP + 1) * (ST_TILE_HEIGHT / COARSE_STEP + 1),
};

static double quality_beside(const struct st_camera_model *model, struct st_point4 point,
                             struct st_ray way, double radians)
{
    struct st_ray ray = st_ray_towards(point.x + radians * way.x, point.y + radians * way.y,
                                       point.z + radians * way.z);

    return st_camera_model_quality_at(model, st_point4_along(ray, point.w));
}

/* Where two faces of a cube meet, their pixels are sheared against each other. Measured in those,
 * the feather would change its width there and leave a line, so it is measured on the sphere. */
static struct st_gradient gradient_on_cube(const struct st_camera_model *model,
                                           const struct st_tile_rays *tile, int x, int y)
{
    struct st_gradient gradient = { st_tile_quality(tile, model, x, y), 0, 0 };

    if (gradient.quality == 0)
        return gradient;

    struct st_point4 point = tile->points[st_apron_index(x, y)];
    struct st_axes axes = st_axes_towards(st_point4_ray(point));
    double pitch = tile->cube_pitch;

    gradient.dx = (quality_beside(model, point, axes.right, pitch) -
                   quality_beside(model, point, axes.right, -pitch)) /
                  2;
    gradient.dy = (quality_beside(model, point, axes.down, pitch) -
                   quality_beside(model, point, axes.down, -pitch)) /
                  2;
    return gradient;
}

static struct st_gradient rough_gradient(const struct st_camera_model *model,
                                         const struct st_tile_rays *tile, int x, int y)
{
    if (tile->cube_pitch > 0)
        return gradient_on_cube(model, tile, x, y);

    double quality = st_tile_quality(tile, model, x, y);
    if (quality == 0)
        return (struct st_gradient){ 0, 0, 0 };
    return (struct st_gradient){ quality, quality - st_tile_quality(tile, model, x - 1, y),
                                 quality - st_tile_quality(tile, model, x, y - 1) };
}

/* The feather is widened so that no share can hide between the points. */
static bool is_dominated(const struct st_gradient own[], const struct st_gradient other[],
                         double width)
{
    for (int i = 0; i < COARSE_POINTS; i++)
        if (other[i].quality == 0 || st_share(own[i], other[i], width + COARSE_STEP) > 0)
            return false;
    return true;
}

/* Quickly drops those of @sources that have no share anywhere in the tile. */
static void drop_dominated(struct st_tile_sources *sources, const struct st_camera_model models[],
                           const struct st_tile_rays *tile, double width)
{
    const struct st_tile_sources all = *sources;
    struct st_gradient gradients[ST_MAX_CAMERAS][COARSE_POINTS];

    if (all.count == 1 || tile->spans_faces)
        return;
    for (int own = 0; own < all.count; own++)
        for (int y = 0, i = 0; y <= ST_TILE_HEIGHT; y += COARSE_STEP)
            for (int x = 0; x <= ST_TILE_WIDTH; x += COARSE_STEP)
                gradients[own][i++] = rough_gradient(&models[all.of[own]->camera], tile, x, y);

    sources->count = 0;
    for (int own = 0; own < all.count; own++) {
        bool dominated = false;

        for (int other = 0; other < all.count && !dominated; other++)
            dominated = other != own && all.of[other]->whole &&
                        is_dominated(gradients[own], gradients[other], width);
        if (!dominated)
            sources->of[sources->count++] = all.of[own];
    }
}

/* A camera keeps the least share that any other leaves it. Rounding the running total makes the
 * weights sum exactly, and gives nothing to a camera that has no share. */
static void feather_pixel(const struct st_gradient gradients[], int count, double width, int pixel,
                          uint8_t weights[][ST_TILE_PIXELS])
{
    double shares[ST_MAX_CAMERAS], total = 0, running = 0;
    int given = 0;

    for (int own = 0; own < count; own++) {
        shares[own] = gradients[own].quality > 0;
        for (int other = 0; other < count && shares[own] > 0; other++)
            if (other != own && gradients[other].quality > 0)
                shares[own] = fmin(shares[own], st_share(gradients[own], gradients[other], width));
        total += shares[own];
    }
    for (int own = 0; own < count; own++) {
        running += shares[own];
        int due = total > 0 ? (int)(running / total * ST_WEIGHT_ONE + 0.5) : 0;

        weights[own][pixel] = due - given;
        given = due;
    }
}

/* Writes each source's weights. At a pixel they sum to ST_WEIGHT_ONE, or to 0 if none sees it. */
static void feather_tile(const struct st_tile_sources *sources,
                         const struct st_camera_model models[], const struct st_tile_rays *tile,
                         double width, uint8_t weights[][ST_TILE_PIXELS])
{
    const bool on_cube = tile->cube_pitch > 0;
    g_autofree double *qualities = g_malloc_n(sources->count, ST_APRON_PIXELS * sizeof(double));

    for (int own = 0; own < sources->count && !on_cube; own++)
        for (int i = 0; i < ST_APRON_PIXELS; i++)
            qualities[own * ST_APRON_PIXELS + i] =
                st_camera_model_quality_at(&models[sources->of[own]->camera], tile->points[i]);

    for (int pixel = 0; pixel < ST_TILE_PIXELS; pixel++) {
        const int x = pixel % ST_TILE_WIDTH, y = pixel / ST_TILE_WIDTH;
        struct st_gradient gradients[ST_MAX_CAMERAS];

        for (int own = 0; own < sources->count; own++) {
            const double *at = &qualities[own * ST_APRON_PIXELS + st_apron_index(x, y)];

            gradients[own] =
                on_cube ? gradient_on_cube(&models[sources->of[own]->camera], tile, x, y)
                        : (struct st_gradient){ *at, (at[1] - at[-1]) / 2,
                                                (at[ST_APRON_WIDTH] - at[-ST_APRON_WIDTH]) / 2 };
        }
        feather_pixel(gradients, sources->count, width, pixel, weights);
    }
}

/* Each tile's chain of patches */

/* One row of tiles before it joins the others: each tile's patches follow one another, and next
 * says only whether one follows. */
struct row {
    GArray *patches; /* struct st_patch */
    GByteArray *weights;
};

struct job {
    struct st_remap *remap;
    uint32_t live;
    struct row *rows;
};

static const uint8_t no_weight[ST_TILE_PIXELS];

/* Adds @source, a camera that has a mesh for @tile or else a fill, unless it has no weight. Without
 * @weights it takes the whole tile. */
static void add_patch(const struct job *job, int tile, int source, const uint8_t *weights)
{
    const struct row *row = &job->rows[tile / job->remap->columns];
    struct st_patch patch = { .source = source, .next = weights != NULL };

    if (weights && memcmp(weights, no_weight, ST_TILE_PIXELS) == 0)
        return;
    if (source < ST_MAX_CAMERAS) {
        const struct st_tile_source *own = &job->remap->sources[job->remap->first_source[tile]];

        while (own->camera != source)
            own++;
        patch.mesh = own->mesh;
        patch.cell_shift = own->cell_shift;
        patch.clamps = own->clamps;
    }
    g_array_append_val(row->patches, patch);
    if (weights)
        g_byte_array_append(row->weights, weights, ST_TILE_PIXELS);
}

/* The last patch's weights are implied. */
static void end_chain(const struct job *job, int tile)
{
    const struct row *row = &job->rows[tile / job->remap->columns];

    g_array_index(row->patches, struct st_patch, row->patches->len - 1).next = false;
    g_byte_array_set_size(row->weights, row->weights->len - ST_TILE_PIXELS);
}

/* Gives what the @count live cameras leave to the two fills. */
static void fill_gaps(const struct job *job, int tile, const struct st_tile_rays *rays, int count,
                      uint8_t weights[][ST_TILE_PIXELS])
{
    const struct st_tile_sources lost = st_remap_sources(job->remap, tile, ~job->live);
    uint8_t fills[2][ST_TILE_PIXELS] = { { 0 } };

    for (int pixel = 0; pixel < ST_TILE_PIXELS; pixel++) {
        bool is_lost = false;
        int total = 0;

        for (int i = 0; i < count; i++)
            total += weights[i][pixel];
        for (int i = 0; i < lost.count && total == 0 && !is_lost; i++)
            is_lost = lost.of[i]->whole ||
                      st_tile_quality(rays, &job->remap->models[lost.of[i]->camera],
                                      pixel % ST_TILE_WIDTH, pixel / ST_TILE_WIDTH) > 0;
        fills[is_lost][pixel] = total == 0 ? ST_WEIGHT_ONE : 0;
    }
    add_patch(job, tile, ST_SOURCE_BLACK, fills[false]);
    add_patch(job, tile, ST_SOURCE_LOST, fills[true]);
}

static bool is_one_whole(const struct st_tile_sources *sources)
{
    return sources->count == 1 && sources->of[0]->whole;
}

static void blend_tile(const struct job *job, int tile)
{
    const double width = st_rig_feather_px(&job->remap->rig);
    struct st_tile_sources live = st_remap_sources(job->remap, tile, job->live);
    uint8_t weights[ST_MAX_CAMERAS][ST_TILE_PIXELS];
    struct st_tile_rays rays;

    if (!is_one_whole(&live)) {
        st_tile_rays_fill(&rays, job->remap, tile);
        drop_dominated(&live, job->remap->models, &rays, width);
    }
    if (is_one_whole(&live)) {
        add_patch(job, tile, live.of[0]->camera, NULL);
        return;
    }
    feather_tile(&live, job->remap->models, &rays, width, weights);
    for (int i = 0; i < live.count; i++)
        add_patch(job, tile, live.of[i]->camera, weights[i]);
    fill_gaps(job, tile, &rays, live.count, weights);
    end_chain(job, tile);
}

static void build_row(void *context, int row)
{
    const struct job *job = context;

    job->rows[row].patches = g_array_new(FALSE, FALSE, sizeof(struct st_patch));
    job->rows[row].weights = g_byte_array_new();
    for (int tile = row * job->remap->columns; tile < (row + 1) * job->remap->columns; tile++)
        blend_tile(job, tile);
}

/* The tables */

static bool allocate_tables(const struct job *job, struct st_tiles *tiles, GError **error)
{
    uint64_t patches = 0, nodes = 0, blocks = 0;

    for (const struct row *row = job->rows; row < job->rows + tiles->rows; row++) {
        patches += row->patches->len;
        blocks += row->weights->len / ST_TILE_PIXELS;
        for (guint i = 0; i < row->patches->len; i++)
            nodes += st_patch_nodes(&g_array_index(row->patches, struct st_patch, i));
    }

    /* One spare element each, so that an empty table is not mistaken for a failure. */
    tiles->patches = g_try_new(struct st_patch, patches + 1);
    tiles->weights = g_try_malloc_n(blocks + 1, ST_TILE_PIXELS);
    tiles->nodes = g_try_new(struct st_node, nodes + 1);
    tiles->shading_gains = job->remap->shading_gains ? g_new(int16_t, nodes) : NULL;
    return (tiles->patches && tiles->nodes && tiles->weights) ||
           st_fail(error, ST_NO_MEMORY_FOR_PLAN);
}

/* A map gets a copy of just the meshes that they use, in the order of their use. */
static void copy_mesh(const struct st_remap *remap, struct st_patch *patch, struct st_tiles *tiles)
{
    const uint32_t first = tiles->node_count, count = st_patch_nodes(patch);

    memcpy((struct st_node *)tiles->nodes + first, remap->nodes + patch->mesh,
           count * sizeof(struct st_node));
    if (tiles->shading_gains)
        memcpy((int16_t *)tiles->shading_gains + first, remap->shading_gains + patch->mesh,
               count * sizeof(int16_t));
    patch->mesh = first;
    tiles->node_count += count;
}

static void join_row(const struct job *job, int index, struct st_tiles *tiles)
{
    const struct row *row = &job->rows[index];
    struct st_patch *patches = (struct st_patch *)tiles->patches;
    uint32_t tile = index * tiles->columns, place = tile;

    if (row->weights->len)
        memcpy((uint8_t *)tiles->weights + (size_t)tiles->weight_blocks * ST_TILE_PIXELS,
               row->weights->data, row->weights->len);
    for (guint i = 0; i < row->patches->len; i++) {
        struct st_patch patch = g_array_index(row->patches, struct st_patch, i);

        if (patch.source < ST_MAX_CAMERAS)
            copy_mesh(job->remap, &patch, tiles);
        if (patch.next) {
            patch.next = tiles->patch_count++;
            patch.weights = tiles->weight_blocks++;
        }
        patches[place] = patch;
        place = patch.next ? patch.next : ++tile;
    }
}

static bool build_tables(struct job job, struct st_tiles *tiles, GError **error)
{
    const struct st_remap *remap = job.remap;
    g_autofree struct row *rows = job.rows = g_new(struct row, remap->rows);

    st_workers_run(st_background_workers(), remap->rows, build_row, &job);

    bool allocated = allocate_tables(&job, tiles, error);
    for (int row = 0; row < remap->rows; row++) {
        if (allocated)
            join_row(&job, row, tiles);
        g_array_unref(rows[row].patches);
        g_byte_array_unref(rows[row].weights);
    }
    return allocated;
}

static struct st_multiband *add_pyramid(struct st_blend_map *map)
{
    struct st_multiband *multiband = st_multiband_new(map);
    struct st_pyramid *pyramid = &map->tiles.pyramid;

    for (int tile = 0; tile < map->remap->tile_count; tile++)
        st_multiband_note_tile(multiband, map, tile, true);
    st_multiband_update(multiband, map);
    st_multiband_lay_out(multiband, map);
    pyramid->points = g_new(struct st_sample_point, pyramid->point_count);
    pyramid->sums = g_new(struct st_sum, pyramid->sum_count);
    pyramid->terms = g_new(struct st_term, pyramid->term_count);
    st_multiband_write(multiband, map);
    return multiband;
}

/* If no patch needs a filter or offsets, their table is left out, and a quicker kernel does. */
static void add_features(struct st_blend_map *map)
{
    const struct st_remap *remap = map->remap;
    struct st_patch_filter *patch_filters = g_new0(struct st_patch_filter, map->tiles.patch_count);
    const bool filters = remap->rig.antialias && st_antialias(map, patch_filters);

    map->tiles.patch_filters = patch_filters;

    struct st_multiband *multiband = remap->levels ? add_pyramid(map) : NULL;
    if (!filters && map->tiles.pyramid.sum_count == 0) {
        map->tiles.patch_filters = NULL;
        g_free(patch_filters);
    }
    if (remap->atlas_plan)
        st_add_warp_tables(map, multiband);
    st_multiband_free(multiband);
}

struct st_blend_map *st_blend_map_new(struct st_remap *remap, uint32_t live, GError **error)
{
    g_autoptr(StBlendMap) map = g_new(struct st_blend_map, 1);

    *map =
        (struct st_blend_map){ 1,
                               st_remap_ref(remap),
                               live,
                               { remap->columns, remap->rows, .patch_count = remap->tile_count } };
    if (!build_tables((struct job){ remap, live }, &map->tiles, error))
        return NULL;
    add_features(map);
    if (!st_tiles_prove(&map->tiles, &remap->rig, remap->sizes, error))
        return NULL;
    st_trace_footprints(&map->tiles, remap->sizes, map->footprints);
    return g_steal_pointer(&map);
}

void st_blend_map_tile_weights(const struct st_blend_map *map, int tile,
                               struct st_tile_weights *weights)
{
    const struct st_tiles *tiles = &map->tiles;
    uint8_t left[ST_TILE_PIXELS];

    weights->cameras = 0;
    memset(weights->of[ST_SOURCE_BLACK], 0, ST_TILE_PIXELS);
    memset(weights->of[ST_SOURCE_LOST], 0, ST_TILE_PIXELS);
    memset(left, ST_WEIGHT_ONE, ST_TILE_PIXELS);
    for (const struct st_patch *patch = &tiles->patches[tile];;
         patch = &tiles->patches[patch->next]) {
        uint8_t *own = weights->of[patch->source];

        if (patch->source < ST_MAX_CAMERAS)
            weights->cameras |= UINT32_C(1) << patch->source;
        memcpy(own, patch->next ? tiles->weights + (size_t)patch->weights * ST_TILE_PIXELS : left,
               ST_TILE_PIXELS);
        if (!patch->next)
            return;
        for (int pixel = 0; pixel < ST_TILE_PIXELS; pixel++)
            left[pixel] -= own[pixel];
    }
}

/* The source with the greatest weight at @pixel, which may be a fill. */
static int heaviest_source(const struct st_tile_weights *weights, int pixel)
{
    int best = weights->of[ST_SOURCE_LOST][pixel] > 0 ? ST_SOURCE_LOST : ST_SOURCE_BLACK;

    for (uint32_t left = weights->cameras; left; left &= left - 1)
        if (weights->of[__builtin_ctz(left)][pixel] > weights->of[best][pixel])
            best = __builtin_ctz(left);
    return best;
}

struct st_label_image st_blend_map_labels(const struct st_blend_map *map)
{
    const struct st_remap *remap = map->remap;
    const size_t pitch = (size_t)remap->columns * ST_TILE_WIDTH;
    uint8_t *sources = g_malloc_n(remap->tile_count, ST_TILE_PIXELS);
    struct st_tile_weights weights;

    for (int tile = 0; tile < remap->tile_count; tile++) {
        uint8_t *corner = sources + tile / remap->columns * ST_TILE_HEIGHT * pitch +
                          tile % remap->columns * ST_TILE_WIDTH;

        st_blend_map_tile_weights(map, tile, &weights);
        for (int i = 0; i < ST_TILE_PIXELS; i++)
            corner[i / ST_TILE_WIDTH * pitch + i % ST_TILE_WIDTH] = heaviest_source(&weights, i);
    }
    return (struct st_label_image){ st_panorama_size(&remap->rig.panorama), pitch, sources };
}

struct st_blend_map *st_blend_map_ref(struct st_blend_map *map)
{
    g_atomic_int_inc(&map->references);
    return map;
}

void st_blend_map_unref(struct st_blend_map *map)
{
    if (!map || !g_atomic_int_dec_and_test(&map->references))
        return;
    if (map->tiles.nodes == map->remap->nodes) {
        map->tiles.nodes = NULL;
        map->tiles.shading_gains = NULL;
    }
    st_antialias_release(map);
    st_free_warp_tables(&map->tiles);
    st_tiles_free_tables(&map->tiles);
    for (int i = 0; i < ST_TABLES; i++)
        g_free(map->rooms[i].revisions);
    st_remap_unref(map->remap);
    g_free(map);
}

const struct st_footprint *st_blend_map_footprint(const struct st_blend_map *map, int camera)
{
    return &map->footprints[camera];
}

/* Changes */

void st_blend_map_touch(struct st_blend_map *map, enum st_table_number number, uint32_t first,
                        uint32_t count)
{
    if (count == 0 || !map->rooms[number].bytes)
        return;

    const size_t size = st_tiles_table(&map->tiles, number).element_bytes;
    for (size_t i = first * size / ST_CHUNK_BYTES; i * ST_CHUNK_BYTES < (first + count) * size; i++)
        map->rooms[number].revisions[i] = map->revision;
}

bool st_blend_map_next_change(const struct st_blend_map *map, enum st_table_number number,
                              uint64_t since, struct st_byte_range *range)
{
    const size_t bytes = st_table_bytes(st_tiles_table(&map->tiles, number));
    const uint64_t *revisions = map->rooms[number].revisions;
    size_t first = range->end, end = since ? first : bytes;

    while (since && first < bytes && revisions[first / ST_CHUNK_BYTES] <= since)
        end = first += ST_CHUNK_BYTES;
    while (end < bytes && revisions[end / ST_CHUNK_BYTES] > since)
        end += ST_CHUNK_BYTES;
    *range = (struct st_byte_range){ first, MIN(end, bytes) };
    return first < bytes;
}
