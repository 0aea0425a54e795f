/* A small ring of cameras that show noise, ready to stitch: the stage on which faults are planted.
 */
#pragma once

#include "config/config.h"
#include "daemon/fault_handler.h"
#include "tests/support/images.h"

enum {
    RING_CAMERAS = 4, /* "cam0" and so on, of 96x64, under a panorama of 256x128 */
    VICTIM = 1,
};

struct ring {
    struct st_config *config;
    struct st_blend_map *map; /* spoil it before staging */
    struct scene scene;
    struct staged staged;
};

/* @settings are added to the config's text. */
void ring_init(struct ring *ring, const char *settings);
void ring_init_shrunk(struct ring *ring); /* with larger cameras, and antialiasing */
void ring_stage(struct ring *ring, struct st_device *device);
void ring_clear(struct ring *ring);

/* Stitches the staged ring through @handler. */
bool ring_stitch(struct ring *ring, struct st_fault_handler *handler, GError **error);

/* Skips the test where the machine has no such backend, as device_or_skip() does. */
void need_backend(const struct st_device_params *options);

/* Replays the first capture of a fault in @state_directory. Returns its faults, a line each. */
char *replay_first_fault(const char *state_directory, enum st_backend_choice backend);

/* A case whose state is the parameters @device. By a set-up function, because the cmocka 1.0 of L4T
 * R28 has no initial state. */
#define DEFINE_SET_UP(device)                \
    static int choose_##device(void **state) \
    {                                        \
        *state = (void *)&(device);          \
        return 0;                            \
    }
#define ON(device, test) ((struct CMUnitTest){ #test "_on_" #device, test, choose_##device })
