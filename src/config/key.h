/* Typed reading of libconfig's tree, with errors that give file, line, key, the value found and
 * what is allowed. The first error sticks and every later read gives its fallback, so a caller
 * reads straight on and looks once, at the end. One thread for each reader. */
#pragma once

#include <libconfig.h>

#include "lib/util/error.h"
#include "lib/util/text.h"

struct st_reader {
    const char *path;   /* as messages show it */
    const char *folder; /* absolute; where relative paths that are read start */
    GError *error;
};

/* How much of a key's value a message may quote. */
enum st_privacy {
    ST_PUBLIC,
    ST_PRIVATE, /* a location or a pipeline: only what is plainly no password or stream key */
    ST_SECRET,  /* nothing */
};

/* A place in a tree that has passed syntax.h, whether or not the file has a value there. */
struct st_key {
    struct st_reader *reader;
    const config_setting_t *value;  /* NULL: absent */
    const config_setting_t *parent; /* may be NULL too */
    const char *name;               /* NULL for the root and for an item of a list */
    bool required;                  /* reading it is an error if it is absent */
    enum st_privacy privacy;        /* passes to the items of a list */
};

struct st_key st_key_optional(struct st_key group, const char *name);
struct st_key st_key_required(struct st_key group, const char *name);
struct st_key st_key_private(struct st_key group, const char *name); /* optional */
struct st_key st_key_item(struct st_key list, int index);

/* Whether @key has a value, and there has been no error. */
bool st_key_given(struct st_key key);
bool st_key_has(struct st_key group, const char *name); /* the same of a member */

/* The same, if the value is also of libconfig's @type. Every number is a CONFIG_TYPE_FLOAT. */
bool st_key_is(struct st_key key, int type);

/* Records "FILE:LINE: KEY is VALUE; " and the rest of the sentence, unless @key is absent and
 * need not be there. */
void st_key_refuse(struct st_key key, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Refuses any of the keys @names that @group has, for @reason. */
void st_key_forbid(struct st_key group, const char *const names[], const char *reason);

#define ST_NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Whether @key is given, as a group that has no keys but @names. NULL allows any. */
bool st_key_group(struct st_key key, const char *const names[]);

/* The length of a list of @what, such as "cameras"; 0 if it is absent. */
int st_key_list(struct st_key key, int min, int max, const char *what);

struct st_range {
    const char *unit; /* such as "degrees" */
    double min, max;
    bool open; /* the ends themselves are not allowed */
};

double st_key_number(struct st_key key, struct st_range range, double fallback);
int st_key_integer(struct st_key key, int min, int max, int fallback);
int64_t st_key_offset_ns(struct st_key key, int max_ms); /* of milliseconds, either way */
bool st_key_boolean(struct st_key key, bool fallback);

/* Text that is not empty, borrowed from the tree, or NULL. @what describes it to the user. */
const char *st_key_text(struct st_key key, const char *what);

/* Text that is fit for logs, JSON and metrics, or else @prefix and @index. The caller frees it. */
char *st_key_name(struct st_key key, const char *prefix, int index);

/* "did you mean NAME?" if @word is near one of @names, else "expected A or B"; to be freed. */
char *st_suggest(const char *word, const char *const names[]);

/* In any letter case. */
int st_key_choice(struct st_key key, const struct st_choice choices[], int fallback);
