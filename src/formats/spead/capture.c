#include "formats/spead/capture.h"

#include "base/arith.h"
#include "base/infile.h"

#include <pcap/pcap.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 128 << 10, /* holds any packet, and stays in cache */
    ETHERTYPE_IPV4 = 0x0800,
    ETHERTYPE_VLAN = 0x8100,
    ETHERTYPE_STACKED_VLAN = 0x88a8,
    IP_BYTES = 20,
    UDP_BYTES = 8,
    PROTOCOL_UDP = 17,
};

struct rv_capture {
    const char *path;
    char damage[PCAP_ERRBUF_SIZE];
    bool ended;

    FILE *file;
    pcap_t *pcap;            /* NULL for bare packets */
    int type_at, link_bytes; /* where a frame has its EtherType, or -1, and its payload */
    int64_t file_at;
    rv_status read_status;
    rv_error read_error;

    /* Bare packets: the buffer holds `n_held` bytes of the file from `held_from`. */
    int fd;
    int64_t size, position, held_from;
    size_t n_held;
    uint8_t buffer[BUFFER_BYTES];
};

static bool starts_bare(const uint8_t start[4])
{
    return start[0] == RV_SPEAD_MAGIC && start[1] == RV_SPEAD_VERSION && start[2] && start[3] &&
           start[2] + start[3] == 8;
}

static bool starts_pcap(const uint8_t start[4])
{
    static const char *const magics[] = {"\xd4\xc3\xb2\xa1", "\xa1\xb2\xc3\xd4", "\x4d\x3c\xb2\xa1",
                                         "\xa1\xb2\x3c\x4d", "\x0a\x0d\x0d\x0a"};
    for (int i = 0; i < RV_COUNT(magics); i++)
        if (memcmp(start, magics[i], 4) == 0)
            return true;
    return false;
}

bool rv_capture_claims(const char *path)
{
    uint8_t start[4];
    rv_error ignored;
    return rv_infile_read_at(path, start, sizeof start, 0, &ignored) == RV_OK &&
           (starts_bare(start) || starts_pcap(start));
}

/* libpcap reads through these two, so that errors are tried again. */
static ssize_t read_stream(void *cookie, char *buffer, size_t wanted)
{
    rv_capture *c = cookie;
    int64_t count = rv_clamp(c->size - c->file_at, 0, (int64_t)wanted);
    if (c->read_status == RV_OK)
        c->read_status =
            rv_infile_read(c->fd, c->path, buffer, (size_t)count, c->file_at, &c->read_error);
    c->file_at += count;
    return c->read_status == RV_OK ? count : -1;
}

static int seek_stream(void *cookie, off64_t *offset, int whence)
{
    rv_capture *c = cookie;
    *offset += whence == SEEK_CUR ? c->file_at : whence == SEEK_END ? c->size : 0;
    c->file_at = *offset;
    return 0;
}

static rv_status check_reads(const rv_capture *c, rv_error *err)
{
    if (c->read_status != RV_OK)
        *err = c->read_error;
    return c->read_status;
}

static rv_status open_pcap(rv_capture *c, rv_error *err)
{
    static const int links[][3] = {
        {DLT_EN10MB, 12, 14}, {DLT_LINUX_SLL, 14, 16}, {DLT_LINUX_SLL2, 0, 20}, {DLT_RAW, -1, 0},
        {DLT_IPV4, -1, 0},    {DLT_NULL, -1, 4},       {DLT_LOOP, -1, 4},
    };
    char why[PCAP_ERRBUF_SIZE];
    if (!(c->file = fopencookie(c, "r",
                                (cookie_io_functions_t){.read = read_stream, .seek = seek_stream})))
        return rv_out_of_memory(err);
    setvbuf(c->file, (char *)c->buffer, _IOFBF, sizeof c->buffer);
    __fsetlocking(c->file, FSETLOCKING_BYCALLER);
    c->pcap = pcap_fopen_offline(c->file, why);
    RV_TRY(check_reads(c, err));
    if (!c->pcap)
        return rv_fail(err, RV_INPUT, "%s: cannot read this capture: %s. Fetch it again.", c->path,
                       why);
    for (int i = 0; i < RV_COUNT(links); i++) {
        c->type_at = links[i][1];
        c->link_bytes = links[i][2];
        if (links[i][0] == pcap_datalink(c->pcap))
            return RV_OK;
    }
    return rv_fail(err, RV_INPUT,
                   "%s: its link type is %s. Capture on an Ethernet interface, or with -i any.",
                   c->path, pcap_datalink_val_to_description_or_dlt(pcap_datalink(c->pcap)));
}

rv_status rv_capture_open(rv_capture **out, const char *path, rv_error *err)
{
    rv_capture *c = *out = malloc(sizeof *c);
    if (!c)
        return rv_out_of_memory(err);
    memset(c, 0, offsetof(rv_capture, buffer));
    c->path = path;
    c->fd = -1;
    uint8_t start[4] = {0};
    RV_TRY(rv_infile_open(path, &c->fd, &c->size, err));
    RV_TRY(rv_infile_read(c->fd, path, start, (size_t)RV_MIN(c->size, 4), 0, err));
    return starts_pcap(start) ? open_pcap(c, err) : RV_OK;
}

static unsigned read_16(const uint8_t *bytes)
{
    return (unsigned)bytes[0] << 8 | bytes[1];
}

/* `if_short` is what a datagram is whose end is not there. */
static rv_record_kind read_ip(const uint8_t *ip, size_t size, rv_record_kind if_short,
                              rv_record *record)
{
    if (size < IP_BYTES)
        return if_short;
    if (ip[0] >> 4 != 4 || ip[9] != PROTOCOL_UDP)
        return RV_RECORD_FOREIGN;
    if (read_16(ip + 6) & 0x3fff)
        return RV_RECORD_FRAGMENT;
    size_t header_bytes = 4 * (size_t)(ip[0] & 15) + UDP_BYTES;
    if (size < header_bytes + 2 && if_short == RV_RECORD_CUT)
        return if_short;
    if (size < header_bytes || header_bytes < IP_BYTES + UDP_BYTES)
        return RV_RECORD_FOREIGN;
    const uint8_t *udp = ip + header_bytes - UDP_BYTES;
    record->address = read_16(ip + 16) << 16 | read_16(ip + 18);
    record->port = (uint16_t)read_16(udp + 2);
    size_t length = RV_MAX(read_16(udp + 4), UDP_BYTES) - UDP_BYTES;
    switch (rv_spead_parse(udp + UDP_BYTES, RV_MIN(length, size - header_bytes), &record->packet)) {
    case RV_SPEAD_GOOD: return RV_RECORD_PACKET;
    case RV_SPEAD_FOREIGN: return RV_RECORD_FOREIGN;
    case RV_SPEAD_SHORT: return if_short;
    default: return RV_RECORD_MALFORMED;
    }
}

static rv_record_kind read_frame(const rv_capture *c, const struct pcap_pkthdr *header,
                                 const uint8_t *frame, rv_record *record)
{
    bool cut = header->caplen < header->len;
    size_t size = header->caplen, at = (size_t)c->link_bytes;
    if (size < at)
        return cut ? RV_RECORD_CUT : RV_RECORD_FOREIGN;
    unsigned type = c->type_at < 0 ? ETHERTYPE_IPV4 : read_16(frame + c->type_at);
    for (; (type == ETHERTYPE_VLAN || type == ETHERTYPE_STACKED_VLAN) && at + 4 <= size; at += 4)
        type = read_16(frame + at + 2);
    if (type != ETHERTYPE_IPV4)
        return RV_RECORD_FOREIGN;
    return read_ip(frame + at, size - at, cut ? RV_RECORD_CUT : RV_RECORD_MALFORMED, record);
}

static rv_status next_frame(rv_capture *c, rv_record *record, rv_error *err)
{
    struct pcap_pkthdr *header;
    const uint8_t *frame;
    int result = pcap_next_ex(c->pcap, &header, &frame);
    if (result == 1) {
        record->arrival_s = (double)header->ts.tv_sec + 1e-6 * (double)header->ts.tv_usec;
        record->kind = read_frame(c, header, frame, record);
        return RV_OK;
    }
    RV_TRY(check_reads(c, err));
    c->ended = true;
    if (result == PCAP_ERROR) {
        snprintf(c->damage, sizeof c->damage, "%s", pcap_geterr(c->pcap));
        record->kind = RV_RECORD_CUT;
    }
    return RV_OK;
}

/* Parses what lies at the position, reading on if the buffer ends too soon. */
static rv_status parse_bare(rv_capture *c, rv_spead_packet *packet, rv_spead_verdict *verdict,
                            rv_error *err)
{
    for (;;) {
        int64_t at = c->position - c->held_from, n_left = (int64_t)c->n_held - at;
        bool to_end = c->held_from + (int64_t)c->n_held == c->size;
        if (at >= 0 && n_left >= (to_end ? 1 : 8)) {
            *verdict = rv_spead_parse(c->buffer + at, (size_t)n_left, packet);
            if (*verdict != RV_SPEAD_SHORT || to_end)
                return RV_OK;
        }
        c->held_from = c->position;
        c->n_held = (size_t)RV_MIN(c->size - c->position, BUFFER_BYTES);
        RV_TRY(rv_infile_read(c->fd, c->path, c->buffer, c->n_held, c->position, err));
    }
}

static rv_status next_bare(rv_capture *c, rv_record *record, rv_error *err)
{
    rv_spead_verdict verdict, first = RV_SPEAD_GOOD;
    for (int64_t start = c->position; c->position < c->size; c->position++) {
        RV_TRY(parse_bare(c, &record->packet, &verdict, err));
        if (c->position == start)
            first = verdict;
        if (verdict != RV_SPEAD_GOOD)
            continue;
        record->kind = c->position == start ? RV_RECORD_PACKET : RV_RECORD_MALFORMED;
        c->position += c->position == start ? (int64_t)record->packet.bytes : 0;
        return RV_OK;
    }
    if (first == RV_SPEAD_SHORT)
        snprintf(c->damage, sizeof c->damage, "it ends inside a packet");
    if (first != RV_SPEAD_GOOD)
        record->kind = first == RV_SPEAD_SHORT ? RV_RECORD_CUT : RV_RECORD_MALFORMED;
    return RV_OK;
}

rv_status rv_capture_next(rv_capture *capture, rv_record *record, rv_error *err)
{
    record->kind = RV_RECORD_END;
    record->arrival_s = record->address = record->port = 0;
    if (capture->ended)
        return RV_OK;
    return capture->pcap ? next_frame(capture, record, err) : next_bare(capture, record, err);
}

int64_t rv_capture_size(const rv_capture *capture)
{
    return capture->size;
}

int64_t rv_capture_tell(const rv_capture *capture)
{
    return capture->pcap ? ftello(capture->file) : capture->position;
}

rv_status rv_capture_seek(rv_capture *capture, int64_t position, rv_error *err)
{
    /* libpcap learns of a pcapng file's other interfaces on its way to the first packet. */
    rv_record first;
    if (capture->pcap && capture->position == 0)
        RV_TRY(next_frame(capture, &first, err));
    capture->position = position;
    capture->ended = false;
    if (capture->pcap && fseeko(capture->file, position, SEEK_SET) != 0)
        return rv_fail(err, RV_IO, "%s: cannot seek: %m. Check the disk.", capture->path);
    return RV_OK;
}

const char *rv_capture_damage(const rv_capture *capture)
{
    return *capture->damage ? capture->damage : NULL;
}

void rv_capture_close(rv_capture *capture)
{
    if (!capture)
        return;
    if (capture->pcap)
        pcap_close(capture->pcap);
    else if (capture->file)
        fclose(capture->file);
    if (capture->fd >= 0)
        close(capture->fd);
    free(capture);
}
