#include "daemon/onvif/discovery.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/http/http.h"
#include "daemon/onvif/soap.h"
#include "lib/util/log.h"
#include "lib/util/thread.h"

#define NS_DISCOVERY "http://schemas.xmlsoap.org/ws/2005/04/discovery"
#define NS_ADDRESSING "http://schemas.xmlsoap.org/ws/2004/08/addressing"
#define NS_NETWORK "http://www.onvif.org/ver10/network/wsdl"
#define NAMESPACES                                                                           \
    "xmlns:a=\"" NS_ADDRESSING "\" xmlns:d=\"" NS_DISCOVERY "\" xmlns:dn=\"" NS_NETWORK "\"" \
    " xmlns:tds=\"" ST_NS_DEVICE "\""
#define BLANKS " \t\r\n"

#define GROUP 0xeffffffa /* 239.255.255.250 */

enum {
    PORT = 3702,
    MAX_DATAGRAM_BYTES = 8192,
    MAX_MESSAGE_ID_BYTES = 256, /* since the answer repeats it */
    REPEATS = 2,                /* of Hello and Bye; clients drop the second by its id */
    SCAN_INTERVAL_MS = 2000,
    DATAGRAM_POINTS = 10, /* of the throttle */
};

/* Messages */

/* @relates_to is NULL for one to the whole group. */
static GBytes *new_message(struct st_discovery_target *target, const char *action,
                           const char *relates_to, const GString *body)
{
    g_autoptr(GString) header = g_string_new(NULL);

    st_xml_add(header, "<a:MessageID>urn:uuid:%s</a:MessageID>", st_uuid_random().text);
    if (relates_to)
        st_xml_add(header, "<a:RelatesTo>%s</a:RelatesTo>", relates_to);
    st_xml_add(header,
               "<a:To>%s</a:To><a:Action>" NS_DISCOVERY "/%s</a:Action>"
               "<d:AppSequence InstanceId=\"%u\" MessageNumber=\"%u\"/>",
               relates_to ? NS_ADDRESSING "/role/anonymous"
                          : "urn:schemas-xmlsoap-org:ws:2005:04:discovery",
               action, target->instance, ++target->messages);
    return st_soap_envelope(NAMESPACES, header->str, body->str);
}

/* Only its endpoint, if @address is NULL. */
static void add_target(GString *xml, const char *element, const struct st_discovery_target *target,
                       const char *address)
{
    g_autofree char *scopes = g_strjoinv(" ", target->scopes);

    st_xml_add(xml,
               "<d:%s><a:EndpointReference><a:Address>urn:uuid:%s</a:Address>"
               "</a:EndpointReference>",
               element, target->uuid.text);
    if (address)
        st_xml_add(xml,
                   "<d:Types>dn:NetworkVideoTransmitter tds:Device</d:Types><d:Scopes>%s</d:Scopes>"
                   "<d:XAddrs>http://%s:%d" ST_ONVIF_DEVICE_PATH "</d:XAddrs>"
                   "<d:MetadataVersion>%u</d:MetadataVersion>",
                   scopes, address, target->port, target->instance);
    st_xml_add(xml, "</d:%s>", element);
}

/* Windows probes for a Device of another namespace. A name in none is given the benefit. */
static bool has_type(const struct st_xml *types, const char *type)
{
    const char *colon = strchr(type, ':'), *name = colon ? colon + 1 : type;
    g_autofree char *prefix = colon ? g_strndup(type, colon - type) : NULL;
    const char *namespace = prefix ? st_xml_resolve(types, prefix) : NULL;

    if (strcmp(name, "NetworkVideoTransmitter") == 0)
        return true;
    return strcmp(name, "Device") == 0 && (!namespace || strcmp(namespace, ST_NS_DEVICE) == 0);
}

/* By RFC 3986's rule, @wanted is some whole segments from the start of @scope. */
static bool is_within(const char *scope, const char *wanted)
{
    g_autofree char *ours = g_uri_unescape_string(scope, NULL);
    g_autofree char *theirs = g_uri_unescape_string(wanted, NULL);
    const size_t authority = strlen("onvif://www.onvif.org");

    if (!ours || !theirs || g_ascii_strncasecmp(ours, theirs, authority) != 0)
        return false;

    const size_t length = strlen(theirs) - g_str_has_suffix(theirs, "/");
    return strncmp(ours + authority, theirs + authority, length - authority) == 0 &&
           (!ours[length] || ours[length] == '/');
}

static bool has_scope(const struct st_discovery_target *target, const char *wanted,
                      const char *rule)
{
    const bool by_segments =
        !rule || g_str_has_suffix(rule, "/rfc3986") || g_str_has_suffix(rule, "/rfc2396");

    for (char **scope = target->scopes; by_segments && *scope; scope++)
        if (is_within(*scope, wanted))
            return true;
    return rule && g_str_has_suffix(rule, "/strcmp0") &&
           g_strv_contains((const char *const *)target->scopes, wanted);
}

static bool matches_probe(const struct st_discovery_target *target, const struct st_xml *probe)
{
    const char *rule = st_xml_attribute(st_xml_find(probe, "Scopes"), "MatchBy");
    g_auto(GStrv) types = g_strsplit_set(st_xml_text(probe, "Types") ?: "", BLANKS, -1);
    g_auto(GStrv) scopes = g_strsplit_set(st_xml_text(probe, "Scopes") ?: "", BLANKS, -1);

    for (char **type = types; *type; type++)
        if (**type && !has_type(st_xml_find(probe, "Types"), *type))
            return false;
    for (char **scope = scopes; *scope; scope++)
        if (**scope && !has_scope(target, *scope, rule))
            return false;
    return true;
}

GBytes *st_discovery_answer(struct st_discovery_target *target, const char *address,
                            const char *datagram, size_t size)
{
    /* Some clients send the zero that ends their string. */
    g_autoptr(StXml) envelope = st_xml_parse(datagram, strnlen(datagram, size), NULL);
    const struct st_xml *probe = st_xml_find(envelope, "Body/Probe");
    const char *id = st_xml_text(envelope, "Header/MessageID");
    const char *sought = st_xml_text(envelope, "Body/Resolve/EndpointReference/Address");
    g_autofree char *own = g_strconcat("urn:uuid:", target->uuid.text, NULL);

    if (!id || strlen(id) > MAX_MESSAGE_ID_BYTES)
        return NULL;
    if (probe ? strcmp(probe->namespace, NS_DISCOVERY) != 0 || !matches_probe(target, probe)
              : !sought || g_ascii_strcasecmp(sought, own) != 0)
        return NULL;

    const char *action = probe ? "ProbeMatches" : "ResolveMatches";
    g_autoptr(GString) body = g_string_new(NULL);
    st_xml_add(body, "<d:%s>", action);
    add_target(body, probe ? "ProbeMatch" : "ResolveMatch", target, address);
    st_xml_add(body, "</d:%s>", action);
    return new_message(target, action, id, body);
}

/* The network */

/* One address of this machine, in the network's byte order. */
struct address {
    int interface;
    in_addr_t own, mask;
};

struct st_discovery {
    struct st_discovery_target target;
    in_addr_t listen; /* where the device service is; INADDR_ANY for everywhere */
    int socket, stop;
    bool started;
    pthread_t thread;

    /* The thread's. */
    GArray *addresses;
    struct st_throttle throttle;
    struct st_log_limit limit;
};

static in_addr_t listen_address(const struct st_config *config)
{
    struct in_addr address;

    return inet_pton(AF_INET, config->onvif.host, &address) == 1 ? address.s_addr : INADDR_ANY;
}

static bool is_served(const struct st_discovery *discovery, const struct address *address)
{
    return discovery->listen == INADDR_ANY || discovery->listen == address->own;
}

static void send_message(const struct st_discovery *discovery, GBytes *message,
                         const struct sockaddr_in *to)
{
    sendto(discovery->socket, g_bytes_get_data(message, NULL), g_bytes_get_size(message), 0,
           (const struct sockaddr *)to, sizeof(*to));
}

static void announce(struct st_discovery *discovery, const struct address *address, bool hello)
{
    const struct ip_mreqn from = { .imr_address = { address->own },
                                   .imr_ifindex = address->interface };
    const struct sockaddr_in group = { AF_INET, htons(PORT), { htonl(GROUP) } };
    const char *action = hello ? "Hello" : "Bye";
    g_autoptr(GString) body = g_string_new(NULL);
    char text[INET_ADDRSTRLEN];

    if (!is_served(discovery, address) ||
        setsockopt(discovery->socket, IPPROTO_IP, IP_MULTICAST_IF, &from, sizeof(from)) != 0)
        return;
    add_target(body, action, &discovery->target,
               hello ? inet_ntop(AF_INET, &address->own, text, sizeof(text)) : NULL);

    g_autoptr(GBytes) message = new_message(&discovery->target, action, NULL, body);
    for (int i = 0; i < REPEATS; i++)
        send_message(discovery, message, &group);
}

static bool has_address(const GArray *addresses, const struct address *address)
{
    for (guint i = 0; i < addresses->len; i++)
        if (memcmp(&g_array_index(addresses, struct address, i), address, sizeof(*address)) == 0)
            return true;
    return false;
}

/* On every interface, since a client on this machine probes through whichever it likes. */
static void set_membership(struct st_discovery *discovery, int interface, int option)
{
    const struct ip_mreqn group = { { htonl(GROUP) }, .imr_ifindex = interface };

    if (setsockopt(discovery->socket, IPPROTO_IP, option, &group, sizeof(group)) != 0 &&
        option == IP_ADD_MEMBERSHIP && errno != EADDRINUSE)
        st_log_limited(&discovery->limit, ST_LOG_WARNING, NULL,
                       "ONVIF discovery cannot listen on network interface %d: %s", interface,
                       g_strerror(errno));
}

static in_addr_t ipv4_of(const struct sockaddr *address)
{
    return ((const struct sockaddr_in *)(const void *)address)->sin_addr.s_addr;
}

/* A rig starts before its network does, and DHCP may move it. */
static void scan(struct st_discovery *discovery)
{
    struct ifaddrs *all;

    if (getifaddrs(&all) != 0)
        return;

    g_autoptr(GArray) old = discovery->addresses;
    GArray *now = discovery->addresses = g_array_new(FALSE, FALSE, sizeof(struct address));
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET && each->ifa_flags & IFF_RUNNING)
            g_array_append_vals(now,
                                &(struct address){ (int)if_nametoindex(each->ifa_name),
                                                   ipv4_of(each->ifa_addr),
                                                   ipv4_of(each->ifa_netmask) },
                                1);
    freeifaddrs(all);

    /* A socket can be a member on only so many. */
    for (guint i = 0; i < old->len; i++)
        if (!has_address(now, &g_array_index(old, struct address, i)))
            set_membership(discovery, g_array_index(old, struct address, i).interface,
                           IP_DROP_MEMBERSHIP);
    for (guint i = 0; i < now->len; i++) {
        const struct address *address = &g_array_index(now, struct address, i);

        set_membership(discovery, address->interface, IP_ADD_MEMBERSHIP);
        if (!has_address(old, address))
            announce(discovery, address, true);
    }
}

/* Where @sender can reach the device service, or INADDR_ANY if it is to get no answer. One beyond
 * our own networks gets none, or a forged address could aim our answers at anyone. */
static in_addr_t address_for(const struct st_discovery *discovery, in_addr_t sender, int interface)
{
    in_addr_t found = INADDR_ANY;

    /* The kernel sends from no address through the loopback interface. */
    if (sender == INADDR_ANY)
        sender = htonl(INADDR_LOOPBACK);
    for (guint i = 0; i < discovery->addresses->len; i++) {
        const struct address *address = &g_array_index(discovery->addresses, struct address, i);

        if (address->own == sender)
            return discovery->listen != INADDR_ANY ? discovery->listen : sender;
        if (!found && address->interface == interface && is_served(discovery, address) &&
            !((address->own ^ sender) & address->mask))
            found = address->own;
    }
    return found;
}

static void receive(struct st_discovery *discovery)
{
    char datagram[MAX_DATAGRAM_BYTES], client[INET_ADDRSTRLEN], own[INET_ADDRSTRLEN];
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct in_pktinfo))];
    } control;
    struct sockaddr_in sender;
    struct in_pktinfo arrival;
    struct msghdr message = {
        .msg_name = &sender,
        .msg_namelen = sizeof(sender),
        .msg_iov = &(struct iovec){ datagram, sizeof(datagram) },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof(control),
    };
    const ssize_t size = recvmsg(discovery->socket, &message, 0);

    if (size <= 0 || message.msg_flags & MSG_TRUNC || message.msg_controllen == 0)
        return;
    memcpy(&arrival, CMSG_DATA(&control.header), sizeof(arrival));

    const in_addr_t address = address_for(discovery, sender.sin_addr.s_addr, arrival.ipi_ifindex);
    inet_ntop(AF_INET, &sender.sin_addr, client, sizeof(client));
    inet_ntop(AF_INET, &address, own, sizeof(own));
    if (address == INADDR_ANY ||
        !st_throttle_admit(&discovery->throttle, client, DATAGRAM_POINTS, st_now_ns()))
        return;

    g_autoptr(GBytes) answer = st_discovery_answer(&discovery->target, own, datagram, (size_t)size);
    if (answer)
        send_message(discovery, answer, &sender);
}

static void *run(void *data)
{
    struct st_discovery *discovery = data;
    struct pollfd events[] = { { discovery->stop, POLLIN }, { discovery->socket, POLLIN } };

    for (int64_t scanned_ns = st_now_ns(); !events[0].revents;) {
        if (poll(events, G_N_ELEMENTS(events), SCAN_INTERVAL_MS) > 0 && events[1].revents)
            receive(discovery);
        if (st_now_ns() - scanned_ns >= SCAN_INTERVAL_MS * ST_MS) {
            scan(discovery);
            scanned_ns = st_now_ns();
        }
    }
    return NULL;
}

static bool set_option(int socket, int level, int option, int value)
{
    return setsockopt(socket, level, option, &value, sizeof(value)) == 0;
}

/* Each that a process makes is later than the last, as clients expect of a device that restarts. */
static uint32_t next_instance(void)
{
    static uint32_t last;

    return last = MAX(last + 1, (uint32_t)(g_get_real_time() / G_USEC_PER_SEC));
}

struct st_discovery *st_discovery_new(const struct st_config *config, GError **error)
{
    const struct sockaddr_in anywhere = { AF_INET, htons(PORT) };
    struct st_discovery *discovery = g_new(struct st_discovery, 1);

    *discovery = (struct st_discovery){
        .target = { st_onvif_uuid(config), st_onvif_scopes(config), config->onvif.port,
                    next_instance() },
        .listen = listen_address(config),
        .socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
        .stop = eventfd(0, EFD_CLOEXEC),
        .addresses = g_array_new(FALSE, FALSE, sizeof(struct address)),
    };

    /* The machine's rigs share the port, and each gets every probe. */
    if (discovery->socket >= 0 && discovery->stop >= 0 &&
        set_option(discovery->socket, SOL_SOCKET, SO_REUSEADDR, true) &&
        set_option(discovery->socket, IPPROTO_IP, IP_PKTINFO, true) &&
        bind(discovery->socket, (const struct sockaddr *)&anywhere, sizeof(anywhere)) == 0)
        return discovery;
    g_set_error(error, ST_ERROR, ST_ERROR_RUNTIME,
                "cannot listen for ONVIF discovery at UDP port %d: %s", PORT, g_strerror(errno));
    st_discovery_free(discovery);
    return NULL;
}

void st_discovery_start(struct st_discovery *discovery)
{
    g_autoptr(GError) error = NULL;

    scan(discovery);
    discovery->started = st_thread_create(&discovery->thread, "discovery", run, discovery, &error);
    if (!discovery->started)
        st_log(ST_LOG_ERROR, NULL, "ONVIF discovery is off: %s", error->message);
}

bool st_discovery_matches(const struct st_discovery *discovery, const struct st_config *config)
{
    g_auto(GStrv) scopes = st_onvif_scopes(config);
    g_autofree char *wanted = g_strjoinv(" ", scopes);
    g_autofree char *own = g_strjoinv(" ", discovery->target.scopes);

    return discovery->started && discovery->listen == listen_address(config) &&
           discovery->target.port == config->onvif.port && strcmp(own, wanted) == 0;
}

void st_discovery_free(struct st_discovery *discovery)
{
    if (!discovery)
        return;
    if (discovery->started) {
        eventfd_write(discovery->stop, 1);
        pthread_join(discovery->thread, NULL);
    }
    for (guint i = 0; i < discovery->addresses->len; i++)
        announce(discovery, &g_array_index(discovery->addresses, struct address, i), false);
    if (discovery->socket >= 0)
        close(discovery->socket);
    if (discovery->stop >= 0)
        close(discovery->stop);
    g_array_unref(discovery->addresses);
    g_strfreev(discovery->target.scopes);
    g_free(discovery);
}
