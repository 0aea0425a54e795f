/* What the benchmark stitches, and how much memory that takes. */
#include "ctl/bench/sets.h"
#include "kernels/channel.h"
#include "lib/util/image.h"
#include "tests/support/rigs.h"
#include "tests/support/test.h"

static int64_t uyvy_bytes(int64_t width, int64_t height)
{
    return 2 * width * height;
}

TEST(the_frames_in_turn_outgrow_a_cache)
{
    assert_int_equal(st_bench_count_sets(4 * uyvy_bytes(1920, 1080), uyvy_bytes(3840, 1920)), 25);
    assert_int_equal(st_bench_count_sets(8 * uyvy_bytes(3840, 2160), uyvy_bytes(15360, 7680)), 4);
    assert_int_equal(st_bench_count_sets(uyvy_bytes(2, 2), uyvy_bytes(2, 2)), ST_MAX_SETS);
}

TEST(small_cameras_do_not_multiply_a_large_panorama)
{
    assert_int_equal(st_bench_count_sets(uyvy_bytes(640, 480), uyvy_bytes(15360, 7680)), 4);
    assert_int_equal(st_bench_count_sets(uyvy_bytes(640, 480), uyvy_bytes(16384, 16384)), 3);
}

enum {
    WIDTH = 200, /* not whole blocks */
    HEIGHT = 110,
    LOOP = 8,
};

static struct st_image drawn(const struct st_clip *clip, int frame, enum st_format format)
{
    const struct st_layout layout = st_layout_aligned(format, WIDTH, HEIGHT, 1);
    const struct st_image image = st_image_in_block(g_malloc(st_layout_bytes(&layout)), layout);

    st_clip_draw(clip, 1, frame, &image);
    return image;
}

/* The mean difference of @channel, over the rows that @b has. Frees @b. */
static double difference(const struct st_image *a, struct st_image b, int channel)
{
    const struct st_channel one = st_image_channel(a, channel),
                            other = st_image_channel(&b, channel);
    double total = 0;

    for (int y = 0; y < other.height; y++)
        for (int x = 0; x < other.width; x++)
            total += abs(*st_channel_at(&one, x, y * one.height / other.height) -
                         *st_channel_at(&other, x, y));
    g_free(b.planes[0]);
    return total / other.width / other.height;
}

TEST(the_clip_moves_in_a_loop_and_is_the_same_in_every_format)
{
    g_auto(StRig) rig = { 0 };

    ring_rig(&rig, 4, (struct st_size){ WIDTH, HEIGHT }, 64);
    g_autoptr(StClip) clip = st_clip_new(&rig, LOOP);
    const struct st_image first = drawn(clip, 0, ST_FORMAT_UYVY);

    for (enum st_format format = 0; format < ST_FORMAT_COUNT; format++)
        for (int channel = 0; channel < ST_CHANNELS; channel++)
            assert_true(difference(&first, drawn(clip, 0, format), channel) == 0);

    /* Two draws of noise with a deviation of 2 differ by 2.2 on average, and less where it clips.
     */
    const double noise = difference(&first, drawn(clip, LOOP, ST_FORMAT_UYVY), ST_Y);
    assert_true(noise > 1.5 && noise < 2.4);
    assert_true(difference(&first, drawn(clip, LOOP / 2, ST_FORMAT_UYVY), ST_Y) > 2 * noise);
    g_free(first.planes[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_frames_in_turn_outgrow_a_cache),
        cmocka_unit_test(small_cameras_do_not_multiply_a_large_panorama),
        cmocka_unit_test(the_clip_moves_in_a_loop_and_is_the_same_in_every_format),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
