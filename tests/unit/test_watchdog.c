/* What waits for the GPU and what does not, seen by making it hang. Only on the stand-in. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/backend/backend.h"
#include "lib/backend/sampler.h"
#include "tests/standin/standin.h"
#include "tests/support/rigs.h"
#include "tests/support/ring.h"
#include "tests/support/test.h"

struct bench {
    struct st_device *device;
    struct ring ring;
    struct st_pool *pool; /* of one frame, like a camera's */
};

static void set_up(struct bench *bench, enum st_memory_choice memory, const char *timeout,
                   const char *settings)
{
    g_setenv("STITCHD_GPU_TIMEOUT", timeout, TRUE);
    bench->device = st_device_open(&(struct st_device_params){ ST_BACKEND_CUDA, memory }, NULL);
    ring_init(&bench->ring, settings);
    ring_stage(&bench->ring, bench->device);
    bench->pool =
        st_pool_new(bench->device, &st_frame_image(bench->ring.staged.frames[0])->layout, 1, NULL);
}

static void tear_down(struct bench *bench)
{
    st_pool_free(bench->pool);
    ring_clear(&bench->ring);
    st_device_unref(bench->device);
}

static void submit_a_hang(struct bench *bench)
{
    standin_hang_launch(1);
    st_device_set_frame_number(bench->device, 7);
    assert_true(st_device_submit(bench->device, &bench->ring.staged.stitch, NULL, NULL));
}

/* In a process of their own, and so first, while this one has no other threads. */

static pid_t start_child(void (*run)(void))
{
    fflush(NULL);
    const pid_t child = fork();

    require(child >= 0, "cannot fork");
    if (child == 0) {
        g_setenv("CMOCKA_TEST_ABORT", "1", TRUE);
        alarm(60);
        run();
    }
    return child;
}

static void assert_exits_with(pid_t child, int expected)
{
    int status;

    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), expected);
}

static void shut_runtime_down(void)
{
    cudaDeviceSynchronize();
}

static void exit_after_a_hang(void)
{
    struct bench bench;

    atexit(shut_runtime_down);
    set_up(&bench, ST_MEMORY_DEVICE, "0.5", "");
    submit_a_hang(&bench);
    exit(st_frame_wait(bench.ring.staged.panorama, NULL) ? 0 : 42);
}

static void *stop_during_the_stitch(void *unused G_GNUC_UNUSED)
{
    g_usleep(50000);
    kill(getpid(), SIGSTOP);
    g_usleep(50000); /* a watchdog that went by the clock would now give up */
    standin_recover();
    return NULL;
}

static void be_stopped(void)
{
    struct bench bench;

    set_up(&bench, ST_MEMORY_DEVICE, "2", "");
    submit_a_hang(&bench);
    pthread_detach(st_thread_start("stopper", stop_during_the_stitch, NULL));
    _exit(st_frame_wait(bench.ring.staged.panorama, NULL) ? 0 : 1);
}

TEST(exit_does_not_hang_and_a_stopped_process_has_not_hung)
{
    const pid_t exiting = start_child(exit_after_a_hang), stopped = start_child(be_stopped);
    int status;

    assert_int_equal(waitpid(stopped, &status, WUNTRACED), stopped);
    assert_true(WIFSTOPPED(status));
    g_usleep(2200000);
    kill(stopped, SIGCONT);
    assert_exits_with(stopped, 0);
    assert_exits_with(exiting, 42);
}

/* What does not wait. The timeout is long, and the device stays ok. */

TEST(submitting_and_dropping_neither_wait_nor_allocate)
{
    for (enum st_memory_choice memory = ST_MEMORY_MANAGED; memory <= ST_MEMORY_DEVICE; memory++) {
        struct bench bench;

        set_up(&bench, memory, "30", "");
        struct st_stitch second = bench.ring.staged.stitch;
        g_autoptr(StPool) pool =
            st_pool_new(bench.device, &st_frame_image(second.panorama)->layout, 1, NULL);
        g_autoptr(StFrame) target = second.panorama = st_pool_acquire(pool, 0);
        const int allocations = standin_counts().allocations;

        submit_a_hang(&bench);
        assert_true(st_device_submit(bench.device, &second, NULL, NULL));
        g_clear_pointer(&bench.ring.staged.map, st_loaded_map_unref);
        g_clear_pointer(&bench.pool, st_pool_free);
        assert_int_equal(standin_counts().allocations, allocations);
        standin_recover();
        assert_true(st_frame_wait(target, NULL));
        tear_down(&bench);
    }
}

static void fill(struct st_frame *frame)
{
    const struct st_image *image = st_frame_image(frame);

    memset(image->planes[0], 1, st_layout_bytes(&image->layout));
}

TEST(a_camera_refills_a_stitched_frame_during_the_next_stitch)
{
    for (enum st_memory_choice memory = ST_MEMORY_MANAGED; memory <= ST_MEMORY_DEVICE; memory++) {
        struct bench bench;

        set_up(&bench, memory, "30", "");
        struct st_camera_entry *entry = &bench.ring.staged.table.cameras[VICTIM], before = *entry;
        struct st_frame *frame = st_pool_acquire(bench.pool, 0);

        st_frame_submit(frame);
        *entry = st_camera_entry_of(frame, before.colour, before.gain);
        assert_true(st_device_stitch(bench.device, &bench.ring.staged.stitch, NULL, NULL));
        *entry = before;
        submit_a_hang(&bench);
        st_frame_unref(frame);
        require((frame = st_pool_acquire(bench.pool, 0)), "it waited for the stitch");
        fill(frame);

        /* As for a decoder's frame that has to be turned on the CPU. */
        g_autoptr(StPool) on_gpu =
            st_pool_new_on_gpu(bench.device, st_pool_layout(bench.pool), 1, NULL);
        g_autoptr(StFrame) decoded = st_pool_acquire(on_gpu, 0);
        st_frame_submit(decoded);
        require(st_frame_copy(frame, decoded, NULL), "the copy waited for the stitch");
        assert_int_equal(st_frame_image(frame)->planes[0][0], 0);

        standin_recover();
        assert_true(st_frame_wait(bench.ring.staged.panorama, NULL));
        st_frame_unref(frame);
        tear_down(&bench);
    }
}

struct seam_move {
    const struct st_blend_map *map;
    int number;
};

/* Shifts some weight from each blended pixel's first camera to its second. */
static void shift_weights(const void *context, int tile, struct st_tile_weights *weights)
{
    const struct seam_move *move = context;

    st_blend_map_tile_weights(move->map, tile, weights);
    if (!weights->cameras)
        return;

    uint8_t *from = weights->of[__builtin_ctz(weights->cameras)];
    uint8_t *to = weights->of[31 - __builtin_clz(weights->cameras)];
    for (int pixel = 0; pixel < ST_TILE_PIXELS && from != to; pixel++) {
        const int share = to[pixel] ? from[pixel] / (1 + move->number % 4) : 0;

        from[pixel] -= share;
        to[pixel] += share;
    }
}

static void move_seams(const struct bench *bench, struct st_reviser *reviser,
                       struct st_loaded_map *loaded, int number)
{
    revise_all(reviser, (struct st_blend_map *)st_loaded_map_source(loaded), shift_weights,
               &(struct seam_move){ bench->ring.map, number });
}

TEST(a_seam_move_uploads_only_what_changes_and_neither_allocates_nor_waits)
{
    struct bench bench;
    struct st_loaded_map *loaded[2];

    set_up(&bench, ST_MEMORY_DEVICE, "30", "");
    struct st_stitch stitch = bench.ring.staged.stitch;
    struct st_reviser *reviser = st_reviser_new(bench.ring.map, NULL, NULL);
    for (int i = 0; i < 2; i++)
        loaded[i] = st_device_load(bench.device, st_reviser_add_map(reviser), NULL);
    for (int number = 0; number < 8; number++) {
        const struct st_tiles *tiles = &st_loaded_map_source(loaded[number % 2])->tiles;

        st_device_collect(bench.device);
        const struct standin_counts before = standin_counts();
        submit_a_hang(&bench);
        move_seams(&bench, reviser, loaded[number % 2], number);
        assert_true(st_device_reload(loaded[number % 2], NULL));
        stitch.map = loaded[number % 2];
        st_device_collect(bench.device);

        const struct standin_counts after = standin_counts();
        standin_recover();
        assert_true(st_frame_wait(stitch.panorama, NULL));
        assert_int_equal(after.allocations, before.allocations);
        assert_int_equal(after.frees, before.frees);
        assert_in_range(after.bytes_sent - before.bytes_sent, 1,
                        tiles->patch_count * sizeof(struct st_patch) +
                            tiles->weight_blocks * ST_TILE_PIXELS);

        assert_true(st_device_stitch(bench.device, &stitch, NULL, NULL));
        scene_stitch(&bench.ring.scene, tiles);
        assert_in_range(
            largest_difference(st_frame_image(stitch.panorama), &bench.ring.scene.panorama), 0, 1);
    }

    /* Nor does it queue behind a camera's upload. */
    move_seams(&bench, reviser, loaded[0], 0);
    struct st_frame *frame = st_pool_acquire(bench.pool, 0);
    standin_hang_copy(1);
    st_frame_submit(frame);
    while (!standin_call_has_failed())
        g_usleep(1000);
    assert_true(st_device_reload(loaded[0], NULL));
    standin_recover();
    assert_true(st_device_is_ok(bench.device));

    st_frame_unref(frame);
    for (int i = 0; i < 2; i++)
        st_loaded_map_unref(loaded[i]);
    st_reviser_free(reviser);
    tear_down(&bench);
    assert_int_equal(standin_live_objects(), 0);
}

/* What waits. Each of these is the first to meet the hang. */

static void wait_for_the_stitch(struct bench *bench)
{
    submit_a_hang(bench);
    assert_false(st_frame_wait(bench->ring.staged.panorama, NULL));
}

static void run_a_sampling_pass(struct bench *bench)
{
    const struct st_size sizes[ST_MAX_CAMERAS] = { { 96, 64 } };
    g_autoptr(StSampler) sampler =
        st_sampler_new(bench->device, &(struct st_sample_point){ 0 }, 1, sizes, NULL);
    struct st_sample sample;
    uint32_t read;

    standin_hang_launch(1);
    st_device_set_frame_number(bench->device, 7);
    assert_false(st_sampler_run(sampler, &bench->ring.staged.table, &sample, &read, NULL));
}

static void reclaim_a_frame_that_came_after_it(struct bench *bench)
{
    struct st_frame *frame = st_pool_acquire(bench->pool, 0);

    submit_a_hang(bench);
    st_frame_submit(frame);
    st_frame_unref(frame);
    assert_null(st_pool_acquire(bench->pool, 0));
}

static void read_a_frame(struct bench *bench)
{
    submit_a_hang(bench);
    assert_null(st_frame_read(bench->ring.staged.frames[0], NULL));
}

static void free_a_pool(struct bench *bench)
{
    submit_a_hang(bench);
    g_clear_pointer(&bench->pool, st_pool_free);
    st_device_collect(bench->device);
}

/* More than a stream holds. */
static void upload_many_frames(struct bench *bench)
{
    const struct st_layout layout = st_device_layout(ST_FORMAT_I420, 8, 8);
    g_autoptr(StPool) pool = st_pool_new(bench->device, &layout, 300, NULL);
    g_autoptr(GPtrArray) frames = g_ptr_array_new_with_free_func((GDestroyNotify)st_frame_unref);

    standin_hang_copy(1);
    st_device_set_frame_number(bench->device, 7);
    for (struct st_frame *frame; (frame = st_pool_acquire(pool, 0)); g_ptr_array_add(frames, frame))
        st_frame_submit(frame);
}

TEST(whatever_meets_a_hang_returns_and_nothing_blocks_afterwards)
{
    static const struct {
        void (*meet)(struct bench *bench);
        enum st_memory_choice memory;
    } cases[] = {
        { wait_for_the_stitch, ST_MEMORY_DEVICE },
        { wait_for_the_stitch, ST_MEMORY_MANAGED },
        { run_a_sampling_pass, ST_MEMORY_DEVICE },
        { reclaim_a_frame_that_came_after_it, ST_MEMORY_MANAGED },
        { read_a_frame, ST_MEMORY_MANAGED },
        { free_a_pool, ST_MEMORY_DEVICE },
        { upload_many_frames, ST_MEMORY_DEVICE },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        struct bench bench;

        set_up(&bench, cases[i].memory, "0.5", "");
        cases[i].meet(&bench);
        require(!st_device_is_ok(bench.device), "case %zu missed the hang", i);
        require(!st_frame_wait(bench.ring.staged.panorama, &error), "the wait succeeded");
        assert_string_equal(error->message,
                            "the GPU has hung: frame 7 is not finished after 0.5 s");

        const struct standin_counts before = standin_counts();
        assert_false(st_device_submit(bench.device, &bench.ring.staged.stitch, NULL, NULL));
        assert_null(st_device_load(bench.device, bench.ring.map, NULL));
        assert_null(st_pool_new(bench.device, &st_frame_image(bench.ring.staged.panorama)->layout,
                                1, NULL));
        tear_down(&bench);
        assert_int_equal(standin_counts().frees, before.frees);
        standin_recover();
        cudaDeviceSynchronize(); /* so that the next hang is not planted in what was queued here */
    }
}

TEST(a_timeout_that_is_no_number_is_refused)
{
    g_autoptr(GError) error = NULL;

    g_setenv("STITCHD_GPU_TIMEOUT", "soon", TRUE);
    require(!st_device_open(&(struct st_device_params){ ST_BACKEND_CUDA }, &error), "it opened");
    assert_contains(error->message, "STITCHD_GPU_TIMEOUT is \"soon\"; expected seconds");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exit_does_not_hang_and_a_stopped_process_has_not_hung),
        cmocka_unit_test(submitting_and_dropping_neither_wait_nor_allocate),
        cmocka_unit_test(a_camera_refills_a_stitched_frame_during_the_next_stitch),
        cmocka_unit_test(a_seam_move_uploads_only_what_changes_and_neither_allocates_nor_waits),
        cmocka_unit_test(whatever_meets_a_hang_returns_and_nothing_blocks_afterwards),
        cmocka_unit_test(a_timeout_that_is_no_number_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
