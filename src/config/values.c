/* The rates, rectangles, angles and positions that both the panorama and the cameras have. */
#include "config/sections.h"

#define SLOWEST_FPS 1
#define FASTEST_FPS 240
#define LARGEST_TERM 1000000 /* of a ratio */
#define FURTHEST 1e6         /* metres */

const struct st_range st_distance_range = { "metres", 0.001, FURTHEST };
const struct st_range st_angle_range = { "degrees", -360, 360 };
const struct st_range st_position_range = { "metres", -FURTHEST, FURTHEST };

static struct st_rate lowest_terms(int num, int den)
{
    int divisor = num;

    for (int rest = den; rest > 0;) {
        int next = divisor % rest;

        divisor = rest;
        rest = next;
    }
    return (struct st_rate){ num / divisor, den / divisor };
}

/* 23.976, 29.97 and their like are how people write television's rates of 1000/1001. */
static struct st_rate rate_of_number(double fps)
{
    int nominal = (int)ceil(fps);

    if (nominal % 6 == 0 && fabs(fps - nominal * 1000.0 / 1001) < 0.005)
        return lowest_terms(nominal * 1000, 1001);
    return lowest_terms((int)lround(fps * 1000), 1000);
}

static bool parse_ratio(const char *text, struct st_rate *rate)
{
    char *end;
    guint64 num = g_ascii_strtoull(text, &end, 10);
    guint64 den = *end == '/' ? g_ascii_strtoull(end + 1, &end, 10) : 1;

    if (*end || num > LARGEST_TERM || den < 1 || den > LARGEST_TERM || num < SLOWEST_FPS * den ||
        num > FASTEST_FPS * den)
        return false;
    *rate = lowest_terms((int)num, (int)den);
    return true;
}

struct st_rate st_read_rate(struct st_key key, struct st_rate fallback)
{
    const struct st_range range = { "frames a second", SLOWEST_FPS, FASTEST_FPS };
    struct st_rate rate = fallback;

    if (!st_key_is(key, CONFIG_TYPE_STRING)) {
        double fps = st_key_number(key, range, 0);

        return fps > 0 ? rate_of_number(fps) : fallback;
    }
    if (!parse_ratio(config_setting_get_string(key.value), &rate))
        st_key_refuse(key, "expected a number or a ratio such as \"30000/1001\", from %d to %d",
                      SLOWEST_FPS, FASTEST_FPS);
    return rate;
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

struct st_pose st_read_angles(struct st_key group)
{
    struct st_pose pose = { 0 };

    pose.yaw = st_key_number(st_key_optional(group, "yaw"), st_angle_range, 0);
    pose.pitch = st_key_number(st_key_optional(group, "pitch"), st_angle_range, 0);
    pose.roll = st_key_number(st_key_optional(group, "roll"), st_angle_range, 0);
    return pose;
}

struct st_vector st_read_position(struct st_key group)
{
    struct st_vector position;

    position.x = st_key_number(st_key_optional(group, "x"), st_position_range, 0);
    position.y = st_key_number(st_key_optional(group, "y"), st_position_range, 0);
    position.z = st_key_number(st_key_optional(group, "z"), st_position_range, 0);
    return position;
}
