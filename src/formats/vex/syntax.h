/* A VEX file as blocks, defs and statements, and the values in those. Keywords are matched in any
 * letter case, and so are names that match nothing exactly. */
#ifndef RV_FORMATS_VEX_SYNTAX_H
#define RV_FORMATS_VEX_SYNTAX_H

#include "base/notes.h"
#include "base/time.h"
#include "formats/lines.h"

/* `name = field : field ...;` */
typedef struct {
    rv_place place;
    const char *name; /* the fields follow it, each ended by a zero byte */
    int n_fields;
} rv_vex_statement;

/* A def or a scan, or all of $GLOBAL. */
typedef struct {
    rv_place place;
    const char *block, *name; /* "$SITE" */
    int first, end;           /* its statements */
    int run_on_line;          /* of a statement that runs into the next, or 0 */
    bool is_closed;
} rv_vex_def;

typedef struct {
    char *words;
    rv_vex_statement *statements;
    rv_vex_def *defs; /* in the file's order */
    int *by_name;     /* their indices, by block and name */
    int n_statements, n_defs;
} rv_vex;

/* Free `vex` even on failure. */
rv_status rv_vex_parse(rv_vex *vex, const char *path, rv_error *err);
void rv_vex_free(rv_vex *vex);

/* The first def of this name, or NULL. */
const rv_vex_def *rv_vex_find(const rv_vex *vex, const char *block, const char *name);

bool rv_vex_is_in(const rv_vex_def *def, const char *block);

enum { RV_VEX_MAX_REFS = 32 };

/* The statements of some defs, as one list. */
typedef struct {
    const rv_vex *vex;
    const rv_vex_def *defs[RV_VEX_MAX_REFS];
    int n_defs;
} rv_vex_view;

/* The defs of a block that apply to a station: those that the mode, the station and $GLOBAL refer
 * to. `mode` may be NULL. */
rv_status rv_vex_resolve(rv_vex_view *view, const rv_vex *vex, const char *block,
                         const rv_vex_def *mode, const rv_vex_def *station, rv_error *err);

/* The next statement of this name, or the first if `after` is NULL. NULL if there is none. */
const rv_vex_statement *rv_vex_next(const rv_vex_view *view, const char *name,
                                    const rv_vex_statement *after);

#define RV_VEX_EACH(s, view, name)                                                                 \
    for (const rv_vex_statement *(s) = NULL; ((s) = rv_vex_next(view, name, s));)

/* Fails if the view, which is not empty, lacks the statement or a semicolon. */
rv_status rv_vex_need(const rv_vex_view *view, const char *name, const rv_vex_statement **s,
                      rv_error *err);

/* Counts from 0. A field that is absent is "". */
const char *rv_vex_field(const rv_vex_statement *s, int field);

/* The same, less any "&". */
const char *rv_vex_link(const rv_vex_statement *s, int field);

/* The error for a field that is not as `expected`. */
void rv_vex_field_error(const rv_vex_statement *s, int field, const char *expected, rv_error *err);
#define rv_vex_refuse(s, field, expected, err)                                                     \
    (rv_vex_field_error(s, field, expected, err), RV_INPUT)

/* `implied` is the unit of a bare number, or NULL. */
rv_status rv_vex_quantity(const rv_vex_statement *s, int field, rv_unit unit, const char *implied,
                          double *value, rv_error *err);

/* From 0 to `most`. */
rv_status rv_vex_integer(const rv_vex_statement *s, int field, int most, int *value, rv_error *err);

rv_status rv_vex_date(const rv_vex_statement *s, int field, rv_day_time *utc, rv_error *err);

#endif
