/* The stitch in plain C and whole numbers. It defines the answer: other kernels are held to it. */
#pragma once

#include "kernels/channel.h"
#include "kernels/launch.h"

/* Composes one tile, or one row of them. Different ones may run at the same time. */
void st_reference_stitch_tile(const struct st_launch *launch, int column, int row);
void st_reference_stitch_row(const struct st_launch *launch, int row);

/* The same with every access checked. Returns the row's first violation, if it has one. */
struct st_violation st_reference_check_row(const struct st_launch *launch, int row);

/* Fills in the pyramid's values from @first up to @end, in order. Those of one pass may be filled
 * in at the same time, once the earlier passes are complete; and all must be, before any tile. */
void st_reference_fill_values(const struct st_launch *launch, uint32_t first, uint32_t end);

/* A point's value, given the mean of its taps. Its camera has a picture. */
struct st_sample st_reference_correct_point(const struct st_launch *launch,
                                            const struct st_sample_point *point,
                                            struct st_sample own);

/* As st_reference_fill_values(), checked, within the sample points or the pass that starts at value
 * @ready. */
struct st_violation st_reference_check_values(const struct st_launch *launch, uint32_t ready,
                                              uint32_t first, uint32_t end);

/* Where the chroma lies that goes with the luma at @luma. */
static inline struct st_node st_chroma_node(const struct st_source *source, struct st_node luma)
{
    const bool half_height = st_format_is_420(source->image.layout.format);

    return (struct st_node){ st_chroma_position(luma.x, source->site_x),
                             half_height ? st_chroma_position(luma.y, source->site_y) : luma.y };
}

enum {
    ST_TAP_BITS = 15 /* fraction bits of a tap's weight */
};

/* Walks the taps of a patch's filter. */
struct st_filter {
    struct st_tap_step tap_step;
    int across, down, count; /* taps */
    int done, weighed;       /* the taps so far, and the sum of their st_tap_weight()s */

    /* Of the tap in hand. The weights sum to exactly one. */
    struct st_node shift;
    int32_t weight;
};

static inline struct st_filter st_filter_of(struct st_patch_filter patch_filter)
{
    const int across = patch_filter.more_across + 1, down = patch_filter.more_down + 1;

    return (struct st_filter){ patch_filter.tap_step, across, down, across * down };
}

/* What a sum of taps starts at. Each product is truncated, and so loses half a unit on average. */
static inline int32_t st_filter_start(const struct st_filter *filter)
{
    return (filter->count - 1) / 2;
}

/* Takes the next tap in hand, if there is one. */
static inline bool st_filter_next(struct st_filter *filter)
{
    if (filter->done == filter->count)
        return false;

    const int column = filter->done % filter->across, row = filter->done / filter->across;
    const int total = st_tap_total(filter->across) * st_tap_total(filter->down);
    const int before = filter->weighed;

    filter->done++;
    filter->weighed += st_tap_weight(column, filter->across) * st_tap_weight(row, filter->down);
    filter->weight = (filter->weighed << ST_TAP_BITS) / total - (before << ST_TAP_BITS) / total;
    filter->shift =
        st_tap_position((struct st_node){ 0, 0 }, filter->tap_step,
                        st_tap_place(column, filter->across), st_tap_place(row, filter->down));
    return true;
}
