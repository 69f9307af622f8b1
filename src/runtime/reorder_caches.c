#include "graph/builder.h"
#include "ops/operator.h"
#include "runtime/tune.h"

static bool reorders_present(const Node *node) {
    if (!node_is(node, "Gather") || node_int(node, "axis", 0) != 0 || !node_output(node, 0))
        return false;
    const Value *present = node->inputs[0];
    const Node *attention = present->producer;
    return node_is(attention, "Attention") && present->fact.type == TYPE_FLOAT32 &&
           (present == node_output(attention, 1) || present == node_output(attention, 2)) &&
           node->inputs[1]->fact.rank == 1;
}

static Status reorder_in_graph(Graph *graph, void *unused) {
    (void)unused;
    for (Node *node = graph->first; node; node = node->next) {
        if (!reorders_present(node)) continue;
        Builder builder = builder_before(node);
        Node *selection = emit_node(&builder, MACHINE_DOMAIN, "SelectSequences",
                                    VALUES(node->inputs[0], node->inputs[1]), 1, NO_ATTRS);
        TRY(builder.status);
        TRY(value_replace(node->outputs[0], selection->outputs[0]));
        node_remove(node);
    }
    return OK;
}

Status reorder_caches_in_place(Model *model) {
    return graph_walk(model->graph, reorder_in_graph, nullptr);
}
