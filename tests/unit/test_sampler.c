/* Sampling passes, on every backend. Built twice, like test_backends.c. */
#include "kernels/channel.h"
#include "kernels/cpu/points.h"
#include "lib/backend/sampler.h"
#include "lib/util/image.h"
#include "lib/util/thread.h"
#include "tests/support/ring.h"
#include "tests/support/test.h"

enum {
    POINTS = 300
};

static const struct st_device_params cpu = { ST_BACKEND_CPU, .threads = 2 };
static const struct st_device_params discrete = { ST_BACKEND_CUDA, ST_MEMORY_DEVICE };
static const struct st_device_params managed = { ST_BACKEND_CUDA, ST_MEMORY_MANAGED };
static const struct st_device_params checked = { ST_BACKEND_CUDA, ST_MEMORY_DEVICE,
                                                 .checked = true };

static const struct st_size sizes[ST_MAX_CAMERAS] = {
    { 96, 64 }, { 96, 64 }, { 96, 64 }, { 96, 64 }
};

/* Their taps fall on whole pixels, anywhere in the picture and round it. */
static void scatter(struct st_sample_point points[POINTS])
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int i = 0; i < POINTS; i++)
        points[i] = (struct st_sample_point){
            { g_rand_int_range(random, -4, 52) * 2 * ST_POSITION_ONE,
              g_rand_int_range(random, -8, 72) * ST_POSITION_ONE },
            { ST_POSITION_ONE, 0, 0, ST_POSITION_ONE },
            .shading = 2 * ST_SHADING_ONE,
            .source = i % RING_CAMERAS,
        };
}

static int pixel_at(const struct st_image *image, int channel, int x, int y)
{
    const struct st_channel samples = st_image_channel(image, channel);

    return *st_channel_at(&samples, CLAMP(x, 0, samples.width - 1), CLAMP(y, 0, samples.height - 1))
           << ST_SAMPLE_BITS;
}

static void assert_sample(const struct st_image *image, const struct st_sample_point *point,
                          struct st_sample sample)
{
    const int x = point->at.x / ST_POSITION_ONE, y = point->at.y / ST_POSITION_ONE;
    double luma = 0, u = 0, v = 0;
    int peak = 0;

    for (int i = 0; i < 16; i++) {
        const int level = pixel_at(image, ST_Y, x - 3 + i % 4 * 2, y - 3 + i / 4 * 2);

        luma += level / 16.0;
        peak = MAX(peak, level);
    }
    for (int i = 0; i < 4; i++) {
        u += pixel_at(image, ST_U, x / 2 - 1 + i % 2 * 2, y - 2 + i / 2 * 4) / 4.0;
        v += pixel_at(image, ST_V, x / 2 - 1 + i % 2 * 2, y - 2 + i / 2 * 4) / 4.0;
    }
    assert_near(sample.y, luma, 1);
    assert_near(sample.u, u, 1);
    assert_near(sample.v, v, 1);
    assert_near(sample.peak, peak, 1);
}

struct stitching {
    struct st_device *device;
    const struct st_stitch *stitch;
    int failures;
};

static void *stitch_a_few(void *data)
{
    struct stitching *stitching = data;

    for (int i = 0; i < 4; i++)
        stitching->failures += !st_device_stitch(stitching->device, stitching->stitch, NULL, NULL);
    return NULL;
}

static void sample_points_read_the_cameras_own_levels_while_stitching_goes_on(void **state)
{
    need_backend(*state);

    g_autoptr(StDevice) device = st_device_open(*state, NULL);
    struct st_sample_point points[POINTS];
    struct st_sample samples[POINTS];
    struct ring ring;
    uint32_t read = 0;
    bool ran = true;

    ring_init(&ring, "");
    ring.scene.table.cameras[0].gain[1] = 2;
    ring.scene.table.cameras[2].colour.full_range = true;
    ring.scene.table.cameras[VICTIM].present = false;
    ring_stage(&ring, device);
    scatter(points);

    g_autoptr(StSampler) sampler = st_sampler_new(device, points, POINTS, sizes, NULL);
    struct stitching stitching = { device, &ring.staged.stitch };
    pthread_t thread = st_thread_start("frames", stitch_a_few, &stitching);
    for (int i = 0; i < 8; i++)
        ran &= st_sampler_run(sampler, &ring.staged.table, samples, &read, NULL);
    pthread_join(thread, NULL);

    assert_true(ran && stitching.failures == 0);
    assert_int_equal(read, 0xf & ~(1 << VICTIM));
    for (int i = 0; i < POINTS; i++)
        if (points[i].source == VICTIM)
            assert_true(samples[i].y == 0 && samples[i].peak == 0);
        else
            assert_sample(&ring.scene.table.cameras[points[i].source].image, &points[i],
                          samples[i]);

    ring.staged.table.cameras[0].image.planes[0] += 64;
    assert_true(st_sampler_run(sampler, &ring.staged.table, samples, &read, NULL));
    assert_int_equal(read, 0xe & ~(1 << VICTIM));
    ring_clear(&ring);
}

/* The picture ends with its allocation, so that a sanitizer sees any read beyond it. */
static struct st_source noisy_source(enum st_format format, enum st_siting siting, GRand *random)
{
    const struct st_layout layout = st_layout_aligned(format, 70, 46, 1);
    const struct st_camera_entry entry = { .colour.siting = siting,
                                           .gain = { 1, format % 2 ? 1.3 : 1, 1 } };
    struct st_source source = { st_image_in_block(g_malloc(st_layout_bytes(&layout)), layout) };

    for (size_t i = 0; i < st_layout_bytes(&layout); i++)
        source.image.planes[0][i] = (uint8_t)g_rand_int(random);
    st_source_set_colour(&source, &entry, entry.colour);
    return source;
}

TEST(the_vectors_sample_as_the_reference_does)
{
    enum {
        MANY = 4000,
        CAMERAS = 2 * ST_FORMAT_COUNT,
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    g_autofree struct st_sample_point *points = g_new(struct st_sample_point, MANY);
    g_autofree struct st_sample *values = g_new(struct st_sample, 2 * (size_t)MANY);
    struct st_launch launch = { .tiles.pyramid = { points, .values = values,
                                                   .point_count = MANY } };

    if (st_isa_best() == ST_ISA_C)
        skip_because("this processor has no vectors");
    st_launch_set_colour(&launch, (struct st_colour){ 0 });
    for (int i = 0; i < CAMERAS; i++)
        launch.sources[i] = noisy_source(i % ST_FORMAT_COUNT, i % ST_SITING_COUNT, random);
    for (int i = 0; i < MANY; i++) {
        int16_t steps[4];

        for (int k = 0; k < 4; k++)
            steps[k] = (int16_t)g_rand_int_range(random, -200, 200);
        points[i] = (struct st_sample_point){
            { g_rand_int_range(random, 0, 72 * ST_POSITION_ONE),
              g_rand_int_range(random, 0, 48 * ST_POSITION_ONE) },
            { steps[0], steps[1], steps[2], steps[3] },
            .shading = ST_SHADING_ONE + i % 2 * 900,
            .source = i % (CAMERAS + 1), /* the last is absent */
        };
    }
    st_points_sample(ST_ISA_C, &launch, 0, MANY);
    launch.tiles.pyramid.values += MANY;
    st_points_sample(st_isa_best(), &launch, 0, MANY);
    assert_memory_equal(values, values + MANY, MANY * sizeof(*values));
    for (int i = 0; i < CAMERAS; i++)
        g_free(launch.sources[i].image.planes[0]);
}

TEST(a_violation_in_a_sampler_is_named_and_counted)
{
    need_backend(&checked);

    g_autoptr(StDevice) device = st_device_open(&checked, NULL);
    g_autoptr(GError) error = NULL;
    struct st_sample_point points[POINTS];
    struct st_sample samples[POINTS];
    struct ring ring;
    uint32_t read;

    ring_init(&ring, "");
    ring_stage(&ring, device);
    scatter(points);

    g_autoptr(StSampler) sampler = st_sampler_new(device, points, POINTS, sizes, NULL);
    assert_true(st_sampler_run(sampler, &ring.staged.table, samples, &read, NULL));
    assert_int_equal(st_device_sampler_violations(device), 0);

    ring.staged.table.cameras[0].image.planes[0][-1] = 0;
    require(!st_sampler_run(sampler, &ring.staged.table, samples, &read, &error), "it was missed");
    assert_contains(error->message, "wrote byte -1");
    assert_int_equal(st_device_sampler_violations(device), 1);
    assert_true(st_device_is_ok(device));
    ring_clear(&ring);
}

TEST(sample_points_that_fail_the_proof_are_refused)
{
    g_autoptr(StDevice) device = st_device_open(&cpu, NULL);
    const struct st_sample_point bad[] = { { .source = ST_MAX_CAMERAS }, { .at.y = INT32_MIN } };

    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_autoptr(GError) error = NULL;

        assert_null(st_sampler_new(device, &bad[i], 1, sizes, &error));
        assert_contains(error->message, "unsafe: sample point 0");
    }
}

DEFINE_SET_UP(cpu)
DEFINE_SET_UP(discrete)
DEFINE_SET_UP(managed)
DEFINE_SET_UP(checked)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON(cpu, sample_points_read_the_cameras_own_levels_while_stitching_goes_on),
        ON(discrete, sample_points_read_the_cameras_own_levels_while_stitching_goes_on),
        ON(managed, sample_points_read_the_cameras_own_levels_while_stitching_goes_on),
        ON(checked, sample_points_read_the_cameras_own_levels_while_stitching_goes_on),
        cmocka_unit_test(the_vectors_sample_as_the_reference_does),
        cmocka_unit_test(a_violation_in_a_sampler_is_named_and_counted),
        cmocka_unit_test(sample_points_that_fail_the_proof_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
