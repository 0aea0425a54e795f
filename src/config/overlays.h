/* The `overlays` of the panorama, a view or a stream. Part of a config, and as immutable. */
#pragma once

#include <glib.h>

#include "stitch/types.h"

enum {
    ST_MAX_OVERLAYS = 16, /* of one list */
};

enum st_overlay_kind {
    ST_OVERLAY_TEXT,
    ST_OVERLAY_IMAGE,
    ST_OVERLAY_NADIR,
};

/* In halves of the room that is left over. */
enum st_align {
    ST_ALIGN_START,
    ST_ALIGN_MIDDLE,
    ST_ALIGN_END,
};

/* Lengths are in pixels of its list's canvas. Colours are 0xRRGGBBAA. */
struct st_overlay {
    enum st_overlay_kind kind;
    char *origin; /* "FILE:LINE", for messages */

    char *text; /* a format of lib/util/time_format.h, in UTF-8 */
    char *font; /* as Pango describes one; NULL: the default */
    char *zone; /* NULL: not said */

    char *file;     /* absolute */
    GBytes *pixels; /* of that, as st_png_read_argb_stream() gives them */
    struct st_size file_size;

    enum st_align across, down;
    double x, y;  /* inwards from its edges, or right and down from the middle; NAN: not said */
    double size;  /* of the font, the image's height, or degrees across the nadir; 0: not said */
    double width; /* of an image; likewise */
    uint32_t colour, background;
    double opacity;
};

struct st_overlays {
    struct st_overlay *items;
    int count;
    struct st_size canvas; /* the picture of whatever has the list, as the config sizes it */
};

/* Whether @colour is light, so that black stands out against it. */
static inline bool st_is_light(uint32_t colour)
{
    return 0.299 * (colour >> 24) + 0.587 * (colour >> 16 & 0xff) + 0.114 * (colour >> 8 & 0xff) >
           110;
}

void st_overlays_clear(struct st_overlays *overlays);
