// What the operators on the integer tiles share.
#pragma once

#include "kernels/integers.h"
#include "ops/neural/floats.h"

enum { TYPES_BYTE = TYPE_SET(TYPE_INT8) | TYPE_SET(TYPE_UINT8) };

// Checks that a zero point, unless omitted, has the operand's type and 1 or `length` elements.
Status require_zero_point(const Tensor *zero, const Tensor *operand, Dim length);

typedef struct {
    IntegerShape shape;
    const float *packed;
    float *room; // scratch that it was packed into, for the next of its size; starts as nullptr
} IntegerRight;

// Packs a [depth, columns] matrix as a copy of `constant`, unless that has one. Without a constant
// it goes to scratch.
Status integer_right_side(OpCall *call, const Matrix *matrix, size_t depth, size_t columns,
                          Constant *constant, IntegerRight *right);

// Settlement.zeros for a matrix of bytes. `zero` may be nullptr.
Status column_zeros(OpCall *call, DataType type, const Tensor *zero, size_t columns,
                    const uint32_t **zeros);
