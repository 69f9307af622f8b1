// Brings the spellings of quantized products into the one form that projection.c looks for, and
// keeps constant folding from turning their weights into floats.
#include "ops/neural/rotation.h"
#include "ops/operator.h"
#include "passes/fold.h"
#include "passes/rules/rules.h"
#include "passes/simplify.h"
#include "runtime/projection.h"
#include "runtime/tune.h"

enum { X, MATRIX, TARGET, SCALE };

static const Pattern ROTATION[] =
    PATTERN(OP("Reshape", OP("MatMul", OP("Reshape", ANY(X)), CONSTANT(MATRIX)), ANY(TARGET)));
static const Pattern SCALED_BYTES[] =
    PATTERN(OP("Mul", OP("Cast", CONSTANT(MATRIX)), CONSTANT(SCALE)));

static bool is_hadamard(const Weight *matrix) {
    if (matrix->type != TYPE_FLOAT32 || matrix->rank != 2 || matrix->dims[0] != matrix->dims[1] ||
        !is_rotation_block(matrix->dims[0]))
        return false;
    size_t block = (size_t)matrix->dims[0];
    float row[WIDEST_ROTATION];
    for (size_t i = 0; i < block; i++) {
        weight_read(matrix, i * block, block, row);
        for (size_t j = 0; j < block; j++)
            if (row[j] != rotation_entry(block, i, j)) return false;
    }
    return true;
}

static bool restores_shape(const Node *reshape, const Value *x) {
    const Node *shape = reshape->inputs[1]->producer;
    if (node_is(shape, "Shape") && shape->inputs[0] == x && shape->attribute_count == 0)
        return true;
    int rank = x->fact.rank;
    return rank > 0 && reshape->outputs[0]->fact.rank == rank &&
           restores_leading_dims(reshape, x, rank);
}

static Status raise_rotation(Sweep *sweep, Node *node) {
    Match match;
    if (!match_shared(ROTATION, node_output(node, 0), &match) ||
        !is_hadamard(match.values[MATRIX]->weight) || !restores_shape(node, match.values[X]))
        return OK;
    Builder b = builder_before(node);
    Node *rotate = emit_node(&b, MACHINE_DOMAIN, "Rotate", VALUES(match.values[X]), 1,
                             ATTRS(INT_ATTR("block", match.values[MATRIX]->weight->dims[0])));
    TRY(b.status);
    return sweep_replace(sweep, node, &b, VALUES(rotate->outputs[0]));
}

// Before opset 13, DequantizeLinear has no scale per column.
static Status raise_scaled_bytes(Sweep *sweep, Node *node) {
    Match match;
    if (!match_shared(SCALED_BYTES, node_output(node, 0), &match) ||
        !fact_is_float(node->outputs[0], 2) || !byte_matrix(match.values[MATRIX]))
        return OK;
    Weight scale = *match.values[SCALE]->weight;
    int axis = scale.rank == 2 && scale.dims[1] == 1 ? 0 : 1, own_axis = scale.rank == 2 ? axis : 0;
    Dim count = (Dim)weight_count(&scale);
    if (scale.rank == 0 || count != scale.dims[own_axis] ||
        count != match.values[MATRIX]->weight->dims[axis])
        return OK;
    scale.rank = 1;
    scale.dims[0] = count;
    scale.strides[0] = scale.strides[own_axis];
    Builder b = builder_before(node);
    Value *result =
        emit(&b, "DequantizeLinear", VALUES(match.values[MATRIX], emit_weight(&b, nullptr, scale)),
             ATTRS(INT_ATTR("axis", axis)));
    return sweep_replace(sweep, node, &b, VALUES(result));
}

static bool widens_bytes(const Node *node) {
    return (node_is(node, "DequantizeLinear") || node_is(node, "Cast")) &&
           byte_matrix(node_input(node, 0)) && node_output(node, 0);
}

static Status raise_or_fold(Sweep *sweep, Node *node) {
    if (node_is(node, "Reshape")) TRY(raise_rotation(sweep, node));
    if (node_is(node, "Mul")) TRY(raise_scaled_bytes(sweep, node));
    bool awaits_scale = node_is(node, "Cast") && widens_bytes(node) &&
                        node_is(value_sole_reader(node->outputs[0]), "Mul");
    return !node->graph || awaits_scale ? OK : fold_for_running(sweep, node);
}

static Status raise_and_keep_bytes(Sweep *sweep, Node *node) {
    return node_is(node, "DequantizeLinear") && widens_bytes(node) ? OK
                                                                   : raise_or_fold(sweep, node);
}

Status simplify_quantized(Model *model, Precision precision) {
    return simplify_model(model, runs_on_int8(precision) ? raise_and_keep_bytes : raise_or_fold);
}

static Status find_widening(Graph *graph, void *found) {
    for (const Node *node = graph->first; node; node = node->next)
        *(bool *)found |= widens_bytes(node);
    return OK;
}

Status fold_unused_bytes(Model *model, bool *found) {
    *found = false;
    TRY(graph_walk(model->graph, find_widening, found));
    return *found ? fold_constants(model, FOLD_FOR_RUNNING) : OK;
}
