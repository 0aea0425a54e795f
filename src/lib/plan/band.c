#include "lib/plan/band.h"

#include "kernels/parallax.h"
#include "lib/plan/share.h"

/* Degrees, or atlas pixels if those are less: twice the longest flow is room enough. */
#define WIDTH 16.0
#define WIDTH_PIXELS (2 * ST_MAX_DISPARITY)

/* A dynamic seam may give a camera weight beyond the band, so there its displacement returns to
 * zero, over this much of the band's width. */
#define RETURN 0.25

/* A displacement fades to zero where a third camera takes the partner's place. This is the width of
 * that, both sides together: so many degrees, or atlas pixels if those are less. */
#define FADE 8.0
#define FADE_PIXELS 32

#define STEP_PIXELS 1.5 /* enough to smooth the stairs of a bitmap mask */

void st_band_init(struct st_band *band, const struct st_rig *rig,
                  const struct st_camera_model models[], double pitch)
{
    const double feather = st_rig_feather_px(rig) / st_panorama_scale(&rig->panorama);
    const double step = STEP_PIXELS * pitch;
    const struct st_axes turned = st_pose_axes(&rig->panorama.rotate);

    *band = (struct st_band){
        .panorama = &rig->panorama,
        .models = models,
        .step = step,
        .width = fmax(fmin(st_radians(WIDTH), WIDTH_PIXELS * pitch), feather) / step,
        .fade = fmin(st_radians(FADE), FADE_PIXELS * pitch) / step,
        .ground = { st_axes_enter(&turned, (struct st_ray){ 1, 0, 0 }),
                    st_axes_enter(&turned, (struct st_ray){ 0, 1, 0 }),
                    st_axes_enter(&turned, (struct st_ray){ 0, 0, 1 }) },
    };
}

/* The place @across and @down from @point, along two axes of the surface. */
static struct st_point4 point_beside(const struct st_band *band, struct st_point4 point,
                                     double across, double down)
{
    const bool flat = band->panorama->projection == ST_PROJECTION_GROUND;
    const struct st_axes axes = flat ? band->ground : st_axes_towards(st_point4_ray(point));
    const double unit = flat ? st_ground_radian(band->panorama) : 1;
    const struct st_ray way = st_axes_leave(
        &axes, (struct st_ray){ across * unit, flat ? 0 : down, flat ? down * unit : 0 });
    const struct st_point4 at = { point.x + way.x, point.y + way.y, point.z + way.z, point.w };

    return flat ? at : st_point4_along(st_ray_towards(at.x, at.y, at.z), at.w);
}

/* @neighbours lie a step back and a step on, along each axis. */
static void find_slopes(struct st_gradient *gradient, const struct st_camera_model *model,
                        const struct st_point4 neighbours[4])
{
    double qualities[4];

    for (int i = 0; i < 4; i++)
        qualities[i] = st_camera_model_quality_at(model, neighbours[i]);
    gradient->dx = (qualities[1] - qualities[0]) / 2;
    gradient->dy = (qualities[3] - qualities[2]) / 2;
}

static int best_of(const struct st_gradient gradients[], uint32_t cameras)
{
    int best = -1;

    for (; cameras; cameras &= cameras - 1)
        if (best < 0 || gradients[__builtin_ctz(cameras)].quality > gradients[best].quality)
            best = __builtin_ctz(cameras);
    return best;
}

/* @others are the cameras but @camera that see the place. */
static struct st_band_part part_of(const struct st_band *band, const struct st_gradient gradients[],
                                   int camera, uint32_t others)
{
    struct st_band_part part = { best_of(gradients, others), 1, 0 };

    if (part.partner < 0)
        return part;

    const struct st_gradient partner = gradients[part.partner];
    double lead = 1;

    part.share = st_unclamped_share(gradients[camera], partner, band->width);
    part.amount = fmax(part.share < 0 ? 1 + part.share / RETURN : 1 - part.share, 0);
    for (others &= ~(UINT32_C(1) << part.partner); others && part.amount > 0; others &= others - 1)
        lead = fmin(lead, 2 * st_share(partner, gradients[__builtin_ctz(others)], band->fade) - 1);
    part.amount *= lead;
    return part;
}

uint32_t st_band_parts(const struct st_band *band, uint32_t cameras, struct st_point4 point,
                       struct st_band_part parts[ST_MAX_CAMERAS])
{
    struct st_gradient gradients[ST_MAX_CAMERAS];
    uint32_t seeing = 0;

    for (uint32_t left = cameras; left; left &= left - 1) {
        const int camera = __builtin_ctz(left);

        gradients[camera] =
            (struct st_gradient){ st_camera_model_quality_at(&band->models[camera], point), 0, 0 };
        seeing |= (uint32_t)(gradients[camera].quality > 0) << camera;
    }
    if (seeing & (seeing - 1)) {
        const struct st_point4 neighbours[] = {
            point_beside(band, point, -band->step, 0),
            point_beside(band, point, band->step, 0),
            point_beside(band, point, 0, -band->step),
            point_beside(band, point, 0, band->step),
        };

        for (uint32_t left = seeing; left; left &= left - 1)
            find_slopes(&gradients[__builtin_ctz(left)], &band->models[__builtin_ctz(left)],
                        neighbours);
    }
    for (uint32_t left = seeing; left; left &= left - 1) {
        const int camera = __builtin_ctz(left);

        parts[camera] = part_of(band, gradients, camera, seeing & ~(UINT32_C(1) << camera));
    }
    return seeing;
}

struct st_band_part st_band_part_near(const struct st_band *band, uint32_t cameras, int camera,
                                      struct st_point4 point, double reach)
{
    struct st_band_part parts[ST_MAX_CAMERAS];
    struct st_point mean = { 0, 0 };
    double total = 0;

    for (int i = 0; i < 9; i++) {
        const int column = i % 3 - 1, row = i / 3 - 1;
        const double quality = st_camera_model_quality_at(
            &band->models[camera], point_beside(band, point, column * reach, row * reach));

        mean =
            (struct st_point){ mean.x + column * reach * quality, mean.y + row * reach * quality };
        total += quality;
    }
    if (total > 0 &&
        st_band_parts(band, cameras, point_beside(band, point, mean.x / total, mean.y / total),
                      parts) >>
                camera &
            1)
        return parts[camera];
    return (struct st_band_part){ -1, 1, 0 };
}
