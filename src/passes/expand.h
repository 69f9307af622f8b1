// ONNX Runtime's own operators, spelled with standard ones.
#pragma once

#include "graph/graph.h"

// Replaces every operator that sard knows only by its expansion, in nested graphs too. Refuses a
// setting that an expansion cannot honour, and leaves unknown operators alone.
Status expand_vendor_operators(Model *model);

// Whether expand_vendor_operators knows the node's operator.
bool is_vendor_operator(const Node *node);
