/* The state of a running stitchd at one instant, and the forms in which it is told. Every form is
 * free of secrets. Any thread. */
#pragma once

#include "daemon/fault_handler.h"
#include "lib/util/json.h"
#include "media/sink/outputs.h"
#include "media/source/inputs.h"
#include "stitch/context.h"

struct st_view_status {
    struct st_view_params params; /* with the angles that it has now */
    uint64_t frames;              /* sets in which it was stitched */
};

/* Of the frame loop. Its counts and times are of sets, which go on while the panorama is idle. */
struct st_panorama_status {
    struct st_device_info device;
    struct st_fault_status faults;
    char gpu_refusals[ST_GPU_PATHS][256]; /* why each path is not in use; empty if it is */
    struct st_size size;
    struct st_rate rate; /* as configured */
    enum st_format format;
    double fps;              /* as measured */
    int64_t age_ns;          /* since the last panorama; negative before the first */
    int64_t capture_ns;      /* of the last panorama, or ST_NO_TIME */
    size_t frame_bytes;      /* of all the frames that are allocated */
    int64_t longest_gap_ns;  /* between two panoramas */
    uint64_t frames, missed; /* ticks that gave all that was wanted, and those that did not */
    uint64_t incomplete;     /* sets launched at their deadline */
    uint64_t stitched;       /* sets in which the panorama itself was stitched */
    /* From the last frame of a complete set reaching us to the start of its stitch; and the stitch,
     * from host memory to host memory. */
    struct st_latency_summary pairing, stitch;

    int privacy_masks;
    char privacy_error[1024]; /* why they keep pictures from being shown; empty if they do not */

    int view_count;
    struct st_view_status views[ST_MAX_VIEWS];
    int camera_count;
    struct st_camera_status cameras[ST_MAX_CAMERAS];
    struct st_context_stats context;
};

/* Large: keep it off the stack. */
struct st_status {
    int64_t uptime_ns;
    uint64_t reloads, failed_reloads;
    char reload_error[1024]; /* of the latest reload; empty if it worked */
    struct st_panorama_status panorama;
    int stream_count;
    struct st_stream_status streams[ST_MAX_STREAMS];
};

enum st_health {
    ST_HEALTH_STARTING, /* no panorama yet */
    ST_HEALTH_OK,
    ST_HEALTH_DEGRADED, /* on air, but something is down, or the GPU is suspect */
    ST_HEALTH_STALLED,  /* panoramas have stopped coming */
};

enum st_health st_status_health(const struct st_status *status);
const char *st_health_name(enum st_health health);

/* Whether the output is stitched only for snapshots and captures. @view is empty for the panorama.
 */
bool st_status_is_idle(const struct st_status *status, const char *view);

/* One line, such as "30 fps on cuda; 3 of 4 cameras; 2 of 2 sinks". The caller frees it. */
char *st_status_line(const struct st_status *status);

/* A time of our clock in UTC, such as "2027-01-31T12:34:56.789Z". The caller frees it. */
char *st_capture_time_text(int64_t time_ns);

/* The body of /api/v1/status. The caller drops the reference. */
json_t *st_status_json(const struct st_status *status);

/* The same figures in Prometheus's text format. The caller frees the result. */
char *st_status_metrics(const json_t *status);
