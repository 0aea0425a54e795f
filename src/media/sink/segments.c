/* A file is known by a hash of its first bytes. Its name would not do, nor its inode, times or
 * extended attributes: those stay when it is overwritten, or change when a folder is copied, or do
 * not exist on a memory card.
 *
 * The list has a line "NUMBER MAX_BYTES HEAD_BYTES HASH" for each state of each file, and the last
 * for a number holds. A file that is named by time has its path after that, escaped as in a URI.
 * Lines are only appended, until most of them are out of date. */
#include "media/sink/segments.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/location.h"
#include "lib/util/file.h"

/* Longer numbers are someone else's, and one more than these still fits 64 bits. */
#define MAX_DIGITS 18

/* A foreign file's number is taken for a count if it has no more digits than the pattern, within
 * these limits. A date has eight. */
#define MIN_COUNT_DIGITS 5
#define MAX_COUNT_DIGITS 7

#define HEAD_BYTES 4096
#define UNFINISHED UINT64_MAX
#define SPARE_LINES 1000
#define MAX_LINE_BYTES (3 * PATH_MAX + 128)
#define CREATE_FLAGS (O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC)
#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

/* Not st_pattern_parse(): here the last number counts, and no percent sign is ever doubled. */
struct st_segments *st_segments_new(const char *pattern)
{
    struct st_segments *segments = g_new0(struct st_segments, 1);
    g_autofree char *name = g_path_get_basename(pattern);
    g_auto(GStrv) parts =
        g_regex_split_simple("^(.*)%([0-9]*)d", name, G_REGEX_RAW | G_REGEX_DOTALL, 0);
    bool numbered = segments->numbered = g_strv_length(parts) >= 3;

    segments->pattern = (struct st_pattern){
        .folder = g_path_get_dirname(pattern),
        .prefix = g_strdup(numbered ? parts[1] : name),
        .suffix = g_strdup(numbered && parts[3] ? parts[3] : ""),
        .digits = numbered ? (int)MIN(g_ascii_strtoull(parts[2], NULL, 10), MAX_DIGITS) : 0,
        .padding = '0',
    };
    segments->list_path = g_strdup_printf("%s/.%s.stitchd", segments->pattern.folder, name);
    segments->own = g_array_new(FALSE, FALSE, sizeof(struct st_segment));
    return segments;
}

struct st_segments *st_segments_new_timed(const char *folder, const char *location,
                                          const char *zone, GError **error)
{
    const char *slash = g_strrstr_len(location, strstr(location, ST_TIME_OPENING) - location, "/");
    const char *changing = slash ? slash + 1 : location;
    g_autofree char *fixed = g_strndup(location, changing - location);
    struct st_time_format *format = st_time_format_new(changing, zone, error);

    if (!format)
        return NULL;

    struct st_segments *segments = g_new0(struct st_segments, 1);
    g_auto(GStrv) folders = g_strsplit(changing, "/", -1);
    g_autofree char *name = g_strjoinv("%2F", folders);
    segments->numbered = true;
    segments->format = format;
    segments->names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    segments->pattern.folder = st_path_resolve(folder, *fixed ? fixed : ".");
    segments->list_path = g_strdup_printf("%s/.%s.stitchd", segments->pattern.folder, name);
    segments->own = g_array_new(FALSE, FALSE, sizeof(struct st_segment));
    return segments;
}

void st_segments_close_file(struct st_segments *segments)
{
    if (segments->path)
        close(segments->descriptor);
    g_clear_pointer(&segments->path, g_free);
}

void st_segments_free(struct st_segments *segments)
{
    if (!segments)
        return;
    st_segments_close_file(segments);
    g_array_unref(segments->own);
    g_free(segments->list_path);
    st_time_format_free(segments->format);
    g_clear_pointer(&segments->names, g_hash_table_unref);
    st_pattern_clear(&segments->pattern);
    g_free(segments);
}

static char *path_variant(const char *path, uint64_t number)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.'), *end = dot && dot > name ? dot : strchr(name, '\0');

    if (number == 0)
        return g_strdup(path);
    return g_strdup_printf("%.*s-%" PRIu64 "%s", (int)(end - path), path, number, end);
}

char *st_path_first_free(const char *path, bool (*taken)(const char *path))
{
    for (uint64_t number = 0;; number++) {
        g_autofree char *variant = path_variant(path, number);

        if (!taken(variant))
            return g_steal_pointer(&variant);
    }
}

/* Of a file that is named by time. */
static const char *name_of(const struct st_segments *segments, uint64_t number)
{
    return g_hash_table_lookup(segments->names, GSIZE_TO_POINTER(number));
}

/* Which variant of some other name @name is, and that name for the caller to free; 0 if it is none.
 */
static uint64_t split_variant(const char *name, char **plain)
{
    g_auto(GStrv) parts = g_regex_split_simple("^(.*)-([1-9][0-9]{0,8})(\\.[^./]*)\\z", name,
                                               G_REGEX_RAW | G_REGEX_DOTALL, 0);
    const bool is_variant = g_strv_length(parts) >= 4;

    *plain = is_variant ? g_strconcat(parts[1], parts[3], NULL) : g_strdup(name);
    return is_variant ? g_ascii_strtoull(parts[2], NULL, 10) : 0;
}

/* So that a damaged list leads to no other file. */
static bool is_timed_name(const struct st_segments *segments, const char *name)
{
    g_autofree char *plain = NULL;

    return st_time_format_matches(segments->format, name) ||
           (split_variant(name, &plain) && st_time_format_matches(segments->format, plain));
}

static char *path_of(const struct st_segments *segments, uint64_t number)
{
    if (segments->format)
        return g_build_filename(segments->pattern.folder, name_of(segments, number), NULL);
    if (segments->numbered)
        return st_pattern_path(&segments->pattern, (int64_t)number);

    g_autofree char *path =
        g_build_filename(segments->pattern.folder, segments->pattern.prefix, NULL);
    return path_variant(path, number);
}

static void hash_head(int descriptor, unsigned max_bytes, struct st_segment *entry)
{
    guchar head[HEAD_BYTES];
    ssize_t count = pread(descriptor, head, MIN(max_bytes, sizeof(head)), 0);

    entry->head_bytes = (unsigned)MAX(count, 0);
    g_autofree char *hash = g_compute_checksum_for_data(G_CHECKSUM_SHA256, head, entry->head_bytes);
    g_strlcpy(entry->hash, hash, sizeof(entry->hash));
}

static bool holds_what_was_written(const char *path, const struct st_segment *entry)
{
    int descriptor = open(path, O_RDONLY | OPEN_FLAGS);
    struct st_segment found;
    struct stat file;

    if (descriptor < 0)
        return false;
    bool fits = fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode) &&
                (uint64_t)file.st_size <= (entry->head_bytes ? entry->max_bytes : 0);
    hash_head(descriptor, entry->head_bytes, &found);
    close(descriptor);
    return fits && strcmp(found.hash, entry->hash) == 0;
}

/* The line break comes first, so that a line cut short by a full disk spoils no other. */
static void print_entry(GString *text, const struct st_segments *segments,
                        const struct st_segment *entry)
{
    g_string_append_printf(text, "\n%" PRIu64 " %" PRIu64 " %u %s", entry->number, entry->max_bytes,
                           entry->head_bytes, entry->hash);
    if (segments->format)
        g_string_append_uri_escaped(g_string_append_c(text, ' '), name_of(segments, entry->number),
                                    "/", TRUE);
}

/* @name is set to the rest of the line, which may be empty. */
static bool parse_entry(char *line, struct st_segment *entry, const char **name)
{
    *entry = (struct st_segment){ .number = g_ascii_strtoull(line, &line, 10) };
    entry->max_bytes = g_ascii_strtoull(line, &line, 10);
    entry->head_bytes = (unsigned)g_ascii_strtoull(line, &line, 10);

    const size_t hash_length = strcspn(g_strstrip(line), " ");
    g_strlcpy(entry->hash, line, sizeof(entry->hash));
    *name = line + hash_length + (line[hash_length] == ' ');
    return hash_length == sizeof(entry->hash) - 1 && entry->number < UINT64_C(1000000000000000000);
}

/* False if a line that ends in @escaped is not of this list. */
static bool note_name(struct st_segments *segments, uint64_t number, const char *escaped)
{
    if (!segments->format)
        return !*escaped;

    g_autofree char *name = g_uri_unescape_string(escaped, NULL);
    if (!name || !is_timed_name(segments, name))
        return false;
    g_hash_table_replace(segments->names, GSIZE_TO_POINTER(number), g_steal_pointer(&name));
    return true;
}

/* Fills @entries, by number, and returns the count of lines. */
static unsigned read_list(struct st_segments *segments, GHashTable *entries)
{
    int descriptor = open(segments->list_path, O_RDONLY | OPEN_FLAGS);
    g_autoptr(FILE) list = descriptor >= 0 ? fdopen(descriptor, "r") : NULL;
    unsigned lines = 0;
    struct st_segment entry;
    const char *name;

    for (char line[MAX_LINE_BYTES]; list && fgets(line, sizeof(line), list); lines++)
        if (parse_entry(line, &entry, &name) && note_name(segments, entry.number, name)) {
            struct st_segment *kept = g_new(struct st_segment, 1);

            *kept = entry;
            g_hash_table_replace(entries, &kept->number, kept);
            segments->next_number = MAX(segments->next_number, entry.number + 1);
        }
    return lines;
}

static void rewrite_list(const struct st_segments *segments)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (guint i = 0; i < segments->own->len; i++)
        print_entry(text, segments, &g_array_index(segments->own, struct st_segment, i));
    /* If this fails, the long list is still right. */
    st_file_write_state(segments->list_path, text->str, text->len, NULL);
}

static bool append_to_list(struct st_segments *segments, const struct st_segment *entry)
{
    int descriptor = open(segments->list_path, O_WRONLY | O_APPEND | O_CREAT | OPEN_FLAGS, 0666);
    g_autoptr(GString) line = g_string_new(NULL);

    if (descriptor < 0)
        return false;
    print_entry(line, segments, entry);
    errno = ENOSPC; /* if it writes only some */
    bool written = write(descriptor, line->str, line->len) == (ssize_t)line->len;
    close(descriptor);
    if (written)
        segments->latest = *entry;
    return written;
}

static void scan_file(struct st_segments *segments, uint64_t number, GHashTable *entries)
{
    g_autofree char *path = path_of(segments, number);
    struct st_segment *entry = g_hash_table_lookup(entries, &number);
    struct stat file;

    if (lstat(path, &file) != 0)
        return;
    if ((double)number <
        pow(10, CLAMP(segments->pattern.digits, MIN_COUNT_DIGITS, MAX_COUNT_DIGITS)))
        segments->next_number = MAX(segments->next_number, number + 1);
    if (!S_ISREG(file.st_mode))
        return;

    /* One of the very size is read only before it is removed, since there may be thousands. */
    if (entry &&
        (entry->max_bytes == (uint64_t)file.st_size || holds_what_was_written(path, entry))) {
        entry->bytes = file.st_size;
        g_array_append_vals(segments->own, entry, 1);
        segments->own_bytes += file.st_size;
    } else {
        segments->foreign_files++;
        segments->foreign_bytes += file.st_size;
    }
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* The listed numbers, rising. A name that has come round again is its last file's. */
static GArray *list_timed(const struct st_segments *segments)
{
    g_autoptr(GHashTable) latest = g_hash_table_new(g_str_hash, g_str_equal);
    GArray *numbers = g_array_new(FALSE, FALSE, sizeof(int64_t));
    GHashTableIter each;
    void *number, *name;

    for (g_hash_table_iter_init(&each, segments->names);
         g_hash_table_iter_next(&each, &number, &name);)
        if (GPOINTER_TO_SIZE(number) >= GPOINTER_TO_SIZE(g_hash_table_lookup(latest, name)))
            g_hash_table_insert(latest, name, number);
    for (g_hash_table_iter_init(&each, latest); g_hash_table_iter_next(&each, NULL, &number);)
        g_array_append_vals(numbers, &(int64_t){ (int64_t)GPOINTER_TO_SIZE(number) }, 1);
    g_array_sort(numbers, compare_numbers);
    return numbers;
}

bool st_segments_scan(struct st_segments *segments, GError **error)
{
    if (g_mkdir_with_parents(segments->pattern.folder, 0777) != 0)
        return st_fail(error, "cannot make the folder %s: %s", segments->pattern.folder,
                       g_strerror(errno));
    if (!segments->numbered)
        return true;

    g_autoptr(GHashTable) entries =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    if (segments->format)
        g_hash_table_remove_all(segments->names);

    const unsigned lines = read_list(segments, entries);
    g_autoptr(GArray) numbers =
        segments->format ? list_timed(segments) : st_pattern_list(&segments->pattern);
    if (!numbers)
        return st_fail(error, "cannot read the folder %s: %s", segments->pattern.folder,
                       g_strerror(errno));

    g_array_set_size(segments->own, 0);
    segments->own_bytes = segments->foreign_bytes = segments->foreign_files = 0;
    for (guint i = 0; i < numbers->len; i++)
        scan_file(segments, g_array_index(numbers, int64_t, i), entries);
    if (lines > 2 * segments->own->len + SPARE_LINES)
        rewrite_list(segments);
    return true;
}

/* rmdir() leaves a folder that holds anything. */
static void remove_empty_folders(const struct st_segments *segments, uint64_t number)
{
    g_autofree char *name = segments->format ? g_strdup(name_of(segments, number)) : NULL;

    for (char *slash; name && (slash = strrchr(name, '/'));) {
        *slash = '\0';

        g_autofree char *folder = g_build_filename(segments->pattern.folder, name, NULL);
        if (rmdir(folder) != 0)
            return;
    }
}

char *st_segments_remove_oldest(struct st_segments *segments, GError **error)
{
    struct st_segment oldest = g_array_index(segments->own, struct st_segment, 0);
    g_autofree char *path = path_of(segments, oldest.number);

    g_array_remove_index(segments->own, 0);
    segments->own_bytes -= oldest.bytes;
    if (!holds_what_was_written(path, &oldest))
        return NULL;
    if (unlink(path) != 0)
        return st_fail_null(error, "cannot remove %s: %s", path, g_strerror(errno));
    remove_empty_folders(segments, oldest.number);
    return g_steal_pointer(&path);
}

static bool open_file(struct st_segments *segments, uint64_t number, int flags)
{
    g_autofree char *path = path_of(segments, number);
    int descriptor = open(path, flags, 0666);

    if (descriptor < 0)
        return false;
    st_segments_close_file(segments);
    segments->path = g_steal_pointer(&path);
    segments->descriptor = descriptor;
    segments->latest = (struct st_segment){ number, UNFINISHED };
    return true;
}

bool st_segments_create(struct st_segments *segments, GError **error)
{
    while (!open_file(segments, segments->next_number, CREATE_FLAGS)) {
        const int cause = errno;
        g_autofree char *path = path_of(segments, segments->next_number);

        if (cause != EEXIST)
            return st_fail(error, "cannot create %s: %s", path, g_strerror(cause));
        segments->next_number++;
    }
    segments->next_number++;
    return true;
}

/* After that of the file before, so that a name which the cap has freed does not come back. */
static uint64_t first_variant(const struct st_segments *segments, const char *name)
{
    const char *last = segments->next_number ? name_of(segments, segments->next_number - 1) : NULL;
    g_autofree char *plain = NULL;

    if (!last)
        return 0;
    if (strcmp(last, name) == 0)
        return 1;

    const uint64_t variant = split_variant(last, &plain);
    return strcmp(plain, name) == 0 ? variant + 1 : 0;
}

bool st_segments_create_at(struct st_segments *segments, int64_t utc_ns, GError **error)
{
    g_autofree char *name = st_time_format_print(segments->format, utc_ns);
    const uint64_t number = segments->next_number;

    for (uint64_t variant = first_variant(segments, name);; variant++) {
        g_hash_table_replace(segments->names, GSIZE_TO_POINTER(number),
                             path_variant(name, variant));

        g_autofree char *path = path_of(segments, number), *folder = g_path_get_dirname(path);
        if (g_mkdir_with_parents(folder, 0777) != 0)
            return st_fail(error, "cannot make the folder %s: %s", folder, g_strerror(errno));
        if (open_file(segments, number, CREATE_FLAGS))
            break;
        if (errno != EEXIST)
            return st_fail(error, "cannot create %s: %s", path, g_strerror(errno));
    }
    segments->next_number++;
    return true;
}

bool st_segments_adopt(struct st_segments *segments, uint64_t number)
{
    return open_file(segments, number, O_RDONLY | OPEN_FLAGS);
}

bool st_segments_update(struct st_segments *segments, bool finished, GError **error)
{
    struct st_segment entry = segments->latest;
    struct stat file;

    if (!segments->numbered || !segments->path)
        return true;
    /* Muxers go back to fill in the sizes in their headers. */
    hash_head(segments->descriptor, HEAD_BYTES, &entry);
    if (finished && fstat(segments->descriptor, &file) == 0)
        entry.max_bytes = file.st_size;
    else if (strcmp(entry.hash, segments->latest.hash) == 0)
        return true;
    return append_to_list(segments, &entry) ||
           st_fail(error, "cannot write %s: %s", segments->list_path, g_strerror(errno));
}
