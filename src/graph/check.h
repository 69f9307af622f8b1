// Checks of a model's structure. What operators require of their inputs is left to inference.
#pragma once

#include "graph/graph.h"

// Every value is defined once and before its use, every node's domain is imported, attributes
// have distinct names, weights have valid shapes, and nesting is within MAX_GRAPH_DEPTH.
Status check_model(const Model *model);

// Refuses a model that uses something which sard only keeps for writing: a sparse tensor, one of
// an unknown element type or of more than MAX_RANK dimensions, or a list of graphs.
Status check_runnable(const Model *model);

// Refuses a graph that lies inside more than MAX_GRAPH_DEPTH others.
Status check_graph_depth(int depth);

// Puts the node's operator and name in front of the error message, and returns `status`.
Status fail_in_node(Status status, const Node *node);
