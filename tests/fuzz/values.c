/* The values of options: quantities, times, directions, lists, endpoints, and Slurm's limits. */
#include "fuzz.h"

#include "base/endpoint.h"
#include "base/time.h"
#include "submit/slurm.h"

#include <arpa/inet.h>
#include <math.h>
#include <netdb.h>

/* The linker puts these two in the place of the resolver, so that no name is ever looked up.
 * NOLINTNEXTLINE(bugprone-reserved-identifier) */
int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found)
{
    (void)service, (void)hints;
    static struct sockaddr_in address;
    static struct addrinfo only = {.ai_addr = (struct sockaddr *)&address};
    *found = &only;
    return inet_pton(AF_INET, host, &address.sin_addr) == 1 ? 0 : EAI_NONAME;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
void __wrap_freeaddrinfo(struct addrinfo *found)
{
    (void)found;
}

static void check_endpoint(const char *text)
{
    rv_endpoint e;
    if (rv_endpoint_parse(text, &e, &(rv_error){""}) != RV_OK)
        return;
    assert(e.port > 0 && e.n_addresses > 0 && e.n_addresses <= RV_MAX_ADDRESSES);
    uint32_t last = ntohl(rv_endpoint_address(&e, e.n_addresses - 1).sin_addr.s_addr);
    assert(last >= e.first && IN_MULTICAST(last) == rv_endpoint_is_multicast(&e));
}

static rv_status take_range(void *context, const char *item, rv_error *err)
{
    (void)context, (void)err;
    int first, last;
    assert(*item && !strchr(item, ','));
    assert(!rv_parse_range(item, &first, &last) || (0 <= first && first <= last));
    return RV_OK;
}

static void check_when(rv_when when)
{
    rv_error err;
    rv_when back;
    assert(when.offset_s >= 0);
    if (!when.absolute)
        return;
    rv_instant t = when.instant;
    assert(t.fraction_s >= 0 && t.fraction_s < 1);
    t.fraction_s = floor(t.fraction_s * 8) / 8;
    assert(rv_parse_when("", rv_instant_label(t).text, &back, &err) == RV_OK);
    assert(back.instant.gps_s == t.gps_s && back.instant.fraction_s == t.fraction_s);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_copy(data, size);
    rv_error err;
    rv_when when;
    double value, ra, dec;
    int64_t number;
    for (rv_unit unit = RV_SECONDS; unit <= RV_RADIANS; unit++)
        if (rv_parse_quantity("", text, unit, &value, &err) == RV_OK)
            assert(isfinite(value) && value >= 0 && *rv_quantity_label(value, unit).text != '?');
    if (rv_parse_integer("", text, -5, 5000, &number, &err) == RV_OK)
        assert(number >= -5 && number <= 5000);
    if (rv_parse_direction("", text, &ra, &dec, &err) == RV_OK)
        assert(fabs(ra) <= 2 * M_PI && fabs(dec) <= M_PI / 2);
    if (rv_parse_when("", text, &when, &err) == RV_OK)
        check_when(when);
    rv_parse_list("", text, take_range, NULL, &err);
    check_endpoint(text);
    assert(!(rv_slurm_time_s(text) < 0) && !(rv_slurm_bytes(text) < 0));
    free(text);
    return 0;
}
