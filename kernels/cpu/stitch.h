/* The stitch in vector code, equal to the reference bit for bit. It trusts the proof of bounds.
 * Any thread. */
#pragma once

#include "kernels/channel.h"
#include "kernels/cpu/dsp.h"

/* The instruction sets. Of those that one machine has, a later one is faster. */
enum st_isa {
    ST_ISA_AUTO, /* no choice has been made */
    ST_ISA_C,    /* the reference itself */
    ST_ISA_NEON,
    ST_ISA_AVX2,
    ST_ISA_COUNT,
};

/* "auto", "c", "neon" and so on. */
const char *st_isa_name(enum st_isa isa);

/* Whether this build has code for @isa and this processor can run it. */
bool st_isa_is_available(enum st_isa isa);
enum st_isa st_isa_best(void);

/* NULL for the reference, and for one that is not available. */
const struct st_dsp *st_isa_dsp(enum st_isa isa);

/* The order in which tiles are composed.
 *
 * Memory is quickest to read along a camera's rows, and those run down the panorama if the camera
 * is rolled. So the panorama is cut into square regions, and each into strips that run whichever
 * way the rows of the camera in its middle do. */
enum {
    ST_REGION_TILES = 32, /* a side */
    ST_STRIP_LANES = 2,   /* side by side, so that two threads seldom write to one cache line */
    ST_STRIP_TILES = ST_STRIP_LANES * ST_REGION_TILES,
};

struct st_place {
    int16_t column, row;
};

/* Between them they have every tile once. Some at the edges may be empty. */
int st_route_strips(const struct st_tiles *tiles);

/* Lists the tiles of @strip in order, and returns how many there are. */
int st_route_strip(const struct st_tiles *tiles, int strip, struct st_place places[ST_STRIP_TILES]);

/* Composes one of the st_route_strips() with @isa, which must be available. Different strips may
 * run at the same time. */
void st_cpu_stitch_strip(enum st_isa isa, const struct st_launch *launch, int strip);

/* Fails if @span is more than about 512 pixels either way, or if a plane of the picture has less
 * than 2x2 samples, or a pitch of 32 KiB or more. */
bool st_window_open(struct st_window *window, const struct st_source *source, struct st_span span,
                    bool clamps);
