/* Stitches in flight, imported memory and elastic pools, on every backend. Built twice, like
 * test_backends.c. */
#include <sys/mman.h>
#include <unistd.h>
#ifdef HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#include "capture/launch_record.h"
#include "capture/replay.h"
#include "lib/backend/backend.h"
#include "tests/support/ring.h"
#include "tests/support/test.h"

static const struct st_device_params cpu = { ST_BACKEND_CPU, .threads = 3 };
static const struct st_device_params one_thread = { ST_BACKEND_CPU, .threads = 1 };
static const struct st_device_params discrete = { ST_BACKEND_CUDA, ST_MEMORY_DEVICE };
static const struct st_device_params checked = { ST_BACKEND_CUDA, ST_MEMORY_DEVICE,
                                                 .checked = true };
static const struct st_device_params managed = { ST_BACKEND_CUDA, ST_MEMORY_MANAGED };

static struct st_device *open_device(void **state)
{
    need_backend(*state);
    return st_device_open(*state, NULL);
}

static struct st_frame *frame_like(struct st_device *device, const struct st_layout *layout)
{
    g_autoptr(StPool) pool = st_pool_new(device, layout, 1, NULL);

    return st_pool_acquire(pool, 0);
}

static void assert_is_expected(const struct st_image *image, struct ring *ring)
{
    scene_stitch(&ring->scene, &ring->map->tiles);
    assert_in_range(largest_difference(image, &ring->scene.panorama), 0, 1);
}

static void assert_not_submitted(struct st_device *device, struct st_stitch stitch, const char *why)
{
    g_autoptr(GError) error = NULL;

    require(!st_device_submit(device, &stitch, NULL, &error), "it was submitted");
    assert_contains(error->message, why);
}

/* Stitches in flight */

/* They share one map, and with it the pyramid's values. */
static void stitches_in_flight_outlive_all_else_and_end_in_any_order(void **state)
{
    struct st_device *device = open_device(state);
    struct st_frame *targets[6];
    struct ring ring;

    ring_init(&ring, "blend = { mode = \"multiband\"; width = 45; };");
    ring_stage(&ring, device);
    for (int i = 0; i < 6; i++) {
        struct st_stitch stitch = ring.staged.stitch;

        stitch.panorama = targets[i] = frame_like(device, &st_frame_image(stitch.panorama)->layout);
        stitch.capture_ns = 1000 + i;
        ring.staged.table.cameras[VICTIM].gain[1] = 1 - i / 8.0;
        assert_true(st_device_submit(device, &stitch, NULL, NULL));
    }
    staged_clear(&ring.staged);
    ring.staged = (struct staged){ 0 };
    st_device_unref(device);

    st_frame_unref(targets[5]);
    for (int turn = 0; turn < 5; turn++) {
        const int i = (2 * turn + 3) % 5;

        assert_true(st_frame_wait(targets[i], NULL) && st_frame_wait(targets[i], NULL));
        assert_int_equal(st_frame_capture_ns(targets[i]), 1000 + i);
        ring.scene.table.cameras[VICTIM].gain[1] = 1 - i / 8.0;
        assert_is_expected(st_frame_image(targets[i]), &ring);
        st_frame_unref(targets[i]);
    }
    ring_clear(&ring);
}

static void a_pending_frame_is_neither_a_target_nor_an_input(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    struct ring ring;
    uint32_t refused;

    ring_init(&ring, "");
    ring_stage(&ring, device);
    struct st_stitch second = ring.staged.stitch;
    g_autoptr(StPool) pool = st_pool_new(device, &st_frame_image(second.panorama)->layout, 1, NULL);
    assert_true(st_device_submit(device, &ring.staged.stitch, NULL, NULL));
    assert_not_submitted(device, second, "has not been waited for");

    st_frame_submit(ring.staged.panorama);
    ring.staged.table.cameras[VICTIM].image = *st_frame_image(ring.staged.panorama);
    second.panorama = st_pool_acquire(pool, 0);
    assert_true(st_device_submit(device, &second, &refused, NULL));
    assert_int_equal(refused, 1 << VICTIM);
    assert_contains(st_frame_faults(second.panorama)->refusals[VICTIM], "has not been waited for");

    st_frame_unref(second.panorama);
    g_autoptr(StFrame) again = st_pool_acquire(pool, 0);
    assert_true(again && st_frame_capture_ns(again) == ST_NO_TIME);
    assert_string_equal(st_frame_faults(again)->refusals[VICTIM], "");
    ring_clear(&ring);
}

/* Imported memory */

static void count_release(void *count)
{
    ++*(int *)count;
}

static struct st_memory memory_of(struct st_image image, int *releases)
{
    struct st_memory memory = { .image = image, .release = count_release, .owner = releases };

    for (int plane = 0; plane < st_format_planes(image.layout.format); plane++)
        memory.bytes[plane] = plane_bytes(&image.layout, plane);
    return memory;
}

/* With odd pitches, hard against a page that may not be touched. */
static struct st_image awkward_image(const struct st_layout *like, bool guard_before)
{
    struct st_layout layout = st_layout_aligned(like->format, like->width, like->height, 1);

    for (int plane = 0; plane < st_format_planes(like->format); plane++)
        layout.pitch[plane] += 3 + 2 * plane;
    return guarded_image(layout, guard_before);
}

static void make_read_only(const struct st_image *image)
{
    for (int plane = 0; plane < st_format_planes(image->layout.format); plane++) {
        const size_t lead = (uintptr_t)image->planes[plane] % (size_t)sysconf(_SC_PAGESIZE);

        assert_int_equal(mprotect(image->planes[plane] - lead,
                                  lead + plane_bytes(&image->layout, plane), PROT_READ),
                         0);
    }
}

/* Gives the ring's scene new noise in these formats. */
static void change_formats(struct ring *ring, enum st_format in, enum st_format out, GRand *random)
{
    scene_clear(&ring->scene);
    scene_init(&ring->scene, &ring->map->remap->rig, in, out);
    for (int i = 0; i < RING_CAMERAS; i++)
        fill_with_noise(&ring->scene.table.cameras[i].image, random);
}

static enum st_format output_for(enum st_format input)
{
    return input == ST_FORMAT_YUY2 ? ST_FORMAT_UYVY : input;
}

/* Submits a stitch of @memories, the last of which is the target, and keeps only that. */
static struct st_frame *submit_imported(struct st_device *device, const struct ring *ring,
                                        const struct st_memory memories[RING_CAMERAS + 1])
{
    g_autoptr(StLoadedMap) map = st_device_load(device, ring->map, NULL);
    g_autoptr(GError) error = NULL;
    struct st_frame *frames[RING_CAMERAS + 1];
    struct st_camera_table table = { 0 };
    uint32_t refused;

    for (int i = 0; i <= RING_CAMERAS; i++) {
        frames[i] = st_frame_import(device, &memories[i], &error);
        assert_no_error(error);
    }
    for (int i = 0; i < RING_CAMERAS; i++) {
        const struct st_camera_entry *entry = &ring->scene.table.cameras[i];

        st_frame_submit(frames[i]);
        table.cameras[i] = st_camera_entry_of(frames[i], entry->colour, entry->gain);
    }
    assert_true(st_device_submit(device, &(struct st_stitch){ map, &table, frames[RING_CAMERAS] },
                                 &refused, NULL));
    assert_int_equal(refused, 0);
    for (int i = 0; i < RING_CAMERAS; i++)
        st_frame_unref(frames[i]);
    return frames[RING_CAMERAS];
}

static void assert_reads_as_expected(const struct st_frame *frame, struct ring *ring)
{
    g_autoptr(GBytes) block = st_frame_read(frame, NULL);
    const struct st_image copy =
        st_image_in_block(g_bytes_get_data(block, NULL), st_frame_image(frame)->layout);

    assert_is_expected(&copy, ring);
}

static void host_memory_of_any_alignment_is_read_and_written_within_its_rows(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct ring ring;

    ring_init(&ring, "");
    for (enum st_format format = 0; format < ST_FORMAT_COUNT; format++) {
        struct st_memory memories[RING_CAMERAS + 1];
        const struct st_image *panorama = &memories[RING_CAMERAS].image;
        int releases = 0;

        change_formats(&ring, format, output_for(format), random);
        for (int i = 0; i < RING_CAMERAS; i++) {
            const struct st_image *picture = &ring.scene.table.cameras[i].image;

            memories[i] = memory_of(awkward_image(&picture->layout, i % 2), &releases);
            memories[i].read_only = true;
            st_image_copy(&memories[i].image, picture);
            make_read_only(&memories[i].image);
        }
        memories[RING_CAMERAS] =
            memory_of(awkward_image(&ring.scene.panorama.layout, false), &releases);

        struct st_frame *target = submit_imported(device, &ring, memories);
        assert_int_equal(releases, 0);
        assert_true(st_frame_wait(target, NULL));
        assert_int_equal(releases, RING_CAMERAS);
        assert_is_expected(panorama, &ring);
        assert_reads_as_expected(target, &ring);
        for (int y = 1; y < panorama->layout.height; y++)
            assert_memory_equal(panorama->planes[0] + y * panorama->layout.pitch[0] - 3, "\0\0", 3);
        st_frame_unref(target);
        assert_int_equal(releases, RING_CAMERAS + 1);
        for (int i = 0; i <= RING_CAMERAS; i++)
            guarded_image_free(&memories[i].image);
    }
    ring_clear(&ring);
}

static void one_picture_may_be_imported_for_every_camera_but_not_as_the_target(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    struct st_memory memories[RING_CAMERAS + 1];
    struct ring ring;
    int releases = 0;
    uint32_t refused;

    ring_init(&ring, "");
    struct st_image *picture = &ring.scene.table.cameras[0].image;
    struct st_image panorama = awkward_image(&ring.scene.panorama.layout, false);
    for (int i = 0; i < RING_CAMERAS; i++) {
        memories[i] = memory_of(*picture, &releases);
        if (i > 0)
            st_image_copy(&ring.scene.table.cameras[i].image, picture);
    }
    memories[RING_CAMERAS] = memory_of(panorama, &releases);
    struct st_frame *target = submit_imported(device, &ring, memories);
    assert_int_equal(releases, 0);
    assert_true(st_frame_wait(target, NULL));
    assert_is_expected(&panorama, &ring);

    memories[0].image.planes[0] = panorama.planes[0] + 100;
    struct st_frame *inside = st_frame_import(device, &memories[0], NULL);
    st_frame_submit(inside);
    ring_stage(&ring, device);
    ring.staged.table.cameras[VICTIM].image = *st_frame_image(inside);
    ring.staged.stitch.panorama = target;
    assert_true(st_device_stitch(device, &ring.staged.stitch, &refused, NULL));
    assert_int_equal(refused, 1 << VICTIM);
    assert_contains(st_frame_faults(target)->refusals[VICTIM], "shares memory with the panorama");

    st_frame_unref(inside);
    st_frame_unref(target);
    assert_int_equal(releases, RING_CAMERAS + 2);
    assert_true(st_device_stitch(
        device, &(struct st_stitch){ ring.staged.map, &ring.staged.table, ring.staged.panorama },
        NULL, NULL));
    assert_contains(st_frame_faults(ring.staged.panorama)->refusals[VICTIM],
                    "none of this device's");
    guarded_image_free(&panorama);
    ring_clear(&ring);
}

static void assert_not_imported(struct st_device *device, struct st_memory memory, const char *why)
{
    g_autoptr(GError) error = NULL;

    require(!st_frame_import(device, &memory, &error), "it was imported, though %s", why);
    assert_int_equal(error->code, ST_ERROR_INVALID);
    assert_contains(error->message, why);
}

static void memory_that_is_not_what_it_claims_is_refused(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    struct ring ring;
    int releases = 0;

    ring_init(&ring, "");
    const struct st_memory good = memory_of(ring.scene.panorama, &releases);
    struct st_memory bad[] = { good, good, good, good, good, good, good };

    bad[0].bytes[1]--;
    assert_not_imported(device, bad[0], "plane 1 has 16383 bytes, but 64 rows");
    bad[1].image.planes[1] = NULL;
    assert_not_imported(device, bad[1], "plane 1 is null");
    bad[2].image.layout.pitch[0]--;
    assert_not_imported(device, bad[2], "is no valid layout");
    bad[3].image.layout.format = 99;
    assert_not_imported(device, bad[3], "is no valid layout");
    bad[4].kind = 7;
    assert_not_imported(device, bad[4], "no kind of memory");
    bad[5].kind = ST_CUDA_MEMORY;
    assert_not_imported(device, bad[5],
                        *state == &cpu ? "cannot use CUDA memory" : "not device memory");
    assert_int_equal(releases, 0);

    bad[6].read_only = true;
    g_autoptr(StFrame) frame = st_frame_import(device, &bad[6], NULL);
    ring_stage(&ring, device);
    ring.staged.stitch.panorama = frame;
    assert_not_submitted(device, ring.staged.stitch, "read-only");
    ring_clear(&ring);
}

static void an_output_is_exported_where_it_is_complete(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    struct st_memory memory;
    struct ring ring;

    ring_init(&ring, "");
    ring_stage(&ring, device);
    assert_false(st_frame_export(ring.staged.frames[0], &memory, NULL));
    assert_true(st_device_submit(device, &ring.staged.stitch, NULL, NULL));
    assert_true(st_frame_export(ring.staged.panorama, &memory, NULL));
    assert_int_equal(memory.kind, *state == &discrete ? ST_CUDA_MEMORY : ST_HOST_MEMORY);

    g_autoptr(StFrame) frame = st_frame_import(device, &memory, NULL);
    assert_reads_as_expected(frame, &ring);
    ring_clear(&ring);
}

static void a_frame_of_a_pool_counts_as_copied_only_if_it_crosses_the_bus(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    const struct st_layout layout = st_device_layout(ST_FORMAT_UYVY, 32, 32);
    g_autoptr(StFrame) frame = frame_like(device, &layout);

    assert_int_equal(st_frame_copies(frame).total, *state == &discrete);
    assert_int_equal(st_frame_copies(frame).transfers, *state == &discrete);

    /* As a discrete GPU, on which the stand-in has no managed memory. */
    device->is_integrated = false;
    assert_int_equal(st_frame_copies(frame).transfers,
                     ((struct st_device_params *)*state)->backend == ST_BACKEND_CUDA);
}

#ifdef HAVE_CUDA
/* Device memory for a picture like @like, @offset bytes into each plane's allocation. Whatever is
 * put there comes at the end of a long queue in @stream. */
static struct st_memory upload_slowly(const struct st_image *like, bool is_aligned, int offset,
                                      cudaStream_t stream, int *releases)
{
    const struct st_layout *shape = &like->layout;
    struct st_image host =
        is_aligned
            ? guarded_image(st_device_layout(shape->format, shape->width, shape->height), true)
            : awkward_image(shape, true);
    struct st_memory memory = memory_of(host, releases);

    st_image_copy(&host, like);
    memory.kind = ST_CUDA_MEMORY;
    memory.stream = stream;
    for (int plane = 0; plane < st_format_planes(shape->format); plane++) {
        const size_t bytes = memory.bytes[plane];
        void *start;

        if (is_aligned)
            memory.bytes[plane] = st_round_up(bytes, host.layout.pitch[plane]);
        assert_int_equal(cudaMalloc(&start, offset + memory.bytes[plane]), cudaSuccess);
        memory.image.planes[plane] = (uint8_t *)start + offset;
        for (int i = 0; i < 10; i++)
            cudaMemsetAsync(memory.image.planes[plane], i, bytes, stream);
        cudaMemcpyAsync(memory.image.planes[plane], host.planes[plane], bytes,
                        cudaMemcpyHostToDevice, stream);
    }
    guarded_image_free(&host);
    return memory;
}

static void device_memory_is_used_after_its_owners_work(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    cudaStream_t stream;
    struct ring ring;

    ring_init(&ring, "");
    assert_int_equal(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    for (int turn = 0; turn < 3 * ST_FORMAT_COUNT; turn++) {
        const enum st_format format = turn % ST_FORMAT_COUNT;
        const bool has_aligned_pitch = turn / ST_FORMAT_COUNT != 1;
        const int offset = turn / ST_FORMAT_COUNT == 2 ? 33 : 0;
        struct st_memory memories[RING_CAMERAS + 1];
        int releases = 0;

        change_formats(&ring, format, output_for(format), random);
        for (int i = 0; i <= RING_CAMERAS; i++)
            memories[i] = upload_slowly(
                i < RING_CAMERAS ? &ring.scene.table.cameras[i].image : &ring.scene.panorama,
                has_aligned_pitch, offset, turn % 2 ? stream : NULL, &releases);

        struct st_frame *target = submit_imported(device, &ring, memories);
        assert_true(st_frame_wait(target, NULL));
        assert_int_equal(target->kernel_image.planes[0] == st_frame_image(target)->planes[0],
                         has_aligned_pitch && !offset);
        assert_reads_as_expected(target, &ring);
        st_frame_unref(target);
        assert_int_equal(releases, RING_CAMERAS + 1);

        memories[0].bytes[0] += (size_t)1 << 40;
        assert_not_imported(device, memories[0], "not device memory");
        for (int i = 0; i <= RING_CAMERAS; i++)
            for (int plane = 0; plane < ST_MAX_PLANES && memories[i].image.planes[plane]; plane++)
                assert_int_equal(cudaFree(memories[i].image.planes[plane] - offset), cudaSuccess);
    }
    cudaStreamDestroy(stream);
    ring_clear(&ring);
}

/* Arrays, and copies */

static cudaArray_t new_array(int channels, size_t width, size_t height)
{
    const struct cudaChannelFormatDesc texel = { 8, channels == 2 ? 8 : 0, 0, 0,
                                                 cudaChannelFormatKindUnsigned };
    cudaArray_t array;

    assert_int_equal(cudaMallocArray(&array, &texel, width, height, 0), cudaSuccess);
    return array;
}

/* They are filled in the default stream, which is the owner's. */
static struct st_memory arrays_of(const struct st_image *picture, int *releases)
{
    const struct st_layout *layout = &picture->layout;
    struct st_memory memory = { ST_CUDA_ARRAYS, true, .release = count_release, .owner = releases };

    memory.image.layout = st_device_layout(layout->format, layout->width, layout->height);
    for (int plane = 0; plane < st_format_planes(layout->format); plane++) {
        const int channels = plane > 0 && layout->format == ST_FORMAT_NV12 ? 2 : 1;
        const size_t bytes = st_layout_row_bytes(layout, plane),
                     rows = st_layout_rows(layout, plane);
        cudaArray_t array = new_array(channels, bytes / channels, rows);

        assert_int_equal(cudaMemcpy2DToArrayAsync(array, 0, 0, picture->planes[plane],
                                                  layout->pitch[plane], bytes, rows,
                                                  cudaMemcpyHostToDevice, NULL),
                         cudaSuccess);
        memory.image.planes[plane] = (uint8_t *)array;
    }
    return memory;
}

static void free_planes(const struct st_memory *memory)
{
    for (int plane = 0; plane < ST_MAX_PLANES && memory->image.planes[plane]; plane++)
        assert_int_equal(memory->kind == ST_CUDA_ARRAYS
                             ? cudaFreeArray((cudaArray_t)memory->image.planes[plane])
                             : cudaFree(memory->image.planes[plane]),
                         cudaSuccess);
}

static void arrays_are_stitched_in_place(void **state)
{
    static const enum st_format formats[] = { ST_FORMAT_NV12, ST_FORMAT_I420 };
    g_autoptr(StDevice) device = open_device(state);
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    struct ring ring;

    /* So that both the tiles and the shrinking read them. */
    ring_init_shrunk(&ring);
    for (size_t turn = 0; turn < G_N_ELEMENTS(formats); turn++) {
        struct st_memory memories[RING_CAMERAS + 1];
        int releases = 0;

        change_formats(&ring, formats[turn], ST_FORMAT_NV12, random);
        for (int i = 0; i < RING_CAMERAS; i++)
            memories[i] = arrays_of(&ring.scene.table.cameras[i].image, &releases);
        memories[RING_CAMERAS] = upload_slowly(&ring.scene.panorama, true, 0, NULL, &releases);

        struct st_frame *target = submit_imported(device, &ring, memories);
        assert_int_equal(st_frame_copies(target->job.inputs[0]).total, 0);
        assert_true(st_frame_wait(target, NULL));
        assert_reads_as_expected(target, &ring);
        st_frame_unref(target);
        assert_int_equal(releases, RING_CAMERAS + 1);
        for (int i = 0; i <= RING_CAMERAS; i++)
            free_planes(&memories[i]);
    }
    ring_clear(&ring);
}

static void arrays_that_are_not_the_pictures_are_refused(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    struct st_image picture = guarded_image(st_device_layout(ST_FORMAT_NV12, 96, 64), true);
    int releases = 0;
    const struct st_memory good = arrays_of(&picture, &releases);
    struct st_memory bad[] = { good, good, good, good, good };
    cudaArray_t one_channel = new_array(1, 48, 32);

    bad[0].read_only = false;
    assert_not_imported(device, bad[0], "must be read-only");
    bad[1].image.layout = st_device_layout(ST_FORMAT_UYVY, 48, 64);
    assert_not_imported(device, bad[1], "NV12 or I420");
    bad[2].image.layout = st_device_layout(ST_FORMAT_NV12, 96, 60);
    assert_not_imported(device, bad[2],
                        "plane 0 is an array of 96x64 texels of 8 bits; expected 96x60");
    bad[3].image.planes[1] = (uint8_t *)one_channel;
    assert_not_imported(device, bad[3], "of 48x32 texels of 8 bits; expected 48x32 of 16");
    bad[4].kind = ST_CUDA_MEMORY;
    bad[4].bytes[0] = bad[4].bytes[1] = st_layout_bytes(&picture.layout);
    assert_not_imported(device, bad[4], "not device memory");
    assert_int_equal(releases, 0);

    assert_int_equal(cudaFreeArray(one_channel), cudaSuccess);
    free_planes(&good);
    guarded_image_free(&picture);
}

static void assert_reads_as(const struct st_frame *frame, const struct st_image *picture)
{
    g_autoptr(GBytes) block = st_frame_read(frame, NULL);
    const struct st_image copy =
        st_image_in_block(g_bytes_get_data(block, NULL), st_frame_image(frame)->layout);

    assert_int_equal(largest_difference(&copy, picture), 0);
}

/* From aligned rows, odd ones and arrays. Each copy outlives its source. */
static void a_frame_is_copied_to_the_host_and_on_the_gpu(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    g_autoptr(GRand) random = g_rand_new_with_seed(4);

    for (enum st_format format = 0; format < ST_FORMAT_COUNT; format++) {
        const struct st_layout layout = st_device_layout(format, 70, 38);
        g_autoptr(StPool) on_host = st_pool_new(device, &layout, 1, NULL);
        g_autoptr(StPool) on_gpu = st_pool_new_on_gpu(device, &layout, 1, NULL);
        struct st_image picture = guarded_image(layout, true);

        for (int source = 0; source < (st_format_planes(format) > 1 ? 3 : 2); source++) {
            g_autoptr(StFrame) here = st_pool_acquire(on_host, 0);
            g_autoptr(StFrame) there = st_pool_acquire(on_gpu, 0);
            int releases = 0;

            fill_with_noise(&picture, random);
            const struct st_memory memory =
                source == 2 ? arrays_of(&picture, &releases)
                            : upload_slowly(&picture, source == 0, 0, NULL, &releases);
            struct st_frame *frame = st_frame_import(device, &memory, NULL);

            st_frame_submit(frame);
            assert_true(st_frame_copy(here, frame, NULL));
            assert_int_equal(largest_difference(st_frame_image(here), &picture), 0);
            assert_true(st_frame_copy(there, frame, NULL));
            assert_reads_as(frame, &picture);
            st_frame_unref(frame);
            assert_int_equal(releases, 1);
            free_planes(&memory);

            st_frame_submit(there);
            assert_reads_as(there, &picture);
            assert_null(st_pool_acquire(on_gpu, 0));
        }
        guarded_image_free(&picture);
    }
}

static void copies_on_the_gpu_are_stitched_without_a_transfer(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    struct ring ring;
    int releases = 0;

    ring_init(&ring, "");
    change_formats(&ring, ST_FORMAT_NV12, ST_FORMAT_NV12, random);
    ring_stage(&ring, device);
    g_autoptr(StPool) pool = st_pool_new_on_gpu(
        device, &st_frame_image(ring.staged.frames[0])->layout, RING_CAMERAS, NULL);

    /* The second time, the pool's frames are used again. */
    for (int turn = 0; turn < 2; turn++) {
        struct st_frame *copies[RING_CAMERAS];
        uint32_t refused;

        for (int i = 0; i < RING_CAMERAS; i++) {
            struct st_camera_entry *entry = &ring.scene.table.cameras[i];

            fill_with_noise(&entry->image, random);
            const struct st_memory memory = arrays_of(&entry->image, &releases);
            struct st_frame *frame = st_frame_import(device, &memory, NULL);

            st_frame_submit(frame);
            assert_true(st_frame_copy(copies[i] = st_pool_acquire(pool, 0), frame, NULL));
            st_frame_unref(frame);
            free_planes(&memory);
            st_frame_submit(copies[i]);
            assert_int_equal(st_frame_copies(copies[i]).total, 0);
            ring.staged.table.cameras[i] =
                st_camera_entry_of(copies[i], entry->colour, entry->gain);
        }
        assert_true(st_device_stitch(device, &ring.staged.stitch, &refused, NULL));
        assert_int_equal(refused, 0);
        assert_is_expected(st_frame_image(ring.staged.panorama), &ring);
        for (int i = 0; i < RING_CAMERAS; i++)
            st_frame_unref(copies[i]);
    }
    ring_clear(&ring);
}

/* One camera has arrays, one aligned rows, and the rest and the panorama odd pitches. */
static void a_capture_of_imported_frames_replays(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    g_autoptr(GError) error = NULL;
    struct st_memory memories[RING_CAMERAS + 1];
    struct st_frame *frames[RING_CAMERAS + 1];
    struct st_camera_table table = { 0 };
    struct ring ring;
    int releases = 0;

    ring_init(&ring, "faults = { capture_frames = true; };");
    change_formats(&ring, ST_FORMAT_I420, ST_FORMAT_NV12, random);
    for (int i = 0; i <= RING_CAMERAS; i++) {
        const struct st_image *picture =
            i < RING_CAMERAS ? &ring.scene.table.cameras[i].image : &ring.scene.panorama;

        memories[i] = i == 0 ? arrays_of(picture, &releases)
                             : upload_slowly(picture, i == 1, 0, NULL, &releases);
        frames[i] = st_frame_import(device, &memories[i], NULL);
    }
    for (int i = 0; i < RING_CAMERAS; i++) {
        const struct st_camera_entry *entry = &ring.scene.table.cameras[i];

        st_frame_submit(frames[i]);
        table.cameras[i] = st_camera_entry_of(frames[i], entry->colour, entry->gain);
        assert_int_equal(st_frame_copies(frames[i]).total, i >= 2);
    }

    g_autoptr(StLoadedMap) map = st_device_load(device, ring.map, NULL);
    const struct st_stitch stitch = { map, &table, frames[RING_CAMERAS] };
    assert_true(st_device_stitch(device, &stitch, NULL, NULL));
    struct st_launch_record *record = st_launch_record_take(device, ring.config, &stitch, 0, true);
    g_autoptr(GBytes) file = st_launch_record_capture(record, "a test", NULL);
    st_launch_record_free(record);

    g_autoptr(StCapture) capture = st_capture_decode(file, &error);
    assert_no_error(error);
    g_auto(StReplay) replay = { 0 };
    assert_true(st_replay(capture, ST_BACKEND_CPU, &replay, NULL));
    assert_true(replay.has_frames && capture->panorama_pixels);
    assert_int_equal(replay.faults->len, 0);

    const struct st_image captured =
        st_image_in_block(g_bytes_get_data(capture->panorama_pixels, NULL), capture->panorama);
    assert_is_expected(&captured, &ring);
    for (int i = 0; i <= RING_CAMERAS; i++) {
        st_frame_unref(frames[i]);
        free_planes(&memories[i]);
    }
    assert_int_equal(releases, RING_CAMERAS + 1);
    ring_clear(&ring);
}
#endif

/* Elastic pools */

static void set_idle_time(struct st_device *device, int64_t idle_ns)
{
    ST_SCOPED_LOCK(&device->lock);
    device->idle_ns = idle_ns;
    st_device_wake_collector(device);
}

static void await_frame_bytes(struct st_device *device, size_t bytes)
{
    for (const int64_t deadline_ns = st_now_ns() + 60 * ST_SECOND;
         st_device_frame_bytes(device) != bytes; g_usleep(1000))
        require(st_now_ns() < deadline_ns, "%zu bytes stay, not %zu", st_device_frame_bytes(device),
                bytes);
}

static void an_elastic_pool_grows_to_its_bound_and_gives_back_what_is_idle(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    const struct st_layout layout = st_device_layout(ST_FORMAT_NV12, 64, 64);
    const size_t bytes = st_layout_bytes(&layout);
    struct st_pool *pool = st_pool_new_elastic(device, &layout, 18, NULL);
    struct st_frame *frames[18];

    set_idle_time(device, 3600 * ST_SECOND);
    for (int turn = 0; turn < 100; turn++)
        st_frame_unref(st_pool_acquire(pool, 0));
    assert_int_equal(st_device_frame_bytes(device), bytes);

    for (int i = 0; i < 18; i++) {
        assert_non_null(frames[i] = st_pool_acquire(pool, 0));
        st_frame_submit(frames[i]);
    }
    assert_null(st_pool_acquire(pool, 0));
    for (int i = 2; i < 18; i++)
        st_frame_unref(frames[i]);
    st_device_collect(device);
    assert_int_equal(st_device_frame_bytes(device), 18 * bytes);

    set_idle_time(device, 10 * ST_MS);
    await_frame_bytes(device, (2 + 4) * bytes);
    for (int i = 2; i < 18; i++)
        assert_non_null(frames[i] = st_pool_acquire(pool, 0));
    st_pool_free(pool);
    for (int i = 0; i < 18; i++)
        st_frame_unref(frames[i]);
    await_frame_bytes(device, 0);
}

static void staging_frames_are_recycled_and_given_back(void **state)
{
    g_autoptr(StDevice) device = open_device(state);
    struct st_image image = guarded_image(st_layout_aligned(ST_FORMAT_UYVY, 50, 50, 1), false);
    const struct st_layout staged = st_device_layout(ST_FORMAT_UYVY, 50, 50);
    int releases = 0;
    const struct st_memory memory = memory_of(image, &releases);

    set_idle_time(device, 3600 * ST_SECOND);
    for (int turn = 0; turn < 20; turn++) {
        g_autoptr(StFrame) frame = st_frame_import(device, &memory, NULL);

        st_frame_submit(frame);
    }
    assert_int_equal(st_device_frame_bytes(device), st_layout_bytes(&staged));
    set_idle_time(device, 10 * ST_MS);
    await_frame_bytes(device, 0);
    guarded_image_free(&image);
}

DEFINE_SET_UP(cpu)
DEFINE_SET_UP(one_thread)
DEFINE_SET_UP(discrete)
DEFINE_SET_UP(checked)
DEFINE_SET_UP(managed)

#define ON_GPU(test) ON(discrete, test), ON(managed, test)
#define EVERYWHERE(test) ON(cpu, test), ON_GPU(test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        EVERYWHERE(stitches_in_flight_outlive_all_else_and_end_in_any_order),
        ON(one_thread, stitches_in_flight_outlive_all_else_and_end_in_any_order),
        ON(checked, stitches_in_flight_outlive_all_else_and_end_in_any_order),
        EVERYWHERE(a_pending_frame_is_neither_a_target_nor_an_input),
        EVERYWHERE(host_memory_of_any_alignment_is_read_and_written_within_its_rows),
        ON(checked, host_memory_of_any_alignment_is_read_and_written_within_its_rows),
        EVERYWHERE(one_picture_may_be_imported_for_every_camera_but_not_as_the_target),
        EVERYWHERE(memory_that_is_not_what_it_claims_is_refused),
        EVERYWHERE(an_output_is_exported_where_it_is_complete),
        EVERYWHERE(a_frame_of_a_pool_counts_as_copied_only_if_it_crosses_the_bus),
#ifdef HAVE_CUDA
        ON_GPU(device_memory_is_used_after_its_owners_work),
        ON(checked, device_memory_is_used_after_its_owners_work),
        ON_GPU(arrays_are_stitched_in_place),
        ON(checked, arrays_are_stitched_in_place),
        ON(discrete, arrays_that_are_not_the_pictures_are_refused),
        ON_GPU(a_frame_is_copied_to_the_host_and_on_the_gpu),
        ON_GPU(copies_on_the_gpu_are_stitched_without_a_transfer),
        ON_GPU(a_capture_of_imported_frames_replays),
        ON(checked, copies_on_the_gpu_are_stitched_without_a_transfer),
#endif
        EVERYWHERE(an_elastic_pool_grows_to_its_bound_and_gives_back_what_is_idle),
        ON_GPU(staging_frames_are_recycled_and_given_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
