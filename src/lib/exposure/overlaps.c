#include "lib/exposure/overlaps.h"

#include <string.h>

#include "lib/plan/remap.h"

enum {
    PLACES = 2048,      /* in all, which sets the cost of a sampling pass */
    MIN_PLACES = 96,    /* for an overlap that has room for them */
    NODES = 50000,      /* about one a degree over a sphere, so that a narrow overlap has some */
    SURVEY_STRIDE = 61, /* of those nodes; a prime, so that its points form no lines */
};

/* No two stretches begin closer than this share of st_picture_span(). */
#define STRETCH_SPACING 0.035

/* Keeps the places so near the seam that a discrete GPU needs hardly more of each frame than the
 * stitch reads. */
#define PROXIMITY_POWER 5

/* A lens's own flaws, such as vignetting that was not calibrated, make two cameras differ by
 * different amounts across their overlap. It is the difference at the seam that shows. */
struct candidate {
    struct st_sample_point points[2];
    double proximity; /* to the seam, from 0 to 1 */
};

/* The places that one pair of cameras sees best. */
struct candidates {
    GArray *list;  /* struct candidate; NULL while there is none */
    double extent; /* the sum of their proximities */
};

static void add_candidate(struct candidates pairs[][ST_MAX_CAMERAS],
                          const struct st_placed_point best[2])
{
    const int lower = best[1].point.source < best[0].point.source;
    const struct candidate each = { { best[lower].point, best[!lower].point },
                                    pow(best[1].quality / best[0].quality, PROXIMITY_POWER) };
    struct candidates *own = &pairs[each.points[0].source][each.points[1].source];

    if (!own->list)
        own->list = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    g_array_append_val(own->list, each);
    own->extent += each.proximity;
}

/* Takes up to @wanted candidates, evenly along the seam and more of them the nearer they are. Each
 * stretch has its own offset, or every pick could fall on the same side of the seam. */
static uint32_t pick(const struct candidates *candidates, uint32_t wanted,
                     struct st_sample_point picked[][2])
{
    const double stretch = candidates->extent / wanted, golden = 0.6180339887498949;
    double passed = 0;
    uint32_t count = 0;

    for (guint i = 0; i < candidates->list->len && count < wanted; i++) {
        const struct candidate *each = &g_array_index(candidates->list, struct candidate, i);

        passed += each->proximity;
        if (passed < (count + fmod(0.5 + count * golden, 1)) * stretch)
            continue;
        memcpy(picked[count++], each->points, sizeof(each->points));
    }
    return count;
}

static double distance_between(const struct st_sample_point *a, const struct st_sample_point *b)
{
    return hypot(a->at.x - b->at.x, a->at.y - b->at.y) / ST_POSITION_ONE;
}

/* Which of the @count @seeds lies nearest to @point, or -1 if none is within @reach pixels. */
static int nearest_seed(const struct st_sample_point *const seeds[], int count,
                        const struct st_sample_point *point, double reach)
{
    int nearest = -1;

    for (int k = 0; k < count; k++) {
        const double distance = distance_between(seeds[k], point);

        if (distance < reach) {
            reach = distance;
            nearest = k;
        }
    }
    return nearest;
}

/* Divides the @picked places of @overlap into stretches, and appends them to @points in that
 * order. */
static void add_stretches(struct st_overlap *overlap, const struct st_sample_point picked[][2],
                          GArray *points)
{
    const struct st_sample_point *seeds[ST_MAX_OVERLAP_STRETCHES];
    int stretch_of[ST_MAX_OVERLAP_PLACES], count = 0;

    for (uint32_t i = 0; i < overlap->count && count < ST_MAX_OVERLAP_STRETCHES; i++)
        if (nearest_seed(seeds, count, picked[i], STRETCH_SPACING * overlap->span) < 0)
            seeds[count++] = picked[i];
    for (uint32_t i = 0; i < overlap->count; i++)
        stretch_of[i] = nearest_seed(seeds, count, picked[i], INFINITY);

    for (int k = 0; k < count; k++) {
        struct st_stretch *stretch = &overlap->stretches[k];

        stretch->first = points->len / 2 - overlap->first;
        for (uint32_t i = 0; i < overlap->count; i++) {
            if (stretch_of[i] != k)
                continue;
            g_array_append_vals(points, picked[i], 2);
            stretch->count++;
            for (int side = 0; side < 2; side++) {
                const struct st_point at = st_node_point(picked[i][side].at);

                stretch->at[side].x += (at.x - stretch->at[side].x) / stretch->count;
                stretch->at[side].y += (at.y - stretch->at[side].y) / stretch->count;
            }
        }
    }
    overlap->stretch_count = count;
}

static void add_survey(const struct st_grid *grid, const struct st_camera_model models[],
                       uint32_t cameras, GArray *points)
{
    for (uint32_t node = 0; node < grid->count; node += SURVEY_STRIDE) {
        const struct st_square square = st_grid_square(grid, node);
        struct st_sample_point point;
        int ranked[ST_MAX_CAMERAS];

        if (st_rank_cameras(models, cameras, square.middle, ranked) > 0 &&
            st_sample_point_place(&point, &models[ranked[0]], ranked[0], &square) > 0)
            g_array_append_val(points, point);
    }
}

double st_picture_span(const struct st_camera_model *model)
{
    const struct st_box *box = &model->bounds;

    return sqrt((box->right - box->left) * model->scale.x * (box->bottom - box->top) *
                model->scale.y);
}

void st_overlaps_init(struct st_overlaps *overlaps, const struct st_remap *remap, uint32_t cameras)
{
    const struct st_size size = st_panorama_size(&remap->rig.panorama);
    struct candidates pairs[ST_MAX_CAMERAS][ST_MAX_CAMERAS] = { { { NULL } } };
    GArray *list = g_array_new(FALSE, FALSE, sizeof(struct st_overlap));
    GArray *points = g_array_new(FALSE, FALSE, sizeof(struct st_sample_point));
    g_auto(StGrid) grid;
    double total = 0;

    st_grid_init(&grid, &remap->rig.panorama,
                 fmax(sqrt((double)size.width * size.height / NODES), 1));
    for (uint32_t node = 0; node < grid.count; node++) {
        struct st_placed_point best[2];

        if (st_grid_place_points(&grid, node, remap->models, cameras, 2, best) > 0 &&
            best[0].quality > 0 && best[1].quality > 0)
            add_candidate(pairs, best);
    }
    for (int a = 0; a < ST_MAX_CAMERAS; a++)
        for (int b = a + 1; b < ST_MAX_CAMERAS; b++)
            total += pairs[a][b].extent;

    for (int a = 0; a < ST_MAX_CAMERAS; a++)
        for (int b = a + 1; b < ST_MAX_CAMERAS; b++) {
            struct candidates *own = &pairs[a][b];

            if (own->extent > 0) {
                const double share =
                    CLAMP(PLACES * own->extent / total, MIN_PLACES, ST_MAX_OVERLAP_PLACES);
                struct st_overlap overlap = { { a, b },
                                              points->len / 2,
                                              .span = st_picture_span(&remap->models[a]) };
                struct st_sample_point picked[ST_MAX_OVERLAP_PLACES][2];

                overlap.count = pick(own, (uint32_t)share, picked);
                add_stretches(&overlap, picked, points);
                g_array_append_val(list, overlap);
            }
            g_clear_pointer(&own->list, g_array_unref);
        }
    *overlaps = (struct st_overlaps){ list, points, points->len };

    add_survey(&grid, remap->models, cameras, points);
}

void st_overlaps_clear(struct st_overlaps *overlaps)
{
    g_clear_pointer(&overlaps->list, g_array_unref);
    g_clear_pointer(&overlaps->points, g_array_unref);
}
