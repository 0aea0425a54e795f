/* The primitives in AArch64 NEON. A row of a grid takes two vectors of 16 bits, or one of bytes.
 *
 * It keeps to the intrinsics of gcc 5, a TX2's oldest compiler. */
#include <arm_neon.h>

typedef uint16x8_t vector;

/* Lanes 0-3 and 4-7 of half a row. */
struct wide {
    uint32x4_t low, high;
};

struct rows {
    uint8x16_t upper, lower;
};

#include "kernels/cpu/steps.h"

ST_STEP uint16x8_t load(const void *from)
{
    return vld1q_u16(from);
}

ST_STEP void store(void *to, uint16x8_t value)
{
    vst1q_u16(to, value);
}

ST_STEP uint16x8_t splat(int value)
{
    return vdupq_n_u16(value);
}

ST_STEP uint16x8_t multiply_rounded(uint16x8_t a, uint16x8_t b)
{
    return (uint16x8_t)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b);
}

ST_STEP uint16x8_t multiply_down(uint16x8_t a, uint16x8_t b)
{
    return (uint16x8_t)vqdmulhq_s16((int16x8_t)a, (int16x8_t)b);
}

ST_STEP uint16x8_t add_saturating(uint16x8_t a, uint16x8_t b)
{
    return (uint16x8_t)vqaddq_s16((int16x8_t)a, (int16x8_t)b);
}

ST_STEP uint16x8_t lesser(uint16x8_t a, uint16x8_t b)
{
    return (uint16x8_t)vminq_s16((int16x8_t)a, (int16x8_t)b);
}

ST_STEP uint16x8_t greater(uint16x8_t a, uint16x8_t b)
{
    return (uint16x8_t)vmaxq_s16((int16x8_t)a, (int16x8_t)b);
}

ST_STEP uint16x8_t distance(uint16x8_t a, uint16x8_t b)
{
    return (uint16x8_t)vabdq_s16((int16x8_t)a, (int16x8_t)b);
}

ST_STEP uint16x8_t excess(uint16x8_t a, uint16x8_t b)
{
    return vqsubq_u16(a, b);
}

ST_STEP uint16x8_t lesser_unsigned(uint16x8_t a, uint16x8_t b)
{
    return vminq_u16(a, b);
}

ST_STEP uint16x8_t half_of(uint16x8_t value)
{
    return vrshrq_n_u16(value, 1);
}

ST_STEP bool any_exceeds(uint16x8_t a, uint16x8_t b)
{
    return vmaxvq_u32((uint32x4_t)vcgtq_s16((int16x8_t)a, (int16x8_t)b));
}

ST_STEP uint16x8_t shuffle(uint16x8_t value, uint16x8_t order)
{
    return (uint16x8_t)vqtbl1q_u8((uint8x16_t)value, (uint8x16_t)order);
}

ST_STEP struct wide load_wide(const uint32_t from[8])
{
    return (struct wide){ vld1q_u32(from), vld1q_u32(from + 4) };
}

ST_STEP void store_wide(uint32_t to[8], struct wide value)
{
    vst1q_u32(to, value.low);
    vst1q_u32(to + 4, value.high);
}

ST_STEP struct wide add_wide(struct wide a, struct wide b)
{
    return (struct wide){ vaddq_u32(a.low, b.low), vaddq_u32(a.high, b.high) };
}

ST_STEP struct wide multiply_add(struct wide sum, uint16x8_t a, uint16x8_t b)
{
    return (struct wide){ vmlal_u16(sum.low, vget_low_u16(a), vget_low_u16(b)),
                          vmlal_high_u16(sum.high, a, b) };
}

ST_STEP uint16x8_t narrow(struct wide value, int bits)
{
    return vcombine_u16(vmovn_u32(value.low >> bits), vmovn_u32(value.high >> bits));
}

ST_STEP uint16x8_t high_words(struct wide value)
{
    return vuzp2q_u16((uint16x8_t)value.low, (uint16x8_t)value.high);
}

/* Meshes */

static struct st_span span(const struct st_node *mesh, int count)
{
    int32x4_t low = vld1q_s32(&mesh[count - 2].x), high = low;
    struct st_span result;

    for (int i = 0; i < count - 2; i += 2) {
        low = vminq_s32(low, vld1q_s32(&mesh[i].x));
        high = vmaxq_s32(high, vld1q_s32(&mesh[i].x));
    }
    vst1_s32(&result.low.x, vmin_s32(vget_low_s32(low), vget_high_s32(low)));
    vst1_s32(&result.high.x, vmax_s32(vget_low_s32(high), vget_high_s32(high)));
    return result;
}

ST_STEP void narrow_nodes(int16_t *x, int16_t *y, const struct st_node *nodes,
                          struct st_node origin)
{
    const uint32x4x2_t by_axis = vld2q_u32((const uint32_t *)nodes);

    vst1_u16((uint16_t *)x, vsub_u16(vmovn_u32(by_axis.val[0]), vdup_n_u16(origin.x)));
    vst1_u16((uint16_t *)y, vsub_u16(vmovn_u32(by_axis.val[1]), vdup_n_u16(origin.y)));
}

/* For every other pixel of 8: the four nodes before them and the four after, and their weights.
 * Those are scaled by 256, so that a finished position is the high word of its lane. */
struct node_pairs {
    uint8x16_t nodes;
    uint16x8_t weights;
};

ST_STEP struct node_pairs node_pairs_of(int first_pixel, int cell_shift)
{
    const uint16x4_t pixels = vadd_u16(vcreate_u16(0x0006000400020000), vdup_n_u16(first_pixel));
    const uint16x4_t cell = vshl_u16(vand_u16(pixels, vdup_n_u16(7)), vdup_n_s16(-cell_shift));
    const uint16x4_t before = vmla_n_u16(vdup_n_u16(0x0100), cell, 0x0202);
    const uint16x4_t way =
        vand_u16(vshl_u16(pixels, vdup_n_s16(12 - cell_shift)), vdup_n_u16(15 << 8));

    return (struct node_pairs){
        (uint8x16_t)vcombine_u16(before, vadd_u16(before, vdup_n_u16(0x0202))),
        vcombine_u16(vsub_u16(vdup_n_u16(16 << 8), way), way),
    };
}

ST_STEP uint32x4_t mix_four(const int16_t *nodes, struct node_pairs pairs)
{
    const uint16x8_t near = (uint16x8_t)vqtbl1q_u8((uint8x16_t)load(nodes), pairs.nodes);

    return vmlal_high_u16(vmull_u16(vget_low_u16(near), vget_low_u16(pairs.weights)), near,
                          pairs.weights);
}

/* st_mesh_mix() along a row of nodes, for every other pixel of 16. */
ST_STEP struct wide mix_across(const int16_t *nodes, int cell_shift, struct node_pairs low,
                               struct node_pairs high)
{
    return (struct wide){ mix_four(nodes, low), mix_four(nodes + (8 >> cell_shift), high) };
}

/* Down a cell, each row of positions is one addition from the last. */
struct ramp {
    struct wide sum, step;
};

ST_STEP struct ramp ramp_of(struct wide top, struct wide bottom, int cell_shift)
{
    const uint32x4_t half = vdupq_n_u32(1 << 15);
    const int32x4_t scale = vdupq_n_s32(ST_MAX_CELL_SHIFT - cell_shift);

    return (struct ramp){
        { vaddq_u32(vshlq_n_u32(top.low, 4), half), vaddq_u32(vshlq_n_u32(top.high, 4), half) },
        { vshlq_u32(vsubq_u32(bottom.low, top.low), scale),
          vshlq_u32(vsubq_u32(bottom.high, top.high), scale) },
    };
}

ST_STEP uint16x8_t descend(struct ramp *ramp)
{
    const uint16x8_t positions = high_words(ramp->sum);

    ramp->sum = add_wide(ramp->sum, ramp->step);
    return positions;
}

/* All values are taken as without sign. */
static void interpolate_mesh(struct st_lanes *out, const int16_t *nodes, int side, int cell_shift,
                             bool is_signed __attribute__((unused)))
{
    const struct node_pairs low = node_pairs_of(side, cell_shift);
    const struct node_pairs high = node_pairs_of(8 + side, cell_shift);
    const int middle = 16 >> cell_shift;
    struct wide near = mix_across(nodes, cell_shift, low, high);
    struct wide far = mix_across(nodes + middle, cell_shift, low, high);

    for (int y = 0; y < ST_TILE_HEIGHT; y += 1 << cell_shift) {
        const struct wide near_top = near, far_top = far;

        nodes += st_mesh_columns(cell_shift);
        near = mix_across(nodes, cell_shift, low, high);
        far = mix_across(nodes + middle, cell_shift, low, high);

        struct ramp first = ramp_of(near_top, near, cell_shift);
        struct ramp second = ramp_of(far_top, far, cell_shift);
        for (int i = y; i < y + (1 << cell_shift); i++) {
            store(out->at[i], descend(&first));
            store(out->at[i] + LANES, descend(&second));
        }
    }
}

ST_STEP void locate_wide_cells(struct st_positions *out, const struct st_node *mesh, int cell_shift,
                               struct st_node origin)
{
    locate_cells(out, mesh, cell_shift, origin);
}

/* Taps */

ST_STEP struct wide tap_offsets(uint16x8_t across, uint16x8_t down, struct st_plane plane)
{
    const uint16x8_t step = splat(plane.step);
    const struct wide in_row = { vmull_u16(vget_low_u16(across), vget_low_u16(step)),
                                 vmull_high_u16(across, step) };

    return multiply_add(in_row, down, splat(plane.pitch));
}

/* Gathering */

ST_STEP uint8x16_t read_8_by_16(const uint8_t *data, const uint32_t at[8])
{
    const uint16x8_t lanes = { READ(uint16_t, data + at[0]), READ(uint16_t, data + at[1]),
                               READ(uint16_t, data + at[2]), READ(uint16_t, data + at[3]),
                               READ(uint16_t, data + at[4]), READ(uint16_t, data + at[5]),
                               READ(uint16_t, data + at[6]), READ(uint16_t, data + at[7]) };

    return (uint8x16_t)lanes;
}

ST_STEP uint8x16_t read_4_by_32(const uint8_t *data, const uint32_t at[4])
{
    const uint32x4_t lanes = { READ(uint32_t, data + at[0]), READ(uint32_t, data + at[1]),
                               READ(uint32_t, data + at[2]), READ(uint32_t, data + at[3]) };

    return (uint8x16_t)lanes;
}

ST_STEP uint8x16_t read_2_by_64(const uint8_t *data, const uint32_t at[2])
{
    return vcombine_u8(vld1_u8(data + at[0]), vld1_u8(data + at[1]));
}

ST_STEP struct rows gather_16(struct reader from, const uint32_t at[8])
{
    return (struct rows){ read_8_by_16(from.upper, at), read_8_by_16(from.lower, at) };
}

ST_STEP struct rows gather_32(struct reader from, const uint32_t at[4])
{
    return (struct rows){ read_4_by_32(from.upper, at), read_4_by_32(from.lower, at) };
}

ST_STEP struct rows gather_64(struct reader from, const uint32_t at[2])
{
    return (struct rows){ read_2_by_64(from.upper, at), read_2_by_64(from.lower, at) };
}

ST_STEP struct rows unzip(struct rows a, struct rows b, bool odd)
{
    return odd ? (struct rows){ vuzp2q_u8(a.upper, b.upper), vuzp2q_u8(a.lower, b.lower) }
               : (struct rows){ vuzp1q_u8(a.upper, b.upper), vuzp1q_u8(a.lower, b.lower) };
}

/* Filtering, of half a row at a time */

/* Across, down, and of the far corner. */
ST_STEP struct weights weights_of(uint16x8_t across, uint16x8_t down,
                                  bool clamps __attribute__((unused)))
{
    const uint16x8_t both =
        vrshrq_n_u16(vmulq_u16(across, down), 2 * ST_POSITION_BITS - ST_FILTER_BITS);

    return (struct weights){ { add(across, across), add(down, down), both } };
}

/* Terms may wrap, since their sum fits. */
ST_STEP uint16x8_t interpolate(struct rows samples, struct weights weights,
                               bool clamps __attribute__((unused)))
{
    const uint8x16_t left = vuzp1q_u8(samples.upper, samples.lower);
    const uint8x16_t right = vuzp2q_u8(samples.upper, samples.lower);
    const uint16x8_t upper_slope = vsubl_u8(vget_low_u8(right), vget_low_u8(left));
    const uint16x8_t lower_slope = vsubl_high_u8(right, left);
    const uint16x8_t fall = vsubw_u8(vmovl_high_u8(left), vget_low_u8(left));
    uint16x8_t level = vshlq_n_u16((uint16x8_t)samples.upper, ST_FILTER_BITS);

    level = vmlaq_u16(level, upper_slope, weights.of[0]);
    level = vmlaq_u16(level, fall, weights.of[1]);
    level = vmlaq_u16(level, vsubq_u16(lower_slope, upper_slope), weights.of[2]);
    return vshrq_n_u16(level, ST_FILTER_BITS - ST_SAMPLE_BITS);
}

ST_STEP uint16x8_t weigh_tap(uint16x8_t level, int weight)
{
    return (uint16x8_t)vqdmulhq_n_s16((int16x8_t)level, weight);
}

/* A look-up that takes two of each four bytes, out of two vectors. */
ST_STEP uint16x8_t choose_luma(uint16x8_t skipped)
{
    const uint16x8_t firsts = { 0x0100, 0x0504, 0x0908, 0x0d0c, 0x1110, 0x1514, 0x1918, 0x1d1c };

    return vmlaq_n_u16(firsts, skipped, 0x0101);
}

ST_STEP uint8x16_t look_up_bytes(uint8x16_t low, uint8x16_t high, uint16x8_t choice)
{
    return vqtbl2q_u8((uint8x16x2_t){ { low, high } }, (uint8x16_t)choice);
}

ST_STEP struct packed gather_packed(struct reader from, const uint32_t at[8], uint16x8_t choice,
                                    bool luma_first)
{
    const struct rows a = gather_64(from, at), b = gather_64(from, at + 2);
    const struct rows low_luma = unzip(a, b, !luma_first), low = unzip(a, b, luma_first);
    const struct rows c = gather_64(from, at + 4), d = gather_64(from, at + 6);
    const struct rows high_luma = unzip(c, d, !luma_first), high = unzip(c, d, luma_first);

    return (struct packed){ { look_up_bytes(low_luma.upper, high_luma.upper, choice),
                              look_up_bytes(low_luma.lower, high_luma.lower, choice) },
                            unzip(low, high, false),
                            unzip(low, high, true) };
}

/* Colour */

ST_STEP uint16x8_t each_node(struct st_correction node)
{
    return (uint16x8_t)vdupq_n_u64(READ(uint64_t, &node));
}

ST_STEP uint16x8_t load_shading(const int16_t *gains)
{
    return (uint16x8_t)(uint64x2_t){ (uint16_t)gains[0], (uint16_t)gains[1] };
}

ST_STEP uint16x8_t load_halves(const void *first, const void *second __attribute__((unused)))
{
    return load(first);
}

ST_STEP struct st_correction greatest_node(uint16x8_t nodes)
{
    const int16x4_t most =
        vmax_s16(vget_low_s16((int16x8_t)nodes), vget_high_s16((int16x8_t)nodes));

    return (struct st_correction){ most[0], { most[1], most[2], most[3] } };
}

/* A node's four weights are those of its corners, row by row. */
ST_STEP void find_cells(struct cells *out, const struct st_local *local, const struct st_node *mesh)
{
    const struct st_local_axis x = local->x, y = local->y;
    const int32x4_t origin = { x.origin, y.origin, x.origin, y.origin };
    const int32x4_t length = { x.length, y.length, x.length, y.length };
    const int32x4_t scale = { x.scale, y.scale, x.scale, y.scale };
    const int32x4_t inside =
        vminq_s32(vmaxq_s32(vld1q_s32(&mesh->x) - origin, vdupq_n_s32(0)), length);
    const uint32x4_t places = vminq_u32((uint32x4_t)(inside * scale) >> ST_LOCAL_SCALE_BITS,
                                        vdupq_n_u32(ST_LOCAL_CELLS * ST_LOCAL_PLACE_ONE - 1));
    const uint32x4_t way = places & (ST_LOCAL_PLACE_ONE - 1);
    const uint16x8_t sides = (uint16x8_t)(way << 16 | (ST_LOCAL_PLACE_ONE - way));
    const uint16x8_t by_column = { 0x0100, 0x0302, 0x0100, 0x0302, 0x0908, 0x0b0a, 0x0908, 0x0b0a };
    const uint16x8_t by_row = { 0x0504, 0x0504, 0x0706, 0x0706, 0x0d0c, 0x0d0c, 0x0f0e, 0x0f0e };
    const uint32x4_t strides = { 1, ST_LOCAL_NODES, 1, ST_LOCAL_NODES };
    const uint32x4_t steps = (places >> ST_LOCAL_PLACE_BITS) * strides;

    out->weights = vmulq_u16(shuffle(sides, by_column), shuffle(sides, by_row));
    vst1q_u32(out->corners, vpaddq_u32(steps, steps));
}

/* st_local_mix() */
ST_STEP int16x4_t mix_corners(const struct st_local_node *corner, int16x4_t weights)
{
    const int16x8_t top = (int16x8_t)load(corner),
                    bottom = (int16x8_t)load(corner + ST_LOCAL_NODES);
    int32x4_t sum = vmull_lane_s16(vget_low_s16(top), weights, 0);

    sum = vmlal_lane_s16(sum, vget_high_s16(top), weights, 1);
    sum = vmlal_lane_s16(sum, vget_low_s16(bottom), weights, 2);
    sum = vmlal_lane_s16(sum, vget_high_s16(bottom), weights, 3);
    return vrshrn_n_s32(sum, 2 * ST_LOCAL_PLACE_BITS);
}

ST_STEP uint16x8_t look_up(const struct st_local *local, const struct cells *cells)
{
    const int16x8_t weights = (int16x8_t)cells->weights;

    return (uint16x8_t)vcombine_s16(
        mix_corners(local->nodes + cells->corners[0], vget_low_s16(weights)),
        mix_corners(local->nodes + cells->corners[1], vget_high_s16(weights)));
}

ST_STEP int16x8_t from_zero(struct parts tones, struct view view, int part)
{
    return (int16x8_t)add(tones.of[part], splat(pivot_of(view, part)));
}

ST_STEP uint16x8_t level_of(uint16x8_t tone, int pivot, int bits)
{
    return shift_up(lesser(greater(add(tone, splat(pivot)), splat(0)), splat(255 << bits)),
                    ST_SAMPLE_BITS - bits);
}

/* Storing */

struct line {
    struct parts low, high;
};

ST_STEP struct line line_of(struct view view, int row)
{
    return (struct line){ parts_of(view, row, 0), parts_of(view, row, LANES) };
}

/* Narrowing limits tones, at no cost. */
ST_STEP uint8x8_t round_half(struct parts half, struct view view, int part)
{
    if (view.form == ST_LEVELS)
        return vrshrn_n_u16(half.of[part], ST_SAMPLE_BITS);
    return view.form == ST_TONES ? vqrshrun_n_s16(from_zero(half, view, part), ST_FINE_BITS)
                                 : vqrshrun_n_s16(from_zero(half, view, part), ST_TONE_BITS);
}

ST_STEP uint8x16_t rounded(struct line line, struct view view, int part)
{
    return vcombine_u8(round_half(line.low, view, part), round_half(line.high, view, part));
}

ST_STEP uint8x16_t mean_of_lines(struct line upper, struct line lower, struct view view, int part)
{
    return vcombine_u8(
        vrshrn_n_u16(sum_of_levels(upper.low, lower.low, view, part), ST_SAMPLE_BITS + 1),
        vrshrn_n_u16(sum_of_levels(upper.high, lower.high, view, part), ST_SAMPLE_BITS + 1));
}

ST_STEP void write_422(struct st_tile_target to, struct view view,
                       bool streams __attribute__((unused)))
{
    for (int y = 0; y < ST_TILE_HEIGHT; y++) {
        const struct line line = line_of(view, y);
        const uint8x16x4_t pairs = { { rounded(line, view, ST_CB), rounded(line, view, ST_LEFT),
                                       rounded(line, view, ST_CR),
                                       rounded(line, view, ST_RIGHT) } };

        vst4q_u8(to.data[0] + y * to.pitch[0], pairs);
    }
}

ST_STEP void store_zipped(uint8_t *to, uint8x16_t even, uint8x16_t odd)
{
    vst1q_u8(to, vzip1q_u8(even, odd));
    vst1q_u8(to + 16, vzip2q_u8(even, odd));
}

ST_STEP void write_420(struct st_tile_target to, struct view view, bool is_planar)
{
    for (int y = 0; y < ST_TILE_HEIGHT / 2; y++) {
        uint8_t *luma = to.data[0] + 2 * y * to.pitch[0];
        const struct line upper = line_of(view, 2 * y);

        store_zipped(luma, rounded(upper, view, ST_LEFT), rounded(upper, view, ST_RIGHT));

        const struct line lower = line_of(view, 2 * y + 1);
        const uint8x16_t u = mean_of_lines(upper, lower, view, ST_CB);
        const uint8x16_t v = mean_of_lines(upper, lower, view, ST_CR);

        store_zipped(luma + to.pitch[0], rounded(lower, view, ST_LEFT),
                     rounded(lower, view, ST_RIGHT));
        if (is_planar) {
            vst1q_u8(to.data[1] + y * to.pitch[1], u);
            vst1q_u8(to.data[2] + y * to.pitch[2], v);
        } else {
            store_zipped(to.data[1] + y * to.pitch[1], u, v);
        }
    }
}

const struct st_dsp st_dsp_neon = {
    SHARED_STEPS,
    .span = span,
};
