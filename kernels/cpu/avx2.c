/* The primitives in AVX2. A vector of 16 bits holds one row of a grid.
 *
 * Where that is widened to 32 bits, the "low" vector has lanes 0-3 and 8-11 and the "high" one 4-7
 * and 12-15: the order that unpacking gives and that packing undoes, with no move between halves.
 */
#include <immintrin.h>

typedef __m256i vector;

struct wide {
    __m256i low, high;
};

struct rows {
    __m256i upper, lower;
};

#include "kernels/cpu/steps.h"

ST_STEP __m256i load(const void *from)
{
    return _mm256_loadu_si256(from);
}

ST_STEP void store(void *to, __m256i value)
{
    _mm256_storeu_si256(to, value);
}

ST_STEP __m256i splat(int value)
{
    return _mm256_set1_epi16(value);
}

ST_STEP __m256i multiply_rounded(__m256i a, __m256i b)
{
    return _mm256_mulhrs_epi16(a, b);
}

ST_STEP __m256i multiply_down(__m256i a, __m256i b)
{
    return _mm256_mulhi_epi16(add(a, a), b);
}

ST_STEP __m256i add_saturating(__m256i a, __m256i b)
{
    return _mm256_adds_epi16(a, b);
}

ST_STEP __m256i lesser(__m256i a, __m256i b)
{
    return _mm256_min_epi16(a, b);
}

ST_STEP __m256i greater(__m256i a, __m256i b)
{
    return _mm256_max_epi16(a, b);
}

ST_STEP __m256i distance(__m256i a, __m256i b)
{
    return _mm256_abs_epi16(_mm256_sub_epi16(a, b));
}

ST_STEP __m256i excess(__m256i a, __m256i b)
{
    return _mm256_subs_epu16(a, b);
}

ST_STEP __m256i lesser_unsigned(__m256i a, __m256i b)
{
    return _mm256_min_epu16(a, b);
}

ST_STEP __m256i half_of(__m256i value)
{
    return _mm256_avg_epu16(value, _mm256_setzero_si256());
}

ST_STEP bool any_exceeds(__m256i a, __m256i b)
{
    return _mm256_movemask_epi8(_mm256_cmpgt_epi16(a, b));
}

ST_STEP __m256i shuffle(__m256i value, __m256i order)
{
    return _mm256_shuffle_epi8(value, order);
}

ST_STEP __m256i join(__m128i first, __m128i second)
{
    return _mm256_inserti128_si256(_mm256_castsi128_si256(first), second, 1);
}

ST_STEP __m256i words(int16_t even, int16_t odd)
{
    return _mm256_unpacklo_epi16(splat(even), splat(odd));
}

ST_STEP struct wide load_wide(const uint32_t from[LANES])
{
    return (struct wide){ load(from), load(from + 8) };
}

ST_STEP void store_wide(uint32_t to[LANES], struct wide value)
{
    store(to, value.low);
    store(to + 8, value.high);
}

ST_STEP struct wide interleave(__m256i even, __m256i odd)
{
    return (struct wide){ _mm256_unpacklo_epi16(even, odd), _mm256_unpackhi_epi16(even, odd) };
}

ST_STEP struct wide add_wide(struct wide a, struct wide b)
{
    return (struct wide){ _mm256_add_epi32(a.low, b.low), _mm256_add_epi32(a.high, b.high) };
}

ST_STEP struct wide multiply_add(struct wide sum, __m256i a, __m256i b)
{
    return add_wide(sum, interleave(_mm256_mullo_epi16(a, b), _mm256_mulhi_epu16(a, b)));
}

ST_STEP __m256i narrow(struct wide value, int bits)
{
    return _mm256_packus_epi32(_mm256_srai_epi32(value.low, bits),
                               _mm256_srai_epi32(value.high, bits));
}

ST_STEP __m256i narrow_signed(struct wide value, int bits)
{
    return _mm256_packs_epi32(_mm256_srai_epi32(value.low, bits),
                              _mm256_srai_epi32(value.high, bits));
}

/* Meshes */

static struct st_span span(const struct st_node *mesh, int count)
{
    __m256i low = load(mesh + count - 4), high = low;
    struct st_span result;

    for (int i = 0; i < count - 4; i += 4) {
        low = _mm256_min_epi32(low, load(mesh + i));
        high = _mm256_max_epi32(high, load(mesh + i));
    }

    __m128i least = _mm_min_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    __m128i most = _mm_max_epi32(_mm256_castsi256_si128(high), _mm256_extracti128_si256(high, 1));

    _mm_storel_epi64((void *)&result.low, _mm_min_epi32(least, _mm_srli_si128(least, 8)));
    _mm_storel_epi64((void *)&result.high, _mm_max_epi32(most, _mm_srli_si128(most, 8)));
    return result;
}

/* Less 2^15, because the multiplier takes signed words. */
ST_STEP void narrow_nodes(int16_t *x, int16_t *y, const struct st_node *nodes,
                          struct st_node origin)
{
    const __m256i middle = _mm256_unpacklo_epi32(_mm256_set1_epi32(origin.x - INT16_MIN),
                                                 _mm256_set1_epi32(origin.y - INT16_MIN));
    const __m256i by_axis = _mm256_permutevar8x32_epi32(_mm256_sub_epi32(load(nodes), middle),
                                                        _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
    const __m256i narrowed = _mm256_packs_epi32(by_axis, by_axis);

    _mm_storel_epi64((void *)x, _mm256_castsi256_si128(narrowed));
    _mm_storel_epi64((void *)y, _mm256_extracti128_si256(narrowed, 1));
}

/* For every other pixel of 8 in each half: which two nodes it lies between, and their weights. */
struct node_pairs {
    __m256i nodes, weights;
};

ST_STEP struct node_pairs node_pairs_of(int first_pixel, int cell_shift)
{
    const __m256i pixels =
        _mm256_add_epi32(_mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6), _mm256_set1_epi32(first_pixel));
    const __m256i cell =
        _mm256_srli_epi32(_mm256_and_si256(pixels, _mm256_set1_epi32(7)), cell_shift);
    const __m256i sixteenths =
        _mm256_and_si256(_mm256_slli_epi32(pixels, 4 - cell_shift), _mm256_set1_epi32(15));

    return (struct node_pairs){
        _mm256_add_epi32(_mm256_mullo_epi32(cell, _mm256_set1_epi32(0x02020202)),
                         _mm256_set1_epi32(0x03020100)),
        _mm256_or_si256(_mm256_sub_epi32(_mm256_set1_epi32(16), sixteenths),
                        _mm256_slli_epi32(sixteenths, 16)),
    };
}

/* st_mesh_mix() along a row of nodes, for the 8 pixels from @pixel and from 16 further on. */
ST_STEP __m256i mix_across(const int16_t *nodes, int pixel, int cell_shift, struct node_pairs pairs)
{
    const __m256i near =
        join(_mm_loadu_si128((const void *)(nodes + (pixel >> cell_shift))),
             _mm_loadu_si128((const void *)(nodes + ((pixel + 16) >> cell_shift))));

    return _mm256_madd_epi16(_mm256_shuffle_epi8(near, pairs.nodes), pairs.weights);
}

/* Down a cell, each row is one addition from the last. */
ST_STEP void interpolate_mesh(struct st_lanes *out, const int16_t *nodes, int side, int cell_shift,
                              bool is_signed)
{
    const struct node_pairs low = node_pairs_of(side, cell_shift),
                            high = node_pairs_of(8 + side, cell_shift);
    const __m256i bias = _mm256_set1_epi32((is_signed ? 0 : -INT16_MIN << 8) + 128);
    struct wide top = { mix_across(nodes, 0, cell_shift, low),
                        mix_across(nodes, 8, cell_shift, high) };

    for (int y = 0; y < ST_TILE_HEIGHT; y += 1 << cell_shift) {
        nodes += st_mesh_columns(cell_shift);

        const struct wide bottom = { mix_across(nodes, 0, cell_shift, low),
                                     mix_across(nodes, 8, cell_shift, high) };
        const struct wide step = {
            _mm256_slli_epi32(_mm256_sub_epi32(bottom.low, top.low), 4 - cell_shift),
            _mm256_slli_epi32(_mm256_sub_epi32(bottom.high, top.high), 4 - cell_shift),
        };
        struct wide sum = { _mm256_add_epi32(_mm256_slli_epi32(top.low, 4), bias),
                            _mm256_add_epi32(_mm256_slli_epi32(top.high, 4), bias) };

        for (int i = 0; i < 1 << cell_shift; i++, sum = add_wide(sum, step))
            store(out->at[y + i], is_signed ? narrow_signed(sum, 8) : narrow(sum, 8));
        top = bottom;
    }
}

/* One axis of the positions along a row, over the cell's height, with 16 bits of fraction. Each
 * lane stands for four pixels of one cell: it has the first one's position, and the step to the
 * next. They wrap, which the 16 bits that are kept do not show. */
struct fours {
    __m256i first, step;
};

ST_STEP struct fours fours_of(const struct st_node *row, int axis, int cell_shift)
{
    const __m256i pixels = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    const __m256i order = _mm256_add_epi32(
        _mm256_slli_epi32(_mm256_srli_epi32(pixels, cell_shift), 1), _mm256_set1_epi32(axis));
    const __m256i left =
        cell_shift == 3 ? load(row) : _mm256_castsi128_si256(_mm_loadu_si128((const void *)row));
    const __m256i right = cell_shift == 3
                              ? load(row + 1)
                              : _mm256_castsi128_si256(_mm_loadu_si128((const void *)(row + 1)));
    const __m256i step = _mm256_permutevar8x32_epi32(
        _mm256_slli_epi32(_mm256_sub_epi32(right, left), 16 - 2 * cell_shift), order);
    const __m256i corner =
        _mm256_permutevar8x32_epi32(_mm256_slli_epi32(left, 16 - cell_shift), order);

    return (struct fours){
        _mm256_add_epi32(
            corner, _mm256_mullo_epi32(step, pixels & _mm256_set1_epi32((1 << cell_shift) - 1))),
        step
    };
}

/* The four pixels of each lane. */
struct quad {
    __m256i of[4];
};

ST_STEP struct quad quad_of(__m256i first, __m256i step)
{
    const __m256i second = _mm256_add_epi32(first, step), third = _mm256_add_epi32(second, step);

    return (struct quad){ { first, second, third, _mm256_add_epi32(third, step) } };
}

ST_STEP __m256i high_words(__m256i even, __m256i odd)
{
    return _mm256_blend_epi16(_mm256_srli_epi32(even, 16), odd, 0xaa);
}

ST_STEP struct quad descend(struct st_lanes out[2], int row, struct quad at, struct quad down)
{
    store(out[ST_LEFT].at[row], high_words(at.of[0], at.of[2]));
    store(out[ST_RIGHT].at[row], high_words(at.of[1], at.of[3]));
    return (struct quad){
        { _mm256_add_epi32(at.of[0], down.of[0]), _mm256_add_epi32(at.of[1], down.of[1]),
          _mm256_add_epi32(at.of[2], down.of[2]), _mm256_add_epi32(at.of[3], down.of[3]) }
    };
}

ST_STEP void locate_axis(struct st_lanes out[2], const struct st_node *mesh, int axis,
                         int cell_shift, int32_t origin)
{
    const __m256i start = _mm256_set1_epi32((1u << 15) - ((uint32_t)origin << 16));
    struct fours top = fours_of(mesh, axis, cell_shift);
    struct quad at = quad_of(_mm256_add_epi32(_mm256_slli_epi32(top.first, cell_shift), start),
                             _mm256_slli_epi32(top.step, cell_shift));

    for (int y = 0; y < ST_TILE_HEIGHT; y += 1 << cell_shift) {
        const struct fours foot = fours_of(mesh += st_mesh_columns(cell_shift), axis, cell_shift);
        const struct quad down =
            quad_of(_mm256_sub_epi32(foot.first, top.first), _mm256_sub_epi32(foot.step, top.step));

        for (int row = y; row < y + (1 << cell_shift); row += 2)
            at = descend(out, row + 1, descend(out, row, at, down), down);
        top = foot;
    }
}

ST_STEP void locate_wide_cells(struct st_positions *out, const struct st_node *mesh, int cell_shift,
                               struct st_node origin)
{
    locate_axis(out->x, mesh, 0, cell_shift, origin.x);
    locate_axis(out->y, mesh, 1, cell_shift, origin.y);
}

/* Taps */

ST_STEP struct wide tap_offsets(__m256i across, __m256i down, struct st_plane plane)
{
    const __m256i strides = words(plane.step, plane.pitch);
    const struct wide pairs = interleave(across, down);

    return (struct wide){ _mm256_madd_epi16(pairs.low, strides),
                          _mm256_madd_epi16(pairs.high, strides) };
}

/* Gathering. A broadcast from memory needs only a load port, and a blend takes any vector port.
 * That beats the gather instructions, which microcode has made slow on many processors. */

/* Eight lanes in order, out of a row of offsets in the order of struct wide. Spelt out, since gcc 7
 * would pass the arguments of _mm_setr_epi16() through memory. */
ST_STEP __m128i gather_half_16(const uint8_t *data, const uint32_t *at)
{
    __m128i lanes = _mm_setzero_si128();

    lanes = _mm_insert_epi16(lanes, READ(uint16_t, data + at[0]), 0);
    lanes = _mm_insert_epi16(lanes, READ(uint16_t, data + at[1]), 1);
    lanes = _mm_insert_epi16(lanes, READ(uint16_t, data + at[2]), 2);
    lanes = _mm_insert_epi16(lanes, READ(uint16_t, data + at[3]), 3);
    lanes = _mm_insert_epi16(lanes, READ(uint16_t, data + at[8]), 4);
    lanes = _mm_insert_epi16(lanes, READ(uint16_t, data + at[9]), 5);
    lanes = _mm_insert_epi16(lanes, READ(uint16_t, data + at[10]), 6);
    lanes = _mm_insert_epi16(lanes, READ(uint16_t, data + at[11]), 7);
    return lanes;
}

ST_STEP struct rows gather_16(struct reader from, const uint32_t at[LANES])
{
    const __m128i upper = gather_half_16(from.upper, at), lower = gather_half_16(from.lower, at);

    return (struct rows){ join(upper, gather_half_16(from.upper, at + 4)),
                          join(lower, gather_half_16(from.lower, at + 4)) };
}

/* A macro, because the mask must be a constant even where nothing is inlined. */
#define BLEND_ROWS(a, b, mask)                                      \
    ((struct rows){ _mm256_blend_epi32((a).upper, (b).upper, mask), \
                    _mm256_blend_epi32((a).lower, (b).lower, mask) })

ST_STEP struct rows broadcast_32(struct reader from, uint32_t at)
{
    return (struct rows){ _mm256_set1_epi32(READ(uint32_t, from.upper + at)),
                          _mm256_set1_epi32(READ(uint32_t, from.lower + at)) };
}

ST_STEP struct rows two_32(struct reader from, const uint32_t at[2])
{
    const struct rows even = broadcast_32(from, at[0]), odd = broadcast_32(from, at[1]);

    return BLEND_ROWS(even, odd, 0xaa);
}

ST_STEP struct rows four_32(struct reader from, const uint32_t at[4])
{
    const struct rows first = two_32(from, at), second = two_32(from, at + 2);

    return BLEND_ROWS(first, second, 0xcc);
}

ST_STEP struct rows gather_32(struct reader from, const uint32_t at[8])
{
    const struct rows first = four_32(from, at), second = four_32(from, at + 4);

    return BLEND_ROWS(first, second, 0xf0);
}

ST_STEP struct rows broadcast_64(struct reader from, uint32_t at)
{
    return (struct rows){ _mm256_set1_epi64x(READ(uint64_t, from.upper + at)),
                          _mm256_set1_epi64x(READ(uint64_t, from.lower + at)) };
}

ST_STEP struct rows two_64(struct reader from, const uint32_t at[2])
{
    const struct rows even = broadcast_64(from, at[0]), odd = broadcast_64(from, at[1]);

    return BLEND_ROWS(even, odd, 0xcc);
}

/* Offsets 0, 1, 4 and 5. */
ST_STEP struct rows gather_64(struct reader from, const uint32_t at[6])
{
    const struct rows first = two_64(from, at), second = two_64(from, at + 4);

    return BLEND_ROWS(first, second, 0xf0);
}

/* Filtering */

/* Without clamping, half the weights of the upper samples fit signed bytes, once the far corner's
 * part is left out and they are negated. Then one multiplication does the work of three. */
ST_STEP struct weights weights_of(__m256i across, __m256i down, bool clamps)
{
    if (clamps)
        return (struct weights){ { add(across, across), add(down, down),
                                   multiply_rounded(shift_up(across, 7), shift_up(down, 2)) } };
    return (struct weights){ {
        subtract(add(across, down) ^ splat(ST_POSITION_ONE), shift_up(across, 8)),
        down,
        multiply_rounded(add(across, across), shift_up(down, 8)),
    } };
}

/* Terms may wrap, since their sum fits. */
ST_STEP __m256i interpolate(struct rows samples, struct weights weights, bool clamps)
{
    const __m256i right_less_left = splat(0x01ff);
    const __m256i upper_slope = _mm256_maddubs_epi16(samples.upper, right_less_left);
    const __m256i lower_slope = _mm256_maddubs_epi16(samples.lower, right_less_left);
    __m256i level;

    if (clamps) {
        const __m256i fall = subtract(even_bytes(samples.lower), even_bytes(samples.upper));

        level = add(add(shift_up(samples.upper, ST_FILTER_BITS),
                        _mm256_mullo_epi16(upper_slope, weights.of[0])),
                    _mm256_mullo_epi16(fall, weights.of[1]));
    } else {
        const __m256i half = subtract(_mm256_maddubs_epi16(samples.lower, weights.of[1]),
                                      _mm256_maddubs_epi16(samples.upper, weights.of[0]));

        level = add(half, half);
    }
    level = add(level, _mm256_mullo_epi16(subtract(lower_slope, upper_slope), weights.of[2]));
    return shift_down(level, ST_FILTER_BITS - ST_SAMPLE_BITS);
}

ST_STEP __m256i weigh_tap(__m256i level, int weight)
{
    return _mm256_mulhi_epu16(level, splat((int16_t)(2 * weight)));
}

ST_STEP struct rows shuffle_rows(struct rows rows, __m256i order)
{
    return (struct rows){ _mm256_shuffle_epi8(rows.upper, order),
                          _mm256_shuffle_epi8(rows.lower, order) };
}

/* In each half, the first 8 bytes of @a and of @b; and the second. */
ST_STEP struct rows firsts(struct rows a, struct rows b)
{
    return (struct rows){ _mm256_unpacklo_epi64(a.upper, b.upper),
                          _mm256_unpacklo_epi64(a.lower, b.lower) };
}

ST_STEP struct rows seconds(struct rows a, struct rows b)
{
    return (struct rows){ _mm256_unpackhi_epi64(a.upper, b.upper),
                          _mm256_unpackhi_epi64(a.lower, b.lower) };
}

/* A shuffle that puts each half's even bytes before its odd ones, or after them. */
ST_STEP __m256i unzip_order(bool odd_first)
{
    const __m128i order = _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);

    return _mm256_xor_si256(_mm256_broadcastsi128_si256(order), _mm256_set1_epi8(odd_first));
}

ST_STEP struct rows unzip(struct rows a, struct rows b, bool odd)
{
    a = shuffle_rows(a, unzip_order(false));
    b = shuffle_rows(b, unzip_order(false));
    return odd ? seconds(a, b) : firsts(a, b);
}

/* A shuffle that takes two of each four bytes, into both quarters of each half. */
ST_STEP __m256i choose_luma(__m256i skipped)
{
    return add(_mm256_mullo_epi16(skipped, splat(0x0101)), _mm256_set1_epi64x(0x0d0c090805040100));
}

/* Of eight taps in a packed format. */
struct eight_taps {
    struct rows luma;   /* the chosen two of each */
    struct rows chroma; /* in each half, U and U of four, and then their V and V */
};

ST_STEP struct eight_taps gather_eight(struct reader from, const uint32_t at[8], __m256i choice,
                                       bool luma_first)
{
    const __m128i of_uyvy = _mm_setr_epi8(0, 4, 8, 12, 2, 6, 10, 14, 1, 3, 5, 7, 9, 11, 13, 15);
    const __m256i order = _mm256_broadcastsi128_si256(of_uyvy) ^ _mm256_set1_epi8(luma_first);
    const struct rows a = shuffle_rows(gather_64(from, at), order);
    const struct rows b = shuffle_rows(gather_64(from, at + 2), order);

    return (struct eight_taps){ shuffle_rows(seconds(a, b), choice),
                                { _mm256_unpacklo_epi32(a.upper, b.upper),
                                  _mm256_unpacklo_epi32(a.lower, b.lower) } };
}

ST_STEP struct packed gather_packed(struct reader from, const uint32_t at[LANES], __m256i choice,
                                    bool luma_first)
{
    const struct eight_taps low = gather_eight(from, at, choice, luma_first);
    const struct eight_taps high = gather_eight(from, at + 8, choice, luma_first);

    return (struct packed){ BLEND_ROWS(low.luma, high.luma, 0xcc), firsts(low.chroma, high.chroma),
                            seconds(low.chroma, high.chroma) };
}

/* Colour */

ST_STEP __m256i each_node(struct st_correction node)
{
    return _mm256_set1_epi64x(READ(int64_t, &node));
}

ST_STEP __m256i load_shading(const int16_t *gains)
{
    return _mm256_cvtepu16_epi64(_mm_loadl_epi64((const void *)gains));
}

ST_STEP __m256i load_halves(const void *first, const void *second)
{
    return join(_mm_loadu_si128(first), _mm_loadu_si128(second));
}

ST_STEP struct st_correction greatest_node(__m256i nodes)
{
    const __m128i two =
        _mm_max_epi16(_mm256_castsi256_si128(nodes), _mm256_extracti128_si256(nodes, 1));
    struct st_correction node;

    _mm_storel_epi64((void *)&node, _mm_max_epi16(two, _mm_srli_si128(two, 8)));
    return node;
}

ST_STEP __m256i both_axes(int32_t x, int32_t y)
{
    return _mm256_blend_epi32(_mm256_set1_epi32(x), _mm256_set1_epi32(y), 0xaa);
}

/* st_local_place() of four nodes. */
ST_STEP __m256i local_places(const struct st_local *local, const struct st_node *mesh)
{
    const __m256i from_origin =
        _mm256_sub_epi32(load(mesh), both_axes(local->x.origin, local->y.origin));
    const __m256i inside = _mm256_min_epi32(_mm256_max_epi32(from_origin, _mm256_setzero_si256()),
                                            both_axes(local->x.length, local->y.length));
    const __m256i places = _mm256_srli_epi32(
        _mm256_mullo_epi32(inside, both_axes(local->x.scale, local->y.scale)), ST_LOCAL_SCALE_BITS);

    return _mm256_min_epi32(places, _mm256_set1_epi32(ST_LOCAL_CELLS * ST_LOCAL_PLACE_ONE - 1));
}

/* st_local_mix() in two cells, given the weights of their upper and of their lower corners. */
ST_STEP __m256i mix_corners(const struct st_local_node *first, const struct st_local_node *second,
                            __m256i upper, __m256i lower)
{
    const __m256i zip = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15));
    const __m256i top = shuffle(load_halves(first, second), zip);
    const __m256i bottom =
        shuffle(load_halves(first + ST_LOCAL_NODES, second + ST_LOCAL_NODES), zip);
    const __m256i sum =
        _mm256_add_epi32(_mm256_madd_epi16(top, upper), _mm256_madd_epi16(bottom, lower));

    return _mm256_srai_epi32(
        _mm256_add_epi32(sum, _mm256_set1_epi32(1 << (2 * ST_LOCAL_PLACE_BITS - 1))),
        2 * ST_LOCAL_PLACE_BITS);
}

/* A node's four weights are those of its corners, row by row. */
ST_STEP void find_cells(struct cells *out, const struct st_local *local, const struct st_node *mesh)
{
    const __m256i places = local_places(local, mesh);
    const __m256i way = places & _mm256_set1_epi32(ST_LOCAL_PLACE_ONE - 1);
    const __m256i sides =
        _mm256_slli_epi32(way, 16) | _mm256_sub_epi32(_mm256_set1_epi32(ST_LOCAL_PLACE_ONE), way);
    const __m256i by_row = _mm256_set_epi64x(0x0f0e0f0e0d0c0d0c, 0x0706070605040504,
                                             0x0f0e0f0e0d0c0d0c, 0x0706070605040504);
    const __m256i cells = _mm256_srli_epi32(places, ST_LOCAL_PLACE_BITS);

    out->weights = _mm256_mullo_epi16(_mm256_shuffle_epi32(sides, 0xa0), shuffle(sides, by_row));
    store(out->corners,
          _mm256_madd_epi16(_mm256_packs_epi32(cells, cells), words(1, ST_LOCAL_NODES)));
}

ST_STEP __m256i look_up(const struct st_local *local, const struct cells *cells)
{
    const struct st_local_node *nodes = local->nodes;
    const uint32_t *at = cells->corners;
    const __m256i weights = cells->weights;

    return _mm256_packs_epi32(
        mix_corners(nodes + at[0], nodes + at[4], _mm256_shuffle_epi32(weights, 0x00),
                    _mm256_shuffle_epi32(weights, 0x55)),
        mix_corners(nodes + at[1], nodes + at[5], _mm256_shuffle_epi32(weights, 0xaa),
                    _mm256_shuffle_epi32(weights, 0xff)));
}

/* Adding the pivot saturates at white, and taking the room off again saturates at zero. */
ST_STEP __m256i level_of(__m256i tone, int pivot, int bits)
{
    const int room = INT16_MAX - (255 << bits);

    return shift_up(excess(add_saturating(tone, splat(room + pivot)), splat(room)),
                    ST_SAMPLE_BITS - bits);
}

/* Storing */

ST_STEP __m256i round_off(__m256i value, int bits)
{
    return times(value, 1 << (15 - bits));
}

ST_STEP __m256i zip_bytes(__m256i even, __m256i odd)
{
    return _mm256_or_si256(even, _mm256_slli_epi16(odd, 8));
}

/* The bytes of @part and of the next one, in turn. Packing limits tones, at no cost. */
ST_STEP __m256i zip_parts(struct parts row, struct view view, int part)
{
    if (!view.by)
        return zip_bytes(round_off(row.of[part], ST_SAMPLE_BITS),
                         round_off(row.of[part + 1], ST_SAMPLE_BITS));

    const __m256i bias = splat(pivot_of(view, part) + (1 << (bits_of(view) - 1)));
    const __m256i bytes =
        _mm256_packus_epi16(_mm256_srai_epi16(add(row.of[part], bias), bits_of(view)),
                            _mm256_srai_epi16(add(row.of[part + 1], bias), bits_of(view)));

    return _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(_mm_setr_epi8(
                                          0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15)));
}

ST_STEP void write_422(struct st_tile_target to, struct view view, bool streams)
{
    for (int y = 0; y < ST_TILE_HEIGHT; y++) {
        const struct parts row = parts_of(view, y, 0);
        const __m256i luma = zip_parts(row, view, ST_LEFT), chroma = zip_parts(row, view, ST_CB);
        const __m256i low = _mm256_unpacklo_epi8(chroma, luma);
        const __m256i high = _mm256_unpackhi_epi8(chroma, luma);
        const __m256i first = _mm256_permute2x128_si256(low, high, 0x20);
        const __m256i second = _mm256_permute2x128_si256(low, high, 0x31);
        void *line = to.data[0] + y * to.pitch[0];

        if (streams) {
            _mm256_stream_si256(line, first);
            _mm256_stream_si256((__m256i *)line + 1, second);
        } else {
            store(line, first);
            store((__m256i *)line + 1, second);
        }
    }
}

ST_STEP void write_420(struct st_tile_target to, struct view view, bool is_planar)
{
    for (int y = 0; y < ST_TILE_HEIGHT / 2; y++) {
        const struct parts upper = parts_of(view, 2 * y, 0);
        const struct parts lower = parts_of(view, 2 * y + 1, 0);
        const __m256i u = round_off(sum_of_levels(upper, lower, view, ST_CB), ST_SAMPLE_BITS + 1);
        const __m256i v = round_off(sum_of_levels(upper, lower, view, ST_CR), ST_SAMPLE_BITS + 1);

        store(to.data[0] + 2 * y * to.pitch[0], zip_parts(upper, view, ST_LEFT));
        store(to.data[0] + (2 * y + 1) * to.pitch[0], zip_parts(lower, view, ST_LEFT));
        if (is_planar) {
            const __m256i both =
                _mm256_permute4x64_epi64(_mm256_packus_epi16(u, v), _MM_SHUFFLE(3, 1, 2, 0));

            _mm_storeu_si128((void *)(to.data[1] + y * to.pitch[1]), _mm256_castsi256_si128(both));
            _mm_storeu_si128((void *)(to.data[2] + y * to.pitch[2]),
                             _mm256_extracti128_si256(both, 1));
        } else {
            store(to.data[1] + y * to.pitch[1], zip_bytes(u, v));
        }
    }
}

static void stream_uyvy(const struct st_tile_target *target, const struct st_drawing *drawing)
{
    store_tile(target, drawing, ST_FORMAT_UYVY, true);
}

static void fence(void)
{
    _mm_sfence();
}

const struct st_dsp st_dsp_avx2 = {
    SHARED_STEPS,
    .span = span,
    .stream_uyvy = stream_uyvy,
    .fence = fence,
};
