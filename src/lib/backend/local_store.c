/* A device's copies of the local correction. A stitch holds one from when it is submitted until it
 * has been waited for, so the caller may change its own at once. */
#include <string.h>

#include "lib/backend/backend.h"
#include "lib/util/tone_curve.h"

enum {
    USUAL_COPIES = 4 /* more are made only if so many stitches with different ones are pending */
};

static struct st_local_copy *add_copy(struct st_device *device, GError **error)
{
    struct st_local_copy *copy = g_new0(struct st_local_copy, 1);

    copy->next = device->local.copies;
    device->local.copies = copy;
    if (!device->ops->allocate_local) {
        copy->grids = g_new(struct st_local, ST_MAX_CAMERAS);
        return copy;
    }
    return device->ops->allocate_local(device, &copy->grids, error) ? copy : NULL;
}

bool st_local_store_init(struct st_device *device, GError **error)
{
    device->local.latest = g_new0(struct st_local_correction, 1);
    for (int i = 0; i < USUAL_COPIES; i++)
        if (!add_copy(device, error))
            return false;
    return true;
}

void st_local_store_clear(struct st_device *device)
{
    for (struct st_local_copy *copy; (copy = device->local.copies); g_free(copy)) {
        device->local.copies = copy->next;
        if (device->ops->release_local)
            device->ops->release_local(device, copy->grids);
        else
            g_free(copy->grids);
    }
    g_free(device->local.latest);
}

/* Returns whether that changed @latest. */
static bool remember(struct st_local_correction *latest, const struct st_local_correction *now)
{
    bool has_changed = false;

    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        const struct st_local_grid *grid = &now->cameras[i];

        if ((st_local_grid_is_set(grid) || st_local_grid_is_set(&latest->cameras[i])) &&
            memcmp(grid, &latest->cameras[i], sizeof(*grid)) != 0) {
            latest->cameras[i] = *grid;
            has_changed = true;
        }
    }
    return has_changed;
}

static struct st_local_copy *find_spare(struct st_device *device, GError **error)
{
    for (struct st_local_copy *copy = device->local.copies; copy; copy = copy->next)
        if (__atomic_load_n(&copy->holds, __ATOMIC_ACQUIRE) == 0)
            return copy;
    return add_copy(device, error);
}

bool st_job_hold_local(struct st_job *job, const struct st_local_correction *correction,
                       GError **error)
{
    struct st_local_store *store = &job->device->local;

    if (!correction)
        return true;
    if (remember(store->latest, correction) || !store->newest) {
        if (!(store->newest = find_spare(job->device, error)))
            return false;
        store->newest->cameras = st_local_correction_prepare(store->latest, store->newest->grids);
        store->newest->number = ++store->changes;
    }
    job->local = store->newest;
    __atomic_add_fetch(&job->local->holds, 1, __ATOMIC_RELAXED);
    job->launch.local = job->local->grids;
    job->launch.local_cameras = job->local->cameras;
    return true;
}

void st_job_drop_local(struct st_job *job)
{
    if (job->local)
        __atomic_sub_fetch(&job->local->holds, 1, __ATOMIC_RELEASE);
    job->local = NULL;
}
