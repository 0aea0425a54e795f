/* The camera table: what one stitch is to read. It is plain data that anyone may fill, and the
 * device believes none of it. Any thread. */
#pragma once

#include "kernels/launch.h"
#include "lib/backend/frame.h"
#include "lib/params.h"
#include "lib/util/colour.h"

struct st_camera_entry {
    bool present;          /* if not, the camera's share of the panorama is marked as lost */
    struct st_image image; /* st_frame_image() of a submitted frame */
    struct st_colour colour;
    double gain[3];               /* on R, G and B, from 0 to ST_MAX_GAIN */
    const struct st_frame *frame; /* tells apart frames that wrap the same memory; never followed */
};

/* In the order of the rig's cameras. Zeroed, every camera is absent. */
struct st_camera_table {
    struct st_camera_entry cameras[ST_MAX_CAMERAS];
    /* May be NULL. A stitch copies it when it is submitted, and a sampling pass ignores it. */
    const struct st_local_correction *local;
};

static inline struct st_camera_entry
st_camera_entry_of(const struct st_frame *frame, struct st_colour colour, const double gain[3])
{
    return (struct st_camera_entry){
        true, *st_frame_image(frame), colour, { gain[0], gain[1], gain[2] }, frame
    };
}

/* Sets the colours and siting of @source, in the kernels' whole numbers. The gains of @entry are
 * within their limits. */
void st_source_set_colour(struct st_source *source, const struct st_camera_entry *entry,
                          struct st_colour panorama);

/* Sets the black and the coding of @launch. */
void st_launch_set_colour(struct st_launch *launch, struct st_colour panorama);

/* What a stitch is expected to give: runs the reference, with no device and no check, on proved
 * @tiles. The images of @table, and @panorama, are in ordinary memory, as is the previous flow
 * if the tiles name one. */
void st_expected_panorama(const struct st_tiles *tiles, const struct st_camera_table *table,
                          struct st_colour colour, const struct st_image *panorama);

/* The same without the tone curve, as the releases that wrote captures of version 1 stitched. */
void st_expected_clipped_panorama(const struct st_tiles *tiles, const struct st_camera_table *table,
                                  struct st_colour colour, const struct st_image *panorama);

/* The levels by which a GPU may differ from the reference: the largest gain times the largest
 * shading gain, rounded up. */
int st_gpu_tolerance(const struct st_tiles *tiles, const struct st_camera_table *table);
