/* stitchctl: what its commands share, and main(), which runs one. */
#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/commands.h"
#include "lib/util/build.h"
#include "lib/util/file.h"
#include "lib/util/log.h"

#define VERSION_LINE "stitchctl " ST_VERSION_TEXT
#define HEAD_BYTES 16

static const struct command {
    const char *name;
    st_command *run;
    const char *operands; /* as --help shows them */
    int min_operands, max_operands;
    const char *summary;
} commands[] = {
    { "init", st_command_init, "[DEVICE...] [-o CONF]", 0, ST_MAX_CAMERAS,
      "List the cameras, and write a config to start from" },
    { "check", st_command_check, "CONF", 1, 1,
      "Check a config, and that this machine has its plugins" },
    { "doctor", st_command_doctor, "[CONF]", 0, 1,
      "Examine the build, the GPU, the plugins and the cameras" },
    { "render", st_command_render, "CONF -o OUT [SOURCE...]", 1, 1 + ST_MAX_CAMERAS,
      "Stitch files into a picture or a movie" },
    { "map", st_command_map, "CONF [CAMERA]", 1, 2, "Find panorama pixels in a camera's picture" },
    { "import", st_command_import, "FILE... -o CONF", 1, ST_MAX_CAMERAS,
      "Make a config from other tools' calibration files" },
    { "export", st_command_export, "CONF -o FILE.pto [PICTURE...]", 1, 1 + ST_MAX_CAMERAS,
      "Write a config's rig as a Hugin project" },
    { "calibrate", st_command_calibrate, "CONF -o NEW", 1, 1,
      "Find the poses and lenses from the cameras' pictures" },
    { "bench", st_command_bench, "CONF", 1, 1, "Measure how fast this machine stitches a rig" },
    { "status", st_command_status, "[RIG]", 0, 1, "Show the state of a running stitchd" },
    { "snapshot", st_command_snapshot, "[RIG]", 0, 1, "Save its current panorama" },
    { "reload", st_command_reload, "[RIG]", 0, 1, "Make it read its config again" },
    { "adjust", st_command_adjust, "[RIG]", 0, 1,
      "Level it, or nudge a camera or the stitch distance" },
    { "view", st_command_view, "[RIG] [VIEW]", 0, 2, "Show or steer its views" },
    { "capture", st_command_capture, "[RIG]", 0, 1, "Save its next stitch, for a bug report" },
    { "replay", st_command_replay, "CAPTURE", 1, 1,
      "Run a capture again, and name what is wrong with it" },
};

static const struct command *running;

bool st_command_parse(const char *summary, const GOptionEntry options[], int *argc, char ***argv,
                      GError **error)
{
    g_autofree char *synopsis = g_strconcat(running->name, " ", running->operands, NULL);
    g_autoptr(GOptionContext) context = g_option_context_new(synopsis);
    g_autoptr(GError) cause = NULL;
    gboolean version = FALSE;
    const GOptionEntry common[] = {
        ST_FLAG("version", &version, "Show the version and how it was built"),
        { NULL },
    };

    g_option_context_set_summary(context, summary);
    if (options)
        g_option_context_add_main_entries(context, options, NULL);
    g_option_context_add_main_entries(context, common, NULL);
    if (!g_option_context_parse(context, argc, argv, &cause))
        return st_invalid(error, "%s; see 'stitchctl %s --help'", cause->message, running->name);
    if (version) {
        puts(VERSION_LINE);
        exit(0);
    }

    /* GLib leaves the separator in when an operand after it looks like an option. */
    for (int i = 1; i < *argc; i++)
        if (strcmp((*argv)[i], "--") == 0) {
            memmove(*argv + i, *argv + i + 1, (size_t)(*argc - i) * sizeof(**argv));
            --*argc;
            break;
        }
    if (*argc - 1 < running->min_operands || *argc - 1 > running->max_operands)
        return st_invalid(error, "usage: stitchctl %s", synopsis);
    return true;
}

bool st_command_write_copy(const struct st_config *config, const char *path, const char *text,
                           GError **error)
{
    g_autoptr(StDraft) draft = st_draft_new(path, error);

    if (!draft)
        return false;
    st_draft_keep_private(draft, config->path);
    fputs(text, draft->stream);
    return st_draft_commit(draft, error);
}

static const struct kind {
    const char *name;
    const char *endings;   /* a pattern for the file's name */
    const char *signature; /* among its first bytes; NULL: it has none */
    size_t offset;         /* of that */
} kinds[] = {
    [ST_FILE_PNG] = { "a PNG picture", "\\.png$", "\x89PNG" },
    [ST_FILE_JPEG] = { "a JPEG picture", "\\.jpe?g$", "\xff\xd8\xff" },
    [ST_FILE_MP4] = { "an MP4 movie", "\\.mp4$", "ftyp", 4 },
    [ST_FILE_UYVY] = { "raw video", "\\.uyvy$", NULL },
    [ST_FILE_CAPTURE] = { "a capture", "\\.stcap$", "stitchd capture\n" },
};

bool st_render_type_of(const char *path, enum st_file_kind *type, GError **error)
{
    for (*type = ST_FILE_PNG; *type <= ST_FILE_UYVY; ++*type)
        if (g_regex_match_simple(kinds[*type].endings, path,
                                 G_REGEX_CASELESS | G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0))
            return true;
    return st_invalid(error, "cannot write %s: its name must end in .png, .jpg, .mp4 or .uyvy",
                      path);
}

/* By its first bytes. Where those cannot tell, by its real name, which a link does not disguise. */
static bool is_of_kind(const char *path, const struct kind *kind)
{
    g_autoptr(FILE) stream = fopen(path, "rbe");
    char head[HEAD_BYTES + 1] = "", target[PATH_MAX];
    size_t length = stream ? fread(head, 1, HEAD_BYTES, stream) : 0;

    if (stream && length == 0)
        return true; /* as mktemp leaves it: there is nothing to lose */
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (kinds[i].signature && g_str_has_prefix(head + kinds[i].offset, kinds[i].signature))
            return &kinds[i] == kind;
    return (!kind->signature || length < HEAD_BYTES) && realpath(path, target) &&
           g_regex_match_simple(kind->endings, target, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

bool st_overwrite_check(const char *path, enum st_file_kind kind, const GPtrArray *inputs,
                        bool force, GError **error)
{
    const struct st_rig_file *input = inputs ? st_rig_files_find(inputs, path) : NULL;

    if (!g_file_test(path, G_FILE_TEST_EXISTS | G_FILE_TEST_IS_SYMLINK))
        return !input || force ||
               st_invalid(error, "will not write %s without --force: it would become part of %s",
                          path, input->role);
    if (kind == ST_FILE_USERS && input && input->is_source)
        return st_invalid(error, "will not write %s: it is %s", path, input->role);
    if (force)
        return true;
    if (kind == ST_FILE_USERS)
        return st_invalid(error, "%s exists already; --force replaces it", path);
    if (input)
        return st_invalid(error, "will not write %s: it is %s; --force replaces it", path,
                          input->role);

    /* The writer refuses all that is not a regular file, with or without --force. */
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR) && !is_of_kind(path, &kinds[kind]))
        return st_invalid(error, "will not write %s: it exists and is not %s; --force replaces it",
                          path, kinds[kind].name);
    return true;
}

static void print_help(FILE *stream)
{
    fputs("Usage: stitchctl COMMAND [ARGUMENT...]\n\nCommands:\n", stream);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(stream, "  %-10s%s\n", commands[i].name, commands[i].summary);
    fputs("\nOptions:\n"
          "  -h, --help     Show this help; after a command, show that command's\n"
          "  --version      Show the version and how it was built\n"
          "\nExit status: 0 success, 1 failure at run time, 2 bad command line or config.\n",
          stream);
}

static bool run(int argc, char **argv, GError **error)
{
    for (running = commands; running < commands + G_N_ELEMENTS(commands); running++)
        if (strcmp(argv[0], running->name) == 0)
            return running->run(argc, argv, error);
    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0)
        print_help(stdout);
    else if (strcmp(argv[0], "--version") == 0)
        puts(VERSION_LINE);
    else
        return st_invalid(error, "unknown command '%s'; see 'stitchctl --help'", argv[0]);
    return true;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;

    /* Only the character set: numbers are read and written alike in every country. */
    setlocale(LC_CTYPE, "");
    g_set_prgname("stitchctl");
    st_log_filter_glib();
    if (argc < 2) {
        print_help(stderr);
        return ST_ERROR_INVALID;
    }
    if (run(argc - 1, argv + 1, &error) && (fflush(stdout) != 0 || ferror(stdout)))
        g_set_error(&error, ST_ERROR, ST_ERROR_RUNTIME, "cannot write to standard output: %s",
                    g_strerror(errno));
    if (!error)
        return 0;
    st_log(ST_LOG_ERROR, NULL, "%s", error->message);
    return st_error_status(error);
}
