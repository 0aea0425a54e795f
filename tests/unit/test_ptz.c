/* The motion of views on a clock of the test's own, their keys in the config, and the stored file.
 */
#include <math.h>

#include "config/stored.h"
#include "daemon/views.h"
#include "stitch/geometry.h"
#include "tests/support/folder.h"

#define S(seconds) ((int64_t)llround((seconds)*1e9))
#define FRAME_NS (ST_SECOND / 50)

#define STOPS                                                                            \
    "presets = ({ name = \"a\"; yaw = 170; }, { name = \"b\"; yaw = -130; hfov = 30; }," \
    "           { name = \"c\"; yaw = -130; pitch = 30; hfov = 30; });"
#define TOUR(keys) STOPS "tours = ({ name = \"t\"; stops = [\"a\", \"b\"]; dwell_s = 2; " keys "});"

static struct st_config *parse_at(const char *path, const char *keys, GError **error)
{
    g_autofree char *text =
        g_strdup_printf("panorama = { width = 64; height = 32; };"
                        "cameras = ({ source = \"sim:\"; width = 64; height = 64;"
                        "             lens = { model = \"fisheye\"; hfov = 200; }; });"
                        "views = ({ name = \"gate\"; width = 640; height = 360; %s });",
                        keys);

    return st_config_parse(text, path, error);
}

static struct st_ptz *new_ptz(const char *keys)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(StConfig) config = parse_at("rig.conf", keys, &error);

    assert_no_error(error);
    return st_ptz_copy(config->ptz[0]);
}

static void make_move(struct st_ptz *ptz, double seconds, struct st_move move)
{
    g_autoptr(GError) error = NULL;

    st_ptz_move(ptz, &move, S(seconds), &error);
    assert_no_error(error);
}

#define MOVE(seconds, ...) make_move(ptz, seconds, (struct st_move){ __VA_ARGS__ })
#define AT(seconds) st_ptz_get_status(ptz, S(seconds))

#define assert_angles(angles, y, p, r, h)     \
    do {                                      \
        assert_near((angles).yaw, y, 1e-6);   \
        assert_near((angles).pitch, p, 1e-6); \
        assert_near((angles).roll, r, 1e-6);  \
        assert_near((angles).hfov, h, 1e-6);  \
    } while (0)

/* Moves */

TEST(an_absolute_move_is_at_once_and_keeps_the_other_axes)
{
    g_autoptr(StPtz) ptz = new_ptz("yaw = 57; pitch = -12; hfov = 50;");

    MOVE(5, ST_MOVE_ABSOLUTE, { .yaw = 190 }, .keep = ST_AXIS_ALL & ~ST_AXIS_YAW);
    assert_angles(AT(5).angles, -170, -12, 0, 50);
    assert_angles(AT(4.9).angles, -170, -12, 0, 50);
    assert_false(AT(5).moving);
    MOVE(6, ST_MOVE_HOME);
    assert_angles(AT(6).angles, 57, -12, 0, 50);
}

TEST(a_move_at_a_speed_eases_and_goes_the_short_way)
{
    g_autoptr(StPtz) ptz = new_ptz("yaw = 150;");

    /* A quarter of a second to reach 20 degrees a second covers 2.5 degrees, as does braking. */
    MOVE(1, ST_MOVE_ABSOLUTE, { -150, 0, 0, 60 }, .speed = 20);
    assert_angles(AT(1).angles, 150, 0, 0, 60);
    assert_angles(AT(1.125).angles, 150.625, 0, 0, 60);
    assert_angles(AT(2.25).angles, 172.5, 0, 0, 60);
    assert_angles(AT(3.25).angles, -167.5, 0, 0, 60);
    assert_angles(AT(4.125).angles, -150.625, 0, 0, 60);
    assert_int_equal(AT(4.24).moving, ST_AXIS_YAW);
    assert_int_equal(AT(4.26).moving, 0);
    assert_true(AT(4.26).angles.yaw == -150);
}

TEST(zooming_keeps_an_even_ratio_and_a_second_move_lets_the_pan_finish)
{
    g_autoptr(StPtz) ptz = new_ptz("hfov = 100;");

    MOVE(0, ST_MOVE_ABSOLUTE, { .hfov = 25 }, .speed = 25);
    assert_near(AT(3.25 / 2).angles.hfov, 50, 1e-6);
    MOVE(10, ST_MOVE_ABSOLUTE, { .yaw = 90 }, .keep = ST_AXIS_HFOV, .speed = 30);
    MOVE(11, ST_MOVE_ABSOLUTE, { .hfov = 50 }, .keep = ST_AXIS_ALL & ~ST_AXIS_HFOV, .speed = 30);
    assert_angles(AT(20).angles, 90, 0, 0, 50);
}

TEST(a_relative_move_goes_the_way_it_is_told_as_far_as_the_limits)
{
    g_autoptr(StPtz) ptz = new_ptz("max_pitch = 20; min_hfov = 15;");

    MOVE(0, ST_MOVE_RELATIVE, { 270, 0, 0, 0 }, .speed = 90);
    assert_near(AT(1.125).angles.yaw, 90, 1e-6);
    MOVE(9, ST_MOVE_RELATIVE, { 5, 50, -10, -300 });
    assert_angles(AT(9).angles, -85, 20, -10, 15);
}

TEST(a_continuous_move_ends_by_itself_and_rests_at_a_limit)
{
    g_autoptr(StPtz) ptz = new_ptz("min_pitch = -30;");

    MOVE(0, ST_MOVE_CONTINUOUS, { 100, -10, 0, 0 });
    assert_angles(AT(2).angles, -160, -20, 0, 60);
    assert_int_equal(AT(2).moving, ST_AXIS_YAW | ST_AXIS_PITCH);
    assert_int_equal(AT(4).moving, ST_AXIS_YAW);
    assert_angles(AT(1000).angles, -80, -30, 0, 60);
    assert_false(AT(10).moving);

    /* It leaves the limit at once, however long it has pushed against it. */
    MOVE(9, ST_MOVE_CONTINUOUS, { .pitch = 10 }, .timeout_s = 0.5);
    assert_angles(AT(20).angles, 180, -25, 0, 60);
}

TEST(pan_and_zoom_start_and_stop_apart)
{
    g_autoptr(StPtz) ptz = new_ptz("");

    MOVE(0, ST_MOVE_CONTINUOUS, { .yaw = 10 });
    MOVE(1, ST_MOVE_CONTINUOUS, { .hfov = -5 }, .keep = ST_AXIS_YAW);
    MOVE(2, ST_MOVE_STOP, .keep = ST_AXIS_HFOV);
    assert_angles(AT(3).angles, 20, 0, 0, 50);
    MOVE(3, ST_MOVE_STOP);
    assert_angles(AT(9).angles, 20, 0, 0, 50);

    MOVE(10, ST_MOVE_ABSOLUTE, { 120, 0, 0, 20 }, .speed = 50);
    MOVE(11, ST_MOVE_STOP, .keep = ST_AXIS_YAW);
    assert_angles(AT(20).angles, 120, 0, 0, AT(11).angles.hfov);
    assert_in_range(AT(20).angles.hfov, 25, 45);
}

static struct st_ray ray_of(const struct st_config *config, const struct st_ptz *ptz,
                            struct st_point pixel)
{
    const struct st_view view = st_view_with_angles(ptz->view, AT(0).angles);
    g_autoptr(StGeometry) geometry = st_geometry_new(&config->context, &view, NULL, NULL);
    struct st_ray ray;

    st_geometry_output_to_ray(geometry, &pixel, 1, &ray);
    return ray;
}

static double apart(struct st_ray a, struct st_ray b)
{
    return hypot(hypot(a.x - b.x, a.y - b.y), a.z - b.z);
}

TEST(centring_puts_the_very_point_in_the_middle_and_magnifies_it)
{
    static const char *const projections[] = { "rectilinear", "equirectangular", "cylindrical",
                                               "stereographic" };
    const struct st_point middle = { 319.5, 179.5 }, beside = { 319.51, 179.5 };
    g_autoptr(GRand) random = g_rand_new_with_seed(5);

    for (int i = 0; i < 40; i++) {
        g_autofree char *keys = g_strdup_printf(
            "projection = \"%s\"; hfov = 100; yaw = %d; pitch = %d; roll = %d;", projections[i % 4],
            g_rand_int_range(random, -180, 180), i < 4 ? 90 : g_rand_int_range(random, -90, 90),
            g_rand_int_range(random, -30, 30));
        g_autoptr(StConfig) config = parse_at("rig.conf", keys, NULL);
        g_autoptr(StPtz) ptz = st_ptz_copy(config->ptz[0]);
        const struct st_point point = { g_rand_double_range(random, -1, 1),
                                        g_rand_double_range(random, -1, 1) };
        const struct st_ray target = ray_of(
            config, ptz, (struct st_point){ middle.x + 320 * point.x, middle.y - 180 * point.y });
        const double pixel = apart(ray_of(config, ptz, middle), ray_of(config, ptz, beside));

        MOVE(0, ST_MOVE_CENTRE, .point = point, .zoom = 2.5);
        assert_near(apart(ray_of(config, ptz, middle), target), 0, 1e-9);
        assert_near(pixel / apart(target, ray_of(config, ptz, beside)), 2.5, 1e-3);
        assert_near(AT(0).angles.roll, ptz->view.roll, 0);
    }

    g_autoptr(StPtz) ptz = new_ptz("hfov = 90;");
    MOVE(0, ST_MOVE_CENTRE, .point = { 1, 0 });
    assert_angles(AT(0).angles, 45, 0, 0, 90);
    MOVE(0, ST_MOVE_CENTRE, .point = { 0, 1 });
    assert_angles(AT(0).angles, 45, 29.3577535, 0, 90); /* the arctangent of 9/16 */
}

/* A tracker sends a new target long before the last is reached. */
TEST(moves_that_interrupt_each_other_never_jump_or_jerk)
{
    g_autoptr(StPtz) ptz = new_ptz("");
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    const double speed = 60, step = speed / 50;
    double last = 0, last_step = 0, travelled = 0;

    for (int frame = 1; frame < 5000; frame++) {
        const double yaw = st_ptz_get_status(ptz, frame * FRAME_NS).angles.yaw;
        const double stepped = remainder(yaw - last, 360);

        assert_near(stepped, 0, step * 1.0001);
        assert_near(stepped, last_step, step / 3);
        travelled += fabs(stepped);
        last = yaw;
        last_step = stepped;
        if (g_rand_int_range(random, 0, 10) == 0)
            MOVE(frame / 50.0, ST_MOVE_ABSOLUTE,
                 { remainder(yaw + g_rand_double_range(random, 10, 350), 360),
                   g_rand_double_range(random, -90, 90), 0, g_rand_double_range(random, 5, 140) },
                 .speed = speed);
    }
    assert_true(travelled > 1000);

    /* Nor does repeating a target slow the way there. */
    MOVE(200, ST_MOVE_HOME);
    for (int frame = 0; frame < 50; frame++)
        MOVE(200 + frame / 50.0, ST_MOVE_ABSOLUTE, { 170, 0, 0, 60 }, .speed = speed);
    assert_in_range(AT(201).angles.yaw, 40, 60);
}

TEST(a_bad_move_is_refused_and_changes_nothing)
{
    static const struct {
        struct st_move move;
        const char *message;
    } cases[] = {
        { { ST_MOVE_ABSOLUTE, { NAN, 0, 0, 60 } }, "yaw is nan" },
        { { ST_MOVE_ABSOLUTE, { 361, 0, 0, 60 } }, "yaw is 361; expected degrees from -360" },
        { { ST_MOVE_ABSOLUTE, { 0, 41, 0, 60 } }, "pitch is 41; expected degrees from -90 to 40" },
        { { ST_MOVE_ABSOLUTE, { 0, 0, INFINITY, 60 } }, "roll is inf" },
        { { ST_MOVE_ABSOLUTE, { 0, 0, 0, 0 } }, "hfov is 0; expected degrees from 5 to 140" },
        { { ST_MOVE_RELATIVE, { .hfov = NAN } }, "hfov is nan" },
        { { ST_MOVE_HOME, .speed = -1 }, "speed is -1" },
        { { ST_MOVE_HOME, .speed = NAN }, "speed is nan" },
        { { ST_MOVE_HOME, .speed = 1e-300 }, "speed is 1e-300" },
        { { ST_MOVE_CENTRE, .point = { 1.5, 0 } }, "x is 1.5" },
        { { ST_MOVE_CENTRE, .point = { 0, NAN } }, "y is nan" },
        { { ST_MOVE_CENTRE, .zoom = -2 }, "zoom is -2" },
        { { ST_MOVE_CONTINUOUS, { .yaw = 1e9 } }, "expected degrees a second" },
        { { ST_MOVE_CONTINUOUS, { .yaw = 1 }, .timeout_s = INFINITY }, "timeout is inf" },
        { { ST_MOVE_PRESET, .name = "nowhere" }, "no preset \"nowhere\"" },
        { { ST_MOVE_PRESET }, "no preset" },
        { { ST_MOVE_TOUR, .name = "nowhere" }, "no tour \"nowhere\"" },
        { { (enum st_move_kind)99 }, "no kind of move 99" },
    };
    g_autoptr(StPtz) ptz = new_ptz("max_pitch = 40;");

    MOVE(0, ST_MOVE_CONTINUOUS, { .yaw = 1 });
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;

        assert_false(st_ptz_move(ptz, &cases[i].move, S(1), &error));
        assert_true(g_error_matches(error, ST_ERROR, ST_ERROR_INVALID));
        assert_contains(error->message, cases[i].message);
        assert_angles(AT(3).angles, 3, 0, 0, 60);
    }
    assert_false(st_ptz_set_limits(ptz, &(struct st_ptz_limits){ -9, 9, 20, 180 }, NULL));
    assert_false(st_ptz_set_limits(ptz, &(struct st_ptz_limits){ NAN, 9, 20, 30 }, NULL));
    assert_true(st_ptz_set_limits(ptz, &(struct st_ptz_limits){ -9, 9, 20, 30 }, NULL));
    assert_angles(AT(3).angles, 3, 0, 0, 30);
}

TEST(a_cubemap_turns_but_does_not_zoom)
{
    g_autoptr(StPtz) ptz = new_ptz("projection = \"equiangular-cubemap\";");

    MOVE(0, ST_MOVE_RELATIVE, { 40, 0, 0, 10 }, .speed = 40);
    assert_angles(AT(0.625).angles, 20, 0, 0, 0);
    assert_false(st_ptz_move(ptz, &(struct st_move){ ST_MOVE_ABSOLUTE, { .hfov = 9 } }, 0, NULL));
}

/* Tours. At 30 degrees a second, the 60 from a to b take 2.25 s, so a round is 8.5 s. */

TEST(a_tour_dwells_moves_and_repeats_for_years)
{
    g_autoptr(StPtz) ptz = new_ptz("yaw = 140; " TOUR(""));

    MOVE(0, ST_MOVE_TOUR, .name = "t");
    assert_angles(AT(0.625).angles, 155, 0, 0, 60);
    for (int round = 0; round < 20000000; round = 7 * round + 1) {
        const double start = 1.25 + 8.5 * round;

        assert_angles(AT(start + 1.9).angles, 170, 0, 0, 60);
        assert_false(AT(start + 1.9).moving);
        assert_near(AT(start + 3.125).angles.yaw, -160, 1e-4);
        assert_true(AT(start + 3.125).moving);
        assert_angles(AT(start + 4.3).angles, -130, 0, 0, 30);
        assert_string_equal(AT(start + 4.3).tour, "t");
    }
    MOVE(4.375, ST_MOVE_STOP);
    assert_near(AT(1000).angles.yaw, -160, 1e-6);
    assert_null(AT(1000).tour);
}

TEST(a_stop_has_a_pace_of_its_own)
{
    g_autoptr(StPtz) ptz = new_ptz(STOPS "tours = ({ name = \"t\"; speed = 0;"
                                         "stops = (\"a\", { preset = \"c\"; dwell_s = 1; }); });");

    MOVE(0, ST_MOVE_TOUR, .name = "t");
    assert_angles(AT(4.99).angles, 170, 0, 0, 60);
    assert_angles(AT(5).angles, -130, 30, 0, 30);
    assert_angles(AT(6).angles, 170, 0, 0, 60);
}

TEST(a_tour_resumes_at_its_stop_when_left_alone_unless_it_is_ended)
{
    g_autoptr(StPtz) ptz = new_ptz("yaw = 170; " TOUR("resume_s = 10;"));

    MOVE(0, ST_MOVE_TOUR, .name = "t");
    MOVE(5, ST_MOVE_CONTINUOUS, { .yaw = 10 }, .timeout_s = 3); /* while it dwells at b */
    assert_null(AT(17.9).tour);
    MOVE(17, ST_MOVE_STOP);
    assert_angles(AT(26.9).angles, -100, 0, 0, 30);
    assert_string_equal(AT(27).tour, "t");
    assert_angles(AT(27.625).angles, -115, 0, 0, 30);
    MOVE(29, ST_MOVE_TOUR);
    MOVE(30, ST_MOVE_STOP);
    assert_angles(AT(1000).angles, -130, 0, 0, 30);
    assert_null(AT(1000).tour);
}

static struct st_ptz *reloaded(const struct st_ptz *before, double seconds, const char *keys)
{
    struct st_ptz *ptz = new_ptz(keys);

    st_ptz_take_over(ptz, before, S(seconds));
    return ptz;
}

#define RELOAD(seconds, keys)                            \
    do {                                                 \
        g_autoptr(StPtz) before = g_steal_pointer(&ptz); \
        ptz = reloaded(before, seconds, keys);           \
    } while (0)

TEST(a_reload_keeps_a_move_unless_the_views_angles_changed)
{
    g_autoptr(StPtz) ptz = new_ptz("");

    MOVE(0, ST_MOVE_CONTINUOUS, { 10, 10, 0, 0 });
    RELOAD(1, "max_pitch = 25;");
    assert_angles(AT(3).angles, 30, 25, 0, 60);
    RELOAD(3, "roll = 1;");
    assert_angles(AT(4).angles, 0, 0, 1, 60);
}

TEST(a_reload_keeps_a_tour_in_step_and_an_ended_one_ended)
{
    g_autoptr(StPtz) ptz = reloaded(NULL, 0, "yaw = 170;" TOUR("autostart = true;"));

    RELOAD(2.5, "yaw = 170; max_pitch = 80;" TOUR("autostart = true;"));
    assert_near(AT(3.125).angles.yaw, -160, 1e-6);
    RELOAD(3.125, "yaw = 170;" TOUR("autostart = true; speed = 5;"));
    assert_near(AT(3.125).angles.yaw, -160, 1e-6);
    assert_string_equal(AT(4).tour, "t");
    MOVE(3.125, ST_MOVE_TOUR);
    RELOAD(5, "yaw = 170;" TOUR("autostart = true;"));
    assert_null(AT(6).tour);

    MOVE(6, ST_MOVE_TOUR, .name = "t");
    RELOAD(6, "yaw = 170;");
    assert_near(AT(60).angles.yaw, -160, 1e-6);
}

/* The config */

TEST(bad_limits_presets_and_tours_are_named)
{
    static const char *const cases[][2] = {
        { "pitch = -20; min_pitch = -10;", "min_pitch is -10; expected at most the view's pitch" },
        { "max_hfov = 50;", "max_hfov is 50; expected at least the view's hfov, 60" },
        { "max_hfov = 180;", "max_hfov is 180; expected degrees above" },
        { "presets = ({ yaw = 1; });", "presets[0].name is missing" },
        { "presets = ({ name = \"..\"; });", "a URL's path" },
        { "presets = ({ name = \"a\"; }, { name = \"a\"; });", "presets[0] has that name" },
        { "max_pitch = 5; presets = ({ name = \"a\"; pitch = 6; });", "from -90 to 5" },
        { "min_hfov = 20; presets = ({ name = \"a\"; hfov = 6; });", "from 20 to 140" },
        { "tours = ({ name = \"t\"; stops = [\"a\"]; });", "stops[0] is \"a\"; none of" },
        { STOPS "tours = ({ name = \"t\"; stops = []; });", "tours[0].stops" },
        { STOPS "tours = ({ name = \"t\"; stops = [\"a\"]; speed = 0; dwell_s = 0; });",
          "cannot both be 0" },
        { STOPS "tours = ({ name = \"t\"; stops = [\"a\"]; autostart = true; },"
                "         { name = \"u\"; stops = [\"a\"]; autostart = true; });",
          "only one can" },
        { "projection = \"equiangular-cubemap\"; min_hfov = 9;", "the whole sphere" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;

        assert_null(parse_at("rig.conf", cases[i][0], &error));
        assert_contains(error->message, cases[i][1]);
    }

    g_autoptr(StPtz) ptz = new_ptz("hfov = 160; presets = ({ name = \"a\"; hfov = 2; });");
    assert_true(ptz->limits.min_hfov == 2 && ptz->limits.max_hfov == 160);
    assert_string_equal(st_ptz_preset(ptz, 0)->token, "config-ca978112ca1b"); /* SHA-256 of "a" */
}

/* The daemon's views, and the stored file */

struct running {
    char *config_path, *stored_path;
    struct st_views *views;
};

static void reconfigure(struct running *running, const char *keys)
{
    g_autoptr(StConfig) config = parse_at(running->config_path, keys, NULL);

    st_views_configure(running->views, config);
}

/* @stored may be NULL. */
static struct running start(const char *folder, const char *stored)
{
    struct running running = { g_build_filename(folder, "rig.conf", NULL),
                               g_build_filename(folder, "rig.stored.json", NULL), st_views_new() };

    g_setenv("XDG_STATE_HOME", folder, TRUE);
    if (stored)
        assert_true(g_file_set_contents(running.stored_path, stored, -1, NULL));
    reconfigure(&running, STOPS);
    return running;
}

static void finish(struct running *running)
{
    st_views_free(running->views);
    g_free(running->config_path);
    g_free(running->stored_path);
}

/* "NAME=TOKEN" as it was saved, or else the error. */
static void assert_saves(struct running *running, const char *name, const char *token,
                         const char *expected)
{
    struct st_preset preset = { .is_saved = true };
    g_autoptr(GError) error = NULL;

    g_strlcpy(preset.name, name, sizeof(preset.name));
    g_strlcpy(preset.token, token, sizeof(preset.token));
    st_views_save_preset(running->views, "gate", &preset, ST_AXIS_ALL, &error);

    g_autofree char *saved = g_strdup_printf("%s=%s", preset.name, preset.token);
    assert_contains(error ? error->message : saved, expected);
}

static char *read_sample(void)
{
    g_autofree char *path = source_path("tests/data", "version-1.stored.json");

    return st_file_read_text(path, 1 << 20, NULL);
}

TEST(version_1_is_read_and_saving_keeps_all_else)
{
    g_autofree char *sample = read_sample();
    struct running running = start(*state, sample);
    g_autoptr(json_t) other = json_pack("[s]", "of another part");
    g_autoptr(StConfig) config = parse_at(running.config_path, "", NULL);
    g_autoptr(StPtz) ptz = st_config_new_ptz(config, "gate", NULL);

    MOVE(0, ST_MOVE_PRESET, .name = "Tor süd / 2");
    assert_angles(AT(0).angles, -120.5, 12.25, 0, 30);
    MOVE(0, ST_MOVE_HOME);
    assert_angles(AT(0).angles, 20, -5, 0, 45);
    assert_string_equal(st_ptz_preset(ptz, 1)->token, "7");

    assert_true(st_stored_write(running.config_path, "later", other, NULL));
    assert_saves(&running, "new", "", "new=8");
    assert_true(st_views_remove_preset(running.views, "gate", "new", NULL));

    g_autoptr(json_t) expected = json_loads(sample, 0, NULL);
    g_autoptr(json_t) found = json_load_file(running.stored_path, 0, NULL);
    json_object_set(expected, "later", other);
    assert_true(json_equal(found, expected));
    assert_folder_holds(*state, "rig.stored.json");
    finish(&running);
}

TEST(tokens_are_stable_and_names_unique)
{
    struct running running = start(*state, NULL);

    assert_saves(&running, "x", "", "x=1");
    assert_saves(&running, "", "", "2=2");
    assert_saves(&running, "x", "", "x=1");
    assert_saves(&running, "y", "1", "y=1");
    assert_saves(&running, "", "1", "y=1");
    assert_saves(&running, "z", "theirs", "z=theirs");
    assert_saves(&running, "z", "1", "another preset is called \"z\"");
    assert_saves(&running, "a", "", "is in the config");
    assert_saves(&running, "w", "config-ca978112ca1b", "is in the config");
    assert_saves(&running, "a\nb", "", "control characters");
    assert_false(st_views_remove_preset(running.views, "gate", "a", NULL));

    /* The config's hides a saved one of its name, which comes back when that goes. */
    reconfigure(&running, "presets = ({ name = \"y\"; });");
    assert_saves(&running, "y", "", "is in the config");
    assert_saves(&running, "v", "", "v=3");
    reconfigure(&running, "");
    assert_saves(&running, "y", "", "y=1");
    finish(&running);
}

TEST(a_file_that_cannot_be_read_is_never_written_over)
{
    static const char *const cases[][2] = {
        { "{ \"version\": 2, \"views\": 5 }", "it has version 2" },
        { "{ \"version\": 1, \"views\": {", "damaged at line 1" },
        { "", "damaged" },
        { "[]", "it has no version" },
        { "{ \"version\": 1, \"views\": { \"old\": { \"presets\": [{ \"name\": \"a\", \"token\": "
          "\"1\", \"yaw\": \"left\" }] } } }",
          "view \"old\": presets[0]: its yaw is not a number" },
    };
    g_autofree char *sample = read_sample();
    struct running running = start(*state, sample);

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) none = json_array();
        g_autofree char *after = NULL;

        assert_true(g_file_set_contents(running.stored_path, cases[i][0], -1, NULL));
        assert_null(st_stored_read(running.config_path, NULL, NULL));
        assert_saves(&running, "x", "", cases[i][1]);
        assert_false(st_stored_write(running.config_path, "privacy", none, NULL));
        assert_true(g_file_get_contents(running.stored_path, &after, NULL, NULL));
        assert_string_equal(after, cases[i][0]);
    }

    reconfigure(&running, "");
    assert_true(st_views_move(running.views, "gate",
                              &(struct st_move){ ST_MOVE_PRESET, .name = "yard" }, NULL));
    finish(&running);
}

/* Frames are stitched some time after their tick. */
TEST(a_move_shows_in_the_next_frame_however_far_the_frames_lag)
{
    struct running running = start(*state, NULL);
    const int64_t begun_ns = st_now_ns(), tick_ns = begun_ns - 1000 * ST_SECOND;
    struct st_view_angles angles;

    assert_true(st_views_angles(running.views, "gate", tick_ns, &angles));
    assert_true(st_views_move(running.views, "gate",
                              &(struct st_move){ ST_MOVE_CONTINUOUS, { .yaw = 1 } }, NULL));

    const double taken_s = (double)(st_now_ns() - begun_ns) / ST_SECOND;
    assert_true(st_views_angles(running.views, "gate", tick_ns + S(taken_s + 1), &angles));
    assert_near(angles.yaw, 1 + taken_s / 2, taken_s / 2 + 1e-6);
    assert_false(st_views_angles(running.views, "other", tick_ns, &angles));
    finish(&running);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_absolute_move_is_at_once_and_keeps_the_other_axes),
        cmocka_unit_test(a_move_at_a_speed_eases_and_goes_the_short_way),
        cmocka_unit_test(zooming_keeps_an_even_ratio_and_a_second_move_lets_the_pan_finish),
        cmocka_unit_test(a_relative_move_goes_the_way_it_is_told_as_far_as_the_limits),
        cmocka_unit_test(a_continuous_move_ends_by_itself_and_rests_at_a_limit),
        cmocka_unit_test(pan_and_zoom_start_and_stop_apart),
        cmocka_unit_test(centring_puts_the_very_point_in_the_middle_and_magnifies_it),
        cmocka_unit_test(moves_that_interrupt_each_other_never_jump_or_jerk),
        cmocka_unit_test(a_bad_move_is_refused_and_changes_nothing),
        cmocka_unit_test(a_cubemap_turns_but_does_not_zoom),
        cmocka_unit_test(a_tour_dwells_moves_and_repeats_for_years),
        cmocka_unit_test(a_stop_has_a_pace_of_its_own),
        cmocka_unit_test(a_tour_resumes_at_its_stop_when_left_alone_unless_it_is_ended),
        cmocka_unit_test(a_reload_keeps_a_move_unless_the_views_angles_changed),
        cmocka_unit_test(a_reload_keeps_a_tour_in_step_and_an_ended_one_ended),
        cmocka_unit_test(bad_limits_presets_and_tours_are_named),
        IN_FOLDER(version_1_is_read_and_saving_keeps_all_else),
        IN_FOLDER(tokens_are_stable_and_names_unique),
        IN_FOLDER(a_file_that_cannot_be_read_is_never_written_over),
        IN_FOLDER(a_move_shows_in_the_next_frame_however_far_the_frames_lag),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
