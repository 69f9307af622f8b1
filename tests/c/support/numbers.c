#include "support/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    char *start;
    size_t size;
} Pages;

static void unmap_pages(void *resource) {
    const Pages *pages = resource;
    munmap(pages->start, pages->size);
}

void *guarded_bytes(Arena *arena, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = round_up(size, page);
    Pages pages = {.size = usable + page};
    pages.start =
        mmap(nullptr, pages.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages.start != MAP_FAILED);
    assert_ok(arena_defer(arena, unmap_pages, arena_copy(arena, &pages, sizeof pages)));
    assert_int_equal(mprotect(pages.start + usable, page, PROT_NONE), 0);
    return pages.start + usable - size;
}

float *guarded_floats(Arena *arena, size_t count, uint64_t *seed) {
    float *floats = guarded_bytes(arena, count * sizeof *floats);
    for (size_t i = 0; i < count; i++) floats[i] = random_float(seed);
    return floats;
}

void *poisoned_scratch(Arena *arena, size_t size) {
    size = round_up(size, CACHE_LINE);
    return memset(guarded_bytes(arena, size), 0xff, size);
}

void check_near(double actual, double expected, double bound, const char *file, int line) {
    if (actual == expected || (isnan(actual) && isnan(expected))) return;
    if (isfinite(expected) && fabs(actual - expected) <= bound) return;
    print_error("%.9g is not within %.3g of %.9g\n", actual, bound, expected);
    _fail(file, line);
}

double reference_activation(Activation activation, double x) {
    switch (activation) {
    case ACTIVATION_RELU: return fmax(x, 0);
    case ACTIVATION_GELU: return x * erfc(-x / sqrt(2)) / 2;
    case ACTIVATION_GELU_TANH:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case ACTIVATION_TANH: return tanh(x);
    case ACTIVATION_SILU: return x / (1 + exp(-x));
    default: return x;
    }
}

double reference_epilogue(const Epilogue *e, double sum, size_t row, size_t column) {
    double residual = e->residual ? e->residual[row * e->residual_stride + column] : 0;
    sum = sum * (e->scale ? e->scale[column] : 1) + (e->bias ? e->bias[column] : 0);
    return e->residual_first ? reference_activation(e->activation, sum + residual)
                             : reference_activation(e->activation, sum) + residual;
}

int run_on_every_table(struct CMUnitTest *tests, size_t count) {
    const Kernels *only = getenv("SARD_ISA") ? kernels() : nullptr;
    int failures = kernels_check() != OK;
    const Kernels *table;
    for (size_t index = 0; (table = kernels_available(index)); index++) {
        if (only && table != only) continue;
        for (size_t i = 0; i < count; i++) tests[i].initial_state = (void *)table;
        print_message("Instruction set: %s\n", table->name);
        failures += _cmocka_run_group_tests(table->name, tests, count, nullptr, nullptr);
    }
    return failures != 0;
}
