// Constant folding.
#pragma once

#include "graph/graph.h"

typedef enum {
    // For a plan. A rearranged or widened weight becomes a view of the same bytes.
    FOLD_FOR_RUNNING,
    // For a file: only what does not make it larger, and nothing that its opset lacks.
    FOLD_FOR_SAVING,
} FoldMode;

// Turns Constant nodes and whatever can be computed from constants and known shapes into
// initializers, and replaces an If on a constant by its branch. Results are bounded in size, singly
// and in total; past that a node is left for the run. Prune afterwards.
Status fold_constants(Model *model, FoldMode mode);
