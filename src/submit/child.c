#include "submit/child.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

void rv_words_add(json_t *words, const char *format, ...)
{
    char *word;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&word, format, args);
    va_end(args);
    json_array_append_new(words, length < 0 ? json_null() : json_string_nocheck(word));
    if (length >= 0)
        free(word);
}

void rv_quote_words(FILE *stream, const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));
        fputs(i ? " " : "", stream);
        rv_quote(stream, word ? word : "");
    }
}

static char *text_of(int fd)
{
    off_t bytes = lseek(fd, 0, SEEK_END);
    char *text = bytes < 0 ? NULL : calloc((size_t)bytes + 1, 1);
    if (text && pread(fd, text, (size_t)bytes, 0) < 0)
        *text = '\0';
    return text;
}

static rv_status spawn(rv_child *child, char **argv, int out, int errors, rv_error *err)
{
    pid_t pid;
    int status;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    int fault = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    child->is_absent = fault == ENOENT;
    if (fault != 0 || waitpid(pid, &status, 0) < 0)
        return rv_fail(err, RV_IO, "cannot run %s: %s. Check that it is on the PATH.", argv[0],
                       strerror(fault ? fault : errno));
    child->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    child->out = text_of(out);
    child->errors = text_of(errors);
    return child->out && child->errors ? RV_OK : rv_out_of_memory(err);
}

rv_status rv_child_run(rv_child *child, json_t *words, rv_error *err)
{
    size_t n_words = json_array_size(words);
    char **argv = calloc(n_words + 1, sizeof *argv);
    int out = memfd_create("out", MFD_CLOEXEC), errors = memfd_create("errors", MFD_CLOEXEC);
    bool ready = argv && n_words > 0 && out >= 0 && errors >= 0;
    for (size_t i = 0; ready && i < n_words; i++)
        ready = (argv[i] = (char *)json_string_value(json_array_get(words, i)));
    *child = (rv_child){0};
    rv_status st = ready ? spawn(child, argv, out, errors, err) : rv_out_of_memory(err);
    close(out);
    close(errors);
    free(argv);
    json_decref(words);
    return st;
}

void rv_child_free(rv_child *child)
{
    free(child->out);
    free(child->errors);
}
