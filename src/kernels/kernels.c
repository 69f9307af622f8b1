#include "kernels/kernels.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/cpu.h"

extern const Kernels KERNELS_AVX512_VNNI, KERNELS_AVX512, KERNELS_AVX_VNNI, KERNELS_AVX2,
    KERNELS_NEON_DOT, KERNELS_NEON, KERNELS_PLAIN;

const Kernels *kernels_available(size_t index) {
#ifdef __x86_64__
    CpuFeatures cpu = cpu_features();
    if (cpu.avx512_vnni && index-- == 0) return &KERNELS_AVX512_VNNI;
    if (cpu.avx512 && index-- == 0) return &KERNELS_AVX512;
    if (cpu.avx_vnni && index-- == 0) return &KERNELS_AVX_VNNI;
    if (cpu.avx2 && index-- == 0) return &KERNELS_AVX2;
#ifdef SARD_EMULATE_AVX512
    // After AVX2, so that only asking for one gets it.
    if (cpu.avx2 && !cpu.avx512_vnni && index-- == 0) return &KERNELS_AVX512_VNNI;
    if (cpu.avx2 && !cpu.avx512 && index-- == 0) return &KERNELS_AVX512;
    if (cpu.avx2 && !cpu.avx_vnni && index-- == 0) return &KERNELS_AVX_VNNI;
#endif
#elif defined(__aarch64__)
    if (cpu_features().neon_dot && index-- == 0) return &KERNELS_NEON_DOT;
    if (index-- == 0) return &KERNELS_NEON;
#endif
    return index == 0 ? &KERNELS_PLAIN : nullptr;
}

// nullptr if SARD_ISA names none of the available tables.
static const Kernels *requested_table(void) {
    const char *name = getenv("SARD_ISA");
    const Kernels *table;
    for (size_t i = 0; (table = kernels_available(i)); i++)
        if (!name || !name[0] || str_equal(name, table->name)) break;
    return table;
}

const Kernels *kernels(void) {
    static _Atomic(const Kernels *) chosen;
    const Kernels *table = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (table) return table;
    table = requested_table();
    chosen = table ? table : &KERNELS_PLAIN;
    return chosen;
}

Status kernels_check(void) {
    const char *name = getenv("SARD_ISA");
    if (!name || requested_table()) return OK;
    static const char *const NAMES[] = {"avx512_vnni", "avx512",   "avx_vnni",
                                        "avx2",        "neon_dot", "neon"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (str_equal(name, NAMES[i]))
            return fail(ERR_UNSUPPORTED, "SARD_ISA asks for %s, which this processor lacks", name);
    return fail(ERR_ARGUMENT,
                "SARD_ISA must be avx512_vnni, avx512, avx_vnni, avx2, neon_dot, neon or plain, "
                "not '%s'",
                name);
}
