/* Painting privacy masks into a camera's picture, in place. One source for C and CUDA. Every index
 * and address is clamped, so no table can lead it outside the picture. */
#pragma once

#include "kernels/access.h"
#include "src/include/stitch/types.h"

enum {
    ST_PAINT_THREADS = 256,
    ST_PAINT_SAMPLES = 16, /* along each side of a block, for its mean */
#ifdef __cplusplus
    ST_PAINT_LANES = 32, /* threads that share a row */
#else
    ST_PAINT_LANES = 1,
#endif
};

/* Luma pixels of two rows, from an even @left and @top up to an even @right. */
struct st_span {
    uint16_t left, right, top;
};

/* Spans of one colour. A pixelated block has the mean of its box, which holds its spans and
 * overlaps no other block's. */
struct st_paint_block {
    uint16_t left, right, top, bottom;
    uint32_t first_span, span_count;
};

struct st_paint {
    struct st_image image; /* its planes and pitches are multiples of 4 */
    const struct st_paint_block *blocks;
    const struct st_span *spans;
    uint32_t block_count, span_count;
    uint32_t solid_count; /* the first blocks; they go first, so that no mean has what they hide */
    uint32_t black;       /* the luma of those */
};

ST_DEVICE int st_paint_least(int a, int b)
{
    return a < b ? a : b;
}

/* Not by st_load(), since this launch paints what it reads. */
ST_DEVICE void st_paint_add_pixel(const struct st_image *image, int x, int y, int32_t sums[3])
{
    const enum st_format format = image->layout.format;
    const uint32_t *pitch = image->layout.pitch;
    const uint8_t *row = image->planes[0] + (size_t)y * pitch[0], *luma, *u, *v;

    if (format == ST_FORMAT_UYVY || format == ST_FORMAT_YUY2) {
        luma = row + 2 * x + (format == ST_FORMAT_UYVY);
        u = row + x / 2 * 4 + (format == ST_FORMAT_YUY2);
        v = u + 2;
    } else {
        const int is_nv12 = format == ST_FORMAT_NV12;

        luma = row + x;
        u = image->planes[1] + (size_t)(y / 2) * pitch[1] + (x / 2 << is_nv12);
        v = is_nv12 ? u + 1 : image->planes[2] + (size_t)(y / 2) * pitch[2] + x / 2;
    }
    st_shared_add(&sums[0], st_reload(luma));
    st_shared_add(&sums[1], st_reload(u));
    st_shared_add(&sums[2], st_reload(v));
}

/* One lane's part of the bytes from @start up to @end, which take turns with those of @word. */
ST_DEVICE void st_paint_row(uint8_t *row, int start, int end, uint32_t word, int lane)
{
    const int first = st_paint_least((start + 3) & ~3, end), last = first + ((end - first) & ~3);

    for (int at = start + lane; at < first; at += ST_PAINT_LANES)
        st_store(row + at, (uint8_t)(word >> at % 4 * 8));
    for (int at = first + 4 * lane; at < last; at += 4 * ST_PAINT_LANES)
        st_store((uint32_t *)(void *)(row + at), word);
    for (int at = last + lane; at < end; at += ST_PAINT_LANES)
        st_store(row + at, (uint8_t)(word >> at % 4 * 8));
}

ST_DEVICE void st_paint_span(const struct st_image *image, struct st_span span, uint32_t y,
                             uint32_t u, uint32_t v, int lane)
{
    const struct st_layout *layout = &image->layout;
    const int is_packed = layout->format == ST_FORMAT_UYVY || layout->format == ST_FORMAT_YUY2;
    const int end = st_paint_least(span.right / 2, (layout->width + 1) / 2); /* pairs */
    const int start = st_paint_least(span.left / 2, end);

    if (span.top >= layout->height || start == end)
        return;
    for (int row = span.top; row < st_paint_least(span.top + 2, layout->height); row++) {
        uint8_t *bytes = image->planes[0] + (size_t)row * layout->pitch[0];

        if (layout->format == ST_FORMAT_UYVY)
            st_paint_row(bytes, 4 * start, 4 * end, u | y << 8 | v << 16 | y << 24, lane);
        else if (layout->format == ST_FORMAT_YUY2)
            st_paint_row(bytes, 4 * start, 4 * end, y | u << 8 | y << 16 | v << 24, lane);
        else
            st_paint_row(bytes, 2 * start, st_paint_least(2 * end, layout->width), y * 0x01010101u,
                         lane);
    }
    if (is_packed)
        return;

    const size_t row = span.top / 2;
    uint8_t *chroma = image->planes[1] + row * layout->pitch[1];
    if (layout->format == ST_FORMAT_NV12) {
        st_paint_row(chroma, 2 * start, 2 * end, (u | v << 8) * 0x00010001u, lane);
    } else {
        st_paint_row(chroma, start, end, u * 0x01010101u, lane);
        st_paint_row(image->planes[2] + row * layout->pitch[2], start, end, v * 0x01010101u, lane);
    }
}

/* The middle of the part @number of so many, clamped to a picture of @size. */
ST_DEVICE int st_paint_sample_at(int start, int end, int number, int size)
{
    const int length = end > start ? end - start : 0;

    return st_paint_least(start + (2 * number + 1) * length / (2 * ST_PAINT_SAMPLES), size - 1);
}

/* For all the threads of a CUDA block. No pixel that it reads is written until it has read all. */
ST_DEVICE void st_paint_one_block(const struct st_paint *paint, uint32_t number)
{
    const int samples = ST_PAINT_SAMPLES * ST_PAINT_SAMPLES;
    ST_SHARED int32_t sums[3];
    uint32_t y = paint->black & 0xff, u = 128, v = 128;

    if (number >= paint->block_count)
        return;

    const struct st_paint_block *block = paint->blocks + number;
    if (number >= paint->solid_count) {
        const int left = st_load(&block->left), right = st_load(&block->right);
        const int top = st_load(&block->top), bottom = st_load(&block->bottom);
        const struct st_layout *layout = &paint->image.layout;

        ST_FOR_ITEMS (channel, 3)
            sums[channel] = samples / 2;
        st_barrier();
        ST_FOR_ITEMS (i, samples)
            st_paint_add_pixel(
                &paint->image, st_paint_sample_at(left, right, i % ST_PAINT_SAMPLES, layout->width),
                st_paint_sample_at(top, bottom, i / ST_PAINT_SAMPLES, layout->height), sums);
        st_barrier();
        y = (uint32_t)(sums[0] / samples);
        u = (uint32_t)(sums[1] / samples);
        v = (uint32_t)(sums[2] / samples);
    }

    const uint32_t first = st_load(&block->first_span), wanted = st_load(&block->span_count);
    const uint32_t rest = first < paint->span_count ? paint->span_count - first : 0;
    ST_FOR_ITEMS (item, (int)(wanted < rest ? wanted : rest) * ST_PAINT_LANES) {
        const struct st_span *own = paint->spans + first + item / ST_PAINT_LANES;
        const struct st_span span = { st_load(&own->left), st_load(&own->right),
                                      st_load(&own->top) };

        st_paint_span(&paint->image, span, y, u, v, item % ST_PAINT_LANES);
    }
}

#ifdef __cplusplus

struct painting {
    st_paint paint;
    uint32_t first_block;
};

ST_KERNEL(ST_PAINT_THREADS, 1)
paint_blocks(const painting own)
{
    st_paint_one_block(&own.paint, own.first_block + blockIdx.x);
}

#else

static inline void st_paint_on_host(const struct st_paint *paint)
{
    for (uint32_t i = 0; i < paint->block_count; i++)
        st_paint_one_block(paint, i);
}

#endif
