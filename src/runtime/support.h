#pragma once

#include "graph/graph.h"

// Refuses a model with one message that lists every operator, attribute and kind of input that
// sard lacks for it. Functions and other vendors' operators must be expanded already. With
// `infers_types`, which fills in the facts, it lists element types too; without, a run meets those.
Status refuse_unsupported(Model *model, bool infers_types);
