/* The plan that the kernels really follow, held against the exact geometry pixel by pixel. */
#include "calib/import/import.h"
#include "lib/plan/bounds.h"
#include "lib/rig/camera_model.h"
#include "tests/support/rigs.h"
#include "tests/support/test.h"

enum {
    RANDOM_RIGS = 150
};

/* What a walk over a blend map has found. */
struct audit {
    const struct st_rig *rig;
    struct st_camera_model models[ST_MAX_CAMERAS];
    uint32_t live;
    double worst_error; /* source pixels */
    long pixels, blended, black, lost;
};

static bool sees(const struct audit *audit, uint32_t cameras, struct st_point4 target)
{
    struct st_point point;

    for (int i = 0; i < audit->rig->camera_count; i++)
        if (cameras >> i & 1 &&
            st_camera_model_quality(&audit->models[i],
                                    st_camera_model_ray_to(&audit->models[i], target), &point) > 0)
            return true;
    return false;
}

static void assert_taps_inside(int32_t position, int pixels)
{
    assert_in_range(position >> ST_POSITION_BITS, 0, pixels - 2);
    for (int site = 0; site <= ST_POSITION_ONE; site += ST_POSITION_ONE / 2)
        assert_in_range(st_chroma_position(position, site) >> ST_POSITION_BITS, 0,
                        (pixels + 1) / 2 - 2);
}

/* A patch with a level samples the shrunk picture, and whether it clamps is said of that. */
static void audit_bounds(const struct audit *audit, const struct st_tiles *tiles,
                         const struct st_patch *patch, int y)
{
    const struct st_patch_filter filter = st_patch_filter_of(tiles, patch);
    const struct st_size size = st_sampled_size(tiles, filter, audit->models[patch->source].size);
    const struct st_node reach = st_patch_filter_reach(filter);
    struct st_node mesh[ST_MAX_NODES], positions[ST_TILE_WIDTH];

    for (int i = 0; i < st_patch_nodes(patch); i++) {
        mesh[i] = tiles->nodes[patch->mesh + i];
        if (filter.level)
            mesh[i] = st_shrunk_node(tiles->shrink.levels[filter.level - 1], mesh[i]);
    }
    st_mesh_row(mesh, patch->cell_shift, y, positions);
    for (int x = 0; x < ST_TILE_WIDTH; x++)
        for (int side = -1; side <= 1; side += 2) {
            assert_taps_inside(positions[x].x + side * reach.x, size.width);
            assert_taps_inside(positions[x].y + side * reach.y, size.height);
            if (!reach.x && !reach.y)
                break;
        }
}

static void audit_share(struct audit *audit, const struct st_patch *patch, struct st_node position,
                        struct st_point4 target)
{
    struct st_point exact;

    if (patch->source >= ST_MAX_CAMERAS) {
        require(!sees(audit, audit->live, target), "a hole where a live camera sees");
        assert_int_equal(sees(audit, ~audit->live, target), patch->source == ST_SOURCE_LOST);
        *(patch->source == ST_SOURCE_LOST ? &audit->lost : &audit->black) += 1;
        return;
    }
    require(audit->live >> patch->source & 1, "a lost camera has weight");

    const struct st_camera_model *model = &audit->models[patch->source];
    require(st_camera_model_quality(model, st_camera_model_ray_to(model, target), &exact) > 0,
            "camera %d has weight where it sees nothing", patch->source);
    audit->worst_error =
        fmax(audit->worst_error, hypot((double)position.x / ST_POSITION_ONE - exact.x,
                                       (double)position.y / ST_POSITION_ONE - exact.y));
}

static void audit_row(struct audit *audit, const struct st_tiles *tiles,
                      const struct tile_chain *chain, int left, int top, int y)
{
    struct st_point4 targets[ST_TILE_WIDTH];

    st_panorama_face_points(&audit->rig->panorama, ST_SEVERAL_FACES,
                            (struct st_rect){ left, left + ST_TILE_WIDTH, top + y, top + y + 1 },
                            targets);
    for (int i = 0; i < chain->count; i++) {
        const struct st_patch *patch = chain->patches[i];
        struct st_node positions[ST_TILE_WIDTH] = { 0 };
        bool has_mesh = patch->source < ST_MAX_CAMERAS;

        if (has_mesh)
            st_mesh_row(tiles->nodes + patch->mesh, patch->cell_shift, y, positions);
        for (int x = 0; x < ST_TILE_WIDTH; x++) {
            int weight = chain->weights[i][y * ST_TILE_WIDTH + x];

            assert_in_range(weight, 0, ST_WEIGHT_ONE);
            if (weight > 0)
                audit_share(audit, patch, positions[x], targets[x]);
        }
        if (has_mesh && !patch->clamps)
            audit_bounds(audit, tiles, patch, y);
    }
    for (int x = 0; x < ST_TILE_WIDTH; x++, audit->pixels++) {
        int shares = 0;

        for (int i = 0; i < chain->count; i++)
            shares += chain->weights[i][y * ST_TILE_WIDTH + x] > 0;
        audit->blended += shares > 1;
    }
}

/* Looks at every @tap_step-th row. */
static struct audit audit_rig(const struct st_rig *rig, uint32_t live, int tap_step)
{
    g_autoptr(StBlendMap) map = plan_rig(rig, live);
    g_autofree struct tile_chain *chain = g_new(struct tile_chain, 1);
    const struct st_tiles *tiles = &map->tiles;
    struct audit audit = { .rig = rig, .live = live };

    for (int i = 0; i < rig->camera_count; i++)
        st_camera_model_prepare(&audit.models[i], &rig->cameras[i],
                                (struct st_size){ rig->cameras[i].width, rig->cameras[i].height });
    for (int tile = 0; tile < tiles->columns * tiles->rows; tile++) {
        read_chain(tiles, tile, chain);
        for (int y = tile % tap_step; y < ST_TILE_HEIGHT; y += tap_step)
            audit_row(&audit, tiles, chain, tile % tiles->columns * ST_TILE_WIDTH,
                      tile / tiles->columns * ST_TILE_HEIGHT, y);
    }
    require(audit.worst_error <= 0.125, "the mesh is %g pixels off", audit.worst_error);
    return audit;
}

/* One camera's weights over the whole panorama. The caller frees them. */
static uint8_t *weights_of(const struct st_rig *rig, int camera)
{
    g_autoptr(StBlendMap) map = plan_rig(rig, ST_ALL_CAMERAS);
    g_autofree struct tile_chain *chain = g_new(struct tile_chain, 1);
    const struct st_tiles *tiles = &map->tiles;
    uint8_t *weights = g_malloc0((size_t)tiles->columns * tiles->rows * ST_TILE_PIXELS);

    assert_int_equal(rig->panorama.width, tiles->columns * ST_TILE_WIDTH);
    for (int tile = 0; tile < tiles->columns * tiles->rows; tile++) {
        uint8_t *corner = weights + tile / tiles->columns * ST_TILE_HEIGHT * rig->panorama.width +
                          tile % tiles->columns * ST_TILE_WIDTH;

        read_chain(tiles, tile, chain);
        for (int i = 0; i < chain->count; i++)
            for (int pixel = 0; chain->patches[i]->source == camera && pixel < ST_TILE_PIXELS;
                 pixel++)
                corner[pixel / ST_TILE_WIDTH * rig->panorama.width + pixel % ST_TILE_WIDTH] =
                    chain->weights[i][pixel];
    }
    return weights;
}

TEST(random_rigs_are_exact_whole_and_in_bounds)
{
    guint32 rigs = rigs_to_try(RANDOM_RIGS);
    long blended = 0, black = 0, lost = 0;

    for (guint32 seed = 1; seed <= rigs; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_auto(StRig) rig;

        random_rig(&rig, random);
        struct audit audit = audit_rig(&rig, seed % 3 ? ST_ALL_CAMERAS : g_rand_int(random), 1);
        blended += audit.blended;
        black += audit.black;
        lost += audit.lost;
    }
    assert_true(blended > 0 && black > 0 && lost > 0);
}

TEST(real_rigs_are_exact_whole_and_in_bounds)
{
    static const char *const names[] = { "car6-road",       "dualfisheye-library",
                                         "fisheye3-bridge", "gear360-ride-video",
                                         "ring4-lounge",    "video3-hall" };
    const char *shared = g_getenv("STITCHD_SHARED");

    if (!shared || !g_file_test(shared, G_FILE_TEST_IS_DIR))
        skip_because("the test data is not here");
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(shared, "data", names[i], "rig.pto", NULL);
        g_autoptr(StImport) import = st_import_new();
        g_autoptr(GError) error = NULL;

        st_import_add_file(import, path, &error);
        assert_no_error(error);
        print_message("%s: within %.3f pixels\n", names[i],
                      audit_rig(&import->rig, ST_ALL_CAMERAS, 3).worst_error);
    }
}

TEST(a_ring_has_no_hole_and_blends_a_tenth)
{
    g_auto(StRig) rig;

    ring_rig(&rig, 4, (struct st_size){ 1920, 1080 }, 1920);
    struct audit audit = audit_rig(&rig, ST_ALL_CAMERAS, 1);
    assert_int_equal(audit.black, 0);
    assert_near(100.0 * audit.blended / audit.pixels, 9, 0.6);
}

TEST(neighbours_take_over_from_a_lost_camera)
{
    g_auto(StRig) rig;

    ring_rig(&rig, 4, (struct st_size){ 480, 270 }, 512);
    struct audit audit = audit_rig(&rig, ~UINT32_C(2), 1);
    assert_int_equal(audit.black, 0);
    assert_in_range(audit.lost, audit.pixels / 10, audit.pixels / 5); /* its share was a quarter */
}

TEST(the_feather_is_as_wide_as_asked_at_every_latitude)
{
    g_auto(StRig) rig;

    ring_rig(&rig, 4, (struct st_size){ 1920, 1080 }, 1920);
    g_autofree uint8_t *weights = weights_of(&rig, 2);
    for (int y = 0; y < 960; y++) {
        const uint8_t *seam = weights + y * 1920 + 960;
        int width = 0;

        for (int x = -100; x < 100; x++) {
            assert_in_range(seam[x + 1] - seam[x], 0, 4);
            width += seam[x] > 0 && seam[x] < ST_WEIGHT_ONE;
        }
        assert_near(width, 43, 1.5);
        assert_near(seam[-1] + seam[0], ST_WEIGHT_ONE, 1);
    }
}

/* They overlap by 4 degrees, half the feather, and one sees twice as much as the other. */
TEST(weights_fall_to_zero_at_the_edges_of_a_narrow_overlap)
{
    g_auto(StRig) rig;

    ring_rig(&rig, 2, (struct st_size){ 400, 400 }, 2048);
    rig.cameras[0].lens.hfov = 40;
    rig.cameras[0].pose = (struct st_pose){ .yaw = -18 };
    rig.cameras[1].lens.hfov = 80;
    rig.cameras[1].pose = (struct st_pose){ .yaw = 38 };

    g_autofree uint8_t *weights = weights_of(&rig, 1);
    const uint8_t *seam = weights + 512 * 2048 + 1024;
    assert_int_equal(seam[-12], 0);
    assert_int_equal(seam[12], ST_WEIGHT_ONE);
    for (int x = -12; x < 12; x++)
        assert_in_range(seam[x + 1] - seam[x], 0, 12);
}

static void cube_rig(struct st_rig *rig, enum st_projection projection, int width, int height)
{
    ring_rig(rig, 4, (struct st_size){ 640, 480 }, width);
    rig->panorama = (struct st_panorama){ projection, width, height, 0, { 0, width, 0, height } };
    rig->panorama.rotate = (struct st_pose){ 17, 31, 24 }; /* so that seams cross edges aslant */
}

/* The faces of 160x100 end on a tile's side, and in the middle of a tile's height. */
TEST(only_tiles_that_straddle_faces_need_a_node_on_every_pixel)
{
    g_auto(StRig) rig;

    cube_rig(&rig, ST_PROJECTION_CUBEMAP, 480, 200);
    assert_int_equal(audit_rig(&rig, ST_ALL_CAMERAS, 1).black, 0);

    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    const struct st_tiles *tiles = &map->tiles;
    for (int tile = 0; tile < tiles->columns * tiles->rows; tile++)
        assert_true(tiles->patches[tile].cell_shift > 0 || tile / tiles->columns == 100 / 16);
}

/* The pixels along a face's edges look almost where some of another face do. A feather that was
 * measured in each face's own pixels would differ between them. */
TEST(the_feather_carries_on_round_the_edges_of_a_cube)
{
    enum {
        FACE = 416,
        EDGE_PIXELS = 6 * 4 * FACE
    };
    g_autofree struct st_ray *rays = g_new(struct st_ray, EDGE_PIXELS);
    g_autofree int *shares = g_new(int, EDGE_PIXELS);
    int blended = 0;
    g_auto(StRig) rig;

    cube_rig(&rig, ST_PROJECTION_CUBEMAP, 3 * FACE, 2 * FACE);
    rig.feather = 20;
    g_autofree uint8_t *weights = weights_of(&rig, 1);
    for (int i = 0; i < EDGE_PIXELS; i++) {
        int face = i / (4 * FACE), side = i / FACE % 4, edge = side % 2 * (FACE - 1);
        int x = face % 3 * FACE + (side < 2 ? edge : i % FACE);
        int y = face / 3 * FACE + (side < 2 ? i % FACE : edge);

        rays[i] = st_panorama_ray(&rig.panorama, (struct st_point){ x, y });
        shares[i] = weights[y * 3 * FACE + x];
    }
    for (int i = 0; i < EDGE_PIXELS; i++) {
        if (shares[i] == 0 || shares[i] == ST_WEIGHT_ONE)
            continue;
        for (int j = 0; j < EDGE_PIXELS; j++)
            if (j / (4 * FACE) != i / (4 * FACE) &&
                st_ray_dot(rays[i], rays[j]) > cos(1.5 / FACE)) {
                assert_near(shares[i], shares[j], 2);
                blended++;
            }
    }
    assert_true(blended > 300);
}

/* A copy of a blend map's tables that a test may spoil. */
struct forgery {
    struct st_tiles tiles;
    struct st_patch *patches, *interior, *blended;
    struct st_node *nodes;
    uint8_t *weights;
};

static void *duplicate(const void *from, size_t bytes)
{
    return memcpy(g_malloc(bytes), from, bytes);
}

static struct forgery forge(const struct st_tiles *real)
{
    struct forgery f = {
        .tiles = *real,
        .patches = duplicate(real->patches, real->patch_count * sizeof(*real->patches)),
        .nodes = duplicate(real->nodes, real->node_count * sizeof(*real->nodes)),
        .weights = duplicate(real->weights, (size_t)real->weight_blocks * ST_TILE_PIXELS),
    };

    f.tiles.patches = f.patches;
    f.tiles.nodes = f.nodes;
    f.tiles.weights = f.weights;
    for (uint32_t i = 0; i < real->patch_count; i++) {
        if (!f.patches[i].clamps && f.patches[i].source == 1)
            f.interior = &f.patches[i];
        if (f.patches[i].next)
            f.blended = &f.patches[i];
    }
    require(f.interior && f.blended, "the rig has no such tiles");
    return f;
}

#define assert_proof_fails(spoil, expected)                              \
    do {                                                                 \
        struct forgery f = forge(&map->tiles);                           \
        g_autoptr(GError) error = NULL;                                  \
                                                                         \
        assert_true(st_tiles_prove(&f.tiles, &rig, sizes, NULL));        \
        (spoil);                                                         \
        require(!st_tiles_prove(&f.tiles, &rig, sizes, &error), #spoil); \
        assert_contains(error->message, expected);                       \
        g_free(f.patches);                                               \
        g_free(f.nodes);                                                 \
        g_free(f.weights);                                               \
    } while (0)

TEST(the_proof_refuses_every_way_out_of_bounds)
{
    const struct st_size size = { 480, 270 }, sizes[] = { size, size, size, size };
    g_auto(StRig) rig;

    ring_rig(&rig, 4, size, 512);
    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);

    /* On the last row or column, the neighbour lies outside although its weight is zero. */
    assert_proof_fails(f.nodes[f.interior->mesh].y = 269 * ST_POSITION_ONE,
                       "camera \"cam1\": it reads");
    assert_proof_fails(f.nodes[f.interior->mesh].x = 479 * ST_POSITION_ONE, "unclamped");
    /* Luma is inside here, but chroma is not. */
    assert_proof_fails(f.nodes[f.interior->mesh].x = 478 * ST_POSITION_ONE, "unclamped");
    assert_proof_fails(f.nodes[f.interior->mesh].x = 0, "unclamped");

    assert_proof_fails(f.nodes[0].x = INT32_MIN, "would overflow");
    assert_proof_fails(f.interior->mesh = f.tiles.node_count - 1, "beyond the");
    assert_proof_fails(f.interior->cell_shift = 5, "cells of");
    assert_proof_fails(f.interior->source = 4, "names camera 4 of 4");
    assert_proof_fails(f.blended->next = f.tiles.patch_count, "chain");
    assert_proof_fails(f.blended->next = 1, "chain");
    assert_proof_fails(f.blended->weights = f.tiles.weight_blocks, "weights lie beyond");
    assert_proof_fails(f.weights[7] = ST_WEIGHT_ONE + 1, "more than one");
    assert_proof_fails(f.tiles.rows++, "do not match");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_rigs_are_exact_whole_and_in_bounds),
        cmocka_unit_test(real_rigs_are_exact_whole_and_in_bounds),
        cmocka_unit_test(a_ring_has_no_hole_and_blends_a_tenth),
        cmocka_unit_test(neighbours_take_over_from_a_lost_camera),
        cmocka_unit_test(the_feather_is_as_wide_as_asked_at_every_latitude),
        cmocka_unit_test(weights_fall_to_zero_at_the_edges_of_a_narrow_overlap),
        cmocka_unit_test(only_tiles_that_straddle_faces_need_a_node_on_every_pixel),
        cmocka_unit_test(the_feather_carries_on_round_the_edges_of_a_cube),
        cmocka_unit_test(the_proof_refuses_every_way_out_of_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
