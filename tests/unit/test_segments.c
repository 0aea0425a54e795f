/* The names of recordings, the times in them, and the cap on their size. */
#include <unistd.h>

#include "lib/util/clock.h"
#include "media/sink/segments.h"
#include "tests/support/folder.h"

static void put(const char *folder, const char *names)
{
    g_auto(GStrv) list = g_strsplit(names, " ", -1);

    for (char **name = list; *name; name++) {
        g_autofree char *path = g_build_filename(folder, *name, NULL);

        assert_true(g_file_set_contents(path, "ten bytes.", -1, NULL));
    }
}

typedef struct st_segments StSegments;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StSegments, st_segments_free)

static struct st_segments *scan(const char *folder, const char *pattern)
{
    g_autofree char *path = g_build_filename(folder, pattern, NULL);
    struct st_segments *segments = st_segments_new(path);

    assert_true(st_segments_scan(segments, NULL));
    return segments;
}

/* Each holds ten bytes that name it. Unless @finished, as after a crash. */
static void record(struct st_segments *segments, int files, bool finished)
{
    while (files--) {
        assert_true(st_segments_create(segments, NULL));
        assert_true(st_segments_update(segments, false, NULL));
        assert_int_equal(write(segments->descriptor, strchr(segments->path, 0) - 10, 10), 10);
        assert_true(st_segments_update(segments, finished, NULL));
        assert_int_equal(pwrite(segments->descriptor, "more", finished ? 0 : 4, 10),
                         finished ? 0 : 4);
        st_segments_close_file(segments);
    }
}

static void remove_all(struct st_segments *segments)
{
    while (segments->own->len)
        g_free(st_segments_remove_oldest(segments, NULL));
}

static void assert_next_is(struct st_segments *segments, const char *end)
{
    assert_true(st_segments_create(segments, NULL));
    require(g_str_has_suffix(segments->path, end), "%s does not end in %s", segments->path, end);
}

TEST(numbers_start_at_zero_in_a_folder_that_is_made)
{
    g_autoptr(StSegments) segments = scan(*state, "a/b/cam-%05d.mp4");

    assert_next_is(segments, "/a/b/cam-00000.mp4");
    assert_next_is(segments, "/a/b/cam-00001.mp4");
}

TEST(a_restart_goes_on_from_the_highest_number)
{
    put(*state, "08.ts 99.ts 100.ts 0500.ts 700.mp4");
    g_autoptr(StSegments) segments = scan(*state, "%02d.ts");

    put(*state, "101.ts");
    assert_next_is(segments, "/102.ts");
}

TEST(a_single_name_is_never_overwritten_or_removed)
{
    put(*state, "a.b.mkv a.b-1.mkv");
    g_autoptr(StSegments) segments = scan(*state, "a.b.mkv");

    remove_all(segments);
    assert_next_is(segments, "/a.b-2.mkv");
    assert_folder_holds(*state, "a.b-1.mkv a.b-2.mkv a.b.mkv");
}

TEST(a_date_is_not_taken_for_a_count)
{
    put(*state, "00007.ts 240131.ts 20240131.ts");
    g_autoptr(StSegments) padded = scan(*state, "%05d.ts");
    g_autoptr(StSegments) wide = scan(*state, "%08d.ts");

    assert_next_is(padded, "/00008.ts");
    assert_next_is(wide, "/00000000.ts");
}

TEST(a_later_run_removes_the_lowest_numbers_first_and_reuses_none)
{
    put(*state, "7.ts");
    g_autoptr(StSegments) earlier = scan(*state, "%d.ts");
    record(earlier, 3, true);
    record(earlier, 1, false);

    g_autoptr(StSegments) segments = scan(*state, "%d.ts");
    assert_int_equal(segments->own_bytes, 44);
    assert_int_equal(segments->foreign_files, 1);
    for (int i = 0; i < 2; i++)
        g_free(st_segments_remove_oldest(segments, NULL));
    assert_folder_holds(*state, ".%d.ts.stitchd 10.ts 11.ts 7.ts");
    remove_all(segments);

    g_autoptr(StSegments) last = scan(*state, "%d.ts");
    assert_next_is(last, "/12.ts");
}

TEST(every_file_that_is_not_its_own_is_spared)
{
    g_autofree char *link = g_build_filename(*state, "r002.ts", NULL);
    g_autoptr(StSegments) segments = scan(*state, "r%03d.ts");

    record(segments, 4, true);
    record(segments, 1, false);
    put(*state, "r+01.ts r.ts r0001.ts r001.ts r001.ts.bak r004.ts r009.ts r01.ts");
    assert_int_equal(unlink(link), 0);
    assert_int_equal(symlink("r.ts", link), 0);

    assert_true(st_segments_scan(segments, NULL));
    put(*state, "r003.ts");
    remove_all(segments);
    assert_folder_holds(*state, ".r%03d.ts.stitchd r+01.ts r.ts r0001.ts r001.ts r001.ts.bak "
                                "r002.ts r003.ts r004.ts r009.ts r01.ts");
}

TEST(the_list_survives_damage_and_stays_short)
{
    g_autofree char *list = g_build_filename(*state, ".%d.ts.stitchd", NULL);
    g_autoptr(StSegments) segments = scan(*state, "%d.ts");
    GStatBuf file;

    assert_true(
        g_file_set_contents(list, "junk\n\n99999999999999999999 1 1 x\n5 10 10 ab", -1, NULL));
    record(segments, 600, true);
    assert_true(st_segments_scan(segments, NULL));
    assert_int_equal(segments->own->len, 600);
    while (segments->own->len > 2)
        g_free(st_segments_remove_oldest(segments, NULL));

    assert_true(st_segments_scan(segments, NULL));
    assert_true(g_stat(list, &file) == 0 && file.st_size < 200);
    assert_true(st_segments_scan(segments, NULL));
    assert_int_equal(segments->own->len, 2);
    assert_next_is(segments, "/600.ts");
}

TEST(a_path_is_no_printf_format)
{
    g_autoptr(StSegments) segments = scan(*state, "%d%n/%s-%d.ts");

    assert_next_is(segments, "/%d%n/%s-0.ts");
}

TEST(a_folder_that_cannot_be_made_is_named)
{
    g_autofree char *pattern = g_build_filename(*state, "file/%d.ts", NULL);
    g_autoptr(StSegments) segments = st_segments_new(pattern);
    g_autoptr(GError) error = NULL;

    put(*state, "file");
    assert_false(st_segments_scan(segments, &error));
    assert_contains(error->message, "/file: Not a directory");
}

/* Times */

static int64_t at(const char *text)
{
    int64_t utc_ns;

    assert_true(st_time_parse(text, &utc_ns));
    return utc_ns;
}

static void need_zones(void)
{
    if (!st_time_zone_exists("Europe/Berlin"))
        skip_because("tzdata is not installed");
}

#define ALL_FIELDS "%Y %y %m %d %e %j %H %I %M %S %p %a %A %b %B %z %Z %F %T %R %D %%"

TEST(every_field_is_as_strftime_has_it)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    need_zones();
    for (const char *const *zone =
             (const char *const[]){ "UTC", "Europe/Berlin", "America/St_Johns", "Asia/Kathmandu",
                                    "Australia/Lord_Howe", NULL };
         *zone; zone++) {
        g_autoptr(StTimeFormat) format = st_time_format_new("%{" ALL_FIELDS "}", *zone, NULL);

        g_setenv("TZ", *zone, TRUE);
        tzset();
        for (int i = 0; i < 300; i++) {
            const time_t seconds = g_rand_int_range(random, 100000000, INT32_MAX);
            g_autofree char *text = st_time_format_print(format, seconds * ST_SECOND + 999999999);
            char wanted[256];

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-y2k"
            strftime(wanted, sizeof(wanted), ALL_FIELDS, localtime_r(&seconds, &(struct tm){ 0 }));
#pragma GCC diagnostic pop
            assert_string_equal(text, wanted);
            assert_true(st_time_format_matches(format, text));
        }
    }
    g_unsetenv("TZ");
}

static void assert_prints(const char *pattern, int64_t utc_ns, const char *wanted)
{
    g_autoptr(StTimeFormat) format = st_time_format_new(pattern, "UTC", NULL);
    g_autofree char *text = st_time_format_print(format, utc_ns);

    assert_string_equal(text, wanted);
}

TEST(only_what_is_in_braces_is_a_time)
{
    const int64_t time_ns = at("2027-01-31T13:04:05.0679+01:00");

    assert_prints("100% %d %s %n %% {%H} %{%T.%3N}%", time_ns,
                  "100% %d %s %n %% {%H} 12:04:05.067%");
    assert_prints("%%{%F} %{%F}}", time_ns, "%{%F} 2027-01-31}");
    assert_prints("%{%F %T.%3N}", -1, "1969-12-31 23:59:59.999");
    assert_prints("%{%a %T}", ST_NO_TIME, "- --:--:--");
    for (const char *const *bad =
             (const char *const[]){ "%{", "%{%F", "%{}", "%{F}", "%{%", "%{%Q}", "%{%-d}", NULL };
         *bad; bad++)
        assert_null(st_time_format_new(*bad, NULL, NULL));
    for (const char *const *bad =
             (const char *const[]){ "", "2027-02-31T00:00:00Z", "2027-01-31",
                                    "2027-01-31T12:00:00+25", "9999-01-01T00:00:00Z", NULL };
         *bad; bad++)
        assert_false(st_time_parse(*bad, &(int64_t){ 0 }));
}

static struct st_segments *scan_timed(const char *folder, const char *location, const char *zone)
{
    struct st_segments *segments = st_segments_new_timed(folder, location, zone, NULL);

    assert_true(st_segments_scan(segments, NULL));
    return segments;
}

/* As a recorder does, with a scan before each file. It holds the 20 bytes of @time. */
static void record_at(struct st_segments *segments, const char *time, const char *end)
{
    assert_true(st_segments_scan(segments, NULL));
    assert_true(st_segments_create_at(segments, at(time), NULL));
    require(g_str_has_suffix(segments->path, end), "%s does not end in %s", segments->path, end);
    assert_int_equal(write(segments->descriptor, time, strlen(time)), 20);
    assert_true(st_segments_update(segments, true, NULL));
    st_segments_close_file(segments);
}

static void assert_oldest_is(struct st_segments *segments, const char *end)
{
    g_autofree char *path = st_segments_remove_oldest(segments, NULL);

    require(path && g_str_has_suffix(path, end), "%s does not end in %s", path, end);
}

TEST(an_hour_that_comes_twice_overwrites_nothing)
{
    need_zones();
    g_autoptr(StSegments) segments = scan_timed(*state, "%{%H-%M}.ts", "Europe/Berlin");

    record_at(segments, "2027-10-31T00:30:00Z", "/02-30.ts");
    record_at(segments, "2027-10-31T00:45:00Z", "/02-45.ts");
    record_at(segments, "2027-10-31T01:30:00Z", "/02-30-1.ts");
    assert_true(st_segments_scan(segments, NULL));
    assert_oldest_is(segments, "/02-30.ts");
    assert_oldest_is(segments, "/02-45.ts");
    assert_folder_holds(*state, ".%{%H-%M}.ts.stitchd 02-30-1.ts");
}

TEST(files_go_in_the_order_of_their_making_with_their_empty_folders)
{
    const char *location = "rec/a b%{%Y/%m}/%{%d %T}.mp4";
    g_autofree char *rec = g_build_filename(*state, "rec", NULL);
    g_autofree char *february = g_build_filename(rec, "a b2027/02", NULL);
    g_autoptr(StSegments) earlier = scan_timed(*state, location, "UTC");

    record_at(earlier, "2027-01-31T23:59:00Z", "/rec/a b2027/01/31 23:59:00.mp4");
    record_at(earlier, "2027-02-01T00:00:00Z", "/rec/a b2027/02/01 00:00:00.mp4");
    record_at(earlier, "1970-01-01T00:00:09Z", "/rec/a b1970/01/01 00:00:09.mp4");
    put(february, "notes.txt");

    g_autoptr(StSegments) segments = scan_timed(*state, location, "UTC");
    assert_int_equal(segments->own_bytes, 60);
    assert_oldest_is(segments, "/31 23:59:00.mp4");
    assert_oldest_is(segments, "/01 00:00:00.mp4");
    assert_oldest_is(segments, "/01 00:00:09.mp4");
    assert_folder_holds(rec, ".a b%{%Y%2F%m}%2F%{%d %T}.mp4.stitchd a b2027");
    assert_folder_holds(february, "notes.txt");
}

TEST(a_name_that_comes_round_again_is_the_new_files)
{
    g_autoptr(StSegments) segments = scan_timed(*state, "%{%H}.ts", "UTC");

    record_at(segments, "2027-01-01T05:00:00Z", "/05.ts");
    record_at(segments, "2027-01-01T06:00:00Z", "/06.ts");
    assert_oldest_is(segments, "/05.ts");
    record_at(segments, "2027-01-02T05:00:00Z", "/05.ts");
    record_at(segments, "2027-01-02T05:01:00Z", "/05-1.ts");
    assert_true(st_segments_scan(segments, NULL));
    assert_int_equal(segments->own_bytes, 60);
    assert_oldest_is(segments, "/06.ts");
    assert_oldest_is(segments, "/05.ts");
    record_at(segments, "2027-01-02T05:02:00Z", "/05-2.ts");
}

TEST(no_list_of_times_leads_to_a_foreign_file)
{
    g_autofree char *list = g_build_filename(*state, ".%{%H}.ts.stitchd", NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, "ten bytes.", -1);
    g_autofree char *line =
        g_strdup_printf("0 10 10 %.32s notes.ts\n1 10 10 %.32s 04.ts", hash, hash);

    put(*state, "04.ts 05.ts notes.ts");
    assert_true(g_file_set_contents(list, line, -1, NULL));

    g_autoptr(StSegments) segments = scan_timed(*state, "%{%H}.ts", "UTC");
    record_at(segments, "2027-01-01T05:00:00Z", "/05-1.ts");
    record_at(segments, "2027-01-01T06:00:00Z", "/06.ts");
    put(*state, "06.ts");
    assert_true(st_segments_scan(segments, NULL));
    remove_all(segments);
    assert_folder_holds(*state, ".%{%H}.ts.stitchd 05.ts 06.ts notes.ts");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(numbers_start_at_zero_in_a_folder_that_is_made),
        IN_FOLDER(a_restart_goes_on_from_the_highest_number),
        IN_FOLDER(a_single_name_is_never_overwritten_or_removed),
        IN_FOLDER(a_date_is_not_taken_for_a_count),
        IN_FOLDER(a_later_run_removes_the_lowest_numbers_first_and_reuses_none),
        IN_FOLDER(every_file_that_is_not_its_own_is_spared),
        IN_FOLDER(the_list_survives_damage_and_stays_short),
        IN_FOLDER(a_path_is_no_printf_format),
        IN_FOLDER(a_folder_that_cannot_be_made_is_named),
        cmocka_unit_test(every_field_is_as_strftime_has_it),
        cmocka_unit_test(only_what_is_in_braces_is_a_time),
        IN_FOLDER(an_hour_that_comes_twice_overwrites_nothing),
        IN_FOLDER(files_go_in_the_order_of_their_making_with_their_empty_folders),
        IN_FOLDER(a_name_that_comes_round_again_is_the_new_files),
        IN_FOLDER(no_list_of_times_leads_to_a_foreign_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
