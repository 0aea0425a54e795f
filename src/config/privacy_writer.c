/* Keeping privacy masks on their cameras' pixels when a config is rewritten. */
#include <string.h>

#include "config/privacy.h"
#include "config/syntax.h"
#include "lib/privacy/carry.h"
#include "lib/util/log.h"

typedef const struct st_syntax_node Node;

enum {
    CORNERS_A_LINE = 4
};

/* The old text, copied up to each place that changes. */
struct rewriter {
    const char *rest;
    GString *out;
};

static Node *find(Node *group, const char *key)
{
    return st_syntax_find(group, key, strlen(key));
}

/* Copies what comes before @span, and leaves that out. */
static GString *cut(struct rewriter *rewriter, struct st_text_span span)
{
    g_string_append_len(rewriter->out, rewriter->rest, span.start - rewriter->rest);
    rewriter->rest = span.end;
    return rewriter->out;
}

static void append_polygon(GString *out, const struct st_polygon *polygon)
{
    for (int i = 0; i < polygon->corner_count; i++)
        g_string_append_printf(out, "%s[%s, %s]",
                               i == 0               ? "( "
                               : i % CORNERS_A_LINE ? ", "
                                                    : ",\n                ",
                               st_number_text(polygon->corners[i].yaw + 0.0).text,
                               st_number_text(polygon->corners[i].pitch + 0.0).text);
    g_string_append(out, " )");
}

static void rewrite_mask(struct rewriter *rewriter, Node *item, const struct st_privacy_mask *mask)
{
    for (Node *setting = item->first; setting; setting = setting->next)
        if (setting == find(item, "margin")) {
            g_string_append(cut(rewriter, setting->value), st_number_text(mask->margin).text);
        } else if (setting == find(item, "polygon")) {
            append_polygon(cut(rewriter, setting->value), &mask->polygon);
            if (mask->margin > 0 && !find(item, "margin"))
                g_string_append_printf(rewriter->out, "; margin = %s",
                                       st_number_text(mask->margin).text);
        }
}

static void append_mask(GString *out, const struct st_config *config,
                        const struct st_privacy_mask *mask)
{
    bool is_taken = false;

    for (int i = 0; !config->context.privacy->masks[i].drawn_on; i++)
        is_taken |= strcmp(config->context.privacy->masks[i].name, mask->name) == 0;
    g_string_append(out, "\n  { name = \"");
    for (const char *each = mask->name; *each; each++)
        g_string_append_printf(out, "%s%c", strchr("\"\\", *each) ? "\\" : "", *each);
    g_string_append_printf(out, "%s\"; style = \"%s\"; margin = %s; nearest = %s;\n    polygon = ",
                           is_taken ? " (drawn)" : "", st_privacy_style_name(mask->style),
                           st_number_text(mask->margin).text, st_number_text(mask->nearest).text);
    append_polygon(out, &mask->polygon);
    g_string_append(out, "; }");
}

/* After the last item of @list, which may be NULL. Commas separate the @items. */
static void add_items(struct rewriter *rewriter, Node *list, const char *items)
{
    Node *last = list ? list->first : NULL;

    while (last && last->next)
        last = last->next;

    const char *end = last   ? last->value.end
                      : list ? list->value.start + 1
                             : strchr(rewriter->rest, 0);
    g_string_append_printf(cut(rewriter, (struct st_text_span){ end, end }), "%s%s%s",
                           last   ? ","
                           : list ? ""
                                  : "\nprivacy = (",
                           items, list ? "" : "\n);\n");
}

static bool is_same(const struct st_privacy_mask *a, const struct st_privacy_mask *b)
{
    for (int i = 0; i < MIN(a->polygon.corner_count, b->polygon.corner_count); i++)
        if (a->polygon.corners[i].yaw != b->polygon.corners[i].yaw ||
            a->polygon.corners[i].pitch != b->polygon.corners[i].pitch)
            return false;
    return a->polygon.corner_count == b->polygon.corner_count && a->margin == b->margin;
}

char *st_config_revise_masks(const char *text, const struct st_config *config,
                             const struct st_rig *rig, const char *path, GError **error)
{
    const struct st_privacy_masks *masks = config->context.privacy;
    g_autoptr(GString) out = g_string_new(NULL), added = g_string_new(NULL);
    struct rewriter rewriter = { text, out };
    g_auto(StSyntax) syntax;

    if (!st_syntax_parse(&syntax, text, path, error) || !st_config_check_masks(config, error))
        return NULL;

    Node *list = find(&syntax.root, "privacy"), *item = list ? list->first : NULL;
    for (int i = 0; masks && i < masks->count; i++, item = item ? item->next : NULL) {
        const struct st_privacy_mask *mask = &masks->masks[i];
        g_auto(StPrivacyMask) carried = { 0 };

        /* The stored file goes with the config's name. */
        if (mask->drawn_on && st_file_is_same(path, config->path))
            continue;
        if (!st_privacy_carry_to_config(masks, mask, rig, &carried, error)) {
            g_prefix_error(error,
                           "cannot keep privacy mask \"%s\" in its place; remove it, and "
                           "set it again afterwards: ",
                           mask->name);
            return NULL;
        }
        if (!item) {
            append_mask(g_string_append(added, added->len ? "," : ""), config, &carried);
            st_log(ST_LOG_INFO, NULL, "the drawn privacy mask \"%s\" is now in %s", mask->name,
                   path);
        } else if (!is_same(mask, &carried)) {
            rewrite_mask(&rewriter, item, &carried);
            st_log(ST_LOG_WARNING, NULL,
                   "privacy mask \"%s\" has new corners and a margin of %g degrees, to stay on the "
                   "same pixels; look at it",
                   mask->name, carried.margin);
        }
    }
    if (added->len > 0)
        add_items(&rewriter, list, added->str);
    g_string_append(out, rewriter.rest);

    g_autoptr(StConfig) trial = masks ? st_config_parse(out->str, path, error) : NULL;
    return trial || !masks ? g_strdup(out->str) : NULL;
}

bool st_config_file_check_no_masks(const char *path, GError **error)
{
    g_autofree char *text = g_file_test(path, G_FILE_TEST_IS_REGULAR)
                                ? st_file_read_text(path, ST_MAX_CONFIG_BYTES, NULL)
                                : NULL;
    g_auto(StSyntax) syntax;
    Node *list = st_syntax_parse(&syntax, text ? text : "", path, NULL)
                     ? find(&syntax.root, "privacy")
                     : NULL;

    return !list || !list->first ||
           st_invalid(error,
                      "%s has privacy masks, which would be lost; write another file, and set them "
                      "there",
                      path);
}
