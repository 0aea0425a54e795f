#include "ctl/bench/sets.h"

#include "lib/backend/device.h"
#include "lib/util/image.h"

struct drawing {
    const struct st_sets *sets;
    int first_set;
    const struct st_image *images; /* NULL for the sets' own frames */
};

static void draw_picture(void *data, int item)
{
    const struct drawing *drawing = data;
    const struct st_sets *sets = drawing->sets;
    const struct st_set *set = &sets->of[drawing->first_set + item / sets->sources];
    const int source = item % sets->sources;

    st_clip_draw(sets->clip, sets->first_camera[source], set->shows,
                 drawing->images ? &drawing->images[source] : st_frame_image(set->frames[source]));
}

static void draw(struct drawing drawing, int count)
{
    st_workers_run(drawing.sets->workers, count * drawing.sets->sources, draw_picture, &drawing);
}

void st_sets_redraw(struct st_sets *sets, int set)
{
    sets->of[set].shows += sets->count / 2;
    draw((struct drawing){ sets, set }, 1);
}

void st_sets_copy(const struct st_sets *sets, int set, struct st_image images[ST_MAX_CAMERAS])
{
    for (int source = 0; source < sets->sources; source++)
        images[source] = st_image_in_block(g_malloc0(st_layout_bytes(&sets->layouts[source])),
                                           sets->layouts[source]);
    draw((struct drawing){ sets, set, images }, 1);
}

static bool acquire(struct st_pool *pool, struct st_frame **frame, GError **error)
{
    st_frame_unref(*frame);
    *frame = st_pool_acquire(pool, 0);
    return *frame || st_fail(error, "the backend hands out no frame");
}

bool st_sets_reacquire(struct st_sets *sets, int set, GError **error)
{
    for (int source = 0; source < sets->sources; source++)
        if (!acquire(sets->of[set].pools[source], &sets->of[set].frames[source], error))
            return false;
    return true;
}

void st_sets_submit(struct st_sets *sets, int set)
{
    for (int source = 0; source < sets->sources; source++)
        st_frame_submit(sets->of[set].frames[source]);
}

static bool allocate_set(struct st_sets *sets, int index, struct st_device *device,
                         const struct st_layout *panorama, GError **error)
{
    struct st_set *set = &sets->of[index];

    set->shows = index;
    for (int source = 0; source < sets->sources; source++)
        if (!(set->pools[source] = st_pool_new(device, &sets->layouts[source], 1, error)))
            return false;

    g_autoptr(StPool) pool = st_pool_new(device, panorama, 1, error);
    return pool && acquire(pool, &set->panorama, error) && st_sets_reacquire(sets, index, error);
}

struct st_sets *st_sets_new(struct st_device *device, const struct st_config *config,
                            enum st_format input, enum st_format output, GError **error)
{
    const struct st_rig *rig = &config->rig;
    const struct st_size size = st_panorama_frame_size(&rig->panorama);
    const struct st_layout panorama = st_device_layout(output, size.width, size.height);
    g_autoptr(StSets) sets = g_new0(struct st_sets, 1);

    sets->sources = st_config_number_sources(config, sets->source_of);
    for (int i = rig->camera_count - 1; i >= 0; i--) {
        sets->first_camera[sets->source_of[i]] = i;
        sets->layouts[sets->source_of[i]] =
            st_device_layout(input, rig->cameras[i].width, rig->cameras[i].height);
    }
    for (int source = 0; source < sets->sources; source++)
        sets->frame_bytes += (int64_t)st_layout_bytes(&sets->layouts[source]);
    sets->panorama_bytes = (int64_t)st_layout_bytes(&panorama);
    sets->count = st_bench_count_sets(sets->frame_bytes + 1, sets->panorama_bytes);
    for (int set = 0; set < sets->count; set++)
        if (!allocate_set(sets, set, device, &panorama, error))
            return NULL;

    sets->workers = st_workers_new(0);
    sets->clip = st_clip_new(rig, sets->count);
    draw((struct drawing){ sets }, sets->count);
    for (int set = 0; set < sets->count; set++)
        st_sets_submit(sets, set);
    return g_steal_pointer(&sets);
}

void st_sets_free(struct st_sets *sets)
{
    if (!sets)
        return;
    for (struct st_set *set = sets->of; set < sets->of + sets->count; set++) {
        for (int source = 0; source < sets->sources; source++) {
            st_frame_unref(set->frames[source]);
            st_pool_free(set->pools[source]);
        }
        st_frame_unref(set->panorama);
    }
    st_clip_free(sets->clip);
    g_clear_pointer(&sets->workers, st_workers_free);
    g_free(sets);
}
