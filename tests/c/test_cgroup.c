#include <limits.h>

#include "support/testing.h"

#include "base/cgroup.h"
#include "base/file.h"

// Takes the listing of a process's groups, and then each file's name and text.
#define PROCESSORS(...) processors((const char *[]){__VA_ARGS__, nullptr})

static int processors(const char *const *texts) {
    SCOPED_ARENA Arena arena = {};
    const char *mount = temporary_folder(&arena), *listing = path_join(&arena, mount, "listing");
    write_whole_file(listing, span_of(*texts++));
    for (; *texts; texts += 2)
        write_whole_file(path_join(&arena, mount, texts[0]), span_of(texts[1]));
    return cgroup_processors(listing, mount);
}

TEST(a_quota_is_rounded_up) {
    assert_int_equal(PROCESSORS("0::/\n", "cpu.max", "200000 100000\n"), 2);
    assert_int_equal(PROCESSORS("0::/\n", "cpu.max", "250000 100000\n"), 3);
    assert_int_equal(PROCESSORS("0::/\n", "cpu.max", "1000 100000\n"), 1);
}

TEST(the_tightest_ancestor_binds) {
    assert_int_equal(PROCESSORS("0::/a/b:c/d\n", "a/cpu.max", "800000 100000\n", "a/b:c/cpu.max",
                                "150000 50000\n", "a/b:c/d/cpu.max", "max 100000\n",
                                "a/sibling/cpu.max", "100000 100000\n"),
                     3);
}

TEST(version_1_is_read_along_the_cpu_controllers_path) {
    assert_int_equal(PROCESSORS("5:cpuset:/other\n4:cpuacct,cpu:/a/b\n0::/other\n",
                                "cpu/a/b/cpu.cfs_quota_us", "-1\n", "cpu/a/cpu.cfs_quota_us",
                                "400000\n", "cpu/a/cpu.cfs_period_us", "100000\n",
                                "cpu/other/cpu.cfs_quota_us", "1000\n",
                                "cpu/other/cpu.cfs_period_us", "1000\n"),
                     4);
}

TEST(a_container_finds_its_group_at_the_top) {
    assert_int_equal(PROCESSORS("0::/docker/1f\n", "cpu.max", "500000 100000\n"), 5);
    assert_int_equal(PROCESSORS("3:cpu,cpuacct:/docker/1f\n", "cpu/cpu.cfs_quota_us", "600000\n",
                                "cpu/cpu.cfs_period_us", "100000\n"),
                     6);
}

TEST(what_is_no_quota_sets_no_limit) {
    assert_int_equal(PROCESSORS("0::/\n", "cpu.max", "max 100000\n"), INT_MAX);
    assert_int_equal(PROCESSORS("0::/\n", "cpu.max", "100000 0\n"), INT_MAX);
    assert_int_equal(PROCESSORS("0::/\n", "cpu.max", "9223372036854775807 1\n"), INT_MAX);
    assert_int_equal(PROCESSORS("\nno colon\n1:cpu\n", "cpu.max", "1 1\n"), INT_MAX);
    assert_int_equal(cgroup_processors(FIXTURES "/absent", FIXTURES), INT_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quota_is_rounded_up),
        cmocka_unit_test(the_tightest_ancestor_binds),
        cmocka_unit_test(version_1_is_read_along_the_cpu_controllers_path),
        cmocka_unit_test(a_container_finds_its_group_at_the_top),
        cmocka_unit_test(what_is_no_quota_sets_no_limit),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
