#include "replay/faults.h"

#include "base/random.h"

#include <string.h>

/* Moves every held packet one place on, and puts those whose time has come. */
static rv_status advance(rv_faults *faults, rv_error *err)
{
    for (rv_held_packet *h = faults->held; h < faults->held + RV_MAX_DELAY_PACKETS; h++)
        if (h->n_to_pass > 0 && --h->n_to_pass == 0)
            RV_TRY(rv_sender_put(faults->sender,
                                 &(rv_datagram){h->address, h->data, h->data, h->bytes, 0}, err));
    return RV_OK;
}

static void hold(rv_held_packet *held, const rv_datagram *packet, int n_to_pass)
{
    held->n_to_pass = n_to_pass;
    held->address = packet->address;
    held->bytes = packet->header_bytes + packet->payload_bytes;
    memcpy(held->data, packet->header, packet->header_bytes);
    memcpy(held->data + packet->header_bytes, packet->payload, packet->payload_bytes);
}

rv_status rv_faults_put(rv_faults *faults, const rv_datagram *packet, rv_error *err)
{
    const rv_fault_options *options = &faults->options;
    uint64_t number = (uint64_t)faults->n_offered++;
    if (options->drop == 0 && options->reorder == 0 && options->duplicate == 0)
        return rv_sender_put(faults->sender, packet, err);

    /* Each packet has its own draws, so that one kind of fault does not move the others. */
    uint64_t state = rv_random_stream(options->seed, number);
    bool dropped = rv_random_unit(&state) < options->drop;
    bool delayed = rv_random_unit(&state) < options->reorder && !dropped;
    bool repeated = rv_random_unit(&state) < options->duplicate && !dropped;
    faults->n_dropped += dropped;
    faults->n_reordered += delayed;
    faults->n_duplicated += repeated;
    for (int n_now = !dropped + repeated - delayed; n_now > 0; n_now--)
        RV_TRY(rv_sender_put(faults->sender, packet, err));
    RV_TRY(advance(faults, err));
    if (delayed) /* the last packet in this place has had its longest delay */
        hold(&faults->held[number % RV_MAX_DELAY_PACKETS], packet,
             1 + rv_random_below(&state, RV_MAX_DELAY_PACKETS));
    return RV_OK;
}

rv_status rv_faults_drain(rv_faults *faults, rv_error *err)
{
    for (int i = 0; i < RV_MAX_DELAY_PACKETS; i++)
        RV_TRY(advance(faults, err));
    return RV_OK;
}
