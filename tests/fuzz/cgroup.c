/* The files of control groups. Zero bytes cut the input into them. */
#include "base/cgroup.h"

#include "base/arith.h"
#include "base/outfile.h"
#include "base/text.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const folders[] = {"proc/self", "cg/a"};
    static const char *const names[] = {"proc/self/cgroup",      "proc/self/mountinfo",
                                        "cg/a/cpu.max",          "cg/memory.max",
                                        "cg/a/cpu.cfs_quota_us", "cg/a/cpu.cfs_period_us"};
    if (memmem(data, size, "..", 2)) /* which could lead out of the scratch directory */
        return 0;
    for (int i = 0; i < RV_COUNT(folders); i++) {
        char *path = rv_format("%s/%s", fuzz_scratch(), folders[i]);
        assert(rv_make_directory(path, &(rv_error){""}) == RV_OK);
        free(path);
    }
    for (int i = 0; i < RV_COUNT(names); i++) {
        char *text = fuzz_take_text(&data, &size);
        fuzz_write(NULL, names[i], text, strlen(text));
        free(text);
    }
    char *root = rv_format("%s/", fuzz_scratch());
    rv_cgroup_limits limits = rv_cgroup_read(root);
    assert(limits.cores >= 0 && limits.memory_bytes > 0);
    free(root);
    return 0;
}
