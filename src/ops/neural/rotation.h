// Multiplying blocks of numbers by a normalised Sylvester Hadamard matrix, which is its own
// inverse.
#pragma once

#include <math.h>

#include "kernels/kernels.h"

static inline bool is_rotation_block(int64_t size) {
    return size == ROTATION_BLOCK || size == WIDEST_ROTATION / 2 || size == WIDEST_ROTATION;
}

static inline float rotation_entry(size_t block, size_t row, size_t column) {
    return (__builtin_parityll(row & column) ? -1.0F : 1.0F) / sqrtf((float)block);
}
