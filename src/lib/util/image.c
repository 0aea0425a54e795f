#include "lib/util/image.h"

#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

static const struct {
    const char *name;
    int planes;
    uint32_t bytes_per_pair[ST_MAX_PLANES]; /* of two pixels side by side */
} formats[ST_FORMAT_COUNT] = {
    [ST_FORMAT_UYVY] = { "UYVY", 1, { 4 } },
    [ST_FORMAT_YUY2] = { "YUY2", 1, { 4 } },
    [ST_FORMAT_NV12] = { "NV12", 2, { 2, 2 } },
    [ST_FORMAT_I420] = { "I420", 3, { 2, 1, 1 } },
};

const char *st_format_name(enum st_format format)
{
    return (unsigned)format < ST_FORMAT_COUNT ? formats[format].name : "unknown";
}

int st_format_planes(enum st_format format)
{
    return (unsigned)format < ST_FORMAT_COUNT ? formats[format].planes : 0;
}

uint32_t st_layout_row_bytes(const struct st_layout *layout, int plane)
{
    if (plane == 0 && st_format_planes(layout->format) > 1)
        return layout->width;
    return (layout->width + 1U) / 2 * formats[layout->format].bytes_per_pair[plane];
}

int st_layout_rows(const struct st_layout *layout, int plane)
{
    return plane == 0 ? layout->height : (layout->height + 1) / 2;
}

struct st_layout st_layout_aligned(enum st_format format, int width, int height, uint32_t alignment)
{
    struct st_layout layout = { .format = format, .width = width, .height = height };

    for (int plane = 0; plane < st_format_planes(format); plane++)
        layout.pitch[plane] = st_round_up(st_layout_row_bytes(&layout, plane), alignment);
    return layout;
}

static size_t plane_end(const struct st_layout *layout, int plane)
{
    return st_layout_offset(layout, plane) +
           (size_t)layout->pitch[plane] * st_layout_rows(layout, plane);
}

size_t st_layout_offset(const struct st_layout *layout, int plane)
{
    bool follows = plane > 0 && layout->pitch[plane];

    return follows ? st_round_up(plane_end(layout, plane - 1), ST_PLANE_ALIGNMENT) : 0;
}

size_t st_layout_bytes(const struct st_layout *layout)
{
    return plane_end(layout, layout->pitch[2] ? 2 : layout->pitch[1] ? 1 : 0);
}

struct st_image st_image_in_block(const void *block, struct st_layout layout)
{
    struct st_image image = { .layout = layout };

    for (int plane = 0; plane < st_format_planes(layout.format); plane++)
        image.planes[plane] = (uint8_t *)block + st_layout_offset(&layout, plane);
    return image;
}

bool st_layout_is_valid(const struct st_layout *layout)
{
    if ((unsigned)layout->format >= ST_FORMAT_COUNT || layout->width < 1 || layout->height < 1 ||
        layout->width > ST_MAX_SIDE || layout->height > ST_MAX_SIDE)
        return false;

    for (int plane = 0; plane < ST_MAX_PLANES; plane++)
        if (plane < st_format_planes(layout->format)
                ? layout->pitch[plane] < st_layout_row_bytes(layout, plane)
                : layout->pitch[plane] != 0)
            return false;
    return st_layout_bytes(layout) <= INT32_MAX;
}

bool st_layout_equal(const struct st_layout *a, const struct st_layout *b)
{
    return memcmp(a, b, sizeof(*a)) == 0; /* its fields are all 32 bits: there is no padding */
}

static void copy_rows(const struct st_image *to, const struct st_image *from,
                      void *(*copy)(void *out, const void *in, size_t bytes))
{
    for (int plane = 0; plane < st_format_planes(to->layout.format); plane++) {
        uint8_t *out = to->planes[plane];
        const uint8_t *in = from->planes[plane];
        size_t row_bytes = st_layout_row_bytes(&to->layout, plane);
        size_t rows = st_layout_rows(&to->layout, plane);

        for (size_t row = 0; row < rows; row++)
            copy(out + row * to->layout.pitch[plane], in + row * from->layout.pitch[plane],
                 row_bytes);
    }
}

void st_image_copy(const struct st_image *to, const struct st_image *from)
{
    copy_rows(to, from, memcpy);
}

#ifdef __SSE2__

/* Only whole cache lines can be written without being read first. */
static void *stream_row(void *out, const void *in, size_t bytes)
{
    enum {
        LINE = 64,
        AHEAD = 4096, /* the hardware's prefetcher stops at the end of each page */
    };
    const size_t lead = -(uintptr_t)out % LINE;
    size_t done = lead < bytes ? lead : bytes;

    memcpy(out, in, done);
    for (; done + LINE <= bytes; done += LINE) {
        __builtin_prefetch((const void *)((uintptr_t)in + done + AHEAD), 0, 2);
        for (size_t i = done; i < done + LINE; i += sizeof(__m128i))
            _mm_stream_si128((void *)((uint8_t *)out + i),
                             _mm_loadu_si128((const void *)((const uint8_t *)in + i)));
    }
    return memcpy((uint8_t *)out + done, (const uint8_t *)in + done, bytes - done);
}

void st_image_stream(const struct st_image *to, const struct st_image *from)
{
    copy_rows(to, from, stream_row);
    _mm_sfence();
}

#else

void st_image_stream(const struct st_image *to, const struct st_image *from)
{
    st_image_copy(to, from);
}

#endif
