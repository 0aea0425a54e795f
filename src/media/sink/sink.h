/* One destination of a stream: a bounded queue, and a thread that empties it into a connection and
 * reconnects after a failure. Each kind of sink has a driver. */
#pragma once

#include <gio/gio.h>

#include "media/sink/outputs.h"

struct st_sink;

/* Whether the elements that @sink needs are installed and fit together, for raw frames in the
 * surfaces of @gpu unless that is NULL. Any thread. */
bool st_sink_check(const struct st_stream_config *stream, const struct st_sink_config *sink,
                   struct st_gpu_memory *gpu, GError **error);

/* @sink is one of @stream's, which is one of @config's; references @config. @state_directory must
 * last as long as @group. */
struct st_sink *st_sink_start(struct st_config *config, const struct st_stream_config *stream,
                              const struct st_sink_config *sink, const char *state_directory,
                              struct st_task_group *group);

/* Whether it already does what @config of @stream asks for. Any thread. */
bool st_sink_matches(const struct st_sink *sink, const struct st_stream_config *stream,
                     const struct st_sink_config *config);

/* Any thread; never blocks. References @packet if it keeps it. */
void st_sink_push(struct st_sink *sink, const struct st_packet *packet);

/* False only of a served sink with no viewer. Any thread; never blocks. */
bool st_sink_has_audience(const struct st_sink *sink);

void st_sink_status(struct st_sink *sink, struct st_sink_status *status);

/* After every other call. It finishes its file, if it can by @deadline_ns, and frees itself. */
void st_sink_stop(struct st_sink *sink, int64_t deadline_ns);

/* For drivers, which are called from the sink's own thread, and may block. */

/* How long a sink may take over one packet before it counts as failed. */
#define ST_SINK_TIMEOUT_NS (5 * ST_SECOND)

/* A connection to a server, a listening port or a run of files, opened again after each failure. A
 * driver may embed it at the start of a larger struct. All but @address, @gpu and @app is borrowed.
 */
struct st_sink_connection {
    const struct st_stream_config *stream;
    const struct st_sink_config *sink;
    const char *state_directory;
    struct st_event *event;
    char *address;                      /* of the sink's host, if the driver resolves it */
    struct st_projection_bounds bounds; /* of its packets */
    struct st_gpu_memory *gpu;          /* likewise */
    int64_t first_pts_ns;               /* of the packet that it is opened for, if any */
    struct st_app_pipeline *app;        /* NULL: always ready for a packet */
    int viewers;                        /* atomic */
};

struct st_sink_driver {
    bool listens;       /* opened at once, not at the first key frame, and running from then on */
    bool resolves;      /* wants a numeric address, since its elements hide a name's failure */
    bool needs_eos;     /* is given the rest of the queue and an end of stream before it closes */
    bool records;       /* would rather be late than lose frames */
    bool own_pipelines; /* runs them itself, and carries on when the caps change */
    bool spherical;     /* its files say which part of the sphere they show */

    /* What a failure of its pipeline comes down to, if the elements' own words are obscure. */
    const char *error_prefix;

    /* Appends its elements. Touches neither network nor disk, so it also serves as a check. */
    void (*build)(const struct st_sink_connection *connection, struct st_app_pipeline *app);

    /* The rest may be NULL. prepare() comes before the pipeline starts, and close() after it has
     * stopped, or failed to start; it leaves the connection ready to open again. on_packet() comes
     * before the packet goes into the pipeline, which it may replace. before_stop() comes before a
     * pipeline that has taken a packet stops. */
    size_t size; /* of the struct that embeds the connection, which begins zeroed */
    bool (*prepare)(struct st_sink_connection *connection, GError **error);
    bool (*on_packet)(struct st_sink_connection *connection, const struct st_packet *packet,
                      GError **error);
    void (*before_stop)(struct st_sink_connection *connection);
    void (*close)(struct st_sink_connection *connection);
};

extern const struct st_sink_driver st_rtsp_server_driver, st_hls_driver, st_record_driver,
    st_pipeline_driver, st_network_drivers[]; /* the last by enum st_sink_kind */

/* Builds, prepares and starts the connection's pipeline. */
bool st_sink_start_pipeline(struct st_sink_connection *connection, GError **error);

/* Makes @splitmuxsink name its files by the printf @format, counting from @first. */
void st_splitmuxsink_number_from(GstElement *splitmuxsink, const char *format, guint first);

/* A non-blocking socket, bound to a numeric @address alone. The caller unrefs it. */
GSocket *st_address_listen(const char *address, int port, GSocketType type, GError **error);

/* By codec. */
extern const char *const st_rtp_video_payloaders[], *const st_rtp_audio_payloaders[];

/* Checks for the elements that an RTSP server or client will make for itself. */
void st_rtp_require(const struct st_sink_connection *connection, struct st_app_pipeline *app);

/* Starts two RTP streams together: the second buffer at each pad waits for that at the other. */
void st_rtp_add_start_barrier(GstPad *video, GstPad *audio);
