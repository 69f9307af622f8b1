#include "ops/general/arithmetic.h"

#include <math.h>

static double real_modulo(double a, double b) {
    double remainder = fmod(a, b);
    if (remainder == 0) return copysign(0, b);
    return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static double log_add_exp(double a, double b) {
    if (a == b) return a + M_LN2; // equal infinities have no difference
    return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

// A float32 result of these, rounded from float64, is the one that float32 arithmetic gives, so
// compilers keep such loops in float32.
static SPECIALIZED double real_result(Arithmetic operation, double a, double b) {
    switch (operation) {
    case ARITHMETIC_ADD: return a + b;
    case ARITHMETIC_SUBTRACT: return a - b;
    case ARITHMETIC_MULTIPLY: return a * b;
    case ARITHMETIC_DIVIDE: return a / b;
    case ARITHMETIC_MINIMUM: return ((a < b) | (a != a)) ? a : b;
    case ARITHMETIC_MAXIMUM: return ((a > b) | (a != a)) ? a : b;
    case ARITHMETIC_POWER: return pow(a, b);
    case ARITHMETIC_REMAINDER: return fmod(a, b);
    case ARITHMETIC_MODULO: return real_modulo(a, b);
    case ARITHMETIC_LEAK: return a < 0 ? a * b : a;
    case ARITHMETIC_LOG_ADD_EXP: return log_add_exp(a, b);
    case ARITHMETIC_SQUARE: return a * a;
    default: return a * a * a;
    }
}

static SPECIALIZED float single_result(Arithmetic operation, float a, float b) {
    switch (operation) {
    case ARITHMETIC_MINIMUM: return ((a < b) | (a != a)) ? a : b;
    case ARITHMETIC_MAXIMUM: return ((a > b) | (a != a)) ? a : b;
    case ARITHMETIC_CUBE: return a * a * a;
    default: return (float)real_result(operation, a, b);
    }
}

static uint64_t unsigned_power(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

static SPECIALIZED uint64_t unsigned_result(Arithmetic operation, uint64_t a, uint64_t b) {
    switch (operation) {
    case ARITHMETIC_ADD: return a + b;
    case ARITHMETIC_SUBTRACT: return a - b;
    case ARITHMETIC_MULTIPLY: return a * b;
    case ARITHMETIC_DIVIDE: return b ? a / b : 0;
    case ARITHMETIC_MINIMUM: return MIN(a, b);
    case ARITHMETIC_MAXIMUM: return MAX(a, b);
    case ARITHMETIC_POWER: return unsigned_power(a, b);
    case ARITHMETIC_REMAINDER:
    case ARITHMETIC_MODULO: return b ? a % b : 0;
    case ARITHMETIC_BIT_AND: return a & b;
    case ARITHMETIC_BIT_OR: return a | b;
    case ARITHMETIC_BIT_XOR: return a ^ b;
    case ARITHMETIC_SHIFT_LEFT: return b < 64 ? a << b : 0;
    case ARITHMETIC_SHIFT_RIGHT: return b < 64 ? a >> b : 0;
    default: return a;
    }
}

static int64_t signed_remainder(int64_t a, int64_t b) {
    return b == 0 || b == -1 ? 0 : a % b;
}

static int64_t signed_modulo(int64_t a, int64_t b) {
    int64_t remainder = signed_remainder(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// Whatever does not depend on the sign is done without it, where overflow is defined.
static SPECIALIZED int64_t signed_result(Arithmetic operation, int64_t a, int64_t b) {
    switch (operation) {
    case ARITHMETIC_DIVIDE: return b == -1 ? (int64_t)-(uint64_t)a : b ? a / b : 0;
    case ARITHMETIC_MINIMUM: return MIN(a, b);
    case ARITHMETIC_MAXIMUM: return MAX(a, b);
    case ARITHMETIC_REMAINDER: return signed_remainder(a, b);
    case ARITHMETIC_MODULO: return signed_modulo(a, b);
    case ARITHMETIC_LEAK: return a < 0 ? (int64_t)((uint64_t)a * (uint64_t)b) : a;
    case ARITHMETIC_SHIFT_RIGHT: return a >> MIN((uint64_t)b, 63);
    case ARITHMETIC_POWER:
        if (b < 0 && a != 1 && a != -1) return 0;
        break;
    default: break;
    }
    return (int64_t)unsigned_result(operation, (uint64_t)a, (uint64_t)b);
}

static SPECIALIZED void row_loop(Arithmetic operation, DataType type, const Row *row, size_t a_step,
                                 size_t b_step) {
    const void *a = row->in[0], *b = row->in[1];
    void *out = row->out;
    for (size_t i = 0, count = row->count; i < count; i++) {
        size_t j = i * a_step, k = i * b_step;
        if (type == TYPE_FLOAT32)
            ((float *)out)[i] =
                single_result(operation, ((const float *)a)[j], ((const float *)b)[k]);
        else if (type == TYPE_FLOAT64)
            ((double *)out)[i] =
                real_result(operation, ((const double *)a)[j], ((const double *)b)[k]);
        else if (type == TYPE_INT64)
            ((int64_t *)out)[i] =
                signed_result(operation, ((const int64_t *)a)[j], ((const int64_t *)b)[k]);
        else
            ((uint64_t *)out)[i] =
                unsigned_result(operation, ((const uint64_t *)a)[j], ((const uint64_t *)b)[k]);
    }
}

static void general_row(Arithmetic operation, DataType type, const Row *row) {
    row_loop(operation, type, row, row->moves[0], row->moves[1]);
}

static SPECIALIZED void vector_row(Arithmetic operation, DataType type, const Row *row) {
    if (row->moves[0] && row->moves[1])
        row_loop(operation, type, row, 1, 1);
    else if (row->moves[0])
        row_loop(operation, type, row, 1, 0);
    else if (row->moves[1])
        row_loop(operation, type, row, 0, 1);
    else
        general_row(operation, type, row);
}

static SPECIALIZED void typed_row(Arithmetic operation, DataType type, const Row *row) {
    switch (operation) {
    case ARITHMETIC_ADD: vector_row(ARITHMETIC_ADD, type, row); break;
    case ARITHMETIC_SUBTRACT: vector_row(ARITHMETIC_SUBTRACT, type, row); break;
    case ARITHMETIC_MULTIPLY: vector_row(ARITHMETIC_MULTIPLY, type, row); break;
    case ARITHMETIC_DIVIDE: vector_row(ARITHMETIC_DIVIDE, type, row); break;
    case ARITHMETIC_MINIMUM: vector_row(ARITHMETIC_MINIMUM, type, row); break;
    case ARITHMETIC_MAXIMUM: vector_row(ARITHMETIC_MAXIMUM, type, row); break;
    default: general_row(operation, type, row);
    }
}

static void run_row(Arithmetic operation, DataType type, const Row *row) {
    if (type == TYPE_FLOAT32 && operation == ARITHMETIC_SQUARE)
        vector_row(ARITHMETIC_SQUARE, TYPE_FLOAT32, row);
    else if (type == TYPE_FLOAT32 && operation == ARITHMETIC_CUBE)
        vector_row(ARITHMETIC_CUBE, TYPE_FLOAT32, row);
    else if (type == TYPE_FLOAT32)
        typed_row(operation, TYPE_FLOAT32, row);
    else if (type == TYPE_INT64)
        typed_row(operation, TYPE_INT64, row);
    else if (type == TYPE_FLOAT64)
        typed_row(operation, TYPE_FLOAT64, row);
    else
        general_row(operation, type, row);
}

static void mapped_row(const Mapping *mapping, const Row *row) {
    run_row(*(const Arithmetic *)mapping->params, mapping->output_type, row);
}

void arithmetic_map(Team *team, Arithmetic operation, DataType type, const Tensor *a,
                    const Tensor *b, Tensor *output) {
    Mapping mapping = {mapped_row, &operation, 2, {type, type}, type};
    map_elements(team, &mapping, (const Tensor *[]){a, b}, output);
}

void arithmetic_update(Arithmetic operation, DataType type, void *totals, const void *items,
                       size_t count) {
    if (type == working_type(type)) {
        run_row(operation, type, &(Row){totals, {totals, items}, {true, true}, count});
    } else if (count > 0) {
        Tensor a = {type, 1, {(Dim)count}, totals}, b = {type, 1, {(Dim)count}, (void *)items};
        arithmetic_map(nullptr, operation, working_type(type), &a, &b, &a);
    }
}
