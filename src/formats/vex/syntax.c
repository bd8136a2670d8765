#include "formats/vex/syntax.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_MIB = 64 };

/* Words are copied with single spaces inside them and none around them. */
typedef struct {
    rv_vex *vex;
    char *word, *out, *end; /* the start of the word in hand, its end, and that of the buffer */
    rv_vex_statement s;     /* in hand; its line is 0 until it has a character */
    const char *block;
    bool has_revision, in_def, in_string, in_literal;
} scanner;

static rv_status not_vex(const char *path, rv_error *err)
{
    return rv_fail(err, RV_INPUT,
                   "%s: not a VEX file, since it does not begin with \"VEX_rev = 1.5;\" or the "
                   "like. Name the experiment's schedule.",
                   path);
}

/* What follows a keyword and a space, or NULL. */
static const char *after_keyword(const char *text, const char *keyword)
{
    size_t length = strlen(keyword);
    return strncasecmp(text, keyword, length) == 0 && text[length] == ' ' ? text + length + 1
                                                                          : NULL;
}

static rv_status open_def(scanner *sc, const char *name, rv_error *err)
{
    rv_vex *vex = sc->vex;
    if (!rv_grow(&vex->defs, (size_t)vex->n_defs, sizeof *vex->defs))
        return rv_out_of_memory(err);
    vex->defs[vex->n_defs++] =
        (rv_vex_def){sc->s.place, sc->block, name, vex->n_statements, vex->n_statements, 0, !*name};
    sc->in_def = true;
    return RV_OK;
}

/* A statement without "=": the start or end of something. */
static rv_status take_mark(scanner *sc, rv_error *err)
{
    const char *text = sc->s.name, *name;
    if (*text == '$' && !strchr(text, ' ')) {
        sc->block = text;
        sc->in_def = false;
        return strcasecmp(text, "$GLOBAL") == 0 ? open_def(sc, "", err) : RV_OK;
    }
    if ((name = after_keyword(text, "def")) || (name = after_keyword(text, "scan")))
        return open_def(sc, name, err);
    if (sc->in_def && (strcasecmp(text, "enddef") == 0 || strcasecmp(text, "endscan") == 0)) {
        sc->vex->defs[sc->vex->n_defs - 1].is_closed = true;
        sc->in_def = false;
    } else if (strncasecmp(text, "start_literal", strlen("start_literal")) == 0) {
        sc->in_literal = true;
    } else if (strchr(text, ' ') && strncasecmp(text, "end_literal", strlen("end_literal")) != 0) {
        return rv_fail_at(sc->s.place, err,
                          "'%.60s' is not a statement. Look for a missing ';', '=' or '*'.", text);
    }
    return RV_OK;
}

static rv_status take_statement(scanner *sc, rv_error *err)
{
    rv_vex *vex = sc->vex;
    if (!sc->has_revision) {
        sc->has_revision = true;
        if (strcasecmp(sc->s.name, "VEX_rev") != 0)
            return not_vex(sc->s.place.path, err);
        double revision = strtod(rv_vex_field(&sc->s, 0), NULL);
        return revision >= 1 && revision < 3 ? RV_OK : rv_vex_refuse(&sc->s, 0, "1.5 or 2.0", err);
    }
    if (sc->s.n_fields == 0)
        return take_mark(sc, err);
    if (strchr(sc->s.name, ' ') && !after_keyword(sc->s.name, "ref"))
        return rv_fail_at(sc->s.place, err,
                          "'%.60s' is not a keyword. Look for a missing ';' or '*'.", sc->s.name);
    if (!sc->in_def)
        return RV_OK;
    if (!rv_grow(&vex->statements, (size_t)vex->n_statements, sizeof sc->s))
        return rv_out_of_memory(err);
    vex->statements[vex->n_statements++] = sc->s;
    vex->defs[vex->n_defs - 1].end = vex->n_statements;
    return RV_OK;
}

static void add_space(scanner *sc)
{
    if (sc->out > sc->word && sc->out[-1] != ' ')
        *sc->out++ = ' ';
}

static void end_word(scanner *sc)
{
    sc->out -= sc->out > sc->word && sc->out[-1] == ' ';
    *sc->out++ = '\0';
    sc->word = sc->out;
}

static rv_status take_character(scanner *sc, char c, rv_error *err)
{
    if (c == '"' && (sc->in_string || sc->out == sc->word)) { /* a declination ends in one */
        sc->in_string = !sc->in_string;
    } else if (isspace((unsigned char)c)) {
        add_space(sc);
    } else if (!sc->in_string && c == ';') {
        end_word(sc);
        RV_TRY(take_statement(sc, err));
        sc->s = (rv_vex_statement){.name = sc->out};
    } else if (!sc->in_string && c == (sc->s.n_fields ? ':' : '=')) {
        end_word(sc);
        sc->s.n_fields++;
    } else {
        if (c == '=' && !sc->in_string && sc->in_def)
            sc->vex->defs[sc->vex->n_defs - 1].run_on_line = sc->s.place.line;
        *sc->out++ = c;
    }
    return RV_OK;
}

static rv_status take_line(scanner *sc, const rv_lines *lines, rv_error *err)
{
    const char *c = lines->text;
    if (sc->end - sc->out <= (ptrdiff_t)strlen(c))
        return rv_fail(err, RV_IO, "%s: it grew while it was read. Run again.", lines->place.path);
    while (*c && (*c != '*' || sc->in_string || sc->in_literal)) {
        if (sc->in_literal && !(c = strcasestr(c, "end_literal")))
            return RV_OK;
        sc->in_literal = false;
        if (sc->s.place.line == 0 && !isspace((unsigned char)*c))
            sc->s.place = lines->place;
        if (sc->in_string && c[0] == '\\' && c[1] == '"') {
            *sc->out++ = '"';
            c += 2;
        } else {
            RV_TRY(take_character(sc, *c++, err));
        }
    }
    add_space(sc);
    return RV_OK;
}

static int compare_names(const rv_vex_def *def, const char *block, const char *name)
{
    int order = strcasecmp(def->block, block);
    return order ? order : strcasecmp(def->name, name);
}

static int compare_defs(const void *a, const void *b, void *defs)
{
    int i = *(const int *)a, j = *(const int *)b;
    const rv_vex_def *def = defs;
    int order = compare_names(&def[i], def[j].block, def[j].name);
    return order ? order : i - j;
}

rv_status rv_vex_parse(rv_vex *vex, const char *path, rv_error *err)
{
    *vex = (rv_vex){0};
    rv_lines lines;
    scanner sc = {.vex = vex, .block = ""};
    rv_status st = rv_lines_open(&lines, path, MAX_FILE_MIB, err);
    lines.comment = '*'; /* SCHED leaves zero bytes in some */
    if (st == RV_OK && !(vex->words = malloc((size_t)lines.file_bytes + 2)))
        st = rv_out_of_memory(err);
    if (st == RV_OK) {
        sc.s.name = sc.word = sc.out = vex->words;
        sc.end = vex->words + lines.file_bytes + 2;
    }
    while (st == RV_OK && rv_lines_next(&lines))
        st = take_line(&sc, &lines, err);
    RV_TRY(rv_lines_close(&lines, st, err));
    if (!sc.has_revision)
        return not_vex(path, err);
    if (sc.in_string)
        return rv_fail_at(sc.s.place, err, "a string is never closed. Add the missing '\"'.");
    if (sc.s.place.line > 0 || sc.in_literal)
        return rv_fail_at(lines.place, err,
                          "the file ends inside a %s. Add what is missing, or copy it again.",
                          sc.in_literal ? "literal block" : "statement, without ';'");

    if (!(vex->by_name = calloc((size_t)vex->n_defs + 1, sizeof *vex->by_name)))
        return rv_out_of_memory(err);
    for (int i = 0; i < vex->n_defs; i++)
        vex->by_name[i] = i;
    qsort_r(vex->by_name, (size_t)vex->n_defs, sizeof *vex->by_name, compare_defs, vex->defs);
    return RV_OK;
}

void rv_vex_free(rv_vex *vex)
{
    free(vex->words);
    free(vex->statements);
    free(vex->defs);
    free(vex->by_name);
}

const rv_vex_def *rv_vex_find(const rv_vex *vex, const char *block, const char *name)
{
    enum { MAX_SPELLINGS = 16 };
    int low = 0, high = vex->n_defs;
    while (low < high) {
        int middle = (low + high) / 2;
        if (compare_names(&vex->defs[vex->by_name[middle]], block, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    const rv_vex_def *found = NULL;
    for (int i = low; i < vex->n_defs && i < low + MAX_SPELLINGS; i++) {
        const rv_vex_def *def = &vex->defs[vex->by_name[i]];
        if (compare_names(def, block, name) != 0)
            break;
        if (strcmp(def->name, name) == 0)
            return def;
        found = found ? found : def;
    }
    return found;
}

bool rv_vex_is_in(const rv_vex_def *def, const char *block)
{
    return strcasecmp(def->block, block) == 0;
}

static bool applies_to(const rv_vex_statement *ref, const char *station)
{
    const char *code = rv_vex_field(ref, 0);
    for (int i = 1; i < ref->n_fields; i++)
        if (strcasecmp(code += strlen(code) + 1, station) == 0)
            return true;
    return ref->n_fields == 1;
}

static rv_status check_def(const rv_vex_def *def, rv_error *err)
{
    if (def && def->run_on_line)
        return rv_fail_at(((rv_place){def->place.path, def->run_on_line}), err,
                          "this statement runs into the next. Add the missing ';'.");
    return RV_OK;
}

static rv_status follow(rv_vex_view *view, const rv_vex_statement *ref, const char *block,
                        rv_error *err)
{
    const rv_vex_def *def = rv_vex_find(view->vex, block, rv_vex_field(ref, 0));
    if (!def)
        return rv_fail_at(ref->place, err, "%s has no def '%.60s'. Add it, or correct the ref.",
                          block, rv_vex_field(ref, 0));
    RV_TRY(check_def(def, err));
    for (int i = 0; i < view->n_defs; i++)
        if (view->defs[i] == def)
            return RV_OK;
    if (view->n_defs == RV_VEX_MAX_REFS)
        return rv_fail_at(ref->place, err, "a station has more than %d refs to %s. Merge the defs.",
                          RV_VEX_MAX_REFS, block);
    view->defs[view->n_defs++] = def;
    return RV_OK;
}

rv_status rv_vex_resolve(rv_vex_view *view, const rv_vex *vex, const char *block,
                         const rv_vex_def *mode, const rv_vex_def *station, rv_error *err)
{
    const rv_vex_def *scopes[] = {mode, station, rv_vex_find(vex, "$GLOBAL", "")};
    const char *code = station->name;
    char name[40];
    snprintf(name, sizeof name, "ref %s", block);
    *view = (rv_vex_view){.vex = vex};
    for (int i = 0; i < 3; i++) {
        RV_TRY(check_def(scopes[i], err));
        rv_vex_view scope = {vex, {scopes[i]}, scopes[i] != NULL};
        RV_VEX_EACH(ref, &scope, name) {
            if (applies_to(ref, code))
                RV_TRY(follow(view, ref, block, err));
        }
    }
    return RV_OK;
}

const rv_vex_statement *rv_vex_next(const rv_vex_view *view, const char *name,
                                    const rv_vex_statement *after)
{
    const rv_vex_statement *all = view->vex->statements;
    for (int d = 0; d < view->n_defs; d++) {
        int i = view->defs[d]->first, end = view->defs[d]->end;
        if (after && (after - all < i || after - all >= end))
            continue;
        i = after ? (int)(after - all) + 1 : i;
        for (after = NULL; i < end; i++)
            if (strcasecmp(all[i].name, name) == 0)
                return &all[i];
    }
    return NULL;
}

rv_status rv_vex_need(const rv_vex_view *view, const char *name, const rv_vex_statement **s,
                      rv_error *err)
{
    RV_TRY(check_def(view->defs[0], err));
    if (!(*s = rv_vex_next(view, name, NULL)))
        return rv_fail_at(view->defs[0]->place, err, "'%.60s' in %s has no %s. Add one.",
                          view->defs[0]->name, view->defs[0]->block, name);
    return RV_OK;
}
