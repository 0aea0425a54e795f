/* The steps of dsp.h, written once for vectors of any width. The file of an instruction set defines
 * these types, includes this, and then defines the primitives that are declared here:
 *
 *   vector        LANES values of 16 bits: a row of a grid, or half of one
 *   struct wide   as many values of 32 bits, in an order of its own choice
 *   struct rows   a vector's worth of bytes from the taps' rows, and from the rows below */
#pragma once

#include "kernels/cpu/dsp.h"

enum {
    LANES = sizeof(vector) / sizeof(uint16_t)
};

/* For the compiler's own arithmetic, which wraps. */
typedef uint16_t as_words __attribute__((vector_size(sizeof(vector))));
typedef uint8_t as_bytes __attribute__((vector_size(sizeof(vector))));

/* The same lanes of each part. */
struct parts {
    vector of[ST_PARTS];
};

/* A value of @type, at any alignment. */
#define READ(type, from) \
    (((const struct __attribute__((packed, may_alias)) { type value; } *)(from))->value)

/* The primitives */

ST_STEP vector load(const void *from);
ST_STEP void store(void *to, vector value);
ST_STEP vector splat(int value);
ST_STEP vector multiply_rounded(vector a, vector b); /* signed, and rounded at bit 15 */
ST_STEP vector multiply_down(vector a, vector b);    /* the same, rounded down; @a has 15 bits */
ST_STEP vector add_saturating(vector a, vector b);   /* signed, as the next three */
ST_STEP vector lesser(vector a, vector b);
ST_STEP vector greater(vector a, vector b);
ST_STEP vector distance(vector a, vector b); /* may wrap, if it exceeds INT16_MAX */
ST_STEP vector excess(vector a, vector b);   /* of @a over @b, or zero; without sign */
ST_STEP vector lesser_unsigned(vector a, vector b);
ST_STEP vector half_of(vector value);         /* without sign, and rounded up */
ST_STEP bool any_exceeds(vector a, vector b); /* signed */
/* Within each 16 bytes. An index is under 16, or else 255, which gives zero. */
ST_STEP vector shuffle(vector value, vector order);

ST_STEP struct wide load_wide(const uint32_t from[LANES]);
ST_STEP void store_wide(uint32_t to[LANES], struct wide value);
ST_STEP struct wide add_wide(struct wide a, struct wide b);
ST_STEP struct wide multiply_add(struct wide sum, vector a, vector b); /* without sign */
ST_STEP vector narrow(struct wide value, int bits); /* shifts right, to what fits 16 bits */

/* Four nodes from @origin, as interpolate_mesh() takes them without sign. */
ST_STEP void narrow_nodes(int16_t *x, int16_t *y, const struct st_node *nodes,
                          struct st_node origin);
/* A mesh at the left or the right pixels. Values from 0 to INT16_MAX may count as signed. */
static void interpolate_mesh(struct st_lanes *out, const int16_t *nodes, int side, int cell_shift,
                             bool is_signed);

/* As locate(), for cells of 8 or 16 pixels. */
ST_STEP void locate_wide_cells(struct st_positions *out, const struct st_node *mesh, int cell_shift,
                               struct st_node origin);

/* The level of a tone, limited. It and @pivot have @bits of fraction. */
ST_STEP vector level_of(vector tone, int pivot, int bits);

ST_STEP vector add(vector a, vector b)
{
    return (vector)((as_words)a + (as_words)b);
}

ST_STEP vector subtract(vector a, vector b)
{
    return (vector)((as_words)a - (as_words)b);
}

ST_STEP vector multiply(vector a, vector b)
{
    return (vector)((as_words)a * (as_words)b);
}

ST_STEP vector times(vector value, int16_t factor)
{
    return multiply_rounded(value, splat(factor));
}

ST_STEP vector shift_up(vector value, int bits)
{
    return (vector)((as_words)value << bits);
}

ST_STEP vector shift_down(vector value, int bits) /* without sign */
{
    return (vector)((as_words)value >> bits);
}

/* Also since gcc 7 takes no bare operator's result for a vector in an initializer. */
ST_STEP vector low_bits(vector value, int bits)
{
    return value & splat((1 << bits) - 1);
}

ST_STEP vector even_bytes(vector value)
{
    return low_bits(value, 8);
}

ST_STEP struct parts load_parts(const struct st_levels *levels, int row, int lane)
{
    const struct st_lanes *part = levels->part;

    return (struct parts){ { load(&part[ST_LEFT].at[row][lane]),
                             load(&part[ST_RIGHT].at[row][lane]), load(&part[ST_CB].at[row][lane]),
                             load(&part[ST_CR].at[row][lane]) } };
}

ST_STEP void store_parts(struct st_levels *levels, int row, int lane, struct parts parts)
{
    store(&levels->part[ST_LEFT].at[row][lane], parts.of[ST_LEFT]);
    store(&levels->part[ST_RIGHT].at[row][lane], parts.of[ST_RIGHT]);
    store(&levels->part[ST_CB].at[row][lane], parts.of[ST_CB]);
    store(&levels->part[ST_CR].at[row][lane], parts.of[ST_CR]);
}

/* Meshes. Every one has four nodes or more, so a last vector can overlap the one before. */

ST_STEP void locate_cells(struct st_positions *out, const struct st_node *mesh, int cell_shift,
                          struct st_node origin)
{
    const int count = st_mesh_nodes(cell_shift);
    int16_t x[ST_MAX_NODES + ST_NODE_SLACK], y[ST_MAX_NODES + ST_NODE_SLACK];

    for (int i = 0; i < count - 4; i += 4)
        narrow_nodes(x + i, y + i, mesh + i, origin);
    narrow_nodes(x + count - 4, y + count - 4, mesh + count - 4, origin);

    interpolate_mesh(&out->x[ST_LEFT], x, ST_LEFT, cell_shift, false);
    interpolate_mesh(&out->x[ST_RIGHT], x, ST_RIGHT, cell_shift, false);
    interpolate_mesh(&out->y[ST_LEFT], y, ST_LEFT, cell_shift, false);
    interpolate_mesh(&out->y[ST_RIGHT], y, ST_RIGHT, cell_shift, false);
}

static void locate(struct st_positions *out, const struct st_node *mesh, int cell_shift,
                   struct st_node origin)
{
    if (cell_shift == 4)
        locate_wide_cells(out, mesh, 4, origin);
    else if (cell_shift == 3)
        locate_wide_cells(out, mesh, 3, origin);
    else if (cell_shift == 2)
        locate_cells(out, mesh, 2, origin);
    else
        locate_cells(out, mesh, cell_shift, origin);
}

#include "kernels/cpu/sample_steps.h"

/* Colour */

ST_STEP vector tint(const int16_t factors[3], vector u, vector v)
{
    return add(times(u, factors[1]), times(v, factors[2]));
}

/* In the panorama's colours, as tones: from each part's pivot, and not yet limited. */
ST_STEP struct parts tones_of(struct parts in, const struct st_conversion *by, vector gain)
{
    const vector own_black = splat(by->own_black << ST_SAMPLE_BITS);
    const vector left = subtract(in.of[ST_LEFT], own_black);
    const vector right = subtract(in.of[ST_RIGHT], own_black);
    const vector u = subtract(in.of[ST_CB], splat(ST_NEUTRAL));
    const vector v = subtract(in.of[ST_CR], splat(ST_NEUTRAL));
    const int16_t *to_y = by->matrix[0], *to_u = by->matrix[1], *to_v = by->matrix[2];
    const vector luma_tint = tint(to_y, u, v);

    return (
        struct parts){ { multiply_rounded(add(times(left, to_y[0]), luma_tint), gain),
                         multiply_rounded(add(times(right, to_y[0]), luma_tint), gain),
                         multiply_rounded(add(times(left, to_u[0]), tint(to_u, u, v)), gain),
                         multiply_rounded(add(times(left, to_v[0]), tint(to_v, u, v)), gain) } };
}

/* A drawing's levels, with what is known of it when the code is compiled. */
struct view {
    const struct st_levels *levels;
    enum st_form form;
    const struct st_conversion *by; /* NULL for ST_LEVELS */
};

/* Of tones if there is a conversion to go by, and otherwise of levels. */
ST_STEP struct parts parts_of(struct view view, int row, int lane)
{
    const struct parts in = load_parts(view.levels, row, lane);

    return view.form == ST_UNCONVERTED ? tones_of(in, view.by, splat(view.by->gain)) : in;
}

/* Of fraction in its tones. */
ST_STEP int bits_of(struct view view)
{
    return view.form == ST_TONES ? ST_FINE_BITS : ST_TONE_BITS;
}

/* The level of @part that a gain leaves alone, with those bits. */
ST_STEP int pivot_of(struct view view, int part)
{
    return (part < ST_CB ? view.by->black : 128) << bits_of(view);
}

ST_STEP vector part_level(struct parts tones, struct view view, int part)
{
    return level_of(tones.of[part], pivot_of(view, part), bits_of(view));
}

ST_STEP void convert_form(struct st_drawing *drawing, enum st_form form)
{
    const struct st_conversion by = drawing->conversion;
    const struct view view = { &drawing->levels, form, &by };

    for (int row = 0; row < ST_TILE_HEIGHT; row++)
        for (int lane = 0; lane < ST_PAIRS; lane += LANES) {
            const struct parts tones = parts_of(view, row, lane);

            store_parts(&drawing->levels, row, lane,
                        (struct parts){
                            { part_level(tones, view, ST_LEFT), part_level(tones, view, ST_RIGHT),
                              part_level(tones, view, ST_CB), part_level(tones, view, ST_CR) } });
        }
}

static void convert(struct st_drawing *drawing)
{
    if (drawing->form == ST_TONES)
        convert_form(drawing, ST_TONES);
    else
        convert_form(drawing, ST_UNCONVERTED);
}

#include "kernels/cpu/tone_steps.h"

/* Blending */

/* The sum so far, plus some lanes of one part at their @weights, a byte a pixel. */
ST_STEP struct wide weigh(const struct st_sums *sums, const struct st_levels *levels, int part,
                          int row, int lane, vector weights)
{
    return multiply_add(load_wide(&sums->levels[row][part][lane]),
                        load(&levels->part[part].at[row][lane]),
                        part == ST_RIGHT ? shift_down(weights, 8) : even_bytes(weights));
}

ST_STEP void add_part(struct st_sums *sums, const struct st_levels *levels, int part, int row,
                      int lane, vector weights)
{
    store_wide(&sums->levels[row][part][lane], weigh(sums, levels, part, row, lane, weights));
}

static void blend_add(struct st_sums *sums, const struct st_levels *levels, const uint8_t *weights)
{
    for (int row = 0; row < ST_TILE_HEIGHT; row++)
        for (int lane = 0; lane < ST_PAIRS; lane += LANES, weights += sizeof(vector)) {
            const vector these = load(weights);
            uint8_t *given = &sums->weights[row][2 * lane];

            store(given, (vector)((as_bytes)load(given) + (as_bytes)these));
            add_part(sums, levels, ST_LEFT, row, lane, these);
            add_part(sums, levels, ST_RIGHT, row, lane, these);
            add_part(sums, levels, ST_CB, row, lane, these);
            add_part(sums, levels, ST_CR, row, lane, these);
        }
}

ST_STEP struct wide total(const struct st_sums *sums, const struct st_levels *levels, int part,
                          int row, int lane)
{
    const as_bytes given = (as_bytes)load(&sums->weights[row][2 * lane]);

    return weigh(sums, levels, part, row, lane, (vector)((uint8_t)ST_WEIGHT_ONE - given));
}

ST_STEP void finish_part(struct st_levels *levels, const struct st_sums *sums, int part,
                         bool half_height)
{
    for (int row = 0; row < ST_TILE_HEIGHT; row += 2)
        for (int lane = 0; lane < ST_PAIRS; lane += LANES) {
            const struct wide upper = total(sums, levels, part, row, lane);
            const struct wide lower = total(sums, levels, part, row + 1, lane);
            const vector mean = narrow(add_wide(upper, lower), ST_WEIGHT_BITS + 1);
            struct st_lanes *out = &levels->part[part];

            store(&out->at[row][lane], half_height ? mean : narrow(upper, ST_WEIGHT_BITS));
            store(&out->at[row + 1][lane], half_height ? mean : narrow(lower, ST_WEIGHT_BITS));
        }
}

static void blend_finish(struct st_levels *levels, const struct st_sums *sums, bool half_height)
{
    finish_part(levels, sums, ST_LEFT, false);
    finish_part(levels, sums, ST_RIGHT, false);
    finish_part(levels, sums, ST_CB, half_height);
    finish_part(levels, sums, ST_CR, half_height);
}

/* The weight is negated, so that one fits. */
ST_STEP void mix_part(struct st_levels *levels, const struct st_levels *first, int part, int row,
                      int lane, vector negated)
{
    uint16_t *own = &levels->part[part].at[row][lane];

    store(own,
          add(load(own),
              multiply_down(subtract(load(own), load(&first->part[part].at[row][lane])), negated)));
}

ST_STEP struct wide add_both(struct wide sum, const struct st_lanes *own,
                             const struct st_lanes *first, const uint8_t *weights, int row,
                             int lane)
{
    const vector weight = even_bytes(load(weights + row * ST_TILE_WIDTH + 2 * lane));

    return multiply_add(multiply_add(sum, load(&first->at[row][lane]), weight),
                        load(&own->at[row][lane]), subtract(splat(ST_WEIGHT_ONE), weight));
}

static void mix_halved(struct st_lanes *own, const struct st_lanes *first, const uint8_t *weights)
{
    for (int row = 0; row < ST_TILE_HEIGHT; row += 2)
        for (int lane = 0; lane < ST_PAIRS; lane += LANES) {
            const struct wide upper =
                add_both((struct wide){ { 0 } }, own, first, weights, row, lane);
            const vector mean =
                narrow(add_both(upper, own, first, weights, row + 1, lane), ST_WEIGHT_BITS + 1);

            store(&own->at[row][lane], mean);
            store(&own->at[row + 1][lane], mean);
        }
}

static void blend_two(struct st_levels *restrict levels, const struct st_levels *first,
                      const uint8_t *weights, bool half_height)
{
    for (int row = 0; row < ST_TILE_HEIGHT; row++)
        for (int lane = 0; lane < ST_PAIRS; lane += LANES) {
            const vector negated =
                (vector) - (as_bytes)load(weights + row * ST_TILE_WIDTH + 2 * lane);
            const vector left = shift_up(negated, 8), right = negated & splat(0xff00);

            mix_part(levels, first, ST_LEFT, row, lane, left);
            mix_part(levels, first, ST_RIGHT, row, lane, right);
            if (half_height)
                continue;
            mix_part(levels, first, ST_CB, row, lane, left);
            mix_part(levels, first, ST_CR, row, lane, left);
        }
    for (int part = ST_CB; half_height && part <= ST_CR; part++)
        mix_halved(&levels->part[part], &first->part[part], weights);
}

/* Storing */

ST_STEP void write_422(struct st_tile_target to, struct view view, bool streams); /* primitives */
ST_STEP void write_420(struct st_tile_target to, struct view view, bool is_planar);

ST_STEP vector sum_of_levels(struct parts upper, struct parts lower, struct view view, int part)
{
    return view.by ? add(part_level(upper, view, part), part_level(lower, view, part))
                   : add(upper.of[part], lower.of[part]);
}

ST_STEP void write_tile(const struct st_tile_target *target, struct view view,
                        enum st_format format, bool streams)
{
    if (format == ST_FORMAT_UYVY)
        write_422(*target, view, streams);
    else
        write_420(*target, view, format == ST_FORMAT_I420);
}

ST_STEP void store_tile(const struct st_tile_target *target, const struct st_drawing *drawing,
                        enum st_format format, bool streams)
{
    const struct st_levels *levels = &drawing->levels;

    if (drawing->form == ST_LEVELS) {
        write_tile(target, (struct view){ levels, ST_LEVELS, NULL }, format, streams);
        return;
    }

    const struct st_conversion by = drawing->conversion;
    if (drawing->form == ST_TONES)
        write_tile(target, (struct view){ levels, ST_TONES, &by }, format, streams);
    else
        write_tile(target, (struct view){ levels, ST_UNCONVERTED, &by }, format, streams);
}

static void store_uyvy(const struct st_tile_target *target, const struct st_drawing *drawing)
{
    store_tile(target, drawing, ST_FORMAT_UYVY, false);
}

static void store_nv12(const struct st_tile_target *target, const struct st_drawing *drawing)
{
    store_tile(target, drawing, ST_FORMAT_NV12, false);
}

static void store_i420(const struct st_tile_target *target, const struct st_drawing *drawing)
{
    store_tile(target, drawing, ST_FORMAT_I420, false);
}

/* The members of a struct st_dsp that are written here. */
#define SHARED_STEPS                                                                  \
    .locate = locate, .sample = sample, .tone = tone, .correct_nodes = correct_nodes, \
    .convert = convert, .blend_add = blend_add, .blend_two = blend_two,               \
    .blend_finish = blend_finish, .store[ST_FORMAT_UYVY] = store_uyvy,                \
    .store[ST_FORMAT_NV12] = store_nv12, .store[ST_FORMAT_I420] = store_i420
