#include "daemon/onvif/login.h"

#include <string.h>

#include "media/credentials.h"

#define WINDOW_US ((int64_t)ST_LOGIN_WINDOW_S * G_USEC_PER_SEC)

enum {
    SHA1_BYTES = 20,
    STAMP_DIGITS = 16, /* a nonce is its time in hexadecimal, and then a signature of that */
    SIGNATURE_DIGITS = 32,
};

/* Logins that have been used */

struct use {
    int64_t time_us;
    char digest[36];
};

struct history {
    GSequence *uses;      /* oldest first */
    int64_t forgotten_us; /* the time of the last one for which there was no room */
};

struct st_logins {
    int capacity;
    struct history tokens, digests;
    char *key;        /* signs the nonces, so that one that nobody answers takes no memory */
    int64_t stamp_us; /* of the latest nonce */
};

static int compare_uses(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    const struct use *one = a, *other = b;

    if (one->time_us != other->time_us)
        return one->time_us < other->time_us ? -1 : 1;
    return strcmp(one->digest, other->digest);
}

/* For a login that is right. Its @digest covers its time, so that tells it from all others. */
static enum st_login_result use_once(struct history *history, int capacity, const char *digest,
                                     int64_t time_us, int64_t now_us)
{
    struct use use = { time_us };

    /* The clock has been set back, and nobody could log in until it had caught up. */
    if (history->forgotten_us > now_us + WINDOW_US)
        history->forgotten_us = INT64_MIN;
    if (ABS(time_us - now_us) > WINDOW_US || time_us <= history->forgotten_us)
        return ST_LOGIN_EXPIRED;

    g_strlcpy(use.digest, digest, sizeof(use.digest));
    if (g_sequence_lookup(history->uses, &use, compare_uses, NULL))
        return ST_LOGIN_REPLAYED;

    struct use *kept = g_new(struct use, 1);
    *kept = use;
    g_sequence_insert_sorted(history->uses, kept, compare_uses, NULL);
    for (;;) {
        GSequenceIter *first = g_sequence_get_begin_iter(history->uses);
        const struct use *oldest = g_sequence_get(first);

        if (g_sequence_get_length(history->uses) > capacity)
            history->forgotten_us = oldest->time_us;
        else if (oldest->time_us >= now_us - WINDOW_US)
            return ST_LOGIN_ACCEPTED;
        g_sequence_remove(first);
    }
}

struct st_logins *st_logins_new(int capacity)
{
    struct st_logins *logins = g_new(struct st_logins, 1);

    *logins = (struct st_logins){ capacity,
                                  { g_sequence_new(g_free), INT64_MIN },
                                  { g_sequence_new(g_free), INT64_MIN },
                                  st_random_text() };
    return logins;
}

void st_logins_free(struct st_logins *logins)
{
    g_sequence_free(logins->tokens.uses);
    g_sequence_free(logins->digests.uses);
    g_free(logins->key);
    g_free(logins);
}

/* WS-UsernameToken */

/* XML Schema's dateTime, to the second. One without a zone is taken as UTC. */
static bool parse_time(const char *text, int64_t *utc_us)
{
    enum {
        YEAR = 1,
        MONTH,
        DAY,
        HOUR,
        MINUTE,
        SECOND,
        SIGN,
        ZONE_HOURS,
        ZONE_MINUTES,
        PARTS
    };
    g_autoptr(GRegex) form = g_regex_new("^(\\d{4})-(\\d\\d)-(\\d\\d)T(\\d\\d):(\\d\\d):(\\d\\d)"
                                         "(?:\\.\\d+)?(?:Z|([-+])(\\d\\d):?(\\d\\d))?\\z",
                                         G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    int part[PARTS];

    if (!g_regex_match(form, text, 0, &match))
        return false;
    for (int i = YEAR; i < PARTS; i++) {
        g_autofree char *digits = g_match_info_fetch(match, i) ?: g_strdup("");

        part[i] = i == SIGN ? (*digits == '-' ? -1 : 1) : (int)g_ascii_strtoll(digits, NULL, 10);
    }
    if (!g_date_valid_dmy(part[DAY], part[MONTH], part[YEAR]))
        return false;

    g_autoptr(GDateTime) midnight =
        g_date_time_new_utc(part[YEAR], part[MONTH], part[DAY], 0, 0, 0);
    const int64_t minutes = (part[HOUR] - part[SIGN] * part[ZONE_HOURS]) * 60 + part[MINUTE] -
                            part[SIGN] * part[ZONE_MINUTES];
    *utc_us = (g_date_time_to_unix(midnight) + minutes * 60 + part[SECOND]) * G_USEC_PER_SEC;
    return true;
}

static char *password_digest(const char *nonce, const char *created, const char *password)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA1);
    guint8 sum[SHA1_BYTES];
    gsize size;
    g_autofree guchar *bytes = g_base64_decode(nonce, &size);

    g_checksum_update(checksum, bytes, (gssize)size);
    g_checksum_update(checksum, (const guchar *)created, -1);
    g_checksum_update(checksum, (const guchar *)password, -1);
    size = sizeof(sum);
    g_checksum_get_digest(checksum, sum, &size);
    return g_base64_encode(sum, size);
}

enum st_login_result st_logins_check_token(struct st_logins *logins,
                                           const struct st_onvif_config *config,
                                           const struct st_xml *token, int64_t utc_us)
{
    const char *user = st_xml_text(token, "Username"), *given = st_xml_text(token, "Password");
    const char *nonce = st_xml_text(token, "Nonce"), *created = st_xml_text(token, "Created");
    const char *type = st_xml_attribute(st_xml_find(token, "Password"), "Type");
    int64_t created_us;

    if (!user || !given || !nonce || !*nonce || !created || !parse_time(created, &created_us) ||
        (type && !g_str_has_suffix(type, "PasswordDigest")))
        return ST_LOGIN_UNSUPPORTED;

    g_autofree char *wanted = password_digest(nonce, created, config->password);
    const bool is_user = st_secret_equal(user, config->user);
    if (!st_secret_equal(given, wanted) || !is_user)
        return ST_LOGIN_WRONG;
    return use_once(&logins->tokens, logins->capacity, wanted, created_us, utc_us);
}

/* HTTP digest */

static char *nonce_at(const struct st_logins *logins, int64_t stamp_us)
{
    g_autofree char *stamp = g_strdup_printf("%0*" G_GINT64_MODIFIER "x", STAMP_DIGITS, stamp_us);
    g_autofree char *signature = g_compute_hmac_for_string(
        G_CHECKSUM_SHA256, (const guchar *)logins->key, strlen(logins->key), stamp, -1);

    return g_strdup_printf("%s%.*s", stamp, SIGNATURE_DIGITS, signature);
}

char *st_logins_challenge(struct st_logins *logins, bool stale, int64_t now_ns)
{
    logins->stamp_us = MAX(logins->stamp_us + 1, now_ns / 1000);

    g_autofree char *nonce = nonce_at(logins, logins->stamp_us);
    return g_strdup_printf("Digest realm=\"" ST_REALM "\", qop=\"auth\", nonce=\"%s\", "
                           "algorithm=MD5%s",
                           nonce, stale ? ", stale=true" : "");
}

/* @uri may be absolute, as it is through a proxy. */
static bool names_path(const char *uri, const char *path)
{
    const char *start =
        g_str_has_prefix(uri, "http://") ? strchr(uri + strlen("http://"), '/') : uri;
    g_autofree char *decoded =
        start ? g_uri_unescape_segment(start, start + strcspn(start, "?"), NULL) : NULL;

    return g_strcmp0(decoded, path) == 0;
}

enum st_login_result st_logins_check_http(struct st_logins *logins,
                                          const struct st_onvif_config *config,
                                          const char *authorization, const char *method,
                                          const char *path, int64_t now_ns)
{
    g_autoptr(GHashTable) digest = st_digest_parse(authorization);

    if (!digest || !names_path(g_hash_table_lookup(digest, "uri"), path))
        return ST_LOGIN_UNSUPPORTED;
    if (!st_digest_matches(digest, method, config->user, config->password))
        return ST_LOGIN_WRONG;

    const char *nonce = g_hash_table_lookup(digest, "nonce");
    g_autofree char *stamp = g_strndup(nonce, STAMP_DIGITS);
    const int64_t stamp_us = g_ascii_strtoll(stamp, NULL, 16);
    g_autofree char *ours = nonce_at(logins, stamp_us);
    g_autofree char *response = g_ascii_strdown(g_hash_table_lookup(digest, "response"), -1);

    if (!st_secret_equal(nonce, ours))
        return ST_LOGIN_EXPIRED;
    return use_once(&logins->digests, logins->capacity, response, stamp_us, now_ns / 1000);
}
