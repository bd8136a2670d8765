#include "obs/choose.h"

#include "base/arith.h"
#include "base/text.h"

#include <string.h>

typedef struct {
    const rv_experiment *experiment;
    const char *option;
    bool *chosen;
} chooser;

/* Whether the item is a range that holds any of the `count` things, numbered from `base`. */
static bool choose_range(const chooser *c, const char *item, int base, int count)
{
    int first, last;
    bool matched = false;
    if (rv_parse_range(item, &first, &last))
        for (int i = RV_MAX(first - base, 0); i <= last - base && i < count; i++)
            matched = c->chosen[i] = true;
    return matched;
}

static rv_status choose_scan(void *context, const char *item, rv_error *err)
{
    const chooser *c = context;
    const rv_experiment *e = c->experiment;
    bool matched = false;
    for (int i = 0; i < e->n_scans; i++)
        if (strcasecmp(item, e->scans[i].name) == 0)
            matched = c->chosen[i] = true;
    if (matched || choose_range(c, item, 1, e->n_scans))
        return RV_OK;
    return rv_fail(
        err, RV_USAGE,
        "%s '%s': %s has no such scan. Give names, from %s to %s, or places in it, from 1 "
        "to %d.",
        c->option, item, e->path, e->scans[0].name, e->scans[e->n_scans - 1].name, e->n_scans);
}

rv_status rv_find_station(const rv_experiment *experiment, const char *option, const char *code,
                          int *station, rv_error *err)
{
    char codes[400] = "";
    *station = rv_experiment_station(experiment, code);
    for (int s = 0; *station < 0 && s < experiment->n_stations; s++)
        rv_append(codes, sizeof codes, "%s%s", s ? ", " : "", experiment->stations[s].code);
    return *station >= 0 ? RV_OK
                         : rv_fail(err, RV_USAGE, "%s: %s has no station '%s'. Choose from %s.",
                                   option, experiment->path, code, codes);
}

static rv_status choose_station(void *context, const char *item, rv_error *err)
{
    const chooser *c = context;
    const rv_experiment *e = c->experiment;
    int station = rv_experiment_station(e, item);
    if (station < 0 && choose_range(c, item, 0, e->n_stations))
        return RV_OK;
    RV_TRY(rv_find_station(e, c->option, item, &station, err));
    c->chosen[station] = true;
    return RV_OK;
}

rv_status rv_experiment_choose_scans(const rv_experiment *experiment, const char *list,
                                     bool *chosen, rv_error *err)
{
    chooser c = {experiment, "--scan", chosen};
    memset(chosen, !list, (size_t)experiment->n_scans);
    return list ? rv_parse_list(c.option, list, choose_scan, &c, err) : RV_OK;
}

rv_status rv_experiment_choose_stations(const rv_experiment *experiment, const char *option,
                                        const char *list, bool *chosen, rv_error *err)
{
    bool all = !list || strcasecmp(list, "all") == 0;
    memset(chosen, all, (size_t)experiment->n_stations);
    return all ? RV_OK
               : rv_parse_list(option, list, choose_station, &(chooser){experiment, option, chosen},
                               err);
}
