#include "config/writer.h"

#include <string.h>

#include "config/location.h"
#include "config/sections.h"
#include "config/syntax.h"
#include "lib/util/file.h"

#define COLUMNS 100

static const char stream_example[] =
    "\n# To put the panorama on air, give each camera a live source and add a stream:\n"
    "# streams = ( { name = \"main\"; codec = \"h264\"; bitrate_kbps = 8000;\n"
    "#               serve = [ \"rtsp://127.0.0.1:8554/main\" ]; } );\n";

/* Text that fills its lines, and then carries on under the end of what led the first. */
struct page {
    GString *text;
    gsize line_start, indent;
    bool in_comment;
};

static void start_line(struct page *page, const char *lead)
{
    g_string_append_c(page->text, '\n');
    page->line_start = page->text->len;
    page->in_comment = *lead == '#';
    page->indent = page->in_comment ? strlen("#  ") : strlen(lead);
    g_string_append(page->text, lead);
}

G_GNUC_PRINTF(2, 3) static void put(struct page *page, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *piece = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    gsize column = page->text->len - page->line_start;
    if (column + 1 + strlen(piece) > COLUMNS && column > page->indent) {
        page->line_start = page->text->len + 1;
        g_string_append_printf(page->text, "\n%-*s", (int)page->indent,
                               page->in_comment ? "#" : "");
    }
    g_string_append_printf(page->text, " %s", piece);
}

/* With quotes, backslashes, control characters and stray bytes escaped, and other scripts kept. */
static char *escape(const char *text)
{
    GString *escaped = g_string_new(NULL);

    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);

        if (!g_unichar_validate(character) || g_unichar_iscntrl(character)) {
            g_string_append_printf(escaped, "\\x%02x", (guchar)*text++);
            continue;
        }
        if (character == '"' || character == '\\')
            g_string_append_c(escaped, '\\');
        g_string_append_unichar(escaped, character);
        text = g_utf8_next_char(text);
    }
    return g_string_free(escaped, FALSE);
}

static void put_text(struct page *page, const char *key, const char *text)
{
    g_autofree char *escaped = escape(text);

    put(page, "%s = \"%s\";", key, escaped);
}

static void put_number(struct page *page, const char *key, double number)
{
    put(page, "%s = %s;", key, st_number_text(number).text);
}

static void put_unless_zero(struct page *page, const char *key, double number)
{
    if (number != 0)
        put_number(page, key, number);
}

static void put_numbers(struct page *page, const char *key, const double numbers[], int count)
{
    for (int i = 0; i < count; i++)
        put(page, "%s%s%s%s", i == 0 ? key : "", i == 0 ? " = [ " : "",
            st_number_text(numbers[i]).text, i + 1 < count ? "," : " ];");
}

static void end_crop(struct page *page, struct st_rect rect)
{
    put(page, "left = %d; right = %d; top = %d; bottom = %d;", rect.left, rect.right, rect.top,
        rect.bottom);
    put(page, "};");
}

/* A group of numbers, on a line of its own. */
static void write_group(struct page *page, const char *lead, const char *const keys[],
                        const double numbers[])
{
    start_line(page, lead);
    for (int i = 0; keys[i]; i++)
        put_number(page, keys[i], numbers[i]);
    put(page, "};");
}

static void write_pose(struct page *page, const char *lead, const struct st_pose *pose, bool moved)
{
    write_group(page, lead, moved ? ST_POSE_KEYS : ST_ANGLE_KEYS,
                (double[]){ pose->yaw, pose->pitch, pose->roll, pose->x, pose->y, pose->z });
}

static void write_comment(struct page *page, const char *comment)
{
    g_autofree char *escaped = st_is_printable(comment) ? g_strdup(comment) : escape(comment);
    g_auto(GStrv) words = g_strsplit(escaped, " ", -1);

    start_line(page, "#");
    for (char **word = words; *word; word++)
        put(page, "%s", *word);
}

static void write_panorama(struct page *page, const struct st_panorama *panorama)
{
    start_line(page, "panorama = {");
    put_text(page, "projection", st_choice_name(st_projection_names, panorama->projection));
    put(page, "width = %d; height = %d;", panorama->width, panorama->height);
    put_unless_zero(page, "hfov", panorama->hfov);
    put_unless_zero(page, "pixels_per_metre", panorama->pixels_per_metre);
    if (st_panorama_inverse_depth(panorama) > 0)
        put_number(page, "distance", panorama->distance);
    if (st_vector_length(panorama->centre) > 0)
        write_group(page, "             centre = {", ST_NAMES("x", "y", "z"),
                    (double[]){ panorama->centre.x, panorama->centre.y, panorama->centre.z });
    if (st_pose_is_turned(&panorama->rotate))
        write_pose(page, "             rotate = {", &panorama->rotate, false);
    if (st_panorama_output_width(panorama) != panorama->width ||
        st_panorama_output_height(panorama) != panorama->height) {
        start_line(page, "             crop = {");
        end_crop(page, panorama->crop);
    }
    put(page, "};");
}

static void put_hugin_terms(struct page *page, struct st_lens_params lens)
{
    put_text(page, "projection", st_choice_name(st_hugin_projection_names, lens.hugin.projection));
    put_number(page, "hfov", lens.hfov);
    for (int i = 0; ST_HUGIN_KEYS[i]; i++)
        put_unless_zero(page, ST_HUGIN_KEYS[i], *st_hugin_term(&lens, i));
}

static void put_opencv_terms(struct page *page, const struct st_lens_params *lens)
{
    int count = ST_LENS_MAX_COEFFICIENTS;

    put_unless_zero(page, "hfov", lens->hfov);
    put_unless_zero(page, "fx", lens->fx);
    put_unless_zero(page, "fy", lens->fy);
    if (lens->has_centre) {
        put_number(page, "cx", lens->cx);
        put_number(page, "cy", lens->cy);
    }
    put_unless_zero(page, "skew", lens->skew);
    if (lens->model == ST_LENS_UNIFIED || lens->model == ST_LENS_DOUBLE_SPHERE)
        put_number(page, "xi", lens->xi);
    if (lens->model == ST_LENS_DOUBLE_SPHERE || lens->model == ST_LENS_EXTENDED_UNIFIED)
        put_number(page, "alpha", lens->alpha);
    put_unless_zero(page, "beta", lens->beta);
    while (count > 0 && lens->distortion[count - 1] == 0)
        count--;
    put_numbers(page, "distortion", lens->distortion, count);
}

static void write_blend(struct page *page, const struct st_rig *rig)
{
    bool has_width = rig->feather != st_default_blend_width(rig->blend);

    if (rig->blend != ST_BLEND_FEATHER || has_width || rig->dynamic_seams) {
        start_line(page, "blend = {");
        if (rig->blend != ST_BLEND_FEATHER)
            put_text(page, "mode", st_choice_name(st_blend_mode_names, rig->blend));
        if (has_width)
            put_number(page, "width", rig->feather);
        if (rig->dynamic_seams)
            put_text(page, "seams", st_choice_name(st_seam_names, true));
        put(page, "};");
    }
    if (rig->antialias)
        start_line(page, "antialias = true;");
    if (rig->match_parallax)
        start_line(page, "match_parallax = true;");
}

static void write_lens(struct page *page, const struct st_lens_params *lens)
{
    start_line(page, "    lens = {");
    put_text(page, "model", st_choice_name(st_lens_model_names, lens->model));
    if (lens->model == ST_LENS_HUGIN)
        put_hugin_terms(page, *lens);
    else
        put_opencv_terms(page, lens);
    if (st_vignetting_is_set(&lens->vignetting))
        put_numbers(page, "vignetting", lens->vignetting.k, ST_VIGNETTING_TERMS);
    if (lens->vignetting.has_centre)
        put_numbers(page, "vignetting_centre",
                    (double[]){ lens->vignetting.centre.x, lens->vignetting.centre.y }, 2);
    put(page, "};");
}

static void write_masks(struct page *page, const struct st_camera *camera, const char *file)
{
    start_line(page, "    masks = (");
    if (file) {
        start_line(page, "      {");
        put_text(page, "file", file);
        put(page, "}%s", camera->mask_count > 0 ? "," : " );");
    }
    for (int m = 0; m < camera->mask_count; m++) {
        const struct st_mask *mask = &camera->masks[m];

        start_line(page, "      { polygon = (");
        for (int i = 0; i < mask->corner_count; i++)
            put(page, "[%s, %s]%s", st_number_text(mask->corners[i].x).text,
                st_number_text(mask->corners[i].y).text, i + 1 < mask->corner_count ? "," : "");
        put(page, "); }%s", m + 1 < camera->mask_count ? "," : " );");
    }
}

static void write_camera(struct page *page, const struct st_camera *camera,
                         const struct st_camera_settings *settings)
{
    start_line(page, "  {");
    put_text(page, "name", camera->name);
    put_text(page, "source", settings->source);

    start_line(page, "   ");
    put(page, "width = %d; height = %d;", camera->width, camera->height);
    if (camera->stretch)
        put_text(page, "fit", "stretch");
    if (settings->stored_orientation)
        put_text(page, "orientation", "stored");
    if (settings->gain[0] != 1 || settings->gain[1] != 1 || settings->gain[2] != 1)
        put_numbers(page, "gain", settings->gain, 3);

    write_lens(page, &camera->lens);
    write_pose(page, "    pose = {", &camera->pose, st_pose_is_moved(&camera->pose));
    if (camera->plane.distance > 0)
        write_group(page, "    plane = {", ST_NAMES("yaw", "pitch", "distance"),
                    (double[]){ camera->plane.yaw, camera->plane.pitch, camera->plane.distance });
    if (st_ground_warp_size(camera->warp) > 0)
        write_group(page, "    warp = {", ST_NAMES("stretch", "shear"),
                    (double[]){ camera->warp.stretch, camera->warp.shear });
    if (camera->crop.shape != ST_CROP_NONE) {
        start_line(page, "    crop = {");
        put_text(page, "shape", st_choice_name(st_crop_shape_names, camera->crop.shape));
        end_crop(page, camera->crop.rect);
    }
    if (camera->mask_count > 0 || settings->mask_file)
        write_masks(page, camera, settings->mask_file);
}

char *st_config_write(const struct st_rig *rig, const struct st_camera_settings settings[],
                      const char *const comments[])
{
    struct page page = { g_string_new("# A rig for stitchd; its configuration.md has every key.") };

    for (; *comments; comments++)
        write_comment(&page, *comments);
    g_string_append_printf(page.text, "\nversion = %d;\n", ST_CONFIG_VERSION);
    write_panorama(&page, &rig->panorama);
    write_blend(&page, rig);
    start_line(&page, "match_exposure = true;");

    g_string_append(page.text, "\n\n# Angles are degrees. Lens, crop and masks are in pixels of a "
                               "camera's width and height.\ncameras = (");
    for (int i = 0; i < rig->camera_count; i++) {
        write_camera(&page, &rig->cameras[i], &settings[i]);
        g_string_append(page.text, i + 1 < rig->camera_count ? " },\n" : " }\n);\n");
    }
    return g_string_free(g_string_append(page.text, stream_example), FALSE);
}

/* Editing a config's text in place, with none of its comments lost. New values are taken from the
 * text that the writer makes of the new rig. */

typedef const struct st_syntax_node Node;

struct edit {
    struct st_text_span old;
    char *text;
};

struct editor {
    const GArray *comments; /* of the old text */
    GArray *edits;          /* in any order; they must not overlap */
};

static Node *find(Node *group, const char *key)
{
    return st_syntax_find(group, key, strlen(key));
}

static int length_of(struct st_text_span span)
{
    return (int)(span.end - span.start);
}

static Node *namesake(Node *group, Node *setting)
{
    return st_syntax_find(group, setting->key.start, length_of(setting->key));
}

/* Takes @text. */
static void add_edit(const struct editor *editor, const char *start, const char *end, char *text)
{
    g_array_append_vals(editor->edits, &(struct edit){ { start, end }, text }, 1);
}

/* Each is followed by a space, or by a new line if it needs one. */
static char *comments_in(const struct editor *editor, struct st_text_span span)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < editor->comments->len; i++) {
        const struct st_text_span comment = g_array_index(editor->comments, struct st_text_span, i);

        if (comment.start >= span.start && comment.start < span.end)
            g_string_append_printf(text, "%.*s%s", length_of(comment), comment.start,
                                   g_str_has_prefix(comment.start, "/*") ? " " : "\n    ");
    }
    return g_string_free(text, FALSE);
}

static void remove_setting(const struct editor *editor, Node *setting)
{
    const struct st_text_span whole = { setting->key.start, setting->end };

    add_edit(editor, whole.start, whole.end, comments_in(editor, whole));
}

/* On a line of its own before the closing brace, so that no comment seems to be about it. */
static void add_setting(const struct editor *editor, Node *group, Node *fresh, int indent)
{
    const char *end = group->value.end - 1;

    while (g_ascii_isspace(end[-1]))
        end--;
    add_edit(editor, end, end,
             g_strdup_printf("\n%*s%.*s = %.*s;", indent, "", length_of(fresh->key),
                             fresh->key.start, length_of(fresh->value), fresh->value.start));
}

/* NAN if it is no number. */
static double number_in(Node *node)
{
    char *end;
    double number = g_ascii_strtod(node->value.start, &end);

    return end == node->value.end ? number : NAN;
}

/* The comments within it go before the new value. */
static void replace_whole(const struct editor *editor, Node *old, Node *fresh)
{
    g_autofree char *comments = comments_in(editor, old->value);

    if (number_in(old) != number_in(fresh))
        add_edit(editor, old->value.start, old->value.end,
                 g_strdup_printf("%s%.*s", comments, length_of(fresh->value), fresh->value.start));
}

/* -1 if it is no list. */
static int count_items(Node *list)
{
    int count = 0;

    for (Node *item = list->first; item; item = item->next)
        count++;
    return strchr("[(", *list->value.start) ? count : -1;
}

/* Item by item, if both are lists of one length. */
static void replace_value(const struct editor *editor, Node *old, Node *fresh)
{
    if (count_items(old) < 0 || count_items(old) != count_items(fresh))
        replace_whole(editor, old, fresh);
    else
        for (old = old->first, fresh = fresh->first; old && fresh;
             old = old->next, fresh = fresh->next)
            replace_whole(editor, old, fresh);
}

/* Setting by setting, so that each comment stays beside what it is about. */
static void merge_group(const struct editor *editor, Node *group, Node *written)
{
    for (Node *old = group->first; old; old = old->next) {
        /* The writer leaves out a position of 0, where the user may have a remark on it. */
        bool implied =
            length_of(old->key) == 1 && strchr("xyz", *old->key.start) && number_in(old) == 0;

        if (namesake(written, old))
            replace_value(editor, old, namesake(written, old));
        else if (!implied)
            remove_setting(editor, old);
    }
    for (Node *fresh = written->first; fresh; fresh = fresh->next)
        if (!namesake(group, fresh))
            add_setting(editor, group, fresh, 13);
}

/* Gives @key in @group the value that it has in @written, or removes it if it has none there. */
static void update(const struct editor *editor, Node *group, Node *written, const char *key)
{
    Node *old = find(group, key), *fresh = find(written, key);
    g_autofree char *comments = old ? comments_in(editor, old->value) : NULL;

    if (old && fresh && *comments && *old->value.start == '{' && *fresh->value.start == '{')
        merge_group(editor, old, fresh);
    else if (old && fresh)
        replace_value(editor, old, fresh);
    else if (old)
        remove_setting(editor, old);
    else if (fresh)
        add_setting(editor, group, fresh, 4);
}

static int by_position(const void *a, const void *b)
{
    const char *one = ((const struct edit *)a)->old.start;
    const char *other = ((const struct edit *)b)->old.start;

    return (one > other) - (one < other);
}

static char *apply_edits(const char *text, GArray *edits)
{
    GString *out = g_string_new(NULL);

    g_array_sort(edits, by_position);
    for (guint i = 0; i < edits->len; i++) {
        const struct edit *edit = &g_array_index(edits, struct edit, i);

        g_string_append_len(out, text, edit->old.start - text);
        g_string_append(out, edit->text);
        g_free(edit->text);
        text = edit->old.end;
    }
    return g_string_free(g_string_append(out, text), FALSE);
}

/* A config's keys */

/* @node may be NULL. */
static void make_absolute(const struct editor *editor, Node *node, const char *folder)
{
    const char *path = node ? node->value.start + 1 : NULL;
    g_autofree char *scheme = path ? st_uri_scheme(path) : NULL, *escaped = escape(folder);

    if (path && *path != '/' && !scheme)
        add_edit(editor, path, path, g_strconcat(escaped, "/", NULL));
}

static Node *first_item(Node *group, const char *key)
{
    Node *list = find(group, key);

    return list ? list->first : NULL;
}

static void make_overlays_absolute(const struct editor *editor, Node *owner, const char *folder)
{
    for (Node *overlay = first_item(owner, "overlays"); overlay; overlay = overlay->next) {
        make_absolute(editor, find(overlay, "image"), folder);
        make_absolute(editor, find(overlay, "nadir"), folder);
    }
}

static void make_paths_absolute(const struct editor *editor, Node *root,
                                const struct st_config *config, const char *folder)
{
    const struct st_input_config *input = config->inputs;
    const struct st_stream_config *settings = config->streams;

    for (Node *camera = first_item(root, "cameras"); camera; camera = camera->next, input++) {
        if (input->source.kind == ST_SOURCE_FILE)
            make_absolute(editor, find(camera, "source"), folder);
        for (Node *mask = first_item(camera, "masks"); mask; mask = mask->next)
            make_absolute(editor, find(mask, "file"), folder);
    }
    for (Node *stream = first_item(root, "streams"); stream; stream = stream->next, settings++) {
        Node *audio = find(stream, "audio"), *source = find(audio, "source");

        make_overlays_absolute(editor, stream, folder);
        if (settings->audio.kind == ST_AUDIO_FILE)
            make_absolute(editor, source ? source : audio, folder);
    }
    for (Node *view = first_item(root, "views"); view; view = view->next)
        make_overlays_absolute(editor, view, folder);
    make_overlays_absolute(editor, find(root, "panorama"), folder);
    make_absolute(editor, find(find(root, "control"), "socket"), folder);
}

static void revise_camera(const struct editor *editor, Node *camera, Node *written,
                          const struct st_camera *old, const struct st_camera *fresh)
{
    struct st_camera with_new_lens = *old;

    with_new_lens.lens = fresh->lens;
    if (!st_camera_same_view(old, &with_new_lens))
        update(editor, camera, written, "lens");
    if (!st_pose_equal(&old->pose, &fresh->pose) || !find(camera, "pose"))
        update(editor, camera, written, "pose");
    if (old->crop.shape != fresh->crop.shape)
        update(editor, camera, written, "crop");
    if (st_ground_warp_size(old->warp) > 0 && st_ground_warp_size(fresh->warp) == 0)
        update(editor, camera, written, "warp");
}

char *st_config_revise(const struct st_config *config, const struct st_rig *rig,
                       double gains[ST_MAX_CAMERAS][3], const char *path)
{
    g_autofree char *folder = g_path_get_dirname(config->path),
                    *new_folder = g_path_get_dirname(path);
    struct st_camera_settings settings[ST_MAX_CAMERAS];
    char no_source[] = "";

    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        const double *gain = gains ? gains[i] : config->context.cameras[i].gain;

        settings[i] = (struct st_camera_settings){ no_source, { gain[0], gain[1], gain[2] } };
    }

    g_autofree char *text = st_config_write(rig, settings, (const char *const[]){ NULL });
    g_auto(StSyntax) old;
    g_auto(StSyntax) fresh;
    st_syntax_parse(&old, config->text, config->path, NULL);
    if (!st_syntax_parse(&fresh, text, path, NULL))
        return g_steal_pointer(&text); /* it holds a NaN, for the caller's check to refuse */

    g_autoptr(GArray) edits = g_array_new(FALSE, FALSE, sizeof(struct edit));
    const struct editor editor = { old.comments, edits };
    Node *camera = first_item(&old.root, "cameras"), *written = first_item(&fresh.root, "cameras");
    for (int i = 0; camera && written; i++, camera = camera->next, written = written->next) {
        const double *was = config->context.cameras[i].gain, *gain = settings[i].gain;

        revise_camera(&editor, camera, written, &config->rig.cameras[i], &rig->cameras[i]);
        if (was[0] != gain[0] || was[1] != gain[1] || was[2] != gain[2])
            update(&editor, camera, written, "gain");
    }
    if (!st_pose_equal(&config->rig.panorama.rotate, &rig->panorama.rotate))
        update(&editor, find(&old.root, "panorama"), find(&fresh.root, "panorama"), "rotate");
    if (config->rig.panorama.distance != rig->panorama.distance)
        update(&editor, find(&old.root, "panorama"), find(&fresh.root, "panorama"), "distance");
    if (!st_file_is_same(new_folder, folder))
        make_paths_absolute(&editor, &old.root, config, folder);
    return apply_edits(config->text, edits);
}
