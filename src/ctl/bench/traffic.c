#include "ctl/bench/traffic.h"

#include <string.h>

#include "kernels/channel.h"
#include "kernels/cpu/shrink.h"
#include "kernels/flow.h"
#include "lib/plan/tables.h"
#include "lib/util/image.h"

enum {
    SECTOR_BYTES = 32 /* the least that a GPU reads from memory */
};

/* A picture's sectors, and which of them a pass reads. */
struct sectors {
    struct st_layout layout;
    size_t count, offsets[ST_MAX_PLANES];
    uint8_t *read;
};

static struct sectors new_sectors(const struct st_layout *layout)
{
    struct sectors sectors = { *layout, st_layout_bytes(layout) / SECTOR_BYTES + 1 };

    for (int plane = 0; plane < st_format_planes(layout->format); plane++)
        sectors.offsets[plane] = st_layout_offset(layout, plane);
    sectors.read = g_malloc0(sectors.count);
    return sectors;
}

/* The bytes that have been marked. Begins the next pass. */
static int64_t take_bytes(struct sectors *sectors)
{
    int64_t count = 0;

    for (size_t i = 0; i < sectors->count; i++)
        count += sectors->read[i];
    memset(sectors->read, 0, sectors->count);
    return count * SECTOR_BYTES;
}

/* @bytes has a row's bytes in place of pixels. */
static inline void mark_rows(struct sectors *sectors, int plane, struct st_rect bytes)
{
    const size_t pitch = sectors->layout.pitch[plane];
    size_t row = sectors->offsets[plane] + bytes.top * pitch;

    for (int y = bytes.top; y < bytes.bottom; y++, row += pitch)
        for (size_t i = (row + bytes.left) / SECTOR_BYTES; i * SECTOR_BYTES < row + bytes.right;
             i++)
            sectors->read[i] = 1;
}

/* The bilinear taps within @reach of @at. */
static inline void mark_taps(struct sectors *sectors, struct st_node at, struct st_node reach)
{
    const struct st_layout *layout = &sectors->layout;
    const int left = st_clamp((at.x - reach.x) >> ST_POSITION_BITS, 0, layout->width - 1);
    const int top = st_clamp((at.y - reach.y) >> ST_POSITION_BITS, 0, layout->height - 1);
    const int right = st_clamp(((at.x + reach.x) >> ST_POSITION_BITS) + 2, 1, layout->width);
    const int bottom = st_clamp(((at.y + reach.y) >> ST_POSITION_BITS) + 2, 1, layout->height);

    if (!st_format_is_420(layout->format)) {
        mark_rows(sectors, 0, (struct st_rect){ 2 * left, 2 * right, top, bottom });
        return;
    }
    mark_rows(sectors, 0, (struct st_rect){ left, right, top, bottom });

    const int step = layout->format == ST_FORMAT_NV12 ? 2 : 1;
    const struct st_rect chroma = { left / 2 * step, (right + 1) / 2 * step, top / 2,
                                    (bottom + 1) / 2 };
    for (int plane = 1; plane <= 2 / step; plane++)
        mark_rows(sectors, plane, chroma);
}

/* The passes */

static void mark_patch(struct sectors *sectors, const struct st_tiles *tiles, uint32_t number,
                       bool is_filtered)
{
    const struct st_patch *patch = &tiles->patches[number];
    const struct st_node reach =
        is_filtered ? st_patch_filter_reach(tiles->patch_filters[number]) : (struct st_node){ 0 };

    for (int y = 0; y < ST_TILE_HEIGHT; y++) {
        struct st_node positions[ST_TILE_WIDTH];

        st_mesh_row(tiles->nodes + patch->mesh, patch->cell_shift, y, positions);
        for (int x = 0; x < ST_TILE_WIDTH; x++)
            mark_taps(sectors, positions[x], reach);
    }
}

static int64_t count_patches(struct sectors *sectors, const struct st_tiles *tiles,
                             uint32_t cameras, bool is_filtered)
{
    for (uint32_t i = 0; i < tiles->patch_count; i++)
        if (tiles->patches[i].source < ST_MAX_CAMERAS && cameras >> tiles->patches[i].source & 1 &&
            !(is_filtered && tiles->patch_filters[i].level))
            mark_patch(sectors, tiles, i, is_filtered);
    return take_bytes(sectors);
}

static int64_t count_blocks(struct sectors *sectors, const struct st_shrink *shrink,
                            uint32_t cameras)
{
    for (uint32_t i = 0; i < shrink->block_count; i++) {
        const struct st_rect box = st_shrink_box(shrink->blocks[i]);
        const int half = ST_POSITION_ONE / 2;

        if (cameras >> shrink->blocks[i].camera & 1)
            mark_taps(sectors,
                      (struct st_node){ (box.left + box.right - 2) * half,
                                        (box.top + box.bottom - 2) * half },
                      (struct st_node){ (box.right - box.left - 2) * half,
                                        (box.bottom - box.top - 2) * half });
    }
    return take_bytes(sectors);
}

static int64_t count_points(struct sectors *sectors, const struct st_pyramid *pyramid,
                            uint32_t cameras)
{
    for (uint32_t i = 0; i < pyramid->point_count; i++)
        for (int tap = 0; tap < ST_SAMPLE_LUMA_TAPS * ST_SAMPLE_LUMA_TAPS; tap++)
            if (cameras >> pyramid->points[i].source & 1)
                mark_taps(sectors, st_sample_luma_tap(&pyramid->points[i], tap),
                          (struct st_node){ 0 });
    return take_bytes(sectors);
}

/* Each of its pixels is a mean of the source's under it. */
static void mark_atlas_cell(struct sectors *sectors, const struct st_atlas *atlas, int side,
                            int column, int row)
{
    const int columns = st_atlas_node_columns(atlas);
    const struct st_node *top =
        atlas->nodes + (ptrdiff_t)(side * st_atlas_node_rows(atlas) + row) * columns + column;
    const struct st_node *bottom = top + columns;
    const struct st_node reach = {
        (abs(top[1].x - top->x) + abs(bottom->x - top->x)) / (4 * ST_ATLAS_CELL),
        (abs(top[1].y - top->y) + abs(bottom->y - top->y)) / (4 * ST_ATLAS_CELL),
    };

    for (int y = 0; y < ST_ATLAS_CELL; y++)
        for (int x = 0; x < ST_ATLAS_CELL; x++) {
            const int across = 2 * x + 1, down = 2 * y + 1;
            const struct st_node at = {
                st_mesh_finish(st_mesh_mix(top[0].x, top[1].x, across),
                               st_mesh_mix(bottom[0].x, bottom[1].x, across), down),
                st_mesh_finish(st_mesh_mix(top[0].y, top[1].y, across),
                               st_mesh_mix(bottom[0].y, bottom[1].y, across), down),
            };

            if (atlas->clearances[st_atlas_pixel(atlas, side, column * ST_ATLAS_CELL + x,
                                                 row * ST_ATLAS_CELL + y)])
                mark_taps(sectors, at, reach);
        }
}

static int64_t count_strips(struct sectors *sectors, const struct st_atlas *atlas, uint32_t cameras)
{
    for (int column = 0; column < atlas->width / ST_ATLAS_CELL; column++) {
        const struct st_section *section =
            &atlas->sections[column * ST_ATLAS_CELL / ST_SECTION_WIDTH];

        for (int side = 0; side < ST_SIDES; side++)
            for (int y = section->first_row;
                 y < section->end_row && cameras >> section->cameras[side] & 1; y += ST_ATLAS_CELL)
                mark_atlas_cell(sectors, atlas, side, column, y / ST_ATLAS_CELL);
    }
    return take_bytes(sectors);
}

/* A flow is written, read by the warp, and read again in the next frame. The rest is written and
 * read once. What the warp writes is read among the tables. */
static int64_t count_working(const struct st_tiles *tiles)
{
    const struct st_atlas *atlas = &tiles->parallax.atlas;
    const struct st_warp *warp = &tiles->parallax.warp;
    size_t bytes = 2 * sizeof(struct st_sample) * st_pyramid_values(&tiles->pyramid);

    for (uint32_t i = 0; i < tiles->shrink.block_count; i++) {
        const int period = tiles->shrink.blocks[i].period;

        bytes += (size_t)2 * st_shrunk_length(2 * ST_SHRINK_WIDTH, period) *
                 st_shrunk_length(ST_SHRINK_HEIGHT, period);
    }
    if (st_tiles_have_atlas(tiles))
        bytes += 2 * (st_atlas_bytes(atlas) + st_flow_scratch_bytes(atlas)) +
                 3 * sizeof(struct st_flow_vector) * st_flow_length(atlas) +
                 sizeof(struct st_node) * warp->entry_count +
                 (size_t)ST_TILE_PIXELS * warp->pair_count;
    return (int64_t)bytes;
}

/* All of them */

struct count {
    const struct st_sets *sets;
    const struct st_blend_map *map;
    struct st_tiles tiles; /* the map's, with just the blocks that are shrunk at rest */
    struct st_traffic of[ST_MAX_CAMERAS]; /* each source */
};

static void count_source(void *data, int source)
{
    struct count *count = data;
    const struct st_tiles *tiles = &count->tiles;
    struct st_traffic *traffic = &count->of[source];
    struct sectors sectors = new_sectors(&count->sets->layouts[source]);
    struct st_footprint footprint = { 0 };
    uint32_t cameras = 0;

    for (int i = 0; i < count->map->remap->rig.camera_count; i++)
        if (count->sets->source_of[i] == source) {
            cameras |= 1u << i;
            st_footprint_grow(&footprint, &count->map->footprints[i]);
        }
    traffic->uploaded =
        st_footprint_pixels(&footprint) * (st_format_is_420(sectors.layout.format) ? 3 : 4) / 2;
    traffic->touched = count_patches(&sectors, tiles, cameras, false);
    traffic->read =
        tiles->patch_filters ? count_patches(&sectors, tiles, cameras, true) : traffic->touched;
    traffic->read += count_blocks(&sectors, &tiles->shrink, cameras);
    traffic->read += count_points(&sectors, &tiles->pyramid, cameras);
    traffic->read += count_strips(&sectors, &tiles->parallax.atlas, cameras);
    g_free(sectors.read);
}

/* Returns the new table, for the caller to free. */
static struct st_shrink_block *keep_marked_blocks(struct st_tiles *tiles)
{
    struct st_shrink *shrink = &tiles->shrink;
    g_autofree uint8_t *marks = g_malloc0(st_shrink_marks(shrink));
    struct st_shrink_block *kept = g_new(struct st_shrink_block, shrink->block_count);
    uint32_t count = 0;

    st_shrink_mark(st_isa_best(), tiles, marks);
    for (uint32_t i = 0; i < shrink->block_count; i++) {
        const struct st_shrink_block block = shrink->blocks[i];

        if (marks[st_mark_index(shrink, block.period, block.left, block.top)])
            kept[count++] = block;
    }
    shrink->blocks = kept;
    shrink->block_count = count;
    return kept;
}

struct st_traffic st_count_traffic(const struct st_sets *sets, const struct st_blend_map *map)
{
    struct count count = { sets, map, map->tiles };
    g_autofree void *blocks =
        st_tiles_have_atlas(&map->tiles) ? keep_marked_blocks(&count.tiles) : NULL;
    struct st_traffic total = { .working = count_working(&count.tiles) };

    st_workers_run(sets->workers, sets->sources, count_source, &count);
    for (int source = 0; source < sets->sources; source++) {
        total.touched += count.of[source].touched;
        total.uploaded += count.of[source].uploaded;
        total.read += count.of[source].read;
    }
    for (int i = 0; i < ST_TABLES; i++)
        total.tables += (int64_t)st_table_bytes(st_tiles_table(&map->tiles, i));
    return total;
}
