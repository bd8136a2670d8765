#include "base/host.h"

#include "base/arith.h"
#include "base/cgroup.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static rv_cgroup_limits own_group;

static void read_own_group(void)
{
    own_group = rv_cgroup_read("");
}

static rv_cgroup_limits group_limits(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_own_group);
    return own_group;
}

/* NaN unless it is 1 or more, so that fmin() passes over it. */
static double slurm_number(const char *name)
{
    const char *text = getenv(name);
    long long value = text ? strtoll(text, NULL, 10) : 0;
    return value > 0 ? (double)value : NAN;
}

static int64_t status_bytes(const char *key)
{
    char line[256];
    int64_t kibibytes = 0;
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, key, strlen(key)) == 0)
            kibibytes = strtoll(line + strlen(key), NULL, 10);
    if (status)
        fclose(status);
    return kibibytes * 1024;
}

int rv_host_cores(void)
{
    cpu_set_t sets[8]; /* 8192 cores */
    int n_cores = sched_getaffinity(0, sizeof sets, sets) == 0 ? CPU_COUNT_S(sizeof sets, sets) : 1;
    return (int)fmin(fmin(n_cores, slurm_number("SLURM_CPUS_PER_TASK")),
                     ceil(group_limits().cores));
}

int rv_host_threads(int given)
{
    return given ? given : rv_host_cores();
}

static double slurm_mebibytes(void)
{
    double n_cpus = fmin(slurm_number("SLURM_CPUS_PER_TASK"), slurm_number("SLURM_CPUS_ON_NODE"));
    double for_node = slurm_number("SLURM_MEM_PER_NODE");
    return !isnan(for_node)
               ? for_node
               : fmin(slurm_number("SLURM_MEM_PER_CPU") *
                          (isnan(n_cpus) ? rv_host_cores() : n_cpus),
                      slurm_number("SLURM_MEM_PER_GPU") * slurm_number("SLURM_GPUS_ON_NODE"));
}

/* Half of what is left, since threads' stacks and heaps take far more addresses than memory. */
static double room_within(int resource, const char *used)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return INFINITY;
    return fmax((double)limit.rlim_cur - (double)status_bytes(used), 0) / 2;
}

int64_t rv_host_memory_bytes(void)
{
    double machine = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    double given = fmin(slurm_mebibytes() * (double)RV_MIB, group_limits().memory_bytes);
    double room = fmin(room_within(RLIMIT_AS, "VmSize:"), room_within(RLIMIT_DATA, "VmData:"));
    return (int64_t)fmin(machine, fmin(given, room));
}

static bool hides_all(const char *name)
{
    const char *list = getenv(name);
    return list && (!*list || strcmp(list, "-1") == 0 || strcmp(list, "NoDevFiles") == 0);
}

const char *rv_host_gpus_hidden_by(const char *back_end)
{
    bool is_hip = strcmp(back_end, "hip") == 0;
    const char *name = is_hip && hides_all("ROCR_VISIBLE_DEVICES") ? "ROCR_VISIBLE_DEVICES"
                       : is_hip && getenv("HIP_VISIBLE_DEVICES")   ? "HIP_VISIBLE_DEVICES"
                                                                   : "CUDA_VISIBLE_DEVICES";
    return hides_all(name) ? name : NULL;
}

double rv_host_memory_limit(double given_bytes)
{
    return given_bytes > 0 ? given_bytes : 0.9 * (double)rv_host_memory_bytes();
}

double rv_host_cpu_s(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

int64_t rv_host_peak_bytes(void)
{
    /* getrusage() would include the peak of whatever program started this one. */
    return status_bytes("VmHWM:");
}
