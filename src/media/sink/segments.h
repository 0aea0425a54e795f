/* The segment files of one recording or playlist: their names, which of them stitchd wrote, and
 * their removal. Those with a number or a time are listed in a hidden file named after the pattern,
 * in the deepest folder that they all share. One thread. */
#pragma once

#include "lib/util/sequence.h"
#include "lib/util/time_format.h"

/* A line of the list. */
struct st_segment {
    uint64_t number;
    uint64_t max_bytes; /* its finished size, which a power cut may leave it short of */
    unsigned head_bytes;
    char hash[33];
    uint64_t bytes; /* as found by the scan; not in the list */
};

/* Read-only. */
struct st_segments {
    struct st_pattern pattern; /* without a number, its prefix is the whole name */
    bool numbered;             /* in their names or, if those are times, only in the list */
    char *list_path;

    /* Of files that are named by time; else NULL. */
    struct st_time_format *format; /* of their paths from the pattern's folder */
    GHashTable *names;             /* those paths, by number */

    /* What the last scan found, less what has been removed since. */
    GArray *own;            /* of struct st_segment, by rising number */
    unsigned foreign_files; /* named by the pattern, but not its own */
    uint64_t own_bytes, foreign_bytes, next_number;

    /* The file that was created or adopted last. */
    char *path; /* NULL unless it is open */
    int descriptor;
    struct st_segment latest; /* as the list has it */
};

/* The last part of @pattern may hold one %d or %05d, which stands for a number. Every other
 * character stands for itself. Touches no file. */
struct st_segments *st_segments_new(const char *pattern);

/* The same for a @location with fields of a time in @zone, which may be NULL. If it is relative, it
 * starts at @folder, in which nothing is a field. */
struct st_segments *st_segments_new_timed(const char *folder, const char *location,
                                          const char *zone, GError **error);
void st_segments_free(struct st_segments *segments);

/* Makes the folder if need be, and reads it. Own files are those on the list that still hold what
 * was written, so only numbered ones can be. */
bool st_segments_scan(struct st_segments *segments, GError **error);

/* Takes the oldest own file off the count, of which there must be one, and removes it. Returns
 * its path, which the caller frees, or NULL: with @error set if it cannot be removed, and without
 * if it has gone or has been replaced. Folders named by time go with their last file. */
char *st_segments_remove_oldest(struct st_segments *segments, GError **error);

/* After a scan. Closes any open file, and creates the next. It never opens a file that exists:
 * numbers go on from the highest that is not a date or the like, and a single name that is taken
 * gains -1, -2 and so on. */
bool st_segments_create(struct st_segments *segments, GError **error);

/* Likewise if they are named by time, for a file that begins at @utc_ns. Files are removed in the
 * order of their making, whatever their names say. */
bool st_segments_create_at(struct st_segments *segments, int64_t utc_ns, GError **error);

/* The same for a file that an element creates for us, under @number. False if it is not there. */
bool st_segments_adopt(struct st_segments *segments, uint64_t number);

/* Brings the list up to date with the open file, if any. Call it as that begins and grows, so that
 * it is known after a crash, and once more when it is @finished. */
bool st_segments_update(struct st_segments *segments, bool finished, GError **error);
void st_segments_close_file(struct st_segments *segments);

/* The first of @path, and @path with -1, -2 and so on before its extension, that is not @taken. The
 * caller frees it. */
char *st_path_first_free(const char *path, bool (*taken)(const char *path));
