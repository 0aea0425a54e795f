/* The daemon's surfaces, and how a stream's are counted: on GStreamer's real CUDA library over the
 * stand-in driver. */
#include "daemon/target_pool.h"
#include "lib/backend/backend.h"
#include "media/buffer/video_buffer.h"
#include "tests/support/test.h"

static struct st_device *device;
static struct st_gpu_memory *gpu;

static struct st_target_pool *surfaces_only(void)
{
    g_autoptr(GError) error = NULL;

    device = st_device_open(&(struct st_device_params){ ST_BACKEND_CUDA }, &error);
    assert_no_error(error);
    gpu = st_gpu_memory_new(device, ST_ZERO_COPY_AUTO, NULL);
    if (!st_gpu_memory_uses(gpu, ST_GPU_EXPORT))
        skip_because("GStreamer has no CUDA library");

    const struct st_target_pool_params params = {
        { ST_FORMAT_NV12, { 64, 32 }, .fps = { 25, 1 }, .gpu = gpu }
    };
    struct st_target_pool *pool = st_target_pool_new(device, &params, &error);
    assert_no_error(error);
    return pool;
}

static int close_device(void **state G_GNUC_UNUSED)
{
    g_clear_pointer(&gpu, st_gpu_memory_close);
    g_clear_pointer(&device, st_device_unref);
    return 0;
}

/* Only a stitch reports a failure, so without a target the daemon would go on with no picture. */
TEST(a_gpu_that_failed_between_stitches_still_gives_a_target)
{
    g_autoptr(StTargetPool) pool = surfaces_only();
    bool usable;

    st_frame_unref(st_target_pool_acquire(pool, ST_SECOND, &usable));
    assert_true(usable);
    assert_int_equal(st_device_frame_bytes(device), 0); /* none on the host */

    st_device_fail(device, g_error_new(ST_ERROR, ST_ERROR_RUNTIME, "planted"));
    g_autoptr(StFrame) frame = st_target_pool_acquire(pool, ST_SECOND, &usable);
    assert_non_null(frame);
    assert_false(usable);
}

static bool has_room(struct st_in_flight *in_flight, const struct st_frame *frame)
{
    g_autoptr(GstBuffer) buffer = st_surface_wrap(frame);

    return st_in_flight_add(in_flight, buffer);
}

TEST(a_surface_counts_in_shallow_copies_but_not_in_an_encoders_output)
{
    g_autoptr(StTargetPool) pool = surfaces_only();
    struct st_in_flight *in_flight = st_in_flight_new(1, NULL);
    bool usable;
    g_autoptr(StFrame) frame = st_target_pool_acquire(pool, ST_SECOND, &usable);
    g_autoptr(GstBuffer) output = gst_buffer_new_allocate(NULL, 1, NULL);
    GstBuffer *buffer = st_surface_wrap(frame);

    assert_true(st_in_flight_add(in_flight, buffer));
    GstBuffer *shallow = gst_buffer_copy(buffer);
    gst_buffer_copy_into(output, buffer, GST_BUFFER_COPY_META, 0, -1);
    gst_buffer_unref(buffer);
    assert_false(has_room(in_flight, frame));

    gst_buffer_unref(shallow);
    assert_true(has_room(in_flight, frame));
    st_in_flight_unref(in_flight);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_surface_counts_in_shallow_copies_but_not_in_an_encoders_output,
                                  close_device),
        cmocka_unit_test_teardown(a_gpu_that_failed_between_stitches_still_gives_a_target,
                                  close_device),
    };

    g_setenv("STITCHD_STANDIN_DISCRETE", "1", TRUE);
    gst_init(NULL, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
