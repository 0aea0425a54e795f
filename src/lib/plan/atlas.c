/* Fills the atlas that strips.c has laid out: its meshes, and what each side sees. */
#include "lib/plan/atlas.h"

#include "lib/plan/grid.h"
#include "lib/util/thread.h"

#define MAX_MESH_ERROR 0.5 /* atlas pixels; a cell with more spans some break in the lens's map */
#define TAP_REACH 1.0      /* source pixels, of a bilinear tap */

struct st_point st_strip_place(const struct st_atlas_plan *plan, const struct st_strip *strip,
                               struct st_point4 point)
{
    const struct st_point place = st_chart_place(&strip->chart, point);
    const double x = strip->origin.x + place.x * plan->scale;

    return (struct st_point){ st_chart_is_flat(&strip->chart)
                                  ? x
                                  : strip->middle + remainder(x - strip->middle, plan->period),
                              strip->origin.y + place.y * plan->scale };
}

struct st_point4 st_strip_point(const struct st_atlas_plan *plan, const struct st_strip *strip,
                                struct st_point place)
{
    return st_chart_point(
        &strip->chart,
        (struct st_point){ remainder(place.x - strip->origin.x, plan->period) / plan->scale,
                           (place.y - strip->origin.y) / plan->scale });
}

struct st_point st_atlas_source(const struct st_atlas *atlas, int side, struct st_point place)
{
    const int x = (int)CLAMP(place.x + 0.5, 0, atlas->width - 1) / ST_ATLAS_CELL * ST_ATLAS_CELL;
    const int y = (int)CLAMP(place.y + 0.5, 0, atlas->height - 1) / ST_ATLAS_CELL * ST_ATLAS_CELL;
    const double u = CLAMP((place.x + 0.5 - x) / ST_ATLAS_CELL, 0, 1);
    const double v = CLAMP((place.y + 0.5 - y) / ST_ATLAS_CELL, 0, 1);
    const struct st_node *top = atlas->nodes + st_atlas_node_index(atlas, side, x, y);
    const struct st_node *bottom = top + st_atlas_node_columns(atlas);

    return (struct st_point){
        ((top[0].x * (1 - u) + top[1].x * u) * (1 - v) +
         (bottom[0].x * (1 - u) + bottom[1].x * u) * v) /
            ST_POSITION_ONE,
        ((top[0].y * (1 - u) + top[1].y * u) * (1 - v) +
         (bottom[0].y * (1 - u) + bottom[1].y * u) * v) /
            ST_POSITION_ONE,
    };
}

/* One side of one strip. */
struct view {
    const struct st_atlas_plan *plan;
    const struct st_strip *strip;
    const struct st_camera_model *model;
    int side;
};

/* Returns whether @place lies in the lens's field. */
static bool project(const struct view *view, struct st_point place, struct st_point *source)
{
    const struct st_point4 point = st_strip_point(view->plan, view->strip, place);

    return st_camera_model_project(view->model, st_camera_model_ray_to(view->model, point), source);
}

/* Cells between exact nodes would all cut the lens's curves on one side, which the flow would take
 * for parallax. Less a twelfth of their second differences, the nodes leave no error on average. */
static struct st_node node_at(const struct view *view, struct st_point place)
{
    const double half = ST_ATLAS_CELL / 2.0; /* its second differences are a quarter as great */
    struct st_point exact, bend = { 0, 0 };
    bool in_field = project(view, place, &exact);

    for (int i = 0; i < 4 && in_field; i++) {
        const double step = i % 2 ? half : -half;
        struct st_point beside;

        in_field = project(
            view, (struct st_point){ place.x + (i < 2 ? step : 0), place.y + (i < 2 ? 0 : step) },
            &beside);
        bend = (struct st_point){ bend.x + beside.x - exact.x, bend.y + beside.y - exact.y };
    }
    return st_node_near(in_field ? (struct st_point){ exact.x - bend.x / 3, exact.y - bend.y / 3 }
                                 : exact);
}

/* They carry on a cell into the gaps, for what is displaced along the strip at its ends. */
static void place_nodes(const struct view *view)
{
    const struct st_atlas *atlas = &view->plan->atlas;
    const int left = MAX(view->strip->left - ST_ATLAS_CELL, 0);
    const int right = MIN(view->strip->right + ST_ATLAS_CELL, atlas->width);

    for (int y = 0; y <= atlas->height; y += ST_ATLAS_CELL)
        for (int x = left; x <= right; x += ST_ATLAS_CELL)
            ((struct st_node *)atlas->nodes)[st_atlas_node_index(atlas, view->side, x, y)] =
                node_at(view, (struct st_point){ x - 0.5, y - 0.5 });
}

/* How much the camera sees of a square of @size pixels within one cell, as the mesh samples it. */
static enum st_cover cover_of(const struct view *view, int left, int top, int size)
{
    const struct st_atlas *atlas = &view->plan->atlas;
    const struct st_point middle = { left + (size - 1) / 2.0, top + (size - 1) / 2.0 };
    struct st_box box = { INFINITY, -INFINITY, INFINITY, -INFINITY };
    struct st_point exact;

    for (int i = 0; i < 4; i++) {
        const struct st_point at = st_atlas_source(
            atlas, view->side,
            (struct st_point){ left - 0.5 + (i % 2 ? size : 0), top - 0.5 + (i / 2 ? size : 0) });

        box = (struct st_box){ MIN(box.left, at.x - TAP_REACH), MAX(box.right, at.x + TAP_REACH),
                               MIN(box.top, at.y - TAP_REACH), MAX(box.bottom, at.y + TAP_REACH) };
    }

    const enum st_cover cover = st_camera_model_cover(view->model, box);
    if (cover == ST_COVER_NONE || (cover == ST_COVER_PART && size == 1))
        return ST_COVER_NONE;

    const struct st_point meshed = st_atlas_source(atlas, view->side, middle);
    const double pixel = MIN(box.right - box.left, box.bottom - box.top) / size;

    return project(view, middle, &exact) &&
                   hypot(exact.x - meshed.x, exact.y - meshed.y) < MAX_MESH_ERROR * pixel
               ? cover
               : ST_COVER_PART;
}

static bool is_in_field(const struct view *view, int left, int top, int size)
{
    struct st_point unused;

    for (int i = 0; i < 4; i++)
        if (!project(view,
                     (struct st_point){ left - 0.5 + (i % 2 ? size : 0),
                                        top - 0.5 + (i / 2 ? size : 0) },
                     &unused))
            return false;
    return true;
}

static void mark_cell(const struct view *view, int left, int top)
{
    const struct st_atlas *atlas = &view->plan->atlas;
    uint8_t *pixels = (uint8_t *)atlas->clearances + (size_t)view->side * st_atlas_pixels(atlas);
    const enum st_cover cover = cover_of(view, left, top, ST_ATLAS_CELL);
    const bool whole = cover == ST_COVER_WHOLE && is_in_field(view, left, top, ST_ATLAS_CELL);

    for (int y = top; y < top + ST_ATLAS_CELL && cover != ST_COVER_NONE; y++)
        for (int x = left; x < left + ST_ATLAS_CELL; x++)
            if (whole || cover_of(view, x, y, 1) == ST_COVER_WHOLE)
                pixels[y * atlas->width + x] = UINT8_MAX;
}

/* One of the two passes of a chessboard distance transform; @way is 1 and then -1. */
static void spread_distances(const struct view *view, int way)
{
    const struct st_atlas *atlas = &view->plan->atlas;
    const int left = view->strip->left, right = view->strip->right, side = view->side;
    uint8_t *pixels = (uint8_t *)atlas->clearances + (size_t)side * st_atlas_pixels(atlas);

    for (int y = way > 0 ? 0 : atlas->height - 1; y >= 0 && y < atlas->height; y += way)
        for (int x = way > 0 ? left : right - 1; x >= left && x < right; x += way) {
            uint8_t *pixel = &pixels[y * atlas->width + x];

            if (*pixel == 0)
                continue;

            int least = st_atlas_clearance(atlas, side, x - way, y);
            for (int dx = -1; dx <= 1; dx++)
                least = MIN(least, st_atlas_clearance(atlas, side, x + dx, y - way));
            *pixel = MIN(*pixel, least + 1);
        }
}

static void fill_view(void *context, int item)
{
    const struct st_atlas_plan *plan = context;
    const struct st_strip *strip = &plan->strips[item / ST_SIDES];
    const int side = item % ST_SIDES;
    const struct view view = { plan, strip, &plan->band.models[strip->cameras[side]], side };

    if (strip->left == strip->right)
        return;
    place_nodes(&view);
    for (int x = strip->left; x < strip->right; x += ST_ATLAS_CELL) {
        const struct st_section *section = &plan->atlas.sections[x / ST_SECTION_WIDTH];

        for (int y = section->first_row; y < section->end_row; y += ST_ATLAS_CELL)
            mark_cell(&view, x, y);
    }
    spread_distances(&view, 1);
    spread_distances(&view, -1);
}

/* Whatever has a disparity greater than the overlap's width is seen by only one camera. */
static void narrow_sweep(const struct st_atlas *atlas, int index)
{
    struct st_section *section = (struct st_section *)&atlas->sections[index];
    int widest = 0;

    for (int x = index * ST_SECTION_WIDTH; x < (index + 1) * ST_SECTION_WIDTH; x++) {
        int width = 0;

        for (int y = section->first_row; y < section->end_row; y++)
            width += st_atlas_clearance(atlas, 0, x, y) && st_atlas_clearance(atlas, 1, x, y);
        widest = MAX(widest, width);
    }
    section->least = (int16_t)MAX(section->least, -widest);
    section->most = (int16_t)MIN(section->most, widest);
}

static size_t node_count(const struct st_atlas *atlas)
{
    return st_atlas_node_index(atlas, ST_SIDES, 0, 0);
}

struct st_atlas_plan *st_atlas_plan_new(const struct st_rig *rig,
                                        const struct st_camera_model models[])
{
    g_autoptr(StAtlasPlan) plan = g_new0(struct st_atlas_plan, 1);
    struct st_atlas *atlas = &plan->atlas;

    if (rig->camera_count < ST_SIDES || !st_lay_out_strips(plan, rig, models))
        return NULL;
    atlas->nodes = g_new0(struct st_node, node_count(atlas));
    atlas->clearances = g_malloc0_n(ST_SIDES, st_atlas_pixels(atlas));
    st_workers_run(st_background_workers(), ST_SIDES * plan->strip_count, fill_view, plan);
    for (int i = 0; i < atlas->width / ST_SECTION_WIDTH; i++)
        narrow_sweep(atlas, i);
    return g_steal_pointer(&plan);
}

void st_atlas_plan_free(struct st_atlas_plan *plan)
{
    if (!plan)
        return;
    g_free((void *)plan->atlas.sections);
    g_free((void *)plan->atlas.nodes);
    g_free((void *)plan->atlas.clearances);
    g_free(plan);
}

size_t st_atlas_plan_bytes(const struct st_atlas_plan *plan)
{
    const struct st_atlas *atlas = &plan->atlas;

    return sizeof(*plan) + atlas->width / ST_SECTION_WIDTH * sizeof(*atlas->sections) +
           node_count(atlas) * sizeof(*atlas->nodes) + (size_t)ST_SIDES * st_atlas_pixels(atlas);
}
