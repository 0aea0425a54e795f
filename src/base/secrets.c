#include "base/secrets.h"

#include <glib.h>
#include <pthread.h>
#include <string.h>

#define SHORTEST_SECRET 4
#define BLOT "***"
#define SECRET_NAMES "(passphrase|password|passwd|pwd|-pw|token|secret|streamid|key)"

/* In each pattern, \K marks where the secret begins. */
static const struct place {
    const char *pattern;
    gboolean always_secret; /* else only hidden where it stands: "?mode=listener" is no secret */
} places[] = {
    { "[a-z]://[^\\s/:\"]*:\\K[^\\s/\"]+(?=@)", TRUE },
    /* A password whose slashes were not escaped. The URI will not work, so it will be logged. */
    { "[a-z]://[^\\s/:\"]*:\\K[^\\s/@\"]*/[^\\s\"]*(?=@)", TRUE },
    { "\\brtmp[a-z]*://[^\\s/\"]+/[^\\s\"?]*/\\K[^\\s/\"?]+", TRUE },
    /* The application may have a query of its own before the key. */
    { "\\brtmp[a-z]*://[^\\s/\"]+/[^\\s/\"?]*\\?[^\\s\"]*/\\K[^\\s/\"?]+", TRUE },
    { SECRET_NAMES "\\s*=\\s*(?|\"\\K(?:\\\\.|[^\"])+|'\\K[^']+|\\K[^\\s&\"']+)", TRUE },
    { "(://[^\\s?\"]*\\?|\\G(?!^)&)([^\\s=&\"]*=)?+\\K[^\\s&\"]*", FALSE },
};

/* In a text that is one URI, a space or a quote does not end a secret. */
static const char *const places_in_uri[] = {
    "^[^/]*//[^/:]*:\\K[^/?#]+(?=@)",
    "^rtmp[a-z]*://[^/]+/[^?]*/\\K[^/?]+",
    "[?&][^=&]*" SECRET_NAMES "=\\K[^&]+",
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GRegex *place_regex[G_N_ELEMENTS(places)], *uri_regex[G_N_ELEMENTS(places_in_uri)];
static GPtrArray *known;

static GRegex *compile(const char *pattern)
{
    return g_regex_new(pattern, G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
}

static void prepare(void)
{
    if (known)
        return;
    known = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
        place_regex[i] = compile(places[i].pattern);
    for (size_t i = 0; i < G_N_ELEMENTS(places_in_uri); i++)
        uri_regex[i] = compile(places_in_uri[i]);
}

static void remember(const char *secret)
{
    if (!secret || strlen(secret) < SHORTEST_SECRET)
        return;
    for (guint i = 0; i < known->len; i++)
        if (strcmp(known->pdata[i], secret) == 0)
            return;
    g_ptr_array_add(known, g_strdup(secret));
}

static void remember_matches(const GRegex *regex, const char *text)
{
    g_autoptr(GMatchInfo) match = NULL;

    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *secret = g_match_info_fetch(match, 0);
        g_autofree char *decoded = g_uri_unescape_string(secret, NULL);

        remember(secret);
        remember(decoded);
    }
}

void st_secrets_add(const char *secret)
{
    pthread_mutex_lock(&lock);
    prepare();
    remember(secret);
    pthread_mutex_unlock(&lock);
}

void st_secrets_add_from(const char *text)
{
    pthread_mutex_lock(&lock);
    prepare();
    for (size_t i = 0; text && i < G_N_ELEMENTS(places); i++)
        if (places[i].always_secret)
            remember_matches(place_regex[i], text);
    pthread_mutex_unlock(&lock);
}

void st_secrets_add_from_uri(const char *uri)
{
    st_secrets_add_from(uri);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < G_N_ELEMENTS(places_in_uri); i++)
        remember_matches(uri_regex[i], uri);
    pthread_mutex_unlock(&lock);
}

/* @hidden has a flag for each byte of @text. */
static void mark_matches(const GRegex *regex, const char *text, char hidden[])
{
    g_autoptr(GMatchInfo) match = NULL;
    g_autoptr(GError) error = NULL;
    int start, end;

    for (g_regex_match_full(regex, text, -1, 0, 0, &match, &error); g_match_info_matches(match);
         g_match_info_next(match, &error))
        if (g_match_info_fetch_pos(match, 0, &start, &end))
            memset(hidden + start, TRUE, (size_t)(end - start));

    /* The search gives up on text too tangled for it; then none of that text is safe. */
    if (error)
        memset(hidden, TRUE, strlen(text));
}

/* All are sought in the text as it came, since blotting out part of one would disguise the rest. */
char *st_secrets_hide(const char *text)
{
    g_autofree char *hidden = g_malloc0(strlen(text) + 1);
    GString *result = g_string_new(NULL);

    pthread_mutex_lock(&lock);
    prepare();
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
        mark_matches(place_regex[i], text, hidden);
    for (guint i = 0; i < known->len; i++)
        for (const char *at = text; (at = strstr(at, known->pdata[i])); at++)
            memset(hidden + (at - text), TRUE, strlen(known->pdata[i]));
    pthread_mutex_unlock(&lock);

    for (size_t i = 0; text[i]; i++)
        if (!hidden[i])
            g_string_append_c(result, text[i]);
        else if (!hidden[i + 1])
            g_string_append(result, BLOT);
    return g_string_free(result, FALSE);
}
