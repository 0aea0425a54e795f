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

/* A cell, and the columns that have a say in it. The others' votes go to its own. */
struct st_ballot {
    int32_t column, row;
    int32_t is_active; /* or else it has not been swept */
    int32_t first_disparity;
    int32_t least, most; /* columns from its own */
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
    const int y = st_clamp(row * ST_CELL, section.first_row, section.end_row - ST_CELL);
    const int has_say = vicinity->is_active[other] & (y >= next.first_row) & (y < next.end_row) &
                        (st_first_disparity(next) == st_first_disparity(section));
    const struct st_ballot ballot = { column,
                                      y / ST_CELL,
                                      vicinity->is_active[own],
                                      st_first_disparity(section),
                                      has_say ? -ST_VOTE_REACH : -within,
                                      has_say ? ST_VOTE_REACH : ST_SECTION_CELLS - 1 - within };

    return ballot;
}

/* How many pairs of marginals lie from a cell's own to those of its voter @offset columns away. */
ST_INLINE int32_t st_voter_offset(const struct st_atlas *atlas, const struct st_ballot *ballot,
                                  int offset)
{
    const int has_say = offset < 0 ? offset >= ballot->least : offset <= ballot->most;

    return has_say ? offset * (int32_t)((uint32_t)atlas->height / ST_CELL) * (ST_MAX_SWEEP / 2) : 0;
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

ST_INLINE int32_t st_ranked_disparity(int32_t rank)
{
    return rank & 1 ? -(rank >> 1) : rank >> 1;
}

enum {
    ST_RANK_BITS = 8,
    ST_BALLOT_PARTS = 4, /* each of which is counted by a thread */
    ST_PART_PAIRS = ST_MAX_SWEEP / 2 / ST_BALLOT_PARTS,
};

/* The least cost in one part of the sweep, above the rank of its disparity. */
ST_DEVICE int32_t st_count_votes(const struct st_flow_job *job, const struct st_ballot *ballot,
                                 int part)
{
    const uint32_t *own =
        st_cell_marginals(job, ballot->column, ballot->row) + part * ST_PART_PAIRS;
    const int first = ballot->first_disparity + part * 2 * ST_PART_PAIRS;
    uint32_t sums[ST_PART_PAIRS] = { 0 };
    int32_t least = INT32_MAX;

    ST_UNROLL
    for (int offset = -ST_VOTE_REACH; offset <= ST_VOTE_REACH; offset++) {
        const uint32_t *votes = own + st_voter_offset(&job->atlas, ballot, offset);

        ST_UNROLL
        for (int i = 0; i < ST_PART_PAIRS; i += 4) {
            const struct st_eight_costs costs = st_load((const struct st_eight_costs *)(votes + i));

            ST_UNROLL
            for (int k = 0; k < 4; k++)
                sums[i + k] += costs.pairs[k] * st_voter_weight(offset);
        }
    }
    ST_UNROLL
    for (int i = 0; i < 2 * ST_PART_PAIRS; i++) {
        const int32_t cost = (int32_t)(sums[i / 2] >> i % 2 * 16 & 0xffff);

        least = st_lesser(least, (cost << ST_RANK_BITS) + st_disparity_rank(first + i));
    }
    return least;
}

/* What a cell at rest keeps, in 1/ST_ATLAS_ONE pixel. */
ST_DEVICE int16_t st_resting_disparity(const struct st_flow_job *job,
                                       const struct st_ballot *ballot)
{
    return st_load(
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

/* For @rows of cells from @top, and their ring. Ends with a barrier. */
ST_DEVICE void st_choose(struct st_choices *choices, const struct st_flow_job *job,
                         const struct st_vicinity *vicinity, int number, int top, int rows)
{
    const int cells = (rows + 2) * ST_CHOICE_SIDE;
    ST_SHARED int32_t parts[ST_CHOICE_SIDE * ST_CHOICE_SIDE][ST_BALLOT_PARTS];

    ST_FOR_GRID (cell, cells, part, ST_BALLOT_PARTS) {
        const struct st_ballot ballot =
            st_ballot_at(vicinity, number, cell % ST_CHOICE_SIDE, top + cell / ST_CHOICE_SIDE - 1);

        parts[cell][part] = ballot.is_active ? st_count_votes(job, &ballot, part)
                                             : st_resting_disparity(job, &ballot) - INT16_MAX - 1;
    }
    ST_FOR_SPARE_THREADS (i, ST_CHOICE_SIDE)
        choices->slips[i] = st_chosen_slip(job, vicinity, number, i);
    st_barrier();
    ST_FOR_THREADS (cell, cells) {
        int32_t least = INT32_MAX;

        ST_UNROLL
        for (int part = 0; part < ST_BALLOT_PARTS; part++)
            least = st_lesser(least, parts[cell][part]);

        /* What is negative is no cost, but the disparity of a cell at rest. */
        choices->disparities[cell / ST_CHOICE_SIDE][cell % ST_CHOICE_SIDE] =
            (int16_t)(least < 0 ? least + INT16_MAX + 1
                                : st_ranked_disparity(least % (1 << ST_RANK_BITS)) * ST_ATLAS_ONE);
    }
    st_barrier();
}
