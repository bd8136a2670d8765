/* The limits that control groups, of version 1 or 2, put on this process. */
#ifndef RV_BASE_CGROUP_H
#define RV_BASE_CGROUP_H

/* The tightest from its own group upwards; INFINITY where there is none. */
typedef struct {
    double cores, memory_bytes;
} rv_cgroup_limits;

/* `root` goes before every path, and is "" but in tests. */
rv_cgroup_limits rv_cgroup_read(const char *root);

#endif
