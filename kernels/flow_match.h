/* How well the two sides of an atlas match in one column of cells, at every disparity.
 *
 * A pixel earns a reward by as much as it matches within its tolerance, which grows with its
 * contrast. So only a good match is evidence: a poor one, a blank wall and what only one camera
 * sees all leave the choice to the cells round them. */
#pragma once

#include "kernels/flow.h"

enum {
    ST_SWEEP_STEPS = ST_MAX_SWEEP / 2, /* each moves both sides by a pixel */
    ST_CONTRAST_REACH = 2,             /* pixels to the four that a pixel's contrast is against */
    ST_COLUMN_ROWS = ST_MAX_SECTION_ROWS + ST_SWEEP_STEPS + 8,

    /* In levels. */
    ST_MAX_CONTRAST = 40,
    ST_BLANK_TOLERANCE = 12, /* so that a flat object matches itself, and not its background */
    ST_MAX_TOLERANCE = 31,
};

union ST_ALIGNED(32) st_column_rows {
    uint32_t rows[ST_COLUMN_ROWS];
    uint8_t pixels[ST_COLUMN_ROWS * ST_CELL];
};

/* Side 0 runs down and side 1 up, so that a step of disparity is one row further in both. */
struct st_column {
    union st_column_rows left[ST_SIDES], middle[ST_SIDES], right[ST_SIDES];
    union st_column_rows features[ST_SIDES], tolerances[ST_SIDES];
};

/* The disparities that are tried are this and the ST_MAX_SWEEP - 1 after it. */
ST_INLINE int st_first_disparity(struct st_section section)
{
    return section.least & ~1;
}

ST_INLINE int16_t st_contrast_with(int16_t level, int16_t other)
{
    return (int16_t)(other ? level - other : 0);
}

ST_INLINE int16_t st_lesser(int16_t a, int16_t b)
{
    return a < b ? a : b;
}

ST_INLINE int16_t st_greater(int16_t a, int16_t b)
{
    return a > b ? a : b;
}

/* A feature is mostly contrast, which flare and a difference in exposure change least. */
ST_DEVICE void st_find_feature(struct st_column *column, int side, int pixel, int16_t gain,
                               int16_t blank)
{
    const int reach = ST_CONTRAST_REACH * ST_CELL, at = pixel + reach;
    const uint8_t *middle = column->middle[side].pixels;
    const int16_t level = middle[at];
    const int16_t sum = (int16_t)(st_contrast_with(level, middle[at - reach]) +
                                  st_contrast_with(level, middle[at + reach]) +
                                  st_contrast_with(level, column->left[side].pixels[at]) +
                                  st_contrast_with(level, column->right[side].pixels[at]));
    const int16_t own = st_greater(st_lesser((int16_t)((int16_t)(sum + 2) >> 2), 127), -127);
    const int16_t contrast = st_greater(
        st_lesser((int16_t)((int16_t)(own * gain + 64) >> 7), ST_MAX_CONTRAST), -ST_MAX_CONTRAST);
    const int16_t size = st_greater(contrast, (int16_t)-contrast);
    const int16_t tolerance = st_lesser((int16_t)(blank + size + (size >> 1)), ST_MAX_TOLERANCE);
    const int16_t half_level =
        st_lesser((int16_t)((uint16_t)(level * gain) >> 8), 255 - 2 * ST_MAX_CONTRAST);

    column->features[side].pixels[pixel] = (uint8_t)(half_level + ST_MAX_CONTRAST + contrast);
    column->tolerances[side].pixels[pixel] = (uint8_t)(level ? tolerance : 0);
}

/* Column @number of cells, of @section, with its sides @slip apart. Ends with a barrier. */
ST_DEVICE void st_load_column(struct st_column *column, const struct st_flow_job *job,
                              struct st_section section, int number, int slip, int imbalance,
                              int16_t blank)
{
    const int rows = section.end_row - section.first_row + ST_SWEEP_STEPS;
    const int half = st_first_disparity(section) / 2;

    ST_FOR_GRID (side, ST_SIDES, row, rows + 2 * ST_CONTRAST_REACH) {
        const int along = half + row - ST_CONTRAST_REACH;
        const int x = number * ST_CELL + (side ? -(slip >> 1) : (slip + 1) >> 1);
        const int y = side ? section.end_row - 1 - along : section.first_row + along;
        const uint32_t left = st_four_pixels(job, side, x - ST_CONTRAST_REACH, y);
        const uint32_t right = st_four_pixels(job, side, x + ST_CONTRAST_REACH, y);

        column->left[side].rows[row] = left;
        column->middle[side].rows[row] = left >> 16 | right << 16;
        column->right[side].rows[row] = right;
    }
    st_barrier();
    ST_FOR_GRID (side, ST_SIDES, pixel, rows * ST_CELL)
        st_find_feature(column, side, pixel, (int16_t)(ST_BALANCED + (2 * side - 1) * imbalance),
                        blank);
    st_barrier();
}

ST_INLINE uint8_t st_pixel_reward(uint8_t a, uint8_t b, uint8_t a_tolerance, uint8_t b_tolerance)
{
    const uint8_t error = (uint8_t)((a > b ? a : b) - (a < b ? a : b));
    const uint8_t tolerance = a_tolerance < b_tolerance ? a_tolerance : b_tolerance;

    return (uint8_t)((tolerance > error ? tolerance : error) - error);
}

/* The sum for one column of a cell's pixels, from pixel @a of side 0 and @b of side 1. */
ST_DEVICE uint8_t st_line_reward(const struct st_column *column, int a, int b)
{
    uint8_t sum = 0;

    ST_UNROLL
    for (int i = 0; i < ST_CELL * ST_CELL; i += ST_CELL)
        sum += st_pixel_reward(column->features[0].pixels[a + i], column->features[1].pixels[b - i],
                               column->tolerances[0].pixels[a + i],
                               column->tolerances[1].pixels[b - i]);
    return sum;
}

/* Fills in the reward of each of @cells at each disparity, in sixteenths of a level a pixel. */
ST_DEVICE void st_find_rewards(const struct st_column *column, int cells,
                               int16_t rewards[][ST_MAX_SWEEP])
{
#ifdef __CUDACC__
    ST_FOR_GRID (cell, cells, label, ST_MAX_SWEEP) {
        const int a = cell * ST_CELL + (label + 1) / 2,
                  b = (cells - cell) * ST_CELL - 1 + label / 2;
        uint32_t lines = 0;

        ST_UNROLL
        for (int i = 0; i < ST_CELL; i++)
            lines += __vsubus4(
                __vminu4(column->tolerances[0].rows[a + i], column->tolerances[1].rows[b - i]),
                __vabsdiffu4(column->features[0].rows[a + i], column->features[1].rows[b - i]));
        rewards[cell][label] = (int16_t)__vsadu4(lines, 0);
    }
#else
    for (int cell = 0; cell < cells; cell++) {
        const int a = cell * ST_CELL * ST_CELL, b = ((cells - cell) * ST_CELL - 1) * ST_CELL;
        union {
            uint32_t steps[ST_SWEEP_STEPS];
            uint8_t lines[ST_SWEEP_STEPS * ST_CELL];
        } even, odd;

        for (int i = 0; i < ST_SWEEP_STEPS * ST_CELL; i++) {
            even.lines[i] = st_line_reward(column, a + i, b + i);
            odd.lines[i] = st_line_reward(column, a + ST_CELL + i, b + i);
        }
        for (int i = 0; i < ST_SWEEP_STEPS; i++) {
            /* A line's reward is under 128, so two add up within a byte. */
            const uint32_t low = even.steps[i] + (even.steps[i] >> 16);
            const uint32_t high = odd.steps[i] + (odd.steps[i] >> 16);

            rewards[cell][2 * i] = (int16_t)((low & 0xff) + (low >> 8 & 0xff));
            rewards[cell][2 * i + 1] = (int16_t)((high & 0xff) + (high >> 8 & 0xff));
        }
    }
#endif
    st_barrier();
}
