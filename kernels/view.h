/* A steered view as the kernels read it. Plain data, shared by C and CUDA.
 *
 * A view has no plan. Before its tiles are composed, view_mesh.h makes their tables where the tile
 * kernels read them, out of
 *
 *   - look-up tables, which hold all that is known of the lenses, and
 *   - the panorama's own tables as this set has left them: its weights, its warped nodes and its
 *     offsets.
 *
 * It is in single precision, with only the operations that IEEE 754 rounds alike everywhere, so it
 * gives the same meshes and weights on every backend. */
#pragma once

#include "kernels/tiles.h"

struct ST_ALIGNED(8) st_xy {
    float x, y;
};

struct st_xyz {
    float x, y, z;
};

enum {
    ST_FACES = 6,
    ST_FACE_COLUMNS = 3,
};

/* An output's projection, as src/lib/rig/panorama.c defines it. Pixels are the output's. */
struct st_canvas {
    struct st_xy middle;    /* of the canvas, which a crop may leave out */
    struct st_xy face_size; /* of a cube */
    float face_offset;      /* from the middle down to that of a cube's lower faces */
    float scale, unit;      /* pixels a radian at the middle, and the reverse */
    float circle;           /* pixels once round, if columns are longitudes; else 0 */
    int32_t projection;     /* an enum st_projection; not the ground's */
    int32_t width, height;
    int32_t wraps;                /* its last column lies next to its first */
    struct st_xyz turn[3];        /* a ray of the rig has these components of the canvas's own */
    int8_t faces[ST_FACES][3][4]; /* of a cube: each one's right, down and ahead, as x, y and z */
    int32_t unused;
};

/* Look-up tables */

enum {
    /* A lens is tabled on a cube round its camera. Each face is cut into blocks, and each block
     * into as many cells as keep it true to the lens. */
    ST_LENS_SIDE = 16,
    ST_LENS_BLOCKS = ST_FACES * ST_LENS_SIDE * ST_LENS_SIDE,
    ST_MAX_LENS_CELLS = 64,

    ST_CLEARANCE_ONE = 16, /* a pixel */
    ST_QUALITY_ONE = 0x7fff,
};

/* Its nodes are source positions in pixels, row by row, the far edges included. They are NaN
 * outside the lens's field. */
struct ST_ALIGNED(8) st_lens_block {
    uint32_t first;
    uint32_t cells; /* a side; 0 if it lies far from the picture */
};

/* A node of an even grid from edge to edge of a camera's picture. Interpolated, neither clearance
 * is ever more than the truth. */
struct ST_ALIGNED(8) st_picture_node {
    int16_t edge; /* the clearance from the outside of picture and crop, in 1/ST_CLEARANCE_ONE */
    int16_t mask; /* and that which a tap has from the masks */
    int16_t shading, quality;
};

/* One camera's mesh for one of the panorama's tiles, as it lies before the flow warps it. */
struct ST_ALIGNED(8) st_rest_mesh {
    uint32_t first;
    uint16_t camera, cell_shift;
};

/* Borrows its arrays, like the tiles. */
struct st_lookup_tables {
    const struct st_lens_block *blocks; /* ST_LENS_BLOCKS for each camera */
    const struct st_xy *lens_nodes;
    const struct st_picture_node *picture_nodes;

    /* Only with parallax matching. */
    const uint32_t *first_rest_mesh; /* of each tile, and one past the last */
    const struct st_rest_mesh *rest_meshes;
    const struct st_node *rest_nodes;
};

struct st_view_camera {
    struct st_xyz axes[3]; /* from the rig's space to its own */
    struct st_xyz position;
    struct st_xyz plane; /* as a camera model's; zero if it has none */
    float scale;         /* its pixels a radian, on its axis */
    float reach;         /* radians off its axis beyond which it sees nothing */
    uint32_t first_picture_node;
    uint16_t columns, rows; /* of that grid's cells */
    uint16_t width, height; /* of its frames */
    uint16_t has_plane, has_masks;
};

/* Pixels beyond its picture within which its lens is tabled. */
ST_INLINE float st_lens_margin(const struct st_view_camera *camera)
{
    return (float)st_clamp(camera->width > camera->height ? camera->width : camera->height, 64,
                           ST_MAX_SIDE) /
           8;
}

/* The most by which a view of so many radians a pixel blurs it, in its pixels. No tap lies further
 * than four times that from its pixel. */
ST_INLINE float st_most_blur(const struct st_view_camera *camera, float unit)
{
    return 2 * camera->scale * unit;
}

/* All that holds for every view of one remap mesh. */
struct st_view_rig {
    struct st_canvas panorama;
    float inverse_depth;
    float feather; /* the panorama's pixels over which its weights change */
    int32_t camera_count;
    int32_t antialias, dynamic_seams;
    float warp_cell; /* radians: the largest cells that can follow its flow */
    struct st_view_camera cameras[ST_MAX_CAMERAS];
};

/* Making a view's tables */

enum {
    ST_COARSE_NODES = 6 /* of a mesh with the largest cells */
};

/* What laying a tile out leaves for filling it in, for each of its patches. */
struct ST_ALIGNED(16) st_patch_note {
    int16_t x, y;     /* a pixel near those that it reads, for nodes that have no position */
    float pitch;      /* source pixels to one of the view */
    uint32_t cameras; /* a bit for each that may see some of the tile */
    uint16_t flags;
    uint16_t share_shift; /* as a cell_shift, of the mesh of its shares */
};

/* Those of the tile are in the note of its first patch. */
enum {
    ST_PATCH_WHOLE = 1,    /* its camera sees all of the tile */
    ST_PATCH_WARPED = 2,   /* its nodes follow the flow */
    ST_TILE_UNFILLED = 4,  /* laying it out has not finished it */
    ST_TILE_FOLLOWS = 8,   /* it changes with the flow or the offsets, even in a view at rest */
    ST_TILE_HAS_GAPS = 16, /* no camera sees all of it, and its last patch is black */

    /* Laying it out has written its nodes, and its shares. */
    ST_PATCH_HAS_NODES = 32,
    ST_PATCH_HAS_SHARES = 64,
};

/* What a patch's weights are interpolated from. */
struct ST_ALIGNED(4) st_node_share {
    int16_t share, clearance;
};

/* How much of each table the tiles have taken, beyond the part that each has to itself. */
enum {
    ST_USED_PATCHES,
    ST_USED_NODES,
    ST_USED_WEIGHTS,
    ST_USED_COUNTS
};

enum st_view_work {
    ST_VIEW_KEEP,    /* its tables are as they should be */
    ST_VIEW_REFRESH, /* only the flow and the offsets are new */
    ST_VIEW_REMAKE,
};

/* It goes to the kernels by value. */
struct st_view_pass {
    struct st_view_rig rig;
    struct st_canvas view;
    uint32_t live; /* the cameras that the panorama's blend map is shared among */
    int32_t work;  /* an enum st_view_work */
    struct st_lookup_tables lookup;

    /* Of the panorama's tiles, which are proved. */
    struct {
        const struct st_patch *patches;
        const struct st_node *nodes;
        const uint8_t *weights;
        const struct st_patch_filter *patch_filters; /* NULL unless there are values */
        const struct st_sample *values;
        int32_t columns, rows;
    } panorama;

    /* The view's. Each tile has its first patch, and ST_COARSE_NODES, to itself. */
    struct {
        struct st_patch *patches;
        struct st_patch_note *notes;
        struct st_node_share *shares; /* ST_COARSE_NODES for each patch */
        struct st_node *nodes;
        uint8_t *weights;
        int16_t *shading_gains;                /* may be NULL */
        struct st_patch_filter *patch_filters; /* likewise */
        struct st_sample *values; /* likewise; from the second, a mesh of offsets for each patch */
        uint32_t *used;           /* zeroed before it is remade */
        uint32_t room[ST_USED_COUNTS];
        int32_t columns, rows;
    } tiles;
};
