/* Rigs to test with. Each fills a rig that owns nothing yet. */
#pragma once

#include "lib/plan/reviser.h"

/* @count fisheyes of 180 degrees on their sides in a ring, under a whole sphere @width pixels wide.
 */
void ring_rig(struct st_rig *rig, int count, struct st_size camera, int width);

/* One pinhole that looks straight ahead, and a rectilinear panorama of @panorama_hfov degrees. */
void flat_rig(struct st_rig *rig, struct st_size camera, double camera_hfov,
              struct st_size panorama, double panorama_hfov);

/* Anything that a config allows, kept small: every lens and projection, positions, folds, crops,
 * masks, and sizes from one pixel up. */
void random_rig(struct st_rig *rig, GRand *random);

/* Gives @rig some of vignetting, antialiasing and the other blends. */
void randomise_finish(struct st_rig *rig, GRand *random);

/* The layer of @rig at its calibrated sizes; fails the test if there is none. */
struct st_blend_map *plan_rig(const struct st_rig *rig, uint32_t live);

/* Asks @get_weights for every tile; fails the test if the revision fails. */
void revise_all(struct st_reviser *reviser, struct st_blend_map *map,
                void (*get_weights)(const void *context, int tile, struct st_tile_weights *weights),
                const void *context);

/* A tile's patches, with the last one's weights worked out. */
struct tile_chain {
    int count;
    const struct st_patch *patches[ST_MAX_CAMERAS + 2];
    int weights[ST_MAX_CAMERAS + 2][ST_TILE_PIXELS];
};
void read_chain(const struct st_tiles *tiles, int tile, struct tile_chain *chain);

/* STITCHD_TEST_RIGS, or else @usual. */
guint32 rigs_to_try(guint32 usual);
