#include "lib/plan/atlas.h"
#include "lib/seam/stages.h"

/* The graph */

#define MAX_LINK 1.5F /* takes in the diagonals of a grid */

enum {
    SEARCH = 3,     /* nodes to either side in which a link to the next row may end */
    SHORT_ROW = 32, /* round a pole, where it may end anywhere */
};

struct link {
    uint32_t from, to;
};

static float distance_between(const struct st_graph *graph, uint32_t a, uint32_t b)
{
    const float *from = graph->positions[a], *to = graph->positions[b];
    const float x = to[0] - from[0], y = to[1] - from[1], z = to[2] - from[2];

    return sqrtf(x * x + y * y + z * z);
}

static void place_row(struct st_graph *graph, const struct st_grid *surface, int row)
{
    const double radius = (surface->rows - 1) / M_PI;

    for (uint32_t node = surface->first[row]; node < surface->first[row + 1]; node++) {
        struct st_point4 at = { node - surface->first[row], row, 0, 0 };

        if (surface->round) {
            at = st_grid_point(surface, node);
            at = (struct st_point4){ at.x * radius, at.y * radius, at.z * radius, 0 };
        }
        graph->positions[node][0] = (float)at.x;
        graph->positions[node][1] = (float)at.y;
        graph->positions[node][2] = (float)at.z;
    }
}

/* Links @node to those of @row that are near it and come after it. @along is from 0 to 1. */
static void link_to_row(const struct st_graph *graph, const struct st_grid *surface, uint32_t node,
                        double along, int row, GArray *links)
{
    const int length = (int)(surface->first[row + 1] - surface->first[row]);
    const int tries = length <= SHORT_ROW ? length : 2 * SEARCH + 1;
    const int start = length <= SHORT_ROW ? 0 : (int)lrint(along * length) - SEARCH + length;

    for (int i = start; i < start + tries; i++) {
        struct link link = { node, surface->first[row] + i % length };

        if (link.to > node && distance_between(graph, node, link.to) < MAX_LINK)
            g_array_append_val(links, link);
    }
}

static void index_links(struct st_seam_grid *grid, const struct link links[], guint count)
{
    struct st_graph *graph = &grid->graph;

    graph->first = st_seam_array(grid, uint32_t, graph->count + 1);
    graph->neighbours = st_seam_array(grid, uint32_t, 2 * (size_t)count);
    for (guint i = 0; i < count; i++) {
        graph->first[links[i].from]++;
        graph->first[links[i].to]++;
    }
    for (uint32_t node = 1; node <= graph->count; node++)
        graph->first[node] += graph->first[node - 1];
    for (guint i = 0; i < count; i++) {
        graph->neighbours[--graph->first[links[i].from]] = links[i].to;
        graph->neighbours[--graph->first[links[i].to]] = links[i].from;
    }
}

static void build_graph(struct st_seam_grid *grid)
{
    struct st_graph *graph = &grid->graph;
    const struct st_grid *surface = &grid->surface;
    g_autoptr(GArray) links = g_array_new(FALSE, FALSE, sizeof(struct link));

    graph->count = surface->count;
    graph->positions = st_seam_grid_keep(grid, g_malloc_n(graph->count, sizeof(*graph->positions)));
    for (int row = 0; row < surface->rows; row++)
        place_row(graph, surface, row);
    for (int row = 0; row < surface->rows; row++) {
        const uint32_t first = surface->first[row], length = surface->first[row + 1] - first;

        for (uint32_t i = 0; i < length; i++)
            for (int other = row; other < MIN(row + 2, surface->rows); other++)
                link_to_row(graph, surface, first + i, (double)i / length, other, links);
    }
    index_links(grid, (const void *)links->data, links->len);
}

/* The distance transform */

void st_distance_transform_init(struct st_distance_transform *transform,
                                const struct st_seam_grid *grid)
{
    const struct st_graph *graph = &grid->graph;

    *transform = (struct st_distance_transform){
        .graph = graph,
        .distances = st_seam_array(grid, float, graph->count),
        .reached = st_seam_array(grid, uint32_t, graph->count),
        .seeds = st_seam_array(grid, uint32_t, graph->count),
    };
    for (uint32_t node = 0; node < graph->count; node++)
        transform->distances[node] = INFINITY;
}

void st_distance_transform_reset(struct st_distance_transform *transform)
{
    while (transform->count > 0)
        transform->distances[transform->reached[--transform->count]] = INFINITY;
}

static void reach(struct st_distance_transform *transform, uint32_t node, uint32_t seed,
                  float distance)
{
    if (isinf(transform->distances[node]))
        transform->reached[transform->count++] = node;
    transform->distances[node] = distance;
    transform->seeds[node] = seed;
}

void st_distance_transform_seed(struct st_distance_transform *transform, uint32_t node)
{
    reach(transform, node, node, 0);
}

/* Each node passes its seed on, so distances are straight, not sums of links. */
void st_distance_transform_spread(struct st_distance_transform *transform, float limit,
                                  const uint32_t open[], uint32_t wanted)
{
    for (uint32_t i = 0; i < transform->count; i++) {
        const uint32_t node = transform->reached[i], seed = transform->seeds[node];

        st_graph_for_neighbours (transform->graph, node, next) {
            if (transform->distances[*next] <= transform->distances[node] ||
                (open && !(open[*next] & wanted)))
                continue;

            const float distance = distance_between(transform->graph, seed, *next);
            if (distance <= limit && distance < transform->distances[*next])
                reach(transform, *next, seed, distance);
        }
    }
}

/* The seam grid */

#define STEPS_ACROSS 360.0 /* a degree each, round a sphere */
#define MAX_NODES 65536.0  /* of a grid */
#define MIN_STEP_PX 2.5

/* How well a third camera must see a node, against the second, to be a candidate. At the edge of
 * its picture it would only report differences that no seam there has to fear. */
#define THIRD_QUALITY 0.5

enum {
    MAX_CANDIDATES = 3
};

static double spacing_for(const struct st_panorama *panorama)
{
    const struct st_size size = st_panorama_size(panorama);
    const double on_grid = fmax(MAX(size.width, size.height) / STEPS_ACROSS,
                                sqrt((double)size.width * size.height / MAX_NODES));
    const double on_sphere = 2 * M_PI * st_panorama_scale(panorama) / STEPS_ACROSS;

    return fmax(st_grid_is_round(panorama) ? on_sphere : on_grid, MIN_STEP_PX);
}

static void find_default_labels(struct st_seam_grid *grid)
{
    const struct st_remap *remap = grid->fixed->remap;
    const uint32_t live = grid->fixed->live & st_rig_all_cameras(&remap->rig);
    const struct st_grid *surface = &grid->surface;
    g_autofree uint32_t *seeing = g_new0(uint32_t, surface->count);

    grid->default_labels = st_seam_array(grid, uint8_t, surface->count);
    grid->covers = st_seam_array(grid, uint32_t, surface->count);
    for (uint32_t node = 0; node < surface->count; node++) {
        int ranked[ST_MAX_CAMERAS];
        const int count =
            st_rank_cameras(remap->models, live, st_grid_point(surface, node), ranked);

        grid->default_labels[node] = count > 0 ? ranked[0] : ST_NO_CAMERA;
        for (int i = 0; i < count; i++)
            seeing[node] |= UINT32_C(1) << ranked[i];
    }
    for (uint32_t node = 0; node < surface->count; node++) {
        grid->covers[node] = seeing[node];
        st_graph_for_neighbours (&grid->graph, node, next)
            grid->covers[node] &= seeing[*next];
    }
}

bool st_seam_grid_is_at_seam(const struct st_seam_grid *grid, const uint8_t labels[], uint32_t node)
{
    st_graph_for_neighbours (&grid->graph, node, next)
        if (labels[*next] != labels[node] && labels[*next] != ST_NO_CAMERA)
            return labels[node] != ST_NO_CAMERA;
    return false;
}

static void measure_from_seams(struct st_seam_grid *grid)
{
    struct st_distance_transform transform;

    st_distance_transform_init(&transform, grid);
    for (uint32_t node = 0; node < grid->graph.count; node++)
        if (st_seam_grid_is_at_seam(grid, grid->default_labels, node))
            st_distance_transform_seed(&transform, node);
    st_distance_transform_spread(&transform, ST_MAX_SEAM_SHIFT, NULL, 0);
    for (uint32_t i = 0; i < transform.count; i++)
        transform.distances[transform.reached[i]] += 0.5F; /* the seam lies between two nodes */
    grid->seam_distances = transform.distances;
}

void st_seam_grid_band_parts(const struct st_seam_grid *grid, uint32_t node,
                             struct st_band_part parts[ST_MAX_CAMERAS])
{
    const struct st_remap *remap = grid->fixed->remap;
    const uint32_t seeing = st_band_parts(&remap->atlas_plan->band, st_rig_all_cameras(&remap->rig),
                                          st_grid_point(&grid->surface, node), parts);

    for (int camera = 0; camera < ST_MAX_CAMERAS; camera++) {
        const int partner = seeing >> camera & 1 ? parts[camera].partner : -1;

        if (partner < 0 || !(grid->fixed->live >> partner & 1) ||
            !st_atlas_strip(remap->atlas_plan, camera, partner))
            parts[camera] = (struct st_band_part){ -1, 1, 0 };
    }
}

/* Beyond the band a camera's displacement returns to zero, which bends its picture. */
static void confine_to_band(struct st_seam_grid *grid)
{
    for (uint32_t node = 0; node < grid->graph.count; node++) {
        struct st_band_part parts[ST_MAX_CAMERAS];

        if (__builtin_popcount(grid->covers[node]) < 2)
            continue;
        st_seam_grid_band_parts(grid, node, parts);
        for (int camera = 0; camera < ST_MAX_CAMERAS; camera++)
            if (parts[camera].share < 0)
                grid->covers[node] &= ~(UINT32_C(1) << camera);
    }
}

/* Places a sample point for each camera that may have @node, the best first, and returns how many
 * they are. */
static int place_points(const struct st_seam_grid *grid, uint32_t node,
                        struct st_placed_point placed[MAX_CANDIDATES])
{
    const int count = st_grid_place_points(&grid->surface, node, grid->fixed->remap->models,
                                           grid->covers[node], MAX_CANDIDATES, placed);

    if (count == 0 || placed[0].point.source != grid->default_labels[node] ||
        placed[0].quality == 0 || placed[1].quality == 0)
        return 0;
    return count > 2 && placed[2].quality >= THIRD_QUALITY * placed[1].quality ? 3 : 2;
}

static void find_overlaps(struct st_seam_grid *grid)
{
    GArray *overlaps = g_array_new(FALSE, FALSE, sizeof(struct st_overlap_node));
    GArray *points = g_array_new(FALSE, FALSE, sizeof(struct st_sample_point));

    for (uint32_t node = 0; node < grid->graph.count; node++) {
        struct st_placed_point placed[MAX_CANDIDATES];
        const bool is_free =
            grid->default_labels[node] != ST_NO_CAMERA && !isinf(grid->seam_distances[node]);
        const int count = is_free ? place_points(grid, node, placed) : 0;
        struct st_overlap_node overlap = { node, 0, points->len, count };

        for (int i = 0; i < count; i++) {
            overlap.cameras |= UINT32_C(1) << placed[i].point.source;
            g_array_append_val(points, placed[i].point);
        }
        if (count > 0)
            g_array_append_val(overlaps, overlap);
    }
    grid->overlap_count = overlaps->len;
    grid->point_count = points->len;
    grid->overlaps = st_seam_grid_keep(grid, g_array_free(overlaps, FALSE));
    grid->points = st_seam_grid_keep(grid, g_array_free(points, FALSE));
}

void st_seam_grid_init(struct st_seam_grid *grid, struct st_blend_map *fixed)
{
    grid->fixed = st_blend_map_ref(fixed);
    grid->arrays = g_ptr_array_new_with_free_func(g_free);
    st_grid_init(&grid->surface, &fixed->remap->rig.panorama,
                 spacing_for(&fixed->remap->rig.panorama));
    build_graph(grid);
    find_default_labels(grid);
    if (fixed->remap->atlas_plan)
        confine_to_band(grid);
    measure_from_seams(grid);
    find_overlaps(grid);
}

void st_seam_grid_clear(struct st_seam_grid *grid)
{
    st_grid_clear(&grid->surface);
    g_ptr_array_unref(grid->arrays);
    st_blend_map_unref(grid->fixed);
}

void *st_seam_grid_keep(const struct st_seam_grid *grid, void *array)
{
    g_ptr_array_add(grid->arrays, array);
    return array;
}
