/* The rig is stitched from several sets of frames: enough of them that, taken in turn, none is
 * still in a cache. They hold noise, the hardest picture to get right. */
#include "ctl/bench/measure.h"

#include "kernels/channel.h"
#include "lib/backend/timing.h"
#include "lib/context.h"
#include "lib/plan/plan.h"
#include "lib/plan/tables.h"
#include "lib/util/image.h"
#include "lib/util/stats.h"

enum {
    ROTATED_BYTES = 384 << 20, /* half of it may never be read, and a server's cache has 100 MB */
    MIN_SETS = 3,
    MAX_PANORAMA_BYTES = 1 << 30, /* each set has a panorama, and a TX2 has 8 GB for everything */
    SECTOR_BYTES = 32,            /* the least that a GPU reads from memory */

    MIN_SAMPLES = 10,
    MAX_SAMPLES = 2000,
    BURST = 20,
    ANALYSED_SETS = 30,
};

#define MATCHED_GAIN 0.95 /* a gain of exactly 1 is skipped, and matching never gives it */

struct set {
    struct st_pool *pools[ST_MAX_CAMERAS]; /* of one frame each, which so keeps its pixels */
    struct st_frame *frames[ST_MAX_CAMERAS], *panorama;
    struct st_camera_table table;
    int seed; /* of the noise */
};

struct run {
    struct st_bench *bench;
    struct st_context *context;   /* with fixed gains and seams */
    struct st_context *analysing; /* kept to the end, and with it what its sampling has uploaded */
    const struct st_blend_map *map; /* the context's */
    int sources, source_of[ST_MAX_CAMERAS];
    struct st_layout layouts[ST_MAX_CAMERAS]; /* of each source, at its first camera's size */
    struct set sets[ST_MAX_SETS];
    struct st_stitch stitches[ST_MAX_SETS]; /* what the context gives the device for each */
    int next_seed;
    int64_t pts_ns; /* of the last set that it was given */
    double ms[MAX_SAMPLES];
};

/* Sets of frames */

enum noise {
    FULL_NOISE,
    FAINT_NOISE, /* like a grey wall's; it cannot be verified */
};

/* Xorshift. It can be drawn again, since the CPU may not read a frame that a Jetson's GPU has. */
static void draw_noise(const struct st_image *image, int seed, int source)
{
    uint64_t state = UINT64_C(0x9e3779b97f4a7c15) * (seed * ST_MAX_CAMERAS + source + 1);

    for (size_t i = 0, end = st_layout_bytes(&image->layout); i < end; i += sizeof(state)) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        memcpy(image->planes[0] + i, &state, MIN(sizeof(state), end - i));
    }
}

static void draw_set(struct run *run, int set, enum noise noise)
{
    run->sets[set].seed = run->next_seed++;
    for (int source = 0; source < run->sources; source++) {
        const struct st_image *image = st_frame_image(run->sets[set].frames[source]);

        draw_noise(image, run->sets[set].seed, source);
        for (size_t i = 0, end = st_layout_bytes(&image->layout); noise == FAINT_NOISE && i < end;
             i++)
            image->planes[0][i] = 112 + image->planes[0][i] / 8;
    }
}

static bool acquire(struct st_pool *pool, struct st_frame **frame, GError **error)
{
    st_frame_unref(*frame);
    *frame = st_pool_acquire(pool, 0);
    return *frame || st_fail(error, "the backend hands out no frame");
}

/* Takes a set's frames back to the host, as if cameras had just filled them. */
static bool reacquire_set(struct run *run, int set, GError **error)
{
    for (int source = 0; source < run->sources; source++)
        if (!acquire(run->sets[set].pools[source], &run->sets[set].frames[source], error))
            return false;
    return true;
}

static void submit_set(struct run *run, int set)
{
    for (int source = 0; source < run->sources; source++)
        st_frame_submit(run->sets[set].frames[source]);
}

static bool redraw_sets(struct run *run, enum noise noise, GError **error)
{
    for (int set = 0; set < run->bench->sets; set++) {
        if (!reacquire_set(run, set, error))
            return false;
        draw_set(run, set, noise);
        submit_set(run, set);
    }
    return true;
}

/* Also waits for it. */
static bool stitch_set(struct run *run, struct st_context *context, int set, int64_t pts_ns,
                       GError **error)
{
    const struct st_config *config = run->bench->config;
    const struct st_target target = { st_context_panorama(context), run->sets[set].panorama };
    struct st_frame_set frames = { pts_ns, ST_NO_TIME };

    for (int i = 0; i < config->rig.camera_count; i++)
        frames.pictures[i] =
            (struct st_picture){ run->sets[set].frames[run->source_of[i]], config->context.colour };
    return st_context_submit(context, &frames, ST_MODE_DETERMINISTIC, &target, 1, error) &&
           st_frame_wait(target.frame, error);
}

/* As the next frame of a video, so that the flow goes on from the last. */
static bool stitch_next(struct run *run, int set, GError **error)
{
    run->pts_ns += ST_MS;
    return stitch_set(run, run->context, set, run->pts_ns, error);
}

static bool fill_set(struct run *run, int index, const struct st_layout *panorama, GError **error)
{
    struct set *set = &run->sets[index];

    for (int source = 0; source < run->sources; source++) {
        set->pools[source] = st_pool_new(run->bench->device, &run->layouts[source], 1, error);
        if (!set->pools[source] || !acquire(set->pools[source], &set->frames[source], error))
            return false;
    }
    draw_set(run, index, FULL_NOISE);
    submit_set(run, index);

    g_autoptr(StPool) pool = st_pool_new(run->bench->device, panorama, 1, error);
    if (!pool || !acquire(pool, &set->panorama, error) || !stitch_next(run, index, error))
        return false;

    struct st_stitch *stitch = &run->stitches[index];
    *stitch = *st_output_last_stitch(st_context_panorama(run->context));
    set->table = *stitch->table;
    stitch->table = &set->table;
    stitch->flow_start = ST_FLOW_REPEAT; /* so that all which are timed start from one known flow */
    run->map = st_loaded_map_source(stitch->map);
    return true;
}

int st_bench_count_sets(int64_t input_bytes, int64_t panorama_bytes)
{
    int64_t sets = MIN(ROTATED_BYTES / input_bytes + 1, MAX_PANORAMA_BYTES / panorama_bytes);

    return (int)CLAMP(sets, MIN_SETS, ST_MAX_SETS);
}

/* Analysis is off the frame path, and is timed apart. */
static struct st_context *new_fixed_context(const struct st_bench *bench)
{
    struct st_context_params params = bench->config->context;
    struct st_rig rig = *params.rig;

    for (int i = 0; i < rig.camera_count && params.exposure.enabled; i++)
        params.cameras[i].gain[0] *= MATCHED_GAIN;
    params.exposure.enabled = rig.dynamic_seams = false;
    params.rig = &rig;
    return st_context_new(bench->device, &params);
}

/* Leaves every frame submitted, and every set stitched. */
static bool fill_sets(struct run *run, GError **error)
{
    struct st_bench *bench = run->bench;
    const struct st_rig *rig = &bench->config->rig;
    const struct st_size size = st_panorama_frame_size(&rig->panorama);
    const struct st_layout panorama = st_device_layout(bench->output, size.width, size.height);

    run->sources = st_config_number_sources(bench->config, run->source_of);
    for (int i = rig->camera_count - 1; i >= 0; i--)
        run->layouts[run->source_of[i]] =
            st_device_layout(bench->input, rig->cameras[i].width, rig->cameras[i].height);
    for (int source = 0; source < run->sources; source++)
        bench->bytes.frames += st_layout_bytes(&run->layouts[source]);
    bench->bytes.panorama = st_layout_bytes(&panorama);
    bench->sets = st_bench_count_sets(bench->bytes.frames + 1, bench->bytes.panorama);
    run->context = new_fixed_context(bench);
    for (int set = 0; set < bench->sets; set++)
        if (!fill_set(run, set, &panorama, error))
            return false;
    return true;
}

static struct st_held_flow hold_previous_flow(const struct run *run)
{
    return st_hold_previous_flow(run->stitches[0].map);
}

/* Fails if a set's panorama differs from the reference's by more than the backend is allowed.
 * @previous is the flow that its stitch started from. */
static bool verify(const struct run *run, int set, const struct st_held_flow *previous,
                   GError **error)
{
    struct st_bench *bench = run->bench;
    const struct st_image *panorama = st_frame_image(run->sets[set].panorama);
    g_autoptr(GPtrArray) pictures = g_ptr_array_new_with_free_func(g_free);
    g_autofree uint8_t *pixels = g_malloc0(bench->bytes.panorama);
    const struct st_image expected = st_image_in_block(pixels, panorama->layout);
    struct st_camera_table table = run->sets[set].table;
    struct st_tiles tiles = run->map->tiles;
    g_autoptr(GBytes) flow = NULL;
    int difference = 0;

    if (!st_held_flow_read(previous, &flow, error))
        return false;
    tiles.parallax.memory.previous = flow ? g_bytes_get_data(flow, NULL) : NULL;
    for (int i = 0; i < bench->config->rig.camera_count; i++) {
        struct st_image *image = &table.cameras[i].image;

        g_ptr_array_add(pictures, g_malloc(st_layout_bytes(&image->layout)));
        *image = st_image_in_block(pictures->pdata[i], image->layout);
        draw_noise(image, run->sets[set].seed, run->source_of[i]);
    }
    st_expected_panorama(&tiles, &table, run->stitches[set].colour, &expected);

    /* Padding is never written, so it is zero in both. */
    for (int64_t i = 0; i < bench->bytes.panorama; i++)
        difference = MAX(difference, abs(panorama->planes[0][i] - pixels[i]));
    bench->difference = MAX(bench->difference, difference);

    int allowed = st_device_get_info(bench->device).architecture
                      ? st_gpu_tolerance(&run->map->tiles, &table)
                      : 0;
    return difference <= allowed ||
           st_fail(error,
                   "the panorama is wrong: %d levels from the reference, where %d %s allowed",
                   difference, allowed, allowed == 1 ? "is" : "are");
}

/* The bytes that one stitch has to move */

/* @sectors has a byte for each of the picture's. */
static void mark_taps(uint8_t *sectors, const struct st_image *image, int channel,
                      struct st_node at)
{
    const struct st_channel samples = st_image_channel(image, channel);

    for (int corner = 0; corner < 4; corner++) {
        int x = CLAMP((at.x >> ST_POSITION_BITS) + corner % 2, 0, samples.width - 1);
        int y = CLAMP((at.y >> ST_POSITION_BITS) + corner / 2, 0, samples.height - 1);

        sectors[(st_channel_at(&samples, x, y) - image->planes[0]) / SECTOR_BYTES] = 1;
    }
}

static void mark_patch(uint8_t *sectors, const struct st_image *image, const struct st_tiles *tiles,
                       const struct st_patch *patch)
{
    for (int y = 0; y < ST_TILE_HEIGHT; y++) {
        struct st_node positions[ST_TILE_WIDTH];

        st_mesh_row(tiles->nodes + patch->mesh, patch->cell_shift, y, positions);
        for (int x = 0; x < ST_TILE_WIDTH; x++) {
            const struct st_node halved = { positions[x].x / 2, positions[x].y / 2 };

            mark_taps(sectors, image, ST_Y, positions[x]);
            /* Packed chroma lies among its luma. */
            if (x % 2 == 0 && st_format_is_420(image->layout.format)) {
                mark_taps(sectors, image, ST_U, halved);
                mark_taps(sectors, image, ST_V, halved);
            }
        }
    }
}

static void count_bytes_of(const struct run *run, int source)
{
    const struct st_image *image = st_frame_image(run->sets[0].frames[source]);
    const struct st_tiles *tiles = &run->map->tiles;
    const size_t sector_count = st_layout_bytes(&image->layout) / SECTOR_BYTES + 1;
    g_autofree uint8_t *sectors = g_malloc0(sector_count);
    struct st_footprint footprint = { 0 };

    for (uint32_t i = 0; i < tiles->patch_count; i++) {
        const struct st_patch *patch = &tiles->patches[i];

        if (patch->source < ST_MAX_CAMERAS && run->source_of[patch->source] == source)
            mark_patch(sectors, image, tiles, patch);
    }
    for (size_t i = 0; i < sector_count; i++)
        run->bench->bytes.touched += sectors[i] * SECTOR_BYTES;

    for (int i = 0; i < run->map->remap->rig.camera_count; i++)
        if (run->source_of[i] == source)
            st_footprint_grow(&footprint, &run->map->footprints[i]);
    run->bench->bytes.uploaded +=
        st_footprint_pixels(&footprint) * (st_format_is_420(image->layout.format) ? 3 : 4) / 2;
}

/* Times */

static double ms_since(int64_t start_ns)
{
    return (double)(st_now_ns() - start_ns) / ST_MS;
}

static struct st_bench_times times_of(double ms[], int samples)
{
    st_sort_doubles(ms, samples);
    return (struct st_bench_times){ ms[0], ms[samples / 2], ms[(samples * 99 + 99) / 100 - 1] };
}

static bool time_plan(struct st_bench *bench, const struct st_size sizes[], GError **error)
{
    int64_t start_ns = st_now_ns();
    g_autoptr(StRemap) remap = st_remap_new(&bench->config->rig, sizes, error);
    int64_t map_start_ns = st_now_ns();
    g_autoptr(StBlendMap) map = remap ? st_blend_map_new(remap, ST_ALL_CAMERAS, error) : NULL;

    bench->layer_ms = ms_since(map_start_ns);
    bench->plan_ms = ms_since(start_ns);
    return map != NULL;
}

/* Also tells how many stitches fit in the time. */
static bool warm_up(struct run *run, GError **error)
{
    const int sets = run->bench->sets;
    int64_t start_ns = st_now_ns();

    for (int set = 0; set < sets; set++)
        if (!stitch_next(run, set, error))
            return false;

    const double samples = run->bench->seconds * 1000 * sets / ms_since(start_ns);
    run->bench->samples = (int)CLAMP(samples, MAX(sets, MIN_SAMPLES), MAX_SAMPLES);
    return true;
}

static bool time_and_verify(struct run *run, const struct st_timing *timing, GError **error)
{
    if (!st_device_time(run->bench->device, run->stitches, timing, error))
        return false;

    g_auto(StHeldFlow) previous = hold_previous_flow(run);
    return verify(run, 0, &previous, error);
}

static bool time_kernel(struct run *run, GError **error)
{
    struct st_bench *bench = run->bench;
    struct st_timing timing = { bench->sets, 1, bench->samples, run->ms };

    /* The flow is quicker on the very pictures that it was last found in. */
    if ((bench->config->rig.match_parallax && !redraw_sets(run, FULL_NOISE, error)) ||
        !time_and_verify(run, &timing, error))
        return false;
    bench->stitch = times_of(run->ms, timing.samples);
    bench->sustained_ms = bench->stitch.median_ms;
    if (!st_device_get_info(bench->device).architecture)
        return true;

    timing.burst = BURST;
    timing.samples = MAX(bench->samples / BURST, MIN_SAMPLES);
    if (!time_and_verify(run, &timing, error))
        return false;
    bench->sustained_ms = times_of(run->ms, timing.samples).median_ms;
    return true;
}

static bool time_latency(struct run *run, GError **error)
{
    for (int i = 0; i < run->bench->samples; i++) {
        const int set = i % run->bench->sets;

        if (!reacquire_set(run, set, error))
            return false;

        int64_t start_ns = st_now_ns();
        submit_set(run, set);
        if (!stitch_next(run, set, error))
            return false;
        run->ms[i] = ms_since(start_ns);
    }
    run->bench->host_to_host = times_of(run->ms, run->bench->samples);
    return true;
}

static bool time_throughput(struct run *run, GError **error)
{
    const int sets = run->bench->sets, samples = run->bench->samples;
    g_auto(StHeldFlow) previous = { 0 };

    /* A frame's first upload is whole, so only new pixels show whether the later ones suffice. */
    if (!reacquire_set(run, 1, error))
        return false;
    draw_set(run, 1, FULL_NOISE);
    memset(st_frame_image(run->sets[1].panorama)->planes[0], 0, run->bench->bytes.panorama);

    int64_t start_ns = st_now_ns();
    for (int i = 0; i < samples; i++) {
        if (!reacquire_set(run, (i + 1) % sets, error))
            return false;
        submit_set(run, (i + 1) % sets);
        if (!stitch_next(run, i % sets, error))
            return false;
        if (i % sets == 1) {
            st_held_flow_clear(&previous);
            previous = hold_previous_flow(run);
        }
    }
    run->bench->fps = samples * 1000 / ms_since(start_ns);
    return verify(run, 1, &previous, error);
}

static double analysis_ms(const struct st_context_stats *stats)
{
    return (double)(stats->exposure.sample_ns + stats->exposure.solve_ns + stats->seams.sample_ns +
                    stats->seams.solve_ns) /
           ST_MS;
}

/* A pool's first sampling pass fetches what the stitch does not read; from then on that comes up
 * with each frame. Here each set has pools of its own, so all are sampled beforehand. A set that
 * moves the seams is left out, since the time of a blend map is given apart. */
static bool time_analysis(struct run *run, GError **error)
{
    const struct st_config *config = run->bench->config;
    const int sets = run->bench->sets;
    struct st_context_stats before, after = { 0 };
    double total_ms = 0;
    int counted = 0;

    if (!config->context.exposure.enabled && !config->rig.dynamic_seams)
        return true;
    /* Matching would leave out most of the usual noise as saturated. */
    if (!redraw_sets(run, FAINT_NOISE, error))
        return false;

    run->analysing = st_context_new(run->bench->device, &config->context);
    for (int number = -sets; number < ANALYSED_SETS; number++) {
        int64_t pts_ns =
            number < 0 ? (number + 1) * ST_SECOND : st_rate_time_ns(config->fps, number + 1);

        if (!stitch_set(run, run->analysing, (number + sets) % sets, pts_ns, error))
            return false;
        before = after;
        st_context_get_stats(run->analysing, &after);
        if (number >= 0 && after.seam_moves == before.seam_moves) {
            total_ms += analysis_ms(&after) - analysis_ms(&before);
            counted++;
        }
    }
    run->bench->adapt_ms = total_ms / MAX(counted, 1);
    return redraw_sets(run, FULL_NOISE, error);
}

static bool measure(struct run *run, GError **error)
{
    struct st_bench *bench = run->bench;

    if (!st_device_copy_rate(bench->device, bench->config->device.threads, &bench->copy_rate,
                             error) ||
        !fill_sets(run, error) || !time_plan(bench, run->map->remap->sizes, error))
        return false;
    for (int source = 0; source < run->sources; source++)
        count_bytes_of(run, source);
    for (int i = 0; i < ST_TABLES; i++)
        bench->bytes.tables += st_table_bytes(st_tiles_table(&run->map->tiles, i));
    bench->bytes.plan = st_remap_bytes(run->map->remap) + bench->bytes.tables;
    bench->floor_ms =
        (double)(bench->bytes.touched + bench->bytes.panorama) / bench->copy_rate * 1000;

    /* Analysis comes before the times from host to host, since sampling can widen the uploads. */
    return warm_up(run, error) && time_kernel(run, error) && time_analysis(run, error) &&
           time_latency(run, error) && time_throughput(run, error);
}

bool st_bench_measure(struct st_bench *bench, GError **error)
{
    g_autofree struct run *run = g_new0(struct run, 1);

    run->bench = bench;

    const bool measured = measure(run, error);
    st_context_free(run->analysing);
    for (struct set *set = run->sets; set < run->sets + bench->sets; set++) {
        for (int source = 0; source < run->sources; source++) {
            st_frame_unref(set->frames[source]);
            st_pool_free(set->pools[source]);
        }
        st_frame_unref(set->panorama);
    }
    st_context_free(run->context);
    return measured;
}
