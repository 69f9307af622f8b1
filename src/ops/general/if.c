#include "ops/shape_rules.h"

typedef struct {
    const Graph *by_condition[2];
} Branches;

static Status parse_if(const Node *node, void *params) {
    static const char *const NAMES[] = {"else_branch", "then_branch"};
    for (int i = 0; i < 2; i++) {
        const Attribute *branch = node_attribute(node, NAMES[i], ATTRIBUTE_GRAPH);
        if (!branch) return fail(ERR_INVALID, "'%s' is missing", NAMES[i]);
        if (branch->graph->inputs.count ||
            branch->graph->outputs.count != (size_t)node->output_count)
            return fail(ERR_INVALID, "'%s' must have no inputs and %d outputs", NAMES[i],
                        node->output_count);
        ((Branches *)params)->by_condition[i] = branch->graph;
    }
    return OK;
}

// Inference looks into the branches itself.
static Status shape_if(OpCall *call) {
    TRY(require_type(call->inputs[0], TYPE_SET(TYPE_BOOL), "the condition"));
    return require_scalar(call->inputs[0], "the condition");
}

static Status run_if(OpCall *call) {
    const Branches *branches = call->params;
    bool condition = *(const uint8_t *)call->inputs[0]->data;
    return call->host->run_graph(call->host, branches->by_condition[condition], nullptr,
                                 call->outputs);
}

const Operator OP_IF = {
    .name = "If",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = ANY_COUNT,
    .flags = OP_ALLOCATES,
    .params_size = sizeof(Branches),
    .parse = parse_if,
    .shape = shape_if,
    .run = run_if,
};
