// Makes the operands of integer products, which products_run then multiplies.
#pragma once

#include "kernels/product.h"

// Up to this depth no sum of byte products leaves 32 bits, whatever the zero points.
enum { MAX_INTEGER_DEPTH = 1 << 15 };

// Of an array of int8 or uint8.
static inline int byte_at(const void *bytes, DataType type, size_t index) {
    return type == TYPE_INT8 ? ((const int8_t *)bytes)[index] : ((const uint8_t *)bytes)[index];
}

// The sizes of a right side. `depth` counts numbers.
typedef struct {
    const Kernels *table;
    Arithmetic arithmetic;
    size_t depth, columns;
    bool expects_few_rows; // as in a decoder's steps; it changes the speed alone
} IntegerShape;

// The depth in elements of 32 bits, for Products.
static inline size_t integer_steps(const IntegerShape *shape) {
    return ceil_div(shape->depth, shape->arithmetic == ARITHMETIC_INT8_QUADS ? 4 : 2);
}

// ---- Right sides

// The arithmetic that the table would like for a matrix: int16 for floats, int8 for bytes.
IntegerShape integer_shape(const Kernels *table, DataType type, size_t depth, size_t columns);

// In floats: of the packed matrix, and of the scratch that packing takes.
size_t integer_packed_count(const IntegerShape *shape);
size_t integer_pack_scratch_count(const IntegerShape *shape, const Team *team);

// Falls back from quads to pairs where too many weights would saturate. Results are the same.
void integer_pack(const IntegerShape *shape, Team *team, const Matrix *matrix, float *packed,
                  float *scratch);
IntegerShape integer_packed_shape(const float *packed);

// ---- Left sides

typedef struct {
    size_t rows;
    const void *data;
    DataType type;             // float32, int8 or uint8
    Conditioning conditioning; // of floats
    // Bytes stand for (byte - zero) * scale. Row i has zero i % zero_count, or 0 if there is none.
    const void *zeros;
    size_t zero_count;
    float scale;
} IntegerRows;

typedef struct {
    const float *levels;
    size_t stride;
    const RowScale *scales;
    const float *transposed; // filled only for an arithmetic that has outliers
    size_t transposed_stride;
} IntegerLeft;

// The result lies in the scratch, which takes this many floats. Columns do not matter.
size_t integer_left_scratch_count(const IntegerShape *shape, size_t rows, const Team *team);
IntegerLeft integer_left(const IntegerShape *shape, Team *team, const IntegerRows *rows,
                         float *scratch);

// The product of the two, into a dense `out`. For a matrix of bytes the caller adds the scales and
// the zero points, from which it takes 128 for uint8.
Product integer_product(const IntegerShape *shape, const IntegerLeft *left, const float *packed,
                        float *out);
