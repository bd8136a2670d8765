/* The calling thread sends one load while another thread reads the next. */
#include "replay/replay.h"

#include "base/arith.h"
#include "replay/loader.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

static const double LONGEST_WAIT_S = 0.05; /* between chances to stop */

/* The heap times of one load. */
typedef struct {
    int64_t loop;
    int run;
    rv_span times;
} place;

typedef struct {
    rv_loader *loader;
    rv_load *load;
    rv_span times;
    rv_status status;
    rv_error error;
} reading;

typedef struct {
    const rv_replay_plan *plan;
    rv_progress *progress;
    rv_replay_result *result;
    rv_loader loader;
    rv_load loads[2];
    rv_sender *sender;
    rv_faults faults;

    double byte_s;    /* the time that a byte of payload should take, or 0 */
    int64_t n_rounds; /* a heap's counter is its round * n_feng_ids + its feng_id */
    int64_t n_passed; /* heaps sent or left out */
    double described_s, unpolled_s;
} player;

static void poll_progress(player *p)
{
    const rv_replay_plan *plan = p->plan;
    double total =
        (double)plan->heaps_per_time * (double)plan->n_times * (double)plan->options->n_loops;
    p->result->stopped |= !p->progress(total > 0 ? (double)p->n_passed / total : 1);
    p->unpolled_s = 0;
}

/* Once stopped it waits no more, so that the heap in hand is finished at once. */
static rv_status pace(player *p, size_t bytes, rv_error *err)
{
    double left_s = (double)bytes * p->byte_s;
    while (left_s > 0 && !p->result->stopped) {
        double wait_s = RV_MIN(left_s, LONGEST_WAIT_S);
        RV_TRY(rv_sender_pace(p->sender, wait_s, err));
        left_s -= wait_s;
        p->unpolled_s += wait_s;
        if (p->unpolled_s >= LONGEST_WAIT_S)
            poll_progress(p);
    }
    return RV_OK;
}

static rv_status send_notice(player *p, rv_notice *notice, rv_error *err)
{
    return rv_notice_send(notice, ++p->n_rounds * p->plan->numbering.n_feng_ids, p->sender,
                          p->plan->options->route.to.n_addresses, err);
}

static rv_status send_descriptors(player *p, rv_error *err)
{
    rv_notice notice;
    rv_notice_feng_descriptors(&notice, p->plan->heap_chans, p->plan->heap_samples);
    p->described_s = rv_wall_s();
    return send_notice(p, &notice, err);
}

static rv_status send_stop(player *p, rv_error *err)
{
    rv_notice notice;
    rv_notice_stop(&notice);
    RV_TRY(rv_faults_drain(&p->faults, err));
    return send_notice(p, &notice, err);
}

static rv_status send_heap(player *p, const rv_heap *heap, int address, rv_error *err)
{
    rv_heap_cutter cutter;
    rv_heap_cut(&cutter, heap, address, (size_t)p->plan->options->packet_bytes);
    for (const rv_datagram *packet; (packet = rv_heap_next_packet(&cutter));) {
        RV_TRY(rv_faults_put(&p->faults, packet, err));
        RV_TRY(pace(p, packet->payload_bytes, err));
    }
    p->result->n_heaps++;
    return RV_OK;
}

/* Sends one channel group of one heap time, from every antenna. */
static rv_status send_round(player *p, const rv_load *load, int64_t time, int64_t timestamp,
                            int group, rv_error *err)
{
    const rv_replay_plan *plan = p->plan;
    int address = group / (plan->n_groups / plan->options->route.to.n_addresses);
    rv_heap heap = {.timestamp = timestamp,
                    .frequency = rv_first_channel(&plan->axes, group / plan->band_groups) +
                                 group % plan->band_groups * plan->heap_chans,
                    .bytes = plan->heap_bytes};
    p->n_rounds++;
    for (int a = 0; a < plan->axes.n_antennas && !p->result->stopped; a++, p->n_passed++) {
        heap.payload = load->payloads[rv_load_index(plan, time, group, a)];
        if (!heap.payload) {
            p->result->n_lost_heaps++;
            RV_TRY(pace(p, plan->options->speed > 0 ? heap.bytes : 0, err));
            continue;
        }
        heap.feng_id = rv_feng_id(&plan->axes, a);
        heap.counter = p->n_rounds * plan->numbering.n_feng_ids + heap.feng_id;
        RV_TRY(send_heap(p, &heap, address, err));
    }
    return RV_OK;
}

static rv_status send_load(player *p, const rv_load *load, int64_t loop, rv_error *err)
{
    const rv_replay_plan *plan = p->plan;
    for (int64_t t = load->times.first; t < load->times.end && !p->result->stopped; t++) {
        int64_t timestamp =
            plan->numbering.first_ticks + t * plan->step_ticks + loop * plan->loop_ticks;
        if (timestamp >= RV_SPEAD_VALUE_LIMIT)
            return rv_fail(err, RV_INPUT,
                           "--loop forever: the time stamps have filled their 48 bits. Start the "
                           "replay and its receivers again.");
        if (rv_wall_s() - p->described_s >= RV_DESCRIPTOR_INTERVAL_S)
            RV_TRY(send_descriptors(p, err));
        for (int group = 0; group < plan->n_groups; group++)
            RV_TRY(send_round(p, load, t - load->times.first, timestamp, group, err));
    }
    poll_progress(p);
    return RV_OK;
}

static place place_from(const player *p, int64_t loop, int run, int64_t time)
{
    return (place){loop, run, {time, RV_MIN(time + p->loader.max_times, p->plan->runs[run].end)}};
}

static place place_after(const player *p, place at)
{
    const rv_replay_plan *plan = p->plan;
    if (at.times.end < plan->runs[at.run].end)
        return place_from(p, at.loop, at.run, at.times.end);
    int run = (at.run + 1) % plan->n_runs;
    return place_from(p, at.loop + (run == 0), run, plan->runs[run].first);
}

static void *read_ahead(void *argument)
{
    reading *r = argument;
    r->status = rv_loader_read(r->loader, r->times, r->load, &r->error);
    return NULL;
}

static rv_status send_while_reading(player *p, const rv_load *load, int64_t loop, reading *next,
                                    rv_error *err)
{
    pthread_t thread;
    errno = pthread_create(&thread, NULL, read_ahead, next);
    if (errno)
        return rv_fail(err, RV_IO, "cannot start a thread: %m. Check this job's limits.");
    rv_status st = send_load(p, load, loop, err);
    pthread_join(thread, NULL);
    if (st != RV_OK || next->status == RV_OK)
        return st;
    *err = next->error;
    return next->status;
}

/* Starts with `at` in the first load. A short recording stays in the two loads as it loops. */
static rv_status send_all(player *p, place at, rv_error *err)
{
    for (int side = 0; !p->result->stopped; side = !side) {
        place next = place_after(p, at);
        rv_load *load = &p->loads[side], *spare = &p->loads[!side];
        if (next.loop > 0 && next.loop == p->plan->options->n_loops)
            return send_load(p, load, at.loop, err);
        if (spare->times.first == next.times.first && spare->times.end == next.times.end)
            RV_TRY(send_load(p, load, at.loop, err));
        else
            RV_TRY(send_while_reading(p, load, at.loop,
                                      &(reading){&p->loader, spare, .times = next.times}, err));
        at = next;
    }
    return RV_OK;
}

static rv_status play(player *p, rv_error *err)
{
    const rv_replay_plan *plan = p->plan;
    const rv_replay_options *options = plan->options;
    RV_TRY(rv_sender_open(&p->sender, &options->route, err));
    p->faults.options = options->faults;
    p->faults.sender = p->sender;
    RV_TRY(rv_loader_init(&p->loader, plan, err));
    for (int i = 0; i < RV_COUNT(p->loads); i++)
        RV_TRY(rv_load_init(&p->loads[i], &p->loader, err));
    double heap_s = rv_replay_step_s(plan) / (double)plan->heaps_per_time;
    if (options->speed > 0)
        p->byte_s = heap_s / (double)plan->heap_bytes / options->speed;
    else if (options->bits_per_s > 0)
        p->byte_s = 8 / options->bits_per_s;

    place first = place_from(p, 0, 0, plan->runs[0].first);
    RV_TRY(rv_loader_read(&p->loader, first.times, &p->loads[0], err));
    RV_TRY(send_descriptors(p, err));
    double start_s = rv_wall_s();
    rv_sender_start_clock(p->sender);
    rv_status st = send_all(p, first, err);
    rv_status ending = send_stop(p, st == RV_OK ? err : &(rv_error){""});

    rv_replay_result *result = p->result;
    result->wall_s = rv_wall_s() - start_s;
    result->data_s = (double)p->n_passed * heap_s;
    result->n_packets = p->faults.n_offered;
    result->payload_bytes = result->n_heaps * (int64_t)plan->heap_bytes;
    result->n_dropped = p->faults.n_dropped;
    result->n_reordered = p->faults.n_reordered;
    result->n_duplicated = p->faults.n_duplicated;
    result->offloaded = rv_sender_offloads(p->sender);
    return st == RV_OK ? ending : st;
}

rv_status rv_replay(const rv_replay_plan *plan, rv_progress *progress, rv_replay_result *result,
                    rv_error *err)
{
    *result = (rv_replay_result){0};
    player *p = calloc(1, sizeof *p);
    if (!p)
        return rv_out_of_memory(err);
    p->plan = plan;
    p->progress = progress;
    p->result = result;
    rv_status st = play(p, err);
    for (int i = 0; i < RV_COUNT(p->loads); i++)
        rv_load_free(&p->loads[i]);
    rv_loader_free(&p->loader);
    rv_sender_close(p->sender);
    free(p);
    return st;
}
