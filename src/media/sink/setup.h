/* The encoders chosen for a config's streams, and the feeds that those share. A feed is one picture
 * as it is stitched: an output, which is the panorama or a view, with its overlays. */
#pragma once

#include "config/streams.h"
#include "media/encode/encoder.h"

enum {
    ST_MAX_FEEDS = 1 + ST_MAX_VIEWS + ST_MAX_STREAMS
};

/* Each output has a feed of its own, with or without streams, and those come first. */
static inline int st_own_feed(int view)
{
    return view - ST_NO_VIEW;
}

/* The feed that a stream shows; or else a view's own; or, zeroed, the panorama's. Borrowed. */
struct st_feed_name {
    const char *view, *stream;
};

struct st_feed_setup {
    int view;   /* its number, or ST_NO_VIEW */
    int stream; /* the first that needs it apart from its output's own feed; else -1 */
    uint32_t streams, host_streams; /* as bits: all that show it, and those in host memory */
    struct st_raw_video video;      /* in the format that suits them best: UYVY, NV12 or I420 */
    int max_frames;      /* that the host's hold; one that would keep more is given copies */
    bool takes_surfaces; /* some stream does, and so the format is NV12 */
    bool is_continuous;  /* it is the panorama's own, and is stitched at every tick */
};

/* Read-only. */
typedef struct st_outputs_setup {
    struct st_config *config;
    struct st_feed_setup feeds[ST_MAX_FEEDS];
    int feed_count;

    /* In the order of the config's streams. */
    struct st_encoder_config encoders[ST_MAX_STREAMS];
    int feed_of[ST_MAX_STREAMS];

    int host_streams;          /* that read the host's memory */
    struct st_gpu_memory *gpu; /* whose surfaces were on offer, or NULL */
} StOutputsSetup;

/* What the encoder of that @stream is given, but for the kind of memory. */
struct st_raw_video st_outputs_setup_input(const struct st_outputs_setup *setup, int stream);

/* The most surfaces that any streams hold at once. One that would keep more fails. */
#define ST_OUTPUTS_MAX_SURFACES (ST_MAX_STREAMS * (2 + ST_SURFACES_PER_ENCODER))

/* Finds, for each stream, an encoder that really starts at its size, and checks that every element
 * that its sinks need is installed. Binds no port and writes no file. Slow; any thread, after
 * gst_init(). If @running is not NULL, its unchanged streams keep their encoders untried.
 * References @config and @gpu, which may be NULL. */
struct st_outputs_setup *st_outputs_setup_for_gpu(struct st_config *config,
                                                  struct st_gpu_memory *gpu,
                                                  const struct st_outputs_setup *running,
                                                  GError **error);

static inline struct st_outputs_setup *st_outputs_setup_new(struct st_config *config,
                                                            const struct st_outputs_setup *running,
                                                            GError **error)
{
    return st_outputs_setup_for_gpu(config, NULL, running, error);
}

void st_outputs_setup_free(struct st_outputs_setup *setup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StOutputsSetup, st_outputs_setup_free)
