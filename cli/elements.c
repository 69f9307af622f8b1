// Single elements of tensors.
#include <math.h>
#include <stdckdint.h>

#include "output.h"
#include "process.h"
#include "tensors.h"

size_t element_count(const sard_tensor *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (ckd_mul(&count, count, (size_t)tensor->shape[axis]))
            die(EXIT_FAILED, "the tensor '%s' is too large", tensor->name);
    return count;
}

// A 16-bit float has a sign, an exponent, and `fraction_bits` more.
static double widen(uint16_t bits, int fraction_bits) {
    int top = 0x7fff >> fraction_bits, exponent = (bits & 0x7fff) >> fraction_bits;
    int one = 1 << fraction_bits, fraction = bits & (one - 1);
    int scale = (exponent ? exponent : 1) - top / 2 - fraction_bits;
    double magnitude = ldexp(exponent ? one + fraction : fraction, scale);
    if (exponent == top) magnitude = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -magnitude : magnitude;
}

// Their bits rise with their magnitudes, so a binary search finds the nearest.
static uint16_t narrow(double number, int fraction_bits) {
    if (isnan(number)) return 0x7fff;
    uint16_t infinity = (uint16_t)(0x7fff >> fraction_bits << fraction_bits), below = 0;
    double magnitude = fabs(number);
    for (uint16_t bit = 0x4000; bit; bit >>= 1)
        if ((below | bit) <= infinity && widen(below | bit, fraction_bits) <= magnitude)
            below |= bit;
    double under = magnitude - widen(below, fraction_bits);
    double over = widen(below + 1, fraction_bits) - magnitude;
    bool rounds_up = over < under || (over == under && below % 2);
    return (uint16_t)((signbit(number) ? 0x8000 : 0) | (below + rounds_up));
}

enum { FLOAT16_FRACTION = 10, BFLOAT16_FRACTION = 7 };

static bool store_integer(void *element, size_t size, bool is_signed, long double number) {
    long double limit = ldexpl(1, (int)(8 * size) - is_signed);
    if (number != truncl(number) || number >= limit || number < (is_signed ? -limit : 0))
        return false;
    uint64_t bits = number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
    memcpy(element, &bits, size); // ONNX and sard are little-endian
    return true;
}

bool store_element(const sard_tensor *tensor, size_t index, long double number) {
    size_t size = sard_type_size(tensor->type);
    void *element = (char *)tensor->data + index * size;
    switch (tensor->type) {
    case SARD_FLOAT32: *(float *)element = (float)number; return true;
    case SARD_FLOAT64: *(double *)element = (double)number; return true;
    case SARD_FLOAT16: *(uint16_t *)element = narrow((double)number, FLOAT16_FRACTION); return true;
    case SARD_BFLOAT16:
        *(uint16_t *)element = narrow((double)number, BFLOAT16_FRACTION);
        return true;
    case SARD_BOOL: return number <= 1 && store_integer(element, size, false, number);
    case SARD_INT8:
    case SARD_INT16:
    case SARD_INT32:
    case SARD_INT64: return store_integer(element, size, true, number);
    case SARD_UINT8:
    case SARD_UINT16:
    case SARD_UINT32:
    case SARD_UINT64: return store_integer(element, size, false, number);
    default: return false;
    }
}

static long double load_element(const sard_tensor *tensor, size_t index) {
    const void *data = tensor->data;
    switch (tensor->type) {
    case SARD_FLOAT32: return ((const float *)data)[index];
    case SARD_FLOAT64: return ((const double *)data)[index];
    case SARD_FLOAT16: return widen(((const uint16_t *)data)[index], FLOAT16_FRACTION);
    case SARD_BFLOAT16: return widen(((const uint16_t *)data)[index], BFLOAT16_FRACTION);
    case SARD_INT8: return ((const int8_t *)data)[index];
    case SARD_INT16: return ((const int16_t *)data)[index];
    case SARD_INT32: return ((const int32_t *)data)[index];
    case SARD_INT64: return ((const int64_t *)data)[index];
    case SARD_UINT8: return ((const uint8_t *)data)[index];
    case SARD_UINT16: return ((const uint16_t *)data)[index];
    case SARD_UINT32: return ((const uint32_t *)data)[index];
    case SARD_UINT64: return ((const uint64_t *)data)[index];
    default:
        die(EXIT_FAILED, "cannot print '%s', which is %s", tensor->name,
            sard_type_name(tensor->type));
    }
}

void print_element(FILE *stream, const sard_tensor *tensor, size_t index, bool json) {
    sard_type type = tensor->type;
    if (type == SARD_STRING) {
        print_json_string(stream, ((const sard_text *)tensor->data)[index]);
    } else if (type == SARD_BOOL) {
        fputs(((const uint8_t *)tensor->data)[index] ? "true" : "false", stream);
    } else {
        long double number = load_element(tensor, index);
        if (type == SARD_FLOAT32 || type == SARD_FLOAT16 || type == SARD_BFLOAT16 ||
            !isfinite(number))
            print_float(stream, (float)number, json);
        else
            fprintf(stream, type == SARD_FLOAT64 ? "%.17Lg" : "%.0Lf", number);
    }
}
