#pragma once

#include "graph/graph.h"

// Replaces every call of a model-local function, at any depth, with the function's nodes, which
// keep the opsets that it imports. The model has no functions afterwards. Refuses recursion, and
// calls that expand to more than two million nodes, inputs, outputs and attributes.
Status inline_functions(Model *model);
