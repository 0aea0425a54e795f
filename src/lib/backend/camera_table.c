#include "lib/backend/camera_table.h"

#include <math.h>

#include "kernels/reference.h"
#include "lib/backend/stages.h"
#include "lib/util/thread.h"
#include "lib/util/tone_curve.h"

/* Black stays black and grey neutral, so from those levels the change has no constant term. Its
 * largest coefficient goes into the gain, which leaves the matrix all of its bits. */
static void set_matrix(struct st_source *source, const struct st_affine *exact)
{
    const double unit = 1 << ST_GAIN_BITS;
    double largest = 0;

    for (int i = 0; i < 9; i++)
        largest = fmax(largest, fabs(exact->m[i / 3][i % 3]));
    source->gain = (int16_t)fmin(floor(largest * unit) + 2, ST_MAX_TOTAL_GAIN);

    source->converts = false;
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++) {
            const double coefficient = exact->m[row][column] * unit;
            const long scaled = lrint(coefficient / source->gain * (1 << ST_MATRIX_BITS));

            source->matrix[row][column] = (int16_t)CLAMP(scaled, -INT16_MAX, INT16_MAX);
            source->converts |= rint(coefficient) != (row == column ? unit : 0);
        }
}

static int16_t fixed(double value, int bits)
{
    return (int16_t)lrint(value * (1 << bits));
}

static struct st_rgb_matrix rgb_matrix_of(struct st_colour colour, int luma_bits, int chroma_bits)
{
    const struct st_affine exact = st_colour_to_rgb(colour);

    return (
        struct st_rgb_matrix){ fixed(exact.m[0][0], luma_bits), fixed(exact.m[0][2], chroma_bits),
                               fixed(exact.m[1][1], chroma_bits), fixed(exact.m[1][2], chroma_bits),
                               fixed(exact.m[2][1], chroma_bits) };
}

void st_launch_set_colour(struct st_launch *launch, struct st_colour panorama)
{
    const struct st_affine from_rgb = st_colour_from_rgb(panorama);
    const struct st_rgb_matrix m =
        rgb_matrix_of(panorama, ST_OFFSET_TO_RGB_BITS, ST_OFFSET_TO_RGB_BITS);

    launch->black = st_colour_black(panorama);
    launch->coding = (struct st_coding){ .luma = m.luma, m.red_v, m.green_u, m.green_v, m.blue_u };
    for (int i = 0; i < 9; i++)
        launch->coding.from_rgb[i / 3][i % 3] = fixed(from_rgb.m[i / 3][i % 3], ST_MATRIX_BITS);
}

void st_source_set_colour(struct st_source *source, const struct st_camera_entry *entry,
                          struct st_colour panorama)
{
    const struct st_affine exact = st_colour_convert(entry->colour, entry->gain, panorama);

    set_matrix(source, &exact);
    source->tone.to_rgb = rgb_matrix_of(entry->colour, ST_LUMA_TO_RGB_BITS, ST_CHROMA_TO_RGB_BITS);
    for (int c = 0; c < 3; c++)
        source->tone.growth[c] = fixed(entry->gain[c] - 1, ST_GAIN_BITS);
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

static void run_reference(const struct st_tiles *tiles, const struct st_camera_table *table,
                          struct st_colour colour, const struct st_image *panorama, bool clips)
{
    g_autoptr(StWorkers) workers = st_workers_new(0);
    g_autofree struct st_sample *values =
        g_new(struct st_sample, st_pyramid_values(&tiles->pyramid));
    g_autofree struct st_local *local =
        table->local ? g_new(struct st_local, ST_MAX_CAMERAS) : NULL;
    struct st_launch launch = { *tiles, *panorama, .clips = clips, .local = local };
    struct st_shrunk shrunk;

    st_launch_set_colour(&launch, colour);
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (table->cameras[i].present) {
            launch.sources[i].image = table->cameras[i].image;
            st_source_set_colour(&launch.sources[i], &table->cameras[i], colour);
        }
    if (local)
        launch.local_cameras = st_local_correction_prepare(table->local, local);
    launch.tiles.pyramid.values = values;
    st_launch_drop_partial_pyramid(&launch);
    st_launch_match_parallax(&launch);
    st_reference_fill_values(&launch, 0, st_pyramid_values(&launch.tiles.pyramid));
    st_launch_shrink(&launch, &shrunk);
    st_workers_run(workers, tiles->rows, stitch_row, &launch);
    g_free(shrunk.picture.image.planes[0]);
    st_launch_free_parallax(&launch);
}

void st_expected_panorama(const struct st_tiles *tiles, const struct st_camera_table *table,
                          struct st_colour colour, const struct st_image *panorama)
{
    run_reference(tiles, table, colour, panorama, false);
}

void st_expected_clipped_panorama(const struct st_tiles *tiles, const struct st_camera_table *table,
                                  struct st_colour colour, const struct st_image *panorama)
{
    run_reference(tiles, table, colour, panorama, true);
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
