/* The flow's plane sweep: the cost of each whole disparity in each cell.
 *
 * Costs are added up along each epipolar line from both ends, as in semi-global matching. On a GPU
 * a warp takes a cell, and each of its lanes a step: an even disparity and the odd one after it. */
#pragma once

#include "kernels/flow_slip.h"

/* Costs, in the rewards' sixteenths of a level a pixel. */
enum {
    ST_MAX_REWARD = ST_CELL * ST_CELL * ST_MAX_TOLERANCE,
    ST_STEP_COST = 24,        /* of a disparity that differs by one from the next cell's */
    ST_JUMP_COST = 176,       /* or by more */
    ST_STEADY_REWARD = 12,    /* for one within a pixel of the previous frame's */
    ST_PRIOR_REACH = 12,      /* pixels of disparity, each of which costs a 128th of its reward */
    ST_CHROMA_TOLERANCE = 14, /* levels of V */
    ST_CHROMA_COST = 12,      /* of each beyond that */
    ST_MAX_CHROMA_COST = ST_CELL * ST_CELL * ST_BLANK_TOLERANCE, /* which leaves texture its say */
    ST_BARRED = 2 * ST_MAX_REWARD,

    /* A section's items in the sweep: its columns, and the two scores of a challenge. */
    ST_SWEEP_ITEMS = ST_SECTION_CELLS + 2,
};

/* A column's match, and what else its costs depend on. */
struct st_sweep {
    struct st_match match;
    int32_t is_active;
    int32_t steady; /* the reward for staying as it was */
};

ST_DEVICE struct st_sweep st_sweep_of(const struct st_flow_job *job, int column)
{
    const int number = column / ST_SECTION_CELLS;
    const struct st_sweep sweep = {
        { st_section_at(job, number), column, st_slip_at(job, column), st_imbalance_at(job, number),
          ST_BLANK_TOLERANCE },
        st_section_is_active(job, number),
        st_state_at(job, number).has_history * ST_STEADY_REWARD,
    };

    return sweep;
}

/* The number of the disparity that is zero. */
ST_INLINE int st_zero_label(struct st_section section)
{
    return st_clamp(-st_first_disparity(section), 0, ST_MAX_SWEEP - 1);
}

/* Of @cell in the previous frame, in whole pixels. */
ST_DEVICE int16_t st_previous_disparity(const struct st_flow_job *job, const struct st_match *match,
                                        int cell)
{
    const size_t index = st_vector_number(&job->atlas, 2 * match->column,
                                          match->section.first_row / ST_FLOW_CELL + 2 * cell);

    return (int16_t)((st_load(&job->flow[index].y) + ST_ATLAS_ONE / 2) >> ST_ATLAS_BITS);
}

/* Twice the V in the middle of the cell that starts at @row of a side. */
ST_DEVICE int16_t st_cell_tint(const struct st_flow_job *job, const struct st_match *match,
                               int side, int row)
{
    const int x = st_match_x(match, side), y = st_match_y(match, side, row + side * (ST_CELL - 1));

    return (int16_t)(st_chroma_at(job, side, x + 1, y + 1) + st_chroma_at(job, side, x + 2, y + 2));
}

/* Of a difference in colour, which tells a red thing from a grey or green one that is as bright. A
 * little of that may be white balance, and costs nothing. */
ST_INLINE int32_t st_colour_cost(int32_t tint, int32_t other)
{
    const int32_t excess = st_greater(st_magnitude(tint - other) - 2 * ST_CHROMA_TOLERANCE, 0);

    return st_lesser(ST_CHROMA_COST / 2 * excess, ST_MAX_CHROMA_COST);
}

/* The prior leans towards no displacement, which is what a cell is left with if nothing can be
 * told. Things are rarely further off than a calibration has them, so a negative one costs more. */
ST_INLINE int32_t st_prior_size(int32_t disparity)
{
    return st_lesser(st_greater(disparity, -2 * disparity), ST_PRIOR_REACH);
}

/* Of a disparity that has no reward. */
ST_INLINE int32_t st_bare_cost(int32_t disparity)
{
    return ST_MAX_REWARD + 2 * st_lesser(st_prior_size(disparity), 2) +
           st_lesser(st_greater(-disparity, 0), 6);
}

/* Part of the prior grows with the @reward, to choose among the periods of a repeating pattern. */
ST_INLINE uint32_t st_cost(const struct st_sweep *sweep, int32_t disparity, int32_t reward,
                           int32_t before)
{
    const int32_t cost = st_bare_cost(disparity) - reward +
                         ((reward >> 2) * st_prior_size(disparity) >> 5) +
                         ((uint32_t)(disparity - before + 1) > 2 ? sweep->steady : 0);

    return (uint32_t)(disparity > sweep->match.section.most ? ST_BARRED : cost);
}

/* A block's memory. Pairs of costs are as in struct st_eight_costs. */
struct st_sweep_memory {
    union {
        struct st_column column;
        uint32_t paths[ST_MAX_SECTION_CELLS][ST_SWEEP_STEPS]; /* of the first to reach each cell */
    };
    uint32_t costs[ST_MAX_SECTION_CELLS][ST_SWEEP_STEPS];
    int16_t tints[ST_SIDES][ST_COLUMN_ROWS]; /* negative if the cell is partly unseen */
    int16_t before[ST_MAX_SECTION_CELLS];
};

/* Ends with a barrier. */
ST_DEVICE void st_load_column(struct st_sweep_memory *memory, const struct st_flow_job *job,
                              const struct st_match *match)
{
    const int rows = st_match_rows(match);

    ST_FOR_ITEMS (row, rows + 2 * ST_CONTRAST_REACH) {
        const int16_t tints[ST_SIDES] = { st_cell_tint(job, match, 0, row),
                                          st_cell_tint(job, match, 1, row) };
        const int16_t before =
            st_previous_disparity(job, match, st_lesser(row, st_section_cells(match->section) - 1));

        st_load_row(&memory->column, job, match, row);
        memory->tints[0][row] = tints[0];
        memory->tints[1][row] = tints[1];
        if (row < ST_MAX_SECTION_CELLS)
            memory->before[row] = before;
    }
    st_barrier();
    ST_FOR_ITEMS (i, ST_SIDES * rows) {
        const int side = i % ST_SIDES, row = i / ST_SIDES;
        const int last = st_lesser(row + ST_CELL, rows) - 1;

        memory->column.features[side][row] = st_row_features(&memory->column, match, side, row);
        if (st_zero_bytes(st_row_levels(&memory->column, side, row)) |
            st_zero_bytes(st_row_levels(&memory->column, side, last)))
            memory->tints[side][row] = -1;
    }
    st_barrier();
}

/* Gives each disparity at which @cell is partly unseen the mean reward of the others. It is then
 * neither chosen for its own sake, nor given up for a chance match at the end of an overlap.
 * A negative one would see beyond the overlap, and gather more votes than zero can: it may not. */
ST_DEVICE void st_find_rewards(int32_t rewards[2][ST_EACH(ST_LANES)],
                               const struct st_sweep_memory *memory, struct st_section section,
                               int cell)
{
    const int cells = st_section_cells(section), zero = st_zero_label(section);
    const int16_t *down = memory->tints[0] + st_cell_row(cells, cell, 0);
    const int16_t *up = memory->tints[1] + st_cell_row(cells, cell, 1);
    const int first = (down[(zero + 1) / 2] | up[zero / 2]) < 0 ? zero : 0;
    int32_t seen[2][ST_EACH(ST_LANES)], sums[ST_EACH(ST_LANES)];

    ST_FOR_LANES (step) {
        ST_UNROLL
        for (int odd = 0; odd < 2; odd++) {
            seen[odd][ST_OWN(step)] = (down[step + odd] | up[step] | (2 * step + odd - first)) >= 0;
            rewards[odd][ST_OWN(step)] = 0;
        }
        sums[ST_OWN(step)] = seen[0][ST_OWN(step)] + seen[1][ST_OWN(step)];
    }

    const int32_t count = st_lanes_sum(sums);
    if (count == 0)
        return;
    ST_FOR_LANES (step) {
        ST_UNROLL
        for (int odd = 0; odd < 2; odd++) {
            const int32_t reward = st_cell_reward(&memory->column, cells, cell, step, odd) -
                                   st_colour_cost(down[step + odd], up[step]);

            rewards[odd][ST_OWN(step)] = st_greater(reward, 0) * seen[odd][ST_OWN(step)];
        }
        sums[ST_OWN(step)] = rewards[0][ST_OWN(step)] + rewards[1][ST_OWN(step)];
    }

    /* No quotient of such small numbers lies close enough to a whole one to be rounded up. */
    const int32_t mean = (int32_t)st_quotient((float)st_lanes_sum(sums), (float)count);
    ST_FOR_LANES (step) {
        ST_UNROLL
        for (int odd = 0; odd < 2; odd++)
            if (!seen[odd][ST_OWN(step)])
                rewards[odd][ST_OWN(step)] = mean;
    }
}

/* Ends with a barrier. */
ST_DEVICE void st_find_costs(struct st_sweep_memory *memory, const struct st_sweep *sweep)
{
    const struct st_section section = sweep->match.section;

    ST_FOR_WARPS (cell, st_section_cells(section)) {
        int32_t rewards[2][ST_EACH(ST_LANES)];

        st_find_rewards(rewards, memory, section, cell);
        ST_FOR_LANES (step) {
            const int even = st_first_disparity(section) + 2 * step, before = memory->before[cell];

            memory->costs[cell][step] = st_cost(sweep, even, rewards[0][ST_OWN(step)], before) |
                                        st_cost(sweep, even + 1, rewards[1][ST_OWN(step)], before)
                                            << 16;
        }
    }
    st_barrier();
}

/* For each disparity, the cost of the best path from one end of a column to a cell. */
struct st_paths {
    int32_t even[ST_EACH(ST_LANES)], odd[ST_EACH(ST_LANES)];
};

/* Of coming to a disparity, above the @least of the last cell's paths. */
ST_INLINE int32_t st_approach(int32_t lower, int32_t same, int32_t higher, int32_t least)
{
    return st_lesser(st_lesser(same, st_lesser(lower, higher) + ST_STEP_COST) - least,
                     ST_JUMP_COST);
}

/* Takes @paths on to a cell with @costs. Each end of the sweep has only one neighbour, which the
 * lanes there get twice. */
ST_DEVICE void st_extend_paths(struct st_paths *paths, const uint32_t costs[ST_SWEEP_STEPS])
{
    const struct st_paths last = *paths;
    int32_t lesser[ST_EACH(ST_LANES)];

    ST_FOR_LANES (step)
        lesser[ST_OWN(step)] = st_lesser(last.even[ST_OWN(step)], last.odd[ST_OWN(step)]);

    const int32_t least = st_lanes_min(lesser);
    ST_FOR_LANES (step) {
        const int32_t even = last.even[ST_OWN(step)], odd = last.odd[ST_OWN(step)];

        paths->even[ST_OWN(step)] = (int32_t)(costs[step] & 0xffff) +
                                    st_approach(st_lane_before(last.odd, step), even, odd, least);
        paths->odd[ST_OWN(step)] = (int32_t)(costs[step] >> 16) +
                                   st_approach(even, odd, st_lane_after(last.even, step), least);
    }
}

ST_DEVICE uint32_t st_path_pair(const struct st_paths *paths, int step)
{
    return (uint32_t)(paths->even[ST_OWN(step)] + (paths->odd[ST_OWN(step)] << 16));
}

/* A warp starts from each end. Once they have met, each adds its paths to those of the other. */
ST_DEVICE void st_add_up_paths(struct st_sweep_memory *memory, const struct st_flow_job *job,
                               const struct st_match *match)
{
    const int half = st_section_cells(match->section) / 2;
    uint32_t *marginals = st_cell_marginals(job, match->column, match->section.first_row / ST_CELL);
    struct st_paths ways[ST_EACH(2)];

    ST_FOR_WARPS (way, 2) {
        struct st_paths *paths = &ways[ST_OWN(way)];

        ST_FOR_LANES (step)
            paths->even[ST_OWN(step)] = paths->odd[ST_OWN(step)] = 0;
        for (int i = 0, cell = way * (2 * half - 1); i < half; i++, cell += 1 - 2 * way) {
            st_extend_paths(paths, memory->costs[cell]);
            ST_FOR_LANES (step)
                memory->paths[cell][step] = st_path_pair(paths, step);
        }
    }
    st_barrier();
    ST_FOR_WARPS (way, 2) {
        struct st_paths *paths = &ways[ST_OWN(way)];

        for (int i = 0, cell = half - way; i < half; i++, cell += 1 - 2 * way) {
            st_extend_paths(paths, memory->costs[cell]);
            ST_FOR_LANES (step)
                st_store(marginals + (cell * ST_SWEEP_STEPS + step),
                         memory->paths[cell][step] + st_path_pair(paths, step));
        }
    }
}

ST_DEVICE void st_sweep_item(const struct st_flow_job *job, int number, int item)
{
    ST_SHARED struct st_sweep_memory memory;
    ST_SHARED struct st_sweep found;

    st_await_kernel_before();
    st_admit_next_kernel();
    if (item >= ST_SECTION_CELLS) {
        st_score_challenge(&memory.column, job, number, item - ST_SECTION_CELLS);
        return;
    }
    ST_FOR_THREADS (once, 1)
        found = st_sweep_of(job, number * ST_SECTION_CELLS + item);
    st_barrier();

    const struct st_sweep sweep = found;
    if (!sweep.is_active)
        return;
    st_load_column(&memory, job, &sweep.match);
    st_find_costs(&memory, &sweep);
    st_add_up_paths(&memory, job, &sweep.match);
}
