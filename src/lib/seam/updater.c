#include "lib/seam/updater.h"

#include "lib/seam/finder.h"

#define PERIOD_NS (30 * ST_MS)

static bool is_prepared(struct st_analyser *analyser, const struct st_analysis_input *input)
{
    const struct st_seam_updater *updater = (struct st_seam_updater *)analyser;

    return updater->fixed == input->map;
}

static const struct st_sample_point *prepare(struct st_analyser *analyser,
                                             const struct st_analysis_input *input, uint32_t *count)
{
    struct st_seam_updater *updater = (struct st_seam_updater *)analyser;

    g_clear_pointer(&updater->finder, st_seam_finder_free);
    g_clear_pointer(&updater->fixed, st_blend_map_unref);
    g_clear_pointer(&updater->unloaded, st_blend_map_unref);
    g_clear_pointer(&updater->former, st_loaded_map_unref);
    if (!input) {
        g_clear_pointer(&updater->latest, st_loaded_map_unref);
        return NULL;
    }
    updater->is_outdated = true;
    updater->time_ns = input->time_ns;
    updater->fixed = st_blend_map_ref(input->map);
    updater->finder = st_seam_finder_new(input->map);
    return st_seam_finder_points(updater->finder, count);
}

static const struct st_sample_point *follow(struct st_analyser *analyser,
                                            const struct st_flow_vector flow[])
{
    return st_seam_finder_follow(((struct st_seam_updater *)analyser)->finder, flow);
}

static bool process(struct st_analyser *analyser, const struct st_analysis_input *input,
                    const struct st_sample samples[], uint32_t read, GError **error)
{
    struct st_seam_updater *updater = (struct st_seam_updater *)analyser;
    const uint32_t needed = input->map->live & st_rig_all_cameras(input->params.rig);
    struct st_loaded_map *loaded = NULL;
    struct st_blend_map *moved = NULL;

    g_clear_pointer(&updater->former, st_loaded_map_unref);
    updater->seconds += (double)MAX(input->time_ns - updater->time_ns, 0) / ST_SECOND;
    updater->time_ns = input->time_ns;

    /* Without one of its cameras, the map is about to be replaced. */
    if (!(needed & ~read) && !st_seam_finder_update(updater->finder, samples, &input->table,
                                                    updater->seconds, &moved, error))
        return false;
    if (moved) {
        st_blend_map_unref(updater->unloaded);
        updater->unloaded = moved;
    }
    if (updater->unloaded) {
        loaded = st_device_load(analyser->device, updater->unloaded, error);
        if (!loaded)
            return false;
        g_clear_pointer(&updater->unloaded, st_blend_map_unref);
    }
    if (loaded || updater->is_outdated) {
        updater->former = updater->latest;
        updater->latest = loaded;
        updater->is_outdated = false;
    }
    return true;
}

static void collect(struct st_analyser *analyser)
{
    struct st_seam_updater *updater = (struct st_seam_updater *)analyser;

    updater->moves += updater->latest && updater->latest != updater->shown;
    updater->shown = updater->latest;
}

void st_seam_updater_init(struct st_seam_updater *updater, struct st_device *device)
{
    static const struct st_analyser_ops ops = {
        "seams", "move the seams", PERIOD_NS, is_prepared, prepare, process, collect, follow,
    };

    *updater = (struct st_seam_updater){ { &ops, device } };
}

static struct st_loaded_map *newest_map(const struct st_seam_updater *updater,
                                        struct st_loaded_map *fixed)
{
    const struct st_blend_map *planned = st_loaded_map_source(fixed);
    const struct st_blend_map *moved = updater->shown ? st_loaded_map_source(updater->shown) : NULL;

    return moved && moved->remap == planned->remap && moved->live == planned->live ? updater->shown
                                                                                   : fixed;
}

struct st_loaded_map *st_seam_updater_update(struct st_seam_updater *updater,
                                             struct st_loaded_map *fixed,
                                             const struct st_analysis_input *input,
                                             enum st_mode mode, GError **error)
{
    const bool enabled = input->params.rig->dynamic_seams;

    if (!enabled)
        updater->shown = NULL;
    if (!st_analyser_update(&updater->analyser, enabled ? input : NULL, mode, error))
        return NULL;
    return newest_map(updater, fixed);
}

struct st_loaded_map *st_seam_updater_follow(struct st_seam_updater *updater,
                                             struct st_loaded_map *fixed,
                                             const struct st_stitch *stitch, enum st_mode mode,
                                             GError **error)
{
    return st_analyser_follow(&updater->analyser, stitch, mode, error) ? newest_map(updater, fixed)
                                                                       : NULL;
}
