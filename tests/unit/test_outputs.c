/* Streams and sinks that are slow, stuck or broken, driven one frame at a time. The pool has just
 * the frames that the streams say they need, so every push also checks that promise. */
#include "lib/backend/device.h"
#include "lib/util/image.h"
#include "lib/util/log.h"
#include "media/encode/movie.h"
#include "media/encode/spherical.h"
#include "media/sink/outputs.h"
#include "tests/support/elements.h"
#include "tests/support/folder.h"
#include "tests/support/stand_ins.h"
#include "tests/support/stream_config.h"
#include "tests/support/threads.h"

#define WIDTH 72 /* its rows are padded */
#define HEIGHT 36
#define PERIOD_NS (40 * ST_MS)
#define TIMEOUT_NS (40 * ST_SECOND)

#define HEALTHY "{ name = 'healthy'; codec = 'raw'; pipeline = 'tap id=0 ! fakesink'; }"
#define ENCODED "{ name = 'encoded'; keyframe_s = 0.2; pipeline = 'tap id=1 ! fakesink'; }"

#define repeat_until(condition, step)                                       \
    for (int64_t give_up_ns = st_now_ns() + TIMEOUT_NS; !(condition); step) \
    require(st_now_ns() < give_up_ns, "gave up waiting for %s", #condition)

#define wait_until(condition) repeat_until(condition, g_usleep(500))
#define push_until(condition) repeat_until(condition, (push(), g_usleep(2000)))

static struct st_device *device;
static struct st_outputs_setup *setup;
static const struct st_config *running;
static struct st_outputs *outputs;
static struct st_pool *pool;
static int64_t tick, origin_ns;
static const void *last_pixels;

static int set_up(void **state)
{
    struct st_device_params options = { .backend = ST_BACKEND_CPU, .threads = 1 };

    taps_reset();
    folder_make(state);
    device = st_device_open(&options, NULL);
    outputs = st_outputs_new(*state);
    tick = origin_ns = 0;
    return 0;
}

static int tear_down(void **state)
{
    taps_reset();
    element_hide("nvh264enc");
    bool stopped = st_outputs_stop(outputs, st_now_ns() + TIMEOUT_NS);

    g_clear_pointer(&setup, st_outputs_setup_free);
    g_clear_pointer(&pool, st_pool_free);
    st_device_unref(device);
    folder_remove(state);
    return stopped ? 0 : -1;
}

static void make_pool(enum st_format format, int width, int held_frames)
{
    struct st_layout layout = st_device_layout(format, width, HEIGHT);

    g_clear_pointer(&pool, st_pool_free);
    pool = st_pool_new(device, &layout, held_frames + 1, NULL);
}

/* Keeps the pool if there is one. */
static void configure(const char *streams)
{
    g_autoptr(StConfig) config = stream_config(WIDTH, HEIGHT, streams);
    g_autoptr(StOutputsSetup) previous = setup;
    g_autoptr(GError) error = NULL;

    setup = st_outputs_setup_new(config, previous, &error);
    assert_no_error(error);
    if (!pool)
        make_pool(setup->feeds[0].video.format, WIDTH, setup->feeds[0].max_frames);
    st_outputs_configure(outputs, setup);
    running = config;
}

static struct st_frame *grey_frame(void)
{
    struct st_frame *frame = st_pool_acquire(pool, 0);

    require(frame, "more frames are held than was promised");
    memset(st_frame_image(frame)->planes[0], 128, st_layout_bytes(&st_frame_image(frame)->layout));
    return frame;
}

/* Returns whether any stream wanted it. */
static bool push(void)
{
    g_autoptr(StFrame) frame = grey_frame();
    const int64_t number = ++tick;
    const struct st_feed_frame picture = {
        frame, .tick = { { 25, 1 }, origin_ns + number * PERIOD_NS, number }
    };
    bool is_wanted = false;

    last_pixels = st_frame_image(frame)->planes[0];
    for (int i = 0; i < running->stream_count; i++)
        if (st_outputs_wants(outputs, running->streams[i].name, picture.tick)) {
            st_outputs_push(outputs, running->streams[i].name, &picture);
            is_wanted = true;
        }
    return is_wanted;
}

static const struct st_stream_status *status(int stream)
{
    static struct st_stream_status streams[ST_MAX_STREAMS];

    assert_true(st_outputs_status(outputs, streams) > stream);
    return &streams[stream];
}

/* Every one of them must pass tap number @id. */
static void push_through(int id, int count)
{
    while (count--) {
        int passed = tap_read(id).passed;

        push();
        wait_until(tap_read(id).passed > passed);
    }
}

/* Every one of them must come out of the encoder of stream number @stream. */
static void push_and_encode(int stream, int count)
{
    while (count--) {
        uint64_t frames = status(stream)->frames;

        push();
        wait_until(status(stream)->frames > frames);
    }
}

TEST(frames_are_not_copied_for_an_element_that_reads_the_meta)
{
    tap_set(0, (struct tap){ .reads_meta = true });
    configure(HEALTHY);
    push_through(0, 3);
    repeat_until(tap_read(0).data == last_pixels, push_through(0, 1));
}

TEST(an_element_that_ignores_the_meta_gets_packed_rows)
{
    configure(HEALTHY);
    for (int i = 0; i < 5; i++) {
        push_through(0, 1);
        assert_int_equal(tap_read(0).size, WIDTH * HEIGHT * 3 / 2);
    }
}

TEST(timestamps_are_those_of_the_ticks)
{
    need_h264();
    configure(ENCODED);
    push_through(1, 1);
    tick += 100;
    push_through(1, 1);
    assert_int_equal(tap_read(1).pts, 101 * PERIOD_NS);
}

/* 10 of the rig's 25 a second. A missed tick's frame is taken from the next. */
TEST(a_lower_rate_takes_evenly_spaced_frames_and_none_twice)
{
    static const int64_t taken[] = { 1, 3, 5, 8, 11, 13, 15, 21 }, missed[] = { 10, 18, 19, 20 };
    static const int64_t stamps_ms[] = { 0, 100, 200, 300, 400, 500, 600, 800 };
    size_t count = 0, skipped = 0;

    configure("{ fps = 10; codec = 'raw'; pipeline = 'tap id=0 ! fakesink'; }");
    origin_ns = ST_SECOND;
    while (tick < 22) {
        if (skipped < G_N_ELEMENTS(missed) && tick + 1 == missed[skipped]) {
            tick = missed[skipped++];
        } else if (push()) {
            assert_int_equal(tick, taken[count]);
            wait_until(tap_read(0).passed > (int)count);
            assert_int_equal(tap_read(0).pts, stamps_ms[count++] * ST_MS);
        }
    }
    assert_int_equal(count, G_N_ELEMENTS(taken));
}

TEST(a_stuck_encoder_holds_few_frames_starves_nobody_and_leaves_no_delay)
{
    need_h264();
    tap_set(2, (struct tap){ .reads_meta = true });
    configure(HEALTHY ", { encoder = 'tap id=2 ! x264enc tune=zerolatency';"
                      "    pipeline = 'tap id=1 ! fakesink'; }");
    push_through(1, 5);
    wait_until(status(0)->frames + status(0)->drops == 5);

    tap_set(2, (struct tap){ .stuck = true });
    push_and_encode(0, 100);
    assert_in_range(status(1)->drops, 97, 99);

    tap_set(2, (struct tap){ 0 });
    wait_until(tap_read(1).pts == (GstClockTime)(tick - 1) * PERIOD_NS);
    assert_in_range(tap_read(1).passed, 6, 8);
}

TEST(an_encoder_that_looks_ahead_gets_copies_instead_of_the_whole_pool)
{
    need_h264();
    configure("{ encoder = 'x264enc rc-lookahead=30'; pipeline = 'tap id=1 ! fakesink'; }");
    push_until(tap_read(1).passed > 10);
    assert_int_equal(status(0)->health.restarts, 0);
}

TEST(a_raw_pipeline_that_keeps_every_frame_is_stopped)
{
    tap_set(0, (struct tap){ .hoards = true, .reads_meta = true });
    configure(HEALTHY);
    push_through(0, 1);
    push_until(status(0)->drops > 200 || status(0)->sinks[0].health.restarts > 0);
    assert_in_range(tap_read(0).passed, 1, 200);
}

TEST(a_stuck_sink_loses_frames_alone_and_resumes_at_a_key_frame)
{
    need_h264();
    configure("{ keyframe_s = 0.2; send = 'all.ts'; pipeline = 'tap id=1 ! fakesink'; }");
    push_through(1, 7);

    tap_set(1, (struct tap){ .stuck = true });
    repeat_until(status(0)->sinks[1].drops > 20, (push_and_encode(0, 1), g_usleep(2000)));
    tap_set(1, (struct tap){ 0 });
    repeat_until(tap_read(1).pts > (GstClockTime)(tick - 3) * PERIOD_NS,
                 (push_and_encode(0, 1), g_usleep(2000)));

    assert_int_equal(tap_read(1).broken, 0);
    wait_until(status(0)->sinks[0].frames == (uint64_t)tick);
}

TEST(a_sink_that_fails_is_retried_alone_from_a_key_frame)
{
    need_h264();
    configure(ENCODED);
    push_through(1, 7);
    tap_set(1, (struct tap){ .fails = true });
    repeat_until(status(0)->sinks[0].health.restarts >= 2, (push_and_encode(0, 1), g_usleep(2000)));
    assert_int_equal(status(0)->sinks[0].health.state, ST_OUTPUT_FAILED);
    assert_contains(status(0)->sinks[0].health.error, "no such device");

    tap_set(1, (struct tap){ 0 });
    repeat_until(status(0)->sinks[0].health.state == ST_OUTPUT_RUNNING,
                 (push_and_encode(0, 1), g_usleep(2000)));
    assert_int_equal(tap_read(1).broken, 0);
    assert_int_equal(status(0)->health.restarts, 0);
}

TEST(an_encoder_that_fails_or_falls_silent_is_restarted_under_its_sinks)
{
    need_h264();
    stand_in_install("nvh264enc", STAND_IN_WORKS);
    configure("{ encoder = 'nvh264enc'; pipeline = 'tap id=1 ! fakesink'; }");
    push_through(1, 2);

    stand_in_install("nvh264enc", STAND_IN_SILENT);
    push_until(strstr(status(0)->health.error, "nothing has come out"));
    stand_in_install("nvh264enc", STAND_IN_FAILS);
    push_until(strstr(status(0)->health.error, "no such device"));
    stand_in_install("nvh264enc", STAND_IN_WORKS);
    push_until(tap_read(1).passed > 4);

    assert_int_equal(status(0)->health.state, ST_OUTPUT_RUNNING);
    assert_int_equal(tap_read(1).starts, 1);
}

TEST(a_pipeline_that_stops_taking_data_fails_on_time)
{
    struct st_app_pipeline *app = st_app_pipeline_new(NULL);
    g_autoptr(GstBuffer) buffer = gst_buffer_new_allocate(NULL, 1, NULL);
    g_autoptr(GstCaps) caps = gst_caps_new_empty_simple("test/data");
    g_autoptr(GError) error = NULL;

    st_app_pipeline_add_description(app, "tap id=0 ! fakesink");
    assert_true(st_app_pipeline_start(app, TIMEOUT_NS, NULL));
    assert_true(st_app_pipeline_wait(app, NULL));
    assert_int_equal(st_app_pipeline_poll(app, st_now_ns() + 2 * TIMEOUT_NS, NULL), ST_FLOW_READY);

    tap_set(0, (struct tap){ .stuck = true });
    st_app_pipeline_write(app, &(struct st_packet){ buffer, caps }, false);
    wait_until(tap_read(0).entered == 1);
    assert_int_equal(st_app_pipeline_poll(app, st_now_ns(), NULL), ST_FLOW_BUSY);
    assert_int_equal(st_app_pipeline_poll(app, st_now_ns() + TIMEOUT_NS, &error), ST_FLOW_FAILED);
    assert_contains(error->message, "has taken no data for 40 s");

    tap_set(0, (struct tap){ 0 });
    st_app_pipeline_free(app);
}

TEST(a_reload_restarts_only_what_changed)
{
    need_h264();
    configure(ENCODED "," HEALTHY);
    push_through(1, 3);
    wait_until(tap_read(0).passed > 0);

    configure(HEALTHY ", { name = 'encoded'; keyframe_s = 0.2; send = 'new.ts';"
                      "    pipeline = 'tap id=1 ! fakesink'; }");
    push_through(1, 10);
    assert_int_equal(tap_read(0).starts, 1);
    assert_int_equal(tap_read(1).starts, 1);
    wait_until(status(1)->sinks[1].frames >= 13);
    assert_int_equal(status(1)->sinks[1].frames, 13);

    configure(HEALTHY ", { name = 'encoded'; width = 48; height = 24; send = 'new.ts'; }");
    push_until(status(1)->sinks[0].frames > 20);
    assert_int_equal(status(1)->size.width, 48);
    assert_int_equal(tap_read(0).starts, 1);
    assert_folder_holds(*state, "new-1.ts new.ts");
}

TEST(a_new_panorama_size_restarts_the_encoder)
{
    configure(HEALTHY);
    push_through(0, 2);
    make_pool(ST_FORMAT_UYVY, 2 * WIDTH, setup->feeds[0].max_frames);
    push_through(0, 1);
    assert_int_equal(tap_read(0).size, 2 * WIDTH * HEIGHT * 2);
}

TEST(frames_stuck_in_streams_that_were_removed_still_count)
{
    for (int i = 0; i < 8; i++) {
        g_autofree char *stream = g_strdup_printf(
            "{ name = 's%d'; codec = 'raw'; pipeline = 'tap id=0 ! fakesink'; }", i);

        tap_set(0, (struct tap){ .hoards = true, .reads_meta = true });
        configure(stream);
        push_through(0, 6);
    }
}

TEST(stopping_keeps_its_deadline_and_finishes_the_recording_beside_a_stuck_sink)
{
    need_h264();
    g_autofree char *path = g_build_filename(*state, "a.mp4", NULL), *contents = NULL;
    gsize size;

    tap_set(1, (struct tap){ .stuck = true });
    configure("{ send = 'a.mp4'; pipeline = 'tap id=1 ! fakesink'; }");
    push_and_encode(0, 5);
    wait_until(tap_read(1).entered == 1 && status(0)->sinks[0].frames == 5);

    assert_false(st_outputs_stop(outputs, st_now_ns() + 3 * ST_SECOND / 2));
    assert_true(g_file_get_contents(path, &contents, &size, NULL));
    assert_non_null(memmem(contents, size, "mfra", 4)); /* the index, which comes last */
}

TEST(streams_and_sinks_that_get_no_thread_say_so_and_are_retried)
{
    g_autoptr(StConfig) config = stream_config(
        WIDTH, HEIGHT, HEALTHY ", { name = 'brief'; codec = 'raw'; pipeline = 'fakesink'; }");
    g_autoptr(StOutputsSetup) both = st_outputs_setup_new(config, NULL, NULL);

    allow_threads(false);
    st_outputs_configure(outputs, both);
    running = config;
    struct st_stream_status failed = *status(0);
    allow_threads(true);
    assert_int_equal(failed.health.state, ST_OUTPUT_FAILED);
    assert_contains(failed.health.error, "cannot start the thread");
    assert_contains(failed.sinks[0].health.error, "cannot start the thread");

    configure(HEALTHY);
    push_until(status(0)->sinks[0].health.state == ST_OUTPUT_RUNNING);
    assert_int_equal(status(0)->health.state, ST_OUTPUT_RUNNING);
}

static int spherical_warnings; /* atomic */

static void count_spherical_warning(enum st_log_level level,
                                    const struct st_log_subject *subject G_GNUC_UNUSED,
                                    const char *line)
{
    if (level == ST_LOG_WARNING && strstr(line, "cannot write spherical metadata"))
        __atomic_add_fetch(&spherical_warnings, 1, __ATOMIC_RELAXED);
}

/* The muxer here passes on what it is given, which has no header. */
TEST(spherical_metadata_that_cannot_be_written_is_logged_once)
{
    static const guint8 fragment_or_cluster[] = { 0x1f, 0x43, 0xb6, 0x75, 'm', 'o', 'o', 'f' };
    g_autoptr(GstCaps) caps = gst_caps_new_empty_simple("video/x-h264");
    g_autoptr(GstBuffer) buffer = gst_buffer_new_allocate(NULL, sizeof(fragment_or_cluster), NULL);

    gst_buffer_fill(buffer, 0, fragment_or_cluster, sizeof(fragment_or_cluster));
    st_log_set_writer(count_spherical_warning);
    for (int file = 0; file < 4; file++) {
        struct st_app_pipeline *app = st_app_pipeline_new(NULL);

        st_app_pipeline_add(app, "identity", NULL);
        (file < 2 ? st_spherical_mark_mp4
                  : st_spherical_mark_matroska)(app->tail, &(struct st_projection_bounds){ true });
        st_app_pipeline_add(app, "fakesink", NULL);

        assert_true(st_app_pipeline_start(app, TIMEOUT_NS, NULL));
        st_app_pipeline_write(app, &(struct st_packet){ buffer, caps }, false);
        assert_true(st_app_pipeline_finish(app, st_now_ns() + TIMEOUT_NS, NULL));
        st_app_pipeline_free(app);
        assert_int_equal(__atomic_load_n(&spherical_warnings, __ATOMIC_RELAXED), 1 + file / 2);
    }
    st_log_set_writer(NULL);
}

TEST(a_movie_appears_only_when_it_is_finished)
{
    need_h264();
    g_autofree char *path = g_build_filename(*state, "a %s !.mp4", NULL);

    for (int finish = 0; finish <= 1; finish++) {
        struct st_movie *movie =
            st_movie_new(path, (struct st_size){ WIDTH, HEIGHT }, (struct st_rate){ 25, 1 },
                         (struct st_colour){ 0 }, (struct st_projection_bounds){ 0 },
                         &(struct st_movie_options){ 0 }, NULL);

        make_pool(st_movie_video(movie)->format, WIDTH, ST_MOVIE_FRAMES);
        for (int i = 0; i < 30; i++) {
            g_autoptr(StFrame) frame = grey_frame();

            assert_true(st_movie_add(movie, frame, NULL));
        }
        assert_false(g_file_test(path, G_FILE_TEST_EXISTS));
        assert_true(!finish || st_movie_finish(movie, NULL));
        st_movie_free(movie);
        assert_folder_holds(*state, finish ? "a %s !.mp4" : "");
    }
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

#define RAW(keys) "{ codec = \"raw\"; pipeline = \"fakesink\"; " keys " }"
#define TEXT(text) "overlays = ({ text = \"" text "\"; });"

TEST(streams_share_a_feed_if_their_overlays_come_out_the_same)
{
    static const struct {
        const char *stream;
        int feed;
    } cases[] = {
        { RAW(""), 0 },
        { RAW("width = 640;"), 0 },
        { RAW("width = 320;"), 1 }, /* where the panorama's text would be too small */
        { RAW(TEXT("b")), 2 },
        { RAW("width = 960;" TEXT("b")), 2 },
        { RAW(TEXT("c")), 3 },
    };
    g_autoptr(GString) text = g_string_new("panorama = { width = 1920; height = 1080; " TEXT(
        "a") " };"
             "cameras = ({ source = \"sim:\"; width = 64; height = 64;"
             "             lens = { model = \"fisheye\"; hfov = 180; }; }); streams = (");
    g_autoptr(GError) error = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_string_append_printf(text, "%s,", cases[i].stream);

    g_autoptr(StConfig) config =
        st_config_parse(g_string_append(text, ");")->str, "a.conf", &error);
    g_autoptr(StOutputsSetup) chosen = config ? st_outputs_setup_new(config, NULL, &error) : NULL;
    require(chosen, "%s", error->message);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_int_equal(chosen->feed_of[i], cases[i].feed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_share_a_feed_if_their_overlays_come_out_the_same),
        CASE(frames_are_not_copied_for_an_element_that_reads_the_meta),
        CASE(an_element_that_ignores_the_meta_gets_packed_rows),
        CASE(timestamps_are_those_of_the_ticks),
        CASE(a_lower_rate_takes_evenly_spaced_frames_and_none_twice),
        CASE(a_stuck_encoder_holds_few_frames_starves_nobody_and_leaves_no_delay),
        CASE(an_encoder_that_looks_ahead_gets_copies_instead_of_the_whole_pool),
        CASE(a_raw_pipeline_that_keeps_every_frame_is_stopped),
        CASE(a_stuck_sink_loses_frames_alone_and_resumes_at_a_key_frame),
        CASE(a_sink_that_fails_is_retried_alone_from_a_key_frame),
        CASE(an_encoder_that_fails_or_falls_silent_is_restarted_under_its_sinks),
        CASE(a_pipeline_that_stops_taking_data_fails_on_time),
        CASE(a_reload_restarts_only_what_changed),
        CASE(a_new_panorama_size_restarts_the_encoder),
        CASE(frames_stuck_in_streams_that_were_removed_still_count),
        CASE(stopping_keeps_its_deadline_and_finishes_the_recording_beside_a_stuck_sink),
        CASE(streams_and_sinks_that_get_no_thread_say_so_and_are_retried),
        CASE(spherical_metadata_that_cannot_be_written_is_logged_once),
        CASE(a_movie_appears_only_when_it_is_finished),
    };

    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    gst_init(NULL, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
