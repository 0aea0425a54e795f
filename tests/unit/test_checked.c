/* Checked mode names what was planted, alike on every backend. Built twice, like test_backends.c.
 * STITCHD_TEST_STATE names a folder in which to keep the capture of a bad plan. */
#include "lib/backend/backend.h"
#include "lib/util/image.h"
#include "tests/support/folder.h"
#include "tests/support/rigs.h"
#include "tests/support/ring.h"
#include "tests/support/sabotage.h"

static const struct st_device_params cpu = { ST_BACKEND_CPU, .threads = 3, .checked = true };
static const struct st_device_params discrete = { ST_BACKEND_CUDA, ST_MEMORY_DEVICE,
                                                  .checked = true };
static const struct st_device_params managed = { ST_BACKEND_CUDA, ST_MEMORY_MANAGED,
                                                 .checked = true };

static struct st_device *open_device(void **state)
{
    need_backend(*state);
    return st_device_open(*state, NULL);
}

/* Each spoils the victim's plain patch, and returns what is to be said of it. */

static char *tap_below_last_row(struct st_blend_map *map)
{
    plant_tap_below_last_row(map, VICTIM);
    return g_strdup("an unclamped luma tap at source position 10.250,63.500 reads columns 10 to 11 "
                    "and rows 63 to 64; allowed are columns 0 to 95 and rows 0 to 63");
}

static void move_mesh(struct st_blend_map *map, struct st_node to)
{
    const struct st_patch *patch = plain_patch_of(map, VICTIM);

    for (int i = 0; i < st_mesh_nodes(patch->cell_shift); i++)
        ((struct st_node *)map->tiles.nodes)[patch->mesh + i] = to;
}

static char *tap_beyond_last_chroma(struct st_blend_map *map)
{
    move_mesh(map, (struct st_node){ 94 * ST_POSITION_ONE, 0 });
    return g_strdup(
        "an unclamped chroma tap at source position 47.000,0.000 reads columns 47 to 48 "
        "and rows 0 to 1; allowed are columns 0 to 47 and rows 0 to 63");
}

static char *tap_before_first_column(struct st_blend_map *map)
{
    move_mesh(map, (struct st_node){ -1, 0 });
    return g_strdup("an unclamped luma tap at source position -0.008,0.000 reads columns -1 to 0");
}

static char *huge_node(struct st_blend_map *map)
{
    move_mesh(map, (struct st_node){ 0, INT32_MIN });
    return g_strdup("a mesh node with a coordinate of -2147483648; allowed is -3145728 to 3145728");
}

static char *wild_mesh(struct st_blend_map *map)
{
    plant_wild_mesh(map, VICTIM);
    return g_strdup_printf("a read of mesh node %d; allowed is 0 to %u", WILD_MESH,
                           map->tiles.node_count - 1);
}

static char *huge_cells(struct st_blend_map *map)
{
    plain_patch_of(map, VICTIM)->cell_shift = 200;
    return g_strdup("a mesh with a cell shift of 200; allowed is 0 to 4");
}

static char *endless_chain(struct st_blend_map *map)
{
    int tile = plain_tile_of(map, VICTIM);

    plain_patch_of(map, VICTIM)->next = tile;
    return g_strdup_printf("a chain that goes on to patch %d; allowed is %d to %u", tile, tile + 1,
                           map->tiles.patch_count - 1);
}

static char *chain_beyond_table(struct st_blend_map *map)
{
    plain_patch_of(map, VICTIM)->next = map->tiles.patch_count;
    return g_strdup_printf("a chain that goes on to patch %u;", map->tiles.patch_count);
}

static char *weights_beyond_table(struct st_blend_map *map)
{
    const struct st_tiles *tiles = &map->tiles;
    struct st_patch *patch = plain_patch_of(map, VICTIM);
    uint32_t bytes = tiles->weight_blocks * ST_TILE_PIXELS;

    patch->next = tiles->patch_count - 1;
    patch->weights = tiles->weight_blocks;
    return g_strdup_printf("a read of weight %u; allowed is 0 to %u", bytes, bytes - 1);
}

static char *place_of_plain_tile(const struct st_blend_map *map)
{
    int tile = plain_tile_of(map, VICTIM), columns = map->tiles.columns;

    return g_strdup_printf("camera \"cam1\", output pixel %d,%d, patch %d: ",
                           tile % columns * ST_TILE_WIDTH, tile / columns * ST_TILE_HEIGHT, tile);
}

static void every_bad_plan_is_named_and_survived(void **state)
{
    static char *(*const plants[])(struct st_blend_map *) = {
        tap_below_last_row,
        tap_beyond_last_chroma,
        tap_before_first_column,
        huge_node,
        wild_mesh,
        huge_cells,
        endless_chain,
        chain_beyond_table,
        weights_beyond_table,
    };
    g_autoptr(StDevice) device = open_device(state);
    struct ring ring;

    for (size_t i = 0; i < G_N_ELEMENTS(plants); i++) {
        g_autoptr(GError) error = NULL;

        ring_init(&ring, "");
        g_autofree char *place = place_of_plain_tile(ring.map), *access = plants[i](ring.map);
        g_autofree char *expected = g_strdup_printf(", frame %zu, %s%s", i, place, access);

        ring_stage(&ring, device);
        require(!st_device_stitch(device, &ring.staged.stitch, NULL, &error), "missed: %s", access);
        assert_contains(error->message,
                        *state == &cpu ? "kernel reference" : "kernel stitch_tiles");
        assert_contains(error->message, expected);
        ring_clear(&ring);
    }

    ring_init(&ring, "");
    ring_stage(&ring, device);
    scene_stitch(&ring.scene, &ring.map->tiles);
    assert_true(st_device_stitch(device, &ring.staged.stitch, NULL, NULL));
    assert_in_range(largest_difference(st_frame_image(ring.staged.panorama), &ring.scene.panorama),
                    0, 1);
    ring_clear(&ring);
}

/* Each spoils what a multiband blend adds to the tables, and returns what is to be said of it. */

static char *too_many_taps(struct st_blend_map *map)
{
    ((struct st_patch_filter *)map->tiles.patch_filters)[plain_tile_of(map, VICTIM)].more_down =
        255;
    return g_strdup("a filter whose taps along one axis number 256; allowed is 1 to 8");
}

static char *filter_beyond_picture(struct st_blend_map *map)
{
    ((struct st_patch_filter *)map->tiles.patch_filters)[plain_tile_of(map, VICTIM)] =
        (struct st_patch_filter){ { .across_y = 100 * ST_POSITION_ONE }, .more_across = 1 };
    return g_strdup("an unclamped luma tap at source position");
}

static char *offsets_beyond_values(struct st_blend_map *map)
{
    const struct st_tiles *tiles = &map->tiles;
    const uint32_t values = st_pyramid_values(&tiles->pyramid);

    ((struct st_patch_filter *)tiles->patch_filters)[plain_tile_of(map, VICTIM)].offsets =
        values - ST_OFFSET_NODES + 1;
    return g_strdup_printf("a read of the pyramid's value %u; allowed is 0 to %u", values,
                           values - 1);
}

static char *point_of_no_camera(struct st_blend_map *map)
{
    ((struct st_sample_point *)map->tiles.pyramid.points)[5].source = 999;
    return g_strdup(", value 5 of the pyramid: a source numbered 999; allowed is 0 to 31");
}

static char *sum_beyond_terms(struct st_blend_map *map)
{
    const struct st_pyramid *pyramid = &map->tiles.pyramid;

    ((struct st_sum *)pyramid->sums)[0].end = pyramid->term_count + 1;
    return g_strdup_printf(
        ", value %u of the pyramid: a sum that ends at term %u; allowed is 0 to %u",
        pyramid->point_count, pyramid->term_count + 1, pyramid->term_count);
}

static char *term_of_its_own_pass(struct st_blend_map *map)
{
    const struct st_pyramid *pyramid = &map->tiles.pyramid;

    ((struct st_term *)pyramid->terms)[0].value = pyramid->point_count;
    return g_strdup_printf("a read of the pyramid's value %u; allowed is 0 to %u",
                           pyramid->point_count, pyramid->point_count - 1);
}

/* Clears @ring. */
static void assert_named_by_replay(const struct st_device_params *options, struct ring *ring,
                                   char *(*plant)(struct st_blend_map *))
{
    g_autofree char *folder = g_dir_make_tmp("stitchd-XXXXXX", NULL);
    g_autoptr(StFaultHandler) handler = st_fault_handler_new(options, folder, NULL);
    g_autofree char *access = plant(ring->map);

    ring_stage(ring, st_fault_handler_device(handler));
    assert_true(ring_stitch(ring, handler, NULL));
    assert_int_equal(st_fault_handler_status(handler).violations, 1);
    ring_clear(ring);
    g_clear_pointer(&handler, st_fault_handler_unref);

    g_autofree char *faults = replay_first_fault(folder, options->backend);
    assert_contains(faults, access);
    assert_contains(faults, "the plan is unsafe");
    remove_tree(folder);
}

static void a_bad_filter_or_pyramid_fails_the_proof_and_is_named_by_replay(void **state)
{
    static char *(*const plants[])(struct st_blend_map *) = {
        too_many_taps,      filter_beyond_picture, offsets_beyond_values,
        point_of_no_camera, sum_beyond_terms,      term_of_its_own_pass,
    };

    need_backend(*state);
    for (size_t i = 0; i < G_N_ELEMENTS(plants); i++) {
        struct ring ring;

        ring_init(&ring, "blend = { mode = \"multiband\"; width = 45; };");
        assert_named_by_replay(*state, &ring, plants[i]);
    }
}

/* Likewise what shrinking adds. */

static struct st_shrink_block *second_block(struct st_blend_map *map)
{
    return (struct st_shrink_block *)&map->tiles.shrink.blocks[1];
}

static char *block_below_picture(struct st_blend_map *map)
{
    second_block(map)->top = map->tiles.shrink.height - 1;
    return g_strdup("block 1 of the shrunk picture: a store to the shrunk picture's column or row");
}

static char *block_of_odd_period(struct st_blend_map *map)
{
    second_block(map)->period = 5;
    return g_strdup("a factor of so many halves: 5");
}

static char *block_without_filter(struct st_blend_map *map)
{
    second_block(map)->across = map->tiles.shrink.filter_count;
    return g_strdup_printf("a read of shrinking filter %u;", map->tiles.shrink.filter_count);
}

static char *filter_beyond_window(struct st_blend_map *map)
{
    ((struct st_shrink_filter *)map->tiles.shrink.filters)[second_block(map)->down]
        .extent.first_row[1] = 30;
    return g_strdup("a shrinking filter that ends at tap");
}

static char *patch_of_no_level(struct st_blend_map *map)
{
    ((struct st_patch_filter *)map->tiles.patch_filters)[plain_tile_of(map, VICTIM)].level = 999;
    return g_strdup("a read of level 999;");
}

static char *levels_beyond_picture(struct st_blend_map *map)
{
    const struct st_shrink *shrink = &map->tiles.shrink;

    for (uint32_t i = 0; i < shrink->level_count; i++)
        ((struct st_level *)shrink->levels)[i].offset.y += shrink->height * ST_POSITION_ONE;
    return g_strdup("an unclamped luma tap at source position");
}

static void bad_shrinking_fails_the_proof_and_is_named_by_replay(void **state)
{
    static char *(*const plants[])(struct st_blend_map *) = {
        block_below_picture,  block_of_odd_period, block_without_filter,
        filter_beyond_window, patch_of_no_level,   levels_beyond_picture,
    };

    need_backend(*state);
    for (size_t i = 0; i < G_N_ELEMENTS(plants); i++) {
        struct ring ring;

        ring_init_shrunk(&ring);
        assert_named_by_replay(*state, &ring, plants[i]);
    }
}

/* The violation without the kernel's name and the frame's number; empty if there is none. */
static char *violation_on(struct st_device *device, struct st_blend_map *map,
                          const struct scene *scene)
{
    struct staged staged;

    assert_true(stage(&staged, device, map, scene, NULL, NULL));
    st_device_set_frame_number(device, 0);
    const bool is_clean = st_device_stitch(device, &staged.stitch, NULL, NULL);
    const char *violation = st_frame_faults(staged.panorama)->violation;
    char *rest = g_strdup(violation + strcspn(violation, ","));

    assert_true(st_device_is_ok(device) && is_clean == !*violation);
    staged_clear(&staged);
    return rest;
}

/* With no patch clamped, thousands of threads have a violation to report. */
static void valid_plans_pass_and_the_first_violation_is_the_references(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    g_autoptr(StDevice) reference = st_device_open(&cpu, NULL);
    int spoilt = 0;

    for (guint32 seed = 1; seed <= 16; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_auto(StRig) rig;
        struct scene scene;

        random_rig(&rig, random);
        if (seed % 2)
            randomise_finish(&rig, random);
        g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
        scene_init(&scene, &rig, seed % ST_FORMAT_COUNT,
                   seed % 3 ? ST_FORMAT_I420 : ST_FORMAT_UYVY);
        g_autofree char *none = violation_on(device, map, &scene);
        assert_string_equal(none, "");

        const struct st_tiles *tiles = &map->tiles;
        for (uint32_t i = 0; i < tiles->patch_count; i++)
            ((struct st_patch *)tiles->patches)[i].clamps = false;
        g_autofree char *found = violation_on(device, map, &scene);
        g_autofree char *wanted = violation_on(reference, map, &scene);
        assert_string_equal(found, wanted);
        spoilt += found[0] != '\0';
        scene_clear(&scene);
    }
    assert_in_range(spoilt, 8, 16);
}

/* The device lets no short panorama or table through, so these go to the backend directly. */
static struct st_violation run_unvetted(struct st_device *device, struct st_frame *frame,
                                        uint32_t patches, uint32_t missing_bytes)
{
    static const struct st_patch black[] = { { .source = ST_SOURCE_BLACK },
                                             { .source = ST_SOURCE_BLACK } };
    const struct st_tiles tiles = { 1, 2, black, .patch_count = patches };
    g_autoptr(StLoadedMap) loaded = st_device_load_tiles(device, &tiles, NULL, NULL);

    assert_non_null(loaded);
    struct st_job job = {
        device, { loaded->kernel, frame->kernel_image, 16 }, .target = frame, .map = loaded
    };
    job.launch.panorama.layout.pitch[0] -= missing_bytes;
    assert_true(device->ops->start(&job, NULL) && device->ops->finish(&job, NULL));
    return job.violation;
}

static void a_store_or_a_first_patch_out_of_bounds_is_refused(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    struct st_layout layout = st_device_layout(ST_FORMAT_UYVY, 32, 32);
    g_autoptr(StPool) pool = st_pool_new(device, &layout, 1, NULL);
    g_autoptr(StFrame) frame = st_pool_acquire(pool, 0);
    const uint8_t *end = st_frame_image(frame)->planes[0] + 32 * layout.pitch[0] / 2;

    struct st_violation store = run_unvetted(device, frame, 2, layout.pitch[0] / 2);
    assert_int_equal(store.kind, ST_BAD_STORE);
    assert_int_equal(store.x, 16);
    assert_int_equal(store.y, 0);
    assert_int_equal(end[-1], 16);
    assert_int_equal(end[1], 0);

    struct st_violation read = run_unvetted(device, frame, 1, 0);
    assert_true(read.precedence && read.kind == ST_BAD_PATCH);
    assert_int_equal(read.y, ST_TILE_HEIGHT);
}

static void guard_zones_catch_overruns_and_allocations_are_counted(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    const int allocations = st_gpu_allocations();
    struct ring ring;

    for (int after = 0; after < 2; after++) {
        g_autoptr(GError) error = NULL;

        ring_init(&ring, "");
        ring_stage(&ring, device);
        assert_true(st_gpu_allocations() > allocations + RING_CAMERAS);

        const struct st_image *panorama = st_frame_image(ring.staged.panorama);
        panorama->planes[0][after ? (ptrdiff_t)st_layout_bytes(&panorama->layout) : -1] = 0;
        require(!st_device_stitch(device, &ring.staged.stitch, NULL, &error), "it was missed");
        assert_contains(error->message,
                        after ? "overran the panorama and wrote byte 49152; allowed is 0 to 49151"
                              : "overran the panorama and wrote byte -1;");
        ring_clear(&ring);
        st_device_collect(device);
        assert_int_equal(st_gpu_allocations(), allocations);
    }
}

static void a_submitted_frame_can_be_copied_out(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    struct ring ring;

    ring_init(&ring, "");
    ring_stage(&ring, device);
    g_autoptr(GBytes) block = st_frame_read(ring.staged.frames[VICTIM], NULL);
    const struct st_image copy = st_image_in_block(
        g_bytes_get_data(block, NULL), st_frame_image(ring.staged.frames[VICTIM])->layout);
    assert_int_equal(largest_difference(&copy, &ring.scene.table.cameras[VICTIM].image), 0);
    assert_true(st_device_stitch(device, &ring.staged.stitch, NULL, NULL));
    ring_clear(&ring);
}

/* From the field: a bilinear tap reads the row after the last, and a camera's pointer has garbage
 * in its high bits. Nobody could tell which camera, which pixel or why. */
static void a_bad_tap_and_a_garbled_pointer_are_captured_and_named_by_replay(void **state)
{
    const struct st_device_params *options = *state;
    const char *kept = options == &discrete ? g_getenv("STITCHD_TEST_STATE") : NULL;
    struct ring ring;

    need_backend(options);
    g_autofree char *folder = kept ? g_strdup(kept) : g_dir_make_tmp("stitchd-XXXXXX", NULL);
    struct st_fault_handler *handler = st_fault_handler_new(options, folder, NULL);
    ring_init(&ring, "faults = { capture_frames = true; };");
    g_autofree char *place = place_of_plain_tile(ring.map), *access = tap_below_last_row(ring.map);
    g_autofree char *expected = g_strconcat("frame 0, ", place, access, NULL);

    /* New frames each time, as in the daemon: the capture is still reading the first panorama. */
    for (int frame = 0; frame < 2; frame++) {
        uint8_t **pointer = &ring.staged.table.cameras[2].image.planes[0];

        ring_stage(&ring, st_fault_handler_device(handler));
        *pointer = (uint8_t *)((uintptr_t)*pointer ^ UINT64_C(0x7f3a000000000000));
        assert_true(ring_stitch(&ring, handler, NULL));
    }
    assert_int_equal(st_fault_handler_status(handler).violations, 2);
    st_fault_handler_unref(handler);
    ring_clear(&ring);

    for (int elsewhere = 0; elsewhere < 2; elsewhere++) {
        g_autofree char *faults =
            replay_first_fault(folder, elsewhere ? ST_BACKEND_CPU : options->backend);

        assert_contains(faults, expected);
        assert_contains(faults, "camera \"cam2\": its entry in the camera table was refused");
        assert_contains(faults, "with garbage high bits");
        assert_contains(faults, "the plan is unsafe");
    }
    if (!kept)
        remove_tree(folder);
}

DEFINE_SET_UP(cpu)
DEFINE_SET_UP(discrete)
DEFINE_SET_UP(managed)

#define ON_GPU(test) ON(discrete, test), ON(managed, test)
#define EVERYWHERE(test) ON(cpu, test), ON_GPU(test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        EVERYWHERE(every_bad_plan_is_named_and_survived),
        EVERYWHERE(a_bad_filter_or_pyramid_fails_the_proof_and_is_named_by_replay),
        EVERYWHERE(bad_shrinking_fails_the_proof_and_is_named_by_replay),
        EVERYWHERE(a_store_or_a_first_patch_out_of_bounds_is_refused),
        EVERYWHERE(a_submitted_frame_can_be_copied_out),
        EVERYWHERE(a_bad_tap_and_a_garbled_pointer_are_captured_and_named_by_replay),
        ON(discrete, valid_plans_pass_and_the_first_violation_is_the_references),
        ON_GPU(guard_zones_catch_overruns_and_allocations_are_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
