/* How large each overlay is, and where it goes. */
#include "osd/osd.h"

#include <math.h>
#include <string.h>

#include "lib/util/image.h"
#include "lib/util/log.h"
#include "osd/artwork.h"

/* Of the side of a square as large as the picture, which suits a long panorama as well as 16:9. */
#define TEXT_SHARE (1.0 / 40)
#define MARGIN_SHARE (1.0 / 80)

#define LEGIBLE_PIXELS 11.0 /* of a font's height, in what the viewer gets */
#define IMAGE_SHARE 0.25    /* of each side, at most, unless the config gives a size */

/* Sizes */

static int round_even(double length)
{
    return 2 * (int)lround(length / 2);
}

static double mean_side(struct st_size size)
{
    return sqrt((double)size.width * size.height);
}

/* @shrinking is that of the stream, from the picture. */
static int font_height(const struct st_overlay *overlay, struct st_size picture, double scale,
                       double shrinking)
{
    const double wanted =
        overlay->size > 0 ? overlay->size * scale : TEXT_SHARE * mean_side(picture);
    const double least = overlay->size > 0 ? fmin(overlay->size, LEGIBLE_PIXELS) : LEGIBLE_PIXELS;

    return (int)CLAMP(lround(fmax(wanted, least * shrinking)), 1, picture.height);
}

/* One that is as large as its canvas is meant to cover it. */
static bool covers(const struct st_overlay *overlay, struct st_size canvas)
{
    return overlay->size == 0 && overlay->width == 0 && st_size_equal(overlay->file_size, canvas);
}

static struct st_size image_size(const struct st_overlay *overlay, struct st_size picture,
                                 double scale)
{
    const struct st_size file = overlay->file_size;
    const double whole =
        fmin((double)picture.width / file.width, (double)picture.height / file.height);
    const double asked = fmin(overlay->size > 0 ? overlay->size / file.height : INFINITY,
                              overlay->width > 0 ? overlay->width / file.width : INFINITY);
    const double factor =
        isfinite(asked) ? fmin(asked * scale, whole) : fmin(scale, IMAGE_SHARE * whole);

    return (struct st_size){ MAX((int)lround(file.width * factor), 1),
                             MAX((int)lround(file.height * factor), 1) };
}

static int offset_of(double given, enum st_align alignment, double scale, int margin)
{
    if (!isnan(given))
        return (int)lround(given * scale);
    return alignment == ST_ALIGN_MIDDLE ? 0 : margin;
}

static void add_items(struct st_osd_params *params, const struct st_overlays *overlays,
                      double shrinking)
{
    const struct st_size picture = params->picture;

    for (int i = 0; i < overlays->count; i++) {
        const struct st_overlay *overlay = &overlays->items[i];
        const double scale = (double)picture.height / overlays->canvas.height;
        const double scale_across = (double)picture.width / overlays->canvas.width;
        const bool is_cover = covers(overlay, overlays->canvas);
        const int margin = is_cover ? 0 : round_even(MARGIN_SHARE * mean_side(picture));
        struct st_osd_item *item = &params->items[params->count++];

        item->overlay = overlay;
        if (overlay->kind == ST_OVERLAY_NADIR)
            continue;
        item->x = offset_of(overlay->x, overlay->across, scale_across, margin);
        item->y = offset_of(overlay->y, overlay->down, scale, margin);
        item->stacks = isnan(overlay->x) && isnan(overlay->y) && !is_cover;
        if (overlay->kind == ST_OVERLAY_TEXT)
            item->size.height = font_height(overlay, picture, scale, shrinking);
        else
            item->size = is_cover ? picture : image_size(overlay, picture, scale);
    }
}

/* A player takes the bottom of the sphere for the nadir, however the rig was turned to level it. In
 * the other projections `rotate` aims the picture, and the nadir stays below the rig. */
static struct st_panorama with_nadir_down(struct st_panorama panorama)
{
    if (panorama.projection == ST_PROJECTION_EQUIRECTANGULAR ||
        panorama.projection == ST_PROJECTION_CYLINDRICAL || st_panorama_is_cube(&panorama))
        panorama.rotate = (struct st_pose){ 0 };
    panorama.distance = 0;
    return panorama;
}

struct st_osd_params st_osd_params_of(const struct st_config *config, int view,
                                      const struct st_stream_config *stream)
{
    const struct st_overlays *own = view < 0 ? &config->overlays : &config->view_overlays[view];
    const struct st_view *shape = view < 0 ? NULL : &config->context.views[view].view;
    struct st_osd_params params = { shape ? (struct st_size){ shape->width, shape->height }
                                          : st_panorama_size(&config->rig.panorama) };
    const struct st_size shown =
        stream ? st_stream_picture_size(stream, params.picture) : params.picture;
    const double shrinking = (double)params.picture.height / shown.height;

    add_items(&params, own, shrinking);
    if (stream)
        add_items(&params, &stream->overlays, shrinking);
    for (int i = 0; i < params.count; i++)
        if (params.items[i].overlay->kind == ST_OVERLAY_NADIR)
            params.panorama = with_nadir_down(config->rig.panorama);
    return params;
}

static bool items_equal(const struct st_osd_item *a, const struct st_osd_item *b)
{
    const struct st_overlay *one = a->overlay, *other = b->overlay;

    if (a->x != b->x || a->y != b->y || a->stacks != b->stacks || !st_size_equal(a->size, b->size))
        return false;
    if (one == other)
        return true;
    if (one->kind != other->kind || one->across != other->across || one->down != other->down ||
        one->background != other->background || one->opacity != other->opacity)
        return false;
    if (one->kind == ST_OVERLAY_TEXT)
        return strcmp(one->text, other->text) == 0 && g_strcmp0(one->font, other->font) == 0 &&
               g_strcmp0(one->zone, other->zone) == 0 && one->colour == other->colour;
    return (one->kind == ST_OVERLAY_IMAGE || one->size == other->size) &&
           st_size_equal(one->file_size, other->file_size) &&
           g_bytes_equal(one->pixels, other->pixels);
}

bool st_osd_params_equal(const struct st_osd_params *a, const struct st_osd_params *b)
{
    if (a->count != b->count)
        return false;
    for (int i = 0; i < a->count; i++)
        if (!items_equal(&a->items[i], &b->items[i]))
            return false;
    return a->count == 0 ||
           (st_size_equal(a->picture, b->picture) && st_panorama_equal(&a->panorama, &b->panorama));
}

/* Places */

struct layer {
    struct st_text *text;                         /* or else it has */
    struct st_sprite sprites[ST_MAX_NADIR_PARTS]; /* which are in place */
    int count;

    enum st_align across;
    int x, top; /* the first is as its item's */
};

struct st_osd {
    int references; /* atomic */
    struct st_size picture;
    struct layer layers[2 * ST_MAX_OVERLAYS];
    int count;
    struct st_sprite sprites[ST_MAX_SPRITES]; /* of the last frame */
};

/* Where something of @length begins. It stays within the @whole if it can. */
static int align(enum st_align alignment, int offset, int length, int whole)
{
    const int start =
        (whole - length) * (int)alignment / 2 + (alignment == ST_ALIGN_END ? -offset : offset);

    return MAX(MIN(start, whole - length), 0);
}

/* @stacked is how far the earlier ones at its position reach. */
static void position(struct layer *layer, const struct st_osd_item *item, int height,
                     struct st_size picture, int *stacked)
{
    const enum st_align down = item->overlay->down;
    const int gap = round_even(MARGIN_SHARE / 2 * mean_side(picture));
    int offset = item->y;

    if (item->stacks) {
        offset += *stacked + (down == ST_ALIGN_MIDDLE && *stacked ? height / 2 : 0);
        *stacked = offset - item->y + gap + (down == ST_ALIGN_MIDDLE ? (height + 1) / 2 : height);
    }
    layer->across = item->overlay->across;
    layer->x = item->x;
    layer->top = align(down, offset, height, picture.height);
}

static bool render_layer(struct layer *layer, struct st_device *device,
                         const struct st_osd_params *params, const struct st_osd_item *item,
                         int *stacked, GError **error)
{
    const struct st_overlay *overlay = item->overlay;
    const struct st_size picture = params->picture;

    if (overlay->kind == ST_OVERLAY_NADIR) {
        if (!st_nadir_render(device, overlay, &params->panorama, layer->sprites, &layer->count,
                             error))
            return false;
        if (layer->count == 0)
            st_log(ST_LOG_WARNING, NULL, "%s: the panorama does not show the nadir, nor its logo",
                   overlay->origin);
        return true;
    }
    if (overlay->kind == ST_OVERLAY_IMAGE) {
        struct st_sprite *sprite = &layer->sprites[layer->count++];

        position(layer, item, item->size.height, picture, stacked);
        if (!st_image_render(device, item, sprite, error))
            return false;
        sprite->x = align(layer->across, layer->x, sprite->width, picture.width);
        sprite->y = layer->top;
        return true;
    }

    /* Text that is put near the far edge moves in, and is not broken into a narrow column. */
    const int margin = round_even(MARGIN_SHARE * mean_side(picture));
    const int room = picture.width - margin - MIN(ABS(item->x), margin);
    if (!(layer->text = st_text_render(device, item, room, error)))
        return false;
    position(layer, item, st_text_size(layer->text).height, picture, stacked);
    if (st_text_size(layer->text).height > picture.height)
        st_log(ST_LOG_WARNING, NULL,
               "%s: the text does not fit in the picture, so its end is cut off", overlay->origin);
    return true;
}

bool st_osd_new(struct st_device *device, const struct st_osd_params *params,
                struct st_osd **result, GError **error)
{
    int stacked[3][3] = { 0 }, sprites = 0;

    *result = NULL;
    if (st_osd_params_empty(params))
        return true;

    g_autoptr(StOsd) osd = g_new0(struct st_osd, 1);
    osd->references = 1;
    osd->picture = params->picture;
    for (const struct st_osd_item *item = params->items; item < params->items + params->count;
         item++) {
        const struct st_overlay *overlay = item->overlay;
        struct layer *layer = &osd->layers[osd->count++];

        if (!render_layer(layer, device, params, item, &stacked[overlay->across][overlay->down],
                          error))
            return st_fail_in(error, "%s: cannot draw the overlay: ", overlay->origin);
        sprites += layer->text ? st_text_sprites(layer->text) : layer->count;
        if (sprites > ST_MAX_SPRITES)
            return st_invalid(
                error,
                "%s: with this overlay the picture has %d sprites, and the limit is %d; "
                "each digit of a time is one, or two without a background",
                overlay->origin, sprites, ST_MAX_SPRITES);
    }
    *result = g_steal_pointer(&osd);
    return true;
}

struct st_osd *st_osd_ref(struct st_osd *osd)
{
    if (osd)
        g_atomic_int_inc(&osd->references);
    return osd;
}

void st_osd_unref(struct st_osd *osd)
{
    if (!osd || __atomic_sub_fetch(&osd->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    for (const struct layer *layer = osd->layers; layer < osd->layers + osd->count; layer++) {
        st_text_free(layer->text);
        for (int i = 0; i < layer->count; i++)
            st_sprite_sheet_unref(layer->sprites[i].sheet);
    }
    g_free(osd);
}

void st_osd_place(struct st_osd *osd, struct st_osd_time time, struct st_target *target)
{
    target->sprites = osd ? osd->sprites : NULL;
    target->sprite_count = 0;
    for (int k = 0; osd && k < osd->count; k++) {
        const struct layer *layer = &osd->layers[k];
        struct st_sprite *sprites = osd->sprites + target->sprite_count;
        int width;

        if (!layer->text) {
            memcpy(sprites, layer->sprites, layer->count * sizeof(*sprites));
            target->sprite_count += layer->count;
            continue;
        }

        const int count = st_text_place(layer->text, time, sprites, &width);
        const int left = align(layer->across, layer->x, width, osd->picture.width);
        for (int i = 0; i < count; i++) {
            sprites[i].x += left;
            sprites[i].y += layer->top;
        }
        target->sprite_count += count;
    }
}

bool st_osd_shows_time(const struct st_osd *osd)
{
    for (int i = 0; osd && i < osd->count; i++)
        if (osd->layers[i].text && st_text_shows_time(osd->layers[i].text))
            return true;
    return false;
}

/* Checking a config */

static bool check_params(struct st_device *device, const struct st_osd_params *params,
                         GError **error)
{
    g_autoptr(StOsd) osd = NULL;

    return st_osd_new(device, params, &osd, error);
}

bool st_osd_check(const struct st_config *config, GError **error)
{
    g_autoptr(StDevice) device =
        st_device_open(&(struct st_device_params){ ST_BACKEND_CPU, .threads = 1 }, error);

    for (int view = -1; device && view < config->context.view_count; view++) {
        const struct st_osd_params own = st_osd_params_of(config, view, NULL);

        if (!check_params(device, &own, error))
            return false;
        for (int i = 0; i < config->stream_count; i++) {
            const struct st_stream_config *stream = &config->streams[i];

            if (st_params_find_view(&config->context, stream->view) != view)
                continue;

            const struct st_osd_params params = st_osd_params_of(config, view, stream);
            if (!st_osd_params_equal(&params, &own) && !check_params(device, &params, error))
                return false;
        }
    }
    return device != NULL;
}
