/* Text for people: free of secrets and stray bytes, and worded alike in every locale. Any thread.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
    ST_MAX_NAME_BYTES = 128 /* of a camera, a view or a stream */
};

/* Secrets: passwords, tokens and stream keys */

/* Remembers @secret for the life of the process, since a library may quote it in any message.
 * NULL is ignored, and so is anything under four bytes, which would hide ordinary words. */
void st_secrets_add(const char *secret);

/* Remembers the secrets that st_secrets_hide() would find by their position in @text, a pipeline.
 */
void st_secrets_add_from(const char *text);

/* The same for a text that is all one URI, whose secrets may hold spaces and quotes. */
void st_secrets_add_from_uri(const char *uri);

/* A copy of @text, for the caller to free, with *** in place of
 *
 *   - in any URI: the password, a login that has none, the query's values, an RTMP stream key, and
 *     a part of the path that looks like a random token;
 *   - the value of a property, header or parameter such as user-pw, Authorization or cookies;
 *   - each remembered secret, however it is escaped. A short one counts only as a whole word. */
char *st_secrets_hide(const char *text);

/* A space for each control character of ASCII. Changes @text in place, and returns it. */
static inline char *st_blank_controls(char *text)
{
    for (char *c = text; *c; c++)
        if (g_ascii_iscntrl(*c))
            *c = ' ';
    return text;
}

/* A question mark for each byte that is not UTF-8, likewise. */
static inline char *st_sanitise_utf8(char *text)
{
    for (const char *bad = text; !g_utf8_validate(bad, -1, &bad);)
        text[bad - text] = '?';
    return text;
}

/* Whether @text is UTF-8 without control characters. */
bool st_is_printable(const char *text);

/* The start of @text in quotes, for a message about a value that is wrong. A secret in such a value
 * may not be where st_secrets_hide() looks, so this keeps only what is known to be safe of text
 * that is @private or looks like a location. The caller frees it. */
char *st_quote_safely(const char *text, bool private);

/* Numbers and named values */

struct st_number_text {
    char text[G_ASCII_DTOSTR_BUF_SIZE];
};

/* As few digits as read back to the same number. */
struct st_number_text st_number_text(double number);

/* A table of these ends with a NULL name. */
struct st_choice {
    const char *name;
    int value;
};

/* Each is NULL if there is none. A name may be in any letter case. */
const struct st_choice *st_choice_by_name(const struct st_choice choices[], const char *name);
const char *st_choice_name(const struct st_choice choices[], int value);

/* "a, b or c", each between @quote marks. The caller frees it. */
char *st_alternatives(const char *const words[], const char *quote);

/* The one of @words that @word is most likely a typo of, or NULL if none is close. */
const char *st_nearest_word(const char *word, const char *const words[]);
