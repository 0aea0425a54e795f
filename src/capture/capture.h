/* A capture: everything that one stitch read, as a value and as a file. docs/faults.md gives the
 * format, which every later release has to open. Any thread. */
#pragma once

#include <jansson.h>

#include "capture/sprites.h"
#include "capture/view.h"
#include "lib/backend/device.h"

#define ST_CAPTURE_SUFFIX ".stcap"

enum {
    ST_CAPTURE_VERSION = 2,
    ST_MAX_CAPTURE_BYTES = 240 << 20,
};

/* Owns all that it points to, but for the pointers in its table, which are mere numbers. */
typedef struct st_capture {
    json_t *notes; /* for people: reason, time, build, engine and config; of any shape once read */
    uint64_t frame_number;
    bool from_gpu;
    bool clips; /* it is of version 1, whose gains had no tone curve */

    struct st_rig rig;                    /* only the cameras' names and the panorama's size */
    struct st_size sizes[ST_MAX_CAMERAS]; /* of their frames, as planned */
    struct st_tiles tiles;                /* as the kernel got them, valid or not */
    bool continues_flow;                  /* the stitch started from an earlier one's flow */

    struct st_camera_table table;      /* an entry that was refused may hold anything */
    struct st_local_correction *local; /* the table's; may be NULL */
    char *refusals[ST_MAX_CAMERAS];
    struct st_layout panorama;
    struct st_colour colour;
    struct st_captured_sprites sprites;
    struct st_captured_view view; /* with one, the layout is the view's, and the tiles are not */

    /* Whole blocks; NULL where they were not allowed or not to be had. */
    GBytes *frames[ST_MAX_CAMERAS], *panorama_pixels;
    GBytes *previous_flow; /* likewise, since it shows the scene; of struct st_flow_vector */
} StCapture;

/* With no cameras, tables or notes yet. */
struct st_capture *st_capture_new(struct st_layout panorama);
void st_capture_free(struct st_capture *capture); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StCapture, st_capture_free)

/* Takes @view, and gives the tiles and the rig the size of its panorama. */
void st_capture_set_view(struct st_capture *capture, struct st_captured_view view);

/* Copies the arrays of @tiles. */
void st_capture_set_tables(struct st_capture *capture, const struct st_tiles *tiles);

/* Whether the stitch read a frame of @camera. */
static inline bool st_capture_uses(const struct st_capture *capture, int camera)
{
    return capture->table.cameras[camera].present && !capture->refusals[camera];
}

/* Leaves all pixels out if they would make the file too large. */
GBytes *st_capture_encode(const struct st_capture *capture, GError **error);

/* Trust nothing in the file. Errors are ST_ERROR_INVALID. */
struct st_capture *st_capture_decode(GBytes *file, GError **error);
struct st_capture *st_capture_read(const char *path, GError **error);
