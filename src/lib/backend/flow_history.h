/* The flow that a device carries from one stitch to the next. All loaded maps of one remap mesh
 * share a history, which so outlasts seam moves and the loss of a camera. Any thread. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "kernels/parallax.h"

struct st_loaded_map;

/* Which flow a stitch starts from. */
enum st_flow_start {
    ST_FLOW_CONTINUE, /* the last stitch's, if there was one */
    ST_FLOW_RESTART,  /* none, as for a first frame */
    ST_FLOW_REPEAT,   /* the one that the last stitch started from; it takes that stitch's place */
};

/* An output's last stitch. Zeroed, there was none. */
struct st_flow_clock {
    uint64_t sets; /* up to and with that stitch's */
    int64_t time_ns;
};

/* Notes a stitch of the frame set numbered @set, and tells where it is to start from. */
enum st_flow_start st_flow_clock_tick(struct st_flow_clock *clock, uint64_t set, int64_t time_ns);

/* Makes @vectors, of st_flow_length(), the flow that @map's next stitch continues from. It has an
 * atlas, and no stitch is pending. */
bool st_loaded_map_set_flow(struct st_loaded_map *map, const struct st_flow_vector vectors[],
                            GError **error);

enum {
    /* Of a history: for the captures of a fault and on request, a view, and dynamic seams. */
    ST_MAX_HELD_FLOWS = 4
};

/* A flow that later stitches leave alone, until it is cleared. Zeroed, there is none. */
typedef struct st_held_flow {
    struct st_flow_history *history;
    int number; /* negative if too many were held */
} StHeldFlow;

/* Of the last stitch with @map's history: the flow that it found, and
 * the one that it started from. Neither waits nor allocates. */
struct st_held_flow st_hold_flow(const struct st_loaded_map *map);
struct st_held_flow st_hold_previous_flow(const struct st_loaded_map *map);

/* Whether the stitch that finds it has yet to be waited for. */
bool st_held_flow_is_pending(const struct st_held_flow *held);

/* Fetches its vectors from the backend, unless there is none. It is not pending. */
bool st_held_flow_read(const struct st_held_flow *held, GBytes **vectors, GError **error);

/* The same for one that is there, into room for st_flow_length() of them. */
bool st_held_flow_fetch(const struct st_held_flow *held, struct st_flow_vector vectors[],
                        GError **error);

void st_held_flow_clear(struct st_held_flow *held);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StHeldFlow, st_held_flow_clear)
