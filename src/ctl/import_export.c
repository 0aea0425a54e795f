/* stitchctl import and export: from other programs' calibration files to a config, and back. */
#include <string.h>

#include "calib/hugin.h"
#include "calib/import/import.h"
#include "config/adjustments.h"
#include "config/privacy.h"
#include "ctl/commands.h"
#include "lib/util/file.h"
#include "lib/util/log.h"

static void log_warnings(const GPtrArray *warnings)
{
    for (guint i = 0; i < warnings->len; i++)
        st_log(ST_LOG_WARNING, NULL, "%s", (const char *)warnings->pdata[i]);
}

bool st_command_import(int argc, char **argv, GError **error)
{
    g_autofree char *output = NULL;
    gboolean force = FALSE;
    static struct st_overrides overrides;
    const char *const **lists = overrides.lists;
    const GOptionEntry options[] = {
        ST_OUTPUT_OPTIONS(&output, "The config to write", "CONF", &force,
                          "Replace CONF if it exists"),
        ST_OPTION(FILENAME_ARRAY, "size", &lists[ST_OVERRIDE_SIZE],
                  "The size of the calibrated picture", "[CAMERA=]WxH"),
        ST_OPTION(FILENAME_ARRAY, "model", &lists[ST_OVERRIDE_MODEL],
                  "What four coefficients mean: pinhole or fisheye", "[CAMERA=]MODEL"),
        ST_OPTION(FILENAME_ARRAY, "pose", &lists[ST_OVERRIDE_POSE],
                  "YAW[,PITCH,ROLL[,X,Y,Z]] in degrees and metres", "[CAMERA=]POSE"),
        ST_OPTION(FILENAME_ARRAY, "source", &lists[ST_OVERRIDE_SOURCE], "A device, a file or a URI",
                  "[CAMERA=]SOURCE"),
        ST_OPTION(FILENAME, "extrinsics", &overrides.extrinsics,
                  "R and T are rig-to-camera or camera-to-rig", "WAY"),
        ST_OPTION(FILENAME, "up", &overrides.up, "The files' axis that points up, such as z or -y",
                  "AXIS"),
        ST_OPTION(FILENAME, "unit", &overrides.unit, "The unit of OpenCV's translations", "METRES"),
        ST_OPTION(FILENAME, "ground", &overrides.ground,
                  "Make a ground view of the homographies' size", "WxH"),
        ST_OPTION(FILENAME, "pixels-per-metre", &overrides.pixels_per_metre,
                  "The scale of that view", "N"),
        ST_OPTION(FILENAME_ARRAY, "facing", &lists[ST_OVERRIDE_FACING],
                  "A strip's side: front, right, back or left", "CAMERA=SIDE"),
        { NULL },
    };
    const char *summary =
        "Makes one config from Hugin and PTGui projects, OpenCV's YAML, XML and JSON,\n"
        "ROS camera_info and Kalibr camchains. If they lack something, it names the\n"
        "option to add. Without CAMERA=, an option is for all cameras that lack it.";

    if (!st_command_parse(summary, options, &argc, &argv, error))
        return false;
    if (!output)
        return st_invalid(error, "name the config to write with -o CONF");

    g_autoptr(GPtrArray) inputs = st_rig_files_new();
    for (int i = 1; i < argc; i++)
        st_rig_files_add(inputs, argv[i], true, "being imported");
    if (!st_overwrite_check(output, ST_FILE_USERS, inputs, force, error) ||
        !st_config_file_check_no_masks(output, error))
        return false;

    g_autoptr(StImport) import = st_import_new();
    for (int i = 1; i < argc; i++)
        if (!st_import_add_file(import, argv[i], error))
            return false;

    if (!st_import_complete(import, &overrides, error)) {
        /* What seems to be missing may be under a key that was not read. */
        log_warnings(import->warnings);
        return false;
    }
    for (int i = 0; i < import->rig.camera_count; i++)
        st_rig_files_add(inputs, import->settings[i].source, true, "the source of camera \"%s\"",
                         import->rig.cameras[i].name);
    if (!st_overwrite_check(output, ST_FILE_USERS, inputs, force, error) ||
        !st_import_save(import, output, error))
        return false;

    const struct st_rig *rig = &import->rig;
    log_warnings(import->warnings);
    for (int i = 0; i < rig->camera_count; i++)
        if (g_path_is_absolute(import->settings[i].source) &&
            !g_file_test(import->settings[i].source, G_FILE_TEST_EXISTS))
            st_log(ST_LOG_WARNING, ST_CAMERA(rig->cameras[i].name),
                   "%s is not there; set this camera's source", import->settings[i].source);
    printf("Wrote %s: %d camera%s into %dx%d\n", output, rig->camera_count,
           ST_PLURAL(rig->camera_count), st_panorama_output_width(&rig->panorama),
           st_panorama_output_height(&rig->panorama));
    return true;
}

bool st_command_export(int argc, char **argv, GError **error)
{
    g_autofree char *output = NULL;
    gboolean force = FALSE;
    const GOptionEntry options[] = {
        ST_OUTPUT_OPTIONS(&output, "The project to write", "FILE.pto", &force,
                          "Replace FILE.pto if it exists"),
        { NULL },
    };
    const char *summary =
        "Writes a rig as a Hugin project, and names whatever Hugin cannot express.\n"
        "PICTUREs replace the config's sources, in order.";

    if (!st_command_parse(summary, options, &argc, &argv, error))
        return false;
    if (!output)
        return st_invalid(error, "name the project to write with -o FILE.pto");
    if (!g_regex_match_simple("\\.pto$", output, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        return st_invalid(error, "%s does not end in .pto; export writes only Hugin projects",
                          output);

    g_autoptr(StConfig) written = st_config_read(argv[1], error);
    if (!written || (argc > 2 && !st_config_replace_sources(written, argv + 2, argc - 2, error)))
        return false;

    g_autoptr(StConfig) config = st_adjustments_apply_saved(written);
    g_autoptr(GPtrArray) inputs = st_config_inputs(config);
    if (!st_overwrite_check(output, ST_FILE_USERS, inputs, force, error))
        return false;

    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *text = st_export_pto(config, output, warnings, error);
    if (!text || !st_file_write(output, text, strlen(text), error))
        return false;
    log_warnings(warnings);
    if (config->context.privacy)
        st_log(ST_LOG_WARNING, NULL,
               "the project has no privacy masks: Hugin shows what they hide, and a config that is "
               "imported from it lacks them");
    printf("Wrote %s: %d image%s\n", output, config->rig.camera_count,
           ST_PLURAL(config->rig.camera_count));
    return true;
}
