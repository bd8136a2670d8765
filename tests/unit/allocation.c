#include "unit.h"

#include "base/cgroup.h"
#include "base/host.h"
#include "base/outfile.h"
#include "base/text.h"

static void put(const char *directory, const char *name, const char *text)
{
    rv_error err;
    char *path = rv_format("%s/%s", directory, name);
    assert_int_equal(rv_make_directory(directory, &err), RV_OK);
    write_text(path, text);
    free(path);
}

static void assert_limits(double cores, double memory_bytes)
{
    rv_cgroup_limits limits = rv_cgroup_read(".");
    if (limits.cores != cores || limits.memory_bytes != memory_bytes)
        fail_msg("%g cores and %g bytes", limits.cores, limits.memory_bytes);
}

TEST(version_2_gives_the_tightest_on_the_way_up)
{
    assert_limits(INFINITY, INFINITY);
    put("proc/self", "cgroup", "0::/slurm/job_7/step:0\n");
    put("proc/self", "mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "35 24 0:30 / /cg rw,nosuid shared:9 master:2 - cgroup2 cgroup2 rw,nsdelegate\n");
    put("cg/slurm/job_7/step:0", "cpu.max", "max 100000\n");
    put("cg/slurm/job_7/step:0", "memory.max", "max\n");
    put("cg/slurm/job_8", "memory.max", "1000\n");
    assert_limits(INFINITY, INFINITY);
    put("cg/slurm/job_7", "cpu.max", "125000 50000\n");
    put("cg/slurm/job_7", "memory.max", "8589934592\n");
    put("cg/slurm", "cpu.max", "800000 100000\n");
    put("cg", "memory.max", "17179869184\n");
    assert_limits(2.5, 8589934592);
    put("cg/slurm/job_7/step:0", "memory.high", "4096000\n");
    put("cg", "cpu.max", "50000 100000\n");
    assert_limits(0.5, 4096000);
}

TEST(version_1_has_a_tree_for_each_controller)
{
    put("proc/self", "cgroup", "5:cpuset:/a\n4:cpu,cpuacct:/b/job\n3:memory:/a/job\n0::/\n");
    put("proc/self", "mountinfo",
        "30 24 0:26 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "31 24 0:27 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "32 24 0:28 / /cg/memory rw - cgroup cgroup rw,memory\n"
        "33 24 0:29 / /cg/unified rw - cgroup2 cgroup2 rw\n");
    put("cg/cpu,cpuacct/b/job", "cpu.cfs_quota_us", "-1\n");
    put("cg/cpu,cpuacct/b/job", "cpu.cfs_period_us", "100000\n");
    put("cg/cpu,cpuacct/b", "cpu.cfs_quota_us", "300000\n");
    put("cg/cpu,cpuacct/b", "cpu.cfs_period_us", "100000\n");
    put("cg/cpu,cpuacct/a", "cpu.cfs_quota_us", "100000\n");
    put("cg/cpu,cpuacct/a", "cpu.cfs_period_us", "100000\n");
    put("cg/memory/a/job", "memory.limit_in_bytes", "9223372036854771712\n");
    put("cg/memory/a", "memory.limit_in_bytes", "2147483648\n");
    put("cg/memory/b", "memory.limit_in_bytes", "4096\n");
    assert_limits(3, 2147483648);
}

TEST(a_container_sees_only_its_own_part)
{
    put("proc/self", "mountinfo", "32 24 0:28 /docker/ab /cg ro - cgroup cgroup rw,memory\n");
    put("cg", "memory.limit_in_bytes", "3000000\n");
    put("cg/task", "memory.limit_in_bytes", "2000000\n");
    put(".", "memory.limit_in_bytes", "1000\n");
    put("proc/self", "cgroup", "3:memory:/docker/ab\n");
    assert_limits(INFINITY, 3000000);
    put("proc/self", "cgroup", "junk\n\n3:memory:/docker/ab/task\n");
    assert_limits(INFINITY, 2000000);
    put("proc/self", "cgroup", "3:memory:/docker/abc\n");
    assert_limits(INFINITY, INFINITY);
}

TEST(each_runtime_has_its_variables)
{
    static const char *const names[] = {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                        "ROCR_VISIBLE_DEVICES"};
    static const struct {
        const char *values[3];
        int cuda, hip; /* the variable that hides all, or -1 */
    } cases[] = {
        {{"NoDevFiles"}, 0, 0},
        {{"", "0"}, 0, -1},
        {{"0,1", "-1"}, -1, 1},
        {{"1", "0", "NoDevFiles"}, -1, 2},
        {{"GPU-8932f937", NULL, "2"}, -1, -1},
        {{NULL}, -1, -1},
    };
    for (int i = 0; i < RV_COUNT(cases); i++) {
        for (int k = 0; k < 3; k++)
            assert_false(cases[i].values[k] ? setenv(names[k], cases[i].values[k], 1)
                                            : unsetenv(names[k]));
        for (int is_hip = 0; is_hip < 2; is_hip++) {
            const char *found = rv_host_gpus_hidden_by(is_hip ? "hip" : "cuda");
            int expected = is_hip ? cases[i].hip : cases[i].cuda;
            assert_string_equal(found ? found : "", expected < 0 ? "" : names[expected]);
        }
    }
}

int test_allocation(void)
{
    const struct CMUnitTest tests[] = {
        in_scratch(version_2_gives_the_tightest_on_the_way_up),
        in_scratch(version_1_has_a_tree_for_each_controller),
        in_scratch(a_container_sees_only_its_own_part),
        cmocka_unit_test(each_runtime_has_its_variables),
    };
    return cmocka_run_group_tests_name("allocation", tests, NULL, NULL);
}
