#pragma once

#include "graph/graph.h"

// The name under which each value is written, by its id; NULL for a value that the graph no longer
// defines. A value keeps its own name unless a reader of the file would mistake it for another.
Status choose_names(const Model *model, Arena *arena, const char ***names);
