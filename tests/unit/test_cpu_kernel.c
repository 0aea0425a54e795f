/* Each instruction set against the reference, on tables that no lens would give but that the proof
 * of bounds allows: meshes of every cell size that hug the edges of small pictures or lie far off
 * them, and frames without padding, whose every plane in turn lies against an inaccessible page. */
#include "kernels/cpu/stitch.h"
#include "kernels/reference.h"
#include "lib/backend/camera_table.h"
#include "lib/plan/bounds.h"
#include "lib/util/image.h"
#include "lib/util/tone_curve.h"
#include "tests/support/images.h"
#include "tests/support/test.h"

enum {
    CASES = 1500,
    CAMERAS = 4,
    MAX_TILES = 3 * 2,
    MAX_PATCHES = 4 * MAX_TILES,
};

#define FROM_TO(low, high) g_rand_int_range(random, low, (high) + 1)
#define ONE_IN(n) (FROM_TO(1, n) == 1)

struct tables {
    struct st_patch patches[MAX_PATCHES];
    struct st_node nodes[MAX_PATCHES * ST_MAX_NODES];
    uint8_t weights[MAX_PATCHES][ST_TILE_PIXELS];
    int16_t shading_gains[MAX_PATCHES * ST_MAX_NODES];
    struct st_patch_filter patch_filters[MAX_PATCHES];
    struct st_sample values[1 + 2 * ST_OFFSET_NODES];
    struct st_local local[ST_MAX_CAMERAS];
};

static struct st_layout random_layout(GRand *random, enum st_format format, int width, int height)
{
    struct st_layout layout = { format, width, height };

    for (int plane = 0; plane < st_format_planes(format); plane++) {
        const uint32_t row_bytes = st_layout_row_bytes(&layout, plane);

        layout.pitch[plane] = row_bytes + (ONE_IN(2) ? 0 : FROM_TO(1, 40));
        if (height < 8 && ONE_IN(4))
            layout.pitch[plane] = INT16_MAX + FROM_TO(0, 1);
    }
    assert_true(st_layout_is_valid(&layout));
    return layout;
}

static struct st_colour random_colour(GRand *random)
{
    return (struct st_colour){ FROM_TO(0, 1), ONE_IN(2), FROM_TO(0, ST_SITING_COUNT - 1) };
}

/* A sky or a white wall, about where the tone curve's shoulder begins. Vector code leaves out what
 * a patch's extremes cannot need, and in noise they need everything. */
static void fill_with_highlight(const struct st_image *image, GRand *random)
{
    const int tint = ONE_IN(2) ? 3 : 40;

    fill_with_level(image, (const uint8_t[]){ FROM_TO(165, 225), 128 + FROM_TO(-tint, tint),
                                              128 + FROM_TO(-tint, tint) });
}

static void make_source(GRand *random, struct st_source *source)
{
    const int long_side = ONE_IN(8) ? 700 : 24, short_side = FROM_TO(1, 24);
    const int width = ONE_IN(2) ? FROM_TO(1, long_side) : short_side;
    const int height = width == short_side ? FROM_TO(1, long_side) : short_side;
    struct st_camera_entry entry = { .colour = random_colour(random), .gain = { 1, 1, 1 } };
    const bool converts = ONE_IN(2), has_gains = converts && !ONE_IN(3), is_dim = ONE_IN(2);
    const double spread = ONE_IN(2) ? 0.4 : 0.05;

    for (int i = 0; i < 3 && has_gains; i++)
        entry.gain[i] = is_dim ? g_rand_double_range(random, 1 - spread, 1 + 1.5 * spread)
                               : g_rand_double_range(random, 0, ST_MAX_GAIN);
    st_source_set_colour(source, &entry, converts ? random_colour(random) : entry.colour);
    source->image = guarded_image(
        random_layout(random, FROM_TO(0, ST_FORMAT_COUNT - 1), width, height), ONE_IN(3));
    fill_with_noise(&source->image, random);

    /* Such levels may lie below the tone curve's shoulder. */
    for (int plane = 0; is_dim && plane < st_format_planes(source->image.layout.format); plane++)
        for (size_t i = 0; i < plane_bytes(&source->image.layout, plane); i++)
            source->image.planes[plane][i] = 90 + source->image.planes[plane][i] / 5;

    if (is_dim && ONE_IN(2))
        fill_with_highlight(&source->image, random);

    /* Black and white alone take every sum to its limits. */
    for (int plane = ONE_IN(4) ? 0 : ST_MAX_PLANES;
         plane < st_format_planes(source->image.layout.format); plane++)
        for (size_t i = 0; i < plane_bytes(&source->image.layout, plane); i++)
            source->image.planes[plane][i] = source->image.planes[plane][i] & 128 ? 255 : 0;
}

struct range {
    int32_t low, high;
};

/* Of the nodes along an axis of @size pixels. */
static struct range random_range(GRand *random, int size, bool inside)
{
    const int32_t end = size * ST_POSITION_ONE, reach = 3 * ST_POSITION_ONE;
    const int32_t last_inside = (size - 1) / 2 * 2 * ST_POSITION_ONE - 2;

    if (inside && size > 2)
        return (struct range){ ST_POSITION_ONE - 1, last_inside };
    if (ONE_IN(2))
        return (struct range){ -reach, end + reach };

    /* As wide as a window can be, or nearly, or a little wider; and anywhere. */
    const int32_t width = ONE_IN(4) ? UINT16_MAX - FROM_TO(-8, 400) : FROM_TO(0, 4000);
    const int32_t low = ONE_IN(8) ? FROM_TO(-ST_POSITION_LIMIT, ST_POSITION_LIMIT - width)
                                  : FROM_TO(-width - reach, end + reach);
    return (struct range){ low, low + width };
}

static int32_t random_position(GRand *random, struct range range)
{
    return ONE_IN(2) ? FROM_TO(range.low, range.high) : ONE_IN(2) ? range.low : range.high;
}

static void make_mesh(GRand *random, struct st_patch *patch, struct st_node *mesh,
                      struct st_size size)
{
    const bool inside = ONE_IN(2);
    const struct range x = random_range(random, size.width, inside);
    const struct range y = random_range(random, size.height, inside);

    for (int i = 0; i < st_mesh_nodes(patch->cell_shift); i++)
        mesh[i] = (struct st_node){ random_position(random, x), random_position(random, y) };
    patch->clamps = !st_box_is_inside(st_mesh_box(mesh, patch->cell_shift), size);
}

static void make_chain(GRand *random, struct st_launch *launch, struct tables *tables, int tile,
                       const struct st_size sizes[CAMERAS])
{
    struct st_tiles *tiles = &launch->tiles;
    struct st_patch *patch = &tables->patches[tile];
    uint8_t given[ST_TILE_PIXELS] = { 0 };

    for (int more = ONE_IN(2) ? 0 : FROM_TO(1, 3);; more--) {
        *patch = (struct st_patch){
            .mesh = tiles->node_count,
            .source =
                ONE_IN(8) ? FROM_TO(ST_SOURCE_BLACK, ST_SOURCE_LOST) : FROM_TO(0, CAMERAS - 1),
            .cell_shift = FROM_TO(0, ST_MAX_CELL_SHIFT),
        };
        if (patch->source < CAMERAS) {
            make_mesh(random, patch, tables->nodes + patch->mesh, sizes[patch->source]);
            tiles->node_count += st_mesh_nodes(patch->cell_shift);
        }
        if (more == 0)
            return;

        patch->weights = tiles->weight_blocks++;
        for (int i = 0; i < ST_TILE_PIXELS; i++)
            given[i] += tables->weights[patch->weights][i] = FROM_TO(0, ST_WEIGHT_ONE - given[i]);
        patch->next = tiles->patch_count++;
        patch = &tables->patches[patch->next];
    }
}

static int16_t random_word(GRand *random, int low, int high)
{
    return (int16_t)random_position(random, (struct range){ low, high });
}

static void add_shades(GRand *random, struct st_tiles *tiles, struct tables *tables)
{
    const bool is_wild = ONE_IN(2);
    const int least = is_wild ? 0 : 6000, most = is_wild ? INT16_MAX : 11000;

    tiles->shading_gains = tables->shading_gains;
    for (uint32_t i = 0; i < tiles->node_count; i++)
        tables->shading_gains[i] = random_word(random, least, most);
}

static void add_details(GRand *random, struct st_tiles *tiles, struct tables *tables,
                        const struct st_size sizes[CAMERAS])
{
    const int most = ONE_IN(4) ? INT16_MAX : FROM_TO(1, 3000),
              longest = ONE_IN(8) ? INT16_MAX : 100;
    const int most_taps = ONE_IN(8) ? ST_MAX_TAPS : 2;

    tiles->patch_filters = tables->patch_filters;
    tiles->pyramid.values = tables->values;
    for (size_t i = 0; i < G_N_ELEMENTS(tables->values); i++)
        tables->values[i] =
            (struct st_sample){ random_word(random, -most, most), random_word(random, -most, most),
                                random_word(random, -most, most) };
    for (uint32_t i = 0; i < tiles->patch_count; i++) {
        struct st_patch *patch = &tables->patches[i];

        tables->patch_filters[i] = (struct st_patch_filter){
            { random_word(random, -longest, longest), random_word(random, -longest, longest),
              random_word(random, -longest, longest), random_word(random, -longest, longest) },
            ONE_IN(2) ? 0 : FROM_TO(1, 1 + ST_OFFSET_NODES),
            FROM_TO(0, most_taps - 1),
            FROM_TO(0, most_taps - 1),
        };
        if (patch->source < CAMERAS)
            patch->clamps = !st_box_is_inside(st_patch_box(tiles, patch, tables->patch_filters[i]),
                                              sizes[patch->source]);
    }
}

/* Some grids have so few nodes other than zero that a patch may have none, or just one. */
static void add_local(GRand *random, struct st_launch *launch, struct tables *tables,
                      const struct st_size sizes[CAMERAS])
{
    static struct st_local_correction correction;

    for (int i = 0; i < CAMERAS; i++) {
        struct st_local_grid *grid = &correction.cameras[i];
        const int most = ONE_IN(3) ? INT16_MAX : ONE_IN(2) ? 2000 : 200;
        const int most_gain = ONE_IN(2) ? most : 0;

        *grid =
            (struct st_local_grid){ FROM_TO(-4, 4), FROM_TO(-4, 4), FROM_TO(0, 2 * sizes[i].width),
                                    ONE_IN(20) ? INT32_MAX : FROM_TO(1, 2 * sizes[i].height) };
        for (int left = ONE_IN(2) ? 1500 : FROM_TO(0, 20); left > 0; left--)
            grid->nodes[FROM_TO(0, ST_LOCAL_CELLS)][FROM_TO(0, ST_LOCAL_CELLS)] =
                (struct st_local_node){ random_word(random, -most_gain, most_gain),
                                        { random_word(random, -most, most),
                                          random_word(random, -most, most),
                                          random_word(random, -most, most) } };
    }
    launch->local = tables->local;
    launch->local_cameras = st_local_correction_prepare(&correction, tables->local);
}

static void make_launch(GRand *random, struct st_launch *launch, struct tables *tables)
{
    static const enum st_format outputs[] = { ST_FORMAT_UYVY, ST_FORMAT_NV12, ST_FORMAT_I420 };
    const int columns = FROM_TO(1, 3), rows = FROM_TO(1, 2);
    const int width = columns * ST_TILE_WIDTH - (ONE_IN(2) ? 0 : 2 * FROM_TO(1, 15));
    const int height = rows * ST_TILE_HEIGHT - (ONE_IN(2) ? 0 : 2 * FROM_TO(1, 7));
    struct st_size sizes[CAMERAS];

    *launch = (struct st_launch){
        .tiles = { columns, rows, tables->patches, tables->nodes, (const uint8_t *)tables->weights,
                   .patch_count = columns * rows },
        .panorama =
            guarded_image(random_layout(random, outputs[FROM_TO(0, 2)], width, height), ONE_IN(3)),
    };
    st_launch_set_colour(launch, random_colour(random));
    for (int i = 0; i < CAMERAS; i++) {
        struct st_image *image = &launch->sources[i].image;

        make_source(random, &launch->sources[i]);
        sizes[i] = (struct st_size){ image->layout.width, image->layout.height };
        if (ONE_IN(20))
            guarded_image_free(image);
    }
    for (int tile = 0; tile < columns * rows; tile++)
        make_chain(random, launch, tables, tile, sizes);
    if (ONE_IN(4))
        add_shades(random, &launch->tiles, tables);
    if (ONE_IN(4))
        add_details(random, &launch->tiles, tables, sizes);
    if (ONE_IN(4))
        add_local(random, launch, tables, sizes);
}

/* Vector code leaves odd tiles to the reference, and there a comparison proves nothing. */
struct coverage {
    int tiles[ST_FORMAT_COUNT][ST_MAX_CELL_SHIFT + 1][2]; /* by whether they clamp */
};

static void count_vector_tiles(const struct st_dsp *dsp, const struct st_launch *launch,
                               struct coverage *coverage)
{
    for (int tile = 0; tile < launch->tiles.columns * launch->tiles.rows; tile++) {
        const struct st_patch *patch = &launch->tiles.patches[tile];
        struct st_window window;

        if (patch->next || !st_patch_has_picture(launch, patch->source))
            continue;

        const struct st_source *source = &launch->sources[patch->source];
        const struct st_span span =
            dsp->span(launch->tiles.nodes + patch->mesh, st_mesh_nodes(patch->cell_shift));
        coverage->tiles[source->image.layout.format][patch->cell_shift][patch->clamps] +=
            st_window_open(&window, source, span, patch->clamps);
    }
}

static void assert_all_covered(const struct coverage *coverage)
{
    for (int format = 0; format < ST_FORMAT_COUNT; format++)
        for (int shift = 0; shift <= ST_MAX_CELL_SHIFT; shift++)
            for (int clamps = 0; clamps < 2; clamps++)
                require(coverage->tiles[format][shift][clamps] >= 10,
                        "too few tiles of %s with cells of %d, %s", st_format_name(format),
                        1 << shift, clamps ? "clamped" : "unclamped");
}

/* Whole planes are compared, so a write to the padding shows too. */
static void compare(enum st_isa isa, guint32 seed, struct coverage *coverage)
{
    static struct tables tables;
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct st_launch launch;

    make_launch(random, &launch, &tables);
    fill_with_noise(&launch.panorama, random);

    struct st_launch reference = launch;
    const struct st_layout *layout = &launch.panorama.layout;
    g_autofree uint8_t *expected = g_malloc(st_layout_bytes(layout));

    reference.panorama = st_image_in_block(expected, *layout);
    for (int i = 0; i < st_format_planes(layout->format); i++)
        memcpy(reference.panorama.planes[i], launch.panorama.planes[i], plane_bytes(layout, i));
    for (int row = 0; row < launch.tiles.rows; row++)
        st_reference_stitch_row(&reference, row);
    for (int strip = 0; strip < st_route_strips(&launch.tiles); strip++)
        st_cpu_stitch_strip(isa, &launch, strip);
    for (int i = 0; i < st_format_planes(layout->format); i++)
        require(memcmp(launch.panorama.planes[i], reference.panorama.planes[i],
                       plane_bytes(layout, i)) == 0,
                "%s differs in case %u", st_isa_name(isa), seed);

    count_vector_tiles(st_isa_dsp(isa), &launch, coverage);
    for (int i = 0; i < CAMERAS; i++)
        guarded_image_free(&launch.sources[i].image);
    guarded_image_free(&launch.panorama);
}

TEST(vector_code_equals_the_reference_on_any_tables)
{
    if (st_isa_best() == ST_ISA_C)
        skip_because("this machine has none of the instruction sets");

    for (enum st_isa isa = ST_ISA_C + 1; isa < ST_ISA_COUNT; isa++) {
        struct coverage coverage = { 0 };

        if (!st_isa_is_available(isa))
            continue;
        for (guint32 seed = 1; seed <= CASES; seed++)
            compare(isa, seed, &coverage);
        assert_all_covered(&coverage);
        print_message("%d cases in %s\n", CASES, st_isa_name(isa));
    }
}

/* Returns the first step of the first strip, on a panorama of one mesh for all tiles. */
static struct st_place assert_route_is_complete(int columns, int rows, bool rolled)
{
    g_autofree struct st_patch *patches = g_new(struct st_patch, columns * rows);
    g_autofree int *visits = g_new0(int, columns *rows);
    struct st_node nodes[3 * 2];
    const struct st_tiles tiles = { columns, rows, patches, nodes };
    struct st_place places[ST_STRIP_TILES] = { { 0 } };

    for (int i = 0; i < 3 * 2; i++)
        nodes[i] = rolled ? (struct st_node){ i / 3, -(i % 3) } : (struct st_node){ i % 3, i / 3 };
    for (int i = 0; i < columns * rows; i++)
        patches[i] = (struct st_patch){ .cell_shift = ST_MAX_CELL_SHIFT };

    for (int strip = st_route_strips(&tiles) - 1; strip >= 0; strip--)
        for (int i = st_route_strip(&tiles, strip, places) - 1; i >= 0; i--) {
            assert_in_range(places[i].column, 0, columns - 1);
            assert_in_range(places[i].row, 0, rows - 1);
            visits[places[i].row * columns + places[i].column]++;
        }
    for (int i = 0; i < columns * rows; i++)
        assert_int_equal(visits[i], 1);
    return places[1];
}

TEST(strips_have_every_tile_once_and_follow_the_cameras_rows)
{
    static const int sizes[] = { 2, 3, ST_REGION_TILES, ST_REGION_TILES + 1, 95 };

    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        for (size_t j = 0; j < G_N_ELEMENTS(sizes); j++) {
            assert_int_equal(assert_route_is_complete(sizes[i], sizes[j], false).column, 1);
            assert_int_equal(assert_route_is_complete(sizes[i], sizes[j], true).row, 1);
        }
}

/* Returns what the device calls itself, or else the error. */
static char *device_with(const char *variable, struct st_device_params options)
{
    g_autoptr(GError) error = NULL;

    options.backend = ST_BACKEND_CPU;
    options.threads = 1;
    g_setenv("STITCHD_CPU", variable, TRUE);
    g_autoptr(StDevice) device = st_device_open(&options, &error);
    g_unsetenv("STITCHD_CPU");
    return g_strdup(device ? st_device_get_info(device).device : error->message);
}

TEST(the_instruction_set_is_the_options_or_the_environments_or_the_fastest)
{
    const struct st_device_params plain = { 0 };
    g_autofree char *fastest = g_strconcat("1 thread, ", st_isa_name(st_isa_best()), NULL);
    g_autofree char *unasked = device_with("", plain), *named = device_with("c", plain);
    g_autofree char *chosen = device_with("c", (struct st_device_params){ .isa = st_isa_best() });
    g_autofree char *checked = device_with("auto", (struct st_device_params){ .checked = true });
    g_autofree char *refused = device_with("mmx", plain);

    assert_string_equal(unasked, fastest);
    assert_string_equal(named, "1 thread, c");
    assert_string_equal(chosen, fastest);
    assert_string_equal(checked, "1 thread, c");
    require(g_str_has_prefix(refused,
                             "STITCHD_CPU is \"mmx\"; on this machine, expected one of auto, c"),
            "%s", refused);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vector_code_equals_the_reference_on_any_tables),
        cmocka_unit_test(strips_have_every_tile_once_and_follow_the_cameras_rows),
        cmocka_unit_test(the_instruction_set_is_the_options_or_the_environments_or_the_fastest),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
