/* flow_choice.h, with a disparity in each lane, and flow_refine.h, with a flow vector in each.
 * Every sum of floats is made in the reference's order. */
#ifndef __clang__
#pragma GCC optimize("O3", "fp-contract=off")
#endif

#include "kernels/cpu/flow_lanes.h"
#include "kernels/cpu/flow_vector.h"
#include "kernels/flow_refine.h"

enum {
    PARTS = ST_MAX_SWEEP / SHORT_COUNT, /* the vectors that a cell's disparities fill */
    ROW_PARTS = ST_BLOCK_SIDE / LANE_COUNT,

    /* A plane has a float for each vector of a block and its ring. The block's rows are aligned. */
    PITCH = ST_BLOCK_SIDE + LANE_COUNT,
    PLANE = ST_RING_SIDE * PITCH + LANE_COUNT,
};

/* In a plane, of vector @i, @j of the block. The ring starts at -1. */
ST_STEP int place_of(int i, int j)
{
    return (j + 1) * PITCH + LANE_COUNT + i;
}

/* As in struct st_refined. */
struct equations {
    float_lanes pulls[4], xx, xy, yy, x, y;
};

/* As struct st_moments. */
struct moments {
    float_lanes xx, xy, yy, xe, ye, sum, errors;
};

/* The rest of what LANE_COUNT vectors need. */
struct refined {
    float_lanes start_x, start_y;
    lanes at_x, at_y;
    float_lanes differences[2][2];
    bool is_any_seen;
};

/* What they read of the two sides. */
struct quads {
    struct offsets offsets[ST_SIDES];
    lanes rows[ST_SIDES][3];
    lanes is_seen;
};

struct ST_ALIGNED(32) field {
    float x[PLANE], y[PLANE];
};

struct ST_ALIGNED(32) memory {
    struct field fields[2];
    float means[2][2][PLANE];
    float offsets[ST_GROUPS][ST_BLOCK_SIDE];
    float_lanes differences[ST_BLOCK_SIDE][ROW_PARTS], weights[ST_BLOCK_SIDE][ROW_PARTS];
    struct refined vectors[ST_BLOCK_SIDE][ROW_PARTS];
    struct equations equations[ST_BLOCK_SIDE][ROW_PARTS];
};

/* The choice */

/* How many words lie from a cell's marginals to those of the column @offset from it. */
ST_STEP ptrdiff_t voter_offset(const struct st_atlas *atlas, int column, int offset, bool has_say)
{
    const bool is_beyond = (unsigned)(column % ST_SECTION_CELLS + offset) >= ST_SECTION_CELLS;

    if (is_beyond && !has_say)
        return 0;
    return ((ptrdiff_t)st_cell_number(atlas, column + offset, 0) -
            st_cell_number(atlas, column, 0)) *
           ST_SWEEP_STEPS;
}

/* In whole pixels. @voters has the offsets of the columns to the left and right, at each reach. */
ST_STEP int choose_disparity(const uint32_t *own, ptrdiff_t voters[ST_VOTE_REACH][2],
                             const short_lanes ranks[PARTS])
{
    ushort_lanes sums[PARTS], lesser = ~(ushort_lanes){ 0 }, first = lesser;

    for (int part = 0; part < PARTS; part++) {
        const uint32_t *at = own + part * LANE_COUNT;
        ushort_lanes within = (ushort_lanes)load_lanes(at);

        /* A column counts once for each reach that it lies within. */
        sums[part] = within;
        for (int reach = 0; reach < ST_VOTE_REACH; reach++) {
            within += (ushort_lanes)load_lanes(at + voters[reach][0]) +
                      (ushort_lanes)load_lanes(at + voters[reach][1]);
            sums[part] += within;
        }
        lesser = least_ushorts(lesser, sums[part]);
    }
    lesser = least_of_all(lesser);
    for (int part = 0; part < PARTS; part++)
        first = least_ushorts(first, (ushort_lanes)(ranks[part] | (sums[part] != lesser)));

    const int rank = least_of_all(first)[0];
    return rank % 2 ? -(rank / 2) : rank / 2;
}

/* What a column's cells have in common. */
struct column_voters {
    short_lanes ranks[PARTS];
    ptrdiff_t offsets[2][ST_VOTE_REACH][2]; /* by whether the section beside has a say */
};

static void find_voters(struct column_voters *column, const struct st_atlas *atlas,
                        struct st_ballot any)
{
    for (int has_say = 0; has_say < 2; has_say++)
        for (int reach = 0; reach < ST_VOTE_REACH; reach++)
            for (int right = 0; right < 2; right++)
                column->offsets[has_say][reach][right] =
                    voter_offset(atlas, any.column, (2 * right - 1) * (reach + 1), has_say);
    for (int part = 0; part < PARTS; part++) {
        const short_lanes twice =
            2 * (short_numbers() + each_short(any.first_disparity + part * SHORT_COUNT));

        column->ranks[part] = most_shorts(twice, 1 - twice);
    }
}

/* For all the rows of a section and its ring, as in struct st_choices. */
static void choose_section(int16_t slips[ST_CHOICE_SIDE], int16_t disparities[][ST_CHOICE_SIDE],
                           const struct st_flow_job *job, int number)
{
    struct st_vicinity vicinity;
    struct column_voters columns[ST_CHOICE_SIDE];

    for (int i = 0; i < 3; i++)
        st_look_around(&vicinity, job, number, i);
    for (int i = 0; i < ST_CHOICE_SIDE; i++) {
        slips[i] = st_chosen_slip(job, &vicinity, number, i);
        find_voters(&columns[i], &job->atlas, st_ballot_at(&vicinity, number, i, 0));
    }

    const struct st_section section = vicinity.sections[1];
    for (int j = 0; j < st_section_cells(section) + 2; j++)
        for (int run = 0; run < ST_RUNS; run++) {
            const int first = st_run_column(run), way = st_run_way(run);
            const struct st_ballot ballot =
                st_ballot_at(&vicinity, number, first, section.first_row / ST_CELL + j - 1);
            const uint32_t *own =
                st_cell_marginals(job, st_cell_number(&job->atlas, ballot.column, ballot.row));

            if (!ballot.is_active) {
                disparities[j][first] = st_resting_disparity(job, &ballot);
                continue;
            }
            for (int i = 0; i != way * st_run_cells(run); i += way) {
                struct column_voters *column = &columns[first + i];

                disparities[j][first + i] =
                    (int16_t)(ST_ATLAS_ONE * choose_disparity(own + i * ST_SWEEP_STEPS,
                                                              column->offsets[ballot.has_say],
                                                              column->ranks));
            }
        }
}

/* Where to start */

ST_STEP float_lanes in_pixels(lanes units)
{
    return to_floats(units) * (1.0f / ST_ATLAS_ONE);
}

/* Row @j of the block, which may be one of the ring's. @across has four times the disparity under
 * each vector in each row of cells. */
ST_STEP void start_row(struct field *field, const struct st_flow_job *job,
                       const struct st_flow_block *block, const int32_t slips[ST_BLOCK_SIDE],
                       int32_t across[][ST_BLOCK_SIDE], int j)
{
    const int32_t *own = across[(j + 2) / 2], *other = across[(j + 1) / 2 + 1 - (j + 1) % 2];

    for (int i = 0; i < ST_BLOCK_SIDE; i += LANE_COUNT) {
        lanes x = load_lanes(slips + i), y = (3 * load_lanes(own + i) + load_lanes(other + i)) >> 4;

        if (block->has_history) {
            const lanes before =
                load_duets(job->previous + st_ring_vector(&job->atlas, block, 1, j + 1) + i)
                    .word[0];
            const lanes before_x = signed_field(before, 0, 16), before_y = before >> 16;
            const lanes is_far = (magnitudes(before_y - y) > ST_CARRY_OVER) |
                                 (magnitudes(before_x - x) > 2 * ST_CARRY_OVER);

            x = choose_bits(is_far, x, before_x);
            y = choose_bits(is_far, y, before_y);
        }
        store_floats(field->x + place_of(i, j), in_pixels(x));
        store_floats(field->y + place_of(i, j), in_pixels(y));
    }
}

static void start_block(struct memory *memory, const struct st_flow_job *job,
                        const struct st_flow_block *block, const struct st_choices *choices)
{
    struct field *field = &memory->fields[0];
    int32_t slips[ST_BLOCK_SIDE], across[ST_CHOICE_SIDE][ST_BLOCK_SIDE];

    for (int i = 0; i < ST_BLOCK_SIDE; i++)
        slips[i] = choices->slips[i / 2 + 1];
    for (int v = 0; v < block->rows / 2 + 2; v++)
        for (int u = 0; u < ST_SECTION_CELLS; u++) {
            const int16_t *three = choices->disparities[v] + u;

            across[v][2 * u] = 3 * three[1] + three[0];
            across[v][2 * u + 1] = 3 * three[1] + three[2];
        }
    for (int j = -1; j <= block->rows; j++) {
        start_row(field, job, block, slips, across, j);
        for (int i = -1; i <= ST_BLOCK_SIDE; i += ST_BLOCK_SIDE + 1) {
            const struct st_float_vector start = st_start_vector(
                choices, i + 1, j + 1, block->has_history,
                st_vector_before(job, block, st_ring_vector(&job->atlas, block, i + 1, j + 1)));

            field->x[place_of(i, j)] = start.x;
            field->y[place_of(i, j)] = start.y;
        }
    }
    memory->fields[1] = *field;
    for (int j = 0; j < block->rows; j++)
        for (int part = 0; part < ROW_PARTS; part++) {
            memory->vectors[j][part].start_x =
                load_floats(field->x + place_of(part * LANE_COUNT, j));
            memory->vectors[j][part].start_y =
                load_floats(field->y + place_of(part * LANE_COUNT, j));
        }
    for (int k = 0; k < 4; k++)
        for (int i = 0; i < PLANE; i += LANE_COUNT)
            store_floats(memory->means[k / 2][k % 2] + i, (float_lanes){ 0 } + ST_UNSEEN_LEVEL);
    memset(memory->offsets, 0, sizeof(memory->offsets));
}

/* One round */

ST_STEP lanes in_units(float_lanes pixels, int limit)
{
    const int32_t bias = 1 << 16;

    return clamp_lanes(to_whole(pixels * (float)ST_ATLAS_ONE + ((float)bias + 0.5f)) - bias,
                       each_lane(-limit * ST_ATLAS_ONE), each_lane(limit * ST_ATLAS_ONE));
}

/* Finds where st_warp_quad() reads. */
ST_STEP void locate_quads(struct quads *quads, struct memory *memory, const struct st_atlas *atlas,
                          const struct st_flow_block *block, int part, int j)
{
    struct refined *own = &memory->vectors[j][part];
    const int i = part * LANE_COUNT, at = place_of(i, j), top = block->top + ST_FLOW_CELL * j;
    const lanes left = block->number * ST_SECTION_WIDTH + ST_FLOW_CELL * (i + lane_numbers());
    const lanes x = own->at_x = in_units(load_floats(memory->fields[0].x + at), ST_MAX_SLIP);
    const lanes y = own->at_y = in_units(load_floats(memory->fields[0].y + at), ST_MAX_DISPARITY);
    lanes outside = { 0 }, offsets[ST_SIDES];

    for (int side = 0; side < ST_SIDES; side++) {
        const lanes column = left + ((side ? -x : x) >> (ST_ATLAS_BITS + 1));
        const lanes row = top + ((side ? -y : y) >> (ST_ATLAS_BITS + 1));

        outside |= column | row | (atlas->width - 4 - column) | (atlas->height - 3 - row);
        offsets[side] = row * atlas->width + column;
    }
    quads->is_seen = ~(outside >> 31);
    for (int side = 0; side < ST_SIDES; side++)
        store_lanes(quads->offsets[side].of, offsets[side] & quads->is_seen);
}

/* Returns whether any lane still sees all that it has read. */
ST_STEP bool gather_quads(struct quads *quads, const struct st_flow_job *job, int side)
{
    byte_lanes darkest = ~(byte_lanes){ 0 };

    for (int i = 0; i < 3; i++) {
        quads->rows[side][i] = gather_fours(job->pixels + st_atlas_pixel(&job->atlas, side, 0, i),
                                            &quads->offsets[side]);
        darkest = least_bytes(darkest, (byte_lanes)quads->rows[side][i]);
    }
    quads->is_seen &= ((lanes)(darkest == 0) & 0xffffff) == 0;
    return !is_all_zero(quads->is_seen);
}

ST_STEP void warp_quads(float_lanes quad[2][2], const lanes rows[3], lanes x, lanes y, float gain)
{
    const int32_t one = 2 * ST_ATLAS_ONE;
    const lanes across = x & (one - 1), down = y & (one - 1), two = one - across + (across << 8);
    const byte_lanes across_weights = (byte_lanes)(two | two << 16);
    const lanes down_weights = one - down + (down << 16);
    lanes pairs[3]; /* of each row: its left pixel, and then its right */

    for (int i = 0; i < 3; i++)
        pairs[i] = (lanes)weigh_byte_pairs((byte_lanes)join_halves(rows[i], shift_left(rows[i], 8)),
                                           across_weights);
    for (int v = 0; v < 2; v++) {
        const lanes columns[2] = { join_halves(pairs[v], shift_left(pairs[v + 1], 16)),
                                   join_halves(pairs[v] >> 16, pairs[v + 1]) };

        for (int u = 0; u < 2; u++)
            quad[v][u] = gain * to_floats(dot_halves(columns[u], down_weights));
    }
}

ST_STEP void warp_sides(struct memory *memory, const struct quads *quads,
                        const struct st_flow_block *block, int part, int j)
{
    struct refined *own = &memory->vectors[j][part];
    const int i = part * LANE_COUNT, at = place_of(i, j);
    const float_lanes unseen = (float_lanes){ 0 } + ST_UNSEEN_LEVEL;
    float_lanes a[2][2], b[2][2];

    if (!own->is_any_seen) {
        for (int k = 0; k < 4; k++)
            store_floats(memory->means[k / 2][k % 2] + at, unseen);
        return;
    }
    warp_quads(a, quads->rows[0], own->at_x, own->at_y, st_block_gain(block, 0));
    warp_quads(b, quads->rows[1], -own->at_x, -own->at_y, st_block_gain(block, 1));
    for (int v = 0; v < 2; v++)
        for (int u = 0; u < 2; u++) {
            store_lanes(
                memory->means[v][u] + at,
                choose_bits(quads->is_seen, (lanes)(0.5f * (a[v][u] + b[v][u])), (lanes)unseen));
            own->differences[v][u] =
                a[v][u] - b[v][u] - load_floats(memory->offsets[j / ST_GROUP_SIDE] + i);
        }
}

ST_STEP float_lanes gradient(float_lanes inner, float_lanes outer, float_lanes neighbour)
{
    return inner + (float_lanes)((lanes)((outer - inner) * 0.5f) & ~((lanes)neighbour >> 31));
}

ST_STEP struct moments moments_of(const struct memory *memory, const struct refined *own, int at)
{
    float_lanes means[2][2];
    struct moments sums;

    for (int k = 0; k < 4; k++)
        means[k / 2][k % 2] = load_floats(memory->means[k / 2][k % 2] + at);
    for (int k = 0; k < 4; k++) {
        const int u = k % 2, v = k / 2;
        const float_lanes level = means[v][u], error = own->differences[v][u];
        const float_lanes beside = load_floats(memory->means[v][1 - u] + at + (2 * u - 1));
        const float_lanes beyond = load_floats(memory->means[1 - v][u] + at + (2 * v - 1) * PITCH);
        const float_lanes gx =
            gradient(means[v][1] - means[v][0], u ? beside - level : level - beside, beside);
        const float_lanes gy =
            gradient(means[1][u] - means[0][u], v ? beyond - level : level - beyond, beyond);
        const struct moments terms = { gx * gx,    gx * gy, gy * gy,      gx * error,
                                       gy * error, error,   error * error };

        sums = k == 0 ? terms : (struct moments){ sums.xx + terms.xx,        sums.xy + terms.xy,
                                                  sums.yy + terms.yy,        sums.xe + terms.xe,
                                                  sums.ye + terms.ye,        sums.sum + terms.sum,
                                                  sums.errors + terms.errors };
    }
    return sums;
}

ST_STEP float_lanes pull_between(const float *a, const float *b)
{
    const float_lanes apart = (float_lanes)((lanes)(load_floats(a) - load_floats(b)) & INT32_MAX);

    return ST_SMOOTHNESS / (1.0f + apart * (1 / ST_DEPTH_EDGE));
}

ST_STEP void find_pulls(struct memory *memory, int part, int j)
{
    float_lanes *pulls = memory->equations[j][part].pulls;
    const float *y = memory->fields[0].y + place_of(part * LANE_COUNT, j);

    pulls[0] = pull_between(y - 1, y);
    pulls[1] = pull_between(y + 1, y);
    pulls[2] = j > 0 ? memory->equations[j - 1][part].pulls[3] : pull_between(y - PITCH, y);
    pulls[3] = pull_between(y + PITCH, y);
}

/* Leaves the matrix to be inverted. @m is read only if any lane is seen. */
ST_STEP void write_equations(struct memory *memory, const struct moments *m, int part, int j)
{
    const struct refined *own = &memory->vectors[j][part];
    struct equations *equations = &memory->equations[j][part];
    const float_lanes none = { 0 }, *pulls = equations->pulls;
    float_lanes xx = none + (4 * ST_SLIP_SMOOTHNESS + ST_INERTIA), xy = none;
    float_lanes yy = pulls[0] + pulls[1] + pulls[2] + pulls[3] + ST_INERTIA;
    float_lanes x = ST_INERTIA * own->start_x, y = ST_INERTIA * own->start_y;
    float_lanes difference = none, weight = none;

    if (own->is_any_seen) {
        const lanes is_unseen =
            load_lanes(memory->means[0][0] + place_of(part * LANE_COUNT, j)) >> 31;
        const float_lanes at_x = in_pixels(own->at_x), at_y = in_pixels(own->at_y);
        const float_lanes doubt = 4.0f + m->errors * (1 / (ST_OUTLIER * ST_OUTLIER)) +
                                  (m->xx + m->yy) * (1 / ST_SHARP_EDGE);
        const float *offsets = memory->offsets[j / ST_GROUP_SIDE] + part * LANE_COUNT;

        weight = (float_lanes)((lanes)(1.0f / doubt) & ~is_unseen);
        difference = weight * (0.25f * m->sum + load_floats(offsets));
        xx += weight * m->xx;
        yy += weight * m->yy;
        xy = weight * m->xy;
        x += weight * (m->xx * at_x + m->xy * at_y - m->xe);
        y += weight * (m->xy * at_x + m->yy * at_y - m->ye);
    }
    memory->differences[j][part] = difference;
    memory->weights[j][part] = weight;
    equations->xx = xx;
    equations->xy = xy;
    equations->yy = yy;
    equations->x = x;
    equations->y = y;
}

ST_STEP void invert(struct equations *equations)
{
    const float_lanes xx = equations->xx, xy = equations->xy, yy = equations->yy;
    const float_lanes scale = 1.0f / (xx * yy - xy * xy);

    equations->xx = yy * scale;
    equations->xy = -xy * scale;
    equations->yy = xx * scale;
}

static void iterate(struct field *to, const struct field *from, const struct memory *memory,
                    int rows)
{
    for (int j = 0; j < rows; j++)
        for (int part = 0; part < ROW_PARTS; part++) {
            const struct equations *own = &memory->equations[j][part];
            const int at = place_of(part * LANE_COUNT, j);
            const float *xs = from->x + at, *ys = from->y + at;
            const float_lanes x =
                own->x + ST_SLIP_SMOOTHNESS * (load_floats(xs - 1) + load_floats(xs + 1) +
                                               (load_floats(xs - PITCH) + load_floats(xs + PITCH)));
            const float_lanes y =
                own->y +
                (own->pulls[0] * load_floats(ys - 1) + own->pulls[1] * load_floats(ys + 1)) +
                (own->pulls[2] * load_floats(ys - PITCH) + own->pulls[3] * load_floats(ys + PITCH));
            const float_lanes next_x = own->xx * x + own->xy * y,
                              next_y = own->xy * x + own->yy * y;

            store_floats(to->x + at, next_x);
            store_floats(to->y + at, next_y);
        }
}

static void find_offsets(struct memory *memory, int groups)
{
    for (int group = 0; group < groups; group++) {
        const int first = st_greater(group - 1, 0) * ST_GROUP_SIDE;
        const int end = st_lesser(group + 2, groups) * ST_GROUP_SIDE;
        float_lanes differences[ROW_PARTS] = { { 0 } }, weights[ROW_PARTS] = { { 0 } };
        struct st_offset_sum columns[ST_BLOCK_SIDE];

        for (int j = first; j < end; j++)
            for (int part = 0; part < ROW_PARTS; part++) {
                differences[part] += memory->differences[j][part];
                weights[part] += memory->weights[j][part];
            }
        for (int part = 0; part < ROW_PARTS; part++)
            store_duets(columns + part * LANE_COUNT,
                        (struct duet){ { (lanes)differences[part], (lanes)weights[part] } });
        for (int across = 0; across < ST_GROUPS; across++) {
            const float offset = st_group_offset(columns, across);

            for (int i = 0; i < ST_GROUP_SIDE; i++)
                memory->offsets[group][across * ST_GROUP_SIDE + i] = offset;
        }
    }
}

#define FOR_PARTS(part, j, rows) ST_FOR_GRID (j, rows, part, ROW_PARTS)

/* Each step is a loop of its own. In one, they would be a chain too long for a processor to overlap
 * with the next vector's. */
static void refine_round(struct memory *memory, const struct st_flow_job *shared_job,
                         struct st_flow_block block)
{
    const struct st_flow_job job = *shared_job; /* which no store can then change */
    union {
        struct quads quads[ST_BLOCK_SIDE][ROW_PARTS];
        struct moments moments[ST_BLOCK_SIDE][ROW_PARTS];
    } passed;

    FOR_PARTS (part, j, block.rows) {
        locate_quads(&passed.quads[j][part], memory, &job.atlas, &block, part, j);
        find_pulls(memory, part, j);
    }
    FOR_PARTS (part, j, block.rows)
        memory->vectors[j][part].is_any_seen = gather_quads(&passed.quads[j][part], &job, 0) &&
                                               gather_quads(&passed.quads[j][part], &job, 1);
    FOR_PARTS (part, j, block.rows)
        warp_sides(memory, &passed.quads[j][part], &block, part, j);
    FOR_PARTS (part, j, block.rows)
        if (memory->vectors[j][part].is_any_seen)
            passed.moments[j][part] =
                moments_of(memory, &memory->vectors[j][part], place_of(part * LANE_COUNT, j));
    FOR_PARTS (part, j, block.rows)
        write_equations(memory, &passed.moments[j][part], part, j);
    FOR_PARTS (part, j, block.rows)
        invert(&memory->equations[j][part]);
    for (int i = 0; i < ST_ITERATIONS; i++)
        iterate(&memory->fields[1 - i % 2], &memory->fields[i % 2], memory, block.rows);
}

/* The pass */

ST_STEP lanes with_dead_band(lanes value, int32_t band)
{
    const lanes kept = most(2 * (magnitudes(value) - band), each_lane(0));

    return clamp_lanes(value, -kept, kept);
}

ST_STEP lanes followed(lanes before, const float *pixels, int limit, int has_history)
{
    const lanes found = with_dead_band(in_units(load_floats(pixels), limit), ST_DEAD_BAND);

    return before + with_dead_band(found - before, has_history * ST_JITTER);
}

static void store_block(const struct field *field, const struct st_flow_job *job,
                        struct st_flow_block block)
{
    for (int j = 0; j < block.rows; j++) {
        struct st_flow_vector *row = job->flow + st_ring_vector(&job->atlas, &block, 1, j + 1);

        for (int i = 0; i < ST_BLOCK_SIDE; i += LANE_COUNT) {
            struct duet vectors = load_duets(row + i);
            const lanes x = followed(signed_field(vectors.word[0], 0, 16),
                                     field->x + place_of(i, j), ST_MAX_SLIP, block.has_history);
            const lanes y = followed(vectors.word[0] >> 16, field->y + place_of(i, j),
                                     ST_MAX_DISPARITY, block.has_history);

            vectors.word[0] = join_halves(x, shift_left(y, 16));
            store_duets(row + i, vectors);
        }
    }
}

void st_flow_refine_vectorised(const struct st_flow_job *job, int number)
{
    int16_t disparities[ST_MAX_SECTION_CELLS + 2][ST_CHOICE_SIDE];
    struct st_choices choices;
    struct memory memory;

    if (!st_section_is_active(job, number))
        return;
    choose_section(choices.slips, disparities, job, number);
    for (int item = 0;; item++) {
        const struct st_flow_block block = st_flow_block_at(job, number, item);

        if (block.rows == 0)
            return;
        memcpy(choices.disparities, disparities[item * ST_SECTION_CELLS],
               (block.rows / 2 + 2) * sizeof(disparities[0]));
        start_block(&memory, job, &block, &choices);
        for (int left = block.has_history ? ST_ROUNDS : ST_FIRST_ROUNDS; left > 0; left--) {
            refine_round(&memory, job, block);
            if (left > 1)
                find_offsets(&memory, block.rows / ST_GROUP_SIDE);
        }
        store_block(&memory.fields[0], job, block);
    }
}
