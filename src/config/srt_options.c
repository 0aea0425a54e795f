/* The query of an SRT sink. srtsink passes over an option that it does not know, so a slip in
 * "passphrase" would put the stream on air unencrypted. */
#include <string.h>

#include "config/sections.h"
#include "config/wording.h"

enum {
    SHORTEST_PASSPHRASE = 10,
    LONGEST_PASSPHRASE = 79,
};

/* The element's own, and then those that it hands to libsrt. */
#define OPTIONS                                                                                    \
    ST_NAMES("mode", "localaddress", "localport", "poll-timeout", "wait-for-connection",           \
             "auto-reconnect", "authentication", "latency", "passphrase", "pbkeylen", "streamid",  \
             "bindtodevice", "congestion", "conntimeo", "drifttracer", "enforcedencryption", "fc", \
             "inputbw", "iptos", "ipttl", "ipv6only", "kmpreannounce", "kmrefreshrate",            \
             "lossmaxttl", "maxbw", "messageapi", "minversion", "mss", "nakreport", "oheadbw",     \
             "packetfilter", "payloadsize", "peeridletimeo", "peerlatency", "rcvbuf",              \
             "rcvlatency", "retransmitalgo", "sndbuf", "snddropdelay", "tlpktdrop", "transtype",   \
             "tsbpdmode")

/* The name is not quoted: it may be the rest of a secret with an & in it. */
static void refuse_unknown(struct st_key key, const char *name, int number)
{
    const char *nearest = st_nearest_word(name, OPTIONS);

    if (nearest)
        st_key_refuse(key, "its option %d is unknown; did you mean \"%s\"?", number, nearest);
    else
        st_key_refuse(key, "its option %d is not one of srtsink's", number);
}

static void check_option(struct st_key key, const char *option, int number)
{
    g_auto(GStrv) parts = g_strsplit(option, "=", 2);
    g_autofree char *value = g_uri_unescape_string(parts[1], NULL);

    if (!g_strv_contains(OPTIONS, parts[0]))
        refuse_unknown(key, parts[0], number);
    else if (!value)
        st_key_refuse(key, "expected %s=VALUE, with %%25 for a percent sign", parts[0]);
    else if (g_str_equal(parts[0], "passphrase") &&
             (strlen(value) < SHORTEST_PASSPHRASE || strlen(value) > LONGEST_PASSPHRASE))
        st_key_refuse(key, "expected a passphrase of %d to %d bytes, with %%26 for any &",
                      SHORTEST_PASSPHRASE, LONGEST_PASSPHRASE);
}

void st_check_srt_options(struct st_key key, const char *query)
{
    g_auto(GStrv) options = g_strsplit(query, "&", -1);

    for (int i = 0; options[i]; i++)
        if (options[i][0])
            check_option(key, options[i], i + 1);
}
