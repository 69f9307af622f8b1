// Matrix products of any size: blocking, packing and threads around the tiles.
#pragma once

#include "base/team.h"
#include "base/weight.h"
#include "kernels/kernels.h"

typedef struct {
    size_t first, count;
} Range;

// Part `index` of `parts` nearly equal ones, cut at multiples of `unit`.
static inline Range share_of(size_t total, size_t unit, size_t index, size_t parts) {
    size_t units = ceil_div(total, unit), first = units * index / parts * unit;
    return (Range){first, MIN(units * (index + 1) / parts * unit, total) - first};
}

// The right side of a product where it lies, at any alignment.
typedef struct {
    const void *data;
    DataType type;                    // any float type
    size_t row_stride, column_stride; // in elements
    const float *panels;              // from matrix_pack, and then read instead; may be nullptr
} Matrix;

// The last two axes of a weight.
static inline Matrix matrix_of(const Weight *weight) {
    const int64_t *strides = weight->strides + weight->rank - 2;
    return (Matrix){weight->data, weight->stored_type, (size_t)strides[0], (size_t)strides[1]};
}

// How many floats the panels of a [depth, columns] matrix take.
static inline size_t packed_count(const Kernels *table, size_t depth, size_t columns) {
    return depth * round_up(columns, table->panel_width);
}

void matrix_pack(const Kernels *table, Team *team, const Matrix *matrix, size_t depth,
                 size_t columns, float *panels);

// A part of it, into panels that lie panel_stride floats apart.
void matrix_pack_piece(const Kernels *table, const Matrix *matrix, Range depth, Range columns,
                       float *panels, size_t panel_stride);

// out = epilogue(left * right). Strides count floats.
typedef struct {
    const float *left;
    size_t left_stride;
    Matrix right;
    size_t columns;
    float *out;
    size_t out_stride;
    Epilogue epilogue;
    Outliers outliers; // with the first panel's list, and the first row
} Product;

// Products whose left sides are all [rows, depth], to run as one job.
typedef struct {
    const Product *items;
    size_t count, rows, depth; // the depth counts elements of 32 bits
    Arithmetic arithmetic;     // any but float32 needs its right sides packed
} Products;

// The bytes of scratch, aligned to a cache line, that products_run needs.
size_t products_scratch_size(const Products *products, const Team *team);
void products_run(const Kernels *table, Team *team, const Products *products, void *scratch);
