/* gdk-pixbuf decodes pictures, and GStreamer those for which that has no loader. libjpeg decodes
 * JPEG, of which gdk-pixbuf would give only RGB, which loses accuracy on its way back to YUV, and
 * would take a truncated one for whole. */
#include "media/source/still.h"

#include <errno.h>
#include <gdk-pixbuf/gdk-pixbuf.h>
#include <gst/app/gstappsrc.h>
#include <gst/base/gsttypefindhelper.h>
#include <lcms2.h>
#include <string.h>

#include "lib/util/sequence.h"
#include "media/buffer/element.h"
#include "media/buffer/jpeg_reader.h"
#include "media/buffer/upstream.h"
#include "media/buffer/video_buffer.h"
#include "media/quirks.h"
#include "media/source/decoder.h"
#include "media/source/jetson.h"
#include "media/sources.h"

#define UNSUPPORTED "it is %s, which stitchd does not read; convert it to an RGB PNG or JPEG"
#define DECODE_TIMEOUT (30 * GST_SECOND)

/* Levels by which the many profiles that call themselves sRGB differ from each other. */
#define MAX_SRGB_ERROR 2

/* One picture file, as it is being decoded. Owns all that it points to. */
typedef struct still {
    FILE *file;
    struct st_jpeg_reader reader;
    cmsHTRANSFORM to_srgb; /* NULL if the pixels are to stay as they are */
    GstVideoInfo info;
    GstBuffer *buffer;
    guint8 *pixels; /* the buffer's, for libjpeg to fill */
    struct st_upstream upstream;
} Still;

static void still_clear(struct still *still)
{
    jpeg_destroy_decompress(&still->reader.jpeg);
    g_clear_pointer(&still->to_srgb, cmsDeleteTransform);
    g_clear_pointer(&still->file, fclose);
    gst_buffer_replace(&still->buffer, NULL);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Still, still_clear)

static guint8 *row_of(const struct still *still, int plane, unsigned y)
{
    return still->pixels + still->info.offset[plane] + (size_t)still->info.stride[plane] * y;
}

/* Colour profiles */

static cmsHPROFILE create_adobe_rgb_profile(void)
{
    const cmsCIExyY white = { 0.3127, 0.3290, 1 };
    const cmsCIExyYTRIPLE primaries = { { 0.64, 0.33, 1 }, { 0.21, 0.71, 1 }, { 0.15, 0.06, 1 } };
    cmsToneCurve *curve = cmsBuildGamma(NULL, 563 / 256.0);
    cmsHPROFILE profile =
        cmsCreateRGBProfile(&white, &primaries, (cmsToneCurve *[]){ curve, curve, curve });

    cmsFreeToneCurve(curve);
    return profile;
}

/* @base64 is the profile as gdk-pixbuf gives it, or NULL. */
static cmsHPROFILE open_profile(FILE *file, const char *base64)
{
    gsize size = 0;
    g_autofree guchar *decoded = base64 ? g_base64_decode(base64, &size) : NULL;
    g_autoptr(GBytes) read = base64 ? NULL : st_picture_read_profile(file);
    const void *profile = read ? g_bytes_get_data(read, &size) : decoded;

    if (profile)
        return cmsOpenProfileFromMem(profile, (cmsUInt32Number)size);
    return st_picture_exif_says_adobe_rgb(file) ? create_adobe_rgb_profile() : NULL;
}

/* The colours are not fully saturated, since clipping would hide a wider gamut there. */
static bool changes_colours(cmsHTRANSFORM transform)
{
    static const uint8_t colours[][4] = { { 200, 90, 90 }, { 90, 200, 90 },   { 90, 90, 200 },
                                          { 20, 20, 20 },  { 128, 128, 128 }, { 230, 230, 230 } };

    for (size_t i = 0; i < G_N_ELEMENTS(colours); i++) {
        uint8_t shown[4];

        cmsDoTransform(transform, colours[i], shown, 1);
        for (int channel = 0; channel < 3; channel++)
            if (ABS(shown[channel] - colours[i][channel]) > MAX_SRGB_ERROR)
                return true;
    }
    return false;
}

/* Makes no transform if the profile is absent, is sRGB's, is not for RGB, or is damaged. */
static void prepare_transform(struct still *still, const char *base64, cmsUInt32Number format)
{
    cmsHPROFILE profile = open_profile(still->file, base64);

    if (!profile)
        return;

    cmsHPROFILE srgb = cmsCreate_sRGBProfile();
    still->to_srgb = cmsCreateTransform(profile, format, srgb, format, INTENT_PERCEPTUAL, 0);
    cmsCloseProfile(srgb);
    cmsCloseProfile(profile);
    if (still->to_srgb && !changes_colours(still->to_srgb))
        g_clear_pointer(&still->to_srgb, cmsDeleteTransform);
}

static void apply_transform(struct still *still)
{
    GstVideoFrame frame;

    if (!still->to_srgb || !GST_VIDEO_INFO_IS_RGB(&still->info) ||
        !gst_video_frame_map(&frame, &still->info, still->buffer, GST_MAP_READWRITE))
        return;
    for (int y = 0; y < frame.info.height; y++)
        cmsDoTransform(still->to_srgb, st_video_row(&frame, 0, y), st_video_row(&frame, 0, y),
                       frame.info.width);
    gst_video_frame_unmap(&frame);
}

/* JPEG */

static bool fail_with_libjpeg(const struct st_jpeg_reader *reader, GError **error)
{
    return reader->truncated ? st_fail(error, "the file is truncated")
                             : st_fail(error, "it is damaged: %s", reader->message);
}

/* I420 for the usual samplings, unless a colour profile needs RGB. */
static GstVideoFormat choose_jpeg_format(const struct still *still)
{
    const struct jpeg_decompress_struct *jpeg = &still->reader.jpeg;

    if (jpeg->num_components == 1)
        return GST_VIDEO_FORMAT_GRAY8;
    for (int i = 0; i < jpeg->num_components; i++)
        if (MAX(jpeg->comp_info[i].h_samp_factor, jpeg->comp_info[i].v_samp_factor) > (i ? 1 : 2))
            return GST_VIDEO_FORMAT_RGB;
    return still->to_srgb || jpeg->jpeg_color_space != JCS_YCbCr ? GST_VIDEO_FORMAT_RGB
                                                                 : GST_VIDEO_FORMAT_I420;
}

/* Plain upsampling only repeats the stored chroma, so this gives what jpegdec gives. */
static void read_jpeg_as_i420(struct still *still)
{
    struct jpeg_decompress_struct *jpeg = &still->reader.jpeg;
    const size_t width = jpeg->image_width;
    JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 3 * width, 1);

    still->upstream.from_jpeg = true;
    still->upstream.jpeg_siting = st_jpeg_reader_siting(&still->reader);
    still->info.colorimetry =
        (GstVideoColorimetry){ GST_VIDEO_COLOR_RANGE_0_255, GST_VIDEO_COLOR_MATRIX_BT601 };
    jpeg->out_color_space = JCS_YCbCr;
    jpeg->do_fancy_upsampling = FALSE;
    jpeg_start_decompress(jpeg);
    for (unsigned y = 0; y < jpeg->output_height; y++) {
        jpeg_read_scanlines(jpeg, row, 1);
        for (int plane = 0; plane < 3; plane++) {
            const int shift = plane > 0;
            const JSAMPLE *in = row[0] + plane;
            guint8 *out = row_of(still, plane, y >> shift);

            for (size_t x = 0; x < width; x += 1 + shift)
                *out++ = in[3 * x];
        }
    }
}

/* Inlined, its variables would count as live across the setjmp(). */
__attribute__((noinline)) static void read_jpeg(struct still *still)
{
    struct jpeg_decompress_struct *jpeg = &still->reader.jpeg;

    if (GST_VIDEO_INFO_IS_YUV(&still->info)) {
        read_jpeg_as_i420(still);
        return;
    }
    jpeg->out_color_space = GST_VIDEO_INFO_IS_RGB(&still->info) ? JCS_RGB : JCS_GRAYSCALE;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg, &(JSAMPROW){ row_of(still, 0, jpeg->output_scanline) }, 1);
}

static bool decode_jpeg(struct still *still, GError **error)
{
    struct jpeg_decompress_struct *jpeg = &still->reader.jpeg;

    prepare_transform(still, NULL, TYPE_RGB_8);
    fseek(still->file, 0, SEEK_SET);
    if (!st_jpeg_reader_open(&still->reader, still->file))
        return fail_with_libjpeg(&still->reader, error);
    if (jpeg->num_components == 4)
        return st_fail(error, UNSUPPORTED, "a CMYK JPEG");
    gst_video_info_set_format(&still->info, choose_jpeg_format(still), jpeg->image_width,
                              jpeg->image_height);
    still->pixels = g_try_malloc0(still->info.size);
    if (!still->pixels)
        return st_fail(error, "there is no memory for it");
    still->buffer = gst_buffer_new_wrapped(still->pixels, still->info.size);

    if (setjmp(still->reader.on_error))
        return fail_with_libjpeg(&still->reader, error);
    read_jpeg(still);
    return true;
}

/* Any picture */

static bool decode_with_gdk_pixbuf(struct still *still, const char *path, GError **error)
{
    g_autoptr(GError) cause = NULL;
    GdkPixbuf *pixbuf = gdk_pixbuf_new_from_file(path, &cause);
    GstVideoInfo *info = &still->info;

    if (!pixbuf)
        return st_fail(error, "it is damaged or truncated: %s", cause->message);

    const bool has_alpha = gdk_pixbuf_get_has_alpha(pixbuf);
    const gsize bytes = gdk_pixbuf_get_byte_length(pixbuf);
    gst_video_info_set_format(info, has_alpha ? GST_VIDEO_FORMAT_RGBA : GST_VIDEO_FORMAT_RGB,
                              gdk_pixbuf_get_width(pixbuf), gdk_pixbuf_get_height(pixbuf));
    info->stride[0] = gdk_pixbuf_get_rowstride(pixbuf);
    still->buffer = gst_buffer_new_wrapped_full(0, gdk_pixbuf_get_pixels(pixbuf), bytes, 0, bytes,
                                                pixbuf, g_object_unref);
    gst_buffer_add_video_meta_full(still->buffer, 0, GST_VIDEO_INFO_FORMAT(info), info->width,
                                   info->height, 1, info->offset, info->stride);
    prepare_transform(still, gdk_pixbuf_get_option(pixbuf, "icc-profile"),
                      has_alpha ? TYPE_RGBA_8 : TYPE_RGB_8);
    return true;
}

/* In a pipeline of its own, so that pictures may differ, and none is passed over in silence. */
static bool decode_with_gstreamer(struct still *still, const char *path, GError **error)
{
    g_autoptr(GstSample) sample = NULL;

    prepare_transform(still, NULL, TYPE_RGBA_8);
    g_autofree char *text =
        g_strdup_printf("filesrc name=file ! decodebin ! %s ! fakesink name=sink",
                        still->to_srgb ? "videoconvert ! video/x-raw,format=RGBA" : "video/x-raw");
    GstElement *parsed = gst_parse_launch_full(text, NULL, GST_PARSE_FLAG_FATAL_ERRORS, error);
    if (!parsed)
        return false;

    g_autoptr(GstElement) pipeline = gst_object_ref_sink(parsed);
    st_apply_quirks(pipeline);
    st_jetson_prepare_pipeline(pipeline, (struct st_jetson_needs){ 0 }, NULL);
    gst_child_proxy_set(GST_CHILD_PROXY(pipeline), "file::location", path, NULL);
    gst_element_set_state(pipeline, GST_STATE_PAUSED);
    if (gst_element_get_state(pipeline, NULL, NULL, DECODE_TIMEOUT) == GST_STATE_CHANGE_SUCCESS)
        gst_child_proxy_get(GST_CHILD_PROXY(pipeline), "sink::last-sample", &sample, NULL);
    gst_element_set_state(pipeline, GST_STATE_NULL);
    if (!sample || !gst_video_info_from_caps(&still->info, gst_sample_get_caps(sample)))
        return st_fail(error, "it is damaged, or not a picture that an installed plugin decodes");
    still->buffer = gst_buffer_copy(gst_sample_get_buffer(sample));
    return true;
}

/* gdk-pixbuf's name for the file's format, which the caller frees; or NULL. */
static char *find_format(const char *path, int *width, int *height)
{
    GdkPixbufFormat *format = gdk_pixbuf_get_file_info(path, width, height);

    return format ? gdk_pixbuf_format_get_name(format) : NULL;
}

/* Names a picture that GStreamer would take for a damaged MP4; else NULL. */
static const char *heif_kind(const char *path)
{
    char head[13];

    st_read_head(path, head, sizeof(head));
    if (strcmp(head + 4, "ftypavif") == 0)
        return "an AVIF picture";
    return g_str_has_prefix(head + 4, "ftyphei") || strcmp(head + 4, "ftypmif1") == 0
               ? "a HEIF picture"
               : NULL;
}

/* By its type, not by counting frames: a photograph may carry a preview as a second one. */
bool st_is_still(const char *path)
{
    GstTypeFindProbability probability;
    char head[4096];

    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return false; /* opening a pipe would wait for its writer */
    if (g_regex_match_simple("\\.mjpe?g$", path, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        return false; /* a video, though it begins as a JPEG does */

    g_autofree char *format = find_format(path, NULL, NULL);
    if (format || heif_kind(path))
        return g_strcmp0(format, "gif") != 0;

    size_t length = st_read_head(path, head, sizeof(head));
    g_autoptr(GstCaps) caps =
        gst_type_find_helper_for_data(NULL, (guint8 *)head, length, &probability);
    const char *type = caps && probability >= GST_TYPE_FIND_LIKELY
                           ? gst_structure_get_name(gst_caps_get_structure(caps, 0))
                           : "";
    return g_str_has_prefix(type, "image/") && strcmp(type, "image/gif") != 0;
}

static bool decode(struct still *still, const char *path, GError **error)
{
    int width = 0, height = 0;

    if (!st_source_check_file(path, error))
        return false;

    g_autofree char *format = find_format(path, &width, &height);
    if (!format && heif_kind(path))
        return st_fail(error, UNSUPPORTED, heif_kind(path));
    if (st_container_is_truncated(path))
        return st_fail(error, "the file is truncated");
    if (width > ST_MAX_SIDE || height > ST_MAX_SIDE)
        return st_invalid(error, "it is %dx%d; the limit is %d pixels a side", width, height,
                          ST_MAX_SIDE);
    if (!(still->file = fopen(path, "rbe")))
        return st_fail(error, "%s", g_strerror(errno));

    /* gdk-pixbuf's own "orientation" lacks PNG and WebP, and the mirroring that libtiff does. */
    st_orientation_read(still->file, 0, &still->upstream.orientation);
    if (g_strcmp0(format, "tiff") == 0)
        still->upstream.decoder_flip = still->upstream.orientation & ST_TURN_180;

    gst_video_info_init(&still->info);
    if (!format)
        return decode_with_gstreamer(still, path, error);
    return strcmp(format, "jpeg") == 0 ? decode_jpeg(still, error)
                                       : decode_with_gdk_pixbuf(still, path, error);
}

/* The source */

/* The streaming thread's. */
struct playlist {
    struct st_rate fps; /* 0/1 for a still */
    int64_t first, next, last;
    char location[];
};

static void push_next(GstAppSrc *source, guint bytes G_GNUC_UNUSED, gpointer data)
{
    struct playlist *playlist = data;
    const struct st_rate fps = playlist->fps;
    g_auto(Still) still = { NULL };
    g_autoptr(GError) error = NULL;

    if (playlist->next > playlist->last) {
        gst_app_src_end_of_stream(source);
        return;
    }

    g_autofree char *path = fps.num > 0 ? st_sequence_path(playlist->location, playlist->next)
                                        : g_strdup(playlist->location);
    if (!decode(&still, path, &error)) {
        if (fps.num > 0 && !g_str_has_prefix(error->message, "cannot read"))
            g_prefix_error(&error, "%s: ", strrchr(path, '/') + 1);
        st_element_post_error(GST_ELEMENT(source), error);
        return;
    }
    apply_transform(&still);

    g_autoptr(GstCaps) caps = gst_video_info_to_caps(&still.info);
    gst_caps_set_simple(caps, "framerate", GST_TYPE_FRACTION, fps.num, fps.den, NULL);
    st_upstream_add_to_caps(&still.upstream, caps);
    GST_BUFFER_PTS(still.buffer) =
        fps.num > 0 ? st_rate_time_ns(fps, playlist->next - playlist->first) : 0;
    GST_BUFFER_DURATION(still.buffer) =
        fps.num > 0 ? (GstClockTime)st_rate_time_ns(fps, 1) : GST_CLOCK_TIME_NONE;
    playlist->next++;
    gst_app_src_set_caps(source, caps);
    gst_app_src_push_buffer(source, g_steal_pointer(&still.buffer));
}

GstElement *st_still_add_source(GstBin *bin, const char *location, struct st_rate fps,
                                GError **error)
{
    const bool is_sequence = st_is_sequence(location);
    int64_t first = 0, last = 0;

    if (is_sequence && !st_sequence_scan(location, &first, &last, error))
        return NULL;

    GstElement *source = st_element_add(bin, "appsrc", error);
    if (!source)
        return NULL;

    const size_t bytes = strlen(location) + 1;
    struct playlist *playlist = g_malloc(sizeof(*playlist) + bytes);
    *playlist =
        (struct playlist){ is_sequence ? fps : (struct st_rate){ 0, 1 }, first, first, last };
    memcpy(playlist->location, location, bytes);
    g_object_set(source, "format", GST_FORMAT_TIME, NULL);
    gst_app_src_set_callbacks(GST_APP_SRC(source), &(GstAppSrcCallbacks){ .need_data = push_next },
                              playlist, g_free);

    g_autofree char *duration =
        g_strdup_printf("%" G_GINT64_FORMAT, st_rate_time_ns(fps, last - first + 1));
    if (is_sequence)
        st_element_try_set(source, "duration", duration);
    return source;
}
