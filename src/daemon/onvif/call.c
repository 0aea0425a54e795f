#include "daemon/onvif/call.h"

#include <string.h>

#include "config/parse.h"
#include "control/sockets.h"

#define NS_ADDRESSING "http://www.w3.org/2005/08/addressing"
#define NS_ERROR "xmlns:ter=\"http://www.onvif.org/ver10/error\""
#define NS_SCHEMA "xmlns:tt=\"http://www.onvif.org/ver10/schema\""

/* Profiles */

enum {
    MAX_PLAIN_TOKEN = 48
};

/* Clients put tokens into XML and URLs unescaped, and read "007" as 7. So a name serves as one only
 * if it is a plain word. No such word begins as the others' digests do. */
static struct st_token token_of(const char *prefix, const char *name)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
    const size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-");
    struct st_token token;

    if (g_ascii_isalpha(*name) && !name[length] && length <= MAX_PLAIN_TOKEN)
        g_snprintf(token.text, sizeof(token.text), "%s%s", prefix, name);
    else
        g_snprintf(token.text, sizeof(token.text), "%s_%.16s", prefix, digest);
    return token;
}

static const char *part_name(const struct st_stream_config *stream, enum st_profile_part part)
{
    if (part == ST_PTZ)
        return stream->view;
    if (part == ST_VIDEO_SOURCE)
        return stream->view ?: "panorama";
    return part == ST_VIDEO_ENCODER || stream->audio.kind ? stream->name : NULL;
}

static bool is_served(const struct st_stream_config *stream)
{
    for (int i = 0; i < stream->sink_count; i++)
        if (stream->sinks[i].kind == ST_SINK_SERVE_RTSP)
            return true;
    return false;
}

void st_profiles_init(struct st_profiles *profiles, const struct st_config *config)
{
    static const char *const prefixes[] = { "source_", "input_", "video_", "audio_", "ptz_" };

    profiles->count = 0;
    for (int s = 0; s < config->stream_count; s++) {
        const struct st_stream_config *stream = &config->streams[s];

        if (!is_served(stream))
            continue;

        struct st_profile *profile = &profiles->all[profiles->count++];
        *profile = (struct st_profile){ stream, token_of("", stream->name) };
        for (int part = 0; part < ST_PROFILE_PARTS; part++)
            if (part_name(stream, part))
                profile->parts[part] = token_of(prefixes[part], part_name(stream, part));
    }
}

const struct st_profile *st_profiles_find(const struct st_profiles *profiles, const char *token)
{
    for (int i = 0; i < profiles->count; i++)
        if (g_strcmp0(profiles->all[i].token.text, token) == 0)
            return &profiles->all[i];
    return NULL;
}

const struct st_profile *st_profiles_find_part(const struct st_profiles *profiles,
                                               enum st_profile_part part, const char *token)
{
    for (int i = 0; token && *token && i < profiles->count; i++)
        if (strcmp(profiles->all[i].parts[part].text, token) == 0)
            return &profiles->all[i];
    return NULL;
}

/* For operations */

bool st_call_fail(struct st_call *call, const char *codes, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_free(call->reason);
    call->reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    call->fault = codes;
    return false;
}

const struct st_profile *st_call_profile(struct st_call *call)
{
    const struct st_profile *profile =
        st_profiles_find(&call->profiles, st_xml_text(call->request, "ProfileToken"));

    if (!profile)
        st_call_fail(call, ST_BAD_VALUE "NoProfile", "no profile has that token");
    return profile;
}

const struct st_profile *st_call_part(struct st_call *call, const char *token)
{
    const struct st_profile *profile =
        st_profiles_find_part(&call->profiles, call->operation->part, token);

    if (!profile)
        st_call_fail(call, ST_BAD_VALUE "NoConfig", "no configuration has that token");
    return profile;
}

void st_call_add_name(struct st_call *call, const char *prefix, const char *name)
{
    g_autofree char *start =
        g_utf8_substring(name, 0, MIN(g_utf8_strlen(name, -1), ST_MAX_ONVIF_NAME));

    st_xml_add(call->reply, "<%s:Name>%s</%s:Name>", prefix, start, prefix);
}

void st_call_add_entity(struct st_call *call, const struct st_profile *profile,
                        enum st_profile_part part)
{
    int uses = 0;

    for (int i = 0; i < call->profiles.count; i++)
        uses += strcmp(call->profiles.all[i].parts[part].text, profile->parts[part].text) == 0;
    st_call_add_name(call, "tt", part_name(profile->stream, part));
    st_xml_add(call->reply, "<tt:UseCount>%d</tt:UseCount>", uses);
}

bool st_is_kept(const char *text, double value)
{
    double given;

    return !text || (st_parse_number(text, &given) && fabs(given - value) < 0.001);
}

bool st_call_get_capabilities(struct st_call *call)
{
    call->service->add_capabilities(call);
    return true;
}

/* From a request to its operation */

const struct st_onvif_service *const st_onvif_services[] = {
    &st_device_service, &st_media_service, &st_media2_service, &st_ptz_service, NULL,
};

static const struct st_xml *request_of(const struct st_xml *envelope)
{
    const struct st_xml *body = st_xml_find(envelope, "Body");

    return body ? body->children : NULL;
}

/* By its namespace and not by the path, since many clients send everything to the first. */
static const struct st_operation *find_operation(const struct st_xml *request,
                                                 const struct st_onvif_service **service)
{
    for (int i = 0; request && (*service = st_onvif_services[i]); i++)
        for (const struct st_operation *each = (*service)->operations; each->name; each++)
            if (strcmp(request->name, each->name) == 0 &&
                strcmp(request->namespace, (*service)->namespace) == 0)
                return each;
    return NULL;
}

bool st_call_is_open(const struct st_xml *envelope)
{
    const struct st_onvif_service *service;
    const struct st_operation *operation = find_operation(request_of(envelope), &service);

    return operation && operation->is_open;
}

static bool understands(const struct st_xml *header)
{
    for (const struct st_xml *block = header ? header->children : NULL; block; block = block->next)
        if (st_xml_is_true(st_xml_attribute(block, "mustUnderstand")) &&
            strcmp(block->name, "Security") != 0 &&
            !g_str_has_suffix(block->namespace, "/addressing"))
            return false;
    return true;
}

static bool perform(struct st_call *call, const struct st_xml *envelope)
{
    call->request = request_of(envelope);
    call->operation = find_operation(call->request, &call->service);

    if (strcmp(envelope->name, "Envelope") != 0 || strcmp(envelope->namespace, ST_NS_SOAP) != 0)
        return st_call_fail(call, "VersionMismatch", "expected an Envelope of SOAP 1.2");
    if (!understands(st_xml_find(envelope, "Header")))
        return st_call_fail(call, "MustUnderstand", "a required header is unknown");
    if (!call->request)
        return st_call_fail(call, "Sender/Tag", "the Body is missing or empty");
    if (!call->operation)
        return st_call_fail(call, "Receiver/ActionNotSupported",
                            "stitchd does not have the operation %s", call->request->name);
    if (call->operation->fault)
        return st_call_fail(call, call->operation->fault, "%s", call->operation->reason);
    if (call->operation->answer)
        return call->operation->answer(call);
    g_string_append(call->reply, call->operation->text);
    return true;
}

GBytes *st_onvif_fault(const char *codes, const char *reason)
{
    g_autoptr(GString) body = g_string_new(NULL);

    st_soap_add_fault(body, codes, reason);
    return st_soap_envelope(NS_ERROR, "", body->str);
}

/* A client that uses WS-Addressing drops a response that does not name its request. */
static void add_addressing(GString *header, const struct st_call *call, const struct st_xml *id)
{
    if (id && strcmp(id->namespace, NS_ADDRESSING) == 0)
        st_xml_add(header,
                   "<a:Action xmlns:a=\"" NS_ADDRESSING "\">%s/%sResponse</a:Action>"
                   "<a:RelatesTo xmlns:a=\"" NS_ADDRESSING "\">%s</a:RelatesTo>",
                   call->service->namespace, call->operation->name, id->text->str);
}

GBytes *st_call_answer(struct st_call *call, const struct st_xml *envelope, int *status)
{
    g_autoptr(GString) reply = call->reply = g_string_new(NULL);

    st_profiles_init(&call->profiles, call->config);
    if (!perform(call, envelope)) {
        g_autofree char *reason = g_steal_pointer(&call->reason);

        *status = g_str_has_prefix(call->fault, "Sender") ? ST_HTTP_BAD_REQUEST : ST_HTTP_FAILED;
        return st_onvif_fault(call->fault, reason);
    }

    const char *prefix = call->service->prefix, *name = call->operation->name;
    g_autoptr(GString) namespaces = g_string_new(NS_SCHEMA);
    g_autoptr(GString) header = g_string_new(NULL);
    g_autofree char *body = g_strdup_printf("<%s:%sResponse>%s</%s:%sResponse>", prefix, name,
                                            reply->str, prefix, name);

    for (const struct st_onvif_service *const *each = st_onvif_services; *each; each++)
        st_xml_add(namespaces, " xmlns:%s=\"%s\"", (*each)->prefix, (*each)->namespace);
    add_addressing(header, call, st_xml_find(envelope, "Header/MessageID"));
    *status = ST_HTTP_OK;
    return st_soap_envelope(namespaces->str, header->str, body);
}
