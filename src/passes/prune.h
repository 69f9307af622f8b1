#pragma once

#include "graph/graph.h"

// Removes dead nodes and unused initializers at every depth, but never an input or its default.
Status prune_model(Model *model);
