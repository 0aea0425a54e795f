/* The plan's side of kernels/parallax.h: the atlas, and where its strips lie on the panorama's
 * surface. It is made for all of a rig's cameras, so every blend map of one remap mesh shares it.
 * Immutable once made, so any thread may use it. */
#pragma once

#include "kernels/tiles.h"
#include "lib/plan/chart.h"

enum {
    ST_MAX_SEAMS = 96,                               /* 32 cameras on a sphere have up to 90 */
    ST_MAX_ATLAS_PIXELS = 1 << 21,                   /* of one side */
    ST_MAX_ATLAS_HEIGHT = 1 << (15 - ST_ATLAS_BITS), /* a warp entry's y has 16 bits */

    /* Pixels within the rim of a strip's rows over which displacements fade to zero. */
    ST_STRIP_RIM = 8,
};

struct st_strip {
    int cameras[ST_SIDES];
    struct st_chart chart;
    int least, most; /* the disparities to expect */
    int left, right; /* its columns of the atlas */
    /* Places of the surface lie within half a period of this column. A strip that closes on itself
     * repeats some of them beyond that. */
    double middle;
    struct st_point origin; /* where its chart's lies in the atlas */
};

typedef struct st_atlas_plan {
    struct st_atlas atlas; /* owns its arrays */
    struct st_band band;
    double scale; /* atlas pixels a radian */
    int period;   /* columns once round a chart; on the ground, more than any strip has */
    double pitch; /* panorama pixels an atlas pixel, at the scale of the panorama's centre */
    int strip_count;
    struct st_strip strips[ST_MAX_SEAMS];
    uint8_t strip_numbers[ST_MAX_CAMERAS][ST_MAX_CAMERAS]; /* of each pair, from 1; 0 is none */
} StAtlasPlan;

/* NULL if the output shows no seam. Borrows both, and uses every core. */
struct st_atlas_plan *st_atlas_plan_new(const struct st_rig *rig,
                                        const struct st_camera_model models[]);
void st_atlas_plan_free(struct st_atlas_plan *plan); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StAtlasPlan, st_atlas_plan_free)

size_t st_atlas_plan_bytes(const struct st_atlas_plan *plan);

/* NULL if the two cameras have none. */
static inline const struct st_strip *st_atlas_strip(const struct st_atlas_plan *plan, int a, int b)
{
    return plan->strip_numbers[a][b] ? &plan->strips[plan->strip_numbers[a][b] - 1] : NULL;
}

/* Between the surface and places in the atlas, where a pixel's middle is a whole number. */
struct st_point st_strip_place(const struct st_atlas_plan *plan, const struct st_strip *strip,
                               struct st_point4 point);
struct st_point4 st_strip_point(const struct st_atlas_plan *plan, const struct st_strip *strip,
                                struct st_point place);

/* The source position, in pixels, that the mesh of @side gives to @place. */
struct st_point st_atlas_source(const struct st_atlas *atlas, int side, struct st_point place);

/* 0 beyond the atlas. */
static inline int st_atlas_clearance(const struct st_atlas *atlas, int side, int x, int y)
{
    if (x < 0 || x >= atlas->width || y < 0 || y >= atlas->height)
        return 0;
    return atlas->clearances[st_atlas_pixel(atlas, side, x, y)];
}

/* The first of the four nodes round the cell that holds pixel @x, @y. */
static inline size_t st_atlas_node_index(const struct st_atlas *atlas, int side, int x, int y)
{
    const int row = side * st_atlas_node_rows(atlas) + y / ST_ATLAS_CELL;

    return (size_t)row * st_atlas_node_columns(atlas) + x / ST_ATLAS_CELL;
}

/* strips.c: fills in all of a zeroed @plan but the atlas's nodes and clearances. Returns false if
 * there is no strip. */
bool st_lay_out_strips(struct st_atlas_plan *plan, const struct st_rig *rig,
                       const struct st_camera_model models[]);
