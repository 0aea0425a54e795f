/* A remap mesh tile by tile, for the code that derives blend maps from it. Any thread. */
#pragma once

#include "lib/plan/grid.h"
#include "lib/plan/plan.h"

#define ST_NO_MEMORY_FOR_PLAN "not enough memory for the plan; make the panorama smaller"

/* Prepares the model of @camera, one of @rig's, as a plan for frames of @size does. */
bool st_remap_prepare_model(struct st_camera_model *model, const struct st_rig *rig,
                            const struct st_camera *camera, struct st_size size, GError **error);

/* Some of the sources of one tile, in the cameras' order. */
struct st_tile_sources {
    const struct st_tile_source *of[ST_MAX_CAMERAS];
    int count;
};

/* Those of @cameras, as bits, that may see some of @tile. */
struct st_tile_sources st_remap_sources(const struct st_remap *remap, int tile, uint32_t cameras);

/* The last of its chain, with the remap mesh's own nodes. */
static inline struct st_patch st_source_patch(const struct st_tile_source *source)
{
    return (struct st_patch){ source->mesh, .source = source->camera,
                              .cell_shift = source->cell_shift, .clamps = source->clamps };
}

enum {
    ST_APRON_WIDTH = ST_TILE_WIDTH + 2,
    ST_APRON_HEIGHT = ST_TILE_HEIGHT + 2,
    ST_APRON_PIXELS = ST_APRON_WIDTH * ST_APRON_HEIGHT,
};

/* The surface at one tile's pixels, and at an apron of one pixel more all round it. */
struct st_tile_rays {
    struct st_point4 points[ST_APRON_PIXELS];
    bool spans_faces;  /* it lies on several faces of a cube, so its points jump */
    double cube_pitch; /* radians a pixel in the middle of a cube's face; 0 without a cube */
};

/* @x runs from -1 to ST_TILE_WIDTH, @y from -1 to ST_TILE_HEIGHT. */
static inline int st_apron_index(int x, int y)
{
    return (y + 1) * ST_APRON_WIDTH + x + 1;
}

void st_tile_rays_fill(struct st_tile_rays *rays, const struct st_remap *remap, int tile);

static inline double st_tile_quality(const struct st_tile_rays *rays,
                                     const struct st_camera_model *model, int x, int y)
{
    return st_camera_model_quality_at(model, rays->points[st_apron_index(x, y)]);
}
