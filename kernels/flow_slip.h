/* The slip of a section: the search for it in the first frame, and the challenges after that. */
#pragma once

#include "kernels/flow_match.h"

enum {
    ST_SLIP_WINDOW = 4,  /* sections to either side that have a say in a slip */
    ST_SLIP_STRIDE = 13, /* from one challenger to the next; it has no factor of ST_SLIPS */
    ST_SLIP_ROUNDS = 16, /* frames for which a challenger must lead */

    /* In 256ths, of its score and of a unit. */
    ST_SLIP_TOLL = 1, /* for each pixel of slip */
    ST_SLIP_FLAT_TOLL = 384,
    ST_SLIP_BEND = 6144, /* for each by which two neighbours differ */
    ST_SLIP_MARGIN = 8,  /* by which a challenger must be better */
};

/* It is no gap, and both its cameras are present. */
ST_DEVICE int st_section_can_run(const struct st_flow_job *job, int number)
{
    const struct st_section section = st_section_at(job, number);

    return section.end_row > section.first_row &&
           (job->cameras >> section.cameras[0] & job->cameras >> section.cameras[1] & 1);
}

/* Scoring a slip */

/* Blank pixels earn nothing in a score. */
ST_DEVICE struct st_match st_score_match(const struct st_flow_job *job, int column, int slip,
                                         int imbalance)
{
    const struct st_match match = { st_section_at(job, column / ST_SECTION_CELLS), column, slip,
                                    imbalance, 0 };

    return match;
}

/* Whether both sides see any of the rows that @cell takes at any disparity. */
ST_DEVICE int st_cell_can_score(const struct st_column *column, int cells, int cell)
{
    uint32_t seen[ST_EACH(ST_LANES)];

    ST_FOR_LANES (step) {
        uint32_t sides = 0;

        /* The two rows of each lane together reach the last that is taken. */
        ST_UNROLL
        for (int side = 0; side < ST_SIDES; side++) {
            const struct st_features *rows =
                column->features[side] + st_cell_row(cells, cell, side);

            sides |= (uint32_t)((rows[step].tolerances | rows[step + ST_CELL].tolerances) != 0)
                     << 8 * side;
        }
        seen[ST_OWN(step)] = sides;
    }

    const uint32_t counts = st_lanes_sum(seen);
    return st_byte(counts, 0) && st_byte(counts, 1);
}

/* The greatest reward that any one disparity earns in a column, in levels a pixel of its width. On
 * a GPU, all the threads of a block call this together. Only the first warp's result counts. */
ST_DEVICE int st_score_column(struct st_column *column, const struct st_flow_job *job,
                              const struct st_match *match)
{
    const int cells = st_section_cells(match->section), rows = st_match_rows(match);
    ST_SHARED int32_t sums[2][ST_SWEEP_STEPS];
    uint32_t shortfalls[ST_EACH(ST_LANES)];
    int score = 0;

    ST_FOR_ITEMS (i, rows + 2 * ST_CONTRAST_REACH)
        st_load_row(column, job, match, i);
    st_barrier();
    ST_FOR_ITEMS (i, ST_SIDES * rows)
        column->features[i % ST_SIDES][i / ST_SIDES] =
            st_row_features(column, match, i % ST_SIDES, i / ST_SIDES);
    ST_FOR_SPARE_THREADS (step, ST_SWEEP_STEPS)
        sums[0][step] = sums[1][step] = 0;
    st_barrier();
    ST_FOR_WARPS (cell, cells) {
        if (!st_cell_can_score(column, cells, cell))
            continue;
        ST_FOR_LANES (step) {
            const int32_t even = st_cell_reward(column, cells, cell, step, 0);
            const int32_t odd = st_cell_reward(column, cells, cell, step, 1);

            st_shared_add(&sums[0][step], even);
            st_shared_add(&sums[1][step], odd);
        }
    }
    st_barrier();
    ST_FOR_WARPS (once, 1) {
        ST_FOR_LANES (step)
            shortfalls[ST_OWN(step)] =
                (uint32_t)(INT32_MAX - st_greater(sums[0][step], sums[1][step]));
        score = INT32_MAX - (int)st_lanes_min(shortfalls);
    }
    return score;
}

/* For the first frame, which has every slip scored in every section. @index counts the slips. */
ST_DEVICE void st_score_slip(const struct st_flow_job *job, int section, int index)
{
    ST_SHARED struct st_column column;
    int sum = 0;

    st_await_kernel_before();
    st_admit_next_kernel();
    for (int i = 0; i < ST_SECTION_CELLS && st_section_can_run(job, section); i++) {
        const struct st_match match =
            st_score_match(job, section * ST_SECTION_CELLS + i, index - ST_MAX_SLIP, 0);

        sum += st_score_column(&column, job, &match);
    }
    ST_FOR_THREADS (once, 1)
        st_store(st_slip_scores(job, section) + index, (int16_t)(sum / ST_SECTION_CELLS));
}

/* In 256ths of a score. The first pixel costs most, so that noise alone gives no slip. */
ST_INLINE int32_t st_slip_merit(int32_t score, int slip)
{
    return score * 256 -
           (score * ST_SLIP_TOLL + ST_SLIP_FLAT_TOLL) * (slip ? st_magnitude(slip) + 3 : 0);
}

/* Whether @other lies in the strip of @section. */
ST_DEVICE int st_shares_strip(const struct st_flow_job *job, int section, int other)
{
    while (other != section && st_section_at(job, other).end_row > 0)
        other += other < section ? 1 : -1;
    return other == section;
}

/* For each slip of @section, the merit of the best run of slips in the sections on one side. */
ST_DEVICE void st_slip_run(int32_t merits[ST_SLIPS], const struct st_flow_job *job, int section,
                           int way)
{
    for (int i = 0; i < ST_SLIPS; i++)
        merits[i] = 0;
    for (int other = section + way * ST_SLIP_WINDOW; other != section; other -= way) {
        if (!st_shares_strip(job, section, other))
            continue;
        for (int i = 0; i < ST_SLIPS; i++)
            merits[i] += st_slip_merit(st_load(st_slip_scores(job, other) + i), i - ST_MAX_SLIP);
        for (int i = 1; i < ST_SLIPS; i++)
            merits[i] = st_clamp(merits[i], merits[i - 1] - ST_SLIP_BEND, INT32_MAX);
        for (int i = ST_SLIPS - 2; i >= 0; i--)
            merits[i] = st_clamp(merits[i], merits[i + 1] - ST_SLIP_BEND, INT32_MAX);
    }
}

/* By dynamic programming along the strip, so that a blank section follows its neighbours. */
ST_DEVICE int st_best_slip(const struct st_flow_job *job, int section)
{
    ST_SHARED int32_t before[ST_SLIPS], after[ST_SLIPS];
    int32_t best = 0, most = INT32_MIN;

    st_slip_run(before, job, section, -1);
    st_slip_run(after, job, section, 1);
    for (int i = 0; i < ST_SLIPS; i++) {
        const int32_t merit =
            before[i] + after[i] +
            st_slip_merit(st_load(st_slip_scores(job, section) + i), i - ST_MAX_SLIP);

        best = merit > most ? i - ST_MAX_SLIP : best;
        most = merit > most ? merit : most;
    }
    return best;
}

/* Challenges */

ST_INLINE int st_challenger_slip(struct st_section_state state)
{
    return state.challenger * ST_SLIP_STRIDE % ST_SLIPS - ST_MAX_SLIP;
}

ST_INLINE int st_is_challenged(struct st_section_state state)
{
    return state.is_running && state.challengers_left > 0;
}

/* What to score for the slip of @section if @who is 0, and for its challenger if it is 1. Each
 * round is held in another column nearby. */
ST_DEVICE struct st_match st_challenge_match(const struct st_flow_job *job, int section,
                                             struct st_section_state state, int who)
{
    const int stride = (state.rounds + 1) / 2 * (state.rounds % 2 ? 2 : -2);
    const int own = section * ST_SECTION_CELLS + state.challenger % ST_SECTION_CELLS;
    const int other = own + stride;
    const int is_near = other >= 0 && st_shares_strip(job, section, other / ST_SECTION_CELLS);

    return st_score_match(job, is_near ? other : own, who ? st_challenger_slip(state) : state.slip,
                          state.imbalance);
}

ST_DEVICE void st_score_challenge(struct st_column *column, const struct st_flow_job *job,
                                  int section, int who)
{
    st_await_kernel_before();
    st_admit_next_kernel();

    const struct st_section_state state = st_state_at(job, section);
    if (!st_is_challenged(state))
        return;

    const struct st_match match = st_challenge_match(job, section, state, who);
    const int score = st_score_column(column, job, &match);
    ST_FOR_THREADS (once, 1)
        st_store(&st_record_in(&job->atlas, job->flow, section)->tally.scores[who], (int16_t)score);
}

/* The previous frame's slips of the two neighbours of a section. */
struct st_neighbour_slips {
    int8_t slips[2];
    int32_t bends[2]; /* the cost of each pixel by which a slip differs; none beside a gap */
};

ST_DEVICE struct st_neighbour_slips st_neighbour_slips_of(const struct st_flow_job *job,
                                                          int section)
{
    struct st_neighbour_slips beside;

    ST_UNROLL
    for (int i = 0; i < 2; i++) {
        beside.slips[i] = st_state_of(&job->atlas, job->previous, section + 2 * i - 1).slip;
        beside.bends[i] = st_section_at(job, section + 2 * i - 1).end_row > 0 ? ST_SLIP_BEND : 0;
    }
    return beside;
}

/* Judges the round that the previous frame scored. */
ST_DEVICE void st_judge_challenge(struct st_section_state *state, struct st_tally *tally,
                                  struct st_neighbour_slips beside)
{
    const int slips[2] = { state->slip, st_challenger_slip(*state) };
    int32_t merits[2];

    ST_UNROLL
    for (int who = 0; who < 2; who++)
        merits[who] = st_slip_merit(tally->scores[who], slips[who]) -
                      beside.bends[0] * st_magnitude(beside.slips[0] - slips[who]) -
                      beside.bends[1] * st_magnitude(beside.slips[1] - slips[who]);

    const int32_t lead =
        tally->lead + (merits[1] - merits[0] - tally->scores[0] * ST_SLIP_MARGIN) / 256;
    tally->lead = (int16_t)st_clamp(lead, 0, 0x7fff);
    state->rounds++;
    if (lead > 0 && state->rounds < ST_SLIP_ROUNDS)
        return;
    if (lead > 0)
        state->slip = (int8_t)slips[1];
    tally->lead = state->rounds = 0;
    state->challenger = (uint8_t)((state->challenger + 1) % ST_SLIPS);
    state->challengers_left--;
}
