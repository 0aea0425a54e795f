#include "random_parallax.h"

#include <math.h>

#include "images.h"
#include "kernels/warp_entry.h"
#include "lib/backend/camera_table.h"

#define FROM_TO(low, high) g_rand_int_range(random, low, (high) + 1)
#define ONE_IN(n) (FROM_TO(1, n) == 1)

/* As often at one of the ends as between them. */
#define EXTREME(low, high) (ONE_IN(2) ? FROM_TO(low, high) : ONE_IN(2) ? (low) : (high))

enum {
    MAX_PAIRS = 4
};

void list_launch_arrays(struct st_launch *launch, struct launch_array arrays[RANDOM_ARRAYS])
{
    struct st_tiles *tiles = &launch->tiles;
    struct st_atlas *atlas = &tiles->parallax.atlas;
    struct st_warp *warp = &tiles->parallax.warp;
    struct st_parallax_memory *memory = &tiles->parallax.memory;

#define ARRAY(pointer, count)                                               \
    {                                                                       \
#pointer, (void **)&(pointer), (size_t)(count) * sizeof(*(pointer)) \
    }
    const struct launch_array all[RANDOM_ARRAYS] = {
        ARRAY(atlas->sections, atlas->width / ST_SECTION_WIDTH),
        ARRAY(atlas->nodes, ST_SIDES * st_atlas_node_columns(atlas) * st_atlas_node_rows(atlas)),
        ARRAY(atlas->clearances, ST_SIDES * st_atlas_pixels(atlas)),
        ARRAY(warp->entries, warp->entry_count),
        ARRAY(warp->pairs, warp->pair_count),
        ARRAY(warp->weights, warp->pair_count * 2 * ST_TILE_PIXELS),
        ARRAY(memory->pixels, st_atlas_bytes(atlas)),
        ARRAY(memory->flow, st_atlas_vectors(atlas)),
        ARRAY(memory->nodes, tiles->node_count),
        ARRAY(memory->weights, tiles->weight_blocks * ST_TILE_PIXELS),
        ARRAY(memory->shading_gains, tiles->node_count % 2 ? tiles->node_count : 0),
        ARRAY(memory->points, warp->entry_count - warp->first_point),
    };
    memcpy(arrays, all, sizeof(all));
}

static void make_source(GRand *random, struct st_source *source, bool smooth)
{
    const int largest = ONE_IN(3) ? 5 : 90;
    struct st_layout layout = { FROM_TO(0, ST_FORMAT_COUNT - 1), FROM_TO(1, largest),
                                FROM_TO(1, largest) };
    struct st_camera_entry entry = { .colour = { FROM_TO(0, 1), ONE_IN(2) } };

    if (smooth)
        layout.width = layout.height = 90;
    for (int plane = 0; plane < st_format_planes(layout.format); plane++)
        layout.pitch[plane] = st_layout_row_bytes(&layout, plane) + (ONE_IN(2) ? 0 : FROM_TO(1, 9));
    entry.gain[0] = entry.gain[1] = entry.gain[2] =
        ONE_IN(4) ? g_rand_double_range(random, 0, ST_MAX_GAIN)
                  : g_rand_double_range(random, 0.7, 1.3);
    st_source_set_colour(source, &entry, entry.colour);
    source->image = guarded_image(layout, ONE_IN(3));
    fill_with_noise(&source->image, random);
}

/* Each side is turned and scaled, and overhangs its pictures. */
static void make_nodes(GRand *random, const struct st_atlas *atlas, bool smooth)
{
    struct st_node *node = (struct st_node *)atlas->nodes;
    const int columns = st_atlas_node_columns(atlas), rows = st_atlas_node_rows(atlas);
    const int jitter = smooth ? 2 : 400;

    for (int side = 0; side < ST_SIDES; side++) {
        const double angle = g_rand_double_range(random, 0, 2 * G_PI);
        const double cell = g_rand_double_range(random, 0.3, 2.5) * ST_ATLAS_CELL * ST_POSITION_ONE;
        const double middle = FROM_TO(0, 60 * ST_POSITION_ONE);

        for (int i = 0; i < columns * rows; i++, node++) {
            const int column = i % columns - columns / 2, row = i / columns - rows / 2;

            node->x = (int32_t)(middle + cell * (column * cos(angle) - row * sin(angle))) +
                      FROM_TO(-jitter, jitter);
            node->y = (int32_t)(middle + cell * (column * sin(angle) + row * cos(angle))) +
                      FROM_TO(-jitter, jitter);
            if (!smooth && ONE_IN(30))
                *node = (struct st_node){ EXTREME(-ST_POSITION_LIMIT, ST_POSITION_LIMIT),
                                          EXTREME(-ST_POSITION_LIMIT, ST_POSITION_LIMIT) };
        }
    }
}

/* Side 0's picture ends at some row, and side 1's begins at one. */
static void make_atlas(GRand *random, const struct st_atlas *atlas, bool smooth)
{
    const int cells = atlas->height / ST_ATLAS_CELL;
    uint8_t *clearance = (uint8_t *)atlas->clearances;

    for (int i = 0; i < atlas->width / ST_SECTION_WIDTH; i++) {
        const bool is_whole = smooth || ONE_IN(2);
        const int first = is_whole ? 0 : FROM_TO(0, cells);
        const int end = is_whole ? cells : FROM_TO(first, cells);

        ((struct st_section *)atlas->sections)[i] =
            (struct st_section){ first * ST_ATLAS_CELL, end * ST_ATLAS_CELL,
                                 .cameras = { FROM_TO(0, RANDOM_CAMERAS - 1),
                                              FROM_TO(0, RANDOM_CAMERAS - 1) } };
    }
    make_nodes(random, atlas, smooth);
    for (int side = 0; side < ST_SIDES; side++) {
        const int unseen = FROM_TO(0, atlas->height / 2);

        for (int i = 0; i < st_atlas_pixels(atlas); i++) {
            const int y = i / atlas->width;
            const int inside = MAX((side ? y + 1 : atlas->height - y) - unseen, 0);

            *clearance++ = !smooth && inside && ONE_IN(4) ? EXTREME(0, 255) : inside;
        }
    }
}

static void make_flow(GRand *random, const struct st_parallax *parallax, bool smooth)
{
    const int columns = parallax->atlas.width / ST_FLOW_CELL;
    const int disparity = FROM_TO(-8 * ST_ATLAS_ONE, 8 * ST_ATLAS_ONE), slip = FROM_TO(-40, 40);
    const bool is_wild = !smooth && ONE_IN(3);

    for (int i = 0; i < st_atlas_vectors(&parallax->atlas); i++) {
        struct st_flow_vector *vector = &parallax->memory.flow[i];
        const int column = i % columns, row = i / columns;

        vector->x = (int16_t)(slip + 20 * sin(column / 7.0 + row / 9.0));
        vector->y = (int16_t)(disparity + 60 * cos(column / 5.0 - row / 8.0));
        if (is_wild) {
            vector->x = EXTREME(INT16_MIN, INT16_MAX);
            vector->y = EXTREME(INT16_MIN, INT16_MAX);
        }
    }
}

static struct st_warp_entry random_entry(GRand *random, const struct st_atlas *atlas, bool smooth)
{
    const int beyond = 2 * ST_ATLAS_ONE;
    struct st_warp_entry entry = {
        .base = { FROM_TO(-9999, 99999), FROM_TO(-9999, 99999) },
        .x = FROM_TO(-beyond, atlas->width * ST_ATLAS_ONE + beyond),
        .y = FROM_TO(-beyond, atlas->height * ST_ATLAS_ONE + beyond),
        .share = EXTREME(0, ST_SHARE_ONE),
        .least_x = FROM_TO(-3, 0),
        .most_x = FROM_TO(0, 3),
        .least_y = FROM_TO(-12, 0),
        .most_y = FROM_TO(0, 12),
        .radius = FROM_TO(0, 30),
        .shading = FROM_TO(ST_SHADING_ONE, 2 * ST_SHADING_ONE),
        .shading_slope = FROM_TO(-800, 800),
        .side = FROM_TO(0, 1),
    };

    if (smooth || !ONE_IN(3))
        return entry;
    if (ONE_IN(3)) {
        entry.x = ONE_IN(2) ? INT32_MIN : INT32_MAX;
        entry.y = EXTREME(INT16_MIN, INT16_MAX);
    }
    entry.least_x = entry.least_y = EXTREME(INT8_MIN, 0);
    entry.most_x = entry.most_y = EXTREME(0, INT8_MAX);
    entry.radius = EXTREME(0, UINT16_MAX);
    entry.shading = EXTREME(0, INT16_MAX);
    entry.shading_slope = EXTREME(INT16_MIN, INT16_MAX);
    return entry;
}

/* The targets run backwards, and leave out node 0. */
static void make_warp(GRand *random, const struct st_tiles *tiles, bool smooth)
{
    const struct st_warp *warp = &tiles->parallax.warp;
    const bool are_pairs_still = !smooth && ONE_IN(8);

    for (uint32_t i = 0; i < warp->entry_count; i++) {
        struct st_warp_entry *entry = (struct st_warp_entry *)&warp->entries[i];

        *entry = random_entry(random, &tiles->parallax.atlas, smooth);
        entry->target = i < warp->first_point ? warp->first_point - i : warp->entry_count - 1 - i;
        if (are_pairs_still && i < warp->first_single)
            entry->share = 0;
    }
    for (size_t pair = 0; pair < warp->pair_count; pair++) {
        uint8_t *weights = (uint8_t *)warp->weights + pair * 2 * ST_TILE_PIXELS;

        for (int i = 0; i < ST_TILE_PIXELS; i++) {
            const int sum = EXTREME(0, ST_WEIGHT_ONE);

            weights[i] = EXTREME(0, sum);
            weights[ST_TILE_PIXELS + i] = sum - weights[i];
        }
    }
}

/* Settles the length of every array. Block 0 of the weights is no pair's. */
static void choose_counts(GRand *random, struct st_tiles *tiles,
                          struct st_warp_pair pairs[MAX_PAIRS])
{
    struct st_warp *warp = &tiles->parallax.warp;

    tiles->parallax.atlas.width = FROM_TO(1, 3) * ST_SECTION_WIDTH;
    tiles->parallax.atlas.height = FROM_TO(1, 4) * ST_ATLAS_CELL;
    tiles->weight_blocks = 1;
    warp->pair_count = FROM_TO(1, MAX_PAIRS);
    for (uint32_t i = 0; i < warp->pair_count; i++) {
        pairs[i] = (struct st_warp_pair){ warp->first_single };
        for (int patch = 0; patch < 2; patch++) {
            pairs[i].weights[patch] =
                ONE_IN(patch ? 2 : 8) ? ST_NO_WEIGHTS : tiles->weight_blocks++;
            pairs[i].cell_shifts[patch] = FROM_TO(ONE_IN(6) ? 0 : 2, ST_MAX_CELL_SHIFT);
        }
        warp->first_single += st_pair_entries(pairs[i]);
    }
    warp->first_point = warp->first_single + EXTREME(0, 200);
    tiles->pyramid.point_count = EXTREME(0, 70);
    warp->entry_count = warp->first_point + tiles->pyramid.point_count;
    tiles->node_count = warp->first_point + FROM_TO(1, 2); /* an odd number have shading gains */
}

void random_parallax_init(struct st_launch *launch, guint32 seed, bool smooth)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct st_parallax *parallax = &launch->tiles.parallax;
    struct launch_array arrays[RANDOM_ARRAYS];
    struct st_warp_pair pairs[MAX_PAIRS];

    *launch = (struct st_launch){ 0 };
    for (int i = 0; i < RANDOM_CAMERAS; i++)
        if (smooth || !ONE_IN(10))
            make_source(random, &launch->sources[i], smooth);

    choose_counts(random, &launch->tiles, pairs);
    list_launch_arrays(launch, arrays);
    for (int i = 0; i < RANDOM_ARRAYS; i++)
        if (arrays[i].bytes)
            *arrays[i].address = memset(g_malloc(arrays[i].bytes), 0xa5, arrays[i].bytes);

    memcpy((void *)parallax->warp.pairs, pairs, parallax->warp.pair_count * sizeof(*pairs));
    make_atlas(random, &parallax->atlas, smooth);
    make_flow(random, parallax, smooth);
    make_warp(random, &launch->tiles, smooth);
}

void random_parallax_clear(struct st_launch *launch)
{
    struct launch_array arrays[RANDOM_ARRAYS];

    list_launch_arrays(launch, arrays);
    for (int i = 0; i < RANDOM_ARRAYS; i++)
        g_free(*arrays[i].address);
    for (int i = 0; i < RANDOM_CAMERAS; i++)
        guarded_image_free(&launch->sources[i].image);
}
