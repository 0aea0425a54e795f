#include "capture/replay.h"

#include <stdlib.h>

#include "kernels/channel.h"
#include "lib/plan/bounds.h"
#include "lib/util/image.h"

/* A few bytes of manifest can describe pictures of any size. */
#define MAX_PICTURE_BYTES (UINT64_C(2) << 30)

/* One stitch of the capture, on one device. */
typedef struct run {
    struct st_device *device;
    struct st_loaded_map *map;
    struct st_frame *frames[ST_MAX_CAMERAS], *panorama;
    struct st_camera_table table;
    struct st_held_sprites sprites;
    struct st_steering steering;
} Run;

static void clear_run(struct run *run)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        st_frame_unref(run->frames[i]);
    st_frame_unref(run->panorama);
    st_held_sprites_clear(&run->sprites);
    st_view_tables_unref(run->steering.tables);
    st_loaded_lookup_unref(run->steering.lookup);
    st_loaded_map_unref(run->map);
    st_device_unref(run->device);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Run, clear_run)

struct st_frame *st_lone_frame_new(struct st_device *device, struct st_layout like, GError **error)
{
    const struct st_layout layout = st_device_layout(like.format, like.width, like.height);
    g_autoptr(StPool) pool = st_pool_new(device, &layout, 1, error);
    struct st_frame *frame = pool ? st_pool_acquire(pool, 0) : NULL;

    if (pool && !frame)
        g_set_error(error, ST_ERROR, ST_ERROR_RUNTIME, "the backend hands out no frame");
    return frame;
}

/* Any pixels will do to find a bad access: only the warp depends on them, and the proof covers all
 * that it can do. */
static void fill(const struct st_image *image, GBytes *pixels, struct st_layout layout,
                 uint32_t seed)
{
    if (pixels) {
        const struct st_image captured = st_image_in_block(g_bytes_get_data(pixels, NULL), layout);

        st_image_copy(image, &captured);
        return;
    }
    for (size_t i = 0, end = st_layout_bytes(&image->layout); i < end; i++) {
        seed = seed * 1664525 + 1013904223;
        image->planes[0][i] = seed >> 24;
    }
}

/* The first vector of the previous flow that no stitch could have found; NULL if there is none. */
static const struct st_flow_vector *find_wild_vector(const struct st_capture *capture)
{
    const struct st_flow_vector *flow =
        capture->previous_flow ? g_bytes_get_data(capture->previous_flow, NULL) : NULL;

    for (int32_t i = 0; flow && i < st_atlas_vectors(&capture->tiles.parallax.atlas); i++)
        if (abs(flow[i].x) > ST_MAX_SLIP << ST_ATLAS_BITS || abs(flow[i].y) > ST_MAX_DISPARITY
                                                                                  << ST_ATLAS_BITS)
            return &flow[i];
    return NULL;
}

static bool restore_flow(struct st_loaded_map *map, const struct st_capture *capture,
                         GError **error)
{
    return !capture->previous_flow || find_wild_vector(capture) ||
           st_loaded_map_set_flow(map, g_bytes_get_data(capture->previous_flow, NULL), error);
}

static bool stitch_capture(struct run *run, const struct st_capture *capture,
                           enum st_backend_choice backend, bool checked, GError **error)
{
    const struct st_device_params params = { .backend = backend, .checked = checked };

    run->device = st_device_open(&params, error);
    run->panorama = run->device ? st_lone_frame_new(run->device, capture->panorama, error) : NULL;
    if (!run->panorama ||
        !st_captured_sprites_load(&capture->sprites, run->device, &run->sprites, error))
        return false;
    for (int i = 0; i < capture->rig.camera_count; i++) {
        const struct st_camera_entry *entry = &capture->table.cameras[i];

        if (!st_capture_uses(capture, i))
            continue;
        run->frames[i] = st_lone_frame_new(run->device, entry->image.layout, error);
        if (!run->frames[i])
            return false;
        fill(st_frame_image(run->frames[i]), capture->frames[i], entry->image.layout, i);
        st_frame_submit(run->frames[i]);
        run->table.cameras[i] = st_camera_entry_of(run->frames[i], entry->colour, entry->gain);
    }

    run->table.local = capture->local;
    run->map =
        st_device_load_tables(run->device, &capture->tiles, &capture->rig, capture->sizes, error);
    if (!run->map || !st_captured_view_load(&capture->view, run->device, run->map, &capture->tiles,
                                            &run->steering, error))
        return false;

    st_device_set_frame_number(run->device, capture->frame_number);
    const struct st_stitch stitch = { run->map,
                                      &run->table,
                                      run->panorama,
                                      capture->colour,
                                      .sprites = run->sprites.sprites,
                                      .sprite_count = run->sprites.count,
                                      .steering = run->steering };
    if (!restore_flow(run->map, capture, error) ||
        !st_device_submit(run->device, &stitch, NULL, error))
        return false;

    /* A violation fails only the wait. */
    g_autoptr(GError) cause = NULL;
    st_frame_wait(run->panorama, &cause);
    return st_device_is_ok(run->device) || st_fail(error, "%s", cause->message);
}

#define add_fault(faults, ...) g_ptr_array_add(faults, g_strdup_printf(__VA_ARGS__))

static int level_at(const struct st_image *image, int channel, int x, int y)
{
    const struct st_channel samples = st_image_channel(image, channel);

    return *st_channel_at(&samples, channel == ST_Y ? x : x / 2, samples.plane == 0 ? y : y / 2);
}

int st_panorama_compare(const char *name, const struct st_image *image,
                        const struct st_image *reference, int tolerance, GPtrArray *faults)
{
    int largest = 0;

    for (int y = 0; y < image->layout.height; y++)
        for (int x = 0; x < image->layout.width; x++)
            for (int channel = 0; channel < ST_CHANNELS; channel++) {
                int found = level_at(image, channel, x, y),
                    wanted = level_at(reference, channel, x, y);

                largest = MAX(largest, abs(found - wanted));
                if (largest <= tolerance)
                    continue;
                add_fault(faults,
                          "the %s panorama first differs from the reference at pixel %d,%d: "
                          "%c is %d, not %d within %d",
                          name, x, y, "YUV"[channel], found, wanted, tolerance);
                return largest;
            }
    return largest;
}

static bool compare_panoramas(struct st_replay *replay, const struct st_capture *capture,
                              bool on_gpu, GError **error)
{
    g_auto(Run) reference = { 0 };
    g_auto(Run) gpu = { 0 };

    if (!stitch_capture(&reference, capture, ST_BACKEND_CPU, false, error) ||
        (on_gpu && !stitch_capture(&gpu, capture, ST_BACKEND_CUDA, false, error)))
        return false;

    const struct st_image *wanted = st_frame_image(reference.panorama);
    const int tolerance = st_gpu_tolerance(&capture->tiles, &reference.table);

    if (capture->panorama_pixels && replay->has_frames && !replay->lacks_flow) {
        const struct st_image captured =
            st_image_in_block(g_bytes_get_data(capture->panorama_pixels, NULL), capture->panorama);
        g_autofree uint8_t *block =
            capture->clips ? g_malloc(st_layout_bytes(&wanted->layout)) : NULL;
        const struct st_image then = block ? st_image_in_block(block, wanted->layout) : *wanted;

        if (capture->clips)
            st_expected_clipped_panorama(&capture->tiles, &reference.table, capture->colour, &then);
        st_panorama_compare("captured", &captured, &then, capture->from_gpu ? tolerance : 0,
                            replay->faults);
    }
    if (on_gpu)
        st_panorama_compare("replayed", st_frame_image(gpu.panorama), wanted, tolerance,
                            replay->faults);
    return true;
}

/* The pointers of the captured process mean nothing here, so its verdict on them stands. */
static void add_refusals(struct st_replay *replay, const struct st_capture *capture,
                         const struct st_fault_report *faults)
{
    for (int i = 0; i < capture->rig.camera_count; i++) {
        const char *reason = capture->refusals[i] ? capture->refusals[i] : faults->refusals[i];

        if (*reason)
            add_fault(replay->faults,
                      "camera \"%s\": its entry in the camera table was refused: %s",
                      capture->rig.cameras[i].name, reason);
    }
}

static bool check_pictures(struct st_replay *replay, const struct st_capture *capture,
                           GError **error)
{
    uint64_t bytes = st_layout_bytes(&capture->panorama);

    replay->has_frames = true;
    for (int i = 0; i < capture->rig.camera_count; i++)
        if (st_capture_uses(capture, i)) {
            bytes += st_layout_bytes(&capture->table.cameras[i].image.layout);
            replay->has_frames &= capture->frames[i] != NULL;
        }
    if (bytes > MAX_PICTURE_BYTES)
        return st_invalid(error, "the capture's pictures exceed the limit of %d GiB",
                          (int)(MAX_PICTURE_BYTES >> 30));
    return true;
}

bool st_replay(const struct st_capture *capture, enum st_backend_choice backend,
               struct st_replay *replay, GError **error)
{
    g_auto(Run) checked = { 0 };
    g_autoptr(GError) flaw = NULL;

    *replay = (struct st_replay){ .faults = g_ptr_array_new_with_free_func(g_free) };
    if (!check_pictures(replay, capture, error) ||
        !stitch_capture(&checked, capture, backend, true, error))
        return false;

    const struct st_fault_report *faults = st_frame_faults(checked.panorama);
    const struct st_device_info info = st_device_get_info(checked.device);
    replay->device = g_strdup_printf("%s (%s)", info.backend, info.device);
    const struct st_flow_vector *wild = find_wild_vector(capture);
    replay->lacks_flow = capture->continues_flow && (!capture->previous_flow || wild);
    add_refusals(replay, capture, faults);
    if (wild)
        add_fault(
            replay->faults,
            "the flow of the frame before has a vector of %g,%g; allowed is up to %d,%d either way",
            (double)wild->x / (1 << ST_ATLAS_BITS), (double)wild->y / (1 << ST_ATLAS_BITS),
            ST_MAX_SLIP, ST_MAX_DISPARITY);
    if (faults->violation[0])
        add_fault(replay->faults, "%s", faults->violation);
    if (!st_tiles_prove(&capture->tiles, &capture->rig, capture->sizes, &flaw))
        add_fault(replay->faults, "%s", flaw->message);
    return flaw || faults->violation[0] ||
           compare_panoramas(replay, capture, info.architecture != 0, error);
}

void st_replay_clear(struct st_replay *replay)
{
    g_clear_pointer(&replay->device, g_free);
    g_clear_pointer(&replay->faults, g_ptr_array_unref);
}
