#include "base/inputs.h"

#include "base/infile.h"
#include "base/memory.h"
#include "base/outfile.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static rv_status add_file(rv_inputs *inputs, const char *path, const char *code, bool named,
                          const struct stat *info, rv_error *err)
{
    if (inputs->n_files >= RV_MAX_FILES)
        return rv_fail(err, RV_INPUT, "%s: more than %d input files. Split the job.", path,
                       RV_MAX_FILES);
    if (!rv_grow(&inputs->files, inputs->n_files, sizeof *inputs->files))
        return rv_out_of_memory(err);
    rv_input_file file = {strdup(path),
                          "",
                          named,
                          info->st_size,
                          info->st_dev,
                          info->st_ino,
                          .modified_ns = rv_modified_ns(info)};
    if (!file.path)
        return rv_out_of_memory(err);
    snprintf(file.code, sizeof file.code, "%s", code);
    inputs->files[inputs->n_files++] = file;
    return RV_OK;
}

static bool look_up(int directory, const char *name, struct stat *info)
{
    for (int n_tries = 0; fstatat(directory, name, info, 0) != 0;)
        if (!rv_infile_try_again(errno, &n_tries))
            return false;
    return true;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

int rv_chunk_number(const char *path)
{
    const char *dot = strrchr(path, '.');
    if (!dot || dot[1] != '0' || strspn(dot + 1, "0123456789") != RV_CHUNK_DIGITS ||
        dot[1 + RV_CHUNK_DIGITS])
        return -1;
    return (int)strtol(dot + 1, NULL, 10);
}

static bool is_chunk_of(const char *recording, const char *name)
{
    size_t length = strlen(recording);
    return rv_chunk_number(name) >= 0 && strlen(name) == length + 1 + RV_CHUNK_DIGITS &&
           strncmp(name, recording, length) == 0;
}

static rv_status add_directory(rv_inputs *inputs, const char *directory, const char *code,
                               const char *recording, rv_error *err);

/* A dangling link is passed over, but not a file that the file system fails to find.
 * NOLINTNEXTLINE(misc-no-recursion) */
static rv_status add_entry(rv_inputs *inputs, int fd, const char *path, const char *code,
                           const char *recording, rv_error *err)
{
    const char *name = rv_base_name(path);
    struct stat info;
    if (recording && !is_chunk_of(recording, name))
        return RV_OK;
    if (!look_up(fd, name, &info))
        return rv_infile_give_up(path, errno, err);
    if (S_ISDIR(info.st_mode) && !recording)
        return add_directory(inputs, path, code, name, err);
    return S_ISREG(info.st_mode) ? add_file(inputs, path, code, false, &info, err) : RV_OK;
}

/* With the name of a `recording`, adds only its chunks.
 * NOLINTNEXTLINE(misc-no-recursion): it goes one level down */
static rv_status add_directory(rv_inputs *inputs, const char *directory, const char *code,
                               const char *recording, rv_error *err)
{
    struct dirent **entries;
    int fd, n_entries, n_tries = 0;
    while ((fd = open(directory, O_PATH | O_CLOEXEC)) < 0 ||
           (n_entries = scandirat(fd, ".", &entries, is_visible, versionsort)) < 0) {
        int cause = errno;
        if (fd >= 0)
            close(fd);
        if (rv_infile_try_again(cause, &n_tries))
            continue;
        RV_TRY(rv_infile_give_up(directory, cause, err));
        errno = cause;
        return recording ? RV_OK /* such as lost+found */
                         : rv_fail(err, RV_INPUT, "%s: cannot list: %m. Check its permissions.",
                                   directory);
    }

    rv_status st = RV_OK;
    for (int i = 0; i < n_entries; i++) {
        char *path = rv_join_path(directory, entries[i]->d_name);
        if (st == RV_OK)
            st = path ? add_entry(inputs, fd, path, code, recording, err) : rv_out_of_memory(err);
        free(path);
        free(entries[i]);
    }
    free(entries);
    close(fd);
    return st;
}

/* The length of the CODE in "CODE=FILE", or 0. */
static size_t code_length(const char *name)
{
    size_t length =
        strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-");
    return name[length] == '=' && length <= RV_MAX_CODE ? length : 0;
}

static rv_status add_found(rv_inputs *inputs, const char *path, const char *code,
                           const struct stat *info, rv_error *err)
{
    if (S_ISDIR(info->st_mode))
        return add_directory(inputs, path, code, NULL, err);
    if (!S_ISREG(info->st_mode))
        return rv_fail(err, RV_INPUT, "%s: not a regular file. Save the stream to disk first.",
                       path);
    return add_file(inputs, path, code, true, info, err);
}

static rv_status add_path(rv_inputs *inputs, const char *path, const char *code, rv_error *err)
{
    struct stat info;
    if (!look_up(AT_FDCWD, path, &info))
        return rv_fail(err, RV_INPUT, "%s: %m. Check the name.", path);
    return add_found(inputs, path, code, &info, err);
}

static rv_status add_name(rv_inputs *inputs, const char *name, bool expands, rv_error *err)
{
    char code[RV_MAX_CODE + 1] = "";
    struct stat info;
    size_t length = code_length(name);
    if (length > 0 && stat(name, &info) != 0) {
        memcpy(code, name, length);
        name += length + 1;
    }
    if (!expands || !*code || stat(name, &info) == 0)
        return add_path(inputs, name, code, err);
    glob_t found = {0};
    rv_status st = glob(name, GLOB_NOCHECK, NULL, &found) == 0 ? RV_OK : rv_out_of_memory(err);
    for (size_t i = 0; st == RV_OK && i < found.gl_pathc; i++)
        st = add_path(inputs, found.gl_pathv[i], code, err);
    globfree(&found);
    return st;
}

/* The name on a line of a list, or NULL if the line is blank or a comment. */
static char *name_on_line(char *line)
{
    for (char *c = line; *c; c++)
        if (*c == '#' && (c == line || c[-1] == ' ' || c[-1] == '\t'))
            c[0] = c[1] = '\0';
    line = rv_trim(line);
    size_t length = strlen(line);
    if (length > 1 && (*line == '"' || *line == '\'') && line[length - 1] == *line) {
        line[length - 1] = '\0';
        line++;
    }
    return *line ? line : NULL;
}

static rv_status add_line(rv_inputs *inputs, char *line, rv_error *err)
{
    struct stat info;
    if (*line != '#' && look_up(AT_FDCWD, line, &info)) /* an exact name wins over any tidying */
        return add_found(inputs, line, "", &info, err);
    const char *name = name_on_line(line);
    return name ? add_name(inputs, name, false, err) : RV_OK;
}

int rv_read_line(FILE *file, char *line, int size)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    int length = 0, c;
    while ((c = getc_unlocked(file)) != EOF && c != '\n' && c != '\r') {
        if (c == '\0' || length == size - 2)
            return size;
        line[length++] = (char)c;
        if (length == 3 && memcmp(line, byte_order_mark, 3) == 0)
            length = 0;
    }
    if (c == '\r' && (c = getc(file)) != '\n' && c != EOF)
        ungetc(c, file);
    line[length] = line[length + 1] = '\0';
    return length == 0 && c == EOF ? -1 : length;
}

static rv_status add_list(rv_inputs *inputs, const char *path, rv_error *err)
{
    FILE *list = fopen(path, "re");
    if (!list)
        return rv_fail(err, RV_INPUT, "%s: cannot open this list: %m. Check the name.", path);

    rv_status st = RV_OK;
    char line[PATH_MAX + 2] = "";
    int length;
    for (long n = 1; st == RV_OK && (length = rv_read_line(list, line, sizeof line)) >= 0; n++) {
        if (length == sizeof line) {
            st = rv_fail(err, RV_INPUT,
                         "%s, line %ld: not a file name. A list is UTF-8 text with one name a "
                         "line.",
                         path, n);
            break;
        }
        rv_error cause;
        if ((st = add_line(inputs, line, &cause)) != RV_OK)
            rv_error_set(err, "%s, line %ld: %.1500s Lines that are not names must start with #.",
                         path, n, cause.text);
    }
    if (st == RV_OK && ferror(list))
        st = rv_fail(err, RV_INPUT, "%s: cannot read this list: %m. Name a text file.", path);
    fclose(list);
    return st;
}

rv_status rv_inputs_add(rv_inputs *inputs, const char *argument, rv_error *err)
{
    size_t before = inputs->n_files;
    RV_TRY(argument[0] == '@' ? add_list(inputs, argument + 1, err)
                              : add_name(inputs, argument, true, err));
    if (inputs->n_files == before)
        return rv_fail(err, RV_INPUT, "%s: holds no files. Check the name.", argument);
    return RV_OK;
}

bool rv_inputs_hold(const rv_inputs *inputs, const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return false;
    for (size_t i = 0; i < inputs->n_files; i++)
        if (!inputs->files[i].passed_over && inputs->files[i].device == info.st_dev &&
            inputs->files[i].inode == info.st_ino)
            return true;
    return false;
}

rv_status rv_inputs_check_output(const rv_inputs *inputs, const char *path, bool overwrite,
                                 rv_error *err)
{
    return rv_inputs_hold(inputs, path) ? rv_refuse_to_replace(path, err)
                                        : rv_outfile_check(path, overwrite, err);
}

void rv_inputs_free(rv_inputs *inputs)
{
    for (size_t i = 0; i < inputs->n_files; i++)
        free(inputs->files[i].path);
    free(inputs->files);
    *inputs = (rv_inputs){0};
}
