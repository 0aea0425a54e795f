/* A point's taps lie side by side in the lanes. One that is near its picture's edge is left to the
 * reference, so nothing here clamps. */
#include "kernels/cpu/lanes.h"
#include "kernels/cpu/points.h"
#include "kernels/reference.h"

enum {
    LUMA_TAPS = ST_SAMPLE_LUMA_TAPS * ST_SAMPLE_LUMA_TAPS,
    CHROMA_TAPS = ST_SAMPLE_CHROMA_TAPS * ST_SAMPLE_CHROMA_TAPS,

    /* Room for four bytes from any tap, also in a plane of half the width. */
    MARGIN = 12 * ST_POSITION_ONE,

    POINTS_AHEAD = 8,
    MAX_ROWS_AHEAD = 32,
};

/* In half steps, as st_sample_luma_tap() has them, and st_sample_chroma_tap() for U and then V. */
static const int32_t luma_across[] = { -3, -1, 1, 3, -3, -1, 1, 3, -3, -1, 1, 3, -3, -1, 1, 3 };
static const int32_t luma_down[] = { -3, -3, -3, -3, -1, -1, -1, -1, 1, 1, 1, 1, 3, 3, 3, 3 };
static const int32_t chroma_across[] = { -2, 2, -2, 2, -2, 2, -2, 2 };
static const int32_t chroma_down[] = { -2, -2, 2, 2, -2, -2, 2, 2 };

_Static_assert(sizeof(luma_down) == LUMA_TAPS * sizeof(int32_t) && CHROMA_TAPS == 4,
               "the tables list every tap");

struct places {
    lanes x, y;
};

ST_STEP struct places places_of(const struct st_sample_point *point, const int32_t across[],
                                const int32_t down[])
{
    const struct st_tap_step step = point->tap_step;
    const lanes i = load_lanes(across), j = load_lanes(down);

    return (struct places){ point->at.x + i * step.across_x + j * step.down_x,
                            point->at.y + i * step.across_y + j * step.down_y };
}

/* Any lanes after the first four read from @second. */
ST_STEP lanes gather_words(const uint8_t *first, const uint8_t *second, const struct offsets *at)
{
#ifdef __AVX2__
    return (lanes){ four_bytes(first + at->of[0]),  four_bytes(first + at->of[1]),
                    four_bytes(first + at->of[2]),  four_bytes(first + at->of[3]),
                    four_bytes(second + at->of[4]), four_bytes(second + at->of[5]),
                    four_bytes(second + at->of[6]), four_bytes(second + at->of[7]) };
#else
    (void)second;
    return (lanes){ four_bytes(first + at->of[0]), four_bytes(first + at->of[1]),
                    four_bytes(first + at->of[2]), four_bytes(first + at->of[3]) };
#endif
}

struct neighbours {
    lanes left, right;
};

ST_STEP struct neighbours gather_neighbours(const uint8_t *first, const uint8_t *second, int step,
                                            const struct offsets *at)
{
    const lanes words = gather_words(first, second, at);

    return (struct neighbours){
        words & 255, (step < 4 ? words >> 8 * step : gather_words(first + 4, second + 4, at)) & 255
    };
}

/* As the reference's interpolate(). @second is the origin for any lanes after the first four. */
ST_STEP lanes interpolate(const struct st_channel *channel, const uint8_t *second, struct places at)
{
    const int step = (int)channel->step;
    const int32_t pitch = (int32_t)channel->pitch;
    const struct offsets offsets =
        offsets_of((at.y >> ST_POSITION_BITS) * pitch + (at.x >> ST_POSITION_BITS) * step);
    const struct neighbours top = gather_neighbours(channel->origin, second, step, &offsets);
    const struct neighbours bottom =
        gather_neighbours(channel->origin + pitch, second + pitch, step, &offsets);
    const lanes across = (at.x & (ST_POSITION_ONE - 1)) << (ST_FILTER_BITS - ST_POSITION_BITS);
    const lanes down = (at.y & (ST_POSITION_ONE - 1)) << (ST_FILTER_BITS - ST_POSITION_BITS);
    const lanes both =
        (short_product(across, down) + (1 << (ST_FILTER_BITS - 1))) >> ST_FILTER_BITS;

    return ((top.left << ST_FILTER_BITS) + short_product(top.right - top.left, across) +
            short_product(bottom.left - top.left, down) +
            short_product(top.left - top.right - bottom.left + bottom.right, both)) >>
           (ST_FILTER_BITS - ST_SAMPLE_BITS);
}

ST_STEP int32_t sum_of_four(const int32_t values[4])
{
    return values[0] + values[1] + values[2] + values[3];
}

ST_STEP struct st_sample average_taps(const struct st_source *source, enum st_format format,
                                      const struct st_sample_point *point)
{
    struct st_image image = source->image;
    image.layout.format = format; /* a constant, and so are the channels' steps */

    const struct st_channel luma = st_image_channel(&image, ST_Y);
    const struct st_channel chroma[2] = { st_image_channel(&image, ST_U),
                                          st_image_channel(&image, ST_V) };
    lanes sums = { 0 }, peaks = { 0 };
    int32_t levels[2 * CHROMA_TAPS], sum = 0, peak = 0;

    for (int i = 0; i < LUMA_TAPS; i += LANE_COUNT) {
        const lanes level =
            interpolate(&luma, luma.origin, places_of(point, luma_across + i, luma_down + i));

        sums += level;
        peaks = most(peaks, level);
    }
    for (int i = 0; i < 2 * CHROMA_TAPS; i += LANE_COUNT) {
        struct places at = places_of(point, chroma_across + i, chroma_down + i);

        at.x = (at.x - source->site_x + 1) >> 1;
        if (st_format_is_420(format))
            at.y = (at.y - source->site_y + 1) >> 1;
        store_lanes(levels + i, interpolate(&chroma[i / CHROMA_TAPS], chroma[1].origin, at));
    }
    for (int i = 0; i < LANE_COUNT; i++) {
        sum += sums[i];
        peak = peaks[i] > peak ? peaks[i] : peak;
    }
    return (struct st_sample){ (int16_t)((sum + LUMA_TAPS / 2) / LUMA_TAPS),
                               (int16_t)((sum_of_four(levels) + 2) >> 2),
                               (int16_t)((sum_of_four(levels + CHROMA_TAPS) + 2) >> 2),
                               (int16_t)peak };
}

/* NULL if the point is for the reference. */
ST_STEP const struct st_source *source_of(const struct st_launch *launch,
                                          const struct st_sample_point *point, struct st_node reach)
{
    if (!st_patch_has_picture(launch, point->source))
        return NULL;

    const struct st_source *source = &launch->sources[point->source];
    const struct st_layout *layout = &source->image.layout;
    return point->at.x - reach.x >= MARGIN && point->at.y - reach.y >= MARGIN &&
                   point->at.x + reach.x <= layout->width * ST_POSITION_ONE - MARGIN &&
                   point->at.y + reach.y <= layout->height * ST_POSITION_ONE - MARGIN &&
                   (layout->format != ST_FORMAT_I420 || layout->pitch[1] == layout->pitch[2])
               ? source
               : NULL;
}

ST_STEP struct st_node reach_of(const struct st_sample_point *point)
{
    return st_tap_reach(point->tap_step, ST_SAMPLE_LUMA_TAPS, ST_SAMPLE_LUMA_TAPS);
}

ST_STEP void prefetch_box(const struct st_image *image, int plane, int step, int shift,
                          struct st_node at, struct st_node reach)
{
    const int bits = ST_POSITION_BITS + shift, top = (at.y - reach.y) >> bits;
    const int rows = ((at.y + reach.y) >> bits) + 2 - top, left = (at.x - reach.x) >> bits;
    const uintptr_t pitch = image->layout.pitch[plane];
    const uintptr_t last = (uintptr_t)(((at.x + reach.x) >> bits) + 2 - left) * step;
    uintptr_t row = (uintptr_t)image->planes[plane] + top * pitch + (uintptr_t)left * step;

    for (int y = 0; y < rows && y < MAX_ROWS_AHEAD; y++, row += pitch) {
        st_prefetch(row);
        st_prefetch(row + last);
    }
}

/* Sample points lie far apart, so each would wait for memory. */
ST_STEP void prefetch_point(const struct st_launch *launch, const struct st_sample_point *point)
{
    const struct st_node reach = reach_of(point);
    const struct st_source *source = source_of(launch, point, reach);

    if (!source)
        return;

    const enum st_format format = source->image.layout.format;
    prefetch_box(&source->image, 0, st_format_is_420(format) ? 1 : 2, 0, point->at, reach);
    if (st_format_is_420(format))
        prefetch_box(&source->image, 1, format == ST_FORMAT_NV12 ? 2 : 1, 1, point->at, reach);
    if (format == ST_FORMAT_I420)
        prefetch_box(&source->image, 2, 1, 1, point->at, reach);
}

ST_STEP struct st_sample read_point(const struct st_source *source,
                                    const struct st_sample_point *point)
{
    switch (source->image.layout.format) {
    case ST_FORMAT_UYVY:
        return average_taps(source, ST_FORMAT_UYVY, point);
    case ST_FORMAT_YUY2:
        return average_taps(source, ST_FORMAT_YUY2, point);
    case ST_FORMAT_NV12:
        return average_taps(source, ST_FORMAT_NV12, point);
    default:
        return average_taps(source, ST_FORMAT_I420, point);
    }
}

void st_points_sample_vectorised(const struct st_launch *launch, uint32_t first, uint32_t end)
{
    const struct st_pyramid *pyramid = &launch->tiles.pyramid;

    for (uint32_t i = first; i < end; i++) {
        const struct st_sample_point *point = &pyramid->points[i];
        const struct st_source *source = source_of(launch, point, reach_of(point));

        if (i + POINTS_AHEAD < pyramid->point_count)
            prefetch_point(launch, point + POINTS_AHEAD);
        if (source)
            pyramid->values[i] =
                st_reference_correct_point(launch, point, read_point(source, point));
        else
            st_reference_fill_values(launch, i, i + 1);
    }
}
