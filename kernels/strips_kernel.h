/* Sampling the atlas as a CUDA kernel, with a thread for each pixel. C++ only. */
#pragma once

#include "kernels/pixel_device.h"
#include "kernels/strips.h"

enum {
    STRIP_THREADS = ST_BLOCK_WIDTH * ST_BLOCK_HEIGHT
};

/* Of pixel @x, @y of a block. Each tap is rounded by itself, so that no errors add up. */
template <st_format Format>
ST_DEVICE int32_t sum_strip_taps(const st_source &source, const st_block_mesh &mesh, int x, int y)
{
    int32_t sum = 0;

    ST_UNROLL
    for (int i = 0; i < 4; i++) {
        const st_node at = st_block_tap(&mesh, 2 * x + i % 2, 2 * y + i / 2);

        sum += int32_t(fmaf(fetch_luma<Format>(nullptr, source, at), ST_WHITE, 0.5f));
    }
    return sum;
}

ST_DEVICE uint8_t strip_pixel(const st_source &source, const st_block_mesh &mesh, int x, int y)
{
    const st_format format = source.image.layout.format;

    if (format == ST_FORMAT_UYVY)
        return st_strip_level(&source, sum_strip_taps<ST_FORMAT_UYVY>(source, mesh, x, y));
    if (format == ST_FORMAT_YUY2)
        return st_strip_level(&source, sum_strip_taps<ST_FORMAT_YUY2>(source, mesh, x, y));
    return st_strip_level(&source, sum_strip_taps<ST_FORMAT_NV12>(source, mesh, x, y));
}

/* The V under vector @x, @y of a block. */
ST_DEVICE uint8_t strip_chroma(const st_source &source, const st_block_mesh &mesh, int x, int y)
{
    const st_format format = source.image.layout.format;
    const st_node at = st_block_chroma_tap(&mesh, &source, x, y);
    const float2 chroma =
        format == ST_FORMAT_UYVY   ? fetch_chroma<ST_FORMAT_UYVY>(nullptr, source, at)
        : format == ST_FORMAT_YUY2 ? fetch_chroma<ST_FORMAT_YUY2>(nullptr, source, at)
        : format == ST_FORMAT_NV12 ? fetch_chroma<ST_FORMAT_NV12>(nullptr, source, at)
                                   : fetch_chroma<ST_FORMAT_I420>(nullptr, source, at);

    return uint8_t(fmaf(chroma.y, 255.0f, 0.5f));
}

/* The grid has a row for each row of blocks of each side. */
template <bool Checked>
ST_KERNEL(STRIP_THREADS, 1)
sample_strips(const st_launch launch)
{
    const st_parallax &parallax = launch.tiles.parallax;
    const st_block block = { int(blockIdx.y % ST_SIDES), int(blockIdx.x * ST_BLOCK_WIDTH),
                             int(blockIdx.y / ST_SIDES * ST_BLOCK_HEIGHT) };
    const int x = threadIdx.x % ST_BLOCK_WIDTH, y = threadIdx.x / ST_BLOCK_WIDTH;
    const int32_t pixel =
        st_atlas_pixel(&parallax.atlas, block.side, block.left + x, block.top + y);
    st_checker checks = st_checker(), *const checker = Checked ? &checks : nullptr;

    const bool is_seen = st_load(parallax.atlas.clearances + pixel) != 0;
    const int camera = st_block_camera(checker, &launch, block);
    const bool has_chroma = x % ST_FLOW_CELL == 0 && y % ST_FLOW_CELL == 0;
    uint8_t level = 0, chroma = 0;

    if (camera >= 0) {
        const st_block_mesh mesh = st_load_block_mesh(checker, &parallax.atlas, block);

        if (is_seen)
            level = strip_pixel(launch.sources[camera], mesh, x, y);
        if (is_seen && has_chroma)
            chroma = strip_chroma(launch.sources[camera], mesh, x / ST_FLOW_CELL, y / ST_FLOW_CELL);
    }
    st_store(parallax.memory.pixels + pixel, level);
    if (has_chroma)
        st_store(parallax.memory.pixels + st_atlas_chroma(&parallax.atlas, block.side,
                                                          (block.left + x) / ST_FLOW_CELL,
                                                          (block.top + y) / ST_FLOW_CELL),
                 chroma);
    if (Checked)
        report(launch.violation, checks.first);
}
