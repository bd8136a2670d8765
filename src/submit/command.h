/* The command that is to be submitted. It is checked by running it, so that `submit` needs to know
 * no job, and few of its options. */
#ifndef RV_SUBMIT_COMMAND_H
#define RV_SUBMIT_COMMAND_H

#include "submit/child.h"

/* Texts point into the words that were given, and are NULL where those do not say. */
typedef struct {
    char *program; /* this one, in full */
    const char *name, *output, *summary, *split;
    bool overwrite;
    json_t *others;   /* all the remaining words */
    size_t n_options; /* of those, before any "--" */
} rv_command;

/* `words` start with the subcommand, and end with NULL. Free `c` even on failure. */
rv_status rv_command_read(rv_command *c, char **words, rv_error *err);

/* Plans the job, with `options` (released here) before its own. `*plan` is the new summary. Its
 * notes are passed on if there are `notes`. */
rv_status rv_command_plan(const rv_command *c, json_t *options, json_t **plan, rv_notes *notes,
                          rv_error *err);

void rv_command_free(rv_command *c);

#endif
