/* Dynamic seams: the finder is fed samples of painted scenes, and its blend maps are examined. */
#include "lib/plan/remap.h"
#include "lib/seam/finder.h"
#include "lib/seam/min_cut.h"
#include "tests/support/rigs.h"
#include "tests/support/test.h"

#define FRAME_S (1 / 30.0)
#define BALL_RADIUS 5.0 /* degrees */
#define PARALLAX 1.5    /* degrees to either side, in alternate cameras */

struct trial {
    struct st_blend_map *fixed, *map;
    struct st_seam_finder *finder;
    struct st_reviser *reviser;
    struct st_blend_map *turns[2];
    const struct st_sample_point *points;
    uint32_t count;
    struct st_sample *samples;
    struct st_camera_table table;
    GRand *random;
    double seconds;
    int moves;
};

/* The scene is grey, with a bright ball. */
struct scenery {
    bool has_ball;
    double yaw, pitch; /* degrees */
    double noise;      /* levels to either side */
    double mismatch;   /* how much brighter every other camera is */
    double mottle;     /* levels by which each sample point is off for good, as in real overlaps */
};

static struct trial begin(const struct st_rig *rig, uint32_t live)
{
    struct trial trial = { .fixed = plan_rig(rig, live), .random = g_rand_new_with_seed(1) };

    trial.map = trial.fixed;
    trial.finder = st_seam_finder_new(trial.fixed);
    assert_non_null(trial.reviser =
                        st_reviser_new(trial.fixed, st_seam_finder_cameras(trial.finder), NULL));
    for (int i = 0; i < 2; i++)
        trial.turns[i] = st_reviser_add_map(trial.reviser);
    trial.points = st_seam_finder_points(trial.finder, &trial.count);
    trial.samples = g_new0(struct st_sample, trial.count);
    for (int i = 0; i < rig->camera_count; i++)
        trial.table.cameras[i] = (struct st_camera_entry){ .gain = { 1, 1, 1 } };
    return trial;
}

static void end(struct trial *trial)
{
    st_seam_finder_free(trial->finder);
    st_reviser_free(trial->reviser);
    st_blend_map_unref(trial->fixed);
    g_free(trial->samples);
    g_rand_free(trial->random);
}

static struct st_sample grey(double level)
{
    return (struct st_sample){ (int16_t)(level * (1 << ST_SAMPLE_BITS)), 128 << ST_SAMPLE_BITS,
                               128 << ST_SAMPLE_BITS };
}

static void update(struct trial *trial)
{
    g_autoptr(GError) error = NULL;
    const struct st_revision revision =
        st_seam_finder_update(trial->finder, trial->samples, &trial->table, trial->seconds);

    trial->seconds += FRAME_S;
    if (revision.count == 0)
        return;
    trial->map = trial->turns[trial->map == trial->turns[0]];
    st_reviser_revise(trial->reviser, trial->map, &revision, &error);
    assert_no_error(error);
    trial->moves++;
}

static bool sees_ball(struct scenery scenery, int camera, struct st_ray ray)
{
    const struct st_ray ball = st_ray_at(
        st_radians(scenery.yaw + (camera % 2 ? PARALLAX : -PARALLAX)), -st_radians(scenery.pitch));

    return scenery.has_ball && st_ray_dot(ray, ball) > cos(st_radians(BALL_RADIUS));
}

static void show(struct trial *trial, struct scenery scenery, int frames)
{
    const struct st_camera_model *models = trial->fixed->remap->models;
    g_autofree double *levels = g_new(double, trial->count);
    g_autoptr(GRand) mottling = g_rand_new_with_seed(2);

    for (uint32_t i = 0; i < trial->count; i++) {
        const struct st_sample_point *point = &trial->points[i];
        struct st_point at = { (double)point->at.x / ST_POSITION_ONE,
                               (double)point->at.y / ST_POSITION_ONE };
        struct st_ray ray;

        assert_true(st_camera_model_unproject(&models[point->source], at, &ray));
        levels[i] = (sees_ball(scenery, point->source, ray) ? 160 : 60) *
                    (1 + scenery.mismatch * (point->source % 2));
        levels[i] += scenery.mottle * pow(g_rand_double(mottling), 8);
    }
    for (int frame = 0; frame < frames; frame++) {
        for (uint32_t i = 0; i < trial->count; i++)
            trial->samples[i] =
                grey(16 + levels[i] + scenery.noise * g_rand_double_range(trial->random, -1, 1));
        update(trial);
    }
}

/* The part of either image of the ball that is not from the camera that has most of it. */
static double split_of(const struct st_blend_map *map, struct scenery scenery)
{
    const struct st_tiles *tiles = &map->tiles;
    const struct st_panorama *panorama = &map->remap->rig.panorama;
    g_autofree struct tile_chain *chain = g_new(struct tile_chain, 1);
    double shares[ST_SOURCE_LOST + 1] = { 0 }, total = 0, most = 0;

    for (int tile = 0; tile < tiles->columns * tiles->rows; tile++) {
        int left = tile % tiles->columns * ST_TILE_WIDTH;
        int top = tile / tiles->columns * ST_TILE_HEIGHT;
        struct st_point4 targets[ST_TILE_PIXELS];

        st_panorama_face_points(
            panorama, ST_SEVERAL_FACES,
            (struct st_rect){ left, left + ST_TILE_WIDTH, top, top + ST_TILE_HEIGHT }, targets);
        read_chain(tiles, tile, chain);
        for (int pixel = 0; pixel < ST_TILE_PIXELS; pixel++) {
            struct st_ray ray = { targets[pixel].x, targets[pixel].y, targets[pixel].z };

            if (sees_ball(scenery, 0, ray) || sees_ball(scenery, 1, ray))
                for (int i = 0; i < chain->count; i++)
                    shares[chain->patches[i]->source] += chain->weights[i][pixel];
        }
    }
    for (int i = 0; i <= ST_SOURCE_LOST; i++) {
        total += shares[i];
        most = fmax(most, shares[i]);
    }
    assert_true(total > 0);
    return 1 - most / total;
}

/* But for where in those tables things lie. */
static void assert_same_tables(const struct st_blend_map *a, const struct st_blend_map *b)
{
    g_autofree struct tile_chain *own = g_new(struct tile_chain, 1);
    g_autofree struct tile_chain *other = g_new(struct tile_chain, 1);

    for (int tile = 0; tile < a->remap->tile_count; tile++) {
        read_chain(&a->tiles, tile, own);
        read_chain(&b->tiles, tile, other);
        assert_int_equal(own->count, other->count);
        assert_memory_equal(own->weights, other->weights, own->count * sizeof(*own->weights));
        for (int i = 0; i < own->count; i++) {
            assert_int_equal(own->patches[i]->source, other->patches[i]->source);
            assert_int_equal(own->patches[i]->clamps, other->patches[i]->clamps);
            assert_memory_equal(a->tiles.nodes + own->patches[i]->mesh,
                                b->tiles.nodes + other->patches[i]->mesh,
                                st_patch_nodes(own->patches[i]) * sizeof(struct st_node));
        }
    }
}

/* Its cameras overlap by 40 degrees at the horizon. */
static void wide_ring(struct st_rig *rig, int width)
{
    ring_rig(rig, 4, (struct st_size){ 360, 260 }, width);
    rig->dynamic_seams = true;
}

TEST(the_cut_is_the_cheapest_of_all)
{
    enum {
        ITEMS = 10
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(StMinCut) cut = st_min_cut_new(ITEMS, 2 * ITEMS);
    int16_t flows[2 * ITEMS] = { 0 }; /* each round starts from those of another problem */

    for (int round = 0; round < 200; round++) {
        int costs[1 << ITEMS] = { 0 }, found = 0;

        st_min_cut_begin(cut, ITEMS);
        for (int i = 0; i < 2 * ITEMS; i++) {
            int a = i / 2, b = (a + g_rand_int_range(random, 1, ITEMS)) % ITEMS;
            int gain = g_rand_int_range(random, -9, 10), tie = g_rand_int_range(random, 0, 6);

            st_min_cut_add_unary(cut, a, gain);
            st_min_cut_add_pairwise(cut, a, b, tie, &flows[i]);
            for (int set = 0; set < 1 << ITEMS; set++)
                costs[set] += ((set >> a ^ set >> b) & 1) * tie - (set >> a & 1) * gain;
        }
        st_min_cut_solve(cut);
        for (int i = 0; i < ITEMS; i++)
            found |= st_min_cut_takes(cut, i) << i;
        for (int set = 0; set < 1 << ITEMS; set++)
            assert_true(costs[set] > costs[found] ||
                        (costs[set] == costs[found] && (set & found) == found));
    }
}

TEST(a_ball_goes_whole_to_one_camera_anywhere_in_any_blend)
{
    static const struct {
        enum st_projection projection;
        enum st_blend_mode blend;
        double yaw, pitch;
    } cases[] = {
        { ST_PROJECTION_EQUIRECTANGULAR, ST_BLEND_FEATHER, 180, 0 },
        { ST_PROJECTION_EQUIRECTANGULAR, ST_BLEND_CUT, 0, 0 },
        { ST_PROJECTION_EQUIRECTANGULAR, ST_BLEND_MULTIBAND, 90, 20 },
        { ST_PROJECTION_CUBEMAP, ST_BLEND_FEATHER, 0, 45 },
        { ST_PROJECTION_RECTILINEAR, ST_BLEND_FEATHER, 0, 0 },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct scenery scenery = { true, cases[i].yaw, cases[i].pitch };
        g_auto(StRig) rig;

        wide_ring(&rig, 640);
        rig.blend = cases[i].blend;
        if (cases[i].projection != ST_PROJECTION_EQUIRECTANGULAR)
            rig.panorama = (struct st_panorama){ cases[i].projection, 450, 300, 90,
                                                 .crop = { 0, 450, 0, 300 } };

        struct trial trial = begin(&rig, ST_ALL_CAMERAS);
        show(&trial, scenery, 1);
        assert_true(split_of(trial.fixed, scenery) > 0.4);
        assert_near(split_of(trial.map, scenery), 0, 0.01);
        end(&trial);
    }
}

TEST(a_late_blend_map_still_clears_a_crossing_ball_and_the_seam_reverts)
{
    g_auto(StRig) rig;

    wide_ring(&rig, 640);
    struct trial trial = begin(&rig, ST_ALL_CAMERAS), twin = begin(&rig, ST_ALL_CAMERAS);
    for (int yaw = -30; yaw <= 30; yaw++) {
        show(&trial, (struct scenery){ true, yaw, .noise = 2 }, 1);
        show(&twin, (struct scenery){ true, yaw, .noise = 2 }, 1);
        assert_same_tables(trial.map, twin.map);
        if (yaw % 3 == 0)
            assert_near(split_of(trial.map, (struct scenery){ true, yaw + 2 }), 0, 0.02);
    }
    show(&trial, (struct scenery){ .noise = 2 }, 90);
    assert_same_tables(trial.map, trial.fixed);
    end(&trial);
    end(&twin);
}

static void assert_moves_then_rests(struct trial *trial, struct scenery scenery)
{
    show(trial, scenery, 70);
    assert_true(trial->moves > 0);
    trial->moves = 0;
    show(trial, scenery, 150);
    assert_int_equal(trial->moves, 0);
}

TEST(neither_noise_nor_exposure_moves_a_seam)
{
    struct scenery scenery = { .noise = 8, .mismatch = 0.4 };
    g_auto(StRig) rig;

    wide_ring(&rig, 512);
    struct trial trial = begin(&rig, ST_ALL_CAMERAS);
    show(&trial, scenery, 90);
    assert_int_equal(trial.moves, 0);

    scenery.has_ball = true;
    assert_moves_then_rests(&trial, scenery);
    end(&trial);
}

TEST(noise_does_not_tip_one_seam_against_another_that_is_nearly_as_good)
{
    const struct scenery scenery = { .noise = 6, .mottle = 100 };
    g_auto(StRig) rig;

    wide_ring(&rig, 512);
    struct trial trial = begin(&rig, ST_ALL_CAMERAS);
    assert_moves_then_rests(&trial, scenery);
    end(&trial);
}

TEST(every_move_shares_one_table_of_nodes_and_one_of_shading_gains)
{
    g_auto(StRig) rig;

    wide_ring(&rig, 320);
    rig.cameras[1].lens.vignetting.k[0] = -0.3;
    struct trial trial = begin(&rig, ST_ALL_CAMERAS);
    show(&trial, (struct scenery){ true, 0, 0 }, 1);

    const struct st_blend_map *first = trial.map;
    show(&trial, (struct scenery){ true, 90, 0 }, 1);
    assert_true(first != trial.fixed && first != trial.map);

    const struct st_tiles *before = &first->tiles, *after = &trial.map->tiles;
    assert_non_null(after->shading_gains);
    assert_ptr_equal(before->shading_gains, after->shading_gains);
    assert_ptr_equal(before->nodes, after->nodes);
    assert_int_equal(before->node_count, after->node_count);
    end(&trial);
}

/* Only live cameras that see a pixel have it, and the gaps are those of the fixed blend map. */
static void audit(const struct trial *trial)
{
    const struct st_remap *remap = trial->map->remap;
    g_autofree struct tile_chain *chains = g_new(struct tile_chain, 2);

    assert_true(st_tiles_prove(&trial->map->tiles, &remap->rig, remap->sizes, NULL));
    for (int tile = 0; tile < remap->columns * remap->rows; tile++) {
        int left = tile % remap->columns * ST_TILE_WIDTH;
        int top = tile / remap->columns * ST_TILE_HEIGHT;
        int gaps[2][2][ST_TILE_PIXELS] = { 0 };
        struct st_point4 targets[ST_TILE_PIXELS];

        st_panorama_face_points(
            &remap->rig.panorama, ST_SEVERAL_FACES,
            (struct st_rect){ left, left + ST_TILE_WIDTH, top, top + ST_TILE_HEIGHT }, targets);
        for (int side = 0; side < 2; side++) {
            read_chain(side ? &trial->map->tiles : &trial->fixed->tiles, tile, &chains[side]);
            for (int i = 0; i < chains[side].count * ST_TILE_PIXELS; i++) {
                const int patch = i / ST_TILE_PIXELS, pixel = i % ST_TILE_PIXELS;
                const int source = chains[side].patches[patch]->source;
                const int weight = chains[side].weights[patch][pixel];
                struct st_point at;

                if (source >= ST_MAX_CAMERAS) {
                    gaps[side][source - ST_SOURCE_BLACK][pixel] = weight;
                } else if (side && weight != 0) {
                    const struct st_camera_model *model = &remap->models[source];

                    assert_true(weight > 0 && trial->fixed->live >> source & 1);
                    assert_true(st_camera_model_quality(
                                    model, st_camera_model_ray_to(model, targets[pixel]), &at) > 0);
                }
            }
        }
        assert_memory_equal(gaps[0], gaps[1], sizeof(gaps[0]));
    }
}

TEST(random_rigs_get_valid_blend_maps_from_any_samples)
{
    const guint32 rigs = rigs_to_try(100);
    int moves = 0;

    for (guint32 seed = 1; seed <= rigs; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_auto(StRig) rig;

        random_rig(&rig, random);
        struct trial trial = begin(&rig, seed % 3 ? ST_ALL_CAMERAS : g_rand_int(random));
        for (int frame = 0; frame < 3; frame++) {
            for (uint32_t i = 0; i < trial.count; i++)
                trial.samples[i] = grey(g_rand_int_range(random, 0, 30) ? 60 : 200);
            update(&trial);
        }
        if (trial.moves > 0)
            audit(&trial);
        moves += trial.moves;
        end(&trial);
    }
    assert_true(moves > 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cut_is_the_cheapest_of_all),
        cmocka_unit_test(a_ball_goes_whole_to_one_camera_anywhere_in_any_blend),
        cmocka_unit_test(a_late_blend_map_still_clears_a_crossing_ball_and_the_seam_reverts),
        cmocka_unit_test(neither_noise_nor_exposure_moves_a_seam),
        cmocka_unit_test(noise_does_not_tip_one_seam_against_another_that_is_nearly_as_good),
        cmocka_unit_test(every_move_shares_one_table_of_nodes_and_one_of_shading_gains),
        cmocka_unit_test(random_rigs_get_valid_blend_maps_from_any_samples),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
