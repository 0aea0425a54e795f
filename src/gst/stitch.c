#include "gst/stitch.h"

#include "gst/sink_pads.h"
#include "gst/src_pad.h"
#include "gst/steering.h"
#include "media/buffer/gpu/route.h"
#include "media/buffer/gpu/self_test.h"
#include "media/buffer/ingest.h"
#include "osd/osd.h"

#define CUDA_CONTEXT "gst.cuda.context"
#define NTP_TO_UNIX_NS (INT64_C(2208988800) * ST_SECOND) /* from 1900 to 1970 */

enum {
    PROPERTY_CONFIG = 1,
    PROPERTY_BACKEND,
    PROPERTY_SHORTEST,
    PROPERTY_STEERING, /* and those after it */
};

typedef struct {
    GstAggregator parent;
    struct st_steering *steering;

    /* Changed under the object's lock. The last three are there from start() to stop(). */
    char *path, *backend;
    bool shortest;
    struct st_config *config;
    struct st_gpu_memory *gpu;
    GstCaps *src_caps; /* at any rate */

    /* The aggregator's thread's own. */
    struct st_context *context;
    struct st_output *output; /* the panorama or the view, which the caps are for */
    struct st_osd *overlays[1 + ST_MAX_VIEWS]; /* the panorama's, and then each view's */
    struct st_sink_pads *pads;
    struct st_rate fps, preferred_fps;
    bool has_output;

    struct st_src_buffers *buffers; /* of the negotiated caps */
    bool reads_meta;                /* downstream takes any stride */
} StStitchElement;

typedef GstAggregatorClass StStitchElementClass;
G_DEFINE_TYPE(StStitchElement, st_stitch_element, GST_TYPE_AGGREGATOR)
#define PARENT GST_AGGREGATOR_CLASS(st_stitch_element_parent_class)

static bool is_live(StStitchElement *self)
{
    return GST_CLOCK_TIME_IS_VALID(gst_aggregator_get_latency(&self->parent));
}

static void post_error(StStitchElement *self, const GError *error)
{
    if (st_error_status(error) == ST_ERROR_INVALID)
        GST_ELEMENT_ERROR(self, RESOURCE, SETTINGS, ("%s", error->message), (NULL));
    else
        GST_ELEMENT_ERROR(self, RESOURCE, FAILED, ("%s", error->message), (NULL));
}

/* Takes @error. A property that is wrong does not end a running stream. */
static void post_warning(StStitchElement *self, GError *error)
{
    GST_ELEMENT_WARNING(self, RESOURCE, SETTINGS, ("%s", error->message), (NULL));
    g_error_free(error);
}

/* Whether `view` names another output than before; the caps are then its. */
static bool follow_view(StStitchElement *self)
{
    GError *error = NULL;

    if (!st_steering_choose(self->steering, &error))
        post_warning(self, error);

    const char *name = st_steering_view(self->steering);
    struct st_output *output =
        name ? st_context_find_view(self->context, name) : st_context_panorama(self->context);
    if (output == self->output)
        return false;

    g_autoptr(GstCaps) caps = st_src_pad_caps(output, self->gpu);
    self->output = output;
    GST_OBJECT_LOCK(self);
    gst_caps_replace(&self->src_caps, caps);
    GST_OBJECT_UNLOCK(self);
    gst_pad_mark_reconfigure(self->parent.srcpad);
    return true;
}

/* Starting and stopping */

/* A panorama waits for frames whose timestamps are up to one period after its own, and for the
 * cameras whose offset_ms say that they are late. */
static void set_rate(StStitchElement *self, struct st_rate fps)
{
    GstClockTime latency = st_rate_time_ns(fps, 1) + st_config_offset_spread_ns(self->config);

    self->fps = fps;
    gst_aggregator_set_latency(&self->parent, latency, latency);
}

/* With the element's backend in place of its own. */
static struct st_config *load_config(StStitchElement *self, GError **error)
{
    g_autofree char *path = NULL, *backend = NULL;

    g_object_get(self, "config", &path, "backend", &backend, NULL);
    if (!path)
        return st_invalid_null(error, "name the rig's file with config=PATH");

    g_autoptr(StConfig) config = st_config_load(path, error);
    if (config && backend && !st_backend_from_name(backend, &config->device.backend, error))
        return NULL;
    return g_steal_pointer(&config);
}

/* The one in which the kernels run, unless the application has given the pipeline another. */
static GstContext *cuda_context(StStitchElement *self, const struct st_config *config)
{
    GstContext *given = gst_element_get_context(GST_ELEMENT(self), CUDA_CONTEXT);
    GstContext *ours = !given && config && config->device.backend != ST_BACKEND_CPU &&
                               config->zero_copy != ST_ZERO_COPY_OFF
                           ? st_cuda_gst_context(config->device.gpu)
                           : NULL;

    return ours ? gst_context_ref(ours) : given;
}

static void clear_overlays(StStitchElement *self)
{
    for (size_t i = 0; i < G_N_ELEMENTS(self->overlays); i++)
        g_clear_pointer(&self->overlays[i], st_osd_unref);
}

/* Of every output, since `view` may change while it plays. */
static bool load_overlays(StStitchElement *self, const struct st_config *config,
                          struct st_device *device, GError **error)
{
    for (int view = -1; view < config->context.view_count; view++) {
        const struct st_osd_params params = st_osd_params_of(config, view, NULL);

        if (!st_osd_new(device, &params, &self->overlays[1 + view], error))
            return false;
    }
    return true;
}

static bool open_rig(StStitchElement *self, GError **error)
{
    g_autoptr(StConfig) config = load_config(self, error);
    g_autoptr(StDevice) device = config && st_steering_start(self->steering, config, error)
                                     ? st_device_open(&config->device, error)
                                     : NULL;
    g_autoptr(StContext) context =
        device ? st_context_new(device, st_config_context_params(config)) : NULL;
    if (!context || !st_context_prepare(context, error) ||
        !load_overlays(self, config, device, error))
        return false;

    struct st_gpu_memory *gpu = st_gpu_memory_new_tested(
        device, config->zero_copy, 1u << ST_GPU_IMPORT | 1u << ST_GPU_EXPORT, NULL, error);
    if (!gpu)
        return false;

    /* For decoders that are still to be made, and will then have no peer to ask. */
    GstContext *shared = st_gpu_memory_platform(gpu) ? cuda_context(self, config) : NULL;
    if (shared)
        gst_element_post_message(GST_ELEMENT(self),
                                 gst_message_new_have_context(GST_OBJECT(self), shared));

    GST_OBJECT_LOCK(self);
    self->gpu = gpu;
    self->config = g_steal_pointer(&config);
    GST_OBJECT_UNLOCK(self);
    self->context = g_steal_pointer(&context);
    self->pads = st_sink_pads_new(GST_ELEMENT(self), self->config);
    self->has_output = false;
    set_rate(self, st_config_rate(self->config));
    self->output = NULL;
    follow_view(self);
    return true;
}

static gboolean start(GstAggregator *aggregator)
{
    g_autoptr(GError) error = NULL;

    if (open_rig((StStitchElement *)aggregator, &error))
        return TRUE;
    clear_overlays((StStitchElement *)aggregator);
    post_error((StStitchElement *)aggregator, error);
    return FALSE;
}

static gboolean stop(GstAggregator *aggregator)
{
    StStitchElement *self = (StStitchElement *)aggregator;

    g_clear_pointer(&self->pads, st_sink_pads_free);
    g_clear_pointer(&self->buffers, st_src_buffers_free);
    g_clear_pointer(&self->context, st_context_free);
    clear_overlays(self);
    st_steering_stop(self->steering);
    GST_OBJECT_LOCK(self);
    struct st_gpu_memory *gpu = g_steal_pointer(&self->gpu);
    g_clear_pointer(&self->config, st_config_unref);
    gst_caps_replace(&self->src_caps, NULL);
    GST_OBJECT_UNLOCK(self);
    st_gpu_memory_close(gpu);
    return TRUE;
}

static GstFlowReturn flush(GstAggregator *aggregator)
{
    StStitchElement *self = (StStitchElement *)aggregator;

    if (self->pads)
        st_sink_pads_restart(self->pads);
    return GST_FLOW_OK;
}

/* Negotiation */

/* Takes @caps. */
static gboolean answer_with_caps(GstQuery *query, GstCaps *caps)
{
    g_autoptr(GstCaps) all = caps;
    GstCaps *filter;

    gst_query_parse_caps(query, &filter);
    g_autoptr(GstCaps) answer =
        filter ? gst_caps_intersect_full(all, filter, GST_CAPS_INTERSECT_FIRST) : gst_caps_ref(all);
    gst_query_set_caps_result(query, answer);
    return TRUE;
}

/* CUDA elements ask their neighbours as they open, which is before this one starts. */
static bool answer_with_context(StStitchElement *self, GstQuery *query)
{
    const char *type = NULL;

    if (GST_QUERY_TYPE(query) != GST_QUERY_CONTEXT || !gst_query_parse_context_type(query, &type) ||
        g_strcmp0(type, CUDA_CONTEXT) != 0)
        return false;

    g_autoptr(StConfig) config = load_config(self, NULL);
    g_autoptr(GstContext) context = cuda_context(self, config);
    if (context)
        gst_query_set_context(query, context);
    return context != NULL;
}

/* Queries come from any thread and in any state. */
static gboolean sink_query(GstAggregator *aggregator, GstAggregatorPad *pad, GstQuery *query)
{
    StStitchElement *self = (StStitchElement *)aggregator;

    if (answer_with_context(self, query))
        return TRUE;
    if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION)
        return st_sink_pad_propose_allocation((StSinkPad *)pad, query);
    if (GST_QUERY_TYPE(query) != GST_QUERY_CAPS)
        return PARENT->sink_query(aggregator, pad, query);

    /* The answer looks at other elements, and so is not made under our lock. */
    GST_OBJECT_LOCK(self);
    g_autoptr(StConfig) config = self->config ? st_config_ref(self->config) : NULL;
    g_autoptr(StGpuMemory) gpu = st_gpu_memory_ref(self->gpu);
    GST_OBJECT_UNLOCK(self);

    const bool imports = st_route_allows_import(GST_PAD(pad), gpu);
    return answer_with_caps(query,
                            st_sink_pad_caps((StSinkPad *)pad, config, imports ? gpu : NULL));
}

static gboolean src_query(GstAggregator *aggregator, GstQuery *query)
{
    StStitchElement *self = (StStitchElement *)aggregator;

    if (answer_with_context(self, query))
        return TRUE;
    if (GST_QUERY_TYPE(query) != GST_QUERY_CAPS)
        return PARENT->src_query(aggregator, query);

    GST_OBJECT_LOCK(self);
    GstCaps *caps = self->src_caps ? gst_caps_ref(self->src_caps) : st_src_pad_template_caps();
    GST_OBJECT_UNLOCK(self);
    return answer_with_caps(query, caps);
}

static gboolean sink_event(GstAggregator *aggregator, GstAggregatorPad *pad, GstEvent *event)
{
    StStitchElement *self = (StStitchElement *)aggregator;
    g_autoptr(GError) error = NULL;
    bool ok = st_sink_pad_follow_event((StSinkPad *)pad, event, self->config, self->gpu, &error);

    if (!ok)
        post_error(self, error);
    else if (error)
        GST_ELEMENT_WARNING(self, STREAM, FORMAT, ("%s", error->message), (NULL));
    if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS)
        return PARENT->sink_event(aggregator, pad, event);
    gst_event_unref(event);
    return ok;
}

static gboolean src_event(GstAggregator *aggregator, GstEvent *event)
{
    gdouble rate = 1;

    if (GST_EVENT_TYPE(event) == GST_EVENT_SEEK)
        gst_event_parse_seek(event, &rate, NULL, NULL, NULL, NULL, NULL, NULL);
    if (rate > 0)
        return PARENT->src_event(aggregator, event);
    gst_event_unref(event);
    return FALSE;
}

/* The config's rate for cameras, as in the daemon; the first video's for files, as in render. */
static struct st_rate preferred_rate(StStitchElement *self)
{
    if (self->has_output)
        return self->fps;
    return is_live(self) ? st_config_rate(self->config) : st_sink_pads_first_rate(self->pads);
}

static GstFlowReturn update_src_caps(GstAggregator *aggregator, GstCaps *wanted, GstCaps **result)
{
    StStitchElement *self = (StStitchElement *)aggregator;
    GstCaps *caps = st_src_pad_choose_caps(aggregator->srcpad, self->src_caps, wanted, self->gpu);
    struct st_rate fps = self->preferred_fps = preferred_rate(self);

    if (gst_caps_is_empty(caps)) {
        g_autofree char *text = gst_caps_to_string(self->src_caps);

        GST_ELEMENT_ERROR(self, CORE, NEGOTIATION,
                          ("what follows does not take the panorama, which is %s", text), (NULL));
        gst_caps_unref(caps);
        return GST_FLOW_NOT_NEGOTIATED;
    }
    caps = gst_caps_make_writable(gst_caps_truncate(caps));
    gst_structure_fixate_field_nearest_fraction(gst_caps_get_structure(caps, 0), "framerate",
                                                fps.num, fps.den);
    *result = gst_caps_fixate(caps);
    return GST_FLOW_OK;
}

static gboolean negotiated_src_caps(GstAggregator *aggregator, GstCaps *caps)
{
    StStitchElement *self = (StStitchElement *)aggregator;
    g_autoptr(GstCaps) current = gst_pad_get_current_caps(aggregator->srcpad);
    g_autoptr(GError) error = NULL;
    struct st_rate fps;

    if (self->buffers && current && gst_caps_is_equal(current, caps))
        return TRUE;
    g_clear_pointer(&self->buffers, st_src_buffers_free);
    if (!(self->buffers = st_src_buffers_new(self->gpu, caps, &error))) {
        post_error(self, error);
        return FALSE;
    }
    if (gst_structure_get_fraction(gst_caps_get_structure(caps, 0), "framerate", &fps.num,
                                   &fps.den))
        set_rate(self, fps);
    return TRUE;
}

/* The kernel writes only into frames and surfaces of our own. */
static gboolean decide_allocation(GstAggregator *aggregator, GstQuery *query)
{
    ((StStitchElement *)aggregator)->reads_meta =
        gst_query_find_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
    while (gst_query_get_n_allocation_pools(query) > 0)
        gst_query_remove_nth_allocation_pool(query, 0);
    return TRUE;
}

/* Making panoramas */

/* With live sources, the base class stops waiting for frames at this time plus the latency. */
static GstClockTime get_next_time(GstAggregator *aggregator)
{
    return st_sink_pads_next_time(((StStitchElement *)aggregator)->pads);
}

/* ST_NO_TIME unless it is playing: in any other state, the base time is out of date. */
static int64_t running_time_ns(GstElement *element)
{
    g_autoptr(GstClock) clock = gst_element_get_clock(element);

    GST_OBJECT_LOCK(element);
    bool playing = GST_STATE(element) == GST_STATE_PLAYING;
    GstClockTime base = element->base_time;
    GST_OBJECT_UNLOCK(element);
    return clock && playing ? GST_CLOCK_DIFF(base, gst_clock_get_time(clock)) : ST_NO_TIME;
}

/* Turns the set's running times into its place in the segment. False at the segment's end. */
static bool place_in_segment(StStitchElement *self, struct st_pad_set *set)
{
    GstSegment *segment = &GST_AGGREGATOR_PAD(self->parent.srcpad)->segment;

    GST_OBJECT_LOCK(self);
    set->begins = gst_segment_position_from_running_time(segment, GST_FORMAT_TIME, set->begins);
    set->ends = gst_segment_position_from_running_time(segment, GST_FORMAT_TIME, set->ends);
    set->ends = MIN(set->ends, segment->stop);

    bool inside = set->begins < set->ends;
    if (inside)
        segment->position = set->ends;
    GST_OBJECT_UNLOCK(self);
    return inside;
}

/* Controllers go by stream time. */
static bool steer(StStitchElement *self, const struct st_pad_set *set, GError **error)
{
    struct st_view_angles angles;
    GError *refusal = NULL;

    GST_OBJECT_LOCK(self);
    const GstClockTime time = gst_segment_to_stream_time(
        &GST_AGGREGATOR_PAD(self->parent.srcpad)->segment, GST_FORMAT_TIME, set->begins);
    GST_OBJECT_UNLOCK(self);
    if (GST_CLOCK_TIME_IS_VALID(time))
        gst_object_sync_values(GST_OBJECT(self), time);
    if (!st_steering_advance(self->steering, (int64_t)set->begins, &angles, &refusal))
        post_warning(self, refusal);
    return !st_steering_view(self->steering) || st_output_steer(self->output, &angles, error);
}

/* As add_capture_time() has it, unless the camera's clock has no known start. */
static struct st_osd_time overlay_time(const struct st_pad_set *set, bool live, int64_t utc_ns)
{
    const GstStructure *clock = set->reference && gst_caps_get_size(set->reference)
                                    ? gst_caps_get_structure(set->reference, 0)
                                    : NULL;

    if (clock && gst_structure_has_name(clock, "timestamp/x-ntp"))
        return (struct st_osd_time){ (int64_t)(set->timestamp - NTP_TO_UNIX_NS) };
    if (clock && gst_structure_has_name(clock, "timestamp/x-unix"))
        return (struct st_osd_time){ (int64_t)set->timestamp };
    if (live)
        return (struct st_osd_time){ utc_ns == ST_NO_TIME ? ST_NO_TIME
                                                          : set->frames.capture_ns + utc_ns };
    return (struct st_osd_time){ MAX(set->frames.capture_ns, 0), .is_position = true };
}

static GstBuffer *stitch(StStitchElement *self, const struct st_frame_set *set, bool live,
                         struct st_osd_time time, GError **error)
{
    g_autoptr(StFrame) frame = st_src_buffers_acquire(self->buffers);
    const int view = st_params_find_view(&self->config->context, st_steering_view(self->steering));
    struct st_target target = { self->output, frame };

    st_osd_place(self->overlays[1 + view], time, &target);

    /* With no frame, the GPU has failed, and a submission without a target says how. */
    if (!st_context_submit(self->context, set, live ? ST_MODE_LIVE : ST_MODE_DETERMINISTIC, &target,
                           frame != NULL, error) ||
        !frame || !st_frame_wait(frame, error))
        return NULL;
    return st_src_buffers_wrap(self->buffers, frame, self->reads_meta);
}

/* @utc_ns is UTC at running time 0, or ST_NO_TIME. */
static void add_capture_time(GstBuffer *buffer, const struct st_pad_set *set, int64_t utc_ns)
{
    bool is_utc = utc_ns != ST_NO_TIME;
    g_autoptr(GstCaps) reference =
        set->reference
            ? gst_caps_ref(set->reference)
            : gst_caps_new_empty_simple(is_utc ? "timestamp/x-unix" : "timestamp/x-running-time");
    int64_t own_ns = MAX(set->frames.capture_ns + (is_utc ? utc_ns : 0), 0);

    gst_buffer_add_reference_timestamp_meta(buffer, reference,
                                            set->reference ? set->timestamp : (GstClockTime)own_ns,
                                            GST_CLOCK_TIME_NONE);
}

/* To end before the first panorama is an error if the offsets are the cause, and not a seek. */
static GstFlowReturn end_output(StStitchElement *self, const struct st_pad_set *set)
{
    GST_OBJECT_LOCK(self);
    bool from_start = GST_AGGREGATOR_PAD(self->parent.srcpad)->segment.start == 0;
    GST_OBJECT_UNLOCK(self);

    if (self->has_output || !from_start || !set->offset_video_ended)
        return GST_FLOW_EOS;
    GST_ELEMENT_ERROR(self, RESOURCE, SETTINGS,
                      ("with their offset_ms, the videos have no time in common"), (NULL));
    return GST_FLOW_ERROR;
}

static GstFlowReturn push_panorama(StStitchElement *self, struct st_pad_set *set, bool live,
                                   int64_t utc_ns)
{
    g_autoptr(GError) error = NULL;
    gboolean shortest;

    g_object_get(self, "shortest", &shortest, NULL);
    if (set->all_ended || (shortest && set->video_ended))
        return end_output(self, set);
    if (!place_in_segment(self, set))
        return GST_FLOW_EOS;
    set->frames.pts_ns = (int64_t)set->begins;

    GstBuffer *buffer = steer(self, set, &error) ? stitch(self, &set->frames, live,
                                                          overlay_time(set, live, utc_ns), &error)
                                                 : NULL;
    if (!buffer) {
        if (!error)
            g_set_error(&error, ST_ERROR, ST_ERROR_RUNTIME, "there is no memory for the panorama");
        post_error(self, error);
        return GST_FLOW_ERROR;
    }
    GST_BUFFER_PTS(buffer) = set->begins;
    GST_BUFFER_DURATION(buffer) = set->ends - set->begins;
    if (set->discontinuous)
        GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);
    add_capture_time(buffer, set, utc_ns);
    self->has_output = true;
    return gst_aggregator_finish_buffer(&self->parent, buffer);
}

static GstFlowReturn aggregate(GstAggregator *aggregator, gboolean timeout)
{
    StStitchElement *self = (StStitchElement *)aggregator;
    GstClockTime latency = gst_aggregator_get_latency(aggregator);
    bool live = GST_CLOCK_TIME_IS_VALID(latency);
    int64_t now_ns = live ? running_time_ns(GST_ELEMENT(self)) : ST_NO_TIME;
    int64_t utc_ns = now_ns == ST_NO_TIME ? ST_NO_TIME : g_get_real_time() * 1000 - now_ns;
    int64_t due_ns = now_ns == ST_NO_TIME ? INT64_MIN / 2 : now_ns - (int64_t)latency;
    struct st_pad_set set;

    if (!self->buffers)
        return GST_FLOW_NOT_NEGOTIATED;
    if (follow_view(self))
        return GST_AGGREGATOR_FLOW_NEED_DATA; /* the base class negotiates, and calls again */
    if (!live && st_sink_pads_await_demuxer(self->pads)) {
        g_usleep(10 * 1000); /* the base class would call again at once */
        return GST_AGGREGATOR_FLOW_NEED_DATA;
    }
    /* The pad that has just come may be the first video's. */
    if (!self->has_output && !st_rate_equal(preferred_rate(self), self->preferred_fps)) {
        gst_pad_mark_reconfigure(aggregator->srcpad);
        return GST_AGGREGATOR_FLOW_NEED_DATA;
    }
    if (timeout)
        due_ns = MAX(due_ns, (int64_t)st_sink_pads_next_time(self->pads));
    if (!st_sink_pads_gather(self->pads, self->fps, live, due_ns, &set))
        return GST_AGGREGATOR_FLOW_NEED_DATA;

    GstFlowReturn flow = push_panorama(self, &set, live, utc_ns);
    st_frame_set_clear(&set.frames);
    return flow;
}

/* The object */

static void set_property(GObject *object, guint id, const GValue *value,
                         GParamSpec *spec G_GNUC_UNUSED)
{
    StStitchElement *self = (StStitchElement *)object;
    char **text = id == PROPERTY_CONFIG ? &self->path : &self->backend;

    if (id >= PROPERTY_STEERING) {
        st_steering_set(self->steering, id - PROPERTY_STEERING, value);
        return;
    }
    GST_OBJECT_LOCK(self);
    if (id == PROPERTY_SHORTEST) {
        self->shortest = g_value_get_boolean(value);
    } else {
        g_free(*text);
        *text = g_value_dup_string(value);
    }
    GST_OBJECT_UNLOCK(self);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec G_GNUC_UNUSED)
{
    StStitchElement *self = (StStitchElement *)object;

    if (id >= PROPERTY_STEERING) {
        st_steering_get(self->steering, id - PROPERTY_STEERING, value);
        return;
    }
    GST_OBJECT_LOCK(self);
    if (id == PROPERTY_SHORTEST)
        g_value_set_boolean(value, self->shortest);
    else
        g_value_set_string(value, id == PROPERTY_CONFIG ? self->path : self->backend);
    GST_OBJECT_UNLOCK(self);
}

static void finalize(GObject *object)
{
    StStitchElement *self = (StStitchElement *)object;

    g_free(self->path);
    g_free(self->backend);
    st_steering_free(self->steering);
    G_OBJECT_CLASS(st_stitch_element_parent_class)->finalize(object);
}

static void describe(GstElementClass *element)
{
    const GParamFlags flags = G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS;
    GObjectClass *object = G_OBJECT_CLASS(element);
    g_autoptr(GstCaps) cameras = st_ingest_template_caps();
    g_autoptr(GstCaps) panorama = st_src_pad_template_caps();

    object->finalize = finalize;
    object->set_property = set_property;
    object->get_property = get_property;
    g_object_class_install_property(
        object, PROPERTY_CONFIG,
        g_param_spec_string("config", "Config", "The stitchd config file that describes the rig",
                            NULL, flags | GST_PARAM_MUTABLE_READY));
    g_object_class_install_property(
        object, PROPERTY_BACKEND,
        g_param_spec_string("backend", "Backend", "auto, cuda or cpu, in place of the config's",
                            NULL, flags | GST_PARAM_MUTABLE_READY));
    g_object_class_install_property(
        object, PROPERTY_SHORTEST,
        g_param_spec_boolean("shortest", "Shortest",
                             "End with the first video that ends, instead of the last", FALSE,
                             flags | GST_PARAM_MUTABLE_PLAYING));
    st_steering_install(object, PROPERTY_STEERING);
    gst_element_class_set_static_metadata(
        element, "Panorama stitcher", "Filter/Editor/Video/Compositor",
        "Joins the pictures of several cameras into one panorama", PACKAGE_NAME);
    gst_element_class_add_pad_template(
        element, gst_pad_template_new_with_gtype("sink_%u", GST_PAD_SINK, GST_PAD_REQUEST, cameras,
                                                 st_sink_pad_get_type()));
    gst_element_class_add_pad_template(
        element, gst_pad_template_new_with_gtype("src", GST_PAD_SRC, GST_PAD_ALWAYS, panorama,
                                                 GST_TYPE_AGGREGATOR_PAD));
}

static void st_stitch_element_class_init(StStitchElementClass *aggregator)
{
    describe(GST_ELEMENT_CLASS(aggregator));
    aggregator->start = start;
    aggregator->stop = stop;
    aggregator->flush = flush;
    aggregator->sink_query = sink_query;
    aggregator->sink_event = sink_event;
    aggregator->src_query = src_query;
    aggregator->src_event = src_event;
    aggregator->update_src_caps = update_src_caps;
    aggregator->negotiated_src_caps = negotiated_src_caps;
    aggregator->decide_allocation = decide_allocation;
    aggregator->get_next_time = get_next_time;
    aggregator->aggregate = aggregate;
}

static void st_stitch_element_init(StStitchElement *self)
{
    self->steering = st_steering_new();
}
