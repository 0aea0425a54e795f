/* All that reads what a stranger sends to ONVIF, without a network, for tests and for the fuzzer.
 */
#pragma once

#include <expat.h>
#include <glib/gstdio.h>
#include <string.h>

#include "daemon/onvif/call.h"
#include "daemon/onvif/discovery.h"
#include "daemon/onvif/login.h"

#define ONVIF_RIG                                                                                  \
    "panorama = { width = 320; height = 160; };"                                                   \
    "cameras = ( { source = \"sim:\"; width = 320; height = 240;"                                  \
    "              lens = { model = \"fisheye\"; hfov = 200; }; } );"                              \
    "views = ( { name = \"gate\"; width = 160; } );"                                               \
    "streams = ( { name = \"gate\"; view = \"gate\"; serve = \"rtsp:///a\"; audio = \"silence\"; " \
    "},"                                                                                           \
    "            { name = \"<&>\"; codec = \"h265\"; serve = \"rtsp:///b\"; } );"

struct onvif_rig {
    struct st_config *config;
    struct st_views *views;
    struct st_logins *logins;
    struct st_settling settling;
    struct st_discovery_target target;
};

/* Presets are saved in @folder. */
static inline void onvif_rig_init(struct onvif_rig *rig, const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "rig.conf", NULL);

    g_setenv("STATE_DIRECTORY", folder, TRUE);
    *rig = (struct onvif_rig){
        st_config_parse(ONVIF_RIG
                        "onvif = { listen = \":8000\"; user = \"nvr\"; password = \"secret\"; };",
                        path, NULL),
        st_views_new(), st_logins_new(4)
    };
    rig->target = (struct st_discovery_target){ st_onvif_uuid(rig->config),
                                                st_onvif_scopes(rig->config), 8000 };
    st_views_configure(rig->views, rig->config);
}

static inline void onvif_rig_clear(struct onvif_rig *rig)
{
    g_strfreev(rig->target.scopes);
    st_logins_free(rig->logins);
    st_views_free(rig->views);
    st_config_unref(rig->config);
}

/* Operations are numbered through all the services. NULL after the last. */
static inline const struct st_operation *onvif_operation(int number, const char **namespace)
{
    for (const struct st_onvif_service *const *service = st_onvif_services; *service; service++)
        for (const struct st_operation *each = (*service)->operations; each->name; each++)
            if (number-- == 0) {
                *namespace = (*service)->namespace;
                return each;
            }
    return NULL;
}

static inline void replace_all(GString *text, const char *word, const char *replacement)
{
    for (const char *found; (found = memmem(text->str, text->len, word, strlen(word)));) {
        const gssize at = found - text->str;

        g_string_insert(g_string_erase(text, at, (gssize)strlen(word)), at, replacement);
    }
}

/* Fills in the words in capitals of tests/data/onvif/call.xml. */
static inline void onvif_name_operation(GString *message, int number)
{
    static const char *const parts[] = { "source_gate", "input_gate", "video_gate", "audio_gate",
                                         "ptz_gate" };
    const char *namespace;
    const struct st_operation *operation = onvif_operation(number, &namespace);

    if (!operation)
        return;
    replace_all(message, "OPERATION", operation->name);
    replace_all(message, "NAMESPACE", namespace);
    replace_all(message, "PART", parts[operation->part]);
}

static inline bool is_well_formed(GBytes *xml)
{
    XML_Parser parser = XML_ParserCreateNS(NULL, '\n');
    const bool well_formed = XML_Parse(parser, g_bytes_get_data(xml, NULL),
                                       (int)g_bytes_get_size(xml), XML_TRUE) == XML_STATUS_OK;

    XML_ParserFree(parser);
    return well_formed;
}

/* Takes @message for a header, a datagram and a call in turn. Gives the call's HTTP status, or 0 if
 * a login was accepted, an answer is not XML, or the view has left the sphere. */
static inline int onvif_rig_feed(struct onvif_rig *rig, const GString *message)
{
    const struct st_onvif_config *onvif = &rig->config->onvif;
    g_autoptr(StXml) envelope = st_xml_parse(message->str, message->len, NULL);
    g_autoptr(GBytes) match = st_discovery_answer(&rig->target, "::", message->str, message->len);
    struct st_call call = { rig->config, rig->views, &rig->settling, "rig", 8000, "127.0.0.1" };
    int status = 400;
    g_autoptr(GBytes) answer = envelope ? st_call_answer(&call, envelope, &status) : NULL;
    struct st_view_angles angles;

    st_views_angles(rig->views, "gate", st_now_ns(), &angles);
    if (st_logins_check_http(rig->logins, onvif, message->str, "POST", "/onvif", 0) ==
            ST_LOGIN_ACCEPTED ||
        st_logins_check_token(rig->logins, onvif,
                              st_xml_find(envelope, "Header/Security/UsernameToken"),
                              0) == ST_LOGIN_ACCEPTED)
        return 0;
    return (!match || is_well_formed(match)) && (!answer || is_well_formed(answer)) &&
                   ABS(angles.yaw) <= 180 && ABS(angles.pitch) <= 90 && angles.hfov > 0
               ? status
               : 0;
}
