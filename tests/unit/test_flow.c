/* The flow, on atlases whose displacement is known. test_flow_history.c holds CUDA to it. */
#include <math.h>
#include <string.h>

#include "kernels/cpu/flow.h"
#include "tests/support/test.h"

enum {
    SECTIONS = 3,
    WIDTH = SECTIONS * ST_SECTION_WIDTH,
    HEIGHT = 56,
    MARGIN = 20, /* pixels within which a side may have run out */
    WAVES = 24,
};

struct scene {
    double slip, disparity; /* pixels */
    double period;          /* of stripes that take the texture's place; negative for a blank */
    double gain, veil;      /* on side 1; its gain is one more than this */
    double noise, travel;
};

struct fixture {
    struct st_section sections[SECTIONS];
    uint8_t pixels[ST_SIDES][HEIGHT][WIDTH], chromas[ST_SIDES][HEIGHT / 2][WIDTH / 2];
    struct st_flow_vector *flows[2];
    struct st_launch launch;
    GRand *random;
};

static struct fixture *fixture_new(void)
{
    struct fixture *fixture = g_new0(struct fixture, 1);
    struct st_parallax *parallax = &fixture->launch.tiles.parallax;

    for (int i = 0; i < SECTIONS; i++)
        fixture->sections[i] = (struct st_section){ 0, HEIGHT, -24, 39, { 0, 1 } };
    parallax->atlas = (struct st_atlas){ WIDTH, HEIGHT, fixture->sections };
    parallax->memory.pixels = (uint8_t *)fixture + offsetof(struct fixture, pixels);
    parallax->memory.scratch = g_malloc0(st_flow_scratch_bytes(&parallax->atlas));
    for (int i = 0; i < 2; i++) {
        fixture->flows[i] = g_new0(struct st_flow_vector, st_flow_length(&parallax->atlas));
        fixture->launch.sources[i].image.planes[0] = fixture->pixels[i][0];
    }
    fixture->random = g_rand_new_with_seed(1);
    return fixture;
}

static void fixture_free(struct fixture *fixture)
{
    g_free(fixture->launch.tiles.parallax.memory.scratch);
    g_free(fixture->flows[0]);
    g_free(fixture->flows[1]);
    g_rand_free(fixture->random);
    g_free(fixture);
}

static double level_at(const struct scene *scene, double x, double y)
{
    double level = 100;

    if (scene->period != 0)
        return level + (scene->period > 0) * 50 * sin(2 * M_PI * y / scene->period);
    for (int i = 1; i <= WAVES; i++)
        level += 7 * sin(0.05 * (i + 2) * (x * cos(2.4 * i) + y * sin(2.4 * i)) + i * i);
    return level;
}

static void draw(struct fixture *fixture, struct scene scene)
{
    for (int side = 0; side < ST_SIDES; side++)
        for (int y = 0; y < HEIGHT; y++)
            for (int x = 0; x < WIDTH; x++) {
                const double part = side - 0.5;
                const double level = level_at(&scene, x + part * scene.slip + scene.travel,
                                              y + part * scene.disparity);
                const double noise = scene.noise * g_rand_double_range(fixture->random, -1.7, 1.7);

                fixture->pixels[side][y][x] = (uint8_t)lrint(CLAMP(
                    level + side * (level * scene.gain + scene.veil * x / WIDTH) + noise, 1, 255));
            }
}

static const struct st_flow_vector *find_flow(struct fixture *fixture, enum st_isa isa)
{
    struct st_parallax_memory *memory = &fixture->launch.tiles.parallax.memory;

    memory->previous = memory->flow;
    memory->flow = fixture->flows[memory->previous == fixture->flows[0]];
    for (int pass = 0; pass < ST_FLOW_PASSES; pass++)
        for (int section = 0; section < SECTIONS; section++)
            st_flow_run(isa, &fixture->launch, pass, section);
    return memory->flow;
}

/* The root mean square, in pixels. */
static double error_of(const struct st_flow_vector flow[], struct scene scene)
{
    double sum = 0, count = 0;

    for (int y = MARGIN / 2; y < (HEIGHT - MARGIN) / 2; y++)
        for (int x = MARGIN / 2; x < (WIDTH - MARGIN) / 2; x++, count++) {
            const struct st_flow_vector vector = flow[y * WIDTH / 2 + x];

            sum += pow((double)vector.x / ST_ATLAS_ONE - scene.slip, 2) +
                   pow((double)vector.y / ST_ATLAS_ONE - scene.disparity, 2);
        }
    return sqrt(sum / count);
}

static void assert_found(struct scene scene, double tolerance)
{
    struct fixture *fixture = fixture_new();

    draw(fixture, scene);

    const double error = error_of(find_flow(fixture, st_isa_best()), scene);
    require(error <= tolerance, "a flow of %g,%g is %g pixels off", scene.slip, scene.disparity,
            error);
    fixture_free(fixture);
}

TEST(the_first_frame_is_settled_to_a_fraction_of_a_pixel)
{
    assert_found((struct scene){ 0, 0 }, 0);
    assert_found((struct scene){ 0, 25.5 }, 0.15);
    assert_found((struct scene){ -11.3, -7.7 }, 0.2);
}

TEST(exposure_and_flare_are_not_taken_for_displacement)
{
    assert_found((struct scene){ 0, 0, .gain = 0.37 }, 0.1);
    assert_found((struct scene){ 0, 9, .veil = 40 }, 0.2);
}

TEST(what_cannot_be_told_gets_the_least_displacement)
{
    assert_found((struct scene){ 0, 0, .period = -1, .noise = 2 }, 0.5);
    assert_found((struct scene){ 0, 0, .period = 5.3 }, 0);
    assert_found((struct scene){ 0, 2, .period = 7.5 }, 0.2);
}

TEST(a_red_band_that_is_as_bright_as_its_background_is_followed)
{
    struct fixture *fixture = fixture_new();
    const struct scene scene = { 0, 12, .period = -1 };

    draw(fixture, scene);
    memset(fixture->chromas, 128, sizeof(fixture->chromas));
    assert_true(error_of(find_flow(fixture, st_isa_best()), (struct scene){ 0 }) == 0);
    for (int side = 0; side < ST_SIDES; side++)
        memset(fixture->chromas[side][(HEIGHT / 2 - 10 + 6 - 12 * side) / 2], 190, 10 * WIDTH / 2);
    assert_true(error_of(find_flow(fixture, st_isa_best()), scene) < 2.5);
    fixture_free(fixture);
}

static size_t flow_bytes(const struct fixture *fixture)
{
    return st_flow_length(&fixture->launch.tiles.parallax.atlas) * sizeof(struct st_flow_vector);
}

TEST(a_still_scene_keeps_its_flow_and_a_change_is_followed_at_once)
{
    struct fixture *fixture = fixture_new();
    const struct scene before = { 0, 6.4, .noise = 2 }, after = { 0, 19, .noise = 2 };
    double errors[3];

    for (int i = 0; i < 3; i++) {
        draw(fixture, before);
        errors[i] = error_of(find_flow(fixture, st_isa_best()), before);
        require(errors[i] == errors[0], "the flow has moved in frame %d", i);
    }
    draw(fixture, after);
    assert_true(error_of(find_flow(fixture, st_isa_best()), after) < 0.2);
    fixture_free(fixture);
}

TEST(a_camera_that_comes_late_has_no_flow_until_then_and_its_slip_is_found)
{
    struct fixture *fixture = fixture_new();
    const struct scene scene = { 9, 4 };
    const struct st_flow_vector *flow;

    fixture->launch.sources[1].image.planes[0] = NULL;
    assert_true(error_of(find_flow(fixture, st_isa_best()), (struct scene){ 0 }) == 0);
    fixture->launch.sources[1].image.planes[0] = fixture->pixels[1][0];
    draw(fixture, scene);
    flow = find_flow(fixture, st_isa_best());
    for (int i = 0; i < 300 && error_of(flow, scene) > 0.3; i++)
        flow = find_flow(fixture, st_isa_best());
    assert_true(error_of(flow, scene) <= 0.3);
    fixture_free(fixture);
}

static void scramble(void *data, size_t bytes, guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);

    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)data)[i] = (uint8_t)g_rand_int(random);
}

/* A capture's flow may hold anything. */
TEST(vector_code_gives_the_references_bits_from_any_previous_flow)
{
    struct fixture *both[] = { fixture_new(), fixture_new() };

    if (st_isa_best() == ST_ISA_C)
        skip_because("there is no vector code for this processor");
    for (int frame = 0; frame < 6; frame++) {
        const struct st_flow_vector *flows[2];

        for (int i = 0; i < 2; i++) {
            draw(both[i], (struct scene){ 2.5, 3.3 * frame, 0, 0.3, 10, 4, 1.5 * frame });
            memset(both[i]->pixels[frame % 2][8 * frame], 0, 8 * WIDTH);
            scramble(both[i]->chromas[0][4 * frame], 2 * WIDTH, frame);
            if (frame >= 3)
                scramble(both[i]->launch.tiles.parallax.memory.flow, flow_bytes(both[i]), frame);
            flows[i] = find_flow(both[i], i ? st_isa_best() : ST_ISA_C);
        }
        assert_memory_equal(flows[0], flows[1], flow_bytes(both[0]));
    }
    fixture_free(both[0]);
    fixture_free(both[1]);
}

/* Some are gaps, and neighbours differ in their rows and their disparities. */
static void scramble_sections(struct fixture *fixture)
{
    for (int i = 0; i < SECTIONS; i++) {
        const int first = g_rand_int_range(fixture->random, 0, 3);
        const int end = HEIGHT / ST_ATLAS_CELL - g_rand_int_range(fixture->random, 0, 3);
        const int least = g_rand_int_range(fixture->random, 0, 3)
                              ? -24
                              : -g_rand_int_range(fixture->random, 0, ST_MAX_SWEEP);
        const int most = g_rand_int_range(fixture->random, 0, least + ST_MAX_SWEEP);
        const bool is_gap = g_rand_int_range(fixture->random, 0, 6) == 0;

        fixture->sections[i] = (struct st_section){ is_gap ? 0 : first * ST_ATLAS_CELL,
                                                    is_gap ? 0 : end * ST_ATLAS_CELL,
                                                    least,
                                                    most,
                                                    { 0, 1 } };
    }
}

/* Each side sees only a part, with a slanting edge, as in a narrow overlap. */
static void draw_overlap(struct fixture *fixture, int columns)
{
    for (int side = 0; side < ST_SIDES; side++)
        for (int y = 0; y < HEIGHT; y++)
            for (int x = 0; x < columns; x++) {
                const bool is_seen = side ? y > 8 + x / 11 : y < HEIGHT - 6 - x / 7;

                fixture->pixels[side][y][x] =
                    is_seen * g_rand_int_range(fixture->random, 90, 130 + 90 * side);
                fixture->chromas[side][y / 2][x / 2] = g_rand_int_range(fixture->random, 100, 150);
            }
}

/* At first only one section changes, so the last is at rest. */
TEST(vector_code_gives_the_references_bits_where_sections_differ)
{
    if (st_isa_best() == ST_ISA_C)
        skip_because("there is no vector code for this processor");
    for (int seed = 0; seed < 12; seed++) {
        struct fixture *both[] = { fixture_new(), fixture_new() };

        for (int i = 0; i < 2; i++) {
            g_rand_set_seed(both[i]->random, seed);
            scramble_sections(both[i]);
            draw_overlap(both[i], WIDTH);
            find_flow(both[i], st_isa_best());
        }
        for (int frame = 0; frame < 2; frame++) {
            const struct st_flow_vector *flows[2];

            for (int i = 0; i < 2; i++) {
                draw_overlap(both[i], frame ? WIDTH : ST_SECTION_WIDTH);
                flows[i] = find_flow(both[i], i ? st_isa_best() : ST_ISA_C);
            }
            assert_memory_equal(flows[0], flows[1], flow_bytes(both[0]));
        }
        fixture_free(both[0]);
        fixture_free(both[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_frame_is_settled_to_a_fraction_of_a_pixel),
        cmocka_unit_test(exposure_and_flare_are_not_taken_for_displacement),
        cmocka_unit_test(what_cannot_be_told_gets_the_least_displacement),
        cmocka_unit_test(a_red_band_that_is_as_bright_as_its_background_is_followed),
        cmocka_unit_test(a_still_scene_keeps_its_flow_and_a_change_is_followed_at_once),
        cmocka_unit_test(a_camera_that_comes_late_has_no_flow_until_then_and_its_slip_is_found),
        cmocka_unit_test(vector_code_gives_the_references_bits_from_any_previous_flow),
        cmocka_unit_test(vector_code_gives_the_references_bits_where_sections_differ),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
