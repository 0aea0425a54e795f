/* A running rig: its config, frame loop, streams and control listeners. A control thread starts and
 * reloads them, so that the caller stays free to answer signals and the watchdog. */
#pragma once

#include "config/adjustments.h"
#include "daemon/frame_loop.h"
#include "daemon/views.h"

struct st_service_options {
    const char *config_path;
    const char *state_directory;
    const char *socket; /* overrules the config's; may be NULL */
    bool has_backend;   /* likewise for @backend */
    enum st_backend_choice backend;
    bool checked; /* whatever the config says */
};

struct st_service;

/* Returns at once. The strings of @options must outlive the service. */
struct st_service *st_service_start(const struct st_service_options *options);

/* Finishes the recordings and frees @service. Returns false if something was still stuck at
 * @deadline_ns; the process should then exit without more clean-up. */
bool st_service_stop(struct st_service *service, int64_t deadline_ns);

/* The rest is for any thread. */

/* False if the service could not start, or its GPU has failed. */
bool st_service_is_ok(struct st_service *service, GError **error);

/* Reads the config again in the background. A bad one is logged, and the old one runs on. */
void st_service_request_reload(struct st_service *service);

/* The same, waiting for the outcome. */
bool st_service_reload(struct st_service *service, GError **error);

/* NULL while the service is starting or stopping. The caller frees it with g_free(). */
struct st_status *st_service_status(struct st_service *service);

/* A reference to the config on air, adjustments and all; NULL while the service is starting. */
struct st_config *st_service_config(struct st_service *service);

/* The same, once any change that is being committed is on air. If two calls give the same config,
 * nothing changed between them. Not while the loop is borrowed. */
struct st_config *st_service_settled_config(struct st_service *service, GError **error);

/* They live as long as the service. */
struct st_views *st_service_views(struct st_service *service);

enum st_adjustment_action {
    ST_ADJUSTMENTS_SHOW,
    ST_ADJUSTMENTS_PATCH, /* as st_alignment_patch() does */
    ST_ADJUSTMENTS_SAVE,
    ST_ADJUSTMENTS_REVERT, /* to what is saved */
};

/* Returns when the @result is on air. After a failure, nothing has changed. @patch is NULL for the
 * other actions. */
bool st_service_adjust(struct st_service *service, enum st_adjustment_action action, json_t *patch,
                       struct st_adjustments *result, GError **error);

/* As st_config_draw_mask(). Returns when that is stored and on air. After a failure, nothing has
 * changed. */
bool st_service_draw_mask(struct st_service *service, const char *name, json_t *body,
                          GError **error);

/* The loop stays until it is returned, which must be soon. NULL, with nothing to return, before it
 * starts and once it is stopping. */
struct st_frame_loop *st_service_borrow_loop(struct st_service *service, GError **error);
void st_service_return_loop(struct st_service *service);

/* What paces all its snapshots. It lives as long as the service. */
struct st_snapshots *st_service_snapshots(struct st_service *service);
