/* The scene is worked out only at the corners of blocks of pixels. Between them, a texture is
 * mapped and shaded by linear interpolation. */
#include "sim/clip.h"

#include <string.h>

#include "kernels/channel.h"
#include "lib/rig/camera_model.h"
#include "sim/dead_leaves.h"
#include "sim/sim.h"

enum {
    BLOCK = 16, /* pixels a side */
    TEXELS = ST_DEAD_LEAVES_SIZE,
    FRACTION_BITS = 12,
    NOISE_VALUES = 1 << 13,
    RIM_STEPS = 32, /* from a point to the middle of the picture */
};

#define SWAY 0.008      /* radians a frame: 14 degrees a second at 30 fps */
#define PASSING 0.02    /* likewise, of the near things */
#define EYE_OFFSET 0.04 /* metres along its axis, of a camera that is given no position */
#define FLOOR_OFFSET                                                            \
    0.5 /* how far the floor is displaced, as a share of the near things' shift \
         */

struct texel {
    int8_t y, u, v, unused;
};

struct view {
    int columns, rows;    /* of corners */
    struct st_ray *rays;  /* of the scene, at each */
    struct st_vector eye; /* its position over the distance of the near things */
    struct st_ray ahead;
    double gain, tint, flare;
};

struct st_clip {
    int frames, view_count;
    double texels_a_radian;
    double floor_offset;
    struct view views[ST_MAX_CAMERAS];
    struct texel texture[TEXELS * TEXELS];
    int8_t noise[NOISE_VALUES + 2 * BLOCK];
};

/* What is interpolated. A level is its mean plus the texel times the contrast, in 128ths. */
enum {
    ACROSS,
    DOWN,
    LUMA,
    CONTRAST,
    BLUE,
    RED,
    COVER,      /* positive where the layer hides what is behind it */
    VALUES = 8, /* a whole number of vectors */
};

struct corner {
    float of[VALUES];
};

/* Preparing */

static void fill_texture(struct st_clip *clip)
{
    g_autofree struct st_dead_leaves *leaves = st_dead_leaves_new();

    /* Between texels, the edges are as soft as behind a lens. */
    for (int y = 0; y < TEXELS; y++)
        for (int x = 0; x < TEXELS; x++)
            clip->texture[y * TEXELS + x].y = (int8_t)(127 * st_dead_leaves_at(leaves, x, y, 1));
    for (int y = 0; y < TEXELS; y++)
        for (int x = 0; x < TEXELS; x++) {
            struct texel *texel = &clip->texture[y * TEXELS + x];

            texel->u = (int8_t)(clip->texture[x * TEXELS + y].y / 8 - texel->y / 8);
            texel->v = (int8_t)(clip->texture[(TEXELS - 1 - y) * TEXELS + x].y / 8 + texel->y / 8);
        }
}

/* A deviation of two levels. */
static void fill_noise(struct st_clip *clip)
{
    GRand *random = g_rand_new_with_seed(1);

    for (size_t i = 0; i < sizeof(clip->noise); i++)
        clip->noise[i] =
            (int8_t)(g_rand_int_range(random, -2, 3) + g_rand_int_range(random, -2, 3));
    g_rand_free(random);
}

/* Beyond the lens's field, the picture repeats its rim. */
static struct st_ray ray_near(const struct st_camera_model *model, struct st_point point,
                              struct st_point centre)
{
    struct st_ray ray;

    for (int steps = RIM_STEPS; steps > 0; steps--) {
        const double share = (double)steps / RIM_STEPS;
        const struct st_point inner = { centre.x + (point.x - centre.x) * share,
                                        centre.y + (point.y - centre.y) * share };

        if (st_camera_model_unproject(model, inner, &ray))
            return ray;
    }
    return model->axes.ahead;
}

/* Returns the pixels to a radian, in the middle of the picture. */
static double prepare_view(struct view *view, const struct st_rig *rig, int number)
{
    const struct st_camera *camera = &rig->cameras[number];
    struct st_camera_model model;
    struct st_point centre;

    st_camera_model_prepare(&model, camera, (struct st_size){ camera->width, camera->height });
    st_camera_model_project(&model, model.axes.ahead, &centre);
    *view = (struct view){
        .columns = (camera->width + BLOCK - 1) / BLOCK + 1,
        .rows = (camera->height + BLOCK - 1) / BLOCK + 1,
        .eye = model.position,
        .ahead = model.axes.ahead,
        .gain = 1 + 0.12 * sin(2.4 * number + 0.5),
        .tint = 0.03 * cos(1.7 * number),
        .flare = 7 + 5 * cos(2.9 * number),
    };
    view->rays = g_new(struct st_ray, (size_t)view->columns * view->rows);
    for (int row = 0; row < view->rows; row++)
        for (int column = 0; column < view->columns; column++) {
            const struct st_point point = { column * BLOCK, row * BLOCK };

            view->rays[row * view->columns + column] =
                st_scene_ray(&rig->panorama, st_surface_hit(&rig->panorama, camera,
                                                            ray_near(&model, point, centre)));
        }

    const struct st_point beside = { centre.x + 1, centre.y };
    return 1 / fmax(st_ray_angle(ray_near(&model, beside, centre), model.axes.ahead), 2e-5);
}

/* The near things are a metre away, or further from a large rig. */
static void place_eyes(struct st_clip *clip)
{
    double reach = 0;

    for (int i = 0; i < clip->view_count; i++)
        reach = fmax(reach, st_vector_length(clip->views[i].eye));
    for (struct view *view = clip->views; view < clip->views + clip->view_count; view++) {
        const struct st_vector way =
            reach > 0 ? view->eye
                      : (struct st_vector){ view->ahead.x, view->ahead.y, view->ahead.z };
        const double scale = reach > 0 ? fmin(1, EYE_OFFSET / reach) : EYE_OFFSET;

        view->eye = (struct st_vector){ way.x * scale, way.y * scale, way.z * scale };
    }
}

struct st_clip *st_clip_new(const struct st_rig *rig, int frames)
{
    struct st_clip *clip = g_new0(struct st_clip, 1);

    clip->frames = frames;
    clip->view_count = rig->camera_count;
    clip->floor_offset = rig->panorama.projection == ST_PROJECTION_GROUND ? 0 : FLOOR_OFFSET;
    for (int i = 0; i < rig->camera_count; i++)
        clip->texels_a_radian += prepare_view(&clip->views[i], rig, i) / rig->camera_count / 2;
    place_eyes(clip);
    fill_texture(clip);
    fill_noise(clip);
    return clip;
}

void st_clip_free(struct st_clip *clip)
{
    for (int i = 0; clip && i < clip->view_count; i++)
        g_free(clip->views[i].rays);
    g_free(clip);
}

/* The scene */

struct moment {
    const struct st_clip *clip;
    const struct view *view;
    struct st_axes far, near; /* how each layer has turned */
};

/* Round a small circle, at @speed radians a frame. */
static struct st_axes turned(const struct st_clip *clip, int frame, double speed, double phase)
{
    const double degrees = speed / (2 * sin(M_PI / MAX(clip->frames, 2))) * 180 / M_PI;
    const double angle = 2 * M_PI * (frame % clip->frames) / clip->frames + phase;

    return st_pose_axes(&(struct st_pose){ degrees * cos(angle), degrees * sin(angle) });
}

/* The ray from the rig's origin to what the camera sees along @ray. */
static struct st_ray seen_at(const struct moment *moment, const struct st_axes *axes,
                             struct st_ray ray, double nearness)
{
    const struct st_vector *eye = &moment->view->eye;

    return st_axes_enter(axes, st_ray_towards(ray.x + eye->x * nearness, ray.y + eye->y * nearness,
                                              ray.z + eye->z * nearness));
}

/* Like a sine of @x turns, and far quicker. */
static double wave(double x)
{
    const double part = 2 * (x + 64 - (int)(x + 64)) - 1;

    return 4 * part * (fabs(part) - 1);
}

/* The texture is mapped stereographically, so it has no edge or pole but at the zenith. @levels are
 * the scene's Y, contrast, U and V, from black and from neutral. */
static struct corner expose(const struct moment *moment, struct st_ray ray, const double levels[4],
                            double glare, double cover)
{
    const struct view *view = moment->view;
    const double scale = moment->clip->texels_a_radian / MAX(1 + ray.y, 0.1);
    const double luma = levels[0] * view->gain;
    const double tint = luma * view->tint * CLAMP((250 - luma) / 30, 0, 1); /* white is clipped */

    return (struct corner){ {
        [ACROSS] = (float)(ray.x * scale),
        [DOWN] = (float)(ray.z * scale),
        [LUMA] = (float)(16 + luma + view->flare * glare),
        [CONTRAST] = (float)(levels[1] * view->gain),
        [BLUE] = (float)(128 + levels[2] * view->gain - tint),
        [RED] = (float)(128 + levels[3] * view->gain + tint),
        [COVER] = (float)(cover * 1000),
    } };
}

/* Ground in sun and shade, under a sky whose clouds are beyond white. */
static struct corner far_corner(const struct moment *moment, struct st_ray seen, double glare)
{
    const struct st_ray ray =
        seen_at(moment, &moment->far, seen, moment->clip->floor_offset * MAX(seen.y, 0));
    const double shade = wave(0.7 * ray.x + 0.4 * ray.y) * wave(0.6 * ray.z - 0.5 * ray.y + 0.1);
    const double clouds = wave(1.3 * ray.x + 0.9 * ray.y + 0.2) * wave(1.1 * ray.z + 0.8);
    const double above = 30 * (-ray.y - 0.3 + 0.2 * shade), sky = CLAMP(above, 0, 1);
    const double white = CLAMP(1.8 * clouds - 0.3, 0, 1);
    const double land[4] = { 100 + 40 * shade, 72 + 28 * shade, -10, 4 + 8 * clouds };
    const double air[4] = { 175 + 30 * ray.y + 130 * white, 0, 26 - 26 * white, 18 * white - 18 };
    double levels[4];

    for (int i = 0; i < 4; i++)
        levels[i] = land[i] + (air[i] - land[i]) * sky;
    return expose(moment, ray, levels, glare, 1);
}

/* Things of about 15 degrees across, scattered below the skyline. */
static struct corner near_corner(const struct moment *moment, struct st_ray seen, double glare)
{
    const struct st_ray ray = seen_at(moment, &moment->near, seen, 1);
    const double cover = wave(1.1 * ray.x + 0.5 * ray.z + 0.2 * ray.y) *
                         wave(1.2 * ray.z - 0.4 * ray.x + 0.3 * ray.y + 0.15);

    return expose(moment, (struct st_ray){ ray.z, ray.y, ray.x },
                  (const double[]){ 85, 60, 8, 24 * ray.x }, glare,
                  MIN(cover - 0.65, ray.y + 0.35));
}

static void find_corners(const struct moment *moment, int row, struct corner far[],
                         struct corner near[])
{
    const struct view *view = moment->view;

    for (int i = 0; i < view->columns; i++) {
        const struct st_ray ray = view->rays[row * view->columns + i];
        const double glare = 0.5 + 0.5 * wave(0.25 * ray.y + 0.3 * view->ahead.x + 0.1 * ray.z);

        far[i] = far_corner(moment, ray, glare);
        near[i] = near_corner(moment, ray, glare);
    }
}

/* Pixels */

struct row {
    uint8_t y[BLOCK], uv[BLOCK];
};

static inline struct texel texel_at(const struct st_clip *clip, uint32_t across, uint32_t down)
{
    return clip
        ->texture[(down >> FRACTION_BITS) % TEXELS * TEXELS + (across >> FRACTION_BITS) % TEXELS];
}

/* A value at the start of a block's row, and its step to the next pixel: in 1/2^FRACTION_BITS, and
 * modulo 2^32, since the texture repeats. */
struct line {
    uint32_t start[VALUES], step[VALUES];
};

static inline int16_t whole(uint32_t value)
{
    return (int16_t)((int32_t)value >> FRACTION_BITS);
}

/* In 16 bits, for the vectoriser. Contrast and colour change too slowly to need steps. */
static void shade_row(const struct st_clip *clip, const struct line *line, const int8_t *noise,
                      struct row *restrict row)
{
    const int16_t mean = whole(line->start[LUMA] * 16), slope = whole(line->step[LUMA] * 16);
    const int16_t contrast = whole(line->start[CONTRAST]);
    const int16_t u = whole(line->start[BLUE]), v = whole(line->start[RED]);
    uint32_t across = line->start[ACROSS], down = line->start[DOWN];
    int8_t detail[BLOCK], colour[BLOCK];

    for (int x = 0; x < BLOCK; x += 2) {
        const struct texel left = texel_at(clip, across, down);

        detail[x] = left.y;
        detail[x + 1] = texel_at(clip, across + line->step[ACROSS], down + line->step[DOWN]).y;
        colour[x] = left.u;
        colour[x + 1] = left.v;
        across += 2 * line->step[ACROSS];
        down += 2 * line->step[DOWN];
    }
    for (int x = 0; x < BLOCK; x++) {
        const int16_t level = (int16_t)(((int16_t)(mean + slope * x) >> 4) +
                                        ((int16_t)(detail[x] * contrast) >> 7) + noise[x]);
        const int16_t raised = MAX(level, 16);

        row->y[x] = (uint8_t)MIN(raised, 235);
        row->uv[x] = (uint8_t)(((int16_t)(colour[x] * contrast) >> 7) + noise[BLOCK + x]);
    }
    for (int x = 0; x < BLOCK; x += 2) {
        row->uv[x] += u;
        row->uv[x + 1] += v;
    }
}

static inline uint32_t fixed(float value)
{
    return (uint32_t)(int32_t)(value * (1 << FRACTION_BITS));
}

/* Paints the part of the block that a layer covers. @top and @bottom each hold two corners. */
static void paint(const struct st_clip *clip, const struct corner top[],
                  const struct corner bottom[], uint32_t *random, struct row block[BLOCK])
{
    struct line line, change;

    if (top[0].of[COVER] <= 0 && top[1].of[COVER] <= 0 && bottom[0].of[COVER] <= 0 &&
        bottom[1].of[COVER] <= 0)
        return;
    for (int i = 0; i < VALUES; i++) {
        const float step = (top[1].of[i] - top[0].of[i]) / BLOCK;

        line.start[i] = fixed(top[0].of[i]);
        line.step[i] = fixed(step);
        change.start[i] = fixed((bottom[0].of[i] - top[0].of[i]) / BLOCK);
        change.step[i] = fixed(((bottom[1].of[i] - bottom[0].of[i]) / BLOCK - step) / BLOCK);
    }
    for (int y = 0; y < BLOCK; y++) {
        const int32_t cover = (int32_t)line.start[COVER], step = (int32_t)line.step[COVER];
        struct row row;

        *random = *random * 1664525 + 1013904223;
        shade_row(clip, &line, clip->noise + (*random >> 16) % NOISE_VALUES, &row);
        if (cover > 0 && cover + BLOCK * step > 0)
            block[y] = row;
        else
            for (int x = 0; x < BLOCK; x++)
                if (cover + x * step > 0) {
                    block[y].y[x] = row.y[x];
                    block[y].uv[x] = row.uv[x];
                }
        for (int i = 0; i < VALUES; i++) {
            line.start[i] += change.start[i];
            line.step[i] += change.step[i];
        }
    }
}

static void store_uyvy(const struct row *restrict row, uint8_t *restrict to)
{
    for (size_t x = 0; x < BLOCK; x++) {
        to[2 * x] = row->uv[x];
        to[2 * x + 1] = row->y[x];
    }
}

static void store_block(const struct row block[BLOCK], const struct st_image *image, int left,
                        int top)
{
    const struct st_layout *layout = &image->layout;
    const int columns = MIN(layout->width - left, BLOCK), rows = MIN(layout->height - top, BLOCK);

    if (layout->format == ST_FORMAT_UYVY && columns == BLOCK) {
        for (int y = 0; y < rows; y++)
            store_uyvy(&block[y],
                       image->planes[0] + (size_t)(top + y) * layout->pitch[0] + 2 * (size_t)left);
        return;
    }

    const int halved = st_format_is_420(layout->format);
    const struct st_channel luma = st_image_channel(image, ST_Y);
    const struct st_channel u = st_image_channel(image, ST_U), v = st_image_channel(image, ST_V);
    for (int y = 0; y < rows; y++) {
        for (int x = 0; x < columns; x++)
            *st_channel_at(&luma, left + x, top + y) = block[y].y[x];
        for (int x = 0; x < columns && !(y & halved); x += 2) {
            *st_channel_at(&u, (left + x) / 2, (top + y) >> halved) = block[y].uv[x];
            *st_channel_at(&v, (left + x) / 2, (top + y) >> halved) = block[y].uv[x + 1];
        }
    }
}

void st_clip_draw(const struct st_clip *clip, int camera, int frame, const struct st_image *image)
{
    const struct view *view = &clip->views[camera];
    const struct moment moment = { clip, view, turned(clip, frame, SWAY, 0),
                                   turned(clip, frame, PASSING, 2) };
    const int columns = view->columns;
    g_autofree struct corner *far = g_new(struct corner, 2 * (size_t)columns);
    g_autofree struct corner *near = g_new(struct corner, 2 * (size_t)columns);
    uint32_t random = (uint32_t)(frame * ST_MAX_CAMERAS + camera) * 0x9e3779b9;

    find_corners(&moment, 0, far, near);
    for (int row = 0; row + 1 < view->rows; row++) {
        const int top = row % 2 * columns, bottom = columns - top;

        find_corners(&moment, row + 1, far + bottom, near + bottom);
        for (int i = 0; i + 1 < columns; i++) {
            struct row block[BLOCK];

            paint(clip, far + top + i, far + bottom + i, &random, block);
            paint(clip, near + top + i, near + bottom + i, &random, block);
            store_block(block, image, i * BLOCK, row * BLOCK);
        }
    }
}
