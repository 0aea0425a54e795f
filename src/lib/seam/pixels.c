/* Blend weights for moved seams, from the nodes of the seam grid to each pixel. What takes the lens
 * or the projection is worked out once for each tile. */
#include <float.h>
#include <string.h>

#include "lib/seam/stages.h"
#include "lib/util/thread.h"

enum {
    MAX_STEP = 8,
    MAX_POINTS = (ST_TILE_WIDTH + 1) * (ST_TILE_HEIGHT + 1),
};

G_STATIC_ASSERT(ST_TILE_WIDTH == 32);

/* It and its arrays are one allocation. */
struct st_shared_tile {
    int step; /* pixels between the points at which the grid is read */
    uint32_t node_count;
    struct st_grid_position *positions; /* of those points, row by row */
    uint32_t *nodes;                    /* that they read */
    uint32_t (*seen)[ST_TILE_HEIGHT];   /* for each live source and row, a bit for each pixel */
};

static int count_columns(int step)
{
    return ST_TILE_WIDTH / step + 1;
}

static int count_points(int step)
{
    return count_columns(step) * (ST_TILE_HEIGHT / step + 1);
}

static struct st_tile_sources sources_of(const struct st_seam_pixels *pixels, int tile)
{
    return st_remap_sources(pixels->weights->grid->fixed->remap, tile, pixels->cameras[tile]);
}

/* Once for each tile */

static int usual_step(const struct st_grid *surface)
{
    int step = MAX_STEP;

    while (step > 1 && step > surface->spacing * 0.8)
        step /= 2;
    return step;
}

static void place_points(const struct st_seam_grid *grid, int tile, const struct st_tile_rays *rays,
                         int step, struct st_grid_position positions[])
{
    const int left = tile % grid->fixed->remap->columns * ST_TILE_WIDTH;
    const int top = tile / grid->fixed->remap->columns * ST_TILE_HEIGHT;

    for (int y = 0; y <= ST_TILE_HEIGHT; y += step)
        for (int x = 0; x <= ST_TILE_WIDTH; x += step)
            *positions++ =
                st_grid_position_of(&grid->surface, (struct st_point){ left + x, top + y },
                                    rays->points[st_apron_index(x, y)]);
}

static uint32_t list_nodes(const struct st_grid *surface, const struct st_grid_position positions[],
                           int points, uint32_t nodes[])
{
    uint32_t count = 0;

    for (int i = 0; i < points; i++) {
        const struct st_corners corners = st_grid_corners(surface, positions[i]);

        for (int corner = 0; corner < 4; corner++) {
            uint32_t later = count;

            while (later > 0 && nodes[later - 1] != corners.nodes[corner])
                later--;
            if (later == 0)
                nodes[count++] = corners.nodes[corner];
        }
    }
    return count;
}

/* A camera that has a fixed weight sees the pixel, which spares many of them the lens. */
static void find_seen(const struct st_blend_map *fixed, const struct st_tile_source *source,
                      const struct st_tile_rays *rays, const struct st_tile_weights *weights,
                      uint32_t seen[ST_TILE_HEIGHT])
{
    const int camera = source->camera;

    memset(seen, source->whole ? UINT8_MAX : 0, ST_TILE_HEIGHT * sizeof(*seen));
    for (int pixel = 0; pixel < ST_TILE_PIXELS && !source->whole; pixel++) {
        const int x = pixel % ST_TILE_WIDTH, y = pixel / ST_TILE_WIDTH;

        if ((weights->cameras >> camera & 1 && weights->of[camera][pixel] > 0) ||
            st_tile_quality(rays, &fixed->remap->models[camera], x, y) > 0)
            seen[y] |= UINT32_C(1) << x;
    }
}

static struct st_shared_tile *new_shared_tile(const struct st_seam_pixels *pixels, int tile)
{
    const struct st_seam_grid *grid = pixels->weights->grid;
    struct st_grid_position positions[MAX_POINTS];
    uint32_t nodes[4 * MAX_POINTS];
    struct st_tile_weights weights;
    struct st_tile_rays rays;

    if (st_remap_sources(grid->fixed->remap, tile, grid->fixed->live).count < 2)
        return NULL;
    st_tile_rays_fill(&rays, grid->fixed->remap, tile);

    const int step = rays.spans_faces ? 1 : usual_step(&grid->surface), points = count_points(step);
    place_points(grid, tile, &rays, step, positions);

    const uint32_t node_count = list_nodes(&grid->surface, positions, points, nodes);
    st_blend_map_tile_weights(grid->fixed, tile, &weights);
    pixels->cameras[tile] = weights.cameras;
    for (uint32_t i = 0; i < node_count; i++)
        pixels->cameras[tile] |= pixels->weights->candidates[nodes[i]];

    const struct st_tile_sources live = sources_of(pixels, tile);
    if (live.count < 2)
        return NULL;

    struct st_shared_tile *shared =
        g_malloc(sizeof(*shared) + points * sizeof(*positions) + node_count * sizeof(*nodes) +
                 live.count * sizeof(*shared->seen));

    *shared = (struct st_shared_tile){ step, node_count };
    shared->positions = memcpy(shared + 1, positions, points * sizeof(*positions));
    shared->nodes = memcpy(shared->positions + points, nodes, node_count * sizeof(*nodes));
    shared->seen = (void *)(shared->nodes + node_count);
    for (int i = 0; i < live.count; i++)
        find_seen(grid->fixed, live.of[i], &rays, &weights, shared->seen[i]);
    return shared;
}

static void prepare_row(void *context, int row)
{
    const struct st_seam_pixels *pixels = context;
    const struct st_seam_grid *grid = pixels->weights->grid;
    const int columns = grid->fixed->remap->columns;

    for (int tile = row * columns; tile < (row + 1) * columns; tile++)
        pixels->tiles[tile] = new_shared_tile(pixels, tile);
}

void st_seam_pixels_init(struct st_seam_pixels *pixels, const struct st_seam_weights *weights)
{
    const struct st_seam_grid *grid = weights->grid;
    const struct st_remap *remap = grid->fixed->remap;

    *pixels = (struct st_seam_pixels){
        .weights = weights,
        .last_shares = st_seam_array(grid, uint8_t, (size_t)weights->cameras * grid->graph.count),
        .differs = st_seam_array(grid, bool, grid->graph.count),
        .changes = st_seam_array(grid, uint32_t, remap->tile_count),
        .cameras = st_seam_array(grid, uint32_t, remap->tile_count),
        .tiles = st_seam_array(grid, struct st_shared_tile *, remap->tile_count),
    };
    st_workers_run(st_background_workers(), remap->rows, prepare_row, pixels);
    for (int tile = 0; tile < remap->tile_count; tile++)
        if (pixels->tiles[tile])
            st_seam_grid_keep(grid, pixels->tiles[tile]);
}

/* For each move */

/* Each live camera's share at each of a tile's points, from 0 to 1. Returns those that have any, as
 * bits of their places in @live. */
static uint32_t read_grid(const struct st_seam_weights *weights,
                          const struct st_shared_tile *shared, const struct st_tile_sources *live,
                          float points[][MAX_POINTS])
{
    uint32_t sharing = 0;

    for (int i = 0; i < count_points(shared->step); i++) {
        const struct st_corners corners =
            st_grid_corners(&weights->grid->surface, shared->positions[i]);

        for (int own = 0; own < live->count; own++) {
            float share = 0;

            for (int corner = 0; corner < 4; corner++)
                share +=
                    corners.weights[corner] * (1.0F / ST_NODE_WEIGHT_ONE) *
                    (float)st_seam_shares_at(weights, corners.nodes[corner])[live->of[own]->camera];
            points[own][i] = share;
            sharing |= (uint32_t)(share != 0) << own;
        }
    }
    return sharing;
}

/* One camera's shares along row @y. It gets none where it has not @seen. */
static void interpolate_row(const float points[], int step, int y, uint32_t seen,
                            float shares[ST_TILE_WIDTH])
{
    const int columns = count_columns(step);
    const float inverse_step = 1 / (float)step, down = (float)(y % step) * inverse_step;
    const float *top = points + y / step * columns;
    float left = top[0] + (top[columns] - top[0]) * down;

    for (int x = 0; x < ST_TILE_WIDTH; top++) {
        const float right = top[1] + (top[columns + 1] - top[1]) * down;

        for (int i = 0; i < step; i++, x++)
            shares[x] = left + (right - left) * inverse_step * (float)i;
        left = right;
    }
    for (uint32_t unseen = ~seen; unseen; unseen &= unseen - 1)
        shares[__builtin_ctz(unseen)] = 0;
}

/* Narrows the feather of @shares, which sum to @influence. Returns their new sum. */
static float sharpen(float shares[], int count, float influence, float softness)
{
    int best = 0;
    float second = 0, total = 0;

    for (int i = 1; i < count; i++) {
        second = MAX(second, MIN(shares[i], shares[best]));
        best = shares[i] > shares[best] ? i : best;
    }

    const float highest = shares[best];
    if (softness == 0) {
        for (int i = 0; i < count; i++)
            shares[i] = (float)(i == best && influence > 0.5F);
        return shares[best];
    }
    for (int i = 0; i < count; i++) {
        const float share = influence * softness + shares[i] - (i == best ? second : highest);

        shares[i] = shares[i] > 0 ? MAX(share, 0) : 0;
        total += shares[i];
    }
    for (int i = 0; i < count && total > 0; i++)
        shares[i] *= influence / total;
    return influence;
}

static void sharpen_row(float shares[][ST_TILE_WIDTH], int count, float influences[],
                        float softness)
{
    float at_pixel[ST_MAX_CAMERAS] = { 0 };

    for (int x = 0; x < ST_TILE_WIDTH; x++) {
        if (influences[x] <= 0)
            continue;
        for (int i = 0; i < count; i++)
            at_pixel[i] = shares[i][x];
        influences[x] = sharpen(at_pixel, count, influences[x], softness);
        for (int i = 0; i < count; i++)
            shares[i][x] = at_pixel[i];
    }
}

/* The fixed @weights get what the @shares leave. Rounding the running total makes the weights sum
 * exactly, and gives nothing for no share. The loops are simple enough to be vectorised. */
static void mix_row(float shares[][ST_TILE_WIDTH], uint8_t *const weights[], int count, int first,
                    float softness)
{
    float influences[ST_TILE_WIDTH] = { 0 }, totals[ST_TILE_WIDTH] = { 0 }, fixed[ST_TILE_WIDTH];
    float running[ST_TILE_WIDTH] = { 0 };
    int given[ST_TILE_WIDTH] = { 0 };

    for (int i = 0; i < count; i++)
        for (int x = 0; x < ST_TILE_WIDTH; x++)
            influences[x] += shares[i][x];
    if (softness < 1)
        sharpen_row(shares, count, influences, softness);
    for (int x = 0; x < ST_TILE_WIDTH; x++) {
        const float left = 1 - influences[x];

        fixed[x] = (left + fabsf(left)) * (0.5F / ST_WEIGHT_ONE);
    }
    for (int i = 0; i < count; i++) {
        uint8_t own[ST_TILE_WIDTH];

        memcpy(own, weights[i] + first, sizeof(own));
        for (int x = 0; x < ST_TILE_WIDTH; x++)
            totals[x] += shares[i][x] += fixed[x] * (float)own[x];
    }

    /* What the fixed seams leave wholly to a fill, no live camera sees. */
    for (int x = 0; x < ST_TILE_WIDTH; x++)
        totals[x] += FLT_MIN;
    for (int i = 0; i < count; i++) {
        uint8_t own[ST_TILE_WIDTH];

        for (int x = 0; x < ST_TILE_WIDTH; x++) {
            running[x] += shares[i][x];

            const int due = (int)(running[x] / totals[x] * ST_WEIGHT_ONE + 0.5F);
            own[x] = due - given[x];
            given[x] = due;
        }
        memcpy(weights[i] + first, own, sizeof(own));
    }
}

static void weigh_tile(const void *context, int tile, struct st_tile_weights *out)
{
    const struct st_seam_pixels *pixels = context;
    const struct st_shared_tile *shared = pixels->tiles[tile];
    const struct st_tile_sources live = sources_of(pixels, tile);
    float points[ST_MAX_CAMERAS][MAX_POINTS];
    const uint32_t sharing = read_grid(pixels->weights, shared, &live, points);
    uint8_t *weights[ST_MAX_CAMERAS];
    int places[ST_MAX_CAMERAS], count = 0;

    st_blend_map_tile_weights(pixels->weights->grid->fixed, tile, out);
    for (int i = 0; i < live.count; i++) {
        const int camera = live.of[i]->camera;
        const bool was_there = out->cameras >> camera & 1;

        if (!was_there && !(sharing >> i & 1))
            continue;
        if (!was_there)
            memset(out->of[camera], 0, ST_TILE_PIXELS);
        out->cameras |= UINT32_C(1) << camera;
        places[count] = i;
        weights[count++] = out->of[camera];
    }

    /* One camera's shares have no feather to narrow, but a cut still rounds them. */
    const float softness = pixels->weights->softness;
    const bool is_soft = softness > 0 && __builtin_popcount(sharing) == 1;
    for (int y = 0; y < ST_TILE_HEIGHT && sharing && count > 1; y++) {
        float shares[ST_MAX_CAMERAS][ST_TILE_WIDTH];

        for (int i = 0; i < count; i++)
            interpolate_row(points[places[i]], shared->step, y, shared->seen[places[i]][y],
                            shares[i]);
        mix_row(shares, weights, count, y * ST_TILE_WIDTH, is_soft ? 1 : softness);
    }
}

static bool reads_a_change(const struct st_seam_pixels *pixels, const struct st_shared_tile *shared)
{
    for (uint32_t i = 0; shared && i < shared->node_count; i++)
        if (pixels->differs[shared->nodes[i]])
            return true;
    return false;
}

struct st_revision st_seam_pixels_revise(struct st_seam_pixels *pixels)
{
    const struct st_seam_weights *weights = pixels->weights;
    const size_t nodes = weights->grid->graph.count, cameras = weights->cameras;
    struct st_revision revision = { pixels->changes, 0, weigh_tile, pixels };

    memset(pixels->differs, 0, nodes);
    for (size_t i = 0; i < nodes * cameras; i++)
        if (weights->shares[i] != pixels->last_shares[i])
            pixels->differs[i / cameras] = true;
    memcpy(pixels->last_shares, weights->shares, nodes * cameras);
    for (int tile = 0; tile < weights->grid->fixed->remap->tile_count; tile++)
        if (reads_a_change(pixels, pixels->tiles[tile]))
            pixels->changes[revision.count++] = tile;
    return revision;
}
