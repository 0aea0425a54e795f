/* The reference's pictures against the truth. test_backends.c holds the other kernels to it. */
#include "lib/rig/camera_model.h"
#include "sim/sim.h"
#include "tests/support/images.h"
#include "tests/support/rigs.h"
#include "tests/support/test.h"
#include "tests/support/true_scene.h"

#define REQUIRED_PSNR 38.0
#define INSTANT 1.5 /* seconds; a ball is then on a seam */

static void film(struct scene *scene, const struct st_rig *rig)
{
    for (int i = 0; i < rig->camera_count; i++) {
        g_autoptr(StSimCamera) sim =
            st_sim_camera_new(&rig->panorama, &rig->cameras[i], &ST_SIM_PLAIN);

        st_sim_camera_draw(sim, INSTANT, &scene->table.cameras[i].image);
    }
}

static void stitch_rig(struct scene *scene, const struct st_rig *rig)
{
    g_autoptr(StBlendMap) map = plan_rig(rig, ST_ALL_CAMERAS);

    scene_stitch(scene, &map->tiles);
}

static int level(const struct st_image *image, int channel, int x, int y)
{
    struct st_channel samples = st_image_channel(image, channel);

    return *st_channel_at(&samples, x, y);
}

/* Of the worst of Y, U and V in a 4:2:2 panorama. */
static double psnr_from_true_scene(const struct scene *scene, const struct st_rig *rig)
{
    struct st_affine to_yuv = st_colour_from_rgb(scene->colour);
    double squares[ST_CHANNELS] = { 0 };
    int width = rig->panorama.width, height = rig->panorama.height;

    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            double rgb[3];
            uint8_t yuv[3];
            struct st_point4 spot = st_panorama_point(&rig->panorama, (struct st_point){ x, y });

            true_scene_colour(st_scene_ray(&rig->panorama, spot), INSTANT, rgb);
            st_affine_apply(&to_yuv, rgb, yuv);
            squares[ST_Y] += pow(level(&scene->panorama, ST_Y, x, y) - yuv[ST_Y], 2);
            for (int c = ST_U; c <= ST_V && x % 2 == 0; c++)
                squares[c] += 2 * pow(level(&scene->panorama, c, x / 2, y) - yuv[c], 2);
        }
    return 10 *
           log10(255.0 * 255 * width * height / fmax(squares[0], fmax(squares[1], squares[2])));
}

/* The same plan with a node on every pixel, each moved by @spoil. */
static double psnr_when_spoilt(struct scene *scene, const struct st_rig *rig,
                               const struct st_tiles *real, struct st_node (*spoil)(struct st_node))
{
    const int nodes_each = st_mesh_nodes(0);
    g_autofree struct st_patch *patches = g_new(struct st_patch, real->patch_count);
    g_autofree struct st_node *nodes =
        g_new0(struct st_node, (size_t)real->patch_count * nodes_each);
    struct st_tiles tiles = *real;

    for (uint32_t i = 0; i < real->patch_count; i++) {
        const struct st_patch *patch = &real->patches[i];

        patches[i] = *patch;
        patches[i].mesh = i * nodes_each;
        patches[i].cell_shift = 0;
        patches[i].clamps = true;
        for (int y = 0; y < ST_TILE_HEIGHT; y++) {
            struct st_node *row = &nodes[patches[i].mesh + y * st_mesh_columns(0)];

            st_mesh_row(real->nodes + patch->mesh, patch->cell_shift, y, row);
            for (int x = 0; x < ST_TILE_WIDTH; x++)
                row[x] = spoil(row[x]);
        }
    }
    tiles.patches = patches;
    tiles.nodes = nodes;
    scene_stitch(scene, &tiles);
    return psnr_from_true_scene(scene, rig);
}

static struct st_node leave(struct st_node at)
{
    return at;
}

static struct st_node snap_to_nearest(struct st_node at)
{
    return (struct st_node){ (at.x + ST_POSITION_ONE / 2) & -ST_POSITION_ONE,
                             (at.y + ST_POSITION_ONE / 2) & -ST_POSITION_ONE };
}

static struct st_node shift_half_a_pixel(struct st_node at)
{
    return (struct st_node){ at.x + ST_POSITION_ONE / 2, at.y };
}

TEST(the_simulated_rig_shows_the_true_scene_and_worse_sampling_does_not)
{
    g_auto(StRig) rig;
    struct scene scene;

    ring_rig(&rig, 4, (struct st_size){ 640, 360 }, 1024);
    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    const struct st_tiles *tiles = &map->tiles;
    scene_init(&scene, &rig, ST_FORMAT_UYVY, ST_FORMAT_UYVY);
    film(&scene, &rig);
    scene_stitch(&scene, tiles);

    double bilinear = psnr_from_true_scene(&scene, &rig);
    double nearest = psnr_when_spoilt(&scene, &rig, tiles, snap_to_nearest);
    double shifted = psnr_when_spoilt(&scene, &rig, tiles, shift_half_a_pixel);
    print_message("bilinear %.1f dB, nearest %.1f dB, shifted %.1f dB\n", bilinear, nearest,
                  shifted);
    assert_true(bilinear >= REQUIRED_PSNR);
    assert_true(nearest < REQUIRED_PSNR);
    assert_true(shifted < REQUIRED_PSNR);
    assert_near(psnr_when_spoilt(&scene, &rig, tiles, leave), bilinear, 0);
    scene_clear(&scene);
}

/* Noise in every camera, so that a seam or a tile that differed would show. */
TEST(turning_the_rig_half_round_only_shifts_the_picture)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_auto(StRig) rig;
    struct scene scene;

    ring_rig(&rig, 3, (struct st_size){ 240, 200 }, 512);
    rig.cameras[1].pose.yaw = 11;
    scene_init(&scene, &rig, ST_FORMAT_UYVY, ST_FORMAT_NV12);
    for (int i = 0; i < rig.camera_count; i++)
        fill_with_noise(&scene.table.cameras[i].image, random);
    stitch_rig(&scene, &rig);

    struct st_image before = scene.panorama;
    scene.panorama = guarded_image(before.layout, false);
    for (int i = 0; i < rig.camera_count; i++)
        rig.cameras[i].pose.yaw += 180;
    stitch_rig(&scene, &rig);

    for (int c = 0; c < ST_CHANNELS; c++) {
        struct st_channel plane = st_image_channel(&before, c);

        for (int y = 0; y < plane.height; y++)
            for (int x = 0; x < plane.width; x++)
                assert_near(level(&scene.panorama, c, (x + plane.width / 2) % plane.width, y),
                            level(&before, c, x, y), 1);
    }
    guarded_image_free(&before);
    scene_clear(&scene);
}

TEST(one_colour_in_every_camera_fills_the_sphere_exactly)
{
    const uint8_t colour[3] = { 201, 37, 222 };
    g_auto(StRig) rig;
    struct scene scene;

    ring_rig(&rig, 4, (struct st_size){ 320, 180 }, 500);
    scene_init(&scene, &rig, ST_FORMAT_I420, ST_FORMAT_I420);
    for (int i = 0; i < rig.camera_count; i++)
        fill_with_level(&scene.table.cameras[i].image, colour);
    stitch_rig(&scene, &rig);

    struct st_image expected = guarded_image(scene.panorama.layout, false);
    fill_with_level(&expected, colour);
    assert_int_equal(largest_difference(&scene.panorama, &expected), 0);
    guarded_image_free(&expected);
    scene_clear(&scene);
}

TEST(what_no_camera_sees_is_black_and_an_absent_camera_is_striped)
{
    g_auto(StRig) rig;
    struct scene scene;

    flat_rig(&rig, (struct st_size){ 64, 64 }, 40, (struct st_size){ 127, 127 }, 90);
    scene_init(&scene, &rig, ST_FORMAT_UYVY, ST_FORMAT_UYVY);
    scene.table.cameras[0].present = false;
    assert_int_equal(scene.panorama.layout.width, 128);
    for (int full_range = 0; full_range < 2; full_range++) {
        scene.colour.full_range = full_range;
        stitch_rig(&scene, &rig);
        assert_int_equal(level(&scene.panorama, ST_Y, 3, 3), full_range ? 0 : 16);
        assert_int_equal(level(&scene.panorama, ST_U, 1, 3), 128);
        assert_int_equal(level(&scene.panorama, ST_V, 1, 3), 128);
        assert_int_equal(level(&scene.panorama, ST_Y, 50, 50), 48);
        assert_int_equal(level(&scene.panorama, ST_Y, 66, 50), 96);
    }
    scene_clear(&scene);
}

/* Bilinear interpolation in double precision, with the edges repeated. */
static double exact_sample(const struct st_image *image, int channel, struct st_point at,
                           enum st_siting siting)
{
    static const struct st_point sites[ST_SITING_COUNT] = {
        [ST_SITING_LEFT] = { 0, 0.5 },      [ST_SITING_CENTRE] = { 0.5, 0.5 },
        [ST_SITING_TOP_LEFT] = { 0, 0 },    [ST_SITING_BOTTOM] = { 0.5, 1 },
        [ST_SITING_BOTTOM_LEFT] = { 0, 1 },
    };
    struct st_channel samples = st_image_channel(image, channel);
    double sum = 0;

    if (channel != ST_Y)
        at.x = (at.x - sites[siting].x) / 2;
    if (channel != ST_Y && st_format_is_420(image->layout.format))
        at.y = (at.y - sites[siting].y) / 2;
    for (int y = (int)floor(at.y); y <= floor(at.y) + 1; y++)
        for (int x = (int)floor(at.x); x <= floor(at.x) + 1; x++)
            sum += (1 - fabs(at.x - x)) * (1 - fabs(at.y - y)) *
                   *st_channel_at(&samples, CLAMP(x, 0, samples.width - 1),
                                  CLAMP(y, 0, samples.height - 1));
    return sum;
}

static double worst_against_double(struct scene *scene, const struct st_rig *rig)
{
    const struct st_camera_entry *entry = &scene->table.cameras[0];
    int halving = st_format_is_420(scene->panorama.layout.format);
    struct st_camera_model view;
    double worst = 0;

    st_camera_model_prepare(&view, &rig->cameras[0],
                            (struct st_size){ rig->cameras[0].width, rig->cameras[0].height });
    stitch_rig(scene, rig);
    for (int c = 0; c < ST_CHANNELS; c++) {
        struct st_channel out = st_image_channel(&scene->panorama, c);
        int rows = c != ST_Y && halving ? 2 : 1;

        for (int y = 0; y < out.height; y++)
            for (int x = 0; x < out.width; x++) {
                double exact = 0;

                for (int row = 0; row < rows; row++) {
                    struct st_point pixel = { c == ST_Y ? x : 2 * x, y * rows + row }, at;

                    st_camera_model_project(&view, st_panorama_ray(&rig->panorama, pixel), &at);
                    exact += exact_sample(&entry->image, c, at, entry->colour.siting) / rows;
                }
                worst = fmax(worst, fabs(*st_channel_at(&out, x, y) - exact));
            }
    }
    return worst;
}

static void fill_with_ramps(const struct st_image *image)
{
    for (int c = 0; c < ST_CHANNELS; c++) {
        struct st_channel samples = st_image_channel(image, c);
        int steepness = c == ST_Y ? 3 : 6;

        for (int y = 0; y < samples.height; y++)
            for (int x = 0; x < samples.width; x++)
                *st_channel_at(&samples, x, y) =
                    c == ST_V ? 250 - steepness * x - 4 * y : steepness * x + 4 * y;
    }
}

/* At this scale every position is a whole number of 1/128 pixels, and the outermost lie in the
 * picture's last half pixel. Half a level is rounding; on noise, the filter's weights add one. */
TEST(every_format_and_siting_is_interpolated_as_in_double_precision)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    g_auto(StRig) rig;

    flat_rig(&rig, (struct st_size){ 35, 21 }, 60, (struct st_size){ 160, 96 }, 60);
    for (int variant = 0; variant < ST_FORMAT_COUNT * ST_SITING_COUNT * 2; variant++) {
        struct scene scene;

        scene_init(&scene, &rig, variant / 2 / ST_SITING_COUNT,
                   variant % 2 ? ST_FORMAT_NV12 : ST_FORMAT_UYVY);
        scene.table.cameras[0].colour.siting = variant / 2 % ST_SITING_COUNT;
        fill_with_ramps(&scene.table.cameras[0].image);
        assert_near(worst_against_double(&scene, &rig), 0, 0.55);
        fill_with_noise(&scene.table.cameras[0].image, random);
        assert_near(worst_against_double(&scene, &rig), 0, 1.5);
        scene_clear(&scene);
    }
}

/* The codes of 100% colour bars, from the two standards. */
TEST(matrices_and_ranges_are_converted_to_the_panoramas)
{
    static const struct st_colour codings[] = { { ST_MATRIX_BT709, false },
                                                { ST_MATRIX_BT601, false },
                                                { ST_MATRIX_BT601, true } };
    static const uint8_t bars[][3][3] = {
        { { 235, 128, 128 }, { 235, 128, 128 }, { 255, 128, 128 } }, /* white */
        { { 16, 128, 128 }, { 16, 128, 128 }, { 0, 128, 128 } },     /* black */
        { { 63, 102, 240 }, { 81, 90, 240 }, { 76, 85, 255 } },      /* red */
        { { 173, 42, 26 }, { 145, 54, 34 }, { 150, 44, 21 } },       /* green */
        { { 32, 240, 118 }, { 41, 240, 110 }, { 29, 255, 107 } },    /* blue */
    };
    g_auto(StRig) rig;
    struct scene scene;

    flat_rig(&rig, (struct st_size){ 8, 8 }, 60, (struct st_size){ 8, 8 }, 50);
    scene_init(&scene, &rig, ST_FORMAT_YUY2, ST_FORMAT_I420);
    for (size_t bar = 0; bar < G_N_ELEMENTS(bars); bar++)
        for (int pair = 0; pair < 9; pair++) {
            scene.table.cameras[0].colour = codings[pair / 3];
            scene.colour = codings[pair % 3];
            fill_with_level(&scene.table.cameras[0].image, bars[bar][pair / 3]);
            stitch_rig(&scene, &rig);
            for (int c = 0; c < ST_CHANNELS; c++)
                assert_near(level(&scene.panorama, c, 1, 1), bars[bar][pair % 3][c], 1);
        }
    scene_clear(&scene);
}

TEST(gain_multiplies_red_green_and_blue)
{
    g_auto(StRig) rig;
    struct scene scene;

    flat_rig(&rig, (struct st_size){ 8, 8 }, 60, (struct st_size){ 8, 8 }, 50);
    scene_init(&scene, &rig, ST_FORMAT_UYVY, ST_FORMAT_UYVY);
    double *gain = scene.table.cameras[0].gain;
    fill_with_level(&scene.table.cameras[0].image, (const uint8_t[]){ 89, 128, 128 }); /* a third */

    gain[0] = gain[1] = gain[2] = 2;
    stitch_rig(&scene, &rig);
    assert_int_equal(level(&scene.panorama, ST_Y, 1, 1), 16 + 2 * 73);
    assert_int_equal(level(&scene.panorama, ST_U, 1, 1), 128);

    gain[0] = 2;
    gain[1] = gain[2] = 0;
    stitch_rig(&scene, &rig);
    assert_int_equal(level(&scene.panorama, ST_Y, 1, 1), 47); /* two thirds of the red bar */
    assert_int_equal(level(&scene.panorama, ST_V, 1, 1), 203);
    scene_clear(&scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_simulated_rig_shows_the_true_scene_and_worse_sampling_does_not),
        cmocka_unit_test(turning_the_rig_half_round_only_shifts_the_picture),
        cmocka_unit_test(one_colour_in_every_camera_fills_the_sphere_exactly),
        cmocka_unit_test(what_no_camera_sees_is_black_and_an_absent_camera_is_striped),
        cmocka_unit_test(every_format_and_siting_is_interpolated_as_in_double_precision),
        cmocka_unit_test(matrices_and_ranges_are_converted_to_the_panoramas),
        cmocka_unit_test(gain_multiplies_red_green_and_blue),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
