/* The on-screen display: a config's overlays as sprites on a device. All that they can ever show is
 * rendered and uploaded once, so a frame only picks the digits and names of its own time. */
#pragma once

#include "config/config.h"
#include "stitch/context.h"

/* An overlay in the pixels of the frame that it is drawn on. */
struct st_osd_item {
    const struct st_overlay *overlay;
    int x, y;            /* as the overlay's */
    bool stacks;         /* it makes way for earlier ones at the same position */
    struct st_size size; /* of an image; of text, the font's height alone */
};

/* What one target shows. Plain data that borrows from a config. Any thread. */
struct st_osd_params {
    struct st_size picture;
    struct st_panorama panorama; /* if it has a nadir logo: with that straight down; else zeroed */
    struct st_osd_item items[2 * ST_MAX_OVERLAYS];
    int count;
};

/* The overlays of @view, which is -1 for the panorama, and then those of @stream, which shows that
 * and may be NULL. Text is enlarged where the stream's scaling would leave it illegible. */
struct st_osd_params st_osd_params_of(const struct st_config *config, int view,
                                      const struct st_stream_config *stream);

/* Whether both draw the same pixels. They may be of two configs. */
bool st_osd_params_equal(const struct st_osd_params *a, const struct st_osd_params *b);

static inline bool st_osd_params_empty(const struct st_osd_params *params)
{
    return params->count == 0;
}

typedef struct st_osd StOsd;

/* Slow; any thread but the frame thread. Borrows nothing. Sets @osd to NULL if there is nothing to
 * draw. Logs a warning for a font or a character that this machine lacks. */
bool st_osd_new(struct st_device *device, const struct st_osd_params *params, struct st_osd **osd,
                GError **error);

/* Both take NULL. Any thread. */
struct st_osd *st_osd_ref(struct st_osd *osd);
void st_osd_unref(struct st_osd *osd);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StOsd, st_osd_unref)

/* When a frame was captured. */
struct st_osd_time {
    int64_t ns;       /* from 1970 in UTC, or ST_NO_TIME */
    bool is_position; /* it is from the footage's start instead, and so in no time zone */
};

/* Frame thread; neither waits nor allocates. Gives @target its sprites, which last until the next
 * call. Takes NULL. */
void st_osd_place(struct st_osd *osd, struct st_osd_time time, struct st_target *target);

/* Takes NULL. */
bool st_osd_shows_time(const struct st_osd *osd);

/* Renders the overlays of every output and stream, for the errors and warnings alone. */
bool st_osd_check(const struct st_config *config, GError **error);
