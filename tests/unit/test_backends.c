/* Every backend against the reference. Built twice: with the real CUDA runtime, where it needs a
 * GPU, and with the stand-in. STITCHD_TEST_RIGS sets how many rigs to try. */
#include "kernels/cpu/stitch.h"
#include "kernels/launch.h"
#include "lib/backend/backend.h"
#include "lib/util/image.h"
#include "tests/support/images.h"
#include "tests/support/rigs.h"
#include "tests/support/test.h"

#define USUAL_RIGS 90

static struct st_colour random_colour(GRand *random)
{
    return (struct st_colour){ g_rand_int_range(random, 0, 2), g_rand_boolean(random),
                               g_rand_int_range(random, 0, ST_SITING_COUNT) };
}

/* The left third of each grid is zero, as it is far from a seam. */
static const struct st_local_correction *random_local(const struct st_rig *rig, GRand *random)
{
    static struct st_local_correction local;

    memset(&local, 0, sizeof(local));
    for (int i = 0; i < rig->camera_count; i++) {
        struct st_local_grid *grid = &local.cameras[i];

        grid->width = g_rand_int_range(random, 0, 4) ? rig->cameras[i].width : 0;
        grid->height = rig->cameras[i].height;
        for (int y = 0; y < ST_LOCAL_NODES; y++)
            for (int x = ST_LOCAL_NODES / 3; x < ST_LOCAL_NODES; x++) {
                grid->nodes[y][x].gain = g_rand_int_range(random, -1000, 1000);
                for (int c = 0; c < 3; c++)
                    grid->nodes[y][x].offset[c] = g_rand_int_range(random, -3000, 3000);
            }
    }
    return &local;
}

/* To where some patches lie below the tone curve's shoulder, and some do not. */
static void dim(const struct st_image *image)
{
    for (int plane = 0; plane < st_format_planes(image->layout.format); plane++)
        for (size_t i = 0; i < plane_bytes(&image->layout, plane); i++)
            image->planes[plane][i] = 90 + image->planes[plane][i] / 4;
}

/* Noise, the hardest picture to filter alike. */
static void randomise_scene(struct scene *scene, const struct st_rig *rig, GRand *random)
{
    static const enum st_format outputs[] = { ST_FORMAT_UYVY, ST_FORMAT_NV12, ST_FORMAT_I420 };
    bool mixes_colours = g_rand_boolean(random), has_gains = g_rand_int_range(random, 0, 3) == 0;
    const bool is_dim = g_rand_int_range(random, 0, 3) == 0;

    scene_init(scene, rig, ST_FORMAT_UYVY, outputs[g_rand_int_range(random, 0, 3)]);
    scene->colour = random_colour(random);
    for (int i = 0; i < rig->camera_count; i++) {
        struct st_camera_entry *entry = &scene->table.cameras[i];
        struct st_layout layout =
            st_layout_aligned(g_rand_int_range(random, 0, ST_FORMAT_COUNT), rig->cameras[i].width,
                              rig->cameras[i].height, 1);

        guarded_image_free(&entry->image);
        entry->image = guarded_image(layout, g_rand_boolean(random));
        fill_with_noise(&entry->image, random);
        if (is_dim)
            dim(&entry->image);
        entry->present = g_rand_int_range(random, 0, 10) != 0;
        entry->colour = mixes_colours ? random_colour(random) : scene->colour;
        for (int c = 0; c < 3 && has_gains; c++)
            entry->gain[c] = is_dim ? g_rand_double_range(random, 0.6, 1.6)
                                    : g_rand_double_range(random, 0, ST_MAX_GAIN);
    }
    if (g_rand_int_range(random, 0, 4) == 0)
        scene->table.local = random_local(rig, random);
}

/* Frames start out zeroed, and zeroing the pixels again must leave nothing else. */
static void assert_padding_untouched(const struct st_image *panorama)
{
    fill_with_level(panorama, (const uint8_t[]){ 0, 0, 0 });
    for (size_t i = 0, end = st_layout_bytes(&panorama->layout); i < end; i++)
        require(panorama->planes[0][i] == 0, "byte %zu of the padding was written", i);
}

/* The rigs whose stitch had each kind of table. */
struct tally {
    int shading_gains, patch_filters, pyramids, local, shrinking, marks;
};

static void count_tables(struct tally *tally, const struct st_launch *launch)
{
    tally->shading_gains += launch->tiles.shading_gains && !launch->tiles.patch_filters;
    tally->patch_filters += launch->tiles.patch_filters != NULL;
    tally->local += launch->local_cameras != 0;
    tally->shrinking += launch->tiles.shrink.block_count > 0;
    tally->marks += launch->tiles.shrink.shrunk->marks != NULL;
    tally->pyramids += launch->tiles.pyramid.values != NULL;
}

static void compare_on_rig(struct st_device *device, bool exact, guint32 seed, struct tally *tally)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GError) error = NULL;
    g_auto(StRig) rig;
    struct scene scene;
    struct staged staged;
    uint32_t refused = 0;

    if (seed % 9 == 0)
        ring_rig(&rig, 3,
                 (struct st_size){ g_rand_int_range(random, 200, 400),
                                   g_rand_int_range(random, 200, 300) },
                 2 * g_rand_int_range(random, 50, 150));
    else
        random_rig(&rig, random);
    if (seed % 3 != 1)
        randomise_finish(&rig, random);
    rig.antialias |= seed % 9 == 0;
    rig.match_parallax = seed % 18 == 0;
    g_autoptr(StBlendMap) map = plan_rig(&rig, seed % 4 ? ST_ALL_CAMERAS : g_rand_int(random));
    randomise_scene(&scene, &rig, random);
    scene_stitch(&scene, &map->tiles);

    if (stage(&staged, device, map, &scene, random, &error))
        st_device_stitch(device, &staged.stitch, &refused, &error);
    assert_no_error(error);
    assert_int_equal(refused, 0);

    int difference = largest_difference(st_frame_image(staged.panorama), &scene.panorama);
    int allowed = exact ? 0 : st_gpu_tolerance(&map->tiles, &scene.table);
    require(difference <= allowed, "rig %u differs by %d levels, not %d", seed, difference,
            allowed);
    count_tables(tally, &staged.panorama->job.launch);
    assert_padding_untouched(st_frame_image(staged.panorama));
    staged_clear(&staged);
    scene_clear(&scene);
}

static void compare(struct st_device *device, bool exact)
{
    guint32 rigs = rigs_to_try(USUAL_RIGS);
    struct tally tally = { 0 };

    for (guint32 seed = 1; seed <= rigs; seed++)
        compare_on_rig(device, exact, seed, &tally);
    print_message(
        "%u rigs on %s: %d only with shading, %d with filters, %d shrunk, %d with a pyramid\n",
        rigs, st_device_get_info(device).device, tally.shading_gains, tally.patch_filters,
        tally.shrinking, tally.pyramids);
    assert_true(rigs < USUAL_RIGS ||
                (tally.shading_gains >= 3 && tally.patch_filters >= 10 && tally.shrinking >= 10 &&
                 tally.marks >= 2 && tally.pyramids >= 3 && tally.local >= 10));
}

static void compare_cuda(enum st_memory_choice memory)
{
    g_autoptr(StDevice) device = device_or_skip(ST_BACKEND_CUDA, memory);

    compare(device, false);
}

TEST(every_instruction_set_equals_the_reference)
{
    for (enum st_isa isa = ST_ISA_C; isa < ST_ISA_COUNT; isa++) {
        const struct st_device_params options = { ST_BACKEND_CPU, .threads = 3, .isa = isa };
        g_autoptr(StDevice) device = st_device_open(&options, NULL);

        assert_int_equal(device != NULL, st_isa_is_available(isa));
        if (device)
            compare(device, true);
    }
}

TEST(cuda_in_device_memory_is_within_tolerance)
{
    compare_cuda(ST_MEMORY_DEVICE);
}

TEST(cuda_in_managed_memory_is_within_tolerance)
{
    compare_cuda(ST_MEMORY_MANAGED);
}

/* Smooth, so that neighbours lie on the same side of the knee and of where falls fade. The upper
 * half is grey. */
static void fill_with_highlights(const struct st_image *image, int camera)
{
    for (int i = 0; i < ST_CHANNELS; i++) {
        const struct st_channel channel = st_image_channel(image, i);

        for (int y = 0; y < channel.height; y++)
            for (int x = 0; x < channel.width; x++) {
                const int tint = MAX(160 * y / channel.height - 80, 0);

                *st_channel_at(&channel, x, y) =
                    i == ST_Y ? 110 + 120 * x / channel.width + 25 * y / channel.height
                              : 128 + (camera >> (i - 1) & 1 ? tint : -tint);
            }
    }
}

/* Offsets alone, from none to 32 levels across each picture. */
static const struct st_local_correction *rising_local(const struct st_rig *rig)
{
    static struct st_local_correction local;

    for (int i = 0; i < rig->camera_count; i++) {
        struct st_local_grid *grid = &local.cameras[i];

        grid->width = rig->cameras[i].width;
        grid->height = rig->cameras[i].height;
        for (int y = 0; y < ST_LOCAL_NODES; y++)
            for (int x = 0; x < ST_LOCAL_NODES; x++)
                for (int c = 0; c < 3; c++)
                    grid->nodes[y][x].offset[c] = x << ST_LOCAL_OFFSET_BITS;
    }
    return &local;
}

/* A GPU leaves out the curve for each few pixels that it finds to lie below the shoulder, which in
 * noise are all or none. The cameras also have every coding between them. */
TEST(cuda_finds_the_shoulder_in_smooth_highlights)
{
    static const double gains[4][3] = {
        { 1.2, 1.2, 1.2 }, { 0.7, 0.7, 0.7 }, { 1.5, 1.6, 1.4 }, { 1.03, 0.95, 0.9 }
    };
    g_autoptr(StDevice) device = device_or_skip(ST_BACKEND_CUDA, ST_MEMORY_DEVICE);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int kind = 0; kind < 8; kind++) {
        g_autoptr(GError) error = NULL;
        g_auto(StRig) rig;
        struct scene scene;
        struct staged staged;

        ring_rig(&rig, 4, (struct st_size){ 192, 128 }, kind % 3 ? 256 : 384);
        rig.blend = kind & 1 ? ST_BLEND_MULTIBAND : ST_BLEND_FEATHER;
        rig.feather = 40;
        for (int i = 0; i < rig.camera_count && (kind & 2); i++)
            rig.cameras[i].lens.vignetting.k[0] = -0.4;
        g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
        scene_init(&scene, &rig, kind % 3 ? ST_FORMAT_UYVY : ST_FORMAT_NV12, ST_FORMAT_UYVY);
        for (int i = 0; i < rig.camera_count; i++) {
            struct st_camera_entry *entry = &scene.table.cameras[i];

            fill_with_highlights(&entry->image, i);
            entry->colour = (struct st_colour){ (kind + i / 2) % (ST_MATRIX_FCC + 1), i % 2 };
            for (int c = 0; c < 3; c++)
                entry->gain[c] = gains[(i + kind / 2) % 4][c];
        }
        scene.table.local = kind & 4 ? rising_local(&rig) : NULL;
        scene_stitch(&scene, &map->tiles);

        if (stage(&staged, device, map, &scene, random, &error))
            st_device_stitch(device, &staged.stitch, NULL, &error);
        assert_no_error(error);
        assert_in_range(largest_difference(st_frame_image(staged.panorama), &scene.panorama), 0, 1);
        staged_clear(&staged);
        scene_clear(&scene);
    }
}

/* A GPU's threads take several sums each in a pass as long as an 8K panorama's last. Here that has
 * its meshes twice, with empty sums between, and the patches take them by turns. */
TEST(cuda_adds_up_a_long_pass)
{
    const uint32_t filling = 140001;
    g_autoptr(StDevice) device = device_or_skip(ST_BACKEND_CUDA, ST_MEMORY_DEVICE);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GError) error = NULL;
    g_auto(StRig) rig;
    struct scene scene;
    struct staged staged;
    uint32_t refused = 0;

    ring_rig(&rig, 4, (struct st_size){ 96, 64 }, 256);
    rig.blend = ST_BLEND_MULTIBAND;
    rig.feather = 60;
    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    scene_init(&scene, &rig, ST_FORMAT_UYVY, ST_FORMAT_UYVY);
    for (int i = 0; i < rig.camera_count; i++)
        fill_with_level(&scene.table.cameras[i].image, (const uint8_t[]){ 60 + 40 * i, 128, 128 });
    scene_stitch(&scene, &map->tiles);

    const struct st_pyramid planned = map->tiles.pyramid;
    struct st_pyramid *pyramid = &map->tiles.pyramid;
    const uint32_t first = st_pass_start(&planned.passes, planned.passes.count - 1);
    const uint32_t count = planned.sum_count - first;
    g_autofree struct st_sum *sums = g_new0(struct st_sum, planned.sum_count + filling + count);

    memcpy(sums, planned.sums, planned.sum_count * sizeof(*sums));
    memcpy(sums + planned.sum_count + filling, planned.sums + first, count * sizeof(*sums));
    pyramid->sums = sums;
    pyramid->passes.ends[planned.passes.count - 1] = pyramid->sum_count += filling + count;
    for (uint32_t i = 0; i < map->tiles.patch_count; i += 2)
        if (map->tiles.patch_filters[i].offsets)
            ((struct st_patch_filter *)map->tiles.patch_filters)[i].offsets += count + filling;

    if (stage(&staged, device, map, &scene, random, &error))
        st_device_stitch(device, &staged.stitch, &refused, &error);
    assert_no_error(error);
    assert_in_range(largest_difference(st_frame_image(staged.panorama), &scene.panorama), 0, 1);
    staged_clear(&staged);
    scene_clear(&scene);
    *pyramid = planned;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SLOW_ON_STANDIN(
            (struct CMUnitTest)cmocka_unit_test(every_instruction_set_equals_the_reference)),
        cmocka_unit_test(cuda_in_device_memory_is_within_tolerance),
        cmocka_unit_test(cuda_in_managed_memory_is_within_tolerance),
        cmocka_unit_test(cuda_finds_the_shoulder_in_smooth_highlights),
        cmocka_unit_test(cuda_adds_up_a_long_pass),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
