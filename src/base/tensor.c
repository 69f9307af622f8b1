#include "base/tensor.h"

#include <inttypes.h>
#include <stdio.h>

typedef enum { OTHER, FLOATING, INTEGER } TypeKind;

typedef struct {
    const char *name;
    size_t bits;
    TypeKind kind;
} TypeTraits;

static const TypeTraits TRAITS[] = {
    [TYPE_UNDEFINED] = {"unknown", 0, OTHER},
    [TYPE_FLOAT32] = {"float32", 32, FLOATING},
    [TYPE_UINT8] = {"uint8", 8, INTEGER},
    [TYPE_INT8] = {"int8", 8, INTEGER},
    [TYPE_UINT16] = {"uint16", 16, INTEGER},
    [TYPE_INT16] = {"int16", 16, INTEGER},
    [TYPE_INT32] = {"int32", 32, INTEGER},
    [TYPE_INT64] = {"int64", 64, INTEGER},
    [TYPE_STRING] = {"string", sizeof(Span) * 8, OTHER},
    [TYPE_BOOL] = {"bool", 8, OTHER},
    [TYPE_FLOAT16] = {"float16", 16, FLOATING},
    [TYPE_FLOAT64] = {"float64", 64, FLOATING},
    [TYPE_UINT32] = {"uint32", 32, INTEGER},
    [TYPE_UINT64] = {"uint64", 64, INTEGER},
    [TYPE_COMPLEX64] = {"complex64", 64, OTHER},
    [TYPE_COMPLEX128] = {"complex128", 128, OTHER},
    [TYPE_BFLOAT16] = {"bfloat16", 16, FLOATING},
    [TYPE_FLOAT8_E4M3FN] = {"float8e4m3fn", 8, OTHER},
    [TYPE_FLOAT8_E4M3FNUZ] = {"float8e4m3fnuz", 8, OTHER},
    [TYPE_FLOAT8_E5M2] = {"float8e5m2", 8, OTHER},
    [TYPE_FLOAT8_E5M2FNUZ] = {"float8e5m2fnuz", 8, OTHER},
    [TYPE_UINT4] = {"uint4", 4, OTHER},
    [TYPE_INT4] = {"int4", 4, OTHER},
    [TYPE_FLOAT4_E2M1] = {"float4e2m1", 4, OTHER},
    [TYPE_FLOAT8_E8M0] = {"float8e8m0", 8, OTHER},
    [TYPE_UINT2] = {"uint2", 2, OTHER},
    [TYPE_INT2] = {"int2", 2, OTHER},
};

static const TypeTraits *traits(DataType type) {
    return &TRAITS[(size_t)type < COUNT_OF(TRAITS) ? type : TYPE_UNDEFINED];
}

const char *type_name(DataType type) {
    return traits(type)->name;
}

size_t type_bits(DataType type) {
    return traits(type)->bits;
}

size_t type_size(DataType type) {
    return traits(type)->bits / 8;
}

bool type_is_float(DataType type) {
    return traits(type)->kind == FLOATING;
}

bool type_is_integer(DataType type) {
    return traits(type)->kind == INTEGER;
}

bool tensor_is_sized(const Tensor *tensor) {
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->dims[i] < 0) return false;
    return tensor->rank != RANK_UNKNOWN;
}

bool tensor_same_shape(const Tensor *a, const Tensor *b) {
    if (a->rank != b->rank || a->rank == RANK_UNKNOWN) return false;
    for (int i = 0; i < a->rank; i++)
        if (!dims_provably_equal(a->dims[i], b->dims[i])) return false;
    return true;
}

Status checked_byte_size(DataType type, int rank, const Dim *dims, size_t *bytes) {
    size_t bits = type_bits(type);
    if (!bits) return fail(ERR_UNSUPPORTED, "element type %d is not supported", (int)type);
    if (rank < 0 || rank > MAX_RANK)
        return fail(ERR_UNSUPPORTED, "a tensor has %d axes; the limit is %d", rank, MAX_RANK);
    bool empty = false;
    for (int i = 0; i < rank; i++) {
        if (dims[i] < 0)
            return fail(ERR_INVALID, "shape %s has a negative size", dims_text(rank, dims).text);
        empty |= dims[i] == 0;
        if (!size_mul(bits, (size_t)MAX(dims[i], 1), &bits) || bits / 8 > MAX_TENSOR_BYTES)
            return fail(ERR_UNSUPPORTED, "a %s tensor of shape %s is past the limit of 1 TiB",
                        type_name(type), dims_text(rank, dims).text);
    }
    *bytes = empty ? 0 : ceil_div(bits, 8);
    return OK;
}

ShapeText dims_text(int rank, const Dim *dims) {
    if (rank == RANK_UNKNOWN) return (ShapeText){"[...]"};
    ShapeText shape = {"["};
    size_t at = 1;
    for (int i = 0; i < MIN(rank, MAX_RANK); i++) {
        char *end = shape.text + at;
        size_t room = sizeof shape.text - at;
        const char *comma = i ? ", " : "";
        at +=
            (size_t)(dim_is_symbolic(dims[i]) ? snprintf(end, room, "%s?", comma)
                                              : snprintf(end, room, "%s%" PRId64, comma, dims[i]));
    }
    shape.text[at] = ']';
    return shape;
}
