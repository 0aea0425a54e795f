/* Seam moves on every backend: what a revision equals, when it shows, and what it takes. Built
 * twice, like test_backends.c. */
#include "lib/backend/backend.h"
#include "lib/plan/remap.h"
#include "lib/seam/updater.h"
#include "tests/support/allocations.h"
#include "tests/support/rigs.h"
#include "tests/support/ring.h"
#include "tests/support/test.h"

#ifdef ON_STANDIN
#include "tests/standin/standin.h"
#endif

#define PERIOD_NS (ST_SECOND / 30)
#define SPOT_RADIUS 3.5 /* degrees */

enum feature {
    IMPORTED = 1, /* antialiasing, parallax matching and vignetting */
    MULTIBAND = 2,
    LOST_CAMERA = 4,
};

/* A ring of four, with seams at every right angle */

struct fixture {
    struct st_rig rig;
    struct st_device *device;
    struct st_blend_map *fixed;
    struct scene scene;
};

static void set_up(struct fixture *fixture, void **state, unsigned features, int width)
{
    struct st_rig *rig = &fixture->rig;

    need_backend(*state);
    ring_rig(rig, 4, (struct st_size){ 240, 174 }, width);
    rig->dynamic_seams = true;
    rig->antialias = rig->match_parallax = features & IMPORTED;
    rig->cameras[1].lens.vignetting.k[0] = features & IMPORTED ? -0.2 : 0;
    if (features & MULTIBAND) {
        rig->blend = ST_BLEND_MULTIBAND;
        rig->feather = 60.0 * 384 / width;
    }
    assert_non_null(fixture->device = st_device_open(*state, NULL));
    fixture->fixed = plan_rig(rig, features & LOST_CAMERA ? ~UINT32_C(4) : ST_ALL_CAMERAS);
    scene_init(&fixture->scene, rig, ST_FORMAT_NV12, ST_FORMAT_NV12);
}

static void tear_down(struct fixture *fixture)
{
    scene_clear(&fixture->scene);
    st_blend_map_unref(fixture->fixed);
    st_device_unref(fixture->device);
    st_rig_clear(&fixture->rig);
}

/* Revisions */

/* Each tile has the fixed weights, or all that it sees goes to one camera. */
struct favourites {
    const struct st_blend_map *fixed;
    uint8_t *of; /* for each tile, 0 or which of its live sources, from 1 */
};

static void get_favourite(const void *context, int tile, struct st_tile_weights *weights)
{
    const struct favourites *favourites = context;
    const struct st_remap *remap = favourites->fixed->remap;
    const struct st_tile_sources live = st_remap_sources(remap, tile, favourites->fixed->live);
    struct st_tile_rays rays;

    st_blend_map_tile_weights(favourites->fixed, tile, weights);
    if (!favourites->of[tile] || live.count < 2)
        return;

    const int camera = live.of[favourites->of[tile] % live.count]->camera;
    if (!(weights->cameras >> camera & 1))
        memset(weights->of[camera], 0, ST_TILE_PIXELS);
    weights->cameras |= UINT32_C(1) << camera;
    st_tile_rays_fill(&rays, remap, tile);
    for (int i = 0; i < ST_TILE_PIXELS; i++)
        if (i / ST_TILE_WIDTH >= favourites->of[tile] / 4 &&
            st_tile_quality(&rays, &remap->models[camera], i % ST_TILE_WIDTH, i / ST_TILE_WIDTH) >
                0)
            for (int each = 0; each < remap->rig.camera_count; each++)
                weights->of[each][i] = each == camera ? ST_WEIGHT_ONE : 0;
}

static GBytes *stitch_with(struct staged *staged, const struct st_loaded_map *map)
{
    const struct st_image *panorama = st_frame_image(staged->panorama);
    struct st_stitch stitch = staged->stitch;
    g_autoptr(GError) error = NULL;

    stitch.map = map;
    stitch.flow_start = ST_FLOW_RESTART;
    st_device_stitch(map->device, &stitch, NULL, &error);
    assert_no_error(error);
    return g_bytes_new(panorama->planes[0], st_layout_bytes(&panorama->layout));
}

static void assert_same_picture(struct staged *staged, const struct st_loaded_map *a,
                                const struct st_loaded_map *b)
{
    g_autoptr(GBytes) own = stitch_with(staged, a), other = stitch_with(staged, b);

    assert_true(g_bytes_equal(own, other));
}

static void assert_is_proved(const struct st_blend_map *map)
{
    struct st_footprint needed[ST_MAX_CAMERAS] = { 0 };
    g_autoptr(GError) error = NULL;

    st_tiles_prove(&map->tiles, &map->remap->rig, map->remap->sizes, &error);
    assert_no_error(error);
    st_trace_footprints(&map->tiles, map->remap->sizes, needed);
    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        struct st_footprint own = map->footprints[i];
        const struct st_footprint missing = st_footprint_grow(&own, &needed[i]);

        assert_int_equal(st_footprint_pixels(&missing), 0);
    }
}

static void assert_equals_afresh(struct fixture *fixture, struct staged *staged,
                                 const struct st_loaded_map *revised,
                                 const struct favourites *favourites)
{
    g_autoptr(StReviser) reviser = st_reviser_new(fixture->fixed, NULL, NULL);
    struct st_blend_map *afresh = st_reviser_add_map(reviser);
    const struct st_tiles *tiles = &st_loaded_map_source(revised)->tiles;

    revise_all(reviser, afresh, get_favourite, favourites);
    assert_int_equal(tiles->parallax.warp.first_point, afresh->tiles.parallax.warp.first_point);
    assert_int_equal(tiles->parallax.warp.pair_count, afresh->tiles.parallax.warp.pair_count);

    g_autoptr(StLoadedMap) loaded = st_device_load(fixture->device, afresh, NULL);
    assert_same_picture(staged, revised, loaded);
}

static void revise_at_random(void **state, unsigned features, int width)
{
    enum {
        MAPS = 3,
        ROUNDS = 8
    };
    struct st_loaded_map *maps[MAPS], *latest = NULL;
    struct fixture fixture;
    struct staged staged;

    set_up(&fixture, state, features, width);

    g_autoptr(GRand) random = g_rand_new_with_seed(features);
    for (int i = 0; i < fixture.rig.camera_count; i++)
        fill_with_noise(&fixture.scene.table.cameras[i].image, random);
    assert_true(stage(&staged, fixture.device, fixture.fixed, &fixture.scene, NULL, NULL));

    const int tile_count = fixture.fixed->remap->tile_count;
    g_autofree uint32_t *tiles = g_new(uint32_t, tile_count);
    g_autofree uint8_t *chosen = g_new0(uint8_t, tile_count);
    const struct favourites favourites = { fixture.fixed, chosen };
    struct st_reviser *reviser = st_reviser_new(fixture.fixed, NULL, NULL);
    for (int i = 0; i < MAPS; i++)
        maps[i] = st_device_load(fixture.device, st_reviser_add_map(reviser), NULL);

    /* The last round takes everything back. */
    for (int round = 0; round <= ROUNDS; round++) {
        struct st_revision revision = { tiles, 0, get_favourite, &favourites };
        const int first = g_rand_int_range(random, 0, tile_count),
                  run = tile_count / (round % 2 ? 24 : 3);

        for (int tile = 0; tile < tile_count; tile++)
            if (round == ROUNDS ? chosen[tile] : tile >= first && tile < first + run) {
                chosen[tile] = round == ROUNDS ? 0 : g_rand_int_range(random, 0, 16);
                tiles[revision.count++] = tile;
            }
        latest = maps[g_rand_int_range(random, 0, MAPS)];

        struct st_blend_map *map = (struct st_blend_map *)st_loaded_map_source(latest);
        assert_true(st_reviser_revise(reviser, map, &revision, NULL));
        assert_true(st_device_reload(latest, NULL));
        assert_is_proved(map);
        if (round % 4 == 3 || width > 384)
            assert_equals_afresh(&fixture, &staged, latest, &favourites);
    }
    assert_same_picture(&staged, latest, staged.map);

    for (int i = 0; i < MAPS; i++)
        st_loaded_map_unref(maps[i]);
    st_reviser_free(reviser);
    staged_clear(&staged);
    tear_down(&fixture);
}

TEST(a_revised_map_equals_one_built_afresh)
{
    revise_at_random(state, IMPORTED | MULTIBAND, 384);
}

TEST(so_it_does_with_any_features)
{
    for (unsigned features = 0; features < 2 * LOST_CAMERA; features++)
        revise_at_random(state, features, 384);
}

/* Only there do tables have many chunks, and offsets end short of the next seam. */
TEST(so_it_does_in_a_large_panorama)
{
    revise_at_random(state, IMPORTED, 1536);
    revise_at_random(state, MULTIBAND, 1536);
}

#ifndef ON_STANDIN
static void get_too_much(const void *fixed, int tile, struct st_tile_weights *weights)
{
    st_blend_map_tile_weights(fixed, tile, weights);
    memset(weights->of[__builtin_ctz(weights->cameras)], ST_WEIGHT_ONE + 1, ST_TILE_PIXELS);
}

TEST(a_revision_is_proved)
{
    for (unsigned features = 0; features <= IMPORTED; features++) {
        g_autoptr(GError) error = NULL;
        struct fixture fixture;
        uint32_t tile = 0;

        set_up(&fixture, state, features, 384);
        while (!fixture.fixed->tiles.patches[tile].next)
            tile++;

        struct st_reviser *reviser = st_reviser_new(fixture.fixed, NULL, NULL);
        assert_false(st_reviser_revise(
            reviser, st_reviser_add_map(reviser),
            &(struct st_revision){ &tile, 1, get_too_much, fixture.fixed }, &error));
        assert_contains(error->message, "more than one");
        st_reviser_free(reviser);
        tear_down(&fixture);
    }
}
#endif

/* Live seams */

struct live {
    struct fixture fixture;
    struct st_seam_updater updater;
    int frames, allocations;
    const struct st_blend_map *shown;
};

static void draw_grey(struct fixture *fixture)
{
    for (int i = 0; i < fixture->rig.camera_count; i++)
        fill_with_level(&fixture->scene.table.cameras[i].image, (const uint8_t[]){ 60, 128, 128 });
}

/* Everything is grey, but for a spot that only @camera sees. It is in U, which no flow follows. */
static void draw_spot(struct fixture *fixture, int camera, struct st_ray towards)
{
    const struct st_image *image = &fixture->scene.table.cameras[camera].image;
    const int radius = (int)(SPOT_RADIUS * image->layout.width / 180);
    struct st_point at;

    draw_grey(fixture);
    st_camera_model_project(&fixture->fixed->remap->models[camera], towards, &at);
    for (int y = (int)at.y - radius; y <= (int)at.y + radius; y++)
        for (int x = (int)at.x - radius; x <= (int)at.x + radius; x++)
            image->planes[1][y / 2 * image->layout.pitch[1] + x / 2 * 2] = 220;
}

/* One frame as the context gives it, with time enough after it for the analyser. */
static void show_frame(struct live *live)
{
    struct fixture *fixture = &live->fixture;
    struct staged staged;

    assert_true(stage(&staged, fixture->device, fixture->fixed, &fixture->scene, NULL, NULL));

    const struct st_analysis_input input = {
        { &fixture->fixed->remap->rig }, 1, fixture->fixed, staged.table, live->frames++ * PERIOD_NS
    };
    const int before = allocations_for(fixture->device);

    staged.stitch.map =
        st_seam_updater_update(&live->updater, staged.map, &input, ST_MODE_LIVE, NULL);
    live->shown = st_loaded_map_source(staged.stitch.map);
    assert_true(st_device_submit(fixture->device, &staged.stitch, NULL, NULL));
    st_seam_updater_follow(&live->updater, staged.map, &staged.stitch, ST_MODE_LIVE, NULL);
    assert_true(st_frame_wait(staged.panorama, NULL));
    st_job_thread_wait(&live->updater.analyser.job);
    live->allocations += allocations_for(fixture->device) - before;
    staged_clear(&staged);
}

static int heaviest_weight(const struct st_blend_map *map, double yaw)
{
    const struct st_panorama *panorama = &map->remap->rig.panorama;
    const int x = (int)((yaw / 360 + 0.5) * panorama->width), y = panorama->height / 2;
    struct st_tile_weights weights;
    int most = 0;

    st_blend_map_tile_weights(map, y / ST_TILE_HEIGHT * map->tiles.columns + x / ST_TILE_WIDTH,
                              &weights);
    for (uint32_t left = weights.cameras; left; left &= left - 1)
        most = MAX(most, weights.of[__builtin_ctz(left)]
                                   [y % ST_TILE_HEIGHT * ST_TILE_WIDTH + x % ST_TILE_WIDTH]);
    return most;
}

static void start(struct live *live, void **state, unsigned features)
{
    *live = (struct live){ .frames = 0 };
    set_up(&live->fixture, state, features, features & IMPORTED ? 768 : 384);
    st_seam_updater_init(&live->updater, live->fixture.device);
    assert_true(st_analyser_start(&live->updater.analyser, NULL));
    draw_grey(&live->fixture);
    for (int i = 0; i < 2; i++)
        show_frame(live);
    assert_true(live->allocations > 0);
    live->allocations = 0;
}

static void stop(struct live *live)
{
    st_analyser_clear(&live->updater.analyser);
    tear_down(&live->fixture);
}

/* A spot turns up on the seam between @camera and the next. */
static void assert_avoided_in_the_next_frame(struct live *live, int camera)
{
    const double yaw = 90 * (camera - 1);

    draw_spot(&live->fixture, camera, st_ray_at(st_radians(yaw), 0));
    show_frame(live);
    assert_true(heaviest_weight(live->shown, yaw) < ST_WEIGHT_ONE * 3 / 4);
    show_frame(live);
    assert_int_equal(heaviest_weight(live->shown, yaw), ST_WEIGHT_ONE);
}

TEST(a_move_shows_in_the_next_frame_and_allocates_nothing)
{
    for (unsigned features = IMPORTED; features <= MULTIBAND; features++) {
        struct live live;

        start(&live, state, features);
        for (int camera = 0; camera < 3; camera++)
            assert_avoided_in_the_next_frame(&live, camera);
        assert_int_equal(live.allocations, 0);
        stop(&live);
    }
}

TEST(a_map_that_is_held_is_left_alone)
{
    struct live live;

    start(&live, state, 0);
    assert_avoided_in_the_next_frame(&live, 0);

    g_autoptr(StBlendMap) held = st_blend_map_ref((struct st_blend_map *)live.shown);
    const uint64_t revision = held->revision;
    for (int camera = 1; camera < 3; camera++)
        assert_avoided_in_the_next_frame(&live, camera);
    assert_int_equal(held->revision, revision);
    stop(&live);
}

static const struct st_device_params cuda = { ST_BACKEND_CUDA, ST_MEMORY_DEVICE };
static const struct st_device_params checked_cuda = { ST_BACKEND_CUDA, ST_MEMORY_DEVICE,
                                                      .checked = true };
DEFINE_SET_UP(cuda)
DEFINE_SET_UP(checked_cuda)

#ifndef ON_STANDIN
static const struct st_device_params cpu = { ST_BACKEND_CPU, .threads = 1 };
static const struct st_device_params checked_cpu = { ST_BACKEND_CPU, .threads = 1,
                                                     .checked = true };
DEFINE_SET_UP(cpu)
DEFINE_SET_UP(checked_cpu)
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
#ifndef ON_STANDIN
        ON(cpu, a_revised_map_equals_one_built_afresh),
        slow(ON(checked_cpu, so_it_does_with_any_features)),
        slow(ON(cpu, so_it_does_in_a_large_panorama)),
        ON(cpu, a_revision_is_proved),
        ON(cpu, a_move_shows_in_the_next_frame_and_allocates_nothing),
        ON(cpu, a_map_that_is_held_is_left_alone),
#endif
        SLOW_ON_STANDIN(ON(cuda, a_revised_map_equals_one_built_afresh)),
        slow(ON(checked_cuda, so_it_does_with_any_features)),
        slow(ON(cuda, a_map_that_is_held_is_left_alone)),
        slow(ON(cuda, so_it_does_in_a_large_panorama)),
        SLOW_ON_STANDIN(ON(cuda, a_move_shows_in_the_next_frame_and_allocates_nothing)),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
