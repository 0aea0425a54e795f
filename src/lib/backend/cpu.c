/* The CPU backend: frames between guard pages, and a queue of stitches whose strips of tiles are
 * shared among the cores. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/cpu/view.h"
#include "lib/backend/backend.h"
#include "lib/backend/stages.h"
#include "lib/util/image.h"
#include "lib/util/memory.h"

enum {
    /* A tile reads from dozens of rows, each on its own small page, so frames ask for huge ones. */
    HUGE_PAGE = 2 << 20,
    BUFFER_ALIGNMENT = 64,
};

struct cpu_device {
    struct st_device base;
    enum st_isa isa;
    char description[32];
    pthread_t *workers; /* one fewer than its threads: whoever waits for a stitch works too */
    int worker_count;

    pthread_mutex_t lock;
    GQueue jobs; /* only the first runs, since stitches of one map share its buffers */
    pthread_cond_t posted, progressed; /* for the workers, and for those who wait */
    bool is_closing;
};

/* Frames */

/* A frame lies between two inaccessible pages and ends against the second. Whoever overruns it, a
 * source's plugin included, faults on the spot instead of corrupting something else. */
struct mapping {
    size_t guard, usable, lead; /* bytes; lead is from the mapping's start to the frame's */
};

static struct mapping mapping_of(const struct st_layout *layout)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t bytes = st_round_up(st_layout_bytes(layout), ST_PITCH_ALIGNMENT);
    bool fills_huge_pages = st_round_up(bytes, HUGE_PAGE) - bytes < bytes / 8;
    size_t usable = st_round_up(bytes, fills_huge_pages ? HUGE_PAGE : page);

    return (struct mapping){ page, usable, page + usable - bytes };
}

/* Inaccessible pages for @mapping, placed so that its usable ones end where a huge page would. */
static uint8_t *reserve(struct mapping mapping)
{
    size_t length = mapping.usable + 2 * mapping.guard;
    uint8_t *room = mmap(NULL, length + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (room == MAP_FAILED)
        return NULL;

    size_t skipped = -((uintptr_t)room + mapping.guard + mapping.usable) % HUGE_PAGE;
    if (skipped)
        munmap(room, skipped);
    munmap(room + skipped + length, HUGE_PAGE - skipped);
    return room + skipped;
}

static bool allocate(struct st_frame *frame, GError **error)
{
    struct st_image *image = &frame->memory.image;
    const struct mapping mapping = mapping_of(&image->layout);
    uint8_t *start = frame->buffer = reserve(mapping);

    if (!start || mprotect(start + mapping.guard, mapping.usable, PROT_READ | PROT_WRITE) != 0)
        return st_fail(error, "%s", g_strerror(errno));
    madvise(start + mapping.guard, mapping.usable, MADV_HUGEPAGE); /* small ones do, if it fails */
    frame->kernel_image = *image = st_image_in_block(start + mapping.lead, image->layout);

    /* Takes the page faults now, not on the frame path. */
    memset(image->planes[0], 0, st_layout_bytes(&image->layout));
    return true;
}

static void release(struct st_frame *frame)
{
    const struct mapping mapping = mapping_of(&frame->memory.image.layout);

    if (frame->buffer)
        munmap(frame->buffer, mapping.usable + 2 * mapping.guard);
}

/* What the kernels write, other than frames. In checked mode it lies between two guard zones. */

static size_t guard_bytes(const struct st_device *device)
{
    return device->info.checked ? ST_GUARD_BYTES : 0;
}

/* Not cleared. Most have far more room than is ever written. @block is set to what free() takes. */
static void *new_guarded(const struct st_device *device, size_t bytes, void **block, GError **error)
{
    const size_t guard = guard_bytes(device);

    if (posix_memalign(block, BUFFER_ALIGNMENT, bytes + 2 * guard) != 0)
        return st_fail_null(error, "not enough memory");

    uint8_t *data = (uint8_t *)*block + guard;
    st_discard_pages(data, bytes);
    memset(data - guard, ST_GUARD_PATTERN, guard);
    memset(data + bytes, ST_GUARD_PATTERN, guard);
    return data;
}

static void check_guards(struct st_job *job, const uint8_t *data, size_t bytes, const char *name)
{
    st_job_check_zone(job, data - ST_GUARD_BYTES,
                      (struct st_overrun){ name, -1, -ST_GUARD_BYTES, bytes });
    st_job_check_zone(job, data + bytes, (struct st_overrun){ name, -1, (ptrdiff_t)bytes, bytes });
}

static void check_all_guards(struct st_job *job)
{
    const struct st_loaded_map *map = job->map;
    const struct st_pyramid *pyramid = &map->kernel.pyramid;

    for (int i = 0; i < ST_TABLES; i++) {
        const struct st_table table = st_tiles_table(&map->kernel, i);

        if (map->buffers[i])
            check_guards(job, table.data, st_table_bytes(table), table.name);
    }
    if (pyramid->values)
        check_guards(job, (const uint8_t *)pyramid->values,
                     st_pyramid_values(pyramid) * sizeof(*pyramid->values), "pyramid's values");
    for (int i = 0; map->history && i < ST_HISTORY_BUFFERS; i++) {
        const struct st_buffer *buffer = &map->history->buffers[i];

        check_guards(job, buffer->data, buffer->bytes, buffer->name);
    }
    for (int i = 0; job->view.tables && i < ST_VIEW_BUFFERS; i++) {
        const struct st_buffer *buffer = st_view_tables_buffer(job->view.tables, i);

        if (buffer->data)
            check_guards(job, buffer->data, buffer->bytes, buffer->name);
    }
    for (int i = 0; i < job->blitting.count; i++) {
        const struct st_buffer *buffer = st_sprite_sheet_buffer(job->sheets[i]);

        check_guards(job, buffer->data, buffer->bytes, buffer->name);
    }
}

static bool take_buffer(struct st_device *device, struct st_buffer *buffer,
                        uint64_t family G_GNUC_UNUSED, GError **error)
{
    buffer->data = new_guarded(device, buffer->bytes, &buffer->handle, error);
    return buffer->data && (buffer->is_scratch || memset(buffer->data, 0, buffer->bytes));
}

static void drop_buffer(struct st_device *device G_GNUC_UNUSED, struct st_buffer *buffer)
{
    free(buffer->handle);
}

static bool copy_bytes(struct st_device *device G_GNUC_UNUSED, void *to, const void *from,
                       size_t bytes, GError **error G_GNUC_UNUSED)
{
    memcpy(to, from, bytes);
    return true;
}

/* Keeps buffer @number if it has room for @bytes, and otherwise makes it anew. Not cleared. */
static void *make_room(struct st_loaded_map *loaded, int number, size_t bytes, bool *is_new,
                       GError **error)
{
    const size_t guard = guard_bytes(loaded->device);

    *is_new = !loaded->buffers[number] || bytes > loaded->capacities[number];
    if (*is_new) {
        g_clear_pointer(&loaded->buffers[number], free);
        loaded->capacities[number] = bytes + st_loaded_map_headroom(loaded, number, bytes);
        if (!new_guarded(loaded->device, loaded->capacities[number], &loaded->buffers[number],
                         error))
            return NULL;
    }

    uint8_t *data = (uint8_t *)loaded->buffers[number] + guard;
    memset(data + bytes, ST_GUARD_PATTERN, guard);
    return data;
}

/* Tables are read where they are, unless the warp writes to them. */
static bool load(struct st_loaded_map *loaded, const struct st_loaded_map *sibling G_GNUC_UNUSED,
                 GError **error)
{
    struct st_pyramid *pyramid = &loaded->kernel.pyramid;
    const size_t value_bytes = st_pyramid_values(pyramid) * sizeof(*pyramid->values);
    bool is_new;

    for (int i = 0; i < ST_TABLES; i++) {
        const struct st_table table = st_tiles_table(&loaded->source, i);
        const size_t bytes = st_table_bytes(table);

        if ((bytes == 0 && !st_loaded_map_revises(loaded, i)) ||
            !st_tiles_warp_table(&loaded->source, i))
            continue;

        void *copy = make_room(loaded, i, bytes, &is_new, error);
        if (!copy || !st_loaded_map_send(loaded, i, copy, is_new, error))
            return false;
        st_tiles_set_table(&loaded->kernel, i, copy, table.count);
    }

    pyramid->values = NULL;
    if (value_bytes == 0)
        return true;
    pyramid->values = make_room(loaded, ST_TABLES, value_bytes, &is_new, error);
    return pyramid->values && (!is_new || memset(pyramid->values, 0, value_bytes));
}

static void unload(struct st_loaded_map *loaded)
{
    for (size_t i = 0; i < G_N_ELEMENTS(loaded->buffers); i++)
        free(loaded->buffers[i]);
}

/* A job's items. A view's stages begin with any of the panorama's, and one that makes its tables.
 */

static int analysis_stages(const struct st_job *job)
{
    return job->view.analyses ? st_count_stages(&job->view.analysis) : 0;
}

static int view_stages(const struct st_job *job)
{
    return analysis_stages(job) + (job->view.pass.work != ST_VIEW_KEEP);
}

static int count_stages(const struct st_job *job)
{
    return view_stages(job) + st_count_stages(&job->launch);
}

/* Makes @stage count from the first of the launch that it returns; NULL for a view's tables. */
static const struct st_launch *launch_at(const struct st_job *job, int *stage)
{
    if (*stage < analysis_stages(job))
        return &job->view.analysis;
    *stage -= view_stages(job);
    return *stage < 0 ? NULL : &job->launch;
}

static int count_items(const struct st_job *job, int stage)
{
    const struct st_launch *launch = launch_at(job, &stage);

    return launch ? st_count_items(launch, job->device->info.checked, stage)
                  : st_view_items(&job->view.pass);
}

static struct st_violation run_item(const struct st_job *job, int stage, int item)
{
    const struct cpu_device *cpu = (struct cpu_device *)job->device;
    const struct st_launch *launch = launch_at(job, &stage);

    if (launch)
        return st_run_item(launch, cpu->isa, cpu->base.info.checked, stage, item);
    st_view_run(&job->view.pass, item);
    return (struct st_violation){ 0 };
}

static void note_violation(struct st_job *job, struct st_violation violation)
{
    if (violation.precedence > job->violation.precedence)
        job->violation = violation;
}

/* The queue. Its lock is held in the next two functions. */

/* Moves the first job on, and then those behind it, until one has items to do. */
static void advance(struct cpu_device *cpu)
{
    struct st_job *job;

    while ((job = g_queue_peek_head(&cpu->jobs)) && job->queued.done == job->queued.items) {
        job->queued.taken = job->queued.done = 0;
        job->queued.is_finished = ++job->queued.stage == count_stages(job);
        if (!job->queued.is_finished) {
            job->queued.items = count_items(job, job->queued.stage);
            continue;
        }
        if (cpu->base.info.checked)
            check_all_guards(job);
        g_queue_pop_head_link(&cpu->jobs);
    }
    if (job && !st_device_is_forked(&cpu->base))
        pthread_cond_broadcast(&cpu->posted);
    pthread_cond_broadcast(&cpu->progressed);
}

/* Does one item, or else waits for @wake. Items are counted, not threads, so a worker that wakes
 * late delays nobody. */
static void work_or_wait(struct cpu_device *cpu, pthread_cond_t *wake)
{
    struct st_job *job = g_queue_peek_head(&cpu->jobs);

    if (!job || job->queued.taken == job->queued.items) {
        pthread_cond_wait(wake, &cpu->lock);
        return;
    }

    const int stage = job->queued.stage, item = job->queued.taken++;
    pthread_mutex_unlock(&cpu->lock);
    const struct st_violation violation = run_item(job, stage, item);
    pthread_mutex_lock(&cpu->lock);
    note_violation(job, violation);
    if (++job->queued.done == job->queued.items)
        advance(cpu);
}

static void *run_worker(void *data)
{
    struct cpu_device *cpu = data;

    ST_SCOPED_LOCK(&cpu->lock);
    while (!cpu->is_closing)
        work_or_wait(cpu, &cpu->posted);
    return NULL;
}

static bool start(struct st_job *job, GError **error G_GNUC_UNUSED)
{
    struct cpu_device *cpu = (struct cpu_device *)job->device;

    job->view.pass.tiles.used = job->queued.used;
    job->queued.link.data = job;
    job->queued.items = count_items(job, 0);
    ST_SCOPED_LOCK(&cpu->lock);
    g_queue_push_tail_link(&cpu->jobs, &job->queued.link);
    if (cpu->jobs.length == 1)
        advance(cpu);
    return true;
}

static bool finish(struct st_job *job, GError **error G_GNUC_UNUSED)
{
    struct cpu_device *cpu = (struct cpu_device *)job->device;

    ST_SCOPED_LOCK(&cpu->lock);
    while (!job->queued.is_finished)
        work_or_wait(cpu, &cpu->progressed);
    return true;
}

/* On the calling thread, which leaves the workers to the stitches. */
static bool sample(struct st_job *job, struct st_sample samples[], GError **error G_GNUC_UNUSED)
{
    const struct st_pyramid *pyramid = &job->map->kernel.pyramid;

    for (int item = 0; item < count_items(job, 0); item++)
        note_violation(job, run_item(job, 0, item));
    memcpy(samples, pyramid->values, pyramid->point_count * sizeof(*samples));
    return true;
}

/* The device */

static void destroy(struct st_device *device)
{
    struct cpu_device *cpu = (struct cpu_device *)device;

    pthread_mutex_lock(&cpu->lock);
    cpu->is_closing = true;
    pthread_cond_broadcast(&cpu->posted);
    pthread_mutex_unlock(&cpu->lock);
    for (int i = 0; i < cpu->worker_count; i++)
        pthread_join(cpu->workers[i], NULL);

    pthread_cond_destroy(&cpu->progressed);
    pthread_cond_destroy(&cpu->posted);
    pthread_mutex_destroy(&cpu->lock);
    g_free(cpu->workers);
}

/* A thread that cannot be started is done without. */
static void start_workers(struct cpu_device *cpu, int count)
{
    pthread_mutex_init(&cpu->lock, NULL);
    pthread_cond_init(&cpu->posted, NULL);
    pthread_cond_init(&cpu->progressed, NULL);
    cpu->workers = g_new(pthread_t, count);
    while (cpu->worker_count < count &&
           st_thread_create(&cpu->workers[cpu->worker_count], "worker", run_worker, cpu, NULL))
        cpu->worker_count++;
}

static bool choose_isa(enum st_isa asked, enum st_isa *isa, GError **error)
{
    const char *name = asked == ST_ISA_AUTO ? g_getenv("STITCHD_CPU") : st_isa_name(asked);
    g_autoptr(GString) choices = g_string_new(st_isa_name(ST_ISA_AUTO));

    if (!name || !*name || g_str_equal(name, st_isa_name(ST_ISA_AUTO))) {
        *isa = st_isa_best();
        return true;
    }
    for (enum st_isa each = ST_ISA_C; each < ST_ISA_COUNT; each++) {
        if (!st_isa_is_available(each))
            continue;
        if (g_str_equal(name, st_isa_name(each))) {
            *isa = each;
            return true;
        }
        g_string_append_printf(choices, ", %s", st_isa_name(each));
    }
    return st_invalid(error, "%s is \"%s\"; on this machine, expected one of %s",
                      asked == ST_ISA_AUTO ? "STITCHD_CPU" : "the instruction set", name,
                      choices->str);
}

struct st_device *st_cpu_open(const struct st_device_params *params, GError **error)
{
    static const struct st_backend_ops ops = {
        .kernel = "reference",
        .destroy = destroy,
        .allocate = allocate,
        .release = release,
        .load = load,
        .unload = unload,
        .take_buffer = take_buffer,
        .drop_buffer = drop_buffer,
        .send = copy_bytes,
        .fetch = copy_bytes,
        .start = start,
        .finish = finish,
        .sample = sample,
    };
    const int threads = params->threads > 0 ? params->threads : (int)g_get_num_processors();
    enum st_isa isa = ST_ISA_C;

    if (!params->checked && !choose_isa(params->isa, &isa, error))
        return NULL;

    struct cpu_device *cpu = g_new0(struct cpu_device, 1);
    cpu->isa = isa;
    cpu->base.info = (struct st_device_info){ "cpu", "host", cpu->description, params->checked };
    start_workers(cpu, MIN(threads, ST_MAX_THREADS) - 1);
    g_snprintf(cpu->description, sizeof(cpu->description), "%d thread%s, %s", cpu->worker_count + 1,
               cpu->worker_count ? "s" : "", st_isa_name(isa));

    g_autoptr(StDevice) device = &cpu->base;
    return st_device_init(device, &ops, error) && st_local_store_init(device, error)
               ? g_steal_pointer(&device)
               : NULL;
}
