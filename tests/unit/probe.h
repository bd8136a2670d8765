/* The modes of probe.c that show VLBI files. */
#ifndef RV_TESTS_PROBE_H
#define RV_TESTS_PROBE_H

#include "base/notes.h"

rv_status probe_experiment(const char *kind, const char *path, json_t **facts, rv_error *err);
rv_status probe_im(char **argv, json_t **facts, rv_error *err);

#endif
