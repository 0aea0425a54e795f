/* flow_match.h, flow_sweep.h and the scores of flow_slip.h. Lanes hold the rows of a column, and
 * then the disparities of a cell. */
#ifndef __clang__
#pragma GCC optimize("O3", "fp-contract=off")
#endif

#include "kernels/cpu/flow_lanes.h"
#include "kernels/cpu/flow_vector.h"
#include "kernels/flow_sweep.h"

enum {
    PARTS = ST_MAX_SWEEP / SHORT_COUNT, /* the vectors that a cell's disparities fill */
    MARGIN = 2 * LANE_COUNT,            /* elements before a column's row 0, and after its last */
    ROWS = ST_COLUMN_ROWS + 2 * MARGIN,
};

/* One side of a struct st_column, with a word for each row. */
struct side {
    uint32_t levels[ROWS];
    uint32_t values[ROWS]; /* less 128 */
    uint32_t tolerances[ROWS];
    uint32_t tints[ROWS]; /* twice each, so that they are in the order of the disparities */

    /* No row outside these has a pixel that is seen. Those within lie in the atlas. */
    int first_seen, end_seen;
};

/* Matching */

/* The eight pixels round a column, in the LANE_COUNT rows that go from @y by @way. Either all of
 * those lie in the atlas, or none. */
ST_STEP struct duet load_rows(const struct st_flow_job *job, int side, int x, int y, int way)
{
    const struct st_atlas *atlas = &job->atlas;
    uint64_t rows[LANE_COUNT];

    if (y < 0 || y >= atlas->height)
        return (struct duet){ { { 0 }, { 0 } } };
    if (x >= 0 && x <= atlas->width - 8)
        return load_strided_duets(job->pixels + st_atlas_pixel(atlas, side, x, y),
                                  (ptrdiff_t)way * atlas->width);
    for (int i = 0; i < LANE_COUNT; i++)
        rows[i] = st_eight_pixels(job, side, x, y + way * i);
    return load_duets(rows);
}

/* @left and @right point to the pixels beside those from element @at. */
ST_STEP void find_features(struct side *side, int at, const uint32_t *left, const uint32_t *right,
                           short_lanes gain, short_lanes blank)
{
    const byte_lanes levels = load_bytes(side->levels + at);
    const byte_lanes others[4] = { load_bytes(left), load_bytes(right),
                                   load_bytes(side->levels + at - ST_CONTRAST_REACH),
                                   load_bytes(side->levels + at + ST_CONTRAST_REACH) };
    short_lanes sums[2] = { each_short(1), each_short(1) }, values = { 0 }, tolerances = { 0 };

    for (int i = 0; i < 4; i++) {
        const byte_lanes other = others[i] | (levels & (byte_lanes)(others[i] == 0));

        for (int odd = 0; odd < 2; odd++)
            sums[odd] += alternate_bytes(other, odd);
    }
    for (int odd = 0; odd < 2; odd++) {
        const short_lanes level = alternate_bytes(levels, odd);
        const short_lanes own = clamp_shorts(level - (sums[odd] >> 2), INT8_MAX);
        const short_lanes contrast = clamp_shorts((own * gain + 64) >> 7, ST_MAX_CONTRAST);
        const short_lanes size = short_magnitudes(contrast);
        const short_lanes half_level =
            least_shorts((short_lanes)((ushort_lanes)level * (ushort_lanes)gain >> 8),
                         each_short(255 - 2 * ST_MAX_CONTRAST));

        values |= (short_lanes)((ushort_lanes)(half_level + ST_MAX_CONTRAST + contrast) << 8 * odd);
        tolerances |= (blank + size + (size >> 1)) << 8 * odd;
    }

    const byte_lanes most_tolerated = (byte_lanes)(levels != 0) & ST_MAX_TOLERANCE;
    store_lanes(side->values + at, (lanes)((byte_lanes)values ^ 0x80));
    store_lanes(side->tolerances + at, (lanes)least_bytes((byte_lanes)tolerances, most_tolerated));
}

/* All but the tints. */
static void load_side(struct side *side, const struct st_flow_job *job,
                      const struct st_match *match, int number)
{
    const int x = st_match_x(match, number) - ST_CONTRAST_REACH, way = 1 - 2 * number;
    const int y = st_match_y(match, number, 0), rows = st_match_rows(match);

    /* From here, each vector has rows that start at a multiple of LANE_COUNT in the atlas. */
    const int start =
        -ST_CONTRAST_REACH - (((number ? ~y : y) - ST_CONTRAST_REACH) & (LANE_COUNT - 1));
    const short_lanes gain = each_short(st_match_gain(match, number)),
                      blank = each_short(match->blank);
    uint32_t left[ROWS], right[ROWS];
    int row = start, first_seen = rows, end_seen = 0;

    store_lanes(side->levels, each_lane(0));
    store_lanes(side->levels + LANE_COUNT, each_lane(0));
    for (; row < rows + ST_CONTRAST_REACH; row += LANE_COUNT) {
        const struct duet pixels = load_rows(job, number, x, y + way * row, way);

        store_lanes(left + MARGIN + row, pixels.word[0]);
        store_lanes(right + MARGIN + row, pixels.word[1]);
        store_lanes(side->levels + MARGIN + row,
                    (lanes)((uint_lanes)pixels.word[0] >> 16 | (uint_lanes)pixels.word[1] << 16));
    }
    store_lanes(side->levels + MARGIN + row, each_lane(0));
    for (row = start; row < rows; row += LANE_COUNT) {
        const int at = MARGIN + row;

        if (is_all_zero(load_lanes(side->levels + at))) {
            store_lanes(side->values + at, each_lane(0));
            store_lanes(side->tolerances + at, each_lane(0));
            continue;
        }
        find_features(side, at, left + at, right + at, gain, blank);
        first_seen = st_lesser(first_seen, row);
        end_seen = row + LANE_COUNT;
    }
    side->first_seen = first_seen;
    side->end_seen = end_seen;
}

/* st_cell_reward() for the LANE_COUNT steps from those that take rows @down and @up. */
ST_STEP short_lanes find_rewards(const struct side sides[ST_SIDES], int down, int up)
{
    const uint32_t *values[ST_SIDES] = { sides[0].values + MARGIN + down,
                                         sides[1].values + MARGIN + up };
    const uint32_t *tolerances[ST_SIDES] = { sides[0].tolerances + MARGIN + down,
                                             sides[1].tolerances + MARGIN + up };
    byte_lanes lines[2] = { { 0 } };

    for (int i = 0; i < ST_CELL; i++)
        for (int odd = 0; odd < 2; odd++) {
            const int a = odd + i, b = ST_CELL - 1 - i;

            lines[odd] += byte_excess(
                least_bytes(load_bytes(tolerances[0] + a), load_bytes(tolerances[1] + b)),
                signed_distances(load_bytes(values[0] + a), load_bytes(values[1] + b)));
        }

    /* A line's reward is under 128, so two add up within a byte. */
    const uint_lanes even = (uint_lanes)lines[0], odd = (uint_lanes)lines[1];
    const byte_lanes halves =
        (byte_lanes)join_halves((lanes)(even + (even >> 16)), (lanes)(odd + (odd << 16)));
    return alternate_bytes(halves, 0) + alternate_bytes(halves, 1);
}

/* Scores */

static int score_sides(const struct side sides[ST_SIDES], int cells)
{
    short_lanes best = { 0 };

    for (int step = 0; step < ST_SWEEP_STEPS; step += LANE_COUNT) {
        short_lanes sums = { 0 };

        for (int cell = 0; cell < cells; cell++) {
            const int down = st_cell_row(cells, cell, 0) + step,
                      up = st_cell_row(cells, cell, 1) + step;

            if (down < sides[0].end_seen && down + LANE_COUNT + ST_CELL > sides[0].first_seen &&
                up < sides[1].end_seen && up + LANE_COUNT + ST_CELL > sides[1].first_seen)
                sums += find_rewards(sides, down, up);
        }
        best = most_shorts(best, sums);
    }
    return UINT16_MAX - least_of_all(~(ushort_lanes)best)[0];
}

static int score_column(const struct st_flow_job *job, const struct st_match *match)
{
    struct side sides[ST_SIDES];

    for (int side = 0; side < ST_SIDES; side++)
        load_side(&sides[side], job, match, side);
    return score_sides(sides, st_section_cells(match->section));
}

/* Adds to @sums the score of every slip in @column. From one to the next, only one side moves. */
static void score_slips(int sums[ST_SLIPS], const struct st_flow_job *job, int column)
{
    struct side sides[ST_SIDES];
    int loaded[ST_SIDES] = { 0 };

    for (int index = 0; index < ST_SLIPS; index++) {
        const struct st_match match = st_score_match(job, column, index - ST_MAX_SLIP, 0);

        for (int side = 0; side < ST_SIDES; side++) {
            if (index == 0 || loaded[side] != st_match_x(&match, side))
                load_side(&sides[side], job, &match, side);
            loaded[side] = st_match_x(&match, side);
        }
        sums[index] += score_sides(sides, st_section_cells(match.section));
    }
}

void st_flow_score_vectorised(const struct st_flow_job *job, int number)
{
    int sums[ST_SLIPS] = { 0 };

    if (job->previous)
        return;
    for (int i = 0; i < ST_SECTION_CELLS && st_section_can_run(job, number); i++)
        score_slips(sums, job, number * ST_SECTION_CELLS + i);
    for (int index = 0; index < ST_SLIPS; index++)
        st_slip_scores(job, number)[index] = (int16_t)(sums[index] / ST_SECTION_CELLS);
}

/* Costs */

/* As st_describe_column() finds them. */
static void load_tints(struct side *side, const struct st_flow_job *job,
                       const struct st_match *match, int number)
{
    const struct st_atlas *atlas = &job->atlas;
    const int first = side->first_seen, end = side->end_seen;
    const ptrdiff_t pitch = (1 - 2 * number) * (atlas->width / ST_FLOW_CELL);
    const lanes is_inner = -((lane_numbers() + first) & 1);
    ptrdiff_t at[2];
    int32_t chromas[ROWS] = { 0 };

    /* The first row is even in the atlas on side 0, and odd on side 1. */
    for (int i = 0; i < 2; i++)
        at[i] = st_atlas_chroma(atlas, number, st_tint_column(atlas, match, number, i ^ number),
                                st_match_y(match, number, first) >> 1);
    for (int row = first; row < end; row += 2)
        for (int i = 0; i < 2; i++) {
            chromas[MARGIN + row + i] = job->pixels[at[i]];
            at[i] += pitch;
        }
    for (int row = 0; row < st_match_rows(match); row += LANE_COUNT) {
        const int32_t *own = chromas + MARGIN + row;
        const uint32_t *levels = side->levels + MARGIN + row;
        const byte_lanes darkest =
            least_bytes(load_bytes(levels), load_bytes(levels + ST_CELL - 1));
        const lanes tints = choose_bits(is_inner, load_lanes(own + 1) + load_lanes(own + 2),
                                        load_lanes(own) + load_lanes(own + 3));

        store_lanes(side->tints + MARGIN + row, tints | tints << 16 | ((lanes)(darkest == 0) != 0));
    }
}

/* What a section's costs have for each disparity. */
struct priors {
    short_lanes disparities[PARTS], sizes[PARTS], bare_costs[PARTS];
    short_lanes is_tried[PARTS];
    short_lanes is_negative[PARTS]; /* by st_zero_label() */
};

static void find_priors(struct priors *priors, struct st_section section)
{
    int16_t sizes[ST_MAX_SWEEP], bare_costs[ST_MAX_SWEEP];

    for (int label = 0; label < ST_MAX_SWEEP; label++) {
        const int disparity = st_first_disparity(section) + label;

        sizes[label] = (int16_t)st_prior_size(disparity);
        bare_costs[label] =
            (int16_t)(disparity > section.most ? ST_BARRED : st_bare_cost(disparity));
    }
    memcpy(priors->sizes, sizes, sizeof(sizes));
    memcpy(priors->bare_costs, bare_costs, sizeof(bare_costs));
    for (int part = 0; part < PARTS; part++) {
        const short_lanes labels = short_numbers() + each_short(part * SHORT_COUNT);

        priors->disparities[part] = labels + each_short(st_first_disparity(section));
        priors->is_tried[part] = priors->disparities[part] <= each_short(section.most);
        priors->is_negative[part] = labels < each_short(st_zero_label(section));
    }
}

/* Takes from @costs what the rewards of @cell are worth, as st_reward_cell() does. */
ST_STEP void reward_cell(short_lanes costs[PARTS], const struct side sides[ST_SIDES],
                         const struct priors *priors, struct st_section section, int cell)
{
    const int cells = st_section_cells(section), zero = st_zero_label(section);
    const int down = st_cell_row(cells, cell, 0), up = st_cell_row(cells, cell, 1);
    const uint32_t *tints[ST_SIDES] = { sides[0].tints + MARGIN + down,
                                        sides[1].tints + MARGIN + up };
    const short_lanes lacks_zero =
        each_short((int32_t)(tints[0][(zero + 1) / 2] | tints[1][zero / 2]) >> 31);
    short_lanes rewards[PARTS], seen[PARTS], sums = { 0 }, counts = { 0 };

    for (int part = 0; part < PARTS; part++) {
        const int step = part * LANE_COUNT;
        const short_lanes a = load_shorts((const int16_t *)(tints[0] + step) + 1);
        const short_lanes b = load_shorts(tints[1] + step);

        seen[part] = (a | b | (priors->is_negative[part] & lacks_zero)) >= 0;
        rewards[part] = each_short(0);
        if (is_all_zero((lanes)seen[part]))
            continue;

        const short_lanes excess = most_shorts(
            short_magnitudes((a - b) & seen[part]) - 2 * ST_CHROMA_TOLERANCE, each_short(0));
        const short_lanes cost =
            least_shorts(excess * (ST_CHROMA_COST / 2), each_short(ST_MAX_CHROMA_COST));
        rewards[part] =
            most_shorts(find_rewards(sides, down + step, up + step) - cost, each_short(0)) &
            seen[part];
        sums += rewards[part];
        counts -= seen[part];
    }
    if (is_all_zero((lanes)sums))
        return;

    const short_lanes mean =
        each_short((int)((uint32_t)sum_of_all(sums) / (uint32_t)sum_of_all(counts)));
    for (int part = 0; part < PARTS; part++) {
        const short_lanes reward = rewards[part] | (mean & ~seen[part]);

        costs[part] -=
            (reward - ((reward >> 2) * priors->sizes[part] >> 5)) & priors->is_tried[part];
    }
}

static void find_costs(short_lanes costs[][PARTS], const struct st_flow_job *job,
                       const struct st_sweep *sweep, const struct priors *priors)
{
    const struct st_match match = sweep->match;
    const short_lanes steady = each_short(sweep->steady);
    struct side sides[ST_SIDES];

    for (int side = 0; side < ST_SIDES; side++) {
        load_side(&sides[side], job, &match, side);
        load_tints(&sides[side], job, &match, side);
    }
    for (int cell = 0; cell < st_section_cells(match.section); cell++) {
        const short_lanes before = each_short(st_previous_disparity(job, &match, cell));

        for (int part = 0; part < PARTS; part++)
            costs[cell][part] = priors->bare_costs[part] +
                                ((short_magnitudes(priors->disparities[part] - before) > 1) &
                                 priors->is_tried[part] & steady);
        reward_cell(costs[cell], sides, priors, match.section, cell);
    }
}

/* Paths */

ST_STEP void extend_paths(short_lanes paths[PARTS], const short_lanes costs[PARTS])
{
    short_lanes last[PARTS + 2], lesser = paths[0];

    last[0] = last[PARTS + 1] = each_short(2 * ST_BARRED);
    for (int part = 0; part < PARTS; part++) {
        last[part + 1] = paths[part];
        lesser = least_shorts(lesser, paths[part]);
    }

    const short_lanes best = (short_lanes)least_of_all((ushort_lanes)lesser);
    for (int part = 0; part < PARTS; part++) {
        const short_lanes same = last[part + 1];
        const short_lanes beside = least_shorts(from_last_short(last[part], same),
                                                from_second_short(same, last[part + 2]));

        paths[part] = costs[part] + least_shorts(least_shorts(same, beside + ST_STEP_COST) - best,
                                                 each_short(ST_JUMP_COST));
    }
}

/* From both ends at once, since each step waits for the last. */
static void add_up_paths(uint32_t *marginals, short_lanes costs[][PARTS], int cells)
{
    short_lanes paths[2][PARTS] = { { { 0 } } };

    for (int i = 0; i < cells; i++)
        for (int way = 0; way < 2; way++) {
            const int cell = way ? cells - 1 - i : i;

            extend_paths(paths[way], costs[cell]);
            for (int part = 0; part < PARTS; part++) {
                uint32_t *at =
                    marginals + cell * ST_SECTION_CELLS * ST_SWEEP_STEPS + part * LANE_COUNT;

                store_lanes(at, (lanes)(2 * i < cells ? paths[way][part]
                                                      : paths[way][part] + load_shorts(at)));
            }
        }
}

void st_flow_sweep_vectorised(const struct st_flow_job *job, int number)
{
    const struct st_section section = st_section_at(job, number);
    struct st_section_record *record = st_record_in(&job->atlas, job->flow, number);
    short_lanes costs[ST_MAX_SECTION_CELLS][PARTS];
    struct priors priors;

    for (int who = 0; who < 2 && st_is_challenged(record->state); who++) {
        const struct st_match match = st_challenge_match(job, number, record->state, who);

        record->tally.scores[who] = (int16_t)score_column(job, &match);
    }
    if (!st_section_is_active(job, number))
        return;
    find_priors(&priors, section);
    for (int column = number * ST_SECTION_CELLS; column < (number + 1) * ST_SECTION_CELLS;
         column++) {
        const struct st_sweep sweep = st_sweep_of(job, column);

        find_costs(costs, job, &sweep, &priors);
        add_up_paths(st_cell_marginals(
                         job, st_cell_number(&job->atlas, column, section.first_row / ST_CELL)),
                     costs, st_section_cells(section));
    }
}
