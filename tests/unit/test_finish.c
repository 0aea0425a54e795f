/* What vignetting, antialiasing and the blends make of pictures whose right panorama is known. */
#include "lib/plan/tables.h"
#include "lib/rig/camera_model.h"
#include "tests/support/images.h"
#include "tests/support/rigs.h"
#include "tests/support/test.h"

enum {
    WIDTH = 768,
    DARK = 90,
    BRIGHT = 150,
};

static const struct st_size camera_size = { 384, 256 };

typedef double pattern(const struct st_camera_model *model, int camera, struct st_point at);

/* Paints the luma, and tints each camera by as much as its middle differs from DARK. */
static void paint(struct scene *scene, const struct st_rig *rig, pattern *level, bool tints)
{
    for (int i = 0; i < rig->camera_count; i++) {
        const struct st_image *image = &scene->table.cameras[i].image;
        const struct st_channel luma = st_image_channel(image, ST_Y);
        struct st_camera_model model;

        st_camera_model_prepare(&model, &rig->cameras[i],
                                (struct st_size){ luma.width, luma.height });
        int tint = tints ? (int)(level(&model, i, model.brightest) - DARK) / 2 : 0;
        fill_with_level(image, (const uint8_t[]){ 0, 128 + tint, 128 - tint });
        for (int y = 0; y < luma.height; y++)
            for (int x = 0; x < luma.width; x++)
                *st_channel_at(&luma, x, y) = lround(level(&model, i, (struct st_point){ x, y }));
    }
}

static struct st_channel stitch(struct scene *scene, const struct st_rig *rig, pattern *level,
                                bool tints)
{
    g_autoptr(StBlendMap) map = plan_rig(rig, ST_ALL_CAMERAS);

    scene_init(scene, rig, ST_FORMAT_UYVY, ST_FORMAT_UYVY);
    paint(scene, rig, level, tints);
    scene_stitch(scene, &map->tiles);
    return st_image_channel(&scene->panorama, ST_Y);
}

static int level_at(const struct st_channel *channel, int x, int y)
{
    return *st_channel_at(channel, (x + channel->width) % channel->width, y);
}

struct extremes {
    int least, most;
};

static struct extremes extremes_in(const struct st_channel *channel, struct st_rect rect)
{
    struct extremes found = { 255, 0 };

    for (int y = rect.top; y < rect.bottom; y++)
        for (int x = rect.left; x < rect.right; x++) {
            found.least = MIN(found.least, level_at(channel, x, y));
            found.most = MAX(found.most, level_at(channel, x, y));
        }
    return found;
}

static int range_in(const struct st_channel *channel, struct st_rect rect)
{
    struct extremes found = extremes_in(channel, rect);

    return found.most - found.least;
}

static struct st_rect all_of(const struct st_channel *channel)
{
    return (struct st_rect){ 0, channel->width, 0, channel->height };
}

TEST(a_rig_without_them_has_no_tables_for_them)
{
    g_auto(StRig) rig;

    ring_rig(&rig, 4, camera_size, 2 * WIDTH);
    rig.antialias = true; /* but the panorama is larger than the pictures */
    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    for (int i = ST_TABLE_SHADING; i < ST_TABLES; i++)
        assert_null(st_tiles_table(&map->tiles, i).data);
}

/* Vignetting */

/* A midtone: the tone curve holds brighter ones back. */
static double vignetted(const struct st_camera_model *model G_GNUC_UNUSED, int camera G_GNUC_UNUSED,
                        struct st_point at)
{
    double r =
        hypot(at.x - 180, at.y - 140) / hypot(camera_size.width / 2.0, camera_size.height / 2.0);

    return 16 + 130 * (1 - 0.3 * pow(r, 2) - 0.2 * pow(r, 4) + 0.1 * pow(r, 6));
}

TEST(vignetting_is_undone)
{
    g_auto(StRig) rig;
    struct scene scene;

    ring_rig(&rig, 4, camera_size, WIDTH);
    struct st_channel luma = stitch(&scene, &rig, vignetted, false);
    assert_in_range(range_in(&luma, all_of(&luma)), 40, 255);
    scene_clear(&scene);

    for (int i = 0; i < rig.camera_count; i++)
        rig.cameras[i].lens.vignetting =
            (struct st_vignetting){ { -0.3, -0.2, 0.1 }, true, { 180, 140 } };
    luma = stitch(&scene, &rig, vignetted, false);

    struct extremes found = extremes_in(&luma, all_of(&luma));
    struct st_channel u = st_image_channel(&scene.panorama, ST_U);
    assert_in_range(found.least, 145, 146);
    assert_in_range(found.most, 146, 147);
    assert_int_equal(range_in(&u, all_of(&u)), 0);
    scene_clear(&scene);
}

/* Antialiasing */

static double fine_stripes(const struct st_camera_model *model G_GNUC_UNUSED,
                           int camera G_GNUC_UNUSED, struct st_point at)
{
    return 128 + 100 * sin(2 * M_PI * 0.3 * at.x);
}

static double broad_stripes(const struct st_camera_model *model G_GNUC_UNUSED,
                            int camera G_GNUC_UNUSED, struct st_point at)
{
    return 128 + 100 * sin(2 * M_PI * 0.02 * at.x);
}

static int contrast_of(const struct st_rig *rig, pattern *level)
{
    struct scene scene;
    const struct st_channel luma = stitch(&scene, rig, level, false);
    const int contrast = range_in(&luma, (struct st_rect){ 8, luma.width - 8, 8, luma.height - 8 });

    scene_clear(&scene);
    return contrast;
}

TEST(detail_that_the_panorama_cannot_hold_is_filtered_out)
{
    for (int shrink = 2; shrink <= 6; shrink++)
        for (int roll = 0; roll <= 90; roll += 45) {
            g_auto(StRig) rig;

            flat_rig(&rig, (struct st_size){ 96 * shrink, 96 * shrink }, 30,
                     (struct st_size){ 64, 64 }, 20);
            rig.cameras[0].pose.roll = roll;
            assert_in_range(contrast_of(&rig, fine_stripes), 120, 200);
            rig.antialias = true;
            assert_in_range(contrast_of(&rig, fine_stripes), 0, 63); /* 10 dB below 200 */
            assert_in_range(contrast_of(&rig, broad_stripes), 180, 200);
        }
}

/* Blends */

static double by_turns(const struct st_camera_model *model G_GNUC_UNUSED, int camera,
                       struct st_point at G_GNUC_UNUSED)
{
    return camera % 2 ? BRIGHT : DARK;
}

static void multiband_ring(struct st_rig *rig)
{
    ring_rig(rig, 4, camera_size, WIDTH);
    rig->blend = ST_BLEND_MULTIBAND;
    rig->feather = 30;
}

/* Between neighbours in a row, round the wrap too. */
static int largest_step(const struct st_channel *channel, int top, int bottom)
{
    int largest = 0;

    for (int y = top; y < bottom; y++)
        for (int x = 0; x < channel->width; x++)
            largest = MAX(largest, abs(level_at(channel, x, y) - level_at(channel, x - 1, y)));
    return largest;
}

TEST(a_cut_takes_each_pixel_from_one_camera)
{
    g_auto(StRig) rig;
    struct scene scene;
    int mixed = 0;

    ring_rig(&rig, 4, camera_size, WIDTH);
    rig.blend = ST_BLEND_CUT;
    const struct st_channel luma = stitch(&scene, &rig, by_turns, false);
    for (int y = 0; y < luma.height; y++)
        for (int x = 0; x < luma.width; x++)
            mixed += level_at(&luma, x, y) != DARK && level_at(&luma, x, y) != BRIGHT;
    assert_int_equal(mixed, 0);
    assert_int_equal(largest_step(&luma, 0, luma.height), BRIGHT - DARK);
    scene_clear(&scene);
}

TEST(a_difference_is_spread_across_seams_the_wrap_and_the_poles)
{
    for (int tilt = 0; tilt <= 40; tilt += 20) {
        g_auto(StRig) rig;
        struct scene scene;

        multiband_ring(&rig);
        rig.panorama.rotate.pitch = tilt;
        const struct st_channel luma = stitch(&scene, &rig, by_turns, true);
        const struct st_channel u = st_image_channel(&scene.panorama, ST_U);
        const struct extremes found = extremes_in(&luma, all_of(&luma));

        assert_in_range(largest_step(&luma, 0, luma.height), 1, 2);
        assert_in_range(largest_step(&u, 0, u.height), 1, 2);
        assert_in_range(range_in(&luma, (struct st_rect){ 0, WIDTH, 0, 1 }), 0, 2);
        assert_in_range(range_in(&luma, (struct st_rect){ 0, WIDTH, luma.height - 1, luma.height }),
                        0, 2);
        assert_in_range(found.least, DARK - 1, DARK);
        assert_in_range(found.most, BRIGHT, BRIGHT + 1);
        scene_clear(&scene);
    }
}

TEST(a_cube_has_no_line_between_its_faces)
{
    const int face = 192;
    g_auto(StRig) rig;
    struct scene scene;

    multiband_ring(&rig);
    rig.panorama = (struct st_panorama){
        ST_PROJECTION_CUBEMAP, 3 * face, 2 * face, 0, { 0, 3 * face, 0, 2 * face }
    };
    const struct st_channel luma = stitch(&scene, &rig, by_turns, false);

    /* Each pixel on a face's edge, against those on other faces that show nearly the same. */
    g_autoptr(GArray) edge = g_array_new(FALSE, FALSE, sizeof(struct st_point));
    for (int y = 0; y < 2 * face; y++)
        for (int x = 0; x < 3 * face; x++)
            if (((x + 1) % face < 2 || (y + 1) % face < 2) && (x + y) % 3 == 0)
                g_array_append_val(edge, ((struct st_point){ x, y }));

    g_autofree struct st_ray *rays = g_new(struct st_ray, edge->len);
    const struct st_point *at = (const struct st_point *)edge->data;
    int pairs = 0;
    for (guint i = 0; i < edge->len; i++) {
        rays[i] = st_panorama_ray(&rig.panorama, at[i]);
        for (guint j = 0; j < i; j++)
            if (st_ray_dot(rays[i], rays[j]) > cos(3.0 / face)) {
                assert_near(level_at(&luma, at[i].x, at[i].y), level_at(&luma, at[j].x, at[j].y),
                            3);
                pairs++;
            }
    }
    assert_true(pairs > 500);
    scene_clear(&scene);
}

static double white_where_hidden(const struct st_camera_model *model, int camera G_GNUC_UNUSED,
                                 struct st_point at)
{
    struct st_ray ray;

    return st_camera_model_unproject(model, at, &ray) && st_camera_model_sees(model, ray, &at)
               ? DARK
               : 235;
}

TEST(no_mask_and_no_black_border_leaves_a_halo)
{
    const struct st_point patch[] = { { 150, 0 }, { 230, 0 }, { 230, 40 }, { 150, 40 } };
    g_auto(StRig) rig;
    struct scene scene;
    int seen = 0, black = 0;

    multiband_ring(&rig);
    for (int i = 0; i < rig.camera_count; i++) {
        rig.cameras[i].lens.hfov = 160;
        rig.cameras[i].masks = g_new(struct st_mask, 1);
        rig.cameras[i].masks[rig.cameras[i].mask_count++] =
            (struct st_mask){ g_new(struct st_point, 4), 4 };
        memcpy(rig.cameras[i].masks->corners, patch, sizeof(patch));
    }

    const struct st_channel luma = stitch(&scene, &rig, white_where_hidden, false);
    for (int y = 0; y < luma.height; y++)
        for (int x = 0; x < luma.width; x++) {
            seen += level_at(&luma, x, y) == DARK;
            black += level_at(&luma, x, y) == 16;
        }
    assert_int_equal(seen + black, luma.width * luma.height);
    assert_true(seen > black && black > 0);
    scene_clear(&scene);
}

/* Fine lines along the rings of latitude, light in one camera where they are dark in the next. */
static double opposite_lines(const struct st_camera_model *model, int camera, struct st_point at)
{
    struct st_ray ray = { 0 };

    st_camera_model_unproject(model, at, &ray);
    return 128 + (camera % 2 ? 60 : -60) * sin(asin(ray.y) * WIDTH / 4);
}

/* The columns at the horizon in which the lines have lost half their contrast. */
static int blurred_columns(const struct st_rig *rig)
{
    struct scene scene;
    const struct st_channel luma = stitch(&scene, rig, opposite_lines, false);
    const int horizon = luma.height / 2,
              full = range_in(&luma, (struct st_rect){ 0, WIDTH, horizon - 8, horizon + 8 });
    int count = 0;

    for (int x = 0; x < WIDTH; x++)
        count += range_in(&luma, (struct st_rect){ x, x + 1, horizon - 8, horizon + 8 }) < full / 2;
    scene_clear(&scene);
    return count;
}

TEST(fine_detail_is_mixed_only_at_the_seam)
{
    g_auto(StRig) rig;

    multiband_ring(&rig);
    assert_in_range(blurred_columns(&rig), 4, 4 * ST_FINEST_BAND_PX);
    rig.blend = ST_BLEND_FEATHER;
    assert_in_range(blurred_columns(&rig), 12 * ST_FINEST_BAND_PX, WIDTH);
}

TEST(only_the_seam_zones_have_offsets)
{
    g_auto(StRig) rig;

    ring_rig(&rig, 4, camera_size, 2 * WIDTH);
    rig.blend = ST_BLEND_MULTIBAND;
    rig.feather = 8;
    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    const struct st_tiles *tiles = &map->tiles;
    int zone = 0;

    for (int tile = tiles->rows / 2 * tiles->columns; tile < (tiles->rows / 2 + 1) * tiles->columns;
         tile++) {
        assert_true(tiles->patch_filters[tile].offsets || !tiles->patches[tile].next);
        zone += tiles->patch_filters[tile].offsets != 0;
    }
    assert_in_range(zone, 4, tiles->columns / 3);
}

/* Upright bars, two steps of the finest grid apart, which the cameras see half a period apart. */
static double opposite_fences(const struct st_camera_model *model G_GNUC_UNUSED, int camera,
                              struct st_point at)
{
    return 120 + (camera ? 40 : -40) * cos(M_PI * at.x / ST_FINEST_BAND_PX);
}

/* Where seams may move, every node of the overlap is sampled. */
TEST(a_wide_overlap_takes_few_samples_and_aliases_no_fence)
{
    const struct st_size size = { 1024, 256 };
    struct scene scenes[2];
    struct st_pyramid pyramids[2];
    g_auto(StRig) rig;

    flat_rig(&rig, size, 20, size, 20);
    rig.cameras[rig.camera_count++] = rig.cameras[0];
    rig.cameras[0].name = g_strdup("left");
    rig.cameras[1].pose.yaw = 4 * ST_FINEST_BAND_PX / st_panorama_scale(&rig.panorama) * 180 / M_PI;
    rig.cameras[0].pose.yaw = -rig.cameras[1].pose.yaw;
    rig.blend = ST_BLEND_MULTIBAND;
    rig.feather = 512.01 / st_panorama_scale(&rig.panorama) * 180 / M_PI; /* so the grids nest */
    for (int moves = 0; moves < 2; moves++) {
        rig.dynamic_seams = moves;
        g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);

        pyramids[moves] = map->tiles.pyramid;
        scene_init(&scenes[moves], &rig, ST_FORMAT_UYVY, ST_FORMAT_UYVY);
        paint(&scenes[moves], &rig, opposite_fences, false);
        scene_stitch(&scenes[moves], &map->tiles);
    }
    assert_in_range(pyramids[0].point_count, 1, pyramids[1].point_count / 2);
    assert_in_range(largest_difference(&scenes[0].panorama, &scenes[1].panorama), 0, 4);
    scene_clear(&scenes[0]);
    scene_clear(&scenes[1]);
}

TEST(an_absent_camera_does_not_darken_its_neighbours)
{
    g_auto(StRig) rig;
    struct scene scene;

    multiband_ring(&rig);
    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    scene_init(&scene, &rig, ST_FORMAT_UYVY, ST_FORMAT_UYVY);
    paint(&scene, &rig, by_turns, false);
    scene.table.cameras[0].present = scene.table.cameras[2].present = false;
    scene_stitch(&scene, &map->tiles);

    const struct st_channel luma = st_image_channel(&scene.panorama, ST_Y);
    int untouched = 0;
    for (int x = 0; x < WIDTH; x++)
        untouched += level_at(&luma, x, luma.height / 2) == BRIGHT;
    assert_in_range(untouched, WIDTH / 2 - 2 * ST_FINEST_BAND_PX, WIDTH / 2);
    scene_clear(&scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rig_without_them_has_no_tables_for_them),
        cmocka_unit_test(vignetting_is_undone),
        cmocka_unit_test(detail_that_the_panorama_cannot_hold_is_filtered_out),
        cmocka_unit_test(a_cut_takes_each_pixel_from_one_camera),
        cmocka_unit_test(a_difference_is_spread_across_seams_the_wrap_and_the_poles),
        cmocka_unit_test(a_cube_has_no_line_between_its_faces),
        cmocka_unit_test(no_mask_and_no_black_border_leaves_a_halo),
        cmocka_unit_test(fine_detail_is_mixed_only_at_the_seam),
        cmocka_unit_test(only_the_seam_zones_have_offsets),
        cmocka_unit_test(a_wide_overlap_takes_few_samples_and_aliases_no_fence),
        cmocka_unit_test(an_absent_camera_does_not_darken_its_neighbours),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
