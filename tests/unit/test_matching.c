/* match_exposure, through the context, on pictures whose exposure the tests set. */
#include "config/config.h"
#include "lib/context.h"
#include "sim/sim.h"
#include "tests/support/images.h"
#include "tests/support/test.h"

enum {
    CAMERAS = 4,
    WIDTH = 128,
    HEIGHT = 96,
    FPS = 30,
    FRAMES = 3, /* of each camera: the one shown, its successor, and one being sampled */
};

#define HEADROOM 0.6
#define MATCH "match_exposure = true;"

static const double faults[CAMERAS][3] = {
    { 1, 1, 1 }, { 1.4, 1.3, 1.2 }, { 0.7, 0.8, 0.75 }, { 1, 1.1, 1.25 }
};

struct fixture {
    struct st_config *config;
    struct st_device *device;
    struct st_pool *pool;
    struct st_context *context;
    struct st_frame *panorama;
    struct st_image scenes[CAMERAS];
    double exposures[CAMERAS][3];
    double flares[CAMERAS]; /* the share of white light that is added at a picture's left edge */
    struct st_picture pictures[ST_MAX_CAMERAS];
    struct st_context_stats status;
    int64_t frame;
    double largest_step; /* of any gain between two frames, as a logarithm */
    double
        local[CAMERAS]; /* the most levels by which each local correction changed a grey, lately */
};

/* Cameras "0" to "3", in a ring, listed from @first. @second is more keys for camera "1". */
static struct st_config *ring_config(const char *settings, const char *second, int first,
                                     double turn)
{
    g_autoptr(GString) text = g_string_new(settings);
    g_autoptr(GError) error = NULL;

    g_string_append(text, "panorama = { width = 192; height = 96; }; cameras = (");
    for (int i = first; i < first + CAMERAS; i++)
        g_string_append_printf(text,
                               "{ name = \"%d\"; source = \"sim:\"; width = %d; height = %d; %s"
                               "  pose = { yaw = %g; roll = 90; };"
                               "  lens = { model = \"fisheye\"; hfov = 180; }; },",
                               i % CAMERAS, WIDTH, HEIGHT, i % CAMERAS == 1 ? second : "",
                               90 * (i % CAMERAS) - 135 + turn);

    struct st_config *config = st_config_parse(g_string_append(text, ");")->str, "r.conf", &error);
    assert_no_error(error);
    return config;
}

/* Something before the lens. It covers the columns up to @share of the picture, and so that much of
 * each seam. */
struct cover {
    double share;
    uint8_t yuv[3];
};

static double add_light(double level, double light)
{
    return light > 0 ? 255 * pow(pow(level / 255, 2.2) + light, 1 / 2.2) : level;
}

static void shoot_covered(struct fixture *fixture, int camera, const double exposure[3],
                          struct cover cover)
{
    const struct st_colour colour = { 0 };
    const struct st_affine to_rgb = st_colour_to_rgb(colour), to_yuv = st_colour_from_rgb(colour);
    struct st_frame *frame = st_pool_acquire(fixture->pool, 10 * ST_SECOND);

    require(frame, "frames are not coming back");
    for (int i = 0; i < WIDTH * HEIGHT; i++) {
        const uint8_t *in = fixture->scenes[camera].planes[0] + i / 2 * 4;
        uint8_t *out = st_frame_image(frame)->planes[0] + i / 2 * 4, rgb[3], yuv[3];
        const double flare = fixture->flares[camera] * pow(1 - (double)(i % WIDTH) / WIDTH, 2);
        double exposed[3];

        st_affine_apply(&to_rgb, (double[]){ in[1 + i % 2 * 2], in[0], in[2] }, rgb);
        for (int c = 0; c < 3; c++)
            exposed[c] = fmin(add_light(rgb[c] * HEADROOM, flare) * exposure[c], 255);
        st_affine_apply(&to_yuv, exposed, yuv);
        if (i % WIDTH < cover.share * WIDTH)
            memcpy(yuv, cover.yuv, sizeof(yuv));
        out[1 + i % 2 * 2] = yuv[0];
        out[i % 2 * 2] = yuv[1 + i % 2];
    }
    st_frame_submit(frame);
    st_frame_unref(fixture->pictures[camera].frame);
    fixture->pictures[camera].frame = frame;
    memmove(fixture->exposures[camera], exposure, sizeof(fixture->exposures[camera]));
}

static void shoot(struct fixture *fixture, int camera, const double exposure[3])
{
    shoot_covered(fixture, camera, exposure, (struct cover){ 0 });
}

static void lose(struct fixture *fixture, int camera)
{
    g_clear_pointer(&fixture->pictures[camera].frame, st_frame_unref);
}

static void set_up_on(struct fixture *fixture, struct st_device *device, const char *settings,
                      const char *second)
{
    const struct st_layout layout = st_device_layout(ST_FORMAT_UYVY, WIDTH, HEIGHT);

    *fixture = (struct fixture){ ring_config(settings, second, 0, 0), device };
    fixture->pool = st_pool_new(device, &layout, CAMERAS * FRAMES, NULL);

    fixture->context = st_context_new(device, &fixture->config->context);
    assert_true(st_context_prepare(fixture->context, NULL));

    const struct st_size size =
        st_output_get_info(st_context_panorama(fixture->context)).frame_size;
    const struct st_layout whole = st_device_layout(ST_FORMAT_UYVY, size.width, size.height);
    g_autoptr(StPool) panoramas = st_pool_new(device, &whole, 1, NULL);
    fixture->panorama = st_pool_acquire(panoramas, 0);
    st_context_get_stats(fixture->context, &fixture->status);
    for (int i = 0; i < CAMERAS; i++) {
        g_autoptr(StSimCamera) sim = st_sim_camera_new(
            &fixture->config->rig.panorama, &fixture->config->rig.cameras[i], &ST_SIM_PLAIN);

        fixture->scenes[i] = guarded_image(layout, false);
        st_sim_camera_draw(sim, 0, &fixture->scenes[i]);
        shoot(fixture, i, faults[i]);
    }
}

static void set_up(struct fixture *fixture, const char *settings, const char *second)
{
    set_up_on(fixture, device_or_skip(ST_BACKEND_CPU, ST_MEMORY_AUTO), settings, second);
}

static void tear_down(struct fixture *fixture)
{
    st_context_free(fixture->context);
    for (int i = 0; i < CAMERAS; i++) {
        lose(fixture, i);
        guarded_image_free(&fixture->scenes[i]);
    }
    st_frame_unref(fixture->panorama);
    st_pool_free(fixture->pool);
    st_device_unref(fixture->device);
    st_config_unref(fixture->config);
}

static double change_to_grey(const struct st_local_node *node)
{
    double most = 0;

    for (int c = 0; c < 3; c++)
        most = fmax(most, fabs(ldexp(100.0 * node->gain, -ST_LOCAL_GAIN_BITS) +
                               ldexp(node->offset[c], -ST_LOCAL_OFFSET_BITS)));
    return most;
}

static void note_local(struct fixture *fixture, const struct st_local_correction *local)
{
    for (int i = 0; i < CAMERAS; i++) {
        fixture->local[i] = 0;
        for (int row = 0; row < ST_LOCAL_NODES && local; row++)
            for (int column = 0; column < ST_LOCAL_NODES; column++)
                fixture->local[i] =
                    fmax(fixture->local[i], change_to_grey(&local->cameras[i].nodes[row][column]));
    }
}

static void step(struct fixture *fixture, enum st_mode mode)
{
    const struct st_context_stats before = fixture->status;
    g_autoptr(GError) error = NULL;
    struct st_frame_set set = { fixture->frame++ * ST_SECOND / FPS };
    const struct st_camera_table *table = NULL;
    struct st_output *panorama = st_context_panorama(fixture->context);

    /* Stitching each of some thousand sets would add nothing but time. */
    const struct st_target target = { panorama,
                                      fixture->frame % 16 == 2 ? fixture->panorama : NULL };
    memcpy(set.pictures, fixture->pictures, sizeof(set.pictures));
    st_context_submit(fixture->context, &set, mode, &target, target.frame != NULL, &error);
    if (target.frame && !error && st_frame_wait(target.frame, &error))
        table = st_output_last_stitch(panorama)->table;
    assert_no_error(error);
    if (table)
        note_local(fixture, table->local);
    st_context_get_stats(fixture->context, &fixture->status);
    for (int i = 0; i < CAMERAS; i++)
        for (int c = 0; c < 3; c++) {
            const double gain = fixture->status.gains[i][c];

            assert_true(!table || !fixture->pictures[i].frame || table->cameras[i].gain[c] == gain);
            fixture->largest_step =
                fmax(fixture->largest_step, fabs(log(gain / before.gains[i][c])));
        }
}

static void run(struct fixture *fixture, double seconds)
{
    fixture->largest_step = 0;
    for (int i = 0; i < MAX(seconds * FPS, 1); i++)
        step(fixture, ST_MODE_DETERMINISTIC);
}

/* Long enough for the anchor, at one set a second. */
static void run_for_minutes(struct fixture *fixture)
{
    for (int i = 0; i < 120; i++) {
        fixture->frame += FPS - 1;
        step(fixture, ST_MODE_DETERMINISTIC);
    }
}

/* How far apart the @cameras come out, at most, as a logarithm. */
static double mismatch(const struct fixture *fixture, uint32_t cameras)
{
    double worst = 0;

    for (int a = 0; a < CAMERAS; a++)
        for (int b = 0; b < a; b++)
            for (int c = 0; c < 3 && cameras >> a & cameras >> b & 1; c++)
                worst =
                    fmax(worst, fabs(log(fixture->exposures[a][c] * fixture->status.gains[a][c] /
                                         fixture->exposures[b][c] / fixture->status.gains[b][c])));
    return worst;
}

#define assert_matched(fixture, cameras) assert_near(mismatch(fixture, cameras), 0, 0.01)

static void assert_gains_near(const struct fixture *fixture,
                              const struct st_context_stats *expected, double tolerance)
{
    for (int i = 0; i < CAMERAS; i++)
        for (int c = 0; c < 3; c++)
            assert_near(fixture->status.gains[i][c], expected->gains[i][c], tolerance);
}

static double mean_gain(const struct fixture *fixture, int colour)
{
    double product = 1;

    for (int i = 0; i < CAMERAS; i++)
        product *= fixture->status.gains[i][colour];
    return pow(product, 1.0 / CAMERAS);
}

static double least_gain(const struct fixture *fixture)
{
    double least = INFINITY;

    for (int i = 0; i < CAMERAS * 3; i++)
        least = fmin(least, fixture->status.gains[i / 3][i % 3]);
    return least;
}

TEST(the_first_set_is_settled_round_the_configured_mean)
{
    struct fixture fixture;

    set_up(&fixture, "match_exposure = { anchor = \"average\"; };", "gain = [2, 1, 1];");
    run(&fixture, 0);
    assert_matched(&fixture, 0xf);
    assert_near(mean_gain(&fixture, 0), pow(2, 0.25), 1e-4);
    assert_near(mean_gain(&fixture, 2), 1, 1e-4);
    tear_down(&fixture);
}

TEST(a_step_is_followed_smoothly_within_two_seconds)
{
    struct fixture fixture;

    set_up(&fixture, MATCH, "");
    run(&fixture, 0.5);
    shoot(&fixture, 2, faults[1]);
    run(&fixture, 2);
    assert_matched(&fixture, 0xf);
    assert_near(fixture.largest_step, 0.03, 0.025);
    assert_int_equal(fixture.status.exposure.passes, 13);
    tear_down(&fixture);
}

TEST(no_history_makes_it_drift)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct fixture fixture;

    set_up(&fixture, MATCH, "");
    run(&fixture, 0);
    const struct st_context_stats fresh = fixture.status;
    for (int round = 0; round < 30; round++) {
        int camera = g_rand_int_range(random, 0, CAMERAS);

        if (round % 4 == 3)
            lose(&fixture, camera);
        else
            shoot(&fixture, camera, faults[g_rand_int_range(random, 0, CAMERAS)]);
        run(&fixture, 0.4);
    }
    for (int i = 0; i < CAMERAS; i++)
        shoot(&fixture, i, faults[i]);
    run_for_minutes(&fixture);
    assert_gains_near(&fixture, &fresh, 0.001);
    tear_down(&fixture);
}

TEST(saturated_black_and_foreign_parts_are_ignored)
{
    static const struct cover covers[] = {
        { 0.7, { 235, 128, 128 } },
        { 0.7, { 18, 128, 128 } },
        { 0.35, { 110, 90, 170 } },
        { 0.35, { 150, 128, 128 } },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(covers); i++) {
        struct fixture fixture;

        set_up(&fixture, MATCH, "");
        shoot_covered(&fixture, 1, faults[1], covers[i]);
        run(&fixture, 0);
        assert_matched(&fixture, 0xf);
        tear_down(&fixture);
    }
}

TEST(an_object_that_covers_most_of_a_camera_changes_nothing)
{
    struct fixture fixture;

    set_up(&fixture, MATCH, "");
    run(&fixture, 1);
    const struct st_context_stats before = fixture.status;
    shoot_covered(&fixture, 1, faults[1], (struct cover){ 0.65, { 60, 120, 140 } });
    run(&fixture, 2);
    assert_gains_near(&fixture, &before, 0.01);
    tear_down(&fixture);
}

/* Where the neighbours see a plain wall or sky, such a picture agrees with it at some ratio. */
TEST(a_camera_that_shows_one_colour_moves_no_other)
{
    static const struct cover screens[] = {
        { 1, { 28, 216, 120 } },
        { 1, { 99, 82, 74 } },
        { 1, { 43, 127, 130 } },
        { 1, { 126, 128, 128 } },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(screens); i++) {
        struct fixture fixture;

        set_up(&fixture, MATCH, "");
        run(&fixture, 0);
        const struct st_context_stats before = fixture.status;
        shoot_covered(&fixture, 1, faults[1], screens[i]);
        run(&fixture, 1);
        assert_gains_near(&fixture, &before, 0.01);
        tear_down(&fixture);
    }
}

TEST(lost_cameras_leave_the_rest_as_they_were_and_rejoin)
{
    struct fixture fixture;

    set_up(&fixture, MATCH, "");
    run(&fixture, 1);
    const struct st_context_stats before = fixture.status;
    lose(&fixture, 2);
    run(&fixture, 1);
    assert_gains_near(&fixture, &before, 0.01);

    shoot(&fixture, 3, faults[2]);
    run(&fixture, 2);
    assert_matched(&fixture, 0xb);

    for (int i = 0; i < CAMERAS; i++)
        lose(&fixture, i);
    run(&fixture, 1);
    assert_near(fixture.largest_step, 0, 0.001);

    for (int i = 0; i < CAMERAS; i++)
        shoot(&fixture, i, faults[CAMERAS - 1 - i]);
    run(&fixture, 2);
    assert_matched(&fixture, 0xf);
    tear_down(&fixture);
}

/* Cameras 1 and 3 have a seam only without the other two. */
TEST(a_seam_that_lost_cameras_leave_counts_until_they_return)
{
    struct fixture fixture;

    set_up(&fixture, MATCH, "");
    run(&fixture, 1);
    const struct st_context_stats before = fixture.status;
    lose(&fixture, 0);
    lose(&fixture, 2);
    for (int i = 1; i < CAMERAS; i += 2)
        shoot(&fixture, i, faults[i - 1]);
    run(&fixture, 3);
    assert_matched(&fixture, 0xa);

    for (int i = 0; i < CAMERAS; i++)
        shoot(&fixture, i, faults[i]);
    run_for_minutes(&fixture);
    assert_gains_near(&fixture, &before, 0.01);
    tear_down(&fixture);
}

TEST(a_reference_leads_and_a_fixed_camera_stands_aside)
{
    struct fixture fixture;

    set_up(&fixture, "match_exposure = { reference = \"1\"; fixed = [\"2\"]; };", "gain = 0.9;");
    run(&fixture, 0);
    assert_matched(&fixture, 0xb);
    for (int c = 0; c < 3; c++)
        assert_true(fixture.status.gains[1][c] == 0.9 && fixture.status.gains[2][c] == 1);
    tear_down(&fixture);

    set_up(&fixture, MATCH, "gain = [1, 0, 1];");
    run(&fixture, 0);
    assert_matched(&fixture, 0xd);
    assert_true(fixture.status.gains[1][0] == 1 && fixture.status.gains[1][1] == 0);
    tear_down(&fixture);
}

TEST(gains_stay_within_their_limit)
{
    struct fixture fixture;

    set_up(&fixture, "match_exposure = { reference = \"1\"; };", "gain = 3;");
    run(&fixture, 0.5);
    assert_true(fixture.status.gains[2][0] == ST_MAX_GAIN);
    tear_down(&fixture);
}

static double least_gain_with(const char *anchor, double white_share)
{
    g_autofree char *settings = g_strdup_printf("match_exposure = { anchor = \"%s\"; };", anchor);
    struct fixture fixture;

    set_up(&fixture, settings, "");
    for (int i = 0; i < CAMERAS; i++)
        shoot_covered(&fixture, i, faults[i], (struct cover){ white_share, { 235, 128, 128 } });
    run(&fixture, 0);
    assert_matched(&fixture, 0xf);

    double least = least_gain(&fixture);
    tear_down(&fixture);
    return least;
}

TEST(only_the_brightest_anchor_lifts_the_panorama)
{
    assert_near(least_gain_with("average", 0.3), 0.71, 0.01);
    assert_near(least_gain_with("auto", 0), 0.71, 0.01);
    assert_near(least_gain_with("auto", 0.3), 0.64,
                0.01); /* the darkest has highlights, and leads */
    assert_near(least_gain_with("brightest", 0), 1, 1e-6);
}

TEST(multiband_is_matched_in_full_whatever_is_white)
{
    struct fixture fixture;

    set_up(&fixture, MATCH "blend = { mode = \"multiband\"; };", "");
    for (int i = 0; i < CAMERAS; i++)
        shoot_covered(&fixture, i, faults[i], (struct cover){ 0.3, { 235, 128, 128 } });
    run(&fixture, 0);
    assert_matched(&fixture, 0xf);
    tear_down(&fixture);
}

/* All cameras are exposed alike, but for the @second's exposure and @flare. */
static void set_up_alike(struct fixture *fixture, const double second[3], double flare)
{
    set_up(fixture, MATCH, "");
    fixture->flares[1] = flare;
    for (int i = 0; i < CAMERAS; i++)
        shoot(fixture, i, i == 1 ? second : faults[0]);
    run(fixture, 0.05); /* the second set is stitched */
}

TEST(one_badly_set_camera_drags_no_other)
{
    for (int fault = 1; fault < CAMERAS; fault++) {
        struct fixture fixture;

        set_up_alike(&fixture, faults[fault], 0);
        for (int c = 0; c < 3; c++) {
            assert_near(fixture.status.gains[0][c], 1, 0.005);
            assert_near(fixture.status.gains[1][c] * faults[fault][c], 1, 0.01);
        }
        assert_near(fixture.local[1], 0, 1);
        tear_down(&fixture);
    }
}

#define FLARE 0.05

TEST(flare_goes_into_the_local_correction_and_not_the_gains)
{
    for (int fault = 0; fault < 2; fault++) {
        struct fixture fixture;

        set_up_alike(&fixture, faults[fault], FLARE);
        assert_near(mismatch(&fixture, 0xf), 0, 0.02);
        assert_true(fixture.local[1] > 5);
        assert_near(fixture.local[3], 0, 1);
        tear_down(&fixture);
    }
}

TEST(a_step_in_exposure_leaves_nothing_at_the_seams)
{
    struct fixture fixture;

    set_up_alike(&fixture, faults[0], 0);
    shoot(&fixture, 1, faults[1]);
    run(&fixture, 0.55);
    assert_near(fixture.local[1], 0, 1);
    tear_down(&fixture);
}

TEST(what_passes_one_camera_leaves_no_glow)
{
    static const struct cover passers[] = {
        { 0.35, { 110, 90, 170 } },
        { 0.35, { 40, 128, 128 } },
        { 0.35, { 120, 128, 128 } },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(passers); i++) {
        struct fixture fixture;

        set_up_alike(&fixture, faults[0], 0);
        shoot_covered(&fixture, 1, faults[0], passers[i]);
        run(&fixture, 1.05);
        assert_near(fixture.local[0], 0, 2.5);
        tear_down(&fixture);
    }
}

TEST(the_local_correction_goes_with_a_lost_camera_and_with_the_flare)
{
    struct fixture fixture;

    set_up_alike(&fixture, faults[0], FLARE);
    assert_true(fixture.local[0] > 5);
    lose(&fixture, 1);
    run(&fixture, 1.5);
    assert_near(fixture.local[0], 0, 1);

    shoot(&fixture, 1, faults[0]);
    run(&fixture, 1.5);
    assert_true(fixture.local[0] > 5);

    fixture.flares[1] = 0;
    shoot(&fixture, 1, faults[0]);
    run(&fixture, 12);
    assert_near(fixture.local[0], 0, 1);
    tear_down(&fixture);
}

static void reload(struct fixture *fixture, struct st_config *config)
{
    g_autoptr(StConfig) old = fixture->config;

    fixture->config = config;
    g_autoptr(StContextChange) change =
        st_context_change_new(fixture->context, &config->context, NULL);
    st_context_apply(fixture->context, change);
    st_context_get_stats(fixture->context, &fixture->status);
}

TEST(gains_follow_their_cameras_through_a_reload)
{
    struct st_context_stats expected = { 0 };
    struct st_picture pictures[CAMERAS];
    struct fixture fixture;

    set_up(&fixture, MATCH, "");
    run(&fixture, 1);
    lose(&fixture, 2); /* so that its gains cannot be found again */
    for (int i = 0; i < CAMERAS; i++) {
        memcpy(expected.gains[i], fixture.status.gains[(i + 1) % CAMERAS], sizeof(double[3]));
        pictures[i] = fixture.pictures[(i + 1) % CAMERAS];
    }
    memcpy(fixture.pictures, pictures, sizeof(pictures));
    reload(&fixture, ring_config(MATCH, "", 1, 0.5));
    assert_gains_near(&fixture, &expected, 0);
    run(&fixture, 0.5);
    assert_gains_near(&fixture, &expected, 0.01);

    uint64_t passes = fixture.status.exposure.passes;
    reload(&fixture, ring_config("", "", 1, 0.5));
    run(&fixture, 0.5);
    assert_true(least_gain(&fixture) == 1 && mean_gain(&fixture, 0) == 1);
    assert_int_equal(fixture.status.exposure.passes, passes);
    tear_down(&fixture);
}

TEST(the_local_correction_follows_its_camera_through_a_reload)
{
    struct fixture fixture;

    set_up_alike(&fixture, faults[0], FLARE);
    const double flared = fixture.local[1];

    /* The next set is stitched, and with no pictures nothing can be found again. */
    for (int i = 0; i < CAMERAS; i++)
        lose(&fixture, i);
    fixture.frame--;
    reload(&fixture, ring_config(MATCH, "", 1, 0));
    run(&fixture, 0);
    assert_near(fixture.local[0], flared, 0.01);
    assert_near(fixture.local[2], 0, 1);

    reload(&fixture, ring_config("", "", 1, 0));
    run(&fixture, 0.55);
    assert_true(fixture.local[0] == 0);
    tear_down(&fixture);
}

/* The pool is so small that it runs dry unless the analyser lets go of its frames. */
static void match_live(enum st_backend_choice backend, enum st_memory_choice memory)
{
    const int64_t deadline_ns = st_now_ns() + 60 * ST_SECOND;
    struct fixture fixture;

    set_up_on(&fixture, device_or_skip(backend, memory), MATCH, "");
    step(&fixture, ST_MODE_LIVE);
    assert_true(least_gain(&fixture) == 1);
    while (mismatch(&fixture, 0xf) > 0.01) {
        require(st_now_ns() < deadline_ns, "it is still %g apart", mismatch(&fixture, 0xf));
        shoot(&fixture, (int)(fixture.frame % CAMERAS), faults[fixture.frame % CAMERAS]);
        step(&fixture, ST_MODE_LIVE);
        g_usleep(1000);
    }
    assert_near(fixture.largest_step, 0.05, 0.045);
    tear_down(&fixture);
}

TEST(it_matches_live_on_the_cpu)
{
    match_live(ST_BACKEND_CPU, ST_MEMORY_AUTO);
}

TEST(it_matches_live_in_device_memory)
{
    match_live(ST_BACKEND_CUDA, ST_MEMORY_DEVICE);
}

TEST(it_matches_live_in_managed_memory)
{
    match_live(ST_BACKEND_CUDA, ST_MEMORY_MANAGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_set_is_settled_round_the_configured_mean),
        cmocka_unit_test(a_step_is_followed_smoothly_within_two_seconds),
        cmocka_unit_test(no_history_makes_it_drift),
        cmocka_unit_test(saturated_black_and_foreign_parts_are_ignored),
        cmocka_unit_test(an_object_that_covers_most_of_a_camera_changes_nothing),
        cmocka_unit_test(a_camera_that_shows_one_colour_moves_no_other),
        cmocka_unit_test(lost_cameras_leave_the_rest_as_they_were_and_rejoin),
        cmocka_unit_test(a_seam_that_lost_cameras_leave_counts_until_they_return),
        cmocka_unit_test(a_reference_leads_and_a_fixed_camera_stands_aside),
        cmocka_unit_test(gains_stay_within_their_limit),
        cmocka_unit_test(only_the_brightest_anchor_lifts_the_panorama),
        cmocka_unit_test(multiband_is_matched_in_full_whatever_is_white),
        cmocka_unit_test(one_badly_set_camera_drags_no_other),
        cmocka_unit_test(flare_goes_into_the_local_correction_and_not_the_gains),
        cmocka_unit_test(a_step_in_exposure_leaves_nothing_at_the_seams),
        cmocka_unit_test(what_passes_one_camera_leaves_no_glow),
        cmocka_unit_test(the_local_correction_goes_with_a_lost_camera_and_with_the_flare),
        cmocka_unit_test(gains_follow_their_cameras_through_a_reload),
        cmocka_unit_test(the_local_correction_follows_its_camera_through_a_reload),
        cmocka_unit_test(it_matches_live_on_the_cpu),
        cmocka_unit_test(it_matches_live_in_device_memory),
        cmocka_unit_test(it_matches_live_in_managed_memory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
