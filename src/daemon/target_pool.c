#include "daemon/target_pool.h"

#include "daemon/fault_handler.h"
#include "lib/util/image.h"

/* Beyond those that the streams hold: one being stitched, the latest, and one for a snapshot. */
#define OWN_FRAMES 3

struct st_target_pool {
    struct st_target_pool_params params;
    struct st_pool *on_host; /* NULL if nothing reads the host's memory */
    struct st_surface_pool *surfaces;
    struct st_frame *reserve; /* a surface, since a GPU that has failed gives no more */
};

struct st_target_pool_params st_target_pool_params_of(const struct st_config *config,
                                                      const struct st_feed_setup *feed,
                                                      struct st_gpu_memory *gpu)
{
    struct st_target_pool_params params = { feed->video, feed->max_frames };

    params.video.gpu = feed->takes_surfaces ? gpu : NULL;
    if (feed->takes_surfaces)
        params.host_frames += params.host_frames > 0; /* the one being copied into */
    else
        params.host_frames +=
            OWN_FRAMES + (config->faults.capture_frames ? ST_CAPTURE_PANORAMAS : 0);
    return params;
}

struct st_target_pool *st_target_pool_new(struct st_device *device,
                                          const struct st_target_pool_params *params,
                                          GError **error)
{
    const struct st_raw_video *video = &params->video;
    const struct st_layout layout =
        st_device_layout(video->format, video->size.width, video->size.height);
    const int max_surfaces = ST_OUTPUTS_MAX_SURFACES + OWN_FRAMES + ST_CAPTURE_PANORAMAS + 1;
    g_autoptr(StTargetPool) pool = g_new(struct st_target_pool, 1);

    *pool = (struct st_target_pool){ *params };
    if (params->host_frames &&
        !(pool->on_host = st_pool_new(device, &layout, params->host_frames, error)))
        return NULL;
    if (video->gpu &&
        (!(pool->surfaces = st_raw_video_surfaces(video, max_surfaces, error)) ||
         !(pool->reserve = st_surface_pool_acquire(pool->surfaces, ST_SECOND, error))))
        return NULL;
    return g_steal_pointer(&pool);
}

void st_target_pool_free(struct st_target_pool *pool)
{
    if (!pool)
        return;
    st_frame_unref(pool->reserve);
    st_surface_pool_free(pool->surfaces);
    st_pool_free(pool->on_host);
    g_free(pool);
}

bool st_target_pool_matches(const struct st_target_pool *pool,
                            const struct st_target_pool_params *params)
{
    const struct st_raw_video *own = &pool->params.video, *other = &params->video;

    return pool->params.host_frames == params->host_frames && own->gpu == other->gpu &&
           own->format == other->format && st_size_equal(own->size, other->size);
}

struct st_frame *st_target_pool_acquire(struct st_target_pool *pool, int64_t timeout_ns,
                                        bool *usable)
{
    struct st_frame *frame = pool->surfaces
                                 ? st_surface_pool_acquire(pool->surfaces, timeout_ns, NULL)
                                 : st_pool_acquire(pool->on_host, 0);

    *usable = frame != NULL;
    return frame || !pool->reserve ? frame : st_frame_ref(pool->reserve);
}

struct st_frame *st_target_pool_copy_to_host(struct st_target_pool *pool,
                                             const struct st_frame *frame)
{
    g_autoptr(StFrame) copy =
        pool->surfaces && pool->on_host ? st_pool_acquire(pool->on_host, 0) : NULL;

    return copy && st_frame_copy(copy, frame, NULL) ? g_steal_pointer(&copy) : NULL;
}
