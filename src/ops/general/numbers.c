#include "ops/general/numbers.h"

#include <math.h>

#include "base/half.h"
#include "kernels/kernels.h"

typedef int16_t LooseInt16 __attribute__((aligned(1), may_alias));
typedef uint16_t LooseUint16 __attribute__((aligned(1), may_alias));
typedef int32_t LooseInt32 __attribute__((aligned(1), may_alias));
typedef uint32_t LooseUint32 __attribute__((aligned(1), may_alias));
typedef int64_t LooseInt64 __attribute__((aligned(1), may_alias));
typedef float LooseFloat __attribute__((aligned(1), may_alias));
typedef double LooseDouble __attribute__((aligned(1), may_alias));

// Unlike type_is_float, this folds away for a constant.
static SPECIALIZED bool is_real(DataType type) {
    return type == TYPE_FLOAT32 || type == TYPE_FLOAT64 || type == TYPE_FLOAT16 ||
           type == TYPE_BFLOAT16;
}

static SPECIALIZED int64_t load_integer(DataType type, const void *from, size_t i) {
    switch (type) {
    case TYPE_BOOL: return ((const uint8_t *)from)[i] != 0;
    case TYPE_UINT8: return ((const uint8_t *)from)[i];
    case TYPE_INT8: return ((const int8_t *)from)[i];
    case TYPE_UINT16: return ((const LooseUint16 *)from)[i];
    case TYPE_INT16: return ((const LooseInt16 *)from)[i];
    case TYPE_UINT32: return ((const LooseUint32 *)from)[i];
    case TYPE_INT32: return ((const LooseInt32 *)from)[i];
    default: return ((const LooseInt64 *)from)[i];
    }
}

static SPECIALIZED void store_integer(DataType type, void *to, size_t i, int64_t value) {
    switch (type) {
    case TYPE_BOOL: ((uint8_t *)to)[i] = value != 0; break;
    case TYPE_UINT8:
    case TYPE_INT8: ((uint8_t *)to)[i] = (uint8_t)value; break;
    case TYPE_UINT16:
    case TYPE_INT16: ((LooseUint16 *)to)[i] = (uint16_t)value; break;
    case TYPE_UINT32:
    case TYPE_INT32: ((LooseUint32 *)to)[i] = (uint32_t)value; break;
    default: ((LooseInt64 *)to)[i] = value;
    }
}

// The next two set the last bit of an inexact result, so that rounding it again to a narrower
// type gives what rounding once would.
static float real_rounded_to_odd(double value) {
    float nearest = (float)value;
    if (nearest == value || isnan(value)) return nearest;
    uint32_t toward_zero = float_bits(nearest) - (fabsf(nearest) > fabs(value));
    return float_from_bits(toward_zero | 1);
}

static double integer_rounded_to_odd(int64_t value, bool is_unsigned) {
    bool negative = !is_unsigned && value < 0;
    uint64_t magnitude = negative ? -(uint64_t)value : (uint64_t)value;
    if (magnitude >> 53 && magnitude & 0x7ff) magnitude = (magnitude & ~UINT64_C(0x7ff)) | 0x800;
    return negative ? -(double)magnitude : (double)magnitude;
}

static SPECIALIZED float load_single(DataType type, const void *from, size_t i) {
    switch (type) {
    case TYPE_FLOAT32: return ((const LooseFloat *)from)[i];
    case TYPE_FLOAT64: return (float)((const LooseDouble *)from)[i];
    case TYPE_FLOAT16: return float16_to_float(((const LooseUint16 *)from)[i]);
    case TYPE_BFLOAT16: return bfloat16_to_float(((const LooseUint16 *)from)[i]);
    case TYPE_UINT64: return (float)(uint64_t)load_integer(type, from, i);
    case TYPE_INT64:
    case TYPE_UINT32: return (float)load_integer(type, from, i);
    default: return (float)(int32_t)load_integer(type, from, i);
    }
}

static SPECIALIZED double load_real(DataType type, const void *from, size_t i) {
    if (type == TYPE_FLOAT64) return ((const LooseDouble *)from)[i];
    if (is_real(type)) return load_single(type, from, i);
    int64_t value = load_integer(type, from, i);
    return type == TYPE_UINT64 ? (double)(uint64_t)value : (double)value;
}

static SPECIALIZED float load_for_half(DataType type, const void *from, size_t i) {
    if (type == TYPE_FLOAT32) return load_single(type, from, i);
    if (is_real(type)) return real_rounded_to_odd(load_real(type, from, i));
    return real_rounded_to_odd(
        integer_rounded_to_odd(load_integer(type, from, i), type == TYPE_UINT64));
}

static SPECIALIZED int64_t truncate_real(double value, bool is_unsigned) {
    if (__builtin_expect(fabs(value) < 0x1p63, 1)) return (int64_t)value;
    if (isnan(value)) return 0;
    if (value < 0) return INT64_MIN;
    if (!is_unsigned) return INT64_MAX;
    return (int64_t)(value < 0x1p64 ? (uint64_t)value : UINT64_MAX);
}

static SPECIALIZED void convert_loop(DataType from_type, const void *restrict from,
                                     DataType to_type, void *restrict to, size_t count) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        if (to_type == TYPE_FLOAT32)
            ((LooseFloat *)to)[i] = load_single(from_type, from, i);
        else if (to_type == TYPE_FLOAT64)
            ((LooseDouble *)to)[i] = load_real(from_type, from, i);
        else if (to_type == TYPE_FLOAT16)
            ((LooseUint16 *)to)[i] = float16_from_float(load_for_half(from_type, from, i));
        else if (to_type == TYPE_BFLOAT16)
            ((LooseUint16 *)to)[i] = bfloat16_from_float(load_for_half(from_type, from, i));
        else if (!is_real(from_type))
            store_integer(to_type, to, i, load_integer(from_type, from, i));
        else if (to_type == TYPE_BOOL && from_type == TYPE_FLOAT32)
            ((uint8_t *)to)[i] = load_single(from_type, from, i) != 0;
        else if (to_type == TYPE_BOOL)
            ((uint8_t *)to)[i] = load_real(from_type, from, i) != 0;
        else
            store_integer(to_type, to, i,
                          truncate_real(load_real(from_type, from, i), to_type == TYPE_UINT64));
    }
}

typedef struct {
    const void *from;
    void *to;
    size_t count;
} Conversion;

static SPECIALIZED void convert_pair(DataType hub, bool into_hub, DataType other, Conversion job) {
    convert_loop(into_hub ? other : hub, job.from, into_hub ? hub : other, job.to, job.count);
}

static SPECIALIZED void convert_at_hub(DataType hub, bool into_hub, DataType other,
                                       Conversion job) {
    switch (other) {
    case TYPE_BOOL: convert_pair(hub, into_hub, TYPE_BOOL, job); break;
    case TYPE_UINT8: convert_pair(hub, into_hub, TYPE_UINT8, job); break;
    case TYPE_INT8: convert_pair(hub, into_hub, TYPE_INT8, job); break;
    case TYPE_UINT16: convert_pair(hub, into_hub, TYPE_UINT16, job); break;
    case TYPE_INT16: convert_pair(hub, into_hub, TYPE_INT16, job); break;
    case TYPE_UINT32: convert_pair(hub, into_hub, TYPE_UINT32, job); break;
    case TYPE_INT32: convert_pair(hub, into_hub, TYPE_INT32, job); break;
    case TYPE_UINT64: convert_pair(hub, into_hub, TYPE_UINT64, job); break;
    case TYPE_INT64: convert_pair(hub, into_hub, TYPE_INT64, job); break;
    case TYPE_FLOAT16: convert_pair(hub, into_hub, TYPE_FLOAT16, job); break;
    case TYPE_BFLOAT16: convert_pair(hub, into_hub, TYPE_BFLOAT16, job); break;
    case TYPE_FLOAT32: convert_pair(hub, into_hub, TYPE_FLOAT32, job); break;
    default: convert_pair(hub, into_hub, TYPE_FLOAT64, job);
    }
}

// Only conversions to and from the three hub types have loops of their own.
static bool convert_directly(DataType from_type, DataType to_type, Conversion job) {
    if (from_type == to_type)
        copy_bytes(job.to, job.from, job.count * type_size(to_type));
    else if (from_type == TYPE_FLOAT16 && to_type == TYPE_FLOAT32)
        kernels()->from_float16(job.from, job.to, job.count);
    else if (from_type == TYPE_FLOAT32 && to_type == TYPE_FLOAT16)
        kernels()->to_float16(job.from, job.to, job.count);
    else if (to_type == TYPE_FLOAT32)
        convert_at_hub(TYPE_FLOAT32, true, from_type, job);
    else if (to_type == TYPE_INT64)
        convert_at_hub(TYPE_INT64, true, from_type, job);
    else if (to_type == TYPE_FLOAT64)
        convert_at_hub(TYPE_FLOAT64, true, from_type, job);
    else if (from_type == TYPE_FLOAT32)
        convert_at_hub(TYPE_FLOAT32, false, to_type, job);
    else if (from_type == TYPE_INT64)
        convert_at_hub(TYPE_INT64, false, to_type, job);
    else if (from_type == TYPE_FLOAT64)
        convert_at_hub(TYPE_FLOAT64, false, to_type, job);
    else if (from_type == TYPE_UINT64 && to_type == TYPE_BFLOAT16)
        convert_pair(TYPE_UINT64, false, TYPE_BFLOAT16, job); // no hub holds it exactly
    else
        return false;
    return true;
}

void convert_numbers(DataType from_type, const void *from, DataType to_type, void *to,
                     size_t count) {
    if (convert_directly(from_type, to_type, (Conversion){from, to, count})) return;
    bool as_real = is_real(from_type) || (from_type == TYPE_UINT64 && is_real(to_type));
    DataType hub = as_real ? TYPE_FLOAT64 : TYPE_INT64;
    size_t from_size = type_size(from_type), to_size = type_size(to_type);
    for (size_t first = 0; first < count; first += CHUNK) {
        Chunk wide;
        size_t part = MIN(count - first, CHUNK);
        convert_directly(from_type, hub,
                         (Conversion){(const char *)from + first * from_size, &wide, part});
        convert_directly(hub, to_type, (Conversion){&wide, (char *)to + first * to_size, part});
    }
}
