/* JPEG files and captures of a running rig, made only when they are asked for. What no stream is
 * having stitched is stitched once for the request, into a frame that the request brings. Any
 * thread but the frame thread. */
#pragma once

#include "daemon/service.h"
#include "lib/overlay/renderer.h"

/* Keeps snapshots from taking what the streams need: they are made one at a time, with a pause as
 * long as the work after each, up to a second. Zeroed is ready; st_debug_renderer_clear() frees
 * what it has kept. */
struct st_snapshots {
    pthread_mutex_t lock; /* each pool has one frame to spare for them */
    int64_t began_ns, resume_ns;
    struct st_debug_renderer renderer;
    pthread_mutex_t capture_lock; /* likewise */
};

/* Waits for the caller's turn, which lasts until it leaves. */
void st_snapshots_enter(struct st_snapshots *snapshots);
void st_snapshots_leave(struct st_snapshots *snapshots);

/* Zeroed, it is for the panorama. At most one of the three names is given. */
struct st_snapshot_request {
    const char *camera;        /* for its own picture */
    struct st_debug_view view; /* of the panorama */
    int longest;               /* pixels a side, at most; 0 is the full size, with 360 tags */
    const char *view_name;     /* for that view, at the angles that it has now */
    const char *stream;        /* for what that stream shows, no larger than it is encoded */
};

/* Reads what a user asked for, either of which may be NULL, into @request, which borrows them.
 * @view names one of the config's, or a debug view. Errors are ST_ERROR_INVALID. */
bool st_snapshot_choose(struct st_snapshot_request *request, struct st_service *service,
                        const char *view, const char *camera, GError **error);

/* The caller unrefs the file, and frees @capture_time: the text of the one in the file's EXIF, if
 * it has any. An unknown name is ST_ERROR_INVALID. */
GBytes *st_snapshot_take(struct st_snapshots *snapshots, struct st_service *service,
                         const struct st_snapshot_request *request, char **capture_time,
                         GError **error);

/* Waits for the next stitch of @view, which is NULL or "panorama" for that, and returns its
 * capture, without holding up the frame thread. */
GBytes *st_snapshot_capture(struct st_snapshots *snapshots, struct st_service *service,
                            const char *view, GError **error);
