#include "lib/util/time_format.h"

#include <string.h>

#include "lib/util/clock.h"

#define UNKNOWN "-" /* the last of each list of choices */
#define FIELDS "%Y %y %m %d %e %j %H %I %M %S %3N %p %a %A %b %B %z %Z %F %T %R %D or %%"
#define CHOICES(...) ((const char *const[]){ __VA_ARGS__, UNKNOWN, NULL })

enum {
    BLANK_DIGIT = 10,
    DAY_S = 86400,
    EPOCH_JULIAN = 719163, /* GDate's number for 1 January 1970 */
};

static const char *const *const digits =
    CHOICES("0", "1", "2", "3", "4", "5", "6", "7", "8", "9", " ");
static const char *const *const signs = CHOICES("+", "-");

static const struct field {
    const char *name; /* after the % */
    int first_place;
    const char *const *names;
    const char *stands_for;
} fields[] = {
    { "Y", 1000 },
    { "y", 10 },
    { "m", 10 },
    { "d", 10 },
    { "e", 10 },
    { "j", 100 },
    { "H", 10 },
    { "I", 10 },
    { "M", 10 },
    { "S", 10 },
    { "3N", 100 },
    { "z", 1000 },
    { "Z" },
    { "p", .names = CHOICES("AM", "PM") },
    { "a", .names = CHOICES("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun") },
    { "A", .names = CHOICES("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday",
                            "Sunday") },
    { "b", .names = CHOICES("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct",
                            "Nov", "Dec") },
    { "B", .names = CHOICES("January", "February", "March", "April", "May", "June", "July",
                            "August", "September", "October", "November", "December") },
    { "F", .stands_for = "%Y-%m-%d" },
    { "T", .stands_for = "%H:%M:%S" },
    { "R", .stands_for = "%H:%M" },
    { "D", .stands_for = "%m/%d/%y" },
};

/* Zones */

static bool is_local(const char *zone)
{
    return !zone || g_ascii_strcasecmp(zone, "local") == 0;
}

static bool is_utc(const char *zone)
{
    return g_ascii_strcasecmp(zone, "UTC") == 0;
}

/* GLib takes a zone that it does not know for UTC, and does not say so. */
bool st_time_zone_exists(const char *zone)
{
    if (is_local(zone) || is_utc(zone))
        return true;
    if (!g_regex_match_simple("^[A-Za-z][\\w+/-]*\\z", zone, G_REGEX_RAW, 0))
        return false;

    g_autofree char *path =
        g_build_filename(g_getenv("TZDIR") ?: "/usr/share/zoneinfo", zone, NULL);
    g_autofree char *rules = NULL;
    return g_file_get_contents(path, &rules, NULL, NULL) && g_str_has_prefix(rules, "TZif");
}

static GTimeZone *open_zone(const char *zone)
{
    if (is_local(zone))
        return g_time_zone_new_local();
    return is_utc(zone) ? g_time_zone_new_utc() : g_time_zone_new(zone);
}

static int find_choice(const char *const choices[], int count, const char *name)
{
    int i = 0;

    while (i < count && strcmp(choices[i], name) != 0)
        i++;
    return i;
}

/* Every abbreviation that the zone has had or will have; they are the zone's own strings. */
static const char *const *zone_names(struct st_time_format *format)
{
    if (format->zone_names)
        return (const char *const *)format->zone_names->pdata;

    GPtrArray *names = format->zone_names = g_ptr_array_new();
    const int last =
        g_time_zone_find_interval(format->zone, G_TIME_TYPE_UNIVERSAL, INT64_MAX / ST_SECOND);
    for (int i = 0; i <= last; i++) {
        const char *name = g_time_zone_get_abbreviation(format->zone, i);

        if (find_choice((const char *const *)names->pdata, (int)names->len, name) ==
            (int)names->len)
            g_ptr_array_add(names, (char *)name);
    }
    g_ptr_array_add(names, (char *)UNKNOWN);
    g_ptr_array_add(names, NULL);
    return (const char *const *)names->pdata;
}

/* Reading a format */

static void add_part(struct st_time_format *format, struct st_time_part part)
{
    format->parts = g_renew(struct st_time_part, format->parts, format->count + 1);
    format->parts[format->count++] = part;
}

static void add_literal(struct st_time_format *format, const char *text, size_t length)
{
    if (length > 0)
        add_part(format, (struct st_time_part){ g_strndup(text, length) });
}

static const char *add_fields(struct st_time_format *format, const char *text, GError **error);

static void add_field(struct st_time_format *format, const struct field *field)
{
    const char letter = field->name[strlen(field->name) - 1];

    if (field->stands_for)
        add_fields(format, field->stands_for, NULL);
    else if (!field->first_place)
        add_part(format, (struct st_time_part){ NULL, field->names ?: zone_names(format), letter });
    if (letter == 'z')
        add_part(format, (struct st_time_part){ NULL, signs, '+' });
    for (int place = field->first_place; place > 0; place /= 10)
        add_part(format, (struct st_time_part){ NULL, digits, letter, place });
}

/* Returns where they end, at a closing brace or at the end of @text; NULL after an error. */
static const char *add_fields(struct st_time_format *format, const char *text, GError **error)
{
    for (;;) {
        const size_t plain = strcspn(text, "%}");
        const struct field *field = fields;

        add_literal(format, text, plain);
        text += plain;
        if (*text != '%')
            return text;
        if (*++text == '%') {
            add_literal(format, text++, 1);
            continue;
        }
        while (field < fields + G_N_ELEMENTS(fields) && !g_str_has_prefix(text, field->name))
            field++;
        if (field == fields + G_N_ELEMENTS(fields))
            return st_invalid_null(
                error, "%%%.*s is no field of a time; expected %s",
                (int)strspn(text, "-_:^#" G_CSET_DIGITS) +
                    (g_ascii_isalpha(text[strspn(text, "-_:^#" G_CSET_DIGITS)]) != 0),
                text, FIELDS);
        add_field(format, field);
        text += strlen(field->name);
    }
}

static const char *add_braces(struct st_time_format *format, const char *text, GError **error)
{
    const int first = format->count;
    const char *end = add_fields(format, text, error);
    bool has_field = false;

    if (!end)
        return NULL;
    for (int i = first; i < format->count; i++)
        has_field |= !format->parts[i].literal;
    if (*end != '}' || !has_field)
        return st_invalid_null(
            error, "%s",
            "expected fields and a } after %{, as in %{%F %T}; write %%{ for %{ itself");
    format->parts[first].opens = format->parts[format->count - 1].closes = true;
    return end + 1;
}

struct st_time_format *st_time_format_new(const char *text, const char *zone, GError **error)
{
    g_autoptr(StTimeFormat) format = g_new0(struct st_time_format, 1);

    format->zone = open_zone(zone);
    for (const char *opening; (opening = strstr(text, ST_TIME_OPENING));) {
        const bool is_escaped = opening > text && opening[-1] == '%';

        add_literal(format, text, opening - text);
        if (is_escaped)
            add_literal(format, "{", 1);
        text = opening + strlen(ST_TIME_OPENING);
        if (!is_escaped && !(text = add_braces(format, text, error)))
            return NULL;
    }
    add_literal(format, text, strlen(text));
    return g_steal_pointer(&format);
}

void st_time_format_free(struct st_time_format *format)
{
    if (!format)
        return;
    for (int i = 0; i < format->count; i++)
        g_free(format->parts[i].literal);
    if (format->zone_names)
        g_ptr_array_unref(format->zone_names);
    g_time_zone_unref(format->zone);
    g_free(format->parts);
    g_free(format);
}

/* Showing a time */

static int64_t divide_down(int64_t number, int64_t divisor)
{
    return number / divisor - (number % divisor < 0);
}

/* Not localtime_r(), which takes a lock and may read a file. */
struct st_civil_time st_civil_time_at(GTimeZone *zone, int64_t utc_ns)
{
    struct st_civil_time time = { utc_ns != ST_NO_TIME, .zone_name = UNKNOWN };

    if (!time.is_known)
        return time;

    const int64_t utc_ms = divide_down(utc_ns, ST_MS), utc_s = divide_down(utc_ms, 1000);
    if (zone) {
        const int interval = g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, utc_s);

        time.offset_s = g_time_zone_get_offset(zone, interval);
        time.zone_name = g_time_zone_get_abbreviation(zone, interval);
    }

    const int64_t day = divide_down(utc_s + time.offset_s, DAY_S);
    time.millisecond = (int)(utc_ms - utc_s * 1000);
    time.second_of_day = (int)(utc_s + time.offset_s - day * DAY_S);
    g_date_set_julian(&time.date, (guint32)(EPOCH_JULIAN + day));
    g_date_get_day(&time.date); /* works out the rest, once */
    return time;
}

/* A name's is its place among the choices. */
static int value_of(char field, const struct st_civil_time *time)
{
    const int hour = time->second_of_day / 3600, offset_minutes = ABS(time->offset_s) / 60;

    switch (field) {
    case 'Y':
    case 'y':
        return g_date_get_year(&time->date);
    case 'm':
        return g_date_get_month(&time->date);
    case 'b':
    case 'B':
        return (int)g_date_get_month(&time->date) - G_DATE_JANUARY;
    case 'd':
    case 'e':
        return g_date_get_day(&time->date);
    case 'j':
        return (int)g_date_get_day_of_year(&time->date);
    case 'a':
    case 'A':
        return (int)g_date_get_weekday(&time->date) - G_DATE_MONDAY;
    case 'H':
        return hour;
    case 'I':
        return (hour + 11) % 12 + 1;
    case 'p':
        return hour / 12;
    case 'M':
        return time->second_of_day / 60 % 60;
    case 'S':
        return time->second_of_day % 60;
    case '+':
        return time->offset_s < 0;
    case 'z':
        return offset_minutes / 60 * 100 + offset_minutes % 60;
    default:
        return time->millisecond;
    }
}

int st_time_part_choose(const struct st_time_part *part, const struct st_civil_time *time)
{
    const int unknown = (int)g_strv_length((char **)part->choices) - 1;

    if (!time->is_known)
        return unknown;
    if (part->field == 'Z')
        return find_choice(part->choices, unknown, time->zone_name);

    const int value = value_of(part->field, time);
    if (!part->place)
        return value;
    return part->field == 'e' && value < part->place ? BLANK_DIGIT : value / part->place % 10;
}

char *st_time_format_print(const struct st_time_format *format, int64_t utc_ns)
{
    const struct st_civil_time time = st_civil_time_at(format->zone, utc_ns);
    GString *text = g_string_new(NULL);

    for (int i = 0; i < format->count; i++) {
        const struct st_time_part *part = &format->parts[i];

        g_string_append(text, part->literal ?: part->choices[st_time_part_choose(part, &time)]);
    }
    return g_string_free(text, FALSE);
}

/* The longest choice that fits is taken, since one may begin another, as "+03" does "+0330". */
bool st_time_format_matches(const struct st_time_format *format, const char *text)
{
    for (int i = 0; i < format->count; i++) {
        const char *const literal[] = { format->parts[i].literal, NULL };
        size_t longest = 0;

        for (const char *const *choice = format->parts[i].choices ?: literal; *choice; choice++)
            if (g_str_has_prefix(text, *choice))
                longest = MAX(longest, strlen(*choice));
        if (!longest)
            return false;
        text += longest;
    }
    return !*text;
}

/* Reading a time */

/* g_time_val_from_iso8601() would take 31 February for a day in March. */
bool st_time_parse(const char *text, int64_t *utc_ns)
{
    g_auto(GStrv) parts = g_regex_split_simple(
        "^(19[7-9]\\d|2[01]\\d\\d)-(\\d\\d)-(\\d\\d)[T ](\\d\\d):(\\d\\d):(\\d\\d)((?:\\.\\d+)?)"
        "((?:Z|[+-](?:[01]\\d|2[0-3])(?::?[0-5]\\d)?)?)\\z",
        text, G_REGEX_RAW, 0);
    int numbers[6];

    if (g_strv_length(parts) < 1 + G_N_ELEMENTS(numbers))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        numbers[i] = (int)g_ascii_strtoull(parts[1 + i], NULL, 10);

    const char *fraction = parts[7] ?: "", *offset = parts[7] && parts[8] ? parts[8] : "";
    GTimeZone *zone = *offset ? g_time_zone_new(offset) : g_time_zone_new_local();
    g_autoptr(GDateTime) time = g_date_time_new(zone, numbers[0], numbers[1], numbers[2],
                                                numbers[3], numbers[4], numbers[5]);
    g_time_zone_unref(zone);
    if (!time)
        return false;
    *utc_ns = g_date_time_to_unix(time) * ST_SECOND +
              (int64_t)(g_ascii_strtod(fraction, NULL) * ST_SECOND + 0.5);
    return true;
}
