/* The `sv3d` box belongs beside the codec's `avcC` or `hvcC` box. It is appended to the codec's
 * data, which the muxer copies into that box; on the way out, that box is made to end before it. */
#include <string.h>

#include "media/out/spherical.h"

#define BOX_HEADER 8

static void wrap_in_box(GByteArray *bytes, const char type[4])
{
    guint8 header[BOX_HEADER];

    st_write_word(header, bytes->len + BOX_HEADER);
    memcpy(header + 4, type, 4);
    g_byte_array_prepend(bytes, header, sizeof(header));
}

static void append_box(GByteArray *bytes, const char type[4], const void *body, size_t size)
{
    g_autoptr(GByteArray) box = g_byte_array_append(g_byte_array_new(), body, size);

    wrap_in_box(box, type);
    g_byte_array_append(bytes, box->data, box->len);
}

static GByteArray *make_sv3d(const struct st_sphere_part *part)
{
    static const char source[] = "\0\0\0\0" PACKAGE_NAME; /* after the version and flags */
    static const guint8 no_pose[16];
    g_autoptr(GByteArray) projection = g_byte_array_new();
    GByteArray *sv3d = g_byte_array_new();
    guint8 equi[ST_EQUI_BYTES];

    st_spherical_write_equi(part, equi);
    append_box(projection, "prhd", no_pose, sizeof(no_pose));
    append_box(projection, "equi", equi, sizeof(equi));
    append_box(sv3d, "svhd", source, sizeof(source));
    append_box(sv3d, "proj", projection->data, projection->len);
    wrap_in_box(sv3d, "sv3d");
    return sv3d;
}

static GstPadProbeReturn extend_codec_data(GstPad *pad G_GNUC_UNUSED, GstPadProbeInfo *probe,
                                           gpointer data)
{
    const GByteArray *sv3d = data;
    GstEvent *event = GST_PAD_PROBE_INFO_EVENT(probe);
    GstBuffer *codec_data = NULL;
    GstCaps *caps;

    if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS)
        return GST_PAD_PROBE_OK;
    gst_event_parse_caps(event, &caps);
    if (!gst_structure_get(gst_caps_get_structure(caps, 0), "codec_data", GST_TYPE_BUFFER,
                           &codec_data, NULL))
        return GST_PAD_PROBE_OK;

    GstBuffer *tail = gst_buffer_new_allocate(NULL, sv3d->len, NULL);
    gst_buffer_fill(tail, 0, sv3d->data, sv3d->len);
    g_autoptr(GstBuffer) longer = gst_buffer_append(codec_data, tail);
    g_autoptr(GstCaps) changed = gst_caps_copy(caps);

    gst_caps_set_simple(changed, "codec_data", GST_TYPE_BUFFER, longer, NULL);
    GST_PAD_PROBE_INFO_DATA(probe) = gst_event_new_caps(changed);
    gst_event_unref(event);
    return GST_PAD_PROBE_OK;
}

static void shorten_codec_box(guint8 *moov, size_t size, const GByteArray *sv3d)
{
    const guint8 *found = memmem(moov, size, sv3d->data, sv3d->len);

    for (guint8 *box = moov; found && box + BOX_HEADER <= found; box++)
        if ((memcmp(box + 4, "avcC", 4) == 0 || memcmp(box + 4, "hvcC", 4) == 0) &&
            st_read_word(box) == (size_t)(found - box) + sv3d->len) {
            st_write_word(box, found - box);
            return;
        }
}

/* The muxer writes the `moov` box once more when it finishes. */
static GstPadProbeReturn detach_sv3d(GstPad *pad G_GNUC_UNUSED, GstPadProbeInfo *probe,
                                     gpointer sv3d)
{
    GstBuffer *buffer = GST_PAD_PROBE_INFO_BUFFER(probe);
    GstMapInfo map;

    if (gst_buffer_get_size(buffer) < BOX_HEADER || gst_buffer_memcmp(buffer, 4, "moov", 4) != 0)
        return GST_PAD_PROBE_OK;
    GST_PAD_PROBE_INFO_DATA(probe) = buffer = gst_buffer_make_writable(buffer);
    if (gst_buffer_map(buffer, &map, GST_MAP_READWRITE)) {
        shorten_codec_box(map.data, map.size, sv3d);
        gst_buffer_unmap(buffer, &map);
    }
    return GST_PAD_PROBE_OK;
}

void st_spherical_mark_mp4(GstElement *muxer, const struct st_sphere_part *part)
{
    if (!muxer || !part->equirectangular)
        return;
    gst_pad_add_probe(muxer->sinkpads->data, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, extend_codec_data,
                      make_sv3d(part), (GDestroyNotify)g_byte_array_unref);
    gst_pad_add_probe(muxer->srcpads->data, GST_PAD_PROBE_TYPE_BUFFER, detach_sv3d, make_sv3d(part),
                      (GDestroyNotify)g_byte_array_unref);
}
