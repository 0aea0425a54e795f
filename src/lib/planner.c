#include "lib/planner.h"

#include "lib/plan/lookup.h"
#include "lib/util/image.h"

void st_active_cameras_clear(struct st_active_cameras *active)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        g_clear_pointer(&active->alpha_masks[i], st_bitmap_mask_unref);
}

static struct st_remap *remap_of(const struct st_blend_maps *maps)
{
    return maps->full ? st_loaded_map_source(maps->full)->remap : NULL;
}

static bool is_partial(const struct st_rig *rig, uint32_t live)
{
    return live != 0 && live != st_rig_all_cameras(rig);
}

/* @remap may be NULL. */
static bool suits_frames(const struct st_remap *remap, const struct st_active_cameras *active)
{
    for (int i = 0; remap && i < remap->rig.camera_count; i++)
        if (!st_size_equal(remap->sizes[i], active->sizes[i]) ||
            !st_bitmap_mask_equal(remap->alpha_masks[i], active->alpha_masks[i]))
            return false;
    return remap != NULL;
}

/* Building */

void st_blend_maps_clear(struct st_blend_maps *maps)
{
    g_clear_pointer(&maps->full, st_loaded_map_unref);
    g_clear_pointer(&maps->partial, st_loaded_map_unref);
    g_clear_pointer(&maps->lookup, st_loaded_lookup_unref);
}

static struct st_plan_request request_for(struct st_device *device, const struct st_rig *rig,
                                          struct st_remap *remap,
                                          const struct st_active_cameras *active, bool has_views)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        st_bitmap_mask_ref(active->alpha_masks[i]);
    return (struct st_plan_request){ device, rig, remap ? st_remap_ref(remap) : NULL, *active,
                                     has_views };
}

/* Returns false if the request had failed, and passes that on. */
static bool clear_request(struct st_plan_request *request, GError **error)
{
    st_blend_maps_clear(&request->maps);
    g_clear_pointer(&request->remap, st_remap_unref);
    st_active_cameras_clear(&request->active);
    if (!request->error)
        return true;
    g_propagate_error(error, g_steal_pointer(&request->error));
    return false;
}

static struct st_loaded_map *build_map(struct st_plan_request *request, struct st_remap *remap,
                                       uint32_t live)
{
    g_autoptr(StBlendMap) map = st_blend_map_new(remap, live, &request->error);

    return map ? st_device_load(request->device, map, &request->error) : NULL;
}

static bool build_lookup(struct st_blend_maps *maps, GError **error)
{
    g_autoptr(StLookup) lookup = st_lookup_new(remap_of(maps));

    maps->lookup = st_device_load_lookup(maps->full, lookup, error);
    return maps->lookup != NULL;
}

static void build(void *data)
{
    struct st_plan_request *request = data;
    const struct st_active_cameras *active = &request->active;
    bool reused = suits_frames(request->remap, active);
    g_autoptr(StRemap) remap = reused ? st_remap_ref(request->remap)
                                      : st_remap_new_masked(request->rig, active->sizes,
                                                            active->alpha_masks, &request->error);

    if (!request->error && !reused)
        request->maps.full = build_map(request, remap, ST_ALL_CAMERAS);
    if (!request->error && !reused && request->has_views)
        build_lookup(&request->maps, &request->error);
    if (!request->error && is_partial(request->rig, active->live))
        request->maps.partial = build_map(request, remap, active->live);
    if (request->error)
        st_blend_maps_clear(&request->maps);
}

bool st_blend_maps_build(struct st_blend_maps *maps, struct st_device *device,
                         const struct st_rig *rig, const struct st_active_cameras *active,
                         bool has_views, GError **error)
{
    struct st_plan_request request = request_for(device, rig, NULL, active, has_views);

    st_run_in_background(build, &request);
    *maps = request.maps;
    request.maps = (struct st_blend_maps){ 0 };
    return clear_request(&request, error);
}

/* The old maps come back in the finished request, since freeing them is slow. */
static void build_or_clear(void *data)
{
    struct st_planner *planner = data;

    if (!planner->building) {
        clear_request(&planner->request, NULL);
        return;
    }
    st_run_in_background(build, &planner->request);
    if (!planner->request.error)
        return;
    if (st_device_is_ok(planner->device)) /* or else the next stitch reports it */
        st_log_limited(&planner->failures, ST_LOG_ERROR, NULL, "keeping the old plan: %s",
                       planner->request.error->message);
    st_job_thread_sleep(&planner->job, ST_BACKOFF_LIMIT_NS);
}

/* The frame thread */

bool st_planner_start(struct st_planner *planner, GError **error)
{
    return st_job_thread_start(&planner->job, "planner", build_or_clear, planner, error);
}

void st_planner_clear(struct st_planner *planner)
{
    st_job_thread_stop(&planner->job);
    clear_request(&planner->request, NULL);
    st_blend_maps_clear(&planner->maps);
}

void st_planner_swap(struct st_planner *planner, struct st_blend_maps *maps)
{
    struct st_blend_maps old = planner->maps;

    planner->maps = *maps;
    planner->partial_in_use = planner->maps.partial != NULL;
    *maps = old;
}

void st_planner_swap_lookup(struct st_planner *planner, struct st_blend_maps *maps)
{
    const struct st_remap *theirs = remap_of(maps);
    struct st_loaded_lookup *old = planner->maps.lookup;
    struct st_active_cameras planned = { 0 };

    for (int i = 0; theirs && i < theirs->rig.camera_count; i++) {
        planned.sizes[i] = theirs->sizes[i];
        planned.alpha_masks[i] = theirs->alpha_masks[i];
    }
    if (theirs && !suits_frames(remap_of(&planner->maps), &planned)) {
        st_planner_swap(planner, maps);
        return;
    }
    planner->maps.lookup = maps->lookup;
    maps->lookup = old;
}

bool st_planner_add_lookup(struct st_planner *planner, GError **error)
{
    return planner->maps.lookup || build_lookup(&planner->maps, error);
}

/* Leaves what they replace in @request. A reload may have overtaken it. */
static void take_maps(struct st_planner *planner, struct st_plan_request *request)
{
    if (request->error || request->remap != remap_of(&planner->maps))
        return;
    if (!request->maps.full) {
        request->maps.full = g_steal_pointer(&planner->maps.full);
        request->maps.lookup = g_steal_pointer(&planner->maps.lookup);
    } else if (planner->has_views && !request->has_views) {
        return;
    }
    st_planner_swap(planner, &request->maps);
}

/* Returns whether the right map is at hand. Until then, the one in use shows the fewest stripes. */
static bool choose(struct st_planner *planner, const struct st_rig *rig,
                   const struct st_active_cameras *active)
{
    const struct st_loaded_map *kept = planner->maps.partial;
    const bool partial = is_partial(rig, active->live);

    if (partial && !(kept && st_loaded_map_source(kept)->live == active->live))
        return false;
    planner->partial_in_use = partial;
    return suits_frames(remap_of(&planner->maps), active);
}

static void update_live(struct st_planner *planner, const struct st_rig *rig,
                        const struct st_active_cameras *active)
{
    const bool idle = st_job_thread_is_idle(&planner->job), built = idle && planner->building;

    if (built)
        take_maps(planner, &planner->request);

    const bool at_hand = choose(planner, rig, active);
    if (!idle || (at_hand && !built))
        return;
    planner->building = !built;
    if (planner->building) {
        struct st_remap *remap = remap_of(&planner->maps);

        planner->request =
            request_for(planner->device, &remap->rig, remap, active, planner->has_views);
    }
    st_job_thread_post(&planner->job);
}

struct st_loaded_map *st_planner_get(struct st_planner *planner, const struct st_rig *rig,
                                     const struct st_active_cameras *active, enum st_mode mode,
                                     GError **error)
{
    if (mode == ST_MODE_LIVE) {
        update_live(planner, rig, active);
    } else if (!choose(planner, rig, active)) {
        struct st_plan_request request =
            request_for(planner->device, rig, remap_of(&planner->maps), active, planner->has_views);

        build(&request);
        take_maps(planner, &request);
        if (!clear_request(&request, error))
            return NULL;
    }
    return planner->partial_in_use ? planner->maps.partial : planner->maps.full;
}
