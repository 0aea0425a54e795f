/* Bilinear taps in vectors, as reference.c has them. A part of steps.h, whose primitives it uses.
 *
 * Each sample is fetched by a load of its own, so a first pass puts the taps' offsets in memory.
 * The second gathers, and works out the weights while it waits for the loads. All four samples of a
 * tap lie in the plane: a position on its far edge has the samples before the edge, and a weight of
 * one for the second. */
#pragma once

#include "kernels/reference.h"

enum {
    STEPS = ST_TILE_HEIGHT * ST_PAIRS / LANES /* vectors in a grid */
};

/* Along one axis: the sample before each position, and the way to the next, as a position. */
struct split {
    vector sample, way;
};

struct weights {
    vector of[3];
};

/* For the gathers: a tap's offset from these finds its own row, and the row below. */
struct reader {
    const uint8_t *upper, *lower;
};

/* Two samples a lane. */
struct packed {
    struct rows luma, u, v;
};

/* The primitives */

/* Only if a plane @clamps is the way @down ever a whole sample. */
ST_STEP struct weights weights_of(vector across, vector down, bool clamps);
ST_STEP vector interpolate(struct rows samples, struct weights weights, bool clamps);
ST_STEP vector weigh_tap(vector level, int weight); /* truncated */
ST_STEP struct wide tap_offsets(vector across, vector down, struct st_plane plane);
ST_STEP struct rows gather_16(struct reader from, const uint32_t at[LANES]);
ST_STEP struct rows gather_32(struct reader from, const uint32_t at[LANES / 2]);
ST_STEP struct rows unzip(struct rows a, struct rows b, bool odd); /* the even or the odd bytes */
/* Out of four pixels for each lane: their chroma, and two of their lumas. Those are chosen by
 * choose_luma() of how many come before them. */
ST_STEP vector choose_luma(vector skipped);
ST_STEP struct packed gather_packed(struct reader from, const uint32_t at[LANES], vector choice,
                                    bool luma_first);

/* Finding taps */

ST_STEP vector load_step(const struct st_lanes *grid, int step)
{
    return load((const vector *)grid + step);
}

ST_STEP void store_step(struct st_lanes *grid, int step, vector value)
{
    store((vector *)grid + step, value);
}

/* @position is from sample 0, and has @bits of fraction. */
ST_STEP struct split split(vector position, int last, int bits, bool clamps)
{
    const vector sample = shift_down(position, bits);

    if (!clamps)
        return (struct split){ sample, low_bits(position, bits) };

    const vector inside = lesser_unsigned(sample, splat(last));
    return (struct split){ inside, lesser_unsigned(subtract(position, shift_up(inside, bits)),
                                                   splat(1 << bits)) };
}

ST_STEP struct split split_whole(vector position, struct st_axis axis, bool clamps)
{
    return split(clamps ? excess(position, splat(axis.start)) : position, axis.last,
                 ST_POSITION_BITS, clamps);
}

/* Both round as st_chroma_position(). Across, the way is rounded and not the position, so that the
 * four pixels of a packed chroma tap always include the two of the luma's. */
ST_STEP struct split split_half_across(vector position, struct st_axis axis, bool clamps)
{
    const struct split at =
        split(excess(position, splat(axis.start)), axis.last, ST_POSITION_BITS + 1, clamps);

    return (struct split){ at.sample, half_of(at.way) };
}

ST_STEP struct split split_half_down(vector position, struct st_axis axis, bool clamps)
{
    return split(half_of(excess(position, splat(axis.start))), axis.last, ST_POSITION_BITS, clamps);
}

/* One tap of a patch's filter, as struct st_filter has it. Zeroed, it is the only one. */
struct tap {
    struct st_node shift;
    int32_t weight; /* at most a half; that much of it is added to the levels */
};

/* One tap of every pixel. Each kind of these gets code of its own. */
struct sampling {
    struct st_plane luma, u, v;
    const struct st_positions *at;
    struct tap tap;
    enum st_format format;
    bool clamps, adds;
};

struct spot {
    struct split across, down;
};

ST_STEP vector position_of(const struct st_lanes *grid, int step, int shift)
{
    return add(load_step(grid, step), splat(shift));
}

ST_STEP struct spot luma_spot(struct sampling s, int side, int step)
{
    return (struct spot){
        split_whole(position_of(&s.at->x[side], step, s.tap.shift.x), s.luma.x, s.clamps),
        split_whole(position_of(&s.at->y[side], step, s.tap.shift.y), s.luma.y, s.clamps),
    };
}

ST_STEP struct spot chroma_spot(struct sampling s, int step)
{
    const vector y = position_of(&s.at->y[ST_LEFT], step, s.tap.shift.y);

    return (struct spot){
        split_half_across(position_of(&s.at->x[ST_LEFT], step, s.tap.shift.x), s.u.x, s.clamps),
        st_format_is_420(s.format) ? split_half_down(y, s.u.y, s.clamps)
                                   : split_whole(y, s.luma.y, s.clamps),
    };
}

/* In bytes, and in the order of struct wide. In a packed format, one read serves the left luma and
 * the chroma. Only I420 has offsets for V. */
struct ST_ALIGNED(64) offsets {
    uint32_t of[ST_PARTS][LANES];
};

ST_STEP void store_offsets(uint32_t to[LANES], struct spot spot, struct st_plane plane)
{
    store_wide(to, tap_offsets(spot.across.sample, spot.down.sample, plane));
}

ST_STEP void find_offsets(struct offsets *out, struct sampling s, int step)
{
    const struct spot left = luma_spot(s, ST_LEFT, step), right = luma_spot(s, ST_RIGHT, step);
    const struct spot chroma = chroma_spot(s, step);

    if (st_format_is_420(s.format))
        store_offsets(out->of[ST_LEFT], left, s.luma);
    store_offsets(out->of[ST_RIGHT], right, s.luma);
    store_offsets(out->of[ST_CB], chroma, s.u);
    if (s.format == ST_FORMAT_I420)
        store_offsets(out->of[ST_CR], chroma, s.v);
}

/* Filtering */

ST_STEP struct reader reader_of(struct st_plane plane)
{
    struct reader reader = { plane.data, plane.data + plane.pitch };

    /* Hides how the two are related, or the compiler spends an addition on every tap. */
    __asm__("" : "+r"(reader.lower));
    return reader;
}

ST_STEP struct weights weights_at(struct sampling s, struct spot spot)
{
    return weights_of(spot.across.way, spot.down.way, s.clamps);
}

ST_STEP void put_level(struct st_lanes *out, int step, struct sampling s, struct rows samples,
                       struct weights weights)
{
    const vector level = interpolate(samples, weights, s.clamps);

    store_step(out, step,
               s.adds ? add(load_step(out, step), weigh_tap(level, s.tap.weight)) : level);
}

ST_STEP void fetch_ahead(struct st_lines ahead, int step)
{
    if (step % (ST_PAIRS / LANES) == 0)
        st_prefetch_slice(ahead, step / (ST_PAIRS / LANES));
}

ST_STEP void filter_packed(struct st_lanes out[ST_PARTS], struct sampling s,
                           const struct offsets offsets[STEPS], struct st_lines ahead)
{
    const struct reader from = reader_of(s.luma);
    const bool luma_first = s.format == ST_FORMAT_YUY2;

    for (int step = 0; step < STEPS; step++) {
        const uint32_t *right = offsets[step].of[ST_RIGHT];
        const struct spot left = luma_spot(s, ST_LEFT, step), chroma = chroma_spot(s, step);
        const vector skipped =
            subtract(left.across.sample, add(chroma.across.sample, chroma.across.sample));
        const struct packed samples =
            gather_packed(from, offsets[step].of[ST_CB], choose_luma(skipped), luma_first);
        const struct weights weights = weights_at(s, chroma);

        put_level(&out[ST_CB], step, s, samples.u, weights);
        put_level(&out[ST_CR], step, s, samples.v, weights);
        put_level(&out[ST_LEFT], step, s, samples.luma, weights_at(s, left));
        fetch_ahead(ahead, step);
        put_level(&out[ST_RIGHT], step, s,
                  unzip(gather_32(from, right), gather_32(from, right + LANES / 2), !luma_first),
                  weights_at(s, luma_spot(s, ST_RIGHT, step)));
    }
}

ST_STEP void filter_luma(struct st_lanes out[ST_PARTS], struct sampling s,
                         const struct offsets offsets[STEPS], struct st_lines ahead)
{
    const struct reader from = reader_of(s.luma);

    for (int step = 0; step < STEPS; step++) {
        put_level(&out[ST_LEFT], step, s, gather_16(from, offsets[step].of[ST_LEFT]),
                  weights_at(s, luma_spot(s, ST_LEFT, step)));
        fetch_ahead(ahead, step);
        put_level(&out[ST_RIGHT], step, s, gather_16(from, offsets[step].of[ST_RIGHT]),
                  weights_at(s, luma_spot(s, ST_RIGHT, step)));
    }
}

ST_STEP void filter_interleaved(struct st_lanes out[ST_PARTS], struct sampling s,
                                const struct offsets offsets[STEPS], struct st_lines ahead)
{
    const struct reader from = reader_of(s.u);

    for (int step = 0; step < STEPS; step++) {
        const uint32_t *at = offsets[step].of[ST_CB];
        const struct rows low = gather_32(from, at), high = gather_32(from, at + LANES / 2);
        const struct weights weights = weights_at(s, chroma_spot(s, step));

        put_level(&out[ST_CB], step, s, unzip(low, high, false), weights);
        put_level(&out[ST_CR], step, s, unzip(low, high, true), weights);
        fetch_ahead(ahead, step);
    }
}

ST_STEP void filter_planar(struct st_lanes out[ST_PARTS], struct sampling s,
                           const struct offsets offsets[STEPS], struct st_lines ahead_u,
                           struct st_lines ahead_v)
{
    const struct reader u = reader_of(s.u), v = reader_of(s.v);

    for (int step = 0; step < STEPS; step++) {
        const struct weights weights = weights_at(s, chroma_spot(s, step));

        put_level(&out[ST_CB], step, s, gather_16(u, offsets[step].of[ST_CB]), weights);
        fetch_ahead(ahead_u, step);
        put_level(&out[ST_CR], step, s, gather_16(v, offsets[step].of[ST_CR]), weights);
        fetch_ahead(ahead_v, step);
    }
}

ST_STEP void sample_kind(struct st_levels *restrict out, struct sampling s,
                         const struct st_lines ahead[ST_MAX_PLANES])
{
    struct offsets offsets[STEPS];

    for (int step = 0; step < STEPS; step++)
        find_offsets(&offsets[step], s, step);
    if (!st_format_is_420(s.format)) {
        filter_packed(out->part, s, offsets, ahead[0]);
        return;
    }
    filter_luma(out->part, s, offsets, ahead[0]);
    if (s.format == ST_FORMAT_NV12)
        filter_interleaved(out->part, s, offsets, ahead[1]);
    else
        filter_planar(out->part, s, offsets, ahead[1], ahead[2]);
}

ST_STEP void sample_format(struct st_levels *out, const struct st_window *window,
                           const struct st_positions *at, struct tap tap,
                           const struct st_lines ahead[ST_MAX_PLANES], enum st_format format)
{
    const struct st_plane *planes = window->planes;
    struct sampling s = {
        planes[ST_Y], planes[ST_U], planes[format == ST_FORMAT_I420 ? ST_V : ST_U], at, tap, format
    };

    /* Leaving out a filter's shift and sum is worth the code only in the commonest format. */
    s.adds = tap.weight;
    if (s.luma.clamps) {
        s.clamps = true;
        sample_kind(out, s, ahead);
    } else if (tap.weight || format != ST_FORMAT_UYVY) {
        sample_kind(out, s, ahead);
    } else {
        s.tap = (struct tap){ .weight = 0 };
        sample_kind(out, s, ahead);
    }
}

static void sample_tap(struct st_levels *out, const struct st_window *window,
                       const struct st_positions *at, struct tap tap,
                       const struct st_lines ahead[ST_MAX_PLANES])
{
    if (window->format == ST_FORMAT_UYVY)
        sample_format(out, window, at, tap, ahead, ST_FORMAT_UYVY);
    else if (window->format == ST_FORMAT_YUY2)
        sample_format(out, window, at, tap, ahead, ST_FORMAT_YUY2);
    else if (window->format == ST_FORMAT_NV12)
        sample_format(out, window, at, tap, ahead, ST_FORMAT_NV12);
    else
        sample_format(out, window, at, tap, ahead, ST_FORMAT_I420);
}

static void sample(struct st_levels *out, const struct st_window *window,
                   const struct st_positions *at, struct st_patch_filter patch_filter,
                   const struct st_lines ahead[ST_MAX_PLANES])
{
    static const struct st_lines nothing[ST_MAX_PLANES];

    if (!patch_filter.more_across && !patch_filter.more_down) {
        sample_tap(out, window, at, (struct tap){ .weight = 0 }, ahead);
        return;
    }

    struct st_filter taps = st_filter_of(patch_filter);
    const vector start = splat(st_filter_start(&taps));

    for (int row = 0; row < ST_TILE_HEIGHT; row++)
        for (int lane = 0; lane < ST_PAIRS; lane += LANES)
            store_parts(out, row, lane, (struct parts){ { start, start, start, start } });
    for (; st_filter_next(&taps); ahead = nothing)
        sample_tap(out, window, at, (struct tap){ taps.shift, taps.weight }, ahead);
}
