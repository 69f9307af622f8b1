#pragma once

#include "graph/graph.h"

// Refuses a model with one message that lists every operator, attribute and kind of input that
// sard lacks for it. Functions and other vendors' operators must be expanded already.
Status refuse_unsupported(Model *model);
