/* Sampling a patch on the GPU: from its mesh to the camera's levels. C++ only.
 *
 * A warp takes a tile in bands of eight rows. Of each, a thread has two quads of 2x2 pixels, one
 * below the other. The four threads that a texture unit serves together hold a square of quads:
 * their taps then share cache lines whether the camera is upright or on its side. */
#pragma once

#include "kernels/tile_launch.h"

enum {
    QUADS = 2,        /* of a thread in a band */
    QUAD_SPACING = 4, /* rows from one to the next */
    BAND_ROWS = QUADS * QUAD_SPACING,
    PAIRS = 2 * QUADS, /* likewise, from the top */
};

/* The tables that a kernel is compiled for, so that a plan pays only for what it has. */
enum variant {
    PLAIN,
    TONED,    /* some source goes through the tone curve */
    FILTERED, /* likewise perhaps, and there are filters */
};

/* The top left pixel of a thread's first quad in a band, within the tile. */
struct place {
    unsigned x, y;
};

/* Rows from a thread's first pair to pair @i. */
ST_DEVICE int pair_row(int i)
{
    return i / 2 * QUAD_SPACING + i % 2;
}

/* A struct st_patch_filter in whole words, which a GPU takes apart only where a field is used. */
struct ST_ALIGNED(16) filter_words {
    uint32_t across, down; /* of the tap step */
    uint32_t offsets;
    uint32_t taps_and_level;
};

ST_DEVICE st_patch_filter unpack(const filter_words &words)
{
    const st_patch_filter patch_filter = {
        { int16_t(words.across), int16_t(words.across >> 16), int16_t(words.down),
          int16_t(words.down >> 16) },
        words.offsets,
        uint8_t(words.taps_and_level),
        uint8_t(words.taps_and_level >> 8),
        uint16_t(words.taps_and_level >> 16),
    };

    return patch_filter;
}

/* As st_check_filter(). */
ST_DEVICE void check_filter(st_checker *checker, const tile_tables &tiles, filter_words &words)
{
    const st_tiles known = for_checks(tiles);

    if (checker) {
        const st_patch_filter safe = st_check_filter(checker, &known, unpack(words));

        words.offsets = safe.offsets;
        words.taps_and_level = safe.more_across | safe.more_down << 8 | uint32_t(safe.level) << 16;
    }
}

/* Positions */

/* The corners of the cell whose top left node is @corner: in the shrunk picture, unless @level is
 * 0. */
ST_DEVICE void load_corners(st_checker *checker, const tile_tables &tiles, const st_node *corner,
                            int columns, unsigned level, st_node (&nodes)[4])
{
    ST_UNROLL
    for (int i = 0; i < 4; i++) {
        const st_node *address = corner + i / 2 * columns + i % 2;

        nodes[i] = st_check_index(checker, ST_BAD_NODE, address - tiles.nodes, tiles.node_count)
                       ? st_load(address)
                       : st_node();
    }
    if (level) {
        const st_level shrinking = st_load(tiles.levels + (level - 1));

        ST_UNROLL
        for (int i = 0; i < 4; i++)
            nodes[i] = st_shrunk_node(shrinking, nodes[i]);
    }
    ST_UNROLL
    for (int i = 0; i < 4; i++)
        if (!st_check_position(checker, nodes[i]))
            nodes[i] = st_node();
}

/* Within a mesh, the node at the top left of the cell that holds pixel @x, @y. */
ST_DEVICE unsigned cell_corner(int cell_shift, unsigned x, unsigned y)
{
    return (y >> cell_shift) * st_mesh_columns(cell_shift) + (x >> cell_shift);
}

/* In cells of eight rows or more, a thread's quads share one. */
ST_DEVICE bool starts_cell(int quad, int cell_shift)
{
    return quad == 0 || cell_shift < 3;
}

/* One axis of a mesh cell, down a quad's two columns: st_mesh_mix() at its top, ready for
 * st_mesh_finish(), and the change from there to its bottom. */
struct cell_axis {
    int32_t top[2], rise[2];
};

struct cell {
    cell_axis x, y;
};

ST_DEVICE cell_axis mix_across(int32_t top_left, int32_t top_right, int32_t bottom_left,
                               int32_t bottom_right, int across, int step)
{
    const int32_t top = top_right - top_left, twist = bottom_right - bottom_left - top;
    cell_axis axis;

    axis.top[0] = top_left * 256 + 128 + top * (16 * across);
    axis.top[1] = axis.top[0] + top * (16 * step);
    axis.rise[0] = (bottom_left - top_left) * 16 + twist * across;
    axis.rise[1] = axis.rise[0] + twist * step;
    return axis;
}

/* A quad never straddles two cells. In a mesh with a node on every pixel, its pixels are the
 * cell's four corners, which a full step of sixteen sixteenths reaches. */
ST_DEVICE cell load_cell(st_checker *checker, const tile_tables &tiles, st_patch patch,
                         unsigned level, unsigned x, unsigned y)
{
    const int shift = patch.cell_shift;
    st_node n[4];

    load_corners(checker, tiles, tiles.nodes + patch.mesh + cell_corner(shift, x, y),
                 st_mesh_columns(shift), level, n);

    const int across = st_cell_sixteenths(x, shift), step = 16 >> shift;
    const cell result = { mix_across(n[0].x, n[1].x, n[2].x, n[3].x, across, step),
                          mix_across(n[0].y, n[1].y, n[2].y, n[3].y, across, step) };

    return result;
}

/* Of a pair's left and right pixel, each plus FLOAT_ORIGIN. */
struct pair_position {
    st_node pixels[2];
};

/* Floats near 98304 are 1/128 apart, so adding a position to the bits of one converts it exactly.
 */
enum {
    FLOAT_ORIGIN = 0x47c00000
};

/* If the band @continues the cell of the one above, @around is still that. */
ST_DEVICE void locate(st_checker *checker, const tile_tables &tiles, st_patch patch, unsigned level,
                      place at, bool continues, cell &around, pair_position (&positions)[PAIRS])
{
    ST_UNROLL
    for (int i = 0; i < PAIRS; i++) {
        const int y = at.y + i / 2 * QUAD_SPACING;
        const int down = st_cell_sixteenths(y, patch.cell_shift) + i % 2 * (16 >> patch.cell_shift);

        st_check_pixel(checker, at.x, y);
        if (i % 2 == 0 && starts_cell(i / 2, patch.cell_shift) && !continues)
            around = load_cell(checker, tiles, patch, level, at.x, y);
        ST_UNROLL
        for (int j = 0; j < 2; j++) {
            positions[i].pixels[j].x =
                ((around.x.top[j] + around.x.rise[j] * down) >> 8) + FLOAT_ORIGIN;
            positions[i].pixels[j].y =
                ((around.y.top[j] + around.y.rise[j] * down) >> 8) + FLOAT_ORIGIN;
        }
    }
}

/* Taps */

/* For a texture, @shift from a @position of struct pair_position. */
ST_DEVICE float luma_coordinate(int32_t position, int32_t shift)
{
    return st_bits_to_float(position) + (shift * (1.0f / ST_POSITION_ONE) + (0.5f - 98304.0f));
}

/* The same on an axis of halved chroma: st_chroma_position(). */
ST_DEVICE float chroma_coordinate(int32_t position, int32_t shift, int32_t site)
{
    const uint32_t doubled = uint32_t(position) + uint32_t(FLOAT_ORIGIN + shift - site + 1);

    return st_bits_to_float(int32_t(doubled >> 1)) + (0.5f - 98304.0f);
}

ST_DEVICE bool is_packed(unsigned format)
{
    return format == ST_FORMAT_UYVY || format == ST_FORMAT_YUY2;
}

template <st_format Format>
ST_DEVICE void fetch_as(const tile_picture &picture, const pair_position (&positions)[PAIRS],
                        st_node shift, pixel_pair (&pairs)[PAIRS])
{
    ST_UNROLL
    for (int i = 0; i < PAIRS; i++) {
        const st_node left = positions[i].pixels[0], right = positions[i].pixels[1];
        const float y = luma_coordinate(left.y, shift.y);

        pairs[i].left = luma_texel<Format>(picture.textures, luma_coordinate(left.x, shift.x), y);
        pairs[i].right = luma_texel<Format>(picture.textures, luma_coordinate(right.x, shift.x),
                                            luma_coordinate(right.y, shift.y));

        const float2 chroma = chroma_texel<Format>(
            picture.textures, chroma_coordinate(left.x, shift.x, picture.site_x),
            is_packed(Format) ? y : chroma_coordinate(left.y, shift.y, picture.site_y));
        pairs[i].u = chroma.x;
        pairs[i].v = chroma.y;
    }
}

/* A texture clamps, so a tap that is refused has done no harm by being made. */
ST_DEVICE void check_taps(st_checker *checker, const tile_picture &picture,
                          const pair_position &position, st_node shift, int x, int y,
                          pixel_pair &pair)
{
    const st_node offset = { shift.x - FLOAT_ORIGIN, shift.y - FLOAT_ORIGIN };
    const st_node left = st_node_plus(position.pixels[0], offset);
    const bool packed = is_packed(picture.format);
    const st_node chroma = { st_chroma_position(left.x, picture.site_x),
                             packed ? left.y : st_chroma_position(left.y, picture.site_y) };

    st_check_pixel(checker, x, y);
    if (!st_check_tap(checker, ST_BAD_LUMA_TAP, left, picture.width, picture.height))
        pair.left = 0;
    if (!st_check_tap(checker, ST_BAD_CHROMA_TAP, chroma, (picture.width + 1) / 2,
                      packed ? picture.height : (picture.height + 1) / 2))
        pair.u = pair.v = 0;
    st_check_pixel(checker, x + 1, y);
    if (!st_check_tap(checker, ST_BAD_LUMA_TAP, st_node_plus(position.pixels[1], offset),
                      picture.width, picture.height))
        pair.right = 0;
}

/* One tap of each pixel, @shift from its position. All are in flight together. */
ST_DEVICE void fetch(st_checker *checker, const tile_picture &picture,
                     const pair_position (&positions)[PAIRS], st_node shift, place at,
                     pixel_pair (&pairs)[PAIRS])
{
    if (picture.format == ST_FORMAT_UYVY)
        fetch_as<ST_FORMAT_UYVY>(picture, positions, shift, pairs);
    else if (picture.format == ST_FORMAT_NV12)
        fetch_as<ST_FORMAT_NV12>(picture, positions, shift, pairs);
    else if (picture.format == ST_FORMAT_YUY2)
        fetch_as<ST_FORMAT_YUY2>(picture, positions, shift, pairs);
    else
        fetch_as<ST_FORMAT_I420>(picture, positions, shift, pairs);

    ST_UNROLL
    for (int i = 0; i < PAIRS; i++)
        if (checker)
            check_taps(checker, picture, positions[i], shift, at.x, at.y + pair_row(i), pairs[i]);
}

ST_DEVICE void filter(st_checker *checker, const tile_picture &picture,
                      const pair_position (&positions)[PAIRS], st_patch_filter patch_filter,
                      place at, pixel_pair (&sums)[PAIRS])
{
    const int across = patch_filter.more_across + 1, down = patch_filter.more_down + 1;
    const float share = st_reciprocal(st_tap_total(across) * st_tap_total(down));

    ST_UNROLL
    for (int k = 0; k < PAIRS; k++)
        sums[k] = pixel_pair();
    ST_NO_UNROLL
    for (int i = 0, j = 0; j < down; i = i + 1 < across ? i + 1 : 0, j += i == 0) {
        const st_node shift = st_tap_position(st_node(), patch_filter.tap_step,
                                              st_tap_place(i, across), st_tap_place(j, down));
        const float weight = st_tap_weight(i, across) * st_tap_weight(j, down) * share;
        pixel_pair taps[PAIRS];

        fetch(checker, picture, positions, shift, at, taps);
        ST_UNROLL
        for (int k = 0; k < PAIRS; k++) {
            sums[k].left = fmaf(taps[k].left, weight, sums[k].left);
            sums[k].right = fmaf(taps[k].right, weight, sums[k].right);
            sums[k].u = fmaf(taps[k].u, weight, sums[k].u);
            sums[k].v = fmaf(taps[k].v, weight, sums[k].v);
        }
    }
}

/* A thread's pairs of one band, as the camera coded them. */
template <variant Variant>
ST_DEVICE void sample(st_checker *checker, const tile_launch &launch, st_patch patch,
                      filter_words patch_filter, place at, bool continues, cell &around,
                      pixel_pair (&pairs)[PAIRS])
{
    const unsigned level = Variant == FILTERED ? patch_filter.taps_and_level >> 16 : 0;
    const tile_picture &picture = launch.pictures[level ? unsigned(SHRUNK_PICTURE) : patch.source];
    pair_position positions[PAIRS];

    locate(checker, launch.tiles, patch, level, at, continues, around, positions);
    if (level)
        st_await_kernel_before();

    /* A checked kernel is too large to hold both ways, and a filter of one tap is the same. */
    if (Variant == FILTERED && (checker || (patch_filter.taps_and_level & 0xffff)))
        filter(checker, picture, positions, unpack(patch_filter), at, pairs);
    else
        fetch(checker, picture, positions, st_node(), at, pairs);
}
