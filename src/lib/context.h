/* What stitchd's own programs may do with a context, beyond <stitch/context.h>. */
#pragma once

#include "lib/backend/device.h"
#include "lib/overlay/choice.h"
#include "lib/params.h"
#include "stitch/context.h"

/* New params, with the plans that they need. */
typedef struct st_context_change StContextChange;

/* Any thread but the frame thread, which meanwhile adds no output and applies no other change.
 * Slow, unless the rig is as it was. Copies @params. */
struct st_context_change *st_context_change_new(struct st_context *context,
                                                const struct st_context_params *params,
                                                GError **error);

/* Frame thread, between two sets; never waits. A camera that keeps its name keeps its matched gains
 * and its counters. What is replaced is left in @change, since freeing it is slow. */
void st_context_apply(struct st_context *context, struct st_context_change *change);

void st_context_change_free(struct st_context_change *change); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StContextChange, st_context_change_free)

/* As st_context_submit(), but tells each target's own stitch, and returns how many were started. If
 * the device refused the next, that has its stitch too; the rest are zeroed. Each references its
 * map, which the caller unrefs, and is otherwise valid as the last stitch below is. */
int st_context_submit_stitches(struct st_context *context, const struct st_frame_set *set,
                               enum st_mode mode, const struct st_target targets[], int count,
                               struct st_stitch stitches[], GError **error);

/* Any thread. Why the privacy masks kept pictures out of the last set, for the caller to free; or
 * NULL. */
char *st_context_privacy_failure(struct st_context *context);

/* Frame thread. What the last set gave the device for @output, even if that failed. It is valid
 * until the next set or change, while the caller holds the set's frames and the target. */
const struct st_stitch *st_output_last_stitch(const struct st_output *output);

/* Frame thread. Paints @view over the target of that stitch, which has been waited for. */
bool st_output_paint_debug_view(struct st_output *output, const struct st_debug_view *view,
                                GError **error);
