#include "passes/expand.h"

#include "passes/vendor/vendor.h"

typedef struct {
    const char *domain, *op_type;
    int required_inputs;
    Expansion expand;
} VendorOperator;

static const VendorOperator OPERATORS[] = {
#define VENDOR(domain, op_type, required_inputs, function)                                         \
    {domain, op_type, required_inputs, function},
#include "passes/vendor/list.inc"
#undef VENDOR
};

enum { FIRST_STANDARD_LAYER_NORMALIZATION = 17 };

static const VendorOperator *find_operator(const Node *node) {
    if (node_is(node, "LayerNormalization") && node->opset >= FIRST_STANDARD_LAYER_NORMALIZATION)
        return nullptr;
    for (size_t i = 0; i < COUNT_OF(OPERATORS); i++)
        if (node->domain[0] == OPERATORS[i].domain[0] &&
            str_equal(node->op_type, OPERATORS[i].op_type) &&
            str_equal(node->domain, OPERATORS[i].domain))
            return &OPERATORS[i];
    return nullptr;
}

bool is_vendor_operator(const Node *node) {
    return find_operator(node) != nullptr;
}

static Status expand_with(Sweep *sweep, Node *node, const VendorOperator *op) {
    for (int i = 0; i < op->required_inputs; i++)
        if (!node_input(node, i)) return fail(ERR_INVALID, "input %d is missing", i);
    Builder b = builder_before(node);
    b.scope = node->name;
    Value *results[MAX_VENDOR_OUTPUTS] = {};
    TRY(op->expand(&b, node, results));
    TRY(b.status);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !value_is_unused(node->outputs[i]) &&
            (i >= MAX_VENDOR_OUTPUTS || !results[i]))
            return fail(ERR_UNSUPPORTED, "output %d is not supported", i);
    return sweep_replace(sweep, node, &b, (ValueList){results, MAX_VENDOR_OUTPUTS});
}

static Status expand_node(Sweep *sweep, Node *node) {
    const VendorOperator *op = find_operator(node);
    if (op)
        TRY_IN(expand_with(sweep, node, op), "%s%s%s", node->domain, node->domain[0] ? "." : "",
               node->op_type);
    return OK;
}

static Status look_for_vendor_operators(Graph *graph, void *found) {
    for (const Node *node = graph->first; node; node = node->next)
        *(bool *)found |= is_vendor_operator(node);
    return OK;
}

Status expand_vendor_operators(Model *model) {
    bool found = false;
    TRY(graph_walk(model->graph, look_for_vendor_operators, &found));
    return found ? sweep_model(model, &(Rule){nullptr, expand_node}, 1) : OK;
}
