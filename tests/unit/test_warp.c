/* Sampling the atlas and warping, on random tables: the reference against doubles, and every
 * backend against the reference, bit for bit. Built twice, like test_backends.c. */
#include <math.h>

#include "kernels/cpu/strips.h"
#include "kernels/cpu/warp.h"
#include "lib/backend/camera_table.h"
#include "lib/util/image.h"
#include "tests/support/images.h"
#include "tests/support/random_parallax.h"
#include "tests/support/rigs.h"
#include "tests/support/test.h"

#ifdef HAVE_CUDA
#include "kernels/stitch_cuda.h"
#endif

/* Running both passes */

static void run_on_cpu(enum st_isa isa, const struct st_launch *launch)
{
    const uint32_t sections = st_strips_items(&launch->tiles.parallax.atlas);
    const uint32_t items = st_warp_items(&launch->tiles.parallax.warp);

    st_strips_sample(isa, launch, sections / 2, sections);
    st_strips_sample(isa, launch, 0, sections / 2);
    st_warp_run(isa, launch, items / 2, items);
    st_warp_run(isa, launch, 0, items / 2);
}

static struct st_violation check_on_cpu(struct st_launch *launch)
{
    const struct st_parallax *parallax = &launch->tiles.parallax;
    const struct st_violation first = st_strips_check(launch, 0, st_strips_items(&parallax->atlas));
    const struct st_violation second = st_warp_check(launch, 0, st_warp_items(&parallax->warp));

    return first.precedence > second.precedence ? first : second;
}

static void assert_same_arrays(struct st_launch *found, struct st_launch *wanted, guint32 seed)
{
    struct launch_array a[RANDOM_ARRAYS], b[RANDOM_ARRAYS];

    list_launch_arrays(found, a);
    list_launch_arrays(wanted, b);
    for (int i = 0; i < RANDOM_ARRAYS; i++) {
        const uint8_t *ours = *a[i].address, *theirs = *b[i].address;

        for (size_t at = 0; at < a[i].bytes; at++)
            require(ours[at] == theirs[at], "seed %u: byte %zu of %s is %d, not %d", seed, at,
                    a[i].name, ours[at], theirs[at]);
    }
}

/* Returns the first violation, if it is checked. */
typedef struct st_violation run_function(struct st_launch *launch);

static void assert_runs_as_reference(run_function *run, guint32 cases)
{
    for (guint32 seed = 1; seed <= cases; seed++) {
        struct st_launch found, wanted;

        random_parallax_init(&found, seed, seed % 4 == 0);
        random_parallax_init(&wanted, seed, seed % 4 == 0);
        if (seed % 5 == 0)
            found.tiles.pyramid.point_count = wanted.tiles.pyramid.point_count = 0;
        run_on_cpu(ST_ISA_C, &wanted);
        assert_int_equal(run(&found).precedence, 0);
        assert_same_arrays(&found, &wanted, seed);
        random_parallax_clear(&found);
        random_parallax_clear(&wanted);
    }
}

static struct st_violation run_vectors(struct st_launch *launch)
{
    run_on_cpu(st_isa_best(), launch);
    return (struct st_violation){ 0 };
}

TEST(vector_code_gives_the_references_bits)
{
    if (st_isa_best() == ST_ISA_C)
        skip_because("there is no vector code for this processor");
    assert_runs_as_reference(run_vectors, 120);
}

TEST(checked_mode_passes_good_tables_and_gives_the_same_bits)
{
    assert_runs_as_reference(check_on_cpu, 10);
}

/* The reference against doubles */

/* Samples of @bytes each. Along both axes they lie @spacing apart, from @origin. */
struct grid {
    const void *data;
    int columns, rows;
    size_t step, pitch;
    int bytes;
    double origin, spacing;
};

static double sample_of(const struct grid *grid, int column, int row)
{
    const void *at = (const uint8_t *)grid->data +
                     CLAMP(column, 0, grid->columns - 1) * grid->step +
                     CLAMP(row, 0, grid->rows - 1) * grid->pitch;

    return grid->bytes == 1   ? *(const uint8_t *)at
           : grid->bytes == 2 ? *(const int16_t *)at
                              : *(const int32_t *)at;
}

static double look_up(struct grid grid, double x, double y)
{
    const double u = (x - grid.origin) / grid.spacing, v = (y - grid.origin) / grid.spacing;
    const int column = (int)floor(u), row = (int)floor(v);
    double sum = 0;

    for (int j = row; j <= row + 1; j++)
        for (int i = column; i <= column + 1; i++)
            sum += sample_of(&grid, i, j) * (1 - fabs(u - i)) * (1 - fabs(v - j));
    return sum;
}

/* In the source's pixels. */
static double position_at(const struct st_atlas *atlas, int side, int axis, double x, double y)
{
    const int columns = atlas->width / 8 + 1, rows = atlas->height / 8 + 1;
    const struct st_node *first = atlas->nodes + side * columns * rows;
    const struct grid grid = {
        axis ? &first->y : &first->x, columns, rows, 8, 8 * columns, 4, -0.5, 8
    };

    return look_up(grid, x, y) / 128;
}

static double flow_at(const struct st_parallax *parallax, int axis, double x, double y)
{
    const int columns = parallax->atlas.width / 2, rows = parallax->atlas.height / 2;
    const struct st_flow_vector *first = parallax->memory.flow;
    const struct grid grid = {
        axis ? &first->y : &first->x, columns, rows, 8, 8 * columns, 2, 0.5, 2
    };

    return look_up(grid, x, y) / 32;
}

static double clearance_at(const struct st_atlas *atlas, int side, double x, double y)
{
    const uint8_t *first = atlas->clearances + side * atlas->width * atlas->height;

    return look_up((struct grid){ first, atlas->width, atlas->height, 1, atlas->width, 1, 0, 1 }, x,
                   y);
}

static void draw_waves(const struct st_image *image)
{
    const struct st_channel luma = st_image_channel(image, ST_Y);

    for (int y = 0; y < luma.height; y++)
        for (int x = 0; x < luma.width; x++)
            *st_channel_at(&luma, x, y) = (uint8_t)(120 + 50 * sin(x / 5.0) + 50 * cos(y / 6.0));
}

static double mean_of_taps(const struct st_atlas *atlas, const struct st_image *image, int side,
                           int x, int y)
{
    const struct st_channel luma = st_image_channel(image, ST_Y);
    const struct grid grid = {
        luma.origin, luma.width, luma.height, luma.step, luma.pitch, 1, 0, 1
    };
    double sum = 0;

    for (int i = 0; i < 4; i++) {
        const double u = x + (i % 2 ? 0.25 : -0.25), v = y + (i / 2 ? 0.25 : -0.25);

        sum += look_up(grid, position_at(atlas, side, 0, u, v), position_at(atlas, side, 1, u, v));
    }
    return sum / 4;
}

TEST(a_pixel_of_the_atlas_is_the_mean_of_its_taps_from_black_times_the_gain)
{
    for (guint32 seed = 1; seed <= 6; seed++) {
        struct st_launch launch;
        const struct st_atlas *atlas = &launch.tiles.parallax.atlas;
        const double gains[RANDOM_CAMERAS] = { 1, 0.5, 1.5, 0 };

        random_parallax_init(&launch, seed, true);
        for (int i = 0; i < RANDOM_CAMERAS; i++) {
            const struct st_camera_entry entry = { .colour.full_range = seed % 2,
                                                   .gain = { gains[i], gains[i], gains[i] } };

            st_source_set_colour(&launch.sources[i], &entry, entry.colour);
            draw_waves(&launch.sources[i].image);
        }
        run_on_cpu(ST_ISA_C, &launch);
        for (int i = 0; i < ST_SIDES * st_atlas_pixels(atlas); i++) {
            const int x = i % atlas->width, y = i / atlas->width % atlas->height;
            const int side = i / st_atlas_pixels(atlas);
            const int camera = atlas->sections[x / ST_SECTION_WIDTH].cameras[side];
            const double mean = mean_of_taps(atlas, &launch.sources[camera].image, side, x, y);
            const double level = (mean - (seed % 2 ? 0 : 16)) * gains[camera];
            const int found = launch.tiles.parallax.memory.pixels[i];

            /* A tap is up to a sixteenth of a pixel off each way, on slopes of 10 and 8. */
            if (atlas->clearances[i])
                assert_near(found, CLAMP(level, 1, 255), 0.5 + 1.2 * gains[camera]);
            assert_int_equal(found > 0, atlas->clearances[i] > 0);
        }
        random_parallax_clear(&launch);
    }
}

TEST(a_section_with_an_absent_camera_is_unseen_on_both_sides)
{
    struct st_launch launch;
    const struct st_parallax *parallax = &launch.tiles.parallax;

    random_parallax_init(&launch, 1, true);
    struct st_section *section = (struct st_section *)parallax->atlas.sections;
    section->cameras[0] = 0;
    section->cameras[1] = 1;
    guarded_image_free(&launch.sources[1].image);
    run_on_cpu(ST_ISA_C, &launch);
    for (int row = 0; row < ST_SIDES * parallax->atlas.height; row++)
        for (int x = 0; x < ST_SECTION_WIDTH; x++)
            assert_int_equal(parallax->memory.pixels[row * parallax->atlas.width + x], 0);
    random_parallax_clear(&launch);
}

struct exact {
    double position[2]; /* in pixels */
    double shading, validity;
};

static struct exact warp_exactly(const struct st_parallax *parallax,
                                 const struct st_warp_entry *entry)
{
    const struct st_atlas *atlas = &parallax->atlas;
    const int side = entry->side;
    const double x = CLAMP(entry->x / 32.0, -0.5, atlas->width - 0.5);
    const double y = CLAMP(entry->y / 32.0, -0.5, atlas->height - 0.5);
    const double share = entry->share / 256.0, sign = side ? -1 : 1;
    const double half_x = x + sign * (share - 0.5) * flow_at(parallax, 0, x, y);
    const double half_y = y + sign * (share - 0.5) * flow_at(parallax, 1, x, y);
    const double wanted_x = sign * share * flow_at(parallax, 0, half_x, half_y);
    const double wanted_y = sign * share * flow_at(parallax, 1, half_x, half_y);
    const double by_x = CLAMP(wanted_x, entry->least_x, entry->most_x);
    const double by_y = CLAMP(wanted_y, entry->least_y, entry->most_y);
    const double kept = clearance_at(atlas, side, x + wanted_x, y + wanted_y) /
                        fmax(clearance_at(atlas, side, x, y), 1);
    const double validity = fmax(kept, 1 - (fabs(wanted_x) + fabs(wanted_y)) / 2);
    struct exact exact = { { entry->base.x / 128.0, entry->base.y / 128.0 },
                           entry->shading + entry->shading_slope / 16.0 * by_y,
                           CLAMP(validity, 1 / 256.0, 1) };

    for (int axis = 0; axis < 2; axis++) {
        const double move = position_at(atlas, side, axis, x + by_x, y + by_y) -
                            position_at(atlas, side, axis, x, y);

        exact.position[axis] += CLAMP(move, -entry->radius, entry->radius);
    }
    return exact;
}

static struct st_node warped_position(const struct st_parallax *parallax, uint32_t index)
{
    const uint32_t target = parallax->warp.entries[index].target;

    return index < parallax->warp.first_point ? parallax->memory.nodes[target]
                                              : parallax->memory.points[target].at;
}

/* Negative if it has none. */
static int warped_shading(const struct st_parallax *parallax, uint32_t index)
{
    const uint32_t target = parallax->warp.entries[index].target;

    if (index >= parallax->warp.first_point)
        return parallax->memory.points[target].shading;
    return parallax->memory.shading_gains ? parallax->memory.shading_gains[target] : -1;
}

static const uint8_t *base_weights(const struct st_warp *warp, size_t pair, int patch)
{
    return warp->weights + (2 * pair + patch) * ST_TILE_PIXELS;
}

/* NULL for a chain's last. */
static const uint8_t *new_weights(const struct st_parallax *parallax, size_t pair, int patch)
{
    const size_t block = parallax->warp.pairs[pair].weights[patch];

    require(parallax->memory.weights, "the launch has no weights");
    return block == ST_NO_WEIGHTS ? NULL : parallax->memory.weights + block * ST_TILE_PIXELS;
}

/* The validities are known to within @doubt, which bounds the weights from both sides. */
static void assert_weights_follow_validity(const struct st_parallax *parallax, uint32_t index,
                                           double doubt)
{
    const struct st_warp_pair pair = parallax->warp.pairs[index];
    int32_t meshes[2][ST_MAX_NODES];
    const struct st_warp_entry *entry = parallax->warp.entries + pair.first_entry;

    for (int patch = 0; patch < 2; patch++)
        for (int i = 0; i < st_mesh_nodes(pair.cell_shifts[patch]); i++)
            meshes[patch][i] = (int32_t)(warp_exactly(parallax, entry++).validity * 1e6);

    for (int i = 0; i < ST_TILE_PIXELS; i++) {
        const int x = i % ST_TILE_WIDTH, y = i / ST_TILE_WIDTH;
        double least[2], most[2], sum = 0;

        for (int patch = 0; patch < 2; patch++) {
            const int cell = 1 << pair.cell_shifts[patch], columns = 32 / cell + 1;
            const struct grid grid = { meshes[patch], columns, 16 / cell + 1, 4, 4 * columns, 4, 0,
                                       cell };
            const double validity = look_up(grid, x, y) / 1e6;
            const int weight = base_weights(&parallax->warp, index, patch)[i];

            least[patch] = weight * fmax(validity - doubt, 1e-9);
            most[patch] = weight * (validity + doubt);
            sum += weight;
        }
        for (int patch = 0; patch < 2 && sum > 0; patch++) {
            const uint8_t *found = new_weights(parallax, index, patch);

            if (found)
                assert_in_range(found[i], lrint(sum * least[patch] / (least[patch] + most[!patch])),
                                lrint(sum * most[patch] / (most[patch] + least[!patch])));
        }
    }
}

TEST(entries_and_weights_follow_the_flow_as_in_doubles)
{
    for (guint32 seed = 1; seed <= 10; seed++) {
        struct st_launch launch;
        const struct st_parallax *parallax = &launch.tiles.parallax;

        random_parallax_init(&launch, seed, true);
        run_on_cpu(ST_ISA_C, &launch);
        for (uint32_t i = 0; i < parallax->warp.entry_count; i++) {
            const struct exact exact = warp_exactly(parallax, &parallax->warp.entries[i]);

            /* A displacement is rounded twice to a 32nd, and a pixel is up to 2.5 of a source's. */
            assert_near(warped_position(parallax, i).x / 128.0, exact.position[0], 0.12);
            assert_near(warped_position(parallax, i).y / 128.0, exact.position[1], 0.12);
            if (warped_shading(parallax, i) >= 0)
                assert_near(warped_shading(parallax, i), exact.shading, 2.5);
        }
        for (uint32_t i = 0; i < parallax->warp.pair_count; i++)
            assert_weights_follow_validity(parallax, i, 0.04);
        random_parallax_clear(&launch);
    }
}

/* Where the flow varies across the seam, looking it up at the place itself would part them. */
TEST(both_sides_of_a_place_come_to_show_the_same_thing)
{
    struct st_launch launch;
    const struct st_parallax *parallax = &launch.tiles.parallax;
    const double slope = 0.125; /* of the disparity, which is zero at row 0.5 */

    for (guint32 seed = 1;; seed++) {
        random_parallax_init(&launch, seed, true);
        if (parallax->atlas.height == 32)
            break;
        random_parallax_clear(&launch);
    }
    for (int i = 0; i < st_atlas_vectors(&parallax->atlas); i++) {
        const int row = i / (parallax->atlas.width / 2);

        parallax->memory.flow[i] = (struct st_flow_vector){ 0, (int16_t)(2 * row * slope * 32) };
    }
    for (int share = 0; share <= ST_SHARE_ONE; share += 32) {
        const struct st_node place = { 0, 24 * 32 };
        const struct st_warp_entry first = { .share = share };
        const struct st_warp_entry second = { .share = ST_SHARE_ONE - share, .side = 1 };
        const double a = 24 + st_displacement(parallax, &first, place).y / 32.0;
        const double b = 24 + st_displacement(parallax, &second, place).y / 32.0;

        assert_near(a - b, ((a + b) / 2 - 0.5) * slope, 0.05);
    }
    random_parallax_clear(&launch);
}

/* What the proof of bounds relies on */

TEST(zero_flow_gives_exactly_the_plan)
{
    for (guint32 seed = 1; seed <= 20; seed++) {
        struct st_launch launch;
        const struct st_parallax *parallax = &launch.tiles.parallax;
        const struct st_warp *warp = &parallax->warp;

        random_parallax_init(&launch, seed, false);
        memset(parallax->memory.flow, 0,
               st_atlas_vectors(&parallax->atlas) * sizeof(struct st_flow_vector));
        st_warp_run(ST_ISA_C, &launch, 0, st_warp_items(warp));
        for (uint32_t i = 0; i < warp->entry_count; i++) {
            assert_int_equal(warped_position(parallax, i).x, warp->entries[i].base.x);
            assert_int_equal(warped_position(parallax, i).y, warp->entries[i].base.y);
            if (warped_shading(parallax, i) >= 0)
                assert_int_equal(warped_shading(parallax, i), warp->entries[i].shading);
        }
        for (uint32_t i = 0; i < 2 * warp->pair_count; i++)
            if (new_weights(parallax, i / 2, i % 2))
                assert_memory_equal(new_weights(parallax, i / 2, i % 2),
                                    base_weights(warp, i / 2, i % 2), ST_TILE_PIXELS);
        random_parallax_clear(&launch);
    }
}

static void assert_weights_are_only_exchanged(const struct st_parallax *parallax, uint32_t pair)
{
    const uint8_t *a = base_weights(&parallax->warp, pair, 0),
                  *new_a = new_weights(parallax, pair, 0);
    const uint8_t *b = base_weights(&parallax->warp, pair, 1),
                  *new_b = new_weights(parallax, pair, 1);

    for (int i = 0; i < ST_TILE_PIXELS && new_a; i++) {
        assert_in_range(new_a[i], b[i] ? 0 : a[i], a[i] ? a[i] + b[i] : 0);
        if (new_b)
            assert_int_equal(new_a[i] + new_b[i], a[i] + b[i]);
    }
}

TEST(no_flow_takes_an_entry_beyond_its_radius_or_changes_a_sum_of_weights)
{
    for (guint32 seed = 1; seed <= 30; seed++) {
        struct st_launch launch;
        const struct st_parallax *parallax = &launch.tiles.parallax;

        random_parallax_init(&launch, seed, false);
        st_warp_run(ST_ISA_C, &launch, 0, st_warp_items(&parallax->warp));
        for (uint32_t i = 0; i < parallax->warp.entry_count; i++) {
            const struct st_warp_entry *entry = &parallax->warp.entries[i];

            assert_near(warped_position(parallax, i).x, entry->base.x, entry->radius * 128);
            assert_near(warped_position(parallax, i).y, entry->base.y, entry->radius * 128);
        }
        for (uint32_t i = 0; i < parallax->warp.pair_count; i++)
            assert_weights_are_only_exchanged(parallax, i);

        /* These are nobody's. */
        assert_int_equal((uint32_t)parallax->memory.nodes[0].x, 0xa5a5a5a5);
        assert_int_equal(parallax->memory.weights[ST_TILE_PIXELS - 1], 0xa5);
        random_parallax_clear(&launch);
    }
}

/* Checked mode */

enum {
    FAULTS = 12
};

#define BAD(what, in, index, value) \
    ((struct st_violation){ .kind = (what), .item = (in), .patch = (index), .found = { value } })

/* Returns what is to be said of it. */
static struct st_violation plant_fault(const struct st_tiles *tiles, int fault)
{
    const struct st_warp *warp = &tiles->parallax.warp;
    struct st_section *section = (struct st_section *)tiles->parallax.atlas.sections;
    struct st_warp_pair *pair = (struct st_warp_pair *)warp->pairs;
    struct st_warp_entry *entries = (struct st_warp_entry *)warp->entries;
    const uint32_t single = warp->first_single, point = warp->first_point;

    switch (fault) {
    case 0:
    case 1:
        section->cameras[fault] = ST_MAX_CAMERAS;
        return BAD(ST_BAD_SOURCE, ST_IN_SECTION, 0, ST_MAX_CAMERAS);
    case 2:
        ((struct st_node *)tiles->parallax.atlas.nodes)[3].y = INT32_MIN;
        return BAD(ST_BAD_POSITION, ST_IN_ATLAS_NODE, 3, INT32_MIN);
    case 3:
        pair->cell_shifts[1] = 200;
        return BAD(ST_BAD_CELL, ST_IN_WARP_PAIR, 0, 200);
    case 4:
        pair->first_entry = single - st_pair_entries(*pair) + 1;
        return BAD(ST_BAD_ENTRY, ST_IN_WARP_PAIR, 0, single);
    case 5:
    case 6:
        pair->weights[fault - 5] = tiles->weight_blocks;
        return BAD(ST_BAD_WEIGHTS, ST_IN_WARP_PAIR, 0,
                   (int64_t)tiles->weight_blocks * ST_TILE_PIXELS);
    case 7:
        entries[2].base.x = INT32_MAX;
        return BAD(ST_BAD_POSITION, ST_IN_WARP_ENTRY, 2, INT32_MAX);
    case 8: /* in all, so that the first has to be found */
        for (uint32_t i = 1; i < warp->entry_count; i++)
            entries[i].side = 2;
        return BAD(ST_BAD_SIDE, ST_IN_WARP_ENTRY, 1, 2);
    case 9:
        entries[single].share = UINT16_MAX;
        return BAD(ST_BAD_SHARE, ST_IN_WARP_ENTRY, single, UINT16_MAX);
    case 10:
        entries[single].target = tiles->node_count;
        return BAD(ST_BAD_TARGET, ST_IN_WARP_ENTRY, single, tiles->node_count);
    default:
        entries[point].target = tiles->pyramid.point_count;
        return BAD(ST_BAD_TARGET, ST_IN_WARP_ENTRY, point, tiles->pyramid.point_count);
    }
}

static void assert_names_each_fault(run_function *run)
{
    for (guint32 seed = 1, fault = 0; fault < FAULTS; seed++) {
        struct st_launch launch;
        const struct st_warp *warp = &launch.tiles.parallax.warp;

        random_parallax_init(&launch, seed, true);
        if (warp->first_single < warp->first_point && warp->first_point < warp->entry_count) {
            const struct st_violation wanted = plant_fault(&launch.tiles, (int)fault++);
            const struct st_violation found = run(&launch);

            assert_true(found.precedence);
            assert_int_equal(found.kind, wanted.kind);
            assert_int_equal(found.item, wanted.item);
            assert_int_equal(found.patch, wanted.patch);
            assert_int_equal(found.found[0], wanted.found[0]);
        }
        random_parallax_clear(&launch);
    }
}

TEST(checked_mode_names_each_kind_of_bad_table)
{
    assert_names_each_fault(check_on_cpu);
}

/* CUDA */

#ifdef HAVE_CUDA

#define CUDA(call) assert_int_equal(call, cudaSuccess)

static void *copy_to_gpu(const void *from, size_t bytes)
{
    void *copy;

    CUDA(cudaMalloc(&copy, bytes));
    CUDA(cudaMemcpyAsync(copy, from, bytes, cudaMemcpyHostToDevice, NULL));
    return copy;
}

static void copy_back_and_free(void *to, void *from, size_t bytes)
{
    CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, NULL));
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaFree(from));
}

static int count_textures(const struct st_source *source)
{
    return source->image.layout.format == ST_FORMAT_I420 ? 3 : 2;
}

/* Gives @source texture @number: in rows, or in a CUDA array, as a decoder's frames are. */
static struct cudaResourceDesc upload_texture(struct st_source *source, int number, bool as_array)
{
    static const struct cudaTextureDesc sampling = {
        .addressMode = { cudaAddressModeClamp, cudaAddressModeClamp },
        .filterMode = cudaFilterModeLinear,
        .readMode = cudaReadModeNormalizedFloat,
    };
    const struct st_channel samples = st_image_channel(&source->image, number);
    const uint8_t *plane = source->image.planes[samples.plane];
    const struct cudaChannelFormatDesc texel = { 8, 8 * (samples.step > 1), 8 * (samples.step > 2),
                                                 8 * (samples.step > 2),
                                                 cudaChannelFormatKindUnsigned };
    const size_t bytes = samples.width * samples.step, pitch = st_round_up(bytes, 512);
    struct cudaResourceDesc resource = {
        cudaResourceTypePitch2D,
        .res.pitch2D = { NULL, texel, samples.width, samples.height, pitch },
    };
    cudaTextureObject_t texture;

    if (as_array) {
        resource = (struct cudaResourceDesc){ cudaResourceTypeArray };
        CUDA(cudaMallocArray(&resource.res.array.array, &texel, samples.width, samples.height, 0));
        CUDA(cudaMemcpy2DToArrayAsync(resource.res.array.array, 0, 0, plane, samples.pitch, bytes,
                                      samples.height, cudaMemcpyHostToDevice, NULL));
    } else {
        CUDA(cudaMalloc(&resource.res.pitch2D.devPtr, pitch * samples.height));
        CUDA(cudaMemcpy2DAsync(resource.res.pitch2D.devPtr, pitch, plane, samples.pitch, bytes,
                               samples.height, cudaMemcpyHostToDevice, NULL));
    }
    CUDA(cudaCreateTextureObject(&texture, &resource, &sampling, NULL));
    source->textures[number] = texture;
    return resource;
}

static struct st_violation launch_on_gpu(struct st_launch *launch, bool checked)
{
    struct st_launch copy = *launch;
    struct launch_array host[RANDOM_ARRAYS], gpu[RANDOM_ARRAYS];
    struct cudaResourceDesc pictures[RANDOM_CAMERAS][ST_MAX_PLANES];
    struct st_violation violation = { 0 };

    list_launch_arrays(launch, host);
    list_launch_arrays(&copy, gpu);
    for (int i = 0; i < RANDOM_ARRAYS; i++)
        if (host[i].bytes)
            *gpu[i].address = copy_to_gpu(*host[i].address, host[i].bytes);
    for (int i = 0; i < RANDOM_CAMERAS; i++)
        for (int j = 0; st_patch_has_picture(launch, i) && j < count_textures(&copy.sources[i]);
             j++)
            pictures[i][j] = upload_texture(&copy.sources[i], j, i % 2);
    copy.violation = checked ? copy_to_gpu(&violation, sizeof(violation)) : NULL;

    for (int turn = 0; turn < 1 + checked; turn++) {
        CUDA(st_cuda_sample_strips(&copy, NULL));
        CUDA(st_cuda_warp(&copy, NULL));
    }

    if (checked)
        copy_back_and_free(&violation, copy.violation, sizeof(violation));
    for (int i = 0; i < RANDOM_ARRAYS; i++)
        if (host[i].bytes)
            copy_back_and_free(*host[i].address, *gpu[i].address, host[i].bytes);
    for (int i = 0; i < RANDOM_CAMERAS; i++)
        for (int j = 0; st_patch_has_picture(launch, i) && j < count_textures(&copy.sources[i]);
             j++) {
            CUDA(cudaDestroyTextureObject(copy.sources[i].textures[j]));
            CUDA(i % 2 ? cudaFreeArray(pictures[i][j].res.array.array)
                       : cudaFree(pictures[i][j].res.pitch2D.devPtr));
        }
    return violation;
}

static struct st_violation run_on_gpu(struct st_launch *launch)
{
    return launch_on_gpu(launch, false);
}

static struct st_violation check_on_gpu(struct st_launch *launch)
{
    return launch_on_gpu(launch, true);
}

TEST(cuda_gives_the_references_bits)
{
    g_autoptr(StDevice) device = device_or_skip(ST_BACKEND_CUDA, ST_MEMORY_DEVICE);

    assert_runs_as_reference(run_on_gpu, rigs_to_try(20));
    assert_runs_as_reference(check_on_gpu, 3);
}

TEST(cuda_names_each_kind_of_bad_table)
{
    g_autoptr(StDevice) device = device_or_skip(ST_BACKEND_CUDA, ST_MEMORY_DEVICE);

    assert_names_each_fault(check_on_gpu);
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vector_code_gives_the_references_bits),
        cmocka_unit_test(checked_mode_passes_good_tables_and_gives_the_same_bits),
        cmocka_unit_test(a_pixel_of_the_atlas_is_the_mean_of_its_taps_from_black_times_the_gain),
        cmocka_unit_test(a_section_with_an_absent_camera_is_unseen_on_both_sides),
        cmocka_unit_test(entries_and_weights_follow_the_flow_as_in_doubles),
        cmocka_unit_test(both_sides_of_a_place_come_to_show_the_same_thing),
        cmocka_unit_test(zero_flow_gives_exactly_the_plan),
        cmocka_unit_test(no_flow_takes_an_entry_beyond_its_radius_or_changes_a_sum_of_weights),
        cmocka_unit_test(checked_mode_names_each_kind_of_bad_table),
#ifdef HAVE_CUDA
        cmocka_unit_test(cuda_gives_the_references_bits),
        cmocka_unit_test(cuda_names_each_kind_of_bad_table),
#endif
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
