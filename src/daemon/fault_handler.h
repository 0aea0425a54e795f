/* What the daemon does about faults of its device. It writes a capture of whatever goes wrong,
 * remembers GPU faults from one process to the next, and falls back to safer ways of stitching as
 * they repeat. Any thread, unless noted. */
#pragma once

#include "lib/backend/device.h"
#include "media/sink/setup.h"

enum st_fallback {
    ST_FALLBACK_NONE,
    ST_FALLBACK_CHECKED,
    ST_FALLBACK_CPU,
};

/* The faults on record; none if the record is missing or damaged. */
int st_fallback_read(const char *state_directory);

/* Atomic. 0 removes the record. */
bool st_fallback_write(const char *state_directory, int faults, GError **error);

/* "none", "checked" or "cpu". */
const char *st_fallback_name(enum st_fallback fallback);

/* The frames of one feed that captures may hold at once, if the config lets them hold pixels. */
#define ST_CAPTURE_PANORAMAS 2

typedef struct st_fault_handler StFaultHandler;

/* Opens the device that @params and past faults call for. */
struct st_fault_handler *st_fault_handler_new(const struct st_device_params *params,
                                              const char *state_directory, GError **error);
struct st_fault_handler *st_fault_handler_ref(struct st_fault_handler *handler);
void st_fault_handler_unref(struct st_fault_handler *handler); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StFaultHandler, st_fault_handler_unref)

/* It lives as long as @handler. */
struct st_device *st_fault_handler_device(const struct st_fault_handler *handler);

/* Frame thread. Waits for the first of the @count @stitches that a set has left, each of which has
 * been submitted, or has failed to be. A violation is logged, and stitching goes on. A GPU does not
 * say which of its stitches failed, so a fault captures them all, and its error says where. A
 * capture may keep a reference to the target and read it later, so take the next from the pool. */
bool st_fault_handler_wait(struct st_fault_handler *handler, struct st_config *config,
                           const struct st_stitch stitches[], int count, GError **error);

/* Frame thread. In place of a wait, for a set that has no stitch. */
bool st_fault_handler_check(struct st_fault_handler *handler, GError **error);

/* Frame thread: there will be no more stitches. */
void st_fault_handler_close(struct st_fault_handler *handler);

/* False once a fault is on record. */
bool st_fault_handler_is_ok(struct st_fault_handler *handler, GError **error);

/* A request to see the next stitch of a feed, which is stitched for it if need be. */
struct st_visit {
    struct st_feed_name feed;

    /* The frame thread calls this once the stitch is made. It must be quick. */
    void (*call)(const struct st_stitch *stitch, struct st_config *config, void *data);
    void *data;

    bool hides_overlays;
    struct st_frame *frame; /* the target, unless a stream has one stitched anyway; may be NULL */
    enum st_visit_state {
        ST_VISIT_WAITING,
        ST_VISIT_DONE,
        ST_VISIT_FAILED,   /* its stitch was refused */
        ST_VISIT_OUTDATED, /* since a reload, the feed is gone, or @frame does not suit it */
    } state;
};

/* Returns once @visit is no longer waiting. False if it has failed, or stitching has stopped. */
bool st_fault_handler_visit(struct st_fault_handler *handler, struct st_visit *visit,
                            GError **error);

/* Frame thread. The visit that is waiting, or NULL. It stays until it is ended, or a fault. */
const struct st_visit *st_fault_handler_next_visit(struct st_fault_handler *handler);
void st_fault_handler_end_visit(struct st_fault_handler *handler, enum st_visit_state state);

/* For a visit's call: the record from which to make a capture of @stitch. */
struct st_launch_record *st_fault_handler_record(const struct st_fault_handler *handler,
                                                 const struct st_stitch *stitch);

struct st_fault_status {
    int gpu_faults; /* on record from earlier processes */
    enum st_fallback fallback;
    uint64_t violations; /* stitches and sampling passes in which checked mode found one */
    int gpu_allocations;
};
struct st_fault_status st_fault_handler_status(struct st_fault_handler *handler);
