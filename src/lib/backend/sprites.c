#include "lib/backend/sprites.h"

#include <math.h>

#include "kernels/channel.h"
#include "lib/backend/backend.h"
#include "lib/util/colour.h"
#include "lib/util/picture.h"

G_STATIC_ASSERT((int)ST_MAX_SPRITES == (int)ST_MAX_BLITS);

struct st_sprite_sheet {
    int references; /* atomic */
    struct st_device *device;
    struct st_size size;
    GBytes *pixels; /* for captures, which outlive a GPU */
    struct st_buffer buffer;
};

/* Sheets */

static bool check_size(struct st_size size, GError **error)
{
    return (MIN(size.width, size.height) >= 1 && MAX(size.width, size.height) <= ST_MAX_SIDE) ||
           st_invalid(error, "the sprite sheet is %dx%d; expected from 1 to %d pixels a side",
                      size.width, size.height, ST_MAX_SIDE);
}

struct st_sprite_sheet *st_sprite_sheet_load(struct st_device *device, GBytes *pixels,
                                             struct st_size size, GError **error)
{
    const size_t bytes = sizeof(uint32_t) * size.width * size.height;

    if (!check_size(size, error) || !st_device_check(device, error))
        return NULL;
    g_assert(g_bytes_get_size(pixels) == bytes);

    g_autoptr(StSpriteSheet) sheet = g_new(struct st_sprite_sheet, 1);
    *sheet = (struct st_sprite_sheet){
        1, st_device_ref(device), size, g_bytes_ref(pixels), { "sprite sheet", bytes }
    };
    if (!device->ops->take_buffer(device, &sheet->buffer, st_device_next_serial(device), error) ||
        !device->ops->send(device, sheet->buffer.data, g_bytes_get_data(pixels, NULL), bytes,
                           error))
        return NULL;
    return g_steal_pointer(&sheet);
}

struct st_sprite_sheet *st_sprite_sheet_new(struct st_device *device, const uint8_t *rgba,
                                            struct st_size size, size_t pitch, GError **error)
{
    if (!check_size(size, error))
        return NULL;
    if (!rgba)
        return st_invalid_null(error, "the sprite sheet's pixels are NULL");
    if (pitch < sizeof(uint32_t) * size.width)
        return st_invalid_null(error, "a pitch of %zu bytes cannot hold %d pixels of RGBA", pitch,
                               size.width);

    const size_t bytes = sizeof(uint32_t) * size.width * size.height;
    uint32_t *words = g_try_malloc(bytes);
    if (!words)
        return st_fail_null(error, "no memory for a sprite sheet of %dx%d", size.width,
                            size.height);
    for (int y = 0; y < size.height; y++)
        st_premultiply(words + (size_t)y * size.width, rgba + y * pitch, size.width);

    g_autoptr(GBytes) pixels = g_bytes_new_take(words, bytes);
    return st_sprite_sheet_load(device, pixels, size, error);
}

struct st_sprite_sheet *st_sprite_sheet_ref(struct st_sprite_sheet *sheet)
{
    g_atomic_int_inc(&sheet->references);
    return sheet;
}

void st_sprite_sheet_unref(struct st_sprite_sheet *sheet)
{
    if (!sheet || __atomic_sub_fetch(&sheet->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;

    struct st_device *device = sheet->device;
    device->ops->drop_buffer(device, &sheet->buffer);
    pthread_mutex_lock(&device->lock);
    st_device_wake_collector(device);
    pthread_mutex_unlock(&device->lock);
    g_bytes_unref(sheet->pixels);
    g_free(sheet);
    st_device_unref(device);
}

const struct st_buffer *st_sprite_sheet_buffer(const struct st_sprite_sheet *sheet)
{
    return &sheet->buffer;
}

/* Sprites */

const uint32_t *st_sprite_pixels(const struct st_sprite *sprite, int *stride)
{
    const uint32_t *pixels = g_bytes_get_data(sprite->sheet->pixels, NULL);

    *stride = sprite->sheet->size.width;
    return pixels + (size_t)sprite->top * *stride + sprite->left;
}

static bool lies_within(int start, int length, int whole)
{
    return start >= 0 && length >= 0 && length <= whole - start;
}

bool st_device_check_sprites(const struct st_device *device, const struct st_sprite sprites[],
                             int count, GError **reason)
{
    if (count < 0 || count > ST_MAX_SPRITES)
        return st_fail(reason, "it has %d sprites; expected 0 to %d", count, ST_MAX_SPRITES);
    if (count > 0 && !sprites)
        return st_fail(reason, "its list of sprites is NULL");
    for (int i = 0; i < count; i++) {
        const struct st_sprite *sprite = &sprites[i];

        if (!sprite->sheet || sprite->sheet->device != device)
            return st_fail(reason, "sprite %d needs a sheet of this device", i);

        const struct st_size size = sprite->sheet->size;
        if (!lies_within(sprite->left, sprite->width, size.width) ||
            !lies_within(sprite->top, sprite->height, size.height))
            return st_fail(reason, "sprite %d is %dx%d at %d,%d of its sheet, which is only %dx%d",
                           i, sprite->width, sprite->height, sprite->left, sprite->top, size.width,
                           size.height);
    }
    return true;
}

/* False if none of it shows. */
static bool clip(struct st_blit *blit, const struct st_sprite *sprite,
                 const struct st_layout *frame)
{
    const struct st_size sheet = sprite->sheet->size;
    const int x = MAX(sprite->x, 0), y = MAX(sprite->y, 0);
    const int64_t right = MIN((int64_t)sprite->x + sprite->width, frame->width);
    const int64_t bottom = MIN((int64_t)sprite->y + sprite->height, frame->height);

    if (right <= x || bottom <= y)
        return false;

    const int first =
        (sprite->top + (y - sprite->y)) * sheet.width + sprite->left + (x - sprite->x);
    *blit = (struct st_blit){ (const uint32_t *)sprite->sheet->buffer.data + first,
                              sheet.width * sheet.height - first,
                              sheet.width,
                              x,
                              y,
                              right - x,
                              bottom - y };
    return true;
}

static struct st_blit_channel channel_of(const struct st_image *image, int channel,
                                         const struct st_affine *from_rgb)
{
    const struct st_channel samples = st_image_channel(image, channel);
    const double *row = from_rgb->m[channel], full = 255 * ST_BLIT_ONE;

    return (struct st_blit_channel){ samples.plane,
                                     (int32_t)(samples.origin - image->planes[samples.plane]),
                                     (int32_t)samples.step,
                                     (int32_t)lround(row[0] * full),
                                     (int32_t)lround(row[1] * full),
                                     (int32_t)lround(row[2] * full),
                                     (int32_t)lround(row[3]) };
}

void st_blitting_init(struct st_blitting *blitting, struct st_sprite_sheet *sheets[ST_MAX_BLITS],
                      const struct st_stitch *stitch, const struct st_image *panorama)
{
    const struct st_affine from_rgb = st_colour_from_rgb(stitch->colour);
    int top = panorama->layout.height, bottom = 0;

    *blitting = (struct st_blitting){ *panorama, channel_of(panorama, ST_Y, &from_rgb),
                                      channel_of(panorama, ST_U, &from_rgb),
                                      channel_of(panorama, ST_V, &from_rgb),
                                      st_format_is_420(panorama->layout.format) };
    for (int i = 0; i < stitch->sprite_count; i++) {
        struct st_blit *blit = &blitting->blits[blitting->count];

        if (!clip(blit, &stitch->sprites[i], &panorama->layout))
            continue;
        sheets[blitting->count++] = st_sprite_sheet_ref(stitch->sprites[i].sheet);
        top = MIN(top, blit->y);
        bottom = MAX(bottom, blit->y + blit->height);
    }
    blitting->first_band = top / ST_BAND_ROWS;
    blitting->bands = blitting->count ? (bottom - 1) / ST_BAND_ROWS + 1 - blitting->first_band : 0;
}

/* Flattened, so that the unchecked loop has no checks left in it. */
__attribute__((flatten)) struct st_violation
st_blitting_run(const struct st_blitting *blitting, bool is_checked, int first_band, int end_band)
{
    struct st_checker checker = { 0 };

    for (int band = first_band; band < end_band; band++)
        if (is_checked)
            st_draw_band(&checker, blitting, band);
        else
            st_draw_band(NULL, blitting, band);
    return checker.first;
}
