#include "media/source/sim_source.h"

#include "media/buffer/ingest.h"
#include "sim/sim.h"

struct st_sim_source {
    struct st_sim_camera *camera;
    struct st_pool *pool;
};

struct st_sim_source *st_sim_source_new(const struct st_config *config, int index,
                                        struct st_device *device, GError **error)
{
    /* It stands where the config put it, so that an adjustment shows. */
    const struct st_rig *rig = config->original ? &config->original->rig : &config->rig;
    const struct st_camera *camera = &rig->cameras[index];
    const struct st_layout layout = st_device_layout(ST_FORMAT_UYVY, camera->width, camera->height);
    struct st_pool *pool = st_camera_pool_new(device, &layout, error);

    if (!pool)
        return NULL;

    struct st_sim_source *source = g_new(struct st_sim_source, 1);
    *source = (struct st_sim_source){
        st_sim_camera_new(&rig->panorama, camera, &config->inputs[index].source.sim),
        pool,
    };
    return source;
}

void st_sim_source_free(struct st_sim_source *source)
{
    if (!source)
        return;
    st_sim_camera_free(source->camera);
    st_pool_free(source->pool);
    g_free(source);
}

bool st_sim_source_draw(struct st_sim_source *source, int64_t scene_ns,
                        struct st_input_frame *input)
{
    struct st_frame *frame = st_pool_acquire(source->pool, 0);

    if (!frame)
        return false;
    st_sim_camera_draw(source->camera, (double)scene_ns / ST_SECOND, st_frame_image(frame));
    *input = (struct st_input_frame){
        .picture = { frame, { ST_MATRIX_BT709, .full_range = false, ST_SITING_LEFT } },
        .memory = "host",
        .copies = st_frame_copies(frame),
        .capture_ns = ST_NO_TIME,
        .arrival_ns = st_now_ns(),
        .fps = { 0, 1 },
    };
    st_frame_set_expendable(frame, true);
    st_frame_submit(frame);
    input->ingest_ns = st_now_ns() - input->arrival_ns;
    return true;
}
