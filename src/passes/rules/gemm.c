// A Gemm between Reshapes that flatten and restore the leading axes is a MatMul and an Add. That
// is how PyTorch writes GPT-2's projections.
#include "passes/rules/rules.h"

enum { X, FLAT, WEIGHT, PRODUCT };

static const Pattern FLATTENED_GEMM[] = PATTERN(
    OP("Reshape", NAMED(PRODUCT, OP("Gemm", NAMED(FLAT, OP("Reshape", ANY(X))), ANY(WEIGHT)))));

Status unflatten_gemm(Sweep *sweep, Node *node) {
    Match match;
    if (!match_pattern(FLATTENED_GEMM, node_output(node, 0), &match)) return OK;
    Value *x = match.values[X], *weight = match.values[WEIGHT], *result = node->outputs[0];
    const Node *gemm = match.values[PRODUCT]->producer;
    Value *bias = node_input(gemm, 2);
    int rank = x->fact.rank;
    bool is_stored = value_constant(weight) || node_is(weight->producer, "DequantizeLinear");
    if (!is_stored || rank < 2 || !fact_is_float(result, rank) ||
        !restores_leading_dims(node, x, rank - 1) ||
        !dims_provably_equal(fact_dim(x, -1), fact_dim(match.values[FLAT], 1)) ||
        node_int(gemm, "transA", 0) || node_float(gemm, "alpha", 1) != 1 ||
        (bias && (bias->fact.rank > 1 || node_float(gemm, "beta", 1) != 1)))
        return OK;

    Builder b = builder_before(node);
    if (node_int(gemm, "transB", 0)) weight = emit(&b, "Transpose", VALUES(weight), NO_ATTRS);
    result = apply(&b, "MatMul", x, weight);
    if (bias) result = apply(&b, "Add", result, bias);
    return sweep_replace(sweep, node, &b, VALUES(result));
}
