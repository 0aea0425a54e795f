#include "ring.h"

#include "capture/replay.h"
#include "rigs.h"
#include "test.h"

static void init_sized(struct ring *ring, const char *settings, struct st_size camera)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) text = g_string_new(settings);
    g_autoptr(GError) error = NULL;

    g_string_append(text, "panorama = { width = 256; height = 128; }; cameras = (");
    for (int i = 0; i < RING_CAMERAS; i++)
        g_string_append_printf(text,
                               "{ source = \"sim:\"; width = %d; height = %d; pose = { yaw = %d; };"
                               "  lens = { model = \"fisheye\"; hfov = 200; }; },",
                               camera.width, camera.height, 90 * i - 112);
    *ring = (struct ring){ .config = st_config_parse(g_string_append(text, ");")->str, "ring.conf",
                                                     &error) };
    assert_no_error(error);

    ring->map = plan_rig(&ring->config->rig, ST_ALL_CAMERAS);
    scene_init(&ring->scene, &ring->config->rig, ST_FORMAT_UYVY, ST_FORMAT_NV12);
    for (int i = 0; i < RING_CAMERAS; i++)
        fill_with_noise(&ring->scene.table.cameras[i].image, random);
}

void ring_init(struct ring *ring, const char *settings)
{
    init_sized(ring, settings, (struct st_size){ 96, 64 });
}

void ring_init_shrunk(struct ring *ring)
{
    init_sized(ring, "antialias = true;", (struct st_size){ 400, 280 });
    assert_true(ring->map->tiles.shrink.block_count > 0);
}

void ring_stage(struct ring *ring, struct st_device *device)
{
    g_autoptr(GError) error = NULL;

    staged_clear(&ring->staged);
    stage(&ring->staged, device, ring->map, &ring->scene, NULL, &error);
    assert_no_error(error);
}

void ring_clear(struct ring *ring)
{
    staged_clear(&ring->staged);
    scene_clear(&ring->scene);
    st_blend_map_unref(ring->map);
    st_config_unref(ring->config);
}

bool ring_stitch(struct ring *ring, struct st_fault_handler *handler, GError **error)
{
    st_device_submit(st_fault_handler_device(handler), &ring->staged.stitch, NULL, NULL);
    return st_fault_handler_wait(handler, ring->config, &ring->staged.stitch, 1, error);
}

void need_backend(const struct st_device_params *options)
{
    st_device_unref(device_or_skip(options->backend, options->memory));
}

char *replay_first_fault(const char *state_directory, enum st_backend_choice backend)
{
    g_autofree char *path =
        g_build_filename(state_directory, "captures", "fault-000001.stcap", NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(StCapture) capture = st_capture_read(path, &error);
    g_auto(StReplay) replay = { 0 };

    assert_no_error(error);
    st_replay(capture, backend, &replay, &error);
    assert_no_error(error);
    g_ptr_array_add(replay.faults, NULL);
    return g_strjoinv("\n", (char **)replay.faults->pdata);
}
