/* The `overlays` lists, and `timezone`. */
#include <string.h>

#include "config/parse.h"
#include "config/sections.h"
#include "lib/util/file.h"
#include "lib/util/log.h"
#include "lib/util/picture.h"
#include "lib/util/time_format.h"

#define WHITE 0xffffffffu
#define DARK_BOX 0x000000a6u /* leaves white 7 times as bright as a white scene behind it */
#define LIGHT_BOX 0xffffffd9u

enum {
    MAX_TEXT_BYTES = 1024,
    MAX_FILE_SIDE = 8192,
    DEFAULT_NADIR = 40, /* degrees */
};

#define POSITION(across, down) (ST_ALIGN_##across + 3 * ST_ALIGN_##down)

static const struct st_choice position_names[] = {
    { "top-left", POSITION(START, START) },  { "top", POSITION(MIDDLE, START) },
    { "top-right", POSITION(END, START) },   { "left", POSITION(START, MIDDLE) },
    { "centre", POSITION(MIDDLE, MIDDLE) },  { "right", POSITION(END, MIDDLE) },
    { "bottom-left", POSITION(START, END) }, { "bottom", POSITION(MIDDLE, END) },
    { "bottom-right", POSITION(END, END) },  { NULL },
};

/* 0xRRGGBB */
static const struct st_choice colour_names[] = {
    { "white", 0xffffff },
    { "black", 0x000000 },
    { "grey", 0x808080 },
    { "red", 0xff0000 },
    { "green", 0x00ff00 },
    { "blue", 0x0000ff },
    { "yellow", 0xffff00 },
    { "cyan", 0x00ffff },
    { "magenta", 0xff00ff },
    { "orange", 0xffa500 },
    { NULL },
};

/* Values */

char *st_read_time_zone(struct st_key key, const char *fallback)
{
    const char *zone = st_key_text(key, "a time zone");

    if (zone && !st_time_zone_exists(zone))
        st_key_refuse(key, "expected \"local\", \"UTC\", or a zone that the package tzdata has "
                           "installed, such as \"Europe/Berlin\"");
    return g_strdup(zone ?: fallback);
}

static uint32_t read_colour(struct st_key key, bool may_be_none, uint32_t fallback)
{
    const char *text = st_key_text(key, "a colour");
    const struct st_choice *named = text ? st_choice_by_name(colour_names, text) : NULL;

    if (!text)
        return fallback;
    if (named)
        return (uint32_t)named->value << 8 | 0xff;
    if (may_be_none && g_ascii_strcasecmp(text, "none") == 0)
        return 0;
    if (g_regex_match_simple("^#[[:xdigit:]]{6}([[:xdigit:]]{2})?\\z", text, G_REGEX_RAW, 0)) {
        const uint32_t number = (uint32_t)g_ascii_strtoull(text + 1, NULL, 16);

        return strlen(text) == strlen("#rrggbb") ? number << 8 | 0xff : number;
    }
    st_key_refuse(key, "expected \"#rrggbb\", \"#rrggbbaa\"%s or a plain name such as \"yellow\"",
                  may_be_none ? ", \"none\"" : "");
    return fallback;
}

/* Pixels, or a percentage of the picture's @side. */
static double read_length(struct st_key key, double min, int side, double fallback)
{
    double length = NAN;

    if (st_key_is(key, CONFIG_TYPE_FLOAT)) {
        length = config_setting_get_float(key.value);
    } else if (st_key_is(key, CONFIG_TYPE_STRING)) {
        const char *text = config_setting_get_string(key.value);

        length = st_scan_number(&text, &length) && strcmp(text + strspn(text, " "), "%") == 0
                     ? length * side / 100
                     : NAN;
    }
    if (length >= min && length <= side)
        return length;
    st_key_refuse(key, "expected pixels from %s to the picture's %d, or a share such as \"5%%\"",
                  st_number_text(min).text, side);
    return fallback;
}

static void read_position(struct st_key key, struct st_size canvas, int fallback,
                          struct st_overlay *overlay)
{
    const int position = st_key_choice(st_key_optional(key, "position"), position_names, fallback);

    overlay->across = position % 3;
    overlay->down = position / 3;
    overlay->x =
        read_length(st_key_optional(key, "x"),
                    overlay->across == ST_ALIGN_MIDDLE ? -canvas.width : 0, canvas.width, NAN);
    overlay->y =
        read_length(st_key_optional(key, "y"),
                    overlay->down == ST_ALIGN_MIDDLE ? -canvas.height : 0, canvas.height, NAN);
}

static void read_file(struct st_key key, struct st_overlay *overlay)
{
    const char *name = st_key_text(key, "the path of a PNG file");
    g_autoptr(GError) error = NULL;

    if (!name)
        return;
    overlay->file = st_path_resolve(key.reader->folder, name);

    g_autoptr(FILE) stream = st_file_open_regular(overlay->file, &error);
    if (stream)
        overlay->pixels =
            st_png_read_argb_stream(stream, MAX_FILE_SIDE, &overlay->file_size, &error);
    if (error)
        st_key_refuse(key, "%s", error->message);
}

/* The three kinds */

static void check_text(struct st_key key, const struct st_overlay *overlay)
{
    g_autofree char *one_line = g_strdelimit(g_strdup(overlay->text), "\n\t", ' ');
    g_autoptr(GError) error = NULL;

    if (strlen(one_line) > MAX_TEXT_BYTES || !st_is_printable(one_line)) {
        st_key_refuse(
            key, "expected at most %d bytes of UTF-8, without control characters but \\n and \\t",
            MAX_TEXT_BYTES);
        return;
    }

    g_autoptr(StTimeFormat) format = st_time_format_new(overlay->text, "UTC", &error);
    if (!format)
        st_key_refuse(key, "%s", error->message);
    else if (!strstr(overlay->text, ST_TIME_OPENING) &&
             g_regex_match_simple("%[YHFT](?![A-Za-z])", overlay->text, G_REGEX_RAW, 0))
        st_log(ST_LOG_WARNING, NULL, "%s: %s", overlay->origin,
               "the text is shown as it stands; for the time, put its fields in braces: %{%F %T}");
}

static void read_text(struct st_key key, struct st_size canvas, const char *zone,
                      struct st_overlay *overlay)
{
    const struct st_key text = st_key_optional(key, "text"), font = st_key_optional(key, "font");

    st_key_forbid(key, ST_NAMES("width"), "only an image has a width; text has a size");
    overlay->text = g_strdup(st_key_text(text, "some text"));
    if (overlay->text)
        check_text(text, overlay);
    overlay->font = g_strdup(st_key_text(font, "a font's name"));
    if (overlay->font && !st_is_printable(overlay->font))
        st_key_refuse(font, "expected UTF-8 without control characters");
    overlay->zone = st_read_time_zone(st_key_optional(key, "timezone"), zone);
    overlay->size = read_length(st_key_optional(key, "size"), 4, canvas.height, 0);
    overlay->colour = read_colour(st_key_optional(key, "colour"), false, WHITE);
    overlay->background = read_colour(st_key_optional(key, "background"), true,
                                      st_is_light(overlay->colour) ? DARK_BOX : LIGHT_BOX);
    read_position(key, canvas, POSITION(START, START), overlay);
}

static void read_image(struct st_key key, struct st_size canvas, struct st_overlay *overlay)
{
    overlay->size = read_length(st_key_optional(key, "size"), 1, canvas.height, 0);
    overlay->width = read_length(st_key_optional(key, "width"), 1, canvas.width, 0);
    read_position(key, canvas, POSITION(END, START), overlay);
    read_file(st_key_optional(key, "image"), overlay);
}

static void read_nadir(struct st_key key, bool is_of_view, struct st_overlay *overlay)
{
    const struct st_key nadir = st_key_optional(key, "nadir");

    if (is_of_view)
        st_key_refuse(nadir, "only the panorama and its streams can have a nadir logo");
    st_key_forbid(key, ST_NAMES("position", "x", "y", "width"),
                  "a nadir logo lies straight down, and has only a size in degrees");
    overlay->size = st_key_number(st_key_optional(key, "size"),
                                  (struct st_range){ "degrees", 1, 140 }, DEFAULT_NADIR);
    read_file(nadir, overlay);
}

static void read_overlay(struct st_key key, struct st_size canvas, bool is_of_view,
                         const char *zone, struct st_overlay *overlay)
{
    const bool is_text = st_key_has(key, "text"), is_image = st_key_has(key, "image");

    if (is_text + is_image + st_key_has(key, "nadir") != 1)
        st_key_refuse(key, "expected exactly one of text, image and nadir");
    overlay->kind = is_text ? ST_OVERLAY_TEXT : is_image ? ST_OVERLAY_IMAGE : ST_OVERLAY_NADIR;
    overlay->origin =
        g_strdup_printf("%s:%u", key.reader->path, config_setting_source_line(key.value));
    overlay->opacity =
        st_key_number(st_key_optional(key, "opacity"), (struct st_range){ "a number", 0, 1 }, 1);
    if (is_text) {
        read_text(key, canvas, zone, overlay);
        return;
    }
    st_key_forbid(key, ST_NAMES("font", "colour", "timezone"), "only text has this key");
    overlay->background = read_colour(st_key_optional(key, "background"), true, 0);
    if (is_image)
        read_image(key, canvas, overlay);
    else
        read_nadir(key, is_of_view, overlay);
}

void st_read_overlays(struct st_key key, struct st_size canvas, bool is_of_view, const char *zone,
                      struct st_overlays *overlays)
{
    const int count = st_key_list(key, 0, ST_MAX_OVERLAYS, "overlays");

    *overlays = (struct st_overlays){ g_new0(struct st_overlay, count), 0, canvas };
    for (int i = 0; i < count; i++)
        if (st_key_group(st_key_item(key, i),
                         ST_NAMES("text", "image", "nadir", "position", "x", "y", "size", "width",
                                  "colour", "background", "opacity", "font", "timezone")))
            read_overlay(st_key_item(key, i), canvas, is_of_view, zone,
                         &overlays->items[overlays->count++]);
}

void st_overlays_clear(struct st_overlays *overlays)
{
    for (int i = 0; i < overlays->count; i++) {
        struct st_overlay *overlay = &overlays->items[i];

        g_free(overlay->origin);
        g_free(overlay->text);
        g_free(overlay->font);
        g_free(overlay->zone);
        g_free(overlay->file);
        g_bytes_unref(overlay->pixels);
    }
    g_free(overlays->items);
}
