/* The feeds of a running config, each with the frames that it is stitched into. Made and freed on
 * the control thread, and used by the frame thread. */
#pragma once

#include "daemon/target_pool.h"
#include "osd/osd.h"

struct st_feed {
    struct st_feed_setup setup;
    struct st_projection_bounds bounds;
    struct st_target_pool *pool; /* NULL if only snapshots and captures can ask for it */
    struct st_osd_params overlays;
    struct st_osd *osd; /* of those; NULL if there are none */
    uint64_t frames; /* of an output's own feed: the sets that were stitched for any of its feeds */

    struct st_feed *predecessor; /* in the running config, until it is taken over; or NULL */
    bool inherits_pool;
};

/* In the order of the setup's. */
typedef struct st_feeds {
    struct st_config *config;
    int count;
    struct st_feed feed[ST_MAX_FEEDS];
} StFeeds;

/* Slow. References @config, which is @setup's but for adjustments. Allocates only what it cannot
 * take over from @running, which may be NULL, and must otherwise last until the take-over. */
struct st_feeds *st_feeds_new(struct st_device *device, struct st_config *config,
                              const struct st_outputs_setup *setup, struct st_feeds *running,
                              GError **error);

/* Between two sets; never waits. Moves pools and counters over from the running feeds. */
void st_feeds_take_over(struct st_feeds *feeds);

void st_feeds_free(struct st_feeds *feeds); /* takes NULL; frames stay valid */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StFeeds, st_feeds_free)

/* The feed that @name stands for, or NULL. */
struct st_feed *st_feeds_find(struct st_feeds *feeds, struct st_feed_name name);

/* NULL for the panorama. */
const char *st_feed_view_name(const struct st_feeds *feeds, const struct st_feed *feed);
