#include "base/cpu.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>

CpuFeatures cpu_features(void) {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    CpuFeatures features = {0};
    features.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    features.avx512 = features.avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
    features.avx512_vnni = features.avx512 && __builtin_cpu_supports("avx512vnni");
    features.avx_vnni =
        features.avx2 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & 1U << 4);
    return features;
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

CpuFeatures cpu_features(void) {
    return (CpuFeatures){.neon_dot = getauxval(AT_HWCAP) & HWCAP_ASIMDDP};
}
#else
// POSIX has no way to ask, so this is what the compiler was told to assume.
CpuFeatures cpu_features(void) {
    CpuFeatures features = {0};
#ifdef __ARM_FEATURE_DOTPROD
    features.neon_dot = true;
#endif
    return features;
}
#endif

#ifdef __linux__
// Reads up to two leading numbers; one that is missing, or spelled "max", is 0.
static void read_numbers(const char *folder, const char *name, long numbers[2]) {
    char path[PATH_MAX + 64], line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file)) line[0] = '\0';
        fclose(file);
    }
    char *rest;
    numbers[0] = strtol(line, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

static int limit_by_quota(int count, long quota, long period) {
    return quota > 0 && period > 0 ? (int)MIN(count, (quota + period - 1) / period) : count;
}

// A quota on any ancestor of our version 2 group binds us too.
static int limit_by_unified_cgroup(int count) {
    static const char ROOT[] = "/sys/fs/cgroup";
    char line[PATH_MAX], folder[PATH_MAX + sizeof ROOT] = "";
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups) return count;
    while (fgets(line, sizeof line, groups))
        if (str_starts_with(line, "0::"))
            snprintf(folder, sizeof folder, "%s%.*s", ROOT, (int)strcspn(line + 3, "\n"), line + 3);
    fclose(groups);
    while (strlen(folder) >= strlen(ROOT)) {
        long limit[2];
        read_numbers(folder, "cpu.max", limit);
        count = limit_by_quota(count, limit[0], limit[1]);
        *strrchr(folder, '/') = '\0';
    }
    return count;
}

int cpu_count(void) {
    cpu_set_t allowed;
    int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? CPU_COUNT(&allowed)
                    : (int)sysconf(_SC_NPROCESSORS_ONLN);
    long quota[2], period[2];
    read_numbers("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", quota);
    read_numbers("/sys/fs/cgroup/cpu", "cpu.cfs_period_us", period);
    count = limit_by_unified_cgroup(limit_by_quota(count, quota[0], period[0]));
    return MAX(count, 1);
}
#else
int cpu_count(void) {
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (int)count : 1;
}
#endif
