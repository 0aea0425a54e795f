#include "gst/src_pad.h"

#include "media/buffer/gpu/route.h"
#include "media/buffer/gpu/surface_pool.h"
#include "media/buffer/video_buffer.h"

#define HOST_CAPS GST_VIDEO_CAPS_MAKE("{ UYVY, NV12, I420 }")
#define GPU_FORMAT "NV12"

#define MAX_IN_FLIGHT 4 /* enough for a short queue and an encoder without look-ahead */
#define SURFACE_TIMEOUT_NS (10 * ST_SECOND)

/* Caps */

GstCaps *st_src_pad_template_caps(void)
{
    GstCaps *on_gpu = st_gpu_memory_template_caps();

    gst_caps_set_simple(on_gpu, "format", G_TYPE_STRING, GPU_FORMAT, NULL);
    return gst_caps_merge(gst_caps_from_string(HOST_CAPS), on_gpu);
}

static GstCaps *in_gpu_memory(const GstCaps *on_host, const struct st_gpu_memory *gpu)
{
    GstCaps *caps = st_gpu_memory_mark_caps(gpu, gst_caps_copy(on_host));

    gst_caps_set_simple(caps, "format", G_TYPE_STRING, GPU_FORMAT, NULL);
    return caps;
}

GstCaps *st_src_pad_caps(const struct st_output *output, const struct st_gpu_memory *gpu)
{
    const struct st_output_info info = st_output_get_info(output);
    g_autoptr(GstCaps) any = gst_caps_from_string(HOST_CAPS);
    GstCaps *caps = st_video_caps(ST_FORMAT_I420, info.frame_size.width, info.frame_size.height,
                                  info.colour, (struct st_rate){ 1, 1 });

    gst_caps_set_value(caps, "format",
                       gst_structure_get_value(gst_caps_get_structure(any, 0), "format"));
    gst_caps_set_simple(caps, "framerate", GST_TYPE_FRACTION_RANGE, 1, 3600, 1000, 1, NULL);
    if (st_gpu_memory_uses(gpu, ST_GPU_EXPORT))
        gst_caps_append(caps, in_gpu_memory(caps, gpu));
    return caps;
}

static bool peer_names_feature(GstPad *pad, const char *feature)
{
    g_autoptr(GstCaps) caps = gst_pad_peer_query_caps(pad, NULL);

    return st_caps_name_feature(caps, feature);
}

GstCaps *st_src_pad_choose_caps(GstPad *pad, GstCaps *ours, GstCaps *wanted,
                                const struct st_gpu_memory *gpu)
{
    g_autoptr(GstCaps) on_host = gst_caps_truncate(gst_caps_copy(ours));
    GstCaps *pixels = gst_caps_intersect_full(wanted, on_host, GST_CAPS_INTERSECT_FIRST);
    const char *feature = gst_caps_get_size(ours) > 1 ? st_gpu_memory_platform(gpu)->feature : NULL;

    if (!feature || !peer_names_feature(pad, feature) ||
        (!gst_caps_is_empty(pixels) && st_route_needs_pixels(pad, feature)))
        return pixels;

    g_autoptr(GstCaps) on_gpu = in_gpu_memory(on_host, gpu);
    return gst_caps_merge(gst_caps_intersect_full(wanted, on_gpu, GST_CAPS_INTERSECT_FIRST),
                          pixels);
}

/* Buffers */

struct st_src_buffers {
    struct st_surface_pool *surfaces; /* of GPU memory; or else the rest */
    struct st_pool *pool;             /* downstream is never given its last frame */
    struct st_in_flight *in_flight;
    struct st_repacker *repacker;
};

struct st_src_buffers *st_src_buffers_new(struct st_gpu_memory *gpu, GstCaps *caps, GError **error)
{
    g_autofree struct st_src_buffers *buffers = g_new0(struct st_src_buffers, 1);
    enum st_format format;
    GstVideoInfo info;

    if (!gst_video_info_from_caps(&info, caps) ||
        !st_format_from_gst(GST_VIDEO_INFO_FORMAT(&info), &format))
        return st_fail_null(error, "the negotiated caps are not those of a panorama");
    if (st_gpu_memory_has_caps(gpu, caps)) {
        buffers->surfaces = st_surface_pool_new(gpu, caps, INT_MAX, error);
        return buffers->surfaces ? g_steal_pointer(&buffers) : NULL;
    }

    const struct st_layout layout = st_device_layout(format, info.width, info.height);
    buffers->pool = st_pool_new(st_gpu_memory_device(gpu), &layout, MAX_IN_FLIGHT + 1, error);
    if (!buffers->pool)
        return NULL;
    buffers->in_flight = st_in_flight_new(MAX_IN_FLIGHT, NULL);
    buffers->repacker = st_repacker_new(caps, ST_ANY_NUMBER_OF_COPIES);
    return g_steal_pointer(&buffers);
}

void st_src_buffers_free(struct st_src_buffers *buffers)
{
    st_surface_pool_free(buffers->surfaces);
    st_repacker_free(buffers->repacker);
    st_in_flight_unref(buffers->in_flight);
    st_pool_free(buffers->pool);
    g_free(buffers);
}

struct st_frame *st_src_buffers_acquire(struct st_src_buffers *buffers)
{
    return buffers->surfaces ? st_surface_pool_acquire(buffers->surfaces, SURFACE_TIMEOUT_NS, NULL)
                             : st_pool_acquire(buffers->pool, 0);
}

GstBuffer *st_src_buffers_wrap(struct st_src_buffers *buffers, struct st_frame *frame,
                               bool reads_meta)
{
    bool granted;

    if (buffers->surfaces)
        return st_surface_wrap(frame);

    g_autoptr(GstBuffer) buffer = st_in_flight_wrap(buffers->in_flight, frame, &granted);
    if (granted && (reads_meta || !st_repacker_is_needed(buffers->repacker, buffer)))
        return g_steal_pointer(&buffer);
    return st_repacker_copy(buffers->repacker, buffer);
}
