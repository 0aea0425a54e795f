/* Sampling the atlas as a CUDA kernel, with a warp for each block. C++ only. */
#pragma once

#include "kernels/pixel_device.h"
#include "kernels/strips.h"

enum {
    /* A thread has a pixel in each quarter of its block, and one vector's V. */
    QUARTER_WIDTH = ST_BLOCK_WIDTH / 2,
    QUARTER_HEIGHT = ST_BLOCK_HEIGHT / 2,
    BLOCK_THREADS = QUARTER_WIDTH * QUARTER_HEIGHT,

    SECTION_BLOCKS = ST_SECTION_WIDTH / ST_BLOCK_WIDTH,
    STRIP_THREADS = ST_SIDES * SECTION_BLOCKS * BLOCK_THREADS,
};

struct strip_samples {
    int32_t sums[4]; /* of each quarter's taps */
    uint8_t v;
};

/* For pixel @x, @y of each quarter, and vector @x, @y of the block. Each tap is rounded by itself,
 * so that no errors add up. */
template <st_format Format>
ST_DEVICE strip_samples sample_quarters(const st_source &source, const st_block_mesh &mesh, int x,
                                        int y)
{
    const st_node chroma_at = st_block_chroma_tap(&mesh, &source, x, y);
    strip_samples own = {};

    ST_UNROLL
    for (int quarter = 0; quarter < 4; quarter++) {
        ST_UNROLL
        for (int i = 0; i < 4; i++) {
            const st_node at = st_block_tap(&mesh, 2 * (x + quarter % 2 * QUARTER_WIDTH) + i % 2,
                                            2 * (y + quarter / 2 * QUARTER_HEIGHT) + i / 2);

            own.sums[quarter] +=
                int32_t(fmaf(fetch_luma<Format>(nullptr, source, at), ST_WHITE, 0.5f));
        }
    }
    own.v = uint8_t(fmaf(fetch_chroma<Format>(nullptr, source, chroma_at).y, 255.0f, 0.5f));
    return own;
}

ST_DEVICE strip_samples sample_block(const st_source &source, const st_block_mesh &mesh, int x,
                                     int y)
{
    const st_format format = source.image.layout.format;

    if (format == ST_FORMAT_UYVY)
        return sample_quarters<ST_FORMAT_UYVY>(source, mesh, x, y);
    if (format == ST_FORMAT_YUY2)
        return sample_quarters<ST_FORMAT_YUY2>(source, mesh, x, y);
    if (format == ST_FORMAT_NV12)
        return sample_quarters<ST_FORMAT_NV12>(source, mesh, x, y);
    return sample_quarters<ST_FORMAT_I420>(source, mesh, x, y);
}

ST_DEVICE int32_t quarter_pixel(const st_atlas &atlas, st_block block, int quarter, int x, int y)
{
    return st_atlas_pixel(&atlas, block.side, block.left + x + quarter % 2 * QUARTER_WIDTH,
                          block.top + y + quarter / 2 * QUARTER_HEIGHT);
}

/* The grid has a column for each section, and a row for each row of blocks. The four threads that a
 * texture unit serves together hold a square of pixels. */
template <bool Checked>
ST_KERNEL(STRIP_THREADS, Checked ? 1 : 6)
sample_strips(const st_launch launch)
{
    const st_atlas &atlas = launch.tiles.parallax.atlas;
    const unsigned warp = st_same_in_warp(threadIdx.x / BLOCK_THREADS);
    const st_block block = {
        int(warp / SECTION_BLOCKS),
        int(blockIdx.x * ST_SECTION_WIDTH + warp % SECTION_BLOCKS * ST_BLOCK_WIDTH),
        int(blockIdx.y * ST_BLOCK_HEIGHT),
    };
    const int x = (threadIdx.x >> 1 & 6) | (threadIdx.x & 1);
    const int y = (threadIdx.x >> 3 & 2) | (threadIdx.x >> 1 & 1);
    st_checker checks = st_checker(), *const checker = Checked ? &checks : nullptr;
    uint8_t *const pixels = launch.tiles.parallax.memory.pixels;
    uint8_t clearances[4];

    /* The tables are all asked for at once, but a checker sees only the meshes that are used. */
    ST_UNROLL
    for (int i = 0; i < 4; i++)
        clearances[i] = st_load(atlas.clearances + quarter_pixel(atlas, block, i, x, y));
    const bool has_chroma =
        st_load(atlas.clearances + quarter_pixel(atlas, block, 0, 2 * x, 2 * y)) != 0;
    st_block_mesh mesh = Checked ? st_block_mesh() : st_load_block_mesh(nullptr, &atlas, block);
    const int camera = int(st_same_in_warp(st_block_camera(checker, &launch, block)));

    if (Checked && camera >= 0)
        mesh = st_load_block_mesh(checker, &atlas, block);
    st_await_kernel_before();
    st_admit_next_kernel();

    const bool sees =
        camera >= 0 && (clearances[0] | clearances[1] | clearances[2] | clearances[3] | has_chroma);
    const st_source &source = launch.sources[camera < 0 ? 0 : camera];
    const strip_samples own = sees ? sample_block(source, mesh, x, y) : strip_samples();

    ST_UNROLL
    for (int i = 0; i < 4; i++)
        st_store(pixels + quarter_pixel(atlas, block, i, x, y),
                 uint8_t(sees && clearances[i] ? st_strip_level(&source, own.sums[i]) : 0));
    st_store(pixels + st_atlas_chroma(&atlas, block.side, block.left / ST_FLOW_CELL + x,
                                      block.top / ST_FLOW_CELL + y),
             uint8_t(has_chroma ? own.v : 0));
    if (Checked)
        report(launch.violation, checks.first);
}
