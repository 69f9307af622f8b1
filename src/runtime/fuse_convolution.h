// A rewrite for this machine, like those of tune.h.
#pragma once

#include "graph/graph.h"

// Convolutions take in the batch normalisation, residual and Relu after them, and keep channels
// last from one to the next. Facts stay valid.
Status fuse_convolutions(Model *model);
