#include "lib/overlay/choice.h"

#include "lib/util/text.h"

static const struct st_choice names[] = {
    { "panorama", ST_DEBUG_VIEW_PANORAMA }, { "seams", ST_DEBUG_VIEW_SEAMS },
    { "tint", ST_DEBUG_VIEW_TINT },         { "difference", ST_DEBUG_VIEW_DIFFERENCE },
    { "camera", ST_DEBUG_VIEW_CAMERA },     { NULL },
};

bool st_is_debug_view_name(const char *view)
{
    return !view || st_choice_by_name(names, view);
}

bool st_debug_view_choose(struct st_debug_view *choice, const char *view, const char *camera,
                          GError **error)
{
    const struct st_choice *named = view ? st_choice_by_name(names, view) : &names[0];

    if (!named) {
        g_autofree char *shown = st_quote_safely(view, false);

        return st_invalid(error, "there is no view %s; expected " ST_DEBUG_VIEW_NAMES, shown);
    }
    if (named->value == ST_DEBUG_VIEW_CAMERA && !camera)
        return st_invalid(error, "the view \"camera\" needs the name of a camera");
    if (named->value != ST_DEBUG_VIEW_CAMERA && camera)
        return st_invalid(error, "only the view \"camera\" takes the name of a camera");
    *choice = (struct st_debug_view){ named->value, camera };
    return true;
}
