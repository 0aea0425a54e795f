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

ST_DEVICE uint32_t st_blit_pixel(struct st_checker *checker, struct st_blit blit, int column,
                                 int row)
{
    const uint32_t index = (uint32_t)row * blit.stride + (uint32_t)column;

    return st_check_index(checker, ST_BAD_SPRITE, index, blit.length) ? st_load(blit.pixels + index)
                                                                      : 0;
}

/* Four pixels' worth for the chroma that is sited at @column: weights of 1, 2 and 1. They stop at
 * the sprite's edges, so that two which abut leave no line, and no colour crosses from one face of
 * a cube to another. */
ST_DEVICE uint64_t st_blit_chroma(struct st_checker *checker, struct st_blit blit, int column,
                                  int row)
{
    if (row < 0 || row >= blit.height)
        return 0;
    return st_spread_pixel(st_blit_pixel(checker, blit, column - (column > 0), row)) +
           2 * st_spread_pixel(st_blit_pixel(checker, blit, column, row)) +
           st_spread_pixel(st_blit_pixel(checker, blit, column + (column + 1 < blit.width), row));
}

/* One row of a channel. It is passed by value, since a store of a byte may alias anything. It has
 * no pointer into the kernel's argument, for which CUDA 9 would copy all of that to the stack. */
struct st_blit_row {
    struct st_blit_channel channel;
    uint8_t *plane;
    int64_t first; /* bytes from that to the row's first sample */
    int number;
};

ST_DEVICE struct st_blit_row st_blit_row_of(const struct st_image *panorama,
                                            struct st_blit_channel channel, int number)
{
    const struct st_blit_row row = { channel, panorama->planes[channel.plane],
                                     (int64_t)number * panorama->layout.pitch[channel.plane] +
                                         channel.offset,
                                     number };

    return row;
}

/* Lays the sum of @count pixels over one sample. */
ST_DEVICE void st_blend_sample(struct st_checker *checker, const struct st_layout *layout,
                               struct st_blit_row row, int column, int alpha, int red, int green,
                               int blue, int count)
{
    const int64_t offset = row.first + (int64_t)column * row.channel.step;
    const int opaque = 255 * count, one = opaque * ST_BLIT_ONE;

    if (alpha == 0 || !st_check_store(checker, layout, row.channel.plane, row.number, offset, 1))
        return;

    const int below = alpha == opaque ? 0 : st_reload(row.plane + offset) * (opaque - alpha);
    const int sum = (below + row.channel.black * alpha) * ST_BLIT_ONE + row.channel.red * red +
                    row.channel.green * green + row.channel.blue * blue + one / 2;
    const uint32_t level = (uint32_t)(sum < 0 ? 0 : sum) / (uint32_t)one;
    st_store(row.plane + offset, (uint8_t)(level > 255 ? 255 : level));
}

/* The rest is for all the threads of a block. */

ST_DEVICE void st_draw_luma(struct st_checker *checker, const struct st_blitting *blitting,
                            struct st_blit blit, int y)
{
    const struct st_blit_row row = st_blit_row_of(&blitting->panorama, blitting->luma, y);

    if (y < blit.y || y >= blit.y + blit.height)
        return;
    ST_FOR_ITEMS (column, blit.width) {
        const uint32_t pixel = st_blit_pixel(checker, blit, column, y - blit.y);

        st_blend_sample(checker, &blitting->panorama.layout, row, blit.x + column,
                        (int)(pixel >> 24), (uint8_t)(pixel >> 16), (uint8_t)(pixel >> 8),
                        (uint8_t)pixel, 1);
    }
}

/* The chroma of @rows rows from @y, which is 1 or 2. A pair's is sited at its left pixel. */
ST_DEVICE void st_draw_chroma(struct st_checker *checker, const struct st_blitting *blitting,
                              struct st_blit blit, int y, int rows)
{
    const struct st_blit_row u = st_blit_row_of(&blitting->panorama, blitting->u, y / rows);
    const struct st_blit_row v = st_blit_row_of(&blitting->panorama, blitting->v, y / rows);
    const int first = (blit.x + 1) / 2, pairs = (blit.x + blit.width + 1) / 2 - first;

    ST_FOR_ITEMS (item, pairs) {
        const int pair = first + item, column = 2 * pair - blit.x;
        const uint64_t sum = st_blit_chroma(checker, blit, column, y - blit.y) +
                             (rows > 1 ? st_blit_chroma(checker, blit, column, y + 1 - blit.y) : 0);
        const int alpha = (int)(sum >> 48), red = (uint16_t)(sum >> 16);
        const int green = (uint16_t)(sum >> 32), blue = (uint16_t)sum;

        st_blend_sample(checker, &blitting->panorama.layout, u, pair, alpha, red, green, blue,
                        4 * rows);
        st_blend_sample(checker, &blitting->panorama.layout, v, pair, alpha, red, green, blue,
                        4 * rows);
    }
}

ST_DEVICE void st_draw_band(struct st_checker *checker, const struct st_blitting *blitting,
                            int band)
{
    const int y = band * ST_BAND_ROWS;

    for (int i = 0; i < blitting->count; i++) {
        const struct st_blit blit = blitting->blits[i];

        if (blit.y >= y + ST_BAND_ROWS || blit.y + blit.height <= y)
            continue;
        st_check_item(checker, ST_IN_SPRITE, (uint32_t)(i * ST_MAX_SIDE + band));
        st_draw_luma(checker, blitting, blit, y);
        st_draw_luma(checker, blitting, blit, y + 1);
        if (blitting->is_420) {
            st_draw_chroma(checker, blitting, blit, y, 2);
        } else {
            st_draw_chroma(checker, blitting, blit, y, 1);
            st_draw_chroma(checker, blitting, blit, y + 1, 1);
        }
        st_barrier();
    }
}
