/* The `streams` list: each one's audio, sinks, size and codec. */
#include "config/streams.h"

#include <string.h>

#include "config/location.h"
#include "config/sections.h"
#include "lib/util/image.h"
#include "lib/util/time_format.h"

/* Audio */

#define SILENCE "silence"
#define ALSA "alsa:"

static const struct st_choice audio_codec_names[] = {
    { "aac", ST_AUDIO_AAC },
    { "opus", ST_AUDIO_OPUS },
    { NULL },
};

const char *st_audio_codec_name(enum st_audio_codec codec)
{
    return st_choice_name(audio_codec_names, codec);
}

static void read_audio_location(struct st_key key, struct st_audio_config *audio)
{
    const char *text = st_key_text(key, "\"" SILENCE "\", " ALSA "DEVICE, a file or a URI");
    struct st_source_config source = { 0 };

    if (!text)
        return;
    if (g_ascii_strcasecmp(text, SILENCE) == 0) {
        audio->kind = ST_AUDIO_SILENCE;
        audio->location = g_strdup(SILENCE);
    } else if (g_ascii_strncasecmp(text, ALSA, strlen(ALSA)) == 0) {
        audio->kind = ST_AUDIO_ALSA;
        audio->location =
            g_strconcat(ALSA, text[strlen(ALSA)] ? text + strlen(ALSA) : "default", NULL);
    } else {
        st_source_locate(&source, text, key.reader->folder, NULL);
        audio->kind = source.kind == ST_SOURCE_URI ? ST_AUDIO_URI : ST_AUDIO_FILE;
        audio->location = source.location;
        if (source.kind != ST_SOURCE_URI && source.kind != ST_SOURCE_FILE)
            st_key_refuse(key, "expected \"" SILENCE "\", a file, a URI, or a sound card as "
                               "'arecord -L' names it, such as \"" ALSA "plughw:1\"");
    }
}

/* A source alone needs no braces. */
static void read_audio(struct st_key key, const struct st_config *config,
                       struct st_audio_config *audio)
{
    struct st_key group = key;
    bool is_pipeline;

    if (st_key_is(key, CONFIG_TYPE_STRING)) {
        read_audio_location(key, audio);
        group.value = NULL;
    } else if (st_key_group(key, ST_NAMES("source", "pipeline", "codec", "bitrate_kbps", "channels",
                                          "offset_ms"))) {
        const struct st_key source = st_source_key(key, &is_pipeline);

        if (is_pipeline)
            *audio =
                (struct st_audio_config){ ST_AUDIO_PIPELINE,
                                          g_strdup(st_key_text(source, "a GStreamer pipeline")) };
        else
            read_audio_location(source, audio);
    }
    audio->codec = st_key_choice(st_key_optional(group, "codec"), audio_codec_names, ST_AUDIO_AAC);
    audio->bitrate_kbps = st_key_integer(st_key_optional(group, "bitrate_kbps"), 16, 256, 128);
    audio->channels = st_key_integer(st_key_optional(group, "channels"), 1, 2, 2);
    audio->offset_ns = st_key_offset_ns(st_key_optional(group, "offset_ms"), 2000);
    for (int i = 0; audio->kind == ST_AUDIO_FILE && i < config->rig.camera_count; i++)
        audio->follows_cameras |=
            config->inputs[i].source.kind == ST_SOURCE_FILE &&
            g_strcmp0(config->inputs[i].source.location, audio->location) == 0;
}

bool st_audio_source_equal(const struct st_audio_config *a, const struct st_audio_config *b)
{
    return a->kind == b->kind && g_strcmp0(a->location, b->location) == 0 &&
           a->follows_cameras == b->follows_cameras;
}

bool st_audio_track_equal(const struct st_audio_config *a, const struct st_audio_config *b)
{
    return !a->kind == !b->kind && a->codec == b->codec && a->channels == b->channels;
}

/* Sinks: the items of `serve` and `send` */

#define RTSP_PORT 8554

static const struct st_choice served_schemes[] = {
    { "rtsp", ST_SINK_SERVE_RTSP },
    { "srt", ST_SINK_SERVE_SRT },
    { NULL },
};

static const struct st_choice sent_schemes[] = {
    { "rtsp", ST_SINK_RTSP },  { "rtsps", ST_SINK_RTSP },
    { "srt", ST_SINK_SRT },    { "rtmp", ST_SINK_RTMP },
    { "rtmps", ST_SINK_RTMP }, { "rtp", ST_SINK_RTP },
    { "udp", ST_SINK_UDP },    { NULL },
};

static const struct st_choice extensions[] = {
    { ".mp4", ST_SINK_RECORD },
    { ".mkv", ST_SINK_RECORD },
    { ".ts", ST_SINK_RECORD },
    { ".m3u8", ST_SINK_HLS },
    { NULL },
};

/* Sets of kinds. */
enum {
    SERVED = 1 << ST_SINK_SERVE_RTSP | 1 << ST_SINK_SERVE_SRT,
    REMOTE_SERVER = 1 << ST_SINK_RTSP | 1 << ST_SINK_RTMP, /* with default ports and any query */
    DATAGRAMS = 1 << ST_SINK_RTP | 1 << ST_SINK_UDP,
    OVER_RTP = 1 << ST_SINK_SERVE_RTSP | 1 << ST_SINK_RTSP | 1 << ST_SINK_RTP,
    OVER_SRT = 1 << ST_SINK_SERVE_SRT | 1 << ST_SINK_SRT,
    MPEG_TS = OVER_SRT | 1 << ST_SINK_UDP | 1 << ST_SINK_HLS,
};

static bool is_in(const struct st_sink_config *sink, unsigned kinds)
{
    return kinds >> sink->kind & 1;
}

/* What @sink's kind needs and its URI lacks, or NULL. */
static const char *missing_part(const struct st_sink_config *sink)
{
    bool has_path = sink->uri.path && strcmp(sink->uri.path, "/") != 0;

    if (!sink->uri.host)
        return "a host after the ://";
    if (!sink->uri.port && !is_in(sink, REMOTE_SERVER))
        return "a port after the host";
    if (!has_path && (sink->kind == ST_SINK_SERVE_RTSP || sink->kind == ST_SINK_RTMP))
        return "a path after the host, such as /main";
    if (sink->kind == ST_SINK_SERVE_RTSP && !sink->uri.user != !sink->uri.password)
        return "both a user and a password, or neither";
    if (sink->kind != ST_SINK_SERVE_RTSP && !is_in(sink, REMOTE_SERVER) &&
        (sink->uri.user || sink->uri.password))
        return "no user or password, which only RTSP and RTMP have";
    return NULL;
}

enum {
    MIN_PASSPHRASE = 10,
    MAX_PASSPHRASE = 79,
};

/* The element's own, and then those that it hands to libsrt. */
#define SRT_OPTIONS                                                                                \
    ST_NAMES("mode", "localaddress", "localport", "poll-timeout", "wait-for-connection",           \
             "auto-reconnect", "authentication", "latency", "passphrase", "pbkeylen", "streamid",  \
             "bindtodevice", "congestion", "conntimeo", "drifttracer", "enforcedencryption", "fc", \
             "inputbw", "iptos", "ipttl", "ipv6only", "kmpreannounce", "kmrefreshrate",            \
             "lossmaxttl", "maxbw", "messageapi", "minversion", "mss", "nakreport", "oheadbw",     \
             "packetfilter", "payloadsize", "peeridletimeo", "peerlatency", "rcvbuf",              \
             "rcvlatency", "retransmitalgo", "sndbuf", "snddropdelay", "tlpktdrop", "transtype",   \
             "tsbpdmode")

/* srtsink passes over an option that it does not know, so a typo in "passphrase" would put the
 * stream on air unencrypted. The name is not quoted: it may be the rest of a secret with an &. */
static void check_srt_option(struct st_key key, const char *option, int number)
{
    g_auto(GStrv) parts = g_strsplit(option, "=", 2);
    g_autofree char *value = g_uri_unescape_string(parts[1], NULL);
    const char *nearest = st_nearest_word(parts[0], SRT_OPTIONS);
    const bool known = g_strv_contains(SRT_OPTIONS, parts[0]);

    if (!known && nearest)
        st_key_refuse(key, "its option %d is unknown; did you mean \"%s\"?", number, nearest);
    else if (!known)
        st_key_refuse(key, "its option %d is not one of srtsink's", number);
    else if (!value)
        st_key_refuse(key, "expected %s=VALUE, with %%25 for a percent sign", parts[0]);
    else if (g_str_equal(parts[0], "passphrase") &&
             (strlen(value) < MIN_PASSPHRASE || strlen(value) > MAX_PASSPHRASE))
        st_key_refuse(key, "expected a passphrase of %d to %d bytes, with %%26 for any &",
                      MIN_PASSPHRASE, MAX_PASSPHRASE);
}

/* That of an RTSP or RTMP URI is for its server to check. */
static void check_query(struct st_key key, const struct st_sink_config *sink)
{
    g_auto(GStrv) options = g_strsplit(strchr(sink->location, '?') + 1, "&", -1);

    if (!is_in(sink, OVER_SRT | REMOTE_SERVER))
        st_key_refuse(key, "expected no \"?\", since this kind of sink has no options");
    for (int i = 0; is_in(sink, OVER_SRT) && options[i]; i++)
        if (options[i][0])
            check_srt_option(key, options[i], i + 1);
}

static void read_uri(struct st_key key, struct st_sink_config *sink)
{
    const char *expected = st_uri_split(strstr(sink->location, "://") + strlen("://"), &sink->uri);

    if (!sink->uri.host && is_in(sink, SERVED))
        sink->uri.host = g_strdup("127.0.0.1");
    if (!sink->uri.port && sink->kind == ST_SINK_SERVE_RTSP)
        sink->uri.port = RTSP_PORT;
    if (!expected)
        expected = missing_part(sink);
    if (expected)
        st_key_refuse(key, "expected %s", expected);
    else if (strchr(sink->location, '?'))
        check_query(key, sink);
}

static void check_timed_pattern(struct st_key key, const char *location)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(StTimeFormat) format = st_time_format_new(location, "UTC", &error);

    if (!format)
        st_key_refuse(key, "%s", error->message);
    else if (!g_regex_match_simple("^([^%]++|%\\{[^}]*+\\})*+\\z", location, G_REGEX_RAW, 0))
        st_key_refuse(key, "%s",
                      "expected no % outside %{...}; a name with a time needs no number");
}

/* The name of a recording serves as a printf format. */
static void check_pattern(struct st_key key, const struct st_sink_config *sink)
{
    if (sink->kind == ST_SINK_HLS && strchr(sink->location, '%'))
        st_key_refuse(key, "expected no %% in the name of a playlist");
    else if (strstr(sink->location, ST_TIME_OPENING))
        check_timed_pattern(key, sink->location);
    else if (!g_regex_match_simple("^[^%]*+(%(0[1-9])?d[^%/]*+)?$", sink->location, G_REGEX_RAW, 0))
        st_key_refuse(key, "%s",
                      "expected no % but one %d or %05d, in the file's own name, or a time in "
                      "braces such as %{%Y-%m-%d_%H-%M-%S}");
}

static void read_sink(struct st_key key, bool served, struct st_sink_config *sink)
{
    const char *allowed = served ? "an rtsp:// or srt:// URI"
                                 : "an rtsp://, rtsps://, srt://, rtmp://, rtmps://, rtp:// or "
                                   "udp:// URI, or a path that ends in .mp4, .mkv, .ts or .m3u8";
    const char *text = st_key_text(key, allowed);

    if (!text)
        return;

    g_autofree char *scheme = st_uri_scheme(text);
    sink->location = scheme ? st_uri_normalise(text) : g_strdup(text);

    const char *extension = strrchr(text, '.');
    const struct st_choice *kind = NULL;
    if (scheme)
        kind = st_choice_by_name(served ? served_schemes : sent_schemes, scheme);
    else if (!served && extension && !strstr(text, "://"))
        kind = st_choice_by_name(extensions, extension);
    if (!kind) {
        st_key_refuse(key, "expected %s", allowed);
        return;
    }

    sink->kind = kind->value;
    if (scheme)
        read_uri(key, sink);
    else
        check_pattern(key, sink);
}

/* Whether the two would listen at, send to or write the same place. */
static bool sinks_collide(const struct st_sink_config *a, const struct st_sink_config *b)
{
    if (is_in(a, DATAGRAMS) && is_in(b, DATAGRAMS))
        return a->uri.port == b->uri.port && strcmp(a->uri.host, b->uri.host) == 0;
    if (a->kind != b->kind || a->kind == ST_SINK_PIPELINE)
        return false;
    if (is_in(a, SERVED)) {
        /* One RTSP server, at one address, carries many paths. */
        bool apart = a->kind == ST_SINK_SERVE_RTSP && strcmp(a->uri.host, b->uri.host) == 0 &&
                     strcmp(a->uri.path, b->uri.path) != 0;

        return a->uri.port == b->uri.port && st_hosts_overlap(a->uri.host, b->uri.host) && !apart;
    }

    g_autofree char *place_a = st_path_resolve(NULL, a->location);
    g_autofree char *place_b = st_path_resolve(NULL, b->location);
    return strcmp(place_a, place_b) == 0;
}

/* Sizes */

struct st_panorama st_config_canvas(const struct st_config *config, int view)
{
    struct st_panorama canvas = config->rig.panorama;

    if (view != ST_NO_VIEW)
        st_panorama_of_view(&canvas, &config->rig.panorama, &config->context.views[view].view,
                            NULL);
    return canvas;
}

/* RTP's header for JPEG gives each side in one byte, in eights. */
#define RTP_JPEG_STEP 8
#define MAX_RTP_JPEG_SIDE 2040

/* The even number nearest to @side * @to / @from. */
static int scale_side(int side, int to, int from)
{
    return (int)CLAMP(2 * lround((double)side * to / from / 2), 2, G_MAXINT / 2);
}

struct st_size st_stream_size(const struct st_stream_config *stream, struct st_size panorama)
{
    /* The frames are padded to this. There is no panorama before the first frame. */
    int width = (panorama.width + 1) & ~1, height = (panorama.height + 1) & ~1;

    if (!stream->width && !stream->height)
        return panorama;
    if (!stream->height && width)
        return (struct st_size){ stream->width, scale_side(height, stream->width, width) };
    if (!stream->width && height)
        return (struct st_size){ scale_side(width, stream->height, height), stream->height };
    return (struct st_size){ stream->width, stream->height };
}

struct st_size st_stream_picture_size(const struct st_stream_config *stream,
                                      struct st_size panorama)
{
    const int step = stream->codec == ST_CODEC_MJPEG ? RTP_JPEG_STEP : 2;
    const struct st_size frame = st_stream_size(stream, panorama);
    const double aspect = (double)panorama.width / panorama.height;
    const double spare_width = frame.width - frame.height * aspect;
    const double spare_height = frame.height - frame.width / aspect; /* of the other sign */

    /* A frame that is the panorama's shape but for rounding is filled. */
    if (!stream->width || !stream->height || fmax(spare_width, spare_height) < step ||
        fmin(spare_width, spare_height) >= -step / 2.0)
        return frame;
    if (spare_width > 0)
        return (struct st_size){ scale_side(panorama.width, frame.height, panorama.height),
                                 frame.height };
    return (struct st_size){ frame.width,
                             scale_side(panorama.height, frame.width, panorama.width) };
}

/* Where the sinks cannot carry the size that was asked for. */
static void fit_size_to_sinks(struct st_stream_config *stream, struct st_size panorama)
{
    bool records_sphere = false, sends_jpeg = false;

    for (int i = 0; i < stream->sink_count; i++) {
        const struct st_sink_config *sink = &stream->sinks[i];

        records_sphere |= stream->sphere.equirectangular && sink->kind == ST_SINK_RECORD &&
                          g_ascii_strcasecmp(strrchr(sink->location, '.'), ".ts") != 0;
        sends_jpeg |= stream->codec == ST_CODEC_MJPEG && is_in(sink, OVER_RTP);
    }

    /* Spherical metadata cannot describe bars, which would lie beyond the sphere's edges. */
    if (records_sphere && stream->width && stream->height) {
        struct st_size picture = st_stream_picture_size(stream, panorama);

        stream->width = picture.width;
        stream->height = picture.height;
    }

    /* A receiver would show the encoder's padding as part of the picture. */
    struct st_size size = st_stream_size(stream, panorama);
    if (sends_jpeg && (size.width % RTP_JPEG_STEP || size.height % RTP_JPEG_STEP)) {
        stream->width = (int)st_round_up(size.width, RTP_JPEG_STEP);
        stream->height = (int)st_round_up(size.height, RTP_JPEG_STEP);
    }
}

/* Streams */

static const struct st_choice codec_names[] = {
    { "h264", ST_CODEC_H264 },
    { "h265", ST_CODEC_H265 },
    { "mjpeg", ST_CODEC_MJPEG },
    { "raw", ST_CODEC_RAW },
    { NULL },
};

const char *st_codec_name(enum st_codec codec)
{
    return st_choice_name(codec_names, codec);
}

static void check_codecs(struct st_key key, const struct st_sink_config *sink,
                         const struct st_stream_config *stream, struct st_size panorama)
{
    const struct st_size size = st_stream_size(stream, panorama);
    const enum st_codec codec = stream->codec;

    if (codec == ST_CODEC_RAW && sink->kind != ST_SINK_PIPELINE)
        st_key_refuse(key, "only a pipeline can take the codec \"raw\"");
    else if (codec != ST_CODEC_H264 && sink->kind == ST_SINK_RTMP)
        st_key_refuse(key, "RTMP cannot carry \"%s\"; use \"h264\"", st_codec_name(codec));
    else if (codec == ST_CODEC_MJPEG && sink->kind == ST_SINK_RECORD &&
             g_ascii_strcasecmp(strrchr(sink->location, '.'), ".mkv") != 0)
        st_key_refuse(key, "only an .mkv recording can carry \"mjpeg\"");
    else if (codec == ST_CODEC_MJPEG && is_in(sink, MPEG_TS))
        st_key_refuse(key, "MPEG-TS cannot carry \"mjpeg\"; use \"h264\" or \"h265\"");
    else if (codec == ST_CODEC_MJPEG && is_in(sink, OVER_RTP) &&
             MAX(size.width, size.height) > MAX_RTP_JPEG_SIDE)
        st_key_refuse(key,
                      "RTSP and RTP carry \"mjpeg\" only up to %d pixels a side, and this "
                      "stream is %dx%d; give it a smaller width and height, or use \"h264\"",
                      MAX_RTP_JPEG_SIDE, size.width, size.height);
    else if (stream->audio.codec != ST_AUDIO_AAC && sink->kind == ST_SINK_RTMP)
        st_key_refuse(key, "RTMP cannot carry \"%s\"; use \"aac\"",
                      st_audio_codec_name(stream->audio.codec));
}

static void check_place(struct st_key key, const struct st_sink_config *sink,
                        const struct st_config *config)
{
    for (int s = 0; s < config->stream_count; s++)
        for (int i = 0; i < config->streams[s].sink_count; i++) {
            const struct st_sink_config *other = &config->streams[s].sinks[i];

            if (other != sink && sinks_collide(sink, other))
                st_key_refuse(key, "stream \"%s\" uses that place already",
                              config->streams[s].name);
        }
}

/* NULL if @key is absent, there is no room, or there has been an error. */
static struct st_sink_config *add_sink(struct st_key key, struct st_stream_config *stream)
{
    if (stream->sink_count == ST_MAX_SINKS)
        st_key_refuse(key, "a stream may have at most %d sinks", ST_MAX_SINKS);
    return st_key_given(key) ? &stream->sinks[stream->sink_count++] : NULL;
}

/* A single location needs no brackets. */
static void read_sinks(struct st_key key, bool served, struct st_stream_config *stream,
                       const struct st_config *config)
{
    bool single = st_key_is(key, CONFIG_TYPE_STRING);
    int count = single ? 1 : st_key_list(key, 0, ST_MAX_SINKS, "locations");

    for (int i = 0; i < count; i++) {
        struct st_key item = single ? key : st_key_item(key, i);
        struct st_sink_config *sink = add_sink(item, stream);

        if (sink)
            read_sink(item, served, sink);
        if (!sink || !st_key_given(item))
            return;
        check_codecs(item, sink, stream, st_stream_source_size(config, stream));
        check_place(item, sink, config);
    }
}

static int read_side(struct st_key key)
{
    int side = st_key_integer(key, 2, ST_MAX_SIDE, 0);

    if (side % 2 != 0)
        st_key_refuse(key, "expected an even number");
    return side;
}

static void read_settings(struct st_key key, struct st_stream_config *stream)
{
    const struct st_range keyframe = { "seconds", 0.01, 60 }, segment = { "seconds", 0.1, 86400 };

    stream->codec = st_key_choice(st_key_optional(key, "codec"), codec_names, ST_CODEC_H264);
    stream->bitrate_kbps = st_key_integer(st_key_optional(key, "bitrate_kbps"), 16, 1000000, 0);
    stream->quality = st_key_integer(st_key_optional(key, "quality"), 1, 100, 85);
    stream->width = read_side(st_key_optional(key, "width"));
    stream->height = read_side(st_key_optional(key, "height"));
    stream->keyframe_s = st_key_number(st_key_optional(key, "keyframe_s"), keyframe, 1);
    stream->encoder = g_strdup(st_key_text(st_key_private(key, "encoder"), "a GStreamer element"));
    stream->segment_s = st_key_number(st_key_optional(key, "segment_s"), segment, 60);
    stream->max_disk_mb = st_key_integer(st_key_optional(key, "max_disk_mb"), 0, INT_MAX, 0);
    if (stream->codec == ST_CODEC_RAW)
        st_key_refuse(st_key_private(key, "encoder"), "the codec \"raw\" has no encoder");
}

static void check_derived_side(struct st_key key, const struct st_stream_config *stream,
                               struct st_size panorama)
{
    const struct st_size size = st_stream_size(stream, panorama);

    if (!stream->width != !stream->height && MAX(size.width, size.height) > ST_MAX_SIDE)
        st_key_refuse(st_key_optional(key, stream->width ? "width" : "height"),
                      "the %s's shape makes that %dx%d, and a side may be at most %d",
                      stream->view ? "view" : "panorama", size.width, size.height, ST_MAX_SIDE);
}

/* The full rate is for the panorama at the rig's frame rate, or a view of 1080p at 30 fps. Fewer
 * pixels a second need more bits for each, since they have less in common. */
static int default_bitrate_kbps(const struct st_config *config,
                                const struct st_stream_config *stream)
{
    const int full_kbps = 8000, step_kbps = 100;
    const struct st_size size = st_stream_size(stream, st_stream_source_size(config, stream));
    const double fps = st_rate_hertz(stream->fps);
    const double share = stream->view ? fps * size.width * size.height / (30.0 * 1920 * 1080)
                                      : fps / st_rate_hertz(config->fps);

    return MAX((int)lround(full_kbps * pow(fmin(share, 1), 0.75) / step_kbps), 2) * step_kbps;
}

/* A file ends only at a keyframe, and the one being written is never removed. */
static void check_cap(struct st_key key, const struct st_stream_config *stream)
{
    const bool keeps_bitrate = !stream->encoder && stream->codec != ST_CODEC_MJPEG;
    const double min_mb = ceil(2 * stream->keyframe_s * stream->bitrate_kbps / 8000);
    bool is_numbered = false;

    if (stream->max_disk_mb == 0)
        return;
    for (int i = 0; i < stream->sink_count; i++)
        is_numbered |=
            stream->sinks[i].kind == ST_SINK_RECORD && strchr(stream->sinks[i].location, '%');
    if (!is_numbered)
        st_key_refuse(key, "only a numbered recording, such as \"rec/%%05d.mp4\", or one named by "
                           "time can have a cap");
    else if (keeps_bitrate && stream->max_disk_mb < min_mb)
        st_key_refuse(key, "expected at least %.0f, to hold twice keyframe_s at this bit rate",
                      min_mb);
}

static struct st_rate read_fps(struct st_key key, struct st_rate most)
{
    const struct st_rate fps = st_read_rate(key, most);

    if ((int64_t)fps.num * most.den > (int64_t)most.num * fps.den)
        st_key_refuse(key, "expected at most the panorama's %g", (double)most.num / most.den);
    return fps;
}

static void read_stream(struct st_key key, struct st_config *config)
{
    int index = config->stream_count++;
    struct st_stream_config *stream = &config->streams[index];
    struct st_key pipeline = st_key_private(key, "pipeline");

    stream->name = st_key_name(st_key_optional(key, "name"), "stream", index);
    for (int i = 0; i < index; i++)
        if (strcmp(config->streams[i].name, stream->name) == 0)
            st_key_refuse(st_key_required(key, "name"), "streams[%d] has that name already", i);

    stream->view = st_read_view_choice(st_key_optional(key, "view"), config);
    stream->fps = read_fps(st_key_optional(key, "fps"), config->fps);

    const struct st_size panorama = st_stream_source_size(config, stream);
    const struct st_panorama canvas = st_config_canvas(config, st_stream_view(config, stream));

    stream->sphere = st_projection_bounds_of(&canvas);
    read_settings(key, stream);
    if (!stream->bitrate_kbps)
        stream->bitrate_kbps = default_bitrate_kbps(config, stream);
    check_derived_side(key, stream, panorama);
    read_audio(st_key_private(key, "audio"), config, &stream->audio);
    if (stream->codec == ST_CODEC_RAW)
        st_key_refuse(st_key_private(key, "audio"), "the codec \"raw\" has no audio");
    read_sinks(st_key_private(key, "serve"), true, stream, config);
    read_sinks(st_key_private(key, "send"), false, stream, config);

    struct st_sink_config *sink = add_sink(pipeline, stream);
    if (sink) {
        sink->kind = ST_SINK_PIPELINE;
        sink->location = g_strdup(st_key_text(pipeline, "a GStreamer pipeline"));
    }
    if (stream->sink_count == 0)
        st_key_refuse(key, "it goes nowhere without serve, send or pipeline");
    check_cap(st_key_optional(key, "max_disk_mb"), stream);
    if (st_key_given(key)) /* and so far without an error */
        fit_size_to_sinks(stream, panorama);
    stream->zone = st_read_time_zone(st_key_optional(key, "timezone"), NULL);
    if (st_key_has(key, "overlays"))
        st_read_overlays(st_key_optional(key, "overlays"), st_stream_picture_size(stream, panorama),
                         stream->view != NULL, stream->zone, &stream->overlays);
}

void st_read_streams(struct st_key key, struct st_config *config)
{
    int count = st_key_list(key, 0, ST_MAX_STREAMS, "streams");

    for (int i = 0; i < count; i++)
        if (st_key_group(st_key_item(key, i),
                         ST_NAMES("name", "view", "fps", "codec", "bitrate_kbps", "quality",
                                  "width", "height", "keyframe_s", "encoder", "serve", "send",
                                  "pipeline", "segment_s", "max_disk_mb", "audio", "timezone",
                                  "overlays")))
            read_stream(st_key_item(key, i), config);
}

int st_config_find_stream(const struct st_config *config, const char *name)
{
    for (int i = 0; i < config->stream_count; i++)
        if (strcmp(config->streams[i].name, name) == 0)
            return i;
    return -1;
}

void st_stream_config_clear(struct st_stream_config *stream)
{
    for (int i = 0; i < stream->sink_count; i++) {
        g_free(stream->sinks[i].location);
        st_uri_clear(&stream->sinks[i].uri);
    }
    g_free(stream->name);
    g_free(stream->view);
    g_free(stream->zone);
    st_overlays_clear(&stream->overlays);
    g_free(stream->encoder);
    g_free(stream->audio.location);
}
