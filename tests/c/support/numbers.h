// Buffers and comparisons for the tests of kernels.
#pragma once

#include "kernels/kernels.h"
#include "support/testing.h"

// Memory that ends at a page which faults, so that even an uninstrumented access past it shows.
void *guarded_bytes(Arena *arena, size_t size);
// The same, filled with numbers in [-1, 1).
float *guarded_floats(Arena *arena, size_t count, uint64_t *seed);
// Aligned to a cache line, with NaN in every float.
void *poisoned_scratch(Arena *arena, size_t size);

// Equal infinities, and two NaNs, are near each other.
#define assert_near(actual, expected, bound) check_near(actual, expected, bound, __FILE__, __LINE__)
void check_near(double actual, double expected, double bound, const char *file, int line);

double reference_activation(Activation activation, double x);
double reference_epilogue(const Epilogue *epilogue, double sum, size_t row, size_t column);

// Runs the tests once for each table that this processor has, which is then their `*state`.
// SARD_ISA narrows that to one table.
int run_on_every_table(struct CMUnitTest *tests, size_t count);
