// The elements of small tensors, which is how exporters compute shapes. Numbers go through the
// operators themselves; only what does arithmetic on symbols is spelled out here.
#include "ops/operator.h"
#include "passes/facts.h"

static bool is_small(const Tensor *tensor) {
    size_t bytes;
    return tensor_is_sized(tensor) && type_size(tensor->type) && tensor->type != TYPE_STRING &&
           tensor_byte_size(tensor, &bytes) == OK && tensor_count(tensor) <= MAX_TRACKED_ELEMENTS;
}

// For the operands of an elementwise operator: one element, or as many as the result.
static bool lines_up(const Tensor *operand, const Tensor *result) {
    return tensor_count(operand) == 1 || tensor_count(operand) == tensor_count(result);
}

static Dim element(const Tensor *operand, size_t index) {
    return ((const Dim *)operand->data)[tensor_count(operand) == 1 ? 0 : index];
}

static Dim combine(Symbols *symbols, const Node *node, Dim a, Dim b) {
    if (node_is(node, "Add")) return symbol_sum(symbols, a, b);
    if (node_is(node, "Mul")) return symbol_product(symbols, a, b);
    const Symbol *sum = symbol_of(symbols, a);
    if (node_is(node, "Sub") && sum && sum->kind == SYMBOL_SUM) {
        if (sum->left == b) return sum->right;
        if (sum->right == b) return sum->left;
    }
    if (node_is(node, "Div") && sum && b > 0) return symbol_derived(symbols, "/", (Dim[]){a, b}, 2);
    return DIM_UNKNOWN;
}

// False when it cannot be told. A symbol is a size, so it differs from any negative number.
static bool compare(Dim a, Dim b, bool *equal) {
    *equal = a == b;
    if (a == DIM_UNKNOWN || b == DIM_UNKNOWN) return false;
    if (dim_is_symbolic(a) && dim_is_symbolic(b)) return a == b;
    return (!dim_is_symbolic(a) && !dim_is_symbolic(b)) || (a < 0 && b < 0);
}

static bool compute_on_symbols(Symbols *symbols, const Node *node, const Tensor *const *inputs,
                               const Tensor *result, void *data) {
    for (int i = 0; i < node->input_count; i++)
        if (!inputs[i] || !lines_up(inputs[i], result)) return false;
    bool is_binary =
        node->input_count == 2 && inputs[0]->type == TYPE_INT64 && inputs[1]->type == TYPE_INT64;
    for (size_t i = 0; i < tensor_count(result); i++) {
        if (node_is(node, "Where")) {
            bool first = ((const uint8_t *)inputs[0]->data)[tensor_count(inputs[0]) == 1 ? 0 : i];
            ((Dim *)data)[i] = element(inputs[first ? 1 : 2], i);
        } else if (node_is(node, "Equal") && is_binary) {
            if (!compare(element(inputs[0], i), element(inputs[1], i), (bool *)data + i))
                return false;
        } else if (is_binary && result->type == TYPE_INT64) {
            ((Dim *)data)[i] = combine(symbols, node, element(inputs[0], i), element(inputs[1], i));
        } else {
            return false;
        }
    }
    return true;
}

static Status evaluate(const Node *node, const Tensor *const *inputs, bool on_symbols,
                       Tensor *results) {
    Tensor computed[MAX_RANK];
    if (node->output_count > MAX_RANK) return OK;
    Status status = operator_evaluate(node, inputs, &node->graph->model->arena, computed);
    if (status != OK) return status == ERR_MEMORY ? status : OK;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && (on_symbols || !fact_holds_symbols(&computed[i])))
            results[i].data = computed[i].data;
    return OK;
}

Status track_elements(Symbols *symbols, const Node *node, unsigned operator_flags,
                      const Tensor *const *inputs, Tensor *results) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !is_small(&results[i])) return OK;
    if (operator_flags & OP_READS_SHAPE_ONLY) return evaluate(node, inputs, true, results);

    bool in_data = false, in_operands = false;
    for (int i = 0; i < node->input_count; i++) {
        if (!inputs[i]) continue;
        if (!inputs[i]->data) return OK;
        bool is_data = i == 0 || node_is(node, "Concat");
        *(is_data ? &in_data : &in_operands) |= fact_holds_symbols(inputs[i]);
    }
    if (!node_output(node, 0) || !node_is_deterministic(node)) return OK;
    const Tensor *first = node->input_count ? inputs[0] : nullptr;
    if (first &&
        (operator_flags & OP_VIEW || (node_is(node, "Cast") && results->type == first->type))) {
        results->data = first->data;
        return OK;
    }
    if (!in_operands && (!in_data || operator_flags & OP_MOVES_ELEMENTS))
        return evaluate(node, inputs, in_data, results);
    if (!(operator_flags & OP_ELEMENTWISE)) return OK;
    void *data = arena_new(&node->graph->model->arena, Dim, tensor_count(results));
    TRY_ALLOC(data);
    if (compute_on_symbols(symbols, node, inputs, results, data)) results->data = data;
    return OK;
}
