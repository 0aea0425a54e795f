/* The multiband blend of one blend map, or of a reviser's maps in turn. It keeps its sums, and
 * works out again only those near the tiles that change. One thread at a time. */
#pragma once

#include "lib/plan/pyramid_levels.h"

struct st_multiband;

/* For as many patches as @map has, whose remap mesh has levels. It borrows from that. */
struct st_multiband *st_multiband_new(const struct st_blend_map *map);
void st_multiband_free(struct st_multiband *blend); /* takes NULL */

/* After the first update, if there are to be more: allocates what those need. Only a rig with
 * dynamic seams may have more, since under fixed ones the sums take short cuts. */
void st_multiband_reserve(struct st_multiband *blend);

/* The sample points that any map's pyramid can have. */
uint32_t st_multiband_most_points(const struct st_pyramid_levels *levels);

/* For each tile whose weights have changed, or that @has_new_patches; at first, for all. */
void st_multiband_note_tile(struct st_multiband *blend, const struct st_blend_map *map, int tile,
                            bool has_new_patches);

/* Makes the sums for those, and changes @map's pyramid and offsets in place. Returns false if it
 * cannot, as at first. The next two must then follow. */
bool st_multiband_update(struct st_multiband *blend, struct st_blend_map *map);

/* Sets the counts and passes of a new pyramid for @map. Once its tables have room for those,
 * st_multiband_write() fills them in, and the offsets of @map's patch filters. */
void st_multiband_lay_out(struct st_multiband *blend, struct st_blend_map *map);
void st_multiband_write(struct st_multiband *blend, struct st_blend_map *map);

/* With an atlas: that of a sample point of the pyramid last written, without a target. */
const struct st_warp_entry *st_multiband_point_entry(const struct st_multiband *blend,
                                                     uint32_t point);

/* Adds to @footprints what the sample points may read that it has begun to use since the last call.
 */
void st_multiband_trace_new_points(struct st_multiband *blend, struct st_footprint footprints[]);
