/* Shrinking: its filters, its vector code, and what a plan has it do. */
#include <math.h>

#include "kernels/checks.h"
#include "kernels/cpu/shrink.h"
#include "lib/backend/stages.h"
#include "lib/plan/shrink_filter.h"
#include "tests/support/images.h"
#include "tests/support/rigs.h"
#include "tests/support/test.h"

static const int periods[] = { 2, 3, 4, 6, 8 };

/* Filters */

struct moments {
    int weight, sum; /* of the weights, and of each times its place */
};

static void add_weight(struct moments *moments, int weight, int place)
{
    moments->weight += weight;
    moments->sum += weight * place;
}

/* A weight has six bits, so its rounding may move the middle by some hundredths of a sample. */
static void assert_centred(struct moments moments, double middle)
{
    const double found = (double)moments.sum / moments.weight;

    assert_int_equal(moments.weight, 1 << ST_SHRINK_BITS);
    require(fabs(found - middle) < 0.1, "its middle is at %.2f, not %.2f", found, middle);
}

static void assert_phase_is_centred(const struct st_shrink_filter *filter, int phase, int period)
{
    const double factor = period / 2.0, first = ST_SHRINK_MARGIN + factor / 2 - 0.5;
    const double left = first + 2 * phase * factor;
    struct moments down = { 0 }, lumas[2] = { { 0 } }, chromas[2] = { { 0 } };

    for (int i = 0; i < filter->extent.rows; i++)
        add_weight(&down, filter->down[phase][i], filter->extent.first_row[phase] + i);
    for (int i = 0; i < filter->extent.pairs; i++)
        for (int j = 0; j < 2; j++) {
            const struct st_pair_weights *own = &filter->across[phase][i];
            const int pair = filter->extent.first_pair[phase] + i;

            add_weight(&lumas[0], own->left[j], 2 * pair + j);
            add_weight(&lumas[1], own->right[j], 2 * pair + j);
            add_weight(&chromas[j], own->chroma[j], pair);
        }
    assert_centred(down, first + phase * factor);
    assert_centred(lumas[0], left);
    assert_centred(lumas[1], left + factor);
    assert_centred(chromas[0], left / 2);
    assert_centred(chromas[1], (left - 0.5) / 2);
}

TEST(every_filter_fits_its_window_and_moves_nothing)
{
    for (size_t i = 0; i < G_N_ELEMENTS(periods); i++)
        for (int tenths = 5 * periods[i]; tenths <= 10 * ST_MAX_SHRINK_SCALE + 1; tenths++) {
            const struct st_shrink_filter filter = st_shrink_filter_for(periods[i], tenths / 10.0);

            assert_true(st_check_filters(&(struct st_checker){ 0 }, filter.extent, filter.extent,
                                         periods[i]));
            for (int phase = 0; phase < ST_SHRINK_PHASES; phase++)
                assert_phase_is_centred(&filter, phase, periods[i]);
        }
}

/* Vector code */

/* Black and white, so that the filters overshoot both ways. */
static void harden(const struct st_image *image)
{
    for (int plane = 0; plane < st_format_planes(image->layout.format); plane++)
        for (size_t i = 0; i < plane_bytes(&image->layout, plane); i++)
            image->planes[plane][i] = image->planes[plane][i] < 128 ? 0 : 255;
}

static void compare_block(enum st_isa isa, guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    const int period = periods[seed % G_N_ELEMENTS(periods)];
    const int largest = seed % 3 ? 300 : 20;
    struct st_shrink_filter filters[2];
    struct st_shrunk pictures[2] = { 0 };
    struct st_shrink_block block = { .left = 2, 1, 0, 1, .period = period };
    struct st_launch launch = { .tiles.shrink = { &block, filters, .block_count = 1 } };
    struct st_source *camera = &launch.sources[0];
    const int width = g_rand_int_range(random, 1, largest);
    const int height = g_rand_int_range(random, 1, largest / 2);

    block.column = (int16_t)g_rand_int_range(random, -1, width / ST_SHRINK_WIDTH + 2);
    block.row = (int16_t)g_rand_int_range(random, -1, height / ST_SHRINK_HEIGHT + 2);
    camera->image = guarded_image(st_layout_aligned(seed % ST_FORMAT_COUNT, width, height, 1),
                                  g_rand_boolean(random));
    camera->site_x = g_rand_int_range(random, 0, 2) * ST_POSITION_ONE / 2;
    camera->site_y = g_rand_int_range(random, 0, 3) * ST_POSITION_ONE / 2;
    fill_with_noise(&camera->image, random);
    if (g_rand_boolean(random))
        harden(&camera->image);

    for (int i = 0; i < 2; i++)
        filters[i] = st_shrink_filter_for(
            period, g_rand_double_range(random, period / 2.0, ST_MAX_SHRINK_SCALE));
    for (int i = 0; i < 2; i++) {
        pictures[i].picture.image =
            guarded_image(st_layout_aligned(ST_FORMAT_UYVY, ST_SHRINK_WIDTH + 4, 50, 1), false);
        launch.tiles.shrink.shrunk = &pictures[i];
        st_shrink_run(i ? isa : ST_ISA_C, &launch, 0, 1);
    }
    require(largest_difference(&pictures[0].picture.image, &pictures[1].picture.image) == 0,
            "%s differs in case %u", st_isa_name(isa), seed);
    guarded_image_free(&pictures[0].picture.image);
    guarded_image_free(&pictures[1].picture.image);
    guarded_image_free(&camera->image);
}

TEST(vector_code_equals_the_reference_in_any_format_and_at_any_edge)
{
    if (st_isa_best() == ST_ISA_C)
        skip_because("this machine has none of the instruction sets");
    for (guint32 seed = 1; seed <= 400; seed++)
        compare_block(st_isa_best(), seed);
}

/* Plans */

/* Each channel rises along a direction of its own. */
static void paint_ramps(const struct st_image *image, int period)
{
    for (int number = ST_Y; number < ST_CHANNELS; number++) {
        const struct st_channel channel = st_image_channel(image, number);
        const double angle = 0.5 + 2 * number, frequency = 0.3 / period;
        const int x_step = image->layout.width / channel.width;
        const int y_step = image->layout.height / channel.height;

        for (int y = 0; y < channel.height; y++)
            for (int x = 0; x < channel.width; x++)
                *st_channel_at(&channel, x, y) = (uint8_t)lround(
                    128 +
                    70 * sin(frequency * (x * x_step * cos(angle) + y * y_step * sin(angle))));
    }
}

/* The slopes reach 10 levels a shrunk pixel, so a quarter of one shows. */
TEST(a_smooth_picture_stays_where_it_is_in_every_format_siting_and_period)
{
    uint32_t seen = 0;

    for (int i = 0; i < 20; i++) {
        const int period = periods[i % G_N_ELEMENTS(periods)], side = 104 * period;
        struct scene scenes[2];
        g_auto(StRig) rig;

        flat_rig(&rig, (struct st_size){ side, side }, 30, (struct st_size){ 96, 96 }, 20);
        rig.cameras[0].pose.roll = 25 * i;
        for (int filters = 0; filters < 2; filters++) {
            rig.antialias = filters;

            g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
            scene_init(&scenes[filters], &rig, i % ST_FORMAT_COUNT, ST_FORMAT_UYVY);
            scenes[filters].table.cameras[0].colour.siting = i / ST_FORMAT_COUNT;
            paint_ramps(&scenes[filters].table.cameras[0].image, period);
            scene_stitch(&scenes[filters], &map->tiles);
            for (uint32_t block = 0; block < map->tiles.shrink.block_count; block++)
                seen |= 1u << map->tiles.shrink.blocks[block].period;
        }
        assert_in_range(largest_difference(&scenes[0].panorama, &scenes[1].panorama), 0, 2);
        scene_clear(&scenes[0]);
        scene_clear(&scenes[1]);
    }
    assert_int_equal(seen, 1 << 2 | 1 << 3 | 1 << 4 | 1 << 6 | 1 << 8);
}

/* A flag for each pixel of the shrunk picture, set in the marked blocks. The caller frees them. */
static bool *find_written(const struct st_shrink *shrink, const uint8_t marks[], uint32_t *count)
{
    bool *written = g_new0(bool, (size_t)shrink->width * shrink->height);

    for (uint32_t i = 0; i < shrink->block_count; i++) {
        const struct st_shrink_block block = shrink->blocks[i];

        if (!marks[st_mark_index(shrink, block.period, block.left, block.top)])
            continue;
        ++*count;
        for (int y = 0; y < st_shrunk_length(ST_SHRINK_HEIGHT, block.period); y++)
            for (int x = 0; x < st_shrunk_length(ST_SHRINK_WIDTH, block.period); x++) {
                bool *flag = &written[(block.top + y) * shrink->width + block.left + x];

                require(!*flag, "block %u overlaps another", i);
                *flag = true;
            }
    }
    return written;
}

static void assert_all_read_is_written(const struct st_tiles *tiles, const bool written[])
{
    const struct st_size size = { tiles->shrink.width, tiles->shrink.height };

    for (uint32_t i = 0; i < tiles->patch_count; i++) {
        if (!tiles->patch_filters[i].level)
            continue;

        /* That box is for any format, and this picture's chroma is sited left and on every row. */
        const struct st_rect any = st_patch_box(tiles, &tiles->patches[i], tiles->patch_filters[i]);
        const struct st_rect box = { any.left + 2, any.right - 1, any.top + 2, any.bottom - 2 };
        assert_true(st_box_is_inside(box, size));
        for (int y = box.top; y < box.bottom; y++)
            for (int x = box.left; x < box.right; x++)
                require(written[y * size.width + x], "patch %u reads %d,%d", i, x, y);
    }
}

TEST(patches_read_only_what_is_shrunk_whatever_the_flow)
{
    g_auto(StRig) rig;

    ring_rig(&rig, 4, (struct st_size){ 1280, 800 }, 640);
    rig.antialias = rig.match_parallax = true;

    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    const size_t length = st_flow_length(&map->tiles.parallax.atlas);
    g_autofree struct st_flow_vector *flow = g_new0(struct st_flow_vector, length);

    assert_true(map->tiles.shrink.block_count > 0 && length > 0);
    for (int corner = 0; corner < 4; corner++) {
        struct st_launch launch = { .tiles = map->tiles };
        g_autofree uint8_t *marks = g_malloc0(st_shrink_marks(&launch.tiles.shrink));
        uint32_t marked = 0;

        for (size_t i = 0; i < length; i++) {
            flow[i].x = corner % 2 ? 8000 : -8000;
            flow[i].y = corner / 2 ? 8000 : -8000;
        }
        st_launch_warp(&launch, flow);
        st_shrink_mark(corner % 2 ? ST_ISA_C : st_isa_best(), &launch.tiles, marks);

        g_autofree bool *written = find_written(&launch.tiles.shrink, marks, &marked);
        assert_all_read_is_written(&launch.tiles, written);
        assert_true(marked < launch.tiles.shrink.block_count);
        st_launch_free_parallax(&launch);
    }
}

TEST(big_cameras_into_a_small_panorama_mostly_take_one_tap)
{
    for (int scale = 2; scale <= 4; scale += 2) {
        g_auto(StRig) rig;
        uint32_t single = 0;

        ring_rig(&rig, 4, (struct st_size){ 960 * scale, 540 * scale }, 1920);
        rig.antialias = true;

        g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
        const struct st_tiles *tiles = &map->tiles;
        for (uint32_t i = 0; tiles->patch_filters && i < tiles->patch_count; i++)
            single += !tiles->patch_filters[i].more_across && !tiles->patch_filters[i].more_down;
        assert_true(2 * single > tiles->patch_count);
    }
}

/* At this size, a tile at a picture's edge reaches beyond it by more than the picture's width. */
TEST(a_small_panorama_shrinks_little_more_than_the_pictures)
{
    const struct st_size size = { 3840, 2160 };
    g_auto(StRig) rig;

    ring_rig(&rig, 3, size, 320);
    rig.antialias = true;
    for (int i = 0; i < rig.camera_count; i++) {
        rig.cameras[i].lens = (struct st_lens_params){ .model = ST_LENS_PINHOLE, .hfov = 90 };
        rig.cameras[i].pose = (struct st_pose){ .yaw = 70 * (i - 1) };
    }

    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    const int whole =
        rig.camera_count * (size.width / ST_SHRINK_WIDTH) * (size.height / ST_SHRINK_HEIGHT);
    assert_in_range(map->tiles.shrink.block_count, whole / 2, whole * 3 / 2);
}

/* Random rigs whose cameras are large enough to be shrunk */

enum {
    GREY = 100
};

static void enlarge(struct st_camera *camera, int by)
{
    const struct st_rect crop = camera->crop.rect;

    camera->width *= by;
    camera->height *= by;
    camera->crop.rect =
        (struct st_rect){ crop.left * by, crop.right * by, crop.top * by, crop.bottom * by };
    for (int i = 0; camera->mask_count > 0 && i < camera->masks->corner_count; i++) {
        camera->masks->corners[i].x *= by;
        camera->masks->corners[i].y *= by;
    }
}

/* A few single pixels, which can slip between any two nodes. */
static void hide_specks(struct st_camera *camera, GRand *random)
{
    g_auto(StBitmap) bitmap;

    assert_true(st_bitmap_init(&bitmap, camera->width, camera->height, NULL));
    for (int i = 0; i < 3; i++)
        bitmap.pixels[g_rand_int_range(random, 0, (gint32)st_bitmap_area(&bitmap))] = 1;
    camera->bitmap_mask = st_bitmap_mask_new(&bitmap, NULL);
}

/* Grey, but bright and coloured where it is hidden. */
static void paint_masks(const struct st_image *image, const struct st_camera *camera)
{
    const struct st_channel luma = st_image_channel(image, ST_Y), u = st_image_channel(image, ST_U);
    g_auto(StBitmap) hidden;

    assert_true(st_bitmap_init(&hidden, camera->width, camera->height, NULL));
    if (camera->bitmap_mask)
        st_bitmap_add(&hidden, &camera->bitmap_mask->bitmap);
    if (camera->mask_count > 0)
        st_mask_draw(camera->masks, &hidden);
    fill_with_level(image, (uint8_t[]){ GREY, 128, 128 });
    for (int y = 0; y < luma.height; y++)
        for (int x = 0; x < luma.width; x++)
            if (st_bitmap_row(&hidden, y)[x]) {
                *st_channel_at(&luma, x, y) = 255;
                *st_channel_at(&u, x / 2, y >> st_format_is_420(image->layout.format)) = 255;
            }
}

/* As a backend does it, but by the given @flow, and into a shrunk picture that starts green. */
static void stitch_marked(const struct scene *scene, const struct st_tiles *tiles,
                          const struct st_flow_vector flow[])
{
    const struct st_layout layout = st_shrunk_layout(&tiles->shrink);
    g_autofree uint8_t *pixels = g_malloc0_n(layout.height, layout.pitch[0]);
    g_autofree uint8_t *marks = g_malloc0(st_shrink_marks(&tiles->shrink));
    struct st_shrunk shrunk = { .picture.image = st_image_in_block(pixels, layout),
                                .marks = marks };
    struct st_launch launch = { *tiles, scene->panorama };

    st_launch_set_colour(&launch, scene->colour);
    for (int i = 0; i < ST_MAX_CAMERAS && scene->table.cameras[i].present; i++) {
        launch.sources[i].image = scene->table.cameras[i].image;
        st_source_set_colour(&launch.sources[i], &scene->table.cameras[i], scene->colour);
    }
    launch.tiles.shrink.shrunk = &shrunk;
    st_launch_warp(&launch, flow);
    st_shrink_mark(st_isa_best(), &launch.tiles, marks);
    st_shrink_run(st_isa_best(), &launch, 0, tiles->shrink.block_count);
    for (int i = 0; i < st_route_strips(tiles); i++)
        st_cpu_stitch_strip(st_isa_best(), &launch, i);
    st_launch_free_parallax(&launch);
}

static void assert_grey_or_black(const struct st_image *panorama, guint32 seed)
{
    const struct st_channel luma = st_image_channel(panorama, ST_Y);
    const struct st_channel u = st_image_channel(panorama, ST_U);

    for (int y = 0; y < luma.height; y++)
        for (int x = 0; x < luma.width; x++)
            require(*st_channel_at(&luma, x, y) <= GREY && *st_channel_at(&u, x / 2, y) == 128,
                    "rig %u has Y %d and U %d at %d,%d", seed, *st_channel_at(&luma, x, y),
                    *st_channel_at(&u, x / 2, y), x, y);
}

TEST(nothing_hidden_and_nothing_left_unshrunk_reaches_the_panorama)
{
    guint32 shrunk = 0;

    for (guint32 seed = 0; seed < rigs_to_try(12); seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_auto(StRig) rig;
        struct scene scene;

        random_rig(&rig, random);
        rig.antialias = true;
        rig.match_parallax = seed % 2;
        for (int i = 0; i < rig.camera_count; i++) {
            enlarge(&rig.cameras[i], g_rand_int_range(random, 1, rig.camera_count > 8 ? 2 : 6));
            if (g_rand_boolean(random))
                hide_specks(&rig.cameras[i], random);
        }

        g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
        const size_t length = st_flow_length(&map->tiles.parallax.atlas);
        g_autofree struct st_flow_vector *flow = g_new0(struct st_flow_vector, length);

        for (size_t i = 0; i < length; i++) {
            flow[i].x = (int16_t)g_rand_int_range(random, -2000, 2000);
            flow[i].y = (int16_t)g_rand_int_range(random, -2000, 2000);
        }
        scene_init(&scene, &rig, seed / 2 % ST_FORMAT_COUNT, ST_FORMAT_UYVY);
        for (int i = 0; i < rig.camera_count; i++)
            paint_masks(&scene.table.cameras[i].image, &rig.cameras[i]);
        stitch_marked(&scene, &map->tiles, flow);
        assert_grey_or_black(&scene.panorama, seed);
        shrunk += map->tiles.shrink.block_count > 0;
        scene_clear(&scene);
    }
    assert_true(shrunk >= rigs_to_try(12) / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_filter_fits_its_window_and_moves_nothing),
        cmocka_unit_test(vector_code_equals_the_reference_in_any_format_and_at_any_edge),
        cmocka_unit_test(a_smooth_picture_stays_where_it_is_in_every_format_siting_and_period),
        cmocka_unit_test(patches_read_only_what_is_shrunk_whatever_the_flow),
        cmocka_unit_test(big_cameras_into_a_small_panorama_mostly_take_one_tap),
        cmocka_unit_test(a_small_panorama_shrinks_little_more_than_the_pictures),
        cmocka_unit_test(nothing_hidden_and_nothing_left_unshrunk_reaches_the_panorama),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
