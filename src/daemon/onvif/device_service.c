/* ONVIF's device service. It reports on the machine and changes nothing of it. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netpacket/packet.h>
#include <string.h>

#include "daemon/onvif/call.h"

/* Of the specifications, the first with all that the services use. */
#define VERSION_XML "<tt:Major>17</tt:Major><tt:Minor>6</tt:Minor>"

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

/* Services */

static bool has_service(const struct st_call *call, const struct st_onvif_service *service)
{
    bool has_view = false;

    for (int i = 0; i < call->profiles.count; i++)
        has_view |= call->profiles.all[i].stream->view != NULL;
    return service != &st_ptz_service || has_view;
}

static void add_address(struct st_call *call, const char *prefix,
                        const struct st_onvif_service *service)
{
    st_xml_add(call->reply, "<%s:XAddr>http://%s:%d%s</%s:XAddr>", prefix, call->host, call->port,
               service->path, prefix);
}

static void add_capabilities(struct st_call *call)
{
    const bool discovery = call->config->onvif.discovery;

    st_xml_add(
        call->reply,
        "<tds:Capabilities><tds:Network IPVersion6=\"%s\"/>"
        "<tds:Security UsernameToken=\"true\" HttpDigest=\"true\" MaxUsers=\"1\"/>"
        "<tds:System DiscoveryResolve=\"%s\" DiscoveryBye=\"%s\" DiscoveryNotSupported=\"%s\""
        " NetworkConfigNotSupported=\"true\" UserConfigNotSupported=\"true\"/>"
        "</tds:Capabilities>",
        boolean(strchr(call->config->onvif.host, ':')), boolean(discovery), boolean(discovery),
        boolean(!discovery));
}

static bool get_services(struct st_call *call)
{
    for (const struct st_onvif_service *const *each = st_onvif_services; *each; each++) {
        if (!has_service(call, *each))
            continue;
        st_xml_add(call->reply, "<tds:Service><tds:Namespace>%s</tds:Namespace>",
                   (*each)->namespace);
        add_address(call, "tds", *each);
        if (st_xml_is_true(st_xml_text(call->request, "IncludeCapability"))) {
            st_xml_add(call->reply, "<tds:Capabilities>");
            (*each)->add_capabilities(call);
            st_xml_add(call->reply, "</tds:Capabilities>");
        }
        st_xml_add(call->reply, "<tds:Version>" VERSION_XML "</tds:Version></tds:Service>");
    }
    return true;
}

/* Begins the category's element, if the request asks for it or for all. */
static bool begin_category(struct st_call *call, const char *category,
                           const struct st_onvif_service *service)
{
    bool wanted = !call->request->children;

    for (const struct st_xml *each = call->request->children; each; each = each->next)
        wanted |= strcmp(each->text->str, category) == 0 || strcmp(each->text->str, "All") == 0;
    if (!wanted || !has_service(call, service))
        return false;
    st_xml_add(call->reply, "<tt:%s>", category);
    add_address(call, "tt", service);
    return true;
}

/* The older form of GetServices. */
static bool get_capabilities(struct st_call *call)
{
    const char *discovery = boolean(call->config->onvif.discovery);

    st_xml_add(call->reply, "<tds:Capabilities>");

    const size_t empty = call->reply->len;
    if (begin_category(call, "Device", &st_device_service))
        st_xml_add(call->reply,
                   "<tt:System><tt:DiscoveryResolve>%s</tt:DiscoveryResolve>"
                   "<tt:DiscoveryBye>%s</tt:DiscoveryBye>"
                   "<tt:RemoteDiscovery>false</tt:RemoteDiscovery>"
                   "<tt:SystemBackup>false</tt:SystemBackup>"
                   "<tt:SystemLogging>false</tt:SystemLogging>"
                   "<tt:FirmwareUpgrade>false</tt:FirmwareUpgrade>"
                   "<tt:SupportedVersions>" VERSION_XML "</tt:SupportedVersions></tt:System>"
                   "</tt:Device>",
                   discovery, discovery);
    if (begin_category(call, "Media", &st_media_service))
        st_xml_add(call->reply,
                   "<tt:StreamingCapabilities><tt:RTPMulticast>false</tt:RTPMulticast>"
                   "<tt:RTP_TCP>false</tt:RTP_TCP><tt:RTP_RTSP_TCP>true</tt:RTP_RTSP_TCP>"
                   "</tt:StreamingCapabilities></tt:Media>");
    if (begin_category(call, "PTZ", &st_ptz_service))
        st_xml_add(call->reply, "</tt:PTZ>");
    if (call->reply->len == empty)
        return st_call_fail(call, "Receiver/ActionNotSupported/NoSuchService",
                            "this rig does not have that service");
    st_xml_add(call->reply, "</tds:Capabilities>");
    return true;
}

/* The rig */

static bool get_information(struct st_call *call)
{
    g_autofree char *name = st_rig_name(call->config->path);

    st_xml_add(call->reply,
               "<tds:Manufacturer>stitchd</tds:Manufacturer><tds:Model>%s</tds:Model>"
               "<tds:FirmwareVersion>" PACKAGE_VERSION "</tds:FirmwareVersion>"
               "<tds:SerialNumber>%s</tds:SerialNumber><tds:HardwareId>stitchd</tds:HardwareId>",
               st_blank_controls(st_sanitise_utf8(name)), st_onvif_uuid(call->config).text);
    return true;
}

static bool get_endpoint(struct st_call *call)
{
    st_xml_add(call->reply, "<tds:GUID>urn:uuid:%s</tds:GUID>", st_onvif_uuid(call->config).text);
    return true;
}

static bool get_scopes(struct st_call *call)
{
    g_auto(GStrv) scopes = st_onvif_scopes(call->config);

    for (char **scope = scopes; *scope; scope++)
        st_xml_add(call->reply,
                   "<tds:Scopes><tt:ScopeDef>Fixed</tt:ScopeDef><tt:ScopeItem>%s</tt:ScopeItem>"
                   "</tds:Scopes>",
                   *scope);
    return true;
}

static bool get_discovery_mode(struct st_call *call)
{
    st_xml_add(call->reply, "<tds:DiscoveryMode>%s</tds:DiscoveryMode>",
               call->config->onvif.discovery ? "Discoverable" : "NonDiscoverable");
    return true;
}

static bool get_users(struct st_call *call)
{
    if (call->config->onvif.user)
        st_xml_add(call->reply,
                   "<tds:User><tt:Username>%s</tt:Username>"
                   "<tt:UserLevel>Administrator</tt:UserLevel></tds:User>",
                   call->config->onvif.user);
    return true;
}

/* The machine */

static bool get_time(struct st_call *call)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();

    st_xml_add(call->reply, "<tds:SystemDateAndTime><tt:DateTimeType>Manual</tt:DateTimeType>"
                            "<tt:DaylightSavings>false</tt:DaylightSavings>"
                            "<tt:TimeZone><tt:TZ>UTC0</tt:TZ></tt:TimeZone>");
    for (int local = 0; local < 2; local++) {
        const char *element = local ? "LocalDateTime" : "UTCDateTime";

        st_xml_add(call->reply,
                   "<tt:%s><tt:Time><tt:Hour>%d</tt:Hour><tt:Minute>%d</tt:Minute>"
                   "<tt:Second>%d</tt:Second></tt:Time><tt:Date><tt:Year>%d</tt:Year>"
                   "<tt:Month>%d</tt:Month><tt:Day>%d</tt:Day></tt:Date></tt:%s>",
                   element, g_date_time_get_hour(now), g_date_time_get_minute(now),
                   g_date_time_get_second(now), g_date_time_get_year(now),
                   g_date_time_get_month(now), g_date_time_get_day_of_month(now), element);
    }
    st_xml_add(call->reply, "</tds:SystemDateAndTime>");
    return true;
}

static bool get_hostname(struct st_call *call)
{
    st_xml_add(call->reply,
               "<tds:HostnameInformation><tt:FromDHCP>false</tt:FromDHCP><tt:Name>%s</tt:Name>"
               "</tds:HostnameInformation>",
               g_get_host_name());
    return true;
}

static int family_of(const struct ifaddrs *entry)
{
    return entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
}

static const void *address_bytes(const void *address, int family)
{
    return family == AF_INET ? (const void *)&((const struct sockaddr_in *)address)->sin_addr
                             : &((const struct sockaddr_in6 *)address)->sin6_addr;
}

/* Recorders tell cameras apart by it. An address's label may add ":1" to its interface's name. */
static void add_hardware_address(GString *xml, const struct ifaddrs *all, const char *label)
{
    g_autofree char *name = g_strndup(label, strcspn(label, ":"));
    unsigned char bytes[6] = { 0 };

    for (; all; all = all->ifa_next)
        if (family_of(all) == AF_PACKET && strcmp(all->ifa_name, name) == 0)
            memcpy(bytes, ((const struct sockaddr_ll *)(void *)all->ifa_addr)->sll_addr,
                   sizeof(bytes));
    st_xml_add(xml, "<tt:HwAddress>%02x:%02x:%02x:%02x:%02x:%02x</tt:HwAddress>", bytes[0],
               bytes[1], bytes[2], bytes[3], bytes[4], bytes[5]);
}

static void add_interface(struct st_call *call, const struct ifaddrs *all,
                          const struct ifaddrs *entry)
{
    const bool is_v4 = family_of(entry) == AF_INET;
    const unsigned char *mask = address_bytes(entry->ifa_netmask, family_of(entry));
    int prefix = 0;

    for (int i = 0; i < (is_v4 ? 4 : 16); i++)
        prefix += __builtin_popcount(mask[i]);
    st_xml_add(call->reply,
               "<tds:NetworkInterfaces token=\"%s\"><tt:Enabled>true</tt:Enabled><tt:Info>"
               "<tt:Name>%s</tt:Name>",
               entry->ifa_name, entry->ifa_name);
    add_hardware_address(call->reply, all, entry->ifa_name);
    st_xml_add(call->reply, "</tt:Info><tt:IPv%d><tt:Enabled>true</tt:Enabled><tt:Config>",
               is_v4 ? 4 : 6);
    if (!is_v4)
        st_xml_add(call->reply, "<tt:DHCP>Off</tt:DHCP>");
    st_xml_add(call->reply,
               "<tt:Manual><tt:Address>%s</tt:Address><tt:PrefixLength>%d</tt:PrefixLength>"
               "</tt:Manual>",
               call->address, prefix);
    if (is_v4)
        st_xml_add(call->reply, "<tt:DHCP>false</tt:DHCP>");
    st_xml_add(call->reply, "</tt:Config></tt:IPv%d></tds:NetworkInterfaces>", is_v4 ? 4 : 6);
}

/* Only the one through which the client came. The machine's others are none of its business. */
static bool get_interfaces(struct st_call *call)
{
    struct ifaddrs *all = NULL;
    char text[INET6_ADDRSTRLEN];

    if (getifaddrs(&all) != 0)
        return st_call_fail(call, "Receiver/Action", "cannot list the network's interfaces");
    for (const struct ifaddrs *each = all; each && !call->reply->len; each = each->ifa_next)
        if ((family_of(each) == AF_INET || family_of(each) == AF_INET6) &&
            g_strcmp0(inet_ntop(family_of(each), address_bytes(each->ifa_addr, family_of(each)),
                                text, sizeof(text)),
                      call->address) == 0)
            add_interface(call, all, each);
    freeifaddrs(all);
    return call->reply->len ||
           st_call_fail(call, "Receiver/Action", "no interface has the address %s", call->address);
}

static bool get_protocols(struct st_call *call)
{
    g_autoptr(GString) ports = g_string_new(NULL);

    for (int s = 0; s < call->config->stream_count; s++)
        for (int i = 0; i < call->config->streams[s].sink_count; i++) {
            const struct st_sink_config *sink = &call->config->streams[s].sinks[i];
            g_autofree char *port = g_strdup_printf("<tt:Port>%d</tt:Port>", sink->uri.port);

            if (sink->kind == ST_SINK_SERVE_RTSP && !strstr(ports->str, port))
                g_string_append(ports, port);
        }
    st_xml_add(call->reply,
               "<tds:NetworkProtocols><tt:Name>HTTP</tt:Name><tt:Enabled>true</tt:Enabled>"
               "<tt:Port>%d</tt:Port></tds:NetworkProtocols>",
               call->config->onvif.port);
    if (ports->len)
        g_string_append_printf(call->reply,
                               "<tds:NetworkProtocols><tt:Name>RTSP</tt:Name>"
                               "<tt:Enabled>true</tt:Enabled>%s</tds:NetworkProtocols>",
                               ports->str);
    return true;
}

static const struct st_operation operations[] = {
    { "GetServices", get_services, .is_open = true },
    { "GetServiceCapabilities", st_call_get_capabilities, .is_open = true },
    { "GetCapabilities", get_capabilities, .is_open = true },
    { "GetSystemDateAndTime", get_time, .is_open = true },
    { "GetHostname", get_hostname, .is_open = true },
    { "GetEndpointReference", get_endpoint, .is_open = true },
    { "GetWsdlUrl", .text = "<tds:WsdlUrl>" ST_NS_DEVICE "/devicemgmt.wsdl</tds:WsdlUrl>",
      .is_open = true },
    { "GetDeviceInformation", get_information },
    { "GetScopes", get_scopes },
    { "GetDiscoveryMode", get_discovery_mode },
    { "GetUsers", get_users },
    { "GetNetworkInterfaces", get_interfaces },
    { "GetNetworkProtocols", get_protocols },
    { "GetNetworkDefaultGateway", .text = "<tds:NetworkGateway/>" },
    { "GetDNS",
      .text = "<tds:DNSInformation><tt:FromDHCP>false</tt:FromDHCP></tds:DNSInformation>" },
    { "GetNTP",
      .text = "<tds:NTPInformation><tt:FromDHCP>false</tt:FromDHCP></tds:NTPInformation>" },
    { "GetRelayOutputs", .text = "" },
    { NULL },
};

const struct st_onvif_service st_device_service = { ST_NS_DEVICE, "tds", ST_ONVIF_DEVICE_PATH,
                                                    add_capabilities, operations };
