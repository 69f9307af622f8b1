// Shape inference: what can be proved about each value before a run.
#pragma once

#include "graph/graph.h"

// Integer and bool tensors up to this many elements have their values tracked in Value.fact.
enum { MAX_TRACKED_ELEMENTS = 64 };

// Fills Value.fact, in nested graphs too, from the operators' shape rules.
//
// Of a file's declarations only the types, ranks and sizes of the top graph's inputs are trusted,
// since the executor checks those. Each dynamic axis of an input gets a symbol of its own, and so
// does each size that cannot be told, unless it was computed in the same way before. A fact holds
// for every run that reaches its value. A rule that fails leaves its facts unknown, for the run to
// report, so only a lack of memory fails here.
Status infer_shapes(Model *model);
