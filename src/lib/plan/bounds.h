/* What a plan reads of each picture, and the proof of bounds: a kernel that follows these tables
 * reads nothing outside them, and nothing outside its pictures. Any thread. */
#pragma once

#include "kernels/tiles.h"
#include "lib/rig/rig.h"

struct st_warp_effects;

enum {
    ST_MAX_STRIPS = 32
};

/* The part of a camera's picture that is read, in a form that a few rectangular copies can move.
 *
 * The picture is cut into strips of whole rows, in a way that depends on its size alone. Each has
 * the box round what is read of it, in luma pixels, with even edges except at the picture's own.
 * Zeroed, nothing is read. */
struct st_footprint {
    struct st_rect strips[ST_MAX_STRIPS];
};

struct st_footprint st_footprint_whole(struct st_size picture);

/* What @box has outside the picture counts as the nearest pixels inside, as a clamped tap does. */
void st_footprint_add(struct st_footprint *footprint, struct st_size picture, struct st_rect box);

/* Grows @footprint to hold @wanted too, which is of a picture of the same size. Returns the strips
 * that had to grow, at their new size. */
struct st_footprint st_footprint_grow(struct st_footprint *footprint,
                                      const struct st_footprint *wanted);

int64_t st_footprint_pixels(const struct st_footprint *footprint);

/* The luma pixels that lie under any bilinear tap of a mesh, in any format: the right-hand and
 * lower neighbours and whatever a chroma tap covers are included, at zero weight too. */
struct st_rect st_mesh_box(const struct st_node *mesh, int cell_shift);

/* The same for a patch of @tiles whose taps @patch_filter spreads, in the picture that it samples.
 */
struct st_rect st_patch_box(const struct st_tiles *tiles, const struct st_patch *patch,
                            struct st_patch_filter patch_filter);

/* And whose nodes may also move by @reach, as a position, along either axis. */
struct st_rect st_warped_patch_box(const struct st_tiles *tiles, const struct st_patch *patch,
                                   struct st_patch_filter patch_filter, int32_t reach);

/* The size of that picture, given that of the @camera's. */
static inline struct st_size st_sampled_size(const struct st_tiles *tiles,
                                             struct st_patch_filter patch_filter,
                                             struct st_size camera)
{
    return patch_filter.level ? (struct st_size){ tiles->shrink.width, tiles->shrink.height }
                              : camera;
}

/* The camera's pixels that shrinking @block may read. */
struct st_rect st_shrink_box(struct st_shrink_block block);

static inline struct st_patch_filter st_patch_filter_of(const struct st_tiles *tiles,
                                                        const struct st_patch *patch)
{
    return tiles->patch_filters ? tiles->patch_filters[patch - tiles->patches]
                                : (struct st_patch_filter){ 0 };
}

/* Adds what the patches, blocks, sample points and strips of proved @tiles read to each camera's
 * footprint, whatever the flow. */
void st_trace_footprints(const struct st_tiles *tiles, const struct st_size sizes[],
                         struct st_footprint footprints[]);

/* The same for one patch, and for one sample point that may move by @reach. */
void st_trace_patch(const struct st_tiles *tiles, const struct st_patch *patch,
                    const struct st_warp_effects *effects, const struct st_size sizes[],
                    struct st_footprint footprints[]);
void st_trace_point(const struct st_sample_point *point, int32_t reach,
                    const struct st_size sizes[], struct st_footprint footprints[]);
void st_trace_blocks(const struct st_shrink *shrink, const struct st_size sizes[],
                     struct st_footprint footprints[]);

static inline bool st_box_is_inside(struct st_rect box, struct st_size size)
{
    return box.left >= 0 && box.top >= 0 && box.right <= size.width && box.bottom <= size.height;
}

/* Trusts nothing in @tiles but the lengths of its arrays. The error names the tile and camera.
 * @sizes are those of the frames of @rig's cameras. */
bool st_tiles_prove(const struct st_tiles *tiles, const struct st_rig *rig,
                    const struct st_size sizes[], GError **error);

/* The part of that which concerns one tile, given the @effects of a warp that has been proved. */
bool st_tile_prove(const struct st_tiles *tiles, uint32_t tile, const struct st_rig *rig,
                   const struct st_size sizes[], const struct st_warp_effects *effects,
                   GError **error);

/* The part that concerns the offsets of all patches, for when only the pyramid is new. */
bool st_offsets_prove(const struct st_tiles *tiles, GError **error);

/* The part that concerns the pyramid. */
bool st_pyramid_prove(const struct st_pyramid *pyramid, int camera_count, GError **error);

/* Of that, its passes and the sums from @first to before @end. */
bool st_sums_prove(const struct st_pyramid *pyramid, uint32_t first, uint32_t end, GError **error);

/* And the part that concerns an atlas, which is not empty. */
bool st_atlas_prove(const struct st_atlas *atlas, int camera_count, GError **error);

/* Whether a pyramid's passes share out its sums. They decide what is launched, so not even checked
 * mode can run a pyramid whose passes do not. */
bool st_passes_are_valid(const struct st_pyramid *pyramid);

/* Likewise for the size of a shrunk picture, which decides what is allocated. */
bool st_shrunk_size_is_valid(const struct st_shrink *shrink);
