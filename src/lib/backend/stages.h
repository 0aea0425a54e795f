/* A launch on the CPU, as a series of stages. The items of one stage may run at the same time, once
 * the stages before it are complete. Any thread. */
#pragma once

#include "kernels/cpu/stitch.h"

/* With parallax matching, the first sample the atlas, find the flow pass by pass, and warp. Then
 * come the pyramid's sample points and its passes, if there is one, and then any shrinking.
 * Then one composes the tiles, and the last draws any sprites. */
int st_count_stages(const struct st_launch *launch);

/* A launch that @is_checked runs the reference, whatever @isa is, and gives each item's first
 * violation. */
int st_count_items(const struct st_launch *launch, bool is_checked, int stage);
struct st_violation st_run_item(const struct st_launch *launch, enum st_isa isa, bool is_checked,
                                int stage, int item);

/* For use without a device. Both give the tiles of @launch, which are proved, a parallax memory in
 * ordinary memory, and leave them warped; the plan's own tables stay as they are. Free it with
 * st_launch_free_parallax(). Without an atlas they do nothing. */

/* Runs the reference on the launch's frames, from the previous flow that the tiles name, if any. */
void st_launch_match_parallax(struct st_launch *launch);

/* Warps by a @flow that is known. No picture is read. */
void st_launch_warp(struct st_launch *launch, const struct st_flow_vector flow[]);

void st_launch_free_parallax(struct st_launch *launch);

static inline struct st_layout st_shrunk_layout(const struct st_shrink *shrink)
{
    return (
        struct st_layout){ ST_FORMAT_UYVY, shrink->width, shrink->height, { 2 * shrink->width } };
}

/* Likewise without a device: the reference shrinks the launch's frames into @shrunk, which the
 * launch then borrows. The caller frees its picture's plane with g_free(). */
void st_launch_shrink(struct st_launch *launch, struct st_shrunk *shrunk);
