#include "obs/experiment.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

int rv_experiment_station(const rv_experiment *experiment, const char *code)
{
    for (int s = 0; s < experiment->n_stations; s++)
        if (strcasecmp(experiment->stations[s].code, code) == 0)
            return s;
    return -1;
}

const rv_station_clock *rv_station_clock_at(const rv_station *station, rv_instant t)
{
    int latest = station->n_clocks - 1;
    while (latest > 0 && rv_seconds_from(station->clocks[latest].valid_from, t) < 0)
        latest--;
    return latest < 0 ? NULL : &station->clocks[latest];
}

double rv_scan_length_s(const rv_scan *scan)
{
    double length_s = 0;
    for (int i = 0; i < scan->n_stations; i++)
        length_s = fmax(length_s, scan->stations[i].end_s);
    return length_s;
}

static void free_setup(rv_setup *setup)
{
    for (int i = 0; i < setup->n_streams; i++)
        free(setup->streams[i].threads);
    free(setup->streams);
    free(setup->channels);
    free(setup->problem);
}

void rv_experiment_free(rv_experiment *experiment)
{
    for (int m = 0; m < experiment->n_modes; m++) {
        for (int s = 0; experiment->modes[m].setups && s < experiment->n_stations; s++)
            free_setup(&experiment->modes[m].setups[s]);
        free(experiment->modes[m].setups);
    }
    for (int s = 0; s < experiment->n_stations; s++)
        free(experiment->stations[s].clocks);
    for (int i = 0; i < experiment->n_scans; i++) {
        free(experiment->scans[i].stations);
        free(experiment->scans[i].problem);
    }
    free(experiment->stations);
    free(experiment->targets);
    free(experiment->modes);
    free(experiment->scans);
    free(experiment->eop.rows);
    *experiment = (rv_experiment){0};
}
