/* Remap meshes: source positions at the corners of square cells. They are interpolated in whole
 * numbers, so that every kernel samples at exactly the positions that the proof of bounds has seen.
 * Plain data, shared by C and CUDA. */
#pragma once

#include "src/include/stitch/types.h"

/* These let one header serve as C for the CPU and as CUDA C++ for the GPU. */
#ifdef __CUDACC__
#define ST_INLINE static __host__ __device__ __forceinline__
#define ST_ALIGNED(bytes) __align__(bytes)
#else
#define ST_INLINE static inline
#define ST_ALIGNED(bytes) __attribute__((aligned(bytes)))
#endif

enum {
    ST_TILE_WIDTH = 32,
    ST_TILE_HEIGHT = 16,
    ST_TILE_PIXELS = ST_TILE_WIDTH * ST_TILE_HEIGHT,

    /* Positions are in 1/128 pixel, which a texture unit's eight fraction bits hold exactly. */
    ST_POSITION_BITS = 7,
    ST_POSITION_ONE = 1 << ST_POSITION_BITS,
    ST_POSITION_LIMIT = 3 << 20, /* no node lies further from zero, so 32 bits suffice below */

    ST_MAX_CELL_SHIFT = 4, /* mesh cells are from 1 to 16 pixels a side */
    ST_MAX_NODES = (ST_TILE_WIDTH + 1) * (ST_TILE_HEIGHT + 1),
};

struct ST_ALIGNED(8) st_node {
    int32_t x, y; /* of luma, in 1/ST_POSITION_ONE pixel */
};

/* Half the way from one tap of a grid to the next, across and down the panorama, as a node's. */
struct ST_ALIGNED(8) st_tap_step {
    int16_t across_x, across_y, down_x, down_y;
};

ST_INLINE int st_mesh_columns(int cell_shift)
{
    return (ST_TILE_WIDTH >> cell_shift) + 1;
}

ST_INLINE int st_mesh_nodes(int cell_shift)
{
    return st_mesh_columns(cell_shift) * ((ST_TILE_HEIGHT >> cell_shift) + 1);
}

/* How far pixel @i of a tile lies into its cell, in sixteenths of the cell. */
ST_INLINE int st_cell_sixteenths(int i, int cell_shift)
{
    return (i << (ST_MAX_CELL_SHIFT - cell_shift)) & 15;
}

/* Sixteen times the value that lies @sixteenths of the way from @a to @b. */
ST_INLINE int32_t st_mesh_mix(int32_t a, int32_t b, int sixteenths)
{
    return a * 16 + (b - a) * sixteenths;
}

/* Mixes two results of st_mesh_mix() along a cell's other axis. Only this step rounds, so either
 * axis may come first. */
ST_INLINE int32_t st_mesh_finish(int32_t a, int32_t b, int sixteenths)
{
    return (st_mesh_mix(a, b, sixteenths) + 128) >> 8;
}

/* The source positions of row @y of a tile. Each lies within the box round its cell's nodes. */
ST_INLINE void st_mesh_row(const struct st_node *mesh, int cell_shift, int y,
                           struct st_node positions[ST_TILE_WIDTH])
{
    const struct st_node *top = mesh + (y >> cell_shift) * st_mesh_columns(cell_shift);
    const struct st_node *bottom = top + st_mesh_columns(cell_shift);
    int down = st_cell_sixteenths(y, cell_shift);

    for (int x = 0; x < ST_TILE_WIDTH; top++, bottom++) {
        int32_t left_x = st_mesh_mix(top[0].x, bottom[0].x, down);
        int32_t left_y = st_mesh_mix(top[0].y, bottom[0].y, down);
        int32_t right_x = st_mesh_mix(top[1].x, bottom[1].x, down);
        int32_t right_y = st_mesh_mix(top[1].y, bottom[1].y, down);

        for (int across = 0; across < 16; across += 16 >> cell_shift, x++) {
            positions[x].x = st_mesh_finish(left_x, right_x, across);
            positions[x].y = st_mesh_finish(left_y, right_y, across);
        }
    }
}

/* A luma position on an axis of halved chroma, whose first sample lies at luma position @site. */
ST_INLINE int32_t st_chroma_position(int32_t luma, int32_t site)
{
    return (luma - site + 1) >> 1;
}

ST_INLINE struct st_node st_node_plus(struct st_node a, struct st_node b)
{
    const struct st_node sum = { a.x + b.x, a.y + b.y };

    return sum;
}

/* The place that lies so many half steps from @at. */
ST_INLINE struct st_node st_tap_position(struct st_node at, struct st_tap_step tap_step, int across,
                                         int down)
{
    const struct st_node place = { at.x + across * tap_step.across_x + down * tap_step.down_x,
                                   at.y + across * tap_step.across_y + down * tap_step.down_y };

    return place;
}

/* How many half steps tap @i of @count lies from their middle. */
ST_INLINE int st_tap_place(int i, int count)
{
    return 2 * i + 1 - count;
}

ST_INLINE int32_t st_magnitude(int32_t value)
{
    return value < 0 ? -value : value;
}

ST_INLINE int32_t st_clamp(int32_t value, int32_t least, int32_t most)
{
    const int32_t raised = value < least ? least : value;

    return raised > most ? most : raised;
}

/* How far a grid of so many taps reaches from its middle, along each axis of the picture. */
ST_INLINE struct st_node st_tap_reach(struct st_tap_step tap_step, int across, int down)
{
    const struct st_node reach = {
        (across - 1) * st_magnitude(tap_step.across_x) + (down - 1) * st_magnitude(tap_step.down_x),
        (across - 1) * st_magnitude(tap_step.across_y) + (down - 1) * st_magnitude(tap_step.down_y),
    };

    return reach;
}
