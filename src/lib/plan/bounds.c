#include "lib/plan/bounds.h"

#include <string.h>

#include "kernels/checks.h"
#include "lib/plan/atlas.h"
#include "lib/plan/parallax_bounds.h"
#include "lib/util/image.h"

/* Footprints */

enum {
    /* Each copy costs about as much as moving 100 kB more, so smaller strips would not pay. */
    STRIP_PIXELS = 1 << 18,
    COLUMN_STEP = 32, /* keeps the rows of a copy on whole bus packets */
};

static int strip_rows(struct st_size picture)
{
    int strips = CLAMP(picture.width * picture.height / STRIP_PIXELS, 1, ST_MAX_STRIPS);

    return (int)st_round_up((picture.height + strips - 1) / strips, 2);
}

static struct st_rect enclose(struct st_rect a, struct st_rect b)
{
    return a.right == 0 ? b : b.right == 0 ? a : st_rect_union(a, b);
}

void st_footprint_add(struct st_footprint *footprint, struct st_size picture, struct st_rect box)
{
    const int left = CLAMP(box.left, 0, picture.width - 1) / COLUMN_STEP * COLUMN_STEP;
    const int right = MIN((int)st_round_up(MAX(box.right, 1), COLUMN_STEP), picture.width);
    const int top = CLAMP(box.top, 0, picture.height - 1) / 2 * 2;
    const int bottom = MIN((int)st_round_up(MAX(box.bottom, 1), 2), picture.height);
    const int rows = strip_rows(picture);

    for (int strip = top / rows; strip * rows < bottom; strip++)
        footprint->strips[strip] =
            enclose(footprint->strips[strip], (struct st_rect){ left, right, MAX(top, strip * rows),
                                                                MIN(bottom, (strip + 1) * rows) });
}

struct st_footprint st_footprint_whole(struct st_size picture)
{
    struct st_footprint whole = { 0 };

    st_footprint_add(&whole, picture, (struct st_rect){ 0, picture.width, 0, picture.height });
    return whole;
}

struct st_footprint st_footprint_grow(struct st_footprint *footprint,
                                      const struct st_footprint *wanted)
{
    struct st_footprint grown = { 0 };

    for (int i = 0; i < ST_MAX_STRIPS; i++) {
        struct st_rect both = enclose(footprint->strips[i], wanted->strips[i]);

        if (memcmp(&both, &footprint->strips[i], sizeof(both)) != 0)
            footprint->strips[i] = grown.strips[i] = both;
    }
    return grown;
}

int64_t st_footprint_pixels(const struct st_footprint *footprint)
{
    int64_t pixels = 0;

    for (int i = 0; i < ST_MAX_STRIPS; i++) {
        struct st_rect box = footprint->strips[i];

        pixels += (int64_t)(box.right - box.left) * (box.bottom - box.top);
    }
    return pixels;
}

/* The pixels under the taps */

/* Chroma sample i covers luma pixels 2i and 2i + 1, and is sited anywhere from one to the other. */
static int first_pixel(int32_t lowest)
{
    return 2 * (st_chroma_position(lowest, ST_POSITION_ONE) >> ST_POSITION_BITS);
}

static int past_last_pixel(int32_t highest)
{
    int last_luma = (highest >> ST_POSITION_BITS) + 1;
    int last_chroma = (st_chroma_position(highest, 0) >> ST_POSITION_BITS) + 1;

    return MAX(last_luma, 2 * last_chroma) + 1;
}

static struct st_rect box_between(struct st_node low, struct st_node high, struct st_node reach)
{
    return (struct st_rect){ first_pixel(low.x - reach.x), past_last_pixel(high.x + reach.x),
                             first_pixel(low.y - reach.y), past_last_pixel(high.y + reach.y) };
}

struct range {
    struct st_node low, high;
};

/* A position is a weighted mean of whole nodes, rounded once, so it cannot leave their range. */
static struct range range_of(const struct st_node *mesh, int count)
{
    struct st_node low = mesh[0], high = mesh[0];

    for (int i = 1; i < count; i++) {
        low = (struct st_node){ MIN(low.x, mesh[i].x), MIN(low.y, mesh[i].y) };
        high = (struct st_node){ MAX(high.x, mesh[i].x), MAX(high.y, mesh[i].y) };
    }
    return (struct range){ low, high };
}

static struct st_rect box_of_nodes(const struct st_node *mesh, int count)
{
    const struct range range = range_of(mesh, count);

    return box_between(range.low, range.high, (struct st_node){ 0, 0 });
}

struct st_rect st_mesh_box(const struct st_node *mesh, int cell_shift)
{
    return box_of_nodes(mesh, st_mesh_nodes(cell_shift));
}

struct st_rect st_patch_box(const struct st_tiles *tiles, const struct st_patch *patch,
                            struct st_patch_filter patch_filter)
{
    return st_warped_patch_box(tiles, patch, patch_filter, 0);
}

struct st_rect st_warped_patch_box(const struct st_tiles *tiles, const struct st_patch *patch,
                                   struct st_patch_filter patch_filter, int32_t reach)
{
    const struct range own = range_of(tiles->nodes + patch->mesh, st_mesh_nodes(patch->cell_shift));
    struct st_node low = st_node_plus(own.low, (struct st_node){ -reach, -reach });
    struct st_node high = st_node_plus(own.high, (struct st_node){ reach, reach });

    /* A level keeps the order of positions. */
    if (patch_filter.level) {
        low = st_shrunk_node(tiles->shrink.levels[patch_filter.level - 1], low);
        high = st_shrunk_node(tiles->shrink.levels[patch_filter.level - 1], high);
    }
    return box_between(low, high, st_patch_filter_reach(patch_filter));
}

static struct st_rect box_read_by(const struct st_tiles *tiles, const struct st_patch *patch,
                                  const struct st_warp_effects *effects)
{
    int32_t reach = 0;

    for (int i = 0; effects->node_reaches && i < st_patch_nodes(patch); i++)
        reach = MAX(reach, effects->node_reaches[patch->mesh + i]);
    return st_warped_patch_box(tiles, patch, st_patch_filter_of(tiles, patch), reach);
}

struct st_rect st_shrink_box(struct st_shrink_block block)
{
    const int left = st_window_left(block), top = st_window_top(block);

    /* The first and the last row may take chroma from the row beyond. */
    return (struct st_rect){ left, left + 2 * ST_SHRINK_WINDOW_PAIRS, top - 1,
                             top + ST_SHRINK_WINDOW_ROWS + 1 };
}

static bool cell_is_seen(const struct st_atlas *atlas, int side, int left, int top)
{
    for (int y = top; y < top + ST_ATLAS_CELL; y++)
        for (int x = left; x < left + ST_ATLAS_CELL; x++)
            if (st_atlas_clearance(atlas, side, x, y))
                return true;
    return false;
}

/* The taps of an atlas pixel lie within it, and so within its cell. */
static struct st_rect box_of_cell(const struct st_atlas *atlas, int side, int x, int y)
{
    const struct st_node *top = atlas->nodes + st_atlas_node_index(atlas, side, x, y);
    const struct st_node *bottom = top + st_atlas_node_columns(atlas);
    const struct st_node corners[] = { top[0], top[1], bottom[0], bottom[1] };

    return box_of_nodes(corners, G_N_ELEMENTS(corners));
}

static void trace_strips(const struct st_atlas *atlas, int side, const struct st_size sizes[],
                         struct st_footprint footprints[])
{
    for (int x = 0; x < atlas->width; x += ST_ATLAS_CELL) {
        const struct st_section *section = &atlas->sections[x / ST_SECTION_WIDTH];
        const int camera = section->cameras[side];

        for (int y = section->first_row; y < section->end_row; y += ST_ATLAS_CELL)
            if (cell_is_seen(atlas, side, x, y))
                st_footprint_add(&footprints[camera], sizes[camera],
                                 box_of_cell(atlas, side, x, y));
    }
}

void st_trace_patch(const struct st_tiles *tiles, const struct st_patch *patch,
                    const struct st_warp_effects *effects, const struct st_size sizes[],
                    struct st_footprint footprints[])
{
    if (patch->source < ST_MAX_CAMERAS && !st_patch_filter_of(tiles, patch).level)
        st_footprint_add(&footprints[patch->source], sizes[patch->source],
                         box_read_by(tiles, patch, effects));
}

void st_trace_point(const struct st_sample_point *point, int32_t reach,
                    const struct st_size sizes[], struct st_footprint footprints[])
{
    const struct st_node taps =
        st_tap_reach(point->tap_step, ST_SAMPLE_LUMA_TAPS, ST_SAMPLE_LUMA_TAPS);

    st_footprint_add(
        &footprints[point->source], sizes[point->source],
        box_between(point->at, point->at, st_node_plus(taps, (struct st_node){ reach, reach })));
}

void st_trace_blocks(const struct st_shrink *shrink, const struct st_size sizes[],
                     struct st_footprint footprints[])
{
    for (uint32_t i = 0; i < shrink->block_count; i++) {
        const struct st_shrink_block block = shrink->blocks[i];

        st_footprint_add(&footprints[block.camera], sizes[block.camera], st_shrink_box(block));
    }
}

void st_trace_footprints(const struct st_tiles *tiles, const struct st_size sizes[],
                         struct st_footprint footprints[])
{
    g_auto(StWarpEffects) effects = { NULL };

    st_warp_find_reaches(tiles, &effects);
    for (uint32_t i = 0; i < tiles->patch_count; i++)
        st_trace_patch(tiles, &tiles->patches[i], &effects, sizes, footprints);
    for (uint32_t i = 0; i < tiles->pyramid.point_count; i++)
        st_trace_point(&tiles->pyramid.points[i],
                       effects.point_reaches ? effects.point_reaches[i] : 0, sizes, footprints);
    st_trace_blocks(&tiles->shrink, sizes, footprints);
    for (int side = 0; side < ST_SIDES; side++)
        trace_strips(&tiles->parallax.atlas, side, sizes, footprints);
}

/* The proof */

static bool prove_filter(const struct st_tiles *tiles, struct st_patch_filter patch_filter,
                         GError **error)
{
    if (patch_filter.more_across >= ST_MAX_TAPS || patch_filter.more_down >= ST_MAX_TAPS)
        return st_fail(error, "its filter has %dx%d taps", patch_filter.more_across + 1,
                       patch_filter.more_down + 1);
    if (patch_filter.offsets &&
        (uint64_t)patch_filter.offsets + ST_OFFSET_NODES > st_pyramid_values(&tiles->pyramid))
        return st_fail(error, "its offsets end beyond the pyramid's %u values",
                       st_pyramid_values(&tiles->pyramid));
    if (patch_filter.level > tiles->shrink.level_count)
        return st_fail(error, "it samples level %d of %u", patch_filter.level,
                       tiles->shrink.level_count);
    return true;
}

static bool prove_mesh(const struct st_tiles *tiles, const struct st_patch *patch,
                       const struct st_warp_effects *effects, struct st_size size, GError **error)
{
    if (patch->cell_shift > ST_MAX_CELL_SHIFT)
        return st_fail(error, "its mesh has cells of 2^%d pixels", patch->cell_shift);

    int count = st_mesh_nodes(patch->cell_shift);
    if ((uint64_t)patch->mesh + count > tiles->node_count)
        return st_fail(error, "its mesh ends beyond the %u nodes", tiles->node_count);

    const struct st_node *mesh = tiles->nodes + patch->mesh;
    for (int i = 0; i < count; i++)
        if (!st_is_position(mesh[i].x) || !st_is_position(mesh[i].y) ||
            (tiles->shading_gains && tiles->shading_gains[patch->mesh + i] < 0))
            return st_fail(error, "node %d of its mesh would overflow", i);

    const struct st_patch_filter patch_filter = st_patch_filter_of(tiles, patch);
    const struct st_rect box = box_read_by(tiles, patch, effects);
    size = st_sampled_size(tiles, patch_filter, size);
    if (patch_filter.level && MAX(MAX(-box.left, box.right), MAX(-box.top, box.bottom)) >
                                  ST_POSITION_LIMIT / ST_POSITION_ONE)
        return st_fail(error, "its mesh would overflow in level %d", patch_filter.level);
    if (!patch->clamps && !st_box_is_inside(box, size))
        return st_fail(error,
                       "it reads columns %d to %d and rows %d to %d of a %dx%d picture unclamped",
                       box.left, box.right - 1, box.top, box.bottom - 1, size.width, size.height);
    return true;
}

/* The most that the patches of a chain so far can weigh. */
struct totals {
    int of[ST_TILE_PIXELS];
    /* The other blocks of the pairs that have been counted whole. */
    uint32_t counted[ST_MAX_CAMERAS];
    int counted_count;
};

static bool was_counted(struct totals *totals, uint32_t block)
{
    for (int i = 0; i < totals->counted_count; i++)
        if (totals->counted[i] == block) {
            totals->counted[i] = totals->counted[--totals->counted_count];
            return true;
        }
    return false;
}

static const uint8_t *block_at(const uint8_t *weights, size_t block)
{
    return weights + block * ST_TILE_PIXELS;
}

/* A warp pair's two patches never weigh more together than either its own blocks or the tiles'. */
static void add_pair_weights(const struct st_tiles *tiles, uint32_t index, uint32_t block,
                             struct totals *totals)
{
    const struct st_warp *warp = &tiles->parallax.warp;
    const uint32_t other = warp->pairs[index].weights[warp->pairs[index].weights[0] == block];
    const uint8_t *own = block_at(warp->weights, (size_t)2 * index);

    for (int i = 0; i < ST_TILE_PIXELS; i++)
        totals->of[i] += MAX(own[i] + own[ST_TILE_PIXELS + i],
                             block_at(tiles->weights, block)[i] +
                                 (other == ST_NO_WEIGHTS ? 0 : block_at(tiles->weights, other)[i]));
    if (totals->counted_count < ST_MAX_CAMERAS)
        totals->counted[totals->counted_count++] = other;
}

static bool prove_weights(const struct st_tiles *tiles, const struct st_patch *patch,
                          const struct st_warp_effects *effects, struct totals *totals,
                          GError **error)
{
    if (patch->weights >= tiles->weight_blocks)
        return st_fail(error, "its weights lie beyond the %u blocks", tiles->weight_blocks);

    const uint32_t pair = effects->block_pairs ? effects->block_pairs[patch->weights] : 0;
    const uint8_t *weights = block_at(tiles->weights, patch->weights);

    if (pair && !was_counted(totals, patch->weights))
        add_pair_weights(tiles, pair - 1, patch->weights, totals);
    for (int i = 0; i < ST_TILE_PIXELS && !pair; i++)
        totals->of[i] += weights[i];

    int most = 0;
    for (int i = 0; i < ST_TILE_PIXELS; i++)
        most = MAX(most, totals->of[i]);
    return most <= ST_WEIGHT_ONE || st_fail(error, "its weights add up to more than one");
}

static bool prove_tile(const struct st_tiles *tiles, uint32_t index, const struct st_rig *rig,
                       const struct st_size sizes[], const struct st_warp_effects *effects,
                       GError **error)
{
    struct totals totals = { .counted_count = 0 };

    for (;; index = tiles->patches[index].next) {
        const struct st_patch *patch = &tiles->patches[index];

        if (patch->source < rig->camera_count) {
            if (!prove_filter(tiles, st_patch_filter_of(tiles, patch), error) ||
                !prove_mesh(tiles, patch, effects, sizes[patch->source], error))
                return st_fail_in(error, "camera \"%s\": ", rig->cameras[patch->source].name);
        } else if (patch->source != ST_SOURCE_BLACK && patch->source != ST_SOURCE_LOST) {
            return st_fail(error, "it names camera %d of %d", patch->source, rig->camera_count);
        }

        if (!patch->next)
            return true;
        if (patch->next <= index || patch->next >= tiles->patch_count)
            return st_fail(error, "its chain of patches goes from %u to %u", index, patch->next);
        if (!prove_weights(tiles, patch, effects, &totals, error))
            return false;
    }
}

bool st_tile_prove(const struct st_tiles *tiles, uint32_t tile, const struct st_rig *rig,
                   const struct st_size sizes[], const struct st_warp_effects *effects,
                   GError **error)
{
    return prove_tile(tiles, tile, rig, sizes, effects, error) ||
           st_fail_in(error, "the plan is unsafe in the tile at %u,%u: ",
                      tile % tiles->columns * ST_TILE_WIDTH,
                      tile / tiles->columns * ST_TILE_HEIGHT);
}

bool st_offsets_prove(const struct st_tiles *tiles, GError **error)
{
    for (uint32_t i = 0; i < tiles->patch_count; i++)
        if (!prove_filter(tiles, st_patch_filter_of(tiles, &tiles->patches[i]), error))
            return st_fail_in(error, "the plan is unsafe in patch %u: ", i);
    return true;
}

bool st_passes_are_valid(const struct st_pyramid *pyramid)
{
    const struct st_passes *passes = &pyramid->passes;

    if (passes->count > ST_MAX_PASSES || st_pass_start(passes, passes->count) != pyramid->sum_count)
        return false;
    for (uint32_t i = 0; i < passes->count; i++)
        if (passes->ends[i] < st_pass_start(passes, i))
            return false;
    return pyramid->point_count > 0 || pyramid->sum_count == 0;
}

static bool prove_pass(const struct st_pyramid *pyramid, uint32_t pass, uint32_t from, uint32_t end,
                       GError **error)
{
    const uint32_t first = st_pass_start(&pyramid->passes, pass);

    for (uint32_t i = MAX(first, from); i < MIN(pyramid->passes.ends[pass], end); i++) {
        const struct st_sum sum = pyramid->sums[i];

        if (sum.end < sum.first || sum.end > pyramid->term_count)
            return st_fail(error, "the plan is unsafe: sum %u has terms %u to %u of %u", i,
                           sum.first, sum.end, pyramid->term_count);
        for (uint32_t term = sum.first; term < sum.end; term++)
            if (pyramid->terms[term].value >= pyramid->point_count + first)
                return st_fail(error,
                               "the plan is unsafe: sum %u reads value %u before it is there", i,
                               pyramid->terms[term].value);
    }
    return true;
}

bool st_sums_prove(const struct st_pyramid *pyramid, uint32_t first, uint32_t end, GError **error)
{
    if (!st_passes_are_valid(pyramid))
        return st_fail(error, "the plan is unsafe: its passes do not match its sums");
    for (uint32_t pass = 0; pass < pyramid->passes.count; pass++)
        if (!prove_pass(pyramid, pass, first, end, error))
            return false;
    return true;
}

/* A sample point's taps are clamped, so it may lie anywhere. */
bool st_pyramid_prove(const struct st_pyramid *pyramid, int camera_count, GError **error)
{
    for (uint32_t i = 0; i < pyramid->point_count; i++) {
        const struct st_sample_point *point = &pyramid->points[i];

        if (point->source >= camera_count)
            return st_fail(error, "the plan is unsafe: sample point %u names camera %d of %d", i,
                           point->source, camera_count);
        if (!st_is_position(point->at.x) || !st_is_position(point->at.y) || point->shading < 0)
            return st_fail(error, "the plan is unsafe: sample point %u would overflow", i);
    }
    return st_sums_prove(pyramid, 0, pyramid->sum_count, error);
}

bool st_shrunk_size_is_valid(const struct st_shrink *shrink)
{
    return shrink->width % (ST_PITCH_ALIGNMENT / 2) == 0 &&
           MAX(shrink->width, shrink->height) <= ST_MAX_SHRUNK_SIDE &&
           (MIN(shrink->width, shrink->height) > 0 || shrink->level_count == 0);
}

static bool prove_shrink(const struct st_shrink *shrink, int camera_count, GError **error)
{
    if (!st_shrunk_size_is_valid(shrink))
        return st_fail(error, "the plan is unsafe: its shrunk picture is %dx%d", shrink->width,
                       shrink->height);
    for (uint32_t i = 0; i < shrink->level_count; i++) {
        const struct st_level level = shrink->levels[i];

        if (level.scale < 0 || level.scale > 1 << ST_LEVEL_SCALE_BITS ||
            !st_is_position(level.offset.x) || !st_is_position(level.offset.y))
            return st_fail(error, "the plan is unsafe: level %u would overflow", i + 1);
    }
    for (uint32_t i = 0; i < shrink->block_count; i++)
        if (shrink->blocks[i].camera >= camera_count ||
            !st_check_shrink_block(&(struct st_checker){ 0 }, shrink, i, shrink->blocks[i]))
            return st_fail(error, "the plan is unsafe: block %u cannot be shrunk as it says", i);
    return true;
}

bool st_tiles_prove(const struct st_tiles *tiles, const struct st_rig *rig,
                    const struct st_size sizes[], GError **error)
{
    struct st_size frame = st_panorama_frame_size(&rig->panorama);
    g_auto(StWarpEffects) effects = { NULL };

    if (tiles->columns != (frame.width + ST_TILE_WIDTH - 1) / ST_TILE_WIDTH ||
        tiles->rows != (frame.height + ST_TILE_HEIGHT - 1) / ST_TILE_HEIGHT ||
        (uint32_t)(tiles->columns * tiles->rows) > tiles->patch_count)
        return st_fail(error, "the plan is unsafe: its tiles do not match a panorama of %dx%d",
                       frame.width, frame.height);

    if (!prove_shrink(&tiles->shrink, rig->camera_count, error) ||
        !st_parallax_prove(tiles, rig->camera_count, &effects, error))
        return false;
    for (int i = 0; i < tiles->columns * tiles->rows; i++)
        if (!st_tile_prove(tiles, i, rig, sizes, &effects, error))
            return false;
    return st_pyramid_prove(&tiles->pyramid, rig->camera_count, error);
}
