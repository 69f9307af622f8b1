// Operations on two numbers of one type. Integers wrap around.
#pragma once

#include "ops/general/elementwise.h"

typedef enum {
    ARITHMETIC_ADD,
    ARITHMETIC_SUBTRACT,
    ARITHMETIC_MULTIPLY,
    ARITHMETIC_DIVIDE,  // an integer divided by zero gives 0
    ARITHMETIC_MINIMUM, // these two pass NaN on
    ARITHMETIC_MAXIMUM,
    ARITHMETIC_POWER,
    ARITHMETIC_REMAINDER, // with the sign of the dividend
    ARITHMETIC_MODULO,    // with the sign of the divisor
    ARITHMETIC_LEAK,      // a, times b where it is negative
    // For floats only.
    ARITHMETIC_LOG_ADD_EXP,
    ARITHMETIC_SQUARE, // of the first operand
    ARITHMETIC_CUBE,
    // For integers only.
    ARITHMETIC_BIT_AND,
    ARITHMETIC_BIT_OR,
    ARITHMETIC_BIT_XOR,
    ARITHMETIC_SHIFT_LEFT,
    ARITHMETIC_SHIFT_RIGHT,
} Arithmetic;

// Computes in `type`, a working type, and broadcasts. The output may be one of the operands.
void arithmetic_map(Team *team, Arithmetic operation, DataType type, const Tensor *a,
                    const Tensor *b, Tensor *output);

// totals[i] = operation(totals[i], items[i]), for any type of number.
void arithmetic_update(Arithmetic operation, DataType type, void *totals, const void *items,
                       size_t count);
