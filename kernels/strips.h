/* Sampling the atlas: the arithmetic, shared by C and CUDA.
 *
 * Each pixel is the mean of 2x2 bilinear luma taps, so a block of the atlas has the taps of one
 * tile, and its mesh is that of a patch with the largest cells. */
#pragma once

#include "kernels/access.h"
#include "kernels/checks.h"

enum {
    ST_BLOCK_WIDTH = ST_TILE_WIDTH / 2,
    ST_BLOCK_HEIGHT = ST_TILE_HEIGHT / 2,
    ST_BLOCK_NODES = 6,

    /* Taps lie on eighths of a pixel. Their levels are then exact with ST_SAMPLE_BITS of fraction,
     * which is coarse enough for a texture unit's result to be rounded back to them. */
    ST_STRIP_TAP_GRID = ST_POSITION_ONE / 8,
    ST_STRIP_SUM_BITS = ST_SAMPLE_BITS + 2, /* fraction bits of four taps' sum, as their mean */
};

/* Of one side of the atlas. */
struct st_block {
    int side;
    int left, top; /* in pixels */
};

struct st_block_mesh {
    struct st_node nodes[ST_BLOCK_NODES];
    struct st_node shift; /* to add to each tap's position, before it is cut to the grid */
};

/* A node that is refused counts as zero. */
ST_DEVICE struct st_node st_load_atlas_node(struct st_checker *checker,
                                            const struct st_atlas *atlas, int side, int column,
                                            int row)
{
    const int32_t index =
        (side * st_atlas_node_rows(atlas) + row) * st_atlas_node_columns(atlas) + column;
    const struct st_node node = st_load(atlas->nodes + index), zero = { 0, 0 };

    st_check_item(checker, ST_IN_ATLAS_NODE, index);
    return st_check_position(checker, node) ? node : zero;
}

/* The camera to sample; negative outside the section's rows, and if either camera is absent. */
ST_DEVICE int st_block_camera(struct st_checker *checker, const struct st_launch *launch,
                              struct st_block block)
{
    const int index = block.left / ST_SECTION_WIDTH;
    const struct st_section section = st_load(launch->tiles.parallax.atlas.sections + index);

    st_check_item(checker, ST_IN_SECTION, index);
    if (block.top < section.first_row || block.top >= section.end_row ||
        !st_check_index(checker, ST_BAD_SOURCE, section.cameras[0], ST_MAX_CAMERAS) ||
        !st_check_index(checker, ST_BAD_SOURCE, section.cameras[1], ST_MAX_CAMERAS) ||
        !st_patch_has_picture(launch, section.cameras[0]) ||
        !st_patch_has_picture(launch, section.cameras[1]))
        return -1;
    return block.side ? section.cameras[1] : section.cameras[0];
}

/* A tile's first pixel lies on a node, but a block's first tap half a step further each way: a
 * thirty-second of a cell. This also rounds to the grid. */
ST_INLINE int32_t st_block_shift(int32_t across_two_cells, int32_t down_one)
{
    return ((across_two_cells + 2 * down_one + 32) >> 6) + ST_STRIP_TAP_GRID / 2;
}

ST_DEVICE struct st_block_mesh
st_load_block_mesh(struct st_checker *checker, const struct st_atlas *atlas, struct st_block block)
{
    struct st_block_mesh mesh;
    const struct st_node *nodes = mesh.nodes;

    ST_UNROLL
    for (int i = 0; i < ST_BLOCK_NODES; i++)
        mesh.nodes[i] =
            st_load_atlas_node(checker, atlas, block.side, block.left / ST_ATLAS_CELL + i % 3,
                               block.top / ST_ATLAS_CELL + i / 3);
    mesh.shift.x = st_block_shift(nodes[2].x - nodes[0].x, nodes[3].x - nodes[0].x);
    mesh.shift.y = st_block_shift(nodes[2].y - nodes[0].y, nodes[3].y - nodes[0].y);
    return mesh;
}

/* The position of tap @x, @y of a block. */
ST_INLINE struct st_node st_block_tap(const struct st_block_mesh *mesh, int x, int y)
{
    const struct st_node *nodes = mesh->nodes;
    const int is_right = x >= 16;
    const struct st_node a = is_right ? nodes[1] : nodes[0], b = is_right ? nodes[2] : nodes[1];
    const struct st_node c = is_right ? nodes[4] : nodes[3], d = is_right ? nodes[5] : nodes[4];
    const struct st_node at = {
        st_mesh_finish(st_mesh_mix(a.x, c.x, y), st_mesh_mix(b.x, d.x, y), x & 15),
        st_mesh_finish(st_mesh_mix(a.y, c.y, y), st_mesh_mix(b.y, d.y, y), x & 15),
    };
    const struct st_node tap = { (at.x + mesh->shift.x) & -ST_STRIP_TAP_GRID,
                                 (at.y + mesh->shift.y) & -ST_STRIP_TAP_GRID };

    return tap;
}

/* What @source's luma is multiplied by on its way to the panorama, in 1/2^ST_GAIN_BITS. */
ST_INLINE int32_t st_luma_gain(const struct st_source *source)
{
    const int32_t gain =
        (source->matrix[0][0] * source->gain + (1 << (ST_MATRIX_BITS - 1))) >> ST_MATRIX_BITS;

    return gain < 0 ? 0 : gain;
}

/* A pixel that is seen, out of the @sum of its taps' levels. Zero is kept for the unseen. */
ST_INLINE uint8_t st_strip_level(const struct st_source *source, int32_t sum)
{
    const int bits = ST_STRIP_SUM_BITS + ST_GAIN_BITS;
    const int32_t from_black = sum - (source->black << ST_STRIP_SUM_BITS);
    const int32_t level = (from_black * st_luma_gain(source) + (1 << (bits - 1))) >> bits;

    return (uint8_t)st_clamp(level, 1, 255);
}

/* The middle of the chroma sample that is nearest to vector @x, @y of a block, as luma's position.
 * One whole sample needs no filter, and so is the same on every backend. */
ST_INLINE struct st_node st_block_chroma_tap(const struct st_block_mesh *mesh,
                                             const struct st_source *source, int x, int y)
{
    const struct st_layout *layout = &source->image.layout;
    const int is_420 = layout->format == ST_FORMAT_NV12 || layout->format == ST_FORMAT_I420;
    const struct st_node at = st_block_tap(mesh, 4 * x + 2, 4 * y + 2);
    const int32_t column = st_clamp(at.x >> ST_POSITION_BITS, 0, layout->width - 1) & ~1;
    const int32_t row = st_clamp(at.y >> ST_POSITION_BITS, 0, layout->height - 1) & ~is_420;
    const struct st_node tap = { column * ST_POSITION_ONE + source->site_x,
                                 row * ST_POSITION_ONE + (is_420 ? source->site_y : 0) };

    return tap;
}
