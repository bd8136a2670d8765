/* A batch is a run of datagrams of one size to one address; only its last may be shorter. That is
 * what UDP_SEGMENT takes, to pass the whole run through the network stack once. */
#include "base/sender.h"

#include "base/arith.h"
#include "base/time.h"

#include <errno.h>
#include <math.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#ifndef UDP_SEGMENT
#define UDP_SEGMENT 103 /* Linux 4.18, for older C libraries */
#endif

enum { MAX_SEGMENTS = 64, MAX_BATCH_BYTES = 65507, SOCKET_BYTES = 4 << 20 };
static const double BURST_S = 250e-6, CATCH_UP = 2;

struct rv_sender {
    rv_endpoint to;
    int fd;
    bool offloads;

    double due_s;                  /* when the bursts so far should end, on rv_wall_s() */
    double burst_start_s, burst_s; /* when this one began, and how long it should take */

    int address, n_segments;
    size_t segment_bytes, bytes;
    uint8_t batch[MAX_BATCH_BYTES];
};

static rv_status set_route(const rv_sender *sender, const rv_route *route, rv_error *err)
{
    bool multicast = rv_endpoint_is_multicast(&route->to);
    if (route->interface && !multicast)
        return rv_fail(err, RV_USAGE,
                       "--interface %s: %s is not a multicast group, so the routing table chooses "
                       "the interface. Leave the option out.",
                       route->interface, route->to.text);
    if (route->interface) {
        struct ip_mreqn request = {0};
        RV_TRY(rv_find_interface(route->interface, &request, err));
        if (setsockopt(sender->fd, IPPROTO_IP, IP_MULTICAST_IF, &request, sizeof request) != 0)
            return rv_fail(err, RV_IO, "--interface %s: cannot send from it: %m. Choose another.",
                           route->interface);
    }
    if (route->ttl && setsockopt(sender->fd, IPPROTO_IP, multicast ? IP_MULTICAST_TTL : IP_TTL,
                                 &route->ttl, sizeof route->ttl) != 0)
        return rv_fail(err, RV_USAGE, "--ttl %d: %m. Give 1 to 255.", route->ttl);
    return RV_OK;
}

rv_status rv_sender_open(rv_sender **out, const rv_route *route, rv_error *err)
{
    rv_sender *sender = *out = calloc(1, sizeof *sender);
    if (!sender)
        return rv_out_of_memory(err);
    sender->to = route->to;
    /* It stays unconnected, so that a receiver that is not there yet is no error. */
    sender->fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender->fd < 0)
        return rv_fail(err, RV_IO, "%s: cannot open a socket: %m. Check this job's limits.",
                       route->to.text);
    setsockopt(sender->fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BYTES}, sizeof(int)); /* a wish */
    /* A kernel without offload would ignore the request on a message, but refuses it here. */
    sender->offloads = !route->no_offload &&
                       setsockopt(sender->fd, SOL_UDP, UDP_SEGMENT, &(int){0}, sizeof(int)) == 0;
    rv_sender_start_clock(sender);
    return set_route(sender, route, err);
}

static bool is_passing(int cause)
{
    return cause == EINTR || cause == ENOBUFS;
}

static bool send_whole(rv_sender *sender, struct sockaddr_in *address)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(uint16_t))] = {0};
    struct iovec data = {sender->batch, sender->bytes};
    struct msghdr message = {.msg_name = address,
                             .msg_namelen = sizeof *address,
                             .msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *request = CMSG_FIRSTHDR(&message);
    request->cmsg_level = SOL_UDP;
    request->cmsg_type = UDP_SEGMENT;
    request->cmsg_len = CMSG_LEN(sizeof(uint16_t));
    memcpy(CMSG_DATA(request), &(uint16_t){(uint16_t)sender->segment_bytes}, sizeof(uint16_t));
    while (sendmsg(sender->fd, &message, 0) < 0)
        if (!is_passing(errno))
            return false;
    return true;
}

static bool send_singly(rv_sender *sender, struct sockaddr_in *address)
{
    struct iovec data[MAX_SEGMENTS];
    struct mmsghdr messages[MAX_SEGMENTS];
    for (int i = 0; i < sender->n_segments; i++) {
        size_t at = (size_t)i * sender->segment_bytes;
        data[i] =
            (struct iovec){sender->batch + at, RV_MIN(sender->segment_bytes, sender->bytes - at)};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_name = address,
                                                   .msg_namelen = sizeof *address,
                                                   .msg_iov = &data[i],
                                                   .msg_iovlen = 1}};
    }
    for (int done = 0; done < sender->n_segments;) {
        int n = sendmmsg(sender->fd, messages + done, (unsigned)(sender->n_segments - done), 0);
        if (n < 0 && !is_passing(errno))
            return false;
        done += RV_MAX(n, 0);
    }
    return true;
}

rv_status rv_sender_flush(rv_sender *sender, rv_error *err)
{
    struct sockaddr_in address = rv_endpoint_address(&sender->to, sender->address);
    bool sent = false;
    /* Offload is refused for datagrams above the route's MTU, and by some devices. */
    if (sender->offloads && sender->n_segments > 1)
        sent = sender->offloads = send_whole(sender, &address);
    sent = sent || send_singly(sender, &address);
    sender->n_segments = 0;
    sender->bytes = 0;
    if (!sent)
        return rv_fail(err, RV_IO, "%s: cannot send: %m. Check the address%s.", sender->to.text,
                       rv_endpoint_is_multicast(&sender->to) ? ", and give --interface"
                                                             : " and the route to it");
    return RV_OK;
}

static bool joins_batch(const rv_sender *sender, int address, size_t bytes)
{
    return address == sender->address && bytes <= sender->segment_bytes &&
           sender->bytes == (size_t)sender->n_segments * sender->segment_bytes &&
           sender->n_segments < MAX_SEGMENTS && sender->bytes + bytes <= MAX_BATCH_BYTES;
}

rv_status rv_sender_put(rv_sender *sender, const rv_datagram *datagram, rv_error *err)
{
    size_t bytes = datagram->header_bytes + datagram->payload_bytes;
    assert(bytes <= RV_MAX_DATAGRAM_BYTES);
    if (sender->n_segments > 0 && !joins_batch(sender, datagram->address, bytes))
        RV_TRY(rv_sender_flush(sender, err));
    if (sender->n_segments++ == 0) {
        sender->address = datagram->address;
        sender->segment_bytes = bytes;
    }
    uint8_t *end = sender->batch + sender->bytes;
    memcpy(end, datagram->header, datagram->header_bytes);
    memcpy(end + datagram->header_bytes, datagram->payload, datagram->payload_bytes);
    sender->bytes += bytes;
    return RV_OK;
}

void rv_sender_start_clock(rv_sender *sender)
{
    sender->due_s = sender->burst_start_s = rv_wall_s();
    sender->burst_s = 0;
}

rv_status rv_sender_pace(rv_sender *sender, double seconds, rv_error *err)
{
    sender->burst_s += seconds;
    if (sender->burst_s < BURST_S)
        return RV_OK;
    RV_TRY(rv_sender_flush(sender, err));
    sender->due_s += sender->burst_s;
    double until_s = fmax(sender->due_s, sender->burst_start_s + sender->burst_s / CATCH_UP);
    double now_s = rv_wall_s();
    while (now_s < until_s) {
        double whole_s, fraction_s = modf(until_s - now_s, &whole_s);
        nanosleep(&(struct timespec){(time_t)whole_s, (long)(fraction_s * 1e9)}, NULL);
        now_s = rv_wall_s();
    }
    /* Oversleeping a little must not count against catching up. */
    sender->burst_start_s = fmax(until_s, now_s - 4 * BURST_S);
    sender->burst_s = 0;
    return RV_OK;
}

bool rv_sender_offloads(const rv_sender *sender)
{
    return sender->offloads;
}

void rv_sender_close(rv_sender *sender)
{
    if (sender && sender->fd >= 0)
        close(sender->fd);
    free(sender);
}
