/* What a view's meshes are made of: the way that a pixel looks, and what the cameras and the
 * panorama have there. It is the C reference and the body of the CUDA kernels alike.
 *
 * Every number that becomes an index is clamped first, in a way that also catches NaN. */
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

#include "kernels/access.h"
#include "kernels/view.h"

#define ST_PI 3.14159265F

/* Radians beyond the panorama's edge over which its seams, flow and offsets fade away. */
#define ST_FADE_ANGLE 0.1F

#define ST_GRADIENT_STEP 0.01F /* radians */
#define ST_FAR_OUTSIDE 1e6F    /* pixels */

/* Arithmetic. The maths libraries differ in their last bits, so none is used. */

ST_DEVICE float st_minf(float a, float b)
{
    return a < b ? a : b;
}

ST_DEVICE float st_maxf(float a, float b)
{
    return a > b ? a : b;
}

/* NaN gives @least. */
ST_DEVICE float st_clampf(float value, float least, float most)
{
    return st_minf(st_maxf(value, least), most);
}

ST_DEVICE struct st_xy st_xy_of(float x, float y)
{
    const struct st_xy result = { x, y };

    return result;
}

ST_DEVICE struct st_xyz st_xyz_of(float x, float y, float z)
{
    const struct st_xyz result = { x, y, z };

    return result;
}

ST_DEVICE struct st_xy st_xy_less(struct st_xy a, struct st_xy b)
{
    return st_xy_of(a.x - b.x, a.y - b.y);
}

ST_DEVICE float st_xy_length(struct st_xy way)
{
    return sqrtf(way.x * way.x + way.y * way.y);
}

ST_DEVICE float st_xyz_dot(struct st_xyz a, struct st_xyz b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

/* @a, and so many @times @b. */
ST_DEVICE struct st_xyz st_xyz_plus(struct st_xyz a, float times, struct st_xyz b)
{
    return st_xyz_of(a.x + times * b.x, a.y + times * b.y, a.z + times * b.z);
}

ST_DEVICE struct st_xyz st_xyz_unit(struct st_xyz way)
{
    const float scale = 1 / sqrtf(st_xyz_dot(way, way));

    return st_xyz_of(way.x * scale, way.y * scale, way.z * scale);
}

ST_DEVICE struct st_xyz st_xyz_enter(const struct st_xyz axes[3], struct st_xyz way)
{
    return st_xyz_of(st_xyz_dot(way, axes[0]), st_xyz_dot(way, axes[1]), st_xyz_dot(way, axes[2]));
}

ST_DEVICE struct st_xyz st_xyz_leave(const struct st_xyz axes[3], struct st_xyz own)
{
    const struct st_xyz first = st_xyz_of(own.x * axes[0].x, own.x * axes[0].y, own.x * axes[0].z);

    return st_xyz_plus(st_xyz_plus(first, own.y, axes[1]), own.z, axes[2]);
}

/* Between the corners of a cell, row by row. */
ST_DEVICE float st_mixf(float a, float b, float c, float d, struct st_xy part)
{
    const float top = a + (b - a) * part.x, bottom = c + (d - c) * part.x;

    return top + (bottom - top) * part.y;
}

/* The sine as x and the cosine as y, within 2e-7. */
ST_DEVICE struct st_xy st_sine_cosine(float angle)
{
    const int quarters = (int)(st_clampf(angle * (2 / ST_PI), -1024, 1024) + 1024.5F) - 1024;
    const float rest = angle - (float)quarters * 1.5703125F - (float)quarters * 4.8382679e-4F;
    const float s = rest * rest;
    const float sine =
        rest + rest * s * (-1 / 6.F + s * (1 / 120.F + s * (-1 / 5040.F + s * (1 / 362880.F))));
    const float cosine = 1 + s * (-0.5F + s * (1 / 24.F + s * (-1 / 720.F + s * (1 / 40320.F))));
    const struct st_xy turned = quarters & 1 ? st_xy_of(cosine, -sine) : st_xy_of(sine, cosine);

    return quarters & 2 ? st_xy_of(-turned.x, -turned.y) : turned;
}

/* As atan2(), within 1e-5. */
ST_DEVICE float st_angle_of(float y, float x)
{
    const float across = fabsf(x), up = fabsf(y);
    const float t = st_minf(across, up) / st_maxf(st_maxf(across, up), 1e-30F), s = t * t;
    const float tail = -0.11643287F + s * (0.05265332F + s * -0.0117212F);
    const float least = t * (0.99997726F + s * (-0.33262347F + s * (0.19354346F + s * tail)));
    const float acute = up > across ? ST_PI / 2 - least : least;
    const float angle = x < 0 ? ST_PI - acute : acute;

    return y < 0 ? -angle : angle;
}

/* Canvases */

ST_DEVICE int st_canvas_is_cube(const struct st_canvas *canvas)
{
    return canvas->projection == ST_PROJECTION_CUBEMAP ||
           canvas->projection == ST_PROJECTION_EQUIANGULAR_CUBEMAP;
}

/* 0 without a cube. */
ST_DEVICE int st_face_at(const struct st_canvas *canvas, int x, int y)
{
    const float off_middle = (float)x - canvas->middle.x, half = canvas->face_size.x / 2;

    if (!st_canvas_is_cube(canvas))
        return 0;
    return (off_middle >= -half) + (off_middle >= half) +
           ((float)y >= canvas->middle.y ? ST_FACE_COLUMNS : 0);
}

ST_DEVICE struct st_xy st_face_middle(const struct st_canvas *canvas, int face)
{
    return st_xy_of(canvas->middle.x + (float)(face % ST_FACE_COLUMNS - 1) * canvas->face_size.x,
                    canvas->middle.y +
                        (face < ST_FACE_COLUMNS ? -canvas->face_offset : canvas->face_offset));
}

ST_DEVICE struct st_xyz st_face_axis(const struct st_canvas *canvas, int face, int axis)
{
    return st_xyz_of(canvas->faces[face][axis][0], canvas->faces[face][axis][1],
                     canvas->faces[face][axis][2]);
}

ST_DEVICE float st_equiangular_tangent(float across)
{
    const struct st_xy angle = st_sine_cosine(st_clampf(across * (ST_PI / 4), -1.5F, 1.5F));

    return angle.x / angle.y;
}

ST_DEVICE struct st_xyz st_face_ray(const struct st_canvas *canvas, int face, struct st_xy pixel)
{
    const struct st_xy way = st_xy_less(pixel, st_face_middle(canvas, face));
    struct st_xy at = st_xy_of(2 * way.x / canvas->face_size.x, 2 * way.y / canvas->face_size.y);

    if (canvas->projection == ST_PROJECTION_EQUIANGULAR_CUBEMAP)
        at = st_xy_of(st_equiangular_tangent(at.x), st_equiangular_tangent(at.y));
    return st_xyz_plus(
        st_xyz_plus(st_face_axis(canvas, face, 2), at.x, st_face_axis(canvas, face, 0)), at.y,
        st_face_axis(canvas, face, 1));
}

/* The rig's ray that pixel @x, @y shows. A cube's @face carries on past its edges; if that is
 * negative, it is the pixel's own. */
ST_DEVICE struct st_xyz st_canvas_ray(const struct st_canvas *canvas, int face, int x, int y)
{
    const struct st_xy pixel = st_xy_of((float)x, (float)y);
    const float u = (pixel.x - canvas->middle.x) * canvas->unit;
    const float v = (pixel.y - canvas->middle.y) * canvas->unit;
    struct st_xyz own = st_xyz_of(u, v, 1);

    if (canvas->circle > 0) {
        const struct st_xy bearing = st_sine_cosine(u);
        const struct st_xy slope = canvas->projection == ST_PROJECTION_EQUIRECTANGULAR
                                       ? st_sine_cosine(v)
                                       : st_xy_of(v, 1);

        own = st_xyz_of(bearing.x * slope.y, slope.x, bearing.y * slope.y);
    } else if (canvas->projection == ST_PROJECTION_STEREOGRAPHIC) {
        own.z = 1 - (u * u + v * v) / 4;
    } else if (st_canvas_is_cube(canvas)) {
        own = st_face_ray(canvas, face < 0 ? st_face_at(canvas, x, y) : face, pixel);
    }
    return st_xyz_enter(canvas->turn, st_xyz_unit(own));
}

/* The face that shows the canvas's @own ray. 0 without a cube. */
ST_DEVICE int st_face_towards(const struct st_canvas *canvas, struct st_xyz own)
{
    float nearest = 0;
    int best = 0;

    ST_NO_UNROLL
    for (int face = 0; face < ST_FACES && st_canvas_is_cube(canvas); face++) {
        const float ahead = st_xyz_dot(own, st_face_axis(canvas, face, 2));

        best = ahead > nearest ? face : best;
        nearest = st_maxf(ahead, nearest);
    }
    return best;
}

/* It stays on a plain cube's face, whose neighbours on the canvas need not join it. */
ST_DEVICE struct st_xy st_face_pixel(const struct st_canvas *canvas, int face, struct st_xyz own)
{
    const struct st_xy middle = st_face_middle(canvas, face), size = canvas->face_size;
    const float ahead = st_maxf(st_xyz_dot(own, st_face_axis(canvas, face, 2)), 0.01F);
    struct st_xy at = st_xy_of(st_xyz_dot(own, st_face_axis(canvas, face, 0)) / ahead,
                               st_xyz_dot(own, st_face_axis(canvas, face, 1)) / ahead);
    float inset = 0.5F;

    if (canvas->projection == ST_PROJECTION_EQUIANGULAR_CUBEMAP) {
        at = st_xy_of(st_angle_of(at.x, 1) * (4 / ST_PI), st_angle_of(at.y, 1) * (4 / ST_PI));
        inset = 0;
    }
    return st_xy_of(middle.x + st_clampf(at.x * size.x / 2, inset - size.x / 2, size.x / 2 - inset),
                    middle.y +
                        st_clampf(at.y * size.y / 2, inset - size.y / 2, size.y / 2 - inset));
}

/* Of the columns that are whole circles apart from @x, the nearest to @near. */
ST_DEVICE float st_column_near(const struct st_canvas *canvas, float x, float near)
{
    const float half = canvas->circle / 2;

    return x - near > half ? x - canvas->circle : near - x > half ? x + canvas->circle : x;
}

/* Where the canvas shows its @own ray, which may be outside the output. */
ST_DEVICE struct st_xy st_canvas_pixel(const struct st_canvas *canvas, int face, struct st_xyz own)
{
    struct st_xy at;

    if (canvas->circle > 0) {
        const float level = sqrtf(own.x * own.x + own.z * own.z);
        const float x = canvas->middle.x + st_angle_of(own.x, own.z) * canvas->scale;
        const float v = canvas->projection == ST_PROJECTION_EQUIRECTANGULAR
                            ? st_angle_of(own.y, level)
                            : own.y / st_maxf(level, 1e-4F);

        return st_xy_of(st_column_near(canvas, x, (float)(canvas->width - 1) / 2),
                        canvas->middle.y + v * canvas->scale);
    }
    if (st_canvas_is_cube(canvas))
        return st_face_pixel(canvas, face, own);

    const float ahead = canvas->projection == ST_PROJECTION_RECTILINEAR ? own.z : (1 + own.z) / 2;
    at = st_xy_of(canvas->middle.x + own.x / ahead * canvas->scale,
                  canvas->middle.y + own.y / ahead * canvas->scale);
    return ahead > 1e-4F ? at : st_xy_of(ST_FAR_OUTSIDE, ST_FAR_OUTSIDE);
}

/* Cameras */

/* From @camera to what the rig's @ray shows, in its own space and of any length. */
ST_DEVICE struct st_xyz st_camera_way(const struct st_view_rig *rig, int camera, struct st_xyz ray)
{
    const struct st_view_camera *own = &rig->cameras[camera];
    const float inverse_depth =
        own->has_plane ? st_maxf(st_xyz_dot(own->plane, ray), 0) : rig->inverse_depth;

    return st_xyz_enter(own->axes,
                        inverse_depth > 0 ? st_xyz_plus(ray, -inverse_depth, own->position) : ray);
}

/* Face 2i of a lens's cube lies along axis i and the next against it. Their columns and rows run
 * along the two axes that follow, cyclically. x is NaN where the lens has no table. */
ST_DEVICE struct st_xy st_source_at(const struct st_view_pass *pass, int camera, struct st_xyz ray)
{
    const struct st_xyz way = st_camera_way(&pass->rig, camera, ray);
    const float x = fabsf(way.x), y = fabsf(way.y), z = fabsf(way.z);
    const int axis = z >= x && z >= y ? 2 : y >= x;
    const struct st_xyz own = axis == 2   ? way
                              : axis == 1 ? st_xyz_of(way.z, way.x, way.y)
                                          : st_xyz_of(way.y, way.z, way.x);
    const float half = ST_LENS_SIDE / 2.F, most = ST_LENS_SIDE - 1e-6F, scale = half / fabsf(own.z);
    const float u = st_clampf(half + own.x * scale, 0, most);
    const float v = st_clampf(half + own.y * scale, 0, most);
    const int face = camera * ST_FACES + 2 * axis + (own.z < 0);
    const struct st_lens_block block =
        st_load(pass->lookup.blocks + (face * ST_LENS_SIDE + (int)v) * ST_LENS_SIDE + (int)u);

    /* A block without cells has one row and one column, and its nodes are NaN. */
    const int cells = (int)block.cells;
    const float across = (u - (float)(int)u) * (float)cells;
    const float down = (v - (float)(int)v) * (float)cells;
    const struct st_xy part = st_xy_of(across - (float)(int)across, down - (float)(int)down);
    const struct st_xy *top =
        pass->lookup.lens_nodes + block.first + (int)down * (cells + 1) + (int)across;
    const struct st_xy a = st_load(top), b = st_load(top + 1);
    const struct st_xy c = st_load(top + cells + 1), d = st_load(top + cells + 2);

    return st_xy_of(st_mixf(a.x, b.x, c.x, d.x, part), st_mixf(a.y, b.y, c.y, d.y, part));
}

ST_DEVICE int st_is_source(struct st_xy at)
{
    return at.x > -ST_FAR_OUTSIDE;
}

/* A struct st_picture_node, interpolated. The clearances are in pixels. */
struct st_picture_sample {
    float edge, mask, shading, quality;
};

ST_DEVICE struct st_picture_sample st_picture_at(const struct st_view_pass *pass, int camera,
                                                 struct st_xy at)
{
    const struct st_view_camera *own = &pass->rig.cameras[camera];
    const float width = own->width, height = own->height;
    const float x = st_clampf(at.x + 0.5F, 0, width), y = st_clampf(at.y + 0.5F, 0, height);
    const float beyond = st_maxf(fabsf(at.x + 0.5F - x), fabsf(at.y + 0.5F - y));
    const float across = x / width * (float)own->columns, down = y / height * (float)own->rows;
    const int column = st_clamp((int)across, 0, own->columns - 1);
    const int row = st_clamp((int)down, 0, own->rows - 1);
    const struct st_xy part = st_xy_of(across - (float)column, down - (float)row);
    const struct st_picture_node *top =
        pass->lookup.picture_nodes + own->first_picture_node + row * (own->columns + 1) + column;
    const struct st_picture_node a = st_load(top), b = st_load(top + 1);
    const struct st_picture_node c = st_load(top + own->columns + 1);
    const struct st_picture_node d = st_load(top + own->columns + 2);
    const struct st_picture_sample sample = {
        st_mixf(a.edge, b.edge, c.edge, d.edge, part) / ST_CLEARANCE_ONE - beyond,
        own->has_masks ? st_mixf(a.mask, b.mask, c.mask, d.mask, part) / ST_CLEARANCE_ONE
                       : ST_FAR_OUTSIDE,
        st_mixf(a.shading, b.shading, c.shading, d.shading, part),
        st_mixf(a.quality, b.quality, c.quality, d.quality, part),
    };

    return sample;
}

/* Fixed seams, for where the panorama has none to give. They are those of src/lib/plan/share.h. */

ST_DEVICE float st_quality_at(const struct st_view_pass *pass, int camera, struct st_xyz ray)
{
    const struct st_xy at = st_source_at(pass, camera, ray);

    return st_is_source(at) ? st_picture_at(pass, camera, at).quality / ST_QUALITY_ONE : 0;
}

/* Each is a quality as z, and its changes with a step along two axes. */
ST_DEVICE float st_pair_share(struct st_xyz own, struct st_xyz other, float steps)
{
    const float total = own.z + other.z;
    const float slope = 2 / (total * total) *
                        st_xy_length(st_xy_of(other.z * own.x - own.z * other.x,
                                              other.z * own.y - own.z * other.y));

    return st_clampf(0.5F + (own.z - other.z) / total / st_clampf(slope * steps / 2, 1e-6F, 1) / 2,
                     0, 1);
}

enum {
    ST_RIVALS = 4 /* at one place; a camera that sees it less well than so many has no share */
};

/* The share, from 0 to 1, that @camera has among @cameras, as bits. */
ST_DEVICE float st_fixed_share(const struct st_view_pass *pass, uint32_t cameras, int camera,
                               struct st_xyz ray)
{
    const float steps = pass->rig.feather * pass->rig.panorama.unit / ST_GRADIENT_STEP;
    const struct st_xyz right = st_xyz_unit(fabsf(ray.y) < 0.9F ? st_xyz_of(ray.z, 0, -ray.x)
                                                                : st_xyz_of(ray.y, -ray.x, 0));
    const struct st_xyz down =
        st_xyz_of(ray.y * right.z - ray.z * right.y, ray.z * right.x - ray.x * right.z,
                  ray.x * right.y - ray.y * right.x);
    struct st_rival {
        struct st_xyz gradient;
        int camera;
    } best[ST_RIVALS] = { { { 0, 0, 0 }, 0 } };
    float total = 0, wanted = 0;

    ST_NO_UNROLL
    for (int i = 0; i < pass->rig.camera_count; i++) {
        const float quality = cameras >> i & 1 ? st_quality_at(pass, i, ray) : 0;

        if (!(quality > 0))
            continue;

        struct st_rival rival = {
            { st_quality_at(pass, i, st_xyz_plus(ray, ST_GRADIENT_STEP, right)) - quality,
              st_quality_at(pass, i, st_xyz_plus(ray, ST_GRADIENT_STEP, down)) - quality, quality },
            i
        };
        ST_UNROLL
        for (int place = 0; place < ST_RIVALS; place++) {
            const struct st_rival other = best[place];

            if (rival.gradient.z > other.gradient.z) {
                best[place] = rival;
                rival = other;
            }
        }
    }
    ST_UNROLL
    for (int own = 0; own < ST_RIVALS; own++) {
        float share = best[own].gradient.z > 0 ? 1 : 0;

        ST_UNROLL
        for (int other = 0; other < ST_RIVALS; other++)
            if (other != own && share > 0 && best[other].gradient.z > 0)
                share =
                    st_minf(share, st_pair_share(best[own].gradient, best[other].gradient, steps));
        total += share;
        wanted += best[own].camera == camera ? share : 0;
    }
    return total > 0 ? wanted / total : 0;
}

/* The panorama */

/* Its nearest pixel to a ray, and how much say it has there, from 0 to 1. */
struct st_panorama_place {
    struct st_xy at;
    float say;
};

/* By which a box of its pixels lies outside it. */
ST_DEVICE float st_beyond_panorama(const struct st_canvas *canvas, struct st_xy low,
                                   struct st_xy high)
{
    const float x = st_maxf(-0.5F - high.x, low.x + 0.5F - (float)canvas->width);
    const float y = st_maxf(-0.5F - high.y, low.y + 0.5F - (float)canvas->height);

    return canvas->wraps ? y : st_maxf(x, y);
}

ST_DEVICE struct st_panorama_place st_panorama_place_of(const struct st_canvas *canvas,
                                                        struct st_xyz ray)
{
    const struct st_xyz own = st_xyz_leave(canvas->turn, ray);
    const struct st_xy at = st_canvas_pixel(canvas, st_face_towards(canvas, own), own);
    const float width = (float)canvas->width;
    const struct st_panorama_place place = {
        st_xy_of(canvas->wraps ? st_clampf(at.x < 0 ? at.x + width : at.x, 0, width - 0.01F)
                               : st_clampf(at.x, 0, width - 1),
                 st_clampf(at.y, 0, (float)(canvas->height - 1))),
        st_clampf(1 - st_beyond_panorama(canvas, at, at) * canvas->unit / ST_FADE_ANGLE, 0, 1),
    };

    return place;
}

/* @camera's weights at @count @pixels of one of its tiles. */
ST_DEVICE void st_panorama_weights(const struct st_view_pass *pass, int camera, int tile,
                                   const int *pixels, int count, int *weights)
{
    struct st_patch patch = st_load(pass->panorama.patches + tile);

    ST_UNROLL
    for (int i = 0; i < count; i++)
        weights[i] = ST_WEIGHT_ONE;
    while (patch.next) {
        const uint8_t *block = pass->panorama.weights + (uint64_t)patch.weights * ST_TILE_PIXELS;

        ST_UNROLL
        for (int i = 0; i < count; i++) {
            const int weight = st_load(block + pixels[i]);

            weights[i] = patch.source == camera ? weight : weights[i] - weight;
        }
        if (patch.source == camera)
            return;
        patch = st_load(pass->panorama.patches + patch.next);
    }
    ST_UNROLL
    for (int i = 0; i < count; i++)
        weights[i] = patch.source == camera ? weights[i] : 0;
}

/* From 0 to 1. */
ST_DEVICE float st_panorama_share(const struct st_view_pass *pass, int camera, struct st_xy at)
{
    const struct st_canvas *canvas = &pass->rig.panorama;
    const unsigned left = (unsigned)at.x, top = (unsigned)at.y;
    const unsigned right = (int)left + 1 < canvas->width ? left + 1 : canvas->wraps ? 0 : left;
    const unsigned bottom = (int)top + 1 < canvas->height ? top + 1 : top;
    int tiles[4], pixels[4], weights[4];

    ST_UNROLL
    for (int i = 0; i < 4; i++) {
        const unsigned x = i & 1 ? right : left, y = i & 2 ? bottom : top;

        tiles[i] = (int)(y / ST_TILE_HEIGHT) * pass->panorama.columns + (int)(x / ST_TILE_WIDTH);
        pixels[i] = (int)(y % ST_TILE_HEIGHT * ST_TILE_WIDTH + x % ST_TILE_WIDTH);
    }
    if (tiles[0] == tiles[3]) {
        st_panorama_weights(pass, camera, tiles[0], pixels, 4, weights);
    } else {
        ST_UNROLL
        for (int i = 0; i < 4; i++)
            st_panorama_weights(pass, camera, tiles[i], pixels + i, 1, weights + i);
    }
    return st_mixf((float)weights[0], (float)weights[1], (float)weights[2], (float)weights[3],
                   st_xy_of(at.x - (float)left, at.y - (float)top)) /
           ST_WEIGHT_ONE;
}

/* The panorama's, fading into the fixed seams' among @cameras. */
ST_DEVICE float st_share_at(const struct st_view_pass *pass, uint32_t cameras, int camera,
                            struct st_xyz ray, struct st_panorama_place place)
{
    const float share = place.say > 0 ? st_panorama_share(pass, camera, place.at) * place.say : 0;

    if (place.say < 1)
        return share + (1 - place.say) * st_fixed_share(pass, cameras & pass->live, camera, ray);
    return share;
}

/* A place in one of the panorama's patches. */
struct st_patch_place {
    int32_t tile; /* negative if there is none */
    uint32_t index;
    struct st_patch patch;
    struct st_xy at; /* in the tile, whose far edges count */
    float distance;  /* from the place that was asked for */
};

/* Makes @best the place of @camera's patch in the tile at @column and @row, if that is nearer. */
ST_DEVICE void st_try_tile(const struct st_view_pass *pass, int camera, struct st_xy at, int column,
                           int row, struct st_patch_place *best)
{
    const int columns = pass->panorama.columns;
    const int turns = pass->rig.panorama.wraps ? (column >= columns) - (column < 0) : 0;

    column -= turns * columns;
    if (column < 0 || column >= columns || row < 0 || row >= pass->panorama.rows)
        return;

    const struct st_xy own =
        st_xy_of(at.x - (float)(turns * pass->rig.panorama.width + column * ST_TILE_WIDTH),
                 at.y - (float)(row * ST_TILE_HEIGHT));
    struct st_patch_place place;

    place.at = st_xy_of(st_clampf(own.x, 0, ST_TILE_WIDTH), st_clampf(own.y, 0, ST_TILE_HEIGHT));
    place.distance = fabsf(own.x - place.at.x) + fabsf(own.y - place.at.y);
    if (place.distance >= best->distance)
        return;
    place.index = place.tile = row * columns + column;
    do {
        place.patch = st_load(pass->panorama.patches + place.index);
        if (place.patch.source == camera) {
            *best = place;
            return;
        }
    } while ((place.index = place.patch.next));
}

/* A cell of a view may have a corner where @camera has no patch, and that is just where it is
 * displaced and offset most. So the nearest within so many @rings of tiles stands in. */
ST_DEVICE struct st_patch_place st_patch_near(const struct st_view_pass *pass, int camera,
                                              struct st_xy at, int rings)
{
    const int column = (int)at.x / ST_TILE_WIDTH, row = (int)at.y / ST_TILE_HEIGHT;
    struct st_patch_place best = { -1, 0, { 0, 0, 0, 0, 0, 0, 0 }, { 0, 0 }, ST_FAR_OUTSIDE };

    st_try_tile(pass, camera, at, column, row, &best);
    for (int ring = 1; ring <= rings && best.tile < 0; ring++)
        for (int y = -ring; y <= ring; y++)
            for (int x = -ring; x <= ring; x += y == -ring || y == ring ? 1 : 2 * ring)
                st_try_tile(pass, camera, at, column + x, row + y, &best);
    return best;
}

/* Returns the first node of the cell that holds a place in a tile, and the @part of the way. */
ST_DEVICE int st_cell_at(struct st_xy at, int cell_shift, struct st_xy *part)
{
    const float scale = 1 / (float)(1 << cell_shift);
    const int column = st_clamp((int)at.x, 0, ST_TILE_WIDTH - 1) >> cell_shift;
    const int row = st_clamp((int)at.y, 0, ST_TILE_HEIGHT - 1) >> cell_shift;

    *part = st_xy_of(at.x * scale - (float)column, at.y * scale - (float)row);
    return row * st_mesh_columns(cell_shift) + column;
}

/* The source pixels by which the flow has moved what @camera shows at @at. */
ST_DEVICE struct st_xy st_panorama_displacement(const struct st_view_pass *pass, int camera,
                                                struct st_xy at, int rings)
{
    const struct st_patch_place place = st_patch_near(pass, camera, at, rings);

    if (place.tile < 0)
        return st_xy_of(0, 0);

    const uint32_t end = st_load(pass->lookup.first_rest_mesh + place.tile + 1);
    for (uint32_t i = st_load(pass->lookup.first_rest_mesh + place.tile); i < end; i++) {
        const struct st_rest_mesh rest = st_load(pass->lookup.rest_meshes + i);
        struct st_xy ways[4], part;

        if (rest.camera != camera || rest.cell_shift != place.patch.cell_shift)
            continue;

        const int first = st_cell_at(place.at, rest.cell_shift, &part);
        ST_UNROLL
        for (int corner = 0; corner < 4; corner++) {
            const int node = first + corner / 2 * st_mesh_columns(rest.cell_shift) + corner % 2;
            const struct st_node from = st_load(pass->lookup.rest_nodes + rest.first + node);
            const struct st_node to = st_load(pass->panorama.nodes + place.patch.mesh + node);

            ways[corner] = st_xy_of((float)to.x - (float)from.x, (float)to.y - (float)from.y);
        }
        return st_xy_of(st_mixf(ways[0].x, ways[1].x, ways[2].x, ways[3].x, part) / ST_POSITION_ONE,
                        st_mixf(ways[0].y, ways[1].y, ways[2].y, ways[3].y, part) /
                            ST_POSITION_ONE);
    }
    return st_xy_of(0, 0);
}

/* The nearest whole number to a @value from @least to @most. */
ST_DEVICE int32_t st_whole(float value, float least, float most)
{
    const float within = st_clampf(value, least, most);

    return (int32_t)(within + (within < 0 ? -0.5F : 0.5F));
}

/* What a multiband blend adds to @camera's levels at @place. */
ST_DEVICE struct st_sample st_panorama_offset(const struct st_view_pass *pass, int camera,
                                              struct st_panorama_place place, int rings)
{
    const struct st_patch_place near = st_patch_near(pass, camera, place.at, rings);
    const uint32_t first =
        near.tile < 0 ? 0 : st_load(pass->panorama.patch_filters + near.index).offsets;
    struct st_sample offset = { 0, 0, 0, 0 };
    struct st_xy part;

    if (!first)
        return offset;

    const int columns = st_mesh_columns(ST_OFFSET_SHIFT);
    const struct st_sample *top =
        pass->panorama.values + first + st_cell_at(near.at, ST_OFFSET_SHIFT, &part);
    const struct st_sample a = st_load(top), b = st_load(top + 1);
    const struct st_sample c = st_load(top + columns), d = st_load(top + columns + 1);

    offset.y = (int16_t)st_whole(st_mixf(a.y, b.y, c.y, d.y, part) * place.say, -0x7fff, 0x7fff);
    offset.u = (int16_t)st_whole(st_mixf(a.u, b.u, c.u, d.u, part) * place.say, -0x7fff, 0x7fff);
    offset.v = (int16_t)st_whole(st_mixf(a.v, b.v, c.v, d.v, part) * place.say, -0x7fff, 0x7fff);
    return offset;
}
