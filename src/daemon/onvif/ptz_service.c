/* ONVIF's PTZ service: its normalised spaces, to and from a view's degrees. */
#include <math.h>
#include <string.h>

#include "config/parse.h"
#include "daemon/onvif/call.h"
#include "lib/util/thread.h"

#define PAN_TILT "http://www.onvif.org/ver10/tptz/PanTiltSpaces/"
#define ZOOM "http://www.onvif.org/ver10/tptz/ZoomSpaces/"
#define POSITION "PositionGenericSpace"
#define TRANSLATION "TranslationGenericSpace"
#define TRANSLATION_IN_VIEW "TranslationSpaceFov"
#define VELOCITY "VelocityGenericSpace"
#define PAN_TILT_SPEED PAN_TILT "GenericSpeedSpace"
#define ZOOM_SPEED ZOOM "ZoomGenericSpeedSpace"

#define PAN_DEGREES 180.0 /* at x = 1 */
#define TILT_DEGREES 90.0
#define ROUNDING 1e-6 /* of a number that a client has from us, or has kept as a float */

/* At a speed or velocity of 1. What goes by the picture's width is slower when zoomed in. */
#define DEGREES_A_SECOND 180.0
#define CENTRING_WIDTHS_A_SECOND 2.0
#define PANNING_WIDTHS_A_SECOND 1.0
#define ZOOMING_WIDTHS_A_SECOND 0.5
#define WIDEST_DEGREES 120.0

/* A tracker takes the first picture after IDLE for a still one, so a move with a speed counts as
 * going on for about as long as its last frame takes to get there. Frigate's calibration also
 * refuses a camera whose smallest move takes under 0.1 s. */
#define SETTLING_NS (200 * ST_MS)

#define PAN_AND_TILT (ST_AXIS_YAW | ST_AXIS_PITCH)

/* Views */

typedef struct view {
    const char *name;
    struct st_ptz *ptz;
    struct st_ptz_limits limits;
    struct st_ptz_status status;
} StPtzView;

static void clear_view(struct view *view)
{
    st_ptz_free(view->ptz);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StPtzView, clear_view)

/* A reload may have just removed it. */
static bool load_view(struct st_call *call, const struct st_profile *profile, struct view *view)
{
    view->name = profile->stream->view;
    view->ptz = view->name ? st_views_copy(call->views, view->name, &view->status, NULL) : NULL;
    if (view->ptz)
        view->limits = st_ptz_get_limits(view->ptz);
    return view->ptz;
}

static bool open_view(struct st_call *call, const struct st_profile *profile, struct view *view)
{
    if (profile && !load_view(call, profile, view))
        st_call_fail(call, ST_BAD_VALUE "NoPTZProfile",
                     "only a profile that shows a view can be steered");
    return view->ptz;
}

static bool has_zoom(const struct view *view)
{
    return view->limits.min_hfov < view->limits.max_hfov;
}

/* Equal steps of zoom change the field by equal factors. */
static double zoom_of(const struct view *view, double hfov)
{
    const double widest = view->limits.max_hfov;

    return CLAMP(log(hfov / widest) / log(view->limits.min_hfov / widest), 0, 1);
}

static double hfov_of(const struct view *view, double zoom)
{
    const double narrowest = view->limits.min_hfov, widest = view->limits.max_hfov;

    return CLAMP(widest * pow(narrowest / widest, zoom), narrowest, widest);
}

/* A cubemap has no hfov. */
static double width_of(const struct view *view)
{
    return view->status.angles.hfov > 0 ? fmin(view->status.angles.hfov, WIDEST_DEGREES)
                                        : WIDEST_DEGREES;
}

/* Describing a view */

static void add_range(GString *xml, const char *element, double min, double max)
{
    st_xml_add(xml, "<tt:%s><tt:Min>%s</tt:Min><tt:Max>%s</tt:Max></tt:%s>", element,
               ST_XML_NUMBER(min), ST_XML_NUMBER(max), element);
}

/* x runs from @min to 1, and so does y unless the view's limits apply. */
static void add_space(GString *xml, const struct view *view, const char *element, const char *uri,
                      double min)
{
    if (g_str_has_prefix(uri, ZOOM) && !has_zoom(view))
        return;
    st_xml_add(xml, "<tt:%s><tt:URI>%s</tt:URI>", element, uri);
    add_range(xml, "XRange", min, 1);
    if (strcmp(uri, PAN_TILT POSITION) == 0)
        add_range(xml, "YRange", view->limits.min_pitch / TILT_DEGREES,
                  view->limits.max_pitch / TILT_DEGREES);
    else if (g_str_has_prefix(uri, PAN_TILT) && strcmp(uri, PAN_TILT_SPEED) != 0)
        add_range(xml, "YRange", min, 1);
    st_xml_add(xml, "</tt:%s>", element);
}

/* In the schema's order. The misspelling is its own. */
static const struct space {
    const char *element, *uri;
    double min;
    const char *as_default;
} spaces[] = {
    { "AbsolutePanTiltPositionSpace", PAN_TILT POSITION, -1, "AbsolutePantTiltPositionSpace" },
    { "AbsoluteZoomPositionSpace", ZOOM POSITION, 0, "AbsoluteZoomPositionSpace" },
    { "RelativePanTiltTranslationSpace", PAN_TILT TRANSLATION, -1,
      "RelativePanTiltTranslationSpace" },
    { "RelativePanTiltTranslationSpace", PAN_TILT TRANSLATION_IN_VIEW, -1 },
    { "RelativeZoomTranslationSpace", ZOOM TRANSLATION, -1, "RelativeZoomTranslationSpace" },
    { "ContinuousPanTiltVelocitySpace", PAN_TILT VELOCITY, -1, "ContinuousPanTiltVelocitySpace" },
    { "ContinuousZoomVelocitySpace", ZOOM VELOCITY, -1, "ContinuousZoomVelocitySpace" },
    { "PanTiltSpeedSpace", PAN_TILT_SPEED, 0 },
    { "ZoomSpeedSpace", ZOOM_SPEED, 0 },
};

static void add_spaces(GString *xml, const struct view *view, const char *element)
{
    st_xml_add(xml, "<tt:%s>", element);
    for (const struct space *space = spaces; space < spaces + G_N_ELEMENTS(spaces); space++)
        add_space(xml, view, space->element, space->uri, space->min);
    st_xml_add(xml, "</tt:%s>", element);
}

void st_call_add_ptz(struct st_call *call, const struct st_profile *profile, const char *element)
{
    const char *token = profile->parts[ST_PTZ].text;
    g_auto(StPtzView) view = { 0 };
    GString *xml = call->reply;

    if (!load_view(call, profile, &view))
        return;
    st_xml_add(xml, "<%s token=\"%s\">", element, token);
    st_call_add_entity(call, profile, ST_PTZ);
    st_xml_add(xml, "<tt:NodeToken>%s</tt:NodeToken>", token);
    for (const struct space *space = spaces; space < spaces + G_N_ELEMENTS(spaces); space++)
        if (space->as_default && (has_zoom(&view) || !g_str_has_prefix(space->uri, ZOOM)))
            st_xml_add(xml, "<tt:Default%s>%s</tt:Default%s>", space->as_default, space->uri,
                       space->as_default);
    st_xml_add(xml,
               "<tt:DefaultPTZSpeed><tt:PanTilt x=\"1\" y=\"1\" space=\"" PAN_TILT_SPEED "\"/>");
    if (has_zoom(&view))
        st_xml_add(xml, "<tt:Zoom x=\"1\" space=\"" ZOOM_SPEED "\"/>");
    st_xml_add(xml,
               "</tt:DefaultPTZSpeed><tt:DefaultPTZTimeout>PT%sS</tt:DefaultPTZTimeout>"
               "<tt:PanTiltLimits>",
               ST_XML_NUMBER(ST_PTZ_DEFAULT_TIMEOUT_S));
    add_space(xml, &view, "Range", PAN_TILT POSITION, -1);
    st_xml_add(xml, "</tt:PanTiltLimits>");
    if (has_zoom(&view)) {
        st_xml_add(xml, "<tt:ZoomLimits>");
        add_space(xml, &view, "Range", ZOOM POSITION, 0);
        st_xml_add(xml, "</tt:ZoomLimits>");
    }
    st_xml_add(xml, "</%s>", element);
}

static void add_configuration(struct st_call *call, const struct st_profile *profile)
{
    st_call_add_ptz(call, profile, "tptz:PTZConfiguration");
}

static void add_node(struct st_call *call, const struct st_profile *profile)
{
    g_auto(StPtzView) view = { 0 };

    if (!load_view(call, profile, &view))
        return;
    st_xml_add(call->reply, "<tptz:PTZNode token=\"%s\" FixedHomePosition=\"false\">",
               profile->parts[ST_PTZ].text);
    st_call_add_name(call, "tt", view.name);
    add_spaces(call->reply, &view, "SupportedPTZSpaces");
    st_xml_add(call->reply,
               "<tt:MaximumNumberOfPresets>%d</tt:MaximumNumberOfPresets>"
               "<tt:HomeSupported>true</tt:HomeSupported></tptz:PTZNode>",
               ST_MAX_PRESETS);
}

static bool add_each(struct st_call *call,
                     void (*add)(struct st_call *call, const struct st_profile *profile))
{
    for (int i = 0; i < call->profiles.count; i++) {
        const struct st_profile *each = &call->profiles.all[i];

        if (st_profiles_find_part(&call->profiles, ST_PTZ, each->parts[ST_PTZ].text) == each)
            add(call, each);
    }
    return true;
}

static bool get_nodes(struct st_call *call)
{
    return add_each(call, add_node);
}

static bool get_node(struct st_call *call)
{
    const struct st_profile *profile =
        st_profiles_find_part(&call->profiles, ST_PTZ, st_xml_text(call->request, "NodeToken"));

    if (profile)
        add_node(call, profile);
    return profile || st_call_fail(call, ST_BAD_VALUE "NoEntity", "no node has that token");
}

static bool get_configurations(struct st_call *call)
{
    return add_each(call, add_configuration);
}

static bool get_configuration(struct st_call *call)
{
    const struct st_profile *profile =
        st_call_part(call, st_xml_text(call->request, "PTZConfigurationToken"));

    if (profile)
        add_configuration(call, profile);
    return profile;
}

static bool get_compatible_configurations(struct st_call *call)
{
    const struct st_profile *profile = st_call_profile(call);

    if (profile)
        add_configuration(call, profile);
    return profile;
}

static bool get_options(struct st_call *call)
{
    g_auto(StPtzView) view = { 0 };

    if (!open_view(call, st_call_part(call, st_xml_text(call->request, "ConfigurationToken")),
                   &view))
        return false;
    st_xml_add(call->reply, "<tptz:PTZConfigurationOptions>");
    add_spaces(call->reply, &view, "Spaces");
    st_xml_add(call->reply,
               "<tt:PTZTimeout><tt:Min>PT0.001S</tt:Min><tt:Max>PT%sS</tt:Max></tt:PTZTimeout>"
               "</tptz:PTZConfigurationOptions>",
               ST_XML_NUMBER(ST_PTZ_MAX_TIMEOUT_S));
    return true;
}

/* Status */

static void add_position(GString *xml, const struct view *view, const char *element,
                         const struct st_view_angles *angles)
{
    st_xml_add(xml, "<tt:%s><tt:PanTilt x=\"%s\" y=\"%s\" space=\"" PAN_TILT POSITION "\"/>",
               element, ST_XML_NUMBER(remainder(angles->yaw, 2 * PAN_DEGREES) / PAN_DEGREES),
               ST_XML_NUMBER(angles->pitch / TILT_DEGREES));
    if (has_zoom(view))
        st_xml_add(xml, "<tt:Zoom x=\"%s\" space=\"" ZOOM POSITION "\"/>",
                   ST_XML_NUMBER(zoom_of(view, angles->hfov)));
    st_xml_add(xml, "</tt:%s>", element);
}

static struct st_settling_view *settling_of(const struct st_call *call, const struct view *view)
{
    return &call->settling->views[st_params_find_view(&call->config->context, view->name)];
}

static unsigned moving_axes(const struct st_call *call, const struct view *view)
{
    const struct st_settling_view *settling = settling_of(call, view);
    const int64_t now_ns = st_now_ns();

    ST_SCOPED_LOCK(&call->settling->lock);
    const bool settles = settling->move_ns == view->ptz->path_ns && now_ns < settling->until_ns;
    return view->status.moving | (settles ? settling->axes : 0);
}

static bool get_status(struct st_call *call)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%Y-%m-%dT%H:%M:%SZ");
    g_auto(StPtzView) view = { 0 };

    if (!open_view(call, st_call_profile(call), &view))
        return false;

    const unsigned moving = moving_axes(call, &view);
    st_xml_add(call->reply, "<tptz:PTZStatus>");
    add_position(call->reply, &view, "Position", &view.status.angles);
    st_xml_add(call->reply,
               "<tt:MoveStatus><tt:PanTilt>%s</tt:PanTilt><tt:Zoom>%s</tt:Zoom></tt:MoveStatus>"
               "<tt:UtcTime>%s</tt:UtcTime></tptz:PTZStatus>",
               moving & ~ST_AXIS_HFOV ? "MOVING" : "IDLE",
               moving & ST_AXIS_HFOV ? "MOVING" : "IDLE", time);
    return true;
}

/* Reading a move */

struct vector {
    unsigned axes; /* those that it has */
    double x, y, zoom;
    bool is_in_view; /* x and y are in the field-of-view space */
};

static bool read_coordinate(const struct st_xml *element, const char *name, double min,
                            double *value)
{
    const char *text = st_xml_attribute(element, name);

    if (!text || !st_parse_number(text, value) || *value < min - ROUNDING || *value > 1 + ROUNDING)
        return false;
    *value = CLAMP(*value, min, 1);
    return true;
}

static bool is_in_space(const struct st_xml *element, const char *uri)
{
    const char *given = st_xml_attribute(element, "space");

    return !given || !*given || strcmp(given, uri) == 0;
}

/* @space ends the URIs of both generic spaces. @fault is for a number beyond them. */
static bool read_vector(struct st_call *call, const struct view *view, const char *name,
                        const char *space, const char *fault, struct vector *vector)
{
    const struct st_xml *element = st_xml_find(call->request, name);
    const struct st_xml *pan_tilt = st_xml_find(element, "PanTilt");
    const struct st_xml *zoom = has_zoom(view) ? st_xml_find(element, "Zoom") : NULL;
    g_autofree char *pan_tilt_uri = g_strconcat(PAN_TILT, space, NULL);
    g_autofree char *zoom_uri = g_strconcat(ZOOM, space, NULL);
    const double min_zoom = strcmp(space, POSITION) == 0 ? 0 : -1;

    *vector = (struct vector){
        .axes = (pan_tilt ? PAN_AND_TILT : 0) | (zoom ? ST_AXIS_HFOV : 0),
        .is_in_view =
            strcmp(space, TRANSLATION) == 0 &&
            g_strcmp0(st_xml_attribute(pan_tilt, "space"), PAN_TILT TRANSLATION_IN_VIEW) == 0,
    };
    if (!element)
        return st_call_fail(call, "Sender/InvalidArgs", "the %s is missing", name);
    if (!(vector->is_in_view || is_in_space(pan_tilt, pan_tilt_uri)) ||
        !is_in_space(zoom, zoom_uri))
        return st_call_fail(call, ST_BAD_VALUE "SpaceNotSupported",
                            "the %s is in a space that GetConfigurationOptions does not list",
                            name);
    if (pan_tilt && !(read_coordinate(pan_tilt, "x", -1, &vector->x) &&
                      read_coordinate(pan_tilt, "y", -1, &vector->y)))
        return st_call_fail(call, fault, "expected PanTilt's x and y from -1 to 1");
    if (zoom && !read_coordinate(zoom, "x", min_zoom, &vector->zoom))
        return st_call_fail(call, fault, "expected Zoom's x from %d to 1", (int)min_zoom);
    return true;
}

/* All axes arrive together, so there is one speed: pan and tilt's, if they move. Clients send
 * negative ones for left and down. Without any, the move is made at once. */
static bool read_speed(struct st_call *call, unsigned axes, double full, struct st_move *move)
{
    const struct st_xml *pan_tilt = st_xml_find(call->request, "Speed/PanTilt");
    const struct st_xml *zoom = st_xml_find(call->request, "Speed/Zoom");
    double x = 0, y = 0, z = 0;

    if ((pan_tilt &&
         !(read_coordinate(pan_tilt, "x", -1, &x) && read_coordinate(pan_tilt, "y", -1, &y))) ||
        (zoom && !read_coordinate(zoom, "x", -1, &z)))
        return st_call_fail(call, ST_BAD_VALUE "InvalidSpeed", "expected speeds from 0 to 1");

    const double turning = axes & PAN_AND_TILT ? fmax(fabs(x), fabs(y)) : 0;
    const double share = turning > 0 ? turning : fabs(z);
    move->speed = share > 0 ? fmax(share * full, ST_PTZ_MIN_SPEED) : 0;
    return true;
}

/* XML Schema's duration, of days or less. */
static bool parse_duration(const char *text, double *seconds)
{
    static const double units[] = { 86400, 3600, 60, 1 };
    g_autoptr(GRegex) form = g_regex_new(
        "^P(?:0+Y)?(?:0+M)?(?:(\\d+)D)?(?:T(?:(\\d+)H)?(?:(\\d+)M)?(?:([\\d.]+)S)?)?\\z",
        G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    if (!g_regex_match(form, text, 0, &match))
        return false;
    for (int i = 0; i < (int)G_N_ELEMENTS(units); i++) {
        g_autofree char *number = g_match_info_fetch(match, i + 1);

        *seconds += number ? g_ascii_strtod(number, NULL) * units[i] : 0;
    }
    return *seconds <= ST_PTZ_MAX_TIMEOUT_S;
}

/* Recorders send back what they have read. Only that is accepted. */
static bool set_configuration(struct st_call *call)
{
    const struct st_xml *wanted = st_xml_find(call->request, "PTZConfiguration");
    const char *timeout = st_xml_text(wanted, "DefaultPTZTimeout");
    const struct st_profile *profile = st_call_part(call, st_xml_attribute(wanted, "token"));
    g_auto(StPtzView) view = { 0 };
    double timeout_s = 0;

    if (!open_view(call, profile, &view))
        return false;

    const struct {
        const char *path;
        double value;
    } limits[] = {
        { "PanTiltLimits/Range/XRange/Min", -1 },
        { "PanTiltLimits/Range/XRange/Max", 1 },
        { "PanTiltLimits/Range/YRange/Min", view.limits.min_pitch / TILT_DEGREES },
        { "PanTiltLimits/Range/YRange/Max", view.limits.max_pitch / TILT_DEGREES },
        { "ZoomLimits/Range/XRange/Min", 0 },
        { "ZoomLimits/Range/XRange/Max", 1 },
    };
    bool is_same =
        !timeout || (parse_duration(timeout, &timeout_s) && timeout_s == ST_PTZ_DEFAULT_TIMEOUT_S);

    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++)
        is_same &= st_is_kept(st_xml_text(wanted, limits[i].path), limits[i].value);
    for (const struct space *space = spaces; space < spaces + G_N_ELEMENTS(spaces); space++) {
        g_autofree char *name = g_strconcat("Default", space->as_default, NULL);

        is_same &= strcmp(st_xml_text(wanted, name) ?: space->uri, space->uri) == 0;
    }
    return is_same ||
           st_call_fail(call, ST_BAD_VALUE "ConfigModify",
                        "a view's spaces are fixed, and stitchd's config has its limits");
}

/* Moves */

/* @axes are those that it is about. */
static bool steer(struct st_call *call, const struct view *view, const struct st_move *move,
                  unsigned axes, const char *fault)
{
    g_autoptr(GError) error = NULL;

    if (!st_views_move(call->views, view->name, move, &error))
        return st_call_fail(call, fault, "%s", error->message);

    struct st_ptz *moved = st_views_copy(call->views, view->name, NULL, NULL);
    if (!moved)
        return true;

    const int64_t end_ns = st_now_ns() + (int64_t)(moved->path.duration_s * ST_SECOND);
    ST_SCOPED_LOCK(&call->settling->lock);
    *settling_of(call, view) = (struct st_settling_view){ move->speed > 0 ? axes : 0,
                                                          moved->path_ns, end_ns + SETTLING_NS };
    st_ptz_free(moved);
    return true;
}

static bool move_absolutely(struct st_call *call)
{
    const char *fault = ST_BAD_VALUE "InvalidPosition";
    g_auto(StPtzView) view = { 0 };
    struct vector to;

    if (!open_view(call, st_call_profile(call), &view) ||
        !read_vector(call, &view, "Position", POSITION, fault, &to))
        return false;

    const double pitch = to.y * TILT_DEGREES;
    const double allowed = CLAMP(pitch, view.limits.min_pitch, view.limits.max_pitch);
    struct st_move move = {
        .kind = ST_MOVE_ABSOLUTE,
        .angles = { .yaw = to.x * PAN_DEGREES,
                    .pitch = fabs(allowed - pitch) < ROUNDING * TILT_DEGREES ? allowed : pitch,
                    .hfov = has_zoom(&view) ? hfov_of(&view, to.zoom) : 0 },
        .keep = ST_AXIS_ALL & ~to.axes,
    };
    return read_speed(call, to.axes, DEGREES_A_SECOND, &move) &&
           steer(call, &view, &move, to.axes, fault);
}

static bool move_relatively(struct st_call *call)
{
    const char *fault = ST_BAD_VALUE "InvalidTranslation";
    g_auto(StPtzView) view = { 0 };
    struct vector by;

    if (!open_view(call, st_call_profile(call), &view) ||
        !read_vector(call, &view, "Translation", TRANSLATION, fault, &by))
        return false;

    const double hfov = view.status.angles.hfov;
    const double zoomed = by.zoom != 0 ? hfov_of(&view, zoom_of(&view, hfov) + by.zoom) : hfov;
    struct st_move move = { ST_MOVE_RELATIVE,
                            { by.x * PAN_DEGREES, by.y * TILT_DEGREES, .hfov = zoomed - hfov } };

    if (by.is_in_view)
        move =
            (struct st_move){ ST_MOVE_CENTRE, { .hfov = zoomed - hfov }, .point = { by.x, by.y } };
    else if (!(by.axes & PAN_AND_TILT)) /* so that they go on as they were */
        move = (struct st_move){ ST_MOVE_ABSOLUTE, { .hfov = zoomed }, ST_AXIS_ALL & ~by.axes };
    return read_speed(call, by.axes,
                      by.is_in_view ? CENTRING_WIDTHS_A_SECOND * width_of(&view) : DEGREES_A_SECOND,
                      &move) &&
           steer(call, &view, &move, by.axes, fault);
}

static bool move_continuously(struct st_call *call)
{
    const char *fault = ST_BAD_VALUE "InvalidVelocity";
    const char *timeout = st_xml_text(call->request, "Timeout");
    g_auto(StPtzView) view = { 0 };
    struct vector at;

    if (!open_view(call, st_call_profile(call), &view) ||
        !read_vector(call, &view, "Velocity", VELOCITY, fault, &at))
        return false;

    const double panning = PANNING_WIDTHS_A_SECOND * width_of(&view);
    struct st_move move = {
        .kind = ST_MOVE_CONTINUOUS,
        .angles = { at.x * panning, at.y * panning,
                    .hfov = -at.zoom * ZOOMING_WIDTHS_A_SECOND * width_of(&view) },
        .keep = ST_AXIS_ALL & ~at.axes,
    };
    if (timeout && !parse_duration(timeout, &move.timeout_s))
        return st_call_fail(call, ST_BAD_VALUE "TimeoutNotSupported",
                            "expected a duration of at most %d s, such as PT2S",
                            (int)ST_PTZ_MAX_TIMEOUT_S);
    return steer(call, &view, &move, at.axes, fault);
}

/* Whichever is not named stops too. */
static bool stop(struct st_call *call)
{
    const char *pan_tilt = st_xml_text(call->request, "PanTilt");
    const char *zoom = st_xml_text(call->request, "Zoom");
    const struct st_move move = {
        ST_MOVE_STOP,
        .keep = (!pan_tilt || st_xml_is_true(pan_tilt) ? 0 : PAN_AND_TILT | ST_AXIS_ROLL) |
                (!zoom || st_xml_is_true(zoom) ? 0 : ST_AXIS_HFOV),
    };
    g_auto(StPtzView) view = { 0 };

    return open_view(call, st_call_profile(call), &view) &&
           steer(call, &view, &move, 0, "Receiver/Action");
}

static bool go_to(struct st_call *call, const struct view *view, struct st_move move)
{
    return read_speed(call, ST_AXIS_ALL, DEGREES_A_SECOND, &move) &&
           steer(call, view, &move, ST_AXIS_ALL, "Receiver/Action");
}

/* Home and presets */

static bool go_home(struct st_call *call)
{
    g_auto(StPtzView) view = { 0 };

    return open_view(call, st_call_profile(call), &view) &&
           go_to(call, &view, (struct st_move){ ST_MOVE_HOME });
}

/* @fault is for an @error that is the client's. */
static bool fail_to_store(struct st_call *call, const GError *error, const char *fault)
{
    return st_call_fail(call,
                        st_error_status(error) == ST_ERROR_INVALID ? fault : "Receiver/Action",
                        "%s", error->message);
}

static bool set_home(struct st_call *call)
{
    g_auto(StPtzView) view = { 0 };
    g_autoptr(GError) error = NULL;

    return open_view(call, st_call_profile(call), &view) &&
           (st_views_set_home(call->views, view.name, true, &error) ||
            fail_to_store(call, error, "Receiver/Action/CannotOverwriteHome"));
}

static bool get_presets(struct st_call *call)
{
    g_auto(StPtzView) view = { 0 };
    const struct st_preset *preset;

    if (!open_view(call, st_call_profile(call), &view))
        return false;
    for (int i = 0; (preset = st_ptz_preset(view.ptz, i)); i++) {
        st_xml_add(call->reply, "<tptz:Preset token=\"%s\">", preset->token);
        st_call_add_name(call, "tt", preset->name);
        add_position(call->reply, &view, "PTZPosition", &preset->angles);
        st_xml_add(call->reply, "</tptz:Preset>");
    }
    return true;
}

/* That of the request's PresetToken, or else NULL and a fault. */
static const struct st_preset *find_preset(struct st_call *call, const struct view *view)
{
    const char *token = st_xml_text(call->request, "PresetToken");
    const struct st_preset *preset;

    for (int i = 0; (preset = st_ptz_preset(view->ptz, i)); i++)
        if (g_strcmp0(preset->token, token) == 0)
            return preset;
    st_call_fail(call, ST_BAD_VALUE "NoToken", "no preset has that token");
    return NULL;
}

static bool go_to_preset(struct st_call *call)
{
    g_auto(StPtzView) view = { 0 };
    const struct st_preset *preset =
        open_view(call, st_call_profile(call), &view) ? find_preset(call, &view) : NULL;

    return preset && go_to(call, &view, (struct st_move){ ST_MOVE_PRESET, .name = preset->name });
}

static bool remove_preset(struct st_call *call)
{
    g_auto(StPtzView) view = { 0 };
    g_autoptr(GError) error = NULL;
    const struct st_preset *preset =
        open_view(call, st_call_profile(call), &view) ? find_preset(call, &view) : NULL;

    return preset && (st_views_remove_preset(call->views, view.name, preset->name, &error) ||
                      fail_to_store(call, error, "Sender/OperationProhibited"));
}

/* Why @wanted could not be saved, as far as ONVIF has a word for it. */
static const char *preset_fault(const struct view *view, const struct st_preset *wanted)
{
    const struct st_preset *preset;
    int saved = 0;

    for (int i = 0; (preset = st_ptz_preset(view->ptz, i)); i++) {
        if (strcmp(preset->name, wanted->name) == 0 || strcmp(preset->token, wanted->token) == 0)
            return ST_BAD_VALUE "PresetExist";
        saved += preset->is_saved;
    }
    return saved >= ST_MAX_PRESETS ? "Receiver/Action/TooManyPresets"
                                   : ST_BAD_VALUE "InvalidPresetName";
}

/* A token that is new makes a preset too: many recorders choose their own, by number. */
static bool set_preset(struct st_call *call)
{
    const char *name = st_xml_text(call->request, "PresetName");
    const char *token = st_xml_text(call->request, "PresetToken");
    struct st_preset wanted = { 0 };
    g_auto(StPtzView) view = { 0 };
    g_autoptr(GError) error = NULL;

    if (!open_view(call, st_call_profile(call), &view))
        return false;
    if (g_strlcpy(wanted.name, name ?: "", sizeof(wanted.name)) >= sizeof(wanted.name) ||
        g_strlcpy(wanted.token, token ?: "", sizeof(wanted.token)) >= sizeof(wanted.token))
        return st_call_fail(call, ST_BAD_VALUE "InvalidPresetName",
                            "a preset's name may have %d bytes, and its token %d",
                            ST_MAX_PRESET_NAME_BYTES, ST_MAX_PRESET_TOKEN_BYTES);

    struct st_preset saved = wanted;
    if (!st_views_save_preset(call->views, view.name, &saved, ST_AXIS_ALL, &error))
        return fail_to_store(call, error, preset_fault(&view, &wanted));
    st_xml_add(call->reply, "<tptz:PresetToken>%s</tptz:PresetToken>", saved.token);
    return true;
}

/* The service */

static void add_capabilities(struct st_call *call)
{
    st_xml_add(call->reply, "<tptz:Capabilities GetCompatibleConfigurations=\"true\""
                            " MoveStatus=\"true\" StatusPosition=\"true\"/>");
}

static const struct st_operation operations[] = {
    { "GetServiceCapabilities", st_call_get_capabilities, .is_open = true },
    { "GetNodes", get_nodes },
    { "GetNode", get_node },
    { "GetConfigurations", get_configurations },
    { "GetConfiguration", get_configuration, ST_PTZ },
    { "GetCompatibleConfigurations", get_compatible_configurations },
    { "GetConfigurationOptions", get_options, ST_PTZ },
    { "SetConfiguration", set_configuration, ST_PTZ },
    { "GetStatus", get_status },
    { "AbsoluteMove", move_absolutely },
    { "RelativeMove", move_relatively },
    { "ContinuousMove", move_continuously },
    { "Stop", stop },
    { "GotoHomePosition", go_home },
    { "SetHomePosition", set_home },
    { "GetPresets", get_presets },
    { "GotoPreset", go_to_preset },
    { "SetPreset", set_preset },
    { "RemovePreset", remove_preset },
    { NULL },
};

const struct st_onvif_service st_ptz_service = {
    "http://www.onvif.org/ver20/ptz/wsdl",
    "tptz",
    ST_ONVIF_PATH "ptz_service",
    add_capabilities,
    operations,
};
