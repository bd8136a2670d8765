/* Messages and progress, on stderr, and helpers for results, on stdout. */
#ifndef RV_CLI_PRINT_H
#define RV_CLI_PRINT_H

#include "base/notes.h"
#include "base/outfile.h"
#include "base/units.h"

typedef enum { CLI_QUIET, CLI_NORMAL, CLI_VERBOSE } cli_volume;

extern cli_volume cli_verbosity;

void cli_show_error(const rv_error *err);

/* Warnings are shown even when quiet. */
void cli_show_note(rv_note_level level, const char *text);

/* A line on stderr, unless quiet. */
void cli_say(const char *format, ...) RV_PRINTF(1, 2);

/* For a job that has nothing to lose yet: a signal to stop ends the process, with status 75. */
void cli_stop_at_once(void);

/* From here on, a signal to stop is passed to the job instead of ending the process. `bytes` is
 * the size of the whole job, or 0 if that is not known. */
void cli_progress_start(double bytes);

/* An rv_progress. */
bool cli_progress(double fraction_done);

void cli_progress_end(void);

void cli_say_packets(const json_t *counts);

/* For live input, after cli_progress_start(): says the counts now and then. False to stop. */
bool cli_watch_packets(const json_t *counts);

/* A new text: indented JSON and a newline. NULL without memory. */
char *cli_json_text(const json_t *value);

/* Writes that text and commits the file, or prints it if `file` is NULL. */
rv_status cli_write_summary(rv_outfile *file, const json_t *summary, rv_error *err);

/* Adds the notes and the cost of the run to `results`. */
void cli_add_costs(json_t *results, const rv_notes *notes, double start_s);

/* Members of an object. An absent or null one is NaN, "unknown" or "unknown". */
double cli_number(const json_t *object, const char *key);
const char *cli_string(const json_t *object, const char *key);
rv_label cli_quantity(const json_t *object, const char *key, rv_unit unit);

/* "used: 12, ..." for the members of an object that are above zero. */
void cli_list_counts(const json_t *counts, char *list, size_t size);

/* "zero_filled: 12, ..." for the causes in the losses of an rv_tally_json(). */
void cli_list_causes(const json_t *losses, char *list, size_t size);

#endif
