/* What the tone curve and the local correction promise, on seeded random colours and gains. The
 * reference is judged in R, G and B; test_backends.c holds the other kernels to it. Built twice,
 * like that. */
#include "kernels/reference.h"
#include "lib/backend/backend.h"
#include "lib/util/tone_curve.h"
#include "tests/support/images.h"
#include "tests/support/rigs.h"
#include "tests/support/test.h"

enum {
    CASES = 1500,
    WHITE = 235,   /* the least of R, G and B in what a camera saw as white */
    EXPOSED = 225, /* the most in what it exposed well */
    BURNT = 245,   /* luma */
};

#define BETWEEN(low, high) g_rand_double_range(random, low, high)

/* One colour on its way through the reference. */
struct trial {
    int number;
    struct st_camera_entry entry;
    struct st_colour panorama;
    double shading;
    struct st_local_node local;
    double in[3], out[3]; /* R, G and B, as the camera and the panorama have coded them */
};

static struct st_colour random_colour(GRand *random)
{
    return (struct st_colour){ g_rand_int_range(random, 0, ST_MATRIX_FCC + 1),
                               g_rand_boolean(random) };
}

/* With any gains that matching may find, and now and then vignetting and a local correction. */
static struct trial next_trial(GRand *random, int number)
{
    struct trial trial = { number, .shading = 1 };

    trial.entry.colour = random_colour(random);
    trial.panorama = random_colour(random);
    for (int c = 0; c < 3; c++)
        trial.entry.gain[c] = exp2(BETWEEN(-2, 2));
    if (number % 2)
        trial.shading = BETWEEN(0.25, 3);
    if (number % 3)
        return trial;
    trial.local.gain = (int16_t)BETWEEN(ST_MIN_LOCAL_GAIN, ST_MAX_LOCAL_GAIN);
    for (int c = 0; c < 3; c++)
        trial.local.offset[c] = (int16_t)(BETWEEN(-64, 64) * (1 << ST_LOCAL_OFFSET_BITS));
    return trial;
}

static void only_gains(struct trial *trial, double red, double green, double blue)
{
    memcpy(trial->entry.gain, (double[]){ red, green, blue }, sizeof(trial->entry.gain));
    trial->shading = 1;
    trial->local = (struct st_local_node){ 0 };
}

/* By a sample point, which keeps fractions of a level. */
static struct st_sample run_coded(struct trial *trial, const uint8_t yuv[3])
{
    static struct st_local local;
    uint8_t pixels[4] = { yuv[ST_U], yuv[ST_Y], yuv[ST_V], yuv[ST_Y] };
    const struct st_sample_point point = { .shading =
                                               (int16_t)lrint(trial->shading * ST_SHADING_ONE) };
    const struct st_affine from = st_colour_to_rgb(trial->entry.colour);
    const struct st_affine to = st_colour_to_rgb(trial->panorama);
    struct st_sample sample;
    struct st_launch launch = { .tiles.pyramid = { &point, .values = &sample, .point_count = 1 },
                                .local_cameras = trial->local.gain != 0,
                                .local = &local };

    local.nodes[0] = trial->local;
    launch.sources[0].image = st_image_in_block(pixels, st_layout_aligned(ST_FORMAT_UYVY, 2, 1, 1));
    st_launch_set_colour(&launch, trial->panorama);
    st_source_set_colour(&launch.sources[0], &trial->entry, trial->panorama);
    st_reference_fill_values(&launch, 0, 1);
    for (int c = 0; c < 3; c++)
        trial->in[c] = st_affine_level(&from, c, yuv[0], yuv[1], yuv[2]);
    st_sample_to_rgb(&to, &sample, trial->out);
    return sample;
}

static struct st_sample run(struct trial *trial, double red, double green, double blue)
{
    const struct st_affine code = st_colour_from_rgb(trial->entry.colour);
    uint8_t yuv[3];

    st_affine_apply(&code, (double[]){ red, green, blue }, yuv);
    return run_coded(trial, yuv);
}

static struct st_sample run_any(struct trial *trial, GRand *random, double least, double most)
{
    const double red = BETWEEN(least, most), green = BETWEEN(least, most);

    return run(trial, red, green, BETWEEN(least, most));
}

static double least_of(const double rgb[3])
{
    return fmin(fmin(rgb[0], rgb[1]), rgb[2]);
}

/* Of what a decoder shows, as the judge of real rigs weighs it. */
static double luma_of(const double rgb[3])
{
    return 0.299 * CLAMP(rgb[0], 0, 255) + 0.587 * CLAMP(rgb[1], 0, 255) +
           0.114 * CLAMP(rgb[2], 0, 255);
}

TEST(clipped_white_stays_white_and_neutral)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int i = 0; i < CASES; i++) {
        struct trial trial = next_trial(random, i);

        run(&trial, 255, 255, 255);
        for (int c = 0; c < 3; c++)
            assert_near(trial.out[c], 255, 0.6);
    }
}

TEST(whites_lose_little_under_a_stop_less_and_a_tint)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    double lost = 0;

    for (int i = 0; i < CASES; i++) {
        struct trial trial = next_trial(random, i);
        const double level = BETWEEN(WHITE, 255);

        only_gains(&trial, 0.70, 0.73, 0.77);
        run(&trial, level, level, level);
        lost += least_of(trial.in) - least_of(trial.out);
    }
    assert_near(lost / CASES, 0, 3.5);
}

TEST(what_was_exposed_well_never_burns_out_in_any_channel)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);

    for (int i = 0; i < CASES; i++) {
        struct trial trial = next_trial(random, i);

        if (trial.number % 5 == 0) {
            only_gains(&trial, ST_MAX_GAIN, ST_MAX_GAIN, ST_MAX_GAIN);
            trial.shading = 3;
        }
        run_any(&trial, random, trial.number % 4 ? 60 : EXPOSED - 1, EXPOSED);
        assert_true(luma_of(trial.out) < BURNT);
        for (int c = 0; c < 3; c++)
            assert_true(trial.out[c] < BURNT + 1);
    }
}

TEST(grey_stays_grey)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(4);

    for (int i = 0; i < CASES; i++) {
        struct trial trial = next_trial(random, i);
        const double level = BETWEEN(0, 255), gain = BETWEEN(0, ST_MAX_GAIN),
                     shading = trial.shading;

        only_gains(&trial, gain, gain, gain);
        trial.shading = shading;

        const struct st_sample sample = run(&trial, level, level, level);
        assert_near(sample.u, ST_NEUTRAL, 0.25 * (1 << ST_SAMPLE_BITS));
        assert_near(sample.v, ST_NEUTRAL, 0.25 * (1 << ST_SAMPLE_BITS));
    }
}

/* So a camera that is a stop too bright or too dark, and tinted, comes back. */
TEST(shadows_and_midtones_get_the_plain_gain)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(5);

    for (int i = 0; i < CASES; i++) {
        struct trial trial = next_trial(random, i);
        const double gain = BETWEEN(0.5, 1.25), tint = BETWEEN(0.9, 1.1);

        only_gains(&trial, gain * tint, gain, gain / tint);
        run_any(&trial, random, 0, gain < 0.9 ? 210 : 140);
        for (int c = 0; c < 3; c++)
            assert_near(trial.out[c], trial.in[c] * trial.entry.gain[c], 0.75);
    }
}

TEST(a_colour_with_a_clipped_channel_is_darkened_like_any_other)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(6);

    for (int i = 0; i < CASES; i++) {
        struct trial trial = next_trial(random, i);
        const double red = BETWEEN(0, 210);

        only_gains(&trial, 0.73, 0.73, 0.73);
        run(&trial, red, BETWEEN(red, 255), 255);
        for (int c = 0; c < 3; c++)
            assert_near(trial.out[c], trial.in[c] * 0.73, 0.75);
    }
}

TEST(a_deliberate_dimming_takes_white_down_to_black)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(7);

    for (int i = 0; i < CASES; i++) {
        struct trial trial = next_trial(random, i);
        const double gain = trial.number % 8 ? BETWEEN(0, 0.25) : 0;

        only_gains(&trial, gain, gain, gain);
        run(&trial, 255, 255, 255);
        assert_near(trial.out[1], 255 * 4 * gain, 0.6);
        run(&trial, 150, 150, 150);
        assert_near(trial.out[1], trial.in[1] * gain, 0.6);
    }
}

/* Super-whites and colours that no R, G and B have included. */
TEST(next_to_unit_gain_every_code_is_next_to_itself)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(8);

    for (int i = 0; i < CASES; i++) {
        struct trial trial = next_trial(random, i);
        const uint8_t yuv[3] = { (uint8_t)BETWEEN(0, 256), (uint8_t)BETWEEN(16, 240),
                                 (uint8_t)BETWEEN(16, 240) };
        const double gain = 1 + (trial.number % 3 - 1.0) / ST_GAIN_ONE;
        const double allowed = gain == 1 ? 0 : 0.45 * (1 << ST_SAMPLE_BITS);

        only_gains(&trial, gain, gain, gain);
        trial.panorama = trial.entry.colour;

        const struct st_sample sample = run_coded(&trial, yuv);
        if (trial.in[2] > 2 * 255)
            continue; /* more than 16 bits hold */
        assert_near(sample.y, yuv[ST_Y] << ST_SAMPLE_BITS, allowed);
        assert_near(sample.u, yuv[ST_U] << ST_SAMPLE_BITS, allowed);
        assert_near(sample.v, yuv[ST_V] << ST_SAMPLE_BITS, allowed);
    }
}

static void host_curve(const struct trial *trial, double rgb[3])
{
    double offset[3];

    for (int c = 0; c < 3; c++)
        offset[c] = (double)trial->local.offset[c] / (1 << ST_LOCAL_OFFSET_BITS);
    st_tone_curve(trial->entry.gain, trial->shading * (1 + (double)trial->local.gain / ST_GAIN_ONE),
                  offset, rgb);
}

TEST(the_host_function_is_the_kernels_curve)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(9);

    for (int i = 0; i < CASES; i++) {
        struct trial trial = next_trial(random, i);
        const struct st_sample sample = run_any(&trial, random, trial.number % 4 ? 0 : 200, 255);
        const struct st_affine code = st_colour_from_rgb(trial.panorama);
        const int16_t found[3] = { sample.y, sample.u, sample.v };

        host_curve(&trial, trial.in);
        for (int c = 0; c < 3; c++)
            assert_near(
                (double)found[c] / (1 << ST_SAMPLE_BITS),
                CLAMP(st_affine_level(&code, c, trial.in[0], trial.in[1], trial.in[2]), 0, 255),
                0.45);
    }
}

TEST(more_light_or_more_gain_is_never_darker_and_no_two_levels_merge)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(10);

    for (int i = 0; i < CASES; i++) {
        struct trial trial = next_trial(random, i);
        const int raised = trial.number / 6 % 3;
        double rgb[3], lighter[3], stronger[3];

        for (int c = 0; c < 3; c++)
            rgb[c] = lighter[c] = stronger[c] = BETWEEN(trial.number % 5 ? 180 : 0, 270);
        lighter[raised] += 1;
        host_curve(&trial, rgb);
        host_curve(&trial, lighter);
        trial.entry.gain[raised] *= 1.01;
        host_curve(&trial, stronger);
        for (int c = 0; c < 3; c++)
            assert_true(lighter[c] >= rgb[c] && stronger[c] >= rgb[c]);
        assert_true(lighter[raised] - rgb[raised] >=
                    fmin(0.37, 0.49 * trial.entry.gain[raised] * trial.shading));
    }
}

/* A corner would show as a band in a smooth sky. */
TEST(the_slope_changes_gradually)
{
    for (int i = 32; i <= 128; i++) {
        const double gain = i / 64.0;
        double before[2] = { 0 };

        for (int step = 0; step <= 255 * 8; step++) {
            double rgb[3] = { step / 8.0, step / 8.0, step / 8.0 };

            st_tone_curve((double[]){ gain, gain, gain }, 1, NULL, rgb);
            /* A gain just over one has no room to round off, and ends near white with a slight one.
             */
            const bool may_end = gain > 1 && gain < 1.07 && step > EXPOSED * 8;
            if (step >= 2)
                assert_near((rgb[0] - 2 * before[1] + before[0]) * 8, 0, may_end ? 0.625 : 0.1);
            before[0] = before[1];
            before[1] = rgb[0];
        }
    }
}

/* Whole stitches */

static int luma_at(const struct st_image *image, int x, int y)
{
    const struct st_channel luma = st_image_channel(image, ST_Y);

    return *st_channel_at(&luma, x, y);
}

/* The luma just inside each of two cameras, at a seam between them. */
static void multiband_seam(uint8_t first, uint8_t second, double gain, int found[2])
{
    g_auto(StRig) rig;
    struct scene scene;

    ring_rig(&rig, 4, (struct st_size){ 96, 64 }, 256);
    rig.blend = ST_BLEND_MULTIBAND;
    rig.feather = 90;
    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    scene_init(&scene, &rig, ST_FORMAT_UYVY, ST_FORMAT_UYVY);
    for (int i = 0; i < rig.camera_count; i++) {
        fill_with_level(&scene.table.cameras[i].image,
                        (const uint8_t[]){ i % 2 ? second : first, 128, 128 });
        for (int c = 0; c < 3; c++)
            scene.table.cameras[i].gain[c] = gain;
    }
    scene_stitch(&scene, &map->tiles);
    found[0] = luma_at(&scene.panorama, 192 - 6, 64);
    found[1] = luma_at(&scene.panorama, 192 + 6, 64);
    scene_clear(&scene);
}

TEST(multiband_offsets_go_under_the_same_shoulder)
{
    int found[2];

    multiband_seam(140, 100, 1, found);
    assert_in_range(found[0], 121, 136);
    multiband_seam(235, 100, 1, found);
    assert_int_equal(found[0], 235);
    multiband_seam(255, 209, 2, found);
    assert_in_range(found[1], 220, 16 + BURNT * 219 / 255);
}

/* One camera that fills the panorama with grey, pixel for pixel. */
struct wall {
    struct st_rig rig;
    struct st_blend_map *map;
    struct scene scene;
    struct st_local_correction local;
};

static struct wall *wall_new(void)
{
    struct wall *wall = g_new0(struct wall, 1);

    flat_rig(&wall->rig, (struct st_size){ 128, 32 }, 60, (struct st_size){ 128, 32 }, 60);
    wall->map = plan_rig(&wall->rig, ST_ALL_CAMERAS);
    scene_init(&wall->scene, &wall->rig, ST_FORMAT_UYVY, ST_FORMAT_UYVY);
    wall->scene.colour.full_range = wall->scene.table.cameras[0].colour.full_range = true;
    fill_with_level(&wall->scene.table.cameras[0].image, (const uint8_t[]){ 100, 128, 128 });
    wall->scene.table.local = &wall->local;
    wall->local.cameras[0] = (struct st_local_grid){ 32, 0, 64, 32 };
    return wall;
}

/* Nothing up to pixel 64, and from there a ramp to @gain and @offset at pixel 96. */
static void set_ramp(struct wall *wall, double gain, int offset)
{
    for (int y = 0; y < ST_LOCAL_NODES; y++)
        for (int x = 0; x <= ST_LOCAL_CELLS / 2; x++) {
            const int16_t level = (int16_t)(offset * x * (1 << ST_LOCAL_OFFSET_BITS) / 16);

            wall->local.cameras[0].nodes[y][ST_LOCAL_CELLS / 2 + x] =
                (struct st_local_node){ (int16_t)((gain - 1) * ST_GAIN_ONE * x / 16),
                                        { level, level, level } };
        }
}

static void wall_free(struct wall *wall)
{
    scene_clear(&wall->scene);
    st_blend_map_unref(wall->map);
    st_rig_clear(&wall->rig);
    g_free(wall);
}

TEST(a_local_correction_lies_where_its_grid_does_in_the_cameras_picture)
{
    struct wall *wall = wall_new();

    set_ramp(wall, 1.5, -20);
    scene_stitch(&wall->scene, &wall->map->tiles);
    for (int x = 0; x < 128; x += 2) {
        const double wanted = 100 + 30 * CLAMP((x - 64) / 32.0, 0, 1);
        double factor, offset[3];

        st_local_correction_at(&wall->local.cameras[0], x, 9, &factor, offset);
        assert_near(100 * factor + offset[1], wanted, 0.1);
        assert_near(luma_at(&wall->scene.panorama, x, 9), wanted, 0.75);
    }
    wall_free(wall);
}

/* More of them than a device has copies for at first, waited for in the opposite order. */
static void assert_each_pending_stitch_keeps_its_own(const struct st_device_params *params)
{
    g_autoptr(StDevice) device = st_device_open(params, NULL);
    struct st_frame *panoramas[8];
    struct staged staged;

    if (!device)
        skip_because("this machine has no GPU");

    struct wall *wall = wall_new();
    assert_true(stage(&staged, device, wall->map, &wall->scene, NULL, NULL));
    g_autoptr(StPool) pool = st_pool_new(device, &st_frame_image(staged.panorama)->layout, 8, NULL);
    for (int i = 0; i < 8; i++) {
        set_ramp(wall, 1, 5 * MIN(i, 6));
        staged.stitch.panorama = panoramas[i] = st_pool_acquire(pool, 0);
        assert_true(st_device_submit(device, &staged.stitch, NULL, NULL));
    }
    assert_int_equal(device->local.changes, 7);
    set_ramp(wall, 1, -50);
    for (int i = 7; i >= 0; i--) {
        assert_true(st_frame_wait(panoramas[i], NULL));
        assert_int_equal(luma_at(st_frame_image(panoramas[i]), 120, 9), 100 + 5 * MIN(i, 6));
        st_frame_unref(panoramas[i]);
    }

    const int allocations = st_gpu_allocations();
    staged.stitch.panorama = staged.panorama;
    for (int i = 0; i < 20; i++) {
        set_ramp(wall, 1, i);
        assert_true(st_device_stitch(device, &staged.stitch, NULL, NULL));
        assert_int_equal(luma_at(st_frame_image(staged.panorama), 120, 9), 100 + i);
    }
    assert_true(st_gpu_allocations() <= allocations);
    staged_clear(&staged);
    wall_free(wall);
}

TEST(each_stitch_on_the_cpu_gets_the_correction_that_it_was_submitted_with)
{
    assert_each_pending_stitch_keeps_its_own(
        &(struct st_device_params){ ST_BACKEND_CPU, .threads = 2 });
}

TEST(each_stitch_on_the_gpu_gets_the_correction_that_it_was_submitted_with)
{
    assert_each_pending_stitch_keeps_its_own(&(struct st_device_params){ ST_BACKEND_CUDA });
    assert_each_pending_stitch_keeps_its_own(
        &(struct st_device_params){ ST_BACKEND_CUDA, .checked = true });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clipped_white_stays_white_and_neutral),
        cmocka_unit_test(whites_lose_little_under_a_stop_less_and_a_tint),
        cmocka_unit_test(what_was_exposed_well_never_burns_out_in_any_channel),
        cmocka_unit_test(grey_stays_grey),
        cmocka_unit_test(shadows_and_midtones_get_the_plain_gain),
        cmocka_unit_test(a_colour_with_a_clipped_channel_is_darkened_like_any_other),
        cmocka_unit_test(a_deliberate_dimming_takes_white_down_to_black),
        cmocka_unit_test(next_to_unit_gain_every_code_is_next_to_itself),
        cmocka_unit_test(the_host_function_is_the_kernels_curve),
        cmocka_unit_test(more_light_or_more_gain_is_never_darker_and_no_two_levels_merge),
        cmocka_unit_test(the_slope_changes_gradually),
        cmocka_unit_test(multiband_offsets_go_under_the_same_shoulder),
        cmocka_unit_test(a_local_correction_lies_where_its_grid_does_in_the_cameras_picture),
        cmocka_unit_test(each_stitch_on_the_cpu_gets_the_correction_that_it_was_submitted_with),
        cmocka_unit_test(each_stitch_on_the_gpu_gets_the_correction_that_it_was_submitted_with),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
