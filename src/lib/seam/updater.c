#include "lib/seam/updater.h"

#include "lib/seam/finder.h"

#define PERIOD_NS (30 * ST_MS)

enum {
    OWN_REFERENCES = 2 /* to a blend map: the reviser's, and its loaded map's */
};

static bool is_prepared(struct st_analyser *analyser, const struct st_analysis_input *input)
{
    const struct st_seam_updater *updater = (struct st_seam_updater *)analyser;

    return updater->fixed == input->map;
}

/* What is shown stays until the next pass has been collected. */
static void drop_finder(struct st_seam_updater *updater)
{
    if (updater->latest) {
        st_loaded_map_unref(updater->former);
        updater->former = st_loaded_map_ref(updater->latest);
        updater->latest = NULL;
        updater->is_collected = false;
    }
    g_clear_pointer(&updater->maps, g_ptr_array_unref);
    g_clear_pointer(&updater->reviser, st_reviser_free);
    g_clear_pointer(&updater->finder, st_seam_finder_free);
    g_clear_pointer(&updater->fixed, st_blend_map_unref);
}

static struct st_loaded_map *add_map(struct st_seam_updater *updater, GError **error)
{
    struct st_loaded_map *loaded =
        st_device_load(updater->analyser.device, st_reviser_add_map(updater->reviser), error);

    if (loaded)
        g_ptr_array_add(updater->maps, loaded);
    return loaded;
}

static bool make_maps(struct st_seam_updater *updater, struct st_blend_map *fixed, GError **error)
{
    updater->maps = g_ptr_array_new_with_free_func((GDestroyNotify)st_loaded_map_unref);
    updater->reviser = st_reviser_new(fixed, st_seam_finder_cameras(updater->finder), error);
    return updater->reviser && add_map(updater, error) && add_map(updater, error);
}

static bool prepare(struct st_analyser *analyser, const struct st_analysis_input *input,
                    const struct st_sample_point **points, uint32_t *count, GError **error)
{
    struct st_seam_updater *updater = (struct st_seam_updater *)analyser;

    drop_finder(updater);
    if (!input) {
        g_clear_pointer(&updater->former, st_loaded_map_unref);
        return true;
    }
    updater->time_ns = input->time_ns;
    updater->finder = st_seam_finder_new(input->map);
    *points = st_seam_finder_points(updater->finder, count);
    if (*count > 0 && !make_maps(updater, input->map, error))
        return false;
    updater->fixed = st_blend_map_ref(input->map);
    return true;
}

static const struct st_sample_point *follow(struct st_analyser *analyser,
                                            const struct st_flow_vector flow[])
{
    return st_seam_finder_follow(((struct st_seam_updater *)analyser)->finder, flow);
}

static struct st_blend_map *map_of(const struct st_loaded_map *loaded)
{
    return (struct st_blend_map *)st_loaded_map_source(loaded);
}

/* Two take turns, unless a pending stitch, a capture or a debug view still holds the older. */
static struct st_loaded_map *find_spare(struct st_seam_updater *updater, GError **error)
{
    for (guint i = 0; i < updater->maps->len; i++) {
        struct st_loaded_map *each = updater->maps->pdata[i];

        if (each != updater->latest && st_loaded_map_is_idle(each) &&
            __atomic_load_n(&map_of(each)->references, __ATOMIC_ACQUIRE) == OWN_REFERENCES)
            return each;
    }
    return add_map(updater, error);
}

static bool move(struct st_seam_updater *updater, const struct st_revision *revision,
                 GError **error)
{
    struct st_loaded_map *spare = find_spare(updater, error);

    if (spare && st_reviser_revise(updater->reviser, map_of(spare), revision, error) &&
        st_device_reload(spare, error)) {
        updater->latest = spare;
        return true;
    }
    /* The maps have fallen behind the finder, so both start again. */
    g_clear_pointer(&updater->fixed, st_blend_map_unref);
    return false;
}

static bool process(struct st_analyser *analyser, const struct st_analysis_input *input,
                    const struct st_sample samples[], uint32_t read, GError **error)
{
    struct st_seam_updater *updater = (struct st_seam_updater *)analyser;
    const uint32_t needed = input->map->live & st_rig_all_cameras(input->params.rig);

    if (updater->is_collected)
        g_clear_pointer(&updater->former, st_loaded_map_unref);
    updater->seconds += (double)MAX(input->time_ns - updater->time_ns, 0) / ST_SECOND;
    updater->time_ns = input->time_ns;

    /* Without one of its cameras, the map is about to be replaced. */
    if (needed & ~read)
        return true;

    const struct st_revision revision =
        st_seam_finder_update(updater->finder, samples, &input->table, updater->seconds);
    return revision.count == 0 || move(updater, &revision, error);
}

static void collect(struct st_analyser *analyser)
{
    struct st_seam_updater *updater = (struct st_seam_updater *)analyser;

    updater->moves += updater->latest && updater->latest != updater->shown;
    updater->shown = updater->latest;
    updater->is_collected = true;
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
