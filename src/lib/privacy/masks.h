/* A rig's privacy masks, with the geometry that ties each to the cameras' pixels. No adjustment
 * changes that geometry. Immutable once shared, and reference-counted, so any thread may use it. */
#pragma once

#include <pthread.h>

#include "lib/privacy/polygon.h"
#include "lib/rig/rig.h"

enum {
    ST_MAX_PRIVACY_MASKS = 64
};

#define ST_DEFAULT_NEAREST 2.0 /* metres */
#define ST_MAX_MARGIN 45.0     /* degrees */

/* Where they overlap, the later wins. */
enum st_privacy_style {
    ST_PRIVACY_PIXELATE = 1,
    ST_PRIVACY_SOLID,
};

/* What projection.c has found of a mask, for all its copies. Each part is set once. */
struct st_projection_cache {
    int references;
    pthread_mutex_t lock;
    GArray *boxes[ST_MAX_CAMERAS];
    double shares[ST_MAX_CAMERAS];
};

/* Owns all that it points to. */
typedef struct st_privacy_mask {
    char *name;
    enum st_privacy_style style;
    struct st_polygon polygon;
    double margin;  /* degrees that are hidden round it */
    double nearest; /* metres to the nearest thing that it hides, for parallax */

    /* Both are NULL for a mask of the config's, whose polygon is in the space of the cameras'
     * poses. A drawn one's is in that of its panorama. */
    struct st_rig *drawn_on;   /* the rig that was on air then */
    struct st_rig *configured; /* and what the config said of it */

    struct st_projection_cache *cache; /* NULL until it has been added to a rig's masks */
} StPrivacyMask;

void st_privacy_mask_clear(struct st_privacy_mask *mask);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StPrivacyMask, st_privacy_mask_clear)

/* Gives @mask, which has none, copies of the two rigs. */
void st_privacy_mask_set_rigs(struct st_privacy_mask *mask, const struct st_rig *drawn_on,
                              const struct st_rig *configured);

typedef struct st_privacy_masks {
    int references;
    struct st_rig rig;               /* as the config is written */
    uint32_t frames[ST_MAX_CAMERAS]; /* the cameras that have parts of each one's frames, as bits */
    struct st_privacy_mask *masks;
    int count;
    char *failure; /* why some masks are not known, so that nothing may be shown; or NULL */
} StPrivacyMasks;

/* With no masks yet. Cameras with equal @sources share their frames, unless they are alike in lens
 * centre and crop. */
struct st_privacy_masks *st_privacy_masks_new(const struct st_rig *rig, const int sources[]);

/* Adds a copy of @mask, which is new, or is from other masks of the same config. */
void st_privacy_masks_add(struct st_privacy_masks *masks, const struct st_privacy_mask *mask);

/* Both take NULL. */
struct st_privacy_masks *st_privacy_masks_ref(struct st_privacy_masks *masks);
void st_privacy_masks_unref(struct st_privacy_masks *masks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StPrivacyMasks, st_privacy_masks_unref)

/* The rig whose cameras' pixels @mask is tied to. */
static inline const struct st_rig *st_privacy_mask_rig(const struct st_privacy_masks *masks,
                                                       const struct st_privacy_mask *mask)
{
    return mask->drawn_on ? mask->drawn_on : &masks->rig;
}

/* What turns that rig's space into the polygon's. */
struct st_axes st_privacy_mask_axes(const struct st_privacy_mask *mask);

/* Whether the config has added @camera since @mask was drawn, or given it another lens or pose. */
bool st_privacy_mask_is_outdated(const struct st_privacy_mask *mask,
                                 const struct st_camera *camera);

/* Which of st_privacy_mask_rig()'s cameras the config's @camera may be, as bits. If it is outdated,
 * that is its namesake and any with its lens and pose, or failing those, all whose names have gone.
 */
uint32_t st_privacy_former_cameras(const struct st_privacy_masks *masks,
                                   const struct st_privacy_mask *mask, int camera);

/* Whether the two have the same size and lens, so that a pixel has the same ray in each. */
bool st_camera_same_optics(const struct st_camera *a, const struct st_camera *b);
