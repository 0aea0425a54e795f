#include "daemon/status.h"

struct counts {
    int cameras_up, refused, streams_up, sinks, sinks_up, audio_down;
};

static struct counts count_parts(const struct st_status *status)
{
    struct counts count = { 0 };

    for (int i = 0; i < status->panorama.camera_count; i++) {
        count.cameras_up += status->panorama.cameras[i].state == ST_CAMERA_LIVE;
        count.refused += status->panorama.context.refused[i] != 0;
    }
    for (int i = 0; i < status->stream_count; i++) {
        const struct st_stream_status *stream = &status->streams[i];

        count.streams_up += stream->health.state != ST_OUTPUT_FAILED;
        count.audio_down += stream->audio.present && stream->audio.health.state == ST_OUTPUT_FAILED;
        count.sinks += stream->sink_count;
        for (int s = 0; s < stream->sink_count; s++)
            count.sinks_up += stream->health.state != ST_OUTPUT_FAILED &&
                              stream->sinks[s].health.state != ST_OUTPUT_FAILED;
    }
    return count;
}

enum st_health st_status_health(const struct st_status *status)
{
    const struct st_panorama_status *panorama = &status->panorama;
    struct counts count = count_parts(status);

    if (panorama->frames == 0)
        return ST_HEALTH_STARTING;
    if (panorama->age_ns > ST_SECOND + st_rate_time_ns(panorama->rate, 3))
        return ST_HEALTH_STALLED;
    if (count.cameras_up < panorama->camera_count || count.streams_up < status->stream_count ||
        count.sinks_up < count.sinks || count.audio_down || count.refused ||
        panorama->privacy_error[0] || panorama->faults.fallback || panorama->faults.violations)
        return ST_HEALTH_DEGRADED;
    return ST_HEALTH_OK;
}

bool st_status_is_idle(const struct st_status *status, const char *view)
{
    for (int i = 0; i < status->stream_count; i++)
        if (!status->streams[i].idle && g_str_equal(status->streams[i].view, view))
            return false;
    return *view || status->stream_count > 0;
}

const char *st_health_name(enum st_health health)
{
    static const char *const names[] = {
        [ST_HEALTH_STARTING] = "starting",
        [ST_HEALTH_OK] = "ok",
        [ST_HEALTH_DEGRADED] = "degraded",
        [ST_HEALTH_STALLED] = "stalled",
    };

    return names[health];
}

char *st_status_line(const struct st_status *status)
{
    struct counts count = count_parts(status);

    return g_strdup_printf("%.0f fps on %s%s; %d of %d cameras; %d of %d sinks%s",
                           status->panorama.fps, status->panorama.device.backend,
                           status->panorama.faults.fallback ? " (a fallback after GPU faults)" : "",
                           count.cameras_up, status->panorama.camera_count, count.sinks_up,
                           count.sinks,
                           status->reload_error[0] ? "; the last reload was refused" : "");
}

char *st_capture_time_text(int64_t time_ns)
{
    const int64_t ms = (time_ns + st_to_utc_ns()) / ST_MS;
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(ms / 1000);
    g_autofree char *seconds = g_date_time_format(time, "%Y-%m-%dT%H:%M:%S");

    return g_strdup_printf("%s.%03dZ", seconds, (int)(ms % 1000));
}
