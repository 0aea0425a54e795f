/* stitch CONF: stitches a second of frames into the panorama and a flat view that zooms in, and
 * prints what is where. Flat greys stand in for the cameras' pictures. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <stitch/stitch.h>

static GError *error;

static void check(void)
{
    if (error) {
        fprintf(stderr, "stitch: %s\n", error->message);
        exit(error->code);
    }
}

static struct st_pool *new_pool(struct st_device *device, struct st_size size, int frames)
{
    struct st_layout layout = st_device_layout(ST_FORMAT_NV12, size.width, size.height);
    struct st_pool *pool = st_pool_new(device, &layout, frames, &error);

    check();
    return pool;
}

static void capture(struct st_sync *sync, struct st_pool *pool, int camera, int64_t pts_ns)
{
    g_autoptr(StFrame) frame = st_pool_acquire(pool, 0);
    const struct st_image *image = st_frame_image(frame);
    const struct st_layout *layout = &image->layout;

    memset(image->planes[0], 60 + 40 * (camera % 4), (size_t)layout->pitch[0] * layout->height);
    memset(image->planes[1], 128, (size_t)layout->pitch[1] * ((layout->height + 1) / 2));
    st_frame_submit(frame);
    st_sync_push(sync, camera, &(struct st_sync_frame){ { frame }, pts_ns }, 0);
}

int main(int argc, char **argv)
{
    g_autoptr(StConfig) config = st_config_load(argc > 1 ? argv[1] : "rig.conf", &error);
    check();
    g_autoptr(StDevice) device = st_device_open(st_config_device_params(config), &error);
    check();
    g_autoptr(StContext) context = st_context_new(device, st_config_context_params(config));

    const struct st_view view = { ST_PROJECTION_RECTILINEAR, 320, 180, .hfov = 50, .yaw = 90 };
    struct st_output *outputs[] = { st_context_panorama(context),
                                    st_context_add_output(context, &view, &error) };
    check();
    g_autoptr(StPool) panoramas = new_pool(device, st_output_get_info(outputs[0]).frame_size, 1);
    g_autoptr(StPool) views = new_pool(device, st_output_get_info(outputs[1]).frame_size, 1);

    g_autoptr(StPtz) ptz = st_ptz_new(&view, &error);
    check();
    const struct st_move zoom_in = { ST_MOVE_CENTRE, .zoom = 2, .speed = 40 };
    st_ptz_move(ptz, &zoom_in, 0, &error);
    check();

    const struct st_sync_params params = st_sync_params_of(config, ST_SYNC_TIMELINE);
    g_autoptr(StSync) sync = st_sync_new(&params, 0, &error);
    check();
    struct st_pool *pools[ST_MAX_CAMERAS] = { NULL };
    int64_t next_ns[ST_MAX_CAMERAS] = { 0 };
    for (int i = 0; i < params.cameras; i++)
        pools[i] = new_pool(device, st_config_camera(config, i).size, 4);

    for (int sets = 0; sets < 30;) {
        g_auto(StFrameSet) set = { 0 };
        struct st_sync_result result;

        if (!st_sync_poll(sync, 0, &set, &result)) {
            int camera = __builtin_ctz(result.wanted);

            capture(sync, pools[camera], camera, next_ns[camera]);
            next_ns[camera] += 40000000; /* they run at 25 fps, whatever the panorama does */
            continue;
        }

        g_autoptr(StFrame) panorama = st_pool_acquire(panoramas, 0);
        g_autoptr(StFrame) flat = st_pool_acquire(views, 0);
        const struct st_target targets[] = { { outputs[0], panorama }, { outputs[1], flat } };
        const struct st_view_angles angles = st_ptz_get_status(ptz, set.pts_ns).angles;
        if (!st_output_steer(outputs[1], &angles, &error) ||
            !st_context_submit(context, &set, ST_MODE_DETERMINISTIC, targets, 2, &error) ||
            !st_frame_wait(panorama, &error) || !st_frame_wait(flat, &error))
            check();
        if (++sets % 10 == 0)
            printf("captured at %.2f s, the view's luma is %d\n",
                   (double)st_frame_capture_ns(flat) / 1e9, st_frame_image(flat)->planes[0][0]);
    }

    const struct st_view last = st_output_get_view(outputs[1]);
    g_autoptr(StGeometry) geometry =
        st_geometry_new(st_config_context_params(config), &last, NULL, &error);
    struct st_point middle = { 159.5, 89.5 }, pixel;
    int camera;
    check();
    st_geometry_find_cameras(geometry, 0, &middle, 1, &camera, &pixel);
    if (camera >= 0)
        printf("its middle is pixel %.1f, %.1f of camera %s\n", pixel.x, pixel.y,
               st_config_camera(config, camera).name);

    for (int i = 0; i < params.cameras; i++)
        st_pool_free(pools[i]);
    return 0;
}
