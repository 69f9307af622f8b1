#pragma once

#include "ops/operator.h"

// Checks a caller's tensor against the graph input that it is for, and gives the tensor to run
// on, with a hold: itself, or a widened copy where int32 came for int64.
Status feed_input(OpHost *host, const Value *input, const Tensor *given, Tensor *fed);
