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

#include "kernels/flow_choice.h"

enum {
    ST_BLOCK_SIDE = ST_SECTION_VECTORS,
    ST_BLOCK_VECTORS = ST_BLOCK_SIDE * ST_BLOCK_SIDE,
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

#define ST_UNSEEN_LEVEL (-1.0f)

/* What all of a block has in common. */
struct st_flow_block {
    int32_t number, top; /* its section, and its first row of pixels */
    int32_t rows;        /* of vectors; none if it has nothing to do */
    int32_t has_history, imbalance;
};

/* Block @item of section @number, counted from its first row. */
ST_DEVICE struct st_flow_block st_flow_block_at(const struct st_flow_job *job, int number, int item)
{
    const struct st_section section = st_section_at(job, number);
    const int top = section.first_row + item * ST_SECTION_WIDTH;
    const int rows = st_clamp((section.end_row - top) / ST_FLOW_CELL, 0, ST_BLOCK_SIDE);
    const struct st_flow_block block = { number, top, st_section_is_active(job, number) ? rows : 0,
                                         st_state_at(job, number).has_history,
                                         st_imbalance_at(job, number) };

    return block;
}

/* What a side's levels are multiplied by, where they have the fraction bits of two filters. */
ST_INLINE float st_block_gain(const struct st_flow_block *block, int side)
{
    return (float)(ST_BALANCED + (2 * side - 1) * block->imbalance) *
           (1.0f / ST_BALANCED / (4 * ST_ATLAS_ONE * ST_ATLAS_ONE));
}

/* In 1/ST_ATLAS_ONE pixel, and no more than @limit pixels. */
ST_INLINE int32_t st_flow_units(float pixels, int limit)
{
    const int32_t bias = 1 << 16; /* the conversion rounds down only what is positive */

    return st_clamp((int32_t)(pixels * ST_ATLAS_ONE + (bias + 0.5f)) - bias, -limit * ST_ATLAS_ONE,
                    limit * ST_ATLAS_ONE);
}

struct ST_ALIGNED(8) st_float_vector {
    float x, y; /* pixels */
};

/* Of the four pixels under a vector, by row and column. */
struct ST_ALIGNED(16) st_quad_levels {
    float at[2][2];
};

/* Flare, vignetting and glints make the sides differ smoothly, which is no reason to move them.
 * Each round measures that offset for the next. */
struct ST_ALIGNED(8) st_offset_sum {
    float difference, weight;
};

/* What only a vector itself needs. */
struct st_refined {
    struct st_float_vector start;
    struct st_node at; /* where this round has warped the sides to, in 1/ST_ATLAS_ONE pixel */
    float offset;
    struct st_quad_levels means, differences; /* of the warped sides */

    /* Its equations. Its disparity's neighbours pull less across an edge in depth. */
    float pulls[4];   /* left, right, above and below */
    float xx, xy, yy; /* of the matrix's inverse */
    float x, y;
};

/* What the vectors of a block tell each other. */
struct st_refine_memory {
    struct st_float_vector fields[2][ST_RING_SIDE][ST_RING_SIDE];
    struct st_quad_levels means[ST_RING_SIDE][ST_RING_SIDE]; /* the ring's are unseen */
    struct st_offset_sum terms[ST_BLOCK_SIDE][ST_BLOCK_SIDE], columns[ST_GROUPS][ST_BLOCK_SIDE];
    float offsets[ST_GROUPS][ST_GROUPS];
    struct st_flow_vector before[ST_RING_SIDE][ST_RING_SIDE];
};

/* Where to start */

/* Of vector @i, @j of a block with its ring, or of the nearest in the atlas. */
ST_INLINE uint32_t st_ring_vector(const struct st_atlas *atlas, const struct st_flow_block *block,
                                  int i, int j)
{
    return st_vector_number(
        atlas, st_clamp(block->number * ST_BLOCK_SIDE + i - 1, 0, (atlas->width >> 1) - 1),
        st_clamp((block->top >> 1) + j - 1, 0, (atlas->height >> 1) - 1));
}

ST_DEVICE struct st_flow_vector st_vector_before(const struct st_flow_job *job,
                                                 const struct st_flow_block *block, uint32_t index)
{
    const struct st_flow_vector none = { 0, 0, 0, 0 };

    return block->has_history ? st_load_early(job->previous + index) : none;
}

ST_DEVICE struct st_float_vector st_start_vector(const struct st_choices *choices, int i, int j,
                                                 int has_history, struct st_flow_vector before)
{
    /* Its own cell, and the one that it lies towards. */
    const int u = (i + 1) / 2, v = (j + 1) / 2, far_u = i / 2 + 1 - i % 2,
              far_v = j / 2 + 1 - j % 2;
    const int32_t x = choices->slips[u];
    const int32_t y = (9 * choices->disparities[v][u] + 3 * choices->disparities[v][far_u] +
                       3 * choices->disparities[far_v][u] + choices->disparities[far_v][far_u]) >>
                      4;
    const int is_near = has_history & (st_magnitude(before.y - y) <= ST_CARRY_OVER) &
                        (st_magnitude(before.x - x) <= 2 * ST_CARRY_OVER);
    const struct st_float_vector start = { (float)(is_near ? before.x : x) * (1.0f / ST_ATLAS_ONE),
                                           (float)(is_near ? before.y : y) *
                                               (1.0f / ST_ATLAS_ONE) };

    return start;
}

/* One round */

/* The four pixels under the vector at pixel @left, @top, on a side that is displaced by half of @x,
 * @y. Returns whether all that they are made of is seen. */
ST_DEVICE int st_warp_quad(struct st_quad_levels *quad, const struct st_flow_job *job, int side,
                           int left, int top, int32_t x, int32_t y, float gain)
{
    const struct st_atlas *atlas = &job->atlas;
    const int32_t one = 2 * ST_ATLAS_ONE, across = x & (one - 1), down = y & (one - 1);
    const uint32_t weights = (uint32_t)(one - across + (across << 8));
    const int column = left + (x >> (ST_ATLAS_BITS + 1)), row = top + (y >> (ST_ATLAS_BITS + 1));
    const int is_inside = ((uint32_t)column <= (uint32_t)atlas->width - 4) &
                          ((uint32_t)row <= (uint32_t)atlas->height - 3);
    uint32_t words[3], zeros = 0;
    int32_t rows[3][2];

    st_load_three_rows(words, job->pixels, is_inside ? st_atlas_pixel(atlas, side, column, row) : 0,
                       atlas->width);
    ST_UNROLL
    for (int i = 0; i < 3; i++) {
        const uint32_t word = words[i];

        rows[i][0] = st_byte_products(word, weights);
        rows[i][1] = st_byte_products(word, weights << 8);
        zeros |= st_zero_bytes(word);
    }
    ST_UNROLL
    for (int k = 0; k < 4; k++) {
        const int u = k % 2, v = k / 2;

        quad->at[v][u] = gain * (float)(rows[v][u] * (one - down) + rows[v + 1][u] * down);
    }
    return is_inside & ((zeros & 0xffffff) == 0);
}

ST_DEVICE void st_warp_sides(struct st_refined *own, struct st_refine_memory *memory,
                             const struct st_flow_job *job, const struct st_flow_block *block,
                             int i, int j)
{
    const struct st_float_vector vector = memory->fields[0][j + 1][i + 1];
    const int left = block->number * ST_SECTION_WIDTH + ST_FLOW_CELL * i;
    const int top = block->top + ST_FLOW_CELL * j;
    const int32_t x = own->at.x = st_flow_units(vector.x, ST_MAX_SLIP);
    const int32_t y = own->at.y = st_flow_units(vector.y, ST_MAX_DISPARITY);
    struct st_quad_levels a, b;
    const int is_seen = st_warp_quad(&a, job, 0, left, top, x, y, st_block_gain(block, 0)) &
                        st_warp_quad(&b, job, 1, left, top, -x, -y, st_block_gain(block, 1));

    ST_UNROLL
    for (int k = 0; k < 4; k++) {
        const int u = k % 2, v = k / 2;
        const float other =
            memory->fields[0][j + 1 + (k == 3) - (k == 2)][i + 1 + (k == 1) - (k == 0)].y;

        own->means.at[v][u] = is_seen ? 0.5f * (a.at[v][u] + b.at[v][u]) : ST_UNSEEN_LEVEL;
        own->differences.at[v][u] = a.at[v][u] - b.at[v][u] - own->offset;
        own->pulls[k] =
            st_quotient(ST_SMOOTHNESS, 1 + fabsf(other - vector.y) * (1 / ST_DEPTH_EDGE));
    }
    memory->means[j + 1][i + 1] = own->means;
}

/* A central difference, out of the one within a vector's pixels and the one to a @neighbour's. */
ST_INLINE float st_gradient(float inner, float outer, float neighbour)
{
    return neighbour < 0 ? inner : inner + (outer - inner) * 0.5f;
}

/* Sums over a vector's pixels, of the products of the gradients and the error. */
struct st_moments {
    float xx, xy, yy, xe, ye, sum, errors;
};

ST_INLINE struct st_moments st_add_moments(struct st_moments a, struct st_moments b)
{
    const struct st_moments sum = { a.xx + b.xx, a.xy + b.xy,   a.yy + b.yy,        a.xe + b.xe,
                                    a.ye + b.ye, a.sum + b.sum, a.errors + b.errors };

    return sum;
}

ST_DEVICE struct st_moments st_moments_of(const struct st_refined *own,
                                          const struct st_refine_memory *memory, int i, int j)
{
    const struct st_quad_levels left = memory->means[j + 1][i], right = memory->means[j + 1][i + 2];
    const struct st_quad_levels above = memory->means[j][i + 1],
                                below = memory->means[j + 2][i + 1];
    const struct st_quad_levels *means = &own->means;
    struct st_moments moments = { 0, 0, 0, 0, 0, 0, 0 };

    ST_UNROLL
    for (int k = 0; k < 4; k++) {
        const int u = k % 2, v = k / 2;
        const float level = means->at[v][u], error = own->differences.at[v][u];
        const float beside = u ? right.at[v][0] : left.at[v][1];
        const float beyond = v ? below.at[0][u] : above.at[1][u];
        const float gx = st_gradient(means->at[v][1] - means->at[v][0],
                                     u ? beside - level : level - beside, beside);
        const float gy = st_gradient(means->at[1][u] - means->at[0][u],
                                     v ? beyond - level : level - beyond, beyond);
        const struct st_moments terms = { gx * gx,    gx * gy, gy * gy,      gx * error,
                                          gy * error, error,   error * error };

        moments = k == 0 ? terms : st_add_moments(moments, terms);
    }
    return moments;
}

ST_DEVICE void st_write_equations(struct st_refined *own, struct st_refine_memory *memory, int i,
                                  int j)
{
    struct st_moments m = { 0, 0, 0, 0, 0, 0, 0 };
    float weight = 0;

    if (own->means.at[0][0] >= 0) {
        m = st_moments_of(own, memory, i, j);
        weight = st_quotient(1, 4 + m.errors * (1 / (ST_OUTLIER * ST_OUTLIER)) +
                                    (m.xx + m.yy) * (1 / ST_SHARP_EDGE));
    }

    const float pulls = own->pulls[0] + own->pulls[1] + own->pulls[2] + own->pulls[3];
    const float at_x = (float)own->at.x * (1.0f / ST_ATLAS_ONE);
    const float at_y = (float)own->at.y * (1.0f / ST_ATLAS_ONE);
    const float whole_xx = weight * m.xx + (4 * ST_SLIP_SMOOTHNESS + ST_INERTIA);
    const float whole_yy = weight * m.yy + (pulls + ST_INERTIA), whole_xy = weight * m.xy;
    const float scale = st_quotient(1, whole_xx * whole_yy - whole_xy * whole_xy);
    const struct st_offset_sum term = { weight * (0.25f * m.sum + own->offset), weight };

    memory->terms[j][i] = term;
    own->xx = whole_yy * scale;
    own->xy = -whole_xy * scale;
    own->yy = whole_xx * scale;
    own->x = weight * (m.xx * at_x + m.xy * at_y - m.xe) + ST_INERTIA * own->start.x;
    own->y = weight * (m.xy * at_x + m.yy * at_y - m.ye) + ST_INERTIA * own->start.y;
}

/* Iteration @number goes from one of the two fields to the other. */
ST_DEVICE void st_iterate(const struct st_refined *own, struct st_refine_memory *memory, int number,
                          int i, int j)
{
    const int from = number % 2;
    const struct st_float_vector left = memory->fields[from][j + 1][i];
    const struct st_float_vector right = memory->fields[from][j + 1][i + 2];
    const struct st_float_vector above = memory->fields[from][j][i + 1];
    const struct st_float_vector below = memory->fields[from][j + 2][i + 1];
    const float x = own->x + ST_SLIP_SMOOTHNESS * (left.x + right.x + (above.x + below.x));
    const float y = own->y + (own->pulls[0] * left.y + own->pulls[1] * right.y) +
                    (own->pulls[2] * above.y + own->pulls[3] * below.y);
    const struct st_float_vector next = { own->xx * x + own->xy * y, own->xy * x + own->yy * y };

    memory->fields[1 - from][j + 1][i + 1] = next;
}

/* Adds to @sum the terms of @group and the groups to either side, which lie @stride apart. */
ST_DEVICE struct st_offset_sum st_add_groups(struct st_offset_sum sum,
                                             const struct st_offset_sum *terms, int stride,
                                             int group, int groups)
{
    ST_UNROLL
    for (int i = -ST_GROUP_SIDE; i < 2 * ST_GROUP_SIDE; i++) {
        const struct st_offset_sum none = { 0, 0 };
        const int is_there = i < 0 ? group > 0 : i < ST_GROUP_SIDE || group + 1 < groups;
        const struct st_offset_sum term =
            is_there ? terms[(group * ST_GROUP_SIDE + i) * stride] : none;

        sum.difference += term.difference;
        sum.weight += term.weight;
    }
    return sum;
}

/* The mean difference in a group and in those round it, out of the sums down their @columns. */
ST_DEVICE float st_group_offset(const struct st_offset_sum columns[ST_BLOCK_SIDE], int across)
{
    const struct st_offset_sum prior = { 0, 0.5f };
    const struct st_offset_sum sum = st_add_groups(prior, columns, 1, across, ST_GROUPS);

    return st_quotient(sum.difference, sum.weight);
}

/* Takes one @step of this beside each iteration, whose barriers it shares. */
ST_DEVICE void st_find_offsets(struct st_refine_memory *memory, int groups, int step)
{
    const struct st_offset_sum none = { 0, 0 };

    if (step == 1) {
        ST_FOR_SPARE_THREADS (item, groups * ST_BLOCK_SIDE) {
            const int group = item / ST_BLOCK_SIDE, i = item % ST_BLOCK_SIDE;

            memory->columns[group][i] =
                st_add_groups(none, (const struct st_offset_sum *)memory->terms + i, ST_BLOCK_SIDE,
                              group, groups);
        }
    } else if (step == 2) {
        ST_FOR_SPARE_THREADS (item, groups * ST_GROUPS) {
            const int group = item / ST_GROUPS, across = item % ST_GROUPS;

            memory->offsets[group][across] = st_group_offset(memory->columns[group], across);
        }
    }
}

/* Ends with a barrier. */
ST_DEVICE void st_refine_round(struct st_refined vectors[], struct st_refine_memory *memory,
                               const struct st_flow_job *job, const struct st_flow_block *block,
                               int is_last)
{
    const int count = block->rows * ST_BLOCK_SIDE;

    ST_FOR_THREADS (item, count) {
        const int i = item % ST_BLOCK_SIDE, j = item / ST_BLOCK_SIDE;

        vectors[ST_OWN(item)].offset = memory->offsets[j / ST_GROUP_SIDE][i / ST_GROUP_SIDE];
        st_warp_sides(&vectors[ST_OWN(item)], memory, job, block, i, j);
    }
    st_barrier();
    ST_UNROLL
    for (int number = 0; number < ST_ITERATIONS; number++) {
        ST_FOR_THREADS (item, count) {
            const int i = item % ST_BLOCK_SIDE, j = item / ST_BLOCK_SIDE;

            if (number == 0)
                st_write_equations(&vectors[ST_OWN(item)], memory, i, j);
            st_iterate(&vectors[ST_OWN(item)], memory, number, i, j);
        }
        if (!is_last)
            st_find_offsets(memory, block->rows / ST_GROUP_SIDE, number);
        st_barrier();
    }
}

/* The pass */

/* Fills in both fields, ring and all. Only the votes need wait for the sweep. Ends with a barrier.
 */
ST_DEVICE void st_start_block(struct st_refine_memory *memory, const struct st_flow_job *job,
                              const struct st_vicinity *vicinity, const struct st_flow_block *block)
{
    const int cell_rows = (block->rows >> 1) + 2;
    const int count = (block->rows + 2) * ST_RING_SIDE;
    const struct st_quad_levels unseen = { { { ST_UNSEEN_LEVEL, ST_UNSEEN_LEVEL },
                                             { ST_UNSEEN_LEVEL, ST_UNSEEN_LEVEL } } };
    struct st_flow_vector before[ST_EACH(ST_RING_SIDE * ST_RING_SIDE)];
    ST_SHARED struct st_choices choices;
    ST_SHARED struct st_cell_run runs[ST_CHOICE_SIDE][ST_RUNS];

    ST_FOR_THREADS (item, count) {
        const uint32_t index =
            st_ring_vector(&job->atlas, block, item % ST_RING_SIDE, item / ST_RING_SIDE);

        before[ST_OWN(item)] = st_vector_before(job, block, index);
    }
    ST_FOR_THREADS (item, cell_rows * ST_RUNS)
        runs[item / ST_RUNS][item % ST_RUNS] =
            st_cell_run_at(job, vicinity, block->number, item % ST_RUNS,
                           block->top / ST_CELL + item / ST_RUNS - 1);
    ST_FOR_SPARE_THREADS (i, ST_CHOICE_SIDE)
        choices.slips[i] = st_chosen_slip(job, vicinity, block->number, i);
    st_barrier();
    st_await_kernel_before();
    st_admit_next_kernel();
    st_choose(&choices, job, runs, cell_rows);
    ST_FOR_THREADS (item, count) {
        const int i = item % ST_RING_SIDE, j = item / ST_RING_SIDE;

        memory->fields[0][j][i] = memory->fields[1][j][i] =
            st_start_vector(&choices, i, j, block->has_history, before[ST_OWN(item)]);
        memory->means[j][i] = unseen;
        memory->before[j][i] = before[ST_OWN(item)];
    }
    ST_FOR_SPARE_THREADS (item, ST_GROUPS * ST_GROUPS)
        memory->offsets[item / ST_GROUPS][item % ST_GROUPS] = 0;
    st_barrier();
}

/* What follows @before, in one axis, where the refinement has found @pixels. */
ST_INLINE int16_t st_followed(int32_t before, float pixels, int limit, int has_history)
{
    const int32_t found = st_with_dead_band(st_flow_units(pixels, limit), ST_DEAD_BAND);

    return (int16_t)(before + st_with_dead_band(found - before, has_history * ST_JITTER));
}

ST_DEVICE void st_refine_block(const struct st_flow_job *job, int number, int index)
{
    struct st_refined vectors[ST_EACH(ST_BLOCK_VECTORS)];
    ST_SHARED struct st_refine_memory memory;
    ST_SHARED struct st_vicinity vicinity;
    ST_SHARED struct st_flow_block found;

    ST_FOR_THREADS (i, 3)
        st_look_around(&vicinity, job, number, i);
    ST_FOR_SPARE_THREADS (once, 1)
        found = st_flow_block_at(job, number, index);
    st_barrier();

    const struct st_flow_block block = found;
    if (block.rows == 0) {
        if (number == 0) /* in case no block has anything to do */
            st_await_kernel_before();
        return;
    }
    st_start_block(&memory, job, &vicinity, &block);
    ST_FOR_THREADS (item, block.rows * ST_BLOCK_SIDE)
        vectors[ST_OWN(item)].start =
            memory.fields[0][item / ST_BLOCK_SIDE + 1][item % ST_BLOCK_SIDE + 1];
    ST_NO_UNROLL
    for (int left = block.has_history ? ST_ROUNDS : ST_FIRST_ROUNDS; left > 0; left--)
        st_refine_round(vectors, &memory, job, &block, left == 1);
    ST_FOR_THREADS (item, block.rows * ST_BLOCK_SIDE) {
        const int i = item % ST_BLOCK_SIDE, j = item / ST_BLOCK_SIDE;
        const uint32_t at =
            st_vector_number(&job->atlas, number * ST_BLOCK_SIDE + i, block.top / ST_FLOW_CELL + j);
        const struct st_flow_vector before = memory.before[j + 1][i + 1];
        const struct st_float_vector end = memory.fields[0][j + 1][i + 1];

        st_store(&job->flow[at].x, st_followed(before.x, end.x, ST_MAX_SLIP, block.has_history));
        st_store(&job->flow[at].y,
                 st_followed(before.y, end.y, ST_MAX_DISPARITY, block.has_history));
    }
}
