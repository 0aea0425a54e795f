/* Which encoder is chosen, and what is said when none can be. */
#include "media/encode/trial.h"
#include "media/sink/outputs.h"
#include "tests/support/elements.h"
#include "tests/support/jetson.h"
#include "tests/support/stand_ins.h"
#include "tests/support/stream_config.h"

#define SINK "send = 'udp://127.0.0.1:5000';"
#define PLAIN "{ name = 'main'; bitrate_kbps = 3000; keyframe_s = 2; " SINK " }"

static int remove_hardware(void **state G_GNUC_UNUSED)
{
    for (const struct st_encoder_model *model = st_encoder_models; model->factory; model++)
        if (!model->software)
            element_hide(model->factory);
    jetson_remove();
    g_unsetenv("TEGRA_FAULTS");
    return 0;
}

static struct st_outputs_setup *set_up(int width, const char *streams,
                                       const struct st_outputs_setup *running, GError **error)
{
    g_autoptr(StConfig) config = stream_config(width, 64, streams);

    return st_outputs_setup_new(config, running, error);
}

static void assert_choice(int width, const char *streams, const char *encoder,
                          enum st_format format)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(StOutputsSetup) setup = set_up(width, streams, NULL, &error);

    assert_no_error(error);
    assert_string_equal(st_encoder_config_name(&setup->encoders[0]), encoder);
    assert_int_equal(setup->feeds[0].video.format, format);
}

static void assert_refusal(int width, const char *streams, int status, const char *words)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(StOutputsSetup) setup = set_up(width, streams, NULL, &error);

    require(!setup, "%s was accepted", streams);
    assert_contains(error->message, words);
    assert_int_equal(st_error_status(error), status);
}

TEST(a_jetson_uses_its_encoder_through_nvmm_in_bits_a_second)
{
    need_h264();
    jetson_install(JETSON_R32);
    assert_choice(128, PLAIN, "nvv4l2h264enc", ST_FORMAT_I420);
    assert_int_equal(jetson_property("bitrate"), 3000000);
    assert_int_equal(jetson_property("iframeinterval"), 50);
    assert_int_equal(jetson_property("idrinterval"), 50);
    assert_choice(128, "{ encoder = 'nvv4l2h264enc bitrate=500000'; " SINK " }",
                  "nvv4l2h264enc bitrate=500000", ST_FORMAT_I420);
}

TEST(an_encoder_that_is_installed_but_does_not_work_is_passed_over)
{
    need_h264();
    jetson_install(JETSON_R32);
    stand_in_install("nvh264enc", STAND_IN_WORKS);
    g_setenv("TEGRA_FAULTS", "fail:encoder", TRUE);
    assert_choice(128, PLAIN, "nvh264enc", ST_FORMAT_NV12);

    jetson_remove();
    stand_in_install("nvh264enc", STAND_IN_SILENT);
    assert_choice(128, PLAIN, "x264enc", ST_FORMAT_I420);

    jetson_install(JETSON_R28);
    g_unsetenv("TEGRA_FAULTS");
    assert_choice(128, PLAIN, "omxh264enc", ST_FORMAT_I420);
    assert_int_equal(jetson_property("bitrate"), 3000000);
}

/* With the timestamps of a stream that loses two frames in three, so that counting them would not
 * do. */
TEST(a_jetsons_key_frames_keep_to_the_clock_and_no_request_piles_up)
{
    need_h264();
    jetson_install(JETSON_R32);
    for (enum st_codec codec = ST_CODEC_H264; codec <= ST_CODEC_H265; codec++) {
        const struct st_stream_config stream = { .codec = codec,
                                                 .bitrate_kbps = 500,
                                                 .keyframe_s = 1.2 };
        const struct st_encoder_config config = {
            &stream,
            st_encoder_model_find(codec == ST_CODEC_H264 ? "nvv4l2h264enc" : "nvv4l2h265enc")
        };
        const struct st_raw_video video = { ST_FORMAT_I420, { 128, 64 }, .fps = { 25, 1 } };
        const int64_t forced = jetson_count("forced_idrs");
        g_autoptr(GError) error = NULL;
        g_autoptr(GPtrArray) packets = st_encoder_try(&config, &video, 25, 120 * ST_MS, &error);
        int keys = 0;

        assert_no_error(error);
        assert_int_equal(packets->len, 25);
        for (guint i = 0; i < packets->len; i++)
            keys += ((const struct st_packet *)packets->pdata[i])->key;
        assert_int_equal(keys, 3);
        assert_int_equal(jetson_count("forced_idrs") - forced, 2);
        assert_int_equal(jetson_count("pending_key_requests"), 0);
    }
}

TEST(the_panorama_takes_the_format_that_the_encoder_wants)
{
    need_h264();
    stand_in_install("nvh264enc", STAND_IN_WORKS);
    assert_choice(128, PLAIN, "nvh264enc", ST_FORMAT_NV12);
    assert_int_equal(stand_in_property("nvh264enc", "bitrate"), 2930); /* of 1024 bits */
    assert_choice(128, "{ codec = 'raw'; pipeline = 'video/x-raw,format=UYVY ! fakesink'; }",
                  "none", ST_FORMAT_UYVY);
}

TEST(a_panorama_that_is_too_large_falls_back_or_is_explained)
{
    need_h264();
    stand_in_install("nvh264enc", STAND_IN_WORKS);
    assert_choice(4100, PLAIN, "x264enc", ST_FORMAT_I420);
    assert_choice(4100, "{ width = 2048; height = 32; " SINK " }", "nvh264enc", ST_FORMAT_NV12);
    assert_refusal(4100, "{ encoder = 'nvh264enc'; " SINK " }", ST_ERROR_INVALID,
                   "4100x64 is too large for nvh264enc, which takes at most 4096 pixels a side");
}

TEST(without_x264_it_is_openh264_and_without_both_the_package_is_named)
{
    need_h264();
    need_element("openh264enc");
    element_hide("x264enc");
    assert_choice(128, PLAIN, "openh264enc", ST_FORMAT_I420);
    element_hide("openh264enc");
    assert_refusal(128, PLAIN, ST_ERROR_RUNTIME,
                   "stream \"main\": the GStreamer element x264enc is missing; install the package "
                   "gstreamer1.0-plugins-ugly");
    element_restore("x264enc");
    element_restore("openh264enc");
}

TEST(what_a_sink_lacks_is_named_with_its_package)
{
    need_h264();
    static const char *const cases[][3] = {
        { "mpegtsmux", "{ send = 'udp://127.0.0.1:5000'; }", "gstreamer1.0-plugins-bad" },
        { "mpegtsmux", "{ send = 'live.m3u8'; }", "gstreamer1.0-plugins-bad" },
        { "rtspclientsink", "{ send = 'rtsp://127.0.0.1/a'; }", "gstreamer1.0-rtsp" },
        { "rtph264pay", "{ send = 'rtsp://127.0.0.1/a'; }", "gstreamer1.0-plugins-good" },
        { "rtph264pay", "{ serve = 'rtsp://127.0.0.1/a'; }", "gstreamer1.0-plugins-good" },
        { "rtpbin", "{ serve = 'rtsp://127.0.0.1/a'; }", "gstreamer1.0-plugins-good" },
        { "mp4mux", "{ send = 'a.mp4'; }", "gstreamer1.0-plugins-good" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *words =
            g_strdup_printf("%s is missing; install the package %s", cases[i][0], cases[i][2]);

        element_hide(cases[i][0]);
        assert_refusal(128, cases[i][1], ST_ERROR_RUNTIME, words);
        element_restore(cases[i][0]);
    }
}

TEST(the_config_may_name_a_piece_of_pipeline)
{
    need_h264();
    assert_choice(128, "{ encoder = 'x264enc ! video/x-h264,profile=main'; " SINK " }",
                  "x264enc ! video/x-h264,profile=main", ST_FORMAT_I420);
    assert_refusal(128, "{ encoder = 'x265enc'; " SINK " }", ST_ERROR_INVALID, "stream's codec");
    assert_refusal(128, "{ encoder = 'jpegenc quality=9'; " SINK " }", ST_ERROR_INVALID,
                   "h264parse cannot take");
    assert_refusal(128, "{ encoder = 'x246enc'; " SINK " }", ST_ERROR_RUNTIME,
                   "x246enc is missing");
    assert_refusal(128, "{ pipeline = 'queue'; }", ST_ERROR_INVALID, "must end in a sink");
}

TEST(a_reload_does_not_try_a_running_encoder_again)
{
    need_h264();
    stand_in_install("nvh264enc", STAND_IN_WORKS);
    g_autoptr(StOutputsSetup) running = set_up(128, PLAIN, NULL, NULL);

    stand_in_install("nvh264enc", STAND_IN_FAILS);
    g_autoptr(StOutputsSetup) same = set_up(128, PLAIN, running, NULL);
    g_autoptr(StOutputsSetup) wider = set_up(256, PLAIN, running, NULL);

    assert_string_equal(st_encoder_config_name(&same->encoders[0]), "nvh264enc");
    assert_string_equal(st_encoder_config_name(&wider->encoders[0]), "x264enc");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, remove_hardware, NULL)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_jetson_uses_its_encoder_through_nvmm_in_bits_a_second),
        CASE(an_encoder_that_is_installed_but_does_not_work_is_passed_over),
        CASE(a_jetsons_key_frames_keep_to_the_clock_and_no_request_piles_up),
        CASE(the_panorama_takes_the_format_that_the_encoder_wants),
        CASE(a_panorama_that_is_too_large_falls_back_or_is_explained),
        CASE(without_x264_it_is_openh264_and_without_both_the_package_is_named),
        CASE(what_a_sink_lacks_is_named_with_its_package),
        CASE(the_config_may_name_a_piece_of_pipeline),
        CASE(a_reload_does_not_try_a_running_encoder_again),
    };

    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    gst_init(NULL, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
