// Conversion between the types of numbers, bool among them.
//
// Floats round once, to the nearest even. On their way to an integer they lose their fraction and
// saturate at 64 bits, with NaN as 0; integers then wrap.
#pragma once

#include "ops/general/walk.h"

// Converted pieces of this many elements stay in the first-level cache.
enum { CHUNK = 256 };

// Room for a chunk in any of the types that arithmetic is done in.
typedef union {
    float singles[CHUNK];
    double reals[CHUNK];
    int64_t integers[CHUNK];
} Chunk;

// Neither side needs to be aligned.
void convert_numbers(DataType from_type, const void *from, DataType to_type, void *to,
                     size_t count);

// The type that arithmetic on a type is done in: float32, float64, int64 or uint64.
static inline DataType working_type(DataType type) {
    if (type == TYPE_FLOAT32 || type == TYPE_FLOAT16 || type == TYPE_BFLOAT16) return TYPE_FLOAT32;
    return type == TYPE_FLOAT64 || type == TYPE_UINT64 ? type : TYPE_INT64;
}

// The same, with every float as float64.
static inline DataType widest_type(DataType type) {
    return working_type(type) == TYPE_FLOAT32 ? TYPE_FLOAT64 : working_type(type);
}

static inline void *element_at(const Tensor *tensor, size_t index) {
    return (char *)tensor->data + index * type_size(tensor->type);
}

static inline double real_at(const Tensor *tensor, size_t index) {
    if (tensor->type == TYPE_FLOAT32) {
        float single;
        memcpy(&single, (const char *)tensor->data + index * sizeof single, sizeof single);
        return single;
    }
    double value;
    convert_numbers(tensor->type, element_at(tensor, index), TYPE_FLOAT64, &value, 1);
    return value;
}

static inline int64_t integer_at(const Tensor *tensor, size_t index) {
    int64_t value;
    convert_numbers(tensor->type, element_at(tensor, index), TYPE_INT64, &value, 1);
    return value;
}
