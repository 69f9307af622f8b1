// What the processor and the container offer.
#pragma once

#include "base/util.h"

// Each is true only if the operating system saves the registers too.
typedef struct {
    bool avx2;   // with FMA and F16C
    bool avx512; // F, BW, DQ and VL
    bool avx512_vnni;
    bool avx_vnni;
    bool neon_dot; // every 64-bit Arm has NEON itself
} CpuFeatures;

CpuFeatures cpu_features(void);

// The processors that this process may use, by affinity and by the cgroup's quota.
int cpu_count(void);

static inline void cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
