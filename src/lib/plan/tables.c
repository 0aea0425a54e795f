#include "lib/plan/tables.h"

#include <glib.h>
#include <string.h>

#define AT(member) offsetof(struct st_tiles, member)
#define FROM_ATLAS 0 /* in place of a count */

static const struct {
    const char *name;
    size_t element_bytes;
    size_t data, count; /* where its pointer and its uint32_t lie in struct st_tiles */
    bool shares_count;  /* that is another table's, and this one may be left out */
} members[ST_TABLES] = {
    { "table of patches", sizeof(struct st_patch), AT(patches), AT(patch_count) },
    { "table of nodes", sizeof(struct st_node), AT(nodes), AT(node_count) },
    { "table of weights", ST_TILE_PIXELS, AT(weights), AT(weight_blocks) },
    { "table of shading gains", sizeof(int16_t), AT(shading_gains), AT(node_count), true },
    { "table of filters", sizeof(struct st_patch_filter), AT(patch_filters), AT(patch_count),
      true },
    { "table of sample points", sizeof(struct st_sample_point), AT(pyramid.points),
      AT(pyramid.point_count) },
    { "table of sums", sizeof(struct st_sum), AT(pyramid.sums), AT(pyramid.sum_count) },
    { "table of terms", sizeof(struct st_term), AT(pyramid.terms), AT(pyramid.term_count) },
    { "table of sections", sizeof(struct st_section), AT(parallax.atlas.sections), FROM_ATLAS,
      true },
    { "table of the atlas's nodes", sizeof(struct st_node), AT(parallax.atlas.nodes), FROM_ATLAS,
      true },
    { "table of clearances", 1, AT(parallax.atlas.clearances), FROM_ATLAS, true },
    { "table of warp entries", sizeof(struct st_warp_entry), AT(parallax.warp.entries),
      AT(parallax.warp.entry_count) },
    { "table of warp pairs", sizeof(struct st_warp_pair), AT(parallax.warp.pairs),
      AT(parallax.warp.pair_count) },
    { "table of the warp's weights", 2 * (size_t)ST_TILE_PIXELS, AT(parallax.warp.weights),
      AT(parallax.warp.pair_count), true },
    { "table of blocks to shrink", sizeof(struct st_shrink_block), AT(shrink.blocks),
      AT(shrink.block_count) },
    { "table of shrinking filters", sizeof(struct st_shrink_filter), AT(shrink.filters),
      AT(shrink.filter_count) },
    { "table of levels", sizeof(struct st_level), AT(shrink.levels), AT(shrink.level_count) },
};

static uint32_t count_in_atlas(const struct st_atlas *atlas, enum st_table_number number)
{
    if (number == ST_TABLE_SECTIONS)
        return atlas->width / ST_SECTION_WIDTH;
    if (number == ST_TABLE_ATLAS_NODES)
        return ST_SIDES * st_atlas_node_columns(atlas) * st_atlas_node_rows(atlas);
    return ST_SIDES * st_atlas_pixels(atlas);
}

struct st_table st_tiles_table(const struct st_tiles *tiles, enum st_table_number number)
{
    struct st_table table = { members[number].name, NULL, members[number].element_bytes, 0 };

    memcpy(&table.data, (const char *)tiles + members[number].data, sizeof(table.data));
    if (!table.data && members[number].shares_count)
        return table;
    if (members[number].count == FROM_ATLAS)
        table.count = count_in_atlas(&tiles->parallax.atlas, number);
    else
        memcpy(&table.count, (const char *)tiles + members[number].count, sizeof(table.count));
    return table;
}

void *st_table_copy(struct st_table table)
{
    const size_t bytes = st_table_bytes(table);

    return bytes ? memcpy(g_malloc(bytes), table.data, bytes) : NULL;
}

void st_tiles_set_table(struct st_tiles *tiles, enum st_table_number number, const void *data,
                        uint32_t count)
{
    memcpy((char *)tiles + members[number].data, &data, sizeof(data));
    if (!members[number].shares_count)
        memcpy((char *)tiles + members[number].count, &count, sizeof(count));
}

void st_tiles_free_tables(struct st_tiles *tiles)
{
    for (int i = 0; i < ST_TABLES; i++) {
        g_free((void *)st_tiles_table(tiles, i).data);
        st_tiles_set_table(tiles, i, NULL, 0);
    }
}

bool st_tiles_warp_table(const struct st_tiles *tiles, enum st_table_number number)
{
    return st_tiles_have_atlas(tiles) && (number == ST_TABLE_NODES || number == ST_TABLE_WEIGHTS ||
                                          number == ST_TABLE_SHADING || number == ST_TABLE_POINTS);
}

void st_tiles_lend_to_warp(struct st_tiles *tiles)
{
    struct st_parallax_memory *memory = &tiles->parallax.memory;

    memory->nodes = (struct st_node *)tiles->nodes;
    memory->weights = (uint8_t *)tiles->weights;
    memory->shading_gains = (int16_t *)tiles->shading_gains;
    memory->points = (struct st_sample_point *)tiles->pyramid.points;
}
