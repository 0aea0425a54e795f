#include "lib/rig/camera_model.h"
#include "tests/support/test.h"

#define HUGIN(type, degrees)                                                         \
    {                                                                                \
        .model = ST_LENS_HUGIN, .hfov = (degrees),                                   \
        .hugin = { type, .a = 0.004, .b = -0.02, .d = 7, .e = -4, .g = 3, .t = -2 }, \
    }

static struct st_camera camera_with(struct st_lens_params lens, int width, int height)
{
    return (struct st_camera){ .width = width, .height = height, .lens = lens };
}

static struct st_camera_model model_of(const struct st_camera *camera)
{
    struct st_camera_model model;

    st_camera_model_prepare(&model, camera, (struct st_size){ camera->width, camera->height });
    return model;
}

static struct st_ray to_the_right(double degrees)
{
    return st_ray_at(st_radians(degrees), 0);
}

static bool sees(const struct st_camera_model *model, struct st_ray ray)
{
    struct st_point point;

    return st_camera_model_quality(model, ray, &point) > 0;
}

TEST(every_lens_unprojects_what_it_projects)
{
    const struct st_lens_params lenses[] = {
        { ST_LENS_PINHOLE, .hfov = 100 },
        { ST_LENS_PINHOLE, .fx = 400, .fy = 410, .has_centre = true, .cx = 330, .cy = 230,
          .distortion = { -0.28, 0.09, 0.001, -0.002, -0.005, 0.01, 0.002, 0.001 } },
        { ST_LENS_FISHEYE, .hfov = 220, .distortion = { -0.01, 0.002, -0.0003, 0.00001 } },
        HUGIN(ST_HUGIN_RECTILINEAR, 100),
        HUGIN(ST_HUGIN_CYLINDRICAL, 200),
        HUGIN(ST_HUGIN_FISHEYE, 380),
        HUGIN(ST_HUGIN_EQUIRECTANGULAR, 300),
        HUGIN(ST_HUGIN_ORTHOGRAPHIC, 170),
        HUGIN(ST_HUGIN_STEREOGRAPHIC, 240),
        HUGIN(ST_HUGIN_THOBY, 200),
        HUGIN(ST_HUGIN_EQUISOLID, 240),
    };

    for (size_t i = 0; i < G_N_ELEMENTS(lenses); i++) {
        struct st_camera camera = camera_with(lenses[i], 640, 480);
        g_autoptr(GRand) random = g_rand_new_with_seed(1);
        int seen = 0;

        camera.pose = (struct st_pose){ 140, -100, 35 };
        struct st_camera_model model = model_of(&camera);
        for (int n = 0; n < 2000; n++) {
            double longitude = g_rand_double_range(random, -M_PI, M_PI);
            struct st_ray ray = st_ray_at(longitude, asin(g_rand_double_range(random, -1, 1)));
            struct st_ray back;
            struct st_point point;

            if (!(st_camera_model_quality(&model, ray, &point) > 0))
                continue;
            seen++;
            require(st_camera_model_unproject(&model, point, &back), "lens %zu has no inverse", i);
            assert_near(st_ray_angle(ray, back), 0, 1e-6);
            assert_true(st_ray_angle(ray, model.axes.ahead) <= model.reach);
        }
        assert_in_range(seen, 100, 2000);
    }
}

/* The expected positions are worked from the formulas in OpenCV's documentation. */
TEST(distortion_is_opencvs)
{
    struct st_lens_params params = { ST_LENS_PINHOLE,
                                     .fx = 500,
                                     .fy = 400,
                                     .has_centre = true,
                                     .cx = 300,
                                     .cy = 200,
                                     .distortion = { -0.2, 0.08, 0.01, -0.02, 0.064, 0.4, 0.16,
                                                     0.64 } };
    struct st_lens lens;
    struct st_point point;

    st_lens_prepare(&lens, &params, 640, 480);
    assert_true(st_lens_project(&lens, st_ray_towards(0.3, 0.4, 1), &point));
    assert_near(point.x, 300 + 500 * (0.3 * 0.956 / 1.12 + 0.0024 - 0.0086), 1e-9);
    assert_near(point.y, 200 + 400 * (0.4 * 0.956 / 1.12 + 0.0057 - 0.0048), 1e-9);

    params.model = ST_LENS_FISHEYE;
    st_lens_prepare(&lens, &params, 640, 480);
    assert_true(st_lens_project(&lens, st_ray_at(0.5, 0), &point));
    assert_near(point.x, 300 + 500 * 0.5 * (1 - 0.05 + 0.005 + 0.01 / 64 - 0.02 / 256), 1e-9);
    assert_near(point.y, 200, 1e-9);
}

TEST(markers_beside_and_behind_a_220_degree_lens_appear_once)
{
    const double markers[] = { 85, 90, 95, 108 };
    const struct st_camera camera =
        camera_with((struct st_lens_params){ ST_LENS_FISHEYE, .hfov = 220 }, 1100, 1100);
    const struct st_camera_model model = model_of(&camera);

    for (size_t i = 0; i < G_N_ELEMENTS(markers); i++) {
        int appearances = 0;

        for (int degrees = -179; degrees <= 180; degrees++) {
            struct st_point point;

            if (st_camera_model_quality(&model, to_the_right(degrees), &point) > 0 &&
                hypot(point.x - (549.5 + 5 * markers[i]), point.y - 549.5) < 0.5) {
                assert_near(degrees, markers[i], 0);
                appearances++;
            }
        }
        assert_int_equal(appearances, 1);
    }
    assert_false(sees(&model, to_the_right(111)));
}

TEST(a_pinhole_sees_nothing_behind_it)
{
    const struct st_camera camera =
        camera_with((struct st_lens_params){ ST_LENS_PINHOLE, .hfov = 90 }, 640, 480);
    const struct st_camera_model model = model_of(&camera);

    assert_true(sees(&model, to_the_right(10)));
    assert_false(sees(&model, to_the_right(90)));
    assert_false(sees(&model, to_the_right(-170)));
}

TEST(a_view_ends_where_its_polynomial_folds_back)
{
    /* Each curve is r - r^3 / 3, scaled, which turns at r = 1. */
    const struct {
        struct st_lens_params lens;
        double turn; /* degrees */
    } cases[] = {
        { { ST_LENS_PINHOLE, .fx = 300, .fy = 300, .distortion = { -1.0 / 3 } }, 45 },
        { { ST_LENS_FISHEYE, .fx = 300, .fy = 300, .distortion = { -1.0 / 3 } }, 180 / M_PI },
        { { ST_LENS_HUGIN, .hfov = 160, .hugin = { ST_HUGIN_FISHEYE, .b = -0.5 } }, 60 },
        { { ST_LENS_HUGIN, .hfov = 160, .hugin = { ST_HUGIN_EQUIRECTANGULAR, .b = -0.5 } }, 60 },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct st_camera camera = camera_with(cases[i].lens, 640, 480);
        const struct st_camera_model model = model_of(&camera);

        assert_true(st_camera_model_folds(&model));
        assert_true(sees(&model, to_the_right(cases[i].turn - 0.01)));
        for (int step = 0; cases[i].turn + step < 180; step++)
            assert_false(sees(&model, to_the_right(cases[i].turn + 0.01 + step)));
    }
}

TEST(a_fold_outside_the_view_is_not_reported)
{
    const struct st_lens_params lenses[] = {
        { ST_LENS_PINHOLE, .fx = 900, .fy = 900, .distortion = { -1.0 / 3 } },
        { ST_LENS_HUGIN, .hfov = 180, .hugin = { ST_HUGIN_ORTHOGRAPHIC, .b = -0.01 } },
        { ST_LENS_HUGIN, .hfov = 400, .hugin = { ST_HUGIN_FISHEYE, .b = -0.01 } },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(lenses); i++) {
        const struct st_camera camera = camera_with(lenses[i], 640, 480);
        const struct st_camera_model model = model_of(&camera);

        assert_false(st_camera_model_folds(&model));
    }
}

TEST(another_size_rescales_the_calibration)
{
    struct st_camera camera =
        camera_with((struct st_lens_params){ ST_LENS_PINHOLE, .hfov = 90 }, 1920, 1080);
    struct st_camera_model model;
    struct st_point point;

    assert_true(st_camera_accepts(&camera, (struct st_size){ 1280, 720 }, NULL));
    assert_true(st_camera_accepts(&camera, (struct st_size){ 854, 480 }, NULL));
    st_camera_model_prepare(&model, &camera, (struct st_size){ 1280, 720 });
    st_camera_model_project(&model, st_ray_towards(1, -9.0 / 16, 1), &point);
    assert_near(point.x, 1279.5, 1e-9);
    assert_near(point.y, -0.5, 1e-9);
}

TEST(another_aspect_ratio_needs_stretch)
{
    struct st_camera camera =
        camera_with((struct st_lens_params){ ST_LENS_PINHOLE, .hfov = 90 }, 1920, 1080);
    const struct st_size squeezed = { 1280, 960 };
    g_autoptr(GError) error = NULL;
    struct st_camera_model model;
    struct st_point point;

    require(!st_camera_accepts(&camera, squeezed, &error), "accepted");
    assert_contains(error->message, "1280x960");
    assert_contains(error->message, "1920x1080");

    camera.stretch = true;
    assert_true(st_camera_accepts(&camera, squeezed, NULL));
    assert_false(st_camera_accepts(&camera, (struct st_size){ ST_MAX_SIDE + 1, 960 }, NULL));
    st_camera_model_prepare(&model, &camera, squeezed);
    st_camera_model_project(&model, st_ray_towards(1, 9.0 / 16, 1), &point);
    assert_near(point.x, 1279.5, 1e-9);
    assert_near(point.y, 959.5, 1e-9);
}

/* The plan skips what is not covered and trusts what is, so neither verdict may ever be wrong. */
TEST(cover_agrees_with_quality)
{
    struct st_point corners[] = { { 200, 100 }, { 420, 140 }, { 330, 220 }, { 380, 380 } };
    struct st_camera camera =
        camera_with((struct st_lens_params){ ST_LENS_FISHEYE, .hfov = 180 }, 640, 480);
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    int verdicts[3] = { 0 };
    struct st_camera_model model;

    camera.crop = (struct st_crop){ ST_CROP_CIRCLE, { 40, 600, -40, 520 } };
    camera.masks = &(struct st_mask){ corners, G_N_ELEMENTS(corners) };
    camera.mask_count = 1;
    st_camera_model_prepare(&model, &camera, (struct st_size){ 320, 240 });
    for (int n = 0; n < 3000; n++) {
        double x = g_rand_double_range(random, -20, 330), y = g_rand_double_range(random, -20, 250);
        enum st_cover cover = st_camera_model_cover(&model, (struct st_box){ x, x + 8, y, y + 6 });

        verdicts[cover]++;
        for (int i = 0; i < 9 && cover != ST_COVER_PART; i++) {
            int column = i % 3, row = i / 3;
            struct st_ray ray;

            assert_true(st_camera_model_unproject(
                &model, (struct st_point){ x + 4 * column, y + 3 * row }, &ray));
            assert_int_equal(sees(&model, ray), cover == ST_COVER_WHOLE);
        }
    }
    assert_true(verdicts[ST_COVER_NONE] > 300 && verdicts[ST_COVER_WHOLE] > 1000);
}

TEST(a_block_of_points_equals_its_pixels)
{
    const struct st_rect block = { -2, 3, 7, 11 };
    struct st_point4 targets[5 * 4];

    for (int projection = 0; projection < ST_PROJECTION_COUNT; projection++) {
        const struct st_panorama panorama = {
            projection, 102, 52, 120, { 10, 90, 5, 45 }, { 10, 20, 30 }, .pixels_per_metre = 9
        };
        const struct st_point4 *target = targets;

        st_panorama_face_points(&panorama, ST_SEVERAL_FACES, block, targets);
        for (int y = block.top; y < block.bottom; y++)
            for (int x = block.left; x < block.right; x++, target++) {
                struct st_point4 single = st_panorama_point(&panorama, (struct st_point){ x, y });

                assert_near(target->x, single.x, 1e-12);
                assert_near(target->y, single.y, 1e-12);
                assert_near(target->z, single.z, 1e-12);
            }
    }
}

/* A reload keeps the running plan if the rigs are equal. */
TEST(every_number_of_a_pose_or_a_surface_tells_rigs_apart)
{
    static struct st_rig rig = { .camera_count = 1 }, other;
    struct st_panorama *panorama = &other.panorama;
    struct st_camera *camera = other.cameras;
    double *const numbers[] = {
        &camera->pose.x,
        &camera->pose.y,
        &camera->pose.z,
        &camera->plane.yaw,
        &camera->plane.pitch,
        &camera->plane.distance,
        &panorama->rotate.yaw,
        &panorama->rotate.pitch,
        &panorama->rotate.roll,
        &panorama->distance,
        &panorama->pixels_per_metre,
        &panorama->centre.x,
        &panorama->centre.y,
        &panorama->centre.z,
    };

    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        other = rig;
        assert_true(st_rig_equal(&rig, &other));
        *numbers[i] = 1;
        assert_false(st_rig_equal(&rig, &other));
    }
    other = rig;
    other.match_parallax = true;
    assert_false(st_rig_equal(&rig, &other));
}

TEST(a_warped_camera_finds_the_ground_that_it_was_shown)
{
    const struct st_panorama ground = { ST_PROJECTION_GROUND, .pixels_per_metre = 100 };
    struct st_camera camera =
        camera_with((struct st_lens_params){ ST_LENS_FISHEYE, .hfov = 180 }, 64, 48);

    camera.pose = (struct st_pose){ .x = 1, .y = -2, .z = 3 };
    camera.warp = (struct st_ground_warp){ .stretch = 0.2, .shear = -0.1 };

    const struct st_camera_model model = model_of(&camera);
    struct st_ray ray = st_camera_model_ray_to(&model, (struct st_point4){ 2, 0, 5, 1 });
    struct st_point4 hit = st_surface_hit(&ground, &camera, ray);
    assert_near(st_ray_angle(ray, st_ray_towards(1.2 - 0.2, 2, -0.1 + 1.6)), 0, 1e-7);
    assert_near(hypot(hit.x - 2, hit.z - 5), 0, 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_lens_unprojects_what_it_projects),
        cmocka_unit_test(distortion_is_opencvs),
        cmocka_unit_test(markers_beside_and_behind_a_220_degree_lens_appear_once),
        cmocka_unit_test(a_pinhole_sees_nothing_behind_it),
        cmocka_unit_test(a_view_ends_where_its_polynomial_folds_back),
        cmocka_unit_test(a_fold_outside_the_view_is_not_reported),
        cmocka_unit_test(another_size_rescales_the_calibration),
        cmocka_unit_test(another_aspect_ratio_needs_stretch),
        cmocka_unit_test(a_warped_camera_finds_the_ground_that_it_was_shown),
        cmocka_unit_test(cover_agrees_with_quality),
        cmocka_unit_test(a_block_of_points_equals_its_pixels),
        cmocka_unit_test(every_number_of_a_pose_or_a_surface_tells_rigs_apart),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
