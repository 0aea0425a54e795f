/* Keeps the panorama supplied with a blend map that suits the cameras that it has, building new
 * ones as they come, go, or change their size or transparency. For the frame thread, unless noted.
 */
#pragma once

#include "lib/backend/device.h"
#include "lib/job_thread.h"
#include "lib/plan/plan.h"
#include "lib/util/log.h"
#include "stitch/context.h"

/* Which cameras deliver, and at what size and with which transparent pixels each last did. */
typedef struct st_active_cameras {
    uint32_t live;
    struct st_size sizes[ST_MAX_CAMERAS];
    struct st_bitmap_mask *alpha_masks[ST_MAX_CAMERAS]; /* referenced; NULL if opaque */
} StActiveCameras;

void st_active_cameras_clear(struct st_active_cameras *active);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StActiveCameras, st_active_cameras_clear)

/* Two blend maps of one remap mesh. The full one is always kept, so that a rig is whole again in
 * the very frame in which its last camera returns. */
struct st_blend_maps {
    struct st_loaded_map *full;
    struct st_loaded_map *partial;   /* for some of the cameras; may be NULL */
    struct st_loaded_lookup *lookup; /* for views; NULL if there are none */
};

/* Any thread. Slow, and yields the CPU to everything else. */
bool st_blend_maps_build(struct st_blend_maps *maps, struct st_device *device,
                         const struct st_rig *rig, const struct st_active_cameras *active,
                         bool has_views, GError **error);
void st_blend_maps_clear(struct st_blend_maps *maps);

/* Zeroed, with a device, it has no maps yet. */
struct st_planner {
    struct st_device *device;
    struct st_blend_maps maps;
    bool has_views; /* new maps are to have a lookup */

    /* Private. */
    bool partial_in_use, building;
    struct st_job_thread job;
    struct st_log_limit failures;
    struct st_plan_request {
        struct st_device *device;
        const struct st_rig *rig;
        struct st_remap *remap; /* to be kept, if it is set and suits the frames */
        struct st_active_cameras active;
        bool has_views;
        struct st_blend_maps maps;
        GError *error;
    } request;
};

/* Before the first live set, which also needs maps. */
bool st_planner_start(struct st_planner *planner, GError **error);

/* Waits for a build in progress. */
void st_planner_clear(struct st_planner *planner);

/* Never waits. Exchanges the planner's maps with @maps. */
void st_planner_swap(struct st_planner *planner, struct st_blend_maps *maps);

/* The same for @maps of the planner's own rig, which are wanted only for their lookup. It keeps its
 * own if it can, and with them its flow and its seams. */
void st_planner_swap_lookup(struct st_planner *planner, struct st_blend_maps *maps);

/* Gives its maps a lookup, here and now, unless they have one. */
bool st_planner_add_lookup(struct st_planner *planner, GError **error);

/* The map for @active, valid until the next call. If it is not at hand, it is built here and now;
 * or, live, it is asked for, and the best at hand is returned. */
struct st_loaded_map *st_planner_get(struct st_planner *planner, const struct st_rig *rig,
                                     const struct st_active_cameras *active, enum st_mode mode,
                                     GError **error);
