/* Describes a simulated experiment in VEX 2. Each station has definitions of its own. */
#include "simulate/network.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

static rv_label date_label(time_t unix_s)
{
    rv_label label;
    struct tm parts;
    strftime(label.text, sizeof label.text, "%Yy%jd%Hh%Mm%Ss", gmtime_r(&unix_s, &parts));
    return label;
}

static void put_station(FILE *f, const rv_network *net, const rv_dish *dish)
{
    (void)net;
    fprintf(f, "  ref $SITE = %s;\n  ref $ANTENNA = %s;\n", dish->station.code, dish->station.code);
}

static void put_site(FILE *f, const rv_network *net, const rv_dish *dish)
{
    (void)net;
    const rv_station *s = &dish->station;
    fprintf(f, "  site_type = fixed;\n  site_name = %s;\n  site_ID = %s;\n", s->code, s->code);
    fprintf(f, "  site_position = %.3f m : %.3f m : %.3f m;\n", s->itrf_m[0], s->itrf_m[1],
            s->itrf_m[2]);
}

static void put_antenna(FILE *f, const rv_network *net, const rv_dish *dish)
{
    (void)net;
    fprintf(f, "  axis_type = az : el;\n  axis_offset = %.3f m;\n", dish->station.axis_offset_m);
}

static void put_frequencies(FILE *f, const rv_network *net, const rv_dish *dish)
{
    bool is_lower = dish->type % 2;
    for (int c = 0; c < net->n_bands * dish->n_feeds; c++) {
        int64_t edge_hz = net->lows_hz[c / dish->n_feeds] + (is_lower ? net->width_hz : 0);
        fprintf(f, "  chan_def = : %.6f MHz : %c : %.6f MHz : &CH%03d : &BBC%03d : ;\n",
                (double)edge_hz / 1e6, is_lower ? 'L' : 'U', (double)net->width_hz / 1e6, c + 1,
                c + 1);
    }
}

static void put_converters(FILE *f, const rv_network *net, const rv_dish *dish)
{
    for (int c = 0; c < net->n_bands * dish->n_feeds; c++)
        fprintf(f, "  BBC_assign = &BBC%03d : %d : &IF_%c;\n", c + 1, c + 1,
                dish->feeds[c % dish->n_feeds]);
}

static void put_feeds(FILE *f, const rv_network *net, const rv_dish *dish)
{
    for (int p = 0; p < dish->n_feeds; p++)
        fprintf(f, "  if_def = &IF_%c : : %c : 0 MHz : U : %.6f MHz : 0 Hz;\n", dish->feeds[p],
                dish->feeds[p], (double)net->tone_spacing_hz / 1e6);
}

static void put_threads(FILE *f, const rv_network *net, const rv_dish *dish)
{
    static const char *const kinds[] = {"real", "complex", "complexDSB"};
    int n_chans = dish->layout.n_chans;
    fputs("  datastream = &DS : VDIF;\n", f);
    for (int t = 0; t < dish->n_threads; t++)
        fprintf(f, "  thread = &DS : &TH%d : %d : %d : %.6f Ms/sec : %d : %s : %d;\n", t, t,
                n_chans, (double)dish->rate / 1e6, dish->layout.bits, kinds[dish->type / 2],
                dish->frame_bytes - RV_VDIF_HEADER_BYTES);
    for (int c = 0; c < net->n_bands * dish->n_feeds; c++)
        fprintf(f, "  channel = &DS : &TH%d : &CH%03d : %d;\n", c / n_chans, c + 1, c % n_chans);
}

static void put_stations(FILE *f, const rv_network *net)
{
    static const struct {
        const char *name;
        void (*put)(FILE *f, const rv_network *net, const rv_dish *dish);
        bool is_in_mode;
    } blocks[] = {{"STATION", put_station, false},   {"SITE", put_site, false},
                  {"ANTENNA", put_antenna, false},   {"FREQ", put_frequencies, true},
                  {"BBC", put_converters, true},     {"IF", put_feeds, true},
                  {"DATASTREAMS", put_threads, true}};
    const rv_dish *end = net->dishes + net->n_dishes;
    fputs("$MODE;\ndef only;\n", f);
    for (size_t b = 0; b < sizeof blocks / sizeof *blocks; b++)
        for (const rv_dish *d = net->dishes; blocks[b].is_in_mode && d < end; d++)
            fprintf(f, "  ref $%s = %s:%s;\n", blocks[b].name, d->station.code, d->station.code);
    fputs("enddef;\n", f);
    for (size_t b = 0; b < sizeof blocks / sizeof *blocks; b++) {
        fprintf(f, "$%s;\n", blocks[b].name);
        for (const rv_dish *d = net->dishes; d < end; d++) {
            fprintf(f, "def %s;\n", d->station.code);
            blocks[b].put(f, net, d);
            fputs("enddef;\n", f);
        }
    }
}

static void put_sources(FILE *f, const rv_network *net)
{
    fputs("$SOURCE;\n", f);
    for (int s = 0; s < net->scene.n_sources; s++) {
        char sign;
        int ra[4], dec[4];
        eraA2tf(9, eraAnp(net->scheduled[s].ra_rad), &sign, ra);
        eraA2af(8, net->scheduled[s].dec_rad, &sign, dec);
        fprintf(f, "def " RV_SOURCE_NAME ";\n  source_name = " RV_SOURCE_NAME ";\n", s + 1, s + 1);
        fprintf(f, "  ra = %02dh%02dm%02d.%09ds;\n", ra[0] % 24, ra[1], ra[2], ra[3]);
        fprintf(f, "  dec = %s%02dd%02d'%02d.%08d\";\n", sign == '-' ? "-" : "", dec[0], dec[1],
                dec[2], dec[3]);
        fputs("  ref_coord_frame = J2000;\nenddef;\n", f);
    }
}

static void put_eop(FILE *f, const rv_network *net)
{
    enum { UNIX_MJD = 40587 };
    fputs("$EOP;\n", f);
    for (const rv_eop *day = net->eop; day < net->eop + RV_NETWORK_EOP_DAYS; day++) {
        fprintf(f, "def EOP%.0f;\n  TAI-UTC = %.0f sec;\n  eop_ref_epoch = %s;\n", day->mjd,
                day->tai_utc_s, date_label((time_t)((day->mjd - UNIX_MJD) * ERFA_DAYSEC)).text);
        fprintf(f, "  num_eop_points = 1;\n  eop_interval = 24 hr;\n  ut1-utc = %.6f sec;\n",
                day->ut1_utc_s);
        fprintf(f, "  x_wobble = %.6f asec;\n  y_wobble = %.6f asec;\nenddef;\n",
                day->x_pole_rad * ERFA_DR2AS, day->y_pole_rad * ERFA_DR2AS);
    }
}

static void put_scans(FILE *f, const rv_network *net)
{
    fputs("$SCHED;\n", f);
    for (int s = 0; s < net->n_scans; s++) {
        fprintf(f, "scan " RV_SCAN_NAME ";\n  start = %s;\n  mode = only;\n", s + 1,
                date_label(rv_unix_of_gps(rv_network_scan_gps_s(net, s))).text);
        fprintf(f, "  source = " RV_SOURCE_NAME ";\n", rv_network_scan_source(net, s) + 1);
        for (int i = 0; i < net->n_dishes; i++)
            fprintf(f, "  station = %s : 0 sec : %.9g sec : 0 GB : : : 1;\n",
                    net->dishes[i].station.code, net->scan_s);
        fputs("endscan;\n", f);
    }
}

char *rv_network_vex(const rv_network *net)
{
    char *text = NULL;
    size_t size;
    FILE *f = open_memstream(&text, &size);
    if (!f)
        return NULL;
    fputs("VEX_rev = 2.0;\n* A simulation. The stations and sources are not real.\n"
          "$GLOBAL;\n  ref $EXPER = " RV_EXPERIMENT_NAME ";\n"
          "$EXPER;\ndef " RV_EXPERIMENT_NAME ";\n  exper_name = " RV_EXPERIMENT_NAME ";\nenddef;\n",
          f);
    put_stations(f, net);
    put_sources(f, net);
    put_eop(f, net);
    put_scans(f, net);
    bool failed = ferror(f);
    if (fclose(f) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}
