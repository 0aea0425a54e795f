#include "sim/sim.h"

#include "lib/rig/camera_model.h"
#include "lib/util/image.h"
#include "sim/room.h"

/* The scene: a tiled floor under a dome of glass panes, with hills between them and three balls in
 * orbit. All its edges are soft, so that a camera of a few hundred pixels can resolve it and a
 * panorama can be compared with it point by point. */

#define SOFTNESS 0.028 /* radians across an edge */
#define BALL_RADIUS 0.16
#define EYE_HEIGHT 2 /* metres */

/* 0 well before an edge, 1 well past it; @distance is in radians. */
static double past_edge(double distance)
{
    double t = CLAMP(0.5 + distance / SOFTNESS, 0, 1);

    return t * t * (3 - 2 * t);
}

static void mix(double rgb[3], const double paint[3], double amount)
{
    for (int i = 0; i < 3; i++)
        rgb[i] += (paint[i] - rgb[i]) * amount;
}

/* Changes once round the horizon, so that no two directions look alike. */
static void tint(double longitude, double level, double strength, double rgb[3])
{
    for (int i = 0; i < 3; i++)
        rgb[i] = level + strength * cos(longitude - i * 2 * M_PI / 3);
}

/* Lines of longitude crowd together at a pole, so their pattern fades out before it. */
static double away_from_pole(double latitude)
{
    return CLAMP((cos(latitude) - 0.2) * 4, 0, 1);
}

static void paint_sky(double longitude, double latitude, double rgb[3])
{
    static const double horizon[3] = { 196, 220, 240 }, zenith[3] = { 36, 84, 176 };
    static const double frame[3] = { 24, 36, 72 };
    const double bars = 18, bar_width = 0.014;
    double to_meridian = fabs(sin(bars * longitude)) / bars * cos(latitude);
    double to_parallel = fabs(sin(bars * latitude)) / bars;

    for (int i = 0; i < 3; i++)
        rgb[i] = horizon[i] + (zenith[i] - horizon[i]) * sin(latitude) * sin(latitude);
    mix(rgb, frame, 0.7 * past_edge(bar_width - to_meridian) * away_from_pole(latitude));
    mix(rgb, frame, 0.7 * past_edge(bar_width - to_parallel));
}

static void paint_floor(double longitude, double latitude, double rgb[3])
{
    const double tiles = 30;
    double across = 2 * past_edge(sin(tiles * longitude) / tiles * cos(latitude)) - 1;
    double along = 2 * past_edge(sin(tiles * latitude) / tiles) - 1;

    tint(longitude, 128 + 72 * along * (1 + (across - 1) * away_from_pole(latitude)), 36, rgb);
}

void st_scene_paint_still(struct st_ray ray, double rgb[3])
{
    double longitude = atan2(ray.x, ray.z), latitude = asin(CLAMP(-ray.y, -1, 1));
    double skyline = 0.12 + 0.06 * sin(3 * longitude + 1) + 0.03 * sin(8 * longitude);
    double sky = past_edge(latitude - skyline), floor = past_edge(-0.06 - latitude), paint[3];

    tint(longitude + 2, 84, 30, rgb);
    if (sky > 0) {
        paint_sky(longitude, latitude, paint);
        mix(rgb, paint, sky);
    }
    if (floor > 0) {
        paint_floor(longitude, latitude, paint);
        mix(rgb, paint, floor);
    }
}

/* In place of backdrop and balls: grey rings round straight ahead and straight behind, whose
 * frequency rises evenly to @rim cycles a degree where the two sets meet. */
static void paint_zone_plate(struct st_ray ray, double rim, double rgb[3])
{
    double degrees = atan2(hypot(ray.x, ray.y), fabs(ray.z)) * 180 / M_PI;

    rgb[0] = rgb[1] = rgb[2] = 128 + 96 * cos(M_PI * rim * degrees * degrees / 90);
}

struct st_balls st_scene_balls_at(double seconds)
{
    static const double turns_a_second[ST_BALLS] = { 1 / 12.0, -1 / 20.0, 1 / 30.0 };
    struct st_balls balls;

    for (int i = 0; i < ST_BALLS; i++) {
        double longitude = 2 * M_PI * (seconds * turns_a_second[i] + i / 3.0);

        balls.centres[i] = st_ray_at(longitude, 0.4 * sin(2 * longitude + i));
    }
    return balls;
}

/* The chord, which at these sizes is as good as the angle. */
static double distance(struct st_ray a, struct st_ray b)
{
    return sqrt(MAX(0, 2 - 2 * st_ray_dot(a, b)));
}

static double distance_to_nearest(const struct st_balls *balls, struct st_ray ray)
{
    double nearest = INFINITY;

    for (int i = 0; i < ST_BALLS; i++)
        nearest = fmin(nearest, distance(ray, balls->centres[i]));
    return nearest;
}

void st_scene_paint_balls(const struct st_balls *balls, struct st_ray ray, double rgb[3])
{
    static const double colours[ST_BALLS][3] = { { 232, 64, 48 },
                                                 { 244, 204, 56 },
                                                 { 56, 196, 116 } };

    for (int i = 0; i < ST_BALLS; i++) {
        double off_centre = distance(ray, balls->centres[i]);
        double cover = past_edge(BALL_RADIUS - off_centre), edgewards = off_centre / BALL_RADIUS;
        double shading = 1 - 0.45 * edgewards * edgewards;

        if (cover > 0)
            mix(rgb,
                (double[]){ colours[i][0] * shading, colours[i][1] * shading,
                            colours[i][2] * shading },
                cover);
    }
}

/* The ground shows the scene's floor, as it looks from above the middle of the canvas. */
struct st_ray st_scene_ray(const struct st_panorama *panorama, struct st_point4 point)
{
    if (panorama->projection != ST_PROJECTION_GROUND)
        return st_ray_from((struct st_vector){ 0, 0, 0 }, point);

    struct st_axes level = st_pose_axes(
        &(struct st_pose){ .pitch = panorama->rotate.pitch, .roll = panorama->rotate.roll });
    struct st_ray down = st_axes_enter(&level, (struct st_ray){ 0, 1, 0 });
    struct st_vector origin = { panorama->centre.x - EYE_HEIGHT * down.x,
                                panorama->centre.y - EYE_HEIGHT * down.y,
                                panorama->centre.z - EYE_HEIGHT * down.z };

    return st_axes_leave(&level, st_ray_from(origin, point));
}

/* The near object, as one camera sees it from where it stands */

/* Nothing else in the scene comes close to this magenta, and it is flat, so that its share of any
 * pixel of a panorama can be measured. */
static const double near_colour[3] = { 224, 32, 224 };

struct near_disc {
    struct st_ray middle;
    double radius; /* radians; negative if there is nothing to see */
    double edge;   /* radians over which its outline fades */
};

static struct near_disc near_disc_at(const struct st_sim_near *near, double seconds,
                                     struct st_vector origin, double edge)
{
    if (near->distance == 0)
        return (struct near_disc){ .radius = -1 };

    struct st_ray way =
        st_ray_at(st_radians(near->yaw + near->speed * seconds), -st_radians(near->pitch));
    struct st_vector to = { near->distance * way.x - origin.x, near->distance * way.y - origin.y,
                            near->distance * way.z - origin.z };
    double sine = near->size / 2 / st_vector_length(to);

    if (sine >= 1) /* from inside, it fills the view */
        return (struct near_disc){ way, 2 * M_PI, edge };
    return (struct near_disc){ st_ray_towards(to.x, to.y, to.z), asin(sine), edge };
}

/* Whether it may cover anything within @radius radians of @ray. */
static bool near_touches(const struct near_disc *disc, struct st_ray ray, double radius)
{
    return disc->radius >= 0 &&
           st_ray_angle(ray, disc->middle) < disc->radius + disc->edge / 2 + radius;
}

/* How much it hides along @ray, from 0 to 1. */
static double near_coverage(const struct near_disc *disc, struct st_ray ray)
{
    return fmax(0, fmin(1, 0.5 + (disc->radius - st_ray_angle(ray, disc->middle)) / disc->edge));
}

/* The sensor: exposure, vignetting and noise */

enum {
    NOISE_VALUES = 4096
};

struct sensor {
    bool is_ideal; /* exposure changes nothing */
    double light[3];
    struct st_point centre;
    double falloff; /* for each square pixel from the centre */
    uint64_t seed;
    int16_t noise[NOISE_VALUES];
};

/* The sRGB curve of IEC 61966-2-1, between levels and light from 0 to 1. */
static double light_of(double level)
{
    double coded = level / 255;

    return coded <= 0.04045 ? coded / 12.92 : pow((coded + 0.055) / 1.055, 2.4);
}

static double level_of(double light)
{
    return 255 * (light <= 0.0031308 ? 12.92 * light : 1.055 * pow(light, 1 / 2.4) - 0.055);
}

/* SplitMix64, whose streams are unrelated even for neighbouring seeds. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* The quantiles of a normal distribution, rounded to whole levels. Their mean is exactly 0. */
static void fill_noise(int16_t values[NOISE_VALUES], double deviation)
{
    const int half = NOISE_VALUES / 2;
    int level = 0;

    for (int i = 0; i < half; i++) {
        while (erf((level + 0.5) / (deviation * M_SQRT2)) < (i + 0.5) / half)
            level++;
        values[i] = (int16_t)level;
        values[half + i] = (int16_t)-level;
    }
}

/* Cameras of different @name, which may be NULL, get different noise. */
static void prepare_sensor(struct sensor *sensor, const struct st_sim_options *options,
                           const struct st_camera_model *model, const char *name)
{
    double width = model->size.width, height = model->size.height;

    *sensor = (struct sensor){
        .is_ideal = options->vignette == 0,
        .falloff = options->vignette * 4 / (width * width + height * height),
        .seed = (uint64_t)options->seed << 32 | g_str_hash(name ? name : ""),
    };
    sensor->seed = next_random(&sensor->seed);
    st_camera_model_project(model, model->axes.ahead, &sensor->centre);
    for (int i = 0; i < 3; i++) {
        sensor->light[i] = exp2(options->ev) * options->colour[i];
        sensor->is_ideal &= sensor->light[i] == 1;
    }
    if (options->noise > 0)
        fill_noise(sensor->noise, options->noise);
}

/* Turns the scene's R, G and B, 0 to 255, into what pixel @x, @y records. */
static void expose(const struct sensor *sensor, int x, int y, double rgb[3])
{
    if (sensor->is_ideal)
        return;

    double across = x - sensor->centre.x, down = y - sensor->centre.y;
    double passed = 1 - sensor->falloff * (across * across + down * down);

    for (int i = 0; i < 3; i++) {
        double light = light_of(rgb[i]) * sensor->light[i] * passed;

        rgb[i] = level_of(CLAMP(light, 0, 1));
    }
}

/* Adds the noise of that time to @image, which is UYVY. */
static void add_noise(const struct sensor *sensor, double seconds, const struct st_image *image)
{
    const struct st_layout *layout = &image->layout;
    size_t row_bytes = st_layout_row_bytes(layout, 0);
    uint64_t timestamp = (uint64_t)llround(seconds * 1e6);
    uint64_t state = sensor->seed ^ next_random(&timestamp);

    for (size_t y = 0; y < (size_t)layout->height; y++) {
        uint8_t *row = image->planes[0] + y * layout->pitch[0];

        for (size_t pair = 0; pair < row_bytes; pair += 4) {
            uint64_t bits = next_random(&state);

            for (size_t i = pair; i < pair + 4; i++, bits /= NOISE_VALUES) {
                int level = row[i] + sensor->noise[bits % NOISE_VALUES];

                row[i] = (uint8_t)CLAMP(level, 0, 255);
            }
        }
    }
}

/* A camera keeps the backdrop as it sees it, and repaints only the blocks that move */

#define NEAR_EDGE 2 /* pixels */
#define BLOCK 16    /* pixels a side */

/* A cone round the rays of a block's pixels; the radius is negative if it has none. */
struct cone {
    struct st_ray middle;
    double radius;
};

struct block {
    struct cone scene, own;
};

struct st_sim_camera {
    struct st_camera camera; /* without name and masks: they hide nothing from the sensor */
    struct st_panorama panorama;
    struct st_sim_options options;
    struct st_camera_model model;
    struct sensor sensor;
    double pixel; /* radians across, at the lens's centre */
    struct st_affine to_yuv;
    struct st_room *room; /* in place of the scene, or NULL */
    struct st_image backdrop;
    struct block *blocks;
    int columns, block_count;
};

/* UYVY: the left pixel of a pair gives the chroma. */
static void put_pixel(const struct st_sim_camera *sim, const struct st_image *image, int x, int y,
                      double rgb[3])
{
    uint8_t *pair = image->planes[0] + (size_t)y * image->layout.pitch[0] + x / 2 * 4, yuv[3];

    expose(&sim->sensor, x, y, rgb);
    st_affine_apply(&sim->to_yuv, rgb, yuv);
    pair[1 + x % 2 * 2] = yuv[0];
    if (x % 2 == 0) {
        pair[0] = yuv[1];
        pair[2] = yuv[2];
    }
}

static struct st_rect block_pixels(const struct st_sim_camera *sim, int index)
{
    int left = index % sim->columns * BLOCK, top = index / sim->columns * BLOCK;

    return (struct st_rect){ left, MIN(left + BLOCK, sim->camera.width), top,
                             MIN(top + BLOCK, sim->camera.height) };
}

/* The pixel's own ray from the camera, and the ray of the scene that it meets. */
static bool find_rays(const struct st_sim_camera *sim, int x, int y, struct st_ray *own,
                      struct st_ray *scene)
{
    if (!st_camera_model_unproject(&sim->model, (struct st_point){ x, y }, own))
        return false;
    *scene = *own;
    if (!sim->room &&
        (sim->panorama.projection == ST_PROJECTION_GROUND || st_pose_is_moved(&sim->camera.pose)))
        *scene = st_scene_ray(&sim->panorama, st_surface_hit(&sim->panorama, &sim->camera, *own));
    return true;
}

static void paint_backdrop(const struct st_sim_camera *sim, struct st_ray ray, double rgb[3])
{
    if (sim->room)
        st_room_paint(sim->room, ray, rgb);
    else if (sim->options.zoneplate > 0)
        paint_zone_plate(ray, sim->options.zoneplate, rgb);
    else
        st_scene_paint_still(ray, rgb);
}

static struct cone cone_round(const struct st_ray rays[], int count)
{
    struct st_ray sum = { 0, 0, 0 };
    double cosine = 1;

    if (count == 0)
        return (struct cone){ .radius = -1 };
    for (int i = 0; i < count; i++)
        sum = (struct st_ray){ sum.x + rays[i].x, sum.y + rays[i].y, sum.z + rays[i].z };

    struct st_ray middle = st_ray_towards(sum.x, sum.y, sum.z);
    for (int i = 0; i < count; i++)
        cosine = MIN(cosine, st_ray_dot(middle, rays[i]));
    return (struct cone){ middle, acos(MAX(cosine, -1)) };
}

static void draw_backdrop_block(struct st_sim_camera *sim, int index)
{
    struct st_rect pixels = block_pixels(sim, index);
    struct st_ray own[BLOCK * BLOCK] = { { 0 } }, scene[BLOCK * BLOCK] = { { 0 } };
    bool has_ray[BLOCK][BLOCK];
    struct block *block = &sim->blocks[index];
    int count = 0;

    for (int y = pixels.top; y < pixels.bottom; y++)
        for (int x = pixels.left; x < pixels.right; x++) {
            has_ray[y % BLOCK][x % BLOCK] = find_rays(sim, x, y, &own[count], &scene[count]);
            count += has_ray[y % BLOCK][x % BLOCK];
        }
    *block = (struct block){
        cone_round(scene, count),
        cone_round(own, sim->options.near.distance > 0 ? count : 0),
    };
    if (sim->room && count > 0)
        st_room_select(sim->room, block->scene.middle, block->scene.radius);

    count = 0;
    for (int y = pixels.top; y < pixels.bottom; y++)
        for (int x = pixels.left; x < pixels.right; x++) {
            double rgb[3] = { 0, 0, 0 };

            if (has_ray[y % BLOCK][x % BLOCK])
                paint_backdrop(sim, scene[count++], rgb);
            put_pixel(sim, &sim->backdrop, x, y, rgb);
        }
}

static double radians_a_pixel(const struct st_camera_model *model, struct st_point centre)
{
    struct st_ray beside;

    if (!st_camera_model_unproject(model, (struct st_point){ centre.x + 1, centre.y }, &beside))
        return M_PI / model->size.width;
    return st_ray_angle(model->axes.ahead, beside);
}

struct st_sim_camera *st_sim_camera_new(const struct st_panorama *panorama,
                                        const struct st_camera *camera,
                                        const struct st_sim_options *options)
{
    struct st_sim_camera *sim = g_new0(struct st_sim_camera, 1);

    sim->camera = (struct st_camera){
        .width = camera->width,
        .height = camera->height,
        .lens = camera->lens,
        .pose = camera->pose,
        .plane = camera->plane,
        .warp = camera->warp,
    };
    sim->panorama = *panorama;
    st_camera_model_prepare(&sim->model, &sim->camera,
                            (struct st_size){ camera->width, camera->height });
    sim->options = *options;
    prepare_sensor(&sim->sensor, options, &sim->model, camera->name);
    sim->pixel = radians_a_pixel(&sim->model, sim->sensor.centre);
    if (options->room > 0)
        sim->room = st_room_new(options->room, sim->model.position, sim->pixel);
    sim->to_yuv = st_colour_from_rgb((struct st_colour){ ST_MATRIX_BT709 });
    sim->backdrop.layout = st_layout_aligned(ST_FORMAT_UYVY, camera->width, camera->height, 1);
    sim->backdrop.planes[0] = g_malloc0(st_layout_bytes(&sim->backdrop.layout));
    sim->columns = (camera->width + BLOCK - 1) / BLOCK;
    sim->block_count = sim->columns * ((camera->height + BLOCK - 1) / BLOCK);
    sim->blocks = g_new(struct block, sim->block_count);
    for (int i = 0; i < sim->block_count; i++)
        draw_backdrop_block(sim, i);
    return sim;
}

void st_sim_camera_free(struct st_sim_camera *sim)
{
    if (!sim)
        return;
    g_free(sim->backdrop.planes[0]);
    st_room_free(sim->room);
    g_free(sim->blocks);
    g_free(sim);
}

/* @balls and @near may be NULL, if they are nowhere near the block. */
static void draw_moving_block(const struct st_sim_camera *sim, int index, bool has_person,
                              const struct st_balls *balls, const struct near_disc *near,
                              const struct st_image *image)
{
    struct st_rect pixels = block_pixels(sim, index);

    for (int y = pixels.top; y < pixels.bottom; y++)
        for (int x = pixels.left; x < pixels.right; x++) {
            struct st_ray own, ray;
            double rgb[3] = { 0, 0, 0 };

            if (!find_rays(sim, x, y, &own, &ray))
                continue;

            double cover = balls ? past_edge(BALL_RADIUS - distance_to_nearest(balls, ray)) : 0;
            double near_cover = near ? near_coverage(near, own) : 0;
            if (cover == 0 && near_cover == 0 && !has_person)
                continue;
            if (cover < 1)
                paint_backdrop(sim, ray, rgb);
            if (balls && cover > 0)
                st_scene_paint_balls(balls, ray, rgb);
            if (near_cover > 0)
                mix(rgb, near_colour, near_cover);
            put_pixel(sim, image, x, y, rgb);
        }
}

void st_sim_camera_draw(struct st_sim_camera *sim, double seconds, const struct st_image *image)
{
    struct st_balls balls = st_scene_balls_at(sim->options.still ? 0 : seconds);
    struct near_disc near =
        near_disc_at(&sim->options.near, seconds, sim->model.position, NEAR_EDGE * sim->pixel);

    if (sim->room)
        st_room_set_time(sim->room, sim->options.still ? 0 : seconds);
    st_image_copy(image, &sim->backdrop);
    for (int i = 0; i < sim->block_count; i++) {
        const struct block *block = &sim->blocks[i];

        if (block->scene.radius < 0)
            continue;

        bool has_person =
            sim->room && st_room_select(sim->room, block->scene.middle, block->scene.radius);
        bool has_ball = !sim->room && sim->options.zoneplate == 0 &&
                        distance_to_nearest(&balls, block->scene.middle) <
                            BALL_RADIUS + SOFTNESS / 2 + block->scene.radius;
        bool has_near = near_touches(&near, block->own.middle, block->own.radius);
        if (has_person || has_ball || has_near)
            draw_moving_block(sim, i, has_person, has_ball ? &balls : NULL, has_near ? &near : NULL,
                              image);
    }
    if (sim->options.noise > 0)
        add_noise(&sim->sensor, seconds, image);
}
