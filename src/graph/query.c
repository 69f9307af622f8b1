#include "graph/construct.h"

Node *value_sole_reader(const Value *value) {
    if (!value || !value->uses || value->uses->next || value->output_listings) return nullptr;
    return value->uses->node;
}

const Attribute *node_attribute(const Node *node, const char *name, AttributeKind kind) {
    for (int i = 0; i < node->attribute_count; i++) {
        const Attribute *attribute = &node->attributes[i];
        if (attribute->kind == kind && str_equal(attribute->name, name)) return attribute;
    }
    return nullptr;
}

int64_t node_int(const Node *node, const char *name, int64_t fallback) {
    const Attribute *attribute = node_attribute(node, name, ATTRIBUTE_INT);
    return attribute ? attribute->integer : fallback;
}

float node_float(const Node *node, const char *name, float fallback) {
    const Attribute *attribute = node_attribute(node, name, ATTRIBUTE_FLOAT);
    return attribute ? attribute->real : fallback;
}

Span node_string(const Node *node, const char *name, const char *fallback) {
    const Attribute *attribute = node_attribute(node, name, ATTRIBUTE_STRING);
    if (attribute) return attribute->text;
    return fallback ? span_of(fallback) : (Span){};
}

int graph_find_input(const Graph *graph, const char *name) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (str_equal(graph->inputs.items[i]->name, name)) return (int)i;
    return -1;
}

int graph_find_output(const Graph *graph, const char *name) {
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (str_equal(graph->outputs.items[i].value->name, name)) return (int)i;
    return -1;
}

typedef Status GraphVisitor(Graph *graph, void *context);

static Status walk_subgraphs(const Node *node, GraphVisitor *visit, void *context) {
    for (int i = 0; i < node->attribute_count; i++)
        if (attribute_graph(&node->attributes[i]))
            TRY(graph_walk(node->attributes[i].graph, visit, context));
    return OK;
}

Status graph_walk(Graph *graph, GraphVisitor *visit, void *context) {
    for (Node *node = graph->first; node; node = node->next)
        TRY(walk_subgraphs(node, visit, context));
    return visit(graph, context);
}

typedef struct {
    const Node *holder;
    Status (*visit)(Value *value, void *context);
    void *context;
} CaptureVisit;

static bool is_inside(const Graph *graph, const Node *holder) {
    while (graph && graph->parent && graph->parent != holder) graph = graph->parent->graph;
    return graph && graph->parent;
}

static Status visit_if_captured(const CaptureVisit *captures, Value *value) {
    if (!value || is_inside(value->graph, captures->holder)) return OK;
    return captures->visit(value, captures->context);
}

static Status visit_captures(Graph *graph, void *captures) {
    for (const Node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->input_count; i++)
            TRY(visit_if_captured(captures, node->inputs[i]));
    for (size_t i = 0; i < graph->outputs.count; i++)
        TRY(visit_if_captured(captures, graph->outputs.items[i].value));
    return OK;
}

Status node_visit_reads(const Node *node, Status (*visit)(Value *value, void *context),
                        void *context) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) TRY(visit(node->inputs[i], context));
    return walk_subgraphs(node, visit_captures, &(CaptureVisit){node, visit, context});
}
