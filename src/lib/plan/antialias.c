/* Antialiasing: fits a filter to each patch that shrinks its camera's picture. */
#include "lib/plan/remap.h"

/* The blur grows from nothing at this many source pixels to a panorama pixel, so that no tile is
 * visibly softer than its neighbour. Up to there, the bilinear tap is filter enough. */
#define MAX_UNFILTERED_SCALE 1.1
#define BLUR 0.45        /* its standard deviation in panorama pixels, where the shrink is great */
#define MIN_BLUR 0.15    /* source pixels; less is not worth a second tap */
#define MAX_TAP_STEP 1.6 /* source pixels between taps; further apart, they let detail through */
#define MAX_MASK_GUARD 0.1 /* of the frame's shorter side, that is given up for a filter's sake */

enum {
    SAMPLE_STEP = 8, /* pixels between the places at which a patch's Jacobian is measured */
    SAMPLES = ST_TILE_PIXELS / (SAMPLE_STEP * SAMPLE_STEP),
};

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

static struct jacobian jacobian_at(const struct st_tiles *tiles, const struct st_patch *patch,
                                   int pixel)
{
    const int shift = patch->cell_shift, columns = st_mesh_columns(shift);
    const struct st_node *top = tiles->nodes + patch->mesh +
                                (pixel / ST_TILE_WIDTH >> shift) * columns +
                                (pixel % ST_TILE_WIDTH >> shift);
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

/* The median of where the patch shows. Elsewhere its mesh may be anything, and where two faces of a
 * cube meet it jumps. */
static struct jacobian jacobian_of(const struct st_tiles *tiles, const struct st_patch *patch,
                                   const uint8_t weights[])
{
    struct jacobian sorted[SAMPLES];
    int count = 0;

    for (int y = SAMPLE_STEP / 2; y < ST_TILE_HEIGHT; y += SAMPLE_STEP)
        for (int x = SAMPLE_STEP / 2; x < ST_TILE_WIDTH; x += SAMPLE_STEP) {
            if (weights[y * ST_TILE_WIDTH + x] == 0)
                continue;

            const struct jacobian here = jacobian_at(tiles, patch, y * ST_TILE_WIDTH + x);
            int place = count++;

            for (; place > 0 && size_of(sorted[place - 1]) > size_of(here); place--)
                sorted[place] = sorted[place - 1];
            sorted[place] = here;
        }
    if (count > 0)
        return sorted[(count - 1) / 2];

    int pixel = 0;
    while (pixel < ST_TILE_PIXELS - 1 && weights[pixel] == 0)
        pixel++;
    return jacobian_at(tiles, patch, pixel);
}

/* The standard deviation of so many taps, in steps. */
static double deviation_of(int taps)
{
    double sum = 0;

    for (int i = 0; i < taps; i++)
        sum += st_tap_weight(i, taps) * st_tap_place(i, taps) * st_tap_place(i, taps) / 4.0;
    return sqrt(sum / st_tap_total(taps));
}

/* The filter along one axis of the panorama. */
struct axis {
    int taps;
    int16_t x, y; /* half a step */
};

static struct axis fit_axis(struct st_point way)
{
    const double blur =
        BLUR * sqrt(fmax(squared(way) - MAX_UNFILTERED_SCALE * MAX_UNFILTERED_SCALE, 0));
    int taps = 2;

    if (blur < MIN_BLUR)
        return (struct axis){ 1 };
    while (taps < ST_MAX_TAPS && blur > MAX_TAP_STEP * deviation_of(taps))
        taps++;

    const double half_step = fmin(blur / deviation_of(taps) / 2 * ST_POSITION_ONE, INT16_MAX);
    const double scale = half_step / sqrt(squared(way));
    return (struct axis){ taps, (int16_t)lrint(way.x * scale), (int16_t)lrint(way.y * scale) };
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
                widest = fmax(widest, reach_of(fit_axis(here.across), fit_axis(here.down)));
        }
    return fmin(widest, MAX_MASK_GUARD * MIN(model->size.width, model->size.height));
}

/* What is left of @reach where the patch shows next to a mask. The camera's guard allows for about
 * all of it; this makes sure. */
static double reach_clear_of_masks(const struct st_tiles *tiles, const struct st_patch *patch,
                                   const uint8_t weights[], const struct st_camera_model *model,
                                   double reach)
{
    const struct st_rect box = st_mesh_box(tiles->nodes + patch->mesh, patch->cell_shift);
    const struct st_point middle = { (box.left + box.right) / 2.0, (box.top + box.bottom) / 2.0 };

    if (st_camera_model_mask_clearance(model, middle) >
        hypot(box.right - middle.x, box.bottom - middle.y) + reach)
        return reach;
    for (int y = 0; y < ST_TILE_HEIGHT; y++) {
        struct st_node row[ST_TILE_WIDTH];

        st_mesh_row(tiles->nodes + patch->mesh, patch->cell_shift, y, row);
        for (int x = 0; x < ST_TILE_WIDTH; x++)
            if (weights[y * ST_TILE_WIDTH + x] > 0)
                reach = fmin(reach, st_camera_model_mask_clearance(model, st_node_point(row[x])));
    }
    return fmax(reach, 0);
}

/* Patches */

static bool filter_patch(const struct st_tiles *tiles, struct st_patch *patch,
                         const uint8_t weights[], const struct st_camera_model *model,
                         struct st_patch_filter *patch_filter)
{
    const struct jacobian jacobian = jacobian_of(tiles, patch, weights);
    const struct axis across = fit_axis(jacobian.across), down = fit_axis(jacobian.down);

    if (across.taps * down.taps == 1)
        return false;

    const double reach = reach_of(across, down);
    const double share = st_camera_has_masks(model->camera)
                             ? reach_clear_of_masks(tiles, patch, weights, model, reach) / reach
                             : 1;
    patch_filter->tap_step =
        (struct st_tap_step){ (int16_t)(across.x * share), (int16_t)(across.y * share),
                              (int16_t)(down.x * share), (int16_t)(down.y * share) };
    patch_filter->more_across = across.taps - 1;
    patch_filter->more_down = down.taps - 1;
    patch->clamps = !st_box_is_inside(st_patch_box(tiles, patch, *patch_filter), model->size);
    return true;
}

bool st_antialias_patch(const struct st_blend_map *map, struct st_patch *patch,
                        const uint8_t weights[], struct st_patch_filter *patch_filter)
{
    return filter_patch(&map->tiles, patch, weights, &map->remap->models[patch->source],
                        patch_filter);
}

bool st_antialias(struct st_blend_map *map, struct st_patch_filter patch_filters[])
{
    struct st_patch *patches = (struct st_patch *)map->tiles.patches;
    struct st_tile_weights weights;
    bool any = false;

    for (int tile = 0; tile < map->remap->tile_count; tile++) {
        uint32_t index = tile;

        st_blend_map_tile_weights(map, tile, &weights);
        do {
            const int source = patches[index].source;

            if (source < ST_MAX_CAMERAS)
                any |= filter_patch(&map->tiles, &patches[index], weights.of[source],
                                    &map->remap->models[source], &patch_filters[index]);
        } while ((index = patches[index].next));
    }
    return any;
}
