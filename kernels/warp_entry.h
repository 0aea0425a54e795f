/* Warping: flow-based view interpolation of the mesh nodes and sample points near the seams, and
 * the weights that go with it. It is the C reference and the body of the CUDA kernel alike. */
#pragma once

#include "kernels/flow_arithmetic.h"
#include "kernels/strips.h"

enum {
    ST_SHARE_ONE = 1 << ST_SHARE_BITS,

    /* Fraction bits of a place, in the cells of the flow and of the atlas's meshes. */
    ST_FLOW_CELL_BITS = ST_ATLAS_BITS + 1,
    ST_ATLAS_CELL_BITS = ST_ATLAS_BITS + 3,

    /* A validity is from 1 to this. It is never zero, so that two patches that have both run out
     * of picture keep their weights. */
    ST_VALID = 256,
    /* Where the clearances cannot tell, as outside the picture, a displacement of two pixels takes
     * all of it. This much goes with each unit. */
    ST_VALIDITY_FALL = ST_VALID / (2 * ST_ATLAS_ONE),

    /* Entries of no pair that make one item, and that are warped at once: a pair with cells of four
     * pixels has 90. */
    ST_WARP_BATCH = 128,
    ST_WEIGHT_RUN = 4,
    ST_RUN_CELL_SHIFT = 2, /* the least at which a run's pixels share a cell */
    ST_WEIGHT_PARTS = 32,  /* in which a pair's weights are fetched */
};

/* The items: each pair, and then the batches. They may run in any order, or at the same time. */
ST_INLINE uint32_t st_warp_items(const struct st_warp *warp)
{
    return warp->pair_count +
           (warp->entry_count - warp->first_single + ST_WARP_BATCH - 1) / ST_WARP_BATCH;
}

/* Looking things up. Places are in the atlas, and every grid is clamped at its edges. */

/* Along one axis of a grid: the sample before a place, and the weight of the one after. */
struct st_grid_step {
    int32_t index, weight;
};

/* @offset is from the first of @count samples, with @bits of fraction. */
ST_INLINE struct st_grid_step st_grid_step_at(int32_t offset, int bits, int32_t count)
{
    const int32_t within = st_clamp(offset, 0, (count - 1) << bits);
    const int32_t index = st_clamp(within >> bits, 0, count - 2);
    const struct st_grid_step step = { index, within - (index << bits) };

    return step;
}

ST_INLINE int32_t st_rounded_shift(int32_t value, int bits)
{
    return (value + (1 << (bits - 1))) >> bits;
}

/* 2^@bits times the value that lies @weight of the way from @a to @b. */
ST_INLINE int32_t st_scaled_mix(int32_t a, int32_t b, int32_t weight, int bits)
{
    return a * (1 << bits) + (b - a) * weight;
}

/* Likewise between the corners of a cell, row by row, and so 2^(2 @bits) times. */
ST_INLINE int32_t st_scaled_bilinear(int32_t a, int32_t b, int32_t c, int32_t d, int32_t across,
                                     int32_t down, int bits)
{
    return st_scaled_mix(st_scaled_mix(a, b, across, bits), st_scaled_mix(c, d, across, bits), down,
                         bits);
}

ST_DEVICE struct st_node st_flow_at(const struct st_parallax *parallax, struct st_node place)
{
    const int bits = ST_FLOW_CELL_BITS;
    const int32_t columns = parallax->atlas.width / ST_FLOW_CELL;
    const struct st_grid_step x = st_grid_step_at(place.x - ST_ATLAS_ONE / 2, bits, columns);
    const struct st_grid_step y =
        st_grid_step_at(place.y - ST_ATLAS_ONE / 2, bits, parallax->atlas.height / ST_FLOW_CELL);
    const struct st_flow_vector *top = parallax->memory.flow + y.index * columns + x.index;
    const struct st_flow_vector a = st_load(top), b = st_load(top + 1);
    const struct st_flow_vector c = st_load(top + columns), d = st_load(top + columns + 1);
    const struct st_node flow = {
        st_rounded_shift(st_scaled_bilinear(a.x, b.x, c.x, d.x, x.weight, y.weight, bits),
                         2 * bits),
        st_rounded_shift(st_scaled_bilinear(a.y, b.y, c.y, d.y, x.weight, y.weight, bits),
                         2 * bits),
    };

    return flow;
}

/* With ST_ATLAS_BITS of fraction. */
ST_DEVICE int32_t st_clearance_at(const struct st_atlas *atlas, int side, struct st_node place)
{
    const struct st_grid_step x = st_grid_step_at(place.x, ST_ATLAS_BITS, atlas->width);
    const struct st_grid_step y = st_grid_step_at(place.y, ST_ATLAS_BITS, atlas->height);
    const uint8_t *top = atlas->clearances + st_atlas_pixel(atlas, side, x.index, y.index);
    const uint8_t *bottom = top + atlas->width;

    return st_scaled_bilinear(st_load(top), st_load(top + 1), st_load(bottom), st_load(bottom + 1),
                              x.weight, y.weight, ST_ATLAS_BITS) >>
           ST_ATLAS_BITS;
}

/* Nodes are too large to be scaled twice, so each step rounds. */
ST_INLINE struct st_node st_node_between(struct st_node a, struct st_node b, int32_t weight)
{
    const struct st_node node = { a.x + st_rounded_shift((b.x - a.x) * weight, ST_ATLAS_CELL_BITS),
                                  a.y +
                                      st_rounded_shift((b.y - a.y) * weight, ST_ATLAS_CELL_BITS) };

    return node;
}

ST_DEVICE struct st_node st_source_position_at(struct st_checker *checker,
                                               const struct st_atlas *atlas, int side,
                                               struct st_node place)
{
    const struct st_grid_step x = st_grid_step_at(place.x + ST_ATLAS_ONE / 2, ST_ATLAS_CELL_BITS,
                                                  st_atlas_node_columns(atlas));
    const struct st_grid_step y =
        st_grid_step_at(place.y + ST_ATLAS_ONE / 2, ST_ATLAS_CELL_BITS, st_atlas_node_rows(atlas));
    const struct st_node a = st_load_atlas_node(checker, atlas, side, x.index, y.index);
    const struct st_node b = st_load_atlas_node(checker, atlas, side, x.index + 1, y.index);
    const struct st_node c = st_load_atlas_node(checker, atlas, side, x.index, y.index + 1);
    const struct st_node d = st_load_atlas_node(checker, atlas, side, x.index + 1, y.index + 1);

    return st_node_between(st_node_between(a, b, x.weight), st_node_between(c, d, x.weight),
                           y.weight);
}

/* One entry */

struct st_warped {
    struct st_node position;
    int16_t shading;
    uint16_t validity;
};

ST_INLINE struct st_node st_entry_place(const struct st_atlas *atlas,
                                        const struct st_warp_entry *entry)
{
    const int32_t edge = -ST_ATLAS_ONE / 2;
    const struct st_node place = { st_clamp(entry->x, edge, edge + atlas->width * ST_ATLAS_ONE),
                                   st_clamp(entry->y, edge, edge + atlas->height * ST_ATLAS_ONE) };

    return place;
}

/* So much of @flow, in the direction that @side moves. Both sides round alike. */
ST_INLINE struct st_node st_share_of(struct st_node flow, int32_t share, int side)
{
    const int32_t sign = 1 - 2 * side;
    const struct st_node part = { sign * st_rounded_shift(flow.x * share, ST_SHARE_BITS),
                                  sign * st_rounded_shift(flow.y * share, ST_SHARE_BITS) };

    return part;
}

/* The flow is that of the place halfway between the two cameras' views, which itself depends on
 * the flow: one step of fixed-point iteration finds it, and the same for both sides. */
ST_DEVICE struct st_node st_displacement(const struct st_parallax *parallax,
                                         const struct st_warp_entry *entry, struct st_node place)
{
    const int32_t from_half = (entry->share - ST_SHARE_ONE / 2) * (1 - 2 * entry->side);
    const struct st_node halfway =
        st_node_plus(place, st_share_of(st_flow_at(parallax, place), from_half, 0));

    return st_share_of(st_flow_at(parallax, halfway), entry->share, entry->side);
}

/* Exact from 0 to 2^24, and quicker on a GPU than a division of whole numbers. */
ST_DEVICE int32_t st_whole_quotient(int32_t a, int32_t b)
{
    return (int32_t)st_quotient((float)a, (float)b);
}

/* The part of its clearance that a place keeps. */
ST_DEVICE int32_t st_validity(int32_t before, int32_t after, struct st_node displacement)
{
    const int32_t kept = st_whole_quotient(after * ST_VALID, st_greater(before, ST_ATLAS_ONE));
    const int32_t least =
        ST_VALID - ST_VALIDITY_FALL * (st_magnitude(displacement.x) + st_magnitude(displacement.y));

    return st_clamp(kept > least ? kept : least, 1, ST_VALID);
}

/* Until then, a GPU's thread may read only the plan. It may call this more than once. */
ST_DEVICE void st_await_flow(void)
{
    st_await_kernel_before();
    st_admit_next_kernel();
}

ST_DEVICE struct st_warped st_follow_flow(struct st_checker *checker,
                                          const struct st_parallax *parallax,
                                          const struct st_warp_entry *entry)
{
    const struct st_atlas *atlas = &parallax->atlas;
    const struct st_node place = st_entry_place(atlas, entry);
    const struct st_node from = st_source_position_at(checker, atlas, entry->side, place);
    const int32_t clearance = st_clearance_at(atlas, entry->side, place);

    st_find_before_wait(from.x ^ from.y ^ clearance);
    st_await_flow();

    const struct st_node wanted = st_displacement(parallax, entry, place);
    const struct st_node allowed = {
        st_clamp(wanted.x, entry->least_x * ST_ATLAS_ONE, entry->most_x * ST_ATLAS_ONE),
        st_clamp(wanted.y, entry->least_y * ST_ATLAS_ONE, entry->most_y * ST_ATLAS_ONE),
    };
    const struct st_node to =
        st_source_position_at(checker, atlas, entry->side, st_node_plus(place, allowed));
    const int32_t radius = entry->radius * ST_POSITION_ONE;
    const int32_t shading =
        entry->shading +
        st_rounded_shift(entry->shading_slope * allowed.y, ST_ATLAS_BITS + ST_SHADING_SLOPE_BITS);
    const struct st_warped warped = {
        { entry->base.x + st_clamp(to.x - from.x, -radius, radius),
          entry->base.y + st_clamp(to.y - from.y, -radius, radius) },
        (int16_t)st_clamp(shading, 0, 0x7fff),
        (uint16_t)st_validity(
            clearance, st_clearance_at(atlas, entry->side, st_node_plus(place, wanted)), wanted),
    };

    return warped;
}

/* Entry @index's result goes to its @target. */
ST_DEVICE void st_store_warped(const struct st_parallax *parallax, uint32_t index, uint32_t target,
                               struct st_node position, int16_t shading)
{
    const struct st_parallax_memory *memory = &parallax->memory;

    if (index >= parallax->warp.first_point) {
        st_store(&memory->points[target].at, position);
        st_store(&memory->points[target].shading, shading);
        return;
    }
    st_store(memory->nodes + target, position);
    if (memory->shading_gains)
        st_store(memory->shading_gains + target, shading);
}

/* No load is wider than half of one. */
ST_DEVICE struct st_warp_entry st_load_entry(const struct st_warp_entry *address)
{
    struct ST_ALIGNED(16) half {
        uint8_t bytes[sizeof(struct st_warp_entry) / 2];
    };
    const struct half *halves = (const struct half *)address;
    const union {
        struct half halves[2];
        struct st_warp_entry entry;
    } loaded = { { st_load(halves), st_load(halves + 1) } };

    return loaded.entry;
}

/* Returns its validity. */
ST_DEVICE uint16_t st_warp_one(struct st_checker *checker, const struct st_tiles *tiles,
                               uint32_t index)
{
    const struct st_parallax *parallax = &tiles->parallax;
    const struct st_warp_entry entry = st_load_entry(parallax->warp.entries + index);

    if (!st_check_entry(checker, tiles, index, &entry))
        return ST_VALID;

    const struct st_warped warped = st_follow_flow(checker, parallax, &entry);
    st_store_warped(parallax, index, entry.target, warped.position, warped.shading);
    return warped.validity;
}

/* One item */

/* The end of the entries that a launch warps. One that has dropped its pyramid has no points. */
ST_INLINE uint32_t st_warp_end(const struct st_tiles *tiles)
{
    const struct st_warp *warp = &tiles->parallax.warp;

    return tiles->pyramid.point_count ? warp->entry_count : warp->first_point;
}

ST_DEVICE void st_warp_batch(struct st_checker *checker, const struct st_tiles *tiles,
                             uint32_t batch)
{
    const uint32_t first = tiles->parallax.warp.first_single + batch * ST_WARP_BATCH;

    ST_FOR_ITEMS (i, ST_WARP_BATCH) {
        if (first + i < st_warp_end(tiles))
            st_warp_one(checker, tiles, first + i);
    }
}

/* A mesh of validities at @count pixels of one cell, from @x, @y of its tile. */
ST_INLINE void st_cell_validities(const uint16_t *mesh, int cell_shift, int x, int y, int count,
                                  uint32_t *out)
{
    const uint16_t *top =
        mesh + (y >> cell_shift) * st_mesh_columns(cell_shift) + (x >> cell_shift);
    const uint16_t *bottom = top + st_mesh_columns(cell_shift);
    const int down = st_cell_sixteenths(y, cell_shift), across = st_cell_sixteenths(x, cell_shift);

    /* NOLINTBEGIN(clang-analyzer-core.CallAndMessage): it loses count of the nodes */
    const int32_t left = st_mesh_mix(top[0], bottom[0], down);
    const int32_t right = st_mesh_mix(top[1], bottom[1], down);
    /* NOLINTEND(clang-analyzer-core.CallAndMessage) */

    for (int i = 0; i < count; i++)
        out[i] = st_mesh_finish(left, right, across + i * (16 >> cell_shift));
}

ST_DEVICE void st_run_validities(const uint16_t *mesh, int cell_shift, int pixel,
                                 uint32_t out[ST_WEIGHT_RUN])
{
    const int x = pixel & (ST_TILE_WIDTH - 1), y = pixel / ST_TILE_WIDTH;

    if (cell_shift >= ST_RUN_CELL_SHIFT) {
        st_cell_validities(mesh, cell_shift, x, y, ST_WEIGHT_RUN, out);
        return;
    }
    ST_UNROLL
    for (int i = 0; i < ST_WEIGHT_RUN; i++)
        st_cell_validities(mesh, cell_shift, x + i, y, 1, out + i);
}

/* What the first of two weights becomes, as they share their sum in proportion to weight times
 * validity. */
ST_DEVICE uint32_t st_valid_weight(uint32_t first, uint32_t first_validity, uint32_t second,
                                   uint32_t second_validity)
{
    const uint32_t own = first * first_validity, both = own + second * second_validity;

    return st_whole_quotient((int32_t)((first + second) * own + both / 2),
                             st_greater((int32_t)both, 1));
}

/* Weights side by side. */
struct ST_ALIGNED(4) st_weight_run {
    uint8_t at[ST_WEIGHT_RUN];
};

ST_DEVICE void st_store_weight_run(uint8_t *weights, uint32_t block, int pixel,
                                   struct st_weight_run run)
{
    if (block != ST_NO_WEIGHTS)
        st_store((struct st_weight_run *)(weights + (uint64_t)block * ST_TILE_PIXELS + pixel), run);
}

/* The run from @pixel of @pair. @base has its weights at zero flow, and @validities are those of
 * its entries. */
ST_DEVICE void st_reweigh_run(uint8_t *weights, struct st_warp_pair pair,
                              const struct st_weight_run *base, const uint16_t *validities,
                              int pixel)
{
    struct st_weight_run first = base[pixel / ST_WEIGHT_RUN];
    struct st_weight_run second = base[(ST_TILE_PIXELS + pixel) / ST_WEIGHT_RUN];
    uint32_t own[ST_WEIGHT_RUN], others[ST_WEIGHT_RUN];

    st_run_validities(validities, pair.cell_shifts[0], pixel, own);
    st_run_validities(validities + st_mesh_nodes(pair.cell_shifts[0]), pair.cell_shifts[1], pixel,
                      others);
    ST_UNROLL
    for (int i = 0; i < ST_WEIGHT_RUN; i++) {
        const uint32_t weight = st_valid_weight(first.at[i], own[i], second.at[i], others[i]);

        second.at[i] = (uint8_t)(first.at[i] + second.at[i] - weight);
        first.at[i] = (uint8_t)weight;
    }
    st_store_weight_run(weights, pair.weights[0], pixel, first);
    st_store_weight_run(weights, pair.weights[1], pixel, second);
}

/* Of a pair's two blocks. */
struct ST_ALIGNED(16) st_weight_span {
    struct st_weight_run runs[ST_TILE_PIXELS / ST_WEIGHT_PARTS / ST_WEIGHT_RUN];
};

/* The threads that a pair of so many @entries can keep busy. Its weights have a warp of their own,
 * so that they are on their way meanwhile. */
ST_INLINE int st_pair_threads(int entries)
{
    return (entries + 31) / 32 * 32 + ST_WEIGHT_PARTS;
}

ST_DEVICE void st_warp_two_patches(struct st_checker *checker, const struct st_tiles *tiles,
                                   uint32_t index)
{
    const struct st_warp *warp = &tiles->parallax.warp;
    const struct st_warp_pair pair = st_load(warp->pairs + index);
    const struct st_weight_span *spans =
        (const struct st_weight_span *)warp->weights + (uint64_t)index * 2 * ST_WEIGHT_PARTS;
    ST_SHARED uint16_t validities[2 * ST_MAX_NODES];
    ST_SHARED union {
        struct st_weight_span spans[2 * ST_WEIGHT_PARTS];
        struct st_weight_run runs[2 * ST_TILE_PIXELS / ST_WEIGHT_RUN];
    } base;

    if (!st_check_pair(checker, tiles, index, pair))
        return;

    const int entries = st_pair_entries(pair), threads = st_pair_threads(entries);
    ST_FOR_ITEMS (i, threads) {
        const int part = i - (threads - ST_WEIGHT_PARTS);

        if (i < entries) {
            validities[i] = st_warp_one(checker, tiles, pair.first_entry + i);
        } else if (part >= 0) {
            base.spans[part] = st_load(spans + part);
            base.spans[ST_WEIGHT_PARTS + part] = st_load(spans + ST_WEIGHT_PARTS + part);
        }
    }
    st_await_flow();
    st_barrier();
    ST_FOR_ITEMS (i, ST_TILE_PIXELS / ST_WEIGHT_RUN)
        st_reweigh_run(tiles->parallax.memory.weights, pair, base.runs, validities,
                       i * ST_WEIGHT_RUN);
}

/* On a GPU, all the threads of a block call this together. */
ST_DEVICE void st_warp_item(struct st_checker *checker, const struct st_tiles *tiles, uint32_t item)
{
    const uint32_t pairs = tiles->parallax.warp.pair_count;

    if (item < pairs)
        st_warp_two_patches(checker, tiles, item);
    else
        st_warp_batch(checker, tiles, item - pairs);
}
