#include "media/encode/encoder.h"

#include <gst/app/gstappsink.h>
#include <math.h>
#include <string.h>

#include "lib/util/image.h"
#include "lib/util/memory.h"
#include "media/buffer/video_buffer.h"
#include "media/encode/colour.h"
#include "media/encode/consumer.h"

/* More than any encoder looks ahead. */
#define MAX_PENDING_FRAMES 150

/* Building */

/* What any decoder assumes of a JPEG picture, which has no way to say otherwise. */
static const struct st_colour jpeg_colour = { ST_MATRIX_BT601, true, ST_SITING_CENTRE };

static const char *const encoded_caps[] = {
    [ST_CODEC_H264] = "video/x-h264,stream-format=byte-stream,alignment=au",
    [ST_CODEC_H265] = "video/x-h265,stream-format=byte-stream,alignment=au",
    [ST_CODEC_MJPEG] = "image/jpeg",
};

bool st_raw_video_equal(const struct st_raw_video *a, const struct st_raw_video *b)
{
    return a->format == b->format && a->size.width == b->size.width &&
           a->size.height == b->size.height && a->colour.matrix == b->colour.matrix &&
           a->colour.full_range == b->colour.full_range && st_rate_equal(a->fps, b->fps) &&
           a->gpu == b->gpu;
}

GstCaps *st_raw_video_caps(const struct st_raw_video *video)
{
    GstCaps *caps = st_video_caps(video->format, video->size.width, video->size.height,
                                  video->colour, video->fps);

    return video->gpu ? st_gpu_memory_mark_caps(video->gpu, caps) : caps;
}

struct st_surface_pool *st_raw_video_surfaces(const struct st_raw_video *video, int count,
                                              GError **error)
{
    g_autoptr(GstCaps) caps = st_raw_video_caps(video);

    return st_surface_pool_new(video->gpu, caps, count, error);
}

bool st_encoder_config_equal(const struct st_encoder_config *a, const struct st_encoder_config *b)
{
    const struct st_stream_config *x = a->stream, *y = b->stream;

    return a->model == b->model && a->takes_surfaces == b->takes_surfaces && x->codec == y->codec &&
           x->bitrate_kbps == y->bitrate_kbps && x->quality == y->quality && x->width == y->width &&
           x->height == y->height && x->keyframe_s == y->keyframe_s &&
           g_strcmp0(x->encoder, y->encoder) == 0;
}

const char *st_encoder_config_name(const struct st_encoder_config *config)
{
    if (config->stream->codec == ST_CODEC_RAW)
        return "none";
    return config->model ? config->model->factory : config->stream->encoder;
}

/* The text of the elements that the raw frames are for, which the caller frees. */
static char *describe_consumer(const struct st_encoder_config *config)
{
    if (config->stream->codec == ST_CODEC_RAW)
        return g_strdup(config->stream->sinks[0].location);

    /* The last element lets the text end in caps. */
    return g_strconcat(st_encoder_config_name(config), " ! identity silent=true", NULL);
}

static struct st_consumer examine_consumer(const struct st_encoder_config *config,
                                           const struct st_gpu_memory *gpu)
{
    g_autofree char *text = describe_consumer(config);

    return st_consumer_examine(text, gpu);
}

unsigned st_encoder_config_formats(const struct st_encoder_config *config)
{
    const enum st_codec codec = config->stream->codec;

    if (config->model && config->model->formats)
        return config->model->formats;

    /* Given 4:2:2, an encoder would pick a profile that few players take. */
    return examine_consumer(config, NULL).formats &
           (codec == ST_CODEC_RAW ? ~0U : 1U << ST_FORMAT_NV12 | 1U << ST_FORMAT_I420);
}

bool st_encoder_config_can_take_surfaces(const struct st_encoder_config *config,
                                         const struct st_raw_video *input)
{
    const struct st_stream_config *stream = config->stream;
    const struct st_size size = st_stream_size(stream, input->size);

    if (!st_gpu_memory_uses(input->gpu, ST_GPU_EXPORT) || stream->codec == ST_CODEC_MJPEG ||
        (config->model && !config->model->takes_surfaces))
        return false;

    /* cudascale aliases, and nvvidconv adds no bars. */
    if (!st_size_equal(size, input->size) &&
        (strcmp(st_gpu_memory_platform(input->gpu)->uploader, "nvvidconv") != 0 ||
         !st_size_equal(size, st_stream_picture_size(stream, input->size))))
        return false;
    return examine_consumer(config, input->gpu).takes_surfaces;
}

static void add_scaler(struct st_app_pipeline *app, struct st_raw_video *video,
                       const struct st_stream_config *stream)
{
    struct st_size size = st_stream_size(stream, video->size);
    bool has_bars = !st_size_equal(size, st_stream_picture_size(stream, video->size));

    if (st_size_equal(size, video->size))
        return;
    video->size = size;
    if (video->gpu) {
        st_app_pipeline_add(app, "nvvidconv", "interpolation-method=Smart");
    } else {
        st_app_pipeline_add(app, "videoscale", "method=bilinear2");
        st_app_pipeline_set(app, "add-borders", has_bars ? "true" : "false");
    }
    st_app_pipeline_add_filter(app, st_raw_video_caps(video));
}

static void add_converter(struct st_app_pipeline *app, struct st_raw_video *video, unsigned formats)
{
    if (formats & 1U << video->format)
        return;
    video->format = formats == 1U << ST_FORMAT_NV12 ? ST_FORMAT_NV12 : ST_FORMAT_I420;
    st_app_pipeline_add(app, "videoconvert", "dither=none");
    st_app_pipeline_add_filter(app, st_raw_video_caps(video));
}

static void add_model(struct st_app_pipeline *app, const struct st_encoder_config *config,
                      struct st_rate fps)
{
    const struct st_encoder_model *model = config->model;
    const struct st_stream_config *stream = config->stream;
    long key_frames = CLAMP(lround(stream->keyframe_s * fps.num / fps.den), 1,
                            model->max_key_interval ?: INT_MAX);

    st_app_pipeline_add(app, model->factory, model->settings);
    if (config->offline && model->offline)
        st_app_pipeline_tune(app, "%s", model->offline);
    /* Offline, x264 is otherwise set to a quality, with the bit rate only as its ceiling. */
    if (config->holds_bitrate && strcmp(model->factory, "x264enc") == 0)
        st_app_pipeline_set(app, "pass", "cbr");
    if (model->codec == ST_CODEC_MJPEG)
        st_app_pipeline_tune(app, "quality=%d", stream->quality);

    for (size_t i = 0; i < G_N_ELEMENTS(model->bitrate) && model->bitrate[i].property; i++)
        st_app_pipeline_tune(app, "%s=%lld", model->bitrate[i].property,
                             llround(stream->bitrate_kbps * model->bitrate[i].per_kbps));
    for (size_t i = 0; i < G_N_ELEMENTS(model->key_interval) && model->key_interval[i]; i++)
        st_app_pipeline_tune(app, "%s=%ld", model->key_interval[i], key_frames);
}

static GstPadProbeReturn force_idr(GstPad *pad, GstPadProbeInfo *info, void *data G_GNUC_UNUSED)
{
    if (!gst_video_event_is_force_key_unit(GST_PAD_PROBE_INFO_EVENT(info)))
        return GST_PAD_PROBE_OK;
    g_signal_emit_by_name(GST_PAD_PARENT(pad), "force-IDR");
    return GST_PAD_PROBE_DROP;
}

/* Covers @element and everything within it, since a user's own text may name a known encoder. */
static void adapt_to_models(GstElement *element, bool *ignores_colour)
{
    const struct st_encoder_model *model = st_encoder_model_find(st_element_factory_name(element));

    *ignores_colour |= model && model->ignores_colour;
    if (model && model->ignores_key_requests &&
        g_signal_lookup("force-IDR", G_OBJECT_TYPE(element)))
        gst_pad_add_probe(element->sinkpads->data, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, force_idr,
                          NULL, NULL);
    for (const GList *child = GST_IS_BIN(element) ? GST_BIN_CHILDREN(element) : NULL; child;
         child = child->next)
        adapt_to_models(child->data, ignores_colour);
}

GstElement *st_encoder_config_build(const struct st_encoder_config *config,
                                    const struct st_raw_video *input, struct st_app_pipeline *app)
{
    enum st_codec codec = config->stream->codec;
    struct st_raw_video video = *input;
    g_autofree char *consumer = describe_consumer(config);
    bool ignores_colour = false;

    st_gpu_memory_share_context(video.gpu, GST_ELEMENT(app->bin));
    add_scaler(app, &video, config->stream);
    if (codec == ST_CODEC_RAW)
        return app->tail;

    if (codec == ST_CODEC_MJPEG &&
        (video.colour.matrix != jpeg_colour.matrix || !video.colour.full_range)) {
        add_converter(app, &video, 1U << ST_FORMAT_I420);
        video.colour = jpeg_colour;
        st_app_pipeline_add_element(app, st_jpeg_colour_new());
    }
    if (!video.gpu)
        add_converter(app, &video, st_encoder_config_formats(config));

    GstElement *last_raw = app->tail;
    if (!video.gpu)
        st_consumer_add_uploader(app, consumer);
    if (config->model)
        add_model(app, config, video.fps);
    else
        st_app_pipeline_add_description(app, consumer);
    if (app->tail)
        adapt_to_models(app->tail, &ignores_colour);
    st_app_pipeline_add_parser(app, codec);
    st_app_pipeline_add_filter(app, gst_caps_from_string(encoded_caps[codec]));
    if (codec != ST_CODEC_MJPEG && app->tail)
        st_h26x_tag_pad(
            app->tail->srcpads->data,
            (struct st_colour_tags){ codec == ST_CODEC_H265, video.colour, ignores_colour });
    return last_raw;
}

/* Running */

struct st_encoder {
    struct st_app_pipeline *app;
    GstCaps *input_caps;
    struct st_gpu_memory *gpu;
    int64_t period_ns, key_interval_ns; /* the latter is 0 if every frame is a key frame */
    int64_t next_key_ns;

    pthread_mutex_t lock; /* guards the rest, which the encoder's thread uses */
    struct st_encoder_listener listener;
    bool raw;
    struct st_projection_bounds bounds;
    int64_t origin_ns;
    unsigned pending_frames; /* written since the last packet came out */
};

/* Encoders shift their timestamps and their segment alike, to keep the DTS above zero. */
static int64_t running_time(const GstSegment *segment, GstClockTime time)
{
    guint64 magnitude = 0;
    int sign = gst_segment_to_running_time_full(segment, GST_FORMAT_TIME, time, &magnitude);

    return sign * (int64_t)magnitude;
}

static GstFlowReturn on_sample(GstAppSink *sink, void *data)
{
    struct st_encoder *encoder = data;
    g_autoptr(GstSample) sample = gst_app_sink_pull_sample(sink);
    GstBuffer *buffer = sample ? gst_sample_get_buffer(sample) : NULL;

    if (!buffer || !GST_BUFFER_PTS_IS_VALID(buffer))
        return GST_FLOW_OK;

    const GstSegment *segment = gst_sample_get_segment(sample);
    GstClockTime dts = MIN(GST_BUFFER_DTS(buffer), GST_BUFFER_PTS(buffer)); /* "none" is highest */

    pthread_mutex_lock(&encoder->lock);
    encoder->pending_frames = 0;
    int64_t origin_ns = encoder->origin_ns;
    pthread_mutex_unlock(&encoder->lock);

    /* A hardware encoder has few buffers, and would stop if a slow sink sat on them. */
    g_autoptr(GstBuffer) kept =
        encoder->raw ? gst_buffer_ref(buffer) : gst_buffer_copy_deep(buffer);
    struct st_packet packet = {
        .buffer = kept,
        .caps = gst_sample_get_caps(sample),
        .pts_ns = origin_ns + running_time(segment, GST_BUFFER_PTS(buffer)),
        .dts_ns = origin_ns + running_time(segment, dts),
        .queued_ns = st_now_ns(),
        .key = !GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_DELTA_UNIT),
        .bounds = encoder->bounds,
        .gpu = encoder->raw ? encoder->gpu : NULL,
    };
    if (encoder->listener.encoded)
        encoder->listener.encoded(&packet, encoder->listener.data);

    /* Orders this call before the encoder's end, for a race detector blind to GStreamer's locks. */
    ST_SCOPED_LOCK(&encoder->lock);
    return GST_FLOW_OK;
}

static GstPadProbeReturn on_entry(GstPad *pad G_GNUC_UNUSED, GstPadProbeInfo *info, void *data)
{
    struct st_encoder *encoder = data;
    int64_t timestamp_ns = (int64_t)GST_BUFFER_PTS(GST_PAD_PROBE_INFO_BUFFER(info));

    ST_SCOPED_LOCK(&encoder->lock);
    encoder->listener.entered(encoder->origin_ns + timestamp_ns, encoder->listener.data);
    return GST_PAD_PROBE_OK;
}

/* An encoder opens at its caps, and takes far more room for bits than it writes: x264 at least
 * 2.5 MB. That would stay resident if it lay on what a reload has just freed. */
static GstPadProbeReturn open_on_new_pages(GstPad *pad G_GNUC_UNUSED, GstPadProbeInfo *info,
                                           void *data G_GNUC_UNUSED)
{
    if (GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) == GST_EVENT_CAPS)
        st_discard_free_pages();
    return GST_PAD_PROBE_OK;
}

struct st_encoder *st_encoder_start(const struct st_encoder_config *config,
                                    const struct st_raw_video *input, struct st_event *event,
                                    struct st_encoder_listener listener, GError **error)
{
    const struct st_stream_config *stream = config->stream;
    g_autoptr(StAppPipeline) app = st_app_pipeline_new(event);

    /* From 1.26 the VA encoders keep four frames back unless their source is live. */
    st_app_pipeline_tune(app, "is-live=true");

    GstElement *last_raw = st_encoder_config_build(config, input, app);
    st_app_pipeline_add(app, "appsink", "async=false");
    if (!st_app_pipeline_check(app, error))
        return NULL;

    struct st_encoder *encoder = g_new(struct st_encoder, 1);
    bool predicts = stream->codec == ST_CODEC_H264 || stream->codec == ST_CODEC_H265;
    *encoder = (struct st_encoder){
        .input_caps = st_raw_video_caps(input),
        .gpu = st_gpu_memory_ref(input->gpu),
        .period_ns = st_rate_time_ns(input->fps, 1),
        .key_interval_ns = predicts ? (int64_t)(stream->keyframe_s * ST_SECOND) : 0,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .listener = listener,
        .raw = stream->codec == ST_CODEC_RAW,
        .bounds = input->bounds,
    };
    gst_app_sink_set_callbacks(GST_APP_SINK(app->tail),
                               &(GstAppSinkCallbacks){ .new_sample = on_sample }, encoder, NULL);
    if (listener.entered)
        gst_pad_add_probe(GST_PAD_PEER(last_raw->srcpads->data), GST_PAD_PROBE_TYPE_BUFFER,
                          on_entry, encoder, NULL);
    if (predicts)
        gst_pad_add_probe(GST_PAD_PEER(last_raw->srcpads->data),
                          GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, open_on_new_pages, NULL, NULL);
    /* Raw frames keep their padding up to the sink's own pipeline, which knows who reads them. */
    if (encoder->raw)
        gst_pad_add_probe(GST_BASE_SINK_PAD(app->tail), GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM,
                          st_probe_allow_video_meta, NULL, NULL);

    encoder->app = g_steal_pointer(&app);
    if (!st_app_pipeline_start(encoder->app, ST_ENCODER_TIMEOUT_NS, error))
        g_clear_pointer(&encoder, st_encoder_free);
    return encoder;
}

void st_encoder_free(struct st_encoder *encoder)
{
    if (!encoder)
        return;
    st_app_pipeline_free(encoder->app);
    pthread_mutex_lock(&encoder->lock);
    gst_caps_unref(encoder->input_caps);
    st_gpu_memory_unref(encoder->gpu);
    pthread_mutex_unlock(&encoder->lock);
    pthread_mutex_destroy(&encoder->lock);
    g_free(encoder);
}

static unsigned count_pending(struct st_encoder *encoder)
{
    ST_SCOPED_LOCK(&encoder->lock);
    return encoder->pending_frames;
}

enum st_flow st_encoder_poll(struct st_encoder *encoder, int64_t now_ns, GError **error)
{
    unsigned pending = count_pending(encoder);

    if (encoder->raw || pending < MAX_PENDING_FRAMES)
        return st_app_pipeline_poll(encoder->app, now_ns, error);
    g_set_error(error, ST_ERROR, ST_ERROR_RUNTIME, "nothing has come out for %u frames", pending);
    return ST_FLOW_FAILED;
}

/* An encoder counts frames, so its own interval stretches when frames are dropped before it. */
static void keep_key_interval(struct st_encoder *encoder, int64_t pts_ns)
{
    const GstClockTime none = GST_CLOCK_TIME_NONE;

    if (!encoder->key_interval_ns || pts_ns < encoder->next_key_ns)
        return;
    if (encoder->app->written)
        gst_element_send_event(encoder->app->head, gst_video_event_new_downstream_force_key_unit(
                                                       none, none, none, TRUE, 0));
    encoder->next_key_ns = pts_ns + encoder->key_interval_ns - encoder->period_ns / 2;
}

bool st_encoder_write(struct st_encoder *encoder, GstBuffer *frame, int64_t pts_ns, bool must_copy)
{
    struct st_packet packet = { frame, encoder->input_caps, pts_ns, pts_ns };

    pthread_mutex_lock(&encoder->lock);
    if (!encoder->app->written)
        encoder->origin_ns = pts_ns;
    encoder->pending_frames++;
    pthread_mutex_unlock(&encoder->lock);

    keep_key_interval(encoder, pts_ns);
    GST_BUFFER_DURATION(frame) = encoder->period_ns;
    return st_app_pipeline_write(encoder->app, &packet, must_copy);
}

struct st_copies st_encoder_copies(const struct st_encoder *encoder)
{
    return encoder->app->copies;
}

bool st_encoder_wait(struct st_encoder *encoder, GError **error)
{
    return st_app_pipeline_wait(encoder->app, error);
}

bool st_encoder_finish(struct st_encoder *encoder, int64_t deadline_ns, GError **error)
{
    return st_app_pipeline_finish(encoder->app, deadline_ns, error) &&
           (!count_pending(encoder) || st_fail(error, "it gives no output"));
}
