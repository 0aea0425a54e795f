/* Fetches memory into the cache before it is needed. Nothing here can fault.
 *
 * A tile reads a line or two from each of many rows, which no hardware prefetcher follows. Asking
 * for them all at once would stall on the few misses that a core can have in flight, so the filters
 * ask for a slice of the next patch's box with each row that they compute. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernels/tiles.h"

enum {
    ST_CACHE_LINE = 64
};

/* The cache lines that hold a box of a picture. Zeroed, it is empty. */
struct st_lines {
    uintptr_t start;
    int32_t pitch;
    int16_t bytes, rows;
};

/* Where all rows lie alike in their lines, it is cut to the lines' first bytes, so that none is
 * asked for twice. */
static inline struct st_lines st_lines_of(const uint8_t *data, int pitch, int bytes, int rows)
{
    const int lead = (uintptr_t)data % ST_CACHE_LINE;

    if (pitch % ST_CACHE_LINE)
        return (struct st_lines){ (uintptr_t)data, pitch, bytes, rows };
    return (struct st_lines){ (uintptr_t)data - lead, pitch,
                              ((lead + bytes - 1) & -ST_CACHE_LINE) + 1, rows };
}

/* Into the second level: the first is too small to hold the next patch beside this one. */
static inline void st_prefetch(uintptr_t address)
{
    __builtin_prefetch((const void *)address, 0, 2);
    __asm__ volatile(""); /* or gcc drops every call of a function that does nothing else */
}

static inline void st_prefetch_bytes(const void *data, size_t bytes)
{
    const uintptr_t start = (uintptr_t)data;

    for (uintptr_t line = start & -ST_CACHE_LINE; line < start + bytes; line += ST_CACHE_LINE)
        st_prefetch(line);
}

/* @slice is from 0 to ST_TILE_HEIGHT - 1. All of a box's have as many rows, even if that makes them
 * overlap, so that the branches are predicted. */
static inline void st_prefetch_slice(struct st_lines box, int slice)
{
    const unsigned rows = (box.rows + ST_TILE_HEIGHT - 1u) / ST_TILE_HEIGHT;
    const ptrdiff_t pitch = box.pitch;
    uintptr_t line = box.start + (unsigned)(slice * box.rows) / ST_TILE_HEIGHT * pitch;

    for (unsigned y = 0; y < rows; y++, line += pitch) {
        st_prefetch(line);
        st_prefetch(line + box.bytes - 1);
        for (int x = ST_CACHE_LINE; x < box.bytes - 1; x += ST_CACHE_LINE)
            st_prefetch(line + x);
    }
}
