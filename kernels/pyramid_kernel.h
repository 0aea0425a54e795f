/* Sample points and sums as CUDA kernels: reference.c's. C++ only.
 *
 * A launch for each pass of sums would take longer than the sums do, so one launch has them all.
 * The sample points' kernel marks the sums' values as pending, and a thread that reads one waits
 * for it. It waits only for blocks with lower numbers, which have started by then. CUDA does not
 * promise that order, but NVIDIA's own scan in CUB rests on it too. */
#pragma once

#include "kernels/tone_device.h"

enum {
    VALUE_THREADS = 128,

    /* A texture unit serves four threads together, so those take neighbouring taps of one point. */
    POINT_THREADS = 4,
    BLOCK_POINTS = VALUE_THREADS / POINT_THREADS,

    PENDING = -1,        /* as a value's peak */
    MAX_POLLS = 1 << 20, /* so that not even a corrupt table can hang the GPU */

    /* Terms that are asked for at once. The last pass only interpolates. */
    MANY_TERMS = 12,
    FEW_TERMS = 4,
    TERMS_IN_SECTOR = 32 / sizeof(st_term), /* of a cache line */

    /* A last pass of so many sums is bound by the loads in flight, so a thread takes several. */
    LARGE_PASS = 1 << 17,
    THREAD_SUMS = MANY_TERMS / FEW_TERMS,
};

/* How many blocks an SM must have room for. The compilers for a TX2 need more registers. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900
#define POINT_BLOCKS 10
#define SUM_BLOCKS 7
#else
#define POINT_BLOCKS 8
#define SUM_BLOCKS 4
#endif

/* Sample points */

/* The end of a sample point, as one load. */
struct ST_ALIGNED(8) point_tail {
    int16_t shading;
    uint16_t source;
    uint32_t unused;
};

ST_DEVICE st_sample_point load_point(const st_sample_point *address)
{
    const point_tail tail = st_load(reinterpret_cast<const point_tail *>(&address->shading));
    const st_sample_point point = { st_load(&address->at), st_load(&address->tap_step),
                                    tail.shading, tail.source, 0 };

    return point;
}

struct ST_ALIGNED(16) mean {
    float y, u, v, peak;
};

/* One thread's @part of the point's mean. */
template <st_format Format>
ST_DEVICE mean sample_as(const st_source &source, const st_sample_point &point, int part)
{
    static_assert(ST_SAMPLE_LUMA_TAPS == 4 && ST_SAMPLE_CHROMA_TAPS == 2, "four parts have all");
    const float2 chroma = fetch_chroma<Format>(nullptr, source, st_sample_chroma_tap(&point, part));
    mean result = { 0, chroma.x / POINT_THREADS, chroma.y / POINT_THREADS, 0 };

    ST_UNROLL
    for (int i = 0; i < 4; i++) {
        const int tap = (i / 2 * 2 + part / 2) * ST_SAMPLE_LUMA_TAPS + i % 2 * 2 + part % 2;
        const float level = fetch_luma<Format>(nullptr, source, st_sample_luma_tap(&point, tap));

        result.y = fmaf(level, 1.0f / (4 * POINT_THREADS), result.y);
        result.peak = fmaxf(result.peak, level);
    }
    return result;
}

ST_DEVICE mean sample_part(const st_source &source, const st_sample_point &point, int part)
{
    if (source.image.layout.format == ST_FORMAT_UYVY)
        return sample_as<ST_FORMAT_UYVY>(source, point, part);
    if (source.image.layout.format == ST_FORMAT_YUY2)
        return sample_as<ST_FORMAT_YUY2>(source, point, part);
    if (source.image.layout.format == ST_FORMAT_NV12)
        return sample_as<ST_FORMAT_NV12>(source, point, part);
    return sample_as<ST_FORMAT_I420>(source, point, part);
}

ST_DEVICE int16_t sample_level(float level)
{
    return int16_t(fmaf(level, ST_WHITE, 0.5f));
}

ST_DEVICE bool can_sample(st_checker *checker, const st_launch &launch, uint32_t index,
                          const st_sample_point &point)
{
    st_check_value(checker, index);
    return st_check_sample_point(checker, &point) && st_patch_has_picture(&launch, point.source);
}

ST_DEVICE st_sample join_parts(const st_launch &launch, const st_sample_point &point,
                               const mean *parts)
{
    const st_source &source = launch.sources[point.source];
    mean own = parts[0];

    ST_UNROLL
    for (int i = 1; i < POINT_THREADS; i++) {
        own.y += parts[i].y;
        own.u += parts[i].u;
        own.v += parts[i].v;
        own.peak = fmaxf(own.peak, parts[i].peak);
    }
    if (st_point_is_toned(&launch, &point)) {
        const st_local *local = st_launch_local(&launch, point.source);
        const panorama_colours panorama = colours_of(launch);
        correction by = shaded(panorama, point.shading);
        pixel_pair pair = { own.y, own.y, own.u, own.v };

        if (local)
            add_local(panorama, load_local_cell(local, point.at), by);
        curve_pair(panorama, colours_of(source), by, NO_BRIGHTER, true, pair);
        own.y = pair.left;
        own.u = pair.u;
        own.v = pair.v;
    } else if (source.converts) {
        const float y = from_black(source, own.y), u = from_neutral(own.u), v = from_neutral(own.v);

        own.y = convert_channel(source, 0, y, u, v, launch.black);
        own.u = convert_channel(source, 1, y, u, v, launch.black);
        own.v = convert_channel(source, 2, y, u, v, launch.black);
    }

    const st_sample sample = { sample_level(own.y), sample_level(own.u), sample_level(own.v),
                               sample_level(own.peak) };
    return sample;
}

ST_INLINE uint32_t point_blocks(const st_pyramid &pyramid)
{
    return (pyramid.point_count + BLOCK_POINTS - 1) / BLOCK_POINTS;
}

/* This block's share of them. No sum reads those of the last pass. */
ST_DEVICE void mark_sums_pending(const st_pyramid &pyramid)
{
    const uint32_t count = st_pass_start(&pyramid.passes, pyramid.passes.count - 1);
    const uint32_t share = count / point_blocks(pyramid) + 1;
    const st_sample pending = { 0, 0, 0, PENDING };

    ST_FOR_ITEMS (i, int(share))
        if (blockIdx.x * share + i < count)
            st_store(pyramid.values + pyramid.point_count + blockIdx.x * share + i, pending);
}

/* A warp takes its @cameras in turn. Given a texture for each thread, the compiler would loop over
 * them at every fetch, and wait for one before it asks for the next. */
ST_DEVICE mean sample_in_turn(const st_launch &launch, const st_sample_point &point, int part,
                              uint32_t own_bit)
{
    mean result = {};

    ST_NO_UNROLL
    for (uint32_t left = st_any_in_warp(own_bit), camera = 0; left; left >>= 1, camera++)
        if (left & own_bit >> camera & 1)
            result = sample_part(launch.sources[camera], point, part);
    return result;
}

template <bool Checked>
ST_KERNEL(VALUE_THREADS, Checked ? 1 : POINT_BLOCKS)
sample_points(const st_launch launch)
{
    const st_pyramid &pyramid = launch.tiles.pyramid;
    const uint32_t first = blockIdx.x * BLOCK_POINTS, left = pyramid.point_count - first;
    const int count = left < BLOCK_POINTS ? left : uint32_t(BLOCK_POINTS);
    st_checker checks = st_checker(), *const checker = Checked ? &checks : nullptr;
    ST_SHARED mean parts[BLOCK_POINTS * POINT_THREADS];

    if (pyramid.sum_count > 0) /* their kernel starts with its tables alone */
        st_admit_next_kernel();
    if (launch.tiles.parallax.atlas.width > 0) /* the warp moves the points */
        st_await_kernel_before();
    ST_FOR_ITEMS (i, BLOCK_POINTS * POINT_THREADS) {
        const int number = i / POINT_THREADS < count ? i / POINT_THREADS : count - 1;
        const st_sample_point point = load_point(pyramid.points + first + number);

        parts[i] = sample_in_turn(
            launch, point, i & (POINT_THREADS - 1),
            can_sample(checker, launch, first + number, point) ? 1u << point.source : 0);
    }
    st_await_kernel_before();
    st_admit_next_kernel();
    if (pyramid.passes.count > 1)
        mark_sums_pending(pyramid);
    st_barrier();
    ST_FOR_ITEMS (i, count) {
        const st_sample_point point = load_point(pyramid.points + first + i);

        st_store(pyramid.values + first + i,
                 can_sample(checker, launch, first + i, point)
                     ? join_parts(launch, point, parts + i * POINT_THREADS)
                     : st_sample());
    }
    if (Checked)
        report(launch.violation, checks.first);
}

/* Sums */

/* Far smaller than a launch, which makes it quicker to queue. Each pass starts a new block. */
struct summing {
    st_pyramid pyramid;
    uint32_t block_ends[ST_MAX_PASSES];
    st_violation *violation;
};

ST_INLINE uint32_t sums_in_thread(const st_pyramid &pyramid, uint32_t first, uint32_t end)
{
    return end == pyramid.sum_count && end - first >= LARGE_PASS ? THREAD_SUMS : 1;
}

ST_INLINE summing summing_of(const st_launch &launch)
{
    const st_passes &passes = launch.tiles.pyramid.passes;
    summing own = { launch.tiles.pyramid, {}, launch.violation };

    for (uint32_t i = 0, blocks = 0; i < ST_MAX_PASSES; i++) {
        if (i < passes.count) {
            const uint32_t first = st_pass_start(&passes, i), end = passes.ends[i];
            const uint32_t in_block = sums_in_thread(own.pyramid, first, end) * VALUE_THREADS;

            blocks += (end - first + in_block - 1) / in_block;
        }
        own.block_ends[i] = blocks;
    }
    return own;
}

/* Those from @first of @sum, which has some. They are filled up with its last, so that
 * no load waits on a branch. */
template <uint32_t Group>
ST_DEVICE void load_terms(const st_pyramid &pyramid, st_sum sum, uint32_t first,
                          st_term (&terms)[Group])
{
    const uint32_t last = sum.end - first - 1;

    ST_UNROLL
    for (uint32_t i = 0; i < Group; i++)
        terms[i] = st_load(pyramid.terms + first + (i < last ? i : last));
}

/* A value travels as one word, whose highest bit is its peak's sign. */
ST_DEVICE uint64_t word_of(st_sample value)
{
    return uint64_t(uint16_t(value.v)) << 32 | uint32_t(uint16_t(value.u)) << 16 |
           uint16_t(value.y);
}

ST_DEVICE st_sample value_of(uint64_t word)
{
    const st_sample value = { int16_t(word), int16_t(word >> 16), int16_t(word >> 32), 0 };

    return value;
}

ST_DEVICE bool is_pending(uint64_t word)
{
    return int32_t(word >> 32) < 0;
}

/* At most @count of @terms, which may read the values before @ready. A cache may keep a value
 * pending for ever, but holds no other that is wrong. */
template <uint32_t Group>
ST_DEVICE void add_terms(st_checker *checker, const uint64_t *values, const st_term (&terms)[Group],
                         uint32_t count, uint32_t ready, st_total &total)
{
    uint64_t words[Group];

    ST_UNROLL
    for (uint32_t i = 0; i < Group; i++)
        words[i] = st_check_index(checker, ST_BAD_VALUE, terms[i].value, ready)
                       ? st_peek(values + terms[i].value)
                       : 0;
    ST_NO_UNROLL
    for (int polls = 0; polls < MAX_POLLS; polls++) {
        uint64_t any = 0;

        ST_UNROLL
        for (uint32_t i = 0; i < Group; i++)
            any |= words[i];
        if (!is_pending(any))
            break;
        st_pause();
        ST_UNROLL
        for (uint32_t i = 0; i < Group; i++)
            if (is_pending(words[i]))
                words[i] = st_poll(values + terms[i].value);
    }
    ST_UNROLL
    for (uint32_t i = 0; i < Group; i++)
        st_total_add(&total, value_of(words[i]), i < count ? terms[i].weight : 0);
}

/* Of the pass from @first to @end, sum @index and those that follow a block's width apart. */
template <uint32_t Sums, uint32_t Group>
ST_DEVICE void add_up(st_checker *checker, const st_pyramid &pyramid, uint32_t first, uint32_t end,
                      uint32_t index)
{
    uint64_t *const values = reinterpret_cast<uint64_t *>(pyramid.values);
    st_sum sums[Sums];
    st_term terms[Sums][Group];

    ST_UNROLL
    for (uint32_t i = 0, own = index; i < Sums; i++, own += VALUE_THREADS) {
        sums[i] = own < end ? st_load(pyramid.sums + own) : st_sum();
        st_check_value(checker, pyramid.point_count + own);
        if (!st_check_sum(checker, &pyramid, sums[i]))
            sums[i] = st_sum();
    }
    ST_UNROLL
    for (uint32_t i = 0; i < Sums; i++)
        if (sums[i].first < sums[i].end)
            load_terms(pyramid, sums[i], sums[i].first, terms[i]);
    ST_UNROLL
    for (uint32_t term = Group; term <= 2 * Group; term += TERMS_IN_SECTOR)
        if (Group == MANY_TERMS && term < sums[0].end - sums[0].first)
            st_load_ahead(pyramid.terms + sums[0].first + term);
    st_await_kernel_before();
    st_admit_next_kernel();

    ST_UNROLL
    for (uint32_t i = 0, own = index; i < Sums; i++, own += VALUE_THREADS) {
        st_total total = {};

        st_check_value(checker, pyramid.point_count + own);
        ST_NO_UNROLL
        for (uint32_t term = sums[i].first; term < sums[i].end; term += Group) {
            if (term != sums[i].first)
                load_terms(pyramid, sums[i], term, terms[i]);
            add_terms(checker, values, terms[i], sums[i].end - term, pyramid.point_count + first,
                      total);
        }
        if (own < end)
            st_publish(values + pyramid.point_count + own, word_of(st_total_value(total)));
    }
}

template <bool Checked>
ST_KERNEL(VALUE_THREADS, Checked ? 1 : SUM_BLOCKS)
add_sums(const summing own)
{
    const st_pyramid &pyramid = own.pyramid;
    st_checker checks = st_checker(), *const checker = Checked ? &checks : nullptr;
    uint32_t first_block = 0, first = 0, end = pyramid.passes.ends[0];

    ST_UNROLL
    for (int i = 1; i < ST_MAX_PASSES; i++)
        if (blockIdx.x >= own.block_ends[i - 1]) {
            first_block = own.block_ends[i - 1];
            first = pyramid.passes.ends[i - 1];
            end = pyramid.passes.ends[i];
        }

    const uint32_t count = sums_in_thread(pyramid, first, end);
    const uint32_t index = first + (blockIdx.x - first_block) * count * VALUE_THREADS + threadIdx.x;

    if (count > 1)
        add_up<THREAD_SUMS, FEW_TERMS>(checker, pyramid, first, end, index);
    else if (end == pyramid.sum_count)
        add_up<1, FEW_TERMS>(checker, pyramid, first, end, index);
    else
        add_up<1, MANY_TERMS>(checker, pyramid, first, end, index);
    if (Checked)
        report(own.violation, checks.first);
}
