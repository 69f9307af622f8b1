// What the operators on the integer tiles share.
#pragma once

#include "kernels/integers.h"
#include "ops/neural/floats.h"

enum { TYPES_BYTE = TYPE_SET(TYPE_INT8) | TYPE_SET(TYPE_UINT8) };

// Checks that a zero point, unless omitted, has the operand's type and 1 or `length` elements.
Status require_zero_point(const Tensor *zero, const Tensor *operand, Dim length);

// Packs a matrix into a new copy of `constant`, unless it has one. Without a constant it goes to
// `*room`, which is scratch that is taken when that is NULL.
Status pack_integers(OpCall *call, const IntegerShape *shape, const Matrix *matrix,
                     Constant *constant, float **room, const float **packed);

// Settlement.zeros for a matrix of bytes. `zero` may be NULL.
Status column_zeros(OpCall *call, DataType type, const Tensor *zero, size_t columns,
                    const uint32_t **zeros);
