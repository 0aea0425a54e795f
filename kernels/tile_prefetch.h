/* Bringing what later tiles read into the L2 cache. C++ only.
 *
 * A texture unit answers in order, so each fetch that waits for DRAM holds up all that follow. In a
 * large panorama a few warps therefore run ahead. Each takes a group of tiles, a thread for each,
 * and asks for the box round what they read of each camera. Tile by tile, most lines would be asked
 * for several times, which costs as much as it saves. */
#pragma once

#include "kernels/tile_sampling.h"

enum {
    GROUP_COLUMNS = 4,
    GROUP_ROWS = 32 / GROUP_COLUMNS,
    LINE_BYTES = 128,

    /* The pixels of a larger box are too few of them read. */
    LARGEST_BOX = 6 * 32 * ST_TILE_PIXELS,
};

/* In a picture's pixels, with its last column and row. */
struct box {
    int32_t left, top, right, bottom;
};

ST_DEVICE int32_t larger(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

/* Round the corners of its mesh, which is near enough. */
ST_DEVICE box box_of(const tile_tables &tiles, st_patch patch)
{
    const int columns = st_mesh_columns(patch.cell_shift), nodes = st_mesh_nodes(patch.cell_shift);
    box result = { INT32_MAX, INT32_MAX, INT32_MIN, INT32_MIN };

    ST_UNROLL
    for (int i = 0; i < 4; i++) {
        const st_node node =
            st_load(tiles.nodes + patch.mesh + i / 2 * (nodes - columns) + i % 2 * (columns - 1));
        const int32_t x = node.x >> ST_POSITION_BITS, y = node.y >> ST_POSITION_BITS;

        result.left = x < result.left ? x : result.left;
        result.top = y < result.top ? y : result.top;
        result.right = larger(result.right, x + 1);
        result.bottom = larger(result.bottom, y + 1);
    }
    return result;
}

/* The lines that begin from byte @left to @right, in the rows from @top to @bottom. One that begins
 * before is a neighbouring box's. */
ST_DEVICE void prefetch_rows(const uint8_t *plane, unsigned pitch, int left, int right, int top,
                             int bottom)
{
    ST_FOR_WARP_ITEMS(i, bottom - top + 1)
    {
        const uint8_t *row = plane + size_t(top + i) * pitch;

        ST_NO_UNROLL
        for (int x = (left + LINE_BYTES - 1) & -LINE_BYTES; x <= right; x += LINE_BYTES)
            st_load_ahead(row + x);
    }
}

/* All of a warp call this together. */
ST_DEVICE void prefetch_boxes(const tile_camera &camera, const tile_picture &picture, box own)
{
    const int left = larger(-st_most_in_warp(-own.left), 0);
    const int top = larger(-st_most_in_warp(-own.top), 0);
    const int right = st_clamp(st_most_in_warp(own.right), -1, picture.width - 1);
    const int bottom = st_clamp(st_most_in_warp(own.bottom), -1, picture.height - 1);
    const int bytes = is_packed(picture.format) ? 2 : 1;

    if (right < left || bottom < top || (right - left) * (bottom - top) > LARGEST_BOX)
        return;
    ST_NO_UNROLL
    for (int plane = 0; plane < PREFETCHED_PLANES && camera.planes[plane]; plane++)
        prefetch_rows(camera.planes[plane], camera.pitches[plane] * PITCH_UNIT, left * bytes,
                      right * bytes, top >> plane, bottom >> plane);
}

/* All of a warp call this together, each with a @tile, or else with a negative number. */
ST_DEVICE void prefetch_tiles(const tile_launch &launch, int32_t tile)
{
    const tile_tables &tiles = launch.tiles;
    const box none = { INT32_MAX, INT32_MAX, INT32_MIN, INT32_MIN };

    while (st_any_in_warp(tile >= 0)) {
        const st_patch patch = tile >= 0 ? st_load(tiles.patches + tile) : st_black_patch();
        const bool is_shrunk =
            tile >= 0 && tiles.patch_filters && st_load(tiles.patch_filters + tile).level;
        int32_t source = has_picture(launch, patch.source) && !is_shrunk ? patch.source : -1;
        const box own = source >= 0 ? box_of(tiles, patch) : none;

        for (int i = 0; patch.next && i < ST_TILE_PIXELS; i += LINE_BYTES)
            st_load_ahead(tiles.weights + size_t(patch.weights) * ST_TILE_PIXELS + i);
        for (int32_t camera; (camera = st_most_in_warp(source)) >= 0;) {
            prefetch_boxes(launch.cameras[camera], launch.pictures[camera],
                           source == camera ? own : none);
            source = source == camera ? -1 : source;
        }
        tile = patch.next ? int32_t(patch.next) : -1;
    }
}
