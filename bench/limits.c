// Prints this machine's limits on all of its processors, as JSON: operations a second in each
// number format, and bytes a second read from memory. Build it for the machine, with contraction
// into FMA.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

enum { SUMS = 12, STEPS = 1 << 25, STREAMS = 4, MEMORY_BYTES = 1 << 29, ATTEMPTS = 7 };

static volatile float opaque = 0.5F; // keeps the compiler from solving the loops

// Enough independent sums to hide the latency of a multiply-add.
static double multiply(void) {
    Vector sums[SUMS], factor = (Vector){} + opaque;
    for (int i = 0; i < SUMS; i++) sums[i] = factor * opaque;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
        for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * factor + factor;
    }
    for (int i = 1; i < SUMS; i++) sums[0] += sums[i];
    volatile Vector result = sums[0];
    (void)result;
    return 2.0 * STEPS * SUMS * VECTOR_BYTES / sizeof(float);
}

// The instructions sum groups of products into each 32-bit lane of operand 0, and may overwrite 1.
#define DOT_PRODUCTS(name, instructions, bytes)                                                    \
    static double name(void) {                                                                     \
        Vector sums[SUMS] = {}, factor = (Vector){} + opaque, spare;                               \
        for (int step = 0; step < STEPS; step++) {                                                 \
            _Pragma("GCC unroll 12") for (int i = 0; i < SUMS; i++) __asm__ volatile(              \
                instructions : "+x"(sums[i]), "=&x"(spare) : "x"(factor));                         \
        }                                                                                          \
        return 2.0 * STEPS * SUMS * VECTOR_BYTES / (bytes);                                        \
    }

#if defined(__AVX512VNNI__)
DOT_PRODUCTS(multiply_int16, "vpdpwssd %2, %2, %0", 2)
DOT_PRODUCTS(multiply_int8, "vpdpbusd %2, %2, %0", 1)
#elif defined(__AVXVNNI__)
DOT_PRODUCTS(multiply_int16, "%{vex%} vpdpwssd %2, %2, %0", 2)
DOT_PRODUCTS(multiply_int8, "%{vex%} vpdpbusd %2, %2, %0", 1)
#elif defined(__AVX2__)
DOT_PRODUCTS(multiply_int16, "vpmaddwd %2, %2, %1; vpaddd %1, %0, %0", 2)
DOT_PRODUCTS(multiply_int8, "vpmaddubsw %2, %2, %1; vpmaddwd %2, %1, %1; vpaddd %1, %0, %0", 1)
#else
// An estimate: an exact sum of either kind takes one multiplier for 16 bits of a side.
static double multiply_int16(void) {
    return 2 * multiply();
}

static double multiply_int8(void) {
    return multiply_int16();
}
#endif

static const Vector *memory;

static double read_share(void) {
    enum { LENGTH = MEMORY_BYTES / VECTOR_BYTES / STREAMS };
    Vector sum = {};
    size_t steps = 0;
#pragma omp for schedule(static)
    for (size_t i = 0; i < LENGTH; i++) {
        sum += (memory[i] + memory[LENGTH + i]) + (memory[2 * LENGTH + i] + memory[3 * LENGTH + i]);
        steps++;
    }
    volatile Vector result = sum;
    (void)result;
    return (double)steps * STREAMS * VECTOR_BYTES;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double best_rate(double (*work)(void)) {
    double best = 0;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double done = 0, start = now();
#pragma omp parallel reduction(+ : done)
        done += work();
        double rate = done / (now() - start);
        if (rate > best) best = rate;
    }
    return best;
}

int main(void) {
    void *block = aligned_alloc(1 << 21, MEMORY_BYTES);
    if (!block) return 1;
    madvise(block, MEMORY_BYTES, MADV_HUGEPAGE);
    memory = memset(block, 0x3c, MEMORY_BYTES);
    printf("{\"float32\": %g, \"int16\": %g, \"int8\": %g, \"bandwidth\": %g}\n",
           best_rate(multiply), best_rate(multiply_int16), best_rate(multiply_int8),
           best_rate(read_share));
    free(block);
    return 0;
}
