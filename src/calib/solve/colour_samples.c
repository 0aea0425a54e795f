/* The colours that two cameras give to the same small squares of their overlap. */
#include "calib/solve/colour_samples.h"

#include "lib/backend/sampler.h"
#include "lib/plan/grid.h"

enum {
    NODES = 20000,  /* over the whole panorama */
    CHEQUERS = 12,  /* from its top to its bottom */
    MIN_PAIRS = 30, /* in an overlap that is to count */
    MIN_LEVEL = 8,  /* low, since shadows tell flare from exposure */
    MAX_LEVEL = 245,
};

/* What goes with each sample point. */
struct site {
    uint32_t node;
    double quality;
    struct st_point place;
};

static void place_samples(const struct st_rig *rig, const struct st_camera_model models[],
                          GArray *points, GArray *sites)
{
    const struct st_size size = st_panorama_size(&rig->panorama);
    g_auto(StGrid) grid = { 0 };

    st_grid_init(&grid, &rig->panorama, fmax(sqrt((double)size.width * size.height / NODES), 1));
    for (uint32_t node = 0; node < grid.count; node++) {
        const struct st_square square = st_grid_square(&grid, node);
        const struct st_grid_position position = st_grid_node_position(&grid, node);
        const guint first = points->len;
        struct site site = { node,
                             .place = { position.along * CHEQUERS, position.down * CHEQUERS } };
        struct st_sample_point point;

        for (int i = 0; i < rig->camera_count; i++)
            if ((site.quality = st_sample_point_place(&point, &models[i], i, &square)) > 0) {
                g_array_append_val(points, point);
                g_array_append_val(sites, site);
            }
        if (points->len == first + 1) {
            g_array_set_size(points, first);
            g_array_set_size(sites, first);
        }
    }
}

static bool read_side(const struct st_sample_point *point, const struct st_sample *sample,
                      const struct st_camera_table *table, struct st_colour_sample *side)
{
    const struct st_colour colour = table->cameras[point->source].colour;
    const struct st_affine to_rgb = st_colour_to_rgb(colour);
    const double one = 1 << ST_SAMPLE_BITS;
    bool usable = (sample->peak / one - st_colour_black(colour)) * to_rgb.m[0][0] < MAX_LEVEL;

    side->camera = point->source;
    side->point = (struct st_point){ (double)point->at.x / ST_POSITION_ONE,
                                     (double)point->at.y / ST_POSITION_ONE };
    st_sample_to_rgb(&to_rgb, sample, side->rgb);
    for (int c = 0; c < 3; c++)
        usable &= side->rgb[c] > MIN_LEVEL && side->rgb[c] < MAX_LEVEL;
    return usable;
}

int st_sample_pair_compare(const void *a, const void *b)
{
    const struct st_sample_pair *one = a, *other = b;

    for (int i = 0; i < 2; i++)
        if (one->sides[i].camera != other->sides[i].camera)
            return one->sides[i].camera - other->sides[i].camera;

    const int rows = (int)one->place.y - (int)other->place.y;
    return rows != 0 ? rows : (int)one->place.x - (int)other->place.x;
}

bool st_read_sample_pairs(const struct st_calibration *calibration, struct st_camera_model models[],
                          GArray *pairs, GError **error)
{
    const struct st_camera_table *table = calibration->job->last;
    g_autoptr(GArray) points = ST_ARRAY_OF(struct st_sample_point);
    g_autoptr(GArray) sites = ST_ARRAY_OF(struct site);
    struct st_size sizes[ST_MAX_CAMERAS] = { { 0 } };
    int counts[ST_MAX_CAMERAS][ST_MAX_CAMERAS] = { { 0 } };
    uint32_t read;

    for (int i = 0; i < calibration->count; i++) {
        const struct st_layout *layout = &table->cameras[i].image.layout;

        sizes[i] = (struct st_size){ layout->width, layout->height };
        st_camera_model_prepare(&models[i], &calibration->rig->cameras[i], sizes[i]);
    }
    place_samples(calibration->rig, models, points, sites);
    if (points->len == 0)
        return true;

    const struct st_sample_point *at = (void *)points->data;
    const struct site *site = (void *)sites->data;
    g_autofree struct st_sample *samples = g_new(struct st_sample, points->len);
    g_autoptr(StSampler) sampler =
        st_sampler_new(calibration->job->device, at, points->len, sizes, error);
    if (!sampler || !st_sampler_run(sampler, table, samples, &read, error))
        return false;
    for (guint a = 0; a < points->len; a++)
        for (guint b = a + 1; b < points->len && site[b].node == site[a].node; b++) {
            double ratio =
                fmin(site[a].quality, site[b].quality) / fmax(site[a].quality, site[b].quality);
            struct st_sample_pair pair = { .weight = sqrt(ratio), .place = site[a].place };

            if (read_side(&at[a], &samples[a], table, &pair.sides[0]) &&
                read_side(&at[b], &samples[b], table, &pair.sides[1])) {
                g_array_append_val(pairs, pair);
                counts[at[a].source][at[b].source]++;
            }
        }

    struct st_sample_pair *all = (void *)pairs->data;
    guint kept = 0;
    for (guint i = 0; i < pairs->len; i++)
        if (counts[all[i].sides[0].camera][all[i].sides[1].camera] >= MIN_PAIRS)
            all[kept++] = all[i];
    g_array_set_size(pairs, kept);
    g_array_sort(pairs, st_sample_pair_compare);
    return true;
}
