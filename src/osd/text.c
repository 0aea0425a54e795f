/* Text, through Pango.
 *
 * The whole text is laid out once, with a placeholder for each digit and name of the time, so that
 * shaping, line breaks and the order of right-to-left scripts are Pango's. Each line is then cut
 * into slots: a placeholder, which has a piece for each of its choices, or all that lies between
 * two. A frame sets its pieces side by side. */
#include <math.h>
#include <pango/pangocairo.h>
#include <string.h>

#include "lib/util/log.h"
#include "osd/artwork.h"

#define DEFAULT_FONT "Sans Bold"
#define LEFT_TO_RIGHT "\u202a" /* up to the next */
#define END_OF_DIRECTION "\u202c"

/* In the font's height. */
#define SIDE_PADDING 0.3
#define TOP_PADDING 0.05
#define OUTLINE 0.08

enum {
    MIN_SHEET_WIDTH = 1024,
    MAX_PIECE_PIXELS = 1 << 25, /* of all of a text's */
    MAX_MISSING_TOLD = 8,       /* characters */
};

/* In pixels. */
struct piece {
    struct st_sprite fill, outline; /* placed from the pen, on the baseline; both may be empty */
    int advance;
};

struct slot {
    const struct st_time_part *part; /* NULL if it has only one piece */
    guint first_piece;
};

struct line {
    guint first_slot, end_slot;
    int baseline;
    enum st_align alignment;
};

struct st_text {
    struct st_time_format *format;
    struct st_sprite_sheet *sheet;
    GArray *pieces, *slots, *lines;
    struct st_sprite box; /* behind the text at its widest; empty if that has an outline instead */
    int padding, sprites;
};

/* A run of glyphs, from the start of its piece. */
struct run {
    PangoGlyphItem *item;
    int x; /* in Pango's units */
};

/* The pieces that a list of choices has. */
struct choices {
    guint first_piece;
    int widest;
};

typedef struct renderer {
    const struct st_overlay *overlay;
    struct st_text *text;
    double outline; /* pixels; 0 if there is a box */
    PangoContext *context;
    GPtrArray *surfaces; /* two for each piece: its fill and its outline, or NULL */
    GHashTable *choices; /* from a part's list to its struct choices */
    GHashTable *parts;   /* from a placeholder's offset in the layout to its part */
    int64_t pixels;      /* of those surfaces; past the limit, no more are drawn */
    GArray *missing;     /* of gunichar */
} Renderer;

static void renderer_clear(struct renderer *renderer)
{
    g_object_unref(renderer->context);
    g_ptr_array_unref(renderer->surfaces);
    g_hash_table_unref(renderer->choices);
    g_hash_table_unref(renderer->parts);
    g_array_unref(renderer->missing);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Renderer, renderer_clear)

/* Fonts */

/* Its own font map, since the default one would stay with the calling thread for good. */
static PangoContext *new_context(const struct st_osd_item *item)
{
    PangoFontMap *fonts = pango_cairo_font_map_new();
    PangoContext *context = pango_font_map_create_context(fonts);
    PangoFontDescription *font =
        pango_font_description_from_string(item->overlay->font ?: DEFAULT_FONT);
    cairo_font_options_t *options = cairo_font_options_create();

    if (pango_font_description_get_size(font))
        st_log(ST_LOG_WARNING, NULL, "%s: the size in font = \"%s\" is not used; give it as size",
               item->overlay->origin, item->overlay->font);
    if (!pango_font_description_get_family(font))
        pango_font_description_set_family(font, "Sans");
    pango_font_description_set_absolute_size(font, item->size.height * PANGO_SCALE);
    pango_context_set_font_description(context, font);

    /* A desktop's settings may ask for coloured fringes, which suit only its own screen. */
    cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    cairo_font_options_set_hint_style(options, CAIRO_HINT_STYLE_SLIGHT);
    cairo_font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_ON);
    pango_cairo_context_set_font_options(context, options);

    cairo_font_options_destroy(options);
    pango_font_description_free(font);
    g_object_unref(fonts);
    return context;
}

static bool has_family(PangoContext *context, const char *name)
{
    g_autofree PangoFontFamily **families = NULL;
    int count;

    pango_context_list_families(context, &families, &count);
    for (int i = 0; i < count; i++)
        if (g_ascii_strcasecmp(pango_font_family_get_name(families[i]), name) == 0)
            return true;
    return g_ascii_strcasecmp(name, "sans-serif") == 0;
}

static bool check_font(const struct renderer *renderer, GError **error)
{
    const PangoFontDescription *wanted = pango_context_get_font_description(renderer->context);
    g_auto(GStrv) families = g_strsplit(pango_font_description_get_family(wanted), ",", -1);
    PangoFont *font = pango_context_load_font(renderer->context, wanted);

    if (!font)
        return st_invalid(error, "this machine has no fonts; install fonts-dejavu-core");

    PangoFontDescription *found = pango_font_describe(font);
    for (char **family = families; *family; family++)
        if (!has_family(renderer->context, g_strstrip(*family)))
            st_log(ST_LOG_WARNING, NULL,
                   "%s: the font \"%s\" is not installed, so the text is in \"%s\"; fc-list names "
                   "those that are",
                   renderer->overlay->origin, *family, pango_font_description_get_family(found));
    pango_font_description_free(found);
    g_object_unref(font);
    return true;
}

static void note_missing(struct renderer *renderer, const PangoGlyphString *glyphs)
{
    for (int i = 0; i < glyphs->num_glyphs; i++) {
        const PangoGlyph glyph = glyphs->glyphs[i].glyph;
        const gunichar character = glyph & ~PANGO_GLYPH_UNKNOWN_FLAG;
        bool is_new = glyph & PANGO_GLYPH_UNKNOWN_FLAG;

        for (guint k = 0; k < renderer->missing->len; k++)
            is_new &= g_array_index(renderer->missing, gunichar, k) != character;
        if (is_new)
            g_array_append_val(renderer->missing, character);
    }
}

static void tell_missing(const struct renderer *renderer)
{
    const guint count = renderer->missing->len;
    g_autoptr(GString) list = g_string_new(NULL);

    for (guint i = 0; i < MIN(count, MAX_MISSING_TOLD); i++)
        g_string_append_printf(list, " U+%04X", g_array_index(renderer->missing, gunichar, i));
    if (count > 0)
        st_log(ST_LOG_WARNING, NULL,
               "%s: no installed font has%s%s, which will show as boxes; fonts-noto-core and "
               "fonts-noto-cjk have most scripts",
               renderer->overlay->origin, list->str, count > MAX_MISSING_TOLD ? " and more" : "");
}

/* Pieces */

static cairo_surface_t *draw_runs(const struct renderer *renderer, const GArray *runs,
                                  const struct st_sprite *place, bool is_outline)
{
    const uint32_t colour = renderer->overlay->colour;
    cairo_surface_t *surface = st_surface_new((struct st_size){ place->width, place->height });
    g_autoptr(cairo_t) cairo = cairo_create(surface);

    st_cairo_set_colour(cairo, !is_outline           ? colour
                               : st_is_light(colour) ? colour & 0xff
                                                     : colour | 0xffffff00);
    for (guint i = 0; i < runs->len; i++) {
        const struct run *run = &g_array_index(runs, struct run, i);

        cairo_move_to(cairo, (double)run->x / PANGO_SCALE - place->x, -place->y);
        (is_outline ? pango_cairo_glyph_string_path : pango_cairo_show_glyph_string)(
            cairo, run->item->item->analysis.font, run->item->glyphs);
    }
    if (is_outline) {
        cairo_set_line_width(cairo, 2 * renderer->outline);
        cairo_set_line_join(cairo, CAIRO_LINE_JOIN_ROUND);
        cairo_stroke(cairo);
    }
    return surface;
}

/* Of the runs from @first up to @end. Returns its number. */
static guint add_piece(struct renderer *renderer, const GSList *first, const GSList *end)
{
    const int margin = 1 + (int)ceil(renderer->outline);
    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(struct run));
    struct st_rect ink = { INT_MAX, INT_MIN, INT_MAX, INT_MIN };
    struct piece piece = { 0 };
    int x = 0;

    for (const GSList *link = first; link != end; link = link->next) {
        const struct run run = { link->data, x };
        PangoRectangle own;

        pango_glyph_string_extents(run.item->glyphs, run.item->item->analysis.font, &own, NULL);
        own.x += x;
        pango_extents_to_pixels(&own, NULL);
        if (own.width > 0 && own.height > 0)
            ink =
                st_rect_union(ink, (struct st_rect){ own.x - margin, own.x + own.width + margin,
                                                     own.y - margin, own.y + own.height + margin });
        note_missing(renderer, run.item->glyphs);
        g_array_append_val(runs, run);
        x += pango_glyph_string_get_width(run.item->glyphs);
    }

    if (ink.left < ink.right)
        renderer->pixels += (int64_t)(ink.right - ink.left) * (ink.bottom - ink.top);

    const bool has_ink = ink.left < ink.right && renderer->pixels <= MAX_PIECE_PIXELS;
    const bool has_outline = has_ink && renderer->outline > 0;
    piece.advance = PANGO_PIXELS(x);
    if (has_ink)
        piece.fill =
            (struct st_sprite){ NULL,     0,      0, ink.right - ink.left, ink.bottom - ink.top,
                                ink.left, ink.top };
    if (has_outline)
        piece.outline = piece.fill;
    g_ptr_array_add(renderer->surfaces,
                    has_ink ? draw_runs(renderer, runs, &piece.fill, false) : NULL);
    g_ptr_array_add(renderer->surfaces,
                    has_outline ? draw_runs(renderer, runs, &piece.fill, true) : NULL);
    return g_array_append_val(renderer->text->pieces, piece)->len - 1;
}

static struct piece *piece_at(const struct st_text *text, guint number)
{
    return &g_array_index(text->pieces, struct piece, number);
}

/* Digits all get the width of the widest, so that the text does not twitch as they change. */
static const struct choices *render_choices(struct renderer *renderer,
                                            const struct st_time_part *part)
{
    struct st_text *text = renderer->text;
    struct choices *choices = g_hash_table_lookup(renderer->choices, part->choices);

    if (choices)
        return choices;
    choices = g_new(struct choices, 1);
    *choices = (struct choices){ text->pieces->len };
    g_hash_table_insert(renderer->choices, (void *)part->choices, choices);

    PangoLayout *layout = pango_layout_new(renderer->context);
    for (const char *const *choice = part->choices; *choice; choice++) {
        pango_layout_set_text(layout, *choice, -1);

        const guint added =
            add_piece(renderer, pango_layout_get_line_readonly(layout, 0)->runs, NULL);
        choices->widest = MAX(choices->widest, piece_at(text, added)->advance);
    }
    g_object_unref(layout);

    for (guint i = choices->first_piece; part->place && i < text->pieces->len; i++) {
        struct piece *digit = piece_at(text, i);

        digit->outline.x = digit->fill.x += (choices->widest - digit->advance) / 2;
        digit->advance = choices->widest;
    }
    return choices;
}

/* The layout */

/* A time reads from left to right in any script. */
static void set_text(struct renderer *renderer, PangoLayout *layout)
{
    const struct st_time_format *format = renderer->text->format;
    g_autoptr(GString) text = g_string_new(NULL);
    PangoAttrList *shapes = pango_attr_list_new();

    for (const struct st_time_part *part = format->parts; part < format->parts + format->count;
         part++) {
        g_string_append(text, part->opens ? LEFT_TO_RIGHT : "");
        if (!part->literal) {
            const PangoRectangle room = { .width = render_choices(renderer, part)->widest *
                                                   PANGO_SCALE };
            PangoAttribute *shape = pango_attr_shape_new(&room, &room);

            shape->start_index = (guint)text->len;
            shape->end_index = shape->start_index + 1;
            pango_attr_list_insert(shapes, shape);
            g_hash_table_insert(renderer->parts, GUINT_TO_POINTER(text->len), (void *)part);
        }
        g_string_append(text, part->literal ?: part->place ? "0" : "X");
        g_string_append(text, part->closes ? END_OF_DIRECTION : "");
    }
    pango_layout_set_text(layout, text->str, (int)text->len);
    pango_layout_set_attributes(layout, shapes);
    pango_attr_list_unref(shapes);
}

/* NULL unless that glyph of the run is a placeholder. A run has only those, or none. */
static const struct st_time_part *part_of(const struct renderer *renderer, const GSList *link,
                                          int glyph)
{
    const PangoGlyphItem *run = link->data;

    return glyph >= run->glyphs->num_glyphs
               ? NULL
               : g_hash_table_lookup(
                     renderer->parts,
                     GINT_TO_POINTER(run->item->offset + run->glyphs->log_clusters[glyph]));
}

static void add_slot(struct renderer *renderer, struct slot slot)
{
    struct st_text *text = renderer->text;

    g_array_append_val(text->slots, slot);
    if (slot.part || piece_at(text, slot.first_piece)->fill.width > 0)
        text->sprites += 1 + (renderer->outline > 0);
}

static void add_slots(struct renderer *renderer, const GSList *runs)
{
    while (runs) {
        const GSList *end = runs;
        const struct st_time_part *part;

        while (end && !part_of(renderer, end, 0))
            end = end->next;
        if (end != runs)
            add_slot(renderer, (struct slot){ NULL, add_piece(renderer, runs, end) });
        if (!end)
            return;
        for (int glyph = 0; (part = part_of(renderer, end, glyph)); glyph++)
            add_slot(renderer, (struct slot){ part, render_choices(renderer, part)->first_piece });
        runs = end->next;
    }
}

/* Each line is as high as the font at least, since placeholders have no height. */
static void lay_out(struct renderer *renderer, int font_height, int max_width)
{
    struct st_text *text = renderer->text;
    const enum st_align across = renderer->overlay->across;
    const int top_padding = (int)lround(TOP_PADDING * font_height);
    PangoLayout *layout = pango_layout_new(renderer->context);
    PangoRectangle plain;
    int widest = 0, y = top_padding;

    pango_layout_set_text(layout, "0", -1);
    pango_layout_line_get_pixel_extents(pango_layout_get_line_readonly(layout, 0), NULL, &plain);
    set_text(renderer, layout);
    pango_layout_set_wrap(layout, PANGO_WRAP_WORD_CHAR);
    pango_layout_set_width(layout, MAX(max_width - 2 * text->padding, font_height) * PANGO_SCALE);

    for (const GSList *link = pango_layout_get_lines_readonly(layout); link; link = link->next) {
        PangoLayoutLine *own = link->data;
        const bool is_reversed = own->resolved_dir == PANGO_DIRECTION_RTL;
        struct line line = { text->slots->len };
        PangoRectangle extents;
        int width = 0;

        add_slots(renderer, own->runs);
        pango_layout_line_get_pixel_extents(own, NULL, &extents);
        line.end_slot = text->slots->len;
        line.baseline = y - MIN(extents.y, plain.y);
        line.alignment = is_reversed && across == ST_ALIGN_START ? ST_ALIGN_END : across;
        g_array_append_val(text->lines, line);
        y = line.baseline + MAX(extents.y + extents.height, plain.y + plain.height);

        for (guint i = line.first_slot; i < line.end_slot; i++) {
            const struct slot *slot = &g_array_index(text->slots, struct slot, i);

            width += slot->part ? render_choices(renderer, slot->part)->widest
                                : piece_at(text, slot->first_piece)->advance;
        }
        widest = MAX(widest, width);
    }
    text->box =
        (struct st_sprite){ .width = widest + 2 * text->padding, .height = y + top_padding };
    g_object_unref(layout);
}

/* The sheet */

static struct st_sprite *sprite_at(const struct st_text *text, guint surface)
{
    struct piece *piece = piece_at(text, surface / 2);

    return surface % 2 ? &piece->outline : &piece->fill;
}

/* In rows, below the box. Returns the size that they need. */
static struct st_size pack(const struct renderer *renderer)
{
    const struct st_text *text = renderer->text;
    struct st_size size = { text->box.width, renderer->outline > 0 ? 0 : text->box.height };
    const int row_width = MAX(size.width, MIN_SHEET_WIDTH);

    for (int i = 0, left = 0, top = size.height; i < (int)renderer->surfaces->len; i++) {
        struct st_sprite *sprite = sprite_at(text, i);

        if (left + sprite->width > row_width) {
            left = 0;
            top = size.height;
        }
        sprite->left = left;
        sprite->top = top;
        left += sprite->width;
        size = (struct st_size){ MAX(size.width, left), MAX(size.height, top + sprite->height) };
    }
    return size;
}

static bool load_sheet(const struct renderer *renderer, struct st_device *device, GError **error)
{
    struct st_text *text = renderer->text;
    g_autoptr(cairo_surface_t) sheet = st_surface_new(pack(renderer));
    g_autoptr(cairo_t) cairo = cairo_create(sheet);

    st_cairo_set_colour(cairo, renderer->overlay->background);
    cairo_rectangle(cairo, 0, 0, text->box.width, text->box.height);
    cairo_fill(cairo);
    for (guint i = 0; i < renderer->surfaces->len; i++)
        if (renderer->surfaces->pdata[i]) {
            cairo_set_source_surface(cairo, renderer->surfaces->pdata[i], sprite_at(text, i)->left,
                                     sprite_at(text, i)->top);
            cairo_paint(cairo);
        }
    if (!(text->sheet = st_surface_load(device, sheet, renderer->overlay->opacity, error)))
        return false;
    for (guint i = 0; i < renderer->surfaces->len; i++)
        sprite_at(text, i)->sheet = text->sheet;
    text->box.sheet = renderer->outline > 0 ? NULL : text->sheet;
    text->sprites += text->box.sheet != NULL;
    return true;
}

struct st_text *st_text_render(struct st_device *device, const struct st_osd_item *item,
                               int max_width, GError **error)
{
    const struct st_overlay *overlay = item->overlay;
    const int height = item->size.height;
    struct st_text *text = g_new(struct st_text, 1);
    g_auto(Renderer) renderer = {
        overlay,
        text,
        overlay->background & 0xff ? 0 : fmax(OUTLINE * height, 1),
        new_context(item),
        g_ptr_array_new_with_free_func((GDestroyNotify)cairo_surface_destroy),
        g_hash_table_new_full(NULL, NULL, NULL, g_free),
        g_hash_table_new(NULL, NULL),
        .missing = g_array_new(FALSE, FALSE, sizeof(gunichar)),
    };

    *text = (struct st_text){ st_time_format_new(overlay->text, overlay->zone, error),
                              .pieces = g_array_new(FALSE, FALSE, sizeof(struct piece)),
                              .slots = g_array_new(FALSE, FALSE, sizeof(struct slot)),
                              .lines = g_array_new(FALSE, FALSE, sizeof(struct line)),
                              .padding = (int)lround(SIDE_PADDING * height) };
    if (text->format && check_font(&renderer, error)) {
        lay_out(&renderer, height, max_width);
        tell_missing(&renderer);
        if ((renderer.pixels <= MAX_PIECE_PIXELS || st_invalid(error, ST_TOO_LARGE)) &&
            load_sheet(&renderer, device, error))
            return text;
    }
    st_text_free(text);
    return NULL;
}

void st_text_free(struct st_text *text)
{
    if (!text)
        return;
    st_time_format_free(text->format);
    st_sprite_sheet_unref(text->sheet);
    g_array_unref(text->pieces);
    g_array_unref(text->slots);
    g_array_unref(text->lines);
    g_free(text);
}

/* Each frame */

bool st_text_shows_time(const struct st_text *text)
{
    for (int i = 0; i < text->format->count; i++)
        if (text->format->parts[i].choices)
            return true;
    return false;
}

int st_text_sprites(const struct st_text *text)
{
    return text->sprites;
}

struct st_size st_text_size(const struct st_text *text)
{
    return (struct st_size){ text->box.width, text->box.height };
}

static const struct piece *choose_piece(const struct st_text *text, guint number,
                                        const struct st_civil_time *time)
{
    const struct slot *slot = &g_array_index(text->slots, struct slot, number);

    return piece_at(text,
                    slot->first_piece + (slot->part ? st_time_part_choose(slot->part, time) : 0));
}

static int measure_line(const struct st_text *text, const struct line *line,
                        const struct st_civil_time *time)
{
    int width = 2 * text->padding;

    for (guint i = line->first_slot; i < line->end_slot; i++)
        width += choose_piece(text, i, time)->advance;
    return width;
}

/* Returns the end of what it has added at @next. */
static struct st_sprite *place_layer(const struct st_text *text, const struct st_civil_time *time,
                                     int width, bool is_outline, struct st_sprite *next)
{
    for (guint k = 0; k < text->lines->len; k++) {
        const struct line *line = &g_array_index(text->lines, struct line, k);
        int pen =
            text->padding + (width - measure_line(text, line, time)) * (int)line->alignment / 2;

        for (guint i = line->first_slot; i < line->end_slot; i++) {
            const struct piece *piece = choose_piece(text, i, time);
            struct st_sprite sprite = is_outline ? piece->outline : piece->fill;

            sprite.x += pen;
            sprite.y += line->baseline;
            pen += piece->advance;
            if (sprite.width > 0)
                *next++ = sprite;
        }
    }
    return next;
}

/* All outlines come first, or each would cut into the glyph before it. */
int st_text_place(const struct st_text *text, struct st_osd_time when, struct st_sprite sprites[],
                  int *width)
{
    const struct st_civil_time time =
        st_civil_time_at(when.is_position ? NULL : text->format->zone, when.ns);
    struct st_sprite *next = sprites;

    *width = 0;
    for (guint i = 0; i < text->lines->len; i++)
        *width =
            MAX(*width, measure_line(text, &g_array_index(text->lines, struct line, i), &time));
    if (text->box.sheet) {
        *next = text->box;
        next++->width = *width;
    } else {
        next = place_layer(text, &time, *width, true, next);
    }
    return (int)(place_layer(text, &time, *width, false, next) - sprites);
}
