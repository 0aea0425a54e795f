#include "lib/rig/rig.h"

#include <stdlib.h>
#include <string.h>

void st_rig_copy(struct st_rig *to, const struct st_rig *from)
{
    *to = *from;
    for (int i = 0; i < to->camera_count; i++) {
        struct st_camera *camera = &to->cameras[i];

        camera->name = g_strdup(camera->name);
        camera->bitmap_mask = st_bitmap_mask_ref(camera->bitmap_mask);
        camera->masks = g_new(struct st_mask, camera->mask_count);
        for (int m = 0; m < camera->mask_count; m++) {
            const struct st_mask *mask = &from->cameras[i].masks[m];

            camera->masks[m].corner_count = mask->corner_count;
            camera->masks[m].corners = g_new(struct st_point, mask->corner_count);
            memcpy(camera->masks[m].corners, mask->corners,
                   mask->corner_count * sizeof(*mask->corners));
        }
    }
}

bool st_rig_for_view(struct st_rig *to, const struct st_rig *from, const struct st_view *view,
                     GError **error)
{
    struct st_panorama panorama = from->panorama;

    if (view && !st_panorama_of_view(&panorama, &from->panorama, view, error))
        return false;
    st_rig_copy(to, from);
    to->panorama = panorama;
    return true;
}

void st_rig_clear(struct st_rig *rig)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        for (int m = 0; m < rig->cameras[i].mask_count; m++)
            g_free(rig->cameras[i].masks[m].corners);
        g_free(rig->cameras[i].masks);
        st_bitmap_mask_unref(rig->cameras[i].bitmap_mask);
        g_free(rig->cameras[i].name);
    }
    *rig = (struct st_rig){ 0 };
}

struct st_rig *st_rig_duplicate(const struct st_rig *rig)
{
    struct st_rig *copy = rig ? g_new0(struct st_rig, 1) : NULL;

    if (rig)
        st_rig_copy(copy, rig);
    return copy;
}

void st_rig_free(struct st_rig *rig)
{
    if (rig)
        st_rig_clear(rig);
    g_free(rig);
}

int st_rig_find_camera(const struct st_rig *rig, const char *name)
{
    for (int i = 0; i < rig->camera_count; i++)
        if (strcmp(rig->cameras[i].name, name) == 0)
            return i;
    return -1;
}

/* A name comes first, since it may be a number too. */
int st_rig_pick_camera(const struct st_rig *rig, const char *wanted, GError **error)
{
    int named = st_rig_find_camera(rig, wanted);
    char *end;
    guint64 index = g_ascii_strtoull(wanted, &end, 10);

    if (named >= 0)
        return named;
    if (g_ascii_isdigit(*wanted) && !*end && index < (guint64)rig->camera_count)
        return (int)index;

    g_autoptr(GString) names = g_string_new(NULL);
    for (int i = 0; i < rig->camera_count; i++)
        g_string_append_printf(names, "%s, ", rig->cameras[i].name);
    g_set_error(error, ST_ERROR, ST_ERROR_INVALID,
                "there is no camera '%s'; expected %sor a number from 0 to %d", wanted, names->str,
                rig->camera_count - 1);
    return -1;
}

double st_rig_feather_px(const struct st_rig *rig)
{
    double width = st_radians(rig->feather) * st_panorama_scale(&rig->panorama);

    if (rig->blend == ST_BLEND_CUT)
        return 0;
    return rig->blend == ST_BLEND_MULTIBAND ? fmin(width, ST_FINEST_BAND_PX) : width;
}

bool st_camera_hide_transparent(struct st_camera *camera, const struct st_bitmap_mask *mask,
                                GError **error)
{
    g_auto(StBitmap) bitmap = { 0 };

    if (!mask)
        return true;
    if (!st_bitmap_init(&bitmap, camera->width, camera->height, error))
        return false;
    st_bitmap_add(&bitmap, &mask->bitmap);
    if (camera->bitmap_mask)
        st_bitmap_add(&bitmap, &camera->bitmap_mask->bitmap);
    st_bitmap_mask_unref(camera->bitmap_mask);
    camera->bitmap_mask = st_bitmap_mask_new(&bitmap, error);
    return camera->bitmap_mask != NULL;
}

static bool vignetting_equal(const struct st_vignetting *a, const struct st_vignetting *b)
{
    for (int i = 0; i < ST_VIGNETTING_TERMS; i++)
        if (a->k[i] != b->k[i])
            return false;
    return a->has_centre == b->has_centre && a->centre.x == b->centre.x &&
           a->centre.y == b->centre.y;
}

static bool lens_equal(const struct st_lens_params *a, const struct st_lens_params *b)
{
    for (int i = 0; i < ST_LENS_MAX_COEFFICIENTS; i++)
        if (a->distortion[i] != b->distortion[i])
            return false;
    return a->model == b->model && a->hfov == b->hfov && a->fx == b->fx && a->fy == b->fy &&
           a->has_centre == b->has_centre && a->cx == b->cx && a->cy == b->cy &&
           a->skew == b->skew && a->xi == b->xi && a->alpha == b->alpha && a->beta == b->beta &&
           a->hugin.projection == b->hugin.projection && a->hugin.a == b->hugin.a &&
           a->hugin.b == b->hugin.b && a->hugin.c == b->hugin.c && a->hugin.d == b->hugin.d &&
           a->hugin.e == b->hugin.e && a->hugin.g == b->hugin.g && a->hugin.t == b->hugin.t &&
           vignetting_equal(&a->vignetting, &b->vignetting);
}

static bool mask_equal(const struct st_mask *a, const struct st_mask *b)
{
    if (a->corner_count != b->corner_count)
        return false;
    for (int i = 0; i < a->corner_count; i++)
        if (a->corners[i].x != b->corners[i].x || a->corners[i].y != b->corners[i].y)
            return false;
    return true;
}

bool st_camera_same_view(const struct st_camera *a, const struct st_camera *b)
{
    if (a->mask_count != b->mask_count || !st_bitmap_mask_equal(a->bitmap_mask, b->bitmap_mask))
        return false;
    for (int i = 0; i < a->mask_count; i++)
        if (!mask_equal(&a->masks[i], &b->masks[i]))
            return false;
    return a->width == b->width && a->height == b->height && a->stretch == b->stretch &&
           lens_equal(&a->lens, &b->lens) && st_pose_equal(&a->pose, &b->pose) &&
           a->plane.yaw == b->plane.yaw && a->plane.pitch == b->plane.pitch &&
           a->plane.distance == b->plane.distance && a->warp.stretch == b->warp.stretch &&
           a->warp.shear == b->warp.shear && a->crop.shape == b->crop.shape &&
           memcmp(&a->crop.rect, &b->crop.rect, sizeof(a->crop.rect)) == 0;
}

bool st_rig_equal(const struct st_rig *a, const struct st_rig *b)
{
    if (a->camera_count != b->camera_count)
        return false;
    for (int i = 0; i < a->camera_count; i++)
        if (g_strcmp0(a->cameras[i].name, b->cameras[i].name) != 0 ||
            !st_camera_same_view(&a->cameras[i], &b->cameras[i]))
            return false;
    return a->blend == b->blend && a->feather == b->feather &&
           a->dynamic_seams == b->dynamic_seams && a->antialias == b->antialias &&
           a->match_parallax == b->match_parallax && st_panorama_equal(&a->panorama, &b->panorama);
}

/* Up to a pixel of rounding in the smaller picture, as 854x480 is 16:9. */
bool st_camera_has_shape(const struct st_camera *camera, struct st_size size)
{
    long mismatch = labs((long)size.width * camera->height - (long)size.height * camera->width);

    return mismatch <= MAX(MIN(camera->width, camera->height), MIN(size.width, size.height));
}

bool st_camera_is_calibrated_as_stored(const struct st_camera *camera, bool by_key,
                                       enum st_orientation orientation, struct st_size stored,
                                       struct st_size square)
{
    bool as_stored = st_camera_has_shape(camera, stored) || st_camera_has_shape(camera, square);
    bool as_shown = st_camera_has_shape(camera, st_size_oriented(stored, orientation)) ||
                    st_camera_has_shape(camera, st_size_oriented(square, orientation));
    long alike = (long)(camera->width - camera->height) * (square.width - square.height);

    if (as_stored != as_shown)
        return as_stored;
    if (!as_stored && orientation & ST_TRANSPOSE && alike != 0)
        return alike > 0; /* stretched, but both wide or both tall */
    return by_key;
}

bool st_camera_accepts(const struct st_camera *camera, struct st_size size, GError **error)
{
    if (size.width < 1 || size.height < 1 || size.width > ST_MAX_SIDE || size.height > ST_MAX_SIDE)
        return st_invalid(error, "its frames are %dx%d; the limit is %d pixels a side", size.width,
                          size.height, ST_MAX_SIDE);

    if (!camera->stretch && !st_camera_has_shape(camera, size))
        return st_invalid(
            error,
            "its frames are %dx%d, but it is calibrated for %dx%d, which is another "
            "aspect ratio; if they show the same view squeezed, set fit = \"stretch\"",
            size.width, size.height, camera->width, camera->height);
    return true;
}

bool st_size_parse(const char *text, int *width, int *height)
{
    char *end;
    const guint64 across = g_ascii_strtoull(text, &end, 10);
    const guint64 down = *end == 'x' ? g_ascii_strtoull(end + 1, &end, 10) : 0;

    if (*end || MIN(across, down) < 2 || MAX(across, down) > ST_MAX_SIDE)
        return false;
    *width = (int)across;
    *height = (int)down;
    return true;
}
