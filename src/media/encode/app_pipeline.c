#include "media/encode/app_pipeline.h"

#include <string.h>

#include "media/buffer/copies.h"
#include "media/buffer/video_buffer.h"

/* Building */

static GstElement *add_appsrc(struct st_app_pipeline *app)
{
    app->tail = st_element_add(app->bin, "appsrc", &app->error);
    st_app_pipeline_tune(app, "format=time emit-signals=false");
    return app->tail;
}

struct st_app_pipeline *st_app_pipeline_new(struct st_event *event)
{
    struct st_app_pipeline *app = g_new0(struct st_app_pipeline, 1);

    pthread_mutex_init(&app->lock, NULL);
    st_event_init(&app->own_event);
    app->event = event ? event : &app->own_event;
    app->bin = gst_object_ref_sink(gst_pipeline_new(NULL));
    app->head = add_appsrc(app);
    return app;
}

void st_app_pipeline_free(struct st_app_pipeline *app)
{
    if (!app)
        return;
    gst_element_set_state(GST_ELEMENT(app->bin), GST_STATE_NULL);
    gst_bus_set_sync_handler(GST_ELEMENT_BUS(app->bin), NULL, NULL, NULL);
    gst_object_unref(app->bin);
    g_clear_error(&app->error);

    pthread_mutex_lock(&app->lock);
    st_repacker_free(app->repacker);
    st_event_clear(&app->own_event);
    g_free(app->failure);
    pthread_mutex_unlock(&app->lock);
    pthread_mutex_destroy(&app->lock);
    g_free(app);
}

bool st_app_pipeline_check(const struct st_app_pipeline *app, GError **error)
{
    if (app->error)
        g_propagate_error(error, g_error_copy(app->error));
    return !app->error;
}

static const char *describe(GstElement *element)
{
    GstElementFactory *factory = gst_element_get_factory(element);

    if (G_OBJECT_TYPE(element) == GST_TYPE_BIN)
        return "the pipeline in the config";
    return factory ? GST_OBJECT_NAME(factory) : G_OBJECT_TYPE_NAME(element);
}

static void append(struct st_app_pipeline *app, GstElement *element)
{
    if (element && !gst_element_link(app->tail, element))
        g_set_error(&app->error, ST_ERROR, ST_ERROR_INVALID, "%s cannot take what comes out of %s",
                    describe(element), describe(app->tail));
    app->tail = app->error ? NULL : element;
}

void st_app_pipeline_add(struct st_app_pipeline *app, const char *factory, const char *settings)
{
    if (app->tail)
        append(app, st_element_add(app->bin, factory, &app->error));
    st_app_pipeline_tune(app, "%s", settings ? settings : "");
}

void st_app_pipeline_add_description(struct st_app_pipeline *app, const char *description)
{
    /* The first element lets the text begin with caps, or with a muxer. */
    g_autofree char *text = g_strconcat("identity silent=true ! ", description, NULL);

    if (app->tail)
        append(app, st_element_add_description(app->bin, text, &app->error));
}

void st_app_pipeline_add_element(struct st_app_pipeline *app, GstElement *element)
{
    gst_bin_add(app->bin, element);
    if (app->tail)
        append(app, element);
}

void st_app_pipeline_add_filter(struct st_app_pipeline *app, GstCaps *caps)
{
    st_app_pipeline_add(app, "capsfilter", NULL);
    if (app->tail)
        g_object_set(app->tail, "caps", caps, NULL);
    gst_caps_unref(caps);
}

void st_app_pipeline_require(struct st_app_pipeline *app, const char *factory)
{
    if (app->tail && !st_element_require(factory, &app->error))
        app->tail = NULL;
}

void st_app_pipeline_tune(struct st_app_pipeline *app, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *settings = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_auto(GStrv) words = g_strsplit(settings, " ", -1);
    for (char **word = words; *word; word++) {
        char *equals = strchr(*word, '=');

        *equals = '\0';
        st_app_pipeline_set(app, *word, equals + 1);
    }
}

void st_app_pipeline_set(struct st_app_pipeline *app, const char *property, const char *value)
{
    if (app->tail && value)
        st_element_try_set(app->tail, property, value);
}

void st_app_pipeline_add_parser(struct st_app_pipeline *app, enum st_codec codec)
{
    if (codec == ST_CODEC_MJPEG) {
        st_app_pipeline_add_filter(app, gst_caps_new_empty_simple("image/jpeg"));
        return;
    }
    st_app_pipeline_add(app, codec == ST_CODEC_H264 ? "h264parse" : "h265parse", NULL);
    if (!app->tail)
        return;

    /* -1 means at every key frame. Where the property is still unsigned, once a second must do. */
    GParamSpec *interval =
        g_object_class_find_property(G_OBJECT_GET_CLASS(app->tail), "config-interval");
    st_app_pipeline_tune(app, "config-interval=%d", G_IS_PARAM_SPEC_INT(interval) ? -1 : 1);
}

/* Where a muxer's pads take any caps, only their names tell them apart. */
static const char *audio_pad_of(GstElement *muxer)
{
    GstElementClass *class = GST_ELEMENT_GET_CLASS(muxer);

    if (gst_element_class_get_pad_template(class, "audio"))
        return "audio";
    return gst_element_class_get_pad_template(class, "audio_%u") ? "audio_%u" : NULL;
}

void st_app_pipeline_join_audio(struct st_app_pipeline *app, GstElement *muxer,
                                const struct st_audio_config *audio)
{
    static const char *const caps[] = {
        [ST_AUDIO_AAC] = "audio/mpeg, mpegversion=4, stream-format=raw",
        [ST_AUDIO_OPUS] = "audio/x-opus",
    };
    GstElement *tail = app->tail;

    if (!audio->kind || !tail)
        return;

    g_autoptr(GstPad) next = gst_pad_get_peer(app->head->srcpads->data);
    gst_pad_unlink(app->head->srcpads->data, next);
    app->tail = app->head;
    st_app_pipeline_add(app, "queue", ST_VIDEO_QUEUE);
    if (!app->tail)
        return;
    gst_pad_link(app->tail->srcpads->data, next);

    app->audio = add_appsrc(app);
    st_app_pipeline_add_filter(app, gst_caps_from_string(caps[audio->codec]));
    if (app->tail && !gst_element_link_pads(app->tail, "src", muxer, audio_pad_of(muxer)))
        g_set_error(&app->error, ST_ERROR, ST_ERROR_INVALID, "%s cannot carry \"%s\"",
                    describe(muxer), st_audio_codec_name(audio->codec));
    app->has_opus = audio->codec == ST_AUDIO_OPUS;
    app->tail = app->error ? NULL : tail;
}

/* Running */

/* More than the look-ahead of any of x264's presets, which has to fill before a frame comes out. */
#define MAX_COPIES 96

static GstBusSyncReply on_message(GstBus *bus G_GNUC_UNUSED, GstMessage *message, void *data)
{
    struct st_app_pipeline *app = data;
    GstMessageType type = GST_MESSAGE_TYPE(message);

    if (type & (GST_MESSAGE_ERROR | GST_MESSAGE_WARNING | GST_MESSAGE_EOS)) {
        ST_SCOPED_LOCK(&app->lock);
        if (type == GST_MESSAGE_EOS)
            app->ended = true;
        else if (!app->failure && (type == GST_MESSAGE_ERROR || app->warnings_are_fatal))
            app->failure = st_message_describe(message);
        st_event_signal(app->event);
    }
    gst_message_unref(message);
    return GST_BUS_DROP;
}

/* Asked from the streaming thread, since the answer can be long in coming. */
static GstPadProbeReturn query_video_meta(GstPad *pad, GstPadProbeInfo *info G_GNUC_UNUSED,
                                          void *data)
{
    struct st_app_pipeline *app = data;
    g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
    g_autoptr(GstQuery) query = gst_query_new_allocation(caps, FALSE);
    bool answered = caps && gst_pad_peer_query(pad, query);

    ST_SCOPED_LOCK(&app->lock);
    app->reads_meta =
        answered && gst_query_find_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
    return GST_PAD_PROBE_REMOVE;
}

static void on_need_data(GstAppSrc *source G_GNUC_UNUSED, guint length G_GNUC_UNUSED, void *data)
{
    struct st_app_pipeline *app = data;

    ST_SCOPED_LOCK(&app->lock);
    app->needs_data = true;
    st_event_signal(app->event);
}

/* appsrc also asks for data after an event, when the frame behind that is still on its way. */
static GstPadProbeReturn on_frame_taken(GstPad *pad G_GNUC_UNUSED,
                                        GstPadProbeInfo *info G_GNUC_UNUSED, void *data)
{
    struct st_app_pipeline *app = data;

    ST_SCOPED_LOCK(&app->lock);
    app->needs_data = false;
    return GST_PAD_PROBE_OK;
}

static GstPadProbeReturn drop_repeated_caps(GstPad *pad, GstPadProbeInfo *info,
                                            void *data G_GNUC_UNUSED)
{
    GstCaps *caps;

    if (GST_EVENT_TYPE(info->data) != GST_EVENT_CAPS)
        return GST_PAD_PROBE_OK;
    gst_event_parse_caps(info->data, &caps);

    g_autoptr(GstCaps) current = gst_pad_get_current_caps(pad);
    return current && gst_caps_is_equal(current, caps) ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

/* Covers @element and everything within it. */
static void adapt(const struct st_app_pipeline *app, GstElement *element)
{
    /* Frames come at their own pace. A sink that also waited for the clock would keep for ever
     * whatever delay it started with. */
    if (GST_OBJECT_FLAG_IS_SET(element, GST_ELEMENT_FLAG_SINK)) {
        st_element_try_set(element, "sync", "false");
        st_element_try_set(element, "enable-last-sample", "false");
    }
    /* hlssink2 sends its mpegtsmux the caps again for each segment. That of 1.22 takes the same
     * Opus caps for a change of codec, and fails. */
    if (app->has_opus && strcmp(describe(element), "mpegtsmux") == 0 && element->sinkpads)
        gst_pad_add_probe(g_list_last(element->sinkpads)->data, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                          drop_repeated_caps, NULL, NULL);
    for (const GList *child = GST_IS_BIN(element) ? GST_BIN_CHILDREN(element) : NULL; child;
         child = child->next)
        adapt(app, child->data);
}

bool st_app_pipeline_start(struct st_app_pipeline *app, int64_t timeout_ns, GError **error)
{
    if (!st_app_pipeline_check(app, error))
        return false;
    pthread_mutex_lock(&app->lock);
    app->timeout_ns = timeout_ns;
    pthread_mutex_unlock(&app->lock);

    adapt(app, GST_ELEMENT(app->bin));
    gst_bus_set_sync_handler(GST_ELEMENT_BUS(app->bin), on_message, app, NULL);
    gst_app_src_set_callbacks(GST_APP_SRC(app->head),
                              &(GstAppSrcCallbacks){ .need_data = on_need_data }, app, NULL);
    gst_pad_add_probe(GST_BASE_SRC_PAD(app->head), GST_PAD_PROBE_TYPE_BUFFER, on_frame_taken, app,
                      NULL);

    GstStateChangeReturn change = gst_element_set_state(GST_ELEMENT(app->bin), GST_STATE_PLAYING);
    ST_SCOPED_LOCK(&app->lock);
    app->busy_since_ns = st_now_ns();
    return change != GST_STATE_CHANGE_FAILURE ||
           st_fail(error, "%s", app->failure ? app->failure : "the pipeline does not start");
}

enum st_flow st_app_pipeline_poll(struct st_app_pipeline *app, int64_t now_ns, GError **error)
{
    ST_SCOPED_LOCK(&app->lock);
    if (app->failure || app->ended)
        g_set_error_literal(error, ST_ERROR, ST_ERROR_RUNTIME,
                            app->failure ? app->failure : "the pipeline has ended");
    else if (app->needs_data)
        return ST_FLOW_READY;
    else if (now_ns - app->busy_since_ns < app->timeout_ns)
        return ST_FLOW_BUSY;
    else
        g_set_error(error, ST_ERROR, ST_ERROR_RUNTIME, "it has taken no data for %g s",
                    (double)app->timeout_ns / ST_SECOND);
    return ST_FLOW_FAILED;
}

bool st_app_pipeline_wait(struct st_app_pipeline *app, GError **error)
{
    enum st_flow flow;

    while ((flow = st_app_pipeline_poll(app, st_now_ns(), error)) == ST_FLOW_BUSY)
        st_event_wait(app->event, app->busy_since_ns + app->timeout_ns);
    return flow == ST_FLOW_READY;
}

bool st_app_pipeline_write(struct st_app_pipeline *app, const struct st_packet *packet,
                           bool must_copy)
{
    if (!app->written) {
        app->written = true;
        app->origin_ns = packet->dts_ns;
        app->repacker = st_repacker_new(packet->caps, MAX_COPIES);
        gst_app_src_set_caps(GST_APP_SRC(app->head), packet->caps);
        if (app->repacker)
            gst_pad_add_probe(GST_BASE_SRC_PAD(app->head), GST_PAD_PROBE_TYPE_BUFFER,
                              query_video_meta, app, NULL);
    }

    pthread_mutex_lock(&app->lock);
    bool reads_meta = app->reads_meta;
    pthread_mutex_unlock(&app->lock);

    GstBuffer *buffer = st_packet_to_buffer(packet, app->origin_ns);
    const bool repacks =
        app->repacker &&
        (must_copy || (!reads_meta && st_repacker_is_needed(app->repacker, buffer)));

    app->copies = st_copies_after(GST_BASE_SRC_PAD(app->head));
    app->copies.total += repacks;
    if (repacks) {
        g_autoptr(GstBuffer) original = buffer;

        buffer = st_repacker_copy(app->repacker, original);
        if (!buffer)
            return false;
    }

    pthread_mutex_lock(&app->lock);
    app->needs_data = false;
    pthread_mutex_unlock(&app->lock);
    app->busy_since_ns = st_now_ns();
    gst_app_src_push_buffer(GST_APP_SRC(app->head), buffer);
    st_packet_push_audio(packet, app->origin_ns, (GstAppSrc *)app->audio);
    return true;
}

void st_app_pipeline_skip(struct st_app_pipeline *app, int64_t ns)
{
    app->origin_ns += ns;
}

bool st_app_pipeline_finish(struct st_app_pipeline *app, int64_t deadline_ns, GError **error)
{
    gst_app_src_end_of_stream(GST_APP_SRC(app->head));
    if (app->audio)
        gst_app_src_end_of_stream(GST_APP_SRC(app->audio));

    for (bool in_time = true;; in_time = st_event_wait(app->event, deadline_ns)) {
        ST_SCOPED_LOCK(&app->lock);
        if (app->failure)
            return st_fail(error, "%s", app->failure);
        if (app->ended || !in_time)
            return app->ended || st_fail(error, "the pipeline did not finish in time");
    }
}
