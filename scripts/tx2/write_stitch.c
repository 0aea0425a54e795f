/* write-stitch CONF: plans the rig, and writes a stitch of it from UYVY to UYVY on stdout. */
#include <stdio.h>

#include "config/config.h"
#include "lib/backend/device.h"
#include "lib/plan/plan.h"
#include "scripts/tx2/stitch_file.h"

static struct st_layout layout_of(struct st_size size)
{
    return st_device_layout(ST_FORMAT_UYVY, size.width, size.height);
}

static bool put(const void *data, size_t bytes)
{
    return bytes == 0 || fwrite(data, bytes, 1, stdout) == 1;
}

static bool write_stitch(const char *path, GError **error)
{
    g_autoptr(StConfig) config = st_config_read(path, error);
    g_autoptr(StRemap) remap = config ? st_remap_new(&config->rig, NULL, error) : NULL;
    g_autoptr(StBlendMap) map = remap ? st_blend_map_new(remap, ST_ALL_CAMERAS, error) : NULL;

    if (!map)
        return false;

    struct st_launch launch = { .tiles = map->tiles };
    const struct table_bytes bytes = table_bytes(&launch.tiles);

    if (launch.tiles.shading_gains || launch.tiles.patch_filters || config->rig.match_parallax)
        return st_invalid(
            error, "expected a rig without vignetting, antialias, multiband or match_parallax");
    launch.panorama.layout = layout_of(st_panorama_frame_size(&config->rig.panorama));
    for (int i = 0; i < config->rig.camera_count; i++)
        launch.sources[i].image.layout = layout_of(remap->sizes[i]);
    return (put(&launch, sizeof(launch)) && put(launch.tiles.patches, bytes.patches) &&
            put(launch.tiles.nodes, bytes.nodes) && put(launch.tiles.weights, bytes.weights) &&
            fflush(stdout) == 0) ||
           st_fail(error, "cannot write the stitch");
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;

    if (argc == 2 ? write_stitch(argv[1], &error) : st_invalid(&error, "usage: write-stitch CONF"))
        return 0;
    fprintf(stderr, "write-stitch: %s\n", error->message);
    return st_error_status(error);
}
