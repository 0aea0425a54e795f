#include "lib/util/tone_curve.h"

#include <glib.h>
#include <math.h>
#include <string.h>

/* The part of a fall that a colour gets whose least level is @least. */
static double fade_at(double least)
{
    const double way = CLAMP((ST_FADE_END - least) / ST_FADE_LEVELS, 0, 1);

    return way * way * (3 - 2 * way);
}

static double limit_rise(double rise, double level)
{
    const double most = (255 - level) * ST_RISE_EIGHTHS / 8;
    const double knee = MAX(ST_KNEE_LEVELS - fabs(rise - most), 0);

    return MAX(MIN(rise, most) - knee * knee / (4 * ST_KNEE_LEVELS), 0);
}

void st_tone_curve(const double gain[3], double shading, const double offset[3], double rgb[3])
{
    const double fade = fade_at(fmin(fmin(rgb[0], rgb[1]), rgb[2]));

    for (int c = 0; c < 3; c++) {
        const double applied = fmax(gain[c], (double)ST_LEAST_GAIN / ST_GAIN_ONE);
        const double total = fmin(applied * fmin(shading, (double)INT16_MAX / ST_SHADING_ONE),
                                  (double)ST_MAX_TOTAL_GAIN / ST_GAIN_ONE);
        const double change = (total - 1) * rgb[c] + (offset ? offset[c] : 0);

        rgb[c] += change > 0 ? limit_rise(change, rgb[c]) : change * fade;
        rgb[c] *= gain[c] / applied;
    }
}

/* Limited so that no product overflows. */
static struct st_local_axis axis_of(int32_t first, int32_t pixels)
{
    const int32_t most = ST_POSITION_LIMIT / ST_POSITION_ONE;
    const int32_t length = MIN(pixels, most) * ST_POSITION_ONE;
    const int32_t places = ST_LOCAL_CELLS * ST_LOCAL_PLACE_ONE << ST_LOCAL_SCALE_BITS;

    return (struct st_local_axis){ CLAMP(first, -most, most) * ST_POSITION_ONE, length,
                                   (places + length / 2) / length };
}

uint32_t st_local_correction_prepare(const struct st_local_correction *correction,
                                     struct st_local grids[ST_MAX_CAMERAS])
{
    uint32_t cameras = 0;

    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        const struct st_local_grid *grid = &correction->cameras[i];

        if (!st_local_grid_is_set(grid))
            continue;
        cameras |= 1u << i;
        grids[i].x = axis_of(grid->left, grid->width);
        grids[i].y = axis_of(grid->top, grid->height);
        memcpy(grids[i].nodes, grid->nodes, sizeof(grid->nodes));
    }
    return cameras;
}

struct st_local_correction *st_local_correction_copy(const struct st_local_correction *correction)
{
    struct st_local_correction *copy = correction ? g_new(struct st_local_correction, 1) : NULL;

    if (copy)
        *copy = *correction;
    return copy;
}

static int32_t position_of(double pixel)
{
    return (int32_t)lrint(
        fmin(fmax(pixel * ST_POSITION_ONE, -ST_POSITION_LIMIT), ST_POSITION_LIMIT));
}

void st_local_correction_at(const struct st_local_grid *grid, double x, double y, double *factor,
                            double offset[3])
{
    const struct st_node at = { position_of(x), position_of(y) };
    struct st_local_node node = { 0 };

    if (st_local_grid_is_set(grid))
        node = st_local_in((const struct st_local_node *)grid->nodes,
                           st_local_cell_at(axis_of(grid->left, grid->width),
                                            axis_of(grid->top, grid->height), at));
    *factor = 1 + (double)node.gain / (1 << ST_LOCAL_GAIN_BITS);
    for (int c = 0; c < 3; c++)
        offset[c] = (double)node.offset[c] / (1 << ST_LOCAL_OFFSET_BITS);
}
