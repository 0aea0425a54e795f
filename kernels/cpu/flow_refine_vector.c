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

/* As struct st_refined. */
struct refined {
    float_lanes start_x, start_y;
    float_lanes at_x, at_y; /* in pixels */
    float_lanes differences[2][2];
    float_lanes pulls[4], xx, xy, yy, x, y;
    bool is_any_seen;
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
};

/* The choice */

/* In whole pixels. */
ST_STEP int choose_disparity(const struct st_flow_job *job, const struct st_ballot *ballot,
                             const short_lanes ranks[PARTS])
{
    const uint32_t *own = st_cell_marginals(job, ballot->column, ballot->row);
    ushort_lanes sums[PARTS], lesser = ~(ushort_lanes){ 0 }, first = lesser;

    for (int part = 0; part < PARTS; part++) {
        const uint32_t *at = own + part * LANE_COUNT;
        ushort_lanes within = (ushort_lanes)load_lanes(at);

        /* A column counts once for each reach that it lies within. */
        sums[part] = within;
        for (int reach = 1; reach <= ST_VOTE_REACH; reach++) {
            within += (ushort_lanes)load_lanes(at + st_voter_offset(&job->atlas, ballot, -reach)) +
                      (ushort_lanes)load_lanes(at + st_voter_offset(&job->atlas, ballot, reach));
            sums[part] += within;
        }
        lesser = least_ushorts(lesser, sums[part]);
    }
    lesser = least_of_all(lesser);
    for (int part = 0; part < PARTS; part++)
        first = least_ushorts(first, (ushort_lanes)(ranks[part] | (sums[part] != lesser)));
    return st_ranked_disparity(least_of_all(first)[0]);
}

/* For all the rows of a section and its ring, as in struct st_choices. */
static void choose_section(int16_t slips[ST_CHOICE_SIDE], int16_t disparities[][ST_CHOICE_SIDE],
                           const struct st_flow_job *job, int number)
{
    struct st_vicinity vicinity;

    for (int i = 0; i < 3; i++)
        st_look_around(&vicinity, job, number, i);

    const struct st_section section = vicinity.sections[1];
    for (int i = 0; i < ST_CHOICE_SIDE; i++) {
        const int first = st_ballot_at(&vicinity, number, i, 0).first_disparity;
        short_lanes ranks[PARTS];

        slips[i] = st_chosen_slip(job, &vicinity, number, i);
        for (int part = 0; part < PARTS; part++) {
            const short_lanes twice =
                2 * (short_numbers() + each_short(first + part * SHORT_COUNT));

            ranks[part] = most_shorts(twice, 1 - twice);
        }
        for (int j = 0; j < st_section_cells(section) + 2; j++) {
            const struct st_ballot ballot =
                st_ballot_at(&vicinity, number, i, section.first_row / ST_CELL + j - 1);

            disparities[j][i] =
                ballot.is_active ? (int16_t)(choose_disparity(job, &ballot, ranks) * ST_ATLAS_ONE)
                                 : st_resting_disparity(job, &ballot);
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
                load_word_pairs(job->previous + st_ring_vector(&job->atlas, block, 1, j + 1) + i)
                    .first;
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

/* Fetches the three rows of pixels that st_warp_quad() reads. Returns a mask of the lanes that see
 * them all. */
ST_STEP lanes gather_quads(lanes rows[3], const struct st_flow_job *job, int side, lanes left,
                           int top, lanes x, lanes y)
{
    const struct st_atlas *atlas = &job->atlas;
    const lanes column = left + (x >> (ST_ATLAS_BITS + 1)), row = top + (y >> (ST_ATLAS_BITS + 1));
    const lanes is_inside =
        (column | row | (atlas->width - 4 - column) | (atlas->height - 3 - row)) >= 0;
    const struct offsets offsets = offsets_of((row * atlas->width + column) & is_inside);

    for (int i = 0; i < 3; i++)
        rows[i] = gather_flow_words(job->pixels + st_atlas_pixel(atlas, side, 0, i), &offsets);

    const byte_lanes darkest =
        least_bytes(least_bytes((byte_lanes)rows[0], (byte_lanes)rows[1]), (byte_lanes)rows[2]);
    return is_inside & (((lanes)(darkest == 0) & 0xffffff) == 0);
}

ST_STEP void warp_quads(float_lanes quad[2][2], const lanes rows[3], lanes x, lanes y, float gain)
{
    const int32_t one = 2 * ST_ATLAS_ONE;
    const lanes across = x & (one - 1), down = y & (one - 1), two = one - across + (across << 8);
    const byte_lanes across_weights = (byte_lanes)(two | two << 16);
    const short_lanes down_weights = (short_lanes)(one - down + (down << 16));
    lanes pairs[3]; /* of each row: its left pixel, and then its right */

    for (int i = 0; i < 3; i++)
        pairs[i] = (lanes)weigh_byte_pairs((byte_lanes)join_halves(rows[i], shift_left(rows[i], 8)),
                                           across_weights);
    for (int v = 0; v < 2; v++) {
        const lanes columns[2] = { join_halves(pairs[v], shift_left(pairs[v + 1], 16)),
                                   join_halves(pairs[v] >> 16, pairs[v + 1]) };

        for (int u = 0; u < 2; u++)
            quad[v][u] = gain * to_floats(weigh_short_pairs((short_lanes)columns[u], down_weights));
    }
}

ST_STEP void warp_sides(struct memory *memory, const struct st_flow_job *job,
                        const struct st_flow_block *block, int part, int j)
{
    struct refined *own = &memory->vectors[j][part];
    const int i = part * LANE_COUNT, at = place_of(i, j), top = block->top + ST_FLOW_CELL * j;
    const lanes left = block->number * ST_SECTION_WIDTH + ST_FLOW_CELL * (i + lane_numbers());
    const lanes x = in_units(load_floats(memory->fields[0].x + at), ST_MAX_SLIP);
    const lanes y = in_units(load_floats(memory->fields[0].y + at), ST_MAX_DISPARITY);
    const float_lanes unseen = (float_lanes){ 0 } + ST_UNSEEN_LEVEL;
    lanes rows[ST_SIDES][3], is_seen = gather_quads(rows[0], job, 0, left, top, x, y);
    float_lanes a[2][2], b[2][2];

    if (!is_all_zero(is_seen))
        is_seen &= gather_quads(rows[1], job, 1, left, top, -x, -y);
    own->is_any_seen = !is_all_zero(is_seen);
    if (!own->is_any_seen) {
        for (int k = 0; k < 4; k++)
            store_floats(memory->means[k / 2][k % 2] + at, unseen);
        return;
    }
    own->at_x = in_pixels(x);
    own->at_y = in_pixels(y);
    warp_quads(a, rows[0], x, y, st_block_gain(block, 0));
    warp_quads(b, rows[1], -x, -y, st_block_gain(block, 1));
    for (int v = 0; v < 2; v++)
        for (int u = 0; u < 2; u++) {
            store_lanes(memory->means[v][u] + at,
                        choose_bits(is_seen, (lanes)(0.5f * (a[v][u] + b[v][u])), (lanes)unseen));
            own->differences[v][u] =
                a[v][u] - b[v][u] - load_floats(memory->offsets[j / ST_GROUP_SIDE] + i);
        }
}

ST_STEP float_lanes gradient(float_lanes inner, float_lanes outer, float_lanes neighbour)
{
    return inner + (float_lanes)((lanes)((outer - inner) * 0.5f) & ~((lanes)neighbour >> 31));
}

/* As struct st_moments. */
struct moments {
    float_lanes xx, xy, yy, xe, ye, sum, errors;
};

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

ST_STEP void write_equations(struct memory *memory, int part, int j)
{
    struct refined *own = &memory->vectors[j][part];
    const int at = place_of(part * LANE_COUNT, j);
    const float *y = memory->fields[0].y + at;
    const float_lanes none = { 0 };

    own->pulls[0] = pull_between(y - 1, y);
    own->pulls[1] = pull_between(y + 1, y);
    own->pulls[2] = j > 0 ? memory->vectors[j - 1][part].pulls[3] : pull_between(y - PITCH, y);
    own->pulls[3] = pull_between(y + PITCH, y);

    float_lanes whole_xx = none + (4 * ST_SLIP_SMOOTHNESS + ST_INERTIA), whole_xy = none;
    float_lanes whole_yy =
        own->pulls[0] + own->pulls[1] + own->pulls[2] + own->pulls[3] + ST_INERTIA;
    own->x = ST_INERTIA * own->start_x;
    own->y = ST_INERTIA * own->start_y;
    memory->differences[j][part] = memory->weights[j][part] = none;
    if (own->is_any_seen) {
        const struct moments m = moments_of(memory, own, at);
        const lanes is_seen = ~(load_lanes(memory->means[0][0] + at) >> 31);
        const float_lanes doubt =
            4.0f + m.errors * (1 / (ST_OUTLIER * ST_OUTLIER)) + (m.xx + m.yy) * (1 / ST_SHARP_EDGE);
        const float_lanes weight = (float_lanes)((lanes)(1.0f / doubt) & is_seen);
        const float *offsets = memory->offsets[j / ST_GROUP_SIDE] + part * LANE_COUNT;

        whole_xx += weight * m.xx;
        whole_yy += weight * m.yy;
        whole_xy = weight * m.xy;
        own->x += weight * (m.xx * own->at_x + m.xy * own->at_y - m.xe);
        own->y += weight * (m.xy * own->at_x + m.yy * own->at_y - m.ye);
        memory->differences[j][part] = weight * (0.25f * m.sum + load_floats(offsets));
        memory->weights[j][part] = weight;
    }

    const float_lanes scale = 1.0f / (whole_xx * whole_yy - whole_xy * whole_xy);
    own->xx = whole_yy * scale;
    own->xy = -whole_xy * scale;
    own->yy = whole_xx * scale;
}

static void iterate(struct field *to, const struct field *from, const struct memory *memory,
                    int rows)
{
    for (int j = 0; j < rows; j++)
        for (int part = 0; part < ROW_PARTS; part++) {
            const struct refined *own = &memory->vectors[j][part];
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
            store_word_pairs(columns + part * LANE_COUNT,
                             (struct word_pairs){ (lanes)differences[part], (lanes)weights[part] });
        for (int across = 0; across < ST_GROUPS; across++) {
            const float offset = st_group_offset(columns, across);

            for (int i = 0; i < ST_GROUP_SIDE; i++)
                memory->offsets[group][across * ST_GROUP_SIDE + i] = offset;
        }
    }
}

static void refine_round(struct memory *memory, const struct st_flow_job *shared_job,
                         struct st_flow_block block)
{
    const struct st_flow_job job = *shared_job; /* which no store can then change */

    for (int j = 0; j < block.rows; j++)
        for (int part = 0; part < ROW_PARTS; part++)
            warp_sides(memory, &job, &block, part, j);
    for (int j = 0; j < block.rows; j++)
        for (int part = 0; part < ROW_PARTS; part++)
            write_equations(memory, part, j);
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
            struct word_pairs vectors = load_word_pairs(row + i);
            const lanes x = followed(signed_field(vectors.first, 0, 16), field->x + place_of(i, j),
                                     ST_MAX_SLIP, block.has_history);
            const lanes y = followed(vectors.first >> 16, field->y + place_of(i, j),
                                     ST_MAX_DISPARITY, block.has_history);

            vectors.first = join_halves(x, shift_left(y, 16));
            store_word_pairs(row + i, vectors);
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
