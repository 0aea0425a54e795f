/* The argument of the CUDA kernel for tiles: what it needs of a struct st_launch, in the form that
 * costs it least. C++ only. */
#pragma once

#include "kernels/tone_device.h"

/* Of a struct st_tiles. */
struct tile_tables {
    int32_t columns, rows;
    const st_patch *patches;
    const st_node *nodes;
    const uint8_t *weights;
    const int16_t *shading_gains;
    const st_patch_filter *patch_filters;
    st_sample *values; /* the pyramid's */
    const st_level *levels;
    uint32_t patch_count, node_count, weight_blocks, value_count, level_count;
    uint32_t first_column;
};

/* As much of them as checks.h looks at. */
ST_DEVICE st_tiles for_checks(const tile_tables &tables)
{
    st_tiles tiles = st_tiles();

    tiles.columns = tables.columns;
    tiles.patch_count = tables.patch_count;
    tiles.pyramid.values = tables.values;
    tiles.pyramid.point_count = tables.value_count;
    tiles.shrink.level_count = tables.level_count;
    return tiles;
}

/* A picture that patches sample. */
struct tile_picture {
    uint64_t textures[ST_MAX_PLANES];
    uint16_t width, height;
    uint8_t format;
    uint8_t site_x, site_y;
    uint8_t colouring : 4, coding : 4; /* a camera's; the latter among those of the launch */
};

/* What a camera's levels go through. */
enum colouring {
    ABSENT,
    UNCHANGED,
    CONVERTED, /* by the matrix alone */
    CURVED,
};

enum {
    SHRUNK_PICTURE = ST_MAX_CAMERAS, /* follows the cameras' own */
    PREFETCHED_PLANES = 2,
    PITCH_UNIT = 32,                   /* bytes; every texture's pitch is a multiple */
    CODINGS = 2 * (ST_MATRIX_FCC + 1), /* each matrix in each range */
};

struct tile_camera {
    const uint8_t *planes[PREFETCHED_PLANES]; /* null for one that is not to be prefetched */
    uint16_t pitches[PREFETCHED_PLANES];
    camera_gains gains;
};

/* How the work is shared out. */
struct tile_schedule {
    uint8_t splits_tiles; /* each between two warps */
    uint8_t is_warped;    /* the kernel before writes the tables */
    uint8_t prefetchers;  /* blocks, at the start of each column */
    uint8_t lead;         /* groups of columns that they are ahead by */
};

struct tile_launch {
    tile_tables tiles;
    st_image panorama;
    const st_local *local;
    st_violation *violation;
    uint32_t local_cameras;
    int32_t black;
    tile_schedule schedule;
    panorama_colours colours;
    rgb_coding codings[CODINGS];
    tile_camera cameras[ST_MAX_CAMERAS];
    /* One array: CUDA 9 copies the whole argument to the stack for a choice between two members. */
    tile_picture pictures[SHRUNK_PICTURE + 1];
};

ST_DEVICE bool has_picture(const tile_launch &launch, int source)
{
    return source < ST_MAX_CAMERAS && launch.pictures[source].colouring != ABSENT;
}

ST_DEVICE camera_colours colours_of(const tile_launch &launch, int camera)
{
    const unsigned own = st_anew(camera);
    const camera_colours result = { launch.cameras[own].gains,
                                    launch.codings[launch.pictures[own].coding] };

    return result;
}

#ifndef __CUDACC_RTC__

#include <string.h>

/* Finds @coding among @codings, or else adds it in place of the first that is zeroed. */
static inline int number_coding(rgb_coding (&codings)[CODINGS], const rgb_coding &coding)
{
    int i = 0;

    while (i < CODINGS - 1 && codings[i].luma != 0 &&
           !(codings[i].luma == coding.luma && codings[i].red_v == coding.red_v &&
             codings[i].blue_u == coding.blue_u))
        i++;
    codings[i] = coding;
    return i;
}

static inline void set_picture(const st_source &source, tile_picture &picture)
{
    memcpy(picture.textures, source.textures, sizeof(source.textures));
    picture.width = uint16_t(source.image.layout.width);
    picture.height = uint16_t(source.image.layout.height);
    picture.format = uint8_t(source.image.layout.format);
    picture.site_x = source.site_x;
    picture.site_y = source.site_y;
}

static inline void add_camera(const st_launch &launch, int number, tile_launch &own)
{
    const st_source &source = launch.sources[number];
    const st_layout &layout = source.image.layout;
    const camera_colours colours = colours_of(source);
    tile_camera &camera = own.cameras[number];
    tile_picture &picture = own.pictures[number];

    set_picture(source, picture);
    picture.colouring = st_camera_is_toned(&launch, number) ? CURVED
                        : source.converts                   ? CONVERTED
                                                            : UNCHANGED;
    picture.coding = number_coding(own.codings, colours.coding);
    camera.gains = colours.gains;
    if (launch.array_cameras >> number & 1)
        return;
    for (int plane = 0; plane < (layout.format == ST_FORMAT_NV12 ? 2 : 1); plane++) {
        camera.planes[plane] = source.image.planes[plane];
        camera.pitches[plane] = uint16_t(layout.pitch[plane] / PITCH_UNIT);
    }
}

static inline tile_launch tile_launch_of(const st_launch &launch, tile_schedule schedule)
{
    const st_tiles &tiles = launch.tiles;
    tile_launch own = {
        { tiles.columns, tiles.rows, tiles.patches, tiles.nodes, tiles.weights, tiles.shading_gains,
          tiles.patch_filters, tiles.pyramid.values, tiles.shrink.levels, tiles.patch_count,
          tiles.node_count, tiles.weight_blocks, st_pyramid_values(&tiles.pyramid),
          tiles.shrink.level_count, tiles.first_column },
        launch.panorama,
        launch.local,
        launch.violation,
        launch.local_cameras,
        launch.black,
        schedule,
        colours_of(launch),
        {},
        {},
        {},
    };

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (st_patch_has_picture(&launch, i))
            add_camera(launch, i, own);
    if (tiles.shrink.level_count > 0)
        set_picture(tiles.shrink.shrunk->picture, own.pictures[SHRUNK_PICTURE]);
    return own;
}

#endif
