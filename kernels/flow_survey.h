/* The flow's first pass: which sections have changed, and how far each has slipped. */
#pragma once

#include "kernels/flow_match.h"

enum {
    ST_MAX_SECTION_CELLS = ST_MAX_SECTION_ROWS / ST_CELL,

    /* The mean change of a cell's 2x2 pixels that counts, in levels. Noise of 4 levels in the
     * cameras stays below it. */
    ST_CHANGE = 5,
    ST_CHROMA_CHANGE = 18, /* of single samples, so their noise is greater */

    /* What a ratio of the sides needs. */
    ST_DARK = 12, /* levels */
    ST_FEWEST_CELLS = 8,
    ST_BIN_GROUP = 32, /* bins of their histogram that the search for the median skips at once */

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

/* The greatest reward that any one disparity earns in column @number, in levels a pixel of its
 * width. Blank pixels earn nothing. On a GPU, all the threads of a block call this together. */
ST_DEVICE int st_score_column(struct st_column *column, int16_t rewards[][ST_MAX_SWEEP],
                              const struct st_flow_job *job, int number, int slip, int imbalance)
{
    const struct st_section section = st_section_at(job, number / ST_SECTION_CELLS);
    const int cells = (section.end_row - section.first_row) / ST_CELL;
    ST_SHARED int32_t least;

    st_barrier();
    ST_FOR_ITEMS (once, 1)
        least = 0;
    st_load_column(column, job, section, number, slip, imbalance, 0);
    st_find_rewards(column, cells, rewards);
    ST_FOR_ITEMS (label, ST_MAX_SWEEP) {
        int32_t sum = 0;

        for (int cell = 0; cell < cells; cell++)
            sum += rewards[cell][label];
        st_shared_min(&least, -sum);
    }
    st_barrier();
    return -least;
}

/* For the first frame, which has every slip scored in every section. @index counts the slips. */
ST_DEVICE void st_score_slip(const struct st_flow_job *job, int section, int index)
{
    ST_SHARED struct st_column column;
    ST_SHARED int16_t rewards[ST_MAX_SECTION_CELLS][ST_MAX_SWEEP];
    int sum = 0;

    for (int i = 0; i < ST_SECTION_CELLS && st_section_can_run(job, section); i++)
        sum += st_score_column(&column, rewards, job, section * ST_SECTION_CELLS + i,
                               index - ST_MAX_SLIP, 0);
    ST_FOR_ITEMS (once, 1)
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

/* Scores the slip of @section if @who is 0, and its challenger if it is 1. Each round is held in
 * another column nearby. */
ST_DEVICE void st_score_challenge(struct st_column *column, int16_t rewards[][ST_MAX_SWEEP],
                                  const struct st_flow_job *job, int section, int who)
{
    const struct st_section_state state = st_state_at(job, section);
    const int stride = (state.rounds + 1) / 2 * (state.rounds % 2 ? 2 : -2);
    const int own = section * ST_SECTION_CELLS + state.challenger % ST_SECTION_CELLS;
    const int other = own + stride;

    if (!state.is_running || state.challengers_left == 0)
        return;

    const int is_near = other >= 0 && st_shares_strip(job, section, other / ST_SECTION_CELLS);
    const int score =
        st_score_column(column, rewards, job, is_near ? other : own,
                        who ? st_challenger_slip(state) : state.slip, state.imbalance);
    ST_FOR_ITEMS (once, 1)
        st_store(&st_state_in(&job->atlas, job->flow, section)->scores[who], (int16_t)score);
}

/* What @slip costs beside the previous frame's slips of the two neighbours of @section. */
ST_DEVICE int32_t st_bend_cost(const struct st_flow_job *job, int section, int slip)
{
    int32_t bend = 0;

    for (int other = section - 1; other <= section + 1; other += 2)
        if (st_section_at(job, other).end_row > 0)
            bend +=
                st_magnitude(st_load(st_state_in(&job->atlas, job->previous, other)).slip - slip);
    return bend * ST_SLIP_BEND;
}

/* Judges the round that the previous frame scored. */
ST_DEVICE struct st_section_state st_judge_challenge(const struct st_flow_job *job, int section,
                                                     struct st_section_state state)
{
    const int slips[2] = { state.slip, st_challenger_slip(state) };
    int32_t merits[2];

    ST_UNROLL
    for (int who = 0; who < 2; who++)
        merits[who] =
            st_slip_merit(state.scores[who], slips[who]) - st_bend_cost(job, section, slips[who]);

    const int32_t lead =
        state.lead + (merits[1] - merits[0] - state.scores[0] * ST_SLIP_MARGIN) / 256;
    state.lead = (int16_t)st_clamp(lead, 0, 0x7fff);
    state.rounds++;
    if (lead > 0 && state.rounds < ST_SLIP_ROUNDS)
        return state;
    if (lead > 0)
        state.slip = (int8_t)st_challenger_slip(state);
    state.lead = state.rounds = 0;
    state.challenger = (uint8_t)((state.challenger + 1) % ST_SLIPS);
    state.challengers_left--;
    return state;
}

/* Changes */

/* The mean level of each side under a vector, a byte each. */
ST_DEVICE uint16_t st_vector_levels(const struct st_flow_job *job, int column, int row)
{
    uint32_t levels = 0;

    ST_UNROLL
    for (int side = 0; side < ST_SIDES; side++) {
        const uint8_t *top = job->pixels + st_atlas_pixel(&job->atlas, side, 2 * column, 2 * row);
        const uint8_t *bottom = top + job->atlas.width;

        levels |= (st_load(top) + st_load(top + 1) + st_load(bottom) + st_load(bottom + 1) + 2) / 4
                  << 8 * side;
    }
    return (uint16_t)levels;
}

/* Likewise their V. */
ST_DEVICE uint16_t st_vector_chromas(const struct st_flow_job *job, int column, int row)
{
    return (uint16_t)(st_load(job->pixels + st_atlas_chroma(&job->atlas, 0, column, row)) |
                      st_load(job->pixels + st_atlas_chroma(&job->atlas, 1, column, row)) << 8);
}

/* Whether either side of a cell differs from what it showed when its section last changed. */
ST_DEVICE int st_cell_has_changed(const struct st_flow_job *job, int column, int row)
{
    int changes[ST_SIDES] = { 0, 0 }, tints[ST_SIDES] = { 0, 0 };

    ST_UNROLL
    for (int i = 0; i < 4; i++) {
        const int x = 2 * column + i % 2, y = 2 * row + i / 2;
        const int levels = st_vector_levels(job, x, y), chromas = st_vector_chromas(job, x, y);
        const struct st_flow_vector then =
            st_load(job->previous + st_vector_number(&job->atlas, x, y));

        changes[0] += st_magnitude((levels & 0xff) - (then.levels & 0xff));
        changes[1] += st_magnitude((levels >> 8) - (then.levels >> 8));
        tints[0] += (chromas & 0xff) - (then.chromas & 0xff);
        tints[1] += (chromas >> 8) - (then.chromas >> 8);
    }
    return changes[0] > 4 * ST_CHANGE || changes[1] > 4 * ST_CHANGE ||
           st_magnitude(tints[0]) > 4 * ST_CHROMA_CHANGE ||
           st_magnitude(tints[1]) > 4 * ST_CHROMA_CHANGE;
}

/* Ends with a barrier. Parallax spreads the cells' ratios, but leaves their median. */
ST_DEVICE void st_find_imbalance(int8_t *imbalance, const struct st_flow_job *job, int number)
{
    const struct st_section section = st_section_at(job, number);
    ST_SHARED int32_t counts[ST_BALANCED], groups[ST_BALANCED / ST_BIN_GROUP], total;

    ST_FOR_ITEMS (i, ST_BALANCED)
        counts[i] = 0;
    ST_FOR_ITEMS (i, ST_BALANCED / ST_BIN_GROUP)
        groups[i] = 0;
    ST_FOR_ITEMS (once, 1)
        total = 0;
    st_barrier();
    ST_FOR_GRID (row, (section.end_row - section.first_row) / ST_CELL, i, ST_SECTION_CELLS) {
        const int levels = st_vector_levels(job, number * ST_SECTION_VECTORS + 2 * i,
                                            section.first_row / ST_FLOW_CELL + 2 * row);
        const int a = levels & 0xff, b = levels >> 8, half = ST_BALANCED / 2;

        if (a > ST_DARK && b > ST_DARK)
            st_shared_count(&counts[st_clamp((4 * ST_BALANCED * a / (a + b) + 1) / 2 - half, 0,
                                             ST_BALANCED - 1)]);
    }
    st_barrier();
    ST_FOR_ITEMS (bin, ST_BALANCED) {
        st_shared_add(&total, counts[bin]);
        st_shared_add(&groups[bin / ST_BIN_GROUP], counts[bin]);
    }
    st_barrier();
    ST_FOR_ITEMS (once, 1) {
        int32_t below = 0, bin = 0;

        for (; 2 * (below + groups[bin / ST_BIN_GROUP]) < total; bin += ST_BIN_GROUP)
            below += groups[bin / ST_BIN_GROUP];
        for (; 2 * (below + counts[bin]) < total; bin++)
            below += counts[bin];
        *imbalance = (int8_t)(total < ST_FEWEST_CELLS ? 0 : bin - ST_BALANCED / 2);
    }
    st_barrier();
}

/* As it is before this frame's pictures are looked at. */
ST_DEVICE struct st_section_state st_next_state(const struct st_flow_job *job, int number)
{
    const struct st_section section = st_section_at(job, number);
    struct st_section_state state = st_state_at(job, -1);

    if (job->previous)
        state = st_load(st_state_in(&job->atlas, job->previous, number));
    else if (section.end_row > 0)
        state.slip = (int8_t)st_best_slip(job, number);

    const int slip = st_clamp(state.slip, -ST_MAX_SLIP, ST_MAX_SLIP);
    state.slip = (int8_t)slip;
    state.rounds %= ST_SLIP_ROUNDS;
    state.imbalance = (int8_t)st_clamp(state.imbalance, -ST_BALANCED / 2, ST_BALANCED / 2);
    if (state.is_running && state.challengers_left > 0)
        state = st_judge_challenge(job, number, state);
    state.scores[0] = state.scores[1] = 0;
    state.has_history = state.is_running != 0;
    state.is_running = (uint8_t)st_section_can_run(job, number);
    state.has_history &= state.is_running;
    state.has_changed = state.is_running && (!state.has_history || state.slip != slip);
    return state;
}

/* Writes the section's state, and gives it the previous flow, or none if it is not running. */
ST_DEVICE void st_survey_section(const struct st_flow_job *job, int number)
{
    const struct st_section section = st_section_at(job, number);
    const int rows = section.end_row - section.first_row;
    ST_SHARED struct st_section_state state;
    ST_SHARED int32_t changes;

    ST_FOR_ITEMS (once, 1) {
        state = st_next_state(job, number);
        changes = state.has_changed;
    }
    st_barrier();
    ST_FOR_GRID (row, state.has_history ? rows / ST_CELL : 0, i, ST_SECTION_CELLS) {
        if (st_cell_has_changed(job, number * ST_SECTION_CELLS + i,
                                section.first_row / ST_CELL + row))
            st_shared_count(&changes);
    }
    st_barrier();
    if (changes > 0)
        st_find_imbalance(&state.imbalance, job, number);
    ST_FOR_GRID (row, rows / ST_FLOW_CELL, i, ST_SECTION_VECTORS) {
        const int x = number * ST_SECTION_VECTORS + i, y = section.first_row / ST_FLOW_CELL + row;
        const size_t index = st_vector_number(&job->atlas, x, y);
        struct st_flow_vector vector = { 0, 0, 0, 0 };

        if (state.has_history)
            vector = st_load(job->previous + index);
        if (changes > 0) {
            vector.levels = st_vector_levels(job, x, y);
            vector.chromas = st_vector_chromas(job, x, y);
        }
        st_store(job->flow + index, vector);
    }
    ST_FOR_ITEMS (once, 1) {
        struct st_section_state own = state;

        own.has_changed = changes > 0;
        if (changes > 0 && job->previous)
            own.challengers_left = ST_SLIPS;
        st_store(st_state_in(&job->atlas, job->flow, number), own);
    }
}
