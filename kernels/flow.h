/* The optical flow between the two sides of an atlas: what its passes share. Each pass reads only
 * what earlier ones wrote, and is written once as both the C reference and the body of a CUDA
 * kernel. cpu/flow_vector.h has them in a CPU's vectors.
 *
 *   1. flow_survey.h finds the sections whose pictures have changed, and each one's slip.
 *   2. flow_sweep.h finds the cost of every disparity in cells of 4x4 pixels.
 *   3. flow_choice.h chooses one for each cell, and flow_refine.h takes that to a fraction of a
 *      pixel, along both axes.
 *
 * Nothing in the previous flow or in the pixels can lead an access out of bounds. */
#pragma once

#include <stddef.h>

#include "kernels/flow_arithmetic.h"
#include "kernels/launch.h"
#include "kernels/lockstep.h"

enum {
    ST_CELL = 4, /* pixels a side */
    ST_SECTION_CELLS = ST_SECTION_WIDTH / ST_CELL,
    ST_SECTION_VECTORS = ST_SECTION_WIDTH / ST_FLOW_CELL,
    ST_MAX_SECTION_CELLS = ST_MAX_SECTION_ROWS / ST_CELL, /* in a column */
    ST_SWEEP_STEPS = ST_MAX_SWEEP / 2,                    /* each moves both sides by a pixel */
    ST_BALANCED = 128,
    ST_NEARLY_BALANCED = 12, /* and best left so, since a gain parts two clipped whites */
    ST_SLIPS = 2 * ST_MAX_SLIP + 1,
};

enum st_flow_pass {
    ST_FLOW_SCORE, /* of every slip, for the first frame's survey */
    ST_FLOW_SURVEY,
    ST_FLOW_SWEEP,
    ST_FLOW_REFINE,
    ST_FLOW_PASSES,
};

/* All that the passes read. */
struct st_flow_job {
    struct st_atlas atlas;
    const uint8_t *pixels;
    uint8_t *scratch;
    const struct st_flow_vector *previous;
    struct st_flow_vector *flow;
    uint32_t cameras; /* a bit for each that has a picture */
};

/* A section's slip is how far its sides are displaced along the seam, in pixels. That comes of
 * errors in the calibration, so it is searched for once, and then other slips challenge it one at a
 * time. */
struct ST_ALIGNED(8) st_section_state {
    int8_t slip;
    int8_t imbalance;   /* the median of (side 0 - side 1) / their sum, in 1/ST_BALANCED */
    uint8_t is_running; /* both cameras are present */
    uint8_t has_changed;
    uint8_t has_history;        /* it was running in the previous frame too */
    uint8_t challenger, rounds; /* its number, and the frames that it has lasted */
    uint8_t challengers_left;   /* until all have been tried on a picture that stays the same */
};

/* Apart from the state, which is read while the sweep writes the scores. */
struct ST_ALIGNED(8) st_tally {
    int16_t scores[2]; /* in this frame, of the slip and of the challenger */
    int16_t lead;      /* the challenger's, over the frames so far */
    int16_t unused;
};

/* What a section keeps from frame to frame. They follow the flow's last row. */
struct ST_ALIGNED(16) st_section_record {
    struct st_section_state state;
    struct st_tally tally;
};

/* The scratch memory */

/* Section by section, and in each row by row. */
ST_INLINE uint32_t st_cell_number(const struct st_atlas *atlas, uint32_t column, uint32_t row)
{
    return (column / ST_SECTION_CELLS * ((uint32_t)atlas->height / ST_CELL) + row) *
               ST_SECTION_CELLS +
           column % ST_SECTION_CELLS;
}

ST_INLINE size_t st_atlas_cells(const struct st_atlas *atlas)
{
    return st_cell_number(atlas, atlas->width / ST_CELL, 0);
}

ST_INLINE size_t st_flow_scratch_bytes(const struct st_atlas *atlas)
{
    return st_atlas_cells(atlas) * ST_MAX_SWEEP * sizeof(int16_t) +
           (size_t)st_atlas_sections(atlas) * ST_SLIPS * sizeof(int16_t);
}

/* For each disparity from the least, the cost of the best path down its column that has it in this
 * cell. A word has those of a step: an even disparity in its low half, and the odd one after it. */
ST_INLINE uint32_t *st_cell_marginals(const struct st_flow_job *job, uint32_t cell)
{
    return (uint32_t *)job->scratch + (size_t)cell * ST_SWEEP_STEPS;
}

/* One for each slip, from the least. Only the first frame has them. */
ST_INLINE int16_t *st_slip_scores(const struct st_flow_job *job, int section)
{
    return (int16_t *)st_cell_marginals(job, st_atlas_cells(&job->atlas)) +
           (size_t)section * ST_SLIPS;
}

/* Sections */

ST_INLINE struct st_flow_job st_flow_job_of(const struct st_launch *launch)
{
    const struct st_parallax *parallax = &launch->tiles.parallax;
    struct st_flow_job job = { parallax->atlas,          parallax->memory.pixels,
                               parallax->memory.scratch, parallax->memory.previous,
                               parallax->memory.flow,    0 };

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        job.cameras |= (uint32_t)st_patch_has_picture(launch, i) << i;
    return job;
}

ST_INLINE uint32_t st_vector_number(const struct st_atlas *atlas, int column, int row)
{
    return (uint32_t)row * ((uint32_t)atlas->width / ST_FLOW_CELL) + (uint32_t)column;
}

ST_INLINE struct st_section_record *st_record_in(const struct st_atlas *atlas,
                                                 const struct st_flow_vector *flow, int section)
{
    const uint32_t vectors = st_vector_number(atlas, 0, (uint32_t)atlas->height / ST_FLOW_CELL);

    return (struct st_section_record *)(flow + vectors) + (uint32_t)section;
}

/* For loads that need no branch, and so wait for memory together. */
ST_INLINE int st_nearest_section(const struct st_atlas *atlas, int section)
{
    return st_clamp(section, 0, (int)((uint32_t)atlas->width / ST_SECTION_WIDTH) - 1);
}

/* Beyond the atlas lie gaps, of which only the rows mean anything. */
ST_DEVICE struct st_section st_section_at(const struct st_flow_job *job, int section)
{
    const int nearest = st_nearest_section(&job->atlas, section);
    struct st_section found = st_load(job->atlas.sections + nearest);

    if (nearest != section)
        found.first_row = found.end_row = 0;
    return found;
}

/* Beyond the atlas nothing runs or changes. */
ST_DEVICE struct st_section_state st_state_of(const struct st_atlas *atlas,
                                              const struct st_flow_vector *flow, int section)
{
    const int nearest = st_nearest_section(atlas, section);
    struct st_section_state found = st_load_early(&st_record_in(atlas, flow, nearest)->state);

    if (nearest != section)
        found.is_running = found.has_changed = 0;
    return found;
}

/* Once the survey has written it. */
ST_DEVICE struct st_section_state st_state_at(const struct st_flow_job *job, int section)
{
    return st_state_of(&job->atlas, job->flow, section);
}

ST_INLINE int st_section_cells(struct st_section section) /* in a column */
{
    return (int)((uint32_t)(section.end_row - section.first_row) / ST_CELL);
}

/* The disparities that are tried are this and the ST_MAX_SWEEP - 1 after it. */
ST_INLINE int st_first_disparity(struct st_section section)
{
    return section.least & ~1;
}

/* Whether its flow is found afresh. If not, it keeps the previous, and a still scene stays still.
 */
ST_DEVICE int st_section_is_active(const struct st_flow_job *job, int section)
{
    const struct st_section_state own = st_state_at(job, section);

    return own.is_running & (own.has_changed | st_state_at(job, section - 1).has_changed |
                             st_state_at(job, section + 1).has_changed);
}

/* Zero within @band of it, and unchanged from twice that. */
ST_INLINE int16_t st_with_dead_band(int32_t value, int32_t band)
{
    const int32_t size = st_magnitude(value), kept = st_clamp(2 * (size - band), 0, size);

    return (int16_t)(value < 0 ? -kept : kept);
}

/* The middle one of its own and its neighbours', since something near can fill a section. */
ST_DEVICE int st_imbalance_at(const struct st_flow_job *job, int section)
{
    const struct st_section_state left = st_state_at(job, section - 1);
    const struct st_section_state right = st_state_at(job, section + 1);
    const int own = st_state_at(job, section).imbalance;
    const int a = left.is_running ? left.imbalance : own,
              b = right.is_running ? right.imbalance : own;

    return st_with_dead_band(a < b ? st_clamp(own, a, b) : st_clamp(own, b, a), ST_NEARLY_BALANCED);
}

/* The slip in a column of cells, between those in the middles of the sections. */
ST_DEVICE int st_slip_at(const struct st_flow_job *job, int column)
{
    const int section = (int)((uint32_t)column / ST_SECTION_CELLS);
    const int off_middle = 2 * (column - section * ST_SECTION_CELLS) + 1 - ST_SECTION_CELLS;
    const struct st_section_state other = st_state_at(job, section + (off_middle < 0 ? -1 : 1));
    const int own = st_state_at(job, section).slip;
    const int change = other.is_running ? (other.slip - own) * st_magnitude(off_middle) : 0;

    return own + ((change + ST_SECTION_CELLS) >> 4);
}
