/* What the subcommands' option parsers share. A bad value ends the program with status 2. */
#ifndef RV_CLI_OPTIONS_H
#define RV_CLI_OPTIONS_H

#include "cli/cli.h"
#include "obs/source.h"

#include <argp.h>

/* Keys of long options count from here in each parser. */
enum { CLI_FIRST_KEY = 256 };

/* INPUT arguments, and the options that describe them. Its input is a cli_source. */
extern const struct argp cli_source_argp;

typedef struct {
    rv_source_options *options;
    char **names; /* the INPUT arguments */
    int n_names;
} cli_source;

/* -q, -v and -h. It takes no input. */
extern const struct argp cli_common_argp;

/* Its input is an rv_correction_options. */
extern const struct argp cli_corrections_argp;

/* Its input is an rv_vlbi_options. */
extern const struct argp cli_vlbi_argp;

void cli_parse(const struct argp *argp, const cli_call *call, void *input);

/* Free `inputs` even on failure. */
rv_status cli_find_inputs(const cli_source *source, rv_inputs *inputs, rv_error *err);

_Noreturn void cli_usage_error(const char *format, ...) RV_PRINTF(1, 2);

/* Ends the program with `err` unless `st` is RV_OK. */
void cli_insist(rv_status st, const rv_error *err);

int64_t cli_integer(const char *option, const char *text, int64_t low, int64_t high);
int cli_power_of_two(const char *option, const char *text, int high);

/* Above zero. */
double cli_positive(const char *option, const char *text, rv_unit unit);

/* A plain number from `low` to `high`; and one that is a dispersion measure. */
double cli_real(const char *option, const char *text, double low, double high);
double cli_dm(const char *option, const char *text);

/* A duration, or a frequency in its place. */
double cli_period(const char *option, const char *text);

rv_direction cli_direction(const char *option, const char *text);

/* From 0 to 1, or a percentage. */
double cli_chance(const char *option, const char *text);

rv_when cli_when(const char *option, const char *text);

/* The index of `text` in `words`, which ends with NULL. Letter case is ignored. */
int cli_choice(const char *option, const char *text, const char *const *words);

rv_sampling cli_sampling(const char *text);

#endif
