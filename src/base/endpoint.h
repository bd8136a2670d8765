/* A UDP endpoint as users write it: HOST:PORT, or A.B.C.D+K:PORT for K+1 consecutive addresses. */
#ifndef RV_BASE_ENDPOINT_H
#define RV_BASE_ENDPOINT_H

#include "base/error.h"

#include <netinet/in.h>
#include <stdbool.h>

enum { RV_MAX_ADDRESSES = 1024 };

typedef struct {
    const char *text;
    uint32_t first; /* IPv4, in host order */
    int n_addresses;
    uint16_t port;
} rv_endpoint;

/* Whether `text` starts with udp:// or spead://, which mean the same. */
bool rv_is_endpoint_url(const char *text);

/* Takes either prefix or none. `text` must outlive the endpoint. */
rv_status rv_endpoint_parse(const char *text, rv_endpoint *endpoint, rv_error *err);

bool rv_endpoint_is_multicast(const rv_endpoint *endpoint);
struct sockaddr_in rv_endpoint_address(const rv_endpoint *endpoint, int index);

/* Finds a local interface by its name or its IPv4 address, for a multicast socket option. */
rv_status rv_find_interface(const char *text, struct ip_mreqn *request, rv_error *err);

#endif
