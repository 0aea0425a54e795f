/* Picks and launches the kernels that a plan and the panorama's format call for. */
#include "kernels/stitch_cuda.h"

#include "kernels/flow_kernel.h"
#include "kernels/privacy.h"
#include "kernels/pyramid_kernel.h"
#include "kernels/shrink_kernel.h"
#include "kernels/sprites_kernel.h"
#include "kernels/stitch_kernel.h"
#include "kernels/strips_kernel.h"
#include "kernels/view_kernel.h"
#include "kernels/warp_kernel.h"

static_assert(sizeof(st_launch) <= 4096 && sizeof(tile_launch) <= 4096 &&
                  sizeof(st_blitting) <= 4096 && sizeof(st_view_pass) <= 4096,
              "a kernel's arguments must fit CUDA's 4 KB");

template <st_format Format>
static cudaError_t stitch_as(const st_launch &launch, cudaStream_t stream)
{
    const tile_launch own = tile_launch_of(launch, schedule_of(launch, st_measure_gpu()));
    void (*kernel)(tile_launch) = stitch_tiles<Format, PLAIN, false>;

    if (launch.violation)
        kernel = stitch_tiles<Format, FILTERED, true>;
    else if (launch.tiles.patch_filters)
        kernel = stitch_tiles<Format, FILTERED, false>;
    else if (st_launch_is_toned(&launch))
        kernel = stitch_tiles<Format, TONED, false>;
    return st_launch_kernel_early(kernel, grid_of(own), THREADS, stream, own);
}

static cudaError_t stitch(const st_launch &launch, cudaStream_t stream)
{
    switch (launch.panorama.layout.format) {
    case ST_FORMAT_UYVY:
        return stitch_as<ST_FORMAT_UYVY>(launch, stream);
    case ST_FORMAT_NV12:
        return stitch_as<ST_FORMAT_NV12>(launch, stream);
    case ST_FORMAT_I420:
        return stitch_as<ST_FORMAT_I420>(launch, stream);
    default:
        return cudaErrorInvalidValue;
    }
}

static cudaError_t fill_pyramid(const st_launch &launch, cudaStream_t stream)
{
    if (launch.tiles.pyramid.point_count == 0)
        return cudaSuccess;

    const summing own = summing_of(launch);
    const uint32_t sum_blocks = own.block_ends[ST_MAX_PASSES - 1];
    const cudaError_t status = st_launch_blocks_early<st_launch>(
        launch.violation ? sample_points<true> : sample_points<false>,
        dim3(point_blocks(own.pyramid)), VALUE_THREADS, stream, launch);

    if (status != cudaSuccess || sum_blocks == 0)
        return status;
    return st_launch_kernel_early<summing>(own.violation ? add_sums<true> : add_sums<false>,
                                           dim3(sum_blocks), VALUE_THREADS, stream, own);
}

cudaError_t st_cuda_sample_strips(const st_launch *launch, cudaStream_t stream)
{
    const st_atlas &atlas = launch->tiles.parallax.atlas;
    const dim3 grid(st_atlas_sections(&atlas), atlas.height / ST_BLOCK_HEIGHT);

    return st_launch_kernel_early<st_launch>(launch->violation ? sample_strips<true>
                                                               : sample_strips<false>,
                                             grid, STRIP_THREADS, stream, *launch);
}

cudaError_t st_cuda_warp(const st_launch *launch, cudaStream_t stream)
{
    const warping own = { launch->tiles, launch->violation };
    const uint32_t items = st_warp_items(&launch->tiles.parallax.warp);

    if (items == 0)
        return cudaSuccess;
    return st_launch_blocks_early<warping>(own.violation ? warp_items<true> : warp_items<false>,
                                           dim3(items), warp_threads(own.tiles.parallax.warp),
                                           stream, own);
}

cudaError_t st_cuda_flow(const st_launch *launch, cudaStream_t stream)
{
    static void (*const kernels[ST_FLOW_PASSES])(st_flow_job) = {
        find_flow<ST_FLOW_SCORE>,
        find_flow<ST_FLOW_SURVEY>,
        find_flow<ST_FLOW_SWEEP>,
        find_flow<ST_FLOW_REFINE>,
    };
    const st_flow_job job = st_flow_job_of(launch);
    cudaError_t status = cudaSuccess;

    for (int i = 0; i < ST_FLOW_PASSES && status == cudaSuccess; i++) {
        const st_flow_pass pass = st_flow_pass(i);
        const dim3 grid(st_atlas_sections(&job.atlas), st_flow_items(&job, pass));

        if (grid.y > 0)
            status = st_launch_blocks_early(kernels[i], grid, flow_threads(job, pass), stream, job);
    }
    return status;
}

static cudaError_t mark(const st_tiles &tiles, cudaStream_t stream)
{
    if (tiles.shrink.block_count == 0 || !tiles.shrink.shrunk->marks)
        return cudaSuccess;

    const marking own = { tiles.shrink,
                          tiles.patches,
                          tiles.patch_filters,
                          tiles.nodes,
                          tiles.shrink.shrunk->marks,
                          tiles.patch_count };
    const uint32_t patches_a_block = MARK_THREADS / MARK_PARTS;
    return st_launch_kernel_early(mark_blocks,
                                  dim3((own.patch_count + patches_a_block - 1) / patches_a_block),
                                  MARK_THREADS, stream, own);
}

static cudaError_t shrink(const st_launch &launch, cudaStream_t stream)
{
    const st_shrink &tables = launch.tiles.shrink;

    if (tables.block_count == 0)
        return cudaSuccess;

    const st_image &picture = tables.shrunk->picture.image;
    shrinking own = {
        tables, picture.planes[0], tables.shrunk->marks, picture.layout.pitch[0], launch.violation,
        {}
    };
    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        const st_source &source = launch.sources[i];
        const shrink_source taken = { source.image,
                                      { source.textures[0], source.textures[1],
                                        source.textures[2] },
                                      source.site_x,
                                      source.site_y,
                                      (launch.array_cameras >> i & 1) != 0 };

        own.sources[i] = taken;
    }
    return st_launch_blocks_early(own.violation ? shrink_blocks<true> : shrink_blocks<false>,
                                  dim3(tables.block_count), SHRINK_THREADS, stream, own);
}

static cudaError_t match_parallax(const st_launch *launch, cudaStream_t stream)
{
    if (launch->tiles.parallax.atlas.width == 0)
        return cudaSuccess;

    cudaError_t status = st_cuda_sample_strips(launch, stream);
    if (status == cudaSuccess)
        status = st_cuda_flow(launch, stream);
    return status == cudaSuccess ? st_cuda_warp(launch, stream) : status;
}

/* Never early: it reads what the tiles have stored. */
static cudaError_t draw(const st_launch &launch, cudaStream_t stream)
{
    st_blitting own = *launch.blitting;

    own.violation = launch.violation;
    return st_launch_blocks(own.violation ? draw_sprites<true> : draw_sprites<false>,
                            dim3(own.bands), SPRITE_THREADS, stream, own);
}

cudaError_t st_cuda_stitch(const st_launch *launch, cudaStream_t stream)
{
    cudaError_t status = match_parallax(launch, stream);

    if (status == cudaSuccess)
        status = mark(launch->tiles, stream);
    if (status == cudaSuccess)
        status = shrink(*launch, stream);
    if (status == cudaSuccess)
        status = fill_pyramid(*launch, stream);
    if (status == cudaSuccess && launch->tiles.rows > 0)
        status = stitch(*launch, stream);
    return status == cudaSuccess && launch->blitting ? draw(*launch, stream) : status;
}

/* The last launch is of a block that does not exist. The kernel after may start early, and would
 * otherwise read the picture while it is being painted. */
cudaError_t st_cuda_paint(const st_paint *paint, cudaStream_t stream)
{
    const uint32_t starts[] = { 0, paint->solid_count, paint->block_count, paint->block_count + 1 };
    cudaError_t status = cudaSuccess;

    for (int i = 0; i < 3 && status == cudaSuccess; i++) {
        const painting own = { *paint, starts[i] };

        if (starts[i + 1] > starts[i])
            status = st_launch_blocks(paint_blocks, dim3(starts[i + 1] - starts[i]),
                                      ST_PAINT_THREADS, stream, own);
    }
    return status;
}

/* Never early: the kernels before may still write what these read, and read what they write. */
cudaError_t st_cuda_make_view(const st_view_pass *pass, cudaStream_t stream)
{
    const int columns = pass->tiles.columns, rows = pass->tiles.rows;
    cudaError_t status = cudaSuccess;

    if (pass->work == ST_VIEW_REMAKE)
        status = st_launch_kernel(lay_out_view,
                                  dim3((columns + LAYOUT_THREADS - 1) / LAYOUT_THREADS, rows),
                                  LAYOUT_THREADS, stream, *pass);
    if (status != cudaSuccess || pass->work == ST_VIEW_KEEP)
        return status;
    return st_launch_blocks(fill_view, dim3(columns, rows), FILL_THREADS, stream, *pass);
}

cudaError_t st_cuda_check_kernel()
{
    return st_find_kernel(stitch_tiles<ST_FORMAT_UYVY, PLAIN, false>);
}
