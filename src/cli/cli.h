/* The program: the only code that prints or exits. */
#ifndef RV_CLI_CLI_H
#define RV_CLI_CLI_H

#include "base/inputs.h"
#include "base/notes.h"

/* Each subcommand gets its own arguments, with its name first, and the whole command line. */
typedef struct {
    int argc;
    char **argv, **whole;
    rv_notes *notes;
} cli_call;

rv_status cli_inspect(const cli_call *call, rv_error *err);
rv_status cli_correlate(const cli_call *call, rv_error *err);
rv_status cli_beam(const cli_call *call, rv_error *err);
rv_status cli_search(const cli_call *call, rv_error *err);
rv_status cli_fold(const cli_call *call, rv_error *err);
rv_status cli_replay(const cli_call *call, rv_error *err);
rv_status cli_simulate(const cli_call *call, rv_error *err);
rv_status cli_compare(const cli_call *call, rv_error *err);
rv_status cli_image(const cli_call *call, rv_error *err);
rv_status cli_delays(const cli_call *call, rv_error *err);
rv_status cli_fringe(const cli_call *call, rv_error *err);
rv_status cli_merge(const cli_call *call, rv_error *err);
rv_status cli_submit(const cli_call *call, rv_error *err);
rv_status cli_status(const cli_call *call, rv_error *err);
rv_status cli_selftest(const cli_call *call, rv_error *err);

#endif
