/* What the capture of a view has beyond the panorama's tables, from which a replay makes the view's
 * own. Any thread. */
#pragma once

#include "lib/backend/device.h"
#include "lib/plan/lookup.h"

/* Zeroed, the stitch was the panorama's. */
struct st_captured_view {
    struct st_lookup *lookup; /* referenced */
    struct st_canvas canvas;
    uint32_t live;
};

struct st_captured_view st_captured_view_of(const struct st_steering *steering);
struct st_captured_view st_captured_view_copy(const struct st_captured_view *view);
void st_captured_view_clear(struct st_captured_view *view);

/* A view's sections are numbered: the first has all but the look-up tables, which follow. */
enum {
    ST_VIEW_SECTIONS = 1 + ST_LOOKUP_TABLES
};

/* NULL for one that is left out. */
GBytes *st_captured_view_section(const struct st_captured_view *view, int number);

/* Any of @sections may be NULL. @frame is the size of the picture that the capture is of. The
 * tables are proved only as they are loaded. Errors are ST_ERROR_INVALID. */
bool st_captured_view_read(struct st_captured_view *view, GBytes *const sections[ST_VIEW_SECTIONS],
                           struct st_size frame, GError **error);

/* Fills in a zeroed @steering for @map, which was loaded from @tiles. Even after a failure, the
 * caller unrefs its tables and its lookup. */
bool st_captured_view_load(const struct st_captured_view *view, struct st_device *device,
                           const struct st_loaded_map *map, const struct st_tiles *tiles,
                           struct st_steering *steering, GError **error);
