/* Frames on their way out, encoded or raw, and the bounded queue in which they wait for a sink. */
#pragma once

#include <gst/app/gstappsrc.h>

#include "lib/rig/spherical.h"
#include "lib/util/clock.h"
#include "media/buffer/gpu/gpu_memory.h"

/* One video frame. Its buffer is shared and never changed, so its timestamps travel beside it. */
typedef struct st_packet {
    GstBuffer *buffer;
    GstCaps *caps;
    int64_t pts_ns;    /* its tick of the output clock */
    int64_t dts_ns;    /* earlier than that only if the encoder reorders frames */
    int64_t queued_ns; /* when it left the encoder, or when its audio had joined it */
    bool key;          /* a decoder can start here */
    int64_t idle_ns;   /* how long its stream has been idle in all, up to here */

    /* The audio frames that begin during it, timestamped on our clock; or NULL. */
    GstBufferList *audio;
    GstCaps *audio_caps;
    struct st_projection_bounds bounds;
    struct st_gpu_memory *gpu; /* if it is a raw frame in a surface; else NULL */
} StPacket;

/* A packet on the stack borrows what it points to. A copy has references of its own. */
struct st_packet *st_packet_copy(const struct st_packet *packet);
void st_packet_free(struct st_packet *packet); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StPacket, st_packet_free)

/* A buffer that shares the packet's bytes, with timestamps counted from @origin_ns. */
GstBuffer *st_packet_to_buffer(const struct st_packet *packet, int64_t origin_ns);

/* Pushes its audio, timestamped likewise, into @source, which may be NULL. False if it did not. */
bool st_packet_push_audio(const struct st_packet *packet, int64_t origin_ns, GstAppSrc *source);

/* In bytes, with its audio. */
size_t st_packet_size(const struct st_packet *packet);

struct st_queue_limits {
    int64_t wait_ns;     /* no packet waits longer */
    int64_t catch_up_ns; /* a new key frame displaces a backlog that is this old */
    size_t bytes;        /* passed only by a single packet */
};

/* For those who watch: better a gap than a delay. */
#define ST_QUEUE_LIVE ((struct st_queue_limits){ ST_SECOND, 250 * ST_MS, 32 << 20 })
/* For files: better a delay than a gap. */
#define ST_QUEUE_RECORDING ((struct st_queue_limits){ 10 * ST_SECOND, 10 * ST_SECOND, 64 << 20 })
/* For raw frames, which are large: only the newest waits. */
#define ST_QUEUE_NEWEST ((struct st_queue_limits){ ST_SECOND, 0, 0 })

/* What comes out can always be decoded: it begins at a key frame, and resumes at one after a drop.
 * Not locked: its owner guards it. Zeroed, with limits, is empty. */
struct st_packet_queue {
    struct st_queue_limits limits;
    GQueue packets;
    size_t bytes;
    bool decodable; /* every packet since the last key frame was let in */
    bool started;   /* a key frame has come: until then, what is turned away is not a drop */
    uint64_t drops;
};

/* References @packet if it keeps it. The time is taken to be its queued_ns. */
void st_packet_queue_push(struct st_packet_queue *queue, const struct st_packet *packet);

/* The oldest packet that is still worth sending, for the caller to free; or NULL. */
struct st_packet *st_packet_queue_pop(struct st_packet_queue *queue, int64_t now_ns);

/* For a reader that starts afresh: drops all that precedes the newest key frame. */
void st_packet_queue_restart(struct st_packet_queue *queue);

/* Drops every packet, counts them, and waits for a key frame. It stays usable. */
void st_packet_queue_clear(struct st_packet_queue *queue);
