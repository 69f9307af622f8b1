// Shorthands for writing arithmetic as nodes.
#pragma once

#include <float.h>

#include "graph/builder.h"

// An operator without attributes. `b` is NULL for one that takes one input.
static inline Value *apply(Builder *builder, const char *op_type, Value *a, Value *b) {
    return emit(builder, op_type, b ? VALUES(a, b) : VALUES(a), NO_ATTRS);
}

static inline Value *apply_number(Builder *builder, const char *op_type, Value *x, float number) {
    return apply(builder, op_type, x, emit_float(builder, number));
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

// A bool mask as numbers to add to attention scores. A masked key gets the lowest float and not
// minus infinity, so that a row with every key masked gives no NaN.
static inline Value *additive_mask(Builder *builder, Value *mask) {
    Value *kept = emit_float(builder, 0), *masked = emit_float(builder, -FLT_MAX);
    return emit(builder, "Where", VALUES(mask, kept, masked), NO_ATTRS);
}
