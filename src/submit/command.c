#include "submit/command.h"

#include "base/endpoint.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    char name[40];     /* "--output", or "-o" */
    const char *value; /* or NULL */
    int n_words;
} option;

/* `usage` is what argp prints, in which options with values look like [-o OUT] and [--output=OUT].
 */
static option read_option(char **words, const char *usage)
{
    option o = {.n_words = 1};
    const char *word = words[0], *joined = NULL;
    char shown[48];
    if (word[0] != '-' || !word[1])
        return o;
    if (word[1] == '-') {
        snprintf(o.name, sizeof o.name, "%.*s", (int)strcspn(word, "="), word);
        snprintf(shown, sizeof shown, "[%s=", o.name);
        joined = strchr(word, '=') ? strchr(word, '=') + 1 : NULL;
    } else {
        word += 1 + strspn(word + 1, "qv");
        snprintf(o.name, sizeof o.name, "-%.1s", word);
        snprintf(shown, sizeof shown, "[%s ", o.name);
        joined = word[0] && word[1] ? word + 1 : NULL;
    }
    o.n_words += !joined && words[1] && strstr(usage, shown);
    o.value = o.n_words > 1 ? words[1] : joined;
    return o;
}

static bool is_one_of(const char *name, const char *list)
{
    char padded[48];
    snprintf(padded, sizeof padded, " %s ", name);
    return *name && strstr(list, padded);
}

/* Whether `name` is short for one of these, and so would hide it. */
static bool abbreviates(const char *name, const char *list)
{
    char padded[48];
    snprintf(padded, sizeof padded, " %s", name);
    return strlen(name) > 2 && strstr(list, padded) && !is_one_of(name, list);
}

static rv_status sort_words(rv_command *c, char **words, const char *usage, rv_error *err)
{
    for (option o; *words && strcmp(*words, "--") != 0; words += o.n_words) {
        o = read_option(words, usage);
        if (abbreviates(o.name,
                        " --output --summary --split --overwrite --shard --dry-run --device "))
            return rv_fail(err, RV_USAGE, "%s: write this option's name in full.", o.name);
        if (is_one_of(o.name, " --shard --dry-run --help --usage -h -? "))
            return rv_fail(err, RV_USAGE,
                           "%s cannot be submitted. Leave it out; --shards N and --dry-run go "
                           "before the '--'.",
                           o.name);
        if (is_one_of(o.name, " -o --output "))
            c->output = o.value;
        if (is_one_of(o.name, " --summary ") && o.value)
            c->summary = o.value;
        else if (is_one_of(o.name, " --split ") && o.value)
            c->split = o.value;
        else if (is_one_of(o.name, " --overwrite "))
            c->overwrite = true;
        else if (!is_one_of(o.name, " --resume --save-plan "))
            for (int i = 0; i < o.n_words; i++)
                rv_words_add(c->others, "%s", words[i]);
    }
    c->n_options = json_array_size(c->others);
    for (; *words; words++)
        rv_words_add(c->others, "%s", *words);
    if (!c->output || !*c->output)
        return rv_fail(err, RV_USAGE, "no output. Name one, for example -o out.uvh5.");
    if (rv_is_endpoint_url(c->output))
        return rv_fail(err, RV_USAGE,
                       "%s: only a job that writes files can be submitted. Name one.", c->output);
    return RV_OK;
}

rv_status rv_command_read(rv_command *c, char **words, rv_error *err)
{
    *c = (rv_command){realpath("/proc/self/exe", NULL), words[0], .others = json_array()};
    if (!c->program)
        return rv_fail(err, RV_IO, "cannot find this program's own file: %m. Install it again.");
    rv_child child;
    json_t *ask = json_array();
    rv_words_add(ask, "%s", c->program);
    rv_words_add(ask, "%s", c->name);
    rv_words_add(ask, "--usage");
    rv_status st = rv_child_run(&child, ask, err);
    for (char *at = child.out; st == RV_OK && (at = strchr(at, '\n'));)
        *at = ' ';
    if (st == RV_OK && !strstr(child.out, "[--shard="))
        st = rv_fail(err, RV_USAGE,
                     "'%s' is not a command that has shards. Give one after '--', as in: revis "
                     "submit -- correlate INPUT -o OUT.",
                     c->name);
    if (st == RV_OK)
        st = sort_words(c, words + 1, child.out, err);
    rv_child_free(&child);
    return st;
}

/* Passes on the notes, and gives the error if there is one. */
static const char *relay(char *text, rv_notes *notes)
{
    static const char note[] = "revis: note: ", warning[] = "revis: warning: ",
                      error[] = "revis: error: ";
    const char *other = NULL;
    for (char *line, *rest; (line = strtok_r(text, "\n", &rest)); text = NULL) {
        bool warns = strncmp(line, warning, sizeof warning - 1) == 0;
        if (strncmp(line, error, sizeof error - 1) == 0)
            return line + sizeof error - 1;
        if (!warns && strncmp(line, note, sizeof note - 1) != 0)
            other = other ? other : line;
        else if (notes)
            rv_note(notes, warns ? RV_WARNING : RV_NOTE, "%s",
                    line + (warns ? sizeof warning : sizeof note) - 1);
    }
    return other ? other : "checking the job failed. Try it with its own --dry-run.";
}

/* The machine that submits need not have the tasks' GPUs. */
rv_status rv_command_plan(const rv_command *c, json_t *options, json_t **plan, rv_notes *notes,
                          rv_error *err)
{
    json_t *words = json_pack("[s sss]", "", "--dry-run", "--resume", "--summary=-");
    json_array_set_new(words, 0, json_string_nocheck(c->program));
    json_array_insert_new(words, 1, json_string_nocheck(c->name));
    json_array_extend(words, options);
    json_decref(options);
    size_t end_of_options = json_array_size(words) + c->n_options;
    json_array_extend(words, c->others);
    json_array_insert_new(words, end_of_options, json_string("--device=cpu"));

    rv_child child;
    rv_status st = rv_child_run(&child, words, err);
    const char *error = st == RV_OK ? relay(child.errors, notes) : NULL;
    *plan = st == RV_OK && child.status == 0 ? json_loads(child.out, 0, NULL) : NULL;
    if (st == RV_OK && !*plan)
        st = rv_fail(err,
                     child.status == RV_USAGE || child.status == RV_INPUT ? (rv_status)child.status
                                                                          : RV_IO,
                     "%s", error);
    rv_child_free(&child);
    return st;
}

void rv_command_free(rv_command *c)
{
    free(c->program);
    json_decref(c->others);
}
