/* The flow's first pass: which sections have changed, and how far each has slipped. */
#pragma once

#include "kernels/flow_slip.h"

enum {
    /* The mean change of a cell's 2x2 pixels that counts, in levels. Noise of 4 levels in the
     * cameras stays below it. */
    ST_CHANGE = 5,
    ST_CHROMA_CHANGE = 18, /* of single samples, so their noise is greater */

    /* What a ratio of the sides needs. */
    ST_DARK = 12, /* levels */
    ST_FEWEST_CELLS = 8,
    ST_BIN_GROUP = 8, /* bins of their histogram that are also counted together */
};

/* As it is before this frame's pictures are looked at. */
ST_DEVICE struct st_section_record st_next_record(const struct st_flow_job *job, int number)
{
    const int can_run = st_section_can_run(job, number);
    struct st_section_record record = { { 0, 0, 0, 0, 0, 0, 0, 0 }, { { 0, 0 }, 0, 0 } };
    struct st_section_state *state = &record.state;
    struct st_neighbour_slips beside = { { 0, 0 }, { 0, 0 } };

    if (job->previous) {
        record = st_load(st_record_in(&job->atlas, job->previous, number));
        beside = st_neighbour_slips_of(job, number);
    } else if (st_section_at(job, number).end_row > 0) {
        state->slip = (int8_t)st_best_slip(job, number);
    }

    const int slip = st_clamp(state->slip, -ST_MAX_SLIP, ST_MAX_SLIP);
    state->slip = (int8_t)slip;
    state->rounds %= ST_SLIP_ROUNDS;
    state->imbalance = (int8_t)st_clamp(state->imbalance, -ST_BALANCED / 2, ST_BALANCED / 2);
    if (st_is_challenged(*state))
        st_judge_challenge(state, &record.tally, beside);
    record.tally.scores[0] = record.tally.scores[1] = 0;
    state->has_history = state->is_running && can_run;
    state->is_running = (uint8_t)can_run;
    state->has_changed = can_run && (!state->has_history || state->slip != slip);
    return record;
}

/* For a section whose pictures have changed, or that has to start again. */
ST_DEVICE void st_note_change(struct st_section_state *state, const struct st_flow_job *job,
                              int imbalance)
{
    state->has_changed = 1;
    state->imbalance = (int8_t)imbalance;
    if (job->previous)
        state->challengers_left = ST_SLIPS;
}

/* Changes */

/* What a cell shows: for each of its two rows of vectors, their levels and their chromas, with the
 * left vector's in the low half. */
struct st_cell_look {
    uint32_t levels[2], chromas[2];
};

/* Of the cell whose first vector is @column, @row. */
ST_DEVICE struct st_cell_look st_look_at_cell(const struct st_flow_job *job, int column, int row)
{
    struct st_cell_look look = { { 0, 0 }, { 0, 0 } };

    ST_UNROLL
    for (int i = 0; i < 2 * ST_SIDES; i++) {
        const int side = i % ST_SIDES, y = row + i / ST_SIDES;
        const uint8_t *at = job->pixels + st_atlas_pixel(&job->atlas, side, 2 * column, 2 * y);
        const uint8_t *chroma = job->pixels + st_atlas_chroma(&job->atlas, side, column, y);
        const uint32_t top = st_load_word(at);
        const uint32_t bottom = st_load_word(at + job->atlas.width);
        const uint32_t sums = st_alternate_bytes(top, 0) + st_alternate_bytes(top, 1) +
                              st_alternate_bytes(bottom, 0) + st_alternate_bytes(bottom, 1);

        look.levels[i / ST_SIDES] |= st_alternate_bytes((sums + st_each_half(2)) >> 2, 0)
                                     << 8 * side;
        look.chromas[i / ST_SIDES] |= (st_load(chroma) | (uint32_t)st_load(chroma + 1) << 16)
                                      << 8 * side;
    }
    return look;
}

/* What it showed when its section last changed. */
ST_DEVICE struct st_cell_look st_previous_look(const struct st_flow_job *job, int column, int row)
{
    struct st_cell_look look = { { 0, 0 }, { 0, 0 } };

    ST_UNROLL
    for (int i = 0; i < 4; i++) {
        const struct st_flow_vector vector =
            st_load(job->previous + st_vector_number(&job->atlas, column + i % 2, row + i / 2));

        look.levels[i / 2] |= (uint32_t)vector.levels << i % 2 * 16;
        look.chromas[i / 2] |= (uint32_t)vector.chromas << i % 2 * 16;
    }
    return look;
}

/* On either side. */
ST_DEVICE int st_cell_has_changed(struct st_cell_look now, struct st_cell_look then)
{
    int has_changed = 0;

    ST_UNROLL
    for (int side = 0; side < ST_SIDES; side++) {
        const uint32_t own = st_each_half(1) << 8 * side;
        int change = 0, tint = 0;

        ST_UNROLL
        for (int row = 0; row < 2; row++) {
            change += st_byte_products(st_byte_distances(now.levels[row], then.levels[row]), own);
            tint +=
                st_byte_products(now.chromas[row], own) - st_byte_products(then.chromas[row], own);
        }
        has_changed |= (change > 4 * ST_CHANGE) | (st_magnitude(tint) > 4 * ST_CHROMA_CHANGE);
    }
    return has_changed;
}

/* The imbalance. Parallax spreads the cells' ratios, but leaves their median. */

struct st_ratios {
    int32_t counts[ST_BALANCED], groups[ST_BALANCED / ST_BIN_GROUP];
};

ST_DEVICE void st_count_ratio(struct st_ratios *ratios, uint16_t levels)
{
    const uint32_t a = levels & 0xff, b = levels >> 8;

    if (a <= ST_DARK || b <= ST_DARK)
        return;

    const int bin = st_clamp((int32_t)(4 * ST_BALANCED * a / (a + b) + 1) / 2 - ST_BALANCED / 2, 0,
                             ST_BALANCED - 1);
    st_shared_add(&ratios->counts[bin], 1);
    st_shared_add(&ratios->groups[bin / ST_BIN_GROUP], 1);
}

ST_INLINE int st_bin_imbalance(int bin, int total)
{
    return total < ST_FEWEST_CELLS ? 0 : bin - ST_BALANCED / 2;
}

/* Whether the median lies in @bin, which is true of just one; and the @total of the counts. */
ST_DEVICE int st_is_median(const struct st_ratios *ratios, int bin, int *total)
{
    const int group = bin / ST_BIN_GROUP;
    int32_t below = 0;

    *total = 0;
    ST_UNROLL
    for (int i = 0; i < ST_BALANCED / ST_BIN_GROUP; i++) {
        *total += ratios->groups[i];
        below = i + 1 == group ? *total : below;
    }
    ST_UNROLL
    for (int i = 0; i < ST_BIN_GROUP; i++)
        below += i < bin % ST_BIN_GROUP ? ratios->counts[group * ST_BIN_GROUP + i] : 0;
    return (bin == 0 || 2 * below < *total) && 2 * (below + ratios->counts[bin]) >= *total;
}

/* The pass */

enum {
    ST_SURVEY_CELLS = ST_SECTION_CELLS * ST_MAX_SECTION_CELLS
};

/* Gives a cell the previous flow if it @has_history, and its @look if it @has_changed. */
ST_DEVICE void st_carry_cell(const struct st_flow_job *job, int column, int row,
                             struct st_cell_look look, int has_history, int has_changed)
{
    ST_UNROLL
    for (int i = 0; i < 4; i++) {
        const uint32_t index = st_vector_number(&job->atlas, column + i % 2, row + i / 2);
        struct st_flow_vector vector = { 0, 0, 0, 0 };

        if (has_history)
            vector = st_load(job->previous + index);
        if (has_changed) {
            vector.levels = (uint16_t)(look.levels[i / 2] >> i % 2 * 16);
            vector.chromas = (uint16_t)(look.chromas[i / 2] >> i % 2 * 16);
        }
        st_store(job->flow + index, vector);
    }
}

/* Writes the section's state, and gives it the previous flow, or none if it is not running. */
ST_DEVICE void st_survey_section(const struct st_flow_job *job, int number)
{
    const struct st_section section = st_section_at(job, number);
    const int cells = st_section_cells(section) * ST_SECTION_CELLS;
    const int left = number * ST_SECTION_VECTORS, top = section.first_row / ST_FLOW_CELL;
    struct st_cell_look looks[ST_EACH(ST_SURVEY_CELLS)];
    ST_SHARED struct st_section_record next;
    ST_SHARED struct st_ratios ratios;
    ST_SHARED int32_t changes;

    ST_FOR_THREADS (bin, ST_BALANCED)
        ratios.counts[bin] = 0;
    ST_FOR_THREADS (group, ST_BALANCED / ST_BIN_GROUP)
        ratios.groups[group] = 0;
    ST_FOR_THREADS (once, 1)
        changes = 0;
    st_barrier();
    st_await_kernel_before();
    st_admit_next_kernel();
    ST_FOR_THREADS (item, cells) {
        const int column = left + item % ST_SECTION_CELLS * 2,
                  row = top + item / ST_SECTION_CELLS * 2;
        const struct st_cell_look look = looks[ST_OWN(item)] = st_look_at_cell(job, column, row);
        const struct st_cell_look then = job->previous ? st_previous_look(job, column, row) : look;

        if (st_cell_has_changed(look, then))
            st_shared_add(&changes, 1);
        st_count_ratio(&ratios, (uint16_t)look.levels[0]);
    }
    ST_FOR_SPARE_THREADS (once, 1)
        next = st_next_record(job, number);
    st_barrier();

    const struct st_section_state state = next.state;
    const int has_changed = state.has_changed || (state.has_history && changes > 0);
    ST_FOR_THREADS (item, cells)
        st_carry_cell(job, left + item % ST_SECTION_CELLS * 2, top + item / ST_SECTION_CELLS * 2,
                      looks[ST_OWN(item)], state.has_history, has_changed);
    ST_FOR_SPARE_THREADS (bin, ST_BALANCED) {
        int total;

        if (!st_is_median(&ratios, bin, &total))
            continue;

        struct st_section_record record = next;
        if (has_changed)
            st_note_change(&record.state, job, st_bin_imbalance(bin, total));
        st_store(st_record_in(&job->atlas, job->flow, number), record);
    }
}
