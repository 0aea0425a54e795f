/* The plan's side of parallax matching, held against the camera models, and run through the warp
 * with flows whose answers are known. */
#include "kernels/warp_entry.h"
#include "lib/plan/remap.h"
#include "lib/plan/reviser.h"
#include "lib/plan/tables.h"
#include "lib/plan/warp_tables.h"
#include "tests/support/rigs.h"
#include "tests/support/test.h"

enum {
    RANDOM_RIGS = 8
};

/* Rigs. Their cameras stand @radius metres from the middle. */

static void stand_on_axes(struct st_rig *rig, double radius)
{
    for (struct st_camera *camera = rig->cameras; camera < rig->cameras + rig->camera_count;
         camera++) {
        const struct st_ray ahead = st_pose_axes(&camera->pose).ahead;

        camera->pose.x = radius * ahead.x;
        camera->pose.y = radius * ahead.y;
        camera->pose.z = radius * ahead.z;
    }
}

static void ring(struct st_rig *rig, int count, double radius)
{
    ring_rig(rig, count, (struct st_size){ 400, 300 }, 512);
    stand_on_axes(rig, radius);
    rig->match_parallax = true;
}

static void dual_fisheye(struct st_rig *rig)
{
    ring(rig, 2, 0);
    for (int i = 0; i < 2; i++) {
        rig->cameras[i].height = 400;
        rig->cameras[i].lens.hfov = 220;
        rig->cameras[i].crop = (struct st_crop){ ST_CROP_CIRCLE, { 0, 400, 0, 400 } };
    }
}

static void show(struct st_rig *rig, enum st_projection projection, int width, int height,
                 double hfov)
{
    rig->panorama =
        (struct st_panorama){ projection, width, height, hfov, { 0, width, 0, height } };
}

/* Two that look ahead, the first of which keeps the right of its picture. */
static void cropped_pair(struct st_rig *rig)
{
    ring(rig, 2, 0);
    show(rig, ST_PROJECTION_RECTILINEAR, 320, 240, 60);
    for (int i = 0; i < 2; i++) {
        rig->cameras[i].pose = (struct st_pose){ 0 };
        rig->cameras[i].lens = (struct st_lens_params){ .model = ST_LENS_PINHOLE, .hfov = 60 };
        rig->cameras[i].crop =
            (struct st_crop){ ST_CROP_RECTANGLE, { i ? 0 : 130, i ? 270 : 400, 0, 300 } };
    }
}

/* Four round a car, at two heights. */
static void surround_view(struct st_rig *rig)
{
    ring(rig, 4, 1);
    show(rig, ST_PROJECTION_GROUND, 400, 400, 0);
    rig->panorama.pixels_per_metre = 100;
    for (int i = 0; i < 4; i++) {
        rig->cameras[i].pose.roll = 0;
        rig->cameras[i].pose.pitch = -40;
        rig->cameras[i].pose.y = i % 2 ? -0.9 : -1.2;
    }
}

static void add_mask(struct st_camera *camera, double x, double y, double side)
{
    struct st_point *corners = g_new(struct st_point, 4);

    for (int i = 0; i < 4; i++)
        corners[i] = (struct st_point){ x + (i == 1 || i == 2 ? side : 0), y + (i > 1 ? side : 0) };
    camera->masks = g_renew(struct st_mask, camera->masks, camera->mask_count + 1);
    camera->masks[camera->mask_count++] = (struct st_mask){ corners, 4 };
}

/* Tiles that own their arrays, and can be warped */

typedef struct st_tiles OwnTiles;

static void *copy_of(const void *data, size_t bytes)
{
    return bytes ? memcpy(g_malloc(bytes), data, bytes) : NULL;
}

static void own_tiles_clear(struct st_tiles *tiles)
{
    g_free(tiles->parallax.memory.flow);
    st_tiles_free_tables(tiles);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OwnTiles, own_tiles_clear)

static struct st_tiles own_tiles(const struct st_blend_map *map)
{
    struct st_tiles tiles = map->tiles;

    for (int i = 0; i < ST_TABLES; i++) {
        const struct st_table table = st_tiles_table(&map->tiles, i);

        st_tiles_set_table(&tiles, i, copy_of(table.data, st_table_bytes(table)), table.count);
    }
    tiles.parallax.memory = (struct st_parallax_memory){
        .flow = g_new0(struct st_flow_vector, st_atlas_vectors(&tiles.parallax.atlas)),
        .nodes = (struct st_node *)tiles.nodes,
        .weights = (uint8_t *)tiles.weights,
        .shading_gains = (int16_t *)tiles.shading_gains,
        .points = (struct st_sample_point *)tiles.pyramid.points,
    };
    return tiles;
}

/* By a flow of @x, @y atlas pixels; with @random, each vector's components may be reversed. */
static void warp(struct st_tiles *tiles, int x, int y, GRand *random)
{
    for (int i = 0; i < st_atlas_vectors(&tiles->parallax.atlas); i++) {
        const guint32 signs = random ? g_rand_int(random) : 0;

        tiles->parallax.memory.flow[i].x = (int16_t)((signs & 1 ? -x : x) * ST_ATLAS_ONE);
        tiles->parallax.memory.flow[i].y = (int16_t)((signs & 2 ? -y : y) * ST_ATLAS_ONE);
    }
    for (uint32_t item = 0; item < st_warp_items(&tiles->parallax.warp); item++)
        st_warp_item(NULL, tiles, item);
}

/* What one patch shows at one pixel. */
struct shown {
    int x, y, camera, weight;
    struct st_node position;
    struct st_patch_filter filter;
};

/* Calls @visit for each camera that has weight at each pixel, tile by tile. */
static void walk(const struct st_tiles *tiles,
                 void (*visit)(void *context, const struct shown *shown), void *context)
{
    static struct tile_chain chain;

    for (int tile = 0; tile < tiles->columns * tiles->rows; tile++) {
        read_chain(tiles, tile, &chain);
        for (int i = 0; i < chain.count; i++) {
            const struct st_patch *patch = chain.patches[i];
            struct st_node row[ST_TILE_WIDTH];

            for (int pixel = 0; pixel < ST_TILE_PIXELS && patch->source < ST_MAX_CAMERAS; pixel++) {
                const int x = pixel % ST_TILE_WIDTH, y = pixel / ST_TILE_WIDTH;

                if (x == 0)
                    st_mesh_row(tiles->nodes + patch->mesh, patch->cell_shift, y, row);
                if (chain.weights[i][pixel] > 0)
                    visit(context, &(struct shown){ tile % tiles->columns * ST_TILE_WIDTH + x,
                                                    tile / tiles->columns * ST_TILE_HEIGHT + y,
                                                    patch->source, chain.weights[i][pixel], row[x],
                                                    st_patch_filter_of(tiles, patch) });
            }
        }
    }
}

/* The strips */

static struct st_point4 surface_at(const struct st_remap *remap, int camera, struct st_point source)
{
    struct st_ray ray;

    assert_true(st_camera_model_unproject(&remap->models[camera], source, &ray));
    return st_surface_hit(&remap->rig.panorama, &remap->rig.cameras[camera], ray);
}

/* Where a camera that truly stands at @from has @thing in a strip; false if it does not see it. */
static bool find_in_strip(const struct st_remap *remap, const struct st_strip *strip, int side,
                          struct st_vector from, struct st_point4 thing, struct st_point *place)
{
    const struct st_atlas_plan *plan = remap->atlas_plan;
    const int camera = strip->cameras[side];
    struct st_point source;

    if (!st_camera_model_sees(&remap->models[camera], st_ray_from(from, thing), &source))
        return false;
    *place = st_strip_place(plan, strip, surface_at(remap, camera, source));
    if (!st_atlas_clearance(&plan->atlas, side, (int)lrint(place->x), (int)lrint(place->y)))
        return false;

    const struct st_point meshed = st_strip_place(
        plan, strip, surface_at(remap, camera, st_atlas_source(&plan->atlas, side, *place)));
    assert_near(hypot(remainder(meshed.x - place->x, plan->period), meshed.y - place->y), 0, 0.5);
    return true;
}

/* Things that lie @part of the way to the surface, or @part metres out if that is at infinity, have
 * one column on both sides and a disparity that is positive and swept. @truth gives the positions.
 */
static void assert_rectified(const struct st_rig *rig, const struct st_rig *truth, double part,
                             int strips)
{
    g_autoptr(StRemap) remap = st_remap_new(rig, NULL, NULL);
    const struct st_atlas_plan *plan = remap->atlas_plan;

    assert_int_equal(plan->strip_count, strips);
    for (const struct st_strip *strip = plan->strips; strip < plan->strips + strips; strip++) {
        const struct st_vector from[] = { st_pose_position(&truth->cameras[strip->cameras[0]].pose),
                                          st_pose_position(
                                              &truth->cameras[strip->cameras[1]].pose) };
        int found = 0;

        for (int x = strip->left; x < strip->right; x += 5)
            for (int y = 0; y < plan->atlas.height; y += 3) {
                const struct st_section *section = &plan->atlas.sections[x / ST_SECTION_WIDTH];
                struct st_point4 thing = st_strip_point(plan, strip, (struct st_point){ x, y });
                struct st_point at[ST_SIDES];

                if (rig->panorama.projection == ST_PROJECTION_GROUND)
                    thing.y -= part;
                else
                    thing.w = (thing.w > 0 ? thing.w : 1) / part;
                if (!find_in_strip(remap, strip, 0, from[0], thing, &at[0]) ||
                    !find_in_strip(remap, strip, 1, from[1], thing, &at[1]))
                    continue;
                assert_near(remainder(at[0].x - at[1].x, plan->period), 0, 0.05);
                require(at[0].y > at[1].y, "a near thing has the disparity %g", at[0].y - at[1].y);
                found += at[0].y - at[1].y < section->most;
            }
        assert_in_range(found, 50, INT_MAX);
    }
}

TEST(columns_are_epipolar_lines_without_positions)
{
    g_auto(StRig) rig = { 0 }, truth = { 0 };

    ring(&rig, 4, 0);
    ring(&truth, 4, 0.04);
    assert_rectified(&rig, &truth, 0.7, 4);

    st_rig_clear(&rig);
    dual_fisheye(&rig);
    truth.cameras[0].pose = (struct st_pose){ .x = -0.02 };
    truth.cameras[1].pose = (struct st_pose){ .x = 0.02 };
    assert_rectified(&rig, &truth, 0.7, 1);

    st_rig_clear(&rig);
    cropped_pair(&rig);
    truth.cameras[0].pose.x = 0.03;
    truth.cameras[1].pose.x = -0.03;
    assert_rectified(&rig, &truth, 1, 1);
}

TEST(columns_are_epipolar_lines_with_positions)
{
    g_auto(StRig) rig = { 0 };

    ring(&rig, 4, 0.1);
    rig.cameras[1].pose.y = 0.06; /* which no guess from the axes would find */
    assert_rectified(&rig, &rig, 0.7, 4);
    rig.panorama.distance = 1.5;
    assert_rectified(&rig, &rig, 0.5, 4);

    st_rig_clear(&rig);
    surround_view(&rig);
    assert_rectified(&rig, &rig, 0.15, 4);
}

/* The flow would take it for parallax, in a scene that has none. */
TEST(the_meshes_have_no_bias)
{
    g_auto(StRig) rig = { 0 };

    dual_fisheye(&rig);

    g_autoptr(StRemap) remap = st_remap_new(&rig, NULL, NULL);
    const struct st_atlas_plan *plan = remap->atlas_plan;
    const int top =
        (int)(plan->strips->origin.y + M_PI_2 * plan->scale) / ST_ATLAS_CELL * ST_ATLAS_CELL;

    for (int side = 0; side < ST_SIDES; side++) {
        double bias = 0;

        for (int y = top; y < top + ST_ATLAS_CELL; y++)
            for (int x = plan->atlas.width / 2; x < plan->atlas.width / 2 + ST_ATLAS_CELL; x++) {
                const struct st_point source =
                    st_atlas_source(&plan->atlas, side, (struct st_point){ x, y });

                bias += st_strip_place(plan, plan->strips, surface_at(remap, side, source)).y - y;
            }
        assert_near(bias / (ST_ATLAS_CELL * ST_ATLAS_CELL), 0, 0.02);
    }
}

TEST(positions_decide_the_sweep)
{
    g_auto(StRig) rig = { 0 };

    ring(&rig, 4, 0.05);
    rig.panorama.distance = 1;

    g_autoptr(StRemap) remap = st_remap_new(&rig, NULL, NULL);
    const struct st_atlas_plan *plan = remap->atlas_plan;
    const struct st_section *section =
        &plan->atlas.sections[(int)plan->strips[0].middle / ST_SECTION_WIDTH];
    const double at_a_metre = 0.05 * M_SQRT2 * 256 / (2 * M_PI);

    assert_near(section->least, -at_a_metre - 8, 1);
    assert_near(section->most, fmax(at_a_metre * (1 / 0.4 - 1), 8), 1);
}

TEST(a_strip_that_closes_on_itself_repeats_its_ends)
{
    g_auto(StRig) rig = { 0 };

    dual_fisheye(&rig);

    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    const struct st_atlas *atlas = &map->tiles.parallax.atlas;
    const struct st_warp *tables = &map->tiles.parallax.warp;
    const int period = map->remap->atlas_plan->period, spare = (atlas->width - period) / 2;

    assert_in_range(spare, ST_FLOW_SUPPORT + ST_MAX_SLIP, 4 * ST_SECTION_WIDTH);
    for (int x = 0; x < 2 * spare; x += ST_ATLAS_CELL) {
        assert_memory_equal(&atlas->sections[x / ST_SECTION_WIDTH],
                            &atlas->sections[(x + period) / ST_SECTION_WIDTH],
                            sizeof(struct st_section));
        for (int y = 0; y <= atlas->height; y += ST_ATLAS_CELL)
            assert_memory_equal(&atlas->nodes[st_atlas_node_index(atlas, 1, x, y)],
                                &atlas->nodes[st_atlas_node_index(atlas, 1, x + period, y)],
                                sizeof(struct st_node));
    }
    for (uint32_t i = 0; i < tables->entry_count; i++)
        if (tables->entries[i].share)
            assert_in_range(tables->entries[i].x / ST_ATLAS_ONE, spare - 1, spare + period);

    const struct st_point nadir = st_strip_place(
        map->remap->atlas_plan, map->remap->atlas_plan->strips, (struct st_point4){ 0, 1, 0, 0 });
    assert_near(remainder(nadir.x + 0.5 - spare, period), 0, 1e-6);
}

TEST(a_rig_without_a_seam_has_no_atlas)
{
    g_auto(StRig) rig = { 0 };

    ring(&rig, 4, 0);
    show(&rig, ST_PROJECTION_RECTILINEAR, 64, 48, 20);
    rig.panorama.rotate.yaw = 45;

    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    assert_int_equal(map->tiles.parallax.atlas.width, 0);
    assert_int_equal(map->tiles.parallax.warp.entry_count, 0);
}

TEST(an_atlas_that_would_be_too_large_is_coarser)
{
    g_auto(StRig) rig = { 0 };
    struct st_camera_model models[2];

    /* Side by side, but one above the other: the seam runs down the columns. */
    cropped_pair(&rig);
    rig.cameras[0].pose.y = 0.1;
    rig.cameras[0].lens.hfov = rig.cameras[1].lens.hfov = 30;
    show(&rig, ST_PROJECTION_RECTILINEAR, 2560, 2560, 22);
    for (int i = 0; i < 2; i++)
        st_camera_model_prepare(&models[i], &rig.cameras[i], (struct st_size){ 4000, 3000 });

    g_autoptr(StAtlasPlan) plan = st_atlas_plan_new(&rig, models);
    g_autoptr(GError) error = NULL;

    st_atlas_prove(&plan->atlas, 2, &error);
    assert_no_error(error);
    assert_in_range(plan->atlas.height, ST_MAX_SECTION_ROWS * 3 / 4, ST_MAX_ATLAS_HEIGHT);
}

/* The warp */

enum {
    UNWARPED = 8 /* comes after the cameras of any rig here */
};

/* Each camera's displacement of each pixel, as a place on the sphere; zero where it has no weight.
 */
struct field {
    const struct st_remap *remap;
    struct st_size size;
    struct st_ray (*rays)[UNWARPED + 1];
};

static void note_ray(void *context, const struct shown *shown)
{
    const struct field *field = context;

    if (shown->x < field->size.width && shown->y < field->size.height &&
        shown->weight >= ST_WEIGHT_ONE / 8)
        field->rays[shown->y * field->size.width + shown->x][shown->camera] =
            st_point4_ray(surface_at(field->remap, shown->camera, st_node_point(shown->position)));
}

static struct field field_of(const struct st_blend_map *map, int slip, int disparity)
{
    g_auto(OwnTiles) tiles = own_tiles(map);
    struct field field = { map->remap, st_panorama_size(&map->remap->rig.panorama) };

    field.rays = g_malloc0_n((size_t)field.size.width * field.size.height, sizeof(*field.rays));
    for (int y = 0; y < field.size.height; y++)
        for (int x = 0; x < field.size.width; x++)
            field.rays[y * field.size.width + x][UNWARPED] =
                st_panorama_ray(&map->remap->rig.panorama, (struct st_point){ x, y });
    warp(&tiles, slip, disparity, NULL);
    walk(&tiles, note_ray, &field);
    return field;
}

static bool is_ray(struct st_ray ray)
{
    return st_ray_dot(ray, ray) > 0;
}

/* The part of the blended pixels at which two cameras lie exactly the flow apart. */
static double part_that_meets(const struct field *field, int slip, int disparity)
{
    const struct st_atlas_plan *plan = field->remap->atlas_plan;
    double met = 0, blended = 0;

    for (int i = 0; i < field->size.width * field->size.height; i++)
        for (const struct st_strip *strip = plan->strips; strip < plan->strips + plan->strip_count;
             strip++) {
            const struct st_ray a = field->rays[i][strip->cameras[0]],
                                b = field->rays[i][strip->cameras[1]];

            if (!is_ray(a) || !is_ray(b))
                continue;

            const struct st_point from = st_strip_place(plan, strip, st_point4_along(b, 0));
            const struct st_point to = st_strip_place(plan, strip, st_point4_along(a, 0));
            const double area =
                field->remap->rig.panorama.projection == ST_PROJECTION_EQUIRECTANGULAR
                    ? hypot(a.x, a.z)
                    : 1;

            blended += area;
            met += area * (hypot(remainder(to.x - from.x, plan->period) - slip,
                                 to.y - from.y - disparity) < 0.25);
        }
    return met / blended;
}

static struct st_vector moved_by(const struct field *field, int x, int y, int camera)
{
    const struct st_ray from = field->rays[y * field->size.width + x][UNWARPED];
    const struct st_ray to = field->rays[y * field->size.width + x][camera];

    return (struct st_vector){ to.x - from.x, to.y - from.y, to.z - from.z };
}

/* The greatest change of a camera's displacement from a pixel to the next, in atlas pixels. */
static double worst_tear(const struct field *field)
{
    const double adjacent = cos(2 / st_panorama_scale(&field->remap->rig.panorama));
    const int width = field->size.width;
    double worst = 0;

    for (int i = 0; i < 2 * width * (field->size.height - 1); i++) {
        const int x = i / 2 % width, y = i / 2 / width, x2 = (x + i % 2) % width, y2 = y + !(i % 2);

        for (int camera = 0; camera < field->remap->rig.camera_count; camera++) {
            if (!is_ray(field->rays[y * width + x][camera]) ||
                !is_ray(field->rays[y2 * width + x2][camera]) ||
                st_ray_dot(field->rays[y * width + x][UNWARPED],
                           field->rays[y2 * width + x2][UNWARPED]) < adjacent)
                continue;

            const struct st_vector a = moved_by(field, x, y, camera),
                                   b = moved_by(field, x2, y2, camera);
            worst = fmax(worst,
                         st_vector_length((struct st_vector){ a.x - b.x, a.y - b.y, a.z - b.z }));
        }
    }
    return worst * field->remap->atlas_plan->scale;
}

enum {
    SLIP = 1,
    DISPARITY = 4, /* at these rigs' scale, 6 cm from 0.6 m */
};

/* A tear would be half of the disparity or all of it. */
static void assert_meets_untorn(const struct st_blend_map *map, double part)
{
    const struct field field = field_of(map, SLIP, DISPARITY);
    const double met = part_that_meets(&field, SLIP, DISPARITY), tear = worst_tear(&field);

    g_free(field.rays);
    assert_near(met, 1, 1 - part);
    assert_near(tear, 0, DISPARITY / 4.0);
}

static void assert_rig_meets_untorn(struct st_rig *rig, double part)
{
    g_autoptr(StBlendMap) map = plan_rig(rig, ST_ALL_CAMERAS);

    assert_meets_untorn(map, part);
    st_rig_clear(rig);
}

TEST(cameras_meet_across_the_wrap_the_poles_and_faces)
{
    g_auto(StRig) rig = { 0 };

    dual_fisheye(&rig);
    assert_rig_meets_untorn(&rig, 0.999);
    dual_fisheye(&rig);
    show(&rig, ST_PROJECTION_EQUIANGULAR_CUBEMAP, 388, 264, 0);
    rig.panorama.rotate.yaw = 30;
    assert_rig_meets_untorn(&rig, 0.999);
    cropped_pair(&rig);
    assert_rig_meets_untorn(&rig, 0.85);
}

TEST(a_change_of_partner_is_small_and_shows_no_tear)
{
    g_auto(StRig) rig = { 0 };

    ring(&rig, 4, 0);
    assert_rig_meets_untorn(&rig, 0.95);
}

/* Whatever stands upright would bend where it runs out of the pictures. */
TEST(the_rows_at_the_edge_of_a_picture_move_with_the_rest)
{
    g_auto(StRig) rig = { 0 };

    cropped_pair(&rig);
    show(&rig, ST_PROJECTION_RECTILINEAR, 320, 254, 60); /* 7 rows more at each end */

    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    const struct field field = field_of(map, 0, 2 * DISPARITY);
    const double middle =
        st_vector_length(moved_by(&field, 160, 127, 0)) * map->remap->atlas_plan->scale;

    assert_near(middle, DISPARITY, 0.2);
    for (int y = 7; y < 247; y++)
        assert_near(st_vector_length(moved_by(&field, 160, y, 0)) * map->remap->atlas_plan->scale,
                    middle, 0.3);
    g_free(field.rays);
}

TEST(the_poles_have_larger_cells)
{
    g_auto(StRig) rig = { 0 };

    dual_fisheye(&rig);

    g_autoptr(StRemap) remap = st_remap_new(&rig, NULL, NULL);
    struct st_tile_rays rays;

    st_tile_rays_fill(&rays, remap, 0);
    assert_int_equal(st_warp_cell_shift(remap->atlas_plan, &rays), 3);
    st_tile_rays_fill(&rays, remap, remap->tile_count / 4);
    assert_int_equal(st_warp_cell_shift(remap->atlas_plan, &rays), 2);
}

/* Gives the first camera all that it sees well, as far as a dynamic seam might. */
static void favour_first(const void *context, int tile, struct st_tile_weights *weights)
{
    const struct st_blend_map *map = context;
    struct st_tile_rays rays;

    st_blend_map_tile_weights(map, tile, weights);
    st_tile_rays_fill(&rays, map->remap, tile);
    if (!(weights->cameras & 1))
        memset(weights->of[0], 0, ST_TILE_PIXELS);
    weights->cameras |= 1;
    for (int i = 0; i < ST_TILE_PIXELS; i++) {
        if (st_tile_quality(&rays, &map->remap->models[0], i % ST_TILE_WIDTH, i / ST_TILE_WIDTH) <
            0.02)
            continue;
        for (int camera = 0; camera < map->remap->rig.camera_count; camera++)
            weights->of[camera][i] = camera ? 0 : ST_WEIGHT_ONE;
    }
}

TEST(moved_seams_and_lost_cameras_share_the_atlas_and_show_no_tear)
{
    g_auto(StRig) rig = { 0 };

    ring(&rig, 8, 0);

    g_autoptr(StBlendMap) fixed = plan_rig(&rig, ST_ALL_CAMERAS);
    g_autoptr(StReviser) reviser = st_reviser_new(fixed, NULL, NULL);
    struct st_blend_map *moved = st_reviser_add_map(reviser);

    revise_all(reviser, moved, favour_first, fixed);

    g_autoptr(StBlendMap) lost = st_blend_map_new(fixed->remap, ~UINT32_C(4), NULL);
    g_autoptr(StBlendMap) alone = st_blend_map_new(fixed->remap, 1, NULL);

    assert_ptr_equal(moved->tiles.parallax.atlas.nodes, fixed->tiles.parallax.atlas.nodes);
    assert_ptr_equal(lost->tiles.parallax.atlas.nodes, fixed->tiles.parallax.atlas.nodes);
    assert_meets_untorn(moved, 0.95);
    assert_meets_untorn(lost, 0.95);
    assert_int_equal(alone->tiles.parallax.warp.entry_count, 0);
}

TEST(sample_points_move_as_the_pixels_do)
{
    g_auto(StRig) rig = { 0 };
    int moved = 0;

    dual_fisheye(&rig);
    rig.blend = ST_BLEND_MULTIBAND;
    rig.feather = 30;

    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    const struct field field = field_of(map, SLIP, DISPARITY);
    g_auto(OwnTiles) tiles = own_tiles(map);

    warp(&tiles, SLIP, DISPARITY, NULL);
    for (uint32_t i = 0; i < tiles.pyramid.point_count; i++) {
        const int camera = tiles.pyramid.points[i].source;
        const struct st_point4 from =
            surface_at(map->remap, camera, st_node_point(map->tiles.pyramid.points[i].at));
        const struct st_point4 to =
            surface_at(map->remap, camera, st_node_point(tiles.pyramid.points[i].at));
        struct st_point at;

        assert_true(st_panorama_project(&rig.panorama, from, &at));

        const int x = (int)CLAMP(at.x + 0.5, 0, field.size.width - 1),
                  y = (int)CLAMP(at.y + 0.5, 0, field.size.height - 1);
        if (!is_ray(field.rays[y * field.size.width + x][camera]))
            continue;

        const struct st_vector way = moved_by(&field, x, y, camera);
        const struct st_vector error = { to.x - from.x - way.x, to.y - from.y - way.y,
                                         to.z - from.z - way.z };
        assert_near(st_vector_length(error) * map->remap->atlas_plan->scale, 0, 0.25);
        moved += st_vector_length(way) * map->remap->atlas_plan->scale > 1;
    }
    g_free(field.rays);
    assert_in_range(moved, 50, INT_MAX);
}

/* Whatever the flow */

static bool footprint_holds(const struct st_footprint *footprint, struct st_size size,
                            struct st_node position)
{
    const int x = CLAMP(position.x >> ST_POSITION_BITS, 0, size.width - 1);
    const int y = CLAMP(position.y >> ST_POSITION_BITS, 0, size.height - 1);

    for (const struct st_rect *box = footprint->strips; box < footprint->strips + ST_MAX_STRIPS;
         box++)
        if (x >= box->left && x < box->right && y >= box->top && y < box->bottom)
            return true;
    return false;
}

static void check_tap(const struct st_blend_map *map, int camera, struct st_node tap, double slack)
{
    const struct st_camera_model *model = &map->remap->models[camera];
    const struct st_point at = st_node_point(tap);

    require(footprint_holds(&map->footprints[camera], model->size, tap),
            "%g,%g of camera %d is outside its footprint", at.x, at.y, camera);
    require(st_camera_model_mask_clearance(model, at) > -slack,
            "a tap at %g,%g of camera %d reads a mask", at.x, at.y, camera);
}

/* The guard round a mask allows for the mesh's error, which the clearance does not know. */
static void check_taps(void *context, const struct shown *shown)
{
    const struct st_patch_filter filter = shown->filter;

    for (int i = 0; i < (filter.more_across || filter.more_down ? 4 : 1); i++)
        check_tap(context, shown->camera,
                  st_tap_position(shown->position, filter.tap_step,
                                  i % 2 ? filter.more_across : -filter.more_across,
                                  i / 2 ? filter.more_down : -filter.more_down),
                  0.13);
}

static void check_strips(const struct st_blend_map *map)
{
    const struct st_atlas *atlas = &map->tiles.parallax.atlas;

    for (int i = 0; i < ST_SIDES * st_atlas_pixels(atlas); i++) {
        const int x = i % atlas->width, y = i / atlas->width % atlas->height,
                  side = i / st_atlas_pixels(atlas);
        const struct st_section *section = &atlas->sections[x / ST_SECTION_WIDTH];
        int least = UINT8_MAX - 1;

        if (!atlas->clearances[i])
            continue;
        for (int j = 0; j < 9; j++)
            least =
                MIN(least,
                    j == 4 ? least : st_atlas_clearance(atlas, side, x + j % 3 - 1, y + j / 3 - 1));
        assert_int_equal(atlas->clearances[i], least + 1);
        assert_true(y >= section->first_row && y < section->end_row);
        for (int j = 0; j < 4 && least == 0; j++)
            check_tap(
                map, section->cameras[side],
                st_node_near(st_atlas_source(
                    atlas, side,
                    (struct st_point){ x + (j % 2 ? 0.25 : -0.25), y + (j / 2 ? 0.25 : -0.25) })),
                0);
    }
}

/* Returns how many nodes and sample points have entries. */
static uint32_t check_wild_flows(const struct st_blend_map *map, GRand *random)
{
    g_auto(OwnTiles) tiles = own_tiles(map);
    g_autoptr(GError) error = NULL;

    check_strips(map);
    for (int i = 0; i < 2 && tiles.parallax.warp.entry_count; i++) {
        warp(&tiles, ST_MAX_SLIP, ST_MAX_DISPARITY, i ? random : NULL);
        walk(&tiles, check_taps, (void *)map);
        for (uint32_t j = tiles.parallax.warp.first_point; j < tiles.parallax.warp.entry_count;
             j++) {
            const struct st_sample_point *point =
                &tiles.pyramid.points[tiles.parallax.warp.entries[j].target];

            for (int tap = 0; tap < ST_SAMPLE_LUMA_TAPS * ST_SAMPLE_LUMA_TAPS; tap += 3)
                check_tap(map, point->source, st_sample_luma_tap(point, tap), 0.13);
        }

        /* What the warp has made must be safe as a plan of its own. */
        struct st_tiles made = tiles;
        made.parallax = (struct st_parallax){ 0 };
        st_tiles_prove(&made, &map->remap->rig, map->remap->sizes, &error);
        assert_no_error(error);
    }
    return tiles.parallax.warp.entry_count;
}

static void check_within_crop(void *context, const struct shown *shown)
{
    const struct st_point at = st_node_point(shown->position);

    (void)context;
    assert_true(hypot(at.x - 200, at.y - 200) < 200.13);
}

TEST(no_flow_reads_a_mask_or_leaves_the_crop)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_auto(StRig) rig = { 0 };

    dual_fisheye(&rig);
    rig.antialias = true;
    rig.feather = 40;
    add_mask(&rig.cameras[0], 360, 160, 60);
    add_mask(&rig.cameras[0], 200, 36, 0.5); /* small enough to slip between two nodes */
    add_mask(&rig.cameras[1], 40, 190, 0.5);
    for (int multiband = 0; multiband < 2; multiband++) {
        rig.blend = multiband ? ST_BLEND_MULTIBAND : ST_BLEND_FEATHER;

        g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
        g_auto(OwnTiles) tiles = own_tiles(map);

        assert_in_range(check_wild_flows(map, random), 1000, INT_MAX);
        warp(&tiles, ST_MAX_SLIP, ST_MAX_DISPARITY, NULL);
        walk(&tiles, check_within_crop, NULL);
    }
}

TEST(random_rigs_stay_in_bounds_under_any_flow)
{
    guint32 warped = 0;

    for (guint32 seed = 0; seed < rigs_to_try(RANDOM_RIGS); seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_auto(StRig) rig = { 0 };

        random_rig(&rig, random);
        randomise_finish(&rig, random);
        rig.match_parallax = true;

        g_autoptr(StBlendMap) map = plan_rig(&rig, seed % 4 ? ST_ALL_CAMERAS : g_rand_int(random));
        warped += check_wild_flows(map, random) > 0;
    }
    assert_in_range(warped, rigs_to_try(RANDOM_RIGS) / 4, INT_MAX);
}

/* The proof */

struct forgery {
    struct st_tiles tiles;
    struct st_atlas *atlas;
    struct st_warp *warp;
    struct st_section *section;
    struct st_warp_entry *single, *point; /* the first is of a patch that does not clamp */
    struct st_warp_pair *pairs;
};

static void forge(struct forgery *f, const struct st_blend_map *map)
{
    f->tiles = own_tiles(map);
    f->atlas = &f->tiles.parallax.atlas;
    f->warp = &f->tiles.parallax.warp;
    f->section = (struct st_section *)f->atlas->sections + 1;
    f->pairs = (struct st_warp_pair *)f->warp->pairs;
    f->point = (struct st_warp_entry *)f->warp->entries + f->warp->first_point;
    for (f->single = f->point - 1;; f->single--)
        for (const struct st_patch *patch = f->tiles.patches;
             patch < f->tiles.patches + f->tiles.patch_count; patch++)
            if (!patch->clamps && f->single->target - patch->mesh < (uint32_t)st_patch_nodes(patch))
                return;
}

static void assert_refused(struct forgery *f, const struct st_blend_map *map, const char *message)
{
    g_autoptr(GError) error = NULL;

    assert_false(st_tiles_prove(&f->tiles, &map->remap->rig, map->remap->sizes, &error));
    assert_contains(error->message, message);
    own_tiles_clear(&f->tiles);
    forge(f, map);
}

#define assert_proof_fails(change, message) ((change), assert_refused(&f, map, message))

/* Has the first pair move all of its weight into a block that a patch of the same tile has too. */
static void share_a_block(struct forgery *f)
{
    struct st_patch *patches = (struct st_patch *)f->tiles.patches, *own = patches;
    struct st_patch *later = patches + f->tiles.patch_count - 1;

    while (!own->next || own->weights != f->pairs->weights[0])
        own++;
    memset((uint8_t *)f->tiles.weights + (size_t)own->weights * ST_TILE_PIXELS, 0, ST_TILE_PIXELS);
    patches[own->next].next = later - patches;
    patches[own->next].weights = own->weights;
}

TEST(the_proof_refuses_every_bad_table)
{
    g_auto(StRig) rig = { 0 };
    struct forgery f;

    dual_fisheye(&rig);
    rig.blend = ST_BLEND_MULTIBAND;

    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    forge(&f, map);
    assert_true(st_tiles_prove(&f.tiles, &rig, map->remap->sizes, NULL));

    assert_proof_fails(f.atlas->width--, "its atlas is");
    assert_proof_fails(f.atlas->width = 0, "its atlas is");
    assert_proof_fails(f.atlas->height = -ST_ATLAS_CELL, "its atlas is");
    assert_proof_fails(f.atlas->width = 1 << 20, "its atlas is");
    assert_proof_fails(
        ((struct st_node *)f.atlas->nodes)[st_atlas_node_index(f.atlas, ST_SIDES, 0, 0) - 1].y =
            INT32_MAX,
        "of its atlas would overflow");
    assert_proof_fails(f.section->end_row = f.atlas->height + ST_ATLAS_CELL, "has rows");
    assert_proof_fails(f.section->first_row = f.section->end_row + ST_ATLAS_CELL, "has rows");
    assert_proof_fails(f.section->first_row++, "has rows");
    assert_proof_fails(f.section->least = 1, "tries disparities");
    assert_proof_fails(f.section->most = f.section->least + ST_MAX_SWEEP, "tries disparities");
    assert_proof_fails(f.section->cameras[1] = 2, "names camera 2 of 2");

    assert_proof_fails(f.warp->first_point = f.warp->entry_count + 1, "divides");
    assert_proof_fails(f.warp->first_single = f.warp->first_point + 1, "divides");
    assert_proof_fails(f.single->target = f.tiles.node_count, "moves node");
    assert_proof_fails(f.point->target = f.tiles.pyramid.point_count, "moves sample point");
    assert_proof_fails(f.single->target = f.warp->entries[0].target, "as another does");
    assert_proof_fails(f.single->side = 2, "has side 2");
    assert_proof_fails(f.single->share = ST_SHARE_ONE + 1, "share 257");
    assert_proof_fails(f.single->least_y = 1, "leave out zero");
    assert_proof_fails(f.single->radius = 400, "unclamped");
    assert_proof_fails(f.single->base.x = 400 * ST_POSITION_ONE, "unclamped");
    assert_proof_fails(f.point->radius = UINT16_MAX, "would overflow");
    assert_proof_fails(f.point->base.y = INT32_MIN, "would overflow");

    assert_proof_fails(f.pairs[1].first_entry--, "as another does");
    assert_proof_fails(f.warp->first_single--, "ends beyond the pairs'");
    assert_proof_fails(f.pairs->cell_shifts[1] = 5, "cells of");
    assert_proof_fails(f.pairs->weights[1] = f.tiles.weight_blocks, "weights beyond");
    assert_proof_fails(f.pairs[1].weights[0] = f.pairs->weights[0], "as another does");
    assert_proof_fails(((uint8_t *)f.warp->weights)[ST_TILE_PIXELS]++, "more than one");
    assert_proof_fails(share_a_block(&f), "more than one");
    own_tiles_clear(&f.tiles);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_are_epipolar_lines_without_positions),
        cmocka_unit_test(columns_are_epipolar_lines_with_positions),
        cmocka_unit_test(the_meshes_have_no_bias),
        cmocka_unit_test(positions_decide_the_sweep),
        cmocka_unit_test(a_strip_that_closes_on_itself_repeats_its_ends),
        cmocka_unit_test(a_rig_without_a_seam_has_no_atlas),
        cmocka_unit_test(an_atlas_that_would_be_too_large_is_coarser),
        cmocka_unit_test(cameras_meet_across_the_wrap_the_poles_and_faces),
        cmocka_unit_test(a_change_of_partner_is_small_and_shows_no_tear),
        cmocka_unit_test(the_rows_at_the_edge_of_a_picture_move_with_the_rest),
        cmocka_unit_test(the_poles_have_larger_cells),
        cmocka_unit_test(moved_seams_and_lost_cameras_share_the_atlas_and_show_no_tear),
        cmocka_unit_test(sample_points_move_as_the_pixels_do),
        cmocka_unit_test(no_flow_reads_a_mask_or_leaves_the_crop),
        cmocka_unit_test(random_rigs_stay_in_bounds_under_any_flow),
        cmocka_unit_test(the_proof_refuses_every_bad_table),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
