/* The choice of a whole disparity for each cell. The columns to either side have a say in it, the
 * more the surer they are.
 *
 * Whatever refines a part of a section first chooses for its cells and for a ring round them. So
 * here a section's columns count from 1, and those of the ring are 0 and ST_SECTION_CELLS + 1. */
#pragma once

#include "kernels/flow.h"

enum {
    ST_VOTE_REACH = 3, /* columns of cells */
    ST_CHOICE_SIDE = ST_SECTION_CELLS + 2,
};

/* A section, between its two neighbours. */
struct st_vicinity {
    struct st_section sections[3];
    int32_t is_active[3];
};

ST_DEVICE void st_look_around(struct st_vicinity *vicinity, const struct st_flow_job *job,
                              int number, int i)
{
    const struct st_section section = st_section_at(job, number + i - 1);

    vicinity->is_active[i] = st_section_is_active(job, number + i - 1);
    vicinity->sections[i] = section;
}

/* A cell to choose for. */
struct st_ballot {
    int32_t column, row;
    int32_t is_active; /* or else it has not been swept */
    int32_t first_disparity;
    int32_t has_say; /* the section that it lies nearer to. If not, it takes those votes itself. */
};

/* For the cell in column @i and @row, or beyond the strip for the nearest. A column has no say if
 * it has not been swept there, or not over the same disparities. */
ST_DEVICE struct st_ballot st_ballot_at(const struct st_vicinity *vicinity, int number, int i,
                                        int row)
{
    const int beside = (i > 0) + (i > ST_SECTION_CELLS);
    const int own = st_section_cells(vicinity->sections[beside]) > 0 ? beside : 1;
    const int column = number * ST_SECTION_CELLS + i - 1 + own - beside;
    const int within = column & (ST_SECTION_CELLS - 1);
    const int other = own + (within < ST_SECTION_CELLS / 2 ? -1 : 1);
    const struct st_section section = vicinity->sections[own], next = vicinity->sections[other];
    const int nearest = st_clamp(row, section.first_row / ST_CELL, section.end_row / ST_CELL - 1);
    const int y = nearest * ST_CELL;
    const int has_say = vicinity->is_active[other] & (y >= next.first_row) & (y < next.end_row) &
                        (st_first_disparity(next) == st_first_disparity(section));
    const struct st_ballot ballot = { column, nearest, vicinity->is_active[own],
                                      st_first_disparity(section), has_say };

    return ballot;
}

/* All of them together weigh 16, so a sum of marginals fits 16 bits. */
ST_INLINE uint32_t st_voter_weight(int offset)
{
    return (uint32_t)(ST_VOTE_REACH + 1 - st_magnitude(offset));
}

/* Of disparities that cost the same, the one of the least rank is chosen: the nearest to zero. */
ST_INLINE int32_t st_disparity_rank(int32_t disparity)
{
    return st_greater(2 * disparity, 1 - 2 * disparity);
}

/* What a cell at rest keeps, in 1/ST_ATLAS_ONE pixel. */
ST_DEVICE int16_t st_resting_disparity(const struct st_flow_job *job,
                                       const struct st_ballot *ballot)
{
    return st_load_early(
        &job->flow[st_vector_number(&job->atlas, 2 * ballot->column, 2 * ballot->row)].y);
}

/* Of column @i, in 1/ST_ATLAS_ONE pixel. */
ST_DEVICE int16_t st_chosen_slip(const struct st_flow_job *job, const struct st_vicinity *vicinity,
                                 int number, int i)
{
    return (int16_t)(st_slip_at(job, st_ballot_at(vicinity, number, i, 0).column) * ST_ATLAS_ONE);
}

/* For a square of cells as wide as a section, and its ring. In 1/ST_ATLAS_ONE pixel. */
struct st_choices {
    int16_t slips[ST_CHOICE_SIDE];
    int16_t disparities[ST_CHOICE_SIDE][ST_CHOICE_SIDE];
};

/* The cells of a row that lie to one side of a border between sections: the ring's one, or half of
 * a section's. A row has four of these, from the left. */
struct ST_ALIGNED(16) st_cell_run {
    uint32_t first_cell; /* next to the border */
    int32_t cell_beyond; /* across it; negative if that side has no say */
    int16_t first_disparity;
    int16_t kept; /* if it is at rest */
    int16_t is_active, is_gap;
};

enum {
    ST_RUNS = 4
};

/* The column that is next to the border, and which way the others lie from it. */
ST_INLINE int st_run_column(int run)
{
    return run % 2 + run / 2 * ST_SECTION_CELLS;
}

ST_INLINE int st_run_way(int run)
{
    return run % 2 * 2 - 1;
}

ST_INLINE int st_run_cells(int run)
{
    return run == 0 || run == ST_RUNS - 1 ? 1 : ST_SECTION_CELLS / 2;
}

ST_DEVICE struct st_cell_run st_cell_run_at(const struct st_flow_job *job,
                                            const struct st_vicinity *vicinity, int number, int run,
                                            int row)
{
    const int i = st_run_column(run);
    const struct st_ballot ballot = st_ballot_at(vicinity, number, i, row);
    const int is_gap = ballot.column != number * ST_SECTION_CELLS + i - 1;

    /* What is counted for a gap is not used, but must lie in the section. */
    const int column = is_gap ? ballot.column ^ (ST_SECTION_CELLS - 1) : ballot.column;
    const struct st_cell_run found = {
        st_cell_number(&job->atlas, column, ballot.row),
        ballot.has_say ? (int32_t)st_cell_number(&job->atlas, column - st_run_way(run), ballot.row)
                       : -1,
        (int16_t)ballot.first_disparity,
        ballot.is_active ? (int16_t)0 : st_resting_disparity(job, &ballot),
        (int16_t)ballot.is_active,
        (int16_t)is_gap,
    };

    return found;
}

/* Gives each of a run's @cells a key in each lane, for the better disparity of that step. From the
 * top it has the sum of the votes, the disparity's rank, and the disparity as a byte. */
ST_DEVICE void st_count_votes(uint32_t keys[][ST_EACH(ST_LANES)], const struct st_flow_job *job,
                              struct st_cell_run run, int way, int cells)
{
    ST_FOR_LANES (step) {
        const int stride = way * ST_SWEEP_STEPS, even = run.first_disparity + 2 * step;
        const uint32_t *own = st_as_base(st_cell_marginals(job, run.first_cell) + step);
        const uint32_t *beyond =
            st_as_base(st_cell_marginals(job, (uint32_t)st_greater(run.cell_beyond, 0)) + step);
        const uint32_t tags[2] = { (uint32_t)(st_disparity_rank(even) << 8 | (even & 0xff)),
                                   (uint32_t)(st_disparity_rank(even + 1) << 8 |
                                              ((even + 1) & 0xff)) };
        uint32_t line[ST_SECTION_CELLS / 2 + 2 * ST_VOTE_REACH], *votes = line + ST_VOTE_REACH;

        ST_UNROLL
        for (int i = -ST_VOTE_REACH; i < cells + ST_VOTE_REACH; i++)
            votes[i] = i >= 0                 ? st_load(own + i * stride)
                       : run.cell_beyond >= 0 ? st_load(beyond + (i + 1) * stride)
                                              : 0;
        ST_UNROLL
        for (int i = 0; i < cells; i++) {
            uint32_t sums = 0, taken = 0;

            ST_UNROLL
            for (int offset = -ST_VOTE_REACH; offset <= ST_VOTE_REACH; offset++) {
                sums += votes[i + offset] * st_voter_weight(offset);
                taken += i + offset < 0 ? st_voter_weight(offset) : 0;
            }
            sums += run.cell_beyond < 0 ? votes[i] * taken : 0;

            const uint32_t low = st_join_halves(tags[0], sums, 0),
                           high = st_join_halves(tags[1], sums, 1);
            keys[i][ST_OWN(step)] = low < high ? low : high;
        }
    }
}

/* A warp takes each of @rows, which has its @runs. Ends with a barrier. */
ST_DEVICE void st_choose(struct st_choices *choices, const struct st_flow_job *job,
                         struct st_cell_run runs[][ST_RUNS], int rows)
{
    ST_FOR_WARPS (row, rows) {
        const struct st_cell_run left = runs[row][0], right = runs[row][ST_RUNS - 1];
        uint32_t chosen[ST_EACH(ST_LANES)] = { 0 }; /* a lane for each column */
        uint32_t keys[ST_RUNS][ST_SECTION_CELLS / 2][ST_EACH(ST_LANES)];

        ST_UNROLL
        for (int run = 0; run < ST_RUNS; run++)
            st_count_votes(keys[run], job, runs[row][run], st_run_way(run), st_run_cells(run));
        ST_UNROLL
        for (int run = 0; run < ST_RUNS; run++) {
            ST_UNROLL
            for (int i = 0; i < st_run_cells(run); i++) {
                const uint32_t least = st_lanes_min(keys[run][i]);

                ST_FOR_LANES (lane)
                    if (st_clamp(lane, left.is_gap, ST_CHOICE_SIDE - 1 - right.is_gap) ==
                        st_run_column(run) + i * st_run_way(run))
                        chosen[ST_OWN(lane)] = least;
            }
        }
        ST_FOR_LANES (lane) {
            const struct st_cell_run ring = lane == 0 ? left : right;
            const int is_kept = lane % (ST_CHOICE_SIDE - 1) == 0 && !ring.is_active;

            if (lane < ST_CHOICE_SIDE)
                choices->disparities[row][lane] =
                    is_kept ? ring.kept : (int16_t)((int8_t)chosen[ST_OWN(lane)] * ST_ATLAS_ONE);
        }
    }
    st_barrier();
}
