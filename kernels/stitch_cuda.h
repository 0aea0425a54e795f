/* The CUDA stitch, as C sees it. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/launch.h"
#include "kernels/view.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Queues parallax matching, the pyramid, the tiles and the sprites, each if @launch has any, on
 * @stream. Every address in @launch but its blitting's is the GPU's; @launch itself is copied.
 *
 * If launch->violation is set, to a zeroed one, every access is checked. Where that leaves a
 * precedence in it, a second stitch of the same launch fills in the rest. */
cudaError_t st_cuda_stitch(const struct st_launch *launch, cudaStream_t stream);

/* Queues the work of @pass, which is copied, ahead of the stitch that reads its tables. */
cudaError_t st_cuda_make_view(const struct st_view_pass *pass, cudaStream_t stream);

/* The first and the last pass of parallax matching alone, for a launch that has an atlas. */
cudaError_t st_cuda_sample_strips(const struct st_launch *launch, cudaStream_t stream);
cudaError_t st_cuda_flow(const struct st_launch *launch, cudaStream_t stream);
cudaError_t st_cuda_warp(const struct st_launch *launch, cudaStream_t stream);

/* Queues the painting of privacy masks, which is complete before any later kernel starts. */
struct st_paint;
cudaError_t st_cuda_paint(const struct st_paint *paint, cudaStream_t stream);

/* Fails if this program holds no code for the current GPU. */
cudaError_t st_cuda_check_kernel(void);

#ifdef __cplusplus
}
#endif
