/* The commands of stitchctl, and what they share. Main thread. */
#pragma once

#include <stdio.h>

#include "config/rig_files.h"

/* @argv[0] is the command's name. A process runs one, so its options may be static. main() logs the
 * error and exits with its status. */
typedef bool st_command(int argc, char **argv, GError **error);

st_command st_command_init, st_command_check, st_command_doctor, st_command_render, st_command_map,
    st_command_import, st_command_export, st_command_calibrate, st_command_bench, st_command_status,
    st_command_snapshot, st_command_reload, st_command_adjust, st_command_view, st_command_capture,
    st_command_replay;

/* Takes the options out of the command line, leaving the operands in (*@argv)[1] onwards, as many
 * as main.c's table allows the command. Answers --help, which has the few lines of @summary, and
 * exits. @options may be NULL. Errors are ST_ERROR_INVALID. */
bool st_command_parse(const char *summary, const GOptionEntry options[], int *argc, char ***argv,
                      GError **error);

/* Whether this user can read the file, sequence or device that @source names, if it names one. */
bool st_command_check_source(const struct st_source_config *source, GError **error);

/* Writes @text, a revision of @config. It holds the same passwords, so it is kept as private. */
bool st_command_write_copy(const struct st_config *config, const char *path, const char *text,
                           GError **error);

/* Entries of a table of options. @type is the end of a G_OPTION_ARG_ name. */
#define ST_OPTION(type, name, target, help, value)           \
    {                                                        \
        name, 0, 0, G_OPTION_ARG_##type, target, help, value \
    }
#define ST_FLAG(name, target, help) ST_OPTION(NONE, name, target, help, NULL)
#define ST_OUTPUT_OPTIONS(path, help, file, force, force_help)      \
    { "output", 'o', 0, G_OPTION_ARG_FILENAME, path, help, file },  \
    {                                                               \
        "force", 'f', 0, G_OPTION_ARG_NONE, force, force_help, NULL \
    }

#define ST_PLURAL(count) ((count) == 1 ? "" : "s")

/* What a command writes. */
enum st_file_kind {
    ST_FILE_USERS, /* a config or project, which the user may have edited since; or its preview */
    ST_FILE_PNG,
    ST_FILE_JPEG,
    ST_FILE_MP4,
    ST_FILE_UYVY,
    ST_FILE_CAPTURE,
};

/* One that `render` writes, by @path's ending in any letter case. */
bool st_render_type_of(const char *path, enum st_file_kind *type, GError **error);

#define ST_FORCE_HELP "Replace even a file that the rig reads, or one of another kind"

/* The one rule for which files a command may replace; call it before the work starts. Without
 * @force, it refuses a @path that is one of @inputs, which may be NULL, or holds another kind of
 * file.
 *
 * ST_FILE_USERS replaces nothing without @force. Since that makes --force a habit, it never
 * replaces a source. The error is ST_ERROR_INVALID. */
bool st_overwrite_check(const char *path, enum st_file_kind kind, const GPtrArray *inputs,
                        bool force, GError **error);
