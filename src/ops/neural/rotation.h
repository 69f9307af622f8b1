// Multiplying blocks of numbers by a normalised Sylvester Hadamard matrix, which is its own
// inverse.
#pragma once

#include <math.h>

#include "base/team.h"
#include "kernels/kernels.h"

// A wider block spreads an outlier further. The kernels rotate by ROTATION_BLOCK alone.
enum { WIDEST_ROTATION = 4 * ROTATION_BLOCK };

static inline bool is_rotation_block(int64_t size) {
    return size == ROTATION_BLOCK || size == WIDEST_ROTATION / 2 || size == WIDEST_ROTATION;
}

static inline float rotation_entry(size_t block, size_t row, size_t column) {
    return (__builtin_parityll(row & column) ? -1.0F : 1.0F) / sqrtf((float)block);
}

// Rows of `depth` numbers, which `block` divides. The shift and the scale come first, and may be
// NULL.
typedef struct {
    const float *x, *shift, *scale;
    float *y;
    size_t depth, block;
} Rotation;

void rotate_in_blocks(Team *team, const Rotation *rotation, size_t rows);
