// The steps from which the reader, the builder and copies make graphs. Text is borrowed, and must
// live as long as the model.
#pragma once

#include "graph/graph.h"

Status graph_create(Model *model, const char *name, Graph **graph);

// A value that nothing defines yet.
Status graph_new_value(Graph *graph, const char *name, Value **value);
// `stem` itself if no value has had that name, and otherwise `stem` with a number. nullptr when out
// of memory.
const char *model_unique_name(Model *model, const char *stem);

Status graph_add_input(Graph *graph, Value *value);
Status graph_add_initializer(Graph *graph, Value *value, const Weight *weight);
Status graph_add_output(Graph *graph, Value *value, const Declaration *declared);

// Links a node before another, or at the end for nullptr. Text, opset and counts come from `like`;
// its inputs and outputs start omitted, and it has room for the attributes but holds none.
Status graph_add_node(Graph *graph, Node *before, const Node *like, Node **node);
void node_set_output(Node *node, int index, Value *value);
// Fills the next of the places that graph_add_node made, without copying.
void node_add_attribute(Node *node, Attribute attribute);
// Puts a copy of the attribute's name, text, list or weight view in the arena.
Status attribute_own(Arena *arena, Attribute *attribute);

// Defines `to` as a copy of `from`, before a node or at the end.
Status graph_add_identity(Graph *graph, Node *before, Value *from, Value *to);

// 0 when the domain is not among them.
int opset_version(const OpsetImports *imports, const char *domain);

// The graph that an attribute holds, or nullptr.
static inline Graph *attribute_graph(const Attribute *attribute) {
    return attribute->kind == ATTRIBUTE_GRAPH ? attribute->graph : nullptr;
}
