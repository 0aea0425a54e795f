#include "lib/plan/warp_tables.h"

#include <string.h>

#include "kernels/warp_entry.h"

#define COARSE_PITCH 3.9     /* panorama pixels an atlas pixel: four, but for rounding */
#define MAX_MESH_ERROR 1.5   /* atlas pixels */
#define MAX_STRETCH 8        /* times that at the start; more is a jump */
#define CLEARANCE_SLACK 0.02 /* source pixels, so that rounding stops no move along an edge */

enum {
    REFINEMENT = 4, /* atlas pixels by which a flow may end beyond its sweep */
};

/* Cells of about the flow's own size. At twice that, the edges of near things lose a decibel. */
int st_usual_warp_cell_shift(const struct st_atlas_plan *plan)
{
    return plan->pitch < COARSE_PITCH ? 2 : 3;
}

static double distance_between(struct st_point4 a, struct st_point4 b)
{
    return st_vector_length((struct st_vector){ a.x - b.x, a.y - b.y, a.z - b.z });
}

/* Where a projection crowds its pixels, as near the poles, they would take most of the entries. */
int st_warp_cell_shift(const struct st_atlas_plan *plan, const struct st_tile_rays *tile)
{
    bool crowded = plan->band.panorama->projection != ST_PROJECTION_GROUND;

    for (int i = 0; i < 4 && crowded; i++) {
        const struct st_point4 *at = &tile->points[st_apron_index(i % 2 ? ST_TILE_WIDTH - 1 : 0,
                                                                  i / 2 ? ST_TILE_HEIGHT - 1 : 0)];

        crowded = fmin(distance_between(*at, at[1]), distance_between(*at, at[ST_APRON_WIDTH])) *
                      plan->pitch * plan->scale <
                  0.5;
    }
    return st_usual_warp_cell_shift(plan) + crowded;
}

/* Entries */

/* From 0 at the rim of a strip's rows to 1 well inside them. */
static double rim_fade(const struct st_atlas *atlas, const struct st_strip *strip,
                       struct st_point place)
{
    const double x = place.x + 0.5, y = place.y + 0.5;
    double depth = fmin(fmin(x - strip->left, strip->right - x), ST_STRIP_RIM);

    if (!(depth > 0))
        return 0;
    for (int i = (int)fmax(x - ST_STRIP_RIM, strip->left) / ST_SECTION_WIDTH;
         i * ST_SECTION_WIDTH < fmin(x + ST_STRIP_RIM, strip->right); i++) {
        const double aside = fmax(i * ST_SECTION_WIDTH - x, x - (i + 1) * ST_SECTION_WIDTH);
        const double within =
            fmin(y - atlas->sections[i].first_row, atlas->sections[i].end_row - y);

        depth = fmin(depth, fmax(aside, within));
    }
    return fmax(depth, 0) / ST_STRIP_RIM;
}

/* Where an entry starts from. Sources are in the frame's pixels. */
struct start {
    const struct st_atlas_plan *plan;
    const struct st_strip *strip;
    const struct st_camera_model *model;
    int side;
    struct st_point place, source;
    double stretch; /* source pixels an atlas pixel */
    double needed;  /* clearance */
};

/* The picture's own edge is no limit: taps are clamped to it, and a short streak does less harm
 * than a bend in all that runs up to it. */
static double clearance_at(const struct st_camera_model *model, struct st_point source)
{
    return fmin(st_camera_model_crop_clearance(model, source),
                st_camera_model_mask_clearance(model, source));
}

static bool exact_source(const struct start *start, int dx, int dy, struct st_point *source)
{
    const struct st_point4 point = st_strip_point(
        start->plan, start->strip, (struct st_point){ start->place.x + dx, start->place.y + dy });

    return st_camera_model_project(start->model, st_camera_model_ray_to(start->model, point),
                                   source);
}

/* As the kernels find it, in source pixels. */
static struct st_point displacement(const struct start *start, int dx, int dy)
{
    const struct st_atlas *atlas = &start->plan->atlas;
    const struct st_point from = st_atlas_source(atlas, start->side, start->place);
    const struct st_point to = st_atlas_source(
        atlas, start->side, (struct st_point){ start->place.x + dx, start->place.y + dy });

    return (struct st_point){ to.x - from.x, to.y - from.y };
}

/* The atlas's mesh may be anything beyond the lens's field, or across a break in its map. */
static bool can_go(const struct start *start, int dx, int dy)
{
    const struct st_point way = displacement(start, dx, dy);
    const struct st_point to = { start->source.x + way.x, start->source.y + way.y };
    struct st_point exact;

    return clearance_at(start->model, to) >= start->needed && exact_source(start, dx, dy, &exact) &&
           hypot(exact.x - to.x, exact.y - to.y) < MAX_MESH_ERROR * start->stretch &&
           hypot(way.x, way.y) <= MAX_STRETCH * start->stretch * hypot(dx, dy);
}

/* How many of @most steps of @dx, @dy it can take, from @aside pixels along the strip. */
static int free_steps(const struct start *start, int aside, int dx, int dy, int most)
{
    int free = 0;

    for (int steps = most; free < most; steps = (free + most + 1) / 2)
        if (can_go(start, aside + steps * dx, steps * dy))
            free = steps;
        else
            most = steps - 1;
    return free;
}

/* The same up or down, from both ends of its range along the strip. */
static int free_rows(const struct start *start, const struct st_warp_entry *entry, int dy, int most)
{
    return free_steps(start, entry->least_x, 0, dy, free_steps(start, entry->most_x, 0, dy, most));
}

/* Returns false if it cannot move at all. */
static bool measure_start(struct start *start)
{
    /* Its cell's pixels go with it, and a filter's taps reach one panorama pixel further. */
    const double spread = ((1 << st_usual_warp_cell_shift(start->plan)) + 1) / start->plan->pitch;
    struct st_point across, down;

    if (!exact_source(start, 0, 0, &start->source) || !exact_source(start, 1, 0, &across) ||
        !exact_source(start, 0, 1, &down))
        return false;
    start->stretch = fmax(hypot(across.x - start->source.x, across.y - start->source.y),
                          hypot(down.x - start->source.x, down.y - start->source.y));
    start->needed =
        fmin(spread * start->stretch, clearance_at(start->model, start->source) - CLEARANCE_SLACK);
    return true;
}

static int part_of(const struct st_warp_entry *entry, int flow)
{
    return (MIN(flow, ST_MAX_DISPARITY) * entry->share + ST_SHARE_ONE - 1) / ST_SHARE_ONE;
}

static void find_limits(struct st_warp_entry *entry, const struct start *start)
{
    const int nearer = part_of(entry, start->strip->most + REFINEMENT);
    const int further = part_of(entry, REFINEMENT - start->strip->least);
    const int slip = part_of(entry, ST_MAX_SLIP);

    /* Before a slanting edge, slip leaves half of the room to disparity. */
    entry->least_x = (int8_t)(free_steps(start, 0, -1, 0, 2 * slip) / -2);
    entry->most_x = (int8_t)(free_steps(start, 0, 1, 0, 2 * slip) / 2);
    entry->least_y = (int8_t)-free_rows(start, entry, -1, entry->side ? nearer : further);
    entry->most_y = (int8_t)free_rows(start, entry, 1, entry->side ? further : nearer);
}

static uint16_t radius_of(const struct st_warp_entry *entry, const struct start *start)
{
    const int base = MAX(ABS(entry->base.x), ABS(entry->base.y));
    const int room = (ST_POSITION_LIMIT - base) / ST_POSITION_ONE;
    double radius = 0;

    for (int i = 0; i < 4; i++) {
        const struct st_point way = displacement(start, i % 2 ? entry->most_x : entry->least_x,
                                                 i / 2 ? entry->most_y : entry->least_y);

        radius = fmax(radius, fmax(fabs(way.x), fabs(way.y)));
    }
    return (uint16_t)fmin(ceil(radius), room);
}

static int16_t shading_slope_of(const struct st_warp_entry *entry, const struct start *start)
{
    const struct st_camera_model *model = start->model;
    /* Halfway to the limit on the side of nearer things is about where it matters most. */
    const int rows = (entry->side ? entry->least_y - 1 : entry->most_y + 1) / 2;

    if (rows == 0 || !st_vignetting_is_set(&model->camera->lens.vignetting))
        return 0;

    const struct st_point base = st_node_point(entry->base);
    const struct st_point way = displacement(start, 0, rows);
    const int there =
        st_shading_at(model, st_node_near((struct st_point){ base.x + way.x, base.y + way.y }));
    const int slope = (there - entry->shading) * (1 << ST_SHADING_SLOPE_BITS) / rows;

    return (int16_t)CLAMP(slope, -INT16_MAX, INT16_MAX);
}

struct st_warp_entry st_warp_entry_at(const struct st_atlas_plan *plan, int camera,
                                      struct st_band_part part, struct st_point4 point,
                                      struct st_node base)
{
    const struct st_atlas *atlas = &plan->atlas;
    const struct st_camera_model *model = &plan->band.models[camera];
    const struct st_strip *strip =
        part.amount > 0 ? st_atlas_strip(plan, camera, part.partner) : NULL;
    struct st_warp_entry entry = { .base = base, .shading = st_shading_at(model, base) };

    if (!strip)
        return entry;

    const struct st_point place = st_strip_place(plan, strip, point);
    entry.share = (uint16_t)lrint(part.amount * rim_fade(atlas, strip, place) * ST_SHARE_ONE);
    if (entry.share == 0)
        return entry;

    struct start start = { plan, strip, model, strip->cameras[1] == camera, place };
    entry.x = (int32_t)lrint(place.x * ST_ATLAS_ONE);
    entry.y = (int16_t)lrint(place.y * ST_ATLAS_ONE);
    entry.side = start.side;
    if (!measure_start(&start))
        return entry;
    find_limits(&entry, &start);
    entry.radius = radius_of(&entry, &start);
    entry.shading_slope = shading_slope_of(&entry, &start);
    return entry;
}

/* A blend map's tables */

/* -1 if it stays where it is. */
static int partner_of(const struct st_blend_map *map, const struct st_warp_entry *entry)
{
    if (entry->share == 0)
        return -1;

    const int column = MAX(entry->x + ST_ATLAS_ONE / 2, 0) >> ST_ATLAS_BITS;
    const struct st_atlas *atlas = &map->tiles.parallax.atlas;
    const int partner =
        atlas->sections[MIN(column, atlas->width - 1) / ST_SECTION_WIDTH].cameras[!entry->side];

    return map->live >> partner & 1 ? partner : -1;
}

/* The limits keep each node on what its camera sees, but a small mask could lie between two that
 * part. No pixel moves further than its nodes do, so a radius that is clear of the masks for all
 * within @spread source pixels makes sure. */
static void keep_clear_of_masks(struct st_warp_entry *entry, const struct st_camera_model *model,
                                double spread)
{
    if (entry->radius == 0 || !st_camera_has_masks(model->camera))
        return;

    const double room = st_camera_model_mask_clearance(model, st_node_point(entry->base)) - spread;
    entry->radius = (uint16_t)CLAMP(room / M_SQRT2, 0, entry->radius);
}

static double length_of(struct st_node way)
{
    return hypot(way.x, way.y) / ST_POSITION_ONE;
}

/* Source pixels from node @i of a mesh to the furthest pixel that it has a part in. */
static double cell_spread(const struct st_node *mesh, int cell_shift, int i)
{
    const int columns = st_mesh_columns(cell_shift), rows = st_mesh_nodes(cell_shift) / columns;
    double spread = 0;

    for (int y = MAX(i / columns - 1, 0); y <= MIN(i / columns + 1, rows - 1) && cell_shift; y++)
        for (int x = MAX(i % columns - 1, 0); x <= MIN(i % columns + 1, columns - 1); x++)
            spread =
                fmax(spread, length_of((struct st_node){ mesh[y * columns + x].x - mesh[i].x,
                                                         mesh[y * columns + x].y - mesh[i].y }));
    return spread;
}

struct st_warp_entry st_source_warp_entry(const struct st_blend_map *map,
                                          const struct st_tile_source *source, int node,
                                          struct st_patch_filter patch_filter)
{
    const struct st_remap *remap = map->remap;
    const struct st_camera_model *model = &remap->models[source->camera];
    const struct st_node *mesh = remap->nodes + source->mesh;

    if (source->entries == ST_NO_ENTRIES ||
        partner_of(map, &remap->warp_entries[source->entries + node]) < 0)
        return (struct st_warp_entry){ .base = mesh[node],
                                       .shading = remap->shading_gains
                                                      ? remap->shading_gains[source->mesh + node]
                                                      : ST_SHADING_ONE };

    struct st_warp_entry entry = remap->warp_entries[source->entries + node];
    if (st_camera_has_masks(model->camera))
        keep_clear_of_masks(&entry, model,
                            cell_spread(mesh, source->cell_shift, node) +
                                length_of(st_patch_filter_reach(patch_filter)));
    return entry;
}

static bool find_warped(const struct st_blend_map *map, int tile, struct st_patch *patch,
                        struct st_warped_patch *warped)
{
    const struct st_remap *remap = map->remap;
    const struct st_tile_source *source =
        st_remap_sources(remap, tile, UINT32_C(1) << patch->source).of[0];
    int totals[ST_MAX_CAMERAS] = { 0 };

    if (source->entries == ST_NO_ENTRIES)
        return false;
    *warped = (struct st_warped_patch){ patch, source, 0, -1 };
    for (int i = 0; i < st_patch_nodes(patch); i++) {
        const struct st_warp_entry *entry = &remap->warp_entries[source->entries + i];
        const int partner = partner_of(map, entry);

        if (partner >= 0 && (totals[partner] += entry->share) > totals[warped->partner])
            warped->partner = partner;
    }
    return totals[warped->partner] > 0;
}

int st_find_warped_patches(const struct st_blend_map *map, int tile,
                           struct st_warped_patch warped[ST_MAX_CAMERAS])
{
    struct st_patch *patches = (struct st_patch *)map->tiles.patches;
    uint32_t index = tile;
    int count = 0;

    do {
        if (patches[index].source < ST_MAX_CAMERAS)
            count += find_warped(map, tile, &patches[index], &warped[count]);
    } while ((index = patches[index].next));

    for (int i = 0; i < count; i++)
        for (int mate = 0; mate < count; mate++)
            if (warped[mate].patch->source == warped[i].partner &&
                warped[mate].partner == warped[i].patch->source)
                warped[i].mate = mate;
    return count;
}

struct st_warp_pair st_warp_pair_of(const struct st_warped_patch *first,
                                    const struct st_warped_patch *second, uint32_t first_entry)
{
    struct st_warp_pair pair = { first_entry };

    for (int i = 0; i < 2; i++) {
        const struct st_patch *patch = i ? second->patch : first->patch;

        pair.weights[i] = patch->next ? patch->weights : ST_NO_WEIGHTS;
        pair.cell_shifts[i] = patch->cell_shift;
    }
    return pair;
}

/* A pair's patch has entries even for the nodes that never move. */
uint32_t st_list_warp_entries(const struct st_blend_map *map, const struct st_warped_patch *warped,
                              struct st_warp_entry entries[])
{
    const struct st_tiles *tiles = &map->tiles;
    struct st_patch *patch = warped->patch;
    const struct st_camera_model *model = &map->remap->models[patch->source];
    const struct st_patch_filter filter = st_patch_filter_of(tiles, patch);
    uint32_t count = 0;
    int radius = 0;

    for (int i = 0; i < st_patch_nodes(patch); i++) {
        struct st_warp_entry entry = st_source_warp_entry(map, warped->source, i, filter);

        entry.target = patch->mesh + i;
        radius = MAX(radius, entry.radius);
        if (warped->mate >= 0 || entry.radius > 0)
            entries[count++] = entry;
    }
    patch->clamps |=
        !st_box_is_inside(st_warped_patch_box(tiles, patch, filter, radius * ST_POSITION_ONE),
                          st_sampled_size(tiles, filter, model->size));
    return count;
}

uint32_t st_list_point_entries(const struct st_blend_map *map, const struct st_multiband *multiband,
                               struct st_warp_entry entries[])
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < map->tiles.pyramid.point_count; i++) {
        const struct st_sample_point *point = &map->tiles.pyramid.points[i];
        const struct st_camera_model *model = &map->remap->models[point->source];
        struct st_warp_entry entry = *st_multiband_point_entry(multiband, i);

        entry.target = i;
        if (st_camera_has_masks(model->camera))
            keep_clear_of_masks(
                &entry, model,
                length_of(st_tap_reach(point->tap_step, ST_SAMPLE_LUMA_TAPS, ST_SAMPLE_LUMA_TAPS)));
        if (entry.radius > 0 && partner_of(map, &entry) >= 0)
            entries[count++] = entry;
    }
    return count;
}

/* Tables without gaps, for fixed seams */

struct builder {
    struct st_blend_map *map;
    GArray *paired, *single; /* struct st_warp_entry */
    GArray *pairs;           /* struct st_warp_pair */
    GByteArray *weights;
};

static void add_entries(struct builder *builder, const struct st_warped_patch *warped)
{
    struct st_warp_entry entries[ST_MAX_NODES];
    const uint32_t count = st_list_warp_entries(builder->map, warped, entries);

    g_array_append_vals(warped->mate < 0 ? builder->single : builder->paired, entries, count);
}

static void add_pair(struct builder *builder, int tile, const struct st_warped_patch *first,
                     const struct st_warped_patch *second)
{
    const struct st_warp_pair pair = st_warp_pair_of(first, second, builder->paired->len);
    struct st_tile_weights weights;

    st_blend_map_tile_weights(builder->map, tile, &weights);
    for (int i = 0; i < 2; i++) {
        const struct st_warped_patch *warped = i ? second : first;

        g_byte_array_append(builder->weights, weights.of[warped->patch->source], ST_TILE_PIXELS);
        add_entries(builder, warped);
    }
    g_array_append_val(builder->pairs, pair);
}

static void add_tile(struct builder *builder, int tile)
{
    struct st_warped_patch warped[ST_MAX_CAMERAS];
    const int count = st_find_warped_patches(builder->map, tile, warped);

    for (int i = 0; i < count; i++)
        if (warped[i].mate < 0)
            add_entries(builder, &warped[i]);
        else if (warped[i].mate > i)
            add_pair(builder, tile, &warped[i], &warped[warped[i].mate]);
}

void st_add_warp_tables(struct st_blend_map *map, const struct st_multiband *multiband)
{
    g_autoptr(GArray) single = g_array_new(FALSE, FALSE, sizeof(struct st_warp_entry));
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct st_warp_entry));
    struct builder builder = { map, entries, single,
                               g_array_new(FALSE, FALSE, sizeof(struct st_warp_pair)),
                               g_byte_array_new() };
    struct st_warp *warp = &map->tiles.parallax.warp;

    map->tiles.parallax.atlas = map->remap->atlas_plan->atlas;
    for (int tile = 0; tile < map->remap->tile_count; tile++)
        add_tile(&builder, tile);
    warp->first_single = entries->len;
    if (single->len > 0)
        g_array_append_vals(entries, single->data, single->len);
    warp->entry_count = warp->first_point = entries->len;
    g_array_set_size(entries, warp->first_point + map->tiles.pyramid.point_count);
    if (map->tiles.pyramid.point_count > 0)
        warp->entry_count += st_list_point_entries(
            map, multiband, &g_array_index(entries, struct st_warp_entry, warp->first_point));
    warp->pair_count = builder.pairs->len;
    warp->entries = (void *)g_array_free(entries, FALSE);
    warp->pairs = (void *)g_array_free(builder.pairs, FALSE);
    warp->weights = g_byte_array_free(builder.weights, FALSE);
}

void st_free_warp_tables(struct st_tiles *tiles)
{
    g_free((void *)tiles->parallax.warp.entries);
    g_free((void *)tiles->parallax.warp.pairs);
    g_free((void *)tiles->parallax.warp.weights);
    memset(&tiles->parallax, 0, sizeof(tiles->parallax));
}
