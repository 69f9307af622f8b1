// Copies nodes from one graph into another, for clones and for inlining.
#pragma once

#include "graph/graph.h"

typedef struct Copier Copier;

struct Copier {
    Value **values; // by the original's id: what stands for it; nullptr where it is omitted
    size_t budget;  // how many more nodes, inputs, outputs and attributes; long ones count more
    // Makes the counterpart of a value that the copied nodes or their subgraphs define.
    Status (*new_value)(Copier *copier, Graph *graph, const Value *original, Value **copy);
    // Gives the attribute that a reference stands for, or nullptr to leave it out. May be nullptr.
    const Attribute *(*resolve)(Copier *copier, const Attribute *reference);
};

// Takes from the budget, and refuses when that has run out.
Status copier_spend(Copier *copier, size_t cost);

// The copy goes before a node of `graph`, or at its end. Text and weights are shared.
Status copy_node(Copier *copier, const Node *original, Graph *graph, Node *before);
// Fills an empty graph.
Status copy_graph(Copier *copier, const Graph *original, Graph *graph);
