// An If on a constant becomes its branch.
#include "graph/construct.h"
#include "passes/rules/rules.h"

// Sibling subgraphs may use the same names, which must not meet in the outer graph.
static Status move_value(Value *value, Graph *graph) {
    if (!value) return OK;
    value->graph = graph;
    const char *name = model_unique_name(graph->model, value->name);
    TRY_ALLOC(name);
    return value_rename(value, name);
}

static Status move_contents(Graph *branch, Node *before) {
    Graph *graph = before->graph;
    for (size_t i = 0; i < branch->initializers.count; i++) {
        Value *value = branch->initializers.items[i];
        TRY(move_value(value, graph));
        TRY(graph_add_initializer(graph, value, value->weight));
        TRY(infer_constant(value));
    }
    for (Node *node = branch->first; node; node = node->next) {
        node->graph = graph;
        for (int i = 0; i < node->output_count; i++) TRY(move_value(node->outputs[i], graph));
    }
    if (!branch->first) return OK;
    branch->first->previous = before->previous;
    *(before->previous ? &before->previous->next : &graph->first) = branch->first;
    branch->last->next = before;
    before->previous = branch->last;
    branch->first = branch->last = nullptr;
    return OK;
}

Status inline_constant_if(Sweep *sweep, Node *node) {
    const Tensor *condition = node_input(node, 0) ? &node->inputs[0]->fact : &UNKNOWN_FACT;
    if (condition->type != TYPE_BOOL || !condition->data || tensor_count(condition) != 1) return OK;
    const char *name = *(const uint8_t *)condition->data ? "then_branch" : "else_branch";
    const Attribute *taken = node_attribute(node, name, ATTRIBUTE_GRAPH);
    if (!taken || taken->graph->inputs.count ||
        taken->graph->outputs.count != (size_t)node->output_count)
        return OK;
    TRY(move_contents(taken->graph, node));
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            TRY(value_replace(node->outputs[i], taken->graph->outputs.items[i].value));
    return sweep_remove(sweep, node);
}
