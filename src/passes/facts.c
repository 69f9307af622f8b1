#include "passes/facts.h"

#include "ops/operator.h"

enum { MAX_INLINE_OPERANDS = 8 };

bool fact_holds_symbols(const Tensor *fact) {
    if (fact->type != TYPE_INT64 || !fact->data) return false;
    for (size_t i = 0, count = tensor_count(fact); i < count; i++)
        if (dim_is_symbolic(((const Dim *)fact->data)[i])) return true;
    return false;
}

bool fact_is_exact(const Tensor *fact) {
    if (fact->type != TYPE_INT64 || !fact->data) return false;
    for (size_t i = 0, count = tensor_count(fact); i < count; i++)
        if (((const Dim *)fact->data)[i] == DIM_UNKNOWN) return false;
    return true;
}

bool node_is_deterministic(const Node *node) {
    return !str_starts_with(node->op_type, "Random") && !node_is(node, "Bernoulli") &&
           !node_is(node, "Multinomial") && !(node_is(node, "Dropout") && node_input(node, 2));
}

bool node_has_subgraph(const Node *node) {
    for (int i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].kind == ATTRIBUTE_GRAPH) return true;
    return false;
}

static Status describe_weight(const Weight *weight, Value *value) {
    Tensor *fact = &value->fact;
    *fact = weight_peek(weight);
    fact->data = nullptr;
    if (weight_count(weight) > MAX_TRACKED_ELEMENTS || !type_size(weight->type)) return OK;
    TRY(weight_tensor(weight, &value->graph->model->arena, fact));
    if (fact_holds_symbols(fact)) fact->data = nullptr; // numbers that would pass for symbols
    return OK;
}

Status infer_constant(Value *value) {
    return describe_weight(value->weight, value);
}

static bool gather_facts(const Node *node, const Tensor **inputs) {
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = node->inputs[i] ? &node->inputs[i]->fact : nullptr;
        if (inputs[i] && (inputs[i]->type == TYPE_UNDEFINED || inputs[i]->rank == RANK_UNKNOWN))
            return false;
    }
    return true;
}

static Status ask_shape_rule(Arena *arena, const Node *node, const Tensor **inputs, Tensor *results,
                             const Operator **op) {
    for (int i = 0; i < node->output_count; i++) results[i] = UNKNOWN_FACT;
    OpCall call = {.node = node,
                   .inputs = inputs,
                   .input_count = node->input_count,
                   .outputs = results,
                   .output_count = node->output_count};
    TRY(operator_bind(node, arena, op, &call.params));
    return (*op)->shape(&call);
}

Status node_check_operands(Arena *arena, const Node *node) {
    const Tensor **inputs = arena_new(arena, const Tensor *, (size_t)node->input_count);
    Tensor *results = arena_new(arena, Tensor, (size_t)node->output_count);
    TRY_ALLOC(inputs && results);
    const Operator *op;
    return gather_facts(node, inputs) ? ask_shape_rule(arena, node, inputs, results, &op) : OK;
}

// No run gets that far, and the shape rules that follow add sizes unchecked.
static bool has_impossible_axis(const Tensor *fact) {
    for (int i = 0; i < fact->rank; i++)
        if (fact->dims[i] > (Dim)MAX_TENSOR_BYTES) return true;
    return false;
}

// Any status but ERR_MEMORY means that nothing is known.
static Status apply_shape_rule(Symbols *symbols, const Node *node, const Tensor **inputs,
                               Tensor *results) {
    if (!gather_facts(node, inputs)) return ERR_UNSUPPORTED;
    const Operator *op;
    TRY(ask_shape_rule(&symbols->arena, node, inputs, results, &op));
    for (int i = 0; i < node->output_count; i++) {
        if (has_impossible_axis(&results[i])) return ERR_UNSUPPORTED;
        name_unknown_dims(symbols, node, op->flags, &results[i]);
    }
    return track_elements(symbols, node, op->flags, inputs, results);
}

static Status infer_constant_inputs(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (value_constant(node->inputs[i]) && node->inputs[i]->fact.rank == RANK_UNKNOWN)
            TRY(infer_constant(node->inputs[i])); // a rewrite has just made it
    return OK;
}

Status infer_node(Symbols *symbols, Node *node) {
    if (node_is(node, "Constant") && node_output(node, 0)) {
        const Attribute *value = node_attribute(node, "value", ATTRIBUTE_TENSOR);
        if (value) return describe_weight(value->tensor, node->outputs[0]);
    }
    TRY(infer_constant_inputs(node));
    const Tensor *few_inputs[MAX_INLINE_OPERANDS], **inputs = few_inputs;
    Tensor few_results[MAX_INLINE_OPERANDS], *results = few_results;
    if (node->input_count > MAX_INLINE_OPERANDS)
        TRY_ALLOC(inputs = arena_new(&symbols->arena, const Tensor *, (size_t)node->input_count));
    if (node->output_count > MAX_INLINE_OPERANDS)
        TRY_ALLOC(results = arena_new(&symbols->arena, Tensor, (size_t)node->output_count));

    Status status = apply_shape_rule(symbols, node, inputs, results);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) node->outputs[i]->fact = status == OK ? results[i] : UNKNOWN_FACT;
    return status == ERR_MEMORY ? status : symbols->status;
}
