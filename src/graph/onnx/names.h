#pragma once

#include "graph/graph.h"

// The name under which each value is written, by its id; nullptr for a value that the graph no
// longer defines. In a model that was built or rewritten, a value gets a new name if its own graph
// or one around it has that name anywhere, since other tools confuse such values.
Status choose_names(const Model *model, Arena *arena, const char ***names);
