/* How well the two sides of an atlas match in one column of cells, at every disparity.
 *
 * A pixel earns a reward by as much as it matches within its tolerance, which grows with its
 * contrast. So only a good match is evidence: a poor one, a blank wall and what only one camera
 * sees all leave the choice to the cells round them. */
#pragma once

#include "kernels/flow.h"

enum {
    ST_CONTRAST_REACH = 2, /* pixels to the four that a pixel's contrast is against */
    ST_COLUMN_ROWS = ST_MAX_SECTION_ROWS + ST_SWEEP_STEPS + 8,

    /* In levels. */
    ST_MAX_CONTRAST = 40,
    ST_FULL_CONTRAST = 2 * ST_MAX_CONTRAST + 1, /* which even the least gain takes to that */
    ST_BLANK_TOLERANCE = 12, /* so that a flat object matches itself, and not its background */
    ST_MAX_TOLERANCE = 31,
};

/* A column of cells, and how its sides are compared. */
struct st_match {
    struct st_section section;
    int32_t column; /* of cells, in the atlas */
    int32_t slip, imbalance;
    int32_t blank; /* the tolerance of a pixel with no contrast */
};

/* The four pixels of a column in one row. One that is unseen has no tolerance. */
struct ST_ALIGNED(8) st_features {
    uint32_t values, tolerances;
};

/* Side 0 runs down and side 1 up, so that a step of disparity is one row further in both. */
struct st_column {
    /* With ST_CONTRAST_REACH more pixels to each side, and rows to each end. */
    uint64_t pixels[ST_SIDES][ST_COLUMN_ROWS];
    struct st_features features[ST_SIDES][ST_COLUMN_ROWS];
};

ST_INLINE int st_match_rows(const struct st_match *match)
{
    return match->section.end_row - match->section.first_row + ST_SWEEP_STEPS;
}

/* In the atlas, of the column's first pixel. */
ST_INLINE int st_match_x(const struct st_match *match, int side)
{
    return match->column * ST_CELL + (side ? -(match->slip >> 1) : (match->slip + 1) >> 1);
}

/* In the atlas, of its @row. */
ST_INLINE int st_match_y(const struct st_match *match, int side, int row)
{
    const int along = (st_first_disparity(match->section) >> 1) + row;

    return side ? match->section.end_row - 1 - along : match->section.first_row + along;
}

ST_INLINE int st_match_gain(const struct st_match *match, int side) /* in 1/ST_BALANCED */
{
    return ST_BALANCED + (2 * side - 1) * match->imbalance;
}

/* Eight pixels of one side from @x, @y, the first in the lowest byte. Four that lie beyond the
 * atlas, even in part, are unseen. */
ST_DEVICE uint64_t st_eight_pixels(const struct st_flow_job *job, int side, int x, int y)
{
    const struct st_atlas *atlas = &job->atlas;
    const int from = st_clamp(x, 0, atlas->width - 8), row = st_clamp(y, 0, atlas->height - 1);
    const uint64_t pixels = st_load_eight(job->pixels + st_atlas_pixel(atlas, side, from, row));
    uint64_t kept = 0;

    /* A mask needs no branch, so the loads of both sides overlap. */
    ST_UNROLL
    for (int i = 0; i < 8; i += 4) {
        const uint32_t is_inside = (row == y) & ((uint32_t)(x + i) <= (uint32_t)atlas->width - 4);

        kept |= (uint64_t)((uint32_t)(pixels >> 8 * ((x + i - from) & 7)) & -is_inside) << 8 * i;
    }
    return kept;
}

/* Fills in element @index of both sides' pixels. */
ST_DEVICE void st_load_row(struct st_column *column, const struct st_flow_job *job,
                           const struct st_match *match, int index)
{
    uint64_t pixels[ST_SIDES];

    ST_UNROLL
    for (int side = 0; side < ST_SIDES; side++)
        pixels[side] = st_eight_pixels(job, side, st_match_x(match, side) - ST_CONTRAST_REACH,
                                       st_match_y(match, side, index - ST_CONTRAST_REACH));
    column->pixels[0][index] = pixels[0];
    column->pixels[1][index] = pixels[1];
}

/* The column's own four pixels. */
ST_DEVICE uint32_t st_row_levels(const struct st_column *column, int side, int row)
{
    return (uint32_t)(column->pixels[side][row + ST_CONTRAST_REACH] >> 8 * ST_CONTRAST_REACH);
}

/* A feature is mostly contrast, which flare and a difference in exposure change least. That is the
 * level less the mean of four others, of which one that is unseen counts as the level itself. */
ST_DEVICE struct st_features st_row_features(const struct st_column *column,
                                             const struct st_match *match, int side, int row)
{
    const uint64_t wide = column->pixels[side][row + ST_CONTRAST_REACH];
    const uint32_t levels = st_row_levels(column, side, row);
    const int gain = st_match_gain(match, side), bias = 256; /* which keeps a contrast positive */
    struct st_features features = { 0, 0 };

    if (levels == 0)
        return features;

    const uint32_t others[4] = { (uint32_t)wide, (uint32_t)(wide >> 32),
                                 st_row_levels(column, side, row - ST_CONTRAST_REACH),
                                 st_row_levels(column, side, row + ST_CONTRAST_REACH) };
    uint32_t gained[2], scaled[2]; /* of the even pixels and of the odd ones, in their high bytes */

    ST_UNROLL
    for (int odd = 0; odd < 2; odd++) {
        const uint32_t level = st_alternate_bytes(levels, odd);
        uint32_t sum = st_each_half(1);

        ST_UNROLL
        for (int i = 0; i < 4; i++)
            sum += st_alternate_bytes(others[i] | (levels & st_zero_mask(others[i])), odd);

        const uint32_t own = level + st_each_half(bias) - (sum >> 2 & st_each_half(0xff));
        const uint32_t limited =
            st_lesser_halves(st_greater_halves(own, st_each_half(bias - ST_FULL_CONTRAST)),
                             st_each_half(bias + ST_FULL_CONTRAST));

        /* 128 more than the contrast, rounded. */
        gained[odd] = (limited - st_each_half(bias)) * (uint32_t)(2 * gain) + st_each_half(0x8080);
        scaled[odd] = st_lesser_halves(level * (uint32_t)gain,
                                       st_each_half((255 - 2 * ST_MAX_CONTRAST) << 8));
    }

    /* Twice x, limited to the range from -m to m, is |x + m| - |x - m|. */
    const uint32_t unlimited = st_high_bytes(gained[0], gained[1]),
                   most = st_each_byte(ST_MAX_CONTRAST);
    const uint32_t raised = (st_byte_distances(unlimited, st_each_byte(128) - most) -
                             st_byte_distances(unlimited, st_each_byte(128) + most) + 2 * most) >>
                            1;
    const uint32_t sizes = st_byte_distances(raised, most);

    features.values = st_high_bytes(scaled[0], scaled[1]) + raised;
    features.tolerances =
        st_lesser_bytes(st_each_byte(match->blank) + sizes + (sizes >> 1 & st_each_byte(0x7f)),
                        st_each_byte(ST_MAX_TOLERANCE)) &
        ~st_zero_mask(levels);
    return features;
}

/* Of a column of @cells, the first row that @cell takes from a side at the least disparity. The
 * disparity of number n takes those (n + 1) / 2 further on side 0, and n / 2 on side 1. */
ST_INLINE int st_cell_row(int cells, int cell, int side)
{
    return (side ? cells - 1 - cell : cell) * ST_CELL;
}

/* Of @cell at the disparity of number 2 * @step + @odd, in sixteenths of a level a pixel. */
ST_DEVICE int32_t st_cell_reward(const struct st_column *column, int cells, int cell, int step,
                                 int odd)
{
    const struct st_features *down = column->features[0] + st_cell_row(cells, cell, 0) + step + odd;
    const struct st_features *up = column->features[1] + st_cell_row(cells, cell, 1) + step;
    uint32_t twice = 0;

    /* Twice the excess of x over y is x - y + |x - y|. No byte of the sum can exceed 8 * 31. */
    ST_UNROLL
    for (int i = 0; i < ST_CELL; i++) {
        const struct st_features a = down[i], b = up[ST_CELL - 1 - i];
        const uint32_t error = st_byte_distances(a.values, b.values);
        const uint32_t tolerance = st_lesser_bytes(a.tolerances, b.tolerances);

        twice += tolerance - error + st_byte_distances(tolerance, error);
    }
    return st_byte_products(twice, st_each_byte(1)) >> 1;
}
