#include "lib/backend/stages.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/flow.h"
#include "kernels/cpu/points.h"
#include "kernels/cpu/shrink.h"
#include "kernels/cpu/strips.h"
#include "kernels/cpu/warp.h"
#include "kernels/reference.h"
#include "lib/backend/sprites.h"
#include "lib/plan/tables.h"
#include "lib/util/thread.h"

enum {
    /* What a thread takes at once. */
    SECTION_BATCH = 4,  /* of the atlas's sections, to sample */
    WARP_BATCH = 64,    /* of the warp's items */
    SHRINK_BATCH = 32,  /* of the blocks to shrink */
    VALUE_BATCH = 1024, /* of the pyramid's values */
    BAND_BATCH = 8,     /* of the bands that sprites are drawn in */

    STRIP_STAGE = 0,
    FIRST_FLOW_STAGE,
    WARP_STAGE = FIRST_FLOW_STAGE + ST_FLOW_PASSES,
    PARALLAX_STAGES,

    SCRATCH_ALIGNMENT = 64,
};

static int count_batches(uint32_t count, uint32_t batch)
{
    return (int)((count + batch - 1) / batch);
}

/* Parallax */

static int parallax_stages(const struct st_launch *launch)
{
    return st_tiles_have_atlas(&launch->tiles) ? PARALLAX_STAGES : 0;
}

static int count_parallax_items(const struct st_parallax *parallax, int stage)
{
    if (stage == STRIP_STAGE)
        return count_batches(st_strips_items(&parallax->atlas), SECTION_BATCH);
    if (stage == WARP_STAGE)
        return count_batches(st_warp_items(&parallax->warp), WARP_BATCH);
    return st_atlas_sections(&parallax->atlas);
}

static struct st_violation run_parallax_item(const struct st_launch *launch, enum st_isa isa,
                                             bool is_checked, int stage, int item)
{
    const struct st_parallax *parallax = &launch->tiles.parallax;

    if (stage == STRIP_STAGE) {
        const uint32_t first = item * SECTION_BATCH;
        const uint32_t end =
            MIN(first + SECTION_BATCH, (uint32_t)st_strips_items(&parallax->atlas));

        if (is_checked)
            return st_strips_check(launch, first, end);
        st_strips_sample(isa, launch, first, end);
    } else if (stage == WARP_STAGE) {
        const uint32_t first = item * WARP_BATCH;
        const uint32_t end = MIN(first + WARP_BATCH, (uint32_t)st_warp_items(&parallax->warp));

        if (is_checked)
            return st_warp_check(launch, first, end);
        st_warp_run(isa, launch, first, end);
    } else {
        st_flow_run(isa, launch, stage - FIRST_FLOW_STAGE, item);
    }
    return (struct st_violation){ 0 };
}

/* The pyramid, whose stages count from its sample points */

static int pyramid_stages(const struct st_pyramid *pyramid)
{
    return pyramid->values ? 1 + (int)pyramid->passes.count : 0;
}

/* Of the values that @stage fills, the first; for the stage after the last, the end. */
static uint32_t first_value(const struct st_pyramid *pyramid, int stage)
{
    return stage ? pyramid->point_count + st_pass_start(&pyramid->passes, stage - 1) : 0;
}

static struct st_violation run_pyramid_item(const struct st_launch *launch, enum st_isa isa,
                                            bool is_checked, int stage, int item)
{
    const struct st_pyramid *pyramid = &launch->tiles.pyramid;
    const uint32_t known = first_value(pyramid, stage), first = known + item * VALUE_BATCH;
    const uint32_t end = MIN(first + VALUE_BATCH, first_value(pyramid, stage + 1));

    if (is_checked)
        return st_reference_check_values(launch, known, first, end);
    if (stage == 0)
        st_points_sample(isa, launch, first, end);
    else
        st_reference_fill_values(launch, first, end);
    return (struct st_violation){ 0 };
}

/* Shrinking */

/* Marking, if there are marks, comes first. */
static int shrink_stages(const struct st_shrink *shrink)
{
    return shrink->block_count > 0 ? 1 + (shrink->shrunk->marks != NULL) : 0;
}

static struct st_violation run_shrink_item(const struct st_launch *launch, enum st_isa isa,
                                           bool is_checked, int item)
{
    const uint32_t first = item * SHRINK_BATCH;
    const uint32_t end = MIN(first + SHRINK_BATCH, launch->tiles.shrink.block_count);

    if (is_checked)
        return st_shrink_check(launch, first, end);
    st_shrink_run(isa, launch, first, end);
    return (struct st_violation){ 0 };
}

/* Sprites */

static struct st_violation run_sprite_item(const struct st_blitting *blitting, bool is_checked,
                                           int item)
{
    const int first = item * BAND_BATCH, end = MIN(first + BAND_BATCH, blitting->bands);

    return st_blitting_run(blitting, is_checked, blitting->first_band + first,
                           blitting->first_band + end);
}

/* All of them */

static int tile_stage(const struct st_launch *launch)
{
    return parallax_stages(launch) + pyramid_stages(&launch->tiles.pyramid) +
           shrink_stages(&launch->tiles.shrink);
}

int st_count_stages(const struct st_launch *launch)
{
    return tile_stage(launch) + 1 + (launch->blitting != NULL);
}

int st_count_items(const struct st_launch *launch, bool is_checked, int stage)
{
    const struct st_pyramid *pyramid = &launch->tiles.pyramid;
    const int later = stage - parallax_stages(launch);

    if (later < 0)
        return count_parallax_items(&launch->tiles.parallax, stage);
    if (later < pyramid_stages(pyramid))
        return count_batches(first_value(pyramid, later + 1) - first_value(pyramid, later),
                             VALUE_BATCH);
    if (stage < tile_stage(launch) - 1)
        return 1;
    if (stage < tile_stage(launch))
        return count_batches(launch->tiles.shrink.block_count, SHRINK_BATCH);
    if (stage > tile_stage(launch))
        return count_batches(launch->blitting->bands, BAND_BATCH);
    return is_checked ? launch->tiles.rows : st_route_strips(&launch->tiles);
}

struct st_violation st_run_item(const struct st_launch *launch, enum st_isa isa, bool is_checked,
                                int stage, int item)
{
    const int later = stage - parallax_stages(launch);

    if (later < 0)
        return run_parallax_item(launch, isa, is_checked, stage, item);
    if (later < pyramid_stages(&launch->tiles.pyramid))
        return run_pyramid_item(launch, isa, is_checked, later, item);
    if (stage < tile_stage(launch) - 1) {
        st_shrink_mark(isa, &launch->tiles, launch->tiles.shrink.shrunk->marks);
        return (struct st_violation){ 0 };
    }
    if (stage < tile_stage(launch))
        return run_shrink_item(launch, isa, is_checked, item);
    if (stage > tile_stage(launch))
        return run_sprite_item(launch->blitting, is_checked, item);
    if (is_checked)
        return st_reference_check_row(launch, item);
    st_cpu_stitch_strip(isa, launch, item);
    return (struct st_violation){ 0 };
}

/* Without a device */

struct reference_stage {
    const struct st_launch *launch;
    int number;
};

static void run_reference_item(void *data, int item)
{
    const struct reference_stage *stage = data;

    run_parallax_item(stage->launch, ST_ISA_C, false, stage->number, item);
}

static void copy_warped_tables(struct st_tiles *tiles)
{
    for (int i = 0; i < ST_TABLES; i++) {
        const struct st_table table = st_tiles_table(tiles, i);

        if (st_tiles_warp_table(tiles, i))
            st_tiles_set_table(tiles, i, st_table_copy(table), table.count);
    }
    st_tiles_lend_to_warp(tiles);
}

void st_launch_match_parallax(struct st_launch *launch)
{
    const struct st_atlas *atlas = &launch->tiles.parallax.atlas;
    struct st_parallax_memory *memory = &launch->tiles.parallax.memory;
    void *scratch = NULL;

    if (!st_tiles_have_atlas(&launch->tiles))
        return;
    if (posix_memalign(&scratch, SCRATCH_ALIGNMENT, st_flow_scratch_bytes(atlas)) != 0)
        g_error("not enough memory for the flow");
    copy_warped_tables(&launch->tiles);
    memory->scratch = memset(scratch, 0, st_flow_scratch_bytes(atlas));
    memory->pixels = g_malloc0(st_atlas_bytes(atlas));
    memory->flow = g_new0(struct st_flow_vector, st_flow_length(atlas));

    g_autoptr(StWorkers) workers = st_workers_new(0);
    for (int stage = 0; stage < PARALLAX_STAGES; stage++)
        st_workers_run(workers, count_parallax_items(&launch->tiles.parallax, stage),
                       run_reference_item, &(struct reference_stage){ launch, stage });
}

static void run_reference_shrink(void *launch, int item)
{
    run_shrink_item(launch, ST_ISA_C, false, item);
}

void st_launch_shrink(struct st_launch *launch, struct st_shrunk *shrunk)
{
    struct st_shrink *shrink = &launch->tiles.shrink;
    const struct st_layout layout = st_shrunk_layout(shrink);

    *shrunk = (struct st_shrunk){ .picture.image.layout = layout };
    shrunk->picture.image.planes[0] = g_malloc0_n(layout.height, layout.pitch[0]);
    shrink->shrunk = shrunk;
    st_workers_run(st_background_workers(), count_batches(shrink->block_count, SHRINK_BATCH),
                   run_reference_shrink, launch);
}

void st_launch_warp(struct st_launch *launch, const struct st_flow_vector flow[])
{
    struct st_parallax *parallax = &launch->tiles.parallax;
    const size_t bytes = st_flow_length(&parallax->atlas) * sizeof(*flow);

    if (!st_tiles_have_atlas(&launch->tiles))
        return;
    copy_warped_tables(&launch->tiles);
    parallax->memory.flow = memcpy(g_malloc(bytes), flow, bytes);
    st_warp_run(st_isa_best(), launch, 0, st_warp_items(&parallax->warp));
}

void st_launch_free_parallax(struct st_launch *launch)
{
    struct st_parallax_memory *memory = &launch->tiles.parallax.memory;

    free(memory->scratch);
    g_free(memory->pixels);
    g_free(memory->flow);
    g_free(memory->nodes);
    g_free(memory->weights);
    g_free(memory->shading_gains);
    g_free(memory->points);
    *memory = (struct st_parallax_memory){ 0 };
}
