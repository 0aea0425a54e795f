/* Drawing sprites over the panorama, in whole numbers. One source for C and CUDA.
 *
 * A band is two rows of the panorama, so no two bands share a chroma sample. One block of threads
 * draws a band, a sprite at a time, so later sprites cover earlier ones. */
#pragma once

#include "kernels/checks.h"

enum {
    ST_MAX_BLITS = 160,
    ST_BAND_ROWS = 2,
    ST_BLIT_ONE = 256, /* of a coefficient */
};

/* A sprite that has been clipped to the panorama. Pixels are 0xAARRGGBB, premultiplied. */
struct st_blit {
    const uint32_t *pixels; /* its top left one */
    uint32_t length;        /* pixels from there to the end of its sheet */
    uint16_t stride;        /* pixels from one row to the next */
    uint16_t x, y, width, height;
};

/* One of the panorama's Y, U and V. */
struct st_blit_channel {
    int32_t plane, offset, step; /* bytes to a row's first sample, and on to the next */
    int32_t red, green, blue;    /* what each adds at its full level, in 1/ST_BLIT_ONE level */
    int32_t black;
};

/* It goes to the kernel by value. */
struct st_blitting {
    struct st_image panorama;
    struct st_blit_channel luma, u, v;
    int32_t is_420;
    int32_t first_band, bands; /* those that any sprite reaches */
    int32_t count;
    struct st_violation *violation; /* as a launch's */
    struct st_blit blits[ST_MAX_BLITS];
};

/* A pixel's four bytes with 16 bits each, so that eight pixels can be added at once. */
ST_INLINE uint64_t st_spread_pixel(uint32_t pixel)
{
    return (pixel & 0x00ff00ff) | (uint64_t)(pixel & 0xff00ff00) << 24;
}

/* The pixel of @blit at @x, @y of the panorama; transparent outside it. */
ST_DEVICE uint64_t st_blit_pixel(struct st_checker *checker, struct st_blit blit, int x, int y)
{
    const uint32_t column = (uint32_t)(x - blit.x), row = (uint32_t)(y - blit.y);
    const uint32_t index = row * blit.stride + column;

    if (column >= blit.width || row >= blit.height ||
        !st_check_index(checker, ST_BAD_SPRITE, index, blit.length))
        return 0;
    return st_spread_pixel(st_load(blit.pixels + index));
}

/* Lays the @sum of @count spread pixels over one sample. */
ST_DEVICE void st_blend_sample(struct st_checker *checker, const struct st_image *panorama,
                               struct st_blit_channel channel, int column, int row, uint64_t sum,
                               int count)
{
    const int blue = (uint16_t)sum, red = (uint16_t)(sum >> 16), green = (uint16_t)(sum >> 32);
    const int alpha = (int)(sum >> 48), opaque = 255 * count, one = opaque * ST_BLIT_ONE;
    const int64_t offset = (int64_t)row * panorama->layout.pitch[channel.plane] + channel.offset +
                           (int64_t)column * channel.step;

    if (alpha == 0 || !st_check_store(checker, &panorama->layout, channel.plane, row, offset, 1))
        return;

    uint8_t *sample = panorama->planes[channel.plane] + offset;
    const int level =
        ((st_reload(sample) * (opaque - alpha) + channel.black * alpha) * ST_BLIT_ONE +
         channel.red * red + channel.green * green + channel.blue * blue + one / 2) /
        one;
    st_store(sample, (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level));
}

/* Draws the luma of a pair of pixels, and returns four pixels' worth for its chroma. That is sited
 * at the left pixel, so the weights are 1, 2 and 1 round it. They stop at the sprite's edges, so
 * that two which abut leave no line, and no colour crosses from one face of a cube to another. */
ST_DEVICE uint64_t st_draw_pair(struct st_checker *checker, const struct st_blitting *blitting,
                                struct st_blit blit, int pair, int y)
{
    const int x = 2 * pair;
    const uint64_t left = st_blit_pixel(checker, blit, x, y);
    const uint64_t right = st_blit_pixel(checker, blit, x + 1, y);

    st_blend_sample(checker, &blitting->panorama, blitting->luma, x, y, left, 1);
    st_blend_sample(checker, &blitting->panorama, blitting->luma, x + 1, y, right, 1);
    if (x < blit.x)
        return 0;
    return (x > blit.x ? st_blit_pixel(checker, blit, x - 1, y) : left) + 2 * left +
           (x + 1 < blit.x + blit.width ? right : left);
}

ST_DEVICE void st_draw_chroma(struct st_checker *checker, const struct st_blitting *blitting,
                              int pair, int row, uint64_t sum, int count)
{
    st_blend_sample(checker, &blitting->panorama, blitting->u, pair, row, sum, count);
    st_blend_sample(checker, &blitting->panorama, blitting->v, pair, row, sum, count);
}

/* For all the threads of a block. */
ST_DEVICE void st_draw_band(struct st_checker *checker, const struct st_blitting *blitting,
                            int band)
{
    const int y = band * ST_BAND_ROWS;

    for (int i = 0; i < blitting->count; i++) {
        const struct st_blit blit = blitting->blits[i];

        if (blit.y >= y + ST_BAND_ROWS || blit.y + blit.height <= y)
            continue;

        const int first = blit.x / 2, last = (blit.x + blit.width - 1) / 2;
        st_check_item(checker, ST_IN_SPRITE, (uint32_t)(i * ST_MAX_SIDE + band));
        ST_FOR_ITEMS (item, last - first + 1) {
            const int pair = first + item;
            const uint64_t upper = st_draw_pair(checker, blitting, blit, pair, y);
            const uint64_t lower = st_draw_pair(checker, blitting, blit, pair, y + 1);

            if (blitting->is_420) {
                st_draw_chroma(checker, blitting, pair, band, upper + lower, 8);
            } else {
                st_draw_chroma(checker, blitting, pair, y, upper, 4);
                st_draw_chroma(checker, blitting, pair, y + 1, lower, 4);
            }
        }
        st_barrier();
    }
}
