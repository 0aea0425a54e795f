/* All the streams of a running rig: each is encoded once and fanned out to its sinks, and whatever
 * fails is retried alone. Times are those of lib/util/clock.h. */
#pragma once

#include "lib/backend/frame.h"
#include "lib/util/stats.h"
#include "media/encode/audio_track.h"
#include "media/sink/setup.h"

struct st_outputs;

/* Starts with no streams. Relative paths that are written start at @state_directory. */
struct st_outputs *st_outputs_new(const char *state_directory);

/* Control thread; does not wait for anything to start or stop, and never holds up a push. Streams
 * and sinks that are unchanged run on, and keep their viewers. Keeps nothing of @setup. */
void st_outputs_configure(struct st_outputs *outputs, const struct st_outputs_setup *setup);

/* One beat of the rig's output clock. */
struct st_tick {
    struct st_rate fps;
    int64_t time_ns;
    int64_t number; /* rises by one, or by more where ticks were missed */
};

/* Frame thread, at each tick; never blocks. Whether the stream called @name takes a frame of this
 * one. A stream takes only as many as its own rate asks for. One of a view takes none while all its
 * sinks are served and nobody watches: it is then idle, and has no encoder. */
bool st_outputs_wants(struct st_outputs *outputs, const char *name, struct st_tick tick);

struct st_feed_frame {
    struct st_frame *frame; /* the host's, or a surface; read-only from here on */
    struct st_colour colour;
    struct st_tick tick;
    int64_t ready_ns; /* when the last of its cameras' frames reached us; 0 if one was missing */
    int64_t loop_ns;  /* when the cameras' files began their current loop; 0 if none plays */
    struct st_projection_bounds bounds;
    struct st_copies copies; /* since the kernel */
};

/* Frame thread; never blocks, copies no pixels, and references the frame if it needs it. A change
 * of layout, colour, rate or bounds, as on a reload, restarts the encoder. It is passed over unless
 * there is a stream called @name, which takes its kind of memory. */
void st_outputs_push(struct st_outputs *outputs, const char *name,
                     const struct st_feed_frame *picture);

/* Finishes the recordings and frees @outputs, by @deadline_ns at the latest. Returns false if a
 * sink was still stuck then; it is left behind, and the process should exit without more clean-up.
 * After the last push. */
bool st_outputs_stop(struct st_outputs *outputs, int64_t deadline_ns);

/* Text may hold secrets. Counters run from when the stream or sink entered the config. */
struct st_sink_status {
    char location[512];
    struct st_task_health health;
    int viewers; /* of a served sink */
    uint64_t frames, bytes, drops;
    struct st_copies copies;         /* of a raw frame */
    struct st_latency_summary queue; /* from the encoder, and any wait for audio, to the sink */
};

struct st_stream_status {
    char name[256];
    char view[ST_MAX_NAME_BYTES + 1]; /* empty for the panorama */
    struct st_rate rate;              /* as configured */
    bool idle;
    char encoder[64];
    struct st_task_health health;
    struct st_size size;
    const char *memory; /* of its frames: "host", or a platform's name; NULL before the first */
    struct st_copies copies; /* from the kernel into the encoder, or to a raw pipeline's sinks */
    uint64_t frames, drops;
    struct st_latency_summary handover; /* from the push to the encoder's input */
    struct st_latency_summary encode;   /* from the encoder's input to its output */
    /* Not a stage but a sum of them: from a complete set's ready_ns to the encoder's input. */
    struct st_latency_summary camera_to_encoder;
    struct st_audio_status audio;
    struct st_sink_status sinks[ST_MAX_SINKS];
    int sink_count;
};

/* Any thread; holds up the frame thread for no more than a copy. Returns the number of streams.
 * Whatever has failed for want of a thread has none to retry it, and is retried from here. */
int st_outputs_status(struct st_outputs *outputs, struct st_stream_status streams[ST_MAX_STREAMS]);
