/* Text with a time in it, for overlays and the names of recordings. Between "%{" and "}" are fields
 * as strftime() has them, in English. All else stands for itself, and "%%{" for "%{".
 *
 * Each digit and each name is a part of its own, with a fixed list of choices. So all that a
 * format can ever show may be prepared ahead. Immutable once made; any thread. */
#pragma once

#include "lib/util/error.h"

#define ST_TIME_OPENING "%{"

struct st_time_part {
    char *literal;              /* or else NULL, and it has */
    const char *const *choices; /* which end with NULL */
    char field;                 /* strftime()'s letter; '+' is the sign of %z */
    int place;                  /* of a digit: 1, 10, 100 or 1000; 0 for a name */
    bool opens, closes;         /* it is the first, or the last, between two braces */
};

/* Read-only. */
typedef struct st_time_format {
    struct st_time_part *parts;
    int count;
    GTimeZone *zone;
    GPtrArray *zone_names;
} StTimeFormat;

/* Whether @zone is "local", "UTC" or a name in the system's database, such as "Europe/Berlin". */
bool st_time_zone_exists(const char *zone);

/* @zone exists, or is NULL for local time. Errors are ST_ERROR_INVALID. */
struct st_time_format *st_time_format_new(const char *text, const char *zone, GError **error);
void st_time_format_free(struct st_time_format *format); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StTimeFormat, st_time_format_free)

/* A moment on the calendar and clock of a zone. */
struct st_civil_time {
    bool is_known;
    GDate date;
    int second_of_day, millisecond, offset_s;
    const char *zone_name;
};

/* These two neither allocate nor wait. @utc_ns counts from 1970; ST_NO_TIME shows as dashes. With
 * no
 * @zone it is not shifted, and has no zone's name. */
struct st_civil_time st_civil_time_at(GTimeZone *zone, int64_t utc_ns);
int st_time_part_choose(const struct st_time_part *part, const struct st_civil_time *time);

/* The caller frees the text. */
char *st_time_format_print(const struct st_time_format *format, int64_t utc_ns);

/* Whether it could print @text. */
bool st_time_format_matches(const struct st_time_format *format, const char *text);

/* Reads a time such as 2027-01-31T12:34:56.789+01:00. Without a zone it is local. */
bool st_time_parse(const char *text, int64_t *utc_ns);
