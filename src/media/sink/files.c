/* Sinks that write files: recordings, and HLS playlists for a web server to serve. */
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/util/file.h"
#include "media/encode/spherical.h"
#include "media/sink/segments.h"
#include "media/sink/sink.h"

struct file_sink {
    struct st_sink_connection connection;
    struct st_segments *segments; /* NULL while it is closed */
    bool logged_foreign_files;
    struct st_log_limit removal_log;

    /* Of a recording. */
    uint64_t cap_bytes;   /* 0: none */
    uint64_t given_bytes; /* to the muxer, which holds some of them back */
    uint64_t max_bytes;   /* of the open file, if there is a cap */
    int64_t start_ns;

    uint64_t next_number; /* of HLS's segments */
};

static char *location_path(const struct st_sink_connection *connection)
{
    const char *location = connection->sink->location;

    if (g_path_is_absolute(location))
        return g_strdup(location);
    return g_build_filename(connection->state_directory, location, NULL);
}

static void log_foreign_files(struct file_sink *sink)
{
    unsigned files = sink->segments->foreign_files;

    if (!files || sink->logged_foreign_files)
        return;
    sink->logged_foreign_files = true;
    st_log(ST_LOG_WARNING, ST_SINK(sink->connection.sink->location),
           "keeping %u %s (%.1f MB) under such a name that stitchd does not know it recorded; it "
           "counts and removes only its own",
           files, files == 1 ? "file" : "files", (double)sink->segments->foreign_bytes / 1e6);
}

static void remove_oldest(struct file_sink *sink, enum st_log_level level, const char *purpose)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path = st_segments_remove_oldest(sink->segments, &error);

    if (path)
        st_log(level, ST_STREAM(sink->connection.stream->name), "removed %s %s", path, purpose);
    else if (error)
        st_log_limited(&sink->removal_log, ST_LOG_WARNING, ST_STREAM(sink->connection.stream->name),
                       "%s", error->message);
}

/* Recordings. Each file has a pipeline of its own, which writes unbuffered and in a form that needs
 * no index at the end, so a file that is cut short still plays. */

#define MEGABYTE UINT64_C(1000000)

/* With less room than this, a new file would fail at once, and each retry would leave a stub. */
#define MIN_FREE_BYTES MEGABYTE

/* Files are cut short of their time rather than outgrow this share of the cap, so that removing
 * the oldest never removes most of the recording. */
#define FILES_UNDER_CAP 4
#define MAX_FILES_UNDER_CAP 32

/* A capped recording makes room once the disk has less than this to spare. */
#define SPARE_BYTES (2 * MEGABYTE)

static void build_recorder(const struct st_sink_connection *connection, struct st_app_pipeline *app)
{
    g_autofree char *name = g_ascii_strdown(connection->sink->location, -1);

    st_app_pipeline_add_parser(app, connection->stream->codec);
    if (g_str_has_suffix(name, ".mkv")) {
        st_app_pipeline_add(app, "matroskamux", NULL);
        st_spherical_mark_matroska(app->tail, &connection->bounds);
    } else if (g_str_has_suffix(name, ".ts")) {
        st_app_pipeline_add(app, "mpegtsmux", NULL);
    } else {
        st_app_pipeline_add(app, "mp4mux", "fragment-duration=500");
        st_spherical_mark_mp4(app->tail, &connection->bounds);
    }
    st_app_pipeline_join_audio(app, app->tail, &connection->stream->audio);
    st_app_pipeline_add(app, "fdsink", NULL);
}

/* UINT64_MAX if the file system does not say. */
static uint64_t free_bytes(const struct st_segments *segments)
{
    struct statvfs disk;

    if (statvfs(segments->pattern.folder, &disk) != 0 || disk.f_blocks == 0)
        return UINT64_MAX;
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}

static uint64_t size_on_disk(const struct file_sink *recorder)
{
    struct stat file;

    if (!recorder->segments->path)
        return 0;
    return fstat(recorder->segments->descriptor, &file) == 0 ? (uint64_t)file.st_size
                                                             : recorder->given_bytes;
}

/* Before @size more bytes go to the open file, if any. */
static void make_room(struct file_sink *recorder, uint64_t size)
{
    struct st_segments *segments = recorder->segments;
    uint64_t written = size_on_disk(recorder), cap = recorder->cap_bytes;
    uint64_t expected = (MAX(written, recorder->given_bytes) + size) * 9 / 8; /* with the muxer's */
    uint64_t wanted = SPARE_BYTES + MAX(written, recorder->given_bytes) - written + size;

    while (segments->own->len && segments->own_bytes + expected > cap)
        remove_oldest(recorder, ST_LOG_INFO, "to stay within max_disk_mb");

    /* Whatever else fills the disk must not cost the whole recording. */
    for (uint64_t room = free_bytes(segments); room < wanted && segments->own->len;) {
        uint64_t oldest = g_array_index(segments->own, struct st_segment, 0).bytes;

        if (segments->own_bytes - oldest + written < cap / 2)
            break;
        remove_oldest(recorder, ST_LOG_INFO, "because the disk is full");
        room += oldest;
    }
}

/* Where the disk holds less than the cap, files must be small beside what is over half of it. */
static uint64_t max_file_bytes(const struct file_sink *recorder, uint64_t room)
{
    uint64_t cap = recorder->cap_bytes;
    uint64_t reach = MIN(recorder->segments->own_bytes + MIN(room, cap), cap);

    if (reach == cap || reach <= cap / 2)
        return cap / FILES_UNDER_CAP;
    return MAX((reach - cap / 2) / FILES_UNDER_CAP, cap / MAX_FILES_UNDER_CAP);
}

static struct st_segments *new_segments(const struct st_sink_connection *connection, GError **error)
{
    const char *location = connection->sink->location;
    g_autofree char *pattern = location_path(connection);

    if (strstr(location, ST_TIME_OPENING))
        return st_segments_new_timed(connection->state_directory, location,
                                     connection->stream->zone, error);
    return st_segments_new(pattern);
}

static bool create_file(struct file_sink *recorder, GError **error)
{
    if (recorder->segments->format)
        return st_segments_create_at(recorder->segments,
                                     recorder->connection.first_pts_ns + st_to_utc_ns(), error);
    return st_segments_create(recorder->segments, error);
}

static bool prepare_recorder(struct st_sink_connection *connection, GError **error)
{
    struct file_sink *recorder = (struct file_sink *)connection;

    if (!recorder->segments && !(recorder->segments = new_segments(connection, error)))
        return false;
    if (recorder->segments->numbered)
        recorder->cap_bytes = connection->stream->max_disk_mb * MEGABYTE;
    if (!st_segments_scan(recorder->segments, error))
        return false;
    recorder->given_bytes = 0;
    if (recorder->cap_bytes) {
        log_foreign_files(recorder);
        make_room(recorder, 0);
    }

    uint64_t room = free_bytes(recorder->segments);
    if (room < MIN_FREE_BYTES)
        return st_fail(error, "the disk is full%s",
                       recorder->cap_bytes
                           ? ", and making room would leave less than half of max_disk_mb"
                           : "");
    recorder->max_bytes = max_file_bytes(recorder, room);
    if (!create_file(recorder, error))
        return false;
    st_app_pipeline_tune(connection->app, "fd=%d", recorder->segments->descriptor);
    return true;
}

/* An empty file is removed, unless it has given its name to another. */
static void close_file(struct st_segments *segments)
{
    struct stat own, named;

    if (!segments->path)
        return;
    if (fstat(segments->descriptor, &own) == 0 && own.st_size == 0 &&
        lstat(segments->path, &named) == 0 && own.st_ino == named.st_ino)
        unlink(segments->path);
    else
        st_segments_update(segments, true, NULL);
    st_segments_close_file(segments);
}

/* What is written to it then takes up the disk, and can never be played. */
static bool has_lost_file(const struct file_sink *recorder)
{
    struct stat file;

    if (fstat(recorder->segments->descriptor, &file) != 0 || file.st_nlink > 0)
        return false;
    st_log(ST_LOG_WARNING, ST_STREAM(recorder->connection.stream->name),
           "%s has been removed, so a new file is begun", recorder->segments->path);
    return true;
}

static bool is_time_to_cut(const struct file_sink *recorder, const struct st_packet *packet)
{
    /* Ticks are whole nanoseconds, so the key frame that is due may be a hair early. */
    int64_t length_ns = (int64_t)(recorder->connection.stream->segment_s * ST_SECOND) - ST_MS;

    if (!packet->key || !recorder->given_bytes || !recorder->segments->numbered)
        return false;
    return packet->pts_ns - recorder->start_ns >= length_ns ||
           (recorder->cap_bytes && recorder->given_bytes >= recorder->max_bytes);
}

static bool keep_recording(struct st_sink_connection *connection, const struct st_packet *packet,
                           GError **error)
{
    struct file_sink *recorder = (struct file_sink *)connection;
    size_t size = st_packet_size(packet);

    if ((packet->key && has_lost_file(recorder)) || is_time_to_cut(recorder, packet)) {
        if (!st_app_pipeline_finish(connection->app, st_now_ns() + ST_SINK_TIMEOUT_NS, error))
            return false;
        g_clear_pointer(&connection->app, st_app_pipeline_free);
        close_file(recorder->segments);
        connection->first_pts_ns = packet->pts_ns;
        if (!st_sink_start_pipeline(connection, error))
            return false;
    }
    if (!recorder->given_bytes)
        recorder->start_ns = packet->pts_ns;

    if (recorder->cap_bytes)
        make_room(recorder, size);
    recorder->given_bytes += size;
    return st_segments_update(recorder->segments, false, error);
}

static void close_recorder(struct st_sink_connection *connection)
{
    struct file_sink *recorder = (struct file_sink *)connection;

    if (recorder->segments)
        close_file(recorder->segments);
    g_clear_pointer(&recorder->segments, st_segments_free);
}

const struct st_sink_driver st_record_driver = {
    .needs_eos = true,
    .records = true,
    .spherical = true,
    .build = build_recorder,
    .size = sizeof(struct file_sink),
    .prepare = prepare_recorder,
    .on_packet = keep_recording,
    .close = close_recorder,
};

/* HLS */

#define SEGMENT_SUFFIX "-segment%05d.ts"
#define MAX_PLAYLIST_BYTES 65536
#define SEGMENTS_PER_SCAN 256

static void build_hls(const struct st_sink_connection *connection, struct st_app_pipeline *app)
{
    st_app_pipeline_require(app, "mpegtsmux");
    st_app_pipeline_require(app, "splitmuxsink");
    st_app_pipeline_add_parser(app, connection->stream->codec);
    /* A player may still be fetching a segment that has left the list. */
    st_app_pipeline_add(app, "hlssink2",
                        "playlist-length=5 max-files=10 send-keyframe-requests=false");
    st_app_pipeline_tune(app, "target-duration=%.0f", ceil(connection->stream->keyframe_s));
    st_app_pipeline_join_audio(app, app->tail, &connection->stream->audio);
}

static bool lists_only(char *const lines[], const struct st_segments *segments)
{
    if (!lines[0] || strcmp(lines[0], "#EXTM3U") != 0)
        return false;
    for (char *const *line = lines; *line; line++)
        if (**line && **line != '#' && st_pattern_number(&segments->pattern, *line) < 0)
            return false;
    return true;
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static bool move_aside(const struct st_sink_connection *connection, const char *playlist,
                       GError **error)
{
    g_autofree char *path = st_path_first_free(playlist, exists);

    if (rename(playlist, path) != 0)
        return st_fail(error, "cannot rename %s: %s", playlist, g_strerror(errno));
    st_log(ST_LOG_WARNING, ST_STREAM(connection->stream->name),
           "%s was not written by stitchd, and is kept as %s", playlist, path);
    return true;
}

/* An earlier run's playlist goes before its segments, so that no player is sent to those. */
static bool clear_playlist(const struct st_sink_connection *connection, const char *playlist,
                           struct st_segments *segments, GError **error)
{
    if (!g_file_test(playlist, G_FILE_TEST_IS_REGULAR))
        return true;

    g_autofree char *text = st_file_read_text(playlist, MAX_PLAYLIST_BYTES, NULL);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    if (!text || (*text && !lists_only(lines, segments)))
        return move_aside(connection, playlist, error);
    unlink(playlist);

    /* Without our own list, the playlist is the only record of what was written. */
    if (segments->own->len)
        return true;
    for (char **line = lines; *line; line++)
        if (**line && **line != '#') {
            g_autofree char *path = g_build_filename(segments->pattern.folder, *line, NULL);

            unlink(path);
        }
    return st_segments_scan(segments, error);
}

static bool prepare_hls(struct st_sink_connection *connection, GError **error)
{
    struct file_sink *hls = (struct file_sink *)connection;
    g_autofree char *playlist = location_path(connection);
    g_autofree char *stem = g_strndup(playlist, strrchr(playlist, '.') - playlist);
    g_autofree char *pattern = g_strconcat(stem, SEGMENT_SUFFIX, NULL);

    hls->segments = st_segments_new(pattern);
    if (!st_segments_scan(hls->segments, error) ||
        !clear_playlist(connection, playlist, hls->segments, error))
        return false;

    /* The element knows only the segments of its own run, and would leave these for ever. */
    while (hls->segments->own->len)
        remove_oldest(hls, ST_LOG_DEBUG, "of an earlier run");
    log_foreign_files(hls);
    hls->next_number = hls->segments->next_number % G_MAXINT;

    /* It takes the segments' location for a printf format. */
    g_auto(GStrv) parts = g_strsplit(stem, "%", -1);
    g_autofree char *escaped = g_strjoinv("%%", parts);
    g_autofree char *location = g_strconcat(escaped, SEGMENT_SUFFIX, NULL);

    st_app_pipeline_set(connection->app, "playlist-location", playlist);
    st_app_pipeline_set(connection->app, "location", location);
    /* Its one child is a splitmuxsink. */
    st_splitmuxsink_number_from(GST_BIN_CHILDREN(connection->app->tail)->data, location,
                                hls->next_number);
    return true;
}

/* Puts the segments that the element writes on our own list, for the next run to remove. */
static bool list_segments(struct st_sink_connection *connection,
                          const struct st_packet *packet G_GNUC_UNUSED, GError **error)
{
    struct file_sink *hls = (struct file_sink *)connection;

    while (st_segments_update(hls->segments, false, error)) {
        if (!st_segments_adopt(hls->segments, hls->next_number))
            return true;
        /* Which keeps the list short. */
        if (++hls->next_number % SEGMENTS_PER_SCAN == 0 && !st_segments_scan(hls->segments, error))
            break;
    }
    return false;
}

static void close_hls(struct st_sink_connection *connection)
{
    struct file_sink *hls = (struct file_sink *)connection;

    if (hls->segments)
        list_segments(connection, NULL, NULL);
    g_clear_pointer(&hls->segments, st_segments_free);
}

const struct st_sink_driver st_hls_driver = {
    .needs_eos = true,
    .records = true,
    .build = build_hls,
    .size = sizeof(struct file_sink),
    .prepare = prepare_hls,
    .on_packet = list_segments,
    .close = close_hls,
};
