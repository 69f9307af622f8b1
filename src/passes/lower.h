// Spells a built graph in the opset that a file is to have.
#pragma once

#include "graph/graph.h"

enum { MIN_EXPORT_OPSET = 12, DEFAULT_EXPORT_OPSET = 17, MAX_EXPORT_OPSET = 23 };

// Takes a model whose standard nodes have BUILDER_OPSET's meaning. Replaces the large operators
// that `opset` lacks, respells the nodes whose form differs there, in nested graphs too, and sets
// the opset and the lowest IR version for it. Refuses a node that it cannot spell.
Status lower_model(Model *model, int opset);
// The same for nodes that were built into a model from a file, in that file's opset.
Status lower_added_nodes(Model *model);
