/* The configs here are written with ' for ", and so are the messages expected of them. */
#include <locale.h>

#include "config/config.h"
#include "config/writer.h"
#include "lib/util/text.h"
#include "tests/support/test.h"

#define PATH "/etc/rig/rig.conf"
#define PANORAMA "panorama = { width = 200; height = 100; };\n"
#define SIZE "width = 64; height = 48; "
#define LENS "lens = { model = 'fisheye'; hfov = 180; }; "
#define VIEW SIZE LENS
#define CAMERAS "cameras = ( { source = 'sim:'; " VIEW "} );\n"

/* Each makes a whole config, with its argument on line 3. */
#define TOP(text) PANORAMA CAMERAS text
#define OUTPUT(text) CAMERAS "panorama = { width = 200; height = 100;\n" text " };"
#define CAMERA(text) PANORAMA "cameras = ( {\n" text " } );"
#define SIM(text) CAMERA("source = 'sim:'; " VIEW text)
#define OPTICS(text) CAMERA("source = 'sim:'; " SIZE "lens = { " text " };")
#define DEVICE(text) CAMERA("source = '/dev/video0'; " VIEW "capture = { " text " };")
#define STREAM(text) TOP("streams = ( { " text " } );")
#define OVERLAY(keys) STREAM("send = 'a.ts'; overlays = ({ " keys " });")
#define CONTROL(text) TOP("control = { " text " };")

static const char everything[] =
    "version = 1; backend = 'CPU'; memory = 'Managed'; gpu = 1; threads = 3.0;\n"
    "panorama = { projection = 'cylindrical'; width = 2000; height = 600; hfov = 200.5;\n"
    "  distance = 2.5; rotate = { yaw = 10; pitch = -2; roll = 0.5; };\n"
    "  crop = { left = 10; bottom = 501; }; fps = 29.97; matrix = 'BT601'; range = 'full'; };\n"
    "cameras = (\n"
    "  { name = 'caméra \\'1\\' \\\\'; source = '/dev/video0'; width = 1920; height = 1080;\n"
    "    fit = 'stretch'; gain = [1, 0.5, 2]; matrix = 'bt601'; offset_ms = -12.5; clock = "
    "'arrival';\n"
    "    lens = { model = 'pinhole'; fx = 905.2; fy = 904.8; cx = 961.3; cy = 538.9;\n"
    "             distortion = [-0.31, 0.1, 0, 1e-7,]; };\n"
    "    pose = { yaw = -179.99999999999997; pitch = 101; roll = 0.1; x = 0.1; y = -2; z = 1; };\n"
    "    plane = { yaw = 20; pitch = 5; distance = 3; };\n"
    "    masks = ( { polygon = ( [0, 0], [10.5, 0], [0, 10] ); },\n"
    "              { polygon = ( [1, 1], [2, 2], [3, 1], [2, 0] ); } );\n"
    "    capture = { format = 'MJPEG'; width = 1280; height = 720; fps = '60000/2002';\n"
    "                io_mode = 'userptr'; controls = { gain = -3; trigger = true; }; }; },\n"
    "  { source = './clips//a.mp4'; width = 800; height = 400; gain = 1.5; range = 'full';\n"
    "    lens = { model = 'hugin'; projection = 'thoby'; hfov = 190; a = 0.01; b = -0.02;\n"
    "             c = 0.03; d = 4; e = 5; g = 6; t = 7; };\n"
    "    crop = { shape = 'circle'; left = -20; right = 420; }; },\n"
    "  { pipeline = 'videotestsrc ! ' /* joined */\n 'queue'; " VIEW "crop = { top = 4; }; },\n"
    "  { source = 'file:///etc/rig/clips/a.mp4'; " VIEW "},\n"
    "  { source = 'RTSP://admin:sesame-one@127.0.0.1/live'; clock = 'sender'; " VIEW "},\n"
    ");\n"
    "blend = { mode = 'feather'; width = 2.5; }; match_exposure = true; antialias = TRUE;\n"
    "match_parallax = true;\n"
    "streams = (\n"
    "  { name = 'main'; codec = 'h265'; bitrate_kbps = 900; width = 640; height = 160;\n"
    "    keyframe_s = 0.5; encoder = 'x265enc'; segment_s = 10; max_disk_mb = 500;\n"
    "    serve = [ 'rtsp://me:sesame%2Ftwo@/a%20b', 'srt://[::1]:9000?latency=20' ];\n"
    "    send = [ 'udp://127.0.0.1:5000', 'rec/%05d.mp4', 'hls/a.m3u8' ]; },\n"
    "  { codec = 'raw'; pipeline = 'fakesink'; } );\n"
    "control = { listen = '0.0.0.0:8080'; token = 'sesame-three'; socket = '/run/a'; };\n";

static char *with_double_quotes(const char *text)
{
    return g_strdelimit(g_strdup(text), "'", '"');
}

static struct st_config *parse(const char *text, GError **error)
{
    g_autofree char *quoted = with_double_quotes(text);

    return st_config_parse(quoted, PATH, error);
}

static struct st_config *accepted(const char *text)
{
    g_autoptr(GError) error = NULL;
    struct st_config *config = parse(text, &error);

    assert_no_error(error);
    return config;
}

static char *refusal(const char *text)
{
    g_autoptr(GError) error = NULL;

    require(!parse(text, &error), "accepted: %s", text);
    assert_int_equal(st_error_status(error), ST_ERROR_INVALID);
    return g_strdelimit(g_strdup(error->message), "\"", '\'');
}

struct mistake {
    const char *config, *message;
};

static void assert_refused_on_line_3(const struct mistake mistakes[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        g_autofree char *message = refusal(mistakes[i].config);

        assert_contains(message, PATH ":3: ");
        assert_contains(message, mistakes[i].message);
    }
}

TEST(defaults_are_filled_in)
{
    g_autoptr(StConfig) config = accepted(STREAM("serve = 'rtsp:///main';"));
    const struct st_panorama *panorama = &config->rig.panorama;
    const struct st_stream_config *stream = &config->streams[0];

    assert_int_equal(config->device.backend, ST_BACKEND_AUTO);
    assert_int_equal(panorama->projection, ST_PROJECTION_EQUIRECTANGULAR);
    assert_true(panorama->hfov == 360 && config->rig.feather == 8);
    assert_true(panorama->crop.right == 200 && panorama->crop.bottom == 100);
    assert_true(config->fps.num == 30 && config->fps.den == 1);
    assert_true(config->context.colour.matrix == ST_MATRIX_BT709 &&
                !config->context.colour.full_range);
    assert_string_equal(config->rig.cameras[0].name, "cam0");
    assert_int_equal(config->rig.cameras[0].crop.shape, ST_CROP_NONE);
    assert_true(config->context.cameras[0].gain[2] == 1 && !config->context.cameras[0].has_matrix);
    assert_string_equal(stream->name, "stream0");
    assert_true(stream->codec == ST_CODEC_H264 && stream->bitrate_kbps == 8000);
    assert_true(stream->quality == 85 && stream->keyframe_s == 1 && stream->segment_s == 60);
    assert_string_equal(stream->sinks[0].uri.host, "127.0.0.1");
    assert_int_equal(stream->sinks[0].uri.port, 8554);
    assert_null(config->control.host);
}

TEST(a_streams_default_bit_rate_follows_its_pixels_a_second)
{
    static const struct {
        const char *keys;
        int kbps;
    } cases[] = {
        { "width = 100;", 8000 },
        { "fps = 15;", 4800 },
        { "view = 'large';", 8000 },
        { "view = 'hd';", 4400 },
        { "view = 'hd'; fps = 15;", 2600 },
        { "view = 'hd'; fps = 5; width = 640;", 400 },
        { "view = 'hd'; fps = 1; width = 16;", 200 },
        { "view = 'hd'; bitrate_kbps = 9000;", 9000 },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text =
            g_strdup_printf(TOP("views = ( { name = 'hd'; }, { name = 'large'; width = 3840; } );"
                                "streams = ( { %s send = 'a.mp4'; } );"),
                            cases[i].keys);
        g_autoptr(StConfig) config = accepted(text);

        assert_int_equal(config->streams[0].bitrate_kbps, cases[i].kbps);
        assert_int_equal(config->streams[0].sphere.equirectangular, !config->streams[0].view);
    }
}

TEST(the_rig_is_read)
{
    g_autoptr(StConfig) config = accepted(everything);
    const struct st_panorama *panorama = &config->rig.panorama;
    const struct st_camera *first = &config->rig.cameras[0], *second = &config->rig.cameras[1];

    assert_true(config->device.backend == ST_BACKEND_CPU && config->device.threads == 3);
    assert_true(config->device.memory == ST_MEMORY_MANAGED && config->device.gpu == 1);
    assert_true(panorama->projection == ST_PROJECTION_CYLINDRICAL && panorama->hfov == 200.5);
    assert_true(st_panorama_output_width(panorama) == 1990 && panorama->crop.bottom == 501);
    assert_true(config->context.colour.matrix == ST_MATRIX_BT601 &&
                config->context.colour.full_range);
    assert_true(config->rig.feather == 2.5 && config->context.exposure.enabled &&
                config->rig.antialias && config->rig.match_parallax);
    assert_string_equal(first->name, "caméra \"1\" \\");
    assert_true(first->stretch && first->pose.pitch == 101 && first->pose.roll == 0.1);
    assert_true(first->lens.fy == 904.8 && first->lens.cx == 961.3 && first->lens.hfov == 0);
    assert_true(first->lens.distortion[0] == -0.31 && first->lens.distortion[3] == 1e-7);
    assert_true(first->mask_count == 2 && first->masks[0].corners[1].x == 10.5);
    assert_true(second->lens.hugin.projection == ST_HUGIN_THOBY && second->lens.hugin.t == 7);
    assert_true(second->crop.shape == ST_CROP_CIRCLE && second->crop.rect.left == -20);
}

TEST(the_sources_are_read)
{
    g_autoptr(StConfig) config = accepted(everything);
    const struct st_input_config *inputs = config->inputs;
    const struct st_capture_config *capture = &inputs[0].source.capture;

    assert_true(inputs[0].source.kind == ST_SOURCE_DEVICE && inputs[0].offset_ns == -12500000);
    assert_true(config->context.cameras[0].gain[1] == 0.5 &&
                config->context.cameras[1].gain[2] == 1.5);
    assert_true(config->context.cameras[0].has_matrix && !config->context.cameras[0].has_range &&
                config->context.cameras[1].colour.full_range);
    assert_true(capture->format == ST_CAPTURE_MJPEG && capture->io_mode == ST_IO_USERPTR);
    assert_true(capture->height == 720 && capture->fps.num == 30000 && capture->fps.den == 1001);
    assert_true(capture->controls[0].value == -3 && capture->controls[1].value == 1);
    assert_string_equal(inputs[1].source.location, "/etc/rig/clips/a.mp4");
    assert_string_equal(inputs[2].source.location, "videotestsrc ! queue");
    assert_true(st_source_config_equal(&inputs[1].source, &inputs[3].source));
    assert_int_equal(inputs[4].source.kind, ST_SOURCE_URI);
    assert_true(inputs[0].clock == ST_CLOCK_ARRIVAL && inputs[1].clock == ST_CLOCK_AUTO &&
                inputs[4].clock == ST_CLOCK_SENDER);
}

TEST(the_streams_are_read)
{
    g_autoptr(StConfig) config = accepted(everything);
    const struct st_stream_config *stream = &config->streams[0];
    const enum st_sink_kind kinds[] = { ST_SINK_SERVE_RTSP, ST_SINK_SERVE_SRT, ST_SINK_UDP,
                                        ST_SINK_RECORD, ST_SINK_HLS };
    g_autofree char *hidden = st_secrets_hide("sesame-one sesame/two sesame-three");

    assert_true(stream->codec == ST_CODEC_H265 && stream->width == 640);
    assert_true(stream->keyframe_s == 0.5 && stream->segment_s == 10 && stream->max_disk_mb == 500);
    assert_int_equal(stream->sink_count, G_N_ELEMENTS(kinds));
    for (int i = 0; i < stream->sink_count; i++)
        assert_int_equal(stream->sinks[i].kind, kinds[i]);
    assert_string_equal(stream->sinks[0].uri.password, "sesame/two");
    assert_string_equal(stream->sinks[0].uri.path, "/a b");
    assert_string_equal(stream->sinks[1].uri.host, "::1");
    assert_int_equal(config->streams[1].sinks[0].kind, ST_SINK_PIPELINE);
    assert_true(strcmp(config->control.host, "0.0.0.0") == 0 && config->control.port == 8080);
    assert_string_equal(hidden, "*** *** ***");
}

TEST(rates_are_exact)
{
    const struct {
        const char *config;
        struct st_rate rate;
    } cases[] = {
        { OUTPUT("fps = 25.0;"), { 25, 1 } },        { OUTPUT("fps = 7.5;"), { 15, 2 } },
        { OUTPUT("fps = 29.97;"), { 30000, 1001 } }, { OUTPUT("fps = 23.98;"), { 24000, 1001 } },
        { OUTPUT("fps = 59.94;"), { 60000, 1001 } }, { OUTPUT("fps = 29.83;"), { 2983, 100 } },
        { OUTPUT("fps = '50/2';"), { 25, 1 } },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(StConfig) config = accepted(cases[i].config);

        assert_int_equal(config->fps.num, cases[i].rate.num);
        assert_int_equal(config->fps.den, cases[i].rate.den);
    }
}

TEST(spelling_makes_no_difference)
{
    const char *const spellings[] = {
        OPTICS("model = 'pinhole'; hfov = 90.0; distortion = [0, 0.1];"),
        OPTICS("model = 'PinHole', hfov: 9e1, distortion = (0.0, .1,),"),
        OPTICS("model = 'pinhole' hfov = 0x5A distortion = [0L, +0.1, /* ] */ 0, # ]\n]"),
        OPTICS("model\xc2\xa0= 'pin' 'hole';\r\nhfov = 090;\r\n"
               "// @include 'x'\r\ndistortion = [-0, 1E-1];"),
    };
    g_autoptr(StConfig) plain = accepted(OPTICS("model='pinhole';hfov=90;distortion=[0.0,0.1];"));

    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        g_autoptr(StConfig) config = accepted(spellings[i]);

        assert_true(st_rig_equal(&config->rig, &plain->rig));
    }
}

TEST(bad_syntax_is_explained)
{
    const struct mistake mistakes[] = {
        { TOP("@include '/'"), "@include is not supported" },
        { TOP("backend = cpu;"), "near backend: expected a value" },
        { TOP("backend = “cpu”;"), "curly quote" },
        { TOP("backend = 'cpu;"), "no closing double quote" },
        { TOP("backend 'cpu';"), "expected = and a value" },
        { TOP("/* backend"), "no closing */" },
        { TOP("blend = {\n\n"), "the file ends before this { is closed" },
        { TOP("streams = (\n{}"), "the file ends before this list is closed" },
        { TOP("}"), "this } closes no group" },
        { TOP("gpu = 1; gpu = 1;"), "near gpu: this key is given twice" },
        { TOP("gpu = 1e999;"), "near gpu: expected a finite number" },
        { TOP("gpu = nan;"), "near gpu: expected a finite number" },
        { TOP("gpu = .;"), "near gpu: expected a value" },
        { OUTPUT("fps = 29,97;"), "near fps: write a decimal point" },
        { OUTPUT("fps = 30000/1001;"), "near fps: expected a value" },
        { SIM("name = 'a\\x00b';"), "zero byte" },
        { STREAM("send = [ 'a.mp4' 'b.mp4' ];"), "near send: expected a comma" },
        { STREAM("send = [ 'a.mp4' );"), "the ] that ends the list" },
    };

    assert_refused_on_line_3(mistakes, G_N_ELEMENTS(mistakes));
}

TEST(bad_values_are_explained)
{
    const struct mistake mistakes[] = {
        { TOP("version = 2; later = 1;"), "version is 2; expected 1" },
        { TOP("backend = 'gpu';"), "backend is 'gpu'; expected 'auto', 'cuda' or 'cpu'" },
        { TOP("threads = 4294967298;"), "is 4294967298; expected a whole number from 0 to 1024" },
        { TOP("threads = 0x100000002;"), "threads is 4294967298;" },
        { TOP("threads = 1.5;"), "threads is 1.5; expected a whole number" },
        { TOP("antialias = 'yes';"), "antialias is 'yes'; expected true or false" },
        { TOP("blend = 8;"), "blend is 8; expected a group" },
        { TOP("blend = { width = '8'; };"), "blend.width is '8'; expected degrees from 0 to 90" },
        { TOP("stream = ();"), "stream is unknown; did you mean streams?" },
        { SIM("pose = { jaw = 1; };"), "cameras[0].pose.jaw is unknown; did you mean yaw?" },
        { SIM("pose = { tilt = 1; };"), "tilt is unknown; expected yaw, pitch, roll, x, y or z" },
        { SIM("pose = { z = 1; }; plane = { distance = 1; };"), "on or beyond its plane" },
        { SIM("plane = { yaw = 1; };"), "plane.distance is missing" },
        { OUTPUT("distance = 0;"), "distance is 0; expected metres from 0.001 to" },
        { OUTPUT("pixels_per_metre = 50;"), "only projection = 'ground'" },
        { OUTPUT("projection = 'ground'; hfov = 90;"), "has pixels_per_metre instead" },
        { SIM("Name = 'a';"), "did you mean name?" },
        { STREAM("bitrate = 1;"), "did you mean bitrate_kbps?" },
        { OUTPUT("fps = 241;"), "panorama.fps is 241; expected frames a second from 1 to 240" },
        { OUTPUT("fps = '30/0';"), "fps is '30/0'; expected a number or a ratio" },
        { OUTPUT("crop = { right = 201; };"),
          "right is 201; expected a whole number from 1 to 200" },
        { OUTPUT("projection = 'rectilinear'; hfov = 180;"), "below 180" },
        { CAMERA("source = 'sim:'; width = 16385;"), "expected a whole number from 2 to 16384" },
        { CAMERA("source = 'sim:a'; " VIEW), "sim: has no option 'a'; expected ev, red," },
        { CAMERA("source = 'sim:nosie=2'; " VIEW), "did you mean noise?" },
        { CAMERA("source = 'sim:ev=9'; " VIEW), "option ev takes stops from -8 to 8" },
        { CAMERA("source = 'sim:ev=nan'; " VIEW), "option ev takes stops" },
        { CAMERA("source = 'sim:ev=1x'; " VIEW), "option ev takes stops" },
        { CAMERA("source = 'sim:ev'; " VIEW), "option ev takes stops" },
        { CAMERA("source = 'sim:seed=1.5'; " VIEW), "option seed takes a whole number" },
        { CAMERA("source = 'sim:still=0'; " VIEW), "option still takes no value" },
        { CAMERA("source = 'sim:ev=1,EV=1'; " VIEW), "option ev is given twice" },
        { CAMERA("source = 'sim:ev=1,'; " VIEW), "expected options after sim:" },
        { CAMERA("source = 'sim:near_yaw=5'; " VIEW), "option near_yaw needs near" },
        { SIM("pose = { pitch = 410; };"), "pitch is 410; expected degrees from -360 to 360" },
        { SIM("") "match_exposure = 1;", "match_exposure is 1; expected true or false" },
        { SIM("") "match_exposure = { reference = 'x'; };", "is 'x'; no camera has that name" },
        { SIM("") "match_exposure = { fixed = [0]; };", "fixed[0] is 0; expected a camera's name" },
        { SIM("") "match_exposure = { reference = 'cam0'; fixed = 'cam0'; };", "cannot be a ref" },
        { SIM("") "match_exposure = { reference = 'cam0'; anchor = 'auto'; };", "one of the two" },
        { SIM("name = '';"), "name is ''; expected a name" },
        { SIM("name = 'a\\nb';"), "name is 'a\\nb'; expected at most 128 bytes of UTF-8" },
        { SIM("name = '\xff';"), "name is '\\377'; expected at most 128 bytes of UTF-8" },
        { SIM("gain = [1, 1];"), "gain is a list of 2; expected a list of 3 numbers" },
        { SIM("gain = [1, 1, 5];"), "gain[2] is 5; expected a factor from 0 to 4" },
        { SIM("crop = { left = 64; };"), "crop.left is 64;" },
        { SIM("crop = { left = 9; right = 9; };"), "right is 9; expected a whole number from 10" },
        { SIM("crop = { shape = 'circle'; left = -900; };"), "leaves nothing of the 64x48" },
        { SIM("masks = ( { polygon = ([0, 0], [1, 1]); } );"), "a list of 3 to 1024 corners" },
        { SIM("masks = ( { polygon = (0, 0, 1); } );"), "masks[0].polygon[0] is 0;" },
        { OPTICS("hfov = 90;"), "lens.model is missing; expected 'pinhole', 'fisheye', 'hugin', " },
        { OPTICS("model = 'unified'; hfov = 90;"), "lens.xi is missing" },
        { OPTICS("model = 'unified'; xi = 2; hfov = 250;"), "hfov is 250; expected degrees above" },
        { OPTICS("model = 'fisheye'; hfov = 90; xi = 1;"), "only the models 'unified' and" },
        { OPTICS("model = 'double-sphere'; xi = 0; alpha = 2; fx = 9;"), "lens.alpha is 2" },
        { OPTICS("model = 'extended-unified'; alpha = 1; beta = 1; fx = 9; distortion = [1];"),
          "has no distortion" },
        { OPTICS("model = 'pinhole';"), "hfov is missing; expected either hfov" },
        { OPTICS("model = 'pinhole'; hfov = 180;"), "is 180; expected degrees above 0.01 and" },
        { OPTICS("model = 'fisheye'; fx = 9; distortion = [0,0,0,0,0];"), "0 to 4 numbers" },
        { DEVICE("controls = { Gain = 1; };"), "in lower-case letters" },
        { STREAM("width = 641; height = 2;"), "width is 641; expected an even number" },
        { STREAM("serve = 'udp://127.0.0.1:1';"), "expected an rtsp:// or srt:// URI" },
        { STREAM("serve = 'rtsp://127.0.0.1:99999/a';"), ":99999/...'; expected a port from 1" },
        { STREAM("serve = 'rtsp://127.0.0.1';"), "expected a path" },
        { STREAM("send = [ 'udp://127.0.0.1'\n\n];"),
          "send[0] is 'udp://127.0.0.1'; expected a p" },
        { STREAM("send = 'a.avi';"), "send is 'a.avi'; expected an rtsp://" },
        { STREAM("send = '%s.mp4';"), "send is '%s.mp4'; expected no % but one %d" },
        { STREAM("send = '%Y-%m-%d.mp4';"), "or a time in braces such as %{%Y" },
        { STREAM("send = '%{%F}-%05d.mp4';"), "expected no % outside %{...}" },
        { STREAM("send = '%{%F %q}.mp4';"), "%q is no field of a time" },
        { STREAM("send = '%{%F.mp4';"), "expected fields and a } after %{" },
        { STREAM("send = '%{%F}.m3u8';"), "expected no % in the name of a playlist" },
        { STREAM("send = 'a.ts'; timezone = 'Europe/Atlantis';"),
          "a zone that the package tzdata" },
        { OVERLAY("size = 9;"), "overlays[0] is a group; expected exactly one of text, image" },
        { OVERLAY("text = 'a'; image = 'a.png';"), "expected exactly one of text, image" },
        { OVERLAY("text = 'a\\x07';"), "without control characters" },
        { OVERLAY("text = '%{%-d}';"), "%-d is no field of a time" },
        { OVERLAY("text = 'a'; size = '101%';"), "size is '101%'; expected pixels from 4 to" },
        { OVERLAY("text = 'a'; x = -1;"), "x is -1; expected pixels from 0 to" },
        { OVERLAY("text = 'a'; colour = '#ff';"), "colour is '#ff'; expected '#rrggbb'" },
        { OVERLAY("text = 'a'; opacity = 50;"), "opacity is 50; expected a number from 0 to 1" },
        { OVERLAY("image = 'nowhere.png';"), "image is 'nowhere.png'; No such file" },
        { OVERLAY("image = 'a.png'; font = 'Sans';"), "only text has this key" },
        { OVERLAY("nadir = 'a.png'; x = 1;"), "a nadir logo lies straight down" },
        { STREAM("send = '%d-%d.mp4';"), "expected no % but one %d" },
        { STREAM("send = '%d/a.mp4';"), "in the file's own name" },
        { STREAM("send = '%d.m3u8';"), "expected no % in the name of a playlist" },
        { CONTROL("listen = '127.0.0.1';"), "expected a numeric address and a port" },
        { CONTROL("listen = 'camera.invalid:80';"), "expected a numeric address and a port" },
    };

    assert_refused_on_line_3(mistakes, G_N_ELEMENTS(mistakes));
}

TEST(keys_that_disagree_are_explained)
{
    const struct mistake mistakes[] = {
        { SIM("pipeline = 'a';"), "expected either source or pipeline" },
        { SIM("clock = 'sender';"), "only an RTSP source has sender reports" },
        { CAMERA("source = 'srt://127.0.0.1:1'; clock = 'sender'; " VIEW), "only an RTSP source" },
        { CAMERA("source = 'rtsp://127.0.0.1/a'; clock = 'sender'; offset_ms = 1; " VIEW),
          "twice" },
        { SIM("capture = {};"), "only a source under /dev" },
        { SIM("}, { name = 'cam0'; source = 'sim:'; " VIEW), "cameras[0] has that name already" },
        { DEVICE("fps = 5; }; }, { source = '/dev/video0'; " VIEW "capture = {"), "shares its" },
        { DEVICE("width = 640;"), "capture.height is missing" },
        { OPTICS("model = 'pinhole'; hfov = 90; fx = 9;"), "fx is 9; expected either hfov, or" },
        { OPTICS("model = 'pinhole'; hfov = 90; cx = 9;"), "lens.cy is missing" },
        { OPTICS("model = 'fisheye'; hfov = 90; b = 0;"), "only a lens of model 'hugin'" },
        { OPTICS("model = 'hugin'; fx = 9;"), "takes hfov, a, b, c, d and e instead" },
        { STREAM("name = 'a';"), "streams[0] is a group; it goes nowhere" },
        { STREAM("send = 'a.ts'; }, { name = 'stream0';"), "streams[0] has that name already" },
        { STREAM("send = 'a.ts'; }, { send = './a.ts';"), "'stream0' uses that place already" },
        { STREAM("send = ['udp://127.0.0.1:5000', 'rtp://127.0.0.1:5000'];"), "uses that place" },
        { STREAM("serve = ['rtsp:///a', 'rtsp://127.0.0.1:8554/a'];"), "uses that place" },
        { STREAM("serve = ['rtsp:///a', 'rtsp://0.0.0.0/b'];"), "uses that place" },
        { STREAM("serve = ['srt://:9000', 'srt://localhost:9000?latency=1'];"), "uses that place" },
        { STREAM("codec = 'h265'; send = 'rtmp://127.0.0.1/a/b';"), "RTMP cannot carry 'h265'" },
        { STREAM("codec = 'mjpeg'; send = 'a.m3u8';"), "MPEG-TS cannot carry 'mjpeg'" },
        { STREAM("codec = 'mjpeg'; send = ['a.MKV', 'a.mp4'];"), "'a.mp4'; only an .mkv" },
        { STREAM("codec = 'mjpeg'; width = 2048; height = 8; serve = 'rtsp:///a';"),
          "up to 2040 pixels a side, and this stream is 2048x8" },
        { STREAM("serve = 'srt://:9000?pasphrase=0123456789';"), "did you mean 'passphrase'" },
        { STREAM("serve = 'srt://:9000?latency=9&zzzzzz=1';"), "option 2 is not one of" },
        { STREAM("serve = 'srt://:9000?latency';"), "expected latency=VALUE" },
        { STREAM("serve = 'srt://:9000?passphrase=012345678';"), "of 10 to 79 bytes" },
        { STREAM("send = 'udp://127.0.0.1:5000?ttl=5';"), "this kind of sink has no options" },
        { STREAM("send = 'a.mp4'; max_disk_mb = 9;"), "only a numbered recording" },
        { STREAM("send = '%d.mp4'; max_disk_mb = 9; keyframe_s = 10;"), "at least 20, to hold" },
        { STREAM("codec = 'raw'; serve = 'rtsp:///a';"), "only a pipeline can take" },
        { CONTROL("socket = 'a-long-way-down/a-long-way-down/a-long-way-down/"
                  "a-long-way-down/a-long-way-down/a-long-way-down/a-long-way-down/s';"),
          "at most 107 bytes, the config's folder included" },
        { CONTROL("listen = '0.0.0.0:8080';"), "beyond loopback needs control.token" },
        { CONTROL("listen = '[::]:8080';"), "beyond loopback needs control.token" },
        { STREAM("serve = 'rtsp:///a';") "control = { listen = ':8554'; };",
          "served on that port" },
    };

    assert_refused_on_line_3(mistakes, G_N_ELEMENTS(mistakes));
}

/* Too short for lib/util/text.h to remember, so it is the wording alone that is tested. */
TEST(no_message_quotes_a_secret)
{
    const char *const configs[] = {
        STREAM("serve = 'rtsp://me:ZQX@127.0.0.1:0/a';"),
        STREAM("serve = 'rtsp://me:ZQX/1@127.0.0.1:0/a';"),
        STREAM("serve = 'rtsp://me:ZQX/a';"),
        STREAM("serve = 'rtsp:/me:ZQX@127.0.0.1/a.b';"),
        STREAM("send = 'srt://127.0.0.1?passphrase=ZQX';"),
        STREAM("send = 'rtmpx://127.0.0.1/ZQX';"),
        STREAM("send = '127.0.0.1/live/ZQX';"),
        STREAM("send = rtmp://127.0.0.1/live/ZQX;"),
        STREAM("codec = 'rtmp://127.0.0.1/ZQX';"),
        STREAM("codec = 'raw'; encoder = 'a pin=ZQX';"),
        SIM("name = 'a; source = 'ZQX';"),
        CONTROL("token = 'ZQX';"),
        CONTROL("token = 'ZQX ZQX';"),
        CONTROL("token = ZQX;"),
        CONTROL("token = 987;"),
        CONTROL("tokn = 'ZQX';"),
        CONTROL("listen = 'me:ZQX@127.0.0.1:80';"),
        TOP("control = 'ZQX';"),
    };

    for (size_t i = 0; i < G_N_ELEMENTS(configs); i++) {
        g_autofree char *message = refusal(configs[i]);

        require(!strstr(message, "ZQX") && !strstr(message, "987"), "%s", message);
    }
}

TEST(input_past_a_limit_is_refused)
{
    const struct {
        const char *start, *piece; /* a # in the piece is its number */
        int count;
        const char *end, *message;
    } cases[] = {
        { PANORAMA "cameras = (", "{},", 33, ");", "a list of 33; expected a list of 1 to 32" },
        { TOP("streams = ("), "{},", 17, ");", "a list of 17; expected a list of 0 to 16" },
        { TOP("streams = ({ pipeline = 'a'; send = ["), "'#.ts',", 16, "]; });", "16 sinks" },
        { TOP("streams = ({ name = '"), "é", 65, "'; });", "at most 128 bytes" },
        { "a = ", "(", 500000, "", "nest at most 16 deep" },
        { "", "a#=1;", 100000, "", "at most 256 keys" },
        { TOP(""), "        ", 1 << 17, "", "the limit of 1 MiB" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) text = g_string_new(cases[i].start);

        for (int n = 0; n < cases[i].count; n++)
            for (const char *c = cases[i].piece; *c; c++)
                if (*c == '#')
                    g_string_append_printf(text, "%d", n);
                else
                    g_string_append_c(text, *c);

        g_autofree char *message = refusal(g_string_append(text, cases[i].end)->str);
        assert_contains(message, cases[i].message);
    }
}

TEST(sources_are_replaced_by_camera_or_as_shared)
{
    g_autoptr(StConfig) config = accepted(everything);
    g_auto(GStrv) locations = g_strsplit("/a /b /c /d /e", " ", -1);
    g_autoptr(GError) error = NULL;

    require(!st_config_replace_sources(config, locations, 3, &error), "three were accepted");
    assert_contains(error->message, "which makes 5, or for each that they share, which makes 4");

    assert_true(st_config_replace_sources(config, locations, 4, NULL));
    assert_string_equal(config->inputs[3].source.location, "/b");
    assert_string_equal(config->inputs[4].source.location, "/d");
    assert_int_equal(config->inputs[0].source.kind, ST_SOURCE_FILE);

    assert_true(st_config_replace_sources(config, locations, 5, NULL));
    assert_string_equal(config->inputs[3].source.location, "/d");
}

static void assert_round_trip(const struct st_config *config)
{
    char source[] = "/a \"b\";\n@include \\x41 \xff\t日本語.png";
    const char *const comments[] = { "A comment\nthat = \"breaks\"; its line", NULL };
    struct st_camera_settings settings[ST_MAX_CAMERAS];
    g_autoptr(GError) error = NULL;

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        settings[i] = (struct st_camera_settings){ source, { 1, 1.0 / 3, 1 } };

    g_autofree char *text = st_config_write(&config->rig, settings, comments);
    g_autoptr(StConfig) copy = st_config_parse(text, PATH, &error);
    assert_no_error(error);
    assert_true(g_utf8_validate(text, -1, NULL));
    assert_true(st_rig_equal(&copy->rig, &config->rig));
    assert_string_equal(copy->inputs[0].source.location, source);
    assert_true(copy->context.cameras[0].gain[1] == 1.0 / 3);
}

TEST(what_is_written_reads_back_exactly)
{
    g_autoptr(StConfig) config = accepted(everything);

    assert_round_trip(config);
}

TEST(a_decimal_comma_locale_makes_no_difference)
{
    if (!setlocale(LC_NUMERIC, "de_DE.UTF-8"))
        skip_because("the locale de_DE.UTF-8 is not installed");

    g_autoptr(StConfig) config = accepted(everything);
    g_autofree char *message = refusal(TOP("gpu = 1.5;"));
    assert_round_trip(config);
    setlocale(LC_NUMERIC, "C");
    assert_true(config->rig.feather == 2.5);
    assert_contains(message, "1.5");
}

/* Cuts a few pieces out of @text, or copies them, or single bytes, to other places. */
static char *mutate(const char *text, GRand *random)
{
    GString *mutant = g_string_new(text);

    for (int n = g_rand_int_range(random, 1, 4); n > 0; n--) {
        int at = g_rand_int_range(random, 0, (int)mutant->len - 24);
        int length = g_rand_boolean(random) ? 1 : g_rand_int_range(random, 1, 24);
        int from = g_rand_int_range(random, 0, (int)strlen(text) - length);

        if (g_rand_boolean(random))
            g_string_erase(mutant, at, length);
        if (g_rand_boolean(random))
            g_string_insert_len(mutant, at, text + from, length);
        else if (length == 1)
            mutant->str[at] = (char)g_rand_int_range(random, 1, 256);
    }
    return g_string_free(mutant, FALSE);
}

TEST(a_damaged_config_is_read_or_refused)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int read = 0;

    for (int n = 0; n < 3000; n++) {
        g_autofree char *text = mutate(everything, random);
        g_autoptr(GError) error = NULL;
        g_autoptr(StConfig) config = parse(text, &error);

        read += config != NULL;
        if (config)
            assert_round_trip(config);
        else /* which are libconfig's words: it should never be the one to object */
            require(!strstr(error->message, "syntax error"), "%s\n%s", error->message, text);
    }
    assert_in_range(read, 100, 2000);
}

TEST(a_revision_keeps_every_comment)
{
    g_autoptr(StConfig) config = accepted(
        "panorama = { width = 200; height = 100; rotate = { pitch = 1; # level\n }; };\n"
        "cameras = ( { source = 'sim:'; " SIZE "gain = [ 2, /* green */ 1, 1 ];\n"
        "  lens = { model = 'fisheye'; hfov /* rough */ = 180; // data sheet\n"
        "           distortion = [ 0.1, # k1\n 0.01 ]; vignetting = [ 0.1, 0.1, /* v */ 0.1 ] };\n"
        "  pose = { yaw = -135.0; # protractor\n roll = 90; /* side */ x = 0 # centred\n }; } );");
    struct st_rig rig = config->rig;
    struct st_camera *camera = &rig.cameras[0];
    double gains[ST_MAX_CAMERAS][3] = { { 1, 1, 1 } };

    rig.panorama.rotate.pitch = 0;
    camera->pose.pitch = 2;
    camera->pose.roll = 91;
    camera->lens.hfov = 0;
    camera->lens.fx = camera->lens.fy = 20;
    camera->lens.distortion[2] = 0.001;
    camera->lens.vignetting.k[2] = 0.2;

    g_autofree char *text = st_config_revise(config, &rig, gains, PATH);
    g_autoptr(StConfig) revised = accepted(text);
    assert_true(st_camera_same_view(camera, &revised->rig.cameras[0]));
    assert_true(revised->rig.panorama.rotate.pitch == 0 &&
                revised->context.cameras[0].gain[0] == 1);
    for (const char *const *kept =
             (const char *const[]){ "# level\n", "/* green */", "/* rough */", "// data sheet\n",
                                    "# k1\n", "/* v */ 0.2 ]", "yaw = -135.0; # protractor\n",
                                    "roll = 91; /* side */ x = 0 # centred\n", NULL };
         *kept; kept++)
        assert_contains(text, *kept);
}

TEST(a_revision_in_another_folder_has_the_same_audio_and_socket)
{
    g_autoptr(StConfig) config = accepted(
        TOP("streams = ( { pipeline = 'fakesink'; audio = 'a.wav'; },\n"
            "  { pipeline = 'fakesink'; audio = { channels = 1; source = 'b/c.wav'; }; },\n"
            "  { pipeline = 'fakesink'; audio = 'silence'; }, { pipeline = 'fakesink'; },\n"
            "  { pipeline = 'fakesink'; audio = { source = 'alsa:hw:1'; }; } );\n"
            "control = { socket = 'run/s'; };"));
    g_autofree char *text = st_config_revise(config, &config->rig, NULL, "/elsewhere/rig.conf");
    g_autoptr(StConfig) moved = st_config_parse(text, "/elsewhere/rig.conf", NULL);

    assert_non_null(moved);
    for (int i = 0; i < config->stream_count; i++)
        assert_true(st_audio_source_equal(&config->streams[i].audio, &moved->streams[i].audio));
    assert_string_equal(moved->control.socket, config->control.socket);
}

TEST(a_revision_in_another_folder_has_the_same_overlays)
{
    g_autofree char *path = source_path("tests/data/released/6cd56ef", "overlays.conf");
    g_autoptr(StConfig) config = st_config_parse(
        "panorama = { width = 200; height = 100; overlays = ({ nadir = \"mask.png\"; }); };"
        "cameras = ({ source = \"sim:\"; " SIZE "lens = { model = \"fisheye\"; hfov = 180; }; });"
        "views = ({ name = \"a\"; overlays = ({ image = \"mask.png\"; }); });"
        "streams = ({ send = \"a.ts\"; overlays = ({ text = \"a\"; }, { image = \"mask.png\"; }); "
        "});",
        path, NULL);
    g_autofree char *text = st_config_revise(config, &config->rig, NULL, "/elsewhere/rig.conf");
    g_autoptr(GError) error = NULL;
    g_autoptr(StConfig) moved = st_config_parse(text, "/elsewhere/rig.conf", &error);

    assert_no_error(error);
    assert_string_equal(moved->overlays.items[0].file, config->overlays.items[0].file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_filled_in),
        cmocka_unit_test(a_streams_default_bit_rate_follows_its_pixels_a_second),
        cmocka_unit_test(the_rig_is_read),
        cmocka_unit_test(the_sources_are_read),
        cmocka_unit_test(the_streams_are_read),
        cmocka_unit_test(rates_are_exact),
        cmocka_unit_test(spelling_makes_no_difference),
        cmocka_unit_test(bad_syntax_is_explained),
        cmocka_unit_test(bad_values_are_explained),
        cmocka_unit_test(keys_that_disagree_are_explained),
        cmocka_unit_test(no_message_quotes_a_secret),
        cmocka_unit_test(input_past_a_limit_is_refused),
        cmocka_unit_test(sources_are_replaced_by_camera_or_as_shared),
        cmocka_unit_test(what_is_written_reads_back_exactly),
        cmocka_unit_test(a_revision_keeps_every_comment),
        cmocka_unit_test(a_revision_in_another_folder_has_the_same_audio_and_socket),
        cmocka_unit_test(a_revision_in_another_folder_has_the_same_overlays),
        cmocka_unit_test(a_decimal_comma_locale_makes_no_difference),
        cmocka_unit_test(a_damaged_config_is_read_or_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
