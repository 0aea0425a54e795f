/* A checked configuration. Immutable once read and reference-counted, so any thread may use it.
 * Every default is filled in, unless a field says what its zero means. */
#pragma once

#include "config/location.h"
#include "config/overlays.h"
#include "lib/params.h"
#include "lib/rig/rig.h"
#include "lib/rig/spherical.h"
#include "lib/util/clock.h"
#include "lib/util/colour.h"
#include "lib/util/error.h"
#include "stitch/config.h"

enum {
    ST_CONFIG_VERSION = 1,
    ST_MAX_CONFIG_BYTES = 1 << 20,
    ST_MAX_STREAMS = 16,
    ST_MAX_SINKS = 16, /* of one stream */
    ST_MAX_MASKS = 64, /* of one camera */
    ST_MAX_MASK_CORNERS = 1024,
    ST_DEFAULT_FEATHER = 8,    /* degrees */
    ST_DEFAULT_MULTIBAND = 24, /* likewise */
};

static inline double st_default_blend_width(enum st_blend_mode mode)
{
    return mode == ST_BLEND_MULTIBAND ? ST_DEFAULT_MULTIBAND : ST_DEFAULT_FEATHER;
}

enum st_source_kind {
    ST_SOURCE_SIM,
    ST_SOURCE_DEVICE, /* V4L2: a path under /dev */
    ST_SOURCE_FILE,   /* a still or a video */
    ST_SOURCE_URI,
    ST_SOURCE_PIPELINE,
};

enum st_capture_format {
    ST_CAPTURE_AUTO,
    ST_CAPTURE_UYVY,
    ST_CAPTURE_YUY2,
    ST_CAPTURE_NV12,
    ST_CAPTURE_I420,
    ST_CAPTURE_MJPEG,
};

enum st_io_mode {
    ST_IO_AUTO, /* into the GPU's memory where that proves to work, and else mmap */
    ST_IO_MMAP,
    ST_IO_USERPTR,
    ST_IO_DMABUF,
    ST_IO_READ,
};

/* A V4L2 control, named as v4l2-ctl names it: lower-case letters, digits and underscores. */
struct st_control_value {
    char *name;
    int value;
};

/* A camera's `capture` group, which only a device may have. */
struct st_capture_config {
    enum st_capture_format format;
    int width, height;  /* 0: the calibrated size if the device has it, else its own choice */
    struct st_rate fps; /* 0/0: the panorama's if the device has it, else its own choice */
    enum st_io_mode io_mode;
    struct st_control_value *controls; /* in the order written */
    int control_count;
};

/* What follows "sim:" in a source: the faults of a simulated camera, and what it looks at. */

/* A ball of one flat colour that circles the rig's origin, in front of the scene. */
struct st_sim_near {
    double distance;   /* metres from the origin to its centre; 0 if there is none */
    double size;       /* metres across */
    double yaw, pitch; /* degrees, as in a pose, at time 0 */
    double speed;      /* degrees of yaw a second */
};

struct st_sim_options {
    double ev;        /* stops more light */
    double colour[3]; /* factors on red, green and blue light */
    double vignette;  /* the share of light lost at half a diagonal from the lens's centre */
    double noise;     /* standard deviation, in levels of Y, U and V */
    double seed;      /* a whole number */
    bool still;       /* the scene's balls stay where they are at time 0 */
    double zoneplate; /* cycles a degree at its rim; 0 for the usual scene */
    double room;      /* metres to the nearest things of a room with depth; 0 for the usual scene */
    struct st_sim_near near;
};

#define ST_SIM_PLAIN ((struct st_sim_options){ .colour = { 1, 1, 1 }, .near.speed = 30 })

/* Where a camera's frames come from. Cameras with the same kind and location, other than sim:,
 * share one open source, and the reader has checked that their capture groups agree. */
struct st_source_config {
    enum st_source_kind kind;
    char *location; /* an absolute path, a URI, "sim:" with its options, or a pipeline's text */
    int track;      /* which video track of a file or URI, from 1; 0: not said */
    struct st_sim_options sim;
    struct st_capture_config capture;
};

static inline bool st_source_is_rtsp(const struct st_source_config *source)
{
    return source->kind == ST_SOURCE_URI && g_str_has_prefix(source->location, "rtsp");
}

/* `clock`: whether an RTSP camera's timestamps rest on its RTCP sender reports. */
enum st_clock_choice {
    ST_CLOCK_AUTO,
    ST_CLOCK_SENDER, /* only with an RTSP source, and no offset */
    ST_CLOCK_ARRIVAL,
};

/* What a camera has besides its place in the rig. */
struct st_input_config {
    struct st_source_config source;
    int64_t offset_ns;       /* `offset_ms`: added to its frames' timestamps before sync */
    bool stored_orientation; /* `orientation = "stored"`: it was calibrated on the stored pixels */
    enum st_clock_choice clock;
};

enum st_codec {
    ST_CODEC_H264,
    ST_CODEC_H265,
    ST_CODEC_MJPEG,
    ST_CODEC_RAW, /* only into `pipeline` */
};

enum st_sink_kind {
    ST_SINK_SERVE_RTSP, /* serve: rtsp://[user:password@]host[:port]/path */
    ST_SINK_SERVE_SRT,  /* serve: srt://host:port[?options] */
    ST_SINK_RTSP,       /* send: rtsp:// or rtsps:// */
    ST_SINK_SRT,        /* send: srt:// */
    ST_SINK_RTMP,       /* send: rtmp:// or rtmps://; H.264 only */
    ST_SINK_RTP,        /* send: rtp://host:port */
    ST_SINK_UDP,        /* send: udp://host:port, MPEG-TS; not MJPEG, like SRT and HLS */
    ST_SINK_HLS,        /* send: a path that ends in .m3u8 */
    ST_SINK_RECORD,     /* send: a path that ends in .mp4, .mkv or .ts, with a number or a time */
    ST_SINK_PIPELINE,   /* `pipeline` */
};

struct st_sink_config {
    enum st_sink_kind kind;
    /* With its scheme in lower case. A relative path starts at the state directory. */
    char *location;
    struct st_uri
        uri; /* if served, its host defaults to 127.0.0.1, and for RTSP its port to 8554 */
};

enum st_audio_kind {
    ST_AUDIO_NONE,
    ST_AUDIO_SILENCE,
    ST_AUDIO_ALSA, /* the location is "alsa:" and the device */
    ST_AUDIO_FILE,
    ST_AUDIO_URI,
    ST_AUDIO_PIPELINE,
};

enum st_audio_codec {
    ST_AUDIO_AAC,
    ST_AUDIO_OPUS, /* not into RTMP */
};

struct st_audio_config {
    enum st_audio_kind kind;
    char *location;       /* an absolute path, a URI, a pipeline, "silence" or "alsa:..." */
    bool follows_cameras; /* a file that a camera plays too */
    enum st_audio_codec codec;
    int bitrate_kbps, channels;
    int64_t offset_ns; /* `offset_ms`: added to its timestamps */
};

struct st_stream_config {
    char *name;
    enum st_codec codec;
    int bitrate_kbps;
    int quality;        /* of MJPEG, 1 to 100 */
    int width, height;  /* even; 0: the panorama's */
    double keyframe_s;  /* from one keyframe to the next */
    char *encoder;      /* an element's name or a piece of pipeline; NULL: the best that starts */
    double segment_s;   /* of a numbered recording */
    int max_disk_mb;    /* for the files of each numbered recording; 0: no cap */
    char *view;         /* the name of the one that it shows; NULL: the panorama */
    struct st_rate fps; /* at most the panorama's */
    char *zone;         /* `timezone`, for the names of recordings; NULL: local time */
    struct st_overlays overlays; /* drawn after those of what it shows */
    struct st_audio_config audio;
    struct st_projection_bounds sphere; /* what the panorama shows, for recordings to tell */
    struct st_sink_config sinks[ST_MAX_SINKS];
    int sink_count;
};

struct st_control_config {
    char *socket; /* path of the Unix socket; NULL: the default place */
    char *host;   /* `listen`: a numeric address; NULL: no TCP */
    int port;
    char *token;      /* never NULL if host is not loopback */
    char *view_token; /* may only look; NULL if there is none, or no token */
};

struct st_onvif_config {
    char *host; /* `listen`: a numeric address; NULL: ONVIF is off */
    int port;
    char *user, *password; /* both or neither; never NULL if host is not loopback */
    bool discovery;
};

struct st_fault_config {
    bool capture_frames; /* captures may hold pictures */
    int keep_captures;
    int forget_s; /* of healthy stitching, after which earlier faults no longer count */
};

/* Whether frames stay in the GPU's memory from decoders and to encoders. */
enum st_zero_copy {
    ST_ZERO_COPY_AUTO, /* on each path that passes its self-test */
    ST_ZERO_COPY_ON,
    ST_ZERO_COPY_OFF,
};

struct st_config {
    int references;
    struct st_config *original; /* of a variant, which borrows all but its rig from it; else NULL */
    char *path;                 /* of the file, absolute */
    char *text;                 /* as it was read, secrets and all */
    struct config_t *tree;      /* libconfig's, of that text */
    struct st_device_params device;
    enum st_zero_copy zero_copy;
    struct st_fault_config faults;
    struct st_rig rig;
    struct st_input_config inputs[ST_MAX_CAMERAS]; /* in the order of rig.cameras */
    struct st_rate fps;
    struct st_context_params context; /* its rig is this one */
    struct st_ptz *ptz[ST_MAX_VIEWS]; /* of each of its views, with nothing that was saved */
    struct st_overlays overlays, view_overlays[ST_MAX_VIEWS]; /* the first are the panorama's */
    struct st_stream_config streams[ST_MAX_STREAMS];
    int stream_count;
    struct st_control_config control;
    struct st_onvif_config onvif;
};

/* Errors are ST_ERROR_INVALID, and give file, line, key, the value found and what is allowed.
 * Opens no source. Tells lib/util/text.h of every secret in the file. */
struct st_config *st_config_read(const char *path, GError **error);

/* A copy of @config as it was written, whose rig the caller may change before sharing it. */
struct st_config *st_config_vary(struct st_config *config);

/* Without any adjustments. Simulated cameras stand as this says, so that a nudge shows. */
static inline struct st_config *st_config_as_written(struct st_config *config)
{
    return config->original ? config->original : config;
}

/* Replaces the sources of a config that nobody else holds yet, as `stitchctl render` does: with one
 * location for each camera, or one for each distinct source, in order. Paths start at the working
 * directory. */
bool st_config_replace_sources(struct st_config *config, char *const locations[], int count,
                               GError **error);

/* The number of the view called @name; or -1, with an ST_ERROR_INVALID that lists the views. */
int st_config_find_view(const struct st_config *config, const char *name, GError **error);

/* Reads "auto", "cuda" or "cpu" from a command line, in any letter case. */
bool st_backend_from_name(const char *name, enum st_backend_choice *backend, GError **error);

/* Whether a source that is open for one can serve the other. Never true of sim:. */
bool st_source_config_equal(const struct st_source_config *a, const struct st_source_config *b);

/* Numbers the distinct sources from 0, in order, and gives each camera's. Returns how many. */
int st_config_number_sources(const struct st_config *config, int numbers[ST_MAX_CAMERAS]);

/* Whether one open source serves both; and whether both make the same kind of track, or none. */
bool st_audio_source_equal(const struct st_audio_config *a, const struct st_audio_config *b);
bool st_audio_track_equal(const struct st_audio_config *a, const struct st_audio_config *b);

/* As the config spells it. */
const char *st_codec_name(enum st_codec codec);
const char *st_audio_codec_name(enum st_audio_codec codec);

/* The size of what @stream shows: its view, or the panorama. */
struct st_size st_stream_source_size(const struct st_config *config,
                                     const struct st_stream_config *stream);

/* The size at which @stream is encoded: its own, or else that of the @panorama. */
struct st_size st_stream_size(const struct st_stream_config *stream, struct st_size panorama);

/* The part of st_stream_size() that the @panorama fills with its shape kept. The rest is bars. */
struct st_size st_stream_picture_size(const struct st_stream_config *stream,
                                      struct st_size panorama);

/* A camera's offset less the largest: only differences matter, and so no frame is in the future. */
int64_t st_config_offset_ns(const struct st_config *config, int camera);
int64_t st_config_offset_spread_ns(const struct st_config *config); /* largest less smallest */

/* What a rig is called by its socket, its saved adjustments and its console: the name of its
 * config's file, without ".conf". The caller frees it. */
char *st_rig_name(const char *config_path);

/* The settings of its file as JSON, fit to show to anyone. Tokens are redacted, as is all of a
 * URI but its scheme and all of a pipeline but its first element: any part of those may be a
 * secret. The caller drops the reference. */
struct json_t *st_config_redacted(const struct st_config *config);
