/* ONVIF's two media services. Media2 is the same profiles in other words, which include H.265. The
 * config decides every setting, so each has one choice, and setting it to that succeeds. */
#include <math.h>
#include <string.h>

#include "daemon/onvif/call.h"

#define AUDIO_KHZ 48
#define SESSION_TIMEOUT "<tt:SessionTimeout>PT60S</tt:SessionTimeout>"
#define NO_MULTICAST                                                                            \
    "<tt:Multicast><tt:Address><tt:Type>IPv4</tt:Type><tt:IPv4Address>0.0.0.0</tt:IPv4Address>" \
    "</tt:Address><tt:Port>0</tt:Port><tt:TTL>0</tt:TTL><tt:AutoStart>false</tt:AutoStart>"     \
    "</tt:Multicast>"
#define FIXED "stitchd's config decides its profiles and their settings"

static const char *const part_names[] = { "VideoSource", "AudioSource", "VideoEncoder",
                                          "AudioEncoder", "PTZ" };

static bool is_media2(const struct st_call *call)
{
    return call->service == &st_media2_service;
}

/* A stream's settings */

struct video {
    const char *encoding, *profile; /* the second is the most that a decoder may need */
    struct st_size size;
    double fps;
    int whole_fps, bitrate_kbps, keyframe_frames, quality;
};

static struct video video_of(const struct st_call *call, const struct st_stream_config *stream)
{
    const double fps = st_rate_hertz(stream->fps);
    const bool is_h264 = stream->codec == ST_CODEC_H264, is_jpeg = stream->codec == ST_CODEC_MJPEG;

    return (struct video){
        .encoding = is_jpeg   ? "JPEG"
                    : is_h264 ? "H264"
                              : "H265",
        .profile = is_jpeg   ? NULL
                   : is_h264 ? "High"
                             : "Main",
        .size = st_stream_size(stream, st_stream_source_size(call->config, stream)),
        .fps = fps,
        .whole_fps = (int)ceil(fps),
        .bitrate_kbps = stream->bitrate_kbps,
        .keyframe_frames = (int)MAX(lround(stream->keyframe_s * fps), 1),
        .quality = stream->quality,
    };
}

static const char *audio_encoding(const struct st_call *call, const struct st_audio_config *audio)
{
    if (!is_media2(call))
        return "AAC";
    return audio->codec == ST_AUDIO_OPUS ? "opus" : "mpeg4-generic";
}

/* The first media service has no word for H.265 or Opus, and a wrong one would break a recorder. */
static bool has_part(const struct st_call *call, const struct st_profile *profile,
                     enum st_profile_part part)
{
    const bool is_newer =
        part == ST_VIDEO_ENCODER
            ? profile->stream->codec == ST_CODEC_H265
            : part == ST_AUDIO_ENCODER && profile->stream->audio.codec == ST_AUDIO_OPUS;

    return *profile->parts[part].text && (is_media2(call) || !is_newer);
}

/* So that a part that profiles share is listed once. */
static bool is_first_with_part(const struct st_call *call, const struct st_profile *profile)
{
    const enum st_profile_part part = call->operation->part;

    return has_part(call, profile, part) &&
           st_profiles_find_part(&call->profiles, part, profile->parts[part].text) == profile;
}

/* Configurations */

static void add_size(GString *xml, const char *element, struct st_size size)
{
    st_xml_add(xml, "<tt:%s><tt:Width>%d</tt:Width><tt:Height>%d</tt:Height></tt:%s>", element,
               size.width, size.height, element);
}

static void add_only(GString *xml, const char *range, int value)
{
    st_xml_add(xml, "<tt:%s><tt:Min>%d</tt:Min><tt:Max>%d</tt:Max></tt:%s>", range, value, value,
               range);
}

static void add_video_encoder(struct st_call *call, const struct video *video)
{
    st_xml_add(call->reply, "<tt:Encoding>%s</tt:Encoding>", video->encoding);
    add_size(call->reply, "Resolution", video->size);
    if (is_media2(call)) {
        st_xml_add(call->reply,
                   "<tt:RateControl><tt:FrameRateLimit>%s</tt:FrameRateLimit>"
                   "<tt:BitrateLimit>%d</tt:BitrateLimit></tt:RateControl>"
                   "<tt:Quality>%d</tt:Quality>",
                   ST_XML_NUMBER(video->fps), video->bitrate_kbps, video->quality);
        return;
    }
    st_xml_add(call->reply,
               "<tt:Quality>%d</tt:Quality><tt:RateControl>"
               "<tt:FrameRateLimit>%d</tt:FrameRateLimit><tt:EncodingInterval>1"
               "</tt:EncodingInterval><tt:BitrateLimit>%d</tt:BitrateLimit></tt:RateControl>",
               video->quality, video->whole_fps, video->bitrate_kbps);
    if (video->profile)
        st_xml_add(call->reply,
                   "<tt:H264><tt:GovLength>%d</tt:GovLength><tt:H264Profile>%s</tt:H264Profile>"
                   "</tt:H264>",
                   video->keyframe_frames, video->profile);
    st_xml_add(call->reply, NO_MULTICAST SESSION_TIMEOUT);
}

static void add_configuration(struct st_call *call, const struct st_profile *profile,
                              enum st_profile_part part, const char *element)
{
    const struct st_stream_config *stream = profile->stream;
    const struct st_size source = st_stream_source_size(call->config, stream);
    const struct video video = video_of(call, stream);
    const char *token = profile->parts[part].text;

    if (part == ST_PTZ) {
        st_call_add_ptz(call, profile, element);
        return;
    }
    st_xml_add(call->reply, "<%s token=\"%s\"", element, token);
    if (part == ST_VIDEO_ENCODER && is_media2(call) && video.profile)
        st_xml_add(call->reply, " GovLength=\"%d\" Profile=\"%s\"", video.keyframe_frames,
                   video.profile);
    st_xml_add(call->reply, ">");
    st_call_add_entity(call, profile, part);

    if (part == ST_VIDEO_SOURCE || part == ST_AUDIO_SOURCE)
        st_xml_add(call->reply, "<tt:SourceToken>%s</tt:SourceToken>", token);
    if (part == ST_VIDEO_SOURCE)
        st_xml_add(call->reply, "<tt:Bounds x=\"0\" y=\"0\" width=\"%d\" height=\"%d\"/>",
                   source.width, source.height);
    if (part == ST_VIDEO_ENCODER)
        add_video_encoder(call, &video);
    if (part == ST_AUDIO_ENCODER)
        st_xml_add(call->reply,
                   "<tt:Encoding>%s</tt:Encoding><tt:Bitrate>%d</tt:Bitrate>"
                   "<tt:SampleRate>%d</tt:SampleRate>",
                   audio_encoding(call, &stream->audio), stream->audio.bitrate_kbps, AUDIO_KHZ);
    if (part == ST_AUDIO_ENCODER && !is_media2(call))
        st_xml_add(call->reply, NO_MULTICAST SESSION_TIMEOUT);
    st_xml_add(call->reply, "</%s>", element);
}

/* Gives the profile that the request names by either token, or NULL if it names none. */
static bool choose_profile(struct st_call *call, const struct st_profile **profile)
{
    const char *token = st_xml_text(call->request, "ConfigurationToken");
    const char *profile_token = st_xml_text(call->request, "ProfileToken");

    *profile = NULL;
    if (profile_token && *profile_token && !(*profile = st_call_profile(call)))
        return false;
    return !token || !*token || (*profile = st_call_part(call, token));
}

static bool fail_for_part(struct st_call *call)
{
    return st_call_fail(call, ST_BAD_VALUE "NoConfig", "there is no such %s configuration%s",
                        part_names[call->operation->part],
                        is_media2(call) ? "" : "; those of H.265 and Opus are in Media2");
}

static bool get_configurations(struct st_call *call)
{
    const enum st_profile_part part = call->operation->part;
    const char *element = is_media2(call) ? "tr2:Configurations" : "trt:Configurations";
    const struct st_profile *chosen;

    if (!choose_profile(call, &chosen))
        return false;
    for (int i = 0; i < call->profiles.count; i++) {
        const struct st_profile *each = &call->profiles.all[i];

        if (chosen ? each == chosen && has_part(call, each, part) : is_first_with_part(call, each))
            add_configuration(call, each, part, element);
    }
    return true;
}

static bool get_configuration(struct st_call *call)
{
    const struct st_profile *profile =
        st_call_part(call, st_xml_text(call->request, "ConfigurationToken"));

    if (!profile || !has_part(call, profile, call->operation->part))
        return fail_for_part(call);
    add_configuration(call, profile, call->operation->part, "trt:Configuration");
    return true;
}

static bool changes_nothing(const struct st_call *call, const struct st_profile *profile,
                            const struct st_xml *wanted)
{
    const struct st_audio_config *audio = &profile->stream->audio;
    const struct st_size source = st_stream_source_size(call->config, profile->stream);
    const struct video video = video_of(call, profile->stream);
    const struct st_xml *bounds = st_xml_find(wanted, "Bounds");
    const char *encoding = st_xml_text(wanted, "Encoding");
    const char *codec_profile =
        st_xml_text(wanted, "H264/H264Profile") ?: st_xml_attribute(wanted, "Profile");
    const char *own_encoding =
        call->operation->part == ST_AUDIO_ENCODER ? audio_encoding(call, audio) : video.encoding;

    return (!encoding || strcmp(encoding, own_encoding) == 0) &&
           (!codec_profile || !video.profile || strcmp(codec_profile, video.profile) == 0) &&
           st_is_kept(st_xml_text(wanted, "Quality"), video.quality) &&
           st_is_kept(st_xml_text(wanted, "RateControl/EncodingInterval"), 1) &&
           st_is_kept(st_xml_attribute(bounds, "width"), source.width) &&
           st_is_kept(st_xml_attribute(bounds, "height"), source.height) &&
           st_is_kept(st_xml_text(wanted, "Resolution/Width"), video.size.width) &&
           st_is_kept(st_xml_text(wanted, "Resolution/Height"), video.size.height) &&
           st_is_kept(st_xml_text(wanted, "RateControl/FrameRateLimit"),
                      is_media2(call) ? video.fps : video.whole_fps) &&
           st_is_kept(st_xml_text(wanted, "RateControl/BitrateLimit"), video.bitrate_kbps) &&
           st_is_kept(st_xml_text(wanted, "H264/GovLength")
                          ?: st_xml_attribute(wanted, "GovLength"),
                      video.keyframe_frames) &&
           st_is_kept(st_xml_text(wanted, "Bitrate"), audio->bitrate_kbps) &&
           st_is_kept(st_xml_text(wanted, "SampleRate"), AUDIO_KHZ);
}

static bool set_configuration(struct st_call *call)
{
    const struct st_xml *wanted = st_xml_find(call->request, "Configuration");
    const struct st_profile *profile = st_call_part(call, st_xml_attribute(wanted, "token"));

    return profile && (changes_nothing(call, profile, wanted) ||
                       st_call_fail(call, ST_BAD_VALUE "ConfigModify", FIXED));
}

/* Recorders add to a profile what it already has. */
static bool add_to_profile(struct st_call *call)
{
    const char *token = st_xml_text(call->request, "ConfigurationToken");
    const struct st_profile *profile = st_call_profile(call);

    return profile && st_call_part(call, token) &&
           (strcmp(profile->parts[call->operation->part].text, token) == 0 ||
            st_call_fail(call, "Receiver/Action/ConfigurationConflict", FIXED));
}

/* Options */

static void add_codec_options(GString *xml, const struct video *video, bool with_bitrate)
{
    st_xml_add(xml, "<tt:%s>", video->encoding);
    add_size(xml, "ResolutionsAvailable", video->size);
    if (video->profile)
        add_only(xml, "GovLengthRange", video->keyframe_frames);
    add_only(xml, "FrameRateRange", video->whole_fps);
    add_only(xml, "EncodingIntervalRange", 1);
    if (video->profile)
        st_xml_add(xml, "<tt:H264ProfilesSupported>%s</tt:H264ProfilesSupported>", video->profile);
    if (with_bitrate)
        add_only(xml, "BitrateRange", video->bitrate_kbps);
    st_xml_add(xml, "</tt:%s>", video->encoding);
}

static void add_video_options(struct st_call *call, const struct video *video)
{
    if (is_media2(call))
        st_xml_add(call->reply, "<tt:Encoding>%s</tt:Encoding>", video->encoding);
    add_only(call->reply, "QualityRange", video->quality);
    if (is_media2(call)) {
        add_size(call->reply, "ResolutionsAvailable", video->size);
        add_only(call->reply, "BitrateRange", video->bitrate_kbps);
        return;
    }
    add_codec_options(call->reply, video, false);
    st_xml_add(call->reply, "<tt:Extension>");
    add_codec_options(call->reply, video, true);
    st_xml_add(call->reply, "</tt:Extension>");
}

static void add_audio_options(struct st_call *call, const struct st_audio_config *audio)
{
    g_string_append(call->reply, is_media2(call) ? "" : "<tt:Options>");
    st_xml_add(call->reply,
               "<tt:Encoding>%s</tt:Encoding><tt:BitrateList><tt:Items>%d</tt:Items>"
               "</tt:BitrateList><tt:SampleRateList><tt:Items>%d</tt:Items></tt:SampleRateList>",
               audio_encoding(call, audio), audio->bitrate_kbps, AUDIO_KHZ);
    g_string_append(call->reply, is_media2(call) ? "" : "</tt:Options>");
}

static void add_source_options(GString *xml, struct st_size size, const char *token)
{
    st_xml_add(xml, "<tt:BoundsRange>");
    add_only(xml, "XRange", 0);
    add_only(xml, "YRange", 0);
    add_only(xml, "WidthRange", size.width);
    add_only(xml, "HeightRange", size.height);
    st_xml_add(xml,
               "</tt:BoundsRange><tt:VideoSourceTokensAvailable>%s</tt:VideoSourceTokensAvailable>",
               token);
}

/* Without a token, those of the first profile that has the part. */
static bool get_options(struct st_call *call)
{
    const enum st_profile_part part = call->operation->part;
    const struct st_profile *profile;

    if (!choose_profile(call, &profile))
        return false;
    for (int i = 0; !profile && i < call->profiles.count; i++)
        if (has_part(call, &call->profiles.all[i], part))
            profile = &call->profiles.all[i];
    if (!profile || !has_part(call, profile, part))
        return fail_for_part(call);

    const struct video video = video_of(call, profile->stream);
    const char *token = profile->parts[part].text;
    st_xml_add(call->reply, "<%s:Options", call->service->prefix);
    if (part == ST_VIDEO_ENCODER && is_media2(call))
        st_xml_add(call->reply, " FrameRatesSupported=\"%s\"", ST_XML_NUMBER(video.fps));
    if (part == ST_VIDEO_ENCODER && is_media2(call) && video.profile)
        st_xml_add(call->reply, " GovLengthRange=\"%d %d\" ProfilesSupported=\"%s\"",
                   video.keyframe_frames, video.keyframe_frames, video.profile);
    st_xml_add(call->reply, ">");

    if (part == ST_VIDEO_SOURCE)
        add_source_options(call->reply, st_stream_source_size(call->config, profile->stream),
                           token);
    else if (part == ST_AUDIO_SOURCE)
        st_xml_add(call->reply, "<tt:InputTokensAvailable>%s</tt:InputTokensAvailable>", token);
    else if (part == ST_VIDEO_ENCODER)
        add_video_options(call, &video);
    else
        add_audio_options(call, &profile->stream->audio);
    st_xml_add(call->reply, "</%s:Options>", call->service->prefix);
    return true;
}

/* Sources */

static bool get_sources(struct st_call *call)
{
    for (int i = 0; i < call->profiles.count; i++) {
        const struct st_profile *each = &call->profiles.all[i];
        const char *token = each->parts[call->operation->part].text;

        if (!is_first_with_part(call, each))
            continue;
        if (call->operation->part == ST_AUDIO_SOURCE) {
            st_xml_add(call->reply,
                       "<trt:AudioSources token=\"%s\"><tt:Channels>%d</tt:Channels>"
                       "</trt:AudioSources>",
                       token, each->stream->audio.channels);
            continue;
        }
        st_xml_add(call->reply, "<trt:VideoSources token=\"%s\"><tt:Framerate>%s</tt:Framerate>",
                   token, ST_XML_NUMBER(st_rate_hertz(call->config->fps)));
        add_size(call->reply, "Resolution", st_stream_source_size(call->config, each->stream));
        st_xml_add(call->reply, "</trt:VideoSources>");
    }
    return true;
}

static bool get_encoder_count(struct st_call *call)
{
    const char *token = st_xml_text(call->request, "ConfigurationToken");
    int count = 0;

    if (!st_call_part(call, token))
        return false;
    for (int i = 0; i < call->profiles.count; i++)
        count += strcmp(call->profiles.all[i].parts[ST_VIDEO_SOURCE].text, token) == 0;
    if (is_media2(call))
        st_xml_add(call->reply, "<tr2:Info><tr2:Total>%d</tr2:Total></tr2:Info>", count);
    else
        st_xml_add(call->reply, "<trt:TotalNumber>%d</trt:TotalNumber>", count);
    return true;
}

/* Profiles */

/* Media2 lists only the parts that are asked for. */
static bool is_wanted(const struct st_call *call, enum st_profile_part part)
{
    for (const struct st_xml *each = call->request->children; each; each = each->next)
        if (strcmp(each->name, "Type") == 0 &&
            (strcmp(each->text->str, "All") == 0 || strcmp(each->text->str, part_names[part]) == 0))
            return true;
    return !is_media2(call);
}

static void add_profile(struct st_call *call, const struct st_profile *profile, const char *element)
{
    st_xml_add(call->reply, "<%s token=\"%s\" fixed=\"true\">", element, profile->token.text);
    st_call_add_name(call, is_media2(call) ? "tr2" : "tt", profile->stream->name);
    g_string_append(call->reply, is_media2(call) ? "<tr2:Configurations>" : "");
    for (int part = 0; part < ST_PROFILE_PARTS; part++) {
        g_autofree char *name =
            g_strdup_printf(is_media2(call) ? "tr2:%s" : "tt:%sConfiguration", part_names[part]);

        if (has_part(call, profile, part) && is_wanted(call, part))
            add_configuration(call, profile, part, name);
    }
    g_string_append(call->reply, is_media2(call) ? "</tr2:Configurations>" : "");
    st_xml_add(call->reply, "</%s>", element);
}

static bool get_profiles(struct st_call *call)
{
    const char *token = st_xml_text(call->request, "Token");
    const struct st_profile *chosen = st_profiles_find(&call->profiles, token);

    if (token && *token && !chosen)
        return st_call_fail(call, ST_BAD_VALUE "NoProfile", "no profile has that token");
    for (int i = 0; i < call->profiles.count; i++)
        if (!chosen || chosen == &call->profiles.all[i])
            add_profile(call, &call->profiles.all[i],
                        is_media2(call) ? "tr2:Profiles" : "trt:Profiles");
    return true;
}

static bool get_profile(struct st_call *call)
{
    const struct st_profile *profile = st_call_profile(call);

    if (profile)
        add_profile(call, profile, "trt:Profile");
    return profile;
}

/* URIs */

static void add_uri(struct st_call *call, const char *uri)
{
    if (is_media2(call))
        st_xml_add(call->reply, "<tr2:Uri>%s</tr2:Uri>", uri);
    else
        st_xml_add(call->reply,
                   "<trt:MediaUri><tt:Uri>%s</tt:Uri>"
                   "<tt:InvalidAfterConnect>false</tt:InvalidAfterConnect>"
                   "<tt:InvalidAfterReboot>false</tt:InvalidAfterReboot>"
                   "<tt:Timeout>PT0S</tt:Timeout></trt:MediaUri>",
                   uri);
}

/* How likely the client is to reach a sink. The best listens where the client has just been. */
enum reach {
    NOT_RTSP,
    ON_LOOPBACK,
    ELSEWHERE,
    HERE,
};

static enum reach reach_of(const struct st_call *call, const struct st_sink_config *sink)
{
    if (sink->kind != ST_SINK_SERVE_RTSP)
        return NOT_RTSP;
    if (st_hosts_overlap(sink->uri.host, call->address))
        return HERE;
    return st_host_is_loopback(sink->uri.host) ? ON_LOOPBACK : ELSEWHERE;
}

static bool asks_for_unicast_rtsp(const struct st_call *call)
{
    const char *protocol =
        st_xml_text(call->request, is_media2(call) ? "Protocol" : "StreamSetup/Transport/Protocol");

    return g_strcmp0(st_xml_text(call->request, "StreamSetup/Stream"), "RTP-Multicast") != 0 &&
           (!protocol ||
            g_strv_contains((const char *const[]){ "RTSP", "RtspUnicast", "UDP", "TCP", NULL },
                            protocol));
}

/* It holds no login: the client has its own. */
static bool get_stream_uri(struct st_call *call)
{
    const struct st_profile *profile = st_call_profile(call);

    if (!profile)
        return false;
    if (!asks_for_unicast_rtsp(call))
        return st_call_fail(call, ST_BAD_VALUE "InvalidStreamSetup",
                            "streams are served by RTSP alone, unicast over UDP or TCP");

    const struct st_sink_config *best = profile->stream->sinks;
    for (int i = 1; i < profile->stream->sink_count; i++)
        if (reach_of(call, &profile->stream->sinks[i]) > reach_of(call, best))
            best = &profile->stream->sinks[i];

    const char *host = reach_of(call, best) == HERE ? call->host : best->uri.host;
    g_autofree char *path =
        g_uri_escape_string(best->uri.path, G_URI_RESERVED_CHARS_ALLOWED_IN_PATH, FALSE);
    g_autofree char *uri =
        g_strdup_printf(strchr(host, ':') && *host != '[' ? "rtsp://[%s]:%d%s" : "rtsp://%s:%d%s",
                        host, best->uri.port, path);
    add_uri(call, uri);
    return true;
}

static bool get_snapshot_uri(struct st_call *call)
{
    const struct st_profile *profile = st_call_profile(call);

    if (!profile)
        return false;

    g_autofree char *uri = g_strdup_printf("http://%s:%d" ST_ONVIF_SNAPSHOT_PATH "%s.jpg",
                                           call->host, call->port, profile->token.text);
    add_uri(call, uri);
    return true;
}

/* The services */

static void add_capabilities(struct st_call *call)
{
    st_xml_add(call->reply,
               "<trt:Capabilities SnapshotUri=\"true\" OSD=\"false\">"
               "<trt:ProfileCapabilities MaximumNumberOfProfiles=\"%d\"/>"
               "<trt:StreamingCapabilities RTPMulticast=\"false\" RTP_TCP=\"false\""
               " RTP_RTSP_TCP=\"true\"/></trt:Capabilities>",
               call->profiles.count);
}

static void add_capabilities2(struct st_call *call)
{
    st_xml_add(call->reply,
               "<tr2:Capabilities SnapshotUri=\"true\" OSD=\"false\" Mask=\"false\">"
               "<tr2:ProfileCapabilities MaximumNumberOfProfiles=\"%d\" ConfigurationsSupported="
               "\"VideoSource VideoEncoder AudioSource AudioEncoder PTZ\"/>"
               "<tr2:StreamingCapabilities RTSPStreaming=\"true\" RTPMulticast=\"false\""
               " RTP_RTSP_TCP=\"true\"/></tr2:Capabilities>",
               call->profiles.count);
}

/* clang-format off */
#define IN_BOTH_FOR(name, part)                                \
    { "Get" name "Configurations", get_configurations, part }, \
    { "Get" name "ConfigurationOptions", get_options, part },  \
    { "Set" name "Configuration", set_configuration, part }

#define IN_THE_FIRST_FOR(name, part)                                     \
    { "Get" name "Configuration", get_configuration, part },             \
    { "GetCompatible" name "Configurations", get_configurations, part }, \
    { "Add" name "Configuration", add_to_profile, part }

#define IN_BOTH                                                                          \
    { "GetServiceCapabilities", st_call_get_capabilities, .is_open = true },             \
    { "GetProfiles", get_profiles },                                                     \
    { "GetStreamUri", get_stream_uri },                                                  \
    { "GetSnapshotUri", get_snapshot_uri },                                              \
    IN_BOTH_FOR("VideoSource", ST_VIDEO_SOURCE),                                         \
    IN_BOTH_FOR("AudioSource", ST_AUDIO_SOURCE),                                         \
    IN_BOTH_FOR("VideoEncoder", ST_VIDEO_ENCODER),                                       \
    IN_BOTH_FOR("AudioEncoder", ST_AUDIO_ENCODER),                                       \
    { "GetMetadataConfigurations", .text = "" },                                         \
    { "GetAudioOutputConfigurations", .text = "" },                                      \
    { "GetAudioDecoderConfigurations", .text = "" },                                     \
    { "GetOSDs", .text = "" },                                                           \
    { "CreateProfile", .fault = "Receiver/Action/MaxNVTProfiles", .reason = FIXED },     \
    { "DeleteProfile", .fault = "Sender/Action/DeletionOfFixedProfile", .reason = FIXED }
/* clang-format on */

static const struct st_operation operations[] = {
    IN_BOTH,
    IN_THE_FIRST_FOR("VideoSource", ST_VIDEO_SOURCE),
    IN_THE_FIRST_FOR("AudioSource", ST_AUDIO_SOURCE),
    IN_THE_FIRST_FOR("VideoEncoder", ST_VIDEO_ENCODER),
    IN_THE_FIRST_FOR("AudioEncoder", ST_AUDIO_ENCODER),
    { "AddPTZConfiguration", add_to_profile, ST_PTZ },
    { "GetProfile", get_profile },
    { "GetVideoSources", get_sources, ST_VIDEO_SOURCE },
    { "GetAudioSources", get_sources, ST_AUDIO_SOURCE },
    { "GetGuaranteedNumberOfVideoEncoderInstances", get_encoder_count, ST_VIDEO_SOURCE },
    { "GetAudioOutputs", .text = "" },
    { "GetVideoAnalyticsConfigurations", .text = "" },
    { "GetCompatibleVideoAnalyticsConfigurations", .text = "" },
    { "GetCompatibleMetadataConfigurations", .text = "" },
    { NULL },
};

static const struct st_operation operations2[] = {
    IN_BOTH,
    { "GetVideoEncoderInstances", get_encoder_count, ST_VIDEO_SOURCE },
    { "GetAnalyticsConfigurations", .text = "" },
    { NULL },
};

const struct st_onvif_service st_media_service = {
    "http://www.onvif.org/ver10/media/wsdl",
    "trt",
    ST_ONVIF_PATH "media_service",
    add_capabilities,
    operations,
};

const struct st_onvif_service st_media2_service = {
    "http://www.onvif.org/ver20/media/wsdl",
    "tr2",
    ST_ONVIF_PATH "media2_service",
    add_capabilities2,
    operations2,
};
