#include "lib/privacy/masks.h"

#include <string.h>

#include "lib/rig/camera_model.h"

static struct st_projection_cache *share_cache(struct st_projection_cache *cache)
{
    if (!cache) {
        cache = g_new0(struct st_projection_cache, 1);
        pthread_mutex_init(&cache->lock, NULL);
    }
    __atomic_add_fetch(&cache->references, 1, __ATOMIC_RELAXED);
    return cache;
}

static void drop_cache(struct st_projection_cache *cache)
{
    if (__atomic_sub_fetch(&cache->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        g_clear_pointer(&cache->boxes[i], g_array_unref);
    pthread_mutex_destroy(&cache->lock);
    g_free(cache);
}

void st_privacy_mask_set_rigs(struct st_privacy_mask *mask, const struct st_rig *drawn_on,
                              const struct st_rig *configured)
{
    mask->drawn_on = st_rig_duplicate(drawn_on);
    mask->configured = st_rig_duplicate(configured);
}

void st_privacy_mask_clear(struct st_privacy_mask *mask)
{
    g_clear_pointer(&mask->name, g_free);
    g_clear_pointer(&mask->cache, drop_cache);
    g_clear_pointer(&mask->drawn_on, st_rig_free);
    g_clear_pointer(&mask->configured, st_rig_free);
}

/* Whether the middle of @a's crop lies outside that of @b, or their lenses' centres are far apart.
 */
static bool lies_beside(const struct st_camera *a, const struct st_camera *b)
{
    const struct st_size size = { a->width, a->height };
    struct st_camera_model one, other;

    st_camera_model_prepare(&one, a, size);
    st_camera_model_prepare(&other, b, size);
    return hypot(one.lens.centre.x - other.lens.centre.x, one.lens.centre.y - other.lens.centre.y) >
               MIN(size.width, size.height) / 4.0 ||
           st_camera_model_crop_clearance(
               &other, (struct st_point){ (one.bounds.left + one.bounds.right) / 2,
                                          (one.bounds.top + one.bounds.bottom) / 2 }) < 0;
}

struct st_privacy_masks *st_privacy_masks_new(const struct st_rig *rig, const int sources[])
{
    struct st_privacy_masks *masks = g_new0(struct st_privacy_masks, 1);

    masks->references = 1;
    st_rig_copy(&masks->rig, rig);
    for (int a = 0; a < rig->camera_count; a++)
        for (int b = 0; b < rig->camera_count; b++)
            if (a == b ||
                (sources[a] == sources[b] && lies_beside(&rig->cameras[a], &rig->cameras[b]) &&
                 lies_beside(&rig->cameras[b], &rig->cameras[a])))
                masks->frames[a] |= 1u << b;
    return masks;
}

void st_privacy_masks_add(struct st_privacy_masks *masks, const struct st_privacy_mask *mask)
{
    masks->masks = g_renew(struct st_privacy_mask, masks->masks, masks->count + 1);

    struct st_privacy_mask *copy = &masks->masks[masks->count++];
    *copy = *mask;
    copy->name = g_strdup(mask->name);
    copy->cache = share_cache(mask->cache);
    st_privacy_mask_set_rigs(copy, mask->drawn_on, mask->configured);
}

struct st_privacy_masks *st_privacy_masks_ref(struct st_privacy_masks *masks)
{
    if (masks)
        __atomic_add_fetch(&masks->references, 1, __ATOMIC_RELAXED);
    return masks;
}

void st_privacy_masks_unref(struct st_privacy_masks *masks)
{
    if (!masks || __atomic_sub_fetch(&masks->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    for (int i = 0; i < masks->count; i++)
        st_privacy_mask_clear(&masks->masks[i]);
    st_rig_clear(&masks->rig);
    g_free(masks->masks);
    g_free(masks->failure);
    g_free(masks);
}

struct st_axes st_privacy_mask_axes(const struct st_privacy_mask *mask)
{
    return st_pose_axes(mask->drawn_on ? &mask->drawn_on->panorama.rotate : &(struct st_pose){ 0 });
}

bool st_camera_same_optics(const struct st_camera *a, const struct st_camera *b)
{
    struct st_camera like = *a;

    like.width = b->width;
    like.height = b->height;
    like.lens = b->lens;
    like.lens.vignetting = a->lens.vignetting;
    return st_camera_same_view(a, &like);
}

/* Whether @rig has one called @name with @camera's lens and pose. */
static bool has_camera(const struct st_rig *rig, const char *name, const struct st_camera *camera)
{
    const int index = st_rig_find_camera(rig, name);

    if (index < 0)
        return false;

    const struct st_camera *own = &rig->cameras[index];
    struct st_camera like = *own;
    like.pose = camera->pose;
    like.plane = camera->plane;
    like.warp = camera->warp;
    return st_camera_same_view(own, &like) && st_camera_same_optics(own, camera);
}

static bool was_like(const struct st_privacy_mask *mask, const char *name,
                     const struct st_camera *camera)
{
    return has_camera(mask->configured, name, camera) || has_camera(mask->drawn_on, name, camera);
}

bool st_privacy_mask_is_outdated(const struct st_privacy_mask *mask, const struct st_camera *camera)
{
    return mask->drawn_on && !was_like(mask, camera->name, camera);
}

uint32_t st_privacy_former_cameras(const struct st_privacy_masks *masks,
                                   const struct st_privacy_mask *mask, int camera)
{
    const struct st_camera *now = &masks->rig.cameras[camera];
    const struct st_rig *old = st_privacy_mask_rig(masks, mask);
    uint32_t named = 0, alike = 0, gone = 0;

    for (int i = 0; i < old->camera_count; i++) {
        const char *name = old->cameras[i].name;

        named |= (uint32_t)(strcmp(name, now->name) == 0) << i;
        alike |= (uint32_t)(mask->drawn_on && was_like(mask, name, now)) << i;
        gone |= (uint32_t)(st_rig_find_camera(&masks->rig, name) < 0) << i;
    }
    if (!st_privacy_mask_is_outdated(mask, now))
        return named;
    return named | alike ? named | alike : gone;
}
