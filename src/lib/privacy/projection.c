/* Among a camera's rays, a mask hides those that meet its polygon, and those near a *capsule*: a
 * short arc with a radius. Capsules follow the outline, and from each of its points the way that
 * parallax can move it. The picture is then halved again and again wherever a capsule is near, so
 * that no mask is too thin to be found. Distances between rays are chords. */
#include "lib/privacy/projection.h"

#include "lib/util/thread.h"

/* Metres between two cameras whose positions the config does not tell. */
#define ASSUMED_BASELINE 0.05

#define MIN_HEIGHT 0.01           /* metres of the origin above the ground */
#define MAX_STEP st_radians(0.25) /* between points of the outline */
#define MAX_ARC st_radians(2)     /* of a capsule */
#define BULGE 1.25 /* the rays of a box lie within so many times its corners' of its middle */

enum {
    FIRST_BOXES = 16,    /* along each side */
    FINEST_BOXES = 1024, /* along the longer side, unless they would be less than pixels */
    STEP_PIXELS = 4,
    SLENDERNESS = 32, /* a line of sight's length over its radius */
    MAX_OUTLINE_POINTS = 8192,
    MAX_HALVINGS = 12,
    SHARE_SAMPLES = 128, /* along each side */
};

struct capsule {
    struct st_ray from, to;
    double radius;
};

/* One mask in one camera. Points are in the camera's calibration pixels. */
struct search {
    const struct st_privacy_mask *mask;
    struct st_axes axes; /* from the rig's space to the polygon's */
    struct st_panorama surface;
    struct st_camera_model own, others[ST_MAX_CAMERAS];
    int other_count;
    struct st_camera_model crops[ST_MAX_CAMERAS]; /* its own, and then its frame's other cameras' */
    int crop_count;
    double reach;  /* of the picture from the camera's axis */
    double step;   /* along the outline */
    double finest; /* pixels */
    GArray *capsules, *nearby, *boxes;
};

/* The surface */

struct st_panorama st_privacy_surface(const struct st_panorama *panorama)
{
    struct st_panorama surface = *panorama;

    if (surface.projection == ST_PROJECTION_GROUND &&
        st_surface_height(panorama, (struct st_vector){ 0 }) < MIN_HEIGHT)
        surface.projection = ST_PROJECTION_EQUIRECTANGULAR;
    return surface;
}

struct st_point4 st_privacy_surface_point(const struct st_panorama *surface, struct st_ray ray)
{
    if (surface->projection == ST_PROJECTION_GROUND) {
        const struct st_point4 hit = st_surface_hit(surface, &(struct st_camera){ 0 }, ray);

        return st_point4_along(ray,
                               hit.w / st_vector_length((struct st_vector){ hit.x, hit.y, hit.z }));
    }
    return st_point4_along(ray, st_panorama_inverse_depth(surface));
}

/* Capsules */

static struct st_ray between(struct st_ray a, struct st_ray b)
{
    return st_ray_towards(a.x + b.x + 1e-12, a.y + b.y, a.z + b.z);
}

static bool is_within_reach(const struct search *search, struct capsule capsule)
{
    return st_ray_chord(search->own.axes.ahead, capsule.from) <
           search->reach + st_ray_chord(capsule.from, capsule.to) + capsule.radius;
}

static void add_capsule(struct search *search, struct capsule capsule)
{
    const double length = st_ray_chord(capsule.from, capsule.to);

    if (!is_within_reach(search, capsule))
        return;
    if (length > MAX_ARC) {
        const struct st_ray middle = between(capsule.from, capsule.to);

        add_capsule(search, (struct capsule){ capsule.from, middle, capsule.radius });
        add_capsule(search, (struct capsule){ middle, capsule.to, capsule.radius });
        return;
    }
    capsule.radius += st_radians(search->mask->margin) + length * length / 4;
    g_array_append_val(search->capsules, capsule);
}

/* Whether @model sees @ray, or anything @radius from it. */
static bool sees_near(const struct st_camera_model *model, struct st_ray ray, double radius)
{
    struct st_point unused;

    if (st_ray_angle(model->axes.ahead, ray) > model->reach + 1.5 * radius)
        return false;

    const struct st_axes axes = st_axes_towards(ray);
    for (int i = 0; i < 9; i++) {
        const int across = (i + 1) % 3 - 1, down = (i / 3 + 1) % 3 - 1;
        const struct st_ray own = st_ray_towards(across * radius, down * radius, 1);

        if (st_camera_model_sees(model, st_axes_leave(&axes, own), &unused))
            return true;
    }
    return false;
}

/* The camera's ray to what lies 1 / @inverse_range metres from @eye, along @ray. */
static struct st_ray ray_past(const struct search *search, struct st_vector eye, struct st_ray ray,
                              double inverse_range)
{
    const struct st_point4 point = { ray.x + eye.x * inverse_range, ray.y + eye.y * inverse_range,
                                     ray.z + eye.z * inverse_range, inverse_range };

    return st_camera_model_ray_to(&search->own, point);
}

/* Where the camera may find what is seen from @eye in the direction of @point. */
static struct capsule line_of_sight(const struct search *search, struct st_vector eye,
                                    struct st_point4 point)
{
    const struct st_vector way = { point.x - point.w * eye.x, point.y - point.w * eye.y,
                                   point.z - point.w * eye.z };
    const struct st_ray ray = st_ray_from(eye, point);
    const bool is_ground = search->surface.projection == ST_PROJECTION_GROUND;
    const double inverse_range = point.w / st_vector_length(way);

    /* Nothing lies beyond the ground, and what stands on it is nearer. */
    const double nearest = fmax(1 / search->mask->nearest, inverse_range * (is_ground ? 2 : 1));
    return (struct capsule){ ray_past(search, eye, ray, nearest),
                             ray_past(search, eye, ray, is_ground ? inverse_range : 0) };
}

/* The same for all points from @a to @b, which are close. */
static struct capsule lines_of_sight(const struct search *search, struct st_vector eye,
                                     struct st_point4 a, struct st_point4 b)
{
    const struct capsule one = line_of_sight(search, eye, a), other = line_of_sight(search, eye, b);

    return (struct capsule){
        between(one.from, other.from), between(one.to, other.to),
        fmax(st_ray_chord(one.from, other.from), st_ray_chord(one.to, other.to)) / 2
    };
}

static bool is_apart(const struct st_camera_model *a, const struct st_camera_model *b)
{
    return !a->has_plane && !b->has_plane &&
           (a->position.x != b->position.x || a->position.y != b->position.y ||
            a->position.z != b->position.z);
}

/* A piece of the outline, widened where it is also seen by a camera at an unknown baseline. */
static void add_piece(struct search *search, struct st_point4 a, struct st_point4 b)
{
    const struct st_camera_model *own = &search->own;
    struct capsule outline = { st_camera_model_ray_to(own, a), st_camera_model_ray_to(own, b),
                               atan(ASSUMED_BASELINE / search->mask->nearest) };
    bool is_shared = false;

    if (!is_within_reach(search, outline))
        return;
    for (int i = 0; i < search->other_count && !is_shared; i++) {
        const struct st_camera_model *other = &search->others[i];

        is_shared = !is_apart(own, other) &&
                    sees_near(other, st_camera_model_ray_to(other, a),
                              st_ray_chord(outline.from, outline.to) + outline.radius);
    }
    outline.radius = is_shared ? outline.radius : 0;
    add_capsule(search, outline);
}

static struct st_point4 outline_point(const struct search *search, int edge, double along)
{
    const struct st_ray ray =
        st_direction_ray(st_polygon_point(&search->mask->polygon, edge, along));

    return st_privacy_surface_point(&search->surface, st_axes_enter(&search->axes, ray));
}

/* Close to a camera, a short piece of the outline spans much of its picture. */
static void add_stretch(struct search *search, int edge, double start, double end, int halvings)
{
    const struct st_point4 a = outline_point(search, edge, start);
    const struct st_point4 b = outline_point(search, edge, end);

    if (halvings == MAX_HALVINGS ||
        st_ray_chord(st_camera_model_ray_to(&search->own, a),
                     st_camera_model_ray_to(&search->own, b)) <= 2 * search->step) {
        add_piece(search, a, b);
        return;
    }
    add_stretch(search, edge, start, (start + end) / 2, halvings + 1);
    add_stretch(search, edge, (start + end) / 2, end, halvings + 1);
}

/* What the camera may show of what @eye has under a stretch of the outline. @eye is another camera,
 * or NULL for the rig's origin. Long lines of sight may be wide too, which makes them far fewer. */
static void add_parallax(struct search *search, const struct st_camera_model *eye, int edge,
                         double start, double end, int halvings)
{
    const struct st_point4 a = outline_point(search, edge, start);
    const struct st_point4 b = outline_point(search, edge, end);
    struct capsule lines =
        lines_of_sight(search, eye ? eye->position : (struct st_vector){ 0 }, a, b);
    const double length = st_ray_chord(lines.from, lines.to);

    if (halvings < MAX_HALVINGS &&
        lines.radius > fmax(search->step, fmin(length / SLENDERNESS, MAX_ARC / 2))) {
        add_parallax(search, eye, edge, start, (start + end) / 2, halvings + 1);
        add_parallax(search, eye, edge, (start + end) / 2, end, halvings + 1);
        return;
    }
    lines.radius *= BULGE;
    if (is_within_reach(search, lines) &&
        (!eye || sees_near(eye, st_camera_model_ray_to(eye, a), length + 2 * lines.radius)))
        add_capsule(search, lines);
}

static void add_eye(struct search *search, const struct st_camera_model *eye)
{
    const struct st_polygon *polygon = &search->mask->polygon;

    if (!is_apart(&search->own, eye ? eye : &(struct st_camera_model){ 0 }))
        return;
    for (int edge = 0; edge < polygon->corner_count; edge++) {
        const int steps = 1 + (int)(st_radians(st_polygon_edge_length(polygon, edge)) / MAX_ARC);

        for (int i = 0; i < steps; i++)
            add_parallax(search, eye, edge, (double)i / steps, (i + 1.0) / steps, 0);
    }
}

static void add_outline(struct search *search)
{
    const struct st_polygon *polygon = &search->mask->polygon;
    double length = 0;

    for (int edge = 0; edge < polygon->corner_count; edge++)
        length += st_radians(st_polygon_edge_length(polygon, edge));
    search->step =
        fmax(fmin(STEP_PIXELS / search->own.lens.focal.x, MAX_STEP), length / MAX_OUTLINE_POINTS);
    for (int edge = 0; edge < polygon->corner_count; edge++) {
        const int steps =
            1 + (int)(st_radians(st_polygon_edge_length(polygon, edge)) / search->step);

        for (int i = 0; i < steps; i++)
            add_stretch(search, edge, (double)i / steps, (i + 1.0) / steps, 0);
    }
}

/* The picture */

/* Past the end of the lens's model a picture goes on, so it takes the ray at that end. */
static struct st_ray ray_at(const struct search *search, double x, double y)
{
    struct st_point inside = search->own.lens.centre, outside = { x, y };
    struct st_ray ray = search->own.axes.ahead, found;

    if (st_camera_model_unproject(&search->own, outside, &found))
        return found;
    for (int i = 0; i < MAX_HALVINGS; i++) {
        const struct st_point middle = { (inside.x + outside.x) / 2, (inside.y + outside.y) / 2 };
        const bool has_ray = st_camera_model_unproject(&search->own, middle, &found);

        *(has_ray ? &inside : &outside) = middle;
        ray = has_ray ? found : ray;
    }
    return ray;
}

static bool meets_polygon(const struct search *search, struct st_ray ray)
{
    const struct st_point4 hit = st_surface_hit(&search->surface, search->own.camera, ray);

    return st_polygon_contains(&search->mask->polygon,
                               st_direction_of(st_axes_leave(&search->axes, st_point4_ray(hit))));
}

/* How much of a disc is this camera's to hide: all but what lies in another's crop alone. */
static enum st_cover own_part(const struct search *search, struct st_point middle, double radius)
{
    if (search->crop_count == 1)
        return ST_COVER_WHOLE;

    const double own = st_camera_model_crop_clearance(&search->crops[0], middle);
    double others = -INFINITY;
    for (int i = 1; i < search->crop_count; i++)
        others = fmax(others, st_camera_model_crop_clearance(&search->crops[i], middle));
    if (own > radius || others < -radius)
        return ST_COVER_WHOLE;
    return own < -radius && others > radius ? ST_COVER_NONE : ST_COVER_PART;
}

static void hide(struct search *search, struct st_box box)
{
    const struct st_size size = search->own.size;
    const struct st_box shares = { (box.left + 0.5) / size.width, (box.right + 0.5) / size.width,
                                   (box.top + 0.5) / size.height,
                                   (box.bottom + 0.5) / size.height };

    g_array_append_val(search->boxes, shares);
}

/* Only the capsules that `nearby` lists from @first on can touch @box. */
static void search_box(struct search *search, struct st_box box, guint first, bool is_hidden)
{
    const struct st_point middle = { (box.left + box.right) / 2, (box.top + box.bottom) / 2 };
    const double pixels = hypot(box.right - middle.x, box.bottom - middle.y);
    const enum st_cover own = own_part(search, middle, pixels);
    const guint end = search->nearby->len;

    if (own == ST_COVER_NONE)
        return;

    const struct st_ray ray = ray_at(search, middle.x, middle.y);
    double radius = 0;
    for (int i = 0; i < 4 && first < end && !is_hidden; i++)
        radius = fmax(radius, BULGE * st_ray_chord(ray, ray_at(search, i & 1 ? box.right : box.left,
                                                               i & 2 ? box.bottom : box.top)));
    for (guint i = first; i < end && !is_hidden; i++) {
        const guint number = g_array_index(search->nearby, guint, i);
        const struct capsule *capsule = &g_array_index(search->capsules, struct capsule, number);
        const double gap =
            st_ray_chord_to_segment(ray, capsule->from, capsule->to) - capsule->radius;

        is_hidden = gap < -radius;
        if (!(gap > radius))
            g_array_append_val(search->nearby, number);
    }

    const bool is_touched = search->nearby->len > end;
    is_hidden = is_hidden || (!is_touched && meets_polygon(search, ray));
    if ((is_hidden && own == ST_COVER_WHOLE) ||
        ((is_hidden || is_touched) && pixels <= search->finest)) {
        hide(search, box);
    } else if (is_hidden || is_touched) {
        for (int i = 0; i < 4; i++)
            search_box(search,
                       (struct st_box){ i & 1 ? middle.x : box.left, i & 1 ? box.right : middle.x,
                                        i & 2 ? middle.y : box.top, i & 2 ? box.bottom : middle.y },
                       end, is_hidden);
    }
    g_array_set_size(search->nearby, end);
}

static struct st_box first_box(struct st_size size, int number)
{
    const double width = (double)size.width / FIRST_BOXES;
    const double height = (double)size.height / FIRST_BOXES;
    const int column = number % FIRST_BOXES, row = number / FIRST_BOXES;

    return (struct st_box){ column * width - 0.5, (column + 1) * width - 0.5, row * height - 0.5,
                            (row + 1) * height - 0.5 };
}

/* With a wide allowance for what lies between the points that are tried. */
static double find_reach(const struct search *search)
{
    const struct st_size size = search->own.size;
    double reach = 0;

    for (int row = 0; row <= FIRST_BOXES; row++)
        for (int column = 0; column <= FIRST_BOXES; column++)
            reach = fmax(
                reach, st_ray_chord(search->own.axes.ahead,
                                    ray_at(search, column * size.width / (double)FIRST_BOXES - 0.5,
                                           row * size.height / (double)FIRST_BOXES - 0.5)));
    return BULGE * reach + st_radians(search->mask->margin);
}

static struct st_camera_model model_of(const struct st_camera *camera, struct st_size size)
{
    struct st_camera_model model;

    st_camera_model_prepare(&model, camera, size);
    return model;
}

static struct st_size size_of(const struct st_camera *camera)
{
    return (struct st_size){ camera->width, camera->height };
}

/* Through camera @index of @rig, which stands for the config's @camera. */
static void project(const struct st_privacy_masks *masks, const struct st_privacy_mask *mask,
                    int camera, const struct st_rig *rig, int index, GArray *boxes)
{
    const struct st_size size = size_of(&rig->cameras[index]);
    g_autofree struct search *search = g_new0(struct search, 1);
    g_autoptr(GArray) capsules = g_array_new(FALSE, FALSE, sizeof(struct capsule));
    g_autoptr(GArray) nearby = g_array_new(FALSE, FALSE, sizeof(guint));
    struct st_privacy_mask own = *mask;

    search->mask = &own;
    search->axes = st_privacy_mask_axes(mask);
    search->surface = st_privacy_surface(&rig->panorama);
    if (search->surface.projection != rig->panorama.projection)
        own.nearest = MIN_HEIGHT; /* the ground may be anywhere along a direction */
    search->own = model_of(&rig->cameras[index], size);
    for (int i = 0; i < rig->camera_count; i++)
        if (i != index && search->surface.projection == rig->panorama.projection)
            search->others[search->other_count++] =
                model_of(&rig->cameras[i], size_of(&rig->cameras[i]));
    search->crops[search->crop_count++] = model_of(&masks->rig.cameras[camera], size);
    for (int i = 0; i < masks->rig.camera_count; i++)
        if (i != camera && masks->frames[camera] >> i & 1)
            search->crops[search->crop_count++] = model_of(&masks->rig.cameras[i], size);
    search->reach = find_reach(search);
    search->finest = fmax(1, (double)MAX(size.width, size.height) / FINEST_BOXES);
    search->capsules = capsules;
    search->nearby = nearby;
    search->boxes = boxes;

    add_outline(search);
    add_eye(search, NULL);
    for (int i = 0; i < search->other_count; i++)
        add_eye(search, &search->others[i]);
    for (guint i = 0; i < capsules->len; i++)
        g_array_append_val(nearby, i);
    for (int i = 0; i < FIRST_BOXES * FIRST_BOXES; i++)
        search_box(search, first_box(size, i), 0, false);
}

/* A camera that the config has changed may have been calibrated anew, or may have been moved. So a
 * drawn mask hides both the pixels that it did and the direction. */
static GArray *find_boxes(const struct st_privacy_masks *masks, const struct st_privacy_mask *mask,
                          int camera)
{
    GArray *boxes = g_array_new(FALSE, FALSE, sizeof(struct st_box));
    const struct st_camera *now = &masks->rig.cameras[camera];
    const struct st_rig *rig = st_privacy_mask_rig(masks, mask);

    for (uint32_t old = st_privacy_former_cameras(masks, mask, camera); old; old &= old - 1)
        project(masks, mask, camera, rig, __builtin_ctz(old), boxes);
    if (st_privacy_mask_is_outdated(mask, now))
        project(masks, mask, camera, &masks->rig, camera, boxes);
    return boxes;
}

static double find_share(const struct st_camera *camera, const GArray *boxes)
{
    const struct st_camera_model model =
        model_of(camera, (struct st_size){ SHARE_SAMPLES, SHARE_SAMPLES });
    bool is_hidden[SHARE_SAMPLES][SHARE_SAMPLES] = { { false } }, touches = false;
    int hidden = 0, all = 0;

    for (guint i = 0; i < boxes->len; i++) {
        const struct st_box box = g_array_index(boxes, struct st_box, i);
        const struct st_point middle = { (box.left + box.right) / 2 * SHARE_SAMPLES - 0.5,
                                         (box.top + box.bottom) / 2 * SHARE_SAMPLES - 0.5 };

        touches |= st_camera_model_crop_clearance(&model, middle) > 0;
        for (long y = lround(box.top * SHARE_SAMPLES); y < lround(box.bottom * SHARE_SAMPLES); y++)
            for (long x = lround(box.left * SHARE_SAMPLES); x < lround(box.right * SHARE_SAMPLES);
                 x++)
                is_hidden[y][x] = true;
    }
    for (int y = 0; y < SHARE_SAMPLES; y++)
        for (int x = 0; x < SHARE_SAMPLES; x++)
            if (st_camera_model_crop_clearance(&model, (struct st_point){ x, y }) > 0) {
                all++;
                hidden += is_hidden[y][x];
            }
    return touches || hidden ? (double)MAX(hidden, 1) / MAX(all, 1) : 0;
}

const GArray *st_privacy_project(const struct st_privacy_masks *masks,
                                 const struct st_privacy_mask *mask, int camera)
{
    struct st_projection_cache *cache = mask->cache;

    ST_SCOPED_LOCK(&cache->lock);
    if (!cache->boxes[camera]) {
        GArray *boxes = cache->boxes[camera] = find_boxes(masks, mask, camera);

        cache->shares[camera] = boxes->len ? find_share(&masks->rig.cameras[camera], boxes) : 0;
    }
    return cache->boxes[camera];
}

double st_privacy_share(const struct st_privacy_masks *masks, const struct st_privacy_mask *mask,
                        int camera)
{
    st_privacy_project(masks, mask, camera);
    return mask->cache->shares[camera];
}
