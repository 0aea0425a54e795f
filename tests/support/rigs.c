#include "rigs.h"

#include "lib/rig/camera_model.h"
#include "test.h"

static void set_canvas(struct st_rig *rig, enum st_projection projection, struct st_size size,
                       double hfov)
{
    *rig = (struct st_rig){
        .panorama = { projection,
                      size.width,
                      size.height,
                      hfov,
                      { 0, size.width, 0, size.height } },
        .feather = 8,
    };
}

static struct st_camera *add_camera(struct st_rig *rig, struct st_size size,
                                    enum st_lens_model model, double hfov)
{
    struct st_camera *camera = &rig->cameras[rig->camera_count];

    *camera = (struct st_camera){ .name = g_strdup_printf("cam%d", rig->camera_count++),
                                  .width = size.width,
                                  .height = size.height,
                                  .lens = { .model = model, .hfov = hfov } };
    return camera;
}

void ring_rig(struct st_rig *rig, int count, struct st_size camera, int width)
{
    set_canvas(rig, ST_PROJECTION_EQUIRECTANGULAR, (struct st_size){ width, width / 2 }, 360);
    for (int i = 0; i < count; i++)
        add_camera(rig, camera, ST_LENS_FISHEYE, 180)->pose =
            (struct st_pose){ .yaw = (i + 0.5) * 360 / count - 180, .roll = 90 };
}

void flat_rig(struct st_rig *rig, struct st_size camera, double camera_hfov,
              struct st_size panorama, double panorama_hfov)
{
    set_canvas(rig, ST_PROJECTION_RECTILINEAR, panorama, panorama_hfov);
    add_camera(rig, camera, ST_LENS_PINHOLE, camera_hfov);
}

#define BETWEEN(low, high) g_rand_double_range(random, low, high)
#define ONE_IN(n) (g_rand_int_range(random, 0, n) == 0)

static struct st_size random_size(GRand *random, int largest)
{
    int limit = ONE_IN(8) ? 6 : largest;

    return (struct st_size){ g_rand_int_range(random, 1, limit),
                             g_rand_int_range(random, 1, limit) };
}

static void randomise_lens(struct st_lens_params *lens, GRand *random)
{
    static const enum st_hugin_projection projections[] = {
        ST_HUGIN_RECTILINEAR,  ST_HUGIN_CYLINDRICAL,   ST_HUGIN_FISHEYE, ST_HUGIN_EQUIRECTANGULAR,
        ST_HUGIN_ORTHOGRAPHIC, ST_HUGIN_STEREOGRAPHIC, ST_HUGIN_THOBY,   ST_HUGIN_EQUISOLID,
    };

    lens->model = g_rand_int_range(random, 0, ST_LENS_MODEL_COUNT);
    if (lens->model == ST_LENS_HUGIN) {
        lens->hugin.projection =
            projections[g_rand_int_range(random, 0, G_N_ELEMENTS(projections))];
        lens->hugin.b = BETWEEN(-0.1, 0.05);
        lens->hugin.d = BETWEEN(-9, 9);
        lens->hugin.g = BETWEEN(-0.05, 0.05);
    } else if (lens->model == ST_LENS_DOUBLE_SPHERE) {
        lens->xi = BETWEEN(-0.3, 0.5);
        lens->alpha = BETWEEN(0.4, 0.7);
    } else if (lens->model == ST_LENS_EXTENDED_UNIFIED) {
        lens->alpha = BETWEEN(0.4, 0.7);
        lens->beta = BETWEEN(0.8, 1.2);
    } else if (ONE_IN(2)) {
        lens->distortion[0] = BETWEEN(-0.3, 0.1);
        lens->distortion[2] = BETWEEN(-0.002, 0.002);
    }
    if (lens->model == ST_LENS_UNIFIED)
        lens->xi = BETWEEN(0.5, 2.5);
    lens->hfov = BETWEEN(20, MIN(st_lens_hfov_limit(lens) - 10, 400));
}

static void hide_parts(struct st_camera *camera, GRand *random)
{
    if (ONE_IN(3))
        camera->crop = (struct st_crop){
            ONE_IN(2) ? ST_CROP_CIRCLE : ST_CROP_RECTANGLE,
            { camera->width / 8, camera->width + 3, -2, camera->height - camera->height / 8 },
        };
    if (ONE_IN(3)) {
        camera->mask_count = 1;
        camera->masks = g_new(struct st_mask, 1);
        camera->masks->corner_count = g_rand_int_range(random, 3, 6);
        camera->masks->corners = g_new(struct st_point, camera->masks->corner_count);
        for (int i = 0; i < camera->masks->corner_count; i++)
            camera->masks->corners[i] =
                (struct st_point){ BETWEEN(0, camera->width), BETWEEN(0, camera->height) };
    }
}

/* Anywhere on the right side of the surface, up to very near it. */
static void place(struct st_camera *camera, const struct st_panorama *panorama, GRand *random)
{
    struct st_pose *pose = &camera->pose;
    double room = panorama->distance > 0 ? 0.57 * panorama->distance : 2;

    if (panorama->projection == ST_PROJECTION_GROUND) {
        do {
            pose->x = BETWEEN(-4, 4);
            pose->y = BETWEEN(-4, 4);
            pose->z = BETWEEN(-4, 4);
        } while (st_surface_height(panorama, st_pose_position(pose)) < 0.01);
        if (ONE_IN(2))
            camera->warp = (struct st_ground_warp){ BETWEEN(-0.4, 0.4), BETWEEN(-0.4, 0.4) };
        return;
    }
    if (ONE_IN(3))
        return;
    pose->x = BETWEEN(-room, room);
    pose->y = BETWEEN(-room, room);
    pose->z = BETWEEN(-room, room);
    if (ONE_IN(5)) {
        camera->plane.yaw = BETWEEN(-180, 180);
        camera->plane.pitch = BETWEEN(-90, 90);
        camera->plane.distance = BETWEEN(1.75, 6) * room;
    }
}

static void randomise_surface(struct st_panorama *panorama, GRand *random)
{
    if (ONE_IN(2))
        panorama->rotate =
            (struct st_pose){ BETWEEN(-180, 180), BETWEEN(-90, 90), BETWEEN(-180, 180) };
    if (panorama->projection == ST_PROJECTION_GROUND) {
        panorama->hfov = 0;
        panorama->pixels_per_metre = BETWEEN(3, 100);
        panorama->centre = (struct st_vector){ BETWEEN(-1, 1), BETWEEN(-1, 1), BETWEEN(-1, 1) };
    } else if (ONE_IN(2)) {
        panorama->distance = BETWEEN(0.5, 10);
    }
}

static struct st_size cube_size(const struct st_panorama *near)
{
    int step = near->projection == ST_PROJECTION_CUBEMAP ? 6 : 1;

    return (struct st_size){ MAX(near->width / step * step, 12), MAX(near->height / 4 * 4, 12) };
}

void random_rig(struct st_rig *rig, GRand *random)
{
    enum st_projection projection = g_rand_int_range(random, 0, ST_PROJECTION_COUNT);
    int count = ONE_IN(12) ? ST_MAX_CAMERAS : g_rand_int_range(random, 1, 7);
    double widest = projection == ST_PROJECTION_RECTILINEAR ? 150 : 360;
    double hfov = ONE_IN(3) ? BETWEEN(10, 60) : BETWEEN(60, widest), spread = MIN(hfov, 180);

    set_canvas(rig, projection, random_size(random, count > 8 ? 130 : 300), hfov);
    if (st_panorama_is_cube(&rig->panorama))
        set_canvas(rig, projection, cube_size(&rig->panorama), 0);
    randomise_surface(&rig->panorama, random);
    rig->feather = ONE_IN(6) ? 0 : BETWEEN(1, 30);
    if (ONE_IN(4)) {
        rig->panorama.crop.left = rig->panorama.width / 3;
        rig->panorama.crop.top = rig->panorama.height / 4;
    }
    for (int i = 0; i < count; i++) {
        struct st_camera *camera = add_camera(rig, random_size(random, 400), ST_LENS_PINHOLE, 0);

        randomise_lens(&camera->lens, random);
        camera->pose = (struct st_pose){ BETWEEN(-spread, spread), BETWEEN(-spread, spread) / 2,
                                         BETWEEN(-180, 180) };
        place(camera, &rig->panorama, random);
        hide_parts(camera, random);
    }
}

void randomise_finish(struct st_rig *rig, GRand *random)
{
    bool vignettes = ONE_IN(2);

    rig->antialias = ONE_IN(2);
    rig->blend = ONE_IN(2) ? ST_BLEND_MULTIBAND : ONE_IN(2) ? ST_BLEND_CUT : ST_BLEND_FEATHER;
    rig->feather = BETWEEN(1, 90);
    for (int i = 0; i < rig->camera_count && vignettes; i++) {
        struct st_camera *camera = &rig->cameras[i];

        camera->lens.vignetting = (struct st_vignetting){
            { BETWEEN(-0.6, 0.2), BETWEEN(-0.3, 0.3), BETWEEN(-0.2, 0.2) },
            ONE_IN(2),
            { BETWEEN(0, camera->width), BETWEEN(0, camera->height) },
        };
    }
}

struct st_blend_map *plan_rig(const struct st_rig *rig, uint32_t live)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(StRemap) remap = st_remap_new(rig, NULL, &error);
    struct st_blend_map *map = remap ? st_blend_map_new(remap, live, &error) : NULL;

    assert_no_error(error);
    return map;
}

void revise_all(struct st_reviser *reviser, struct st_blend_map *map,
                void (*get_weights)(const void *context, int tile, struct st_tile_weights *weights),
                const void *context)
{
    g_autofree uint32_t *tiles = g_new(uint32_t, map->remap->tile_count);
    const struct st_revision revision = { tiles, map->remap->tile_count, get_weights, context };
    g_autoptr(GError) error = NULL;

    for (uint32_t i = 0; i < revision.count; i++)
        tiles[i] = i;
    st_reviser_revise(reviser, map, &revision, &error);
    assert_no_error(error);
}

void read_chain(const struct st_tiles *tiles, int tile, struct tile_chain *chain)
{
    const struct st_patch *patch = &tiles->patches[tile];
    int given[ST_TILE_PIXELS] = { 0 };

    for (chain->count = 0; patch; patch = patch->next ? &tiles->patches[patch->next] : NULL) {
        int *weights = chain->weights[chain->count];

        chain->patches[chain->count++] = patch;
        for (int i = 0; i < ST_TILE_PIXELS; i++) {
            weights[i] = patch->next ? tiles->weights[(size_t)patch->weights * ST_TILE_PIXELS + i]
                                     : ST_WEIGHT_ONE - given[i];
            given[i] += weights[i];
        }
    }
}

guint32 rigs_to_try(guint32 usual)
{
    const char *asked = g_getenv("STITCHD_TEST_RIGS");

    return asked ? g_ascii_strtoull(asked, NULL, 10) : usual;
}
