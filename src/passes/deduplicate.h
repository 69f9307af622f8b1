#pragma once

#include "graph/graph.h"

typedef struct {
    size_t merged;     // initializers that now read an equal one
    size_t transposed; // matrices that are now a Transpose of another
} DuplicateCounts;

// Makes the readers of equal initializers, at any depth, read one of them, and spells a matrix
// that is another's transpose as a Transpose node. Adds to `counts`. Prune afterwards.
Status deduplicate_weights(Model *model, DuplicateCounts *counts);
