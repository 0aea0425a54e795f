#include "media/in/pipeline.h"

#include <stdio.h>
#include <string.h>

#include "media/element.h"
#include "media/in/jpeg_still.h"
#include "media/in/quirks.h"
#include "media/in/v4l2_pipeline.h"
#include "media/sources.h"

#define NO_VIDEO "it holds no picture or video that can be decoded"

static const char *const bitmap_endings[] = { ".tif", ".tiff", ".bmp", NULL };
static const char *const mjpeg_endings[] = { ".mjpg", ".mjpeg", NULL };

static bool join(GstElement *from, GstElement *to, GError **error)
{
    return gst_element_link(from, to) ||
           st_fail(error, "it does not give raw video in system "
                          "memory; end it with a decoder or converter");
}

static void post_error(GstElement *element, const GError *error)
{
    gst_element_post_message(element,
                             gst_message_new_error(GST_OBJECT(element), (GError *)error, NULL));
}

/* A Jetson's decoders give NVMM, which only nvvidconv can bring to system memory. */
static bool link_decoded(GstElement *decoder, GstPad *pad, GstElement *sink, GError **error)
{
    g_autoptr(GstCaps) caps = gst_pad_query_caps(pad, NULL);
    GstElement *next = sink;

    if (gst_caps_get_size(caps) == 1 &&
        gst_caps_features_contains(gst_caps_get_features(caps, 0), "memory:NVMM")) {
        next = st_element_add(GST_BIN(GST_OBJECT_PARENT(sink)), "nvvidconv", error);
        if (!next || !join(next, sink, error))
            return false;
        gst_element_sync_state_with_parent(next);
    }
    return gst_element_link_pads(decoder, GST_OBJECT_NAME(pad), next, NULL) ||
           st_fail(error, NO_VIDEO);
}

/* The first video stream is the camera. */
static void on_decoded_pad(GstElement *decoder, GstPad *pad, GstElement *sink)
{
    g_autoptr(GstPad) sink_pad = gst_element_get_static_pad(sink, "sink");
    g_autoptr(GError) error = NULL;

    if (!gst_pad_is_linked(sink_pad) && !link_decoded(decoder, pad, sink, &error))
        post_error(decoder, error);
}

static GstElement *add_decoder(GstBin *pipeline, const char *factory, GstElement *sink,
                               GError **error)
{
    GstElement *decoder = st_element_add(pipeline, factory, error);
    g_autoptr(GstCaps) video = gst_caps_from_string("video/x-raw(ANY)");

    if (!decoder)
        return NULL;
    /* Sound is then not even decoded. */
    g_object_set(decoder, "caps", video, "expose-all-streams", FALSE, NULL);
    g_signal_connect(decoder, "pad-added", G_CALLBACK(on_decoded_pad), sink);
    return decoder;
}

static bool has_ending(const char *path, const char *const endings[])
{
    const char *ending = strrchr(path, '.');

    for (; ending && *endings; endings++)
        if (g_ascii_strcasecmp(ending, *endings) == 0)
            return true;
    return false;
}

static bool is_deep_rgb_png(const char *path)
{
    enum {
        DEPTH = 24,
        COLOUR_TYPE,
        HEADER_BYTES
    };
    uint8_t header[HEADER_BYTES];
    FILE *stream = fopen(path, "rbe");
    bool whole = stream && fread(header, sizeof(header), 1, stream) == 1;

    if (stream)
        fclose(stream);
    return whole && memcmp(header, "\x89PNG", 4) == 0 && header[DEPTH] == 16 &&
           header[COLOUR_TYPE] == 2;
}

/* For TIFF and BMP, decodebin picks a decoder that fails unless it gets the file in one piece. For
 * a PNG of 16-bit RGB, it picks one that puts each channel in the next one's place. */
static bool needs_bitmap_decoder(const char *path)
{
    return has_ending(path, bitmap_endings) || is_deep_rgb_png(path);
}

static GstElement *add_bitmap_decoder(GstBin *pipeline, GstElement *sink, GError **error)
{
    GstElement *decoder = st_element_add(pipeline, "gdkpixbufdec", error);

    return decoder && join(decoder, sink, error) ? decoder : NULL;
}

static bool build_file(GstBin *pipeline, GstElement *sink, const char *path, GError **error)
{
    if (!st_source_check_file(path, error))
        return false;
    if (st_jpeg_still_is_unusual(path)) {
        GstElement *still = st_jpeg_still_add(pipeline, path, error);

        return still && join(still, sink, error);
    }

    GstElement *file = st_element_add(pipeline, "filesrc", error);
    if (!file)
        return false;

    GstElement *decoder = needs_bitmap_decoder(path)
                              ? add_bitmap_decoder(pipeline, sink, error)
                              : add_decoder(pipeline, "decodebin", sink, error);
    if (!decoder)
        return false;
    g_object_set(file, "location", path, NULL);
    return join(file, decoder, error);
}

static bool build_uri(GstBin *pipeline, GstElement *sink, const char *uri, GError **error)
{
    GstElement *decoder = add_decoder(pipeline, "uridecodebin", sink, error);

    if (!decoder)
        return false;
    st_source_set_uri(decoder, uri, "video");
    return true;
}

bool st_pipeline_build(GstBin *pipeline, GstElement *sink, const struct st_config *config,
                       int camera, GString *warnings, GError **error)
{
    const struct st_source_config *source = &config->inputs[camera].source;

    st_mend_quirks(GST_ELEMENT(pipeline));
    if (source->kind == ST_SOURCE_DEVICE)
        return st_v4l2_pipeline_build(pipeline, sink, config, camera, warnings, error);
    if (source->kind == ST_SOURCE_FILE)
        return build_file(pipeline, sink, source->location, error);
    if (source->kind == ST_SOURCE_URI)
        return build_uri(pipeline, sink, source->location, error);

    GstElement *bin = st_source_add_users(pipeline, source->location, error);
    return bin && join(bin, sink, error);
}

static bool check_user_pipeline(const char *description, GError **error)
{
    g_autoptr(GstElement) scratch = gst_object_ref_sink(gst_bin_new(NULL));

    return st_source_add_users(GST_BIN(scratch), description, error) != NULL;
}

bool st_pipeline_check(const struct st_source_config *source, GError **error)
{
    switch (source->kind) {
    case ST_SOURCE_DEVICE:
        return st_element_require("v4l2src", error) &&
               (source->capture.format != ST_CAPTURE_MJPEG || st_element_require("jpegdec", error));
    case ST_SOURCE_FILE:
        return st_element_require("filesrc", error) && st_element_require("decodebin", error);
    case ST_SOURCE_URI:
        return st_source_check_uri(source->location, error);
    case ST_SOURCE_PIPELINE:
        return check_user_pipeline(source->location, error);
    default:
        return true;
    }
}

/* The media type that decodebin found, or NULL if there is no decodebin. The caller frees it. */
static char *found_type(GstBin *pipeline)
{
    g_autoptr(GstElement) finder = gst_bin_get_by_name(pipeline, "typefind");
    g_autoptr(GstCaps) type = NULL;

    if (!finder)
        return NULL;
    g_object_get(finder, "caps", &type, NULL);
    return g_strdup(type ? gst_structure_get_name(gst_caps_get_structure(type, 0)) : "");
}

/* By its type, not by counting pictures: a photograph may carry a preview as a second one. */
bool st_pipeline_is_still(GstBin *pipeline, const struct st_source_config *source)
{
    g_autofree char *media = found_type(pipeline);

    if (source->kind != ST_SOURCE_FILE || has_ending(source->location, mjpeg_endings))
        return false;
    if (!media)
        return true; /* only stills are read without decodebin */
    return g_str_has_prefix(media, "image/") && strcmp(media, "image/gif") != 0;
}

/* y4mdec keeps the bytes that it had read before the seek, and makes a picture of them. */
bool st_pipeline_garbles_seeks(GstBin *pipeline)
{
    g_autofree char *media = found_type(pipeline);

    return g_strcmp0(media, "application/x-yuv4mpeg") == 0;
}
