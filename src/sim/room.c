#include "sim/room.h"

#include "sim/dead_leaves.h"

#include <glib.h>

/* Lengths are metres in the room at its natural size. Each quarter is hard in its own way:
 *
 *   ahead   a person passes close by, in front of pictures;
 *   right   a plant with thin stems and a lamp stand before a blank wall;
 *   behind  a railing and a striped wall repeat, and a person walks between them;
 *   left    a laden table hides parts of a bookcase. */
#define NATURAL_NEAREST 0.7
#define FLOOR 1.4
#define BLUR 2 /* pixels across which the lens spreads a point */

enum {
    MAX_SHAPES = 256,
    EDGE_RAYS = 16,
};

struct material {
    double rgb[3];
    double contrast, texel; /* of its texture, and the length of a texel */
    double stripes;         /* their period, or 0 */
};

static const struct material plaster = { { 205, 200, 188 }, 0, 1, 0 };
static const struct material wallpaper = { { 170, 160, 140 }, 0.15, 0.008, 0 };
static const struct material striped = { { 150, 165, 180 }, 0, 1, 0.09 };
static const struct material carpet = { { 120, 100, 90 }, 0.35, 0.006, 0 };
static const struct material painting = { { 120, 140, 150 }, 0.7, 0.012, 0 };
static const struct material wood = { { 140, 95, 55 }, 0.25, 0.004, 0 };
static const struct material steel = { { 50, 52, 58 }, 0, 1, 0 };
static const struct material leaf = { { 60, 125, 55 }, 0.3, 0.003, 0 };
static const struct material skin = { { 215, 165, 135 }, 0.12, 0.004, 0 };
static const struct material hair = { { 60, 42, 30 }, 0.5, 0.002, 0 };
static const struct material denim = { { 55, 70, 115 }, 0.3, 0.003, 0 };
static const struct material prints[] = {
    { { 175, 70, 60 }, 0.45, 0.004, 0 }, { { 200, 185, 110 }, 0.25, 0.003, 0 },
    { { 60, 100, 160 }, 0.5, 0.003, 0 }, { { 200, 200, 205 }, 0.25, 0.005, 0 },
    { { 70, 80, 70 }, 0.6, 0.004, 0 },
};

/* A capsule round the line from a to b or, without a radius, a box with those corners. */
struct shape {
    struct st_vector a, b;
    double radius;
    const struct material *material;
};

struct st_room {
    struct st_vector eye;
    double blur;                 /* radians */
    double spiral[EDGE_RAYS][2]; /* places in the blur's disc, from its rim inwards */
    struct st_dead_leaves *leaves;
    struct shape shapes[MAX_SHAPES]; /* the furniture, then the people */
    int count, furniture;
    const struct shape *selection[MAX_SHAPES];
    int selected;
};

static struct st_vector at(double x, double y, double z)
{
    return (struct st_vector){ x, y, z };
}

static struct st_vector plus(struct st_vector a, double times, struct st_vector b)
{
    return at(a.x + times * b.x, a.y + times * b.y, a.z + times * b.z);
}

static double dot(struct st_vector a, struct st_vector b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static struct st_vector vector_of(struct st_ray ray)
{
    return at(ray.x, ray.y, ray.z);
}

/* What is in it */

static void add_capsule(struct st_room *room, struct st_vector a, struct st_vector b, double radius,
                        const struct material *material)
{
    g_assert(room->count < MAX_SHAPES);
    room->shapes[room->count++] = (struct shape){ a, b, radius, material };
}

/* No coordinate of @least is above that of @most. */
static void add_box(struct st_room *room, struct st_vector least, struct st_vector most,
                    const struct material *material)
{
    add_capsule(room, least, most, 0, material);
}

/* Scatters from 0 to 1 as @i counts. */
static double scatter(int i)
{
    return fmod(i * i * 0.7548776662 + i * 0.5698402910, 1);
}

static void add_walls(struct st_room *room)
{
    add_box(room, at(-9, FLOOR, -9), at(9, 9, 9), &carpet);
    add_box(room, at(-9, -9, -9), at(9, -1.5, 9), &plaster);
    add_box(room, at(-9, -9, 4), at(9, 9, 9), &wallpaper);
    add_box(room, at(2.2, -9, -9), at(9, 9, 9), &plaster);
    add_box(room, at(-9, -9, -9), at(9, 9, -2.6), &striped);
    add_box(room, at(-9, -9, -9), at(-2.4, 9, 9), &wallpaper);
    for (int i = -1; i <= 1; i++) {
        const double x = 1.3 * i + 0.1;

        add_box(room, at(x - 0.55, -0.85, 3.96), at(x + 0.55, 0.25, 4), &steel);
        add_box(room, at(x - 0.5, -0.8, 3.95), at(x + 0.5, 0.2, 4), &painting);
    }
    add_box(room, at(-1.2, 0.7, 2.4), at(0.15, FLOOR, 3.1), &prints[2]);
    add_capsule(room, at(0.05, -1.5, 1.8), at(0.05, -0.9, 1.8), 0.005, &steel);
    add_capsule(room, at(0.05, -0.85, 1.8), at(0.05, -0.8, 1.8), 0.12, &prints[1]);
}

static void add_plant_and_lamp(struct st_room *room)
{
    const struct st_vector root = at(0.92, 0.75, 0.02);

    add_capsule(room, at(0.92, 0.85, 0.02), at(0.92, FLOOR, 0.02), 0.13, &prints[0]);
    for (int i = 0; i < 7; i++) {
        const struct st_vector tip =
            at(0.73 + 0.06 * i, 0.35 * scatter(i) - 0.05, 0.5 * scatter(i + 7) - 0.23);

        add_capsule(room, root, tip, 0.004, &leaf);
        add_capsule(room, tip, plus(tip, 0.07, at(0, -0.6, i % 2 ? 1 : -1)), 0.025, &leaf);
    }
    add_capsule(room, at(1.4, -0.5, -0.06), at(1.4, FLOOR, -0.06), 0.012, &steel);
    add_box(room, at(1.28, -0.72, -0.2), at(1.52, -0.5, 0.08), &prints[1]);
}

static void add_railing(struct st_room *room)
{
    add_capsule(room, at(-2.4, 0.35, -1.2), at(2.2, 0.35, -1.2), 0.025, &wood);
    for (int i = -19; i <= 18; i++)
        add_capsule(room, at(0.12 * i + 0.03, 0.35, -1.2), at(0.12 * i + 0.03, FLOOR, -1.2), 0.009,
                    &steel);
}

static void add_table_and_books(struct st_room *room)
{
    add_box(room, at(-1.4, 0.55, -0.55), at(-0.6, 0.59, 0.5), &wood);
    for (int i = 0; i < 4; i++) {
        const double x = i / 2 ? -1.35 : -0.65, z = i % 2 ? -0.5 : 0.45;

        add_capsule(room, at(x, 0.59, z), at(x, FLOOR, z), 0.025, &wood);
    }
    add_box(room, at(-0.85, 0.2, -0.2), at(-0.67, 0.55, 0.02), &prints[3]);
    add_box(room, at(-1.2, -0.05, -0.02), at(-1.15, 0.4, 0.45), &painting);
    add_capsule(room, at(-1.2, 0.4, 0.2), at(-1.2, 0.55, 0.2), 0.03, &steel);
    add_capsule(room, at(-0.75, 0.36, 0.1), at(-0.75, 0.52, 0.1), 0.04, &prints[0]);
    for (int shelf = 0; shelf < 4; shelf++) {
        const double y = 0.4 * shelf - 0.7;
        double z = -0.9;

        add_box(room, at(-2.4, y, -1), at(-2.05, y + 0.03, 1), &wood);
        for (int i = 24 * shelf; i < 24 * (shelf + 1); i++) {
            const double width = 0.03 + 0.08 * scatter(i), height = 0.18 + 0.15 * scatter(i + 99);

            add_box(room, at(-2.4, y - height, z), at(-2.1, y, z + width),
                    &prints[(int)(scatter(i + 200) * G_N_ELEMENTS(prints))]);
            z += width + 0.004;
        }
    }
}

/* Side on, at @x and @z. Limbs swing with the distance walked. */
static void add_person(struct st_room *room, double x, double z, const struct material *shirt)
{
    add_capsule(room, at(x, -0.22, z), at(x, -0.17, z), 0.088, &skin);
    add_capsule(room, at(x - 0.02, -0.26, z), at(x, -0.26, z), 0.095, &hair);
    add_capsule(room, at(x, -0.15, z), at(x, 0, z), 0.05, &skin);
    for (int side = -1; side <= 1; side += 2) {
        const double swing = side * sin(4.5 * x + 1);
        const struct st_vector elbow = at(x - 0.1 * swing, 0.3, z + 0.23 * side);
        const struct st_vector knee = at(x + 0.17 * swing, 0.95, z + 0.09 * side);

        add_capsule(room, at(x, 0.08, z + 0.07 * side), at(x, 0.45, z + 0.05 * side), 0.125, shirt);
        add_capsule(room, at(x, 0.02, z + 0.225 * side), elbow, 0.05, shirt);
        add_capsule(room, elbow, plus(elbow, 1, at(0.05 - 0.15 * swing, 0.27, 0)), 0.036, &skin);
        add_capsule(room, at(x, 0.55, z + 0.08 * side), knee, 0.08, &denim);
        add_capsule(room, knee, at(x + 0.28 * swing, FLOOR - 0.05, knee.z), 0.055, &denim);
    }
}

struct st_room *st_room_new(double nearest, struct st_vector eye, double pixel)
{
    struct st_room *room = g_new0(struct st_room, 1);

    room->eye = plus(at(0, 0, 0), NATURAL_NEAREST / nearest, eye);
    room->blur = BLUR * pixel;
    for (int i = 0; i < EDGE_RAYS; i++) {
        const double radius = room->blur / 2 * sqrt(1 - (i + 0.5) / EDGE_RAYS);
        const double golden_angle = M_PI * (3 - sqrt(5));

        room->spiral[i][0] = radius * cos(i * golden_angle);
        room->spiral[i][1] = radius * sin(i * golden_angle);
    }
    room->leaves = st_dead_leaves_new();
    add_walls(room);
    add_plant_and_lamp(room);
    add_railing(room);
    add_table_and_books(room);
    room->furniture = room->count;
    return room;
}

void st_room_free(struct st_room *room)
{
    if (!room)
        return;
    g_free(room->leaves);
    g_free(room);
}

/* Both pace to and fro, at up to 1 m/s. */
void st_room_set_time(struct st_room *room, double seconds)
{
    room->count = room->furniture;
    add_person(room, sin(seconds - 0.22), NATURAL_NEAREST + 0.275, &prints[0]);
    add_person(room, -sin(seconds - 0.25), -1.7, &prints[1]);
}

/* Tracing. Distances are along a unit vector from the eye, and infinite for a miss. */

static double distance_to_box(struct st_vector least, struct st_vector most, struct st_vector way)
{
    const double slabs[3][3] = { { least.x, most.x, way.x },
                                 { least.y, most.y, way.y },
                                 { least.z, most.z, way.z } };
    double enter = 0, leave = INFINITY;

    for (int i = 0; i < 3; i++) {
        const double inverse = 1 / slabs[i][2];
        const double first = slabs[i][0] * inverse, second = slabs[i][1] * inverse;

        enter = MAX(enter, MIN(first, second));
        leave = MIN(leave, MAX(first, second));
    }
    return enter <= leave ? enter : INFINITY;
}

/* @way need not be a unit vector. From inside, it is 0. */
static double distance_to_ball(struct st_vector centre, double radius, struct st_vector way)
{
    const double along = dot(centre, way), outside = dot(centre, centre) - radius * radius;
    const double discriminant = along * along - dot(way, way) * outside;

    if (outside <= 0)
        return 0;
    return along > 0 && discriminant > 0 ? (along - sqrt(discriminant)) / dot(way, way) : INFINITY;
}

static double distance_to_capsule(struct st_vector a, struct st_vector b, double radius,
                                  struct st_vector way)
{
    const struct st_vector axis = plus(b, -1, a);
    const double inverse = 1 / dot(axis, axis);
    const double start = dot(a, axis) * inverse, rate = dot(way, axis) * inverse;

    /* Seen along its axis, the endless cylinder is a disc. */
    const double distance = distance_to_ball(plus(a, -start, axis), radius, plus(way, -rate, axis));
    if (isinf(distance))
        return distance;

    const double share = distance * rate - start;
    return share < 0 || share > 1 ? distance_to_ball(share < 0 ? a : b, radius, way) : distance;
}

static double distance_to(const struct st_room *room, const struct shape *shape, double margin,
                          struct st_vector way)
{
    const struct st_vector a = plus(shape->a, -1, room->eye), b = plus(shape->b, -1, room->eye);

    if (shape->radius > 0)
        return distance_to_capsule(a, b, shape->radius + margin, way);
    return distance_to_box(plus(a, -margin, at(1, 1, 1)), plus(b, margin, at(1, 1, 1)), way);
}

bool st_room_select(struct st_room *room, struct st_ray middle, double radius)
{
    const double farthest = 6; /* the room's own corners */

    room->selected = 0;
    for (int i = 0; i < room->count; i++) {
        const struct shape *shape = &room->shapes[i];
        const double reach = st_vector_length(plus(shape->a, -1, room->eye)) +
                             st_vector_length(plus(shape->b, -1, shape->a)) + shape->radius;
        const double margin = MIN(reach, farthest) * (radius + room->blur);

        if (isfinite(distance_to(room, shape, margin, vector_of(middle))))
            room->selection[room->selected++] = shape;
    }
    return room->selected > 0 &&
           room->selection[room->selected - 1] >= &room->shapes[room->furniture];
}

struct hit {
    const struct shape *shape;
    struct st_vector way;
    double distance;
};

static struct hit trace(const struct st_room *room, struct st_vector way)
{
    struct hit hit = { NULL, way, INFINITY };

    for (int i = 0; i < room->selected; i++) {
        const double distance = distance_to(room, room->selection[i], 0, way);

        if (distance < hit.distance)
            hit = (struct hit){ room->selection[i], way, distance };
    }
    return hit;
}

/* Shading */

struct surface {
    struct st_vector normal;
    double u, v; /* the place in its texture, which moves with it */
};

/* @point is taken from the shape's a, here and below. */
static struct surface box_surface(const struct shape *box, struct st_vector point)
{
    const struct st_vector rest = plus(plus(box->b, -1, box->a), -1, point);
    const double x = MIN(point.x, rest.x), y = MIN(point.y, rest.y), z = MIN(point.z, rest.z);

    if (x < y && x < z)
        return (struct surface){ at(point.x < rest.x ? -1 : 1, 0, 0), point.z, point.y };
    if (y < z)
        return (struct surface){ at(0, point.y < rest.y ? -1 : 1, 0), point.x, point.z };
    return (struct surface){ at(0, 0, point.z < rest.z ? -1 : 1), point.x, point.y };
}

static struct surface capsule_surface(const struct shape *capsule, struct st_vector point)
{
    const struct st_vector axis = plus(capsule->b, -1, capsule->a);
    const double share = dot(point, axis) / dot(axis, axis);
    const struct st_vector out = plus(point, -CLAMP(share, 0, 1), axis);

    return (struct surface){ plus(at(0, 0, 0), 1 / capsule->radius, out),
                             fabs(capsule->a.x) > fabs(capsule->a.z) ? point.z : point.x, point.y };
}

/* Adds @weight times what @hit shows. Surfaces are matt, so every camera sees the same colour. */
static void shade(const struct st_room *room, struct hit hit, double weight, double rgb[3])
{
    if (!hit.shape || hit.distance == 0) /* the eye is outside the room, or inside a thing */
        return;

    const struct shape *shape = hit.shape;
    const struct material *material = shape->material;
    const struct st_vector point = plus(plus(room->eye, hit.distance, hit.way), -1, shape->a);
    const struct surface surface =
        shape->radius > 0 ? capsule_surface(shape, point) : box_surface(shape, point);
    const double footprint =
        hit.distance * room->blur / sqrt(MAX(fabs(dot(surface.normal, hit.way)), 0.05));
    const double offset = (double)(shape - room->shapes) * 0.382 * ST_DEAD_LEAVES_SIZE;
    double level = 0.8 + 0.2 * dot(surface.normal, at(-0.48, -0.8, -0.36));

    if (material->contrast > 0)
        level *= 1 + material->contrast * st_dead_leaves_at(room->leaves,
                                                            surface.u / material->texel + offset,
                                                            surface.v / material->texel,
                                                            footprint / material->texel);
    if (material->stripes > 0) {
        const double phase = 2 * M_PI / material->stripes;

        level *= 1 + 0.25 * tanh(sin(phase * surface.u) / (phase * footprint / 2)) *
                         CLAMP(2 - 4 * footprint / material->stripes, 0, 1);
    }
    for (int i = 0; i < 3; i++)
        rgb[i] += weight * MIN(level * material->rgb[i], 255);
}

void st_room_paint(const struct st_room *room, struct st_ray ray, double rgb[3])
{
    const struct hit middle = trace(room, vector_of(ray));
    const struct st_axes axes = st_axes_towards(ray);
    struct hit hits[EDGE_RAYS];
    bool is_edge = false;

    rgb[0] = rgb[1] = rgb[2] = 0;
    /* The first few rays, round the rim, tell whether the rest are needed. */
    for (int i = 0; i < EDGE_RAYS && room->selected > 1 && (is_edge || i < 4); i++) {
        const struct st_vector way = plus(middle.way, room->spiral[i][0], vector_of(axes.right));

        hits[i] = trace(room, plus(way, room->spiral[i][1], vector_of(axes.down)));
        is_edge |= hits[i].shape != middle.shape;
    }
    if (!is_edge)
        shade(room, middle, 1, rgb);
    for (int i = 0; i < EDGE_RAYS && is_edge; i++)
        shade(room, hits[i], 1.0 / EDGE_RAYS, rgb);
}
