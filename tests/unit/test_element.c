/* The element `stitch`, alone in a harness. Built a second time on the stand-in CUDA runtime, where
 * touching a frame that the GPU has is a fault. */
#include <gst/controller/gstdirectcontrolbinding.h>
#include <gst/controller/gstinterpolationcontrolsource.h>
#include <gst/video/video.h>

#include "gst/stitch.h"
#include "tests/support/element_rig.h"
#include "tests/support/folder.h"

#ifdef BACKEND
#include "tests/standin/standin.h"
#endif

#define START(...)          \
    struct element_rig rig; \
    rig_start(&rig, *state, (struct element_options){ __VA_ARGS__ })

static void end(struct element_rig *rig, int camera)
{
    assert_true(gst_harness_push_event(rig->in[camera], gst_event_new_eos()));
}

static void expect_end(struct element_rig *rig)
{
    rig_expect_event(rig, GST_EVENT_EOS);
    assert_int_equal(gst_harness_buffers_in_queue(rig->out), 0);
}

TEST(files_are_paired_by_time_at_the_rate_of_the_first)
{
    START(.left_caps = CAMERA_CAPS ", framerate=20/1");

    for (int i = 0; i < 6; i += 2) {
        rig_push(&rig, RIGHT, i * PERIOD / 2, 200 + i);
        rig_push(&rig, LEFT, i * PERIOD / 2, 40 + i);
        rig_push(&rig, LEFT, (i + 1) * PERIOD / 2, 41 + i);
    }
    end(&rig, LEFT);
    end(&rig, RIGHT);
    for (int i = 0; i < 6; i++)
        rig_expect(&rig, i * PERIOD / 2, 40 + i, 200 + i / 2 * 2);
    expect_end(&rig);
    assert_int_equal(rig_stat(&rig, RIGHT, "repeats"), 3);
    rig_stop(&rig);
}

TEST(a_fast_camera_gives_its_nearest_frame)
{
    START(.live = true, .right_caps = CAMERA_CAPS ", framerate=40/1");

    rig_push_both(&rig, 0, 40, 100);
    rig_expect(&rig, 0, 40, 100);
    rig_push(&rig, LEFT, PERIOD, 41);
    for (int i = 1; i <= 4; i++)
        rig_push(&rig, RIGHT, i * PERIOD / 4, 100 + i);
    rig_expect(&rig, PERIOD, 41, 104);
    assert_int_equal(rig_stat(&rig, RIGHT, "drops"), 3);
    rig_stop(&rig);
}

/* The cameras run 3% slow, so their trigger passes through every phase of the output. */
TEST(cameras_on_one_trigger_stay_together_as_it_drifts)
{
    START(.live = true);
    int shown = 0;

    for (int i = 0; i < 40; i++) {
        rig_push(&rig, LEFT, i * 103 * GST_MSECOND, 40 + i);
        rig_push(&rig, RIGHT, (i * 103 + 20) * GST_MSECOND, 140 + i);
    }
    end(&rig, LEFT);
    end(&rig, RIGHT);
    for (int i = 0; i < 41; i++) {
        struct seen seen = rig_pull(&rig);

        assert_int_equal(seen.time, i * PERIOD);
        assert_int_equal(seen.right, seen.left + 100);
        assert_in_range(seen.left - 40, MAX(shown, 0), shown + 1);
        shown = seen.left - 40;
    }
    expect_end(&rig);
    assert_int_equal(shown, 39);
    rig_stop(&rig);
}

TEST(latency_is_upstreams_and_a_period_and_the_offsets)
{
    START(.live = true, .right = "offset_ms = -200;");

    gst_harness_set_upstream_latency(rig.in[LEFT], 30 * GST_MSECOND);
    assert_int_equal(gst_harness_query_latency(rig.out), (30 + 100 + 200) * GST_MSECOND);
    for (int i = 0; i < 3; i++) {
        rig_push(&rig, LEFT, i * PERIOD, 40 + i);
        rig_push(&rig, RIGHT, (i + 2) * PERIOD, 140 + i);
        rig_expect(&rig, i * PERIOD, 40 + i, 140 + i);
    }
    assert_int_equal(rig_time_out(&rig), 3 * PERIOD + 330 * GST_MSECOND);
    rig_stop(&rig);
}

TEST(a_stalled_camera_is_repeated_then_replaced_and_comes_back)
{
    START(.live = true);
    struct seen seen = { 0 };
    int tick = 1;

    rig_push_both(&rig, 0, 40, 200);
    assert_int_equal(rig_pull(&rig).overlap, 200);
    for (; tick <= 5; tick++) {
        rig_push(&rig, LEFT, tick * PERIOD, 40 + tick);
        assert_int_equal(rig_time_out(&rig), (tick + 1) * PERIOD);
        rig_expect(&rig, tick * PERIOD, 40 + tick, 200);
    }
    /* The neighbour's blend map is built in the background. */
    for (; seen.overlap != 50; tick++) {
        assert_true(tick < 30000);
        rig_push(&rig, LEFT, tick * PERIOD, 50);
        rig_time_out(&rig);
        seen = rig_pull(&rig);
        assert_true(seen.time == tick * PERIOD && seen.left == 50 && seen.right == STRIPED);
    }
    rig_expect_message(&rig, GST_MESSAGE_WARNING, "camera \"right\": lost");
    assert_false(rig_stat(&rig, RIGHT, "live"));

    rig_push_both(&rig, tick * PERIOD, 60, 210);
    assert_int_equal(rig_pull(&rig).overlap, 210);
    rig_expect_message(&rig, GST_MESSAGE_INFO, "camera \"right\": live again");
    rig_stop(&rig);
}

TEST(a_slow_camera_of_no_stated_rate_stays_until_its_second_frame)
{
    START(.live = true, .right_caps = CAMERA_CAPS ", framerate=0/1");

    rig_push_both(&rig, 0, 40, 200);
    rig_expect(&rig, 0, 40, 200);
    for (int tick = 1; tick < 10; tick++) {
        rig_push(&rig, LEFT, tick * PERIOD, 40 + tick);
        rig_time_out(&rig);
        rig_expect(&rig, tick * PERIOD, 40 + tick, 200);
    }
    rig_stop(&rig);
}

TEST(a_camera_that_never_starts_holds_nothing_up)
{
    START(.live = true);

    rig_push(&rig, LEFT, 50 * PERIOD, 40);
    assert_int_equal(rig_time_out(&rig), 51 * PERIOD);
    rig_expect(&rig, 50 * PERIOD, 40, STRIPED);
    rig_stop(&rig);
}

TEST(a_late_output_skips_to_the_present)
{
    START(.live = true);

    rig_push_both(&rig, 0, 40, 200);
    rig_expect(&rig, 0, 40, 200);
    gst_harness_set_time(rig.out, 31 * PERIOD);
    rig_time_out(&rig);
    assert_int_equal(rig_pull(&rig).time, 30 * PERIOD);
    rig_stop(&rig);
}

TEST(a_video_that_ends_is_replaced_until_all_have)
{
    START();

    rig_push_both(&rig, 0, 40, 200);
    end(&rig, RIGHT);
    rig_push(&rig, LEFT, PERIOD, 41);
    end(&rig, LEFT);
    rig_expect(&rig, 0, 40, 200);

    struct seen seen = rig_pull(&rig);
    assert_true(seen.left == 41 && seen.overlap == 41 && seen.right == STRIPED);
    expect_end(&rig);
    rig_stop(&rig);
}

TEST(the_shortest_video_can_end_it)
{
    START();

    g_object_set(rig.element, "shortest", TRUE, NULL);
    rig_push_both(&rig, 0, 40, 200);
    rig_push(&rig, LEFT, PERIOD, 41);
    end(&rig, RIGHT);
    rig_expect(&rig, 0, 40, 200);
    expect_end(&rig);
    rig_stop(&rig);
}

TEST(a_still_lasts_as_long_as_the_videos)
{
    START(.left_caps = CAMERA_CAPS ", framerate=0/1");

    g_object_set(rig.element, "shortest", TRUE, NULL);
    rig_push(&rig, LEFT, GST_CLOCK_TIME_NONE, 40);
    end(&rig, LEFT);
    for (int i = 0; i < 12; i++) {
        rig_push(&rig, RIGHT, i * PERIOD, 200 + i);
        rig_expect(&rig, i * PERIOD, 40, 200 + i);
    }
    end(&rig, RIGHT);
    expect_end(&rig);
    rig_stop(&rig);
}

TEST(no_frames_at_all_just_end)
{
    START();

    end(&rig, LEFT);
    end(&rig, RIGHT);
    expect_end(&rig);
    rig_stop(&rig);
}

TEST(a_gap_in_a_file_is_not_waited_for)
{
    START();

    rig_push_both(&rig, 0, 40, 200);
    rig_expect(&rig, 0, 40, 200);
    assert_true(gst_harness_push_event(rig.in[RIGHT], gst_event_new_gap(PERIOD, 7 * PERIOD)));
    for (int i = 1; i < 8; i++) {
        rig_push(&rig, LEFT, i * PERIOD, 40);
        rig_expect(&rig, i * PERIOD, 40, i <= 5 ? 200 : STRIPED);
    }
    rig_push_both(&rig, 8 * PERIOD, 41, 201);
    rig_expect(&rig, 8 * PERIOD, 41, 201);
    rig_stop(&rig);
}

static void push_numbered(GstHarness *camera, GstEvent *event, guint32 number)
{
    gst_event_set_seqnum(event, number);
    assert_true(gst_harness_push_event(camera, event));
}

static void flush(GstHarness *camera, guint32 number, GstClockTime start)
{
    GstSegment segment;

    gst_segment_init(&segment, GST_FORMAT_TIME);
    segment.start = segment.time = start;
    push_numbered(camera, gst_event_new_flush_stop(TRUE), number);
    push_numbered(camera, gst_event_new_segment(&segment), number);
}

TEST(a_seek_forgets_every_frame_and_starts_at_the_new_place)
{
    START();
    GstEvent *seek = gst_event_new_seek(1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, GST_SEEK_TYPE_SET,
                                        50 * PERIOD, GST_SEEK_TYPE_SET, 52 * PERIOD);
    guint32 number = gst_event_get_seqnum(seek);

    rig_push_both(&rig, 0, 40, 200);
    rig_expect(&rig, 0, 40, 200);
    rig_push(&rig, LEFT, PERIOD, 41);
    assert_true(gst_harness_push_upstream_event(rig.out, seek));
    for (int i = 0; i < 2; i++)
        push_numbered(rig.in[i], gst_event_new_flush_start(), number);
    for (int i = 0; i < 2; i++)
        flush(rig.in[i], number, 50 * PERIOD);
    rig_expect_event(&rig, GST_EVENT_FLUSH_START);
    rig_expect_event(&rig, GST_EVENT_FLUSH_STOP);

    rig_push(&rig, LEFT, 40 * PERIOD, 89); /* before the segment */
    rig_push(&rig, RIGHT, 51 * PERIOD, 221);
    rig_push(&rig, LEFT, 50 * PERIOD, 90);
    rig_expect(&rig, 50 * PERIOD, 90, STRIPED);
    rig_push(&rig, LEFT, 51 * PERIOD, 91);
    rig_expect(&rig, 51 * PERIOD, 91, 221);
    rig_push_both(&rig, 52 * PERIOD, 92, 222);
    expect_end(&rig);
    rig_stop(&rig);
}

TEST(sources_that_flush_and_begin_again_carry_the_output_on)
{
    START();

    for (int loop = 0; loop < 2; loop++) {
        for (int i = 0; i < 2; i++) {
            rig_push_both(&rig, i * PERIOD, 40 + loop, 200 + i);
            rig_expect(&rig, (2 * loop + i) * PERIOD, 40 + loop, 200 + i);
        }
        for (int i = 0; i < 2; i++) {
            guint32 number = gst_util_seqnum_next();

            push_numbered(rig.in[i], gst_event_new_flush_start(), number);
            flush(rig.in[i], number, 0);
        }
    }
    rig_stop(&rig);
}

static void seek(struct element_rig *rig, GstClockTime start)
{
    GstEvent *event = gst_event_new_seek(1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, GST_SEEK_TYPE_SET,
                                         (gint64)start, GST_SEEK_TYPE_NONE, 0);
    guint32 number = gst_event_get_seqnum(event);

    assert_true(gst_harness_push_upstream_event(rig->out, event));
    for (int i = 0; i < 2; i++)
        push_numbered(rig->in[i], gst_event_new_flush_start(), number);
    for (int i = 0; i < 2; i++)
        flush(rig->in[i], number, start);
    rig_expect_event(rig, GST_EVENT_FLUSH_STOP);
}

TEST(files_count_from_their_first_frames_and_stay_so_after_a_seek)
{
    START();

    assert_true(gst_harness_push_event(rig.in[RIGHT], gst_event_new_gap(0, 5 * PERIOD)));
    for (int i = 0; i < 3; i++) {
        rig_push(&rig, LEFT, (2 + i) * PERIOD, 40 + i);
        rig_push(&rig, RIGHT, (5 + i) * PERIOD, 140 + i);
        rig_expect(&rig, (2 + i) * PERIOD, 40 + i, 140 + i);
    }
    seek(&rig, 20 * PERIOD);
    rig_push(&rig, LEFT, 20 * PERIOD, 58);
    for (int i = 20; i <= 23; i++)
        rig_push(&rig, RIGHT, i * PERIOD, 135 + i);
    rig_expect(&rig, 20 * PERIOD, 58, 158);
    rig_stop(&rig);
}

TEST(a_pad_offset_moves_a_file)
{
    for (int sign = -1; sign <= 1; sign += 2) {
        START();
        GstPad *pad = sign > 0 ? rig.in[RIGHT]->srcpad : GST_PAD_PEER(rig.in[RIGHT]->srcpad);

        gst_pad_set_offset(pad, sign * (gint64)PERIOD);
        rig_push(&rig, LEFT, 0, 40);
        if (sign < 0)
            rig_push(&rig, RIGHT, 0, 140);
        rig_push(&rig, RIGHT, sign > 0 ? 0 : PERIOD, 141);
        rig_expect(&rig, 0, 40, sign > 0 ? STRIPED : 141);
        rig_push(&rig, LEFT, PERIOD, 41);
        if (sign > 0)
            rig_expect(&rig, PERIOD, 41, 141);
        rig_stop(&rig);
    }
}

TEST(offset_ms_applies_to_files)
{
    START(.right = "offset_ms = -700;");

    rig_push(&rig, LEFT, 0, 40);
    for (int i = 0; i <= 7; i++)
        rig_push(&rig, RIGHT, i * PERIOD, 140 + i);
    rig_expect(&rig, 0, 40, 147);
    rig_stop(&rig);
}

TEST(frames_without_a_stated_rate_are_chosen_by_their_timestamps)
{
    for (int live = 0; live <= 1; live++) {
        START(.live = live, .left_caps = CAMERA_CAPS ", framerate=0/1",
              .right_caps = CAMERA_CAPS ", framerate=0/1");

        for (int i = 0; i < 15; i++)
            rig_push_both(&rig, i * GST_SECOND / 15, 40 + i, 140 + i);
        for (int i = 0; i < 9; i++)
            rig_expect(&rig, i * PERIOD, 40 + 3 * i / 2, 140 + 3 * i / 2);
        rig_stop(&rig);
    }
}

static int64_t pull_capture_time(struct element_rig *rig, const char *reference)
{
    g_autoptr(GstBuffer) buffer = gst_harness_pull(rig->out);
    g_autoptr(GstCaps) caps = gst_caps_from_string(reference);
    const GstReferenceTimestampMeta *meta = gst_buffer_get_reference_timestamp_meta(buffer, caps);

    require(meta, "the panorama has no %s", reference);
    return (int64_t)meta->timestamp;
}

TEST(a_panorama_carries_its_capture_time)
{
    for (int live = 0; live <= 1; live++) {
        START(.live = live);
        g_autoptr(GstCaps) ntp = gst_caps_from_string("timestamp/x-ntp");
        GstBuffer *buffer = flat(gst_buffer_new_allocate(NULL, 64 * 64 * 2, NULL), 140);

        /* The test clock stands still, so a live frame lies an hour ahead of the present. */
        int64_t hour_ns = 3600 * GST_SECOND, before_ns = g_get_real_time() * 1000;
        rig_push_both(&rig, hour_ns, 40, 140);

        int64_t time_ns =
            pull_capture_time(&rig, live ? "timestamp/x-unix" : "timestamp/x-running-time");
        assert_in_range(time_ns - hour_ns, live * before_ns, live * g_get_real_time() * 1000);

        GST_BUFFER_PTS(buffer) = hour_ns + PERIOD;
        gst_buffer_add_reference_timestamp_meta(buffer, ntp, 123456789, GST_CLOCK_TIME_NONE);
        assert_int_equal(gst_harness_push(rig.in[RIGHT], buffer), GST_FLOW_OK);
        rig_push(&rig, LEFT, hour_ns + PERIOD, 41);
        assert_int_equal(pull_capture_time(&rig, "timestamp/x-ntp"), 123456789);
        rig_stop(&rig);
    }
}

#ifdef BACKEND
TEST(a_hung_gpu_is_an_error_and_the_element_still_stops)
{
    for (int live = 0; live <= 1; live++) {
        g_setenv("STITCHD_GPU_TIMEOUT", "0.5", TRUE);
        START(.live = live);

        standin_hang_launch(1);
        rig_push_both(&rig, 0, 40, 200);
        rig_expect_message(&rig, GST_MESSAGE_ERROR, "the GPU has hung");
        assert_int_equal(gst_element_set_state(rig.element, GST_STATE_NULL),
                         GST_STATE_CHANGE_SUCCESS);
        rig_stop(&rig);
        standin_recover();
        g_unsetenv("STITCHD_GPU_TIMEOUT");
    }
}
#endif

static GstBufferPool *offered_pool(GstHarness *camera)
{
    g_autoptr(GstCaps) caps = gst_pad_get_current_caps(camera->srcpad);
    g_autoptr(GstQuery) query = gst_query_new_allocation(caps, TRUE);
    GstBufferPool *pool = NULL;

    assert_true(gst_pad_peer_query(camera->srcpad, query));
    gst_query_parse_nth_allocation_pool(query, 0, &pool, NULL, NULL, NULL);
    assert_true(gst_buffer_pool_set_active(pool, TRUE));
    return pool;
}

TEST(frames_of_the_offered_pool_are_stitched_in_place)
{
    START();
    g_autoptr(GstBufferPool) pool = offered_pool(rig.in[LEFT]);
    GstBuffer *buffer, *late[12];

    for (int i = 0; i < 20; i++) {
        assert_int_equal(gst_buffer_pool_acquire_buffer(pool, &buffer, NULL), GST_FLOW_OK);
        GST_BUFFER_PTS(flat(buffer, 40 + i)) = i * PERIOD;

        /* A source that keeps a buffer may read it again, so that one must be copied. */
        g_autoptr(GstBuffer) kept = i % 4 == 3 ? gst_buffer_ref(buffer) : NULL;
        assert_int_equal(gst_harness_push(rig.in[LEFT], buffer), GST_FLOW_OK);
        rig_push(&rig, RIGHT, i * PERIOD, 200);
        rig_expect(&rig, i * PERIOD, 40 + i, 200);
        assert_int_equal(rig_stat(&rig, LEFT, "zero-copy"), !kept);
        assert_true(!kept || gst_buffer_memcmp(kept, 1, &(uint8_t){ 40 + i }, 1) == 0);
    }
    assert_false(rig_stat(&rig, RIGHT, "zero-copy"));

    /* A pipeline stops from its end, so a source still draws on the pool after the element. */
    rig_stop(&rig);
    for (size_t i = 0; i < G_N_ELEMENTS(late); i++) {
        assert_int_equal(gst_buffer_pool_acquire_buffer(pool, &late[i], NULL), GST_FLOW_OK);
        flat(late[i], 0);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(late); i++)
        gst_buffer_unref(late[i]);
    gst_buffer_pool_set_active(pool, FALSE);
}

TEST(downstream_may_keep_any_number_of_panoramas)
{
    START();

    for (int i = 0; i < 100; i++)
        rig_push_both(&rig, i * PERIOD, 40 + i, 200 - i);
    for (int i = 0; i < 100; i++)
        rig_expect(&rig, i * PERIOD, 40 + i, 200 - i);
    rig_stop(&rig);
}

TEST(a_camera_may_change_its_size_but_not_its_shape)
{
    static const struct {
        const char *caps;
        int right;
    } steps[] = {
        { CAMERA_CAPS, 200 },
        { CAMERA_CAPS ", width=32, height=32", 201 },
        { CAMERA_CAPS ", width=64, height=32", STRIPED },
        { CAMERA_CAPS, 203 },
    };
    START();

    for (int i = 0; i < 4; i++) {
        GstCaps *caps = gst_caps_from_string(steps[i].caps);

        assert_true(gst_harness_push_event(rig.in[RIGHT], gst_event_new_caps(caps)));
        gst_caps_unref(caps);
        for (int j = 0; j < 7; j++)
            rig_push_both(&rig, (7 * i + j) * PERIOD, 40, 200 + i);
        for (int j = 0; j < 6; j++)
            rig_pull(&rig);
        rig_expect(&rig, (7 * i + 6) * PERIOD, 40, steps[i].right);
    }
    rig_expect_message(&rig, GST_MESSAGE_WARNING, "64x32");
    rig_stop(&rig);
}

/* Sends frame @number, which must come out as the view with the @luma of one camera. */
static double expect_view(struct element_rig *rig, int number, int luma)
{
    rig_push_both(rig, number * PERIOD, 40, 200);

    g_autoptr(GstBuffer) buffer = gst_harness_pull(rig->out);
    g_autoptr(GstCaps) caps = gst_pad_get_current_caps(rig->out->sinkpad);
    GstVideoInfo info;
    uint8_t first[2];
    double yaw;

    assert_true(gst_video_info_from_caps(&info, caps));
    assert_true(info.width == 32 && info.height == 16);
    assert_int_equal(GST_BUFFER_PTS(buffer), number * PERIOD);
    gst_buffer_extract(buffer, 0, first, sizeof(first));
    assert_int_equal(first[1], luma);
    g_object_get(rig->element, "yaw", &yaw, NULL);
    return yaw;
}

TEST(a_view_is_chosen_and_steered_while_it_plays)
{
    START(.live = true);

    rig_push_both(&rig, 0, 40, 200);
    rig_expect(&rig, 0, 40, 200);
    g_object_set(rig.element, "view", "flat", NULL);
    assert_near(expect_view(&rig, 1, 40), -90, 0);
    g_object_set(rig.element, "preset", "right", NULL);
    assert_near(expect_view(&rig, 2, 200), 90, 0);
    g_object_set(rig.element, "speed", 20.0, "yaw", 120.0, NULL);
    assert_near(expect_view(&rig, 3, 200), 90.4, 1e-6);

    g_object_set(rig.element, "preset", "nowhere", "view", "other", NULL);
    assert_near(expect_view(&rig, 4, 200), 91.6, 1e-6);
    rig_expect_message(&rig, GST_MESSAGE_WARNING, "no view \"other\"");
    rig_expect_message(&rig, GST_MESSAGE_WARNING, "no preset \"nowhere\"");
    g_object_set(rig.element, "view", NULL, NULL);
    rig_push_both(&rig, 5 * PERIOD, 41, 201);
    rig_expect(&rig, 5 * PERIOD, 41, 201);
    rig_stop(&rig);
}

TEST(a_controller_steers_each_frame)
{
    START(.live = true);
    GstControlSource *curve = gst_interpolation_control_source_new();

    g_object_set(curve, "mode", GST_INTERPOLATION_MODE_LINEAR, NULL);
    gst_timed_value_control_source_set(GST_TIMED_VALUE_CONTROL_SOURCE(curve), 0, 60);
    gst_timed_value_control_source_set(GST_TIMED_VALUE_CONTROL_SOURCE(curve), 3 * PERIOD, 300);
    g_object_set(rig.element, "view", "flat", NULL);
    gst_object_add_control_binding(
        GST_OBJECT(rig.element),
        gst_direct_control_binding_new_absolute(GST_OBJECT(rig.element), "yaw", curve));
    gst_object_unref(curve);
    for (int i = 0; i < 4; i++)
        assert_near(expect_view(&rig, i, i < 2 ? 200 : 40), 60 + 80 * i - (i < 2 ? 0 : 360), 1e-6);
    rig_stop(&rig);
}

TEST(a_short_buffer_is_dropped)
{
    START();
    GstBuffer *buffer = gst_buffer_new_allocate(NULL, 100, NULL);

    rig_push_both(&rig, 0, 40, 200);
    GST_BUFFER_PTS(buffer) = PERIOD;
    assert_int_equal(gst_harness_push(rig.in[RIGHT], buffer), GST_FLOW_OK);
    rig_push(&rig, LEFT, PERIOD, 41);
    rig_expect(&rig, 0, 40, 200);
    rig_expect(&rig, PERIOD, 41, 200);
    assert_int_equal(rig_stat(&rig, RIGHT, "drops"), 1);
    rig_stop(&rig);
}

TEST(a_pad_can_be_released_while_it_plays)
{
    START();

    rig_push_both(&rig, 0, 40, 200);
    rig_expect(&rig, 0, 40, 200);
    gst_element_release_request_pad(rig.element, GST_PAD_PEER(rig.in[RIGHT]->srcpad));
    rig_push(&rig, LEFT, PERIOD, 41);
    rig_expect(&rig, PERIOD, 41, STRIPED);
    rig_stop(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(files_are_paired_by_time_at_the_rate_of_the_first),
        IN_FOLDER(a_fast_camera_gives_its_nearest_frame),
        IN_FOLDER(cameras_on_one_trigger_stay_together_as_it_drifts),
        IN_FOLDER(latency_is_upstreams_and_a_period_and_the_offsets),
        IN_FOLDER(a_stalled_camera_is_repeated_then_replaced_and_comes_back),
        IN_FOLDER(a_slow_camera_of_no_stated_rate_stays_until_its_second_frame),
        IN_FOLDER(a_camera_that_never_starts_holds_nothing_up),
        IN_FOLDER(a_late_output_skips_to_the_present),
        IN_FOLDER(a_video_that_ends_is_replaced_until_all_have),
        IN_FOLDER(the_shortest_video_can_end_it),
        IN_FOLDER(a_still_lasts_as_long_as_the_videos),
        IN_FOLDER(no_frames_at_all_just_end),
        IN_FOLDER(a_gap_in_a_file_is_not_waited_for),
        IN_FOLDER(a_seek_forgets_every_frame_and_starts_at_the_new_place),
        IN_FOLDER(sources_that_flush_and_begin_again_carry_the_output_on),
        IN_FOLDER(files_count_from_their_first_frames_and_stay_so_after_a_seek),
        IN_FOLDER(a_pad_offset_moves_a_file),
        IN_FOLDER(offset_ms_applies_to_files),
        IN_FOLDER(frames_without_a_stated_rate_are_chosen_by_their_timestamps),
        IN_FOLDER(a_panorama_carries_its_capture_time),
        IN_FOLDER(frames_of_the_offered_pool_are_stitched_in_place),
        IN_FOLDER(downstream_may_keep_any_number_of_panoramas),
        IN_FOLDER(a_camera_may_change_its_size_but_not_its_shape),
        IN_FOLDER(a_short_buffer_is_dropped),
        IN_FOLDER(a_view_is_chosen_and_steered_while_it_plays),
        IN_FOLDER(a_controller_steers_each_frame),
        IN_FOLDER(a_pad_can_be_released_while_it_plays),
#ifdef BACKEND
        IN_FOLDER(a_hung_gpu_is_an_error_and_the_element_still_stops),
#endif
    };

    gst_init(NULL, NULL);
    gst_element_register(NULL, "stitch", GST_RANK_NONE, st_stitch_element_get_type());
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
