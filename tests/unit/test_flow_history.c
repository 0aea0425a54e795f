/* Parallax matching from frame to frame on every backend: each stitch is held to the reference,
 * given the flow of the one before. Built twice, like test_backends.c. */
#include <math.h>

#include "capture/launch_record.h"
#include "capture/replay.h"
#include "lib/backend/backend.h"
#include "lib/backend/stages.h"
#include "lib/context.h"
#include "stitch/sync.h"
#include "tests/support/rigs.h"
#include "tests/support/ring.h"
#include "tests/support/test.h"

#ifdef ON_STANDIN
#include "tests/standin/standin.h"
#endif

#define MATCHING "match_parallax = true; faults = { capture_frames = true; };"
#define EVERYTHING \
    MATCHING "antialias = true; blend = { mode = \"multiband\"; seams = \"dynamic\"; };"
#define PERIOD_NS (40 * ST_MS)

enum {
    CAMERAS = 3,
    SIDE = 96,
    EVERY_CAMERA = (1 << CAMERAS) - 1,
};

typedef struct fixture {
    struct st_config *config;
    struct st_device *device;
    struct st_context *context;
    struct st_output *panorama;
    struct scene scene; /* the pictures, in ordinary memory */
    struct st_frame_set set;
} Fixture;

static void fixture_clear(struct fixture *fixture)
{
    st_frame_set_clear(&fixture->set);
    scene_clear(&fixture->scene);
    st_context_free(fixture->context);
    st_device_unref(fixture->device);
    st_config_unref(fixture->config);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Fixture, fixture_clear)

static struct st_config *config_of(const char *settings)
{
    g_autoptr(GString) text = g_string_new(settings);
    g_autoptr(GError) error = NULL;

    g_string_append(text, "panorama = { width = 192; height = 64; }; cameras = (");
    for (int i = 0; i < CAMERAS; i++)
        g_string_append_printf(
            text,
            "{ source = \"sim:\"; width = %d; height = %d; pose = { yaw = %d; };"
            "lens = { model = \"fisheye\"; hfov = 190; vignetting = [-0.1]; }; },",
            SIDE, SIDE, 120 * (i - 1));

    struct st_config *config =
        st_config_parse(g_string_append(text, ");")->str, "ring.conf", &error);
    assert_no_error(error);
    return config;
}

static struct fixture set_up(const struct st_device_params *params, const char *settings)
{
    need_backend(params);

    struct fixture fixture = { config_of(settings), st_device_open(params, NULL) };
    fixture.context = st_context_new(fixture.device, &fixture.config->context);
    fixture.panorama = st_context_panorama(fixture.context);
    scene_init(&fixture.scene, &fixture.config->rig, ST_FORMAT_I420, ST_FORMAT_NV12);
    return fixture;
}

/* The inside of a patterned sphere round the rig, as a camera sees it from @forward of the sphere's
 * radius along its own axis. */
static void draw(const struct st_image *image, const struct st_camera *camera, double forward)
{
    struct st_camera_model model;
    struct st_ray axis, ray;

    st_camera_model_prepare(&model, camera, (struct st_size){ SIDE, SIDE });
    fill_with_level(image, (const uint8_t[]){ 16, 128, 128 });
    st_camera_model_unproject(&model, (struct st_point){ SIDE / 2.0, SIDE / 2.0 }, &axis);
    for (int i = 0; i < SIDE * SIDE; i++) {
        const int column = i % SIDE, row = i / SIDE;

        if (!st_camera_model_unproject(&model, (struct st_point){ column, row }, &ray))
            continue;

        const double along = forward * (axis.x * ray.x + axis.y * ray.y + axis.z * ray.z);
        const double reach = sqrt(along * along + 1 - forward * forward) - along;
        const double x = forward * axis.x + reach * ray.x, y = forward * axis.y + reach * ray.y;
        const double z = forward * axis.z + reach * ray.z;
        image->planes[0][row * image->layout.pitch[0] + column] =
            (uint8_t)(125 + 35 * sin(17 * x + 5 * y) + 35 * sin(23 * z - 7 * y + 3 * x * x) +
                      20 * sin(13 * y + 9 * x * z));
    }
}

/* On a seam, and in one camera alone: no flow aligns it, so a dynamic seam moves. */
static void draw_spot(const struct st_image *image)
{
    for (int row = SIDE / 2 - 6; row < SIDE / 2 + 6; row++)
        memset(image->planes[0] + row * image->layout.pitch[0] + SIDE * 13 / 16 - 6, 235, 12);
}

/* The sphere closes in as @number rises. */
static void next_set(struct fixture *fixture, int number, uint32_t live)
{
    st_frame_set_clear(&fixture->set);
    fixture->set = (struct st_frame_set){ .pts_ns = number * PERIOD_NS };
    for (int i = 0; i < CAMERAS; i++) {
        const struct st_image *image = &fixture->scene.table.cameras[i].image;

        if (!(live >> i & 1))
            continue;
        draw(image, &fixture->config->rig.cameras[i], 0.04 + 0.004 * number);
        if (i == 1 && fixture->config->rig.dynamic_seams)
            draw_spot(image);
        fixture->set.pictures[i].frame = st_lone_frame_new(fixture->device, image->layout, NULL);
        st_image_copy(st_frame_image(fixture->set.pictures[i].frame), image);
        st_frame_submit(fixture->set.pictures[i].frame);
    }
}

static struct st_target new_target(const struct fixture *fixture, struct st_output *output)
{
    const struct st_size size = st_output_get_info(output).frame_size;
    const struct st_layout layout = { ST_FORMAT_NV12, size.width, size.height };

    return (struct st_target){ output, st_lone_frame_new(fixture->device, layout, NULL) };
}

static void submit(const struct fixture *fixture, const struct st_target targets[], int count)
{
    g_autoptr(GError) error = NULL;

    st_context_submit(fixture->context, &fixture->set, ST_MODE_DETERMINISTIC, targets, count,
                      &error);
    assert_no_error(error);
}

static void wait_for(struct st_frame *frame)
{
    g_autoptr(GError) error = NULL;

    st_frame_wait(frame, &error);
    assert_no_error(error);
}

/* The panorama of set @number. */
static struct st_frame *stitch(struct fixture *fixture, int number)
{
    const struct st_target target = new_target(fixture, fixture->panorama);

    next_set(fixture, number, EVERY_CAMERA);
    submit(fixture, &target, 1);
    wait_for(target.frame);
    return target.frame;
}

static GBytes *read_and_clear(struct st_held_flow held)
{
    g_autoptr(GError) error = NULL;
    GBytes *vectors = NULL;

    st_held_flow_read(&held, &vectors, &error);
    st_held_flow_clear(&held);
    assert_no_error(error);
    return vectors;
}

static bool has_disparity(const struct st_output *output, GBytes *flow)
{
    const struct st_atlas *atlas = &st_output_last_stitch(output)->map->source.parallax.atlas;
    const struct st_flow_vector *vectors = g_bytes_get_data(flow, NULL);

    for (int32_t i = 0; i < st_atlas_vectors(atlas); i++)
        if (abs(vectors[i].y) >= 1 << ST_ATLAS_BITS)
            return true;
    return false;
}

/* Holds @output's last stitch to the reference, going on from @flow, which may be NULL. That is
 * then replaced by the stitch's own. */
static void assert_follows(const struct fixture *fixture, const struct st_output *output,
                           GBytes **flow)
{
    const struct st_stitch *last = st_output_last_stitch(output);
    const struct st_image *panorama = st_frame_image(last->panorama);
    struct st_image expected = guarded_image(panorama->layout, false);
    struct st_launch launch = { st_loaded_map_source(last->map)->tiles };
    struct st_camera_table table = *last->table;
    g_autoptr(GBytes) previous = *flow;

    launch.tiles.parallax.memory.previous = previous ? g_bytes_get_data(previous, NULL) : NULL;
    for (int i = 0; i < CAMERAS; i++) {
        table.cameras[i].image = fixture->scene.table.cameras[i].image;
        if (table.cameras[i].present)
            launch.sources[i].image = table.cameras[i].image;
    }
    st_expected_panorama(&launch.tiles, &table, last->colour, &expected);
    assert_in_range(largest_difference(panorama, &expected), 0,
                    fixture->device->info.architecture ? st_gpu_tolerance(&launch.tiles, &table)
                                                       : 0);
    guarded_image_free(&expected);

    *flow = read_and_clear(st_hold_flow(last->map));
    assert_non_null(*flow);
    for (int i = 0; i < CAMERAS; i++)
        if (table.cameras[i].present)
            st_source_set_colour(&launch.sources[i], &table.cameras[i], last->colour);
    st_launch_drop_partial_pyramid(&launch);
    st_launch_match_parallax(&launch);
    assert_memory_equal(g_bytes_get_data(*flow, NULL), launch.tiles.parallax.memory.flow,
                        g_bytes_get_size(*flow));
    st_launch_free_parallax(&launch);
}

static void assert_started_from(const struct st_output *output, GBytes *flow)
{
    g_autoptr(GBytes) previous =
        read_and_clear(st_hold_previous_flow(st_output_last_stitch(output)->map));

    assert_true(previous && flow ? g_bytes_equal(previous, flow) : previous == flow);
}

static void one_flow_outlasts_seam_moves_and_a_lost_camera(void **state)
{
    const struct st_view view = { ST_PROJECTION_RECTILINEAR, 48, 32, .hfov = 80, .yaw = 60 };
    g_auto(Fixture) fixture = set_up(*state, EVERYTHING);
    struct st_output *outputs[] = { fixture.panorama,
                                    st_context_add_output(fixture.context, &view, NULL) };
    g_autoptr(GBytes) flow = NULL;
    struct st_context_stats stats;

    for (int number = 0; number < 4; number++) {
        const struct st_target targets[] = { new_target(&fixture, outputs[0]),
                                             new_target(&fixture, outputs[1]),
                                             new_target(&fixture, outputs[0]) };

        next_set(&fixture, 8 * number, number == 2 ? EVERY_CAMERA - 1 : EVERY_CAMERA);
        submit(&fixture, targets, 3);
        for (int i = 2; i >= 0; i--)
            wait_for(targets[i].frame);
        assert_started_from(outputs[0], flow);
        assert_follows(&fixture, outputs[0], &flow);
        assert_ptr_equal(st_output_last_stitch(outputs[1])->map,
                         st_output_last_stitch(outputs[0])->map);
        assert_true(has_disparity(outputs[0], flow));
        assert_int_equal(
            largest_difference(st_frame_image(targets[0].frame), st_frame_image(targets[2].frame)),
            0);
        for (int i = 0; i < 3; i++)
            st_frame_unref(targets[i].frame);
    }
    st_context_get_stats(fixture.context, &stats);
    assert_true(stats.seam_moves > 0);
}

static void stitches_in_flight_hand_on_their_flows_in_order(void **state)
{
    g_auto(Fixture) hasty = set_up(*state, MATCHING);
    g_auto(Fixture) patient = set_up(*state, MATCHING);
    struct st_target targets[3];

    for (int number = 0; number < 3; number++) {
        targets[number] = new_target(&hasty, hasty.panorama);
        next_set(&hasty, number, EVERY_CAMERA);
        submit(&hasty, &targets[number], 1);
    }
    for (int number = 2; number >= 0; number--)
        wait_for(targets[number].frame);
    for (int number = 0; number < 3; number++) {
        g_autoptr(StFrame) expected = stitch(&patient, number), found = targets[number].frame;

        assert_int_equal(largest_difference(st_frame_image(found), st_frame_image(expected)), 0);
    }

    g_autoptr(GBytes) flow =
        read_and_clear(st_hold_flow(st_output_last_stitch(hasty.panorama)->map));
    g_autoptr(GBytes) expected =
        read_and_clear(st_hold_flow(st_output_last_stitch(patient.panorama)->map));
    assert_true(g_bytes_equal(flow, expected));
}

/* Of set 4, made once later stitches have gone by, as the daemon does. */
static struct st_capture *capture_of(struct fixture *fixture)
{
    g_autoptr(GError) error = NULL;

    st_frame_unref(stitch(fixture, 0));

    g_autoptr(StFrame) panorama = stitch(fixture, 4);
    struct st_launch_record *record = st_launch_record_take(
        fixture->device, fixture->config, st_output_last_stitch(fixture->panorama), 1, true);
    st_frame_unref(stitch(fixture, 20));
    st_frame_unref(stitch(fixture, 21));

    g_autoptr(GBytes) file = st_launch_record_capture(record, "a test", NULL);
    struct st_capture *capture = st_capture_decode(file, &error);
    st_launch_record_free(record);
    assert_no_error(error);
    return capture;
}

static void a_capture_replays_from_the_flow_before(void **state)
{
    const struct st_device_params *params = *state;
    g_auto(Fixture) fixture = set_up(params, EVERYTHING);
    g_autoptr(StCapture) capture = capture_of(&fixture);
    g_auto(StReplay) whole = { 0 };
    g_auto(StReplay) afresh = { 0 };

    assert_true(st_replay(capture, params->backend, &whole, NULL));
    assert_true(whole.has_frames && !whole.lacks_flow && capture->previous_flow &&
                capture->panorama_pixels);
    require(whole.faults->len == 0, "%s", (char *)whole.faults->pdata[0]);

    capture->continues_flow = false;
    g_clear_pointer(&capture->previous_flow, g_bytes_unref);
    assert_true(st_replay(capture, ST_BACKEND_CPU, &afresh, NULL));
    assert_int_equal(afresh.faults->len, 1);
    assert_contains((char *)afresh.faults->pdata[0], "captured panorama first differs");
}

static void assert_overrun_is_named(struct fixture *fixture, const void *data, size_t bytes,
                                    const char *name)
{
    const struct st_target target = new_target(fixture, fixture->panorama);
    g_autoptr(StFrame) frame = target.frame;
    g_autofree char *expected =
        g_strdup_printf("something overran the %s and wrote byte %zu;", name, bytes + 2);
    g_autoptr(GError) error = NULL;
    uint8_t *beyond = (uint8_t *)data + bytes + 2;

    assert_true(fixture->device->ops->send(fixture->device, beyond, &(uint8_t){ 0 }, 1, NULL));
    submit(fixture, &target, 1);
    assert_false(st_frame_wait(frame, &error));
    assert_contains(error->message, expected);
    assert_true(fixture->device->ops->send(fixture->device, beyond, &(uint8_t){ ST_GUARD_PATTERN },
                                           1, NULL));
}

static void what_the_kernels_write_is_guarded(void **state)
{
    g_auto(Fixture) fixture = set_up(*state, MATCHING);
    g_autoptr(StFrame) panorama = stitch(&fixture, 0);
    const struct st_loaded_map *map = st_output_last_stitch(fixture.panorama)->map;
    const struct st_table nodes = st_tiles_table(&map->kernel, ST_TABLE_NODES);

    for (int i = ST_FLOWS - 1; i < ST_HISTORY_BUFFERS; i++) {
        const struct st_buffer *buffer = &map->history->buffers[i];

        assert_overrun_is_named(&fixture, buffer->data, buffer->bytes, buffer->name);
    }
    assert_overrun_is_named(&fixture, nodes.data, st_table_bytes(nodes), nodes.name);
}

#ifdef ON_STANDIN
/* What two stitches ask of CUDA, once the first has been made. */
static struct standin_counts counts_of(const struct st_device_params *params, const char *settings)
{
    g_auto(Fixture) fixture = set_up(params, settings);
    g_autoptr(StFrame) panorama = stitch(&fixture, 0);
    const struct standin_counts before = standin_counts();

    for (int number = 1; number <= 2; number++) {
        fixture.set.pts_ns = number * PERIOD_NS;
        submit(&fixture, &(struct st_target){ fixture.panorama, panorama }, 1);
        wait_for(panorama);
    }

    const struct standin_counts after = standin_counts();
    return (struct standin_counts){ .allocations = after.allocations - before.allocations,
                                    .bytes_sent = after.bytes_sent - before.bytes_sent,
                                    .bytes_downloaded =
                                        after.bytes_downloaded - before.bytes_downloaded };
}

static void a_frame_needs_no_allocation_and_no_round_trip(void **state)
{
    const struct standin_counts plain = counts_of(*state, ""),
                                matching = counts_of(*state, MATCHING);

    assert_int_equal(matching.allocations, 0);
    assert_int_equal(matching.bytes_sent, 0);
    assert_int_equal(matching.bytes_downloaded, plain.bytes_downloaded);
}

static void submitting_does_not_wait_for_the_gpu(void **state)
{
    g_auto(Fixture) fixture = set_up(*state, MATCHING);
    g_autoptr(StFrame) panorama = stitch(&fixture, 0);

    standin_hang_launch(1);
    fixture.set.pts_ns = PERIOD_NS;
    submit(&fixture, &(struct st_target){ fixture.panorama, panorama }, 1);
    standin_recover();
    wait_for(panorama);
}

static void a_load_that_fails_anywhere_leaves_nothing(void **state)
{
    g_auto(Fixture) fixture = set_up(*state, MATCHING);
    g_autoptr(StBlendMap) map = plan_rig(&fixture.config->rig, ST_ALL_CAMERAS);
    const int allocations = st_gpu_allocations();
    bool has_failed = true;

    for (int call = 1; has_failed; call++) {
        standin_fail_call(call);
        st_loaded_map_unref(st_device_load(fixture.device, map, NULL));
        has_failed = standin_call_has_failed();
        standin_fail_call(0);
        st_device_collect(fixture.device);
        assert_int_equal(st_gpu_allocations(), allocations);
    }
}
#else
/* These do not depend on the backend. */

static bool continues_at(struct fixture *fixture, int number)
{
    g_autoptr(StFrame) panorama = stitch(fixture, number);
    g_auto(StHeldFlow) previous =
        st_hold_previous_flow(st_output_last_stitch(fixture->panorama)->map);

    return previous.history != NULL;
}

static void reload(struct fixture *fixture, const char *settings)
{
    g_autoptr(StConfig) config = config_of(settings);
    g_autoptr(StContextChange) change =
        st_context_change_new(fixture->context, &config->context, NULL);

    st_context_apply(fixture->context, change);
}

static void only_a_seek_or_a_new_plan_starts_afresh(void **state)
{
    g_auto(Fixture) fixture = set_up(*state, MATCHING);

    assert_false(continues_at(&fixture, 1));
    assert_true(continues_at(&fixture, 3));
    assert_false(continues_at(&fixture, 0));
    assert_false(continues_at(&fixture, 0));
    assert_false(continues_at(&fixture, 60));
    reload(&fixture, MATCHING "match_exposure = true;");
    assert_true(continues_at(&fixture, 61));

    reload(&fixture, "");
    assert_false(continues_at(&fixture, 62));
    assert_null(st_output_last_stitch(fixture.panorama)->map->history);
    reload(&fixture, MATCHING);
    assert_false(continues_at(&fixture, 63));
    assert_true(continues_at(&fixture, 64));
}

static void held_flows_are_left_alone(void **state)
{
    g_auto(Fixture) fixture = set_up(*state, MATCHING);
    struct st_held_flow held[ST_MAX_HELD_FLOWS];
    GBytes *flows[ST_MAX_HELD_FLOWS], *flow = NULL;
    g_autoptr(GError) error = NULL;

    for (int i = 0; i < ST_MAX_HELD_FLOWS; i++) {
        g_autoptr(StFrame) panorama = stitch(&fixture, 4 * i);

        assert_follows(&fixture, fixture.panorama, &flow);
        held[i] = st_hold_flow(st_output_last_stitch(fixture.panorama)->map);
        flows[i] = g_bytes_ref(flow);
    }
    g_clear_pointer(&flow, g_bytes_unref);
    for (int number = 0; number < 3; number++)
        st_frame_unref(stitch(&fixture, 20 + number));

    g_auto(StHeldFlow) one_more = st_hold_flow(st_output_last_stitch(fixture.panorama)->map);
    assert_false(st_held_flow_read(&one_more, &flow, &error));
    assert_contains(error->message, "more than 4 flows");

    g_clear_pointer(&fixture.context, st_context_free);
    for (int i = 0; i < ST_MAX_HELD_FLOWS; i++) {
        g_autoptr(GBytes) later = read_and_clear(held[i]), then = flows[i];

        assert_true(g_bytes_equal(later, then));
    }
}

static void a_flow_is_as_private_as_the_frames(void **state)
{
    g_auto(Fixture) fixture = set_up(*state, "match_parallax = true;");
    g_autoptr(StCapture) capture = capture_of(&fixture);
    g_auto(StReplay) replay = { 0 };

    assert_null(capture->previous_flow);
    assert_true(st_replay(capture, ST_BACKEND_CPU, &replay, NULL));
    assert_true(replay.lacks_flow && replay.faults->len == 0);
}
#endif

static const struct st_device_params cuda = { ST_BACKEND_CUDA, ST_MEMORY_DEVICE };
static const struct st_device_params managed = { ST_BACKEND_CUDA, ST_MEMORY_MANAGED };
static const struct st_device_params checked_cuda = { ST_BACKEND_CUDA, .checked = true };
DEFINE_SET_UP(cuda)
DEFINE_SET_UP(managed)
DEFINE_SET_UP(checked_cuda)

#ifndef ON_STANDIN
static const struct st_device_params cpu = { ST_BACKEND_CPU, .threads = 3 };
static const struct st_device_params checked_cpu = { ST_BACKEND_CPU, .threads = 2,
                                                     .checked = true };
DEFINE_SET_UP(cpu)
DEFINE_SET_UP(checked_cpu)
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
#ifdef ON_STANDIN
        ON(cuda, a_frame_needs_no_allocation_and_no_round_trip),
        slow(ON(managed, a_frame_needs_no_allocation_and_no_round_trip)),
        slow(ON(managed, submitting_does_not_wait_for_the_gpu)),
        slow(ON(cuda, a_load_that_fails_anywhere_leaves_nothing)),
#else
        ON(cpu, one_flow_outlasts_seam_moves_and_a_lost_camera),
        slow(ON(checked_cpu, one_flow_outlasts_seam_moves_and_a_lost_camera)),
        slow(ON(cpu, stitches_in_flight_hand_on_their_flows_in_order)),
        ON(cpu, only_a_seek_or_a_new_plan_starts_afresh),
        slow(ON(cpu, held_flows_are_left_alone)),
        ON(cpu, a_capture_replays_from_the_flow_before),
        ON(cpu, a_flow_is_as_private_as_the_frames),
        slow(ON(checked_cpu, what_the_kernels_write_is_guarded)),
#endif
        SLOW_ON_STANDIN(ON(cuda, one_flow_outlasts_seam_moves_and_a_lost_camera)),
        SLOW_ON_STANDIN(ON(managed, one_flow_outlasts_seam_moves_and_a_lost_camera)),
        ON(checked_cuda, stitches_in_flight_hand_on_their_flows_in_order),
        SLOW_ON_STANDIN(ON(cuda, a_capture_replays_from_the_flow_before)),
        SLOW_ON_STANDIN(ON(checked_cuda, what_the_kernels_write_is_guarded)),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
