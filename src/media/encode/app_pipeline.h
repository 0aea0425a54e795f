/* A pipeline that begins with an appsrc. Once built and started, it is handed one frame at a time,
 * when it asks for one. No backlog can form in it, and its owner is never blocked by it, except
 * while starting and freeing it. One thread. */
#pragma once

#include "config/config.h"
#include "media/buffer/element.h"
#include "media/encode/packet.h"
#include "media/event.h"

/* A muxer may hold a video frame back until later audio has come, and that comes with a later video
 * frame. So video that has audio beside it gets a short queue, with these settings. */
#define ST_VIDEO_QUEUE "max-size-time=150000000 max-size-buffers=0 max-size-bytes=0"

typedef struct st_app_pipeline {
    GstBin *bin;
    GstElement *head;        /* the video's appsrc */
    GstElement *tail;        /* the element added last; NULL after a failure */
    GstElement *audio;       /* the audio's appsrc, or NULL */
    GError *error;           /* of building */
    bool warnings_are_fatal; /* for elements that only warn when they lose data */
    bool written;            /* it has been given a packet */
    struct st_copies copies; /* that the last raw frame costs, as far as the encoder or the sinks */

    /* The rest is private. */
    bool has_opus;
    struct st_event *event, own_event;
    struct st_repacker *repacker; /* if the frames are raw */
    int64_t timeout_ns, origin_ns, busy_since_ns;

    pthread_mutex_t lock; /* guards the rest, which the streaming threads write */
    bool needs_data, ended, reads_meta;
    char *failure;
} StAppPipeline;

/* @event is borrowed, and signalled when there is news for a poll; NULL if nobody polls. */
struct st_app_pipeline *st_app_pipeline_new(struct st_event *event);

/* Takes NULL. Blocks for as long as an element is stuck. */
void st_app_pipeline_free(struct st_app_pipeline *app);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StAppPipeline, st_app_pipeline_free)

/* Building links elements in a row. The first failure is kept and turns every later step into
 * nothing, so the calls read like a pipeline, and this checks them once, at the end. */
bool st_app_pipeline_check(const struct st_app_pipeline *app, GError **error);

/* Appends an element. @settings, which may be NULL, reads like "tune=fast bframes=0". */
void st_app_pipeline_add(struct st_app_pipeline *app, const char *factory, const char *settings);
void st_app_pipeline_add_description(struct st_app_pipeline *app, const char *description);

/* These take their second argument. */
void st_app_pipeline_add_element(struct st_app_pipeline *app, GstElement *element);
void st_app_pipeline_add_filter(struct st_app_pipeline *app, GstCaps *caps);

/* For an element that another will make for itself. */
void st_app_pipeline_require(struct st_app_pipeline *app, const char *factory);

/* Appends the codec's parser, set to repeat the parameter sets at key frames. It also shows a
 * muxer that follows which kind of pad to make. */
void st_app_pipeline_add_parser(struct st_app_pipeline *app, enum st_codec codec);

/* Adds an audio branch, unless @audio has none, and links it to @muxer, which may be in a bin. */
void st_app_pipeline_join_audio(struct st_app_pipeline *app, GstElement *muxer,
                                const struct st_audio_config *audio);

/* These set properties of the last element, and pass over any that this version of it lacks.
 * @format gives settings, as above; users' text goes in @value. */
void st_app_pipeline_tune(struct st_app_pipeline *app, const char *format, ...) G_GNUC_PRINTF(2, 3);
void st_app_pipeline_set(struct st_app_pipeline *app, const char *property, const char *value);

/* Fails if building has. The pipeline may take up to @timeout_ns over one frame. */
bool st_app_pipeline_start(struct st_app_pipeline *app, int64_t timeout_ns, GError **error);

enum st_flow {
    ST_FLOW_READY,
    ST_FLOW_BUSY,
    ST_FLOW_FAILED, /* it has reported an error, has ended, or is stuck */
};

enum st_flow st_app_pipeline_poll(struct st_app_pipeline *app, int64_t now_ns, GError **error);

/* Waits until it is ready. */
bool st_app_pipeline_wait(struct st_app_pipeline *app, GError **error);

/* When ready. The pipeline's time starts at the first packet, whose caps hold for all. A raw frame
 * is copied if @must_copy, or if the pipeline cannot read padded rows; false means that it was
 * dropped instead, because the pipeline holds on to the copies. */
bool st_app_pipeline_write(struct st_app_pipeline *app, const struct st_packet *packet,
                           bool must_copy);

/* Leaves @ns out of the pipeline's time, from the next packet on. */
void st_app_pipeline_skip(struct st_app_pipeline *app, int64_t ns);

/* Ends the stream, and waits until @deadline_ns for the last of it to be written. */
bool st_app_pipeline_finish(struct st_app_pipeline *app, int64_t deadline_ns, GError **error);
