/* Sprites over a target, against the standards' formulas in double precision. Built twice: with the
 * real CUDA runtime, where those cases need a GPU, and with the stand-in. */
#include <math.h>

#include "capture/replay.h"
#include "config/config.h"
#include "lib/backend/backend.h"
#include "stitch/stitch.h"
#include "tests/support/images.h"
#include "tests/support/test.h"

enum {
    WIDTH = 70,
    HEIGHT = 38,
    SHEET_WIDTH = 50,
    SHEET_HEIGHT = 30,
    SHEET_PITCH = 4 * SHEET_WIDTH + 3,
};

typedef struct fixture {
    struct st_device *device;
    struct st_context *context;
    struct st_frame_set set;
    struct st_sprite_sheet *sheet;
    struct st_colour colour;
    uint8_t rgba[SHEET_HEIGHT][SHEET_PITCH];
} Fixture;

static void fixture_clear(struct fixture *fixture)
{
    st_sprite_sheet_unref(fixture->sheet);
    st_frame_set_clear(&fixture->set);
    st_context_free(fixture->context);
    st_device_unref(fixture->device);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Fixture, fixture_clear)

static struct st_frame *new_frame(const struct fixture *fixture, enum st_format format)
{
    return st_lone_frame_new(fixture->device, (struct st_layout){ format, WIDTH, HEIGHT }, NULL);
}

/* A camera of noise, and a sheet of noise of which a part is opaque and a part transparent. */
static void set_up(struct fixture *fixture, struct st_device_params params, struct st_colour colour,
                   GRand *random)
{
    g_autofree char *text = g_strdup_printf(
        "panorama = { projection = \"rectilinear\"; hfov = 50; width = %d; height = %d; };"
        "cameras = ({ source = \"sim:\"; width = %d; height = %d;"
        "             lens = { model = \"pinhole\"; hfov = 60; }; });",
        WIDTH, HEIGHT, WIDTH, HEIGHT);
    g_autoptr(StConfig) config = st_config_parse(text, "rig.conf", NULL);
    config->context.colour = fixture->colour = colour;
    fixture->device = st_device_open(&params, NULL);
    fixture->context = st_context_new(fixture->device, &config->context);
    fixture->set.pictures[0].frame = new_frame(fixture, ST_FORMAT_UYVY);
    fill_with_noise(st_frame_image(fixture->set.pictures[0].frame), random);
    st_frame_submit(fixture->set.pictures[0].frame);

    for (int y = 0; y < SHEET_HEIGHT; y++)
        for (int i = 0; i < SHEET_PITCH; i++) {
            const int level =
                g_rand_int_range(random, i % 4 == 3 ? -100 : 0, i % 4 == 3 ? 400 : 256);

            fixture->rgba[y][i] = CLAMP(level, 0, 255);
        }
    fixture->sheet =
        st_sprite_sheet_new(fixture->device, fixture->rgba[0],
                            (struct st_size){ SHEET_WIDTH, SHEET_HEIGHT }, SHEET_PITCH, NULL);
    assert_non_null(fixture->sheet);
}

static bool submit(const struct fixture *fixture, struct st_frame *frame,
                   const struct st_sprite sprites[], int count, GError **error)
{
    const struct st_target target = { st_context_panorama(fixture->context), frame, sprites,
                                      count };

    return st_context_submit(fixture->context, &fixture->set, ST_MODE_DETERMINISTIC, &target, 1,
                             error);
}

static struct st_frame *stitch(const struct fixture *fixture, enum st_format format,
                               const struct st_sprite sprites[], int count)
{
    struct st_frame *frame = new_frame(fixture, format);
    g_autoptr(GError) error = NULL;

    if (submit(fixture, frame, sprites, count, &error))
        st_frame_wait(frame, &error);
    assert_no_error(error);
    return frame;
}

/* ITU-R BT.601 and BT.709. */
static double level_of(const uint8_t rgb[3], int channel, struct st_colour colour)
{
    const double kr = colour.matrix == ST_MATRIX_BT601 ? 0.299 : 0.2126;
    const double kb = colour.matrix == ST_MATRIX_BT601 ? 0.114 : 0.0722;
    const double y = (kr * rgb[0] + (1 - kr - kb) * rgb[1] + kb * rgb[2]) / 255;
    const double chroma =
        channel == ST_U ? (rgb[2] / 255.0 - y) / (2 - 2 * kb) : (rgb[0] / 255.0 - y) / (2 - 2 * kr);

    if (channel == ST_Y)
        return colour.full_range ? 255 * y : 16 + 219 * y;
    return 128 + (colour.full_range ? 255 : 224) * chroma;
}

static double pixel_over(const struct fixture *fixture, const struct st_sprite *sprite, int channel,
                         int x, int y, double below)
{
    const int column = x - sprite->x, row = y - sprite->y;

    if (column < 0 || column >= sprite->width || row < 0 || row >= sprite->height)
        return below;

    const uint8_t *pixel = &fixture->rgba[sprite->top + row][4 * (sprite->left + column)];
    return below + (level_of(pixel, channel, fixture->colour) - below) * pixel[3] / 255;
}

/* Chroma is sited on the left pixel of its pair, and in 4:2:0 between two rows. Its filter repeats
 * the edges of what shows of a sprite. */
static double sample_over(const struct fixture *fixture, const struct st_sprite *sprite,
                          int channel, int rows, int x, int y, double below)
{
    const int first = MAX(sprite->x, 0), last = sprite->x + sprite->width - 1;
    double sum = 0;

    if (channel == ST_Y)
        return pixel_over(fixture, sprite, channel, x, y, below);
    if (2 * x < first || 2 * x > last)
        return below;
    for (int row = 0; row < rows; row++)
        for (int side = -1; side <= 1; side++)
            sum += (side ? 0.25 : 0.5) * pixel_over(fixture, sprite, channel,
                                                    CLAMP(2 * x + side, first, last),
                                                    rows * y + row, below);
    return sum / rows;
}

/* Each sprite that touches a sample may round it twice, by half a level. */
static void assert_drawn(const struct fixture *fixture, const struct st_image *drawn,
                         const struct st_image *plain, const struct st_sprite sprites[], int count)
{
    for (int channel = 0; channel < ST_CHANNELS; channel++) {
        const struct st_channel found = st_image_channel(drawn, channel),
                                below = st_image_channel(plain, channel);

        for (int i = 0; i < found.width * found.height; i++) {
            const int x = i % found.width, y = i / found.width;
            double level = *st_channel_at(&below, x, y), tolerance = 1e-9;

            for (int k = 0; k < count; k++) {
                const double above =
                    sample_over(fixture, &sprites[k], channel, HEIGHT / found.height, x, y, level);

                tolerance += fabs(above - level) > 1e-9;
                level = fmin(above, 255);
            }
            assert_near(*st_channel_at(&found, x, y), level, tolerance);
        }
    }
}

static struct st_sprite random_sprite(struct st_sprite_sheet *sheet, GRand *random)
{
    struct st_sprite sprite = { sheet, g_rand_int_range(random, 0, SHEET_WIDTH / 2),
                                g_rand_int_range(random, 0, SHEET_HEIGHT / 2) };

    sprite.width = g_rand_int_range(random, 0, SHEET_WIDTH - sprite.left + 1);
    sprite.height = g_rand_int_range(random, 0, SHEET_HEIGHT - sprite.top + 1);
    sprite.x = g_rand_int_range(random, -SHEET_WIDTH / 2, WIDTH + 2);
    sprite.y = g_rand_int_range(random, -SHEET_HEIGHT / 2, HEIGHT + 2);
    return sprite;
}

static void try_formats_and_colours(struct st_device_params params)
{
    static const enum st_format formats[] = { ST_FORMAT_UYVY, ST_FORMAT_NV12, ST_FORMAT_I420 };

    st_device_unref(device_or_skip(params.backend, params.memory));
    for (int kind = 0; kind < 8; kind++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(kind);
        g_auto(Fixture) fixture = { 0 };

        params.checked = kind & 4;
        set_up(&fixture, params, (struct st_colour){ kind & 1, kind & 2 }, random);
        for (size_t f = 0; f < G_N_ELEMENTS(formats); f++) {
            struct st_sprite sprites[8];

            for (size_t i = 0; i < G_N_ELEMENTS(sprites); i++)
                sprites[i] = random_sprite(fixture.sheet, random);

            g_autoptr(StFrame) plain = stitch(&fixture, formats[f], NULL, 0);
            g_autoptr(StFrame) drawn = stitch(&fixture, formats[f], sprites, G_N_ELEMENTS(sprites));
            assert_drawn(&fixture, st_frame_image(drawn), st_frame_image(plain), sprites,
                         G_N_ELEMENTS(sprites));
        }
    }
}

TEST(the_cpu_blends_as_the_standards_say)
{
    try_formats_and_colours((struct st_device_params){ ST_BACKEND_CPU, .threads = 2 });
}

TEST(so_does_cuda_in_device_memory)
{
    try_formats_and_colours((struct st_device_params){ ST_BACKEND_CUDA, ST_MEMORY_DEVICE });
}

TEST(so_does_cuda_in_managed_memory)
{
    try_formats_and_colours((struct st_device_params){ ST_BACKEND_CUDA, ST_MEMORY_MANAGED });
}

#ifdef ON_STANDIN
#define BACKEND ST_BACKEND_CUDA
#else
#define BACKEND ST_BACKEND_CPU
#endif

/* With one thread, or checked on a GPU, nothing runs before the wait. */
static void set_up_deferred(struct fixture *fixture)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    set_up(fixture,
           (struct st_device_params){ BACKEND, ST_MEMORY_DEVICE, .threads = 1, .checked = true },
           (struct st_colour){ 0 }, random);
}

TEST(a_stitch_keeps_its_list_and_its_sheets)
{
    g_auto(Fixture) fixture = { 0 };
    struct st_sprite sprites[ST_MAX_SPRITES];

    set_up_deferred(&fixture);
    for (int i = 0; i < ST_MAX_SPRITES; i++)
        sprites[i] = (struct st_sprite){ fixture.sheet, i % 40, 3, 3, 3, i % 16 * 4, i / 16 * 3 };

    g_autoptr(StFrame) wanted = stitch(&fixture, ST_FORMAT_NV12, sprites, ST_MAX_SPRITES);
    g_autoptr(StFrame) frame = new_frame(&fixture, ST_FORMAT_NV12);
    assert_true(submit(&fixture, frame, sprites, ST_MAX_SPRITES, NULL));
    memset(sprites, 0xff, sizeof(sprites));
    g_clear_pointer(&fixture.sheet, st_sprite_sheet_unref);
    st_device_collect(fixture.device);
    assert_true(st_frame_wait(frame, NULL));
    assert_int_equal(largest_difference(st_frame_image(frame), st_frame_image(wanted)), 0);
}

TEST(a_sprite_far_outside_draws_nothing)
{
    g_auto(Fixture) fixture = { 0 };

    set_up_deferred(&fixture);

    const struct st_sprite sprites[] = { { fixture.sheet, 0, 0, 9, 9, INT_MAX, 0 },
                                         { fixture.sheet, 0, 0, 9, 9, 65536, 65536 },
                                         { fixture.sheet, 0, 0, 9, 9, 0, INT_MIN } };
    g_autoptr(StFrame) plain = stitch(&fixture, ST_FORMAT_UYVY, NULL, 0);
    g_autoptr(StFrame) drawn = stitch(&fixture, ST_FORMAT_UYVY, sprites, G_N_ELEMENTS(sprites));
    assert_int_equal(largest_difference(st_frame_image(drawn), st_frame_image(plain)), 0);
}

static void assert_refused(const struct fixture *fixture, const struct st_sprite sprites[],
                           int count, const char *words)
{
    g_autoptr(StFrame) frame = new_frame(fixture, ST_FORMAT_UYVY);
    g_autoptr(GError) error = NULL;

    assert_false(submit(fixture, frame, sprites, count, &error));
    assert_int_equal(error->code, ST_ERROR_INVALID);
    assert_contains(error->message, words);
}

TEST(unfit_sprites_and_sheets_are_refused)
{
    g_auto(Fixture) fixture = { 0 };
    g_auto(Fixture) other = { 0 };

    set_up_deferred(&fixture);
    set_up_deferred(&other);
    assert_refused(&fixture, &(struct st_sprite){ fixture.sheet, 1, 0, SHEET_WIDTH, 1 }, 1,
                   "sprite 0 is 50x1 at 1,0 of its sheet, which is only 50x30");
    assert_refused(&fixture, &(struct st_sprite){ fixture.sheet, 0, 2, 1, INT_MAX }, 1, "is only");
    assert_refused(&fixture, &(struct st_sprite){ fixture.sheet, -1, 0, 1, 1 }, 1, "is only");
    assert_refused(&fixture, &(struct st_sprite){ other.sheet, 0, 0, 1, 1 }, 1, "of this device");
    assert_refused(&fixture, &(struct st_sprite){ NULL }, 1, "needs a sheet");
    assert_refused(&fixture, NULL, 1, "is NULL");
    assert_refused(&fixture, NULL, ST_MAX_SPRITES + 1, "161 sprites; expected 0 to 160");

    assert_null(
        st_sprite_sheet_new(fixture.device, fixture.rgba[0], (struct st_size){ 0, 1 }, 4, NULL));
    assert_null(
        st_sprite_sheet_new(fixture.device, fixture.rgba[0], (struct st_size){ 2, 1 }, 7, NULL));
    assert_null(st_sprite_sheet_new(fixture.device, NULL, (struct st_size){ 1, 1 }, 4, NULL));
}

TEST(checked_mode_names_a_bad_read_and_a_bad_store)
{
    g_auto(Fixture) fixture = { 0 };

    set_up_deferred(&fixture);
    for (int is_store = 0; is_store < 2; is_store++) {
        const struct st_sprite sprite = { fixture.sheet, 0, SHEET_HEIGHT - 2, 20, 2, 4, 6 };
        g_autoptr(StFrame) frame = new_frame(&fixture, ST_FORMAT_I420);
        struct st_blitting *blitting = &frame->job.blitting;
        g_autoptr(GError) error = NULL;

        assert_true(submit(&fixture, frame, &sprite, 1, NULL));
        if (is_store) {
            blitting->blits[0].y = HEIGHT;
            blitting->first_band = HEIGHT / 2;
        } else {
            blitting->blits[0].stride *= 2;
        }
        assert_false(st_frame_wait(frame, &error));
        assert_contains(
            error->message,
            is_store
                ? "sprite 0, output row 38: a store to the panorama's byte"
                : "sprite 0, output row 6: a read of the sprite's pixel 100; allowed is 0 to 99");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SLOW_ON_STANDIN((struct CMUnitTest)cmocka_unit_test(the_cpu_blends_as_the_standards_say)),
        cmocka_unit_test(so_does_cuda_in_device_memory),
        cmocka_unit_test(so_does_cuda_in_managed_memory),
        cmocka_unit_test(a_stitch_keeps_its_list_and_its_sheets),
        cmocka_unit_test(a_sprite_far_outside_draws_nothing),
        cmocka_unit_test(unfit_sprites_and_sheets_are_refused),
        cmocka_unit_test(checked_mode_names_a_bad_read_and_a_bad_store),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
