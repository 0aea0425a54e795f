/* Overlays from PNG files: an image at its size, and a logo projected onto the nadir. */
#include <math.h>

#include "osd/artwork.h"

#define MAX_STEP 8       /* of shrinking at once; Cairo's filter is at most 16 pixels wide */
#define SQUARE 1.1       /* the most unequal sides of a logo that is meant to fill its disc */
#define OVERSAMPLING 1.3 /* of the disc, which makes up for the blur of bilinear taps */

enum {
    MAX_DISC_SIDE = 4096,
    BLOCK = 16, /* pixels a side, in the search for the logo's place */
};

/* Images */

static cairo_surface_t *resize(cairo_surface_t *from, struct st_size size)
{
    cairo_surface_t *to = st_surface_new(size);
    g_autoptr(cairo_t) cairo = cairo_create(to);

    cairo_scale(cairo, (double)size.width / cairo_image_surface_get_width(from),
                (double)size.height / cairo_image_surface_get_height(from));
    cairo_set_source_surface(cairo, from, 0, 0);
    cairo_pattern_set_extend(cairo_get_source(cairo), CAIRO_EXTEND_PAD);
    cairo_pattern_set_filter(cairo_get_source(cairo), CAIRO_FILTER_GOOD);
    cairo_paint(cairo);
    return to;
}

/* A surface of its own, never the config's pixels. */
static cairo_surface_t *scale_file(const struct st_overlay *overlay, struct st_size size)
{
    struct st_size now = overlay->file_size;
    cairo_surface_t *surface = cairo_image_surface_create_for_data(
        (void *)g_bytes_get_data(overlay->pixels, NULL), CAIRO_FORMAT_ARGB32, now.width, now.height,
        now.width * (int)sizeof(uint32_t));

    do {
        g_autoptr(cairo_surface_t) larger = surface;

        now = (struct st_size){ MAX(size.width, now.width / MAX_STEP),
                                MAX(size.height, now.height / MAX_STEP) };
        surface = resize(larger, now);
    } while (now.width != size.width || now.height != size.height);
    return surface;
}

static void paint_behind(cairo_t *cairo, uint32_t colour)
{
    cairo_set_operator(cairo, CAIRO_OPERATOR_DEST_OVER);
    st_cairo_set_colour(cairo, colour);
    cairo_paint(cairo);
}

bool st_image_render(struct st_device *device, const struct st_osd_item *item,
                     struct st_sprite *sprite, GError **error)
{
    g_autoptr(cairo_surface_t) surface = scale_file(item->overlay, item->size);
    g_autoptr(cairo_t) cairo = cairo_create(surface);

    paint_behind(cairo, item->overlay->background);
    *sprite = (struct st_sprite){ st_surface_load(device, surface, item->overlay->opacity, error),
                                  .width = item->size.width, .height = item->size.height };
    return sprite->sheet != NULL;
}

/* The nadir. The logo is a disc that lies flat below the viewer, with its top ahead. */

/* The logo as it is seen from above, @side pixels across, in a transparent border of one. A square
 * one loses its corners; any other fits inside whole. */
static cairo_surface_t *draw_disc(const struct st_overlay *overlay, int side)
{
    const struct st_size file = overlay->file_size;
    const int shorter = MIN(file.width, file.height);
    const double scale =
        side / (MAX(file.width, file.height) <= SQUARE * shorter ? shorter
                                                                 : hypot(file.width, file.height));
    const struct st_size size = { MAX((int)lround(file.width * scale), 1),
                                  MAX((int)lround(file.height * scale), 1) };
    const double middle = 1 + side / 2.0;
    g_autoptr(cairo_surface_t) logo = scale_file(overlay, size);
    cairo_surface_t *disc = st_surface_new((struct st_size){ side + 2, side + 2 });
    g_autoptr(cairo_t) cairo = cairo_create(disc);

    cairo_push_group(cairo);
    cairo_set_source_surface(cairo, logo, floor(middle - size.width / 2.0),
                             floor(middle - size.height / 2.0));
    cairo_paint(cairo);
    paint_behind(cairo, overlay->background);
    cairo_pop_group_to_source(cairo);
    cairo_arc(cairo, middle, middle, side / 2.0, 0, 2 * M_PI);
    cairo_fill(cairo);
    cairo_surface_flush(disc);
    return disc;
}

static bool may_reach(const struct st_panorama *panorama, struct st_rect block, double radius)
{
    const struct st_ray middle =
        st_panorama_ray(panorama, (struct st_point){ (block.left + block.right - 1) / 2.0,
                                                     (block.top + block.bottom - 1) / 2.0 });
    double spread = 0;

    for (int corner = 0; corner < 4; corner++) {
        const struct st_point at = { corner & 1 ? block.right - 1 : block.left,
                                     corner & 2 ? block.bottom - 1 : block.top };

        spread = fmax(spread, st_ray_angle(middle, st_panorama_ray(panorama, at)));
    }
    return st_ray_angle(middle, (struct st_ray){ 0, 1, 0 }) <= radius + 2 * spread;
}

static struct st_ray ray_of(struct st_point4 point)
{
    return st_ray_from((struct st_vector){ 0, 0, 0 }, point);
}

/* For each face, the box round the pixels within @radius of straight down; empty ones stay zero. */
static void find_boxes(const struct st_panorama *panorama, double radius,
                       struct st_rect boxes[ST_MAX_NADIR_PARTS])
{
    const struct st_size size = st_panorama_frame_size(panorama);
    const double least = cos(radius);
    struct st_point4 points[BLOCK * BLOCK];

    for (int top = 0; top < size.height; top += BLOCK)
        for (int left = 0; left < size.width; left += BLOCK) {
            const struct st_rect block = { left, MIN(left + BLOCK, size.width), top,
                                           MIN(top + BLOCK, size.height) };
            const int width = block.right - left;

            if (!may_reach(panorama, block, radius))
                continue;
            st_panorama_face_points(panorama, ST_SEVERAL_FACES, block, points);
            for (int i = 0; i < width * (block.bottom - top); i++) {
                const int x = left + i % width, y = top + i / width;
                const struct st_rect pixel = { x, x + 1, y, y + 1 };
                struct st_rect *box = &boxes[st_panorama_face(panorama, pixel)];

                if (ray_of(points[i]).y >= least)
                    *box = box->right ? st_rect_union(*box, pixel) : pixel;
            }
        }
}

/* A bilinear tap where @ray meets the plane of @disc, which has @scale pixels to its distance. */
static uint32_t sample_disc(cairo_surface_t *disc, double scale, struct st_ray ray)
{
    const int side = cairo_image_surface_get_width(disc);
    const double x = (side - 1) / 2.0 + scale * ray.x / ray.y;
    const double y = (side - 1) / 2.0 - scale * ray.z / ray.y;
    uint32_t pixel = 0;

    if (!(ray.y > 0 && x >= 0 && y >= 0 && x < side - 1 && y < side - 1))
        return 0;

    const uint32_t *upper =
        (const uint32_t *)cairo_image_surface_get_data(disc) + (size_t)y * side + (size_t)x;
    const uint32_t *lower = upper + side;
    const double right = x - floor(x), down = y - floor(y);
    for (int shift = 0; shift < 32; shift += 8) {
        const double above =
            (upper[0] >> shift & 0xff) * (1 - right) + (upper[1] >> shift & 0xff) * right;
        const double below =
            (lower[0] >> shift & 0xff) * (1 - right) + (lower[1] >> shift & 0xff) * right;

        pixel |= (uint32_t)st_level_to_byte(above * (1 - down) + below * down) << shift;
    }
    return pixel;
}

static cairo_surface_t *project_disc(cairo_surface_t *disc, double scale,
                                     const struct st_panorama *panorama, struct st_rect box)
{
    const int width = box.right - box.left;
    cairo_surface_t *surface = st_surface_new((struct st_size){ width, box.bottom - box.top });
    uint32_t *pixels = (uint32_t *)cairo_image_surface_get_data(surface);
    g_autofree struct st_point4 *points = g_new(struct st_point4, width);

    for (int y = box.top; pixels && y < box.bottom; y++) {
        st_panorama_face_points(panorama, ST_SEVERAL_FACES,
                                (struct st_rect){ box.left, box.right, y, y + 1 }, points);
        for (int x = 0; x < width; x++)
            *pixels++ = sample_disc(disc, scale, ray_of(points[x]));
    }
    cairo_surface_mark_dirty(surface);
    return surface;
}

bool st_nadir_render(struct st_device *device, const struct st_overlay *overlay,
                     const struct st_panorama *panorama,
                     struct st_sprite sprites[ST_MAX_NADIR_PARTS], int *count, GError **error)
{
    const double radius = st_radians(overlay->size / 2), scale = st_panorama_scale(panorama);
    struct st_rect boxes[ST_MAX_NADIR_PARTS] = { 0 };
    double across = 2 * tan(radius) * scale;

    /* Away from its centre, a projection may show the disc larger than its scale says. */
    find_boxes(panorama, radius + 1 / scale, boxes);
    for (int i = 0; i < ST_MAX_NADIR_PARTS; i++)
        across = fmax(across, MIN(boxes[i].right - boxes[i].left, boxes[i].bottom - boxes[i].top));

    const int side = (int)fmin(ceil(across * OVERSAMPLING), MAX_DISC_SIDE);
    g_autoptr(cairo_surface_t) disc = draw_disc(overlay, side);
    if (cairo_surface_status(disc) != CAIRO_STATUS_SUCCESS)
        return st_fail(error, "no memory for a logo of %dx%d", side, side);
    for (const struct st_rect *box = boxes; box < boxes + ST_MAX_NADIR_PARTS; box++) {
        if (!box->right)
            continue;

        g_autoptr(cairo_surface_t) part =
            project_disc(disc, side / (2 * tan(radius)), panorama, *box);
        struct st_sprite_sheet *sheet = st_surface_load(device, part, overlay->opacity, error);
        if (!sheet)
            return false;
        sprites[(*count)++] = (struct st_sprite){
            sheet, 0, 0, box->right - box->left, box->bottom - box->top, box->left, box->top
        };
    }
    return true;
}
