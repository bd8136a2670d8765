#include "base/endpoint.h"

#include "base/units.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char *after_scheme(const char *text)
{
    if (strncasecmp(text, "udp://", 6) == 0)
        return text + 6;
    return strncasecmp(text, "spead://", 8) == 0 ? text + 8 : text;
}

bool rv_is_endpoint_url(const char *text)
{
    return after_scheme(text) != text;
}

static rv_status resolve(const char *host, rv_endpoint *endpoint, rv_error *err)
{
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_DGRAM}, *found;
    int failure = getaddrinfo(host, NULL, &hints, &found);
    if (failure)
        return rv_fail(err, RV_USAGE, "%s: cannot find the host: %s. Give an IPv4 address.",
                       endpoint->text, gai_strerror(failure));
    struct sockaddr_in address;
    memcpy(&address, found->ai_addr, sizeof address);
    freeaddrinfo(found);
    endpoint->first = ntohl(address.sin_addr.s_addr);
    return RV_OK;
}

rv_status rv_endpoint_parse(const char *text, rv_endpoint *endpoint, rv_error *err)
{
    char host[300];
    int length = snprintf(host, sizeof host, "%s", after_scheme(text));
    char *colon = strchr(host, ':'), *plus = strchr(host, '+');
    int64_t port, more = 0;
    if (colon)
        *colon = '\0';
    if (plus)
        *plus = '\0';
    if (length >= (int)sizeof host || !colon || !*host || plus > colon ||
        rv_parse_integer(text, colon + 1, 1, UINT16_MAX, &port, err) != RV_OK ||
        (plus && rv_parse_integer(text, plus + 1, 0, RV_MAX_ADDRESSES - 1, &more, err) != RV_OK))
        return rv_fail(err, RV_USAGE,
                       "%s: expected HOST:PORT or A.B.C.D+K:PORT, with a port from 1 to 65535 and "
                       "K below %d.",
                       text, RV_MAX_ADDRESSES);
    *endpoint = (rv_endpoint){text, .n_addresses = (int)more + 1, .port = (uint16_t)port};
    RV_TRY(resolve(host, endpoint, err));
    uint32_t last = endpoint->first + (uint32_t)more;
    if (last < endpoint->first || IN_MULTICAST(last) != IN_MULTICAST(endpoint->first))
        return rv_fail(err, RV_USAGE, "%s: the addresses run out of their range. Lower K.", text);
    return RV_OK;
}

bool rv_endpoint_is_multicast(const rv_endpoint *endpoint)
{
    return IN_MULTICAST(endpoint->first);
}

struct sockaddr_in rv_endpoint_address(const rv_endpoint *endpoint, int index)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons(endpoint->port),
                                .sin_addr = {htonl(endpoint->first + (uint32_t)index)}};
}

rv_status rv_find_interface(const char *text, struct ip_mreqn *request, rv_error *err)
{
    *request = (struct ip_mreqn){.imr_ifindex = (int)if_nametoindex(text)};
    if (!request->imr_ifindex && inet_pton(AF_INET, text, &request->imr_address) != 1)
        return rv_fail(err, RV_USAGE,
                       "--interface '%s': this machine has none of that name. Give a name or an "
                       "IPv4 address that 'ip address' lists.",
                       text);
    return RV_OK;
}
