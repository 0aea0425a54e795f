/* A launch with tables of parallax matching that no rig would give, but that the proof of bounds
 * allows. It has no patches. */
#pragma once

#include <glib.h>

#include "kernels/launch.h"

enum {
    RANDOM_CAMERAS = 4,
    RANDOM_ARRAYS = 12,
};

/* One of a launch's arrays. Each is allocated at its exact size. */
struct launch_array {
    const char *name;
    void **address; /* of the launch's pointer to it */
    size_t bytes;
};

/* A @smooth one has meshes and a flow that bend gently, and sane limits. Otherwise they take
 * every value that their types allow. What the passes write starts as junk. */
void random_parallax_init(struct st_launch *launch, guint32 seed, bool smooth);
void random_parallax_clear(struct st_launch *launch);

void list_launch_arrays(struct st_launch *launch, struct launch_array arrays[RANDOM_ARRAYS]);
