/* prepare CONF FOLDER: writes what the peers need to stitch a rig, so that they do the same job as
 * we do. The cameras show the simulated scene. Files are raw arrays, row by row, without padding.
 *
 *     rig.txt       "width height cameras", then for each "width height hfov yaw pitch roll"
 *     cameraN.uyvy  and panorama.uyvy, which the reference makes of them
 *     choices.bin   for each pixel of the panorama, a struct choice
 *     first.map     for each pixel, x and y as floats in the first camera; second.map likewise */
#include <stdio.h>

#include "bench/choice.h"
#include "config/config.h"
#include "kernels/reference.h"
#include "lib/plan/plan.h"
#include "lib/util/image.h"
#include "lib/util/thread.h"
#include "sim/sim.h"

struct job {
    const struct st_rig *rig;
    struct st_launch launch;
    struct choice *choices;
    struct position *maps[2];
};

static struct st_image new_picture(int width, int height)
{
    struct st_layout layout = st_layout_aligned(ST_FORMAT_UYVY, width, height, 1);

    return st_image_in_block(g_malloc(st_layout_bytes(&layout)), layout);
}

static void draw_camera(void *context, int number)
{
    struct job *job = context;
    const struct st_camera *camera = &job->rig->cameras[number];
    g_autoptr(StSimCamera) sim = st_sim_camera_new(&job->rig->panorama, camera, &ST_SIM_PLAIN);

    job->launch.sources[number].image = new_picture(camera->width, camera->height);
    st_sim_camera_draw(sim, 0, &job->launch.sources[number].image);
}

struct share {
    int camera, weight;
    struct position at;
};

static void offer(struct share best[2], struct share share)
{
    if (share.weight > best[0].weight) {
        best[1] = best[0];
        best[0] = share;
    } else if (share.weight > best[1].weight) {
        best[1] = share;
    }
}

/* Far enough inside that a peer need not clamp its taps. */
static struct position inside(const struct st_camera *camera, struct st_node node)
{
    return (struct position){ CLAMP((float)node.x / ST_POSITION_ONE, 0, camera->width - 2.01f),
                              CLAMP((float)node.y / ST_POSITION_ONE, 0, camera->height - 1.01f) };
}

/* The two cameras with the most weight at each pixel of row @y of a tile. */
static void choose(const struct job *job, const struct st_patch *patch, int y,
                   struct share best[ST_TILE_WIDTH][2])
{
    const struct st_tiles *tiles = &job->launch.tiles;
    int taken[ST_TILE_WIDTH] = { 0 };

    for (;; patch = &tiles->patches[patch->next]) {
        const uint8_t *weights = tiles->weights + (size_t)patch->weights * ST_TILE_PIXELS;
        const bool is_camera = patch->source < ST_MAX_CAMERAS;
        struct st_node nodes[ST_TILE_WIDTH];

        if (is_camera)
            st_mesh_row(tiles->nodes + patch->mesh, patch->cell_shift, y, nodes);
        for (int x = 0; x < ST_TILE_WIDTH; x++) {
            int weight = patch->next ? weights[y * ST_TILE_WIDTH + x] : ST_WEIGHT_ONE - taken[x];

            taken[x] += weight;
            if (is_camera)
                offer(best[x],
                      (struct share){ patch->source, weight,
                                      inside(&job->rig->cameras[patch->source], nodes[x]) });
        }
        if (!patch->next)
            return;
    }
}

static void map_row(void *context, int y)
{
    struct job *job = context;
    const struct st_tiles *tiles = &job->launch.tiles;
    const int width = job->launch.panorama.layout.width;

    if (y % ST_TILE_HEIGHT == 0)
        st_reference_stitch_row(&job->launch, y / ST_TILE_HEIGHT);
    for (int left = 0; left < width; left += ST_TILE_WIDTH) {
        struct share best[ST_TILE_WIDTH][2] = { 0 };

        choose(job, &tiles->patches[y / ST_TILE_HEIGHT * tiles->columns + left / ST_TILE_WIDTH],
               y % ST_TILE_HEIGHT, best);
        for (int x = left; x < MIN(left + ST_TILE_WIDTH, width); x++) {
            const struct share *two = best[x - left];
            const size_t pixel = (size_t)y * width + x;

            job->choices[pixel] = (struct choice){
                two[0].weight ? two[0].camera : NO_CAMERA,
                two[1].weight ? two[1].camera : NO_CAMERA,
                two[1].weight ? WHOLE_WEIGHT * two[1].weight / (two[0].weight + two[1].weight) : 0,
            };
            job->maps[0][pixel] = two[0].at;
            job->maps[1][pixel] = two[1].at;
        }
    }
}

/* Takes @data. */
static bool save(const char *folder, const char *name, void *data, size_t bytes, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree void *owned = data;

    return g_file_set_contents(path, owned, (gssize)bytes, error);
}

static bool save_cameras(const struct job *job, const char *folder, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);

    g_string_printf(text, "%d %d %d\n", job->launch.panorama.layout.width,
                    job->launch.panorama.layout.height, job->rig->camera_count);
    for (int i = 0; i < job->rig->camera_count; i++) {
        const struct st_camera *camera = &job->rig->cameras[i];
        const struct st_image *image = &job->launch.sources[i].image;
        g_autofree char *name = g_strdup_printf("camera%d.uyvy", i);

        g_string_append_printf(text, "%d %d %g %g %g %g\n", camera->width, camera->height,
                               camera->lens.model == ST_LENS_FISHEYE ? camera->lens.hfov : 0,
                               camera->pose.yaw, camera->pose.pitch, camera->pose.roll);
        if (!save(folder, name, image->planes[0], st_layout_bytes(&image->layout), error))
            return false;
    }
    return save(folder, "rig.txt", g_strdup(text->str), text->len, error);
}

static bool prepare(const char *path, const char *folder, GError **error)
{
    g_autoptr(StConfig) config = st_config_read(path, error);
    g_autoptr(StRemap) remap = config ? st_remap_new(&config->rig, NULL, error) : NULL;
    g_autoptr(StBlendMap) map = remap ? st_blend_map_new(remap, ST_ALL_CAMERAS, error) : NULL;
    g_autoptr(StWorkers) workers = st_workers_new(0);

    if (!map)
        return false;
    if (map->tiles.shading_gains || map->tiles.patch_filters || config->rig.match_parallax)
        return st_invalid(error,
                          "the peers have no vignetting, antialias, multiband or match_parallax");
    for (int i = 0; i < config->rig.camera_count; i++)
        if (config->rig.cameras[i].width % 2)
            return st_invalid(error, "the peers need cameras of even width");

    const struct st_size size = st_panorama_frame_size(&config->rig.panorama);
    const size_t pixels = (size_t)size.width * size.height;
    struct job job = { &config->rig,
                       { map->tiles, new_picture(size.width, size.height), 16 },
                       g_new(struct choice, pixels),
                       { g_new(struct position, pixels), g_new(struct position, pixels) } };

    st_workers_run(workers, config->rig.camera_count, draw_camera, &job);
    st_workers_run(workers, size.height, map_row, &job);
    return save_cameras(&job, folder, error) &&
           save(folder, "panorama.uyvy", job.launch.panorama.planes[0], 2 * pixels, error) &&
           save(folder, "choices.bin", job.choices, pixels * sizeof(struct choice), error) &&
           save(folder, "first.map", job.maps[0], pixels * sizeof(struct position), error) &&
           save(folder, "second.map", job.maps[1], pixels * sizeof(struct position), error);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;

    if (argc == 3 ? prepare(argv[1], argv[2], &error)
                  : st_invalid(&error, "usage: prepare CONF FOLDER"))
        return 0;
    fprintf(stderr, "prepare: %s\n", error->message);
    return st_error_status(error);
}
