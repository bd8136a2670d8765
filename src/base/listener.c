#include "base/listener.h"

#include "base/arith.h"

#include <errno.h>
#include <linux/sock_diag.h>
#include <netinet/udp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BATCH = 8, MESSAGE_BYTES = 1 << 16 };

struct rv_listener {
    const char *name;
    int n_sockets;
    struct pollfd sockets[RV_MAX_ADDRESSES];
    _Alignas(struct cmsghdr) char controls[BATCH][CMSG_SPACE(sizeof(int))];
    _Alignas(64) uint8_t buffers[BATCH][MESSAGE_BYTES];
};

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static rv_status open_socket(rv_listener *l, const rv_endpoint *endpoint, struct ip_mreqn request,
                             rv_error *err)
{
    struct sockaddr_in address = rv_endpoint_address(endpoint, l->n_sockets);
    bool multicast = rv_endpoint_is_multicast(endpoint);
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return rv_fail(err, RV_IO, "%s: cannot open a socket: %m. Check 'ulimit -n'.", l->name);
    l->sockets[l->n_sockets++] = (struct pollfd){fd, POLLIN, 0};

    /* Without the right to force it, the size is cut to net.core.rmem_max. */
    if (!set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, RV_WANTED_SOCKET_BYTES))
        set_option(fd, SOL_SOCKET, SO_RCVBUF, RV_WANTED_SOCKET_BYTES);
    set_option(fd, IPPROTO_UDP, UDP_GRO, 1);
    if (multicast) {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        set_option(fd, IPPROTO_IP, IP_MULTICAST_ALL, 0);
    }
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0)
        return rv_fail(err, RV_IO,
                       "%s: cannot listen there: %m. Give an address of this machine and a free "
                       "port.",
                       l->name);
    request.imr_multiaddr = address.sin_addr;
    if (multicast && setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &request, sizeof request) != 0)
        return rv_fail(err, RV_IO, "%s: cannot join the group: %m. Give or check --interface.",
                       l->name);
    return RV_OK;
}

rv_status rv_listener_open(rv_listener **out, const rv_endpoint *endpoint, const char *interface,
                           rv_error *err)
{
    struct ip_mreqn request = {0};
    rv_listener *l = *out = aligned_alloc(_Alignof(rv_listener), sizeof *l);
    if (!l)
        return rv_out_of_memory(err);
    l->name = endpoint->text;
    l->n_sockets = 0;
    if (interface)
        RV_TRY(rv_find_interface(interface, &request, err));
    while (l->n_sockets < endpoint->n_addresses)
        RV_TRY(open_socket(l, endpoint, request, err));
    return RV_OK;
}

/* The size of each datagram in a message that the kernel may have coalesced. */
static size_t datagram_bytes(const struct mmsghdr *message)
{
    const struct cmsghdr *control = CMSG_FIRSTHDR(&message->msg_hdr);
    int size = 0;
    if (control && control->cmsg_level == IPPROTO_UDP && control->cmsg_type == UDP_GRO)
        memcpy(&size, CMSG_DATA(control), sizeof size);
    return size > 0 ? (size_t)size : message->msg_len;
}

static rv_status take_batch(rv_listener *l, int index, rv_take_datagram *take, void *context,
                            rv_error *err)
{
    struct iovec parts[BATCH];
    struct mmsghdr messages[BATCH];
    for (int i = 0; i < BATCH; i++) {
        parts[i] = (struct iovec){l->buffers[i], MESSAGE_BYTES};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &parts[i],
                                              .msg_iovlen = 1,
                                              .msg_control = l->controls[i],
                                              .msg_controllen = sizeof l->controls[i]};
    }
    int n = recvmmsg(l->sockets[index].fd, messages, BATCH, 0, NULL);
    if (n < 0 && errno != EAGAIN && errno != EINTR)
        return rv_fail(err, RV_IO, "%s: cannot receive: %m. Check the interface.", l->name);
    for (int i = 0; i < n; i++) {
        size_t size = messages[i].msg_len, each = datagram_bytes(&messages[i]);
        for (size_t at = 0; at < size; at += each)
            take(context, index, l->buffers[i] + at, RV_MIN(each, size - at));
    }
    return RV_OK;
}

rv_status rv_listener_take(rv_listener *l, int timeout_ms, rv_take_datagram *take, void *context,
                           rv_error *err)
{
    int n_ready = poll(l->sockets, (nfds_t)l->n_sockets, timeout_ms);
    if (n_ready < 0 && errno != EINTR)
        return rv_fail(err, RV_IO, "%s: cannot wait for packets: %m. Try again.", l->name);
    for (int i = 0; n_ready > 0 && i < l->n_sockets; i++)
        if (l->sockets[i].revents)
            RV_TRY(take_batch(l, i, take, context, err));
    return RV_OK;
}

size_t rv_listener_buffer_bytes(const rv_listener *l)
{
    int bytes = 0;
    getsockopt(l->sockets[0].fd, SOL_SOCKET, SO_RCVBUF, &bytes, &(socklen_t){sizeof bytes});
    return (size_t)bytes / 2; /* it reports twice what was asked, for its own overheads */
}

int64_t rv_listener_drops(const rv_listener *l)
{
    int64_t drops = 0;
    for (int i = 0; i < l->n_sockets; i++) {
        uint32_t info[SK_MEMINFO_VARS] = {0};
        getsockopt(l->sockets[i].fd, SOL_SOCKET, SO_MEMINFO, info, &(socklen_t){sizeof info});
        drops += info[SK_MEMINFO_DROPS];
    }
    return drops;
}

void rv_listener_close(rv_listener *l)
{
    for (int i = 0; l && i < l->n_sockets; i++)
        close(l->sockets[i].fd);
    free(l);
}
