// Finds matrices and normalisations by structure, in graphs as any exporter wrote them.
#include <math.h>

#include "passes/quantize/matrices.h"

enum { MAX_STEPS_BACK = 8 };
// A product with few outputs for its inputs, such as a classifier's, and a short table, such as
// that of positions, hold too few bytes to pay for their error.
enum { MIN_DEPTH = 8, FEW_OUTPUTS = 64, MIN_TABLE_ROWS = 2048 };

// ---- Constants

typedef struct {
    Value *origin;
    Weight view;
    bool transposed;
} Resolved;

static bool swaps_two_axes(const Node *transpose) {
    const Attribute *order = node_attribute(transpose, "perm", ATTRIBUTE_INTS);
    return !order || (order->count == 2 && order->integers[0] == 1 && order->integers[1] == 0);
}

static const Weight *stored_weight(const Value *value) {
    const Attribute *given = node_is(value->producer, "Constant")
                                 ? node_attribute(value->producer, "value", ATTRIBUTE_TENSOR)
                                 : nullptr;
    return given ? given->tensor : value_constant(value);
}

// Follows a float32 value back to a constant, through the nodes that only present it another way.
static bool resolve(Value *value, int rank, Resolved *resolved) {
    bool transposed = false, widened = false;
    for (int step = 0; value && step < MAX_STEPS_BACK; step++) {
        const Weight *weight = stored_weight(value);
        if (weight) {
            Weight view = weight_as_float32(*weight);
            bool is_float = widened ? type_is_float(weight->type) : weight->type == TYPE_FLOAT32;
            if (!is_float || weight->rank != rank || !weight_count(weight)) return false;
            *resolved = (Resolved){value, view, transposed};
            return true;
        }
        const Node *node = value->producer;
        if (node_is(node, "Transpose") && rank == 2 && swaps_two_axes(node))
            transposed = !transposed;
        else if (node_is(node, "Cast") && node_int(node, "to", 0) == TYPE_FLOAT32)
            widened = true;
        else if (!node_is(node, "Identity"))
            return false;
        value = node_input(node, 0);
    }
    return false;
}

bool read_constant_vector(Value *value, size_t length, float *out) {
    Resolved vector;
    if (!resolve(value, 1, &vector) || weight_count(&vector.view) != length) return false;
    weight_read(&vector.view, 0, length, out);
    return true;
}

// ---- Matrices

static bool is_plain_gemm(const Node *node) {
    return node_is(node, "Gemm") && !node_int(node, "transA", 0) &&
           node_float(node, "alpha", 1) == 1 && node_float(node, "beta", 1) == 1;
}

static Status add_reader(Matrices *found, Node *node) {
    bool looks_up = node_is(node, "Gather") && node_int(node, "axis", 0) == 0;
    if (!looks_up && !node_is(node, "MatMul") && !is_plain_gemm(node)) return OK;
    Resolved constant;
    if (!node_output(node, 0) || !node_input(node, looks_up ? 1 : 0) ||
        !resolve(node_input(node, looks_up ? 0 : 1), 2, &constant))
        return OK;
    bool transposed = constant.transposed != (looks_up || node_int(node, "transB", 0));
    Matrix **known = &found->by_origin[2 * (size_t)constant.origin->id + transposed];
    if (!*known) {
        TRY_ALLOC(*known = arena_new(&found->arena, Matrix, 1));
        **known = (Matrix){constant.origin,
                           transposed ? weight_transposed(constant.view) : constant.view};
        TRY(arena_push(&found->arena, &found->matrices, *known));
    }
    ++*(looks_up ? &(*known)->lookups : &(*known)->products);
    return arena_push(&found->arena, &found->readers, (Reader){node, *known});
}

static Status add_readers(Graph *graph, void *found) {
    for (Node *node = graph->first; node; node = node->next) TRY(add_reader(found, node));
    return OK;
}

Status find_matrices(const Model *model, Matrices *found) {
    found->by_origin = arena_new(&found->arena, Matrix *, 2 * (size_t)model->value_count);
    TRY_ALLOC(found->by_origin);
    return graph_walk(model->graph, add_readers, found);
}

bool matrix_suits_int8(const Matrix *matrix) {
    size_t depth = matrix_depth(matrix);
    size_t min_width = matrix->products ? MIN(depth / 4, FEW_OUTPUTS) : MIN_TABLE_ROWS;
    return depth >= MIN_DEPTH && matrix_width(matrix) >= min_width;
}

// ---- Normalisations. Any shift and spread give the same product, so a wrong guess costs accuracy
// at worst, and the nodes before the gain need not be checked.

// For a node of that operator with one constant vector, copies it and returns the other operand.
static Value *beside_vector(const Node *node, const char *op_type, size_t length, float *vector) {
    for (int i = 0; i < 2 && node_is(node, op_type); i++)
        if (read_constant_vector(node_input(node, i), length, vector))
            return node_input(node, 1 - i);
    return nullptr;
}

// Steps back over the nodes that pick or regroup rows, or multiply them all by `*factor`.
static const Node *origin_of_rows(const Value *rows, float *factor) {
    for (int step = 0; rows && step < MAX_STEPS_BACK; step++) {
        const Node *node = rows->producer;
        Resolved scalar;
        float number;
        if (node_is(node, "Mul") && resolve(node_input(node, 1), 0, &scalar)) {
            weight_read(&scalar.view, 0, 1, &number);
            *factor *= number;
        } else if (!node_is(node, "Reshape") && !node_is(node, "Flatten") &&
                   !node_is(node, "Identity") && !node_is(node, "Cast") &&
                   !node_is(node, "Slice") && !node_is(node, "Gather")) {
            return node;
        }
        rows = node_input(node, 0);
    }
    return nullptr;
}

Status find_normalization(Value *input, Arena *arena, Basis *basis) {
    size_t depth = basis->depth;
    float factor = 1, *gain = arena_new(arena, float, depth),
          *bias = arena_new(arena, float, depth);
    TRY_ALLOC(gain && bias);
    const Node *node = origin_of_rows(input, &factor);
    if (!node) return OK;
    bool has_gain, has_bias;
    if (node_is(node, "LayerNormalization") || node_is(node, "RMSNormalization")) {
        has_gain = read_constant_vector(node_input(node, 1), depth, gain);
        has_bias = read_constant_vector(node_input(node, 2), depth, bias);
    } else {
        const Value *scaled = beside_vector(node, "Add", depth, bias);
        has_bias = scaled != nullptr;
        has_gain = beside_vector(scaled ? scaled->producer : node, "Mul", depth, gain) != nullptr;
    }
    if (!has_gain) return OK;
    for (size_t k = 0; k < depth; k++) gain[k] = fabsf(gain[k]), bias[k] *= factor;
    basis->spread = gain;
    basis->shift = has_bias ? bias : nullptr;
    return OK;
}
