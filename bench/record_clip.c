/* record_clip CONF FOLDER FRAMES: writes a loop of the pictures that `stitchctl bench` stitches, as
 * a raw file for each frame of each camera: cameraN-FRAME.uyvy. */
#include <stdio.h>
#include <stdlib.h>

#include "config/config.h"
#include "lib/util/image.h"
#include "sim/clip.h"

static bool record(const char *path, const char *folder, int frames, GError **error)
{
    g_autoptr(StConfig) config = st_config_read(path, error);

    if (!config)
        return false;

    g_autoptr(StClip) clip = st_clip_new(&config->rig, frames);
    for (int i = 0; i < config->rig.camera_count; i++) {
        const struct st_camera *camera = &config->rig.cameras[i];
        const struct st_layout layout =
            st_layout_aligned(ST_FORMAT_UYVY, camera->width, camera->height, 1);
        g_autofree char *block = g_malloc0(st_layout_bytes(&layout));
        const struct st_image image = st_image_in_block(block, layout);

        for (int frame = 0; frame < frames; frame++) {
            g_autofree char *name = g_strdup_printf("%s/camera%d-%d.uyvy", folder, i, frame);

            st_clip_draw(clip, i, frame, &image);
            if (!g_file_set_contents(name, block, (gssize)st_layout_bytes(&layout), error))
                return false;
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;

    if (argc == 4 ? record(argv[1], argv[2], (int)strtol(argv[3], NULL, 10), &error)
                  : st_invalid(&error, "usage: record_clip CONF FOLDER FRAMES"))
        return 0;
    fprintf(stderr, "record_clip: %s\n", error->message);
    return st_error_status(error);
}
