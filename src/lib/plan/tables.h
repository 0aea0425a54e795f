/* The arrays of struct st_tiles, for code that treats them all alike. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "kernels/tiles.h"

enum st_table_number {
    ST_TABLE_PATCHES,
    ST_TABLE_NODES,
    ST_TABLE_WEIGHTS,
    ST_TABLE_SHADING,
    ST_TABLE_FILTERS,
    ST_TABLE_POINTS,
    ST_TABLE_SUMS,
    ST_TABLE_TERMS,
    ST_TABLE_SECTIONS,
    ST_TABLE_ATLAS_NODES,
    ST_TABLE_CLEARANCES,
    ST_TABLE_WARP_ENTRIES,
    ST_TABLE_WARP_PAIRS,
    ST_TABLE_WARP_WEIGHTS,
    ST_TABLE_SHRINK_BLOCKS,
    ST_TABLE_SHRINK_FILTERS,
    ST_TABLE_LEVELS,
    ST_TABLES
};

struct st_table {
    const char *name; /* such as "table of nodes" */
    const void *data;
    size_t element_bytes;
    uint32_t count; /* 0 if the tiles have no such table */
};

struct st_table st_tiles_table(const struct st_tiles *tiles, enum st_table_number number);

static inline size_t st_table_bytes(struct st_table table)
{
    return table.count * table.element_bytes;
}

/* For the caller to free; NULL if it is empty. */
void *st_table_copy(struct st_table table);

/* Shading gains, filters and the warp's weights take their counts from the nodes, the patches and
 * the pairs, and the atlas's tables from its size. They ignore @count. */
void st_tiles_set_table(struct st_tiles *tiles, enum st_table_number number, const void *data,
                        uint32_t count);

/* For tiles that own their arrays. */
void st_tiles_free_tables(struct st_tiles *tiles);

/* Whether they match parallax. */
static inline bool st_tiles_have_atlas(const struct st_tiles *tiles)
{
    return tiles->parallax.atlas.width > 0;
}

/* Whether a stitch of @tiles writes to that table. It is then given a copy, which nothing shares.
 */
bool st_tiles_warp_table(const struct st_tiles *tiles, enum st_table_number number);

/* Points the parallax memory at those tables, once they are such copies. */
void st_tiles_lend_to_warp(struct st_tiles *tiles);
