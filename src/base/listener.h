/* Receives the datagrams sent to an endpoint, in batches. For one thread at a time. */
#ifndef RV_BASE_LISTENER_H
#define RV_BASE_LISTENER_H

#include "base/endpoint.h"

#include <stddef.h>

enum { RV_WANTED_SOCKET_BYTES = 128 << 20 };

typedef struct rv_listener rv_listener;

/* `address` is an index among those of the endpoint. */
typedef void rv_take_datagram(void *context, int address, const uint8_t *data, size_t size);

/* Binds to each address and to no other, and joins those that are groups. `interface` may be NULL.
 * Sets `*out` even on failure. */
rv_status rv_listener_open(rv_listener **out, const rv_endpoint *endpoint, const char *interface,
                           rv_error *err);

/* Takes a batch from each address that has one, after waiting at most `timeout_ms` for any. */
rv_status rv_listener_take(rv_listener *listener, int timeout_ms, rv_take_datagram *take,
                           void *context, rv_error *err);

/* What the kernel can hold for each address. */
size_t rv_listener_buffer_bytes(const rv_listener *listener);

/* How often the kernel had no room. Datagrams that it had coalesced count as one. */
int64_t rv_listener_drops(const rv_listener *listener);

/* Accepts NULL. */
void rv_listener_close(rv_listener *listener);

#endif
