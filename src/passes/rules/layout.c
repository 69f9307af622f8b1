// Chains of Reshape, Transpose and Expand, brought into the forms that the other rules look for.
#include "ops/operator.h"
#include "passes/rules/rules.h"

enum { X, INNER, TURNED };

static Status replace_by_transpose(Sweep *sweep, Node *node, Value *input, const int64_t *order) {
    Builder b = builder_before(node);
    IntList perm = {order, (size_t)input->fact.rank};
    Value *result = transpose(&b, input, perm);
    return sweep_replace(sweep, node, &b, VALUES(result));
}

Status join_transposes(Sweep *sweep, Node *node) {
    int64_t outer[MAX_RANK], inner[MAX_RANK];
    if (!transpose_order(node, outer) || !transpose_order(node->inputs[0]->producer, inner))
        return OK;
    // Work that is done before a Loop must not move into it.
    if (node->inputs[0]->graph != node->graph) return OK;
    for (int i = 0; i < node->outputs[0]->fact.rank; i++) outer[i] = inner[outer[i]];
    return replace_by_transpose(sweep, node, node->inputs[0]->producer->inputs[0], outer);
}

bool restores_leading_dims(const Node *reshape, const Value *model, int count) {
    const Tensor *target = &reshape->inputs[1]->fact;
    for (int i = 0; i < count; i++) {
        Dim size = fact_dim(model, i);
        bool is_asked = dim_is_symbolic(size) && target->data && target->type == TYPE_INT64 &&
                        ((const Dim *)target->data)[i] == size;
        if (!is_asked && !dims_provably_equal(size, fact_dim(reshape->outputs[0], i))) return false;
    }
    return true;
}

static const Pattern FLATTENED_TRANSPOSE[] =
    PATTERN(OP("Reshape", NAMED(TURNED, OP("Transpose", NAMED(INNER, OP("Reshape", ANY(X)))))));

// PyTorch swaps the last two axes of the keys by way of three dimensions.
Status unflatten_transpose(Sweep *sweep, Node *node) {
    Match match;
    if (!match_shared(FLATTENED_TRANSPOSE, node_output(node, 0), &match)) return OK;
    Value *x = match.values[X], *flat = match.values[INNER], *result = node->outputs[0];
    int rank = x->fact.rank;
    if (rank < 3 || result->fact.rank != rank || !restores_leading_dims(node, x, rank - 2) ||
        !transposes_as(match.values[TURNED]->producer, 3, (const int64_t[]){0, 2, 1}))
        return OK;
    for (int i = 1; i <= 2; i++)
        if (!dims_provably_equal(fact_dim(x, -i), fact_dim(flat, -i)) ||
            !dims_provably_equal(fact_dim(x, -i), fact_dim(result, i - 3)))
            return OK;
    int64_t order[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[rank - 2] = rank - 1;
    order[rank - 1] = rank - 2;
    return replace_by_transpose(sweep, node, x, order);
}

// A computed target becomes a constant where each of its sizes is the input's at that position.
Status fix_reshape_target(Sweep *sweep, Node *node) {
    const Value *output = node_output(node, 0);
    if (!output || output->fact.rank == RANK_UNKNOWN || !fact_holds_symbols(&node->inputs[1]->fact))
        return OK;
    const Tensor *input = &node->inputs[0]->fact;
    const Dim *wanted = node->inputs[1]->fact.data;
    int64_t target[MAX_RANK];
    for (int i = 0; i < output->fact.rank; i++) {
        bool is_kept = i < input->rank && dims_provably_equal(wanted[i], input->dims[i]);
        if (!is_kept && (dim_is_symbolic(wanted[i]) || wanted[i] == 0)) return OK;
        target[i] = is_kept ? 0 : wanted[i];
    }
    Builder b = builder_before(node);
    Value *shape = emit_ints(&b, (IntList){target, (size_t)output->fact.rank});
    Value *result = apply(&b, "Reshape", node->inputs[0], shape);
    return sweep_replace(sweep, node, &b, VALUES(result));
}

// An elementwise node whose operands are one Expand's worth of copies and scalars runs on the
// originals, and its result is expanded. Masks are computed that way on length squared elements.
Status sink_expand(Sweep *sweep, Node *node) {
    enum { MAX_OPERANDS = 3 };
    if (node->input_count > MAX_OPERANDS || node->output_count != 1 || !node->outputs[0] ||
        node->outputs[0]->fact.rank == RANK_UNKNOWN)
        return OK;
    Value *operands[MAX_OPERANDS], *target = nullptr;
    for (int i = 0; i < node->input_count; i++) {
        const Weight *constant = value_constant(operands[i] = node->inputs[i]);
        if (!operands[i] || (constant && weight_count(constant) == 1)) continue;
        const Node *expand = operands[i]->producer;
        if (!node_is(expand, "Expand") || operands[i]->fact.rank == RANK_UNKNOWN ||
            (target && target != expand->inputs[1]))
            return OK;
        operands[i] = expand->inputs[0];
        target = expand->inputs[1];
    }
    const Operator *op = target ? operator_find(node) : nullptr;
    if (!op || !(op->flags & OP_ELEMENTWISE) || !node_is_deterministic(node)) return OK;
    Builder b = builder_before(node);
    Node *small = emit_like(&b, node, (ValueList){operands, (size_t)node->input_count}, 1);
    TRY(b.status);
    Value *result = apply(&b, "Expand", small->outputs[0], target);
    return sweep_replace(sweep, node, &b, VALUES(result));
}
