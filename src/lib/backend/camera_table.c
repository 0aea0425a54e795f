#include "lib/backend/camera_table.h"

#include <math.h>

#include "kernels/reference.h"
#include "lib/backend/stages.h"
#include "lib/util/thread.h"

/* Black stays black and grey neutral, so from those levels the change has no constant term. Its
 * largest coefficient goes into the gain, which leaves the matrix all of its bits. */
static void set_matrix(struct st_source *source, const struct st_affine *exact)
{
    const double unit = 1 << ST_GAIN_BITS;
    double largest = 0;

    for (int i = 0; i < 9; i++)
        largest = fmax(largest, fabs(exact->m[i / 3][i % 3]));
    source->gain = (int16_t)fmin(floor(largest * unit) + 2, ST_MAX_TOTAL_GAIN);
    source->max_shading =
        (int16_t)MIN(ST_MAX_TOTAL_GAIN * ST_SHADING_ONE / source->gain, INT16_MAX);

    source->converts = false;
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++) {
            const double coefficient = exact->m[row][column] * unit;
            const long scaled = lrint(coefficient / source->gain * (1 << ST_MATRIX_BITS));

            source->matrix[row][column] = (int16_t)CLAMP(scaled, -INT16_MAX, INT16_MAX);
            source->converts |= rint(coefficient) != (row == column ? unit : 0);
        }
}

void st_source_set_colour(struct st_source *source, const struct st_camera_entry *entry,
                          struct st_colour panorama)
{
    const struct st_affine exact = st_colour_convert(entry->colour, entry->gain, panorama);

    set_matrix(source, &exact);
    source->black = st_colour_black(entry->colour);
    source->converts |= source->black != st_colour_black(panorama);

    enum st_siting siting = entry->colour.siting;
    bool between_columns = siting == ST_SITING_CENTRE || siting == ST_SITING_BOTTOM;
    bool on_bottom = siting == ST_SITING_BOTTOM || siting == ST_SITING_BOTTOM_LEFT;

    source->site_x = between_columns ? ST_POSITION_ONE / 2 : 0;
    source->site_y = on_bottom                      ? ST_POSITION_ONE
                     : siting == ST_SITING_TOP_LEFT ? 0
                                                    : ST_POSITION_ONE / 2;
}

static void stitch_row(void *launch, int row)
{
    st_reference_stitch_row(launch, row);
}

void st_expected_panorama(const struct st_tiles *tiles, const struct st_camera_table *table,
                          struct st_colour colour, const struct st_image *panorama)
{
    g_autoptr(StWorkers) workers = st_workers_new(0);
    g_autofree struct st_sample *values =
        g_new(struct st_sample, st_pyramid_values(&tiles->pyramid));
    struct st_launch launch = { *tiles, *panorama, st_colour_black(colour) };

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (table->cameras[i].present) {
            launch.sources[i].image = table->cameras[i].image;
            st_source_set_colour(&launch.sources[i], &table->cameras[i], colour);
        }
    launch.tiles.pyramid.values = values;
    st_launch_drop_partial_pyramid(&launch);
    st_launch_match_parallax(&launch);
    st_reference_fill_values(&launch, 0, st_pyramid_values(&launch.tiles.pyramid));
    st_workers_run(workers, tiles->rows, stitch_row, &launch);
    st_launch_free_parallax(&launch);
}

int st_gpu_tolerance(const struct st_tiles *tiles, const struct st_camera_table *table)
{
    double gain = 1;
    int shading = ST_SHADING_ONE;

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        for (int c = 0; c < 3 && table->cameras[i].present; c++)
            gain = MAX(gain, table->cameras[i].gain[c]);
    for (uint32_t i = 0; tiles->shading_gains && i < tiles->node_count; i++)
        shading = MAX(shading, tiles->shading_gains[i]);
    return (int)ceil(MIN(gain, ST_MAX_GAIN) * shading / ST_SHADING_ONE);
}
