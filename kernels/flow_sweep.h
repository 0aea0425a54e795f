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
    const int number = (int)((uint32_t)column / ST_SECTION_CELLS);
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

/* Of @cell in the previous frame, in whole pixels. It counts only if the section was running then.
 */
ST_DEVICE int32_t st_previous_disparity(const struct st_flow_job *job, const struct st_match *match,
                                        int cell)
{
    const uint32_t index = st_vector_number(&job->atlas, 2 * match->column,
                                            match->section.first_row / ST_FLOW_CELL + 2 * cell);

    return job->previous
               ? (st_load_early(&job->previous[index].y) + ST_ATLAS_ONE / 2) >> ST_ATLAS_BITS
               : 0;
}

/* A cell's tint is the V under its pixel 1, 1 plus that under 2, 2. This is the column of V that
 * has one of those: the first if @which is 0. */
ST_INLINE int st_tint_column(const struct st_atlas *atlas, const struct st_match *match, int side,
                             int which)
{
    return st_clamp(st_match_x(match, side) + 1 + which, 0, atlas->width - 1) >> 1;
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

/* What a @reward takes off that. Part of the prior grows with it, to choose among the periods of a
 * repeating pattern. */
ST_INLINE int32_t st_reward_worth(int32_t disparity, int32_t reward)
{
    return reward - ((reward >> 2) * st_prior_size(disparity) >> 5);
}

/* A block's memory. Its words of costs are those of a step, as in st_cell_marginals(). */
struct st_sweep_memory {
    union {
        struct st_column column;
        uint32_t paths[ST_MAX_SECTION_CELLS][ST_SWEEP_STEPS]; /* of the first to reach each cell */
    };
    uint32_t costs[ST_MAX_SECTION_CELLS][ST_SWEEP_STEPS];
    int32_t tints[ST_SIDES]
                 [ST_COLUMN_ROWS]; /* of the cell from each row; negative if partly unseen */
    int32_t before[ST_MAX_SECTION_CELLS];

    /* As the pixels are indexed. An even row of the atlas has the V of a tint's first column, and
     * an odd one that of its second. */
    uint8_t chromas[ST_SIDES][ST_COLUMN_ROWS];
};

/* Ends with a barrier. */
ST_DEVICE void st_load_column(struct st_sweep_memory *memory, const struct st_flow_job *job,
                              const struct st_match *match)
{
    const struct st_atlas *atlas = &job->atlas;

    ST_FOR_ITEMS (index, st_match_rows(match) + 2 * ST_CONTRAST_REACH) {
        const int32_t before =
            index < st_section_cells(match->section) ? st_previous_disparity(job, match, index) : 0;
        uint8_t chromas[ST_SIDES];

        ST_UNROLL
        for (int side = 0; side < ST_SIDES; side++) {
            const int y =
                st_clamp(st_match_y(match, side, index - ST_CONTRAST_REACH), 0, atlas->height - 1);

            chromas[side] = st_load_early(
                job->pixels +
                st_atlas_chroma(atlas, side, st_tint_column(atlas, match, side, y & 1), y >> 1));
        }
        st_load_row(&memory->column, job, match, index);
        memory->chromas[0][index] = chromas[0];
        memory->chromas[1][index] = chromas[1];
        if (index < ST_MAX_SECTION_CELLS)
            memory->before[index] = before;
    }
    st_barrier();
}

/* Finds the features and the tints. Ends with a barrier. */
ST_DEVICE void st_describe_column(struct st_sweep_memory *memory, const struct st_match *match)
{
    const int rows = st_match_rows(match);

    ST_FOR_ITEMS (i, ST_SIDES * rows) {
        const int side = i & 1, row = i >> 1;
        const int first = st_lesser(row, rows - ST_CELL); /* no cell starts later */
        const int is_inner = (st_match_y(match, side, first) ^ side) & 1;
        const uint8_t *chromas = memory->chromas[side] + first + ST_CONTRAST_REACH;
        const int32_t tint = chromas[is_inner] + chromas[ST_CELL - 1 - is_inner];
        const uint32_t unseen =
            st_zero_bytes(st_row_levels(&memory->column, side, first)) |
            st_zero_bytes(st_row_levels(&memory->column, side, first + ST_CELL - 1));

        memory->column.features[side][row] = st_row_features(&memory->column, match, side, row);
        memory->tints[side][row] = unseen ? -1 : tint;
    }
    st_barrier();
}

/* Takes off the @costs of @cell what its rewards are worth.
 *
 * Each disparity at which it is partly unseen gets the mean reward of the others. That is then
 * neither chosen for its own sake, nor given up for a chance match at the end of an overlap.
 * A negative one would see beyond the overlap, and gather more votes than zero can: it may not. */
ST_DEVICE void st_reward_cell(uint32_t costs[ST_EACH(ST_LANES)],
                              const struct st_sweep_memory *memory, struct st_section section,
                              int cell)
{
    const int cells = st_section_cells(section), zero = st_zero_label(section), count_bit = 16;
    const int32_t *down = memory->tints[0] + st_cell_row(cells, cell, 0);
    const int32_t *up = memory->tints[1] + st_cell_row(cells, cell, 1);
    const int32_t lacks_zero = down[(zero + 1) >> 1] | up[zero >> 1];
    int32_t unseen[2][ST_EACH(ST_LANES)]; /* negative if so */
    int32_t rewards[2][ST_EACH(ST_LANES)];
    uint32_t sums[ST_EACH(ST_LANES)];

    ST_FOR_LANES (step) {
        ST_UNROLL
        for (int odd = 0; odd < 2; odd++)
            unseen[odd][ST_OWN(step)] =
                down[step + odd] | up[step] | ((2 * step + odd - zero) & lacks_zero);
        sums[ST_OWN(step)] = (unseen[0][ST_OWN(step)] & unseen[1][ST_OWN(step)]) >= 0;
    }
    if (!st_any_lane(sums))
        return;
    ST_FOR_LANES (step) {
        sums[ST_OWN(step)] = 0;
        ST_UNROLL
        for (int odd = 0; odd < 2; odd++) {
            const int32_t reward =
                st_greater(st_cell_reward(&memory->column, cells, cell, step, odd) -
                               st_colour_cost(down[step + odd], up[step]),
                           0);

            rewards[odd][ST_OWN(step)] = reward;
            sums[ST_OWN(step)] +=
                unseen[odd][ST_OWN(step)] < 0 ? 0 : (uint32_t)(reward + (1 << count_bit));
        }
    }

    /* No quotient of such small numbers lies close enough to a whole one to be rounded up. */
    const uint32_t total = st_lanes_sum(sums);
    const int32_t mean = (int32_t)st_quotient((float)(total & 0xffff), (float)(total >> count_bit));
    ST_FOR_LANES (step) {
        ST_UNROLL
        for (int odd = 0; odd < 2; odd++) {
            const int disparity = st_first_disparity(section) + 2 * step + odd;
            const int32_t reward =
                unseen[odd][ST_OWN(step)] < 0 ? mean : rewards[odd][ST_OWN(step)];

            costs[ST_OWN(step)] -= (uint32_t)st_reward_worth(disparity, reward) *
                                   ((uint32_t)(disparity <= section.most) << 16 * odd);
        }
    }
}

/* Ends with a barrier. */
ST_DEVICE void st_find_costs(struct st_sweep_memory *memory, const struct st_sweep *sweep)
{
    const struct st_section section = sweep->match.section;

    ST_FOR_WARPS (cell, st_section_cells(section)) {
        uint32_t costs[ST_EACH(ST_LANES)];

        ST_FOR_LANES (step) {
            costs[ST_OWN(step)] = 0;
            ST_UNROLL
            for (int odd = 0; odd < 2; odd++) {
                const int disparity = st_first_disparity(section) + 2 * step + odd;
                const int is_tried = disparity <= section.most;
                const uint32_t bare = (uint32_t)(is_tried ? st_bare_cost(disparity) : ST_BARRED);
                const uint32_t moved = bare + (uint32_t)(is_tried * sweep->steady);

                costs[ST_OWN(step)] += (uint32_t)(disparity + 1 - memory->before[cell]) > 2
                                           ? moved << 16 * odd
                                           : bare << 16 * odd;
            }
        }
        st_reward_cell(costs, memory, section, cell);
        ST_FOR_LANES (step)
            memory->costs[cell][step] = costs[ST_OWN(step)];
    }
    st_barrier();
}

/* For each disparity, the cost of the best path from one end of a column to a cell. */
struct st_paths {
    uint32_t steps[ST_EACH(ST_LANES)];
};

/* The high half of @low, and then the low half of @high. */
ST_INLINE uint32_t st_straddle(uint32_t low, uint32_t high)
{
    return low >> 16 | high << 16;
}

/* Takes @paths on to a cell with @costs. Each end of the sweep has only one neighbour, which the
 * lanes there get twice. */
ST_DEVICE void st_extend_paths(struct st_paths *paths, const uint32_t costs[ST_SWEEP_STEPS])
{
    const struct st_paths last = *paths;
    uint32_t lesser[ST_EACH(ST_LANES)];

    ST_FOR_LANES (step) {
        const uint32_t same = last.steps[ST_OWN(step)];

        lesser[ST_OWN(step)] = st_lesser_halves(same, st_straddle(same, same));
    }

    const uint32_t least = st_lanes_min(lesser); /* in both halves */
    ST_FOR_LANES (step) {
        const uint32_t same = last.steps[ST_OWN(step)];
        const uint32_t beside =
            st_lesser_halves(st_straddle(st_lane_before(last.steps, step), same),
                             st_straddle(same, st_lane_after(last.steps, step)));
        const uint32_t approach =
            st_lesser_halves(same, beside + st_each_half(ST_STEP_COST)) - least;

        paths->steps[ST_OWN(step)] =
            costs[step] + st_lesser_halves(approach, st_each_half(ST_JUMP_COST));
    }
}

/* A warp starts from each end. Once they have met, each adds its paths to those of the other. */
ST_DEVICE void st_add_up_paths(struct st_sweep_memory *memory, const struct st_flow_job *job,
                               const struct st_match *match)
{
    const int half = st_section_cells(match->section) / 2;
    const uint32_t first =
        st_cell_number(&job->atlas, match->column, match->section.first_row / ST_CELL);
    struct st_paths ways[ST_EACH(2)];

    ST_FOR_WARPS (way, 2) {
        struct st_paths *paths = &ways[ST_OWN(way)];

        ST_FOR_LANES (step)
            paths->steps[ST_OWN(step)] = 0;
        ST_NO_UNROLL
        for (int i = 0, cell = way * (2 * half - 1); i < half; i++, cell += 1 - 2 * way) {
            st_extend_paths(paths, memory->costs[cell]);
            ST_FOR_LANES (step)
                memory->paths[cell][step] = paths->steps[ST_OWN(step)];
        }
    }
    st_barrier();
    ST_FOR_WARPS (way, 2) {
        struct st_paths *paths = &ways[ST_OWN(way)];
        uint32_t *marginals =
            st_as_base(st_cell_marginals(job, first + (half - way) * ST_SECTION_CELLS));

        ST_NO_UNROLL
        for (int i = 0, cell = half - way; i < half; i++, cell += 1 - 2 * way) {
            st_extend_paths(paths, memory->costs[cell]);
            ST_FOR_LANES (step)
                st_store(marginals + (i * (1 - 2 * way) * ST_SECTION_CELLS * ST_SWEEP_STEPS + step),
                         memory->paths[cell][step] + paths->steps[ST_OWN(step)]);
        }
    }
}

/* A column's slip and imbalance seldom change. So where this starts beside the survey, it describes
 * the column by the previous frame's, and does so again only if the survey finds others. */
ST_DEVICE void st_sweep_column(struct st_sweep_memory *memory, const struct st_flow_job *job,
                               int column)
{
    ST_SHARED struct st_sweep found[2];
    struct st_sweep sweep;
    int32_t slip = INT32_MIN, imbalance = INT32_MIN; /* of what @memory holds */

    ST_NO_UNROLL
    for (int is_guess = job->previous != NULL; is_guess >= 0; is_guess--) {
        if (!is_guess) {
            st_await_kernel_before();
            st_admit_next_kernel();
        }
        ST_FOR_THREADS (once, 1) {
            struct st_flow_job then = *job;

            then.flow = is_guess ? (struct st_flow_vector *)job->previous : job->flow;
            found[is_guess] = st_sweep_of(&then, column);
        }
        st_barrier();
        sweep = found[is_guess];
        if (!sweep.is_active)
            continue;
        if (sweep.match.slip != slip)
            st_load_column(memory, job, &sweep.match);
        if (sweep.match.slip != slip || sweep.match.imbalance != imbalance)
            st_describe_column(memory, &sweep.match);
        slip = sweep.match.slip;
        imbalance = sweep.match.imbalance;
    }
    if (!sweep.is_active)
        return;
    st_find_costs(memory, &sweep);
    st_add_up_paths(memory, job, &sweep.match);
}

ST_DEVICE void st_sweep_item(const struct st_flow_job *job, int number, int item)
{
    ST_SHARED struct st_sweep_memory memory;

    if (item < ST_SECTION_CELLS)
        st_sweep_column(&memory, job, number * ST_SECTION_CELLS + item);
    else
        st_score_challenge(&memory.column, job, number, item - ST_SECTION_CELLS);
}
