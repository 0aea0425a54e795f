/* Checked mode, shared by C and CUDA: what a kernel asks before each access.
 *
 * A kernel is compiled twice, with a checker and with a null one. Given null, every question folds
 * to "yes" and leaves no instruction behind. Given a checker, a "no" is noted, and the kernel goes
 * on without making the access. */
#pragma once

#include "kernels/access.h"
#include "kernels/launch.h"

enum {
    ST_LONGEST_CHAIN = ST_SOURCE_LOST + 1
};

/* One thread's, for one tile or some other items. */
struct st_checker {
    uint32_t stage;    /* an st_violation_item; from ST_IN_TILE on, one for each tile */
    int32_t left, top; /* of the tile, in the panorama */
    int32_t x, y;      /* the pixel in hand, within the tile */
    uint32_t patch;    /* the patch in hand, and what follows of it */
    int32_t source, clamps, chain_length;
    struct st_violation first;
};

ST_INLINE void st_check_tile(struct st_checker *checker, const struct st_tiles *tiles, int column,
                             int row)
{
    if (!checker)
        return;
    checker->patch = (uint32_t)row * (uint32_t)tiles->columns + (uint32_t)column;
    checker->stage = ST_IN_TILE + checker->patch;
    checker->left = column * ST_TILE_WIDTH;
    checker->top = row * ST_TILE_HEIGHT;
    checker->source = ST_SOURCE_BLACK;
    checker->x = checker->y = checker->chain_length = 0;
}

/* The accesses that follow are made for @item number @index, which is no tile. */
ST_INLINE void st_check_item(struct st_checker *checker, enum st_violation_item item,
                             uint32_t index)
{
    if (!checker)
        return;
    checker->stage = item;
    checker->patch = index;
    checker->left = checker->top = -1;
    checker->source = ST_SOURCE_BLACK;
}

ST_INLINE void st_check_value(struct st_checker *checker, uint32_t index)
{
    st_check_item(checker, ST_IN_PYRAMID, index);
}

/* The accesses that follow are made for pixel @x, @y of the tile. */
ST_INLINE void st_check_pixel(struct st_checker *checker, int x, int y)
{
    if (checker) {
        checker->x = x;
        checker->y = y;
    }
}

/* Returns whether it is the first so far, and then leaves its figures for the caller to fill in. */
ST_INLINE int st_check_note(struct st_checker *checker, enum st_violation_kind kind)
{
    /* 20 bits of stage, 30 of patch, 9 of pixel and 5 of kind. */
    const uint64_t precedence = ~((uint64_t)checker->stage << 44 | (uint64_t)checker->patch << 14 |
                                  (uint64_t)(checker->y * ST_TILE_WIDTH + checker->x) << 5 | kind);

    if (precedence <= checker->first.precedence)
        return 0;
    checker->first.precedence = precedence;
    checker->first.kind = kind;
    checker->first.item =
        checker->stage < ST_IN_TILE ? (int32_t)checker->stage : (int32_t)ST_IN_TILE;
    checker->first.x = checker->left + checker->x;
    checker->first.y = checker->top + checker->y;
    checker->first.patch = checker->patch;
    checker->first.source = checker->source;
    return 1;
}

ST_INLINE int st_check_range(struct st_checker *checker, enum st_violation_kind kind, int64_t found,
                             int64_t lowest, int64_t highest)
{
    if (!checker || (found >= lowest && found <= highest))
        return 1;
    if (st_check_note(checker, kind)) {
        checker->first.found[0] = found;
        checker->first.lowest = lowest;
        checker->first.highest[0] = highest;
    }
    return 0;
}

ST_INLINE int st_check_index(struct st_checker *checker, enum st_violation_kind kind, int64_t index,
                             int64_t count)
{
    return st_check_range(checker, kind, index, 0, count - 1);
}

ST_INLINE struct st_patch st_black_patch(void)
{
    const struct st_patch black = { 0, 0, 0, ST_SOURCE_BLACK, 0, 0, 0 };

    return black;
}

/* Takes patch @index in hand. Returns it without whatever would lead the kernel astray. */
ST_INLINE struct st_patch st_check_patch(struct st_checker *checker, const struct st_tiles *tiles,
                                         uint32_t index, struct st_patch patch)
{
    if (!checker)
        return patch;
    checker->patch = index;
    checker->source = patch.source;
    checker->clamps = patch.clamps;
    checker->chain_length++;

    if (patch.next &&
        !(st_check_range(checker, ST_BAD_LINK, patch.next, (int64_t)index + 1,
                         (int64_t)tiles->patch_count - 1) &&
          st_check_range(checker, ST_BAD_LENGTH, checker->chain_length + 1, 1, ST_LONGEST_CHAIN)))
        patch.next = 0;
    if (!st_check_range(checker, ST_BAD_SOURCE, patch.source, 0, ST_SOURCE_LOST) ||
        !st_check_range(checker, ST_BAD_CELL, patch.cell_shift, 0, ST_MAX_CELL_SHIFT))
        patch.source = ST_SOURCE_BLACK;
    return patch;
}

ST_INLINE int st_check_position(struct st_checker *checker, struct st_node node)
{
    return st_check_range(checker, ST_BAD_POSITION, node.x, -ST_POSITION_LIMIT,
                          ST_POSITION_LIMIT) &&
           st_check_range(checker, ST_BAD_POSITION, node.y, -ST_POSITION_LIMIT, ST_POSITION_LIMIT);
}

/* Returns the filter of the patch in hand, without whatever would lead the kernel astray. */
ST_INLINE struct st_patch_filter st_check_filter(struct st_checker *checker,
                                                 const struct st_tiles *tiles,
                                                 struct st_patch_filter patch_filter)
{
    if (!st_check_range(checker, ST_BAD_TAPS, patch_filter.more_across + 1, 1, ST_MAX_TAPS) ||
        !st_check_range(checker, ST_BAD_TAPS, patch_filter.more_down + 1, 1, ST_MAX_TAPS))
        patch_filter.more_across = patch_filter.more_down = 0;
    if (st_patch_filter_has_offsets(tiles, patch_filter) &&
        !st_check_index(checker, ST_BAD_VALUE, (int64_t)patch_filter.offsets + ST_OFFSET_NODES - 1,
                        st_pyramid_values(&tiles->pyramid)))
        patch_filter.offsets = 0;
    if (!st_check_range(checker, ST_BAD_LEVEL, patch_filter.level, 0, tiles->shrink.level_count))
        patch_filter.level = 0;
    return patch_filter;
}

ST_INLINE int st_check_sample_point(struct st_checker *checker, const struct st_sample_point *point)
{
    if (!st_check_index(checker, ST_BAD_SOURCE, point->source, ST_MAX_CAMERAS))
        return 0;
    if (checker)
        checker->source = point->source;
    return st_check_position(checker, point->at);
}

ST_INLINE int st_check_sum(struct st_checker *checker, const struct st_pyramid *pyramid,
                           struct st_sum sum)
{
    return st_check_range(checker, ST_BAD_TERM, sum.end, sum.first, pyramid->term_count);
}

ST_INLINE int st_check_weights(struct st_checker *checker, const struct st_tiles *tiles,
                               uint32_t block)
{
    return block == ST_NO_WEIGHTS ||
           st_check_index(checker, ST_BAD_WEIGHTS, (int64_t)block * ST_TILE_PIXELS,
                          (int64_t)tiles->weight_blocks * ST_TILE_PIXELS);
}

/* Takes warp pair @index in hand. */
ST_INLINE int st_check_pair(struct st_checker *checker, const struct st_tiles *tiles,
                            uint32_t index, struct st_warp_pair pair)
{
    st_check_item(checker, ST_IN_WARP_PAIR, index);
    return st_check_range(checker, ST_BAD_CELL, pair.cell_shifts[0], 0, ST_MAX_CELL_SHIFT) &&
           st_check_range(checker, ST_BAD_CELL, pair.cell_shifts[1], 0, ST_MAX_CELL_SHIFT) &&
           st_check_index(checker, ST_BAD_ENTRY,
                          (int64_t)pair.first_entry + st_pair_entries(pair) - 1,
                          tiles->parallax.warp.first_single) &&
           st_check_weights(checker, tiles, pair.weights[0]) &&
           st_check_weights(checker, tiles, pair.weights[1]);
}

/* Takes warp entry @index in hand. */
ST_INLINE int st_check_entry(struct st_checker *checker, const struct st_tiles *tiles,
                             uint32_t index, const struct st_warp_entry *entry)
{
    const uint32_t targets =
        index < tiles->parallax.warp.first_point ? tiles->node_count : tiles->pyramid.point_count;

    st_check_item(checker, ST_IN_WARP_ENTRY, index);
    return st_check_position(checker, entry->base) &&
           st_check_index(checker, ST_BAD_SIDE, entry->side, ST_SIDES) &&
           st_check_range(checker, ST_BAD_SHARE, entry->share, 0, 1 << ST_SHARE_BITS) &&
           st_check_index(checker, ST_BAD_TARGET, entry->target, targets);
}

/* So many @taps, of @most, from @first: a period leaves them so much @room in a window. */
ST_INLINE int st_check_window(struct st_checker *checker, const uint8_t first[ST_SHRINK_PHASES],
                              int taps, int most, int room)
{
    return st_check_range(checker, ST_BAD_WINDOW, taps, 0, most) &&
           st_check_range(checker, ST_BAD_WINDOW, first[0] + taps, 0, room) &&
           st_check_range(checker, ST_BAD_WINDOW, first[1] + taps, 0, room);
}

ST_INLINE int st_check_filters(struct st_checker *checker, struct st_shrink_extent down,
                               struct st_shrink_extent across, int period)
{
    return st_check_window(checker, down.first_row, down.rows, ST_MAX_SHRINK_ROWS,
                           2 * ST_SHRINK_MARGIN + period) &&
           st_check_window(checker, across.first_pair, across.pairs, ST_MAX_SHRINK_PAIRS,
                           ST_SHRINK_MARGIN + period);
}

/* Takes block @index in hand, and asks for all that shrinking it does. Its period must divide it,
 * and it must start at a whole pair. */
ST_DEVICE int st_check_shrink_block(struct st_checker *checker, const struct st_shrink *shrink,
                                    uint32_t index, struct st_shrink_block block)
{
    const int period = block.period;

    if (!checker)
        return 1;
    st_check_item(checker, ST_IN_SHRINK_BLOCK, index);
    return st_check_index(checker, ST_BAD_SOURCE, block.camera, ST_MAX_CAMERAS) &&
           st_check_range(checker, ST_BAD_PERIOD, period, ST_MIN_PERIOD, ST_MAX_PERIOD) &&
           st_check_range(checker, ST_BAD_PERIOD, period, period + (ST_SHRINK_HEIGHT % period != 0),
                          ST_MAX_PERIOD) &&
           st_check_range(checker, ST_BAD_BLOCK, block.left, block.left + block.left % 2,
                          shrink->width) &&
           st_check_range(checker, ST_BAD_BLOCK, block.left, 0,
                          shrink->width - st_shrunk_length(ST_SHRINK_WIDTH, period)) &&
           st_check_range(checker, ST_BAD_BLOCK, block.top, 0,
                          shrink->height - st_shrunk_length(ST_SHRINK_HEIGHT, period)) &&
           st_check_index(checker, ST_BAD_FILTER, block.down, shrink->filter_count) &&
           st_check_index(checker, ST_BAD_FILTER, block.across, shrink->filter_count) &&
           st_check_filters(checker, st_load(&shrink->filters[block.down].extent),
                            st_load(&shrink->filters[block.across].extent), period);
}

/* A bilinear tap on a plane of @width by @height samples also reads the next column and the next
 * row, at zero weight too. A texture unit would clamp them unasked, and so hide a wrong plan. */
ST_INLINE int st_check_tap(struct st_checker *checker, enum st_violation_kind kind,
                           struct st_node at, int width, int height)
{
    if (!checker || checker->clamps ||
        (at.x >= 0 && at.y >= 0 && at.x >> ST_POSITION_BITS < width - 1 &&
         at.y >> ST_POSITION_BITS < height - 1))
        return 1;
    if (st_check_note(checker, kind)) {
        checker->first.found[0] = at.x;
        checker->first.found[1] = at.y;
        checker->first.lowest = 0;
        checker->first.highest[0] = width - 1;
        checker->first.highest[1] = height - 1;
    }
    return 0;
}

/* @offset is from the start of @plane. It must lie in that, and in the @row for which it is meant.
 */
ST_INLINE int st_check_store(struct st_checker *checker, const struct st_layout *layout, int plane,
                             int row, int64_t offset, int bytes)
{
    const int64_t pitch = layout->pitch[plane], start = row * pitch;
    const int rows = plane == 0 ? layout->height : (layout->height + 1) / 2;

    if (checker)
        checker->source = ST_SOURCE_BLACK; /* no camera is to blame */
    return st_check_index(checker, ST_BAD_STORE, offset + bytes - 1, rows * pitch) &&
           st_check_range(checker, ST_BAD_STORE, offset, start, start + pitch - bytes);
}
