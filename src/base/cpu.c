#include "base/cpu.h"

#include <sched.h>
#include <unistd.h>

#include "base/cgroup.h"

#ifdef __x86_64__
#include <cpuid.h>

CpuFeatures cpu_features(void) {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    CpuFeatures features = {};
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
    CpuFeatures features = {};
#ifdef __ARM_FEATURE_DOTPROD
    features.neon_dot = true;
#endif
    return features;
}
#endif

#ifdef __linux__
int cpu_count(void) {
    cpu_set_t allowed;
    int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? CPU_COUNT(&allowed)
                    : (int)sysconf(_SC_NPROCESSORS_ONLN);
    int quota = cgroup_processors("/proc/self/cgroup", "/sys/fs/cgroup");
    return MAX(MIN(count, quota), 1);
}
#else
int cpu_count(void) {
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (int)count : 1;
}
#endif
