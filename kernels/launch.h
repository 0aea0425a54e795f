/* Everything that one stitch reads, checked and resolved. It goes to a kernel by value, so no
 * thread can change it in flight. Plain data, shared by C and CUDA. */
#pragma once

#include "kernels/local.h"
#include "kernels/tiles.h"

enum {
    ST_FILTER_BITS = 8, /* of a bilinear tap's weight */
    ST_WHITE = 255 << ST_SAMPLE_BITS,
    ST_NEUTRAL = 128 << ST_SAMPLE_BITS,
};

struct st_source {
    struct st_image image;            /* no planes if the camera is absent */
    uint64_t textures[ST_MAX_PLANES]; /* CUDA's: luma, then chroma, or U and V apart for I420 */

    struct st_tone tone;

    /* For a patch that needs no tone curve. To the panorama's colours, in levels from black and
     * from neutral: gain * matrix * sample. */
    int16_t matrix[3][3];
    int16_t gain;
    uint8_t converts; /* zero if that would change nothing */

    uint8_t black;          /* the luma of its black */
    uint8_t site_x, site_y; /* the luma position of the first chroma sample, as a node's */
};

/* The backend's side of a struct st_shrink. */
struct st_shrunk {
    /* Only its image and textures are set, so its chroma is sited at the left pixel. */
    struct st_source picture;
    uint8_t *marks; /* see shrink_marks.h; NULL if all blocks are shrunk */
};

/* An access that checked mode has refused. Within one pixel of one patch, this is also their order.
 */
enum st_violation_kind {
    ST_BAD_PATCH,      /* a read outside the table of patches */
    ST_BAD_LINK,       /* a next patch that is not a later one of the table */
    ST_BAD_LENGTH,     /* more patches in a chain than there are sources */
    ST_BAD_SOURCE,     /* neither a camera's number nor a blank */
    ST_BAD_CELL,       /* a mesh with cells larger than a tile */
    ST_BAD_TAPS,       /* a filter with too many taps */
    ST_BAD_TERM,       /* a sum that ends outside the table of terms */
    ST_BAD_VALUE,      /* a read of a value that the pyramid has not got, or not yet */
    ST_BAD_WEIGHTS,    /* a read outside the table of weights */
    ST_BAD_NODE,       /* a read outside the table of nodes */
    ST_BAD_POSITION,   /* a node so far off that interpolating it would overflow */
    ST_BAD_LUMA_TAP,   /* outside the picture, in a patch that claims to need no clamping */
    ST_BAD_CHROMA_TAP, /* likewise */
    ST_BAD_STORE,      /* outside the panorama */
    ST_BAD_ENTRY,      /* a pair whose warp entries end outside those of the pairs */
    ST_BAD_SIDE,       /* of the atlas */
    ST_BAD_SHARE,      /* more than the whole flow */
    ST_BAD_TARGET,     /* a store outside the table of nodes or of sample points */
    ST_BAD_LEVEL,      /* a read outside the table of levels */
    ST_BAD_PERIOD,     /* of a block that is shrunk */
    ST_BAD_FILTER,     /* a read outside the table of shrinking filters */
    ST_BAD_WINDOW,     /* a filter that reads beyond its weights or its block's window */
    ST_BAD_BLOCK,      /* a store outside the shrunk picture, or to half a pair */
    ST_BAD_SPRITE,     /* a read outside a sprite's sheet */
};

/* What a kernel had in hand. Of two violations, that in the earlier of these comes first. */
enum st_violation_item {
    ST_IN_SECTION,
    ST_IN_ATLAS_NODE,
    ST_IN_WARP_PAIR,
    ST_IN_WARP_ENTRY,
    ST_IN_SHRINK_BLOCK,
    ST_IN_PYRAMID,
    ST_IN_SPRITE, /* its index is its number times ST_MAX_SIDE, plus the band */
    ST_IN_TILE,
};

/* Zeroed, it says that there was none. */
struct st_violation {
    /* Highest for the first in the order of item, tile, patch, row, column
     * and kind, so which one is reported depends neither on the backend nor on how its threads were
     * scheduled. */
    uint64_t precedence;
    int32_t kind;
    int32_t item;
    int32_t x, y;   /* the output pixel; negative except in a tile */
    uint32_t patch; /* or the index of another item */
    int32_t source; /* the patch's */

    /* An index, byte or value, and the range allowed to it. A tap has two of each: its position as
     * a node's, and the last column and row of its plane. */
    int64_t found[2], lowest, highest[2];
};

struct st_blitting;

struct st_launch {
    struct st_tiles tiles;
    struct st_image panorama; /* of even width and height */
    int32_t black;            /* the luma of its black */
    /* Only the reference heeds this: gains and offsets clip, with no tone curve. Captures of
     * version 1 were made so. */
    int16_t clips;
    int16_t is_steered; /* its tables have just been made, by view_mesh.h */
    struct st_coding coding;
    uint32_t local_cameras;       /* a bit for each that has a local correction */
    uint32_t array_cameras;       /* and for each whose planes are CUDA arrays */
    const struct st_local *local; /* by their numbers */
    struct st_source sources[ST_MAX_CAMERAS];
    struct st_violation *violation;     /* NULL, or where the checked CUDA kernel is to report */
    const struct st_blitting *blitting; /* the host's address; NULL if there are no sprites */
};

/* The luma of pixel @x, @y of the panorama where a patch has no picture to show; its chroma is
 * neutral. Grey stripes mark a lost camera: unlike black or a frozen frame, no scene looks so. */
ST_INLINE int st_blank_luma(int source, int black, int x, int y)
{
    return source == ST_SOURCE_BLACK ? black : (x + y) & 16 ? 96 : 48;
}

ST_INLINE int st_patch_has_picture(const struct st_launch *launch, int source)
{
    return source < ST_MAX_CAMERAS && launch->sources[source].image.planes[0];
}

/* NULL if @camera has none. */
ST_INLINE const struct st_local *st_launch_local(const struct st_launch *launch, int camera)
{
    return launch->local_cameras >> camera & 1 ? launch->local + camera : 0;
}

ST_INLINE int st_camera_is_corrected(const struct st_launch *launch, int camera)
{
    const int16_t *growth = launch->sources[camera].tone.growth;

    return growth[0] | growth[1] | growth[2] | (int)(launch->local_cameras >> camera & 1);
}

/* Whether all its patches go through the tone curve. If not, only those with offsets do. */
ST_INLINE int st_camera_is_toned(const struct st_launch *launch, int camera)
{
    return st_camera_is_corrected(launch, camera) || launch->tiles.shading_gains;
}

ST_INLINE int st_point_is_toned(const struct st_launch *launch, const struct st_sample_point *point)
{
    return st_camera_is_corrected(launch, point->source) || point->shading != ST_SHADING_ONE;
}

ST_INLINE int st_launch_is_toned(const struct st_launch *launch)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (st_camera_is_toned(launch, i))
            return 1;
    return 0;
}

/* A camera that is absent would count as black, and darken its neighbours. Until a blend map
 * without it is ready, they are joined by the weights alone. Not for a kernel to call. */
ST_INLINE void st_launch_drop_partial_pyramid(struct st_launch *launch)
{
    struct st_pyramid *pyramid = &launch->tiles.pyramid;

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if ((pyramid->passes.cameras >> i & 1) && !st_patch_has_picture(launch, i)) {
            pyramid->values = 0;
            pyramid->point_count = pyramid->sum_count = pyramid->passes.count = 0;
        }
}
