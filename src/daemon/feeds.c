#include "daemon/feeds.h"

const char *st_feed_view_name(const struct st_feeds *feeds, const struct st_feed *feed)
{
    const int view = feed->setup.view;

    return view == ST_NO_VIEW ? NULL : feeds->config->context.views[view].name;
}

struct st_feed *st_feeds_find(struct st_feeds *feeds, struct st_feed_name name)
{
    if (!name.stream) {
        const int view = st_params_find_view(&feeds->config->context, name.view);

        return name.view && view < 0 ? NULL : &feeds->feed[st_own_feed(view)];
    }

    const int stream = st_config_find_stream(feeds->config, name.stream);
    for (int i = 0; i < feeds->count && stream >= 0; i++)
        if (feeds->feed[i].setup.streams >> stream & 1)
            return &feeds->feed[i];
    return NULL;
}

/* No two feeds get the same one: a stream's is passed on only to that stream's. */
static struct st_feed *find_predecessor(const struct st_feeds *feeds, const struct st_feed *feed,
                                        struct st_feeds *running)
{
    const int stream = feed->setup.stream;

    if (stream < 0)
        return st_feeds_find(running, (struct st_feed_name){ st_feed_view_name(feeds, feed) });

    const int before = st_config_find_stream(running->config, feeds->config->streams[stream].name);
    for (int i = 0; i < running->count && before >= 0; i++)
        if (running->feed[i].setup.stream == before)
            return &running->feed[i];
    return NULL;
}

static bool init_overlays(const struct st_config *config, struct st_feed *feed,
                          struct st_device *device, GError **error)
{
    const struct st_feed *old = feed->predecessor;
    const int stream = feed->setup.stream;

    feed->overlays =
        st_osd_params_of(config, feed->setup.view, stream < 0 ? NULL : &config->streams[stream]);
    if (!old || !st_osd_params_equal(&feed->overlays, &old->overlays))
        return st_osd_new(device, &feed->overlays, &feed->osd, error);
    feed->osd = st_osd_ref(old->osd);
    return true;
}

static bool init_feed(struct st_feeds *feeds, struct st_feed *feed, struct st_device *device,
                      struct st_gpu_memory *gpu, struct st_feeds *running, GError **error)
{
    const struct st_panorama canvas = st_config_canvas(feeds->config, feed->setup.view);
    const struct st_target_pool_params params =
        st_target_pool_params_of(feeds->config, &feed->setup, gpu);
    struct st_feed *old = running ? find_predecessor(feeds, feed, running) : NULL;

    feed->bounds = st_projection_bounds_of(&canvas);
    feed->predecessor = old;
    if (!init_overlays(feeds->config, feed, device, error))
        return false;
    if (!feed->setup.streams && !feed->setup.is_continuous)
        return true;
    feed->inherits_pool = old && old->pool && st_target_pool_matches(old->pool, &params);
    return feed->inherits_pool || (feed->pool = st_target_pool_new(device, &params, error));
}

static void clear_feed(struct st_feed *feed)
{
    st_target_pool_free(feed->pool);
    st_osd_unref(feed->osd);
}

struct st_feeds *st_feeds_new(struct st_device *device, struct st_config *config,
                              const struct st_outputs_setup *setup, struct st_feeds *running,
                              GError **error)
{
    g_autoptr(StFeeds) feeds = g_new0(struct st_feeds, 1);

    feeds->config = st_config_ref(config);
    while (feeds->count < setup->feed_count) {
        struct st_feed *feed = &feeds->feed[feeds->count];

        feed->setup = setup->feeds[feeds->count++];
        if (init_feed(feeds, feed, device, setup->gpu, running, error))
            continue;
        if (feed->setup.view != ST_NO_VIEW)
            g_prefix_error(error, "view \"%s\": ", st_feed_view_name(feeds, feed));
        return NULL;
    }
    return g_steal_pointer(&feeds);
}

void st_feeds_take_over(struct st_feeds *feeds)
{
    for (struct st_feed *feed = feeds->feed; feed < feeds->feed + feeds->count; feed++) {
        struct st_feed *old = g_steal_pointer(&feed->predecessor);

        if (!old)
            continue;
        feed->frames = old->frames;
        if (feed->inherits_pool)
            feed->pool = g_steal_pointer(&old->pool);
    }
}

void st_feeds_free(struct st_feeds *feeds)
{
    if (!feeds)
        return;
    for (int i = 0; i < feeds->count; i++)
        clear_feed(&feeds->feed[i]);
    st_config_unref(feeds->config);
    g_free(feeds);
}
