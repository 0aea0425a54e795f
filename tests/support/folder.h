/* A temporary folder as a cmocka fixture: the test's state is its path. */
#pragma once

#include <glib/gstdio.h>

#include "tests/support/test.h"

static inline int folder_make(void **state)
{
    *state = g_dir_make_tmp("stitchd-XXXXXX", NULL);
    return *state ? 0 : -1;
}

static inline void remove_tree(const char *path)
{
    g_autoptr(GDir) folder =
        g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? NULL : g_dir_open(path, 0, NULL);

    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *child = g_build_filename(path, name, NULL);

        remove_tree(child);
    }
    g_remove(path);
}

static inline int folder_remove(void **state)
{
    remove_tree(*state);
    g_free(*state);
    return 0;
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, folder_make, folder_remove)

static inline int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* @expected is the folder's names, sorted and separated by spaces. */
static inline void assert_folder_holds(const char *path, const char *expected)
{
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    for (const char *name; (name = g_dir_read_name(folder));)
        g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, compare_names);
    g_ptr_array_add(names, NULL);

    g_autofree char *found = g_strjoinv(" ", (char **)names->pdata);
    assert_string_equal(found, expected);
}
