/* Antialiasing: chooses how each mesh that shrinks its camera's picture is filtered.
 *
 * Most read a level of the shrunk picture with one tap. Its filters run along the camera's axes, so
 * a mesh that shrinks more along a diagonal adds a few taps that way. One that needs only two taps,
 * or lies next to a mask, reads the camera itself. */
#include "lib/plan/antialias.h"

#include "lib/plan/atlas.h"
#include "lib/plan/grid.h"
#include "lib/plan/parallax_bounds.h"
#include "lib/plan/remap.h"
#include "lib/plan/shrink.h"
#include "lib/plan/shrink_filter.h"
#include "lib/util/thread.h"

#define MAX_SHRUNK_TAP_STEP 1.2 /* as ST_MAX_TAP_STEP, over the scale that a level suits */
#define MAX_MASK_GUARD 0.1 /* of the frame's shorter side, that is given up for a filter's sake */

/* Shrunk pixels to one of the panorama, along the axis that shrinks most. With fewer, no filter
 * makes up for the bilinear tap. */
#define MIN_OVERSAMPLING 1.17
#define MAX_MISFIT 1.15 /* between the scale that a level suits and the mesh's, either way */
#define SHRINK_COST 0.6 /* of one of the camera's pixels, in taps */
#define MAX_SPREAD 3    /* of a mesh that is shrunk, over what its scale accounts for */

enum {
    SAMPLE_STEP = 8, /* pixels between the places at which a mesh's Jacobian is measured */
    SAMPLES = ST_TILE_PIXELS / (SAMPLE_STEP * SAMPLE_STEP),
    TAP_MARGIN = 4, /* shrunk pixels from a position to beyond its chroma's taps */

    /* Shrunk pixels. Nodes must remain positions in a level, even when they are warped. */
    MAX_OVERHANG = (ST_POSITION_LIMIT / ST_POSITION_ONE - ST_MAX_SHRUNK_SIDE) / 2,
};

struct st_antialias_plan {
    struct st_source_filter {
        struct st_patch_filter patch_filter;
        struct st_rect box; /* of its request, if it has a level */
        bool clamps;
    } * filters; /* for each of the remap mesh's sources */
    uint32_t count;
    struct st_shrink_plan *shrink; /* may be NULL */
};

/* One camera's mesh for one tile. */
struct site {
    const struct st_remap *remap;
    int tile;
    const struct st_tile_source *source;
    const struct st_camera_model *model;
    const struct st_node *mesh;
};

static struct site site_of(const struct st_remap *remap, int tile, uint32_t index)
{
    const struct st_tile_source *source = &remap->sources[index];

    return (struct site){ remap, tile, source, &remap->models[source->camera],
                          remap->nodes + source->mesh };
}

static bool is_seen(const struct site *site, int pixel)
{
    const int column = site->tile % site->remap->columns, row = site->tile / site->remap->columns;
    const int x = column * ST_TILE_WIDTH + pixel % ST_TILE_WIDTH;
    const int y = row * ST_TILE_HEIGHT + pixel / ST_TILE_WIDTH;

    return site->source->whole ||
           st_camera_model_quality_at(site->model, st_panorama_point(&site->remap->rig.panorama,
                                                                     (struct st_point){ x, y })) >
               0;
}

/* Scales */

/* The source pixels that one step across the panorama, and one down, travel. */
struct jacobian {
    struct st_point across, down;
};

static struct st_point mean_side(struct st_node from, struct st_node to, struct st_node other_from,
                                 struct st_node other_to, int cell_shift)
{
    const double scale = 0.5 / (ST_POSITION_ONE << cell_shift);

    return (struct st_point){ (to.x - from.x + other_to.x - other_from.x) * scale,
                              (to.y - from.y + other_to.y - other_from.y) * scale };
}

static struct jacobian jacobian_at(const struct site *site, int pixel)
{
    const int shift = site->source->cell_shift, columns = st_mesh_columns(shift);
    const struct st_node *top =
        site->mesh + (pixel / ST_TILE_WIDTH >> shift) * columns + (pixel % ST_TILE_WIDTH >> shift);
    const struct st_node *bottom = top + columns;

    return (struct jacobian){ mean_side(top[0], top[1], bottom[0], bottom[1], shift),
                              mean_side(top[0], bottom[0], top[1], bottom[1], shift) };
}

static double squared(struct st_point way)
{
    return way.x * way.x + way.y * way.y;
}

static double size_of(struct jacobian jacobian)
{
    return squared(jacobian.across) + squared(jacobian.down);
}

/* The median of where the camera sees. Elsewhere its mesh may be anything, and where two faces of a
 * cube meet it jumps. */
static struct jacobian jacobian_of(const struct site *site)
{
    struct jacobian sorted[SAMPLES];
    int count = 0;

    for (int y = SAMPLE_STEP / 2; y < ST_TILE_HEIGHT; y += SAMPLE_STEP)
        for (int x = SAMPLE_STEP / 2; x < ST_TILE_WIDTH; x += SAMPLE_STEP) {
            if (!is_seen(site, y * ST_TILE_WIDTH + x))
                continue;

            const struct jacobian here = jacobian_at(site, y * ST_TILE_WIDTH + x);
            int place = count++;

            for (; place > 0 && size_of(sorted[place - 1]) > size_of(here); place--)
                sorted[place] = sorted[place - 1];
            sorted[place] = here;
        }
    if (count > 0)
        return sorted[(count - 1) / 2];

    int pixel = 0;
    while (pixel < ST_TILE_PIXELS - 1 && !is_seen(site, pixel))
        pixel++;
    return jacobian_at(site, pixel);
}

/* What filters that suit @scale along the camera's axes suit along @way. */
static double scale_along(struct st_point scale, struct st_point way)
{
    const double suited = squared((struct st_point){ scale.x * way.x, scale.y * way.y });

    return sqrt(suited / fmax(squared(way), DBL_MIN));
}

static bool fits_along(struct st_point scale, struct st_point way)
{
    return scale_along(scale, way) <= MAX_MISFIT * fmax(sqrt(squared(way)), 1);
}

/* Along the camera's axes: those of the ellipse round a pixel's footprint, unless that would blur
 * what the panorama can hold; then those of one within it. */
static struct st_point scale_for(struct jacobian jacobian)
{
    const struct st_point a = jacobian.across, b = jacobian.down;
    const struct st_point outer = { hypot(a.x, b.x), hypot(a.y, b.y) };

    if (fits_along(outer, a) && fits_along(outer, b))
        return outer;

    const double part = sqrt(fmax(1 - fabs(a.x * a.y + b.x * b.y) / (outer.x * outer.y), 0));
    return (struct st_point){ outer.x * part, outer.y * part };
}

/* Taps */

/* The standard deviation of so many taps, in steps. */
static double deviation_of(int taps)
{
    return sqrt(st_tap_variance(taps) / 12.0);
}

/* The filter along one axis of the panorama. */
struct axis {
    int taps;
    int16_t x, y; /* half a step */
};

static struct axis fit_axis(struct st_point way, double blur, double max_step)
{
    int taps = 2;

    if (blur < ST_MIN_BLUR)
        return (struct axis){ 1 };
    while (taps < ST_MAX_TAPS && blur > max_step * deviation_of(taps))
        taps++;

    const double half_step = fmin(blur / deviation_of(taps) / 2 * ST_POSITION_ONE, INT16_MAX);
    const double scale = half_step / sqrt(squared(way));
    return (struct axis){ taps, (int16_t)lrint(way.x * scale), (int16_t)lrint(way.y * scale) };
}

static struct axis fit_unshrunk(struct st_point way)
{
    return fit_axis(way, st_antialias_blur(sqrt(squared(way)), ST_MAX_UNFILTERED_SCALE),
                    ST_MAX_TAP_STEP);
}

/* What is left to do in a level whose filters suit @scale. It is in the camera's pixels too. */
static struct axis fit_shrunk(struct st_point way, struct st_point scale)
{
    const double wanted = sqrt(squared(way));
    const double done = fmax(scale_along(scale, way), ST_MAX_UNFILTERED_SCALE);

    return fit_axis(way, wanted > MAX_MISFIT * done ? st_antialias_blur(wanted, done) : 0,
                    fmax(MAX_SHRUNK_TAP_STEP * done, ST_MAX_TAP_STEP));
}

/* With its steps times @factor. */
static struct st_patch_filter filter_of(struct axis across, struct axis down, double factor)
{
    return (struct st_patch_filter){ { (int16_t)(across.x * factor), (int16_t)(across.y * factor),
                                       (int16_t)(down.x * factor), (int16_t)(down.y * factor) },
                                     .more_across = across.taps - 1,
                                     .more_down = down.taps - 1 };
}

/* Source pixels from the middle of a filter to its furthest tap. */
static double reach_of(struct axis across, struct axis down)
{
    const int columns = across.taps - 1, rows = down.taps - 1;

    return fmax(hypot(columns * across.x + rows * down.x, columns * across.y + rows * down.y),
                hypot(columns * across.x - rows * down.x, columns * across.y - rows * down.y)) /
           ST_POSITION_ONE;
}

/* Masks */

static bool source_of(const struct st_camera_model *model, const struct st_panorama *panorama,
                      int x, int y, struct st_point *point)
{
    const struct st_point4 target = st_panorama_point(panorama, (struct st_point){ x, y });

    return st_camera_model_project(model, st_camera_model_ray_to(model, target), point) &&
           point->x > -1 && point->y > -1 && point->x < model->size.width &&
           point->y < model->size.height;
}

/* The shorter of the steps to both sides, since one may jump over the edge of a cube's face. */
static struct st_point step_at(const struct st_camera_model *model,
                               const struct st_panorama *panorama, int x, int y, int dx, int dy,
                               struct st_point middle)
{
    struct st_point before, after;

    if (!source_of(model, panorama, x - dx, y - dy, &before) ||
        !source_of(model, panorama, x + dx, y + dy, &after))
        return (struct st_point){ 0, 0 };
    before = (struct st_point){ middle.x - before.x, middle.y - before.y };
    after = (struct st_point){ after.x - middle.x, after.y - middle.y };
    return squared(before) < squared(after) ? before : after;
}

double st_antialias_reach_at_masks(const struct st_camera_model *model,
                                   const struct st_panorama *panorama)
{
    const struct st_size size = st_panorama_size(panorama);
    double widest = 0;

    for (int y = SAMPLE_STEP; y < size.height && st_camera_has_masks(model->camera);
         y += ST_TILE_HEIGHT)
        for (int x = SAMPLE_STEP; x < size.width; x += ST_TILE_HEIGHT) {
            struct st_point middle;

            if (!source_of(model, panorama, x, y, &middle))
                continue;

            const double clearance = st_camera_model_mask_clearance(model, middle);
            const struct jacobian here = { step_at(model, panorama, x, y, 1, 0, middle),
                                           step_at(model, panorama, x, y, 0, 1, middle) };
            if (clearance > 0 && clearance < ST_TILE_HEIGHT * sqrt(size_of(here)))
                widest = fmax(widest, reach_of(fit_unshrunk(here.across), fit_unshrunk(here.down)));
        }
    return fmin(widest, MAX_MASK_GUARD * MIN(model->size.width, model->size.height));
}

static bool is_clear_of_masks(const struct st_camera_model *model, struct st_rect box, double reach)
{
    const struct st_point middle = { (box.left + box.right) / 2.0, (box.top + box.bottom) / 2.0 };

    return !st_camera_has_masks(model->camera) ||
           st_camera_model_mask_clearance(model, middle) >
               hypot(box.right - middle.x, box.bottom - middle.y) + reach;
}

/* What is left of @reach where the camera sees next to a mask. Its guard allows for about all of
 * it; this makes sure. */
static double reach_clear_of_masks(const struct site *site, double reach)
{
    if (is_clear_of_masks(site->model, st_mesh_box(site->mesh, site->source->cell_shift), reach))
        return reach;
    for (int y = 0; y < ST_TILE_HEIGHT; y++) {
        struct st_node row[ST_TILE_WIDTH];

        st_mesh_row(site->mesh, site->source->cell_shift, y, row);
        for (int x = 0; x < ST_TILE_WIDTH; x++) {
            const double room = st_camera_model_mask_clearance(site->model, st_node_point(row[x]));

            if (room < reach && is_seen(site, y * ST_TILE_WIDTH + x))
                reach = room;
        }
    }
    return fmax(reach, 0);
}

/* Each mesh's filter */

static struct st_rect widened(struct st_rect box, int by)
{
    return (struct st_rect){ box.left - by, box.right + by, box.top - by, box.bottom + by };
}

/* The camera's pixels that the mesh covers with @patch_filter. */
static struct st_rect box_of(const struct site *site, struct st_patch_filter patch_filter)
{
    const struct st_patch patch = { site->source->mesh, .cell_shift = site->source->cell_shift };

    return st_patch_box(&(struct st_tiles){ .nodes = site->remap->nodes }, &patch, patch_filter);
}

/* By which @box reaches beyond @inner on any side. */
static int excess_of(struct st_rect box, struct st_rect inner)
{
    return MAX(MAX(inner.left - box.left, box.right - inner.right),
               MAX(inner.top - box.top, box.bottom - inner.bottom));
}

static struct st_rect pixel_at(struct st_node node)
{
    const int x = node.x >> ST_POSITION_BITS, y = node.y >> ST_POSITION_BITS;

    return (struct st_rect){ x, x + 1, y, y + 1 };
}

static int beyond_picture(struct st_rect box, struct st_size size)
{
    return excess_of(box, (struct st_rect){ 0, size.width, 0, size.height });
}

/* Round the pixels that can have weight, which lie in the picture, and the others of their pairs,
 * which are coloured together. It is empty if there are none. */
static struct st_rect box_in_picture(const struct site *site)
{
    struct st_rect box = { INT_MAX, INT_MIN, INT_MAX, INT_MIN };

    for (int y = 0; y < ST_TILE_HEIGHT; y++) {
        struct st_node row[ST_TILE_WIDTH];

        st_mesh_row(site->mesh, site->source->cell_shift, y, row);
        for (int x = 0; x < ST_TILE_WIDTH; x++)
            if (beyond_picture(pixel_at(row[x]), site->model->size) <= TAP_MARGIN)
                box = st_rect_union(box, st_rect_union(pixel_at(row[x]), pixel_at(row[x ^ 1])));
    }
    return box;
}

/* What @box, which is round some of the mesh and its taps, covers wherever matching parallax moves
 * the nodes. */
static struct st_rect with_warp(const struct site *site, struct st_rect box, int rim)
{
    const struct st_tile_source *source = site->source;
    struct st_rect by_nodes = box, by_moves = box;

    for (int i = 0; source->entries != ST_NO_ENTRIES && i < st_mesh_nodes(source->cell_shift);
         i++) {
        const struct st_rect node = pixel_at(site->mesh[i]);
        const struct st_rect range = st_warp_entry_range(
            &site->remap->atlas_plan->atlas, &site->remap->warp_entries[source->entries + i]);
        const struct st_rect moved = { box.left + range.left - node.left,
                                       box.right + range.right - node.right,
                                       box.top + range.top - node.top,
                                       box.bottom + range.bottom - node.bottom };

        by_nodes = st_rect_union(by_nodes, widened(range, rim + 2));
        by_moves = st_rect_union(by_moves, widened(moved, 2));
    }
    return (struct st_rect){ MAX(by_nodes.left, by_moves.left), MIN(by_nodes.right, by_moves.right),
                             MAX(by_nodes.top, by_moves.top),
                             MIN(by_nodes.bottom, by_moves.bottom) };
}

static struct st_source_filter filter_unshrunk(const struct site *site, struct jacobian jacobian)
{
    const struct axis across = fit_unshrunk(jacobian.across), down = fit_unshrunk(jacobian.down);
    const double reach = reach_of(across, down);
    const struct st_patch_filter patch_filter =
        filter_of(across, down, reach > 0 ? reach_clear_of_masks(site, reach) / reach : 0);
    const struct st_rect box = box_of(site, patch_filter);

    return (struct st_source_filter){ patch_filter, box,
                                      !st_box_is_inside(box, site->model->size) };
}

/* The greatest that loses no detail. */
static int period_for(struct jacobian jacobian, struct st_point scale)
{
    static const int periods[] = { 8, 6, 4, 3 };
    const double across = sqrt(squared(jacobian.across)), down = sqrt(squared(jacobian.down));
    const double factor = fmin(fmin(fmin(across, down), fmin(scale.x, scale.y)),
                               fmax(across, down) / MIN_OVERSAMPLING);

    for (size_t i = 0; i < G_N_ELEMENTS(periods); i++)
        if (periods[i] <= 2 * factor)
            return periods[i];
    return ST_MIN_PERIOD;
}

/* What shrinking saves the mesh, as the number of the camera's pixels that cost as much to shrink.
 */
static double worth_of(struct jacobian jacobian, struct st_point scale,
                       struct st_patch_filter unshrunk)
{
    const int taps = (unshrunk.more_across + 1) * (unshrunk.more_down + 1);
    const int left =
        fit_shrunk(jacobian.across, scale).taps * fit_shrunk(jacobian.down, scale).taps;

    /* Where the taps run out, they alone cannot do it. */
    if (MAX(unshrunk.more_across, unshrunk.more_down) == ST_MAX_TAPS - 1)
        return INFINITY;
    return taps > 2 ? (taps - left) * ST_TILE_PIXELS / SHRINK_COST : 0;
}

static double area_of(struct jacobian jacobian)
{
    return ST_TILE_PIXELS *
           fabs(jacobian.across.x * jacobian.down.y - jacobian.across.y * jacobian.down.x);
}

/* Where a camera sees only a part of a tile, the rest of its mesh may lie anywhere. */
static bool is_compact(struct st_rect box, struct jacobian jacobian)
{
    return MAX(box.right - box.left, box.bottom - box.top) <
           MAX_SPREAD * ST_TILE_WIDTH * sqrt(size_of(jacobian));
}

/* In a small panorama a tile can reach beyond the picture by many times its size. Only what has
 * weight is shrunk then, and the other pixels read whatever lies round that. */
static bool overhangs(const struct st_remap *remap, const struct st_tile_source *source)
{
    return beyond_picture(st_mesh_box(remap->nodes + source->mesh, source->cell_shift),
                          remap->sizes[source->camera]) > ST_SHRINK_WIDTH;
}

static struct st_shrink_request request_for(const struct site *site, struct jacobian jacobian,
                                            const struct st_source_filter *unshrunk)
{
    const struct st_point scale = scale_for(jacobian);
    const int period = period_for(jacobian, scale);
    const double worth = worth_of(jacobian, scale, unshrunk->patch_filter);
    const struct st_shrink_request none = { .period = 0 };

    if (worth <= area_of(jacobian) || !is_compact(unshrunk->box, jacobian))
        return none;

    const int rim = excess_of(unshrunk->box, st_mesh_box(site->mesh, site->source->cell_shift));
    struct st_rect home = unshrunk->box;

    if (overhangs(site->remap, site->source)) {
        const struct st_rect all = with_warp(site, home, rim), part = box_in_picture(site);

        if (part.left > part.right || st_shrunk_length(excess_of(all, part), period) > MAX_OVERHANG)
            return none;
        home = widened(part, rim + 2);
    }

    const struct st_rect box = widened(with_warp(site, home, rim), TAP_MARGIN * period / 2);
    const struct st_size size = site->model->size;

    /* The warp's range has no other bound, and memory grows with its square. */
    if (beyond_picture(box, size) > MAX(MAX(size.width, size.height), ST_SHRINK_WIDTH))
        return none;
    return is_clear_of_masks(site->model, box, M_SQRT2 * ST_SHRINK_MARGIN)
               ? (struct st_shrink_request){ site->source->camera, period, box, home, scale, worth }
               : none;
}

static struct st_source_filter filter_shrunk(struct jacobian jacobian, bool clamps,
                                             const struct st_shrink_request *request)
{
    struct st_source_filter filter = { filter_of(fit_shrunk(jacobian.across, request->scale),
                                                 fit_shrunk(jacobian.down, request->scale),
                                                 2.0 / request->period),
                                       request->box, clamps };

    filter.patch_filter.level = request->level;
    return filter;
}

/* The plan */

/* The arrays have an element for each of the remap mesh's sources. */
struct job {
    const struct st_remap *remap;
    struct jacobian *jacobians;
    struct st_shrink_request *requests;
    struct st_source_filter *filters;
};

static void measure_row(void *context, int row)
{
    const struct job *job = context;
    const struct st_remap *remap = job->remap;

    for (int tile = row * remap->columns; tile < (row + 1) * remap->columns; tile++)
        for (uint32_t i = remap->first_source[tile]; i < remap->first_source[tile + 1]; i++) {
            const struct site site = site_of(remap, tile, i);

            job->jacobians[i] = jacobian_of(&site);
            job->filters[i] = filter_unshrunk(&site, job->jacobians[i]);
            job->requests[i] = request_for(&site, job->jacobians[i], &job->filters[i]);
        }
}

struct st_antialias_plan *st_antialias_plan_new(const struct st_remap *remap)
{
    const uint32_t count = remap->first_source[remap->tile_count];
    g_autofree struct jacobian *jacobians = g_new(struct jacobian, count);
    g_autofree struct st_shrink_request *requests = g_new(struct st_shrink_request, count);
    struct st_antialias_plan *plan = g_new(struct st_antialias_plan, 1);

    *plan = (struct st_antialias_plan){ g_new(struct st_source_filter, count), count };
    st_workers_run(st_background_workers(), remap->rows, measure_row,
                   &(struct job){ remap, jacobians, requests, plan->filters });
    plan->shrink = st_shrink_plan_new(requests, count);
    for (uint32_t i = 0; i < count; i++)
        if (requests[i].level)
            plan->filters[i] =
                filter_shrunk(jacobians[i], overhangs(remap, &remap->sources[i]), &requests[i]);
    return plan;
}

void st_antialias_plan_free(struct st_antialias_plan *plan)
{
    if (!plan)
        return;
    st_shrink_plan_free(plan->shrink);
    g_free(plan->filters);
    g_free(plan);
}

size_t st_antialias_plan_bytes(const struct st_antialias_plan *plan)
{
    return plan->count * sizeof(*plan->filters) +
           (plan->shrink ? st_shrink_plan_bytes(plan->shrink) : 0);
}

struct st_shrink st_antialias_shrink(const struct st_remap *remap)
{
    const struct st_antialias_plan *plan = remap->antialias;

    return plan && plan->shrink ? plan->shrink->tables : (struct st_shrink){ NULL };
}

/* Blend maps */

static const struct st_tile_source *source_at(const struct st_remap *remap, int tile, int camera)
{
    return st_remap_sources(remap, tile, UINT32_C(1) << camera).of[0];
}

static const struct st_source_filter *filter_for(const struct st_remap *remap,
                                                 const struct st_tile_source *source)
{
    return &remap->antialias->filters[source - remap->sources];
}

bool st_antialias_patch(const struct st_remap *remap, const struct st_tile_source *source,
                        struct st_patch *patch, struct st_patch_filter *patch_filter)
{
    *patch_filter = filter_for(remap, source)->patch_filter;
    patch->clamps = filter_for(remap, source)->clamps;
    return patch_filter->level || patch_filter->more_across || patch_filter->more_down;
}

/* @flags has one for each of the plan's blocks. */
static bool filter_chain(struct st_blend_map *map, int tile, struct st_patch_filter patch_filters[],
                         bool flags[])
{
    const struct st_remap *remap = map->remap;
    struct st_patch *patches = (struct st_patch *)map->tiles.patches;
    uint32_t index = tile;
    bool any = false;

    do {
        if (patches[index].source >= ST_MAX_CAMERAS)
            continue;

        const struct st_tile_source *source = source_at(remap, tile, patches[index].source);
        any |= st_antialias_patch(remap, source, &patches[index], &patch_filters[index]);
        if (patch_filters[index].level)
            st_shrink_plan_mark(remap->antialias->shrink, patch_filters[index].level,
                                filter_for(remap, source)->box, flags);
    } while ((index = patches[index].next));
    return any;
}

bool st_antialias(struct st_blend_map *map, struct st_patch_filter patch_filters[])
{
    const struct st_shrink all = st_antialias_shrink(map->remap);
    g_autofree bool *flags = g_new0(bool, all.block_count);
    struct st_shrink_block *blocks = g_new(struct st_shrink_block, all.block_count);
    struct st_shrink *own = &map->tiles.shrink;
    bool any = false;

    for (int tile = 0; tile < map->remap->tile_count; tile++)
        any |= filter_chain(map, tile, patch_filters, flags);
    *own = all;
    own->blocks = blocks;
    own->block_count = 0;
    for (uint32_t i = 0; i < all.block_count; i++)
        if (flags[i])
            blocks[own->block_count++] = all.blocks[i];
    return any;
}

void st_antialias_release(struct st_blend_map *map)
{
    if (map->tiles.shrink.blocks != st_antialias_shrink(map->remap).blocks)
        g_free((void *)map->tiles.shrink.blocks);
    map->tiles.shrink = (struct st_shrink){ NULL };
}
