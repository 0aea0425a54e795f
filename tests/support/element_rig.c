#include "tests/support/element_rig.h"

#include <gst/video/video.h>

#include "tests/support/test.h"

#ifndef BACKEND
#define BACKEND "cpu"
#endif

#define CAMERA \
    "source = \"sim:\"; width = 64; height = 64; lens = { model = \"fisheye\"; hfov = 200; };"

/* Older harnesses always claim to be live. */
static GstPadProbeReturn deny_being_live(GstPad *pad G_GNUC_UNUSED, GstPadProbeInfo *probe,
                                         gpointer unused G_GNUC_UNUSED)
{
    if (GST_QUERY_TYPE(GST_PAD_PROBE_INFO_QUERY(probe)) != GST_QUERY_LATENCY)
        return GST_PAD_PROBE_OK;
    gst_query_set_latency(GST_PAD_PROBE_INFO_QUERY(probe), FALSE, 0, GST_CLOCK_TIME_NONE);
    return GST_PAD_PROBE_HANDLED;
}

void rig_start(struct element_rig *rig, const char *folder, struct element_options options)
{
    g_autofree char *text = g_strdup_printf(
        "panorama = { width = 144; height = 72; fps = 10; }; blend = { width = 0; }; threads = 1;"
        "cameras = ({ name = \"left\"; " CAMERA " pose = { yaw = -90; }; },"
        "           { name = \"right\"; " CAMERA " pose = { yaw = 90; }; %s });"
        "views = ({ name = \"flat\"; width = 32; height = 16; yaw = -90; hfov = 20;"
        "           presets = ({ name = \"right\"; yaw = 90; }); });",
        options.right ? options.right : "");
    const char *caps[] = { options.left_caps, options.right_caps };

    rig->config = g_build_filename(folder, "rig.conf", NULL);
    assert_true(g_file_set_contents(rig->config, text, -1, NULL));
    rig->element = gst_object_ref_sink(gst_element_factory_make("stitch", NULL));
    rig->bus = gst_bus_new();
    gst_element_set_bus(rig->element, rig->bus);
    g_object_set(rig->element, "config", rig->config, "backend", BACKEND, NULL);

    rig->out = gst_harness_new_with_element(rig->element, NULL, "src");
    gst_harness_set_sink_caps_str(rig->out, "video/x-raw, format=UYVY");
    for (int i = 0; i < 2; i++) {
        rig->in[i] = gst_harness_new_with_element(rig->element, i ? "sink_1" : "sink_0", NULL);
        if (!options.live)
            gst_pad_add_probe(rig->in[i]->srcpad, GST_PAD_PROBE_TYPE_QUERY_UPSTREAM,
                              deny_being_live, NULL, NULL);
    }
    gst_harness_use_testclock(rig->out);
    for (int i = 0; i < 2; i++)
        gst_harness_set_src_caps_str(rig->in[i], caps[i] ? caps[i] : CAMERA_CAPS);
}

void rig_stop(struct element_rig *rig)
{
    gst_element_set_state(rig->element, GST_STATE_NULL);
    gst_harness_teardown(rig->in[LEFT]);
    gst_harness_teardown(rig->in[RIGHT]);
    gst_harness_teardown(rig->out);
    gst_bus_set_flushing(rig->bus, TRUE);
    gst_object_unref(rig->element);
    gst_object_unref(rig->bus);
    g_free(rig->config);
}

GstBuffer *flat(GstBuffer *buffer, int luma)
{
    GstMapInfo map;

    assert_true(gst_buffer_map(buffer, &map, GST_MAP_WRITE));
    for (size_t i = 0; i < map.size; i++)
        map.data[i] = i % 2 ? luma : 128;
    gst_buffer_unmap(buffer, &map);
    return buffer;
}

void rig_push(struct element_rig *rig, int camera, GstClockTime time, int luma)
{
    g_autoptr(GstCaps) caps = gst_pad_get_current_caps(rig->in[camera]->srcpad);
    GstVideoInfo info;

    assert_true(gst_video_info_from_caps(&info, caps));
    GstBuffer *buffer = flat(gst_buffer_new_allocate(NULL, info.size, NULL), luma);
    GST_BUFFER_PTS(buffer) = time;
    assert_int_equal(gst_harness_push(rig->in[camera], buffer), GST_FLOW_OK);
}

void rig_push_both(struct element_rig *rig, GstClockTime time, int left, int right)
{
    rig_push(rig, LEFT, time, left);
    rig_push(rig, RIGHT, time, right);
}

/* Of a column of 32 pixels about the horizon. */
static int luma_at(const GstMapInfo *map, int x)
{
    const uint8_t *column = map->data + 2 * x + 1;

    for (int y = 20; y < 52; y++)
        if (column[y * 288] != column[20 * 288])
            return STRIPED;
    return column[20 * 288];
}

struct seen rig_pull(struct element_rig *rig)
{
    g_autoptr(GstBuffer) buffer = gst_harness_pull(rig->out);
    GstMapInfo map;

    require(buffer && gst_buffer_map(buffer, &map, GST_MAP_READ), "no panorama came");
    assert_int_equal(map.size, 288 * 72);
    struct seen seen = { GST_BUFFER_PTS(buffer), luma_at(&map, 36), luma_at(&map, 108),
                         luma_at(&map, 73) };
    gst_buffer_unmap(buffer, &map);
    return seen;
}

void rig_expect(struct element_rig *rig, GstClockTime time, int left, int right)
{
    struct seen seen = rig_pull(rig);

    require(seen.time == time && seen.left == left && seen.right == right,
            "expected %d and %d at %g s, but got %d and %d at %g s", left, right, time / 1e9,
            seen.left, seen.right, seen.time / 1e9);
}

/* A frame that comes ends a wait, and the element begins another for the same time. */
GstClockTime rig_time_out(struct element_rig *rig)
{
    GstTestClock *clock = gst_harness_get_testclock(rig->out);
    guint before = gst_harness_buffers_received(rig->out);
    GstClockTime time = GST_CLOCK_TIME_NONE;

    for (int tries = 0; gst_harness_buffers_received(rig->out) == before; tries++) {
        GstClockID id = NULL;

        require(tries < 60000, "the element does not wait for the clock");
        if (gst_test_clock_peek_next_pending_id(clock, &id)) {
            time = GST_CLOCK_TIME_IS_VALID(time) ? time : gst_clock_id_get_time(id);
            gst_clock_id_unref(id);
            gst_test_clock_set_time(clock, MAX(time, gst_clock_get_time(GST_CLOCK(clock))));
            if ((id = gst_test_clock_process_next_clock_id(clock)))
                gst_clock_id_unref(id);
        }
        g_usleep(1000);
    }
    gst_object_unref(clock);
    return time;
}

void rig_expect_event(struct element_rig *rig, GstEventType type)
{
    for (bool found = false; !found;) {
        g_autoptr(GstEvent) event = gst_harness_pull_event(rig->out);

        require(event, "no %s came", gst_event_type_get_name(type));
        found = GST_EVENT_TYPE(event) == type;
    }
}

void rig_expect_message(struct element_rig *rig, GstMessageType type, const char *part)
{
    g_autoptr(GstMessage) message = gst_bus_timed_pop_filtered(
        rig->bus, 60 * GST_SECOND, GST_MESSAGE_ERROR | GST_MESSAGE_WARNING | GST_MESSAGE_INFO);
    g_autoptr(GError) error = NULL;

    require(message, "no message said \"%s\"", part);
    gst_structure_get(gst_message_get_structure(message), "gerror", G_TYPE_ERROR, &error, NULL);
    assert_contains(error->message, part);
    assert_int_equal(GST_MESSAGE_TYPE(message), type);
}

uint64_t rig_stat(struct element_rig *rig, int camera, const char *name)
{
    GstStructure *stats;
    GValue number = G_VALUE_INIT;

    g_object_get(GST_PAD_PEER(rig->in[camera]->srcpad), "stats", &stats, NULL);
    g_value_init(&number, G_TYPE_UINT64);
    assert_true(g_value_transform(gst_structure_get_value(stats, name), &number));
    gst_structure_free(stats);
    return g_value_get_uint64(&number);
}
