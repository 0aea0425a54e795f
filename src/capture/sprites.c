#include "capture/sprites.h"

#include <string.h>

#include "lib/backend/sprites.h"

/* A few bytes of a file can describe sprites of any size. */
#define MAX_BYTES (UINT64_C(1) << 30)

struct place {
    int32_t x, y, width, height;
};

static size_t bytes_of(struct place place)
{
    return sizeof(uint32_t) * place.width * place.height;
}

static size_t count_places(const struct st_captured_sprites *captured)
{
    return captured->places ? g_bytes_get_size(captured->places) / sizeof(struct place) : 0;
}

/* A section may lie at any alignment. */
static struct place place_at(const struct st_captured_sprites *captured, size_t index)
{
    struct place place;

    memcpy(&place, (const char *)g_bytes_get_data(captured->places, NULL) + index * sizeof(place),
           sizeof(place));
    return place;
}

void st_sprites_hold(struct st_held_sprites *held, const struct st_stitch *stitch)
{
    held->count = 0;
    for (int i = 0; i < stitch->sprite_count; i++)
        if (stitch->sprites[i].width > 0 && stitch->sprites[i].height > 0) {
            held->sprites[held->count++] = stitch->sprites[i];
            st_sprite_sheet_ref(stitch->sprites[i].sheet);
        }
}

void st_held_sprites_clear(struct st_held_sprites *held)
{
    while (held->count > 0)
        st_sprite_sheet_unref(held->sprites[--held->count].sheet);
}

struct st_captured_sprites st_sprites_capture(const struct st_held_sprites *held, bool with_pixels)
{
    if (held->count == 0)
        return (struct st_captured_sprites){ NULL };

    struct place *places = g_new(struct place, held->count);
    GString *pixels = with_pixels ? g_string_new(NULL) : NULL;
    for (int i = 0; i < held->count; i++) {
        const struct st_sprite *sprite = &held->sprites[i];
        int stride;
        const uint32_t *row = st_sprite_pixels(sprite, &stride);

        places[i] = (struct place){ sprite->x, sprite->y, sprite->width, sprite->height };
        for (int y = 0; pixels && y < sprite->height; y++)
            g_string_append_len(pixels, (const char *)(row + (size_t)y * stride),
                                (gssize)sizeof(*row) * sprite->width);
    }
    return (struct st_captured_sprites){ g_bytes_new_take(places, held->count * sizeof(*places)),
                                         pixels ? g_string_free_to_bytes(pixels) : NULL };
}

void st_captured_sprites_clear(struct st_captured_sprites *captured)
{
    g_clear_pointer(&captured->places, g_bytes_unref);
    g_clear_pointer(&captured->pixels, g_bytes_unref);
}

bool st_captured_sprites_check(const struct st_captured_sprites *captured, GError **error)
{
    const size_t count = count_places(captured);
    uint64_t bytes = 0;

    if (captured->places &&
        (count > ST_MAX_SPRITES || g_bytes_get_size(captured->places) % sizeof(struct place)))
        return st_invalid(error, "its section SPRT is of an impossible length");
    for (size_t i = 0; i < count; i++) {
        const struct place place = place_at(captured, i);

        if (MIN(place.width, place.height) < 1 || MAX(place.width, place.height) > ST_MAX_SIDE ||
            (bytes += bytes_of(place)) > MAX_BYTES)
            return st_invalid(error, "its sprite %zu is of an impossible size", i);
    }
    return !captured->pixels || g_bytes_get_size(captured->pixels) == bytes ||
           st_invalid(error, "its section SPIX does not match its section SPRT");
}

bool st_captured_sprites_load(const struct st_captured_sprites *captured, struct st_device *device,
                              struct st_held_sprites *held, GError **error)
{
    for (size_t i = 0, offset = 0; i < count_places(captured); i++) {
        const struct place place = place_at(captured, i);
        const size_t bytes = bytes_of(place);
        g_autoptr(GBytes) pixels =
            captured->pixels ? g_bytes_new_from_bytes(captured->pixels, offset, bytes)
                             : g_bytes_new_take(memset(g_malloc(bytes), 0xff, bytes), bytes);
        struct st_sprite_sheet *sheet = st_sprite_sheet_load(
            device, pixels, (struct st_size){ place.width, place.height }, error);

        if (!sheet)
            return false;
        held->sprites[held->count++] =
            (struct st_sprite){ sheet, 0, 0, place.width, place.height, place.x, place.y };
        offset += bytes;
    }
    return true;
}
