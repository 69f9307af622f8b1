// Element types, dimensions and dense tensors.
#pragma once

#include "base/error.h"
#include "base/util.h"

// The numbers are those of ONNX. Later types pass through as their number.
typedef enum {
    TYPE_UNDEFINED = 0,
    TYPE_FLOAT32,
    TYPE_UINT8,
    TYPE_INT8,
    TYPE_UINT16,
    TYPE_INT16,
    TYPE_INT32,
    TYPE_INT64,
    TYPE_STRING, // elements are Spans
    TYPE_BOOL,   // one byte each
    TYPE_FLOAT16,
    TYPE_FLOAT64,
    TYPE_UINT32,
    TYPE_UINT64,
    TYPE_COMPLEX64,
    TYPE_COMPLEX128,
    TYPE_BFLOAT16,
    TYPE_FLOAT8_E4M3FN,
    TYPE_FLOAT8_E4M3FNUZ,
    TYPE_FLOAT8_E5M2,
    TYPE_FLOAT8_E5M2FNUZ,
    TYPE_UINT4,
    TYPE_INT4,
    TYPE_FLOAT4_E2M1,
    TYPE_FLOAT8_E8M0,
    TYPE_UINT2,
    TYPE_INT2,
} DataType;

const char *type_name(DataType type);
// Both are 0 for an unknown type, and type_size for a type narrower than a byte.
size_t type_bits(DataType type);
size_t type_size(DataType type);
// float16, bfloat16, float32 or float64.
bool type_is_float(DataType type);
// Signed or unsigned, 8 to 64 bits.
bool type_is_integer(DataType type);

enum { MAX_RANK = 8, RANK_UNKNOWN = -1 };

// A size or, before a run, a symbol. Equal symbols are equal sizes, but DIM_UNKNOWN equals
// nothing. Symbols lie in a range of their own, so that small int64 tensors can hold them too,
// beside ordinary negative numbers.
typedef int64_t Dim;
#define DIM_UNKNOWN (-(INT64_C(1) << 62))
#define DIM_SYMBOL(number) (DIM_UNKNOWN + 1 + (number))

static inline bool dim_is_symbolic(Dim dim) {
    return dim >= DIM_UNKNOWN && dim < DIM_SYMBOL(INT32_MAX);
}

static inline bool dims_provably_equal(Dim a, Dim b) {
    return a == b && a != DIM_UNKNOWN;
}

static inline bool dims_may_be_equal(Dim a, Dim b) {
    return a == b || dim_is_symbolic(a) || dim_is_symbolic(b);
}

// Row-major, dense and aligned for its type. The same struct describes a value before a run:
// then the type may be TYPE_UNDEFINED, the rank RANK_UNKNOWN, dimensions symbolic and data nullptr.
typedef struct {
    DataType type;
    int rank;
    Dim dims[MAX_RANK];
    void *data;
    void *owner;   // the runtime's hold on `data`; nullptr when it is borrowed
    bool is_cache; // inside the runtime only: `data` is not the elements; see ops/cache.h
} Tensor;

// The product of dims[from..to), which must be sizes.
static inline size_t dims_product(const Dim *dims, int from, int to) {
    size_t product = 1;
    for (int i = from; i < to; i++) product *= (size_t)dims[i];
    return product;
}

static inline size_t tensor_count(const Tensor *tensor) {
    return dims_product(tensor->dims, 0, tensor->rank);
}

// Whether the rank and every dimension are known sizes.
bool tensor_is_sized(const Tensor *tensor);
bool tensor_same_shape(const Tensor *a, const Tensor *b);

// Refuses an unknown type, a negative dimension and a size past MAX_TENSOR_BYTES. The limit holds
// for the other dimensions of an empty tensor too, so no partial product can overflow.
#define MAX_TENSOR_BYTES (UINT64_C(1) << 40)
Status checked_byte_size(DataType type, int rank, const Dim *dims, size_t *bytes);

static inline Status tensor_byte_size(const Tensor *tensor, size_t *bytes) {
    return checked_byte_size(tensor->type, tensor->rank, tensor->dims, bytes);
}

// "[2, ?, 768]", returned by value for use inside a message: shape_text(tensor).text.
typedef struct {
    char text[MAX_RANK * 22 + 3];
} ShapeText;
ShapeText dims_text(int rank, const Dim *dims);

static inline ShapeText shape_text(const Tensor *tensor) {
    return dims_text(tensor->rank, tensor->dims);
}
