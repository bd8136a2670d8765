/* What opening a job's inputs discovered, kept so that its shards and later runs need not open them
 * all again. `correlate --save-plan` writes it as OUT.plan. */
#ifndef RV_BASE_SAVED_PLAN_H
#define RV_BASE_SAVED_PLAN_H

#include "base/inputs.h"
#include "base/notes.h"

#define RV_SAVED_PLAN_ENDING ".plan"

typedef struct rv_saved_plan rv_saved_plan;

/* Gives an empty one if there is no such file. It is only a cache, so one that cannot be used is
 * passed over with a warning. Free `*out` even on failure. */
rv_status rv_saved_plan_read(rv_saved_plan **out, const char *path, rv_notes *notes, rv_error *err);

/* Replaces the file, all at once, by what the readers have used and added. */
rv_status rv_saved_plan_write(const rv_saved_plan *plan, const char *path, rv_error *err);

/* Accepts NULL. */
void rv_saved_plan_free(rv_saved_plan *plan);

/* Whether it came from a file. Accepts NULL. */
bool rv_saved_plan_is_read(const rv_saved_plan *plan);

/* Has the facts of these files kept in whatever plan is at `*place` when they are opened. */
void rv_saved_plan_serve(rv_saved_plan *const *place, rv_inputs *inputs);

/* For a plan that will be written: readers are to look into every file, and presume nothing. */
void rv_saved_plan_demand_all(rv_saved_plan *plan);

/* Whether a reader may go by a file's name and size until its samples are wanted. That is for runs
 * that look for a plan, and for very many files. */
bool rv_may_presume(const rv_inputs *inputs);

/* Something that a reader finds out about some files. One passage of code both stores and restores
 * it, and changes nothing where there is no plan. Only one thread may use a plan at a time.
 *
 *     rv_fact fact = rv_fact_about("header", file);
 *     if (!rv_fact_recall(&fact))
 *         RV_TRY(read_header(&header, file, err));
 *     RV_FACT(&fact, header.n_rows, 1, MAX_ROWS);
 *     return rv_fact_end(&fact, err);
 */
typedef struct {
    rv_saved_plan *plan;
    uint64_t key;
    bool is_recalled, has_failed;
    uint8_t *bytes;
    size_t size, at;
} rv_fact;

/* A file is known by its size, its modification time and its path within the inputs' folder.
 * `file` may be NULL, if they are all added by the next function. */
rv_fact rv_fact_about(const char *topic, const rv_input_file *file);

/* Before recalling: the other files and the settings that shape the fact. */
void rv_fact_of_file(rv_fact *fact, const rv_input_file *file);
void rv_fact_given(rv_fact *fact, int64_t setting);

bool rv_fact_recall(rv_fact *fact);

/* Gives the stored number if the fact was recalled, and else stores and gives `value`. A stored one
 * is always within the limits. Those near `base` take the least room. */
int64_t rv_fact_number(rv_fact *fact, int64_t value, int64_t base, int64_t low, int64_t high);

#define RV_FACT_NEAR(fact, place, base, low, high)                                                 \
    ((place) = (__typeof__(place))rv_fact_number(fact, (int64_t)(place), base, low, high))
#define RV_FACT(fact, place, low, high) RV_FACT_NEAR(fact, place, 0, low, high)

void rv_fact_real(rv_fact *fact, double *value);
void rv_fact_text(rv_fact *fact, char *text, size_t size);

/* The count of the elements from number `first` on in an array that grows by rv_grow(). Recalling
 * adds them, zeroed. Each must then store at least one number. */
void rv_fact_array(rv_fact *fact, void *array, size_t *count, size_t first, size_t element_bytes);

/* Keeps a new fact. Fails if a recalled one broke its limits, or `has_failed` was set. */
rv_status rv_fact_end(rv_fact *fact, rv_error *err);

/* What `test` says of the file, or once said. One on a failing disk passes, so that it is not
 * passed over in silence. */
bool rv_fact_test(const char *topic, const rv_input_file *file, bool (*test)(const char *path));

#endif
