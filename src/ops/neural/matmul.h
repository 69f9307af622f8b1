// The shapes of a batched matrix product, for floats and integers alike.
#pragma once

#include "kernels/product.h"

Status describe_matmul(const Tensor *a, const Tensor *b, DataType type, Tensor *y);

typedef struct {
    size_t batches, rows, depth, columns;
    int batch_rank;
    const Dim *batch_dims;
} MatMulSizes;

// Batches that share one right side count as more rows of a single one.
MatMulSizes matmul_sizes(const Tensor *a, const Tensor *b, const Tensor *y);

// Where an operand, which may be broadcast, has its matrix for one batch; in elements.
size_t batch_offset(const MatMulSizes *sizes, const Weight *operand, size_t batch);
Matrix batch_matrix(const MatMulSizes *sizes, const Weight *right, size_t batch);
