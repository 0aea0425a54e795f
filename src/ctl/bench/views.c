#include "ctl/bench/views.h"

#include "lib/backend/timing.h"
#include "lib/context.h"
#include "lib/util/stats.h"

/* Turns from frame to frame. Any move costs the same, so a few frames look everywhere. */
#define YAW_STEP 0.381966
#define PITCH_STEP 0.41421
#define MOST_PITCH 30.0 /* degrees from where it starts */
#define MOST_ZOOM 0.1

enum {
    MIN_ROUNDS = 5,
    MAX_ROUNDS = 200,
    GPU_STITCHES = 32, /* each has a frame of its own */
    GPU_SAMPLES = 25,
};

enum motion {
    NO_VIEWS,
    MOVING,
    RESTING,
    MOTIONS
};

struct run {
    const struct st_views_bench *bench;
    int count; /* of views */
    int frames, moves;
    struct st_frame *targets[GPU_STITCHES]; /* each view's, and on a GPU more rounds of those */
};

static struct st_output *view_of(const struct run *run, int number)
{
    return st_context_find_view(run->bench->context,
                                run->bench->config->context.views[number].name);
}

static bool steer_all(struct run *run, GError **error)
{
    const double sway = sin(2 * M_PI * PITCH_STEP * ++run->moves);

    for (int i = 0; i < run->count; i++) {
        const struct st_view *start = &run->bench->config->context.views[i].view;
        const struct st_view_angles angles = {
            start->yaw + 360 * YAW_STEP * run->moves,
            start->pitch + (i % 2 ? sway : -sway) * MOST_PITCH,
            start->roll,
            fmax(start->hfov * (1 - MOST_ZOOM * sway * sway), fmin(start->hfov, 1)),
        };

        if (!st_output_steer(view_of(run, i), &angles, error))
            return false;
    }
    return true;
}

/* Stitches the next set, and its views into @frames. */
static bool play(struct run *run, enum motion motion, struct st_frame *const frames[],
                 GError **error)
{
    const struct st_views_bench *bench = run->bench;
    const struct st_set *own = &bench->sets->of[run->frames++ % bench->sets->count];
    struct st_target targets[1 + ST_MAX_VIEWS] = { { st_context_panorama(bench->context),
                                                     own->panorama } };
    struct st_frame_set set = { *bench->pts_ns += st_rate_time_ns(bench->config->fps, 1),
                                ST_NO_TIME };
    const int count = motion == NO_VIEWS ? 1 : 1 + run->count;

    for (int i = 0; i < bench->config->rig.camera_count; i++)
        set.pictures[i] = (struct st_picture){ own->frames[bench->sets->source_of[i]],
                                               bench->config->context.colour };
    for (int i = 1; i < count; i++)
        targets[i] = (struct st_target){ view_of(run, i - 1), frames[i - 1] };

    bool is_ok =
        (motion != MOVING || steer_all(run, error)) &&
        st_context_submit(bench->context, &set, ST_MODE_DETERMINISTIC, targets, count, error);
    for (int i = 0; i < count; i++)
        is_ok &= st_frame_wait(targets[i].frame, is_ok ? error : NULL);
    return is_ok;
}

static double median_of(double values[], int count)
{
    st_sort_doubles(values, count);
    return values[count / 2];
}

/* The rounds take turns, so that a machine whose speed drifts leaves their differences alone. Sets
 * the time of the panorama's. */
static bool time_host(struct run *run, struct st_views_cost *cost, double *panorama_ms,
                      GError **error)
{
    const int frames = run->bench->round_frames;
    const int64_t end_ns = st_now_ns() + (int64_t)(fmin(run->bench->seconds, 1e6) * ST_SECOND);
    double ms[MOTIONS][MAX_ROUNDS];
    int rounds = 0;

    for (; rounds < MIN_ROUNDS || (rounds < MAX_ROUNDS && st_now_ns() < end_ns); rounds++)
        for (enum motion motion = NO_VIEWS; motion < MOTIONS; motion++) {
            const double start_ms = st_process_ms();

            for (int i = 0; i < frames; i++)
                if (!play(run, motion, run->targets, error))
                    return false;
            ms[motion][rounds] = (st_process_ms() - start_ms) / frames -
                                 (motion == NO_VIEWS ? 0 : ms[NO_VIEWS][rounds]);
        }
    *panorama_ms = median_of(ms[NO_VIEWS], rounds);
    cost->ms = cost->host_ms = median_of(ms[MOVING], rounds);
    cost->resting_ms = median_of(ms[RESTING], rounds);
    return true;
}

/* The views' stitches of a few sets are launched again without a gap, with the last one's seams. */
static bool time_gpu(struct run *run, struct st_views_cost *cost, GError **error)
{
    const int sets = GPU_STITCHES / run->count, count = sets * run->count;
    g_autofree struct st_camera_table *tables = g_new(struct st_camera_table, sets);
    struct st_stitch stitches[GPU_STITCHES];
    double ms[GPU_SAMPLES];

    for (int first = 0; first < count; first += run->count) {
        if (!play(run, MOVING, run->targets + first, error))
            return false;
        tables[first / run->count] = *st_output_last_stitch(view_of(run, 0))->table;
        for (int i = 0; i < run->count; i++) {
            stitches[first + i] = *st_output_last_stitch(view_of(run, i));
            stitches[first + i].table = &tables[first / run->count];
        }
    }
    for (int i = 0; i < count; i++)
        stitches[i].map = st_output_last_stitch(view_of(run, 0))->map;
    if (!st_device_time(run->bench->device, stitches,
                        &(struct st_timing){ count, count, GPU_SAMPLES, ms }, error))
        return false;
    cost->ms = median_of(ms, GPU_SAMPLES) * run->count;
    return true;
}

static bool make_targets(struct run *run, int count, GError **error)
{
    for (int i = 0; i < count; i++) {
        const struct st_size size = st_output_get_info(view_of(run, i % run->count)).frame_size;
        const struct st_layout layout =
            st_device_layout(run->bench->output, size.width, size.height);
        g_autoptr(StPool) pool = st_pool_new(run->bench->device, &layout, 1, error);

        if (!pool)
            return false;
        if (!(run->targets[i] = st_pool_acquire(pool, 0)))
            return st_fail(error, "there is no memory for a view's frame");
    }
    return true;
}

static double pixels_of(struct st_size size)
{
    return (double)size.width * size.height;
}

bool st_bench_views(const struct st_views_bench *bench, struct st_views_cost *cost, GError **error)
{
    const bool is_on_gpu = st_device_get_info(bench->device).architecture != 0;
    struct run run = { bench, bench->config->context.view_count };
    double panorama_ms = 0, pixels = 0;

    const bool is_ok = make_targets(&run, is_on_gpu ? GPU_STITCHES : run.count, error) &&
                       play(&run, MOVING, run.targets, error) &&
                       time_host(&run, cost, &panorama_ms, error) &&
                       (!is_on_gpu || time_gpu(&run, cost, error));
    for (int i = 0; i < GPU_STITCHES; i++)
        st_frame_unref(run.targets[i]);
    for (int i = 0; i < run.count; i++)
        pixels += pixels_of(st_output_get_info(view_of(&run, i)).size);
    cost->over_panorama = cost->ms / pixels *
                          pixels_of(st_panorama_size(&bench->config->rig.panorama)) /
                          fmax(is_on_gpu ? bench->panorama_ms : panorama_ms, 1e-9);
    return is_ok;
}
