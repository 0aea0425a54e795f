/* Steered views on every backend: their geometry, their likeness to the panorama, and what steering
 * takes. Built twice, like test_backends.c. */
#include "capture/capture.h"
#include "capture/launch_record.h"
#include "capture/replay.h"
#include "lib/backend/backend.h"
#include "lib/context.h"
#include "lib/plan/grid.h"
#include "lib/plan/parallax_bounds.h"
#include "stitch/stitch.h"
#include "tests/support/allocations.h"
#include "tests/support/rigs.h"
#include "tests/support/ring.h"
#include "tests/support/test.h"

#define PERIOD_NS (40 * ST_MS)
#define IMPORTED "antialias = true; match_exposure = true; match_parallax = true;"
#define MULTIBAND "blend = { mode = \"multiband\"; width = 24; };"
#define EVERYTHING IMPORTED "blend = { mode = \"multiband\"; width = 24; seams = \"dynamic\"; };"
#define SPHERE "panorama = { width = 384; height = 192; };"
#define CROPPED(l, r, t, b)                                                                     \
    "panorama = { width = 384; height = 192; crop = { left = " #l "; right = " #r "; top = " #t \
    "; bottom = " #b "; }; };"

enum {
    CAMERAS = 3,
    SIDE = 160,
    WIDTH = 384, /* of the sphere */
    EVERY_CAMERA = (1 << CAMERAS) - 1,
};

static const struct st_device_params cpu = { ST_BACKEND_CPU, .threads = 2 };

typedef struct fixture {
    struct st_config *config; /* NULL for a rig that has none */
    const struct st_rig *rig;
    struct st_device *device;
    struct st_context *context;
    struct st_pool *pools[ST_MAX_CAMERAS];
    struct st_frame_set set;
} Fixture;

static void fixture_clear(struct fixture *fixture)
{
    st_frame_set_clear(&fixture->set);
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        st_pool_free(fixture->pools[i]);
    st_context_free(fixture->context);
    st_device_unref(fixture->device);
    st_config_unref(fixture->config);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Fixture, fixture_clear)

static struct fixture open_fixture(const struct st_device_params *device,
                                   const struct st_context_params *params)
{
    need_backend(device);

    struct fixture fixture = { NULL, params->rig, st_device_open(device, NULL) };
    fixture.context = st_context_new(fixture.device, params);
    for (int i = 0; i < params->rig->camera_count; i++) {
        const struct st_camera *camera = &params->rig->cameras[i];
        const struct st_layout layout =
            st_device_layout(ST_FORMAT_NV12, camera->width, camera->height);

        fixture.pools[i] = st_pool_new(fixture.device, &layout, 8, NULL);
    }
    return fixture;
}

static struct st_config *config_of(const char *settings)
{
    g_autoptr(GString) text = g_string_new(settings);
    g_autoptr(GError) error = NULL;

    g_string_append(text, "cameras = (");
    for (int i = 0; i < CAMERAS; i++)
        g_string_append_printf(
            text,
            "{ source = \"sim:\"; width = %d; height = %d; pose = { yaw = %d; };"
            "lens = { model = \"fisheye\"; hfov = 190; vignetting = [-0.2]; }; },",
            SIDE, SIDE, 120 * (i - 1));

    struct st_config *config =
        st_config_parse(g_string_append(text, ");")->str, "ring.conf", &error);
    assert_no_error(error);
    return config;
}

static struct fixture set_up(const struct st_device_params *device, const char *settings)
{
    need_backend(device);

    struct st_config *config = config_of(settings);
    struct fixture fixture = open_fixture(device, &config->context);

    fixture.config = config;
    return fixture;
}

/* A patterned sphere, which each camera sees from a fifth of its radius ahead of the middle, so
 * that they disagree. They differ in brightness too, and one has a spot on a seam. */
static void draw(const struct st_image *image, const struct st_camera *camera, int index,
                 int number)
{
    const double forward = 0.2;
    struct st_camera_model model;
    struct st_ray ray;

    st_camera_model_prepare(&model, camera, (struct st_size){ SIDE, SIDE });
    fill_with_level(image, (const uint8_t[]){ 16, 120 + 8 * index, 128 });
    for (int i = 0; i < SIDE * SIDE; i++) {
        const int column = i % SIDE, row = i / SIDE;

        if (!st_camera_model_unproject(&model, (struct st_point){ column, row }, &ray))
            continue;

        const struct st_ray axis = model.axes.ahead;
        const double along = forward * st_ray_dot(axis, ray);
        const double reach = sqrt(along * along + 1 - forward * forward) - along;
        const double x = forward * axis.x + reach * ray.x, y = forward * axis.y + reach * ray.y;
        const double z = forward * axis.z + reach * ray.z;
        const double spot = hypot(column - SIDE * 13 / 16.0, row - SIDE / 2.0);

        image->planes[0][row * image->layout.pitch[0] + column] =
            (uint8_t)(100 + 12 * index + 25 * sin(17 * x + 5 * y + 0.1 * number) +
                      25 * sin(23 * z - 7 * y + 3 * x * x) + 15 * sin(13 * y + 9 * x * z) +
                      (index == 1 ? 60 * CLAMP(3 - spot / 3, 0, 1) : 0));
    }
}

/* Black frames without a config. */
static void next_set(struct fixture *fixture, int number, uint32_t live)
{
    st_frame_set_clear(&fixture->set);
    fixture->set = (struct st_frame_set){ .pts_ns = number * PERIOD_NS };
    for (int i = 0; i < fixture->rig->camera_count; i++) {
        if (!(live >> i & 1))
            continue;

        struct st_frame *frame = fixture->set.pictures[i].frame =
            st_pool_acquire(fixture->pools[i], 0);
        if (fixture->config)
            draw(st_frame_image(frame), &fixture->rig->cameras[i], i, number);
        st_frame_submit(frame);
    }
}

static struct st_output *add_view(struct fixture *fixture, struct st_view view)
{
    g_autoptr(GError) error = NULL;
    struct st_output *output = st_context_add_output(fixture->context, &view, &error);

    assert_no_error(error);
    return output;
}

static struct st_target new_target(const struct fixture *fixture, struct st_output *output)
{
    const struct st_size size = st_output_get_info(output).frame_size;
    const struct st_layout layout = { ST_FORMAT_NV12, size.width, size.height };

    return (struct st_target){ output, st_lone_frame_new(fixture->device, layout, NULL) };
}

static void submit(struct fixture *fixture, enum st_mode mode, const struct st_target targets[],
                   int count)
{
    g_autoptr(GError) error = NULL;

    st_context_submit(fixture->context, &fixture->set, mode, targets, count, &error);
    assert_no_error(error);
}

static void wait_for(struct st_frame *frame)
{
    g_autoptr(GError) error = NULL;

    st_frame_wait(frame, &error);
    assert_no_error(error);
}

static struct st_frame *stitch(struct fixture *fixture, struct st_output *output)
{
    const struct st_target target = new_target(fixture, output);

    submit(fixture, ST_MODE_DETERMINISTIC, &target, 1);
    wait_for(target.frame);
    return target.frame;
}

static void steer(struct st_output *output, struct st_view_angles angles)
{
    assert_true(st_output_steer(output, &angles, NULL));
}

static int difference_of(const struct st_frame *a, const struct st_frame *b)
{
    return largest_difference(st_frame_image(a), st_frame_image(b));
}

#ifndef ON_STANDIN

static int luma_at(const struct st_frame *frame, int x, int y)
{
    const struct st_image *image = st_frame_image(frame);

    return image->planes[0][y * image->layout.pitch[0] + x];
}

/* Geometry */

static struct st_view random_view(GRand *random)
{
    struct st_view view = { g_rand_int_range(random, 0, ST_PROJECTION_COUNT),
                            g_rand_int_range(random, 1, 260), g_rand_int_range(random, 1, 130) };

    if (view.projection == ST_PROJECTION_GROUND)
        view.projection = ST_PROJECTION_RECTILINEAR;
    if (view.projection >= ST_PROJECTION_CUBEMAP) {
        view.width = view.width / 6 * 6 + 12;
        view.height = view.height / 4 * 4 + 12;
    }
    view.hfov = 1;
    return view;
}

/* Mostly into a camera, at any zoom; and now and then straight at a pole or the wrap. */
static struct st_view_angles random_angles(GRand *random, const struct st_rig *rig,
                                           enum st_projection projection)
{
    const struct st_pose *pose = &rig->cameras[g_rand_int_range(random, 0, rig->camera_count)].pose;
    const double widest = projection == ST_PROJECTION_RECTILINEAR ? 175 : 355;
    const int kind = g_rand_int_range(random, 0, 8);

    return (struct st_view_angles){
        kind == 0 ? 180 : pose->yaw + g_rand_double_range(random, -40, 40),
        kind == 1   ? 90
        : kind == 2 ? -90
                    : pose->pitch + g_rand_double_range(random, -30, 30),
        kind % 2 ? 0 : g_rand_double_range(random, -180, 180),
        exp(g_rand_double_range(random, log(2), log(widest))),
    };
}

/* What the pixels of the views so far were like. */
struct tally {
    int64_t placed, black, wrongly_black;
};

struct checked_view {
    const struct st_rig *rig; /* with the view as its panorama */
    const struct st_tiles *tiles;
    const struct st_camera_model *models;
    guint32 seed;
};

static void check_weighted(const struct checked_view *view, const struct st_patch *patch,
                           struct st_point4 point, struct st_node node, struct tally *tally)
{
    const struct st_camera_model *model = &view->models[patch->source];
    const struct st_node reach = st_patch_filter_reach(st_patch_filter_of(view->tiles, patch));
    const struct st_point at = st_node_point(node);
    struct st_point exact;

    require(st_camera_model_project(model, st_camera_model_ray_to(model, point), &exact),
            "seed %u: camera %d has weight outside its field", view->seed, patch->source);

    const double inside = fmin(fmin(at.x + 0.5, model->size.width - 0.5 - at.x),
                               fmin(at.y + 0.5, model->size.height - 0.5 - at.y));
    require(fmin(inside, st_camera_model_crop_clearance(model, at)) > -0.3,
            "seed %u: camera %d has weight at %g,%g, outside its picture or crop", view->seed,
            patch->source, at.x, at.y);
    require(st_camera_model_mask_clearance(model, at) >
                hypot(reach.x, reach.y) / ST_POSITION_ONE - 0.01,
            "seed %u: camera %d has weight at %g,%g, by a mask", view->seed, patch->source, at.x,
            at.y);

    /* A fisheye spreads the one direction behind it over a whole circle. */
    if (st_ray_dot(model->axes.ahead, st_camera_model_ray_to(model, point)) < cos(st_radians(178)))
        return;

    const double error = hypot(at.x - exact.x, at.y - exact.y);
    require(error <= 0.125, "seed %u: camera %d is %g pixels off at %g,%g, with cells of %d",
            view->seed, patch->source, error, exact.x, exact.y, 1 << patch->cell_shift);
    tally->placed++;
}

/* A lens's table loses the cells in which its field ends. */
static bool is_by_end_of_field(const struct st_camera_model *model, struct st_point4 point)
{
    const struct st_ray ray = st_camera_model_ray_to(model, point);
    const double cell = 2.0 / (ST_LENS_SIDE * ST_MAX_LENS_CELLS);
    struct st_point at;

    for (int i = 0; i < 8; i++)
        if (!st_camera_model_project(model,
                                     st_ray_towards(ray.x + (i & 1 ? cell : -cell),
                                                    ray.y + (i & 2 ? cell : -cell),
                                                    ray.z + (i & 4 ? cell : -cell)),
                                     &at))
            return true;
    return false;
}

static void check_black(const struct checked_view *view, struct st_point4 point,
                        struct tally *tally)
{
    for (int i = 0; i < view->rig->camera_count; i++)
        if (!st_camera_has_masks(view->models[i].camera) &&
            st_camera_model_quality_at(&view->models[i], point) > 0.05 &&
            !is_by_end_of_field(&view->models[i], point))
            tally->wrongly_black++;
    tally->black++;
}

static void check_tile(const struct checked_view *view, int tile, struct tally *tally)
{
    const struct st_size size = st_panorama_size(&view->rig->panorama);
    const int left = tile % view->tiles->columns * ST_TILE_WIDTH;
    const int top = tile / view->tiles->columns * ST_TILE_HEIGHT;
    struct tile_chain chain;

    read_chain(view->tiles, tile, &chain);
    for (int i = 0; i < chain.count; i++)
        for (int y = 0; y < MIN(ST_TILE_HEIGHT, size.height - top); y++) {
            const struct st_patch *patch = chain.patches[i];
            struct st_node row[ST_TILE_WIDTH] = { { 0 } };

            require(patch->source != ST_SOURCE_LOST, "seed %u: a tile has no room", view->seed);
            if (patch->source < ST_MAX_CAMERAS)
                st_mesh_row(view->tiles->nodes + patch->mesh, patch->cell_shift, y, row);
            for (int x = 0; x < MIN(ST_TILE_WIDTH, size.width - left); x++) {
                if (chain.weights[i][y * ST_TILE_WIDTH + x] == 0)
                    continue;

                const struct st_point4 point =
                    st_panorama_point(&view->rig->panorama, (struct st_point){ left + x, top + y });
                if (patch->source == ST_SOURCE_BLACK)
                    check_black(view, point, tally);
                else
                    check_weighted(view, patch, point, row[x], tally);
            }
        }
}

/* The CPU backend leaves a view's tables where a test can read them. */
static void check_geometry(struct fixture *fixture, struct st_output *output, guint32 seed,
                           struct tally *tally)
{
    const struct st_view view = st_output_get_view(output);
    g_autoptr(StFrame) frame = stitch(fixture, output);
    const struct st_remap *remap = st_loaded_map_source(st_output_last_stitch(output)->map)->remap;
    struct st_tiles tiles = frame->job.launch.tiles;
    g_autoptr(GError) error = NULL;
    g_auto(StRig) rig = { 0 };

    assert_true(st_rig_for_view(&rig, fixture->rig, &view, NULL));
    for (int tile = 0; tile < tiles.columns * tiles.rows; tile++) {
        require(st_tile_prove(&tiles, tile, &rig, remap->sizes, &(struct st_warp_effects){ NULL },
                              &error),
                "seed %u: %s", seed, error->message);
        check_tile(&(struct checked_view){ &rig, &tiles, remap->models, seed }, tile, tally);
    }
}

static void check_random_views(guint32 seed, struct tally *tally)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_auto(StRig) rig = { 0 };

    random_rig(&rig, random);
    randomise_finish(&rig, random);
    if (rig.panorama.projection == ST_PROJECTION_GROUND)
        return;

    g_auto(Fixture) fixture = open_fixture(&cpu, &(struct st_context_params){ &rig });
    const struct st_view view = random_view(random);
    struct st_output *output = add_view(&fixture, view);

    next_set(&fixture, 0, ST_ALL_CAMERAS);
    for (int i = 0; i < 3; i++) {
        steer(output, random_angles(random, &rig, view.projection));
        check_geometry(&fixture, output, seed, tally);
    }
}

TEST(random_views_are_proved_and_within_an_eighth_of_a_pixel)
{
    struct tally tally = { 0 };

    for (guint32 seed = 0; seed < rigs_to_try(g_getenv("STITCHD_TEST_SLOW") ? 40 : 3); seed++)
        check_random_views(seed, &tally);
    assert_true(tally.placed > 10000 && tally.black > 1000);
    assert_int_equal(tally.wrongly_black, 0);
}

/* These rigs have cylindrical lenses whose distortion turns back within the picture. */
TEST(only_a_rim_is_lost_where_a_lens_folds)
{
    struct tally tally = { 0 };

    check_random_views(191, &tally);
    check_random_views(634, &tally);
    assert_true(tally.black > 1000);
    assert_int_equal(tally.wrongly_black, 0);
}

/* Here most tiles are coarse, as they are in use, and the panorama's pixels are huge. */
TEST(a_view_is_as_true_to_large_cameras_under_a_tiny_panorama)
{
    static const struct st_view_angles angles[] = {
        { 0, 0, 0, 45 }, { 180, -20, 0, 30 }, { 33, 90, 0, 50 }, { -90, -90, 20, 3 }
    };
    struct tally tally = { 0 };
    g_auto(StRig) rig = { 0 };

    ring_rig(&rig, 4, (struct st_size){ 1280, 720 }, 64);

    g_auto(Fixture) fixture = open_fixture(&cpu, &(struct st_context_params){ &rig });
    struct st_output *output =
        add_view(&fixture, (struct st_view){ ST_PROJECTION_RECTILINEAR, 320, 96, 60 });

    next_set(&fixture, 0, ST_ALL_CAMERAS);
    for (size_t i = 0; i < G_N_ELEMENTS(angles); i++) {
        steer(output, angles[i]);
        check_geometry(&fixture, output, i, &tally);
    }
    assert_int_equal(tally.wrongly_black, 0);
    assert_true(tally.placed >= (int64_t)3 * 320 * 96);
}

/* Likeness to the panorama */

struct likeness {
    double mean;  /* levels of luma */
    int outliers; /* pixels that differ by more than 12 */
};

/* Of the @panorama's pixels that @view shows too, which is its sphere turned by @shift pixels. */
static struct likeness compare(const struct st_frame *view, const struct st_frame *panorama,
                               int left, int top, int shift)
{
    const struct st_size size = st_frame_size(panorama);
    struct likeness likeness = { 0 };

    for (int y = 0; y < size.height; y++)
        for (int x = 0; x < size.width; x++) {
            const int difference = abs(luma_at(panorama, x, y) -
                                       luma_at(view, (left + x + WIDTH - shift) % WIDTH, top + y));

            likeness.mean += (double)difference / (size.width * size.height);
            likeness.outliers += difference > 12;
        }
    return likeness;
}

static struct st_output *add_sphere(struct fixture *fixture, int shift)
{
    return add_view(fixture, (struct st_view){ ST_PROJECTION_EQUIRECTANGULAR, WIDTH, WIDTH / 2, 360,
                                               .yaw = shift * 360.0 / WIDTH });
}

/* After a few sets, of which the last lacks the cameras that are not @live. */
static struct likeness likeness_with(const char *settings, uint32_t live, int left, int top)
{
    const int shift = live == EVERY_CAMERA ? 77 : 96; /* stripes repeat every 32 pixels */
    g_auto(Fixture) fixture = set_up(&cpu, settings);
    const struct st_target targets[] = {
        new_target(&fixture, st_context_panorama(fixture.context)),
        new_target(&fixture, add_sphere(&fixture, shift)),
    };
    g_autoptr(StFrame) panorama = targets[0].frame;
    g_autoptr(StFrame) view = targets[1].frame;

    for (int number = 0; number < 2; number++) {
        next_set(&fixture, 8 * number, number ? live : EVERY_CAMERA);
        submit(&fixture, ST_MODE_DETERMINISTIC, targets, 2);
        wait_for(view);
        wait_for(panorama);
    }

    return compare(view, panorama, left, top, shift);
}

static void assert_alike(struct likeness likeness)
{
    require(likeness.mean < 0.5 && likeness.outliers == 0,
            "they differ by %g levels, and %d pixels by far more", likeness.mean,
            likeness.outliers);
}

TEST(a_view_has_the_panoramas_colours_seams_and_alignment)
{
    assert_alike(likeness_with(SPHERE EVERYTHING, EVERY_CAMERA, 0, 0));
}

TEST(it_has_them_with_each_feature_and_a_lost_camera)
{
    assert_alike(likeness_with(SPHERE, EVERY_CAMERA, 0, 0));
    assert_alike(likeness_with(SPHERE IMPORTED, EVERY_CAMERA, 0, 0));
    assert_alike(likeness_with(SPHERE MULTIBAND, EVERY_CAMERA, 0, 0));
    assert_alike(likeness_with(SPHERE "blend = { mode = \"cut\"; };", EVERY_CAMERA, 0, 0));
    assert_alike(likeness_with(SPHERE "blend = { seams = \"dynamic\"; };", EVERY_CAMERA, 0, 0));

    /* A pixel on the very edge of what the others see may fall to either side. */
    const struct likeness lost = likeness_with(SPHERE EVERYTHING, EVERY_CAMERA - 1, 0, 0);
    assert_true(lost.mean < 0.5 && lost.outliers < WIDTH / 4);
}

/* A view of the same projection and size, but rolled over, so that their tiles differ. */
TEST(it_has_them_under_a_panorama_of_any_projection)
{
    static const char *const panoramas[] = {
        "projection = \"cubemap\"; width = 288; height = 192;",
        "projection = \"equiangular-cubemap\"; width = 288; height = 192;",
        "projection = \"cylindrical\"; width = 360; height = 100;",
        "projection = \"rectilinear\"; width = 200; height = 100; hfov = 140;",
        "projection = \"stereographic\"; width = 200; height = 200; hfov = 250;",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(panoramas); i++) {
        g_autofree char *settings = g_strdup_printf("panorama = { %s };" EVERYTHING, panoramas[i]);
        g_auto(Fixture) fixture = set_up(&cpu, settings);
        const struct st_panorama *own = &fixture.rig->panorama;
        struct st_output *output = add_view(
            &fixture, (struct st_view){ own->projection, own->width, own->height, own->hfov });
        const struct st_target targets[] = {
            new_target(&fixture, st_context_panorama(fixture.context)), new_target(&fixture, output)
        };
        g_autoptr(StFrame) panorama = targets[0].frame;
        g_autoptr(StFrame) view = targets[1].frame;

        next_set(&fixture, 0, EVERY_CAMERA);
        submit(&fixture, ST_MODE_DETERMINISTIC, targets, 2);
        wait_for(view);
        wait_for(panorama);
        assert_alike(compare(view, panorama, 0, 0, 0));
    }
}

/* Along the equator, where the panorama's feather is as wide as it is on the sphere. */
TEST(beyond_a_cropped_panorama_it_has_the_fixed_seams)
{
    g_auto(Fixture) narrow = set_up(&cpu, CROPPED(160, 224, 20, 60));
    g_auto(Fixture) whole = set_up(&cpu, CROPPED(0, 384, 80, 112));

    next_set(&narrow, 0, EVERY_CAMERA);
    next_set(&whole, 0, EVERY_CAMERA);

    g_autoptr(StFrame) view = stitch(&narrow, add_sphere(&narrow, 0));
    g_autoptr(StFrame) panorama = stitch(&whole, st_context_panorama(whole.context));
    assert_alike(compare(view, panorama, 0, 80, 0));
}

TEST(within_a_cropped_panorama_it_has_all_of_that)
{
    assert_alike(likeness_with(CROPPED(96, 300, 60, 140) EVERYTHING, EVERY_CAMERA, 96, 60));
}

/* From one frame to the next it turns by a twentieth of a pixel, over seams and a crop's edge. */
TEST(a_slow_turn_changes_no_pixel_suddenly)
{
    g_auto(Fixture) fixture = set_up(&cpu, CROPPED(96, 300, 60, 110) EVERYTHING);
    struct st_output *output =
        add_view(&fixture, (struct st_view){ ST_PROJECTION_RECTILINEAR, 160, 96, 60 });
    g_autoptr(StFrame) last = NULL;
    int most = 0;

    next_set(&fixture, 0, EVERY_CAMERA);
    for (int i = 0; i < 300; i++) {
        steer(output, (struct st_view_angles){ 55 + i * 0.02, -10 + i * 0.01, 0, 60 + i * 0.01 });

        g_autoptr(StFrame) frame = last;
        last = stitch(&fixture, output);
        most = MAX(most, frame ? difference_of(frame, last) : 0);
    }
    assert_in_range(most, 1, 3);
}

/* Stripes of two pixels, which a view that shrinks them by four shows as grey or else as moire. */
static int moire_with(const char *settings)
{
    g_auto(Fixture) fixture = set_up(&cpu, settings);
    struct st_output *output =
        add_view(&fixture, (struct st_view){ ST_PROJECTION_RECTILINEAR, 12, 12, 50 });
    struct st_frame *frame = fixture.set.pictures[1].frame = st_pool_acquire(fixture.pools[1], 0);
    const struct st_image *image = st_frame_image(frame);
    int least = 255, most = 0;

    fill_with_level(image, (const uint8_t[]){ 60, 128, 128 });
    for (int i = 0; i < SIDE * SIDE; i += 2)
        image->planes[0][i / SIDE * image->layout.pitch[0] + i % SIDE] = 180;
    st_frame_submit(frame);

    g_autoptr(StFrame) view = stitch(&fixture, output);
    for (int x = 0; x < 12; x++) {
        least = MIN(least, luma_at(view, x, 6));
        most = MAX(most, luma_at(view, x, 6));
    }
    return most - least;
}

TEST(a_view_that_shrinks_is_antialiased_if_the_rig_is)
{
    assert_true(moire_with(SPHERE) > 60);
    assert_in_range(moire_with(SPHERE "antialias = true;"), 0, 20);
}

/* Outputs */

#define VIEWS(list) SPHERE "views = (" list ");"
#define GATE "{ name = \"gate\"; width = 48; height = 32; yaw = 60; hfov = 50; }"
#define LARGER_GATE "{ name = \"gate\"; width = 64; height = 32; yaw = 60; hfov = 50; }"
#define DOOR "{ name = \"door\"; width = 32; height = 32; hfov = 20; }"

static void change_to(struct fixture *fixture, const char *settings)
{
    g_autoptr(StConfig) config = config_of(settings);
    g_autoptr(StContextChange) change =
        st_context_change_new(fixture->context, &config->context, NULL);

    st_context_apply(fixture->context, change);
}

/* Returns the serial number of the panorama's map. */
static uint64_t stitch_live(struct fixture *fixture, struct st_output *output)
{
    const struct st_target target = new_target(fixture, output);
    g_autoptr(StFrame) frame = target.frame;
    const int before = allocations_for(fixture->device);

    submit(fixture, ST_MODE_LIVE, &target, 1);
    wait_for(frame);
    assert_int_equal(allocations_for(fixture->device), before);
    assert_true(luma_at(frame, 10, 10) > 30);
    return st_output_last_stitch(output)->map->serial;
}

TEST(views_follow_changes_by_name_and_leave_the_plan_alone)
{
    g_auto(Fixture) fixture = set_up(&cpu, SPHERE);

    assert_true(st_context_prepare(fixture.context, NULL));
    next_set(&fixture, 0, EVERY_CAMERA);

    const uint64_t plan = stitch_live(&fixture, st_context_panorama(fixture.context));
    change_to(&fixture, VIEWS(GATE));

    struct st_output *gate = st_context_find_view(fixture.context, "gate");
    steer(gate, (struct st_view_angles){ 10, 20, 30, 40 });
    assert_int_equal(stitch_live(&fixture, gate), plan);

    change_to(&fixture, VIEWS(DOOR "," GATE) "antialias = true;");
    assert_ptr_equal(st_context_find_view(fixture.context, "gate"), gate);
    assert_near(st_output_get_view(gate).pitch, 20, 0);
    assert_int_not_equal(stitch_live(&fixture, gate), plan);
    stitch_live(&fixture, st_context_find_view(fixture.context, "door"));

    change_to(&fixture, VIEWS(LARGER_GATE) "antialias = true;");
    assert_null(st_context_find_view(fixture.context, "door"));
    assert_near(st_output_get_view(gate).pitch, 0, 0);
    assert_int_equal(st_output_get_info(gate).size.width, 64);
    stitch_live(&fixture, gate);
}

static void assert_not_steered(struct st_output *output, struct st_view_angles angles,
                               const char *words)
{
    g_autoptr(GError) error = NULL;

    assert_false(st_output_steer(output, &angles, &error));
    assert_int_equal(error->code, ST_ERROR_INVALID);
    assert_contains(error->message, words);
}

TEST(impossible_angles_change_nothing)
{
    g_auto(Fixture) fixture = set_up(&cpu, VIEWS(GATE));
    struct st_output *gate = st_context_find_view(fixture.context, "gate");

    assert_not_steered(gate, (struct st_view_angles){ .hfov = 180 }, "less than 180");
    assert_not_steered(gate, (struct st_view_angles){ NAN, .hfov = 50 }, "finite");
    assert_not_steered(st_context_panorama(fixture.context), (struct st_view_angles){ .hfov = 50 },
                       "only a view");
    assert_near(st_output_get_view(gate).yaw, 60, 0);
}

#endif

/* On each backend */

static const struct st_view on_a_seam = { ST_PROJECTION_RECTILINEAR, 80, 48, 70, .yaw = 60 };

static struct st_view_angles angles_of(int number)
{
    const int moves = number / 2;

    return (struct st_view_angles){ 60 + 120 * moves, -30 * moves, 0, 70 };
}

/* It rests in every second set. All are pending at once, and no panorama is stitched. They are held
 * to the CPU's, each of which is made afresh after its panorama. */
static void play_alone(const struct st_device_params *device, const char *settings)
{
    enum {
        SETS = 4
    };
    g_auto(Fixture) fixture = set_up(device, settings);
    g_auto(Fixture) judge = set_up(&cpu, settings);
    struct st_output *output = add_view(&fixture, on_a_seam);
    struct st_target targets[SETS][2];

    for (int number = 0; number < SETS; number++) {
        targets[number][0] = new_target(&fixture, output);
        targets[number][1] = new_target(&fixture, output);
        next_set(&fixture, 8 * number, EVERY_CAMERA);
        steer(output, angles_of(number));
        submit(&fixture, ST_MODE_DETERMINISTIC, targets[number], 2);
    }
    for (int number = 0; number < SETS; number++) {
        const struct st_target wanted[] = { new_target(&judge, st_context_panorama(judge.context)),
                                            new_target(&judge, add_view(&judge, on_a_seam)) };
        g_autoptr(StFrame) panorama = wanted[0].frame;
        g_autoptr(StFrame) view = wanted[1].frame;

        next_set(&judge, 8 * number, EVERY_CAMERA);
        steer(wanted[1].output, angles_of(number));
        submit(&judge, ST_MODE_DETERMINISTIC, wanted, 2);
        wait_for(panorama);
        wait_for(view);

        const struct st_stitch *last = st_output_last_stitch(wanted[1].output);
        for (int i = 1; i >= 0; i--) {
            g_autoptr(StFrame) frame = targets[number][i].frame;

            wait_for(frame);
            assert_in_range(difference_of(frame, view), 0,
                            fixture.device->info.architecture
                                ? st_gpu_tolerance(&last->map->source, last->table)
                                : 0);
        }
    }
}

static void a_view_alone_is_as_it_is_beside_the_panorama(void **state)
{
    play_alone(*state, SPHERE "match_parallax = true; antialias = true;" MULTIBAND);
}

static void so_it_is_without_a_flow_and_with_moving_seams(void **state)
{
    play_alone(*state, SPHERE);
    play_alone(*state, SPHERE MULTIBAND);
    if (((const struct st_device_params *)*state)->backend == ST_BACKEND_CPU)
        play_alone(*state, SPHERE EVERYTHING);
}

static enum st_view_work work_of(struct fixture *fixture, struct st_target target)
{
    const int before = allocations_for(fixture->device);

    submit(fixture, ST_MODE_LIVE, &target, 1);
    wait_for(target.frame);
    assert_int_equal(allocations_for(fixture->device), before);
    return target.frame->job.view.pass.work;
}

static void steering_allocates_nothing_and_rest_makes_no_mesh(void **state)
{
    for (int follows = 0; follows < 2; follows++) {
        g_auto(Fixture) fixture = set_up(*state, follows ? SPHERE MULTIBAND : SPHERE);
        const struct st_target target = new_target(&fixture, add_view(&fixture, on_a_seam));
        g_autoptr(StFrame) frame = target.frame;

        assert_true(st_context_prepare(fixture.context, NULL));
        next_set(&fixture, 0, EVERY_CAMERA);
        for (int number = 0; number < 4; number++) {
            const int before = allocations_for(fixture.device);

            steer(target.output, angles_of(number));
            assert_int_equal(allocations_for(fixture.device), before);
            assert_int_equal(work_of(&fixture, target), number % 2 == 0 ? ST_VIEW_REMAKE
                                                        : follows       ? ST_VIEW_REFRESH
                                                                        : ST_VIEW_KEEP);
        }
    }
}

static void assert_replays(const struct st_capture *capture, enum st_backend_choice backend,
                           guint faults)
{
    g_auto(StReplay) replay = { 0 };
    g_autoptr(GError) error = NULL;

    st_replay(capture, backend, &replay, &error);
    assert_no_error(error);
    assert_true(replay.has_frames && !replay.lacks_flow && capture->panorama_pixels);
    require(replay.faults->len == faults, "%s",
            replay.faults->len ? (char *)replay.faults->pdata[0] : "no fault was found");
}

static void a_capture_of_a_view_replays(void **state)
{
    const struct st_device_params *device = *state;
    g_auto(Fixture) fixture =
        set_up(device, SPHERE EVERYTHING "faults = { capture_frames = true; };");
    struct st_output *output = add_view(&fixture, on_a_seam);
    g_autoptr(GError) error = NULL;
    g_auto(StReplay) unsafe = { 0 };

    next_set(&fixture, 0, EVERY_CAMERA);
    st_frame_unref(stitch(&fixture, output));
    next_set(&fixture, 1, EVERY_CAMERA);
    steer(output, angles_of(2));

    g_autoptr(StFrame) frame = stitch(&fixture, output);
    struct st_launch_record *record = st_launch_record_take(fixture.device, fixture.config,
                                                            st_output_last_stitch(output), 1, true);
    steer(output, angles_of(4));
    st_frame_unref(stitch(&fixture, output));

    g_autoptr(GBytes) file = st_launch_record_capture(record, "a test", NULL);
    g_autoptr(StCapture) capture = st_capture_decode(file, &error);
    st_launch_record_free(record);
    assert_no_error(error);
    assert_replays(capture, device->backend, 0);

    /* Whatever its numbers are, a view stays in bounds; only its picture is then another. */
    capture->view.canvas.unit = NAN;
    capture->view.lookup->rig.cameras[0].axes[0].x = INFINITY;
    assert_replays(capture, ST_BACKEND_CPU, 1);

    ((struct st_lens_block *)capture->view.lookup->tables[ST_LOOKUP_BLOCKS].data)->first = ~0u;
    assert_false(st_replay(capture, ST_BACKEND_CPU, &unsafe, &error));
    assert_contains(error->message, "unsafe for camera 0");
}

#ifdef ON_STANDIN

/* The cameras are large enough to have several strips, and what is not uploaded is stale. */
static void only_what_a_view_reads_is_uploaded(void **state)
{
    const struct st_view view = { ST_PROJECTION_RECTILINEAR, 64, 32, 30 };
    g_auto(StRig) rig = { 0 };

    ring_rig(&rig, 2, (struct st_size){ 1024, 768 }, 64);
    rig.antialias = true;

    g_auto(Fixture) fixture = open_fixture(*state, &(struct st_context_params){ &rig });
    g_auto(Fixture) judge = open_fixture(&cpu, &(struct st_context_params){ &rig });
    struct st_output *outputs[] = { add_view(&fixture, view), add_view(&judge, view) };

    for (int number = 0; number < 6; number++) {
        const size_t before = standin_counts().bytes_uploaded;
        const struct st_view_angles angles = { 50.0 * number, 30.0 * (number - 3), 10.0 * number,
                                               30 };

        st_frame_set_clear(&fixture.set);
        st_frame_set_clear(&judge.set);
        for (int i = 0; i < rig.camera_count; i++) {
            struct st_frame *own = fixture.set.pictures[i].frame =
                st_pool_acquire(fixture.pools[i], 0);
            struct st_frame *copy = judge.set.pictures[i].frame =
                st_pool_acquire(judge.pools[i], 0);

            fill_with_level(st_frame_image(own), (const uint8_t[]){ 40 + 30 * number, 128, 128 });
            st_image_copy(st_frame_image(copy), st_frame_image(own));
            st_frame_submit(own);
            st_frame_submit(copy);
        }
        steer(outputs[0], angles);
        steer(outputs[1], angles);

        g_autoptr(StFrame) found = stitch(&fixture, outputs[0]);
        g_autoptr(StFrame) wanted = stitch(&judge, outputs[1]);
        assert_in_range(difference_of(found, wanted), 0, 1);
        if (number > 0)
            assert_in_range(standin_counts().bytes_uploaded - before, 1,
                            2 * 1024 * 768 * 3 / 2 / 3);
    }
}

#endif

static const struct st_device_params cuda = { ST_BACKEND_CUDA, ST_MEMORY_DEVICE };
static const struct st_device_params managed = { ST_BACKEND_CUDA, ST_MEMORY_MANAGED };
static const struct st_device_params checked_cuda = { ST_BACKEND_CUDA, .checked = true };
DEFINE_SET_UP(cuda)
DEFINE_SET_UP(managed)
DEFINE_SET_UP(checked_cuda)

#ifndef ON_STANDIN
static const struct st_device_params checked_cpu = { ST_BACKEND_CPU, .threads = 2,
                                                     .checked = true };
DEFINE_SET_UP(cpu)
DEFINE_SET_UP(checked_cpu)
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
#ifdef ON_STANDIN
        slow(ON(cuda, only_what_a_view_reads_is_uploaded)),
#else
        cmocka_unit_test(random_views_are_proved_and_within_an_eighth_of_a_pixel),
        slow((struct CMUnitTest)cmocka_unit_test(
            a_view_is_as_true_to_large_cameras_under_a_tiny_panorama)),
        slow((struct CMUnitTest)cmocka_unit_test(only_a_rim_is_lost_where_a_lens_folds)),
        cmocka_unit_test(a_view_has_the_panoramas_colours_seams_and_alignment),
        slow((struct CMUnitTest)cmocka_unit_test(it_has_them_with_each_feature_and_a_lost_camera)),
        slow((struct CMUnitTest)cmocka_unit_test(it_has_them_under_a_panorama_of_any_projection)),
        slow((struct CMUnitTest)cmocka_unit_test(within_a_cropped_panorama_it_has_all_of_that)),
        slow((struct CMUnitTest)cmocka_unit_test(beyond_a_cropped_panorama_it_has_the_fixed_seams)),
        slow((struct CMUnitTest)cmocka_unit_test(a_slow_turn_changes_no_pixel_suddenly)),
        slow((struct CMUnitTest)cmocka_unit_test(a_view_that_shrinks_is_antialiased_if_the_rig_is)),
        cmocka_unit_test(views_follow_changes_by_name_and_leave_the_plan_alone),
        cmocka_unit_test(impossible_angles_change_nothing),
        slow(ON(cpu, a_view_alone_is_as_it_is_beside_the_panorama)),
        slow(ON(checked_cpu, a_view_alone_is_as_it_is_beside_the_panorama)),
        slow(ON(cpu, so_it_is_without_a_flow_and_with_moving_seams)),
        ON(cpu, steering_allocates_nothing_and_rest_makes_no_mesh),
        slow(ON(cpu, a_capture_of_a_view_replays)),
#endif
        SLOW_ON_STANDIN(ON(cuda, a_view_alone_is_as_it_is_beside_the_panorama)),
        ON(managed, a_view_alone_is_as_it_is_beside_the_panorama),
        SLOW_ON_STANDIN(ON(checked_cuda, a_view_alone_is_as_it_is_beside_the_panorama)),
        SLOW_ON_STANDIN(ON(cuda, so_it_is_without_a_flow_and_with_moving_seams)),
        SLOW_ON_STANDIN(ON(checked_cuda, so_it_is_without_a_flow_and_with_moving_seams)),
        SLOW_ON_STANDIN(ON(cuda, steering_allocates_nothing_and_rest_makes_no_mesh)),
        SLOW_ON_STANDIN(ON(cuda, a_capture_of_a_view_replays)),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
