/* A capture's file has a header, tagged sections, and a checksum of both. One section is the
 * manifest: all but the tables and the pixels, as JSON. */
#include "capture/capture.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/plan/bounds.h"
#include "lib/plan/tables.h"
#include "lib/util/image.h"
#include "lib/util/json.h"
#include "lib/util/tone_curve.h"

static void size_plan(struct st_capture *capture, int width, int height)
{
    capture->rig.panorama.crop = (struct st_rect){ 0, width, 0, height };
    capture->tiles.columns = (width + ST_TILE_WIDTH - 1) / ST_TILE_WIDTH;
    capture->tiles.rows = (height + ST_TILE_HEIGHT - 1) / ST_TILE_HEIGHT;
}

struct st_capture *st_capture_new(struct st_layout panorama)
{
    struct st_capture *capture = g_new0(struct st_capture, 1);

    capture->panorama = panorama;
    size_plan(capture, panorama.width, panorama.height);
    return capture;
}

void st_capture_set_view(struct st_capture *capture, struct st_captured_view view)
{
    capture->view = view;
    if (view.lookup)
        size_plan(capture, view.lookup->rig.panorama.width, view.lookup->rig.panorama.height);
}

void st_capture_free(struct st_capture *capture)
{
    if (!capture)
        return;
    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        g_free(capture->refusals[i]);
        g_bytes_unref(capture->frames[i]);
    }
    g_bytes_unref(capture->panorama_pixels);
    g_bytes_unref(capture->previous_flow);
    st_captured_sprites_clear(&capture->sprites);
    st_captured_view_clear(&capture->view);
    g_free(capture->local);
    st_tiles_free_tables(&capture->tiles);
    st_rig_clear(&capture->rig);
    json_decref(capture->notes);
    g_free(capture);
}

void st_capture_set_tables(struct st_capture *capture, const struct st_tiles *tiles)
{
    for (int i = 0; i < ST_TABLES; i++) {
        const struct st_table table = st_tiles_table(tiles, i);

        st_tiles_set_table(&capture->tiles, i, st_table_copy(table), table.count);
    }
    capture->tiles.pyramid.passes = tiles->pyramid.passes;
    capture->tiles.parallax.atlas.width = tiles->parallax.atlas.width;
    capture->tiles.parallax.atlas.height = tiles->parallax.atlas.height;
    capture->tiles.parallax.warp.first_single = tiles->parallax.warp.first_single;
    capture->tiles.parallax.warp.first_point = tiles->parallax.warp.first_point;
    capture->tiles.shrink.width = tiles->shrink.width;
    capture->tiles.shrink.height = tiles->shrink.height;
}

/* The manifest */

/* These words are the format, whatever numbers the enums come to have. */
static const char *const matrix_names[] = {
    [ST_MATRIX_BT709] = "bt709",         [ST_MATRIX_BT601] = "bt601", [ST_MATRIX_BT2020] = "bt2020",
    [ST_MATRIX_SMPTE240M] = "smpte240m", [ST_MATRIX_FCC] = "fcc",
};
static const char *const siting_names[] = {
    [ST_SITING_LEFT] = "left",
    [ST_SITING_CENTRE] = "centre",
    [ST_SITING_TOP_LEFT] = "top-left",
    [ST_SITING_BOTTOM] = "bottom",
    [ST_SITING_BOTTOM_LEFT] = "bottom-left",
};

#define NAME_OF(names, value) ((unsigned)(value) < G_N_ELEMENTS(names) ? (names)[value] : "unknown")

static json_t *planes_json(const uint32_t values[ST_MAX_PLANES])
{
    return json_pack("[III]", (json_int_t)values[0], (json_int_t)values[1], (json_int_t)values[2]);
}

static json_t *picture_json(const struct st_layout *layout, struct st_colour colour)
{
    const uint32_t offsets[] = { 0, st_layout_offset(layout, 1), st_layout_offset(layout, 2) };

    return json_pack("{ss si si so so sI ss sb ss}", "format", st_format_name(layout->format),
                     "width", layout->width, "height", layout->height, "offsets",
                     planes_json(offsets), "pitches", planes_json(layout->pitch), "bytes",
                     (json_int_t)st_layout_bytes(layout), "matrix",
                     NAME_OF(matrix_names, colour.matrix), "full_range", colour.full_range,
                     "siting", NAME_OF(siting_names, colour.siting));
}

static json_t *gain_json(double gain)
{
    return isfinite(gain) ? json_real(gain) : json_null();
}

static json_t *entry_json(const struct st_camera_entry *entry)
{
    g_autofree char *pointer = g_strdup_printf("0x%" PRIxPTR, (uintptr_t)entry->image.planes[0]);

    if (!entry->present)
        return json_null();
    return json_pack("{ss so s[ooo]}", "pointer", pointer, "picture",
                     picture_json(&entry->image.layout, entry->colour), "gain",
                     gain_json(entry->gain[0]), gain_json(entry->gain[1]),
                     gain_json(entry->gain[2]));
}

static json_t *parallax_json(const struct st_capture *capture)
{
    const struct st_parallax *parallax = &capture->tiles.parallax;

    if (!st_tiles_have_atlas(&capture->tiles))
        return json_null();
    return json_pack("{s[ii] sI sI sb}", "atlas", parallax->atlas.width, parallax->atlas.height,
                     "first_single", (json_int_t)parallax->warp.first_single, "first_point",
                     (json_int_t)parallax->warp.first_point, "continues", capture->continues_flow);
}

/* The caller frees it with free(). */
static char *write_manifest(const struct st_capture *capture)
{
    json_t *cameras = json_array();

    for (int i = 0; i < capture->rig.camera_count; i++)
        json_array_append_new(
            cameras,
            json_pack("{so s[ii] so so}", "name", json_string(capture->rig.cameras[i].name),
                      "planned", capture->sizes[i].width, capture->sizes[i].height, "entry",
                      entry_json(&capture->table.cameras[i]), "refusal",
                      capture->refusals[i] ? st_json_text(capture->refusals[i]) : json_null()));

    g_autoptr(json_t) manifest =
        json_pack("{sO sI sb so so so s[ii]}", "notes", capture->notes, "frame",
                  (json_int_t)capture->frame_number, "from_gpu", capture->from_gpu, "panorama",
                  picture_json(&capture->panorama, capture->colour), "cameras", cameras, "parallax",
                  parallax_json(capture), "shrunk", capture->tiles.shrink.width,
                  capture->tiles.shrink.height);
    return json_dumps(manifest, JSON_INDENT(1) | JSON_PRESERVE_ORDER);
}

/* 0 if it is none of them. */
static int find_name(const char *const names[], int count, const char *name)
{
    while (--count > 0 && strcmp(names[count], name) != 0)
        continue;
    return count;
}

/* Each member must be just as it would be written, which also proves the offsets and the bytes. */
static bool read_picture(json_t *json, struct st_layout *layout, struct st_colour *colour)
{
    const char *format, *matrix, *siting, *key;
    int pitch[ST_MAX_PLANES], width, height, full_range;
    json_t *value;

    if (json_unpack(json, "{ss si si s[iii] ss sb ss}", "format", &format, "width", &width,
                    "height", &height, "pitches", &pitch[0], &pitch[1], &pitch[2], "matrix",
                    &matrix, "full_range", &full_range, "siting", &siting) != 0)
        return false;
    *colour =
        (struct st_colour){ find_name(matrix_names, G_N_ELEMENTS(matrix_names), matrix), full_range,
                            find_name(siting_names, G_N_ELEMENTS(siting_names), siting) };
    *layout = (struct st_layout){ 0, width, height, { pitch[0], pitch[1], pitch[2] } };
    while (layout->format < ST_FORMAT_COUNT && strcmp(format, st_format_name(layout->format)) != 0)
        layout->format++;
    if (!st_layout_is_valid(layout))
        return false;

    g_autoptr(json_t) expected = picture_json(layout, *colour);
    json_object_foreach (expected, key, value)
        if (!json_equal(value, json_object_get(json, key)))
            return false;
    return true;
}

static bool read_camera(json_t *json, struct st_capture *capture, int camera)
{
    struct st_camera_entry *entry = &capture->table.cameras[camera];
    json_int_t width, height;
    json_t *entry_object, *refusal, *picture;
    const char *name;

    if (json_unpack(json, "{ss s[II] so so}", "name", &name, "planned", &width, &height, "entry",
                    &entry_object, "refusal", &refusal) != 0 ||
        MIN(width, height) < 0 || MAX(width, height) > ST_MAX_SIDE)
        return false;
    capture->sizes[camera] = (struct st_size){ (int)width, (int)height };
    capture->rig.cameras[capture->rig.camera_count++].name = g_strdup(name);
    capture->refusals[camera] = g_strdup(json_string_value(refusal));
    entry->present = !json_is_null(entry_object);

    return !st_capture_uses(capture, camera) ||
           (json_unpack(entry_object, "{so s[FFF]}", "picture", &picture, "gain", &entry->gain[0],
                        &entry->gain[1], &entry->gain[2]) == 0 &&
            read_picture(picture, &entry->image.layout, &entry->colour));
}

static bool is_multiple(json_int_t number, int unit)
{
    return number > 0 && number <= ST_MAX_CAPTURE_BYTES && number % unit == 0;
}

/* @json may be NULL. An atlas has no more pixels than a file has room for their clearances. */
static bool read_parallax(json_t *json, struct st_capture *capture)
{
    struct st_parallax *parallax = &capture->tiles.parallax;
    json_int_t width, height, first_single, first_point;
    int continues;

    if (!json || json_is_null(json))
        return true;
    if (json_unpack(json, "{s[II] sI sI sb}", "atlas", &width, &height, "first_single",
                    &first_single, "first_point", &first_point, "continues", &continues) != 0 ||
        !is_multiple(width, ST_SECTION_WIDTH) || !is_multiple(height, ST_ATLAS_CELL) ||
        ST_SIDES * width * height > ST_MAX_CAPTURE_BYTES || MIN(first_single, first_point) < 0 ||
        MAX(first_single, first_point) > UINT32_MAX)
        return false;
    parallax->atlas.width = (int32_t)width;
    parallax->atlas.height = (int32_t)height;
    parallax->warp.first_single = first_single;
    parallax->warp.first_point = first_point;
    capture->continues_flow = continues;
    return true;
}

/* @json may be NULL. */
static bool read_shrunk_size(json_t *json, struct st_shrink *shrink)
{
    json_int_t width = 0, height = 0;

    if ((json && json_unpack(json, "[II]", &width, &height) != 0) || MIN(width, height) < 0 ||
        MAX(width, height) > ST_MAX_SHRUNK_SIDE)
        return false;
    shrink->width = (uint16_t)width;
    shrink->height = (uint16_t)height;
    return true;
}

/* Gives a capture without tables or pixels, for the caller to free even after a failure. */
static bool read_manifest(GBytes *text, struct st_capture **capture, GError **error)
{
    json_t *notes, *panorama, *cameras;
    json_int_t frame_number;
    json_error_t cause;
    int from_gpu;
    struct st_layout layout;
    struct st_colour colour;

    g_autoptr(json_t) manifest =
        json_loadb(g_bytes_get_data(text, NULL), g_bytes_get_size(text), 0, &cause);
    if (!manifest)
        return st_invalid(error, "its manifest is not JSON: %s", cause.text);
    if (json_unpack_ex(manifest, &cause, 0, "{so sI sb so so}", "notes", &notes, "frame",
                       &frame_number, "from_gpu", &from_gpu, "panorama", &panorama, "cameras",
                       &cameras) != 0)
        return st_invalid(error, "its manifest is incomplete: %s", cause.text);
    if (!read_picture(panorama, &layout, &colour))
        return st_invalid(error, "its manifest describes no possible panorama");
    if (json_array_size(cameras) < 1 || json_array_size(cameras) > ST_MAX_CAMERAS)
        return st_invalid(error, "its manifest does not list 1 to %d cameras", ST_MAX_CAMERAS);

    *capture = st_capture_new(layout);
    (*capture)->notes = json_incref(notes);
    (*capture)->frame_number = frame_number;
    (*capture)->from_gpu = from_gpu;
    (*capture)->colour = colour;
    for (size_t i = 0; i < json_array_size(cameras); i++)
        if (!read_camera(json_array_get(cameras, i), *capture, (int)i))
            return st_invalid(error, "its manifest describes no possible camera %zu", i);
    if (!read_shrunk_size(json_object_get(manifest, "shrunk"), &(*capture)->tiles.shrink))
        return st_invalid(error, "its manifest describes no possible shrunk picture");
    return read_parallax(json_object_get(manifest, "parallax"), *capture) ||
           st_invalid(error, "its manifest describes no possible atlas");
}

/* The file */

#define MAGIC "stitchd capture\n"

enum {
    DIGEST_BYTES = 32, /* SHA-256 */
    MAX_MANIFEST_BYTES = 16 << 20,
};

struct header {
    char magic[16];
    uint32_t version;
    uint32_t bytes; /* of the whole file */
};

struct section {
    char tag[4];
    uint32_t camera; /* of a frame, or the number of a view's section; else 0 */
    uint32_t bytes;  /* that follow */
};

/* Their units. Whoever changes one must convert here. */
G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);
G_STATIC_ASSERT(ST_TILE_WIDTH == 32 && ST_TILE_HEIGHT == 16 && ST_SOURCE_BLACK == 32);
G_STATIC_ASSERT(ST_POSITION_BITS == 7 && ST_WEIGHT_BITS == 7);
G_STATIC_ASSERT(ST_SHADING_BITS == 13 && ST_TERM_BITS == 14);
G_STATIC_ASSERT(ST_LOCAL_GAIN_BITS == 12 && ST_LOCAL_OFFSET_BITS == 6);
G_STATIC_ASSERT(sizeof(struct st_local_grid) == 16 + 33 * 33 * 8);
G_STATIC_ASSERT(ST_SECTION_WIDTH == 32 && ST_ATLAS_CELL == 8 && ST_FLOW_CELL == 2);
G_STATIC_ASSERT(ST_ATLAS_BITS == 5 && ST_SHARE_BITS == 8 && ST_SHADING_SLOPE_BITS == 4);
G_STATIC_ASSERT(ST_SHRINK_WIDTH == 96 && ST_SHRINK_HEIGHT == 48 && ST_SHRINK_MARGIN == 8);
G_STATIC_ASSERT(ST_SHRINK_BITS == 6 && ST_LEVEL_SCALE_BITS == 30);

/* A member of struct st_@type that takes @bytes in the file. It does not compile unless it takes as
 * many in memory. */
#define FIELD(type, member, bytes)                                                          \
    {                                                                                       \
        offsetof(struct st_##type, member),                                                 \
            sizeof(char[sizeof(((struct st_##type *)0)->member) == (bytes) ? (bytes) : -1]) \
    }
#define TAP_STEP(type)                                                    \
    FIELD(type, tap_step.across_x, 2), FIELD(type, tap_step.across_y, 2), \
        FIELD(type, tap_step.down_x, 2), FIELD(type, tap_step.down_y, 2)

/* The tables' elements as the file has them, whatever becomes of the kernels' structs: the fields
 * one after another, and then zeros. */
static const struct format {
    const char *tag;
    size_t bytes; /* of an element in the file */
    struct field {
        size_t offset, bytes; /* in memory */
    } fields[16];
} table_formats[ST_TABLES] = {
    [ST_TABLE_PATCHES] = { "PTCH",
                           16,
                           { FIELD(patch, mesh, 4), FIELD(patch, next, 4), FIELD(patch, weights, 4),
                             FIELD(patch, source, 1), FIELD(patch, cell_shift, 1),
                             FIELD(patch, clamps, 1) } },
    [ST_TABLE_NODES] = { "NODE", 8, { FIELD(node, x, 4), FIELD(node, y, 4) } },
    [ST_TABLE_WEIGHTS] = { "WGHT", 512, { { 0, 512 } } },
    [ST_TABLE_SHADING] = { "SHAD", 2, { { 0, 2 } } },
    [ST_TABLE_FILTERS] = { "DETL",
                           16,
                           { TAP_STEP(patch_filter), FIELD(patch_filter, offsets, 4),
                             FIELD(patch_filter, more_across, 1), FIELD(patch_filter, more_down, 1),
                             FIELD(patch_filter, level, 2) } },
    [ST_TABLE_POINTS] = { "PROB",
                          24,
                          { FIELD(sample_point, at.x, 4), FIELD(sample_point, at.y, 4),
                            TAP_STEP(sample_point), FIELD(sample_point, shading, 2),
                            FIELD(sample_point, source, 2) } },
    [ST_TABLE_SUMS] = { "SUMS", 8, { FIELD(sum, first, 4), FIELD(sum, end, 4) } },
    [ST_TABLE_TERMS] = { "TERM", 8, { FIELD(term, value, 4), FIELD(term, weight, 4) } },
    [ST_TABLE_SECTIONS] = { "SECT",
                            16,
                            { FIELD(section, first_row, 2), FIELD(section, end_row, 2),
                              FIELD(section, least, 2), FIELD(section, most, 2),
                              FIELD(section, cameras, 2) } },
    [ST_TABLE_ATLAS_NODES] = { "ANOD", 8, { FIELD(node, x, 4), FIELD(node, y, 4) } },
    [ST_TABLE_CLEARANCES] = { "CLEA", 1, { { 0, 1 } } },
    [ST_TABLE_WARP_ENTRIES] = { "WENT",
                                32,
                                { FIELD(warp_entry, base.x, 4), FIELD(warp_entry, base.y, 4),
                                  FIELD(warp_entry, x, 4), FIELD(warp_entry, y, 2),
                                  FIELD(warp_entry, share, 2), FIELD(warp_entry, target, 4),
                                  FIELD(warp_entry, least_x, 1), FIELD(warp_entry, most_x, 1),
                                  FIELD(warp_entry, least_y, 1), FIELD(warp_entry, most_y, 1),
                                  FIELD(warp_entry, radius, 2), FIELD(warp_entry, shading, 2),
                                  FIELD(warp_entry, shading_slope, 2),
                                  FIELD(warp_entry, side, 1) } },
    [ST_TABLE_WARP_PAIRS] = { "WPAI",
                              16,
                              { FIELD(warp_pair, first_entry, 4), FIELD(warp_pair, weights, 8),
                                FIELD(warp_pair, cell_shifts, 2) } },
    [ST_TABLE_WARP_WEIGHTS] = { "WWGT", 1024, { { 0, 1024 } } },
    [ST_TABLE_SHRINK_BLOCKS] = { "SBLK",
                                 16,
                                 { FIELD(shrink_block, column, 2), FIELD(shrink_block, row, 2),
                                   FIELD(shrink_block, left, 2), FIELD(shrink_block, top, 2),
                                   FIELD(shrink_block, across, 2), FIELD(shrink_block, down, 2),
                                   FIELD(shrink_block, camera, 1),
                                   FIELD(shrink_block, period, 1) } },
    [ST_TABLE_SHRINK_FILTERS] = { "SFIL",
                                  232,
                                  { FIELD(shrink_filter, extent.first_row, 2),
                                    FIELD(shrink_filter, extent.first_pair, 2),
                                    FIELD(shrink_filter, extent.rows, 1),
                                    FIELD(shrink_filter, extent.pairs, 1),
                                    FIELD(shrink_filter, down, 32),
                                    FIELD(shrink_filter, across, 192) } },
    [ST_TABLE_LEVELS] = { "SLEV",
                          16,
                          { FIELD(level, offset.x, 4), FIELD(level, offset.y, 4),
                            FIELD(level, scale, 4), FIELD(level, period, 4) } },
};

static const struct format passes_format = {
    "PASS", 72, { FIELD(passes, cameras, 4), FIELD(passes, count, 4), FIELD(passes, ends, 64) }
};

static const struct format flow_format = { "FLOW",
                                           8,
                                           { FIELD(flow_vector, x, 2), FIELD(flow_vector, y, 2),
                                             FIELD(flow_vector, levels, 2),
                                             FIELD(flow_vector, chromas, 2) } };

/* Copies the elements of @table, field by field, into the file's form or out of it. The result is
 * for the caller to free, and NULL if there are none. */
static void *convert(const struct format *format, struct st_table table, bool is_to_file)
{
    const size_t from_bytes = is_to_file ? table.element_bytes : format->bytes;
    const size_t to_bytes = is_to_file ? format->bytes : table.element_bytes;
    uint8_t *result = g_malloc0_n(table.count, to_bytes);

    for (size_t f = 0, in_file = 0; f < G_N_ELEMENTS(format->fields) && format->fields[f].bytes;
         f++) {
        const struct field *field = &format->fields[f];
        const size_t from = is_to_file ? field->offset : in_file;
        const size_t to = is_to_file ? in_file : field->offset;

        for (size_t i = 0; i < table.count; i++)
            memcpy(result + i * to_bytes + to, (const uint8_t *)table.data + i * from_bytes + from,
                   field->bytes);
        in_file += field->bytes;
    }
    return result;
}

/* The others are left out of a file whose plan has none. */
static bool is_required(const struct st_tiles *tiles, enum st_table_number table)
{
    if (table >= ST_TABLE_SECTIONS && table <= ST_TABLE_CLEARANCES)
        return st_tiles_have_atlas(tiles);
    if (table == ST_TABLE_WARP_WEIGHTS)
        return tiles->parallax.warp.pair_count > 0;
    return table <= ST_TABLE_WEIGHTS;
}

static void compute_digest(const uint8_t *data, size_t bytes, uint8_t digest[DIGEST_BYTES])
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);

    g_checksum_update(checksum, data, (gssize)bytes);
    g_checksum_get_digest(checksum, digest, &(gsize){ DIGEST_BYTES });
}

/* Writing */

/* False if there is no room for it. */
static bool append(GByteArray *file, const char *tag, int camera, const void *data, size_t bytes)
{
    struct section section = { .camera = camera, .bytes = bytes };

    if (file->len + sizeof(section) + bytes + DIGEST_BYTES > ST_MAX_CAPTURE_BYTES)
        return false;
    memcpy(section.tag, tag, sizeof(section.tag));
    g_byte_array_append(file, (const uint8_t *)&section, sizeof(section));
    g_byte_array_append(file, data, bytes);
    return true;
}

static bool append_block(GByteArray *file, const char *tag, int camera, GBytes *block)
{
    return !block ||
           append(file, tag, camera, g_bytes_get_data(block, NULL), g_bytes_get_size(block));
}

static bool append_table(GByteArray *file, const struct format *format, struct st_table table)
{
    g_autofree void *data = convert(format, table, true);

    return append(file, format->tag, 0, data, table.count * format->bytes);
}

static bool append_tables(GByteArray *file, const struct st_tiles *tiles)
{
    const struct st_passes *passes = &tiles->pyramid.passes;

    for (int i = 0; i < ST_TABLES; i++) {
        const struct st_table table = st_tiles_table(tiles, i);

        if ((table.count > 0 || is_required(tiles, i)) &&
            !append_table(file, &table_formats[i], table))
            return false;
    }
    return passes->count == 0 ||
           append_table(file, &passes_format,
                        (struct st_table){ NULL, passes, sizeof(*passes), 1 });
}

static bool append_local(GByteArray *file, const struct st_capture *capture)
{
    for (int i = 0; capture->local && i < capture->rig.camera_count; i++) {
        const struct st_local_grid *grid = &capture->local->cameras[i];

        if (st_local_grid_is_set(grid) && !append(file, "LOCL", i, grid, sizeof(*grid)))
            return false;
    }
    return true;
}

static bool append_view(GByteArray *file, const struct st_captured_view *view)
{
    for (int i = 0; i < ST_VIEW_SECTIONS; i++) {
        g_autoptr(GBytes) section = st_captured_view_section(view, i);

        if (!append_block(file, "VIEW", i, section))
            return false;
    }
    return true;
}

static bool append_flow(GByteArray *file, const struct st_capture *capture)
{
    return !capture->previous_flow ||
           append_table(file, &flow_format,
                        (struct st_table){ NULL, g_bytes_get_data(capture->previous_flow, NULL),
                                           sizeof(struct st_flow_vector),
                                           st_flow_length(&capture->tiles.parallax.atlas) });
}

static void append_pixels(GByteArray *file, const struct st_capture *capture)
{
    guint length_without = file->len;
    bool fits = append_flow(file, capture) &&
                append_block(file, "PANO", 0, capture->panorama_pixels) &&
                append_block(file, "SPIX", 0, capture->sprites.pixels);

    for (int i = 0; fits && i < capture->rig.camera_count; i++)
        fits = append_block(file, "FRAM", i, capture->frames[i]);
    if (!fits)
        g_byte_array_set_size(file, length_without);
}

GBytes *st_capture_encode(const struct st_capture *capture, GError **error)
{
    g_autoptr(GByteArray) file = g_byte_array_set_size(g_byte_array_new(), sizeof(struct header));
    char *manifest = write_manifest(capture);
    bool fits = append(file, "INFO", 0, manifest, strlen(manifest)) &&
                append_tables(file, &capture->tiles) && append_local(file, capture) &&
                append_view(file, &capture->view) &&
                append_block(file, "SPRT", 0, capture->sprites.places);

    free(manifest);
    if (!fits)
        return st_fail_null(error, "the plan exceeds a capture's limit of %d MiB",
                            ST_MAX_CAPTURE_BYTES >> 20);
    append_pixels(file, capture);

    struct header header = { .version = capture->clips ? 1 : ST_CAPTURE_VERSION,
                             .bytes = file->len + DIGEST_BYTES };
    uint8_t digest[DIGEST_BYTES];
    memcpy(header.magic, MAGIC, sizeof(header.magic));
    memcpy(file->data, &header, sizeof(header));
    compute_digest(file->data, file->len, digest);
    g_byte_array_append(file, digest, sizeof(digest));
    return g_byte_array_free_to_bytes(g_steal_pointer(&file));
}

/* Reading */

static bool check_envelope(const uint8_t *data, size_t bytes, GError **error)
{
    struct header header;
    uint8_t digest[DIGEST_BYTES];

    if (bytes < sizeof(header.magic) || memcmp(data, MAGIC, sizeof(header.magic)) != 0)
        return st_invalid(error, "not a stitchd capture");
    if (bytes < sizeof(header) + DIGEST_BYTES)
        return st_invalid(error, "the capture is truncated: it has only %zu bytes", bytes);

    memcpy(&header, data, sizeof(header));
    if (header.version > ST_CAPTURE_VERSION)
        return st_invalid(
            error, "the capture is of version %u, and this release reads up to %d; use a newer one",
            header.version, ST_CAPTURE_VERSION);
    if (bytes != header.bytes)
        return st_invalid(error, "the capture is %s: it has %zu bytes, and should have %u",
                          bytes < header.bytes ? "truncated" : "damaged", bytes, header.bytes);
    compute_digest(data, bytes - DIGEST_BYTES, digest);
    if (memcmp(digest, data + bytes - DIGEST_BYTES, DIGEST_BYTES) != 0)
        return st_invalid(error, "the capture is damaged: its checksum is wrong");
    return true;
}

/* The bytes of the first such section, or NULL. Unknown sections are passed over. */
static GBytes *find_section(GBytes *file, const char *tag, uint32_t camera)
{
    const uint8_t *data = g_bytes_get_data(file, NULL);
    size_t end = g_bytes_get_size(file) - DIGEST_BYTES;
    struct section section;

    for (size_t at = sizeof(struct header); end - at >= sizeof(section); at += section.bytes) {
        memcpy(&section, data + at, sizeof(section));
        at += sizeof(section);
        if (section.bytes > end - at)
            break;
        if (memcmp(section.tag, tag, sizeof(section.tag)) == 0 && section.camera == camera)
            return g_bytes_new_from_bytes(file, at, section.bytes);
    }
    return NULL;
}

static bool read_table(GBytes *file, enum st_table_number number, struct st_tiles *tiles,
                       GError **error)
{
    const struct format *format = &table_formats[number];
    g_autoptr(GBytes) section = find_section(file, format->tag, 0);
    struct st_table table = st_tiles_table(tiles, number);

    if (!section && !is_required(tiles, number))
        return true;
    if (!section || g_bytes_get_size(section) % format->bytes != 0)
        return st_invalid(error, "its section %s is missing or of an impossible length",
                          format->tag);

    table.data = g_bytes_get_data(section, NULL);
    table.count = g_bytes_get_size(section) / format->bytes;
    if (table.count == 0 && number > ST_TABLE_WEIGHTS && is_required(tiles, number))
        return st_invalid(error, "its section %s is empty", format->tag);
    st_tiles_set_table(tiles, number, convert(format, table, false), table.count);
    return st_tiles_table(tiles, number).count == table.count ||
           st_invalid(error, "its section %s does not match the table that it goes with",
                      format->tag);
}

static bool read_tables(GBytes *file, struct st_tiles *tiles, GError **error)
{
    g_autoptr(GBytes) section = find_section(file, passes_format.tag, 0);

    for (int i = 0; i < ST_TABLES; i++)
        if (!read_table(file, i, tiles, error))
            return false;
    if (section && g_bytes_get_size(section) == passes_format.bytes) {
        const struct st_table table = { NULL, g_bytes_get_data(section, NULL),
                                        sizeof(struct st_passes), 1 };
        g_autofree struct st_passes *passes = convert(&passes_format, table, false);

        tiles->pyramid.passes = *passes;
    }
    return st_passes_are_valid(&tiles->pyramid) ||
           st_invalid(error, "its section PASS does not match its section SUMS");
}

static bool read_block(GBytes *file, const char *tag, int camera, const struct st_layout *layout,
                       GBytes **block, GError **error)
{
    *block = find_section(file, tag, camera);
    if (*block && g_bytes_get_size(*block) != st_layout_bytes(layout))
        return st_invalid(error, "its section %s has %zu bytes for a picture of %zu", tag,
                          g_bytes_get_size(*block), st_layout_bytes(layout));
    return true;
}

static bool read_local(GBytes *file, struct st_capture *capture, GError **error)
{
    for (int i = 0; i < capture->rig.camera_count; i++) {
        g_autoptr(GBytes) section = find_section(file, "LOCL", i);

        if (!section)
            continue;
        if (g_bytes_get_size(section) != sizeof(struct st_local_grid))
            return st_invalid(error, "its section LOCL has %zu bytes for a grid of %zu",
                              g_bytes_get_size(section), sizeof(struct st_local_grid));
        if (!capture->local)
            capture->table.local = capture->local = g_new0(struct st_local_correction, 1);
        memcpy(&capture->local->cameras[i], g_bytes_get_data(section, NULL),
               sizeof(struct st_local_grid));
    }
    return true;
}

static bool read_flow(GBytes *file, struct st_capture *capture, GError **error)
{
    g_autoptr(GBytes) section =
        capture->continues_flow ? find_section(file, flow_format.tag, 0) : NULL;
    struct st_table table = { NULL, NULL, sizeof(struct st_flow_vector),
                              st_flow_length(&capture->tiles.parallax.atlas) };

    if (!section)
        return true;
    if (g_bytes_get_size(section) != table.count * flow_format.bytes)
        return st_invalid(error, "its section FLOW has %zu bytes for a flow of %zu",
                          g_bytes_get_size(section), table.count * flow_format.bytes);
    table.data = g_bytes_get_data(section, NULL);
    capture->previous_flow =
        g_bytes_new_take(convert(&flow_format, table, false), st_table_bytes(table));
    return true;
}

static bool read_view(GBytes *file, struct st_capture *capture, GError **error)
{
    const struct st_size frame = { capture->panorama.width, capture->panorama.height };
    GBytes *sections[ST_VIEW_SECTIONS];
    struct st_captured_view view = { NULL };

    for (int i = 0; i < ST_VIEW_SECTIONS; i++)
        sections[i] = find_section(file, "VIEW", i);

    const bool is_read = st_captured_view_read(&view, sections, frame, error);
    st_capture_set_view(capture, view);
    for (int i = 0; i < ST_VIEW_SECTIONS; i++)
        g_bytes_unref(sections[i]);
    return is_read;
}

static bool read_sections(GBytes *file, struct st_capture **result, GError **error)
{
    g_autoptr(GBytes) text = find_section(file, "INFO", 0);

    if (!text)
        return st_invalid(error, "its section INFO is missing");
    if (g_bytes_get_size(text) == 0 || g_bytes_get_size(text) > MAX_MANIFEST_BYTES)
        return st_invalid(error, "its manifest has %zu bytes", g_bytes_get_size(text));
    if (!read_manifest(text, result, error) || !read_tables(file, &(*result)->tiles, error))
        return false;

    struct st_capture *capture = *result;
    for (int i = 0; i < capture->rig.camera_count; i++)
        if (st_capture_uses(capture, i) &&
            !read_block(file, "FRAM", i, &capture->table.cameras[i].image.layout,
                        &capture->frames[i], error))
            return false;
    capture->sprites = (struct st_captured_sprites){ find_section(file, "SPRT", 0),
                                                     find_section(file, "SPIX", 0) };
    return st_captured_sprites_check(&capture->sprites, error) &&
           read_local(file, capture, error) && read_view(file, capture, error) &&
           read_flow(file, capture, error) &&
           read_block(file, "PANO", 0, &capture->panorama, &capture->panorama_pixels, error);
}

struct st_capture *st_capture_decode(GBytes *file, GError **error)
{
    g_autoptr(StCapture) capture = NULL;

    if (!check_envelope(g_bytes_get_data(file, NULL), g_bytes_get_size(file), error))
        return NULL;
    if (!read_sections(file, &capture, error)) {
        g_prefix_error(error, "the capture is damaged: ");
        return NULL;
    }

    struct header header;
    memcpy(&header, g_bytes_get_data(file, NULL), sizeof(header));
    capture->clips = header.version < 2;
    return g_steal_pointer(&capture);
}

static bool load(const char *path, GBytes **file, GError **error)
{
    g_autoptr(GError) cause = NULL;
    struct stat facts;
    char *data;
    gsize bytes;

    if (stat(path, &facts) != 0)
        return st_invalid(error, "%s", g_strerror(errno));
    if (!S_ISREG(facts.st_mode))
        return st_invalid(error, "not a regular file");
    if (facts.st_size > ST_MAX_CAPTURE_BYTES)
        return st_invalid(error, "the file is larger than a capture's limit of %d MiB",
                          ST_MAX_CAPTURE_BYTES >> 20);
    if (!g_file_get_contents(path, &data, &bytes, &cause))
        return st_invalid(error, "%s", cause->message);
    *file = g_bytes_new_take(data, bytes);
    return true;
}

struct st_capture *st_capture_read(const char *path, GError **error)
{
    g_autoptr(GBytes) file = NULL;
    struct st_capture *capture = load(path, &file, error) ? st_capture_decode(file, error) : NULL;

    if (!capture)
        g_prefix_error(error, "%s: ", path);
    return capture;
}
