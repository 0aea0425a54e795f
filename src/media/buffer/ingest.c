#include "media/buffer/ingest.h"

#include <math.h>

#include "lib/sync.h"
#include "lib/util/image.h"
#include "lib/util/log.h"
#include "lib/util/sequence.h"
#include "media/buffer/filters.h"
#include "media/buffer/gpu/importer.h"

/* Beyond those that the synchroniser queues: 8 upstream, and those being stitched and sampled. */
#define SPARE_FRAMES 16

/* The interlace mode in which each buffer is one field. Older GStreamers have no name for it. */
#define MODE_ALTERNATE 4

struct st_ingest {
    struct st_ingest_info result;
    struct st_colour colour; /* of the frames */
    GstVideoInfo info;       /* of the buffers, but called progressive */
    GstVideoInfo frame_info;
    int interlace_mode;
    struct st_jetson_upstream jetson;

    struct st_device *device;
    struct st_pool *pool; /* NULL while frames stay in the GPU's memory */
    struct st_gpu_memory *gpu;
    struct st_importer *importer; /* NULL until such a buffer comes */
    bool in_gpu_memory;           /* by the caps */
    bool has_warned;

    /* The passes, in order. Each is NULL or false unless it is needed. */
    GstVideoConverter *converter;                 /* at most one */
    struct st_colour_converter *colour_converter; /* of these two */
    bool has_alpha;
    struct st_deinterlacer *deinterlacer;
    bool reorients;

    /* What they work with. */
    int black;
    struct st_transparency transparency;
    enum st_orientation orientation;
    enum st_siting stored_siting;
    GstVideoFrame scratch; /* 8-bit YUV between two passes; it owns its pixels */
};

static GstCaps *host_caps(void)
{
    return gst_caps_from_string("video/x-raw, format = { UYVY, YUY2, NV12, I420 };"
                                "video/x-raw, format = " GST_VIDEO_FORMATS_ALL ";"
                                "video/x-raw(format:Interlaced), interlace-mode = alternate, "
                                "format = " GST_VIDEO_FORMATS_ALL);
}

GstCaps *st_ingest_caps(const struct st_gpu_memory *gpu)
{
    return gst_caps_merge(st_gpu_memory_caps(gpu), host_caps());
}

GstCaps *st_ingest_template_caps(void)
{
    return gst_caps_merge(host_caps(), st_gpu_memory_template_caps());
}

/* Reading the caps */

/* Older GStreamers take untagged video of 2160 rows for BT.2020, and their decoders then tag it. */
static bool is_guessed_from_size(const GstVideoInfo *info)
{
    GstVideoInfo untagged;

    gst_video_info_init(&untagged);
    gst_video_info_set_format(&untagged, GST_VIDEO_FORMAT_I420, info->width, info->height);
    return untagged.colorimetry.matrix == GST_VIDEO_COLOR_MATRIX_BT2020 &&
           GST_VIDEO_INFO_COMP_DEPTH(info, 0) == 8 &&
           info->colorimetry.matrix == GST_VIDEO_COLOR_MATRIX_BT2020 &&
           info->colorimetry.transfer == untagged.colorimetry.transfer;
}

/* Of a stream that does not state its matrix, GStreamer forgets the rest too. Returns whether
 * only the matrix is missing, which is how GStreamer shows one that it has no name for. */
static bool correct_colorimetry(GstVideoInfo *info, const GstStructure *fields,
                                const struct st_upstream *upstream)
{
    const char *tag = gst_structure_get_string(fields, "colorimetry");
    GstVideoColorimetry stated = { 0 }, *colorimetry = &info->colorimetry;
    bool full_range = upstream->full_range;

    if (upstream->jetson.has_colour && GST_VIDEO_INFO_IS_YUV(info)) {
        *colorimetry = stated = upstream->jetson.colorimetry;
        full_range &= !upstream->jetson.from_decoder;
    } else if (tag && gst_video_colorimetry_from_string(&stated, tag)) {
        colorimetry->range = stated.range ? stated.range : colorimetry->range;
        colorimetry->transfer = stated.transfer;
        colorimetry->primaries = stated.primaries;
        if (!stated.matrix && stated.primaries == GST_VIDEO_COLOR_PRIMARIES_BT2020 &&
            GST_VIDEO_INFO_IS_YUV(info))
            colorimetry->matrix = GST_VIDEO_COLOR_MATRIX_BT2020;
    }
    if (is_guessed_from_size(info))
        *colorimetry = (GstVideoColorimetry){ colorimetry->range, GST_VIDEO_COLOR_MATRIX_BT709 };
    if (GST_VIDEO_INFO_IS_GRAY(info))
        colorimetry->matrix = GST_VIDEO_COLOR_MATRIX_BT601;
    if (GST_VIDEO_INFO_IS_RGB(info) ? !colorimetry->range : full_range)
        colorimetry->range = GST_VIDEO_COLOR_RANGE_0_255;
    return GST_VIDEO_INFO_IS_YUV(info) && !stated.matrix && stated.transfer && stated.primaries;
}

/* Progressive and with square pixels, so that no converter acts on either. */
static GstVideoInfo info_like(const GstVideoInfo *model, GstVideoFormat format, int width,
                              int height)
{
    GstVideoInfo info;

    gst_video_info_init(&info);
    gst_video_info_set_format(&info, format, width, height);
    info.fps_n = model->fps_n;
    info.fps_d = model->fps_d;
    info.colorimetry = model->colorimetry;
    info.chroma_site = model->chroma_site;
    return info;
}

/* Returns the mode that @info had. Lone fields become pictures of their own. */
static int take_interlace_mode(GstVideoInfo *info, const struct st_upstream *upstream)
{
    int mode = info->interlace_mode;

    info->interlace_mode = GST_VIDEO_INTERLACE_MODE_PROGRESSIVE;
    if (upstream->progressive || mode == GST_VIDEO_INTERLACE_MODE_FIELDS)
        return GST_VIDEO_INTERLACE_MODE_PROGRESSIVE;
    if (mode == MODE_ALTERNATE) {
        info->height = (info->height + 1) / 2;
        info->fps_n = MIN(info->fps_n, INT_MAX / 2) * 2;
    }
    return mode;
}

/* The shape of the frames */

/* One side grows, so that no detail is lost. */
static struct st_size with_square_pixels(struct st_size size, const GstVideoInfo *info)
{
    double aspect = info->par_n > 0 && info->par_d > 0 ? (double)info->par_n / info->par_d : 1;

    return (struct st_size){ (int)lround(fmin(size.width * fmax(aspect, 1), 2 * ST_MAX_SIDE)),
                             (int)lround(fmin(size.height / fmin(aspect, 1), 2 * ST_MAX_SIDE)) };
}

/* Gives what is to be done to the decoded picture of *@size, and the size that comes of it. */
static enum st_orientation choose_shape(const GstVideoInfo *info,
                                        const struct st_upstream *upstream,
                                        const struct st_config *config, int index,
                                        struct st_size *size)
{
    const struct st_camera *camera = config ? &config->rig.cameras[index] : NULL;
    struct st_size square = with_square_pixels(*size, info);
    enum st_orientation orientation = upstream->orientation;

    if (camera && st_camera_is_calibrated_as_stored(
                      camera, config->inputs[index].stored_orientation, orientation, *size, square))
        orientation = ST_UPRIGHT;
    *size = st_size_oriented(*size, orientation);
    if (camera && !st_camera_accepts(camera, *size, NULL) &&
        MAX(square.width, square.height) <= ST_MAX_SIDE &&
        st_camera_has_shape(camera, st_size_oriented(square, orientation)))
        *size = st_size_oriented(square, orientation);
    return st_orientation_compose(upstream->decoder_flip, orientation);
}

bool st_ingest_settings_equal(const struct st_config *a, int camera_a, const struct st_config *b,
                              int camera_b)
{
    const struct st_camera *first = &a->rig.cameras[camera_a], *second = &b->rig.cameras[camera_b];
    const struct st_input_config *one = &a->inputs[camera_a], *other = &b->inputs[camera_b];
    const struct st_camera_params *own = &a->context.cameras[camera_a],
                                  *its = &b->context.cameras[camera_b];

    if (one->source.kind == ST_SOURCE_FILE && !st_rate_equal(a->fps, b->fps) &&
        st_is_sequence(one->source.location))
        return false;
    return st_camera_has_shape(first, (struct st_size){ second->width, second->height }) &&
           first->stretch == second->stretch &&
           one->stored_orientation == other->stored_orientation &&
           own->has_matrix == its->has_matrix && own->has_range == its->has_range &&
           own->colour.matrix == its->colour.matrix &&
           own->colour.full_range == its->colour.full_range;
}

/* Choosing the passes */

static bool has_two_fields(const struct st_ingest *ingest)
{
    return ingest->interlace_mode == GST_VIDEO_INTERLACE_MODE_INTERLEAVED ||
           ingest->interlace_mode == GST_VIDEO_INTERLACE_MODE_MIXED;
}

/* Chooses the 8-bit YUV, *@to, that loses least. @params may be NULL. */
static bool prepare_conversion(struct st_ingest *ingest, const struct st_camera_params *params,
                               GstVideoInfo *to)
{
    GstVideoInfo *from = &ingest->info;
    const bool maps_colours = st_colour_needs_converter(&from->colorimetry);
    const bool subsampled = GST_VIDEO_INFO_IS_YUV(from) && from->finfo->w_sub[1] > 0;
    enum st_format readable;

    *to = *from;
    ingest->colour = st_colour_from_gst(from);
    if (!maps_colours && st_format_from_gst(GST_VIDEO_INFO_FORMAT(from), &readable))
        return true;

    /* Mapping colours mixes the rows that share their chroma, which must not be of two fields. */
    bool stays_420 = GST_VIDEO_INFO_IS_YUV(from) && from->finfo->h_sub[1] > 0 &&
                     !(maps_colours && has_two_fields(ingest));
    *to = info_like(from,
                    stays_420                                           ? GST_VIDEO_FORMAT_I420
                    : ingest->orientation & ST_TRANSPOSE && !subsampled ? GST_VIDEO_FORMAT_Y444
                                                                        : GST_VIDEO_FORMAT_UYVY,
                    from->width, from->height);
    if (GST_VIDEO_INFO_IS_RGB(from)) {
        to->colorimetry.matrix = GST_VIDEO_COLOR_MATRIX_BT601;
        to->colorimetry.range = GST_VIDEO_COLOR_RANGE_0_255;
    }
    /* Chroma that is subsampled here is the mean of two pixels. */
    if (!subsampled)
        to->chroma_site = GST_VIDEO_CHROMA_SITE_JPEG;

    if (maps_colours) {
        /* The camera's keys overrule the source, and will overrule the frames too. */
        struct st_colour coding = ingest->colour,
                         result = { ST_MATRIX_BT709, true, st_colour_from_gst(to).siting };

        ingest->colour = params ? st_camera_colour(params, result) : result;
        ingest->colour_converter = st_colour_converter_new(
            from, params ? st_camera_colour(params, coding) : coding, ingest->colour);
        return true;
    }

    /* YUV's matrix and range are left for the kernel to deal with. */
    ingest->colour = st_colour_from_gst(to);
    ingest->converter = gst_video_converter_new(
        from, to,
        gst_structure_new("options", GST_VIDEO_CONVERTER_OPT_DITHER_METHOD,
                          GST_TYPE_VIDEO_DITHER_METHOD, GST_VIDEO_DITHER_NONE, NULL));
    return ingest->converter != NULL;
}

static bool converts(const struct st_ingest *ingest)
{
    return ingest->converter || ingest->colour_converter;
}

/* For pictures of @yuv, which have both fields. False if there is no memory. */
static bool prepare_later_passes(struct st_ingest *ingest, const GstVideoInfo *yuv,
                                 bool top_field_first)
{
    const struct st_size size = ingest->result.size;
    const bool interlaced = ingest->interlace_mode != GST_VIDEO_INTERLACE_MODE_PROGRESSIVE;

    ingest->frame_info = ingest->scratch.info = *yuv;
    ingest->reorients =
        ingest->orientation != ST_UPRIGHT || size.width != yuv->width || size.height != yuv->height;
    if (ingest->reorients) {
        bool shares_rows =
            (ingest->orientation & ST_TRANSPOSE ? yuv->finfo->w_sub : yuv->finfo->h_sub)[1];

        ingest->frame_info =
            info_like(yuv, shares_rows ? GST_VIDEO_FORMAT_I420 : GST_VIDEO_FORMAT_UYVY, size.width,
                      size.height);
        ingest->stored_siting = ingest->colour.siting;
        ingest->colour.siting =
            st_reoriented_siting(yuv, ingest->stored_siting, ingest->orientation);
    }
    if (interlaced && !(ingest->deinterlacer =
                            st_deinterlacer_new(yuv, !has_two_fields(ingest), top_field_first)))
        return false;
    if (converts(ingest) + interlaced + ingest->reorients < 2)
        return true;

    uint8_t *block = g_try_malloc0(yuv->size);
    for (guint plane = 0; block && plane < GST_VIDEO_INFO_N_PLANES(yuv); plane++)
        ingest->scratch.data[plane] = block + yuv->offset[plane];
    return block != NULL;
}

static bool prepare(struct st_ingest *ingest, const GstCaps *caps,
                    const struct st_upstream *upstream, const struct st_config *config, int camera,
                    GError **error)
{
    const struct st_camera_params *params = config ? &config->context.cameras[camera] : NULL;
    const GstStructure *fields = gst_caps_get_structure(caps, 0);
    struct st_ingest_info *result = &ingest->result;
    GstVideoInfo *info = &ingest->info, yuv;

    if (!gst_video_info_from_caps(info, caps) || info->width < 1 || info->height < 1)
        return st_fail(error, "it does not say what its frames hold");
    if (info->width > ST_MAX_SIDE || info->height > ST_MAX_SIDE)
        return st_invalid(error, "its frames are %dx%d; the limit is %d pixels a side", info->width,
                          info->height, ST_MAX_SIDE);

    const int height = info->height;
    result->size = (struct st_size){ info->width, height };
    ingest->orientation = choose_shape(info, upstream, config, camera, &result->size);

    bool lacks_matrix = correct_colorimetry(info, fields, upstream);
    const char *unsupported = st_colour_unsupported_part(&info->colorimetry);
    if (unsupported)
        result->warning = g_strdup_printf(
            "its %s cannot be converted, so its colours are shown as if they were BT.709",
            unsupported);
    else if (lacks_matrix && !(params && params->has_matrix))
        result->warning = g_strdup("its matrix is not stated, or is one that cannot be converted, "
                                   "such as YCgCo or ICtCp; its colours may be wrong");

    /* GStreamer guesses an unstated siting from the height, and JPEG decoders pass the guess on.
     * Cameras and video codecs site chroma on the left at any size, and JPEG in the centre. */
    bool from_jpeg = upstream->from_jpeg && info->colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255;
    if (from_jpeg)
        info->chroma_site = GST_VIDEO_CHROMA_SITE_JPEG;
    else if (!gst_structure_has_field(fields, "chroma-site"))
        info->chroma_site = GST_VIDEO_CHROMA_SITE_MPEG2;

    ingest->interlace_mode = take_interlace_mode(info, upstream);
    result->fps = (struct st_rate){ info->fps_n, info->fps_d };
    if (!prepare_conversion(ingest, params, &yuv))
        return st_fail(error, "its format, %s, cannot be converted", GST_VIDEO_INFO_NAME(info));
    if (from_jpeg && GST_VIDEO_INFO_FORMAT(info) == GST_VIDEO_FORMAT_I420)
        ingest->colour.siting = upstream->jpeg_siting;
    ingest->black =
        st_colour_black(params ? st_camera_colour(params, ingest->colour) : ingest->colour);
    ingest->has_alpha = GST_VIDEO_INFO_HAS_ALPHA(info) && !upstream->opaque;

    bool top_field_first =
        upstream->top_field_first ||
        g_strcmp0(gst_structure_get_string(fields, "field-order"), "top-field-first") == 0;
    yuv = info_like(&yuv, GST_VIDEO_INFO_FORMAT(&yuv), info->width, height);
    return prepare_later_passes(ingest, &yuv, top_field_first) ||
           st_fail(error, "there is no memory for its frames");
}

struct st_pool *st_camera_pool_new(struct st_device *device, const struct st_layout *layout,
                                   GError **error)
{
    return st_pool_new_elastic(device, layout, st_sync_queue_limit(layout) + SPARE_FRAMES, error);
}

/* Shares @old_pool, which may be NULL, if it suits. */
static bool add_pool(struct st_ingest *ingest, struct st_pool *old_pool, GError **error)
{
    const GstVideoInfo *info = &ingest->frame_info;
    enum st_format format = ST_FORMAT_UYVY;

    st_format_from_gst(GST_VIDEO_INFO_FORMAT(info), &format);

    const struct st_layout layout = st_device_layout(format, info->width, info->height);
    ingest->pool = old_pool && st_layout_equal(st_pool_layout(old_pool), &layout)
                       ? st_pool_ref(old_pool)
                       : st_camera_pool_new(ingest->device, &layout, error);
    return ingest->pool != NULL;
}

struct st_ingest *st_ingest_new(struct st_device *device, struct st_gpu_memory *gpu,
                                const GstCaps *caps, const struct st_upstream *upstream,
                                const struct st_config *config, int camera,
                                struct st_pool *old_pool, GError **error)
{
    g_autoptr(StIngest) ingest = g_new0(struct st_ingest, 1);

    ingest->device = device;
    ingest->gpu = st_gpu_memory_ref(gpu);
    ingest->jetson = upstream->jetson;
    ingest->in_gpu_memory = st_gpu_memory_has_caps(gpu, caps);
    if (!prepare(ingest, caps, upstream, config, camera, error) ||
        (!ingest->in_gpu_memory && !add_pool(ingest, old_pool, error)))
        return NULL;
    ingest->result.pool = ingest->pool;
    return g_steal_pointer(&ingest);
}

void st_ingest_free(struct st_ingest *ingest)
{
    if (!ingest)
        return;
    g_clear_pointer(&ingest->converter, gst_video_converter_free);
    g_clear_pointer(&ingest->colour_converter, st_colour_converter_free);
    st_transparency_clear(&ingest->transparency);
    g_free(ingest->deinterlacer);
    g_free(ingest->scratch.data[0]);
    g_free(ingest->result.warning);
    st_pool_free(ingest->pool);
    st_importer_free(ingest->importer);
    st_gpu_memory_unref(ingest->gpu);
    g_free(ingest);
}

const struct st_ingest_info *st_ingest_info(const struct st_ingest *ingest)
{
    return &ingest->result;
}

void st_ingest_propose_allocation(const struct st_ingest *ingest, GstQuery *query)
{
    if (ingest->result.pool)
        st_buffer_pool_propose(ingest->result.pool, query);
    else
        gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
}

/* Buffers */

static bool is_within_buffer(const GstVideoFrame *picture, const GstVideoInfo *info, int component)
{
    int plane = GST_VIDEO_FRAME_COMP_PLANE(picture, component);
    int64_t stride = GST_VIDEO_FRAME_PLANE_STRIDE(picture, plane);
    int64_t step = GST_VIDEO_INFO_COMP_PSTRIDE(info, component);
    int64_t row_bytes =
        step > 0 ? step * GST_VIDEO_INFO_COMP_WIDTH(info, component) : info->stride[plane];
    const GstMapInfo *map = &picture->map[picture->meta ? plane : 0];
    int64_t start = (const uint8_t *)picture->data[plane] - map->data;

    return stride >= row_bytes &&
           start + stride * (GST_VIDEO_INFO_COMP_HEIGHT(info, component) - 1) + row_bytes <=
               (int64_t)map->size;
}

/* gst_video_frame_map() believes a video meta, however short the buffer. */
static bool map_checked(GstVideoInfo *info, GstBuffer *buffer, GstVideoFrame *picture)
{
    const GstVideoMeta *meta = gst_buffer_get_video_meta(buffer);

    if (meta && (meta->format != GST_VIDEO_INFO_FORMAT(info) || (int)meta->width < info->width ||
                 (int)meta->height < info->height))
        return false;
    if (!gst_video_frame_map(picture, info, buffer, GST_MAP_READ))
        return false;
    picture->info.width = info->width; /* the meta's may be more */
    picture->info.height = info->height;
    for (guint component = 0; component < GST_VIDEO_INFO_N_COMPONENTS(info); component++)
        if (!is_within_buffer(picture, info, (int)component)) {
            gst_video_frame_unmap(picture);
            return false;
        }
    return true;
}

static bool is_interlaced(const struct st_ingest *ingest, GstBuffer *buffer)
{
    return ingest->interlace_mode == GST_VIDEO_INTERLACE_MODE_MIXED
               ? GST_BUFFER_FLAG_IS_SET(buffer, GST_VIDEO_BUFFER_FLAG_INTERLACED)
               : ingest->deinterlacer != NULL;
}

static bool needs_passes(const struct st_ingest *ingest, GstBuffer *buffer)
{
    return converts(ingest) || ingest->reorients || is_interlaced(ingest, buffer);
}

static bool convert(struct st_ingest *ingest, const GstVideoFrame *picture, bool interlaced,
                    GstVideoFrame to)
{
    to.info.height = picture->info.height; /* a lone field fills the upper half */
    if (ingest->converter)
        gst_video_converter_frame(ingest->converter, picture, &to);
    else
        st_colour_converter_run(ingest->colour_converter, picture, interlaced, &to);
    return !ingest->has_alpha || st_transparency_apply(&ingest->transparency, picture,
                                                       ingest->orientation, &to, ingest->black);
}

/* The last pass writes into @frame. With none, it is a copy. */
static bool fill_frame(struct st_ingest *ingest, const GstVideoFrame *picture,
                       struct st_frame *frame)
{
    const struct st_image *image = st_frame_image(frame);
    const bool interlaced = is_interlaced(ingest, picture->buffer);
    const GstVideoFrame *from = picture;
    GstVideoFrame out = { ingest->frame_info };
    struct st_image in = *image;

    for (int plane = 0; plane < st_format_planes(image->layout.format); plane++) {
        out.data[plane] = image->planes[plane];
        out.info.stride[plane] = (gint)image->layout.pitch[plane];
        in.planes[plane] = picture->data[plane];
        in.layout.pitch[plane] = picture->info.stride[plane];
    }
    if (!needs_passes(ingest, picture->buffer))
        (st_frame_copies(frame).transfers ? st_image_stream : st_image_copy)(image, &in);
    if (converts(ingest)) {
        from = interlaced || ingest->reorients ? &ingest->scratch : &out;
        if (!convert(ingest, picture, interlaced && has_two_fields(ingest), *from))
            return false;
    }
    if (interlaced) {
        const GstVideoFrame *to = ingest->reorients ? &ingest->scratch : &out;

        st_deinterlace(ingest->deinterlacer, picture->buffer, from, to);
        from = to;
    }
    if (ingest->reorients)
        st_reorient(from, ingest->stored_siting, ingest->orientation, &out);
    st_frame_set_alpha_mask(frame, ingest->transparency.mask);
    return true;
}

/* Not yet submitted. */
static struct st_frame *frame_from_picture(struct st_ingest *ingest, const GstVideoFrame *picture,
                                           struct st_copies *copies, GError **error)
{
    const int passes =
        converts(ingest) + is_interlaced(ingest, picture->buffer) + ingest->reorients;
    g_autoptr(StFrame) frame =
        ingest->pool || add_pool(ingest, NULL, error) ? st_pool_acquire(ingest->pool, 0) : NULL;

    copies->total += MAX(passes, 1);
    return frame && fill_frame(ingest, picture, frame) ? g_steal_pointer(&frame) : NULL;
}

static struct st_frame *frame_from_host(struct st_ingest *ingest, GstBuffer *buffer,
                                        struct st_copies *copies, GError **error)
{
    struct st_frame *frame = needs_passes(ingest, buffer) ? NULL : st_buffer_sole_frame(buffer);
    GstVideoFrame picture;

    if (frame && ingest->pool &&
        st_layout_equal(&st_frame_image(frame)->layout, st_pool_layout(ingest->pool)))
        return st_frame_ref(frame);
    if (!map_checked(&ingest->info, buffer, &picture))
        return NULL;
    frame = frame_from_picture(ingest, &picture, copies, error);
    gst_video_frame_unmap(&picture);
    return frame;
}

/* The passes run on the CPU, from a copy. */
static struct st_frame *frame_from_gpu(struct st_ingest *ingest, GstBuffer *buffer,
                                       struct st_input_frame *input, GError **error)
{
    const bool on_host = needs_passes(ingest, buffer);
    GstVideoFrame picture = { ingest->info, .buffer = buffer };
    struct st_surface surface;

    if (!ingest->importer)
        ingest->importer = st_importer_new(ingest->gpu, &ingest->info);
    if (ingest->jetson.in_decoders_pool)
        st_gpu_buffer_set_max_held(buffer, ingest->jetson.spare_surfaces);

    g_autoptr(StFrame) frame =
        st_importer_take(ingest->importer, buffer, on_host, &surface, &input->copies, error);
    if (frame && surface.has_colour && !ingest->colour_converter)
        st_jetson_upstream_apply_label(&ingest->jetson, surface.colour, &input->picture.colour);
    if (!frame || !on_host)
        return g_steal_pointer(&frame);

    for (int plane = 0; plane < ST_MAX_PLANES; plane++) {
        picture.data[plane] = st_frame_image(frame)->planes[plane];
        picture.info.stride[plane] = (gint)st_frame_image(frame)->layout.pitch[plane];
    }
    return frame_from_picture(ingest, &picture, &input->copies, error);
}

/* Some GPU memory can be mapped when it cannot be imported, as for a format of 10 bits. */
static struct st_frame *frame_from_any(struct st_ingest *ingest, GstBuffer *buffer,
                                       struct st_input_frame *input, GError **error)
{
    const struct st_gpu_platform *platform = st_gpu_memory_platform(ingest->gpu);
    const bool is_gpus = st_gpu_memory_owns(ingest->gpu, buffer);
    const bool maps = !ingest->in_gpu_memory || platform->maps_to_pixels;
    g_autoptr(GError) refusal = NULL;

    if (is_gpus || !maps) {
        struct st_frame *frame = frame_from_gpu(ingest, buffer, input, &refusal);

        input->memory = platform->name;
        if (!refusal || !st_device_is_ok(ingest->device))
            return frame;
        if (!maps)
            return st_fail_null(error, "cannot read a frame in %s: %s", platform->feature,
                                refusal->message);
        if (!ingest->has_warned && !converts(ingest))
            st_log(ST_LOG_WARNING, NULL, "copying a source's frames out of %s, because %s",
                   platform->feature, refusal->message);
        ingest->has_warned = true;
        st_copies_add(&input->copies, (struct st_copies){ 1, 1 });
    }
    return frame_from_host(ingest, buffer, &input->copies, error);
}

bool st_ingest_buffer(struct st_ingest *ingest, GstBuffer *buffer, struct st_input_frame *input,
                      GError **error)
{
    if (ingest->deinterlacer && !is_interlaced(ingest, buffer))
        st_deinterlacer_reset(ingest->deinterlacer);

    input->picture.colour = ingest->colour;
    input->memory = "host";
    input->copies = (struct st_copies){ 0 };
    input->fps = ingest->result.fps;
    input->stamped_on_arrival = ingest->jetson.stamped_on_arrival;
    if (!(input->picture.frame = frame_from_any(ingest, buffer, input, error)))
        return false;
    st_frame_set_expendable(input->picture.frame, true);
    st_frame_submit(input->picture.frame);
    st_copies_add(&input->copies, st_frame_copies(input->picture.frame));
    return true;
}
