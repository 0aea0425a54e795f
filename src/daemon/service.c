#include "daemon/service.h"

#include "config/privacy.h"
#include "config/rig_files.h"
#include "daemon/http/http.h"
#include "daemon/snapshot.h"
#include "lib/util/log.h"
#include "lib/util/thread.h"
#include "media/buffer/gpu/self_test.h"
#include "media/sink/shared_login.h"

/* How long a reload that changes the device waits for the old cameras to close. */
#define DEVICE_CHANGE_NS (5 * ST_SECOND)

struct st_service {
    struct st_service_options options;
    int64_t started_ns;
    pthread_t thread;
    struct st_outputs *outputs;
    struct st_views *views;
    struct st_snapshots snapshots;

    /* Held throughout a reload or an adjustment. Its holder reads @loop, @config and @adjustments
     * without their own locks. */
    pthread_mutex_t change_lock;
    struct st_outputs_setup *setup;
    struct st_control *control;

    /* Keeps the loop and the streams from being exchanged or stopped while they are borrowed. */
    pthread_mutex_t loop_lock;
    struct st_frame_loop *loop; /* NULL until the first config runs */
    bool withdrawn;             /* they are being stopped, and no longer to be used */

    struct st_lock lock;
    uint64_t asked, answered; /* reloads; one reading of the file answers all that came before it */
    uint64_t reloads, failed_reloads;
    GError *reload_error, *failure;
    bool committing, closing;
    bool ended; /* set under the change lock too */
    struct st_config *config;
    struct st_adjustments adjustments;
};

/* Changing the config. All that can fail is prepared while the old one still runs. */

static bool device_equal(const struct st_config *one, const struct st_config *other)
{
    const struct st_device_params *a = &one->device, *b = &other->device;

    return a->backend == b->backend && a->memory == b->memory && a->gpu == b->gpu &&
           a->threads == b->threads && a->checked == b->checked &&
           one->zero_copy == other->zero_copy;
}

/* Gives @adjustments those that the result has. */
static struct st_config *read_config(struct st_service *service, struct st_adjustments *adjustments,
                                     GError **error)
{
    g_autoptr(StConfig) config = st_config_read(service->options.config_path, error);

    if (!config || !st_config_check_outputs(config, service->options.state_directory, error))
        return NULL;
    if (service->options.has_backend)
        config->device.backend = service->options.backend;
    config->device.checked |= service->options.checked;
    st_adjustments_load(adjustments, config, service->config ? &service->adjustments : NULL);
    return st_alignment_apply(&adjustments->current, config, error);
}

/* Once the service is closing, nothing may begin to commit. */
static bool begin_commit(struct st_service *service, GError **error)
{
    ST_SCOPED_LOCK(&service->lock);
    service->committing = !service->closing;
    return service->committing || st_fail(error, "stitchd is stopping");
}

static void end_commit(struct st_service *service, struct st_config *config,
                       const struct st_adjustments *adjustments)
{
    g_autoptr(StConfig) old G_GNUC_UNUSED = service->config; /* dropped after the lock */

    ST_SCOPED_LOCK(&service->lock);
    service->config = st_config_ref(config);
    service->adjustments = *adjustments;
    service->committing = false;
    st_lock_broadcast(&service->lock);
}

/* Frames belong to a device, so on a new one the cameras start afresh. The streams keep their
 * viewers. */
static void commit_loop(struct st_service *service, struct st_frame_loop *loop)
{
    int64_t deadline_ns = st_now_ns() + DEVICE_CHANGE_NS;
    struct st_frame_loop *old = loop != service->loop ? service->loop : NULL;
    bool halted = old && st_frame_loop_halt(old, deadline_ns);

    /* A camera can be open only once. */
    if (halted)
        st_inputs_close(st_frame_loop_inputs(old));
    st_frame_loop_commit(loop);

    pthread_mutex_lock(&service->loop_lock);
    service->loop = loop;
    pthread_mutex_unlock(&service->loop_lock);
    if (old && !(halted && st_frame_loop_free(old, deadline_ns)))
        st_log(ST_LOG_WARNING, NULL, "a part of the old frame loop is stuck, and was left behind");
}

static bool run_config(struct st_service *service, struct st_frame_loop *loop,
                       struct st_config *config, const struct st_adjustments *adjustments,
                       GError **error)
{
    if (!st_inputs_check(config, error))
        return false;

    struct st_gpu_memory *gpu = st_frame_loop_gpu_memory(loop);
    struct st_self_test_record *record =
        st_self_test_resume(gpu, config->zero_copy, service->options.state_directory);
    struct st_outputs_setup *setup = st_outputs_setup_for_gpu(config, gpu, service->setup, error);

    st_self_test_record_end(record, NULL);
    if (!setup || !st_frame_loop_prepare(loop, config, setup, error) ||
        !st_control_prepare(service->control, config, service->options.socket, error) ||
        !begin_commit(service, error)) {
        st_outputs_setup_free(setup);
        return false;
    }

    /* Before any path is served, or a recorder would be asked for this password by Basic. */
    st_shared_login_set(config->onvif.user, config->onvif.password);
    st_views_configure(service->views, config);
    st_outputs_configure(service->outputs, setup);
    commit_loop(service, loop);
    end_commit(service, config, adjustments);
    st_control_commit(service->control);
    st_outputs_setup_free(service->setup);
    service->setup = setup;

    st_adjustments_log(adjustments);
    if (*adjustments->path)
        st_adjustments_file_advertise(config->path, adjustments->path);
    return true;
}

static bool load_config(struct st_service *service, GError **error)
{
    ST_SCOPED_LOCK(&service->change_lock);
    struct st_adjustments adjustments;
    g_autoptr(StConfig) config = read_config(service, &adjustments, error);
    struct st_frame_loop *loop = service->loop;

    if (!config)
        return false;

    if (!loop || !device_equal(service->config, config))
        loop = st_frame_loop_new(config, service->options.state_directory, service->outputs,
                                 service->views, error);
    if (!loop)
        return false;

    const bool runs = run_config(service, loop, config, &adjustments, error);
    st_control_discard(service->control);
    st_frame_loop_discard(loop);
    if (loop != service->loop)
        st_frame_loop_free(loop, ST_NEVER);
    return runs;
}

/* A reload of the rig alone, which reads no file. */
static bool realign(struct st_service *service, const struct st_adjustments *next, GError **error)
{
    g_autoptr(StConfig) config = st_alignment_apply(&next->current, service->config, error);
    const bool runs = config &&
                      st_frame_loop_prepare(service->loop, config, service->setup, error) &&
                      begin_commit(service, error);

    if (runs) {
        st_frame_loop_commit(service->loop);
        end_commit(service, config, next);
    }
    st_frame_loop_discard(service->loop);
    return runs;
}

bool st_service_adjust(struct st_service *service, enum st_adjustment_action action, json_t *patch,
                       struct st_adjustments *result, GError **error)
{
    if (action == ST_ADJUSTMENTS_SHOW) {
        ST_SCOPED_LOCK(&service->lock);
        *result = service->adjustments;
        return true;
    }

    ST_SCOPED_LOCK(&service->change_lock);
    *result = service->adjustments;
    if (service->ended)
        return st_fail(error, "stitchd is stopping");
    if (action == ST_ADJUSTMENTS_SAVE) {
        if (!st_adjustments_save(result, service->config, error))
            return false;
        end_commit(service, service->config, result);
        return true;
    }
    if (action == ST_ADJUSTMENTS_REVERT)
        result->current = result->saved;
    return st_alignment_patch(&result->current, patch, &result->configured, error) &&
           realign(service, result, error);
}

/* The file is written last of all that can fail, so it never lacks a mask that is on air. */
bool st_service_draw_mask(struct st_service *service, const char *name, json_t *body,
                          GError **error)
{
    ST_SCOPED_LOCK(&service->change_lock);
    if (service->ended)
        return st_fail(error, "stitchd is stopping");

    g_autoptr(StConfig) config = st_config_draw_mask(service->config, name, body, error);
    bool runs = config && st_frame_loop_prepare(service->loop, config, service->setup, error) &&
                begin_commit(service, error);

    if (runs) {
        runs = st_config_store_drawn_masks(config, error);
        if (runs)
            st_frame_loop_commit(service->loop);
        end_commit(service, runs ? config : service->config, &service->adjustments);
    }
    st_frame_loop_discard(service->loop);
    if (runs)
        st_log(ST_LOG_INFO, NULL, "%s the privacy mask \"%s\"", body ? "drew" : "removed", name);
    return runs;
}

/* The control thread */

/* Gives the @number of the latest request. False once the service is closing. */
static bool await_reload(struct st_service *service, uint64_t *number)
{
    ST_SCOPED_LOCK(&service->lock);
    while (service->asked == service->answered && !service->closing)
        st_lock_wait(&service->lock, ST_NEVER);
    *number = service->asked;
    return !service->closing;
}

static void reload(struct st_service *service, uint64_t number)
{
    GError *error = NULL;
    const bool accepted = load_config(service, &error);
    g_autoptr(StConfig) config = st_service_config(service);

    if (accepted)
        st_log(ST_LOG_INFO, NULL, "reloaded %s", config->path);
    else
        st_log(ST_LOG_ERROR, NULL, "keeping the running configuration: %s", error->message);

    ST_SCOPED_LOCK(&service->lock);
    *(accepted ? &service->reloads : &service->failed_reloads) += 1;
    g_clear_error(&service->reload_error);
    service->reload_error = error;
    service->answered = number;
    st_lock_broadcast(&service->lock);
}

static void *run(void *data)
{
    struct st_service *service = data;
    GError *failure = NULL;

    load_config(service, &failure);
    for (uint64_t number; !failure && await_reload(service, &number);)
        reload(service, number);

    ST_SCOPED_LOCK(&service->change_lock); /* to outlast an adjustment that is in progress */
    ST_SCOPED_LOCK(&service->lock);
    service->failure = failure;
    service->ended = true;
    st_lock_broadcast(&service->lock);
    return NULL;
}

/* Other threads */

struct st_service *st_service_start(const struct st_service_options *options)
{
    struct st_service *service = g_new(struct st_service, 1);

    *service = (struct st_service){
        .options = *options,
        .started_ns = st_now_ns(),
        .outputs = st_outputs_new(options->state_directory),
        .views = st_views_new(),
        .change_lock = PTHREAD_MUTEX_INITIALIZER,
        .control = st_control_new(service),
        .loop_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    st_lock_init(&service->lock);
    service->thread = st_thread_start("control", run, service);
    return service;
}

static bool await(struct st_service *service, const bool *flag, bool value, int64_t deadline_ns)
{
    ST_SCOPED_LOCK(&service->lock);
    while (*flag != value && st_lock_wait(&service->lock, deadline_ns))
        continue;
    return *flag == value;
}

/* Recordings come first, and get most of the time. A reload that is still planning can wait. */
bool st_service_stop(struct st_service *service, int64_t deadline_ns)
{
    int64_t eighth_ns = (deadline_ns - st_now_ns()) / 8;

    pthread_mutex_lock(&service->lock.mutex);
    service->closing = true;
    st_lock_broadcast(&service->lock);
    pthread_mutex_unlock(&service->lock.mutex);
    await(service, &service->committing, false, st_now_ns() + eighth_ns);

    /* The lock keeps a reload that is slow to commit from freeing the loop under us. */
    pthread_mutex_lock(&service->loop_lock);
    service->withdrawn = true;
    bool halted = !service->loop || st_frame_loop_halt(service->loop, st_now_ns() + 2 * eighth_ns);
    pthread_mutex_unlock(&service->loop_lock);

    bool clean = st_outputs_stop(service->outputs, deadline_ns) && halted &&
                 await(service, &service->ended, true, deadline_ns) &&
                 (!service->loop || (st_frame_loop_halt(service->loop, deadline_ns) &&
                                     st_frame_loop_free(service->loop, deadline_ns)));
    if (!clean)
        return false;

    pthread_join(service->thread, NULL);
    st_control_free(service->control);
    st_shared_login_set(NULL, NULL);
    st_views_free(service->views);
    st_debug_renderer_clear(&service->snapshots.renderer);
    st_outputs_setup_free(service->setup);
    st_config_unref(service->config);
    g_clear_error(&service->reload_error);
    g_clear_error(&service->failure);
    st_lock_clear(&service->lock);
    g_free(service);
    return true;
}

struct st_frame_loop *st_service_borrow_loop(struct st_service *service, GError **error)
{
    pthread_mutex_lock(&service->loop_lock);
    if (service->loop && !service->withdrawn)
        return service->loop;
    pthread_mutex_unlock(&service->loop_lock);
    return st_fail_null(error, "stitchd is stopping");
}

void st_service_return_loop(struct st_service *service)
{
    pthread_mutex_unlock(&service->loop_lock);
}

struct st_snapshots *st_service_snapshots(struct st_service *service)
{
    return &service->snapshots;
}

/* A reference to the loop's; NULL if there is none to borrow. */
static struct st_fault_handler *fault_handler(struct st_service *service)
{
    struct st_frame_loop *loop = st_service_borrow_loop(service, NULL);

    if (!loop)
        return NULL;

    struct st_fault_handler *handler = st_fault_handler_ref(st_frame_loop_fault_handler(loop));
    st_service_return_loop(service);
    return handler;
}

bool st_service_is_ok(struct st_service *service, GError **error)
{
    g_autoptr(StFaultHandler) handler = fault_handler(service);

    if (handler)
        return st_fault_handler_is_ok(handler, error);

    ST_SCOPED_LOCK(&service->lock);
    if (service->failure)
        g_propagate_error(error, g_error_copy(service->failure));
    return !service->failure;
}

void st_service_request_reload(struct st_service *service)
{
    ST_SCOPED_LOCK(&service->lock);
    service->asked++;
    st_lock_broadcast(&service->lock);
}

bool st_service_reload(struct st_service *service, GError **error)
{
    ST_SCOPED_LOCK(&service->lock);
    const uint64_t number = ++service->asked;

    st_lock_broadcast(&service->lock);
    while (service->answered < number && !service->closing)
        st_lock_wait(&service->lock, ST_NEVER);
    if (service->answered < number)
        return st_fail(error, "stitchd is stopping");
    if (service->reload_error)
        g_propagate_error(error, g_error_copy(service->reload_error));
    return !service->reload_error;
}

struct st_config *st_service_config(struct st_service *service)
{
    ST_SCOPED_LOCK(&service->lock);
    return service->config ? st_config_ref(service->config) : NULL;
}

struct st_config *st_service_settled_config(struct st_service *service, GError **error)
{
    const int64_t deadline_ns = st_now_ns() + DEVICE_CHANGE_NS;

    ST_SCOPED_LOCK(&service->lock);
    while (service->committing && st_lock_wait(&service->lock, deadline_ns))
        continue;
    if (service->committing || !service->config)
        return st_fail_null(error, "stitchd is changing its config");
    return st_config_ref(service->config);
}

struct st_views *st_service_views(struct st_service *service)
{
    return service->views;
}

struct st_status *st_service_status(struct st_service *service)
{
    g_autofree struct st_status *status = g_new0(struct st_status, 1);

    /* First, so that a reload that is counted also shows in the rest. */
    pthread_mutex_lock(&service->lock.mutex);
    status->uptime_ns = st_now_ns() - service->started_ns;
    status->reloads = service->reloads;
    status->failed_reloads = service->failed_reloads;
    if (service->reload_error)
        g_strlcpy(status->reload_error, service->reload_error->message,
                  sizeof(status->reload_error));
    pthread_mutex_unlock(&service->lock.mutex);

    struct st_frame_loop *loop = st_service_borrow_loop(service, NULL);
    if (!loop)
        return NULL;
    st_frame_loop_status(loop, &status->panorama);
    status->stream_count = st_outputs_status(service->outputs, status->streams);
    st_service_return_loop(service);
    return g_steal_pointer(&status);
}
