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

ST_STEP int least_lane(uint16x8_t value)
{
    return vminvq_u16(value);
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

ST_STEP uint16x8_t low_words(struct wide value)
{
    return vuzp1q_u16((uint16x8_t)value.low, (uint16x8_t)value.high);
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

/* Taps */

ST_STEP struct split split(uint16x8_t position, struct st_axis axis, bool halved, bool clamps)
{
    const int bits = ST_POSITION_BITS + halved;

    if (halved || clamps)
        position = vqsubq_u16(position, splat(axis.start));

    uint16x8_t sample = position >> bits;
    uint16x8_t rest = vandq_u16(position, splat((1 << bits) - 1));

    if (clamps) {
        sample = vminq_u16(sample, splat(axis.last));
        rest = vminq_u16(vmlsq_n_u16(position, sample, 1 << bits), splat(1 << bits));
    }
    if (halved) /* rounds as st_chroma_position() */
        rest = vrshrq_n_u16(rest, 1);
    return (struct split){ sample, vaddq_u16(rest, rest) };
}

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

/* Terms may wrap, since their sum fits. */
ST_STEP uint16x8_t interpolate(struct rows samples, struct weights weights)
{
    const uint8x16_t left = vuzp1q_u8(samples.upper, samples.lower);
    const uint8x16_t right = vuzp2q_u8(samples.upper, samples.lower);
    const uint16x8_t upper_slope = vsubl_u8(vget_low_u8(right), vget_low_u8(left));
    const uint16x8_t lower_slope = vsubl_high_u8(right, left);
    const uint16x8_t fall = vsubw_u8(vmovl_high_u8(left), vget_low_u8(left));
    uint16x8_t level = vshlq_n_u16((uint16x8_t)samples.upper, ST_FILTER_BITS);

    level = vmlaq_u16(level, upper_slope, weights.across);
    level = vmlaq_u16(level, fall, weights.down);
    level = vmlaq_u16(level, vsubq_u16(lower_slope, upper_slope), weights.both);
    return vshrq_n_u16(level, ST_FILTER_BITS - ST_SAMPLE_BITS);
}

/* Of four taps in a packed format. */
struct packed {
    uint32x4_t upper_luma, lower_luma; /* two samples in the low word of each lane */
    struct rows chroma;                /* U, V, U, V for each */
};

ST_STEP struct packed gather_packed(struct reader from, const uint32_t luma_at[4],
                                    const uint32_t chroma_at[4], bool luma_first)
{
    const struct rows a = gather_64(from, chroma_at), b = gather_64(from, chroma_at + 2);
    const struct rows luma = unzip(a, b, !luma_first);

    /* Each lane has four luma samples, of which the tap skips one for every two bytes. */
    const uint32x4_t back = vsubq_u32(vld1q_u32(chroma_at), vld1q_u32(luma_at));
    const int32x4_t shift = (int32x4_t)vshlq_n_u32(back, 2);

    return (struct packed){ vshlq_u32((uint32x4_t)luma.upper, shift),
                            vshlq_u32((uint32x4_t)luma.lower, shift), unzip(a, b, luma_first) };
}

ST_STEP void filter_packed_half(struct st_levels *out, struct reader from,
                                const struct st_taps taps[3], bool luma_first, int row, int lane)
{
    const uint32_t *left_at = &taps[ST_LEFT].offsets[row][lane];
    const uint32_t *right_at = &taps[ST_RIGHT].offsets[row][lane];
    const uint32_t *chroma_at = &taps[ST_CB].offsets[row][lane];
    const struct packed low = gather_packed(from, left_at, chroma_at, luma_first);
    const struct packed high = gather_packed(from, left_at + 4, chroma_at + 4, luma_first);
    const struct rows left = {
        (uint8x16_t)low_words((struct wide){ low.upper_luma, high.upper_luma }),
        (uint8x16_t)low_words((struct wide){ low.lower_luma, high.lower_luma }),
    };
    const struct rows right =
        unzip(gather_32(from, right_at), gather_32(from, right_at + 4), !luma_first);

    store(&out->part[ST_LEFT].at[row][lane],
          interpolate(left, weights_of(&taps[ST_LEFT], row, lane)));
    store(&out->part[ST_RIGHT].at[row][lane],
          interpolate(right, weights_of(&taps[ST_RIGHT], row, lane)));
    interpolate_chroma(&out->part[ST_CB], row, lane, low.chroma, high.chroma,
                       weights_of(&taps[ST_CB], row, lane));
}

ST_STEP void filter_packed_rows(struct st_levels *out, struct reader from,
                                const struct st_taps taps[3], bool luma_first,
                                struct st_lines ahead)
{
    for (int row = 0; row < ST_TILE_HEIGHT; row++) {
        st_prefetch_slice(ahead, row);
        filter_packed_half(out, from, taps, luma_first, row, 0);
        filter_packed_half(out, from, taps, luma_first, row, 8);
    }
}

static void filter_packed(struct st_levels *out, const struct st_plane *plane,
                          const struct st_taps taps[3], bool luma_first, struct st_lines ahead)
{
    if (luma_first)
        filter_packed_rows(out, reader_of(plane), taps, true, ahead);
    else
        filter_packed_rows(out, reader_of(plane), taps, false, ahead);
}

static void add_tap(struct st_levels *sum, const struct st_levels *tap, int weight)
{
    for (int part = 0; part < ST_PARTS; part++)
        for (int row = 0; row < ST_TILE_HEIGHT; row++)
            for (int lane = 0; lane < ST_PAIRS; lane += LANES) {
                uint16_t *sums = &sum->part[part].at[row][lane];
                const int16x8_t level = (int16x8_t)load(&tap->part[part].at[row][lane]);

                store(sums, add(load(sums), (uint16x8_t)vqdmulhq_n_s16(level, weight)));
            }
}

/* Colour */

ST_STEP node_lanes widen_node(const struct st_local_node *node)
{
    return (node_lanes)vmovl_s16(vld1_s16((const int16_t *)node));
}

ST_STEP void narrow_node(struct st_local_node *to, node_lanes value)
{
    vst1_s16((int16_t *)to, vmovn_s32((int32x4_t)value));
}

ST_STEP int16x8_t from_zero(struct parts tones, const struct st_conversion *by, int part)
{
    return (int16x8_t)add(tones.of[part], splat(pivot_of(by, part)));
}

/* The shift saturates at zero. */
ST_STEP uint16x8_t level_of(uint16x8_t tone, int pivot)
{
    return vminq_u16(
        vqshluq_n_s16((int16x8_t)add(tone, splat(pivot)), ST_SAMPLE_BITS - ST_TONE_BITS),
        splat(ST_WHITE));
}

/* Storing */

struct line {
    struct parts low, high;
};

ST_STEP struct line line_of(const struct st_drawing *drawing, const struct st_conversion *by,
                            int row)
{
    return (struct line){ parts_of(drawing, by, row, 0), parts_of(drawing, by, row, LANES) };
}

/* Narrowing limits tones, at no cost. */
ST_STEP uint8x8_t round_half(struct parts half, const struct st_conversion *by, int part)
{
    return by ? vqrshrun_n_s16(from_zero(half, by, part), ST_TONE_BITS)
              : vrshrn_n_u16(half.of[part], ST_SAMPLE_BITS);
}

ST_STEP uint8x16_t rounded(struct line line, const struct st_conversion *by, int part)
{
    return vcombine_u8(round_half(line.low, by, part), round_half(line.high, by, part));
}

ST_STEP uint8x16_t mean_of_lines(struct line upper, struct line lower,
                                 const struct st_conversion *by, int part)
{
    return vcombine_u8(
        vrshrn_n_u16(sum_of_levels(upper.low, lower.low, by, part), ST_SAMPLE_BITS + 1),
        vrshrn_n_u16(sum_of_levels(upper.high, lower.high, by, part), ST_SAMPLE_BITS + 1));
}

ST_STEP void write_422(struct st_tile_target to, const struct st_drawing *drawing,
                       const struct st_conversion *by, bool streams __attribute__((unused)))
{
    for (int y = 0; y < ST_TILE_HEIGHT; y++) {
        const struct line line = line_of(drawing, by, y);
        const uint8x16x4_t pairs = { { rounded(line, by, ST_CB), rounded(line, by, ST_LEFT),
                                       rounded(line, by, ST_CR), rounded(line, by, ST_RIGHT) } };

        vst4q_u8(to.data[0] + y * to.pitch[0], pairs);
    }
}

ST_STEP void store_zipped(uint8_t *to, uint8x16_t even, uint8x16_t odd)
{
    vst1q_u8(to, vzip1q_u8(even, odd));
    vst1q_u8(to + 16, vzip2q_u8(even, odd));
}

ST_STEP void write_420(struct st_tile_target to, const struct st_drawing *drawing,
                       const struct st_conversion *by, bool is_planar)
{
    for (int y = 0; y < ST_TILE_HEIGHT / 2; y++) {
        uint8_t *luma = to.data[0] + 2 * y * to.pitch[0];
        const struct line upper = line_of(drawing, by, 2 * y);

        store_zipped(luma, rounded(upper, by, ST_LEFT), rounded(upper, by, ST_RIGHT));

        const struct line lower = line_of(drawing, by, 2 * y + 1);
        const uint8x16_t u = mean_of_lines(upper, lower, by, ST_CB);
        const uint8x16_t v = mean_of_lines(upper, lower, by, ST_CR);

        store_zipped(luma + to.pitch[0], rounded(lower, by, ST_LEFT), rounded(lower, by, ST_RIGHT));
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
    .filter_packed = filter_packed,
    .add_tap = add_tap,
};
