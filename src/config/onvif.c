/* The `onvif` group. */
#include <string.h>

#include "config/sections.h"

enum {
    MAX_USER_BYTES = 64,
    MAX_PASSWORD_BYTES = 256,
};

/* It travels between quotes in an HTTP header, and before a colon in a digest. */
static char *read_user(struct st_key key)
{
    const char *user = st_key_text(key, "a user's name");

    if (user &&
        (strlen(user) > MAX_USER_BYTES || !st_is_printable(user) || strpbrk(user, " :\"\\")))
        st_key_refuse(key,
                      "expected at most %d bytes, without spaces, colons, quotes or backslashes",
                      MAX_USER_BYTES);
    return g_strdup(user);
}

static char *read_password(struct st_key key)
{
    key.privacy = ST_SECRET;

    const char *password = st_key_text(key, "a password");
    if (password && (strlen(password) > MAX_PASSWORD_BYTES || !st_is_printable(password)))
        st_key_refuse(key, "expected at most %d bytes of UTF-8, without control characters",
                      MAX_PASSWORD_BYTES);
    return g_strdup(password);
}

void st_read_onvif(struct st_key key, struct st_config *config)
{
    struct st_onvif_config *onvif = &config->onvif;
    const struct st_control_config *control = &config->control;

    if (!st_key_group(key, ST_NAMES("listen", "user", "password", "discovery")))
        return;

    const struct st_key listen = st_key_required(key, "listen");
    const struct st_key discovery = st_key_optional(key, "discovery");
    struct st_key user = st_key_optional(key, "user"), password = st_key_optional(key, "password");

    user.required = st_key_given(password);
    password.required = st_key_given(user);
    onvif->user = read_user(user);
    onvif->password = read_password(password);
    onvif->discovery = st_key_boolean(discovery, false);
    if (!st_read_listen(listen, config, &onvif->host, &onvif->port))
        return;

    if (st_address_scope(onvif->host) != ST_LOOPBACK && !onvif->password)
        st_key_refuse(listen, "listening beyond loopback needs onvif.user and onvif.password");
    if (control->host && control->port == onvif->port &&
        st_hosts_overlap(control->host, onvif->host))
        st_key_refuse(listen, "control.listen has that port");
    if (onvif->discovery && strchr(onvif->host, ':') && strcmp(onvif->host, "::") != 0)
        st_key_refuse(discovery, "discovery is over IPv4, so listen at an IPv4 address or [::]");
}
