#include "daemon/onvif/identity.h"

#include "media/credentials.h"

#define SCOPE "onvif://www.onvif.org/"

/* Of the name-based kind, so that it does not give @name away. */
static struct st_uuid uuid_of(const char *name)
{
    g_autofree char *sum = g_compute_checksum_for_string(G_CHECKSUM_SHA1, name, -1);
    struct st_uuid uuid;

    g_snprintf(uuid.text, sizeof(uuid.text), "%.8s-%.4s-5%.3s-a%.3s-%.12s", sum, sum + 8, sum + 13,
               sum + 17, sum + 20);
    return uuid;
}

struct st_uuid st_onvif_uuid(const struct st_config *config)
{
    g_autofree char *machine = NULL;

    g_file_get_contents("/etc/machine-id", &machine, NULL, NULL);

    g_autofree char *name = g_strjoin(
        "\n", "stitchd", machine && *machine ? machine : g_get_host_name(), config->path, NULL);
    return uuid_of(name);
}

struct st_uuid st_uuid_random(void)
{
    g_autofree char *name = st_random_text();

    return uuid_of(name);
}

char **st_onvif_scopes(const struct st_config *config)
{
    g_autofree char *name = st_rig_name(config->path);
    g_autofree char *escaped = g_uri_escape_string(name, NULL, FALSE);
    g_autofree char *all =
        g_strdup_printf(SCOPE "Profile/Streaming " SCOPE "type/video_encoder %s" SCOPE
                              "hardware/stitchd " SCOPE "name/%s",
                        config->context.view_count > 0 ? SCOPE "type/ptz " : "", escaped);

    return g_strsplit(all, " ", -1);
}
