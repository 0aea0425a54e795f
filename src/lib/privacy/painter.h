/* A context's privacy masks at work: it exchanges each set of frames for one in which they are
 * painted, so that no later stage can show, or even read, what they hide. A frame that cannot be
 * painted is left out. For the frame thread, unless noted. */
#pragma once

#include "lib/backend/paint.h"
#include "lib/params.h"
#include "lib/util/log.h"
#include "stitch/context.h"

/* The stencils and pools for one set of masks. */
struct st_paint_plan;

/* What a camera's frames were last like; zeroed if it has had none. */
struct st_frame_kind {
    struct st_layout layout;
    bool needs_copy;
};

struct st_painter {
    struct st_device *device;
    struct st_paint_plan *plan; /* NULL without masks */
    struct st_frame_set painted;
    struct st_log_limit failures;

    pthread_mutex_t lock; /* the frame thread changes what follows under it */
    struct st_frame_kind kinds[ST_MAX_CAMERAS];
    char failure[1024];
};

/* @masks may be NULL. Borrows @device. */
void st_painter_init(struct st_painter *painter, struct st_device *device,
                     struct st_privacy_masks *masks);
void st_painter_clear(struct st_painter *painter);

/* Before the first live set. Slow the first time. */
bool st_painter_prepare(struct st_painter *painter, GError **error);

/* Any thread, while no other plan is applied. Sets @plan to one for @masks that is ready for the
 * cameras' next frames. @before has the number that each of them has now, or -1. @plan is to be
 * freed even after a failure; it is NULL if @masks are, or are those in use. */
bool st_painter_plan(struct st_painter *painter, struct st_privacy_masks *masks, const int before[],
                     struct st_paint_plan **plan, GError **error);

/* Never waits. Leaves in @plan what is to be freed. */
void st_painter_apply(struct st_painter *painter, const struct st_privacy_masks *masks,
                      struct st_paint_plan **plan);
void st_paint_plan_free(struct st_paint_plan *plan); /* any thread; takes NULL */

/* The set to read in place of @set, until the next call; its frames last as long as both that and
 * @set's do. Only a deterministic call fails. Live, a camera whose frames are of a new kind is left
 * out until another thread has made its stencil, unless the caller @may_wait for that. */
const struct st_frame_set *st_painter_paint(struct st_painter *painter,
                                            const struct st_context_params *params,
                                            const struct st_frame_set *set, enum st_mode mode,
                                            bool may_wait, GError **error);

/* After a set that nothing is stitched from: waits until the caller's frames have been copied. */
void st_painter_release_originals(struct st_painter *painter);

/* Any thread. Why a camera, or all, were left out of the last set, for the caller to free; or NULL.
 */
char *st_painter_failure(struct st_painter *painter);
