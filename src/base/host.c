#include "base/host.h"

#include "base/arith.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int rv_host_cores(void)
{
    cpu_set_t sets[8]; /* 8192 cores */
    return sched_getaffinity(0, sizeof sets, sets) == 0 ? CPU_COUNT_S(sizeof sets, sets) : 1;
}

static int64_t slurm_number(const char *name)
{
    const char *text = getenv(name);
    return text ? rv_clamp(strtoll(text, NULL, 10), 0, INT32_MAX) : 0;
}

int64_t rv_host_memory_bytes(void)
{
    int64_t mebibytes = slurm_number("SLURM_MEM_PER_NODE");
    if (mebibytes == 0)
        mebibytes = slurm_number("SLURM_MEM_PER_CPU") * rv_host_cores();
    if (mebibytes > 0)
        return RV_MIN(mebibytes, INT32_MAX) * RV_MIB;
    return (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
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
    static const char key[] = "VmHWM:";
    char line[256];
    int64_t kibibytes = 0;
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, key, sizeof key - 1) == 0)
            kibibytes = strtoll(line + sizeof key - 1, NULL, 10);
    if (status)
        fclose(status);
    return kibibytes * 1024;
}
