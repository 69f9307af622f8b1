// A constant tensor where it lies: in a mapping, in the caller's bytes or in an arena.
#pragma once

#include "base/arena.h"
#include "base/tensor.h"

// Strided, possibly unaligned, and possibly stored in another float type than it is read as.
// Types narrower than a byte are always dense.
typedef struct {
    DataType type;        // what readers get
    DataType stored_type; // differs from `type` only when that is float32
    int rank;
    Dim dims[MAX_RANK];
    int64_t strides[MAX_RANK]; // in stored elements, never negative
    const void *data;
    bool mapped; // in a read-only file mapping, whose pages may be given back
} Weight;

// Row-major over `data`. The shape must have passed checked_byte_size.
Weight weight_dense(DataType type, int rank, const Dim *dims, const void *data);
// The same numbers read as float32, for a weight of any type_is_float type.
Weight weight_as_float32(Weight weight);
// Swaps the last two axes.
Weight weight_transposed(Weight weight);
// Keeps `count` positions of an axis, from `start`.
Weight weight_slice(Weight weight, int axis, Dim start, Dim count);

static inline size_t weight_count(const Weight *weight) {
    return dims_product(weight->dims, 0, weight->rank);
}

// The size of a dense copy.
static inline size_t weight_byte_size(const Weight *weight) {
    return ceil_div(weight_count(weight) * type_bits(weight->type), 8);
}

// Row-major and stored as its own type, though perhaps unaligned.
bool weight_is_dense(const Weight *weight);
// Type and shape, with the data only if it can be used in place as a tensor's.
Tensor weight_peek(const Weight *weight);
// A tensor over the weight itself where possible, and otherwise over a copy in the arena.
Status weight_tensor(const Weight *weight, Arena *arena, Tensor *tensor);

// Copies `count` elements in row-major order, starting at element `first`, as `weight->type`.
// For types narrower than a byte, `first` must fall on a byte.
void weight_read(const Weight *weight, size_t first, size_t count, void *out);

// Whether type, shape and every bit of the elements agree, however they are stored.
bool weight_equal(const Weight *a, const Weight *b);

// Gives back the pages of a mapped weight. They return by themselves if it is read again.
void weight_release_pages(const Weight *weight);
