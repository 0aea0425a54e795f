/* The flow's plane sweep: a whole disparity for each cell.
 *
 * Costs are added up along each epipolar line from both ends, as in semi-global matching. The lines
 * to either side then have a say in the choice, the more the surer they are. */
#pragma once

#include "kernels/flow_survey.h"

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

    ST_VOTE_REACH = 3, /* columns of cells */

    /* A section's items in the sweep: its columns, and the two scores of a challenge. */
    ST_SWEEP_ITEMS = ST_SECTION_CELLS + 2,
};

/* Leans towards no displacement, which is what a cell is left with if nothing can be told. Part of
 * it grows with the @reward, to choose among the periods of a repeating pattern. Things are rarely
 * further off than a calibration has them, so a negative disparity costs more. */
ST_INLINE int16_t st_prior_cost(int16_t disparity, int16_t reward)
{
    const int16_t size = st_greater(disparity, (int16_t)(-2 * disparity));

    return (int16_t)(2 * st_lesser(size, 2) + st_lesser(st_greater((int16_t)-disparity, 0), 6) +
                     ((int16_t)((reward >> 2) * st_lesser(size, ST_PRIOR_REACH)) >> 5));
}

/* Takes from each reward for a difference in colour, which tells a red thing from a grey or green
 * one that is as bright. A little of that may be white balance, and costs nothing. */
ST_DEVICE void st_compare_colours(int16_t rewards[][ST_MAX_SWEEP], const struct st_flow_job *job,
                                  struct st_section section, int number, int slip)
{
    const int cells = (section.end_row - section.first_row) / ST_CELL;
    const int half = st_first_disparity(section) / 2;

    /* In the middle of the cell that starts at each row of a struct st_column, twice. */
    ST_SHARED int16_t chromas[ST_SIDES][2 * ST_COLUMN_ROWS];

    ST_FOR_GRID (side, ST_SIDES, row, cells * ST_CELL + ST_SWEEP_STEPS) {
        const int x = number * ST_CELL + (side ? -(slip >> 1) : (slip + 1) >> 1);
        const int y =
            side ? section.end_row - ST_CELL - half - row : section.first_row + half + row;

        chromas[side][2 * row] = chromas[side][2 * row + 1] =
            (int16_t)(st_chroma_at(job, side, x + 1, y + 1) +
                      st_chroma_at(job, side, x + 2, y + 2));
    }
    st_barrier();
    ST_FOR_GRID (cell, cells, label, ST_MAX_SWEEP) {
        const int16_t difference = (int16_t)(chromas[0][2 * ST_CELL * cell + label + 1] -
                                             chromas[1][2 * ST_CELL * (cells - 1 - cell) + label]);
        const int16_t excess = st_greater(
            (int16_t)(st_greater(difference, (int16_t)-difference) - 2 * ST_CHROMA_TOLERANCE), 0);
        const int16_t cost = st_lesser((int16_t)(ST_CHROMA_COST / 2 * excess), ST_MAX_CHROMA_COST);

        rewards[cell][label] = st_greater((int16_t)(rewards[cell][label] - cost), 0);
    }
}

/* Gives each disparity at which a cell is partly unseen the mean reward of the others. It is then
 * neither chosen for its own sake, nor given up for a chance match at the end of an overlap.
 * A negative one would see beyond the overlap, and gather more votes than zero can: it may not. */
ST_DEVICE void st_fill_unseen(int16_t rewards[][ST_MAX_SWEEP], const struct st_column *column,
                              int cells, int16_t zero)
{
    const int count_bit = 16, rows = cells * ST_CELL + ST_SWEEP_STEPS - ST_CELL + 1;

    /* Whether a side sees the cell that starts at a row, twice for each. */
    ST_SHARED uint8_t seen[ST_SIDES][2 * ST_COLUMN_ROWS];
    ST_SHARED int32_t totals[ST_MAX_SECTION_CELLS];

    ST_FOR_GRID (side, ST_SIDES, row, rows) {
        const uint32_t top = column->tolerances[side].rows[row];
        const uint32_t bottom = column->tolerances[side].rows[row + ST_CELL - 1];

        seen[side][2 * row] = seen[side][2 * row + 1] =
            (st_zero_bytes(top) | st_zero_bytes(bottom)) == 0;
    }
    ST_FOR_ITEMS (cell, cells)
        totals[cell] = 0;
    st_barrier();
    ST_FOR_GRID (cell, cells, label, ST_MAX_SWEEP) {
        const uint8_t *down = seen[0] + 2 * ST_CELL * cell + 1;
        const uint8_t *up = seen[1] + 2 * ST_CELL * (cells - 1 - cell);
        const int16_t is_seen =
            down[label] & up[label] & (((int16_t)label >= zero) | (down[zero] & up[zero]));
        const int16_t reward = rewards[cell][label];

        st_shared_add(&totals[cell], is_seen << count_bit | (reward & -is_seen));
        rewards[cell][label] = (int16_t)(reward | (is_seen - 1));
    }
    st_barrier();
    ST_FOR_ITEMS (cell, cells) {
        const int count = totals[cell] >> count_bit;

        totals[cell] = (totals[cell] & 0xffff) / (count + (count == 0));
    }
    st_barrier();
    ST_FOR_GRID (cell, cells, label, ST_MAX_SWEEP) {
        const int16_t reward = rewards[cell][label], mean = (int16_t)totals[cell];

        rewards[cell][label] = reward < 0 ? mean : reward;
    }
}

/* Turns the rewards of column @number into costs. */
ST_DEVICE void st_find_costs(int16_t costs[][ST_MAX_SWEEP], const struct st_flow_job *job,
                             struct st_section section, int number)
{
    const int cells = (section.end_row - section.first_row) / ST_CELL;
    const int16_t first = (int16_t)st_first_disparity(section);
    const int16_t steady =
        st_state_at(job, number / ST_SECTION_CELLS).has_history * ST_STEADY_REWARD;
    ST_SHARED int16_t before[ST_MAX_SECTION_CELLS];

    ST_FOR_ITEMS (cell, cells) {
        const size_t index =
            st_vector_number(&job->atlas, 2 * number, section.first_row / ST_FLOW_CELL + 2 * cell);

        before[cell] =
            (int16_t)((st_load(&job->flow[index].y) + ST_ATLAS_ONE / 2) >> ST_ATLAS_BITS);
    }
    st_barrier();
    ST_FOR_GRID (cell, cells, label, ST_MAX_SWEEP) {
        const int16_t disparity = (int16_t)(first + label);
        const int16_t cost = (int16_t)(ST_MAX_REWARD - costs[cell][label] +
                                       st_prior_cost(disparity, costs[cell][label]) +
                                       ((uint16_t)(disparity - before[cell] + 1) > 2 ? steady : 0));

        costs[cell][label] = disparity > section.most ? (int16_t)ST_BARRED : cost;
    }
    st_barrier();
}

ST_DEVICE void st_add_up_paths(int16_t costs[][ST_MAX_SWEEP], const struct st_flow_job *job,
                               struct st_section section, int number)
{
    const int cells = (section.end_row - section.first_row) / ST_CELL;

    /* For each direction: the best paths' costs at the last two cells, between barred labels; the
     * least of those at each step; and what coming to a cell costs above that. */
    ST_SHARED int16_t paths[2][2][ST_MAX_SWEEP + 2];
    ST_SHARED st_least least[2][ST_MAX_SECTION_CELLS + 1];
    ST_SHARED uint8_t approaches[2][ST_MAX_SECTION_CELLS][ST_MAX_SWEEP];

    ST_FOR_GRID (i, 4, label, ST_MAX_SWEEP + 2)
        paths[i / 2][i % 2][label] = label % (ST_MAX_SWEEP + 1) ? 0 : 2 * ST_BARRED;
    ST_FOR_GRID (way, 2, step, cells + 1)
        least[way][step] = step ? 2 * ST_BARRED : 0;
    st_barrier();
    for (int step = 0; step < cells; step++) {
        ST_FOR_GRID (way, 2, label, ST_MAX_SWEEP) {
            const int cell = way ? cells - 1 - step : step;
            const int16_t *last = paths[way][step % 2];
            const int16_t beside =
                (int16_t)(st_lesser(last[label], last[label + 2]) + ST_STEP_COST);
            const int16_t approach = st_lesser(
                (int16_t)(st_lesser(last[label + 1], beside) - least[way][step]), ST_JUMP_COST);
            const int16_t path = (int16_t)(approach + costs[cell][label]);

            approaches[way][cell][label] = (uint8_t)approach;
            paths[way][1 - step % 2][label + 1] = path;
            st_shared_min(&least[way][step + 1], path);
        }
        st_barrier();
    }

    int16_t *marginals = st_cell_marginals(job, number, section.first_row / ST_CELL);
    ST_FOR_GRID (cell, cells, label, ST_MAX_SWEEP) {
        st_store(marginals + cell * ST_MAX_SWEEP + label,
                 (int16_t)(approaches[0][cell][label] + approaches[1][cell][label] +
                           2 * costs[cell][label]));
    }
}

ST_DEVICE void st_sweep_item(const struct st_flow_job *job, int number, int item)
{
    const struct st_section section = st_section_at(job, number);
    const int own = number * ST_SECTION_CELLS + item;
    ST_SHARED struct st_column column;
    ST_SHARED int16_t costs[ST_MAX_SECTION_CELLS][ST_MAX_SWEEP];

    if (item >= ST_SECTION_CELLS) {
        st_score_challenge(&column, costs, job, number, item - ST_SECTION_CELLS);
        return;
    }
    if (!st_section_is_active(job, number))
        return;
    st_load_column(&column, job, section, own, st_slip_at(job, own), st_imbalance_at(job, number),
                   ST_BLANK_TOLERANCE);
    st_find_rewards(&column, (section.end_row - section.first_row) / ST_CELL, costs);
    st_compare_colours(costs, job, section, own, st_slip_at(job, own));
    st_fill_unseen(costs, &column, (section.end_row - section.first_row) / ST_CELL,
                   (int16_t)st_clamp(-st_first_disparity(section), 0, ST_MAX_SWEEP - 1));
    st_find_costs(costs, job, section, own);
    st_add_up_paths(costs, job, section, own);
}

/* A column of cells that has a say in another's choice. */
struct st_voter {
    int32_t column;
    int16_t first_row, end_row; /* of cells */
    uint16_t weight;
};

/* One that has not been swept, or not over the same disparities, has no rows. */
ST_DEVICE struct st_voter st_voter_at(const struct st_flow_job *job, int column, int offset)
{
    const int number = (column + offset + ST_SECTION_CELLS) / ST_SECTION_CELLS - 1;
    const struct st_section other = st_section_at(job, number);
    const int has_say = st_section_is_active(job, number) &&
                        st_first_disparity(other) ==
                            st_first_disparity(st_section_at(job, column / ST_SECTION_CELLS));
    const struct st_voter voter = { column + offset, (int16_t)(other.first_row / ST_CELL),
                                    (int16_t)(has_say ? other.end_row / ST_CELL : 0),
                                    (uint16_t)(ST_VOTE_REACH + 1 - st_magnitude(offset)) };

    return voter;
}

/* Of disparities that cost the same, the one nearest to zero is chosen. */
ST_INLINE int32_t st_choice_key(uint16_t cost, int32_t disparity)
{
    return cost << 9 | st_magnitude(disparity) << 1 | (disparity < 0);
}

ST_DEVICE void st_choose_disparities(const struct st_flow_job *job, int number, int item)
{
    const struct st_section section = st_section_at(job, number);
    const int column = number * ST_SECTION_CELLS + item, top = section.first_row / ST_CELL;
    const int cells = section.end_row / ST_CELL - top, first = st_first_disparity(section);
    ST_SHARED struct st_voter voters[2 * ST_VOTE_REACH + 1];
    ST_SHARED int32_t keys[ST_MAX_SECTION_CELLS];

    if (!st_section_is_active(job, number))
        return;
    ST_FOR_ITEMS (i, 2 * ST_VOTE_REACH + 1)
        voters[i] = st_voter_at(job, column, i - ST_VOTE_REACH);
    ST_FOR_ITEMS (cell, cells)
        keys[cell] = INT32_MAX;
    st_barrier();
    ST_FOR_GRID (cell, cells, label, ST_MAX_SWEEP) {
        const int row = top + cell;
        uint16_t cost = 0;

        ST_UNROLL
        for (int i = 0; i < 2 * ST_VOTE_REACH + 1; i++) {
            const int has_say = (row >= voters[i].first_row) & (row < voters[i].end_row);
            const int16_t *marginals =
                st_cell_marginals(job, has_say ? voters[i].column : column, row);

            cost += (uint16_t)(st_load(marginals + label) * voters[i].weight);
        }
        st_shared_min(&keys[cell], st_choice_key(cost, first + label));
    }
    st_barrier();
    ST_FOR_ITEMS (cell, cells) {
        const int size = keys[cell] >> 1 & 0xff;

        st_store(st_cell_disparity(job, column, top + cell),
                 (int16_t)(keys[cell] & 1 ? -size : size));
    }
}
