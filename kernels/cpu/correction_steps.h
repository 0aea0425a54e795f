/* A patch's shading gains and local correction in vectors: at the nodes of its mesh, and from there
 * at its pairs. A part of steps.h, whose primitives it uses. */
#pragma once

enum {
    FIELDS = sizeof(struct st_correction) / sizeof(int16_t), /* the factor, and three offsets */
    NODE_LANES = LANES / FIELDS,                             /* nodes in a vector */
};

/* Where a vector's nodes lie in a local correction's grid, in the instruction set's own form. */
struct cells {
    vector weights;
    uint32_t corners[LANES / 2];
};

/* The primitives */

ST_STEP vector each_node(struct st_correction node);
ST_STEP struct st_correction greatest_node(vector nodes); /* of each field */
ST_STEP vector load_shading(const int16_t *gains);        /* as factors, with no offsets */
/* 16 bytes from each; a narrow vector has only the first. */
ST_STEP vector load_halves(const void *first, const void *second);
/* Together, st_local_at() of a vector's nodes, but not yet limited. */
ST_STEP void find_cells(struct cells *out, const struct st_local *local,
                        const struct st_node *mesh);
ST_STEP vector look_up(const struct st_local *local, const struct cells *cells);

/* Nodes */

ST_STEP vector fields_of(int factor, int offsets)
{
    return each_node((struct st_correction){ factor, { offsets, offsets, offsets } });
}

ST_STEP as_words lane_numbers(void)
{
    static const uint16_t numbers[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };

    return (as_words)load(numbers);
}

/* For shuffle(): the same word of each node of 16 bytes, or of the one that @nodes has. */
ST_STEP vector field_order(as_words nodes, as_words fields)
{
    return (vector)((nodes * FIELDS + fields) * 0x0202 + 0x0100);
}

/* st_local_shading(), and the offsets. Both factors are negated, so that a gain of one fits. */
ST_STEP vector add_local(vector shading, vector local)
{
    const vector limited =
        lesser(greater(local, fields_of(ST_MIN_LOCAL_GAIN, -ST_MAX_LOCAL_OFFSET)),
               fields_of(ST_MAX_LOCAL_GAIN, ST_MAX_LOCAL_OFFSET));
    const vector gain = shift_up(subtract(splat(0), limited), 15 - ST_LOCAL_GAIN_BITS);

    return add_saturating(shading | (limited & fields_of(0, -1)),
                          multiply_rounded(subtract(splat(0), shading), gain));
}

/* One colour's part of st_code_correction(). The factor goes with red. */
ST_STEP vector code_colour(const struct st_curve *curve, vector own, int colour)
{
    const as_words is_offset = (as_words)fields_of(0, 1);
    const vector order =
        field_order(lane_numbers() / FIELDS % 2, is_offset * (uint16_t)(1 + colour));

    return multiply_rounded(shuffle(own, order), each_node(curve->coding[colour]));
}

/* Every mesh has four nodes or more, so a last vector can overlap the one before. The cells are all
 * found first, since one node's steps in a row would be too long for the processor to overlap. */
static void correct_nodes(struct st_corrections *restrict out, const struct st_node *mesh,
                          const struct st_local *local, const int16_t *shading)
{
    const int count = st_mesh_nodes(out->cell_shift);
    const int groups = (count + NODE_LANES - 1) / NODE_LANES;
    const struct st_curve *curve = out->curve;
    struct cells cells[ST_MAX_NODES / NODE_LANES + 1];
    vector least = splat(INT16_MAX), most = splat(INT16_MIN);

    for (int group = 0; local && group < groups; group++)
        find_cells(&cells[group], local, mesh + st_min(group * NODE_LANES, count - NODE_LANES));
    for (int group = 0; group < groups; group++) {
        const int i = st_min(group * NODE_LANES, count - NODE_LANES);
        vector own =
            shading ? greater(load_shading(shading + i), splat(0)) : fields_of(ST_SHADING_ONE, 0);

        if (local)
            own = add_local(own, look_up(local, &cells[group]));
        store(out->own + i, own);
        store(out->coded + i,
              multiply(add(add(code_colour(curve, own, 0), code_colour(curve, own, 1)),
                           code_colour(curve, own, 2)),
                       fields_of(4, 1)));
        least = lesser(least, own);
        most = greater(most, own);
    }
    out->most = greatest_node(most);

    const struct st_correction inverse = greatest_node(~least);
    out->least =
        (struct st_correction){ ~inverse.factor,
                                { ~inverse.offset[0], ~inverse.offset[1], ~inverse.offset[2] } };
}

/* Pairs */

struct fields {
    vector of[FIELDS];
};

/* A row of a mesh's cells: the fields along its top, and how much greater they are at its foot. */
struct band {
    struct fields top, rise;
};

/* A mesh over one vector's width of a tile. */
struct bands {
    struct band of[ST_TILE_HEIGHT];
};

/* st_tone_of() */
ST_STEP vector tone_of(vector level, int bits)
{
    return times(level, 1 << (15 - ST_SAMPLE_BITS + bits));
}

/* For each pair from @lane: @field of the node on its left, or its step to the next node. */
ST_STEP vector pick_field(const struct st_correction *nodes, int field, int cell_shift, int lane,
                          bool is_step)
{
    const int cells = 16 >> cell_shift; /* in eight pairs */
    const as_words cell = lane_numbers() % 8 * 2 >> cell_shift;
    vector picked = splat(0);

    nodes += 2 * lane >> cell_shift;
    for (int first = 0; first < cells; first += 2) {
        const struct st_correction *two = nodes + first;
        const as_words among = cell - (uint16_t)first;
        const vector order =
            field_order(among, (as_words){ 0 } + (uint16_t)field) | (vector)(among > 1);
        const vector here = load_halves(two, two + cells);

        picked |=
            shuffle(is_step ? subtract(load_halves(two + 1, two + cells + 1), here) : here, order);
    }
    return picked;
}

/* Along a row of @nodes, as field_across() in reference.c. */
ST_STEP vector field_across(const struct st_correction *nodes, int field, int bits, int cell_shift,
                            int lane)
{
    const vector way = (vector)(lane_numbers() * 2 << (15 - cell_shift) & INT16_MAX);
    const vector value =
        add(pick_field(nodes, field, cell_shift, lane, false),
            multiply_rounded(pick_field(nodes, field, cell_shift, lane, true), way));

    return field > 0 ? tone_of(value, bits) : value;
}

ST_STEP struct fields fields_across(const struct st_correction *nodes, int bits, int cell_shift,
                                    int lane)
{
    return (struct fields){ { field_across(nodes, 0, bits, cell_shift, lane),
                              field_across(nodes, 1, bits, cell_shift, lane),
                              field_across(nodes, 2, bits, cell_shift, lane),
                              field_across(nodes, 3, bits, cell_shift, lane) } };
}

ST_STEP void set_field(struct band *band, int field, struct fields top, struct fields foot)
{
    band->top.of[field] = top.of[field];
    band->rise.of[field] = subtract(foot.of[field], top.of[field]);
}

ST_STEP void fill_bands(struct bands *out, const struct st_correction *nodes, int bits,
                        int cell_shift, int lane)
{
    struct fields top = fields_across(nodes, bits, cell_shift, lane);

    for (int i = 0; i < ST_TILE_HEIGHT >> cell_shift; i++) {
        nodes += st_mesh_columns(cell_shift);

        const struct fields foot = fields_across(nodes, bits, cell_shift, lane);
        set_field(&out->of[i], 0, top, foot);
        set_field(&out->of[i], 1, top, foot);
        set_field(&out->of[i], 2, top, foot);
        set_field(&out->of[i], 3, top, foot);
        top = foot;
    }
}

static void find_bands(struct bands *restrict out, const struct st_correction *nodes, int bits,
                       int cell_shift, int lane)
{
    if (cell_shift == 4)
        fill_bands(out, nodes, bits, 4, lane);
    else if (cell_shift == 3)
        fill_bands(out, nodes, bits, 3, lane);
    else
        fill_bands(out, nodes, bits, cell_shift, lane);
}

/* Where a row of pixels lies in the bands. */
struct place {
    int row;
    const struct band *band;
    vector way;
};

ST_STEP struct place first_place(const struct bands *bands)
{
    return (struct place){ 0, bands->of, splat(0) };
}

ST_STEP struct place next_place(struct place place, const struct bands *bands, int cell_shift)
{
    return (struct place){ place.row + 1, &bands->of[(place.row + 1) >> cell_shift],
                           low_bits(add(place.way, splat(st_cell_way(1, cell_shift))), 15) };
}

ST_STEP vector field_at(struct place place, int field)
{
    return add(place.band->top.of[field], multiply_rounded(place.band->rise.of[field], place.way));
}
