/* From a camera table to a kernel and back, for stitches and sampling passes: what is validated
 * before, and what checked mode reports after. */
#include <inttypes.h>
#include <string.h>

#include "lib/backend/backend.h"
#include "lib/backend/sampler.h"
#include "lib/plan/bounds.h"
#include "lib/plan/plan.h"
#include "lib/rig/canvas.h"
#include "lib/util/image.h"

/* Validation */

static bool check_size(const struct st_layout *layout, struct st_size planned, GError **reason)
{
    return (layout->width == planned.width && layout->height == planned.height) ||
           st_fail(reason, "its size is %dx%d, but the plan is for %dx%d", layout->width,
                   layout->height, planned.width, planned.height);
}

static bool check_gain(const double gain[3], GError **reason)
{
    for (int i = 0; i < 3; i++)
        if (!(gain[i] >= 0 && gain[i] <= ST_MAX_GAIN))
            return st_fail(reason, "its gain of %g is not from 0 to %g", gain[i], ST_MAX_GAIN);
    return true;
}

/* Makes @entry the input of @camera, in the registry's own words and with its colours changing to
 * @colour, or says why not. The entry is a copy: what is checked is what is used, whoever else
 * writes to the table. @target may be NULL. */
static bool add_input(struct st_job *job, int camera, struct st_camera_entry entry,
                      struct st_colour colour, const struct st_frame *target, GError **reason)
{
    struct st_source *source = &job->launch.sources[camera];
    g_autoptr(StFrame) frame =
        st_frame_claim(job->device, &entry.image, entry.frame, ST_FRAME_SUBMITTED, reason);

    if (!frame || !check_size(&entry.image.layout, job->map->sizes[camera], reason) ||
        !check_gain(entry.gain, reason))
        return false;
    if (target && st_frames_overlap(frame, target))
        return st_fail(reason, "it shares memory with the panorama");

    source->image = st_frame_backing(frame)->kernel_image;
    memcpy(source->textures, st_frame_backing(frame)->textures, sizeof(source->textures));
    st_source_set_colour(source, &entry, colour);
    job->launch.array_cameras |= (uint32_t)(frame->memory.kind == ST_CUDA_ARRAYS) << camera;
    job->inputs[camera] = g_steal_pointer(&frame);
    return true;
}

static void drop_inputs(struct st_job *job)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        if (job->inputs[i])
            st_frame_unref(st_frame_take_original(job->inputs[i]));
        g_clear_pointer(&job->inputs[i], st_frame_unref);
    }
}

/* Checked mode's reports */

static void describe_tap(GString *text, const struct st_violation *tap)
{
    int64_t column = tap->found[0] >> ST_POSITION_BITS, row = tap->found[1] >> ST_POSITION_BITS;

    g_string_append_printf(text,
                           "an unclamped %s tap at source position %.3f,%.3f reads columns %" PRId64
                           " to %" PRId64 " and rows %" PRId64 " to %" PRId64
                           "; allowed are columns 0 to %" PRId64 " and rows 0 to %" PRId64,
                           tap->kind == ST_BAD_LUMA_TAP ? "luma" : "chroma",
                           (double)tap->found[0] / ST_POSITION_ONE,
                           (double)tap->found[1] / ST_POSITION_ONE, column, column + 1, row,
                           row + 1, tap->highest[0], tap->highest[1]);
}

static void describe_violation(GString *text, const struct st_violation *violation)
{
    static const char *const accesses[] = {
        [ST_BAD_PATCH] = "a read of patch",
        [ST_BAD_LINK] = "a chain that goes on to patch",
        [ST_BAD_LENGTH] = "a chain of length",
        [ST_BAD_SOURCE] = "a source numbered",
        [ST_BAD_CELL] = "a mesh with a cell shift of",
        [ST_BAD_TAPS] = "a filter whose taps along one axis number",
        [ST_BAD_TERM] = "a sum that ends at term",
        [ST_BAD_VALUE] = "a read of the pyramid's value",
        [ST_BAD_WEIGHTS] = "a read of weight",
        [ST_BAD_NODE] = "a read of mesh node",
        [ST_BAD_POSITION] = "a mesh node with a coordinate of",
        [ST_BAD_STORE] = "a store to the panorama's byte",
        [ST_BAD_ENTRY] = "a read of warp entry",
        [ST_BAD_SIDE] = "a side of the atlas numbered",
        [ST_BAD_SHARE] = "a share of the flow of",
        [ST_BAD_TARGET] = "a store to mesh node or sample point",
        [ST_BAD_LEVEL] = "a read of level",
        [ST_BAD_PERIOD] = "a block that cannot be shrunk by a factor of so many halves:",
        [ST_BAD_FILTER] = "a read of shrinking filter",
        [ST_BAD_WINDOW] = "a shrinking filter that ends at tap",
        [ST_BAD_BLOCK] = "a store to the shrunk picture's column or row",
        [ST_BAD_SPRITE] = "a read of the sprite's pixel",
    };
    static const char *const items[][2] = {
        [ST_IN_SECTION] = { "section", "atlas" },
        [ST_IN_ATLAS_NODE] = { "node", "atlas" },
        [ST_IN_WARP_PAIR] = { "pair", "warp" },
        [ST_IN_WARP_ENTRY] = { "entry", "warp" },
        [ST_IN_SHRINK_BLOCK] = { "block", "shrunk picture" },
        [ST_IN_PYRAMID] = { "value", "pyramid" },
    };

    if (violation->item == ST_IN_SPRITE)
        g_string_append_printf(text, ", sprite %u, output row %u: ", violation->patch / ST_MAX_SIDE,
                               violation->patch % ST_MAX_SIDE * ST_BAND_ROWS);
    else if (violation->item != ST_IN_TILE)
        g_string_append_printf(text, ", %s %u of the %s: ", items[violation->item][0],
                               violation->patch, items[violation->item][1]);
    else
        g_string_append_printf(text, ", output pixel %d,%d, patch %u: ", violation->x, violation->y,
                               violation->patch);
    if (violation->kind == ST_BAD_LUMA_TAP || violation->kind == ST_BAD_CHROMA_TAP)
        describe_tap(text, violation);
    else
        g_string_append_printf(text, "%s %" PRId64 "; allowed is %" PRId64 " to %" PRId64,
                               accesses[violation->kind], violation->found[0], violation->lowest,
                               violation->highest[0]);
}

/* One line on the violation, or else on the overrun, for the caller to free; NULL if there is
 * neither. */
static char *describe_fault(const struct st_job *job, const char *kernel)
{
    const struct st_rig *rig = job->map->rig;
    const struct st_overrun *overrun = &job->overrun;
    const int camera = job->violation.precedence ? job->violation.source : overrun->camera;

    if (!job->violation.precedence && !overrun->buffer)
        return NULL;

    GString *text = g_string_new(NULL);
    g_string_printf(text, "kernel %s, frame %" PRIu64, kernel, job->number);
    if (rig && camera >= 0 && camera < rig->camera_count)
        g_string_append_printf(text, ", camera \"%s\"", rig->cameras[camera].name);
    if (job->violation.precedence)
        describe_violation(text, &job->violation);
    else
        g_string_append_printf(text,
                               ": something overran the %s and wrote byte %td; allowed is 0 to %zu",
                               overrun->buffer, overrun->offset, overrun->bytes - 1);
    return g_string_free(text, FALSE);
}

/* Stitches */

bool st_device_check_target(const struct st_device *device, struct st_frame *frame, GError **reason)
{
    if (frame->device != device)
        return st_fail(reason, "its frame belongs to another device");
    if (st_frame_image(frame)->layout.format == ST_FORMAT_YUY2)
        return st_fail(reason, "YUY2 is for input only");
    if (frame->memory.read_only)
        return st_fail(reason, "its memory is read-only");
    return st_frame_change_state(frame, ST_FRAME_HOST, ST_FRAME_HOST, reason);
}

/* On success, the panorama is pending. */
static bool take_target(struct st_device *device, const struct st_stitch *stitch, GError **error)
{
    if (stitch->map->device != device)
        return st_fail(error, "the plan was loaded by another device");
    if (stitch->steering.tables && !st_steering_check(stitch, error))
        return false;

    const struct st_size size = stitch->steering.tables
                                    ? st_canvas_frame_size(&stitch->steering.canvas)
                                    : st_panorama_frame_size(&stitch->map->rig->panorama);
    return st_device_check_target(device, stitch->panorama, error) &&
           st_device_check_sprites(device, stitch->sprites, stitch->sprite_count, error) &&
           check_size(&st_frame_image(stitch->panorama)->layout, size, error) &&
           st_frame_change_state(stitch->panorama, ST_FRAME_HOST, ST_FRAME_PENDING, error);
}

/* Returns the bits of the cameras that are refused. */
static uint32_t add_inputs(struct st_job *job, const struct st_stitch *stitch)
{
    const struct st_rig *rig = stitch->map->rig;
    struct st_frame *target = stitch->panorama;
    uint32_t refused = 0;

    for (int i = 0; i < rig->camera_count; i++) {
        g_autoptr(GError) reason = NULL;

        if (!stitch->table->cameras[i].present ||
            add_input(job, i, stitch->table->cameras[i], stitch->colour, target, &reason))
            continue;
        refused |= 1u << i;
        g_strlcpy(target->faults.refusals[i], reason->message, sizeof(target->faults.refusals[i]));
        st_log_limited(&job->device->refusal_limits[i], ST_LOG_ERROR,
                       ST_CAMERA(rig->cameras[i].name), "refused its entry in the camera table: %s",
                       reason->message);
    }
    return refused;
}

/* The job's lock is held, here and in the next two. */
static void end_stitch(struct st_frame *target)
{
    struct st_job *job = &target->job;

    drop_inputs(job);
    st_job_drop_local(job);
    st_job_drop_view(job);
    for (int i = 0; i < job->blitting.count; i++)
        g_clear_pointer(&job->sheets[i], st_sprite_sheet_unref);
    g_clear_pointer(&job->map, st_loaded_map_unref);
    ST_SCOPED_LOCK(&job->device->lock);
    g_queue_unlink(&job->device->pending, &job->link);
    target->state = ST_FRAME_HOST;
}

static bool ready_tables(struct st_job *job, const struct st_stitch *stitch, GError **error)
{
    if (!stitch->steering.tables)
        return st_demand_footprints(job, job->map->footprints, error);
    st_job_steer(job, stitch);
    return st_demand_view_footprints(job, error);
}

static bool start_stitch(struct st_device *device, const struct st_stitch *stitch,
                         uint32_t *refused)
{
    struct st_frame *target = stitch->panorama, *backing = st_frame_backing(target);
    struct st_job *job = &target->job;
    GError *failure = NULL;

    *job = (struct st_job){
        .device = device,
        .launch = { stitch->map->kernel, backing->kernel_image },
        .target = backing,
        .map = st_loaded_map_ref(stitch->map),
        .link.data = job,
    };
    st_launch_set_colour(&job->launch, stitch->colour);
    if (stitch->sprite_count > 0)
        st_blitting_init(&job->blitting, job->sheets, stitch, &backing->kernel_image);
    job->launch.blitting = job->blitting.count > 0 ? &job->blitting : NULL;
    memset(&target->faults, 0, sizeof(target->faults));
    target->capture_ns = stitch->capture_ns;
    target->is_stitched = backing->with_backend = true;

    pthread_mutex_lock(&device->lock);
    job->number = device->frame_number++;
    g_queue_push_tail_link(&device->pending, &job->link);
    pthread_mutex_unlock(&device->lock);

    *refused = add_inputs(job, stitch);
    st_launch_drop_partial_pyramid(&job->launch);
    job->map->analyses += st_stitch_analyses(stitch);
    if (job->map->history && st_stitch_analyses(stitch))
        st_flow_history_advance(job->map->history, stitch->flow_start,
                                &job->launch.tiles.parallax.memory);
    if (!st_device_is_ok(device))
        return false;
    if (st_job_hold_local(job, stitch->table->local, &failure) &&
        ready_tables(job, stitch, &failure) && device->ops->start(job, &failure))
        return true;
    st_device_fail(device, failure);
    return false;
}

static void finish_stitch(struct st_frame *target)
{
    struct st_job *job = &target->job;
    GError *failure = NULL;

    if (!job->device->ops->finish(job, &failure)) {
        st_device_fail(job->device, failure);
        return;
    }
    job->target->with_backend = false;
    if (target->staging)
        st_image_copy(st_frame_image(target), st_frame_image(target->staging));

    g_autofree char *fault = describe_fault(job, job->device->ops->kernel);
    if (fault)
        g_strlcpy(target->faults.violation, fault, sizeof(target->faults.violation));
}

bool st_device_submit(struct st_device *device, const struct st_stitch *stitch, uint32_t *refused,
                      GError **error)
{
    struct st_frame *target = stitch->panorama;
    uint32_t unused;

    if (!take_target(device, stitch, error))
        return st_fail_in(error, "cannot write the panorama: ");

    pthread_mutex_lock(&target->job_lock);
    pthread_mutex_lock(&device->submit_lock);
    const bool is_started = start_stitch(device, stitch, refused ? refused : &unused);
    pthread_mutex_unlock(&device->submit_lock);
    if (!is_started)
        end_stitch(target);
    pthread_mutex_unlock(&target->job_lock);
    return is_started || st_device_check(device, error);
}

bool st_frame_wait(struct st_frame *frame, GError **error)
{
    const char *violation = frame->faults.violation;

    ST_SCOPED_LOCK(&frame->job_lock);
    if (frame->job.map) {
        finish_stitch(frame);
        end_stitch(frame);
    }
    return st_device_check(frame->device, error) &&
           (!violation[0] || st_fail(error, "checked mode: %s", violation));
}

bool st_device_stitch(struct st_device *device, const struct st_stitch *stitch, uint32_t *refused,
                      GError **error)
{
    return st_device_submit(device, stitch, refused, error) &&
           st_frame_wait(stitch->panorama, error);
}

int64_t st_frame_capture_ns(const struct st_frame *frame)
{
    return frame->capture_ns;
}

const struct st_fault_report *st_frame_faults(const struct st_frame *frame)
{
    return &frame->faults;
}

void st_device_set_frame_number(struct st_device *device, uint64_t number)
{
    ST_SCOPED_LOCK(&device->lock);
    device->frame_number = number;
}

/* Sampling passes */

struct st_sampler {
    struct st_sample_point *points;
    struct st_sample_point *moved; /* room for as many, to prove before the backend gets them */
    struct st_loaded_map *map;     /* of no more than those */
    uint64_t passes;
};

struct st_sampler *st_sampler_new(struct st_device *device, const struct st_sample_point points[],
                                  uint32_t count, const struct st_size sizes[ST_MAX_CAMERAS],
                                  GError **error)
{
    g_autoptr(StSampler) sampler = g_new0(struct st_sampler, 1);

    sampler->points = g_new(struct st_sample_point, count);
    sampler->moved = g_new(struct st_sample_point, count);
    for (uint32_t i = 0; i < count; i++) {
        sampler->points[i] = points[i];
        sampler->points[i].shading = ST_SHADING_ONE;
    }

    struct st_tiles tiles = { .pyramid = { sampler->points, .point_count = count } };
    if (!st_pyramid_prove(&tiles.pyramid, ST_MAX_CAMERAS, error))
        return NULL;
    for (uint32_t i = 0; i < count; i++)
        tiles.pyramid.passes.cameras |= 1u << points[i].source;
    if (!(sampler->map = st_device_load_tiles(device, &tiles, NULL, error)))
        return NULL;
    for (uint32_t i = 0; i < count; i++)
        sampler->map->sizes[points[i].source] = sizes[points[i].source];
    st_trace_footprints(&tiles, sampler->map->sizes, sampler->map->footprints);
    return g_steal_pointer(&sampler);
}

void st_sampler_free(struct st_sampler *sampler)
{
    if (!sampler)
        return;
    if (sampler->map) {
        ST_SCOPED_LOCK(&sampler->map->device->lock);
        sampler->map->device->samplers_freed++;
    }
    st_loaded_map_unref(sampler->map);
    g_free(sampler->points);
    g_free(sampler->moved);
    g_free(sampler);
}

bool st_sampler_move(struct st_sampler *sampler, const struct st_sample_point points[],
                     GError **error)
{
    struct st_loaded_map *map = sampler->map;
    const uint32_t count = map->source.pyramid.point_count;
    struct st_sample_point *moved = sampler->moved;
    const struct st_tiles tiles = { .pyramid = { moved, .point_count = count } };

    for (uint32_t i = 0; i < count; i++) {
        moved[i] = sampler->points[i];
        moved[i].at = points[i].at;
    }
    if (!st_pyramid_prove(&tiles.pyramid, ST_MAX_CAMERAS, error) ||
        !st_device_check(map->device, error))
        return false;

    /* The footprints only grow, so what is uploaded soon settles. */
    st_trace_footprints(&tiles, map->sizes, map->footprints);
    return count == 0 || map->device->ops->send(map->device, (void *)map->kernel.pyramid.points,
                                                moved, count * sizeof(*moved), error);
}

bool st_sampler_run(struct st_sampler *sampler, const struct st_camera_table *table,
                    struct st_sample samples[], uint32_t *read, GError **error)
{
    struct st_device *device = sampler->map->device;
    struct st_job job = {
        device, { sampler->map->kernel }, .map = sampler->map, .number = sampler->passes++
    };
    const struct st_pyramid *pyramid = &job.launch.tiles.pyramid;
    GError *failure = NULL;

    *read = 0;
    if (!st_device_is_ok(device) || pyramid->point_count == 0)
        return st_device_check(device, error);

    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        struct st_camera_entry entry = table->cameras[i];

        entry.gain[0] = entry.gain[1] = entry.gain[2] = 1;
        if (pyramid->passes.cameras >> i & 1 && entry.present &&
            add_input(&job, i, entry, entry.colour, NULL, NULL))
            *read |= 1u << i;
    }
    if (!st_demand_footprints(&job, job.map->footprints, &failure) ||
        !device->ops->sample(&job, samples, &failure))
        st_device_fail(device, failure);
    if (device->recorded_passes)
        g_array_append_vals(device->recorded_passes,
                            &(struct st_recorded_pass){ device->frame_number, job.launch }, 1);
    drop_inputs(&job);

    g_autofree char *fault = describe_fault(&job, "sample_points");
    if (fault)
        __atomic_add_fetch(&device->sampler_violations, 1, __ATOMIC_RELAXED);
    return st_device_check(device, error) && (!fault || st_fail(error, "checked mode: %s", fault));
}

uint64_t st_device_sampler_violations(const struct st_device *device)
{
    return __atomic_load_n(&device->sampler_violations, __ATOMIC_RELAXED);
}
