// Shorthands for writing arithmetic as nodes.
#pragma once

#include <float.h>

#include "graph/builder.h"

// An operator without attributes. `b` is nullptr for one that takes one input.
static inline Value *apply(Builder *builder, const char *op_type, Value *a, Value *b) {
    return emit(builder, op_type, b ? VALUES(a, b) : VALUES(a), NO_ATTRS);
}

static inline Value *apply_number(Builder *builder, const char *op_type, Value *x, float number) {
    return apply(builder, op_type, x, emit_float(builder, number));
}

static inline Value *apply_int(Builder *builder, const char *op_type, Value *x, int64_t number) {
    return apply(builder, op_type, x, emit_int(builder, number));
}

static inline Value *choose(Builder *builder, Value *condition, Value *yes, Value *no) {
    return emit(builder, "Where", VALUES(condition, yes, no), NO_ATTRS);
}

// 0, 1, 2, ... up to but not including a scalar.
static inline Value *count_to(Builder *builder, Value *end) {
    Value *zero = emit_int(builder, 0);
    return emit(builder, "Range", VALUES(zero, end, emit_int(builder, 1)), NO_ATTRS);
}

// From each row of a matrix, the columns that the same row of `columns` lists.
static inline Value *pick_in_rows(Builder *builder, Value *matrix, Value *columns) {
    return emit(builder, "GatherElements", VALUES(matrix, columns), ATTRS(INT_ATTR("axis", 1)));
}

static inline Value *cast_to(Builder *builder, Value *x, DataType type) {
    return emit(builder, "Cast", VALUES(x), ATTRS(INT_ATTR("to", type)));
}

static inline Value *insert_axes(Builder *builder, Value *x, IntList axes) {
    return apply(builder, "Unsqueeze", x, emit_ints(builder, axes));
}

static inline Value *transpose(Builder *builder, Value *x, IntList order) {
    return emit(builder, "Transpose", VALUES(x), ATTRS(INTS_ATTR("perm", order)));
}

static inline Value *join(Builder *builder, ValueList parts, int64_t axis) {
    return emit(builder, "Concat", parts, ATTRS(INT_ATTR("axis", axis)));
}

static inline Value *slice_axis(Builder *builder, Value *x, int64_t axis, int64_t from,
                                int64_t to) {
    Value *start = emit_ints(builder, INTS(from)), *end = emit_ints(builder, INTS(to));
    return emit(builder, "Slice", VALUES(x, start, end, emit_ints(builder, INTS(axis))), NO_ATTRS);
}

// The size of one axis, as a scalar.
static inline Value *size_of(Builder *builder, Value *x, int64_t axis) {
    Value *shape = apply(builder, "Shape", x, nullptr);
    return apply(builder, "Gather", shape, emit_int(builder, axis));
}

// A bool mask as numbers to add to attention scores. A masked key gets the lowest float and not
// minus infinity, so that a row with every key masked gives no NaN.
static inline Value *additive_mask(Builder *builder, Value *mask) {
    Value *kept = emit_float(builder, 0), *masked = emit_float(builder, -FLT_MAX);
    return emit(builder, "Where", VALUES(mask, kept, masked), NO_ATTRS);
}
