/* The `panorama` group, and the rates, rectangles and poses that the cameras have too. */
#include "config/sections.h"

#define MIN_CUBE 12 /* pixels a side of the canvas */
#define MIN_FPS 1
#define MAX_FPS 240
#define MAX_TERM 1000000 /* of a ratio */
#define MAX_DISTANCE 1e6 /* metres */

const struct st_range st_distance_range = { "metres", 0.001, MAX_DISTANCE };

static int gcd(int a, int b)
{
    return b ? gcd(b, a % b) : a;
}

static struct st_rate lowest_terms(int num, int den)
{
    return (struct st_rate){ num / gcd(num, den), den / gcd(num, den) };
}

/* 23.976, 29.97 and their like are how people write television's rates of 1000/1001. */
static struct st_rate rate_of_number(double fps)
{
    int nominal = (int)ceil(fps);

    if (nominal % 6 == 0 && fabs(fps - nominal * 1000.0 / 1001) < 0.005)
        return lowest_terms(nominal * 1000, 1001);
    return lowest_terms((int)lround(fps * 1000), 1000);
}

struct st_rate st_read_rate(struct st_key key, struct st_rate fallback)
{
    if (!st_key_is(key, CONFIG_TYPE_STRING)) {
        double fps =
            st_key_number(key, (struct st_range){ "frames a second", MIN_FPS, MAX_FPS }, 0);

        return fps > 0 ? rate_of_number(fps) : fallback;
    }

    char *end;
    guint64 num = g_ascii_strtoull(config_setting_get_string(key.value), &end, 10);
    guint64 den = *end == '/' ? g_ascii_strtoull(end + 1, &end, 10) : 1;
    if (!*end && MAX(num, den) <= MAX_TERM && den > 0 && num >= MIN_FPS * den &&
        num <= MAX_FPS * den)
        return lowest_terms((int)num, (int)den);
    st_key_refuse(key, "expected a number or a ratio such as \"30000/1001\", from %d to %d",
                  MIN_FPS, MAX_FPS);
    return fallback;
}

struct st_rect st_read_rect(struct st_key group, struct st_size size, int overhang)
{
    struct st_rect rect;

    rect.left = st_key_integer(st_key_optional(group, "left"), -overhang, size.width - 1, 0);
    rect.right = st_key_integer(st_key_optional(group, "right"), MAX(rect.left, 0) + 1,
                                size.width + overhang, size.width);
    rect.top = st_key_integer(st_key_optional(group, "top"), -overhang, size.height - 1, 0);
    rect.bottom = st_key_integer(st_key_optional(group, "bottom"), MAX(rect.top, 0) + 1,
                                 size.height + overhang, size.height);
    return rect;
}

double *st_pose_field(struct st_pose *pose, int index)
{
    double *const fields[] = {
        &pose->yaw, &pose->pitch, &pose->roll, &pose->x, &pose->y, &pose->z
    };

    return fields[index];
}

struct st_range st_pose_range(int index)
{
    return index < 3 ? (struct st_range){ "degrees", -360, 360 }
                     : (struct st_range){ "metres", -MAX_DISTANCE, MAX_DISTANCE };
}

struct st_pose st_read_pose(struct st_key key, const char *const keys[])
{
    struct st_pose pose = { 0 };

    st_key_group(key, keys);
    for (int i = 0; ST_POSE_KEYS[i]; i++)
        *st_pose_field(&pose, i) =
            st_key_number(st_key_optional(key, ST_POSE_KEYS[i]), st_pose_range(i), 0);
    return pose;
}

/* The panorama */

const struct st_choice st_projection_names[] = {
    { "equirectangular", ST_PROJECTION_EQUIRECTANGULAR },
    { "cylindrical", ST_PROJECTION_CYLINDRICAL },
    { "rectilinear", ST_PROJECTION_RECTILINEAR },
    { "stereographic", ST_PROJECTION_STEREOGRAPHIC },
    { "cubemap", ST_PROJECTION_CUBEMAP },
    { "equiangular-cubemap", ST_PROJECTION_EQUIANGULAR_CUBEMAP },
    { "ground", ST_PROJECTION_GROUND },
    { NULL },
};

const struct st_choice st_matrix_names[] = {
    { "bt709", ST_MATRIX_BT709 },
    { "bt601", ST_MATRIX_BT601 },
    { NULL },
};

const struct st_choice st_range_names[] = { { "limited", false }, { "full", true }, { NULL } };

struct st_range st_hfov_range(enum st_projection projection)
{
    const bool is_flat = projection == ST_PROJECTION_RECTILINEAR;

    return (struct st_range){ "degrees", 0.01, is_flat ? 180 : 360,
                              .open = is_flat || projection == ST_PROJECTION_STEREOGRAPHIC };
}

/* Only a projection that can go all the way round has a default. */
static double read_hfov(struct st_key group, enum st_projection projection)
{
    const struct st_range range = st_hfov_range(projection);

    return range.open ? st_key_number(st_key_required(group, "hfov"), range, 90)
                      : st_key_number(st_key_optional(group, "hfov"), range, 360);
}

/* Two faces that do not join must not share a chroma sample. */
static void check_cube(struct st_key key, const struct st_panorama *panorama)
{
    struct st_key width = st_key_optional(key, "width"), height = st_key_optional(key, "height");

    st_key_forbid(key, ST_NAMES("hfov"), "a cubemap always shows the whole sphere");
    if (panorama->projection == ST_PROJECTION_CUBEMAP && panorama->width % 6 != 0)
        st_key_refuse(width, "expected a multiple of 6, for three faces of an even width");
    if (panorama->height % 4 != 0)
        st_key_refuse(height, "expected a multiple of 4, for two faces of an even height");
    if (MIN(panorama->width, panorama->height) < MIN_CUBE)
        st_key_refuse(panorama->width < MIN_CUBE ? width : height,
                      "expected at least %d for a cubemap", MIN_CUBE);
}

static void read_sphere(struct st_key key, struct st_panorama *panorama)
{
    st_key_forbid(key, ST_NAMES("pixels_per_metre", "centre"),
                  "only projection = \"ground\" has this key");
    if (st_panorama_is_cube(panorama))
        check_cube(key, panorama);
    else
        panorama->hfov = read_hfov(key, panorama->projection);
    panorama->distance = st_key_number(st_key_optional(key, "distance"), st_distance_range, 0);
}

static void read_ground(struct st_key key, struct st_panorama *panorama)
{
    const struct st_range scale = { "pixels a metre", 0.001, 1e6 };

    st_key_forbid(key, ST_NAMES("hfov"), "a ground view has pixels_per_metre instead");
    st_key_forbid(key, ST_NAMES("distance"), "a ground view lines up on the ground");
    panorama->pixels_per_metre = st_key_number(st_key_required(key, "pixels_per_metre"), scale, 1);

    const struct st_pose centre =
        st_read_pose(st_key_optional(key, "centre"), ST_NAMES("x", "y", "z"));
    panorama->centre = st_pose_position(&centre);
}

void st_read_panorama(struct st_key key, struct st_config *config)
{
    struct st_panorama *panorama = &config->rig.panorama;

    if (!st_key_group(key, ST_NAMES("width", "height", "projection", "hfov", "crop", "rotate",
                                    "distance", "pixels_per_metre", "centre", "fps", "matrix",
                                    "range", "overlays")))
        return;
    panorama->projection = st_key_choice(st_key_optional(key, "projection"), st_projection_names,
                                         ST_PROJECTION_EQUIRECTANGULAR);
    panorama->width = st_key_integer(st_key_required(key, "width"), 1, ST_MAX_SIDE, 1);
    panorama->height = st_key_integer(st_key_required(key, "height"), 1, ST_MAX_SIDE, 1);
    if (panorama->projection == ST_PROJECTION_GROUND)
        read_ground(key, panorama);
    else
        read_sphere(key, panorama);
    panorama->rotate = st_read_pose(st_key_optional(key, "rotate"), ST_ANGLE_KEYS);

    struct st_key crop = st_key_optional(key, "crop");
    st_key_group(crop, ST_NAMES("left", "right", "top", "bottom"));
    panorama->crop = st_read_rect(crop, (struct st_size){ panorama->width, panorama->height }, 0);

    config->fps = st_read_rate(st_key_optional(key, "fps"), (struct st_rate){ 30, 1 });
    config->context.colour.matrix =
        st_key_choice(st_key_optional(key, "matrix"), st_matrix_names, ST_MATRIX_BT709);
    config->context.colour.full_range =
        st_key_choice(st_key_optional(key, "range"), st_range_names, false);
    st_read_overlays(st_key_optional(key, "overlays"), st_panorama_size(panorama), false, NULL,
                     &config->overlays);
}
