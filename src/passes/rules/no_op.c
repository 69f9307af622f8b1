// Nodes whose result is a value that exists already.
#include "passes/rules/rules.h"

enum { MAX_VIEW_CHAIN = 4 };

static bool is_view(const Node *node) {
    return node_is(node, "Reshape") || node_is(node, "Unsqueeze") || node_is(node, "Squeeze") ||
           node_is(node, "Flatten");
}

static bool steps_by_one(const Node *slice) {
    const Value *steps = node_input(slice, 4);
    if (steps && !fact_is_exact(&steps->fact)) return false;
    for (size_t i = 0; steps && i < tensor_count(&steps->fact); i++)
        if (((const int64_t *)steps->fact.data)[i] != 1) return false;
    return true;
}

static bool copies_its_input(const Node *node) {
    const Tensor *input = &node->inputs[0]->fact, *output = &node->outputs[0]->fact;
    if (node_is(node, "Identity")) return true;
    if (input->type != output->type || !tensor_same_shape(input, output)) return false;
    return node_is(node, "Cast") || node_is(node, "CastLike") || node_is(node, "Expand") ||
           (node_is(node, "Concat") && node->input_count == 1) ||
           (node_is(node, "Slice") && steps_by_one(node)) ||
           (node_is(node, "Dropout") && node_is_deterministic(node)) ||
           transposes_as(node, input->rank, (const int64_t[MAX_RANK]){0, 1, 2, 3, 4, 5, 6, 7});
}

Status drop_no_op(Sweep *sweep, Node *node) {
    if (!node_input(node, 0) || !node_output(node, 0)) return OK;
    for (int i = 1; i < node->output_count; i++)
        if (node->outputs[i] && !value_is_unused(node->outputs[i])) return OK;
    if (copies_its_input(node)) return sweep_replace(sweep, node, nullptr, VALUES(node->inputs[0]));

    const Node *view = node;
    for (int i = 0; i < MAX_VIEW_CHAIN && is_view(view) && node_input(view, 0); i++) {
        Value *source = view->inputs[0];
        if (tensor_same_shape(&source->fact, &node->outputs[0]->fact))
            return sweep_replace(sweep, node, nullptr, VALUES(source));
        view = source->producer;
    }
    return OK;
}
