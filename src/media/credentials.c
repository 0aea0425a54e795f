#include "media/credentials.h"

#include <string.h>

#include "lib/util/file.h"

#define MAX_HEADER_BYTES 2048

/* Compares digests, whose first difference tells nothing of the texts'. */
bool st_secret_equal(const char *a, const char *b)
{
    g_autofree char *one = g_compute_checksum_for_string(G_CHECKSUM_SHA256, a, -1);
    g_autofree char *other = g_compute_checksum_for_string(G_CHECKSUM_SHA256, b, -1);
    unsigned difference = 0;

    for (int i = 0; one[i]; i++)
        difference |= (unsigned)(one[i] ^ other[i]);
    return difference == 0;
}

/* What follows @scheme and its blanks, or NULL. */
static const char *after_scheme(const char *header, const char *scheme)
{
    const size_t length = strlen(scheme);

    if (!header || strlen(header) > MAX_HEADER_BYTES ||
        g_ascii_strncasecmp(header, scheme, length) != 0 || header[length] != ' ')
        return NULL;
    return header + length + strspn(header + length, " ");
}

/* Moves *@text past a word or a quoted text. */
static char *scan_value(const char **text)
{
    const bool quoted = **text == '"';
    const char *c = *text + quoted;
    GString *value = g_string_new(NULL);

    for (; *c && !strchr(quoted ? "\"" : ", \t", *c); c++) {
        c += quoted && c[0] == '\\' && c[1];
        g_string_append_c(value, *c);
    }
    *text = c + (quoted && *c);
    return g_string_free(value, FALSE);
}

GHashTable *st_digest_parse(const char *header)
{
    static const char *const required[] = { "username", "nonce", "uri", "response" };
    g_autoptr(GHashTable) digest = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    for (const char *c = after_scheme(header, "Digest"); c && *c; c += strspn(c, ", \t")) {
        const char *name = c;
        const size_t length = strcspn(c, "= \t");

        c += length + strspn(c + length, " \t");
        if (*c++ != '=')
            return NULL;
        c += strspn(c, " \t");
        g_hash_table_replace(digest, g_ascii_strdown(name, (gssize)length), scan_value(&c));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(required); i++)
        if (!g_hash_table_contains(digest, required[i]))
            return NULL;
    return g_steal_pointer(&digest);
}

static char *md5_of(char *text)
{
    g_autofree char *owned = text;

    return g_compute_checksum_for_string(G_CHECKSUM_MD5, owned, -1);
}

static const char *parameter(GHashTable *digest, const char *name)
{
    return g_hash_table_lookup(digest, name) ?: "";
}

bool st_digest_matches(GHashTable *digest, const char *method, const char *user,
                       const char *password)
{
    const char *nonce = parameter(digest, "nonce"), *qop = parameter(digest, "qop");
    g_autofree char *login = md5_of(g_strjoin(":", user, ST_REALM, password, NULL));
    g_autofree char *request = md5_of(g_strjoin(":", method, parameter(digest, "uri"), NULL));
    g_autofree char *wanted =
        md5_of(*qop ? g_strjoin(":", login, nonce, parameter(digest, "nc"),
                                parameter(digest, "cnonce"), qop, request, NULL)
                    : g_strjoin(":", login, nonce, request, NULL));
    g_autofree char *given = g_ascii_strdown(parameter(digest, "response"), -1);
    const bool is_user = st_secret_equal(parameter(digest, "username"), user);

    return st_secret_equal(given, wanted) && is_user;
}

bool st_basic_matches(const char *header, const char *user, const char *password)
{
    const char *given = after_scheme(header, "Basic");
    g_autofree char *login = g_strjoin(":", user, password, NULL);
    g_autofree char *wanted = g_base64_encode((const guchar *)login, strlen(login));

    return given && st_secret_equal(given, wanted);
}

char *st_random_text(void)
{
    g_autoptr(FILE) source = fopen("/dev/urandom", "re");
    guint32 words[4];

    /* Out of descriptors, there is still GLib's generator, which was seeded from there. */
    if (!source || fread(words, sizeof(words), 1, source) != 1)
        for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
            words[i] = g_random_int();
    return g_compute_checksum_for_data(G_CHECKSUM_MD5, (const guchar *)words, sizeof(words));
}
