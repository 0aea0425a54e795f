#include "daemon/fault_handler.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "capture/launch_record.h"
#include "lib/backend/backend.h"
#include "lib/job_thread.h"
#include "lib/util/file.h"
#include "lib/util/json.h"
#include "lib/util/log.h"
#include "lib/util/thread.h"

#define RECORD_NAME "gpu-faults.json"

enum {
    FAULTS_TO_CHECK = 2,
    FAULTS_TO_LEAVE_GPU = 4,
    MAX_FAULTS = 1000000,
    RECORD_VERSION = 1,
};

struct st_fault_handler {
    int references;
    struct st_device *device;
    char *state_directory;
    int64_t started_ns;

    /* The frame thread's own. */
    struct st_config *config; /* of the current stitch */
    uint64_t frame_number;    /* of its set, among those that had any */
    bool has_ended_set;       /* it was that set's last */
    struct st_log_limit violation_limit;
    bool had_incident;

    /* Writes @incident, the first violation or refusal; without one, forgets earlier faults. */
    struct st_job_thread job;
    struct st_launch_record *incident;
    int incident_keep;

    struct st_lock lock;
    struct st_fault_status status;
    struct st_visit *visit;
    bool closed;
    GError *failure;
};

/* The record of GPU faults */

int st_fallback_read(const char *state_directory)
{
    g_autofree char *path = g_build_filename(state_directory, RECORD_NAME, NULL);
    g_autoptr(json_t) record = st_json_read_record(path);

    return st_json_count(record, "faults", MAX_FAULTS);
}

bool st_fallback_write(const char *state_directory, int faults, GError **error)
{
    g_autofree char *path = g_build_filename(state_directory, RECORD_NAME, NULL);
    g_autofree char *text =
        g_strdup_printf("{ \"version\": %d, \"faults\": %d }\n", RECORD_VERSION, faults);

    if (faults > 0)
        return st_file_write_state(path, text, strlen(text), error);
    if (unlink(path) != 0 && errno != ENOENT)
        return st_fail(error, "cannot remove %s: %s", path, g_strerror(errno));
    return true;
}

/* Changes @params as that many @faults call for. */
static enum st_fallback fall_back(int faults, struct st_device_params *params)
{
    if (params->backend == ST_BACKEND_CPU || faults < FAULTS_TO_CHECK)
        return ST_FALLBACK_NONE;
    if (params->backend == ST_BACKEND_AUTO && faults >= FAULTS_TO_LEAVE_GPU) {
        params->backend = ST_BACKEND_CPU;
        return ST_FALLBACK_CPU;
    }
    params->checked = true;
    return ST_FALLBACK_CHECKED;
}

const char *st_fallback_name(enum st_fallback fallback)
{
    static const char *const names[] = {
        [ST_FALLBACK_NONE] = "none",
        [ST_FALLBACK_CHECKED] = "checked",
        [ST_FALLBACK_CPU] = "cpu",
    };

    return names[fallback];
}

static void remember(const struct st_fault_handler *handler, int faults)
{
    g_autoptr(GError) error = NULL;

    if (!st_fallback_write(handler->state_directory, faults, &error))
        st_log(ST_LOG_WARNING, NULL, "cannot keep count of GPU faults: %s", error->message);
}

/* Captures */

static struct st_launch_record *take_record(const struct st_fault_handler *handler,
                                            const struct st_stitch *stitch, bool finished)
{
    return st_launch_record_take(handler->device, handler->config, stitch, handler->frame_number,
                                 finished);
}

/* Frees @record. Returns a clause that says where its capture is, or why there is none. */
static char *archive(const struct st_fault_handler *handler, struct st_launch_record *record,
                     const char *reason, int keep)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) file = st_launch_record_capture(record, reason, &error);
    g_autofree char *path =
        file ? st_archive_add(handler->state_directory, file, keep, &error) : NULL;

    st_launch_record_free(record);
    return path ? g_strconcat("captured in ", path, NULL)
                : g_strconcat("not captured: ", error->message, NULL);
}

static void write_to_disk(void *data)
{
    struct st_fault_handler *handler = data;

    if (handler->incident) {
        g_autofree char *outcome =
            archive(handler, g_steal_pointer(&handler->incident), NULL, handler->incident_keep);

        st_log(ST_LOG_WARNING, NULL, "the first faulty stitch is %s", outcome);
        return;
    }
    remember(handler, 0);
    st_log(ST_LOG_INFO, NULL,
           "earlier GPU faults are forgotten; the next start will be as configured");

    ST_SCOPED_LOCK(&handler->lock);
    handler->status.gpu_faults = 0;
}

/* Opening the device */

struct st_fault_handler *st_fault_handler_new(const struct st_device_params *params,
                                              const char *state_directory, GError **error)
{
    struct st_device_params chosen = *params;
    int faults = st_fallback_read(state_directory);
    enum st_fallback fallback = fall_back(faults, &chosen);
    struct st_device *device = st_device_open(&chosen, error);

    if (!device)
        return NULL;
    if (fallback != ST_FALLBACK_NONE)
        st_log(ST_LOG_WARNING, NULL, "falling back to %s after %d GPU faults",
               fallback == ST_FALLBACK_CPU ? "the CPU" : "checked mode", faults);

    g_autoptr(StFaultHandler) handler = g_new(struct st_fault_handler, 1);
    *handler = (struct st_fault_handler){
        .references = 1,
        .device = device,
        .state_directory = g_strdup(state_directory),
        .started_ns = st_now_ns(),
        .status = { .gpu_faults = faults, .fallback = fallback },
    };
    st_lock_init(&handler->lock);
    return st_job_thread_start(&handler->job, "faults", write_to_disk, handler, error)
               ? g_steal_pointer(&handler)
               : NULL;
}

struct st_fault_handler *st_fault_handler_ref(struct st_fault_handler *handler)
{
    __atomic_add_fetch(&handler->references, 1, __ATOMIC_RELAXED);
    return handler;
}

void st_fault_handler_unref(struct st_fault_handler *handler)
{
    if (!handler || __atomic_sub_fetch(&handler->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    st_job_thread_stop(&handler->job);
    st_device_unref(handler->device);
    g_clear_error(&handler->failure);
    st_lock_clear(&handler->lock);
    g_free(handler->state_directory);
    g_free(handler);
}

struct st_device *st_fault_handler_device(const struct st_fault_handler *handler)
{
    return handler->device;
}

/* The frame thread */

static bool record_fault(struct st_fault_handler *handler, const struct st_stitch stitches[],
                         int count, const char *reason, GError **error)
{
    g_autoptr(GString) message = g_string_new(reason);

    st_job_thread_wait(&handler->job);
    if (st_device_get_info(handler->device).architecture)
        remember(handler, handler->status.gpu_faults + 1);

    for (int i = 0; i < count; i++) {
        g_autofree char *outcome =
            archive(handler, take_record(handler, &stitches[i], false), reason,
                    MAX(handler->config->faults.keep_captures, count));

        g_string_append_printf(message, "; %s", outcome);
    }
    if (count == 0)
        g_string_append(message, "; not captured: nothing was being stitched");

    ST_SCOPED_LOCK(&handler->lock);
    handler->failure = g_error_new_literal(ST_ERROR, ST_ERROR_RUNTIME, message->str);
    st_lock_broadcast(&handler->lock);
    return st_fail(error, "%s", handler->failure->message);
}

static bool is_faulty(const struct st_fault_report *report)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (report->refusals[i][0])
            return true;
    return report->violation[0];
}

static bool has_proved_healthy(const struct st_fault_handler *handler)
{
    return !handler->status.violations && !st_device_sampler_violations(handler->device) &&
           st_now_ns() - handler->started_ns > handler->config->faults.forget_s * ST_SECOND;
}

/* Only the first incident is captured: a bad plan has one in every frame. */
static void review(struct st_fault_handler *handler, const struct st_stitch *stitch)
{
    const struct st_fault_report *report = st_frame_faults(stitch->panorama);

    if (report->violation[0])
        st_log_limited(&handler->violation_limit, ST_LOG_ERROR, NULL, "checked mode: %s",
                       report->violation);

    const bool idle = st_job_thread_is_idle(&handler->job);
    ST_SCOPED_LOCK(&handler->lock);
    handler->status.violations += report->violation[0] != '\0';
    if (idle && !handler->had_incident && is_faulty(report)) {
        handler->had_incident = true;
        handler->incident = take_record(handler, stitch, true);
        handler->incident_keep = handler->config->faults.keep_captures;
        st_job_thread_post(&handler->job);
    } else if (idle && handler->status.gpu_faults && has_proved_healthy(handler)) {
        st_job_thread_post(&handler->job);
    }
}

bool st_fault_handler_wait(struct st_fault_handler *handler, struct st_config *config,
                           const struct st_stitch stitches[], int count, GError **error)
{
    g_autoptr(GError) cause = NULL;

    handler->config = config;
    handler->frame_number += handler->has_ended_set;
    handler->has_ended_set = count == 1;
    if (!st_frame_wait(stitches->panorama, &cause) && !st_device_is_ok(handler->device))
        return record_fault(handler, stitches, count, cause->message, error);
    review(handler, stitches);
    return true;
}

bool st_fault_handler_check(struct st_fault_handler *handler, GError **error)
{
    g_autoptr(GError) cause = NULL;

    return st_device_check(handler->device, &cause) ||
           record_fault(handler, NULL, 0, cause->message, error);
}

const struct st_visit *st_fault_handler_next_visit(struct st_fault_handler *handler)
{
    ST_SCOPED_LOCK(&handler->lock);
    return handler->visit;
}

void st_fault_handler_end_visit(struct st_fault_handler *handler, enum st_visit_state state)
{
    ST_SCOPED_LOCK(&handler->lock);
    handler->visit->state = state;
    handler->visit = NULL;
    st_lock_broadcast(&handler->lock);
}

struct st_launch_record *st_fault_handler_record(const struct st_fault_handler *handler,
                                                 const struct st_stitch *stitch)
{
    return take_record(handler, stitch, true);
}

void st_fault_handler_close(struct st_fault_handler *handler)
{
    ST_SCOPED_LOCK(&handler->lock);
    handler->closed = true;
    st_lock_broadcast(&handler->lock);
}

/* Other threads */

bool st_fault_handler_is_ok(struct st_fault_handler *handler, GError **error)
{
    ST_SCOPED_LOCK(&handler->lock);
    return !handler->failure || st_fail(error, "%s", handler->failure->message);
}

bool st_fault_handler_visit(struct st_fault_handler *handler, struct st_visit *visit,
                            GError **error)
{
    ST_SCOPED_LOCK(&handler->lock);
    visit->state = ST_VISIT_WAITING;
    while (visit->state == ST_VISIT_WAITING && !handler->closed && !handler->failure) {
        if (!handler->visit)
            handler->visit = visit;
        st_lock_wait(&handler->lock, ST_NEVER);
    }
    if (handler->visit == visit)
        handler->visit = NULL;
    if (visit->state == ST_VISIT_FAILED)
        return st_fail(error, "it cannot be stitched; the log says why");
    return visit->state != ST_VISIT_WAITING || st_fail(error, "stitching has stopped");
}

struct st_fault_status st_fault_handler_status(struct st_fault_handler *handler)
{
    ST_SCOPED_LOCK(&handler->lock);
    struct st_fault_status status = handler->status;

    status.violations += st_device_sampler_violations(handler->device);
    status.gpu_allocations = st_gpu_allocations();
    return status;
}
