#include "media/sink/setup.h"

#include <string.h>

#include "media/buffer/video_buffer.h"
#include "media/encode/trial.h"
#include "media/sink/sink.h"
#include "osd/osd.h"

/* The most frames that a stream holds: the newest, one being copied, and those in flight. */
#define FRAMES_PER_STREAM (2 + ST_IN_FLIGHT_PER_ENCODER)

struct st_raw_video st_outputs_setup_input(const struct st_outputs_setup *setup, int stream)
{
    struct st_raw_video input = setup->feeds[setup->feed_of[stream]].video;

    input.fps = setup->config->streams[stream].fps;
    return input;
}

/* Encoders */

/* A trial beside a running hardware encoder could fail for want of a second session. */
static bool inherit_encoder(struct st_encoder_config *encoder, struct st_raw_video input,
                            const struct st_outputs_setup *running)
{
    for (int i = 0; running && running->gpu == input.gpu && i < running->config->stream_count;
         i++) {
        struct st_raw_video before = st_outputs_setup_input(running, i);

        before.format = input.format;
        before.gpu = input.gpu;
        encoder->model = running->encoders[i].model;
        encoder->takes_surfaces = running->encoders[i].takes_surfaces;
        if (st_raw_video_equal(&input, &before) &&
            st_encoder_config_equal(encoder, &running->encoders[i]) &&
            (encoder->stream->codec != ST_CODEC_RAW ||
             strcmp(encoder->stream->sinks[0].location,
                    running->config->streams[i].sinks[0].location) == 0))
            return true;
    }
    *encoder = (struct st_encoder_config){ encoder->stream };
    return false;
}

static bool check_stream(const struct st_encoder_config *encoder, const struct st_raw_video *input,
                         GError **error)
{
    const struct st_stream_config *stream = encoder->stream;
    const struct st_audio_config *audio = &stream->audio;
    const bool gets_surfaces =
        stream->codec == ST_CODEC_RAW && st_encoder_config_can_take_surfaces(encoder, input);

    for (int i = 0; i < stream->sink_count; i++)
        if (!st_sink_check(stream, &stream->sinks[i], gets_surfaces ? input->gpu : NULL, error))
            return st_fail_in(error, "sink \"%s\": ", stream->sinks[i].location);
    if (!audio->kind ||
        (st_audio_decoder_check(audio, error) && st_audio_encoder_check(audio, error)))
        return true;
    return st_fail_in(error, "audio: ");
}

static bool choose_encoder(struct st_outputs_setup *setup, int stream,
                           const struct st_outputs_setup *running, GError **error)
{
    struct st_encoder_config *encoder = &setup->encoders[stream];
    struct st_raw_video input = st_outputs_setup_input(setup, stream);

    input.gpu = setup->gpu;
    encoder->stream = &setup->config->streams[stream];
    return (check_stream(encoder, &input, error) &&
            (inherit_encoder(encoder, input, running) ||
             st_encoder_choose(encoder, &input, setup->config->zero_copy, error))) ||
           st_fail_in(error, "stream \"%s\": ", encoder->stream->name);
}

/* Feeds */

static int add_feed(struct st_outputs_setup *setup, int view, int stream)
{
    const struct st_config *config = setup->config;
    const struct st_panorama canvas = st_config_canvas(config, view);
    const struct st_raw_video video = { ST_FORMAT_I420, st_panorama_frame_size(&canvas),
                                        config->context.colour, config->fps,
                                        st_projection_bounds_of(&canvas) };

    setup->feeds[setup->feed_count] = (struct st_feed_setup){ view, stream, .video = video };
    return setup->feed_count++;
}

/* The number of the feed that @stream is to show. */
static int find_feed(struct st_outputs_setup *setup, int stream)
{
    const struct st_config *config = setup->config;
    const int view = st_stream_view(config, &config->streams[stream]);
    const struct st_osd_params wanted = st_osd_params_of(config, view, &config->streams[stream]);

    for (int i = 0; i < setup->feed_count; i++) {
        const struct st_feed_setup *feed = &setup->feeds[i];
        const struct st_osd_params shown = st_osd_params_of(
            config, feed->view, feed->stream < 0 ? NULL : &config->streams[feed->stream]);

        if (feed->view == view && st_osd_params_equal(&wanted, &shown))
            return i;
    }
    return add_feed(setup, view, stream);
}

/* That of the first of its streams that is running; I420 if none is. */
static enum st_format present_format(const struct st_outputs_setup *setup,
                                     const struct st_feed_setup *feed,
                                     const struct st_outputs_setup *running)
{
    for (int i = 0; running && i < setup->config->stream_count; i++) {
        const int before = st_config_find_stream(running->config, setup->config->streams[i].name);

        if (feed->streams >> i & 1 && before >= 0)
            return st_outputs_setup_input(running, before).format;
    }
    return running && feed == setup->feeds ? running->feeds[0].video.format : ST_FORMAT_I420;
}

/* The format that the most streams take as it is. On a tie the @present one stays, since a change
 * restarts every encoder. */
static enum st_format choose_format(const struct st_outputs_setup *setup, uint32_t streams,
                                    enum st_format present)
{
    static const enum st_format candidates[] = { ST_FORMAT_I420, ST_FORMAT_NV12, ST_FORMAT_UYVY };
    enum st_format best = present;
    int votes[ST_FORMAT_COUNT] = { 0 };

    for (int i = 0; i < setup->config->stream_count; i++) {
        unsigned formats = streams >> i & 1 ? st_encoder_config_formats(&setup->encoders[i]) : 0;

        for (int format = 0; format < ST_FORMAT_COUNT; format++)
            votes[format] += formats >> format & 1;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++)
        if (votes[candidates[i]] > votes[best])
            best = candidates[i];
    return best;
}

static void attach_stream(struct st_outputs_setup *setup, int stream)
{
    struct st_feed_setup *feed = &setup->feeds[setup->feed_of[stream]];
    const bool takes_surfaces = setup->encoders[stream].takes_surfaces;

    feed->streams |= 1U << stream;
    feed->host_streams |= (uint32_t)!takes_surfaces << stream;
    feed->takes_surfaces |= takes_surfaces;
    feed->max_frames += takes_surfaces ? 0 : FRAMES_PER_STREAM;
    feed->is_continuous |= feed == setup->feeds &&
                           st_rate_equal(setup->config->streams[stream].fps, setup->config->fps);
    setup->host_streams += !takes_surfaces;
}

struct st_outputs_setup *st_outputs_setup_for_gpu(struct st_config *config,
                                                  struct st_gpu_memory *gpu,
                                                  const struct st_outputs_setup *running,
                                                  GError **error)
{
    g_autoptr(StOutputsSetup) setup = g_new0(struct st_outputs_setup, 1);

    setup->config = st_config_ref(config);
    setup->gpu = st_gpu_memory_uses(gpu, ST_GPU_EXPORT) ? st_gpu_memory_ref(gpu) : NULL;
    for (int view = ST_NO_VIEW; view < config->context.view_count; view++)
        add_feed(setup, view, -1);

    /* With no stream at all, the panorama is what the daemon is there for. */
    setup->feeds[0].is_continuous = config->stream_count == 0;
    for (int i = 0; i < config->stream_count; i++) {
        setup->feed_of[i] = find_feed(setup, i);
        if (!choose_encoder(setup, i, running, error))
            return NULL;
        attach_stream(setup, i);
    }
    for (int i = 0; i < setup->feed_count; i++) {
        struct st_feed_setup *feed = &setup->feeds[i];

        feed->video.format =
            feed->takes_surfaces
                ? ST_FORMAT_NV12
                : choose_format(setup, feed->streams, present_format(setup, feed, running));
    }
    return g_steal_pointer(&setup);
}

void st_outputs_setup_free(struct st_outputs_setup *setup)
{
    if (!setup)
        return;
    st_gpu_memory_unref(setup->gpu);
    st_config_unref(setup->config);
    g_free(setup);
}
