#include "base/cgroup.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_in(const char *directory, const char *name)
{
    char *path = rv_format("%s/%s", directory, name);
    FILE *file = path ? fopen(path, "re") : NULL;
    free(path);
    return file;
}

/* Word 0 or 1 of a file. NaN for "max", -1 or no such file, which fmin() passes over. */
static double number_in(const char *directory, const char *name, int word)
{
    char words[2][32] = {"", ""};
    FILE *file = open_in(directory, name);
    bool has_word = file && fscanf(file, "%31s %31s", words[0], words[1]) > word;
    if (file)
        fclose(file);
    double value = has_word ? strtod(words[word], NULL) : 0;
    return value > 0 ? value : NAN;
}

static void tighten(rv_cgroup_limits *limits, const char *group)
{
    limits->cores =
        fmin(limits->cores, number_in(group, "cpu.max", 0) / number_in(group, "cpu.max", 1));
    limits->cores = fmin(limits->cores, number_in(group, "cpu.cfs_quota_us", 0) /
                                            number_in(group, "cpu.cfs_period_us", 0));
    static const char *const names[] = {"memory.max", "memory.high", "memory.limit_in_bytes", NULL};
    for (const char *const *name = names; *name; name++)
        limits->memory_bytes = fmin(limits->memory_bytes, number_in(group, *name, 0));
}

static bool lists(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ',') && (at[length] == ',' || !at[length]))
            return true;
    return false;
}

/* A mount may show only the groups below `top`, as in a container. */
static void climb(rv_cgroup_limits *limits, const char *root, const char *mount, const char *top,
                  const char *own)
{
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(own, top, length) != 0 || (own[length] && own[length] != '/'))
        return;
    char *group = rv_format("%s%s%s/", root, mount, own + length), *slash;
    while (group && (slash = strrchr(group + strlen(root) + strlen(mount), '/'))) {
        *slash = '\0';
        tighten(limits, group);
    }
    free(group);
}

/* `controller` is NULL for version 2. */
static void search_mounts(rv_cgroup_limits *limits, const char *root, const char *controller,
                          const char *own)
{
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    char *line = NULL, top[1024], mount[1024], type[16], options[256];
    for (size_t size = 0; mounts && getline(&line, &size, mounts) > 0;) {
        const char *rest = strstr(line, " - cgroup");
        if (rest && sscanf(line, "%*s %*s %*s %1023s %1023s", top, mount) == 2 &&
            sscanf(rest, " - %15s %*s %255s", type, options) == 2 &&
            (controller ? lists(options, controller) : strcmp(type, "cgroup2") == 0))
            climb(limits, root, mount, top, own);
    }
    free(line);
    if (mounts)
        fclose(mounts);
}

rv_cgroup_limits rv_cgroup_read(const char *root)
{
    rv_cgroup_limits limits = {INFINITY, INFINITY};
    FILE *groups = open_in(root, "proc/self/cgroup");
    char *line = NULL;
    for (size_t size = 0; groups && getline(&line, &size, groups) > 0;) {
        char *own = rv_trim(line); /* NUMBER:CONTROLLERS:PATH */
        strsep(&own, ":");
        const char *controllers = strsep(&own, ":");
        if (own && !*controllers)
            search_mounts(&limits, root, NULL, own);
        if (own && lists(controllers, "cpu"))
            search_mounts(&limits, root, "cpu", own);
        if (own && lists(controllers, "memory"))
            search_mounts(&limits, root, "memory", own);
    }
    free(line);
    if (groups)
        fclose(groups);
    return limits;
}
