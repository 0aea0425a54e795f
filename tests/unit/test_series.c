/* The names of recordings, and the cap on their size. */
#include <unistd.h>

#include "media/out/series.h"
#include "tests/support/folder.h"

static void put(const char *folder, const char *names)
{
    g_auto(GStrv) list = g_strsplit(names, " ", -1);

    for (char **name = list; *name; name++) {
        g_autofree char *path = g_build_filename(folder, *name, NULL);

        assert_true(g_file_set_contents(path, "ten bytes.", -1, NULL));
    }
}

static struct st_series *scan(const char *folder, const char *pattern)
{
    g_autofree char *path = g_build_filename(folder, pattern, NULL);
    struct st_series *series = st_series_new(path);

    assert_true(st_series_scan(series, NULL));
    return series;
}

static void assert_next_is(struct st_series *series, const char *end)
{
    g_autofree char *path = NULL;
    int descriptor = st_series_create(series, &path, NULL);

    assert_true(descriptor >= 0);
    close(descriptor);
    require(g_str_has_suffix(path, end), "%s does not end in %s", path, end);
}

TEST(numbers_start_at_zero_in_a_folder_that_is_made)
{
    g_autoptr(StSeries) series = scan(*state, "a/b/cam-%05d.mp4");

    assert_next_is(series, "/a/b/cam-00000.mp4");
    assert_next_is(series, "/a/b/cam-00001.mp4");
}

TEST(a_restart_goes_on_from_the_highest_number)
{
    put(*state, "08.ts 99.ts 100.ts 0500.ts 700.mp4");
    g_autoptr(StSeries) series = scan(*state, "%02d.ts");

    put(*state, "101.ts");
    assert_next_is(series, "/102.ts");
}

TEST(a_single_name_is_never_overwritten_or_removed)
{
    put(*state, "a.b.mkv a.b-1.mkv");
    g_autoptr(StSeries) series = scan(*state, "a.b.mkv");

    st_series_trim(series, 0);
    assert_next_is(series, "/a.b-2.mkv");
    assert_folder_holds(*state, "a.b-1.mkv a.b-2.mkv a.b.mkv");
}

TEST(the_cap_removes_the_lowest_numbers_and_no_more_than_it_must)
{
    put(*state, "8.ts 9.ts 10.ts 11.ts");
    g_autoptr(StSeries) series = scan(*state, "%d.ts");

    st_series_trim(series, 40);
    assert_folder_holds(*state, "10.ts 11.ts 8.ts 9.ts");
    st_series_trim(series, 29);
    assert_folder_holds(*state, "10.ts 11.ts");
    st_series_trim(series, 0);
    assert_next_is(series, "/12.ts");
}

TEST(the_cap_spares_every_file_that_is_not_its_own)
{
    g_autofree char *link = g_build_filename(*state, "r002.ts", NULL);
    g_autofree char *folder = g_build_filename(*state, "r003.ts", NULL);

    put(*state, "r+01.ts r-01.ts r.ts r0001.ts r001.ts r001.ts.bak r01.ts r01x.ts s001.ts");
    assert_int_equal(symlink("r.ts", link), 0);
    assert_int_equal(g_mkdir(folder, 0700), 0);

    g_autoptr(StSeries) series = scan(*state, "r%03d.ts");
    st_series_trim(series, 0);
    assert_folder_holds(*state, "r+01.ts r-01.ts r.ts r0001.ts r001.ts.bak r002.ts r003.ts r01.ts "
                                "r01x.ts s001.ts");
}

TEST(a_path_is_no_printf_format)
{
    g_autoptr(StSeries) series = scan(*state, "%d%n/%s-%d.ts");

    assert_next_is(series, "/%d%n/%s-0.ts");
}

TEST(a_folder_that_cannot_be_made_is_named)
{
    g_autofree char *pattern = g_build_filename(*state, "file/%d.ts", NULL);
    g_autoptr(StSeries) series = st_series_new(pattern);
    g_autoptr(GError) error = NULL;

    put(*state, "file");
    assert_false(st_series_scan(series, &error));
    assert_contains(error->message, "/file: Not a directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(numbers_start_at_zero_in_a_folder_that_is_made),
        IN_FOLDER(a_restart_goes_on_from_the_highest_number),
        IN_FOLDER(a_single_name_is_never_overwritten_or_removed),
        IN_FOLDER(the_cap_removes_the_lowest_numbers_and_no_more_than_it_must),
        IN_FOLDER(the_cap_spares_every_file_that_is_not_its_own),
        IN_FOLDER(a_path_is_no_printf_format),
        IN_FOLDER(a_folder_that_cannot_be_made_is_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
