/* Taking a patch to the panorama's colours on the GPU. C++ only.
 *
 * A warp looks up the correction once for each node of the mesh, and shares it. Each quad then goes
 * through one matrix, unless it may reach the curve's shoulder. The two differ only in rounding. */
#pragma once

#include "kernels/tile_sampling.h"

enum {
    /* Finer meshes are rare, and each thread looks up its own nodes. */
    LEAST_SHARED_SHIFT = 2,
    SHARED_NODES =
        ((ST_TILE_WIDTH >> LEAST_SHARED_SHIFT) + 1) * ((ST_TILE_HEIGHT >> LEAST_SHARED_SHIFT) + 1),
};

/* Where a patch's corrections are. */
enum correcting {
    NOWHERE,
    IN_SHARED,
    IN_TABLES,
};

/* Of node @index of the patch's mesh. Sets @changes unless that is known to be none. A node beyond
 * the table is reported when its position is read. */
ST_DEVICE correction load_correction(const st_checker *checker, const tile_launch &launch,
                                     st_patch patch, unsigned index, bool &changes)
{
    const tile_tables &tiles = launch.tiles;
    correction result = shaded(launch.colours, ST_SHADING_ONE);

    if (checker && int64_t(patch.mesh) + index >= tiles.node_count)
        return result;
    if (tiles.shading_gains) {
        result = shaded(launch.colours, st_load(tiles.shading_gains + patch.mesh + index));
        changes = true;
    }
    if (launch.local_cameras >> patch.source & 1) {
        const local_cell cell =
            load_local_cell(launch.local + patch.source, st_load(tiles.nodes + patch.mesh + index));

        if (changes_anything(cell)) {
            add_local(launch.colours, cell, result);
            changes = true;
        }
    }
    return result;
}

/* What is asked of a patch. A level lies below the knee while its product with the slope, plus the
 * offset, is under KNEE_START. */
struct demands {
    correcting where;
    float slope, offset;
};

/* An offset that leaves no level below the knee. */
static const float UNBOUNDED = 1;

/* The most that offsets of Y, U and V, from black and from neutral, add to R, G or B. No matrix
 * makes more of chroma than it does for blue. */
ST_DEVICE float most_offset(const panorama_colours &panorama, float y, float u, float v)
{
    return fmaf(y, panorama.coding.luma, fmaxf(fabsf(u), fabsf(v)) * panorama.coding.blue_u);
}

ST_DEVICE void add_demand(const camera_colours &camera, float shading, float offset, demands &all)
{
    const float most = most_gain(camera) * shading;

    /* With less gain the darkest levels would be nearest to the knee. */
    const bool is_plain = least_gain(camera) >= LEAST_GAIN &&
                          least_gain(camera) * shading >= 1 - RISE_PART && most <= MOST_GAIN;

    all.slope = fmaxf(all.slope, most - (1 - RISE_PART));
    all.offset = fmaxf(all.offset, is_plain ? offset : UNBOUNDED);
}

/* Floats that are not negative have the order of their bits. */
ST_DEVICE float most_in_warp(float value)
{
    return st_bits_to_float(st_most_in_warp(int32_t(st_float_to_bits(value))));
}

/* For the rows of the tile from @top to before @bottom. All of a warp call this together. */
ST_DEVICE demands share_corrections(const st_checker *checker, const tile_launch &launch,
                                    st_patch patch, int top, int bottom,
                                    correction (&shared)[SHARED_NODES])
{
    const camera_colours camera = colours_of(launch, patch.source);
    demands all = { NOWHERE, 0, 0 };
    bool changes = false;

    if (!launch.tiles.shading_gains && !(launch.local_cameras >> patch.source & 1)) {
        add_demand(camera, 1, 0, all);
        return all;
    }
    if (patch.cell_shift < LEAST_SHARED_SHIFT) {
        all.where = IN_TABLES;
        all.offset = UNBOUNDED;
        return all;
    }

    const int first = cell_corner(patch.cell_shift, 0, top);
    const int end =
        cell_corner(patch.cell_shift, 0, bottom - 1) + 2 * st_mesh_columns(patch.cell_shift);

    st_warp_barrier();
    ST_FOR_WARP_ITEMS(i, end - first)
    {
        const correction own = shared[first + i] =
            load_correction(checker, launch, patch, first + i, changes);

        add_demand(camera, own.shading,
                   most_offset(launch.colours, own.offset[0] - launch.colours.coding.black,
                               from_neutral(own.offset[1]), from_neutral(own.offset[2])),
                   all);
    }
    st_warp_barrier();
    all.where = st_any_in_warp(changes) ? IN_SHARED : NOWHERE;
    all.slope = most_in_warp(all.slope);
    all.offset = most_in_warp(all.offset);
    return all;
}

/* The correction down a thread's left column, within one cell: at the thread's first row, and its
 * change from row to row. */
struct ramp {
    correction first, step;
    float brighter, brighter_step; /* the right column's offsets than the left's */
};

ST_DEVICE correction plus_scaled(const correction &base, const correction &term, float factor)
{
    const correction sum = { fmaf(term.shading, factor, base.shading),
                             { fmaf(term.offset[0], factor, base.offset[0]),
                               fmaf(term.offset[1], factor, base.offset[1]),
                               fmaf(term.offset[2], factor, base.offset[2]) } };

    return sum;
}

ST_DEVICE correction scaled(const correction &term, float factor)
{
    const correction zero = { -0.0f, { -0.0f, -0.0f, -0.0f } };

    return plus_scaled(zero, term, factor);
}

/* In the cell of the quad that lies @below the thread's first. */
ST_DEVICE ramp load_ramp(const st_checker *checker, const tile_launch &launch, st_patch patch,
                         correcting where, const correction (&shared)[SHARED_NODES], place at,
                         int below)
{
    const int shift = patch.cell_shift, columns = st_mesh_columns(shift);
    const unsigned corner = cell_corner(shift, at.x, at.y + below);
    const float across = st_cell_sixteenths(at.x, shift) * (1.0f / 16);
    correction top = {}, bottom = {};

    if (where == IN_SHARED) {
        top = plus_scaled(scaled(shared[corner], 1 - across), shared[corner + 1], across);
        bottom = plus_scaled(scaled(shared[corner + columns], 1 - across),
                             shared[corner + columns + 1], across);
    } else {
        ST_NO_UNROLL
        for (int i = 0; i < 4; i++) {
            bool unused;
            const correction node =
                load_correction(checker, launch, patch, corner + i / 2 * columns + i % 2, unused);
            const float share = i % 2 ? across : 1 - across;

            top = plus_scaled(top, node, i < 2 ? share : 0);
            bottom = plus_scaled(bottom, node, i < 2 ? 0 : share);
        }
    }

    const correction step = scaled(plus_scaled(bottom, top, -1), (16 >> shift) * (1.0f / 16));
    const int rows_in = int((at.y + below) & ((1 << shift) - 1)) - below;
    const ramp result = { plus_scaled(top, step, rows_in), step, 0, 0 };
    return result;
}

/* One channel of a cell of offsets, at pixel column @x: its value at the thread's first row, and
 * its change from row to row. */
ST_DEVICE float2 offset_column(int top_left, int top_right, int bottom_left, int bottom_right,
                               unsigned x, unsigned y)
{
    const int across = st_cell_sixteenths(x, ST_OFFSET_SHIFT);
    const int top = st_mesh_mix(st_limited_offset(top_left), st_limited_offset(top_right), across);
    const int bottom =
        st_mesh_mix(st_limited_offset(bottom_left), st_limited_offset(bottom_right), across);
    const float unit = 1.0f / (16 * ST_WHITE);
    const float step = (bottom - top) * (unit / (1 << ST_OFFSET_SHIFT));

    return make_float2(fmaf(step, y % (1 << ST_OFFSET_SHIFT), top * unit), step);
}

/* Returns the most that they add to R, G or B. */
ST_DEVICE float add_offsets(const panorama_colours &panorama, const st_sample *mesh, place at,
                            ramp &sum)
{
    static_assert(BAND_ROWS == 1 << ST_OFFSET_SHIFT, "a thread's quads share one cell");
    const st_sample *top = mesh + cell_corner(ST_OFFSET_SHIFT, at.x, at.y);
    const st_sample *bottom = top + st_mesh_columns(ST_OFFSET_SHIFT);
    const st_sample a = st_load(top), b = st_load(top + 1);
    const st_sample c = st_load(bottom), d = st_load(bottom + 1);
    const float2 right = offset_column(a.y, b.y, c.y, d.y, at.x + 1, at.y);
    const float2 columns[3] = { offset_column(a.y, b.y, c.y, d.y, at.x, at.y),
                                offset_column(a.u, b.u, c.u, d.u, at.x, at.y),
                                offset_column(a.v, b.v, c.v, d.v, at.x, at.y) };

    ST_UNROLL
    for (int i = 0; i < 3; i++) {
        sum.first.offset[i] += columns[i].x;
        sum.step.offset[i] += columns[i].y;
    }
    sum.brighter = right.x - columns[0].x;
    sum.brighter_step = right.y - columns[0].y;

    const float rows = pair_row(PAIRS - 1);
    return fmaxf(
        most_offset(panorama, fmaxf(columns[0].x, right.x), columns[1].x, columns[2].x),
        most_offset(
            panorama, fmaxf(fmaf(columns[0].y, rows, columns[0].x), fmaf(right.y, rows, right.x)),
            fmaf(columns[1].y, rows, columns[1].x), fmaf(columns[2].y, rows, columns[2].x)));
}

/* Bounds on the levels of a thread's pairs. */
struct brightness {
    float grey, colour; /* the latter of R, G and B, and never negative */
};

ST_DEVICE brightness brightness_of(const camera_colours &camera, const pixel_pair (&pairs)[PAIRS])
{
    pixel_pair least = pairs[0], most = pairs[0];

    ST_UNROLL
    for (int i = 1; i < PAIRS; i++) {
        most.left = fmaxf(most.left, pairs[i].left);
        most.right = fmaxf(most.right, pairs[i].right);
        most.u = fmaxf(most.u, pairs[i].u);
        most.v = fmaxf(most.v, pairs[i].v);
        least.u = fminf(least.u, pairs[i].u);
        least.v = fminf(least.v, pairs[i].v);
    }

    const float grey = grey_of(camera, fmaxf(most.left, most.right));
    const float green = fmaf(from_neutral(least.u), camera.coding.green_u,
                             from_neutral(least.v) * camera.coding.green_v);
    const float tint = fmaxf(fmaxf(from_neutral(most.v) * camera.coding.red_v, green),
                             from_neutral(most.u) * camera.coding.blue_u);
    const brightness result = { grey, fmaxf(grey + tint, 0) };
    return result;
}

/* The cheapest way through the curve that serves. */
enum way {
    SCALE,
    FADE,
    CURVE,
    CURVE_WITH_KNEE,
};

/* @offset is the most that is added beyond what is @asked. */
ST_DEVICE way choose_way(const brightness &most, const demands &asked, float offset)
{
    /* The least of R, G and B, by which a fall fades, is never above the grey. */
    const bool may_fade = most.grey > FADE_START;

    /* What falls at that level falls at all above it, and the knee lies above it too. */
    if (fmaf(FADE_START, asked.slope - RISE_PART, asked.offset + offset) <= 0)
        return may_fade ? FADE : SCALE;
    if (fmaf(most.colour, asked.slope, asked.offset + offset) > KNEE_START)
        return CURVE_WITH_KNEE;
    return may_fade ? CURVE : SCALE;
}

/* A thread's pairs of one band. @offsets may be null. */
template <variant Variant>
ST_DEVICE void tone(const st_checker *checker, const tile_launch &launch, st_patch patch,
                    const demands &asked, const correction (&shared)[SHARED_NODES],
                    const st_sample *offsets, place at, pixel_pair (&pairs)[PAIRS])
{
    const camera_colours camera = colours_of(launch, patch.source);
    const brightness most = brightness_of(camera, pairs);
    const bool has_nodes = asked.where != NOWHERE;
    way chosen = choose_way(most, asked, 0);

    if (!has_nodes && !offsets && chosen == SCALE) {
        ST_UNROLL
        for (int i = 0; i < PAIRS; i++)
            convert_pair(launch.colours, camera, pairs[i]);
        return;
    }

    ramp column = { shaded(launch.colours, ST_SHADING_ONE), {}, 0, 0 };
    ST_UNROLL
    for (int quad = 0; quad < QUADS; quad++) {
        if (quad == 0 || (has_nodes && starts_cell(quad, patch.cell_shift))) {
            if (has_nodes)
                column =
                    load_ramp(checker, launch, patch, asked.where, shared, at, quad * QUAD_SPACING);
            if (offsets)
                chosen = choose_way(most, asked,
                                    fmaxf(add_offsets(launch.colours, offsets, at, column), 0));
        }

        pixel_pair *own = pairs + 2 * quad;
        correction by[2];
        float brighter[2];
        ST_UNROLL
        for (int i = 0; i < 2; i++) {
            const int below = pair_row(2 * quad + i);

            by[i] = below ? plus_scaled(column.first, column.step, below) : column.first;
            brighter[i] = Variant == FILTERED ? fmaf(column.brighter_step, below, column.brighter)
                                              : NO_BRIGHTER;
        }
        if (chosen == SCALE) {
            scale_pair(camera, by[0], brighter[0], own[0]);
            scale_pair(camera, by[1], brighter[1], own[1]);
        } else if (chosen == FADE) {
            fade_pair(launch.colours, camera, by[0], brighter[0], own[0]);
            fade_pair(launch.colours, camera, by[1], brighter[1], own[1]);
        } else {
            curve_pair(launch.colours, camera, by[0], brighter[0], chosen == CURVE_WITH_KNEE,
                       own[0]);
            curve_pair(launch.colours, camera, by[1], brighter[1], chosen == CURVE_WITH_KNEE,
                       own[1]);
        }
    }
}
