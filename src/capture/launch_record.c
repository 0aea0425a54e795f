#include "capture/launch_record.h"

#include <errno.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "capture/capture.h"
#include "config/config.h"
#include "lib/plan/plan.h"
#include "lib/util/build.h"
#include "lib/util/file.h"
#include "lib/util/image.h"
#include "lib/util/json.h"
#include "lib/util/tone_curve.h"

struct st_launch_record {
    struct st_device_info device;
    struct st_config *config;
    struct st_blend_map *map;
    uint64_t frame_number;
    struct st_camera_table table;
    struct st_local_correction *local; /* a copy of the table's */
    struct st_fault_report faults;
    struct st_layout panorama_layout;
    struct st_colour colour;
    struct st_frame *frames[ST_MAX_CAMERAS], *panorama;
    struct st_held_flow previous_flow;
    bool continues_flow;
    struct st_held_sprites sprites;
    struct st_captured_view view;
};

struct st_launch_record *st_launch_record_take(struct st_device *device, struct st_config *config,
                                               const struct st_stitch *stitch,
                                               uint64_t frame_number, bool finished)
{
    struct st_launch_record *record = g_new(struct st_launch_record, 1);

    *record = (struct st_launch_record){
        .device = st_device_get_info(device),
        .config = st_config_ref(config),
        .map = st_blend_map_ref((struct st_blend_map *)st_loaded_map_source(stitch->map)),
        .frame_number = frame_number,
        .table = *stitch->table,
        .local = st_local_correction_copy(stitch->table->local),
        .faults = *st_frame_faults(stitch->panorama),
        .panorama_layout = st_frame_image(stitch->panorama)->layout,
        .colour = stitch->colour,
        .previous_flow = st_hold_previous_flow(stitch->map),
        .view = st_captured_view_of(&stitch->steering),
    };
    st_sprites_hold(&record->sprites, stitch);
    record->continues_flow = record->previous_flow.history != NULL;
    if (!config->faults.capture_frames) {
        st_held_flow_clear(&record->previous_flow);
        return record;
    }

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (record->table.cameras[i].present && !record->faults.refusals[i][0])
            record->frames[i] = st_device_find_frame(device, &record->table.cameras[i]);
    if (finished)
        record->panorama = st_frame_ref(stitch->panorama);
    return record;
}

void st_launch_record_free(struct st_launch_record *record)
{
    if (!record)
        return;
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        st_frame_unref(record->frames[i]);
    st_frame_unref(record->panorama);
    st_held_flow_clear(&record->previous_flow);
    st_held_sprites_clear(&record->sprites);
    st_captured_view_clear(&record->view);
    st_blend_map_unref(record->map);
    st_config_unref(record->config);
    g_free(record->local);
    g_free(record);
}

static json_t *build_json(void)
{
    const struct st_build *build = st_this_build();
    struct utsname system = { 0 };

    uname(&system);
    return json_pack("{ss so so so so so}", "version", ST_VERSION_TEXT, "compiler",
                     st_json_text(build->compiler), "cflags", st_json_text(build->cflags),
                     "nvccflags", build->nvccflags ? st_json_text(build->nvccflags) : json_null(),
                     "machine", st_json_text(system.machine), "linux",
                     st_json_text(system.release));
}

static json_t *device_json(const struct st_device_info *device)
{
    return json_pack("{ss ss so sb si si si}", "backend", device->backend, "memory", device->memory,
                     "device", st_json_text(device->device), "checked", device->checked,
                     "architecture", device->architecture, "cuda_driver", device->driver,
                     "cuda_runtime", device->runtime);
}

static json_t *notes_json(const struct st_launch_record *record, const char *reason)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%Y-%m-%dT%H:%M:%SZ");

    if (!reason)
        reason = record->faults.violation[0] ? record->faults.violation
                                             : "an entry of the camera table was refused";
    return json_pack("{so ss so so so}", "reason", st_json_text(reason), "time", time, "build",
                     build_json(), "engine", device_json(&record->device), "config",
                     st_config_redacted(record->config));
}

/* The flow, and frames in managed memory, go down with their GPU; the capture is worth having
 * without them. */
static void add_pixels(struct st_capture *capture, const struct st_launch_record *record)
{
    uint64_t bytes = st_layout_bytes(&record->panorama_layout);

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        bytes +=
            record->frames[i] ? st_layout_bytes(&st_frame_image(record->frames[i])->layout) : 0;
    if (bytes > ST_MAX_CAPTURE_BYTES)
        return;

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        if (record->frames[i])
            capture->frames[i] = st_frame_read(record->frames[i], NULL);
    if (record->panorama)
        capture->panorama_pixels = st_frame_read(record->panorama, NULL);
    st_held_flow_read(&record->previous_flow, &capture->previous_flow, NULL);
}

GBytes *st_launch_record_capture(const struct st_launch_record *record, const char *reason,
                                 GError **error)
{
    const struct st_remap *remap = record->map->remap;
    const struct st_rig *rig = &remap->rig;
    g_autoptr(StCapture) capture = st_capture_new(record->panorama_layout);

    capture->notes = notes_json(record, reason);
    capture->frame_number = record->frame_number;
    capture->from_gpu = record->device.architecture != 0;
    capture->table = record->table;
    capture->table.local = capture->local = st_local_correction_copy(record->local);
    capture->colour = record->colour;
    capture->continues_flow = record->continues_flow;
    capture->rig.camera_count = rig->camera_count;
    for (int i = 0; i < rig->camera_count; i++) {
        const char *refusal = record->faults.refusals[i];

        capture->rig.cameras[i].name = g_strdup(rig->cameras[i].name);
        capture->sizes[i] = remap->sizes[i];
        capture->refusals[i] = refusal[0] ? g_strdup(refusal) : NULL;
    }
    st_capture_set_view(capture, st_captured_view_copy(&record->view));
    st_capture_set_tables(capture, &record->map->tiles);
    capture->sprites = st_sprites_capture(&record->sprites, record->panorama != NULL);
    add_pixels(capture, record);
    return st_capture_encode(capture, error);
}

/* The archive. Captures are numbered, not dated: a board without a battery starts every day at the
 * same time. */

#define PREFIX "fault-"

/* 0 if it is not ours. A draft that a crash left behind has its capture's number. */
static guint64 number_of(const char *name)
{
    char *rest = NULL;
    guint64 number =
        g_str_has_prefix(name, PREFIX) ? g_ascii_strtoull(name + strlen(PREFIX), &rest, 10) : 0;

    return number && number < G_MAXUINT32 &&
                   (strcmp(rest, ST_CAPTURE_SUFFIX) == 0 ||
                    g_str_has_prefix(rest, ST_CAPTURE_SUFFIX ".part-"))
               ? number
               : 0;
}

static guint64 newest_number(GDir *listing)
{
    guint64 newest = 0;

    for (const char *name; (name = g_dir_read_name(listing));)
        newest = MAX(newest, number_of(name));
    return newest;
}

static void prune(const char *folder, GDir *listing, guint64 newest, int keep)
{
    g_dir_rewind(listing);
    for (const char *name; (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);

        if (number_of(name) && number_of(name) + keep <= newest)
            unlink(path);
    }
}

char *st_archive_add(const char *state_directory, GBytes *capture, int keep, GError **error)
{
    g_autofree char *folder = g_build_filename(state_directory, "captures", NULL);
    g_autoptr(GDir) listing =
        g_mkdir_with_parents(folder, 0750) == 0 ? g_dir_open(folder, 0, NULL) : NULL;

    if (!listing)
        return st_fail_null(error, "cannot open %s: %s", folder, g_strerror(errno));

    guint64 number = newest_number(listing) + 1;
    g_autofree char *path =
        g_strdup_printf("%s/" PREFIX "%06" G_GUINT64_FORMAT ST_CAPTURE_SUFFIX, folder, number);
    if (!st_file_write_state(path, g_bytes_get_data(capture, NULL), g_bytes_get_size(capture),
                             error))
        return NULL;
    prune(folder, listing, number, keep);
    return g_steal_pointer(&path);
}
