/* Privacy masks in the library: their polygons, where they fall in the cameras, and that nothing
 * under them reaches an output. */
#include "config/privacy.h"
#include "config/writer.h"
#include "lib/backend/backend.h"
#include "lib/context.h"
#include "lib/privacy/carry.h"
#include "lib/privacy/projection.h"
#include "lib/privacy/stencil.h"
#include "tests/support/images.h"
#include "tests/support/rigs.h"
#include "tests/support/test.h"

#define GREY ((const uint8_t[]){ 200, 100, 150 })

static struct st_config *parse(const char *text)
{
    g_autoptr(GError) error = NULL;
    struct st_config *config = st_config_parse(text, "privacy.conf", &error);

    assert_no_error(error);
    return config;
}

/* Polygons */

static struct st_config *parse_polygon(const char *corners, GError **error)
{
    g_autofree char *text = g_strdup_printf(
        "panorama = { width = 64; height = 32; }; privacy = ( { polygon = ( %s ); } );"
        "cameras = ( { source = \"sim:\"; width = 64; height = 64;"
        "              lens = { model = \"fisheye\"; hfov = 180; }; } );",
        corners);

    return st_config_parse(text, "privacy.conf", error);
}

TEST(a_polygon_holds_what_it_seems_to_on_a_panorama)
{
    static const struct {
        const char *corners;
        struct st_direction inside[2], outside[2];
    } cases[] = {
        { "[52, 2], [68, 2], [68, 18], [52, 18]",
          { { 60, 10 }, { 52, 3 } },
          { { 60, -10 }, { -120, 10 } } },
        { "[-60, 40], [-60, 60], [60, 60], [60, 40]",
          { { 0, 41 }, { 59, 59 } },
          { { 0, 61 }, { 180, 50 } } },
        { "[170, 0], [-170, 0], [-170, 9], [170, 9]",
          { { 180, 5 }, { -175, 5 } },
          { { 0, 5 }, { 169, 5 } } },
        { "[170, 0], [190, 0], [190, 9], [170, 9]",
          { { -180, 5 }, { -171, 5 } },
          { { 0, 5 }, { -169, 5 } } },
        { "[170, 0], [180, 0], [-180, 0], [-170, 0], [-170, 9], [-180, 9], [180, 9], [170, 9]",
          { { 175, 5 }, { -175, 5 } },
          { { 0, 5 }, { 175, 10 } } },
        { "[-180, -9], [180, -9], [180, 9], [-180, 9]",
          { { 0, 0 }, { 180, 8 } },
          { { 0, 10 }, { 90, -90 } } },
        { "[-180, 60], [180, 60], [180, 90], [-180, 90]",
          { { 9, 61 }, { 0, 89.99 } },
          { { 0, 59 }, { 0, -90 } } },
        { "[0, -60], [120, -60], [-120, -60]",
          { { 60, -61 }, { 0, -90 } },
          { { 60, -59 }, { 0, 90 } } },
        { "[0, 70], [-90, 60], [180, 70], [90, 60]",
          { { 0, 90 }, { 90, 61 } },
          { { 0, 69 }, { 0, -90 } } },
        { "[-180, 20], [0, 30], [180, 20], [180, -90], [-180, -90]",
          { { 0, 29 }, { 99, -89 } },
          { { 0, 31 }, { 0, 90 } } },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(StConfig) config = parse_polygon(cases[i].corners, &error);

        assert_no_error(error);
        for (int k = 0; k < 2; k++) {
            const struct st_polygon *polygon = &config->context.privacy->masks[0].polygon;

            require(st_polygon_contains(polygon, cases[i].inside[k]) &&
                        !st_polygon_contains(polygon, cases[i].outside[k]),
                    "%s, point %d", cases[i].corners, k);
        }
    }
}

TEST(an_ambiguous_polygon_is_refused_with_the_reason)
{
    static const char *const cases[][2] = {
        { "[0, 0], [9, 0]", "3 to 128 corners" },
        { "[0, 0], [9, 0], [9, 91]", "degrees of pitch" },
        { "[0, 0], [9, 0], [9]", "[yaw, pitch]" },
        { "[0, 0], [9, 9], [18, 18]", "no area" },
        { "[0, 90], [90, 90], [180, 90], [-90, 90]", "no area" },
        { "[0, 0], [9, 0], [0, 9], [12, 9]", "corners 2 and 4 cross" },
        { "[175, 0], [-175, 0], [175, 9], [-170, 9]", "cross" },
        { "[-100, 0], [100, 0], [100, 9], [-100, 9]", "either way round" },
        { "[0, 5], [90, -5], [180, 5], [-90, -4]", "either half" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;

        require(!parse_polygon(cases[i][0], &error), "%s is accepted", cases[i][0]);
        assert_contains(error->message, "privacy[0].polygon");
        assert_contains(error->message, cases[i][1]);
    }
}

/* Stencils */

static int level_at(const struct st_image *image, int channel, int x, int y)
{
    const struct st_channel own = st_image_channel(image, channel);

    return *st_channel_at(&own, own.width < image->layout.width ? x / 2 : x,
                          own.height < image->layout.height ? y / 2 : y);
}

static bool is_black_at(const struct st_image *image, int x, int y)
{
    return level_at(image, ST_Y, x, y) == 16 && level_at(image, ST_U, x, y) == 128 &&
           level_at(image, ST_V, x, y) == 128;
}

static void paint(const struct st_privacy_masks *masks, int camera, const struct st_image *image)
{
    g_autoptr(StStencil) stencil = st_stencil_new(
        masks, camera, (struct st_size){ image->layout.width, image->layout.height });
    struct st_paint tables = st_stencil_tables(stencil);

    tables.image = *image;
    tables.black = 16;
    st_paint_on_host(&tables);
}

/* Grey, under the masks. */
static struct st_image painted(const struct st_privacy_masks *masks, int camera,
                               enum st_format format, struct st_size size)
{
    const struct st_layout layout = st_layout_aligned(format, size.width, size.height, 4);
    const struct st_image image = st_image_in_block(g_malloc(st_layout_bytes(&layout)), layout);

    fill_with_level(&image, GREY);
    paint(masks, camera, &image);
    return image;
}

/* Whether @model has @ray in its picture, crop or no crop. */
static bool finds(const struct st_camera_model *model, struct st_ray ray, int *x, int *y)
{
    struct st_point at;

    if (!st_camera_model_project(model, ray, &at) || !(fabs(at.x) < 1e6 && fabs(at.y) < 1e6))
        return false;
    *x = (int)lround(at.x);
    *y = (int)lround(at.y);
    return *x >= 0 && *y >= 0 && *x < model->size.width && *y < model->size.height;
}

static struct st_privacy_mask box_mask(struct st_box box)
{
    struct st_privacy_mask mask = {
        .style = ST_PRIVACY_SOLID,
        .polygon = { 4,
                     { { box.left, box.top },
                       { box.right, box.top },
                       { box.right, box.bottom },
                       { box.left, box.bottom } } },
        .nearest = ST_DEFAULT_NEAREST,
    };

    assert_true(st_polygon_close(&mask.polygon, NULL));
    return mask;
}

static struct st_ray ray_within(struct st_box box, GRand *random)
{
    return st_ray_at(st_radians(g_rand_double_range(random, box.left, box.right)),
                     -st_radians(g_rand_double_range(random, box.bottom, box.top)));
}

/* Rays go forwards through the lens here, and backwards in the code. */
TEST(every_pixel_that_shows_the_place_is_painted_in_any_rig)
{
    int tried = 0;

    for (guint32 seed = 0; seed < rigs_to_try(3); seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        const double yaw = g_rand_double_range(random, -180, 180);
        const double pitch = g_rand_double_range(random, -90, 40);
        const struct st_box box = { yaw, yaw + (seed % 3 ? 90 : 0.01), pitch + 50, pitch };
        const struct st_privacy_mask mask = box_mask(box);
        int sources[ST_MAX_CAMERAS];
        g_auto(StRig) rig = { 0 };

        random_rig(&rig, random);
        for (int i = 0; i < ST_MAX_CAMERAS; i++)
            sources[i] = i;

        g_autoptr(StPrivacyMasks) masks = st_privacy_masks_new(&rig, sources);
        const struct st_panorama surface = st_privacy_surface(&rig.panorama);
        st_privacy_masks_add(masks, &mask);
        for (int i = 0; i < MIN(rig.camera_count, 3); i++) {
            const struct st_size size = { g_rand_int_range(random, 1, 400),
                                          g_rand_int_range(random, 1, 400) };
            const struct st_image image = painted(masks, i, seed % ST_FORMAT_COUNT, size);
            struct st_camera_model model;
            int x, y;

            st_camera_model_prepare(&model, &rig.cameras[i], size);
            for (int k = 0; k < 2000; k++) {
                const struct st_point4 point =
                    st_privacy_surface_point(&surface, ray_within(box, random));

                if (!finds(&model, st_camera_model_ray_to(&model, point), &x, &y))
                    continue;
                tried++;
                require(is_black_at(&image, x, y), "rig %u, camera %d, pixel %d,%d", seed, i, x, y);
            }
            g_free(image.planes[0]);
        }
    }
    assert_true(tried > 500);
}

#define PAIR(settings, left, right)                                                    \
    "panorama = { width = 64; height = 32; " settings " }; cameras = ("                \
    "{ name = \"left\"; source = \"sim:\"; width = 640; height = 480;"                 \
    "  lens = { model = \"pinhole\"; hfov = 90; }; pose = { yaw = -30; " left " }; }," \
    "{ name = \"right\"; source = \"sim:\"; width = 640; height = 480;"                \
    "  lens = { model = \"pinhole\"; hfov = 90; }; pose = { yaw = 30; " right " }; } );"

static const struct st_size vga = { 640, 480 };

TEST(little_more_than_the_polygon_is_painted)
{
    g_autoptr(StConfig) config = parse(
        PAIR("", "", "") "privacy = ( { polygon = ( [40, 2], [56, 2], [56, 18], [40, 18] ); } );");
    const struct st_image image = painted(config->context.privacy, 1, ST_FORMAT_NV12, vga);
    struct st_camera_model model;

    assert_int_equal(st_privacy_masked_cameras(config->context.privacy), 2);
    st_camera_model_prepare(&model, &config->rig.cameras[1], vga);
    for (int i = 0; i < vga.width * vga.height; i += 7) {
        const int x = i % vga.width, y = i / vga.width;
        struct st_ray ray;

        assert_true(st_camera_model_unproject(&model, (struct st_point){ x, y }, &ray));

        const struct st_direction at = st_direction_of(ray);
        if (fmax(fabs(at.yaw - 48), fabs(at.pitch - 10)) > 8 + 1.25)
            require(level_at(&image, ST_Y, x, y) == GREY[0], "%d,%d is painted", x, y);
    }
    g_free(image.planes[0]);
}

TEST(what_one_camera_shows_under_a_mask_is_hidden_in_the_other_at_any_depth)
{
    const struct st_box box = { -4, 4, 5, -5 };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(StConfig) config = parse(PAIR(
        "distance = 6;", "x = -0.2;", "x = 0.2; y = 0.1;") "privacy = ( { polygon = ( [-4, -5], "
                                                           "[4, -5], [4, 5], [-4, 5] ); } );");
    struct st_camera_model models[2];
    int x, y;

    for (int i = 0; i < 2; i++)
        st_camera_model_prepare(&models[i], &config->rig.cameras[i], vga);
    for (int i = 0; i < 2; i++) {
        const struct st_image image = painted(config->context.privacy, i, ST_FORMAT_UYVY, vga);
        int tried = 0;

        for (int k = 0; k < 4000; k++) {
            const struct st_vector eye = k % 2 ? models[!i].position : (struct st_vector){ 0 };
            const struct st_ray ray =
                st_ray_from(eye, st_point4_along(ray_within(box, random), 1 / 6.0));
            const double metres = 1 / g_rand_double_range(random, 1e-6, 1 / ST_DEFAULT_NEAREST);
            const struct st_point4 thing = { eye.x + metres * ray.x, eye.y + metres * ray.y,
                                             eye.z + metres * ray.z, 1 };

            if (finds(&models[i], st_ray_from(models[i].position, thing), &x, &y) && ++tried)
                require(is_black_at(&image, x, y), "camera %d shows it at %g metres", i, metres);
        }
        assert_true(tried > 3000);
        g_free(image.planes[0]);
    }
}

TEST(two_lenses_in_one_frame_each_hide_the_place_and_nothing_of_the_others)
{
    g_autoptr(StConfig) config =
        parse("panorama = { width = 64; height = 32; }; cameras = ("
              "{ source = \"a.png\"; width = 400; height = 200; crop = { shape = \"circle\"; right "
              "= 200; };"
              "  lens = { model = \"fisheye\"; fx = 57.3; fy = 57.3; cx = 99.5; cy = 99.5; }; },"
              "{ source = \"a.png\"; width = 400; height = 200; crop = { shape = \"circle\"; left "
              "= 200; };"
              "  lens = { model = \"fisheye\"; fx = 57.3; fy = 57.3; cx = 299.5; cy = 99.5; };"
              "  pose = { yaw = 180; }; } );"
              "privacy = ( { polygon = ( [120, -5], [130, -5], [130, 5], [120, 5] ); },"
              "            { polygon = ( [-45, -5], [-35, -5], [-35, 5], [-45, 5] ); } );");

    /* A degree is a pixel. The first lens's model would put yaw 125 at x = 224. */
    for (int i = 0; i < 2; i++) {
        const struct st_image image =
            painted(config->context.privacy, i, ST_FORMAT_I420, (struct st_size){ 400, 200 });

        assert_true(is_black_at(&image, 60, 100) && is_black_at(&image, 245, 100));
        assert_false(is_black_at(&image, 224, 100));
        g_free(image.planes[0]);
    }

    /* Without crops, either camera's raw picture still has the other's lens in it. */
    config->rig.cameras[0].crop.shape = config->rig.cameras[1].crop.shape = ST_CROP_NONE;

    g_autoptr(StPrivacyMasks) uncropped = st_privacy_masks_new(&config->rig, (const int[]){ 0, 0 });
    assert_int_equal(uncropped->frames[0] & uncropped->frames[1], 3);
}

TEST(pixelation_leaves_a_few_flat_blocks_and_nothing_from_under_a_solid_mask)
{
    g_autoptr(StConfig) config = parse(PAIR(
        "", "",
        "") "privacy = ("
            "{ polygon = ( [30, -10], [50, -10], [50, 10], [30, 10] ); style = \"pixelate\"; },"
            "{ polygon = ( [38, -2], [42, -2], [42, 2], [38, 2] ); } );");

    for (enum st_format format = 0; format < ST_FORMAT_COUNT; format++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(format);
        g_autoptr(GRand) same = g_rand_copy(random);
        const struct st_image one = painted(config->context.privacy, 1, format, vga);
        const struct st_image other = painted(config->context.privacy, 1, format, vga);
        const struct st_channel luma = st_image_channel(&other, ST_Y);
        int steps = 0;

        /* The mean of a flat picture is that picture. */
        for (int c = 0; c < ST_CHANNELS; c++)
            assert_int_equal(level_at(&one, c, 325, 195), GREY[c]);
        fill_with_noise(&one, random);
        fill_with_noise(&other, same);
        for (int i = 0; i < 16 * 16; i++)
            *st_channel_at(&luma, 368 + i % 16, 232 + i / 16) = 255;
        paint(config->context.privacy, 1, &one);
        paint(config->context.privacy, 1, &other);
        assert_int_equal(largest_difference(&one, &other), 0);
        assert_true(is_black_at(&one, 376, 240));
        for (int x = 320; x < 435; x++)
            steps += level_at(&one, ST_Y, x, 200) != level_at(&one, ST_Y, x + 1, 200);
        assert_in_range(steps, 2, 5);
        g_free(one.planes[0]);
        g_free(other.planes[0]);
    }
}

TEST(no_table_leads_the_kernel_outside_the_picture)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);

    for (int turn = 0; turn < 200; turn++) {
        const struct st_layout layout =
            st_layout_aligned(turn % ST_FORMAT_COUNT, g_rand_int_range(random, 1, 40),
                              g_rand_int_range(random, 1, 40), 4);
        const size_t bytes = st_layout_bytes(&layout);
        g_autofree uint8_t *block = g_malloc0(bytes);
        g_autofree struct st_span *spans = g_new(struct st_span, 8);
        struct st_paint_block blocks[4];
        const struct st_paint tables = {
            st_image_in_block(block, layout), blocks, spans, 4, 8, 2, 16
        };
        uint16_t n[48];

        for (size_t i = 0; i < G_N_ELEMENTS(n); i++)
            n[i] = (uint16_t)g_rand_int_range(random, 0, i % 7 ? 50 : 65536);
        for (int i = 0; i < 8; i++)
            spans[i] = (struct st_span){ n[3 * i], n[3 * i + 1], n[3 * i + 2] };
        for (int i = 0; i < 4; i++)
            blocks[i] = (struct st_paint_block){ n[24 + i], n[28 + i],      n[32 + i],
                                                 n[36 + i], n[40 + i] / 4u, n[44 + i] * 65537u };
        st_paint_on_host(&tables);

        /* Past the block, the sanitizer looks. */
        for (int plane = 0; plane < st_format_planes(layout.format); plane++)
            for (int y = 0; y < st_layout_rows(&layout, plane); y++)
                memset(tables.image.planes[plane] + (size_t)y * layout.pitch[plane], 0,
                       st_layout_row_bytes(&layout, plane));
        for (size_t i = 0; i < bytes; i++)
            require(block[i] == 0, "turn %d wrote byte %zu", turn, i);
    }
}

/* Drawn masks, and new geometry */

static struct st_config *draw(struct st_config *config, const char *body)
{
    g_autoptr(json_t) json = json_loads(body, 0, NULL);
    g_autoptr(GError) error = NULL;
    struct st_config *drawn = st_config_draw_mask(config, "door", json, &error);

    assert_no_error(error);
    return drawn;
}

/* The pixels that @a hides of a camera, and @b does not. */
static int uncovered(const struct st_privacy_masks *a, const struct st_privacy_masks *b, int camera)
{
    const struct st_image one = painted(a, camera, ST_FORMAT_NV12, vga);
    const struct st_image other = painted(b, camera, ST_FORMAT_NV12, vga);
    int hidden = 0, lost = 0;

    /* The edges are rounded anew, within the margin for chroma. */
    for (int y = 4; y < vga.height - 4; y += 2)
        for (int x = 4; x < vga.width - 4; x += 2)
            if (is_black_at(&one, x - 4, y - 4) && is_black_at(&one, x + 4, y + 4) &&
                is_black_at(&one, x + 4, y - 4) && is_black_at(&one, x - 4, y + 4)) {
                hidden++;
                lost += !is_black_at(&other, x, y);
            }
    g_free(one.planes[0]);
    g_free(other.planes[0]);
    assert_true(hidden > 100);
    return lost;
}

TEST(a_config_that_is_rewritten_for_new_poses_and_lenses_hides_the_same_pixels)
{
#define MASKS "privacy = ( { polygon = ( [-9, 0], [9, 0], [9, 14], [-9, 14] ) } ) # the last line"
    g_autoptr(StConfig) written = parse(PAIR("rotate = { yaw = 20; pitch = 5; };", "", "") MASKS);
    g_autoptr(StConfig) old = draw(written, "{\"polygon\": [[15, -15], [30, -15], [22, -2]]}");
    g_autoptr(StConfig) moved = parse(PAIR("", "pitch = 8; roll = 3;", "pitch = 5;") MASKS);
    g_autoptr(GError) error = NULL;

    moved->rig.cameras[1].lens.hfov = 97;

    g_autofree char *posed = st_config_revise(written, &moved->rig, NULL, "new.conf");
    g_autofree char *text = st_config_revise_masks(posed, old, &moved->rig, "new.conf", &error);
    assert_no_error(error);

    g_autoptr(StConfig) careless = parse(posed), revised = parse(text);
    assert_int_equal(revised->context.privacy->count, 2);
    assert_true(revised->context.privacy->masks[0].margin < 6);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(uncovered(old->context.privacy, revised->context.privacy, i), 0);
        assert_true(uncovered(old->context.privacy, careless->context.privacy, i) > 100);
    }

    g_autofree char *same =
        st_config_revise_masks(written->text, written, &written->rig, "new.conf", NULL);
    assert_string_equal(same, written->text);
}

/* Through a context */

enum {
    CAMERAS = 3,
    SIDE = 96,
};

static const struct st_box secret = { 45, 75, 20, -10 }; /* across a seam */

static struct st_config *ring(const char *privacy)
{
    g_autoptr(GString) text = g_string_new(privacy);

    g_string_append(
        text, "panorama = { width = 128; height = 64; }; antialias = true;"
              "match_exposure = true; match_parallax = true;"
              "blend = { mode = \"multiband\"; seams = \"dynamic\"; };"
              "views = ( { name = \"v\"; width = 48; height = 32; hfov = 50; } ); cameras = (");
    for (int i = 0; i < CAMERAS; i++)
        g_string_append_printf(text,
                               "{ source = \"sim:\"; width = %d; height = %d; pose = { yaw = %d; };"
                               "  lens = { model = \"fisheye\"; hfov = 190; }; },",
                               SIDE, SIDE, 120 * i);
    return parse(g_string_append(text, ");")->str);
}

#define SECRET "privacy = ( { polygon = ( [45, -10], [75, -10], [75, 20], [45, 20] ); } );"

/* Noise by @seed, but of one @level within the secret. */
static void draw_camera(const struct st_image *image, const struct st_camera *camera, guint32 seed,
                        uint8_t level)
{
    const struct st_size size = { image->layout.width, image->layout.height };
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct st_camera_model model;

    fill_with_noise(image, random);
    st_camera_model_prepare(&model, camera, size);
    for (int i = 0; i < size.width * size.height; i++) {
        const int x = i % size.width, y = i / size.width;
        struct st_ray ray;

        if (!st_camera_model_unproject(&model, (struct st_point){ x, y }, &ray))
            continue;

        const struct st_direction at = st_direction_of(ray);
        if (at.yaw < secret.left || at.yaw > secret.right || at.pitch < secret.bottom ||
            at.pitch > secret.top)
            continue;
        for (int c = 0; c < ST_CHANNELS; c++) {
            const struct st_channel channel = st_image_channel(image, c);

            *st_channel_at(&channel, c ? x / 2 : x, channel.height < size.height ? y / 2 : y) =
                level;
        }
    }
}

static struct st_frame *new_frame(struct st_device *device, enum st_format format,
                                  struct st_size size)
{
    const struct st_layout layout = st_device_layout(format, size.width, size.height);
    g_autoptr(StPool) pool = st_pool_new(device, &layout, 1, NULL);

    return st_pool_acquire(pool, 0);
}

enum origin {
    EXPENDABLE,
    POOLED,
    IMPORTED,
    ON_GPU,
    ORIGINS,
};

static struct st_frame *camera_frame(struct st_device *device, const struct st_camera *camera,
                                     enum origin origin, enum st_format format, int side,
                                     guint32 seed, uint8_t level)
{
    const struct st_layout layout = st_device_layout(format, side, side);
    struct st_frame *frame;

    if (origin == IMPORTED) {
        const size_t bytes = st_layout_bytes(&layout);
        uint8_t *block = g_malloc(bytes);
        struct st_memory memory = { .read_only = true,
                                    .image = st_image_in_block(block, layout),
                                    .release = g_free,
                                    .owner = block };

        for (int plane = 0; plane < st_format_planes(format); plane++)
            memory.bytes[plane] = plane_bytes(&layout, plane);
        frame = st_frame_import(device, &memory, NULL);
    } else {
        frame = new_frame(device, format, (struct st_size){ side, side });
    }
    draw_camera(st_frame_image(frame), camera, seed, level);
    if (origin == ON_GPU && device->ops->import) {
        g_autoptr(StPool) pool = st_pool_new_on_gpu(device, &layout, 1, NULL);
        g_autoptr(StFrame) host = frame;

        st_frame_submit(host);
        assert_true(st_frame_copy(frame = st_pool_acquire(pool, 0), host, NULL));
    }
    st_frame_set_expendable(frame, origin == EXPENDABLE);
    st_frame_submit(frame);
    return frame;
}

static void add_frame(GChecksum *sum, struct st_frame *frame)
{
    g_autoptr(GBytes) pixels = st_frame_read(frame, NULL);
    const struct st_image image =
        st_image_in_block(g_bytes_get_data(pixels, NULL), st_frame_image(frame)->layout);

    for (int plane = 0; plane < st_format_planes(image.layout.format); plane++)
        for (int y = 0; y < st_layout_rows(&image.layout, plane); y++)
            g_checksum_update(sum, image.planes[plane] + (size_t)y * image.layout.pitch[plane],
                              st_layout_row_bytes(&image.layout, plane));
}

static void change_to(struct st_context *context, const struct st_config *config)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(StContextChange) change = st_context_change_new(context, &config->context, &error);

    assert_no_error(error);
    st_context_apply(context, change);
}

static void adjust(struct st_context *context, struct st_config *written, GRand *random)
{
    g_autoptr(StConfig) config = st_config_vary(written);

    config->rig.panorama.rotate.pitch = g_rand_double_range(random, -30, 30);
    config->rig.panorama.distance = g_rand_double_range(random, 1, 9);
    for (int i = 0; i < CAMERAS; i++) {
        config->rig.cameras[i].pose.yaw += g_rand_double_range(random, -9, 9);
        config->rig.cameras[i].pose.x = g_rand_double_range(random, -0.1, 0.1);
    }
    change_to(context, config);
}

/* A digest of the outputs of some sets, and of the frames that a capture or a debug view would get.
 * Cameras come and go, repeat frames, and change their kind. */
static char *play(struct st_device *device, const char *privacy, int sets, uint8_t level)
{
    g_autoptr(StConfig) config = ring(privacy);
    g_autoptr(StContext) context = st_context_new(device, &config->context);
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    struct st_picture pictures[CAMERAS] = { { 0 } };

    for (int number = 0; number < sets; number++) {
        struct st_frame_set set = { number * ST_SECOND, ST_NO_TIME };
        g_autoptr(GError) error = NULL;

        if (number % 4 == 2)
            adjust(context, config, random);
        if (number % 8 == 6) {
            g_autoptr(StConfig) reloaded = ring(privacy);

            change_to(context, reloaded);
        }
        for (int i = 0; i < CAMERAS; i++) {
            if (number % 3 != 2) {
                st_frame_unref(pictures[i].frame);
                pictures[i].frame =
                    camera_frame(device, &config->rig.cameras[i], (number + 2 * i) % ORIGINS,
                                 (number / 2 + i) % ST_FORMAT_COUNT, number > 8 ? 61 : SIDE,
                                 number + 99 * i, level);
            }
            if (number % 5 != 3 + i)
                set.pictures[i] = pictures[i];
        }

        struct st_target targets[] = { { st_context_panorama(context) },
                                       { st_context_find_view(context, "v") } };
        const struct st_view_angles angles = { .yaw = g_rand_double_range(random, 40, 80),
                                               .pitch = g_rand_double_range(random, -20, 30),
                                               .hfov = g_rand_double_range(random, 5, 120) };
        assert_true(st_output_steer(targets[1].output, &angles, NULL));
        for (int t = 0; t < 2; t++)
            targets[t].frame = new_frame(device, t ? ST_FORMAT_NV12 : ST_FORMAT_UYVY,
                                         st_output_get_info(targets[t].output).frame_size);
        st_context_submit(context, &set, ST_MODE_DETERMINISTIC, targets, 2, &error);
        assert_no_error(error);
        for (int t = 0; t < 2; t++) {
            st_frame_wait(targets[t].frame, &error);
            assert_no_error(error);
            add_frame(sum, targets[t].frame);
            st_frame_unref(targets[t].frame);
        }
        for (int i = 0; i < CAMERAS; i++) {
            const struct st_camera_entry *entry =
                &st_output_last_stitch(targets[0].output)->table->cameras[i];
            g_autoptr(StFrame) read = entry->present ? st_device_find_frame(device, entry) : NULL;

            assert_int_equal(read != NULL, set.pictures[i].frame != NULL);
            if (read && *privacy)
                add_frame(sum, read);
        }
    }
    for (int i = 0; i < CAMERAS; i++)
        st_frame_unref(pictures[i].frame);
    return g_strdup(g_checksum_get_string(sum));
}

static struct st_device *open_device(struct st_device_params params)
{
    st_device_unref(device_or_skip(params.backend, params.memory));
    return st_device_open(&params, NULL);
}

static void check_secrecy(struct st_device_params params, int sets)
{
    g_autoptr(StDevice) device = open_device(params);
    g_autofree char *one = play(device, SECRET, sets, 30), *other = play(device, SECRET, sets, 220);
    g_autofree char *bare = play(device, "", 1, 30), *other_bare = play(device, "", 1, 220);

    assert_string_equal(one, other);
    assert_string_not_equal(bare, other_bare);
}

static const struct st_device_params cpu = { ST_BACKEND_CPU, .threads = 2 },
                                     managed = { ST_BACKEND_CUDA, ST_MEMORY_MANAGED },
                                     mirrored = { ST_BACKEND_CUDA, ST_MEMORY_DEVICE };

TEST(inputs_that_differ_only_under_a_mask_give_the_same_bytes_on_the_cpu)
{
    check_secrecy(cpu, 3);
}

TEST(and_for_longer_on_the_cpu)
{
    check_secrecy(cpu, 24);
    check_secrecy((struct st_device_params){ ST_BACKEND_CPU, .checked = true }, 7);
}

TEST(the_same_on_a_gpu_in_either_memory)
{
    check_secrecy(mirrored, 12);
    check_secrecy(managed, 12);
    check_secrecy((struct st_device_params){ ST_BACKEND_CUDA, ST_MEMORY_MANAGED, .checked = true },
                  4);
    check_secrecy((struct st_device_params){ ST_BACKEND_CUDA, ST_MEMORY_DEVICE, .checked = true },
                  4);
}

#define PLAIN                                                                   \
    "panorama = { width = 64; height = 32; }; cameras = ( { source = \"sim:\";" \
    "  width = 96; height = 96; lens = { model = \"fisheye\"; hfov = 190; }; } );"

/* The frame that was read for the one camera, or NULL if that was left out. */
static struct st_frame *stitch_one(struct st_device *device, struct st_context *context,
                                   struct st_frame *frame, enum st_mode mode, GError **error)
{
    g_autoptr(StFrame) panorama = new_frame(device, ST_FORMAT_UYVY, (struct st_size){ 64, 32 });
    const struct st_target target = { st_context_panorama(context), panorama };

    if (!st_context_submit(context, &(struct st_frame_set){ .pictures = { { frame } } }, mode,
                           &target, 1, error))
        return NULL;
    assert_true(st_frame_wait(panorama, NULL));

    const struct st_camera_entry *entry = &st_output_last_stitch(target.output)->table->cameras[0];
    return entry->present ? st_device_find_frame(device, entry) : NULL;
}

static void assert_shows(struct st_frame *frame, const struct st_image *expected)
{
    require(frame, "the camera was left out");

    g_autoptr(GBytes) pixels = st_frame_read(frame, NULL);
    const struct st_image image =
        st_image_in_block(g_bytes_get_data(pixels, NULL), st_frame_image(frame)->layout);
    assert_int_equal(largest_difference(&image, expected), 0);
}

static void check_frames(struct st_device_params params)
{
    g_autoptr(StDevice) device = open_device(params);
    g_autoptr(StConfig) bare = parse(PLAIN);
    g_autoptr(StConfig) config =
        parse(PLAIN "privacy = ( { polygon = ( [0, 0], [50, 9], [9, 40] ); },"
                    "{ polygon = ( [20, -60], [9, 30], [-70, 0] ); style = \"pixelate\"; } );");

    for (int turn = 0; turn < ORIGINS * ST_FORMAT_COUNT;
         turn += g_getenv("STITCHD_TEST_SLOW") ? 1 : 5) {
        const enum origin origin = turn % ORIGINS;
        const enum st_format format = turn / ORIGINS;
        const struct st_layout layout = st_device_layout(format, 75, 75);
        g_autofree uint8_t *block = g_malloc(st_layout_bytes(&layout));
        const struct st_image expected = st_image_in_block(block, layout);
        g_autoptr(StContext) context = st_context_new(device, &config->context);
        g_autoptr(StFrame) frame =
            camera_frame(device, &config->rig.cameras[0], origin, format, 75, 1, 9);
        g_autoptr(StFrame) read = stitch_one(device, context, frame, ST_MODE_DETERMINISTIC, NULL);
        g_autoptr(StFrame) again = stitch_one(device, context, frame, ST_MODE_DETERMINISTIC, NULL);

        /* Painted once, and in place wherever that is allowed. The caller's is let go. */
        assert_ptr_equal(read, again);
        assert_int_equal(read == frame, origin == EXPENDABLE && params.memory != ST_MEMORY_DEVICE);
        assert_int_equal(frame->references, read == frame ? 3 : 1);
        draw_camera(&expected, &config->rig.cameras[0], 1, 9);
        if (read != frame) {
            assert_shows(frame, &expected);
            change_to(context, bare);

            g_autoptr(StFrame) unmasked =
                stitch_one(device, context, frame, ST_MODE_DETERMINISTIC, NULL);
            assert_ptr_equal(unmasked, frame);
        }
        paint(config->context.privacy, 0, &expected);
        assert_shows(read, &expected);
    }
}

TEST(only_an_expendable_frame_is_altered_on_the_cpu)
{
    check_frames(cpu);
}

TEST(a_gpu_paints_the_same_bytes)
{
    check_frames(mirrored);
}

TEST(and_so_in_managed_memory)
{
    check_frames(managed);
}

TEST(live_a_frame_is_masked_or_left_out_and_a_new_mask_costs_no_frame)
{
    g_autoptr(StDevice) device = open_device(cpu);
    g_autoptr(StConfig) bare = parse(PLAIN), config = parse(PLAIN SECRET);
    const struct st_camera *camera = &config->rig.cameras[0];
    g_autoptr(StContext) context = st_context_new(device, &bare->context);
    g_autoptr(StFrame) first = camera_frame(device, camera, EXPENDABLE, ST_FORMAT_NV12, SIDE, 1, 9);
    g_autoptr(StFrame) next = camera_frame(device, camera, POOLED, ST_FORMAT_UYVY, SIDE, 1, 9);
    struct st_frame *read = stitch_one(device, context, first, ST_MODE_LIVE, NULL);

    assert_ptr_equal(read, first);
    st_frame_unref(read);

    /* It has been read, so it is no longer the context's to alter. */
    change_to(context, config);
    read = stitch_one(device, context, first, ST_MODE_LIVE, NULL);
    assert_true(read && read != first && is_black_at(st_frame_image(read), 78, 45));
    st_frame_unref(read);

    assert_null(stitch_one(device, context, next, ST_MODE_LIVE, NULL));
    while (!(read = stitch_one(device, context, next, ST_MODE_LIVE, NULL)))
        g_usleep(1000);
    assert_true(read != next && is_black_at(st_frame_image(read), 78, 45));
    st_frame_unref(read);
}

TEST(masks_that_are_not_known_let_nothing_be_shown)
{
    g_autoptr(StDevice) device = open_device(cpu);
    g_autoptr(StConfig) config = parse(PLAIN SECRET);
    g_autoptr(GError) error = NULL;

    config->context.privacy->failure = g_strdup("the file is damaged");

    g_autoptr(StContext) context = st_context_new(device, &config->context);
    g_autoptr(StFrame) frame =
        camera_frame(device, &config->rig.cameras[0], POOLED, ST_FORMAT_NV12, SIDE, 1, 9);
    assert_null(stitch_one(device, context, frame, ST_MODE_LIVE, &error));
    assert_no_error(error);

    g_autofree char *failure = st_context_privacy_failure(context);
    assert_contains(failure, "the file is damaged");
    assert_null(stitch_one(device, context, frame, ST_MODE_DETERMINISTIC, &error));
    assert_contains(error->message, "the file is damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_polygon_holds_what_it_seems_to_on_a_panorama),
        cmocka_unit_test(an_ambiguous_polygon_is_refused_with_the_reason),
        cmocka_unit_test(every_pixel_that_shows_the_place_is_painted_in_any_rig),
        cmocka_unit_test(little_more_than_the_polygon_is_painted),
        cmocka_unit_test(what_one_camera_shows_under_a_mask_is_hidden_in_the_other_at_any_depth),
        cmocka_unit_test(two_lenses_in_one_frame_each_hide_the_place_and_nothing_of_the_others),
        cmocka_unit_test(pixelation_leaves_a_few_flat_blocks_and_nothing_from_under_a_solid_mask),
        cmocka_unit_test(no_table_leads_the_kernel_outside_the_picture),
        cmocka_unit_test(a_config_that_is_rewritten_for_new_poses_and_lenses_hides_the_same_pixels),
        cmocka_unit_test(inputs_that_differ_only_under_a_mask_give_the_same_bytes_on_the_cpu),
        slow((struct CMUnitTest)cmocka_unit_test(and_for_longer_on_the_cpu)),
        cmocka_unit_test(only_an_expendable_frame_is_altered_on_the_cpu),
        cmocka_unit_test(live_a_frame_is_masked_or_left_out_and_a_new_mask_costs_no_frame),
        cmocka_unit_test(masks_that_are_not_known_let_nothing_be_shown),
    };
    const struct CMUnitTest on_gpu[] = {
        slow((struct CMUnitTest)cmocka_unit_test(the_same_on_a_gpu_in_either_memory)),
        cmocka_unit_test(a_gpu_paints_the_same_bytes),
        cmocka_unit_test(and_so_in_managed_memory),
    };

#ifdef ON_STANDIN
    (void)tests;
    return cmocka_run_group_tests(on_gpu, NULL, NULL);
#else
    return cmocka_run_group_tests(tests, NULL, NULL) + cmocka_run_group_tests(on_gpu, NULL, NULL);
#endif
}
