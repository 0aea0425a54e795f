/* simulate CONF FOLDER FRAMES: records the config's sim: cameras as cameraN.y4m, at 30 frames a
 * second. Other configs can then stitch the same footage without knowing where the cameras stood.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "config/config.h"
#include "lib/util/image.h"
#include "sim/sim.h"

#define FPS 30

static void write_as_i420(const struct st_image *uyvy, FILE *file)
{
    const size_t width = (size_t)uyvy->layout.width, pixels = width * uyvy->layout.height;
    const uint8_t *bytes = uyvy->planes[0];

    fputs("FRAME\n", file);
    for (size_t i = 0; i < pixels; i++)
        putc_unlocked(bytes[2 * i + 1], file);
    for (size_t plane = 0; plane < 2; plane++)
        for (size_t row = 0; row < pixels; row += 2 * width)
            for (size_t i = row + plane; i < row + width; i += 2)
                putc_unlocked((bytes[2 * i] + bytes[2 * (i + width)] + 1) / 2, file);
}

static bool record(const struct st_config *config, int number, const char *folder, int frames,
                   GError **error)
{
    const struct st_camera *camera = &config->rig.cameras[number];
    g_autofree char *path = g_strdup_printf("%s/camera%d.y4m", folder, number);

    if (camera->width % 2 || camera->height % 2)
        return st_invalid(error, "camera \"%s\" has an odd size", camera->name);

    FILE *file = fopen(path, "wbe");
    if (!file)
        return st_fail(error, "cannot write %s: %s", path, g_strerror(errno));

    g_autoptr(StSimCamera) sim =
        st_sim_camera_new(&config->rig.panorama, camera, &config->inputs[number].source.sim);
    const struct st_layout layout =
        st_layout_aligned(ST_FORMAT_UYVY, camera->width, camera->height, 1);
    g_autofree uint8_t *block = g_malloc(st_layout_bytes(&layout));
    const struct st_image image = st_image_in_block(block, layout);

    fprintf(file, "YUV4MPEG2 W%d H%d F%d:1 Ip A1:1 C420mpeg2\n", camera->width, camera->height,
            FPS);
    for (int i = 0; i < frames; i++) {
        st_sim_camera_draw(sim, (double)i / FPS, &image);
        write_as_i420(&image, file);
    }

    const bool failed = ferror(file);
    return (fclose(file) == 0 && !failed) ||
           st_fail(error, "cannot write %s: %s", path, g_strerror(errno));
}

static bool simulate(const char *path, const char *folder, int frames, GError **error)
{
    g_autoptr(StConfig) config = st_config_read(path, error);

    for (int i = 0; config && i < config->rig.camera_count; i++)
        if (!record(config, i, folder, frames, error))
            return false;
    return config != NULL;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;

    if (argc == 4 ? simulate(argv[1], argv[2], (int)strtol(argv[3], NULL, 10), &error)
                  : st_invalid(&error, "usage: simulate CONF FOLDER FRAMES"))
        return 0;
    fprintf(stderr, "simulate: %s\n", error->message);
    return st_error_status(error);
}
