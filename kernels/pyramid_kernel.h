/* Sample points and sums as CUDA kernels: reference.c's, with a thread for each value. C++ only. */
#pragma once

#include "kernels/tone_device.h"

enum {
    VALUE_THREADS = 128,

    /* A small pass spends its time waiting for loads, so it asks for a whole sum's at once. A large
     * one has threads enough to keep the memory busy, and its sums are short. */
    SMALL_PASS = 1 << 16,
    MANY_TERMS = 12,
    FEW_TERMS = 4,
};

/* One pass of sums. Far smaller than a launch, which makes it quicker to queue. */
struct pass {
    st_pyramid pyramid;
    uint32_t first, end; /* of its sums */
    st_violation *violation;
};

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

struct mean {
    float y, u, v, peak;
};

template <st_format Format>
ST_DEVICE mean sample_as(const st_source &source, const st_sample_point &point)
{
    const int luma_taps = ST_SAMPLE_LUMA_TAPS * ST_SAMPLE_LUMA_TAPS;
    const int chroma_taps = ST_SAMPLE_CHROMA_TAPS * ST_SAMPLE_CHROMA_TAPS;
    mean result = {};

    ST_UNROLL
    for (int i = 0; i < luma_taps; i++) {
        const float level = fetch_luma<Format>(nullptr, source, st_sample_luma_tap(&point, i));

        result.y = fmaf(level, 1.0f / luma_taps, result.y);
        result.peak = fmaxf(result.peak, level);
    }
    ST_UNROLL
    for (int i = 0; i < chroma_taps; i++) {
        const float2 chroma =
            fetch_chroma<Format>(nullptr, source, st_sample_chroma_tap(&point, i));

        result.u = fmaf(chroma.x, 1.0f / chroma_taps, result.u);
        result.v = fmaf(chroma.y, 1.0f / chroma_taps, result.v);
    }
    return result;
}

ST_DEVICE mean sample_any_format(const st_source &source, const st_sample_point &point)
{
    if (source.image.layout.format == ST_FORMAT_UYVY)
        return sample_as<ST_FORMAT_UYVY>(source, point);
    if (source.image.layout.format == ST_FORMAT_YUY2)
        return sample_as<ST_FORMAT_YUY2>(source, point);
    if (source.image.layout.format == ST_FORMAT_NV12)
        return sample_as<ST_FORMAT_NV12>(source, point);
    return sample_as<ST_FORMAT_I420>(source, point);
}

ST_DEVICE int16_t sample_level(float level)
{
    return int16_t(fmaf(level, ST_WHITE, 0.5f));
}

ST_DEVICE st_sample read_point(st_checker *checker, const st_launch &launch,
                               const st_sample_point &point)
{
    if (!st_check_sample_point(checker, &point) || !st_patch_has_picture(&launch, point.source))
        return st_sample();

    const st_source &source = launch.sources[point.source];
    mean own = sample_any_format(source, point);

    if (st_point_is_toned(&launch, &point)) {
        const st_local *local = st_launch_local(&launch, point.source);
        correction by = shaded(point.shading);
        float unused = own.y;

        if (local)
            add_local(local, point.at, by);
        tone_pair(launch, source, by, 0, own.y, unused, own.u, own.v);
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

template <bool Checked>
ST_KERNEL(VALUE_THREADS, 1)
sample_points(const st_launch launch)
{
    const st_pyramid &pyramid = launch.tiles.pyramid;
    const uint32_t index = blockIdx.x * VALUE_THREADS + threadIdx.x;
    st_checker checks = st_checker(), *const checker = Checked ? &checks : nullptr;

    if (index >= pyramid.point_count)
        return;
    st_check_value(checker, index);
    st_store(pyramid.values + index,
             read_point(checker, launch, load_point(pyramid.points + index)));
    if (Checked)
        report(launch.violation, checks.first);
}

/* The last group is filled up with the last term at no weight, so that no load waits on a branch.
 */
template <uint32_t Group>
ST_DEVICE st_sample add_up(st_checker *checker, const st_pyramid &pyramid, st_sum sum,
                           uint32_t ready)
{
    st_total total = {};

    if (!st_check_sum(checker, &pyramid, sum))
        return st_sample();
    for (uint32_t first = sum.first; first < sum.end; first += Group) {
        const uint32_t last = sum.end - first - 1;
        st_term terms[Group];

        ST_UNROLL
        for (uint32_t i = 0; i < Group; i++)
            terms[i] = st_load(pyramid.terms + first + (i < last ? i : last));
        ST_UNROLL
        for (uint32_t i = 0; i < Group; i++)
            if (st_check_index(checker, ST_BAD_VALUE, terms[i].value, ready))
                st_total_add(&total, st_load(pyramid.values + terms[i].value),
                             i <= last ? terms[i].weight : 0);
    }
    return st_total_value(total);
}

template <bool Checked>
ST_KERNEL(VALUE_THREADS, 1)
add_sums(const pass own)
{
    const st_pyramid &pyramid = own.pyramid;
    const uint32_t index = own.first + blockIdx.x * VALUE_THREADS + threadIdx.x;
    st_checker checks = st_checker(), *const checker = Checked ? &checks : nullptr;

    if (index >= own.end)
        return;
    st_check_value(checker, pyramid.point_count + index);

    const st_sum sum = st_load(pyramid.sums + index);
    const uint32_t ready = pyramid.point_count + own.first;
    st_store(pyramid.values + pyramid.point_count + index,
             own.end - own.first <= SMALL_PASS ? add_up<MANY_TERMS>(checker, pyramid, sum, ready)
                                               : add_up<FEW_TERMS>(checker, pyramid, sum, ready));
    if (Checked)
        report(own.violation, checks.first);
}
