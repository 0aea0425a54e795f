/* Each setting has a context of its own, which is given the sets in turn as a video. So its gains,
 * its local correction and its flow are those that the pictures call for. */
#include "ctl/bench/measure.h"

#include "lib/backend/timing.h"
#include "lib/context.h"
#include "lib/util/image.h"
#include "lib/util/stats.h"

enum {
    MIN_SAMPLES = 10,
    MAX_SAMPLES = 2000,
    BURST = 20,
    SETTLING_FRAMES = 4, /* a second apart */
    MIN_ROUNDS = 3,
    MAX_ROUNDS = 200,
    MAX_ROUND_FRAMES = 100,
};

struct player {
    struct st_context *context; /* NULL if the setting is not measured, or is as configured */
    struct st_frame_cost *cost;
    int64_t pts_ns;
    int round_frames; /* from one pass of exposure matching to the next */
    double round_ms[MAX_ROUNDS];
};

struct run {
    struct st_bench *bench;
    struct st_sets *sets;
    struct player players[ST_SETTINGS];
    int next_set;

    /* A player's last stitch, made over again for each set. */
    struct st_stitch stitches[ST_MAX_SETS];
    struct st_camera_table tables[ST_MAX_SETS];

    double ms[MAX_SAMPLES];
};

static double ms_since(int64_t start_ns)
{
    return (double)(st_now_ns() - start_ns) / ST_MS;
}

static struct st_bench_times times_of(double ms[], int samples)
{
    st_sort_doubles(ms, samples);
    return (struct st_bench_times){ ms[0], ms[samples / 2], ms[(samples * 99 + 99) / 100 - 1] };
}

static bool is_on_gpu(const struct run *run)
{
    return st_device_get_info(run->bench->device).architecture != 0;
}

/* Settings */

static struct st_context *new_context(const struct st_bench *bench, enum st_setting setting)
{
    const struct st_context_params *own = &bench->config->context;
    struct st_context_params params = *own;
    struct st_rig rig = *own->rig;

    /* Its stitches are replayed, and checked against frames that it makes itself. */
    params.privacy = NULL;
    if (setting == ST_AS_CONFIGURED)
        return st_context_new(bench->device, &params);
    if (rig.blend != ST_BLEND_FEATHER)
        rig.feather = ST_DEFAULT_FEATHER;
    rig.blend = ST_BLEND_FEATHER;
    rig.dynamic_seams = rig.match_parallax = false;
    rig.antialias = params.exposure.enabled = setting == ST_FILTERED;
    params.rig = &rig;
    return st_rig_equal(&rig, own->rig) && params.exposure.enabled == own->exposure.enabled
               ? NULL
               : st_context_new(bench->device, &params);
}

/* Stitches @set, @step_ns after the player's last, and waits for it. */
static bool play_set(struct run *run, struct player *player, int set, int64_t step_ns,
                     GError **error)
{
    const struct st_config *config = run->bench->config;
    const struct st_set *own = &run->sets->of[set];
    const struct st_target target = { st_context_panorama(player->context), own->panorama };
    struct st_frame_set frames = { player->pts_ns += step_ns, ST_NO_TIME };

    for (int i = 0; i < config->rig.camera_count; i++)
        frames.pictures[i] =
            (struct st_picture){ own->frames[run->sets->source_of[i]], config->context.colour };
    return st_context_submit(player->context, &frames, ST_MODE_DETERMINISTIC, &target, 1, error) &&
           st_frame_wait(target.frame, error);
}

/* The players share one turn, so that none finds in a cache what another has just read. */
static bool play(struct run *run, struct player *player, int frames, int64_t step_ns,
                 GError **error)
{
    for (int i = 0; i < frames; i++)
        if (!play_set(run, player, run->next_set++ % run->sets->count, step_ns, error))
            return false;
    return true;
}

static int64_t period_ns(const struct run *run)
{
    return st_rate_time_ns(run->bench->config->fps, 1);
}

static const struct st_stitch *last_stitch(const struct player *player)
{
    return st_output_last_stitch(st_context_panorama(player->context));
}

static struct st_context_stats stats_of(const struct player *player)
{
    struct st_context_stats stats;

    st_context_get_stats(player->context, &stats);
    return stats;
}

/* Lets the gains settle, and then plays on to the next pass, to see how often they come. */
static bool warm_up(struct run *run, struct player *player, GError **error)
{
    if (!play(run, player, SETTLING_FRAMES, ST_SECOND, error))
        return false;

    const uint64_t passes = stats_of(player).exposure.passes;
    do {
        if (!play(run, player, 1, period_ns(run), error))
            return false;
    } while (++player->round_frames < (passes ? MAX_ROUND_FRAMES : ST_MIN_SETS) &&
             stats_of(player).exposure.passes == passes);
    return true;
}

/* Checking */

/* Fails if the panorama of @stitch, which was of @set and the last of its map, differs from the
 * reference's by more than the backend is allowed. */
static bool verify(const struct run *run, int set, const struct st_stitch *stitch, GError **error)
{
    struct st_bench *bench = run->bench;
    const struct st_image *panorama = st_frame_image(stitch->panorama);
    g_auto(StHeldFlow) previous = st_hold_previous_flow(stitch->map);
    struct st_tiles tiles = st_loaded_map_source(stitch->map)->tiles;
    struct st_camera_table table = *stitch->table;
    struct st_image images[ST_MAX_CAMERAS];
    g_autoptr(GBytes) flow = NULL;
    int difference = 0;

    if (!st_held_flow_read(&previous, &flow, error))
        return false;
    tiles.parallax.memory.previous = flow ? g_bytes_get_data(flow, NULL) : NULL;
    st_sets_copy(run->sets, set, images);
    for (int i = 0; i < bench->config->rig.camera_count; i++)
        table.cameras[i].image = images[run->sets->source_of[i]];

    g_autofree uint8_t *pixels = g_malloc0(bench->panorama_bytes);
    const struct st_image expected = st_image_in_block(pixels, panorama->layout);
    st_expected_panorama(&tiles, &table, stitch->colour, &expected);
    for (int source = 0; source < run->sets->sources; source++)
        g_free(images[source].planes[0]);

    /* Padding is never written, so it is zero in both. */
    for (int64_t i = 0; i < bench->panorama_bytes; i++)
        difference = MAX(difference, abs(panorama->planes[0][i] - pixels[i]));
    bench->difference = MAX(bench->difference, difference);

    const int allowed = is_on_gpu(run) ? st_gpu_tolerance(&tiles, &table) : 0;
    return difference <= allowed ||
           st_fail(error,
                   "the panorama is wrong: %d levels from the reference, where %d %s allowed",
                   difference, allowed, allowed == 1 ? "is" : "are");
}

/* The kernels alone */

/* With the gains and seams that @player has come to, and a flow that goes on from set to set. */
static void prepare_stitches(struct run *run, const struct player *player)
{
    for (int set = 0; set < run->sets->count; set++) {
        struct st_camera_table *table = &run->tables[set];

        run->stitches[set] = *last_stitch(player);
        *table = *run->stitches[set].table;
        for (int i = 0; i < run->bench->config->rig.camera_count; i++)
            table->cameras[i] =
                st_camera_entry_of(run->sets->of[set].frames[run->sets->source_of[i]],
                                   table->cameras[i].colour, table->cameras[i].gain);
        run->stitches[set].table = table;
        run->stitches[set].panorama = run->sets->of[set].panorama;
        run->stitches[set].flow_start = ST_FLOW_CONTINUE;
    }
}

static bool time_kernels(struct run *run, const struct player *player, struct st_timing timing,
                         struct st_bench_times *times, GError **error)
{
    timing.sets = run->sets->count;
    timing.ms = run->ms;
    prepare_stitches(run, player);
    if (!st_device_time(run->bench->device, run->stitches, &timing, error))
        return false;
    *times = times_of(run->ms, timing.samples);
    return true;
}

static bool verify_kernels(const struct run *run, GError **error)
{
    return verify(run, run->sets->count - 1, &run->stitches[run->sets->count - 1], error);
}

static int samples_within(const struct run *run, double sample_ms)
{
    const double samples = run->bench->seconds * 1000 / sample_ms;

    return (int)CLAMP(samples, MIN_ROUNDS, MAX_SAMPLES);
}

/* The cost of a frame */

static double analysis_ms(const struct player *player)
{
    const struct st_context_stats stats = stats_of(player);

    return (double)(stats.exposure.sample_ns + stats.exposure.solve_ns + stats.seams.sample_ns +
                    stats.seams.solve_ns) /
           ST_MS;
}

static bool time_round(struct run *run, struct player *player, int round, GError **error)
{
    const double start_ms = st_process_ms(), analysed_ms = analysis_ms(player);

    if (!play(run, player, player->round_frames, period_ns(run), error))
        return false;
    player->round_ms[round] = (st_process_ms() - start_ms) / player->round_frames;
    player->cost->adapt_ms += (analysis_ms(player) - analysed_ms) / player->round_frames;
    return true;
}

/* The settings take turns, so that a machine whose speed drifts leaves their ratios alone. */
static bool time_host(struct run *run, GError **error)
{
    const int64_t start_ns = st_now_ns();
    int rounds = 0;

    for (; rounds < MIN_ROUNDS ||
           (rounds < MAX_ROUNDS && ms_since(start_ns) < run->bench->seconds * 1000);
         rounds++)
        for (struct player *player = run->players; player < run->players + ST_SETTINGS; player++)
            if (player->context && !time_round(run, player, rounds, error))
                return false;
    for (struct player *player = run->players; player < run->players + ST_SETTINGS; player++)
        if (player->context) {
            const struct st_bench_times times = times_of(player->round_ms, rounds);

            player->cost->ms = player->cost->host_ms = times.median_ms;
            player->cost->least_ms = times.min_ms;
            player->cost->adapt_ms /= rounds;
        }
    return true;
}

/* The sampling passes of one round are run again among the stitches. */
static bool time_gpu(struct run *run, struct player *player, GError **error)
{
    const int frames = player->round_frames, burst = (BURST + frames - 1) / frames * frames;
    const int64_t start_ns = st_now_ns();
    struct st_bench_times times;

    g_autoptr(GArray) passes = st_device_record_passes(run->bench->device);
    const bool has_played = play(run, player, frames, period_ns(run), error);
    st_device_stop_recording(run->bench->device);

    const struct st_timing timing = { .burst = burst,
                                      .samples =
                                          samples_within(run, ms_since(start_ns) / frames * burst),
                                      .passes = passes,
                                      .round = frames };
    if (!has_played || !time_kernels(run, player, timing, &times, error))
        return false;
    player->cost->ms = times.median_ms;
    player->cost->least_ms = times.min_ms;
    return verify_kernels(run, error);
}

static bool finish_cost(struct run *run, struct player *player, GError **error)
{
    struct st_frame_cost *cost = player->cost;

    cost->bytes = st_count_traffic(run->sets, st_loaded_map_source(last_stitch(player)->map));
    cost->moved_bytes =
        cost->bytes.read + cost->bytes.tables + cost->bytes.working + run->sets->panorama_bytes;
    if (is_on_gpu(run))
        return time_gpu(run, player, error);

    const int set = run->next_set % run->sets->count;
    return play(run, player, 1, period_ns(run), error) &&
           verify(run, set, last_stitch(player), error);
}

static bool time_views(struct run *run, struct player *player, GError **error)
{
    const struct st_bench *bench = run->bench;
    const struct st_views_bench views = {
        bench->config,  bench->device,        player->context,  run->sets,      bench->output,
        bench->seconds, player->round_frames, player->cost->ms, &player->pts_ns
    };

    return bench->config->context.view_count == 0 ||
           st_bench_views(&views, &player->cost->views, error);
}

static bool measure_costs(struct run *run, GError **error)
{
    struct st_bench *bench = run->bench;

    for (int i = 0; i < bench->settings; i++) {
        run->players[i] = (struct player){ new_context(bench, i), &bench->costs[i] };
        if (run->players[i].context && !warm_up(run, &run->players[i], error))
            return false;
    }
    if (!time_host(run, error))
        return false;
    for (int i = 0; i < bench->settings; i++) {
        if (!run->players[i].context)
            bench->costs[i] = bench->costs[ST_AS_CONFIGURED];
        else if (!finish_cost(run, &run->players[i], error) ||
                 !time_views(run, &run->players[i], error))
            return false;
        if (i != ST_AS_CONFIGURED)
            g_clear_pointer(&run->players[i].context, st_context_free);
    }
    return true;
}

/* Each pass of dynamic seams that moves one, from sampling the frames to the uploaded map. */
static bool time_seam_moves(struct run *run, struct player *player, GError **error)
{
    struct st_bench *bench = run->bench;

    for (int i = 0; i < MAX(run->sets->count, MIN_SAMPLES) && bench->config->rig.dynamic_seams;
         i++) {
        const struct st_context_stats before = stats_of(player);

        if (!play(run, player, 1, period_ns(run), error))
            return false;

        const struct st_context_stats after = stats_of(player);
        if (after.seam_moves > before.seam_moves)
            run->ms[bench->seam_moves++] = (double)(after.seams.sample_ns - before.seams.sample_ns +
                                                    after.seams.solve_ns - before.seams.solve_ns) /
                                           ST_MS;
    }
    if (bench->seam_moves > 0)
        bench->seam_move = times_of(run->ms, bench->seam_moves);
    return true;
}

/* The frame path, as configured. A nanosecond passes from set to set, so no analysis comes due. */

static bool time_plan(struct run *run, const struct player *player, GError **error)
{
    struct st_bench *bench = run->bench;
    const struct st_remap *used = st_loaded_map_source(last_stitch(player)->map)->remap;
    int64_t start_ns = st_now_ns();
    g_autoptr(StRemap) remap = st_remap_new(&bench->config->rig, used->sizes, error);
    int64_t map_start_ns = st_now_ns();
    g_autoptr(StBlendMap) map = remap ? st_blend_map_new(remap, ST_ALL_CAMERAS, error) : NULL;

    bench->layer_ms = ms_since(map_start_ns);
    bench->plan_ms = ms_since(start_ns);
    bench->plan_bytes = st_remap_bytes(used) + player->cost->bytes.tables;
    return map != NULL;
}

/* Also tells how many stitches fit in the time. A pool's first sampling pass fetches what the
 * stitch does not read, and from then on that comes up with each frame. Here each set has pools of
 * its own, so all are sampled. */
static bool sample_every_set(struct run *run, struct player *player, GError **error)
{
    const int sets = run->sets->count;
    const int64_t start_ns = st_now_ns();

    if (!play(run, player, sets, ST_SECOND, error))
        return false;

    const int samples = samples_within(run, ms_since(start_ns) / sets);
    run->bench->samples = MAX(samples, MAX(sets, MIN_SAMPLES));
    return true;
}

static bool time_stitch(struct run *run, const struct player *player, GError **error)
{
    struct st_bench *bench = run->bench;
    const struct st_timing singly = { .burst = 1, .samples = bench->samples };
    const struct st_timing in_bursts = { .burst = BURST,
                                         .samples = MAX(bench->samples / BURST, MIN_ROUNDS) };

    if (!time_kernels(run, player, singly, &bench->stitch, error))
        return false;

    struct st_bench_times sustained = bench->stitch;
    if (is_on_gpu(run) && !time_kernels(run, player, in_bursts, &sustained, error))
        return false;
    bench->sustained_ms = sustained.median_ms;
    return verify_kernels(run, error);
}

static bool time_latency(struct run *run, struct player *player, GError **error)
{
    for (int i = 0; i < run->bench->samples; i++) {
        const int set = i % run->sets->count;

        if (!st_sets_reacquire(run->sets, set, error))
            return false;

        int64_t start_ns = st_now_ns();
        st_sets_submit(run->sets, set);
        if (!play_set(run, player, set, 1, error))
            return false;
        run->ms[i] = ms_since(start_ns);
    }
    run->bench->host_to_host = times_of(run->ms, run->bench->samples);
    return true;
}

static bool time_throughput(struct run *run, struct player *player, GError **error)
{
    struct st_sets *sets = run->sets;
    const int samples = run->bench->samples, last = (samples - 1) % sets->count;

    /* A frame's first upload is whole, so only new pixels show whether the later ones suffice. */
    if (!st_sets_reacquire(sets, last, error))
        return false;
    st_sets_redraw(sets, last);
    st_sets_submit(sets, last);
    memset(st_frame_image(sets->of[last].panorama)->planes[0], 0, sets->panorama_bytes);

    int64_t start_ns = st_now_ns();
    for (int i = 0; i < samples; i++) {
        if (!st_sets_reacquire(sets, (i + 1) % sets->count, error))
            return false;
        st_sets_submit(sets, (i + 1) % sets->count);
        if (!play_set(run, player, i % sets->count, 1, error))
            return false;
    }
    run->bench->fps = samples * 1000 / ms_since(start_ns);
    return verify(run, last, last_stitch(player), error);
}

static bool measure(struct run *run, GError **error)
{
    struct st_bench *bench = run->bench;
    struct player *player = &run->players[ST_AS_CONFIGURED];

    if (!st_device_copy_rate(bench->device, bench->config->device.threads, &bench->copy_rate,
                             error))
        return false;
    if (!(run->sets =
              st_sets_new(bench->device, bench->config, bench->input, bench->output, error)))
        return false;
    bench->sets = run->sets->count;
    bench->frame_bytes = run->sets->frame_bytes;
    bench->panorama_bytes = run->sets->panorama_bytes;
    if (!measure_costs(run, error) || !time_seam_moves(run, player, error))
        return false;
    bench->floor_ms =
        (double)(player->cost->bytes.touched + bench->panorama_bytes) / bench->copy_rate * 1000;

    return bench->is_brief ||
           (time_plan(run, player, error) && sample_every_set(run, player, error) &&
            time_stitch(run, player, error) && time_latency(run, player, error) &&
            time_throughput(run, player, error));
}

bool st_bench_measure(struct st_bench *bench, GError **error)
{
    g_autofree struct run *run = g_new0(struct run, 1);

    run->bench = bench;

    const bool measured = measure(run, error);
    for (int i = 0; i < ST_SETTINGS; i++)
        st_context_free(run->players[i].context);
    st_sets_free(run->sets);
    return measured;
}
