#include "lib/backend/flow_history.h"

#include "kernels/flow.h"
#include "lib/backend/backend.h"

#define MAX_GAP_NS (2 * ST_SECOND) /* after which a flow says nothing about the scene */

enum {
    NONE = -1
};

/* After a seek, time runs backwards or leaps; from one seek to the next, it may stand still. */
enum st_flow_start st_flow_clock_tick(struct st_flow_clock *clock, uint64_t set, int64_t time_ns)
{
    const struct st_flow_clock last = *clock;

    *clock = (struct st_flow_clock){ set + 1, time_ns };
    if (last.sets == clock->sets)
        return ST_FLOW_REPEAT;
    return time_ns > last.time_ns && (uint64_t)time_ns - (uint64_t)last.time_ns <= MAX_GAP_NS
               ? ST_FLOW_CONTINUE
               : ST_FLOW_RESTART;
}

/* A history's life */

struct st_flow_history *st_flow_history_new(struct st_device *device, const struct st_atlas *atlas,
                                            GError **error)
{
    struct st_flow_history *history = g_new(struct st_flow_history, 1);
    const uint64_t family = st_device_next_serial(device);

    *history =
        (struct st_flow_history){ 1, st_device_ref(device), .previous = NONE, .latest = NONE };
    for (int i = 0; i < ST_FLOWS; i++)
        history->buffers[i] =
            (struct st_buffer){ "flow", st_flow_length(atlas) * sizeof(struct st_flow_vector) };
    history->buffers[ST_ATLAS_PIXELS] = (struct st_buffer){ "atlas", st_atlas_bytes(atlas) };
    history->buffers[ST_FLOW_SCRATCH] =
        (struct st_buffer){ "flow's scratch memory", st_flow_scratch_bytes(atlas) };

    for (int i = 0; i < ST_HISTORY_BUFFERS; i++)
        if (!device->ops->take_buffer(device, &history->buffers[i], family, error)) {
            st_flow_history_unref(history);
            return NULL;
        }
    return history;
}

struct st_flow_history *st_flow_history_ref(struct st_flow_history *history)
{
    g_atomic_int_inc(&history->references);
    return history;
}

void st_flow_history_unref(struct st_flow_history *history)
{
    if (!history || __atomic_sub_fetch(&history->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;

    struct st_device *device = history->device;
    for (int i = 0; i < ST_HISTORY_BUFFERS; i++)
        device->ops->drop_buffer(device, &history->buffers[i]);
    pthread_mutex_lock(&device->lock);
    st_device_wake_collector(device);
    pthread_mutex_unlock(&device->lock);
    g_free(history);
    st_device_unref(device);
}

/* From stitch to stitch. The device's lock is held in the next two functions. */

static int count_holds(const struct st_flow_history *history)
{
    int count = 0;

    for (int i = 0; i < ST_FLOWS; i++)
        count += history->holds[i];
    return count;
}

/* While none is held, two take turns. Stitches run in order, so those that are pending are done
 * with it by then. */
static int find_spare(const struct st_flow_history *history)
{
    int spare = 0;

    while (spare == history->previous || history->holds[spare] > 0)
        spare++;
    return spare;
}

static struct st_flow_vector *flow_of(const struct st_flow_history *history, int number)
{
    return number == NONE ? NULL : history->buffers[number].data;
}

void st_flow_history_advance(struct st_flow_history *history, enum st_flow_start start,
                             struct st_parallax_memory *memory)
{
    ST_SCOPED_LOCK(&history->device->lock);
    if (start != ST_FLOW_REPEAT)
        history->previous = start == ST_FLOW_CONTINUE ? history->latest : NONE;
    history->latest = find_spare(history);

    memory->pixels = history->buffers[ST_ATLAS_PIXELS].data;
    memory->scratch = history->buffers[ST_FLOW_SCRATCH].data;
    memory->previous = flow_of(history, history->previous);
    memory->flow = flow_of(history, history->latest);
}

bool st_loaded_map_set_flow(struct st_loaded_map *map, const struct st_flow_vector vectors[],
                            GError **error)
{
    struct st_parallax_memory memory;

    st_flow_history_advance(map->history, ST_FLOW_RESTART, &memory);
    return st_device_check(map->device, error) &&
           map->device->ops->send(map->device, memory.flow, vectors, map->history->buffers[0].bytes,
                                  error);
}

/* Holding a flow */

static struct st_held_flow hold(struct st_flow_history *history, bool is_previous)
{
    if (!history)
        return (struct st_held_flow){ 0 };

    ST_SCOPED_LOCK(&history->device->lock);
    const int number = is_previous ? history->previous : history->latest;

    if (number == NONE)
        return (struct st_held_flow){ 0 };
    if (count_holds(history) == ST_MAX_HELD_FLOWS)
        return (struct st_held_flow){ st_flow_history_ref(history), NONE };
    history->holds[number]++;
    return (struct st_held_flow){ st_flow_history_ref(history), number };
}

struct st_held_flow st_hold_flow(const struct st_loaded_map *map)
{
    return hold(map->history, false);
}

struct st_held_flow st_hold_previous_flow(const struct st_loaded_map *map)
{
    return hold(map->history, true);
}

bool st_held_flow_is_pending(const struct st_held_flow *held)
{
    if (!held->history || held->number == NONE)
        return false;

    ST_SCOPED_LOCK(&held->history->device->lock);
    for (const GList *link = held->history->device->pending.head; link; link = link->next) {
        const struct st_job *job = link->data;

        if (job->launch.tiles.parallax.memory.flow == flow_of(held->history, held->number))
            return true;
    }
    return false;
}

bool st_held_flow_fetch(const struct st_held_flow *held, struct st_flow_vector vectors[],
                        GError **error)
{
    if (held->number == NONE)
        return st_fail(error, "cannot keep more than %d flows at once", ST_MAX_HELD_FLOWS);

    struct st_device *device = held->history->device;
    const struct st_buffer *buffer = &held->history->buffers[held->number];
    return st_device_check(device, error) &&
           device->ops->fetch(device, vectors, buffer->data, buffer->bytes, error);
}

bool st_held_flow_read(const struct st_held_flow *held, GBytes **vectors, GError **error)
{
    if (!held->history)
        return true;

    const size_t bytes = held->history->buffers[0].bytes;
    g_autofree struct st_flow_vector *copy = g_malloc(bytes);
    if (!st_held_flow_fetch(held, copy, error))
        return false;
    *vectors = g_bytes_new_take(g_steal_pointer(&copy), bytes);
    return true;
}

void st_held_flow_clear(struct st_held_flow *held)
{
    if (held->history && held->number != NONE) {
        ST_SCOPED_LOCK(&held->history->device->lock);
        held->history->holds[held->number]--;
    }
    g_clear_pointer(&held->history, st_flow_history_unref);
}
