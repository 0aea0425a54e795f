/* Bilinear taps in vectors, as reference.c has them. A part of steps.h, whose primitives it uses.
 *
 * Positions become offsets and weights in one pass, and another gathers and weighs. The offsets
 * have to pass through memory, since each sample is fetched by a load of its own. */
#pragma once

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
        return (struct split){ sample, position & splat((1 << bits) - 1) };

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

ST_STEP void store_weights(struct st_taps *out, int step, struct split across, struct split down,
                           bool clamps)
{
    const struct weights weights = weights_of(across.way, down.way, clamps);

    store_step(&out->weights[0], step, weights.of[0]);
    store_step(&out->weights[1], step, weights.of[1]);
    store_step(&out->weights[2], step, weights.of[2]);
}

ST_STEP void store_taps(struct st_taps *out, int step, struct st_plane plane, struct split across,
                        struct split down, bool clamps)
{
    store_wide((uint32_t *)out->offsets + step * LANES,
               tap_offsets(across.sample, down.sample, plane));
    store_weights(out, step, across, down, clamps);
}

ST_STEP void find_grid_taps(struct st_taps *out, struct st_plane plane, const struct st_lanes *x,
                            const struct st_lanes *y, struct st_node shift, bool halved,
                            bool clamps)
{
    for (int step = 0; step < STEPS; step++) {
        const vector across = add(load_step(x, step), splat(shift.x));
        const vector down = add(load_step(y, step), splat(shift.y));

        store_taps(out, step, plane,
                   halved ? split_half_across(across, plane.x, clamps)
                          : split_whole(across, plane.x, clamps),
                   halved ? split_half_down(down, plane.y, clamps)
                          : split_whole(down, plane.y, clamps),
                   clamps);
    }
}

/* Of luma, or of the chroma of 4:2:0. */
static void find_shifted_taps(struct st_taps *out, const struct st_plane *plane,
                              const struct st_lanes *x, const struct st_lanes *y,
                              struct st_node shift)
{
    if (plane->clamps)
        find_grid_taps(out, *plane, x, y, shift, plane->half_height, true);
    else if (plane->half_height)
        find_grid_taps(out, *plane, x, y, shift, true, false);
    else
        find_grid_taps(out, *plane, x, y, shift, false, false);
}

static void find_taps(struct st_taps *out, const struct st_plane *plane, const struct st_lanes *x,
                      const struct st_lanes *y)
{
    find_shifted_taps(out, plane, x, y, (struct st_node){ 0, 0 });
}

/* Filtering */

ST_STEP struct reader reader_of(const struct st_plane *plane)
{
    struct reader reader = { plane->data, plane->data + plane->pitch };

    /* Hides how the two are related, or the compiler spends an addition on every tap. */
    __asm__("" : "+r"(reader.lower));
    return reader;
}

ST_STEP const uint32_t *offsets_at(const struct st_taps *taps, int step)
{
    return (const uint32_t *)taps->offsets + step * LANES;
}

ST_STEP struct weights load_weights(const struct st_taps *taps, int step)
{
    return (struct weights){ { load_step(&taps->weights[0], step),
                               load_step(&taps->weights[1], step),
                               load_step(&taps->weights[2], step) } };
}

/* @weight is that of a struct st_tap. */
ST_STEP void put_level(struct st_lanes *out, int step, vector level, bool adds, int weight)
{
    store_step(out, step, adds ? add(load_step(out, step), weigh_tap(level, weight)) : level);
}

ST_STEP void fetch_ahead(struct st_lines ahead, int step)
{
    if (step % (ST_PAIRS / LANES) == 0)
        st_prefetch_slice(ahead, step / (ST_PAIRS / LANES));
}

ST_STEP void filter_planar_grid(struct st_lanes *out, struct reader from,
                                const struct st_taps *taps, struct st_lines ahead, int weight,
                                bool clamps)
{
    for (int step = 0; step < STEPS; step++) {
        fetch_ahead(ahead, step);
        put_level(
            out, step,
            interpolate(gather_16(from, offsets_at(taps, step)), load_weights(taps, step), clamps),
            weight, weight);
    }
}

static void weigh_planar(struct st_lanes *out, const struct st_plane *plane,
                         const struct st_taps *taps, struct st_lines ahead, int weight)
{
    if (plane->clamps)
        filter_planar_grid(out, reader_of(plane), taps, ahead, weight, true);
    else
        filter_planar_grid(out, reader_of(plane), taps, ahead, weight, false);
}

static void filter_planar(struct st_lanes *out, const struct st_plane *plane,
                          const struct st_taps *taps, struct st_lines ahead)
{
    weigh_planar(out, plane, taps, ahead, 0);
}

ST_STEP void filter_interleaved_grid(struct st_lanes out[2], struct reader from,
                                     const struct st_taps *taps, struct st_lines ahead, int weight,
                                     bool clamps)
{
    for (int step = 0; step < STEPS; step++) {
        fetch_ahead(ahead, step);

        const uint32_t *at = offsets_at(taps, step);
        const struct rows low = gather_32(from, at), high = gather_32(from, at + LANES / 2);
        const struct weights weights = load_weights(taps, step);
        const vector even = interpolate(unzip(low, high, false), weights, clamps);
        const vector odd = interpolate(unzip(low, high, true), weights, clamps);

        put_level(&out[0], step, even, weight, weight);
        put_level(&out[1], step, odd, weight, weight);
    }
}

static void weigh_interleaved(struct st_lanes out[2], const struct st_plane *plane,
                              const struct st_taps *taps, struct st_lines ahead, int weight)
{
    if (plane->clamps)
        filter_interleaved_grid(out, reader_of(plane), taps, ahead, weight, true);
    else
        filter_interleaved_grid(out, reader_of(plane), taps, ahead, weight, false);
}

static void filter_interleaved(struct st_lanes out[2], const struct st_plane *plane,
                               const struct st_taps *taps, struct st_lines ahead)
{
    weigh_interleaved(out, plane, taps, ahead, 0);
}

static void sample_420(struct st_levels *out, const struct st_window *window,
                       const struct st_positions *at, struct st_tap tap,
                       const struct st_lines ahead[ST_MAX_PLANES])
{
    const struct st_plane *luma = &window->planes[ST_Y];
    const struct st_plane *u = &window->planes[ST_U], *v = &window->planes[ST_V];
    struct st_taps taps;

    for (int side = ST_LEFT; side <= ST_RIGHT; side++) {
        find_shifted_taps(&taps, luma, &at->x[side], &at->y[side], tap.shift);
        weigh_planar(&out->part[side], luma, &taps, ahead[side], tap.weight);
    }
    find_shifted_taps(&taps, u, &at->x[ST_LEFT], &at->y[ST_LEFT], tap.shift);
    if (window->format == ST_FORMAT_NV12) {
        weigh_interleaved(&out->part[ST_CB], u, &taps, ahead[2], tap.weight);
        return;
    }
    weigh_planar(&out->part[ST_CB], u, &taps, ahead[2], tap.weight);
    if (v->pitch != u->pitch)
        find_shifted_taps(&taps, v, &at->x[ST_LEFT], &at->y[ST_LEFT], tap.shift);
    weigh_planar(&out->part[ST_CR], v, &taps, (struct st_lines){ 0 }, tap.weight);
}

/* Packed formats. One read serves the left luma and the chroma. */

struct packed_taps {
    struct st_taps left, right, chroma; /* the left has no offsets */
    struct st_lanes choices;
};

ST_STEP void find_packed_taps(struct packed_taps *out, struct st_plane luma, struct st_plane chroma,
                              const struct st_positions *at, struct st_node shift, bool clamps)
{
    for (int step = 0; step < STEPS; step++) {
        const vector x = add(load_step(&at->x[ST_LEFT], step), splat(shift.x));
        const vector y = add(load_step(&at->y[ST_LEFT], step), splat(shift.y));
        const struct split across = split_whole(x, luma.x, clamps);
        const struct split down = split_whole(y, luma.y, clamps);
        const struct split pairs = split_half_across(x, chroma.x, clamps);

        store_taps(&out->chroma, step, chroma, pairs, down, clamps);
        store_weights(&out->left, step, across, down, clamps);
        store_step(&out->choices, step,
                   choose_luma(subtract(across.sample, add(pairs.sample, pairs.sample))));
        store_taps(
            &out->right, step, luma,
            split_whole(add(load_step(&at->x[ST_RIGHT], step), splat(shift.x)), luma.x, clamps),
            split_whole(add(load_step(&at->y[ST_RIGHT], step), splat(shift.y)), luma.y, clamps),
            clamps);
    }
}

ST_STEP struct packed gather_left(struct reader from, const struct packed_taps *taps, int step,
                                  bool luma_first)
{
    return gather_packed(from, offsets_at(&taps->chroma, step), load_step(&taps->choices, step),
                         luma_first);
}

ST_STEP struct rows gather_right(struct reader from, const struct packed_taps *taps, int step,
                                 bool luma_first)
{
    const uint32_t *at = offsets_at(&taps->right, step);

    return unzip(gather_32(from, at), gather_32(from, at + LANES / 2), !luma_first);
}

ST_STEP void filter_packed(struct st_levels *out, struct reader from,
                           const struct packed_taps *taps, struct st_lines ahead, int weight,
                           bool adds, bool luma_first, bool clamps)
{
    struct st_lanes *part = out->part;

    for (int step = 0; step < STEPS; step++) {
        fetch_ahead(ahead, step);

        const struct packed left = gather_left(from, taps, step, luma_first);
        const struct rows right = gather_right(from, taps, step, luma_first);
        const struct weights chroma = load_weights(&taps->chroma, step);

        put_level(&part[ST_CB], step, interpolate(left.u, chroma, clamps), adds, weight);
        put_level(&part[ST_CR], step, interpolate(left.v, chroma, clamps), adds, weight);
        put_level(&part[ST_LEFT], step,
                  interpolate(left.luma, load_weights(&taps->left, step), clamps), adds, weight);
        put_level(&part[ST_RIGHT], step,
                  interpolate(right, load_weights(&taps->right, step), clamps), adds, weight);
    }
}

ST_STEP void sample_packed(struct st_levels *out, const struct st_window *window,
                           const struct st_positions *at, struct st_tap tap, struct st_lines ahead,
                           bool adds, bool clamps)
{
    const struct st_plane *luma = &window->planes[ST_Y];
    struct packed_taps taps;

    find_packed_taps(&taps, *luma, window->planes[ST_U], at,
                     adds ? tap.shift : (struct st_node){ 0, 0 }, clamps);
    if (window->format == ST_FORMAT_YUY2)
        filter_packed(out, reader_of(luma), &taps, ahead, tap.weight, adds, true, clamps);
    else
        filter_packed(out, reader_of(luma), &taps, ahead, tap.weight, adds, false, clamps);
}

static void sample(struct st_levels *out, const struct st_window *window,
                   const struct st_positions *at, struct st_tap tap,
                   const struct st_lines ahead[ST_MAX_PLANES])
{
    if (st_format_is_420(window->format))
        sample_420(out, window, at, tap, ahead);
    else if (window->planes[ST_Y].clamps)
        sample_packed(out, window, at, tap, ahead[0], tap.weight, true);
    else if (tap.weight)
        sample_packed(out, window, at, tap, ahead[0], true, false);
    else
        sample_packed(out, window, at, tap, ahead[0], false, false);
}
