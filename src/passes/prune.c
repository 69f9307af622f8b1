#include "passes/prune.h"

#include "graph/construct.h"

static bool is_dead(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !value_is_unused(node->outputs[i])) return false;
    return true;
}

// Backwards, so that every reader of a value has gone before its producer is judged.
static void prune_graph(Graph *graph) {
    for (Node *node = graph->last; node; node = node->previous) {
        if (is_dead(node)) node_remove(node);
        for (int i = node->attribute_count - 1; node->graph && i >= 0; i--)
            if (attribute_graph(&node->attributes[i])) prune_graph(node->attributes[i].graph);
    }
    size_t kept = 0;
    for (size_t i = 0; i < graph->initializers.count; i++) {
        Value *value = graph->initializers.items[i];
        if (value->is_input || !value_is_unused(value)) graph->initializers.items[kept++] = value;
    }
    graph->initializers.count = kept;
}

Status prune_model(Model *model) {
    prune_graph(model->graph);
    return OK;
}
