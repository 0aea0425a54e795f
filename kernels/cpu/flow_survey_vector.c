/* flow_survey.h, with a flow vector in each lane. */
#ifndef __clang__
#pragma GCC optimize("O3", "fp-contract=off")
#endif

#include "kernels/cpu/flow_lanes.h"
#include "kernels/cpu/flow_vector.h"
#include "kernels/flow_survey.h"

enum {
    ROW_PARTS = ST_SECTION_VECTORS / LANE_COUNT
};

/* The second word of the vectors from @column, @row: their levels, and then their chromas. */
ST_STEP lanes look_at(const struct st_flow_job *job, int column, int row)
{
    const struct st_atlas *atlas = &job->atlas;
    lanes look = { 0 };

    for (int side = 0; side < ST_SIDES; side++) {
        const uint8_t *at = job->pixels + st_atlas_pixel(atlas, side, 2 * column, 2 * row);
        const lanes top = widen_shorts((const void *)at);
        const lanes bottom = widen_shorts((const void *)(at + atlas->width));
        const lanes level = ((top & 0xff) + (top >> 8) + (bottom & 0xff) + (bottom >> 8) + 2) >> 2;
        const lanes chroma = widen_bytes(job->pixels + st_atlas_chroma(atlas, side, column, row));

        look |= shift_left(level | chroma << 16, 8 * side);
    }
    return look;
}

/* Whether any has of the cells whose first vectors are those from @column, @row. */
ST_STEP bool have_cells_changed(const struct st_flow_job *job, int column, int row)
{
    const short_lanes limits = (short_lanes)each_lane(4 * ST_CHANGE | 4 * ST_CHROMA_CHANGE << 16);
    short_lanes sums[ST_SIDES] = { { 0 } }, beyond = { 0 };

    for (int y = row; y < row + 2; y++) {
        const byte_lanes now = (byte_lanes)look_at(job, column, y);
        const byte_lanes then =
            (byte_lanes)load_duets(job->previous + st_vector_number(&job->atlas, column, y))
                .word[1];

        for (int side = 0; side < ST_SIDES; side++) {
            const short_lanes change = alternate_bytes(now, side) - alternate_bytes(then, side);

            sums[side] += (short_lanes)join_halves((lanes)short_magnitudes(change), (lanes)change);
        }
    }
    for (int side = 0; side < ST_SIDES; side++) {
        const long_lanes pairs = (long_lanes)sums[side];

        beyond |= short_magnitudes(sums[side] + (short_lanes)(pairs >> 32 | pairs << 32)) > limits;
    }
    return !is_all_zero((lanes)beyond);
}

static bool has_section_changed(const struct st_flow_job *job, int left, int top, int bottom)
{
    for (int row = top; row < bottom; row += 2)
        for (int part = 0; part < ROW_PARTS; part++)
            if (have_cells_changed(job, left + part * LANE_COUNT, row))
                return true;
    return false;
}

/* Out of the levels that the flow has been given. */
static int find_imbalance(const struct st_flow_job *job, int left, int top, int bottom)
{
    struct st_ratios ratios = { { 0 }, { 0 } };
    int total = 0, bin = 0;

    for (int row = top; row < bottom; row += 2)
        for (int column = left; column < left + ST_SECTION_VECTORS; column += 2)
            st_count_ratio(&ratios, job->flow[st_vector_number(&job->atlas, column, row)].levels);
    for (int group = 0; group < ST_BALANCED / ST_BIN_GROUP; group++)
        total += ratios.groups[group];
    for (int below = 0; 2 * (below + ratios.counts[bin]) < total; bin++)
        below += ratios.counts[bin];
    return st_bin_imbalance(bin, total);
}

void st_flow_survey_vectorised(const struct st_flow_job *job, int number)
{
    const struct st_flow_job own = *job; /* which no store can then change */
    const struct st_section section = st_section_at(job, number);
    struct st_section_record record = st_next_record(job, number);
    const struct st_section_state state = record.state;
    const int left = number * ST_SECTION_VECTORS;
    const int top = section.first_row / ST_FLOW_CELL, bottom = section.end_row / ST_FLOW_CELL;
    const bool has_changed =
        state.has_changed || (state.has_history && has_section_changed(job, left, top, bottom));

    for (int row = top; row < bottom; row++)
        for (int part = 0; part < ROW_PARTS; part++) {
            const size_t index = st_vector_number(&own.atlas, left + part * LANE_COUNT, row);
            struct duet vectors = { { { 0 }, { 0 } } };

            if (state.has_history)
                vectors = load_duets(own.previous + index);
            if (has_changed)
                vectors.word[1] = look_at(&own, left + part * LANE_COUNT, row);
            store_duets(own.flow + index, vectors);
        }
    if (has_changed)
        st_note_change(&record.state, job, find_imbalance(job, left, top, bottom));
    *st_record_in(&job->atlas, job->flow, number) = record;
}
