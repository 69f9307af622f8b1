// Recognises products with a constant matrix, float or quantized.
#pragma once

#include "runtime/plan.h"

enum { MAX_PROJECTION_NODES = 6 };

// The members mean what the inputs of IntegerLinear do; Linear has only some.
typedef struct {
    bool is_integer;
    int64_t rotation;
    Value *input, *shift, *scale;
    Weight weight; // [depth, columns]
    Value *weight_scale, *weight_zero, *bias;
    // The nodes that it replaces, in order. Those before them are left for others to read.
    Node *nodes[MAX_PROJECTION_NODES];
    int count;
} Projection;

// Whether one starts at this node, which is then a MatMul, a Gemm or a MatMulInteger.
bool find_projection(Node *node, Precision precision, Projection *projection);

// The node after its last, if nothing else reads the result so far.
Node *projection_reader(const Projection *projection);

static inline Value *projection_result(const Projection *projection) {
    return projection->nodes[projection->count - 1]->outputs[0];
}

// Makes that reader its last node.
static inline void projection_absorb_reader(Projection *projection) {
    Node *reader = projection_reader(projection);
    projection->nodes[projection->count++] = reader;
}

// Whether it is a float32 constant of shape [length].
bool is_constant_vector(const Value *value, Dim length);

// The constant, if it is a matrix of int8 or uint8; or nullptr.
const Weight *byte_matrix(const Value *value);

static inline bool runs_on_int8(Precision precision) {
    return precision == PRECISION_AS_WRITTEN || precision == PRECISION_INT8;
}
