/* The capture's file, whole and damaged; its archive; and the record of faults. */
#include <unistd.h>

#include "capture/launch_record.h"
#include "capture/replay.h"
#include "daemon/fault_handler.h"
#include "lib/plan/tables.h"
#include "lib/util/image.h"
#include "lib/util/log.h"
#include "tests/support/folder.h"
#include "tests/support/rigs.h"

enum {
    VERSION_AT = 16,
    DIGEST_BYTES = 32,
    LENGTH_AT = 8, /* in a section */
    SECTION_HEAD = 12,
};

/* Each has two sim: cameras, with frames. Never make them anew: they stand for every capture that
 * a user has kept. */
#define PLAIN "version-1.stcap"               /* one camera is masked by a PNG file */
#define MULTIBAND "version-1-multiband.stcap" /* with every optional table */

static GByteArray *read_fixture(const char *name)
{
    g_autofree char *path = source_path("tests/data", name);
    char *data;
    gsize size;

    require(g_file_get_contents(path, &data, &size, NULL), "cannot read %s", path);
    return g_byte_array_new_take((uint8_t *)data, size);
}

/* From a copy of exactly its size, so that ASan sees any read beyond it. */
static struct st_capture *decode(const GByteArray *file, GError **error)
{
    g_autoptr(GBytes) copy = g_bytes_new(file->data, file->len);

    return st_capture_decode(copy, error);
}

static struct st_capture *open_fixture(const char *name)
{
    g_autoptr(GByteArray) file = read_fixture(name);
    g_autoptr(GError) error = NULL;
    struct st_capture *capture = decode(file, &error);

    assert_no_error(error);
    return capture;
}

static void assert_replays(const struct st_capture *capture)
{
    g_auto(StReplay) replay;

    assert_true(st_replay(capture, ST_BACKEND_CPU, &replay, NULL));
    assert_true(replay.has_frames && capture->panorama_pixels && !capture->from_gpu);
    assert_int_equal(replay.faults->len, 0);
}

TEST(version_1_replays_to_the_very_panorama)
{
    g_autoptr(StCapture) plain = open_fixture(PLAIN), multiband = open_fixture(MULTIBAND);

    assert_replays(plain);
    assert_true(multiband->tiles.shading_gains && multiband->tiles.patch_filters);
    assert_true(multiband->tiles.pyramid.point_count > 0);
    assert_replays(multiband);
}

TEST(version_1_is_written_as_it_was_read)
{
    for (int i = 0; i < 2; i++) {
        g_autoptr(GBytes) file = g_byte_array_free_to_bytes(read_fixture(i ? MULTIBAND : PLAIN));
        g_autoptr(StCapture) capture = st_capture_decode(file, NULL);
        g_autoptr(GBytes) again = st_capture_encode(capture, NULL);
        gsize bytes, bytes_again;
        const uint8_t *data = g_bytes_get_data(file, &bytes);
        const uint8_t *data_again = g_bytes_get_data(again, &bytes_again);

        /* A camera's pointer, in the manifest, is not read back. */
        const uint8_t *tables = memmem(data, bytes, "PTCH", 4);
        const uint8_t *tables_again = memmem(data_again, bytes_again, "PTCH", 4);
        assert_int_equal(data + bytes - tables, data_again + bytes_again - tables_again);
        assert_memory_equal(tables, tables_again, data + bytes - DIGEST_BYTES - tables);
    }
}

/* A panorama that was captured with one is the expected one only if it is replayed with it. */
TEST(the_local_correction_is_kept_and_replayed)
{
    g_autoptr(StCapture) capture = open_fixture(PLAIN);
    struct st_camera_table table = capture->table;
    const size_t bytes = st_layout_bytes(&capture->panorama);
    uint8_t *pixels = g_malloc0(bytes);
    const struct st_image panorama = st_image_in_block(pixels, capture->panorama);

    capture->clips = false;
    table.local = capture->local = g_new0(struct st_local_correction, 1);
    for (int i = 0; i < capture->rig.camera_count; i++) {
        struct st_local_grid *grid = &capture->local->cameras[i];

        *grid = (struct st_local_grid){ 1, 2, capture->sizes[i].width, capture->sizes[i].height };
        for (int y = 0; y < ST_LOCAL_NODES; y++)
            for (int x = 0; x < ST_LOCAL_NODES; x++)
                grid->nodes[y][x] = (struct st_local_node){ -20 * x, { 30 * y, -500, 100 * i } };
        if (table.cameras[i].present)
            table.cameras[i].image = st_image_in_block(g_bytes_get_data(capture->frames[i], NULL),
                                                       table.cameras[i].image.layout);
    }
    st_expected_panorama(&capture->tiles, &table, capture->colour, &panorama);
    g_bytes_unref(capture->panorama_pixels);
    capture->panorama_pixels = g_bytes_new_take(pixels, bytes);

    g_autoptr(GBytes) file = st_capture_encode(capture, NULL);
    g_autoptr(StCapture) again = st_capture_decode(file, NULL);
    assert_memory_equal(again->local, capture->local, sizeof(*capture->local));
    assert_replays(again);
}

TEST(any_siting_and_an_imported_frames_pitch_can_be_replayed)
{
    for (enum st_siting siting = 0; siting < ST_SITING_COUNT; siting++) {
        g_autoptr(StCapture) capture = open_fixture(PLAIN);
        struct st_camera_entry *entry = &capture->table.cameras[0];
        g_auto(StReplay) replay = { 0 };

        entry->colour.siting = siting;
        entry->image.layout.pitch[0]++;
        g_clear_pointer(&capture->frames[0], g_bytes_unref);
        g_autoptr(GBytes) file = st_capture_encode(capture, NULL);
        g_autoptr(StCapture) again = st_capture_decode(file, NULL);
        require(again, "siting %d cannot be read", siting);
        assert_int_equal(again->table.cameras[0].colour.siting, siting);
        assert_true(st_replay(again, ST_BACKEND_CPU, &replay, NULL));
        assert_int_equal(replay.faults->len, 0);
    }
}

TEST(the_first_differing_pixel_is_named)
{
    g_autoptr(StCapture) capture = open_fixture(PLAIN);
    g_autoptr(GByteArray) pixels = g_bytes_unref_to_array(capture->panorama_pixels);
    g_auto(StReplay) replay;

    assert_int_equal(capture->panorama.format, ST_FORMAT_I420);
    pixels->data[9 * capture->panorama.pitch[0] + 21] ^= 1;
    pixels->data[20 * capture->panorama.pitch[0] + 3] ^= 64;
    capture->panorama_pixels = g_bytes_new(pixels->data, pixels->len);

    g_autoptr(GBytes) file = st_capture_encode(capture, NULL);
    g_autoptr(StCapture) again = st_capture_decode(file, NULL);
    assert_true(st_replay(again, ST_BACKEND_CPU, &replay, NULL));
    assert_int_equal(replay.faults->len, 1);
    assert_contains((char *)replay.faults->pdata[0],
                    "captured panorama first differs from the reference at pixel 21,9: Y");
}

static void assert_refused(const GByteArray *file, const char *message)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(StCapture) capture = decode(file, &error);

    require(!capture, "it was accepted");
    assert_int_equal(st_error_status(error), ST_ERROR_INVALID);
    assert_contains(error->message, message);
}

TEST(each_kind_of_damage_has_its_message)
{
    g_autoptr(GByteArray) file = read_fixture(PLAIN);

    file->data[file->len / 2] ^= 1;
    assert_refused(file, "its checksum is wrong");
    assert_refused(g_byte_array_append(file, (const uint8_t *)"\n", 1), "damaged: it has");
    assert_refused(g_byte_array_set_size(file, file->len - 2), "truncated");
    file->data[VERSION_AT] = 3;
    assert_refused(file, "of version 3, and this release reads up to 2");
    for (int size = 55; size >= 0; size--)
        assert_refused(g_byte_array_set_size(file, size),
                       size < VERSION_AT ? "not a stitchd capture" : "truncated");
}

static void an_oversized_file_is_refused_unread(void **state)
{
    g_autofree char *path = g_build_filename(*state, "huge", NULL);
    g_autoptr(GError) error = NULL;

    assert_true(g_file_set_contents(path, "", 0, NULL));
    assert_int_equal(truncate(path, ST_MAX_CAPTURE_BYTES + 1), 0);
    require(!st_capture_read(path, &error), "it was accepted");
    assert_contains(error->message, "larger than a capture's limit");
}

TEST(pixels_that_do_not_fit_are_left_out)
{
    g_autoptr(StCapture) capture = open_fixture(PLAIN);

    g_bytes_unref(capture->frames[1]);
    capture->frames[1] = g_bytes_new_take(g_malloc(ST_MAX_CAPTURE_BYTES), ST_MAX_CAPTURE_BYTES);

    g_autoptr(GBytes) file = st_capture_encode(capture, NULL);
    g_autoptr(StCapture) again = st_capture_decode(file, NULL);
    assert_true(again && !again->frames[0] && !again->frames[1] && !again->panorama_pixels);
}

static void seal(GByteArray *file)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);

    g_checksum_update(checksum, file->data, file->len - DIGEST_BYTES);
    g_checksum_get_digest(checksum, file->data + file->len - DIGEST_BYTES,
                          &(gsize){ DIGEST_BYTES });
}

/* Most of the file is pixels and nodes, so aim at the manifest and the patches too. */
static void mutate(GByteArray *file, GRand *random)
{
    int patches = (int)((uint8_t *)memmem(file->data, file->len, "PTCH", 4) - file->data);

    for (int count = g_rand_int_range(random, 1, 4); count > 0; count--) {
        int aim = g_rand_int_range(random, 0, 4);
        int at = aim == 0   ? g_rand_int_range(random, 0, (int)file->len)
                 : aim == 1 ? g_rand_int_range(random, patches, patches + 200)
                            : g_rand_int_range(random, 0, patches);

        while (aim == 2 && at < patches && !g_ascii_isdigit(file->data[at]))
            at++;
        file->data[at] =
            aim == 2 ? g_rand_int_range(random, '0', '9' + 1) : (int)g_rand_int(random);
    }
}

static void discard_line(enum st_log_level level G_GNUC_UNUSED,
                         const struct st_log_subject *subject G_GNUC_UNUSED,
                         const char *line G_GNUC_UNUSED)
{
}

static void mutate_section(GByteArray *file, const char *tag, GRand *random)
{
    uint8_t *section = memmem(file->data, file->len, tag, 4);
    const int bytes = SECTION_HEAD + (section[LENGTH_AT] | section[LENGTH_AT + 1] << 8);

    for (int count = g_rand_int_range(random, 1, 4); count > 0; count--)
        section[g_rand_int_range(random, 0, bytes)] = g_rand_int(random);
}

static void mutate_optional_table(GByteArray *file, GRand *random)
{
    static const char *const tags[] = { "SHAD", "DETL", "PROB", "SUMS", "TERM", "PASS" };

    mutate_section(file, tags[g_rand_int_range(random, 0, G_N_ELEMENTS(tags))], random);
}

/* The checksum is made right again, so that the damage reaches the parser and the kernel. Takes
 * @original. */
static void replay_damaged(GByteArray *original, void (*damage)(GByteArray *file, GRand *random),
                           guint32 tries, int min_refused, int min_faulty)
{
    g_autoptr(GByteArray) intact = original;
    int refused = 0, faulty = 0;

    st_log_set_writer(discard_line);
    for (guint32 seed = 1; seed <= tries; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GByteArray) file =
            g_byte_array_append(g_byte_array_new(), intact->data, intact->len);
        g_autoptr(GError) error = NULL;
        g_auto(StReplay) replay = { 0 };

        damage(file, random);
        seal(file);
        g_autoptr(StCapture) capture = decode(file, &error);
        if (capture && st_replay(capture, ST_BACKEND_CPU, &replay, &error))
            faulty += replay.faults->len > 0;
        else
            refused += error->message[0] != '\0';
    }
    st_log_set_writer(NULL);
    require(refused > min_refused && faulty > min_faulty,
            "only %d were refused and %d found faulty", refused, faulty);
}

TEST(no_damage_crashes_a_replay)
{
    const int hundreds = g_getenv("STITCHD_TEST_SLOW") ? 15 : 5;

    replay_damaged(read_fixture(PLAIN), mutate, 100 * hundreds, 20 * hundreds, 20 * hundreds);
    replay_damaged(read_fixture(MULTIBAND), mutate_optional_table, 100 * hundreds, 2 * hundreds,
                   20 * hundreds);
}

/* Parallax */

/* Of a stitch that shrinks its cameras, and goes on from a flow of zero. It has no frames. */
static struct st_capture *new_parallax_capture(void)
{
    g_auto(StRig) rig;

    ring_rig(&rig, 3, (struct st_size){ 144, 144 }, 64);
    rig.match_parallax = rig.antialias = true;

    g_autoptr(StBlendMap) map = plan_rig(&rig, ST_ALL_CAMERAS);
    struct st_capture *capture = st_capture_new(st_device_layout(ST_FORMAT_NV12, 64, 32));
    const size_t bytes = st_flow_length(&map->tiles.parallax.atlas) * sizeof(struct st_flow_vector);

    capture->notes = json_object();
    capture->rig.camera_count = rig.camera_count;
    for (int i = 0; i < rig.camera_count; i++) {
        capture->rig.cameras[i].name = g_strdup(rig.cameras[i].name);
        capture->sizes[i] = map->remap->sizes[i];
        capture->table.cameras[i] = (struct st_camera_entry){
            true, { .layout = st_device_layout(ST_FORMAT_NV12, 144, 144) }, .gain = { 1, 1, 1 }
        };
    }
    st_capture_set_tables(capture, &map->tiles);
    capture->continues_flow = true;
    capture->previous_flow = g_bytes_new_take(g_malloc0(bytes), bytes);
    return capture;
}

static GByteArray *new_parallax_file(void)
{
    g_autoptr(StCapture) capture = new_parallax_capture();

    return g_bytes_unref_to_array(st_capture_encode(capture, NULL));
}

TEST(every_table_of_parallax_and_shrinking_is_read_as_it_was)
{
    g_autoptr(StCapture) capture = new_parallax_capture();
    g_autoptr(GByteArray) file = new_parallax_file();
    g_autoptr(StCapture) again = decode(file, NULL);

    for (int i = ST_TABLE_SECTIONS; i < ST_TABLES; i++) {
        const struct st_table table = st_tiles_table(&capture->tiles, i);

        require(table.count > 0, "there is no %s", table.name);
        assert_int_equal(st_tiles_table(&again->tiles, i).count, table.count);
        assert_memory_equal(st_tiles_table(&again->tiles, i).data, table.data,
                            st_table_bytes(table));
    }
}

/* With the first @text in a file overwritten by @other. */
static void assert_edit_refused(const char *text, const char *other, const char *message)
{
    g_autoptr(GByteArray) file = new_parallax_file();
    const size_t length = strlen(text);

    memcpy(memmem(file->data, file->len, text, length), other, length);
    seal(file);
    assert_refused(file, message);
}

TEST(a_damaged_atlas_warp_or_flow_is_named)
{
    g_autoptr(StCapture) capture = new_parallax_capture();
    g_autoptr(GByteArray) file = new_parallax_file();
    g_autoptr(GError) error = NULL;
    g_auto(StReplay) wild = { 0 };
    g_auto(StReplay) unsafe = { 0 };

    assert_edit_refused("\"atlas\"", "\"other\"", "describes no possible atlas");
    assert_edit_refused("CLEA", "NONE", "section CLEA is missing");
    assert_edit_refused("WWGT", "NONE", "section WWGT is missing");
    assert_edit_refused("SECT", "ANOD", "section SECT is missing");
    assert_edit_refused("WPAI", "NONE", "section WWGT does not match");

    ((uint8_t *)memmem(file->data, file->len, "FLOW", 4))[LENGTH_AT + 1]--;
    seal(file);
    assert_refused(file, "its section FLOW has");

    ((struct st_flow_vector *)g_bytes_get_data(capture->previous_flow, NULL))[7].y = -80 * 32;
    assert_true(st_replay(capture, ST_BACKEND_CPU, &wild, NULL));
    assert_int_equal(wild.faults->len, 1);
    assert_contains((char *)wild.faults->pdata[0], "has a vector of 0,-80; allowed is up to 16,64");

    ((struct st_section *)capture->tiles.parallax.atlas.sections)->end_row = 4096;
    assert_false(st_replay(capture, ST_BACKEND_CPU, &unsafe, &error));
    assert_contains(error->message, "section 0 of its atlas has rows");
}

static void mutate_parallax(GByteArray *file, GRand *random)
{
    static const char *const tags[] = { "SECT", "ANOD", "CLEA", "WENT", "WPAI", "WWGT", "FLOW" };

    mutate_section(file, tags[g_rand_int_range(random, 0, G_N_ELEMENTS(tags))], random);
}

static void mutate_shrinking(GByteArray *file, GRand *random)
{
    static const char *const tags[] = { "SBLK", "SFIL", "SLEV", "DETL" };

    mutate_section(file, tags[g_rand_int_range(random, 0, G_N_ELEMENTS(tags))], random);
}

TEST(no_damage_to_parallax_or_shrinking_crashes_a_replay)
{
    replay_damaged(new_parallax_file(), mutate_shrinking, MAX(rigs_to_try(0), 20), -1, 4);
    replay_damaged(new_parallax_file(), mutate_parallax, MAX(rigs_to_try(0), 40), 1, 4);
}

/* The archive */

static void only_the_newest_captures_are_kept(void **state)
{
    g_autoptr(GBytes) file = g_bytes_new_static("x", 1);
    g_autofree char *folder = g_build_filename(*state, "captures", NULL);

    g_free(st_archive_add(*state, file, 2, NULL));
    for (int i = 0; i < 2; i++) {
        g_autofree char *path =
            g_build_filename(folder, i ? "fault-1.txt" : "fault-000002.stcap.part-abcdef", NULL);

        assert_true(g_file_set_contents(path, "", 0, NULL));
    }
    for (int i = 0; i < 3; i++)
        g_free(st_archive_add(*state, file, 2, NULL));
    assert_folder_holds(folder, "fault-000004.stcap fault-000005.stcap fault-1.txt");
}

static void a_damaged_record_of_faults_counts_as_none(void **state)
{
    g_autofree char *path = g_build_filename(*state, "gpu-faults.json", NULL);

    assert_true(st_fallback_write(*state, 3, NULL));
    assert_int_equal(st_fallback_read(*state), 3);
    assert_int_equal(truncate(path, 20), 0);
    assert_int_equal(st_fallback_read(*state), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_replays_to_the_very_panorama),
        cmocka_unit_test(version_1_is_written_as_it_was_read),
        cmocka_unit_test(the_local_correction_is_kept_and_replayed),
        cmocka_unit_test(any_siting_and_an_imported_frames_pitch_can_be_replayed),
        cmocka_unit_test(the_first_differing_pixel_is_named),
        cmocka_unit_test(each_kind_of_damage_has_its_message),
        IN_FOLDER(an_oversized_file_is_refused_unread),
        cmocka_unit_test(pixels_that_do_not_fit_are_left_out),
        cmocka_unit_test(no_damage_crashes_a_replay),
        cmocka_unit_test(every_table_of_parallax_and_shrinking_is_read_as_it_was),
        cmocka_unit_test(a_damaged_atlas_warp_or_flow_is_named),
        cmocka_unit_test(no_damage_to_parallax_or_shrinking_crashes_a_replay),
        IN_FOLDER(only_the_newest_captures_are_kept),
        IN_FOLDER(a_damaged_record_of_faults_counts_as_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
