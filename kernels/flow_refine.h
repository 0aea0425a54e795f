/* The flow's last pass: variational refinement, after Horn and Schunck, with robust weights.
 *
 * Each round warps both sides by the flow so far, takes the difference as linear in the flow, and
 * solves by Jacobi's method. A block of vectors does all its rounds alone; the ring round it stays
 * as the sweep left it. The sums are floats, rounded alike everywhere: nothing here may be fused.
 */
#pragma once

#ifndef __CUDACC__
#include <math.h>
#endif

#include "kernels/flow.h"

enum {
    ST_BLOCK_SIDE = ST_SECTION_VECTORS,
    ST_RING_SIDE = ST_BLOCK_SIDE + 2,
    ST_ROUNDS = 3,
    ST_FIRST_ROUNDS = 6, /* with no previous flow to start from */
    ST_ITERATIONS = 4,
    ST_GROUP_SIDE = 4, /* vectors that share an offset in brightness */
    ST_GROUPS = ST_BLOCK_SIDE / ST_GROUP_SIDE,
    ST_JITTER = 2,    /* a change from the previous frame that is not followed */
    ST_DEAD_BAND = 4, /* so that pictures which line up stay exactly as they are */

    /* A vector starts from the previous frame's if the sweep's lies within this of it. */
    ST_CARRY_OVER = 3 * ST_ATLAS_ONE / 2,
};

/* Pulls on a vector, beside the square of a gradient in levels. Depth has edges, but slip has none.
 */
#define ST_SMOOTHNESS 5.0f       /* of each neighbour's disparity */
#define ST_SLIP_SMOOTHNESS 80.0f /* of its slip */
#define ST_INERTIA 2.0f          /* of where the vector started */

/* At which a term counts half. */
#define ST_DEPTH_EDGE 3.0f   /* pixels between two neighbours' disparities */
#define ST_OUTLIER 60.0f     /* levels between the sides */
#define ST_SHARP_EDGE 400.0f /* the square of a gradient */

/* Vectors, in pixels, with the ring round them. */
struct st_field {
    float x[ST_RING_SIDE][ST_RING_SIDE], y[ST_RING_SIDE][ST_RING_SIDE];
};

/* Each vector's equations. Its disparity's neighbours pull less across an edge in depth. */
struct st_equations {
    float pulls[4][ST_BLOCK_SIDE][ST_BLOCK_SIDE]; /* left, right, above and below */
    float xx[ST_BLOCK_SIDE][ST_BLOCK_SIDE], xy[ST_BLOCK_SIDE][ST_BLOCK_SIDE];
    float yy[ST_BLOCK_SIDE][ST_BLOCK_SIDE]; /* of the matrix's inverse */
    float x[ST_BLOCK_SIDE][ST_BLOCK_SIDE], y[ST_BLOCK_SIDE][ST_BLOCK_SIDE];
};

/* The three rows of pixels that each vector's four taps read, on each side. */
struct st_neighbourhoods {
    int32_t x[ST_BLOCK_SIDE][ST_BLOCK_SIDE],
        y[ST_BLOCK_SIDE][ST_BLOCK_SIDE]; /* the flow, rounded */
    uint32_t rows[ST_SIDES][3][ST_BLOCK_SIDE][ST_BLOCK_SIDE];
};

/* Flare, vignetting and glints make the sides differ smoothly, which is no reason to move them.
 * Each round measures that offset for the next. */
struct st_brightness {
    float gains[ST_SIDES];
    float offsets[ST_BLOCK_SIDE][ST_BLOCK_SIDE];
    float differences[ST_BLOCK_SIDE][ST_BLOCK_SIDE], weights[ST_BLOCK_SIDE][ST_BLOCK_SIDE];
};

/* In 1/ST_ATLAS_ONE pixel, and no more than @limit pixels. */
ST_INLINE int32_t st_flow_units(float pixels, int limit)
{
    const int32_t bias = 1 << 16; /* the conversion rounds down only what is positive */

    return st_clamp((int32_t)(pixels * ST_ATLAS_ONE + (bias + 0.5f)) - bias, -limit * ST_ATLAS_ONE,
                    limit * ST_ATLAS_ONE);
}

/* Where to start */

/* What the sweep chose round a block, in 1/ST_ATLAS_ONE pixel. */
struct st_choices {
    int16_t slips[ST_SECTION_CELLS + 2];
    int16_t disparities[ST_SECTION_CELLS + 2][ST_SECTION_CELLS + 2];
};

/* Beyond the strip it is the nearest cell's, and in a section that is at rest its previous flow. */
ST_DEVICE void st_load_choices(struct st_choices *choices, const struct st_flow_job *job,
                               int number, int top)
{
    ST_SHARED struct st_section sections[3];
    ST_SHARED int32_t is_active[3];

    ST_FOR_ITEMS (i, 3) {
        sections[i] = st_section_at(job, number + i - 1);
        is_active[i] = st_section_is_active(job, number + i - 1);
    }
    st_barrier();
    ST_FOR_GRID (j, ST_SECTION_CELLS + 2, i, ST_SECTION_CELLS + 2) {
        const int beside = (i > 0) + (i > ST_SECTION_CELLS);
        const int which = sections[beside].end_row > sections[beside].first_row ? beside : 1;
        const int column = number * ST_SECTION_CELLS + i - 1 + which - beside;
        const int row = st_clamp(top / ST_CELL + j - 1, sections[which].first_row / ST_CELL,
                                 sections[which].end_row / ST_CELL - 1);

        choices->disparities[j][i] =
            is_active[which]
                ? (int16_t)(st_load(st_cell_disparity(job, column, row)) * ST_ATLAS_ONE)
                : st_load(&job->flow[st_vector_number(&job->atlas, 2 * column, 2 * row)].y);
        if (j == 0)
            choices->slips[i] = (int16_t)(st_slip_at(job, column) * ST_ATLAS_ONE);
    }
    st_barrier();
}

ST_DEVICE void st_start_field(struct st_field *field, const struct st_flow_job *job, int number,
                              int top)
{
    const int has_history = st_state_at(job, number).has_history;
    ST_SHARED struct st_choices choices;

    st_load_choices(&choices, job, number, top);
    ST_FOR_GRID (j, ST_RING_SIDE, i, ST_RING_SIDE) {
        /* Its own cell, and the one that it lies towards. */
        const int u = (i + 1) / 2, v = (j + 1) / 2, far_u = i / 2 + 1 - i % 2,
                  far_v = j / 2 + 1 - j % 2;
        const int column = st_clamp(number * ST_BLOCK_SIDE + i - 1, 0, job->atlas.width / 2 - 1);
        const int row = st_clamp(top / ST_FLOW_CELL + j - 1, 0, job->atlas.height / 2 - 1);
        int32_t x = choices.slips[u];
        int32_t y = (9 * choices.disparities[v][u] + 3 * choices.disparities[v][far_u] +
                     3 * choices.disparities[far_v][u] + choices.disparities[far_v][far_u]) >>
                    4;

        if (has_history) {
            const struct st_flow_vector before =
                st_load(job->previous + st_vector_number(&job->atlas, column, row));
            const int is_near = st_magnitude(before.y - y) <= ST_CARRY_OVER &&
                                st_magnitude(before.x - x) <= 2 * ST_CARRY_OVER;

            x = is_near ? before.x : x;
            y = is_near ? before.y : y;
        }
        field->x[j][i] = (float)x * (1.0f / ST_ATLAS_ONE);
        field->y[j][i] = (float)y * (1.0f / ST_ATLAS_ONE);
    }
    st_barrier();
}

/* One round */

struct st_quad_levels {
    float at[2][2];
    int32_t is_seen;
};

/* The four pixels under vector @i, @j, on a side that is displaced by half of @x, @y. */
ST_DEVICE struct st_quad_levels st_warp_quad(const struct st_neighbourhoods *near, int side, int i,
                                             int j, int32_t x, int32_t y, float gain)
{
    const int32_t one = 2 * ST_ATLAS_ONE;
    const float across = (float)(x & (one - 1)) * (1.0f / one);
    const float down = (float)(y & (one - 1)) * (1.0f / one);
    struct st_quad_levels quad;
    float rows[3][2];
    uint32_t zeros = 0;

    ST_UNROLL
    for (int row = 0; row < 3; row++) {
        const uint32_t word = near->rows[side][row][j][i];
        const float a = (float)(int32_t)(word & 0xff), b = (float)(int32_t)(word >> 8 & 0xff);
        const float c = (float)(int32_t)(word >> 16 & 0xff);

        rows[row][0] = a + (b - a) * across;
        rows[row][1] = b + (c - b) * across;
        zeros |= st_zero_bytes(word) & 0xffffff;
    }
    ST_UNROLL
    for (int k = 0; k < 4; k++)
        quad.at[k / 2][k % 2] =
            gain * (rows[k / 2][k % 2] + (rows[k / 2 + 1][k % 2] - rows[k / 2][k % 2]) * down);
    quad.is_seen = zeros == 0;
    return quad;
}

/* The warped sides' mean and difference in each vector's four pixels. The ring is unseen. */
struct st_warped_sides {
    float means[2][2][ST_RING_SIDE][ST_RING_SIDE];
    float seen[ST_RING_SIDE][ST_RING_SIDE]; /* 1 or 0 */
    float differences[2][2][ST_BLOCK_SIDE][ST_BLOCK_SIDE];
};

ST_DEVICE void st_warp_sides(struct st_warped_sides *sides, const struct st_neighbourhoods *near,
                             const struct st_brightness *brightness, int i, int j)
{
    const int32_t x = near->x[j][i], y = near->y[j][i];
    const struct st_quad_levels a = st_warp_quad(near, 0, i, j, x, y, brightness->gains[0]);
    const struct st_quad_levels b = st_warp_quad(near, 1, i, j, -x, -y, brightness->gains[1]);

    ST_UNROLL
    for (int k = 0; k < 4; k++) {
        const int u = k % 2, v = k / 2;

        sides->means[v][u][j + 1][i + 1] = 0.5f * (a.at[v][u] + b.at[v][u]);
        sides->differences[v][u][j][i] = a.at[v][u] - b.at[v][u] - brightness->offsets[j][i];
    }
    sides->seen[j + 1][i + 1] = (float)(a.is_seen & b.is_seen);
}

/* A central difference, out of the one within a vector's pixels and the one to its neighbour's. */
ST_INLINE float st_gradient(float inner, float outer, float is_outer_seen)
{
    return inner + (outer - inner) * (0.5f * is_outer_seen);
}

ST_DEVICE void st_write_equations(struct st_equations *equations, struct st_brightness *brightness,
                                  const struct st_warped_sides *sides,
                                  const struct st_neighbourhoods *near,
                                  const struct st_field *field, const struct st_field *start, int i,
                                  int j)
{
    const int32_t x = near->x[j][i], y = near->y[j][i];
    float xx = 0, xy = 0, yy = 0, xe = 0, ye = 0, sum = 0, errors = 0, pulls = 0;

    ST_UNROLL
    for (int k = 0; k < 4; k++) {
        const int u = k % 2, v = k / 2;
        const float gx =
            st_gradient(sides->means[v][1][j + 1][i + 1] - sides->means[v][0][j + 1][i + 1],
                        sides->means[v][0][j + 1][i + 1 + u] - sides->means[v][1][j + 1][i + u],
                        sides->seen[j + 1][i + 2 * u]);
        const float gy =
            st_gradient(sides->means[1][u][j + 1][i + 1] - sides->means[0][u][j + 1][i + 1],
                        sides->means[0][u][j + 1 + v][i + 1] - sides->means[1][u][j + v][i + 1],
                        sides->seen[j + 2 * v][i + 1]);
        const float error = sides->differences[v][u][j][i];

        xx += gx * gx;
        xy += gx * gy;
        yy += gy * gy;
        xe += gx * error;
        ye += gy * error;
        sum += error;
        errors += error * error;
    }
    ST_UNROLL
    for (int k = 0; k < 4; k++) {
        const float other = field->y[j + 1 + (k == 3) - (k == 2)][i + 1 + (k == 1) - (k == 0)];
        const float pull =
            ST_SMOOTHNESS / (1 + fabsf(other - field->y[j + 1][i + 1]) * (1 / ST_DEPTH_EDGE));

        equations->pulls[k][j][i] = pull;
        pulls += pull;
    }

    const float weight = sides->seen[j + 1][i + 1] / (4 + errors * (1 / (ST_OUTLIER * ST_OUTLIER)) +
                                                      (xx + yy) * (1 / ST_SHARP_EDGE));
    const float at_x = (float)x * (1.0f / ST_ATLAS_ONE), at_y = (float)y * (1.0f / ST_ATLAS_ONE);
    const float whole_xx = weight * xx + (4 * ST_SLIP_SMOOTHNESS + ST_INERTIA);
    const float whole_yy = weight * yy + (pulls + ST_INERTIA), whole_xy = weight * xy;
    const float scale = 1 / (whole_xx * whole_yy - whole_xy * whole_xy);

    brightness->weights[j][i] = weight;
    brightness->differences[j][i] = weight * (0.25f * sum + brightness->offsets[j][i]);
    equations->xx[j][i] = whole_yy * scale;
    equations->xy[j][i] = -whole_xy * scale;
    equations->yy[j][i] = whole_xx * scale;
    equations->x[j][i] =
        weight * (xx * at_x + xy * at_y - xe) + ST_INERTIA * start->x[j + 1][i + 1];
    equations->y[j][i] =
        weight * (xy * at_x + yy * at_y - ye) + ST_INERTIA * start->y[j + 1][i + 1];
}

/* Each vector's becomes the mean difference in its group and the groups round that. */
ST_DEVICE void st_find_offsets(struct st_brightness *brightness, int rows)
{
    ST_SHARED float differences[ST_GROUPS][ST_BLOCK_SIDE], weights[ST_GROUPS][ST_BLOCK_SIDE];
    ST_SHARED float offsets[ST_GROUPS][ST_BLOCK_SIDE];
    const int groups = rows / ST_GROUP_SIDE;

    ST_FOR_GRID (group, groups, i, ST_BLOCK_SIDE) {
        const int end = st_clamp(group + 2, 0, groups) * ST_GROUP_SIDE;
        float difference = 0, weight = 0;

        for (int j = st_clamp(group - 1, 0, groups) * ST_GROUP_SIDE; j < end; j++) {
            difference += brightness->differences[j][i];
            weight += brightness->weights[j][i];
        }
        differences[group][i] = difference;
        weights[group][i] = weight;
    }
    st_barrier();
    ST_FOR_GRID (group, groups, across, ST_GROUPS) {
        const int end = st_clamp(across + 2, 0, ST_GROUPS) * ST_GROUP_SIDE;
        float difference = 0, weight = 0.5f;

        for (int i = st_clamp(across - 1, 0, ST_GROUPS) * ST_GROUP_SIDE; i < end; i++) {
            difference += differences[group][i];
            weight += weights[group][i];
        }
        for (int i = 0; i < ST_GROUP_SIDE; i++)
            offsets[group][across * ST_GROUP_SIDE + i] = difference / weight;
    }
    st_barrier();
    ST_FOR_GRID (j, rows, i, ST_BLOCK_SIDE)
        brightness->offsets[j][i] = offsets[j / ST_GROUP_SIDE][i];
}

ST_DEVICE void st_iterate(struct st_field *to, const struct st_field *from,
                          const struct st_equations *equations, int rows)
{
    ST_FOR_GRID (j, rows, i, ST_BLOCK_SIDE) {
        const float x =
            equations->x[j][i] + ST_SLIP_SMOOTHNESS * (from->x[j + 1][i] + from->x[j + 1][i + 2] +
                                                       (from->x[j][i + 1] + from->x[j + 2][i + 1]));
        const float y = equations->y[j][i] +
                        (equations->pulls[0][j][i] * from->y[j + 1][i] +
                         equations->pulls[1][j][i] * from->y[j + 1][i + 2]) +
                        (equations->pulls[2][j][i] * from->y[j][i + 1] +
                         equations->pulls[3][j][i] * from->y[j + 2][i + 1]);

        to->x[j + 1][i + 1] = equations->xx[j][i] * x + equations->xy[j][i] * y;
        to->y[j + 1][i + 1] = equations->xy[j][i] * x + equations->yy[j][i] * y;
    }
    st_barrier();
}

/* On a GPU, each thread has the same vector in each of these loops, so they need no barrier. */
ST_DEVICE void st_round_field(struct st_neighbourhoods *near, const struct st_field *field,
                              int rows)
{
    ST_FOR_GRID (j, rows, i, ST_BLOCK_SIDE) {
        near->x[j][i] = st_flow_units(field->x[j + 1][i + 1], ST_MAX_SLIP);
        near->y[j][i] = st_flow_units(field->y[j + 1][i + 1], ST_MAX_DISPARITY);
    }
}

ST_DEVICE void st_gather(struct st_neighbourhoods *near, const struct st_flow_job *job, int left,
                         int top, int rows)
{
    ST_FOR_GRID (j, rows, i, ST_BLOCK_SIDE) {
        ST_UNROLL
        for (int side = 0; side < ST_SIDES; side++) {
            const int sign = 1 - 2 * side;
            const int x = left + ST_FLOW_CELL * i + (sign * near->x[j][i] >> (ST_ATLAS_BITS + 1));
            const int y = top + ST_FLOW_CELL * j + (sign * near->y[j][i] >> (ST_ATLAS_BITS + 1));

            ST_UNROLL
            for (int row = 0; row < 3; row++)
                near->rows[side][row][j][i] = st_four_pixels(job, side, x, y + row);
        }
    }
}

/* Block @item of section @number, counted from its first row. */
ST_DEVICE void st_refine_block(const struct st_flow_job *job, int number, int item)
{
    const struct st_section section = st_section_at(job, number);
    const int top = section.first_row + item * ST_SECTION_WIDTH;
    const int rows = st_clamp((section.end_row - top) / ST_FLOW_CELL, 0, ST_BLOCK_SIDE);
    ST_SHARED struct st_field start, field, other;
    ST_SHARED struct st_neighbourhoods near;
    ST_SHARED struct st_equations equations;
    ST_SHARED struct st_brightness brightness;
    ST_SHARED struct st_warped_sides sides;

    if (rows == 0 || !st_section_is_active(job, number))
        return;

    const int jitter = st_state_at(job, number).has_history * ST_JITTER;
    st_start_field(&start, job, number, top);
    ST_FOR_GRID (j, ST_RING_SIDE, i, ST_RING_SIDE) {
        field.x[j][i] = other.x[j][i] = start.x[j][i];
        field.y[j][i] = other.y[j][i] = start.y[j][i];
        sides.seen[j][i] = 0;
        sides.means[0][0][j][i] = sides.means[0][1][j][i] = 0;
        sides.means[1][0][j][i] = sides.means[1][1][j][i] = 0;
    }
    ST_FOR_GRID (j, rows, i, ST_BLOCK_SIDE)
        brightness.offsets[j][i] = 0;
    ST_FOR_ITEMS (side, ST_SIDES)
        brightness.gains[side] =
            1 + (float)((2 * side - 1) * st_imbalance_at(job, number)) * (1.0f / ST_BALANCED);
    st_barrier();
    for (int left = st_state_at(job, number).has_history ? ST_ROUNDS : ST_FIRST_ROUNDS; left > 0;
         left--) {
        st_round_field(&near, &field, rows);
        st_gather(&near, job, number * ST_SECTION_WIDTH, top, rows);
        ST_FOR_GRID (j, rows, i, ST_BLOCK_SIDE)
            st_warp_sides(&sides, &near, &brightness, i, j);
        st_barrier();
        ST_FOR_GRID (j, rows, i, ST_BLOCK_SIDE)
            st_write_equations(&equations, &brightness, &sides, &near, &field, &start, i, j);
        for (int i = 0; i < ST_ITERATIONS; i += 2) {
            st_iterate(&other, &field, &equations, rows);
            st_iterate(&field, &other, &equations, rows);
        }
        if (left > 1)
            st_find_offsets(&brightness, rows);
    }
    st_round_field(&near, &field, rows);
    ST_FOR_GRID (j, rows, i, ST_BLOCK_SIDE) {
        struct st_flow_vector *vector =
            job->flow +
            st_vector_number(&job->atlas, number * ST_BLOCK_SIDE + i, top / ST_FLOW_CELL + j);
        const struct st_flow_vector before = st_reload(vector);
        const int32_t x = st_with_dead_band(near.x[j][i], ST_DEAD_BAND);
        const int32_t y = st_with_dead_band(near.y[j][i], ST_DEAD_BAND);

        st_store(&vector->x, (int16_t)(before.x + st_with_dead_band(x - before.x, jitter)));
        st_store(&vector->y, (int16_t)(before.y + st_with_dead_band(y - before.y, jitter)));
    }
}
