/* Many launches with changing rigs and buffers: no error, no growth, and a digest of every output
 * by which two builds can be compared. Built twice, like test_backends.c. STITCHD_TEST_LAUNCHES
 * sets how many. */
#include <cuda_runtime_api.h>
#include <inttypes.h>
#include <unistd.h>

#include "lib/backend/backend.h"
#include "lib/util/image.h"
#include "tests/support/images.h"
#include "tests/support/rigs.h"
#include "tests/support/test.h"

#ifndef DEFAULT_LAUNCHES
#define DEFAULT_LAUNCHES 50000
#endif

enum {
    RIGS = 12,
    MAX_LAUNCHES_A_VISIT = 50,
    SLACK_BYTES = 4 << 20, /* allocators keep some back; 100 bytes lost a launch would exceed it */
};

struct venue {
    struct st_rig rig;
    struct st_blend_map *map;
    struct scene scene;
};

struct usage {
    int64_t gpu_bytes, host_bytes;
};

static struct usage measure(void)
{
    g_autofree char *pages = NULL;
    size_t unused, total;

    assert_int_equal(cudaMemGetInfo(&unused, &total), cudaSuccess);
    assert_true(g_file_get_contents("/proc/self/statm", &pages, NULL, NULL));
    return (struct usage){ (int64_t)(total - unused),
                           g_ascii_strtoll(strchr(pages, ' '), NULL, 10) * sysconf(_SC_PAGESIZE) };
}

static void build_venue(struct venue *venue, int number, GRand *random)
{
    static const enum st_format outputs[] = { ST_FORMAT_UYVY, ST_FORMAT_NV12, ST_FORMAT_I420 };

    random_rig(&venue->rig, random);
    venue->map = plan_rig(&venue->rig, ST_ALL_CAMERAS);
    scene_init(&venue->scene, &venue->rig, number % ST_FORMAT_COUNT, outputs[number % 3]);
    for (int i = 0; i < venue->rig.camera_count; i++)
        fill_with_noise(&venue->scene.table.cameras[i].image, random);
    scene_stitch(&venue->scene, &venue->map->tiles);
}

/* FNV-1a */
static uint64_t add_to_digest(uint64_t digest, const struct st_image *image)
{
    for (size_t i = 0, end = st_layout_bytes(&image->layout); i < end; i++)
        digest = (digest ^ image->planes[0][i]) * UINT64_C(0x100000001b3);
    return digest;
}

/* New buffers at new pitches. The first launch is held to the reference; in the others, cameras
 * come and go and their gains change. */
static void visit(struct st_device *device, struct venue *venue, int launches, GRand *random,
                  uint64_t *digest)
{
    g_autoptr(GError) error = NULL;
    struct staged staged;

    stage(&staged, device, venue->map, &venue->scene, random, &error);
    assert_no_error(error);
    for (int launch = 0; launch < launches; launch++) {
        struct st_camera_entry *entry =
            &staged.table.cameras[g_rand_int_range(random, 0, venue->rig.camera_count)];
        uint32_t refused = 0;

        st_device_stitch(device, &staged.stitch, &refused, &error);
        assert_no_error(error);
        assert_int_equal(refused, 0);
        if (launch == 0)
            assert_in_range(
                largest_difference(st_frame_image(staged.panorama), &venue->scene.panorama), 0, 1);
        *digest = add_to_digest(*digest, st_frame_image(staged.panorama));

        entry->present = g_rand_int_range(random, 0, 4) != 0;
        entry->gain[launch % 3] = g_rand_double_range(random, 0.5, 2);
    }
    staged_clear(&staged);
}

static void soak(enum st_memory_choice memory)
{
    g_autoptr(StDevice) device = device_or_skip(ST_BACKEND_CUDA, memory);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const char *asked = g_getenv("STITCHD_TEST_LAUNCHES");
    const int launches = asked ? (int)g_ascii_strtoll(asked, NULL, 10) : DEFAULT_LAUNCHES;
    const int each = CLAMP(launches / (4 * RIGS), 1, MAX_LAUNCHES_A_VISIT);
    g_autofree struct venue *venues = g_new(struct venue, RIGS);
    uint64_t digest = UINT64_C(0xcbf29ce484222325);
    const int allocations = st_gpu_allocations(); /* the device's own */
    struct usage warm = { 0 };

    require(launches > 2 * RIGS, "STITCHD_TEST_LAUNCHES must be above %d", 2 * RIGS);
    for (int i = 0; i < RIGS; i++)
        build_venue(&venues[i], i, random);
    for (int i = 0; i * each < launches; i++) {
        if (i == 2 * RIGS)
            warm = measure();
        visit(device, &venues[i % RIGS], MIN(each, launches - i * each), random, &digest);
        st_device_collect(device);
        assert_int_equal(st_gpu_allocations(), allocations);
    }

    struct usage end = measure();
    print_message("%d launches on %s; growth: GPU %" PRId64 " KiB, host %" PRId64 " KiB\n"
                  "digest %016" PRIx64 "\n",
                  launches, st_device_get_info(device).device,
                  (end.gpu_bytes - warm.gpu_bytes) / 1024,
                  (end.host_bytes - warm.host_bytes) / 1024, digest);
    require(end.gpu_bytes - warm.gpu_bytes <= SLACK_BYTES,
            "the GPU's memory grew; other programs count too, and on a Jetson all of them do");
#ifndef __SANITIZE_ADDRESS__ /* which holds on to what is freed, and looks for leaks itself */
    require(end.host_bytes - warm.host_bytes <= SLACK_BYTES, "the host's memory grew");
#endif

    for (int i = 0; i < RIGS; i++) {
        scene_clear(&venues[i].scene);
        st_blend_map_unref(venues[i].map);
        st_rig_clear(&venues[i].rig);
    }
}

TEST(device_memory_neither_fails_nor_grows)
{
    soak(ST_MEMORY_DEVICE);
}

TEST(managed_memory_neither_fails_nor_grows)
{
    soak(ST_MEMORY_MANAGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(device_memory_neither_fails_nor_grows),
        cmocka_unit_test(managed_memory_neither_fails_nor_grows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
